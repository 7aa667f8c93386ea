//! The commands that a node's [`Puppet`](super::puppet::Puppet) takes.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use hublog_core::{Log, Options, Put, Query, Result, faults};

use super::stage::Stage;
use super::workload::Workload;
use super::{PATIENCE, open_with, os};

#[test]
#[ignore = "other tests run it as their child process"]
fn serves_a_puppet() {
    let Some(stage) = Stage::enter() else { return };
    let mut actor = Actor { options: Options::new().timeout(PATIENCE), log: None, workload: None };
    stage.serve(|stage, words| actor.obey(stage, words));
}

struct Actor {
    options: Options,
    log: Option<Log>,
    workload: Option<Workload>,
}

impl Actor {
    fn log(&self) -> &Log {
        self.log.as_ref().unwrap()
    }

    fn obey(&mut self, stage: &Stage, words: &[&str]) -> Result<u64> {
        let number = |word: &str| word.parse::<u64>().unwrap();
        match *words {
            ["segment_bytes", size] => self.options = self.options.clone().segment_bytes(number(size)),
            ["max_records", count] => self.options = self.options.clone().max_records(Some(number(count))),
            ["follow_as_nobody"] => {
                os::become_nobody().unwrap();
                self.log = Some(
                    self.options
                        .clone()
                        .read_only(true)
                        .connector(hublog_cluster::connector(None)?)
                        .open(&stage.path)?,
                );
            }
            ["await_record", offset] => {
                let record = self.log().subscribe(Query::new().start(number(offset)))?.next_timeout(Some(PATIENCE))?;
                return Ok(record.unwrap().offset());
            }
            ["retain"] => self.log().apply_retention()?,
            ["open", file, route] => {
                self.log = Some(open_with(&self.options, file.as_ref(), route.parse().ok(), &stage.path)?);
            }
            ["append", data] => return self.log().append("t", data),
            ["append_within", ms, data] => {
                return self.log().with_timeout(Duration::from_millis(number(ms))).append("t", data);
            }
            ["put", key, value] => return self.log().state().put(key, value),
            ["hold", key] => return self.log().state().put_with(&Put::new(key, "held").ephemeral(true)),
            ["catch_up"] => self.log().catch_up()?,
            ["close"] => self.log().close()?,
            ["hosts"] => return Ok(thread_names().any(|name| name == "hublog-write\n").into()),
            ["heap_kib"] => return Ok(heap_kib()),
            ["work", history, chores] => {
                self.workload = Some(Workload::start(self.log(), history.as_ref(), chores == "true"))
            }
            ["await_acks", count] => self.workload.as_ref().unwrap().await_acks(number(count)),
            ["rest"] => self.workload.take().into_iter().for_each(Workload::stop),
            ["fail", step, passing, failing] => fail(step.to_owned(), number(passing), number(failing)),
            ["follow"] => return crate::journal_steps::follow_the_new_leader(stage),
            ["load", name, notes] => crate::engine_rig::load::start(self.log(), name, notes.as_ref())?,
            ["shift_clock", seconds] => faults::shift_process_clock(seconds.parse::<i64>().unwrap() * 1_000_000),
            ["failures"] => return Ok(FAILURES.load(Ordering::SeqCst)),
            _ => panic!("{words:?} is not a command"),
        }
        Ok(0)
    }
}

static FAILURES: AtomicU64 = AtomicU64::new(0);

/// Of the steps with that name (or of `any`), lets some pass, fails some, and lets the rest pass.
fn fail(wanted: String, passing: u64, failing: u64) {
    let count = AtomicU64::new(0);
    std::mem::forget(faults::install("/".as_ref(), move |step, _| {
        let is_wanted = wanted == step || wanted == "any";
        if is_wanted && (passing..passing + failing).contains(&count.fetch_add(1, Ordering::SeqCst)) {
            FAILURES.fetch_add(1, Ordering::SeqCst);
            return Err(std::io::Error::from_raw_os_error(libc::EIO));
        }
        Ok(())
    }));
}

fn thread_names() -> impl Iterator<Item = String> {
    let tasks = std::fs::read_dir("/proc/self/task").unwrap();
    tasks.filter_map(|task| std::fs::read_to_string(task.ok()?.path().join("comm")).ok())
}

/// The resident memory that is no file's.
fn heap_kib() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    status.split_once("RssAnon:").unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
}
