//! Opening and closing.

use std::ffi::c_char;
use std::mem::MaybeUninit;
use std::sync::Arc;

use hublog::Result;

use crate::boundary::{Status, c_path, enter, free, hand_over, required, wait};
use crate::event_loop::Events;
use crate::options::Options;

/// A handle on an open log.
pub struct Log {
    inner: hublog::Log,
    owner: Arc<Owner>,
}

/// Closes the log as its last handle is freed. Left to itself the engine would close it later, on another thread.
struct Owner(Arc<Events>);

impl Drop for Owner {
    fn drop(&mut self) {
        enter(|| self.0.close(self.0.log()));
    }
}

impl Log {
    #[inline]
    pub fn inner(log: Option<&Self>) -> Result<&hublog::Log> {
        Ok(&required(log, "log")?.inner)
    }

    pub fn events(log: Option<&Self>) -> Result<&Arc<Events>> {
        Ok(&required(log, "log")?.owner.0)
    }
}

/// The library's version, such as `"0.2.0"`. The text is static.
#[unsafe(no_mangle)]
pub extern "C" fn hublog_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// Opens the log in a directory, and creates it if it is missing. `options` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hublog_open(
    path: *const c_char,
    options: *const Options,
    log: Option<&mut MaybeUninit<Option<Box<Log>>>>,
) -> Status {
    enter(|| {
        hand_over(log, "log", || {
            // SAFETY: the caller vouches for both pointers.
            let inner = unsafe { Options::read(options)?.open(c_path(path, "path")?) }?;
            let owner = Arc::new(Owner(Arc::new(Events::new(inner.clone()))));
            Ok(Some(Box::new(Log { inner, owner })))
        })
    })
}

/// Makes another handle on the same open log, whose calls wait for `timeout_ms`. The two share their descriptor, and
/// closing either closes both.
#[unsafe(no_mangle)]
pub extern "C" fn hublog_with_timeout(
    log: Option<&Log>,
    timeout_ms: u64,
    other: Option<&mut MaybeUninit<Option<Box<Log>>>>,
) -> Status {
    enter(|| {
        hand_over(other, "other", || {
            let Log { inner, owner } = required(log, "log")?;
            Ok(Some(Box::new(Log { inner: inner.with_timeout(wait(timeout_ms)), owner: owner.clone() })))
        })
    })
}

/// Waits for appends in flight, syncs, and closes the log with its readers and subscriptions, also those that other
/// threads are waiting in. Later calls give `HUBLOG_ERROR_CLOSED`; closing twice does nothing.
#[unsafe(no_mangle)]
pub extern "C" fn hublog_close(log: Option<&Log>) -> Status {
    enter(|| Log::events(log)?.close(Log::inner(log)?))
}

/// Whether the log is closed. Null counts as closed.
#[unsafe(no_mangle)]
pub extern "C" fn hublog_is_closed(log: Option<&Log>) -> bool {
    log.is_none_or(|log| log.inner.is_closed())
}

/// Frees a handle. The last one on a log closes it first; call `hublog_close` to learn whether that succeeds.
#[unsafe(no_mangle)]
pub extern "C" fn hublog_free(log: Option<Box<Log>>) {
    free(log);
}
