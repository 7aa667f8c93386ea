//! A process whose clock is wrong loses nothing, and a step that lasts is followed.

use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime};

use hublog_core::{ErrorKind, Log, Options, Put, Query};

use crate::fixture::{kind, texts};
use crate::rig::puppet::Puppet;
use crate::rig::workload::reopen;
use crate::rig::{Case, eventually, scratch};

const DAY: Duration = Duration::from_secs(86_400);

/// Records that last a week, and a key that lasts a day.
pub fn seeded(path: &Path) -> Log {
    let log = Options::new().max_age(Some(7 * DAY)).segment_bytes(4096).open(path).unwrap();
    (0..100).for_each(|_| _ = log.append("t", [b'x'; 100]).unwrap());
    log.state().put_with(&Put::new("day", "value").ttl(DAY)).unwrap();
    log
}

fn is_whole(log: &Log) -> bool {
    texts(log, Query::new().topic("t")).len() == 100 && log.state().get("day").unwrap().is_some()
}

fn newest_time(log: &Log) -> SystemTime {
    log.read(Query::new().last(1)).unwrap().next().unwrap().unwrap().timestamp()
}

#[track_caller]
fn assert_short_keys_expire(log: &Log) {
    log.state().put_with(&Put::new("short", "value").ttl(Duration::from_millis(50))).unwrap();
    eventually("the key expires", || log.state().get("short").unwrap().is_none());
}

/// The control file has the witness, which means nothing in another boot.
pub fn reboot(path: &Path) {
    fs::remove_file(path.join("control")).unwrap();
}

#[test]
fn a_process_with_a_wrong_clock_loses_nothing_and_leaves_the_time_right() {
    for (offset, stays_open) in [("+1y", false), ("+1y", true), ("-1y", false)] {
        let _case = Case(format!("{offset}, beside another handle: {stays_open}"));
        let directory = scratch();
        let log = Some(seeded(directory.path())).filter(|_| stays_open);
        let mut wrong = Puppet::start_faked(directory.path(), offset);
        for command in ["join", "append a 0 1", "retain", "close"] {
            wrong.run(command);
        }
        let log = log.unwrap_or_else(|| reopen(&directory));
        let before = SystemTime::now() - Duration::from_micros(1);
        log.append("later", "x").unwrap();
        assert!(is_whole(&log) && (before..=SystemTime::now()).contains(&newest_time(&log)));
        assert_short_keys_expire(&log);
    }
}

#[test]
fn damage_to_the_witness_misleads_neither_timestamps_nor_expiry() {
    let directory = scratch();
    drop(seeded(directory.path()));
    let control = directory.path().join("control");
    // The lowest bit of a word's sixth byte stands for twelve days.
    for at in (640..744).step_by(8).map(|word| word + 5) {
        for step in [1, u8::MAX] {
            let _case = Case(format!("byte {at}, plus {step}"));
            let mut bytes = fs::read(&control).unwrap();
            bytes[at] = bytes[at].wrapping_add(step);
            fs::write(&control, bytes).unwrap();
            let (before, log) = (SystemTime::now() - Duration::from_micros(1), reopen(&directory));
            log.append("later", "x").unwrap();
            assert!(is_whole(&log) && (before..=SystemTime::now()).contains(&newest_time(&log)));
            log.state().put_with(&Put::new("short", "value").ttl(Duration::from_millis(1))).unwrap();
            eventually("the key expires", || log.state().get("short").unwrap().is_none());
        }
    }
}

#[test]
fn the_witness_outlives_a_process_that_is_killed_in_doubt() {
    let directory = scratch();
    drop(seeded(directory.path()));
    for _ in 0..2 {
        let mut wrong = Puppet::start_faked(directory.path(), "+1y");
        ["join", "append_one", "retain"].into_iter().for_each(|command| _ = wrong.run(command));
        wrong.kill();
    }
    let log = reopen(&directory);
    assert!(is_whole(&log) && newest_time(&log) <= SystemTime::now());
}

