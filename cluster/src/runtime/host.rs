//! The loop that runs a node.

use std::time::Duration;

use hublog_core::internal::catch_panic;
use hublog_core::replica::{self, FrameMark};

use super::agent::Agent;
use super::borrowing::Borrowing;
use super::warnings::Warnings;
use super::workers::{Workers, WriteJob};
use super::world::{OWN_LINK, RealWorld};
use crate::config::Config;
use crate::ledger::{Entry, Roster};
use crate::net::{Event, Network};
use crate::node::{Node, NodeSettings};
use crate::protocol::Message;
use crate::{Error, ErrorKind, Result};

/// A checkpoint bounds what a restart replays, and what a node shows after a power cut until it has a leader again.
const CHECKPOINT_EVERY: Duration = Duration::from_secs(1);
const CHECKPOINT_WHEN_IDLE_FOR: Duration = Duration::from_millis(100);

pub(super) struct Host {
    borrowing: Borrowing,
    node: Node<RealWorld>,
    /// The mark of the last checkpoint, and when it was taken.
    checkpoint: Option<(FrameMark, Duration)>,
    /// The roster as of that checkpoint.
    roster: Roster,
    /// The committed mark at the last tick, and since when it has been that.
    unchanged: (FrameMark, Duration),
    warnings: Warnings,
}

impl Host {
    /// `None` if another handle runs the node.
    pub fn start(agent: &Agent, config: &Config) -> Result<Option<Self>> {
        let (replica, mut tail) = (&agent.replica, Vec::new());
        let Some((journal, restored)) = replica.take_journal(|frame| tail.push(Entry::copy_of(frame)))? else {
            return Ok(None);
        };
        let mut network = Network::new(config)?;
        let listened = agent.with_socket_path(|path| network.listen_local(path))?;
        listened.map_err(|error| Error::new(error.kind(), format!("in {:?}: {error}", replica.path())))?;
        replica.share_socket()?;
        let (committer, now) = (journal.committer(), agent.now());
        let (workers, unchanged) = (Workers::start(replica, journal, network.waker())?, (committer.committed(), now));
        let world = RealWorld { network, workers, committer, replica: replica.clone(), for_own_handle: Vec::new() };
        let instance = replica.edge_instance().unwrap_or(config.identity.id);
        let settings = NodeSettings::new(config, instance, replica.log_id(), replica.seed().ok());
        replica.set_member_lease(settings.member_lease());
        let node = Node::new(world, settings, &restored, tail, now, replica::random()?)?;
        let borrowing = Borrowing::start(replica, node.world.network.waker());
        Ok(Some(Self {
            borrowing,
            node,
            checkpoint: None,
            roster: Roster::default(),
            unchanged,
            warnings: Warnings::default(),
        }))
    }

    /// Returns when the handle is closed or the node fails.
    pub fn run(mut self, agent: &Agent) -> Result<()> {
        let served = catch_panic(|| self.serve(agent));
        agent.replica.report(false, None);
        if served.is_ok() {
            self.take_checkpoint(agent.now());
        }
        self.node.world.network.flush();
        served
    }

