//! Writes a packed segment, which holds its own index. So the two are switched to together, and never disagree.

use zstd::bulk::Compressor;

use super::checked_file::{self, CheckedWriter};
use super::hash_order::HashEntries;
use super::key_order::SortBuffers;
use super::live_keys::Keys;
use super::{Key, Space, hash_table};
use crate::Result;
use crate::error::IoContext;
use crate::format::pack::{self, BlockWriter, FrameEntry, Packed, Row, Summary};
use crate::format::record::{KIND_REMNANT, KIND_USER, RecordBytes, TAG_BROADCAST, TAG_DIED_IN, TAG_ORIGIN};
use crate::format::segment_header::SegmentHeader;
use crate::format::thinning::Thinning;
use crate::format::{Tail, block};
use crate::sys::crc::crc32c;
use crate::sys::file::File;

/// The time to unpack a block goes mostly by its compressed size, so that is what is kept steady.
const WANTED_STORED_BYTES: usize = 15 << 10;
const MIN_BLOCK_BYTES: usize = 16 << 10;
const MAX_BLOCK_BYTES: usize = 256 << 10;
const MAX_BLOCK_RECORDS: usize = 512;

/// An index numbers records by their offsets, in so many bits.
pub(crate) const MAX_PACKED_OFFSETS: u64 = hash_table::NUMBER_MASK;

pub(crate) struct PackWriter<'a> {
    file: &'a File,
    out: CheckedWriter<'a>,
    header: SegmentHeader,
    zstd: Option<Compressor<'static>>,
    block: BlockWriter,
    block_bytes: usize,
    stored: Vec<u8>,
    rows: Vec<u8>,
    engine_records: Vec<u8>,
    record_bytes: u64,
    /// Each key once, for `keys` to point into.
    names: Vec<u8>,
    keys: Keys,
    hashed: HashEntries,
    /// See [`Packed::swept_to`].
    pub swept_to: u64,
}

impl<'a> PackWriter<'a> {
    /// `header` is that of the segment whose place it will take.
    pub fn new(file: &'a File, header: SegmentHeader, compresses: bool) -> Result<Self> {
        Ok(Self {
            file,
            out: CheckedWriter::new(file),
            header,
            zstd: compresses.then(pack::compressor).transpose().context("compress", file.path())?,
            block: BlockWriter::new(header.start.tail.into()),
            block_bytes: 2 * MIN_BLOCK_BYTES,
            stored: Vec::new(),
            rows: Vec::new(),
            engine_records: Vec::new(),
            record_bytes: 0,
            names: Vec::new(),
            keys: Keys::default(),
            hashed: HashEntries::default(),
            swept_to: 0,
        })
    }

    fn position(&self) -> u64 {
        checked_file::HEADER_BYTES as u64 + self.out.position()
    }

    /// Call before the frame's records.
    pub fn push_frame(&mut self, frame: &FrameEntry<'_>) -> Result<()> {
        self.end_block_if_full().map(|()| self.block.push_frame(frame))
    }

    /// Records come in order. One of the engine's has to have its checksum.
    #[inline]
    pub fn push(&mut self, offset: u64, users_before: u64, record: RecordBytes<'_>) -> Result<()> {
        self.end_block_if_full()?;
        let number = (offset - self.header.start.tail.offset) as u32;
        if matches!(record.kind(), None | Some(KIND_USER | KIND_REMNANT)) {
            self.block.push(offset, users_before, record);
        } else {
            let at = self.position() as u32;
            self.engine_records.extend_from_slice([number, at].map(u32::to_le_bytes).as_flattened());
            self.block.push_stored(offset, users_before, record.timestamp(), at as usize);
            self.out.write(record.0)?;
        }
        self.record_bytes += record.0.len() as u64;
        self.index(number, record);
        Ok(())
    }

