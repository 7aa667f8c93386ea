//! Gives up what the base and the indexes have of records that packing has removed, once that pays.

use super::Packer;
use super::weighing::{SAMPLES, places};
use crate::Result;
use crate::format::keyed::namespace;
use crate::index::Span;
use crate::maintain::fold::Forgetting;
use crate::sys::file;

/// What a run takes for an alias, beside the alias itself.
const ALIAS_BYTES: u64 = 28;

impl Packer<'_> {
    /// Whether a quarter of the base is deletions that hide nothing any more, or room for keys that are gone.
    pub(super) fn has_spent_deletions(&self) -> Result<bool> {
        let reads = &self.it.reads;
        let chain = reads.with_view(|view| reads.chains.ending_at(reads.segments(), view.base.keyed_end))?;
        let (mut spent_bytes, mut bytes) = (0, 0);
        for run in &chain.0 {
            let samples = run.sample(|groups| places(SAMPLES, groups).collect())?;
            let spent = samples.iter().filter(|(key, stored)| {
                key.strip_prefix(&[namespace::HIDDEN]).is_some_and(|topic| !self.it.hides_any(topic, stored.offset))
            });
            let sampled_bytes: u64 = spent.map(|(key, _)| key.len() as u64 + ALIAS_BYTES).sum();
            spent_bytes += run.spare_bytes().min(run.bytes().len() as u64)
                + sampled_bytes * run.keys() / samples.len().max(1) as u64;
            bytes += run.bytes().len() as u64;
        }
        Ok(4 * spent_bytes > bytes)
    }

    pub(super) fn tidy(&mut self) -> Result<()> {
        let (reads, layout, view) = (&self.it.reads, self.it.store().layout(), self.view()?);
        // The first pass cannot know how few keys it will keep.
        for is_first in [true, false] {
            if view.head.hidden_end == 0
                || !((self.is_forced && is_first) || self.has_spent_deletions()?)
                || !self.may_forget_deletions()
            {
                break;
            }
            self.it.rewrite_base(Forgetting { spent_deletions: true, erasures_before: 0 }, &self.deadline())?;
        }
        // A tier is right although it lists what is gone, and is made anew once it has twice the size of its parts.
        let index_bytes = |number| -> Result<u64> {
            let bounds = reads.segments().bounds(&view, number)?;
            let pack =
                (bounds.is_packed && !view.is_compacted(&bounds)).then(|| reads.segments().pack(number)).transpose()?;
            Ok(pack
                .map_or_else(|| Span::around(number, 0).path(layout).size_bytes().unwrap_or(0), |it| it.index_bytes()))
        };
        let (_indexing, files) = (self.patiently(|deadline| self.it.lock_indexes(deadline))?, layout.list_segments()?);
        for span in Span::list(layout)?.into_iter().filter(|span| span.is_within(&view)) {
            let first = reads.segments().bounds(&view, span.first)?;
            let is_stale = match span.tier {
                0 => first.is_packed || view.is_compacted(&first),
                _ if first.start.offset > view.base.offset => false,
                _ => {
                    let parts = files.iter().filter(|number| (span.first..=span.last()).contains(number));
                    let parts: u64 = parts.map(|&number| index_bytes(number).unwrap_or(0)).sum();
                    parts == 0 || file::disk_bytes(&span.path(layout)) > 2 * parts + file::PAGE_BYTES
                }
            };
            if is_stale {
                if span.tier == 0 { Span::remove_own(layout, span.first) } else { file::remove(&span.path(layout)) }?;
                self.it.reindex_from(span.first);
            }
        }
        Ok(())
    }
}
