//! One key, topic or change to either as one line of output.

use std::collections::BTreeMap;
use std::io::{self, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hublog::{Change, ChangeKind, Cursor, Entry, Listing, Topic};
use serde::Serialize;

use super::{Escaped, write_json_line};
use crate::failure::Failure;
use crate::values::format_time;

/// What is listed and watched.
pub trait Item {
    fn name(&self) -> &str;

    /// The text column after the name.
    fn value(&self) -> Option<&[u8]>;

    /// Text columns between those two.
    fn details(&self) -> Vec<String> {
        Vec::new()
    }

    /// Its JSON fields. A deletion has `null` for those that went with it.
    fn json(&self, exists: bool) -> impl Serialize;
}

#[derive(Clone, Copy)]
pub enum ItemFormat {
    /// Columns between tabs. Always escaped, so that no name or value can pass for another line.
    Text,
    Json,
}

#[derive(Serialize)]
struct ItemJson<'a, T> {
    #[serde(flatten)]
    item: T,
    #[serde(skip_serializing_if = "Option::is_none")]
    cursor: Option<&'a str>,
}

#[derive(Serialize)]
struct ChangeJson<T> {
    kind: &'static str,
    #[serde(flatten)]
    item: Option<T>,
    reason: Option<&'static str>,
    before: Option<String>,
    cursor: Option<String>,
}

impl ItemFormat {
    pub fn new(is_json: bool) -> Self {
        if is_json { Self::Json } else { Self::Text }
    }

    pub fn write_listing<T: Item>(self, output: &mut impl Write, mut listing: Listing<T>) -> Result<(), Failure> {
        let cursor = listing.cursor().to_string();
        listing.try_for_each(|item| Ok(self.write_item(output, &item?, Some(&cursor))?))
    }

    pub fn write_item(self, output: &mut impl Write, item: &impl Item, cursor: Option<&str>) -> io::Result<()> {
        match self {
            Self::Text => write_item_columns(output, item, item.value()),
            Self::Json => write_json_line(output, &ItemJson { item: item.json(true), cursor }),
        }
    }

    pub fn write_change<T: Item>(self, output: &mut impl Write, change: &Change<T>) -> io::Result<()> {
        let text = |cursor: Option<Cursor>| cursor.map(|cursor| cursor.to_string());
        let (kind, reason, cursor) =
            (change.kind.name(), change.reason.map(|reason| reason.name()), text(change.cursor));
        if let Self::Json = self {
            let item = change.item.as_ref().map(|item| item.json(change.kind != ChangeKind::Deleted));
            return write_json_line(output, &ChangeJson { kind, item, reason, before: text(change.before), cursor });
        }
        write!(output, "{kind}\t{}", cursor.as_deref().unwrap_or("-"))?;
        let Some(item) = &change.item else { return writeln!(output) };
        output.write_all(b"\t")?;
        write_item_columns(output, item, reason.map(str::as_bytes).or(item.value()))
    }
}

fn write_item_columns(output: &mut impl Write, item: &impl Item, last: Option<&[u8]>) -> io::Result<()> {
    let details = item.details();
    write_columns(output, [item.name().as_bytes()].into_iter().chain(details.iter().map(String::as_bytes)).chain(last))
}

pub fn write_columns<'a>(output: &mut impl Write, columns: impl IntoIterator<Item = &'a [u8]>) -> io::Result<()> {
    let escaped: Vec<_> = columns.into_iter().map(|bytes| Escaped(bytes).to_string().replace('\t', "\\t")).collect();
    writeln!(output, "{}", escaped.join("\t"))
}

#[derive(Serialize)]
struct EntryJson<'a> {
    key: &'a str,
    #[serde(flatten)]
    value: ValueJson<'a>,
    offset: u64,
}

#[derive(Serialize)]
#[serde(untagged)]
enum ValueJson<'a> {
    Text { value: Option<&'a str> },
    Binary { value_base64: String },
}

impl Item for Entry {
    fn name(&self) -> &str {
        &self.key
    }

    fn value(&self) -> Option<&[u8]> {
        Some(&self.value)
    }

    fn json(&self, exists: bool) -> impl Serialize {
        let value = match str::from_utf8(&self.value) {
            Ok(text) => ValueJson::Text { value: exists.then_some(text) },
            Err(_) => ValueJson::Binary { value_base64: STANDARD.encode(&self.value) },
        };
        EntryJson { key: &self.key, value, offset: self.offset }
    }
}

#[derive(Serialize)]
struct TopicJson<'a> {
    name: &'a str,
    metadata: Option<BTreeMap<&'a str, &'a str>>,
    created_at: Option<String>,
    first_offset: Option<u64>,
    last_offset: Option<u64>,
    ended: bool,
    end_reason: Option<&'a str>,
    expires_at: Option<String>,
}

impl Item for Topic {
    fn name(&self) -> &str {
        &self.name
    }

    fn value(&self) -> Option<&[u8]> {
        None
    }

    fn details(&self) -> Vec<String> {
        let ended =
            self.ended.as_ref().map(|end| end.reason.as_ref().map_or("ended".into(), |it| format!("ended: {it}")));
        ended.into_iter().chain(self.expires_at.map(|time| format!("expires {}", format_time(time)))).collect()
    }

    fn json(&self, exists: bool) -> impl Serialize {
        TopicJson {
            name: &self.name,
            metadata: exists.then(|| self.metadata.iter().map(|(name, value)| (&**name, &**value)).collect()),
            created_at: exists.then(|| format_time(self.created_at)),
            first_offset: self.first_offset,
            last_offset: self.last_offset,
            ended: self.ended.is_some(),
            end_reason: self.ended.as_ref().and_then(|end| end.reason.as_deref()),
            expires_at: self.expires_at.map(format_time),
        }
    }
}
