//! Judges what producers and subscribers were told against what the nodes have in the end.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::{Duration, SystemTime};

use hublog_core::{ErrorKind, Log, Query, Result};

use super::workload::{TOPIC, is_put};

/// A producer, and the number of its append.
type Value = (String, u64);

#[derive(Debug, Default)]
pub struct Counts {
    pub ok: usize,
    pub failed: usize,
    pub unknown: usize,
    pub seen: usize,
}

#[derive(Default)]
struct History {
    /// Every value that was ever acknowledged or shown.
    by_offset: BTreeMap<u64, Value>,
    failed: BTreeSet<Value>,
    /// Offsets that a subscriber got one after the other.
    neighbours: BTreeSet<(u64, u64)>,
    counts: Counts,
}

fn value_of(text: &str) -> Value {
    let (producer, number) = text.split_once(' ').unwrap();
    (producer.to_owned(), number.parse().unwrap())
}

impl History {
    fn learn(&mut self, offset: u64, value: Value) {
        let known = self.by_offset.entry(offset).or_insert_with(|| value.clone());
        assert_eq!(*known, value, "offset {offset} showed two values");
    }

    fn read(&mut self, path: &Path) {
        let (text, mut last_seen) = (std::fs::read_to_string(path).unwrap(), None);
        // A kill can leave half a line.
        for line in text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')) {
            match line.split_once(' ').unwrap_or((line, "")) {
                (verb @ ("ok" | "saw"), rest) => {
                    let (offset, value) = rest.split_once(' ').unwrap();
                    let offset = offset.parse().unwrap();
                    self.learn(offset, value_of(value));
                    if verb == "ok" {
                        self.counts.ok += 1;
                    } else {
                        self.counts.seen += 1;
                        self.neighbours.extend(last_seen.replace(offset).map(|last| (last, offset)));
                    }
                }
                ("failed", value) => self.counts.failed += usize::from(self.failed.insert(value_of(value))),
                ("unknown", _) => self.counts.unknown += 1,
                ("gap", _) => last_seen = None,
                _ => panic!("{path:?}: {line}"),
            }
        }
    }
}

/// The offset from which a node has everything, and the values from there on.
fn retained(log: &Log) -> Result<(u64, BTreeMap<u64, Value>)> {
    let first = log.first_offset()?;
    let records = log.read(Query::new().topic(TOPIC).start(first))?.inspect(|record| {
        let is_early = |time| time > SystemTime::now() + Duration::from_secs(600);
        assert!(!record.as_ref().is_ok_and(|it| is_early(it.timestamp())), "a record has the time of a wrong clock");
    });
    let values = records.map(|record| record.map(|it| (it.offset(), value_of(&String::from_utf8_lossy(it.data())))));
    Ok((first, values.collect::<Result<_>>()?))
}

/// The producers have stopped, and the nodes are the same.
pub fn check(folder: &Path, nodes: &[(&str, Log)]) -> Counts {
    let mut history = History::default();
    std::fs::read_dir(folder).unwrap().for_each(|entry| history.read(&entry.unwrap().path()));
    // An append whose outcome is unknown may land even now, so each node is judged on what was known before it was read.
    for (name, log) in nodes {
        log.catch_up().unwrap();
        let is_overtaken = |read: &Result<_>| read.as_ref().is_err_and(|error| error.kind() == ErrorKind::Trimmed);
        let (first, values) =
            std::iter::repeat_with(|| retained(log)).find(|read| !is_overtaken(read)).unwrap().unwrap();
        assert!(first <= 16 || log.settings().unwrap().max_records.is_some(), "{name} begins at {first}");
        for (offset, value) in history.by_offset.range(first..) {
            assert_eq!(values.get(offset), Some(value), "offset {offset} on {name}");
        }
        values.into_iter().for_each(|(offset, value)| history.learn(offset, value));
        let latest: BTreeMap<_, _> =
            history.by_offset.values().filter(|(_, number)| is_put(*number)).cloned().collect();
        for (producer, number) in latest {
            let put = log.state().get(&producer).unwrap().map(|it| String::from_utf8(it.value).unwrap());
            assert!(put.map(|put| put.parse().unwrap()) >= Some(number), "{name} lost a put of {producer}");
        }
    }

    let mut latest = BTreeMap::new();
    for (offset, value @ (producer, number)) in &history.by_offset {
        assert!(!history.failed.contains(value), "{value:?} failed, and is at offset {offset}");
        assert!(latest.insert(producer, number) < Some(number), "{value:?} at {offset} is repeated or out of order");
    }
    for &(last, next) in &history.neighbours {
        let expected = history.by_offset.range(last + 1..).next().map(|(&offset, _)| offset);
        assert_eq!(Some(next), expected, "what a subscriber got after offset {last}");
    }
    history.counts
}
