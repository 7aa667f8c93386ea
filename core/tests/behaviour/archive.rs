//! History in an archive reads as before, and takes no room here.

mod outages;

use std::ops::Range;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use hublog_core::{
    Batch, Conditions, Erasure, ErrorKind, Log, Message, Options, Query, RestoreMode, RestoreReport, Result,
};

use crate::fixture::*;

const LIMIT: u64 = 1 << 20;

fn url(archive: &Path) -> String {
    format!("file://{}", archive.display())
}

fn archived(archive: &Path, local_bytes: Option<u64>) -> Options {
    buffered().archive(Some(&url(archive))).local_bytes(local_bytes)
}

/// Half of it does not compress.
fn event(n: u64) -> String {
    let mut random = fastrand::Rng::with_seed(n);
    format!("{n:08} {}", std::iter::repeat_with(|| random.digit(16)).take(500).collect::<String>())
}

fn fill(log: &Log, numbers: Range<u64>) {
    let mut batch = Batch::new();
    for n in numbers {
        batch.push(&Message::new(&format!("t/{}", n % 7), &event(n)).id(&*format!("e{n}"))).unwrap();
        if n % 10 == 9 {
            log.commit(&mut batch).unwrap();
        }
    }
    log.commit(&mut batch).unwrap();
}

#[track_caller]
fn assert_has(log: &Log, numbers: Range<u64>) {
    assert!(texts(log, Query::new().prefix("t/")).into_iter().eq(numbers.map(event)));
}

fn archive_bytes(archive: &Path) -> u64 {
    files_in(archive).iter().map(|(_, size)| size).sum()
}

fn requests(log: &Log) -> u64 {
    log.metrics().unwrap().archive_requests
}

fn restore(archive: &Path, to: &Path, mode: RestoreMode) -> Result<RestoreReport> {
    Options::new().restore(&url(archive), to, mode, &mut |_| {})
}

/// A log whose 2,000 records are all in the archive alone.
fn evicted() -> (Log, [tempfile::TempDir; 2]) {
    let archive = directory();
    let (log, directory) = fresh(archived(archive.path(), None).segment_bytes(20 << 10).timeout(LONG.unwrap()));
    fill(&log, 0..2000);
    // Only now, since so small a limit makes for hundreds of segments.
    Options::new().local_bytes(Some(64 << 10)).open(directory.path()).unwrap();
    log.compact().unwrap();
    (log, [directory, archive])
}

#[test]
fn a_log_of_many_times_its_local_limit_stays_within_it_unasked_and_reads_as_before() {
    let archive = directory();
    let (log, _directory) = fresh(archived(archive.path(), Some(LIMIT)));
    let start = log.cursor().unwrap();
    for round in 0..10 {
        fill(&log, round * 1000..(round + 1) * 1000);
        log.state().put("round", round.to_string()).unwrap();
        eventually("it is within its limit", || log.info().unwrap().disk_bytes <= LIMIT);
    }
    assert!(archive_bytes(archive.path()) > 2 * LIMIT);
    assert!(texts(&log, Query::new().after(start)).into_iter().eq((0..10_000).map(event)));
    assert!(texts(&log, Query::new().reverse(true)).into_iter().eq((0..10_000).rev().map(event)));
    assert!(texts(&log, Query::new().topic("t/3")).into_iter().eq((3..10_000).step_by(7).map(event)));
    for n in (0..9_999).step_by(397) {
        let record = log.find(&format!("e{n}")).unwrap().unwrap();
        assert_eq!(log.get(record.offset()).unwrap().unwrap().data(), event(n).as_bytes());
        assert_eq!(texts(&log, Query::new().after_id(format!("e{n}")).limit(1)), [event(n + 1)]);
        let since = log.read(Query::new().since(record.timestamp())).unwrap().next().unwrap().unwrap();
        assert!(since.timestamp() == record.timestamp() && since.offset() <= record.offset());
    }
    assert_eq!(
        (log.topics("t/").unwrap().count(), log.state().get("round").unwrap().unwrap().value),
        (7, b"9".to_vec())
    );
    assert_eq!(log.verify(|_| {}).unwrap().damage, []);
}

#[test]
fn a_listing_outlives_the_objects_that_it_began_with() {
    let (log, _directories) = evicted();
    let listing = log.topics("t/").unwrap();
    log.erase(&Erasure::new().topic("t/6")).unwrap();
    let names: Vec<_> = listing.map(|topic| topic.unwrap().name).filter(|name| name != "t/6").collect();
    assert_eq!(names, ["t/0", "t/1", "t/2", "t/3", "t/4", "t/5"]);
}

