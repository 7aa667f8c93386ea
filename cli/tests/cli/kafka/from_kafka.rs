use std::ops::Range;
use std::thread;
use std::time::Duration;

use hublog::{Query, Record};
use rdkafka::producer::{BaseProducer, Producer};
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr::*};
use rustix::process::Signal;

use super::bridge::{Bridge, assert_in_order, await_records, data, open, records, topic_of};
use super::broker::{Input, Kafka, PATIENCE, keyed};
use crate::process::wait_until;
use crate::sandbox::{Sandbox, assert_has};

/// Over three partitions.
pub fn numbers(range: Range<usize>) -> impl Iterator<Item = Input> {
    range.map(|number| keyed((number % 7 % 3) as i32, topic_of(number), number.to_string()))
}

fn words(words: &str) -> impl Iterator<Item = Input> {
    words.split(' ').map(|word| keyed(0, "t", word))
}

fn headers(record: &Record) -> String {
    let own = record.headers().filter(|(name, _)| *name != "hublog-kafka-topic");
    Vec::from_iter(own.map(|(name, value)| format!("{name}={value}"))).join(" ")
}

#[test]
fn a_record_keeps_all_that_it_had() {
    let (sandbox, kafka) = (Sandbox::new(), Kafka::any(1));
    kafka.produce([
        keyed(0, "by/key", "1"),
        keyed(0, "user-7", "2").header("room", "a").header("room", "b"),
        keyed(0, b"\xff", "3").header("x", "1").header("x", "2").header("raw", b"\xfe\x00"),
        Input { key: Some("gone".into()), headers: vec![("null", None)], ..Input::default() },
    ]);
    let bridge = Bridge::start(&sandbox, &kafka, "log from-kafka --topic-header room --default-topic rest");
    let found = await_records(&open(&sandbox, "log"), 4);
    bridge.stop();
    assert_eq!(data(&found), ["1", "2", "3", ""]);
    assert_eq!(
        Vec::from_iter(found.iter().map(|it| Vec::from_iter(it.topics()).join(" "))),
        ["by/key", "a b", "rest", "gone"]
    );
    assert_eq!(
        Vec::from_iter(found.iter().map(headers)),
        ["", "kafka-key=user-7", "x=1 x=2 raw_base64=/gA= kafka-key_base64=/w==", "null= kafka-tombstone=true"]
    );
    assert!(found[2].id().unwrap().starts_with(&format!("{}:0:2", kafka.topic)));
}

#[test]
fn a_header_whose_name_is_not_utf_8_is_kept() {
    let (sandbox, kafka) = (Sandbox::new(), Kafka::mock(1, 1));
    kafka.produce_raw_header(b"a\xff");
    let _bridge = Bridge::start(&sandbox, &kafka, "log from-kafka");
    assert_eq!(headers(&await_records(&open(&sandbox, "log"), 1)[0]), "a\u{fffd}=v");
}

#[test]
fn an_id_resumes_on_another_log_that_follows_the_partition() {
    let (sandbox, kafka) = (Sandbox::new(), Kafka::any(3));
    kafka.produce(numbers(0..70));
    let _all = Bridge::start(&sandbox, &kafka, "all from-kafka");
    let _some = Bridge::start(&sandbox, &kafka, "some from-kafka --partitions 1-2 --topic rooms/1 --prefix rooms/2");
    let (all, some) = (open(&sandbox, "all"), open(&sandbox, "some"));
    await_records(&some, 20);
    let seen = await_records(&all, 70).into_iter().find(|record| record.data() == b"43").unwrap();
    let rest = some.read(Query::new().topic("rooms/1").after_id(seen.id().unwrap())).unwrap();
    assert_eq!(data(&Vec::from_iter(rest.map(Result::unwrap))), ["50", "57", "64"]);
}

#[test]
fn kills_at_any_moment_neither_lose_nor_repeat() {
    let (sandbox, kafka) = (Sandbox::new(), Kafka::any(3));
    let (log, producer) = (open(&sandbox, "log"), kafka.config().set("batch.num.messages", "10").create().unwrap());
    for round in 0..16 {
        kafka.produce_with(&producer, numbers(round * 400..(round + 1) * 400));
        let mut news = log.subscribe(Query::new()).unwrap();
        let bridge = Bridge::start(&sandbox, &kafka, "log from-kafka");
        // Some die as they start, and the rest as they store.
        assert!(round % 4 == 0 || news.next_timeout(Some(PATIENCE)).unwrap().is_some());
        thread::sleep(Duration::from_micros(round as u64 * 700));
        drop(bridge);
    }
    let bridge = Bridge::start(&sandbox, &kafka, "log from-kafka");
    bridge.await_saying("following");
    await_records(&log, 6400);
    bridge.stop();
    assert_in_order(6400, data(&records(&log)));
}

