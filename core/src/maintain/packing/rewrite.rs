//! Writes segments anew as one packed file, and switches to it.
//!
//! The file takes the first one's name, and the others then go in order, each durably. So after a crash at any step the
//! files that are left divide the offsets among them, and each has all of its share.

use std::ops::{ControlFlow, Range, RangeInclusive};
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::Packer;
use super::sieve::{Sieve, Sifted};
use crate::format::archive::Entry;
use crate::format::record::{KIND_REMNANT, KIND_USER, RecordBytes};
use crate::format::segment_header::SegmentHeader;
use crate::format::thinning::Thinning;
use crate::format::{SegmentNumber, Tail};
use crate::index::{PackWriter, Span};
use crate::store::{Archive, Bounds, Content, Pack, View};
use crate::sys::clock::thread_time;
use crate::sys::file::{self, File};
use crate::sys::filesystem::free_bytes;
use crate::{Error, Result};

/// The background begins a file only with this much more free space than it expects to take.
const SPARE_BYTES: u64 = 1 << 20;
/// What it expects of compression.
const EXPECTED_RATIO: u64 = 4;

/// Where records come from.
pub(super) enum Source<'a> {
    Segment(Bounds),
    Object(&'a Archive, &'a Entry),
}

/// What has been written.
pub(super) struct Written {
    size_bytes: u64,
    /// Records of later segments are now in the first.
    has_moved_records: bool,
}

