//! A session of `to-kafka`. Its position is a key with the cursor up to which Kafka has acknowledged everything.

use std::cell::Cell;
use std::convert::Infallible;
use std::time::{Duration, Instant};

use hublog::{Cursor, ErrorKind, Put, Query, Record, Start};
use rdkafka::error::RDKafkaErrorCode::{self, InvalidRecord, MessageBatchTooLarge, MessageSizeTooLarge, QueueFull};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseRecord, Producer, ThreadedProducer};

use super::super::ToKafka;
use super::partitioner::Partitioner;
use super::producer::{Receipt, Refusal, Tracker};
use super::{IDLE_TICK, REQUEST_TIMEOUT, SILENCE_LIMIT, Shared, Stop, client, headers, unreadable_position, warn};
use crate::failure::{Failure, Status};
use crate::output::announce;

const RUN_RECORDS: usize = 2048;
/// About as much is sent again after a crash.
const SAVE_EVERY: Duration = Duration::from_millis(100);
/// How long a bridge that is stopping waits for acknowledgements.
const LAST_WAIT: Duration = Duration::from_secs(5);
const SAVE_WHEN_IDLE: Duration = Duration::from_secs(10);
const WARN_OF_SILENCE: Duration = Duration::from_secs(10);

/// A broker refuses a whole batch, and names no record. So each refusal halves `batch_limit`, and a record above that
/// size is sent alone, until the batches pass or one record is found to be the cause.
pub fn session(shared: &Shared<'_>, options: &ToKafka, batch_limit: &Cell<Option<usize>>) -> Result<(), Stop> {
    let (topic, mut settings) = (&options.route.kafka_topic, shared.settings.clone());
    if let Some(limit) = batch_limit.get() {
        settings.set("batch.size", limit.clamp(1, i32::MAX as usize).to_string());
    }
    let producer: ThreadedProducer<Tracker> = settings.create(Tracker::new(settings.reporter()))?;
    let count = shared.begin(&producer.context().reporter, || client::count_partitions(producer.client(), topic))?;
    let key = shared.key("cursor");
    let stored = read_cursor(shared, &key)?;
    let cursor = match stored {
        Some((cursor, _)) => cursor,
        None => first_cursor(shared, options)?,
    };
    let history = read_cursor(shared, &shared.key("began"))?.filter(|(began, _)| cursor.offset() < began.offset());
    let mut sender = Sender {
        shared,
        options,
        producer,
        partitioner: Partitioner::new(settings.key_hash(), count),
        queue_bytes: settings.queue_bytes(),
        batch_limit,
        key,
        put: stored.map(|(_, put)| put),
        saved: cursor,
        saved_at: Instant::now(),
        saved_sent: 0,
        appended: (0, 0),
        synced: 0,
        read: cursor,
        run: 0,
        run_size: 0,
        sent: 0,
        alone: None,
        heard: (0, Instant::now()),
    };
    if sender.put.is_none() {
        sender.store(cursor)?;
    }
    announce(&format!("sending to {topic:?} after the cursor {cursor}"));
    let Err(stop) = sender.follow(history.map(|(began, _)| Stretch::History(began)));
    sender.finish(stop)
}

/// The cursor in a key, and the offset of its put.
fn read_cursor(shared: &Shared<'_>, key: &str) -> Result<Option<(Cursor, u64)>, Stop> {
    let Some(entry) = shared.log.state().get(key)? else { return Ok(None) };
    let cursor = String::from_utf8_lossy(&entry.value).trim().parse().map_err(|_| unreadable_position(key))?;
    Ok(Some((cursor, entry.offset)))
}

/// Finds the start, and notes where the [history](Stretch::History) ends.
fn first_cursor(shared: &Shared<'_>, options: &ToKafka) -> hublog::Result<Cursor> {
    let start = options.start.start().unwrap_or(Start::Earliest);
    let cursor = shared.log.subscribe(query(options, start).skip_trimmed(options.route.skip_trimmed))?.cursor();
    shared.log.state().put(&shared.key("began"), shared.log.cursor()?.to_ascii())?;
    Ok(cursor)
}

/// A part of the log that is known to lack records, and its end.
#[derive(Clone, Copy)]
enum Stretch {
    /// What came before the bridge's first start. The rules for single topics have thinned it out, which is no loss.
    History(Cursor),
    /// One that a warning has told of.
    Gap(Cursor),
}

