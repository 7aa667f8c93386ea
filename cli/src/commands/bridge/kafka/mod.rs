//! The life of a bridge: a series of sessions, each of which connects, takes the lease and goes on from the stored
//! position. Every failure that may pass is met with a new session.

mod client;
mod from_kafka;
mod headers;
mod lease;
mod native;
mod offsets;
mod partitioner;
mod producer;
mod settings;
mod store;
mod to_kafka;

use std::cell::Cell;
use std::thread;
use std::time::{Duration, Instant};

use hublog::diagnostics;
use hublog::{ErrorKind, Log, Options, Put};
use rdkafka::error::RDKafkaErrorCode;

use super::{Bridge, Direction, Route};
use crate::commands::follow::IDLE_TICK;
use crate::failure::{Failure, Status};
use crate::output::announce;
use crate::signals::StopSignals;
use client::Reporter;
use lease::Lease;
use settings::Settings;

/// The longest wait for one answer from Kafka. No signal is noticed meanwhile.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(3);
/// A bridge that has had no answer for this long gives up the lease, since a standby may have a better route.
const SILENCE_LIMIT: Duration = Duration::from_secs(60);
/// How often to look for new partitions, and for a topic that was made anew.
const LOOK_UP_EVERY: Duration = Duration::from_secs(5);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// Why a session ended.
enum Stop {
    /// A signal came, or there is nothing more to do.
    Done,
    /// Another bridge has the lease.
    StandBy,
    /// A new session may succeed.
    Retry(String),
    Failed(Failure),
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<hublog::Error> for Stop {
    fn from(error: hublog::Error) -> Self {
        match error.kind() {
            // Every write expects the position that it replaces, so one that lands late does no harm.
            ErrorKind::Timeout | ErrorKind::Unavailable | ErrorKind::OutcomeUnknown | ErrorKind::DiskFull => {
                Self::Retry(error.to_string())
            }
            ErrorKind::Conflict => Self::Retry(format!("something else has moved the bridge's position: {error}")),
            _ => Self::Failed(error.into()),
        }
    }
}

/// What the sessions share.
struct Shared<'a> {
    log: Log,
    route: &'a Route,
    /// What all of this bridge's keys begin with.
    key_prefix: String,
    lease: Lease,
    settings: Settings,
    signals: StopSignals,
    /// Kafka has accepted the options once, so a later refusal may pass.
    has_connected: Cell<bool>,
}

pub fn run(bridge: &Bridge) -> Result<(), Failure> {
    let (direction, route, settings, partitions) = match &bridge.direction {
        Direction::FromKafka(it) => ("from-kafka", &it.route, Settings::to_consume(&it.connection)?, &it.partitions),
        Direction::ToKafka(it) => ("to-kafka", &it.route, Settings::to_produce(&it.connection)?, &None),
    };
    let log = match bridge.direction {
        Direction::FromKafka(_) => bridge.dir.open_or_create(Options::new())?,
        Direction::ToKafka(_) => bridge.dir.open_to_change()?,
    };
    let signals = StopSignals::watch()?;
    diagnostics::forward_to(|_, message| warn(message));
    let key_prefix = format!("bridge/{direction}/{}/", route.name());
    let share = partitions.as_ref().map_or(String::new(), |partitions| format!("/{partitions}"));
    let lease = Lease::new(log.clone(), format!("{key_prefix}lease{share}"), format!("{key_prefix}standby{share}"));
    let shared = Shared { log, route, key_prefix, lease, settings, signals, has_connected: Cell::new(false) };
    let (out_of_range, batch_limit) = (Cell::new(false), Cell::new(None));
    let outcome = shared.repeat(|| match &bridge.direction {
        Direction::FromKafka(options) => from_kafka::session(&shared, options, &out_of_range),
        Direction::ToKafka(options) => to_kafka::session(&shared, options, &batch_limit),
    });
    // This gives up the lease.
    let closed = shared.log.close();
    diagnostics::stop_forwarding();
    outcome.and(closed.map_err(Failure::from)).inspect(|()| announce("stopped"))
}

fn warn(message: &str) {
    announce(&format!("warning: {message}"));
}

