//! The procedures of docs/guides/cluster.md.

use std::fs;

use rustix::process::Signal;

use super::rig::{Rig, row};
use crate::process::wait_until;
use crate::sandbox::{assert_has, parse};

#[test]
fn a_standalone_log_grows_into_three_nodes_with_its_cursors_and_state() {
    let mut rig = Rig::new();
    rig.append("a", "1\n");
    let cursor = rig.cursor("a");
    rig.append("a", "2\n");
    rig.run("state a put colour red").success();
    rig.init(&["a", "b", "c"]);
    rig.start_all(&["a", "b", "c"]);

    rig.kill("a");
    let status = parse(&rig.admin("status --wait 60s --json").success());
    assert_eq!([&status["healthy"], &row(&status, "a")["reachable"]], [false, false]);
    let table = rig.admin("status --strict --wait 1s");
    assert_ne!(table.0.status.code(), Some(0));
    assert_has(&String::from_utf8(table.0.stdout).unwrap(), &["NAME", "LAST CONTACT", "unreachable: "]);
    rig.append("c", "3\n");
    assert_eq!(rig.run(&format!("read c --after {cursor}")).success(), "2\n3\n");
    assert_eq!(rig.run("state c get colour").success(), "red");
}

#[test]
fn a_wiped_voter_is_refused_until_it_is_replaced() {
    let mut rig = Rig::running(&["a", "b", "c"]);
    rig.append("b", "1\n");
    rig.admin("transfer b").success();
    // The founder is the hard case: if its peers are slow to answer it begins a new log, and has to notice later.
    rig.kill("a");
    rig.wipe("a");
    rig.start("a");
    rig.await_exit("a", 3, &["its directory", "hublog cluster remove"]);

    rig.wipe("a");
    rig.admin("remove a").success();
    rig.append("c", "2\n");
    let address = rig.address();
    assert_has(&rig.admin(&format!("add a={address}")).success(), &["conf/a.toml"]);
    assert_eq!(row(&parse(&rig.admin("status --wait 60s --json").success()), "a")["role"], "expected");
    rig.start_all(&["a"]);
    rig.kill("b");
    rig.append("a", "3\n");
    rig.await_records("a", "1\n2\n3\n");
}

#[test]
fn a_damaged_voter_says_so_and_is_mended() {
    let mut rig = Rig::running(&["a", "b", "c"]);
    rig.append("c", "precious\n");
    rig.stop("c", Signal::TERM);
    for segment in fs::read_dir(rig.sandbox.path("c/segments")).unwrap() {
        fs::File::options().write(true).open(segment.unwrap().path()).unwrap().set_len(100).unwrap();
    }
    rig.start("c");
    rig.await_saying("c", "is damaged");
    rig.await_saying("c", "is no longer damaged");
    rig.await_health();
    rig.await_records("c", "precious\n");
    rig.run("verify c").success();
}

#[test]
fn a_single_voter_moves_to_another_address() {
    let mut rig = Rig::running(&["a"]);
    rig.append("a", "1\n");
    rig.admin("edge e").success();
    rig.start("e");
    rig.await_saying("e", "caught up");
    rig.admin("remove a").with_status(2, &["last voter"]);
    rig.admin("remove z").with_status(2, &["no node named"]);
    rig.admin("transfer z").with_status(2, &["no voter named"]);
    let address = rig.address();
    rig.admin(&format!("add --node b={address}")).success();
    rig.start_all(&["b"]);

    rig.admin("remove --node a").success();
    rig.await_exit("a", 1, &["was removed"]);
    rig.append("b", "2\n");
    assert_eq!(rig.run("read b").success(), "1\n2\n");
    // The file that it started with has only the old voter.
    rig.await_records("e", "1\n2\n");
    assert_eq!(rig.await_health()["nodes"].as_array().unwrap().len(), 2);
}

#[test]
fn chained_edges_forward_appends_and_serve_reads_while_cut_off() {
    let mut rig = Rig::running(&["a"]);
    rig.append("a", "1\n");
    let address = rig.address();
    rig.admin(&format!("edge paris --listen {address}")).success();
    rig.admin(&format!("edge lyon --upstream {address}")).success();
    assert_has(&rig.admin("status --strict --wait 60s").success(), &["lyon", "has not heard of it"]);
    rig.start("paris");
    rig.start("lyon");
    rig.await_saying("lyon", "caught up");
    rig.append("lyon", "2\n");
    assert_eq!(rig.run("read a").success(), "1\n2\n");
    wait_until(|| {
        let status = rig.await_health();
        let edge = row(&status, "lyon");
        edge["role"] == "edge" && edge["lag"] == 0 && edge["next_offset"] == 2
    });

    rig.stop("a", Signal::TERM);
    wait_until(|| rig.said("lyon").trim_end().ends_with("out of touch with the leader"));
    assert_eq!(rig.run("read lyon").success(), "1\n2\n");
    rig.start_all(&["a"]);
    rig.append("a", "3\n");
    rig.await_records("lyon", "1\n2\n3\n");
    rig.admin("remove lyon").success();
    rig.await_exit("lyon", 1, &["was removed"]);
}

#[test]
fn the_last_survivor_founds_a_new_cluster() {
    let mut rig = Rig::running(&["a", "b", "c"]);
    rig.append("c", "1\n");
    let cursor = rig.cursor("c");
    rig.append("c", "2\n");
    for name in ["a", "b"] {
        rig.kill(name);
        rig.wipe(name);
    }
    rig.admin("remove a --timeout 300ms").with_status(1, &["could not remove", "Run the command again"]);
    rig.stop("c", Signal::TERM);

    let explanation = rig.run("cluster detach c").with_status(2, &["--yes"]);
    assert_has(&explanation, &["next offset 2", "are lost"]);
    assert_eq!(rig.info("c")["node"], "c");
    rig.run("cluster detach c --yes").success();
    rig.run("cluster detach c").with_status(2, &["standalone already"]);
    rig.wipe("conf");
    rig.init(&["c", "d", "e"]);
    rig.start_all(&["c", "d", "e"]);
    rig.append("e", "3\n");
    assert_eq!(rig.run(&format!("read e --after {cursor}")).success(), "2\n3\n");
}
