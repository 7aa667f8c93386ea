//! A process that stands still is not dead: it keeps its locks, and a reader has none.

use std::os::unix::fs::FileExt;
use std::time::Duration;

use hublog_core::{Durability, ErrorKind, Options, WritePath};

use crate::fixture::Barrier;
use crate::rig::mount::{Disk, Kind};
use crate::rig::puppet::{Puppet, open_command};
use crate::rig::workload::{MODES, append, append_all, assert_sound, options, reopen, scan, setups};
use crate::rig::{Case, PATIENCE, eventually, scratch};

/// Many times as long as a waiter takes to find a holder dead.
const BRIEFLY: Duration = Duration::from_millis(100);

#[test]
fn a_frozen_reader_delays_nobody_and_wakes_to_find_itself_trimmed() {
    const LIMIT_BYTES: u64 = 1 << 20;
    for mode in MODES {
        let Some(disk) = Disk::mount(Kind::Tmpfs, 2 * LIMIT_BYTES) else { return };
        let log = Options::new().durability(mode).max_bytes(Some(LIMIT_BYTES)).open(disk.root()).unwrap();
        let mut reader = Puppet::start(&disk.root());
        reader.run("open_to_read");
        reader.run("subscribe");
        append_all(&log, "a", 0..2);
        assert_eq!(reader.run("next"), 0);
        reader.freeze();

        (0..2000).for_each(|_| _ = log.append("bulk", [0; 4000]).unwrap());
        reader.resume();
        reader.assert_refused("next", ErrorKind::Trimmed);
        eventually("the reader has let go", || disk.used_bytes() <= LIMIT_BYTES);
    }
}

#[test]
fn a_writer_paused_inside_the_lock_keeps_it_and_finishes_its_append() {
    for (mode, write_path) in setups() {
        let is_mapped = write_path == WritePath::Mapped && cfg!(not(feature = "portable"));
        for (step, count) in [(if is_mapped { "store_rest" } else { "publish_written" }, 1), ("reserve", 0)] {
            let _case = Case(format!("{mode}, {write_path:?}, {step}"));
            let directory = scratch();
            let mut paused = Puppet::open(directory.path(), mode, write_path);
            paused.run("append paused 0 2");
            paused.run_until(step, count, &["append paused 2 15"]).unwrap();
            paused.freeze();

            let log = Options::new().timeout(BRIEFLY).open(&directory).unwrap();
            assert_eq!(append(&log, "refused", 0).unwrap_err().kind(), ErrorKind::Timeout);
            assert_sound(&log, &paused.acks, 0);
            let log = log.with_timeout(PATIENCE);
            std::thread::scope(|scope| {
                scope.spawn(|| append_all(&log, "waiting", 0..15));
                paused.resume();
                paused.finish();
            });
            assert_eq!(assert_sound(&log, &paused.acks, 0).len(), 60);
            assert_eq!(log.metrics().unwrap().takeovers, 0);
        }
    }
}

#[test]
fn an_append_behind_a_paused_sync_ends_at_its_deadline_with_an_unknown_outcome() {
    let directory = scratch();
    let mut paused = Puppet::open(directory.path(), Durability::Sync, WritePath::Write);
    paused.run("append paused 0 1");
    paused.run_until("publish_synced", 0, &["append paused 1 2"]).unwrap();
    let log = Options::new().timeout(BRIEFLY).open(&directory).unwrap();
    assert_eq!(append(&log, "late", 0).unwrap_err().kind(), ErrorKind::OutcomeUnknown);
    assert_eq!(scan(&log).len(), 1);
    paused.resume();
    paused.finish();
    log.with_timeout(PATIENCE).flush().unwrap();
    assert_eq!(assert_sound(&log, &paused.acks, 0).len(), 4);
}

#[test]
fn buffered_appends_roll_on_while_a_sync_stands_still() {
    for write_path in [WritePath::Mapped, WritePath::Write] {
        let directory = scratch();
        let log = options(Durability::Buffered).write_path(write_path).open(&directory).unwrap();
        append_all(&log, "a", 0..1);
        let barrier = Barrier::before(&log, |step, _| step == "sync");
        std::thread::scope(|scope| {
            // A failure here has to let the sync go too.
            let barrier = barrier;
            scope.spawn(|| log.flush().unwrap());
            barrier.await_arrival();
            let appending = scope.spawn(|| (0..100).for_each(|_| _ = log.append("t", [0; 400]).unwrap()));
            eventually("the appends are done", || appending.is_finished());
            assert!(log.metrics().unwrap().rolls >= 10);
        });
    }
}

#[test]
fn a_paused_opener_makes_others_time_out_and_harms_nothing() {
    let directory = scratch();
    append_all(&options(Durability::Sync).open(&directory).unwrap(), "a", 0..3);
    let mut paused = Puppet::start(directory.path());
    paused.run_until("publish_control", 0, &["join"]).unwrap();
    assert_eq!(Options::new().timeout(BRIEFLY).open(&directory).unwrap_err().kind(), ErrorKind::Timeout);
    paused.resume();
    paused.finish();
    paused.run("append paused 0 3");
    assert_eq!(assert_sound(&reopen(&directory), &paused.acks, 0).len(), 12);
}

