//! A session of `from-kafka`.

use std::cell::Cell;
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
use super::{IDLE_TICK, SILENCE_LIMIT, Shared, Stop};
use crate::failure::{Failure, Status};
use crate::output::announce;
use crate::values::format_count;

const BATCH_RECORDS: usize = 32_768;
/// How often to look for new partitions, and for a topic that was made anew.
const DESCRIBE_EVERY: Duration = Duration::from_secs(5);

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

    let mut store = Store::new(options, shared.log.cursor()?, description.id.as_deref(), consumer.context());
    let (mut messages, mut asked, mut answered) = (Vec::new(), Instant::now(), Instant::now());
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
        let is_stopping = shared.check_signals().is_err();
        if is_stopping || asked.elapsed() > DESCRIBE_EVERY {
            pass_markers(&consumer, &mut offsets)?;
            shared.check_signals()?;
            match native::describe(consumer.client(), topic) {
                Ok(now) if now == description => answered = Instant::now(),
                // The next session takes up the new partitions, or reports the new topic.
                Ok(_) => return Ok(()),
                Err(code) if answered.elapsed() > SILENCE_LIMIT => {
                    return Err(Stop::Retry(format!("no word of {topic:?} from Kafka: {code}")));
                }
                Err(code) => consumer.context().warn_seldom("describe", &format!("cannot look up {topic:?}: {code}")),
            }
            asked = Instant::now();
        }
    }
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
