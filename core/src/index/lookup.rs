//! Questions to one segment's index, wherever it is kept. Records are numbered from the segment's first.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use super::filter::{Filter, Key, Space, Wanted};
use super::key_cursor::Spot;
use super::live::LiveIndex;
use super::stored::StoredIndex;
use super::{Checked, Damaged, Numbered, Posting, RECORDS_PER_TIME, within};
use crate::sys::prefetch::prefetch;

const MAX_MERGED_KEYS: usize = 2048;

/// A sealed segment's index is stored. The active one's is live, and may go on from a stored part.
pub(crate) struct SegmentIndex<'a> {
    pub(super) stored: Option<&'a Arc<StoredIndex>>,
    pub(super) live: Option<&'a mut LiveIndex>,
}

/// The first matches in a range, in the order of reading.
pub(crate) struct Matches {
    /// How far each match is from the end of the range at which reading starts.
    pub distances: Vec<u32>,
    /// Within this distance there is no other match.
    pub covered: u32,
    /// How many keys had to be consulted.
    pub keys: usize,
}

/// What [`Matches`] are taken from.
struct Search {
    range: Range<u32>,
    reverse: bool,
    wanted: usize,
}

impl SegmentIndex<'_> {
    /// The byte at which a record begins.
    #[inline]
    pub fn position(&self, record: u32) -> Checked<usize> {
        Ok(match &self.live {
            Some(live) if record >= live.first => live.position(record)?,
            _ => self.stored.ok_or(Damaged)?.position(record)?,
        } as usize)
    }

    /// Starts to fetch a record's [position](Self::position).
    #[inline]
    pub fn prefetch_position(&self, record: u32) {
        prefetch(self.positions().wrapping_add(size_of::<Posting>() * record as usize));
    }

    /// Where the positions are in memory, for prefetching.
    #[inline]
    pub fn positions(&self) -> *const u8 {
        match (self.stored, &self.live) {
            (Some(stored), _) => stored.file.unverified(0, 0).as_ptr(),
            (None, live) => live.as_ref().map_or(std::ptr::null(), |live| live.positions.as_flattened().as_ptr()),
        }
    }

    /// The last of `records` with a key other than an id. A record that cannot be read might have any key, and counts.
    #[inline]
    pub fn last_with(&self, key: Key<'_>, records: Range<u32>) -> Checked<Option<Spot>> {
        let last = |list: &[Posting]| {
            let before = list.partition_point(|record| u32::from_le_bytes(*record) < records.end);
            list[..before].last().map(|record| u32::from_le_bytes(*record)).filter(|&record| record >= records.start)
        };
        let mut found = self.live.as_ref().and_then(|live| last(live.list_of(key)).max(last(&live.lost)));
        if let (None, Some(stored)) = (found, self.stored) {
            found = last(stored.list_of(key)?);
        }
        found.map(|record| Ok(Spot { record, byte: self.position(record)? as u32 })).transpose()
    }

    #[inline]
    pub fn may_have_id(&self, id: Key<'_>) -> Checked<bool> {
        let is_live = self.live.as_ref().is_some_and(|live| !(live.lost.is_empty() && live.list_of(id).is_empty()));
        Ok(is_live || self.stored.map_or(Ok(false), |stored| stored.may_have(id))?)
    }

    /// Of the first `count` records, those among which, or just after which, the first at or after a time is.
    pub fn around_time(&self, micros: u64, count: u32) -> Checked<Range<u32>> {
        let samples = |records: u32| records.div_ceil(RECORDS_PER_TIME) as usize;
        let stored_samples = samples(self.live.as_ref().map_or(count, |live| live.first.min(count)));
        let stored = self.stored.map(|stored| stored.file.numbers(stored.contents.times_at, 0, stored_samples));
        let live = self.live.as_ref().map(|live| live.times.get(..samples(count) - stored_samples).ok_or(Damaged));
        let earlier = |times: &[[u8; 8]]| times.partition_point(|time| u64::from_le_bytes(*time) < micros) as u32;
        let earlier = stored.transpose()?.map_or(0, earlier) + live.transpose()?.map_or(0, earlier);
        Ok(earlier.saturating_sub(1) * RECORDS_PER_TIME..(earlier * RECORDS_PER_TIME).min(count))
    }

    /// In two lists, of which the second follows the first.
    fn engine_records(&self) -> Checked<[&[Posting]; 2]> {
        let stored = self.stored.map_or(Ok(&[][..]), |stored| stored.list_of(Key::ENGINE))?;
        Ok([stored, self.live.as_ref().map_or(&[], |live| live.list_of(Key::ENGINE))])
    }

    /// How many of the first `count` records are users'.
    pub fn users_among(&self, count: u32) -> Checked<u32> {
        let engines: usize = self.engine_records()?.iter().map(|list| within(list, &(0..count)).len()).sum();
        count.checked_sub(engines as u32).ok_or(Damaged)
    }

    /// The shortest run from the segment's start that holds this many users' records.
    pub fn records_holding(&self, users: u32) -> Checked<u32> {
        let engine = self.engine_records()?.into_iter().flatten().map(Numbered::number);
        Ok(engine.fold(users, |count, record| count.saturating_add(u32::from(record < count))))
    }

    /// At least the first `wanted` records of `range` that match, if it has so many. `None` if the filter's prefixes
    /// take in too many keys. Among the matches for an id there may be records with another.
    pub fn select(
        &mut self,
        filter: &Filter,
        range: Range<u32>,
        reverse: bool,
        wanted: usize,
    ) -> Checked<Option<Matches>> {
        let mut matches = Matches { distances: Vec::new(), covered: range.end - range.start, keys: 0 };
        let most_keys = MAX_MERGED_KEYS + filter.names().len();
        let (search, keys) = (Search { range, reverse, wanted }, Wanted::AnyOf(filter));
        let merge = |matches: &mut Matches, list: &[Posting]| {
            matches.merge(list, &search);
            if matches.keys > most_keys { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        let split = self.live.as_ref().map_or(u32::MAX, |live| live.first);
        if let Some(stored) = self.stored.filter(|_| search.range.start < split) {
            for key in keys.names() {
                if key.space == Space::Id {
                    matches.merge(stored.candidates(key)?, &search);
                } else if let list @ [_, ..] = stored.list_of(key)? {
                    matches.merge(list, &search);
                }
            }
            stored.for_each_under(keys.prefixes(), |entry| Ok(merge(&mut matches, entry.postings(&stored.file)?)))?;
        }
        if let Some(live) = self.live.as_mut().filter(|_| search.range.end > split && matches.keys <= most_keys) {
            // A key is in both parts, and counts once towards the limit.
            let stored_keys = std::mem::take(&mut matches.keys);
            matches.merge(&live.lost, &search);
            live.for_each_list(keys, |list| merge(&mut matches, list));
            matches.keys = matches.keys.max(stored_keys);
        }
        matches.settle(wanted);
        Ok((matches.keys <= most_keys).then_some(matches))
    }
}

impl Matches {
    #[inline]
    fn merge(&mut self, list: &[impl Numbered], &Search { ref range, reverse, wanted }: &Search) {
        let before = |bound| list.partition_point(|record| record.number() < bound);
        if reverse {
            let records = list[..before(range.end)].iter().rev();
            self.add(records.map(|record| range.end.wrapping_sub(1).wrapping_sub(record.number())), wanted);
        } else {
            let records = list[before(range.start)..].iter();
            self.add(records.map(|record| record.number().wrapping_sub(range.start)), wanted);
        }
    }

    fn add(&mut self, distances: impl Iterator<Item = u32>, wanted: usize) {
        self.keys += 1;
        // One more than wanted, which marks how far the wanted ones cover.
        let covered = self.covered;
        self.distances.extend(distances.take_while(|&distance| distance < covered).take(wanted + 1));
        if self.distances.len() > 2 * wanted {
            self.settle(wanted);
        }
    }

    fn settle(&mut self, wanted: usize) {
        self.distances.sort_unstable();
        self.distances.dedup();
        if let Some(&next) = self.distances.get(wanted) {
            self.covered = next;
            self.distances.truncate(wanted);
        }
    }
}
