//! The leader's queue: it turns requests into frames, each session's once and in order.

use std::collections::{BTreeMap, VecDeque};

use hublog_core::replica::{self, Findings, Outcome, Question};
use raft::prelude::{self as pb, MessageType};

use super::consensus::internal;
use super::translate::to_raft_entry;
use super::window::weight_bytes;
use super::{Node, World};
use crate::Result;
use crate::ledger::{Body, Entry, Note, RequestState};
use crate::protocol::Request;

/// Beyond these, requests are dropped, and their sessions send them again.
const MAX_QUEUED_BYTES: usize = 256 << 20;
const MAX_QUEUED_REQUESTS: usize = 64 << 10;
/// No more frames are made while this much is not applied. It also bounds the scan that judges a condition.
const MAX_UNAPPLIED_BYTES: usize = 8 << 20;

/// Only so many requests at the front are looked up, since each has to scan whatever is proposed after its lookup.
const MAX_LOOKED_AHEAD: usize = 256;
/// After scanning so many records and frames, the node sees to its heartbeats first.
const MAX_SCANNED_AT_ONCE: u64 = 200_000;

enum Check {
    Unconditional,
    NotYetAsked,
    Asked(Question),
    Found(Question, Findings),
}

/// The end of the leader's log.
#[derive(Default)]
struct Tip {
    term: u64,
    offset: u64,
    timestamp: u64,
    unapplied_bytes: usize,
    /// The last request of each session that has one in a frame that is not applied.
    sequences: BTreeMap<u64, u64>,
}

#[derive(Default)]
pub(super) struct Intake {
    queue: VecDeque<(Request, Check)>,
    /// How many requests have left the queue, which numbers those in it.
    taken: u64,
    queued_bytes: usize,
    /// The requests with lower numbers have had their lookups begun.
    asked_below: u64,
    scanned: u64,
    /// A frame of this node has ended a topic, which may not be committed yet.
    has_ends: bool,
    tip: Tip,
}

impl Intake {
    pub fn is_waiting(&self) -> bool {
        !self.queue.is_empty()
    }

    pub fn waiting(&self) -> usize {
        self.queue.len()
    }

    pub fn has_put_off_work(&self) -> bool {
        self.scanned >= MAX_SCANNED_AT_ONCE
    }

    pub fn renew_budget(&mut self) {
        self.scanned = 0;
    }

    pub fn found(&mut self, number: u64, findings: Findings) {
        if let Some((_, check)) = number.checked_sub(self.taken).and_then(|at| self.queue.get_mut(at as usize))
            && let Check::Asked(question) = check
        {
            *check = Check::Found(question.clone(), findings);
        }
    }

    /// Takes note of a frame that is being applied.
    pub fn settle(&mut self, entry: &Entry) {
        if entry.term == self.tip.term
            && let Some(Note::Request { stamp, .. }) = entry.note()
        {
            self.tip.unapplied_bytes = self.tip.unapplied_bytes.saturating_sub(weight_bytes(entry));
            if self.tip.sequences.get(&stamp.session) == Some(&stamp.sequence) {
                self.tip.sequences.remove(&stamp.session);
            }
        }
    }

    fn take(&mut self) -> Option<Request> {
        let (request, _) = self.queue.pop_front()?;
        self.taken += 1;
        self.queued_bytes -= request.payload.len();
        Some(request)
    }
}

impl<W: World> Node<W> {
    /// Whether this is a leader whose log is applied up to its own term, so that it knows where the log ends.
    pub(super) fn is_established(&self) -> bool {
        self.group.is_leader() && self.ledger.point.term == self.group.term()
    }

    pub(super) fn takes_requests(&self) -> bool {
        // A founder that was wiped may not know of the voters added since. Their calls expose it before it acknowledges.
        let is_alone_and_empty = self.ledger.point.offset == 0 && self.ledger.roster.members.len() == 1;
        let is_unproven = is_alone_and_empty && self.now - self.started_at < self.settings.election_timeout;
        let is_handing_over = self.group.raw.raft.lead_transferee.is_some();
        let is_ready = self.is_established() && self.ledger.roster.is_formed && self.agreed.is_some();
        is_ready && !is_handing_over && !is_unproven && !self.has_senior_rival()
    }

    pub(super) fn enqueue(&mut self, request: Request) {
        let is_full = self.intake.queued_bytes > MAX_QUEUED_BYTES || self.intake.queue.len() >= MAX_QUEUED_REQUESTS;
        if is_full || self.last_before(&request).is_none() {
            return;
        }
        self.intake.queued_bytes += request.payload.len();
        self.intake.queue.push_back((request, Check::NotYetAsked));
    }

