//! What the runtime does for a node: its loop, and the threads that write, read and look up.

use hublog_cluster::net::LinkId;
use hublog_cluster::node::{Done, Fetched, Read};
use hublog_cluster::protocol::Message;
use hublog_cluster::{Error, ErrorKind, Result};
use hublog_core::replica::Point;

use crate::disk::{Disk, Step};
use crate::machine::{Input, Process};
use crate::network::Owner;
use crate::simulation::{MILLI, SECOND, Simulation, Turn};
use crate::world::Action;

impl Simulation {
    pub fn process(&mut self, at: usize) -> &mut Process {
        self.machines[at].process.as_mut().unwrap()
    }

    pub fn disk(&mut self, at: usize) -> &mut Disk {
        self.machines[at].disk.as_mut().unwrap()
    }

    /// Some inputs wait a moment, so that the node also gets them in batches.
    pub fn give(&mut self, at: usize, input: Input) {
        let Some(process) = &mut self.machines[at].process else { return };
        process.inbox.push(input);
        if process.inbox.len() == 1 && self.random.percent(80) {
            self.run_node(at);
        } else if process.inbox.len() == 1 {
            let delay = self.random.delay(self.climate.network_delay);
            self.turn_after(delay, at, Turn::Run);
        }
    }

    pub fn take_turn(&mut self, at: usize, turn: Turn) {
        match turn {
            Turn::Run => self.run_node(at),
            Turn::Tick => self.tick(at),
            Turn::Join => self.go_on_joining(at),
            Turn::Written(steps) => {
                let results = self.write_steps(at, steps);
                self.process(at).is_writing = false;
                self.process(at).inbox.extend(results.into_iter().map(Input::Done));
                self.run_node(at);
                self.begin_write(at);
            }
            Turn::Read => self.finish_read(at),
            Turn::LookedUp((number, question)) => {
                // The answer is often old by the time that the node hears it.
                let findings = self.machines[at].disk.as_ref().unwrap().look_up(question, &self.history.hidden);
                let delay = self.random.delay(self.climate.lookup_delay);
                self.turn_after(delay, at, Turn::Hear(Box::new(Done::LookedUp { number, findings })));
            }
            Turn::Hear(done) => self.give(at, Input::Done(*done)),
            Turn::Resume => {
                self.process(at).is_paused = false;
                self.reconnect(&[]);
                self.run_node(at);
            }
        }
    }

    fn tick(&mut self, at: usize) {
        self.mend(at);
        self.run_node(at);
        let (now, shown) = (self.now, self.machines[at].shown());
        let Some(process) = &mut self.machines[at].process else { return };
        let (ledger, next_tick) = (process.node.ledger(), process.node.next_tick().as_micros() as u64);
        if now >= process.checkpoint_at && ledger.point.index == shown && !process.is_paused {
            process.writes.push_back(Step::Checkpoint(ledger.point, ledger.encode()));
            process.checkpoint_at = now + self.random.within(50 * MILLI..SECOND);
            self.check_backlog(at);
            self.begin_write(at);
        }
        self.turn_after(if next_tick > now { next_tick - now } else { 50 * MILLI }, at, Turn::Tick);
    }

    fn run_node(&mut self, at: usize) {
        let (clock, wall_clock, machine) = (self.clock(), self.wall_clock(at), &mut self.machines[at]);
        let Some(process) = machine.process.as_deref_mut().filter(|process| !process.is_paused) else { return };
        let (node, before) = (&mut process.node, machine.disk.as_ref().map(|disk| disk.shown));
        node.world.wall_clock = wall_clock;
        let applied = node.ledger().point.index;
        let result: Result<()> = node.advance_to(clock).and_then(|_| {
            for input in process.inbox.drain(..) {
                match input {
                    Input::Opened(link, peer) => node.opened(link, peer, None),
                    Input::Received(link, message) => node.receive(link, message)?,
                    Input::Closed(link) => node.closed(link, &Error::new(ErrorKind::Unavailable, "the link is gone")),
                    Input::Done(done) => node.done(done)?,
                }
            }
            node.drive()
        });
        if let Some(time) = node.agreed_time().filter(|_| node.leads()) {
            assert!(time.trusted <= self.epoch + self.now + SECOND, "n{at} expires records by a time that is to come");
        }
        let (point, mut actions) = (node.ledger().point, std::mem::take(&mut node.world.actions));
        actions.drain(..).for_each(|action| self.carry_out(at, action, point));
        self.process(at).node.world.actions = actions;
        match result {
            Ok(()) if point.index != applied || before != Some(applied) => self.check_ledger(at),
            Ok(()) => {}
            Err(error) => return self.fail(at, &error),
        }
        self.begin_write(at);
    }

