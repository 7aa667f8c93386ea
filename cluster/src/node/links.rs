//! Whom a node is connected to, whom it dials, and what each of them may say.

use std::collections::BTreeMap;
use std::time::Duration;

use super::revocation::{Proposed, revoked};
use super::{Node, NodeSettings, World};
use crate::config::{Identity, Role};
use crate::ledger::Stage;
use crate::net::LinkId;
use crate::protocol::{Call, Heartbeat, Message};
use crate::{Error, ErrorKind, Result};

/// In election timeouts: after so much silence a link is closed, and an edge leaves an upstream that is this stale.
const SILENCE: u32 = 5;
/// In ticks.
const REDIAL_AFTER: u32 = 5;
/// With this much waiting on a link, what can be sent again is dropped.
const MAX_QUEUED_BYTES: usize = 32 << 20;
const MAX_LINKS_PER_PEER: usize = 16;
/// Each instance that runs from an edge's file has a link of its own.
const MAX_LINKS_PER_EDGE: usize = 1024;

pub(super) struct PeerLink {
    /// `None` for a process on this host.
    pub peer: Option<Identity>,
    /// When its certificate was issued, in seconds since 1970.
    pub issued: Option<u64>,
    /// The latest. A replica is not listened to before its first, which shows that it has the same log.
    pub beat: Option<Heartbeat>,
    pub beat_at: Duration,
    pub revocation: Option<Proposed>,
    opened_at: Duration,
    heard_at: Duration,
    /// As of the last tick.
    received_bytes: u64,
}

impl PeerLink {
    pub fn voter(&self) -> Option<u64> {
        self.peer.as_ref().filter(|peer| peer.role == Role::Voter).map(|peer| peer.id)
    }
}

#[derive(Default)]
pub(super) struct PeerLinks {
    pub open: BTreeMap<LinkId, PeerLink>,
    /// The newest link to each voter that has sent a beat.
    voters: BTreeMap<u64, LinkId>,
    /// The link that was last dialled to each voter, or under zero to an edge's upstream, while it lasts.
    dialled: BTreeMap<u64, LinkId>,
    redial_at: BTreeMap<u64, Duration>,
    upstream_attempts: usize,
    /// Why the last link that was dialled is gone.
    pub last_failure: Option<String>,
}

const UPSTREAM: u64 = 0;

impl PeerLinks {
    pub fn to_voter(&self, id: u64) -> Option<LinkId> {
        self.voters.get(&id).copied()
    }

    pub fn to_voters(&self) -> impl Iterator<Item = LinkId> {
        self.voters.values().copied().filter(|_| !self.dialled.contains_key(&UPSTREAM))
    }

    /// An edge's link to the replica that feeds it.
    pub fn upstream(&self) -> Option<LinkId> {
        self.dialled.get(&UPSTREAM).copied().filter(|link| self.beat_on(*link).is_some())
    }

    /// Whether this node believes the peer about its own removal. An edge may have nobody but its upstream to tell it.
    pub fn can_dismiss(&self, link: LinkId) -> bool {
        self.open.get(&link).and_then(PeerLink::voter).is_some() || self.is_upstream(link)
    }

    pub fn is_upstream(&self, link: LinkId) -> bool {
        self.dialled.get(&UPSTREAM) == Some(&link)
    }

    pub fn beat_on(&self, link: LinkId) -> Option<Heartbeat> {
        self.open.get(&link)?.beat
    }

    pub fn last_heard(&self, id: u64) -> Option<Duration> {
        Some(self.open.get(&self.to_voter(id)?)?.heard_at)
    }
}

impl<W: World> Node<W> {
    /// A link is ready, whoever dialled it. `peer` is `None` for a process on this host, and `issued` without TLS.
    pub fn opened(&mut self, link: LinkId, peer: Option<Identity>, issued: Option<u64>) {
        let is_edge = peer.as_ref().is_some_and(|peer| peer.role == Role::Edge);
        let most = if is_edge { MAX_LINKS_PER_EDGE } else { MAX_LINKS_PER_PEER };
        let id = peer.as_ref().map(|peer| peer.id);
        let mut same_peer =
            self.links.open.iter().rev().filter(|(_, other)| id.is_some() && other.peer.as_ref().map(|it| it.id) == id);
        if let Some((&oldest, _)) = same_peer.nth(most - 1) {
            self.close(oldest, &Error::new(ErrorKind::Unavailable, "a peer has too many links"));
        }
        self.links.open.insert(
            link,
            PeerLink {
                peer,
                issued,
                beat: None,
                beat_at: self.now,
                revocation: None,
                opened_at: self.now,
                heard_at: self.now,
                received_bytes: 0,
            },
        );
        if !self.turn_away_if_barred(link) {
            self.world.send(link, Message::Heartbeat(self.beat()));
        }
    }

