//! Tiers list, for each key, the segments that have it. A search for a rare or absent key then passes over 8, 64,
//! 512, ... segments at a time.
//!
//! They only save work: where one is missing, the search looks at the tier below. So retention just deletes a tier
//! along with its first segment.

use std::ops::{ControlFlow, Range};
use std::sync::atomic::Ordering;

use super::checked_file::CheckedWriter;
use super::hash_order;
use super::holders::{Holders, Reach};
use super::indexes::packed_index;
use super::key_table::{KeyTable, KeyTableWriter, LARGE_GROUPS};
use super::span::{FAN_IN, FileKind, MAX_TIER, Span};
use super::stored::{Contents, StoredIndex};
use super::tournament::Tournament;
use super::{Checked, Damaged, Indexes, Numbered, Posting, Wanted};
use crate::Result;
use crate::format::SegmentNumber;
use crate::store::{SegmentSource, View};

/// A prefix with more keys than this in a tier is followed in the tier below.
const MAX_KEYS_CONSULTED: usize = 4096;

impl Span {
    /// Whether it is an index of segments that are all retained and sealed.
    pub fn is_within(self, view: &View) -> bool {
        self.kind == FileKind::Index && self.first >= view.boundary.segment() && self.last() < view.head.tail.segment()
    }

    /// The highest tier around a segment that is within the view, or 0.
    #[inline]
    pub(super) fn highest_tier(number: SegmentNumber, view: &View) -> u32 {
        (1..=MAX_TIER).take_while(|&tier| Self::around(number, tier).is_within(view)).count() as u32
    }

    pub(super) fn offsets(self, segments: &SegmentSource, view: &View) -> Result<Range<u64>> {
        Ok(segments.bounds(view, self.first)?.start.offset..segments.bounds(view, self.last())?.end.offset)
    }

    /// What a tier is merged from.
    pub fn parts(self) -> impl Iterator<Item = Self> {
        let tier = self.tier - 1;
        (0..FAN_IN).map(move |part| Self { first: self.first + part * FAN_IN.pow(tier), tier, ..self })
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
        segments: &SegmentSource,
        view: &View,
        wanted: Wanted<'_>,
        number: SegmentNumber,
        reverse: bool,
    ) -> Result<Option<SegmentNumber>> {
        let listed = self.nearest_listed(segments, view, wanted, number, reverse)?;
        // Of several files in a row that are lost, the last is taken to have had all the records.
        if listed == Some(number) || segments.lacks_header(view, number)? {
            return Ok(Some(number));
        }
        let Some(listed) = listed.filter(|_| reverse) else { return Ok(listed) };
        let offsets = segments.bounds(view, listed)?.offsets();
        Ok(Some(if offsets.is_empty() { segments.holding(view, offsets.start)?.number().min(number) } else { listed }))
    }

