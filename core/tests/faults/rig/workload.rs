//! Batches whose contents follow from their ids, so that any log of them can be checked on its own.

use std::collections::HashMap;
use std::ops::{ControlFlow, Range};
use std::path::Path;
use std::time::{Duration, SystemTime};

use hublog_core::{Batch, Cursor, Durability, Log, Message, Options, Query, Record, Result, Subscription, WritePath};

use super::PATIENCE;
use super::load::tenant;

pub use super::puppet::Ack;

pub const MODES: [Durability; 2] = [Durability::Sync, Durability::Buffered];
pub const WRITE_PATHS: [WritePath; 4] = [WritePath::Auto, WritePath::Mapped, WritePath::Write, WritePath::Uring];

/// Every mode with every write path.
pub fn setups() -> impl Iterator<Item = (Durability, WritePath)> {
    MODES.into_iter().flat_map(|mode| WRITE_PATHS.map(|path| (mode, path)))
}

/// Segments of about ten batches, and no sync by the clock.
pub fn options(mode: Durability) -> Options {
    Options::new().durability(mode).segment_bytes(4096).sync_interval(Duration::from_secs(3600)).timeout(PATIENCE)
}

pub fn reopen(path: &(impl AsRef<Path> + ?Sized)) -> Log {
    Options::new().create(false).timeout(PATIENCE).open(path).unwrap()
}

pub fn batch_len(batch: u64) -> u64 {
    1 + batch % 3
}

fn topic(batch: u64) -> String {
    if batch % 41 == 7 { format!("rare/{batch}") } else { format!("usual/{}", batch % 4) }
}

fn data(id: &str, batch: u64) -> Vec<u8> {
    id.bytes().cycle().take(60 + batch as usize * 37 % 120).collect()
}

pub fn records(writer: &str, batch: u64) -> Result<Batch> {
    let mut records = Batch::new();
    for id in (0..batch_len(batch)).map(|part| format!("{writer}/{batch}/{part}")) {
        records.push(&Message::new(&topic(batch), &data(&id, batch)).id(id.as_str()))?;
    }
    Ok(records)
}

pub fn append(log: &Log, writer: &str, batch: u64) -> Result<Range<u64>> {
    log.commit(&mut records(writer, batch)?)
}

#[track_caller]
pub fn append_all(log: &Log, writer: &str, batches: Range<u64>) {
    for batch in batches {
        append(log, writer, batch).unwrap();
    }
}

/// A record whose contents were found right.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub offset: u64,
    pub cursor: Cursor,
    pub time: SystemTime,
    pub writer: String,
    pub batch: u64,
    pub part: u64,
}

impl Entry {
    pub fn of(record: Record) -> Self {
        let id = record.id().unwrap();
        let [writer, batch, part] = id.split('/').collect::<Vec<_>>()[..] else { panic!("{record:?} is foreign") };
        let (batch, part) = (batch.parse().unwrap(), part.parse().unwrap());
        assert_eq!((record.topic(), record.data()), (&*topic(batch), &*data(id, batch)));
        let (offset, cursor, time) = (record.offset(), record.cursor(), record.timestamp());
        Self { offset, cursor, time, writer: writer.to_owned(), batch, part }
    }

    fn unless_a_tenants(record: Record) -> Option<Self> {
        (!record.topic().starts_with(tenant::PREFIX)).then(|| Self::of(record))
    }

    pub fn id(&self) -> String {
        format!("{}/{}/{}", self.writer, self.batch, self.part)
    }

    pub fn topic(&self) -> String {
        topic(self.batch)
    }
}

/// Visits and single steps take turns, since each has a loop of its own.
pub fn read(log: &Log, query: Query) -> Result<Vec<Entry>> {
    let (mut reader, mut entries) = (log.read(query)?, Vec::new());
    while let Some(record) = reader.try_next()? {
        entries.extend(Entry::unless_a_tenants(record));
        reader.visit(|record| {
            entries.extend(Entry::unless_a_tenants(record.clone()));
            if entries.len() % 3 == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
    }
    Ok(entries)
}

#[track_caller]
pub fn scan(log: &Log) -> Vec<Entry> {
    read(log, Query::new()).unwrap()
}

/// Waits for the next `count` records.
pub fn receive(subscription: &mut Subscription, count: usize) -> Vec<Entry> {
    let mut next = || subscription.next_timeout(Some(PATIENCE)).unwrap().expect("a record did not arrive");
    (0..count).map(|_| Entry::of(next())).collect()
}

/// The log verifies, and holds whole batches in each writer's order, among them every acknowledged one that is not
/// below `floor`. Returns its records.
#[track_caller]
pub fn assert_sound(log: &Log, acks: &[Ack], floor: u64) -> Vec<Entry> {
    assert_eq!(log.verify(|_| {}).unwrap().damage, []);
    let entries = scan(log);
    assert!(entries.is_sorted_by(|a, b| a.offset < b.offset && a.time <= b.time));
    let mut latest = HashMap::new();
    for parts in entries.chunk_by(|a, b| (&a.writer, a.batch, a.offset + 1) == (&b.writer, b.batch, b.offset)) {
        let first = &parts[0];
        let trimmed = if *first == entries[0] && first.offset <= floor { first.part } else { 0 };
        assert!(parts.iter().map(|entry| entry.part).eq(trimmed..batch_len(first.batch)), "part of a batch: {parts:?}");
        assert!(latest.insert(&first.writer, first.batch) < Some(first.batch), "out of order: {first:?}");
    }
    for ack in acks.iter().filter(|ack| ack.offset >= floor) {
        let found = entries.binary_search_by_key(&ack.offset, |entry| entry.offset).ok().map(|at| entries[at].id());
        assert_eq!(found, Some(format!("{}/{}/0", ack.writer, ack.batch)), "{ack:?} is lost");
    }
    entries
}

/// Every kind of seek gives what a plain scan gave.
#[track_caller]
pub fn assert_seeks_agree(log: &Log, entries: &[Entry]) {
    for prefix in ["rare/", "rare/48", "usual/1", "absent"] {
        let mut matching: Vec<_> = entries.iter().filter(|entry| entry.topic().starts_with(prefix)).cloned().collect();
        assert_eq!(read(log, Query::new().prefix(prefix)).unwrap(), matching);
        matching.reverse();
        assert_eq!(read(log, Query::new().prefix(prefix).reverse(true)).unwrap(), matching);
    }
    assert!(log.find("absent").unwrap().is_none());
    let has_rules = !log.retention().list().unwrap().is_empty();
    for (at, entry) in entries.iter().enumerate().step_by(entries.len() / 40 + 1) {
        let first = |mut query: Query| loop {
            let record = log.read(query.limit(1).skip_trimmed(has_rules)).unwrap().next()?.unwrap();
            query = Query::new().after(record.cursor());
            if let Some(entry) = Entry::unless_a_tenants(record) {
                break Some(entry);
            }
        };
        assert_eq!(log.get(entry.offset).unwrap().map(Entry::of).as_ref(), Some(entry));
        assert_eq!(first(Query::new().after(entry.cursor)).as_ref(), entries.get(at + 1));
        assert_eq!(first(Query::new().after_id(entry.id())).as_ref(), entries.get(at + 1));
        assert_eq!(
            first(Query::new().since(entry.time)).as_ref(),
            entries.iter().find(|other| other.time >= entry.time)
        );
        let latest = entries.iter().rfind(|other| topic(other.batch) == entry.topic());
        assert_eq!(log.latest(&entry.topic()).unwrap().map(Entry::of).as_ref(), latest);
    }
}
