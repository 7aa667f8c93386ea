//! Keeps the archive up to date, and this disk within its limit.
//!
//! Bytes flow one way round. The *uploader*, which is a standalone log or a cluster's leader, makes objects of its segments
//! and commits a catalog of them. Every node then *adopts* the catalog: it puts stubs in the place of its own oldest
//! files. Only folded segments are archived, so no lookup of a key ever needs the archive.

mod adopting;
mod checkpoint;
mod planning;
mod publishing;
mod recalling;
mod replacing;
mod searching;
mod stock;
mod sweeping;
mod uploading;
mod weighing;
mod wishing;

use std::hash::BuildHasher;
use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};

use super::{PAUSE, Packer};
use crate::format::archive::{Catalog, Head, Link, ObjectId, Wish};
use crate::maintain::{IDLE, Maintainer, RETRY_AFTER, TICK};
use crate::read::AsOf;
use crate::shared::LockName;
use crate::store::{View, archive};
use crate::sys::clock::PATIENCE;
use crate::sys::threads::lock;
use crate::{Error, ErrorKind, Result};

/// The longest pauses after a failure, and while another node is awaited.
const MAX_RETRY_PAUSE: Duration = Duration::from_secs(15);
const MAX_WAITING_PAUSE: Duration = Duration::from_secs(2);
/// This part of the local limit may be neither packed nor archived.
const RECENT_SHARE: u64 = 4;
/// An object that was read back so recently is not read again to see whether its file can go.
const SOUND_FOR: Duration = Duration::from_secs(3600);
const DAMAGED_FOR: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Turn {
    Done,
    /// For this node's seal, another node's step, or some time.
    Waiting,
    Busy,
}

/// When a process next looks at the archive.
#[derive(Default)]
pub(in crate::maintain) struct Schedule {
    /// The keys' versions as of a latest put, since a lookup takes indexing the active segment.
    keys: (u64, [Option<u64>; 3]),
    /// What the last turn saw, when it ended, and the pause after it.
    last: Option<(u64, Instant, Duration)>,
    failure: Option<String>,
}

/// What a process remembers between its turns.
#[derive(Default)]
pub(super) struct Memory {
    /// Whether each object came back whole, and until when it is not read again.
    checked: HashMap<ObjectId, (bool, Instant)>,
    asked: Option<wishing::Asked>,
    /// The latest erasure, and the offset before which no object has anything of it.
    searched: (u64, u64),
    sweep: sweeping::Sweep,
}

impl Memory {
    fn note_check(&mut self, object: ObjectId, is_sound: bool) {
        self.checked.insert(object, (is_sound, Instant::now() + if is_sound { SOUND_FOR } else { DAMAGED_FOR }));
    }

    fn recent_check(&self, object: ObjectId) -> Option<bool> {
        self.checked.get(&object).filter(|(_, until)| Instant::now() < *until).map(|(is_sound, _)| *is_sound)
    }

    fn forget_unlisted(&mut self, catalog: &Catalog) {
        if self.checked.len() > 2 * catalog.entries.len() {
            let listed: HashSet<_> = catalog.objects().map(|object| object.id).collect();
            self.checked.retain(|id, _| listed.contains(id));
        }
    }
}

impl Maintainer {
    /// Takes a turn if there may be work. Returns how long the next can wait.
    pub(in crate::maintain) fn archive_if_due(&self) -> Duration {
        // An unfinished copy has its original's archive.
        if !self.reads.control().written().settings().has_had_archive || !self.delivers {
            return IDLE;
        }
        let (schedule, began) = (&mut *lock(&self.archive_schedule), Instant::now());
        let (last_inputs, ended, last_pause) = schedule.last.unwrap_or((0, began, Duration::ZERO));
        let (control, left) = (self.reads.control(), last_pause.saturating_sub(ended.elapsed()));
        let inputs = self.archive_inputs(schedule);
        let is_new = inputs.as_ref().is_ok_and(|&inputs| inputs != last_inputs) && schedule.failure.is_none();
        if !is_new && !left.is_zero() {
            return left;
        }
        let turn =
            inputs.clone().and_then(|inputs| self.take_archive_turn(inputs)).inspect_err(|it| self.store().suspect(it));
        let pause = match &turn {
            Ok(Turn::Done | Turn::Busy) => Duration::ZERO,
            Ok(Turn::Waiting) if is_new => TICK,
            Ok(Turn::Waiting) => (2 * last_pause).clamp(TICK, MAX_WAITING_PAUSE),
            // Packing goes on for at least half of the time, however long the archive takes to fail.
            Err(_) => (2 * last_pause).clamp(RETRY_AFTER / 4, MAX_RETRY_PAUSE).max(began.elapsed()),
        };
        let failure = turn.as_ref().err().filter(|_| !self.store().calls.is_closed()).map(Error::to_string);
        if let Some(failure) = failure.as_ref().filter(|_| schedule.failure.is_none()) {
            tracing::warn!("{failure}");
        }
        if turn.as_ref().is_ok_and(|&turn| turn != Turn::Waiting) || failure.is_some() {
            control.archive_fails().set(failure.is_some());
            schedule.failure = failure;
        }
        schedule.last = Some((inputs.unwrap_or(0), Instant::now(), pause));
        if matches!(turn, Ok(Turn::Done)) { IDLE } else { pause.max(PAUSE) }
    }

