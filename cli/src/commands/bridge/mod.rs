//! `hublog bridge`: its options. Every build has them, so that one without the feature can say what is missing.
#![cfg_attr(not(feature = "kafka"), allow(dead_code))]

#[cfg(feature = "kafka")]
mod kafka;
mod partitions;

use std::path::PathBuf;

use super::LogDir;
use super::start::StartOptions;
use crate::failure::Failure;
use partitions::Partitions;

const AFTER_HELP: &str = "\
Examples:
  hublog bridge events from-kafka --brokers kafka:9092 --kafka-topic orders --partitions 0-3
  hublog bridge events to-kafka --brokers kafka:9092 --kafka-topic chat --prefix rooms/";

/// Follow a Kafka topic into a log, or send a log's records to one
///
/// The bridge keeps its position in the log, and runs until SIGTERM or Ctrl-C, which stop it with status 0. A second
/// one with the same options stands by.
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Bridge {
    #[command(flatten)]
    dir: LogDir,
    #[command(subcommand)]
    direction: Direction,
}

#[derive(clap::Subcommand)]
enum Direction {
    /// Append the records of a Kafka topic to the log, each exactly once
    FromKafka(FromKafka),
    /// Send the log's records to a Kafka topic, at least once and in order for each topic
    ToKafka(ToKafka),
}

#[derive(clap::Args)]
struct FromKafka {
    #[command(flatten)]
    route: Route,
    /// Only these partitions, as in 0-3,8; by default all, and those that are added later
    #[arg(long, value_name = "LIST")]
    partitions: Option<Partitions>,
    /// The header that has a record's topic; without it, the key is the topic
    #[arg(long, value_name = "NAME", default_value = TOPIC_HEADER)]
    topic_header: String,
    /// The topic of records that have neither that header nor a key; otherwise they become dead letters
    #[arg(long, value_name = "TOPIC", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    default_topic: Option<String>,
    /// Where to begin the first time
    #[arg(long, value_name = "WHERE", default_value = "earliest")]
    start: FirstOffset,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum FirstOffset {
    Earliest,
    End,
}

#[derive(clap::Args)]
struct ToKafka {
    #[command(flatten)]
    route: Route,
    /// Send a record with several topics once, in order for the first only, and not once for each
    #[arg(long)]
    no_copies: bool,
    /// Go on, with a warning, past a record that Kafka refuses
    #[arg(long)]
    skip_refused: bool,
    #[command(flatten)]
    start: StartOptions,
    #[command(flatten)]
    connection: Connection,
}

/// Which records go where.
#[derive(clap::Args)]
struct Route {
    /// The topic in Kafka
    #[arg(long, value_name = "TOPIC", value_parser = parse_name)]
    kafka_topic: String,
    /// Only records with this topic of the log; repeat for several
    #[arg(long, short, value_name = "TOPIC")]
    topic: Vec<String>,
    /// Only records with a topic that begins so; adds to --topic and other prefixes
    #[arg(long, short, value_name = "PREFIX")]
    prefix: Vec<String>,
    /// The name under which the log keeps the position; the Kafka topic by default
    #[arg(long, value_name = "NAME", value_parser = parse_name)]
    name: Option<String>,
    /// Go on, with a warning, when records were dropped before the bridge came to them
    #[arg(long)]
    skip_trimmed: bool,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Connecting")]
struct Connection {
    /// Some of the brokers, with commas between them
    #[arg(long, value_name = "HOST:PORT")]
    brokers: String,
    /// Use TLS, and trust the system's authorities
    #[arg(long)]
    tls: bool,
    /// Use TLS, and trust the authorities in this PEM file
    #[arg(long, value_name = "FILE")]
    tls_ca: Option<String>,
    /// Use TLS, and show this certificate, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<String>,
    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<String>,
    /// Log in over TLS with HUBLOG_KAFKA_USERNAME and HUBLOG_KAFKA_PASSWORD
    #[arg(long, value_name = "MECHANISM", ignore_case = true, value_parser = ["plain", "scram-sha-256", "scram-sha-512"])]
    sasl: Option<String>,
    /// A file of librdkafka's properties, with NAME=VALUE on each line
    #[arg(long, value_name = "FILE")]
    kafka_config: Option<PathBuf>,
}

/// The header in which `to-kafka` names a record's topic.
const TOPIC_HEADER: &str = "hublog-topic";

/// Kafka's rule for the name of a topic.
fn parse_name(text: &str) -> Result<String, &'static str> {
    let is_legal = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    let is_name = (1..=249).contains(&text.len()) && text.bytes().all(is_legal) && ![".", ".."].contains(&text);
    is_name.then(|| text.to_owned()).ok_or("expected up to 249 letters, digits, dots, hyphens and underscores")
}

impl Route {
    fn name(&self) -> &str {
        self.name.as_ref().unwrap_or(&self.kafka_topic)
    }

    fn selects(&self, topic: &str) -> bool {
        (self.topic.is_empty() && self.prefix.is_empty())
            || self.topic.iter().any(|selected| selected == topic)
            || self.prefix.iter().any(|prefix| topic.starts_with(prefix))
    }
}

impl Bridge {
    #[cfg(feature = "kafka")]
    pub fn run(self) -> Result<(), Failure> {
        kafka::run(&self)
    }

    #[cfg(not(feature = "kafka"))]
    pub fn run(self) -> Result<(), Failure> {
        Err(Failure::new(crate::failure::Status::Usage, "this build of hublog lacks the feature `kafka`")
            .note("Install one that has it: cargo install --git URL hublog-cli --features kafka")
            .note(
                "That takes make, pkg-config and OpenSSL's headers. It shares logs with the Python and Node packages.",
            ))
    }
}
