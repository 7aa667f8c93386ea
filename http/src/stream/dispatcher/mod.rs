mod ending;
mod reading;
mod timing;
mod writing;

use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use bytes::Bytes;
use foldhash::HashMap;
use hublog::event_loop::{self, Driver, Need};
use hublog::{Error, Log, Query, Result, Start};

use super::client::{Client, Terms};
use super::ends::{EndWatch, is_id_of_end};
use super::memory::Budget;
use super::render::Renderer;
use super::replay::{Stretch, TRIMMED, check_ahead};
use super::routes::Routes;
use super::schedule::Schedule;
use super::tail::Tail;
use super::{ClientId, Ending, Join, Output, Question, Review, StreamOptions, Verdict, Wire};
use crate::deadlines::Deadlines;
use crate::response::is_transient;
use crate::{Grant, Next, Refusal, Request};

/// Clients' ids, which are the tokens of their jobs, begin above this.
const TAIL_TOKEN: u64 = 0;
/// A client that has missed no more than this gets it with its opening, and waits behind no replay.
const SHORT_RESUME_BYTES: usize = 32 << 10;

/// What a job found.
enum Found {
    Stretch(Stretch),
    /// The client starts where its stream has ended.
    End,
}

/// Serves a log to any number of streams. Calls for a client that has been closed do nothing.
pub struct Dispatcher {
    driver: Driver<Found>,
    waker: Waker,
    options: StreamOptions,
    last_id: ClientId,
    /// Clients whose start is being looked for.
    opening: HashMap<ClientId, Terms>,
    clients: HashMap<ClientId, Client>,
    routes: Routes,
    /// There is none without clients, so that appends wake nobody.
    tail: Option<Tail>,
    renderer: Renderer,
    budget: Budget,
    schedule: Schedule,
    checks: Deadlines,
    outputs: Vec<Output>,
    deliveries: u64,
    /// A client of a durable wire has come, so passes look for deletions.
    has_durable_clients: bool,
}

impl Dispatcher {
    /// `signal` is called, on any thread, when there is something to [poll](Self::poll) for. It must not block.
    pub fn new(log: Log, options: StreamOptions, signal: impl Fn() + Send + Sync + 'static) -> Self {
        let (driver, budget) = (Driver::new(log, signal), Budget::new(options.memory_bytes));
        driver.report_archive_waits(TAIL_TOKEN);
        Self {
            waker: driver.waker(TAIL_TOKEN),
            driver,
            last_id: TAIL_TOKEN,
            opening: HashMap::default(),
            clients: HashMap::default(),
            routes: Routes::default(),
            tail: None,
            renderer: Renderer::new(&options, budget.clone()),
            budget,
            schedule: Schedule::default(),
            checks: Deadlines::default(),
            outputs: Vec::new(),
            deliveries: 0,
            has_durable_clients: false,
            options,
        }
    }

    /// Takes a request for a stream, if its grant allows what it selects.
    pub fn open(&mut self, request: &Request, grant: &Grant, wire: Wire, review: Review) -> Result<ClientId, Refusal> {
        let selection = request.selection(grant, &self.options.limits)?;
        request.check_origin(grant, &self.options.origins)?;
        let asked = request.start(&self.options.limits)?;
        let start = request.last_event_id()?.map(Start::After).or(asked).unwrap_or(Start::End);
        Ok(self.admit(Join { selection, start, wire, review, lifetime: grant.lifetime }, self.options.reauthorize))
    }

    /// Takes a client that the caller has authorised in its own way.
    pub fn join(&mut self, join: Join) -> ClientId {
        self.admit(join, None)
    }

    fn admit(&mut self, join: Join, reauthorize: Option<Duration>) -> ClientId {
        self.last_id += 1;
        let (id, now, Join { selection, start, wire, review, lifetime }) = (self.last_id, Instant::now(), join);
        let [expires_at, reauthorize_at] = [lifetime, reauthorize].map(|after| now.checked_add(after?));
        let selection = Arc::new(selection);
        self.opening.insert(id, Terms { selection: selection.clone(), wire, review, expires_at, reauthorize_at });
        self.schedule.has_newcomers = true;
        self.has_durable_clients |= matches!(wire, Wire::Durable(_));
        if start == Start::End {
            let found = Stretch::read_past_gaps(self.driver.log(), &selection, wire, start, None, 0);
            self.finish_job(id, found.map(Found::Stretch), now);
        } else {
            self.schedule.starts.push((id, start));
        }
        id
    }

