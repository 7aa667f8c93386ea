//! A cluster as one of its nodes sees it.

use std::time::Duration;

use crate::config::Certificate;

/// What a node is doing in its cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum NodeRole {
    /// The voter that orders all appends.
    Leader = 0,
    /// Another voter.
    Follower = 1,
    /// A voter that knows of no leader and asks for votes.
    Candidate = 2,
    /// It is copying the log, and becomes a voter once it has caught up.
    Learner = 3,
    /// It has been added, and has not been started yet.
    Expected = 4,
    /// A replica outside the consensus group.
    Edge = 5,
}

impl NodeRole {
    pub(crate) const ALL: [Self; 6] =
        [Self::Leader, Self::Follower, Self::Candidate, Self::Learner, Self::Expected, Self::Edge];

    /// The name, the same in every language.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Leader => "leader",
            Self::Follower => "follower",
            Self::Candidate => "candidate",
            Self::Learner => "learner",
            Self::Expected => "expected",
            Self::Edge => "edge",
        }
    }
}

/// One node's account of itself and its cluster.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// The node's name.
    pub name: String,
    /// Its role.
    pub role: NodeRole,
    /// It rises with every election.
    pub term: u64,
    /// The leader's name, if this node is in the consensus group and knows of one.
    pub leader: Option<String>,
    /// The offset just past what readers on this node see.
    pub next_offset: u64,
    /// Whether the node has a way to a leader that takes appends.
    pub writable: bool,
    /// For how long it has been out of touch with a majority. `None` if it has had no contact since it started.
    pub staleness: Option<Duration>,
    /// Why the node cannot be relied on even if it is writable: its disk is full, stuck or damaged, it is far behind, or
    /// it has met another log of its cluster.
    pub problem: Option<String>,
    /// The certificate that it runs with. `None` on plain TCP.
    pub certificate: Option<Certificate>,
    /// The members of the consensus group, and on the leader the edges too.
    pub nodes: Vec<NodeStatus>,
}

/// A node as another sees it. Only the leader knows how far the others are.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NodeStatus {
    /// Its name.
    pub name: String,
    /// Its number, which no other node ever has.
    pub id: u64,
    /// Its role.
    pub role: NodeRole,
    /// Where the other voters reach it. An edge has no such address.
    pub address: Option<String>,
    /// The offset just past what its readers saw when it last reported.
    pub next_offset: Option<u64>,
    /// By how many offsets that was behind the leader when the report arrived.
    pub lag: Option<u64>,
    /// The time since it was last heard of.
    pub last_contact: Option<Duration>,
    /// The certificate that it ran with when it last reported; of an edge's live instances, the oldest.
    pub certificate: Option<Certificate>,
    /// It was turned away, because it has committed records that the cluster does not have.
    pub has_diverged: bool,
    /// When it last reported, it had a damaged file that was not mended yet.
    pub is_damaged: bool,
}
