//! The uploader's part: makes objects of its segments, and commits a catalog of them.

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use super::super::Packer;
use super::super::erasing::filters_of;
use super::super::rewrite::Source;
use super::Turn;
use crate::base::Run;
use crate::format::archive::{ArchivedFile, Blob, Catalog, Checkpoint, Entry, Head, Link, ObjectId, Wish, fingerprint};
use crate::format::keyed::{Draft, Reason};
use crate::format::segment_header::SegmentHeader;
use crate::format::{Floor, Mark, Tail};
use crate::index::{Indexes, MAX_PACKED_OFFSETS, stub};
use crate::read::{Archiving, AsOf};
use crate::store::Pack;
use crate::store::archive::Payload;
use crate::store::epochs::Epochs;
use crate::sys::file::{self, File};
use crate::sys::map::ReadMap;
use crate::{Batch, Error, ErrorKind, Result};

/// A catalog is committed after so many objects, so that their files can go.
const OBJECTS_PER_TURN: usize = 4;
const SEARCHES_PER_TURN: usize = 32;
/// A packed file is written anew first if the engine's folded records take more than this part of it.
const OWN_RECORDS_SHARE: u64 = 8;
/// Positions in a packed file have 32 bits.
const MAX_JOINED_BYTES: u64 = 2 << 30;

/// The next catalog.
struct Next<'a> {
    now: &'a Archiving,
    catalog: Catalog,
    uploaded: Vec<ObjectId>,
}

impl Next<'_> {
    fn new_id(&mut self) -> Result<ObjectId> {
        let id = ObjectId { sequence: self.now.link.head.sequence, nonce: crate::sys::random()?.max(1) };
        self.uploaded.push(id);
        Ok(id)
    }

    fn upload(&mut self, bytes: Payload) -> Result<Blob> {
        self.now.archive.upload(self.new_id()?, vec![bytes])
    }
}

struct RunBytes(Arc<Run>);

impl AsRef<[u8]> for RunBytes {
    fn as_ref(&self) -> &[u8] {
        self.0.bytes()
    }
}

