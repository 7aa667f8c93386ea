//! Both directions at once.

use std::thread;
use std::time::Duration;

use hublog::Message;
use rustix::process::Signal;

use super::bridge::{Bridge, await_records, await_sent, data, open, records, sent_until};
use super::broker::{Kafka, keyed};
use crate::process::wait_until;
use crate::sandbox::Sandbox;

#[test]
fn two_hubs_that_share_a_topic_get_each_record_once() {
    let (sandbox, kafka) = (Sandbox::new(), Kafka::any(1));
    let logs = ["a", "b"].map(|name| open(&sandbox, name));
    let _bridges =
        ["a to-kafka", "a from-kafka", "b to-kafka", "b from-kafka"].map(|it| Bridge::start(&sandbox, &kafka, it));
    logs[0].append_message(&Message::new("t", "from a").id("e1").key("k").broadcast(true)).unwrap();
    let copy = await_records(&logs[1], 1).remove(0);
    assert_eq!((copy.topic(), copy.key(), copy.is_broadcast()), ("t", Some("k"), true));
    assert!(copy.headers().any(|header| header == ("hublog-id", "e1")));
    // An answer that takes over the headers is a new record.
    logs[1].append_message(&Message::new("t", "from b").headers(&Vec::from_iter(copy.headers()))).unwrap();
    await_records(&logs[0], 2);
    // So is what a stream processor makes of a record.
    let cursor = records(&logs[0])[0].cursor().to_string();
    kafka.produce([keyed(0, "t", "derived").header("hublog-cursor", cursor).header("hublog-kafka-topic", "another")]);
    for log in &logs {
        assert_eq!(data(&await_records(log, 3)), ["from a", "from b", "derived"]);
    }
    // An echo would come before these.
    for (log, word) in logs.iter().zip(["last of a", "last of b"]) {
        await_sent(log, &kafka, log.append("t", word).unwrap());
    }
    logs.iter().for_each(|log| drop(await_records(log, 5)));
    assert_eq!(kafka.values(), ["from a", "from b", "derived", "last of a", "last of b"]);
}

#[test]
fn a_restored_backup_takes_back_from_kafka_the_own_records_that_it_lacks() {
    let (sandbox, kafka) = (Sandbox::new(), Kafka::any(1));
    let log = open(&sandbox, "log");
    log.append("t", "in the backup").unwrap();
    sandbox.run("backup log restored").success();
    let _outbound = Bridge::start(&sandbox, &kafka, "log to-kafka");
    await_sent(&log, &kafka, log.append("t", "after it").unwrap());
    kafka.produce([keyed(0, "t", "last")]);
    let (restored, _inbound) = (open(&sandbox, "restored"), Bridge::start(&sandbox, &kafka, "restored from-kafka"));
    wait_until(|| data(&records(&restored)).contains(&"last"));
    assert_eq!(data(&records(&restored)), ["in the backup", "after it", "last"]);
}

#[test]
fn idle_bridges_get_past_other_topics_and_then_write_nothing() {
    let (sandbox, kafka) = (Sandbox::new(), Kafka::any(1));
    let log = open(&sandbox, "log");
    let unselected = log.append("other", "").unwrap();
    let _bridges = ["log to-kafka --topic t", "log from-kafka"].map(|it| Bridge::start(&sandbox, &kafka, it));
    await_sent(&log, &kafka, unselected);
    wait_until(|| {
        let end = log.next_offset().unwrap();
        // Longer than the time between renewals, and between saves.
        thread::sleep(Duration::from_secs(11));
        log.next_offset().unwrap() == end
    });
    // The keys that follow the position are no records, so dropping them leaves no gap.
    log.trim(log.next_offset().unwrap()).unwrap();
    assert!(log.floor().unwrap() <= sent_until(&log, &kafka));
}

#[test]
fn a_standby_takes_over_from_a_frozen_bridge_but_not_from_an_idle_one() {
    let (sandbox, kafka) = (Sandbox::new(), Kafka::any(1));
    let log = open(&sandbox, "log");
    let start = |arguments, phrase| {
        let bridge = Bridge::start(&sandbox, &kafka, arguments);
        bridge.await_saying(phrase);
        bridge
    };
    open(&sandbox, "idle");
    let (_idle, patient) = (start("idle to-kafka", "sending"), start("idle to-kafka", "standing by"));
    let frozen = start("log from-kafka", "following");
    frozen.signal(Signal::STOP);
    let standby = start("log from-kafka", "standing by");
    kafka.produce([keyed(0, "t", "a")]);
    await_records(&log, 1);
    frozen.signal(Signal::CONT);
    frozen.await_saying("standing by");
    assert!(standby.stop().contains("has not renewed its lease"));
    assert!(!patient.stop().contains("has not renewed"));
    kafka.produce([keyed(0, "t", "b")]);
    assert_eq!(data(&await_records(&log, 2)), ["a", "b"]);
}

#[test]
#[cfg(feature = "cluster")]
fn bridges_on_other_nodes_take_over_when_the_leader_and_its_bridges_die() {
    use super::bridge::assert_in_order;
    use super::from_kafka::numbers;
    use super::to_kafka::{append_numbers, assert_at_least_once};
    use crate::cluster::rig::Rig;

    let (mut rig, inbound, outbound) = (Rig::running(&["a", "b", "c"]), Kafka::any(3), Kafka::any(3));
    let leader = rig.await_health()["leader"].as_str().unwrap().to_owned();
    let other = if leader == "a" { "b" } else { "a" };
    let start = |node: &str, phrases: [&str; 2]| {
        let bridges = [(&inbound, "from-kafka"), (&outbound, "to-kafka")]
            .map(|(kafka, direction)| Bridge::start(&rig.sandbox, kafka, &format!("{node} {direction}")));
        bridges.iter().zip(phrases).for_each(|(bridge, phrase)| bridge.await_saying(phrase));
        bridges
    };
    let (first, _second) = (start(&leader, ["following", "sending"]), start(other, ["standing by"; 2]));
    let log = open(&rig.sandbox, other);
    append_numbers(&log, 0..1000);
    inbound.produce(numbers(0..1000));
    rig.kill(&leader);
    drop(first);
    inbound.produce(numbers(1000..2000));
    await_sent(&log, &outbound, append_numbers(&log, 1000..2000));
    let mut all = await_records(&log, 4000);
    all.retain(|record| record.id().is_some());
    assert_in_order(2000, data(&all));
    assert_at_least_once(&outbound, 2000);
}
