//! `hublog bridge`, against librdkafka's mock cluster. The tests that need no mock use the broker at
//! `HUBLOG_TEST_KAFKA` if that is set, with the properties in the file `HUBLOG_TEST_KAFKA_CONFIG`.

mod both;
mod bridge;
mod broker;
#[cfg(feature = "server")]
mod edited;
mod from_kafka;
#[cfg(feature = "server")]
mod gateway;
#[cfg(feature = "server")]
mod security;
mod to_kafka;
