//! Plans which small segments become one.

use super::survey::Surveyed;
use super::{Job, Packer};
use crate::index::MAX_PACKED_OFFSETS;
use crate::store::View;
use crate::sys::file;

/// Segments are joined up to this part of a segment's size.
const JOINED_SHARE: u64 = 16;
const MIN_JOINED_BYTES: u64 = 16 << 10;
/// A record's number in its segment has 32 bits.
const MAX_JOINED_OFFSETS: u64 = 1 << 31;

impl Packer<'_> {
    /// Rows of small folded segments. Each at least doubles its largest file, so a byte takes part in few.
    pub(super) fn joins(&self, view: &View, all: &[Surveyed]) -> Vec<Job> {
        let (layout, most_bytes) =
            (self.it.store().layout(), (view.head.settings().roll_bytes() / JOINED_SHARE).max(MIN_JOINED_BYTES));
        let is_small = |it: &Surveyed| {
            let is_packed =
                it.bounds.is_packed && it.bounds.end.offset <= view.base.offset && it.weight.bytes <= most_bytes;
            let is_out_of_reach =
                it.is_archived && (!self.it.committer.leads() || self.it.reads.segments().remote.is_failing());
            (is_packed || view.is_compacted(&it.bounds))
                && !is_out_of_reach
                && !self.memory.damaged.contains(&it.bounds.number())
        };
        let mut rows: Vec<_> = all
            .split(|it| !is_small(it))
            .flat_map(|row| row.chunk_by(|a, b| a.bounds.end.offset == b.bounds.start.offset))
            .collect();
        let mut jobs = Vec::new();
        while let Some(row) = rows.pop() {
            let row = &row[row.iter().take_while(|it| view.is_compacted(&it.bounds)).count()..];
            let Some(first) = row.first().map(|it| it.bounds) else { continue };
            let mut bytes = 0;
            let fits = |it: &&Surveyed| {
                bytes += it.weight.bytes;
                let most_offsets = if it.weight.bytes == 0 { MAX_JOINED_OFFSETS } else { MAX_PACKED_OFFSETS };
                bytes <= most_bytes && it.bounds.end.offset - first.start.offset <= most_offsets
            };
            let (row, rest) = row.split_at(row.iter().take_while(fits).count().max(1));
            rows.push(rest);
            let sizes: Vec<_> = row.iter().map(|it| file::disk_bytes(&layout.segment(it.bounds.number()))).collect();
            let largest = (0..row.len()).max_by_key(|&at| sizes[at]).unwrap_or(0);
            if sizes.iter().filter(|&&size| size > 0).count() > 1
                && (self.is_forced || 2 * sizes[largest] <= sizes.iter().sum())
            {
                jobs.push(Job::Rewrite(
                    first.number()..=row[row.len() - 1].bounds.number(),
                    row.iter().map(|it| it.weight.bytes).sum(),
                ));
            } else {
                rows.extend([&row[..largest], &row[largest + 1..]]);
            }
        }
        jobs
    }
}
