//! The way to an archive in object storage. The client itself is another crate's, behind [`ObjectStores`].

mod archived;
mod client;
#[cfg(feature = "faults")]
pub(crate) mod directory;
mod extents;
mod heads;
pub(crate) mod owner;
mod waits;

use std::fmt::Debug;
use std::ops::Range;
use std::sync::{Arc, Condvar, Mutex};

pub(crate) use archived::Archived;
pub(crate) use client::{Archive, Remote, briefly};
pub(crate) use extents::Extent;
pub use waits::{before_archive_waits, without_archive};

use crate::Result;
use crate::sys::threads::lock;

/// Opens the store that a URL names.
pub trait ObjectStores: Debug + Send + Sync {
    /// It makes no request.
    fn open(&self, url: &str) -> Result<Arc<dyn ObjectStore>>;
}

/// The objects under one prefix.
pub trait ObjectStore: Send + Sync {
    /// Begins a request. Dropping the result may end it.
    fn start(&self, request: Request, reply: Reply) -> Box<dyn Send + Sync>;
}

/// Bytes to upload, which may be a map.
pub type Payload = Arc<dyn AsRef<[u8]> + Send + Sync>;

/// Names are relative to the prefix.
#[allow(missing_docs)]
pub enum Request {
    Get {
        name: String,
        range: Option<Range<u64>>,
    },
    /// Stores an object whole or not at all, and durably. One that exists is left as it is.
    Create {
        name: String,
        parts: Vec<Payload>,
    },
    List {
        folder: &'static str,
    },
    Delete {
        names: Vec<String>,
    },
}

#[allow(missing_docs)]
#[derive(Clone)]
pub enum Response {
    Bytes(Vec<u8>),
    Missing,
    /// Without their folder.
    Names(Vec<String>),
    Done,
}

/// Takes the answer to one request, or else the cause of its failure.
pub struct Reply(Option<Arc<Mailbox>>);

#[derive(Default)]
struct Mailbox {
    answer: Mutex<Option<Result<Arc<Response>, String>>>,
    has_answer: Condvar,
}

impl Reply {
    /// The cause is shown to users.
    #[doc(hidden)]
    pub fn send(mut self, answer: Result<Response, String>) {
        self.deliver(answer);
    }

    fn deliver(&mut self, answer: Result<Response, String>) {
        if let Some(mailbox) = self.0.take() {
            *lock(&mailbox.answer) = Some(answer.map(Arc::new));
            mailbox.has_answer.notify_all();
        }
    }
}

impl Drop for Reply {
    fn drop(&mut self) {
        self.deliver(Err("the request was given up".to_owned()));
    }
}
