//! Requests to an archive, each with a time limit.
//!
//! Whatever goes wrong there is `Unavailable`, damaged bytes too: the fault may be the way's, and `Corrupt` would invite a
//! repair that gives the records up.

use std::cell::Cell;
use std::fmt::Display;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::extents::Extents;
use super::{Mailbox, ObjectStore, ObjectStores, Payload, Reply, Request, Response, waits};
use crate::format::archive::{Blob, ObjectId};
use crate::sys::clock::Deadline;
use crate::sys::threads::lock;
use crate::sys::{nonblocking, timed};
use crate::{Error, ErrorKind, Result};

const MAX_WAIT: Duration = Duration::from_secs(10);
const BRIEF_WAIT: Duration = Duration::from_secs(2);
/// A transfer gets a second more for each of these.
const SLOWEST_BYTES_PER_SECOND: u64 = 256 << 10;
const LOOK_FOR_CLOSE_EVERY: Duration = Duration::from_millis(50);

thread_local!(static IS_BRIEF: Cell<bool> = const { Cell::new(false) });

/// Runs work that appends wait for. Its requests get little time, and none while the archive is known to fail.
pub(crate) fn briefly<T>(work: impl FnOnce() -> T) -> T {
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            IS_BRIEF.set(self.0);
        }
    }
    let _restore = Restore(IS_BRIEF.replace(true));
    work()
}

pub(super) fn is_brief() -> bool {
    IS_BRIEF.get()
}

/// With its URL.
type Client = (Arc<str>, Arc<dyn ObjectStore>);

/// What one handle has of archives. There are two while a log moves from one to another.
#[derive(Default)]
pub(crate) struct Remote {
    stores: Option<Arc<dyn ObjectStores>>,
    timeout: Duration,
    clients: Mutex<Vec<Client>>,
    pub(super) extents: Extents,
    is_closed: AtomicBool,
    /// The last request was not answered.
    is_failing: AtomicBool,
    last_failure: Mutex<Option<Error>>,
    /// The memory that pages of archived indexes take.
    pub index_bytes: AtomicUsize,
    pub requests: AtomicU64,
    pub downloaded_bytes: AtomicU64,
    pub uploaded_bytes: AtomicU64,
}

impl Remote {
    pub fn new(stores: Option<Arc<dyn ObjectStores>>, timeout: Duration) -> Self {
        Self { stores, timeout: timeout.min(MAX_WAIT), ..Self::default() }
    }

    pub fn at(self: &Arc<Self>, url: &str) -> Archive {
        Archive { remote: self.clone(), url: url.into() }
    }

    pub fn is_failing(&self) -> bool {
        self.is_failing.load(Ordering::Relaxed)
    }

    /// Runs background work that has other things to do than to wait for an archive which is known to fail.
    pub fn unless_failing<T>(&self, work: impl FnOnce() -> T) -> T {
        if self.is_failing() { briefly(work) } else { work() }
    }

    /// For a caller that has only learnt that something failed.
    pub fn last_failure(&self) -> Option<Error> {
        lock(&self.last_failure).clone()
    }

    /// Ends every wait.
    pub fn close(&self) {
        self.is_closed.store(true, Ordering::Relaxed);
    }

    /// Unless another thread is using them.
    pub fn try_disconnect(&self) {
        self.extents.try_clear();
        drop(self.clients.try_lock().map(|mut clients| std::mem::take(&mut *clients)));
    }

    fn client(&self, url: &Arc<str>) -> Result<Arc<dyn ObjectStore>> {
        let mut clients = lock(&self.clients);
        if let Some((_, client)) = clients.iter().find(|(known, _)| known == url) {
            return Ok(client.clone());
        }
        let lacking = "this build of hublog cannot use an archive; build it with the feature `archive`";
        let client = self.stores.as_ref().ok_or_else(|| Error::new(ErrorKind::Incompatible, lacking))?.open(url)?;
        clients.push((url.clone(), client.clone()));
        Ok(client)
    }
}

#[derive(Clone)]
pub(crate) struct Archive {
    pub remote: Arc<Remote>,
    pub url: Arc<str>,
}

/// A request that is under way or answered. Any number of threads may wait for it.
pub(super) struct Transfer {
    mailbox: Arc<Mailbox>,
    size_bytes: u64,
    _running: Box<dyn Send + Sync>,
}

impl Archive {
    pub(super) fn start(&self, request: Request, size_bytes: u64) -> Result<Transfer> {
        nonblocking::give_up();
        let (remote, mailbox) = (&self.remote, Arc::<Mailbox>::default());
        if remote.is_closed.load(Ordering::Relaxed) {
            return Err(self.note(Error::closed("log")));
        }
        if IS_BRIEF.get() && remote.is_failing() {
            return Err(remote.last_failure().unwrap_or_else(|| self.failure("fails")));
        }
        let client = remote.client(&self.url).map_err(|error| self.note(error))?;
        let counter = if let Request::Get { .. } = request { &remote.downloaded_bytes } else { &remote.uploaded_bytes };
        counter.fetch_add(size_bytes, Ordering::Relaxed);
        remote.requests.fetch_add(1, Ordering::Relaxed);
        Ok(Transfer { _running: client.start(request, Reply(Some(mailbox.clone()))), mailbox, size_bytes })
    }

