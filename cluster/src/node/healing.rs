//! A node's part in mending: it carries its mender's questions, and stays out of elections while it may have lost
//! frames that it has acknowledged.
//!
//! Damage to what is committed costs no vote, since the node still knows where its log ends.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bytes::Bytes;

use super::{Node, Read, World, Write};
use crate::net::LinkId;
use crate::protocol::Message;
use crate::{Error, ErrorKind, Result};

/// In election timeouts: the time for which a node takes frames again after a renewal has failed.
const RENEWAL_REST: u32 = 5;

#[derive(Default)]
pub(super) struct Healing {
    pub is_recovering: bool,
    /// Where a leader's log ended since this node started. All that the node may have acknowledged is before that.
    goal: Option<u64>,
    /// No image that ends before this index will do.
    pub least_image_end: u64,
    /// Since when it has taken no frames, to get an image in place of its log.
    pub renews_since: Option<Duration>,
    next_renewal: Duration,
    pub damaged_file: Option<String>,
    /// The link of each question that is open, by its token.
    asked: BTreeMap<u64, LinkId>,
    answers: Vec<(u64, Bytes)>,
    /// The links whose question is being answered.
    lending: BTreeSet<LinkId>,
}

impl Healing {
    pub fn new(is_recovering: bool, least_image_end: u64) -> Self {
        Self { is_recovering, least_image_end, ..Self::default() }
    }
}

impl<W: World> Node<W> {
    /// Whether it neither votes nor stands for election.
    pub fn is_recovering(&self) -> bool {
        self.healing.is_recovering
    }

    /// For its status.
    pub fn set_damaged_file(&mut self, name: Option<String>) {
        self.healing.damaged_file = name;
    }

    /// A voter takes no history from an edge.
    fn lenders(&self) -> impl Iterator<Item = LinkId> {
        self.links.upstream().into_iter().chain(self.links.to_voters())
    }

    pub fn lender_count(&self) -> usize {
        self.lenders().count()
    }

    /// Returns the token under which [`Self::take_loans`] will have the answer.
    pub fn borrow(&mut self, nth: usize, question: Bytes) -> Option<u64> {
        let link = self.lenders().nth(nth)?;
        let token = self.next_token();
        self.healing.asked.insert(token, link);
        self.world.send(link, Message::Borrow { token, question });
        Some(token)
    }

    /// An answer is empty if the peer could not help, or is gone.
    pub fn take_loans(&mut self) -> Vec<(u64, Bytes)> {
        std::mem::take(&mut self.healing.answers)
    }

    pub(super) fn take_loan(&mut self, link: LinkId, token: u64, answer: Bytes) {
        if self.healing.asked.get(&token) == Some(&link) {
            self.healing.asked.remove(&token);
            self.healing.answers.push((token, answer));
        }
    }

    pub(super) fn stop_borrowing_from(&mut self, link: LinkId) {
        let Healing { asked, answers, .. } = &mut self.healing;
        answers.extend(asked.extract_if(.., |_, asked| *asked == link).map(|(token, _)| (token, Bytes::new())));
    }

    /// One question at a time for each link, so that a peer cannot pile them up.
    pub(super) fn take_question(&mut self, link: LinkId, token: u64, question: Bytes) {
        if !self.is_congested(link) && self.healing.lending.insert(link) {
            self.world.read(link, Read::Loan { token, question });
        } else {
            self.world.send(link, Message::Loan { token, answer: Bytes::new() });
        }
    }

    pub(super) fn lend(&mut self, link: LinkId, token: u64, answer: Bytes) {
        self.healing.lending.remove(&link);
        if self.links.open.contains_key(&link) {
            self.world.send(link, Message::Loan { token, answer });
        }
    }

    /// Has the node replace its log with an image. The mender asks again for as long as it needs that.
    pub fn renew(&mut self) {
        if self.group.is_leader() {
            self.hand_over();
        } else if self.now >= self.healing.next_renewal && self.towards_leader().is_some() {
            self.healing.renews_since.get_or_insert(self.now);
        }
    }

    pub(super) fn end_renewal(&mut self) {
        if self.healing.renews_since.take().is_some() {
            self.healing.next_renewal = self.now + RENEWAL_REST * self.settings.election_timeout;
        }
    }

    pub(super) fn begin_recovery(&mut self) {
        if !std::mem::replace(&mut self.healing.is_recovering, true) {
            tracing::warn!(
                "the node has lost frames that it had acknowledged, and does not vote until it has them again"
            );
            self.world.write(Write::Recovering(true));
        }
    }

    /// Nobody else has what a sole voter has lost.
    pub(super) fn check_can_recover(&self) -> Result<()> {
        let (is_alone, cause) = match self.ledger.point.index {
            0 => (
                self.settings.peers.iter().all(|peer| peer.id == self.id()),
                "its file names no other voter (if the cluster has grown, add them to the file's `peers`)",
            ),
            _ => (self.ledger.roster.voters().eq([self.id()]), "its cluster has no other voter"),
        };
        if self.is_recovering() && is_alone {
            return Err(Error::new(ErrorKind::Corrupt, format!("it may have lost records, and {cause}")));
        }
        Ok(())
    }

    /// It is repeated, since an acknowledgement from before the loss may still be on its way to the leader.
    pub(super) fn ask_for_goal(&mut self) {
        if let Some(link) = self.towards_leader().filter(|_| self.is_recovering() && !self.is_frozen()) {
            let (term, last_index) = (self.group.term(), self.group.raw.raft.raft_log.last_index());
            self.world.send(link, Message::Recovering { term, last_index });
        }
    }

    /// The leader forgets what the follower no longer has, which `raft` would never send again.
    pub(super) fn set_goal_for(&mut self, link: LinkId, id: u64, term: u64, last_index: u64) {
        if !self.group.is_leader() || term != self.group.term() {
            return;
        }
        let raft = &mut self.group.raw.raft;
        if let Some(progress) = raft.mut_prs().get_mut(id).filter(|progress| progress.matched > last_index) {
            progress.matched = 0;
            progress.become_probe();
            progress.next_idx = last_index + 1;
        }
        self.world.send(link, Message::Goal { term, index: raft.raft_log.last_index() });
    }

    /// The first will do, and under load a later one would keep ahead of the node. A later leader's log may be shorter.
    pub(super) fn take_goal(&mut self, term: u64, index: u64) {
        if self.is_recovering() && term == self.group.term() {
            self.healing.goal = Some(self.healing.goal.map_or(index, |goal| goal.min(index)));
        }
    }

    pub(super) fn end_recovery_if_due(&mut self) {
        if self.healing.goal.take_if(|goal| *goal <= self.ledger.point.index).is_some() {
            self.healing.is_recovering = false;
            self.world.write(Write::Recovering(false));
        }
    }
}
