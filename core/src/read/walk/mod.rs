//! A position that moves through the log, one run of records at a time.
//!
//! A run lies in one segment, and is either scanned or a list of hits from the index. A walk holds its map weakly, so
//! an idle one does not keep a deleted segment on the disk.

mod guesses;
mod lone;
mod packed;
mod plan;
mod steps;

use std::ops::ControlFlow;
use std::sync::{Arc, Weak};

pub(crate) use self::guesses::Guesses;
use self::plan::Plan;
use self::steps::{PREFETCHED_HITS, prefetch_record};
use super::hiding::Hiding;
use crate::format::{Position, SegmentNumber};
use crate::index::Filter;
use crate::read::{Moment, ReadView};
use crate::store::SegmentMap;
use crate::store::epochs::Epochs;
use crate::store::scan::VERIFIED_AHEAD;
use crate::{Cursor, Error, ErrorKind, Record, Result};

const FIRST_HITS: usize = 64;
const MAX_HITS: usize = 4096;
const MAX_BLOCKS: usize = 16;

pub(crate) trait Visitor: FnMut(&Record) -> ControlFlow<()> {}
impl<F: FnMut(&Record) -> ControlFlow<()>> Visitor for F {}

/// Whom a walk is for, which decides what it gives and how far back it can go.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Audience {
    /// Users' records, from the floor on.
    Users,
    /// Puts and deletes, from the base on.
    Keys,
    /// Records of every kind, from the base on.
    Everything,
}

/// What a walk does about users' records that retention has taken from its way.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Losses {
    /// It fails for the floor, and passes over what rules drop.
    OfFloor,
    /// It also fails for what rules have dropped since it began, once packing has removed that.
    New,
    /// It fails for all.
    All,
    /// It goes on with whatever is retained.
    None,
}

pub(crate) struct Walk {
    audience: Audience,
    /// `None` gives the records of deleted topics too.
    hiding: Option<Hiding>,
    /// Whether its hiding has learnt of the rules.
    has_begun: bool,
    losses: Losses,
    /// It gives deleted and erased records with `hiding`, and remnants without.
    shows_more: bool,
    filter: Option<Arc<Filter>>,
    reverse: bool,
    /// The walk stands just before this offset.
    at: u64,
    /// Where that is in a segment, if it is known.
    place: Option<Position>,
    run: Run,
    wanted_hits: usize,
    wanted_blocks: usize,
    /// In this segment the filter has so many keys that looking at the records costs less than merging their lists.
    too_wide_in: Option<SegmentNumber>,
    epochs: Arc<Epochs>,
}

#[derive(Default)]
struct Run {
    map: Weak<SegmentMap>,
    /// Keeps a map that nothing else has.
    unpacked: Option<Arc<SegmentMap>>,
    end: Position,
    /// Where the walk stands once the run is used up.
    covers_to: u64,
    /// Offsets and their bytes, the next one last. `None` for a scan.
    hits: Option<Vec<(u64, usize)>>,
}

impl Walk {
    /// `epochs` has to cover `at`.
    pub fn new(filter: Option<Arc<Filter>>, reverse: bool, at: u64, epochs: Arc<Epochs>) -> Self {
        Self {
            audience: Audience::Users,
            hiding: Some(Hiding::new(0)),
            has_begun: false,
            losses: Losses::OfFloor,
            shows_more: false,
            filter,
            reverse,
            at,
            place: None,
            run: Run::default(),
            wanted_hits: FIRST_HITS,
            wanted_blocks: 1,
            too_wide_in: None,
            epochs,
        }
    }

    pub fn for_audience(self, audience: Audience) -> Self {
        Self { audience, hiding: self.hiding.filter(|_| audience == Audience::Users), ..self }
    }

    /// Has the deletions of topics before this offset count, even if readers cannot see them yet.
    pub fn know_up_to(&mut self, horizon: u64) {
        self.hiding = Some(Hiding::new(horizon));
    }

    pub fn show_hidden(&mut self) {
        self.hiding = None;
    }

    /// Gives what is deleted or erased, as long as it is stored. Rules still apply.
    pub fn show_deleted(&mut self) {
        self.shows_more = true;
    }

    /// Gives whatever is stored of users' records.
    pub fn show_remnants(&mut self) {
        (self.hiding, self.shows_more) = (None, true);
    }

    /// Applies the rules as of a moment. Otherwise that happens at the first step.
    #[inline]
    pub fn begin(&mut self, reads: &ReadView, as_of: Option<Moment>, losses: Losses) -> Result<()> {
        (self.has_begun, self.losses) = (true, losses);
        let Some(hiding) = &mut self.hiding else { return Ok(()) };
        hiding.add_rules(reads, self.filter.as_deref(), as_of)?;
        if losses == Losses::All { hiding.check_resume(reads, self.filter.as_deref(), self.at) } else { Ok(()) }
    }

