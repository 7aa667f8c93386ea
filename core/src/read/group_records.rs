//! A group's records, read from the log.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use super::group_keys::{TurnTaker, key_bytes};
use super::group_writes::restore;
use super::hiding::{self, Hiding};
use super::{AsOf, KeyStream, ReadView, Walk};
use crate::format::keyed::namespace;
use crate::format::record::{KIND_REMNANT, TAG_BROADCAST, TAG_KEY_HASH, TAG_REASON, TAG_ROUTING_KEY, TAG_TO};
use crate::format::u64_at;
use crate::group_protocol::{Definition, Fate, GroupRecords, Key, Micros, Next, Route, Routed};
use crate::index::{Counted, Filter};
use crate::{Reason, Record, Result};

/// Fewer offsets than this are read about as quickly as they are counted.
const MIN_COUNTED_OFFSETS: u64 = 256;
/// Bounds the memory of a count.
const MAX_DELETIONS: usize = 1 << 17;

type Deletions = HashMap<Vec<u8>, u64>;

impl Routed for Record {
    #[inline]
    fn offset(&self) -> u64 {
        self.offset
    }

    #[inline]
    fn route(&self) -> Route<'_> {
        let mut route = Route::default();
        for (tag, value) in self.bytes().fields() {
            match tag {
                TAG_ROUTING_KEY => route.key = Some(Route::hash(value)),
                TAG_KEY_HASH => route.key = Some(u64_at(value, 0)),
                TAG_TO => route.to = Some(value),
                TAG_BROADCAST => route.is_broadcast = true,
                _ => {}
            }
        }
        route
    }

    fn size_bytes(&self) -> usize {
        self.size_bytes()
    }

    #[inline]
    fn is_redriven(&self) -> bool {
        self.map.is_unpacked && self.bytes().tagged(TAG_REASON).next().is_some()
    }
}

pub(crate) struct StoredRecords {
    reads: Arc<ReadView>,
    group: String,
    /// One for each of the group's selections, oldest first.
    takers: Vec<TurnTaker>,
    /// It reads the log as it was at this offset, or else as it is.
    end: Option<u64>,
    walk: Option<Walk>,
    /// As a subscription does, a member applies the rules as of its start, so that one at the tail loses nothing.
    hiding: Hiding,
    /// Those after the start of a count, once one has begun. `None` within if there are too many.
    deletions: Option<Option<Deletions>>,
}

impl StoredRecords {
    pub fn new(reads: &Arc<ReadView>, group: &str, definition: &Definition, end: Option<u64>) -> Result<Self> {
        let (takers, mut hiding) = (TurnTaker::of(group, definition), Hiding::new(0));
        hiding.add_rules(reads, takers.last().and_then(|taker| taker.filter.as_deref()), None)?;
        Ok(Self { reads: reads.clone(), group: group.to_owned(), takers, end, walk: None, hiding, deletions: None })
    }

    #[inline]
    pub fn taker_at(&self, offset: u64) -> &TurnTaker {
        let earlier = &self.takers[..self.takers.len() - 1];
        &self.takers[earlier.partition_point(|taker| taker.offsets.end <= offset)]
    }

    /// Whether a rule may have dropped any of the group's records.
    pub fn is_ruled(&self) -> bool {
        self.hiding.ruled_below > 0
    }

    fn filter(&self) -> Option<&Filter> {
        self.taker_at(u64::MAX).filter.as_deref()
    }

    /// What follows an offset, given what a read from there by its taker's filter found.
    #[inline]
    pub fn select(&mut self, from: u64, found: Result<Record, u64>) -> Next<Record> {
        let taker = self.taker_at(from);
        match found {
            Ok(Record { offset, .. }) | Err(offset) if offset >= taker.offsets.end => {
                Next::NoneBefore(taker.offsets.end)
            }
            Ok(record) if taker.excludes(record.bytes()) => Next::NoneBefore(record.offset + 1),
            Ok(record) => Next::Record(record),
            Err(end) => {
                self.hiding.rest();
                self.takers.iter_mut().for_each(TurnTaker::rest);
                Next::End(end)
            }
        }
    }

    /// Whether a record that was owed when it was read has been deleted since.
    #[inline]
    pub fn is_unwanted(&mut self, record: &Record) -> bool {
        record.offset < self.reads.control().hidden_hint().glimpse() && matches!(self.fate(record), Ok(Fate::Unwanted))
    }

    fn walk_from(&self, offset: u64, filter: Option<Arc<Filter>>) -> Result<Walk> {
        let floor = self.floor();
        if offset < floor {
            return Err(self.reads.trimmed(offset, floor));
        }
        let mut walk = Walk::new(filter, false, offset, self.reads.store.epochs()?);
        walk.show_remnants();
        Ok(walk)
    }