impl Shared<'_> {
    fn repeat(&self, session: impl Fn() -> Result<(), Stop>) -> Result<(), Failure> {
        let mut pause = FIRST_PAUSE;
        loop {
            let started = Instant::now();
            let outcome = match session() {
                Err(Stop::StandBy) => self.lease.stand_by(|| self.check_signals()),
                Err(stop) => Err(stop),
                Ok(()) => Ok(()),
            };
            match outcome {
                Ok(()) | Err(Stop::StandBy) => {}
                Err(Stop::Done) => return Ok(()),
                Err(Stop::Failed(failure)) => return Err(failure),
                Err(Stop::Retry(reason)) => {
                    warn(&format!("{reason}; trying again"));
                    self.lease.release();
                    pause = if started.elapsed() > LONGEST_PAUSE { FIRST_PAUSE } else { LONGEST_PAUSE.min(2 * pause) };
                    let until = Instant::now() + pause;
                    while Instant::now() < until && self.check_signals().is_ok() {
                        thread::sleep(IDLE_TICK);
                    }
                }
            }
            if self.check_signals().is_err() {
                return Ok(());
            }
        }
    }

    fn check_signals(&self) -> Result<(), Stop> {
        self.signals.check().map_err(|_| Stop::Done)
    }

    /// Asks Kafka about the topic until it answers, and then takes the lease. In that order, a standby finds its wrong
    /// password when it starts, and a bridge that cannot reach Kafka keeps no other from working.
    fn begin<T>(&self, reporter: &Reporter, ask: impl Fn() -> Result<T, RDKafkaErrorCode>) -> Result<T, Stop> {
        use RDKafkaErrorCode::{TopicAuthorizationFailed, UnknownTopicOrPartition};
        let topic = &self.route.kafka_topic;
        let answer = loop {
            self.check_signals()?;
            let code = match ask() {
                Ok(answer) => break answer,
                Err(code) => code,
            };
            let refusal = match code {
                UnknownTopicOrPartition => Some((Status::Missing, format!("Kafka has no topic {topic:?}"))),
                TopicAuthorizationFailed => {
                    Some((Status::Failed, format!("Kafka denies access to the topic {topic:?}")))
                }
                _ => {
                    reporter.failed_login().map(|reason| (Status::Failed, format!("cannot connect to Kafka: {reason}")))
                }
            };
            match refusal {
                Some((_, cause)) if self.has_connected.get() => return Err(Stop::Retry(cause)),
                Some((status, cause)) => return Err(Failure::new(status, cause).into()),
                None => reporter.warn_seldom("waiting", &format!("waiting for Kafka: {code}")),
            }
            self.lease.release();
            thread::sleep(IDLE_TICK);
        };
        self.has_connected.set(true);
        self.check_selection()?;
        self.lease.take().map(|()| answer)
    }

    /// Two bridges with one position and different selections would each pass over the other's records.
    fn check_selection(&self) -> Result<(), Stop> {
        let Route { kafka_topic, topic, prefix, .. } = self.route;
        let sorted = |names: &[String]| std::collections::BTreeSet::from_iter(names.to_vec());
        let own = serde_json::json!({"kafka_topic": kafka_topic, "prefixes": sorted(prefix), "topics": sorted(topic)});
        let (key, state) = (self.key("selection"), self.log.state());
        match state.get(&key)? {
            None => match state.put_with(&Put::new(&key, &own.to_string()).expect(None)) {
                Err(error) if error.kind() == ErrorKind::Conflict => self.check_selection(),
                put => Ok(put.map(drop)?),
            },
            Some(stored) if serde_json::from_slice(&stored.value).is_ok_and(|it: serde_json::Value| it == own) => {
                Ok(())
            }
            Some(stored) => {
                let (name, stored) = (self.route.name(), String::from_utf8_lossy(&stored.value));
                Err(Failure::new(Status::Usage, format!("the bridge {name:?} has another selection: {stored}"))
                    .note("For a second bridge, give --name. To change this one from its position on, stop it and run:")
                    .note(format!("  hublog state DIR delete {key}"))
                    .into())
            }
        }
    }

    fn key(&self, name: impl std::fmt::Display) -> String {
        format!("{}{name}", self.key_prefix)
    }
}

fn unreadable_position(key: &str) -> Stop {
    let failure = Failure::new(Status::BadStart, format!("the key {key:?} holds no position in this log"));
    failure.note(format!("To begin anew: hublog state DIR delete {key}")).into()
}
