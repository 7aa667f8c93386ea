//! A record as Python sees it.
//!
//! It is a copy. A loop's variable outlives its turn, so with a view of the map each idle subscriber would keep a
//! deleted segment on the disk. Only `data` is made at once; the other fields become Python objects when asked for.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use hublog::Cursor;
use hublog::internal::ReadAhead;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyBytes, PyDict, PyString, PyTuple};
use smallvec::SmallVec;

use crate::convert::{Arg, values};

const SHOWN_BYTES: usize = 40;

// UTF-8 never has these bytes, so each can begin a field with no need of a length. The first topic needs none.
const KEY: u8 = 0xf9;
const TO: u8 = 0xfa;
const BROADCAST: u8 = 0xfb;
const TOPIC: u8 = 0xfc;
const ID: u8 = 0xfd;
const HEADER_NAME: u8 = 0xfe;
const HEADER_VALUE: u8 = 0xff;

/// Everything of a record but its data.
pub struct Envelope {
    cursor: Cursor,
    timestamp_micros: u64,
    fields: SmallVec<[u8; 48]>,
}

impl Envelope {
    #[inline(always)]
    pub fn of(record: &hublog::Record) -> Self {
        let mut envelope = Self::of_lone_topic(record);
        envelope.complete(record);
        envelope
    }

    /// It has no fields unless the record has nothing but a short topic. This takes no call, and leaves no small stores
    /// that would stall the envelope's next move.
    #[inline(always)]
    fn of_lone_topic(record: &hublog::Record) -> Self {
        let topic = record.only_topic_within().filter(|(bytes, end)| bytes[..*end].is_ascii());
        let (bytes, end) = topic.unwrap_or((&[0; _], 0));
        let fields = SmallVec::from_buf_and_len(*bytes, end);
        Self { cursor: record.cursor(), timestamp_micros: record.timestamp_micros(), fields }
    }

    #[inline(always)]
    fn complete(&mut self, record: &hublog::Record) {
        if self.fields.is_empty() {
            self.push_fields(record);
        }
    }

    #[inline(never)]
    fn push_fields(&mut self, record: &hublog::Record) {
        let mut topics = record.topics();
        self.fields.extend_from_slice(topics.next().unwrap_or_default().as_bytes());
        topics.for_each(|topic| self.push(TOPIC, topic));
        record.id().into_iter().for_each(|id| self.push(ID, id));
        if record.is_routed() {
            let route = [(KEY, record.key()), (TO, record.to()), (BROADCAST, record.is_broadcast().then_some(""))];
            route.into_iter().filter_map(|(tag, text)| Some((tag, text?))).for_each(|(tag, text)| self.push(tag, text));
        }
        for (name, value) in record.headers() {
            self.push(HEADER_NAME, name);
            self.push(HEADER_VALUE, value);
        }
    }

    #[inline]
    fn push(&mut self, tag: u8, text: &str) {
        self.fields.push(tag);
        self.fields.extend_from_slice(text.as_bytes());
    }

    fn texts(&self, tag: u8) -> impl Iterator<Item = &str> {
        self.fields.chunk_by(|_, &next| next < KEY).filter_map(move |field| {
            let text = if tag == TOPIC && field[0] < KEY { field } else { field.strip_prefix(&[tag])? };
            str::from_utf8(text).ok()
        })
    }
}

/// A record whose checksum has been verified. It stays valid after the log is closed, and can be pickled.
#[pyclass(frozen, module = "hublog")]
pub struct Record {
    envelope: Envelope,
    /// The bytes that were appended.
    #[pyo3(get)]
    pub data: Py<PyBytes>,
}

impl Record {
    #[inline]
    pub fn new(py: Python<'_>, envelope: Envelope, data: &[u8]) -> Self {
        Self { envelope, data: PyBytes::new(py, data).unbind() }
    }

