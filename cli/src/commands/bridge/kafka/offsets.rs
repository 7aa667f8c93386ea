//! The position of `from-kafka`: for each partition a key with the next offset.

use std::collections::BTreeMap;

use hublog::{Batch, Put};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Offset, TopicPartitionList};
use serde::{Deserialize, Serialize};

use super::super::FirstOffset;
use super::client::Reporter;
use super::{REQUEST_TIMEOUT, Shared, Stop, unreadable_position, warn};
use crate::failure::{Failure, Status};

/// The next offset of each of some partitions.
pub type Next = BTreeMap<i32, i64>;

#[derive(Serialize, Deserialize)]
struct Stored {
    offset: i64,
    topic_id: Option<String>,
}

pub struct Offsets<'a> {
    shared: &'a Shared<'a>,
    topic_id: Option<String>,
    /// As the log has them.
    next: Next,
    /// The put that each partition's next one has to replace.
    puts: BTreeMap<i32, u64>,
}

impl<'a> Offsets<'a> {
    /// Reads the position and checks it against what Kafka has. Partitions that have none are given one.
    pub fn load(
        shared: &'a Shared<'a>,
        consumer: &BaseConsumer<Reporter>,
        partitions: &[i32],
        topic_id: Option<String>,
        start: FirstOffset,
        was_out_of_range: bool,
    ) -> Result<Self, Stop> {
        let mut offsets = Self { shared, topic_id, next: Next::new(), puts: BTreeMap::new() };
        let mut found = BTreeMap::new();
        for &partition in partitions {
            let key = shared.key(partition);
            let Some(entry) = shared.log.state().get(&key)? else { continue };
            let stored: Stored = serde_json::from_slice(&entry.value).map_err(|_| unreadable_position(&key))?;
            offsets.puts.insert(partition, entry.offset);
            found.insert(partition, stored);
        }
        let ask = |which| ask_offsets(consumer, &shared.route.kafka_topic, partitions, which).map_err(Stop::Retry);
        let (oldest, ends) = (ask(Offset::Beginning)?, ask(Offset::End)?);
        // A partition that was added since the first start is new from its beginning.
        let first = if found.is_empty() && start == FirstOffset::End { &ends } else { &oldest };
        let mut changed = Next::new();
        for &partition in partitions {
            let Some(stored) = found.get(&partition) else {
                changed.insert(partition, first[&partition]);
                continue;
            };
            // The end that a broker reports can lag, so it counts only after a fetch was refused.
            let end = if was_out_of_range { ends[&partition] } else { i64::MAX };
            let offset = offsets.resume(partition, stored, oldest[&partition], end)?;
            let is_same = offset == stored.offset && stored.topic_id == offsets.topic_id;
            if is_same { &mut offsets.next } else { &mut changed }.insert(partition, offset);
        }
        offsets.commit(&mut Batch::new(), &changed)?;
        Ok(offsets)
    }

    fn resume(&self, partition: i32, stored: &Stored, oldest: i64, end: i64) -> Result<i64, Stop> {
        let (route, at) = (self.shared.route, stored.offset);
        let is_same_topic = stored.topic_id.as_ref().zip(self.topic_id.as_ref()).map(|(then, now)| then == now);
        let (problem, instead) = match is_same_topic {
            Some(false) => ("is of a topic that was deleted and made anew".to_owned(), oldest),
            _ if at < oldest => {
                (format!("has dropped the offsets {at} to {}, which the log lacks", oldest - 1), oldest)
            }
            Some(true) if at > end => (format!("has lost records: it ends at {end}, and the log is at {at}"), end),
            None if at > end => (format!("ends at {end}, and the log is at {at}: it was made anew or cut"), oldest),
            _ => return Ok(at),
        };
        let cause = format!("partition {partition} of {:?} {problem}", route.kafka_topic);
        if !route.skip_trimmed {
            let way_on = format!("--skip-trimmed goes on from offset {instead}.");
            return Err(Failure::new(Status::BadStart, cause).note(way_on).into());
        }
        warn(&format!("{cause}; going on from offset {instead}"));
        Ok(instead)
    }

    pub fn next(&self) -> &Next {
        &self.next
    }

    /// Whether nobody else has moved any of these partitions.
    pub fn is_current(&self, partitions: &Next) -> hublog::Result<bool> {
        for partition in partitions.keys() {
            let put = self.shared.log.state().get(&self.shared.key(partition))?.map(|entry| entry.offset);
            if put.as_ref() != self.puts.get(partition) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Stores the records together with the position after them, unless anybody else has moved that.
    pub fn commit(&mut self, batch: &mut Batch, moved: &Next) -> hublog::Result<()> {
        if moved.is_empty() {
            return Ok(());
        }
        for (partition, &offset) in moved {
            let value = serde_json::json!(Stored { offset, topic_id: self.topic_id.clone() }).to_string();
            batch.put(&Put::new(&self.shared.key(partition), &value).expect(self.puts.get(partition).copied()))?;
        }
        let end = self.shared.log.commit(batch)?.end;
        self.puts.extend(moved.keys().copied().zip(end - moved.len() as u64..));
        self.next.extend(moved);
        Ok(())
    }
}

/// Each partition's oldest offset or its end, in one request to each broker.
pub fn ask_offsets(
    consumer: &BaseConsumer<Reporter>,
    topic: &str,
    partitions: &[i32],
    which: Offset,
) -> Result<Next, String> {
    let unanswered = |reason: String| format!("Kafka gave no offsets for {topic:?}: {reason}");
    let asked = list(topic, partitions.iter().map(|&partition| (partition, which)));
    let answer = consumer.offsets_for_times(asked, REQUEST_TIMEOUT).map_err(|error| unanswered(error.to_string()))?;
    let offset_of = |&partition: &i32| match answer.find_partition(topic, partition).map(|it| (it.error(), it.offset()))
    {
        Some((Ok(()), Offset::Offset(offset))) => Ok((partition, offset)),
        Some((Err(error), _)) => Err(unanswered(format!("partition {partition}: {error}"))),
        _ => Err(unanswered(format!("partition {partition} is missing"))),
    };
    partitions.iter().map(offset_of).collect()
}

pub fn list(topic: &str, offsets: impl Iterator<Item = (i32, Offset)>) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    for (partition, offset) in offsets {
        // It refuses only negative numbers, and `resume` passes none.
        let _ = list.add_partition(topic, partition).set_offset(offset);
    }
    list
}
