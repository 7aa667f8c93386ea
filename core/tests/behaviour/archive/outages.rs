//! What goes on while the archive, or one of its objects, cannot be read.

use hublog_core::{Expiry, JoinOptions, Put};

use super::*;

fn set_down(archive: &Path, is_down: bool) {
    if is_down { std::fs::write(archive.join("down"), "") } else { std::fs::remove_file(archive.join("down")) }
        .unwrap();
}

fn small() -> (Log, [tempfile::TempDir; 2]) {
    let archive = directory();
    let (log, directory) = fresh(archived(archive.path(), Some(64 << 10)).timeout(LONG.unwrap()));
    (log, [directory, archive])
}

#[test]
fn an_idle_topic_whose_last_record_is_out_of_reach_holds_up_no_other_deadline() {
    let (log, [_directory, archive]) = small();
    log.append("idle", "last").and_then(|_| log.compact()).unwrap();
    let still = hold_upkeep(log.path());
    log.expire_topic("idle", Expiry::Idle(Duration::from_millis(1))).unwrap();
    log.state().put_with(&Put::new("brief", "").ttl(Duration::from_millis(2))).unwrap();
    let path = log.path().to_owned();
    log.close().unwrap();
    set_down(archive.path(), true);
    drop(still);
    let log = Options::new().open(path).unwrap();
    eventually("the key has expired", || log.state().get("brief").unwrap().is_none());
    log.state().put_with(&Put::new("later", "").ttl(Duration::from_millis(2))).unwrap();
    eventually("so has a later one", || log.state().get("later").unwrap().is_none());
    set_down(archive.path(), false);
    eventually("the topic has expired", || log.latest("idle").unwrap().is_none());
}

#[test]
fn a_turn_that_retention_overtakes_finds_no_damage() {
    let archive = directory();
    let (log, _directory) = fresh(archived(archive.path(), None).segment_bytes(20 << 10).timeout(LONG.unwrap()));
    fill(&log, 0..400);
    let trimmer = std::sync::Mutex::new(Some((log.clone(), log.find("e390").unwrap().unwrap().offset())));
    let _hook = hublog_core::faults::install(archive.path(), move |step, path| {
        let is_upload = step == "put" && path.to_string_lossy().contains("objects");
        if let Some((log, offset)) = trimmer.lock().unwrap().take_if(|_| is_upload) {
            log.trim(offset).unwrap();
        }
        Ok(())
    });
    log.compact().unwrap();
    assert_has(&log, 390..400);
}

#[test]
fn retention_goes_on_up_to_the_segment_with_a_pin() {
    let (log, [directory, archive]) = small();
    for n in 0..60 {
        log.append("t/0", event(n)).and_then(|_| log.state().put("key", "")).unwrap();
        if n == 44 {
            let offset = log.append("t/0", "").and_then(|_| log.append("t/0", "")).unwrap();
            log.snapshots().save("pin", "", log.cursor_after(offset - 1).unwrap(), true).unwrap();
        }
    }
    log.compact().and_then(|_| log.close()).unwrap();
    set_down(archive.path(), true);
    let log = Options::new().max_records(Some(1)).open(directory.path()).unwrap();
    log.apply_retention().unwrap();
    assert!((16..30).contains(&log.info().unwrap().records));
}

#[test]
fn a_key_stays_in_order_when_a_member_joins_while_its_earlier_record_cannot_be_read() {
    let (log, [_directory, archive]) = small();
    let options = || JoinOptions::new(Query::new().topic("t")).ack_timeout(Duration::from_secs(600)).max_in_flight(64);
    let publish =
        || (0..16).for_each(|key| _ = log.append_message(&Message::new("t", "").key(&*key.to_string())).unwrap());
    let first = log.join("g", options().name("a")).unwrap();
    publish();
    let held: Vec<_> = (0..16).map(|_| first.next_timeout(LONG).unwrap().unwrap()).collect();
    first.flush().and_then(|()| log.compact()).unwrap();
    set_down(archive.path(), true);
    let second = std::thread::scope(|scope| {
        let joining = scope.spawn(|| log.join("g", options().name("b")).unwrap());
        std::thread::sleep(Duration::from_millis(400));
        set_down(archive.path(), false);
        joining.join().unwrap()
    });
    publish();
    assert!(!matches!(second.next_timeout(Some(Duration::from_millis(400))), Ok(Some(_))), "a key is out of order");
    held.iter().for_each(|delivery| delivery.ack().unwrap());
    eventually("the new member gets its keys", || matches!(second.try_next(), Ok(Some(_))));
}

#[test]
fn an_object_that_is_lost_fails_an_erasure_and_holds_up_no_upload() {
    let (log, [_directory, archive]) = small();
    log.append("users/alice", "secret").and_then(|_| log.compact()).unwrap();
    let lost: Vec<_> =
        files_with(archive.path(), "secret").into_iter().map(|it| (std::fs::read(&it).unwrap(), it)).collect();
    lost.iter().for_each(|(_, path)| flip(path, 300));
    let erase = || log.erase(&Erasure::new().topic("users/alice"));
    assert_eq!(kind(erase()), ErrorKind::Unavailable);
    fill(&log, 0..100);
    eventually("later records are archived", || log.info().unwrap().archive.unwrap().next_offset > 50);
    assert_eq!(kind(erase()), ErrorKind::Unavailable);

    lost.iter().for_each(|(bytes, path)| std::fs::write(path, bytes).unwrap());
    erase().unwrap();
    assert_eq!(files_with(archive.path(), "alice"), Vec::<&Path>::new());
}
