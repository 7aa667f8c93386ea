use std::any::Any;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::{Dependent, Engine, open};
use crate::commit::Committer;
use crate::format::Changes;
use crate::read::ReadView;
use crate::sys::clock::Deadline;
use crate::sys::nonblocking;
use crate::{Error, ErrorKind, Options, Result};

/// An open log.
///
/// A handle can be cloned and shared between threads, and goes on working in the child after a `fork`. Any number of
/// handles, in any number of processes, can have the same directory open. The log is closed by [`Self::close`], or
/// when the last clone, reader and subscription is dropped.
///
/// ```
/// # use hublog_core as hublog;
/// # let dir = tempfile::tempdir()?;
/// use hublog::{Options, Query};
///
/// let log = Options::new().open(dir.path())?;
/// log.append("orders/42", "placed")?;
/// let seen = log.cursor()?;
/// log.append("orders/42", "paid")?;
///
/// let missed = log.read(Query::new().prefix("orders/").after(seen))?.collect::<Result<Vec<_>, _>>()?;
/// assert_eq!(missed[0].data(), b"paid");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Log {
    /// That of the process which opened it.
    pub(super) first: Arc<Engine>,
    timeout: Duration,
    /// Whether reads wait for a replica that is behind their start.
    pub(crate) awaits_replica: bool,
}

impl Log {
    pub(super) fn open_with(path: &Path, options: &Options) -> Result<Self> {
        Ok(Self { first: open::open(path, options)?, timeout: options.timeout, awaits_replica: true })
    }

    #[inline]
    pub(super) fn engine(&self) -> Result<&Engine> {
        let engine = self.engine_as_it_stands()?;
        engine.store().follow_writers().map(|()| engine)
    }

    /// For each step of a read, which has no use for what was appended since it began.
    #[inline]
    pub(super) fn engine_as_it_stands(&self) -> Result<&Engine> {
        let engine = self.own_engine().map_or_else(|| self.engine_after_a_look(), Ok)?;
        engine.reads.use_timeout(self.timeout);
        Ok(engine)
    }

    /// The engine, unless it has stopped, is dormant or is the parent process's.
    #[inline]
    pub(super) fn own_engine(&self) -> Option<&Engine> {
        Some(&*self.first).filter(|engine| !engine.is_inherited() && engine.store().calls.is_clear())
    }

    fn engine_after_a_look(&self) -> Result<&Engine> {
        let engine = self.first.newest();
        let store = engine.store();
        store.check_open()?;
        if !engine.is_inherited() {
            if !store.calls.is_clear() {
                nonblocking::give_up();
                store.look_at_files();
            }
            return store.check_open().map(|()| engine);
        }
        nonblocking::give_up();
        let same_log = Some((engine.store().segments.identity, engine.store().layout().handle().id()));
        let options =
            Options { changes: Changes::default(), archive: None, create: false, same_log, ..engine.options.clone() };
        let reopened = open::open(self.path(), &options)?;
        // Of threads that raced here, one wins.
        if let Err(spare) = engine.successor.set(Box::new(reopened)) {
            spare.abandon();
        }
        self.engine_after_a_look()
    }

    /// The engine, if this process has one already.
    pub(super) fn attached_engine(&self) -> Option<&Engine> {
        Some(self.first.newest()).filter(|engine| !engine.is_inherited())
    }

    #[inline]
    pub(crate) fn reads(&self) -> Result<&Arc<ReadView>> {
        self.engine().map(|engine| &engine.reads)
    }

    #[inline]
    pub(crate) fn reads_as_they_stand(&self) -> Result<&ReadView> {
        self.engine_as_it_stands().map(|engine| &*engine.reads)
    }

    /// Fails unless the handle may write.
    pub(crate) fn reads_for_change(&self) -> Result<&Arc<ReadView>> {
        let engine = self.engine()?;
        engine.begin_change().map(|_| &engine.reads)
    }

    /// For waiting until a replica has caught up.
    pub(crate) fn committer(&self) -> Result<&Committer> {
        self.engine_as_it_stands().map(|engine| &*engine.committer)
    }

    /// The handle's one dependent, made at the first call.
    pub(crate) fn dependent<T: Dependent>(&self, make: impl FnOnce(&Arc<ReadView>) -> T) -> Result<Arc<T>> {
        let engine = self.engine()?;
        let dependent: Arc<dyn Any + Send + Sync> =
            engine.dependent.get_or_init(|| Arc::new(make(&engine.reads))).clone();
        dependent.downcast().map_err(|_| Error::new(ErrorKind::Internal, "a handle has two kinds of dependent"))
    }

    #[inline]
    pub(crate) fn deadline(&self) -> Deadline {
        Deadline::after(self.timeout)
    }

    /// The absolute path at which the log's directory was opened.
    pub fn path(&self) -> &Path {
        self.first.store().control.root()
    }

    /// How long this handle's calls wait for another process or for a shared sync.
    pub fn timeout(&self) -> Duration {
        self.timeout
    }

    /// A clone of the handle with a timeout of its own.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { timeout, ..self.clone() }
    }

    /// Whether the log belongs to a node of a cluster.
    pub fn is_replica(&self) -> bool {
        self.first.store().is_replica()
    }

    /// A clone of the handle whose reads take a replica to be up to date, for a caller that has waited for that.
    #[doc(hidden)]
    #[must_use]
    pub fn as_it_stands(&self) -> Self {
        Self { awaits_replica: false, ..self.clone() }
    }

    /// A clone for a later step of a call, which has only the time that is left.
    pub(crate) fn until(&self, deadline: &Deadline) -> Self {
        self.with_timeout(deadline.left())
    }

    /// Waits for appends in flight, syncs, and closes every clone, reader and subscription of this handle. Closing
    /// twice does nothing.
    pub fn close(&self) -> Result<()> {
        let (engine, attached) = (self.first.newest(), self.attached_engine());
        let dependent = attached.and_then(|engine| engine.dependent.get());
        let stopped = dependent.map_or(Ok(()), |dependent| dependent.stop(self.timeout));
        let closed = engine.close(&self.deadline());
        // Clones outlive this call, and must not keep the file system busy.
        engine.store().control.unshare();
        attached.inspect(|engine| engine.holdings.release());
        closed.and(stopped)
    }

    /// Whether the handle is closed.
    pub fn is_closed(&self) -> bool {
        self.first.newest().store().calls.is_closed()
    }
}

impl std::fmt::Debug for Log {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Log").field("path", &self.path()).field("closed", &self.is_closed()).finish()
    }
}
