//! Pages of JSON.
//!
//! A request goes through these steps, each but the second a job off the loop: *locate* the page and look at the
//! client's tags, ask the cache, *recall* its entry or else *read* the page. If the version that this gives is a tail,
//! the request may begin again once after catching up with the cluster, and once more after a long-poll.

mod cache;
mod lookup;
mod options;
mod page;
mod trimmed;

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, Instant};

use bytes::Bytes;
use foldhash::HashMap;
use hublog::event_loop::{Driver, Event, Need};
use hublog::{Cursor, Error, ErrorKind, Log, Query, Result};

pub use self::cache::MemoryCache;
use self::lookup::Lookup;
pub use self::options::{Cache, FeedOptions};
use self::page::{Mark, Page, Version};
use crate::deadlines::Deadlines;
use crate::{Grant, Next, Refusal, Request, Response};

/// One record wakes all who long-poll a page, and each answer is a copy of it. So a poll stops after this much of them.
const MAX_TURN_BYTES: usize = 1 << 20;

/// A feed's number for a request. It is never used again.
pub type RequestId = u64;

/// Something for the driver to do.
#[derive(Debug)]
pub enum FeedOutput {
    /// The last output for every request that is not cancelled.
    Answer {
        /// Which.
        request: RequestId,
        /// What to send.
        response: Response,
        /// The cause of a 500, to be logged.
        error: Option<Error>,
    },
    /// Look in the [external](Cache::External) store, and call [`Feed::recalled`].
    CacheGet {
        /// For whom.
        request: RequestId,
        /// Under what.
        key: String,
    },
    /// Put this in the external store, and call [`Feed::stored`].
    CacheSet {
        /// For whom.
        request: RequestId,
        /// Under what.
        key: String,
        /// The entry.
        value: Bytes,
    },
}

/// What a job found.
enum Step {
    Reached,
    /// With the client's version, if that holds.
    Located(Page, Option<Version>),
    Recalled(Version),
    /// The cache's entry, which no longer holds.
    Outdated(Bytes),
    Read(Version),
    /// Where the feed goes on after a start that is trimmed, and the `trimmed_before` for that.
    WayOn(Cursor, u64),
}

/// Serves a log as pages. Calls for a request that has been answered or cancelled do nothing.
pub struct Feed {
    driver: Driver<Step>,
    options: FeedOptions,
    last_id: RequestId,
    lookups: HashMap<RequestId, Lookup>,
    memory: MemoryCache,
    /// One record wakes all who long-poll a page. The first reads it, and the others here then find it in the cache.
    reading: HashMap<String, (RequestId, Vec<RequestId>)>,
    deadlines: Deadlines,
    /// Those that have to wait for the next poll.
    events: VecDeque<Event<Step>>,
    turn_bytes: usize,
    outputs: Vec<FeedOutput>,
}

impl Feed {
    /// `signal` is called, on any thread, when there is something to [poll](Self::poll) for. It must not block.
    pub fn new(log: Log, options: FeedOptions, signal: impl Fn() + Send + Sync + 'static) -> Self {
        Self {
            driver: Driver::new(log, signal),
            options,
            last_id: 0,
            lookups: HashMap::default(),
            memory: MemoryCache::default(),
            reading: HashMap::default(),
            deadlines: Deadlines::default(),
            events: VecDeque::new(),
            turn_bytes: 0,
            outputs: Vec::new(),
        }
    }

    /// Takes a request for a page, if its grant allows what it selects.
    pub fn open(&mut self, request: Request, grant: &Grant) -> Result<RequestId, Refusal> {
        let lookup = Lookup::new(request, grant, &self.options)?;
        self.last_id += 1;
        self.lookups.insert(self.last_id, lookup);
        self.advance(self.last_id, Self::locate);
        Ok(self.last_id)
    }

    /// Forgets a request whose client has left.
    pub fn cancel(&mut self, request: RequestId) {
        if let Some(mut lookup) = self.lookups.remove(&request) {
            self.deadlines.set(request, &mut lookup.held_until, None);
            self.finish_reading(request, &lookup);
        }
    }

    /// Answers a [`FeedOutput::CacheGet`]. A store that failed or took too long has nothing.
    pub fn recalled(&mut self, request: RequestId, entry: Option<Bytes>) {
        self.advance(request, |feed, id, lookup| feed.recall(id, lookup, entry));
    }

    /// Answers a [`FeedOutput::CacheSet`], whatever came of it.
    pub fn stored(&mut self, request: RequestId) {
        self.advance(request, |feed, id, lookup| {
            feed.finish_reading(id, lookup);
            lookup.storing.take().map_or(Ok(None), |version| feed.consider(id, lookup, version))
        });
    }

