//! The power goes at each file operation and each request of archiving, adopting, erasing and restoring.

use std::fs;
use std::path::Path;
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use hublog_core::{Durability, ErrorKind, Log, Options, RestoreMode, WritePath, faults};

use super::Moment;
use super::script::Step::{self, *};
use super::user::{User, WRITER, log_in};
use crate::rig::image::Image;
use crate::rig::load::{self, Archive, Promises, Tenant};
use crate::rig::simulated::{Disk, Fate, Recorder, Verdicts};
use crate::rig::workload::{reopen, scan};
use crate::rig::{PATIENCE, scratch, setting};

/// The archive after a request, with how many file operations had been made by then.
struct Change {
    operations: usize,
    request: String,
    image: Image,
}

fn live(archive: &Archive) -> (Vec<Moment>, Vec<Change>) {
    let recorder = Arc::new(Recorder::on(Disk::empty(), Arc::<Promises>::default()));
    let changes = Arc::new(Mutex::new(Vec::new()));
    let (root, seen, noted) = (archive.0.clone(), recorder.clone(), changes.clone());
    let hook = faults::install(&archive.0, move |step, path| {
        if matches!(step, "stored" | "deleted") {
            let request = format!("{step} {}", path.strip_prefix(&root).unwrap().display());
            noted.lock().unwrap().push(Change { operations: seen.operations(), request, image: Image::of(&root) });
        }
        Ok(())
    });
    let mut user = User::new(&recorder, Promises::default(), false);
    user.archive = Some(archive);
    let mut take = |steps: &[&[Step]]| steps.concat().into_iter().for_each(|step| user.take(step));
    take(&[&[Open(Durability::Buffered, WritePath::Write, None), Consume(0), Tend], &[Append; 12], &[Tend, Compact]]);
    archive.set_down(true);
    take(&[&[Append; 6], &[Tend, Churn, Index, Retain]]);
    archive.set_down(false);
    take(&[&[Tend, Compact, Append, Tend, Consume(20), Trim(0), Append, Compact, Close]]);
    drop((user, hook));
    (Arc::into_inner(recorder).unwrap().finish().collect(), std::mem::take(&mut changes.lock().unwrap()))
}

/// The log has all that it promised, and goes on with its archive.
fn assert_goes_on(path: &Path, archive: &Archive, promises: &Promises) {
    // An image is laid out in new files, as a copy is.
    let _ = fs::remove_file(path.join("archive.owner"));
    promises.assert_kept(&Options::new().read_only(true).timeout(PATIENCE).open(path).unwrap());
    let (log, copy) =
        (archive.add_to(Options::new().timeout(PATIENCE), load::LOCAL_BYTES).open(path).unwrap(), scratch());
    load::append(&log, WRITER, load::count(&log, WRITER).unwrap()).unwrap();
    Tenant::of(&log, WRITER).forget().unwrap();
    promises.assert_kept(&archive.assert_restores(&log, copy.path()));
}

#[test]
fn a_power_cut_at_any_step_of_archiving_loses_nothing_and_keeps_nothing_erased() {
    let (is_thorough, mut random) = (setting("HUBLOG_WORKLOADS", 0) > 0, Rng::with_seed(setting("HUBLOG_SEED", 1)));
    let (home, mut verdicts) = (scratch(), Verdicts::default());
    let archive = Archive(home.path().join("archive"));
    let (moments, changes) = live(&archive);
    let count = |sign: &str| changes.iter().filter(|change| change.request.starts_with(sign)).count();
    assert!(count("stored heads") > 4 && count("deleted objects") > 8, "objects are added and replaced");

    let mut judge = |moment: &Moment, promised: &Moment, change: &Change, fate: Fate, random: &mut Rng| {
        fs::remove_dir_all(&archive.0).unwrap();
        change.image.lay_out_at(&archive.0);
        let (image, promises) = (Recorder::on(moment.disk.after_cut(fate, random), ()), &promised.promised);
        verdicts.judge(format!("{fate:?} after {} and {}", moment.operation, change.request), || {
            assert_goes_on(&log_in(image.root()), &archive, promises);
        });
    };
    for (number, moment) in moments.iter().enumerate().skip(changes[0].operations) {
        let [first, end] = [number, number + 1].map(|most| changes.partition_point(|it| it.operations <= most));
        // What is promised by the next operation may rest on the last of these requests.
        for change in &changes[first..end] {
            if is_thorough || random.usize(..if change.request.starts_with("stored heads") { 2 } else { 12 }) == 0 {
                judge(moment, &moments[number - 1], change, Fate::Dropped, &mut random);
            }
        }
        let is_switch = moment.operation.contains("log/segments/0") && matches!(moment.kind, "rename" | "delete");
        if is_thorough || random.usize(..if is_switch { 6 } else { 80 }) == 0 {
            judge(moment, moment, &changes[end - 1], random.choice(Fate::ALL).unwrap(), &mut random);
        }
    }
    verdicts.conclude("archiving");
}

#[test]
fn a_restore_that_is_cut_at_any_step_passes_for_no_log_and_can_be_repeated() {
    let (is_thorough, mut random) = (setting("HUBLOG_WORKLOADS", 0) > 0, Rng::with_seed(setting("HUBLOG_SEED", 1)));
    let (home, mut verdicts) = (scratch(), Verdicts::default());
    let archive = Archive(home.path().join("archive"));
    let log = load::options(Durability::Buffered, Some(&archive)).open(log_in(home.path())).unwrap();
    (0..24).for_each(|number| _ = load::append(&log, WRITER, number).unwrap());
    let entries = log.compact().map(|_| scan(&log)).unwrap();
    log.close().unwrap();
    let assert_whole = |log: Log| {
        assert!(Promises::default().assert_kept(&log) == entries && load::count(&log, WRITER).unwrap() == 24);
    };
    for mode in [RestoreMode::Copy, RestoreMode::TakeOver] {
        let restore =
            |root: &Path| Options::new().timeout(PATIENCE).restore(&archive.url(), &log_in(root), mode, &mut |_| {});
        let recorder = Recorder::on(Disk::empty(), false);
        restore(recorder.root()).unwrap();
        recorder.promise(true);
        for moment in recorder.finish() {
            let is_telling = moment.promised || moment.operation.contains("unfinished");
            for fate in Fate::ALL {
                if !is_thorough && !is_telling && random.usize(..24) > 0 {
                    continue;
                }
                let image = Recorder::on(moment.disk.after_cut(fate, &mut random), ());
                verdicts.judge(format!("{mode:?}, {fate:?} after {}", moment.operation), || {
                    match Options::new().read_only(true).open(log_in(image.root())) {
                        Ok(log) => assert_whole(log),
                        Err(error) => {
                            let is_typed = matches!(error.kind(), ErrorKind::InvalidArgument | ErrorKind::Io);
                            assert!(is_typed && !moment.promised, "{error:?}");
                            restore(image.root()).unwrap();
                            assert_whole(reopen(&log_in(image.root())));
                        }
                    }
                });
            }
        }
    }
    verdicts.conclude("restoring");
}
