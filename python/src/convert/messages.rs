//! The arguments of `append` and `append_batch`, as a [`Batch`].

use std::cell::Cell;

use hublog::{Appended, Batch, Conditions, Error, ErrorKind, Message, limits};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyDict, PyMapping, PyMemoryView, PyRange, PyString, PyTuple, PyType};
use smallvec::SmallVec;

use super::values::{Given, count, flag, one_or_many, text, unless_none};
use super::{Arg, changes};
use crate::errors::{engine, invalid, raise, wrong_type};

/// Up to so many headers take no allocation.
const USUAL_PAIRS: usize = 8;

thread_local!(static SPARE_BATCH: Cell<Option<Box<Batch>>> = const { Cell::new(None) });

/// Lends an empty batch that keeps its memory between calls. A nested call gets one of its own.
#[inline]
pub fn with_batch<T>(work: impl FnOnce(&mut Batch) -> T) -> T {
    let mut batch = SPARE_BATCH.try_with(Cell::take).ok().flatten().unwrap_or_default();
    let result = work(&mut batch);
    batch.clear_to_rest();
    let _ = SPARE_BATCH.try_with(|spare| spare.set(Some(batch)));
    result
}

/// One record's arguments, not yet checked.
pub struct Draft<'a, 'py> {
    pub topics: Arg<'a, 'py>,
    pub data: Arg<'a, 'py>,
    pub id: Option<Arg<'a, 'py>>,
    pub headers: Option<Arg<'a, 'py>>,
}

/// How groups are to route a record.
#[derive(Clone, Copy, Default)]
pub struct Route<'a> {
    key: Option<&'a str>,
    to: Option<&'a str>,
    broadcast: bool,
}

impl<'a> Route<'a> {
    pub fn new(key: Option<Arg<'a, '_>>, to: Option<Arg<'a, '_>>, broadcast: bool) -> PyResult<Self> {
        let (key, to) = (key.map(|key| text("key", key)).transpose()?, to.map(|to| text("to", to)).transpose()?);
        Ok(Self { key, to, broadcast })
    }

    #[inline]
    fn apply(self, message: Message<'a>) -> Message<'a> {
        message.key(self.key).to(self.to).broadcast(self.broadcast)
    }
}

impl Draft<'_, '_> {
    #[inline]
    pub fn push(&self, batch: &mut Batch, conditions: Conditions) -> PyResult<()> {
        self.push_routed(batch, conditions, Route::default())
    }

    #[inline]
    pub fn push_routed(&self, batch: &mut Batch, conditions: Conditions, route: Route<'_>) -> PyResult<()> {
        self.with_message(route, |message| batch.push_with(message, conditions))
    }

