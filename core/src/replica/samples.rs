//! Batches such as the engine makes from what it reads, for the cluster's simulator, which has no log to read.

use crate::format::keyed::{self, Draft, Reason, namespace};
use crate::format::life::RulesHead;
use crate::{Batch, Erasure, Keep, Message, Result, Scope};

fn with_rules_head(mut batch: Batch) -> Result<Batch> {
    batch.push_keyed(&Draft::put(RulesHead::KEY, &RulesHead::default().encode()), None).map(|()| batch)
}

/// Two records, of which the first has `name` in its key.
pub fn rule(topic: &str, keep: Keep, name: &str) -> Result<Batch> {
    let (key, mut batch) = ([Scope::Topic(topic.into()).key_prefix(), name.into()].concat(), Batch::new());
    batch.push_keyed(&Draft::put(&key, &Keep::encode(Some(keep))), None)?;
    with_rules_head(batch)
}

/// Three records, of which the second has `name` in its key.
pub fn erasure(topic: &str, name: &str) -> Result<Batch> {
    let (declaration, mut batch) = (keyed::key(namespace::TOPIC, topic.as_bytes()), Batch::of_engine());
    batch.push_keyed(&Draft { hides: true, ..Draft::delete(&declaration, Reason::Deleted) }, None)?;
    let key = keyed::key(namespace::ERASURE, name.as_bytes());
    batch.push_keyed(&Draft::put(&key, &Erasure::new().topic(topic).encode()), None)?;
    with_rules_head(batch)
}

/// Two records: the message that was scheduled at this offset, and the delete of its key.
pub fn delivery(message: &Message<'_>, name: &str, offset: u64, due_micros: u64) -> Result<Batch> {
    let (key, mut batch) = (keyed::key(namespace::SCHEDULED, name.as_bytes()), Batch::new());
    batch.push(message)?;
    batch.push_keyed(&Draft::delete(&key, Reason::Expired), Some(Some(offset)))?;
    batch.require_time(due_micros);
    Ok(batch)
}
