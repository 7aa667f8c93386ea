//! Reads ahead for a caller that must not wait for the disk: readers, subscriptions, listings and watches alike.
//!
//! A chunk stays here until the caller takes it, so a wait that is cancelled loses nothing. Each poll does one of:
//!
//! | when | it |
//! |---|---|
//! | a chunk has been fetched | hands it over, and in a long replay begins the next fetch |
//! | a subscription is at the end of the log | reads what was just written, on the caller's thread |
//! | a reader's next few records are in memory | reads them on the caller's thread |
//! | otherwise | begins a fetch on another thread, whose end wakes the caller |

mod chunk;
mod fetch;
mod source;

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::Waker;

use hublog_core::internal::fork_generation;

pub use self::chunk::{Chunk, Items, SizeBytes};
pub use self::fetch::Fetch;
use self::fetch::{MAX_FETCH_ITEMS, Progress, Shared};
pub use self::source::FULL_BYTES;
use self::source::{Reading, Source, SourceKind};
use crate::event_loop::{Driver, Need};
use crate::internal::{closed, lock, without_archive};
use crate::{Change, Cursor, End, Error, ErrorKind, Listing, Log, Query, Result, Watch};

/// A subscription this close to the end reads pages that were just written.
const NEAR_END_OFFSETS: u64 = 1024;
/// A reader whose fetches have grown past this is a replay, which is left to other threads.
const MAX_INLINE_ITEMS: usize = 256;

/// What a poll found. After the last two, the waker tells when to poll again.
#[derive(Debug, PartialEq)]
pub enum Polled<C> {
    /// One item or more.
    Chunk(C),
    /// A reader or a listing has no more.
    End,
    /// There may be more on its way from the disk, so the caller's timeout does not apply yet.
    Fetching,
    /// Nothing more was in the log when the caller began to wait.
    Idle,
}

/// What the caller of a poll is after.
#[derive(Clone, Copy)]
pub struct Demand {
    /// How many items it would take at once.
    pub items: usize,
    /// It goes on with a wait that an earlier poll began.
    pub is_woken: bool,
}

/// A source of chunks of the type `C`. Dropping it closes it.
pub struct Prefetcher<C: Chunk> {
    shared: Arc<Shared<C>>,
    log: Log,
}

impl<C: Chunk> Prefetcher<C> {
    /// Over [`Log::read`]. `is_reverse` has to be as in the query.
    pub fn read(log: &Log, query: Query, is_reverse: bool) -> Result<Self> {
        Ok(Self::new(log, SourceKind::Reader, Reading { reader: log.read(query)?, is_reverse }))
    }

    /// Over [`Log::subscribe`]. Unless the query `replays`, this reads nothing.
    pub fn subscribe(log: &Log, query: Query, replays: bool) -> Result<Self> {
        let mut subscription = log.subscribe(query)?;
        let is_live = !replays || without_archive(|| subscription.caught_up()).0.unwrap_or(false);
        let prefetcher = Self::new(log, SourceKind::Subscription, subscription);
        lock(&prefetcher.shared.progress).ran_out = is_live;
        Ok(prefetcher)
    }

    /// Over keys or topics.
    pub fn list<T: SizeBytes + Send + 'static>(log: &Log, listing: Listing<T>) -> Self
    where
        C: From<Items<T>>,
    {
        Self::new(log, SourceKind::Listing, listing)
    }

    /// Over the changes to keys, topics or members.
    pub fn watch<T: SizeBytes + Send + 'static>(log: &Log, watch: Watch<T>) -> Self
    where
        C: From<Items<Change<T>>>,
    {
        Self::new(log, SourceKind::Watch, watch)
    }

    fn new(log: &Log, kind: SourceKind, source: impl Source<C> + 'static) -> Self {
        Self { shared: Shared::new(kind, Box::new(source)), log: log.clone() }
    }

