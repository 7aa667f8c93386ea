//! One node uploads, and every node drops its own files for those objects, however it has cut its segments.

mod upheavals;

use std::path::Path;

use hublog_core::{Conditions, Erasure, ErrorKind, Log, Message, Options, Query, RestoreMode};

use crate::rig::*;

/// No file but a stub has a record from before an offset.
#[track_caller]
pub fn await_stubs(log: &Log, before: u64) {
    let is_evicted = |path: &std::path::PathBuf| {
        let bytes = std::fs::read(path).unwrap_or_default();
        let start = bytes.get(48..56).map_or(u64::MAX, |word| u64::from_le_bytes(word.try_into().unwrap()));
        is_stub(path) || bytes.len() <= 256 || start >= before
    };
    eventually("the history has left the node", || segments(log.path()).iter().all(is_evicted));
}

fn leader(logs: &[Log]) -> usize {
    let mut found = None;
    eventually("one leads", || {
        found = logs.iter().position(|log| role(log) == hublog_cluster::NodeRole::Leader);
        found.is_some()
    });
    found.unwrap()
}

#[test]
fn nodes_that_have_sealed_at_different_offsets_all_come_to_read_from_one_archive() {
    let (cluster, archive) = (Cluster::of(&VOTERS).tuned(|options| options.segment_bytes(8192)), scratch());
    let logs = cluster.open_with_edge();
    let mut random = fastrand::Rng::with_seed(1);
    let mut end = 0;
    for round in 0..24 {
        end = *fill(&logs[round % 4], ["kept", "deleted"][usize::from(round % 5 == 0)], random.usize(1..60))
            .last()
            .unwrap();
        let sealer = &logs[[0, 0, 0, 1, 2, 3][random.usize(..6)]];
        match round {
            8 => drop(
                logs[2]
                    .delete_topic("deleted")
                    .and_then(|_| logs[1].catch_up())
                    .and_then(|()| logs[1].compact())
                    .unwrap(),
            ),
            12 => set_archive(&logs[1], archive.path()),
            _ => drop(sealer.catch_up().and_then(|()| sealer.compact()).unwrap()),
        }
    }
    let whole = contents(&logs[0]);
    fill(&logs[0], "later", 400);
    logs.iter().for_each(|log| await_stubs(log, end));
    assert_same(&logs);
    assert!(logs.iter().all(|log| contents(log).starts_with(&whole)));
    let uploaders = logs.iter().filter(|log| log.metrics().unwrap().uploaded_bytes > 0);
    assert_eq!(uploaders.count(), 1);
}

#[test]
fn a_deposed_leader_that_goes_on_uploading_harms_nothing_of_its_successor() {
    let (cluster, archive) = (Cluster::of(&VOTERS).proxied(), scratch());
    let logs = VOTERS.map(|name| cluster.open(name));
    cluster.await_three_voters();
    set_archive(&logs[0], archive.path());
    let first = leader(&logs);
    fill(&logs[first], "t", 200);
    // It stands still just after an upload, until its successor has done the same work and more.
    let (reach, reached) = std::sync::mpsc::sync_channel(0);
    let is_first = std::sync::atomic::AtomicBool::new(true);
    let _hook = hublog_core::faults::install(archive.path(), move |step, _| {
        if step == "stored" && is_first.swap(false, std::sync::atomic::Ordering::Relaxed) {
            let _ = (reach.send(()), reach.send(()));
        }
        Ok(())
    });
    fill(&logs[first], "t", 200);
    reached.recv_timeout(PATIENCE).unwrap();
    cluster.cut_off(VOTERS[first]);
    let other = &logs[(first + 1) % 3];
    let end = *fill(other, "t", 200).last().unwrap();
    fill(other, "t", 400);
    await_stubs(other, end);
    reached.recv().unwrap();
    cluster.heal();
    logs.iter().for_each(|log| await_stubs(log, end));
    assert_same(&logs);
    assert_eq!(contents(&logs[first]).len(), 1000);
}