fn query(options: &ToKafka, start: Start) -> Query {
    let query = options.route.topic.iter().fold(Query::new(), Query::topic);
    options.route.prefix.iter().fold(query, Query::prefix).start_at(start)
}

/// Whether `from-kafka` appended it. The id tells it from a record to which a program has copied the headers.
fn is_from_kafka(record: &Record) -> bool {
    let Some(id) = record.id() else { return false };
    let is_its_topic = |topic: &str| id.strip_prefix(topic).is_some_and(|rest| rest.starts_with(':'));
    record.headers().any(|(name, value)| name == headers::KAFKA_TOPIC && is_its_topic(value))
}

fn is_about_size(code: RDKafkaErrorCode) -> bool {
    matches!(code, MessageSizeTooLarge | MessageBatchTooLarge)
}

struct Sender<'a> {
    shared: &'a Shared<'a>,
    options: &'a ToKafka,
    producer: ThreadedProducer<Tracker>,
    partitioner: Partitioner,
    queue_bytes: usize,
    batch_limit: &'a Cell<Option<usize>>,
    key: String,
    /// The put that the next one has to replace, its cursor, its time, and `sent` at that time.
    put: Option<u64>,
    saved: Cursor,
    saved_at: Instant,
    saved_sent: u64,
    /// How many records the log has ever had, and an offset that is past them all.
    appended: (u64, u64),
    /// All before this offset is on the disk.
    synced: u64,
    /// All before this has been given to the client.
    read: Cursor,
    /// The open run's number, and how many records it has.
    run: u64,
    run_size: usize,
    sent: u64,
    /// The record that is on its way by itself.
    alone: Option<Record>,
    /// The count of acknowledgements, and when it last grew or none was due.
    heard: (u64, Instant),
}

