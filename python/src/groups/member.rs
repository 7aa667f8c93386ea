use std::sync::{Arc, OnceLock};
use std::task::Poll;
use std::time::Duration;

use hublog::ErrorKind;
use hublog::internal::catch_panic;
use pyo3::prelude::*;
use pyo3::types::{PyString, PyTuple};

use super::Delivery;
use crate::blocking::sleeping::{self, SLICE, Sleepers, is_main_thread};
use crate::blocking::waiting::{self, Deadline};
use crate::blocking::{DEFAULT_BATCH_RECORDS, MAX_BATCH_BYTES};
use crate::convert::Arg;
use crate::convert::reports::Report;
use crate::convert::values::{self, Given};
use crate::driver::Driver;
use crate::errors::{engine, engine_infallible};
use crate::jobs::{Item, Job, Kind};

/// One member of a group, from `Log.join`.
///
/// Iteration ends when it or its log is closed, by any thread. Threads can share it. A forked child cannot.
#[pyclass(frozen, weakref, module = "hublog")]
pub struct Member(Arc<hublog::Member>, OnceLock<Duration>, Sleepers);

impl Item for hublog::Member {
    fn convert(py: Python<'_>, member: Self) -> Report<'_> {
        let member = Member(Arc::new(member), OnceLock::new(), Sleepers::default());
        py.import("hublog._handler")?.call_method1("close_at_exit", (member,))
    }
}

/// Leaving takes a write, which other threads, greenlets and event loops should not have to wait for.
impl Drop for Member {
    fn drop(&mut self) {
        let timeout = self.1.get().copied().filter(|_| !sleeping::runs_greenlets());
        let leave = || {
            self.0.leave();
            timeout.map_or(Ok(()), |timeout| self.0.close_within(timeout))
        };
        Python::try_attach(|py| py.detach(|| catch_panic(leave)));
    }
}

/// Python's own exceptions are outside, and the engine's errors inside.
type Waited = PyResult<hublog::Result<Option<hublog::Delivery>>>;

fn keep_if_current(delivery: &hublog::Delivery) -> bool {
    let is_current = delivery.is_current();
    if !is_current {
        let _ = delivery.release();
    }
    is_current
}

impl Member {
    /// Gives it the log's timeout in place of the join's, and has a drop wait until it has left its group.
    pub fn belong_to_blocking_log(&self, timeout: Duration) {
        self.1.get_or_init(|| timeout);
    }

    fn timeout(&self, given: Option<Arg<'_, '_>>) -> PyResult<Option<Duration>> {
        Ok(values::timeout(given)?.or(self.1.get().copied()))
    }

    #[inline]
    fn next_within(&self, py: Python<'_>, timeout: Option<Duration>) -> Waited {
        py.check_signals()?;
        match catch_panic(|| self.0.try_next()) {
            Ok(None) if timeout != Some(Duration::ZERO) => {
                self.wait(py, &Deadline::after(timeout.unwrap_or(Duration::MAX)))
            }
            found => Ok(found),
        }
    }

    fn wait(&self, py: Python<'_>, deadline: &Deadline) -> Waited {
        if sleeping::is_greenlet(py)? {
            return self.wait_yielding(py, deadline);
        }
        let mut slice = SLICE;
        loop {
            let wait = deadline.left().min(slice);
            let found = py.detach(|| catch_panic(|| self.0.next_timeout(Some(wait))));
            // Getting the GIL back can take longer than the delivery lasts.
            let found = found.and_then(|found| catch_panic(|| Ok(found.filter(keep_if_current))));
            if !matches!(found, Ok(None)) || deadline.left().is_zero() {
                return Ok(found);
            }
            py.check_signals()?;
            // Only the main thread runs signal handlers, so the others can sleep until there is a delivery.
            if !is_main_thread(py)? {
                slice = Duration::MAX;
            }
        }
    }

    fn wait_yielding(&self, py: Python<'_>, deadline: &Deadline) -> Waited {
        let mut entered = self.2.enter(py)?;
        loop {
            let polled = catch_panic(|| match self.0.poll_next(&self.2.waker()) {
                Poll::Ready(delivery) => delivery.map(Some),
                Poll::Pending => Ok(None),
            });
            if !matches!(polled, Ok(None)) || deadline.left().is_zero() {
                return Ok(polled);
            }
            entered.sleeper.sleep(deadline.left())?;
        }
    }

    fn batch_from(this: &Bound<'_, Self>, first: Option<hublog::Delivery>, size: usize) -> PyResult<Vec<Delivery>> {
        let (mut next, mut deliveries, mut size_bytes) = (first, Vec::new(), 0);
        while let Some(delivery) = next.take() {
            size_bytes += delivery.record().size_bytes();
            deliveries.push(Delivery::new(this, delivery)?);
            if deliveries.len() < size && size_bytes < MAX_BATCH_BYTES {
                next = catch_panic(|| Ok(this.get().0.try_more())).unwrap_or(None);
            }
        }
        Ok(deliveries)
    }

