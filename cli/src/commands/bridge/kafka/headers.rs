//! The headers that carry what one side's records have and the other's lack.

pub const TOPIC: &str = super::super::TOPIC_HEADER;
pub const ID: &str = "hublog-id";
pub const CURSOR: &str = "hublog-cursor";
pub const KEY: &str = "hublog-key";
pub const TO: &str = "hublog-to";
pub const BROADCAST: &str = "hublog-broadcast";
/// In Kafka, the topic that a record was sent to. In a log, the topic that it came from.
pub const KAFKA_TOPIC: &str = "hublog-kafka-topic";

/// Those that only `to-kafka` may set. A program that copies headers from record to record must not pass them on.
pub const RESERVED: [&str; 7] = [TOPIC, ID, CURSOR, KEY, TO, BROADCAST, KAFKA_TOPIC];

pub const KAFKA_KEY: &str = "kafka-key";
pub const TOMBSTONE: &str = "kafka-tombstone";
