//! Tiers list, for each key, the segments that have it. A search for a rare or absent key then passes over 8, 64,
//! 512, ... segments at a time.
//!
//! They only save work: where one is missing, the search looks at the tier below. So retention just deletes a tier
//! along with its first segment.

use std::ops::{ControlFlow, Range};
use std::sync::atomic::Ordering;

use super::checked_file::CheckedWriter;
use super::hash_order;
use super::key_table::{KeyTable, KeyTableWriter, LARGE_GROUPS};
use super::stored::{Contents, FAN_IN, MAX_TIER, Span, StoredIndex};
use super::tournament::Tournament;
use super::{Checked, Damaged, Indexes, Numbered, Wanted};
use crate::Result;
use crate::format::SegmentNumber;
use crate::segment::{Catalog, View};

/// A prefix with more keys than this in a tier is followed in the tier below.
const MAX_KEYS_CONSULTED: usize = 4096;

enum Verdict {
    Matches(SegmentNumber),
    NoMatch,
    TooWide,
}

impl Span {
    /// Whether all of its segments are retained and sealed.
    pub fn is_within(self, view: &View) -> bool {
        self.first >= view.boundary.segment() && self.last() < view.head.tail.segment()
    }

    pub(super) fn offsets(self, catalog: &Catalog, view: &View) -> Result<Range<u64>> {
        Ok(catalog.bounds(view, self.first)?.start.offset..catalog.bounds(view, self.last())?.end.offset)
    }

    /// What a tier is merged from.
    pub fn parts(self) -> impl Iterator<Item = Self> {
        let tier = self.tier - 1;
        (0..FAN_IN).map(move |part| Self { first: self.first + part * FAN_IN.pow(tier), tier })
    }

    /// The tiers whose last segment this is, lowest first.
    pub fn completed_by(segment: SegmentNumber) -> impl Iterator<Item = Self> {
        (1..=MAX_TIER).map(move |tier| Self::around(segment, tier)).take_while(move |span| span.last() == segment)
    }
}

impl Indexes {
    /// The nearest segment, from `number` on in the direction of reading, that may hold a match.
    pub fn next_candidate(
        &self,
        catalog: &Catalog,
        view: &View,
        wanted: Wanted<'_>,
        mut number: SegmentNumber,
        reverse: bool,
    ) -> Result<Option<SegmentNumber>> {
        'segments: while number >= view.boundary.segment() {
            let tiers = (1..=MAX_TIER).take_while(|&tier| Span::around(number, tier).is_within(view)).count() as u32;
            for span in (1..=tiers).rev().map(|tier| Span::around(number, tier)) {
                let stored = self.open(catalog, span, || span.offsets(catalog, view))?;
                let Some(stored) = stored else { continue };
                match nearest(&stored, wanted, number - span.first, reverse) {
                    Ok(Verdict::Matches(found)) => return Ok(Some(span.first + found.min(span.last() - span.first))),
                    Ok(Verdict::NoMatch) if reverse && span.first == 0 => return Ok(None),
                    Ok(Verdict::NoMatch) => {
                        number = if reverse { span.first - 1 } else { span.last() + 1 };
                        continue 'segments;
                    }
                    Ok(Verdict::TooWide) => {}
                    Err(Damaged) => self.discard(catalog, span),
                }
            }
            return Ok(Some(number));
        }
        Ok(None)
    }

    /// Merges a tier from the eight below it, unless it exists, one of them does not, or `stop` says so.
    pub fn store_tier(&self, catalog: &Catalog, view: &View, span: Span, stop: &dyn Fn() -> bool) -> Result<bool> {
        if span.path(&catalog.layout).exists() {
            return Ok(false);
        }
        let mut parts = Vec::new();
        for part in span.parts() {
            let Some(Ok(stored)) = self.open_verified(catalog, view, part)? else { return Ok(false) };
            parts.push(stored);
        }
        let (offsets, part_segments) = (span.offsets(catalog, view)?, FAN_IN.pow(span.tier - 1));
        let stored = StoredIndex::write(catalog, span, |out| merge(&parts, part_segments, offsets, out, stop))?;
        self.files.remove_if(|&open, _| open == span);
        self.stored_count.fetch_add(stored.into(), Ordering::Relaxed);
        Ok(stored)
    }
}

