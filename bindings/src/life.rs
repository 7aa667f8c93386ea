//! A topic's life, for the languages that have keywords in place of enums, and a collector in place of `Drop`.

use std::time::{Duration, SystemTime};

use crate::event_loop::ThreadPool;
use crate::internal::catch_panic;
use crate::{Error, ErrorKind, Expiry, Result, Scope, TopicWriter};

/// What a rule is for, from `topic` and `prefix`.
pub fn scope(topic: Option<String>, prefix: Option<String>) -> Result<Scope> {
    let either = topic.map(Scope::Topic).xor(prefix.map(Scope::Prefix));
    either.ok_or_else(|| Error::new(ErrorKind::InvalidArgument, "a rule is for a `topic` or a `prefix`; give just one"))
}

/// A topic's expiry, from `after`, `at` and `idle`. With none of them it has none.
pub fn expiry(after: Option<Duration>, at: Option<SystemTime>, idle: Option<Duration>) -> Result<Option<Expiry>> {
    let mut given = [after.map(Expiry::After), at.map(Expiry::At), idle.map(Expiry::Idle)].into_iter().flatten();
    match (given.next(), given.next()) {
        (only, None) => Ok(only),
        _ => Err(Error::new(ErrorKind::InvalidArgument, "give at most one of `after`, `at` and `idle`")),
    }
}

/// The same for a batch, which cannot cancel one.
pub fn required_expiry(after: Option<Duration>, at: Option<SystemTime>, idle: Option<Duration>) -> Result<Expiry> {
    let message = "an expiry in a batch needs one of `after`, `at` and `idle`";
    expiry(after, at, idle)?.ok_or_else(|| Error::new(ErrorKind::InvalidArgument, message))
}

/// A writer that an event loop or a finalizer may drop: its topic is then aborted from another thread.
#[derive(Debug)]
pub struct CollectedWriter(Option<TopicWriter>);

impl From<TopicWriter> for CollectedWriter {
    fn from(writer: TopicWriter) -> Self {
        Self(Some(writer))
    }
}

impl std::ops::Deref for CollectedWriter {
    type Target = TopicWriter;

    fn deref(&self) -> &TopicWriter {
        self.0.as_ref().expect("only dropping takes the writer")
    }
}

impl Drop for CollectedWriter {
    fn drop(&mut self) {
        let Some(writer) = self.0.take().filter(TopicWriter::is_open) else { return };
        let abort = move || {
            drop(writer);
            Ok(())
        };
        // If there is no thread to be had, the writer is dropped here.
        let _ = catch_panic(|| ThreadPool::of_this_thread().assign(move || drop(catch_panic(abort))).map(drop));
    }
}
