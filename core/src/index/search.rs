//! What rules and erasure ask of the indexes.

use std::ops::{ControlFlow, Range};

use super::exceptions::Exceptions;
use super::holders::Holders;
use super::lookup::SegmentIndex;
use super::stored::StoredIndex;
use super::{Checked, Filter, Indexes, Key, Numbered, Posting, Span, Spot, Wanted, tiers, within};
use crate::Result;
use crate::store::{Bounds, Pack, SegmentSource};

impl SegmentIndex<'_> {
    /// The one of `records` with a key that so many others with it follow, or else how many have the key.
    #[inline]
    pub fn last_but(&self, key: Key<'_>, records: Range<u32>, others: u64) -> Checked<Result<u32, u64>> {
        let stored = self.stored.map_or(Ok(&[][..]), |stored| stored.list_of(key))?;
        let lists = [self.live.as_ref().map_or(&[][..], |live| live.list_of(key)), stored];
        let mut passed = 0;
        for list in lists.map(|list| within(list, &records)) {
            if let Some(found) = list.iter().nth_back((others - passed).try_into().unwrap_or(usize::MAX)) {
                return Ok(Ok(found.number()));
            }
            passed += list.len() as u64;
        }
        Ok(Err(passed))
    }

    fn has_any(&mut self, filter: &Filter) -> Checked<bool> {
        let (wanted, mut has_any) = (Wanted::AnyOf(filter), false);
        if let Some(stored) = self.stored {
            for key in wanted.names() {
                has_any = has_any || stored.entry_of(key)?.is_some();
            }
            stored.for_each_under(wanted.prefixes(), |_| {
                has_any = true;
                Ok(ControlFlow::Break(()))
            })?;
        }
        if let Some(live) = &mut self.live {
            has_any |= !live.lost.is_empty();
            live.for_each_list(wanted, |list| {
                has_any |= !list.is_empty();
                ControlFlow::Continue(())
            });
        }
        Ok(has_any)
    }
}

impl Indexes {
    /// Whether a segment has a key that a filter matches, or a record that cannot be read.
    pub fn has_any(&self, segments: &SegmentSource, bounds: &Bounds, filter: &Filter) -> Result<bool> {
        self.ask(segments, bounds, |mut index| index.has_any(filter))
    }

    /// Whether the index of a packed segment that is no part of the log has a key that any filter matches, and else the
    /// offsets of its dead letters. `None` if it cannot be read.
    pub fn search_pack(pack: Pack, filters: &[Filter]) -> Option<(bool, Vec<u64>)> {
        let stored = std::sync::Arc::new(StoredIndex::of_pack(pack).ok()?);
        for filter in filters {
            if (SegmentIndex { stored: Some(&stored), live: None }).has_any(filter).ok()? {
                return Some((true, Vec::new()));
            }
        }
        let offset = |record: &Posting| stored.contents.offsets.start + u64::from(record.number());
        Some((false, stored.list_of(Key::DEAD_LETTERS).ok()?.iter().map(offset).collect()))
    }

    /// True also if the tier cannot be read.
    pub fn may_have_any(segments: &SegmentSource, tier: Span, filter: &Filter) -> Result<bool> {
        let nearest =
            |stored: StoredIndex| tiers::nearest(&stored, Holders::of_tier(tier.tier), Wanted::AnyOf(filter), 0, false);
        Ok(StoredIndex::open_unanchored(segments, tier)?.is_some_and(|it| !matches!(it.and_then(nearest), Ok(None))))
    }

    pub fn dead_letters(&self, segments: &SegmentSource, bounds: &Bounds) -> Result<Vec<Spot>> {
        self.ask(segments, bounds, |index| {
            let mut records = index.live.as_ref().map_or(Vec::new(), |live| live.exceptions.to_read.clone());
            match index.stored.map(|stored| Exceptions::of(segments, bounds, stored, self.may_write)) {
                Some(Err(error)) => return Ok(Err(error)),
                stored => records.extend(stored.into_iter().flatten().flat_map(|exceptions| exceptions.to_read)),
            }
            let spot = |record: u32| Ok(Spot { record, byte: index.position(record)? as u32 });
            records.iter().map(Numbered::number).map(spot).collect::<Checked<_>>().map(Ok)
        })?
    }
}
