//! An embedded event log for pub/sub hubs. Open a directory, and every thread and process on the host shares one
//! ordered log that resumes any client in O(log n).
//!
//! ```
//! # let dir = tempfile::tempdir()?;
//! use hublog::{Message, Query};
//!
//! let log = hublog::open(dir.path())?;
//! log.append_message(&Message::new("orders/42", "placed").id("e1"))?;
//! log.append("orders/42", "paid")?;
//!
//! let mut subscription = log.subscribe(Query::new().prefix("orders/").after_id("e1"))?;
//! assert_eq!(subscription.next().unwrap()?.data(), b"paid");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![warn(missing_docs)]

#[cfg(feature = "cluster")]
pub mod cluster;
pub mod diagnostics;
pub mod event_loop;
#[doc(hidden)]
pub mod internal;
#[doc(hidden)]
pub mod life;
mod options;
#[doc(hidden)]
pub mod policy;
#[doc(hidden)]
pub mod prefetch;
#[doc(hidden)]
pub mod scheduling;

pub use hublog_core::{
    ABORTED, Appended, ArchiveInfo, BackupReport, Batch, Change, ChangeKind, ClockReport, Closer, Conditions, Cursor,
    Damage, Delete, Delivery, Duplicate, Durability, End, Entry, Erasure, Error, ErrorKind, Expiry, FORMAT_VERSION,
    Group, Info, JoinOptions, Keep, Listing, Log, Member, MemberInfo, Message, Metrics, PackReport, Page, Progress,
    Put, Query, Reader, Reason, Record, RepairMode, RepairReport, Reply, RestoreMode, RestoreReport, Result, Retention,
    Rule, SCHEDULED_DEAD_LETTERS, Scheduled, Scope, Settings, Snapshot, SnapshotInfo, Snapshots, Start, StateStore,
    Subscription, Ticket, Topic, TopicWriter, VerifyReport, Watch, When, WritePath, limits, reset_clock,
};
pub use options::{Options, repair, restore};

/// The version of this library.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Opens the log in a directory, and creates it if it is missing. [`Options`] has the other ways.
pub fn open(path: impl AsRef<std::path::Path>) -> Result<Log> {
    Options::new().open(path)
}
