//! Plans the jobs that pay.
//!
//! A segment is written anew once for its age, and then each time that half of it is dead, so a byte is rewritten less
//! than twice on average. Folding resets the watches and the replicas that are behind it, so recent history is left alone
//! for an hour, unless a third of the whole log is dead.

use std::ops::Range;
use std::time::Duration;

use super::sieve::Sieve;
use super::weighing::{Scales, Weight};
use super::{Job, Packer};
use crate::Result;
use crate::format::{SegmentNumber, Settings, micros, segment_header};
use crate::store::{Bounds, View};

const GRACE: Duration = Duration::from_secs(3600);
pub(super) const SHORT_GRACE: Duration = Duration::from_secs(5);
/// So much dead weight, or four segments of it, may shorten the grace.
const PRESSING_BYTES: u64 = 16 << 20;
/// The next survey hurries once the log has grown by this part.
const GROWTH_SHARE: u64 = 32;
/// No segment is sealed early for less.
const MIN_SEALED_BYTES: u64 = 64 << 10;
/// Nor does a compaction fold for less, if only superseded values are dead.
const MIN_FOLDED_BYTES: u64 = 256 << 10;

#[derive(Clone, Copy)]
pub(super) struct Surveyed {
    pub bounds: Bounds,
    pub weight: Weight,
    /// The offset that the base has to reach before its dead weight can go.
    needs_base: u64,
    is_compressed: bool,
    /// It has records of the next segment too, from a join that was cut short.
    has_excess: bool,
    pub is_archived: bool,
}

