//! Puts stubs in the place of this node's files, and brings files back.
//!
//! Nodes seal their segments at different offsets. A file answers from its own start to that of the next file, and a packed
//! one may have more. So a segment becomes the stub of the object that begins in it, in one switch, and the stub before
//! it takes up the rest. Where two objects begin in one segment there are too few numbers, and the uploader joins them.

use std::time::Duration;

use super::super::Packer;
use super::super::rewrite::Source;
use super::Turn;
use super::stock::Held;
use crate::Result;
use crate::format::archive::{Entry, Wish};
use crate::format::keyed::Draft;
use crate::format::segment_header::{self, SegmentHeader};
use crate::format::{Mark, Tail};
use crate::index::{Span, stub};
use crate::read::{Archiving, AsOf};
use crate::store::{Bounds, View};
use crate::sys::file::{self, File};
use crate::{Batch, ErrorKind};

/// An object that was read back so recently is not read again before its file goes.
const VERIFIED_FOR: Duration = Duration::from_secs(3600);
const MAX_WISHES: usize = 64;
/// A turn ends after so many switches, so that uploads go on.
const SWITCHES_PER_TURN: usize = 16;
/// A tier over archived segments stays if it is no larger than this part of their records.
const TIER_SHARE: u64 = 256;

pub(super) struct Adoption {
    pub turn: Turn,
    pub wishes: Vec<Wish>,
    /// No stub is of an object that the catalog lacks.
    pub has_only_current_stubs: bool,
}

