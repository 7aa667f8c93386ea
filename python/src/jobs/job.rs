use std::sync::Arc;

use hublog::event_loop::{Need, ThreadPool};
use pyo3::prelude::*;

use super::{Item, Outcome};
use crate::blocking::{Log, waiting};
use crate::convert::reports::Report;
use crate::convert::{Arg, values};
use crate::driver::Driver;
use crate::errors::engine;
use crate::lock;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// It reads nothing, and never waits.
    Instant,
    /// A read that is too short to be worth releasing the GIL. A loop tries it on its own thread first.
    Lookup,
    /// A read that is usually short, which a loop also tries first.
    Search,
    Read,
    Write,
    /// A write of one batch at most, which has changed nothing if it fails.
    Change,
    /// A write that takes its turn however late that comes.
    Last,
    /// It waits for other processes, and need not follow the appends before it.
    Wait,
}

type Work = Arc<dyn Fn(&hublog::Log) -> hublog::Result<Outcome> + Send + Sync>;

/// A call whose arguments have been checked. It can be run, or submitted to a loop's driver.
#[pyclass(frozen, module = "hublog._native")]
pub struct Job {
    kind: Kind,
    need: Need,
    work: Work,
}

impl Job {
    pub fn of<T: Item>(kind: Kind, work: impl Fn(&hublog::Log) -> hublog::Result<T> + Send + Sync + 'static) -> Self {
        Self { kind, need: Need::default(), work: Arc::new(move |log| work(log).map(Outcome::of)) }
    }

    /// A call about one key, name or prefix.
    pub fn on<T: Item>(
        kind: Kind,
        what: &str,
        name: Arg<'_, '_>,
        work: impl Fn(&hublog::Log, &str) -> hublog::Result<T> + Send + Sync + 'static,
    ) -> PyResult<Self> {
        let name = values::text(what, name)?.to_owned();
        Ok(Self::of(kind, move |log| work(log, &name)))
    }

    pub fn needing(self, need: Need) -> Self {
        Self { need, ..self }
    }
}

#[pymethods]
impl Job {
    pub fn run<'py>(&self, py: Python<'py>, log: &Log, timeout: Option<Arg<'_, '_>>) -> Report<'py> {
        let (pool, log, work) = (&log.pool, values::timed(&log.log, timeout)?, self.work.clone());
        let outcome = match self.kind {
            Kind::Write | Kind::Change | Kind::Last | Kind::Wait => {
                *lock(pool) = (!log.is_closed()).then(ThreadPool::of_this_thread);
                let call = move |log: &hublog::Log| work(log);
                if self.kind == Kind::Change {
                    waiting::change(py, &log, call)
                } else {
                    waiting::on_thread(py, move || call(&log))
                }
            }
            kind => {
                waiting::when(py, &log, &self.need, matches!(kind, Kind::Instant | Kind::Lookup), move |log| work(log))
            }
        };
        outcome?.into_python(py)
    }

    fn submit(&self, py: Python<'_>, driver: &Driver, token: u64, timeout: Option<Arg<'_, '_>>) -> PyResult<()> {
        let (driver, work) = (&driver.driver, self.work.clone());
        let timeout = values::timeout(timeout)?;
        engine(py, || match self.kind {
            Kind::Write | Kind::Change => driver.run_in_order_within(token, timeout, move |log| work(log)),
            Kind::Last => {
                driver.run_in_order(token, move |log| work(&log.with_timeout(timeout.unwrap_or(log.timeout()))))
            }
            _ => driver.run_when(token, timeout, self.need.clone(), move |log| work(log)),
        })
    }

    /// The result if it takes no waiting, and otherwise `...`.
    fn try_now<'py>(&self, py: Python<'py>, driver: &Driver, timeout: Option<Arg<'_, '_>>) -> Report<'py> {
        values::timeout(timeout)?;
        let is_short = matches!(self.kind, Kind::Lookup | Kind::Search);
        let tried =
            engine(py, || is_short.then(|| driver.driver.try_now(&self.need, &*self.work)).flatten().transpose())?;
        tried.map_or_else(|| Ok(py.Ellipsis().into_bound(py)), |outcome| outcome.into_python(py))
    }

    /// Whether a loop can `run` it.
    #[getter]
    fn is_instant(&self) -> bool {
        self.kind == Kind::Instant
    }
}
