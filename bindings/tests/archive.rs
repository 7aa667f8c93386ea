//! An archive that hangs or fails holds up no event loop and no local read, and its readers lose nothing.
#![cfg(feature = "archive")]

mod offsets;

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Mutex};
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use hublog::event_loop::{Driver, Event};
use hublog::prefetch::{Demand, Polled, Prefetcher};
use hublog::{Durability, Erasure, ErrorKind, JoinOptions, Log, Member, Query, Result, Start};
use hublog_core::archive::{ObjectStore, ObjectStores, Reply, Request};
use offsets::Offsets;

const PATIENCE: Duration = Duration::from_secs(60);
const RECORDS: usize = 300;

/// A directory, whose reads of ranges can be held back or failed.
#[derive(Default)]
struct Gate {
    is_down: AtomicBool,
    held: Mutex<Option<Vec<Reply>>>,
}

#[derive(Clone)]
struct Gated(Arc<Gate>, Option<Arc<dyn ObjectStore>>);

impl std::fmt::Debug for Gated {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Gated")
    }
}

impl ObjectStores for Gated {
    fn open(&self, url: &str) -> Result<Arc<dyn ObjectStore>> {
        Ok(Arc::new(Self(self.0.clone(), Some(hublog_archive::Stores.open(url)?))))
    }
}

impl ObjectStore for Gated {
    fn start(&self, request: Request, reply: Reply) -> Box<dyn Send + Sync> {
        let is_range = matches!(request, Request::Get { range: Some(_), .. });
        match &mut *self.0.held.lock().unwrap() {
            Some(held) if is_range => held.push(reply),
            _ if is_range && self.0.is_down.load(SeqCst) => reply.send(Err("it is down".into())),
            _ => return self.1.as_ref().unwrap().start(request, reply),
        }
        Box::new(())
    }
}

struct Rig {
    log: Log,
    gate: Arc<Gate>,
    dir: tempfile::TempDir,
}

impl Rig {
    fn new() -> Self {
        let (dir, gate) = (tempfile::tempdir().unwrap(), Arc::<Gate>::default());
        let options = hublog_core::Options::new().object_stores(Arc::new(Gated(gate.clone(), None)));
        let options = options.archive(Some(&format!("file://{}/archive", dir.path().display())));
        let options = options.local_bytes(Some(64 << 10)).durability(Durability::Buffered);
        Self { log: options.open(dir.path().join("log")).unwrap(), gate, dir }
    }

    /// Appends records that are then in the archive alone, which hangs.
    fn fill_and_hang(&self) -> Vec<u64> {
        let noise = || std::iter::repeat_with(|| fastrand::u8(..)).take(1000).collect::<Vec<_>>();
        let offsets = (0..RECORDS).map(|_| self.log.append("old", noise()).unwrap()).collect();
        self.log.compact().unwrap();
        *self.gate.held.lock().unwrap() = Some(Vec::new());
        offsets
    }

    /// Fails what has hung, and all that follows.
    fn fail(&self) {
        self.gate.is_down.store(true, SeqCst);
        self.gate.held.lock().unwrap().take();
    }

    fn driver(&self) -> (Driver<u64>, Receiver<()>) {
        let (signal, signals) = channel();
        (Driver::new(self.log.clone(), move || _ = signal.send(())), signals)
    }
}

fn eventually(mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < PATIENCE, "it never happened");
        std::thread::sleep(Duration::from_millis(2));
    }
}

