use std::collections::HashSet;
use std::ops::Range;
use std::thread;
use std::time::Duration;

use hublog::{Durability, Keep, Log, Message, Options, Scope};
use rdkafka::Message as _;
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr::*};

use super::bridge::{Bridge, assert_in_order, await_sent, open, records, sent_until, topic_of};
use super::broker::{Kafka, headers, keyed, text};
use crate::process::wait_until;
use crate::sandbox::{Sandbox, assert_has};

/// Returns the offset of the last.
pub fn append_numbers(log: &Log, range: Range<usize>) -> u64 {
    let all = Vec::from_iter(range.map(|number| (topic_of(number), number.to_string())));
    log.append_batch(all.iter().map(|(topic, data)| Message::new(topic, data))).unwrap().end - 1
}

/// A record may come again, but never for the first time after a later one of its topic.
#[track_caller]
pub fn assert_at_least_once(kafka: &Kafka, count: usize) {
    let (values, mut seen) = (kafka.values(), HashSet::new());
    assert_in_order(count, values.iter().map(String::as_str).filter(|value| seen.insert(*value)));
}

#[test]
fn a_selection_is_sent_with_its_fields_as_headers_and_a_copy_for_each_topic() {
    let (sandbox, kafka) = (Sandbox::new(), Kafka::any(1));
    let log = open(&sandbox, "log");
    let own = [("type", "order"), ("hublog-topic", "forged")];
    log.append_message(&Message::new("a/1", "1").id("e1").key("k").headers(&own)).unwrap();
    log.append("other", "2").unwrap();
    let last = log.append_message(&Message::with_topics(&["other", "a/2", "b"], "3")).unwrap();
    let bridge = Bridge::start(&sandbox, &kafka, "log to-kafka --prefix a/ --topic b");
    await_sent(&log, &kafka, last);
    bridge.stop();
    let sent = kafka.consume();
    assert_eq!(
        Vec::from_iter(sent.iter().map(|it| text(it.key()) + " " + &text(it.payload()))),
        ["a/1 1", "a/2 3", "b 3"]
    );
    let (cursor, topic) = (records(&log)[0].cursor(), &kafka.topic);
    assert_eq!(
        headers(&sent[0]).join(" "),
        format!(
            "hublog-topic=a/1 hublog-id=e1 hublog-cursor={cursor} hublog-kafka-topic={topic} hublog-key=k type=order"
        )
    );

    let bridge = Bridge::start(&sandbox, &kafka, "log to-kafka --topic b --no-copies --name once");
    wait_until(|| kafka.consume().len() > 3);
    bridge.stop();
    let once = kafka.consume().split_off(3);
    assert_eq!(once.len(), 1);
    assert_eq!(headers(&once[0])[..3], ["hublog-topic=other", "hublog-topic=a/2", "hublog-topic=b"]);
}

#[test]
fn kills_at_any_moment_lose_nothing_and_keep_the_order() {
    let (sandbox, kafka) = (Sandbox::new(), Kafka::any(3));
    let log = open(&sandbox, "log");
    for round in 0..12 {
        let bridge = Bridge::start(&sandbox, &kafka, "log to-kafka");
        if round % 4 > 0 {
            bridge.await_saying("sending");
            await_sent(&log, &kafka, append_numbers(&log, round * 500..round * 500 + 100));
        } else {
            append_numbers(&log, round * 500..round * 500 + 100);
        }
        append_numbers(&log, round * 500 + 100..(round + 1) * 500);
        thread::sleep(Duration::from_millis(round as u64 * 2));
        drop(bridge);
    }
    let _bridge = Bridge::start(&sandbox, &kafka, "log to-kafka");
    await_sent(&log, &kafka, append_numbers(&log, 6000..6001));
    assert_at_least_once(&kafka, 6001);
}

