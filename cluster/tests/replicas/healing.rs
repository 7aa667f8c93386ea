//! Damaged files are found and mended from the other nodes, under the same identity.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use hublog_core::{Batch, Erasure, ErrorKind, Log, Message, Options, Query};

use crate::rig::bare::Bare;
use crate::rig::*;

fn flip_in(directory: &Path, text: &str) {
    let (path, at) = locate(directory, text).unwrap();
    flip(&path, at);
}

fn runs(directory: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory.join("base")).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|it| it == "run")).collect()
}

fn cut(path: &Path, size_bytes: u64) {
    File::options().write(true).open(path).unwrap().set_len(size_bytes).unwrap();
}

fn formed(segment_bytes: u64) -> (Cluster, [Log; 3]) {
    let cluster = Cluster::of(&VOTERS).tuned(|options| options.segment_bytes(segment_bytes));
    let logs = VOTERS.map(|name| cluster.open(name));
    cluster.await_three_voters();
    (cluster, logs)
}

fn close(logs: &[Log]) {
    logs.iter().for_each(|log| log.catch_up().unwrap());
    logs.iter().for_each(|log| log.close().unwrap());
}

#[test]
fn a_different_record_of_one_frame_on_each_node_is_mended_once_a_read_meets_it() {
    let cluster = Cluster::of(&VOTERS);
    let (logs, mut batch) = (cluster.open_with_edge(), Batch::new());
    (0..4).for_each(|nth| batch.push(&Message::new("t", &format!("record-{nth}"))).unwrap());
    logs[0].wait(&logs[0].submit(&mut batch).unwrap()).unwrap();
    let before = logs.each_ref().map(contents);
    let images = logs.each_ref().map(|log| Steps::count(log.path(), |step, _| step == "rename"));
    logs.iter().enumerate().for_each(|(nth, log)| flip_in(log.path(), &format!("record-{nth}")));
    for log in &logs {
        eventually("it reads", || log.read(Query::new()).and_then(Iterator::collect::<Result<Vec<_>, _>>).is_ok());
    }
    assert_eq!(logs.each_ref().map(contents), before);
    assert!(images.iter().all(|renames| renames.so_far() == 0), "a file was replaced");
    await_mended(&logs);
}

#[test]
fn damage_that_nobody_reads_shows_in_the_status_until_a_peer_can_mend_it() {
    let (cluster, logs) = formed(4096);
    logs[0].append("t", "the-first").unwrap();
    fill(&logs[0], "t", 80);
    logs.iter().for_each(|log| log.catch_up().and_then(|()| log.wait_indexed()).unwrap());
    close(&logs);
    flip_in(&cluster.directory("c"), "the-first");
    let c = cluster.open("c");
    eventually("it is found", || status(&c).problem.is_some_and(|it| it.contains(".seg is damaged")));
    let _a = cluster.open("a");
    eventually("it is mended", || status(&c).problem.is_none() && locate(c.path(), "the-first").is_some());
}

#[test]
fn a_standalone_log_reports_damage_until_it_is_repaired() {
    let directory = scratch();
    let log = Options::new().open(directory.path()).unwrap();
    log.append("t", "the-first").and_then(|_| log.append("t", "the-last")).unwrap();
    flip_in(directory.path(), "the-first");
    assert_eq!(log.read(Query::new()).unwrap().next().unwrap().err().map(|it| it.kind()), Some(ErrorKind::Corrupt));
    eventually("it is reported", || log.healing().unwrap().0.len() == 1);
    log.close().unwrap();
    hublog_core::repair(directory.path(), hublog_core::RepairMode::Apply, |_| {}).unwrap();
    let log = Options::new().open(directory.path()).unwrap();
    eventually("the report is taken back", || log.healing().unwrap().0.is_empty());
}

type Harm = fn(&Path);

const HARMS: [(&str, Harm); 12] = [
    ("a packed block", |it| flip(&segments(it)[0], 300)),
    ("a packed header", |it| flip(&segments(it)[0], 40)),
    ("a missing pack", |it| fs::remove_file(&segments(it)[0]).unwrap()),
    ("a raw header", |it| flip(&locate(it, "the-raw").unwrap().0, 40)),
    ("a frame's header", |it| flip(&locate(it, "the-raw").unwrap().0, 256 + 17)),
    ("a truncation", |it| cut(&locate(it, "the-raw").unwrap().0, 700)),
    ("a missing segment", |it| fs::remove_file(locate(it, "the-raw").unwrap().0).unwrap()),
    ("a missing last segment", |it| fs::remove_file(segments(it).last().unwrap()).unwrap()),
    ("a missing run", |it| fs::remove_file(&runs(it)[0]).unwrap()),
    ("the epochs", |it| flip(&it.join("epochs"), 40)),
    ("one ledger and a slot", |it| ["ledger.0", "manifest"].iter().for_each(|name| flip(&it.join(name), 90))),
    ("both ledgers", |it| ["ledger.0", "ledger.1"].iter().for_each(|name| flip(&it.join(name), 90))),
];

