//! Frees the disk of what is hidden or superseded, and compresses old segments. Each node does that by itself.
//!
//! A segment loses records only once it is folded, and only for deletions that are folded too. So whatever follows the
//! log from the base on, such as a watch, sees the same on every node. One process packs at a time, under the pack lock.

mod archiving;
mod erasing;
mod joining;
mod pace;
mod rewrite;
mod sieve;
mod survey;
mod tidying;
mod weighing;

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use foldhash::HashSet;

pub(super) use self::archiving::Schedule as ArchiveSchedule;
use self::pace::Pace;
pub(super) use self::sieve::{Sieve, Sifted};
use super::{IDLE, Maintainer, TICK};
use crate::format::keyed::Draft;
use crate::format::life::{REMEMBERED_FOR, RulesHead};
use crate::format::{BaseMark, Position, SegmentNumber};
use crate::read::{AsOf, Cutoffs};
use crate::shared::{LockGuard, LockName};
use crate::store::View;
use crate::sys::clock::{Deadline, PATIENCE, thread_time};
use crate::sys::threads::lock;
use crate::sys::{boot, file};
use crate::{Batch, Error, ErrorKind, Result};

/// A handle that is closed sooner than this packs nothing.
const FIRST_SURVEY_AFTER: Duration = Duration::from_millis(500);
/// How often the background waits for a lock before it gives up a file that it has written.
const PATIENT_TRIES: u32 = 30;
/// Between two jobs, so that a call which waits for the lock gets it.
const PAUSE: Duration = Duration::from_millis(10);

/// What [`Log::compact`](crate::Log::compact) or [`Log::erase`](crate::Log::erase) did on this node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PackReport {
    /// Segments that were written anew.
    pub segments: u64,
    /// The size of their files before.
    pub bytes_before: u64,
    /// Their size now.
    pub bytes_after: u64,
}

#[derive(Clone)]
enum Job {
    /// Has the log's time catch up with the clock, for rules with an age limit.
    Tick,
    /// Seals the segment that begins before this offset.
    Seal(u64),
    /// Folds the segments before this offset.
    Fold(u64),
    /// Writes segments anew as one. `.1` is what that is expected to hold.
    Rewrite(RangeInclusive<SegmentNumber>, u64),
    /// Gives up what the base and the tiers have of records that are gone.
    Tidy,
}

/// What a process remembers between its turns.
pub(super) struct Packing {
    opened: Instant,
    jobs: VecDeque<Job>,
    /// Where the log ended at the last survey, and the time at which one is due even so.
    surveyed: Option<(Position, u64)>,
    pace: Pace,
    /// The rules' verdicts for this round of jobs. Each topic's takes a walk through the log, and older ones only keep more.
    cutoffs: Option<Cutoffs>,
    /// Those that have few keys in them, raw or packed, and need no weighing while nothing is hidden.
    mostly_users: HashSet<(SegmentNumber, bool)>,
    damaged: HashSet<SegmentNumber>,
    /// As of the last survey.
    base: BaseMark,
    /// No erasure before this offset is left to do, unless the log begins elsewhere: an image may bring one back.
    erased_to: (u64, SegmentNumber),
    /// The erasures before this offset only wait for the archive. On a replica, that too holds while the log begins there.
    cleaned_to: (u64, SegmentNumber),
    /// The log's count of switches after this process's last job.
    switches: u64,
    archive: archiving::Memory,
}

impl Default for Packing {
    fn default() -> Self {
        let (jobs, surveyed, cutoffs, mostly_users, damaged, base, erased_to) = Default::default();
        Self {
            opened: Instant::now(),
            jobs,
            surveyed,
            pace: Pace::new(),
            cutoffs,
            mostly_users,
            damaged,
            base,
            erased_to,
            cleaned_to: (0, 0),
            switches: 0,
            archive: Default::default(),
        }
    }
}

impl Packing {
    fn abandon_round(&mut self) {
        (self.jobs, self.surveyed, self.cutoffs, self.pace.is_gaining) = Default::default();
    }
}

/// The pack lock, held.
struct Packer<'a> {
    it: &'a Maintainer,
    memory: std::sync::MutexGuard<'a, Packing>,
    _lock: LockGuard<'a>,
    /// For each wait. The work itself takes as long as it does.
    timeout: Duration,
    /// A caller waits for all to be done, whether or not it pays.
    is_forced: bool,
    report: PackReport,
}