    /// Checks the arguments, and lends the message that they make.
    #[inline]
    pub fn with_message<T>(
        &self,
        route: Route<'_>,
        work: impl FnOnce(&Message<'_>) -> hublog::Result<T>,
    ) -> PyResult<T> {
        with_bytes("data", self.data, |data| {
            let (py, id) = (self.data.py(), self.id.map(|id| text("id", id)).transpose()?);
            let (objects, topics);
            let message = if self.topics.is_exact_instance_of::<PyString>() {
                Message::new(text("a topic", self.topics)?, data)
            } else {
                objects = one_or_many("topics", self.topics)?;
                topics = objects.iter().map(|topic| text("a topic", topic)).collect::<PyResult<Vec<_>>>()?;
                Message::with_topics(&topics, data)
            };
            let message = route.apply(message.id(id));
            if self.headers.is_none() {
                return engine(py, || work(&message));
            }
            with_pairs("headers", self.headers, |headers| engine(py, || work(&message.headers(headers))))
        })
    }

    /// After the record, adds the end of its first topic if `end` asks for that, and tells whether it has.
    #[inline]
    pub fn push_end(&self, batch: &mut Batch, end: Option<Arg<'_, '_>>) -> PyResult<bool> {
        if !flag("end", end)? {
            return Ok(false);
        }
        let topics = one_or_many("topics", self.topics)?;
        let first = topics.first().map_or(Ok(""), |topic| text("a topic", topic))?;
        engine(self.data.py(), || batch.end_topic(first, None)).map(|()| true)
    }
}

/// That of a batch's first record, which may be a duplicate.
pub fn first_offset(appended: Appended) -> u64 {
    appended.offsets().next().unwrap_or(appended.written().start)
}

/// Lends the bytes of anything bytes-like, or of a str.
#[inline]
pub fn with_bytes<T>(what: &str, value: Arg<'_, '_>, work: impl FnOnce(&[u8]) -> PyResult<T>) -> PyResult<T> {
    let copied;
    work(if let Ok(bytes) = value.cast_exact::<PyBytes>() {
        bytes.as_bytes()
    } else if value.is_instance_of::<PyString>() {
        text(what, value)?.as_bytes()
    } else {
        copied = copy_buffer(what, value)?;
        copied.as_bytes()
    })
}

/// Lends the names and values of a mapping.
pub fn with_pairs<T>(
    what: &str,
    mapping: Option<Arg<'_, '_>>,
    work: impl FnOnce(&[(&str, &str)]) -> PyResult<T>,
) -> PyResult<T> {
    let Some(mapping) = mapping else { return work(&[]) };
    let mut items = SmallVec::<[(Bound<'_, PyAny>, Bound<'_, PyAny>); USUAL_PAIRS]>::new();
    // A subclass may have an `items` of its own.
    if let Ok(dict) = mapping.cast_exact::<PyDict>() {
        dict.iter().for_each(|item| items.push(item));
    } else {
        let mapping = mapping.cast::<PyMapping>().map_err(|_| wrong_type(what, "a mapping of str to str", mapping))?;
        items = mapping.items()?.extract::<Vec<_>>()?.into();
    }
    let (a_name, a_value) =
        if what == "headers" { ("a header's name", "a header's value") } else { ("a name", "a value") };
    let mut pairs = SmallVec::<[_; USUAL_PAIRS]>::new();
    for (name, value) in &items {
        pairs.push((text(a_name, name)?, text(a_value, value)?));
    }
    work(&pairs)
}

/// No condition, or the offset to expect, which may be none.
#[inline]
pub fn expectation(what: &str, given: &Given<'_>) -> PyResult<Option<Option<u64>>> {
    given.0.as_ref().map(|expected| unless_none(expected).map(|offset| count(what, offset)).transpose()).transpose()
}

#[inline]
fn uniqueness(unique: Option<Arg<'_, '_>>) -> PyResult<Conditions> {
    let Some(unique) = unique else { return Ok(Conditions::new()) };
    if !unique.is_instance_of::<PyString>() {
        let is_unique = unique.extract().map_err(|_| wrong_type("unique", "a bool or \"topic\"", unique))?;
        return Ok(Conditions::new().unique(is_unique));
    }
    match text("unique", unique)? {
        "topic" => Ok(Conditions::new().unique_in_topic()),
        other => Err(invalid(unique.py(), format!("unique must be a bool or \"topic\", not \"{other:.40}\""))),
    }
}

#[inline]
pub fn conditions(unique: Option<Arg<'_, '_>>, expect_last: &Given<'_>) -> PyResult<Conditions> {
    let conditions = uniqueness(unique)?;
    Ok(expectation("expect_last", expect_last)?.into_iter().fold(conditions, Conditions::expect_last))
}

pub fn push_all(batch: &mut Batch, messages: Arg<'_, '_>) -> PyResult<()> {
    static MESSAGE: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    let py = messages.py();
    for item in messages.try_iter().map_err(|_| wrong_type("messages", "an iterable", messages))? {
        let item = item?;
        if let Some(pair) = item.cast::<PyTuple>().ok().filter(|pair| pair.len() == 2) {
            let (topics, data) = (pair.get_borrowed_item(0)?, pair.get_borrowed_item(1)?);
            Draft { topics: &topics, data: &data, id: None, headers: None }.push(batch, Conditions::new())?;
        } else if item.is_instance(MESSAGE.import(py, "hublog._message", "Message")?)? {
            let (topics, data) = (&item.getattr(intern!(py, "topics"))?, &item.getattr(intern!(py, "data"))?);
            let (id, headers) = (item.getattr(intern!(py, "id"))?, item.getattr(intern!(py, "headers"))?);
            let (key, to) = (item.getattr(intern!(py, "key"))?, item.getattr(intern!(py, "to"))?);
            let broadcast = flag("broadcast", unless_none(&item.getattr(intern!(py, "broadcast"))?))?;
            let draft = Draft { topics, data, id: unless_none(&id), headers: unless_none(&headers) };
            let conditions = uniqueness(unless_none(&item.getattr(intern!(py, "unique"))?))?;
            draft.push_routed(batch, conditions, Route::new(unless_none(&key), unless_none(&to), broadcast)?)?;
        } else {
            changes::push(batch, &item)?;
        }
    }
    Ok(())
}

pub fn range(py: Python<'_>, offsets: std::ops::Range<u64>) -> PyResult<Bound<'_, PyAny>> {
    py.get_type::<PyRange>().call1((offsets.start, offsets.end))
}

pub fn appended(py: Python<'_>, appended: Appended) -> PyResult<Bound<'_, PyAny>> {
    let (offsets, written) = (appended.offsets().collect::<Vec<_>>(), appended.written());
    let duplicates: Vec<_> = appended.duplicates().iter().map(|duplicate| duplicate.index).collect();
    py.import("hublog._appended")?.call_method1("Appended", (offsets, duplicates, written.start, written.end))
}

/// The stable ABI of Python 3.10 has no access to buffers, so other types than `bytes` cost a copy.
fn copy_buffer<'py>(what: &str, data: Arg<'_, 'py>) -> PyResult<Bound<'py, PyBytes>> {
    let py = data.py();
    let view = PyMemoryView::from(data).map_err(|_| wrong_type(what, "bytes-like or a str", data))?;
    let (size_bytes, limit) = (view.getattr(intern!(py, "nbytes"))?.extract::<usize>()?, limits::MAX_APPEND_BYTES);
    if size_bytes > limit {
        let message = format!("bytes of data in an append: {size_bytes} is over the limit of {limit}; use less");
        return Err(raise(py, &Error::new(ErrorKind::TooLarge, message)));
    }
    Ok(view.call_method0(intern!(py, "tobytes"))?.cast_into()?)
}