#[test]
fn a_cold_seek_takes_two_requests_at_most_and_an_absent_id_none() {
    let (log, [directory, _archive]) = evicted();
    let record = log.find("e777").unwrap().unwrap();
    for (query, count) in [
        (Query::new().start(record.offset()), 1),
        (Query::new().since(record.timestamp()), 2),
        (Query::new().after_id("e777"), 2),
    ] {
        let cold = Options::new().read_only(true).open(directory.path()).unwrap();
        assert_eq!(texts(&cold, query.limit(1)).len(), 1);
        assert!((1..=count).contains(&requests(&cold)), "{}", requests(&cold));
    }
    let cold = Options::new().read_only(true).open(directory.path()).unwrap();
    assert!(
        (0..500).all(|n| cold.find(&format!("absent{n}")).unwrap().is_none())
            && cold.latest("other").unwrap().is_none()
    );
    assert_eq!(requests(&cold), 0);
}

#[test]
fn an_archive_that_is_down_hangs_or_garbles_fails_only_the_reads_that_need_it() {
    let (log, [directory, archive]) = evicted();
    log.close().unwrap();
    for (round, fault) in (0..).zip(["down", "hung", "garbled"]) {
        std::fs::write(archive.path().join(fault), "").unwrap();
        let log = Options::new().timeout(Duration::from_millis(500)).open(directory.path()).unwrap();
        let (log, start) = (log.with_timeout(LONG.unwrap()), log.cursor().unwrap());
        let numbers = 2000 + 500 * round..2500 + 500 * round;
        fill(&log, numbers.clone());
        let unique = |id: &str| log.append_with(&Message::new("other", "").id(id), Conditions::new().unique(true));
        unique(fault).unwrap();
        assert_eq!(kind(unique("e5")), ErrorKind::Unavailable);
        assert!(texts(&log, Query::new().prefix("t/").after(start)).into_iter().eq(numbers.clone().map(event)));
        assert_eq!(kind(log.read(Query::new()).and_then(|mut it| it.try_next())), ErrorKind::Unavailable);
        assert_eq!(kind(log.find("e5")), ErrorKind::Unavailable);
        eventually("the failure shows", || log.info().unwrap().archive.unwrap().is_failing);

        std::fs::remove_file(archive.path().join(fault)).unwrap();
        assert_has(&log, 0..numbers.end);
        eventually("it has caught up", || {
            let info = log.info().unwrap().archive.unwrap();
            !info.is_failing && info.next_offset > start.offset() + 400
        });
        log.close().unwrap();
    }
}

#[test]
fn a_file_stays_until_its_copy_is_sound_and_a_damaged_copy_is_replaced() {
    let archive = directory();
    let (log, directory) = fresh(archived(archive.path(), None).segment_bytes(64 << 10));
    fill(&log, 0..1000);
    log.compact().and_then(|_| log.close()).unwrap();
    for (path, _) in files_in(archive.path()).into_iter().filter(|(_, size)| *size > 20_000).step_by(2) {
        let mut bytes = std::fs::read(&path).unwrap();
        bytes[5000] ^= 1;
        std::fs::write(path, bytes).unwrap();
    }
    let reader = Options::new().read_only(true).open(directory.path()).unwrap();
    let damage = reader.verify(|_| {}).unwrap().damage;
    assert!(damage.len() > 2 && damage.iter().all(|it| it.offsets.is_empty()));
    let log = Options::new().local_bytes(Some(64 << 10)).open(directory.path()).unwrap();
    eventually("the files have gone", || stored_bytes(&log) < 64 << 10);
    assert_has(&log, 0..1000);
    assert_eq!(log.verify(|_| {}).unwrap().damage, []);
}

#[test]
fn verify_reports_a_damaged_catalog_beside_the_damaged_objects() {
    let (log, [directory, archive]) = evicted();
    log.close().unwrap();
    files_in(&archive.path().join("objects")).iter().for_each(|(path, size)| flip(path, size / 2));
    let damage = Options::new().read_only(true).open(directory.path()).unwrap().verify(|_| {}).unwrap().damage;
    assert!(damage.iter().any(|it| it.reason.contains("catalog")) && damage.iter().any(|it| !it.offsets.is_empty()));
}

#[test]
fn retention_and_the_byte_limit_reach_the_archive() {
    let (log, [directory, archive]) = evicted();
    let whole_bytes = archive_bytes(archive.path());
    log.trim(log.find("e1005").unwrap().unwrap().offset()).unwrap();
    eventually("half is gone", || archive_bytes(archive.path()) < whole_bytes * 6 / 10);
    assert_has(&log, 1005..2000);
    let log = Options::new().max_bytes(Some(300 << 10)).open(directory.path()).unwrap();
    eventually("more is gone", || {
        log.info().unwrap().records < 900 && archive_bytes(archive.path()) < whole_bytes * 45 / 100
    });
}