impl Packer<'_> {
    pub(super) fn survey(&mut self) -> Result<()> {
        let (view, store) = (self.view()?, self.it.store());
        let all = self.plan(true)?;
        let (settings, now, latest) = (view.head.settings(), store.time().trusted, view.head.tail.timestamp);
        let uncompressed =
            all.iter().find(|it| it.bounds.sealed && !it.is_compressed && !view.is_compacted(&it.bounds));
        let by_age = uncompressed
            .zip(settings.compress_after)
            .map(|(it, age)| it.bounds.end.timestamp.saturating_add(micros(age)));
        let graces = [SHORT_GRACE, long_grace(&settings)].map(|grace| latest + micros(grace) + 1);
        let by_grace = graces.into_iter().filter(|_| view.head.tail.keyed_end > 0);
        let shortest = self.it.reads.rule_book(0)?.ages().min();
        let by_rules = shortest.map(|age| now + micros((age / 4).clamp(Duration::from_secs(1), GRACE)));
        let due = by_grace
            .filter(|&due| due > now)
            .chain(by_age.map(|due| due.max(now + micros(SHORT_GRACE) / 5)))
            .chain(by_rules)
            .chain(self.next_weighing(&view)?.map(|due| due.max(now + micros(SHORT_GRACE) / 5)));
        // One job makes the next: what is sealed can be folded, and what is thinned can be joined.
        let due = if self.memory.jobs.is_empty() { due.min().unwrap_or(u64::MAX) } else { 0 };
        self.memory.surveyed = Some((view.head.tail.position, due));
        let growth_bytes = (stored_bytes(&all) / GROWTH_SHARE).max(pressing_bytes(&settings));
        let gains = self.memory.jobs.iter().any(|job| matches!(job, Job::Seal(_) | Job::Fold(_) | Job::Rewrite(..)));
        self.memory.pace.is_gaining = gains && all.iter().any(is_mostly_dead);
        self.memory.pace.note_survey(view.head.tail, now, growth_bytes);
        Ok(())
    }

    /// Without `thins` it only joins.
    pub(super) fn plan(&mut self, thins: bool) -> Result<Vec<Surveyed>> {
        let (view, store) = (self.view()?, self.it.store());
        let settings = view.head.settings();
        let is_tight = |all: &[Surveyed]| settings.max_bytes.is_some_and(|limit| dead_bytes(all) >= limit / 8);
        let mut grace = if self.is_forced || settings.max_bytes.is_some() {
            Duration::ZERO
        } else {
            SHORT_GRACE.min(long_grace(&settings))
        };
        let (may_thin, archived) = (!self.only_compresses(), self.archived_to_weigh(&view, thins)?);
        let mut all = self.weigh_all(&view, grace, thins && may_thin, &archived)?;
        let total_bytes = stored_bytes(&all);
        let is_pressing = dead_bytes(&all) >= pressing_bytes(&settings).max(total_bytes / 3);
        let fitting = if self.is_forced || is_tight(&all) {
            Duration::ZERO
        } else if is_pressing {
            SHORT_GRACE.min(long_grace(&settings))
        } else {
            long_grace(&settings)
        };
        if fitting != grace && all.iter().any(is_mostly_dead) {
            all = self.weigh_all(&view, fitting, thins && may_thin, &archived)?;
        }
        grace = fitting;

        let horizon = self.offset_before(&view, grace)?;
        let settled =
            self.it.reads.segments().bounds(&view, self.settled_below().max(view.boundary.segment()))?.start.offset;
        let foldable =
            self.it.reads.segments().holding(&view, horizon)?.start.offset.min(settled).max(view.base.offset);
        let folds_for_values = all.iter().any(|it| it.weight.dead_users_bytes > 0)
            || dead_bytes(&all) >= MIN_FOLDED_BYTES.max(total_bytes / 16);
        let pays = |it: &&Surveyed| match self.is_forced {
            true => it.weight.dead_bytes() > 0 && (folds_for_values || it.needs_base <= view.base.offset),
            false => is_mostly_dead(it),
        };
        let (ready, waiting): (Vec<&Surveyed>, Vec<_>) =
            all.iter().filter(pays).partition(|it| it.needs_base <= foldable);
        let mut jobs = Vec::new();
        let is_dropping_by_age = !ready.is_empty() && self.it.reads.rule_book(0)?.ages().next().is_some();
        let is_log_time_old = store.time().trusted.saturating_sub(view.head.tail.timestamp) > micros(SHORT_GRACE) / 5;
        if is_dropping_by_age && is_log_time_old && self.it.committer.leads() && !self.is_forced {
            jobs.push(Job::Tick);
        }
        let active = self.it.reads.segments().bounds(&view, view.head.tail.segment())?.start.offset;
        let unsealed =
            waiting.iter().filter(|it| it.needs_base > active).map(|it| it.weight.freed_bytes()).sum::<u64>();
        if unsealed
            >= MIN_SEALED_BYTES.min(settings.roll_bytes() / 2).max(if is_pressing { dead_bytes(&all) / 4 } else { 0 })
        {
            jobs.push(Job::Seal(active + 1));
        }
        // A search stops at the first dead record, and so does not know what the others need.
        let needs = |it: &&Surveyed| if self.is_forced && folds_for_values { foldable } else { it.needs_base };
        let base = ready.iter().map(needs).max().unwrap_or(0).max(view.base.offset);
        let has_frames = |it: &Surveyed| {
            store.layout().segment(it.bounds.number()).size_bytes() > Some(segment_header::SIZE_BYTES as u64)
        };
        if base > view.base.offset || all.iter().any(|it| view.is_compacted(&it.bounds) && has_frames(it)) {
            jobs.push(Job::Fold(base));
        }
        let old_before =
            settings.compress_after.map_or(0, |age| if self.is_forced { u64::MAX } else { store.time_before(age) });
        let pressed = if settings.compress_after.is_some() { self.it.pressed_offset(&view)? } else { 0 };
        let is_old = |Surveyed { bounds, is_compressed, .. }: &Surveyed| {
            !is_compressed
                && (bounds.end.timestamp < old_before || bounds.end.offset <= pressed)
                && !bounds.offsets().is_empty()
        };
        let is_ready = |it: &Surveyed| ready.binary_search_by_key(&it.bounds.number(), |it| it.bounds.number()).is_ok();
        let rewrites: Vec<_> = (all
            .iter()
            .filter(|it| it.bounds.end.offset <= settled && it.bounds.sealed && !view.is_compacted(&it.bounds)))
        .filter(|it| {
            thins && (is_ready(it) || is_old(it) || it.has_excess) && !self.memory.damaged.contains(&it.bounds.number())
        })
        .map(|it| {
            Job::Rewrite(
                it.bounds.number()..=it.bounds.number(),
                it.weight.bytes - it.weight.dead_bytes() * u64::from(is_ready(it)),
            )
        })
        .collect();
        jobs.extend(if rewrites.is_empty() && may_thin { self.joins(&view, &all) } else { rewrites });
        // Retention folds too, and so does another process.
        let has_folded = std::mem::replace(&mut self.memory.base, view.base) != view.base && view.head.hidden_end > 0;
        if !self.is_forced && (!ready.is_empty() || (has_folded && self.has_spent_deletions()?)) {
            jobs.push(Job::Tidy);
        }
        (self.memory.jobs, self.memory.cutoffs) = (jobs.into(), None);
        Ok(all)
    }

    pub(super) fn offset_before(&self, view: &View, age: Duration) -> Result<u64> {
        if age.is_zero() || view.head.tail.keyed_end == 0 {
            return Ok(view.head.tail.offset);
        }
        let (reads, time) = (&self.it.reads, self.it.store().time_before(age));
        // Within a busy active segment, a better answer would take indexing it, and within an archived one a request.
        let bounds = reads.segments().find(view, |start| start.timestamp < time)?;
        if bounds.sealed && reads.segments().stub(&bounds).is_none() {
            reads.offset_at_time(view, time)
        } else {
            Ok(if bounds.end.timestamp < time { bounds.end.offset } else { bounds.start.offset })
        }
    }

    /// As of a while ago. Segments without a file are left out.
    fn weigh_all(
        &mut self,
        view: &View,
        age: Duration,
        weighs: bool,
        archived: &Range<SegmentNumber>,
    ) -> Result<Vec<Surveyed>> {
        let (reads, as_of) = (&*self.it.reads, self.offset_before(view, age)?);
        let now = if self.it.committer.leads() { u64::MAX } else { view.head.tail.timestamp }
            .min(self.it.store().time().trusted);
        let scales = (weighs && view.head.tail.keyed_end > 0).then(|| Sieve::new(reads, as_of, now)).transpose()?;
        let (mut scales, mut all) = (scales.map(|sieve| Scales { reads, sieve, as_of }), Vec::new());
        self.memory.mostly_users.retain(|&(number, _)| number >= view.boundary.segment());
        let mut next = view.boundary.segment();
        while next <= view.head.tail.segment() {
            self.it.store().check_open()?;
            let bounds = reads.segments().bounds(view, next)?;
            next += 1;
            if bounds.offsets().is_empty() {
                next = next.max(reads.segments().holding(view, bounds.end.offset)?.number());
                continue;
            }
            let is_archived = view.head.settings().has_had_archive && reads.segments().stub(&bounds).is_some();
            let is_due = !is_archived || archived.contains(&bounds.number());
            match self.weigh(
                view,
                bounds,
                is_archived,
                scales.as_mut().filter(|it| is_due && bounds.start.offset < it.as_of),
            ) {
                // Reads report damage, and retention may have been quicker.
                Err(error) if !self.view()?.needs(&bounds) || (error.is_unreadable() && !self.is_forced) => {}
                surveyed => all.push(surveyed?),
            }
        }
        Ok(all)
    }

    fn weigh(
        &mut self,
        view: &View,
        bounds: Bounds,
        is_archived: bool,
        scales: Option<&mut Scales<'_>>,
    ) -> Result<Surveyed> {
        let mut surveyed = Surveyed {
            bounds,
            weight: Weight::default(),
            needs_base: bounds.end.offset,
            is_compressed: bounds.is_packed,
            has_excess: false,
            is_archived,
        };
        if view.is_compacted(&bounds) {
            return Ok(surveyed);
        }
        let hides = view.head.has_rules() || view.head.hidden_end > bounds.start.offset;
        let has_values = !is_archived
            && bounds.end.offset - bounds.start.offset > bounds.end.users - bounds.start.users.min(bounds.end.users)
            && (self.is_forced || !self.memory.mostly_users.contains(&(bounds.number(), bounds.is_packed)));
        let scales = scales.filter(|_| hides || has_values);
        let is_looked_into = scales.is_some() || bounds.end.offset <= view.base.offset;
        let pack =
            (bounds.is_packed && is_looked_into).then(|| self.it.reads.segments().pack(bounds.number())).transpose()?;
        let raw_bytes = bounds.end.frame_bytes.saturating_sub(bounds.start.frame_bytes);
        let bytes = pack.as_ref().map_or(raw_bytes, |pack| pack.summary.record_bytes);
        let stored_bytes = match &pack {
            Some(pack) => pack.stored_bytes(),
            None if bounds.is_packed && view.head.tail.keyed_end > 0 => {
                self.it.store().layout().segment(bounds.number()).size_bytes().unwrap_or(0)
            }
            None => bytes,
        };
        if let Some(pack) = &pack {
            // Beside stubs, a file often has more than its share.
            surveyed.has_excess = pack.packed.end.offset > bounds.end.offset && !view.head.settings().has_had_archive;
            surveyed.is_compressed = pack.packed.is_compressed || is_archived;
        }
        if let Some(scales) = scales {
            scales.sieve.relies_on = 0;
            surveyed.weight = match &pack {
                _ if self.is_forced && !is_archived => scales.search(&bounds)?,
                Some(pack) => scales.sample_packed(pack, hides)?,
                None => scales.sample_raw(&bounds)?,
            };
            surveyed.needs_base = surveyed.needs_base.max(scales.sieve.relies_on);
            if bounds.sealed && 4 * surveyed.weight.own_bytes < stored_bytes && !self.is_forced {
                self.memory.mostly_users.insert((bounds.number(), bounds.is_packed));
            }
        }
        (surveyed.weight.bytes, surveyed.weight.stored_bytes) = (bytes, stored_bytes);
        Ok(surveyed)
    }
}

pub(super) fn long_grace(settings: &Settings) -> Duration {
    settings.compress_after.map_or(GRACE, |age| age.min(GRACE))
}

fn pressing_bytes(settings: &Settings) -> u64 {
    PRESSING_BYTES.min(4 * settings.roll_bytes())
}

fn stored_bytes(all: &[Surveyed]) -> u64 {
    all.iter().map(|it| it.weight.stored_bytes).sum()
}

fn dead_bytes(all: &[Surveyed]) -> u64 {
    all.iter().map(|it| it.weight.freed_bytes()).sum()
}

/// A small file is mostly its header and tables, so its records count too.
fn is_mostly_dead(Surveyed { weight, .. }: &Surveyed) -> bool {
    weight.dead_bytes() > 0
        && (2 * weight.freed_bytes() >= weight.stored_bytes || 2 * weight.dead_bytes() >= weight.bytes)
}
