//! The client's properties: the bridge's defaults, then the user's file, then the options, then what the guarantees
//! rest on. No message from here quotes the file or the environment.

use std::path::Path;
use std::{env, fs};

use rdkafka::ClientConfig;
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::error::KafkaError;
use rdkafka::types::RDKafkaConfRes;
use rdkafka::{ClientContext, config::NativeClientConfig};

use super::super::Connection;
use super::client::Reporter;
use super::native::KeyHash;
use crate::failure::{Failure, Status};

type Properties = &'static [(&'static str, &'static str)];

const DEFAULTS: Properties = &[
    ("client.id", "hublog"),
    ("socket.keepalive.enable", "true"),
    ("reconnect.backoff.max.ms", "2000"),
    ("enable.metrics.push", "false"),
];
const CONSUMER_DEFAULTS: Properties = &[
    // The client assigns no partition without a group. It joins none, and commits nothing.
    ("group.id", "hublog"),
    ("isolation.level", "read_committed"),
    ("check.crcs", "true"),
    // By default it rests for a second whenever its queue has filled.
    ("fetch.queue.backoff.ms", "10"),
];
const CONSUMER_FIXED: Properties =
    &[("auto.offset.reset", "error"), ("enable.auto.commit", "false"), ("enable.partition.eof", "false")];
const PRODUCER_DEFAULTS: Properties = &[
    // Java's, so that other producers put a key in the same partition.
    ("partitioner", "murmur2_random"),
    ("queue.buffering.max.kbytes", "131072"),
];
const PRODUCER_FIXED: Properties = &[
    ("enable.idempotence", "true"),
    // Otherwise later records overtake a batch that was refused, or that timed out.
    ("enable.gapless.guarantee", "true"),
    ("message.timeout.ms", "0"),
    ("delivery.report.only.error", "false"),
];
const FORBIDDEN: [&str; 4] = ["transactional.id", "message.send.max.retries", "test.mock.num.brokers", "log.queue"];
/// The client would apply two names of one property in no certain order.
const ALIASES: Properties = &[
    ("metadata.broker.list", "bootstrap.servers"),
    ("sasl.mechanism", "sasl.mechanisms"),
    ("delivery.timeout.ms", "message.timeout.ms"),
    ("retries", "message.send.max.retries"),
    ("topic.auto.offset.reset", "auto.offset.reset"),
    ("topic.message.timeout.ms", "message.timeout.ms"),
    ("topic.delivery.timeout.ms", "message.timeout.ms"),
    ("topic.partitioner", "partitioner"),
];
/// Parts of the names of properties whose values are secret.
const SECRET: [&str; 5] = ["password", "passphrase", "secret", "key.pem", "oauthbearer.config"];

#[derive(Clone)]
pub struct Settings(ClientConfig);

fn usage(cause: impl Into<String>) -> Failure {
    Failure::new(Status::Usage, cause)
}

impl Settings {
    pub fn to_consume(connection: &Connection) -> Result<Self, Failure> {
        Self::new(connection, CONSUMER_DEFAULTS, CONSUMER_FIXED)
    }

    pub fn to_produce(connection: &Connection) -> Result<Self, Failure> {
        Self::new(connection, PRODUCER_DEFAULTS, PRODUCER_FIXED)
    }

    fn new(connection: &Connection, defaults: Properties, fixed: Properties) -> Result<Self, Failure> {
        let mut settings = Self(ClientConfig::new());
        DEFAULTS.iter().chain(defaults).for_each(|(name, value)| settings.set(name, *value));
        connection.kafka_config.iter().try_for_each(|path| settings.read_file(path, fixed))?;
        settings.set_brokers(&connection.brokers)?;
        settings.set_security(connection)?;
        fixed.iter().for_each(|(name, value)| settings.set(name, *value));
        let is_debugging = settings.0.get("debug").is_some();
        settings.0.set_log_level(if is_debugging { RDKafkaLogLevel::Debug } else { RDKafkaLogLevel::Warning });
        Ok(settings)
    }

    pub fn set(&mut self, name: &str, value: impl Into<String>) {
        self.0.set(name, value);
    }

    pub fn key_hash(&self) -> KeyHash {
        match self.0.get("partitioner").unwrap_or_default().trim_end_matches("_random") {
            "consistent" => KeyHash::Crc32,
            "fnv1a" => KeyHash::Fnv1a,
            _ => KeyHash::Murmur2,
        }
    }

    /// The most data that the producer's queue holds.
    pub fn queue_bytes(&self) -> usize {
        let config = self.0.create_native_config().and_then(|config| config.get("queue.buffering.max.kbytes"));
        config.ok().and_then(|kibibytes| kibibytes.parse::<usize>().ok()?.checked_mul(1024)).unwrap_or(usize::MAX)
    }

