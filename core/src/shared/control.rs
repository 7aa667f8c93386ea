//! The words of the control file: marks, locks, wake-ups and hints.

use std::ops::Range;
use std::path::{Path, PathBuf};

use super::notifier::Notifier;
use super::published::Published;
use super::word::{Flag, Number, SharedPosition};
use crate::format::manifest::Manifest;
use crate::format::{BaseMark, Durability, Mark, Position, Tail};
use crate::sys::atomic::{AtomicU32, Ordering, fence};
use crate::sys::faults;
use crate::sys::shared_memory::SharedMemory;

/// The words that move with the marks.
pub(super) const MARKS: Range<usize> = 128..512;
/// The words that outlive the last handle. The clock's have a checksum, at byte 888.
pub(super) const KEPT: Range<usize> = 640..744;
pub(super) const GENERATIONS_AT: usize = 4096;
pub(super) const SIZE_BYTES: usize = 32 << 10;
pub(super) const SLOTS: u32 = ((SIZE_BYTES - GENERATIONS_AT) / 4) as u32;

/// The locks, by the place of their words. What changes together shares a cache line.
#[derive(Clone, Copy, Debug)]
pub(crate) enum LockName {
    Write = 128,
    Sync = 256,
    Index = 512,
    Pack = 516,
}

pub(crate) struct Control {
    pub(super) memory: SharedMemory<SIZE_BYTES>,
    /// The log's directory, for messages.
    pub(super) root: PathBuf,
    pub(super) is_unshared: std::sync::atomic::AtomicBool,
}

