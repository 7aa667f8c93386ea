//! Records that JavaScript has laid out in a buffer (`lib/stage.js`), on their way into a batch.

use hublog::{Batch, Conditions, Delete, Message, Put, Result, life, scheduling};

use crate::arguments::{duration, time, whole_or_none, with};
use crate::fields::{self, BROADCAST, DATA, HEADER, ID, KEY, TO, TOPIC, UNIQUE};

// What an item is, by the tag of its first field. A record's is `TOPIC`.
const CHANGE: u32 = 1;
const SCHEDULE: u32 = 2;
const UNSCHEDULE: u32 = 3;
const END: u32 = 4;
const EXPIRY: u32 = 5;

pub fn decode(mut staged: &[u8], conditions: Conditions, batch: &mut Batch) -> Result<()> {
    // These stay empty, and so unallocated, for a record with one topic and no headers.
    let (mut topics, mut headers) = (Vec::new(), Vec::new());
    while !staged.is_empty() {
        let mut schedule = None;
        let first_topic = match fields::take(&mut staged)? {
            (TOPIC, topic) => text(topic)?,
            (SCHEDULE, name) => {
                let [delay_ms, at] = take_numbers(&mut staged)?;
                schedule = Some((scheduling::when(delay_ms.map(duration), at.map(time))?, text(name)?));
                take_text(&mut staged, TOPIC)?
            }
            (item, name) => {
                decode_other(item, text(name)?, &mut staged, batch)?;
                continue;
            }
        };
        let (mut id, mut key, mut to, mut broadcast) = (None, None, None, false);
        let mut conditions = conditions;
        topics.clear();
        headers.clear();
        let data = loop {
            match fields::take(&mut staged)? {
                (DATA, data) => break data,
                (ID, bytes) => id = Some(text(bytes)?),
                (KEY, bytes) => key = Some(text(bytes)?),
                (TO, bytes) => to = Some(text(bytes)?),
                (BROADCAST, _) => broadcast = true,
                (UNIQUE, []) => conditions = conditions.unique(true),
                (UNIQUE, _) => conditions = conditions.unique_in_topic(),
                (HEADER, name) => headers.push((text(name)?, take_text(&mut staged, HEADER)?)),
                (_, topic) if topics.is_empty() => topics.extend([first_topic, text(topic)?]),
                (_, topic) => topics.push(text(topic)?),
            }
        };
        let message =
            if topics.is_empty() { Message::new(first_topic, data) } else { Message::with_topics(&topics, data) };
        let message = message.id(id).headers(&headers).key(key).to(to).broadcast(broadcast);
        match schedule {
            None => batch.push_with(&message, conditions)?,
            Some((when, name)) => drop(batch.schedule(&message, when, Some(name))?),
        }
    }
    Ok(())
}

pub fn first_topic(mut staged: &[u8]) -> Result<&str> {
    take_text(&mut staged, TOPIC)
}

fn decode_other(item: u32, name: &str, staged: &mut &[u8], batch: &mut Batch) -> Result<()> {
    match item {
        CHANGE => decode_change(name, staged, batch),
        UNSCHEDULE => batch.unschedule(name),
        END => {
            let (tag, reason) = fields::take(staged)?;
            batch.end_topic(name, Some(text(reason)?).filter(|_| tag == DATA))
        }
        EXPIRY => {
            let [after_ms, at, idle_ms] = take_numbers(staged)?;
            let expiry = life::required_expiry(after_ms.map(duration), at.map(time), idle_ms.map(duration))?;
            batch.expire_topic(name, expiry)
        }
        _ => Err(fields::malformed()),
    }
}

/// After its key, a change has a field of four numbers, and then its value.
fn decode_change(key: &str, staged: &mut &[u8], batch: &mut Batch) -> Result<()> {
    let [is_delete, is_ephemeral, ttl_ms, expect] = take_numbers(staged)?;
    let (_, value) = fields::take(staged)?;
    let expect = expect.map(whole_or_none);
    if is_delete == Some(1.0) {
        return batch.delete(&with(Delete::new(key), expect, Delete::expect));
    }
    let put = Put::new(key, value).ephemeral(is_ephemeral == Some(1.0)).ttl(ttl_ms.map(duration));
    batch.put(&with(put, expect, Put::expect))
}

/// A field of doubles, of which NaN is one that was left out.
fn take_numbers<const N: usize>(staged: &mut &[u8]) -> Result<[Option<f64>; N]> {
    let numbers: [[u8; 8]; N] = fields::take(staged)?.1.as_chunks().0.try_into().map_err(|_| fields::malformed())?;
    Ok(numbers.map(|number| Some(f64::from_le_bytes(number)).filter(|number| !number.is_nan())))
}

#[inline]
fn take_text<'a>(staged: &mut &'a [u8], wanted: u32) -> Result<&'a str> {
    let (tag, bytes) = fields::take(staged)?;
    if tag == wanted { text(bytes) } else { Err(fields::malformed()) }
}

#[inline]
fn text(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).map_err(|_| fields::malformed())
}
