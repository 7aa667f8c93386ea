//! What an operator sees of damage that no reader meets.

use std::fs;
use std::os::unix::fs::FileExt;
use std::thread::sleep;
use std::time::Duration;

use super::rig::{Rig, row};
use super::serve::get;
use crate::process::wait_until;
use crate::sandbox::{assert_has, parse};

const NODES: [&str; 4] = ["a", "b", "c", "e"];

/// Flips a bit of the word `the-first`, or flips it back.
fn flip(rig: &Rig, name: &str) {
    let paths = fs::read_dir(rig.sandbox.path(name).join("segments")).unwrap().map(|it| it.unwrap().path());
    let mut places = paths.filter_map(|path| {
        let bytes = fs::read(&path).unwrap();
        bytes.windows(8).position(|it| it == b"he-first").map(|at| (path, at - 1, bytes[at - 1]))
    });
    let (path, at, byte) = places.next().unwrap();
    fs::File::options().write(true).open(path).unwrap().write_all_at(&[byte ^ 1], at as u64).unwrap();
}

/// The first is in an old segment.
fn write_records(rig: &Rig, name: &str) -> String {
    rig.run(&format!("config {name} --segment-bytes 4096")).success();
    let batches = ["the-first\n".to_owned(), "x".repeat(5000) + "\n", "y".repeat(5000) + "\n", "z".repeat(5000) + "\n"];
    batches.iter().for_each(|lines| rig.append(name, lines));
    batches.concat()
}

fn await_page(address: &str, path: &str, phrase: &str) -> String {
    let mut page = String::new();
    wait_until(|| {
        sleep(Duration::from_millis(100));
        page = get(address, path);
        page.contains(phrase)
    });
    page
}

#[test]
fn a_flipped_bit_shows_for_as_long_as_no_peer_has_the_record_and_is_mended_unattended() {
    let mut rig = Rig::new();
    rig.init(&NODES[..3]);
    rig.admin("edge e").success();
    let address = rig.address();
    rig.start_with("c", &format!("--cluster conf/c.toml --metrics {address}"));
    rig.start_all(&["a", "b", "e"]);
    let records = write_records(&rig, "a");
    NODES.iter().for_each(|name| rig.await_records(name, &records));
    NODES.iter().for_each(|name| flip(&rig, name));

    await_page(&address, "/health", ".seg is damaged");
    assert_has(&get(&address, "/health"), &["HTTP/1.1 503"]);
    let lasting = ["\nhublog_damaged_files 1\n", "\nhublog_mended_files_total 0\n", "\nhublog_healthy 0\n"];
    assert_has(&get(&address, "/metrics"), &lasting);
    let problem_of = |name| row(&parse(&rig.admin("status --json").success()), name)["problem"].to_string();
    wait_until(|| problem_of("e").contains("damaged"));
    let status = parse(&rig.admin("status --strict --json").with_status(10, &[]));
    assert_has(&row(&status, "c")["problem"].to_string(), &[".seg is damaged"]);

    flip(&rig, "a");
    let page = await_page(&address, "/metrics", "\nhublog_mended_files_total 1\n");
    let scrubbed = page.lines().find_map(|line| line.strip_prefix("hublog_scrubbed_bytes_total ")?.parse().ok());
    assert!(scrubbed >= Some(15_000), "{page}");
    await_page(&address, "/metrics", "\nhublog_damaged_files 0\n");
    await_page(&address, "/health", "HTTP/1.1 200");
    rig.await_health();
    wait_until(|| problem_of("e") == "null");
    NODES.iter().for_each(|name| assert_eq!(rig.run(&format!("read {name}")).success(), records));
}

#[test]
fn a_standalone_log_fails_its_health_check_until_the_damage_is_gone() {
    let mut rig = Rig::new();
    rig.append("log", "");
    write_records(&rig, "log");
    let address = rig.address();
    rig.start_with("log", &format!("--metrics {address}"));
    rig.await_saying("log", &address);
    await_page(&address, "/health", "HTTP/1.1 200");
    flip(&rig, "log");
    assert_has(&await_page(&address, "/health", "HTTP/1.1 503"), &["damaged"]);
    assert_has(&get(&address, "/metrics"), &["\nhublog_damaged_files 1\n"]);
    flip(&rig, "log");
    await_page(&address, "/health", "HTTP/1.1 200");
}
