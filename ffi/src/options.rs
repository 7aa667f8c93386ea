use std::ffi::{c_char, c_int};
use std::time::Duration;

use hublog::Result;

use crate::boundary::{Flag, HUBLOG_FOREVER, HUBLOG_NO_LIMIT, Number, c_path, invalid, read_sized, wait};

/// When an append returns and readers see it.
#[repr(C)]
#[derive(Clone, Copy)]
#[allow(clippy::enum_variant_names, reason = "C's constants share one name space")]
pub enum Durability {
    /// Once it is on disk. It survives a power cut.
    HublogDurabilitySync = 1,
    /// Once it is in the page cache. It survives the death of any process, and is synced within the sync interval.
    HublogDurabilityBuffered = 2,
}

/// How a handle gets its appends into the file. Each way falls back to write calls where it is not available.
#[repr(C)]
#[derive(Clone, Copy)]
#[allow(clippy::enum_variant_names, reason = "C's constants share one name space")]
pub enum WritePath {
    /// The fastest for each append.
    HublogWritePathAuto = 0,
    /// Stores into a map.
    HublogWritePathMapped = 1,
    /// Write calls.
    HublogWritePathWrite = 2,
    /// io_uring.
    HublogWritePathUring = 3,
}

const DURABILITIES: [(Durability, hublog::Durability); 2] = [
    (Durability::HublogDurabilitySync, hublog::Durability::Sync),
    (Durability::HublogDurabilityBuffered, hublog::Durability::Buffered),
];
const WRITE_PATHS: [(WritePath, hublog::WritePath); 4] = [
    (WritePath::HublogWritePathAuto, hublog::WritePath::Auto),
    (WritePath::HublogWritePathMapped, hublog::WritePath::Mapped),
    (WritePath::HublogWritePathWrite, hublog::WritePath::Write),
    (WritePath::HublogWritePathUring, hublog::WritePath::Uring),
];

/// How to open a log. Durability, the sync interval, the segment size, the limits, `compress_after_ms` and the archive
/// are stored with the log and hold for every process; one that is left out keeps its stored value.
#[repr(C)]
pub struct Options {
    /// `sizeof(hublog_options_t)`.
    size: usize,
    /// A `hublog_durability_t`. A new log has `HUBLOG_DURABILITY_SYNC`.
    durability: c_int,
    /// A `hublog_write_path_t`.
    write_path: c_int,
    /// Opens an existing log for reading alone.
    read_only: Flag,
    /// Fails where there is no log, in place of creating one.
    no_create: Flag,
    /// How long a buffered append may wait for its sync to begin: 1 or more. A new log has 200.
    sync_interval_ms: Number,
    /// The size at which a new segment file begins: 4 KiB to 1 GiB. A new log has 64 MiB.
    segment_bytes: Number,
    /// Drops older records. `HUBLOG_NO_LIMIT` clears this limit and the next two.
    max_age_ms: Number,
    /// Drops the oldest records while the directory is larger.
    max_bytes: Number,
    /// Drops the oldest records while there are more.
    max_records: Number,
    /// How long a call waits for another process, a shared sync or the cluster. The default is 30,000.
    timeout_ms: Number,
    /// A node's file from `hublog cluster init`, or null. On an empty directory, opening waits for the cluster.
    cluster: *const c_char,
    /// For a worker beside `hublog serve`: waits for that node, and never creates a log.
    replica: Flag,
    /// Compresses sealed segments once they are this old, or never with `HUBLOG_FOREVER`. A new log has an hour.
    compress_after_ms: Number,
    /// Copies packed segments to object storage, at a URL such as `s3://bucket/prefix`. `""` brings them back.
    archive: *const c_char,
    /// With an archive, the oldest history leaves this disk while the directory is larger. `HUBLOG_NO_LIMIT` keeps all.
    local_bytes: Number,
}

/// Applies a builder's method if there is a value for it.
pub fn with<B, T>(builder: B, value: Option<T>, set: impl FnOnce(B, T) -> B) -> B {
    match value {
        Some(value) => set(builder, value),
        None => builder,
    }
}

/// # Safety
/// `url` is null, or a string that lasts for `'a`.
pub unsafe fn archive_url<'a>(url: *const c_char) -> Result<&'a str> {
    // SAFETY: passed on to the caller.
    unsafe { c_path(url, "archive") }?.to_str().ok_or_else(|| invalid("`archive` is not UTF-8".to_owned()))
}

impl Options {
    /// # Safety
    /// `options` is null, which gives the defaults, or points to a struct of the size that it states.
    pub unsafe fn read(options: *const Self) -> Result<hublog::Options> {
        if options.is_null() {
            return Ok(hublog::Options::new());
        }
        // SAFETY: passed on to the caller, and any bytes are valid fields.
        let given = unsafe { read_sized(options, "options") }?;
        // SAFETY: the caller vouches for the string.
        let cluster = (!given.cluster.is_null()).then(|| unsafe { c_path(given.cluster, "cluster") }).transpose()?;
        // SAFETY: likewise.
        let archive = (!given.archive.is_null()).then(|| unsafe { archive_url(given.archive) }).transpose()?;
        let to = with(
            given.convert()?,
            archive.map(|url| Some(url).filter(|url| !url.is_empty())),
            hublog::Options::archive,
        );
        Ok(with(to, cluster, hublog::Options::cluster))
    }

    fn convert(&self) -> Result<hublog::Options> {
        use hublog::Options as To;

        let unknown = |name, value| invalid(format!("`{name}` is {value}; use a constant of `hublog_{name}_t`"));
        let durability = DURABILITIES.iter().find(|(known, _)| *known as c_int == self.durability);
        if durability.is_none() && self.durability != 0 {
            return Err(unknown("durability", self.durability));
        }
        let write_path = WRITE_PATHS.iter().find(|(known, _)| *known as c_int == self.write_path);
        let (_, write_path) = write_path.ok_or_else(|| unknown("write_path", self.write_path))?;
        let max_age = self.max_age_ms.unless(HUBLOG_NO_LIMIT).map(|age| age.map(Duration::from_millis));
        let compress_after = self.compress_after_ms.unless(HUBLOG_FOREVER).map(|age| age.map(Duration::from_millis));

        let to = To::new().read_only(self.read_only.get()).create(!self.no_create.get()).write_path(*write_path);
        let to = to.replica(self.replica.get());
        let to = with(to, durability.map(|(_, durability)| *durability), To::durability);
        let to = with(to, self.sync_interval_ms.get().map(Duration::from_millis), To::sync_interval);
        let to = with(to, self.segment_bytes.get(), To::segment_bytes);
        let to = with(to, max_age, To::max_age);
        let to = with(to, compress_after, To::compress_after);
        let to = with(to, self.max_bytes.unless(HUBLOG_NO_LIMIT), To::max_bytes);
        let to = with(to, self.local_bytes.unless(HUBLOG_NO_LIMIT), To::local_bytes);
        let to = with(to, self.max_records.unless(HUBLOG_NO_LIMIT), To::max_records);
        Ok(with(to, self.timeout_ms.get().map(wait), To::timeout))
    }
}
