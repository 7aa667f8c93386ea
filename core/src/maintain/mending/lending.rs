//! What this copy of the log can give to one that is being mended, however damaged it is itself.

use std::ops::{ControlFlow, Range};

use super::salvage::{Remains, Salvaged, is_users};
use super::source::{Copied, Excerpt, FrameHead, KeyPage, MAX_ANSWER_BYTES};
use crate::Result;
use crate::format::frame::{self, Frame, FrameHeader};
use crate::format::keyed::{self, namespace};
use crate::format::{Position, SegmentNumber};
use crate::index::{KeyRange, Space};
use crate::maintain::packing::{Sieve, Sifted};
use crate::read::{KeyStream, ReadView, Sighting};
use crate::store::scan::{self, Found, Records};

/// What an item of an answer counts for beside its bytes.
const ITEM_BYTES: usize = 64;

/// See [`Source::records`](super::Source::records). The answer ends with the segment at the latest.
pub(crate) fn records(reads: &ReadView, offsets: Range<u64>, hidden_before: u64) -> Result<Excerpt> {
    let (segments, token) = (reads.segments(), reads.store.switch_token());
    let (view, bounds) = reads.with_visible_view(|view| Ok((*view, segments.holding(view, offsets.start)?)))?;
    let mut excerpt = Excerpt { end: offsets.start, ..Excerpt::default() };
    if view.head.tail.offset < hidden_before.max(offsets.start + 1) {
        return Ok(excerpt);
    }
    if offsets.start < view.boundary.offset || view.is_compacted(&bounds) {
        let end = if offsets.start < view.boundary.offset { view.boundary.offset } else { bounds.end.offset };
        let (end, as_of) = (end.min(offsets.end), view.head.tail.offset);
        return Ok(Excerpt { end, clean_to: as_of, sifted_at: end, as_of, ..excerpt });
    }
    // The asker has the archive as a source of its own.
    if segments.stub(&bounds).is_some() {
        return Ok(excerpt);
    }
    let remains = Remains::of(segments, &bounds)?;
    let (as_of, now) = (hidden_before.max(view.base.offset), reads.store.time().trusted.min(view.head.tail.timestamp));
    let mut sieve = (hidden_before > 0).then(|| Sieve::new(reads, as_of, now)).transpose()?;
    let (mut size_bytes, mut has_sifted) = (0, false);
    excerpt.end = offsets.end.min(bounds.end.offset);
    remains.visit(segments, &bounds, offsets.start..excerpt.end, |piece| {
        let (offset, users_before, record) = match piece {
            Salvaged::Record { offset, users_before, record } if size_bytes < MAX_ANSWER_BYTES => {
                (offset, users_before, record)
            }
            Salvaged::Record { offset: end, .. } | Salvaged::Lost(Range { start: end, .. }) => {
                excerpt.end = end;
                return Ok(ControlFlow::Break(()));
            }
        };
        let sifted = sieve.as_mut().map_or(Ok(Sifted::Kept), |sieve| sieve.sift(record, offset))?;
        has_sifted |= sifted != Sifted::Kept && is_users(record);
        let bytes = match (sifted, &sieve) {
            (Sifted::Kept, _) => record.0,
            (Sifted::Reduced, Some(sieve)) => &sieve.remnant,
            _ => return Ok(ControlFlow::Continue(())),
        };
        size_bytes += bytes.len() + ITEM_BYTES;
        excerpt.records.push(Copied { offset, users_before, bytes: bytes.to_vec() });
        Ok(ControlFlow::Continue(()))
    })?;
    // The base forgets a deletion once a switch has taken its records, and those may be the ones that were just read.
    if reads.store.switch_token() != token || reads.store.view().boundary.position > bounds.start.position {
        return Ok(Excerpt::default());
    }
    (excerpt.clean_to, excerpt.thinning) = (hidden_before, remains.thinning());
    sieve.inspect(|sieve| excerpt.thinning.merge(&sieve.thinning));
    let sifted_at = if has_sifted { as_of.max(reads.store.view().base.offset) } else { 0 };
    excerpt.sifted_at = sifted_at.max(remains.sifted_at(&view, &bounds));
    excerpt.as_of = if excerpt.sifted_at > 0 { reads.visible().tail.offset } else { 0 };
    Ok(excerpt)
}

