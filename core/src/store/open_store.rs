use std::sync::{Arc, Mutex, RwLock};
use std::time::Duration;

use super::clock::Clock;
use super::detached::LastLook;
use super::epochs::Epochs;
use super::metrics::Counters;
use super::presence::Presence;
use super::reserve::Reserve;
use super::sync::{SyncedSegment, Syncer};
use super::writer::Handoff;
use super::{Layout, Role, SegmentSource, View, node_tag};
use crate::cursor::Epoch;
use crate::format::keyed::OwnerId;
use crate::format::{Floor, Tail};
use crate::shared::{Calls, Control, LockName, MountClaim, SharedLock, Slot, Time, Witness};
use crate::sys::threads::{read, write};
use crate::{Error, Result};

/// An active segment that is mostly dropped records is sealed once they take this much.
const MIN_RECLAIMED_BYTES: u64 = 256 << 10;
/// Or once it has seen this many openings, whose epochs go only with it.
const MIN_RECLAIMED_EPOCHS: usize = 128;
const MIN_SEGMENT_AGE_MICROS: u64 = 500_000;

/// What a handle has of the sharing between processes.
pub(crate) struct Attachment {
    pub control: Control,
    pub slot: Slot,
    /// `None` for a detached handle.
    pub claim: Option<MountClaim>,
}

/// A log's directory, as one handle has it open.
pub(crate) struct Store {
    pub segments: SegmentSource,
    pub control: Control,
    pub slot: Slot,
    pub role: Role,
    pub calls: Calls,
    pub counters: Counters,
    pub handoff: Handoff,
    clock: Clock,
    epochs: RwLock<Arc<Epochs>>,
    pub(super) presence: Presence,
    pub(super) synced_segment: Mutex<SyncedSegment>,
    pub(super) last_look: Mutex<LastLook>,
}

impl Store {
    pub fn new(segments: SegmentSource, Attachment { control, slot, claim }: Attachment, role: Role) -> Result<Self> {
        debug_assert_eq!(role.is_detached, claim.is_none());
        let epochs = Epochs::load(&segments.layout, segments.identity.log, control.epoch_count().get())?;
        Ok(Self {
            calls: Calls::default(),
            counters: Counters::default(),
            handoff: Handoff::default(),
            clock: Clock::default(),
            epochs: RwLock::new(Arc::new(epochs)),
            presence: Presence::new(claim, control.nonce().get()),
            synced_segment: Mutex::default(),
            last_look: Mutex::default(),
            segments,
            control,
            slot,
            role,
        })
    }

    #[inline(always)]
    pub fn layout(&self) -> &Layout {
        &self.segments.layout
    }