macro_rules! words {
    ($($(#[$doc:meta])* $name:ident: $kind:ident = $at:literal,)*) => {
        $($(#[$doc])* #[inline(always)] pub fn $name(&self) -> $kind<'_> { $kind(self.memory.word($at)) })*
    };
}

impl Control {
    words! {
        /// How far the holder of the write lock may have written beyond the written mark.
        dirty_end: SharedPosition = 136,
        /// How far frames may have been written when a sync last failed, or its process died.
        doubted_end: SharedPosition = 272,
        /// Counts the calls that have waited for a sync.
        sync_requests: Number = 320,
        /// What that count will be when all who shared the last sync have come back.
        expected_requests: Number = 328,
        /// What it was when the last sync began.
        served_requests: Number = 336,
        /// No less than the floor's offset. It rarely changes, so readers can check it for every record.
        floor_hint: Number = 384,
        epoch_count: Number = 392,
        /// Set once something was appended since the log was opened cold.
        epoch_begun: Flag = 400,
        /// Set from a failed sync until its recovery.
        sync_failed: Flag = 408,
        /// Set if synced bytes at the end of the log are gone, so that its true end is unknown.
        end_is_lost: Flag = 416,
        /// Set while the space kept for retention is given up.
        reserve_released: Flag = 424,
        /// The log's total of frame bytes when the directory was last brought within its byte limit.
        measured_bytes: Number = 432,
        /// No less than the offset just past the latest deletion of a topic, change of a rule or erasure.
        hidden_hint: Number = 448,
        /// No less than the offset just past the latest put with a time to live or an owner.
        leases_end: Number = 456,
        /// Set once any handle has watched topics.
        topics_watched: Flag = 464,
        /// Drawn anew with the control file, to tell its slots from those of earlier ones.
        nonce: Number = 472,
        /// Set while the marks and the start of a replica's log move to an image, and do not fit each other.
        installing: Flag = 480,
        /// Counts the beginnings and the ends of switches to packed segments.
        switches: Number = 488,
        /// The segment of the latest one.
        switching: Number = 496,
        /// No less than what the written mark says that the log uses.
        uses_hint: Number = 504,
        /// No segment from this one on has been switched.
        switched_below: Number = 568,
        /// When the log may next be surveyed for packing, on the boot clock.
        survey_at: Number = 632,
        /// A replica's node seals the active segment if that begins before this offset.
        seal_before: Number = 744,
        /// The room that the byte limit has to leave for a segment that is being packed.
        packing_bytes: Number = 752,
        /// No less than the offset just past the latest message that was scheduled since the log was opened cold.
        schedule_end: Number = 760,
        /// Until when one handle has claimed the appending of scheduled messages, on the boot clock.
        delivering_until: Number = 768,
        /// Until when, on the boot clock, an image that is being sent would have to start over for packing.
        imaging_until: Number = 1016,
        /// What the archive's work depended on when there was last none to do.
        archived_as_of: Number = 960,
        /// Set while that work fails.
        archive_fails: Flag = 968,
        /// One more than the archived segment to be weighed next, or zero between two rounds.
        weighing_next: Number = 984,
        /// When the last round began, by the log's time.
        weighing_began: Number = 992,
        /// The offset as of which it has weighed them.
        weighed_as_of: Number = 1000,
        /// Every sealed segment below this has been offered to the indexer.
        indexed_below: Number = 520,
        /// Counts the changes to index files and runs.
        index_generation: Number = 528,
        /// The synced mark that the manifest holds.
        stored_mark: SharedPosition = 536,
        /// When retention last ran, on the boot clock.
        retained_at: Number = 544,
        next_slot: Number = 552,
        /// Set while the replica's node is the leader.
        leads: Flag = 576,
        /// When the replica was last in touch with its cluster, on the boot clock.
        contact_at: Number = 584,
        /// No more than the index of the replica's last visible frame.
        applied_index: Number = 592,
        /// Set while the replica's disk is almost full.
        is_short_of_space: Flag = 600,
        /// For how long after `contact_at` a replica's members go on delivering. 0 on a standalone log.
        member_lease: Number = 776,
        /// Counts the times that the node has been in touch again after longer than that.
        lapses: Number = 784,
        /// The size of the reserve for keys, also while it is given up.
        key_reserve_bytes: Number = 624,
        /// One more than the segment in which the base ended when the reserve for keys was last fitted. [`KEPT`].
        keys_measured_at: Number = 736,
        /// A segment's number, and in the low half what its keys would take in a run. [`KEPT`].
        counted_keys: SharedPosition = 688,
    }

    #[inline(always)]
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Changes whenever there may be new work for the background, whichever process has caused it.
    pub fn version(&self) -> u64 {
        let cells = [self.written_cell(), self.synced_cell(), self.boundary_cell(), self.checkpoint_cell()];
        let flags = [self.sync_failed(), self.end_is_lost(), self.leads()].map(|flag| flag.0);
        let words = cells.map(|cell| cell.version).into_iter().chain(flags);
        let words = words.chain([self.indexed_below().0, self.index_generation().0]);
        words.fold(0, |sum, word| sum.wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(word.load(Ordering::Relaxed)))
    }

    /// Readers wait here for the visible mark to move.
    #[inline]
    pub fn visible_notifier(&self) -> Notifier<'_> {
        Notifier(self.memory.word32(132))
    }

    /// The holder of the sync lock waits here for its group to gather.
    pub fn gather_notifier(&self) -> Notifier<'_> {
        Notifier(self.memory.word32(344))
    }

    /// Appenders wait here for the sync lock to be released.
    pub fn sync_notifier(&self) -> Notifier<'_> {
        Notifier(self.memory.word32(260))
    }

    #[inline]
    pub(super) fn lock_word(&self, name: LockName) -> &AtomicU32 {
        self.memory.word32(name as usize)
    }

    pub(super) fn generation(&self, slot: u32) -> Option<&AtomicU32> {
        (slot < SLOTS).then(|| self.memory.word32(GENERATIONS_AT + 4 * slot as usize))
    }

    #[inline]
    pub(super) fn written_cell(&self) -> Published<'_> {
        Published { version: self.memory.word(144), copies: self.memory.words(1024) }
    }

    #[inline]
    pub(super) fn synced_cell(&self) -> Published<'_> {
        Published { version: self.memory.word(264), copies: self.memory.words(1536) }
    }

    #[inline]
    pub(super) fn boundary_cell(&self) -> Published<'_> {
        Published { version: self.memory.word(440), copies: self.memory.words(2048) }
    }

    pub(super) fn checkpoint_cell(&self) -> Published<'_> {
        Published { version: self.memory.word(560), copies: self.memory.words(2560) }
    }

    /// The mark that a replica would come back to after a power cut.
    pub fn checkpoint(&self) -> Mark {
        Mark::from_words(self.checkpoint_cell().read())
    }

    /// By the process that runs the node, or under the sync lock once that has died.
    pub fn publish_checkpoint(&self, mark: &Mark) {
        self.checkpoint_cell().publish(mark.to_words());
    }

    #[inline]
    pub fn written(&self) -> Mark {
        Mark::from_words(self.written_cell().read())
    }

    #[inline]
    pub fn synced(&self) -> Mark {
        Mark::from_words(self.synced_cell().read())
    }

    #[inline]
    pub fn synced_tail(&self) -> Tail {
        Tail::from_words(self.synced_cell().read())
    }

    #[inline]
    pub fn synced_position(&self) -> Position {
        Position(self.synced_cell().read::<1>()[0])
    }

    /// Whether appends were buffered a moment ago. Only the write lock makes it certain.
    #[inline]
    pub fn seems_buffered(&self) -> bool {
        Durability::from_word(self.written_cell().glimpse(Mark::DURABILITY_WORD)) == Durability::Buffered
    }

    /// The end of what readers see.
    #[inline]
    pub fn visible(&self) -> Mark {
        self.visible_of(&self.written())
    }

    /// The same, or later, given the written mark.
    #[inline]
    pub fn visible_of(&self, written: &Mark) -> Mark {
        if written.settings().durability == Durability::Buffered { *written } else { self.synced() }
    }

    /// The start of the oldest segment, and the mark of the base.
    #[inline]
    pub fn start(&self) -> (Tail, BaseMark) {
        let [boundary @ .., offset, keyed_end] = self.boundary_cell().read::<{ Tail::WORDS + 2 }>();
        (Tail::from_words(boundary), BaseMark { offset, keyed_end })
    }

    /// Changes whenever [`Self::start`] does.
    #[inline]
    pub fn start_version(&self) -> u64 {
        self.boundary_cell().version.load(Ordering::SeqCst)
    }

    #[inline]
    pub fn boundary_position(&self) -> Position {
        Position(self.boundary_cell().read::<1>()[0])
    }

    /// Under the write lock.
    #[inline]
    pub fn publish_written(&self, mark: &Mark) {
        faults::pass("publish_written", self.root());
        self.written_cell().publish(mark.to_words());
    }

    /// [`Self::publish_written`] when nothing else has changed.
    #[inline(always)]
    pub fn publish_written_tail(&self, tail: &Tail) {
        faults::pass("publish_written", self.root());
        self.written_cell().publish_first(tail.to_words());
    }

    /// Under the write lock, before any byte of the frame: whoever takes over must find its extent noted.
    #[inline]
    pub fn note_dirty_end(&self, end: Position) {
        self.dirty_end().0.store(end.0, Ordering::Relaxed);
        fence(Ordering::Release);
    }

    /// Under the sync lock.
    pub fn publish_synced(&self, mark: &Mark) {
        faults::pass("publish_synced", self.root());
        self.synced_cell().publish(mark.to_words());
    }

    /// Under the sync lock.
    pub fn publish_start(&self, manifest: &Manifest) {
        faults::pass("publish_boundary", self.root());
        self.store_start(manifest);
    }

    pub(super) fn store_start(&self, Manifest { boundary, base, .. }: &Manifest) {
        let [a, b, c, d, e, f, g] = boundary.to_words();
        self.boundary_cell().publish([a, b, c, d, e, f, g, base.offset, base.keyed_end]);
    }
}
