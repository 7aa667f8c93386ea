//! Makes objects of the uploader's segments.

use std::ops::Range;
use std::sync::Arc;

use super::super::Packer;
use super::super::rewrite::Source;
use super::publishing::Next;
use crate::format::archive::{Entry, Wish};
use crate::format::segment_header::SegmentHeader;
use crate::format::{Mark, Tail};
use crate::index::{MAX_PACKED_OFFSETS, stub};
use crate::read::Archiving;
use crate::store::Pack;
use crate::sys::file::{self, File};
use crate::sys::map::ReadMap;
use crate::{Error, ErrorKind, Result};

/// A packed file is written anew first if the engine's folded records take more than this part of it.
const OWN_RECORDS_SHARE: u64 = 8;
/// Positions in a packed file have 32 bits.
const MAX_JOINED_BYTES: u64 = 2 << 30;

impl Packer<'_> {
    /// Adds objects until the catalog reaches an offset and the base, or has got `most` of them.
    pub(super) fn extend(&mut self, next: &mut Next<'_>, offset: u64, most: usize) -> Result<()> {
        let (reads, first) = (&self.it.reads, next.uploaded.len());
        while let view = self.view()?
            && let reached = next.catalog.reached
            && reached.offset < offset.max(view.base.offset)
            && next.uploaded.len() - first < most
        {
            if reached.offset < view.boundary.offset {
                next.catalog.reached = view.boundary;
                continue;
            }
            let bounds = reads.with_visible_view(|view| reads.segments().holding(view, reached.offset))?;
            if bounds.end.offset <= reached.offset {
                return Err(reads.segments().damaged_record(bounds.number(), 0, reached.offset));
            }
            if bounds.end.users > reached.users.max(view.head.floor.users) {
                let start = if bounds.start.offset == reached.offset { bounds.start } else { reached };
                if start == bounds.start && !bounds.is_packed {
                    self.rewrite(
                        bounds.number()..=bounds.number(),
                        bounds.end.frame_bytes.saturating_sub(start.frame_bytes),
                    )?;
                }
                let entry = self.upload_segment(next, start, bounds.end, 0)?;
                next.catalog.entries.push(entry);
            }
            next.catalog.reached = bounds.end;
        }
        Ok(())
    }

    /// Puts one object in the place of those that a wish is about.
    pub(super) fn grant(&mut self, next: &mut Next<'_>, wish: &Wish) -> Result<()> {
        let numbers = next.catalog.among(&wish.offsets);
        let old = &next.catalog.entries[numbers.clone()];
        let (start, end) = (old[0].start, old[old.len() - 1].end);
        let swept_to = old.iter().map(|entry| entry.swept_to).fold(wish.swept_to, u64::max);
        let size_bytes: u64 = old.iter().map(|entry| entry.packed_bytes).sum();
        let is_large = size_bytes > MAX_JOINED_BYTES || end.offset - start.offset > MAX_PACKED_OFFSETS;
        let has_own_file = self.own_file(start.offset..end.offset)?.is_some();
        if old.len() > 1 && is_large && !has_own_file {
            let message = format!("the archived segments from offset {} on are too large to be joined", start.offset);
            return Err(Error::new(ErrorKind::TooLarge, message));
        }
        let entry = self.upload_segment(next, start, end, swept_to)?;
        next.catalog.entries.splice(numbers, [entry]);
        Ok(())
    }

    /// This node's packed file, if it has just these offsets.
    fn own_file(&self, offsets: Range<u64>) -> Result<Option<Arc<Pack>>> {
        let pack = self.it.reads.pack_holding(offsets.start)?;
        Ok(pack.filter(|it| it.archived.is_none() && (it.start.tail.offset..it.packed.end.offset) == offsets))
    }

    /// Uploads the records between two points: the file that has them if that will do, or else a new one.
    fn upload_segment(&mut self, next: &mut Next<'_>, start: Tail, end: Tail, swept_to: u64) -> Result<Entry> {
        let (segments, layout) = (self.it.reads.segments(), self.it.store().layout());
        let will_do = |pack: &Arc<Pack>| {
            let own = pack.engine_records().filter_map(|(offset, at)| pack.engine_record(at, offset).ok());
            let own_bytes: u64 = own.map(|record| record.0.len() as u64).sum();
            let is_swept = pack.packed.swept_to >= swept_to.max(pack.thinning().deleted_to);
            is_swept && own_bytes <= pack.stored_bytes() / OWN_RECORDS_SHARE
        };
        let pack = match self.own_file(start.offset..end.offset)?.filter(will_do) {
            Some(pack) => pack,
            None => {
                self.fold_to(end.offset)?;
                let written = self.write_range(next.now, start, end);
                let map = written.and_then(|()| ReadMap::new(&File::open_to_read(&layout.unfinished_pack())?, 0));
                file::remove(&layout.unfinished_pack())?;
                let unreadable = || Error::corrupt(layout.unfinished_pack().path(), "it cannot be read back");
                Arc::new(Pack::of_map(segments, map?).ok_or_else(unreadable)?.0)
            }
        };
        let (id, path) = (next.new_id()?, layout.segment(pack.number));
        let header = SegmentHeader::decode(pack.bytes(), path.path())?.filter(|_| pack.is_sound());
        let stub = header.and_then(|header| stub::make(&pack, header, id, ""));
        let stub = stub.ok_or_else(|| Error::corrupt(path.path(), "a checksum does not match"))?;
        let object = next.now.archive.upload(id, vec![pack.clone(), Arc::new(stub)])?;
        self.memory.archive.note_check(id, true);
        Ok(pack.to_entry(object, start, end))
    }

    /// Writes what this node retains between two points that are folded.
    fn write_range(&mut self, now: &Archiving, start: Tail, end: Tail) -> Result<()> {
        let segments = self.it.reads.segments();
        let (view, header, parts) = self.it.reads.with_visible_view(|view| {
            let (mut parts, mut next) = (Vec::new(), start.offset.max(view.boundary.offset));
            let header = self.header_for(view, &segments.holding(view, next)?, None)?;
            while next < end.offset {
                let bounds = segments.holding(view, next)?;
                let share = next..bounds.end.offset.clamp(next + 1, end.offset);
                next = share.end;
                // A stub may be of an object that has been replaced since.
                if segments.stub(&bounds).is_some() && share.end <= now.catalog.reached.offset {
                    let entries = now.catalog.entries[now.catalog.among(&share)].iter();
                    parts.extend(entries.map(|entry| (Source::Object(&now.archive, entry), share.clone())));
                } else {
                    parts.push((Source::Segment(bounds), share));
                }
            }
            Ok((*view, header, parts))
        })?;
        let start = Mark { tail: start.rolled_to(header.start.tail.segment()), ..header.start };
        self.write(&view, SegmentHeader { start, ..header }, end, &parts).map(drop)
    }
}
