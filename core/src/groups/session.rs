//! Connects one participant to the log. The application's threads and the supervisor take turns at it.

use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::Duration;

use super::admin::is_transient;
use super::alarm::Alarm;
use super::lease::Lease;
use super::records::FollowedRecords;
use super::supervisor::Supervisor;
use super::tracker::Tracker;
use crate::error::quoted;
use crate::group_protocol::{
    Edit, GroupRecords, Key, Loss, MemberId, Micros, Participant, Profile, Receipt, Verdict, Write, WriteOutcome,
};
use crate::read::group_writes::{batch_of, batch_with_letters};
use crate::sys::clock::Deadline;
use crate::sys::threads::lock;
use crate::sys::{fork, timed};
use crate::{Batch, Error, ErrorKind, Log, Reason, Record, Result};

/// How soon a member that is out of touch looks whether it is in touch again.
const RECHECK_LEASE_AFTER: Micros = 20_000;
const REFRESH_AGAIN_AFTER: Micros = 500_000;
const ABORT_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) struct Session {
    pub group: String,
    pub alarm: Arc<Alarm>,
    fork_generation: u64,
    /// Once it is over, why. It then holds nothing of the log.
    state: Mutex<Result<Box<Live>>>,
    stepped: Condvar,
}

pub(super) struct Live {
    pub participant: Participant<Record>,
    group: String,
    source: FollowedRecords,
    tracker: Arc<Tracker>,
    /// The revision of the view that the participant has observed.
    observed: u64,
    /// What the tracker has been told of the records that it has passed.
    told: Option<(u64, u64)>,
    lease: Lease,
    /// How the latest write failed.
    write_failure: Option<Error>,
}

impl Live {
    #[inline]
    fn refresh_if_behind(&mut self, now: Micros) -> Result<()> {
        let reads = self.source.log.reads()?;
        if self.tracker.may_be_behind(reads) {
            self.tracker.update(reads, now)?;
        }
        if self.tracker.revision() == self.observed { Ok(()) } else { self.observe(now) }
    }

    fn observe(&mut self, now: Micros) -> Result<()> {
        let (revision, view) = (self.tracker.revision(), self.tracker.view());
        self.source.follow(&self.group, view.definition())?;
        self.participant.observe(&view, now);
        self.observed = revision;
        Ok(())
    }

    #[inline]
    pub fn has_lease(&self) -> bool {
        self.source.log.reads_as_they_stand().is_ok_and(|reads| self.lease.holds(reads.control()))
    }

    /// Fails if there can be no more deliveries until somebody steps in.
    #[inline]
    pub fn check_going(&self) -> Result<()> {
        if !self.participant.is_stopped() {
            return Ok(());
        }
        // After a rule's loss, the floor can be far behind the group.
        let owed_from = self.tracker.view().owed_and_turns_from().map_or(0, |[owed_from, _]| owed_from);
        let oldest = self.source.log.reads()?.cursor_before(owed_from.max(self.source.floor()))?;
        let cause =
            format!("the ordered group {} has stopped, since retention took one of its records", quoted(&self.group));
        Err(Error::trimmed_because(format!("{cause}; move it on with `seek_group`"), oldest))
    }

    /// The next delivery, or else whether it has dropped records whose topics were deleted while they waited.
    #[inline]
    fn take(&mut self, now: Micros) -> Result<Result<(Record, Receipt), bool>> {
        self.participant.check_running().and_then(|()| self.check_going())?;
        // An error would stop a handler for good.
        if self.participant.takes_ahead
            && let Some(notice) = self.participant.take_notice()
        {
            tracing::warn!("a handler of the group {:?} may have missed broadcasts, and goes on: {notice}", self.group);
        }
        let mut has_made_room = false;
        while let Some((record, receipt)) = self.participant.take(now)? {
            if self.source.stored.is_unwanted(&record) {
                self.participant.settle(receipt, Verdict::Ack, now)?;
                has_made_room = true;
            } else {
                return Ok(Ok((record, receipt)));
            }
        }
        Ok(Err(has_made_room))
    }

    /// Reads ahead, and returns whether there is more to read at once. The keys are then no older than the records,
    /// so that a record is never routed past a member that had joined before it.
    #[inline]
    pub fn read(&mut self, now: Micros) -> Result<bool> {
        if !self.participant.wants_to_read(now) {
            return Ok(false);
        }
        let has_more = self.participant.read(&mut self.source, now);
        self.refresh_if_behind(now).map(|()| has_more)
    }
}

