//! Walks over the bytes of a segment that may be torn or damaged.

use std::ops::Range;

use crate::Result;
use crate::cursor::LogId;
use crate::format::frame::{self, FrameHeader};
use crate::format::record::{self, RecordBytes};
use crate::format::{Identity, Mark, Position, engine_record};
use crate::sys::prefetch::prefetch;

/// Moves `state` past the frame at its position, if all of that frame is intact.
pub(crate) fn pass_frame(segment: &[u8], identity: Identity, mark: &mut Mark) -> Result<bool> {
    let start = mark.tail.position.byte();
    let header = FrameHeader::read(segment, identity, mark.tail.position)?;
    let Some(header) = header.filter(|header| header.first_offset == mark.tail.offset) else { return Ok(false) };
    let Some(through_frame) = segment.get(..start + header.size_bytes) else { return Ok(false) };

    let records_at = start + frame::header_bytes(segment, start).unwrap_or(frame::HEADER_BYTES);
    let is_intact = pass_records(&through_frame[records_at..], header.count, identity.log, mark)?;
    if is_intact {
        mark.tail.pass_bytes(header.size_bytes);
    }
    Ok(is_intact)
}

/// Moves `state`, but not its position, past a frame's records if they are all intact and there is nothing else.
#[inline]
pub(crate) fn pass_records(records: &[u8], count: u32, log: LogId, mark: &mut Mark) -> Result<bool> {
    let (mut after, mut at) = (*mark, 0);
    for _ in 0..count {
        let Some(record) = RecordBytes::verify(records, at, log, after.tail.offset) else { return Ok(false) };
        engine_record::replay(record, &mut after)?;
        at += record.0.len();
    }
    if at == records.len() {
        *mark = after;
    }
    Ok(at == records.len())
}

/// Moves `state` past every intact frame up to the first that is not.
pub(crate) fn pass_frames(segment: &[u8], identity: Identity, mark: &mut Mark) -> Result<()> {
    while pass_frame(segment, identity, mark)? {}
    Ok(())
}

/// The intact frame headers from `from` on, whatever lies between them.
pub(crate) fn find_headers(
    segment: &[u8],
    identity: Identity,
    from: Position,
) -> impl Iterator<Item = (Position, FrameHeader)> {
    memchr::memmem::find_iter(segment.get(from.byte()..).unwrap_or_default(), &frame::MARKER).filter_map(move |found| {
        let position = Position::new(from.segment(), from.byte() + found);
        Some((position, FrameHeader::read(segment, identity, position).ok()??))
    })
}

/// Moves `state` over a damaged frame to the next intact header. False if there is none.
pub(crate) fn pass_damage(segment: &[u8], identity: Identity, mark: &mut Mark) -> bool {
    let tail = &mut mark.tail;
    let mut later = find_headers(segment, identity, Position(tail.position.0 + 1));
    let Some((position, header)) = later.find(|(_, header)| header.first_offset >= tail.offset) else { return false };
    tail.pass_bytes(position.byte() - tail.position.byte());
    tail.users += header.first_offset - tail.offset;
    tail.offset = header.first_offset;
    // What was lost may have been anything.
    tail.keyed_end = tail.offset;
    true
}

/// How many records [`verify_ahead`] is worth asking for.
pub(crate) const VERIFIED_AHEAD: usize = 32;
/// What is verified ahead has to stay in the nearest cache until it is used.
const MAX_AHEAD_BYTES: usize = 8 << 10;
/// The processor's own prefetching stops at each page's end.
const PREFETCHED_BYTES: usize = 8192;
/// Fetched as each verified record is used, so that memory is kept busy between two calls of [`verify_ahead`] too.
pub(crate) const LINES_WHILE_USED: Range<usize> = 2..4;

/// Verifies the records from `byte` and `offset` on, and notes where each starts and ends. Returns how many it has
/// noted, which is none only if the first is damaged.
///
/// In a loop that does nothing else, the processor works on the checksums of several records at once.
#[inline(never)]
pub(crate) fn verify_ahead(segment: &[u8], log: LogId, byte: usize, offset: u64, places: &mut [[u32; 2]]) -> usize {
    let (mut end, mut count) = (byte, 0);
    while count < places.len() && end - byte < MAX_AHEAD_BYTES {
        let Some((start, record)) = RecordBytes::next(segment, end, log, offset + count as u64) else { break };
        fetch_ahead(segment, start, 0..LINES_WHILE_USED.start);
        end = start + record.0.len();
        places[count] = [start as u32, end as u32];
        count += 1;
    }
    count
}