impl Packer<'_> {
    pub(super) fn rewrite(&mut self, numbers: RangeInclusive<SegmentNumber>, expected_bytes: u64) -> Result<()> {
        let (control, layout) = (self.it.reads.control(), self.it.store().layout());
        let settings = control.written().settings();
        let needed_bytes = expected_bytes / if settings.compress_after.is_some() { EXPECTED_RATIO } else { 1 };
        if !self.is_forced && free_bytes(&layout.directory()).is_some_and(|free| free < needed_bytes + SPARE_BYTES) {
            self.memory.pace.is_gaining = false;
            return Ok(());
        }
        if settings.max_bytes.is_some() {
            control.packing_bytes().set(expected_bytes);
            // Its failure is reported where it belongs, and packing only frees space.
            let _ = self.it.apply_retention(&self.deadline());
        }
        let done = self.write_and_switch(numbers.clone());
        control.packing_bytes().set(0);
        file::remove(&layout.unfinished_pack())?;
        // Retention may have deleted them meanwhile.
        done.or_else(|error| if *numbers.start() < control.boundary_position().segment() { Ok(()) } else { Err(error) })
    }

    fn write_and_switch(&mut self, numbers: RangeInclusive<SegmentNumber>) -> Result<()> {
        let (view, segments) = (self.view()?, self.it.reads.segments());
        let members: Vec<_> = numbers.map(|number| segments.bounds(&view, number)).collect::<Result<_>>()?;
        let first = members[0];
        if !view.needs(&first) {
            return Ok(());
        }
        let damaged =
            || Error::corrupt(segments.layout.segment(first.number()).path(), "its header is damaged or missing");
        let header = segments.whole_header(first.number()).and_then(|header| header.ok_or_else(damaged));
        let parts: Vec<_> = members.iter().map(|bounds| (Source::Segment(*bounds), bounds.offsets())).collect();
        let written = match header.and_then(|header| self.write(&view, header, members[members.len() - 1].end, &parts))
        {
            Err(_) if !self.view()?.needs(&first) => return Ok(()),
            written => written?,
        };
        let sizes =
            members.iter().filter_map(|it| Some((it.number(), segments.layout.segment(it.number()).size_bytes()?)));
        let files: Vec<_> = sizes.collect();
        // Held open, so that the kernel frees their pages after the switch and not during it.
        let _old = File::open_to_read(&segments.layout.segment(first.number()))?;
        if self.switch(&first, &files, written.has_moved_records)? {
            let counters = &self.it.store().counters;
            counters.packed_segments.fetch_add(1, Ordering::Relaxed);
            counters.packed_bytes.fetch_add(written.size_bytes, Ordering::Relaxed);
            self.report.segments += files.len() as u64;
            self.report.bytes_before += files.iter().map(|(_, size_bytes)| size_bytes).sum::<u64>();
            self.report.bytes_after += written.size_bytes;
        }
        self.it.release_deleted();
        Ok(())
    }

    /// Writes some offsets of each part, in order, to the unfinished packed file. Unless they are one whole raw segment,
    /// they have to be folded.
    pub(super) fn write(
        &mut self,
        view: &View,
        header: SegmentHeader,
        end: Tail,
        parts: &[(Source<'_>, Range<u64>)],
    ) -> Result<Written> {
        let (reads, store) = (&*self.it.reads, self.it.store());
        let (segments, start, header) = (reads.segments(), header.start.tail, SegmentHeader { packed: None, ..header });
        let is_one_raw =
            matches!(parts, [(Source::Segment(it), _)] if !it.is_packed && it.offsets() == (start.offset..end.offset));
        let now = store.time().trusted.min(view.head.tail.timestamp);
        let sifts = end.offset <= view.base.offset && !(is_one_raw && self.only_compresses());
        let mut sieve = sifts.then(|| Sieve::new(reads, view.base.offset, now)).transpose()?;
        if let Some(sieve) = &mut sieve {
            let began = thread_time();
            sieve.prepare(self.memory.cutoffs.take(), start.offset..end.offset);
            self.memory.pace.cost += thread_time().saturating_sub(began);
            // A power cut must not take back what it goes by.
            self.it.committer.sync_to(reads.control().written().tail.position, &self.deadline())?;
        }
        let file = File::create(&segments.layout.unfinished_pack())?;
        let mut out = PackWriter::new(&file, header, view.head.settings().compress_after.is_some())?;
        let (mut sifted_at, mut has_lost_users, mut has_moved_records) = (0, false, false);
        let mut thinning = Thinning::default();
        out.swept_to = if sifts { view.base.offset } else { 0 };
        for (source, share) in parts {
            let pack = match source {
                Source::Segment(bounds) if view.is_compacted(bounds) => {
                    sifted_at = sifted_at.max(bounds.end.offset);
                    continue;
                }
                Source::Segment(bounds) if bounds.is_packed => Some(segments.pack(bounds.number())?.whole(segments)?),
                Source::Segment(_) => None,
                Source::Object(archive, entry) => Some(Arc::new(Pack::of_entry(segments, archive, entry)?)),
            };
            if let Some(pack) = &pack {
                sifted_at = sifted_at.max(pack.packed.sifted_at);
                thinning.merge(&pack.thinning().within(share));
            }
            let visit = |content: Content<'_>| {
                match (content, &mut sieve) {
                    (Content::Frame(frame), None) => out.push_frame(&frame)?,
                    (Content::Frame(_), Some(_)) => {}
                    (Content::Record { offset, .. }, _) if !share.contains(&offset) => {}
                    (Content::Record { offset, users_before, record }, None) => {
                        out.push(offset, users_before, record)?
                    }
                    (Content::Record { offset, users_before, record }, Some(sieve)) => {
                        let sifted = sieve.sift(record, offset)?;
                        match sifted {
                            Sifted::Kept => out.push(offset, users_before, record)?,
                            Sifted::Reduced => out.push(offset, users_before, RecordBytes(&sieve.remnant))?,
                            Sifted::Removed => sifted_at = sifted_at.max(offset + 1),
                        }
                        has_lost_users |=
                            sifted != Sifted::Kept && matches!(record.kind(), None | Some(KIND_USER | KIND_REMNANT));
                        has_moved_records |= sifted != Sifted::Removed && offset >= parts[0].1.end;
                    }
                }
                if store.calls.is_closed() { Err(Error::closed("log")) } else { Ok(ControlFlow::Continue(())) }
            };
            match (pack, source) {
                (Some(pack), _) => pack.visit_contents(share.clone(), visit)?,
                (None, Source::Segment(bounds)) => segments.visit_contents(bounds, visit)?,
                (None, Source::Object(..)) => {}
            }
        }
        // Whatever hid a user's record may be anywhere in the base.
        let sifted_at = if has_lost_users { store.view().base.offset } else { sifted_at };
        let is_thinned = sieve.is_some() || !is_one_raw;
        if let Some(sieve) = sieve {
            thinning.merge(&sieve.thinning);
            self.memory.cutoffs = sieve.into_cutoffs().or(self.memory.cutoffs.take());
        }
        Ok(Written { size_bytes: out.finish(end, is_thinned.then_some(sifted_at), &thinning)?, has_moved_records })
    }

    /// False if retention has come first.
    fn switch(&self, first: &Bounds, files: &[(SegmentNumber, u64)], has_moved_records: bool) -> Result<bool> {
        let (store, layout) = (self.it.store(), self.it.store().layout());
        let _indexing = self.patiently(|deadline| self.it.lock_indexes(deadline))?;
        let last = files.last().map_or(first.number(), |&(number, _)| number);
        if has_moved_records {
            Span::remove_if(layout, |span| span.tier > 0 && span.first <= last && first.number() <= span.last())?;
            self.it.reindex_from(first.number());
            if layout.indexes().is_dir() {
                file::sync_dir(&layout.indexes())?;
            }
        }
        for &(number, _) in files {
            let mut syncing = self.patiently(|deadline| store.syncer().lock(deadline))?;
            syncing.adopt_manifest()?;
            if !store.view().needs(first) {
                return Ok(number > first.number());
            }
            syncing.switch(number, (number == first.number()).then(|| layout.unfinished_pack()).as_ref())?;
            drop(syncing);
            Span::remove_own(layout, number)?;
        }
        Ok(true)
    }
}
