//! Retention, erasure, compaction, verification, backups, restores and repair.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;
use std::path::PathBuf;

use hublog::{PackReport, RepairMode, RestoreMode, RestoreReport, Result};

use crate::boundary::{
    Cursor, Flag, Kept, Out, Slice, Status, c_path, enter, hand_over, micros_since_1970, read_sized, set,
};
use crate::log::Log;
use crate::options::archive_url;

/// Tells how far a long call has come, on the thread that made it. Wherever one is taken, it may be null.
pub type ProgressFn = Option<unsafe extern "C" fn(context: *mut c_void, done_bytes: u64, total_bytes: u64)>;

/// One damaged place.
#[repr(C)]
pub struct Damage {
    path: *const c_char,
    /// The byte of the file at which the damage is first noticed.
    byte: u64,
    /// The first offset that cannot be read.
    first_offset: u64,
    /// How many cannot be read, which may be none.
    lost_records: u64,
    reason: *const c_char,
}

/// What a verification, a backup, a restore, a repair, an erasure or a compaction did.
/// Fields that do not concern it are zero.
#[repr(C)]
#[derive(Default)]
pub struct Report {
    /// The segments that were verified, copied or written anew.
    segments: u64,
    /// The retained records in them.
    records: u64,
    /// The bytes that those take.
    bytes: u64,
    /// The end of a backup, or of a restored log.
    cursor: Cursor,
    /// What a repair mends. A sound log has none.
    damage: *const *const Damage,
    damage_count: usize,
    /// The records that a repair gives up.
    lost_records: u64,
    /// The paths of index files that failed verification. They are rebuilt without being asked.
    damaged_indexes: *const *const c_char,
    damaged_index_count: usize,
    /// The size of the files that an erasure or a compaction wrote anew, before and after.
    bytes_before: u64,
    bytes_after: u64,
    /// The time of a restored log's last record or change of a key, in microseconds since 1970.
    time_us: u64,
}

/// What to erase. Its parts add up, and it needs at least one name.
#[repr(C)]
pub struct Erasure<'a> {
    /// `sizeof(hublog_erasure_t)`.
    size: usize,
    topics: *const Slice<'a>,
    topic_count: usize,
    /// Of topics. None may be empty.
    prefixes: *const Slice<'a>,
    prefix_count: usize,
    /// Of keys of the state, likewise.
    key_prefixes: *const Slice<'a>,
    key_prefix_count: usize,
}

impl Erasure<'_> {
    /// # Safety
    /// `erasure` is null, or points to a struct of the size that it states, whose arrays have their stated lengths.
    unsafe fn read(erasure: *const Self) -> Result<hublog::Erasure> {
        use hublog::Erasure as To;

        // SAFETY: passed on to the caller, and any bytes are valid fields.
        let [topics, prefixes, key_prefixes] = unsafe {
            let given = read_sized(erasure, "erasure")?;
            [
                Slice::names(given.topics, given.topic_count, "topics")?,
                Slice::names(given.prefixes, given.prefix_count, "prefixes")?,
                Slice::names(given.key_prefixes, given.key_prefix_count, "key_prefixes")?,
            ]
        }
        .map(Option::unwrap_or_default);
        let to = prefixes.into_iter().fold(To::new().topics(topics), To::prefix);
        Ok(key_prefixes.into_iter().fold(to, To::key_prefix))
    }
}

fn pack(report: Out<'_, *mut Report>, work: impl FnOnce() -> Result<PackReport>) -> Status {
    let report = report.map(|report| report.write(std::ptr::null_mut()));
    enter(|| {
        let PackReport { segments, bytes_before, bytes_after, .. } = work()?;
        if let Some(report) = report {
            *report = Report { segments, bytes_before, bytes_after, ..Report::default() }.with_findings(&[], &[]);
        }
        Ok(())
    })
}

impl Report {
    fn with_findings(self, damage: &[hublog::Damage], indexes: &[PathBuf]) -> *mut Self {
        let mut kept = Kept::default();
        let damage = damage.iter().map(|damage| Damage {
            path: kept.path(&damage.path),
            byte: damage.byte,
            first_offset: damage.offsets.start,
            lost_records: damage.offsets.end - damage.offsets.start,
            reason: kept.text(damage.reason),
        });
        let damage: Vec<_> = damage.collect();
        let indexes: Vec<_> = indexes.iter().map(|path| kept.path(path)).collect();
        let report = Self {
            damage_count: damage.len(),
            lost_records: damage.iter().map(|damage| damage.lost_records).sum(),
            damage: kept.pointers(damage),
            damaged_index_count: indexes.len(),
            damaged_indexes: kept.array(indexes),
            ..self
        };
        kept.behind(report)
    }
}

/// # Safety
/// `callback` can be called with `context` for as long as the closure lives.
unsafe fn relay(callback: ProgressFn, context: *mut c_void) -> impl FnMut(hublog::Progress) {
    move |progress| {
        if let Some(callback) = callback {
            // SAFETY: passed on to the caller.
            unsafe { callback(context, progress.done_bytes, progress.total_bytes) };
        }
    }
}

/// Drops every record before this offset, durably.
#[unsafe(no_mangle)]
pub extern "C" fn hublog_trim(log: Option<&Log>, offset: u64) -> Status {
    enter(|| Log::inner(log)?.trim(offset))
}

