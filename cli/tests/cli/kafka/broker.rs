//! A topic of its own for a test, and plain clients for it.
#![allow(unsafe_code)]

use std::ffi::CString;
use std::time::{Duration, Instant};
use std::{env, fs};

use rdkafka::admin::{AdminClient, AdminOptions, NewTopic, TopicReplication};
use rdkafka::client::DefaultClientContext;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::KafkaError;
use rdkafka::message::{Header, Headers, OwnedHeaders, OwnedMessage};
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, DefaultProducerContext, Producer};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientConfig, Message, Offset, TopicPartitionList, bindings};

pub const PATIENCE: Duration = Duration::from_secs(60);

pub struct Kafka {
    pub topic: String,
    pub brokers: String,
    pub config_file: Option<String>,
    partitions: i32,
    /// The client in which the mock cluster lives.
    host: Option<BaseProducer>,
}

/// A record to produce.
#[derive(Clone, Default)]
pub struct Input {
    pub partition: i32,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub headers: Vec<(&'static str, Option<Vec<u8>>)>,
}

pub fn keyed(partition: i32, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Input {
    Input { partition, key: Some(key.as_ref().into()), value: Some(value.as_ref().into()), headers: Vec::new() }
}

impl Input {
    pub fn header(mut self, name: &'static str, value: impl AsRef<[u8]>) -> Self {
        self.headers.push((name, Some(value.as_ref().into())));
        self
    }
}

impl Kafka {
    pub fn any(partitions: i32) -> Self {
        let Ok(brokers) = env::var("HUBLOG_TEST_KAFKA") else { return Self::mock(1, partitions) };
        let topic = format!("hublog-test-{}", std::time::UNIX_EPOCH.elapsed().unwrap().as_nanos());
        let kafka =
            Self { topic, brokers, config_file: env::var("HUBLOG_TEST_KAFKA_CONFIG").ok(), partitions, host: None };
        let admin: AdminClient<DefaultClientContext> = kafka.config().create().unwrap();
        let topic = NewTopic::new(&kafka.topic, partitions, TopicReplication::Fixed(1));
        block_on(admin.create_topics([&topic], &AdminOptions::new())).unwrap().remove(0).unwrap();
        kafka
    }

    pub fn mock(brokers: i32, partitions: i32) -> Self {
        let host: BaseProducer =
            ClientConfig::new().set("test.mock.num.brokers", brokers.to_string()).create().unwrap();
        let address = host.client().mock_cluster().unwrap().bootstrap_servers();
        let kafka = Self { topic: "events".into(), brokers: address, config_file: None, partitions, host: Some(host) };
        kafka.cluster().create_topic(&kafka.topic, partitions, brokers).unwrap();
        kafka
    }

    pub fn is_mock(&self) -> bool {
        self.host.is_some()
    }

    pub fn cluster(&self) -> MockCluster<'_, DefaultProducerContext> {
        self.host.as_ref().unwrap().client().mock_cluster().unwrap()
    }

    fn native(&self) -> (*mut bindings::rd_kafka_mock_cluster_t, CString) {
        // SAFETY: The client is alive.
        let cluster =
            unsafe { bindings::rd_kafka_handle_mock_cluster(self.host.as_ref().unwrap().client().native_ptr()) };
        (cluster, CString::new(&*self.topic).unwrap())
    }

    /// As retention does.
    pub fn drop_before(&self, partition: i32, offset: i64) {
        let (cluster, topic) = self.native();
        // SAFETY: Both outlive the call.
        let outcome =
            unsafe { bindings::rd_kafka_mock_partition_delete_records(cluster, topic.as_ptr(), partition, offset) };
        assert_eq!(outcome, RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR);
    }

    pub fn make_anew(&self) {
        let (cluster, topic) = self.native();
        // SAFETY: Both outlive the call.
        let outcome = unsafe { bindings::rd_kafka_mock_topic_delete(cluster, topic.as_ptr()) };
        assert_eq!(outcome, RDKafkaRespErr::RD_KAFKA_RESP_ERR_NO_ERROR);
        self.cluster().create_topic(&self.topic, self.partitions, 1).unwrap();
    }

    /// Has the first broker tell its clients of another port.
    #[cfg(feature = "server")]
    pub fn advertise(&self, port: u16) {
        // SAFETY: Both outlive the call.
        unsafe { bindings::rd_kafka_mock_broker_set_host_port(self.native().0, 1, c"127.0.0.1".as_ptr(), port.into()) };
    }

    pub fn config(&self) -> ClientConfig {
        let mut config = ClientConfig::new();
        let text = self.config_file.as_ref().map(|file| fs::read_to_string(file).unwrap()).unwrap_or_default();
        config.extend(
            text.lines().filter_map(|line| line.split_once('=')).map(|(name, value)| (name.into(), value.into())),
        );
        config.set("bootstrap.servers", &self.brokers);
        config
    }

    pub fn produce(&self, inputs: impl IntoIterator<Item = Input>) {
        self.produce_with(&self.config().set("batch.num.messages", "100").create().unwrap(), inputs);
    }

    pub fn produce_with(&self, producer: &BaseProducer, inputs: impl IntoIterator<Item = Input>) {
        for Input { partition, key, value, headers } in inputs {
            let add = |all: OwnedHeaders, (key, value): &(&str, Option<Vec<u8>>)| {
                all.insert(Header { key, value: value.as_ref() })
            };
            let mut record = BaseRecord::to(&self.topic).partition(partition);
            (record.key, record.payload) = (key.as_ref(), value.as_ref());
            producer.send(record.headers(headers.iter().fold(OwnedHeaders::new(), add))).map_err(|it| it.0).unwrap();
        }
        producer.flush(PATIENCE).unwrap();
    }

    /// The wrapper takes only text for a header's name.
    pub fn produce_raw_header(&self, name: &[u8]) {
        let (producer, headers): (BaseProducer, _) = (self.config().create().unwrap(), OwnedHeaders::new());
        let native = std::ptr::from_ref(headers.as_borrowed()).cast_mut().cast();
        // SAFETY: Borrowed headers are at the address of the native ones, which copy the name and the value.
        unsafe {
            bindings::rd_kafka_header_add(native, name.as_ptr().cast(), name.len() as isize, c"v".as_ptr().cast(), 1)
        };
        producer.send(BaseRecord::to(&self.topic).key("t").payload("").headers(headers)).map_err(|it| it.0).unwrap();
        producer.flush(PATIENCE).unwrap();
    }

    /// All that the topic has now, in order within each partition.
    pub fn consume(&self) -> Vec<OwnedMessage> {
        let mut config = self.config();
        config.set("group.id", "test").set("enable.auto.commit", "false").set("enable.partition.eof", "true");
        let consumer: BaseConsumer = config.set("fetch.wait.max.ms", "20").create().unwrap();
        let mut all = TopicPartitionList::new();
        (0..self.partitions).for_each(|it| all.add_partition_offset(&self.topic, it, Offset::Offset(0)).unwrap());
        consumer.assign(&all).unwrap();
        let (mut messages, mut unfinished, started) = (Vec::new(), Vec::from_iter(0..self.partitions), Instant::now());
        while !unfinished.is_empty() {
            assert!(started.elapsed() < PATIENCE, "the partitions {unfinished:?} have no end");
            match consumer.poll(Duration::from_millis(100)) {
                Some(Ok(message)) => messages.push(message.detach()),
                Some(Err(KafkaError::PartitionEOF(partition))) => unfinished.retain(|&other| other != partition),
                _ => {}
            }
        }
        messages
    }

    pub fn values(&self) -> Vec<String> {
        self.consume().iter().map(|message| text(message.payload())).collect()
    }
}

pub fn text(bytes: Option<&[u8]>) -> String {
    String::from_utf8(bytes.unwrap().into()).unwrap()
}

pub fn headers(message: &OwnedMessage) -> Vec<String> {
    message.headers().unwrap().iter().map(|header| format!("{}={}", header.key, text(header.value))).collect()
}

/// The admin client has a thread of its own, so its futures need no runtime.
fn block_on<T>(future: impl Future<Output = T>) -> T {
    let (mut future, mut outcome) = (std::pin::pin!(future), None);
    crate::process::wait_until(|| {
        if let std::task::Poll::Ready(value) =
            future.as_mut().poll(&mut std::task::Context::from_waker(std::task::Waker::noop()))
        {
            outcome = Some(value);
        }
        outcome.is_some()
    });
    outcome.unwrap()
}