/// Starts to fetch some of the cache lines that a scan will need a while after the record at `start`.
#[inline(always)]
pub(crate) fn fetch_ahead(segment: &[u8], start: usize, lines: Range<usize>) {
    lines.for_each(|line| prefetch(segment.as_ptr().wrapping_add(start + PREFETCHED_BYTES + 64 * line)));
}

pub(crate) enum Found<'a> {
    Record {
        at: usize,
        record: RecordBytes<'a>,
    },
    /// Records that cannot be read, and where the damage begins.
    Lost {
        at: usize,
        offsets: Range<u64>,
    },
}

/// Every offset of a stretch of frames in turn, as a record or as lost.
pub(crate) struct Records<'a> {
    /// The segment, up to the end of the stretch.
    pub segment: &'a [u8],
    pub identity: Identity,
    pub position: Position,
    pub offsets: Range<u64>,
}

impl<'a> Iterator for Records<'a> {
    type Item = Found<'a>;

    #[inline]
    fn next(&mut self) -> Option<Found<'a>> {
        let offset = self.offsets.next()?;
        Some(match RecordBytes::next(self.segment, self.position.byte(), self.identity.log, offset) {
            Some((at, record)) => {
                self.position = Position::new(self.position.segment(), at + record.0.len());
                Found::Record { at, record }
            }
            None => self.lose(offset),
        })
    }
}

impl<'a> Records<'a> {
    /// Each with its first offset.
    pub fn numbered(mut self) -> impl Iterator<Item = (u64, Found<'a>)> {
        std::iter::from_fn(move || Some((self.offsets.start, self.next()?)))
    }

    /// As `for_each`, and faster.
    #[inline(always)]
    pub fn visit(mut self, mut visit: impl FnMut(Found<'a>)) {
        let mut places = [[0; 2]; VERIFIED_AHEAD];
        while let Some(offset) = self.offsets.clone().next() {
            let wanted = &mut places[..(self.offsets.end - offset).min(VERIFIED_AHEAD as u64) as usize];
            let count = verify_ahead(self.segment, self.identity.log, self.position.byte(), offset, wanted);
            let Some(&[_, end]) = places[..count].last() else {
                visit(self.lose(offset));
                continue;
            };
            for &[start, end] in &places[..count] {
                let at = start as usize;
                fetch_ahead(self.segment, at, LINES_WHILE_USED);
                visit(Found::Record { at, record: RecordBytes(&self.segment[at..end as usize]) });
            }
            self.position = Position::new(self.position.segment(), end as usize);
            self.offsets.start += count as u64;
        }
    }

    #[cold]
    fn lose(&mut self, offset: u64) -> Found<'a> {
        let from = self.position.byte();
        let at = from + frame::header_bytes(self.segment, from).unwrap_or(0);
        // If the record's size survived, the next record is still within reach.
        let after = RecordBytes::claimed_size(self.segment, at).map(|size| at + size);
        let (byte, resumed) = after
            .filter(|&after| RecordBytes::next(self.segment, after, self.identity.log, offset + 1).is_some())
            .map(|after| (after, offset + 1))
            .unwrap_or_else(|| {
                let (end_byte, end) = find_headers(self.segment, self.identity, Position(self.position.0 + 1))
                    .find(|(_, header)| (offset + 1..=self.offsets.end).contains(&header.first_offset))
                    .map_or((self.segment.len(), self.offsets.end), |(at, header)| (at.byte(), header.first_offset));
                self.rest_of_frame(at + record::HEADER_BYTES..end_byte, offset + 1..end).unwrap_or((end_byte, end))
            });
        self.position = Position::new(self.position.segment(), byte);
        self.offsets.start = resumed;
        Found::Lost { at, offsets: offset..resumed }
    }

    /// The first intact record from which sizes lead to the very end of `bytes`, and its offset, counted back from
    /// there. Data that merely looks like a record leads nowhere.
    fn rest_of_frame(&self, bytes: Range<usize>, offsets: Range<u64>) -> Option<(usize, u64)> {
        let segment = &self.segment[..bytes.end];
        // Periodic data could otherwise make this quadratic.
        let mut steps = 0..4 * bytes.len();
        bytes.into_iter().find_map(|start| {
            let (mut at, mut offsets, mut first) = (start, offsets.clone(), None);
            while at < segment.len() {
                (first, at) = (Some(offsets.next_back()?), at + RecordBytes::claimed_size(segment, at)?);
                steps.next()?;
            }
            let first = first.filter(|_| at == segment.len())?;
            RecordBytes::verify(segment, start, self.identity.log, first).map(|_| (start, first))
        })
    }
}
