//! Makes a sound copy of a damaged segment. Each lost record is replaced by a void, which readers skip, so that every
//! record that survives keeps its offset and its cursor.

use super::damage::{Hole, Survey};
use crate::format::frame::{self, FrameHeader};
use crate::format::segment_header::{self, SegmentHeader};
use crate::format::{Position, State, record};
use crate::index::Span;
use crate::segment::scan::Found;
use crate::segment::{Catalog, Layout, View};
use crate::sys::clock::now_micros;
use crate::sys::file::{self, File};
use crate::{Error, ErrorKind, Result};

/// A file that was cut short is padded back to its old end, so that the next header stays true, but only this far.
const MAX_PADDING_BYTES: usize = 4 << 20;
/// A segment's positions reach no further.
const MAX_VOIDS: u64 = i32::MAX as u64 / record::HEADER_BYTES as u64;

/// Replaces a segment with a sound copy, and returns where that ends.
pub(super) fn rewrite_segment(catalog: &Catalog, view: &View, survey: &Survey, previous_end: usize) -> Result<usize> {
    let (layout, number) = (&catalog.layout, survey.bounds.number());
    let records = survey.holes.iter().map(|hole| hole.offsets.end - hole.offsets.start).fold(0, u64::saturating_add);
    if records > MAX_VOIDS {
        let path = layout.segment(number);
        let message = format!("{path:?} lacks {records} records, more than it has room to mend; restore a backup");
        return Err(Error::new(ErrorKind::Corrupt, message));
    }
    let start = layout.segment_header(number, Some(catalog.identity))?.map(|header| header.start);
    let start = start.unwrap_or(State { tail: survey.bounds.start, ..view.head });
    let mut bytes = SegmentHeader { identity: catalog.identity, previous_end, start }.encode();
    let old = survey.bytes();
    let mut copied = segment_header::SIZE_BYTES;
    for hole in &survey.holes {
        copy_frames(catalog, &old[..hole.start.byte().min(old.len())], Position::new(number, copied), &mut bytes)?;
        save(layout, hole, old.get(hole.start.byte()..hole.end_byte.min(old.len())).unwrap_or_default())?;
        fill(catalog, survey, hole, &mut bytes);
        copied = hole.end_byte;
    }
    copy_frames(catalog, old, Position::new(number, copied), &mut bytes)?;

    Span::remove_if(layout, |span| (span.first..=span.last()).contains(&number))?;
    if layout.indexes().is_dir() {
        file::sync_dir(&layout.indexes())?;
    }
    let file = File::create(&layout.segment(number).with_extension("mended"))?;
    file.write_at(0, &bytes)?;
    file.sync()?;
    file::rename(file.path(), &layout.segment(number))?;
    file::sync_dir(&layout.segments())?;
    Ok(bytes.len())
}

/// Adds the intact frames from `from` on. They move if a hole was too small for its voids, and a header is bound to
/// its place.
fn copy_frames(catalog: &Catalog, segment: &[u8], mut from: Position, out: &mut Vec<u8>) -> Result<()> {
    while let Some(header) = FrameHeader::read(segment, catalog.identity, from)?
        && let Some(frame) = segment[from.byte()..].get(..header.size_bytes)
    {
        let to = Position::new(from.segment(), out.len());
        out.extend_from_slice(frame);
        if to != from {
            FrameHeader { synced_byte: 0, ..header }.rewrite(&mut out[to.byte()..], catalog.identity, to);
        }
        from.0 += header.size_bytes as u64;
    }
    Ok(())
}

fn save(layout: &Layout, hole: &Hole, bytes: &[u8]) -> Result<()> {
    if bytes.is_empty() {
        return Ok(());
    }
    file::create_dir(&layout.damaged())?;
    let name = format!("{:010}-{}-{}.bin", hole.start.segment(), hole.start.byte(), now_micros());
    let file = File::create(&layout.damaged().join(name))?;
    file.write_at(0, bytes)?;
    file.sync()?;
    file::sync_dir(&layout.damaged())
}

/// Adds frames of the hole's size that hold its intact records and a void for each other one.
fn fill(catalog: &Catalog, survey: &Survey, hole: &Hole, out: &mut Vec<u8>) {
    let pieces = || survey.salvage(catalog, hole);
    let least_bytes = pieces().map(|piece| match piece {
        Found::Record { record, .. } => record.0.len(),
        Found::Lost { offsets, .. } => offsets.count() * record::HEADER_BYTES,
    });
    let start = out.len();
    let end_byte = hole.end_byte.min(survey.bytes().len() + MAX_PADDING_BYTES);
    let mut spare_bytes = end_byte.saturating_sub(start + frame::HEADER_BYTES + least_bytes.sum::<usize>());
    let mut timestamp = hole.timestamp;
    out.resize(start + frame::HEADER_BYTES, 0);
    for piece in pieces() {
        match piece {
            Found::Record { record, .. } => {
                timestamp = record.timestamp();
                out.extend_from_slice(record.0);
            }
            Found::Lost { offsets, .. } => {
                let (voids_at, first) = (out.len(), offsets.start);
                offsets.for_each(|_| record::encode_void(out, record::HEADER_BYTES + std::mem::take(&mut spare_bytes)));
                record::stamp(&mut out[voids_at..], catalog.identity.log, first, timestamp);
            }
        }
    }
    let finish_frame = |out: &mut Vec<u8>, at: usize, first_offset, count| {
        let header = FrameHeader { synced_byte: 0, first_offset, size_bytes: out.len() - at, count };
        header.write(&mut out[at..], catalog.identity, Position::new(hole.start.segment(), at));
    };
    finish_frame(out, start, hole.offsets.start, (hole.offsets.end - hole.offsets.start) as u32);
    // With no void to take it up, the spare room is that of the headers that were merged.
    for _ in 0..spare_bytes / frame::HEADER_BYTES {
        let at = out.len();
        out.resize(at + frame::HEADER_BYTES, 0);
        finish_frame(out, at, hole.offsets.end, 0);
    }
}