    /// Polls from an event loop. The driver runs the fetches, and says that `token` is ready.
    pub fn poll<T: Send + 'static>(&self, driver: &Driver<T>, token: u64, demand: Demand) -> Result<Polled<C>> {
        let (polled, fetch) = self.step(Some(driver), &driver.waker(token), demand)?;
        // A fetch that finds no thread must not cost the caller a chunk. The next poll begins another.
        let spawned = fetch.map_or(Ok(()), |fetch| driver.spawn(|| fetch.run()));
        if matches!(polled, Polled::Chunk(_)) { Ok(polled) } else { spawned.map(|()| polled) }
    }

    /// Polls for a caller that can block. It has to run the fetch, if it is given one, and then poll again.
    pub fn poll_blocking(&self, waker: &Waker, demand: Demand) -> Result<(Polled<C>, Option<Fetch<C>>)> {
        self.step::<()>(None, waker, demand)
    }

    /// What a live subscription has at hand. This saves a poll, which has to follow if there is nothing.
    pub fn take_live(&self, demand: Demand) -> Result<Option<C>> {
        let progress = &mut *lock(&self.shared.progress);
        if progress.is_fetching || progress.chunk.is_some() {
            return Ok(None);
        }
        self.fetch_inline::<()>(progress, None, None, demand)?;
        Ok(progress.chunk.take())
    }

    fn step<T: Send + 'static>(
        &self,
        driver: Option<&Driver<T>>,
        waker: &Waker,
        demand: Demand,
    ) -> Result<(Polled<C>, Option<Fetch<C>>)> {
        self.check_open()?;
        let (kind, progress) = (self.shared.kind, &mut *lock(&self.shared.progress));
        let is_inherited = progress.fork_generation != fork_generation();
        if kind == SourceKind::Watch && !demand.is_woken {
            progress.wanted_end = self.log.next_offset()?;
        }
        if progress.is_fetching && is_inherited {
            let message = format!("the {} was in use when the process forked; begin another", kind.name());
            return Err(Error::new(ErrorKind::Closed, message));
        }
        if !progress.is_fetching {
            self.fetch_inline(progress, driver, Some(waker), demand)?;
        }
        if let Some(chunk) = progress.chunk.take() {
            let is_replay = progress.fetch_items == MAX_FETCH_ITEMS && !progress.ran_out && progress.failure.is_none();
            let fetch = (is_replay && driver.is_some()).then(|| self.shared.begin_fetch(progress, 0, 0));
            return Ok((Polled::Chunk(chunk), fetch));
        }
        progress.failure.take().map_or(Ok(()), Err).inspect_err(|_| progress.note_failure())?;

        let is_idle = match kind {
            SourceKind::Reader | SourceKind::Listing if progress.ran_out => return Ok((Polled::End, None)),
            SourceKind::Subscription if progress.is_parked => return Ok((Polled::Idle, None)),
            SourceKind::Watch => progress.ran_out && progress.seen_end >= progress.wanted_end && !is_inherited,
            _ => false,
        };
        let has_news = self.shared.listen(waker);
        let fetch = match !progress.is_fetching && (has_news || !is_idle) {
            true => Some(self.shared.begin_fetch(progress, demand.items, self.log.next_offset()?)),
            false => None,
        };
        Ok((if is_idle { Polled::Idle } else { Polled::Fetching }, fetch))
    }

    /// Fetches on this thread, where that takes no waiting.
    fn fetch_inline<T: Send + 'static>(
        &self,
        progress: &mut Progress<C>,
        driver: Option<&Driver<T>>,
        waker: Option<&Waker>,
        demand: Demand,
    ) -> Result<()> {
        progress.is_parked = false;
        let Progress { source: Some(source), chunk: None, failure: None, .. } = progress else { return Ok(()) };
        match (self.shared.kind, driver) {
            (SourceKind::Subscription, _) if progress.ran_out => {
                let start = source.cursor();
                let at = start.map_or(0, |cursor| cursor.offset());
                if demand.is_woken
                    || source.ended().is_some()
                    || self.log.next_offset()?.saturating_sub(at) <= NEAR_END_OFFSETS
                {
                    let max_items = demand.items.clamp(C::MIN_LIVE_RECORDS, MAX_FETCH_ITEMS);
                    let (ran_out, needs_archive) =
                        without_archive(|| source.fill(start, max_items, waker, &mut progress.chunk));
                    if needs_archive && ran_out.is_err() {
                        progress.ran_out = false;
                    } else if progress.chunk.is_none() {
                        progress.is_parked = ran_out.inspect_err(|_| progress.note_failure())?;
                    }
                }
            }
            (SourceKind::Reader, Some(driver)) if !progress.ran_out && progress.fetch_items <= MAX_INLINE_ITEMS => {
                // An attempt that is given up ruins its reader. A thread then reads the original, and meets any error.
                let Some(mut copy) = source.duplicate() else { return Ok(()) };
                let (start, max_items, mut chunk) = (copy.cursor(), progress.fetch_items, None);
                let filled = driver.try_now(&Need::default(), |_| copy.fill(start, max_items, None, &mut chunk));
                if let Some(Ok(ran_out)) = filled {
                    (*source, progress.chunk) = (copy, chunk);
                    progress.note_fetch(ran_out);
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// Where to resume so as to get what has not been handed over.
    pub fn cursor(&self) -> Option<Cursor> {
        lock(&self.shared.progress).cursor()
    }

    /// Whether a subscription has handed over every matching record that is in the log now.
    pub fn caught_up(&self) -> Result<bool> {
        self.check_open()?;
        match &mut *lock(&self.shared.progress) {
            Progress { source: Some(source), chunk: None, ran_out: true, is_fetching: false, .. } => {
                match without_archive(|| source.caught_up()) {
                    (Err(_), true) => Ok(false),
                    (caught_up, _) => caught_up,
                }
            }
            _ => Ok(false),
        }
    }

    /// How a subscription's topics have ended, from the first poll that failed with [`ErrorKind::Ended`]. That comes
    /// after the last chunk, and at every poll from then on. Closing keeps this.
    pub fn ended(&self) -> Option<Vec<(String, End)>> {
        lock(&self.shared.progress).ends.as_deref().map(Vec::from)
    }

    /// Whether it or its log is closed.
    pub fn is_closed(&self) -> bool {
        self.shared.is_closed.load(Ordering::Acquire) || self.log.is_closed()
    }

    /// Fails if it or its log is closed.
    #[inline]
    pub fn check_open(&self) -> Result<()> {
        match self.shared.is_closed.load(Ordering::Acquire) {
            true => Err(closed(self.shared.kind.name())),
            false if self.log.is_closed() => Err(closed("log")),
            false => Ok(()),
        }
    }

    /// Lets go of the source and its files, and wakes whoever waits.
    pub fn close(&self) {
        self.shared.close();
    }
}

/// The engine holds a watch's waker, which holds the watch, and only closing breaks that ring.
impl<C: Chunk> Drop for Prefetcher<C> {
    fn drop(&mut self) {
        let _ = crate::internal::catch_panic(|| {
            self.close();
            Ok(())
        });
    }
}