#[test]
fn a_standby_takes_over_from_a_clean_stop_and_repeats_nothing() {
    let (sandbox, kafka) = (Sandbox::new(), Kafka::any(3));
    let log = open(&sandbox, "log");
    log.append("before", "the start").unwrap();
    let first = Bridge::start(&sandbox, &kafka, "log to-kafka --start end");
    first.await_saying("sending");
    let second = Bridge::start(&sandbox, &kafka, "log to-kafka --start end");
    second.await_saying("standing by");
    await_sent(&log, &kafka, append_numbers(&log, 0..10));
    append_numbers(&log, 10..3000);
    first.stop();
    await_sent(&log, &kafka, append_numbers(&log, 3000..4000));
    assert_in_order(4000, kafka.values().iter().map(String::as_str));
}

#[test]
fn the_position_waits_for_brokers_that_are_down_and_the_order_holds_across_errors() {
    let (sandbox, kafka) = (Sandbox::new(), Kafka::mock(3, 3));
    let (log, cluster) = (open(&sandbox, "log"), kafka.cluster());
    std::fs::write(sandbox.path("small"), "batch.num.messages=50\nqueue.buffering.max.messages=700").unwrap();
    let bridge = Bridge::start(&sandbox, &kafka, "log to-kafka --kafka-config small");
    await_sent(&log, &kafka, append_numbers(&log, 0..100));
    cluster.broker_down(-1).unwrap();
    let last = append_numbers(&log, 100..3000);
    bridge.await_saying("warning: Kafka");
    thread::sleep(Duration::from_millis(300));
    assert!(sent_until(&log, &kafka) <= last - 2899);
    let errors = [
        RD_KAFKA_RESP_ERR_NOT_ENOUGH_REPLICAS,
        RD_KAFKA_RESP_ERR_NO_ERROR,
        RD_KAFKA_RESP_ERR__TRANSPORT,
        RD_KAFKA_RESP_ERR_NO_ERROR,
        RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION,
    ];
    cluster.request_errors(RDKafkaApiKey::Produce, &errors);
    cluster.broker_up(-1).unwrap();
    await_sent(&log, &kafka, last);
    // The client does not try this one again.
    cluster.request_errors(RDKafkaApiKey::Produce, &[RD_KAFKA_RESP_ERR_POLICY_VIOLATION]);
    await_sent(&log, &kafka, append_numbers(&log, 3000..5000));
    assert_at_least_once(&kafka, 5000);
    cluster.broker_down(-1).unwrap();
    assert_has(&bridge.stop(), &["cannot send to \"events\": PolicyViolation"]);
}

#[test]
fn a_record_over_the_clients_limit_stops_it_until_told_to_skip() {
    let (sandbox, kafka) = (Sandbox::new(), Kafka::any(1));
    let log = open(&sandbox, "log");
    let large = "x".repeat(2_000_000);
    log.append_batch(["a", "b", &large, "c"].map(|data| Message::new("t", data))).unwrap();
    Bridge::start(&sandbox, &kafka, "log to-kafka").await_exit(5, &["offset 2", "message.max.bytes", "--skip-refused"]);
    assert_eq!(kafka.values(), ["a", "b"]);
    let bridge = Bridge::start(&sandbox, &kafka, "log to-kafka --skip-refused");
    await_sent(&log, &kafka, 3);
    assert_has(&bridge.stop(), &["warning: Kafka refuses the record at offset 2"]);
    assert_eq!(kafka.values(), ["a", "b", "c"]);
}

#[test]
#[cfg(feature = "server")]
fn a_record_over_the_brokers_limit_is_found_and_takes_no_other_along() {
    use super::gateway::{Rules, with_gateway};
    let (sandbox, kafka) = (Sandbox::new(), Kafka::mock(1, 1));
    let log = open(&sandbox, "log");
    append_numbers(&log, 0..300);
    let large = log.append("large", "x".repeat(30_000)).unwrap();
    let last = append_numbers(&log, 300..600);
    with_gateway(kafka, &Rules { max_batch_bytes: Some(20_000), ..Rules::default() }, |kafka| {
        Bridge::start(&sandbox, kafka, "log to-kafka").await_exit(5, &["refuses a batch", &format!("offset {large}")]);
        assert_at_least_once(kafka, 300);
        let _bridge = Bridge::start(&sandbox, kafka, "log to-kafka --skip-refused");
        await_sent(&log, kafka, last);
        assert_at_least_once(kafka, 600);
    });
}

