//! A session of `from-kafka`.

use std::cell::Cell;
use std::thread;
use std::time::{Duration, Instant};

use hublog::Batch;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::BorrowedMessage;
use rdkafka::{Message, Offset};

use super::super::FromKafka;
use super::client::Reporter;
use super::native::{self, Description};
use super::offsets::{self, Next, Offsets};
use super::store::{BATCH_BYTES, Store};
use super::{IDLE_TICK, LOOK_UP_EVERY, SILENCE_LIMIT, Shared, Stop};
use crate::failure::{Failure, Status};
use crate::output::announce;
use crate::values::format_count;

const BATCH_RECORDS: usize = 32_768;

/// `out_of_range` is whether the last session ended because Kafka had no such offset.
pub fn session(shared: &Shared<'_>, options: &FromKafka, out_of_range: &Cell<bool>) -> Result<(), Stop> {
    let topic = &options.route.kafka_topic;
    let consumer: BaseConsumer<Reporter> = shared.settings.create(shared.settings.reporter())?;
    let description = shared.begin(consumer.context(), || {
        // The reasons wait in the consumer's queue, which may fill as fast as it is read.
        native::describe(consumer.client(), topic)
            .inspect_err(|_| (0..100).for_each(|_| drop(consumer.poll(Duration::ZERO))))
    })?;
    let partitions = choose_partitions(options, &description)?;
    let mut offsets =
        Offsets::load(shared, &consumer, &partitions, description.id.clone(), options.start, out_of_range.get())?;
    out_of_range.set(false);
    let starts = offsets.next().iter().map(|(&partition, &offset)| (partition, Offset::Offset(offset)));
    consumer.assign(&offsets::list(topic, starts)).map_err(|error| Stop::Retry(error.to_string()))?;
    announce(&format!("following {} of {topic:?}", format_count(partitions.len() as u64, "partition")));

    let reporter = consumer.context();
    let mut store = Store::new(options, &shared.log, description.id.as_deref(), reporter)?;
    let (mut messages, mut asked, mut answered) = (Vec::new(), Instant::now(), Instant::now());
    let look_up = || {
        let now = native::describe(consumer.client(), topic)?;
        Ok::<_, RDKafkaErrorCode>((now, offsets::ask_offsets(&consumer, topic, &partitions, Offset::End)))
    };
    // A look-up waits behind a fetch, or for a broker that is down. It has a thread, so that records do not wait too.
    thread::scope(|scope| {
        let (mut looking, mut behind) = (None, Next::new());
        loop {
            shared.lease.keep()?;
            let error = gather(&consumer, &mut messages);
            store.append(&messages, &mut offsets)?;
            if let Some(error) = error {
                judge(shared, &error, out_of_range)?;
            }
            if !messages.is_empty() {
                answered = Instant::now();
                messages.clear();
            }
            if let Err(stop) = shared.check_signals() {
                pass_markers(&consumer, &mut offsets)?;
                return Err(stop);
            }
            if looking.is_none() && asked.elapsed() > LOOK_UP_EVERY {
                looking = Some(scope.spawn(look_up));
            }
            let Some(finished) = looking.take_if(|thread| thread.is_finished()) else { continue };
            pass_markers(&consumer, &mut offsets)?;
            asked = Instant::now();
            match finished.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)) {
                // The next session takes up the new partitions, or reports the new topic.
                Ok((now, _)) if now != description => return Ok(()),
                Ok((_, ends)) => {
                    answered = Instant::now();
                    match ends {
                        Ok(ends) => behind = warn_of_stalls(reporter, &behind, offsets.next(), &ends),
                        Err(reason) => reporter.warn_seldom("look-up", &reason),
                    }
                }
                Err(code) if answered.elapsed() > SILENCE_LIMIT => {
                    return Err(Stop::Retry(format!("no word of {topic:?} from Kafka: {code}")));
                }
                Err(code) => reporter.warn_seldom("look-up", &format!("cannot look up {topic:?}: {code}")),
            }
        }
    })
}

