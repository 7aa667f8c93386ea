//! The data log as the consensus log: the node's one writer.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::install::Staging;
use super::{CommitMarks, FrameMark};
use crate::format::frame::Frame;
use crate::format::manifest::{Manifest, Membership, Role};
use crate::format::record::RecordBytes;
use crate::format::{Mark, Position, Tail};
use crate::maintain::mending::Mending;
use crate::read::ReadView;
use crate::shared::Part;
use crate::store::committed::erase_from;
use crate::store::ledger;
use crate::store::reserve::run_bytes;
use crate::store::{FrameWriter, Growth, scan};
use crate::sys::clock::Deadline;
use crate::sys::file;
use crate::sys::filesystem::free_bytes;
use crate::sys::lock_file::LockFile;
use crate::sys::threads::lock;
use crate::{Error, ErrorKind, Result};

/// With less free space than this, users' appends are refused, and those under way still fit.
const MIN_FREE_BYTES: u64 = 16 << 20;
/// How long the node waits for a process that is changing the manifest.
const PATIENCE: Duration = Duration::from_secs(10);

/// How much of an image a death or a power cut can cost.
const NOTE_IMAGE_EVERY: Duration = Duration::from_millis(250);
/// An image that has stood still for so long gives way to a roll, which an erasure may be waiting for.
const IMAGE_KEPT_FOR: Duration = Duration::from_secs(600);

/// The files had more than the node has started with.
#[derive(Clone, Copy)]
pub(super) struct Loss {
    /// Where that ended. It stays on the disk until a leader has sent something in its place.
    pub synced: Position,
    /// The ledger is lost, or frames that readers have seen.
    pub needs_image: bool,
}

/// After an error it is of no more use. [`Replica::take_journal`](super::Replica::take_journal) recovers.
pub struct Journal {
    pub(super) reads: Arc<ReadView>,
    pub(super) mending: Arc<Mending>,
    pub(super) marks: CommitMarks,
    pub(super) membership: Membership,
    /// As of the checkpoint.
    pub(super) ledger: Vec<u8>,
    pub(super) loss: Option<Loss>,
    pub(super) writer: FrameWriter,
    /// The end of the last frame, also of one that is still in the buffer.
    pub(super) tail: FrameMark,
    pub(super) buffer: Vec<u8>,
    pub(super) buffered_marks: Vec<FrameMark>,
    pub(super) staging: Option<Staging>,
    /// When the first piece came that the image's note does not have, and when the last did.
    pub(super) unnoted_since: Option<Instant>,
    pub(super) staged_at: Instant,
    pub(super) _node_lock: LockFile,
}

impl Drop for Journal {
    /// The files are about to be another journal's.
    fn drop(&mut self) {
        *lock(&self.mending.damaged_tail) = None;
    }
}

impl Journal {
    pub fn committer(&self) -> CommitMarks {
        self.marks.clone()
    }

    /// Stores the term and the vote, durably.
    pub fn vote(&mut self, term: u64, vote: u64) -> Result<()> {
        (self.membership.term, self.membership.vote) = (term, vote);
        self.store_manifest(|_| {})
    }

    /// Stores whether the voter may have lost frames that it has acknowledged, durably.
    pub fn set_recovering(&mut self, is_recovering: bool) -> Result<()> {
        if !is_recovering && self.loss.is_some() {
            self.abandon_install()?;
            self.cut_after(self.tail.index)?;
        }
        self.membership.is_recovering = is_recovering;
        self.store_manifest(|_| {})
    }

    /// Before the damaged frames go. From the next update on, the manifest alone tells of them.
    pub(super) fn accept_loss(&mut self) {
        if self.loss.take().is_some() {
            *lock(&self.mending.damaged_tail) = None;
            (self.membership.is_recovering, self.membership.is_cutting) = (self.membership.role == Role::Voter, false);
        }
    }

