//! Deletions, erasures and rules hide records at once, whatever packing has removed so far.
//!
//! A read by topic or prefix gives a record while one of the topics that it matches by keeps it. Any other read gives
//! it while any of its topics does. Deletions and erasures count as soon as they are visible. Rules are applied as of the
//! start of a read, so that a subscription at the tail misses nothing, and looks nothing up.

use std::ops::Range;
use std::sync::Arc;

use super::deletions::Deletions;
use super::overtaking::MAX_NAMES_REPORTED;
use super::{AsOf, Cutoffs, Losses, Moment, Overtaking, ReadView, RuleBook};
use crate::format::life::LAST_ERASURE_KEY;
use crate::format::record::{KIND_USER, RecordBytes, TAG_TOPIC};
use crate::index::{Filter, Space};
use crate::store::SegmentMap;
use crate::{Error, Record, Result};

/// For a filter with more names than this, hidden records are skipped one by one.
const MAX_NAMES_CONSULTED: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fate {
    Shown,
    /// Deleted or erased.
    Hidden,
    /// By a rule, before the read began.
    Dropped,
    /// By a rule, and packed away since the read began, or followed by records that are.
    Overtaken,
}

pub(crate) struct Hiding {
    /// Changes up to here count even if readers cannot see them yet.
    horizon: u64,
    deletions: Deletions,
    /// For the erasures in it, with the hint that it holds for.
    book: Option<(u64, Arc<RuleBook>)>,
    cutoffs: Option<Box<Cutoffs>>,
    overtaking: Overtaking,
    /// No record from here on is dropped.
    pub ruled_below: u64,
}

impl Hiding {
    /// One that knows no rules.
    pub fn new(horizon: u64) -> Self {
        let (deletions, overtaking) = (Deletions::new(AsOf::VisibleOr(horizon)), Overtaking::default());
        Self { horizon, deletions, book: None, cutoffs: None, overtaking, ruled_below: 0 }
    }

    /// Applies the rules as of a moment, or else as of now.
    #[inline]
    pub fn add_rules(&mut self, reads: &ReadView, filter: Option<&Filter>, mut since: Option<Moment>) -> Result<()> {
        self.cutoffs = Cutoffs::of(reads, filter, || {
            let since = since.get_or_insert_with(|| reads.moment().1);
            since.offset = since.offset.max(self.horizon);
            since.offset
        })?;
        self.overtaking = Overtaking::new(since.unwrap_or_default(), self.cutoffs.as_deref());
        self.ruled_below = self.cutoffs.as_ref().map_or(0, |cutoffs| cutoffs.as_of);
        Ok(())
    }

    pub fn duplicate(&self) -> Self {
        let cutoffs = self.cutoffs.as_ref().map(|cutoffs| Box::new(cutoffs.duplicate()));
        let overtaking = self.overtaking.duplicate();
        Self { cutoffs, overtaking, ruled_below: self.ruled_below, ..Self::new(self.horizon) }
    }

    #[inline(always)]
    pub fn may_hide(&self, reads: &ReadView, offset: u64) -> bool {
        offset < reads.control().hidden_hint().glimpse().max(self.ruled_below)
    }

    #[inline]
    pub fn hides_record(&mut self, reads: &ReadView, filter: Option<&Filter>, record: &Record) -> Result<bool> {
        let (bytes, offset) = (record.bytes(), record.offset());
        Ok(self.may_hide(reads, offset) && self.fate(reads, filter, bytes, offset, &record.map)? != Fate::Shown)
    }

    /// Of a user's record or a remnant in a map.
    #[cold]
    pub fn fate(
        &mut self,
        reads: &ReadView,
        filter: Option<&Filter>,
        record: RecordBytes<'_>,
        offset: u64,
        map: &SegmentMap,
    ) -> Result<Fate> {
        let (is_remnant, book) =
            (record.kind() != Some(KIND_USER), self.book(reads)?.filter(|it| !it.erasures.is_empty()).cloned());
        let erasures = || book.iter().flat_map(|book| &book.erasures).filter(|erasure| offset < erasure.offset);
        let is_erased = record.is_erased_remnant() || erasures().any(|erasure| erasure.takes(record, offset));
        let (by_topic, mut fate) = (filter.filter(|filter| filter.space == Space::Topic), Fate::Hidden);
        for topic in record.tagged(TAG_TOPIC).filter(|topic| by_topic.is_none_or(|filter| filter.has(topic))) {
            if offset < self.deletions.hidden_before(reads, topic)?
                || erasures().any(|erasure| erasure.topics.has(topic))
            {
                continue;
            }
            if offset < self.ruled_below && self.last_dropped(reads, topic)? >= Some(offset) {
                fate = if fate == Fate::Hidden { Fate::Dropped } else { fate };
            } else if is_erased {
                continue;
            } else if is_remnant || reads.is_packed_away(map, offset)? {
                // What hid the record may have been forgotten since, and then only a rule leaves a reason to report.
                let now = Cutoffs::of(reads, None, || reads.visible().tail.offset)?;
                let dropped = now.map(|mut cutoffs| cutoffs.last_dropped(reads, topic)).transpose()?.flatten();
                fate = if dropped >= Some(offset) { Fate::Overtaken } else { fate };
            } else if offset < self.ruled_below
                && self.overtaking.may_lack(reads, topic, offset + 1..self.ruled_below)?
            {
                // With later records missing, a count cannot tell whether this one was kept.
                fate = Fate::Overtaken;
            } else {
                return Ok(Fate::Shown);
            }
        }
        Ok(fate)
    }

