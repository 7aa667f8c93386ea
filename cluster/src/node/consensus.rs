//! Drives `raft`: what it wants stored, what it may say and when, and what it has committed.

use std::collections::VecDeque;
use std::time::Duration;

use hublog_core::replica::Restored;
use raft::prelude::{self as pb, ConfState, HardState, MessageType};
use raft::{ProgressState, RawNode, SnapshotStatus, StateRole};

use super::translate::{from_raft, from_raft_entry, read_of, to_raft};
use super::window::{Window, weight_bytes};
use super::{ELECTION_TICKS, Node, NodeSettings, World, Write};
use crate::ledger::{Applied, Entry, Ledger, Stage};
use crate::protocol::{Consensus, Kind, Message};
use crate::{Error, ErrorKind, Result};

const HEARTBEAT_TICKS: usize = 3;
const MAX_MESSAGE_BYTES: u64 = 1 << 20;
const MAX_MESSAGES_IN_FLIGHT: usize = 256;
/// In the largest windows: a follower with this much waiting for its disk takes no more.
const MAX_UNWRITTEN: usize = 2;
/// In election timeouts: a leader whose disk has finished nothing for so long hands over.
const MAX_WRITE_STALL: u32 = 10;

pub(super) struct RaftGroup {
    pub raw: RawNode<Window>,
    /// Messages that wait for the write with that number.
    held: VecDeque<(u64, Vec<pb::Message>)>,
    /// The last write that was asked for, the last of them with a term or a vote, and the last that is done.
    last_write: u64,
    last_vote_write: u64,
    persisted: u64,
    stored_vote: (u64, u64),
    /// The number of each write that is not done, and the bytes of all writes up to it.
    unwritten: VecDeque<(u64, usize)>,
    written_bytes: usize,
    /// When the disk last finished a write, or got one after being idle.
    write_progress_at: Duration,
    /// The election timeout in ticks, and the term and role that it was drawn for.
    timeout: (usize, u64, StateRole),
}

impl RaftGroup {
    /// `tail` has the frames after the checkpoint.
    pub fn new(settings: &NodeSettings, restored: &Restored, ledger: &Ledger, tail: Vec<Entry>) -> Result<Self> {
        // A change of membership is proposed only once the one before it is committed. Without this, a node could
        // come back two changes behind, where its majority need not overlap the true one.
        let implied = tail.iter().rev().filter(|entry| entry.changes_roster()).nth(1);
        let known = if settings.is_edge() { tail.last() } else { implied };
        let commit = restored.commit.max(known.map_or(0, |entry| entry.index));
        let hard_state = HardState { term: restored.term, vote: restored.vote, commit, ..Default::default() };
        let conf_state = ConfState::from((ledger.roster.voters(), ledger.roster.ids_at(Stage::Learner)));
        let config = raft::Config {
            id: settings.identity.id,
            election_tick: ELECTION_TICKS,
            heartbeat_tick: HEARTBEAT_TICKS,
            applied: ledger.point.index,
            max_size_per_msg: MAX_MESSAGE_BYTES,
            max_inflight_msgs: MAX_MESSAGES_IN_FLIGHT,
            check_quorum: true,
            pre_vote: true,
            ..Default::default()
        };
        let window = Window::new((ledger.point.index, ledger.point.term), tail, hard_state, conf_state);
        let raw = RawNode::new(&config, window, &slog::Logger::root(slog::Discard, slog::o!())).map_err(internal)?;
        Ok(Self {
            raw,
            held: VecDeque::new(),
            last_write: 0,
            last_vote_write: 0,
            persisted: 0,
            stored_vote: (restored.term, restored.vote),
            unwritten: VecDeque::new(),
            written_bytes: 0,
            write_progress_at: Duration::ZERO,
            timeout: (0, 0, StateRole::Leader),
        })
    }

    pub fn term(&self) -> u64 {
        self.raw.raft.term
    }

    pub fn is_leader(&self) -> bool {
        self.raw.raft.state == StateRole::Leader
    }

    pub fn leader(&self) -> Option<u64> {
        Some(self.raw.raft.leader_id).filter(|&id| id != raft::INVALID_ID)
    }

    pub fn window(&self) -> &Window {
        self.raw.store()
    }

    fn unwritten_bytes(&self) -> usize {
        self.unwritten.back().map_or(0, |(_, total_bytes)| total_bytes - self.written_bytes)
    }

    fn note_write(&mut self, number: u64, entries: &[Entry], now: Duration) {
        if self.unwritten.is_empty() {
            self.write_progress_at = now;
        }
        let total_bytes = self.written_bytes + self.unwritten_bytes() + entries.iter().map(weight_bytes).sum::<usize>();
        self.unwritten.push_back((number, total_bytes));
        self.last_write = number;
    }

    /// Takes a term that a peer is at, and gives up any candidacy: frames are about to be added behind `raft`'s back.
    pub fn follow_at(&mut self, term: u64) {
        let raft = &mut self.raw.raft;
        if term > raft.term || raft.state != StateRole::Follower {
            raft.become_follower(term.max(raft.term), raft::INVALID_ID);
        }
    }
}

