//! The node's side of a replica's directory, with no network.

#[allow(dead_code)]
#[path = "../../../cluster/tests/replicas/rig/bare.rs"]
mod bare;

use std::path::Path;
use std::sync::LazyLock;

pub use bare::Bare;
#[cfg(test)]
pub use bare::Unplugged;
use hublog_cluster::ledger::Entry;
use hublog_core::Result;
use hublog_core::replica::{Feed, Image, Point, detach};

use super::answers::Answers;
use super::golden::{REPLICA, write_out};

/// The end of the golden replica. In the packed one, the frames from here on are in segments that are packed whole.
static BEFORE_PACKED_FRAMES: LazyLock<Point> = LazyLock::new(|| {
    let directory = write_out(&REPLICA.files);
    take_and_commit(directory.path()).unwrap().ledger.point
});

/// No other process is ever started here, so there is nothing to wait for.
fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    assert!(holds(), "it is not true that {what}");
}

/// Does what a node does first, and then makes the directory a standalone log.
pub fn start(directory: &Path) {
    let _ = take_and_commit(directory).and_then(|mut node| {
        let mut ledger = node.ledger.clone();
        let entry = node.frame(&mut ledger, node.restored.term, "more");
        commit(&mut node, &entry)?;
        serve(&mut node)
    });
    let _ = detach(directory);
}

/// With the frames that were in doubt committed.
pub fn take_and_commit(directory: &Path) -> Result<Bare> {
    let mut node = Bare::take(directory)?;
    for entry in &node.tail {
        node.ledger.apply(entry)?;
        node.journal.committer().commit(entry.index);
    }
    Ok(node)
}

pub fn commit(node: &mut Bare, entry: &Entry) -> Result<()> {
    node.journal.append(&entry.frame())?;
    node.journal.sync()?;
    node.journal.committer().commit(entry.index);
    node.ledger.apply(entry).map(drop)
}

/// Stores a checkpoint, and reads the log for users and for peers. Returns the pieces of its image.
pub fn serve(node: &mut Bare) -> Result<Vec<Vec<u8>>> {
    let mark = node.journal.committer().committed();
    node.journal.checkpoint(&mark, &node.ledger.encode())?;
    node.journal.tidy()?;
    Answers::of(&node.log);
    for after in [Point::default(), *BEFORE_PACKED_FRAMES, node.restored.checkpoint] {
        Feed::default().read(&node.replica, after, 1 << 20, |frame| _ = Entry::copy_of(frame).note())?;
    }
    let (mut image, mut pieces) = (Image::new(&node.replica, mark, node.ledger.encode())?, Vec::new());
    loop {
        let (piece, is_last) = image.next_piece()?;
        pieces.push(piece);
        if is_last {
            return Ok(pieces);
        }
    }
}
