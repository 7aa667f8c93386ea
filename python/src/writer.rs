//! What the blocking `TopicWriter` and that of asyncio are built on.

use std::sync::Arc;

use hublog::life::CollectedWriter;
use hublog::{Batch, Conditions};
use pyo3::prelude::*;
use pyo3::types::PyString;

use crate::blocking::{Log, waiting};
use crate::convert::Arg;
use crate::convert::messages::{self, Draft};
use crate::convert::values::{self, Given};
use crate::driver::Driver;
use crate::errors::engine;
use crate::jobs::{Job, Kind};

#[pyclass(frozen, module = "hublog._native")]
pub struct Writer(Arc<CollectedWriter>);

impl Writer {
    pub fn new(writer: hublog::TopicWriter) -> Self {
        Self(Arc::new(writer.into()))
    }

    fn with_signed<'py, T>(
        &self,
        data: Arg<'_, 'py>,
        id: Option<Arg<'_, 'py>>,
        headers: Option<Arg<'_, 'py>>,
        conditions: Conditions,
        append: impl FnOnce(&mut Batch) -> PyResult<T>,
    ) -> PyResult<T> {
        let topic = PyString::new(data.py(), self.0.topic());
        messages::with_batch(|batch| {
            Draft { topics: &topic, data, id, headers }.push(batch, conditions)?;
            engine(data.py(), || self.0.sign(batch))?;
            append(batch)
        })
    }
}

#[pymethods]
impl Writer {
    #[getter]
    fn topic(&self) -> &str {
        self.0.topic()
    }

    /// False once it has left, its log is closed, or this is a forked child's copy.
    #[getter]
    fn is_open(&self) -> bool {
        self.0.is_open()
    }

    #[expect(clippy::too_many_arguments, reason = "Python's keywords")]
    fn append<'py>(
        &self,
        log: &Log,
        data: Arg<'_, 'py>,
        id: Option<Arg<'_, 'py>>,
        headers: Option<Arg<'_, 'py>>,
        unique: Option<Arg<'_, 'py>>,
        expect_last: Given<'py>,
        timeout: Option<Arg<'_, 'py>>,
    ) -> PyResult<u64> {
        let (conditions, timeout) = (messages::conditions(unique, &expect_last)?, values::timeout(timeout)?);
        self.with_signed(data, id, headers, conditions, |batch| {
            waiting::append(data.py(), &log.log, batch, false, timeout)
        })
    }

    /// The offset, if the append took no waiting.
    #[expect(clippy::too_many_arguments, reason = "Python's keywords")]
    fn submit<'py>(
        &self,
        driver: &Driver,
        token: u64,
        data: Arg<'_, 'py>,
        id: Option<Arg<'_, 'py>>,
        headers: Option<Arg<'_, 'py>>,
        unique: Option<Arg<'_, 'py>>,
        expect_last: Given<'py>,
        timeout: Option<Arg<'_, 'py>>,
    ) -> PyResult<Option<u64>> {
        let (conditions, timeout) = (messages::conditions(unique, &expect_last)?, values::timeout(timeout)?);
        self.with_signed(data, id, headers, conditions, |batch| {
            driver.begin_append(data.py(), token, batch, false, timeout)
        })
    }

    fn ending(&self, reason: Option<Arg<'_, '_>>) -> PyResult<Job> {
        let (writer, reason) = (self.0.clone(), values::owned_text("reason", reason)?);
        Ok(Job::of(Kind::Change, move |log| writer.end_on(log, reason.as_deref())))
    }
}