    /// Whether it gives deleted records, or remnants.
    pub fn shows_more(&self) -> bool {
        self.shows_more
    }

    /// The same walk, somewhere else.
    pub fn restarted(&self, at: u64, epochs: Arc<Epochs>) -> Self {
        Self::new(self.filter.clone(), self.reverse, at, epochs).for_audience(self.audience)
    }

    /// The same walk at the same place, which plans its next run anew.
    pub fn duplicate(&self) -> Self {
        let anew = self.restarted(self.at, self.epochs.clone());
        let Self { has_begun, losses, shows_more, place, wanted_hits, .. } = *self;
        Self {
            hiding: self.hiding.as_ref().map(Hiding::duplicate),
            has_begun,
            losses,
            shows_more,
            place,
            wanted_hits,
            ..anew
        }
    }

    /// Says how many records the caller expects to take.
    pub fn expecting(self, count: u64) -> Self {
        Self { wanted_hits: count.clamp(1, MAX_HITS as u64) as usize, ..self }
    }

    #[inline]
    pub fn at(&self) -> u64 {
        self.at
    }

    pub fn place(&self) -> Option<Position> {
        self.place
    }

    pub fn filter(&self) -> Option<&Arc<Filter>> {
        self.filter.as_ref()
    }

    pub fn cursor(&self) -> Cursor {
        self.epochs.cursor_before(self.at)
    }

    pub fn cursor_past(&self, offset: u64) -> Cursor {
        self.epochs.cursor_before(self.past(offset))
    }

    /// Moves forward over records that are known not to match.
    pub fn skip_to(&mut self, reads: &ReadView, offset: u64, place: Option<Position>) -> Result<()> {
        if offset > self.at || (offset == self.at && self.place.is_none()) {
            self.refresh_epochs(reads)?;
            (self.at, self.place, self.run) = (offset, place, Run::default());
        }
        Ok(())
    }

    /// Steps back before the record that was just returned.
    pub fn unread(&mut self, record: &Record) {
        self.at = record.offset + u64::from(self.reverse);
        match &mut self.run.hits {
            Some(hits) => hits.push((record.offset, record.start)),
            None => self.place = Some(record.place()),
        }
    }

    /// Where the walk stood when it had just returned the record with this offset.
    fn past(&self, offset: u64) -> u64 {
        offset + u64::from(!self.reverse)
    }

    /// Goes back to there.
    pub fn return_past(&mut self, offset: u64) {
        (self.at, self.place, self.run) = (self.past(offset), None, Run::default());
    }

    /// The next record, short of the offset `bound`.
    #[inline]
    pub fn next(&mut self, reads: &ReadView, bound: u64) -> Result<Option<Record>> {
        self.visit_until::<1>(reads, bound, |_| ControlFlow::Break(())).inspect_err(|error| reads.store.suspect(error))
    }

    /// Lends each record in turn, which saves counting references to the map.
    #[inline]
    pub fn visit(&mut self, reads: &ReadView, bound: u64, visit: impl Visitor) -> Result<()> {
        self.visit_until::<VERIFIED_AHEAD>(reads, bound, visit)
            .map(drop)
            .inspect_err(|error| reads.store.suspect(error))
    }

    /// Lends the matches among the run's next `count` candidates, which takes no search. The one at which `visit`
    /// breaks off is left for the next call, and so is any error.
    #[inline(always)]
    pub fn visit_at_hand(&mut self, reads: &ReadView, count: u64, mut visit: impl Visitor) {
        let Some(map) = self.run.map.upgrade() else { return };
        let mut record = Record { map, start: 0, end: 0, offset: 0, epoch: Default::default() };
        let covers_to = self.run.covers_to;
        let flow = if self.run.hits.is_some() {
            self.follow_hits(reads, count, &mut record, &mut visit)
        } else {
            self.run.covers_to = covers_to.min(self.at + count);
            self.scan::<VERIFIED_AHEAD>(reads, &mut record, &mut visit)
        };
        self.run.covers_to = covers_to;
        if flow.is_ok_and(|flow| flow.is_break()) {
            self.unread(&record);
        }
    }

