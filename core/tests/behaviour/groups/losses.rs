//! What retention takes from a group is counted, and stops only an ordered one.

use hublog_core::{ErrorKind, Start};

use super::*;
use crate::fixture::keep_last;

fn fill(log: &Log, topic: &str, count: usize) {
    log.append_batch(vec![Message::new(topic, "filler"); count]).unwrap();
    log.apply_retention().unwrap();
}

fn counts(log: &Log) -> (u64, u64, bool) {
    let group = log.group("g").unwrap().unwrap();
    (group.lag, group.lost, group.trimmed)
}

/// The offset and the count in each letter for a loss.
fn letters(log: &Log) -> Vec<[u64; 2]> {
    let letters = log.read(Query::new().topic("dead-letter/g")).unwrap().map(Result::unwrap);
    let numbers = |letter: hublog_core::Record| {
        let header = |name| letter.headers().find(|header| header.0 == name).unwrap().1.to_owned();
        assert_eq!(header("dead-letter-reason"), "trimmed");
        ["dead-letter-offset", "dead-letter-count"].map(|name| header(name).parse().unwrap())
    };
    letters.map(numbers).collect()
}

#[test]
fn a_delayed_record_that_expires_is_counted_and_the_group_goes_on() {
    let (log, _directory) = fresh(buffered().max_records(Some(100)));
    let first = join(&log, "a");
    let delayed = log.append("t", "delayed").unwrap();
    next(&first).nack(Duration::from_secs(60)).unwrap();
    for _ in 0..4 {
        fill(&log, "t", 50);
        consume(&first, 50);
    }
    let second = join(&log, "b");
    eventually("the loss is stored", || letters(&log) == [[delayed, 1]]);
    publish(&log, &["1", "2"]);
    assert_eq!(consume(&first, 1).len() + consume(&second, 1).len(), 2);
    first.close().and_then(|()| second.close()).unwrap();
    assert_eq!((counts(&log), log.redrive("g", None).unwrap()), ((0, 1, false), 0));
}

#[test]
fn a_group_on_a_quiet_topic_loses_nothing_with_no_members_or_an_idle_one() {
    for (is_ordered, stays) in [(false, false), (true, false), (true, true)] {
        let (log, _directory) = fresh(buffered().max_records(Some(100)));
        let join = || log.join("g", options().ordered(is_ordered)).unwrap();
        let idle = Some(join()).filter(|_| stays);
        (0..3).for_each(|_| fill(&log, "other", 200));
        assert_eq!(counts(&log), (0, 0, false));
        let later = join();
        publish(&log, &["1"]);
        assert_eq!(consume(idle.as_ref().unwrap_or(&later), 1), ["1"]);
        assert!(letters(&log).is_empty());
    }
}

#[test]
fn a_backlog_that_expires_is_counted_once_whether_or_not_anybody_has_joined() {
    let (log, _directory) = fresh(buffered().max_records(Some(1000)));
    join(&log, "a").close().unwrap();
    for _ in 0..3 {
        fill(&log, "t", 700);
        fill(&log, "other", 300);
    }
    assert_eq!(counts(&log), (700, 1400, false));
    let member = join(&log, "a");
    // The letter takes the place of one more.
    eventually("all is done", || {
        member.next_batch(1000, Some(AT_ONCE)).unwrap().iter().for_each(|delivery| delivery.ack().unwrap());
        lag(&log) == 0
    });
    assert!((1400..=1402).contains(&counts(&log).1) && letters(&log)[0][1] == 1400);
}

