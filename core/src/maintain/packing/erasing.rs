//! Takes what has been erased out of this node's files.
//!
//! An erasure is a key, and leaves the base as the very last step. So whoever finds one has work to do, be that after a
//! crash, in a backup, or on a replica that has just been given it.

use super::Packer;
use crate::Result;
use crate::base::RunName;
use crate::format::keyed::namespace;
use crate::index::{Filter, Indexes, Space, Span};
use crate::maintain::fold::Forgetting;
use crate::read::RuleBook;
use crate::store::Bounds;
use crate::sys::file;

impl Packer<'_> {
    /// False if it has to wait for a replica's node.
    pub(super) fn carry_out_erasures(&mut self) -> Result<bool> {
        let (reads, seen_to) = (&self.it.reads, self.it.reads.visible().hidden_end);
        let (oldest, book) = (reads.control().boundary_position().segment(), reads.rule_book(0)?);
        if let Some(end) = book.erasures.last().map(|erasure| erasure.offset + 1) {
            if !self.settle_before(end)? {
                return Ok(false);
            }
            self.it.fold_before(end, &self.deadline())?;
            // With an archive it stays in the base, and goes on hiding, until no stub leads to any of it.
            let awaits_archive = reads.archive_link()?.is_some();
            let cleaned_to = (end, if self.it.store().is_replica() { oldest } else { 0 });
            if !awaits_archive || self.memory.cleaned_to != cleaned_to {
                self.erase_before(end, if awaits_archive { 0 } else { end }, &book)?;
                self.memory.cleaned_to = cleaned_to;
            }
        }
        self.memory.erased_to = (seen_to, oldest);
        Ok(true)
    }

    /// Once the archive is clean of the erasures before an offset. False if this node has yet to fold them.
    pub(super) fn finish_erasures(&mut self, end: u64) -> Result<bool> {
        let (book, is_folded) = (self.it.reads.rule_book(0)?, end <= self.it.store().view().base.offset);
        if is_folded { self.erase_before(end, end, &book).map(|()| true) } else { Ok(false) }
    }

    /// Only the erasures before `done_before` leave the base.
    fn erase_before(&mut self, end: u64, done_before: u64, book: &RuleBook) -> Result<()> {
        // All that an erasure leaves in the files is waited for, also by the background.
        let (was_forced, filters) = (std::mem::replace(&mut self.is_forced, true), filters_of(book));
        self.memory.cutoffs = None;
        let erased = self.erase_from_segments(end, book, &filters).and_then(|()| self.remove_derived_files(&filters));
        (self.is_forced, self.memory.cutoffs) = (was_forced, None);
        erased.and_then(|()| {
            self.it.rewrite_base(
                Forgetting { spent_deletions: done_before > 0, erasures_before: done_before },
                &self.deadline(),
            )
        })
    }

    fn erase_from_segments(&mut self, end: u64, book: &RuleBook, filters: &[Filter]) -> Result<()> {
        let (reads, layout) = (&*self.it.reads, self.it.store().layout());
        let (has_uploader, mut next) = (reads.archive_link()?.is_some(), 0);
        while next < end {
            let (bounds, holds) = reads.with_view(|view| {
                let bounds = reads.segments().holding(view, next.max(view.boundary.offset))?;
                let is_own = view.needs(&bounds) && !(has_uploader && reads.segments().stub(&bounds).is_some());
                Ok((bounds, bounds.start.offset < end && is_own && self.holds_any(&bounds, filters, book)?))
            })?;
            if holds {
                let size_bytes = file::disk_bytes(&layout.segment(bounds.number()));
                self.rewrite(bounds.number()..=bounds.number(), size_bytes)?;
            }
            next = bounds.end.offset.max(next + 1);
        }
        Ok(())
    }

    fn holds_any(&self, bounds: &Bounds, filters: &[Filter], book: &RuleBook) -> Result<bool> {
        let (indexes, segments) = (&self.it.reads.indexes, self.it.reads.segments());
        for filter in filters {
            if indexes.has_any(segments, bounds, filter)? {
                return Ok(true);
            }
        }
        for spot in indexes.dead_letters(segments, bounds)? {
            let offset = bounds.start.offset + u64::from(spot.record);
            let is_taken = segments.read(bounds, spot.byte as usize, offset, |it| {
                book.erasures.iter().any(|erasure| erasure.takes(it, offset))
            })?;
            if is_taken == Some(true) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Indexes, what a crash has left, and the bytes that repairs have set aside.
    fn remove_derived_files(&self, filters: &[Filter]) -> Result<()> {
        let (segments, layout) = (self.it.reads.segments(), self.it.store().layout());
        let (_indexing, view) = (self.it.lock_indexes(&self.deadline())?, self.view()?);
        for span in Span::list(layout)? {
            let is_stale = match span.tier {
                _ if span.first < view.boundary.segment() => true,
                0 => segments.bounds(&view, span.first).map(|it| it.is_packed || view.is_compacted(&it))?,
                _ => filters.iter().try_fold(false, |any, it| {
                    Ok::<_, crate::Error>(any || Indexes::may_have_any(segments, span, it)?)
                })?,
            };
            if is_stale {
                file::remove(&span.path(layout))?;
                self.it.reindex_from(span.first);
            }
        }
        Span::remove_unfinished(layout)?;
        RunName::remove_if(layout, |_, is_finished| !is_finished)?;
        let expired = layout.list_segments()?.into_iter().take_while(|&number| number < view.boundary.segment());
        expired.into_iter().try_for_each(|number| file::remove(&layout.segment(number)))?;
        file::remove_dir(&layout.damaged())?;
        let directories = [layout.indexes(), layout.segments(), layout.directory()];
        directories.iter().filter(|it| it.is_dir()).try_for_each(file::sync_dir)
    }
}

/// A segment with no key that one of these matches has nothing of the erasures, but for dead letters.
pub(super) fn filters_of(book: &RuleBook) -> Vec<Filter> {
    // No index has the topics of scheduled messages, so any of those may be of one that is erased.
    let spaces = [namespace::ERASURE, namespace::SCHEDULED, namespace::SCHEDULED_FOR];
    let mut filters = vec![Filter::new(Space::Keyed, Vec::new(), spaces.map(|space| vec![space]).into())];
    for pending in &book.erasures {
        let [names, prefixes] = pending.erasure.keys();
        filters.extend([pending.topics.clone(), Filter::new(Space::Keyed, names, prefixes)]);
    }
    filters
}