impl Packer<'_> {
    /// This node's own files are clean of the erasures up to `last_erasure`.
    pub(super) fn publish(&mut self, now: &Archiving, last_erasure: Option<u64>, end: Option<u64>) -> Result<Turn> {
        let mut next = Next { now, catalog: now.catalog.clone(), uploaded: Vec::new() };
        let asked = self.it.reads.read_key(Wish::KEY, AsOf::VISIBLE, |_, put| Wish::decode_all(put.data()))?;
        let drafted = self.draft(&mut next, asked.as_deref().unwrap_or_default(), last_erasure, end);
        let turn = drafted.inspect_err(|_| discard(&next))?;
        let ends_wishes = asked.is_some() && turn == Turn::Done;
        let mut batch = Batch::of_engine();
        if ends_wishes {
            batch.push_keyed(&Draft::delete(Wish::KEY, Reason::Deleted), None)?;
        }
        let has_changed = next.catalog != now.catalog;
        if has_changed {
            let catalog = next.upload(Arc::new(next.catalog.encode())).inspect_err(|_| discard(&next))?;
            let link = Link {
                url: now.link.url.clone(),
                head: Head { sequence: now.link.head.sequence + 1, catalog },
                restorable_to: next.catalog.checkpoint.as_ref().map_or(0, |checkpoint| checkpoint.base.offset),
                size_bytes: next.catalog.objects().map(|object| object.size_bytes).sum(),
            };
            batch.push_keyed(&Draft::put(Link::KEY, &link.encode()), Some(Some(now.version)))?;
        }
        if batch.is_empty() {
            return Ok(turn);
        }
        match self.it.commit(&mut batch, &self.deadline()) {
            Err(error) if error.kind() == ErrorKind::Conflict => discard(&next),
            Err(error) if error.kind() != ErrorKind::OutcomeUnknown => {
                discard(&next);
                return Err(error);
            }
            committed => drop(committed?),
        }
        // The next turn creates its head.
        Ok(if has_changed { Turn::Busy } else { Turn::Waiting })
    }

    /// `Done` if it has seen to all that was asked.
    fn draft(
        &mut self,
        next: &mut Next<'_>,
        asked: &[Wish],
        last_erasure: Option<u64>,
        end: Option<u64>,
    ) -> Result<Turn> {
        let (view, old) = (self.view()?, &next.now.catalog);
        let ripe = end.map_or_else(|| self.it.reads.with_view(|_| self.it.ripe_offset(&view)), Ok)?;
        let ripe = ripe.min(self.settled_offset(&view)?);
        drop_trimmed(&mut next.catalog, view.head.floor);
        let mut wishes = self.own_wishes(&next.catalog)?;
        wishes.extend(asked.iter().filter(|wish| !is_granted(&next.catalog, wish)).cloned());
        let is_erasing = last_erasure >= Some(old.erased_to);
        let has_no_erasures = self.it.reads.rule_book(0)?.erasures.is_empty();
        let is_outdated =
            |it: &Checkpoint| it.base.offset != old.reached.offset || (it.has_erasures && has_no_erasures);
        let lacks_checkpoint = old.checkpoint.as_ref().map_or(old.reached.offset > 0, is_outdated);
        if ripe <= old.reached.offset && wishes.is_empty() && !is_erasing && !lacks_checkpoint {
            return Ok(Turn::Done);
        }
        let swept_to = wishes.iter().map(|wish| wish.swept_to.min(view.head.tail.offset));
        if !self.fold_to(swept_to.fold(old.reached.offset, u64::max))? {
            return Ok(Turn::Waiting);
        }
        self.extend(next, ripe, OBJECTS_PER_TURN)?;
        // An object is only ever replaced along with the base that it relies on.
        if next.catalog.reached.offset < self.it.store().view().base.offset {
            return Ok(Turn::Busy);
        }
        self.fold_to(next.catalog.reached.offset)?;
        let is_searched = match last_erasure.filter(|_| is_erasing) {
            Some(last) => self.search_for_erased(next, last, &mut wishes)?,
            None => true,
        };
        let (most, mut are_granted) = (next.uploaded.len() + OBJECTS_PER_TURN, true);
        for wish in &wishes {
            if !is_granted(&next.catalog, wish) {
                are_granted &= next.uploaded.len() < most;
                match are_granted.then(|| self.grant(next, wish)) {
                    // What another node has asked for must not hold up all else.
                    Some(Err(error)) if asked.contains(wish) && !next.now.archive.remote.is_failing() => {
                        self.it.store().check_open().map(|()| tracing::warn!("{error}"))?;
                    }
                    granted => granted.transpose().map(drop)?,
                }
            }
        }
        if let Some(last) = last_erasure.filter(|_| is_searched && are_granted) {
            next.catalog.erased_to = next.catalog.erased_to.max(last + 1);
        }
        if next.catalog != *old || lacks_checkpoint {
            while !self.add_checkpoint(next)? {
                self.extend(next, 0, usize::MAX)?;
            }
        }
        Ok(if is_searched && are_granted { Turn::Done } else { Turn::Busy })
    }

    /// The objects that have what this node's own packing has removed or joined since.
    pub(super) fn own_wishes(&self, catalog: &Catalog) -> Result<Vec<Wish>> {
        let mut wishes = Vec::new();
        for held in self.stock()?.1.iter().filter(|held| held.object.is_none() && held.reach.is_some()) {
            let (offsets, swept_to) = (held.bounds.offsets(), held.deleted_to);
            let entries = catalog.holding(held.bounds.start.users..held.bounds.end.users);
            let mut within =
                entries.iter().filter(|it| offsets.start <= it.start.offset && it.end.offset <= offsets.end);
            if let Some((first, last)) = within.next().zip(within.next_back()) {
                wishes.push(Wish { offsets: first.start.offset..last.end.offset, swept_to, damaged: 0 });
            }
            for entry in entries {
                let damaged = if entry.ruled_at < held.ruled_at { entry.object.id.nonce } else { 0 };
                wishes.push(Wish { offsets: entry.offsets(), swept_to, damaged });
            }
        }
        wishes.retain(|wish| !is_granted(catalog, wish));
        Ok(wishes)
    }

    /// Adds objects until the catalog reaches an offset and the base, or has got `most` of them.
    fn extend(&mut self, next: &mut Next<'_>, offset: u64, most: usize) -> Result<()> {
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
    fn grant(&mut self, next: &mut Next<'_>, wish: &Wish) -> Result<()> {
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

            pack.packed.swept_to >= swept_to.max(pack.thinning().deleted_to)
                && own.map(|record| record.0.len() as u64).sum::<u64>() <= pack.stored_bytes() / OWN_RECORDS_SHARE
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
        self.memory.archive.verified.insert(id, Instant::now());
        let (packed_bytes, fingerprint, ruled_at) = (pack.stored_bytes(), pack.fingerprint(), pack.thinning().ruled_at);
        let (sifted_at, swept_to) = (pack.packed.sifted_at, pack.packed.swept_to);
        Ok(Entry { object, packed_bytes, fingerprint, start, end, sifted_at, swept_to, ruled_at })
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

    /// Adds wishes for some of the objects that have anything erased. True if there are no others.
    fn search_for_erased(&mut self, next: &Next<'_>, last_erasure: u64, wishes: &mut Vec<Wish>) -> Result<bool> {
        let (segments, book, archive) = (self.it.reads.segments(), self.it.reads.rule_book(0)?, &next.now.archive);
        let (filters, searched) = (filters_of(&book), &mut self.memory.archive.searched);
        // An erasure that this node has forgotten came before the archive did.
        if book.erasures.is_empty() {
            return Ok(true);
        }
        let from = if searched.0 == last_erasure { searched.1 } else { 0 };
        let unsearched = &next.catalog.entries[next.catalog.among(&(from..last_erasure + 1))];
        let (mut unsearched, mut found) = (unsearched.iter().filter(|entry| entry.swept_to <= last_erasure), 0);
        for entry in unsearched.by_ref().take(SEARCHES_PER_TURN) {
            let stub = stub::fetch(archive, segments.identity.log, entry)?;
            let open = || Some(Pack::of_map(segments, ReadMap::of_download(stub.clone()?))?.0);
            // One that cannot be read may have anything.
            let mut has_any = true;
            if let Some((pack, (false, letters))) = open().zip(open().and_then(|it| Indexes::search_pack(it, &filters)))
            {
                let is_taken = |&offset: &u64| {
                    pack.read(offset, |it| book.erasures.iter().any(|erasure| erasure.takes(it, offset)))
                };
                has_any = letters.iter().any(|offset| !matches!(is_taken(offset), Ok(None | Some(false))));
            }
            if archive.remote.is_failing() {
                return Err(archive.remote.last_failure().unwrap_or_else(|| archive.damaged(entry.object.id)));
            }
            found += usize::from(has_any);
            wishes.extend(has_any.then(|| Wish { offsets: entry.offsets(), swept_to: last_erasure + 1, damaged: 0 }));
            if found == 0 {
                *searched = (last_erasure, entry.end.offset);
            } else if found == OBJECTS_PER_TURN {
                break;
            }
        }
        Ok(unsearched.next().is_none())
    }

    /// False if the base has moved past the catalog.
    fn add_checkpoint(&mut self, next: &mut Next<'_>) -> Result<bool> {
        let (reads, layout) = (&self.it.reads, self.it.store().layout());
        self.fold_to(next.catalog.reached.offset)?;
        reads.chains.refresh(layout);
        let (view, chain) = reads
            .with_visible_view(|view| Ok((*view, reads.chains.ending_at(reads.segments(), view.base.keyed_end)?)))?;
        if view.base.offset != next.catalog.reached.offset {
            return Ok(false);
        }
        let old = next.now.catalog.checkpoint.as_ref();
        let mut upload = |offsets: Range<u64>, fingerprint: u64, bytes: &dyn Fn() -> Result<Payload>| {
            let mut known = old.iter().flat_map(|old| old.runs.iter().chain([&old.epochs]));
            let known = known.find(|it| it.offsets == offsets && it.fingerprint == fingerprint).cloned();
            known.map_or_else(|| Ok(ArchivedFile { object: next.upload(bytes()?)?, offsets, fingerprint }), Ok)
        };
        let runs = chain.0.iter().map(|run| {
            let bytes = || run.verify().map(|()| Arc::new(RunBytes(run.clone())) as Payload);
            upload(run.name.start..run.name.end, fingerprint(run.bytes()), &bytes)
        });
        let runs = runs.collect::<Result<_>>()?;
        let epoch_count = reads.control().epoch_count().get();
        let bytes = Arc::new(Epochs::sound_file(layout, reads.segments().identity.log, epoch_count)?);
        let epochs = upload(0..0, xxhash_rust::xxh3::xxh3_64(&bytes), &|| Ok(bytes.clone()))?;
        // What it says of deletions and rules is never too little.
        let hidden_end = view.head.hidden_end.min(view.base.offset);
        let end = Mark { tail: next.catalog.reached, hidden_end, ..view.head };
        let has_erasures = !reads.rule_book(0)?.erasures.is_empty();
        next.catalog.checkpoint = Some(Checkpoint { end, base: view.base, runs, epochs, epoch_count, has_erasures });
        set_floor(&mut next.catalog, view.head.floor);
        Ok(true)
    }
}

fn is_granted(catalog: &Catalog, wish: &Wish) -> bool {
    match &catalog.entries[catalog.among(&wish.offsets)] {
        [] => true,
        [only] => only.swept_to >= wish.swept_to && only.object.id.nonce != wish.damaged,
        _ => false,
    }
}

fn drop_trimmed(catalog: &mut Catalog, floor: Floor) {
    let count = catalog.entries.partition_point(|entry| entry.end.users <= floor.users);
    if catalog.entries.drain(..count).len() > 0 {
        set_floor(catalog, floor);
    }
}

fn set_floor(catalog: &mut Catalog, floor: Floor) {
    if let Some(Checkpoint { end, .. }) = &mut catalog.checkpoint {
        end.floor = Floor { offset: floor.offset.min(end.tail.offset), users: floor.users.min(end.tail.users) };
    }
}

/// So that a turn which keeps failing does not fill the archive. What this misses goes after the next catalog.
fn discard(next: &Next<'_>) {
    if !next.now.archive.remote.is_failing() {
        let _ = next.now.archive.delete(&next.uploaded.iter().map(|id| id.name()).collect::<Vec<_>>());
    }
}
