//! The functions that take a directory.

use hublog::{RepairMode, RestoreMode};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::{Log, waiting};
use crate::convert::reports::{self, Report};
use crate::convert::{self, Arg, values};

/// Opens the log in a directory, and creates it if it is missing.
///
/// These options are stored with the log and hold for every process. One that is left out keeps its stored value.
///
/// - `durability`: "sync" (the default) survives a power cut, and "buffered" the death of any process.
/// - `sync_interval`: how long a buffered append may wait for its sync; 0.2 seconds by default.
/// - `segment_bytes`: the size at which a new file begins; 64 MiB by default.
/// - `max_age`, `max_bytes`, `max_records`: when old records are dropped. `None` clears a limit.
/// - `compress_after`: the age at which full segments are compressed; an hour by default, and `None` for never.
/// - `archive`: a URL such as "s3://bucket/prefix", to which packed segments are copied. `None` brings them back.
/// - `local_bytes`: with an archive, how much stays on this disk. `None` keeps all.
///
/// These belong to the handle: `read_only`, `create`, `write_path`, `cluster`, and `timeout`, which is how long calls
/// wait for the disk or another process (30 seconds by default). Durations are seconds or a `timedelta`. A worker
/// beside `hublog serve` passes `replica=True`, which waits for that node and never creates a log.
#[pyfunction]
#[pyo3(signature = (path, **options))]
pub fn open(py: Python<'_>, path: Arg<'_, '_>, options: Option<&Bound<'_, PyDict>>) -> PyResult<Log> {
    let (path, (options, read_only)) = (values::path("path", path)?, convert::options::options(py, options)?);
    Ok(Log::new(waiting::on_thread(py, move || options.open(path))?, read_only))
}

/// Makes a damaged log usable again, keeping every record that still verifies. No handle may have it open.
///
/// With `dry_run` it only reports what would be lost. `progress(done_bytes, total_bytes)` is called now and then.
#[pyfunction]
#[pyo3(signature = (path, *, dry_run=None, progress=None), text_signature = "(path, *, dry_run=False, progress=None)")]
pub fn repair<'py>(
    py: Python<'py>,
    path: Arg<'_, '_>,
    dry_run: Option<Arg<'_, '_>>,
    progress: Option<Arg<'_, '_>>,
) -> Report<'py> {
    let path = values::path("path", path)?;
    let mode = if values::flag("dry_run", dry_run)? { RepairMode::DryRun } else { RepairMode::Apply };
    reports::repaired(py, waiting::with_progress(py, progress, move |step| hublog::repair(path, mode, step))?)
}

/// Makes a log in a new or empty directory from an archive alone, and says how far it goes.
///
/// It downloads all history, and the log has no archive. With `take_over` the history stays there, and the archive
/// becomes the new log's. If it is cut short, the same call goes on where it stopped.
#[pyfunction]
#[pyo3(signature = (archive, path, *, take_over=None, progress=None))]
#[pyo3(text_signature = "(archive, path, *, take_over=False, progress=None)")]
pub fn restore<'py>(
    py: Python<'py>,
    archive: Arg<'_, '_>,
    path: Arg<'_, '_>,
    take_over: Option<Arg<'_, '_>>,
    progress: Option<Arg<'_, '_>>,
) -> Report<'py> {
    let (archive, path) = (values::text("archive", archive)?.to_owned(), values::path("path", path)?);
    let mode = if values::flag("take_over", take_over)? { RestoreMode::TakeOver } else { RestoreMode::Copy };
    let report = waiting::with_progress(py, progress, move |step| hublog::restore(&archive, path, mode, step))?;
    reports::restored(py, report)
}

/// Has a log believe this process's clock at once, whether that is ahead of the log's time or behind it.
///
/// What has expired by that clock is deleted. Records that are stamped in its future get the present time; for that
/// alone, no handle may have the log open.
#[pyfunction]
pub fn reset_clock<'py>(py: Python<'py>, path: Arg<'_, '_>) -> Report<'py> {
    let path = values::path("path", path)?;
    let report = waiting::on_thread(py, move || hublog::reset_clock(path))?;
    py.import("hublog._reports")?.call_method1("ClockReport", (report.restamped,))
}