    /// The topics that were deleted after an offset. `None` if listing them costs more than reading the records.
    fn deletions_after(&self, from: u64, end: u64) -> Result<Option<Deletions>> {
        let (reads, mut deletions) = (&*self.reads, Deletions::default());
        let book = reads.rule_book(0)?;
        if !book.erasures.is_empty() || book.has_ruled(self.filter(), |_| true) {
            return Ok(None);
        }
        if reads.visible().hidden_end <= from {
            return Ok(Some(deletions));
        }
        let (mut all, _) = KeyStream::of_visible(reads, &[namespace::HIDDEN])?;
        for _ in from..end {
            let Some(deletion) = all.next(reads)? else { return Ok(Some(deletions)) };
            if deletion.last.offset > from {
                deletions.insert(deletion.key[1..].to_vec(), deletion.last.verified_offset(reads)?);
            }
            if deletions.len() > MAX_DELETIONS {
                break;
            }
        }
        Ok(None)
    }
}

impl GroupRecords for StoredRecords {
    type Record = Record;

    fn next(&mut self, from: u64) -> Result<Next<Record>> {
        let filter = &self.taker_at(from).filter;
        let goes_on =
            |walk: &Walk| walk.at() == from && walk.filter().map(Arc::as_ptr) == filter.as_ref().map(Arc::as_ptr);
        if !self.walk.as_ref().is_some_and(goes_on) {
            self.walk = Some(self.walk_from(from, filter.clone())?.expecting(64));
        }
        let end = self.end.unwrap_or_else(|| self.reads.visible().tail.offset);
        let found = self.walk.as_mut().map_or(Ok(None), |walk| walk.next(&self.reads, end))?;
        Ok(self.select(from, found.ok_or(end)))
    }

    fn get(&mut self, offset: u64) -> Result<Option<Record>> {
        let end = self.reads.visible().tail.offset.min(offset.saturating_add(1));
        let found = self.walk_from(offset, None)?.expecting(1).next(&self.reads, end)?;
        // Only a redrive gives a group one of its own dead letters.
        Ok(found.map(|record| restore(&record, &self.group).unwrap_or(record)))
    }

    #[inline]
    fn fate(&mut self, record: &Record) -> Result<Fate> {
        let (bytes, offset, [earlier @ .., taker]) = (record.bytes(), record.offset, &self.takers[..]) else {
            return Ok(Fate::Owed);
        };
        let filter = taker.filter.as_deref();
        if bytes.kind() == Some(KIND_REMNANT) {
            return Ok(if bytes.remnant_reason() == Some(Reason::Expired) { Fate::Lost } else { Fate::Unwanted });
        }
        let is_earlier = !earlier.is_empty() && offset < taker.offsets.start && !record.is_redriven();
        if is_earlier && filter.is_some_and(|filter| !filter.matches(bytes)) {
            return Ok(Fate::Unwanted);
        }
        if !self.hiding.may_hide(&self.reads, offset) {
            return Ok(Fate::Owed);
        }
        // The topics that a dead letter came from do not keep it. Its own does.
        let letter =
            record.is_redriven().then(|| self.walk_from(offset, None)?.next(&self.reads, offset + 1)).transpose();
        let letter = match letter {
            Err(error) if error.may_pass() => return Err(error),
            letter => letter.ok().flatten().flatten(),
        };
        let (record, filter) = letter.as_ref().map_or((record, filter), |it| (it, None));
        let (fate, present) =
            (self.hiding.fate(&self.reads, filter, record.bytes(), offset, &record.map)?, earlier.len());
        Ok(match fate {
            hiding::Fate::Shown => Fate::Owed,
            hiding::Fate::Hidden => Fate::Unwanted,
            _ if letter.is_none() && self.takers[present].passes_over(&self.reads, bytes, offset)? => Fate::Unwanted,
            hiding::Fate::Dropped | hiding::Fate::Overtaken => Fate::Lost,
        })
    }

    fn count(&mut self, offsets: Range<u64>) -> Result<Option<(u64, u64)>> {
        let (from, end) = (offsets.start, offsets.end.min(self.end.unwrap_or(0)));
        if end.saturating_sub(from) < MIN_COUNTED_OFFSETS || self.taker_at(from).offsets.end < u64::MAX {
            return Ok(None);
        }
        if self.deletions.is_none() {
            self.deletions = Some(self.deletions_after(from, end)?);
        }
        let (Some(Some(deletions)), taker) = (&self.deletions, self.taker_at(from)) else { return Ok(None) };
        let (filter, except_topic) = (self.filter(), taker.dead_letter.as_bytes());
        let counted = Counted { filter, deletions, except_topic, excludes: &|record| taker.excludes(record) };
        self.reads.count_next_segment(from..end, &counted).map(Some)
    }

    fn floor(&self) -> u64 {
        self.reads.visible().floor.offset
    }

    fn thinned_to(&self, from: u64) -> Option<u64> {
        self.reads.visible().thinned_to(from)
    }

    fn value(&mut self, key: Key) -> Result<Option<(u64, Vec<u8>)>> {
        let as_of = self.end.map_or(AsOf::VISIBLE, AsOf::Offset);
        self.reads.read_key(&key_bytes(&self.group, key), as_of, |offset, put| (offset, put.data().to_vec()))
    }

    fn lease(&self) -> Micros {
        self.reads.control().member_lease().get()
    }
}
