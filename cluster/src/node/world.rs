//! All that a node does to the outside. The runtime carries it out with sockets and files, the simulator with neither.

use bytes::Bytes;
use hublog_core::replica::{Findings, Point, Question, Restored, Time};

use crate::ledger::Entry;
use crate::net::LinkId;
use crate::protocol::Message;

/// No method waits. Results come back through the node's own methods.
pub trait World {
    fn dial(&mut self, address: &str, expected_id: Option<u64>) -> LinkId;
    fn send(&mut self, link: LinkId, message: Message);
    fn queued_bytes(&self, link: LinkId) -> usize;
    /// All that has arrived on a link, with the start of a message that is not whole yet.
    fn received_bytes(&self, link: LinkId) -> u64;
    fn close(&mut self, link: LinkId);

    /// These are done one after another, in the order given.
    fn write(&mut self, job: Write);
    fn read(&mut self, link: LinkId, job: Read);
    fn look_up(&mut self, number: u64, question: Question);
    /// Shows readers the frames up to this index, at once. They are on the disk.
    fn commit(&mut self, index: u64);

    fn is_short_of_space(&self) -> bool;
    /// Whether a committed frame may have ended a topic, so that any append has to be judged.
    fn has_ends(&self) -> bool;
    /// The time by this host alone.
    fn clock(&self) -> Time;
}

#[derive(Debug)]
pub enum Write {
    /// Stores the term and the vote if they are given, and then the entries, in place of any from their first index on.
    /// Entries end an unfinished install.
    Persist {
        number: u64,
        vote: Option<(u64, u64)>,
        entries: Vec<Entry>,
    },
    /// The next piece of an image. A first piece starts afresh or goes on from the bookmark, and a last one replaces the log.
    Install {
        token: u64,
        piece: Bytes,
    },
    AbandonInstall,
    /// Stores whether the voter may have lost frames that it has acknowledged.
    Recovering(bool),
}

/// Each is for the peer on a link. Those for its pull get one [`Done::Read`].
#[derive(Debug)]
pub enum Read {
    Frames {
        after: Point,
    },
    /// The first piece of an image that ends at what has been committed last, with the ledger as of there.
    Image {
        ledger: Vec<u8>,
        bookmark: Bytes,
    },
    NextPiece,
    /// Gets one [`Done::Lent`].
    Loan {
        token: u64,
        question: Bytes,
    },
    /// Lets go of whatever is kept for the link.
    Forget,
}

pub enum Done {
    /// Every [`Write::Persist`] up to this number is durable.
    Persisted {
        number: u64,
    },
    Staged {
        token: u64,
        bookmark: Bytes,
    },
    Lent {
        link: LinkId,
        token: u64,
        answer: Bytes,
    },
    Installed(Restored),
    Read {
        link: LinkId,
        found: Fetched,
    },
    LookedUp {
        number: u64,
        findings: Findings,
    },
}

pub enum Fetched {
    /// None if the first that is wanted is gone.
    Frames(Vec<Entry>),
    Piece {
        bytes: Bytes,
        is_last: bool,
    },
    /// Retention has overtaken the image, or damage is in the way.
    Nothing,
}
