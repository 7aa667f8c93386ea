//! Who has been heard of, and when. None of it is in the log.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use hublog_core::replica::node_tag;
use raft::StateRole;

use super::route::NextHop;
use super::{Node, World};
use crate::config::Certificate;
use crate::ledger::{Member, Stage};
use crate::net::LinkId;
use crate::protocol::{Heartbeat, Message, Presence};
use crate::{NodeRole, NodeStatus, Status};

/// For so long an edge that is gone stays in the status.
const REPORTS_KEPT_FOR: Duration = Duration::from_secs(600);
const MAX_REPORTS: usize = 64 << 10;

struct Report {
    presence: Presence,
    lag: u64,
    at: Duration,
}

#[derive(Default)]
pub(super) struct Contacts {
    /// When this node was last in touch with a majority, itself or through others.
    in_touch_at: Option<Duration>,
    /// When each follower last answered this node as its leader.
    followers: BTreeMap<u64, Duration>,
    /// Since when this node has been there, without a break, to take reports as the leader.
    listening_since: Option<Duration>,
    /// By instance.
    reports: BTreeMap<u64, Report>,
}

impl Contacts {
    pub fn hear_from_follower(&mut self, id: u64, now: Duration) {
        self.followers.insert(id, now);
    }
}

impl<W: World> Node<W> {
    /// For how long the node has been out of touch with a majority; `None` if it never was in touch.
    pub fn staleness(&self) -> Option<Duration> {
        self.contacts.in_touch_at.map(|at| self.now.saturating_sub(at))
    }

    /// Whether it falls to this node to apply retention and to end leases.
    pub fn leads(&self) -> bool {
        matches!(self.route.way, NextHop::Here { .. })
    }

    /// The tags of the nodes that are alive, if this node leads and has listened for long enough to say.
    pub fn live_tags(&self) -> Option<BTreeSet<u32>> {
        let timeout = self.settings.liveness_timeout;
        self.contacts.listening_since.filter(|&since| self.leads() && self.now - since > timeout)?;
        let live = self.contacts.reports.values().filter(|report| self.is_live(report));
        // An edge's keys from version 0.1.0 go by its id.
        let ids = live.flat_map(|report| [report.presence.instance, report.presence.id]);
        Some(ids.chain([self.id()]).map(node_tag).collect())
    }

    fn is_live(&self, report: &Report) -> bool {
        self.now - report.at <= self.settings.liveness_timeout && !report.presence.has_diverged
    }

    pub(super) fn note_beat(&mut self, link: LinkId, beat: &Heartbeat) {
        if let Some(staleness) = beat.staleness.filter(|_| self.towards_leader() == Some(link)) {
            self.contacts.in_touch_at = self.contacts.in_touch_at.max(self.now.checked_sub(staleness));
        }
    }

    pub(super) fn tick_contacts(&mut self, was_stalled: bool) {
        if self.group.is_leader() {
            let heard = |id| if id == self.id() { Some(self.now) } else { self.contacts.followers.get(&id).copied() };
            let mut times: Vec<_> = self.ledger.roster.voters().map(heard).collect();
            times.sort_unstable_by(|a, b| b.cmp(a));
            self.contacts.in_touch_at = self.contacts.in_touch_at.max(times.get(times.len() / 2).copied().flatten());
        }
        let since = self.contacts.listening_since.filter(|_| !was_stalled).unwrap_or(self.now);
        self.contacts.listening_since = self.leads().then_some(since);
    }

    /// Whether a member is within reach, and has lately answered this node as its leader.
    pub(super) fn is_responsive(&self, id: u64) -> bool {
        let is_recent = |&at: &Duration| self.now - at <= 2 * self.settings.election_timeout;
        id == self.id()
            || (self.links.to_voter(id).is_some() && self.contacts.followers.get(&id).is_some_and(is_recent))
    }

    pub(super) fn announce_presence(&mut self) {
        let (id, name) = (self.id(), self.settings.identity.name.clone());
        self.take_presence(Presence {
            id,
            instance: self.settings.instance,
            name,
            is_edge: self.settings.is_edge(),
            next_offset: self.ledger.point.offset,
            certificate: self.settings.certificate,
            has_diverged: false,
            is_damaged: self.healing.damaged_file.is_some(),
        });
        self.contacts.reports.retain(|_, Report { presence, at, .. }| {
            let is_recent = self.now - *at < REPORTS_KEPT_FOR.max(self.settings.liveness_timeout);
            (is_recent || presence.has_diverged) && !self.ledger.is_retired(presence.id)
        });
        // A node that has diverged has stopped, so only the last leader can tell the next of it.
        if let NextHop::Through { link, .. } = self.route.way {
            for (_, report) in self.contacts.reports.extract_if(.., |_, report| report.presence.has_diverged) {
                self.world.send(link, Message::Alive(report.presence));
            }
        }
    }

