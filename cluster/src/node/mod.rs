//! A node's logic, with no I/O, clock or randomness of its own, so that a simulator can drive it.
//!
//! Its host tells it what has happened, by [`Node::advance_to`], [`Node::opened`], [`Node::receive`], [`Node::closed`]
//! and [`Node::done`], and then calls [`Node::drive`]. After an error the node is dropped, as if its process had died.

mod clocks;
mod consensus;
mod contacts;
mod divergence;
mod feed;
mod healing;
mod health;
mod intake;
mod links;
mod membership;
mod pull;
mod revocation;
mod rivals;
mod route;
mod translate;
mod window;
mod world;

use std::ops::Range;
use std::time::Duration;

use hublog_core::replica::Restored;
pub use world::{Done, Fetched, Read, World, Write};

use self::consensus::RaftGroup;
use crate::config::{Certificate, Config, Identity, Peer, Role};
use crate::ledger::{Entry, Ledger, mix};
use crate::net::LinkId;
use crate::protocol::{Call, Message, Reply};
use crate::{ErrorKind, Result};

/// Many short ticks make it unlikely that two nodes stand for election at once.
const ELECTION_TICKS: usize = 20;
const BEAT_TICKS: u64 = 5;
const MIN_MEMBER_LEASE: Duration = Duration::from_millis(900);
/// A node reports this often within the time after which it would be taken for dead.
const REPORTS_PER_TIMEOUT: u32 = 8;
/// About so much is sent in answer to one pull.
pub const MAX_PULL_BYTES: usize = 2 << 20;

#[derive(Clone, Debug)]
pub struct NodeSettings {
    pub identity: Identity,
    /// Stands for the node in the owners of its ephemeral keys. Edges that run from one file each have their own.
    pub instance: u64,
    pub certificate: Option<Certificate>,
    pub peers: Vec<Peer>,
    pub upstream: Vec<String>,
    pub election_timeout: Duration,
    pub liveness_timeout: Duration,
    pub log: u64,
    /// What a new replica makes its directory from. `None` while this one's is damaged.
    pub seed: Option<Vec<u8>>,
    /// How much of the applied log stays in memory: always, and at most for a follower that is behind. A quarter of the
    /// most is also how much of an image may be under way.
    pub window_bytes: Range<usize>,
    /// After so long without an answer, a pull begins anew. A link that stays up loses nothing, so this is a last resort,
    /// and leaves time for the largest frame on a slow line.
    pub pull_patience: Duration,
}

impl NodeSettings {
    pub fn new(config: &Config, instance: u64, log: u64, seed: Option<Vec<u8>>) -> Self {
        Self {
            identity: config.identity.clone(),
            instance,
            certificate: config.certificate(),
            peers: config.peers.clone(),
            upstream: config.upstream.clone(),
            election_timeout: config.election_timeout,
            liveness_timeout: config.liveness_timeout,
            log,
            seed,
            window_bytes: 2 << 20..32 << 20,
            pull_patience: Duration::from_secs(1800),
        }
    }

    fn is_edge(&self) -> bool {
        self.identity.role == Role::Edge
    }

    /// For how long the members of groups go on delivering once the node is out of touch: over the usual gaps between
    /// heartbeats, and under the time after which their keys can go.
    pub fn member_lease(&self) -> Duration {
        (2 * self.election_timeout).max(MIN_MEMBER_LEASE).min(self.liveness_timeout * 3 / 4).max(self.election_timeout)
    }

    fn tick(&self) -> Duration {
        self.election_timeout / ELECTION_TICKS as u32
    }
}

pub struct Node<W> {
    pub world: W,
    settings: NodeSettings,
    ledger: Ledger,
    group: RaftGroup,
    intake: intake::Intake,
    links: links::PeerLinks,
    route: route::Route,
    contacts: contacts::Contacts,
    pull: Option<pull::Pull>,
    staging: pull::Staging,
    healing: healing::Healing,
    feeds: feed::Feeds,
    agreed: Option<clocks::Agreed>,
    recent: divergence::Recent,
    /// Since when it has had no leader, and has lacked frames that another voter has committed.
    abstains_since: Option<Duration>,
    rivals: rivals::Rivals,
    progress: health::CatchUp,
    started_at: Duration,
    now: Duration,
    ticks: u64,
    next_tick: Duration,
    next_report: Duration,
    random: u64,
    last_token: u64,
}

