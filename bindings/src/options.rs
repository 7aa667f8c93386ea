use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::{Durability, Log, Progress, RepairMode, RepairReport, RestoreMode, RestoreReport, Result, WritePath};

/// How to open a log.
///
/// Durability, the sync interval, the segment size, the limits, `compress_after` and the archive are stored with the log and hold
/// for every process. One that is left out keeps its stored value.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// use hublog::{Durability, Options};
///
/// let log = Options::new().durability(Durability::Buffered).max_bytes(Some(10 << 30)).open(dir.path())?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Options {
    engine: hublog_core::Options,
    cluster: Option<PathBuf>,
}

macro_rules! engine_options {
    ($($(#[$doc:meta])* $name:ident($value:ident: $type:ty);)*) => {
        $($(#[$doc])* pub fn $name(self, $value: $type) -> Self {
            Self { engine: self.engine.$name($value), ..self }
        })*
    };
}

impl Options {
    /// Opens for writing, creates the log if it is missing, and changes no setting.
    pub fn new() -> Self {
        Self::default()
    }

    engine_options! {
        /// When an append returns. A new log has [`Durability::Sync`]. A cluster always syncs, whatever is set.
        durability(durability: Durability);
        /// How long a buffered append may wait for its sync to begin: 1 ms or more. A new log has 200 ms.
        sync_interval(interval: Duration);
        /// The size at which a new segment begins: 4 KiB to 1 GiB. A new log has 64 MiB.
        segment_bytes(size_bytes: u64);
        /// Drops records older than this. `None` clears the limit.
        max_age(age: Option<Duration>);
        /// Drops the oldest records while the directory is larger than this. `None` clears the limit.
        max_bytes(size_bytes: Option<u64>);
        /// Drops the oldest records while there are more than this. `None` clears the limit.
        max_records(count: Option<u64>);
        /// Compresses sealed segments once they are this old. `None` never does. A new log has an hour.
        compress_after(age: Option<Duration>);
        /// Copies packed segments and the state to object storage, at a URL such as `s3://bucket/prefix`, whose prefix
        /// has to be empty. Credentials come from the environment. `None` brings the history back, and clears
        /// [`Self::local_bytes`].
        archive(url: Option<&str>);
        /// With an archive, the oldest history leaves this disk while the directory is larger than this: 64 KiB or more,
        /// rounded down to 4 KiB. `None` keeps it all here too.
        local_bytes(size_bytes: Option<u64>);
        /// Opens for reading alone. Such a handle changes no setting. Without [`Self::cluster`] it also creates no log
        /// and runs no retention.
        read_only(read_only: bool);
        /// Whether a missing log is created, which is the default.
        create(create: bool);
        /// For a worker beside `hublog serve`: waits, up to the timeout, until that node has made the directory a
        /// replica, and never creates a log.
        replica(replica: bool);
        /// How long a call waits for another process, a shared sync or the cluster. The default is 30 seconds.
        timeout(timeout: Duration);
        /// How this handle writes to a standalone log. The default is the fastest that was measured.
        write_path(write_path: WritePath);
    }

    /// Opens the directory as the node that this file describes, which `hublog cluster init` wrote.
    ///
    /// One of the handles that do so runs the node, and another takes over when it is gone. On an empty directory the
    /// call waits until the node has joined its cluster.
    pub fn cluster(self, node_file: impl Into<PathBuf>) -> Self {
        Self { cluster: Some(node_file.into()), ..self }
    }

    /// Opens the log in a directory, and recovers it if no other handle has it open.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Log> {
        with_stores(self.connected()?).open(path)
    }

    #[cfg(feature = "cluster")]
    fn connected(&self) -> Result<hublog_core::Options> {
        let config = self.cluster.as_ref().map(hublog_cluster::config::Config::load).transpose()?;
        Ok(self.engine.clone().connector(hublog_cluster::connector(config)?))
    }

    #[cfg(not(feature = "cluster"))]
    fn connected(&self) -> Result<hublog_core::Options> {
        match self.cluster {
            Some(_) => Err(crate::internal::no_replication()),
            None => Ok(self.engine.clone()),
        }
    }
}

fn with_stores(options: hublog_core::Options) -> hublog_core::Options {
    #[cfg(feature = "archive")]
    let options = options.object_stores(std::sync::Arc::new(hublog_archive::Stores));
    options
}

/// Makes a damaged log readable and writable again. No other handle may have it open.
///
/// It first takes from the log's archive whatever that has, and fails if it cannot reach that. Every record that still
/// verifies is kept at its offset, also from a batch that has lost others. The bytes that are replaced are saved in the
/// log's `damaged` directory.
pub fn repair(path: impl AsRef<Path>, mode: RepairMode, mut progress: impl FnMut(Progress)) -> Result<RepairReport> {
    with_stores(hublog_core::Options::new()).repair(path.as_ref(), mode, &mut progress)
}

/// Makes a standalone log in a new or empty directory, from an archive alone, and says how far it goes.
///
/// If it is cut short, the directory does not open, and the same call goes on where it stopped.
pub fn restore(
    archive: &str,
    path: impl AsRef<Path>,
    mode: RestoreMode,
    mut progress: impl FnMut(Progress),
) -> Result<RestoreReport> {
    with_stores(hublog_core::Options::new()).restore(archive, path.as_ref(), mode, &mut progress)
}
