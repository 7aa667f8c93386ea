use std::sync::Arc;

use hublog::internal::CancellablePop;
use pyo3::prelude::*;

use super::{Job, Kind};
use crate::convert::{Arg, values};

/// A pop whose caller may be cancelled or interrupted.
#[pyclass(frozen, module = "hublog._native")]
pub struct Pop(Arc<CancellablePop>);

#[pymethods]
impl Pop {
    #[new]
    fn new(key: Arg<'_, '_>) -> PyResult<Self> {
        Ok(Self(Arc::new(CancellablePop::new(values::text("key", key)?))))
    }

    fn job(&self) -> Job {
        let pop = self.0.clone();
        Job::of(Kind::Change, move |log| pop.run(log))
    }

    #[getter]
    fn is_running(&self) -> bool {
        self.0.is_running()
    }

    /// Cancels it now, and gives the job that puts back what it has taken.
    fn cancel(&self) -> Job {
        let pop = self.0.clone();
        pop.cancel();
        Job::of(Kind::Last, move |log| {
            pop.undo(log);
            Ok(())
        })
    }
}
