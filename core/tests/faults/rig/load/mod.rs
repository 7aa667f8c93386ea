//! Work that keeps every part of a log busy, and the promises that a power cut must not break.
//!
//! A writer's batch has records and changes of keys, among them its count of batches. So the state says exactly which
//! records there have to be. Each group pins its cursor, so retention follows the groups. Beside the writers
//! there are [tenants](tenant).

mod archive;
mod outages;
mod promises;
mod restores;
pub mod tenant;
mod worker;

use std::time::Duration;

pub use archive::Archive;
use hublog_core::{Cursor, Durability, JoinOptions, Log, Member, Options, Query, Result};
pub use outages::Outages;
pub use promises::Promises;
pub use tenant::Tenant;
pub use worker::start;

use super::puppet::Ack;
use super::{keys, workload};

/// About a dozen batches.
pub const SEGMENT_BYTES: u64 = 8 << 10;
/// Enough segments for a tier of indexes.
pub const MAX_RECORDS: u64 = 500;

/// The least there is, so that all history leaves the disk.
pub const LOCAL_BYTES: u64 = 64 << 10;

/// In microseconds, and too large to be believed.
pub const CLOCK_STEPS: [i64; 4] = [400 * DAY_MICROS, -400 * DAY_MICROS, 2 * DAY_MICROS, -60_000_000];
const DAY_MICROS: i64 = 86_400_000_000;

/// Those of a standalone log under load. The background packs what is a few cuts old.
pub fn options(mode: Durability, archive: Option<&Archive>) -> Options {
    let options = workload::options(mode).segment_bytes(SEGMENT_BYTES).max_records(Some(MAX_RECORDS));
    let options = archive.into_iter().fold(options, |options, archive| archive.add_to(options, LOCAL_BYTES));
    options.sync_interval(Duration::from_millis(100)).compress_after(Some(Duration::from_millis(300)))
}

pub fn append(log: &Log, writer: &str, number: u64) -> Result<Ack> {
    let mut batch = workload::records(writer, number)?;
    keys::add_change(&mut batch, writer, number)?;
    Ok(Ack { writer: writer.to_owned(), batch: number, offset: log.commit(&mut batch)?.start })
}

/// How many of the writer's batches the log has had.
pub fn count(log: &Log, writer: &str) -> Result<u64> {
    let count = log.state().get(&format!("{writer}/count"))?;
    Ok(count.map_or(0, |entry| str::from_utf8(&entry.value).unwrap().parse().unwrap()))
}

/// That of every group.
pub fn selection() -> Query {
    Query::new().prefixes(["usual/", "rare/"]).prefixes(tenant::FORGOTTEN_PREFIXES)
}

pub fn join(log: &Log, group: &str) -> Result<Member> {
    let options = JoinOptions::new(selection()).name(group).max_deliveries(None);
    log.join(group, options.ack_timeout(Duration::from_secs(3600)))
}

/// Lets retention go as far as the group has come. Returns its cursor.
pub fn pin(log: &Log, group: &str) -> Result<Cursor> {
    let cursor = log.group(group)?.unwrap().cursor;
    log.snapshots().save(group, cursor.offset().to_string(), cursor, true).map(|_| cursor)
}

/// Before the first record.
pub fn create_groups(log: &Log, groups: &[&str]) {
    for group in groups {
        join(log, group).and_then(|member| member.close()).and_then(|()| pin(log, group)).unwrap();
    }
    log.flush().unwrap();
}
