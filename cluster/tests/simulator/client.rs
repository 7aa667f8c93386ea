//! Handles that append and catch up, each with a real session.

use std::collections::BTreeMap;

use hublog_cluster::ledger::RequestId;
use hublog_cluster::net::LinkId;
use hublog_cluster::protocol::{Call, Message, Reply};
use hublog_cluster::session::Session;

use crate::history::{Intent, Name, Verdict};
use crate::machine::{Fitness, Input};
use crate::network::{Owner, Phase};
use crate::simulation::{Event, MILLI, SECOND, Simulation};

const STEP: u64 = 100 * MILLI;
const MAX_PIPELINED: usize = 24;

pub struct Client {
    at: usize,
    /// It is in another process than the node, and so outlives that.
    is_guest: bool,
    pub id: u64,
    session: Session<()>,
    deadlines: BTreeMap<u64, u64>,
    link: Option<LinkId>,
    /// The token of a wish to catch up, and what was committed when it was made.
    pub catching_up: Option<(u64, u64)>,
    asked_at: u64,
}

impl Simulation {
    /// Each machine has two. The first is a guest.
    pub fn add_clients(&mut self, at: usize) {
        for is_guest in [true, false] {
            let id = RequestId::session_for(self.random.word(), self.machines[at].is_edge());
            let delay = self.random.delay(STEP);
            let (session, deadlines) = (Session::new(id), BTreeMap::new());
            self.after(delay, Event::Client(self.clients.len()));
            self.clients.push(Client {
                at,
                is_guest,
                id,
                session,
                deadlines,
                link: None,
                catching_up: None,
                asked_at: 0,
            });
        }
    }

    pub fn guest_on(&self, at: usize) -> usize {
        2 * at
    }

    /// Ends the clients that went down with the node's process or with the machine. New ones take their place.
    pub fn end_clients(&mut self, at: usize) {
        for number in [self.guest_on(at), self.guest_on(at) + 1] {
            if self.clients[number].is_guest && self.machines[at].has_power {
                continue;
            }
            self.give_up(number, u64::MAX);
            self.clients[number].link.take().into_iter().for_each(|link| self.close(link));
            let id = RequestId::session_for(self.random.word(), self.machines[self.clients[number].at].is_edge());
            let client = &mut self.clients[number];
            (client.id, client.session, client.catching_up) = (id, Session::new(id), None);
        }
    }

    pub fn submit(&mut self, number: usize, intent: Intent, timeout: u64) -> Name {
        let client = &mut self.clients[number];
        let name = (client.id, client.session.last_sequence() + 1);
        client.deadlines.insert(client.session.submit(self.history.begin(name, intent), ()), self.now + timeout);
        self.send_due(number);
        name
    }

    pub fn catch_up(&mut self, number: usize) {
        let client = &mut self.clients[number];
        (client.catching_up, client.asked_at) = (Some((self.random.word(), self.oracle.committed())), 0);
        self.send_due(number);
    }

    fn give_up(&mut self, number: usize, now: u64) {
        let client = &mut self.clients[number];
        let late: Vec<_> = client.deadlines.extract_if(.., |_, deadline| *deadline <= now).collect();
        for (sequence, _) in late {
            let ((), was_sent) = client.session.give_up(sequence).unwrap();
            self.history.end((client.id, sequence), if was_sent { Verdict::Unknown } else { Verdict::Failed }, 0);
        }
    }

    pub fn step_client(&mut self, number: usize) {
        self.give_up(number, self.now);
        let at = self.clients[number].at;
        if self.machines[at].fitness == Fitness::Removed && self.clients[number].deadlines.is_empty() {
            return;
        }
        if self.clients[number].link.is_none() && self.machines[at].node().is_some() {
            let link = self.network.backlogs.new_link();
            self.clients[number].link = Some(link);
            self.dial(link, at, Owner::Client(number), at);
        }
        let is_open = self.machines[at].has_power && self.machines[at].disk.is_some();
        if self.is_busy && is_open && self.random.within(0..self.climate.client_pause) < STEP / 2 {
            self.make_requests(number);
        }
        self.send_due(number);
        let delay = self.random.within(1..2 * STEP);
        self.after(delay, Event::Client(number));
    }

