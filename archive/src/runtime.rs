//! The one thread on which a process's requests run. It ends with the last log that has used an archive.

use std::sync::{Arc, Mutex, Weak};

use hublog_core::internal::{fork_generation, spawn_thread};
use hublog_core::{Error, ErrorKind, Result};
use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;
use tokio::task::AbortHandle;

/// For name lookups, and for an archive in a directory.
const BLOCKING_THREADS: usize = 8;

static SHARED: Mutex<Weak<Runtime>> = Mutex::new(Weak::new());

pub(crate) struct Runtime {
    /// The thread runs until the sender is dropped.
    running: Option<(Handle, oneshot::Sender<()>)>,
    fork_generation: u64,
}

/// Dropping it ends the request.
pub(crate) struct Task {
    runtime: Arc<Runtime>,
    task: Option<AbortHandle>,
}

impl Runtime {
    pub fn of_process() -> Result<Arc<Self>> {
        // A fork can copy the lock while it is held, and a thread to spare does no harm.
        let Ok(mut shared) = SHARED.try_lock() else { return Self::start() };
        let known = shared.upgrade().filter(|runtime| !runtime.is_inherited());
        known.map_or_else(Self::start, Ok).inspect(|runtime| *shared = Arc::downgrade(runtime))
    }

    fn start() -> Result<Arc<Self>> {
        const NAME: &str = "hublog-archive";
        let built =
            Builder::new_current_thread().enable_all().max_blocking_threads(BLOCKING_THREADS).thread_name(NAME).build();
        let runtime = built.map_err(|cause| Error::new(ErrorKind::Io, format!("cannot start {NAME}: {cause}")))?;
        let (handle, (stop, stopped)) = (runtime.handle().clone(), oneshot::channel());
        spawn_thread(NAME, move || {
            let _ = runtime.block_on(stopped);
            runtime.shutdown_background();
        })?;
        Ok(Arc::new(Self { running: Some((handle, stop)), fork_generation: fork_generation() }))
    }

    pub fn is_inherited(&self) -> bool {
        self.fork_generation != fork_generation()
    }

    pub fn spawn(self: &Arc<Self>, work: impl Future<Output = ()> + Send + 'static) -> Task {
        let task = self.running.as_ref().map(|(handle, _)| handle.spawn(work).abort_handle());
        Task { runtime: self.clone(), task }
    }
}

// A forked child has no such thread, and must take none of its locks.

impl Drop for Runtime {
    fn drop(&mut self) {
        if self.is_inherited() {
            std::mem::forget(self.running.take());
        }
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        match self.task.take() {
            Some(task) if !self.runtime.is_inherited() => task.abort(),
            inherited => std::mem::forget(inherited),
        }
    }
}
