//! Streams and feeds of a log, for any HTTP server. `docs/reference/http.md` has the wire format.
//!
//! This crate touches no socket and sets no timer. A server's *driver* makes a [`Request`], asks its user's hook for a
//! [`Grant`], and hands both to a [`Dispatcher`] or a [`Feed`]. These never block: the driver polls them after each
//! call and when they signal, and acts on what they put out. Seeks and replays run on a few threads of their own.
//! [`append`], [`durable`] and [`token`] are the rest of what `hublog serve --http` speaks.
//!
//! ```
//! # let dir = tempfile::tempdir()?;
//! use hublog_http::{Dispatcher, Grant, Kind, Next, Output, Request, Review, StreamOptions, Wire};
//!
//! let log = hublog::open(dir.path())?;
//! log.append("news", "hello")?;
//! let (signal, signalled) = std::sync::mpsc::channel();
//! let mut dispatcher = Dispatcher::new(log, StreamOptions::default(), move || _ = signal.send(()));
//!
//! let request = Request::new(Kind::Sse, "GET", b"start=earliest", |_| None)?;
//! let grant = Grant { topics: vec!["news".into()], ..Grant::default() };
//! dispatcher.open(&request, &grant, Wire::Sse, Review::Never)?;
//!
//! let (mut outputs, mut body) = (Vec::new(), String::new());
//! loop {
//!     let next = dispatcher.poll(&mut outputs);
//!     let is_idle = outputs.is_empty() && next != Next::Again;
//!     for output in outputs.drain(..) {
//!         match output {
//!             Output::Opened { client, .. } => dispatcher.resume(client),
//!             Output::Write { bytes, .. } => body += str::from_utf8(&bytes)?,
//!             _ => {}
//!         }
//!     }
//!     if body.contains("hello") {
//!         break;
//!     } else if is_idle {
//!         signalled.recv()?;
//!     }
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![warn(missing_docs)]

pub mod append;
mod deadlines;
pub mod durable;
mod feed;
mod json;
mod request;
mod response;
mod selection;
mod stream;
pub mod token;

pub use bytes::Bytes;
pub use deadlines::Next;
pub use feed::{Cache, Feed, FeedOptions, FeedOutput, MemoryCache, RequestId};
pub use request::{Kind, Limits, Request, parse_query};
pub use response::{Refusal, Response};
pub use selection::{Grant, Selection};
pub use stream::{
    ClientId, Dispatcher, Ending, Event, Format, Join, Output, Question, Review, SSE_HEADERS, StreamOptions, Verdict,
    Wire,
};
