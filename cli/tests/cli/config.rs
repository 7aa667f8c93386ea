use serde_json::{Value, json};

use crate::sandbox::{Sandbox, assert_has, earthquakes};

fn settings(sandbox: &Sandbox) -> Value {
    serde_json::from_str(&sandbox.run("config log --json").success()).unwrap()
}

#[test]
fn settings_are_stored_kept_when_left_out_and_cleared_by_none() {
    let sandbox = Sandbox::with_earthquakes();
    sandbox.run("config log --max-age 7d --max-bytes 10GiB --durability buffered").success();
    sandbox.run("config log --sync-interval 1.5s --segment-bytes 2MB --max-records 1_000_000").success();
    assert_eq!(settings(&sandbox)["compress_after"], 3600.0);
    sandbox.run("config log --compress-after 0s").success();
    let mut expected = json!({
        "durability": "buffered", "sync_interval": 1.5, "segment_bytes": 2_000_000,
        "max_age": 604_800.0, "max_bytes": 10_u64 << 30, "max_records": 1_000_000, "compress_after": 0.0,
        "archive": null, "local_bytes": null,
    });
    assert_eq!(settings(&sandbox), expected);
    assert_has(&sandbox.run("config log").success(), &["durability      buffered", "7d", "10 GiB"]);

    assert_has(&sandbox.run("config log --max-age none --max-records none").success(), &["max-age         none"]);
    assert_has(&sandbox.run("config log --compress-after none").success(), &["compress-after  none"]);
    expected["compress_after"] = Value::Null;
    (expected["max_age"], expected["max_records"]) = (Value::Null, Value::Null);
    assert_eq!(settings(&sandbox), expected);
}

#[test]
fn a_change_reaches_a_process_that_has_the_log_open() {
    let sandbox = Sandbox::new();
    let log = hublog::open(sandbox.path("log")).unwrap();
    sandbox.run("config log --durability buffered").success();
    assert_eq!(log.settings().unwrap().durability, hublog::Durability::Buffered);
}

#[test]
fn a_new_limit_applies_at_once() {
    let sandbox = Sandbox::with_earthquakes();
    sandbox.run("config log --max-records 7").success();
    assert!(sandbox.run("read log").success().lines().eq(earthquakes().lines().skip(1700)));
}

#[test]
fn a_log_with_a_small_byte_limit_keeps_the_newest_lines_of_a_large_file() {
    let (sandbox, text) = (Sandbox::new(), earthquakes().repeat(20));
    sandbox.run("config log --max-bytes 2MiB").with_status(0, &["Created a new log"]);
    sandbox.feed("append log --topic-field topic", &text).success();
    let kept = sandbox.run("read log").success();
    assert!(text.ends_with(&kept));
    assert!((512 << 10..2 << 20).contains(&kept.len()), "{} bytes were kept", kept.len());
}

#[test]
fn a_setting_that_the_log_refuses_changes_nothing() {
    let sandbox = Sandbox::with_earthquakes();
    let before = settings(&sandbox);
    sandbox.run("config log --durability buffered --max-records 0").with_status(2, &["every record"]);
    sandbox.run("config log --max-bytes 500").with_status(2, &["needs a unit"]);
    assert_eq!(settings(&sandbox), before);
}
