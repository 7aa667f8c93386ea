//! Measures both directions of `hublog bridge` beside the bare client, against librdkafka's mock cluster in this
//! process. `benches/kafka/run.sh` runs it, and `benches/README.md` describes its arguments and its output.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitCode, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use clap::Parser;
use hublog::{Cursor, Log, Message, Query};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseRecord, DefaultProducerContext, Producer, ThreadedProducer};
use rdkafka::{ClientConfig, Message as _, Offset, TopicPartitionList};
use serde_json::json;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const KAFKA_TOPIC: &str = "events";
/// The mock keeps 5 MiB of each.
const PARTITIONS: i32 = 64;
const DATA: [u8; 128] = [b'x'; 128];
const PATIENCE: Duration = Duration::from_secs(60);
const TARGET_RATE: f64 = 200_000.0;

#[derive(Parser)]
struct Arguments {
    #[arg(long)]
    dir: PathBuf,
    #[arg(long)]
    quick: bool,
    #[arg(long, value_delimiter = ',')]
    only: Vec<String>,
    /// Not used.
    #[arg(long)]
    redis_port: Option<u16>,
}

fn main() -> Result<ExitCode> {
    if env::args().nth(1).is_some_and(|first| first == "bridge") {
        return Ok(hublog_cli::run(env::args_os()).into());
    }
    let arguments = Arguments::parse();
    let (count, rounds) = if arguments.quick { (20_000, 1) } else { (500_000, 3) };
    let topics = Vec::from_iter((0..1000).map(|number| format!("rooms/{number}")));
    let rows: [(&str, &str, [Trial; 2]); 2] = [
        ("kafka-from", "from-kafka, into a synced log", [Setup::bridge_in, Setup::consume]),
        ("kafka-to", "to-kafka", [Setup::bridge_out, Setup::produce]),
    ];
    for (name, work, trials) in rows {
        if !arguments.only.is_empty() && !arguments.only.iter().any(|only| only == name || only == "kafka") {
            continue;
        }
        let mut rates = [Vec::new(), Vec::new()];
        for turn in 0..2 * rounds {
            // Somebody else goes first in each round.
            let who = (turn + turn / 2) % 2;
            let (cluster, dir) = (MockCluster::new(1)?, tempfile::tempdir_in(&arguments.dir)?);
            cluster.create_topic(KAFKA_TOPIC, PARTITIONS, 1)?;
            let setup =
                Setup { brokers: cluster.bootstrap_servers(), dir: dir.path().into(), topics: topics.clone(), count };
            rates[who].push(count as f64 / trials[who](&setup)?.as_secs_f64());
        }
        let [bridge, client] = rates.map(|mut rates| {
            rates.sort_by(f64::total_cmp);
            rates[rates.len() / 2]
        });
        // Either will do.
        let target = if client / 2.0 < TARGET_RATE {
            json!({"peer": "librdkafka", "ratio": 0.5})
        } else {
            json!({"at_least": TARGET_RATE})
        };
        let limits = json!({"librdkafka": client});
        println!(
            "{}",
            json!({"name": name, "work": work, "unit": "per_second", "hublog": bridge, "limits": limits, "target": target})
        );
    }
    Ok(ExitCode::SUCCESS)
}

type Trial = fn(&Setup) -> Result<Duration>;

/// An empty Kafka topic, and an empty directory. Every clock includes connecting.
struct Setup {
    brokers: String,
    dir: PathBuf,
    topics: Vec<String>,
    count: usize,
}

impl Setup {
    fn each_topic(&self) -> impl Iterator<Item = &String> {
        self.topics.iter().cycle().take(self.count)
    }

    fn config(&self) -> ClientConfig {
        ClientConfig::new().set("bootstrap.servers", &self.brokers).clone()
    }

