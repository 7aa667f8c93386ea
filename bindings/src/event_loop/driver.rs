use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::Waker;
use std::time::{Duration, Instant};

use hublog_core::internal::{fork_generation, without_blocking};

use super::Need;
use super::appender::{Appender, Caller, Request};
use super::jobs::Jobs;
use super::outbox::{Event, Outbox, PostReady};
use super::work_queue::WorkQueue;
use crate::{Appended, Batch, Error, ErrorKind, Log, Result};

/// A larger append takes long enough to copy that it is left to the thread.
const MAX_INLINE_BYTES: usize = 256 << 10;

/// Does a loop's waiting on a few threads, however many calls are in flight. The drivers that one thread makes
/// share them, and an idle driver has none.
///
/// `T` is what jobs return. A driver does not survive `fork`: the child makes a new one from the same [`Log`].
/// Dropping it lets what is queued finish.
pub struct Driver<T: Send + 'static> {
    log: Log,
    outbox: Arc<Outbox<T>>,
    in_order: Arc<WorkQueue<Request<T>>>,
    unanswered: Arc<AtomicUsize>,
    jobs: Jobs<T>,
    fork_generation: u64,
}

impl<T: Send + 'static> Driver<T> {
    /// `signal` is called, on any thread, when there is something to [drain](Self::drain). It must not block.
    pub fn new(log: Log, signal: impl Fn() + Send + Sync + 'static) -> Self {
        let outbox = Arc::new(Outbox::new(signal));
        Self {
            jobs: Jobs::new(log.clone(), outbox.clone()),
            log,
            outbox,
            in_order: WorkQueue::new(1),
            unanswered: Arc::default(),
            fork_generation: fork_generation(),
        }
    }

    /// The log that it drives.
    pub fn log(&self) -> &Log {
        &self.log
    }

    /// Whether this is a forked child's copy, which is of no use.
    pub fn is_inherited(&self) -> bool {
        self.fork_generation != fork_generation()
    }

    /// Appends after all earlier appends, and empties the batch.
    ///
    /// Where that takes no waiting the offsets come back at once. Otherwise they come as [`Event::Appended`], by the
    /// end of `timeout` (by default the log's).
    pub fn append(&self, token: u64, batch: &mut Batch, timeout: Option<Duration>) -> Result<Option<Range<u64>>> {
        self.begin_append(token, batch, timeout, false)
    }

    /// [`Self::append`] with the result of [`Log::commit_each`], at once or as [`Event::AppendedEach`].
    pub fn append_each(&self, token: u64, batch: &mut Batch, timeout: Option<Duration>) -> Result<Option<Appended>> {
        Ok(self.begin_append(token, batch, timeout, true)?.map(Appended::from))
    }

    #[inline]
    fn begin_append(
        &self,
        token: u64,
        batch: &mut Batch,
        timeout: Option<Duration>,
        wants_each: bool,
    ) -> Result<Option<Range<u64>>> {
        self.check_process()?;
        if self.unanswered.load(Ordering::SeqCst) == 0
            && batch.size_bytes() <= MAX_INLINE_BYTES
            && let Some(offsets) = self.log.try_commit(batch)?
        {
            return Ok(Some(offsets));
        }

        let caller = Caller { wants_each, ..self.caller(token, timeout) };
        self.enqueue(Request::Append(caller, std::mem::take(batch))).map(|()| None)
    }

    /// Runs a job once all earlier appends are answered, and before later ones, however long that takes: closing.
    pub fn run_in_order(&self, token: u64, job: impl FnOnce(&Log) -> Result<T> + Send + 'static) -> Result<()> {
        self.check_process()?;
        self.enqueue(Request::Job(Caller::new(token, None), Box::new(job)))
    }

    /// [`Self::run_in_order`] within `timeout` (by default the log's), which counts from now: a flush, or a trim.
    /// The job gets a log whose timeout is what is left, or fails with [`ErrorKind::Timeout`] without having run.
    pub fn run_in_order_within(
        &self,
        token: u64,
        timeout: Option<Duration>,
        job: impl FnOnce(&Log) -> Result<T> + Send + 'static,
    ) -> Result<()> {
        self.check_process()?;
        self.enqueue(Request::Job(self.caller(token, timeout), Box::new(job)))
    }

    fn caller(&self, token: u64, timeout: Option<Duration>) -> Caller {
        Caller::new(token, Instant::now().checked_add(timeout.unwrap_or(self.log.timeout())))
    }

    /// Runs a job that may wait for the disk, such as a seek or a read, beside others. It ends in [`Event::Done`].
    pub fn run(&self, token: u64, job: impl FnOnce(&Log) -> Result<T> + Send + 'static) -> Result<()> {
        self.check_process()?;
        self.jobs.run(token, job)
    }

    /// [`Self::run`] for a call that a replica may be too far behind for. It takes no thread while it waits, which is
    /// for `timeout` at most (by default the log's). The job makes the call on the log that it is given.
    #[doc(hidden)]
    pub fn run_when(
        &self,
        token: u64,
        timeout: Option<Duration>,
        need: Need,
        job: impl FnOnce(&Log) -> Result<T> + Send + 'static,
    ) -> Result<()> {
        self.check_process()?;
        if self.log.is_replica() {
            return self.jobs.run_when(self.caller(token, timeout), need, Box::new(job));
        }
        self.jobs.run(token, move |log| job(&log.with_timeout(timeout.unwrap_or(log.timeout()))))
    }

    /// Runs a job that only reads on the caller's thread, if that takes no waiting. Otherwise it gives `None`, and the
    /// same job can go to [`Self::run_when`]. Like that, it sees every append that has been answered, and waits for none.
    ///
    /// The job is given up by unwinding, so it must change nothing that outlives it, and catch no panic.
    #[doc(hidden)]
    pub fn try_now<R>(&self, need: &Need, job: impl FnOnce(&Log) -> Result<R>) -> Option<Result<R>> {
        if self.is_inherited() {
            return None;
        }
        let tried = without_blocking(|| match self.log.is_replica() {
            false => job(&self.log).map(Some),
            true if need.shortfall(&self.log)?.is_some() => Ok(None),
            true => job(&self.log.as_it_stands()).map(Some),
        });
        tried?.transpose()
    }

    /// Runs work that reports by itself, beside the jobs.
    pub(crate) fn spawn(&self, work: impl FnOnce() + Send + 'static) -> Result<()> {
        self.check_process()?;
        self.jobs.push(|_| work())
    }

    /// A waker for [`Subscription::poll_next`](crate::Subscription::poll_next) that posts [`Event::Ready`].
    pub fn waker(&self, token: u64) -> Waker {
        Arc::new(PostReady { outbox: self.outbox.clone(), token }).into()
    }

    /// How many jobs have come to wait for the archive, and no longer hold up others.
    #[doc(hidden)]
    pub fn archive_waits(&self) -> usize {
        self.jobs.archive_waits()
    }

    /// Has [`Event::Ready`] posted whenever [`Self::archive_waits`] rises.
    #[doc(hidden)]
    pub fn report_archive_waits(&self, token: u64) {
        self.jobs.on_archive_wait.get_or_init(|| self.waker(token));
    }

    /// Takes what has finished.
    pub fn drain(&self) -> Vec<Event<T>> {
        if self.is_inherited() { Vec::new() } else { self.outbox.drain() }
    }

    fn enqueue(&self, request: Request<T>) -> Result<()> {
        self.unanswered.fetch_add(1, Ordering::SeqCst);
        let queued = self.in_order.push(request, || {
            let appender = Appender::new(self.log.clone(), self.outbox.clone(), self.unanswered.clone());
            move |queue: &WorkQueue<Request<T>>| appender.serve(queue)
        });
        queued.inspect_err(|_| _ = self.unanswered.fetch_sub(1, Ordering::SeqCst))
    }

    fn check_process(&self) -> Result<()> {
        if self.is_inherited() {
            return Err(Error::new(
                ErrorKind::Closed,
                "this event-loop driver is the parent process's; make a new one",
            ));
        }
        Ok(())
    }
}
