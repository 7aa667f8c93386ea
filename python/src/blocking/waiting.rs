//! Waits that let other threads and greenlets run, and that Ctrl-C or any other signal handler that raises can end.

use std::ops::Range;
use std::sync::mpsc::{TryRecvError, sync_channel};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use hublog::event_loop::{Need, ThreadPool};
use hublog::internal::without_archive;
use hublog::{Appended, Batch, Durability, Error, ErrorKind, Log, Progress};
use pyo3::prelude::*;

use super::sleeping::{SLICE, Sleeper, is_greenlet};
use crate::convert::{Arg, messages};
use crate::errors::{engine, engine_detached, raise, wrong_type};
use crate::lock;

/// A larger append takes long enough to write that other threads should run meanwhile.
pub const MAX_INLINE_BYTES: usize = 256 << 10;

pub struct Deadline {
    began: Instant,
    timeout: Duration,
}

impl Deadline {
    pub fn after(timeout: Duration) -> Self {
        Self { began: Instant::now(), timeout }
    }

    pub fn left(&self) -> Duration {
        self.timeout.saturating_sub(self.began.elapsed())
    }

    /// Repeats an attempt that waits for as long as its handle's timeout. `None` when the time is up.
    fn retry<T: Send>(
        &self,
        py: Python<'_>,
        log: &Log,
        mut attempt: impl FnMut(&Log) -> hublog::Result<Option<T>> + Send,
    ) -> PyResult<Option<T>> {
        loop {
            let sliced = log.with_timeout(self.left().min(SLICE));
            let done = engine_detached(py, || attempt(&sliced))?;
            if done.is_some() || self.left().is_zero() {
                return Ok(done);
            }
            py.check_signals()?;
        }
    }

    fn missed(&self, py: Python<'_>, kind: ErrorKind, what: &str, remedy: &str) -> PyErr {
        raise(py, &Error::new(kind, format!("{what} within {:?}; {remedy}", self.timeout)))
    }
}

const LOOK_FOR_CAUSE: &str = "look for a paused process or a slow disk, or allow more time";
const SEE_VOTERS: &str = "see that most voters are up and can reach each other";

fn unless_timed_out<T>(result: hublog::Result<T>) -> hublog::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::Timeout => Ok(None),
        other => other.map(Some),
    }
}

#[inline]
pub fn commit(py: Python<'_>, log: &Log, batch: &mut Batch, timeout: Option<Duration>) -> PyResult<Range<u64>> {
    if batch.size_bytes() <= MAX_INLINE_BYTES
        && let Some(offsets) = engine(py, || log.try_commit(batch))?
    {
        return Ok(offsets);
    }
    commit_each(py, log, batch, timeout).map(Appended::into_range)
}

/// Commits one record, and its topic's end if the batch `has_end`. Returns the record's offset.
#[inline]
pub fn append(py: Python<'_>, log: &Log, batch: &mut Batch, has_end: bool, timeout: Option<Duration>) -> PyResult<u64> {
    if has_end {
        return commit_each(py, log, batch, timeout).map(messages::first_offset);
    }
    Ok(commit(py, log, batch, timeout)?.start)
}

pub fn commit_each(py: Python<'_>, log: &Log, batch: &mut Batch, timeout: Option<Duration>) -> PyResult<Appended> {
    if is_greenlet(py)? {
        let (log, mut batch) = (log.with_timeout(timeout.unwrap_or(log.timeout())), std::mem::take(batch));
        return on_thread(py, move || log.commit_each(&mut batch));
    }
    let deadline = Deadline::after(timeout.unwrap_or(log.timeout()));
    let mut ticket = None;
    let offsets = deadline.retry(py, log, |log| {
        if ticket.is_none() {
            ticket = unless_timed_out(log.submit(batch))?;
        }
        ticket.as_ref().map_or(Ok(None), |ticket| log.try_wait_each(ticket))
    });
    if let Some(ticket) = ticket.as_ref().filter(|_| log.is_replica() && !matches!(offsets, Ok(Some(_)))) {
        // Giving up keeps the append from being sent later, and tells whether it has been sent.
        let last_word = engine_detached(py, || log.with_timeout(Duration::ZERO).wait_each(ticket));
        return offsets.and(last_word);
    }
    offsets?.ok_or_else(|| match ticket {
        None if log.is_replica() => deadline.missed(py, ErrorKind::Unavailable, "the append was not sent", SEE_VOTERS),
        None => deadline.missed(py, ErrorKind::Timeout, "the append was not written", LOOK_FOR_CAUSE),
        Some(_) => deadline.missed(
            py,
            ErrorKind::OutcomeUnknown,
            "the append was written but not synced",
            "it may or may not be stored, so retry with an id and `unique`",
        ),
    })
}

