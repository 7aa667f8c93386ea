use std::fs;
use std::io::{self, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::time::Duration;

use rustix::process::Signal;

use super::rig::Rig;
use crate::process::wait_until;
use crate::sandbox::{BINARY, Outcome, assert_has, repository};

fn exchange(address: &str, request: &str) -> String {
    let mut stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    stream.write_all(request.as_bytes()).unwrap();
    io::read_to_string(stream).unwrap()
}

pub fn get(address: &str, path: &str) -> String {
    exchange(address, &format!("GET {path} HTTP/1.1\r\nHost: node\r\n\r\n"))
}

#[test]
fn the_demo_loses_nothing_and_cleans_up() {
    let (script, scratch) = (repository().join("examples/cluster.sh"), tempfile::tempdir().unwrap());
    let output = Command::new(script).env("HUBLOG", BINARY).env("TMPDIR", scratch.path()).output().unwrap();
    let printed = Outcome(output).with_status(0, &[]);
    assert_has(&printed, &["$ kill -9", "unreachable", "Nothing acknowledged was lost"]);
    assert_eq!(printed.matches(" 0 lost and 0 doubled").count(), 3);
    assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 0);
}

#[test]
fn a_node_says_what_it_waits_for_and_stops_cleanly_meanwhile() {
    let (mut rig, names) = (Rig::new(), ["a", "b", "c"]);
    rig.init(&names);
    let address = rig.address();
    rig.start_with("b", &format!("--cluster conf/b.toml --metrics {address}"));
    rig.start("c");
    ["b", "c"].into_iter().for_each(|name| rig.await_saying(name, "waiting: could not join"));
    for (name, signal) in [("c", Signal::INT), ("b", Signal::TERM)] {
        assert_has(&get(&address, "/health"), &["HTTP/1.1 503", "has not joined"]);
        assert_has(&get(&address, "/metrics"), &["\nhublog_healthy 0\n"]);
        rig.stop(name, signal);
    }
    let table = rig.admin("status").with_status(9, &["no leader"]);
    assert_eq!(table.matches("unreachable: ").count(), 3, "{table}");

    rig.start_all(&["c", "b", "a"]);
    rig.await_saying("b", "now ");
    rig.admin("transfer b").success();
    rig.await_saying("b", "now leader in term");
    names.into_iter().for_each(|name| rig.stop(name, Signal::TERM));
}

#[test]
fn metrics_and_health_follow_the_cluster_whatever_other_clients_do() {
    let mut rig = Rig::new();
    rig.init(&["a", "b", "c"]);
    let (address, file) = (rig.address(), rig.sandbox.path("conf/a.toml"));
    fs::write(&file, format!("metrics = \"{address}\"\n{}", fs::read_to_string(&file).unwrap())).unwrap();
    rig.start_all(&["a", "b", "c"]);
    rig.append("b", "1\n2\n3\n");

    let connect = |_| TcpStream::connect(&address).unwrap();
    let mut stalled: Vec<_> = (0..100).map(connect).collect();
    stalled[99].write_all(b"GET /met").unwrap();
    let wanted = ["hublog_healthy 1", "hublog_records 3", "{role=\"leader\"} 1", "lag_offsets{peer=\"c\"", "voters 3"];
    let mut page = String::new();
    wait_until(|| {
        rig.admin("transfer a").success();
        page = get(&address, "/metrics?x=1");
        wanted.iter().all(|sample| page.contains(sample))
    });
    let manual = fs::read_to_string(repository().join("docs/reference/metrics.md")).unwrap();
    let names = page.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next());
    assert_has(&manual, &names.collect::<Vec<_>>());
    wait_until(|| get(&address, "/health").starts_with("HTTP/1.1 200"));

    assert!(exchange(&address, "HEAD /metrics HTTP/1.0\r\n\r\n").ends_with("\r\n\r\n"));
    assert_has(&get(&address, "/"), &["HTTP/1.1 404"]);
    assert_has(&get(&address, &"/long".repeat(5000)), &["HTTP/1.1 431"]);
    assert_has(&exchange(&address, "POST /health HTTP/1.1\r\n\r\n"), &["HTTP/1.1 405"]);
    assert_has(&exchange(&address, "\x16\x03\x01"), &["HTTP/1.1 400"]);

    rig.kill("b");
    rig.kill("c");
    wait_until(|| get(&address, "/health").contains("the node has no leader"));
    wait_until(|| get(&address, "/metrics").contains("\nhublog_writable 0\n"));
    assert_eq!(rig.run("read a").success(), "1\n2\n3\n");
    rig.stop("a", Signal::TERM);
}

#[test]
fn a_node_that_cannot_start_says_why() {
    let mut rig = Rig::new();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    rig.run(&format!("cluster init --node a={address} --out conf")).success();
    for (options, status, phrase) in [
        ("--cluster conf/typo.toml", 2, "typo.toml"),
        ("--cluster conf/a.toml --metrics 9400", 2, "HOST:PORT"),
        (&format!("--cluster conf/a.toml --metrics {address}"), 1, "cannot offer metrics"),
        ("--cluster conf/a.toml", 1, &address),
    ] {
        rig.start_with("a", options);
        rig.await_exit("a", status, &[phrase]);
    }
}
