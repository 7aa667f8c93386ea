//! The stub of an archived segment: all that a lookup needs to ask for the right bytes at once, or for none.
//!
//! It is laid out as a packed segment without blocks. In place of the index it has that index's checksums, and a *digest*
//! of its hashes, so that looking for an absent id or topic makes no request.

use std::ops::Range;

use super::checked_file::{BLOCK_BYTES, CheckedFile, HEADER_BYTES};
use super::hash_table::{self, HashTable, NUMBER_BITS, NUMBER_MASK};
use super::{Checked, Damaged, Key};
use crate::Result;
use crate::cursor::LogId;
use crate::format::archive::{Entry, ObjectId, StubHead};
use crate::format::pack::{Packed, Row, Summary};
use crate::format::segment_header::SegmentHeader;
use crate::format::{block, checked};
use crate::store::{Archive, Pack};
use crate::sys::crc::crc32c;
use crate::sys::map::ReadMap;

/// A search looks at about so many tags.
const BUCKET_HASHES: u64 = 32;
type Tag = [u8; 3];

/// With the bucket, this is all that the hash table knows of a hash, from some 250,000 keys on.
fn tag(entry: u64) -> Tag {
    let [a, b, c, ..] = (entry >> NUMBER_BITS).to_le_bytes();
    [a, b, c]
}

impl StubHead {
    /// The checksummed blocks of the packed file that have its index.
    pub(super) fn index_blocks(&self) -> Range<usize> {
        let [start, end] = [self.index_at, self.tables_at].map(|at| at as usize - HEADER_BYTES);
        start / BLOCK_BYTES..end.div_ceil(BLOCK_BYTES)
    }
}

/// The contents of a stub.
pub(super) struct Stub {
    pub head: StubHead,
    file: CheckedFile,
}

impl Stub {
    pub fn new(head: StubHead, map: ReadMap, content_bytes: u64) -> Checked<Self> {
        CheckedFile::new(map, content_bytes).map(|file| Self { head, file })
    }

    /// The checksum of one of [`StubHead::index_blocks`].
    pub fn checksum(&self, block: usize) -> Checked<u32> {
        let number = (block - self.head.index_blocks().start) as u64;
        Ok(u32::from_le_bytes(self.file.numbers(StubHead::SIZE_BYTES as u64, number, 1)?[0]))
    }

    pub fn may_have(&self, key: Key<'_>) -> Checked<bool> {
        let (entry, starts_at) =
            (hash_table::entry(key, 0), (StubHead::SIZE_BYTES + 4 * self.head.index_blocks().len()) as u64);
        let ends = self.file.numbers(starts_at, hash_table::home(entry, self.head.buckets), 2)?;
        let [start, end] = [ends[0], ends[1]].map(u32::from_le_bytes);
        let count = end.checked_sub(start).ok_or(Damaged)? as usize;
        let tags: &[Tag] = self.file.numbers(starts_at + 4 * (self.head.buckets + 1), start.into(), count)?;
        Ok(tags.contains(&tag(entry)))
    }
}

/// The stub of a packed file that is, or is about to be, this object. `None` if its index is damaged.
pub(crate) fn make(pack: &Pack, header: SegmentHeader, object: ObjectId, url: &str) -> Option<Vec<u8>> {
    let (file, Summary { index_at, tables_at, index: [_, _, _, table @ ..], .. }) = (pack.bytes(), pack.summary);
    let (packed_bytes, content_bytes) = (file.len() as u64, pack.packed.content_bytes);
    let table = HashTable::from_words(table, content_bytes)?;
    let buckets = table.hashes / BUCKET_HASHES + 1;
    let (mut starts, mut tags, mut last) = (Vec::new(), Vec::new(), None);
    let slots = file.get(HEADER_BYTES..)?.get(table.bytes())?.as_chunks().0;
    for entry in slots.iter().map(|slot| u64::from_le_bytes(*slot) & !NUMBER_MASK) {
        if last.replace(entry) != Some(entry) {
            starts.resize(
                starts.len().max(hash_table::home(entry, buckets) as usize + 1),
                (tags.len() as u32).to_le_bytes(),
            );
            tags.push(tag(entry));
        }
    }
    starts.resize(buckets as usize + 1, (tags.len() as u32).to_le_bytes());

    let head =
        StubHead { object, packed_bytes, content_bytes, index_at, tables_at, buckets, hashes: tags.len() as u64 };
    let (blocks, checksums) = (head.index_blocks(), file.get(HEADER_BYTES + content_bytes as usize..)?);
    let (checksums, thinning) =
        (checksums.get(4 * blocks.start..4 * blocks.end)?, pack.thinning().encode(pack.start.tail.offset));
    let index = file.get(HEADER_BYTES..HEADER_BYTES + content_bytes as usize)?.get(blocks.start * BLOCK_BYTES..)?;
    checked::has_sums(&index[..index.len().min(blocks.len() * BLOCK_BYTES)], checksums).then_some(())?;
    let mut contents = [&head.encode(url), checksums, starts.as_flattened(), tags.as_flattened(), &thinning].concat();
    let rows = file.get(tables_at as usize..)?.get(..Row::BYTES * pack.blocks())?;
    let summary = Summary {
        index_at: HEADER_BYTES as u64,
        tables_at: (HEADER_BYTES + contents.len()) as u64,
        engine_records: 0,
        tables_crc: crc32c(rows).into(),
        ..pack.summary
    };
    contents.extend([rows, &block::encode(Summary::MAGIC, &summary.to_words())].concat());
    let packed = Packed { content_bytes: contents.len() as u64, is_archived: true, ..pack.packed };
    Some(checked::in_memory(SegmentHeader { packed: Some(packed), ..header }.encode(), &contents))
}

/// The stub in an entry's object, pointed at its archive. It has the uploader's header. `None` if it is missing or damaged.
pub(crate) fn fetch(archive: &Archive, log: LogId, entry: &Entry) -> Result<Option<Vec<u8>>> {
    let found = archive.get_range(entry.object.id, entry.packed_bytes..entry.object.size_bytes)?;
    Ok(found.and_then(|bytes| {
        let header = SegmentHeader::decode(&bytes, archive.url.as_ref().as_ref()).ok()??;
        let packed = header.packed.filter(|it| it.is_archived && checked::is_sound(&bytes, it.content_bytes))?;
        let contents = &bytes[HEADER_BYTES..][..packed.content_bytes as usize];
        let (head, _) = StubHead::decode(contents).filter(|(head, _)| head.object == entry.object.id)?;
        let contents = [&head.encode(&archive.url), &contents[StubHead::SIZE_BYTES..]].concat();
        (header.identity.log == log).then(|| checked::in_memory(header.encode(), &contents))
    }))
}
