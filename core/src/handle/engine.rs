//! One process's attachment to a log: the owners, put together. All clones of a handle share it.

use std::any::Any;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use once_cell::race::OnceBox;

use super::held::Holdings;
use crate::commit::Committer;
use crate::follow::TailWatcher;
use crate::format::Position;
use crate::maintain::{Maintainer, Tasks};
use crate::read::ReadView;
use crate::shared::Call;
use crate::store::Store;
use crate::sys::clock::Deadline;
use crate::sys::filesystem::Filesystem;
use crate::sys::fork::{self, Maps};
use crate::sys::threads::lock;
use crate::{Error, ErrorKind, Options, Result};

/// Something of a layer above, which follows the log and writes to it in the background.
pub(crate) trait Dependent: Any + Send + Sync {
    /// Finishes its work before the handle closes.
    fn stop(&self, timeout: Duration) -> Result<()>;
}

pub(super) struct Engine {
    pub reads: Arc<ReadView>,
    pub committer: Arc<Committer>,
    pub watcher: Arc<TailWatcher>,
    pub maintainer: Arc<Maintainer>,
    pub options: Options,
    pub dependent: OnceLock<Arc<dyn Dependent>>,
    pub holdings: Holdings,
    /// The engine that stands in for this one in a forked child.
    pub successor: OnceBox<Arc<Engine>>,
    tasks: Mutex<Option<Tasks>>,
    /// Held while closing. Afterwards it has the synced mark, since the control file may be filled in anew.
    closing: Mutex<Position>,
    fork_generation: u64,
}

impl Engine {
    pub fn new(store: Store, filesystem: Filesystem, options: &Options) -> Arc<Self> {
        let reads = Arc::new(ReadView::new(store, options.timeout));
        let committer = Arc::new(Committer::new(reads.clone(), options.write_path, filesystem));
        let engine = Arc::new(Self {
            watcher: Arc::new(TailWatcher::new(reads.clone())),
            maintainer: Arc::new(Maintainer::new(reads.clone(), committer.clone(), !options.is_import)),
            reads,
            committer,
            options: options.clone(),
            dependent: OnceLock::new(),
            holdings: Holdings::default(),
            successor: OnceBox::new(),
            tasks: Mutex::default(),
            closing: Mutex::default(),
            fork_generation: fork::generation(),
        });
        fork::close_in_child(Arc::<Self>::downgrade(&engine));
        engine
    }

    pub fn start_tasks(&self) -> Result<()> {
        // One that may run a node does the log's background work, even if it is read-only.
        let maintains = !self.options.read_only || (self.options.node().is_some() && !self.store().role.is_detached);
        Tasks::start(&self.maintainer, &self.watcher, maintains).map(|tasks| *lock(&self.tasks) = Some(tasks))
    }

    #[inline(always)]
    pub fn store(&self) -> &Store {
        &self.reads.store
    }

    /// The engine of the last process that used the handle.
    pub fn newest(&self) -> &Self {
        self.successor.get().map_or(self, |successor| successor.newest())
    }

    /// This is a forked child, and the engine's threads and locks are the parent's.
    #[inline]
    pub fn is_inherited(&self) -> bool {
        self.fork_generation != fork::generation()
    }

    /// Begins a call that changes the log.
    #[inline]
    pub fn begin_change(&self) -> Result<Call<'_>> {
        if self.options.read_only {
            return Err(Error::new(ErrorKind::ReadOnly, "the log was opened read-only; open it for writing"));
        }
        self.store().calls.begin()
    }

    pub fn close(&self, deadline: &Deadline) -> Result<()> {
        let store = self.store();
        self.shut_down(|| {
            if self.options.read_only {
                return Ok(());
            }
            store.look_at_files();
            match store.check_not_lost() {
                Ok(()) => self.maintainer.finish(deadline),
                Err(_) if store.was_only_moved() => self.committer.flush_written(deadline),
                lost => lost,
            }
        })
    }

    /// Waits for a close that is under way.
    pub fn synced_at_close(&self) -> Position {
        if self.is_inherited() { Position::default() } else { *lock(&self.closing) }
    }

    /// Closes without a last sync, after a failed open.
    pub fn abandon(&self) {
        let _ = self.shut_down(|| Ok(()));
    }

    fn shut_down(&self, last_work: impl FnOnce() -> Result<()>) -> Result<()> {
        let (store, closing) = (self.store(), (!self.is_inherited()).then(|| lock(&self.closing)));
        if !store.calls.close() {
            return Ok(());
        }
        let mut result = Ok(());
        if let Some(mut synced) = closing {
            store.segments.remote.close();
            self.watcher.close();
            self.committer.drain();
            let tasks = lock(&self.tasks).take();
            tasks.into_iter().for_each(Tasks::stop);
            result = last_work();
            self.committer.close();
            *synced = store.control.synced_position();
            store.calls.end();
            store.slot.leave();
            store.layout().handle().close();
        }
        self.close_maps();
        result
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        if let Err(error) = self.close(&Deadline::after(self.options.timeout)) {
            tracing::error!("closing the log failed: {error}");
        }
        if self.is_inherited() {
            // They hold the parent's threads and its ring, which a child must not touch.
            std::mem::forget((self.watcher.clone(), self.committer.clone()));
            self.store().control.unshare();
        }
    }
}

impl Maps for Engine {
    fn close_maps(&self) {
        self.reads.try_close_files();
        self.committer.local().inspect(|local| local.try_close_segment_before(u32::MAX));
    }
}
