//! The items of listings and the events of watches, as plain objects.

use std::time::{SystemTime, UNIX_EPOCH};

use hublog::prefetch::{Items, SizeBytes};
use hublog::{Change, Entry, Scheduled, Topic};

use crate::value::Value;

pub trait Item: SizeBytes + Sized + Send + 'static {
    fn listed(self) -> Value;
    fn changed(change: Change<Self>) -> Value;
}

impl<T: Item> From<Items<T>> for Value {
    fn from(items: Items<T>) -> Self {
        batch(items, T::listed)
    }
}

impl<T: Item> From<Items<Change<T>>> for Value {
    fn from(changes: Items<Change<T>>) -> Self {
        batch(changes, T::changed)
    }
}

impl From<Items<Scheduled>> for Value {
    fn from(messages: Items<Scheduled>) -> Self {
        batch(messages, |message| {
            Value::object([
                ("name", message.name.into()),
                ("at", since_1970(message.at).into()),
                ("topics", Value::list(message.topics)),
                ("data", Value::Bytes(message.data)),
                ("id", message.id.into()),
                ("headers", pairs(message.headers)),
                ("key", message.key.into()),
                ("to", message.to.into()),
                ("broadcast", message.is_broadcast.into()),
            ])
        })
    }
}

fn batch<T>(Items { start, items, is_last }: Items<T>, convert: fn(T) -> Value) -> Value {
    let items = Value::list(items.into_iter().map(|(item, _)| convert(item)));
    Value::object([("start", start.into()), ("items", items), ("isLast", is_last.into())])
}

impl Item for Entry {
    fn listed(self) -> Value {
        Value::object([("key", self.key.into()), ("value", Value::Bytes(self.value)), ("offset", self.offset.into())])
    }

    fn changed(change: Change<Self>) -> Value {
        let offset = change.item.as_ref().map(|entry| entry.offset);
        let (key, value) = change.item.map(|entry| (entry.key, Value::Bytes(entry.value))).unzip();
        Value::object([
            ("kind", change.kind.name().into()),
            ("key", key.into()),
            ("value", value.filter(|_| change.reason.is_none()).into()),
            ("offset", offset.into()),
            ("reason", change.reason.map(|reason| reason.name()).into()),
            ("cursor", change.cursor.into()),
        ])
    }
}

impl Item for Topic {
    fn listed(self) -> Value {
        Value::object([
            ("name", self.name.into()),
            ("metadata", pairs(self.metadata)),
            ("createdAt", since_1970(self.created_at).into()),
            ("firstOffset", self.first_offset.into()),
            ("lastOffset", self.last_offset.into()),
            ("ended", self.ended.is_some().into()),
            ("endReason", self.ended.and_then(|end| end.reason).into()),
            ("expiresAt", self.expires_at.map(since_1970).into()),
        ])
    }

    fn changed(change: Change<Self>) -> Value {
        let end = change.item.as_ref().filter(|_| change.reason.is_none()).map(|topic| topic.ended.clone());
        let (name, metadata) = change.item.map(|topic| (topic.name, pairs(topic.metadata))).unzip();
        Value::object([
            ("kind", change.kind.name().into()),
            ("name", name.into()),
            ("metadata", metadata.filter(|_| change.reason.is_none()).into()),
            ("reason", change.reason.map(|reason| reason.name()).into()),
            ("ended", end.as_ref().map(Option::is_some).into()),
            ("endReason", end.flatten().and_then(|end| end.reason).into()),
            ("before", change.before.into()),
            ("cursor", change.cursor.into()),
        ])
    }
}

pub fn since_1970(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64
}

/// Not an object, since a user's name may be `__proto__`.
pub fn pairs(metadata: Vec<(String, String)>) -> Value {
    Value::list(metadata.into_iter().map(|(name, value)| Value::list([name, value])))
}
