//! A frame is one append: a local envelope, then a body that is the same in every copy of the log.

use super::record::RecordBytes;
use super::{Identity, MAX_TOTAL, Position, Tail, binding, u32_at, u64_at};
use crate::sys::crc::crc32c;
use crate::{Error, Result};

/// Starts with a byte that UTF-8 never holds.
pub(crate) const MARKER: [u8; 4] = [0xf7, b'h', b'l', b'F'];
/// The size of a header without extensions.
pub(crate) const HEADER_BYTES: usize = 32;

/// Extension: a term and a consensus index.
const FLAG_REPLICATED: u16 = 1;
/// Extension: the rest of the header is the cluster's note, which holds the frame's session or the membership.
const FLAG_NOTE: u16 = 2;
const NOTE_AT: usize = HEADER_BYTES + 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FrameHeader {
    /// How far this segment was synced when the frame was written; 0 if not at all.
    pub synced_byte: usize,
    pub first_offset: u64,
    /// Of the whole frame, header included.
    pub size_bytes: usize,
    pub count: u32,
}

impl FrameHeader {
    /// Of the frame that follows `tail`, in a log that is synced up to `synced`.
    #[inline]
    pub fn at(tail: &Tail, synced: &Tail, size_bytes: usize, count: u32) -> Self {
        let synced_byte = if synced.segment() == tail.segment() { synced.position.byte() } else { 0 };
        Self { synced_byte, first_offset: tail.offset, size_bytes, count }
    }

    /// Fills in the first [`HEADER_BYTES`] of `frame`.
    #[inline(always)]
    pub fn write(&self, frame: &mut [u8], identity: Identity, position: Position) {
        let header = &mut frame[..HEADER_BYTES];
        // Whole words, so that the checksum's loads are served straight from these stores.
        let words = [self.synced_byte as u64 | (self.size_bytes as u64) << 32, self.first_offset, self.count.into()];
        for (chunk, word) in header[8..].chunks_exact_mut(8).zip(words) {
            chunk.copy_from_slice(&word.to_le_bytes());
        }
        let checksum = checksum(header, identity, position);
        header[..4].copy_from_slice(&MARKER);
        header[4..8].copy_from_slice(&checksum.to_le_bytes());
    }

    /// [`Self::write`] for a frame that may have extensions, which are kept.
    pub fn rewrite(&self, frame: &mut [u8], identity: Identity, position: Position) {
        let extensions = u32_at(frame, 28).to_le_bytes();
        self.write(frame, identity, position);
        frame[28..HEADER_BYTES].copy_from_slice(&extensions);
        let checksum = checksum(&frame[..header_bytes(frame, 0).unwrap_or(HEADER_BYTES)], identity, position);
        frame[4..8].copy_from_slice(&checksum.to_le_bytes());
    }

    /// The intact header at `position` of `segment`, if there is one. The frame may reach past `segment`.
    pub fn read(segment: &[u8], identity: Identity, position: Position) -> Result<Option<Self>> {
        Self::read_from(segment.get(position.byte()..).unwrap_or_default(), identity, position)
    }

    /// The same, given the bytes from `position` on.
    #[inline]
    pub fn read_from(bytes: &[u8], identity: Identity, position: Position) -> Result<Option<Self>> {
        let Some(header) = header_bytes(bytes, 0).and_then(|size| bytes.get(..size)) else { return Ok(None) };
        let size_bytes = u32_at(header, 12) as usize;
        if u32_at(header, 4) != checksum(header, identity, position) || size_bytes < header.len() {
            return Ok(None);
        }
        if (u32_at(header, 28) >> 16) as u16 & !(FLAG_REPLICATED | FLAG_NOTE) != 0 {
            return Err(Error::too_new("a frame of this log"));
        }
        let (synced_byte, count) = (u32_at(header, 8) as usize, u32_at(header, 24));
        let first_offset = u64_at(header, 16);
        Ok((first_offset < MAX_TOTAL).then_some(Self { synced_byte, first_offset, size_bytes, count }))
    }
}

