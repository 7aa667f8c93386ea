//! `hublog._native`: the blocking API, and the parts of `hublog.aio` that cannot be written in Python.
//!
//! `convert` turns Python's values into the engine's and back. `blocking` and `driver` are the two ways to wait.
//!
//! No Python object other than `bytes` may be made under a lock. Making one can run the collector, and so any Python
//! code, and so another thread that would wait for the lock with the GIL held.
#![allow(unexpected_cfgs, reason = "what lets a class span files names platforms that older compilers do not know")]

mod blocking;
mod convert;
mod diagnostics;
mod driver;
mod errors;
mod groups;
mod http;
mod interpreter;
mod jobs;
mod policy;
mod prefetcher;
mod record;
mod scheduling;
mod writer;

use hublog::internal::lock;
use pyo3::prelude::*;

#[pymodule(gil_used = true)]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    use crate::blocking::DEFAULT_BATCH_RECORDS;
    #[pymodule_export]
    use crate::blocking::sleeping::Wakeups;
    #[pymodule_export]
    use crate::blocking::{Log, Reader, Subscription, open, repair, reset_clock, restore};
    use crate::convert::Arg;
    use crate::convert::values::{self, Given};
    #[pymodule_export]
    use crate::diagnostics::Forwarding;
    #[pymodule_export]
    use crate::driver::Driver;
    #[pymodule_export]
    use crate::groups::{Delivery, Member};
    #[pymodule_export]
    use crate::http::{HttpCache, HttpDispatcher, HttpFeed, HttpGrant, HttpRequest, HttpResponse, token};
    #[pymodule_export]
    use crate::jobs::{Job, Pop};
    #[pymodule_export]
    use crate::policy::{HandlerPolicy, ProjectionPolicy};
    #[pymodule_export]
    use crate::prefetcher::Prefetcher;
    #[pymodule_export]
    use crate::record::Record;
    #[pymodule_export]
    use crate::writer::Writer;

    #[pymodule_export]
    const ABORTED: &str = hublog::ABORTED;
    #[pymodule_export]
    const VERSION: &str = hublog::VERSION;

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        crate::interpreter::claim(module.py())
    }

    /// Checks a duration as the blocking API does, and gives it in seconds.
    #[pyfunction]
    #[pyo3(signature = (duration, name="timeout"))]
    fn seconds(duration: Arg<'_, '_>, name: &str) -> PyResult<f64> {
        Ok(values::duration(name, duration)?.as_secs_f64())
    }

    /// Checks a timeout that may be `None`, and gives it in seconds, no more than any of Python's waits can take.
    #[pyfunction]
    fn wait_seconds(timeout: Option<Arg<'_, '_>>) -> PyResult<Option<f64>> {
        Ok(values::timeout(timeout)?.map(|timeout| timeout.as_secs_f64().min(1e9)))
    }

    /// Checks the size of a batch.
    #[pyfunction]
    fn batch_size(size: Given<'_>) -> PyResult<usize> {
        values::size(&size, DEFAULT_BATCH_RECORDS)
    }

    /// Runs the `hublog` command, and returns its exit status.
    #[pyfunction]
    fn run_command(py: Python<'_>, args: Vec<OsString>) -> u8 {
        py.detach(|| hublog_cli::run(args))
    }
}
