//! One handle's background tasks, and how often each runs.
//!
//! They tick while the log is *active*, which is until a second after any process has last changed it. Then each sleeps
//! until its own next deadline, and a probe of the control file wakes them all at the next change.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use super::mending::Mender;
use super::scheduler::{SWEEP, Scheduler, TaskId};
use super::timed_sync::SyncTimer;
use super::{IDLE, Maintainer, RETRY_AFTER, TICK};
use crate::Result;
use crate::follow::TailWatcher;
use crate::sys::clock::{Deadline, PATIENCE};
use crate::sys::faults;

const ACTIVE_SWEEPS: u32 = 20;
/// A handle that is closed sooner than this starts no worker.
const FIRST_PAUSE: Duration = Duration::from_millis(5);
/// An opener on another mount waits twice as long for an answer.
const IDLE_LOOK_EVERY: Duration = Duration::from_millis(500);
/// Writers cannot wake a reader that has no write access.
const POLL_EVERY: Duration = Duration::from_millis(5);

pub(crate) struct Tasks {
    scheduler: Arc<Scheduler>,
    maintainer: Arc<Maintainer>,
    ids: Vec<TaskId>,
    /// For how many more sweeps the log counts as active.
    active_sweeps: Arc<AtomicU32>,
}

impl Tasks {
    /// With `maintains`, the handle also does the work that changes the log.
    pub fn start(maintainer: &Arc<Maintainer>, watcher: &Arc<TailWatcher>, maintains: bool) -> Result<Self> {
        let (scheduler, active_sweeps) = (Scheduler::of_process()?, Arc::new(ACTIVE_SWEEPS.into()));
        let mut tasks = Self { scheduler, maintainer: maintainer.clone(), ids: Vec::new(), active_sweeps };
        let (store, stranded, polled) = (maintainer.store(), watcher.clone(), watcher.clone());
        // A task of its own, since the others can be held up by the very outage that this one is to report.
        tasks.add(move |it, is_active| {
            let (store, is_busy) = (it.store(), is_active || it.store().is_replica());
            if is_busy || stranded.subscriptions() > 0 || !store.doze() {
                store.look_around();
                stranded.wake_stranded();
            }
            Ok(if is_busy { SWEEP } else { IDLE_LOOK_EVERY })
        });
        let mut seen = Default::default();
        let release = tasks.add_unless_lost(move |it, is_active| {
            it.store().handoff.work_off();
            // A step of the clock is believed only once it has been seen to last.
            it.store().own_time();
            it.store().follow_retention()?;
            it.release_stale(&mut seen);
            Ok(if is_active || it.store().role.is_detached { TICK } else { IDLE })
        });
        let mut after_roll = vec![release];
        if store.role.is_detached {
            tasks.add_unless_lost(move |it, _| match polled.subscriptions() {
                0 => Ok(TICK),
                _ => it.store().follow_writers().map(|()| POLL_EVERY),
            });
        }
        if maintains {
            after_roll.push(tasks.add_unless_lost(|it, is_active| {
                it.retain_if_due().map(|idle_pause| if is_active { TICK } else { idle_pause })
            }));
            after_roll.push(tasks.add_unless_lost(|it, is_active| {
                it.index_unless_busy(&|| it.store().calls.is_closed())?;
                Ok(if is_active || it.has_unindexed_segments() { TICK } else { IDLE })
            }));
            tasks.add_unless_lost(|it, is_active| {
                it.end_leases(&Deadline::after(PATIENCE))?;
                Ok(if is_active { TICK } else { it.until_next_lease() })
            });
            // They take turns, since each needs the pack lock.
            tasks.add_unless_lost(|it, is_active| {
                let archiving = it.archive_if_due();
                match it.reads.segments().remote.unless_failing(|| it.pack_if_due(is_active)) {
                    Err(_) if it.store().calls.is_closed() => Ok(IDLE),
                    packing => packing.map(|pause| pause.min(archiving)),
                }
            });
        }
        if maintains {
            tasks.add_mender();
        }
        if maintains && maintainer.delivers {
            tasks.add_delivery();
        }
        if maintains && !store.is_replica() {
            let mut timer = SyncTimer::new();
            tasks.add_unless_lost(move |it, is_active| timer.tick(it, is_active));
        }
        let _ = store.handoff.on_pages.set(tasks.scheduler.waker(vec![release]));
        let _ = store.handoff.on_roll.set(tasks.scheduler.waker(after_roll));
        tasks.watch();
        Ok(tasks)
    }