    pub(super) fn wait(&self, Transfer { mailbox, size_bytes, .. }: &Transfer) -> Result<Arc<Response>> {
        let remote = &self.remote;
        if lock(&mailbox.answer).is_none() {
            nonblocking::give_up();
            if !waits::may_wait(remote.is_failing()) {
                let known = remote.last_failure().filter(|_| remote.is_failing());
                return Err(known.unwrap_or_else(|| self.failure("has yet to answer; try again")));
            }
        }
        let allowed = match IS_BRIEF.get() {
            true => remote.timeout.min(BRIEF_WAIT),
            false => remote.timeout + Duration::from_secs(size_bytes / SLOWEST_BYTES_PER_SECOND),
        };
        let (deadline, mut answer) = (Deadline::after(allowed), lock(&mailbox.answer));
        let answer = loop {
            match (answer.clone(), deadline.next_wait(LOOK_FOR_CLOSE_EVERY)) {
                _ if remote.is_closed.load(Ordering::Relaxed) => return Err(self.note(Error::closed("log"))),
                (Some(answer), _) => break answer,
                (None, Some(wait)) => answer = timed::wait(&mailbox.has_answer, &mailbox.answer, answer, wait),
                (None, None) => break Err(format!("it did not answer within {allowed:?}")),
            }
        };
        remote.is_failing.store(answer.is_err(), Ordering::Relaxed);
        answer.map_err(|cause| {
            self.failure(format_args!("fails: {cause}; see that it runs, and that this process has its credentials"))
        })
    }

    fn ask(&self, request: Request, size_bytes: u64) -> Result<Response> {
        let answer = self.wait(&self.start(request, size_bytes)?)?;
        // Whoever delivered it may still hold the mailbox.
        Ok(Arc::try_unwrap(answer).unwrap_or_else(|shared| (*shared).clone()))
    }

    /// `what` goes on from "the archive".
    pub fn failure(&self, what: impl Display) -> Error {
        self.note(Error::new(ErrorKind::Unavailable, format!("the archive {:?} {what}", self.url)))
    }

    fn note(&self, error: Error) -> Error {
        let error = error.of_archive();
        *lock(&self.remote.last_failure) = Some(error.clone());
        error
    }

    pub fn damaged(&self, object: ObjectId) -> Error {
        self.failure(format_args!("lacks {}, or returns it damaged; try again, or run `hublog verify`", object.name()))
    }

    /// A whole object of about this size. `None` if it is missing.
    pub fn get(&self, name: String, size_bytes: u64) -> Result<Option<Vec<u8>>> {
        self.ask(Request::Get { name, range: None }, size_bytes).map(Response::into_bytes)
    }

    pub fn get_range(&self, object: ObjectId, range: Range<u64>) -> Result<Option<Vec<u8>>> {
        let size_bytes = range.end.saturating_sub(range.start);
        let found = self.ask(Request::Get { name: object.name(), range: Some(range) }, size_bytes)?;
        Ok(found.into_bytes().filter(|bytes| bytes.len() as u64 == size_bytes))
    }

    /// `None` if it is missing or damaged.
    pub fn download(&self, blob: &Blob) -> Result<Option<Vec<u8>>> {
        Ok(self.get(blob.id.name(), blob.size_bytes)?.filter(|bytes| Blob::of(blob.id, &[bytes]) == *blob))
    }

    /// Returns what the object of that name then holds, which is something else if another writer came first.
    pub fn create(&self, name: String, parts: Vec<Payload>) -> Result<Option<Vec<u8>>> {
        let size_bytes = parts.iter().map(|part| (**part).as_ref().len() as u64).sum();
        self.ask(Request::Create { name: name.clone(), parts }, size_bytes)?;
        self.get(name, size_bytes)
    }

    /// Stores a new object, and reads it back.
    pub fn upload(&self, id: ObjectId, parts: Vec<Payload>) -> Result<Blob> {
        let blob = Blob::of(id, &parts.iter().map(|part| (**part).as_ref()).collect::<Vec<_>>());
        let stored = self.create(id.name(), parts)?;
        stored.map(|bytes| Blob::of(id, &[&bytes])).filter(|stored| *stored == blob).ok_or_else(|| self.damaged(id))
    }

    pub fn list(&self, folder: &'static str) -> Result<Vec<String>> {
        match self.ask(Request::List { folder }, 0)? {
            Response::Names(names) => Ok(names),
            _ => Err(self.failure("did not list its objects")),
        }
    }

    pub fn delete(&self, names: &[String]) -> Result<()> {
        // As many as S3 takes at once, so that each request has its own time.
        names.chunks(1000).try_for_each(|names| self.ask(Request::Delete { names: names.to_vec() }, 0).map(drop))
    }
}

impl Response {
    fn into_bytes(self) -> Option<Vec<u8>> {
        if let Self::Bytes(bytes) = self { Some(bytes) } else { None }
    }
}