    fn read_file(&mut self, path: &Path, fixed: Properties) -> Result<(), Failure> {
        let bytes = fs::read(path).map_err(|error| usage(format!("cannot read {}: {error}", path.display())))?;
        let text = encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n");
        for (number, line) in (1..).zip(text.split(['\n', '\r']).map(str::trim)) {
            if line.is_empty() || line.starts_with('#') {
                continue;
            }
            let bad = |why: &str| usage(format!("line {number} of {}: {why}", path.display()));
            if line.contains([char::REPLACEMENT_CHARACTER, '\0']) {
                return Err(bad("it is not text in UTF-8"));
            }
            let (name, value) = line.split_once('=').ok_or_else(|| bad("expected NAME=VALUE"))?;
            let (name, value) = (name.trim(), value.trim());
            let name = ALIASES.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, name)| name);
            let contradicts = fixed.iter().any(|own| own.0 == name && own.1 != value);
            if contradicts || FORBIDDEN.contains(&name) || (name, value) == ("partitioner", "random") {
                return Err(bad(&format!("the bridge's guarantees rest on {name}; leave it out")));
            }
            match check_property(name, value) {
                Ok(_) => self.set(name, value),
                Err(KafkaError::ClientConfig(RDKafkaConfRes::RD_KAFKA_CONF_INVALID, ..)) => {
                    return Err(bad(&format!("this build of librdkafka does not take that for {name}")));
                }
                Err(_) => return Err(bad("librdkafka has no such property")),
            }
        }
        Ok(())
    }

    fn set_brokers(&mut self, brokers: &str) -> Result<(), Failure> {
        let is_address = |broker: &str| {
            let (host, port) = broker.trim().rsplit_once(':').unwrap_or_default();
            !host.is_empty() && !host.contains(['@', '/', ' ']) && port.parse::<u16>().is_ok()
        };
        self.set("bootstrap.servers", brokers);
        if brokers.split(',').all(is_address) { Ok(()) } else { Err(usage("--brokers takes HOST:PORT,HOST:PORT")) }
    }

    fn set_security(&mut self, connection: &Connection) -> Result<(), Failure> {
        let Connection { tls, tls_ca, tls_cert, tls_key, sasl, .. } = connection;
        let given = [
            ("ssl.ca.location", tls_ca.clone()),
            ("ssl.certificate.location", tls_cert.clone()),
            ("ssl.key.location", tls_key.clone()),
            ("sasl.mechanisms", sasl.as_deref().map(str::to_uppercase)),
        ];
        given
            .into_iter()
            .filter_map(|(name, value)| Some((name, value?)))
            .for_each(|(name, value)| self.set(name, value));
        let in_file = self.0.get("security.protocol").map(str::to_lowercase).unwrap_or_default();
        let has_sasl = self.0.get("sasl.mechanisms").is_some() || in_file.starts_with("sasl");
        let has_tls_settings = self.0.config_map().keys().any(|name| name.starts_with("ssl."));
        let is_asked = *tls || tls_ca.is_some() || tls_cert.is_some() || in_file.ends_with("ssl");
        // A password travels in the clear only if the file asks for just that.
        let protocol = match (has_sasl, is_asked) {
            (true, false) if in_file == "sasl_plaintext" => "sasl_plaintext",
            (true, _) => "sasl_ssl",
            (false, false) if !has_tls_settings || in_file == "plaintext" => "plaintext",
            (false, _) => "ssl",
        };
        self.set("security.protocol", protocol);
        for (name, variable) in [("sasl.username", "HUBLOG_KAFKA_USERNAME"), ("sasl.password", "HUBLOG_KAFKA_PASSWORD")]
        {
            match env::var(variable).ok().filter(|value| has_sasl && !value.is_empty()) {
                Some(value) => self.set(name, value),
                None if sasl.is_some() && self.0.get(name).is_none() => {
                    return Err(usage(format!("--sasl needs {variable}, or {name} in the file of --kafka-config")));
                }
                None => {}
            }
        }
        Ok(())
    }

    pub fn reporter(&self) -> Reporter {
        // The map has the names, but masks some values.
        let names = self.0.config_map().into_keys().filter(|name| SECRET.iter().any(|part| name.contains(part)));
        let secrets = names.filter_map(|name| self.0.get(name)).filter(|value| !value.is_empty());
        Reporter::new(secrets.map(str::to_owned).collect())
    }

    pub fn create<C: ClientContext, T: FromClientConfigAndContext<C>>(&self, context: C) -> Result<T, Failure> {
        self.0.create_with_context(context).map_err(|error| match error {
            KafkaError::ClientCreation(reason) => {
                usage(format!("cannot set up the Kafka client: {}", self.reporter().redact(&reason)))
            }
            // The other errors quote the value.
            _ => usage("cannot set up the Kafka client: it does not take one of the settings"),
        })
    }
}

fn check_property(name: &str, value: &str) -> Result<NativeClientConfig, KafkaError> {
    ClientConfig::new().set(name, value).create_native_config()
}