    /// Takes the steps that are due, and adds to `out` what the driver has to do.
    pub fn poll(&mut self, out: &mut Vec<FeedOutput>) -> Next {
        self.events.extend(self.driver.drain());
        self.turn_bytes = 0;
        while self.turn_bytes < MAX_TURN_BYTES
            && let Some(event) = self.events.pop_front()
        {
            match event {
                Event::Done { token, result } => self.advance(token, |feed, id, lookup| feed.take(id, lookup, result?)),
                Event::Ready { token } => self.advance(token, Self::look_for_record),
                _ => {}
            }
        }
        let now = Instant::now();
        while let Some(id) = self.deadlines.pop_due(now) {
            self.advance(id, Self::stop_holding);
        }
        out.append(&mut self.outputs);
        if self.events.is_empty() { Next::at(self.deadlines.first(), now) } else { Next::Again }
    }

    /// Takes a step of a request, and puts out the answer if that gives one or fails.
    fn advance(&mut self, id: RequestId, step: impl FnOnce(&mut Self, RequestId, &mut Lookup) -> Outcome) {
        let Some(mut lookup) = self.lookups.remove(&id) else { return };
        let answer = match step(self, id, &mut lookup) {
            Err(error) if error.kind() == ErrorKind::Trimmed => self.find_way_on(id, &mut lookup),
            answer => answer,
        };
        let answer = answer.map(|answer| answer.map(|response| (response, None)));
        let answer = answer.unwrap_or_else(|error| {
            let response = Refusal::of(&error).response();
            let error = (response.status == 500).then_some(error);
            Some((response, error))
        });
        self.lookups.insert(id, lookup);
        if let Some((response, error)) = answer {
            self.turn_bytes += response.body.len();
            self.outputs.push(FeedOutput::Answer { request: id, response, error });
            self.cancel(id);
        }
    }

    fn take(&mut self, id: RequestId, lookup: &mut Lookup, step: Step) -> Outcome {
        match step {
            Step::Reached => self.locate(id, lookup),
            Step::Located(page, known) => {
                lookup.page = Some(Arc::new(page));
                match known {
                    Some(version) => self.consider(id, lookup, version),
                    None => self.ask_cache(id, lookup),
                }
            }
            Step::Recalled(version) => self.consider(id, lookup, version),
            Step::Outdated(entry) => self.recall_newer(id, lookup, &entry),
            Step::Read(version) => self.store(id, lookup, version),
            Step::WayOn(oldest, trimmed_before) => Ok(Some(lookup.refuse_trimmed(oldest, trimmed_before))),
        }
    }

    fn locate(&mut self, id: RequestId, lookup: &mut Lookup) -> Outcome {
        if let Some(seen) = lookup.seen.take() {
            return self.run_when(id, Need::cursor(seen), move |log| log.wait_for(seen).map(|()| Step::Reached));
        }
        // Where such a page begins depends on how much of the log this node has.
        if !lookup.has_cursor() && std::mem::take(&mut lookup.may_lag) && self.driver.log().is_replica() {
            return self.catch_up(id);
        }
        let (selection, size, max_bytes) = (lookup.selection.clone(), lookup.size, self.options.max_page_bytes);
        let (place, tags) = (lookup.place(), lookup.request.if_none_match.clone());
        self.run_when(id, Need::of(&selection.query().start_at(place.0.clone())), move |log| {
            let page = Page::locate(log, selection, place, size, max_bytes, &tags.unwrap_or_default())?;
            let known = page.revalidate(&log.as_it_stands());
            Ok(Step::Located(page, known))
        })
    }

    fn find_way_on(&mut self, id: RequestId, lookup: &mut Lookup) -> Outcome {
        self.let_go(id, lookup);
        self.finish_reading(id, lookup);
        if lookup.starts_anew() {
            return self.locate(id, lookup);
        }
        let (selection, (start, _)) = (lookup.selection.clone(), lookup.place());
        let find = move |log: &Log| trimmed::way_on(&log.as_it_stands(), &selection, start);
        self.driver.run(id, move |log| find(log).map(|(oldest, before)| Step::WayOn(oldest, before))).map(|()| None)
    }

    fn catch_up(&self, id: RequestId) -> Outcome {
        self.run_when(id, Need::everything(), |log| log.catch_up().map(|()| Step::Reached))
    }

    fn ask_cache(&mut self, id: RequestId, lookup: &mut Lookup) -> Outcome {
        let Some(page) = &lookup.page else { return Ok(None) };
        if page.has_rules {
            return self.read(id, lookup);
        }
        if self.options.cache == Cache::External {
            self.outputs.push(FeedOutput::CacheGet { request: id, key: page.key.clone() });
            return Ok(None);
        }
        let entry = self.memory.get(&page.key);
        self.recall(id, lookup, entry)
    }

    fn recall(&mut self, id: RequestId, lookup: &mut Lookup, entry: Option<Bytes>) -> Outcome {
        let Some(entry) = entry else { return self.read(id, lookup) };
        self.run(id, lookup, move |log, page| {
            Ok(page.recall(log, &entry).map_or(Step::Outdated(entry), Step::Recalled))
        })
    }

