use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use crate::format::archive::check_url;
use crate::format::{Changes, Identity};
use crate::host::{Connector, NodeIdentity};
use crate::store::archive::ObjectStores;
use crate::sys::clock::DEFAULT_TIMEOUT;
use crate::sys::location::FileId;
use crate::{Durability, Error, Log, Result, Settings, WritePath};

/// How to open a log.
///
/// Durability, the sync interval, the segment size and the limits are stored with the log and hold for every process.
/// One that is left out keeps its stored value.
///
/// ```
/// # use hublog_core as hublog;
/// # let dir = tempfile::tempdir()?;
/// use hublog::{Durability, Options};
///
/// let log = Options::new().durability(Durability::Buffered).max_bytes(Some(10 << 30)).open(dir.path())?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Options {
    pub(crate) changes: Changes,
    pub(crate) archive: Option<Option<String>>,
    pub(crate) object_stores: Option<Arc<dyn ObjectStores>>,
    pub(crate) read_only: bool,
    pub(crate) create: bool,
    pub(crate) replica: bool,
    /// Opens a log that is marked as an unfinished copy, for whoever is filling it.
    pub(crate) is_import: bool,
    /// For the opening that follows a fork: the log and the directory that the parent has.
    pub(crate) same_log: Option<(Identity, FileId)>,
    pub(crate) timeout: Duration,
    pub(crate) write_path: WritePath,
    pub(crate) connector: Option<Arc<dyn Connector>>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            changes: Changes::default(),
            archive: None,
            #[cfg(feature = "faults")]
            object_stores: Some(Arc::new(crate::store::archive::directory::Directories)),
            #[cfg(not(feature = "faults"))]
            object_stores: None,
            read_only: false,
            create: true,
            replica: false,
            is_import: false,
            same_log: None,
            timeout: DEFAULT_TIMEOUT,
            write_path: WritePath::Auto,
            connector: None,
        }
    }
}

impl Options {
    /// Opens for writing, creates the log if it is missing, and changes no setting.
    pub fn new() -> Self {
        Self::default()
    }

    /// When an append returns. A new log has [`Durability::Sync`].
    pub fn durability(mut self, durability: Durability) -> Self {
        self.changes.durability = Some(durability);
        self
    }

    /// How long a buffered append may wait for its sync to begin: 1 ms or more. A new log has 200 ms.
    pub fn sync_interval(mut self, interval: Duration) -> Self {
        self.changes.sync_interval = Some(interval);
        self
    }

    /// The size at which a new segment begins: 4 KiB to 1 GiB. A new log has 64 MiB.
    pub fn segment_bytes(mut self, size_bytes: u64) -> Self {
        self.changes.segment_bytes = Some(size_bytes);
        self
    }

    /// Drops records older than this. `None` clears the limit.
    pub fn max_age(mut self, age: Option<Duration>) -> Self {
        self.changes.max_age = Some(age);
        self
    }

    /// Drops the oldest records while the directory is larger than this. `None` clears the limit.
    pub fn max_bytes(mut self, size_bytes: Option<u64>) -> Self {
        self.changes.max_bytes = Some(size_bytes);
        self
    }

    /// Drops the oldest records while there are more than this. `None` clears the limit.
    pub fn max_records(mut self, count: Option<u64>) -> Self {
        self.changes.max_records = Some(count);
        self
    }

    /// Compresses sealed segments once they are this old. `None` never does. A new log has an hour.
    pub fn compress_after(mut self, age: Option<Duration>) -> Self {
        self.changes.compress_after = Some(age);
        self
    }

    /// Copies packed segments and the state to object storage at a URL. `None` brings the history back.
    pub fn archive(self, url: Option<&str>) -> Self {
        Self { archive: Some(url.map(|url| url.trim_end_matches('/').to_owned())), ..self }
    }

    /// With an archive, the oldest history leaves this disk while the directory is larger than this.
    pub fn local_bytes(mut self, size_bytes: Option<u64>) -> Self {
        self.changes.local_bytes = Some(size_bytes);
        self
    }

    #[doc(hidden)]
    pub fn object_stores(self, stores: Arc<dyn ObjectStores>) -> Self {
        Self { object_stores: Some(stores), ..self }
    }

    /// Opens an existing log for reading alone. Such a handle changes no setting and runs no retention.
    pub fn read_only(self, read_only: bool) -> Self {
        Self { read_only, ..self }
    }

    /// Whether a missing log is created, which is the default.
    pub fn create(self, create: bool) -> Self {
        Self { create, ..self }
    }

    /// For a worker beside `hublog serve`: waits, up to the timeout, until that node has made the directory a replica
    /// and runs. It never creates a log, and never opens a standalone one.
    pub fn replica(self, replica: bool) -> Self {
        Self { replica, ..self }
    }

    /// How long a call waits for another process or for a shared sync. The default is 30 seconds.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// How this handle writes. The default is the fastest that was measured.
    pub fn write_path(self, write_path: WritePath) -> Self {
        Self { write_path, ..self }
    }

    #[doc(hidden)]
    pub fn connector(self, connector: Arc<dyn Connector>) -> Self {
        Self { connector: Some(connector), ..self }
    }

    /// The node that the opener has a configuration for.
    pub(crate) fn node(&self) -> Option<NodeIdentity> {
        self.connector.as_ref()?.node()
    }

    /// Opens the log in a directory, and recovers it if no other handle has it open.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Log> {
        self.check()?;
        Log::open_with(path.as_ref(), self)
    }

    pub(crate) fn check(&self) -> Result<()> {
        let Changes { sync_interval, segment_bytes, max_age, max_bytes, max_records, local_bytes, .. } = self.changes;
        self.archive.iter().flatten().try_for_each(|url| check_url(url))?;
        if self.archive == Some(None) && local_bytes.flatten().is_some() {
            return Err(super::archiving::no_archive());
        }
        let too_short = |duration: Duration| duration < Duration::from_millis(1);
        let segment_sizes = Settings::MIN_SEGMENT_BYTES..=Settings::MAX_SEGMENT_BYTES;
        let problem = if self.read_only && (self.changes != Changes::default() || self.archive.is_some()) {
            "a read-only handle cannot change the log's settings; leave them out"
        } else if sync_interval.is_some_and(too_short) {
            "the sync interval has to be 1 ms or more; for a sync on every append, use the durability \"sync\""
        } else if segment_bytes.is_some_and(|size| !segment_sizes.contains(&size)) {
            "the segment size has to be between 4 KiB and 1 GiB"
        } else if max_age.flatten().is_some_and(too_short) {
            "the age limit has to be 1 ms or more; clear it to keep records for ever"
        } else if max_bytes == Some(Some(0)) || max_records == Some(Some(0)) {
            "a limit of 0 would drop every record; clear the limit to keep them all"
        } else if local_bytes.flatten().is_some_and(|size| !Settings::LOCAL_BYTES.contains(&size)) {
            "the local limit has to be 64 KiB or more, and under 16 TiB; clear it to keep all history on this disk"
        } else {
            return Ok(());
        };
        Err(Error::invalid(problem))
    }
}
