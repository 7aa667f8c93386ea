//! A replica's segments hold frames that are not committed yet. This finds where those begin, and cuts them off.

use super::{SegmentSource, recovery, scan};
use crate::format::frame::Frame;
use crate::format::{Mark, Position};
use crate::shared::Control;
use crate::sys::file::{self, File};
use crate::{Error, Result};

/// The end of what a replica is known to have committed, from a mark that it has.
///
/// The manifest's mark can be a second behind. The last control file usually knows better, and a mark that it ever
/// held was committed, so it is believed if the frames lead to exactly that.
pub(crate) fn end(segments: &SegmentSource, known: Mark) -> Result<Mark> {
    let Some(control) = Control::glimpse(&segments.layout.directory(), segments.identity) else { return Ok(known) };
    let claimed = control.written();
    let reached = follow(segments, known, claimed.tail.position, |_, _| {})?;
    Ok(if reached == claimed { claimed } else { known })
}

/// Moves over intact frames, and from segment to segment, up to `limit`. `visit` gets each frame, or `None` for a roll,
/// with the mark after it.
pub(crate) fn follow(
    segments: &SegmentSource,
    mut mark: Mark,
    limit: Position,
    mut visit: impl FnMut(Option<Frame<'_>>, &Mark),
) -> Result<Mark> {
    loop {
        let number = mark.tail.segment();
        let Some(map) = segments.map_whole(number)? else { return Ok(mark) };
        let segment = map.up_to(usize::MAX);
        while let start = mark.tail.position
            && start < limit
            && scan::pass_frame(segment, segments.identity, &mut mark)?
        {
            let frame = Frame::read(&segment[start.byte()..]);
            let not_replicated = || Error::corrupt(segments.layout.segment(number).path(), "a frame has no index");
            visit(Some(frame.ok_or_else(not_replicated)?), &mark);
        }
        let Some(rolled) = segments.roll_after(&mark)?.filter(|rolled| rolled.tail.position <= limit) else {
            return Ok(mark);
        };
        mark = rolled;
        visit(None, &mark);
    }
}

/// Durably removes everything from a position on. Nobody has it mapped: it was never shown.
pub(crate) fn erase_from(segments: &SegmentSource, position: Position) -> Result<()> {
    let (layout, number) = (&segments.layout, position.segment());
    let later = layout.list_segments()?.into_iter().rev().take_while(|&later| later > number);
    later.into_iter().try_for_each(|later| file::remove(&layout.segment(later)))?;
    file::sync_dir(&layout.segments())?;
    erase_within(segments, position)
}

/// The same within that one segment.
pub(crate) fn erase_within(segments: &SegmentSource, position: Position) -> Result<()> {
    let (layout, number) = (&segments.layout, position.segment());
    let rest =
        |map: crate::sys::map::ReadMap| map.up_to(usize::MAX).get(position.byte()..).map(recovery::nonzero_bytes);
    let (start, stale_bytes) = (position.byte() as u64, segments.map_whole(number)?.and_then(rest).unwrap_or(0));
    let file = File::open(&layout.segment(number))?;
    file.write_zeros(start..start + stale_bytes as u64)?;
    file.sync()
}
