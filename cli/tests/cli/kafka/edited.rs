//! What the mock cannot do, made by editing the oldest and plainest versions of its requests and answers.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rdkafka::Message;
use rdkafka::producer::{BaseProducer, Producer};
use rdkafka::types::RDKafkaApiKey::{self, Fetch, Metadata};

use super::bridge::{Bridge, await_records, await_sent, data, open, records};
use super::broker::{Kafka, PATIENCE, keyed};
use super::gateway::{Rules, with_gateway};
use crate::process::wait_until;
use crate::sandbox::Sandbox;

fn mock_with_version_4(kind: RDKafkaApiKey, partitions: i32) -> Kafka {
    let kafka = Kafka::mock(1, partitions);
    kafka.cluster().apiversion(kind, Some(0), Some(4)).unwrap();
    kafka
}

#[test]
fn an_aborted_transaction_is_left_out_and_is_no_gap() {
    let (sandbox, kafka) = (Sandbox::new(), mock_with_version_4(Fetch, 1));
    let producer: BaseProducer = kafka.config().set("transactional.id", "t").create().unwrap();
    producer.init_transactions(PATIENCE).unwrap();
    for word in ["a", "aborted", "b", "aborted"] {
        producer.begin_transaction().unwrap();
        kafka.produce_with(&producer, [keyed(0, "t", word)]);
        if word == "aborted" { producer.abort_transaction(PATIENCE) } else { producer.commit_transaction(PATIENCE) }
            .unwrap();
    }
    // An answer has one batch, after an empty list of aborted transactions and the batch's size.
    let list_aborted = |kind, answer: &mut Vec<u8>| {
        const LIST: usize = 46;
        const BATCH: usize = LIST + 8;
        if kind == Fetch as u8 && answer.windows(7).any(|bytes| bytes == b"aborted") {
            let (producer_id, first_offset) = (&answer[BATCH + 43..][..8], &answer[BATCH..][..8]);
            let list = [&1_u32.to_be_bytes(), producer_id, first_offset].concat();
            answer.splice(LIST..LIST + 4, list);
        }
    };
    // The mock's markers have no checksum.
    std::fs::write(sandbox.path("unchecked"), "check.crcs=false").unwrap();
    with_gateway(kafka, &Rules { edit_answer: Some(Box::new(list_aborted)), ..Rules::default() }, |kafka| {
        let start = || Bridge::start(&sandbox, kafka, "log from-kafka --kafka-config unchecked");
        let (log, bridge) = (open(&sandbox, "log"), start());
        let position = || log.state().get("bridge/from-kafka/events/0").unwrap();
        wait_until(|| position().is_some_and(|entry| entry.value.starts_with(br#"{"offset":8,"#)));
        bridge.stop();
        assert_eq!(data(&records(&log)), ["a", "b"]);
        kafka.drop_before(0, 8);
        start().await_saying("following");
    });
}

#[test]
fn offsets_that_compaction_has_removed_are_no_gap() {
    let (sandbox, kafka) = (Sandbox::new(), mock_with_version_4(Fetch, 1));
    ["old", "a", "old", "old", "b"].iter().for_each(|word| kafka.produce([keyed(0, "t", word)]));
    // A broker answers with the next batch that it has. A request ends in the offset and a size.
    let skip_removed = |kind, request: &mut Vec<u8>| {
        if kind == Fetch as u8 {
            let offset = request.len() - 5;
            request[offset] = [1, 1, 4, 4, 4, 5][usize::from(request[offset])];
        }
    };
    with_gateway(kafka, &Rules { edit_request: Some(Box::new(skip_removed)), ..Rules::default() }, |kafka| {
        let bridge = Bridge::start(&sandbox, kafka, "log from-kafka");
        let found = await_records(&open(&sandbox, "log"), 2);
        assert_eq!(data(&found), ["a", "b"]);
        assert!(found[1].id().unwrap().starts_with("events:0:4:"));
        assert!(!bridge.stop().contains("warning"));
    });
}

#[test]
fn both_directions_take_up_a_partition_that_is_added() {
    let (sandbox, kafka, is_added) =
        (Sandbox::new(), mock_with_version_4(Metadata, 2), Arc::new(AtomicBool::new(false)));
    kafka.produce([keyed(0, "t", "old"), keyed(1, "t", "first of the new")]);
    let is_shown = is_added.clone();
    // An answer ends in the count of the topic's partitions, and those.
    let hide_last = move |kind, answer: &mut Vec<u8>| {
        const PARTITION: usize = 26;
        let has_topic = answer.windows(6).any(|bytes| bytes == b"events");
        if kind == Metadata as u8 && has_topic && !is_shown.load(Ordering::Relaxed) {
            let end = answer.len() - PARTITION;
            answer.truncate(end);
            answer[end - PARTITION - 1] = 1;
        }
    };
    with_gateway(kafka, &Rules { edit_answer: Some(Box::new(hide_last)), ..Rules::default() }, |kafka| {
        let (inbound, outbound) = (open(&sandbox, "in"), open(&sandbox, "out"));
        let bridges =
            ["in from-kafka --start end --topic t", "out to-kafka"].map(|it| Bridge::start(&sandbox, kafka, it));
        bridges[0].await_saying("following 1 partition");
        await_sent(&outbound, kafka, outbound.append("d", "before").unwrap());
        is_added.store(true, Ordering::Relaxed);
        assert_eq!(data(&await_records(&inbound, 1)), ["first of the new"]);
        let partitions_of_key =
            || kafka.consume().into_iter().filter(|it| it.key() == Some(b"d")).map(|it| it.partition());
        assert!(partitions_of_key().eq([0]));
        wait_until(|| {
            await_sent(&outbound, kafka, outbound.append("d", "after").unwrap());
            partitions_of_key().any(|partition| partition == 1)
        });
    });
}
