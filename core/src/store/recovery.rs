//! Finds the end of a log that nobody has open. `docs/internals/format.md` has the cases as a table.

use std::ops::Range;

use super::{Layout, SegmentSource, scan};
use crate::error::if_present;
use crate::format::manifest::Manifest;
use crate::format::{Mark, Position, SegmentNumber, frame};
use crate::sys::file::File;
use crate::sys::holes;
use crate::sys::map::ReadMap;
use crate::{Error, Result};

const REWRITE_CHUNK_BYTES: usize = 1 << 20;
const MAX_MISSING_AT_END: u32 = 1024;

pub(crate) struct FoundEnd {
    /// The end of what is kept.
    pub end: Mark,
    /// The segment that holds the synced mark is missing or stops short of it.
    pub end_is_lost: bool,
    /// Bytes past the end that are not zero.
    pub torn_bytes: Range<u64>,
    pub on_disk: Vec<SegmentNumber>,
}

impl FoundEnd {
    /// For a replica, whose frames beyond the committed ones are left to its node.
    pub fn committed(end: Mark) -> Self {
        Self { end, end_is_lost: false, torn_bytes: 0..0, on_disk: Vec::new() }
    }
}

/// Refuses a manifest whose mark lies far past every file, since each segment in between would be looked for.
pub(crate) fn check_reach(layout: &Layout, manifest: &Manifest) -> Result<()> {
    let marked = manifest.synced.tail.segment();
    if marked <= MAX_MISSING_AT_END || layout.segment(marked).exists() {
        return Ok(());
    }
    let missing = marked.saturating_sub(layout.list_segments()?.last().copied().unwrap_or(0));
    if missing > MAX_MISSING_AT_END {
        let what = format!("the last {missing} segments that it names are missing; restore them, or remove it");
        return Err(Error::corrupt(layout.manifest().path(), what));
    }
    Ok(())
}

/// Follows the frames from the manifest's synced mark. It changes nothing.
pub(crate) fn find_end(segments: &SegmentSource, manifest: &Manifest) -> Result<FoundEnd> {
    check_reach(&segments.layout, manifest)?;
    let on_disk = segments.layout.list_segments()?;
    let mut mark = manifest.synced;
    let (mut later_mark, mut has_passed_damage) = (None, false);
    loop {
        let number = mark.tail.segment();
        let map = map_from(segments, mark.tail.position)?;
        let (segment, data_end) = map.as_ref().map_or((&[][..], 0), |(map, end)| (map.up_to(usize::MAX), *end));
        scan::pass_frames(segment, segments.identity, &mut mark)?;
        let stop = mark.tail.position;

        let next = segments.whole_header(number + 1)?;
        let rolled = Mark { tail: mark.tail.rolled_to(number + 1), ..mark };
        if let Some(next) = next
            && next.previous_end == stop.byte()
            // Past damage, the totals other than the offset are estimates.
            && (next.start == rolled || (has_passed_damage && next.start.tail.offset == rolled.tail.offset))
        {
            mark = next.start;
            continue;
        }

        let torn_end = || stop.byte() + nonzero_bytes(segment.get(stop.byte()..data_end).unwrap_or_default());
        let is_clean = later_mark.is_none() && on_disk.last() <= Some(&number) && torn_end() == stop.byte();
        if !is_clean && later_mark.is_none() {
            // Beside a live writer, the frame at `stop` may have been finished by the time that a mark passes it.
            later_mark = Some(highest_mark(segments, stop, &on_disk)?);
            continue;
        }
        if Some(stop) < later_mark {
            has_passed_damage = true;
            tracing::error!(
                "{:?} is corrupt at byte {}; run `hublog verify`",
                segments.layout.segment(number),
                stop.byte()
            );
            if !scan::pass_damage(segment, segments.identity, &mut mark) {
                mark = next.map_or(rolled, |next| next.start);
            }
            continue;
        }

        let torn_end = if is_clean { stop.byte() } else { torn_end() };
        let end_is_lost = segment.len() < stop.byte();
        return Ok(FoundEnd { end: mark, end_is_lost, torn_bytes: stop.byte() as u64..torn_end as u64, on_disk });
    }
}

/// A map of a segment that is to be read from a position on, and the byte from which it has only zeros.
fn map_from(segments: &SegmentSource, from: Position) -> Result<Option<(ReadMap, usize)>> {
    let Some(file) = if_present(File::open_to_read(&segments.layout.segment(from.segment())))? else { return Ok(None) };
    let map = ReadMap::new(&file, 0)?;
    let data_end = holes::data_end(&file, from.byte()).min(map.size_bytes());
    map.will_need(from.byte()..data_end.max(from.byte() + frame::HEADER_BYTES));
    Ok(Some((map, data_end)))
}

/// The length up to the last byte that is not zero.
pub(crate) fn nonzero_bytes(bytes: &[u8]) -> usize {
    let mut blocks = bytes.chunks(512).enumerate();
    let last = blocks.rfind(|(_, block)| block.iter().fold(0, |any, byte| any | byte) != 0);
    last.map_or(0, |(index, block)| index * 512 + block.len())
}

/// The highest synced mark that any frame from `from` on carries.
pub(crate) fn highest_mark(segments: &SegmentSource, from: Position, on_disk: &[SegmentNumber]) -> Result<Position> {
    let mut highest = Position::default();
    for &number in on_disk.iter().filter(|&&number| number >= from.segment()) {
        let Some(map) = segments.map_whole(number)? else { continue };
        let headers =
            scan::find_headers(map.up_to(usize::MAX), segments.identity, from.max(Position::start_of(number)));
        if let Some(byte) = headers.map(|(_, header)| header.synced_byte).max().filter(|&byte| byte > 0) {
            highest = Position::new(number, byte);
        }
    }
    Ok(highest)
}

/// Writes the part of `range` that is in this segment again. After a failed sync the page cache holds pages that it
/// takes for clean, and no later sync would write them.
pub(crate) fn rewrite(file: &File, number: SegmentNumber, range: Range<Position>) -> Result<()> {
    let start = if number == range.start.segment() { range.start.byte() } else { 0 };
    let end = if number == range.end.segment() { range.end.byte() } else { file.size_bytes()? as usize };
    (start..end)
        .step_by(REWRITE_CHUNK_BYTES)
        .try_for_each(|at| file.write_at(at as u64, &file.read_at(at as u64, REWRITE_CHUNK_BYTES.min(end - at))?))
}
