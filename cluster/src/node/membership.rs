//! Joining, adding, removing and handing over. The roster changes by one member at a time.

use raft::ProgressState;
use raft::prelude::{self as pb, ConfChange, ConfChangeType, MessageType};

use super::consensus::internal;
use super::translate::to_raft_entry;
use super::{Node, World};
use crate::config::{Identity, Peer, Role};
use crate::ledger::{Body, Entry, Member, Note, Roster, Stage};
use crate::protocol::Reply;
use crate::{Error, ErrorKind, Result};

/// A learner that lacks no more frames than this is made a voter.
const MAX_LAG_TO_VOTE: u64 = 256;

pub(super) fn removed(name: &str) -> Error {
    let message = format!("the node {name:?} was removed from its cluster; add it anew, with an empty directory");
    Error::new(ErrorKind::Unauthorized, message)
}

pub(super) fn failed(kind: ErrorKind, message: String) -> Result<Reply> {
    Ok(Reply::Failed(Error::new(kind, message)))
}

pub(super) fn not_yet(reason: impl Into<String>) -> Result<Reply> {
    Ok(Reply::NotYet { reason: reason.into(), leader: None })
}

impl<W: World> Node<W> {
    /// Tells `raft` how the roster that was just applied differs from the one before.
    pub(super) fn adopt_roster(&mut self, before: &Roster) -> Result<()> {
        let roster = self.ledger.roster.clone();
        if roster.retired.contains(&self.id()) {
            return Err(removed(&self.settings.identity.name));
        }
        let gone = before.members.iter().filter(|member| roster.member(member.peer.id).is_none());
        let mut changes: Vec<_> = gone.map(|member| (member.peer.id, ConfChangeType::RemoveNode)).collect();
        for member in roster.members.iter().filter(|member| before.member(member.peer.id) != Some(member)) {
            match member.stage {
                Stage::Expected => {}
                // Removing it first forgets what an earlier directory of the same learner had acknowledged.
                Stage::Learner => changes.extend(
                    [ConfChangeType::RemoveNode, ConfChangeType::AddLearnerNode].map(|it| (member.peer.id, it)),
                ),
                Stage::Promoted | Stage::Voter => changes.push((member.peer.id, ConfChangeType::AddNode)),
                Stage::Leaving => changes.push((member.peer.id, ConfChangeType::RemoveNode)),
            }
        }
        for (node_id, change_type) in changes {
            let change = ConfChange { node_id, change_type, ..Default::default() };
            self.group.raw.apply_conf_change(&change).map_err(internal)?;
        }
        // It was elected while its own removal was under way, and `raft` would let it go on leading.
        if self.group.is_leader() && !roster.stage_of(self.id()).is_some_and(Stage::counts) {
            self.group.follow_at(self.group.term());
        }
        self.turn_away_all_barred();
        self.check_not_barred()
    }

    fn propose_roster(&mut self, roster: Roster) -> Result<()> {
        self.propose_change(&Note::Roster(roster))
    }

    /// Does nothing while another change is under way, so whoever wants it asks again.
    pub(super) fn propose_change(&mut self, note: &Note) -> Result<()> {
        let raft = &self.group.raw.raft;
        if !self.is_established() || raft.has_pending_conf() || raft.lead_transferee.is_some() {
            return Ok(());
        }
        let entries = vec![to_raft_entry(Entry { term: 0, index: 0, body: Body::of_note(note) })].into();
        let proposal =
            pb::Message { msg_type: MessageType::MsgPropose, from: self.id(), entries, ..Default::default() };
        self.group.raw.raft.step(proposal).map_err(internal)
    }

    /// Makes the changes that need no order: a member that is leaving is retired, and a learner that is ready votes.
    pub(super) fn advance_roster(&mut self) -> Result<()> {
        let (raft, roster) = (&self.group.raw.raft, &self.ledger.roster);
        if let Some(leaving) = roster.members.iter().find(|member| member.stage == Stage::Leaving) {
            return self.propose_roster(roster.without(leaving.peer.id));
        }
        if let Some(promoted) = roster.members.iter().find(|member| member.stage == Stage::Promoted) {
            return self.propose_roster(roster.with(Member { stage: Stage::Voter, ..promoted.clone() }));
        }
        let is_ready = |member: &&Member| {
            raft.prs().get(member.peer.id).is_some_and(|it| {
                it.state != ProgressState::Snapshot
                    && it.matched > 0
                    && it.matched + MAX_LAG_TO_VOTE >= raft.raft_log.committed
            }) && self.is_responsive(member.peer.id)
        };
        match roster.members.iter().filter(|member| member.stage == Stage::Learner).find(is_ready) {
            Some(learner) => self.propose_roster(roster.with(Member { stage: Stage::Promoted, ..learner.clone() })),
            None => Ok(()),
        }
    }

    /// Runs `order` if this is the leader, and otherwise says where that is.
    pub(super) fn as_leader(&mut self, order: impl FnOnce(&mut Self) -> Result<Reply>) -> Result<Reply> {
        if self.is_established() {
            return order(self);
        }
        let leader = self.group.leader().and_then(|id| self.ledger.roster.member(id));
        let reason = format!("the node {:?} is not the leader", self.settings.identity.name);
        let reason = if leader.is_some() { reason } else { format!("{reason}, and knows of none") };
        Ok(Reply::NotYet { reason, leader: leader.map(|leader| leader.peer.address.clone()) })
    }

