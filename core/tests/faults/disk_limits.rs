//! Limits hold for the space that the disk really gives up, deleted files that are still open included.

use std::fs;
use std::path::Path;
use std::time::Duration;

use hublog_core::{Durability, ErrorKind, Message, Options, Query, WritePath};

use crate::rig::image::Image;
use crate::rig::mount::{Disk, Kind};
use crate::rig::workload::{MODES, append, append_all, assert_seeks_agree, options, read, receive, reopen, scan};
use crate::rig::{Case, eventually, scratch};

const LIMIT_BYTES: u64 = 2 << 20;

/// The deleted files of a log that this process still has mapped or open.
fn pinned_files(log: &Path) -> Vec<String> {
    let descriptors = fs::read_dir("/proc/self/fd").unwrap().filter_map(|entry| fs::read_link(entry.ok()?.path()).ok());
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let names = descriptors.map(|path| path.display().to_string()).chain(maps.lines().map(str::to_owned));
    names.filter(|name| name.contains(log.to_str().unwrap()) && name.ends_with("(deleted)")).collect()
}

#[test]
fn ten_times_the_byte_limit_overshoots_it_by_at_most_a_quarter() {
    // Small records with ids have indexes nearly as large as themselves.
    let shapes = [
        (WritePath::Auto, 10, 50),
        (WritePath::Mapped, 1000, 1),
        (WritePath::Mapped, 400, 1),
        (WritePath::Uring, 30_000, 1),
    ];
    for (mode, (write_path, data_bytes, count)) in MODES.into_iter().flat_map(|mode| shapes.map(|shape| (mode, shape)))
    {
        let _case = Case(format!("{mode}, {write_path:?}, {count} of {data_bytes} bytes"));
        let Some(disk) = Disk::mount(Kind::Tmpfs, 8 * LIMIT_BYTES) else { return };
        let options = Options::new().durability(mode).write_path(write_path).max_bytes(Some(LIMIT_BYTES));
        let log = options.open(disk.root()).unwrap();
        let (data, mut peak_bytes) = (vec![7; data_bytes], 0);
        while log.metrics().unwrap().appended_bytes < 10 * LIMIT_BYTES {
            let next = log.next_offset().unwrap();
            let ids: Vec<_> = (next..next + count).map(|number| format!("order-{number}")).collect();
            log.append_batch(ids.iter().map(|id| Message::new(id, &data).id(id.as_str()))).unwrap();
            peak_bytes = peak_bytes.max(disk.used_bytes());
        }
        assert!(peak_bytes <= LIMIT_BYTES + LIMIT_BYTES / 4, "the disk held {peak_bytes} bytes");
        log.wait_indexed().unwrap();
        eventually("the disk is within the limit", || disk.used_bytes() <= LIMIT_BYTES);
        assert!(disk.used_bytes() > LIMIT_BYTES / 2, "only {} bytes are kept", disk.used_bytes());
    }
}

#[test]
fn a_byte_limit_allows_only_tiers_that_fit_in_its_overshoot() {
    for (topics, data_bytes, has_tiers) in [(1, 3000, true), (500, 0, false)] {
        let Some(disk) = Disk::mount(Kind::Tmpfs, 8 * LIMIT_BYTES) else { return };
        let options = Options::new().max_bytes(Some(LIMIT_BYTES)).segment_bytes(LIMIT_BYTES / 80);
        let log = options.open(disk.root()).unwrap();
        let (mut names, mut saw_tier) = ((0..).map(|number| format!("{number:x}")), false);
        while log.metrics().unwrap().appended_bytes < LIMIT_BYTES {
            let topics: Vec<_> = names.by_ref().take(topics).collect();
            let topics: Vec<_> = topics.iter().map(String::as_str).collect();
            log.append_message(&Message::with_topics(&topics, &vec![0; data_bytes])).unwrap();
            log.wait_indexed().unwrap();
            let indexes = fs::read_dir(disk.root().join("index")).into_iter().flatten();
            saw_tier |= indexes.flatten().any(|file| file.file_name().to_string_lossy().ends_with("-1.idx"));
            assert!(disk.used_bytes() <= LIMIT_BYTES + LIMIT_BYTES / 4, "the disk held {} bytes", disk.used_bytes());
        }
        assert_eq!(saw_tier, has_tiers);
    }
}

#[test]
fn idle_records_expire_and_leave_the_disk_and_then_nothing_is_written() {
    for mode in MODES {
        let directory = scratch();
        let log = Options::new().durability(mode).max_age(Some(Duration::from_millis(300))).open(&directory).unwrap();
        append_all(&log, "expiring", 0..100);
        let last = log.cursor().unwrap();
        eventually("the records have left the disk", || {
            let holds_one = |bytes: &Vec<u8>| memchr::memmem::find(bytes, b"expiring").is_some();
            !Image::of(directory.path()).0.values().any(holds_one) && pinned_files(directory.path()).is_empty()
        });
        assert_eq!(read(&log, Query::new().start(0)).unwrap_err().kind(), ErrorKind::Trimmed);
        assert_eq!(read(&log, Query::new().after(last)).unwrap(), []);

        let end = log.next_offset().unwrap();
        std::thread::sleep(Duration::from_millis(700));
        log.close().unwrap();
        assert_eq!(append(&reopen(&directory), "later", 0).unwrap().start, end);
    }
}

#[test]
fn idle_handles_readers_and_subscriptions_pin_no_deleted_file() {
    let directory = scratch();
    let idle_writer = options(Durability::Buffered).write_path(WritePath::Mapped).open(&directory).unwrap();
    append_all(&idle_writer, "a", 0..100);
    idle_writer.flush().unwrap();
    idle_writer.wait_indexed().unwrap();
    let watcher = Options::new().read_only(true).open(&directory).unwrap();
    assert_seeks_agree(&watcher, &scan(&watcher));
    let mut reader = watcher.read(Query::new().topic("usual/1")).unwrap();
    reader.try_next().unwrap();
    let mut subscription = watcher.subscribe(Query::new().start(0)).unwrap();
    receive(&mut subscription, 1);
    let borrowed = watcher.get(0).unwrap().unwrap();

    let log = reopen(&directory);
    append_all(&log, "b", 0..30);
    log.trim(log.next_offset().unwrap()).unwrap();
    eventually("only the borrowed record pins a file", || pinned_files(directory.path()).len() == 1);
    assert!(borrowed.data().starts_with(b"a/0/0"));
    drop(borrowed);
    eventually("no file is pinned", || pinned_files(directory.path()).is_empty());
    assert_eq!(reader.try_next().unwrap_err().kind(), ErrorKind::Trimmed);
    assert_eq!(subscription.try_next().unwrap_err().kind(), ErrorKind::Trimmed);
}
