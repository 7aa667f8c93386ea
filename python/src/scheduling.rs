//! Scheduled messages: the arguments of `schedule`, and the items of `scheduled`.

use std::time::Duration;

use hublog::{Batch, Scheduled, scheduling};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict};

use crate::convert::Arg;
use crate::convert::messages::{self, Draft, Route};
use crate::convert::reports::{Report, report};
use crate::convert::values::{self, duration, flag, text, time, unless_none};
use crate::errors::engine;
use crate::jobs::Item;

const OPTIONS: [&str; 8] = ["at", "name", "id", "headers", "key", "to", "broadcast", "timeout"];

/// Builds the batch of a `schedule`, which is then written as an append is. Returns the name too.
pub fn schedule<'py, T>(
    topics: Arg<'_, 'py>,
    data: Arg<'_, 'py>,
    delay: Option<Arg<'_, 'py>>,
    options: Option<&Bound<'py, PyDict>>,
    write: impl FnOnce(&mut Batch, Option<Duration>) -> PyResult<T>,
) -> PyResult<(String, T)> {
    let options = values::keywords(options, &OPTIONS)?;
    let given = |wanted| options.iter().find(|(name, _)| *name == wanted).and_then(|(_, value)| unless_none(value));
    let [options @ .., timeout] = OPTIONS.map(given);
    messages::with_batch(|batch| {
        Ok((push(batch, topics, data, delay, options)?, write(batch, values::timeout(timeout)?)?))
    })
}

/// Adds a `hublog.Schedule`.
pub fn push_item(batch: &mut Batch, item: Arg<'_, '_>) -> PyResult<()> {
    let [topics, data, delay] = ["topics", "data", "delay"].map(|field| item.getattr(field));
    let options = OPTIONS[..OPTIONS.len() - 1].iter().map(|field| item.getattr(field)).collect::<PyResult<Vec<_>>>()?;
    let options = std::array::from_fn(|index| unless_none(&options[index]));
    push(batch, &topics?, &data?, unless_none(&delay?), options).map(drop)
}

fn push<'py>(
    batch: &mut Batch,
    topics: Arg<'_, 'py>,
    data: Arg<'_, 'py>,
    delay: Option<Arg<'_, 'py>>,
    [at, name, id, headers, key, to, broadcast]: [Option<Arg<'_, 'py>>; OPTIONS.len() - 1],
) -> PyResult<String> {
    let (delay, at) = (delay.map(|it| duration("delay", it)).transpose()?, at.map(|it| time("at", it)).transpose()?);
    let when = engine(data.py(), || scheduling::when(delay, at))?;
    let name = name.map(|name| text("name", name)).transpose()?;
    let route = Route::new(key, to, flag("broadcast", broadcast)?)?;
    Draft { topics, data, id, headers }.with_message(route, |message| batch.schedule(message, when, name))
}

impl Item for Scheduled {
    fn convert(py: Python<'_>, message: Self) -> Report<'_> {
        report!(
            py,
            Scheduled {
                name: message.name,
                at: message.at,
                topics: message.topics,
                data: message.data,
                id: message.id,
                headers: message.headers.into_py_dict(py)?,
                key: message.key,
                to: message.to,
                broadcast: message.is_broadcast,
            }
        )
    }
}