impl Session {
    pub fn start(log: &Log, group: &str, id: MemberId, profile: &Profile, tracker: Arc<Tracker>) -> Result<Arc<Self>> {
        let supervisor = Supervisor::of(log)?;
        let (alarm, now, view) = (Alarm::new(supervisor.clone(), id), supervisor.now(), tracker.view());
        let definition = view.definition().cloned().unwrap_or_default();
        let participant = Participant::new(id, profile, &view, now);
        drop(view);
        let live = Live {
            participant,
            group: group.to_owned(),
            source: FollowedRecords::new(
                log,
                group,
                &definition,
                alarm.on_new_records(&tracker.roll),
                alarm.clone().into(),
            )?,
            tracker: tracker.clone(),
            observed: 0,
            told: None,
            lease: Lease::new(log.reads()?.control()),
            write_failure: None,
        };
        let session = Arc::new(Self {
            group: group.to_owned(),
            alarm,
            fork_generation: fork::generation(),
            state: Mutex::new(Ok(Box::new(live))),
            stepped: Condvar::new(),
        });
        tracker.add(&session.alarm);
        supervisor.add(&session).inspect_err(|_| tracker.remove(id, now)).map(|()| session)
    }

    /// In a forked child the lock may be held for ever.
    fn lock(&self) -> Result<MutexGuard<'_, Result<Box<Live>>>> {
        if self.fork_generation != fork::generation() {
            return Err(Error::new(ErrorKind::Closed, "the member belongs to the parent process; join in this one"));
        }
        Ok(lock(&self.state))
    }

    /// Runs a call of the application's, and then sees to what follows from it.
    #[inline]
    pub fn call<T>(&self, call: impl FnOnce(&mut Live, Micros) -> Result<T>) -> Result<T> {
        let mut state = self.lock()?;
        let (live, now) = (state.as_mut().map_err(|error| error.clone())?, self.alarm.supervisor.now());
        let had_news = live.participant.has_news();
        let result = live.refresh_if_behind(now).and_then(|()| call(live, now));
        self.alarm.set(live.participant.wake_at());
        if !had_news && live.participant.has_news() {
            drop(state);
            self.alarm.wake_waiters();
        }
        result
    }

    /// The next delivery, and otherwise whether it is worth asking again at once.
    #[inline]
    pub fn take(&self) -> Result<Result<(Record, Receipt), bool>> {
        self.call(|live, now| {
            if !live.has_lease() {
                live.lease.is_awaited = true;
                self.alarm.set(now + RECHECK_LEASE_AFTER);
                return live.participant.turn_away(now).map(|()| Err(false));
            }
            let has_more_to_read = live.read(now)?;
            if has_more_to_read {
                self.alarm.set(now);
            }
            if let Ok(taken) = live.take(now)? {
                return Ok(Ok(taken));
            }
            let has_more_to_read = live.read(now)?;
            Ok(live.take(now)?.map_err(|has_made_room| has_made_room || has_more_to_read))
        })
    }

    pub fn settle(&self, receipt: Receipt, verdict: Verdict<'_>) -> Result<()> {
        self.call(|live, now| live.participant.settle(receipt, verdict, now))
    }

    /// Does what is due. A write has to be answered with [`Self::wrote`].
    pub fn step(&self) -> Option<(Log, Result<Batch>, Loss)> {
        let mut state = lock(&self.state);
        let (live, now) = (state.as_mut().ok()?, self.alarm.supervisor.now());
        // The update also has the tracker woken at the next change.
        let updated = live.source.log.reads().and_then(|reads| live.tracker.update(reads, now));
        let ended = updated.and_then(|()| live.observe(now)).and_then(|()| match live.participant.is_finished() {
            true => live.participant.check_running(),
            false => Ok(()),
        });
        if let Err(error) = ended {
            drop(state);
            match error.kind() {
                ErrorKind::Io => self.alarm.set(now + REFRESH_AGAIN_AFTER),
                _ => self.abort(error),
            }
            return None;
        }
        let recipients = live.tracker.do_duties(&live.source.log, self.alarm.id, now);
        let has_lease = live.has_lease();
        let Live { participant, source, tracker, told, lease, .. } = &mut **live;
        let view = tracker.view();
        let followed = source.follow(&self.group, view.definition());
        participant.observe(&view, now);
        if lease.is_awaited && source.log.reads().is_ok_and(|reads| lease.needs_write(reads.control())) {
            participant.report_soon(now);
        }
        participant.prepare(now);
        let has_more_to_read = followed.is_err() || participant.read(source, now);
        let write = followed.ok().and_then(|()| participant.step(&view, source, now));
        drop(view);
        if let Some(seen_to) = participant.seen_to().filter(|&seen_to| told.replace(seen_to) != Some(seen_to)) {
            tracker.note_seen(seen_to, now);
        }
        self.alarm.set(if has_more_to_read { now } else { participant.wake_at().max(now) });
        let write = write.map(|write| {
            let batch = source.log.reads().and_then(|reads| {
                lease.note_write(reads.control());
                batch_with_letters(reads, &self.group, &source.definition.dead_letter, &write)
            });
            (source.log.clone(), batch, write.loss)
        });
        let has_news =
            if lease.is_awaited { has_lease || participant.turn_away(now).is_err() } else { participant.has_news() };
        lease.is_awaited &= !has_news;
        if lease.is_awaited {
            self.alarm.set(now + RECHECK_LEASE_AFTER);
        }
        drop(state);
        self.stepped.notify_all();
        if has_news {
            self.alarm.wake_waiters();
        }
        recipients.iter().for_each(|alarm| alarm.ring_for_records());
        write
    }

    pub fn wrote(&self, result: Result<()>) {
        let mut state = lock(&self.state);
        let (Ok(live), now) = (state.as_mut(), self.alarm.supervisor.now()) else { return };
        let failure = result.err().filter(|error| error.kind() != ErrorKind::Conflict);
        if let Some(error) = failure.as_ref().filter(|_| live.write_failure.is_none()) {
            tracing::warn!("a member of the group {:?} cannot write, and keeps trying: {error}", self.group);
        }
        let is_answered = live.refresh_if_behind(now).is_ok() && failure.is_none();
        live.participant.wrote(if is_answered { WriteOutcome::Answered } else { WriteOutcome::Failed }, now);
        if is_answered {
            live.lease.note_answer();
        }
        live.observed = 0;
        live.write_failure = failure;
        self.alarm.set(now);
    }

    /// Waits for something that takes a write. `what` completes "the member could not".
    pub fn wait_until(
        &self,
        what: &str,
        timeout: Duration,
        mut holds: impl FnMut(&mut Live) -> Result<bool>,
    ) -> Result<()> {
        let (deadline, mut state) = (Deadline::after(timeout), self.lock()?);
        loop {
            let live = state.as_mut().map_err(|error| error.clone())?;
            if holds(live)? {
                return Ok(());
            }
            let wait = deadline.next_wait(Duration::from_secs(1));
            state = match (wait, &live.write_failure) {
                (_, Some(error)) if !is_transient(error) => return Err(error.clone()),
                (Some(wait), _) => timed::wait(&self.stepped, &self.state, state, wait),
                (None, cause) => {
                    let cause =
                        cause.as_ref().map_or("look for a paused process or a slow disk".into(), Error::to_string);
                    return Err(Error::new(
                        ErrorKind::Timeout,
                        format!("the member could not {what} in time: {cause}"),
                    ));
                }
            };
        }
    }

    pub fn leave(&self) {
        self.change(Participant::leave);
    }

    /// Makes a change that the supervisor and all who wait have to hear of, unless it is over.
    pub fn change(&self, change: impl FnOnce(&mut Participant<Record>, Micros)) {
        let changed = self.call(|live, now| {
            change(&mut live.participant, now);
            Ok(())
        });
        if changed.is_ok() {
            self.alarm.set(0);
            self.alarm.wake_waiters();
        }
    }

    pub fn wait_until_left(&self, timeout: Duration) -> Result<()> {
        match self.wait_until("store its acknowledgements and leave", timeout, |_| Ok(false)) {
            Err(error) if error.kind() == ErrorKind::Closed => Ok(()),
            waited => waited,
        }
    }

    /// Ends the session, and tries once to take its member out of the registry. Otherwise the others find it hung.
    pub fn abort(&self, cause: Error) {
        let registered =
            |live: &Live| live.participant.is_registered().then(|| live.source.log.with_timeout(ABORT_TIMEOUT));
        let log = lock(&self.state).as_deref().ok().and_then(registered);
        if let Some(log) = log {
            let write = Write::new(Vec::new(), vec![(Key::Member(self.alarm.id), Edit::Delete(Reason::Disconnected))]);
            let _ = batch_of(&self.group, &write).and_then(|mut batch| log.commit(&mut batch));
        }
        self.end(cause);
    }

    /// Lets go of the log, with no more writes.
    pub fn end(&self, cause: Error) {
        let mut state = lock(&self.state);
        if let Ok(live) = &*state {
            live.tracker.remove(self.alarm.id, self.alarm.supervisor.now());
            self.alarm.supervisor.remove(&self.alarm);
            *state = Err(cause);
        }
        drop(state);
        self.stepped.notify_all();
        self.alarm.wake_waiters();
    }
}