#[test]
fn retention_that_passes_the_bridge_stops_it_but_history_that_rules_thinned_does_not() {
    let (sandbox, kafka) = (Sandbox::new(), Kafka::any(1));
    let log = open(&sandbox, "log");
    let append = |topic, words: &str| words.split(' ').map(|word| log.append(topic, word).unwrap()).max().unwrap();
    log.retention().set(&Scope::Topic("last".into()), Keep { max_records: Some(1), max_age: None }).unwrap();
    append("all", "a");
    let last = append("last", "dropped b");
    let bridge = Bridge::start(&sandbox, &kafka, "log to-kafka");
    await_sent(&log, &kafka, last);
    assert!(!bridge.stop().contains("dropped"));
    append("all", "c");
    let last = append("last", "missed d");
    Bridge::start(&sandbox, &kafka, "log to-kafka").await_exit(4, &["--skip-trimmed"]);
    let bridge = Bridge::start(&sandbox, &kafka, "log to-kafka --skip-trimmed");
    await_sent(&log, &kafka, last);
    assert_has(&bridge.stop(), &["warning: records were dropped"]);

    append("all", "missed missed");
    let last = append("all", "e");
    sandbox.run("config log --max-records 1").success();
    Bridge::start(&sandbox, &kafka, "log to-kafka").await_exit(4, &["--skip-trimmed"]);
    let _bridge = Bridge::start(&sandbox, &kafka, "log to-kafka --skip-trimmed");
    await_sent(&log, &kafka, last);
    assert_eq!(kafka.values(), ["a", "b", "c", "d", "e"]);
}

#[test]
fn it_ends_with_its_topics_and_never_creates_a_log() {
    let (sandbox, kafka) = (Sandbox::new(), Kafka::any(1));
    Bridge::start(&sandbox, &kafka, "log to-kafka").await_exit(1, &["log"]);
    assert!(!sandbox.path("log").exists());
    sandbox.feed("append log --topic t --end --quiet", "a\nb\n").success();
    Bridge::start(&sandbox, &kafka, "log to-kafka --topic t").await_exit(0, &["every topic has ended"]);
    assert_eq!(kafka.values(), ["a", "b"]);
}

/// The mock, like Kafka, takes any sequence number from a producer that is new to a partition.
#[test]
fn a_partitions_first_batch_is_not_lost_when_it_fails_and_a_second_is_ready() {
    let (sandbox, kafka) = (Sandbox::new(), Kafka::mock(1, 2));
    let (log, cluster) = (open(&sandbox, "log"), kafka.cluster());
    let all = [("a", "0"), ("d", "1"), ("d", "2"), ("d", "3")];
    let end = log.append_batch(all.map(|(topic, data)| Message::new(topic, data))).unwrap().end;
    std::fs::write(sandbox.path("single"), "batch.num.messages=1").unwrap();
    cluster.broker_round_trip_time(1, Duration::from_millis(50)).unwrap();
    cluster
        .request_errors(RDKafkaApiKey::Produce, &[RD_KAFKA_RESP_ERR_NO_ERROR, RD_KAFKA_RESP_ERR_NOT_ENOUGH_REPLICAS]);
    let _bridge = Bridge::start(&sandbox, &kafka, "log to-kafka --kafka-config single");
    await_sent(&log, &kafka, end - 1);
    let second = kafka.consume().into_iter().filter(|message| message.partition() == 1);
    assert_eq!(Vec::from_iter(second.map(|message| text(message.payload()))), ["1", "2", "3"]);
}

