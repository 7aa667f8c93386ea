//! Those who make calls without a node: a machine that joins, and an operator who gives one order at a time.

use std::collections::VecDeque;

use hublog_cluster::config::{Identity, Role};
use hublog_cluster::ledger::Stage;
use hublog_cluster::net::LinkId;
use hublog_cluster::protocol::{Call, Message, Reply};

use crate::disk::Disk;
use crate::machine::Fitness;
use crate::network::Phase;
use crate::simulation::{Event, MILLI, SECOND, Simulation, Turn, id_of, machine_of, peer};

const ASK_EVERY: u64 = 30 * MILLI;

/// A call that is put to one node after another until it has an answer.
pub struct Errand {
    identity: Identity,
    call: Call,
    attempt: Option<(LinkId, u64)>,
}

impl Errand {
    pub fn new(identity: Identity, call: Call) -> Self {
        Self { identity, call, attempt: None }
    }
}

#[derive(Default)]
pub struct Operator {
    orders: VecDeque<Errand>,
    /// The one voter or learner that has lost data, until it is whole again or removed.
    pub patient: Option<usize>,
}

impl Operator {
    pub fn is_idle(&self) -> bool {
        self.orders.is_empty() && self.patient.is_none()
    }
}

pub fn admin() -> Identity {
    Identity::new(Role::Admin, 1, "admin")
}

impl Simulation {
    /// Without `from`, the caller is on whichever machine it asks.
    fn pursue(&mut self, errand: &mut Errand, from: Option<usize>) -> Option<Reply> {
        let mut hint = None;
        if let Some((link, since)) = errand.attempt {
            let reply = self.heard_on(link).iter().find_map(|message| match message {
                Message::Reply { reply, .. } => Some(reply.clone()),
                Message::Refusal(error) => Some(Reply::Failed(error.clone())),
                _ => None,
            });
            if reply.is_none() && self.network.end(link).phase != Phase::Closed && self.now - since < SECOND / 2 {
                return None;
            }
            self.close(link);
            match reply {
                Some(Reply::NotYet { leader, .. }) => hint = leader.map(|address| address.parse().unwrap()),
                Some(reply) => return Some(reply),
                None => {}
            }
        }
        let mut voters = self.members();
        voters.retain(|&at| !self.machines[at].is_edge() && Some(at) != from);
        let to = hint.unwrap_or_else(|| self.random.pick(&voters));
        let script = vec![Message::Call { token: 0, call: errand.call.clone() }];
        errand.attempt = Some((self.call(errand.identity.clone(), from.unwrap_or(to), to, script), self.now));
        None
    }

    pub fn go_on_joining(&mut self, at: usize) {
        let mut errand = self.machines[at].joining.take().unwrap();
        match self.pursue(&mut errand, Some(at)) {
            Some(Reply::Seed(_)) => {
                self.machines[at].disk = Some(Disk::default());
                self.start(at);
            }
            Some(Reply::Failed(error)) => self.fail(at, &error),
            Some(reply) => panic!("a join is answered with {reply:?}"),
            None => {
                self.machines[at].joining = Some(errand);
                self.turn_after(ASK_EVERY, at, Turn::Join);
            }
        }
    }

    pub fn order(&mut self, call: Call) {
        self.trace(0, format_args!("the operator orders {call:?}"));
        self.operator.orders.push_back(Errand::new(admin(), call));
    }

    /// The machine starts at once, so it may well ask to join before the order is through.
    pub fn add_voter(&mut self) -> usize {
        let at = self.machines.len();
        let peers = self.oracle.roster().members.iter().map(|member| member.peer.clone()).chain([peer(at)]).collect();
        self.order(Call::Add(peer(at)));
        self.add_machine(Role::Voter, peers)
    }

    pub fn remove(&mut self, at: usize) {
        let is_edge = self.machines[at].is_edge();
        self.order(if is_edge { Call::Retire { id: id_of(at) } } else { Call::Remove { name: peer(at).name } });
    }

    pub fn operate(&mut self) {
        self.after(ASK_EVERY, Event::Operator);
        let Some(mut errand) = self.operator.orders.pop_front() else { return self.nurse() };
        match (self.pursue(&mut errand, None), &errand.call) {
            // Under faults a hand-over may never come about, and then holds up the orders behind it.
            (None, Call::Transfer { .. }) if !self.faults.is_empty() && self.random.percent(3) => {}
            (None, _) => self.operator.orders.push_front(errand),
            (Some(Reply::Done), Call::Remove { name }) => self.dispose_of(name[1..].parse().unwrap()),
            (Some(Reply::Done), &Call::Retire { id }) => self.dispose_of(machine_of(id)),
            (Some(Reply::Done), _) => {}
            (Some(reply), call) => panic!("{call:?} is answered with {reply:?}"),
        }
    }

    fn dispose_of(&mut self, at: usize) {
        assert!(self.oracle.roster().retired.contains(&id_of(at)), "n{at} is said to be removed, and is not");
        self.machines[at].fitness = Fitness::Removed;
        self.operator.patient.take_if(|patient| *patient == at);
        if self.random.percent(50) {
            self.cut_power(at);
        }
        // Edges get files without it.
        for edge in self.members() {
            if self.machines[edge].is_edge() && self.machines[edge].process.is_some() {
                self.kill(edge);
                self.start(edge);
            }
        }
    }

    fn nurse(&mut self) {
        let Some(at) = self.operator.patient else { return };
        let lost = self.machines[at].lost_disks.last().unwrap();
        let (lost_index, lost_term) = (lost.last_index(), lost.term);
        match self.machines[at].fitness {
            Fitness::Damaged => {
                self.remove(at);
                self.add_voter();
            }
            // Nothing can make up for a silent loss of what a majority hung on. So the disk comes back only when the
            // other voters have all moved past it.
            Fitness::SwitchedOff => {
                let has_passed = |&other: &usize| {
                    let passed = self.oracle.point_at(self.machines[other].shown());
                    other == at || (passed.index > lost_index && passed.term >= lost_term)
                };
                if self.oracle.voters().iter().all(has_passed) {
                    self.machines[at].fitness = Fitness::Sound;
                    self.start(at);
                } else if self.random.percent(2) {
                    self.machines[at].fitness = Fitness::Damaged;
                }
            }
            _ if self.machines[at].shown() > lost_index
                && self.is_undamaged()
                && self.oracle.roster().stage_of(id_of(at)) == Some(Stage::Voter) =>
            {
                self.reach(at, "lost data fetched again");
                self.operator.patient = None;
            }
            _ => {}
        }
    }
}
