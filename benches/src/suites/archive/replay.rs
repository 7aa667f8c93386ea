//! Reading a whole archive, beside downloading its objects.

use std::time::Instant;

use anyhow::{Result, ensure};
use hublog::{Batch, Log, Message, Query};

use super::{evict, open_cold, options};
use crate::minio::Minio;
use crate::report::{Entrant, Row, Unit};
use crate::rounds::interleave;
use crate::stores;
use crate::suites::Run;
use crate::workload::{self, Tally};

const ONE: Entrant = Entrant::Limit("curl, one object at a time");
const FOUR: Entrant = Entrant::Limit("curl, four at a time");
const ENTRANTS: [Entrant; 3] = [Entrant::Hublog, ONE, FOUR];

/// `prefix` ends the row's name too.
pub fn of(run: &Run, minio: &Minio, log: &Log, prefix: &str, what: &str) -> Result<Row> {
    evict(log)?;
    let records = log.info()?.records;
    let replay = || {
        let (cold, mut tally, started) = (open_cold(log.path())?, Tally::default(), Instant::now());
        stores::hublog::read(&cold, Query::new(), &mut tally)?;
        let seconds = started.elapsed().as_secs_f64();
        ensure!(tally.records() == records, "the replay came back short");
        // Bytes that are fetched twice must not count twice.
        let stored_bytes = cold.info()?.archive.map_or(0, |archive| archive.size_bytes);
        Ok(cold.metrics()?.downloaded_bytes.min(stored_bytes) as f64 / seconds)
    };
    let trial = |index: usize, _| match ENTRANTS[index] {
        Entrant::Hublog => replay(),
        limit => {
            // A leader deletes the objects that it has replaced half a minute later, which may be just now.
            let download = || minio.download_rate(prefix, if limit == ONE { 1 } else { 4 });
            download().or_else(|_| download())
        }
    };
    let samples = interleave(&ENTRANTS, |_| run.size(3, 1), trial)?;
    let (name, work) = (format!("archive-replay-{prefix}"), format!("replaying archived {what}: bytes of objects"));
    let row = Row::new(&name, &work, Unit::BytesPerSecond, ENTRANTS.into_iter().zip(samples));
    let faster = if row.limits[ONE.name()] > row.limits[FOUR.name()] { ONE } else { FOUR };
    Ok(row.aiming_at(0.5, faster))
}

pub fn of_noise(run: &Run, minio: &Minio) -> Result<Row> {
    const PREFIX: &str = "noise";
    let (dir, mut batch, mut data) = (run.scratch.child()?, Batch::new(), [0; 1000]);
    let (log, mut random) =
        (options(run).archive(Some(&minio.url(PREFIX))).open(dir.path())?, fastrand::Rng::with_seed(1));
    for numbers in workload::batches(run.size(1_000_000, 2000)) {
        for number in numbers {
            random.fill(&mut data);
            batch.push(&Message::new(workload::topic(number), &data))?;
        }
        log.commit(&mut batch)?;
    }
    let row = of(run, minio, &log, PREFIX, "records that do not compress")?;
    log.close()?;
    minio.remove(PREFIX).map(|()| row)
}
