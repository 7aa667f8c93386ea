//! Reads a packed segment. It is immutable, and may lack any of its records.

mod archived;

use std::cell::Cell;
use std::ops::{ControlFlow, Range};
use std::path::PathBuf;
use std::sync::Arc;

use zstd::bulk::Decompressor;

use super::archive::Extent;
use super::{Archived, SegmentMap, SegmentSource};
use crate::cursor::LogId;
use crate::error::if_present;
use crate::format::archive::{StubHead, fingerprint};
use crate::format::pack::{self, Block, Entry, FrameEntry, Packed, Row, Section, Summary, Totals};
use crate::format::record::RecordBytes;
use crate::format::segment_header::{self, SegmentHeader};
use crate::format::thinning::Thinning;
use crate::format::{Mark, SegmentNumber, block, checked, u32_at};
use crate::sys::crc::crc32c;
use crate::sys::file::File;
use crate::sys::map::ReadMap;
use crate::sys::nonblocking;
use crate::{Error, Result};

/// A thread keeps the last block that it has unpacked, up to this size.
const MAX_KEPT_BYTES: usize = 256 << 10;

pub(crate) struct Pack {
    pub map: ReadMap,
    pub start: Mark,
    pub packed: Packed,
    pub summary: Summary,
    pub number: SegmentNumber,
    /// Then the map is a stub, which has none of the engine's records: they are all folded.
    pub archived: Option<Box<Archived>>,
    /// A stub's inode.
    file: Option<u64>,
    log: LogId,
    generation: u64,
    path: PathBuf,
}

#[derive(Default)]
struct Unpacked {
    zstd: Decompressor<'static>,
    /// The map and the byte that it is from.
    source: Option<(u64, usize)>,
    start: Totals,
    entries: Vec<Entry>,
    has_body: bool,
    body: Vec<u8>,
}

thread_local!(static UNPACKED: Cell<Option<Box<Unpacked>>> = const { Cell::new(None) });

fn take_unpacked() -> Box<Unpacked> {
    UNPACKED.try_with(Cell::take).ok().flatten().unwrap_or_default()
}

/// A block whose entries have been decoded. Its body is unpacked when a record is first asked for.
pub(crate) struct OpenBlock<'a> {
    pack: &'a Pack,
    at: usize,
    bytes: BlockBytes<'a>,
    unpacked: Option<Box<Unpacked>>,
}

/// Of a block that has been verified.
enum BlockBytes<'a> {
    Mapped(Block<'a>),
    /// With the block's byte in the object, and its size.
    Fetched(Extent, u64, usize),
}

impl BlockBytes<'_> {
    #[inline]
    fn block(&self) -> Block<'_> {
        match self {
            Self::Mapped(block) => *block,
            Self::Fetched(extent, at, size_bytes) => Block(&extent.bytes_from(*at)[..*size_bytes]),
        }
    }
}

impl AsRef<[u8]> for Pack {
    fn as_ref(&self) -> &[u8] {
        self.bytes()
    }
}

impl Pack {
    /// `None` if the segment is raw or missing.
    pub fn open(segments: &SegmentSource, number: SegmentNumber) -> Result<Option<Self>> {
        let Some(mut pack) = Self::open_unchecked(segments, number)?.filter(|(_, is_packed)| *is_packed).map(|it| it.0)
        else {
            return Ok(None);
        };
        pack.read_tables(segments).ok_or_else(|| Error::corrupt(&pack.path, "its table of blocks is damaged"))?;
        let stub = pack.archived.as_mut().map(|archived| &mut archived.stub);
        stub.into_iter().for_each(|stub| *stub = Some((segments.layout.segment(number), pack.file)));
        Ok(Some(pack))
    }

    /// One that has no place among the segments, with its header. `None` unless it is a packed segment of this log.
    pub fn of_map(segments: &SegmentSource, map: ReadMap) -> Option<(Self, SegmentHeader)> {
        let (path, log) = (segments.layout.segments().path().to_owned(), segments.identity.log);
        let header = SegmentHeader::decode(map.up_to(usize::MAX), &path).ok()?.filter(|it| it.identity.log == log)?;
        let (start, packed, summary) = (header.start, header.packed?, Summary::default());
        let mut pack =
            Self { map, start, packed, summary, number: 0, archived: None, file: None, log, generation: 0, path };
        pack.read_tables(segments).map(|()| (pack, header))
    }

