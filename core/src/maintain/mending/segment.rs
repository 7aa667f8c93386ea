//! Mends a segment: in place if the very bytes are to be had, and otherwise by packing it anew.

use std::ops::{ControlFlow, Range};

use super::salvage::{Remains, Salvaged, is_users};
use super::source::Excerpt;
use super::{Copies, Progress, patch};
use crate::Result;
use crate::format::record::{KIND_REMNANT, RecordBytes};
use crate::format::segment_header::{self, SegmentHeader};
use crate::format::{Mark, SegmentNumber};
use crate::index::checked_file::is_sound;
use crate::index::{MAX_PACKED_OFFSETS, PackWriter, Span};
use crate::maintain::Maintainer;
use crate::store::{Bounds, View};
use crate::sys::clock::{Deadline, PATIENCE};
use crate::sys::file::{self, File};
use crate::sys::location::Location;

/// The packed file that is being written, and the counts that its records need.
struct Output<'a> {
    writer: PackWriter<'a>,
    next: u64,
    users: u64,
    /// The user's records that the old file does not have, and that have been neither given nor skipped yet.
    spare_users: u64,
    engine_records: u64,
    /// Just past the last offset that has been left out.
    removed_to: u64,
}

impl Output<'_> {
    fn skip_to(&mut self, offset: u64) {
        if offset > self.next {
            let users = (offset - self.next).min(self.spare_users);
            (self.users, self.spare_users, self.removed_to) = (self.users + users, self.spare_users - users, offset);
        }
    }

    fn push(&mut self, offset: u64, users_before: Option<u64>, record: RecordBytes<'_>) -> Result<()> {
        self.skip_to(offset);
        let (users_before, is_users) = (users_before.unwrap_or(self.users), is_users(record));
        (self.next, self.users) = (offset + 1, users_before + u64::from(is_users));
        self.engine_records += u64::from(!is_users);
        self.writer.push(offset, users_before, record)
    }
}

impl Maintainer {
    pub(super) fn mend_segment(&self, number: SegmentNumber, copies: &Copies) -> Result<Progress> {
        let segments = self.reads.segments();
        // Bounds that were worked out around damage may have become exact since.
        segments.forget_switched(0);
        let Some((view, bounds)) = self.needed_segment(number)? else { return Ok(Progress::Made) };
        let remains = Remains::of(segments, &bounds)?;
        if let Remains::Packed { pack, has_header: true, .. } = &remains
            && is_sound(pack.bytes(), pack.packed.content_bytes)
        {
            if !self.has_settled(pack.packed.sifted_at)? {
                return Ok(Progress::Waiting);
            }
            return self.fold_before(pack.packed.sifted_at, &Deadline::after(PATIENCE)).map(|()| Progress::Made);
        }
        let is_empty = bounds.offsets().is_empty() && bounds.end.position == bounds.start.position;
        let is_patched = match &remains {
            Remains::Raw(file) => self.patch(&view, &bounds, file.bytes(), copies)?,
            _ if is_empty && !bounds.is_packed => self.patch(&view, &bounds, &[], copies)?,
            _ => false,
        };
        if is_patched {
            Ok(Progress::Made)
        } else if !self.has_settled(bounds.end.offset)? || number >= self.settled_below() {
            Ok(Progress::Waiting)
        } else {
            self.repack(&view, &bounds, &remains, copies)
        }
    }

    /// False if a hole is left.
    fn patch(&self, view: &View, bounds: &Bounds, bytes: &[u8], copies: &Copies) -> Result<bool> {
        let (segments, number) = (self.reads.segments(), bounds.number());
        let (location, mut mark) = (segments.layout.segment(number), Mark { tail: bounds.start, ..view.head });
        let segment = &bytes[..bytes.len().min(bounds.end.position.byte())];
        let (mut is_whole, mut patched) = (true, None);
        // Retention or an image may remove the file while a source is asked, and it must not come back.
        let open = if bytes.is_empty() { File::open_or_create } else { File::open };
        let mut write = |at: usize, bytes: &[u8]| patched.insert(open(&location)?).write_at(at as u64, bytes);
        while is_whole
            && let Some(mut hole) = patch::next_hole(segment, segments.identity, &mut mark, Some(&bounds.end))?
        {
            match hole.fill(copies, segments.identity, true) {
                Some(bytes) => write(hole.start.byte(), &bytes)?,
                None => is_whole = false,
            }
        }
        is_whole &= mark.tail.offset == bounds.end.offset;
        // A node that restarts follows the headers after its checkpoint, and wants them just as they were.
        if is_whole && segments.whole_header(number)?.is_none() && number <= self.settled_below() {
            write(0, &self.header_for(view, bounds)?.encode())?;
        }
        if let Some(file) = patched {
            file.sync()?;
            file::sync_dir(&segments.layout.segments())?;
            self.switch_mended(bounds, None)?;
        }
        Ok(is_whole)
    }

    fn header_for(&self, view: &View, bounds: &Bounds) -> Result<SegmentHeader> {
        let (segments, number) = (self.reads.segments(), bounds.number());
        if let Some(header) = segments.whole_header(number)? {
            return Ok(SegmentHeader { packed: None, ..header });
        }
        let previous_end = match number > view.boundary.segment() {
            true => segments.bounds(view, number - 1)?.end.position.byte(),
            false => segment_header::SIZE_BYTES,
        };
        Ok(SegmentHeader {
            identity: segments.identity,
            previous_end,
            start: Mark { tail: bounds.start, ..view.head },
            packed: None,
        })
    }

