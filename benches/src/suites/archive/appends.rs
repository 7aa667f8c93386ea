//! The disk and the appends of a log that grows to ten times its local limit.

use std::sync::mpsc::{RecvTimeoutError, channel};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use hublog::{Batch, Durability, Log};

use super::{options, push_all};
use crate::corpus::{self, Event};
use crate::minio::Minio;
use crate::report::figures::figure;
use crate::report::{Entrant, Row, Unit};
use crate::rounds::interleave;
use crate::suites::Run;
use crate::workload::BATCH_RECORDS;

const PLAIN: Entrant = Entrant::Peer("hublog with no archive");
const ENTRANTS: [Entrant; 2] = [Entrant::Hublog, PLAIN];
const LOOK_EVERY: Duration = Duration::from_millis(20);

/// A name, the words for it, the durability, and the bytes a second if it is paced.
const WAYS: [(&str, &str, Durability, Option<f64>); 3] = [
    ("synced", "synced batches", Durability::Sync, None),
    ("buffered", "buffered batches at full speed", Durability::Buffered, None),
    ("steady", "buffered batches at 30 MB/s", Durability::Buffered, Some(30e6)),
];

pub fn measure(run: &Run, minio: &Minio) -> Result<Vec<Row>> {
    let (quakes, local_bytes, mut rows) = (corpus::earthquakes()?, run.size(64 << 20, 512 << 10), Vec::new());
    for (name, words, durability, pace) in WAYS {
        let trial = |index: usize, round: usize| {
            let (dir, prefix, has_archive) = (run.scratch.child()?, format!("{name}{round}"), ENTRANTS[index] != PLAIN);
            dir.warm_memory(10 * local_bytes)?;
            dir.settle()?;
            let options = options(run).durability(durability);
            let url = has_archive.then(|| minio.url(&prefix));
            let log =
                options.archive(url.as_deref()).local_bytes(has_archive.then_some(local_bytes)).open(dir.path())?;
            let figures = with_peak_disk(&log, || append(&log, &quakes, 10 * local_bytes, pace))?;
            ensure!(!log.info()?.archive.is_some_and(|archive| archive.is_failing), "the archive has failed");
            log.close()?;
            has_archive.then(|| minio.remove(&prefix)).transpose().map(|_| figures)
        };
        let trials = interleave(&ENTRANTS, |_| if run.quick || pace.is_some() { 1 } else { 3 }, trial)?;
        let row = |at: usize, suffix: &str, what: &str, unit| {
            let samples = trials.iter().map(|trials| trials.iter().map(|figures| figures[at]).collect());
            let work =
                format!("ten times a `local_bytes` of {}, {words}: {what}", figure(local_bytes as f64, Unit::Bytes));
            Row::new(&format!("archive-appends-{name}-{suffix}"), &work, unit, ENTRANTS.into_iter().zip(samples))
        };
        rows.push(row(0, "rate", "records", Unit::PerSecond).aiming_at(0.8, PLAIN));
        rows.push(row(1, "disk", "peak local disk", Unit::Bytes).at_most(1.25 * local_bytes as f64));
    }
    Ok(rows)
}

/// Returns the records for each second that it has not slept.
fn append(log: &Log, quakes: &[Event], total_bytes: u64, pace: Option<f64>) -> Result<f64> {
    let (started, mut batch, mut busy) = (Instant::now(), Batch::new(), Duration::ZERO);
    let (mut chunks, mut done_bytes, mut records) = (quakes.chunks(BATCH_RECORDS as usize).cycle(), 0, 0);
    while let Some(chunk) = chunks.next().filter(|_| done_bytes < total_bytes) {
        let began = Instant::now();
        done_bytes += push_all(&mut batch, chunk)?;
        log.commit(&mut batch)?;
        (busy, records) = (busy + began.elapsed(), records + chunk.len());
        if let Some(pace) = pace {
            thread::sleep(Duration::from_secs_f64(done_bytes as f64 / pace).saturating_sub(started.elapsed()));
        }
    }
    Ok(records as f64 / busy.as_secs_f64())
}

fn with_peak_disk(log: &Log, work: impl FnOnce() -> Result<f64>) -> Result<[f64; 2]> {
    let (working, finished) = channel::<()>();
    thread::scope(|scope| {
        let watcher = scope.spawn(move || {
            let mut peak_bytes = 0;
            while finished.recv_timeout(LOOK_EVERY) == Err(RecvTimeoutError::Timeout) {
                peak_bytes = log.info()?.disk_bytes.max(peak_bytes);
            }
            anyhow::Ok(log.info()?.disk_bytes.max(peak_bytes))
        });
        let figure = work();
        drop(working);
        Ok([figure?, watcher.join().map_err(|_| anyhow!("the watcher panicked"))?? as f64])
    })
}
