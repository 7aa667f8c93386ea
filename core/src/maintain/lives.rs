//! The changes of keys that delete a topic, set its expiry and see off its writer. Calls and expiry share them.

use std::time::Duration;

use super::{Maintainer, RETRY_AFTER};
use crate::commit::Backpressure;
use crate::format::codec::{Decoder, Encoder};
use crate::format::keyed::{self, Draft, Reason, namespace};
use crate::format::life::{self, Standing};
use crate::format::{Tail, micros};
use crate::index::{KeyRange, Space};
use crate::read::{AsOf, KeyStream, ReadView};
use crate::store::{View, archive};
use crate::sys::clock::Deadline;
use crate::{Batch, Result};

/// Its value is an offset before which idle expiries have been put off for the records of deleted segments, and a time
/// before which that may have been missed.
const ACCOUNTED: &[u8] = &[namespace::EXPIRED, b'i'];
const RENEWALS_PER_BATCH: usize = 256;
const MAX_DELETION_BYTES: usize = 32 << 20;
/// Of an idle expiry whose last record is in an archive that fails.
const MAX_POSTPONEMENT: Duration = Duration::from_secs(60);

pub(crate) fn push_deletion(reads: &ReadView, batch: &mut Batch, topic: &[u8], reason: Reason) -> Result<()> {
    let [declaration, end, expiry, writer] =
        [namespace::TOPIC, namespace::END, namespace::EXPIRY, namespace::WRITER].map(|it| keyed::key(it, topic));
    batch.push_keyed(&Draft { hides: true, ..Draft::delete(&declaration, reason) }, None)?;
    let may_have_ends = reads.control().may_have_ends();
    if may_have_ends {
        batch.push_keyed(&Draft::delete(&end, reason), None)?;
    }
    for key in [expiry].into_iter().chain(may_have_ends.then_some(writer)) {
        if reads.read_key(&key, AsOf::VISIBLE, |_, _| ())?.is_some() {
            batch.push_keyed(&Draft::delete(&key, reason), None)?;
        }
    }
    push_deletion_of_notes(reads, batch, topic, reason)
}

/// Links sort first. Notes that do not fit are left for the topic's next deletion, or an erasure.
fn push_deletion_of_notes(reads: &ReadView, batch: &mut Batch, topic: &[u8], reason: Reason) -> Result<()> {
    let start = life::note_key(topic, &[]);
    if reads.read_key(&start, AsOf::VISIBLE, |_, _| ())?.is_none() {
        return Ok(());
    }
    let (mut notes, _) = KeyStream::of_visible(reads, &start)?;
    while let Some(key) = notes.next_put(reads, |_, put| put.key().unwrap_or_default().to_vec())? {
        match key.get(start.len()..).unwrap_or_default() {
            [] => continue,
            [life::LINK_NOTE, link @ ..] => {
                batch.push_keyed(&Draft::delete(&keyed::key(namespace::LINK, link), reason), None)?;
            }
            _ if batch.size_bytes() > MAX_DELETION_BYTES => return Ok(()),
            _ => {}
        }
        batch.push_keyed(&Draft::delete(&key, reason), None)?;
    }
    batch.push_keyed(&Draft::delete(&start, reason), None)
}

/// The topic is looked at `after` a while, but `not_before` a time. With `idle` it then stays if it has a younger record.
pub(crate) fn push_expiry(
    batch: &mut Batch,
    topic: &[u8],
    after: Duration,
    not_before: u64,
    idle: Option<Duration>,
) -> Result<()> {
    let (key, value) = (keyed::key(namespace::EXPIRY, topic), life::encode_duration(idle));
    batch.push_keyed(&Draft { ttl_micros: Some(micros(after).max(1)), not_before, ..Draft::put(&key, &value) }, None)
}

/// The time at which a topic will have been idle for so long, unless no segment has a record of it. Dropped ones count.
pub(crate) fn idle_at(reads: &ReadView, topic: &[u8], idle: Duration, as_of: u64) -> Result<Option<u64>> {
    let latest = reads.with_view(|view| {
        let latest = reads.last_indexed(view, Space::Topic.key(topic), 0..as_of.min(view.head.tail.offset))?;
        latest.map(|latest| latest.read(reads, |record| record.timestamp())).transpose()
    })?;
    Ok(latest.map(|time| time.saturating_add(micros(idle))))
}

/// The time up to which a topic may have had records that are gone, and that its idle expiry does not know of.
fn doubted_until(reads: &ReadView, boundary: &Tail) -> Result<u64> {
    let stored = reads.read_key(ACCOUNTED, AsOf::VISIBLE, |_, put| Decoder(put.data()).words())?;
    let [accounted_to, missed_until] = stored.flatten().unwrap_or_default();
    Ok(if accounted_to < boundary.offset { boundary.timestamp } else { missed_until })
}

