//! The read-ahead that every language's event loop shares. Most tests run its fetches themselves, at chosen moments.

mod offsets;

use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::task::{Wake, Waker};
use std::time::Duration;

use hublog::event_loop::Driver;
use hublog::prefetch::{Demand, Fetch, Items, Polled, Prefetcher};
use hublog::{Batch, Change, Durability, Entry, ErrorKind, Log, Message, Options, Query, Start};
use offsets::Offsets;

const PATIENCE: Duration = Duration::from_secs(30);
const FRESH: Demand = Demand { items: 1, is_woken: false };
const WOKEN: Demand = Demand { items: 1, is_woken: true };

impl From<Items<Change<Entry>>> for Offsets {
    fn from(changes: Items<Change<Entry>>) -> Self {
        Self(changes.items.into_iter().filter_map(|(change, _)| Some(change.item?.offset)).collect())
    }
}

struct Tell(Sender<()>);

impl Wake for Tell {
    fn wake(self: Arc<Self>) {
        let _ = self.0.send(());
    }
}

struct Loop {
    log: Log,
    waker: Waker,
    driver: Driver<()>,
    wakes: Receiver<()>,
    _dir: tempfile::TempDir,
}

impl Loop {
    fn with_records(count: usize) -> Self {
        let (dir, (tell, wakes)) = (tempfile::tempdir().unwrap(), channel());
        let log = Options::new().durability(Durability::Buffered).open(dir.path()).unwrap();
        let waker = Waker::from(Arc::new(Tell(tell.clone())));
        let it = Self { driver: Driver::new(log.clone(), move || _ = tell.send(())), log, waker, wakes, _dir: dir };
        it.append(count, b"");
        it
    }

    fn append(&self, count: usize, data: &[u8]) {
        let mut batch = Batch::new();
        (0..count).for_each(|_| batch.push(&Message::new("a", data)).unwrap());
        self.log.commit(&mut batch).unwrap();
    }

    fn read(&self) -> Prefetcher<Offsets> {
        Prefetcher::read(&self.log, Query::new(), false).unwrap()
    }

    fn watch(&self) -> Prefetcher<Offsets> {
        Prefetcher::watch(&self.log, self.log.state().watch("k", Some(self.log.cursor().unwrap())).unwrap())
    }

    fn poll(&self, source: &Prefetcher<Offsets>, demand: Demand) -> (Polled<Offsets>, Option<Fetch<Offsets>>) {
        source.poll_blocking(&self.waker, demand).unwrap()
    }

    fn fetch(&self, source: &Prefetcher<Offsets>) -> Fetch<Offsets> {
        let (polled, fetch) = self.poll(source, FRESH);
        assert_eq!(polled, Polled::Fetching);
        fetch.unwrap()
    }

    /// What a poll finds that needs no fetch.
    fn found(&self, source: &Prefetcher<Offsets>, demand: Demand) -> Polled<Offsets> {
        let (polled, fetch) = self.poll(source, demand);
        assert!(fetch.is_none());
        polled
    }

    /// The chunks up to the end, or until there is nothing more, as a loop gets them.
    fn chunks(&self, source: &Prefetcher<Offsets>) -> Vec<Vec<u64>> {
        let mut chunks = Vec::new();
        loop {
            match source.poll(&self.driver, 0, FRESH).unwrap() {
                Polled::Chunk(Offsets(offsets)) => chunks.push(offsets),
                Polled::End | Polled::Idle => return chunks,
                Polled::Fetching => {
                    self.wakes.recv_timeout(PATIENCE).unwrap();
                    self.driver.drain();
                }
            }
        }
    }
}

fn chunk(offsets: impl IntoIterator<Item = u64>) -> Polled<Offsets> {
    Polled::Chunk(Offsets(offsets.into_iter().collect()))
}

