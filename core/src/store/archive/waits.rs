//! Lets a thread that others rely on refuse to wait for the archive, or hand its duties over first.

use std::cell::{Cell, RefCell};

/// Is told whether the archive is known to fail, and says whether the thread may wait.
type Hook = Box<dyn FnMut(bool) -> bool>;

thread_local! {
    /// `Some` within [`without_archive`], and true once a wait has been refused.
    static HAS_REFUSED: Cell<Option<bool>> = const { Cell::new(None) };
    static HOOK: RefCell<Option<Hook>> = const { RefCell::new(None) };
}

/// Runs a read that fails where it would wait for the archive, and tells whether it came to that. As after any
/// `Unavailable`, its reader has lost nothing and can go on, on a thread that may wait.
#[inline]
pub fn without_archive<T>(read: impl FnOnce() -> T) -> (T, bool) {
    struct Restore<'a>(&'a Cell<Option<bool>>, Option<bool>);
    impl Drop for Restore<'_> {
        fn drop(&mut self) {
            self.0.set(self.1);
        }
    }
    HAS_REFUSED.with(|has_refused| {
        let _restore = Restore(has_refused, has_refused.replace(Some(false)));
        (read(), has_refused.get() == Some(true))
    })
}

/// Runs work that calls `hook` before each wait for the archive. The hook is told whether the archive is known to
/// fail, and with false has the request fail at once.
pub fn before_archive_waits<T>(hook: impl FnMut(bool) -> bool + 'static, work: impl FnOnce() -> T) -> T {
    struct Restore(Option<Hook>);
    impl Drop for Restore {
        fn drop(&mut self) {
            HOOK.set(self.0.take());
        }
    }
    let _restore = Restore(HOOK.replace(Some(Box::new(hook))));
    work()
}

/// Call before a wait.
pub(super) fn may_wait(is_failing: bool) -> bool {
    if HAS_REFUSED.get().is_some() {
        HAS_REFUSED.set(Some(true));
        return false;
    }
    HOOK.try_with(|hook| hook.borrow_mut().as_mut().is_none_or(|hook| hook(is_failing))).unwrap_or(true)
}

/// Whether a failure is this thread's own refusal, which says nothing of the archive.
pub(super) fn has_refused() -> bool {
    HAS_REFUSED.get() == Some(true)
}