    #[inline]
    fn index(&mut self, number: u32, record: RecordBytes<'_>) {
        let mut topics = 0;
        for (tag, bytes) in record.fields() {
            match (Space::of_tag(tag), tag) {
                (Some(Space::Id), _) => self.hashed.push(hash_table::entry(Space::Id.key(bytes), number)),
                (Some(space), _) => {
                    topics += u32::from(space == Space::Topic);
                    self.add_key(space.key(bytes), number);
                }
                (None, TAG_BROADCAST) => self.add_key(Key::UNROUTED, number),
                (None, TAG_DIED_IN | TAG_ORIGIN) => self.add_key(Key::DEAD_LETTERS, number),
                (None, _) => {}
            }
        }
        if topics > 1 && self.keys.list_of(&self.names, Key::OVERLAPS).is_empty() {
            self.add_key(Key::OVERLAPS, number);
        }
        if record.kind() == Some(KIND_REMNANT) {
            self.add_key(Key::UNROUTED, number);
        }
    }

    #[inline]
    fn add_key(&mut self, key: Key<'_>, number: u32) {
        let (start, known) = (self.names.len(), self.keys.len());
        self.names.extend_from_slice(key.bytes);
        self.keys.add(&self.names, key.space.key(&self.names[start..]), number, true);
        if self.keys.len() == known {
            self.names.truncate(start);
        }
    }

    #[inline]
    fn end_block_if_full(&mut self) -> Result<()> {
        let is_full = self.block.size_bytes() >= self.block_bytes || self.block.count >= MAX_BLOCK_RECORDS;
        if is_full { self.end_block() } else { Ok(()) }
    }

    fn end_block(&mut self) -> Result<()> {
        let (size_bytes, log) = (self.block.size_bytes(), self.header.identity.log);
        Row { start: self.block.start, at: self.position() }.encode(&mut self.rows);
        self.block.finish(log, self.zstd.as_mut(), &mut self.stored).context("compress", self.file.path())?;
        self.block_bytes =
            (WANTED_STORED_BYTES * size_bytes / self.stored.len()).clamp(MIN_BLOCK_BYTES, MAX_BLOCK_BYTES);
        if let Some(zstd) = &mut self.zstd {
            let level = pack::level_for(size_bytes / self.stored.len());
            zstd.set_compression_level(level).context("compress", self.file.path())?;
        }
        self.out.write(&self.stored)
    }

    /// Completes and syncs the file, and returns its size. `sifted_at` is `None` if it has every record and frame.
    pub fn finish(mut self, end: Tail, sifted_at: Option<u64>, thinning: &Thinning) -> Result<u64> {
        if !self.block.is_empty() {
            self.end_block()?;
        }
        let index_at = self.position();
        let [a, b, c] =
            self.keys.write(&self.names, &mut self.out, &mut self.hashed, &mut SortBuffers::default())?.to_words();
        let [d, e, f, g] = self.hashed.write(&mut self.out)?.to_words();
        self.out.write(&thinning.encode(self.header.start.tail.offset))?;
        let tables = [&self.rows[..], &self.engine_records].concat();
        let summary = Summary {
            record_bytes: self.record_bytes,
            index_at,
            tables_at: self.position(),
            blocks: (self.rows.len() / Row::BYTES) as u64,
            engine_records: self.engine_records.len() as u64 / 8,
            tables_crc: crc32c(&tables).into(),
            index: [a, b, c, d, e, f, g],
        };
        self.out.write(&[tables, block::encode(Summary::MAGIC, &summary.to_words())].concat())?;
        let packed = Packed {
            end,
            content_bytes: self.out.position(),
            sifted_at: sifted_at.unwrap_or(0),
            is_thinned: sifted_at.is_some(),
            is_compressed: self.zstd.is_some(),
            is_archived: false,
            swept_to: self.swept_to,
        };
        let size_bytes = self.out.finish(SegmentHeader { packed: Some(packed), ..self.header }.encode())?;
        self.file.sync().map(|()| size_bytes)
    }
}
