//! Fills in the dataclasses of `hublog._reports`.

use hublog::{BackupReport, Damage, End, Info, Metrics, Page, RepairReport, RestoreReport, VerifyReport};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict};

use super::messages::range;
use crate::record::Record;

pub type Report<'py> = PyResult<Bound<'py, PyAny>>;

macro_rules! report {
    ($py:ident, $class:ident { $($field:ident: $value:expr),* $(,)? }) => {{
        static CLASS: pyo3::sync::PyOnceLock<Py<PyAny>> = pyo3::sync::PyOnceLock::new();
        let fields = pyo3::types::PyDict::new($py);
        $(fields.set_item(pyo3::intern!($py, stringify!($field)), $value)?;)*
        CLASS.import($py, "hublog._reports", stringify!($class))?.call((), Some(&fields))
    }};
}

pub(crate) use report;

pub fn page(py: Python<'_>, page: Page) -> Report<'_> {
    report!(
        py,
        Page {
            records: page.records.iter().map(|record| Record::copy(py, record)).collect::<Vec<_>>(),
            next: page.next.to_string(),
            complete: page.complete,
            etag: page.etag,
        }
    )
}

pub fn info(py: Python<'_>, info: Info) -> Report<'_> {
    report!(
        py,
        Info {
            path: info.path,
            id: info.id,
            format: info.format,
            backend: info.backend,
            read_only: info.read_only,
            durability: info.settings.durability.to_string(),
            sync_interval: info.settings.sync_interval.as_secs_f64(),
            segment_bytes: info.settings.segment_bytes,
            max_age: info.settings.max_age.map(|age| age.as_secs_f64()),
            max_bytes: info.settings.max_bytes,
            max_records: info.settings.max_records,
            compress_after: info.settings.compress_after.map(|age| age.as_secs_f64()),
            first_offset: info.first_offset,
            next_offset: info.next_offset,
            synced_offset: info.synced_offset,
            cursor: info.cursor.to_string(),
            records: info.records,
            segments: info.segments,
            disk_bytes: info.disk_bytes,
            node: info.node,
            archive: info.archive.as_ref().map(|archive| &archive.url),
            local_bytes: info.settings.local_bytes,
            archived_offset: info.archive.as_ref().map(|archive| archive.next_offset),
            archive_bytes: info.archive.as_ref().map(|archive| archive.size_bytes),
            archive_failing: info.archive.as_ref().is_some_and(|archive| archive.is_failing),
        }
    )
}

pub fn metrics(py: Python<'_>, metrics: Metrics) -> PyResult<Bound<'_, PyDict>> {
    metrics.named().into_py_dict(py)
}

/// A subscription's `ended`.
pub fn reasons(py: Python<'_>, ends: Option<Vec<(String, End)>>) -> PyResult<Option<Bound<'_, PyDict>>> {
    ends.map(|ends| ends.into_iter().map(|(topic, end)| (topic, end.reason)).into_py_dict(py)).transpose()
}

pub fn verified(py: Python<'_>, report: VerifyReport) -> Report<'_> {
    report!(
        py,
        VerifyReport {
            segments: report.segments,
            records: report.records,
            bytes: report.bytes,
            damage: damage(py, &report.damage)?,
            damaged_indexes: report.damaged_indexes,
        }
    )
}

pub fn repaired(py: Python<'_>, report: RepairReport) -> Report<'_> {
    report!(py, RepairReport { damage: damage(py, &report.damage)?, lost_records: report.lost_records() })
}

pub fn backed_up(py: Python<'_>, report: BackupReport) -> Report<'_> {
    report!(
        py,
        BackupReport {
            segments: report.segments,
            records: report.records,
            bytes: report.bytes,
            cursor: report.cursor.to_string(),
        }
    )
}

pub fn restored(py: Python<'_>, report: RestoreReport) -> Report<'_> {
    let RestoreReport { records, bytes, cursor, time, .. } = report;
    report!(py, RestoreReport { records: records, bytes: bytes, cursor: cursor.to_string(), time: time })
}

fn damage<'py>(py: Python<'py>, found: &[Damage]) -> PyResult<Vec<Bound<'py, PyAny>>> {
    let convert = |damage: &Damage| {
        report!(
            py,
            Damage {
                path: &damage.path,
                byte: damage.byte,
                offsets: range(py, damage.offsets.clone())?,
                reason: damage.reason,
            }
        )
    };
    found.iter().map(convert).collect()
}
