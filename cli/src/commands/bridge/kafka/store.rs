//! Makes Kafka's records the log's. One that the log refuses becomes a dead letter, in its place in the order.

use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt::Write;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hublog::{Batch, Cursor, ErrorKind, Log, Message};
use rdkafka::Message as _;
use rdkafka::message::BorrowedMessage;

use super::super::FromKafka;
use super::client::Reporter;
use super::offsets::{Next, Offsets};
use super::{headers, native};

/// A batch ends once it has this size, and a record that is larger has one to itself.
pub const BATCH_BYTES: usize = 8 << 20;
/// The position shares the append.
const MAX_DATA_BYTES: usize = hublog::limits::MAX_APPEND_BYTES - 1024;

type Header<'a> = (Cow<'a, str>, Cow<'a, str>);

/// A record of Kafka, taken apart.
#[derive(Default)]
struct Parts<'a> {
    topics: Vec<&'a str>,
    headers: Vec<Header<'a>>,
    key: Option<&'a str>,
    to: Option<&'a str>,
    is_broadcast: bool,
    /// Its cursor, if a log with this one's id sent it to this very topic.
    own_cursor: Option<Cursor>,
    problem: Option<String>,
}

pub struct Store<'a> {
    options: &'a FromKafka,
    reporter: &'a Reporter,
    log: &'a Log,
    log_id: u64,
    id_suffix: String,
    dead_letters: String,
    /// Topics that have turned out to have ended, among the records at hand.
    ended: HashSet<String>,
    batch: Batch,
    id: String,
}

impl<'a> Store<'a> {
    pub fn new(
        options: &'a FromKafka,
        log: &'a Log,
        topic_id: Option<&str>,
        reporter: &'a Reporter,
    ) -> hublog::Result<Self> {
        Ok(Self {
            options,
            reporter,
            log,
            log_id: log.cursor()?.parts()[0],
            id_suffix: topic_id.map_or(String::new(), |id| format!(":{id}")),
            dead_letters: format!("dead-letter/from-kafka/{}", options.route.name()),
            ended: HashSet::new(),
            batch: Batch::new(),
            id: String::new(),
        })
    }

