//! What has to hold at every moment. It knows the one true log: each frame as the first node to commit it had it.

use std::collections::BTreeMap;

use hublog_cluster::ledger::{Applied, Entry, Ledger, Roster};
use hublog_cluster::protocol::{Kind, Message};
use hublog_core::replica::Point;

use crate::disk::Disk;
use crate::simulation::{SECOND, Simulation, id_of, machine_of};

/// Far more than the clients and peers of a run have any reason to leave with a node.
const MAX_WAITING: usize = 4000;

#[derive(Clone)]
pub struct Oracle {
    /// Each frame from index 1 on, and the ledger after it.
    pub log: Vec<(Entry, Ledger)>,
    /// The index of the last change of the roster, and the roster before it.
    pub last_change: (u64, Roster),
    leaders: BTreeMap<u64, usize>,
}

impl Oracle {
    pub fn new(founded: &Disk) -> Self {
        let ledger = Ledger::decode(founded.checkpoint, &founded.restored().ledger).unwrap();
        let last_change = (1, ledger.roster.clone());
        Self { log: vec![(founded.frames[0].clone(), ledger)], last_change, leaders: BTreeMap::new() }
    }

    pub fn committed(&self) -> u64 {
        self.log.len() as u64
    }

    pub fn point_at(&self, index: u64) -> Point {
        index.checked_sub(1).map_or(Point::default(), |nth| self.log[nth as usize].1.point)
    }

    pub fn roster(&self) -> &Roster {
        &self.log[self.log.len() - 1].1.roster
    }

    pub fn voters(&self) -> Vec<usize> {
        self.roster().voters().map(machine_of).collect()
    }
}

impl Simulation {
    /// Looks at the frames that a machine has come to show after an index.
    pub fn check_shown(&mut self, at: usize, after: u64) {
        for nth in after as usize..self.disk(at).shown as usize {
            let entry = &self.machines[at].disk.as_ref().unwrap().frames[nth];
            match self.oracle.log.get(nth) {
                Some((known, _)) => assert_eq!(entry, known, "n{at} shows a second value at an index"),
                None => self.commit(at, entry.clone()),
            }
        }
    }

    fn commit(&mut self, at: usize, entry: Entry) {
        self.trace(at, format_args!("commits {} of term {}: {:?}", entry.index, entry.term, entry.note()));
        // A change takes effect when it is applied, so the leader may have counted by the roster before the last.
        let is_durable = |roster: &Roster| {
            let voters = roster.voters().map(|id| &self.machines[machine_of(id)]);
            let holders = voters.filter(|it| it.disk.iter().chain(&it.lost_disks).any(|disk| disk.holds(&entry)));
            2 * holders.count() > roster.voters().count()
        };
        assert!(
            is_durable(self.oracle.roster()) || is_durable(&self.oracle.last_change.1),
            "n{at} commits the frame {} before a majority has stored it",
            entry.index
        );
        let mut ledger = self.oracle.log[self.oracle.log.len() - 1].1.clone();
        let before = ledger.point;
        assert!(entry.term >= before.term && entry.frame().timestamp().is_none_or(|time| time >= before.timestamp));
        let latest = self.epoch + self.now + SECOND;
        assert!(entry.frame().timestamp().is_none_or(|time| time <= latest), "a record is stamped ahead of its time");
        if let Applied::Roster(roster) = ledger.apply(&entry).unwrap() {
            let [old, new] = [&roster, &ledger.roster].map(|roster| roster.voters().count());
            assert!(old.abs_diff(new) <= 1);
            if old != new {
                self.reach(at, if new > old { "voter added" } else { "voter removed" });
            }
            self.oracle.last_change = (entry.index, roster);
        }
        if let Some(what) = self.history.commit(&entry) {
            self.reach(at, what);
        }
        self.oracle.log.push((entry, ledger));
    }

    pub fn check_ledger(&self, at: usize) {
        let ledger = self.machines[at].node().unwrap().ledger();
        assert!(ledger.point.index <= self.machines[at].shown(), "n{at} has applied more than it shows");
        if let Some(nth) = ledger.point.index.checked_sub(1).filter(|_| !self.machines[at].has_diverged) {
            assert_eq!(ledger, &self.oracle.log[nth as usize].1, "n{at} has a ledger of its own");
        }
    }

    pub fn check_backlog(&self, at: usize) {
        let (window_bytes, waiting) = self.machines[at].node().unwrap().backlog();
        assert!(window_bytes <= self.climate.window_bytes.end, "n{at} keeps {window_bytes} bytes of applied frames");
        assert!(waiting <= MAX_WAITING, "n{at} keeps {waiting} things waiting");
    }

    pub fn check_message(&mut self, at: usize, to: usize, message: &Message) {
        let (disk, is_to_voter) = (self.machines[at].disk.as_ref().unwrap(), !self.machines[to].is_edge());
        let message = match message {
            Message::Consensus(message) => message,
            Message::Frames { entries, .. } if !entries.is_empty() => {
                assert!(entries[entries.len() - 1].index <= disk.shown, "n{at} lends out frames that may be cut");
                let what = if self.machines[at].is_edge() { "edge feeds an edge" } else { "edge pulls" };
                return self.reach(to, if is_to_voter { "voter pulls" } else { what });
            }
            _ => return,
        };
        assert!(!self.machines[at].is_edge(), "the edge n{at} takes part in the consensus");
        if message.kind == Kind::Vote || (message.kind == Kind::VoteReply && message.rejection.is_none()) {
            self.check_can_vouch(at);
        }
        let has_voted = |id| disk.term > message.term || (disk.term, disk.vote) == (message.term, id);
        match message.kind {
            Kind::Vote => assert!(has_voted(id_of(at)), "n{at} stands before its vote is stored"),
            Kind::VoteReply if message.rejection.is_none() => {
                assert!(has_voted(id_of(to)), "n{at} votes before that is stored");
            }
            Kind::HeartbeatReply => assert!(disk.term >= message.term, "n{at} follows a term that is not stored"),
            Kind::TakeOver => self.reach(at, "hand-over"),
            Kind::Append | Kind::Heartbeat => match self.oracle.leaders.insert(message.term, at) {
                Some(leader) => assert_eq!(leader, at, "the term {} has two leaders", message.term),
                None if self.oracle.leaders.len() > 1 => self.reach(at, "re-election"),
                None => {}
            },
            _ => {}
        }
    }
}
