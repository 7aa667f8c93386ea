//! Takes a member's records from the log into its window.

use super::Participant;
use crate::group_protocol::routing::Recipient;
use crate::group_protocol::stored::Unfinished;
use crate::group_protocol::{Fate, GroupRecords, Micros, Next, Routed};
use crate::{Error, ErrorKind, Result};

/// It reads this many records, once fewer than a quarter of that wait.
const READ_AHEAD: usize = 64;
/// The most records that one call looks at.
const MAX_SCANNED: usize = 4096;
/// A read can fail in passing, as for want of a descriptor.
pub(super) const READ_AGAIN_AFTER: Micros = 500_000;

impl<R: Routed> Participant<R> {
    /// Whether [`Self::read`] would look at the log.
    #[inline]
    pub fn wants_to_read(&self, now: Micros) -> bool {
        self.working_assignment()
            .is_some_and(|it| (self.is_reading() || !it.unread.is_empty()) && it.overtaken.is_none())
            && self.failure.as_ref().is_none_or(|&(_, retry_at)| now >= retry_at)
            && !self.is_stopped()
    }

    /// Reads ahead if few records wait. True if it stopped only so as not to take long.
    pub fn read(&mut self, source: &mut impl GroupRecords<Record = R>, now: Micros) -> bool {
        if !self.wants_to_read(now) {
            // Otherwise the time for another try would stay in the past.
            self.failure.take_if(|&mut (_, retry_at)| now >= retry_at);
            return false;
        }
        self.failure = None;
        match self.inherit(source, now).and_then(|has_more| Ok(has_more || self.scan(source, now)?)) {
            Ok(has_more) => return has_more,
            Err(error) if error.kind() != ErrorKind::Trimmed => self.failure = Some((error, now + READ_AGAIN_AFTER)),
            Err(error) => self.assignment.iter_mut().for_each(|it| it.overtaken = Some(error.clone())),
        }
        false
    }

    /// Whether it has to go on after retention. An ordered group first delivers what it has.
    pub(super) fn must_pass_loss(&self) -> bool {
        self.working_assignment().is_some_and(|it| it.overtaken.is_some())
            && !(self.is_ordered && self.window.len() > 0)
    }

    /// Goes on from what retention has left. The view is no older than the failure, so it has the tally if there is one.
    pub(super) fn pass_loss(&mut self, now: Micros) {
        let Some(assignment) = &mut self.assignment else { return };
        let Some(error) = assignment.overtaken.take() else { return };
        let floor = oldest_offset(&error);
        let mut may_lack_broadcasts = self.broadcasts_from.is_some_and(|from| from < floor);
        if !assignment.is_active() {
            assignment.position.offset = assignment.position.offset.max(floor);
        } else if assignment.position.offset < floor {
            let Some(tally) = self.seen.tally.as_ref().filter(|tally| tally.position.offset >= floor) else {
                return assignment.is_sealing = true;
            };
            may_lack_broadcasts &= self.broadcasts_from < Some(tally.broadcasts_end);
            let (position, passed) = (&mut assignment.position, &mut assignment.passed);
            tally.overtake(Some(assignment.assignee), position, passed, &mut assignment.loss);
            self.unsaved.note_change(now);
        }
        self.broadcasts_from = self.broadcasts_from.map(|from| from.max(floor));
        self.notice = self.notice.take().or(Some(error).filter(|_| may_lack_broadcasts));
    }

    #[inline]
    pub(super) fn is_reading(&self) -> bool {
        self.wants_records(READ_AHEAD / 4)
    }

    /// Records can all be held up by their keys or delays. It reads past them only if it has a use for more, or if what
    /// is behind a hot lane would otherwise wait for long.
    #[inline]
    fn wants_records(&self, enough: usize) -> bool {
        let (in_flight, [ordinary, hot]) = (self.window.in_flight(), self.window.first_ready());
        let has_use = self.pace.is_slow || (hot.is_none() && (self.is_hungry || in_flight == 0));
        self.window.len() - in_flight < enough || (ordinary.is_none() && has_use && !self.is_ordered)
    }

    pub(super) fn scan(&mut self, source: &mut impl GroupRecords<Record = R>, now: Micros) -> Result<bool> {
        let mut wanted = if self.wants_records(READ_AHEAD) { READ_AHEAD } else { 0 };
        for _ in 0..MAX_SCANNED {
            let has_room = (wanted > 0 || self.is_reading()) && self.window.len() < self.config.window() as usize;
            let (Some(assignment), Some(broadcasts_from)) = (&mut self.assignment, self.broadcasts_from) else {
                return Ok(false);
            };
            let has_stopped = self.is_ordered && assignment.loss.count > 0;
            if !has_room || has_stopped || assignment.taken >= assignment.allowed || !assignment.unread.is_empty() {
                return Ok(false);
            }
            match source.next_at_hand(assignment.position.offset.min(broadcasts_from))? {
                Next::Record(record) => wanted = wanted.saturating_sub(self.pass(record, source, now)?.into()),
                next @ (Next::NoneBefore(end) | Next::End(end)) => {
                    assignment.position.offset = assignment.position.offset.max(end);
                    self.broadcasts_from = Some(end.max(broadcasts_from));
                    if matches!(next, Next::End(_)) {
                        return Ok(false);
                    }
                }
            }
        }
        Ok(true)
    }

    /// Returns whether the record is its own. After a failure it is where it was.
    #[inline]
    fn pass(&mut self, record: R, source: &mut impl GroupRecords<Record = R>, now: Micros) -> Result<bool> {
        let Some(assignment) = &mut self.assignment else { return Ok(false) };
        let (offset, route) = (record.offset(), record.route());
        let (is_broadcast, is_unread) = (route.is_broadcast, offset >= assignment.position.offset);
        assignment.next_position.turns.clone_from(&assignment.position.turns);
        let router = &assignment.current.router;
        let owner = is_unread.then(|| router.pass_for(assignment.place, &mut assignment.next_position, offset, &route));
        let is_dealt = owner == Some(Recipient::Assignee(assignment.assignee));
        let is_own = is_dealt || (is_broadcast && Some(offset) >= self.broadcasts_from);
        let fate = if is_own { source.fate(&record)? } else { Fate::Unwanted };
        if fate == Fate::Owed {
            let entry = self.entry_for(Unfinished { offset, ..Unfinished::default() }, record, source)?;
            self.add(entry, now);
        }

        self.broadcasts_from = self.broadcasts_from.max(Some(offset + 1));
        if let Some(assignment) = self.assignment.as_mut().filter(|_| is_unread) {
            std::mem::swap(&mut assignment.position, &mut assignment.next_position);
            self.unsaved.note_passage(now);
            assignment.seen_to = offset + 1;
            if is_dealt {
                assignment.taken_before = offset + 1;
                assignment.taken += u64::from(fate == Fate::Owed);
                assignment.passed += u64::from(fate != Fate::Unwanted);
            }
            if is_dealt && fate == Fate::Lost {
                assignment.loss.add(offset, 1);
                self.unsaved.note_change(now);
            }
        }
        Ok(fate == Fate::Owed)
    }
}

fn oldest_offset(trimmed: &Error) -> u64 {
    trimmed.cursor().map_or(u64::MAX, |oldest| oldest.offset())
}
