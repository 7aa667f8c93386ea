//! The jobs that concern state, snapshots, topics, scheduled messages and groups.

use hublog::event_loop::Need;
use hublog::prefetch::{self, SizeBytes};
use hublog::{Change, Cursor, Delete, Listing, Watch};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::{Item, Job, Kind};
use crate::blocking::waiting::MAX_INLINE_BYTES;
use crate::convert::Arg;
use crate::convert::messages::{expectation, with_bytes, with_pairs};
use crate::convert::query::Selection;
use crate::convert::values::{self, Given};
use crate::groups::jobs;
use crate::prefetcher::Prefetcher;

impl Job {
    fn listing<T: Item + SizeBytes>(
        prefix: Arg<'_, '_>,
        begin: fn(&hublog::Log, &str) -> hublog::Result<Listing<T>>,
    ) -> PyResult<Self> {
        Self::on(Kind::Read, "prefix", prefix, move |log, prefix| {
            Ok(Prefetcher::new(prefetch::Prefetcher::list(log, begin(log, prefix)?)))
        })
    }

    fn watching<T: SizeBytes + Send + 'static>(
        prefix: Arg<'_, '_>,
        cursor: Option<Arg<'_, '_>>,
        max_stale: Option<Arg<'_, '_>>,
        begin: fn(&hublog::Log, &str, Option<Cursor>) -> hublog::Result<Watch<T>>,
    ) -> PyResult<Self>
    where
        Change<T>: Item,
    {
        let max_stale = max_stale.map(|max_stale| values::duration("max_stale", max_stale)).transpose()?;
        let after = cursor.map(|cursor| values::cursor("after", cursor)).transpose()?;
        let job = Self::on(Kind::Read, "prefix", prefix, move |log, prefix| {
            Ok(Prefetcher::new(prefetch::Prefetcher::watch(log, begin(log, prefix, after)?.max_stale(max_stale))))
        })?;
        Ok(job.needing(Need::cursor(after)))
    }
}

#[pymethods]
impl Job {
    #[staticmethod]
    fn get(key: Arg<'_, '_>) -> PyResult<Self> {
        Self::on(Kind::Lookup, "key", key, |log, key| log.state().get(key))
    }

    #[staticmethod]
    fn delete(key: Arg<'_, '_>, expect: Given<'_>) -> PyResult<Self> {
        let expect = expectation("expect", &expect)?;
        Self::on(Kind::Change, "key", key, move |log, key| {
            log.state().delete_with(&expect.into_iter().fold(Delete::new(key), Delete::expect))
        })
    }

    #[staticmethod]
    fn items(prefix: Arg<'_, '_>) -> PyResult<Self> {
        Self::listing(prefix, |log, prefix| log.state().items(prefix))
    }

    #[staticmethod]
    fn watch(prefix: Arg<'_, '_>, cursor: Option<Arg<'_, '_>>, max_stale: Option<Arg<'_, '_>>) -> PyResult<Self> {
        Self::watching(prefix, cursor, max_stale, |log, prefix, after| log.state().watch(prefix, after))
    }

    #[staticmethod]
    fn save(name: Arg<'_, '_>, data: Arg<'_, '_>, cursor: Arg<'_, '_>, pin: Option<Arg<'_, '_>>) -> PyResult<Self> {
        let (cursor, pin) = (values::cursor("cursor", cursor)?, values::flag("pin", pin)?);
        let data = with_bytes("data", data, |data| Ok(data.to_vec()))?;
        let kind = if data.len() <= MAX_INLINE_BYTES { Kind::Change } else { Kind::Write };
        Self::on(kind, "name", name, move |log, name| log.snapshots().save(name, &data, cursor, pin))
    }

    #[staticmethod]
    fn load(name: Arg<'_, '_>) -> PyResult<Self> {
        Self::on(Kind::Search, "name", name, |log, name| log.snapshots().load(name))
    }

    #[staticmethod]
    fn snapshots() -> Self {
        Self::of(Kind::Read, |log| log.snapshots().list())
    }

    #[staticmethod]
    fn delete_snapshot(name: Arg<'_, '_>) -> PyResult<Self> {
        Self::on(Kind::Change, "name", name, |log, name| log.snapshots().delete(name))
    }

