//! Both directions at once.

use hublog::Message;

use super::bridge::{Bridge, await_records, await_sent, data, open, records};
use super::broker::{Kafka, keyed};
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
