//! Work that goes on in the background, also while the log is idle: timed syncs, indexing, retention, expiry,
//! scheduled messages, packing, scrubbing and mending.
//!
//! Every writable handle offers to do it. No lock is held between tasks, so a paused process holds up nothing.

mod checking;
mod delivery_claim;
mod due_messages;
mod expiry;
mod fold;
mod indexing;
mod key_reserve;
pub(crate) mod lives;
mod maintainer;
pub(crate) mod mending;
mod packing;
mod reclaim;
mod retention;
mod scheduler;
mod scrubbing;
mod tallies;
mod tasks;
mod timed_sync;
mod timetable;

use std::time::Duration;

pub use due_messages::SCHEDULED_DEAD_LETTERS;
pub(crate) use maintainer::Maintainer;
pub use packing::PackReport;
pub(crate) use tasks::Tasks;

/// How often a task runs while its log is in use.
const TICK: Duration = Duration::from_millis(100);
/// How often it runs while nothing is due. Nothing relies on that.
const IDLE: Duration = Duration::from_secs(10);
const RETRY_AFTER: Duration = Duration::from_secs(1);