#[test]
fn deleted_topics_leave_the_archive_unasked() {
    let (log, [directory, archive]) = evicted();
    let whole_bytes = archive_bytes(archive.path());
    (1..7).for_each(|n| _ = log.delete_topic(&format!("t/{n}")).unwrap());
    log.close().unwrap();
    let log = Options::new().compress_after(Some(Duration::ZERO)).open(directory.path()).unwrap();
    log.compact().unwrap();
    assert!(archive_bytes(archive.path()) < whole_bytes / 3);
    assert!(texts(&log, Query::new()).into_iter().eq((0..2000).step_by(7).map(event)));
}

#[test]
fn an_erasure_reaches_the_archive_before_it_returns_or_else_once_that_is_back() {
    let archive = directory();
    let (log, _directory) = fresh(archived(archive.path(), Some(64 << 10)));
    for round in 0..4 {
        for user in ["alice", "bobby"] {
            log.append(&format!("users/{user}"), format!("secret of {user}")).unwrap();
            log.state().put(&format!("profile:{user}"), format!("secret of {user}")).unwrap();
        }
        fill(&log, round * 100..(round + 1) * 100);
    }
    log.compact().unwrap();
    let traces = |user| [files_with(archive.path(), user), files_with(log.path(), user)].concat();
    let erase = |user| log.erase(&Erasure::new().topic(format!("users/{user}")).key_prefix(format!("profile:{user}")));
    assert!(files_with(archive.path(), "secret of alice").len() > 3);
    erase("alice").unwrap();
    assert_eq!(traces("alice"), Vec::<&Path>::new());

    std::fs::write(archive.path().join("down"), "").unwrap();
    assert_eq!(kind(erase("bobby")), ErrorKind::Unavailable);
    std::fs::remove_file(archive.path().join("down")).unwrap();
    erase("bobby").unwrap();
    assert_eq!(traces("bobby"), Vec::<&Path>::new());
    assert!(texts(&log, Query::new()).into_iter().eq((0..400).map(event)));
}

#[test]
fn a_restore_makes_a_working_log_and_says_how_far_it_goes() {
    let (log, [_directory, archive]) = evicted();
    keep_last(&log, "rooms/", 2);
    (0..5).for_each(|n| _ = log.append("rooms/1", n.to_string()).unwrap());
    log.state().put("key", "value").unwrap();
    let (middle, end) = (log.find("e999").unwrap().unwrap().cursor(), log.cursor().unwrap());
    log.compact().unwrap();
    let later = log.append("t/0", "later").and_then(|_| log.cursor()).unwrap();

    let (copy, files) = (directory(), files_in(archive.path()));
    let report = restore(archive.path(), copy.path(), RestoreMode::Copy).unwrap();
    assert!(report.records == 2005 && (end.offset()..later.offset()).contains(&report.cursor.offset()));
    let restored = Options::new().open(copy.path()).unwrap();
    assert!(texts(&restored, Query::new().prefix("t/").after(middle)).into_iter().eq((1000..2000).map(event)));
    assert_eq!(texts(&restored, Query::new().topic("rooms/1")), ["3", "4"]);
    assert_eq!(restored.state().get("key").unwrap().unwrap().value, b"value");
    fill(&restored, 2000..2100);
    assert_eq!(texts(&restored, Query::new().after(report.cursor)).len(), 100);
    assert_eq!(kind(restored.read(Query::new().after(later))), ErrorKind::Diverged);
    restored.compact().unwrap();
    assert_eq!((restored.info().unwrap().archive, restored.verify(|_| {}).unwrap().damage), (None, vec![]));
    assert_eq!(files_in(archive.path()), files);
    assert_eq!(kind(restore(archive.path(), copy.path(), RestoreMode::Copy)), ErrorKind::InvalidArgument);
}