impl Maintainer {
    /// Does one job, or looks for some. Returns how long the next turn can wait.
    pub(super) fn pack_if_due(&self, is_active: bool) -> Result<Duration> {
        let (control, idle) = (self.reads.control(), if is_active { TICK } else { IDLE });
        let (written, Ok(memory)) = (control.written(), self.packing.try_lock()) else { return Ok(TICK) };
        let (erased_to, erased_from) = memory.erased_to;
        let may_erase = written.has_rules()
            && (erased_to < written.hidden_end || erased_from != control.boundary_position().segment());
        let survey_in = match memory.surveyed {
            Some((end, due)) if end == written.tail.position => {
                Duration::from_micros(due.saturating_sub(self.store().time().trusted))
            }
            _ => FIRST_SURVEY_AFTER.saturating_sub(memory.opened.elapsed()),
        };
        let until = |micros: u64| Duration::from_micros(micros.saturating_sub(boot::micros()));
        let pause =
            until(control.survey_at().get()).min(memory.pace.hurried_pause(&written.tail).unwrap_or(Duration::MAX));
        let survey_in = survey_in.max(pause).max(until(control.imaging_until().get()));
        if memory.jobs.is_empty() && !may_erase && !survey_in.is_zero() {
            return Ok(survey_in.clamp(TICK, idle));
        }
        drop(memory);
        let Some(guard) = self.store().shared_lock(LockName::Pack).take_unless_held() else { return Ok(TICK) };
        let mut packer = Packer::begin(self, guard, PATIENCE, false)?;
        if may_erase && !packer.carry_out_erasures()? {
            return Ok(TICK);
        }
        // A job may be for a segment that has been archived since.
        if written.settings().has_had_archive && packer.memory.switches != control.switches().get() {
            packer.memory.jobs.clear();
        }
        let began = thread_time();
        match packer.memory.jobs.pop_front() {
            Some(job) => match packer.run(job.clone()) {
                // A busy lock is no reason to plan anew.
                Err(error) if error.kind() == ErrorKind::Timeout && !matches!(job, Job::Tick | Job::Seal(_)) => {
                    packer.memory.jobs.push_front(job);
                    return Err(error);
                }
                done => done.inspect_err(|_| packer.memory.abandon_round())?,
            },
            None if survey_in.is_zero() => {
                let planned = packer.survey();
                let pace = &mut packer.memory.pace;
                (pace.cost, pace.rested_at) = (thread_time().saturating_sub(began), Instant::now());
                control.survey_at().set(boot::micros() + pace.usual_pause().as_micros() as u64);
                planned.inspect_err(|_| packer.memory.abandon_round())?;
            }
            None => return Ok(TICK),
        }
        packer.memory.switches = control.switches().get();
        if !packer.memory.jobs.is_empty() {
            // Packing slows appends by the memory that it moves. Compression alone can wait, and takes a third of the time.
            let yields = !packer.memory.pace.is_gaining && control.written().tail.offset > written.tail.offset;
            return Ok(PAUSE.max(if yields { 2 * thread_time().saturating_sub(began) } else { Duration::ZERO }));
        }
        (packer.memory.pace.rested_at, packer.memory.cutoffs) = (Instant::now(), None);
        Ok(TICK)
    }

    /// Seals the active segment, and packs every one that would gain by it.
    pub fn compact(&self, deadline: &Deadline) -> Result<PackReport> {
        let mut packer = self.forced_packer(deadline)?;
        packer.carry_out_erasures()?;
        if !self.committer.leads() {
            // Its stubs may lead to objects that are gone, and nobody else replaces them while it has the lock.
            packer.archive_all(false)?;
        }
        packer.run(Job::Tick)?;
        packer.settle_before(self.reads.control().written().tail.offset)?;
        // What the first round leaves small, the second joins.
        for is_first in [true, false] {
            packer.plan(is_first)?;
            while let Some(job) = packer.memory.jobs.pop_front() {
                packer.run(job).inspect_err(|_| packer.memory.abandon_round())?;
            }
        }
        packer.memory.cutoffs = None;
        packer.archive_all(false)?;
        packer.run(Job::Tidy).map(|()| packer.report)
    }

    /// Has `append` add an erasure, and returns when nothing that it takes is left in this directory, nor on an
    /// uploader in the archive.
    pub fn erase(&self, deadline: &Deadline, append: impl FnOnce() -> Result<()>) -> Result<PackReport> {
        let mut packer = self.forced_packer(deadline)?;
        append()?;
        packer.carry_out_erasures()?;
        packer.archive_all(true).map(|()| packer.report)
    }

    /// For other work that replaces files. Packing then starts afresh, also on segments that it had found damaged.
    pub(super) fn with_pack_lock<T>(&self, deadline: &Deadline, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let (_packer, done) = (self.forced_packer(deadline)?, work());
        file::remove(&self.store().layout().unfinished_pack()).and(done)
    }

