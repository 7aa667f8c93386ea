//! A seeded life of a log, in which each kind of file operation has its turn.

use fastrand::Rng;
use hublog_core::{Durability, WritePath};

use crate::rig::load::CLOCK_STEPS;
use crate::rig::workload::{MODES, WRITE_PATHS};

#[derive(Clone, Copy, Debug)]
pub enum Step {
    /// With a count limit, or none.
    Open(Durability, WritePath, Option<u64>),
    Append,
    /// A change of keys that fills a segment, which can then be compacted.
    Churn,
    Flush,
    Index,
    /// Joins the group, acknowledges up to so many records, leaves, and pins the cursor.
    Consume(usize),
    /// Up to so many offsets short of the group's pin.
    Trim(u64),
    /// For a log without a group.
    TrimAll,
    Retain,
    /// A step of the tenant, and the erasure that is due before it.
    Tend,
    Compact,
    /// Sets it so many microseconds off.
    Clock(i64),
    Close,
}

/// Seeds that follow each other differ in the order of the modes, and in the write path of each.
pub fn life(seed: u64) -> Vec<Step> {
    use Step::*;
    let mut random = Rng::with_seed(seed);
    let open = |turn: usize, limit| {
        let mode = (seed as usize + turn) % 2;
        Open(MODES[mode], WRITE_PATHS[(seed as usize + mode + turn / 2) % 4], limit)
    };
    let limit = Some(random.u64(8..16));
    let [first_step, second_step] = [(); 2].map(|()| Clock(random.choice(CLOCK_STEPS).unwrap()));
    let mut some = |step, least: usize| vec![step; random.usize(least..least + 3)];
    [
        vec![open(0, None), Consume(0)],
        some(Append, 8),
        vec![Flush],
        some(Churn, 4),
        some(Append, 12),
        vec![Index, Consume(20), Trim(20)],
        some(Append, 3),
        vec![Trim(0), Tend, first_step, Append, Tend, Close, open(1, limit)],
        some(Append, 4),
        some(Churn, 5),
        some(Append, 9),
        vec![Index, Retain, Clock(0), Append, Consume(30), Retain],
        vec![Tend, Append, Tend, Compact, Append, second_step, Tend],
        some(Append, 2),
        vec![Close, open(2, limit), Tend, Compact, Append, Consume(256), Trim(0), Append, Close],
    ]
    .concat()
}

/// What a successor does with the log that a crash has left.
pub fn afterlife(random: &mut Rng) -> Vec<Step> {
    use Step::*;
    let open = Open(random.choice(MODES).unwrap(), random.choice(WRITE_PATHS).unwrap(), None);
    vec![open, Append, Tend, Trim(0), Append, Churn, Append, Close]
}
