//! The parts of a packed segment: blocks of records in columns, and the tables that find them.
//!
//! A block has three sections, each compressed by itself, so that a lookup of a time or a count need not touch the data.

use zstd::bulk::{Compressor, Decompressor};

use super::record::{self, HEADER_BYTES, KIND_REMNANT, RecordBytes};
use super::{MAX_TOTAL, Tail, binding, leb128, u32_at, u64_at};
use crate::cursor::LogId;
use crate::sys::crc::crc32c;

/// Finds the blocks again if their table is damaged.
pub(crate) const MARKER: [u8; 4] = [0xf7, b'h', b'l', b'B'];
const BLOCK_HEADER_BYTES: usize = 8 + 8 * Section::COUNT;
/// Well over the largest append.
const MAX_SECTION_BYTES: usize = 160 << 20;
const COLUMNS: usize = 6;
const ZSTD_LEVEL: i32 = 3;

/// What the header of a packed segment adds to that of a raw one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Packed {
    /// Where its records end. That is in a later segment if it has taken in others.
    pub end: Tail,
    pub content_bytes: u64,
    /// The offset that the base has to be at, for what is left out of it.
    pub sifted_at: u64,
    /// It may lack records, and has no frames.
    pub is_thinned: bool,
    pub is_compressed: bool,
    /// The file is a stub, and the blocks and the index are in an archive.
    pub is_archived: bool,
    /// It has no record that was deleted or erased before this offset.
    pub swept_to: u64,
}

impl Packed {
    pub const WORDS: usize = Tail::WORDS + 3;

    pub fn to_words(self) -> [u64; Self::WORDS] {
        let [a, b, c, d, e, f, g] = self.end.to_words();
        let flags = u64::from(self.is_compressed) | u64::from(self.is_thinned) << 1;
        let flags = flags | u64::from(self.is_archived) << 2 | self.swept_to.min(u64::MAX >> 3) << 3;
        [a, b, c, d, e, f, g, self.content_bytes, self.sifted_at, flags]
    }

    pub fn from_words([end @ .., content_bytes, sifted_at, flags]: [u64; Self::WORDS]) -> Self {
        let (is_compressed, is_thinned) = (flags & 1 != 0, flags & 2 != 0 || sifted_at > 0);
        let (end, is_archived, swept_to) = (Tail::from_words(end), flags & 4 != 0, flags >> 3);
        Self { end, content_bytes, sifted_at, is_thinned, is_compressed, is_archived, swept_to }
    }
}

/// The last block of the contents. Positions count from the start of the file.
#[derive(Clone, Copy, Default)]
pub(crate) struct Summary {
    /// The size that the records would have in a raw segment.
    pub record_bytes: u64,
    pub index_at: u64,
    /// The [`Row`]s, and after them a pair of 4-byte numbers for each of the engine's records.
    pub tables_at: u64,
    pub blocks: u64,
    pub engine_records: u64,
    pub tables_crc: u64,
    /// The words of the index's key table and hash table.
    pub index: [u64; 7],
}

impl Summary {
    pub const MAGIC: &[u8; 8] = b"hublogPK";
    pub const WORDS: usize = 13;

    pub fn to_words(self) -> Vec<u64> {
        let own = [self.record_bytes, self.index_at, self.tables_at, self.blocks, self.engine_records, self.tables_crc];
        [&own[..], &self.index].concat()
    }

    pub fn from_words(words: [u64; Self::WORDS]) -> Self {
        let [record_bytes, index_at, tables_at, blocks, engine_records, tables_crc, index @ ..] = words;
        Self { record_bytes, index_at, tables_at, blocks, engine_records, tables_crc, index }
    }
}

/// A point between two records.
#[derive(Clone, Copy, Default)]
pub(crate) struct Totals {
    pub offset: u64,
    pub users: u64,
    pub timestamp: u64,
}

impl From<Tail> for Totals {
    fn from(Tail { offset, users, timestamp, .. }: Tail) -> Self {
        Self { offset, users, timestamp }
    }
}

/// A block's line in the table. It begins just after the last record of the block before it.
#[derive(Clone, Copy)]
pub(crate) struct Row {
    pub start: Totals,
    pub at: u64,
}