impl<W: World> Node<W> {
    /// `tail` has the frames after the checkpoint. `random` has to differ from one start to the next.
    pub fn new(
        world: W,
        settings: NodeSettings,
        restored: &Restored,
        tail: Vec<Entry>,
        now: Duration,
        random: u64,
    ) -> Result<Self> {
        let ledger = Ledger::decode(restored.checkpoint, &restored.ledger)?;
        let tail = if restored.least_image_end > 0 { Vec::new() } else { tail };
        let mut node = Self {
            world,
            group: RaftGroup::new(&settings, restored, &ledger, tail)?,
            settings,
            ledger,
            intake: Default::default(),
            links: Default::default(),
            route: Default::default(),
            contacts: Default::default(),
            pull: None,
            staging: pull::Staging::new(restored),
            healing: healing::Healing::new(restored.is_recovering, restored.least_image_end),
            feeds: Default::default(),
            agreed: None,
            recent: Default::default(),
            abstains_since: None,
            rivals: Default::default(),
            progress: Default::default(),
            started_at: now,
            now,
            ticks: 0,
            next_tick: now,
            next_report: now,
            random,
            last_token: 0,
        };
        node.last_token = node.draw() >> 2;
        node.check_not_barred()?;
        node.check_can_recover()?;
        node.drive_consensus()?;
        node.campaign_if_alone()?;
        Ok(node)
    }

    pub fn settings(&self) -> &NodeSettings {
        &self.settings
    }

    pub fn set_seed(&mut self, seed: Option<Vec<u8>>) {
        self.settings.seed = seed;
    }

    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    /// Why a peer could not be reached the last time that one could not.
    pub fn last_link_failure(&self) -> Option<&str> {
        self.links.last_failure.as_deref()
    }

    /// The bytes of applied frames that are kept in memory, and how many requests, askers and links are waiting.
    pub fn backlog(&self) -> (usize, usize) {
        let applied = self.group.window().all().take_while(|entry| entry.index <= self.ledger.point.index);
        let waiting = self.intake.waiting() + self.route.waiting() + self.links.open.len();
        (applied.map(window::weight_bytes).sum(), waiting)
    }

    /// When [`Self::advance_to`] has to be called at the latest.
    pub fn next_tick(&self) -> Duration {
        if self.intake.has_put_off_work() { self.now } else { self.next_tick }
    }

    /// Returns whether a tick was due. Ticks that were missed are not made up for: a stall here is no sign of a dead
    /// leader.
    pub fn advance_to(&mut self, now: Duration) -> Result<bool> {
        self.now = now;
        let Some(delay) = now.checked_sub(self.next_tick) else { return Ok(false) };
        let (tick, was_stalled) = (self.settings.tick(), delay > self.settings.election_timeout);
        self.next_tick = if delay < tick { self.next_tick } else { now } + tick;
        self.ticks += 1;
        if !self.is_frozen() && !self.settings.is_edge() {
            self.tick_consensus();
            self.advance_roster()?;
            self.compare_clocks();
        }
        self.tick_links(was_stalled);
        self.tick_contacts(was_stalled);
        if self.ticks.is_multiple_of(BEAT_TICKS) {
            self.send_beats();
            self.ask_for_goal();
        }
        if now >= self.next_report {
            self.next_report = now + self.settings.liveness_timeout / REPORTS_PER_TIMEOUT;
            self.announce_presence();
        }
        Ok(true)
    }

