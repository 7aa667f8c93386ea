//! A host, and the life of the process that runs its node.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use bytes::Bytes;
use hublog_cluster::config::{Identity, Peer, Role};
use hublog_cluster::net::LinkId;
use hublog_cluster::node::{Done, Node, NodeSettings, Read};
use hublog_cluster::protocol::{Call, Message};
use hublog_cluster::{Error, ErrorKind};
use hublog_core::replica::{Point, Question};

use crate::disk::{Disk, Step};
use crate::network::{Owner, Phase};
use crate::operator::Errand;
use crate::simulation::{ELECTION_TIMEOUT, Event, MILLI, Simulation, Turn, id_of, peer};
use crate::world::Outbox;

pub const LOG: u64 = 7;

pub enum Input {
    Opened(LinkId, Option<Identity>),
    Received(LinkId, Message),
    Closed(LinkId),
    Done(Done),
}

pub type Lookup = (u64, Question);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fitness {
    Sound,
    /// It stays off until the operator starts it.
    SwitchedOff,
    /// Its node has found that it has lost data.
    Damaged,
    Removed,
}

pub struct Process {
    pub node: Node<Outbox>,
    pub inbox: Vec<Input>,
    pub is_paused: bool,
    pub writes: VecDeque<Step>,
    pub is_writing: bool,
    /// Each with the point that was committed when it was asked for.
    pub reads: VecDeque<(LinkId, Read, Point)>,
    pub images: BTreeMap<LinkId, VecDeque<Bytes>>,
    pub checkpoint_at: u64,
}

pub struct Machine {
    pub identity: Identity,
    pub peers: Vec<Peer>,
    /// The only upstream of an edge that is chained to another.
    pub feeder: Option<usize>,
    pub fitness: Fitness,
    /// It has committed frames that the majority has forgotten.
    pub has_diverged: bool,
    pub has_power: bool,
    /// By how much its clock is ahead of the true time.
    pub clock_error: i64,
    pub disk: Option<Disk>,
    /// What was on the disk before it was wiped or rolled back.
    pub lost_disks: Vec<Disk>,
    pub backup: Option<Disk>,
    /// Counts the deaths of its process.
    pub life: u64,
    pub process: Option<Box<Process>>,
    pub joining: Option<Errand>,
}

impl Machine {
    pub fn node(&self) -> Option<&Node<Outbox>> {
        self.process.as_ref().map(|process| &process.node)
    }

    pub fn is_paused(&self) -> bool {
        self.process.as_ref().is_some_and(|process| process.is_paused)
    }

    pub fn is_edge(&self) -> bool {
        self.identity.role == Role::Edge
    }

    pub fn shown(&self) -> u64 {
        self.disk.as_ref().map_or(0, |disk| disk.shown)
    }
}

impl Simulation {
    pub fn add_machine(&mut self, role: Role, peers: Vec<Peer>) -> usize {
        let at = self.machines.len();
        self.machines.push(Machine {
            identity: Identity::new(role, id_of(at), peer(at).name),
            peers,
            feeder: None,
            fitness: Fitness::Sound,
            has_diverged: false,
            has_power: true,
            clock_error: 0,
            disk: None,
            lost_disks: Vec::new(),
            backup: None,
            life: 0,
            process: None,
            joining: None,
        });
        self.add_clients(at);
        let delay = self.random.delay(100 * MILLI);
        self.after(delay, Event::Start(at));
        at
    }

    /// The machines that have not been removed.
    pub fn members(&self) -> Vec<usize> {
        (0..self.machines.len()).filter(|&at| self.machines[at].fitness != Fitness::Removed).collect()
    }

    pub fn leader(&self) -> Option<usize> {
        let leading = (0..self.machines.len()).filter(|&at| self.machines[at].node().is_some_and(Node::leads));
        leading.max_by_key(|&at| self.machines[at].node().map(|node| node.ledger().point.term))
    }