    pub fn append(&mut self, messages: &[BorrowedMessage<'_>], offsets: &mut Offsets<'_>) -> hublog::Result<()> {
        self.ended.clear();
        self.append_all(messages, offsets)
    }

    fn append_all(&mut self, mut messages: &[BorrowedMessage<'_>], offsets: &mut Offsets<'_>) -> hublog::Result<()> {
        while !messages.is_empty() {
            let (count, moved) = self.fill_batch(messages, offsets.next(), None)?;
            let (taken, rest) = messages.split_at(count);
            messages = rest;
            let error = match offsets.commit(&mut self.batch, &moved) {
                Err(error) if matches!(error.kind(), ErrorKind::Ended | ErrorKind::Conflict) => error,
                stored => {
                    stored?;
                    continue;
                }
            };
            // Any other conflict is with a topic's writer.
            if !offsets.is_current(&moved)? {
                return Err(error);
            }
            if count == 1 {
                let (_, moved) = self.fill_batch(taken, offsets.next(), Some(&error.to_string()))?;
                offsets.commit(&mut self.batch, &moved)?;
            } else {
                // The error names one topic at most, so halving finds the records.
                self.ended.extend(error.topics().iter().filter(|_| error.kind() == ErrorKind::Ended).cloned());
                let (first, second) = taken.split_at(count / 2);
                self.append_all(first, offsets)?;
                self.append_all(second, offsets)?;
            }
        }
        Ok(())
    }

    /// Returns how many of the records it has taken, and the position after them.
    fn fill_batch(
        &mut self,
        messages: &[BorrowedMessage<'_>],
        stored: &Next,
        refusal: Option<&str>,
    ) -> hublog::Result<(usize, Next)> {
        self.batch.clear();
        let mut moved = Next::new();
        for (index, message) in messages.iter().enumerate() {
            let data = message.payload().unwrap_or_default();
            if index > 0 && self.batch.size_bytes() + data.len() > BATCH_BYTES {
                return Ok((index, moved));
            }
            let (partition, offset) = (message.partition(), message.offset());
            // The position never goes back, whatever a broker sends.
            if moved.get(&partition).or(stored.get(&partition)).is_some_and(|&next| offset >= next) {
                moved.insert(partition, offset + 1);
                self.push(message, data, refusal)?;
            }
        }
        Ok((messages.len(), moved))
    }

    fn push(&mut self, message: &BorrowedMessage<'_>, data: &[u8], refusal: Option<&str>) -> hublog::Result<()> {
        let route = &self.options.route;
        let parts = self.take_apart(message);
        let is_selected = parts.topics.is_empty() || parts.topics.iter().any(|topic| route.selects(topic));
        if !is_selected || parts.own_cursor.map_or(Ok(false), |cursor| self.has_appended(cursor))? {
            return Ok(());
        }
        self.id.clear();
        let _ = write!(self.id, "{}:{}:{}{}", route.kafka_topic, message.partition(), message.offset(), self.id_suffix);
        let headers = Vec::from_iter(parts.headers.iter().map(|(name, value)| (&**name, &**value)));
        let problem = if let Some(problem) = refusal.or(parts.problem.as_deref()) {
            problem.to_owned()
        } else if let Some(topic) = parts.topics.iter().find(|topic| self.ended.contains(**topic)) {
            format!("the topic {topic:?} has ended")
        } else if data.len() > MAX_DATA_BYTES {
            format!("its {} bytes of data are over the limit of {MAX_DATA_BYTES}", data.len())
        } else {
            let record = Message::with_topics(&parts.topics, data).id(&*self.id).headers(&headers);
            match self.batch.push(&record.key(parts.key).to(parts.to).broadcast(parts.is_broadcast)) {
                Ok(()) => return Ok(()),
                Err(error) => error.to_string(),
            }
        };
        self.push_dead_letter(&parts.topics, &headers, data, &problem)
    }

    /// A backup has its log's id, but not the records that came after it.
    fn has_appended(&self, cursor: Cursor) -> hublog::Result<bool> {
        let check = || self.log.wait_for(cursor);
        // A replica that is behind may not have heard of the cursor's leader.
        match check().or_else(|_| self.log.catch_up().and_then(|()| check())) {
            Err(error) if error.kind() == ErrorKind::Diverged => Ok(false),
            checked => checked.map(|()| true),
        }
    }

    fn push_dead_letter(
        &mut self,
        topics: &[&str],
        own: &[(&str, &str)],
        data: &[u8],
        error: &str,
    ) -> hublog::Result<()> {
        let warning = format!("the log refuses {}: {error}. Such records go to {:?}", self.id, self.dead_letters);
        self.reporter.warn_seldom("dead letter", &warning);
        let reasons = [("dead-letter-reason", "refused"), ("dead-letter-error", error)];
        let incomplete = ("dead-letter-incomplete", "true");
        let mut headers = [own, &reasons].concat();
        headers.extend(topics.iter().map(|topic| ("dead-letter-topic", *topic)));
        let kept = if data.len() > MAX_DATA_BYTES { &[] } else { data };
        headers.extend((kept.len() < data.len()).then_some(incomplete));
        let letter = Message::new(&self.dead_letters, kept).id(&*self.id);
        let fewest = [(headers::KAFKA_TOPIC, &*self.options.route.kafka_topic), reasons[0], reasons[1], incomplete];
        self.batch.push(&letter.headers(&headers)).or_else(|_| self.batch.push(&letter.headers(&fewest)))
    }

    fn take_apart<'m>(&self, message: &'m BorrowedMessage<'_>) -> Parts<'m>
    where
        'a: 'm,
    {
        let FromKafka { route, topic_header, default_topic, .. } = self.options;
        let mut parts = Parts::default();
        let (mut has_topic_header, mut own_cursor, mut is_first_hop) = (false, None, false);
        let parsed = native::each_header(message, |name, value| {
            let (name, text) = (String::from_utf8_lossy(name), str::from_utf8(value).ok());
            match (&*name, text) {
                (name, Some(topic)) if name == topic_header => {
                    has_topic_header = true;
                    return parts.topics.push(topic);
                }
                (name, None) if name == topic_header => {
                    has_topic_header = true;
                    parts.problem = Some(format!("its header {name:?} is not UTF-8"));
                }
                (headers::KAFKA_TOPIC, _) => return is_first_hop = text == Some(&route.kafka_topic),
                (headers::KEY, Some(_)) => return parts.key = text,
                (headers::TO, Some(_)) => return parts.to = text,
                (headers::BROADCAST, Some("true")) => return parts.is_broadcast = true,
                (headers::CURSOR, Some(cursor)) => {
                    own_cursor = cursor.parse().ok().filter(|cursor: &Cursor| cursor.parts()[0] == self.log_id);
                }
                _ => {}
            }
            parts.headers.push(as_text(name, value));
        });
        if let Err(code) = parsed {
            parts.problem = Some(format!("its headers cannot be read: {code}"));
        }
        // A stream processor copies headers into its results, which are news to the log.
        parts.own_cursor = own_cursor.filter(|_| is_first_hop);
        let key = message.key().filter(|key| !key.is_empty());
        match (key.map(str::from_utf8), default_topic) {
            _ if has_topic_header => {}
            (Some(Ok(topic)), _) => parts.topics.push(topic),
            (_, Some(topic)) => parts.topics.push(topic),
            (Some(Err(_)), None) => parts.problem = Some("its key is not UTF-8, and so is no topic".to_owned()),
            (None, None) => parts.problem = Some(format!("it has neither a key nor the header {topic_header:?}")),
        }
        if let Some(key) = key.filter(|&key| parts.topics.first().is_none_or(|topic| topic.as_bytes() != key)) {
            parts.headers.push(as_text(headers::KAFKA_KEY.into(), key));
        }
        if message.payload().is_none() {
            parts.headers.push((headers::TOMBSTONE.into(), "true".into()));
        }
        parts.headers.push((headers::KAFKA_TOPIC.into(), route.kafka_topic.as_str().into()));
        parts
    }
}

/// The log's headers are text.
fn as_text<'a>(name: Cow<'a, str>, value: &'a [u8]) -> Header<'a> {
    match str::from_utf8(value) {
        Ok(text) => (name, text.into()),
        Err(_) => (format!("{name}_base64").into(), BASE64_STANDARD.encode(value).into()),
    }
}
