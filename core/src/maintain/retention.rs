//! Moves the floor as the limits say.
//!
//! Every step is safe to repeat and to race with, so no lock between processes covers a whole pass.

use std::collections::BTreeMap;
use std::sync::{MutexGuard, TryLockError};
use std::time::Duration;

use super::Maintainer;
use super::reclaim::Reclaimed;
use super::{IDLE, TICK};
use crate::base::RunName;
use crate::format::{Floor, Mark, SegmentNumber};
use crate::index::Span;
use crate::read::past_the_end;
use crate::store::View;
use crate::store::{archive, reserve};
use crate::sys::clock::{Deadline, PATIENCE};
use crate::sys::threads::lock;
use crate::sys::{boot, file};
use crate::{Error, ErrorKind, Result};

/// The manifest, the control file, the reserve and the other small files.
const FIXED_BYTES: u64 = 112 << 10;

#[derive(Default)]
pub(super) struct LastPass {
    /// What the directory's size depended on when it was last found within its limit.
    within_limit: Option<[u64; 5]>,
    pub reclaimed: Reclaimed,
    tallied: super::tallies::Tallied,
}

impl Maintainer {
    /// Runs a pass unless some process has just done so. Returns how long the next can wait if nothing is written.
    pub(super) fn retain_if_due(&self) -> Result<Duration> {
        let (written, last, now) = (self.reads.control().written(), self.reads.control().retained_at(), boot::micros());
        let has_rolled =
            lock(&self.retention).within_limit.is_some_and(|[active, ..]| active != written.tail.segment().into());
        if !has_work(&written) {
            self.fit_key_reserve(&Deadline::after(PATIENCE))?;
        } else if has_rolled || now.abs_diff(last.get()) >= TICK.as_micros() as u64 / 2 {
            last.set(now);
            self.apply_retention(&Deadline::after(PATIENCE))?;
        }
        let by_age = written.settings().max_age.map_or(IDLE, |age| (age / 100).clamp(TICK, 10 * TICK));
        Ok(if lock(&self.retention).reclaimed.has_departed() { TICK } else { by_age })
    }

    /// Drops what the limits say, and frees the space.
    pub fn apply_retention(&self, deadline: &Deadline) -> Result<()> {
        // Appends can wait for this. While the archive fails, it goes by whole segments.
        if has_work(&self.reads.control().written()) { archive::briefly(|| self.retain(deadline)) } else { Ok(()) }
    }

    fn retain(&self, deadline: &Deadline) -> Result<()> {
        let mut memory = self.lock_retention(deadline)?;
        let (head, floors, over_bytes, size_inputs) = self.reads.with_view(|view| {
            let settings = view.head.settings();
            let generation = self.reads.control().index_generation().get();
            let size_inputs = settings.max_bytes.map(|limit| {
                let oversize = (view.head.tail.position.byte() as u64).max(settings.roll_bytes());
                [
                    view.head.tail.segment().into(),
                    generation,
                    limit,
                    oversize,
                    self.reads.control().packing_bytes().get(),
                ]
            });
            let over_bytes = match settings.max_bytes {
                Some(limit) if size_inputs != memory.within_limit && self.committer.leads() => {
                    self.oldest_within_bytes(view, limit)?
                }
                _ => None,
            };
            let by_bytes = over_bytes
                .map_or(Ok(0), |oldest| self.reads.segments().bounds(view, oldest).map(|bounds| bounds.start.users))?;
            let floors = [
                self.floor_for(view, by_bytes)?,
                self.floor_for(view, self.users_over_count_or_age(view)?.max(by_bytes))?,
            ];
            Ok((view.head, floors, over_bytes.unwrap_or(0), size_inputs))
        })?;
        let leads = self.committer.leads();
        if leads {
            self.tally_groups(&mut memory.tallied, floors[1].offset, deadline);
            self.committer.move_floor(floors, head.tail.keyed_end, deadline)?;
        }
        self.reclaim(&mut memory.reclaimed, over_bytes, deadline)?;
        // The pass has done its work, whether or not there is room for this.
        let _ = self.fit_key_reserve(deadline);
        memory.within_limit = size_inputs.filter(|_| leads);
        self.reads.control().measured_bytes().raise_to(head.tail.frame_bytes);
        Ok(())
    }

    /// Drops everything before an offset, durably.
    pub fn trim(&self, offset: u64, deadline: &Deadline) -> Result<()> {
        self.committer.reach_offset(offset, deadline)?;
        let end = self.reads.control().visible().tail.offset;
        if offset > end {
            return Err(past_the_end(offset, end));
        }
        let floor = self.reads.with_view(|view| self.floor_if_higher(view, self.reads.users_before(view, offset)?))?;
        self.tally_groups(&mut Default::default(), floor.offset, deadline);
        self.committer.move_floor([floor; 2], 0, deadline)?;
        self.committer.flush(deadline)?;
        self.reclaim(&mut self.lock_retention(deadline)?.reclaimed, 0, deadline)?;
        let _ = self.fit_key_reserve(deadline);
        Ok(())
    }