    /// It sleeps also while the log is active, until a message is due or is scheduled by any process.
    fn add_delivery(&mut self) {
        let (id, it) = (self.add_unless_lost(|it, _| it.deliver_if_due()), self.maintainer.clone());
        let _ = it.store().handoff.on_schedule.set(self.scheduler.waker(vec![id]));
        let look = move || it.committer.leads().then(|| it.reads.control().schedule_end().get());
        let mut seen = look();
        self.scheduler.watch(vec![id], Box::new(move || std::mem::replace(&mut seen, look()) != seen));
    }

    /// It sleeps until the scrubber's next step, or until any process meets damage.
    fn add_mender(&mut self) {
        let (mut mender, it) = (Mender::new(), self.maintainer.clone());
        let id = self.add_unless_lost(move |it, _| match mender.take_turn(it) {
            Err(_) if it.store().calls.is_closed() => Ok(IDLE),
            done => done,
        });
        let mut seen = 0;
        let probe = move || {
            let version = it.reads.control().damage_version();
            std::mem::replace(&mut seen, version) != version
                || it.reads.control().has_suspect()
                || it.mending.has_new_source.load(Ordering::Relaxed)
        };
        self.scheduler.watch(vec![id], Box::new(probe));
    }

    fn watch(&self) {
        let (reads, active_sweeps) = (self.maintainer.reads.clone(), self.active_sweeps.clone());
        let mut seen = reads.control().version();
        let probe = move || {
            if reads.indexes.take_found_damage() {
                reads.control().indexed_below().set(0);
            }
            let (version, left) = (reads.control().version(), active_sweeps.load(Ordering::SeqCst));
            let has_changed = std::mem::replace(&mut seen, version) != version;
            if has_changed || left > 0 {
                active_sweeps.store(if has_changed { ACTIVE_SWEEPS } else { left - 1 }, Ordering::SeqCst);
            }
            has_changed && left == 0
        };
        self.scheduler.watch(self.ids.clone(), Box::new(probe));
    }

    fn add_unless_lost(
        &mut self,
        mut work: impl FnMut(&Maintainer, bool) -> Result<Duration> + Send + 'static,
    ) -> TaskId {
        self.add(move |it, is_active| {
            it.store().look_at_files_if_overdue();
            if it.store().calls.is_stopped() { Ok(IDLE) } else { work(it, is_active) }
        })
    }

    /// `work` is told whether the log was active when it began, and returns its next pause.
    fn add(&mut self, mut work: impl FnMut(&Maintainer, bool) -> Result<Duration> + Send + 'static) -> TaskId {
        let (maintainer, active_sweeps, mut last_failure) = (self.maintainer.clone(), self.active_sweeps.clone(), None);
        let guarded = move || {
            if maintainer.store().calls.is_closed() || faults::holds_upkeep(maintainer.reads.control().root()) {
                return TICK;
            }
            let is_active = active_sweeps.load(Ordering::SeqCst) > 0;
            let done = match catch_unwind(AssertUnwindSafe(|| work(&maintainer, is_active))) {
                Ok(done) => {
                    done.inspect_err(|error| maintainer.store().suspect(error)).map_err(|error| error.to_string())
                }
                Err(_) => Err("background work panicked; please report this".to_owned()),
            };
            let pause = *done.as_ref().unwrap_or(&RETRY_AFTER);
            if let Err(failure) = &done
                && last_failure.as_ref() != Some(failure)
            {
                // A subscriber is the host's code.
                let _ = catch_unwind(|| tracing::warn!("{failure}"));
            }
            last_failure = done.err();
            pause
        };
        let id = self.scheduler.add(FIRST_PAUSE, Box::new(guarded));
        self.ids.push(id);
        id
    }

    /// Waits for the tasks that are running.
    pub fn stop(self) {
        self.scheduler.cancel(&self.ids);
    }
}

impl Maintainer {
    /// Catches up with what any process has deleted or indexed. `seen` has the last two ticks, because a reader can
    /// map a segment just before it goes and list it just after.
    fn release_stale(&self, seen: &mut [(u64, u64); 2]) {
        let now = (self.reads.control().start_version(), self.reads.control().index_generation().get());
        if *seen == [now; 2] {
            self.close_old_segments();
        } else {
            self.release_deleted();
        }
        *seen = [seen[1], now];
    }
}
