//! Opens the log that is served, and keeps an eye on it and on its node.

use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use hublog::cluster::{self, NodeRole, Status};
use hublog::internal::lock;
use hublog::{Error, ErrorKind, Log, Options, Result};

use super::{announce, spawn};
use crate::commands::open_to_read;
use crate::failure::{self, Failure};

/// The first attempt to join is short, so that the operator soon learns what the node waits for.
const FIRST_ATTEMPT: Duration = Duration::from_secs(2);
const LONGEST_ATTEMPT: Duration = Duration::from_secs(30);
const LOOK_EVERY: Duration = Duration::from_millis(100);
/// A status of the node that is older than this says nothing about it.
#[cfg(feature = "server")]
const STATUS_EXPIRES_AFTER: Duration = Duration::from_secs(3);
/// A standalone log's files are looked at so often.
const CHECK_EVERY: Duration = Duration::from_secs(1);

/// How the log comes to be open.
pub enum Opening {
    /// This process runs the node of this file.
    Node(PathBuf),
    /// Another process runs the node.
    Replica,
    Done,
}

#[cfg_attr(not(feature = "server"), expect(dead_code, reason = "only the HTTP server asks how a node is"))]
pub struct Node {
    name: Option<String>,
    log: OnceLock<Log>,
    latest: Mutex<Option<(Status, Instant)>>,
    has_caught_up: OnceLock<()>,
    /// What is wrong with a standalone log.
    problem: Mutex<Option<String>>,
}

fn may_pass(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::Timeout)
}

impl Node {
    pub fn new(name: Option<String>) -> Self {
        let (log, latest, has_caught_up, problem) = Default::default();
        Self { name, log, latest, has_caught_up, problem }
    }

    /// Opens a log that needs no waiting for, and creates it if it is missing.
    pub fn open_now(&self, dir: &Path) -> Result<()> {
        let is_new = !dir.join("manifest").exists();
        _ = self.log.set(Options::new().open(dir)?);
        if is_new {
            announce(&format!("created a new log in {}", dir.display()));
        }
        Ok(())
    }

    /// `None` until the node has been admitted to its cluster.
    pub fn log(&self) -> Option<&Log> {
        self.log.get()
    }

    pub fn close(&self) -> Result<()> {
        self.log().map_or(Ok(()), Log::close)
    }

    /// Returns what has stopped the node for good.
    pub fn run(self: &Arc<Self>, dir: &Path, opening: &Opening) -> Result<Infallible, Failure> {
        let log = match (self.log(), opening) {
            (Some(log), _) => log.clone(),
            (None, Opening::Node(file)) => open_patiently(dir, Options::new().cluster(file))?,
            (None, _) => open_patiently(dir, Options::new().replica(true))?,
        };
        let (log, node) = (self.log.get_or_init(|| log), self.clone());
        if !log.is_replica() {
            return Ok(self.watch_files(log)?);
        }
        spawn("hublog-catch-up", move || node.catch_up())?;
        self.watch(log).map_err(|error| match error.kind() {
            ErrorKind::Diverged => Failure::new(failure::Status::Damaged, error.to_string()),
            _ => error.into(),
        })
    }

    /// Returns when the log can no longer be read. While only writes fail, that is a matter for `/health`.
    fn watch_files(&self, log: &Log) -> Result<Infallible> {
        loop {
            let checked = log.check_files();
            if log.next_offset().is_err() {
                checked.clone()?;
            }
            let problem = checked.as_ref().err().map(|error| format!("the log takes no appends: {}", error.code()));
            let is_damaged = log.healing().is_ok_and(|(files, ..)| !files.is_empty());
            let problem = problem.or(is_damaged.then(|| "the log is damaged; run `hublog verify`".to_owned()));
            if std::mem::replace(&mut *lock(&self.problem), problem.clone()) != problem {
                let state = problem.unwrap_or("the log is well again".into());
                announce(&checked.map_or_else(|error| format!("error: {error}"), |()| state));
            }
            thread::sleep(CHECK_EVERY);
        }
    }