    fn look_ahead(&mut self) {
        let intake = &mut self.intake;
        let end = intake.taken + intake.queue.len().min(MAX_LOOKED_AHEAD) as u64;
        for number in intake.asked_below.max(intake.taken)..end {
            let (request, check) = &mut intake.queue[(number - intake.taken) as usize];
            if matches!(check, Check::Asked(_) | Check::Found(..)) {
                continue;
            }
            let question = replica::Request::question(&request.payload, intake.has_ends || self.world.has_ends());
            question.iter().for_each(|question| self.world.look_up(number, question.clone()));
            *check = question.map_or(Check::Unconditional, Check::Asked);
        }
        intake.asked_below = end;
    }

    /// The last request of the session that is in the log, unless it is too late for this one.
    fn last_before(&self, request: &Request) -> Option<u64> {
        let (stamp, tip) = (request.stamp, &self.intake.tip);
        let RequestState::Open { last } = self.ledger.sessions.state_of(stamp.session, stamp.sequence, request.since)
        else {
            return None;
        };
        let unapplied = tip.sequences.get(&stamp.session).filter(|_| tip.term == self.group.term());
        Some(unapplied.copied().unwrap_or(last)).filter(|&last| last < stamp.sequence)
    }

    /// Proposes as much of the queue as can be judged now. True if there was any.
    pub(super) fn propose_queued(&mut self) -> Result<bool> {
        if !self.takes_requests() {
            while self.intake.take().is_some() {}
            return Ok(false);
        }
        if self.intake.tip.term != self.group.term() {
            let point = self.ledger.point;
            self.intake.tip =
                Tip { term: point.term, offset: point.offset, timestamp: point.timestamp, ..Tip::default() };
        }
        if let Some(time) = self.intake.is_waiting().then(|| self.agreed_time()).flatten() {
            self.intake.tip.timestamp = self.intake.tip.timestamp.max(time.now);
        }
        let mut fresh = Vec::new();
        while self.intake.tip.unapplied_bytes < MAX_UNAPPLIED_BYTES
            && !self.intake.has_put_off_work()
            && let Some((request, _)) = self.intake.queue.front()
        {
            if self.last_before(request).is_none_or(|last| last < request.previous) {
                self.intake.take();
                continue;
            }
            let Some(objection) = self.judge_next(&fresh) else { break };
            fresh.extend(self.intake.take().map(|request| self.frame_for(&request, objection)));
        }
        if fresh.is_empty() {
            return Ok(false);
        }
        let entries = fresh.into_iter().map(to_raft_entry).collect();
        let proposal =
            pb::Message { msg_type: MessageType::MsgPropose, from: self.id(), entries, ..Default::default() };
        self.group.raw.raft.step(proposal).map(|()| true).map_err(internal)
    }

    /// Judges the request at the front against the whole log. `None` while a lookup is under way.
    fn judge_next(&mut self, fresh: &[Entry]) -> Option<Option<Outcome>> {
        self.look_ahead();
        let (_, check) = self.intake.queue.front_mut()?;
        let (question, findings) = match check {
            Check::Unconditional => return Some(None),
            Check::NotYetAsked | Check::Asked(_) => return None,
            Check::Found(_, findings) if findings.failure().is_some() => return Some(findings.failure()),
            Check::Found(question, findings) => (question.clone(), findings),
        };
        let (mut offset, mut unseen) = (self.intake.tip.offset, Vec::new());
        let mut newest_first = self.group.window().all().chain(fresh).rev().map(Entry::frame);
        while offset > findings.as_of()
            && let Some(frame) = newest_first.next()
        {
            offset -= u64::from(frame.count);
            self.intake.scanned += 1 + u64::from(frame.count);
            unseen.push(frame);
        }
        if offset == findings.as_of() {
            unseen.iter().rev().for_each(|frame| findings.absorb(frame));
            if !findings.is_outdated() {
                return Some(findings.objection());
            }
        }
        // Nothing is proposed meanwhile, so what is committed comes ever closer to the tip.
        self.world.look_up(self.intake.taken, question.clone());
        *check = Check::Asked(question);
        None
    }

    /// A request that is not written gets a frame too. Its answer is then as durable, and as ordered, as any other.
    fn frame_for(&mut self, request: &Request, mut objection: Option<Outcome>) -> Entry {
        let (stamp, tip) = (request.stamp, &mut self.intake.tip);
        let append = replica::Request::remainder(&request.payload, &mut objection, tip.timestamp);
        // Those behind it were taken to need no judging.
        if append.as_ref().is_some_and(|append| append.changes_ends)
            && !std::mem::replace(&mut self.intake.has_ends, true)
        {
            self.intake.asked_below = 0;
        }
        let note = Note::Request { stamp, objection };
        let body = match append {
            None => Body::of_note(&note),
            Some(append) => {
                let first = tip.offset;
                tip.offset += u64::from(append.count);
                Body::new(&note, append.count, append.records_bytes(), |out| {
                    append.stamp_into(out, self.settings.log, first, tip.timestamp);
                })
            }
        };
        let entry = Entry { term: 0, index: 0, body };
        tip.unapplied_bytes += weight_bytes(&entry);
        tip.sequences.insert(stamp.session, stamp.sequence);
        entry
    }
}
