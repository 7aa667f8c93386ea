//! Every request that a client has made, and a sequential model that says what each must come to.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use hublog_cluster::ledger::{Entry, Note};
use hublog_core::replica::{Outcome, Request, samples};
use hublog_core::{Batch, Conditions, Keep, Message, Put, When};

#[derive(Clone, Debug)]
pub enum Intent {
    Append { topic: u8, count: u32 },
    Unique { topic: u8, id: u64 },
    ExpectLast { topic: u8, last: Option<u64> },
    Swap { key: u8, latest: Option<u64> },
    Garbage(Vec<u8>),
    Schedule { name: u8, delay: u64 },
    Deliver { name: u8, waiting: Waiting },
    Rule { topic: u8 },
    Erase { topic: u8 },
}

/// A scheduled message.
#[derive(Clone, Copy, Debug)]
pub struct Waiting {
    offset: u64,
    due: u64,
}

/// What the client was told.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    Answered(Outcome),
    /// It was never sent.
    Failed,
    Unknown,
}

#[derive(Clone, Debug)]
pub struct Operation {
    intent: Intent,
    pub verdict: Option<Verdict>,
    /// The index of its frame, and what the model made of it.
    pub applied: Option<(u64, Outcome)>,
}

/// A session and a sequence number.
pub type Name = (u64, u64);

#[derive(Clone, Default)]
pub struct History {
    pub operations: BTreeMap<Name, Operation>,
    last_sequences: BTreeMap<u64, u64>,
    pub next_offset: u64,
    pub topics: BTreeMap<u8, u64>,
    pub keys: BTreeMap<u8, u64>,
    ids: BTreeMap<u64, (u8, u64)>,
    pub scheduled: BTreeMap<u8, Waiting>,
    /// The latest in the log.
    timestamp: u64,
    /// The indexes of each topic's frames since it was last erased.
    frames: BTreeMap<u8, Vec<u64>>,
    /// For a frame that the log's indexes do not show, the index from which on they do not.
    pub hidden: BTreeMap<u64, u64>,
}

/// No other request has this value.
fn value_of((session, sequence): Name) -> String {
    format!("<value {session} {sequence}>")
}

fn copies_in(entry: &Entry, name: Name) -> usize {
    let (records, value) = (entry.frame().records, value_of(name));
    (0..records.len()).filter(|&at| records[at] == b'<' && records[at..].starts_with(value.as_bytes())).count()
}

impl History {
    /// Returns the request's payload.
    pub fn begin(&mut self, name: Name, intent: Intent) -> Bytes {
        let (value, mut batch, none) = (value_of(name), Batch::new(), Conditions::new());
        let mut push = |topic: u8, id: Option<&str>, conditions| {
            batch.push_with(&Message::new(&topic.to_string(), &value).id(id), conditions).unwrap();
        };
        match intent {
            Intent::Append { topic, count } => (0..count).for_each(|_| push(topic, None, none)),
            Intent::Unique { topic, id } => push(topic, Some(&id.to_string()), none.unique(true)),
            Intent::ExpectLast { topic, last } => push(topic, None, none.expect_last(last)),
            Intent::Swap { key, latest } => batch.put(&Put::new(&key.to_string(), &value).expect(latest)).unwrap(),
            Intent::Garbage(_) => {}
            Intent::Schedule { name, delay } => {
                let when = When::After(Duration::from_micros(delay));
                batch.schedule(&Message::new("due", &value), when, Some(&name.to_string())).unwrap();
            }
            Intent::Deliver { name, waiting: Waiting { offset, due } } => {
                batch = samples::delivery(&Message::new("due", &value), &name.to_string(), offset, due).unwrap();
            }
            // It drops nothing, but the leader cannot know that.
            Intent::Rule { topic } => {
                let keep = Keep { max_records: Some(1 << 20), max_age: None };
                batch = samples::rule(&topic.to_string(), keep, &value).unwrap();
            }
            Intent::Erase { topic } => batch = samples::erasure(&topic.to_string(), &value).unwrap(),
        }
        let payload = if let Intent::Garbage(bytes) = &intent { bytes.clone() } else { Request::encode(&batch) };
        self.operations.insert(name, Operation { intent, verdict: None, applied: None });
        payload.into()
    }

    /// `shown` is how far readers on the client's machine can see.
    pub fn end(&mut self, name: Name, verdict: Verdict, shown: u64) {
        let operation = self.operations.get_mut(&name).unwrap();
        if let Verdict::Answered(outcome) = &verdict {
            let (index, expected) =
                operation.applied.clone().expect("a request is acknowledged before it is committed");
            assert_eq!(*outcome, expected, "{name:?} gets a wrong answer");
            assert!(index <= shown, "{name:?} is acknowledged before its node shows it");
        }
        operation.verdict = Some(verdict);
    }

    /// Takes the next frame of the log, and says what is notable about it.
    pub fn commit(&mut self, entry: &Entry) -> Option<&'static str> {
        let Some(Note::Request { stamp, objection }) = entry.note() else {
            assert_eq!(entry.frame().count, 0);
            return None;
        };
        let name = (stamp.session, stamp.sequence);
        let last = self.last_sequences.insert(stamp.session, stamp.sequence).unwrap_or(0);
        assert!(last < stamp.sequence, "{name:?} is in the log twice, or after a later request");
        let mut skipped = self.operations.range((stamp.session, last + 1)..name);
        assert!(skipped.all(|(_, it)| it.verdict.is_some()), "{name:?} overtakes a request that is still wanted");

