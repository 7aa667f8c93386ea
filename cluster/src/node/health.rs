//! Whether a node does its work. A way to the leader does not show that: one that cannot write has it too.

use std::time::Duration;

use super::route::NextHop;
use super::{Node, World};

/// In election timeouts: a node that has not had the whole log for so long is not relied on.
const MAX_TIME_BEHIND: u32 = 10;

#[derive(Default)]
pub(super) struct CatchUp {
    /// An index that the cluster had committed at that time, and that this node has not applied yet.
    goal: Option<(u64, Duration)>,
    /// The node has all that the cluster had committed at this time.
    complete_as_of: Option<Duration>,
}

impl<W: World> Node<W> {
    pub(super) fn track_progress(&mut self) {
        let applied = self.ledger.point.index;
        if let Some((_, at)) = self.progress.goal.take_if(|(index, _)| *index <= applied) {
            self.progress.complete_as_of = Some(at);
        }
        if self.progress.goal.is_none() && self.route.way != NextHop::None {
            let claim = self.towards_leader().and_then(|link| self.links.beat_on(link)?.claim);
            let committed = self.group.raw.raft.raft_log.committed.max(claim.map_or(0, |claim| claim.head.index));
            if committed <= applied {
                self.progress.complete_as_of = Some(self.now);
            } else {
                self.progress.goal = Some((committed, self.now));
            }
        }
    }

    pub(super) fn problem(&self) -> Option<String> {
        if let Some(name) = self.rival() {
            return Some(format!("the node {name:?} has another log than it has: the cluster was founded twice"));
        }
        if self.is_recovering() {
            return Some("it has lost frames to damage, and does not vote until it has them again".to_owned());
        }
        if let Some(name) = &self.healing.damaged_file {
            return Some(format!("its {name} is damaged, and not mended yet"));
        }
        if let Some(name) = self.awaited_candidate() {
            return Some(format!("it does not stand for election, since it lacks records that {name:?} has committed"));
        }
        let behind_for = self.progress.complete_as_of.map(|at| self.now - at);
        Some(match behind_for {
            _ if self.world.is_short_of_space() => "its disk is full".to_owned(),
            _ if self.is_disk_stalled() => "its disk does not finish a write".to_owned(),
            _ if self.route.way == NextHop::None => return None,
            None => "it is catching up".to_owned(),
            Some(time) if time > MAX_TIME_BEHIND * self.settings.election_timeout => {
                format!("it is {time:.0?} behind the leader")
            }
            Some(_) => return None,
        })
    }
}