#[test]
fn a_replay_gives_every_record_once_in_chunks_that_grow() {
    let it = Loop::with_records(10_000);
    let subscription = Prefetcher::subscribe(&it.log, Query::new().start_at(Start::Earliest), true).unwrap();
    for source in [it.read(), subscription] {
        let chunks = it.chunks(&source);
        assert_eq!(chunks.concat(), Vec::from_iter(0..10_000));
        assert!(chunks[0].len() <= 16 && chunks.iter().map(Vec::len).max() == Some(4096));
        assert_eq!(source.cursor(), it.log.cursor().ok());
    }
    let backwards = Prefetcher::read(&it.log, Query::new().reverse(true), true).unwrap();
    assert_eq!(it.chunks(&backwards).concat(), Vec::from_iter((0..10_000).rev()));
}

#[test]
fn large_records_make_short_chunks() {
    let it = Loop::with_records(0);
    it.append(5, &[0; 200 << 10]);
    assert_eq!(it.chunks(&it.read()), [vec![0, 1], vec![2, 3], vec![4]]);
}

#[test]
fn the_cursor_passes_only_what_has_been_handed_over() {
    let it = Loop::with_records(100);
    let reader = it.read();
    let (start, fetch) = (reader.cursor(), it.fetch(&reader));
    assert_eq!(it.found(&reader, FRESH), Polled::Fetching);
    fetch.run();
    assert_eq!((it.wakes.try_recv(), reader.cursor()), (Ok(()), start));
    assert_eq!(it.found(&reader, WOKEN), chunk(0..16));

    it.fetch(&reader).run();
    reader.close();
    assert_eq!(reader.cursor(), it.log.cursor_after(15).ok());
}

#[test]
fn closing_wakes_the_caller_and_ends_a_fetch() {
    let it = Loop::with_records(1);
    let reader = it.read();
    let fetch = it.fetch(&reader);
    reader.close();
    assert_eq!(it.wakes.try_recv(), Ok(()));
    fetch.run();
    assert_eq!(reader.poll(&it.driver, 0, WOKEN).unwrap_err().kind(), ErrorKind::Closed);
}

#[test]
fn a_fetch_that_never_runs_is_begun_again() {
    let it = Loop::with_records(3);
    let reader = it.read();
    drop(it.fetch(&reader));
    assert_eq!(it.chunks(&reader), [[0, 1, 2]]);
}

#[test]
fn an_error_comes_after_what_was_fetched_and_at_every_poll() {
    let it = Loop::with_records(1000);
    let reader = it.read();
    it.fetch(&reader).run();
    it.log.trim(900).unwrap();
    assert_eq!(it.found(&reader, WOKEN), chunk(0..16));
    for _ in 0..2 {
        it.fetch(&reader).run();
        assert_eq!(reader.poll_blocking(&it.waker, WOKEN).err().map(|error| error.kind()), Some(ErrorKind::Trimmed));
    }
}

#[test]
fn a_subscription_needs_a_fetch_only_when_it_is_far_behind() {
    let it = Loop::with_records(0);
    let subscription = Prefetcher::subscribe(&it.log, Query::new(), false).unwrap();
    assert_eq!(it.found(&subscription, FRESH), Polled::Idle);
    it.append(2, b"");
    it.wakes.recv_timeout(PATIENCE).unwrap();
    assert!(!subscription.caught_up().unwrap());
    assert_eq!(it.found(&subscription, WOKEN), chunk(0..2));
    assert!(subscription.caught_up().unwrap());

    it.append(2000, b"");
    it.fetch(&subscription).run();
    assert_eq!(it.chunks(&subscription).concat(), Vec::from_iter(2..2002));
}

#[test]
fn a_watch_is_idle_only_once_it_has_seen_all_that_was_before_the_call() {
    let it = Loop::with_records(0);
    let watch = it.watch();
    it.fetch(&watch).run();
    assert_eq!([WOKEN, FRESH].map(|demand| it.found(&watch, demand)), [Polled::Idle, Polled::Idle]);

    // The engine's wake-up may come later than this.
    let put = it.log.state().put("k", "v").unwrap();
    it.fetch(&watch).run();
    assert_eq!(it.found(&watch, WOKEN), chunk([put]));
}