/// Applies the log's limits now. Otherwise that happens ten times a second.
#[unsafe(no_mangle)]
pub extern "C" fn hublog_apply_retention(log: Option<&Log>) -> Status {
    enter(|| Log::inner(log)?.apply_retention())
}

/// Removes every record that has a matching topic, whole, and the matching keys with their history. It returns when
/// their bytes have left this node's files, which may take long. After a failure, call it again. `report` may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hublog_erase(
    log: Option<&Log>,
    erasure: *const Erasure<'_>,
    report: Option<&mut MaybeUninit<*mut Report>>,
) -> Status {
    // SAFETY: the caller vouches for the erasure.
    pack(report, || Log::inner(log)?.erase(&unsafe { Erasure::read(erasure) }?))
}

/// Seals the newest segment and packs them all now, which may take long. `report` may be null.
#[unsafe(no_mangle)]
pub extern "C" fn hublog_compact(log: Option<&Log>, report: Option<&mut MaybeUninit<*mut Report>>) -> Status {
    pack(report, || Log::inner(log)?.compact())
}

/// Returns when every sealed segment has its index file. Reads are right without this; it is for bulk loads.
#[unsafe(no_mangle)]
pub extern "C" fn hublog_wait_indexed(log: Option<&Log>) -> Status {
    enter(|| Log::inner(log)?.wait_indexed())
}

/// Checks every checksum while others go on appending. Damage is in the report, and is not an error.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hublog_verify(
    log: Option<&Log>,
    progress: ProgressFn,
    context: *mut c_void,
    report: Option<&mut MaybeUninit<*mut Report>>,
) -> Status {
    enter(|| {
        hand_over(report, "report", || {
            // SAFETY: the caller vouches for the callback.
            let found = Log::inner(log)?.verify(unsafe { relay(progress, context) })?;
            let totals =
                Report { segments: found.segments, records: found.records, bytes: found.bytes, ..Report::default() };
            Ok(totals.with_findings(&found.damage, &found.damaged_indexes))
        })
    })
}

/// Copies the log into a new or empty directory, verified and synced, while others go on appending.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hublog_backup(
    log: Option<&Log>,
    destination: *const c_char,
    progress: ProgressFn,
    context: *mut c_void,
    report: Option<&mut MaybeUninit<*mut Report>>,
) -> Status {
    enter(|| {
        hand_over(report, "report", || {
            // SAFETY: the caller vouches for the string and the callback.
            let copy =
                unsafe { Log::inner(log)?.backup(c_path(destination, "destination")?, relay(progress, context)) }?;
            let hublog::BackupReport { segments, records, bytes, cursor, .. } = copy;
            Ok(Report { segments, records, bytes, cursor: cursor.into(), ..Report::default() }.with_findings(&[], &[]))
        })
    })
}

/// Makes a log in a new or empty directory from an archive alone. With `take_over` the history stays in the archive,
/// which becomes the new log's. If it is cut short, the same call goes on where it stopped.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hublog_restore(
    archive: *const c_char,
    path: *const c_char,
    take_over: Flag,
    progress: ProgressFn,
    context: *mut c_void,
    report: Option<&mut MaybeUninit<*mut Report>>,
) -> Status {
    enter(|| {
        hand_over(report, "report", || {
            let mode = if take_over.get() { RestoreMode::TakeOver } else { RestoreMode::Copy };
            // SAFETY: the caller vouches for the strings and the callback.
            let RestoreReport { records, bytes, cursor, time, .. } = unsafe {
                hublog::restore(archive_url(archive)?, c_path(path, "path")?, mode, relay(progress, context))
            }?;
            let (cursor, time_us) = (cursor.into(), micros_since_1970(time));
            Ok(Report { records, bytes, cursor, time_us, ..Report::default() }.with_findings(&[], &[]))
        })
    })
}

/// Mends a log that nobody has open, and gives up the records that cannot be read. A dry run only reports.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hublog_repair(
    path: *const c_char,
    dry_run: Flag,
    progress: ProgressFn,
    context: *mut c_void,
    report: Option<&mut MaybeUninit<*mut Report>>,
) -> Status {
    enter(|| {
        hand_over(report, "report", || {
            let mode = if dry_run.get() { RepairMode::DryRun } else { RepairMode::Apply };
            // SAFETY: the caller vouches for the string and the callback.
            let found = unsafe { hublog::repair(c_path(path, "path")?, mode, relay(progress, context)) }?;
            Ok(Report::default().with_findings(&found.damage, &[]))
        })
    })
}

/// Has a log believe this process's clock at once, and deletes what has expired by it. Records that are stamped in its
/// future get the present time; for that alone, nobody may have the log open. `restamped` counts them, and may be null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hublog_reset_clock(path: *const c_char, restamped: Option<&mut MaybeUninit<u64>>) -> Status {
    enter(|| {
        // SAFETY: the caller vouches for the string.
        set(restamped, hublog::reset_clock(unsafe { c_path(path, "path") }?)?.restamped);
        Ok(())
    })
}

/// Frees a report.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hublog_report_free(report: *mut Report) {
    // SAFETY: it is null or came from one of the functions above.
    unsafe { Kept::free(report) }
}