#[test]
fn a_restore_that_was_cut_short_does_not_open_and_goes_on_where_it_stopped() {
    let (_log, [_directory, archive]) = evicted();
    let (copy, gets) = (directory(), std::sync::Arc::new(std::sync::atomic::AtomicUsize::new(0)));
    let (objects, counted) = (files_in(archive.path()).len(), gets.clone());
    let _hook = hublog_core::faults::install(archive.path(), move |step, _| {
        let count = counted.fetch_add(usize::from(step == "get"), std::sync::atomic::Ordering::Relaxed);
        if count == objects / 2 && step == "get" { Err(std::io::Error::other("it broke")) } else { Ok(()) }
    });
    assert_eq!(kind(restore(archive.path(), copy.path(), RestoreMode::Copy)), ErrorKind::Unavailable);
    assert_eq!(kind(Options::new().open(copy.path())), ErrorKind::InvalidArgument);
    restore(archive.path(), copy.path(), RestoreMode::Copy).unwrap();
    assert!(gets.load(std::sync::atomic::Ordering::Relaxed) < objects * 5 / 4);
    assert_has(&Options::new().open(copy.path()).unwrap(), 0..2000);
}

#[test]
fn a_log_that_takes_an_archive_over_shuts_its_first_writer_out() {
    let (log, [_directory, archive]) = evicted();
    let copy = directory();
    restore(archive.path(), copy.path(), RestoreMode::TakeOver).unwrap();
    let successor = Options::new().open(copy.path()).unwrap();
    assert!(stored_bytes(&successor) < archive_bytes(archive.path()) / 2);
    fill(&successor, 2000..2200);
    successor.compact().unwrap();
    log.append("t/0", "from the first").and_then(|_| log.trim(log.next_offset()?)).unwrap();
    assert_eq!(kind(log.compact()), ErrorKind::Conflict);
    assert_has(&successor, 0..2200);
    assert_eq!(successor.verify(|_| {}).unwrap().damage, []);
}

/// By `cp`, of a log that is closed.
fn copy_of(log: &Path) -> tempfile::TempDir {
    let copy = directory();
    assert!(Command::new("cp").arg("-a").arg(log.join(".")).arg(copy.path()).status().unwrap().success());
    copy
}

#[test]
fn a_copy_of_the_directory_reads_the_archive_and_changes_nothing_there() {
    let (log, [original, archive]) = evicted();
    log.close().unwrap();
    let (copied, files) = (copy_of(original.path()), files_in(archive.path()));
    let copy = archived(archive.path(), Some(64 << 10)).open(copied.path()).unwrap();
    fill(&copy, 2000..2200);
    assert_has(&copy, 0..2200);
    copy.trim(1500).unwrap();
    for error in [copy.compact().unwrap_err(), copy.erase(&Erasure::new().prefix("t/1")).unwrap_err()] {
        assert!(error.kind() == ErrorKind::Conflict && error.to_string().contains("is a copy"), "{error}");
    }
    copy.close().unwrap();
    assert_eq!(files_in(archive.path()), files);

    let moved = directory();
    std::fs::rename(original.path(), moved.path()).unwrap();
    let log = Options::new().open(moved.path()).unwrap();
    fill(&log, 2000..2200);
    log.compact().unwrap();
    assert_has(&log, 0..2200);
}

#[test]
fn a_copy_stays_one_under_another_name_of_its_archive_and_with_a_damaged_file() {
    let (log, [original, archive]) = evicted();
    log.close().unwrap();
    let (copy, files) = (copy_of(original.path()), files_in(archive.path()));
    assert_eq!(kind(archived(&archive.path().join("."), None).open(copy.path())), ErrorKind::Conflict);
    std::fs::write(copy.path().join("archive.owner"), "").unwrap();
    assert_eq!(kind(Options::new().open(copy.path()).unwrap().compact()), ErrorKind::Conflict);
    assert_eq!(files_in(archive.path()), files);
}

#[test]
fn a_copy_goes_on_with_an_archive_of_its_own_or_as_the_owner() {
    let (log, [original, archive]) = evicted();
    log.close().unwrap();
    let (apart, heir, own_archive) = (copy_of(original.path()), copy_of(original.path()), directory());
    std::fs::remove_file(heir.path().join("archive.owner")).unwrap();
    for (copy, archive) in [(&apart, &own_archive), (&heir, &archive)] {
        let (log, restored) = (archived(archive.path(), None).open(copy.path()).unwrap(), directory());
        fill(&log, 2000..2200);
        log.compact().and_then(|_| restore(archive.path(), restored.path(), RestoreMode::Copy)).unwrap();
        assert_has(&Options::new().open(restored.path()).unwrap(), 0..2200);
    }
}

#[test]
fn a_copy_of_a_restore_that_has_taken_over_is_no_owner() {
    let (log, [_directory, archive]) = evicted();
    let heir = directory();
    log.close().and_then(|()| restore(archive.path(), heir.path(), RestoreMode::TakeOver)).unwrap();
    let copy = copy_of(heir.path());
    assert_eq!(kind(Options::new().open(copy.path()).unwrap().compact()), ErrorKind::Conflict);
}

