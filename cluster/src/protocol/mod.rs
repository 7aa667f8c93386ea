//! What nodes, and the processes of one node, say to each other. `docs/internals/protocol.md` has the bytes.

mod calls;
mod codec;
mod consensus;

use std::time::Duration;

use bytes::Bytes;
pub use calls::{Call, Reply};
pub use consensus::{Consensus, Kind};
use hublog_core::replica::{Outcome, Point, Time};

use crate::Error;
use crate::config::Certificate;
use crate::ledger::{CommitClaim, Entry, RequestId};
use crate::net::Lane;

#[derive(Clone, Debug)]
pub enum Message {
    Heartbeat(Heartbeat),
    /// The sender closes the link after this.
    Refusal(Error),
    Consensus(Consensus),
    /// From the leader of this term: the frames that you need are no longer in my memory, so pull them.
    Behind {
        term: u64,
    },
    Alive(Presence),
    Request(Request),
    /// From a node to a process on its host. No outcome means that it is forgotten.
    Answer {
        sequence: u64,
        outcome: Option<Outcome>,
    },
    Call {
        token: u64,
        call: Call,
    },
    Reply {
        token: u64,
        reply: Reply,
    },
    /// Asks for the committed frames after a point. An edge's waits for some.
    Pull {
        token: u64,
        after: Point,
        /// How far the puller has got with an image, in case it needs one. Empty if it has no part of any.
        bookmark: Bytes,
    },
    Frames {
        token: u64,
        term: u64,
        is_at_end: bool,
        entries: Vec<Entry>,
    },
    /// Part of an image that ends at `end`, for a puller whose next frame is gone.
    Piece {
        token: u64,
        term: u64,
        end: Point,
        /// The size of the pieces before it in this pull.
        at: u64,
        is_last: bool,
        bytes: Bytes,
    },
    /// So many bytes of pieces are written, which makes room for more.
    NextPiece {
        token: u64,
        staged_bytes: u64,
    },
    /// From one node's mender to another node's files.
    Borrow {
        token: u64,
        question: Bytes,
    },
    Loan {
        token: u64,
        answer: Bytes,
    },
    /// To the leader of this term: I may have acknowledged more than I have.
    Recovering {
        term: u64,
        last_index: u64,
    },
    /// Its answer: vote again once you have applied this index.
    Goal {
        term: u64,
        index: u64,
    },
}

/// The first message on a link between replicas, and their sign of life.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Heartbeat {
    pub log: u64,
    /// Zero while the sender has no way to a leader. When it changes, requests under way may have been lost.
    pub route: u64,
    /// The links between the sender and the leader.
    pub hops: u8,
    pub staleness: Option<Duration>,
    /// The sender has the log, and if it is to be a voter, it is one.
    pub has_joined: bool,
    /// What the sender has committed, and the time by its host.
    pub claim: Option<CommitClaim>,
    pub clock: Option<Time>,
}

/// Tells the leader that a node lives. It is passed on as a request is.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Presence {
    pub id: u64,
    /// Tells apart the edges that run from one file. For a voter it is the id.
    pub instance: u64,
    pub name: String,
    pub is_edge: bool,
    pub next_offset: u64,
    pub certificate: Option<Certificate>,
    /// Set by the node that has turned this one away, and speaks of it.
    pub has_diverged: bool,
    pub is_damaged: bool,
}

/// An append. Nodes pass it on without keeping it: its session sends it again until it has an answer.
#[derive(Clone, Debug)]
pub struct Request {
    pub stamp: RequestId,
    /// The session's request that has to be applied first, or zero.
    pub previous: u64,
    /// An index that was committed before this was first sent.
    pub since: u64,
    pub payload: Bytes,
}

impl Message {
    pub fn lane(&self) -> Lane {
        match self {
            Self::Consensus(consensus) if consensus.kind != Kind::Append => Lane::Urgent,
            Self::Heartbeat(_) | Self::Refusal(_) | Self::Behind { .. } | Self::Alive(_) => Lane::Urgent,
            Self::Recovering { .. } | Self::Goal { .. } => Lane::Urgent,
            // An edge's answers come by these, so they must not wait behind its requests.
            Self::Pull { .. } | Self::NextPiece { .. } | Self::Call { call: Call::CatchUp, .. } => Lane::Urgent,
            _ => Lane::Bulk,
        }
    }
}