/// See [`Source::frames`](super::Source::frames). Only raw segments are looked at.
pub(crate) fn frames(reads: &ReadView, offsets: Range<u64>, anchor: Option<[u64; 2]>) -> Result<Excerpt> {
    let (segments, identity) = (reads.segments(), reads.segments().identity);
    let (first, visible) = reads.with_visible_view(|view| {
        Ok((segments.find(view, |start| start.offset < offsets.start)?.number(), view.head.tail.position))
    })?;
    let look = |excerpt: &mut Excerpt| -> Result<bool> {
        let mut size_bytes = 0;
        // An image that is being taken in lies after a gap.
        for number in first..SegmentNumber::MAX {
            let Some(map) = segments.map_whole(number)? else { break };
            let segment = map.up_to(usize::MAX);
            for (at, header) in scan::find_headers(segment, identity, Position::start_of(number)) {
                let FrameHeader { first_offset, count, .. } = header;
                if first_offset > offsets.end || (anchor.is_none() && at >= visible) {
                    return Ok(anchor.is_none());
                }
                let (own, end) = (first_offset..first_offset + u64::from(count), at.byte() + header.size_bytes);
                let Some(Frame { term, index, note, .. }) = Frame::read(&segment[at.byte()..]) else { continue };
                if own.end >= offsets.start && size_bytes < MAX_ANSWER_BYTES {
                    size_bytes += note.len() + ITEM_BYTES;
                    excerpt.frames.push(FrameHead { first_offset, count, term, index, note: note.to_vec() });
                    let position = Position(at.0 + frame::header_bytes(segment, at.byte()).unwrap_or(0) as u64);
                    for found in (Records { segment: &segment[..end], identity, position, offsets: own }).numbered() {
                        if let (offset, Found::Record { record, .. }) = found
                            && offsets.contains(&offset)
                            && size_bytes < MAX_ANSWER_BYTES
                        {
                            size_bytes += record.0.len() + ITEM_BYTES;
                            excerpt.records.push(Copied { offset, users_before: None, bytes: record.0.to_vec() });
                        }
                    }
                }
                if anchor == Some([term, index]) {
                    return Ok(true);
                }
            }
        }
        Ok(anchor.is_none())
    };
    // Frames that are not committed can be replaced meanwhile, but not while the anchor stays.
    let mut excerpt = Excerpt::default();
    let holds = (anchor.is_none() || look(&mut Excerpt::default())?) && look(&mut excerpt)?;
    Ok(if holds { excerpt } else { Excerpt::default() })
}

/// See [`Source::keys`](super::Source::keys). The page ends at the first damage.
pub(crate) fn keys(reads: &ReadView, from: &[u8], to: Option<&[u8]>, as_of: u64) -> KeyPage {
    let mut page = KeyPage { entries: Vec::new(), rest: Some(from.to_vec()) };
    let range = KeyRange { space: Space::Keyed, prefix: Vec::new(), from: from.to_vec(), to: to.map(<[u8]>::to_vec) };
    let mut fill = || -> Result<()> {
        let mut stream = reads.with_visible_view(|view| KeyStream::of_state(reads, view, range.clone(), as_of))?;
        let mut size_bytes = 0;
        while size_bytes < MAX_ANSWER_BYTES {
            let Some(Sighting { key, last, .. }) = stream.next(reads)? else {
                page.rest = None;
                break;
            };
            let bytes = match key.first() {
                Some(&(namespace::FLOOR | namespace::ANY_END)) => None,
                first if first == Some(&namespace::HIDDEN) || keyed::aliased_key(&key).is_some() => Some(Vec::new()),
                _ if last.is_bare_alias() => Some(Vec::new()),
                _ => last.read(reads, |record| record.is_put().then(|| record.0.to_vec()))?,
            };
            size_bytes += key.len() + bytes.as_ref().map_or(0, Vec::len) + ITEM_BYTES;
            page.rest = Some([&key[..], &[0]].concat());
            page.entries.extend(bytes.map(|bytes| (key, last.offset, bytes)));
        }
        Ok(())
    };
    if reads.visible().tail.offset >= as_of {
        // Another copy goes on from there.
        let _ = fill();
    }
    page
}
