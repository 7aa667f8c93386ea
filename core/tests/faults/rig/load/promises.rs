//! What a log has told its users, and the check that it has kept its word.

use std::collections::{BTreeMap, BTreeSet};

use hublog_core::{Cursor, ErrorKind, Log, Query};

use super::super::keys;
use super::super::puppet::Ack;
use super::super::workload::{Entry, assert_seeks_agree, assert_sound, batch_len, scan};
use super::tenant::{Tenant, Told};

#[derive(Clone, Default)]
pub struct Promises {
    /// Batches that were acknowledged as durable.
    pub durable: Vec<Ack>,
    /// Batches that were acknowledged, and that a power cut may take.
    pub buffered: Vec<Ack>,
    /// Records that a reader was shown, by their cursors and ids.
    pub shown: Vec<(Cursor, String)>,
    /// For each group, the offsets that its member has acknowledged or was about to.
    pub handled: BTreeMap<String, BTreeSet<u64>>,
    /// Where each group's cursor and its snapshot were when they were last made durable.
    pub progress: BTreeMap<String, u64>,
    pub tenants: BTreeMap<String, Told>,
    /// An erasure has then cleaned only its own node when it returns.
    pub is_replicated: bool,
    /// The count limit, if one was ever asked for.
    pub max_records: Option<u64>,
    pub trim_begun: u64,
    pub trim_done: u64,
}

impl Promises {
    pub fn flush(&mut self) {
        self.durable.append(&mut self.buffered);
    }

    /// Returns the records. Retention must not move the floor meanwhile.
    pub fn assert_kept(&self, log: &Log) -> Vec<Entry> {
        let first = log.first_offset().unwrap();
        let entries = scan(log);
        assert_seeks_agree(log, &entries);
        let records_ever = self.assert_state_agrees(log, &entries);
        // This comes after the seeks, since verifying removes the torn indexes that they have to cope with.
        assert_sound(log, &self.durable, first);

        assert!(first >= self.trim_done, "the trim to {} was undone", self.trim_done);
        let tenants_records = self.assert_tenants_agree(log);
        let is_at_limit = self.max_records.is_some_and(|limit| entries.len() as u64 + tenants_records >= limit);
        if entries.len() as u64 != records_ever && !is_at_limit {
            assert!(self.trim_begun > 0, "only {} of {records_ever} records are left", entries.len());
            let dropped = self.durable.iter().find(|ack| (self.trim_begun..first).contains(&ack.offset));
            assert!(dropped.is_none(), "{dropped:?} was dropped for no reason");
        }
        self.assert_groups_agree(log, &entries);
        self.assert_cursors_hold(log);
        entries
    }

    /// Each writer's keys and records are those of the same batches. Returns how many records these had.
    fn assert_state_agrees(&self, log: &Log, entries: &[Entry]) -> u64 {
        let keys = log.state().items("").unwrap().map(|entry| entry.unwrap().key);
        let mut writers: BTreeSet<_> = keys.filter_map(|key| Some(key.split_once('/')?.0.to_owned())).collect();
        writers.extend(entries.iter().map(|entry| entry.writer.clone()));
        writers.extend(self.durable.iter().map(|ack| ack.writer.clone()));
        let mut records_ever = 0;
        for writer in &writers {
            let (picture, count) = (keys::list(log, writer).unwrap(), super::count(log, writer).unwrap());
            assert!(picture == keys::expected(writer, count), "the keys of {writer} are not those of {count} batches");
            let lost = self.durable.iter().find(|ack| ack.writer == *writer && ack.batch >= count);
            assert!(lost.is_none(), "{lost:?} is lost");

            let mut batches: Vec<_> = entries.iter().filter(|it| it.writer == *writer).map(|it| it.batch).collect();
            batches.dedup();
            let expected = count.saturating_sub(batches.len() as u64)..count;
            assert!(batches.iter().copied().eq(expected), "{writer} counts {count} batches, and has {batches:?}");
            records_ever += (0..count).map(batch_len).sum::<u64>();
        }
        records_ever
    }

    /// Returns how many records they may have.
    fn assert_tenants_agree(&self, log: &Log) -> u64 {
        let mut tenants = self.tenants.clone();
        for entry in log.state().items("steps:").unwrap() {
            tenants.entry(entry.unwrap().key.replace("steps:", "")).or_default();
        }
        let census = |(name, told): (&String, &Told)| Tenant::of(log, name).assert_kept(*told, !self.is_replicated);
        tenants.iter().map(|tenant| census(tenant).unwrap().records).sum()
    }

    /// No group has gone back behind what was durable, nor passed a record that it was not done with.
    fn assert_groups_agree(&self, log: &Log, entries: &[Entry]) {
        let groups = log.groups().unwrap();
        for (name, &progress) in &self.progress {
            let group = groups.iter().find(|group| group.name == *name).expect("a group is lost");
            let snapshot = log.snapshots().load(name).unwrap().expect("a snapshot is lost");
            assert!(group.cursor.offset() >= progress, "{group:?} was at {progress}");
            assert!(str::from_utf8(&snapshot.data).unwrap().parse::<u64>().unwrap() >= progress, "{snapshot:?} is old");
        }
        for group in groups {
            let is_handled = |offset| self.handled.get(&group.name).is_some_and(|handled| handled.contains(&offset));
            let open: Vec<_> = entries.iter().map(|entry| entry.offset).filter(|&offset| !is_handled(offset)).collect();
            assert!(!group.trimmed, "retention passed the pin of {group:?}");
            assert!(open.iter().all(|&offset| offset >= group.cursor.offset()), "{group:?} skipped some of {open:?}");
            assert!(group.lag >= open.len() as u64, "{group:?} has yet to get {open:?}");
        }
    }

    /// A cursor resumes after the very record that it was given for, or else it has diverged.
    pub fn assert_cursors_hold(&self, log: &Log) {
        for (cursor, id) in &self.shown {
            let offset = cursor.offset() - 1;
            if offset < log.first_offset().unwrap() {
                continue;
            }
            let record = if offset < log.next_offset().unwrap() { log.get(offset).unwrap() } else { None };
            let resumed = log.read(Query::new().after(*cursor)).map(drop).map_err(|error| error.kind());
            match record.filter(|record| record.cursor() == *cursor) {
                Some(record) => assert_eq!((record.id(), resumed), (Some(&**id), Ok(()))),
                None => assert_eq!(resumed, Err(ErrorKind::Diverged), "{cursor} was given for {id}"),
            }
        }
    }
}
