//! Stores the index of each segment once it is sealed, and merges tiers as they fill.

use std::sync::atomic::Ordering;

use super::PATIENCE;
use crate::index::Span;
use crate::log::Engine;
use crate::log::sharing::{Guard, LockName};
use crate::segment::View;
use crate::sys::clock::Deadline;
use crate::sys::{file, threads};
use crate::{ErrorKind, Result};

/// The indexer takes a second thread once this many sealed segments wait, if they have enough records to be worth it.
const MIN_BACKLOG_FOR_HELP: u32 = 3;
const MIN_RECORDS_FOR_HELP: u64 = 20_000;

impl Engine {
    /// Has every segment offered to the indexer again if an index file was found damaged or missing.
    pub(super) fn reindex_if_damaged(&self) {
        if self.indexes.take_found_damage() {
            self.control.indexed_below().store(0, Ordering::SeqCst);
        }
    }

    fn has_unindexed_segments(&self) -> bool {
        let view = self.view();
        self.next_to_index(&view) < view.head.tail.segment()
    }

    fn next_to_index(&self, view: &View) -> u32 {
        (self.control.indexed_below().load(Ordering::SeqCst) as u32).max(view.boundary.segment())
    }

    /// Indexes what is due, unless another thread or process is doing so.
    pub(in crate::log) fn index_unless_busy(&self, stop: &dyn Fn() -> bool) -> Result<()> {
        let guard = self.has_unindexed_segments().then(|| self.shared_lock(LockName::Index).take_unless_held());
        let Some(guard) = guard.flatten() else {
            self.indexes.free_spares();
            return Ok(());
        };
        self.index(guard, stop).inspect_err(|_| self.indexes.free_spares())
    }

    pub(in crate::log) fn wait_indexed(&self, deadline: &Deadline) -> Result<()> {
        self.reindex_if_damaged();
        if self.has_unindexed_segments() {
            self.index(self.shared_lock(LockName::Index).take(deadline)?, &|| self.is_closed())?;
        }
        self.indexes.refresh(&self.catalog, &self.view());
        Ok(())
    }

    fn index(&self, mut guard: Guard<'_>, stop: &dyn Fn() -> bool) -> Result<()> {
        if std::mem::take(&mut guard.needs_repair) {
            Span::remove_unfinished(self.layout())?;
        }
        // Segments sealed from here on are for the next call, so that this one ends.
        let active = self.control.written().tail.segment();
        loop {
            let progress = self.control.indexed_below().load(Ordering::SeqCst);
            let view = self.view();
            let number = self.next_to_index(&view);
            if number >= active || stop() {
                return Ok(());
            }
            match self.index_with_help(&view, number, active, stop) {
                // Queries report it. It must not keep later segments from being indexed.
                Err(error) if error.kind() == ErrorKind::Corrupt => {}
                indexed => indexed?,
            }
            if !stop() {
                // This fails if a damaged index was found meanwhile, and then the loop starts over.
                let done = u64::from(number) + 1;
                let _ =
                    self.control.indexed_below().compare_exchange(progress, done, Ordering::SeqCst, Ordering::SeqCst);
            }
        }
    }

    /// Behind a backlog, a second thread indexes the following segments for as long as this one takes.
    fn index_with_help(&self, view: &View, number: u32, active: u32, stop: &dyn Fn() -> bool) -> Result<()> {
        let is_missing = |span: Span| !span.path(self.layout()).exists();
        let is_large = |next| {
            self.catalog.bounds(view, next).is_ok_and(|it| it.end.offset - it.start.offset >= MIN_RECORDS_FOR_HELP)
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
            for next in (number + 1..active).take_while(|_| !is_done() && !self.is_closed()) {
                let view = self.view();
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
        if !own.path(self.layout()).exists()
            && let bounds = self.catalog.bounds(view, number)?
            && !view.is_hollow(&bounds)
        {
            self.after_storing(own, self.indexes.store_segment(&self.catalog, &bounds)?)?;
        }
        Ok(())
    }

    fn index_segment(&self, view: &View, number: u32, stop: &dyn Fn() -> bool) -> Result<()> {
        let (catalog, settings) = (&self.catalog, view.head.settings());
        self.store_own_index(view, number)?;
        for span in Span::completed_by(number).filter(|span| span.is_within(view)) {
            // Under a byte limit, a tier over much of the log would be deleted soon, and could overshoot meanwhile.
            // It is hardly larger than its parts, which with many short keys outweigh their segments.
            let segments = (span.first..=number).map(|number| file::disk_bytes(&self.layout().segment(number)));
            let parts = span.parts().map(|part| file::disk_bytes(&part.path(self.layout())));
            if settings.max_bytes.is_none_or(|limit| segments.sum::<u64>().max(parts.sum()) <= limit / 8) {
                self.after_storing(span, self.indexes.store_tier(catalog, view, span, stop)?)?;
            }
        }
        Ok(())
    }

    fn after_storing(&self, span: Span, stored: bool) -> Result<()> {
        if !stored {
            return Ok(());
        }
        self.control.index_generation().fetch_add(1, Ordering::SeqCst);
        if self.with_view(|view| self.is_left_over(view, span))? {
            file::remove(&span.path(self.layout()))?;
        }
        if self.control.written().settings().max_bytes.is_some() {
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
        Ok(span.tier == 0 && view.is_hollow(&self.catalog.bounds(view, span.first)?))
    }
}