#[test]
fn writers_with_the_same_pid_in_different_namespaces_tell_paused_from_dead() {
    for mode in MODES {
        let directory = scratch();
        let mut writers = Vec::new();
        for _ in 0..3 {
            let Some(mut writer) = Puppet::start_contained(directory.path()) else { return };
            writer.run(&open_command(mode, WritePath::Auto));
            writers.push(writer);
        }
        writers.iter_mut().zip(0..).for_each(|(writer, name)| writer.send(&format!("append {name} 0 100")));
        writers.iter_mut().for_each(|writer| _ = writer.finish());
        let Ok([mut paused, mut victim, mut survivor]) = <[Puppet; 3]>::try_from(writers) else { unreachable!() };

        let end = survivor.run("end");
        paused.run_until("publish_written", 0, &["append 0 100 101"]).unwrap();
        survivor.send("append 2 100 101");
        std::thread::sleep(BRIEFLY);
        assert_eq!(victim.run("end"), end, "the lock was taken from a live writer");
        paused.resume();
        paused.finish();
        survivor.finish();

        victim.run_until("publish_written", 0, &["append 1 100 101"]).unwrap();
        survivor.send("append 2 101 120");
        let acks = victim.kill();
        survivor.finish();
        assert_sound(&reopen(&directory), &[&acks[..], &paused.acks, &survivor.acks].concat(), 0);
    }
}

#[test]
fn retention_keeps_its_own_deadline_behind_a_pass_that_has_stalled() {
    let directory = scratch();
    let log = options(Durability::Buffered).max_records(Some(1000)).timeout(PATIENCE).open(&directory).unwrap();
    append_all(&log, "a", 0..50);
    let barrier = Barrier::before(&log, |step, _| step == "publish_boundary");
    std::thread::scope(|scope| {
        scope.spawn(|| log.trim(log.next_offset().unwrap()).unwrap());
        barrier.await_arrival();
        assert_eq!(log.with_timeout(BRIEFLY).apply_retention().unwrap_err().kind(), ErrorKind::Timeout);
        drop(barrier);
    });
}

/// Closes the log while a buffered append stands before a step. Says whether closing waited, and what the append got.
fn close_during_append(stop: &'static str, write_path: WritePath) -> (bool, Result<u64, ErrorKind>) {
    let directory = scratch();
    let log = options(Durability::Buffered).write_path(write_path).open(&directory).unwrap();
    let first = log.append("a", "first").unwrap();
    let other = Options::new().read_only(true).open(&directory).unwrap();
    let barrier = Barrier::before(&log, move |step, _| step == stop);
    let (has_waited, appended) = std::thread::scope(|scope| {
        // A failure here has to let the append go too.
        let barrier = barrier;
        let appending = scope.spawn(|| log.append("a", "second").map_err(|error| error.kind()));
        barrier.await_arrival();
        let closing = scope.spawn(|| log.close().unwrap());
        eventually("closing has got ahead", || log.is_closed() && (stop != "append_at_once" || closing.is_finished()));
        std::thread::sleep(BRIEFLY);
        let has_waited = !closing.is_finished();
        drop(barrier);
        (has_waited, appending.join().unwrap())
    });
    let (info, end) = (other.info().unwrap(), appended.unwrap_or(first) + 1);
    assert_eq!((info.next_offset, info.synced_offset), (end, end), "at {stop}");
    (has_waited, appended)
}

#[test]
fn closing_waits_for_an_append_that_holds_the_lock_and_syncs_it() {
    for write_path in [WritePath::Write, WritePath::Mapped] {
        for stop in ["publish_written", "unlock"] {
            assert!(matches!(close_during_append(stop, write_path), (true, Ok(_))), "{write_path:?} at {stop}");
        }
    }
}

#[test]
fn an_append_that_closing_overtakes_writes_nothing() {
    for write_path in [WritePath::Write, WritePath::Mapped] {
        assert_eq!(close_during_append("append_at_once", write_path).1, Err(ErrorKind::Closed));
    }
}

#[test]
fn closing_waits_for_a_reader_that_finishes_a_dead_nodes_switch_to_an_image() {
    const INSTALLING_AT: u64 = 480;
    let directory = scratch();
    let log = options(Durability::Sync).open(&directory).unwrap();
    append_all(&log, "a", 0..1);
    let reader = Options::new().read_only(true).open(&directory).unwrap();
    log.close().unwrap();
    let barrier = Barrier::before(&reader, |step, _| step == "publish_boundary");
    let control = std::fs::File::options().write(true).open(reader.path().join("control")).unwrap();
    control.write_all_at(&1u64.to_ne_bytes(), INSTALLING_AT).unwrap();
    std::thread::scope(|scope| {
        let barrier = barrier;
        scope.spawn(|| reader.get(0).map(drop));
        barrier.await_arrival();
        let closing = scope.spawn(|| reader.close().unwrap());
        eventually("closing has begun", || reader.is_closed());
        std::thread::sleep(BRIEFLY);
        assert!(!closing.is_finished());
    });
}
