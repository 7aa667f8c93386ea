//! An interrupted image goes on from what has arrived.

use std::path::Path;

use hublog_core::replica::Image;
use hublog_core::{Log, Query};

use crate::archive::await_stubs;
use crate::rig::bare::Bare;
use crate::rig::*;

const MIB: usize = 1 << 20;

fn append_mib(log: &Log, count: usize) {
    (0..4 * count).for_each(|nth| _ = log.append("t", vec![nth as u8; MIB / 4]).unwrap());
}

#[test]
fn a_dropped_link_costs_only_what_was_under_way() {
    let cluster = Cluster::of(&["a"]).proxied();
    cluster.issue_edge("edge", &[]);
    let a = cluster.open("a");
    append_mib(&a, 24);
    cluster.proxy().drop_a_link_after(20 * MIB);
    let edge = cluster.open("edge");
    assert_same([&a, &edge]);
    let carried_mib = cluster.proxy().carried_bytes() / MIB;
    assert!((24..28).contains(&carried_mib), "{carried_mib} MiB");
}

/// Starts both sides anew, and passes on up to so many pieces. Returns their size, and whether the image is whole.
fn copy(from: &Path, to: &Path, pieces: usize) -> (usize, bool) {
    let (source, mut taker) = (Bare::take(from).unwrap(), Bare::take(to).unwrap());
    let mark = source.journal.committer().committed();
    let mut image = Image::resume(&source.replica, mark, source.ledger.encode(), &taker.restored.bookmark).unwrap();
    let mut size_bytes = 0;
    for _ in 0..pieces {
        let piece = image.next_piece().unwrap().0;
        size_bytes += piece.len();
        if taker.journal.install(&piece).unwrap().is_some() {
            return (size_bytes, true);
        }
    }
    taker.journal.note_install().unwrap();
    // The receiver is killed with a piece that its note does not have.
    let (piece, is_last) = image.next_piece().unwrap();
    if !is_last {
        taker.journal.install(&piece).unwrap();
    }
    (size_bytes, false)
}

/// Two closed sources with a base, a packed segment and raw ones, and a closed edge that has none of it.
fn left_behind(work: impl FnOnce(&Log, &Log)) -> Cluster {
    let cluster = Cluster::of(&["a"]).tuned(|it| it.segment_bytes(4 * MIB as u64).compress_after(None));
    ["other", "edge"].iter().for_each(|name| cluster.issue_edge(name, &[]));
    let [a, other, edge] = ["a", "other", "edge"].map(|name| cluster.open(name));
    edge.close().unwrap();
    work(&a, &other);
    other.catch_up().and_then(|()| other.close()).and_then(|()| a.close()).unwrap();
    cluster
}

#[test]
fn restarts_of_both_sides_after_every_piece_send_nothing_twice() {
    let cluster = left_behind(|a, _| {
        a.state().put("large", vec![1; 3 * MIB / 2]).unwrap();
        append_mib(a, 2);
        a.append("gone", vec![2; MIB / 4]).and_then(|_| a.delete_topic("gone")).and_then(|_| a.compact()).unwrap();
        append_mib(a, 5);
    });
    let (a, edge, unbroken) = (cluster.directory("a"), cluster.directory("edge"), scratch());
    copy_directory(&edge, unbroken.path());
    let (whole_bytes, mut sent_bytes) = (copy(&a, unbroken.path(), usize::MAX).0, 0);
    let rounds = (1..40).find(|_| {
        let (size_bytes, is_whole) = copy(&a, &edge, 2);
        sent_bytes += size_bytes;
        is_whole
    });
    assert!(rounds > Some(10) && sent_bytes < whole_bytes + 8192, "{sent_bytes} of {whole_bytes} in {rounds:?}");
    assert_same([&cluster.open("a"), &cluster.open("edge")]);
}

#[test]
fn another_source_goes_on_unless_it_would_bring_back_deleted_records() {
    let cluster = left_behind(|a, _| append_mib(a, 6));
    let [a, other, edge] = ["a", "other", "edge"].map(|name| cluster.directory(name));
    assert!(copy(&a, &edge, 4).0 + copy(&other, &edge, usize::MAX).0 < 6 * MIB + 8192);
    assert_same([&cluster.open("a"), &cluster.open("edge")]);

    let cluster = left_behind(|a, other| {
        append_mib(a, 4);
        a.append("gone", "deleted").and_then(|_| a.delete_topic("gone")).unwrap();
        other.catch_up().unwrap();
        a.compact().unwrap();
    });
    let [a, other, edge] = ["a", "other", "edge"].map(|name| cluster.directory(name));
    copy(&a, &edge, 4);
    assert!(copy(&other, &edge, usize::MAX).1);
    assert_eq!(bare::open(&edge).unwrap().0.read(Query::new()).unwrap().count(), 16);
}

#[test]
fn keys_are_not_lost_to_a_stub_that_the_source_has_made_meanwhile() {
    let cluster = left_behind(|a, _| {
        append_mib(a, 5);
        a.state().put("key", "value").unwrap();
        append_mib(a, 4);
    });
    let (a, edge, archive) = (cluster.directory("a"), cluster.directory("edge"), scratch());
    copy(&a, &edge, 4);
    let source = cluster.open("a");
    set_archive(&source, archive.path());
    await_stubs(&source, source.state().get("key").unwrap().unwrap().offset + 1);
    source.close().unwrap();
    assert!(copy(&a, &edge, usize::MAX).1);
    assert_eq!(bare::open(&edge).unwrap().0.state().get("key").unwrap().map(|it| it.value), Some(b"value".to_vec()));
}
