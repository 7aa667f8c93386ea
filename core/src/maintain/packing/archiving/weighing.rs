//! When a survey looks into archived segments.

use std::ops::Range;

use super::super::Packer;
use super::super::survey::long_grace;
use crate::Result;
use crate::format::{SegmentNumber, micros};
use crate::store::View;

/// Weighing an archived segment takes requests, so a survey does it for so many, and a round of them is rare.
const ARCHIVED_PER_SURVEY: usize = 8;

impl Packer<'_> {
    /// When the uploader next weighs archived segments, if they may have anything dead that it has not seen.
    pub(in super::super) fn next_weighing(&self, view: &View) -> Result<Option<u64>> {
        let (control, settings) = (self.it.reads.control(), view.head.settings());
        if !settings.has_had_archive || view.head.hidden_end == 0 || !self.it.committer.leads() {
            return Ok(None);
        }
        let (book, weighed) = (self.it.reads.rule_book(0)?, control.weighed_as_of().get());
        let changed_to = if book.has_ruled(None, |_| true) { view.head.tail.offset } else { view.head.hidden_end };
        let next_round = control.weighing_began().get().saturating_add(micros(long_grace(&settings)));
        let next_round = (changed_to > weighed || book.ages().next().is_some()).then_some(next_round);
        Ok(if control.weighing_next().get() > 0 { Some(0) } else { next_round })
    }

    /// The segments whose turn it is, in case they are archived.
    pub(in super::super) fn archived_to_weigh(&self, view: &View, thins: bool) -> Result<Range<SegmentNumber>> {
        let (control, now) = (self.it.reads.control(), self.it.store().time().trusted);
        if self.is_forced {
            return Ok(0..if self.it.committer.leads() { SegmentNumber::MAX } else { 0 });
        }
        if !thins
            || self.next_weighing(view)?.is_none_or(|due| due > now)
            || self.it.reads.segments().remote.is_failing()
        {
            return Ok(0..0);
        }
        if control.weighing_next().get() == 0 {
            control.weighing_began().set(now);
            control.weighed_as_of().set(self.offset_before(view, long_grace(&view.head.settings()))?);
        }
        let first = control.weighing_next().get().saturating_sub(1) as SegmentNumber;
        let folded = self.it.reads.segments().holding(view, view.base.offset)?.number();
        let files = self.it.store().layout().list_segments()?;
        let end = files.into_iter().filter(|number| (first..folded).contains(number)).nth(ARCHIVED_PER_SURVEY);
        control.weighing_next().set(end.map_or(0, |end| u64::from(end) + 1));
        Ok(first..end.unwrap_or(folded))
    }
}
