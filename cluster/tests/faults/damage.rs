//! A voter's files are damaged while it is one of the two that have the latest records.

use std::fs::{self, File};
use std::path::Path;

use hublog_core::Query;

use crate::rig::*;

const RECORDS: usize = 60;

fn flip_in(directory: &Path, record: &str) {
    let (path, at) = locate(directory, record).unwrap();
    flip(&path, at);
}

fn cut_off_the_last(directory: &Path) {
    let (path, at) = locate(directory, "the-last").unwrap();
    File::options().write(true).open(path).unwrap().set_len(at).unwrap();
}

type Harm = fn(&Path);

const HARMS: [(&str, Harm); 6] = [
    ("a bit of an old record", |directory| flip_in(directory, "the-first")),
    ("a bit of the last record", |directory| flip_in(directory, "the-last")),
    ("a truncation", cut_off_the_last),
    ("a missing segment", |directory| fs::remove_file(&segments(directory)[1]).unwrap()),
    ("a missing last segment", |directory| fs::remove_file(segments(directory).last().unwrap()).unwrap()),
    ("a bit of the ledger", |directory| ["ledger.0", "ledger.1"].iter().for_each(|it| flip(&directory.join(it), 90))),
];

#[test]
fn a_damaged_voter_harms_no_healthy_copy_and_is_mended() {
    let mut fleet = Fleet::new(Cluster::of(&VOTERS));
    fleet.settings = vec!["segment_bytes 4096".to_owned()];
    fleet.start(&VOTERS);
    fleet.node("b").run("catch_up");
    fleet.node("b").run("close");
    fleet.kill(&["b"]);
    fleet.node("c").run("append the-first");
    fill(&guest(&fleet.directory("c")), "t", RECORDS - 2);
    fleet.node("c").run("append the-last");
    fleet.node("c").run("close");
    fleet.kill(&VOTERS);
    let kept = scratch();
    VOTERS.iter().for_each(|name| copy_directory(&fleet.directory(name), &kept.path().join(name)));

    for (name, harm) in HARMS {
        let _case = Case(name.to_owned());
        fleet.kill(&VOTERS);
        VOTERS.iter().for_each(|name| copy_directory(&kept.path().join(name), &fleet.directory(name)));
        harm(&fleet.directory("c"));
        // With the node that lacks the records, it would be a majority.
        fleet.start(&["b", "c"]);
        // Time for an election, if it were to vote.
        std::thread::sleep(std::time::Duration::from_secs(1));
        fleet.start(&["a"]);
        let logs = VOTERS.map(|name| guest(&fleet.directory(name)));
        await_mended(&logs);
        assert_eq!(texts(&logs[1], Query::new()).len(), RECORDS);
    }

    fleet.kill(&["c"]);
    fs::remove_dir_all(fleet.directory("c")).unwrap();
    let (mut c, open) = fleet.prepare("c");
    c.assert_refused(&open, hublog_core::ErrorKind::Corrupt);
    let admin = fleet.cluster.admin();
    admin.remove("c").unwrap();
    admin.add("c", &fleet.cluster.address("c")).unwrap();
    fleet.start(&["c"]);
    admin.transfer("c").unwrap();
    fleet.check();
}
