//! Raw and packed segments, and their records.

use std::hint::black_box;
use std::ops::ControlFlow;

use super::{Facts, Read};
use crate::format::engine_record::EngineRecord;
use crate::format::frame::{self, Frame};
use crate::format::life::{End, Erasure, Keep, Scope};
use crate::format::record::{HEADER_BYTES, RecordBytes};
use crate::format::segment_header::SegmentHeader;
use crate::format::{Identity, Mark};
use crate::index;
use crate::store::scan::{self, Found, Records};
use crate::store::{Pack, SegmentSource};
use crate::sys::crc::in_bulk::{InBulk, TEXT_AT, Window};
use crate::sys::crc::{crc32c, short_crc32c};

const RECORDS_ASKED: u64 = 4;

pub fn note_record(facts: &mut Facts, offset: u64, record: RecordBytes<'_>) {
    facts.note(&[b"record", &offset.to_le_bytes()], &[&record.0[4..]]);
    let Ok(record) = record.understood() else { return };
    let field_bytes: usize = record.fields().map(|(_, value)| value.len()).sum();
    assert!(HEADER_BYTES + field_bytes + record.data().len() <= record.0.len());
    black_box((record.key_count(), EngineRecord::decode(record), record.target_topics().count()));
    if let Some(key) = record.key() {
        black_box((record.has_sound_keys(), record.deadline(), record.ttl_micros(), record.reason(), record.rank()));
        black_box((End::of(offset, record), Scope::of_key(key), Keep::decode(record.data())));
        black_box(Erasure::decode(record.data()));
    }
}

/// `None` if the segment is packed.
pub fn raw(segments: &SegmentSource, sound: &[u8]) -> Option<Read> {
    let header = SegmentHeader::decode(sound, "".as_ref()).ok()?.filter(|header| header.packed.is_none())?;
    let (identity, start, mut end) = (segments.identity, header.start, header.start);
    scan::pass_frames(sound, identity, &mut end).ok()?;
    Some(Box::new(move |_, bytes, focus, facts| {
        let bytes = Box::<[u8]>::from(bytes);
        if let Ok(Some(header)) = SegmentHeader::decode(&bytes, "".as_ref()) {
            facts.note(&[b"header"], &[&header.encode()]);
        }
        compare_checksums(&bytes, focus);
        let frames = &bytes[..bytes.len().min(end.tail.position.byte())];
        match focus % 3 {
            0 => recover(&bytes, identity, start, facts),
            1 => scan_in_bulk(&bytes, identity, start, facts),
            _ => salvage(frames, identity, [start, end], focus, facts),
        }
        Some(())
    }))
}

/// The engine's own code agrees with the library, on a text whose ends are those of its allocation.
fn compare_checksums(bytes: &[u8], focus: u8) {
    let size_bytes = (crc32c(bytes) as usize + usize::from(focus)) % 600;
    let text = Box::<[u8]>::from(&bytes[bytes.len().min(256)..bytes.len().min(256 + size_bytes)]);
    let expected = crc_fast::crc32_iscsi(&text);
    let (first, second) = text.split_at(usize::from(focus).min(text.len()));
    assert!(crc32c(&text) == expected && short_crc32c([first, second]).is_none_or(|crc| crc == expected));
    if let Some(window) = bytes.get(256 - TEXT_AT..).and_then(|rest| rest.first_chunk()) {
        let window = Box::<Window>::new(*window);
        let in_bulk = InBulk::run(
            #[inline(always)]
            |sums| sums.crc32c(&window, text.len()),
        );
        assert!(in_bulk.flatten().is_none_or(|crc| crc == expected));
    }
}

/// Follows the frames as recovery does.
fn recover(segment: &[u8], identity: Identity, mut mark: Mark, facts: &mut Facts) {
    let mut is_unbroken = true;
    loop {
        let before = mark.tail;
        match scan::pass_frame(segment, identity, &mut mark) {
            Ok(true) => {
                let tail = mark.tail;
                let frame = &segment[before.position.byte()..tail.position.byte()];
                assert!(frame::claimed_extent(frame) == Some((frame.len(), (tail.offset - before.offset) as u32)));
                black_box(Frame::read(frame).map(|frame| frame.timestamp()));
                facts.note_words("frame", before.position.0, &[tail.position.0, tail.offset]);
                if is_unbroken {
                    facts.note_words("totals", tail.offset, &[tail.users, tail.keys, mark.floor.offset]);
                }
            }
            Ok(false) if scan::pass_damage(segment, identity, &mut mark) => is_unbroken = false,
            _ => return,
        }
        assert!(mark.tail.position > before.position && mark.tail.offset >= before.offset, "recovery has turned back");
    }
}

