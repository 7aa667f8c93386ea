//! Nodes that are away, change roles, or pack by themselves, while the archive moves on.

use std::collections::BTreeMap;
use std::path::PathBuf;

use fastrand::Rng;

use super::*;

const LOCAL_BYTES: u64 = 64 << 10;
const NODES: [&str; 4] = ["a", "b", "c", "edge"];

/// Of letters, since a compressor's scraps of the records' digits can spell a number.
fn customer(number: usize) -> String {
    let mut random = Rng::with_seed(number as u64);
    format!("customer/{}", String::from_iter([(); 12].map(|()| random.alphabetic())))
}

fn compact(log: &Log) {
    log.catch_up().and_then(|()| log.compact()).unwrap();
}

fn files(folder: &Path) -> impl Iterator<Item = PathBuf> {
    std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// What a node keeps of the history, beside its stubs.
fn local_bytes(log: &Log) -> u64 {
    let own = segments(log.path()).into_iter().filter(|path| !is_stub(path));
    own.filter_map(|path| path.metadata().ok()).map(|about| about.len()).sum()
}

fn topics(log: &Log) -> BTreeMap<u64, String> {
    let records = log.read(Query::new()).unwrap().map(Result::unwrap);
    records.map(|record| (record.offset(), record.topic().to_owned())).collect()
}

struct Life {
    cluster: Cluster,
    logs: [Log; 4],
    archive: tempfile::TempDir,
    random: Rng,
    /// The topic of each record that there has to be.
    expected: BTreeMap<u64, String>,
    /// Customers are numbered, and so many are erased.
    erased: usize,
}

impl Life {
    fn write(&mut self, node: usize) {
        let topic = match self.random.usize(..4) {
            0 => customer(self.erased),
            number => format!("t/{number}"),
        };
        let offsets = fill(&self.logs[node], &topic, self.random.usize(1..50));
        self.expected.extend(offsets.into_iter().map(|offset| (offset, topic.clone())));
    }

    fn restart(&mut self, node: usize) {
        self.logs[node].close().unwrap();
        self.write((node + 1) % 3);
        self.logs[node] = self.cluster.open(NODES[node]);
    }

    fn step(&mut self) {
        let node = self.random.usize(..NODES.len());
        match self.random.usize(..20) {
            0..4 => compact(&self.logs[node]),
            4..7 => {
                let topic = format!("t/{}", self.random.usize(1..3));
                self.logs[node].delete_topic(&topic).unwrap();
                self.expected.retain(|_, own| *own != topic);
            }
            7 => {
                let topic = customer(self.erased);
                self.logs[node].erase(&Erasure::new().topic(&topic)).unwrap();
                self.expected.retain(|_, own| *own != topic);
                self.erased += 1;
            }
            8 => {
                let nth = self.random.usize(..=self.expected.len() / 3);
                let Some(&offset) = self.expected.keys().nth(nth) else { return };
                eventually("it is trimmed", || self.logs[node].trim(offset).is_ok());
                self.expected = self.expected.split_off(&offset);
            }
            9 => self.restart(node),
            10 | 11 => eventually("another leads", || self.cluster.admin().transfer(VOTERS[node % 3]).is_ok()),
            12 => {
                std::fs::write(self.archive.path().join("down"), "").unwrap();
                (0..3).for_each(|_| self.write(node));
                std::fs::remove_file(self.archive.path().join("down")).unwrap();
            }
            _ => self.write(node),
        }
    }

    fn assert_settles(&mut self) {
        self.expected.extend(fill(&self.logs[0], "later", 120).into_iter().map(|offset| (offset, "later".into())));
        for log in &self.logs {
            log.catch_up().unwrap();
            eventually("the node is within its limit", || local_bytes(log) <= LOCAL_BYTES);
        }
        let folders = self.logs.iter().flat_map(|log| ["segments", "base", "index"].map(|it| log.path().join(it)));
        let folders: Vec<_> = folders.chain([self.archive.path().join("objects")]).collect();
        let names: Vec<_> = (0..self.erased).map(|number| customer(number).into_bytes()).collect();
        let has_name = |path: &PathBuf| {
            let bytes = std::fs::read(path).unwrap_or_default();
            names.iter().any(|name| bytes.windows(name.len()).any(|it| it == name))
        };
        compact(&self.logs[leader(&self.logs)]);
        let mut case = Case(String::new());
        eventually("no file names an erased customer", || {
            let left: Vec<_> = folders.iter().flat_map(|folder| files(folder)).filter(has_name).collect();
            case.0 = format!("left in {left:?}");
            left.is_empty()
        });
        drop(case);
        // An erasure does not wait for the other nodes to replace their stubs.
        let is_readable = |log: &Log| log.read(Query::new()).is_ok_and(|mut all| all.all(|record| record.is_ok()));
        eventually("every node reads all", || self.logs.iter().all(is_readable));
        assert_same(&self.logs);
        assert_eq!(topics(&self.logs[0]), self.expected);

        let home = scratch();
        Options::new().restore(&url(self.archive.path()), home.path(), RestoreMode::Copy, &mut |_| {}).unwrap();
        let restored = Options::new().open(home.path()).unwrap();
        assert_eq!(restored.verify(|_| {}).unwrap().damage, []);
        assert!(contents(&restored) == contents(&self.logs[0]), "the restore has {:?}", topics(&restored));
    }
}

/// `HUBLOG_WORKLOADS` says how many seeds, from `HUBLOG_SEED` on.
#[test]
fn after_seeded_upheavals_the_nodes_agree_are_within_their_limit_and_can_be_restored() {
    for seed in (setting("HUBLOG_SEED", 1)..).take(setting("HUBLOG_WORKLOADS", 1) as usize) {
        let (_case, cluster) = (Case(format!("seed {seed}")), Cluster::of(&VOTERS).tuned(|it| it.segment_bytes(8192)));
        let (logs, random) = (cluster.open_with_edge(), Rng::with_seed(seed));
        cluster.await_three_voters();
        let mut life = Life { cluster, logs, archive: scratch(), random, expected: BTreeMap::new(), erased: 0 };
        for step in 0..40 {
            if step == seed % 12 {
                set_archive(&life.logs[0], life.archive.path());
            }
            life.step();
        }
        life.assert_settles();
    }
}

/// `c` has stubs, and is away while `change` has their objects deleted.
fn return_after(change: impl FnOnce(&Log, u64)) -> ([Log; 3], Cluster, tempfile::TempDir) {
    let (cluster, archive) = (Cluster::of(&VOTERS), scratch());
    let [a, b, c] = VOTERS.map(|name| cluster.open(name));
    cluster.await_three_voters();
    eventually("a leads", || cluster.admin().transfer("a").is_ok());
    set_archive(&a, archive.path());
    let last = a.append("erased", "").and_then(|_| a.append("kept", "")).unwrap();
    a.state().put("key", "").unwrap();
    [&c, &a].into_iter().for_each(compact);
    await_stubs(&c, last + 1);
    c.close().unwrap();
    change(&a, last);
    ([a, b, cluster.open("c")], cluster, archive)
}

#[test]
fn a_node_whose_trimmed_object_is_gone_drops_its_stub() {
    let (logs, _cluster, _archive) = return_after(|a, last| {
        // An erasure has objects deleted at once.
        a.trim(last + 1).and_then(|_| a.erase(&Erasure::new().topic("none"))).unwrap();
    });
    logs[0].append("t", "new").unwrap();
    eventually("the stub is gone", || !segments(logs[2].path()).iter().any(|path| is_stub(path)));
    assert_same(&logs);
}

#[test]
fn a_node_whose_object_was_replaced_gets_its_history_back_from_an_archive_that_the_log_has_left() {
    let (logs, _cluster, archive) = return_after(|a, _| {
        a.erase(&Erasure::new().topic("erased")).unwrap();
        let options = Options::new().timeout(PATIENCE).connector(hublog_cluster::connector(None).unwrap());
        options.archive(None).open(a.path()).unwrap();
    });
    for log in &logs {
        log.catch_up().unwrap();
        eventually("the history is back", || !segments(log.path()).iter().any(|path| is_stub(path)));
    }
    drop(archive);
    assert_same(&logs);
    assert_eq!(Vec::from_iter(topics(&logs[2]).into_values()), ["kept"]);
}