    pub(super) fn turn_away_all_barred(&mut self) {
        for link in self.links.open.keys().copied().collect::<Vec<_>>() {
            self.turn_away_if_barred(link);
        }
    }

    fn turn_away_if_barred(&mut self, link: LinkId) -> bool {
        let Some(PeerLink { peer: Some(peer), issued, .. }) = self.links.open.get(&link) else { return false };
        self.bar_on(peer, *issued).map(|error| self.refuse(link, error)).is_some()
    }

    /// Why a node with a certificate of this date has no place in the cluster, if it has none.
    pub(super) fn bar_on(&self, node: &Identity, issued: Option<u64>) -> Option<Error> {
        if self.ledger.is_retired(node.id) {
            return Some(super::membership::removed(&node.name));
        }
        issued.filter(|&issued| self.ledger.is_revoked(node.id, issued)).map(|_| revoked(&node.name))
    }

    /// A link is gone, or could not be made.
    pub fn closed(&mut self, link: LinkId, cause: &Error) {
        // The same upstream is the likeliest to go on with an image.
        self.links.upstream_attempts -= usize::from(self.links.is_upstream(link) && self.is_pulling_image());
        for (target, _) in self.links.dialled.extract_if(.., |_, dialled| *dialled == link) {
            self.links.redial_at.insert(target, self.now + REDIAL_AFTER * self.settings.tick());
            if self.links.last_failure.replace(cause.to_string()) != self.links.last_failure {
                tracing::debug!("{cause}");
            }
        }
        let Some(gone) = self.links.open.remove(&link) else { return };
        self.forget_local(link);
        self.stop_feeding(link);
        self.stop_borrowing_from(link);
        self.stop_pulling_from(link);
        if let Some(id) = gone.voter().filter(|&id| self.links.to_voter(id) == Some(link)) {
            match self.links.open.iter().rfind(|(_, other)| other.voter() == Some(id) && other.beat.is_some()) {
                Some((&other, _)) => drop(self.links.voters.insert(id, other)),
                None => {
                    self.links.voters.remove(&id);
                    self.lose_voter(id);
                }
            }
        }
    }

    pub(super) fn close(&mut self, link: LinkId, cause: &Error) {
        self.world.close(link);
        self.closed(link, cause);
    }

    /// Says why, and closes the link.
    pub fn refuse(&mut self, link: LinkId, error: Error) {
        self.world.send(link, Message::Refusal(error.clone()));
        self.close(link, &error);
    }

    pub(super) fn is_congested(&self, link: LinkId) -> bool {
        self.world.queued_bytes(link) > MAX_QUEUED_BYTES
    }

    /// Whether to act on a message. One that its sender has no right to ends the link.
    pub(super) fn admits(&mut self, id: LinkId, message: &Message) -> bool {
        let Some(link) = self.links.open.get_mut(&id) else { return false };
        link.heard_at = self.now;
        let role = link.peer.as_ref().map(|peer| peer.role);
        let is_replica = matches!(role, Some(Role::Voter | Role::Edge));
        let (is_allowed, needs_beat) = match message {
            Message::Call { call: Call::Status, .. } => (role != Some(Role::Edge), false),
            Message::Call { call: Call::Join { .. }, .. } | Message::Heartbeat(_) | Message::Refusal(_) => {
                (is_replica, false)
            }
            Message::Request(request) if role == Some(Role::Edge) => (request.stamp.is_from_edge(), true),
            Message::Call { call: Call::CatchUp, .. } | Message::Request(_) => (role != Some(Role::Admin), is_replica),
            Message::Call { .. } => (role == Some(Role::Admin), false),
            Message::Consensus(_) | Message::Behind { .. } | Message::Recovering { .. } | Message::Goal { .. } => {
                (role == Some(Role::Voter) && !self.settings.is_edge(), true)
            }
            Message::Alive(presence) => (role == Some(Role::Voter) || (is_replica && presence.is_edge), true),
            Message::Answer { .. } => (false, false),
            // These count only as answers to what was asked on the same link.
            Message::Reply { .. } | Message::Frames { .. } | Message::Piece { .. } | Message::Loan { .. } => {
                (is_replica, true)
            }
            Message::Pull { .. } | Message::NextPiece { .. } | Message::Borrow { .. } => (is_replica, true),
        };
        if !is_allowed {
            let who = role.map_or("local process", Role::as_str);
            self.refuse(
                id,
                Error::new(ErrorKind::Unauthorized, format!("the role \"{who}\" may not send this message")),
            );
            return false;
        }
        !needs_beat || link.beat.is_some()
    }