pub fn flush(py: Python<'_>, log: &Log) -> PyResult<()> {
    if log.is_replica() || is_greenlet(py)? {
        let log = log.clone();
        return on_thread(py, move || log.flush());
    }
    let deadline = Deadline::after(log.timeout());
    let flushed = deadline.retry(py, log, |log| unless_timed_out(log.flush()))?;
    flushed.ok_or_else(|| deadline.missed(py, ErrorKind::Timeout, "the log was not synced", LOOK_FOR_CAUSE))
}

/// Makes a call that writes one batch at most. A buffered log seldom has it wait, so it is first tried on this thread,
/// which saves nine tenths of its time.
pub fn change<T: Send + 'static>(
    py: Python<'_>,
    log: &Log,
    call: impl Fn(&Log) -> hublog::Result<T> + Send + Sync + 'static,
) -> PyResult<T> {
    let deadline = Deadline::after(log.timeout());
    let is_buffered = !log.is_replica() && log.settings().is_ok_and(|it| it.durability == Durability::Buffered);
    if is_buffered && !is_greenlet(py)? {
        let sliced = log.with_timeout(log.timeout().min(SLICE));
        let tried = engine_detached(py, || match without_archive(|| call(&sliced)) {
            (Err(_), true) => Ok(None),
            (done, _) => unless_timed_out(done),
        })?;
        if let Some(done) = tried {
            return Ok(done);
        }
    }
    let log = if is_buffered { log.with_timeout(deadline.left()) } else { log.clone() };
    on_thread(py, move || call(&log))
}

/// Makes a call that a replica may be too far behind for. One that `is_quick` otherwise keeps the GIL.
pub fn when<T: Send + 'static>(
    py: Python<'_>,
    log: &Log,
    need: &Need,
    is_quick: bool,
    call: impl FnOnce(&Log) -> hublog::Result<T> + Send + 'static,
) -> PyResult<T> {
    if log.is_replica() {
        let shortfall = || need.shortfall(log);
        if (if need.searches() { engine_detached(py, shortfall) } else { engine(py, shortfall) })?.is_some() {
            let log = log.clone();
            return on_thread(py, move || call(&log));
        }
    }
    if is_quick { engine(py, || call(log)) } else { engine_detached(py, || call(log)) }
}

/// Runs work that cannot be sliced on another thread. After an interruption it goes on there.
pub fn on_thread<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce() -> hublog::Result<T> + Send + 'static,
) -> PyResult<T> {
    with_progress(py, None, |_| work())
}

/// [`on_thread`], which also calls `progress(done_bytes, total_bytes)` on the caller's thread.
pub fn with_progress<T: Send + 'static>(
    py: Python<'_>,
    progress: Option<Arg<'_, '_>>,
    work: impl FnOnce(&dyn Fn(Progress)) -> hublog::Result<T> + Send + 'static,
) -> PyResult<T> {
    if let Some(progress) = progress.filter(|progress| !progress.is_callable()) {
        return Err(wrong_type("progress", "callable", progress));
    }
    let (sender, results) = sync_channel(1);
    let latest = Arc::new(Mutex::new(None));
    let mut sleeper = Sleeper::new(py)?;
    let (reported, waker) = (latest.clone(), sleeper.waker().clone());
    let run = move || {
        drop(sender.send(hublog::internal::catch_panic(|| work(&|step| *lock(&reported) = Some(step)))));
        waker.wake();
    };
    engine(py, || ThreadPool::of_this_thread().assign(run).map(drop))?;
    loop {
        let received = results.try_recv();
        let step = lock(&latest).take();
        if let Some((progress, step)) = progress.zip(step) {
            progress.call1((step.done_bytes, step.total_bytes))?;
        }
        match received {
            Ok(result) => return engine(py, || result),
            Err(TryRecvError::Empty) => sleeper.sleep(SLICE)?,
            Err(lost) => return Err(raise(py, &Error::new(ErrorKind::Internal, format!("a call was lost: {lost}")))),
        }
    }
}
