//! A producer and a subscriber in a node's process. They write down what they were told, for `history.rs` to judge.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use hublog_core::{Batch, Conditions, Erasure, ErrorKind, Keep, Log, Message, Put, Query, Result, Scope, Ticket, When};

use super::eventually;

/// The producer's topic. Its records are its name and a number.
pub const TOPIC: &str = "history";
const IN_FLIGHT: u64 = 6;
/// Short enough for an outage to leave appends failed or unknown.
const TIMEOUT: Duration = Duration::from_millis(700);
/// Leaves the processor to the other tests.
const PAUSE: Duration = Duration::from_millis(15);

/// Whether the append also puts its number under the producer's name. The others are `unique`.
pub fn is_put(number: u64) -> bool {
    !number.is_multiple_of(5)
}

struct Shared {
    log: Log,
    file: File,
    acks: AtomicU64,
    is_stopping: AtomicBool,
}

pub struct Workload(Arc<Shared>, Vec<JoinHandle<()>>);

impl Workload {
    /// The producer is named as its file is.
    pub fn start(log: &Log, history: &Path, has_chores: bool) -> Self {
        let file = File::options().create_new(true).append(true).open(history).unwrap();
        let shared = Arc::new(Shared { log: log.clone(), file, acks: 0.into(), is_stopping: false.into() });
        let (producer, subscriber) = (shared.clone(), shared.clone());
        let name = history.file_name().unwrap().to_str().unwrap().to_owned();
        let mut threads =
            vec![thread::spawn(move || producer.produce(&name)), thread::spawn(move || subscriber.subscribe())];
        threads.extend(has_chores.then(|| shared.clone()).map(|it| thread::spawn(move || it.do_chores())));
        Self(shared, threads)
    }

    pub fn await_acks(&self, count: u64) {
        let wanted = self.0.acks.load(Ordering::SeqCst) + count;
        eventually("appends are acknowledged", || self.0.acks.load(Ordering::SeqCst) >= wanted);
    }

    pub fn stop(self) {
        self.0.is_stopping.store(true, Ordering::SeqCst);
        self.1.into_iter().for_each(|thread| thread.join().unwrap());
    }
}

impl Shared {
    fn note(&self, line: String) {
        (&self.file).write_all((line + "\n").as_bytes()).unwrap();
    }

    fn submit(&self, name: &str, number: u64) -> Result<Ticket> {
        let (value, mut batch) = (format!("{name} {number}"), Batch::new());
        let conditions = Conditions::new().unique(!is_put(number));
        batch.push_with(&Message::new(TOPIC, &value).id(&*value), conditions).unwrap();
        if is_put(number) {
            batch.put(&Put::new(name, &number.to_string())).unwrap();
        }
        self.log.with_timeout(TIMEOUT).submit(&mut batch)
    }

    fn produce(&self, name: &str) {
        for first in (0..).step_by(IN_FLIGHT as usize).take_while(|_| !self.is_stopping.load(Ordering::SeqCst)) {
            let started = Instant::now();
            let tickets: Vec<_> = (first..first + IN_FLIGHT).map(|number| self.submit(name, number)).collect();
            for (number, ticket) in (first..).zip(tickets) {
                let log = self.log.with_timeout(TIMEOUT.saturating_sub(started.elapsed()));
                match ticket.and_then(|ticket| log.wait(&ticket)) {
                    Ok(offsets) => {
                        self.note(format!("ok {} {name} {number}", offsets.start));
                        self.acks.fetch_add(1, Ordering::SeqCst);
                    }
                    Err(error) if error.kind() == ErrorKind::OutcomeUnknown => self.note("unknown".to_owned()),
                    Err(_) => self.note(format!("failed {name} {number}")),
                }
            }
            thread::sleep(PAUSE);
        }
    }

    /// Has each node thin and pack the history's segments at its own times. The nodes have to agree on what is left.
    fn do_chores(&self) {
        let log = self.log.with_timeout(TIMEOUT);
        for number in (0..).take_while(|_| !self.is_stopping.load(Ordering::SeqCst)) {
            // Any of them may fail in an outage.
            let _ = match number % 12 {
                0 => log.retention().set(&Scope::Topic("room".into()), Keep { max_records: Some(2), max_age: None }),
                3 => log.schedule(&Message::new("room", "due"), When::After(10 * PAUSE), None).map(drop),
                7 => log.erase(&Erasure::new().topic("user")).map(drop),
                11 => log.compact().map(drop),
                _ => log.append(["room", "user"][number % 2], "chore").map(drop),
            };
            thread::sleep(20 * PAUSE);
        }
    }

    fn subscribe(&self) {
        while let Err(error) = self.follow() {
            // The others are what a disk without power gives, and one with damage until that is mended.
            let is_expected = matches!(error.kind(), ErrorKind::Trimmed | ErrorKind::Io | ErrorKind::Corrupt);
            if !is_expected && !error.to_string().starts_with("the archive") {
                return self.note(format!("error {error}"));
            }
            self.note("gap".to_owned());
            thread::sleep(PAUSE);
        }
    }

    fn follow(&self) -> Result<()> {
        let mut subscription = self.log.subscribe(Query::new().topic(TOPIC).last(100))?;
        while !self.is_stopping.load(Ordering::SeqCst) {
            for record in subscription.next_batch(256, Some(Duration::from_millis(50)))? {
                self.note(format!("saw {} {}", record.offset(), String::from_utf8_lossy(record.data())));
            }
        }
        Ok(())
    }
}