    fn repack(&self, view: &View, bounds: &Bounds, remains: &Remains, copies: &Copies) -> Result<Progress> {
        let (segments, log) = (self.reads.segments(), self.reads.segments().identity.log);
        let (count, users) =
            (bounds.end.offset - bounds.start.offset, bounds.end.users.saturating_sub(bounds.start.users));
        if count > MAX_PACKED_OFFSETS {
            return Ok(Progress::NeedsRenewal);
        }
        let mut spare_users = users;
        remains.visit(segments, bounds, bounds.offsets(), |piece| {
            spare_users =
                spare_users.saturating_sub(matches!(piece, Salvaged::Record { record, .. } if is_users(record)).into());
            Ok(ControlFlow::Continue(()))
        })?;
        let file = File::create(&segments.layout.unfinished_pack())?;
        let writer =
            PackWriter::new(&file, self.header_for(view, bounds)?, view.head.settings().compress_after.is_some())?;
        let mut out = Output {
            writer,
            next: bounds.start.offset,
            users: bounds.start.users,
            spare_users,
            engine_records: 0,
            removed_to: 0,
        };
        // The base may have forgotten whatever took records out of this file, so no source may bring those back.
        let cleaned_to = remains.sifted_at(view, bounds);
        let (mut sifted_at, mut thinning, mut is_whole) = (cleaned_to, remains.thinning(), true);
        remains.visit(segments, bounds, bounds.offsets(), |piece| {
            self.store().check_open()?;
            let mut lost = match piece {
                Salvaged::Record { offset, users_before, record } => {
                    return out.push(offset, users_before, record).map(ControlFlow::Continue);
                }
                Salvaged::Lost(lost) => lost,
            };
            while !lost.is_empty() {
                // From the base on, the engine's records are needed as they are.
                let (end, hidden_before) = if lost.start < view.base.offset {
                    (lost.end.min(view.base.offset), cleaned_to)
                } else {
                    (lost.end, 0)
                };
                let Some(excerpt) = self.fetch(copies, lost.start..end, hidden_before) else {
                    is_whole = false;
                    return Ok(ControlFlow::Break(()));
                };
                for copied in &excerpt.records {
                    let record = RecordBytes::verify(&copied.bytes, 0, log, copied.offset);
                    record.map_or(Ok(()), |record| {
                        out.spare_users = out.spare_users.saturating_sub(is_users(record).into());
                        out.push(copied.offset, copied.users_before, record)
                    })?;
                }
                if (excerpt.records.len() as u64) < excerpt.end - lost.start
                    || excerpt.records.iter().any(|it| RecordBytes(&it.bytes).kind() == Some(KIND_REMNANT))
                {
                    sifted_at = sifted_at.max(excerpt.sifted_at).max(excerpt.end);
                }
                thinning.merge(&excerpt.thinning);
                lost.start = excerpt.end;
            }
            Ok(ControlFlow::Continue(()))
        })?;
        if !is_whole {
            return Ok(Progress::Stuck);
        }
        out.skip_to(bounds.end.offset);
        // The source has folded a change of a key that this base does not have yet.
        if out.engine_records < count.saturating_sub(users) && out.removed_to > view.base.offset {
            return Ok(Progress::NeedsRenewal);
        }
        // What the old file said of its thinning may be lost, and no archived object may undo that.
        if view.head.settings().has_had_archive && self.store().is_replica() {
            thinning.deleted_to = thinning.deleted_to.max(cleaned_to.min(view.head.hidden_end));
        }
        out.writer.finish(bounds.end, Some(sifted_at), &thinning)?;
        self.switch_mended(bounds, Some(file.location())).map(|()| Progress::Made)
    }

    /// The first excerpt that answers for some of these offsets, and can be relied on here.
    fn fetch(&self, copies: &Copies, offsets: Range<u64>, hidden_before: u64) -> Option<Excerpt> {
        let log = self.reads.segments().identity.log;
        copies.each().filter_map(|(source, copy)| source.records(copy, offsets.clone(), hidden_before)).find(
            |excerpt| {
                let mut places = offsets.start..excerpt.end;
                let is_intact = excerpt.records.iter().all(|copied| {
                    let is_next = places.contains(&copied.offset);
                    places.start = copied.offset.saturating_add(1);
                    is_next && RecordBytes::verify(&copied.bytes, 0, log, copied.offset).is_some()
                });
                is_intact
                    && (offsets.start + 1..=offsets.end).contains(&excerpt.end)
                    && excerpt.clean_to >= hidden_before
                    && self.reaches(excerpt.as_of.max(excerpt.sifted_at))
            },
        )
    }

    /// Waits a moment for the log to get as far as a source has.
    fn reaches(&self, offset: u64) -> bool {
        let deadline = Deadline::after(PATIENCE);
        while self.reads.visible().tail.offset < offset {
            let Some(wait) = deadline.next_wait(PATIENCE / 100) else { return false };
            std::thread::sleep(wait);
        }
        true
    }

    /// Has every process forget what it has made of the damaged file, indexes included.
    fn switch_mended(&self, bounds: &Bounds, to: Option<&Location>) -> Result<()> {
        let (store, number, deadline) = (self.store(), bounds.number(), Deadline::after(10 * PATIENCE));
        let _indexing = self.lock_indexes(&deadline)?;
        Span::covering(number).try_for_each(|span| file::remove(&span.path(store.layout())))?;
        if store.layout().indexes().is_dir() {
            file::sync_dir(&store.layout().indexes())?;
        }
        self.reindex_from(number);
        let mut syncing = store.syncer().lock(&deadline)?;
        syncing.adopt_manifest()?;
        match to {
            Some(_) if store.view().needs(bounds) => syncing.switch(number, to)?,
            _ => syncing.announce_change(number),
        }
        drop(syncing);
        self.release_deleted();
        Ok(())
    }
}
