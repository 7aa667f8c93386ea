//! Follows Kafka's acknowledgements, which come in order only within a partition, to the cursor up to which all are in.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use hublog::Cursor;
use rdkafka::ClientContext;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{DeliveryResult, ProducerContext};

use super::IDLE_TICK;
use super::client::Reporter;

/// Goes with a record to the client, and comes back with its outcome.
pub struct Receipt {
    /// The number of the run that it is in.
    pub run: u64,
    pub size_bytes: usize,
}

/// Records that were sent one after the other.
#[derive(Default)]
struct Run {
    acknowledged: usize,
    /// Once it is closed: how many it has, and the cursor after them.
    end: Option<(usize, Cursor)>,
}

#[derive(Clone, Copy)]
pub struct Refusal {
    pub code: RDKafkaErrorCode,
    /// Of all the records that failed so, which is a batch or more.
    pub size_bytes: usize,
}

#[derive(Default)]
pub struct Progress {
    runs: VecDeque<Run>,
    first_run: u64,
    /// Kafka has everything before this.
    pub cursor: Option<Cursor>,
    pub acknowledged: u64,
    pub failed: u64,
    pub refusal: Option<Refusal>,
}

impl Progress {
    fn run(&mut self, number: u64) -> &mut Run {
        let index = (number - self.first_run) as usize;
        if index >= self.runs.len() {
            self.runs.resize_with(index + 1, Run::default);
        }
        &mut self.runs[index]
    }

    pub fn close_run(&mut self, number: u64, count: usize, cursor: Cursor) {
        self.run(number).end = Some((count, cursor));
        self.advance();
    }

    fn advance(&mut self) {
        while let Some(&Run { acknowledged, end: Some((count, cursor)) }) = self.runs.front()
            && acknowledged == count
        {
            self.runs.pop_front();
            self.first_run += 1;
            self.cursor = Some(cursor);
        }
    }
}

pub struct Tracker {
    pub reporter: Reporter,
    progress: Mutex<Progress>,
    run_finished: Condvar,
}

impl Tracker {
    pub fn new(reporter: Reporter) -> Self {
        Self { reporter, progress: Mutex::default(), run_finished: Condvar::new() }
    }

    pub fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits a moment at most for the oldest run to be acknowledged. Returns whether all are.
    pub fn wait(&self) -> bool {
        let mut progress = self.progress();
        if !progress.runs.is_empty() {
            progress = self.run_finished.wait_timeout(progress, IDLE_TICK).unwrap_or_else(PoisonError::into_inner).0;
        }
        progress.runs.is_empty()
    }
}

impl ProducerContext for Tracker {
    type DeliveryOpaque = Box<Receipt>;

    fn delivery(&self, result: &DeliveryResult<'_>, receipt: Box<Receipt>) {
        use RDKafkaErrorCode::{Fatal, PurgeInflight, PurgeQueue};
        let mut progress = self.progress();
        let Err((error, _)) = result else {
            let first_run = progress.first_run;
            progress.acknowledged += 1;
            progress.run(receipt.run).acknowledged += 1;
            progress.advance();
            if progress.first_run != first_run {
                self.run_finished.notify_one();
            }
            return;
        };
        progress.failed += 1;
        // After one failure the client gives up all the other records.
        if let Some(code) =
            error.rdkafka_error_code().filter(|code| !matches!(code, PurgeQueue | PurgeInflight | Fatal))
        {
            let refusal = progress.refusal.get_or_insert(Refusal { code, size_bytes: 0 });
            if refusal.code == code {
                refusal.size_bytes += receipt.size_bytes;
            }
        }
    }
}

impl ClientContext for Tracker {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        self.reporter.log(level, facility, message);
    }

    fn error(&self, error: KafkaError, reason: &str) {
        self.reporter.error(error, reason);
    }
}
