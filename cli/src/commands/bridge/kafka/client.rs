//! What both directions need of the Kafka client: a look at the topic, and its messages without secrets or floods.

use std::collections::HashMap;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use rdkafka::ClientContext;
use rdkafka::client::Client;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::ConsumerContext;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::metadata::Metadata;

use crate::output::announce;

const REPEAT_AFTER: Duration = Duration::from_secs(10);

/// Fails unless Kafka has the topic. For a producer, a broker may create it.
pub fn look_up(client: &Client<impl ClientContext>, topic: &str) -> Result<Metadata, RDKafkaErrorCode> {
    let metadata = client.fetch_metadata(Some(topic), super::REQUEST_TIMEOUT);
    let metadata = metadata.map_err(|error| error.rdkafka_error_code().unwrap_or(RDKafkaErrorCode::Unknown))?;
    let error = metadata.topics().iter().find_map(|topic| topic.error());
    error.map_or(Ok(metadata), |error| Err(error.into()))
}

pub fn count_partitions(client: &Client<impl ClientContext>, topic: &str) -> Result<usize, RDKafkaErrorCode> {
    let count = look_up(client, topic)?.topics().first().map(|topic| topic.partitions().len());
    count.filter(|&count| count > 0).ok_or(RDKafkaErrorCode::LeaderNotAvailable)
}

pub struct Reporter {
    secrets: Vec<String>,
    last_said: Mutex<HashMap<String, Instant>>,
    failed_login: OnceLock<String>,
}

impl Reporter {
    pub fn new(secrets: Vec<String>) -> Self {
        Self { secrets, last_said: Mutex::default(), failed_login: OnceLock::new() }
    }

    /// The client quotes brokers, and a broker can quote what it was sent.
    pub fn redact(&self, message: &str) -> String {
        self.secrets.iter().fold(message.to_owned(), |message, secret| message.replace(secret, "[secret]"))
    }

    /// Says nothing if it has just given a warning of this kind.
    pub fn warn_seldom(&self, kind: &str, message: &str) {
        let mut last_said = self.last_said.lock().unwrap_or_else(PoisonError::into_inner);
        if last_said.get(kind).is_none_or(|time| time.elapsed() > REPEAT_AFTER) {
            last_said.insert(kind.to_owned(), Instant::now());
            super::warn(&self.redact(message));
        }
    }

    /// Why a certificate or the credentials were refused, if they were.
    pub fn failed_login(&self) -> Option<&String> {
        self.failed_login.get()
    }
}

impl ClientContext for Reporter {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        match level {
            RDKafkaLogLevel::Debug | RDKafkaLogLevel::Info | RDKafkaLogLevel::Notice => {
                announce(&self.redact(&format!("debug: Kafka: {message}")));
            }
            // The user did not set this one, and cannot change it.
            _ if facility == "CONFWARN" && message.contains("enable.gapless.guarantee") => {}
            // These come as errors too.
            _ if ["FAIL", "FATAL"].contains(&facility) => {}
            _ => self.warn_seldom(facility, &format!("Kafka: {message}")),
        }
    }

    fn error(&self, error: KafkaError, reason: &str) {
        if let KafkaError::Global(RDKafkaErrorCode::Authentication | RDKafkaErrorCode::SSL) = error {
            self.failed_login.get_or_init(|| self.redact(reason));
        }
        self.warn_seldom(&error.to_string(), &format!("Kafka: {reason}"));
    }
}

impl ConsumerContext for Reporter {}
