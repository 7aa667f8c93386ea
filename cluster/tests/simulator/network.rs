//! Links with two lanes, which are worse than TCP: between hosts they also lose, repeat and reorder messages.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use hublog_cluster::config::Identity;
use hublog_cluster::net::{Lane, LinkId, MAX_URGENT_BYTES};
use hublog_cluster::protocol::Message;

use crate::machine::Input;
use crate::simulation::{Event, MILLI, SECOND, Simulation};
use crate::world::Backlogs;

const DIAL_TIMEOUT: u64 = SECOND;
const TRICKLE_EVERY: usize = 200 * MILLI as usize;

pub enum Packet {
    Open,
    /// Part of a message on a slow line.
    Trickle,
    Message(Bytes),
    Close,
}

pub enum Owner {
    Node,
    Client(usize),
    /// Somebody with no node, who says one lot of things as soon as the link is open.
    Caller {
        identity: Identity,
        script: Vec<Message>,
        heard: Vec<Message>,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Opening,
    Open,
    Closed,
}

pub struct End {
    pub at: usize,
    pub owner: Owner,
    pub phase: Phase,
    /// When the last packet of each lane gets here.
    lanes: [u64; 2],
}

#[derive(Default)]
pub struct Network {
    ends: Vec<End>,
    pub backlogs: Backlogs,
    /// Nothing gets from the first machine of a pair to the second.
    pub cut: BTreeSet<(usize, usize)>,
    /// The time that a byte takes to reach each of these machines from another. Nothing overtakes on such a line.
    pub slow: BTreeMap<usize, u64>,
    /// If set, it gets a copy of every message.
    pub wiretap: Option<Vec<Bytes>>,
    held_up: Vec<(LinkId, Packet)>,
}

fn far(link: LinkId) -> LinkId {
    LinkId(link.0 ^ 1)
}

impl Network {
    pub fn end(&mut self, link: LinkId) -> &mut End {
        &mut self.ends[link.0 as usize]
    }

    pub fn far_end(&self, link: LinkId) -> &End {
        &self.ends[far(link).0 as usize]
    }

    pub fn links(&self, is_wanted: impl Fn(&End) -> bool) -> Vec<LinkId> {
        let live = self.ends.iter().zip(0..).filter(|(end, _)| end.phase != Phase::Closed && is_wanted(end));
        live.map(|(_, number)| LinkId(number)).collect()
    }
}

impl Simulation {
    pub fn dial(&mut self, link: LinkId, from: usize, owner: Owner, to: usize) {
        assert_eq!(link.0 as usize, self.network.ends.len());
        let end = |at, owner| End { at, owner, phase: Phase::Opening, lanes: [0; 2] };
        self.network.ends.extend([end(from, owner), end(to, Owner::Node)]);
        self.send_in_both_lanes(link, Packet::Open);
        self.after(DIAL_TIMEOUT, Event::DialEnds(link));
    }

    pub fn end_dial(&mut self, link: LinkId) {
        if self.network.end(link).phase == Phase::Opening {
            self.reset(link);
        }
    }

    pub fn close(&mut self, link: LinkId) {
        if std::mem::replace(&mut self.network.end(link).phase, Phase::Closed) != Phase::Closed {
            self.send_in_both_lanes(link, Packet::Close);
        }
    }

    /// Closes an end without its owner's asking.
    pub fn reset(&mut self, link: LinkId) {
        self.send_in_both_lanes(link, Packet::Close);
        self.deliver(link, Packet::Close);
    }

    fn is_local(&mut self, link: LinkId) -> bool {
        self.network.end(link).at == self.network.far_end(link).at
    }

    fn latency(&mut self, link: LinkId) -> u64 {
        let usual = if self.is_local(link) { 50 } else { self.climate.network_delay };
        self.random.delay(usual)
    }

    fn send_in_both_lanes(&mut self, link: LinkId, packet: Packet) {
        let earliest = self.now + self.latency(link);
        let lanes = &mut self.network.end(far(link)).lanes;
        let due = earliest.max(lanes[0]).max(lanes[1]);
        *lanes = [due; 2];
        self.after(due - self.now, Event::Arrive(far(link), packet));
    }

    pub fn send(&mut self, link: LinkId, message: Message) {
        if self.network.end(link).phase != Phase::Open {
            return;
        }
        let mishaps = if self.is_local(link) { 0 } else { self.climate.mishaps };
        // A pull that is repeated begins a second image under one token, whose pieces could pass for the first's.
        let may_repeat = !matches!(message, Message::Pull { .. });
        let (lane, bytes) = (message.lane(), Bytes::from(message.encode().collect::<Vec<_>>().concat()));
        assert!(lane == Lane::Bulk || bytes.len() <= MAX_URGENT_BYTES);
        self.network.wiretap.iter_mut().for_each(|wiretap| wiretap.push(bytes.clone()));
        let copies =
            if self.random.percent(mishaps) { 0 } else { 1 + u8::from(may_repeat && self.random.percent(mishaps)) };
        for _ in 0..copies {
            self.occupy_slow_line(link, bytes.len() as u64);
            let earliest = self.now + self.latency(link);
            let last = &mut self.network.end(far(link)).lanes[lane as usize];
            *last = earliest.max(*last);
            let delay = *last - self.now + if self.random.percent(mishaps) { self.random.delay(50 * MILLI) } else { 0 };
            self.network.backlogs.0.borrow_mut()[link.0 as usize] += bytes.len();
            self.after(delay, Event::Arrive(far(link), Packet::Message(bytes.clone())));
        }
    }