    #[inline(always)]
    pub fn copy(py: Python<'_>, record: &hublog::Record) -> Self {
        Self::new(py, Envelope::of(record), record.data())
    }

    /// The next of a reader's records. Each is completed in its place in the queue, which saves moving it twice.
    #[inline(always)]
    pub fn next_of(py: Python<'_>, reader: &mut ReadAhead<Self>) -> hublog::Result<Option<Self>> {
        reader.try_next(
            #[inline(always)]
            |record| Self { data: PyBytes::new(py, record.data()).unbind(), envelope: Envelope::of_lone_topic(record) },
            |record, copy| copy.envelope.complete(record),
        )
    }

    pub fn data_bytes(&self, py: Python<'_>) -> usize {
        self.data.as_bytes(py).len()
    }
}

#[pymethods]
impl Record {
    /// The record's place in the log's order.
    #[getter]
    pub fn offset(&self) -> u64 {
        self.envelope.cursor.offset().saturating_sub(1)
    }

    /// The position just after this record. Pass it as `after` to resume.
    #[getter]
    fn cursor(&self) -> String {
        self.envelope.cursor.to_string()
    }

    /// When the record was appended, in UTC. It never decreases along the log.
    #[getter]
    fn timestamp(&self) -> SystemTime {
        UNIX_EPOCH + Duration::from_micros(self.envelope.timestamp_micros)
    }

    /// The first topic.
    #[getter]
    pub fn topic(&self) -> &str {
        self.envelope.texts(TOPIC).next().unwrap_or_default()
    }

    /// Every topic, in the order given.
    #[getter]
    fn topics(&self) -> Vec<&str> {
        self.envelope.texts(TOPIC).collect()
    }

    /// The producer's id, if it gave one.
    #[getter]
    fn id(&self) -> Option<&str> {
        self.envelope.texts(ID).next()
    }

    /// The headers, as a new dict.
    #[getter]
    fn headers<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        self.envelope.texts(HEADER_NAME).zip(self.envelope.texts(HEADER_VALUE)).into_py_dict(py)
    }

    /// The key that groups route it by, if it has one.
    #[getter]
    fn key(&self) -> Option<&str> {
        self.envelope.texts(KEY).next()
    }

    /// The member that it was addressed to, if any.
    #[getter]
    fn to(&self) -> Option<&str> {
        self.envelope.texts(TO).next()
    }

    /// Whether it was sent to every member of every group.
    #[getter]
    fn broadcast(&self) -> bool {
        self.envelope.texts(BROADCAST).next().is_some()
    }

    fn __eq__(&self, other: &Self) -> bool {
        self.envelope.cursor == other.envelope.cursor
    }

    fn __hash__(&self) -> u64 {
        self.envelope.cursor.offset()
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        let data = self.data.as_bytes(py);
        let shown = PyBytes::new(py, &data[..data.len().min(SHOWN_BYTES)]);
        let rest = if data.len() > SHOWN_BYTES { format!("... ({} bytes)", data.len()) } else { String::new() };
        let id = self.id().map(|id| format!(" id={:?}", PyString::new(py, id))).unwrap_or_default();
        let topics = self.topics().into_pyobject(py)?;
        Ok(format!("<hublog.Record offset={} topics={topics:?}{id} data={shown:?}{rest}>", self.offset()))
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let parts = (self.cursor(), self.envelope.timestamp_micros, &self.envelope.fields[..], &self.data);
        (py.get_type::<Self>().getattr("_unpickle")?, parts).into_pyobject(py)
    }

    #[classmethod]
    fn _unpickle(
        _class: &Bound<'_, pyo3::types::PyType>,
        cursor: Arg<'_, '_>,
        timestamp_micros: u64,
        fields: &[u8],
        data: Py<PyBytes>,
    ) -> PyResult<Self> {
        let cursor = values::cursor("cursor", cursor)?;
        Ok(Self { envelope: Envelope { cursor, timestamp_micros, fields: fields.into() }, data })
    }
}