#[test]
fn an_erasure_on_a_follower_reaches_the_archive_and_every_node() {
    let (cluster, archive) = (Cluster::of(&VOTERS), scratch());
    let logs = cluster.open_with_edge();
    set_archive(&logs[0], archive.path());
    let mut end = 0;
    for _ in 0..5 {
        end = logs[0].append("users/alice", "secret").unwrap();
        fill(&logs[0], "t", 50);
    }
    fill(&logs[0], "t", 400);
    logs.iter().for_each(|log| await_stubs(log, end));
    let has_name = |folder: &Path| {
        let files =
            std::fs::read_dir(folder).into_iter().flatten().flatten().filter_map(|it| std::fs::read(it.path()).ok());
        files.into_iter().any(|bytes| bytes.windows(11).any(|it| it == b"users/alice"))
    };
    assert!(has_name(&archive.path().join("objects")));
    logs[(leader(&logs) + 1) % 3].erase(&Erasure::new().topic("users/alice")).unwrap();
    let folders = logs.iter().flat_map(|log| ["segments", "base", "index"].map(|name| log.path().join(name)));
    let folders: Vec<_> = folders.chain([archive.path().join("objects")]).collect();
    eventually("no file has the name", || !folders.iter().any(|folder| has_name(folder)));
    assert_same(&logs);
    let copy = scratch();
    Options::new().restore(&url(archive.path()), copy.path(), RestoreMode::Copy, &mut |_| {}).unwrap();
    for log in logs.iter().chain([&Options::new().open(copy.path()).unwrap()]) {
        assert_eq!(texts(log, Query::new()).len(), 650);
    }
}

#[test]
fn a_new_edge_is_sent_stubs_and_a_failing_archive_stops_no_leader() {
    let (cluster, archive) = (Cluster::of(&VOTERS), scratch());
    let logs = VOTERS.map(|name| cluster.open(name));
    set_archive(&logs[0], archive.path());
    let end = logs[0].append_message(&Message::new("t", "").id("old")).map(|_| fill(&logs[0], "t", 300)[299]).unwrap();
    fill(&logs[0], "t", 400);
    logs.iter().for_each(|log| await_stubs(log, end));

    std::fs::write(archive.path().join("down"), "").unwrap();
    // An index that the leader has fetched by now would answer from its cache.
    logs.iter().for_each(|log| log.close().unwrap());
    let logs = VOTERS.map(|name| cluster.open(name));
    let unique = |id: &str| logs[1].append_with(&Message::new("t", "").id(id), Conditions::new().unique(true));
    logs[1].catch_up().unwrap();
    assert_fails(unique("old"), ErrorKind::Unavailable, "archive");
    let last = unique("new").unwrap();
    cluster.issue_edge("edge", &[]);
    let edge = cluster.open("edge");
    edge.catch_up().unwrap();
    assert!(edge.get(last).unwrap().is_some() && is_stub(&segments(edge.path())[0]));
    std::fs::remove_file(archive.path().join("down")).unwrap();
    assert_same(logs.iter().chain([&edge]));
}

#[test]
fn a_new_node_is_sent_stubs_also_by_one_that_keeps_all_of_its_files() {
    let archive = scratch();
    let cluster = Cluster::of(&["a"]).tuned(|options| options.segment_bytes(8192).archive(Some(&url(archive.path()))));
    let voter = cluster.open("a");
    fill(&voter, "t", 300);
    voter.compact().unwrap();
    std::fs::write(archive.path().join("down"), "").unwrap();
    cluster.issue_edge("edge", &[]);
    let edge = cluster.open("edge");
    let stubs = |log: &Log| segments(log.path()).iter().filter(|path| is_stub(path)).count();
    edge.catch_up().unwrap();
    assert!(stubs(&voter) == 0 && stubs(&edge) > 5);
    std::fs::remove_file(archive.path().join("down")).unwrap();
    eventually("it has fetched the rest", || stubs(&edge) == 0);
    assert_same([&voter, &edge]);
}

#[test]
fn neither_a_copy_nor_a_detached_replica_takes_an_archive_over_unasked() {
    let (cluster, archive, original) = (Cluster::of(&["a"]), scratch(), scratch());
    let log = Options::new().open(original.path()).unwrap();
    set_archive(&log, archive.path());
    fill(&log, "t", 40);
    log.compact().and_then(|_| log.close()).unwrap();
    let (directory, owner) = (cluster.directory("a"), cluster.directory("a").join("archive.owner"));
    copy_directory(original.path(), &directory);
    assert_fails(cluster.try_open("a"), ErrorKind::Conflict, "is a copy");
    std::fs::remove_file(&owner).unwrap();
    let node = cluster.try_open("a").unwrap();
    fill(&node, "t", 40);
    node.compact().and_then(|_| node.close()).unwrap();

    hublog_core::replica::detach(&directory).unwrap();
    let survivor = Options::new().open(&directory).unwrap();
    let last = fill(&survivor, "t", 40)[39];
    assert_fails(survivor.compact(), ErrorKind::Conflict, "is a copy");
    std::fs::remove_file(&owner).unwrap();
    survivor.compact().unwrap();
    assert!(survivor.info().unwrap().archive.unwrap().next_offset > last);
}
