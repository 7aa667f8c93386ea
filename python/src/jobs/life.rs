//! The jobs that concern a topic's life: rules, ends, expiry, writers and erasure.

use hublog::{Erasure, Keep, Scope, life};
use pyo3::prelude::*;

use super::{Job, Kind};
use crate::convert::Arg;
use crate::convert::query::strings;
use crate::convert::values::{count, duration, owned_text, time};
use crate::errors::engine;
use crate::writer::Writer;

fn scope(py: Python<'_>, topic: Option<Arg<'_, '_>>, prefix: Option<Arg<'_, '_>>) -> PyResult<Scope> {
    let (topic, prefix) = (owned_text("topic", topic)?, owned_text("prefix", prefix)?);
    engine(py, || life::scope(topic, prefix))
}

#[pymethods]
impl Job {
    #[staticmethod]
    fn set_rule(
        py: Python<'_>,
        topic: Option<Arg<'_, '_>>,
        prefix: Option<Arg<'_, '_>>,
        max_records: Option<Arg<'_, '_>>,
        max_age: Option<Arg<'_, '_>>,
    ) -> PyResult<Self> {
        let scope = scope(py, topic, prefix)?;
        let keep = Keep {
            max_records: max_records.map(|limit| count("max_records", limit)).transpose()?,
            max_age: max_age.map(|age| duration("max_age", age)).transpose()?,
        };
        Ok(Self::of(Kind::Change, move |log| log.retention().set(&scope, keep)))
    }

    #[staticmethod]
    fn delete_rule(py: Python<'_>, topic: Option<Arg<'_, '_>>, prefix: Option<Arg<'_, '_>>) -> PyResult<Self> {
        let scope = scope(py, topic, prefix)?;
        Ok(Self::of(Kind::Change, move |log| log.retention().delete(&scope)))
    }

    #[staticmethod]
    fn rules() -> Self {
        Self::of(Kind::Read, |log| log.retention().list())
    }

    #[staticmethod]
    pub fn end_topic(name: Arg<'_, '_>, reason: Option<Arg<'_, '_>>) -> PyResult<Self> {
        let reason = owned_text("reason", reason)?;
        Self::on(Kind::Change, "name", name, move |log, name| log.end_topic(name, reason.as_deref()))
    }

    #[staticmethod]
    pub fn topic_end(name: Arg<'_, '_>) -> PyResult<Self> {
        Self::on(Kind::Search, "name", name, hublog::Log::topic_end)
    }

    #[staticmethod]
    pub fn expire_topic(
        name: Arg<'_, '_>,
        after: Option<Arg<'_, '_>>,
        at: Option<Arg<'_, '_>>,
        idle: Option<Arg<'_, '_>>,
    ) -> PyResult<Self> {
        let after = after.map(|after| duration("after", after)).transpose()?;
        let at = at.map(|at| time("at", at)).transpose()?;
        let idle = idle.map(|idle| duration("idle", idle)).transpose()?;
        let expiry = engine(name.py(), || life::expiry(after, at, idle))?;
        Self::on(Kind::Change, "name", name, move |log, name| log.expire_topic(name, expiry))
    }

    #[staticmethod]
    pub fn writer(topic: Arg<'_, '_>, expire_after: Option<Arg<'_, '_>>) -> PyResult<Self> {
        let expire_after = expire_after.map(|after| duration("expire_after", after)).transpose()?;
        Self::on(Kind::Write, "topic", topic, move |log, topic| log.writer(topic, expire_after).map(Writer::new))
    }

    #[staticmethod]
    pub fn erase(
        topics: Option<Arg<'_, '_>>,
        prefix: Option<Arg<'_, '_>>,
        key_prefix: Option<Arg<'_, '_>>,
    ) -> PyResult<Self> {
        let names = |what, given: Option<Arg<'_, '_>>| given.map_or(Ok(Vec::new()), |given| strings(what, given));
        let erasure = Erasure::new().topics(names("topics", topics)?);
        let erasure = names("prefix", prefix)?.into_iter().fold(erasure, Erasure::prefix);
        let erasure = names("key_prefix", key_prefix)?.into_iter().fold(erasure, Erasure::key_prefix);
        Ok(Self::of(Kind::Wait, move |log| log.erase(&erasure)))
    }

    #[staticmethod]
    pub fn compact() -> Self {
        Self::of(Kind::Wait, hublog::Log::compact)
    }
}