/// What is to become of one segment.
enum Step<'a> {
    Stay,
    Ask(Vec<Wish>),
    /// The stub before it has all of its records.
    Remove,
    Stub(&'a Entry),
    /// It cannot begin where its first object does, so it stays here, and reaches to where the last one ends.
    Bridge(&'a [Entry]),
}

impl Packer<'_> {
    pub(super) fn adopt(&mut self, now: &Archiving) -> Result<Adoption> {
        let (view, stock) = self.stock()?;
        let (settings, layout) = (view.head.settings(), self.it.store().layout());
        // The next roll and the next packed file have to fit too.
        let room_bytes = settings.local_bytes.map_or(u64::MAX, |limit| limit.saturating_sub(2 * settings.roll_bytes()));
        let mut excess_bytes = layout.disk_bytes()?.saturating_sub(room_bytes);
        let last_stub = stock.iter().rposition(|held| held.object.is_some());
        let mut adoption = Adoption { turn: Turn::Done, wishes: Vec::new(), has_only_current_stubs: true };
        let (mut previous, mut switches) = (None::<Held>, 0);
        for (number, mut held) in stock.into_iter().enumerate() {
            if Some(number) > last_stub && excess_bytes == 0 {
                break;
            }
            let is_stub = held.object.is_some();
            let step = plan(now, &view, previous.as_ref(), &held);
            let is_current = held.object.as_ref().is_none_or(|(id, url)| {
                *url == now.archive.url && now.catalog.holding(users_of(&held)).iter().any(|it| it.object.id == *id)
            });
            let is_done = match step {
                Step::Stay => is_current,
                Step::Ask(wishes) => {
                    adoption.wishes.extend(wishes);
                    false
                }
                _ if switches == SWITCHES_PER_TURN => {
                    (adoption.turn, adoption.has_only_current_stubs) =
                        (Turn::Busy, Some(number) > last_stub && adoption.has_only_current_stubs);
                    break;
                }
                step => {
                    let (before_bytes, removes) = (held.disk_bytes, matches!(step, Step::Remove));
                    let is_done = self.take_step(now, step, previous.as_ref(), &mut held, &mut adoption.wishes)?;
                    adoption.turn = adoption.turn.max(if is_done { Turn::Busy } else { Turn::Waiting });
                    (excess_bytes, switches) = (
                        excess_bytes.saturating_sub(before_bytes.saturating_sub(held.disk_bytes)),
                        switches + usize::from(is_done),
                    );
                    if is_done && removes {
                        continue;
                    }
                    is_done
                }
            };
            adoption.has_only_current_stubs &= is_done || !is_stub;
            previous = Some(held);
        }
        if switches > 0 {
            self.it.release_deleted();
        }
        Ok(adoption)
    }

    /// False if it has to wait. Otherwise `held` is brought up to date, but for its bounds.
    fn take_step(
        &mut self,
        now: &Archiving,
        step: Step<'_>,
        previous: Option<&Held>,
        held: &mut Held,
        wishes: &mut Vec<Wish>,
    ) -> Result<bool> {
        let (entries, layout) = (now.catalog.holding(users_of(held)), self.it.store().layout());
        let last = &entries[entries.len() - 1];
        let end = if let Step::Bridge(_) = step { last.end.offset } else { 0 };
        if !self.fold_to(entries.iter().map(|entry| entry.sifted_at).fold(held.bounds.end.offset.max(end), u64::max))? {
            return Ok(false);
        }
        let damaged = |entry: &Entry| Wish { offsets: entry.offsets(), swept_to: 0, damaged: entry.object.id.nonce };
        let mut start = Some(held.bounds.start.offset);
        let written = match step {
            Step::Bridge(entries) => {
                let (view, share) = (self.view()?, held.bounds.start.offset..last.end.offset);
                let header = self.header_for(&view, &held.bounds, None)?;
                let end = Tail { frame_bytes: held.bounds.end.frame_bytes, ..last.end };
                let parts: Vec<_> =
                    entries.iter().map(|it| (Source::Object(&now.archive, it), share.clone())).collect();
                self.write(&view, header, end, &parts).map(drop)
            }
            Step::Stub(entry) => {
                let is_vouched_for = held.object.is_some() || self.is_verified(now, entry)?;
                let fetch = || stub::fetch(&now.archive, self.it.reads.segments().identity.log, entry);
                let Some(stub) = is_vouched_for.then(fetch).transpose()?.flatten() else {
                    wishes.push(damaged(entry));
                    return Ok(false);
                };
                start = Some(entry.start.offset);
                self.write_under_own_header(&held.bounds, &stub)
            }
            _ => {
                start = None;
                Ok(())
            }
        };
        let is_done = written.and_then(|()| self.replace(&held.bounds, previous.map(|it| &it.bounds), start));
        file::remove(&layout.unfinished_pack())?;
        if is_done.clone()? {
            (held.reach, held.disk_bytes) =
                (Some(last.end.users), file::disk_bytes(&layout.segment(held.bounds.number())));
        }
        is_done
    }

    /// Whether the archive returns the whole object now. An edge's files are nobody's last copy.
    fn is_verified(&mut self, now: &Archiving, entry: &Entry) -> Result<bool> {
        let verified = &mut self.memory.archive.verified;
        verified.retain(|_, at| at.elapsed() < VERIFIED_FOR);
        let is_known = verified.contains_key(&entry.object.id) || self.it.store().edge_instance().is_some();
        Ok(is_known || now.archive.download(&entry.object)?.is_some())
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

    fn write_under_own_header(&self, bounds: &Bounds, bytes: &[u8]) -> Result<()> {
        let file = File::create(&self.it.store().layout().unfinished_pack())?;
        let theirs = SegmentHeader::decode(bytes, file.path())?;
        file.write_at(0, bytes)?;
        file.write_at(0, &self.it.reads.with_visible_view(|view| self.header_for(view, bounds, theirs))?.encode())?;
        file.sync()
    }

    /// Switches to the file that has been written, which begins at `start`, or with `None` removes the segment. False if
    /// retention has come between.
    fn replace(&self, bounds: &Bounds, previous: Option<&Bounds>, start: Option<u64>) -> Result<bool> {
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

    /// Leaves wishes for the uploader, unless it has yet to see to earlier ones.
    pub(super) fn wish_for(&self, mut wishes: Vec<Wish>) -> Result<Turn> {
        if wishes.is_empty() {
            return Ok(Turn::Done);
        }
        if self.it.reads.read_key(Wish::KEY, AsOf::VISIBLE, |_, _| ())?.is_none() {
            wishes.truncate(MAX_WISHES);
            let mut batch = Batch::of_engine();
            batch.push_keyed(&Draft::put(Wish::KEY, &Wish::encode_all(&wishes)), Some(None))?;
            match self.it.commit(&mut batch, &self.deadline()) {
                Err(error) if error.kind() != ErrorKind::Conflict => return Err(error),
                _ => {}
            }
        }
        Ok(Turn::Waiting)
    }

    /// Brings back the newest archived segment, for a log that no longer has a local limit.
    pub(super) fn recall(&mut self) -> Result<Turn> {
        let (segments, layout) = (self.it.reads.segments(), self.it.store().layout());
        let Some(held) = self.stock()?.1.into_iter().rfind(|held| held.object.is_some()) else { return Ok(Turn::Done) };
        let whole = segments.pack(held.bounds.number())?.whole(segments)?;
        let written = self.write_under_own_header(&held.bounds, whole.bytes());
        let replaced = written.and_then(|()| self.replace(&held.bounds, None, Some(held.bounds.start.offset)));
        file::remove(&layout.unfinished_pack())?;
        self.it.release_deleted();
        self.it.reindex_from(held.bounds.number());
        replaced.map(|_| Turn::Busy)
    }
}

fn users_of(held: &Held) -> std::ops::Range<u64> {
    held.bounds.start.users..held.bounds.end.users
}

/// `previous` is the segment with users' records before it.
fn plan<'a>(now: &'a Archiving, view: &View, previous: Option<&Held>, held: &Held) -> Step<'a> {
    let (Bounds { start, end, .. }, entries) = (held.bounds, now.catalog.holding(users_of(held)));
    // Without any, retention is about to delete it.
    let (Some(first), Some(last)) = (entries.first(), entries.last().filter(|last| last.end.users >= end.users)) else {
        return Step::Stay;
    };
    let is_its_stub =
        |entry: &Entry| held.object.as_ref().is_some_and(|(id, url)| (*id, url) == (entry.object.id, &now.archive.url));
    if entries.len() == 1 && is_its_stub(first) {
        return Step::Stay;
    }
    let beginning = &entries[usize::from(first.start.users < start.users)..];
    let fits = match previous {
        _ if first.start.offset == start.offset => true,
        _ if first.start.users > start.users => false,
        Some(previous) if first.start.users < start.users => previous.reach >= Some(first.end.users),
        Some(previous) => previous.reach.is_some(),
        None => {
            let has_room = held.bounds.number() > view.boundary.segment() && first.start.offset >= view.boundary.offset;
            first.start.users == start.users && has_room
        }
    };
    let is_bridge = held.object.is_none() && held.reach >= Some(last.end.users);
    if !fits && (is_bridge || (previous.is_some() && held.object.is_none())) {
        return Step::Stay;
    }
    // The objects must not bring back a record whose deletion this node has forgotten.
    let unswept = entries.iter().filter(|entry| entry.swept_to < held.deleted_to);
    let mut wishes: Vec<_> =
        unswept.map(|it| Wish { offsets: it.offsets(), swept_to: held.deleted_to, damaged: 0 }).collect();
    if let ([second, _, ..], true) = (beginning, fits) {
        wishes.insert(0, Wish { offsets: second.start.offset..last.end.offset, swept_to: 0, damaged: 0 });
    }
    match beginning {
        _ if !wishes.is_empty() => Step::Ask(wishes),
        _ if !fits => Step::Bridge(entries),
        [entry, ..] => Step::Stub(entry),
        [] => Step::Remove,
    }
}