    fn take_archive_turn(&self, inputs: u64) -> Result<Turn> {
        let (control, remote) = (self.reads.control(), &self.reads.segments().remote);
        // Appends do not try the archive until it has answered again.
        if remote.is_failing()
            && let Some((_, link)) = self.reads.archive_link()?
        {
            remote.at(&link.url).get(Head::name(link.head.sequence), 0)?;
        }
        if control.archived_as_of().get() == inputs {
            return Ok(Turn::Done);
        }
        let Some(guard) = self.store().shared_lock(LockName::Pack).take_unless_held() else { return Ok(Turn::Waiting) };
        let turn = Packer::begin(self, guard, PATIENCE, false)?.archive(None, false)?;
        if turn == Turn::Done {
            control.archived_as_of().set(inputs);
        }
        Ok(turn)
    }

    /// Changes whenever there may be work, and is the same in every process.
    fn archive_inputs(&self, schedule: &mut Schedule) -> Result<u64> {
        let (reads, control) = (&self.reads, self.reads.control());
        let keyed_end = reads.visible().tail.keyed_end;
        if schedule.keys.0 != keyed_end {
            let version = |key| reads.read_key(key, AsOf::VISIBLE, |version, _| version);
            schedule.keys = (keyed_end, [version(Link::KEY)?, version(Wish::KEY)?, reads.last_erasure()?]);
        }
        reads.with_visible_view(|view| {
            let files =
                (view.boundary.position.0, control.index_generation().get(), control.checkpoint().tail.segment());
            let log = (schedule.keys.1, view.head.settings, view.head.tail.segment(), self.ripe_offset(view)?);
            let inputs = (files, log, control.synced_position().segment(), self.committer.leads());
            Ok(foldhash::quality::FixedState::default().hash_one(inputs))
        })
    }

    /// The start of the first segment that is too recent for the archive, by its age and by the local limit.
    fn ripe_offset(&self, view: &View) -> Result<u64> {
        let cutoff = view.head.settings().compress_after.map_or(0, |age| self.store().time_before(age));
        let by_age = self.reads.segments().find(view, |start| start.timestamp < cutoff)?.start.offset;
        Ok(by_age.max(self.pressed_offset(view)?))
    }

    /// The same by the local limit alone, which is alike on every node.
    pub(super) fn pressed_offset(&self, view: &View) -> Result<u64> {
        let Some(limit) = view.head.settings().local_bytes else { return Ok(0) };
        let cutoff = view.head.tail.frame_bytes.saturating_sub(limit / RECENT_SHARE);
        Ok(self.reads.segments().find(view, |start| start.frame_bytes <= cutoff)?.start.offset)
    }
}

