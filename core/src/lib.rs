//! The storage engine of hublog: a crash-safe event log in a directory, shared by any number of processes.
//!
//! Programs use it through the `hublog` crate. Inside, dependencies point one way.
//! `cargo xtask layers` has the table.
#![warn(missing_docs)]

mod admin;
mod appended;
#[doc(hidden)]
pub mod archive;
mod base;
mod batch;
mod claim;
mod commit;
mod cursor;
mod error;
mod follow;
mod format;
mod group_protocol;
mod groups;
mod handle;
mod host;
mod index;
#[doc(hidden)]
pub mod internal;
pub mod limits;
mod listing;
mod maintain;
#[cfg(feature = "faults")]
#[doc(hidden)]
pub mod parsers;
mod query;
mod read;
mod record;
#[doc(hidden)]
pub mod replica;
mod schedule;
mod shared;
mod state;
mod store;
mod sys;
mod topics;
#[doc(hidden)]
pub mod transfer;
mod watch;

pub use admin::{
    BackupReport, Damage, Progress, RepairMode, RepairReport, RestoreMode, RestoreReport, VerifyReport, repair,
};
pub use appended::{Appended, Duplicate};
pub use batch::{Batch, Conditions, Message};
pub use commit::Ticket;
pub use cursor::Cursor;
pub use error::{Error, ErrorKind, Result};
pub use format::keyed::Reason;
pub use format::life::{ABORTED, DELETED, End, Erasure, Keep, Scope};
pub use format::{Durability, FORMAT_VERSION, Settings};
#[cfg(feature = "faults")]
#[doc(hidden)]
pub use groups::fuzzing;
pub use groups::{Delivery, Group, JoinOptions, Member, MemberInfo, Reply};
pub use handle::{
    ArchiveInfo, ClockReport, Closer, Info, Log, Metrics, Options, Page, Reader, Subscription, reset_clock,
};
pub use listing::Listing;
pub use maintain::{PackReport, SCHEDULED_DEAD_LETTERS};
pub use query::{Query, Start};
pub use record::Record;
pub use schedule::{Scheduled, When};
#[doc(hidden)]
pub use state::CancellablePop;
pub use state::{Delete, Entry, Put, Snapshot, SnapshotInfo, Snapshots, StateStore};
pub use store::WritePath;
#[cfg(feature = "faults")]
pub use sys::faults;
pub use topics::{Expiry, Retention, Rule, Topic, TopicWriter};
pub use watch::{Change, ChangeKind, Watch};