    fn read_tables(&mut self, segments: &SegmentSource) -> Option<()> {
        self.summary = self.read_summary()?;
        if self.packed.is_archived {
            let (head, url) = StubHead::decode(self.bytes().get(segment_header::SIZE_BYTES..)?)?;
            self.archived = Some(Box::new(Archived { archive: segments.remote.at(url), head, stub: None }));
            self.has_possible_rows(head.index_at).then_some(())?;
        }
        Some(())
    }

    /// Whether every checksum after its header matches.
    pub fn is_sound(&self) -> bool {
        checked::is_sound(self.bytes(), self.packed.content_bytes)
    }

    /// The size of its file, wherever that is.
    pub fn stored_bytes(&self) -> u64 {
        self.archived.as_ref().map_or(self.bytes().len() as u64, |archived| archived.head.packed_bytes)
    }

    /// Whether a replica can be fed from it.
    pub fn has_frames(&self) -> bool {
        !self.packed.is_thinned && !self.packed.is_archived
    }

    pub fn index_bytes(&self) -> u64 {
        self.archived
            .as_ref()
            .map_or(self.summary.tables_at - self.summary.index_at, |it| it.head.tables_at - it.head.index_at)
    }

    pub fn fingerprint(&self) -> u64 {
        fingerprint(self.bytes())
    }

    /// For a repair, which finds the blocks by itself. Also tells whether it has the sound header of a packed segment.
    pub fn open_unchecked(segments: &SegmentSource, number: SegmentNumber) -> Result<Option<(Self, bool)>> {
        let generation = segments.generation();
        let Some(file) = if_present(File::open_to_read(&segments.layout.segment(number)))? else { return Ok(None) };
        let header = SegmentHeader::decode(&file.read_at(0, segment_header::SIZE_BYTES)?, file.path())?;
        let header = header.filter(|header| header.is_of(number, Some(segments.identity)));
        let (start, packed) = header.map_or((Mark::empty(Default::default()), None), |it| (it.start, it.packed));
        let pack = Self {
            map: ReadMap::new(&file, 0)?,
            start,
            packed: packed.unwrap_or(Packed::from_words(Default::default())),
            summary: Summary::default(),
            number,
            archived: None,
            file: packed.filter(|it| it.is_archived).and_then(|_| file.inode().ok()),
            log: segments.identity.log,
            generation,
            path: file.path().to_owned(),
        };
        Ok(Some((pack, packed.is_some())))
    }

    /// The summary, and all that is before it.
    pub fn split_summary(&self) -> Option<(&[u8], Summary)> {
        let end = usize::try_from(self.packed.content_bytes).ok()?.checked_add(segment_header::SIZE_BYTES)?;
        let (rest, last) =
            self.bytes().get(..end)?.split_at_checked(end.checked_sub(block::size_bytes(Summary::WORDS))?)?;
        Some((rest, Summary::from_words(block::decode(Summary::MAGIC, last, &self.path).ok()??)))
    }

    /// The summary, if its tables are intact too.
    pub fn read_summary(&self) -> Option<Summary> {
        let (rest, summary) = self.split_summary()?;
        let tables = rest.get(usize::try_from(summary.tables_at).ok()?..)?;
        let size_bytes = u128::from(summary.blocks) * Row::BYTES as u128 + u128::from(summary.engine_records) * 8;
        let is_sound = size_bytes == tables.len() as u128 && u64::from(crc32c(tables)) == summary.tables_crc;
        (is_sound && summary.index_at <= summary.tables_at).then_some(summary)
    }

    /// For a repair without the header: the size of the contents, by the summary that ends them.
    pub fn find_content_bytes(&self) -> Option<u64> {
        let end = memchr::memmem::rfind(self.bytes(), Summary::MAGIC)? + block::size_bytes(Summary::WORDS);
        Some(end.checked_sub(segment_header::SIZE_BYTES)? as u64)
    }

    pub fn thinning(&self) -> Thinning {
        let end = self.summary.tables_at as usize;
        let bytes = self.bytes().get(end.saturating_sub(Thinning::SIZE_BYTES)..end);
        bytes.and_then(|bytes| Thinning::decode(bytes, self.start.tail.offset)).unwrap_or_default()
    }