/// The size of what looks like a header at `at`. Nothing is verified.
#[inline]
pub(crate) fn header_bytes(segment: &[u8], at: usize) -> Option<usize> {
    let header: &[u8; HEADER_BYTES] = segment.get(at..)?.first_chunk()?;
    header.starts_with(&MARKER).then(|| HEADER_BYTES + 8 * usize::from(u16::from_le_bytes([header[28], header[29]])))
}

#[inline(always)]
fn checksum(header: &[u8], identity: Identity, position: Position) -> u32 {
    crc32c(&header[8..]) ^ binding(identity.salt, position.0, identity.log.0)
}

/// The size and the count that an unverified header claims.
pub(crate) fn claimed_extent(frame: &[u8]) -> Option<(usize, u32)> {
    let least_bytes = header_bytes(frame, 0)?;
    Some((u32_at(frame, 12) as usize, u32_at(frame, 24))).filter(|&(size_bytes, _)| size_bytes >= least_bytes)
}

/// Clears what holds in this directory alone.
pub(crate) fn blank_envelope(frame: &mut [u8]) {
    frame[4..12].fill(0);
}

/// The body of a frame of a cluster.
#[allow(missing_docs)]
#[derive(Clone, Copy, Debug)]
pub struct Frame<'a> {
    pub term: u64,
    pub index: u64,
    pub count: u32,
    /// Whole words, and no more than [`Self::MAX_NOTE_BYTES`].
    pub note: &'a [u8],
    pub records: &'a [u8],
}

impl<'a> Frame<'a> {
    /// Well within what a header's count of words can say.
    pub const MAX_NOTE_BYTES: usize = 256 << 10;

    /// The frame that `bytes` begin with, unless a standalone log wrote it. Nothing is verified.
    pub(crate) fn read(bytes: &'a [u8]) -> Option<Self> {
        let ((size_bytes, count), records_at) = (claimed_extent(bytes)?, header_bytes(bytes, 0)?);
        let (note, records) = (bytes.get(NOTE_AT..records_at)?, bytes.get(records_at..size_bytes)?);
        let (term, index) = (u64_at(bytes, HEADER_BYTES), u64_at(bytes, HEADER_BYTES + 8));
        let is_replicated = (u32_at(bytes, 28) >> 16) as u16 & FLAG_REPLICATED != 0;
        (is_replicated && index < MAX_TOTAL).then_some(Self { term, index, count, note, records })
    }

    pub(crate) fn size_bytes(&self) -> usize {
        NOTE_AT + self.note.len() + self.records.len()
    }

    /// Adds the frame as it is stored at a position.
    pub(crate) fn write(&self, out: &mut Vec<u8>, identity: Identity, at: Position, offset: u64, synced_byte: usize) {
        let (start, words) = (out.len(), (2 + self.note.len() / 8) as u16);
        let flags = FLAG_REPLICATED | if self.note.is_empty() { 0 } else { FLAG_NOTE };
        out.resize(start + 28, 0);
        out.extend_from_slice([words, flags].map(u16::to_le_bytes).as_flattened());
        out.extend_from_slice([self.term, self.index].map(u64::to_le_bytes).as_flattened());
        out.extend_from_slice(self.note);
        out.extend_from_slice(self.records);
        let header =
            FrameHeader { synced_byte, first_offset: offset, size_bytes: self.size_bytes(), count: self.count };
        header.rewrite(&mut out[start..], identity, at);
    }

    /// The records, as far as their sizes add up. Their checksums are not looked at.
    pub(crate) fn each(&self) -> impl Iterator<Item = RecordBytes<'a>> + use<'a> {
        let mut rest = self.records;
        std::iter::from_fn(move || rest.split_off(..RecordBytes::claimed_size(rest, 0)?).map(RecordBytes))
    }

    /// That of every record in it.
    pub fn timestamp(&self) -> Option<u64> {
        self.each().next().map(RecordBytes::timestamp)
    }
}