impl Packer<'_> {
    /// Archives all that is settled, or with `erases` only sees an erasure through.
    pub(super) fn archive_all(&mut self, erases: bool) -> Result<()> {
        let (reads, view) = (&self.it.reads, self.view()?);
        if !view.head.settings().has_had_archive || (erases && reads.archive_link()?.is_none()) {
            return Ok(());
        }
        let (end, mut deadline) = (self.settled_offset(&view)?, self.deadline());
        loop {
            match self.archive(Some(end), erases)? {
                Turn::Busy => deadline = self.deadline(),
                Turn::Waiting if erases && !reads.rule_book(0)?.erasures.is_empty() => {
                    let message = "the cluster's leader has yet to take the erasure out of the archive; see to its \
                                   warnings, or allow more time";
                    let wait = deadline.next_wait(TICK).ok_or_else(|| Error::new(ErrorKind::Timeout, message))?;
                    self.it.store().check_open().map(|()| std::thread::sleep(wait))?;
                }
                _ => return Ok(()),
            }
        }
    }

    /// Does a few segments' worth of the work. `end` stands in for the offset before which segments are ripe.
    fn archive(&mut self, end: Option<u64>, erases: bool) -> Result<Turn> {
        let (link, boundary) = (self.it.reads.archive_link()?, self.view()?.boundary.offset);
        match self.try_to_archive(end, erases) {
            // Retention does not wait for a turn, and may have deleted a file that it was about to read.
            Err(error)
                if error.kind() == ErrorKind::Corrupt && self.it.reads.view_now()?.boundary.offset > boundary =>
            {
                Ok(Turn::Busy)
            }
            Err(error) if error.is_of_archive() && link.is_some_and(|(_, link)| self.is_overtaken(&link)) => {
                Ok(Turn::Waiting)
            }
            turn => turn,
        }
    }

    /// Whether another node has gone on to a later catalog, and so may have deleted objects of this one.
    fn is_overtaken(&self, link: &Link) -> bool {
        let remote = &self.it.reads.segments().remote;
        let is_later = |(_, latest): (_, Head)| latest.sequence > link.head.sequence;
        !self.it.committer.leads()
            && !remote.is_failing()
            && remote.at(&link.url).latest_head().is_ok_and(|it| it.is_some_and(is_later))
    }

    fn try_to_archive(&mut self, end: Option<u64>, erases: bool) -> Result<Turn> {
        let (reads, leads) = (&self.it.reads, self.it.committer.leads());
        let (last_erasure, link) = (reads.last_erasure()?, reads.archive_link()?);
        // Without a catalog, an erasure needs the files themselves.
        if link.is_none()
            && let turn @ (Turn::Busy | Turn::Waiting) = self.recall()?
        {
            return Ok(turn);
        }
        if !self.carry_out_erasures()? {
            return Ok(Turn::Waiting);
        }
        let Some(link) = link else { return Ok(Turn::Done) };
        // A node's directory is copied to move it, and other voters keep a copy from leading.
        if !self.it.store().is_replica() {
            archive::owner::keep(self.it.store().layout())?;
            // A copy that has just become an owner is that of another archive.
            if reads.archive_link()?.is_none_or(|(version, _)| version != link.0) {
                return Ok(Turn::Busy);
            }
        }
        if leads && reads.known_archiving(link.0).is_none() {
            // A log that lost the link in a power cut would find its own head, and take it for a copy's.
            self.it.committer.flush(&self.deadline())?;
        }
        let Some(now) = reads.archiving(link, leads)? else { return Ok(Turn::Waiting) };
        self.memory.archive.forget_unlisted(&now.catalog);
        let adoption = self.adopt(&now)?;
        let mut turn = adoption.turn.max(self.wish_for(adoption.wishes)?);
        if let Some(last) = reads.rule_book(0)?.erasures.last() {
            let is_through =
                last.offset < now.catalog.erased_to && adoption.outdated.is_empty() && self.may_forget_deletions();
            turn =
                turn.max(if is_through && self.finish_erasures(last.offset + 1)? { Turn::Busy } else { Turn::Waiting });
        }
        if leads {
            turn = turn.max(self.sweep(&now, &adoption.outdated, erases)?);
            turn = turn.max(self.publish(&now, last_erasure, end)?);
        }
        if turn == Turn::Done && reads.visible().settings().local_bytes.is_none() { self.recall() } else { Ok(turn) }
    }

    /// A standalone log has only its archive to mend from, and that must not bring back what is deleted.
    pub(super) fn may_forget_deletions(&self) -> bool {
        let reads = &self.it.reads;
        let is_up_to_date = || match reads.archive_link()? {
            Some(link) => {
                reads.archiving(link, false)?.map_or(Ok(false), |now| Ok(self.own_wishes(&now.catalog)?.is_empty()))
            }
            None => Ok::<_, Error>(true),
        };
        self.it.store().is_replica() || archive::briefly(is_up_to_date).unwrap_or(false)
    }

    fn settled_offset(&self, view: &View) -> Result<u64> {
        let number = self.settled_below().clamp(view.boundary.segment(), view.head.tail.segment());
        self.it.reads.with_view(|_| Ok(self.it.reads.segments().bounds(view, number)?.start.offset))
    }

    /// Has the base reach an offset. False if that takes a seal, which is under way.
    fn fold_to(&self, offset: u64) -> Result<bool> {
        if self.it.store().view().base.offset >= offset {
            return Ok(true);
        }
        let is_settled = self.settle_before(offset)?;
        if is_settled { self.it.fold_before(offset, &self.deadline()).map(|()| true) } else { Ok(false) }
    }
}
