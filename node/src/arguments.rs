//! Objects from JavaScript, and the engine's types that they stand for. Numbers have been checked for range.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use hublog::{Conditions, Cursor, Options, Query, Result, Start};
use napi::Either;
use napi::bindgen_prelude::Buffer;
use napi_derive::napi;

use crate::groups::MemberOptions;
use crate::life::LifeOptions;

#[napi(object, object_to_js = false)]
pub struct OpenOptions {
    pub durability: Option<String>,
    pub sync_interval_ms: Option<f64>,
    pub segment_bytes: Option<f64>,
    /// These five are negative for none.
    pub max_age_ms: Option<f64>,
    pub max_bytes: Option<f64>,
    pub max_records: Option<f64>,
    pub compress_after_ms: Option<f64>,
    pub local_bytes: Option<f64>,
    /// A number for none.
    pub archive: Option<Either<String, f64>>,
    pub read_only: Option<bool>,
    pub create: Option<bool>,
    pub replica: Option<bool>,
    pub cluster: Option<String>,
    pub timeout_ms: Option<f64>,
    pub write_path: Option<String>,
}

impl OpenOptions {
    pub fn parse(self) -> Result<Options> {
        let mut options = Options::new().read_only(self.read_only == Some(true)).create(self.create != Some(false));
        options = with(options, self.durability.map(|name| name.parse()).transpose()?, Options::durability);
        options = with(options, self.sync_interval_ms.map(duration), Options::sync_interval);
        options = with(options, self.segment_bytes.map(whole), Options::segment_bytes);
        options = with(options, self.max_age_ms.map(duration_or_none), Options::max_age);
        options = with(options, self.compress_after_ms.map(duration_or_none), Options::compress_after);
        options = with(options, self.archive, |options, archive| match archive {
            Either::A(url) => options.archive(Some(&url)),
            Either::B(_) => options.archive(None),
        });
        options = with(options, self.local_bytes.map(whole_or_none), Options::local_bytes);
        options = with(options, self.max_bytes.map(whole_or_none), Options::max_bytes);
        options = with(options, self.max_records.map(whole_or_none), Options::max_records);
        options = with(options, self.write_path.map(|name| name.parse()).transpose()?, Options::write_path);
        options = with(options, self.replica, Options::replica);
        options = with(options, self.cluster, Options::cluster);
        Ok(with(options, self.timeout_ms.map(duration), Options::timeout))
    }
}

#[napi(object, object_to_js = false)]
#[derive(Default)]
pub struct AppendTerms {
    /// The result tells of each message.
    pub each: Option<bool>,
    /// The first topic ends with the append.
    pub end: Option<bool>,
    /// Negative to expect no record.
    pub expect_last: Option<f64>,
    pub timeout_ms: Option<f64>,
}

impl AppendTerms {
    #[inline]
    pub fn conditions(&self) -> Conditions {
        with(Conditions::new(), self.expect_last.map(whole_or_none), Conditions::expect_last)
    }
}

#[napi(object, object_to_js = false)]
#[derive(Default)]
pub struct QueryOptions {
    pub topics: Option<Vec<String>>,
    pub prefix: Option<Vec<String>>,
    pub after: Option<String>,
    pub after_id: Option<String>,
    pub start: Option<Either<f64, String>>,
    /// Milliseconds since 1970.
    pub since: Option<f64>,
    pub last: Option<f64>,
    pub limit: Option<f64>,
    pub reverse: Option<bool>,
    pub until: Option<String>,
    pub max_stale_ms: Option<f64>,
    pub skip_trimmed: Option<bool>,
}

impl QueryOptions {
    /// Whether finding the start takes a look at records or indexes.
    pub fn seeks(&self) -> bool {
        self.after_id.is_some() || self.since.is_some() || self.last.is_some()
    }

    /// Whether a subscription begins anywhere but at the end.
    pub fn replays(&self) -> bool {
        self.seeks() || self.after.is_some() || !matches!(self.named_start(), None | Some(Start::End))
    }

    /// The one prefix and the cursor of a listing or a watch.
    pub fn scope(self) -> Result<(String, Option<Cursor>)> {
        Ok((self.prefix.unwrap_or_default().concat(), self.after.map(|cursor| cursor.parse()).transpose()?))
    }

    fn named_start(&self) -> Option<Start> {
        self.start.as_ref().map(|start| match start {
            Either::A(offset) => Start::Offset(whole(*offset)),
            Either::B(name) if name == "end" => Start::End,
            Either::B(_) => Start::Earliest,
        })
    }

    pub fn parse(self) -> Result<Query> {
        let mut query = with(Query::new().reverse(self.reverse == Some(true)), self.named_start(), Query::start_at);
        query = with(query, self.topics, Query::topics);
        query = with(query, self.prefix, Query::prefixes);
        query = with(query, self.after.map(|cursor| cursor.parse()).transpose()?, Query::after);
        query = with(query, self.after_id, Query::after_id);
        query = with(query, self.since.map(time), Query::since);
        query = with(query, self.skip_trimmed, Query::skip_trimmed);
        query = with(query, self.last.map(whole), Query::last);
        query = with(query, self.limit.map(whole), Query::limit);
        query = with(query, self.until.map(|cursor| cursor.parse()).transpose()?, Query::until);
        Ok(with(query, self.max_stale_ms.map(duration), Query::max_stale))
    }
}

/// The arguments of any [operation](crate::operations). Each takes the few that it needs.
#[napi(object, object_to_js = false)]
#[derive(Default)]
pub struct Arguments {
    pub text: Option<String>,
    pub number: Option<f64>,
    pub flag: Option<bool>,
    pub data: Option<Buffer>,
    pub cursor: Option<String>,
    /// Names and values in turn.
    pub metadata: Option<Vec<String>>,
    pub query: Option<QueryOptions>,
    pub options: Option<OpenOptions>,
    pub member: Option<MemberOptions>,
    pub life: Option<LifeOptions>,
    pub archive: Option<String>,
    pub topic: Option<String>,
    pub group: Option<String>,
    pub timeout_ms: Option<f64>,
}

/// To the nearest microsecond, which is what the log keeps. Infinity becomes half a million years.
pub fn duration(milliseconds: f64) -> Duration {
    Duration::from_micros((milliseconds * 1000.0).round() as u64)
}

pub fn duration_or_none(milliseconds: f64) -> Option<Duration> {
    unless_negative(milliseconds).map(duration)
}

pub fn time(milliseconds_since_1970: f64) -> SystemTime {
    UNIX_EPOCH + duration(milliseconds_since_1970.max(0.0))
}

pub fn whole(number: f64) -> u64 {
    number as u64
}

pub fn whole_or_none(number: f64) -> Option<u64> {
    unless_negative(number).map(whole)
}

fn unless_negative(number: f64) -> Option<f64> {
    (number >= 0.0).then_some(number)
}

#[inline]
pub fn with<B, T>(builder: B, value: Option<T>, set: impl FnOnce(B, T) -> B) -> B {
    match value {
        Some(value) => set(builder, value),
        None => builder,
    }
}
