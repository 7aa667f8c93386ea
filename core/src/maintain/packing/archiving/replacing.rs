//! Switches a segment's file for one that is made of archived objects, and may begin at another offset.

use super::super::Packer;
use super::super::rewrite::Source;
use crate::Result;
use crate::format::archive::Entry;
use crate::format::segment_header::{self, SegmentHeader};
use crate::format::{Mark, Tail};
use crate::index::Span;
use crate::store::{Archive, Bounds, View};
use crate::sys::file::{self, File};

/// A tier over archived segments stays if it is no larger than this part of their records.
const TIER_SHARE: u64 = 256;

impl Packer<'_> {
    /// Writes what some objects have from a segment's start up to `end`.
    pub(super) fn write_from_objects(
        &mut self,
        archive: &Archive,
        entries: &[Entry],
        bounds: &Bounds,
        end: Tail,
    ) -> Result<()> {
        let (view, share) = (self.view()?, bounds.start.offset..end.offset);
        let header = self.header_for(&view, bounds, None)?;
        let parts: Vec<_> = entries.iter().map(|entry| (Source::Object(archive, entry), share.clone())).collect();
        self.write(&view, header, Tail { frame_bytes: bounds.end.frame_bytes, ..end }, &parts).map(drop)
    }

    /// The header of a file that takes a segment's place. `theirs` is that of the object which it is made of.
    pub(super) fn header_for(
        &self,
        view: &View,
        bounds: &Bounds,
        theirs: Option<SegmentHeader>,
    ) -> Result<SegmentHeader> {
        let (segments, number) = (self.it.reads.segments(), bounds.number());
        let before = (number > view.boundary.segment()).then(|| segments.bounds(view, number - 1)).transpose()?;
        let previous_end = before.map_or(segment_header::SIZE_BYTES, |before| before.end.position.byte());
        let known = theirs.map_or_else(|| segments.whole_header(number), |header| Ok(Some(header)))?;
        let (start, Tail { position, frame_bytes, .. }) = (known.map_or(view.head, |it| it.start), bounds.start);
        let tail = Tail { position, frame_bytes, ..theirs.map_or(bounds.start, |it| it.start.tail) };
        let mut packed = theirs.and_then(|header| header.packed);
        packed.iter_mut().for_each(|packed| packed.end.frame_bytes = bounds.end.frame_bytes);
        Ok(SegmentHeader { identity: segments.identity, previous_end, start: Mark { tail, ..start }, packed })
    }

    pub(super) fn write_under_own_header(&self, bounds: &Bounds, bytes: &[u8]) -> Result<()> {
        let file = File::create(&self.it.store().layout().unfinished_pack())?;
        let theirs = SegmentHeader::decode(bytes, file.path())?;
        file.write_at(0, bytes)?;
        file.write_at(0, &self.it.reads.with_visible_view(|view| self.header_for(view, bounds, theirs))?.encode())?;
        file.sync()
    }

    /// Switches to the file that has been written, which begins at `start`, or with `None` removes the segment. False if
    /// retention has come between.
    pub(super) fn replace(&self, bounds: &Bounds, previous: Option<&Bounds>, start: Option<u64>) -> Result<bool> {
        let (store, layout, number) = (self.it.store(), self.it.store().layout(), bounds.number());
        let _indexing = self.patiently(|deadline| self.it.lock_indexes(deadline))?;
        let (view, moves) = (self.view()?, start != Some(bounds.start.offset));
        // Compacted segments in between must not come to answer for any of the records.
        let mut between = Vec::new();
        for earlier in layout.list_segments()?.into_iter().filter(|&it| moves && it < number) {
            let starts_later = || Ok(Some(self.it.reads.segments().bounds(&view, earlier)?.start.offset) > start);
            if previous.map_or_else(starts_later, |it| Ok::<_, crate::Error>(earlier > it.number()))? {
                between.push(earlier);
            }
        }
        let first = if moves { previous.map_or(view.boundary.segment(), Bounds::number) } else { number };
        let is_large = |span: Span| {
            let most_bytes =
                view.head.settings().roll_bytes().saturating_mul(u64::from(span.last() - span.first) + 1) / TIER_SHARE;
            file::disk_bytes(&span.path(layout)) > most_bytes
        };
        Span::remove_if(layout, |it| {
            it.tier > 0 && it.first <= number && first <= it.last() && (moves || is_large(it))
        })?;
        if moves && layout.indexes().is_dir() {
            file::sync_dir(&layout.indexes())?;
        }
        let _old = crate::error::if_present(File::open_to_read(&layout.segment(number)))?;
        for switched in between.into_iter().chain([number]) {
            let mut syncing = self.patiently(|deadline| store.syncer().lock(deadline))?;
            syncing.adopt_manifest()?;
            if store.view().boundary.segment() > first {
                return Ok(false);
            }
            syncing
                .switch(switched, start.filter(|_| switched == number).map(|_| layout.unfinished_pack()).as_ref())?;
            drop(syncing);
            Span::remove_own(layout, switched)?;
        }
        Ok(true)
    }
}