    fn serve(&mut self, agent: &Agent) -> Result<()> {
        let (mut events, mut messages) = (Vec::new(), Vec::new());
        agent.mailbox.lock().waker = Some(self.node.world.network.waker());
        self.node.opened(OWN_LINK, None, None);
        while !agent.is_closed() {
            // A vote or an acknowledgement promises what is on the disk.
            agent.replica.check_directory().map_err(as_passing)?;
            if agent.replica.has_mended_tail() {
                return Err(Error::new(
                    ErrorKind::Unavailable,
                    "its last frames have been mended, and it starts again",
                ));
            }
            let (now, node) = (agent.now(), &mut self.node);
            let has_ticked = node.advance_to(now)?;
            events.drain(..).try_for_each(|event| take_event(node, event))?;
            while let Ok(result) = node.world.workers.results.try_recv() {
                node.done(result.map_err(as_passing)?)?;
            }
            self.borrowing.exchange(node);
            // What the handle hears may be that it has to send again.
            loop {
                agent.mailbox.take_due(now, node.ledger().point.index, &mut messages);
                messages.drain(..).try_for_each(|message| node.receive(OWN_LINK, message))?;
                node.drive()?;
                let answers = &mut node.world.for_own_handle;
                let has_new_route = answers.iter().any(|message| matches!(message, Message::Heartbeat(_)));
                if has_new_route {
                    report(node);
                }
                if !node.world.for_own_handle.is_empty() {
                    agent.mailbox.hear(node.world.for_own_handle.drain(..));
                }
                if !has_new_route {
                    break;
                }
            }
            // Voters that forgot a promotion in a power cut would wait for a majority of the voters before it.
            if self.node.ledger().roster != self.roster {
                self.take_checkpoint(now);
            }
            if has_ticked {
                self.tick(agent, now);
            }
            let timeout = self.node.next_tick().saturating_sub(agent.now());
            self.node.world.network.poll(Some(timeout), &mut events)?;
        }
        Ok(())
    }

    fn tick(&mut self, agent: &Agent, now: Duration) {
        report(&self.node);
        self.node.set_damaged_file(agent.replica.damaged_file());
        if self.node.settings().seed.is_none() {
            self.node.set_seed(agent.replica.seed().ok());
        }
        let mut state = agent.mailbox.lock();
        (state.live_tags, state.obstacle) = (self.node.live_tags(), self.node.last_link_failure().map(str::to_owned));
        drop(state);
        self.warnings.give(&self.node, now);

        let committed = self.node.world.committer.committed();
        if committed != self.unchanged.0 {
            self.unchanged = (committed, now);
        }
        // Retention deletes nothing beyond the checkpoint, so a new segment brings one at once.
        let is_due = |(mark, at): (FrameMark, Duration)| {
            let is_idle = now - self.unchanged.1 >= CHECKPOINT_WHEN_IDLE_FOR;
            mark != committed && (is_idle || now - at >= CHECKPOINT_EVERY || mark.segment() != committed.segment())
        };
        if self.checkpoint.is_none_or(is_due) {
            self.take_checkpoint(now);
        }
    }

    fn take_checkpoint(&mut self, now: Duration) {
        let (mark, ledger) = (self.node.world.committer.committed(), self.node.ledger());
        // They differ only while an image is being installed, which is a checkpoint itself.
        if mark.point().index == ledger.point.index {
            self.node.world.workers.write(WriteJob::Checkpoint(mark.into(), ledger.encode()));
            self.checkpoint = Some((mark, now));
            self.roster.clone_from(&ledger.roster);
        }
    }
}

/// Tells the directory's processes how the node stands. The time comes first, since they act on it once it leads.
fn report(node: &Node<RealWorld>) {
    let replica = &node.world.replica;
    node.leads().then(|| node.agreed_time()).flatten().into_iter().for_each(|time| replica.agree_on_time(time));
    replica.report(node.leads(), node.staleness());
}

/// The journal refuses a frame that was damaged on its way. Unlike a diverged history, that passes with a restart,
/// and so does damage to the files.
fn as_passing(error: Error) -> Error {
    if matches!(error.kind(), ErrorKind::Diverged | ErrorKind::Corrupt) {
        Error::new(ErrorKind::Unavailable, error.to_string())
    } else {
        error
    }
}

fn take_event(node: &mut Node<RealWorld>, event: Event) -> Result<()> {
    match event {
        Event::Opened { link, peer, issued } => node.opened(link, peer, issued),
        Event::Closed { link, error } => node.closed(link, &error),
        Event::Received { link, message } => match Message::decode(&message) {
            Some(message) => return node.receive(link, message),
            None => {
                node.refuse(link, Error::new(ErrorKind::Incompatible, "a message is malformed or from a newer version"))
            }
        },
    }
    Ok(())
}
