#[path = "traces.rs"]
mod traces;

use std::path::Path;
use std::sync::{Mutex, mpsc};
use std::time::{Duration, Instant};

use hublog_core::{Durability, ErrorKind, Log, Message, Options, Query, Result, faults};
use tempfile::TempDir;
pub use traces::files_in;

pub const LONG: Option<Duration> = Some(Duration::from_secs(60));

/// In memory where that is possible, since these tests do not depend on what a sync achieves.
pub fn directory() -> TempDir {
    tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap()
}

pub fn buffered() -> Options {
    Options::new().durability(Durability::Buffered)
}

pub fn fresh(options: Options) -> (Log, TempDir) {
    let directory = directory();
    (options.open(directory.path()).unwrap(), directory)
}

/// Appends a record whose data is its id.
pub fn append_id(log: &Log, id: &str) -> u64 {
    log.append_message(&Message::new("t", id).id(id)).unwrap()
}

pub fn texts(log: &Log, query: Query) -> Vec<String> {
    log.read(query).unwrap().map(|record| String::from_utf8(record.unwrap().data().to_vec()).unwrap()).collect()
}

#[track_caller]
pub fn kind<T>(result: Result<T>) -> ErrorKind {
    result.err().expect("the call should have failed").kind()
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < LONG.unwrap(), "never came true: {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Holds up every thread that comes to a chosen step of the engine, until it is dropped.
pub struct Barrier {
    reached: mpsc::Receiver<()>,
    _lifted_on_drop: mpsc::Sender<()>,
    _hook: faults::Installed,
}

impl Barrier {
    pub fn before(log: &Log, is_chosen: impl Fn(&str, &Path) -> bool + Send + Sync + 'static) -> Self {
        let ((reach, reached), (lift, lifted)) = (mpsc::channel(), mpsc::channel());
        let lifted = Mutex::new(lifted);
        let hook = faults::install(log.path(), move |step, path| {
            if is_chosen(step, path) {
                let _ = (reach.send(()), lifted.lock().unwrap().recv());
            }
            Ok(())
        });
        Self { reached, _lifted_on_drop: lift, _hook: hook }
    }

    #[track_caller]
    pub fn await_arrival(&self) {
        self.reached.recv_timeout(LONG.unwrap()).expect("no thread came to the step");
    }
}

struct NoUpkeep;

impl faults::Observer for NoUpkeep {
    fn operate(
        &self,
        _: faults::Operation,
        _: &Path,
        perform: &mut dyn FnMut() -> std::io::Result<()>,
    ) -> std::io::Result<()> {
        perform()
    }

    fn holds_upkeep(&self) -> bool {
        true
    }
}

/// The background of the log's handles in this process sits still until the result is dropped.
pub fn hold_upkeep(directory: &Path) -> faults::Observing {
    faults::observe(directory, std::sync::Arc::new(NoUpkeep))
}

/// The size of the segments, the base and the indexes.
pub fn stored_bytes(log: &Log) -> u64 {
    ["segments", "base", "index"].iter().flat_map(|name| files_in(&log.path().join(name))).map(|(_, size)| size).sum()
}

/// The files that have a text, be it in a compressed frame.
pub fn files_with(directory: &Path, text: &str) -> Vec<std::path::PathBuf> {
    traces::files_where(directory, |bytes| memchr::memmem::find(bytes, text.as_bytes()).is_some())
}

pub fn keep_last(log: &Log, prefix: &str, count: u64) {
    let keep = hublog_core::Keep { max_records: Some(count), max_age: None };
    log.retention().set(&hublog_core::Scope::Prefix(prefix.into()), keep).unwrap();
}