    fn last_dropped(&mut self, reads: &ReadView, topic: &[u8]) -> Result<Option<u64>> {
        self.cutoffs.as_mut().map_or(Ok(None), |cutoffs| cutoffs.last_dropped(reads, topic))
    }

    fn book(&mut self, reads: &ReadView) -> Result<Option<&Arc<RuleBook>>> {
        let hint = reads.control().hidden_hint().get();
        if reads.control().may_have_rules() && self.book.as_ref().is_none_or(|(known, _)| *known != hint) {
            let is_settled = hint <= self.horizon.max(reads.visible().tail.offset);
            self.book = Some((if is_settled { hint } else { 0 }, reads.rule_book(self.horizon)?));
        }
        Ok(self.book.as_ref().map(|(_, book)| book))
    }

    /// Frees what it has learnt.
    pub fn rest(&mut self) {
        self.deletions.rest();
        self.book = None;
        self.overtaking = self.overtaking.duplicate();
        self.cutoffs.iter_mut().for_each(|cutoffs| **cutoffs = cutoffs.duplicate());
    }

    /// An offset before which everything that the filter matches is hidden or dropped.
    pub fn all_hidden_before(&mut self, reads: &ReadView, filter: &Filter) -> Result<u64> {
        if filter.space != Space::Topic || !filter.prefixes().is_empty() || filter.names().len() > MAX_NAMES_CONSULTED {
            return Ok(0);
        }
        filter.names().iter().try_fold(u64::MAX, |lowest, topic| {
            let kept_from = self.last_dropped(reads, topic)?.map_or(0, |last| last + 1);
            Ok(self.deletions.hidden_before(reads, topic)?.max(kept_from).min(lowest))
        })
    }

    /// Fails if a rule is known to have dropped records that a resume at an offset would pass. Those under a prefix are
    /// found as the walk comes to them.
    pub fn check_resume(&mut self, reads: &ReadView, filter: Option<&Filter>, at: u64) -> Result<()> {
        let Some(book) = self.cutoffs.as_ref().map(|cutoffs| cutoffs.book.clone()) else { return Ok(()) };
        let forgotten = Some(book.head.forgotten_before).filter(|&before| at < before);
        let forgotten = forgotten.filter(|_| book.has_ruled(filter, |keep| keep.max_age.is_some()));
        let mut losses = Vec::new();
        for (filter, topic) in filter.into_iter().flat_map(|it| it.names().iter().map(move |name| (it, name))) {
            let Some(last) = self.last_dropped_from(reads, topic, at)? else { continue };
            // A record is not lost while another of the filter's topics keeps it.
            let lost = match (filter.names(), filter.prefixes()) {
                ([_], []) => Some(last),
                _ => reads.visit_stored(Filter::one(Space::Topic, &topic[..]), at..last + 1, true, |it| {
                    let fate = self.fate(reads, Some(filter), it.bytes(), it.offset(), &it.map)?;
                    Ok(matches!(fate, Fate::Dropped | Fate::Overtaken))
                })?,
            };
            losses.extend(lost.map(|offset| (&topic[..], offset)));
        }
        if losses.is_empty() && forgotten.is_none() {
            return Ok(());
        }
        Err(dropped(reads, &losses, forgotten.unwrap_or(0)))
    }

    /// Fails if packing has removed, since the walk began, records that it is owed and would pass with a `step` of the
    /// `way` that it has left.
    #[inline]
    pub fn check_step(
        &mut self,
        reads: &ReadView,
        filter: Option<&Filter>,
        [step, way]: [Range<u64>; 2],
        losses: Losses,
    ) -> Result<()> {
        let (Self { deletions, cutoffs, overtaking, .. }, at) = (self, step.start);
        let lost = overtaking.lost_topics(reads, filter, [step, way], |topic| {
            let cutoffs = cutoffs.as_mut().filter(|_| losses != Losses::All);
            Ok(cutoffs.map_or(Ok(0), |it| it.kept_from(reads, topic))?.max(deletions.hidden_before(reads, topic)?))
        })?;
        lost.map_or(Ok(()), |topics| Err(Self::loss(reads, topics.iter().map(Vec::as_slice), at)))
    }