    /// Adds a frame in place of any with its index or a later one. [`Self::sync`] makes it durable.
    pub fn append(&mut self, frame: &Frame<'_>) -> Result<()> {
        self.abandon_install()?;
        if frame.index <= self.tail.index || self.loss.is_some() {
            self.cut_after(frame.index.saturating_sub(1).min(self.tail.index))?;
        }
        let log = self.reads.segments().identity.log;
        let mut local = self.tail.local;
        if frame.index != self.tail.index + 1 || !scan::pass_records(frame.records, frame.count, log, &mut local)? {
            let message = format!("the frame with index {} does not follow this replica's last", frame.index);
            return Err(Error::new(ErrorKind::Diverged, message));
        }
        if self.should_roll_before(frame, &local)? {
            let keys = local.tail.keys - self.tail.local.tail.keys;
            self.roll()?;
            (local.tail.position, local.tail.keys) = (self.tail.local.tail.position, keys);
        }
        let before = self.tail.local.tail;
        let synced_byte = before.position.byte() - self.buffer.len();
        frame.write(&mut self.buffer, self.reads.segments().identity, before.position, before.offset, synced_byte);
        local.tail.pass_bytes(frame.size_bytes());
        if local.tail.keyed_end > before.keyed_end {
            self.reserve_for_keys(frame, &before);
        }
        let end_if = |has: fn(RecordBytes<'_>) -> bool| {
            (local.tail.keyed_end > before.keyed_end && frame.each().any(has)).then_some(local.tail.offset)
        };
        let leases_end = end_if(|record| record.has_lease()).unwrap_or(self.tail.leases_end);
        let schedule_end = end_if(|record| record.rank().is_some()).unwrap_or(self.tail.schedule_end);
        self.tail = FrameMark { index: frame.index, term: frame.term, local, leases_end, schedule_end };
        self.buffered_marks.push(self.tail);
        Ok(())
    }

    fn should_roll_before(&self, frame: &Frame<'_>, after: &Mark) -> Result<bool> {
        let before = &self.tail.local;
        // A segment is found by its offsets, so each has a record, unless that would outgrow its positions.
        if before.tail.keys == 0 {
            return Ok(before.tail.position.byte() + frame.size_bytes() > i32::MAX as usize);
        }
        let is_full = before.is_too_full_for(frame.size_bytes(), after.tail.keys - before.tail.keys);
        // A floor goes into the new segment, where watches find it after the old one is deleted.
        Ok(is_full || (after.floor != before.floor && self.should_seal(after)?))
    }

    fn should_seal(&self, local: &Mark) -> Result<bool> {
        self.reads.with_view(|view| {
            Ok(view.head.tail.segment() == self.tail.segment() && self.reads.store.should_seal(view, local.floor)?)
        })
    }

    pub fn sync(&mut self) -> Result<()> {
        if self.buffer.is_empty() {
            return Ok(());
        }
        let end = self.tail.local.tail.position;
        let start = Position(end.0 - self.buffer.len() as u64);
        let store = &self.reads.store;
        if !self.writer.has_room_to(end) {
            let (growth, roll_bytes) =
                (Growth::before_sync(self.buffer.len(), 0), self.tail.local.settings().roll_bytes());
            store.reserve().spend_on(|| self.writer.reserve(store, start..end, roll_bytes, growth))?;
            self.measure_space();
        }
        let began = Instant::now();
        self.writer.write(store, start, &self.buffer)?;
        let file = self.writer.file(store, end.segment())?;
        file.sync()?;
        store.check_not_lost()?;
        store.check_linked(file)?;
        store.counters.syncs.add(began.elapsed());
        self.buffer.clear();
        self.buffer.shrink_to(8 << 20);
        self.marks.lock().extend(self.buffered_marks.drain(..));
        Ok(())
    }

    /// Readers may be shown the new segment at once, so it is durable, and in the manifest, before it is used.
    fn roll(&mut self) -> Result<()> {
        self.sync()?;
        let (store, old) = (&self.reads.store, self.tail.local);
        let start = store.reserve().spend_on(|| self.writer.roll(store, &old.tail, &old, 0))?;
        self.writer.file(store, start.tail.segment())?.sync()?;
        file::sync_dir(&store.layout().segments())?;
        self.tail.local = start;
        self.store_manifest(|_| {})?;
        self.marks.roll_last(self.tail);
        self.writer.announce_roll(&self.reads.store);
        Ok(())
    }

    /// The manifest announces the cut. Otherwise, after a crash, half of it would look like damage.
    fn cut_after(&mut self, index: u64) -> Result<()> {
        if self.loss.is_some_and(|loss| loss.needs_image) {
            return Err(Error::new(
                ErrorKind::Diverged,
                "this replica cannot go on from its frames, and needs an image",
            ));
        }
        self.sync()?;
        let mut marks = self.marks.lock();
        let kept = index.checked_sub(marks[0].index).ok_or_else(|| {
            Error::new(ErrorKind::Diverged, format!("the committed frames after index {index} cannot be replaced"))
        })?;
        marks.truncate(kept as usize + 1);
        self.tail = marks[kept as usize];
        drop(marks);
        self.accept_loss();
        self.membership.is_cutting = true;
        self.store_manifest(|_| {})?;
        erase_from(self.reads.segments(), self.tail.local.tail.position)?;
        self.membership.is_cutting = false;
        // A later roll may make a file anew that the writer still has open.
        self.writer = FrameWriter::at(&self.reads.store, self.tail.segment())?;
        self.store_manifest(|_| {})
    }

