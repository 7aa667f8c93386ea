//! The calls that wait for the disk, a few at a time. One that comes to wait for the archive no longer counts among them.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::{Arc, OnceLock};
use std::task::Waker;

use hublog_core::internal::before_archive_waits;
use hublog_core::replica::Need;

use super::appender::{Caller, Job};
use super::lagging::{self, Parked};
use super::outbox::{Event, Outbox};
use super::work_queue::WorkQueue;
use crate::internal::catch_panic;
use crate::{Error, Log, Result};

const MAX_THREADS: usize = 4;
/// Further jobs wait for the archive in their place, or fail at once if it is known to fail.
const MAX_ARCHIVE_WAITS: usize = 128;

type Task<T> = Box<dyn FnOnce(&Jobs<T>) + Send>;

pub(super) struct Jobs<T> {
    pub log: Log,
    outbox: Arc<Outbox<T>>,
    tasks: Arc<WorkQueue<Task<T>>>,
    parked: Arc<WorkQueue<Parked<T>>>,
    pub on_archive_wait: Arc<OnceLock<Waker>>,
}

impl<T: Send + 'static> Jobs<T> {
    pub fn new(log: Log, outbox: Arc<Outbox<T>>) -> Self {
        Self {
            log,
            outbox,
            tasks: WorkQueue::new(MAX_THREADS),
            parked: WorkQueue::new(1),
            on_archive_wait: Arc::default(),
        }
    }

    fn share(&self) -> Self {
        let Self { log, outbox, tasks, parked, on_archive_wait } = self;
        Self {
            log: log.clone(),
            outbox: outbox.clone(),
            tasks: tasks.clone(),
            parked: parked.clone(),
            on_archive_wait: on_archive_wait.clone(),
        }
    }

    pub fn run(&self, token: u64, job: impl FnOnce(&Log) -> Result<T> + Send + 'static) -> Result<()> {
        self.push(move |jobs| jobs.finish(token, || job(&jobs.log)))
    }

    pub fn run_when(&self, caller: Caller, need: Need, job: Job<T>) -> Result<()> {
        if need.searches() {
            return self.push(move |jobs| {
                jobs.admit(caller, &need, job).unwrap_or_else(|error| jobs.fail(caller.token, error));
            });
        }
        self.admit(caller, &need, job)
    }

    fn admit(&self, caller: Caller, need: &Need, job: Job<T>) -> Result<()> {
        let Some(offset) = catch_panic(|| need.shortfall(&self.log))? else {
            return self.run(caller.token, move |log| job(&caller.timed(log).as_it_stands()));
        };
        self.parked.push(Parked { caller, offset, job }, || {
            let jobs = self.share();
            move |queue: &WorkQueue<Parked<T>>| lagging::serve(&jobs, queue)
        })
    }

    /// Runs a job that was parked.
    pub fn resume(&self, token: u64, log: Log, job: Job<T>) {
        self.run(token, move |_| job(&log)).unwrap_or_else(|error| self.fail(token, error));
    }

    pub fn fail(&self, token: u64, error: Error) {
        self.finish(token, || Err(error));
    }

    fn finish(&self, token: u64, work: impl FnOnce() -> Result<T>) {
        self.outbox.post([Event::Done { token, result: catch_panic(work) }]);
    }

    pub fn push(&self, task: impl FnOnce(&Self) + Send + 'static) -> Result<()> {
        self.tasks.push(Box::new(task), || {
            let jobs = self.share();
            move |_: &WorkQueue<Task<T>>| jobs.serve()
        })
    }

    pub fn archive_waits(&self) -> usize {
        self.tasks.aside()
    }

    fn serve(self) {
        let shared = Rc::new((self, Cell::new(false)));
        let (known, (jobs, is_aside)) = (shared.clone(), &*shared);
        let hook = move |is_failing: bool| {
            let (jobs, is_aside) = &*known;
            is_aside.set(is_aside.get() || jobs.step_aside());
            is_aside.get() || !is_failing
        };
        before_archive_waits(hook, || {
            while !is_aside.get()
                && let Some(task) = jobs.tasks.next()
            {
                task(jobs);
            }
        });
        if is_aside.get() {
            jobs.tasks.leave();
        }
    }

    fn step_aside(&self) -> bool {
        let successor = self.share();
        let is_aside = self.tasks.step_aside(MAX_ARCHIVE_WAITS, move |_| successor.serve());
        self.on_archive_wait.get().filter(|_| is_aside).inspect(|waker| waker.wake_by_ref());
        is_aside
    }
}
