//! Python's values as the engine's, and back. A value that does not fit raises an error that names the argument.

mod changes;
pub mod cluster;
pub mod messages;
pub mod options;
pub mod query;
pub mod reports;
pub mod values;

use pyo3::prelude::*;

/// An argument of any type.
pub type Arg<'a, 'py> = &'a Bound<'py, PyAny>;