#[test]
fn a_standby_takes_over_and_a_deposed_bridge_writes_nothing() {
    let (sandbox, kafka) = (Sandbox::new(), Kafka::any(3));
    let (log, first) = (open(&sandbox, "log"), Bridge::start(&sandbox, &kafka, "log from-kafka"));
    first.await_saying("following 3 partitions");
    let second = Bridge::start(&sandbox, &kafka, "log from-kafka");
    second.await_saying("standing by");
    kafka.produce(numbers(0..100));
    await_records(&log, 100);
    // As when the lease runs out. Either may take it then.
    let key = format!("bridge/from-kafka/{}/lease", kafka.topic);
    let holder = log.state().get(&key).unwrap().unwrap().value;
    wait_until(|| {
        if let Some(lease) = log.state().get(&key).unwrap().filter(|lease| lease.value == holder) {
            drop(log.state().delete_with(&hublog::Delete::new(&key).expect(Some(lease.offset))));
        }
        second.said().contains("following")
    });
    kafka.produce(numbers(100..200));
    await_records(&log, 200);
    first.await_saying("standing by");
    second.signal(Signal::KILL);
    kafka.produce(numbers(200..300));
    assert_in_order(300, data(&await_records(&log, 300)));
}

#[test]
fn two_bridges_at_work_on_one_partition_store_each_record_once() {
    let (sandbox, kafka) = (Sandbox::new(), Kafka::any(3));
    let log = open(&sandbox, "log");
    let bridges =
        ["0-1", "1-2"].map(|it| Bridge::start(&sandbox, &kafka, &format!("log from-kafka --partitions {it}")));
    bridges.iter().for_each(|bridge| bridge.await_saying("following"));
    kafka.produce(numbers(0..2000));
    await_records(&log, 2000);
    wait_until(|| bridges.iter().any(|bridge| bridge.said().contains("has moved the bridge's position")));
    assert!(!bridges.map(Bridge::stop).concat().contains("the log refuses"));
    assert_in_order(2000, data(&records(&log)));
}

#[test]
fn records_that_the_log_refuses_become_dead_letters_in_their_place() {
    let (sandbox, kafka) = (Sandbox::new(), Kafka::any(1));
    let log = open(&sandbox, "log");
    log.end_topic("ended", None).unwrap();
    let _writer = log.writer("owned", None).unwrap();
    let refused = [
        (Input { value: Some("0".into()), ..Input::default() }, "neither a key"),
        (keyed(0, b"\xff", "1"), "key is not UTF-8"),
        (keyed(0, "t", "2").header("hublog-topic", b"\xff"), "is not UTF-8"),
        (keyed(0, "t".repeat(5000), "3"), "over the limit"),
        (keyed(0, "t", "4").header("big", "x".repeat(70_000)), "over the limit"),
        (keyed(0, "t", "5").header("", "x"), "cannot be empty"),
        (keyed(0, "ended", "6"), "ended"),
        (keyed(0, "owned", "7"), "writer"),
        (keyed(0, "ended", "8"), "ended"),
    ];
    kafka.produce(refused.iter().flat_map(|(input, _)| [input.clone(), keyed(0, "t", "good")]));
    let bridge = Bridge::start(&sandbox, &kafka, "log from-kafka --name feed");
    for (number, (pair, (_, error))) in await_records(&log, 18).chunks(2).zip(&refused).enumerate() {
        assert_eq!((pair[0].topic(), pair[1].topic()), ("dead-letter/from-kafka/feed", "t"));
        assert_eq!(data(pair), [&number.to_string(), "good"]);
        assert_has(pair[0].headers().find(|header| header.0 == "dead-letter-error").unwrap().1, &[error]);
        assert_eq!(headers(&pair[0]).contains("dead-letter-incomplete"), [4, 5].contains(&number));
    }
    assert_has(&bridge.stop(), &["warning: the log refuses", "dead-letter/from-kafka/feed"]);
}

#[test]
fn a_record_over_the_logs_limit_leaves_a_dead_letter_without_data() {
    let (sandbox, kafka) = (Sandbox::new(), Kafka::mock(1, 1));
    let producer =
        kafka.config().set("message.max.bytes", "100000000").set("compression.codec", "lz4").create().unwrap();
    kafka.produce_with(
        &producer,
        [keyed(0, "t", vec![b'x'; 65 << 20]), keyed(0, "t", vec![b'x'; 9 << 20]), keyed(0, "t", "3")],
    );
    let _bridge = Bridge::start(&sandbox, &kafka, "log from-kafka");
    let found = await_records(&open(&sandbox, "log"), 3);
    assert_eq!(Vec::from_iter(found.iter().map(|record| record.data().len())), [0, 9 << 20, 1]);
    assert_has(&headers(&found[0]), &["68157440 bytes", "dead-letter-topic=t", "dead-letter-incomplete"]);
}