#[test]
fn a_step_that_lasts_ten_minutes_is_followed() {
    let directory = scratch();
    drop(seeded(directory.path()));
    let mut stepped = Puppet::start_faked(directory.path(), "+1y x400");
    stepped.run("join");
    let began = stepped.run("wall_seconds");
    let meanwhile = stepped.run("append_one");
    stepped.run("lease meanwhile 864000000");
    eventually("the records expire", || stepped.run("first") > 0);
    eventually("the key expires", || stepped.run("has day") == 0);
    assert_eq!(stepped.run("first"), meanwhile);
    assert!(stepped.run("wall_seconds") - began > 300);
    stepped.run("append a 0 1");
    stepped.kill();
    let log = reopen(&directory);
    assert!(newest_time(&log) > SystemTime::now() + 364 * DAY);
    assert!(log.state().get("meanwhile").unwrap().is_some());
}

#[test]
fn a_process_whose_clock_is_behind_does_not_backdate_what_it_writes() {
    let directory = scratch();
    let log = seeded(directory.path());
    let mut wrong = Puppet::start_faked(directory.path(), "-1y");
    wrong.run("join");
    let before = SystemTime::now() - Duration::from_millis(2);
    wrong.run("append_one");
    assert!((before..SystemTime::now() + Duration::from_millis(2)).contains(&newest_time(&log)));
}

#[test]
fn ending_the_doubt_by_hand_spares_what_was_written_in_it() {
    let directory = scratch();
    drop(seeded(directory.path()));
    let mut stepped = Puppet::start_faked(directory.path(), "+30d");
    for command in ["join", "append_one", "lease meanwhile 3600000", "reset_clock", "close"] {
        stepped.run(command);
    }
    let log = Options::new().read_only(true).open(&directory).unwrap();
    assert_eq!(texts(&log, Query::new()), ["x"]);
    assert!(log.state().get("meanwhile").unwrap().is_some() && log.state().get("day").unwrap().is_none());
}

#[test]
fn a_gap_across_a_reboot_delays_deletion_and_not_the_timestamps() {
    let directory = scratch();
    let mut past = Puppet::start_faked(directory.path(), "-30d");
    for command in ["seed_for_a_week", "close"] {
        past.run(command);
    }
    reboot(directory.path());
    let (before, log) = (SystemTime::now(), reopen(&directory));
    log.append("later", "x").unwrap();
    assert!(newest_time(&log) + Duration::from_secs(1) > before);
    assert_short_keys_expire(&log);
    log.apply_retention().unwrap();
    assert!(is_whole(&log));

    assert_eq!(hublog_core::reset_clock(&directory).unwrap().restamped, 0);
    assert_eq!(texts(&log, Query::new()), ["x"]);
    assert!(log.state().get("day").unwrap().is_none());
}

#[test]
fn resetting_the_clock_takes_back_timestamps_and_deadlines_from_the_future() {
    let directory = scratch();
    drop(seeded(directory.path()));
    reboot(directory.path());
    let mut wrong = Puppet::start_faked(directory.path(), "+1y");
    for command in ["join", "lease brief 1", "append a 0 40", "lease long 2000", "index", "close"] {
        wrong.run(command);
    }
    let log = reopen(&directory);
    let listed = |log: &Log| -> Vec<_> {
        log.read(Query::new()).unwrap().map(|it| it.map(|it| (it.cursor(), it.data().to_vec())).unwrap()).collect()
    };
    let before = listed(&log);
    assert!(is_whole(&log) && newest_time(&log) > SystemTime::now() + 364 * DAY);
    assert_eq!(kind(hublog_core::reset_clock(&directory)), ErrorKind::Unavailable);
    drop(log);

    let began = SystemTime::now() - Duration::from_micros(1);
    assert!(hublog_core::reset_clock(&directory).unwrap().restamped > 79);
    let log = reopen(&directory);
    assert!(is_whole(&log) && listed(&log) == before && log.verify(|_| {}).unwrap().damage.is_empty());
    assert!((began..=SystemTime::now()).contains(&newest_time(&log)));
    assert_eq!(log.read(Query::new().since(began)).unwrap().count(), 79);
    eventually("the key expires", || log.state().get("long").unwrap().is_none());
    assert_short_keys_expire(&log);
}

#[test]
fn a_time_namespace_is_no_step_of_the_clock() {
    let directory = scratch();
    let log = seeded(directory.path());
    let Some(mut shifted) = Puppet::start_in_time_namespace(directory.path(), 400 * DAY) else { return };
    shifted.run("join");
    assert!(shifted.run("boot_seconds").abs_diff(hublog_core::replica::boot_micros() / 1_000_000) < 100);
    shifted.run("retain");
    assert!(is_whole(&log));
}
