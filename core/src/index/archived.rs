//! The index of an archived segment, whose blocks are fetched as they are first used.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::Ordering;

use super::checked_file::{BLOCK_BYTES, HEADER_BYTES};
use super::stub::Stub;
use super::{Checked, Damaged};
use crate::store::Archived;
use crate::sys::crc::crc32c;
use crate::sys::map::ReadMap;
use crate::sys::nonblocking;
use crate::sys::threads::lock;

/// Beyond this, a handle closes the archived indexes that it has fetched from.
pub(super) const MAX_FETCHED_BYTES: usize = 64 << 20;
/// Blocks to a request: for a lookup, and for a pass in order.
const NEAR_BLOCKS: usize = 16;
const AHEAD_BLOCKS: usize = 256;

pub(super) struct ArchivedIndex {
    pub stub: Stub,
    pub origin: Archived,
    /// How much has been fetched. Whoever fills the map holds it.
    fetched_bytes: Mutex<usize>,
}

impl ArchivedIndex {
    pub fn new(stub: Stub, origin: Archived) -> Self {
        Self { stub, origin, fetched_bytes: 0.into() }
    }

    pub fn has_fetched(&self) -> bool {
        *lock(&self.fetched_bytes) > 0
    }

    /// Puts at least these blocks into a blank map, and calls `mark` for each that it adds.
    pub fn fetch(
        &self,
        wanted: Range<usize>,
        into: &ReadMap,
        has: impl Fn(usize) -> bool,
        mark: impl Fn(usize),
    ) -> Checked<()> {
        nonblocking::give_up();
        let (head, all) = (&self.stub.head, self.stub.head.index_blocks());
        if wanted.start < all.start || wanted.end > all.end {
            return Err(Damaged);
        }
        let step = if wanted.start > 0 && has(wanted.start - 1) { AHEAD_BLOCKS } else { NEAR_BLOCKS };
        let first = if step == NEAR_BLOCKS { wanted.start / step * step } else { wanted.start }.max(all.start);
        let blocks = first..wanted.end.max(first + step).min(all.end);
        let byte = |block: usize| (HEADER_BYTES + (block * BLOCK_BYTES).min(head.content_bytes as usize)) as u64;
        let checksums: Vec<_> = blocks.clone().map(|block| self.stub.checksum(block)).collect::<Checked<_>>()?;
        // Damage to a block that came along does not count.
        let is_sound = |bytes: &[u8], block: usize| {
            bytes.chunks(BLOCK_BYTES).nth(block - first).map(crc32c) == Some(checksums[block - first])
        };
        let bytes = self.origin.try_twice(|archive| {
            let found = archive.get_range(head.object, byte(blocks.start)..byte(blocks.end))?;
            Ok(found.map(|bytes| wanted.clone().all(|block| is_sound(&bytes, block)).then_some(bytes)))
        });
        let (bytes, mut fetched_bytes) = (bytes.map_err(|_| Damaged)?, lock(&self.fetched_bytes));
        for (block, part) in blocks.zip(bytes.chunks(BLOCK_BYTES)) {
            if !has(block) && is_sound(&bytes, block) {
                into.fill_blank(byte(block) as usize, part);
                mark(block);
                *fetched_bytes += BLOCK_BYTES;
                self.origin.archive.remote.index_bytes.fetch_add(BLOCK_BYTES, Ordering::Relaxed);
            }
        }
        Ok(())
    }
}

impl Drop for ArchivedIndex {
    fn drop(&mut self) {
        let fetched_bytes = self.fetched_bytes.get_mut().map_or(0, |bytes| *bytes);
        self.origin.archive.remote.index_bytes.fetch_sub(fetched_bytes, Ordering::Relaxed);
    }
}
