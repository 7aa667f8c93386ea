//! Finds, opens, rebuilds and stores the index of each segment.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, TryLockError};

use super::archived::MAX_FETCHED_BYTES;
use super::exceptions::Exceptions;
use super::filter::KeyRange;
use super::key_cursor::KeyCursor;
use super::key_order::SortBuffers;
use super::live::LiveIndex;
use super::lookup::SegmentIndex;
use super::span::{FileKind, Span};
use super::stored::StoredIndex;
use super::{Checked, Damaged, Numbered, within};
use crate::format::SegmentNumber;
use crate::store::{Bounds, Cache, Pack, SegmentSource, View};
use crate::sys::threads::{lock, lock_or_give_up};
use crate::sys::{file, nonblocking};
use crate::{Error, Result};

const MAX_OPEN_INDEXES: usize = 6144;
/// The active segment, and one that is sealed but has no file yet.
const MAX_LIVE_INDEXES: usize = 2;

/// The next process indexes so much of the active segment in well under a millisecond.
const MAX_UNINDEXED_BYTES: usize = 256 << 10;
/// A partial index is made from the segment's start, so it is made again only once that has grown by this fraction.
const PARTIAL_GROWTH_DIVISOR: usize = 64;

/// The index of a segment that has no file for all of its records.
struct Growing {
    partial: Option<Arc<StoredIndex>>,
    live: LiveIndex,
}

impl Growing {
    fn new(bounds: &Bounds) -> Self {
        Self { partial: None, live: LiveIndex::new(bounds.start) }
    }
}

type SharedLive = Arc<Mutex<Growing>>;

pub(crate) struct Indexes {
    /// `None` remembers that a tier has no file.
    pub(super) files: Cache<Span, Option<Arc<StoredIndex>>>,
    /// The end of the partial index in `files`. While the log ends there too, a question takes no mutex.
    partial_end: AtomicU64,
    /// The most recently used is last.
    live: Mutex<Vec<(SegmentNumber, SharedLive)>>,
    /// One for each thread that has been indexing.
    buffers: Mutex<Vec<SortBuffers>>,
    pub(super) may_write: bool,
    found_damage: AtomicBool,
    pub(super) stored_count: AtomicU64,
}

impl Indexes {
    pub fn new(may_write: bool) -> Self {
        Self {
            files: Cache::new(MAX_OPEN_INDEXES),
            partial_end: 0.into(),
            live: Mutex::default(),
            buffers: Mutex::default(),
            may_write,
            found_damage: false.into(),
            stored_count: 0.into(),
        }
    }