impl Row {
    pub const BYTES: usize = 32;

    pub fn encode(&self, out: &mut Vec<u8>) {
        let Totals { offset, users, timestamp } = self.start;
        out.extend_from_slice([offset, users, timestamp, self.at].map(u64::to_le_bytes).as_flattened());
    }

    #[inline]
    pub fn decode(row: &[u8; Self::BYTES]) -> Self {
        let [offset, users, timestamp, at] = [0, 8, 16, 24].map(|at| u64_at(row, at));
        Self { start: Totals { offset, users, timestamp }, at }
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Section {
    /// The block's start, and a column each for what an [`Entry`] has.
    Entries,
    /// Every record's topic or fields, and then every record's data.
    Body,
    /// The headers of a cluster's frames.
    Frames,
}

impl Section {
    const COUNT: usize = 3;
}

/// What is known of a record without its bytes.
#[derive(Clone, Copy)]
pub(crate) struct Entry {
    pub offset: u64,
    pub users_before: u64,
    pub timestamp: u64,
    class: u16,
    head: [u32; 2],
    data: [u32; 2],
}

/// Classes below these are the shapes of records.
const CLASS_ENGINE: u16 = 256;
const CLASS_REMNANT: u16 = 257;

impl Entry {
    /// Where the record is in the file, if it is one of the engine's. Keys are read at random, so those stay as they are.
    #[inline]
    pub fn stored_at(&self) -> Option<usize> {
        (self.class == CLASS_ENGINE).then_some(self.head[0] as usize)
    }

    pub fn is_remnant(&self) -> bool {
        self.class == CLASS_REMNANT
    }

    /// That of a user's record, once it is assembled.
    pub fn size_bytes(&self) -> usize {
        HEADER_BYTES + (self.head[1] - self.head[0]) as usize + (self.data[1] - self.data[0]) as usize
    }

    /// The point just after it.
    pub fn end(&self) -> Totals {
        let users = self.users_before + u64::from(self.class != CLASS_ENGINE);
        Totals { offset: self.offset + 1, users, timestamp: self.timestamp }
    }

    /// Adds a user's record as it was stored, but for its checksum.
    #[inline]
    pub fn assemble(&self, body: &[u8], out: &mut Vec<u8>) -> Option<()> {
        let [head, data] = [self.head, self.data].map(|[start, end]| body.get(start as usize..end as usize));
        let (head, data) = (head?, data?);
        record::begin_stamped(
            out,
            self.class as u8 * u8::from(!self.is_remnant()),
            head.len() + data.len(),
            self.timestamp,
        );
        out.extend_from_slice(head);
        out.extend_from_slice(data);
        Some(())
    }
}

/// The header of a frame of a cluster.
pub(crate) struct FrameEntry<'a> {
    pub first_offset: u64,
    pub count: u32,
    pub term: u64,
    pub index: u64,
    pub note: &'a [u8],
}

/// A block that is being filled.
#[derive(Default)]
pub(crate) struct BlockWriter {
    pub start: Totals,
    end: Totals,
    pub count: usize,
    columns: [Vec<u8>; COLUMNS],
    heads: Vec<u8>,
    data: Vec<u8>,
    frames: Vec<u8>,
    /// The offset and the index that the next frame is expected to have.
    next_frame: [u64; 2],
}

impl BlockWriter {
    pub fn new(start: Totals) -> Self {
        Self { start, end: start, ..Self::default() }
    }

    pub fn size_bytes(&self) -> usize {
        self.heads.len() + self.data.len() + self.frames.len()
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0 && self.frames.is_empty()
    }

    #[inline]
    pub fn push(&mut self, offset: u64, users_before: u64, record: RecordBytes<'_>) {
        // The padding of a tombstone has no use here.
        let data = if record.kind().is_some() { record.data() } else { &[] };
        let head = if record.kind().is_some() { &record.0[HEADER_BYTES..record.0.len() - data.len()] } else { &[] };
        let class = if record.kind() == Some(KIND_REMNANT) { CLASS_REMNANT } else { record.shape().into() };
        self.push_entry(
            Totals { offset, users: users_before, timestamp: record.timestamp() },
            class,
            [head.len(), data.len()],
        );
        self.heads.extend_from_slice(head);
        self.data.extend_from_slice(data);
    }

