//! Whole runs, each decided by its seed.

use std::collections::BTreeMap;
use std::panic::catch_unwind;
use std::sync::Mutex;
use std::thread;

use crate::faults::Fault;
use crate::random::Random;
use crate::simulation::{Climate, Event, SECOND, Simulation};

const SEEDS_IN_CI: u64 = 200;
const MAX_FAILURES: usize = 5;
/// Without these, a campaign that passes would prove little.
const MUST_REACH: [&str; 37] = [
    "re-election",
    "hand-over",
    "tail cut",
    "write lost",
    "voter pulls",
    "pull from the disk",
    "edge feeds an edge",
    "image",
    "image replaces a voter's log",
    "voter added",
    "voter removed",
    "removed node stops",
    "disk wiped",
    "disk rolled back",
    "lost data detected",
    "damage on every voter",
    "frame mended",
    "damage stops a pull",
    "acknowledged frames lost",
    "voter recovers",
    "ledger replaced",
    "log renewed",
    "image resumed",
    "clock a year ahead",
    "answer",
    "answer forgotten",
    "applied after its deadline",
    "duplicate id",
    "expect_last refused",
    "compare-and-set refused",
    "delivery",
    "early delivery refused",
    "second delivery refused",
    "rule",
    "erasure",
    "caught up",
    "service without a minority",
];

fn run(seed: u64) -> Simulation {
    let mut random = Random::new(seed);
    let (climate, voters) = (Climate::drawn(&mut random), random.pick(&[1, 3, 3, 3, 5]));
    let mut simulation = Simulation::new(random, climate, voters);
    // A few kinds at a time go deeper than all at once.
    let share = simulation.random.pick(&[20, 40, 100]);
    simulation.faults = Fault::ALL.into_iter().filter(|_| simulation.random.percent(share)).collect();
    simulation.trace(0, format_args!("{voters} voters, {:?}, {:?}", simulation.climate, simulation.faults));
    for _ in 0..simulation.random.pick(&[0, 0, 1, 2]) {
        simulation.add_edge();
    }
    let calm = simulation.random.pick(&[0, SECOND, 2 * SECOND]);
    simulation.after(calm, Event::Fault);
    simulation.is_busy = true;
    simulation.run_for(calm + 7 * SECOND);
    // An order or a lost disk may yet leave fewer voters.
    if simulation.operator.is_idle() && simulation.is_undamaged() && simulation.random.percent(50) {
        let minority = simulation.draw_minority();
        if !minority.is_empty() {
            simulation.check_service_without(&minority);
        }
    }
    simulation.heal_and_check();
    simulation
}

#[derive(Default)]
struct Tally {
    seeds_reaching: BTreeMap<&'static str, u64>,
    failed: Vec<u64>,
}

impl Tally {
    fn add(&mut self, seed: u64, reached: Option<impl Iterator<Item = &'static str>>) {
        let Some(reached) = reached else {
            println!("seed {seed} fails; trace it with `cargo xtask simulate --from {seed} --seeds 1 --trace`");
            return self.failed.push(seed);
        };
        reached.for_each(|what| *self.seeds_reaching.entry(what).or_default() += 1);
    }
}

fn number_in(variable: &str) -> Option<u64> {
    std::env::var(variable).ok().map(|text| text.parse().unwrap_or_else(|_| panic!("{variable} is not a number")))
}

/// `cargo xtask simulate` chooses other seeds through the environment.
#[test]
fn clusters_survive_seeded_faults() {
    let (from, count) = (number_in("HUBLOG_FROM").unwrap_or(0), number_in("HUBLOG_SEEDS").unwrap_or(SEEDS_IN_CI));
    let (seeds, tally) = (Mutex::new((from..=u64::MAX).take(count as usize)), Mutex::new(Tally::default()));
    let next_seed = || seeds.lock().unwrap().next().filter(|_| tally.lock().unwrap().failed.len() < MAX_FAILURES);
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                while let Some(seed) = next_seed() {
                    let reached = catch_unwind(|| run(seed).reached.into_keys());
                    tally.lock().unwrap().add(seed, reached.ok());
                }
            });
        }
    });
    let Tally { seeds_reaching, failed } = tally.into_inner().unwrap();
    assert!(failed.is_empty(), "the seeds {failed:?} failed");
    println!("{count} seeds from {from} on passed. So many of them reached:");
    seeds_reaching.iter().for_each(|(what, seeds)| println!("{seeds:>8}  {what}"));
    for what in MUST_REACH.into_iter().filter(|_| count >= SEEDS_IN_CI) {
        assert!(seeds_reaching.contains_key(what), "no seed reached: {what}");
    }
}

#[test]
fn a_seed_decides_the_whole_run() {
    let trace = |seed| {
        let simulation = run(seed);
        (simulation.fingerprint, simulation.now, simulation.reached)
    };
    let first: Vec<_> = (0..8).map(trace).collect();
    assert_eq!(first, (0..8).map(trace).collect::<Vec<_>>());
    assert!(first.windows(2).all(|pair| pair[0].0 != pair[1].0));
}