    /// Returns the record at which `visit` broke off.
    #[inline(always)]
    fn visit_until<const AHEAD: usize>(
        &mut self,
        reads: &ReadView,
        bound: u64,
        mut visit: impl Visitor,
    ) -> Result<Option<Record>> {
        let mut map = self.run.map.upgrade();
        loop {
            if let Some(map) = map {
                let mut record = Record { map, start: 0, end: 0, offset: 0, epoch: Default::default() };
                let flow = match self.run.hits {
                    Some(_) => self.follow_hits(reads, u64::MAX, &mut record, &mut visit),
                    None => self.scan::<AHEAD>(reads, &mut record, &mut visit),
                };
                match flow {
                    Ok(ControlFlow::Break(())) => return Ok(Some(record)),
                    // The next plan goes on from the floor.
                    Err(error) if self.losses != Losses::None || error.kind() != ErrorKind::Trimmed => {
                        return Err(error);
                    }
                    _ => {}
                }
            }
            map = self.refill(reads, bound)?;
            if map.is_none() {
                return Ok(None);
            }
        }
    }

    /// Begins the next run, and returns its map. `None` at the bound.
    fn refill(&mut self, reads: &ReadView, bound: u64) -> Result<Option<Arc<SegmentMap>>> {
        self.run = Run::default();
        if !self.has_begun {
            self.begin(reads, None, self.losses)?;
        }
        while if self.reverse { self.at > bound } else { self.at < bound } {
            self.refresh_epochs(reads)?;
            let plan = reads.with_view(|view| self.plan(reads, view, bound))?;
            if matches!(self.losses, Losses::New | Losses::All) && reads.control().may_have_rules() {
                self.check_plan(reads, &plan, bound)?;
            }
            match plan {
                // Only headers that contradict each other lead backwards, and they would for ever.
                Plan::SkipTo(offset) if offset == self.at || (offset < self.at) != self.reverse => {
                    let what = format!("the headers in it disagree about where offset {} is", self.at);
                    return Err(Error::corrupt(reads.store.layout().segments().path(), what));
                }
                Plan::SkipTo(offset) => (self.at, self.place) = (offset, None),
                Plan::TooWide(number) => {
                    (self.too_wide_in, self.wanted_hits) = (Some(number), self.wanted_hits.max(FIRST_HITS))
                }
                Plan::Run { run, map, place, keys } => {
                    match &run.hits {
                        Some(hits) => {
                            hits.iter().rev().take(PREFETCHED_HITS).for_each(|&(_, at)| prefetch_record(&map, at));
                            // A wide filter pays for every key in each run, so it gets long runs.
                            self.wanted_hits = self.wanted_hits.max(4 * hits.len()).min(MAX_HITS).max(keys);
                        }
                        None => prefetch_record(&map, place.unwrap_or_default().byte()),
                    }
                    self.wanted_blocks = (self.wanted_blocks << u32::from(run.unpacked.is_some())).min(MAX_BLOCKS);
                    (self.run, self.place) = (run, place);
                    return Ok(Some(map));
                }
            }
        }
        self.hiding.as_mut().map(Hiding::rest);
        Ok(None)
    }

    /// A plan steps over what packing has removed, and may never come to the segment that lacks it.
    fn check_plan(&mut self, reads: &ReadView, plan: &Plan, bound: u64) -> Result<()> {
        let (Plan::SkipTo(to) | Plan::Run { run: Run { covers_to: to, .. }, .. }) = plan else { return Ok(()) };
        let Some(hiding) = &mut self.hiding else { return Ok(()) };
        let stretches = [*to, bound].map(|end| self.at.min(end)..self.at.max(end));
        hiding.check_step(reads, self.filter.as_deref(), stretches, self.losses)
    }

    #[inline]
    fn refresh_epochs(&mut self, reads: &ReadView) -> Result<()> {
        if self.epochs.count != reads.control().epoch_count().get() {
            self.epochs = reads.store.epochs()?;
        }
        Ok(())
    }
}

impl ReadView {
    /// The visible floor, if retention has dropped this offset.
    #[inline(always)]
    fn floor_above(&self, offset: u64) -> Option<u64> {
        #[cold]
        fn visible_floor(reads: &ReadView) -> u64 {
            reads.visible().floor.offset
        }
        if offset >= self.control().floor_hint().glimpse() {
            return None;
        }
        Some(visible_floor(self)).filter(|&floor| offset < floor)
    }

    #[cold]
    pub fn trimmed(&self, wanted: u64, floor: u64) -> Error {
        // Starting again at the end would meet the same error, for ever.
        let has_current_marks = !self.store.role.is_detached && !self.control().installing().get();
        if has_current_marks && floor > self.control().written().tail.offset {
            return Error::corrupt(self.store.layout().manifest().path(), "it has the log begin after its end");
        }
        self.store.epochs().map_or_else(|error| error, |epochs| Error::trimmed(wanted, epochs.cursor_before(floor)))
    }
}
