//! At each step of a life the directory is removed or moved, and an older copy of it is put back.

use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;
use hublog_core::{Durability, ErrorKind, Log, Result, faults};

use super::user::{WRITER, log_in};
use crate::fixture::hold_upkeep;
use crate::rig::image::Image;
use crate::rig::load::{self, Promises, Tenant};
use crate::rig::simulated::Verdicts;
use crate::rig::workload::{options, reopen};
use crate::rig::{scratch, setting};

const ROUNDS: u64 = 4;

/// `acknowledged` gets the id of each batch's first record, and its offset.
fn work(log: &Log, mut acknowledged: impl FnMut(String, u64) -> Result<()>) -> Result<()> {
    let tenant = Tenant::of(log, WRITER);
    for _ in 0..ROUNDS {
        let ack = load::append(log, WRITER, load::count(log, WRITER)?)?;
        acknowledged(format!("{WRITER}/{}/0", ack.batch), ack.offset)?;
        tenant.forget().and_then(|_| tenant.step(Duration::ZERO))?;
    }
    log.compact().map(drop)
}

/// A backup, and the files of the closed log.
fn copies() -> [Image; 2] {
    let (directory, backup) = (scratch(), scratch());
    let log = options(Durability::Sync).open(&directory).unwrap();
    work(&log, |_, _| Ok(())).and_then(|()| log.backup(&backup, |_| {})).and_then(|_| log.close()).unwrap();
    [backup, directory].map(|it| Image::of(it.path()))
}

/// Returns how many steps the life has had.
fn live(copy: &Image, struck_at: usize, is_removed: bool) -> usize {
    let (home, steps) = (scratch(), Arc::new(AtomicUsize::new(0)));
    let (path, _still) = (log_in(home.path()), hold_upkeep(home.path()));
    copy.lay_out_at(&path);
    let log = reopen(&path);
    let hook = faults::install(&path, {
        let (steps, path, copy) = (steps.clone(), path.clone(), Mutex::new(copy.clone()));
        move |_, _| {
            let copy = copy.lock().unwrap();
            if steps.fetch_add(1, Ordering::SeqCst) == struck_at {
                if is_removed { fs::remove_dir_all(&path) } else { fs::rename(&path, path.with_extension("old")) }?;
                copy.lay_out_at(&path);
            }
            Ok(())
        }
    });
    let (mut promises, mut late_acks) = (Promises::default(), 0);
    let outcome = work(&log, |id, offset| {
        late_acks += u32::from(steps.load(Ordering::SeqCst) > struck_at);
        log.cursor_after(offset).map(|cursor| promises.shown.push((cursor, id)))
    });
    let _ = log.close();
    drop(hook);
    let steps = steps.load(Ordering::SeqCst);
    if steps <= struck_at {
        outcome.unwrap();
        return steps;
    }
    if let Err(error) = outcome {
        assert!(matches!(error.kind(), ErrorKind::Io | ErrorKind::Corrupt | ErrorKind::OutcomeUnknown), "{error:?}");
    }
    // The steps of an append go on after its sync.
    assert!(!is_removed || late_acks <= 1, "appends were acknowledged into a file that is gone");
    assert!(Image::of(&path) == *copy, "a leftover handle has touched the next log at its path");

    let log = reopen(&path);
    promises.tenants.entry(WRITER.to_owned()).or_default().steps = ROUNDS;
    promises.assert_kept(&log);
    assert_eq!(load::count(&log, WRITER).unwrap(), ROUNDS);
    work(&log, |_, _| Ok(())).unwrap();
    promises.assert_cursors_hold(&log);
    steps
}

#[test]
fn a_copy_that_is_put_back_at_any_step_is_left_alone_and_works() {
    let (is_thorough, mut random) = (setting("HUBLOG_WORKLOADS", 0) > 0, Rng::with_seed(setting("HUBLOG_SEED", 1)));
    let (copies, mut verdicts) = (copies(), Verdicts::default());
    for step in 0..live(&copies[0], usize::MAX, false) {
        if is_thorough || random.usize(..40) == 0 {
            let (copy, is_removed) = (random.usize(..2), random.bool());
            verdicts.judge(format!("copy {copy} at step {step}, removed: {is_removed}"), || {
                live(&copies[copy], step, is_removed);
            });
        }
    }
    verdicts.conclude("restored");
}