#[test]
fn a_local_read_overtakes_more_hung_reads_than_a_driver_has_threads() {
    let rig = Rig::new();
    let (old, (driver, signals)) = (rig.fill_and_hang()[0], rig.driver());
    let new = rig.log.append("new", "").unwrap();
    for (token, offset) in (0..).zip([old; 20].into_iter().chain([new])) {
        driver.run(token, move |log| Ok(log.get(offset)?.unwrap().offset())).unwrap();
    }
    signals.recv_timeout(PATIENCE).unwrap();
    assert!(matches!(driver.drain()[..], [Event::Done { token: 20, result: Ok(found) }] if found == new));
    rig.fail();
    let mut events = Vec::new();
    eventually(|| {
        events.extend(driver.drain());
        events.len() == 20 && driver.archive_waits() == 0
    });
    let is_unavailable =
        |it: &_| matches!(it, Event::Done { result: Err(error), .. } if error.kind() == ErrorKind::Unavailable);
    assert!(events.iter().all(is_unavailable));
}

#[test]
fn a_live_subscription_that_the_archive_has_overtaken_waits_off_the_loop_and_loses_nothing() {
    let rig = Rig::new();
    let (driver, _signals) = rig.driver();
    let source = Prefetcher::<Offsets>::subscribe(&rig.log, Query::new(), false).unwrap();
    let poll = || source.poll(&driver, 0, Demand { items: 1, is_woken: true });
    let (offsets, mut seen) = (rig.fill_and_hang(), Vec::new());
    // Waiting here would end in an error.
    while let Polled::Chunk(chunk) = poll().unwrap() {
        seen.extend(chunk.0);
    }
    assert!(seen.len() < RECORDS && !source.caught_up().unwrap());
    rig.fail();
    let mut step = || {
        poll()
            .map(|polled| {
                if let Polled::Chunk(it) = polled {
                    seen.extend(it.0)
                }
            })
            .map(|()| seen.len())
    };
    eventually(|| step().is_err_and(|error| error.kind() == ErrorKind::Unavailable));
    rig.gate.is_down.store(false, SeqCst);
    eventually(|| step().is_ok_and(|count| count >= RECORDS));
    assert_eq!(seen, offsets);
}

#[test]
fn members_wait_off_the_loop_hold_up_no_other_group_and_go_on_afterwards() {
    let rig = Rig::new();
    let offsets = rig.fill_and_hang();
    let join = |group, query| rig.log.join(group, JoinOptions::new(query)).unwrap();
    let [member, handler] =
        ["member", "handler"].map(|it| join(it, Query::new().topic("old").start_at(Start::Earliest)));
    handler.take_ahead();
    assert!(matches!(member.poll_next(Waker::noop()), Poll::Pending));

    let local = join("local", Query::new().topic("new"));
    rig.log.append("new", "").unwrap();
    local.next_timeout(Some(PATIENCE)).unwrap().unwrap().ack().and_then(|()| local.flush()).unwrap();
    assert!(matches!(member.poll_next(Waker::noop()), Poll::Pending));

    rig.fail();
    assert_eq!(member.next_timeout(Some(PATIENCE)).err().unwrap().kind(), ErrorKind::Unavailable);
    assert!(handler.next_timeout(Some(Duration::from_millis(200))).unwrap().is_none());
    rig.gate.is_down.store(false, SeqCst);
    let take_all = |member: &Member| {
        let mut seen = Vec::new();
        eventually(|| {
            while seen.len() < RECORDS
                && let Ok(next) = member.next_timeout(Some(PATIENCE))
            {
                let delivery = next.unwrap();
                seen.push(delivery.record().offset());
                delivery.ack().unwrap();
            }
            seen.len() == RECORDS
        });
        seen
    };
    assert_eq!([take_all(&member), take_all(&handler)], [offsets.clone(), offsets]);
}

#[test]
fn an_erasure_removes_what_a_killed_upload_has_left_in_a_directory() {
    let rig = Rig::new();
    rig.log.append("users/alice", "secret").and_then(|_| rig.log.compact()).unwrap();
    let left = rig.dir.path().join("archive/objects/00000000000000000000-0000000000000001#1");
    std::fs::write(&left, "secret").unwrap();
    rig.log.erase(&Erasure::new().topic("users/alice")).unwrap();
    assert!(!left.exists());
}