fn nearest(tier: &StoredIndex, wanted: Wanted<'_>, from: u32, reverse: bool) -> Checked<Verdict> {
    let (mut best, mut consulted) = (None::<u32>, 0);
    let mut is_unbeatable = |found: Option<u32>| {
        best = best.into_iter().chain(found).min_by_key(|segment| segment.abs_diff(from));
        best == Some(from)
    };
    for key in wanted.names() {
        if is_unbeatable(nearest_in(tier.candidates(key)?, from, reverse)) {
            return Ok(Verdict::Matches(from));
        }
    }
    tier.for_each_under(wanted.prefixes(), |list| {
        consulted += 1;
        let is_done = is_unbeatable(nearest_in(list, from, reverse)) || consulted > MAX_KEYS_CONSULTED;
        if is_done { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    Ok(if consulted > MAX_KEYS_CONSULTED { Verdict::TooWide } else { best.map_or(Verdict::NoMatch, Verdict::Matches) })
}

#[inline]
fn nearest_in(segments: &[impl Numbered], from: u32, reverse: bool) -> Option<u32> {
    let split = segments.partition_point(|segment| segment.number() < from + u32::from(reverse));
    // In a list that is out of order the search can end on the wrong side, and a walk must never turn back.
    Some(if reverse { segments[..split].last()?.number().min(from) } else { segments.get(split)?.number().max(from) })
}

fn merge(
    parts: &[StoredIndex],
    part_segments: u32,
    offsets: Range<u64>,
    out: &mut CheckedWriter<'_>,
    stop: &dyn Fn() -> bool,
) -> Result<Option<Contents>> {
    let Some(table) = merge_keys(parts, part_segments, out, stop)? else { return Ok(None) };
    let Ok(slots) = parts.iter().map(|part| part.contents.hashes.slots(&part.file)).collect() else { return Ok(None) };
    // In a segment's own index the numbers are not those of segments. The mask leaves nothing of them, and so one entry
    // for each hash.
    let tables = parts.iter().map(|part| part.contents.hashes);
    let entries = tables.map(|table| if part_segments == 1 { table.hashes } else { table.entries }).sum();
    let renumber = |part, number| part as u32 * part_segments + (number & (part_segments - 1));
    let Some(hashes) = hash_order::merge(slots, entries, renumber, out, stop)? else { return Ok(None) };
    let last = parts.iter().rfind(|part| !part.contents.offsets.is_empty());
    let anchor = last.map(|part| part.contents.anchor).unwrap_or_default();
    Ok(Some(Contents { offsets, users_before: parts[0].contents.users_before, anchor, times_at: 0, table, hashes }))
}

fn merge_keys(
    parts: &[StoredIndex],
    part_segments: u32,
    out: &mut CheckedWriter<'_>,
    stop: &dyn Fn() -> bool,
) -> Result<Option<KeyTable>> {
    let mut table = KeyTableWriter::new(out, parts.iter().map(|part| part.contents.table.keys).sum(), LARGE_GROUPS);
    let entries = parts.iter().map(|part| part.contents.table.entries_from(&part.file, 0));
    let Ok(mut keys) = entries.collect::<Checked<Vec<_>>>().and_then(Tournament::new) else { return Ok(None) };
    let (mut segments, mut written) = (Vec::new(), 0u64);
    while let Some((part, entry)) = keys.least() {
        let key = entry.key;
        let within = if part_segments == 1 { Ok(&[[0; 4]][..]) } else { entry.postings(&parts[part].file) };
        let (Ok(within), Ok(comes_again)) = (within, keys.advance(key)) else { return Ok(None) };
        for segment in within {
            segments.push((part as u32 * part_segments).saturating_add(u32::from_le_bytes(*segment)).to_le_bytes());
        }
        if !comes_again {
            if written.is_multiple_of(4096) && stop() {
                return Ok(None);
            }
            table.add(key, &[segments.as_flattened()])?;
            segments.clear();
            written += 1;
        }
    }
    table.finish().map(Some)
}