    /// The error for a walk that has come to records of some topics, from an offset on, which are dropped or overtaken.
    #[cold]
    pub fn loss<'a>(reads: &ReadView, topics: impl Iterator<Item = &'a [u8]>, offset: u64) -> Error {
        let (mut now, mut losses) = (Self::new(0), Vec::new());
        let found = now.add_rules(reads, None, None).and_then(|()| {
            for topic in topics {
                losses.extend(now.last_dropped_from(reads, topic, offset)?.map(|last| (topic, last)));
            }
            Ok(now.cutoffs.map_or(0, |cutoffs| cutoffs.book.head.forgotten_before))
        });
        match found {
            Ok(forgotten) => dropped(reads, &losses, (offset + 1).max(if losses.is_empty() { forgotten } else { 0 })),
            Err(error) => error,
        }
    }

    /// The topic's last dropped record, unless that is before an offset or deleted.
    fn last_dropped_from(&mut self, reads: &ReadView, topic: &[u8], from: u64) -> Result<Option<u64>> {
        let Some(last) = self.last_dropped(reads, topic)?.filter(|&last| last >= from) else { return Ok(None) };
        Ok((last >= self.deletions.hidden_before(reads, topic)?).then_some(last))
    }
}

/// For topics with the offsets of their last lost records. Its cursor is past those, and at `whole_from` or later.
fn dropped(reads: &ReadView, losses: &[(&[u8], u64)], whole_from: u64) -> Error {
    let names = losses.iter().take(MAX_NAMES_REPORTED).map(|(topic, _)| String::from_utf8_lossy(topic).into_owned());
    let offset = losses.iter().fold(whole_from, |offset, (_, last)| offset.max(last + 1));
    reads.cursor_before(offset).map_or_else(|error| error, |cursor| Error::dropped(names.collect(), cursor))
}

impl ReadView {
    /// The record's topics that have not been deleted since, up to `horizon` or as far as readers see.
    pub(crate) fn live_topics<'a>(&self, record: &'a Record, horizon: u64) -> Result<Vec<&'a [u8]>> {
        let (mut live, may_hide) = (Vec::new(), record.offset() < self.control().hidden_hint().get());
        for topic in record.bytes().tagged(TAG_TOPIC) {
            if !may_hide || self.hidden_before(topic, AsOf::VisibleOr(horizon))? <= record.offset() {
                live.push(topic);
            }
        }
        Ok(live)
    }

    /// Whether no topic by which a record matches keeps it now.
    #[inline]
    pub(crate) fn is_hidden(&self, filter: Option<&Filter>, record: &Record) -> Result<bool> {
        if record.bytes().kind() != Some(KIND_USER) {
            return Ok(true);
        }
        if !self.control().may_have_rules() && record.offset() >= self.control().hidden_hint().glimpse() {
            return Ok(false);
        }
        let mut hiding = Hiding::new(0);
        hiding.add_rules(self, filter, None).and_then(|()| hiding.hides_record(self, filter, record))
    }

    /// Whether an erasure has taken the record, or may have.
    pub(crate) fn is_erased(&self, record: &Record) -> Result<bool> {
        let is_pending = self.rule_book(0)?.erasures.iter().any(|it| it.takes(record.bytes(), record.offset()));
        let offset = record.offset();
        Ok(is_pending || (self.has_erased_after(offset)? && self.is_packed_away(&record.map, offset)?))
    }

    pub(super) fn has_erased_after(&self, offset: u64) -> Result<bool> {
        Ok(self.last_erasure()? > Some(offset))
    }

    /// An offset in the append of the latest erasure, just past the erasure itself.
    pub fn last_erasure(&self) -> Result<Option<u64>> {
        if self.control().may_have_rules() {
            self.read_key(LAST_ERASURE_KEY, AsOf::VISIBLE, |at, _| at)
        } else {
            Ok(None)
        }
    }

    /// Whether the map's file has been replaced by one without this record. Once the segment is deleted nothing tells
    /// which of its records were erased, so that goes for all that are older than an erasure.
    fn is_packed_away(&self, map: &SegmentMap, offset: u64) -> Result<bool> {
        let is_gone = || offset < self.control().floor_hint().get() && offset < self.store.view().boundary.offset;
        if !is_gone() && self.is_thinned_out(map, offset)? {
            return Ok(true);
        }
        Ok(is_gone() && self.has_erased_after(offset)?)
    }

    fn is_thinned_out(&self, map: &SegmentMap, offset: u64) -> Result<bool> {
        if u64::from(map.number) >= self.control().switched_below().glimpse() {
            return Ok(false);
        }
        self.notice_switches();
        if map.generation == self.segments().generation() {
            return Ok(false);
        }
        let Some(pack) = self.pack_holding(offset)?.filter(|pack| pack.packed.is_thinned) else { return Ok(false) };
        Ok(pack.entry(offset)?.is_none_or(|(_, entry)| entry.is_remnant()))
    }
}
