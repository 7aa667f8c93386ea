//! The power goes, or the disk refuses, at each file operation of compressing, thinning, joining and erasing.

use std::path::Path;

use fastrand::Rng;
use hublog_core::{Durability, Erasure, ErrorKind, Log, Message, Options, Query, Result};

use super::user::log_in;
use crate::fixture::{files_with, keep_last, texts};
use crate::rig::setting;
use crate::rig::simulated::{Disk, FAULTS, Fate, Recorder, Verdicts};

const ROUNDS: u32 = 24;

/// How far the life has come.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Stage {
    Packing,
    Erasing,
    Erased,
}

fn prepared() -> Disk {
    let directory = crate::fixture::directory();
    let log = Options::new().durability(Durability::Buffered).segment_bytes(4096).open(directory.path()).unwrap();
    keep_last(&log, "room", 3);
    for round in 0..ROUNDS {
        let text = round.to_string();
        log.append_message(&Message::new("kept", &text).id(&*text)).and_then(|_| log.append("room", &text)).unwrap();
        log.append("deleted", [b'x'; 1200]).and_then(|_| log.state().put("round", &text)).unwrap();
        if round % 8 == 5 {
            log.append_message(&Message::with_topics(&["audit", "alice"], "secret")).unwrap();
            log.state().put("alice:email", "secret").unwrap();
        }
    }
    log.delete_topic("deleted").and_then(|_| log.wait_indexed()).and_then(|()| log.close()).unwrap();
    Disk::holding(directory.path())
}

fn erase(log: &Log) -> Result<()> {
    log.erase(&Erasure::new().topic("alice").key_prefix("alice:")).map(drop)
}

fn assert_whole(log: &Log, stage: Stage) {
    let numbers = |from| (from..ROUNDS).map(|round| round.to_string()).collect::<Vec<_>>();
    assert_eq!(
        [texts(log, Query::new().topic("kept")), texts(log, Query::new().topic("room"))],
        [numbers(0), numbers(ROUNDS - 3)]
    );
    assert!(numbers(0).iter().all(|id| log.find(id).unwrap().is_some()));
    assert_eq!(log.read(Query::new().topic("room").start(0)).unwrap_err().kind(), ErrorKind::Trimmed);
    assert_eq!(log.state().get("round").unwrap().unwrap().value, b"23");
    let secrets = texts(log, Query::new().topic("audit")).len();
    assert!((secrets == 3 && stage < Stage::Erased) || (secrets == 0 && stage > Stage::Packing), "{secrets}");
    assert_eq!(texts(log, Query::new()).len(), ROUNDS as usize + 3 + secrets);
    assert_eq!(log.verify(|_| {}).unwrap().damage, []);
}

fn assert_erased(root: &Path) {
    assert_eq!(["secret", "alice"].map(|text| files_with(root, text)).concat(), Vec::<std::path::PathBuf>::new());
}

/// The log is whole as it is found, and after the work has been taken up again.
fn assert_goes_on(root: &Path, stage: Stage) {
    if stage == Stage::Erased {
        assert_erased(root);
    }
    let log = Options::new().open(root).unwrap();
    assert_whole(&log, stage);
    erase(&log).map(|()| assert_erased(root)).and_then(|()| log.compact()).unwrap();
    assert_whole(&log, Stage::Erased);
}

/// Stops at the first error.
fn live(recorder: &Recorder<Stage>) -> Result<()> {
    let log = Options::new().open(recorder.root())?;
    log.compact().and_then(|_| log.wait_indexed())?;
    recorder.promise(Stage::Erasing);
    erase(&log)?;
    recorder.promise(Stage::Erased);
    log.create_topic("later", &[]).and_then(|_| log.close())
}

#[test]
fn a_power_cut_or_a_failure_at_any_step_of_packing_loses_nothing_and_keeps_nothing_erased() {
    let (start, is_thorough) = (prepared(), setting("HUBLOG_WORKLOADS", 0) > 0);
    let (mut random, mut verdicts) = (Rng::with_seed(setting("HUBLOG_SEED", 1)), Verdicts::default());
    let recorder = Recorder::on(start.clone(), Stage::Packing);
    live(&recorder).unwrap();
    let moments: Vec<_> = recorder.finish().collect();
    let switches =
        |kind: &str| moments.iter().filter(|it| it.operation.contains(&format!("{kind} \"segments/0"))).count();
    assert!(switches("rename") > 8 && switches("delete") > 4, "segments are packed and joined");

    for (number, moment) in moments.iter().enumerate() {
        let is_switch = moment.operation.contains("\"segments/0") && moment.kind != "write";
        if !is_thorough && random.usize(..if is_switch { 4 } else { 24 }) > 0 {
            continue;
        }
        let fates = if is_thorough { Fate::ALL.to_vec() } else { random.choose_multiple(Fate::ALL, 2) };
        for fate in fates {
            let image = Recorder::on(moment.disk.after_cut(fate, &mut random), ());
            verdicts.judge(format!("{fate:?} after {}", moment.operation), || {
                assert_goes_on(image.root(), moment.promised)
            });
        }
        let (fault, failing) = (random.choice(&FAULTS[..2]).unwrap(), Recorder::on(start.clone(), Stage::Packing));
        verdicts.judge(format!("{fault:?} at {}", moment.operation), || {
            failing.fail(number, *fault, 1);
            let failure = live(&failing).err().map(|error| error.kind());
            assert!(
                matches!(failure, None | Some(ErrorKind::DiskFull | ErrorKind::Io | ErrorKind::OutcomeUnknown)),
                "{failure:?}"
            );
            assert_goes_on(failing.root(), if failure.is_some() { Stage::Erasing } else { Stage::Erased });
        });
    }
    verdicts.conclude("packing");
}

#[test]
fn a_join_that_is_cut_short_at_a_compacted_segment_whose_header_is_lost_leaves_a_sound_log() {
    let recorder = Recorder::on(Disk::empty(), ());
    let log = Options::new().segment_bytes(4096).open(log_in(recorder.root())).unwrap();
    // Each round leaves a packed segment, and then a row of compacted ones.
    for round in 0..4 {
        log.append("kept", round.to_string()).and_then(|_| log.append("deleted", [b'x'; 3000])).unwrap();
        (0..3).for_each(|_| _ = log.state().put("key", [b'x'; 3600]).unwrap());
    }
    log.delete_topic("deleted").and_then(|_| log.compact()).and_then(|_| log.close()).unwrap();
    let (mut verdicts, mut random) = (Verdicts::default(), Rng::with_seed(1));
    let moments: Vec<_> = recorder.finish().collect();
    let join = moments.iter().rposition(|it| it.operation.contains("rename \"log/segments/")).unwrap();
    for moment in moments[join..].iter().filter(|it| it.operation.contains("directory sync \"log/segments")) {
        let image = Recorder::on(moment.disk.after_cut(Fate::Dropped, &mut random), ());
        verdicts.judge(moment.operation.clone(), || {
            let log = Options::new().open(log_in(image.root())).unwrap();
            for _ in 0..2 {
                assert_eq!(texts(&log, Query::new()), ["0", "1", "2", "3"]);
                assert_eq!(log.verify(|_| {}).unwrap().damage, []);
                log.compact().unwrap();
            }
        });
    }
    verdicts.conclude("joined and cut");
}
