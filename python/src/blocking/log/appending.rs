//! The calls that append records.

use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::Log;
use crate::blocking::waiting;
use crate::convert::Arg;
use crate::convert::messages::{self, Draft, Route};
use crate::convert::reports::Report;
use crate::convert::values::{self, Given};
use crate::groups;

impl Log {
    fn send<'py>(
        &self,
        topics: Arg<'_, 'py>,
        data: Arg<'_, 'py>,
        route: Route<'_>,
        options: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<u64> {
        let commit = |batch: &mut _, has_end, timeout| waiting::append(data.py(), &self.log, batch, has_end, timeout);
        groups::send(topics, data, route, options, commit)
    }
}

#[pymethods]
impl Log {
    /// Appends a record under one topic or several, and returns its offset.
    ///
    /// `data` is bytes-like, or a str to store as UTF-8. With `unique`, nothing is written if a retained record has
    /// this `id` and these topics, and that record's offset comes back; the id under other topics is a `ConflictError`.
    /// `unique="topic"` compares ids within the first topic alone. With `expect_last`, `ConflictError` is raised unless
    /// the first topic's latest record has that offset; `None` expects that it has no record.
    /// With `end`, the first topic ends with this record.
    #[pyo3(
        signature = (topics, data, id=None, headers=None, *, unique=None, expect_last=Given(None), end=None,
                     timeout=None),
        text_signature = "($self, topics, data, id=None, headers=None, *, unique=False, expect_last=..., end=False, \
                          timeout=None)"
    )]
    #[expect(clippy::too_many_arguments, reason = "Python's keywords")]
    fn append<'py>(
        &self,
        topics: Arg<'_, 'py>,
        data: Arg<'_, 'py>,
        id: Option<Arg<'_, 'py>>,
        headers: Option<Arg<'_, 'py>>,
        unique: Option<Arg<'_, 'py>>,
        expect_last: Given<'py>,
        end: Option<Arg<'_, 'py>>,
        timeout: Option<Arg<'_, 'py>>,
    ) -> PyResult<u64> {
        messages::with_batch(|batch| {
            let draft = Draft { topics, data, id, headers };
            draft.push(batch, messages::conditions(unique, &expect_last)?)?;
            let has_end = draft.push_end(batch, end)?;
            waiting::append(data.py(), &self.log, batch, has_end, values::timeout(timeout)?)
        })
    }

    /// Writes all of the messages or none, and returns their offsets.
    ///
    /// Each is a `(topic, data)` tuple, a `Message`, a `Put` or `Delete` of state, a `Schedule`, an `Unschedule`, an
    /// `EndTopic` or an `ExpireTopic`. The result is a `range`, or an `Appended` if a message is `unique`, which says
    /// which were left out as duplicates.
    #[pyo3(signature = (messages, *, timeout=None))]
    fn append_batch<'py>(&self, messages: Arg<'_, 'py>, timeout: Option<Arg<'_, '_>>) -> Report<'py> {
        let (py, timeout) = (messages.py(), values::timeout(timeout)?);
        messages::with_batch(|batch| {
            messages::push_all(batch, messages)?;
            if batch.has_unique() {
                return messages::appended(py, waiting::commit_each(py, &self.log, batch, timeout)?);
            }
            messages::range(py, waiting::commit(py, &self.log, batch, timeout)?)
        })
    }

    /// Appends a record that one member of each group gets.
    ///
    /// That is the one named `to`, or else the one that has `key`, or else each in turn.
    #[pyo3(signature = (topics, data, key=None, to=None, **options))]
    fn publish<'py>(
        &self,
        topics: Arg<'_, 'py>,
        data: Arg<'_, 'py>,
        key: Option<Arg<'_, '_>>,
        to: Option<Arg<'_, '_>>,
        options: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<u64> {
        self.send(topics, data, Route::new(key, to, false)?, options)
    }

    /// Appends a record that every member of every group gets, if it has joined by then.
    #[pyo3(signature = (topics, data, key=None, **options))]
    fn broadcast<'py>(
        &self,
        topics: Arg<'_, 'py>,
        data: Arg<'_, 'py>,
        key: Option<Arg<'_, '_>>,
        options: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<u64> {
        self.send(topics, data, Route::new(key, None, true)?, options)
    }

    /// Returns when everything appended so far, by any process, is on the disk.
    #[pyo3(signature = (timeout=None))]
    fn flush(&self, py: Python<'_>, timeout: Option<Arg<'_, '_>>) -> PyResult<()> {
        waiting::flush(py, &values::timed(&self.log, timeout)?)
    }
}
