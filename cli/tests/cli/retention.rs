use serde_json::json;

use crate::process::Process;
use crate::sandbox::{Sandbox, parse};

fn with_rooms() -> Sandbox {
    let sandbox = Sandbox::new();
    for (room, lines) in [("quiet", "q1"), ("lobby", "l1\nl2\nl3"), ("busy", "b1\nb2\nb3\nb4")] {
        sandbox.feed(&format!("append log -t rooms/{room}"), lines).success();
    }
    sandbox
}

#[test]
fn rules_are_set_listed_replaced_and_deleted() {
    let sandbox = with_rooms();
    assert_eq!(sandbox.run("retention log").success(), "");
    sandbox.run("retention log set --topic rooms/lobby --max-records none").success();
    sandbox.run("retention log set --prefix rooms/ --max-records 2 --max-age 7d").success();
    assert_eq!(sandbox.run("read log").success(), "q1\nl1\nl2\nl3\nb3\nb4\n");
    assert_eq!(
        sandbox.run("retention log").success(),
        "prefix\trooms/\tmax-records 2\tmax-age 7d\ntopic\trooms/lobby\tmax-records none\tmax-age none\n"
    );

    sandbox.run("retention log set -p rooms/ --max-age 1h").success();
    sandbox.run("retention log delete -t rooms/lobby").success();
    let rule = json!({"topic": null, "prefix": "rooms/", "max_records": null, "max_age": 3600.0});
    assert_eq!(parse(&sandbox.run("retention log --json").success()), rule);
    assert_eq!(sandbox.run("read log -t rooms/busy").success(), "b3\nb4\n");
    sandbox.run("retention log delete --topic rooms/").with_status(6, &["no such rule"]);
}

#[test]
fn a_bad_rule_changes_nothing() {
    let sandbox = with_rooms();
    for (arguments, phrase) in [
        ("set --max-records 1", "--topic"),
        ("set -t a -p b", "cannot be used with"),
        ("set -p rooms/ --max-records 0", "1 record or more"),
        ("set -p rooms/ --max-age 7", "7d"),
        ("delete", "--prefix"),
    ] {
        sandbox.run(&format!("retention log {arguments}")).with_status(2, &[phrase]);
    }
    assert_eq!((sandbox.run("retention log").success(), sandbox.records("").len()), (String::new(), 8));
}

#[test]
fn a_resume_past_dropped_records_fails_unless_it_skips_them() {
    let sandbox = with_rooms();
    let first = sandbox.records("-t rooms/busy").remove(0);
    let resume = format!("read log -t rooms/busy --after {}", first["cursor"].as_str().unwrap());
    sandbox.run("retention log set -p rooms/ --max-records 2").success();
    for follow in ["", "--follow --limit 2"] {
        let run = |option| Process::spawn(sandbox.command(&format!("{resume} {follow} {option}"))).outcome();
        assert_eq!(run("").with_status(4, &["rooms/busy", "--skip-trimmed"]), "");
        assert_eq!(run("--skip-trimmed").success(), "b3\nb4\n");
    }
}

#[test]
fn a_trim_drops_the_records_before_an_offset_once_it_is_confirmed() {
    let sandbox = Sandbox::new();
    sandbox.feed("append log -q -t a", "one\ntwo\nthree\n").success();
    let second = &sandbox.records("")[1]["offset"];
    sandbox.run(&format!("trim log --before {second}")).with_status(2, &["--yes"]);
    sandbox.run("trim log --before 1000 --yes").with_status(2, &["1000"]);
    assert_eq!(sandbox.run("read log").success(), "one\ntwo\nthree\n");
    sandbox.run(&format!("trim log --before {second} --yes")).success();
    assert_eq!(sandbox.run("read log").success(), "two\nthree\n");
}

#[test]
fn a_snapshot_is_listed_and_deleting_it_lifts_its_pin() {
    let sandbox = Sandbox::new();
    let log = hublog::open(sandbox.path("log")).unwrap();
    let cursor = log.cursor().unwrap();
    log.snapshots().save("old\ttotals", "12345", cursor, true).unwrap();
    log.close().unwrap();
    sandbox.feed("append log -q -t a", "one\ntwo\n").success();
    sandbox.run("config log --max-records 1").success();
    assert_eq!(sandbox.run("read log").success(), "one\ntwo\n");
    assert_eq!(sandbox.run("snapshots log").success(), format!("old\\ttotals\t5\t{cursor}\tpinned\n"));
    assert_eq!(
        crate::sandbox::parse(&sandbox.run("snapshots log --json").success()),
        serde_json::json!({ "name": "old\ttotals", "size_bytes": 5, "cursor": cursor.to_string(), "pinned": true })
    );

    sandbox.run("snapshots log delete old\ttotals").success();
    sandbox.run("snapshots log delete old\ttotals").with_status(6, &["no snapshot"]);
    hublog::open(sandbox.path("log")).unwrap().apply_retention().unwrap();
    assert_eq!(sandbox.run("read log").success(), "two\n");
}