    pub fn receive(&mut self, link: LinkId, message: Message) -> Result<()> {
        if !self.admits(link, &message) {
            return Ok(());
        }
        let voter = self.links.open.get(&link).and_then(links::PeerLink::voter);
        match message {
            Message::Heartbeat(beat) => {
                self.hear_beat(link, beat)?;
                self.note_beat(link, &beat);
            }
            Message::Refusal(error) if error.kind() == ErrorKind::Unauthorized && self.links.can_dismiss(link) => {
                return Err(error);
            }
            Message::Refusal(error) => match self.links.beat_on(link) {
                Some(beat) if error.kind() == ErrorKind::Diverged => self.part_ways(link, beat)?,
                _ => self.close(link, &error),
            },
            Message::Consensus(message) => return voter.map_or(Ok(()), |from| self.step(from, message)),
            Message::Behind { term } if term >= self.group.term() => self.begin_pull(link),
            Message::Alive(presence) => self.take_presence(presence),
            Message::Request(request) => self.take_request(link, request),
            Message::Call { token, call } => return self.take_call(link, token, call),
            Message::Reply { token, reply: Reply::CaughtUp { index } } if self.towards_leader() == Some(link) => {
                self.confirm_read(token, index);
            }
            Message::Pull { token, after, bookmark } => self.take_pull(link, token, after, bookmark),
            Message::NextPiece { token, staged_bytes } => self.take_next_piece(link, token, staged_bytes),
            Message::Borrow { token, question } => self.take_question(link, token, question),
            Message::Loan { token, answer } => self.take_loan(link, token, answer),
            Message::Recovering { term, last_index } => {
                voter.into_iter().for_each(|id| self.set_goal_for(link, id, term, last_index))
            }
            Message::Goal { term, index } => self.take_goal(term, index),
            Message::Frames { token, term, is_at_end, entries } => {
                self.take_frames(link, token, term, is_at_end, entries)
            }
            Message::Piece { token, term, end, at, is_last, bytes } => {
                self.take_piece(link, [token, term, at], end, is_last, bytes)?
            }
            Message::Behind { .. } | Message::Reply { .. } | Message::Answer { .. } => {}
        }
        Ok(())
    }

    fn take_call(&mut self, link: LinkId, token: u64, call: Call) -> Result<()> {
        let reply = match (call, self.links.open.get(&link).and_then(|link| link.peer.clone())) {
            (Call::CatchUp, _) => {
                self.take_catch_up((link, token));
                return Ok(());
            }
            (Call::Status, _) => Reply::Status(self.status()),
            (Call::Join { admission }, Some(joiner)) => self.join(&joiner, admission)?,
            (Call::Join { .. }, None) => return Ok(()),
            (Call::Add(peer), _) => self.as_leader(|node| node.add(peer))?,
            (Call::Remove { name }, _) => self.as_leader(|node| node.remove(&name))?,
            (Call::Retire { id }, _) => self.as_leader(|node| node.retire(id))?,
            (Call::Revoke { id, before }, _) => self.as_leader(|node| node.revoke(link, id, before))?,
            (Call::Transfer { name }, _) => self.as_leader(|node| node.transfer(&name))?,
        };
        if !self.is_congested(link) {
            self.world.send(link, Message::Reply { token, reply });
        }
        Ok(())
    }

    pub fn done(&mut self, done: Done) -> Result<()> {
        match done {
            Done::Persisted { number } => self.persisted(number),
            Done::Staged { token, bookmark } => self.staged(token, bookmark),
            Done::Lent { link, token, answer } => self.lend(link, token, answer),
            Done::Installed(restored) => self.installed(&restored)?,
            Done::Read { link, found } => self.found(link, found),
            Done::LookedUp { number, findings } => self.intake.found(number, findings),
        }
        Ok(())
    }

    /// Does all that has become possible. Whatever arrived since the last call shares a write and a round of messages.
    pub fn drive(&mut self) -> Result<()> {
        if self.agreed.is_none() && !self.settings.is_edge() {
            self.compare_clocks();
        }
        self.pass_on_askers();
        self.drive_consensus()?;
        self.intake.renew_budget();
        while self.propose_queued()? {
            self.drive_consensus()?;
        }
        self.end_recovery_if_due();
        self.update_route();
        self.track_progress();
        self.release_askers();
        self.drive_pull();
        self.drive_feeds();
        Ok(())
    }

    fn id(&self) -> u64 {
        self.settings.identity.id
    }

    fn check_not_barred(&self) -> Result<()> {
        let issued = self.settings.certificate.map(|certificate| certificate.issued);
        self.bar_on(&self.settings.identity, issued).map_or(Ok(()), Err)
    }

    fn next_token(&mut self) -> u64 {
        self.last_token += 1;
        self.last_token
    }

    /// SplitMix64.
    fn draw(&mut self) -> u64 {
        self.random = self.random.wrapping_add(0x9e37_79b9_7f4a_7c15);
        mix(self.random)
    }
}