pub(super) fn internal(error: raft::Error) -> Error {
    Error::new(ErrorKind::Internal, format!("the consensus failed: {error}; please report this"))
}

impl<W: World> Node<W> {
    pub(super) fn tick_consensus(&mut self) {
        let raft = &self.group.raw.raft;
        if (raft.term, raft.state) != (self.group.timeout.1, self.group.timeout.2) || raft.election_elapsed == 0 {
            self.group.timeout = (0, raft.term, raft.state);
            self.group.timeout.0 = ELECTION_TICKS + self.draw() as usize % ELECTION_TICKS;
        }
        // `raft` would draw from the thread's generator, which no seed decides.
        self.group.raw.raft.set_randomized_election_timeout(self.group.timeout.0);
        if self.abstains() || self.is_recovering() {
            // Time passes, so that it may vote for another, and it does not stand itself.
            let raft = &mut self.group.raw.raft;
            raft.election_elapsed = ELECTION_TICKS.min(raft.election_elapsed + 1);
        } else {
            self.group.raw.tick();
        }
        // Its heartbeats would keep it the leader, but it applies only what it has written. It cannot be elected again
        // before it has stored a vote.
        if self.group.is_leader() && self.is_disk_stalled() {
            self.hand_over();
        }
        // The leader asks again now and then, since a follower's pull can end without a word.
        if self.group.is_leader() && self.ticks.is_multiple_of(ELECTION_TICKS as u64) {
            let pulling = self.group.raw.raft.prs().iter().filter(|(_, it)| it.state == ProgressState::Snapshot);
            for id in pulling.map(|(&id, _)| id).collect::<Vec<_>>() {
                self.group.raw.report_snapshot(id, SnapshotStatus::Failure);
            }
        }
    }

    pub(super) fn is_disk_stalled(&self) -> bool {
        let timeout = MAX_WRITE_STALL * self.settings.election_timeout;
        !self.group.unwritten.is_empty() && self.now - self.group.write_progress_at > timeout
    }

    /// With nobody to wait for, an election need not wait either.
    pub(super) fn campaign_if_alone(&mut self) -> Result<()> {
        let is_alone = self.ledger.roster.voters().eq([self.id()]);
        if is_alone { self.group.raw.campaign().map_err(internal) } else { Ok(()) }
    }

    /// The last link to a voter is gone. If that was the leader, it has most likely died, and the pre-vote makes a
    /// wrong guess harmless.
    pub(super) fn lose_voter(&mut self, id: u64) {
        self.group.raw.report_unreachable(id);
        if self.group.leader() == Some(id) {
            let raft = &mut self.group.raw.raft;
            raft.election_elapsed = raft.election_elapsed.max(ELECTION_TICKS);
        }
    }

    pub(super) fn step(&mut self, from: u64, mut message: Consensus) -> Result<()> {
        let is_full = self.group.unwritten_bytes() > MAX_UNWRITTEN * self.settings.window_bytes.end;
        let takes_no_frames = is_full || self.healing.renews_since.is_some();
        let is_election = matches!(message.kind, Kind::PreVote | Kind::Vote | Kind::TakeOver);
        if self.is_frozen() || (takes_no_frames && !message.entries.is_empty()) || (is_election && self.is_recovering())
        {
            return Ok(());
        }
        let last_index = self.group.raw.raft.raft_log.last_index();
        // Neither happens unless the two nodes have diverged, which their next beats will show.
        let is_impossible = match message.kind {
            Kind::Append => message.term >= self.group.term() && self.would_replace_committed(&message),
            Kind::AppendReply => message.term == self.group.term() && message.index > last_index,
            _ => false,
        };
        if is_impossible {
            return Ok(());
        }
        if message.kind == Kind::Heartbeat && message.commit > last_index && message.term >= self.group.term() {
            // With no frames at all it is a learner that has joined again, which the leader is about to learn.
            if last_index > 0 {
                self.begin_recovery();
                self.group.follow_at(message.term);
            }
            message.commit = 0;
        }
        if message.kind == Kind::Heartbeat && message.term >= self.group.term() {
            self.check_commit(from, &mut message);
        }
        if matches!(message.kind, Kind::AppendReply | Kind::HeartbeatReply) && message.term == self.group.term() {
            self.contacts.hear_from_follower(from, self.now);
        }
        // It refuses only replies from nodes that are no members, or not yet known as such.
        let _ = self.group.raw.step(to_raft(message, from, self.id()));
        Ok(())
    }

    /// `raft` would commit whatever is at an index that it has acknowledged. A directory that was put back from before a
    /// cut has another frame there.
    fn check_commit(&mut self, leader: u64, beat: &mut Consensus) {
        let log = &self.group.raw.raft.raft_log;
        if beat.commit <= log.committed || log.match_term(beat.commit, beat.commit_term) {
            return;
        }
        let (term, last_index) = (beat.term, log.committed);
        beat.commit = 0;
        // With no term, the frame has left the leader's window, and a pull follows.
        if let Some(link) = self.links.to_voter(leader).filter(|_| beat.commit_term > 0) {
            self.begin_recovery();
            self.world.send(link, Message::Recovering { term, last_index });
        }
    }

