//! A bridge that runs beside a test, and what the tests ask of logs.

use std::fs;
use std::process::Command;

use hublog::{Log, Query, Record};
use rustix::process::Signal;
use tempfile::NamedTempFile;

use super::broker::Kafka;
use crate::process::{Process, wait_until};
use crate::sandbox::{Sandbox, assert_has};

pub struct Bridge {
    process: Option<Process>,
    said: NamedTempFile,
}

impl Bridge {
    /// `arguments` begin with the directory.
    pub fn command(sandbox: &Sandbox, kafka: &Kafka, arguments: &str) -> Command {
        let mut command =
            sandbox.command(&format!("bridge {arguments} --brokers {} --kafka-topic {}", kafka.brokers, kafka.topic));
        command.args(kafka.config_file.iter().flat_map(|file| ["--kafka-config", file]));
        command
    }

    pub fn start(sandbox: &Sandbox, kafka: &Kafka, arguments: &str) -> Self {
        Self::spawn(Self::command(sandbox, kafka, arguments))
    }

    pub fn spawn(mut command: Command) -> Self {
        let said = NamedTempFile::new().unwrap();
        Self { process: Some(Process(command.stderr(said.reopen().unwrap()).spawn().unwrap())), said }
    }

    pub fn said(&self) -> String {
        fs::read_to_string(&self.said).unwrap()
    }

    #[track_caller]
    pub fn await_saying(&self, phrase: &str) {
        wait_until(|| self.said().contains(phrase));
    }

    pub fn signal(&self, signal: Signal) {
        self.process.as_ref().unwrap().signal(signal);
    }

    #[track_caller]
    pub fn stop(self) -> String {
        self.signal(Signal::TERM);
        self.await_exit(0, &["stopped"])
    }

    #[track_caller]
    pub fn await_exit(mut self, status: i32, phrases: &[&str]) -> String {
        assert_eq!(self.process.take().unwrap().outcome().0.status.code(), Some(status));
        assert_has(&self.said(), phrases);
        self.said()
    }
}

impl Drop for Bridge {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("--- the bridge said\n{}", self.said());
        }
    }
}

pub fn open(sandbox: &Sandbox, name: &str) -> Log {
    hublog::open(sandbox.path(name)).unwrap()
}

pub fn records(log: &Log) -> Vec<Record> {
    log.read(Query::new()).unwrap().map(Result::unwrap).collect()
}

pub fn data(records: &[Record]) -> Vec<&str> {
    records.iter().map(|record| str::from_utf8(record.data()).unwrap()).collect()
}

/// The log's records, once it has this many. More is a failure.
#[track_caller]
pub fn await_records(log: &Log, count: usize) -> Vec<Record> {
    wait_until(|| log.read(Query::new()).unwrap().count() >= count);
    let records = records(log);
    assert_eq!(records.len(), count);
    records
}

/// The offset in the log before which `to-kafka` has sent everything.
pub fn sent_until(log: &Log, kafka: &Kafka) -> u64 {
    let entry = log.state().get(&format!("bridge/to-kafka/{}/cursor", kafka.topic)).unwrap();
    entry.map_or(0, |entry| String::from_utf8(entry.value).unwrap().parse::<hublog::Cursor>().unwrap().offset())
}

#[track_caller]
pub fn await_sent(log: &Log, kafka: &Kafka, offset: u64) {
    wait_until(|| sent_until(log, kafka) > offset);
}

/// The numbers of a test: record `n` has the data `n`, and one of seven topics.
pub fn topic_of(number: usize) -> String {
    format!("rooms/{}", number % 7)
}

/// Checks that each topic has all of its numbers below `count`, in order.
#[track_caller]
pub fn assert_in_order<'a>(count: usize, data: impl IntoIterator<Item = &'a str>) {
    let mut found = vec![Vec::new(); 7];
    data.into_iter()
        .map(|text| text.trim().parse::<usize>().unwrap())
        .for_each(|number| found[number % 7].push(number));
    for (topic, found) in found.iter().enumerate() {
        assert!(found.iter().copied().eq((topic..count).step_by(7)), "topic {topic} has {found:?}");
    }
}