#[test]
fn writes_after_the_call_do_not_put_off_a_watchs_timeout() {
    let it = Loop::with_records(0);
    let watch = it.watch();
    it.fetch(&watch).run();
    it.wakes.recv_timeout(PATIENCE).unwrap();
    assert_eq!(it.found(&watch, WOKEN), Polled::Idle);

    let put = it.log.state().put("k", "v").unwrap();
    it.wakes.recv_timeout(PATIENCE).unwrap();
    let (polled, fetch) = it.poll(&watch, WOKEN);
    assert_eq!(polled, Polled::Idle);
    fetch.unwrap().run();
    assert_eq!(it.found(&watch, WOKEN), chunk([put]));
}

#[test]
fn dropping_a_watch_that_waits_ends_its_subscription() {
    let it = Loop::with_records(0);
    let watch = it.watch();
    it.fetch(&watch).run();
    assert_eq!(it.log.metrics().unwrap().subscriptions, 1);
    drop(watch);
    assert_eq!(it.log.metrics().unwrap().subscriptions, 0);
}

#[test]
fn a_short_read_of_memory_needs_no_fetch() {
    let it = Loop::with_records(100);
    let last_ten = || Prefetcher::<Offsets>::read(&it.log, Query::new().topic("a").last(10), false).unwrap();
    assert_eq!(it.chunks(&last_ten()), [Vec::from_iter(90..100)]);
    // A background thread may hold a lock that the read needs, but not every time.
    assert!((0..100).any(|_| last_ten().poll(&it.driver, 0, FRESH).unwrap() == chunk(90..100)));
}

#[test]
fn a_read_that_the_loop_gives_up_part_way_loses_no_record() {
    let it = Loop::with_records(3);
    it.append(1, &vec![0; 4 << 20]);
    it.append(3, b"");
    for (query, is_reverse, offsets) in
        [(Query::new(), false, [0, 1, 2, 3, 4]), (Query::new().reverse(true), true, [6, 5, 4, 3, 2])]
    {
        let reader = Prefetcher::<Offsets>::read(&it.log, query.limit(5), is_reverse).unwrap();
        assert_eq!(reader.poll(&it.driver, 0, FRESH).unwrap(), Polled::Fetching);
        assert_eq!(it.chunks(&reader).concat(), offsets);
    }
}

#[test]
fn a_subscription_finishes_after_its_last_chunk_and_remembers_why() {
    for count in [0, 3, 16, 10_000] {
        let it = Loop::with_records(count);
        it.log.end_topic("a", Some("done")).unwrap();
        let query = Query::new().topic("a").start_at(Start::Earliest);
        let (subscription, mut offsets) = (Prefetcher::subscribe(&it.log, query, true).unwrap(), Vec::new());
        let error = loop {
            assert_eq!(subscription.ended(), None);
            match subscription.poll_blocking(&it.waker, FRESH) {
                Ok((Polled::Chunk(Offsets(more)), _)) => offsets.extend(more),
                Ok((_, fetch)) => fetch.unwrap().run(),
                Err(error) => break error,
            }
        };
        assert_eq!((error.kind(), offsets), (ErrorKind::Ended, Vec::from_iter(0..count as u64)));
        assert_eq!(subscription.take_live(FRESH).unwrap_err().kind(), ErrorKind::Ended);
        assert!(subscription.caught_up().unwrap());
        subscription.close();
        assert_eq!(subscription.ended(), Some(vec![("a".into(), it.log.topic_end("a").unwrap().unwrap())]));
    }
}

#[test]
fn an_end_wakes_a_subscription_that_waits() {
    let it = Loop::with_records(0);
    let subscription = Prefetcher::subscribe(&it.log, Query::new().topic("a"), false).unwrap();
    assert_eq!(it.found(&subscription, FRESH), Polled::Idle);
    it.log.end_topic("a", None).unwrap();
    it.wakes.recv_timeout(PATIENCE).unwrap();
    assert_eq!(subscription.poll(&it.driver, 0, WOKEN).unwrap_err().kind(), ErrorKind::Ended);
    assert_eq!(subscription.ended().unwrap()[0].1.reason, None);
}
