//! Chooses each record's partition, and knows which partitions may have only one record on its way.
//!
//! A broker takes any sequence number from a producer that is new to the partition. If the first batch fails and the
//! second is stored, the client reports both as delivered. So the second has to wait for the first's acknowledgement,
//! and for that the bridge has to know the partition before it sends.

use std::time::{Duration, Instant};

use rdkafka::ClientContext;
use rdkafka::client::Client;

use super::native::KeyHash;
use super::{LOOK_UP_EVERY, SILENCE_LIMIT, client};

/// A broker forgets a producer that has been silent in a partition, by default for a day.
const FORGET_EVERY: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, PartialEq)]
enum FirstRecord {
    Unsent,
    InFlight,
    Acknowledged,
}

pub struct Partitioner {
    hash: KeyHash,
    partitions: Vec<FirstRecord>,
    look_up_at: Instant,
    forgot: Instant,
}

impl Partitioner {
    pub fn new(hash: KeyHash, partition_count: usize) -> Self {
        let (partitions, now) = (vec![FirstRecord::Unsent; partition_count], Instant::now());
        Self { hash, partitions, look_up_at: now + LOOK_UP_EVERY, forgot: now }
    }

    /// To be called before each run of records. It takes up new partitions.
    pub fn refresh(&mut self, client: &Client<impl ClientContext>, topic: &str) {
        if self.forgot.elapsed() > FORGET_EVERY {
            self.change(FirstRecord::Acknowledged, FirstRecord::Unsent);
            self.forgot = Instant::now();
        }
        if Instant::now() > self.look_up_at {
            let count = client::count_partitions(client, topic);
            // Sending waits meanwhile, so a broker that does not answer is left alone for longer.
            self.look_up_at = Instant::now() + if count.is_ok() { LOOK_UP_EVERY } else { SILENCE_LIMIT };
            self.partitions.resize(count.unwrap_or(0).max(self.partitions.len()), FirstRecord::Unsent);
        }
    }

    pub fn partition_of(&self, key: &str) -> i32 {
        self.hash.partition(key, self.partitions.len() as i32)
    }

    pub fn awaits_first(&self, partition: i32) -> bool {
        self.partitions[partition as usize] == FirstRecord::InFlight
    }

    pub fn note_sent(&mut self, partition: i32) {
        if let first @ FirstRecord::Unsent = &mut self.partitions[partition as usize] {
            *first = FirstRecord::InFlight;
        }
    }

    pub fn note_all_acknowledged(&mut self) {
        self.change(FirstRecord::InFlight, FirstRecord::Acknowledged);
    }

    fn change(&mut self, from: FirstRecord, to: FirstRecord) {
        self.partitions.iter_mut().filter(|first| **first == from).for_each(|first| *first = to);
    }
}