#[test]
fn any_file_of_a_voter_is_mended() {
    let (cluster, logs) = formed(4096);
    let [a, ..] = &logs;
    a.state()
        .put("key", "value")
        .and_then(|_| a.append("gone", "deleted"))
        .and_then(|_| a.delete_topic("gone"))
        .unwrap();
    fill(a, "t", 30);
    logs[2].catch_up().and_then(|()| logs[2].compact()).unwrap();
    fill(a, "t", 20);
    a.append("t", "the-raw").and_then(|_| a.state().put("later", "value")).unwrap();
    fill(a, "t", 40);
    close(&logs);
    let kept = scratch();
    VOTERS.iter().for_each(|name| copy_directory(&cluster.directory(name), &kept.path().join(name)));
    for (name, harm) in HARMS {
        let _case = Case(name.to_owned());
        VOTERS.iter().for_each(|name| copy_directory(&kept.path().join(name), &cluster.directory(name)));
        harm(&cluster.directory("c"));
        let logs = VOTERS.map(|name| cluster.open(name));
        await_mended(&logs);
        assert_eq!(texts(&logs[2], Query::new()).len(), 91);
        cluster.admin().transfer("c").unwrap();
        logs[2].append("t", "it leads").unwrap();
    }
}

#[test]
fn a_peer_that_has_thinned_less_brings_back_nothing_and_one_that_has_thinned_more_loses_nothing() {
    let (cluster, logs) = formed(1 << 20);
    let [a, b, c] = &logs;
    let unable = [a, b].map(|log| {
        hublog_core::faults::install(log.path(), |step, path| match step == "create" && path.ends_with("packing.tmp") {
            true => Err(std::io::Error::other("it cannot pack")),
            false => Ok(()),
        })
    });
    for (topic, text) in [("t", "kept"), ("gone", "deleted"), ("user", "a secret"), ("t", "also kept")] {
        a.append(topic, text).unwrap();
    }
    a.delete_topic("gone").unwrap();
    c.erase(&Erasure::new().topic("user")).and_then(|_| c.compact()).unwrap();
    flip(&segments(c.path())[0], 300);
    await_mended(std::slice::from_ref(c));
    assert_eq!(texts(c, Query::new()), ["kept", "also kept"]);
    assert!(locate(a.path(), "a secret").is_some());

    // Now only the node that has thinned is there to ask.
    b.close().unwrap();
    flip_in(a.path(), "deleted");
    drop(unable);
    await_mended(&[a.clone(), c.clone(), cluster.open("b")]);
    assert_eq!(texts(a, Query::new()), ["kept", "also kept"]);
}

#[test]
fn runs_that_are_damaged_on_every_voter_are_put_together_from_all() {
    let (cluster, logs) = formed(1 << 20);
    for nth in 0..60 {
        logs[0].state().put(&format!("key-{nth:02}"), format!("<{nth:02}>").repeat(500)).unwrap();
    }
    // An erasure leaves each with one run.
    logs[0].append("t", "kept").and_then(|_| logs[0].erase(&Erasure::new().topic("user"))).unwrap();
    logs.iter().for_each(|log| _ = log.catch_up().and_then(|()| log.compact()).unwrap());
    close(&logs);
    for (name, value) in VOTERS.iter().zip(["<05>", "<22>", "<50>"]) {
        let run = runs(&cluster.directory(name)).pop().unwrap();
        let at = fs::read(&run).unwrap().windows(4).position(|bytes| bytes == value.as_bytes()).unwrap();
        File::options().write(true).open(run).unwrap().write_all_at(b"????", at as u64).unwrap();
    }
    let logs = VOTERS.map(|name| cluster.open(name));
    await_mended(&logs);
    assert_eq!(logs[0].state().items("").unwrap().count(), 60);
}

#[test]
fn a_lost_change_of_a_key_that_the_others_have_folded_is_mended_by_an_image() {
    let (_cluster, logs) = formed(1 << 20);
    let [a, b, c] = &logs;
    a.state().put("key", "the-value").and_then(|_| a.append("t", "kept")).and_then(|_| c.catch_up()).unwrap();
    let unable = hublog_core::faults::install(c.path(), |step, path| {
        match step == "create" && path.to_string_lossy().ends_with(".tmp") {
            true => Err(std::io::Error::other("it cannot fold")),
            false => Ok(()),
        }
    });
    a.erase(&Erasure::new().topic("user")).and_then(|_| b.catch_up()).and_then(|()| b.compact()).unwrap();
    let images = Steps::images(c.path());
    flip_in(c.path(), "the-value");
    drop(unable);
    await_mended(&logs);
    assert_eq!((c.state().get("key").unwrap().unwrap().value, images.so_far() > 0), (b"the-value".to_vec(), true));
}