    pub(super) fn lock_retention(&self, deadline: &Deadline) -> Result<MutexGuard<'_, LastPass>> {
        loop {
            match self.retention.try_lock() {
                Ok(memory) => return Ok(memory),
                Err(TryLockError::Poisoned(memory)) => return Ok(memory.into_inner()),
                Err(TryLockError::WouldBlock) => {}
            }
            let timed_out = || {
                Error::new(
                    ErrorKind::Timeout,
                    "retention is still at work; look for a paused process or a slow disk, or allow more time",
                )
            };
            std::thread::sleep(deadline.next_wait(Duration::from_micros(200)).ok_or_else(timed_out)?);
        }
    }

    fn floor_if_higher(&self, view: &View, users: u64) -> Result<Floor> {
        if users > view.head.floor.users { self.reads.floor_after(view, users) } else { Ok(view.head.floor) }
    }

    fn floor_for(&self, view: &View, users: u64) -> Result<Floor> {
        match self.floor_if_higher(view, users) {
            // A damaged segment goes when all of it is due, and holds up none before it.
            Err(error) if error.is_unreadable() => {
                self.floor_if_higher(view, self.reads.segments().find(view, |start| start.users < users)?.start.users)
            }
            floor => floor,
        }
    }

    /// How many users' records, from the log's very first, have to go for these limits and are not pinned.
    fn users_over_count_or_age(&self, view: &View) -> Result<u64> {
        let by_count = view.head.settings().max_records.map_or(0, |limit| view.head.tail.users.saturating_sub(limit));
        let users = by_count.max(self.users_over_age(view)?);
        if users <= view.head.floor.users {
            return Ok(users);
        }
        let pin = self.reads.lowest_pin(view)?;
        match self.reads.users_before(view, pin) {
            Err(error) if error.is_of_archive() => Ok(users.min(self.reads.segments().holding(view, pin)?.start.users)),
            unpinned => Ok(users.min(unpinned?)),
        }
    }

    fn users_over_age(&self, view: &View) -> Result<u64> {
        let Some(age) = view.head.settings().max_age else { return Ok(0) };
        let cutoff = self.store().time_before(age);
        match self.reads.offset_at_time(view, cutoff).and_then(|offset| self.reads.users_before(view, offset)) {
            // Damage delays the expiry of its own segment, and no other.
            Err(error) if error.is_unreadable() => {
                Ok(self.reads.segments().find(view, |start| start.timestamp < cutoff)?.start.users)
            }
            users => users,
        }
    }

    /// The size of a segment's file, also if that is in the archive.
    fn stored_bytes(&self, view: &View, number: SegmentNumber) -> u64 {
        let segments = self.reads.segments();
        let bounds = view.head.settings().has_had_archive.then(|| segments.bounds(view, number).ok()).flatten();
        let stub = bounds.and_then(|bounds| segments.stub(&bounds));
        stub.map_or_else(|| file::disk_bytes(&segments.layout.segment(number)), |stub| stub.stored_bytes())
    }

    /// The oldest segment that fits in the byte limit, unless all do. Indexes count, and the base up to a half.
    fn oldest_within_bytes(&self, view: &View, limit: u64) -> Result<Option<SegmentNumber>> {
        let layout = self.store().layout();
        let mut index_bytes = BTreeMap::<SegmentNumber, u64>::new();
        for span in Span::list(layout)? {
            *index_bytes.entry(span.first).or_default() += file::disk_bytes(&span.path(layout));
        }
        let active = view.head.tail.segment();
        // The active segment counts as full, so that the limit holds until the next roll.
        let active_bytes = file::disk_bytes(&layout.segment(active)).max(view.head.settings().roll_bytes());
        // The indexer writes a file that can be larger than its segment. If it lags, it also holds a deleted segment.
        let mut sealed = layout.list_segments()?;
        sealed.retain(|number| (view.boundary.segment()..active).contains(number));
        let needs_index =
            |number| self.reads.segments().bounds(view, number).is_ok_and(|it| !it.is_packed && view.needs(&it));
        let is_lagging =
            sealed.iter().filter(|&&it| !index_bytes.contains_key(&it) && needs_index(it)).nth(2).is_some();
        let largest_index = index_bytes.values().copied().max().unwrap_or(0);
        let indexer_bytes = if is_lagging { largest_index.max(active_bytes) + active_bytes } else { largest_index };
        // A merge holds the base twice for a moment.
        let base_bytes: u64 = RunName::list(layout)?.iter().map(|run| 2 * file::disk_bytes(&run.path(layout))).sum();
        let mut total =
            base_bytes.min(limit / 2) + FIXED_BYTES.min(limit / 4) + active_bytes + indexer_bytes.min(limit / 6);
        total += file::disk_bytes(&reserve::for_keys(layout)).min(limit / 4);
        total += self.reads.control().packing_bytes().get().min(view.head.settings().roll_bytes());
        for &number in sealed.iter().rev() {
            total += self.stored_bytes(view, number) + index_bytes.get(&number).unwrap_or(&0);
            if total > limit {
                return Ok(Some(number + 1));
            }
        }
        Ok(None)
    }
}

fn has_work(mark: &Mark) -> bool {
    mark.floor.offset > 0 || mark.settings().has_limits()
}
