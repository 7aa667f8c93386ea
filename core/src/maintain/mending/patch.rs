//! Mends a raw segment where it is, by writing the bytes that it had. Maps of it see them at once.

use std::collections::BTreeMap;
use std::ops::Range;

use super::Copies;
use super::source::{Excerpt, FrameHead};
use crate::Result;
use crate::format::frame::{self, Frame, FrameHeader};
use crate::format::record::{KIND_REMNANT, RecordBytes};
use crate::format::{Identity, Mark, Position, Tail};
use crate::store::scan::{self, Found, Records};

/// A longer stretch without a header is left to a rewrite, which needs little memory.
const MAX_HEADLESS_BYTES: usize = 16 << 20;

/// One frame with damaged records, or a stretch of frames from a damaged header on.
pub(super) struct Hole {
    pub start: Position,
    size_bytes: usize,
    offsets: Range<u64>,
    /// The frame's header, if that is intact.
    header: Option<Vec<u8>>,
    /// The index of the frame before it.
    previous: Option<u64>,
    /// The term and index of its own frame, or else of the next.
    anchor: Option<[u64; 2]>,
    records: BTreeMap<u64, Vec<u8>>,
    frames: BTreeMap<u64, FrameHead>,
}

/// The next hole from a mark on, which it moves past it. Without an `end`, the segment ends at its last intact header.
pub(super) fn next_hole(
    segment: &[u8],
    identity: Identity,
    mark: &mut Mark,
    end: Option<&Tail>,
) -> Result<Option<Hole>> {
    let id_at = |at: Position| segment.get(at.byte()..).and_then(Frame::read).map(|frame| [frame.term, frame.index]);
    let (mut start, mut previous) = (mark.tail, None);
    while scan::pass_frame(segment, identity, mark)? {
        (previous, start) = (id_at(start.position).map(|[_, index]| index), mark.tail);
    }
    if end.is_some_and(|end| start.position >= end.position) {
        return Ok(None);
    }
    let header = FrameHeader::read(segment, identity, start.position)?.filter(|it| it.first_offset == start.offset);
    let anchor = match header {
        Some(header) => {
            mark.tail.pass_bytes(header.size_bytes);
            mark.tail.offset += u64::from(header.count);
            id_at(start.position)
        }
        None if scan::pass_damage(segment, identity, mark) => id_at(mark.tail.position),
        None => {
            let Some(end) = end else { return Ok(None) };
            mark.tail = *end;
            None
        }
    };
    let (at, end_byte, offsets) = (start.position.byte(), mark.tail.position.byte(), start.offset..mark.tail.offset);
    let header = header.and_then(|_| frame::header_bytes(segment, at)).map(|size| segment[at..at + size].to_vec());
    let mut records = BTreeMap::new();
    if header.is_some() {
        let segment = &segment[..end_byte.min(segment.len())];
        for found in (Records { segment, identity, position: start.position, offsets: offsets.clone() }).numbered() {
            if let (offset, Found::Record { record, .. }) = found {
                records.insert(offset, record.0.to_vec());
            }
        }
    }
    let (start, size_bytes, frames) = (start.position, end_byte - at, BTreeMap::new());
    Ok(Some(Hole { start, size_bytes, offsets, header, previous, anchor, records, frames }))
}

impl Hole {
    /// Its bytes, if the copies have them between them. Frames that may not be committed are taken only from a log
    /// that has the anchor, and so has the same frames before it.
    pub fn fill(&mut self, copies: &Copies, identity: Identity, is_committed: bool) -> Option<Vec<u8>> {
        let anchor = if is_committed { None } else { Some(self.anchor?) };
        if self.header.is_none() && self.size_bytes > MAX_HEADLESS_BYTES {
            return None;
        }
        let wants_frames = self.header.is_none() || !is_committed;
        loop {
            let known = (self.records.len(), self.frames.len());
            for (source, copy) in copies.each() {
                if wants_frames {
                    let from = if self.frames.is_empty() || self.lacking().is_empty() {
                        self.offsets.start
                    } else {
                        self.lacking().start
                    };
                    self.take(source.frames(copy, from..self.offsets.end, anchor), identity);
                } else if !self.lacking().is_empty() {
                    self.take(source.records(copy, self.lacking(), 0), identity);
                }
                if let bytes @ Some(_) = self.assemble(identity) {
                    return bytes;
                }
            }
            if known == (self.records.len(), self.frames.len()) {
                return None;
            }
        }
    }

    /// The first run of offsets without a record.
    fn lacking(&self) -> Range<u64> {
        let start = self.offsets.clone().find(|offset| !self.records.contains_key(offset)).unwrap_or(self.offsets.end);
        start..self.records.range(start..).next().map_or(self.offsets.end, |(&offset, _)| offset)
    }

    fn take(&mut self, excerpt: Option<Excerpt>, identity: Identity) {
        let Some(Excerpt { records, frames, .. }) = excerpt else { return };
        for copied in records.into_iter().filter(|it| self.offsets.contains(&it.offset)) {
            let record = RecordBytes::verify(&copied.bytes, 0, identity.log, copied.offset);
            if let Some(record) = record.filter(|record| record.kind() != Some(KIND_REMNANT)) {
                self.records.entry(copied.offset).or_insert_with(|| record.0.to_vec());
            }
        }
        self.frames.extend(frames.into_iter().map(|frame| (frame.index, frame)));
    }

    fn joined(&self, offsets: Range<u64>) -> Option<Vec<u8>> {
        Some(offsets.map(|offset| self.records.get(&offset).map(Vec::as_slice)).collect::<Option<Vec<_>>>()?.concat())
    }

    fn assemble(&self, identity: Identity) -> Option<Vec<u8>> {
        if let Some(header) = &self.header {
            return Some([&header[..], &self.joined(self.offsets.clone())?].concat())
                .filter(|it| it.len() == self.size_bytes);
        }
        // Frames without records share their offset, so only a neighbour's index tells which ones were here.
        let firsts = self.frames.values().filter(|first| first.first_offset == self.offsets.start);
        firsts.filter(|first| self.previous.is_none_or(|previous| previous + 1 == first.index)).find_map(|first| {
            let (mut bytes, mut offset, mut next) = (Vec::new(), self.offsets.start, first.index);
            while bytes.len() < self.size_bytes {
                let FrameHead { count, term, index, ref note, .. } =
                    *self.frames.get(&next).filter(|it| it.first_offset == offset)?;
                let (records, at) =
                    (self.joined(offset..offset + u64::from(count))?, Position(self.start.0 + bytes.len() as u64));
                Frame { term, index, count, note, records: &records }.write(&mut bytes, identity, at, offset, 0);
                (offset, next) = (offset + u64::from(count), index + 1);
            }
            let is_placed = self.anchor.map_or(self.previous.is_some(), |[_, index]| index == next);
            (is_placed && bytes.len() == self.size_bytes && offset == self.offsets.end).then_some(bytes)
        })
    }
}
