//! The judge's verdict on a batch, and what that means to its caller.
#![allow(missing_docs)]

use super::Doors;
use crate::batch::Preconditions;
use crate::error::quoted;
use crate::format::codec::{Decoder, Encoder};
use crate::store::epochs::Epochs;
use crate::{Appended, Duplicate, Error, ErrorKind, Result};

/// What became of a request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Its records have the offsets from here on.
    Written {
        first: u64,
    },
    /// Its records but for these have the offsets from here on.
    Thinned {
        first: u64,
        duplicates: Vec<Duplicate>,
    },
    /// Its only record repeats this one.
    Duplicate {
        offset: u64,
    },
    /// The topic's latest record is another.
    LastDiffers {
        latest: Option<u64>,
    },
    /// The latest put of the key with this number among the conditions is another. Numbers past the keys' are those of
    /// `unique` messages, whose id that record has under other topics.
    KeyDiffers {
        key: u32,
        latest: Option<u64>,
    },
    Trimmed {
        floor: u64,
    },
    /// The settings, the floor, a pin or an idle topic changed since the request was made, or its time has not come.
    Outdated,
    Malformed,
    /// The batch's topic with this number has ended, or has another writer. Its name would outlast an erasure here.
    Closed {
        topic: u32,
        is_held: bool,
    },
    /// Its conditions take a look at the archive, which failed.
    Unanswerable,
}

impl Outcome {
    pub fn encode<'a>(&self, out: &'a mut Encoder) -> &'a mut Encoder {
        match *self {
            Self::Written { first } => out.u8(0).u64(first),
            Self::Duplicate { offset } => out.u8(1).u64(offset),
            Self::LastDiffers { latest } => out.u8(2).option(latest, Encoder::u64),
            Self::KeyDiffers { key, latest } => out.u8(3).u32(key).option(latest, Encoder::u64),
            Self::Trimmed { floor } => out.u8(4).u64(floor),
            Self::Outdated => out.u8(5),
            Self::Malformed => out.u8(6),
            Self::Unanswerable => out.u8(9),
            Self::Closed { topic, is_held } => out.u8(8).u32(topic).flag(is_held),
            Self::Thinned { first, ref duplicates } => {
                out.u8(7).u64(first).list(duplicates, |out, it| out.u32(it.index as u32).u64(it.offset))
            }
        }
    }

    pub fn decode(from: &mut Decoder<'_>) -> Option<Self> {
        Some(match from.u8()? {
            0 => Self::Written { first: from.u64()? },
            1 => Self::Duplicate { offset: from.u64()? },
            2 => Self::LastDiffers { latest: from.option(Decoder::u64)? },
            3 => Self::KeyDiffers { key: from.u32()?, latest: from.option(Decoder::u64)? },
            4 => Self::Trimmed { floor: from.u64()? },
            5 => Self::Outdated,
            6 => Self::Malformed,
            7 => Self::Thinned {
                first: from.u64()?,
                duplicates: from.list(|from| Some(Duplicate { index: from.u32()? as usize, offset: from.u64()? }))?,
            },
            8 => Self::Closed { topic: from.u32()?, is_held: from.flag()? },
            9 => Self::Unanswerable,
            _ => return None,
        })
    }

    /// The answer to a batch of `count` records with these conditions.
    pub(crate) fn answer(
        self,
        count: u32,
        asked: Option<&Preconditions>,
        doors: Option<&Doors>,
        epochs: &Epochs,
    ) -> Result<Appended> {
        let refusal = match self {
            Self::Written { first } => return Ok((first..first + u64::from(count)).into()),
            Self::Duplicate { offset } => {
                return Ok(Appended { written: offset..offset, duplicates: vec![Duplicate { index: 0, offset }] });
            }
            Self::Thinned { first, duplicates } => {
                let written = first..first + u64::from(count).saturating_sub(duplicates.len() as u64);
                return Ok(Appended { written, duplicates });
            }
            Self::LastDiffers { latest } => (asked.and_then(|asked| asked.last.as_ref()))
                .map(|(topic, expected)| conflict("record", topic.as_bytes(), latest, *expected)),
            Self::KeyDiffers { key, latest } => asked.and_then(|asked| match asked.keys.get(key as usize) {
                Some((key, expected)) => Some(conflict("put", &key[1..], latest, *expected)),
                None => Some(asked.unique.get(key as usize - asked.keys.len())?.conflict(latest)),
            }),
            Self::Trimmed { floor } => {
                asked.and_then(|asked| asked.retained).map(|wanted| Error::trimmed(wanted, epochs.cursor_before(floor)))
            }
            Self::Outdated => Some(Error::new(ErrorKind::Conflict, "another node came first; try again")),
            Self::Closed { topic, is_held } => Some(Doors::error(doors, topic, is_held)),
            Self::Unanswerable => {
                let message =
                    "the leader cannot read the archive, which this append's conditions need; try again later";
                Some(Error::new(ErrorKind::Unavailable, message))
            }
            Self::Malformed => None,
        };
        let not_understood = "the leader does not understand this append, and stored none of it; upgrade every node";
        Err(refusal.unwrap_or_else(|| Error::new(ErrorKind::Incompatible, not_understood)))
    }
}

fn conflict(what: &str, name: &[u8], latest: Option<u64>, expected: Option<u64>) -> Error {
    let [latest, expected] =
        [latest, expected].map(|offset| offset.map_or("none".to_owned(), |offset| format!("offset {offset}")));
    let name = quoted(&String::from_utf8_lossy(name));
    let message = format!("the latest {what} of {name} is {latest}, not {expected}; read it and try again");
    Error::new(ErrorKind::Conflict, message)
}