    fn forced_packer(&self, deadline: &Deadline) -> Result<Packer<'_>> {
        let guard = self.store().shared_lock(LockName::Pack).take(deadline)?;
        let mut packer = Packer::begin(self, guard, deadline.timeout(), true)?;
        packer.memory.abandon_round();
        packer.memory.damaged.clear();
        Ok(packer)
    }
}

impl<'a> Packer<'a> {
    fn begin(it: &'a Maintainer, mut guard: LockGuard<'a>, timeout: Duration, is_forced: bool) -> Result<Self> {
        if guard.needs_repair {
            it.reads.control().packing_bytes().set(0);
            file::remove(&it.store().layout().unfinished_pack())?;
            it.store().syncer().lock(&Deadline::after(timeout))?.finish_switch()?;
            guard.needs_repair = false;
        }
        Ok(Self { it, memory: lock(&it.packing), _lock: guard, timeout, is_forced, report: PackReport::default() })
    }

    fn deadline(&self) -> Deadline {
        Deadline::after(self.timeout)
    }

    /// The indexer and the syncs of a busy log hold their locks for seconds, and a close must not wait as long.
    fn patiently<T>(&self, take: impl Fn(&Deadline) -> Result<T>) -> Result<T> {
        let mut tries = if self.is_forced { 1 } else { PATIENT_TRIES };
        loop {
            tries -= 1;
            match take(&self.deadline()) {
                Err(error) if error.kind() == ErrorKind::Timeout && tries > 0 => self.it.store().check_open()?,
                taken => return taken,
            }
        }
    }

    fn view(&self) -> Result<View> {
        self.it.reads.with_visible_view(|view| Ok(*view))
    }

    /// Whether it leaves thinning to the uploader, whose objects are soon to replace its files.
    fn only_compresses(&self) -> bool {
        self.it.reads.visible().settings().local_bytes.is_some() && !self.it.committer.leads() && !self.is_forced
    }

    fn settled_below(&self) -> SegmentNumber {
        self.it.settled_below()
    }

    /// Has every record before an offset end up in a settled segment. False if that is still under way.
    fn settle_before(&self, offset: u64) -> Result<bool> {
        let (deadline, reads) = (self.deadline(), &self.it.reads);
        let is_settled =
            || reads.with_view(|view| Ok(reads.segments().bounds(view, self.settled_below())?.start.offset >= offset));
        if !is_settled()? {
            self.it.committer.seal_before(offset, &deadline)?;
        }
        while !is_settled()? {
            if !self.is_forced {
                return Ok(false);
            }
            self.it.store().check_open()?;
            let message = "the replica's node has not sealed its newest segment; see that it runs, or allow more time";
            std::thread::sleep(deadline.next_wait(PAUSE).ok_or_else(|| Error::new(ErrorKind::Timeout, message))?);
        }
        Ok(true)
    }

    fn run(&mut self, job: Job) -> Result<()> {
        match job {
            Job::Tick => self.tick(),
            Job::Seal(offset) => self.settle_before(offset).map(drop),
            Job::Fold(offset) => self.it.fold_before(offset, &self.deadline()),
            Job::Rewrite(numbers, expected_bytes) => match self.rewrite(numbers.clone(), expected_bytes) {
                Err(error) if error.kind() == ErrorKind::Corrupt && !self.is_forced => {
                    self.memory.damaged.extend(numbers);
                    Err(error)
                }
                rewritten => rewritten,
            },
            Job::Tidy => self.tidy(),
        }
    }

    /// A node drops a record for its age only by the log's own time, before which it knows that no rule was lifted.
    fn tick(&self) -> Result<()> {
        let reads = &self.it.reads;
        let Some(longest) = reads.rule_book(0)?.ages().max() else { return Ok(()) };
        let (version, head) = reads.rules_head(AsOf::VISIBLE)?;
        let time = self.it.store().time_before(longest.saturating_add(REMEMBERED_FOR));
        let forgotten_before =
            match reads.with_visible_view(|view| Ok((reads.offset_at_time(view, time)?, view.boundary.offset)))? {
                (offset, oldest) if offset > oldest => offset.max(head.forgotten_before),
                _ => head.forgotten_before,
            };
        let mut batch = Batch::of_engine();
        batch
            .push_keyed(&Draft::put(RulesHead::KEY, &RulesHead { forgotten_before, ..head }.encode()), Some(version))?;
        match self.it.commit(&mut batch, &self.deadline()) {
            // That change has the present time too.
            Err(error) if error.kind() == ErrorKind::Conflict => Ok(()),
            committed => committed.map(drop),
        }
    }
}