    pub(super) fn take_presence(&mut self, presence: Presence) {
        let may_pass =
            |link| !presence.is_edge || presence.instance == self.settings.instance || !self.is_congested(link);
        if matches!(self.route.way, NextHop::Through { link, .. } if !may_pass(link)) {
            return;
        }
        let reports = &mut self.contacts.reports;
        let has_room = !presence.is_edge || reports.len() < MAX_REPORTS || reports.contains_key(&presence.instance);
        let fits = |id| presence.is_edge == self.ledger.roster.member(id).is_none();
        match self.route.way {
            NextHop::Through { link, .. } => self.world.send(link, Message::Alive(presence)),
            NextHop::Here { .. } if has_room && fits(presence.id) && fits(presence.instance) => {
                // An edge that had diverged is back, on another directory.
                if !reports.contains_key(&presence.instance)
                    && reports.get(&presence.id).is_some_and(|report| report.presence.has_diverged)
                {
                    reports.remove(&presence.id);
                }
                let lag = self.ledger.point.offset.saturating_sub(presence.next_offset);
                reports.insert(presence.instance, Report { presence, lag, at: self.now });
            }
            _ => {}
        }
    }

    fn role_of(&self, id: u64) -> NodeRole {
        match self.ledger.roster.stage_of(id) {
            Some(Stage::Voter | Stage::Promoted) if self.group.leader() == Some(id) => NodeRole::Leader,
            Some(Stage::Voter) if id == self.id() && self.group.raw.raft.state != StateRole::Follower => {
                NodeRole::Candidate
            }
            Some(Stage::Voter) => NodeRole::Follower,
            Some(Stage::Expected) => NodeRole::Expected,
            None if id != self.id() || self.settings.is_edge() => NodeRole::Edge,
            Some(Stage::Learner | Stage::Promoted | Stage::Leaving) | None => NodeRole::Learner,
        }
    }

    /// On the leader, the reports of each node's instances, with that of the worst off last.
    fn reports_by_node(&self) -> BTreeMap<u64, Vec<&Report>> {
        let mut reports: Vec<_> = self.contacts.reports.values().filter(|_| self.leads()).collect();
        reports.sort_by_key(|it| (it.presence.has_diverged, self.is_live(it).then_some(it.lag), it.at));
        let mut by_node = BTreeMap::<_, Vec<_>>::new();
        reports.into_iter().for_each(|report| by_node.entry(report.presence.id).or_default().push(report));
        by_node
    }

    /// The oldest that a live instance runs with, or else the last that was reported.
    fn certificate_in(&self, reports: &[&Report]) -> Option<Certificate> {
        let live = reports.iter().filter(|report| self.is_live(report));
        let oldest = live.min_by_key(|it| it.presence.certificate.map(|it| (it.issued, !it.trusts_previous_authority)));
        oldest.or(reports.last())?.presence.certificate
    }

    fn status_of(&self, id: u64, name: &str, address: Option<&str>, reports: &[&Report]) -> NodeStatus {
        let report = reports.last();
        let (has_diverged, is_own) = (report.is_some_and(|report| report.presence.has_diverged), id == self.id());
        let report = report.filter(|_| !has_diverged);
        let heard_at = [self.links.last_heard(id), report.map(|report| report.at), is_own.then_some(self.now)];
        NodeStatus {
            name: name.to_owned(),
            id,
            role: self.role_of(id),
            address: address.map(str::to_owned),
            next_offset: if is_own { Some(self.ledger.point.offset) } else { report.map(|it| it.presence.next_offset) },
            lag: report.map(|report| report.lag),
            last_contact: heard_at.into_iter().flatten().max().map(|at| self.now - at),
            certificate: if is_own { self.settings.certificate } else { self.certificate_in(reports) },
            has_diverged,
            is_damaged: reports.iter().any(|report| self.is_live(report) && report.presence.is_damaged),
        }
    }

    pub fn status(&self) -> Status {
        let (roster, reports) = (&self.ledger.roster, self.reports_by_node());
        let members = roster.members.iter().map(|Member { peer, .. }| {
            self.status_of(peer.id, &peer.name, Some(&peer.address), reports.get(&peer.id).map_or(&[], Vec::as_slice))
        });
        let edges = reports.values().filter_map(|reports| {
            let Presence { id, name, is_edge, .. } = &reports.last()?.presence;
            is_edge.then(|| self.status_of(*id, name, None, reports))
        });
        Status {
            name: self.settings.identity.name.clone(),
            role: self.role_of(self.id()),
            term: self.group.term(),
            leader: self.group.leader().and_then(|id| roster.member(id)).map(|member| member.peer.name.clone()),
            next_offset: self.ledger.point.offset,
            writable: self.route.way != NextHop::None,
            staleness: self.staleness(),
            problem: self.problem(),
            certificate: self.settings.certificate,
            nodes: members.chain(edges).collect(),
        }
    }
}
