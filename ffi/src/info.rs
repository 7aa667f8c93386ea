use std::ffi::c_char;
use std::mem::MaybeUninit;

use crate::boundary::{Cursor, HUBLOG_FOREVER, HUBLOG_NO_LIMIT, Kept, Status, enter, hand_over, millis};
use crate::log::Log;
use crate::options::Durability;

/// A log's extent, size and stored settings.
#[repr(C)]
pub struct Info {
    /// The directory, as an absolute path.
    path: *const c_char,
    /// The log's identity, with which each of its cursors begins.
    id: *const c_char,
    /// `"linux"` or `"portable"`.
    backend: *const c_char,
    /// The version of the disk format.
    format: u32,
    /// Whether this handle is read-only.
    read_only: bool,
    durability: Durability,
    sync_interval_ms: u64,
    segment_bytes: u64,
    /// This limit and the next two may be `HUBLOG_NO_LIMIT`.
    max_age_ms: u64,
    max_bytes: u64,
    max_records: u64,
    /// The offset of the oldest retained record.
    first_offset: u64,
    /// The offset just past everything that readers can see.
    next_offset: u64,
    /// The offset just past everything that is on the disk.
    synced_offset: u64,
    /// The present end.
    cursor: Cursor,
    /// The number of retained records.
    records: u64,
    /// The number of segment files.
    segments: u64,
    /// The size of the directory's files, with indexes and reserved space.
    disk_bytes: u64,
    /// The name of the node whose replica this is, or null for a standalone log.
    node: *const c_char,
    /// It may be `HUBLOG_FOREVER`.
    compress_after_ms: u64,
    /// The archive's URL, or null.
    archive: *const c_char,
    /// It may be `HUBLOG_NO_LIMIT`.
    local_bytes: u64,
    /// The offset at which a restore would end.
    archived_offset: u64,
    /// The size of the archive's objects.
    archive_bytes: u64,
    /// This host's last attempt to work with the archive has failed. A diagnostic has said why.
    archive_failing: bool,
}

/// One counter or gauge.
#[repr(C)]
pub struct Metric {
    name: *const c_char,
    value: u64,
}

/// What a handle has done since it was opened, or since the process was forked.
#[repr(C)]
pub struct Metrics {
    items: *const Metric,
    count: usize,
}

/// Describes the log as it is now.
#[unsafe(no_mangle)]
pub extern "C" fn hublog_info(log: Option<&Log>, info: Option<&mut MaybeUninit<*mut Info>>) -> Status {
    enter(|| hand_over(info, "info", || Log::inner(log)?.info().map(convert)))
}

fn convert(info: hublog::Info) -> *mut Info {
    let (mut kept, settings, archive) = (Kept::default(), info.settings, info.archive.as_ref());
    let converted = Info {
        path: kept.path(&info.path),
        id: kept.text(info.id),
        backend: kept.text(info.backend),
        format: info.format.into(),
        read_only: info.read_only,
        durability: match settings.durability {
            hublog::Durability::Sync => Durability::HublogDurabilitySync,
            _ => Durability::HublogDurabilityBuffered,
        },
        sync_interval_ms: millis(settings.sync_interval),
        segment_bytes: settings.segment_bytes,
        max_age_ms: settings.max_age.map_or(HUBLOG_NO_LIMIT, millis),
        max_bytes: settings.max_bytes.unwrap_or(HUBLOG_NO_LIMIT),
        max_records: settings.max_records.unwrap_or(HUBLOG_NO_LIMIT),
        first_offset: info.first_offset,
        next_offset: info.next_offset,
        synced_offset: info.synced_offset,
        cursor: info.cursor.into(),
        records: info.records,
        segments: info.segments,
        disk_bytes: info.disk_bytes,
        node: info.node.map_or(std::ptr::null(), |node| kept.text(node)),
        compress_after_ms: settings.compress_after.map_or(HUBLOG_FOREVER, millis),
        archive: archive.map_or(std::ptr::null(), |archive| kept.text(archive.url.as_str())),
        local_bytes: settings.local_bytes.unwrap_or(HUBLOG_NO_LIMIT),
        archived_offset: archive.map_or(0, |archive| archive.next_offset),
        archive_bytes: archive.map_or(0, |archive| archive.size_bytes),
        archive_failing: archive.is_some_and(|archive| archive.is_failing),
    };
    kept.behind(converted)
}

/// Frees a description.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hublog_info_free(info: *mut Info) {
    // SAFETY: it is null or came from `hublog_info`.
    unsafe { Kept::free(info) }
}

/// The handle's figures, by name.
#[unsafe(no_mangle)]
pub extern "C" fn hublog_metrics(log: Option<&Log>, metrics: Option<&mut MaybeUninit<*mut Metrics>>) -> Status {
    enter(|| {
        hand_over(metrics, "metrics", || {
            let (mut kept, named) = (Kept::default(), Log::inner(log)?.metrics()?.named());
            let items: Vec<_> = named.map(|(name, value)| Metric { name: kept.text(name), value }).collect();
            let metrics = Metrics { count: items.len(), items: kept.array(items) };
            Ok(kept.behind(metrics))
        })
    })
}

/// Frees the figures.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hublog_metrics_free(metrics: *mut Metrics) {
    // SAFETY: it is null or came from `hublog_metrics`.
    unsafe { Kept::free(metrics) }
}
