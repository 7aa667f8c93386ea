//! Gets a member looked at, by the supervisor and by the callers that wait for it. It never takes the member's lock,
//! since a thread that holds it can ring.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::task::{Wake, Waker};

use super::supervisor::Supervisor;
use super::tracker::Roll;
use crate::group_protocol::{MemberId, Micros};
use crate::sys::threads::{lock, wake};

/// A caller that waits reads new records at once. The supervisor only has to notice them.
const NOTICE_RECORDS_WITHIN: Micros = 20_000;
/// Threads that have given up waiting stay listed until the next wake-up, which at this many comes at once.
const MAX_THREADS: usize = 4096;

#[derive(Default)]
struct Waiters {
    event_loop: Option<Waker>,
    threads: Vec<Waker>,
}

pub(super) struct Alarm {
    pub supervisor: Arc<Supervisor>,
    pub id: MemberId,
    /// When the supervisor comes next. It changes only under the supervisor's lock.
    pub set_for: AtomicU64,
    waiters: Mutex<Waiters>,
}

impl Alarm {
    pub fn new(supervisor: Arc<Supervisor>, id: MemberId) -> Arc<Self> {
        Arc::new(Self { supervisor, id, set_for: Micros::MAX.into(), waiters: Mutex::default() })
    }

    /// Has the supervisor come no later than this.
    #[inline]
    pub fn set(&self, time: Micros) {
        if time < self.set_for.load(Ordering::SeqCst) {
            self.supervisor.schedule(self, time);
        }
    }

    pub fn set_event_loop(&self, waker: &Waker) {
        lock(&self.waiters).event_loop = Some(waker.clone());
    }

    pub fn add_thread(&self, waker: &Waker) {
        if lock(&self.waiters).threads.len() >= MAX_THREADS {
            self.wake_waiters();
        }
        let threads = &mut lock(&self.waiters).threads;
        if !threads.iter().any(|known| known.will_wake(waker)) {
            threads.push(waker.clone());
        }
    }

    pub fn wake_waiters(&self) {
        let Waiters { event_loop, threads } = std::mem::take(&mut *lock(&self.waiters));
        threads.into_iter().chain(event_loop).for_each(wake);
    }

    pub fn ring_for_records(&self) {
        self.wake_waiters();
        self.set(self.supervisor.now() + NOTICE_RECORDS_WITHIN);
    }

    pub fn on_new_records(self: &Arc<Self>, roll: &Arc<Roll>) -> Waker {
        Arc::new(RecordsArrived(self.clone(), roll.clone())).into()
    }
}

/// For news that concerns this member alone, which no scout knows of.
impl Wake for Alarm {
    fn wake(self: Arc<Self>) {
        self.ring_for_records();
    }
}

struct RecordsArrived(Arc<Alarm>, Arc<Roll>);

impl Wake for RecordsArrived {
    fn wake(self: Arc<Self>) {
        if !self.1.is_scouted.load(Ordering::SeqCst) {
            self.0.ring_for_records();
        }
    }
}