#[test]
fn a_prefix_is_refused_to_another_log_and_to_a_backup() {
    let (log, [_directory, archive]) = evicted();
    let (other, backup) = (directory(), directory());
    log.backup(backup.path(), |_| {}).unwrap();
    for (path, whose) in [(other.path(), "another log"), (backup.path(), "a copy")] {
        let error = archived(archive.path(), None).open(path).err().unwrap();
        assert!(error.kind() == ErrorKind::InvalidArgument && error.to_string().contains(whose), "{error}");
    }
    drop(archive);
    let backup = Options::new().open(backup.path()).unwrap();
    assert_has(&backup, 0..2000);
    assert_eq!((backup.info().unwrap().archive, backup.settings().unwrap().local_bytes), (None, None));
}

#[test]
fn history_moves_to_another_archive_and_comes_home() {
    let (log, [directory, first]) = evicted();
    let second = crate::fixture::directory();
    Options::new().archive(Some(&url(second.path()))).open(directory.path()).unwrap();
    log.compact().unwrap();
    drop(first);
    assert_has(&log, 0..2000);
    Options::new().archive(None).open(directory.path()).unwrap();
    log.compact().unwrap();
    drop(second);
    assert_has(&log, 0..2000);
    assert_eq!((log.verify(|_| {}).unwrap().damage, log.settings().unwrap().local_bytes), (vec![], None));
}

#[test]
fn a_url_with_credentials_is_refused_and_not_repeated() {
    let directory = directory();
    for url in [
        "s3://key:hunter2@bucket/logs",
        "s3://key:hun/ter2@bucket",
        "az://logs?sig=hunter2",
        "s3://hunter2@bucket",
        "hunter2",
    ] {
        let error = Options::new().archive(Some(url)).open(directory.path()).err().unwrap();
        assert!(error.kind() == ErrorKind::InvalidArgument && !error.to_string().contains("ter2"), "{error}");
    }
    assert_eq!(kind(Options::new().local_bytes(Some(LIMIT)).open(directory.path())), ErrorKind::InvalidArgument);
}

fn flip(path: &Path, byte: u64) {
    let mut bytes = std::fs::read(path).unwrap();
    bytes[byte as usize] ^= 1;
    std::fs::write(path, bytes).unwrap();
}

/// A closed log with damage to blocks or tables, to a header and to the base, and without one segment.
fn damaged(local_bytes: Option<u64>) -> [tempfile::TempDir; 2] {
    let archive = directory();
    let (log, directory) = fresh(archived(archive.path(), local_bytes).segment_bytes(16 << 10));
    log.state().put("key", "value").and_then(|_| log.append("t/deleted", "deleted")).unwrap();
    fill(&log, 0..300);
    log.compact()
        .and_then(|_| log.delete_topic("t/deleted"))
        .and_then(|_| log.compact())
        .and_then(|_| log.close())
        .unwrap();
    let [mut segments, runs] = ["segments", "base"].map(|name| files_in(&directory.path().join(name)));
    segments.sort();
    flip(&segments[0].0, 100);
    flip(&segments[2].0, segments[2].1 / 2);
    flip(&segments[4].0, segments[4].1 - 100);
    std::fs::remove_file(&segments[6].0).unwrap();
    runs.iter().for_each(|(path, size)| flip(path, size - 10));
    [directory, archive]
}

#[track_caller]
fn assert_mended(log: &Log) {
    assert_has(log, 0..300);
    assert_eq!(log.state().get("key").unwrap().unwrap().value, b"value");
}

#[test]
fn a_standalone_log_mends_itself_from_its_archive() {
    for local_bytes in [None, Some(64 << 10)] {
        let [directory, _archive] = damaged(local_bytes);
        let log = Options::new().open(directory.path()).unwrap();
        eventually("it is whole", || log.verify(|_| {}).is_ok_and(|report| report.damage.is_empty()));
        assert_mended(&log);
    }
}

#[test]
fn a_repair_gives_up_nothing_that_the_archive_has_nor_anything_while_that_is_down() {
    for local_bytes in [None, Some(64 << 10)] {
        let [directory, archive] = damaged(local_bytes);
        let repair = || Options::new().repair(directory.path(), hublog_core::RepairMode::Apply, &mut |_| {});
        std::fs::write(archive.path().join("down"), "").unwrap();
        assert_eq!(kind(repair()), ErrorKind::Unavailable);
        std::fs::remove_file(archive.path().join("down")).unwrap();
        let report = repair().unwrap();
        assert!(report.damage.len() >= 5 && report.lost_records() == 0, "{report:?}");
        assert_mended(&Options::new().open(directory.path()).unwrap());
    }
}