    #[staticmethod]
    pub fn topics(prefix: Arg<'_, '_>) -> PyResult<Self> {
        Self::listing(prefix, hublog::Log::topics)
    }

    #[staticmethod]
    pub fn watch_topics(
        prefix: Arg<'_, '_>,
        cursor: Option<Arg<'_, '_>>,
        max_stale: Option<Arg<'_, '_>>,
    ) -> PyResult<Self> {
        Self::watching(prefix, cursor, max_stale, |log, prefix, after| log.watch_topics(prefix, after))
    }

    #[staticmethod]
    pub fn create_topic(name: Arg<'_, '_>, metadata: Option<Arg<'_, '_>>) -> PyResult<Self> {
        let owned = |&(name, value): &(&str, &str)| (name.to_owned(), value.to_owned());
        let metadata: Vec<_> = with_pairs("metadata", metadata, |pairs| Ok(pairs.iter().map(owned).collect()))?;
        Self::on(Kind::Change, "name", name, move |log, name| {
            log.create_topic(name, &metadata.iter().map(|(name, value)| (&**name, &**value)).collect::<Vec<_>>())
        })
    }

    #[staticmethod]
    pub fn delete_topic(name: Arg<'_, '_>) -> PyResult<Self> {
        Self::on(Kind::Change, "name", name, |log, name| log.delete_topic(name))
    }

    #[staticmethod]
    pub fn unschedule(name: Arg<'_, '_>) -> PyResult<Self> {
        Self::on(Kind::Change, "name", name, hublog::Log::unschedule)
    }

    #[staticmethod]
    pub fn scheduled(prefix: Arg<'_, '_>) -> PyResult<Self> {
        Self::listing(prefix, hublog::Log::scheduled)
    }

    #[staticmethod]
    fn join(
        group: Arg<'_, '_>,
        topics: Option<Arg<'_, '_>>,
        prefix: Option<Arg<'_, '_>>,
        options: &Bound<'_, PyDict>,
    ) -> PyResult<Self> {
        Ok(jobs::join(group, topics, prefix, Some(options))?.needing(Need::everything()))
    }

    #[staticmethod]
    pub fn members(topic: Option<Arg<'_, '_>>, group: Option<Arg<'_, '_>>) -> PyResult<Self> {
        let (topic, group) = (values::owned_text("topic", topic)?, values::owned_text("group", group)?);
        Ok(Self::of(Kind::Read, move |log| log.members(topic.as_deref(), group.as_deref())))
    }

    #[staticmethod]
    pub fn watch_members(
        py: Python<'_>,
        cursor: Option<Arg<'_, '_>>,
        max_stale: Option<Arg<'_, '_>>,
    ) -> PyResult<Self> {
        Self::watching(&Given(None).or_empty(py), cursor, max_stale, |log, _, after| log.watch_members(after))
    }

    #[staticmethod]
    pub fn groups() -> Self {
        Self::of(Kind::Read, hublog::Log::groups)
    }

    #[staticmethod]
    pub fn group(name: Arg<'_, '_>) -> PyResult<Self> {
        Self::on(Kind::Read, "name", name, hublog::Log::group)
    }

    #[staticmethod]
    fn seek_group(name: Arg<'_, '_>, start: &Bound<'_, PyDict>) -> PyResult<Self> {
        jobs::seek_group(name, Some(start))
    }

    #[staticmethod]
    pub fn update_group(name: Arg<'_, '_>, topics: Option<Arg<'_, '_>>, prefix: Option<Arg<'_, '_>>) -> PyResult<Self> {
        let query = Selection::new(topics, prefix, None)?.query;
        Self::on(Kind::Write, "name", name, move |log, name| log.update_group(name, query.clone()))
    }

    #[staticmethod]
    pub fn redrive(group: Arg<'_, '_>, limit: Option<Arg<'_, '_>>) -> PyResult<Self> {
        let limit = limit.map(|limit| values::count("limit", limit)).transpose()?;
        Self::on(Kind::Wait, "group", group, move |log, group| log.redrive(group, limit))
    }

    #[staticmethod]
    pub fn delete_group(name: Arg<'_, '_>) -> PyResult<Self> {
        Self::on(Kind::Write, "name", name, hublog::Log::delete_group)
    }
}
