use hublog::{Error, ErrorKind, Options};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::values::{count, duration, flag, keywords, path, text, unless_none};
use crate::errors::{engine, raise};

const NAMES: &[&str] = &[
    "durability",
    "sync_interval",
    "segment_bytes",
    "max_age",
    "max_bytes",
    "max_records",
    "compress_after",
    "archive",
    "local_bytes",
    "read_only",
    "create",
    "cluster",
    "replica",
    "timeout",
    "write_path",
];

/// The options of `open`, and whether they ask for a read-only handle.
pub fn options(py: Python<'_>, given: Option<&Bound<'_, PyDict>>) -> PyResult<(Options, bool)> {
    let (mut options, mut read_only) = (Options::new(), false);
    for (name, value) in keywords(given, NAMES)? {
        if value.is(py.Ellipsis()) {
            continue;
        }
        options = match (name, unless_none(&value)) {
            ("max_age", age) => options.max_age(age.map(|age| duration(name, age)).transpose()?),
            ("max_bytes", limit) => options.max_bytes(limit.map(|limit| count(name, limit)).transpose()?),
            ("max_records", limit) => options.max_records(limit.map(|limit| count(name, limit)).transpose()?),
            ("compress_after", age) => options.compress_after(age.map(|age| duration(name, age)).transpose()?),
            ("archive", url) => options.archive(url.map(|url| text(name, url)).transpose()?),
            ("local_bytes", limit) => options.local_bytes(limit.map(|limit| count(name, limit)).transpose()?),
            (_, None) => options,
            ("durability", Some(value)) => {
                let mode = text(name, value)?;
                options.durability(engine(py, || mode.parse())?)
            }
            ("sync_interval", Some(value)) => options.sync_interval(duration(name, value)?),
            ("segment_bytes", Some(value)) => options.segment_bytes(count(name, value)?),
            ("read_only", value) => {
                read_only = flag(name, value)?;
                options.read_only(read_only)
            }
            ("replica", value) => options.replica(flag(name, value)?),
            ("create", value) => options.create(flag(name, value)?),
            ("timeout", Some(value)) => options.timeout(duration(name, value)?),
            ("write_path", Some(value)) => {
                let way = text(name, value)?;
                options.write_path(engine(py, || way.parse())?)
            }
            ("cluster", Some(value)) => options.cluster(path(name, value)?),
            (_, Some(_)) => {
                let message = format!("this version of hublog does not support `{name}`; leave it out");
                return Err(raise(py, &Error::new(ErrorKind::Incompatible, message)));
            }
        };
    }
    Ok((options, read_only))
}