    fn settings(&mut self, at: usize) -> NodeSettings {
        let mut upstream = self.members();
        upstream.retain(|&other| other != at && self.machines[at].is_edge());
        self.random.shuffle(&mut upstream);
        let machine = &self.machines[at];
        let upstream =
            machine.feeder.filter(|feeder| upstream.contains(feeder)).map_or(upstream, |feeder| vec![feeder]);
        NodeSettings {
            identity: machine.identity.clone(),
            instance: if machine.is_edge() { machine.identity.id | machine.life << 16 } else { machine.identity.id },
            certificate: None,
            peers: machine.peers.clone(),
            upstream: upstream.iter().map(usize::to_string).collect(),
            election_timeout: Duration::from_micros(ELECTION_TIMEOUT),
            liveness_timeout: Duration::from_secs(4),
            log: LOG,
            seed: Some(Vec::new()),
            window_bytes: self.climate.window_bytes.clone(),
            pull_patience: Duration::from_micros(self.climate.pull_patience),
        }
    }

    pub fn start(&mut self, at: usize) {
        let machine = &mut self.machines[at];
        if machine.process.is_some() || machine.joining.is_some() || machine.fitness != Fitness::Sound {
            return;
        }
        machine.has_power = true;
        let Some(disk) = &mut machine.disk else {
            let call = Call::Join { admission: self.random.word() | 1 };
            machine.joining = Some(Errand::new(machine.identity.clone(), call));
            return self.turn_after(0, at, Turn::Join);
        };
        let (tail, restored) = (disk.recover(), disk.restored());
        self.trace(at, format_args!("starts at {} with {} more frames", restored.checkpoint.index, tail.len()));
        let wall_clock = self.wall_clock(at);
        let world = Outbox { backlogs: self.network.backlogs.clone(), wall_clock, ..Outbox::default() };
        match Node::new(world, self.settings(at), &restored, tail, self.clock(), self.random.word()) {
            Ok(node) => {
                self.machines[at].process = Some(Box::new(Process {
                    node,
                    inbox: Vec::new(),
                    is_paused: false,
                    writes: VecDeque::new(),
                    is_writing: false,
                    reads: VecDeque::new(),
                    images: BTreeMap::new(),
                    checkpoint_at: self.now,
                }));
                self.take_turn(at, Turn::Tick);
            }
            // A founder that has lost its ledger knows only of the voters in its file. The operator does as it is told.
            Err(error) if error.to_string().contains("the file's `peers`") && self.oracle.voters().len() > 1 => {
                self.reach(at, "file brought up to date");
                self.machines[at].peers = self.oracle.roster().members.iter().map(|it| it.peer.clone()).collect();
                self.start(at);
            }
            Err(error) => self.fail(at, &error),
        }
    }

    /// A node may stop of its own accord only for a true reason.
    pub fn fail(&mut self, at: usize, error: &Error) {
        self.trace(at, format_args!("fails: {error}"));
        let fitness = match error.kind() {
            ErrorKind::Unauthorized if self.oracle.roster().retired.contains(&id_of(at)) => Fitness::Removed,
            ErrorKind::Corrupt if !self.machines[at].lost_disks.is_empty() => Fitness::Damaged,
            ErrorKind::Diverged if self.machines[at].has_diverged => Fitness::Damaged,
            _ => panic!("n{at} failed: {error}"),
        };
        self.reach(at, if fitness == Fitness::Removed { "removed node stops" } else { "lost data detected" });
        self.kill(at);
        self.machines[at].fitness = fitness;
    }

    /// Guests live on, and peers are told that the links are gone.
    pub fn kill(&mut self, at: usize) {
        let links = self.network.links(|end| end.at == at && matches!(end.owner, Owner::Node));
        links.into_iter().for_each(|link| self.close(link));
        self.end_process(at);
    }

    /// Nobody is told.
    pub fn cut_power(&mut self, at: usize) {
        for link in self.network.links(|end| end.at == at) {
            self.network.end(link).phase = Phase::Closed;
        }
        self.machines[at].has_power = false;
        self.end_process(at);
        if let Some(disk) = &mut self.machines[at].disk
            && self.random.percent(75)
        {
            disk.shown = disk.checkpoint.index;
        }
    }

    fn end_process(&mut self, at: usize) {
        let machine = &mut self.machines[at];
        (machine.life, machine.joining) = (machine.life + 1, None);
        let waiting = machine.process.as_ref().map_or(0, |process| process.writes.len());
        let kept = if self.random.percent(50) { 0 } else { self.random.below(waiting + 1) };
        if kept < waiting {
            self.reach(at, "write lost");
        }
        self.write_steps(at, kept);
        self.machines[at].process = None;
        self.end_clients(at);
        self.reconnect(&[]);
    }
}
