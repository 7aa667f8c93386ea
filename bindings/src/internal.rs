//! What the language bindings share. It is no part of the public contract.

pub use hublog_core::internal::{Field, ReadAhead, catch_panic, lock, timed, unknown_outcome, without_archive};
pub use hublog_core::{CancellablePop, transfer};

use crate::{Error, ErrorKind, Log, Result};

/// What a binding without replication says when it is asked about a replica's cluster.
pub fn refuse_replica(log: &Log) -> Result<()> {
    log.next_offset()?;
    if log.is_replica() { Err(no_replication()) } else { Ok(()) }
}

/// The error of a call on a log, a reader or the like that has been closed.
pub fn closed(what: &str) -> Error {
    Error::new(ErrorKind::Closed, format!("the {what} is closed; open it again to use it"))
}

pub(crate) fn no_replication() -> Error {
    Error::new(ErrorKind::Incompatible, "this build has no replication; build it with the feature `cluster`")
}
