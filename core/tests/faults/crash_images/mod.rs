//! Every file operation in the life of a log is a point at which the power goes, the process dies, or the disk refuses.
//!
//! `cargo xtask crash-images` takes every operation of several lives. CI takes a seeded few of one.

mod archive;
mod packing;
mod restores;
mod scheduling;
mod script;
mod second_blows;
mod trial;
mod user;

use std::sync::Arc;

use hublog_core::{Durability, WritePath};

use self::script::Step;
use self::trial::{Failure, Trial};
use crate::rig::load::Promises;
use crate::rig::setting;
use crate::rig::simulated::{FAULTS, Fate, Fault};

type Moment = crate::rig::simulated::Moment<Arc<Promises>>;

/// Threads that share the moments. Much of their time goes on waiting for the engine's threads and its retries.
const LANES: usize = 6;
/// A tier of indexes, a fold, an expired segment and a compacted one.
const MILESTONES: [&str; 4] = ["-1.idx", "rename \"log/base/", "delete \"log/segments/", "rename \"log/segments/"];

/// Lives a life for each seed, and hands `check` its moments: all in a campaign, and one in `sparseness` in CI.
fn at_moments(name: &str, sparseness: usize, check: fn(&mut Trial, usize, &Moment)) {
    let (workloads, first_seed) = (setting("HUBLOG_WORKLOADS", 0), setting("HUBLOG_SEED", 1));
    for seed in first_seed..first_seed + workloads.max(1) {
        let mut trial = Trial::new(seed, workloads > 0);
        let moments = trial.live(&script::life(seed), None);
        let missed = MILESTONES.iter().find(|sign| moments.iter().all(|moment| !moment.operation.contains(**sign)));
        // Background threads take their own ways, and CI's verdict must not hang on a timer.
        let missed = missed.filter(|_| trial.is_thorough && !trial.has_upkeep());
        trial.verdicts.attempt("the script", || assert_eq!(missed, None));

        let is_picked = |_: &_| trial.is_thorough || trial.random.usize(..sparseness) == 0;
        let picked: Vec<_> = moments.iter().enumerate().filter(is_picked).collect();
        let work = |first: usize, mut lane: Trial| {
            for &(number, moment) in picked.iter().skip(first).step_by(LANES) {
                lane.verdicts.count(format!("at {}", moment.kind));
                check(&mut lane, number, moment);
            }
            lane.verdicts
        };
        std::thread::scope(|scope| {
            let lanes = (0..LANES).map(|first| {
                let lane = Trial { random: trial.random.fork(), ..Trial::new(seed, workloads > 0) };
                scope.spawn(move || work(first, lane))
            });
            lanes.collect::<Vec<_>>().into_iter().for_each(|lane| trial.verdicts.absorb(lane.join().unwrap()));
        });
        trial.conclude(name);
    }
}

#[test]
fn a_power_cut_after_any_operation_breaks_no_promise() {
    at_moments("cut", 20, |trial, _, moment| Fate::ALL.into_iter().for_each(|fate| trial.judge("", moment, fate)));
}

/// Only checksums tell these apart from whole ones, and CI's few seeded operations would seldom leave one.
#[test]
fn a_torn_record_or_index_is_never_believed() {
    let (mut trial, appends) = (Trial::new(1, false), [Step::Append; 16]);
    let open = [Step::Open(Durability::Buffered, WritePath::Write, None)];
    let moments = trial.live(&[&open[..], &appends, &[Step::Flush, Step::Index], &appends[..4]].concat(), None);
    // Closing has yet to sync the last appends, and nothing ever syncs an index.
    let is_append = |moment: &&Moment| moment.operation.contains("write \"log/segments/");
    let last_append = moments.iter().rfind(is_append).unwrap();
    for fate in [Fate::Mixed, Fate::Torn].repeat(40) {
        trial.judge("", last_append, fate);
    }
    trial.conclude("torn");
}

#[test]
fn a_power_cut_during_or_after_a_recovery_breaks_no_promise() {
    at_moments("recovered and cut", 40, |trial, _, Moment { operation, disk, promised, .. }| {
        let mut promises = (**promised).clone();
        trial.judge_succession(&format!("killed after {operation}, then "), disk.clone(), promises.clone());
        promises.buffered.clear();
        let image = disk.after_cut(Fate::Torn, &mut trial.random);
        trial.judge_succession(&format!("cut after {operation}, then "), image, promises);
    });
}

#[test]
fn a_failure_of_any_operation_is_reported_loses_nothing_and_passes() {
    at_moments("failed and cut", 70, |trial, number, moment| {
        let applies = |fault: &Fault| moment.kind != "store" && (moment.kind == "write" || !fault.is_short);
        let (short, whole): (Vec<_>, Vec<_>) = FAULTS.into_iter().filter(applies).partition(|fault| fault.is_short);
        for fault in whole.into_iter().chain(trial.random.choice(short)) {
            let (count, restarts) = (trial.random.choice([1, 1, 2, 4]).unwrap(), trial.random.bool());
            let failure = Failure { number, fault, count, restarts };
            let moments = trial.live(&script::life(trial.seed), Some(failure));
            // A group stores its progress by the clock, so this life can be a few operations shorter than the first.
            let Some(soon) = trial.random.choice(&moments[..moments.len().min(16)]) else { continue };
            let name = if fault.code == libc::EIO { "EIO" } else { "ENOSPC" };
            trial.verdicts.count(if fault.is_short { "short writes" } else { name });
            let history = format!("{failure:?} at {}, then ", moment.operation);
            trial.judge(&history, soon, Fate::Torn);
            trial.judge_some(&history, &moments, 1);
        }
    });
}