    fn produce(&self) -> Result<Duration> {
        let started = Instant::now();
        let producer: ThreadedProducer<DefaultProducerContext> =
            self.config().set("enable.idempotence", "true").set("partitioner", "murmur2_random").create()?;
        producer.client().fetch_metadata(Some(KAFKA_TOPIC), PATIENCE)?;
        for topic in self.each_topic() {
            while let Err((error, _)) = producer.send(BaseRecord::to(KAFKA_TOPIC).key(topic).payload(&DATA)) {
                if error.rdkafka_error_code() != Some(RDKafkaErrorCode::QueueFull) {
                    return Err(error.into());
                }
                thread::sleep(Duration::from_millis(1));
            }
        }
        wait_until(|| Ok(producer.in_flight_count() == 0))?;
        let elapsed = started.elapsed();
        self.read_all().map(|_| elapsed)
    }

    fn consume(&self) -> Result<Duration> {
        self.produce().and_then(|_| self.read_all())
    }

    /// Fails unless Kafka has every record.
    fn read_all(&self) -> Result<Duration> {
        let (started, mut config, mut all) = (Instant::now(), self.config(), TopicPartitionList::new());
        config.set("group.id", "bench").set("enable.auto.commit", "false");
        let consumer: BaseConsumer = config.set("fetch.queue.backoff.ms", "10").set("check.crcs", "true").create()?;
        consumer.fetch_metadata(Some(KAFKA_TOPIC), PATIENCE)?;
        (0..PARTITIONS)
            .try_for_each(|partition| all.add_partition_offset(KAFKA_TOPIC, partition, Offset::Offset(0)))?;
        consumer.assign(&all)?;
        for _ in 0..self.count {
            if consumer.poll(PATIENCE).ok_or("Kafka lacks some records")??.payload() != Some(&DATA) {
                return Err("a record in Kafka has other data".into());
            }
        }
        Ok(started.elapsed())
    }

    fn bridge_in(&self) -> Result<Duration> {
        self.produce()?;
        let (log, started) = (hublog::open(&self.dir)?, Instant::now());
        let _bridge = Bridge::start(&self.dir, "from-kafka", &self.brokers)?;
        wait_until(|| Ok(stored_count(&log)? == self.count as u64))?;
        let elapsed = started.elapsed();
        let whole = log.read(Query::new().prefix("rooms/"))?.filter(|it| it.as_ref().is_ok_and(|it| it.data() == DATA));
        if whole.count() == self.count { Ok(elapsed) } else { Err("the log does not have each record once".into()) }
    }

    fn bridge_out(&self) -> Result<Duration> {
        let log = hublog::open(&self.dir)?;
        let end = log.append_batch(self.each_topic().map(|topic| Message::new(topic, &DATA)))?.end;
        let started = Instant::now();
        let _bridge = Bridge::start(&self.dir, "to-kafka", &self.brokers)?;
        wait_until(|| {
            let Some(entry) = log.state().get(&format!("bridge/to-kafka/{KAFKA_TOPIC}/cursor"))? else {
                return Ok(false);
            };
            Ok(str::from_utf8(&entry.value)?.parse::<Cursor>()?.offset() >= end)
        })?;
        let elapsed = started.elapsed();
        self.read_all().map(|_| elapsed)
    }
}

/// By the position of `from-kafka`.
fn stored_count(log: &Log) -> Result<u64> {
    let mut count = 0;
    for entry in log.state().items("bridge/from-kafka/")? {
        let position = serde_json::from_slice::<serde_json::Value>(&entry?.value).unwrap_or_default();
        count += position["offset"].as_u64().unwrap_or(0);
    }
    Ok(count)
}

fn wait_until(mut condition: impl FnMut() -> Result<bool>) -> Result<()> {
    let started = Instant::now();
    while !condition()? {
        if started.elapsed() > PATIENCE {
            return Err("the records did not all arrive".into());
        }
        thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}

/// This program again, as the command.
struct Bridge(Child);

impl Bridge {
    fn start(dir: &Path, direction: &str, brokers: &str) -> Result<Self> {
        let mut command = Command::new(env::current_exe()?);
        command.arg("bridge").arg(dir).args([direction, "--brokers", brokers, "--kafka-topic", KAFKA_TOPIC]);
        Ok(Self(command.stdout(Stdio::null()).spawn()?))
    }
}

impl Drop for Bridge {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}
