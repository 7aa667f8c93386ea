use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use super::admin::{persist, place};
use super::alarm::Alarm;
use super::session::Session;
use super::supervisor::Supervisor;
use super::tracker::Tracker;
use super::{Delivery, JoinOptions};
use crate::group_protocol::{Definition, Edit, Key, Write, encode};
use crate::handle::wait_with;
use crate::read::group_writes::batch_of;
use crate::{Error, ErrorKind, Log, Query, Result, Start};

const MAX_READS_PER_CALL: usize = 4;

/// One member of a group, from [`Log::join`].
///
/// It can be shared between threads. As an iterator it blocks, and ends when it or the log is closed, or after an
/// error. It stays with the parent after a `fork`.
///
/// ```
/// # use hublog_core as hublog;
/// # let dir = tempfile::tempdir()?;
/// # let log = hublog::Options::new().open(dir.path())?;
/// use hublog::{JoinOptions, Message, Query};
///
/// let mut member = log.join("billing", JoinOptions::new(Query::new().prefix("orders/")))?;
/// log.publish(&Message::new("orders/42", "paid").key("customer-7"))?;
///
/// let delivery = member.next().unwrap()?;
/// assert_eq!(delivery.record().data(), b"paid");
/// delivery.ack()?;
/// member.close()?;
/// assert_eq!(log.groups()?[0].lag, 0);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Member {
    session: Arc<Session>,
    name: String,
    timeout: Duration,
    has_begun_to_leave: AtomicBool,
    has_failed: bool,
}

impl Log {
    /// Joins a group, and creates it if it is missing. Returns when the member has its share of the records.
    pub fn join(&self, group: &str, options: JoinOptions) -> Result<Member> {
        let (reads, id, began) = (self.reads_for_change()?, crate::sys::random()?, Instant::now());
        let (wanted, profile) =
            options.resolve(group, id, reads.store.role.node.as_ref().map(|node| node.name.clone()))?;
        let supervisor = Supervisor::of(self)?;
        let tracker = supervisor.tracker(self, group)?;
        let definition =
            persist(self, |log| find_or_create(log, &tracker, supervisor.now(), group, &wanted, &options.query))?;
        options.check_agrees(group, &wanted, &definition)?;

        let session = Session::start(self, group, id, &profile, tracker)?;
        let (name, timeout) = (profile.config.name, self.timeout());
        let member = Member { session, name, timeout, has_begun_to_leave: false.into(), has_failed: false };
        let assigned = member.session.wait_until("join", timeout.saturating_sub(began.elapsed()), |live| {
            live.read(member.session.alarm.supervisor.now())?;
            live.check_going().and_then(|()| live.participant.check_readable()).map(|()| live.participant.has_begun())
        });
        // The time is up, or writes fail, so there is no waiting for it to have left.
        if assigned.as_ref().is_err_and(|error| error.kind() != ErrorKind::Trimmed) {
            member.leave();
        }
        assigned.map(|()| member)
    }
}

fn find_or_create(
    log: &Log,
    tracker: &Tracker,
    now: u64,
    group: &str,
    wanted: &Definition,
    query: &Query,
) -> Result<Arc<Definition>> {
    loop {
        tracker.update(log.reads()?, now)?;
        if let Some(definition) = tracker.view().definition() {
            return Ok(definition.clone());
        }
        let offset = log.subscribe(query.clone())?.offset();
        let (start, placed_at) = place(log.reads()?, offset, 0);
        // A resume counts on all that follows it.
        let is_resume = query.start.as_ref().is_some_and(Start::is_resume) && !query.skips_trimmed;
        let definition = Definition { placed_at: placed_at.filter(|_| !is_resume), ..wanted.clone() };
        let changes =
            vec![(Key::Generation, Edit::Put(encode(&start))), (Key::Definition, Edit::Put(encode(&definition)))];
        log.commit(&mut batch_of(group, &Write::new(vec![(Key::Definition, None)], changes))?)?;
    }
}

impl Member {
    /// The name of its group.
    pub fn group(&self) -> &str {
        &self.session.group
    }

    /// Its name in the registry.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The next delivery if there is one now, among the next tens of thousands of records.
    #[inline]
    pub fn try_next(&self) -> Result<Option<Delivery>> {
        for _ in 0..MAX_READS_PER_CALL {
            match self.take()? {
                Err(true) => {}
                taken => return Ok(taken.ok()),
            }
        }
        Ok(None)
    }

    #[inline]
    fn take(&self) -> Result<Result<Delivery, bool>> {
        Ok(self.session.take()?.map(|(record, receipt)| Delivery::new(self.session.clone(), record, receipt)))
    }

    /// The next delivery, or else `waker` is woken when there may be one. This is how event loops wait: it reads a
    /// bounded number of records, and never waits for a write. Only the latest waker is kept.
    pub fn poll_next(&self, waker: &Waker) -> Poll<Result<Delivery>> {
        self.poll(waker, Alarm::set_event_loop)
    }

