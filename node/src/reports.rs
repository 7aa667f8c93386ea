//! The engine's reports, as plain objects.

use std::time::Duration;

use hublog::{
    BackupReport, Damage, Info, Metrics, PackReport, Page, Progress, RepairReport, RestoreReport, Snapshot,
    SnapshotInfo, VerifyReport,
};

use crate::chunk::Chunk;
use crate::items::since_1970;
use crate::value::Value;

pub fn info(info: Info) -> Value {
    let (settings, archive) = (info.settings, info.archive.as_ref());
    Value::object([
        ("path", info.path.as_path().into()),
        ("id", info.id.into()),
        ("format", u64::from(info.format).into()),
        ("backend", info.backend.into()),
        ("readOnly", info.read_only.into()),
        ("durability", settings.durability.to_string().into()),
        ("syncIntervalMs", milliseconds(settings.sync_interval).into()),
        ("segmentBytes", settings.segment_bytes.into()),
        ("maxAgeMs", settings.max_age.map(milliseconds).into()),
        ("maxBytes", settings.max_bytes.into()),
        ("maxRecords", settings.max_records.into()),
        ("compressAfterMs", settings.compress_after.map(milliseconds).into()),
        ("firstOffset", info.first_offset.into()),
        ("nextOffset", info.next_offset.into()),
        ("syncedOffset", info.synced_offset.into()),
        ("cursor", info.cursor.into()),
        ("records", info.records.into()),
        ("segments", info.segments.into()),
        ("diskBytes", info.disk_bytes.into()),
        ("node", info.node.into()),
        ("archive", archive.map(|archive| archive.url.clone()).into()),
        ("localBytes", settings.local_bytes.into()),
        ("archivedOffset", archive.map(|archive| archive.next_offset).into()),
        ("archiveBytes", archive.map(|archive| archive.size_bytes).into()),
        ("archiveFailing", archive.is_some_and(|archive| archive.is_failing).into()),
    ])
}

pub fn milliseconds(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1000.0
}

/// Under the engine's own names, which JavaScript respells.
pub fn metrics(metrics: Metrics) -> Value {
    Value::Object(metrics.named().map(|(name, figure)| (name, figure.into())).collect())
}

pub fn page(page: Page) -> Value {
    Value::object([
        ("records", Chunk::all_of(&page.records)),
        ("next", page.next.into()),
        ("complete", page.complete.into()),
        ("etag", page.etag.into()),
    ])
}

pub fn progress(progress: Progress) -> Value {
    Value::object([("doneBytes", progress.done_bytes.into()), ("totalBytes", progress.total_bytes.into())])
}

pub fn verify(report: VerifyReport) -> Value {
    Value::object([
        ("segments", report.segments.into()),
        ("records", report.records.into()),
        ("bytes", report.bytes.into()),
        ("damage", Value::list(report.damage.iter().map(damage))),
        ("damagedIndexes", Value::list(report.damaged_indexes.iter().map(|path| path.as_path()))),
    ])
}

pub fn repair(report: RepairReport) -> Value {
    Value::object([
        ("damage", Value::list(report.damage.iter().map(damage))),
        ("lostRecords", report.lost_records().into()),
    ])
}

pub fn backup(report: BackupReport) -> Value {
    Value::object([
        ("segments", report.segments.into()),
        ("records", report.records.into()),
        ("bytes", report.bytes.into()),
        ("cursor", report.cursor.into()),
    ])
}

pub fn restore(report: RestoreReport) -> Value {
    Value::object([
        ("records", report.records.into()),
        ("bytes", report.bytes.into()),
        ("cursor", report.cursor.into()),
        ("time", since_1970(report.time).into()),
    ])
}

pub fn pack(report: PackReport) -> Value {
    Value::object([
        ("segments", report.segments.into()),
        ("bytesBefore", report.bytes_before.into()),
        ("bytesAfter", report.bytes_after.into()),
    ])
}

pub fn snapshot(snapshot: Snapshot) -> Value {
    Value::object([
        ("name", snapshot.name.into()),
        ("data", Value::Bytes(snapshot.data)),
        ("cursor", snapshot.cursor.into()),
        ("pinned", snapshot.pinned.into()),
    ])
}

pub fn snapshots(snapshots: Vec<SnapshotInfo>) -> Value {
    Value::list(snapshots.into_iter().map(|snapshot| {
        Value::object([
            ("name", snapshot.name.into()),
            ("sizeBytes", snapshot.size_bytes.into()),
            ("cursor", snapshot.cursor.into()),
            ("pinned", snapshot.pinned.into()),
        ])
    }))
}

fn damage(damage: &Damage) -> Value {
    Value::object([
        ("path", damage.path.as_path().into()),
        ("byte", damage.byte.into()),
        ("offsets", Value::object([("start", damage.offsets.start.into()), ("end", damage.offsets.end.into())])),
        ("reason", damage.reason.into()),
    ])
}