#[test]
fn a_slow_member_loses_only_its_own_share_and_the_fast_one_gets_nothing_twice() {
    let (log, _directory) = fresh(buffered());
    let (slow, fast) = (join(&log, "slow"), join(&log, "fast"));
    let texts: Vec<_> = (0..2000).map(|number| number.to_string()).collect();
    let offsets = log.append_batch(texts.iter().map(|text| Message::new("t", text))).unwrap();
    let mut delivered = consume(&fast, 1000);
    log.trim(offsets.start + 1501).unwrap();
    eventually("all is done", || {
        for delivery in slow.next_batch(1000, Some(AT_ONCE)).unwrap() {
            delivered.push(text(&delivery));
            delivery.ack().unwrap();
        }
        lag(&log) == 0 && delivered.len() as u64 + counts(&log).1 == 2000
    });
    let distinct: std::collections::BTreeSet<_> = delivered.iter().collect();
    assert!(distinct.len() == delivered.len() && texts[1501..].iter().all(|text| distinct.contains(text)));
    assert!(counts(&log).1 > 600 && fast.try_next().unwrap().is_none());
}

#[test]
fn an_ordered_group_stops_at_a_loss_until_it_is_moved() {
    let (log, _directory) = fresh(buffered());
    let join = || log.join("g", options().ordered(true));
    join().unwrap().close().unwrap();
    publish(&log, &["lost"]);
    log.trim(log.append("t", "kept").unwrap()).unwrap();
    assert_eq!(counts(&log), (1, 1, true));
    for _ in 0..2 {
        let error = join().unwrap_err();
        assert!(error.kind() == ErrorKind::Trimmed && error.to_string().contains("\"g\" has stopped"), "{error}");
        assert!(error.to_string().contains("seek_group") && error.cursor().is_some());
    }
    log.seek_group("g", Start::Earliest).unwrap();
    assert_eq!(counts(&log), (1, 1, false));
    assert_eq!(consume(&join().unwrap(), 1), ["kept"]);
}

#[test]
fn what_a_rule_drops_is_counted_as_lost_packed_or_not_and_a_member_at_the_tail_loses_nothing() {
    for packs in [false, true] {
        let (log, _directory) = fresh(buffered());
        join(&log, "a").close().unwrap();
        keep_last(&log, "t", 2);
        let keys = [None, Some("k"), Some("l"), None].into_iter().cycle().take(10);
        log.append_batch(keys.map(|key| Message::new("t", "old").key(key))).unwrap();
        if packs {
            log.compact().unwrap();
        }
        let member = join(&log, "a");
        assert_eq!(consume(&member, 2).len(), 2);
        publish(&log, &["new"; 10]);
        assert_eq!(consume(&member, 10), ["new"; 10]);
        member.close().unwrap();
        assert_eq!(counts(&log), (0, 8, false));
    }
}

fn in_rooms() -> JoinOptions {
    JoinOptions::new(Query::new().prefix("t/").start_at(Start::Earliest)).ack_timeout(Duration::from_secs(600))
}

/// Each record has its number, and they alternate between two rooms.
fn fill_rooms(log: &Log, numbers: std::ops::Range<usize>) {
    numbers.for_each(|number| _ = log.append(["t/even", "t/odd"][number % 2], number.to_string()).unwrap());
}

#[test]
fn what_a_rule_had_dropped_before_a_group_was_made_is_no_loss_but_what_it_drops_later_is() {
    for (is_ordered, packs) in [(false, false), (false, true), (true, false), (true, true)] {
        let (log, _directory) = fresh(buffered());
        keep_last(&log, "t/", 2);
        fill_rooms(&log, 0..10);
        let join = |group| log.join(group, in_rooms().ordered(is_ordered));
        join("g").unwrap().close().unwrap();
        let is_packed = || !packs || log.compact().is_ok();
        assert!(is_packed());
        assert_eq!(consume(&join("other").unwrap(), 4), ["6", "7", "8", "9"]);
        assert_eq!(counts(&log), (4, 0, false));

        fill_rooms(&log, 10..11);
        assert!(is_packed());
        if is_ordered {
            assert_eq!(kind(join("g")), ErrorKind::Trimmed);
        } else {
            assert_eq!(consume(&join("g").unwrap(), 4), ["7", "8", "9", "10"]);
        }
        assert_eq!((counts(&log).1, log.group("other").unwrap().unwrap().lost), (1, 0));
    }
}