    fn poll(&self, waker: &Waker, register: fn(&Alarm, &Waker)) -> Poll<Result<Delivery>> {
        if let Ok(delivery) = self.take()? {
            return Poll::Ready(Ok(delivery));
        }
        register(&self.session.alarm, waker);
        match self.take()? {
            Ok(delivery) => return Poll::Ready(Ok(delivery)),
            Err(true) => waker.wake_by_ref(),
            Err(false) => {}
        }
        Poll::Pending
    }

    /// Waits for the next delivery. `None` when the time is up; without a timeout it waits until it is closed.
    pub fn next_timeout(&self, timeout: Option<Duration>) -> Result<Option<Delivery>> {
        self.try_next()?
            .map_or_else(|| wait_with(timeout, |waker| self.poll(waker, Alarm::add_thread)), |next| Ok(Some(next)))
    }

    /// Waits for one delivery, and returns it with up to `max - 1` more that are there already. Empty when the time is
    /// up. An error that follows some deliveries is left for the next call.
    pub fn next_batch(&self, max: usize, timeout: Option<Duration>) -> Result<Vec<Delivery>> {
        if max == 0 {
            return Err(Error::invalid("a batch takes a size of 1 or more"));
        }
        let Some(first) = self.next_timeout(timeout)? else { return Ok(Vec::new()) };
        Ok(std::iter::once(first).chain(std::iter::from_fn(|| self.try_more()).take(max - 1)).collect())
    }

    /// [`Self::try_next`] for the rest of a batch. An error is left for the next call.
    #[doc(hidden)]
    #[inline]
    pub fn try_more(&self) -> Option<Delivery> {
        // That it has lost broadcasts is the only error that would not come again by itself.
        let keep = |error: Error| {
            self.session.call(|live, _| {
                live.participant.give_back_notice(error);
                Ok(())
            })
        };
        self.try_next().map_err(|error| (error.kind() == ErrorKind::Trimmed).then(|| keep(error))).ok()?
    }

    /// Returns when the acknowledgements so far are in the log. Otherwise that takes up to 50 ms, and those that a
    /// crash overtakes are delivered again.
    pub fn flush(&self) -> Result<()> {
        self.flush_within(self.timeout)
    }

    /// [`Self::flush`] with a timeout of its own, in place of that of the handle that it joined through.
    pub fn flush_within(&self, timeout: Duration) -> Result<()> {
        let changes =
            self.session.call(|live, _| live.participant.check_running().map(|()| live.participant.flush()))?;
        self.session.wait_until("store its acknowledgements", timeout, |live| live.participant.is_flushed(changes))
    }

    /// For one who takes deliveries before it can begin on them, and extends each when it does. One that times out before
    /// that is released, so that waiting in line uses up no attempts. Lost broadcasts are then logged, and no error.
    #[doc(hidden)]
    pub fn take_ahead(&self) {
        self.session.change(|participant, _| participant.takes_ahead = true);
    }

    /// Ends deliveries as closing does, and hands the member's share to the others, while those in flight can still be
    /// answered. Close it once they are.
    pub fn drain(&self) {
        self.session.change(|participant, _| participant.drain());
    }

    /// Begins to [close](Self::close) the member, and does not wait, now or when it is dropped.
    pub fn leave(&self) {
        self.has_begun_to_leave.store(true, Ordering::SeqCst);
        self.session.leave();
    }

    /// Stores the acknowledgements and leaves the group, as dropping the member or closing its log does. Deliveries
    /// that are not settled go to the others. Closing twice does nothing.
    pub fn close(&self) -> Result<()> {
        self.close_within(self.timeout)
    }

    /// [`Self::close`] with a timeout of its own. If that passes first, the member goes on leaving in the background.
    pub fn close_within(&self, timeout: Duration) -> Result<()> {
        self.leave();
        self.session.wait_until_left(timeout)
    }

    /// Whether the member or its log is closed, or its group has been deleted.
    pub fn is_closed(&self) -> bool {
        self.session.call(|live, _| live.participant.check_running()).is_err()
    }
}

impl Iterator for Member {
    type Item = Result<Delivery>;

    fn next(&mut self) -> Option<Result<Delivery>> {
        if self.has_failed {
            return None;
        }
        match self.next_timeout(None) {
            Err(error) if error.kind() == ErrorKind::Closed => None,
            next => next.inspect_err(|_| self.has_failed = true).transpose(),
        }
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        if !*self.has_begun_to_leave.get_mut()
            && let Err(error) = self.close()
        {
            tracing::error!("leaving the group {:?} failed: {error}", self.group());
        }
    }
}

impl std::fmt::Debug for Member {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Member").field("group", &self.group()).field("name", &self.name).finish_non_exhaustive()
    }
}
