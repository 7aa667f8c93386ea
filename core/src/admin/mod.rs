//! What operators do: check a log, mend it and copy it.

mod archived;
mod backup;
mod base;
mod damage;
mod offline;
mod packed;
mod repair;
mod replacement;
mod restamp;
mod restore;
mod rewrite;
mod settle;
mod verify;

pub use backup::BackupReport;
pub(crate) use backup::backup;
pub use damage::Damage;
pub(crate) use damage::refuse_damaged_epochs;
pub(crate) use offline::Offline;
pub use repair::{RepairMode, RepairReport, repair};
pub(crate) use restamp::restamp;
pub(crate) use restore::restore;
pub use restore::{RestoreMode, RestoreReport};
pub(crate) use settle::{remove_leftovers, settle};
pub use verify::VerifyReport;
pub(crate) use verify::verify;

use crate::format::Tail;
use crate::store::View;

/// How far a long job has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// Bytes of frames dealt with.
    pub done_bytes: u64,
    /// Bytes of frames in all.
    pub total_bytes: u64,
}

impl Progress {
    fn at(view: &View, reached: &Tail) -> Self {
        let from_boundary = |tail: &Tail| tail.frame_bytes.saturating_sub(view.boundary.frame_bytes);
        Self { done_bytes: from_boundary(reached), total_bytes: from_boundary(&view.head.tail) }
    }
}