        let (intent, first) = (self.operations[&name].intent.clone(), self.next_offset);
        self.timestamp = entry.frame().timestamp().unwrap_or(self.timestamp);
        assert_eq!(objection, self.objection_to(&intent), "{name:?} is misjudged: {intent:?}");
        let count = if objection.is_none() { self.write(&intent, entry.index) } else { 0 };
        let copies = if let Intent::Append { .. } = intent { count } else { count.min(1) };
        assert_eq!((entry.frame().count, copies_in(entry, name)), (count, copies as usize));
        let operation = self.operations.get_mut(&name).unwrap();
        assert_ne!(operation.verdict, Some(Verdict::Failed), "{name:?} has failed, and is in the log");
        operation.applied = Some((entry.index, objection.clone().unwrap_or(Outcome::Written { first })));
        match objection {
            Some(Outcome::Outdated) => Some("early delivery refused"),
            Some(_) if matches!(intent, Intent::Deliver { .. }) => Some("second delivery refused"),
            None if matches!(intent, Intent::Deliver { .. }) => Some("delivery"),
            None if matches!(intent, Intent::Rule { .. }) => Some("rule"),
            None if matches!(intent, Intent::Erase { .. }) => Some("erasure"),
            Some(Outcome::Duplicate { .. }) => Some("duplicate id"),
            Some(Outcome::LastDiffers { .. }) => Some("expect_last refused"),
            Some(Outcome::KeyDiffers { .. }) => Some("compare-and-set refused"),
            _ => operation.verdict.as_ref().map(|_| "applied after its deadline"),
        }
    }

    fn objection_to(&self, intent: &Intent) -> Option<Outcome> {
        match intent {
            Intent::Append { .. } | Intent::Schedule { .. } | Intent::Rule { .. } | Intent::Erase { .. } => None,
            // A refusal has no timestamp, so the log's is only a lower bound for the leader's time then.
            Intent::Deliver { name, waiting } => match self.scheduled.get(name).map(|it| it.offset) {
                latest if latest != Some(waiting.offset) => Some(Outcome::KeyDiffers { key: 0, latest }),
                _ => (self.timestamp < waiting.due).then_some(Outcome::Outdated),
            },
            Intent::Unique { topic, id } => self.ids.get(id).map(|&(held_under, offset)| match held_under == *topic {
                true => Outcome::Duplicate { offset },
                false => Outcome::KeyDiffers { key: 0, latest: Some(offset) },
            }),
            Intent::ExpectLast { topic, last } => {
                let latest = self.topics.get(topic).copied();
                (latest != *last).then_some(Outcome::LastDiffers { latest })
            }
            Intent::Swap { key, latest: expected } => {
                let latest = self.keys.get(key).copied();
                (latest != *expected).then_some(Outcome::KeyDiffers { key: 0, latest })
            }
            Intent::Garbage(_) => Some(Outcome::Malformed),
        }
    }

    /// Returns the number of records.
    fn write(&mut self, intent: &Intent, index: u64) -> u32 {
        let count = match *intent {
            Intent::Append { count, .. } => count,
            Intent::Deliver { .. } | Intent::Rule { .. } => 2,
            Intent::Erase { .. } => 3,
            _ => 1,
        };
        self.next_offset += u64::from(count);
        let last = self.next_offset - 1;
        if let Intent::Append { topic, .. } | Intent::ExpectLast { topic, .. } | Intent::Unique { topic, .. } = *intent
        {
            self.topics.insert(topic, last);
            self.frames.entry(topic).or_default().push(index);
        }
        match *intent {
            Intent::Unique { topic, id } => _ = self.ids.insert(id, (topic, last)),
            Intent::Swap { key, .. } => _ = self.keys.insert(key, last),
            Intent::Schedule { name, delay } => {
                self.scheduled.insert(name, Waiting { offset: last, due: self.timestamp + delay });
            }
            Intent::Deliver { name, .. } => _ = self.scheduled.remove(&name),
            Intent::Rule { .. } => _ = self.hidden.insert(index, index),
            Intent::Erase { topic } => {
                let erased = self.frames.remove(&topic).into_iter().flatten().chain([index]);
                self.hidden.extend(erased.map(|frame| (frame, index)));
                self.topics.remove(&topic);
                self.ids.retain(|_, (held_under, _)| *held_under != topic);
            }
            Intent::Append { .. } | Intent::ExpectLast { .. } | Intent::Garbage(_) => {}
        }
        count
    }

    /// Reads a whole replica: every acknowledged value is there at its offset, and nothing else that was not allowed.
    pub fn check_replica(&self, frames: &[Entry]) {
        let (mut offset, mut found) = (0, 0);
        for entry in frames {
            if let Some(Note::Request { stamp, objection }) = entry.note() {
                let operation = &self.operations[&(stamp.session, stamp.sequence)];
                let outcome = objection.unwrap_or(Outcome::Written { first: offset });
                assert_eq!(operation.applied, Some((entry.index, outcome.clone())));
                assert_ne!(operation.verdict, Some(Verdict::Failed));
                found += usize::from(operation.verdict == Some(Verdict::Answered(outcome)));
            }
            offset += u64::from(entry.frame().count);
        }
        let answered = self.operations.values().filter(|it| matches!(it.verdict, Some(Verdict::Answered(_))));
        assert_eq!(found, answered.count(), "an acknowledged request is missing");
    }
}