#[test]
fn every_compression_is_read() {
    let (sandbox, kafka) = (Sandbox::new(), Kafka::mock(1, 1));
    let codecs = ["gzip", "snappy", "lz4", "zstd"];
    for codec in codecs {
        kafka.produce_with(
            &kafka.config().set("compression.codec", codec).create().unwrap(),
            [keyed(0, "t", codec.repeat(500))],
        );
    }
    let _bridge = Bridge::start(&sandbox, &kafka, "log from-kafka");
    assert_eq!(data(&await_records(&open(&sandbox, "log"), 4)), codecs.map(|codec| codec.repeat(500)));
}

#[test]
fn retention_that_passes_the_bridge_stops_it_until_told_to_skip() {
    let (sandbox, kafka) = (Sandbox::new(), Kafka::mock(1, 1));
    let (log, bridge) = (open(&sandbox, "log"), Bridge::start(&sandbox, &kafka, "log from-kafka"));
    kafka.produce(words("a"));
    await_records(&log, 1);
    bridge.stop();
    kafka.produce(words("b c"));
    kafka.produce(words("d"));
    kafka.drop_before(0, 3);
    Bridge::start(&sandbox, &kafka, "log from-kafka").await_exit(4, &["dropped the offsets 1 to 2", "--skip-trimmed"]);
    let bridge = Bridge::start(&sandbox, &kafka, "log from-kafka --skip-trimmed");
    assert_eq!(data(&await_records(&log, 2)), ["a", "d"]);
    assert_has(&bridge.stop(), &["warning: partition 0", "going on from offset 3"]);
}