    fn nearest_listed(
        &self,
        segments: &SegmentSource,
        view: &View,
        wanted: Wanted<'_>,
        mut number: SegmentNumber,
        reverse: bool,
    ) -> Result<Option<SegmentNumber>> {
        'segments: while number >= view.boundary.segment() {
            for tier in (1..=Span::highest_tier(number, view)).rev() {
                let span = Span::around(number, tier);
                let Some(stored) = self.open(segments, span, || span.offsets(segments, view))? else { continue };
                match nearest(&stored, Holders::of_tier(tier), wanted, number - span.first, reverse) {
                    Ok(Some(Reach { segment, is_exact })) => {
                        number = span.first + segment.min(span.last() - span.first);
                        if is_exact {
                            break;
                        }
                    }
                    Ok(None) if reverse && span.first == 0 => return Ok(None),
                    Ok(None) => {
                        number = if reverse { span.first - 1 } else { span.last() + 1 };
                        continue 'segments;
                    }
                    Err(Damaged) => self.discard(segments, span),
                }
            }
            return Ok(Some(number));
        }
        Ok(None)
    }

    /// Merges a tier from the eight below it, unless it exists, one of them does not, or `stop` says so.
    pub fn store_tier(
        &self,
        segments: &SegmentSource,
        view: &View,
        span: Span,
        stop: &dyn Fn() -> bool,
    ) -> Result<bool> {
        if span.path(&segments.layout).exists() {
            return Ok(false);
        }
        let mut parts = Vec::new();
        for part in span.parts() {
            let bounds = segments.bounds(view, part.first)?;
            let opened = if part.offsets(segments, view)?.is_empty() || (part.tier == 0 && view.is_compacted(&bounds)) {
                Some(StoredIndex::empty())
            } else if part.tier == 0 && bounds.is_packed {
                // A tier is not worth a download: the stub answers for exact keys.
                Some(packed_index(segments, part.first)?).filter(|it| it.file.archived.is_none()).map(Ok)
            } else {
                self.open_verified(segments, view, part)?
            };
            let Some(Ok(stored)) = opened else { return Ok(false) };
            parts.push(stored);
        }
        if parts.iter().all(|part| part.contents.offsets.is_empty()) {
            return Ok(false);
        }
        let offsets = span.offsets(segments, view)?;
        let stored = StoredIndex::write(segments, span, |out| merge(&parts, span.tier, offsets, out, stop))?;
        self.files.remove_if(|&open, _| open == span);
        self.stored_count.fetch_add(stored.into(), Ordering::Relaxed);
        Ok(stored)
    }
}

/// `None` if the rest of the tier has no match.
pub(super) fn nearest(
    tier: &StoredIndex,
    holders: Holders,
    wanted: Wanted<'_>,
    from: u32,
    reverse: bool,
) -> Checked<Option<Reach>> {
    let (mut best, mut consulted) = (None::<Reach>, 0);
    let mut is_unbeatable = |found: Option<Reach>| {
        best = best.into_iter().chain(found).min_by_key(|reach| (reach.segment.abs_diff(from), !reach.is_exact));
        best.is_some_and(|best| best.segment == from)
    };
    for key in wanted.names() {
        let found = match tier.candidates(key)? {
            [] => None,
            [only] => holders.nearest(only.number(), from, reverse),
            _ => return Err(Damaged),
        };
        if is_unbeatable(found) {
            return Ok(best);
        }
    }
    tier.for_each_under(wanted.prefixes(), |entry| {
        let list = entry.postings(&tier.file)?;
        consulted += 1;
        let found = match consulted {
            ..=MAX_KEYS_CONSULTED => nearest_in(list, from, reverse).map(|segment| Reach { segment, is_exact: true }),
            _ => Some(Reach { segment: from, is_exact: false }),
        };
        Ok(if is_unbeatable(found) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    })?;
    Ok(best)
}

#[inline]
fn nearest_in(segments: &[Posting], from: u32, reverse: bool) -> Option<u32> {
    let split = segments.partition_point(|segment| segment.number() < from + u32::from(reverse));
    // In a list that is out of order the search can end on the wrong side, and a walk must never turn back.
    Some(if reverse { segments[..split].last()?.number().min(from) } else { segments.get(split)?.number().max(from) })
}

fn merge(
    parts: &[StoredIndex],
    tier: u32,
    offsets: Range<u64>,
    out: &mut CheckedWriter<'_>,
    stop: &dyn Fn() -> bool,
) -> Result<Option<Contents>> {
    let Some(table) = merge_keys(parts, FAN_IN.pow(tier - 1), out, stop)? else { return Ok(None) };
    let Ok(slots) = parts.iter().map(|part| part.contents.hashes.slots(&part.file)).collect() else { return Ok(None) };
    let most_hashes = parts.iter().map(|part| part.contents.hashes.hashes).sum();
    let Some(hashes) = hash_order::merge(slots, most_hashes, Holders::of_tier(tier), out, stop)? else {
        return Ok(None);
    };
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