/// What the loop for this processor accepts, the plain one finds too.
fn scan_in_bulk(segment: &[u8], identity: Identity, start: Mark, facts: &mut Facts) {
    let (mut at, log) = (start.tail.position.byte(), identity.log);
    for offset in start.tail.offset.. {
        let found = RecordBytes::next(segment, at, log, offset);
        let in_bulk = InBulk::run(
            #[inline(always)]
            |sums| RecordBytes::next_if_usual(sums, segment, at, log, offset),
        );
        let place = |(at, record): (usize, RecordBytes<'_>)| at..at + record.0.len();
        assert!(in_bulk.flatten().is_none_or(|usual| Some(place(usual)) == found.map(place)));
        let Some(found) = found else { return };
        facts.note(&[b"scanned", &offset.to_le_bytes()], &[found.1.0]);
        at = place(found).end;
    }
}

/// Each offset is a record or lost, once, and the same one by one as in the loop that verifies ahead.
fn salvage(segment: &[u8], identity: Identity, [start, end]: [Mark; 2], focus: u8, facts: &mut Facts) {
    let offsets = start.tail.offset..end.tail.offset;
    let records = || Records { segment, identity, position: start.tail.position, offsets: offsets.clone() };
    let (mut singly, mut next) = (records(), offsets.start);
    records().visit(|found| match (found, singly.next()) {
        (Found::Record { at, record }, Some(Found::Record { at: other, .. })) if at == other => {
            if next % 8 == u64::from(focus) % 8 {
                note_record(facts, next, record);
            }
            next += 1;
        }
        (Found::Lost { offsets, .. }, Some(Found::Lost { offsets: other, .. })) if offsets == other => {
            assert!(offsets.start == next && !offsets.is_empty());
            next = offsets.end;
        }
        _ => panic!("the two scans differ at offset {next}"),
    });
    assert_eq!(next, offsets.end);
}

pub fn packed(number: u32) -> Read {
    Box::new(move |segments, _, focus, facts| ask(Pack::open(segments, number).ok()??, focus, facts))
}

pub fn ask(pack: Pack, focus: u8, facts: &mut Facts) -> Option<()> {
    let (first, end) = (pack.start.tail.offset, pack.packed.end.offset);
    facts.note_words("extent", 0, &[first, end, pack.blocks() as u64, pack.summary.record_bytes]);
    if focus.is_multiple_of(3) {
        return index::fuzzing::ask_pack(pack, focus, &mut facts.noting()).ok();
    }
    black_box((pack.thinning().span(), pack.find_content_bytes()));
    let from = first + (end - first) / 32 * u64::from(focus % 32);
    if focus % 3 == 1 {
        let [before, after] = pack.around(|totals| totals.offset <= from).ok()?;
        facts.note_words("around", from, &[before.offset, before.users, after.offset, after.timestamp]);
        pack.block(pack.find(|start| start.offset <= from)?)
            .and_then(|block| {
                block.with_frames(|frames| {
                    let words: Vec<_> = frames.iter().flat_map(|it| [it.first_offset, it.term, it.index]).collect();
                    facts.note_words("frames", from, &words);
                    Ok(())
                })
            })
            .ok()?;
        let (offset, at) = pack.engine_records().find(|(offset, _)| *offset >= from)?;
        note_record(facts, offset, pack.engine_record(at, offset).ok()?);
        return Some(());
    }
    let mut offsets = Vec::new();
    let visited = pack.visit(from..end, |entry, record| {
        assert!(entry.offset >= from && entry.offset < end, "a record from outside of what was asked for");
        note_record(facts, entry.offset, record);
        offsets.push(entry.offset);
        Ok(if offsets.len() as u64 == RECORDS_ASKED { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    });
    visited.ok()?;
    facts.note_words("next", from, &offsets);
    let offset = *offsets.first()?;
    let read = pack.read(offset, |record| note_record(facts, offset, record)).ok()?;
    facts.note_words("is there", offset, &[read.is_some().into()]);
    Some(())
}
