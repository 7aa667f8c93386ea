//! The seam between the engine and replication. It is for `hublog-cluster` alone, and no part of the public contract.

#[cfg(feature = "faults")]
pub mod samples;

pub use crate::commit::{Findings, Outcome, Pending, Question, Request, Uplink};
pub use crate::format::codec::{Decoder, Encoder};
pub use crate::format::frame::Frame;
pub use crate::handle::{Need, uplink_of};
pub use crate::host::{
    CommitMarks, Connector, Enrolment, Feed, FrameMark, Image, Journal, NodeIdentity, Peers, Point, Replica, Restored,
    detach,
};
pub use crate::shared::Time;
pub use crate::store::node_tag;
pub use crate::sys::boot::micros as boot_micros;
pub use crate::sys::random;