    fn make_requests(&mut self, number: usize) {
        if self.clients[number].catching_up.is_none() && self.random.percent(40) {
            self.catch_up(number);
        }
        let room = MAX_PIPELINED.saturating_sub(self.clients[number].deadlines.len());
        for _ in 0..room.min(self.random.pick(&[0, 1, 1, 1, 2, 6])) {
            let (topic, key) = (self.random.below(4) as u8, self.random.below(2) as u8);
            let intent = match self.random.below(32) {
                0..4 => Intent::Unique { topic, id: self.now / SECOND + self.random.within(0..3) },
                4..8 => Intent::ExpectLast { topic, last: self.history.topics.get(&topic).copied() },
                8..12 => Intent::Swap { key, latest: self.history.keys.get(&key).copied() },
                // Any client delivers, due or not, as a deposed leader or one with a wrong clock would.
                12..16 => match self.history.scheduled.get(&key) {
                    Some(&waiting) => Intent::Deliver { name: key, waiting },
                    None => Intent::Schedule { name: key, delay: self.random.within(1..SECOND) },
                },
                16 => Intent::Rule { topic },
                17 => Intent::Erase { topic },
                _ => Intent::Append { topic, count: self.random.pick(&[1, 1, 2, 5]) },
            };
            let timeout = self.random.pick(&[10 * MILLI, 700 * MILLI, 5 * SECOND, 5 * SECOND]);
            self.submit(number, intent, timeout);
        }
    }

    fn send_due(&mut self, number: usize) {
        let (clock, client, mut due) = (self.clock(), &mut self.clients[number], Vec::new());
        let Some(link) = client.link.filter(|&link| self.network.end(link).phase == Phase::Open) else { return };
        client.session.send_due(clock, self.machines[client.at].shown(), |it| due.push(Message::Request(it)));
        if let Some((token, _)) = client.catching_up
            && (client.asked_at == 0 || self.now - client.asked_at > 500 * MILLI)
        {
            client.asked_at = self.now;
            due.push(Message::Call { token, call: Call::CatchUp });
        }
        due.into_iter().for_each(|message| self.send(link, message));
    }

    pub fn tell_client(&mut self, number: usize, input: Input) {
        let client = &mut self.clients[number];
        let (at, shown) = (client.at, self.machines[client.at].shown());
        match input {
            Input::Closed(_) => {
                client.link = None;
                client.session.set_route(0);
            }
            Input::Received(_, Message::Heartbeat(beat)) => {
                client.session.set_route(beat.route);
                client.asked_at = 0;
            }
            Input::Received(_, Message::Answer { sequence, outcome })
                if client.session.answered(sequence).is_some() =>
            {
                client.deadlines.remove(&sequence);
                self.history.end(
                    (client.id, sequence),
                    outcome.clone().map_or(Verdict::Unknown, Verdict::Answered),
                    shown,
                );
                // Only ten idle minutes make the ledger forget a session.
                assert!(outcome.is_some() || self.reached.contains_key("clock leaps"), "an answer is forgotten");
                self.reach(at, if outcome.is_some() { "answer" } else { "answer forgotten" });
            }
            Input::Received(_, Message::Reply { token, reply: Reply::CaughtUp { .. } }) => {
                if let Some((_, committed)) = client.catching_up.take_if(|(wanted, _)| *wanted == token) {
                    assert!(shown >= committed, "n{at} has caught up to {shown}, but {committed} was committed before");
                    self.reach(at, "caught up");
                }
            }
            _ => {}
        }
        self.send_due(number);
    }
}
