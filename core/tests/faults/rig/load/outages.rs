//! Cuts the power of processes under load, turns their notes into promises, and counts what happened.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use fastrand::Rng;
use hublog_core::{Cursor, Durability, Log};
use tempfile::TempDir;

use super::super::image::Image;
use super::super::mount::Disk;
use super::super::puppet::{Ack, Puppet};
use super::super::{eventually, scratch, setting};
use super::{Archive, MAX_RECORDS, Promises};

pub struct Outages {
    pub random: Rng,
    pub(super) mode: Durability,
    home: TempDir,
    /// No cut touches it, but it is down at times.
    pub archive: Option<Archive>,
    pub(super) promises: Promises,
    counts: BTreeMap<&'static str, usize>,
}

impl Outages {
    pub fn new(mode: Durability) -> Self {
        let promises = Promises { max_records: Some(MAX_RECORDS), ..Promises::default() };
        let random = Rng::with_seed(setting("HUBLOG_SEED", 1));
        let outages = Self { random, mode, home: scratch(), archive: None, promises, counts: BTreeMap::new() };
        File::create(outages.notes()).unwrap();
        outages
    }

    pub fn with_archive(self) -> Self {
        Self { archive: Some(Archive(self.home.path().join("archive"))), ..self }
    }

    /// Has the archive fail for a while, and at times until after the cut.
    fn maybe_take_archive_down(&mut self) {
        let Some(archive) = self.archive.as_ref().filter(|_| self.random.bool()) else { return };
        for is_down in [true, self.random.bool()] {
            archive.set_down(is_down);
            std::thread::sleep(Duration::from_millis(self.random.u64(..200)));
        }
        self.count("outages of the archive", 1);
    }

    fn notes(&self) -> PathBuf {
        self.home.path().join("notes")
    }

    pub fn count(&mut self, what: &'static str, more: usize) {
        *self.counts.entry(what).or_default() += more;
    }

    pub fn load_command(&self, name: &str) -> String {
        format!("load {name} {}", self.notes().display())
    }