    fn carry_out(&mut self, at: usize, action: Action, applied: Point) {
        match action {
            Action::Dial(link, to) => self.dial(link, at, Owner::Node, to),
            Action::Send(link, message) => {
                let to = self.network.far_end(link).at;
                self.trace(at, format_args!("-> n{to} on {}: {}", link.0, Brief(&message)));
                self.check_message(at, to, &message);
                self.send(link, message);
            }
            Action::Close(link) => self.close(link),
            Action::Write(job) => self.process(at).writes.extend(Step::all_of(job)),
            Action::Read(link, job) => {
                // Frames may have been committed later in the same call.
                let shown = self.disk(at).shown;
                let committed = if shown < applied.index { self.oracle.point_at(shown) } else { applied };
                self.process(at).reads.push_back((link, job, committed));
                let delay = self.random.delay(self.climate.lookup_delay);
                self.turn_after(delay, at, Turn::Read);
            }
            Action::LookUp(number, question) => {
                let delay = self.random.delay(self.climate.lookup_delay);
                self.turn_after(delay, at, Turn::LookedUp((number, question)));
            }
            Action::Commit(index) => {
                let shown = self.disk(at).shown;
                assert!(index <= self.disk(at).last_index(), "n{at} shows the frame {index} before it is stored");
                self.disk(at).shown = shown.max(index);
                self.check_shown(at, shown);
            }
        }
    }

    /// All that waits shares one sync.
    fn begin_write(&mut self, at: usize) {
        let Some(process) = &mut self.machines[at].process else { return };
        let steps = process.writes.len();
        if steps > 0 && !std::mem::replace(&mut process.is_writing, true) {
            let delay = self.random.delay(self.climate.disk_delay);
            self.turn_after(delay, at, Turn::Written(steps));
        }
    }

    pub fn write_steps(&mut self, at: usize, steps: usize) -> Vec<Done> {
        let mut results = Vec::new();
        for _ in 0..steps {
            let (step, retained) = (self.process(at).writes.pop_front().unwrap(), self.climate.retained_frames);
            let (is_cut, had) = (matches!(step, Step::CutFrom(_)), self.disk(at).last_index());
            let disk = self.disk(at);
            let before = [disk.is_recovering, disk.has_lost_ledger, disk.needs_renewal];
            let result = disk.perform(step, retained);
            let after = [disk.is_recovering, disk.has_lost_ledger, disk.needs_renewal];
            for (nth, what) in ["voter recovers", "ledger replaced", "log renewed"].into_iter().enumerate() {
                if before[nth] && !after[nth] {
                    self.reach(at, what);
                }
            }
            if is_cut && self.disk(at).last_index() < had {
                self.reach(at, "tail cut");
            }
            if let Some(Done::Installed(_)) = result {
                let is_voter = !self.machines[at].is_edge();
                self.reach(at, if had > 0 && is_voter { "image replaces a voter's log" } else { "image" });
                self.check_shown(at, 0);
            }
            results.extend(result);
        }
        results
    }

    fn finish_read(&mut self, at: usize) {
        let (link, job, committed) = self.process(at).reads.pop_front().unwrap();
        let most = self.random.pick(&[3, 20, 200]);
        let found = match job {
            Read::Forget => return drop(self.process(at).images.remove(&link)),
            Read::Loan { token, question } => {
                let answer = self.lend(at, &question);
                return self.give(at, Input::Done(Done::Lent { link, token, answer }));
            }
            Read::Frames { .. } | Read::Image { .. } if !self.disk(at).damaged.is_empty() => {
                self.reach(at, "damage stops a pull");
                Fetched::Nothing
            }
            Read::Image { .. } if self.disk(at).needs_renewal => Fetched::Nothing,
            Read::Frames { after } => {
                self.reach(at, "pull from the disk");
                Fetched::Frames(self.disk(at).frames_after(after.index, most))
            }
            Read::Image { .. } if self.disk(at).boundary > committed.index => Fetched::Nothing,
            Read::Image { ledger, bookmark } => {
                if bookmark.iter().any(|&byte| byte != 0) {
                    self.reach(at, "image resumed");
                }
                let image = self.disk(at).image(committed, &ledger, &bookmark, most.max(committed.index as usize / 4));
                self.process(at).images.insert(link, image);
                self.next_piece(at, link)
            }
            // Retention has overtaken it.
            Read::NextPiece if !self.faults.is_empty() && self.random.percent(3) => Fetched::Nothing,
            Read::NextPiece => self.next_piece(at, link),
        };
        self.give(at, Input::Done(Done::Read { link, found }));
    }

    fn next_piece(&mut self, at: usize, link: LinkId) -> Fetched {
        let image = self.process(at).images.get_mut(&link).expect("a piece is read of no image");
        Fetched::Piece { bytes: image.pop_front().expect("a piece is read after the last"), is_last: image.is_empty() }
    }
}

/// A message without its bulk.
struct Brief<'a>(&'a Message);

impl std::fmt::Display for Brief<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut message = self.0.clone();
        let left_out = match &mut message {
            Message::Consensus(consensus) => std::mem::take(&mut consensus.entries).len(),
            Message::Frames { entries, .. } => std::mem::take(entries).len(),
            Message::Request(request) => std::mem::take(&mut request.payload).len(),
            Message::Piece { bytes, .. } => std::mem::take(bytes).len(),
            _ => 0,
        };
        write!(f, "{message:?} +{left_out}")
    }
}
