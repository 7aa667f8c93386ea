//! The requests and the time of a first seek in archived history.

use std::time::{Instant, SystemTime};

use anyhow::{Context, Result, ensure};
use hublog::{Batch, Message, Query};

use super::{evict, open_cold, options};
use crate::minio::Minio;
use crate::report::figures::count_label;
use crate::report::{Entrant, Row, Unit};
use crate::suites::Run;
use crate::workload::{self, OwnNames};

const PREFIX: &str = "seeks";
const MOST_REQUESTS: f64 = 4.0;

struct Probe {
    number: u64,
    offset: u64,
    time: SystemTime,
}

type Seek = fn(&Probe) -> Query;

const WAYS: [(&str, Seek); 3] = [
    ("offset", |probe| Query::new().start(probe.offset)),
    ("time", |probe| Query::new().since(probe.time)),
    ("id", |probe| Query::new().after_id(workload::id(probe.number - 1))),
];

pub fn measure(run: &Run, minio: &Minio) -> Result<Vec<Row>> {
    let ((records, probe_count), dir) = (run.size((100_000_000, 101), (30_000, 3)), run.scratch.child()?);
    let log = options(run).archive(Some(&minio.url(PREFIX))).open(dir.path())?;
    let mut batch = Batch::new();
    for numbers in workload::batches(records) {
        for number in numbers {
            batch.push(&Message::new(workload::topic(number), &number.to_le_bytes()).id(OwnNames::of(number).id()))?;
        }
        log.commit(&mut batch)?;
    }
    log.wait_indexed()?;
    let mut random = fastrand::Rng::with_seed(1);
    let probe = |number| {
        let record = log.find(&workload::id(number))?.context("an id was not found")?;
        Ok(Probe { number, offset: record.offset(), time: record.timestamp() })
    };
    let probes = (0..probe_count).map(|_| random.u64(1..records)).map(probe).collect::<Result<Vec<_>>>()?;
    evict(&log)?;
    log.close()?;

    let mut rows = Vec::new();
    for (way, query) in WAYS {
        let (mut most_requests, mut seconds) = (0, Vec::new());
        for probe in &probes {
            let (cold, started) = (open_cold(dir.path())?, Instant::now());
            let found = cold.read(query(probe).limit(1))?.try_next()?.context("a seek found nothing")?;
            seconds.push(started.elapsed().as_secs_f64());
            // A batch has one time.
            let is_right = found.timestamp() == probe.time && (way == "time" || found.offset() == probe.offset);
            let requests = cold.metrics()?.archive_requests;
            ensure!(is_right && requests > 0, "a seek by {way} found another record, or one on this disk");
            most_requests = most_requests.max(requests);
        }
        let row = |name: &str, what: &str, unit, samples| {
            let work = format!("a cold seek by {way} in {} archived records: {what}", count_label(records));
            Row::new(&format!("archive-seek-{way}-{name}"), &work, unit, [(Entrant::Hublog, samples)])
        };
        rows.push(row("requests", "the most requests", Unit::Count, vec![most_requests as f64]).at_most(MOST_REQUESTS));
        rows.push(row("time", "time", Unit::Seconds, seconds));
    }
    minio.remove(PREFIX).map(|()| rows)
}
