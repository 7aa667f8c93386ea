//! Members, their deliveries, and the registry.

use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

use hublog::{Change, Group, JoinOptions, MemberInfo, Query, Result};
use napi_derive::napi;

use crate::arguments::{duration, whole, whole_or_none, with};
use crate::chunk::Chunk;
use crate::items::{Item, pairs};
use crate::value::{Value, answer};

/// A batch ends with the delivery that takes it past this size.
const FULL_BYTES: usize = 16 << 20;

#[napi(object, object_to_js = false)]
#[derive(Default)]
pub struct MemberOptions {
    pub name: Option<String>,
    /// Names and values in turn.
    pub metadata: Option<Vec<String>>,
    pub ordered: Option<bool>,
    pub ack_timeout_ms: Option<f64>,
    /// Negative for no limit.
    pub max_deliveries: Option<f64>,
    pub dead_letter: Option<String>,
    pub max_in_flight: Option<f64>,
}

impl MemberOptions {
    pub fn parse(self, query: Query) -> JoinOptions {
        let texts = self.metadata.unwrap_or_default();
        let metadata: Vec<_> = texts.as_chunks().0.iter().map(|[name, value]| (&name[..], &value[..])).collect();
        let max_deliveries = self.max_deliveries.map(|most| whole_or_none(most).map(|_| most as u32));
        let mut options = JoinOptions::new(query).metadata(&metadata).ordered(self.ordered == Some(true));
        options = with(options, self.name, JoinOptions::name);
        options = with(options, self.ack_timeout_ms.map(duration), JoinOptions::ack_timeout);
        options = with(options, max_deliveries, JoinOptions::max_deliveries);
        options = with(options, self.dead_letter, JoinOptions::dead_letter);
        with(options, self.max_in_flight.map(|most| whole(most) as usize), JoinOptions::max_in_flight)
    }
}

#[napi]
pub struct Member {
    inner: Arc<hublog::Member>,
}

impl Member {
    pub fn of(member: hublog::Member) -> Value {
        let (group, name) = (member.group().into(), member.name().into());
        Value::object([("group", group), ("name", name), ("native", Value::instance(Self { inner: member.into() }))])
    }

    /// The deliveries that take no waiting; nothing if `waker` will tell of some.
    pub fn poll(&self, waker: &Waker, max: u32) -> Result<Value> {
        let Poll::Ready(first) = self.inner.poll_next(waker)? else { return Ok(Value::Nothing) };
        let (mut next, mut records, mut replies, mut size_bytes) = (Some(first), Vec::new(), Vec::new(), 0);
        while let Some((record, reply)) = next.take().map(hublog::Delivery::into_parts) {
            size_bytes += record.size_bytes();
            records.push(record);
            replies.extend([u64::from(reply.attempt()).into(), Value::instance(Reply { inner: reply })]);
            if records.len() < max as usize && size_bytes < FULL_BYTES {
                // The next poll meets the same error.
                next = self.inner.try_more();
            }
        }
        Ok(Value::list([Chunk::all_of(&records), Value::List(replies)]))
    }

    /// Flushing or closing, for another thread to wait for.
    pub fn storing(&self, closes: bool, timeout: Duration) -> impl FnOnce() -> Result<()> + Send + 'static {
        let member = self.inner.clone();
        if closes {
            member.leave();
        }
        move || if closes { member.close_within(timeout) } else { member.flush_within(timeout) }
    }
}

#[napi]
impl Member {
    #[napi]
    pub fn is_closed(&self) -> Value {
        answer(|| Ok(self.inner.is_closed()))
    }

    #[napi]
    pub fn drain(&self) -> Value {
        answer(|| {
            self.inner.drain();
            Ok(())
        })
    }

    #[napi]
    pub fn take_ahead(&self) -> Value {
        answer(|| {
            self.inner.take_ahead();
            Ok(())
        })
    }

    #[napi]
    pub fn close_sync(&self) -> Value {
        answer(|| self.inner.close())
    }
}

/// The loop must not wait for a member that is collected as garbage.
impl Drop for Member {
    fn drop(&mut self) {
        answer(|| {
            self.inner.leave();
            Ok(())
        });
    }
}

#[napi]
pub struct Reply {
    pub(crate) inner: hublog::Reply,
}

#[napi]
impl Reply {
    #[napi]
    pub fn is_settled(&self) -> bool {
        self.inner.is_settled()
    }

    #[napi]
    pub fn is_current(&self) -> Value {
        answer(|| Ok(self.inner.is_current()))
    }

    #[napi]
    pub fn ack(&self) -> Value {
        answer(|| self.inner.ack())
    }

    #[napi]
    pub fn nack(&self, delay_ms: f64, reason: Option<String>) -> Value {
        let delay = duration(delay_ms);
        answer(|| reason.map_or_else(|| self.inner.nack(delay), |reason| self.inner.nack_because(delay, &reason)))
    }

    #[napi]
    pub fn extend(&self, by_ms: Option<f64>) -> Value {
        answer(|| self.inner.extend(by_ms.map(duration)))
    }

    #[napi]
    pub fn release(&self) -> Value {
        answer(|| self.inner.release())
    }
}

fn member_fields(member: Option<MemberInfo>) -> Vec<(&'static str, Value)> {
    let field = |get: fn(&MemberInfo) -> Value| member.as_ref().map_or(Value::Nothing, get);
    vec![
        ("group", field(|it| it.group.as_str().into())),
        ("name", field(|it| it.name.as_str().into())),
        ("id", field(|it| it.id.as_str().into())),
        ("node", field(|it| it.node.as_deref().into())),
        ("topics", field(|it| Value::list(it.topics.clone()))),
        ("prefixes", field(|it| Value::list(it.prefixes.clone()))),
        ("metadata", field(|it| pairs(it.metadata.clone()))),
    ]
}

impl Item for MemberInfo {
    fn listed(self) -> Value {
        Value::Object(member_fields(Some(self)))
    }

    fn changed(change: Change<Self>) -> Value {
        let mut fields = vec![("kind", change.kind.name().into())];
        fields.extend(member_fields(change.item));
        fields.extend([("reason", change.reason.map(|reason| reason.name()).into()), ("cursor", change.cursor.into())]);
        Value::Object(fields)
    }
}

pub fn group(group: Group) -> Value {
    Value::object([
        ("name", group.name.into()),
        ("cursor", group.cursor.into()),
        ("lag", group.lag.into()),
        ("lost", group.lost.into()),
        ("trimmed", group.trimmed.into()),
        ("members", (group.members as u64).into()),
        ("topics", Value::list(group.topics)),
        ("prefixes", Value::list(group.prefixes)),
        ("ordered", group.ordered.into()),
        ("deadLetter", group.dead_letter.into()),
    ])
}
