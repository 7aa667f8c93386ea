//! Where the bytes of an archived segment are.

use std::time::Duration;

use super::{Archive, client, waits};
use crate::Result;
use crate::format::archive::StubHead;
use crate::sys::clock::Deadline;
use crate::sys::location::Location;

const LOOK_FOR_SWITCH_EVERY: Duration = Duration::from_millis(10);
const MAX_WAIT_FOR_SWITCH: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub(crate) struct Archived {
    pub archive: Archive,
    pub head: StubHead,
    /// The stub, and its inode.
    pub stub: Option<(Location, Option<u64>)>,
}

impl Archived {
    /// `fetch` gives `None` if the object is missing, and `Some(None)` if what came is damaged.
    pub fn try_twice<T>(&self, fetch: impl Fn(&Archive) -> Result<Option<Option<T>>>) -> Result<T> {
        for _ in 0..2 {
            let found = fetch(&self.archive)?;
            if let Some(Some(found)) = found {
                return Ok(found);
            }
            self.archive.forget(self.head.object);
            if found.is_none() {
                self.await_switch();
                break;
            }
        }
        Err(self.archive.damaged(self.head.object))
    }

    /// Whether the stub's file is still the one that was opened. `None` if it has no file.
    pub fn is_in_place(&self) -> Option<bool> {
        self.stub.as_ref().map(|(path, inode)| path.id().map(|id| id.inode) == *inode)
    }

    /// The uploader deletes an object that it has replaced, and this node is then about to follow. A lookup that a switch
    /// has disturbed is made again.
    fn await_switch(&self) {
        let deadline = Deadline::after(MAX_WAIT_FOR_SWITCH);
        while self.is_in_place() == Some(true)
            && !client::is_brief()
            && waits::may_wait(false)
            && let Some(wait) = deadline.next_wait(LOOK_FOR_SWITCH_EVERY)
        {
            std::thread::sleep(wait);
        }
    }
}