    pub(super) fn persisted(&mut self, number: u64) {
        (self.group.persisted, self.group.write_progress_at) = (number, self.now);
        while let Some((_, total_bytes)) = self.group.unwritten.pop_front_if(|(write, _)| *write <= number) {
            self.group.written_bytes = total_bytes;
        }
        self.group.raw.on_persist_ready(number);
        while let Some((_, messages)) = self.group.held.pop_front_if(|(waits_for, _)| *waits_for <= number) {
            messages.into_iter().for_each(|message| self.send_consensus(message));
        }
    }

    pub(super) fn drive_consensus(&mut self) -> Result<()> {
        while !self.is_frozen() && self.group.raw.has_ready() {
            let mut ready = self.group.raw.ready();
            let (number, group) = (ready.number(), &mut self.group);
            let vote = ready.hs().map(|state| (state.term, state.vote)).filter(|&vote| vote != group.stored_vote);
            let entries: Vec<_> = ready.take_entries().into_iter().map(from_raft_entry).collect();
            group.raw.mut_store().extend(&entries);
            if let Some(vote) = vote {
                (group.stored_vote, group.last_vote_write) = (vote, number);
            }
            if vote.is_some() || !entries.is_empty() {
                group.note_write(number, &entries, self.now);
                if !entries.is_empty() {
                    self.abandon_image();
                }
                self.world.write(Write::Persist { number, vote, entries });
            }
            // A leader's messages need not wait for its own disk, and the reply to a heartbeat claims nothing about
            // the log. But nothing is said in a term that a restart could forget.
            let (beats, claims) = (ready.take_persisted_messages().into_iter())
                .partition(|message| message.msg_type == MessageType::MsgHeartbeatResponse);
            self.send_after(self.group.last_vote_write, ready.take_messages());
            self.send_after(self.group.last_vote_write, beats);
            self.send_after(self.group.last_write, claims);

            let (reads, committed) = (ready.take_read_states(), ready.take_committed_entries());
            self.group.raw.advance_append_async(ready);
            if self.group.persisted >= self.group.last_write {
                self.group.raw.on_persist_ready(number);
            }
            reads.iter().for_each(|read| self.confirm_read(read_of(&read.request_ctx), read.index));
            self.apply(committed)?;
        }
        Ok(())
    }

    fn send_after(&mut self, write: u64, messages: Vec<pb::Message>) {
        if write <= self.group.persisted {
            messages.into_iter().for_each(|message| self.send_consensus(message));
        } else if !messages.is_empty() {
            let at = self.group.held.partition_point(|(waits_for, _)| *waits_for <= write);
            self.group.held.insert(at, (write, messages));
        }
    }

    pub(super) fn send_consensus(&mut self, mut message: pb::Message) {
        let (to, term) = (message.to, message.term);
        if message.msg_type == MessageType::MsgHeartbeat {
            message.commit_term = self.group.raw.raft.raft_log.term(message.commit).unwrap_or(0);
        }
        let Some(link) = self.links.to_voter(to) else { return self.group.raw.report_unreachable(to) };
        if message.msg_type == MessageType::MsgSnapshot {
            self.world.send(link, Message::Behind { term });
        } else if message.msg_type == MessageType::MsgAppend && self.is_congested(link) {
            self.group.raw.report_unreachable(to);
        } else if let Some(message) = from_raft(message) {
            self.world.send(link, Message::Consensus(message));
        }
    }

    fn apply(&mut self, committed: Vec<pb::Entry>) -> Result<()> {
        let Some(last) = committed.last().map(|entry| (entry.index, entry.term)) else { return Ok(()) };
        self.world.commit(last.0);
        self.group.raw.mut_store().applied = last;
        for entry in committed.into_iter().map(from_raft_entry) {
            self.intake.settle(&entry);
            match self.ledger.apply(&entry)? {
                Applied::Nothing => {}
                Applied::Request(stamp, outcome) => self.answer(stamp, Some(outcome)),
                Applied::Roster(before) => self.adopt_roster(&before)?,
            }
            self.recent.push(self.ledger.history.claim().head);
        }
        self.group.raw.advance_apply_to(last.0);

        let followers = self.group.raw.raft.prs().iter().filter(|(id, _)| self.links.to_voter(**id).is_some());
        let slowest = followers.map(|(_, progress)| progress.matched).min().filter(|_| self.group.is_leader());
        let unneeded = if self.intake.is_waiting() { 0 } else { slowest.unwrap_or(u64::MAX) };
        self.group.raw.mut_store().shrink(unneeded, self.settings.window_bytes.start);
        self.group.raw.mut_store().shrink(u64::MAX, self.settings.window_bytes.end);
        Ok(())
    }
}
