//! Looks into what readers and the scrubber suspect, and mends what is damaged from other copies of the log.
//!
//! The control file lists the damaged parts for all processes. One that has a [`Source`] mends them, under the pack lock.

mod archive;
mod base;
pub(crate) mod lending;
mod patch;
mod salvage;
mod segment;
pub(crate) mod source;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use self::archive::ArchiveSource;
pub(crate) use self::source::Source;
use super::checking::{Check, Verdict};
use super::{Maintainer, TICK};
use crate::Result;
use crate::base::RunName;
use crate::format::{Mark, Position, SegmentNumber};
use crate::shared::Part;
use crate::store::epochs::Epochs;
use crate::store::recovery;
use crate::sys::clock::{Deadline, PATIENCE};
use crate::sys::direct::Depth;
use crate::sys::file::File;
use crate::sys::threads::lock;

/// A handle that is closed sooner than this scrubs nothing.
const FIRST_SCRUB_AFTER: Duration = Duration::from_secs(10);
const FIRST_REPLICA_SCRUB_AFTER: Duration = Duration::from_secs(2);
/// The pause between attempts doubles up to this, and is longer while there is no source.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(3);
const MAX_LONE_RETRY_AFTER: Duration = Duration::from_secs(60);
const WARN_EVERY: Duration = Duration::from_secs(600);
/// Another process may bring the scrubber's next step forward.
const MAX_SLEEP: Duration = Duration::from_secs(60);

/// What the mender shares with those who bring it sources.
#[derive(Default)]
pub(crate) struct Mending {
    sources: Mutex<Vec<Weak<dyn Source>>>,
    /// Set when a source is added, until the mender has glanced at every file.
    pub(super) has_new_source: AtomicBool,
    /// Where a node's frames stop short of what it had synced. Whoever holds this may change the files from there on.
    pub damaged_tail: Mutex<Option<Mark>>,
    /// Set when more of those frames can be read, for the node to start again.
    pub has_mended_tail: AtomicBool,
    pub mended_parts: AtomicU64,
    pub scrubbed_bytes: AtomicU64,
}

impl Mending {
    /// It is used for as long as the caller keeps it.
    pub fn add_source(&self, source: &Arc<dyn Source>) {
        let mut sources = lock(&self.sources);
        sources.retain(|known| known.strong_count() > 0);
        sources.push(Arc::downgrade(source));
        self.has_new_source.store(true, Ordering::SeqCst);
    }
}

struct Copies(Vec<Arc<dyn Source>>);