    pub(super) fn hear_beat(&mut self, id: LinkId, beat: Heartbeat) -> Result<()> {
        if beat.log != self.settings.log {
            return self.meet_rival(id, beat);
        }
        if beat.claim.is_some_and(|claim| self.is_contradicted_by(claim)) {
            return self.part_ways(id, beat);
        }
        let Some(link) = self.links.open.get_mut(&id) else { return Ok(()) };
        link.beat_at = self.now;
        if link.beat.replace(beat).is_none() {
            self.links.voters.extend(link.voter().map(|voter| (voter, id)));
            self.links.last_failure = None;
            link.peer.iter().for_each(|peer| self.rivals.forget(peer.id));
        }
        Ok(())
    }

    pub(super) fn tick_links(&mut self, was_stalled: bool) {
        let (now, timeout) = (self.now, SILENCE * self.settings.election_timeout);
        // On a slow line even a beat can wait behind a large message for longer than the silence may last.
        for (&id, link) in &mut self.links.open {
            let received_bytes = self.world.received_bytes(id);
            if std::mem::replace(&mut link.received_bytes, received_bytes) != received_bytes || was_stalled {
                link.heard_at = now;
            }
        }
        let silent = self.links.open.iter().filter(|(_, link)| link.peer.is_some() && now - link.heard_at > timeout);
        let mut unwanted: Vec<_> = silent.map(|(&id, _)| (id, "a peer fell silent")).collect();
        if let Some((id, link)) = self.links.upstream().and_then(|id| Some((id, self.links.open.get(&id)?)))
            && now - link.opened_at > timeout
            && link.beat.is_some_and(|beat| beat.staleness.is_none_or(|staleness| staleness > timeout))
            && !self.is_pulling_image()
            && self.upstreams().len() > 1
        {
            unwanted.push((id, "the upstream is out of touch with its cluster"));
        }
        unwanted.into_iter().for_each(|(id, cause)| self.close(id, &Error::new(ErrorKind::Unavailable, cause)));
        self.dial_missing();
    }

    /// An edge that pulls from the voters in its file also turns to those that were added since.
    fn upstreams(&self) -> Vec<String> {
        let NodeSettings { peers, upstream, .. } = &self.settings;
        let follows_voters = peers.iter().map(|peer| &peer.address).eq(upstream);
        let voters = self.ledger.roster.members.iter().filter(|member| follows_voters && member.stage.counts());
        let later = voters.map(|member| &member.peer).filter(|voter| peers.iter().all(|peer| peer.id != voter.id));
        upstream.iter().chain(later.map(|voter| &voter.address)).cloned().collect()
    }

    pub(super) fn dial_missing(&mut self) {
        let is_due = |links: &PeerLinks, target| {
            !links.dialled.contains_key(&target) && links.redial_at.get(&target).is_none_or(|&at| at <= self.now)
        };
        if self.settings.is_edge() {
            let choices = if is_due(&self.links, UPSTREAM) { self.upstreams() } else { Vec::new() };
            if let Some(turn) = self.links.upstream_attempts.checked_rem(choices.len()) {
                self.links.dialled.insert(UPSTREAM, self.world.dial(&choices[turn], None));
                self.links.upstream_attempts += 1;
            }
            return;
        }
        // The file comes first, so that an operator can correct an address there. The roster knows later members.
        let (roster, links) = (&self.ledger.roster, &mut self.links);
        let joined = roster.members.iter().filter(|member| member.stage != Stage::Expected).map(|member| &member.peer);
        for peer in self.settings.peers.iter().filter(|peer| !self.ledger.is_retired(peer.id)).chain(joined) {
            if peer.id != self.settings.identity.id && links.to_voter(peer.id).is_none() && is_due(links, peer.id) {
                links.dialled.insert(peer.id, self.world.dial(&peer.address, Some(peer.id)));
            }
        }
    }
}
