//! Hands records to the application, takes its answers, and notices when it stops asking.

use super::Participant;
use super::suspects::Isolation;
use crate::group_protocol::stored::Ending;
use crate::group_protocol::window::{Entry, Stage};
use crate::group_protocol::{Micros, Routed};
use crate::{Error, ErrorKind, Result};

/// Names one delivery of a record.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Receipt {
    offset: u64,
    serial: u64,
    pub attempt: u32,
}

pub(crate) enum Verdict<'a> {
    Ack,
    Nack {
        delay: Micros,
        note: Option<&'a str>,
    },
    /// By default by the member's time-out.
    Extend(Option<Micros>),
    /// The application never saw it, so it does not count.
    Unseen,
}

impl<R: Routed> Participant<R> {
    fn check_open(&self) -> Result<()> {
        self.check_running()?;
        if self.is_draining {
            return Err(Error::new(ErrorKind::Closed, "the member is closing; join again to get deliveries"));
        }
        Ok(())
    }

    /// The application asks, and is given nothing for reasons of the caller's.
    pub fn turn_away(&mut self, now: Micros) -> Result<()> {
        self.check_open().map(|()| self.asked_at = now)
    }

    /// That it has lost broadcasts. Otherwise [`Self::take`] fails with that once.
    pub fn take_notice(&mut self) -> Option<Error> {
        self.notice.take()
    }

    /// For a caller that has taken it, and has deliveries to return first.
    pub fn give_back_notice(&mut self, notice: Error) {
        self.notice = Some(notice);
    }

    /// The next delivery, if there is one now.
    pub fn take(&mut self, now: Micros) -> Result<Option<(R, Receipt)>> {
        self.check_open()?;
        self.expire(now);
        self.take_notice().map_or_else(|| self.check_readable(), Err)?;
        self.is_hungry = true;
        if !self.has_capacity() {
            return Ok(None);
        }
        (self.asked_at, self.is_stalled) = (now, false);
        self.share_time(now);
        let Some(offset) = self.may_deliver().then(|| self.choose()).flatten() else { return Ok(None) };

        (self.deliveries, self.is_hungry) = (self.deliveries + 1, false);
        let (serial, deadline) = (self.deliveries, now.saturating_add(self.config.ack_timeout));
        let taken = self.window.update(offset, |entry| {
            self.isolation = self.isolation.map(|_| Isolation::Delivered);
            entry.stage = Stage::InFlight { serial, deadline, is_ahead: self.takes_ahead };
            entry.state.attempts = entry.state.attempts.saturating_add(1);
            (entry.state.is_in_flight, entry.state.is_alone) = (true, self.isolation.is_some());
            if !entry.is_broadcast {
                self.unsaved.note_change(now);
            }
            Some((entry.record.clone()?, Receipt { offset, serial, attempt: entry.state.attempts }))
        });
        if self.window.ready() == 0 {
            self.ready_since = None;
        }
        Ok(taken.flatten())
    }

    /// Fails if the group's next record cannot be read, once those before it have been delivered.
    pub fn check_readable(&self) -> Result<()> {
        // An error would stop a handler for good, and the archive comes back.
        let is_told = |(error, _): &&(Error, _)| {
            !(self.takes_ahead && error.is_of_archive() && error.kind() == crate::ErrorKind::Unavailable)
        };
        self.failure
            .as_ref()
            .filter(|_| self.window.ready() == 0)
            .filter(is_told)
            .map_or(Ok(()), |(error, _)| Err(error.clone()))
    }

    fn has_capacity(&self) -> bool {
        self.isolation != Some(Isolation::Delivered) && self.window.in_flight() < self.config.max_in_flight as usize
    }

    /// Not once it means to hand records over, or it would use up their attempts first.
    fn may_deliver(&self) -> bool {
        self.working_assignment().is_some_and(|assignment| !self.wants_to_seal(assignment)) && !self.is_stopped()
    }

    /// Whether a caller that waits should ask again.
    pub fn has_news(&self) -> bool {
        let has_ended = self.is_draining || self.check_running().is_err();
        let has_failed = self.notice.is_some() || self.is_stopped() || self.check_readable().is_err();
        has_ended
            || has_failed
            || (self.has_capacity() && (self.is_stalled || (self.may_deliver() && self.can_choose())))
    }

    /// Whether a delivery can still be answered.
    #[inline]
    pub fn is_in_flight(&mut self, receipt: Receipt, now: Micros) -> bool {
        self.expire(now);
        self.delivered(receipt).is_some()
    }

    #[inline]
    fn delivered(&self, Receipt { offset, serial, .. }: Receipt) -> Option<&Entry<R>> {
        self.window
            .get(offset)
            .filter(|it| matches!(it.stage, Stage::InFlight { serial: latest, .. } if latest == serial))
    }

    pub fn settle(&mut self, receipt: Receipt, verdict: Verdict<'_>, now: Micros) -> Result<()> {
        self.check_running()?;
        self.expire(now);
        let Receipt { offset, serial, .. } = receipt;
        let Some(entry) = self.delivered(receipt) else {
            let message = format!(
                "the delivery of offset {offset} is over: it was settled, it timed out, or the group took it from this \
                 member; for slow work, call `extend` or raise `ack_timeout`"
            );
            return Err(Error::new(ErrorKind::Conflict, message));
        };
        if !entry.is_broadcast && !matches!(verdict, Verdict::Extend(_)) {
            self.unsaved.note_change(now);
        }
        self.asked_at = now;
        match verdict {
            Verdict::Ack => self.window.finish(offset),
            Verdict::Nack { delay, note } => drop(self.window.update(offset, |entry| {
                entry.fail(Ending::Nacked, &self.config);
                entry.state.not_before = if delay == 0 { 0 } else { now.saturating_add(delay) };
                entry.note = note.map(Into::into);
            })),
            Verdict::Extend(by) => {
                let deadline = now.saturating_add(by.unwrap_or(self.config.ack_timeout));
                self.window.update(offset, |entry| entry.stage = Stage::InFlight { serial, deadline, is_ahead: false });
            }
            Verdict::Unseen => drop(self.window.update(offset, Entry::release)),
        }
        Ok(())
    }

    #[inline]
    pub(super) fn expire(&mut self, now: Micros) {
        if now >= self.window.next_due() {
            let expiry = self.window.expire(self.id, &self.config, now);
            self.wants_handover |= expiry.can_move;
            self.is_stalled |= expiry.timed_out && now >= self.asked_at.saturating_add(self.config.ack_timeout);
            if expiry.changed {
                self.unsaved.note_change(now);
            }
        }
    }

    /// When it counts as stalled: it has had something to give for a whole time-out, and was not asked.
    /// While a delivery is in flight, that one's time-out decides.
    pub(super) fn stalls_at(&self) -> Option<Micros> {
        let since = self.ready_since.filter(|_| !self.is_stalled && self.window.in_flight() == 0)?;
        Some(since.max(self.asked_at).saturating_add(self.config.ack_timeout))
    }

    pub(super) fn notice_stall(&mut self, now: Micros) {
        let has_work = (self.window.ready() > 0 || self.failure.is_some()) && !self.is_stopped();
        self.ready_since = has_work.then(|| self.ready_since.unwrap_or(now));
        self.is_stalled |= self.stalls_at().is_some_and(|time| now >= time);
    }
}
