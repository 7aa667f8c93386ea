//! Stores the index of each segment once it is sealed, and merges tiers as they fill.

use super::Maintainer;
use crate::index::Span;
use crate::shared::{LockGuard, LockName};
use crate::store::View;
use crate::sys::clock::{Deadline, PATIENCE};
use crate::sys::{file, threads};
use crate::{ErrorKind, Result};
use std::time::Duration;

/// The indexer takes a second thread once this many sealed segments wait, if they have enough records to be worth it.
const MIN_BACKLOG_FOR_HELP: u32 = 3;
const MIN_RECORDS_FOR_HELP: u64 = 20_000;

impl Maintainer {
    pub(super) fn has_unindexed_segments(&self) -> bool {
        let view = self.store().view();
        self.next_to_index(&view) < view.head.tail.segment()
    }

    fn next_to_index(&self, view: &View) -> u32 {
        (self.reads.control().indexed_below().get() as u32).max(view.boundary.segment())
    }

    /// Indexes what is due, unless another thread or process is doing so.
    pub fn index_unless_busy(&self, stop: &dyn Fn() -> bool) -> Result<()> {
        let guard = self.has_unindexed_segments().then(|| self.store().shared_lock(LockName::Index).take_unless_held());
        let Some(guard) = guard.flatten() else {
            self.reads.indexes.free_buffers();
            return Ok(());
        };
        self.index(guard, stop).inspect_err(|_| self.reads.indexes.free_buffers())
    }

    pub fn wait_indexed(&self, deadline: &Deadline) -> Result<()> {
        if self.reads.indexes.take_found_damage() {
            self.reads.control().indexed_below().set(0);
        }
        if self.has_unindexed_segments() {
            self.index(self.store().shared_lock(LockName::Index).take(deadline)?, &|| self.store().calls.is_closed())?;
        }
        self.reads.indexes.refresh(self.reads.segments(), &self.store().view());
        Ok(())
    }

    /// On closing, spares the next process the indexing of the active segment.
    pub(super) fn index_active_segment(&self, deadline: &Deadline) -> Result<()> {
        let (store, indexes) = (self.store(), &self.reads.indexes);
        let view = View { head: store.control.synced(), ..store.view() };
        let active = view.head.tail.segment();
        // It cannot be stopped once begun. A slow disk reads 50 bytes a microsecond.
        let longest = Duration::from_micros(view.head.tail.position.byte() as u64 / 50);
        if deadline.left() <= longest || active < store.control.written().tail.segment() {
            return Ok(());
        }
        let bounds = store.segments.bounds(&view, active)?;
        if indexes.wants_partial(&store.segments, &bounds)
            && let Some(mut guard) = store.shared_lock(LockName::Index).take_unless_held()
        {
            self.clear_up_after_dead_indexer(&mut guard)?;
            indexes.store_partial(&store.segments, &bounds)?;
        }
        Ok(())
    }

