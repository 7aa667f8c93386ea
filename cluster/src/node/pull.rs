//! Fetches committed frames from another replica. An edge always does, and a voter while it is behind the leader's
//! window. What is committed is the same everywhere, so it may replace whatever conflicts with it.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;
use hublog_core::replica::{Point, Restored};
use raft::prelude::{self as pb, MessageType};

use super::consensus::RaftGroup;
use super::links::PeerLink;
use super::translate::to_raft_entry;
use super::{Node, World, Write};
use crate::Result;
use crate::ledger::{Entry, Ledger};
use crate::net::LinkId;
use crate::protocol::Message;

#[derive(Clone, Copy, PartialEq, Eq)]
enum PullStep {
    /// The next pull goes out once all that came is applied, and no earlier than this.
    Resting {
        until: Duration,
    },
    /// The source had no more. Once that is applied, the leader is told.
    Finishing,
    Asked {
        after: Point,
    },
    /// So many bytes of an image's pieces have come.
    Copying {
        received_bytes: u64,
    },
    /// The last piece is replacing the log, and the consensus stands still.
    Installing,
}

pub(super) struct Pull {
    link: LinkId,
    token: u64,
    step: PullStep,
    asked_at: Duration,
}

/// The part of an image that is on the disk. It outlasts a pull, so that the next goes on from there.
pub(super) struct Staging {
    bookmark: Bytes,
    /// For each piece that is being written, the bytes of its pull up to its end.
    writes: VecDeque<u64>,
    /// The pieces of pulls up to this token have been given up.
    abandoned_token: u64,
}

impl Staging {
    pub fn new(restored: &Restored) -> Self {
        Self { bookmark: restored.bookmark.clone().into(), writes: VecDeque::new(), abandoned_token: 0 }
    }
}

impl<W: World> Node<W> {
    fn pull_step(&self) -> Option<PullStep> {
        self.pull.as_ref().map(|pull| pull.step)
    }

    pub(super) fn is_frozen(&self) -> bool {
        self.pull_step() == Some(PullStep::Installing)
    }

    pub(super) fn is_pulling_image(&self) -> bool {
        matches!(self.pull_step(), Some(PullStep::Copying { .. }))
    }

    fn set_step(&mut self, step: PullStep) {
        if let Some(pull) = &mut self.pull {
            (pull.step, pull.asked_at) = (step, self.now);
        }
    }

    /// The log is moving on by other means, so what there is of an image is of no more use.
    pub(super) fn abandon_image(&mut self) {
        let has_part = !self.staging.bookmark.is_empty() || !self.staging.writes.is_empty();
        if has_part {
            self.world.write(Write::AbandonInstall);
            (self.staging.bookmark, self.staging.abandoned_token) = (Bytes::new(), self.last_token);
        }
        if self.is_pulling_image() || (has_part && matches!(self.pull_step(), Some(PullStep::Asked { .. }))) {
            self.set_step(PullStep::Resting { until: self.now });
        }
    }

    /// After a pull has come to nothing.
    fn pull_again(&mut self) {
        self.end_renewal();
        self.set_step(PullStep::Resting { until: self.now + self.settings.tick() });
    }

    pub(super) fn stop_pulling_from(&mut self, link: LinkId) {
        if self.pull.as_ref().is_some_and(|pull| pull.link == link) && !self.is_frozen() {
            self.end_renewal();
            self.pull = None;
        }
    }

    /// Any source will do, so a pull that is under way goes on.
    pub(super) fn begin_pull(&mut self, link: LinkId) {
        self.pull.get_or_insert(Pull {
            link,
            token: 0,
            step: PullStep::Resting { until: self.now },
            asked_at: self.now,
        });
    }

    pub(super) fn drive_pull(&mut self) {
        let renews_since = self.healing.renews_since;
        match self.links.upstream().or(renews_since.and_then(|_| self.towards_leader())) {
            Some(source) => self.begin_pull(source),
            None if self.pull.is_none() => self.end_renewal(),
            None => {}
        }
        let Some(Pull { link, step, asked_at, .. }) = self.pull else { return };
        let is_applied = self.ledger.point.index == self.group.raw.raft.raft_log.committed;
        let awaits_commit =
            renews_since.is_some() && self.group.raw.raft.raft_log.last_index() > self.ledger.point.index;
        let is_overdue = renews_since.is_some_and(|since| self.now - since > 2 * self.settings.election_timeout);
        match step {
            PullStep::Installing => {}
            _ if self.group.is_leader() || !self.links.open.contains_key(&link) => self.stop_pulling_from(link),
            PullStep::Asked { .. } | PullStep::Copying { .. } if self.now - asked_at > self.settings.pull_patience => {
                self.pull_again()
            }
            // An image has to cover all that the node has acknowledged.
            PullStep::Resting { .. } if awaits_commit && is_overdue => self.end_renewal(),
            PullStep::Resting { .. } if awaits_commit => {}
            PullStep::Resting { until } if is_applied && until <= self.now && self.staging.writes.is_empty() => {
                let after = if renews_since.is_some() { Point::default() } else { self.ledger.point };
                let (token, bookmark) = (self.next_token(), self.staging.bookmark.clone());
                self.pull.iter_mut().for_each(|pull| pull.token = token);
                self.set_step(PullStep::Asked { after });
                self.world.send(link, Message::Pull { token, after, bookmark });
            }
            PullStep::Finishing if is_applied => {
                self.pull = None;
                // What is committed matches the log of any leader whose term is no lower than the source's.
                let (msg_type, term, index) =
                    (MessageType::MsgAppendResponse, self.group.term(), self.ledger.point.index);
                if let Some(to) = self.group.leader().or(self.links.open.get(&link).and_then(PeerLink::voter)) {
                    self.send_consensus(pb::Message { msg_type, to, term, index, commit: index, ..Default::default() });
                }
            }
            _ => {}
        }
    }