    fn occupy_slow_line(&mut self, link: LinkId, size_bytes: u64) {
        let byte_time = self.network.slow.get(&self.network.far_end(link).at).copied();
        let Some(byte_time) = byte_time.filter(|_| !self.is_local(link)) else { return };
        let lanes = &mut self.network.end(far(link)).lanes;
        let start = self.now.max(lanes[0]).max(lanes[1]);
        *lanes = [start + size_bytes * byte_time; 2];
        for time in (start..lanes[0]).step_by(TRICKLE_EVERY).skip(1) {
            self.after(time - self.now, Event::Arrive(far(link), Packet::Trickle));
        }
    }

    pub fn arrive(&mut self, link: LinkId, packet: Packet) {
        let (from, to) = (self.network.far_end(link).at, self.network.end(link).at);
        let is_cut = self.network.cut.contains(&(from, to));
        let is_paused = matches!(self.network.end(link).owner, Owner::Node) && self.machines[to].is_paused();
        if (is_cut && !self.climate.partitions_lose) || (is_paused && !is_cut) {
            return self.network.held_up.push((link, packet));
        }
        if let Packet::Message(bytes) = &packet {
            self.network.backlogs.0.borrow_mut()[far(link).0 as usize] -= bytes.len();
        }
        if !is_cut {
            self.deliver(link, packet);
        }
    }

    /// Mends these cuts, and lets through what can now pass.
    pub fn reconnect(&mut self, pairs: &[(usize, usize)]) {
        self.network.cut.retain(|pair| !pairs.contains(pair));
        std::mem::take(&mut self.network.held_up).into_iter().for_each(|(link, packet)| self.arrive(link, packet));
    }

    fn deliver(&mut self, link: LinkId, packet: Packet) {
        let (at, phase, is_dialler) =
            (self.network.end(link).at, self.network.end(link).phase, link.0.is_multiple_of(2));
        let input = match (packet, phase) {
            (Packet::Open, Phase::Opening) if is_dialler || self.machines[at].node().is_some() => {
                self.network.end(link).phase = Phase::Open;
                if !is_dialler {
                    self.send_in_both_lanes(link, Packet::Open);
                }
                let far = self.network.far_end(link);
                let peer = match &far.owner {
                    Owner::Node => Some(self.machines[far.at].identity.clone()),
                    Owner::Client(_) => None,
                    Owner::Caller { identity, .. } => Some(identity.clone()),
                };
                Input::Opened(link, peer)
            }
            (Packet::Message(bytes), Phase::Open) => {
                let words = bytes.chunks(8).map(|word| word.iter().fold(0, |sum, &byte| sum << 8 | u64::from(byte)));
                let mix = |sum: u64, word: u64| (sum.rotate_left(5) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
                self.fingerprint = words.take(12).chain([self.now, link.0]).fold(self.fingerprint, mix);
                Input::Received(link, Message::decode(&bytes).expect("a message does not decode"))
            }
            (Packet::Trickle, Phase::Open) if matches!(self.network.end(link).owner, Owner::Node) => {
                return *self.process(at).node.world.trickles.entry(link).or_default() += 1;
            }
            (Packet::Close, Phase::Closed) => return,
            (Packet::Close, _) => {
                self.network.end(link).phase = Phase::Closed;
                if phase == Phase::Opening && !is_dialler {
                    return;
                }
                Input::Closed(link)
            }
            // As a host does that has power, but no such connection.
            (Packet::Open, _) | (_, Phase::Closed) if self.machines[at].has_power => {
                self.network.end(link).phase = Phase::Closed;
                return self.send_in_both_lanes(link, Packet::Close);
            }
            _ => return,
        };
        match (&mut self.network.end(link).owner, input) {
            (Owner::Node, input) => self.give(at, input),
            (&mut Owner::Client(client), input) => self.tell_client(client, input),
            (Owner::Caller { script, .. }, Input::Opened(..)) => {
                std::mem::take(script).into_iter().for_each(|message| self.send(link, message));
            }
            (Owner::Caller { heard, .. }, Input::Received(_, message)) => heard.push(message),
            (Owner::Caller { .. }, _) => {}
        }
    }

    /// Opens a link for somebody who has no node.
    pub fn call(&mut self, identity: Identity, from: usize, to: usize, script: Vec<Message>) -> LinkId {
        let link = self.network.backlogs.new_link();
        self.dial(link, from, Owner::Caller { identity, script, heard: Vec::new() }, to);
        link
    }

    pub fn heard_on(&mut self, link: LinkId) -> &[Message] {
        let Owner::Caller { heard, .. } = &self.network.end(link).owner else { unreachable!() };
        heard
    }
}