    fn catch_up(&self) {
        while let Some(log) = self.log() {
            match log.catch_up() {
                Ok(()) => {
                    announce("caught up with the cluster");
                    return self.has_caught_up.set(()).unwrap_or_default();
                }
                Err(error) if may_pass(&error) => {
                    announce(&format!("waiting: {error}"));
                    thread::sleep(LOOK_EVERY);
                }
                Err(_) => return,
            }
        }
    }

    fn watch(&self, log: &Log) -> Result<Infallible> {
        let mut announced = String::new();
        loop {
            let state = match cluster::status(log) {
                Ok(Some(status)) => {
                    let problem =
                        status.problem.as_ref().filter(|_| !status.writable || self.has_caught_up.get().is_some());
                    let state = describe(&status) + &problem.map_or(String::new(), |problem| format!("; {problem}"));
                    *lock(&self.latest) = Some((status, Instant::now()));
                    state
                }
                Ok(None) => return Err(Error::new(ErrorKind::Internal, "the log is not a replica")),
                Err(error) if may_pass(&error) => format!("the node does not answer: {error}"),
                Err(error) => return Err(error),
            };
            if state != announced {
                announce(&state);
                announced = state;
            }
            thread::sleep(LOOK_EVERY);
        }
    }
}

#[cfg(feature = "server")]
impl Node {
    pub fn name(&self) -> Option<String> {
        self.name.clone().or_else(|| Some(self.status()?.name))
    }

    /// `None` unless the node has answered lately.
    pub fn status(&self) -> Option<Status> {
        let latest = lock(&self.latest);
        latest.as_ref().filter(|(_, at)| at.elapsed() < STATUS_EXPIRES_AFTER).map(|(status, _)| status.clone())
    }

    /// Whether clients should be sent to this node, and if not, why.
    pub fn health(&self) -> Result<(), String> {
        if !self.log().ok_or("the node has not joined its cluster")?.is_replica() {
            return lock(&self.problem).clone().map_or(Ok(()), Err);
        }
        let status = self.status().ok_or("the node does not answer")?;
        match status.problem {
            _ if status.writable && self.has_caught_up.get().is_none() => Err("the node is catching up".to_owned()),
            Some(problem) => Err(format!("the node cannot be relied on: {problem}")),
            None if !status.writable => Err("the node has no leader".to_owned()),
            None => Ok(()),
        }
    }
}

/// How many records the directory has, if it is a standalone log.
fn standalone_records(dir: &Path) -> Option<u64> {
    let info = open_to_read(dir).and_then(|log| log.info()).ok()?;
    info.node.is_none().then_some(info.records)
}

fn open_patiently(dir: &Path, options: Options) -> Result<Log, Failure> {
    let mut attempt = FIRST_ATTEMPT;
    loop {
        let (started, place, standalone) = (Instant::now(), dir.display(), standalone_records(dir));
        match options.clone().timeout(attempt).open(dir) {
            Err(error) if may_pass(&error) => announce(&format!("waiting: {error}")),
            Err(error) => {
                let kept = standalone_records(dir).map(|records| {
                    format!("{place} is left as it is, with {records} records; `hublog read` prints them.")
                });
                return Err(Failure::from(error).note_if_any(kept.as_deref()));
            }
            Ok(log) => {
                if let Some(records) = standalone {
                    announce(&format!("the standalone log in {place}, with {records} records, is now the cluster's"));
                }
                return Ok(log.with_timeout(LONGEST_ATTEMPT));
            }
        }
        thread::sleep(FIRST_ATTEMPT.saturating_sub(started.elapsed()));
        attempt = (2 * attempt).min(LONGEST_ATTEMPT);
    }
}

fn describe(status: &Status) -> String {
    let Status { role, term, .. } = status;
    let standing = match (role, &status.leader) {
        (NodeRole::Edge, _) if status.writable => return "now edge, in touch with the leader".to_owned(),
        (NodeRole::Edge, _) => return "now edge, out of touch with the leader".to_owned(),
        (NodeRole::Leader, _) if status.writable => String::new(),
        (NodeRole::Leader, _) => ", not taking appends yet".to_owned(),
        (_, Some(leader)) => format!(", led by {leader}"),
        (_, None) => ", with no leader".to_owned(),
    };
    format!("now {} in term {term}{standing}", role.name())
}
