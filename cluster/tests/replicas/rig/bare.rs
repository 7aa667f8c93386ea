//! A replica's directory with no node, for tests that write its journal themselves.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hublog_cluster::ledger::{Body, Entry, Ledger, Note, RequestId};
use hublog_core::replica::{
    Connector, Enrolment, Journal, NodeIdentity, Outcome, Pending, Replica, Request, Restored, Uplink,
};
use hublog_core::{Batch, Error, ErrorKind, Log, Message, Options, Result};

#[derive(Default)]
pub struct Unplugged(Mutex<Option<Replica>>);

impl std::fmt::Debug for Unplugged {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Unplugged")
    }
}

impl Connector for Unplugged {
    fn node(&self) -> Option<NodeIdentity> {
        None
    }

    fn enrol(&self, _: bool, _: Duration) -> Result<Enrolment> {
        unreachable!("it has no node to enrol")
    }

    fn connect(&self, replica: Replica, _: Duration) -> Result<Arc<dyn Uplink>> {
        *self.0.lock().unwrap() = Some(replica);
        Ok(Arc::new(Self::default()))
    }
}

impl Uplink for Unplugged {
    fn submit(&self, _: Vec<u8>, _: Duration) -> Result<Box<dyn Pending<Outcome>>> {
        unreachable!("nothing is appended through it")
    }

    fn catch_up(&self) -> Result<Box<dyn Pending<()>>> {
        unreachable!("there is no cluster")
    }

    fn flush(&self, _: Duration) -> Result<()> {
        Ok(())
    }

    fn is_node_alive(&self, _: u32) -> bool {
        true
    }

    fn close(&self) {}
}

/// A read-only handle, which does no work of its own, and the node's side of it.
pub fn open(directory: &Path) -> Result<(Log, Replica)> {
    let connector = Arc::new(Unplugged::default());
    let log = Options::new().read_only(true).connector(connector.clone()).open(directory)?;
    // On a full disk, a read-only handle opens detached.
    let replica = connector.0.lock().unwrap().take();
    Ok((log, replica.ok_or_else(|| Error::new(ErrorKind::DiskFull, "the handle has no part in the log"))?))
}

pub struct Bare {
    pub journal: Journal,
    pub restored: Restored,
    /// As of the checkpoint.
    pub ledger: Ledger,
    /// The frames after the checkpoint.
    pub tail: Vec<Entry>,
    pub replica: Replica,
    pub log: Log,
}

impl Bare {
    pub fn take(directory: &Path) -> Result<Self> {
        let ((log, replica), mut tail) = (open(directory)?, Vec::new());
        let mut taken = Ok(None);
        // A process that another test is starting shares the last holder's lock for a moment.
        super::eventually("the journal is free", || {
            taken = replica.take_journal(|frame| tail.push(Entry::copy_of(frame)));
            !matches!(taken, Ok(None))
        });
        let (journal, restored) = taken?.unwrap();
        let ledger = Ledger::decode(restored.checkpoint, &restored.ledger)?;
        Ok(Self { journal, restored, ledger, tail, replica, log })
    }

    /// Makes the frame that a leader would for one record, and moves the ledger past it.
    pub fn frame(&self, ledger: &mut Ledger, term: u64, data: &str) -> Entry {
        let (mut batch, point) = (Batch::new(), ledger.point);
        batch.push(&Message::new("t", data)).unwrap();
        let payload = Request::encode(&batch);
        let request = Request::decode(&payload).unwrap();
        let stamp = RequestId { session: term, sequence: point.index + 1, unsettled: 0 };
        let body = Body::new(&Note::Request { stamp, objection: None }, 1, request.records_bytes(), |out| {
            request.stamp_into(out, self.replica.log_id(), point.offset, point.timestamp);
        });
        let entry = Entry { term, index: point.index + 1, body };
        ledger.apply(&entry).unwrap();
        entry
    }
}