    pub(super) fn note(&self, line: &str) {
        File::options().append(true).open(self.notes()).unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    /// Lets the processes work for a seeded number of appends.
    pub(super) fn await_work(&mut self) {
        let read_notes = || fs::read_to_string(self.home.path().join("notes")).unwrap();
        let acks_wanted = read_notes().matches("ok ").count().min(600) + self.random.usize(1..200);
        // Few erasures would end otherwise, and just after one it shows whether that was durable.
        let awaits_erasure = self.random.usize(..4) == 0;
        eventually("appends are acknowledged", || {
            let notes = read_notes();
            let is_erasing = awaits_erasure && notes.contains("begun ") && !notes.contains("erased ");
            (notes.matches("ok ").count() >= acks_wanted && !is_erasing) || notes.contains("error ")
        });
    }

    /// Lets the processes work for a while first. Leaves them dead, and their disks ready.
    pub fn cut_power(&mut self, processes: Vec<Puppet>, disks: &[&Disk]) {
        self.await_work();
        self.maybe_take_archive_down();
        if self.random.bool() {
            // Another program's sync commits the journal, so that names and sizes get ahead of the data.
            disks.iter().for_each(|disk| File::create(disk.root().join("other")).unwrap().sync_all().unwrap());
        }
        // What a cut takes can be measured only if nothing moves, so half of them find the processes stopped.
        let segments = || disks.iter().map(|disk| Image::of(&disk.root().join("log/segments"))).collect::<Vec<_>>();
        let cached = self.random.bool().then(|| {
            processes.iter().for_each(Puppet::freeze);
            segments()
        });
        self.note("cut");
        std::thread::scope(|scope| disks.iter().for_each(|disk| _ = scope.spawn(|| disk.cut_power())));
        drop(processes);
        disks.iter().for_each(|disk| disk.restore_power());
        self.archive.iter().for_each(|archive| archive.set_down(false));

        self.count("cuts", 1);
        if let Some(cached) = cached {
            let has_lost = cached.iter().zip(segments()).any(|(cached, left)| has_lost_bytes(cached, &left));
            self.count("cuts measured", 1);
            self.count("cuts measured that lost bytes of segments", has_lost.into());
        }
        self.read_notes();
    }

    /// Returns those from after the cut.
    pub(super) fn read_notes(&mut self) -> String {
        let notes = fs::read_to_string(self.notes()).unwrap();
        File::create(self.notes()).unwrap();
        // The kernel promises nothing of a sync that overlaps the shutdown of its file system.
        let (before, after) = notes.split_once("cut\n").unwrap();
        let late = after.split_inclusive('\n').filter(|line| line.starts_with("handled ") && line.ends_with('\n'));
        before.lines().chain(late).for_each(|line| self.learn(line));
        let begun = before.lines().filter_map(|line| line.strip_prefix("begun ")?.split_once(' '));
        let unfinished: BTreeMap<_, _> = begun.collect();
        for (work, what) in [("erasing", "cuts during an erasure"), ("packing", "cuts during a compaction")] {
            self.count(what, unfinished.values().any(|it| *it == work).into());
        }
        after.to_owned()
    }

    fn learn(&mut self, line: &str) {
        let (promises, number) = (&mut self.promises, |word: &str| word.parse::<u64>().unwrap());
        let is_durable = self.mode == Durability::Sync;
        let what = match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["ok", writer, batch, offset] => {
                let ack = Ack { writer: writer.to_owned(), batch: number(batch), offset: number(offset) };
                if is_durable { &mut promises.durable } else { &mut promises.buffered }.push(ack);
                "batches acknowledged"
            }
            ["flushed", writer] => {
                return promises.durable.extend(promises.buffered.extract_if(.., |ack| ack.writer == writer));
            }
            ["saw", cursor, id] => {
                let cursor: Cursor = cursor.parse().unwrap();
                let [writer, batch, part] = id.split('/').collect::<Vec<_>>()[..] else { panic!("{line}") };
                let offset = cursor.offset() - 1 - number(part);
                promises.durable.extend(is_durable.then(|| Ack {
                    writer: writer.into(),
                    batch: number(batch),
                    offset,
                }));
                promises.shown.push((cursor, id.to_owned()));
                "cursors checked"
            }
            ["handled", group, offset] => {
                promises.handled.entry(group.to_owned()).or_default().insert(number(offset));
                "deliveries"
            }
            ["progress", group, offset] => {
                promises.progress.insert(group.to_owned(), number(offset));
                "group cursors made durable"
            }
            ["begun", ..] => return,
            ["steps", tenant, steps] => {
                promises.tenants.entry(tenant.to_owned()).or_default().steps = number(steps);
                "tenants' steps"
            }
            ["erased", tenant, customers] => {
                promises.tenants.entry(tenant.to_owned()).or_default().erased = number(customers);
                "erasures"
            }
            ["stepped", "clock"] => "steps of a clock",
            ["made", "pack"] => "segments packed",
            ["made", "seg"] => "rolls",
            ["made", "run"] => "folds and merges",
            ["made", "idx"] => "indexes stored",
            _ => panic!("before the cut, a process noted: {line}"),
        };
        self.count(what, 1);
    }

    /// Judges each copy of the log after a cut. What has survived it is durable from then on.
    pub fn judge(&mut self, logs: &[Log]) {
        self.promises.is_replicated = logs.len() > 1;
        let copies: Vec<_> = logs.iter().map(|log| self.promises.assert_kept(log)).collect();
        let shortest = copies.iter().min_by_key(|entries| entries.len()).unwrap();
        assert!(copies.iter().all(|entries| entries.ends_with(shortest)), "the copies differ");

        let is_lost = |ack: &&Ack| ack.batch >= super::count(&logs[0], &ack.writer).unwrap();
        let lost = self.promises.buffered.iter().filter(is_lost).count();
        self.count("cuts that took buffered batches", (lost > 0).into());
        self.count("buffered batches taken", lost);

        let (first, promises) = (logs[0].first_offset().unwrap(), &mut self.promises);
        let starts = copies[0].iter().filter(|entry| entry.part == 0);
        promises.durable =
            starts.map(|it| Ack { writer: it.writer.clone(), batch: it.batch, offset: it.offset }).collect();
        promises.buffered.clear();
        promises.shown.retain(|(cursor, _)| cursor.offset() > first);
        // Offsets that were lost will be given to other records.
        let end = logs[0].next_offset().unwrap();
        promises.handled.values_mut().for_each(|handled| drop(handled.split_off(&end)));
    }
}

/// Whether a segment lacks some of what was written to it.
fn has_lost_bytes(cached: &Image, left: &Image) -> bool {
    cached.0.iter().any(|(name, bytes)| {
        let written = &bytes[..bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)];
        !left.0.get(name).map_or(&[][..], |left| left).starts_with(written)
    })
}

impl fmt::Display for Outages {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts = self.counts.iter().map(|(what, count)| format!("{count} {what}"));
        f.write_str(&counts.collect::<Vec<_>>().join(", "))
    }
}