    fn one(this: &Bound<'_, Self>, found: hublog::Result<Option<hublog::Delivery>>) -> PyResult<Option<Delivery>> {
        engine(this.py(), || found)?.map(|delivery| Delivery::new(this, delivery)).transpose()
    }
}

#[pymethods]
impl Member {
    /// The name of its group.
    #[getter]
    fn group(&self) -> &str {
        self.0.group()
    }

    /// Its name in the registry.
    #[getter]
    fn name(&self) -> &str {
        self.0.name()
    }

    /// Whether it or its log is closed, or its group has been deleted.
    #[getter]
    fn closed(&self, py: Python<'_>) -> PyResult<bool> {
        engine_infallible(py, || self.0.is_closed())
    }

    /// Waits for the next delivery, and returns `None` if `timeout` passes first.
    #[pyo3(signature = (timeout=None))]
    fn next(this: &Bound<'_, Self>, timeout: Option<Arg<'_, '_>>) -> PyResult<Option<Delivery>> {
        Self::one(this, this.get().next_within(this.py(), values::timeout(timeout)?)?)
    }

    /// Waits for a delivery, and returns it with those that are there already: up to `size`, or about 16 MiB.
    #[pyo3(signature = (size=Given(None), timeout=None), text_signature = "($self, size=1000, timeout=None)")]
    fn next_batch(this: &Bound<'_, Self>, size: Given<'_>, timeout: Option<Arg<'_, '_>>) -> PyResult<Vec<Delivery>> {
        let size = values::size(&size, DEFAULT_BATCH_RECORDS)?;
        let first = this.get().next_within(this.py(), values::timeout(timeout)?)?;
        Self::batch_from(this, engine(this.py(), || first)?, size)
    }

    /// Returns when the answers so far are in the log. Otherwise that takes up to 50 ms.
    #[pyo3(signature = (timeout=None))]
    fn flush(&self, py: Python<'_>, timeout: Option<Arg<'_, '_>>) -> PyResult<()> {
        let (member, timeout) = (self.0.clone(), self.timeout(timeout)?);
        waiting::on_thread(py, move || timeout.map_or_else(|| member.flush(), |timeout| member.flush_within(timeout)))
    }

    /// Ends its deliveries and hands its share to the others. Those in flight can still be answered.
    fn drain(&self, py: Python<'_>) -> PyResult<()> {
        engine_infallible(py, || self.0.drain())
    }

    /// Stores its answers and leaves the group. Deliveries without an answer go to the others.
    #[pyo3(signature = (timeout=None))]
    fn close(&self, py: Python<'_>, timeout: Option<Arg<'_, '_>>) -> PyResult<()> {
        let (member, timeout) = (self.0.clone(), self.timeout(timeout)?);
        waiting::on_thread(py, move || timeout.map_or_else(|| member.close(), |timeout| member.close_within(timeout)))
    }

    /// What takes no waiting. If that is nothing, `token` is drained when it is time to try again.
    fn _poll(this: &Bound<'_, Self>, driver: &Driver, token: u64, size: usize) -> PyResult<Vec<Delivery>> {
        let first = engine(this.py(), || match this.get().0.poll_next(&driver.driver.waker(token)) {
            Poll::Ready(delivery) => delivery.map(Some),
            Poll::Pending => Ok(None),
        });
        Self::batch_from(this, first?, size)
    }

    /// For handlers: a delivery that times out before its call has begun uses up no attempt.
    fn _take_ahead(&self, py: Python<'_>) -> PyResult<()> {
        engine_infallible(py, || self.0.take_ahead())
    }

    fn _flushing(&self) -> Job {
        let member = self.0.clone();
        Job::of(Kind::Wait, move |log| member.flush_within(log.timeout()))
    }

    fn _closing(&self, py: Python<'_>) -> PyResult<Job> {
        let member = self.0.clone();
        engine_infallible(py, || member.leave())?;
        Ok(Job::of(Kind::Wait, move |log| member.close_within(log.timeout())))
    }

    fn __iter__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    fn __next__(this: &Bound<'_, Self>) -> PyResult<Option<Delivery>> {
        match this.get().next_within(this.py(), None)? {
            Err(error) if error.kind() == ErrorKind::Closed => Ok(None),
            found => Self::one(this, found),
        }
    }

    fn __enter__(this: Bound<'_, Self>) -> Bound<'_, Self> {
        this
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, py: Python<'_>, _exception: &Bound<'_, PyTuple>) -> PyResult<()> {
        self.close(py, None)
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        let [group, name] = [self.group(), self.name()].map(|text| PyString::new(py, text));
        Ok(format!("<hublog.Member group={group:?} name={name:?}{}>", if self.closed(py)? { " closed" } else { "" }))
    }
}
