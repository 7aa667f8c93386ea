//! Questions to an index file, for the fuzz targets. Each hands `note` a question and its answer, or fails.

use super::exceptions::Exceptions;
use super::filter::{Key, Space, Wanted};
use super::holders::Holders;
use super::span::{FAN_IN, Span};
use super::stored::StoredIndex;
use super::{Checked, Damaged, tiers};
use crate::format::{SegmentNumber, Tail};
use crate::store::{Bounds, Pack, SegmentSource};

type Note<'a> = &'a mut dyn FnMut(&[&[u8]], &[&[u8]]);

const KEYS_ASKED: usize = 6;
const ABSENT: Key<'static> = Key { space: Space::Topic, bytes: b"absent" };

pub(crate) fn ask_file(segments: &SegmentSource, span: Span, focus: u8, note: Note<'_>) -> Checked<()> {
    let index = StoredIndex::open_unanchored(segments, span).ok().flatten().ok_or(Damaged)??;
    let contents = &index.contents;
    let covers = [contents.offsets.start, contents.offsets.end, contents.users_before, contents.anchor.position.0];
    note(&[b"covers"], &[covers.map(u64::to_le_bytes).as_flattened()]);
    if span.tier == 0 && index.records() > 0 {
        let record = u32::from(focus) % index.records();
        note(&[b"position"], &[&index.position(record)?.to_le_bytes()]);
    }
    ask(&index, span.tier, focus, note)
}

pub(crate) fn ask_pack(pack: Pack, focus: u8, note: Note<'_>) -> Checked<()> {
    ask(&StoredIndex::of_pack(pack)?, 0, focus, note)
}

fn ask(index: &StoredIndex, tier: u32, focus: u8, note: Note<'_>) -> Checked<()> {
    let table = &index.contents.table;
    let mut entries = table.entries_from(&index.file, u64::from(focus) % table.groups.max(1))?;
    for _ in 0..KEYS_ASKED {
        let Some(entry) = entries.current else { break };
        let (key, space) = (entry.key, [entry.key.space as u8]);
        note(&[b"listed", &space, key.bytes], &[entry.postings(&index.file)?.as_flattened()]);
        let sought = table.seek(&index.file, key)?.current.map(|entry| entry.key.bytes);
        note(&[b"sought", &space, key.bytes], &[sought.unwrap_or_default()]);
        look_up(index, tier, key, focus, note)?;
        entries.advance()?;
    }
    look_up(index, tier, ABSENT, focus, note)
}

fn look_up(index: &StoredIndex, tier: u32, key: Key<'_>, focus: u8, note: Note<'_>) -> Checked<()> {
    let space = [key.space as u8];
    if tier == 0 {
        let entry = index.entry_of(key)?;
        assert!(entry.is_none_or(|entry| entry.key == key), "a lookup has found another key");
        note(&[b"found", &space, key.bytes], &[index.list_of(key)?.as_flattened()]);
        return Ok(());
    }
    let (from, reverse) = (u32::from(focus) % FAN_IN.pow(tier), focus.is_multiple_of(3));
    for (way, wanted) in [(b"exact", Wanted::Exactly(key)), (b"under", Wanted::Under(key))] {
        let reached = tiers::nearest(index, Holders::of_tier(tier), wanted, from, reverse)?.map(|reach| reach.segment);
        assert!(reached.is_none_or(|it| if reverse { it <= from } else { it >= from }), "a search has turned back");
        note(&[way, &space, key.bytes], &[&reached.unwrap_or(u32::MAX).to_le_bytes()]);
    }
    Ok(())
}

/// Returns what reads the exceptions of a segment whose index is sound.
pub(crate) fn exceptions_of(
    segments: &SegmentSource,
    number: SegmentNumber,
) -> Option<impl Fn(&SegmentSource, Note<'_>) + use<>> {
    let index = StoredIndex::open_unanchored(segments, Span::around(number, 0)).ok()??.ok()?;
    let start = Tail::default().rolled_to(number);
    Some(move |segments: &SegmentSource, note: Note<'_>| {
        let Some(found) = Exceptions::read(segments, &Bounds::new(start, start, true), &index) else { return };
        note(&[b"unrouted"], &[found.unrouted.as_flattened()]);
        note(&[b"to read"], &[found.to_read.as_flattened(), &[found.has_overlaps.into()]]);
    })
}
