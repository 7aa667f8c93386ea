//! What hublog's other crates share with the engine. It is no part of the public contract.

use std::panic::{AssertUnwindSafe, catch_unwind};

pub use crate::handle::ReadAhead;
pub use crate::record::Field;
pub use crate::store::archive::{before_archive_waits, without_archive};
pub use crate::sys::fork::{CloseOnFork, generation as fork_generation, watch as watch_forks};
pub use crate::sys::nonblocking::attempt as without_blocking;
pub use crate::sys::threads::{lock, spawn as spawn_thread};
pub use crate::sys::timed;
use crate::{Error, ErrorKind, Result};

/// Runs `call`, and turns a panic into an [`ErrorKind::Internal`] error, so that none reaches the host program.
#[inline]
pub fn catch_panic<T>(call: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(call)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref::<&str>().copied());
        Err(Error::new(
            ErrorKind::Internal,
            format!("a bug in hublog; please report it: {}", text.unwrap_or("a panic")),
        ))
    })
}

/// The failure of a write that may have been stored all the same.
pub fn unknown_outcome(cause: Error) -> Error {
    cause.into_unknown_outcome()
}