#[test]
fn a_key_goes_where_the_clients_partitioner_would_put_it() {
    for partitioner in ["murmur2_random", "consistent_random", "fnv1a"] {
        let (sandbox, kafka) = (Sandbox::new(), Kafka::mock(1, 5));
        let log = open(&sandbox, "log");
        let producer = kafka.config().set("partitioner", partitioner).create().unwrap();
        kafka.produce_with(&producer, (0..7).map(|number| keyed(-1, topic_of(number), "")));
        std::fs::write(sandbox.path("file"), format!("partitioner={partitioner}")).unwrap();
        let _bridge = Bridge::start(&sandbox, &kafka, "log to-kafka --kafka-config file");
        await_sent(&log, &kafka, append_numbers(&log, 0..7));
        let all = kafka.consume();
        let places: HashSet<_> = all.iter().map(|message| (message.key(), message.partition())).collect();
        assert_eq!((all.len(), places.len()), (14, 7), "{partitioner}");
    }
}

#[test]
fn a_buffered_record_is_on_the_disk_before_kafka_has_it() {
    let (sandbox, kafka) = (Sandbox::new(), Kafka::any(1));
    let options = Options::new().durability(Durability::Buffered).sync_interval(Duration::from_secs(3600));
    let log = options.open(sandbox.path("log")).unwrap();
    let bridge = Bridge::start(&sandbox, &kafka, "log to-kafka");
    bridge.await_saying("sending");
    for word in ["a", "b"] {
        let offset = log.append("t", word).unwrap();
        await_sent(&log, &kafka, offset);
        assert!(log.info().unwrap().synced_offset > offset);
    }
}

#[test]
fn a_record_that_can_never_fit_in_the_clients_queue_is_refused() {
    let (sandbox, kafka) = (Sandbox::new(), Kafka::mock(1, 1));
    let (fits, large) = ("x".repeat(1024), "x".repeat(1025));
    open(&sandbox, "log").append_batch([&fits, &fits, &fits, &large].map(|data| Message::new("t", data))).unwrap();
    std::fs::write(sandbox.path("small"), "queue.buffering.max.kbytes=1").unwrap();
    Bridge::start(&sandbox, &kafka, "log to-kafka --kafka-config small")
        .await_exit(5, &["offset 3", "queue.buffering.max.kbytes"]);
    assert_eq!(kafka.values().len(), 3);
}

#[test]
#[cfg(feature = "archive")]
fn history_in_an_archive_that_is_out_of_reach_is_waited_for_and_is_no_gap() {
    let (sandbox, kafka) = (Sandbox::new(), Kafka::any(3));
    let [archive, away] = ["archive", "away"].map(|name| sandbox.path(name));
    std::fs::create_dir(&archive).unwrap();
    let options = Options::new().archive(Some(&format!("file://{}", archive.display()))).local_bytes(Some(64 << 10));
    let log = options.open(sandbox.path("log")).unwrap();
    append_numbers(&log, 0..1000);
    log.compact().unwrap();
    let last = append_numbers(&log, 1000..1100);
    let is_stub = |bytes: Vec<u8>| bytes.get(256..264) == Some(b"hublogST");
    let files = || std::fs::read_dir(sandbox.path("log/segments")).unwrap().map(|entry| entry.unwrap().path());
    wait_until(|| files().any(|path| std::fs::read(path).is_ok_and(is_stub)));
    std::fs::rename(&archive, &away).unwrap();
    std::fs::write(&archive, "").unwrap();
    let bridge = Bridge::start(&sandbox, &kafka, "log to-kafka --skip-trimmed --prefix rooms/");
    wait_until(|| bridge.said().matches("; trying again").count() > 1);
    assert_eq!((sent_until(&log, &kafka), kafka.values().len()), (0, 0));
    std::fs::remove_file(&archive).unwrap();
    std::fs::rename(&away, &archive).unwrap();
    await_sent(&log, &kafka, last);
    assert_has(&bridge.stop(), &["warning: the archive"]);
    assert_at_least_once(&kafka, 1100);
}