    /// Another request may have read and stored the page while this one looked at the old entry.
    fn recall_newer(&mut self, id: RequestId, lookup: &mut Lookup, old: &Bytes) -> Outcome {
        let entry = lookup.page.as_ref().and_then(|page| self.memory.get(&page.key));
        let newer = entry.filter(|entry| entry.as_ptr() != old.as_ptr() && !lookup.has_queued);
        lookup.has_queued |= newer.is_some();
        self.recall(id, lookup, newer)
    }

    fn read(&mut self, id: RequestId, lookup: &mut Lookup) -> Outcome {
        if let Some(page) = lookup.page.as_ref().filter(|page| self.options.cache != Cache::None && !page.has_rules) {
            match self.reading.entry(page.key.clone()) {
                Entry::Vacant(free) => _ = free.insert((id, Vec::new())),
                Entry::Occupied(mut taken) if !std::mem::replace(&mut lookup.has_queued, true) => {
                    taken.get_mut().1.push(id);
                    return Ok(None);
                }
                Entry::Occupied(_) => {}
            }
        }
        self.run(id, lookup, |log, page| page.read(log).map(Step::Read))
    }

    fn store(&mut self, id: RequestId, lookup: &mut Lookup, mut version: Version) -> Outcome {
        match (self.options.cache, version.entry.take(), &lookup.page) {
            (Cache::Memory, Some(entry), Some(page)) => self.memory.set(&page.key, entry, self.options.cache_ttl),
            (Cache::External, Some(value), Some(page)) => {
                self.outputs.push(FeedOutput::CacheSet { request: id, key: page.key.clone(), value });
                lookup.storing = Some(version);
                return Ok(None);
            }
            _ => {}
        }
        self.finish_reading(id, lookup);
        self.consider(id, lookup, version)
    }

    fn finish_reading(&mut self, id: RequestId, lookup: &Lookup) {
        let Some(Page { key, .. }) = lookup.page.as_deref() else { return };
        if self.reading.get(key).is_some_and(|(reader, _)| *reader == id) {
            let (_, others) = self.reading.remove(key).unwrap_or_default();
            others.into_iter().for_each(|other| self.advance(other, Self::ask_cache));
        }
    }

    /// Answers with this version, unless there is reason to look for a later one.
    fn consider(&mut self, id: RequestId, lookup: &mut Lookup, version: Version) -> Outcome {
        let Some(page) = lookup.page.clone() else { return Ok(None) };
        let (log, version) = (self.driver.log(), page.unless_known(version));
        lookup.has_queued = false;
        // Looking first lets a node without a leader serve its complete pages.
        if !matches!(version.tag.mark, Mark::Complete(_)) && std::mem::take(&mut lookup.may_lag) && log.is_replica() {
            return self.catch_up(id);
        }
        let has_nothing_new = version.records.is_none() || version.tag.count == 0;
        if lookup.wait.is_zero() || !has_nothing_new || !matches!(version.tag.mark, Mark::Until(_)) {
            return Ok(Some(lookup.answer(&page, version, &self.options)));
        }
        let query = self.options.limits.max_stale.into_iter().fold(page.selection.query(), Query::max_stale);
        lookup.subscription = Some(log.as_it_stands().subscribe(query.after(version.end))?);
        let wait = std::mem::replace(&mut lookup.wait, Duration::ZERO);
        self.deadlines.set(id, &mut lookup.held_until, Instant::now().checked_add(wait));
        self.look_for_record(id, lookup)
    }

    fn look_for_record(&mut self, id: RequestId, lookup: &mut Lookup) -> Outcome {
        match lookup.subscription.as_mut().map(|subscription| subscription.poll_next(&self.driver.waker(id))) {
            // An answer at once would have a client that follows `next` ask again without a pause.
            Some(Poll::Ready(Err(error))) if error.kind() == ErrorKind::Ended => {
                lookup.subscription = None;
                Ok(None)
            }
            Some(Poll::Ready(found)) => found.and_then(|_| self.stop_holding(id, lookup)),
            _ => Ok(None),
        }
    }

    fn stop_holding(&mut self, id: RequestId, lookup: &mut Lookup) -> Outcome {
        self.let_go(id, lookup);
        self.locate(id, lookup)
    }

    fn let_go(&mut self, id: RequestId, lookup: &mut Lookup) {
        lookup.subscription = None;
        self.deadlines.set(id, &mut lookup.held_until, None);
    }

    fn run(
        &self,
        id: RequestId,
        lookup: &Lookup,
        job: impl FnOnce(&Log, &Page) -> Result<Step> + Send + 'static,
    ) -> Outcome {
        let Some(page) = lookup.page.clone() else { return Ok(None) };
        self.driver.run(id, move |log| job(&log.as_it_stands(), &page)).map(|()| None)
    }

    fn run_when(&self, id: RequestId, need: Need, job: impl FnOnce(&Log) -> Result<Step> + Send + 'static) -> Outcome {
        self.driver.run_when(id, Some(self.options.limits.timeout), need, job).map(|()| None)
    }
}

/// The answer, or nothing if the request waits for something.
type Outcome = Result<Option<Response>>;