    /// All of a turn's go to the threads in a row. One at a time, each would wake a thread.
    fn find_starts(&mut self) {
        for (id, start) in std::mem::take(&mut self.schedule.starts) {
            let Some(Terms { selection, wire, .. }) = self.opening.get(&id) else { continue };
            let (selection, wire, need) = (selection.clone(), *wire, Need::of(&Query::new().start_at(start.clone())));
            let find_start = move |log: &Log| {
                match (wire, &start) {
                    // A WebSocket does not reconnect by itself, and a browser hides the status of its handshake.
                    (Wire::Sse, Start::After(cursor)) if is_id_of_end(log, &selection, *cursor)? => {
                        return Ok(Found::End);
                    }
                    (Wire::Bare, _) => check_ahead(log, &selection, &start)?,
                    _ => {}
                }
                let read = |max_bytes| Stretch::read_past_gaps(log, &selection, wire, start.clone(), None, max_bytes);
                // A record that cannot be read ends the stream later, but does not refuse it.
                read(SHORT_RESUME_BYTES).or_else(|_| read(0)).map(Found::Stretch)
            };
            if let Err(error) = self.driver.run_when(id, Some(self.options.limits.timeout), need, find_start) {
                self.fail(id, error);
            }
        }
    }

    /// Does one turn's work, and adds to `out` what the driver has to do.
    pub fn poll(&mut self, out: &mut Vec<Output>) -> Next {
        self.find_starts();
        let now = Instant::now();
        for event in self.driver.drain() {
            if let event_loop::Event::Done { token, result } = event {
                self.schedule.reading.remove(&token);
                self.finish_job(token, result, now);
            }
        }
        self.check_deadlines(now);
        self.free_memory(now);
        let mut has_more = self.follow_tail();
        self.write_turn(now);
        self.start_reads();
        has_more |= self.has_turns_left() || self.tail.as_ref().is_some_and(|tail| tail.is_new);
        out.append(&mut self.outputs);
        if has_more { Next::Again } else { self.next_deadline(now) }
    }

    fn finish_job(&mut self, id: ClientId, result: Result<Found>, now: Instant) {
        let finished = match result {
            Ok(Found::Stretch(stretch)) if self.opening.contains_key(&id) => self.begin_stream(id, stretch, now),
            Ok(Found::Stretch(stretch)) => self.take_replay(id, stretch),
            Ok(Found::End) => return self.end(id, Ending::Ended),
            Err(error) => Err(error),
        };
        finished.unwrap_or_else(|error| self.fail(id, error));
    }

    fn begin_stream(&mut self, id: ClientId, mut start: Stretch, now: Instant) -> Result<()> {
        let tail = self.tail_cursor()?;
        let Some(terms) = self.opening.remove(&id) else { return Ok(()) };
        let mut notices = terms.wire.preamble(self.options.retry);
        for name in start.gap.into_iter().chain(["ready"]).filter(|_| terms.wire.has_notices()) {
            terms.wire.write_notice(&mut notices, name, start.from);
        }
        self.routes.add(id, &terms.selection);
        let since = match terms.wire {
            // Its stream exists, so the end of an earlier topic of that name is not its own.
            Wire::Durable(_) => tail.offset(),
            _ if start.gap == Some(TRIMMED) => 0,
            _ => start.from.offset(),
        };
        let mut client = Client::new(terms, start.from, notices, (now, self.budget.charge(0)));
        client.end_watch = EndWatch::new(&client.terms.selection, client.terms.wire, since);
        if !start.is_at_end {
            client.bookmarks = std::mem::take(&mut start.bookmarks);
        }
        self.clients.insert(id, client);
        self.outputs.push(Output::Opened { client: id, cursor: Some(start.from) });
        self.plan_check(id, now);
        if start.is_at_end { self.take_replay(id, start) } else { Ok(()) }
    }

    /// Says that a client has not taken its last write yet. It gets no other until it is resumed.
    pub fn pause(&mut self, client: ClientId) {
        if let Some(entry) = self.clients.get_mut(&client).filter(|entry| entry.paused.is_none()) {
            entry.paused = Some((Instant::now(), self.budget.charge(entry.last_write_bytes)));
            self.schedule.add(client, entry);
        }
    }

    /// Says that a client can take more. A stream begins paused.
    pub fn resume(&mut self, client: ClientId) {
        self.unpause(client, false);
    }

    /// [`Self::resume`], for a server that takes a write into a buffer and only makes the next one wait. The last write
    /// counts against the budget until the client is resumed again.
    pub fn resume_buffered(&mut self, client: ClientId) {
        self.unpause(client, true);
    }

    fn unpause(&mut self, client: ClientId, is_buffered: bool) {
        if let Some(entry) = self.clients.get_mut(&client) {
            entry.buffered = entry.paused.take().filter(|_| is_buffered).map(|(_, charge)| charge);
            self.schedule.holders.set(client, &mut entry.release_at, None);
            self.schedule.add(client, entry);
        }
    }

    /// Answers an [`Output::Transform`], with a verdict for each record.
    pub fn transformed(&mut self, ticket: u64, verdicts: Vec<Verdict>) {
        self.renderer.transformed(ticket, verdicts);
        for id in std::mem::take(&mut self.schedule.untransformed) {
            self.requeue(id);
        }
    }

