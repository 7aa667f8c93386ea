//! Reads a member's next records on a thread of their own, when they are in the archive.
//!
//! A member reads on an event loop, or on the thread that all members share. Neither may wait for the network.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{Receiver, TryRecvError, channel};
use std::task::Waker;

use crate::sys::threads;
use crate::{Error, ErrorKind, Record, Result, Subscription};

const MAX_RECORDS: usize = 1024;
const MAX_BYTES: usize = 1 << 20;

/// The records, and the subscription that stands after them.
type Fetched = (VecDeque<Record>, Subscription);

pub(super) struct Fetch(Receiver<Result<Fetched>>);

impl Fetch {
    /// `waker` is told of its end.
    pub fn begin(subscription: Subscription, waker: Waker) -> Result<Self> {
        let (sender, receiver) = channel();
        threads::spawn("hublog-fetch", move || {
            let _ = catch_unwind(AssertUnwindSafe(move || sender.send(read(subscription)).is_ok()));
            waker.wake();
        })?;
        Ok(Self(receiver))
    }

    /// `None` while it runs.
    pub fn take(&self) -> Option<Result<Fetched>> {
        match self.0.try_recv() {
            Ok(fetched) => Some(fetched),
            Err(TryRecvError::Empty) => None,
            Err(TryRecvError::Disconnected) => {
                Some(Err(Error::new(ErrorKind::Internal, "a fetch panicked; please report this")))
            }
        }
    }
}

/// An error that follows some records is left for the next read to meet again.
fn read(mut subscription: Subscription) -> Result<Fetched> {
    let (mut records, mut size_bytes) = (VecDeque::new(), 0);
    while records.len() < MAX_RECORDS && size_bytes < MAX_BYTES {
        match subscription.try_next() {
            Ok(Some(record)) => {
                size_bytes += record.size_bytes();
                records.push_back(record);
            }
            Err(error) if records.is_empty() => return Err(error),
            Ok(None) | Err(_) => break,
        }
    }
    Ok((records, subscription))
}