    /// Keeps every indexer out.
    pub(super) fn lock_indexes(&self, deadline: &Deadline) -> Result<LockGuard<'_>> {
        let mut guard = self.store().shared_lock(LockName::Index).take(deadline)?;
        self.clear_up_after_dead_indexer(&mut guard).map(|()| guard)
    }

    /// After files have been removed, under the index lock.
    pub(super) fn reindex_from(&self, number: u32) {
        let (control, below) = (self.reads.control(), self.reads.control().indexed_below().get());
        control.indexed_below().replace(below, below.min(number.into()));
        control.index_generation().add(1);
    }

    fn clear_up_after_dead_indexer(&self, guard: &mut LockGuard<'_>) -> Result<()> {
        if std::mem::take(&mut guard.needs_repair) {
            // If that was a packer, no tier may be made of a switch that a power cut could undo.
            file::sync_dir(&self.store().layout().segments())?;
            Span::remove_unfinished(self.store().layout())?;
        }
        self.reads.notice_switches();
        Ok(())
    }

    fn index(&self, mut guard: LockGuard<'_>, stop: &dyn Fn() -> bool) -> Result<()> {
        self.clear_up_after_dead_indexer(&mut guard)?;
        // Segments sealed from here on are for the next call, so that this one ends.
        let active = self.reads.control().written().tail.segment();
        loop {
            let progress = self.reads.control().indexed_below().get();
            let view = self.store().view();
            let number = self.next_to_index(&view);
            if number >= active || stop() {
                return Ok(());
            }
            match self.index_with_help(&view, number, active, stop) {
                // Queries report it. It must not keep later segments from being indexed.
                Err(error) if error.kind() == ErrorKind::Corrupt => self.store().suspect(&error),
                indexed => indexed?,
            }
            if !stop() {
                // This fails if a damaged index was found meanwhile, and then the loop starts over.
                let done = u64::from(number) + 1;
                self.reads.control().indexed_below().replace(progress, done);
            }
        }
    }

    /// Behind a backlog, a second thread indexes the following segments for as long as this one takes.
    fn index_with_help(&self, view: &View, number: u32, active: u32, stop: &dyn Fn() -> bool) -> Result<()> {
        let is_missing = |span: Span| !span.path(self.store().layout()).exists();
        let is_large = |next| {
            self.reads
                .segments()
                .bounds(view, next)
                .is_ok_and(|it| it.end.offset - it.start.offset >= MIN_RECORDS_FOR_HELP)
        };
        // A byte limit leaves room for one unfinished index.
        let wants_help = active - number >= MIN_BACKLOG_FOR_HELP
            && view.head.settings().max_bytes.is_none()
            && Span::completed_by(number).chain([Span::around(number, 0)]).any(is_missing)
            && is_large(number + 1);
        if !wants_help {
            return self.index_segment(view, number, stop);
        }
        let help = |is_done: &dyn Fn() -> bool| {
            for next in (number + 1..active).take_while(|_| !is_done() && !self.store().calls.is_closed()) {
                let view = self.store().view();
                // The indexer comes to a segment that failed here, and reports it.
                if next < view.boundary.segment() || self.store_own_index(&view, next).is_err() {
                    break;
                }
            }
        };
        threads::with_helper("hublog-index-2", help, || self.index_segment(view, number, stop))
    }

    fn store_own_index(&self, view: &View, number: u32) -> Result<()> {
        // A cold opening passes over every segment here, and must not open those that have their index.
        let own = Span::around(number, 0);
        if !own.path(self.store().layout()).exists()
            && let bounds = self.reads.segments().bounds(view, number)?
            && !view.is_compacted(&bounds)
        {
            self.after_storing(own, self.reads.indexes.store_segment(self.reads.segments(), &bounds)?)?;
        }
        Ok(())
    }

    fn index_segment(&self, view: &View, number: u32, stop: &dyn Fn() -> bool) -> Result<()> {
        let (segments, settings) = (self.reads.segments(), view.head.settings());
        self.store_own_index(view, number)?;
        for span in Span::completed_by(number).filter(|span| span.is_within(view)) {
            // Under a byte limit, a tier over much of the log would be deleted soon, and could overshoot meanwhile.
            // It is hardly larger than its parts, which with many short keys outweigh their segments.
            let sizes = (span.first..=number).map(|number| file::disk_bytes(&self.store().layout().segment(number)));
            let parts = span.parts().map(|part| file::disk_bytes(&part.path(self.store().layout())));
            if settings.max_bytes.is_none_or(|limit| sizes.sum::<u64>().max(parts.sum()) <= limit / 8) {
                self.after_storing(span, self.reads.indexes.store_tier(segments, view, span, stop)?)?;
            }
        }
        Ok(())
    }

    fn after_storing(&self, span: Span, stored: bool) -> Result<()> {
        if !stored {
            return Ok(());
        }
        self.reads.control().index_generation().add(1);
        if self.reads.with_view(|view| self.is_left_over(view, span))? {
            file::remove(&span.path(self.store().layout()))?;
        }
        if self.reads.control().written().settings().max_bytes.is_some() {
            self.apply_retention(&Deadline::after(PATIENCE))?;
        }
        Ok(())
    }

    /// Whether retention, which may have passed while this index was being written, would have removed it.
    fn is_left_over(&self, view: &View, span: Span) -> Result<bool> {
        let first = view.boundary.segment();
        if span.first < first {
            return Ok(span.tier > 0 || span.first < self.oldest_departed_to_keep(first));
        }
        Ok(span.tier == 0 && view.is_compacted(&self.reads.segments().bounds(view, span.first)?))
    }
}