    /// For one of the engine's records, which has been stored at a byte of the file.
    pub fn push_stored(&mut self, offset: u64, users_before: u64, timestamp: u64, at: usize) {
        self.push_entry(Totals { offset, users: users_before, timestamp }, CLASS_ENGINE, [at, 0]);
    }

    #[inline]
    fn push_entry(&mut self, at: Totals, class: u16, [head, data]: [usize; 2]) {
        let skipped = at.offset - self.end.offset;
        let skipped_users = at.users.saturating_sub(self.end.users).min(skipped);
        let delay = at.timestamp.wrapping_sub(self.end.timestamp);
        let values = [skipped, skipped - skipped_users, class.into(), head as u64, data as u64, delay];
        self.columns.iter_mut().zip(values).for_each(|(column, value)| leb128::put(column, value));
        let users = self.end.users + skipped_users + u64::from(class != CLASS_ENGINE);
        (self.end, self.count) = (Totals { offset: at.offset + 1, users, ..at }, self.count + 1);
    }

    pub fn push_frame(&mut self, frame: &FrameEntry<'_>) {
        let [offset, index] = self.next_frame;
        let steps = [frame.first_offset.wrapping_sub(offset), frame.index.wrapping_sub(index)];
        for value in steps.into_iter().chain([frame.count.into(), frame.term, frame.note.len() as u64]) {
            leb128::put(&mut self.frames, value);
        }
        self.frames.extend_from_slice(frame.note);
        self.next_frame = [frame.first_offset + u64::from(frame.count), frame.index + 1];
    }

    /// Puts the block into `out`, and begins the next.
    pub fn finish(
        &mut self,
        log: LogId,
        mut zstd: Option<&mut Compressor<'_>>,
        out: &mut Vec<u8>,
    ) -> std::io::Result<()> {
        let (mut entries, Totals { offset, users, timestamp }) = (Vec::new(), self.start);
        let sizes = self.columns.iter().chain([&self.heads]).map(|column| column.len() as u64);
        [offset, users, timestamp].into_iter().chain(sizes).for_each(|value| leb128::put(&mut entries, value));
        self.columns.iter_mut().for_each(|column| entries.append(column));
        self.heads.append(&mut self.data);
        out.clear();
        out.extend_from_slice(&MARKER);
        out.resize(BLOCK_HEADER_BYTES, 0);
        for (number, section) in [&mut entries, &mut self.heads, &mut self.frames].into_iter().enumerate() {
            let compressed = zstd.as_mut().filter(|_| !section.is_empty()).map(|zstd| zstd.compress(section));
            let compressed = compressed.transpose()?.filter(|compressed| compressed.len() < section.len());
            let stored = compressed.as_ref().unwrap_or(section);
            out[8 + 8 * number..][..8]
                .copy_from_slice(&(stored.len() as u64 | (section.len() as u64) << 32).to_le_bytes());
            out.extend_from_slice(stored);
            section.clear();
        }
        let checksum = crc32c(&out[8..]) ^ binding(log.0, 0, 0);
        out[4..8].copy_from_slice(&checksum.to_le_bytes());
        (self.start, self.count, self.next_frame) = (self.end, 0, [0; 2]);
        Ok(())
    }
}

/// By how many times the last block has shrunk. Data with long repeats is quick to search harder, and gains most by it.
pub(crate) fn level_for(ratio: usize) -> i32 {
    if ratio >= 8 { 7 } else { ZSTD_LEVEL }
}

pub(crate) fn compressor() -> std::io::Result<Compressor<'static>> {
    Compressor::new(ZSTD_LEVEL)
}

/// A block whose checksum has been verified.
#[derive(Clone, Copy)]
pub(crate) struct Block<'a>(pub &'a [u8]);

impl<'a> Block<'a> {
    /// The size that unverified bytes claim to have.
    pub fn claimed_size(bytes: &[u8]) -> Option<usize> {
        let header: &[u8; BLOCK_HEADER_BYTES] = bytes.first_chunk().filter(|header| header.starts_with(&MARKER))?;
        Some((0..Section::COUNT).fold(BLOCK_HEADER_BYTES, |sum, number| sum + u32_at(header, 8 + 8 * number) as usize))
    }