    /// Answers a question about a segment. If its index file is damaged, the segment is indexed anew.
    #[inline]
    pub fn ask<T>(
        &self,
        segments: &SegmentSource,
        bounds: &Bounds,
        mut question: impl FnMut(SegmentIndex<'_>) -> Checked<T>,
    ) -> Result<T> {
        if bounds.is_packed {
            let stored = self.open_packed(segments, bounds.number())?;
            let answer = question(SegmentIndex { stored: Some(&stored), live: None });
            return answer.map_err(|Damaged| damaged_in_pack(segments, bounds.number()));
        }
        let (span, stored) = if bounds.sealed {
            let span = Span::around(bounds.number(), 0);
            (span, self.open(segments, span, || Ok(bounds.offsets()))?)
        } else {
            let span = Span::partial(bounds.number());
            let cached = (self.partial_end.load(Ordering::Relaxed) == bounds.end.offset).then(|| self.files.get(&span));
            (span, cached.flatten().flatten().filter(|partial| partial.contents.offsets.end == bounds.end.offset))
        };
        // Another thread may have learnt of a switch that this one has yet to.
        if let Some(stored) = stored.filter(|stored| !stored.is_packed) {
            match question(SegmentIndex { stored: Some(&stored), live: None }) {
                Ok(answer) => return Ok(answer),
                Err(Damaged) if bounds.sealed => self.discard(segments, span),
                // The live index comes to the same damage, and starts over.
                Err(Damaged) => {}
            }
        }
        self.ask_live(segments, bounds, true, question)
    }

    #[inline(never)]
    fn open_packed(&self, segments: &SegmentSource, number: SegmentNumber) -> Result<Arc<StoredIndex>> {
        let (span, generation) = (Span::around(number, 0), self.files.generation());
        if segments.remote.index_bytes.load(Ordering::Relaxed) > MAX_FETCHED_BYTES {
            nonblocking::give_up();
            let has_fetched =
                |stored: &Arc<StoredIndex>| stored.file.archived.as_ref().is_some_and(|it| it.has_fetched());
            self.files.remove_if(|&open, stored| open != span && stored.as_ref().is_some_and(has_fetched));
        }
        if let Some(stored) = self.files.get(&span).flatten().filter(|stored| stored.is_packed) {
            return Ok(stored);
        }
        let stored = Arc::new(packed_index(segments, number)?);
        self.files.insert(generation, span, Some(stored.clone()));
        Ok(stored)
    }

    /// Drops what it knows of the segments below a number, whose files may have been switched.
    pub fn forget_switched(&self, below: u64) {
        self.files.invalidate(|span, _| u64::from(span.first) < below);
        lock(&self.live).retain(|&(number, _)| u64::from(number) >= below);
    }

    fn ask_live<T>(
        &self,
        segments: &SegmentSource,
        bounds: &Bounds,
        trusts_partial: bool,
        mut question: impl FnMut(SegmentIndex<'_>) -> Checked<T>,
    ) -> Result<T> {
        let (growing, is_new) = self.live_index(bounds);
        let growing = &mut *lock_or_give_up(&growing);
        if trusts_partial
            && growing.live.end.offset == bounds.start.offset
            && let Some(resumed) = self.open_partial(segments, bounds)
        {
            self.files.insert(self.files.generation(), Span::partial(bounds.number()), resumed.partial.clone());
            self.partial_end.store(resumed.live.end.offset, Ordering::Relaxed);
            *growing = resumed;
        }
        if growing.partial.is_some() {
            growing.live.catch_up(segments, bounds)?;
            let index = SegmentIndex { stored: growing.partial.as_ref(), live: Some(&mut growing.live) };
            if trusts_partial && let Ok(answer) = question(index) {
                return Ok(answer);
            }
            self.discard(segments, Span::partial(bounds.number()));
            *growing = Growing::new(bounds);
        }
        let live = &mut growing.live;
        live.catch_up(segments, bounds)?;
        if is_new && bounds.sealed && self.may_write {
            // Without a file the next question would read the segment again. A full disk costs just that.
            if self.write_sealed(segments, bounds, live, &mut SortBuffers::default()).is_ok_and(|stored| stored) {
                // Whatever took this file may have taken the tiers over it.
                self.found_damage.store(true, Ordering::Relaxed);
            }
        }
        question(SegmentIndex { stored: None, live: Some(live) }).map_err(|Damaged| {
            Error::corrupt(segments.layout.segment(bounds.number()).path(), "it lacks some of its records")
        })
    }

    /// The active segment's partial index, if it has a sound one that ends within `bounds`.
    #[cold]
    fn open_partial(&self, segments: &SegmentSource, bounds: &Bounds) -> Option<Growing> {
        if bounds.sealed || bounds.end.position.byte() <= MAX_UNINDEXED_BYTES {
            return None;
        }
        let span = Span::partial(bounds.number());
        let partial = StoredIndex::open_unanchored(segments, span).ok()??.ok();
        // It may have been stored since the caller looked at the log.
        if partial.as_ref().is_some_and(|partial| partial.contents.offsets.end > bounds.end.offset) {
            return None;
        }
        let live = partial.as_ref().and_then(|partial| LiveIndex::after(segments, bounds, partial));
        if live.is_none() {
            self.discard(segments, span);
        }
        Some(Growing { live: live?, partial: partial.map(Arc::new) })
    }

    /// The keys in a range that some of `records` have.
    pub fn keys(
        &self,
        segments: &SegmentSource,
        bounds: &Bounds,
        range: &KeyRange,
        records: Range<u32>,
    ) -> Result<KeyCursor> {
        self.ask(segments, bounds, |index| keys_of(index, segments, bounds, range, &records))?
    }

    /// [`Self::keys`], after the segment's index file has failed a check.
    pub fn keys_anew(
        &self,
        segments: &SegmentSource,
        bounds: &Bounds,
        range: &KeyRange,
        records: Range<u32>,
    ) -> Result<KeyCursor> {
        if bounds.is_packed {
            return Err(damaged_in_pack(segments, bounds.number()));
        }
        if bounds.sealed {
            self.discard(segments, Span::around(bounds.number(), 0));
        }
        // A handle that may not remove the file would come to it again.
        self.ask_live(segments, bounds, false, |index| keys_of(index, segments, bounds, range, &records))?
    }

    #[inline]
    pub(super) fn open(
        &self,
        segments: &SegmentSource,
        span: Span,
        offsets: impl FnOnce() -> Result<Range<u64>>,
    ) -> Result<Option<Arc<StoredIndex>>> {
        if let Some(cached) = self.files.get(&span) {
            return Ok(cached);
        }
        let generation = self.files.generation();
        let stored = StoredIndex::open(segments, span, offsets()?)?;
        let stored = stored.and_then(|stored| stored.inspect_err(|Damaged| self.discard(segments, span)).ok());
        Ok((stored.is_some() || span.tier > 0)
            .then(|| self.files.insert(generation, span, stored.map(Arc::new)))
            .flatten())
    }

    #[cold]
    pub(super) fn discard(&self, segments: &SegmentSource, span: Span) {
        nonblocking::give_up();
        let path = span.path(&segments.layout);
        tracing::warn!("the index {path:?} is damaged or out of date, and is being rebuilt");
        self.files.remove_if(|&open, _| open == span);
        if self.may_write {
            let _ = file::remove(&path);
        }
        self.found_damage.store(true, Ordering::Relaxed);
    }

    fn live_index(&self, bounds: &Bounds) -> (SharedLive, bool) {
        let mut live = lock_or_give_up(&self.live);
        let known = live.iter().position(|(number, _)| *number == bounds.number());
        let index = known.map_or_else(|| Arc::new(Mutex::new(Growing::new(bounds))), |at| live.remove(at).1);
        if live.len() == MAX_LIVE_INDEXES {
            // Freeing an index takes long. Only a new one displaces another, so nothing has changed yet.
            nonblocking::give_up();
            live.remove(0);
        }
        live.push((bounds.number(), index.clone()));
        (index, known.is_none())
    }

    /// Writes the index of a sealed segment, unless it has one or is damaged. True if it wrote.
    pub fn store_segment(&self, segments: &SegmentSource, bounds: &Bounds) -> Result<bool> {
        let span = Span::around(bounds.number(), 0);
        if bounds.is_packed || span.path(&segments.layout).exists() {
            return Ok(false);
        }
        let begun = lock(&self.live).iter().find(|(number, _)| *number == span.first).map(|(_, live)| live.clone());
        let mut buffers = lock(&self.buffers).pop().unwrap_or_default();
        let stored = match begun.as_deref().map(lock).filter(|growing| growing.partial.is_none()) {
            Some(mut growing) => {
                growing.live.catch_up(segments, bounds)?;
                self.write_sealed(segments, bounds, &mut growing.live, &mut buffers)?
            }
            None => {
                let mut live = LiveIndex::for_file(segments, bounds, &mut buffers)?;
                self.write_sealed(segments, bounds, &mut live, &mut buffers)?
            }
        };
        lock(&self.buffers).push(buffers);
        Ok(stored)
    }

    /// Whether the next process would have so much of the active segment to index that a new partial index pays.
    pub fn wants_partial(&self, segments: &SegmentSource, bounds: &Bounds) -> bool {
        let covered = self.open_partial(segments, bounds).map_or(0, |resumed| resumed.live.end.position.byte());
        bounds.end.position.byte() - covered > MAX_UNINDEXED_BYTES.max(covered / PARTIAL_GROWTH_DIVISOR)
    }

    /// Writes the active segment's partial index. `bounds` end at the synced mark, so that no crash makes it wrong.
    pub fn store_partial(&self, segments: &SegmentSource, bounds: &Bounds) -> Result<()> {
        debug_assert!(!bounds.sealed);
        let mut buffers = SortBuffers::default();
        let mut live = LiveIndex::for_file(segments, bounds, &mut buffers)?;
        // A byte limit has room for one such index. After damage there is no new one, and the old one stays.
        Span::remove_if(&segments.layout, |span| span.kind == FileKind::Partial && live.lost.is_empty())?;
        write(segments, Span::partial(bounds.number()), &mut live, &mut buffers).map(drop)
    }

    /// Frees what [`Self::store_segment`] has kept for the next segment.
    pub fn free_buffers(&self) {
        let buffers = self.buffers.try_lock().map(|mut buffers| std::mem::take(&mut *buffers));
        drop(buffers);
    }

    fn write_sealed(
        &self,
        segments: &SegmentSource,
        bounds: &Bounds,
        live: &mut LiveIndex,
        buffers: &mut SortBuffers,
    ) -> Result<bool> {
        let partial = Span::partial(bounds.number()).path(&segments.layout);
        if partial.exists() {
            file::remove(&partial)?;
        }
        let is_stored = write(segments, Span::around(bounds.number(), 0), live, buffers)?;
        // If the segment was packed meanwhile, this may name what has been erased.
        if segments.whole_header(bounds.number())?.is_some_and(|header| header.packed.is_some()) {
            return Span::remove_own(&segments.layout, bounds.number()).map(|()| false);
        }
        if is_stored {
            self.stored_count.fetch_add(1, Ordering::Relaxed);
            lock(&self.live).retain(|(number, _)| *number != bounds.number());
        }
        Ok(is_stored)
    }

    /// Checks a whole index file, and removes it if it is damaged. True if it was sound.
    pub fn verify(&self, segments: &SegmentSource, view: &View, span: Span) -> Result<bool> {
        Ok(self.open_verified(segments, view, span)?.is_none_or(|stored| stored.is_ok()))
    }

    /// Maps a file anew and checks all of it. A damaged one is removed. `None` if there is no file.
    pub(super) fn open_verified(
        &self,
        segments: &SegmentSource,
        view: &View,
        span: Span,
    ) -> Result<Option<Checked<StoredIndex>>> {
        let stored = StoredIndex::open(segments, span, span.offsets(segments, view)?)?;
        let verified = |stored: StoredIndex| stored.file.verify_all().map(|()| stored);
        Ok(stored.map(|stored| stored.and_then(verified).inspect_err(|Damaged| self.discard(segments, span))))
    }

    /// Whether a file was found damaged since the last call.
    pub fn take_found_damage(&self) -> bool {
        self.found_damage.swap(false, Ordering::Relaxed)
    }

    /// Lets go of what concerns deleted segments, or has since been stored, by any process.
    pub fn refresh(&self, segments: &SegmentSource, view: &View) {
        // Compacted segments lie between the boundary and the base, and their indexes are deleted with them.
        let (first, folded_to) = (view.boundary.segment(), view.base.offset);
        let is_gone = |span: Span, stored: &StoredIndex| {
            !stored.is_packed && stored.contents.offsets.start < folded_to && !span.path(&segments.layout).exists()
        };
        self.files.remove_if(|&span, stored| {
            let needed_from = if span.kind == FileKind::Partial { view.head.tail.segment() } else { first };
            span.first < needed_from || stored.as_ref().is_none_or(|stored| is_gone(span, stored))
        });
        let is_done = |number| {
            Span::around(number, 0).path(&segments.layout).exists()
                || segments.bounds(view, number).is_ok_and(|bounds| view.is_compacted(&bounds))
        };
        lock(&self.live).retain(|&(number, _)| number >= first && !is_done(number));
    }

    /// Closes everything that no thread is in the middle of.
    pub fn try_close(&self) {
        self.files.try_clear();
        self.free_buffers();
        match self.live.try_lock() {
            Ok(mut live) => live.clear(),
            Err(TryLockError::Poisoned(poisoned)) => poisoned.into_inner().clear(),
            Err(TryLockError::WouldBlock) => {}
        }
    }

    pub fn stored_count(&self) -> u64 {
        self.stored_count.load(Ordering::Relaxed)
    }
}

pub(super) fn packed_index(segments: &SegmentSource, number: SegmentNumber) -> Result<StoredIndex> {
    let missing = || Error::corrupt(segments.layout.segment(number).path(), "it is missing");
    StoredIndex::of_pack(Pack::open(segments, number)?.ok_or_else(missing)?)
        .map_err(|Damaged| damaged_in_pack(segments, number))
}

#[cold]
pub(super) fn damaged_in_pack(segments: &SegmentSource, number: SegmentNumber) -> Error {
    let is_sound_stub = |pack: Arc<Pack>| pack.archived.is_some() && pack.is_sound();
    let failure = segments.remote.last_failure().filter(|_| segments.pack(number).is_ok_and(is_sound_stub));
    failure.unwrap_or_else(|| Error::corrupt(segments.layout.segment(number).path(), "the index in it is damaged"))
}

/// False if the segment is damaged.
fn write(segments: &SegmentSource, span: Span, live: &mut LiveIndex, buffers: &mut SortBuffers) -> Result<bool> {
    // A file would outlive the damage if the segment were restored.
    if !live.lost.is_empty() {
        tracing::error!("{:?} is corrupt; run `hublog verify`", segments.layout.segment(span.first));
        return Ok(false);
    }
    StoredIndex::write(segments, span, |out| live.write(out, buffers).map(Some))?;
    // The first count that misses them finds them again.
    let _ = Exceptions::write(segments, live);
    Ok(true)
}

/// Fails if one of `records` cannot be read, since that might have any key.
fn keys_of(
    index: SegmentIndex<'_>,
    segments: &SegmentSource,
    bounds: &Bounds,
    range: &KeyRange,
    records: &Range<u32>,
) -> Checked<Result<KeyCursor>> {
    if let Some(lost) = index.live.as_ref().and_then(|live| within(&live.lost, records).first()).map(Numbered::number) {
        let offset = bounds.start.offset + u64::from(lost);
        return Ok(Err(segments.damaged_record(bounds.number(), index.position(lost)?, offset)));
    }
    KeyCursor::new(index, range, records.clone()).map(Ok)
}