impl Copies {
    fn each(&self) -> impl Iterator<Item = (&dyn Source, usize)> {
        self.0.iter().flat_map(|source| (0..source.copies()).map(move |copy| (&**source, copy)))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Progress {
    Made,
    /// For a segment to be sealed, or the like.
    Waiting,
    /// No copy within reach has what is lacking.
    Stuck,
    /// The copies have moved on so far that only the whole of one fits together.
    NeedsRenewal,
}

/// What the task remembers between its turns.
pub(super) struct Mender {
    opened: Instant,
    /// When the next attempt is due, and the pause before it.
    retry: (Instant, Duration),
    /// What the last warning was of, and when.
    warned: (Vec<Part>, Instant),
    /// The scrubber's turn among the logs of the process.
    booked_step: Option<u64>,
}

impl Mender {
    pub fn new() -> Self {
        let now = Instant::now();
        Self { opened: now, retry: (now, Duration::ZERO), warned: (Vec::new(), now), booked_step: None }
    }

    /// Returns how long the next turn can wait, unless something is suspected.
    pub fn take_turn(&mut self, it: &Maintainer) -> Result<Duration> {
        let (control, mending) = (it.reads.control(), &it.mending);
        if mending.has_new_source.swap(false, Ordering::SeqCst) {
            self.retry = (Instant::now(), Duration::ZERO);
            it.glance_at_all()?;
        }
        control.take_suspect().map_or(Ok(()), |part| it.look_into(part))?;
        let mut copies = Copies(lock(&mending.sources).iter().filter_map(Weak::upgrade).collect());
        let (parts, has_tail) = (control.damaged_parts(), lock(&mending.damaged_tail).is_some());
        if parts != self.warned.0 {
            self.retry = (Instant::now(), Duration::ZERO);
        }
        self.warn(it, &parts);
        if (has_tail || !parts.is_empty()) && self.retry.0 <= Instant::now() {
            // A replica is mended by the process that runs its node. The archive's own task reports its failures.
            if it.delivers && (!it.store().is_replica() || !copies.0.is_empty()) {
                copies.0.extend(ArchiveSource::of(&it.reads).ok().flatten());
            }
            let longest = if copies.0.is_empty() { MAX_LONE_RETRY_AFTER } else { MAX_RETRY_AFTER };
            let pause = (self.retry.1 * 3 / 2).clamp(TICK, longest);
            let results: Vec<_> = [it.mend_tail(&copies)]
                .into_iter()
                .chain(parts.iter().map(|&part| it.attend_to(part, &copies)))
                .collect();
            self.retry = (Instant::now() + pause, pause);
            results.into_iter().collect::<Result<()>>()?;
        }
        let first = if it.store().is_replica() { FIRST_REPLICA_SCRUB_AFTER } else { FIRST_SCRUB_AFTER };
        let pause =
            first.checked_sub(self.opened.elapsed()).map_or_else(|| it.scrub_if_due(&mut self.booked_step), Ok)?;
        let is_due = has_tail || !control.damaged_parts().is_empty();
        Ok(pause.min(if is_due { self.retry.0.saturating_duration_since(Instant::now()) } else { MAX_SLEEP }))
    }

    fn warn(&mut self, it: &Maintainer, parts: &[Part]) {
        let is_due = self.warned.1.elapsed() >= WARN_EVERY;
        let remedy = match it.store().is_replica() {
            true => "its node mends it from another",
            false if it.reads.archive_link().is_ok_and(|link| link.is_some()) => {
                "it is mended from the archive if that has it; otherwise run `hublog repair`"
            }
            false => "run `hublog verify`, and restore a backup or run `hublog repair`",
        };
        for &part in parts.iter().filter(|part| is_due || !self.warned.0.contains(part)) {
            tracing::warn!("{:?} is damaged; {remedy}", it.store().location_of(part));
        }
        self.warned = (parts.to_vec(), if is_due { Instant::now() } else { self.warned.1 });
    }
}

impl Maintainer {
    /// Checks the whole of a part, and lists it if it is damaged.
    pub(super) fn look_into(&self, part: Part) -> Result<()> {
        let control = self.reads.control();
        for depth in [Depth::Cache, Depth::Disk].into_iter().take_while(|_| !control.is_damaged(part)) {
            match self.check(part, &mut Check::whole(depth))? {
                Verdict::Damaged => control.add_damaged(part),
                Verdict::Unknown => control.suspect(part),
                _ => {}
            }
        }
        Ok(())
    }

    /// Takes from the archive whatever that has of the damaged parts.
    pub fn mend_from_archive(&self) -> Result<()> {
        let Some(source) = ArchiveSource::of(&self.reads)? else { return Ok(()) };
        let (copies, view) = (Copies(vec![source]), self.store().view());
        let segments = (view.boundary.segment()..=view.head.tail.segment()).map(Part::Segment);
        for part in Part::ALL_BUT_SEGMENTS.into_iter().chain(segments) {
            // A mended segment may need a fold as a second step.
            for _ in 0..2 {
                if self.check(part, &mut Check::whole(Depth::Cache))? == Verdict::Damaged {
                    let lock = Deadline::after(10 * PATIENCE);
                    self.with_pack_lock(&lock, || self.mend(part, &copies))?;
                }
            }
        }
        let remote = &self.reads.segments().remote;
        remote.last_failure().filter(|_| remote.is_failing()).map_or(Ok(()), Err)
    }

    /// A check that does not grow with the log's bytes: the last two segments in full, and the size of every other file.
    fn glance_at_all(&self) -> Result<()> {
        let view = self.store().view();
        let (segments, recent) =
            (view.boundary.segment()..=view.head.tail.segment(), view.head.tail.segment().saturating_sub(1));
        for part in Part::ALL_BUT_SEGMENTS.into_iter().chain(segments.map(Part::Segment)) {
            let is_recent = matches!(part, Part::Segment(number) if number >= recent);
            let mut check = if is_recent { Check::whole(Depth::Cache) } else { Check::glance() };
            if !self.store().calls.is_closed() && self.check(part, &mut check)? == Verdict::Damaged {
                self.look_into(part)?;
            }
        }
        Ok(())
    }

    fn attend_to(&self, part: Part, copies: &Copies) -> Result<()> {
        let is = |verdict, depth| self.check(part, &mut Check::whole(depth)).map(|found| found == verdict);
        if !copies.0.is_empty() && is(Verdict::Damaged, Depth::Cache)? {
            match self.with_pack_lock(&Deadline::after(PATIENCE), || self.mend(part, copies))? {
                Progress::NeedsRenewal => copies.0.iter().for_each(|source| source.renew()),
                Progress::Made | Progress::Waiting | Progress::Stuck => {}
            }
        }
        if !is(Verdict::Sound, Depth::Cache)? {
            return Ok(());
        }
        if !is(Verdict::Sound, Depth::Disk)? {
            return self.write_again(part);
        }
        self.reads.control().remove_damaged(part);
        self.mending.mended_parts.fetch_add(1, Ordering::Relaxed);
        tracing::warn!("{:?} is no longer damaged", self.store().location_of(part));
        Ok(())
    }

    fn mend(&self, part: Part, copies: &Copies) -> Result<Progress> {
        let (layout, log) = (self.store().layout(), self.reads.segments().identity.log);
        match part {
            Part::Segment(number) => self.mend_segment(number, copies),
            Part::Base => self.mend_base(copies),
            Part::Manifest => self.write_again(part).map(|()| Progress::Made),
            // The node has it in memory, and sees that it is listed.
            Part::Ledger => Ok(Progress::Waiting),
            Part::Epochs => {
                let mut files = copies.each().filter_map(|(source, copy)| source.epochs(copy));
                let count = self.reads.control().epoch_count().get();
                files.try_for_each(|other| Epochs::fill_in(layout, log, count, &other)).map(|()| Progress::Made)
            }
        }
    }

    /// For a part that is sound in the page cache, and not on the disk.
    fn write_again(&self, part: Part) -> Result<()> {
        let (store, layout) = (self.store(), self.store().layout());
        let (locations, end) = match part {
            Part::Manifest => {
                return store.syncer().lock(&Deadline::after(PATIENCE))?.update_manifest(|_| {}).map(drop);
            }
            Part::Ledger => return Ok(()),
            Part::Epochs => (vec![layout.epochs()], None),
            Part::Base => (
                RunName::chain(layout, store.view().base.keyed_end)?.iter().map(|run| run.path(layout)).collect(),
                None,
            ),
            // Writers are at work beyond the end of the newest.
            Part::Segment(number) => (
                vec![layout.segment(number)],
                Some(store.control.synced_position()).filter(|end| end.segment() == number),
            ),
        };
        locations.iter().try_for_each(|location| {
            let (file, end) =
                (File::open(location)?, end.map_or(Position::new(1, 0), |end| Position::new(0, end.byte())));
            recovery::rewrite(&file, 0, Position::default()..end).and_then(|()| file.sync())
        })
    }

    /// Fills the holes in the frames after a node's checkpoint, which takes no leader.
    fn mend_tail(&self, copies: &Copies) -> Result<()> {
        let (segments, Some(stop)) = (self.reads.segments(), *lock(&self.mending.damaged_tail)) else { return Ok(()) };
        let Some(map) = segments.map_whole(stop.tail.segment())? else { return Ok(()) };
        let (mut mark, mut has_mended) = (stop, false);
        while let Some(mut hole) = patch::next_hole(map.up_to(usize::MAX), segments.identity, &mut mark, None)?
            && let Some(bytes) = hole.fill(copies, segments.identity, false)
            && let held = lock(&self.mending.damaged_tail)
            && *held == Some(stop)
        {
            let file = File::open(&segments.layout.segment(stop.tail.segment()))?;
            file.write_at(hole.start.byte() as u64, &bytes).and_then(|()| file.sync())?;
            has_mended = true;
        }
        self.mending.has_mended_tail.fetch_or(has_mended, Ordering::SeqCst);
        Ok(())
    }

    /// Recovery and a replica's restart never look at the segments before this one.
    pub(super) fn settled_below(&self) -> SegmentNumber {
        let control = self.reads.control();
        if self.store().is_replica() {
            control.checkpoint().tail.segment()
        } else {
            control.synced_position().segment()
        }
    }

    /// Whether every record before an offset is in a settled segment. If not, it has the active one sealed.
    fn has_settled(&self, offset: u64) -> Result<bool> {
        let start = self.reads.with_view(|view| Ok(self.reads.segments().bounds(view, self.settled_below())?.start))?;
        if start.offset < offset {
            self.committer.seal_before(offset, &Deadline::after(PATIENCE))?;
        }
        Ok(start.offset >= offset)
    }
}