impl Sender<'_> {
    fn follow(&mut self, mut stretch: Option<Stretch>) -> Result<Infallible, Stop> {
        loop {
            let Err(error) = self.follow_through(stretch.take())? else { continue };
            match (error.kind(), error.cursor()) {
                (ErrorKind::Ended, _) => {
                    self.drain()?;
                    announce("every topic has ended, and Kafka has all of their records");
                    return Err(Stop::Done);
                }
                (ErrorKind::Trimmed, Some(whole_from)) if self.options.route.skip_trimmed => {
                    warn(&format!(
                        "records were dropped before they were sent; going on with what is retained: {error}"
                    ));
                    stretch = Some(Stretch::Gap(whole_from));
                }
                (ErrorKind::Trimmed, _) => {
                    self.drain()?;
                    return Err(Failure::from(error).note("--skip-trimmed goes on with what is retained.").into());
                }
                (ErrorKind::Diverged, _) => return Err(unreadable_position(&self.key)),
                _ => return Err(error.into()),
            }
        }
    }

    /// Goes on for good, or just to the end of a stretch, so that no later gap is passed in silence. The inner error is
    /// the subscription's.
    fn follow_through(&mut self, stretch: Option<Stretch>) -> Result<hublog::Result<()>, Stop> {
        let strict = query(self.options, Start::After(self.read));
        let (query, end) = match stretch {
            None => (strict, None),
            Some(Stretch::History(end)) => (strict.no_resume(), Some(end)),
            Some(Stretch::Gap(end)) => (strict.skip_trimmed(true), Some(end)),
        };
        let mut subscription = match self.shared.log.subscribe(query) {
            Ok(subscription) => subscription,
            Err(error) => return Ok(Err(error)),
        };
        loop {
            self.tend()?;
            let timeout = if self.sent > self.saved_sent || end.is_some() { SAVE_EVERY / 4 } else { IDLE_TICK };
            let records = match subscription.next_batch(RUN_RECORDS, Some(timeout)) {
                Ok(records) => records,
                Err(error) => return Ok(Err(error)),
            };
            if let Some(last) = records.iter().rfind(|record| !is_from_kafka(record)) {
                self.sync_past(last)?;
                self.partitioner.refresh(self.producer.client(), &self.options.route.kafka_topic);
            }
            for record in records.iter().take_while(|record| end.is_none_or(|end| record.offset() < end.offset())) {
                if !is_from_kafka(record) {
                    self.send(record)?;
                }
                self.read = record.cursor();
            }
            let cursor = subscription.cursor();
            let reached = end.filter(|end| end.offset() <= cursor.offset());
            self.read = reached.unwrap_or(cursor);
            self.close_run();
            if reached.is_some() {
                return Ok(Ok(()));
            }
        }
    }

    /// A buffered log shows records that a power cut would take back, and Kafka would keep them.
    fn sync_past(&mut self, record: &Record) -> hublog::Result<()> {
        if record.offset() >= self.synced {
            let end = self.shared.log.next_offset()?;
            self.shared.log.flush()?;
            self.synced = end;
        }
        Ok(())
    }

    /// A copy for each topic puts each topic whole in one partition.
    fn send(&mut self, record: &Record) -> Result<(), Stop> {
        if self.options.no_copies {
            return self.send_copy(record, record.topic(), record.topics());
        }
        for (index, topic) in record.topics().enumerate() {
            if self.options.route.selects(topic) && !record.topics().take(index).any(|earlier| earlier == topic) {
                self.send_copy(record, topic, [topic].into_iter())?;
            }
        }
        Ok(())
    }

    fn send_copy<'r>(
        &mut self,
        record: &'r Record,
        key: &str,
        topics: impl Iterator<Item = &'r str>,
    ) -> Result<(), Stop> {
        let kafka_topic = &*self.options.route.kafka_topic;
        let (mut all, mut size_bytes) = (OwnedHeaders::new_with_capacity(4), key.len() + record.data().len());
        let cursor = record.cursor().to_ascii();
        let optional = [
            (headers::ID, record.id()),
            (headers::CURSOR, str::from_utf8(&cursor).ok()),
            (headers::KAFKA_TOPIC, Some(kafka_topic)),
            (headers::KEY, record.key()),
            (headers::TO, record.to()),
            (headers::BROADCAST, record.is_broadcast().then_some("true")),
        ];
        let mut add = |all: OwnedHeaders, name: &str, value: &str| {
            size_bytes += name.len() + value.len();
            all.insert(Header { key: name, value: Some(value) })
        };
        all = topics.fold(all, |all, topic| add(all, headers::TOPIC, topic));
        all = optional
            .into_iter()
            .filter_map(|(name, value)| Some((name, value?)))
            .fold(all, |all, it| add(all, it.0, it.1));
        all =
            record.headers().filter(|it| !headers::RESERVED.contains(&it.0)).fold(all, |all, it| add(all, it.0, it.1));

        // The first may be the record at which an earlier bridge stopped.
        let is_alone = self.sent == 0 || self.batch_limit.get().is_some_and(|limit| size_bytes > limit);
        let partition = self.partitioner.partition_of(key);
        if is_alone || self.partitioner.awaits_first(partition) {
            self.drain()?;
            self.alone = is_alone.then(|| record.clone());
        }
        let receipt = Box::new(Receipt { run: self.run, size_bytes });
        let mut message = BaseRecord::with_opaque_to(kafka_topic, receipt)
            .partition(partition)
            .key(key)
            .payload(record.data())
            .headers(all);
        while let Err((error, back)) = self.producer.send(message) {
            message = back;
            match error.rdkafka_error_code() {
                Some(QueueFull) if record.data().len() <= self.queue_bytes => {
                    self.close_run();
                    self.producer.context().wait();
                    self.tend()?;
                    message.delivery_opaque.run = self.run;
                }
                Some(code @ (QueueFull | MessageSizeTooLarge)) => {
                    let limit = if code == QueueFull { "queue.buffering.max.kbytes" } else { "message.max.bytes" };
                    self.drain()?;
                    self.alone = None;
                    return self.refused(record, &format!("it is larger than {limit}"));
                }
                _ => {
                    self.drain()?;
                    return Err(Stop::Retry(format!("cannot send to {kafka_topic:?}: {error}")));
                }
            }
        }
        self.partitioner.note_sent(partition);
        self.sent += 1;
        self.run_size += 1;
        if is_alone {
            self.drain()?;
            self.alone = None;
        }
        Ok(())
    }

    fn refused(&self, record: &Record, reason: &str) -> Result<(), Stop> {
        let (offset, topic, size) = (record.offset(), record.topic(), record.data().len());
        let cause =
            format!("Kafka refuses the record at offset {offset}, of {topic:?} and with {size} bytes: {reason}");
        if self.options.skip_refused {
            warn(&format!("{cause}; it is skipped"));
            return Ok(());
        }
        Err(Failure::new(Status::BadLine, cause)
            .note("All before it are sent. For a large one, raise the Kafka topic's max.message.bytes, and")
            .note("message.max.bytes in the file of --kafka-config. Or give --skip-refused.")
            .into())
    }

    fn close_run(&mut self) {
        self.producer.context().progress().close_run(self.run, self.run_size, self.read);
        (self.run, self.run_size) = (self.run + 1, 0);
    }

    /// Waits until Kafka has all that was sent.
    fn drain(&mut self) -> Result<(), Stop> {
        self.close_run();
        while !self.producer.context().wait() {
            self.tend()?;
        }
        self.partitioner.note_all_acknowledged();
        Ok(())
    }

    /// What has to be done now and then, whatever the bridge waits for.
    fn tend(&mut self) -> Result<(), Stop> {
        self.shared.check_signals()?;
        self.shared.lease.keep()?;
        if self.saved_at.elapsed() > SAVE_EVERY {
            self.save(false)?;
        }
        let progress = self.producer.context().progress();
        let (acknowledged, failed, refusal) = (progress.acknowledged, progress.failed, progress.refusal);
        drop(progress);
        if acknowledged == self.sent || acknowledged > self.heard.0 {
            self.heard = (acknowledged, Instant::now());
        }
        let (silence, topic) = (self.heard.1.elapsed(), &self.options.route.kafka_topic);
        // The cause of a failure may be reported after the failures that follow from it.
        if failed > 0 && (acknowledged + failed == self.sent || silence > REQUEST_TIMEOUT) {
            return Err(self.failed(refusal));
        }
        if silence > WARN_OF_SILENCE {
            let waiting = format!("Kafka has acknowledged nothing in {topic:?} for {} s", silence.as_secs());
            if silence > SILENCE_LIMIT {
                return Err(Stop::Retry(waiting));
            }
            self.producer.context().reporter.warn_seldom("silence", &waiting);
        }
        Ok(())
    }

    /// The producer is of no more use after any failure.
    fn failed(&mut self, refusal: Option<Refusal>) -> Stop {
        let topic = &self.options.route.kafka_topic;
        let Some(Refusal { code, size_bytes }) = refusal else {
            return Stop::Retry(format!("the client has given up sending to {topic:?}"));
        };
        if !is_about_size(code) && code != InvalidRecord {
            return Stop::Retry(format!("cannot send to {topic:?}: {code}"));
        }
        let Some(record) = self.alone.take() else {
            let limit = self.batch_limit.get().unwrap_or(usize::MAX).min(size_bytes) / 2;
            self.batch_limit.set(Some(limit));
            return Stop::Retry(format!("Kafka refuses a batch: {code}; batches now have up to {limit} bytes"));
        };
        if !is_about_size(code) {
            self.batch_limit.set(None);
        }
        match self.refused(&record, &code.to_string()).and_then(|()| Ok(self.store(record.cursor())?)) {
            Ok(()) => Stop::Retry("the client has to start anew after a refusal".to_owned()),
            Err(stop) => stop,
        }
    }

    fn finish(mut self, stop: Stop) -> Result<(), Stop> {
        if let Stop::Done = stop {
            self.close_run();
            let started = Instant::now();
            while !self.producer.context().wait() && started.elapsed() < LAST_WAIT {}
        }
        // Without this, some records are only sent once more.
        if !matches!(stop, Stop::StandBy) && self.save(true).is_err() {
            warn("the last position could not be stored, so some records will be sent again");
        }
        Err(stop)
    }

    fn save(&mut self, is_last: bool) -> hublog::Result<()> {
        let progress = self.producer.context().progress();
        let (cursor, acknowledged) = (progress.cursor, progress.acknowledged);
        drop(progress);
        let Some(cursor) = cursor.filter(|cursor| cursor.offset() > self.saved.offset()) else { return Ok(()) };
        // A save itself moves the end of the log, and so do other keys. So with nothing sent, it saves only to get past
        // other topics' records before retention drops them.
        let (count, _) = self.shared.log.totals()?;
        if count != self.appended.0 {
            self.appended = (count, self.shared.log.next_offset()?);
        }
        let has_passed = self.saved.offset() < self.appended.1 && self.saved_at.elapsed() > SAVE_WHEN_IDLE;
        if self.sent > self.saved_sent || is_last || has_passed {
            self.store(cursor)?;
            if acknowledged == self.sent && self.run_size == 0 {
                self.saved_sent = self.sent;
            }
        }
        Ok(())
    }

    fn store(&mut self, cursor: Cursor) -> hublog::Result<()> {
        let text = cursor.to_ascii();
        self.put = Some(self.shared.log.state().put_with(&Put::new(&self.key, &text).expect(self.put))?);
        (self.saved, self.saved_at) = (cursor, Instant::now());
        Ok(())
    }
}
