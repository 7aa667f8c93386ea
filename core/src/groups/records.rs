//! A group's records, for one who waits at the end for more.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Poll, Waker};

use super::fetch::Fetch;
use crate::group_protocol::{Definition, Fate, GroupRecords, Key, Micros, Next, Selection};
use crate::read::{Audience, StoredRecords};
use crate::store::archive::{briefly, without_archive};
use crate::{Log, Query, Record, Result, Subscription};

impl Selection {
    /// Checks a query's filter, and takes it out.
    pub(super) fn take_from(query: &mut Query) -> Result<Self> {
        let texts = |names: &[Vec<u8>]| names.iter().map(|name| String::from_utf8_lossy(name).into_owned()).collect();
        Ok(match query.take_filter()? {
            Some(filter) => Self { topics: texts(filter.names()), prefixes: texts(filter.prefixes()) },
            None => Self { topics: Vec::new(), prefixes: vec![String::new()] },
        })
    }

    pub(super) fn query(&self) -> Query {
        Query::new().topics(&self.topics).prefixes(&self.prefixes)
    }

    pub(super) fn matches(&self, topic: &str) -> bool {
        selects(&self.topics, &self.prefixes, topic)
    }
}

pub(super) fn selects(topics: &[String], prefixes: &[String], topic: &str) -> bool {
    topics.iter().any(|own| own == topic) || prefixes.iter().any(|prefix| topic.starts_with(prefix))
}

pub(super) struct FollowedRecords {
    pub log: Log,
    pub stored: StoredRecords,
    pub definition: Arc<Definition>,
    /// It is woken when records follow the end.
    waker: Waker,
    on_fetched: Waker,
    /// `None` while a fetch has it.
    subscription: Option<Subscription>,
    /// The offset up to which its filter is the group's.
    filter_end: u64,
    /// Where the subscription stands, or what has been fetched begins.
    at: u64,
    fetch: Option<Fetch>,
    fetched: VecDeque<Record>,
    has_warned: bool,
}

impl FollowedRecords {
    pub fn new(log: &Log, group: &str, definition: &Arc<Definition>, waker: Waker, on_fetched: Waker) -> Result<Self> {
        let stored = StoredRecords::new(log.reads()?, group, definition, None)?;
        Ok(Self {
            log: log.clone(),
            stored,
            definition: definition.clone(),
            waker,
            on_fetched,
            subscription: None,
            filter_end: 0,
            at: u64::MAX,
            fetch: None,
            fetched: VecDeque::new(),
            has_warned: false,
        })
    }

    /// Goes by the group's definition as it is now.
    pub fn follow(&mut self, group: &str, definition: Option<&Arc<Definition>>) -> Result<()> {
        if let Some(definition) = definition.filter(|definition| !Arc::ptr_eq(definition, &self.definition)) {
            *self = Self::new(&self.log, group, definition, self.waker.clone(), self.on_fetched.clone())?;
        }
        Ok(())
    }

    #[cold]
    fn restart(&mut self, at: u64) -> Result<()> {
        let (taker, end) = (self.stored.taker_at(at), self.log.reads()?.visible().tail);
        let subscription = Subscription::at(&self.log, taker.filter.clone(), Audience::Users, at, &end)?;
        self.subscription.insert(subscription).show_remnants();
        (self.filter_end, self.fetch) = (taker.offsets.end, None);
        self.fetched.clear();
        Ok(())
    }

    #[inline]
    fn read(&mut self, from: u64, may_fetch: bool) -> Result<Next<Record>> {
        if std::mem::replace(&mut self.at, u64::MAX) != from || from >= self.filter_end {
            self.restart(from)?;
        }
        let found = self.find(from, may_fetch)?;
        self.at = found.as_ref().map_or_else(|&end| end, |record| record.offset + 1);
        Ok(self.stored.select(from, found))
    }

    /// The next record, or else the offset up to which there is none for now.
    #[inline]
    fn find(&mut self, from: u64, may_fetch: bool) -> Result<Result<Record, u64>> {
        if self.fetch.is_some() {
            self.finish_fetch()?;
        }
        if let Some(record) = self.fetched.pop_front() {
            return Ok(Ok(record));
        }
        let Some(subscription) = &mut self.subscription else { return Ok(Err(from)) };
        let mut poll = || subscription.poll_next(&self.waker);
        match if may_fetch { without_archive(poll) } else { (poll(), false) } {
            (Poll::Ready(Err(_)), true) => {
                self.fetch =
                    self.subscription.take().map(|it| Fetch::begin(it, self.on_fetched.clone())).transpose()?;
                Ok(Err(from))
            }
            (Poll::Ready(record), _) => record.map(Ok),
            (Poll::Pending, _) => Ok(Err(subscription.offset())),
        }
    }

    #[cold]
    fn finish_fetch(&mut self) -> Result<()> {
        let Some(fetched) = self.fetch.as_ref().and_then(Fetch::take) else { return Ok(()) };
        self.fetch = None;
        let had_warned = std::mem::replace(&mut self.has_warned, fetched.is_err());
        if let (Err(error), false) = (&fetched, had_warned) {
            tracing::warn!("a member of a group cannot read, and keeps trying: {error}");
        }
        fetched.map(|(records, subscription)| (self.fetched, self.subscription) = (records, Some(subscription)))
    }
}

impl GroupRecords for FollowedRecords {
    type Record = Record;

    fn next(&mut self, from: u64) -> Result<Next<Record>> {
        if self.fetch.is_some() {
            self.at = u64::MAX;
        }
        briefly(|| self.read(from, false))
    }

    #[inline]
    fn next_at_hand(&mut self, from: u64) -> Result<Next<Record>> {
        self.read(from, true)
    }

    fn get(&mut self, offset: u64) -> Result<Option<Record>> {
        briefly(|| self.stored.get(offset))
    }

    #[inline]
    fn fate(&mut self, record: &Record) -> Result<Fate> {
        self.stored.fate(record)
    }

    fn floor(&self) -> u64 {
        self.stored.floor()
    }

    fn thinned_to(&self, from: u64) -> Option<u64> {
        self.stored.thinned_to(from)
    }

    fn value(&mut self, key: Key) -> Result<Option<(u64, Vec<u8>)>> {
        self.stored.value(key)
    }

    fn lease(&self) -> Micros {
        self.stored.lease()
    }
}