    /// Answers an [`Output::Review`], with a verdict for each record.
    pub fn reviewed(&mut self, client: ClientId, verdicts: Vec<Verdict>) {
        let Some(entry) = self.clients.get_mut(&client) else { return };
        let (Some(_), Some(delivery)) = (entry.under_review.take(), entry.owed.front()) else { return };
        match entry.begin(self.renderer.run(delivery, entry.terms.wire, &entry.terms.selection, Some(&verdicts))) {
            Ok(()) => self.schedule.add(client, entry),
            Err(ending) => self.end(client, ending),
        }
    }

    /// Says that a hook has answered for one more record, so that the timeout bounds each of its calls and not their
    /// sum. False if the answer is no longer waited for.
    pub fn extend(&mut self, question: Question) -> bool {
        match question {
            Question::Transform(ticket) => self.renderer.extend(ticket),
            Question::Review(client) => {
                let review = self.clients.get_mut(&client).and_then(|entry| entry.under_review.as_mut());
                review.map(|(due, _)| *due = Instant::now().checked_add(self.options.limits.timeout)).is_some()
            }
        }
    }

    /// Answers an [`Output::Reauthorize`]. The stream ends unless the grant allows all that it selects.
    pub fn regrant(&mut self, client: ClientId, grant: Option<&Grant>) {
        let Some(Client { terms, is_reauthorizing, .. }) = self.clients.get_mut(&client) else { return };
        let Some(grant) = grant.filter(|grant| grant.selection().covers(&terms.selection)) else {
            return self.end(client, Ending::Expired);
        };
        let now = Instant::now();
        let after = |period: Option<Duration>| now.checked_add(period?);
        terms.expires_at = terms.expires_at.into_iter().chain(after(grant.lifetime)).min();
        (terms.reauthorize_at, *is_reauthorizing) = (after(self.options.reauthorize), false);
        self.plan_check(client, now);
    }

    /// Ends a client's stream. [`Output::Closed`] follows.
    pub fn end(&mut self, client: ClientId, mut ending: Ending) {
        let is_unavailable = matches!(ending, Ending::Unavailable);
        let (last, records, bytes) = if let Some(Terms { wire, .. }) = self.opening.remove(&client) {
            let mut last = Bytes::new();
            if is_unavailable && wire.has_notices() {
                self.outputs.push(Output::Opened { client, cursor: None });
                last = wire.unavailable(self.options.retry);
            }
            let bytes = wire.payload_bytes(&last) as u64;
            (last, 0, bytes)
        } else if let Some(mut entry) = self.clients.remove(&client) {
            self.routes.remove(client, &entry.terms.selection);
            self.checks.set(client, &mut entry.check_at, None);
            self.schedule.holders.set(client, &mut entry.release_at, None);
            let mut rest = None;
            // A client of this wire would deliver what it has of the event, and then get all of that again.
            if matches!(entry.terms.wire, Wire::Durable(_)) && entry.is_amid_event() && !matches!(ending, Ending::Gone)
            {
                rest = is_unavailable.then(|| entry.take_rest_of_event()).flatten();
                ending = if rest.is_some() { ending } else { Ending::Stalled };
            }
            // Any other drops an event that is cut short, unless a blank line follows.
            if matches!(ending, Ending::Gone | Ending::Stalled) || entry.is_amid_event() {
                entry.notices.clear();
            } else if is_unavailable && entry.terms.wire.has_notices() {
                entry.terms.wire.write_unavailable(&mut entry.notices);
            }
            (rest.unwrap_or_else(|| entry.take_notices()), entry.records, entry.bytes)
        } else {
            return;
        };
        self.outputs.push(Output::Closed { client, ending, last, records, bytes });
        if self.clients.is_empty() {
            self.tail = None;
            self.renderer.clear();
        }
    }

    /// Ends every stream as unavailable, so that the clients reconnect elsewhere.
    pub fn end_all(&mut self) {
        let all: Vec<_> = self.opening.keys().chain(self.clients.keys()).copied().collect();
        all.into_iter().for_each(|client| self.end(client, Ending::Unavailable));
    }

    /// How much of [`StreamOptions::memory_bytes`] is in use.
    pub fn memory_bytes(&self) -> usize {
        self.budget.used()
    }

    /// How many records have been put out, counted for each client.
    pub fn deliveries(&self) -> u64 {
        self.deliveries
    }

    fn fail(&mut self, id: ClientId, error: Error) {
        // A hub that waits for its client to be opened is told the cause.
        let is_joining = self.opening.get(&id).is_some_and(|terms| !terms.wire.has_notices());
        self.end(id, if is_transient(&error) && !is_joining { Ending::Unavailable } else { Ending::Failed(error) });
    }

    /// For a client that has been taken from where it waited.
    fn requeue(&mut self, id: ClientId) {
        if let Some(client) = self.clients.get_mut(&id) {
            client.is_queued = false;
            self.schedule.add(id, client);
        }
    }
}
