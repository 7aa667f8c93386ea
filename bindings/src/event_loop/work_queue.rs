use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use super::thread_pool::ThreadPool;
use crate::Result;
use crate::internal::lock;

/// One kind of work for one log. It borrows threads from the pool for as long as it is not empty.
pub(super) struct WorkQueue<W> {
    pub pool: Arc<ThreadPool>,
    max_workers: usize,
    queued: Mutex<Queued<W>>,
}

struct Queued<W> {
    work: VecDeque<W>,
    workers: usize,
    /// Threads that were workers, and finish one piece of work that waits for the archive.
    aside: usize,
}

impl<W: Send + 'static> WorkQueue<W> {
    pub fn new(max_workers: usize) -> Arc<Self> {
        let queued = Mutex::new(Queued { work: VecDeque::new(), workers: 0, aside: 0 });
        Arc::new(Self { pool: ThreadPool::of_this_thread(), max_workers, queued })
    }

    /// Queues work. If that takes a new worker, `worker` makes its body, which has to call [`Self::next`] to the end.
    pub fn push<F: FnOnce(&Self) + Send + 'static>(
        self: &Arc<Self>,
        work: W,
        worker: impl FnOnce() -> F,
    ) -> Result<()> {
        let mut queued = lock(&self.queued);
        if queued.workers < self.max_workers {
            let (queue, serve) = (self.clone(), worker());
            match self.pool.assign(move || serve(&queue)) {
                Ok(wakeup) => {
                    queued.workers += 1;
                    queued.work.push_back(work);
                    // A thread that is woken under the lock would only wait for it.
                    drop(queued);
                    drop(wakeup);
                    return Ok(());
                }
                Err(error) if queued.workers == 0 => return Err(error),
                Err(_) => {}
            }
        }
        queued.work.push_back(work);
        Ok(())
    }

    /// The next piece of work. With `None`, the caller is no longer a worker.
    pub fn next(&self) -> Option<W> {
        let mut queued = lock(&self.queued);
        let work = queued.work.pop_front();
        queued.workers -= usize::from(work.is_none());
        work
    }

    /// Has a new worker take the caller's place, unless `most` have stepped aside. After true, the caller calls
    /// [`Self::leave`] in place of [`Self::next`].
    pub fn step_aside(self: &Arc<Self>, most: usize, serve: impl FnOnce(&Self) + Send + 'static) -> bool {
        let (mut queued, queue) = (lock(&self.queued), self.clone());
        let Some(Ok(wakeup)) = (queued.aside < most).then(|| self.pool.assign(move || serve(&queue))) else {
            return false;
        };
        queued.aside += 1;
        drop(queued);
        drop(wakeup);
        true
    }

    pub fn leave(&self) {
        lock(&self.queued).aside -= 1;
    }

    pub fn aside(&self) -> usize {
        lock(&self.queued).aside
    }

    pub fn take_all(&self, into: &mut impl Extend<W>) {
        into.extend(lock(&self.queued).work.drain(..));
    }
}
