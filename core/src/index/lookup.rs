//! Questions to one segment's index, wherever it is kept. Records are numbered from the segment's first.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use super::filter::{Filter, Key, Space, Wanted};
use super::key_cursor::Spot;
use super::live::LiveIndex;
use super::stored::StoredIndex;
use super::{Checked, Damaged, Numbered, Posting, RECORDS_PER_TIME};
use crate::sys::prefetch::prefetch;

const MAX_MERGED_KEYS: usize = 2048;

pub(super) enum Source<'a> {
    Live(&'a mut LiveIndex),
    Stored(&'a Arc<StoredIndex>),
}

pub(crate) struct SegmentIndex<'a>(pub(super) Source<'a>);

/// The first matches in a range, in the order of reading.
pub(crate) struct Selection {
    /// How far each match is from the end of the range at which reading starts.
    pub distances: Vec<u32>,
    /// Within this distance there is no other match.
    pub covered: u32,
    /// How many keys had to be consulted.
    pub keys: usize,
}

/// What a [`Selection`] is taken from.
struct Window {
    range: Range<u32>,
    reverse: bool,
    wanted: usize,
}

impl SegmentIndex<'_> {
    /// The byte at which a record begins.
    #[inline]
    pub fn position(&self, record: u32) -> Checked<usize> {
        Ok(match &self.0 {
            Source::Live(live) => u32::from_le_bytes(*live.positions.get(record as usize).ok_or(Damaged)?),
            Source::Stored(stored) => stored.position(record)?,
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
        match &self.0 {
            Source::Live(live) => live.positions.as_flattened().as_ptr(),
            Source::Stored(stored) => stored.file.unverified(0, 0).as_ptr(),
        }
    }

    /// The last of `records` with a key other than an id. A record that cannot be read might have any key, and counts.
    #[inline]
    pub fn last_with(&self, key: Key<'_>, records: Range<u32>) -> Checked<Option<Spot>> {
        let last = |list: &[Posting]| {
            let before = list.partition_point(|record| u32::from_le_bytes(*record) < records.end);
            list[..before].last().map(|record| u32::from_le_bytes(*record)).filter(|&record| record >= records.start)
        };
        let found = match &self.0 {
            Source::Live(live) => last(live.list_of(key)).max(last(&live.lost)),
            Source::Stored(stored) => last(stored.list_of(key)?),
        };
        found.map(|record| Ok(Spot { record, byte: self.position(record)? as u32 })).transpose()
    }

    /// Of the first `count` records, those among which, or just after which, the first at or after a time is.
    pub fn around_time(&self, micros: u64, count: u32) -> Checked<Range<u32>> {
        let samples = count.div_ceil(RECORDS_PER_TIME) as usize;
        let times = match &self.0 {
            Source::Live(live) => live.times.get(..samples).ok_or(Damaged)?,
            Source::Stored(stored) => stored.file.numbers(stored.contents.times_at, 0, samples)?,
        };
        let earlier = times.partition_point(|time| u64::from_le_bytes(*time) < micros) as u32;
        Ok(earlier.saturating_sub(1) * RECORDS_PER_TIME..(earlier * RECORDS_PER_TIME).min(count))
    }

    fn engine_records(&self) -> Checked<&[Posting]> {
        match &self.0 {
            Source::Live(live) => Ok(live.list_of(Key::ENGINE)),
            Source::Stored(stored) => stored.list_of(Key::ENGINE),
        }
    }

    /// How many of the first `count` records are users'.
    pub fn users_among(&self, count: u32) -> Checked<u32> {
        let engines = self.engine_records()?.partition_point(|record| u32::from_le_bytes(*record) < count);
        count.checked_sub(engines as u32).ok_or(Damaged)
    }

    /// The shortest run from the segment's start that holds this many users' records.
    pub fn records_holding(&self, users: u32) -> Checked<u32> {
        let engine = self.engine_records()?.iter().map(|record| u32::from_le_bytes(*record));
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
    ) -> Checked<Option<Selection>> {
        let mut selection = Selection { distances: Vec::new(), covered: range.end - range.start, keys: 0 };
        let most_keys = MAX_MERGED_KEYS + filter.names().len();
        let (window, keys) = (Window { range, reverse, wanted }, Wanted::AnyOf(filter));
        let merge = |selection: &mut Selection, list: &[Posting]| {
            selection.merge(list, &window);
            if selection.keys > most_keys { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        match &mut self.0 {
            Source::Live(live) => {
                selection.merge(&live.lost, &window);
                live.for_each_list(keys, |list| merge(&mut selection, list));
            }
            Source::Stored(stored) => {
                for key in keys.names() {
                    if key.space == Space::Id {
                        selection.merge(stored.candidates(key)?, &window);
                    } else if let list @ [_, ..] = stored.list_of(key)? {
                        selection.merge(list, &window);
                    }
                }
                stored.for_each_under(keys.prefixes(), |list| merge(&mut selection, list))?;
            }
        }
        selection.settle(wanted);
        Ok((selection.keys <= most_keys).then_some(selection))
    }
}

impl Selection {
    #[inline]
    fn merge(&mut self, list: &[impl Numbered], &Window { ref range, reverse, wanted }: &Window) {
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