    #[inline(always)]
    pub fn syncer(&self) -> Syncer<'_> {
        Syncer(self)
    }

    #[inline(always)]
    pub fn reserve(&self) -> Reserve<'_> {
        Reserve(self)
    }

    #[inline(always)]
    pub fn shared_lock(&self, name: LockName) -> SharedLock<'_> {
        SharedLock { name, control: &self.control, slot: &self.slot }
    }

    #[inline]
    pub fn is_replica(&self) -> bool {
        self.role.node.is_some()
    }

    /// Fails once the handle is closed or has lost its log.
    pub fn check_open(&self) -> Result<()> {
        if self.calls.is_closed() { Err(Error::closed("log")) } else { self.check_not_lost() }
    }

    /// The segments and everything written to them, visible or not.
    #[inline]
    pub fn view(&self) -> View {
        // In this order, the head's floor covers all that lies before the boundary.
        let (boundary, base) = self.control.start();
        View { boundary, base, head: self.control.written() }
    }

    /// The segments as far as readers see them.
    pub fn visible_view(&self) -> View {
        let (boundary, base) = self.control.start();
        View { boundary, base, head: self.control.visible() }
    }

    /// How far `tail` is ahead of the syncs.
    pub fn unsynced_bytes(&self, tail: &Tail) -> u64 {
        tail.frame_bytes.saturating_sub(self.control.synced_tail().frame_bytes)
    }

    /// The epochs of every record written before this call.
    #[inline]
    pub fn epochs(&self) -> Result<Arc<Epochs>> {
        let count = self.control.epoch_count().get();
        let known = read(&self.epochs).clone();
        if self.is_current(&known, count) {
            return Ok(known);
        }
        let loaded = Arc::new(Epochs::load(self.layout(), self.segments.identity.log, count)?);
        *write(&self.epochs) = loaded.clone();
        Ok(loaded)
    }

    /// A replica's damaged entries may have been mended since.
    #[inline]
    fn is_current(&self, epochs: &Epochs, count: u64) -> bool {
        epochs.count == count && (epochs.is_sound() || !self.is_replica())
    }

    /// The epoch of one such record, which takes no reference to them all.
    #[inline]
    pub fn epoch_of(&self, offset: u64) -> Result<Epoch> {
        let count = self.control.epoch_count().get();
        let known =
            Some(read(&self.epochs)).filter(|known| self.is_current(known, count)).map(|known| known.of(offset));
        known.map_or_else(|| Ok(self.epochs()?.of(offset)), Ok)
    }

    /// The time to stamp a record with.
    #[inline(always)]
    pub fn now(&self) -> u64 {
        self.clock.if_fresh().unwrap_or_else(|| self.now_after_a_while())
    }

    #[cold]
    fn now_after_a_while(&self) -> u64 {
        // The handle has been idle, or its process paused.
        self.look_at_files_if_overdue();
        self.clock.refresh(&self.control)
    }

    /// Looks at the files and the clocks, so that the next appends need not.
    pub fn look_around(&self) {
        self.look_at_files();
        self.clock.refresh(&self.control);
    }

    /// The time by this host's clocks.
    pub fn own_time(&self) -> Time {
        self.clock.read(&self.control).0
    }

    /// The time that retention and expiry go by: the cluster's on its leader, and otherwise this host's.
    pub fn time(&self) -> Time {
        Witness(&self.control).agreed_time().unwrap_or_else(|| self.own_time())
    }

    /// Says that a message is scheduled just before this offset. It has to come before readers can see that.
    pub fn announce_schedule(&self, end: u64) {
        if self.control.schedule_end().get() < end {
            self.control.schedule_end().raise_to(end);
            self.handoff.wake_for_schedule();
        }
    }

    /// The timestamp before which records have reached an age.
    pub fn time_before(&self, age: Duration) -> u64 {
        Witness(&self.control).time_before(self.time().trusted, age)
    }

    /// Tells this edge from others with its file, and even from a copy of its directory. It is drawn anew whenever the
    /// directory is opened while nobody has it open.
    pub fn edge_instance(&self) -> Option<u64> {
        self.role.node.as_ref().filter(|node| node.is_edge).map(|_| self.control.nonce().get())
    }

    /// The tag of the ephemeral keys that are put here.
    pub fn node_tag(&self) -> u32 {
        self.role.node.as_ref().map_or(0, |node| self.edge_instance().map_or(node.tag, node_tag))
    }

    /// Names this handle in its ephemeral keys.
    pub fn owner_id(&self) -> OwnerId {
        self.slot.owner_id(&self.control, self.node_tag())
    }

    /// Whether to roll early, so that the active segment can be deleted sooner.
    pub fn should_seal(&self, view: &View, floor: Floor) -> Result<bool> {
        let active = self.segments.bounds(view, view.head.tail.segment())?;
        if active.start.offset < self.control.seal_before().get().min(active.end.offset) {
            return Ok(true);
        }
        let users = active.end.users.saturating_sub(active.start.users);
        if users == 0 {
            return Ok(false);
        }
        let dropped = floor.users.saturating_sub(active.start.users);
        let dropped_bytes = u128::from(dropped) * active.end.position.byte() as u128 / u128::from(users);
        // A segment spans at most a quarter of the age limit, which is then how long expired records stay on disk.
        let is_old = view.head.settings().max_age.is_some_and(|age| {
            let first = self.segments.timestamp_at(&active, active.start.position.byte(), active.start.offset);
            let span = (age.as_micros() as u64 / 4).max(MIN_SEGMENT_AGE_MICROS);
            first.is_ok_and(|first| self.time().trusted.saturating_sub(first) > span)
        });
        let is_worth_it = dropped_bytes >= MIN_RECLAIMED_BYTES.into()
            || self.epochs()?.count_from(active.start.offset) >= MIN_RECLAIMED_EPOCHS;
        Ok(is_old || dropped >= users || (2 * dropped >= users && is_worth_it))
    }

    /// Lets go of files, unless another thread is using them: in a forked child it would never come out.
    pub fn try_close_files(&self) {
        self.segments.try_close_maps();
        self.handoff.try_clear();
        self.syncer().close_segment_before(u32::MAX);
    }
}