    /// A voter that comes with an empty directory has lost what it acknowledged, and must not vote again.
    pub(super) fn join(&mut self, joiner: &Identity, admission: u64) -> Result<Reply> {
        let (name, member) = (&joiner.name, self.ledger.roster.member(joiner.id).cloned());
        let seed =
            self.settings.seed.clone().map_or_else(|| not_yet("the node is being mended"), |it| Ok(Reply::Seed(it)));
        match member {
            _ if joiner.role == Role::Edge => seed,
            Some(member) if member.stage.counts() => {
                let remedy = "replace it with `hublog cluster remove` and `hublog cluster add`";
                failed(
                    ErrorKind::Corrupt,
                    format!("the node {name:?} is a voter, and its directory is empty; {remedy}"),
                )
            }
            Some(member) if member.stage == Stage::Leaving => not_yet(format!("the node {name:?} is being removed")),
            Some(member) if member.admission == admission => seed,
            member => self.as_leader(|node| match member {
                Some(member) => {
                    node.propose_roster(node.ledger.roster.with(Member {
                        stage: Stage::Learner,
                        admission,
                        ..member
                    }))?;
                    not_yet("its admission is not committed, so a majority may be down")
                }
                None => not_yet(format!("the cluster has no node {name:?} with this `id`; run `hublog cluster add`")),
            }),
        }
    }

    pub(super) fn add(&mut self, peer: Peer) -> Result<Reply> {
        let (roster, name) = (&self.ledger.roster, &peer.name);
        if roster.member(peer.id).is_some() {
            Ok(Reply::Done)
        } else if roster.named(name).is_some() {
            failed(ErrorKind::Conflict, format!("the cluster has another node named {name:?}; remove that first"))
        } else if self.ledger.is_retired(peer.id) || peer.id == raft::INVALID_ID {
            Ok(Reply::Failed(removed(name)))
        } else if roster.members.len() >= Roster::MAX_MEMBERS || name.len() + peer.address.len() > 1024 {
            failed(
                ErrorKind::InvalidArgument,
                format!("a cluster has at most {} voters; add an edge", Roster::MAX_MEMBERS),
            )
        } else {
            self.propose_roster(roster.with(Member { peer, stage: Stage::Expected, admission: 0 }))?;
            not_yet("the change is not committed, so a majority may be down")
        }
    }

    pub(super) fn remove(&mut self, name: &str) -> Result<Reply> {
        let roster = &self.ledger.roster;
        let Some(member) = roster.named(name) else { return Ok(Reply::Done) };
        let id = member.peer.id;
        let others: Vec<_> = roster.voters().filter(|&other| other != id).collect();
        let live = others.iter().copied().filter(|&other| self.is_responsive(other));
        if others.is_empty() {
            failed(ErrorKind::InvalidArgument, format!("{name:?} is the last voter; use `hublog cluster detach`"))
        } else if 2 * live.count() <= others.len() {
            not_yet(format!("without {name:?}, too few of the voters would be up for a majority"))
        } else if id == self.id() {
            self.hand_over();
            not_yet("it leads, and has not handed over yet")
        } else {
            self.propose_roster(roster.with(Member { stage: Stage::Leaving, ..member.clone() }))?;
            not_yet("the change is not committed, so a majority may be down")
        }
    }

    /// To the live voter that has the most, if there is one.
    pub(super) fn hand_over(&mut self) {
        let live = self.ledger.roster.voters().filter(|&id| id != self.id() && self.is_responsive(id));
        let successor = live.max_by_key(|&id| self.group.raw.raft.prs().get(id).map(|progress| progress.matched));
        if let Some(successor) = successor.filter(|_| self.group.raw.raft.lead_transferee.is_none()) {
            self.group.raw.transfer_leader(successor);
        }
    }

    pub(super) fn retire(&mut self, edge: u64) -> Result<Reply> {
        let roster = &self.ledger.roster;
        if roster.member(edge).is_some() {
            failed(ErrorKind::InvalidArgument, "the node is a voter; remove it by its name".to_owned())
        } else if self.ledger.is_retired(edge) {
            Ok(Reply::Done)
        } else {
            self.propose_roster(roster.without(edge))?;
            not_yet("the change is not committed, so a majority may be down")
        }
    }

    pub(super) fn transfer(&mut self, name: &str) -> Result<Reply> {
        let roster = &self.ledger.roster;
        match roster.named(name).filter(|member| member.stage != Stage::Leaving).map(|member| member.peer.id) {
            None => failed(ErrorKind::InvalidArgument, format!("the cluster has no voter named {name:?}")),
            Some(id) if id == self.id() => Ok(Reply::Done),
            // It may know of its promotion before this node does.
            Some(id) if roster.stage_of(id) != Some(Stage::Voter) => {
                not_yet(format!("the node {name:?} does not vote yet"))
            }
            // Appends pause during a hand-over, so none is begun that cannot end.
            Some(id) if !self.is_responsive(id) || self.is_pulling_follower(id) => {
                not_yet(format!("the node {name:?} is down or far behind"))
            }
            Some(id) => {
                self.group.raw.transfer_leader(id);
                not_yet(format!("the node {name:?} has not taken over yet"))
            }
        }
    }

    fn is_pulling_follower(&self, id: u64) -> bool {
        self.group.raw.raft.prs().get(id).is_some_and(|progress| progress.state == ProgressState::Snapshot)
    }
}
