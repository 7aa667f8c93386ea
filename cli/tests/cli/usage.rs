use std::fs;

use crate::sandbox::{Sandbox, assert_has, repository};

const COMMANDS: [&str; 17] = [
    "export",
    "import",
    "append",
    "read",
    "state",
    "topics",
    "info",
    "config",
    "verify",
    "repair",
    "backup",
    "restore",
    "retention",
    "compact",
    "erase",
    "groups",
    "schedule",
];

#[test]
fn the_reference_names_every_option_that_help_lists() {
    let (sandbox, reference) = (Sandbox::new(), fs::read_to_string(repository().join("docs/cli.md")).unwrap());
    assert_has(&sandbox.run("--help").success(), &COMMANDS);
    let actions = ["state log get", "state log put", "state log delete", "state log list", "state log watch"];
    let changes =
        ["topics log end", "topics log expire", "topics log delete", "retention log set", "retention log delete"];
    let groups = ["groups log members", "groups log seek", "groups log update", "groups log redrive"];
    let work = groups.into_iter().chain(["schedule log add", "schedule log cancel"]);
    let work = work.chain(["bridge log from-kafka", "bridge log to-kafka"]);
    let cluster = ["init", "edge", "renew", "status", "add", "remove", "transfer", "detach"];
    let cluster = cluster.map(|action| format!("cluster {action}"));
    let replication = cluster.iter().map(String::as_str).chain(["serve"]).filter(|_| cfg!(feature = "cluster"));
    for command in COMMANDS.into_iter().chain(actions).chain(changes).chain(work).chain(replication) {
        let help = sandbox.run(&format!("{command} --help")).success();
        assert_has(&help, &[&format!("Usage: hublog {}", command.replace("log", "<DIR>"))]);
        let words = help.split(|character: char| character != '-' && !character.is_alphanumeric());
        assert_has(&reference, &words.filter(|word| word.starts_with("--")).collect::<Vec<_>>());
    }
}

#[test]
fn a_bad_command_line_says_what_was_expected() {
    let sandbox = Sandbox::new();
    for (arguments, phrase) in [
        ("", "Usage"),
        ("raed log", "read"),
        ("read log --last 1 --since 1h", "cannot be used with"),
        ("read log --follow --reverse", "cannot be used with"),
        ("read log --since 01/02/2026", "2026-03-01"),
        ("read log --after 17", "cursor"),
        ("read log --start first", "earliest"),
        ("config log --max-age 7", "7d"),
        ("config log --max-age 1mo", "30d"),
        ("config log --max-bytes lots", "10GiB"),
        ("config log --durability fast", "buffered"),
    ] {
        assert_eq!(sandbox.run(arguments).with_status(2, &[phrase]), "", "{arguments}");
    }
    assert!(!sandbox.path("log").exists());
}

#[test]
fn a_mistyped_path_never_becomes_a_log() {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path("empty")).unwrap();
    let commands = [
        "read _",
        "read _ -f",
        "info _",
        "config _",
        "verify _",
        "repair _",
        "repair _ --yes",
        "backup _ to",
        "export _ to",
        "topics _",
        "topics _ -f",
        "topics _ end t",
        "topics _ expire t --after 1h",
        "topics _ delete t",
        "retention _",
        "retention _ set -t t",
        "groups _ update g -t t",
        "groups _ redrive g",
        "schedule _",
        "schedule _ cancel n",
        "compact _",
        "erase _ -t t --yes",
        "state _ get k",
        "state _ list",
        "state _ watch",
        "state _ delete k",
        "state _ put k v --expect 3",
    ];
    for command in commands {
        for path in ["typo", "empty"] {
            assert_eq!(sandbox.run(&command.replace('_', path)).with_status(1, &[path]), "", "{command}");
        }
    }
    assert!(!sandbox.path("typo").exists() && !sandbox.path("to").exists());
    assert_eq!(fs::read_dir(sandbox.path("empty")).unwrap().count(), 0);
}

#[test]
#[cfg(not(feature = "kafka"))]
fn a_build_without_the_bridge_says_how_to_get_it() {
    let sandbox = Sandbox::new();
    sandbox.run("bridge log from-kafka --brokers 127.0.0.1:1 --kafka-topic t").with_status(2, &["--features kafka"]);
    assert!(!sandbox.path("log").exists());
}