    /// The block that `bytes` begin with, if it is intact.
    pub fn verify(bytes: &'a [u8], log: LogId) -> Option<Self> {
        let block = bytes.get(..Self::claimed_size(bytes)?)?;
        (crc32c(&block[8..]) ^ binding(log.0, 0, 0) == u32_at(block, 4)).then_some(Self(block))
    }

    pub fn unpack(self, section: Section, zstd: &mut Decompressor<'_>, out: &mut Vec<u8>) -> Option<()> {
        let sizes = |number: usize| [8, 12].map(|at| u32_at(self.0, at + 8 * number) as usize);
        let start = (0..section as usize).fold(BLOCK_HEADER_BYTES, |sum, number| sum + sizes(number)[0]);
        let [stored_bytes, size_bytes] = sizes(section as usize);
        let stored = &self.0[start..][..stored_bytes];
        out.clear();
        if stored_bytes == size_bytes {
            out.extend_from_slice(stored);
        } else {
            let claimed = zstd::zstd_safe::get_frame_content_size(stored).ok()??;
            (claimed == size_bytes as u64 && size_bytes <= MAX_SECTION_BYTES).then(|| out.reserve_exact(size_bytes))?;
            zstd.decompress_to_buffer(stored, out).ok()?;
        }
        Some(())
    }
}

/// Puts a section's entries into `out`, and returns the block's start.
pub(crate) fn decode_entries(mut section: &[u8], out: &mut Vec<Entry>) -> Option<Totals> {
    let mut total = || leb128::take(&mut section).filter(|&total| total < MAX_TOTAL);
    let start = Totals { offset: total()?, users: total()?, timestamp: total()? };
    let sizes: Vec<usize> = (0..=COLUMNS).map(|_| usize::try_from(total()?).ok()).collect::<Option<_>>()?;
    let mut columns = [&[][..]; COLUMNS];
    for (column, &size) in columns.iter_mut().zip(&sizes) {
        *column = section.split_off(..size)?;
    }
    let (mut end, mut head_at, mut data_at) = (start, 0u32, u32::try_from(sizes[COLUMNS]).ok()?);
    out.clear();
    while !columns[0].is_empty() {
        let mut values = [0; COLUMNS];
        for (value, column) in values.iter_mut().zip(&mut columns) {
            *value = leb128::take(column)?;
        }
        let [skipped, skipped_own, class, head, data, delay] = values;
        let (class, head, data) = (u16::try_from(class).ok()?, u32::try_from(head).ok()?, u32::try_from(data).ok()?);
        let head = match class {
            CLASS_ENGINE => [head; 2],
            _ => [head_at, head_at.checked_add(head).inspect(|&end| head_at = end)?],
        };
        let entry = Entry {
            offset: end.offset.checked_add(skipped).filter(|&offset| offset < MAX_TOTAL)?,
            users_before: end.users + skipped.checked_sub(skipped_own)?,
            timestamp: end.timestamp.wrapping_add(delay) & record::MAX_TIMESTAMP,
            class,
            head,
            data: [data_at, data_at.checked_add(data).inspect(|&end| data_at = end)?],
        };
        end = entry.end();
        out.push(entry);
    }
    Some(start)
}

pub(crate) fn decode_frames(mut section: &[u8]) -> Option<Vec<FrameEntry<'_>>> {
    let (mut frames, [mut offset, mut index]) = (Vec::new(), [0u64; 2]);
    while !section.is_empty() {
        let mut number = || leb128::take(&mut section);
        (offset, index) = (offset.wrapping_add(number()?), index.wrapping_add(number()?));
        let (count, term, note_bytes) = (number()?.try_into().ok()?, number()?, number()?.try_into().ok()?);
        (offset.max(index) < MAX_TOTAL).then_some(())?;
        frames.push(FrameEntry { first_offset: offset, count, term, index, note: section.split_off(..note_bytes)? });
        (offset, index) = (offset + u64::from(count), index + 1);
    }
    Some(frames)
}