#[test]
fn tails_that_are_damaged_on_every_voter_are_mended_without_a_leader() {
    let (cluster, logs) = formed(1 << 20);
    close(&logs);
    // All three acknowledge these frames, and lose power before they hear that those are committed.
    let mut nodes = VOTERS.map(|name| Bare::take(&cluster.directory(name)).unwrap());
    let (mut ledger, term) = (nodes[0].ledger.clone(), nodes.iter().map(|it| it.restored.term).max().unwrap() + 1);
    nodes[0].tail.iter().for_each(|entry| _ = ledger.apply(entry).unwrap());
    let entries: Vec<_> = (0..4).map(|nth| nodes[0].frame(&mut ledger, term, &format!("record-{nth}"))).collect();
    for Bare { journal, .. } in &mut nodes {
        journal.vote(term, 0).unwrap();
        entries.iter().for_each(|entry| journal.append(&entry.frame()).and_then(|()| journal.sync()).unwrap());
    }
    drop(nodes);
    flip_in(&cluster.directory("a"), "record-0");
    flip_in(&cluster.directory("b"), "record-1");
    // The note in the frame's header.
    let (path, at) = locate(&cluster.directory("c"), "record-2").unwrap();
    flip(&path, at - 30);

    let a = cluster.open("a");
    assert!(status(&a).problem.unwrap().contains("does not vote"));
    let logs = [a, cluster.open("b"), cluster.open("c")];
    await_mended(&logs);
    assert_eq!(texts(&logs[0], Query::new()), ["record-0", "record-1", "record-2", "record-3"]);
}

/// Version 0.1.0 set the same flag on any node that it found damaged, and never started that again.
#[test]
fn nodes_that_are_marked_as_damaged_start_and_the_voter_votes_once_it_has_caught_up() {
    let cluster = Cluster::of(&VOTERS);
    let logs = cluster.open_with_edge();
    cluster.await_three_voters();
    logs[0].append("t", "kept").unwrap();
    close(&logs);
    for name in ["c", "edge"] {
        Bare::take(&cluster.directory(name)).unwrap().journal.set_recovering(true).unwrap();
    }
    let c = cluster.open("c");
    assert!(status(&c).problem.unwrap().contains("does not vote"));
    let logs = [cluster.open("a"), cluster.open("b"), c, cluster.open("edge")];
    await_mended(&logs);
    cluster.admin().transfer("c").unwrap();
}

#[test]
fn epochs_are_mended_from_an_archive_whose_copy_begins_earlier() {
    let (directory, archive) = (scratch(), scratch());
    let open = || Options::new().open(directory.path()).unwrap();
    let log = Options::new().archive(Some(&url(archive.path()))).max_records(Some(4)).open(directory.path()).unwrap();
    log.append("t", "archived").and_then(|_| log.compact()).and_then(|_| log.close()).unwrap();
    let (outage, epochs) = (archive.path().join("down"), directory.path().join("epochs"));
    fs::write(&outage, "").unwrap();
    let mut largest_bytes = 0;
    eventually("the first epochs are forgotten", || {
        let log = open();
        log.append("t", "x").and_then(|_| log.apply_retention()).and_then(|()| log.close()).unwrap();
        largest_bytes = largest_bytes.max(epochs.metadata().unwrap().len());
        epochs.metadata().unwrap().len() < largest_bytes
    });
    let sound = fs::read(&epochs).unwrap();
    flip(&epochs, 17);
    fs::remove_file(outage).unwrap();
    let log = open();
    eventually("they are mended", || log.verify(|_| {}).unwrap().damage.is_empty());
    assert!(fs::read(&epochs).unwrap().starts_with(&sound));
}

#[test]
fn a_writer_that_is_faster_than_the_scrubber_does_not_keep_it_from_the_other_files() {
    let cluster = Cluster::of(&["a"]).tuned(|it| it.segment_bytes(1 << 20).max_records(Some(16)).compress_after(None));
    let a = cluster.open("a");
    let write =
        || _ = a.append("t", vec![0; 1 << 19]).inspect(|_| std::thread::sleep(Duration::from_millis(20))).unwrap();
    (0..20).for_each(|_| write());
    flip(&a.path().join("epochs"), 17);
    eventually("it is found", || {
        write();
        !a.healing().unwrap().0.is_empty()
    });
}

#[test]
fn the_logs_of_a_process_share_the_scrubbers_rate() {
    let (directory, started) = (scratch(), Instant::now());
    let logs: Vec<_> =
        (0..12).map(|nth| Options::new().open(directory.path().join(nth.to_string())).unwrap()).collect();
    logs.iter().for_each(|log| (0..5).for_each(|_| _ = log.append("t", vec![0; 1 << 18]).unwrap()));
    logs.iter().for_each(|log| log.flush().unwrap());
    logs.iter().for_each(|log| eventually("it has taken a step", || log.healing().unwrap().2 > 0));
    // The first step is ten seconds after opening, and eleven more take an eighth of a second each.
    assert!(started.elapsed() >= Duration::from_millis(10_000 + 11 * 125), "{:?}", started.elapsed());
}
