//! Reads a packed segment, or its blocks, from the archive.

use std::ops::Range;
use std::sync::Arc;

use super::{BlockBytes, OpenBlock, Pack, take_unpacked};
use crate::Result;
use crate::format::archive::{self, Blob, StubHead};
use crate::format::pack::{Block, Row};
use crate::format::{Tail, segment_header};
use crate::store::archive::Extent;
use crate::store::{Archive, Archived, SegmentSource};
use crate::sys::map::ReadMap;

impl Pack {
    /// Itself, or the file that it is a stub of.
    pub fn whole(self: Arc<Self>, segments: &SegmentSource) -> Result<Arc<Self>> {
        let Some(archived) = &self.archived else { return Ok(self) };
        let StubHead { object, packed_bytes, .. } = archived.head;
        let verified =
            |bytes| Self::of_download(segments, bytes).filter(|it| it.start.tail.offset == self.start.tail.offset);
        archived.try_twice(|archive| Ok(archive.get_range(object, 0..packed_bytes)?.map(verified))).map(Arc::new)
    }

    /// Whether it is a stub whose file is gone, or is another by now.
    pub fn is_replaced_stub(&self) -> bool {
        self.archived.as_deref().and_then(Archived::is_in_place) == Some(false)
    }

    /// What a catalog says of it, once it is an object.
    pub fn to_entry(&self, object: Blob, start: Tail, end: Tail) -> archive::Entry {
        let (packed_bytes, fingerprint, ruled_at) = (self.stored_bytes(), self.fingerprint(), self.thinning().ruled_at);
        let (sifted_at, swept_to) = (self.packed.sifted_at, self.packed.swept_to);
        archive::Entry { object, packed_bytes, fingerprint, start, end, sifted_at, swept_to, ruled_at }
    }

    pub fn of_entry(segments: &SegmentSource, archive: &Archive, entry: &archive::Entry) -> Result<Self> {
        let found = archive.get_range(entry.object.id, 0..entry.packed_bytes)?;
        let pack = found.and_then(|bytes| Self::of_download(segments, bytes));
        pack.filter(|pack| pack.fingerprint() == entry.fingerprint).ok_or_else(|| archive.damaged(entry.object.id))
    }

    /// `None` unless every checksum matches.
    fn of_download(segments: &SegmentSource, bytes: Vec<u8>) -> Option<Self> {
        let (pack, _) = Self::of_map(segments, ReadMap::of_download(bytes))?;
        pack.is_sound().then_some(pack)
    }

    /// Whether a stub's blocks follow each other, up to a byte of the object. Requests are worked out from them.
    pub(super) fn has_possible_rows(&self, end: u64) -> bool {
        let starts = self.tables().0.iter().map(|row| Row::decode(row).at);
        [segment_header::SIZE_BYTES as u64 - 1].into_iter().chain(starts).chain([end]).is_sorted_by(|a, b| a < b)
    }

    pub(super) fn fetch_block(
        &self,
        archived: &Archived,
        at: u64,
        is_right: impl Fn(&OpenBlock<'_>) -> bool,
    ) -> Result<OpenBlock<'_>> {
        archived.try_twice(|archive| {
            let extent = archive.extent(archived.head.object, at, |byte| self.block_around(byte))?;
            Ok((!extent.is_missing()).then(|| self.open_fetched(extent, at).filter(&is_right)))
        })
    }

    /// The bytes of an archived block, up to the next. It has this byte, or else is the nearest.
    fn block_around(&self, byte: u64) -> Range<u64> {
        let rows = self.tables().0;
        let next = rows.partition_point(|row| Row::decode(row).at <= byte).max(1);
        let end = self.archived.as_ref().map_or(0, |archived| archived.head.index_at);
        self.row(next - 1).at..rows.get(next).map_or(end, |row| Row::decode(row).at)
    }

    fn open_fetched(&self, extent: Extent, at: u64) -> Option<OpenBlock<'_>> {
        let size_bytes = Block::verify(extent.bytes_from(at), self.log)?.0.len();
        self.open_block(at as usize, BlockBytes::Fetched(extent, at, size_bytes), take_unpacked())
    }
}
