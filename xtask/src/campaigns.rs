//! The long checks. `docs/internals/testing.md` describes them.

use crate::campaign::{Campaign, Setting, Value};

const SEED: Setting = number("--seed", "HUBLOG_SEED", 1);

const fn number(flag: &'static str, variable: &'static str, default: u64) -> Setting {
    Setting { flag, variable, value: Value::Number(default) }
}

pub const CAMPAIGNS: &[Campaign] = &[
    Campaign {
        name: "power-cuts",
        about: "Cut the power of real file systems under load, --cuts times in each mode, and under a whole cluster. Needs root.",
        options: &[
            number("--cuts", "HUBLOG_CUTS", 450),
            number("--cluster-cuts", "HUBLOG_CLUSTER_CUTS", 100),
            number("--lanes", "HUBLOG_LANES", 2),
            SEED,
        ],
        commands: &["cargo test --workspace --test faults -- --nocapture keeps_its_promises_through_cuts"],
    },
    Campaign {
        name: "crash-images",
        about: "Crash a workload at each of its file operations, and make each of them fail.",
        options: &[number("--workloads", "HUBLOG_WORKLOADS", 1), SEED],
        commands: &["cargo test --workspace --test faults -- --nocapture crash_images:: journal_images::"],
    },
    Campaign {
        name: "process-chaos",
        about: "Kill and pause Rust, Python, Node and C writers and followers of one log. --languages is a list, as python,c.",
        options: &[
            number("--faults", "HUBLOG_FAULTS", 10_000),
            Setting { flag: "--languages", variable: "HUBLOG_LANGUAGES", value: Value::Name },
            SEED,
        ],
        commands: &["bash tests/process-chaos.sh"],
    },
    Campaign {
        name: "simulate",
        about: "Run the real node on simulated disks, links and clocks. --trace prints every message.",
        options: &[
            number("--seeds", "HUBLOG_SEEDS", 20_000),
            number("--from", "HUBLOG_FROM", 0),
            Setting { flag: "--trace", variable: "HUBLOG_TRACE", value: Value::Switch },
        ],
        commands: &["cargo test --release --package hublog-cluster --test simulator -- --nocapture seeded_faults"],
    },
    Campaign {
        name: "cluster-chaos",
        about: "Partition, pause and kill real nodes in network namespaces, under HTTP clients. Needs root.",
        options: &[number("--rounds", "HUBLOG_CHAOS_ROUNDS", 100), number("--seed", "HUBLOG_CHAOS_SEED", 1)],
        // `--test cli` has the command built, which serves HTTP beside each node.
        commands: &["cargo test --workspace --test cli --test faults -- --nocapture chaos::random_faults"],
    },
    Campaign {
        name: "loom",
        about: "Explore the interleavings of the write lock, the marks, shared syncs and wake-ups.",
        options: &[number("--preemptions", "LOOM_MAX_PREEMPTIONS", 3)],
        commands: &["cargo test --package hublog-core --test loom -- --nocapture"],
    },
    Campaign {
        name: "fuzz",
        about: "Fuzz each parser, and sequences of calls against the model, until either limit; 0 is none.",
        options: &[
            number("--inputs", "HUBLOG_FUZZ_INPUTS", 1_000_000),
            number("--seconds", "HUBLOG_FUZZ_SECONDS", 300),
            Setting { flag: "--target", variable: "HUBLOG_FUZZ_TARGET", value: Value::Name },
            number("--lanes", "HUBLOG_LANES", 1),
        ],
        commands: &["bash fuzz/run.sh"],
    },
    Campaign {
        name: "limits",
        about: "Check each limit, and that ten times the work takes about ten times the memory and processor time.",
        options: &[number("--scale", "HUBLOG_SCALE", 4)],
        commands: &["cargo test --package hublog-core --test limits -- --nocapture --test-threads 1 --skip soak::"],
    },
    Campaign {
        name: "soak",
        about: "Keep a log busy with retention on, and see that memory, descriptors, maps and disk stay flat.",
        options: &[number("--seconds", "HUBLOG_SOAK_SECONDS", 900)],
        commands: &["cargo test --workspace --test limits -- --nocapture soak::"],
    },
    Campaign {
        name: "server-soak",
        about: "Have clients come and go on `hublog serve --http`, and see that the server and its disk stay flat.",
        options: &[number("--seconds", "HUBLOG_SOAK_SECONDS", 3600), SEED],
        commands: &["cargo test --workspace --test soak -- --nocapture"],
    },
];
