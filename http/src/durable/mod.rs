//! The Durable Streams protocol, with a topic for each stream. `docs/reference/durable-streams.md` says how they correspond.
//!
//! A driver parses a [`Request`]. For a write it has [`plan`] make a batch that holds only while the stream is as it was
//! found, commits that, and plans again after a conflict. For a read it calls [`read`]. Both only read the log.

mod content;
mod events;
mod fork;
mod offset;
mod pieces;
mod producer;
mod reading;
mod request;
mod stream;
mod writing;

pub use events::DurableWire;
pub(crate) use events::write_closed;
pub use fork::fork;
use hublog::{Error, Result};
pub use pieces::{Piece, Rest};
pub use reading::{Next, Reading, read};
pub use request::{PATH, Request};
pub use writing::{Plan, Write, plan};

use crate::{Refusal, Response};

/// The protocol's headers in answers, which a page of another origin has to be allowed to see.
pub const RESPONSE_HEADERS: &str = "stream-next-offset, stream-up-to-date, stream-cursor, stream-closed, stream-ttl, \
    stream-expires-at, stream-sse-data-encoding, producer-epoch, producer-seq, producer-expected-seq, \
    producer-received-seq, location";

const NEXT_OFFSET: &str = "stream-next-offset";
const CLOSED: &str = "stream-closed";

/// Why a request goes no further.
enum Stop {
    Answer(Response),
    Failed(Error),
}

type Step<T> = std::result::Result<T, Stop>;

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<Response> for Stop {
    fn from(response: Response) -> Self {
        Self::Answer(response)
    }
}

impl From<Refusal> for Stop {
    fn from(refusal: Refusal) -> Self {
        refusal.response().into()
    }
}

fn conclude<T>(step: Step<T>, answer: impl FnOnce(Response) -> T) -> Result<T> {
    step.or_else(|stop| match stop {
        Stop::Answer(response) => Ok(answer(response)),
        Stop::Failed(error) => Err(error),
    })
}

fn conflict(message: impl Into<String>) -> Refusal {
    Refusal::new(409, "conflict", message)
}
