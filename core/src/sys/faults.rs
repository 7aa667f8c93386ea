//! Lets tests fail, pause or kill the engine at each of its steps. Without the `faults` feature this is all empty.
//!
//! A step is reported just before it happens. The file operations are `create`, `write`, `reserve`, `sync`,
//! `sync_dir`, `rename` and `remove`, with the file's path. Steps in memory come with a path in the log's directory:
//! `store` and `store_rest` (the halves of a store into a map), `prepare` (pages for the next group of a sync),
//! `publish_written`, `publish_synced`, `publish_boundary`, `publish_control`, `append_at_once` (each try for a free
//! write lock), `unlock` (the write lock), `release_writer` (the mutex behind it), `wake`, `park` (a
//! subscription that found nothing and is about to wait) and `bypass` (one that is about to wait in the watcher's
//! place). An error from a hook fails a file operation; steps in memory ignore it.
//!
//! An observer goes further: it is handed each file operation with its bytes, and decides whether it is carried out.

use std::fs::File;
use std::io;
use std::path::Path;

#[cfg(feature = "faults")]
pub use enabled::*;

/// A change to a file or a directory, or a wait for the disk.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(feature = "faults"), expect(dead_code, reason = "only observers look inside"))]
pub enum Operation<'a> {
    /// Opens a file, which is created if it is missing.
    Create,
    /// Creates a directory.
    CreateDirectory,
    /// Writes bytes at a position.
    Write(&'a File, u64, &'a [u8]),
    /// The bytes have been stored into a map of the file. It cannot fail.
    Store(&'a File, u64, &'a [u8]),
    /// Allocates space, which may make the file longer.
    Reserve(&'a File),
    /// Syncs a file's contents and size.
    Sync(&'a File),
    /// Syncs a directory's names.
    SyncDirectory(&'a File),
    /// Moves the file that has this path.
    Rename(&'a Path),
    /// Unlinks a file.
    Remove,
}

#[cfg(not(feature = "faults"))]
#[inline(always)]
pub(crate) fn operate(_: Operation<'_>, _: &Path, mut perform: impl FnMut() -> io::Result<()>) -> io::Result<()> {
    perform()
}

#[cfg(not(feature = "faults"))]
#[inline(always)]
pub(crate) fn holds_upkeep(_directory: &Path) -> bool {
    false
}

#[cfg(not(feature = "faults"))]
#[inline(always)]
pub(crate) fn step(_name: &'static str, _path: &Path) -> io::Result<()> {
    Ok(())
}

#[cfg(not(feature = "faults"))]
#[inline(always)]
pub(crate) fn clock_shift_micros() -> i64 {
    0
}

/// Reports an operation that is not carried out by one call.
#[inline(always)]
pub(crate) fn announce(operation: Operation<'_>, path: &Path) -> io::Result<()> {
    operate(operation, path, || Ok(()))
}

/// Reports a step that cannot fail.
#[inline(always)]
pub(crate) fn pass(name: &'static str, path: &Path) {
    let _ = step(name, path);
}

#[cfg(feature = "faults")]
mod enabled {
    use std::cell::Cell;
    use std::io;
    use std::path::{Path, PathBuf};
    use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
    use std::sync::{Arc, RwLock};

    use super::Operation;
    use crate::sys::threads::{read, write};

    type Hook = Arc<dyn Fn(&'static str, &Path) -> io::Result<()> + Send + Sync>;

    static HOOKS: RwLock<Vec<(PathBuf, Hook)>> = RwLock::new(Vec::new());
    static OBSERVERS: RwLock<Vec<(PathBuf, Arc<dyn Observer>)>> = RwLock::new(Vec::new());
    /// Keeps processes without hooks away from the lock, which a fork could inherit held.
    static IN_USE: AtomicBool = AtomicBool::new(false);

    static PROCESS_CLOCK_SHIFT_MICROS: AtomicI64 = AtomicI64::new(0);
    thread_local!(static CLOCK_SHIFT_MICROS: Cell<i64> = const { Cell::new(0) });

    /// Removes its hook when dropped.
    #[must_use]
    pub struct Installed(Hook);

    /// Calls `hook` before each step under `directory` (a canonical path), on whichever thread takes the step.
    pub fn install(
        directory: &Path,
        hook: impl Fn(&'static str, &Path) -> io::Result<()> + Send + Sync + 'static,
    ) -> Installed {
        let hook: Hook = Arc::new(hook);
        write(&HOOKS).push((directory.to_owned(), hook.clone()));
        IN_USE.store(true, Ordering::SeqCst);
        Installed(hook)
    }

    impl Drop for Installed {
        fn drop(&mut self) {
            write(&HOOKS).retain(|(_, hook)| !Arc::ptr_eq(hook, &self.0));
        }
    }

    /// Stands between the engine and the file system.
    pub trait Observer: Send + Sync {
        /// `perform` carries the operation out. The engine gets this call's result.
        fn operate(
            &self,
            operation: Operation<'_>,
            path: &Path,
            perform: &mut dyn FnMut() -> io::Result<()>,
        ) -> io::Result<()>;

        /// Whether background threads are to sit still, so that the same calls lead to the same operations.
        fn holds_upkeep(&self) -> bool;
    }

    /// Removes its observer when dropped.
    #[must_use]
    pub struct Observing(Arc<dyn Observer>);

    /// Hands `observer` each operation under `directory` (a canonical path).
    pub fn observe(directory: &Path, observer: Arc<dyn Observer>) -> Observing {
        write(&OBSERVERS).push((directory.to_owned(), observer.clone()));
        IN_USE.store(true, Ordering::SeqCst);
        Observing(observer)
    }

    impl Drop for Observing {
        fn drop(&mut self) {
            write(&OBSERVERS).retain(|(_, observer)| !Arc::ptr_eq(observer, &self.0));
        }
    }

    fn covering<T: Clone>(list: &RwLock<Vec<(PathBuf, T)>>, path: &Path) -> Option<T> {
        if !IN_USE.load(Ordering::Relaxed) {
            return None;
        }
        read(list).iter().rfind(|(under, _)| path.starts_with(under)).map(|(_, found)| found.clone())
    }

    pub(crate) fn operate(
        operation: Operation<'_>,
        path: &Path,
        mut perform: impl FnMut() -> io::Result<()>,
    ) -> io::Result<()> {
        match operation {
            Operation::Create | Operation::CreateDirectory => step("create", path)?,
            Operation::Write(..) => step("write", path)?,
            // Its halves are steps of their own.
            Operation::Store(..) => {}
            Operation::Reserve(_) => step("reserve", path)?,
            Operation::Sync(_) => step("sync", path)?,
            Operation::SyncDirectory(_) => step("sync_dir", path)?,
            Operation::Rename(_) => step("rename", path)?,
            Operation::Remove => step("remove", path)?,
        }
        match covering(&OBSERVERS, path) {
            Some(observer) => observer.operate(operation, path, &mut perform),
            None => perform(),
        }
    }

    pub(crate) fn holds_upkeep(directory: &Path) -> bool {
        covering(&OBSERVERS, directory).is_some_and(|observer| observer.holds_upkeep())
    }

    /// Sets how far this thread's wall clock is from the real one.
    pub fn shift_clock(micros: i64) {
        CLOCK_SHIFT_MICROS.set(micros);
    }

    /// The same for every thread of the process.
    pub fn shift_process_clock(micros: i64) {
        PROCESS_CLOCK_SHIFT_MICROS.store(micros, Ordering::Relaxed);
    }

    pub(crate) fn clock_shift_micros() -> i64 {
        CLOCK_SHIFT_MICROS.get() + PROCESS_CLOCK_SHIFT_MICROS.load(Ordering::Relaxed)
    }

    pub(crate) fn step(name: &'static str, path: &Path) -> io::Result<()> {
        covering(&HOOKS, path).map_or(Ok(()), |hook| hook(name, path))
    }
}