impl Maintainer {
    /// Before the segments up to an offset are deleted, puts off the idle expiries whose last records are in them.
    pub(super) fn renew_idle_expiries(&self, view: &View, end: u64, deadline: &Deadline) -> Result<()> {
        let reads = &*self.reads;
        if view.head.tail.keyed_end == 0
            || !self.committer.leads()
            || KeyStream::of_visible(reads, &[namespace::EXPIRY])?.0.peek().is_none()
        {
            return Ok(());
        }
        // Retention is who answers back-pressure.
        let commit = |batch: &mut Batch| self.committer.commit(batch, deadline, Backpressure::Ignore).map(drop);
        let (mut batch, mut topics) = (Batch::of_engine(), KeyStream::new(KeyRange::under(Space::Topic, Vec::new())));
        reads.with_view(|_| topics.add_segments(reads, view, view.boundary.offset..end))?;
        let doubted_until = doubted_until(reads, &view.boundary)?;
        while let Some(topic) = topics.next(reads)? {
            let key = keyed::key(namespace::EXPIRY, &topic.key);
            let expiry = reads.read_key(&key, AsOf::VISIBLE, |offset, put| {
                Some((offset, life::decode_duration(put.data())?, put.deadline()?))
            })?;
            let Some((offset, idle, looked_at)) = expiry.flatten() else { continue };
            let due = topic.last.read(reads, |record| record.timestamp())?.saturating_add(micros(idle));
            if due > looked_at && idle_at(reads, &topic.key, idle, u64::MAX)? == Some(due) {
                let after = Duration::from_micros(due.saturating_sub(self.store().time().trusted));
                batch.expect_key(key, Some(offset));
                push_expiry(&mut batch, &topic.key, after, 0, Some(idle))?;
            }
            if batch.len() >= RENEWALS_PER_BATCH {
                commit(&mut std::mem::replace(&mut batch, Batch::of_engine()))?;
            }
        }
        batch.push_keyed(&Draft::put(ACCOUNTED, &Encoder::default().words(&[end, doubted_until]).finish()), None)?;
        commit(&mut batch)
    }
}

/// What becomes of a topic whose expiry, with this offset and value, is due.
pub(super) fn push_due(reads: &ReadView, batch: &mut Batch, topic: &[u8], offset: u64, value: &[u8]) -> Result<()> {
    batch.expect_key(keyed::key(namespace::EXPIRY, topic), Some(offset));
    if let Some(idle) = life::decode_duration(value) {
        let (as_of, now) = (reads.visible().tail.offset, reads.store.time().trusted);
        let due = match archive::briefly(|| idle_at(reads, topic, idle, as_of)) {
            Ok(Some(due)) => due,
            Ok(None) => doubted_until(reads, &reads.store.view().boundary)?.saturating_add(micros(idle)),
            // All other deadlines wait behind this one.
            Err(error) if error.is_of_archive() => now + micros(idle.clamp(RETRY_AFTER, MAX_POSTPONEMENT)),
            Err(error) => return Err(error),
        };
        if due > now {
            return push_expiry(batch, topic, Duration::from_micros(due - now), 0, Some(idle));
        }
        // An append that comes between this and the deletion has been acknowledged.
        let (quiet, _) = batch.preconditions.get_or_insert_default().quiet.get_or_insert((Vec::new(), as_of));
        quiet.push(String::from_utf8_lossy(topic).into_owned());
    }
    push_deletion(reads, batch, topic, Reason::Expired)
}

/// Ends the topic of the writer whose own key has this offset and value. False if it has ended already, or is gone.
pub(crate) fn push_leaving(
    reads: &ReadView,
    batch: &mut Batch,
    topic: &[u8],
    offset: u64,
    value: &[u8],
    reason: Option<&str>,
) -> Result<bool> {
    let [writer, end] = [namespace::WRITER, namespace::END].map(|space| keyed::key(space, topic));
    let found = reads.read_key(&end, AsOf::VISIBLE, |offset, put| (offset, Standing::after(offset, put)))?;
    batch.push_keyed(&Draft::delete(&writer, Reason::Deleted), Some(Some(offset)))?;
    batch.expect_key(end.clone(), found.map(|(offset, _)| offset));
    // A deletion that raced with the writer's start has left its key, and the name may be another topic's by now.
    if reads.hidden_before(topic, AsOf::VISIBLE)? > offset {
        return Ok(false);
    }
    let is_held = found.is_some_and(|(_, standing)| matches!(standing, Standing::Held(_)));
    if is_held {
        batch.push_keyed(&Draft::put(&end, &Standing::ended_value(reason)), None)?;
    }
    if let Some(after) = life::decode_duration(value).filter(|_| found.is_some()) {
        push_expiry(batch, topic, after, 0, None)?;
    }
    Ok(is_held)
}