/// The client tries most failed fetches again for good, and without a word. Returns the positions that are short of
/// their partitions' ends, which are `behind` the next time.
fn warn_of_stalls(reporter: &Reporter, behind: &Next, next: &Next, ends: &Next) -> Next {
    let mut still_behind = next.clone();
    still_behind.retain(|partition, offset| *offset < ends[partition]);
    if let Some((partition, offset)) = still_behind.iter().find(|&(it, offset)| behind.get(it) == Some(offset)) {
        let end = ends[partition];
        let warning = format!("partition {partition} ends at {end}, but Kafka sends nothing from offset {offset} on");
        reporter.warn_seldom("stall", &warning);
    }
    still_behind
}

fn choose_partitions(options: &FromKafka, description: &Description) -> Result<Vec<i32>, Failure> {
    let count = description.partition_count;
    let Some(chosen) = &options.partitions else { return Ok((0..count).collect()) };
    match chosen.0.range(count..).next() {
        None => Ok(chosen.0.iter().copied().collect()),
        Some(missing) => {
            let (topic, count) = (&options.route.kafka_topic, format_count(count as u64, "partition"));
            Err(Failure::new(Status::Missing, format!("{topic:?} has {count}, and so no partition {missing}")))
        }
    }
}

/// Waits for a record, and adds those that the client has fetched already. It goes no further than an error.
fn gather<'a>(consumer: &'a BaseConsumer<Reporter>, messages: &mut Vec<BorrowedMessage<'a>>) -> Option<KafkaError> {
    let (mut timeout, mut size_bytes) = (IDLE_TICK, 0);
    while messages.len() < BATCH_RECORDS && size_bytes < BATCH_BYTES {
        match consumer.poll(timeout)? {
            Ok(message) => {
                size_bytes += message.payload().map_or(0, <[u8]>::len);
                messages.push(message);
            }
            Err(error) => return Some(error),
        }
        timeout = Duration::ZERO;
    }
    None
}

/// The client has reported the error, and gets over most by itself.
fn judge(shared: &Shared<'_>, error: &KafkaError, out_of_range: &Cell<bool>) -> Result<(), Stop> {
    use RDKafkaErrorCode::{AutoOffsetReset, BadCompression, BadMessage, Fatal, LogTruncation, NotImplemented};
    match error {
        KafkaError::MessageConsumption(AutoOffsetReset | LogTruncation) => {
            out_of_range.set(true);
            Err(Stop::Retry("a partition no longer has the bridge's offset".to_owned()))
        }
        // The client would go on after the records that it cannot read.
        KafkaError::MessageConsumption(code @ (BadCompression | BadMessage | NotImplemented)) => {
            let way_on = format!("hublog state DIR put {} '{{\"offset\":N}}'", shared.key("PARTITION"));
            Err(Stop::Retry(format!("some records cannot be read: {code}. If that lasts, pass them with `{way_on}`")))
        }
        KafkaError::MessageConsumption(Fatal) | KafkaError::MessageConsumptionFatal(_) => {
            Err(Stop::Retry(error.to_string()))
        }
        _ => Ok(()),
    }
}

/// Moves the position past the markers and aborted records of transactions, so that they do not count as missed when
/// Kafka drops them. Every record that was polled has to be stored by now.
fn pass_markers(consumer: &BaseConsumer<Reporter>, offsets: &mut Offsets<'_>) -> hublog::Result<()> {
    let Ok(position) = consumer.position() else { return Ok(()) };
    let mut moved = Next::new();
    for element in position.elements() {
        if let Offset::Offset(offset) = element.offset()
            && offsets.next().get(&element.partition()).is_some_and(|&stored| stored < offset)
        {
            moved.insert(element.partition(), offset);
        }
    }
    offsets.commit(&mut Batch::new(), &moved)
}