#[test]
fn a_partition_that_ends_before_the_position_stops_it_until_told_to_skip() {
    let (sandbox, kafka) = (Sandbox::new(), Kafka::mock(1, 1));
    let log = open(&sandbox, "log");
    kafka.produce(words("a"));
    log.state().put("bridge/from-kafka/events/0", r#"{"offset":9}"#).unwrap();
    Bridge::start(&sandbox, &kafka, "log from-kafka").await_exit(4, &["ends at 1, and the log is at 9"]);
    let bridge = Bridge::start(&sandbox, &kafka, "log from-kafka --skip-trimmed");
    bridge.await_saying("going on from offset 1");
    kafka.produce(words("b"));
    assert_eq!(data(&await_records(&log, 1)), ["b"]);
}

#[test]
fn a_topic_that_is_made_anew_is_noticed_even_if_it_is_longer() {
    let (sandbox, kafka) = (Sandbox::new(), Kafka::mock(1, 1));
    let (log, bridge) = (open(&sandbox, "log"), Bridge::start(&sandbox, &kafka, "log from-kafka"));
    kafka.produce(words("a"));
    await_records(&log, 1);
    kafka.make_anew();
    bridge.await_exit(4, &["made anew", "--skip-trimmed"]);
    kafka.produce(words("b c"));
    Bridge::start(&sandbox, &kafka, "log from-kafka").await_exit(4, &["made anew"]);
    let _bridge = Bridge::start(&sandbox, &kafka, "log from-kafka --skip-trimmed");
    let found = await_records(&log, 3);
    assert_eq!(data(&found), ["a", "b", "c"]);
    assert_ne!(found[0].id(), found[1].id());
}

#[test]
fn a_start_at_the_end_holds_once_and_not_for_partitions_that_come_later() {
    let (sandbox, kafka) = (Sandbox::new(), Kafka::any(2));
    kafka.produce([keyed(0, "t", "old")]);
    let bridge = Bridge::start(&sandbox, &kafka, "log from-kafka --start end --partitions 0");
    bridge.await_saying("following");
    drop(bridge);
    kafka.produce([keyed(0, "t", "new"), keyed(1, "t", "new")]);
    let _bridge = Bridge::start(&sandbox, &kafka, "log from-kafka --start end");
    assert_eq!(data(&await_records(&open(&sandbox, "log"), 2)), ["new", "new"]);
}

#[test]
fn only_committed_transactions_arrive_and_their_markers_are_no_gap() {
    let (sandbox, kafka) = (Sandbox::new(), Kafka::any(1));
    let producer: BaseProducer = kafka.config().set("transactional.id", &kafka.topic).create().unwrap();
    producer.init_transactions(PATIENCE).unwrap();
    // The mock tells its consumers of no aborted transaction.
    for word in ["a", "aborted", "b"].into_iter().filter(|word| *word != "aborted" || !kafka.is_mock()) {
        producer.begin_transaction().unwrap();
        kafka.produce_with(&producer, words(word));
        if word == "aborted" { producer.abort_transaction(PATIENCE) } else { producer.commit_transaction(PATIENCE) }
            .unwrap();
    }
    // And its markers have no checksum.
    std::fs::write(sandbox.path("unchecked"), "check.crcs=false").unwrap();
    let arguments = if kafka.is_mock() { "log from-kafka --kafka-config unchecked" } else { "log from-kafka" };
    let (log, _bridge) = (open(&sandbox, "log"), Bridge::start(&sandbox, &kafka, arguments));
    assert_eq!(data(&await_records(&log, 2)), ["a", "b"]);
    let (key, end) = (format!("bridge/from-kafka/{}/0", kafka.topic), if kafka.is_mock() { 4 } else { 6 });
    wait_until(|| log.state().get(&key).unwrap().unwrap().value.starts_with(format!("{{\"offset\":{end},").as_bytes()));
}

#[test]
fn a_batch_with_a_wrong_checksum_is_passed_only_by_hand() {
    let (sandbox, kafka) = (Sandbox::new(), Kafka::mock(1, 1));
    // The mock writes a transaction's marker without a checksum.
    let producer: BaseProducer = kafka.config().set("transactional.id", "t").create().unwrap();
    producer.init_transactions(PATIENCE).and_then(|()| producer.begin_transaction()).unwrap();
    kafka.produce_with(&producer, words("before"));
    producer.commit_transaction(PATIENCE).unwrap();
    kafka.produce(words("after"));
    let (log, bridge) = (open(&sandbox, "log"), Bridge::start(&sandbox, &kafka, "log from-kafka"));
    wait_until(|| bridge.said().matches("put bridge/from-kafka/events/PARTITION").count() > 1);
    assert_eq!(data(&records(&log)), ["before"]);
    sandbox.run(r#"state log put bridge/from-kafka/events/0 {"offset":2}"#).success();
    assert_eq!(data(&await_records(&log, 2)), ["before", "after"]);
}

#[test]
fn it_rides_out_brokers_that_are_down_and_errors() {
    let (sandbox, kafka) = (Sandbox::new(), Kafka::mock(3, 3));
    let (log, cluster) = (open(&sandbox, "log"), kafka.cluster());
    kafka.produce(numbers(0..1000));
    cluster.broker_down(-1).unwrap();
    let bridge = Bridge::start(&sandbox, &kafka, "log from-kafka");
    bridge.await_saying("waiting for Kafka");
    let errors = [
        RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION,
        RD_KAFKA_RESP_ERR__TRANSPORT,
        RD_KAFKA_RESP_ERR_OFFSET_OUT_OF_RANGE,
    ];
    cluster.request_errors(RDKafkaApiKey::Fetch, &errors);
    cluster.broker_up(-1).unwrap();
    await_records(&log, 1000);
    cluster.broker_down(2).unwrap();
    (0..3).for_each(|partition| cluster.partition_leader(&kafka.topic, partition, Some(3)).unwrap());
    kafka.produce(numbers(1000..2000));
    assert_in_order(2000, data(&await_records(&log, 2000)));
    cluster.broker_down(-1).unwrap();
    assert_has(&bridge.stop(), &["no longer has the bridge's offset"]);
}

#[test]
fn a_wrong_topic_partition_or_selection_ends_it_at_once() {
    let (sandbox, mut kafka) = (Sandbox::new(), Kafka::any(2));
    Bridge::start(&sandbox, &kafka, "log from-kafka --partitions 0-3")
        .await_exit(6, &["has 2 partitions", "no partition 2"]);
    Bridge::start(&sandbox, &kafka, "log from-kafka --partitions 3-1").await_exit(2, &["0-3,8"]);
    Bridge::start(&sandbox, &kafka, "log from-kafka --prefix a/").await_exit(2, &["another selection", "--name"]);
    kafka.topic = "typo".into();
    Bridge::start(&sandbox, &kafka, "log from-kafka").await_exit(6, &["no topic \"typo\""]);
}

#[test]
fn it_says_so_when_a_partition_has_records_that_do_not_come() {
    let (sandbox, kafka) = (Sandbox::new(), Kafka::mock(1, 1));
    kafka.produce(words("a b"));
    kafka.cluster().request_errors(RDKafkaApiKey::Fetch, &[RD_KAFKA_RESP_ERR_KAFKA_STORAGE_ERROR; 10_000]);
    let (log, bridge) = (open(&sandbox, "log"), Bridge::start(&sandbox, &kafka, "log from-kafka"));
    bridge.await_saying("partition 0 ends at 2, but Kafka sends nothing from offset 0 on");
    kafka.cluster().clear_request_errors(RDKafkaApiKey::Fetch);
    assert_eq!(data(&await_records(&log, 2)), ["a", "b"]);
}
