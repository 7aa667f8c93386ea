//! Reads committed frames for a replica that is behind.

use std::ops::ControlFlow;

use super::{Point, Replica};
use crate::format::frame::Frame;
use crate::format::frame::FrameHeader;
use crate::format::pack::FrameEntry;
use crate::format::record;
use crate::format::{Mark, Position};
use crate::store::{Pack, SegmentSource, View, scan};
use crate::{Error, Result};

/// Remembers where the last read ended, so that the next need not search.
#[derive(Default)]
pub struct Feed {
    resume: Option<(u64, Position)>,
}

impl Feed {
    /// Gives `visit` the frames after a point, each verified, until they exceed `max_bytes`. It gets none if the first
    /// of them is gone, and then the asker needs an image.
    pub fn read(
        &mut self,
        replica: &Replica,
        after: Point,
        max_bytes: usize,
        mut visit: impl FnMut(Frame<'_>),
    ) -> Result<()> {
        let (reads, mut next, mut read_bytes) = (&replica.reads, after, 0);
        reads.with_view(|view| {
            let segments = reads.segments();
            let mut at = match self.resume.filter(|&(index, at)| index == next.index && at >= view.boundary.position) {
                Some((_, at)) => at,
                None => segments.find(view, |start| start.offset < next.offset)?.start.position,
            };
            while at < view.head.tail.position && read_bytes <= max_bytes {
                let bounds = segments.bounds(view, at.segment())?;
                if bounds.is_packed && !view.is_compacted(&bounds) {
                    let (pack, mut is_over) = (segments.pack(bounds.number())?, false);
                    if !pack.has_frames() && next.offset < bounds.end.offset {
                        return Ok(());
                    }
                    visit_packed(segments, &pack, next, |frame| {
                        is_over = read_bytes > max_bytes || (read_bytes > 0 && frame.size_bytes() > max_bytes);
                        if !is_over {
                            (next.index, next.offset) = (frame.index, next.offset + u64::from(frame.count));
                            (self.resume, read_bytes) = (None, read_bytes + frame.size_bytes());
                            visit(frame);
                        }
                        !is_over
                    })?;
                    if is_over {
                        return Ok(());
                    }
                }
                if bounds.is_packed || view.is_compacted(&bounds) || at >= bounds.end.position {
                    at = Position::start_of(at.segment() + 1);
                    continue;
                }
                let map = segments.map(bounds.end.position)?;
                let segment = map.bytes.up_to(bounds.end.position.byte());
                while at < bounds.end.position && read_bytes <= max_bytes {
                    let header =
                        FrameHeader::read(segment, segments.identity, at)?.ok_or_else(|| damaged(segments, at))?;
                    if header.first_offset > next.offset {
                        return Ok(());
                    }
                    let frame = segment.get(at.byte()..).filter(|_| header.first_offset == next.offset);
                    let end = Position(at.0 + header.size_bytes as u64);
                    if let Some(frame) = frame.and_then(Frame::read).filter(|frame| frame.index == next.index + 1) {
                        // A large frame goes alone, so that the message stays within its limit.
                        if read_bytes > 0 && header.size_bytes > max_bytes {
                            return Ok(());
                        }
                        verify(segments, view, segment, at, next.offset)?;
                        (next.index, next.offset) = (frame.index, next.offset + u64::from(frame.count));
                        (self.resume, read_bytes) = (Some((frame.index, end)), read_bytes + header.size_bytes);
                        visit(frame);
                    }
                    at = end;
                }
            }
            Ok(())
        })
    }
}

/// Puts the frames after a point together again, for as long as `visit` wants more.
fn visit_packed(
    segments: &SegmentSource,
    pack: &Pack,
    mut next: Point,
    mut visit: impl FnMut(Frame<'_>) -> bool,
) -> Result<()> {
    let (first, mut records) = (pack.find(|start| start.offset < next.offset).unwrap_or(0), Vec::new());
    // A frame is listed in the block where it begins, and one without records at the end of the block before.
    for block in (first.saturating_sub(1)..pack.blocks()).take_while(|_| pack.has_frames()) {
        let goes_on = pack.block(block)?.with_frames(|frames| {
            for &FrameEntry { first_offset, count, term, index, note } in frames {
                if (first_offset, index) != (next.offset, next.index + 1) {
                    continue;
                }
                records.clear();
                pack.visit(first_offset..first_offset + u64::from(count), |entry, found| {
                    let start = records.len();
                    records.extend_from_slice(found.0);
                    record::seal(&mut records[start..], segments.identity.log, entry.offset, entry.timestamp);
                    Ok(ControlFlow::Continue(()))
                })?;
                if !visit(Frame { term, index, count, note, records: &records }) {
                    return Ok(false);
                }
                (next.index, next.offset) = (index, first_offset + u64::from(count));
            }
            Ok(true)
        })?;
        if !goes_on {
            break;
        }
    }
    Ok(())
}

/// Checks every checksum of the frame at a position, and returns the state after it.
pub(super) fn verify(segments: &SegmentSource, view: &View, segment: &[u8], at: Position, offset: u64) -> Result<Mark> {
    let mut local = view.head;
    (local.tail.position, local.tail.offset) = (at, offset);
    if scan::pass_frame(segment, segments.identity, &mut local)? { Ok(local) } else { Err(damaged(segments, at)) }
}

pub(super) fn damaged(segments: &SegmentSource, at: Position) -> Error {
    Error::corrupt(
        segments.layout.segment(at.segment()).path(),
        format_args!("the frame at byte {} is damaged", at.byte()),
    )
}
