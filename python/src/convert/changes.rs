//! What a batch holds beside records: changes of keys, of scheduled messages and of topics.

use hublog::{Batch, Delete, Put, life};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyType;

use super::Arg;
use super::messages::{expectation, with_bytes};
use super::values::{duration, flag, owned_text, text, time, unless_none};
use crate::errors::{engine, wrong_type};

type Push = fn(&mut Batch, Arg<'_, '_>) -> PyResult<()>;

const KINDS: [(&str, Push); 6] = [
    ("Put", push_put),
    ("Delete", push_delete),
    ("Schedule", crate::scheduling::push_item),
    ("Unschedule", push_unschedule),
    ("EndTopic", push_end),
    ("ExpireTopic", push_expiry),
];

pub fn push(batch: &mut Batch, item: Arg<'_, '_>) -> PyResult<()> {
    static CLASSES: [PyOnceLock<Py<PyType>>; KINDS.len()] = [const { PyOnceLock::new() }; KINDS.len()];
    for ((name, push), class) in KINDS.iter().zip(&CLASSES) {
        if item.is_instance(class.import(item.py(), "hublog._message", name)?)? {
            return push(batch, item);
        }
    }
    Err(wrong_type("each message", "a (topic, data) tuple, a Message, or a change such as a Put", item))
}

fn expected(change: Arg<'_, '_>) -> PyResult<impl Iterator<Item = Option<u64>> + use<>> {
    Ok(expectation("expect", &change.getattr(intern!(change.py(), "expect"))?.extract()?)?.into_iter())
}

fn push_put(batch: &mut Batch, put: Arg<'_, '_>) -> PyResult<()> {
    let py = put.py();
    let key = put.getattr(intern!(py, "key"))?;
    let (key, expect) = (text("key", &key)?, expected(put)?);
    let ttl = unless_none(&put.getattr(intern!(py, "ttl"))?).map(|ttl| duration("ttl", ttl)).transpose()?;
    let ephemeral = flag("ephemeral", unless_none(&put.getattr(intern!(py, "ephemeral"))?))?;
    with_bytes("value", &put.getattr(intern!(py, "value"))?, |value| {
        engine(py, || batch.put(&expect.fold(Put::new(key, value).ttl(ttl).ephemeral(ephemeral), Put::expect)))
    })
}

fn push_delete(batch: &mut Batch, delete: Arg<'_, '_>) -> PyResult<()> {
    let key = delete.getattr(intern!(delete.py(), "key"))?;
    let (key, expect) = (text("key", &key)?, expected(delete)?);
    engine(delete.py(), || batch.delete(&expect.fold(Delete::new(key), Delete::expect)))
}

fn push_unschedule(batch: &mut Batch, item: Arg<'_, '_>) -> PyResult<()> {
    let name = item.getattr("name")?;
    let name = text("name", &name)?;
    engine(item.py(), || batch.unschedule(name))
}

fn push_end(batch: &mut Batch, end: Arg<'_, '_>) -> PyResult<()> {
    let (name, reason) = (end.getattr("name")?, owned_text("reason", unless_none(&end.getattr("reason")?))?);
    let name = text("name", &name)?;
    engine(end.py(), || batch.end_topic(name, reason.as_deref()))
}

fn push_expiry(batch: &mut Batch, item: Arg<'_, '_>) -> PyResult<()> {
    let (py, name) = (item.py(), item.getattr("name")?);
    let span = |what| unless_none(&item.getattr(what)?).map(|span| duration(what, span)).transpose();
    let (after, idle) = (span("after")?, span("idle")?);
    let at = unless_none(&item.getattr("at")?).map(|at| time("at", at)).transpose()?;
    let name = text("name", &name)?;
    engine(py, || batch.expire_topic(name, life::required_expiry(after, at, idle)?))
}