    /// The whole file.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        self.map.up_to(usize::MAX)
    }

    #[inline]
    fn tables(&self) -> (&[[u8; Row::BYTES]], &[[u8; 8]]) {
        let (rows, rest) = self.bytes()[self.summary.tables_at as usize..].split_at(Row::BYTES * self.blocks());
        (rows.as_chunks().0, rest[..8 * self.summary.engine_records as usize].as_chunks().0)
    }

    #[inline]
    pub fn blocks(&self) -> usize {
        self.summary.blocks as usize
    }

    #[inline]
    pub fn row(&self, block: usize) -> Row {
        Row::decode(&self.tables().0[block])
    }

    /// The last block whose start satisfies `reached`, or else the first. `None` if there is no block.
    #[inline]
    pub fn find(&self, reached: impl Fn(&Totals) -> bool) -> Option<usize> {
        nonblocking::give_up();
        let rows = self.tables().0;
        (!rows.is_empty()).then(|| rows.partition_point(|row| reached(&Row::decode(row).start)).saturating_sub(1))
    }

    /// The offsets that a block answers for. The last one answers for any that its segment has after it.
    pub fn offsets_of(&self, block: usize) -> Range<u64> {
        let end = if block + 1 < self.blocks() { self.row(block + 1).start.offset } else { u64::MAX };
        self.row(block).start.offset..end
    }

    pub fn block(&self, block: usize) -> Result<OpenBlock<'_>> {
        let Row { start, at } = self.row(block);
        let is_right = |opened: &OpenBlock<'_>| opened.start().offset == start.offset;
        match &self.archived {
            Some(archived) => self.fetch_block(archived, at, is_right),
            None => self.block_at(at as usize).filter(is_right).ok_or_else(|| self.damaged(at as usize, start.offset)),
        }
    }

    /// `None` unless there is an intact block at this byte.
    pub fn block_at(&self, at: usize) -> Option<OpenBlock<'_>> {
        nonblocking::give_up();
        let (bytes, source) = (self.bytes().get(at..)?, Some((self.map.id(), at)));
        let unpacked = take_unpacked();
        // A block that is at hand has been verified, unless its body is still to be unpacked.
        let block = if unpacked.source == source && unpacked.has_body {
            Block(bytes.get(..Block::claimed_size(bytes)?)?)
        } else {
            self.map.will_seek(at..at + (16 << 10));
            Block::verify(bytes, self.log)?
        };
        self.open_block(at, BlockBytes::Mapped(block), unpacked)
    }

    #[inline]
    fn open_block<'a>(
        &'a self,
        at: usize,
        bytes: BlockBytes<'a>,
        mut unpacked: Box<Unpacked>,
    ) -> Option<OpenBlock<'a>> {
        let source = Some((self.map.id(), at));
        if unpacked.source != source {
            let Unpacked { zstd, entries, body, .. } = &mut *unpacked;
            bytes.block().unpack(Section::Entries, zstd, body)?;
            (unpacked.start, unpacked.source, unpacked.has_body) =
                (pack::decode_entries(body, entries)?, source, false);
        }
        Some(OpenBlock { pack: self, at, bytes, unpacked: Some(unpacked) })
    }

    #[cold]
    fn damaged(&self, at: usize, offset: u64) -> Error {
        Error::corrupt(&self.path, format_args!("the packed records from offset {offset} (byte {at}) are damaged"))
    }

    /// The engine's records in order, each with its byte.
    pub fn engine_records(&self) -> impl Iterator<Item = (u64, usize)> {
        self.tables()
            .1
            .iter()
            .map(|pair| (self.start.tail.offset + u64::from(u32_at(pair, 0)), u32_at(pair, 4) as usize))
    }

    pub fn engine_record(&self, at: usize, offset: u64) -> Result<RecordBytes<'_>> {
        RecordBytes::verify(self.bytes(), at, self.log, offset).ok_or_else(|| self.damaged(at, offset))
    }

    /// Lends the record with this offset, if it is there.
    pub fn read<T>(&self, offset: u64, take: impl FnOnce(RecordBytes<'_>) -> T) -> Result<Option<T>> {
        nonblocking::give_up();
        let (own, number) = (self.tables().1, offset.wrapping_sub(self.start.tail.offset));
        if let Ok(found) = own.binary_search_by_key(&number, |pair| u32_at(pair, 0).into()) {
            return self.engine_record(u32_at(&own[found], 4) as usize, offset).map(take).map(Some);
        }
        let found = self.entry(offset)?.filter(|(_, entry)| self.archived.is_none() || entry.stored_at().is_none());
        let Some((mut block, entry)) = found else { return Ok(None) };
        let mut record = Vec::new();
        block.assemble(&entry, &mut record).map(|()| Some(take(RecordBytes(&record))))
    }

    pub fn entry(&self, offset: u64) -> Result<Option<(OpenBlock<'_>, Entry)>> {
        let Some(block) = self.find(|start| start.offset <= offset) else { return Ok(None) };
        let block = self.block(block)?;
        let entry = block.entries()[block.within(offset..offset + 1)].first().copied();
        Ok(entry.map(|entry| (block, entry)))
    }

    /// The last point just after a record, or else at the start, that satisfies `reached`; and the point before the next.
    pub fn around(&self, reached: impl Fn(&Totals) -> bool) -> Result<[Totals; 2]> {
        let end = Totals::from(self.packed.end);
        let Some(block) = self.find(&reached) else { return Ok([self.start.tail.into(), end]) };
        let block = self.block(block)?;
        let (passed, rest) = block.entries().split_at(block.entries().partition_point(|entry| reached(&entry.end())));
        let next = rest.first().map(|it| Totals { offset: it.offset, users: it.users_before, timestamp: it.timestamp });
        Ok([passed.last().map_or(block.start(), Entry::end), next.unwrap_or(end)])
    }

    /// Lends each record among some offsets, with its entry.
    pub fn visit(
        &self,
        offsets: Range<u64>,
        mut visit: impl FnMut(&Entry, RecordBytes<'_>) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let (first, mut record) = (self.find(|start| start.offset <= offsets.start).unwrap_or(0), Vec::new());
        for block in (first..self.blocks()).take_while(|&block| self.row(block).start.offset < offsets.end) {
            let mut block = self.block(block)?;
            for number in block.within(offsets.clone()) {
                let entry = block.entries()[number];
                record.clear();
                block.assemble(&entry, &mut record)?;
                if visit(&entry, RecordBytes(&record))?.is_break() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// Holds records that have been assembled from it.
    pub fn lend(&self, records: Vec<u8>) -> Arc<SegmentMap> {
        let Self { log, number, generation, .. } = *self;
        Arc::new(SegmentMap { bytes: ReadMap::of_bytes(records), log, number, generation, is_unpacked: true })
    }
}

impl OpenBlock<'_> {
    #[inline]
    pub fn entries(&self) -> &[Entry] {
        self.unpacked.as_ref().map_or(&[], |unpacked| &unpacked.entries)
    }

    pub fn start(&self) -> Totals {
        self.unpacked.as_ref().map(|unpacked| unpacked.start).unwrap_or_default()
    }

    /// The byte of the file at which it ends.
    pub fn end_byte(&self) -> usize {
        self.at + self.bytes.block().0.len()
    }

    /// The numbers of the entries among some offsets.
    #[inline]
    pub fn within(&self, offsets: Range<u64>) -> Range<usize> {
        let before = |bound| self.entries().partition_point(|entry| entry.offset < bound);
        before(offsets.start)..before(offsets.end.max(offsets.start))
    }

    /// About what these entries take once they are assembled.
    pub fn size_bytes(&self, entries: Range<usize>) -> usize {
        self.entries()[entries].iter().map(Entry::size_bytes).sum::<usize>().min(MAX_KEPT_BYTES)
    }

    /// Adds an entry's record to `out`. A user's has no checksum.
    #[inline]
    pub fn assemble(&mut self, entry: &Entry, out: &mut Vec<u8>) -> Result<()> {
        if let Some(at) = entry.stored_at() {
            return self.pack.engine_record(at, entry.offset).map(|record| out.extend_from_slice(record.0));
        }
        let assembled = self.unpacked.as_deref_mut().and_then(|Unpacked { zstd, has_body, body, .. }| {
            if !*has_body {
                self.bytes.block().unpack(Section::Body, zstd, body)?;
                *has_body = true;
            }
            entry.assemble(body, out)
        });
        assembled.ok_or_else(|| self.pack.damaged(self.at, entry.offset))
    }

    /// Lends the headers of the frames that begin in it.
    pub fn with_frames<T>(mut self, take: impl FnOnce(&[FrameEntry<'_>]) -> Result<T>) -> Result<T> {
        let (pack, at, offset, mut section) = (self.pack, self.at, self.start().offset, Vec::new());
        let unpacked = self
            .unpacked
            .as_mut()
            .and_then(|it| self.bytes.block().unpack(Section::Frames, &mut it.zstd, &mut section));
        // `take` goes on to read the records.
        drop(self);
        take(&unpacked.and_then(|()| pack::decode_frames(&section)).ok_or_else(|| pack.damaged(at, offset))?)
    }
}

impl Drop for OpenBlock<'_> {
    fn drop(&mut self) {
        let kept = self.unpacked.take().filter(|unpacked| unpacked.body.capacity() <= MAX_KEPT_BYTES);
        let _ = UNPACKED.try_with(|unpacked| unpacked.set(kept));
    }
}