    /// Stores a committed mark with the cluster's ledger as of there. Only what lies before it may be deleted.
    pub fn checkpoint(&mut self, mark: &FrameMark, ledger: &[u8]) -> Result<()> {
        if mark.local.tail.position <= self.reads.control().checkpoint().tail.position {
            return Ok(());
        }
        self.sync()?;
        self.write_ledger(mark, ledger)?;
        self.store_manifest(|manifest| manifest.synced = mark.local)?;
        self.reads.control().publish_checkpoint(&mark.local);
        self.reads.store.handoff.wake();
        self.copy_ledger();
        Ok(())
    }

    /// The second file only stands in for a damaged first, so it is not worth a sync or a failure.
    pub(super) fn copy_ledger(&self) {
        let Membership { ledger_slot, commit, .. } = self.membership;
        let _ = ledger::write_unsynced(self.reads.segments(), !ledger_slot, commit, &self.ledger);
    }

    pub(super) fn write_ledger(&mut self, mark: &FrameMark, ledger: &[u8]) -> Result<()> {
        let slot = !self.membership.ledger_slot;
        self.reads.store.reserve().spend_on(|| ledger::write(self.reads.segments(), slot, mark.index, ledger))?;
        self.ledger = ledger.to_vec();
        self.membership =
            Membership { ledger_slot: slot, commit: mark.index, commit_term: mark.term, ..self.membership };
        Ok(())
    }

    /// Seals a segment that retention or packing waits for, looks at the free space, mends the ledger and notes how far an
    /// image has got. It is called ten times a second.
    pub fn tidy(&mut self) -> Result<()> {
        self.measure_space();
        if self.reads.control().is_damaged(Part::Ledger) && !self.ledger.is_empty() {
            ledger::write(self.reads.segments(), self.membership.ledger_slot, self.membership.commit, &self.ledger)?;
        }
        if self.unnoted_since.is_some_and(|since| since.elapsed() >= NOTE_IMAGE_EVERY) {
            self.note_install()?;
        }
        let committed = self.reads.visible();
        let may_expire = committed.floor.offset > 0
            || committed.settings().has_limits()
            || self.reads.control().seal_before().get() > 0;
        let is_busy = self.loss.is_some() || (self.staging.is_some() && self.staged_at.elapsed() < IMAGE_KEPT_FOR);
        if may_expire && !is_busy && self.should_seal(&committed)? {
            self.abandon_install().and_then(|()| self.roll())
        } else {
            Ok(())
        }
    }

    fn measure_space(&self) {
        let (control, layout, reserve) = (self.reads.control(), self.reads.store.layout(), self.reads.store.reserve());
        let is_short = free_bytes(&layout.directory()).is_some_and(|free| free < MIN_FREE_BYTES);
        control.is_short_of_space().set(is_short);
        if !is_short && reserve.is_released() {
            let _ = reserve.lock(&Self::patience()).and_then(|_guard| reserve.restore());
        }
    }

    /// A frame that the cluster has ordered cannot be refused, so this is done only as far as there is room.
    fn reserve_for_keys(&self, frame: &Frame<'_>, at: &Tail) {
        let reserve = self.reads.store.reserve();
        if let Some(size_bytes) = reserve.count_keys(at, frame.each().map(run_bytes).sum()) {
            let _ = reserve.lock(&Self::patience()).and_then(|_guard| reserve.grow_for_keys(size_bytes));
        }
    }

    /// The node's part of the manifest, as it is now.
    pub(super) fn membership(&self) -> Membership {
        let written = Position(self.tail.local.tail.position.0 - self.buffer.len() as u64);
        Membership { durable: self.loss.map_or(written, |loss| loss.synced), ..self.membership }
    }

    pub(super) fn patience() -> Deadline {
        Deadline::after(PATIENCE)
    }

    pub(super) fn store_manifest(&self, change: impl FnOnce(&mut Manifest)) -> Result<()> {
        let stored = self.reads.store.syncer().lock(&Self::patience())?.update_manifest(|manifest| {
            manifest.membership = self.membership();
            change(manifest);
        });
        stored.map(drop)
    }
}