#[test]
fn an_ordered_group_that_a_rule_has_stopped_goes_on_from_the_errors_cursor_or_from_the_oldest_record() {
    for (is_by_name, packs) in [(false, false), (false, true), (true, false), (true, true)] {
        let (log, _directory) = fresh(buffered());
        keep_last(&log, "t/even", 2);
        let named = || JoinOptions::new(Query::new().topics(["t/even", "t/odd"]));
        let join = || log.join("g", if is_by_name { named() } else { in_rooms() }.ordered(true));
        let member = join().unwrap();
        fill_rooms(&log, 1..2);
        assert_eq!(consume(&member, 1), ["1"]);
        member.close().unwrap();
        fill_rooms(&log, 2..10);
        if packs {
            log.compact().unwrap();
        }
        let cursor = join().unwrap_err().cursor().unwrap();
        log.seek_group("g", Start::After(cursor)).unwrap();
        let member = join().unwrap();
        assert_eq!(consume(&member, 6), ["3", "5", "6", "7", "8", "9"]);
        let lost = counts(&log).1;
        log.seek_group("g", Start::Earliest).unwrap();
        assert_eq!(consume(&member, 7), ["1", "3", "5", "6", "7", "8", "9"]);
        member.close().unwrap();
        assert_eq!(counts(&log), (0, lost, false));
    }
}

#[test]
fn a_lost_broadcast_is_an_error_once_for_a_member_and_does_not_stop_a_handler() {
    // The member may learn of the loss before a batch, or in the middle of one.
    for is_handler in [false; 20].into_iter().chain([true]) {
        let (log, _directory) = fresh(buffered());
        let member = join(&log, "a");
        if is_handler {
            member.take_ahead();
        }
        publish(&log, &["more than it reads ahead"; 1000]);
        log.broadcast(&Message::new("t", "lost")).unwrap();
        log.trim(log.append("t", "kept").unwrap()).unwrap();
        let mut errors = Vec::new();
        eventually("it has gone on", || match member.next_batch(256, Some(AT_ONCE)) {
            Ok(batch) => batch.iter().any(|delivery| delivery.ack().is_ok() && text(delivery) == "kept"),
            Err(error) => {
                errors.push(error.kind());
                false
            }
        });
        assert_eq!(errors, &[ErrorKind::Trimmed][usize::from(is_handler)..]);
    }
}

#[test]
fn what_a_rule_drops_is_counted_while_nobody_has_joined_and_not_again_by_a_join_or_a_seek() {
    for is_ordered in [false, true] {
        let (log, _directory) = fresh(buffered());
        keep_last(&log, "t/", 2);
        let join = || log.join("g", in_rooms().ordered(is_ordered));
        join().unwrap().close().unwrap();
        fill_rooms(&log, 0..10);
        assert_eq!(counts(&log), (4, 6, is_ordered));
        assert_eq!(join().and_then(|member| member.close()).is_err(), is_ordered);
        assert_eq!(counts(&log), (4, 6, is_ordered));
        log.seek_group("g", Start::Earliest).unwrap();
        assert_eq!(counts(&log), (4, 6, false));
    }
}

#[test]
fn packing_leaves_a_trace_of_what_a_group_loses_while_none_of_its_members_takes_records() {
    let (log, _directory) = fresh(buffered());
    keep_last(&log, "t", 2);
    let draining = join(&log, "a");
    draining.drain();
    // It returns with a new generation, in which the member has no share.
    log.update_group("g", Query::new().topic("u"))
        .and_then(|()| log.update_group("g", Query::new().topic("t")))
        .unwrap();
    publish(&log, &["1"; 10]);
    let end = log.append("t", "last").unwrap() + 1;
    eventually("it has stored that it has read past them", || log.next_offset().unwrap() > end);
    log.compact().and_then(|_| draining.close()).unwrap();
    assert_eq!(consume(&join(&log, "d"), 2), ["1", "last"]);
    assert_eq!(counts(&log), (0, 9, false));
}