    /// The step that a message answers, if it is awaited. The source's term is taken, as for any message of Raft's.
    fn answered_step(&mut self, link: LinkId, token: u64, term: u64) -> Option<PullStep> {
        let pull =
            self.pull.as_ref().filter(|pull| (pull.link, pull.token) == (link, token) && !self.group.is_leader())?;
        let step = Some(pull.step).filter(|step| matches!(step, PullStep::Asked { .. } | PullStep::Copying { .. }))?;
        self.group.follow_at(term);
        Some(step)
    }

    pub(super) fn take_frames(&mut self, link: LinkId, token: u64, term: u64, is_at_end: bool, entries: Vec<Entry>) {
        let Some(step) = self.answered_step(link, token, term) else { return };
        if entries.is_empty() && !is_at_end {
            return self.pull_again();
        }
        if !matches!(step, PullStep::Asked { after } if after.index > 0) {
            self.end_renewal();
        } else if self.healing.renews_since.is_none() {
            self.abandon_image();
        }
        if let PullStep::Asked { after } = step
            && entries.first().is_some_and(|first| first.index == after.index + 1)
            && entries.iter().all(|entry| (after.term..=term).contains(&entry.term))
        {
            let (last, entries): (_, Vec<_>) =
                (after.index + entries.len() as u64, entries.into_iter().map(to_raft_entry).collect());
            self.group.raw.raft.raft_log.maybe_append(after.index, after.term, last, &entries);
        }
        self.set_step(if is_at_end && !self.settings.is_edge() {
            PullStep::Finishing
        } else {
            PullStep::Resting { until: self.now }
        });
    }

    pub(super) fn take_piece(
        &mut self,
        link: LinkId,
        [token, term, at]: [u64; 3],
        end: Point,
        is_last: bool,
        piece: Bytes,
    ) -> Result<()> {
        let expected = match self.answered_step(link, token, term) {
            Some(PullStep::Copying { received_bytes }) => received_bytes,
            Some(PullStep::Asked { .. }) => 0,
            _ => return Ok(()),
        };
        if at != expected || end.index < self.healing.least_image_end {
            self.pull_again();
            return Ok(());
        }
        let received_bytes = at + piece.len() as u64;
        self.set_step(PullStep::Copying { received_bytes });
        self.drive_consensus()?;
        let log = &mut self.group.raw.raft.raft_log;
        let renews = self.healing.renews_since.is_some() && end.index >= log.last_index();
        // A log that reaches the image's end may hold later frames that the leader counts on, so it is kept.
        if !renews && (log.committed >= end.index || log.match_term(end.index, end.term)) {
            log.commit_to(end.index);
            self.end_renewal();
            self.abandon_image();
        }
        if self.is_pulling_image() {
            self.set_step(if is_last { PullStep::Installing } else { PullStep::Copying { received_bytes } });
            self.staging.writes.push_back(received_bytes);
            self.world.write(Write::Install { token, piece });
        }
        Ok(())
    }

    pub(super) fn staged(&mut self, token: u64, bookmark: Bytes) {
        let staged_bytes = self.staging.writes.pop_front().unwrap_or(0);
        if token > self.staging.abandoned_token {
            self.staging.bookmark = bookmark;
        }
        if let Some(pull) = self.pull.as_ref().filter(|pull| pull.token == token && self.is_pulling_image()) {
            self.world.send(pull.link, Message::NextPiece { token, staged_bytes });
        }
    }

    /// As after a restart, the consensus begins anew from what is on the disk.
    pub(super) fn installed(&mut self, restored: &Restored) -> Result<()> {
        self.ledger = Ledger::decode(restored.checkpoint, &restored.ledger)?;
        self.group = RaftGroup::new(&self.settings, restored, &self.ledger, Vec::new())?;
        (self.recent, self.staging) = (Default::default(), Staging::new(restored));
        self.healing.least_image_end = 0;
        self.end_renewal();
        self.set_step(PullStep::Resting { until: self.now });
        self.turn_away_all_barred();
        self.check_not_barred()
    }
}
