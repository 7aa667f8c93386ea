//! History in object storage, against MinIO on loopback.

mod appends;
mod edge;
mod replay;
mod seeks;

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use hublog::{Batch, Durability, Log, Message, Options};

use crate::corpus::Event;
use crate::minio::Minio;
use crate::report::Row;
use crate::suites::{Run, Suite};

pub const SUITE: Suite =
    Suite { name: "archive", rows: &["archive-seek", "archive-replay", "archive-appends", "archive-edge"], measure };

const PATIENCE: Duration = Duration::from_secs(600);

fn measure(run: &Run) -> Result<Vec<Row>> {
    let (minio, mut rows) = (Minio::start(run.scratch.child()?)?, Vec::new());
    let wants = |row| run.selection.wants(row);
    if wants("archive-seek") {
        rows.extend(seeks::measure(run, &minio)?);
    }
    if wants("archive-replay") || wants("archive-edge") {
        let origin = edge::Origin::fill(run, &minio)?;
        rows.extend(wants("archive-edge").then(|| origin.new_edge(run)).transpose()?);
        if wants("archive-replay") {
            rows.push(replay::of(run, &minio, &origin.log, edge::PREFIX, "earthquakes")?);
            rows.push(replay::of_noise(run, &minio)?);
        }
        origin.log.close()?;
        minio.remove(edge::PREFIX)?;
    }
    if wants("archive-appends") {
        rows.extend(appends::measure(run, &minio)?);
    }
    Ok(rows)
}

/// The defaults, but for a quick run's small segments.
fn options(run: &Run) -> Options {
    let options = Options::new().durability(Durability::Buffered).timeout(PATIENCE);
    if run.quick { options.segment_bytes(256 << 10) } else { options }
}

/// Leaves all history in the archive alone.
fn evict(log: &Log) -> Result<()> {
    log.compact()?;
    Options::new().timeout(PATIENCE).local_bytes(Some(64 << 10)).open(log.path())?.close()?;
    Ok(log.compact().map(drop)?)
}

/// A handle that has nothing of the archive in its cache.
fn open_cold(path: &Path) -> Result<Log> {
    Ok(Options::new().read_only(true).open(path)?)
}

/// Returns the size of their data.
fn push_all(batch: &mut Batch, events: &[Event]) -> Result<u64> {
    events.iter().try_for_each(|event| batch.push(&Message::new(&event.topic, &event.data)))?;
    Ok(events.iter().map(|event| event.data.len() as u64).sum())
}
