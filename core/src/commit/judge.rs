//! The one judge of an append's conditions, on a standalone log and on a cluster's leader.
//!
//! It learns what the log holds from the indexes, as far as they reach, and from the records themselves beyond that.

use super::unique::Claims;
use super::{Doors, Outcome};
use crate::batch::Preconditions;
use crate::claim::{Claim, Scope, each_record};
use crate::format::engine_record::EngineRecord;
use crate::format::keyed::namespace;
use crate::format::life::Standing;
use crate::format::record::{RecordBytes, TAG_TOPIC};
use crate::format::{Floor, Mark, Settings, u64_at};
use crate::index::{Filter, Space};
use crate::read::{AsOf, ReadView};
use crate::store::archive;
use crate::sys::nonblocking;
use crate::{Appended, Batch, Duplicate, Result};

/// What the records before an offset say to one batch's conditions. Every call has to be given the same conditions.
#[derive(Clone, Debug, Default)]
pub(crate) struct Judge {
    as_of: u64,
    floor: Floor,
    settings: [u64; Settings::WORDS],
    /// `None` until they are needed.
    claims: Option<Box<Claims>>,
    /// Records were hidden after one was found for an id or a topic.
    may_have_lost_a_holder: bool,
    latest_in_topic: Option<u64>,
    /// A topic that has to be quiet is not.
    is_disturbed: bool,
    /// `None` while no topic can refuse the batch.
    pub doors: Option<Box<Doors>>,
    /// One for each expected key, once they have been looked up.
    latest_puts: Vec<Option<u64>>,
    /// The floor that is asked for counts the records before it rightly.
    is_floor_sound: bool,
    lowest_pin: Option<u64>,
}

impl Judge {
    /// For a log with no record, and for a caller who will have it [take in](Self::take_in) records.
    pub fn with_claims(asked: &Preconditions, claims: Claims, doors: Doors) -> Self {
        let (settings, latest_puts) = (Settings::default().to_words(), vec![None; asked.keys.len()]);
        Self { claims: Some(claims.into()), doors: Some(doors.into()), settings, latest_puts, ..Self::default() }
    }

    /// The offset of the first record that it does not know of.
    pub fn as_of(&self) -> u64 {
        self.as_of
    }

    /// Learns of the records up to `end` from the indexes. `records` are the batch's own.
    pub fn search(&mut self, reads: &ReadView, asked: &Preconditions, records: &[u8], end: &Mark) -> Result<()> {
        // Other appends wait behind this one.
        match end.settings().has_had_archive {
            true => archive::briefly(|| self.search_indexes(reads, asked, records, end)),
            false => self.search_indexes(reads, asked, records, end),
        }
    }

    fn search_indexes(&mut self, reads: &ReadView, asked: &Preconditions, records: &[u8], end: &Mark) -> Result<()> {
        (self.floor, self.settings) = (end.floor, end.settings);
        if self.as_of > 0 && (self.is_outdated() || end.hidden_end > self.as_of) {
            *self = Self { floor: end.floor, settings: end.settings, doors: self.doors.take(), ..Self::default() };
        }
        if let Some(doors) = self.doors.as_mut().filter(|_| end.has_ends() && end.tail.keyed_end > self.as_of) {
            doors.search(reads, end.tail.keyed_end)?;
        }
        let unsearched = self.as_of.max(end.floor.offset)..end.tail.offset;
        let needs_claims = match &asked.unique[..] {
            [] => false,
            _ if self.claims.is_some() => false,
            // The usual case, a lone record with a new id, takes one lookup and no tables.
            [Claim { id, scope: Scope::Log, .. }] if each_record(records).nth(1).is_none() => {
                !unsearched.is_empty() && reads.first_with_id(id.as_bytes(), unsearched.clone())?.is_some()
            }
            _ => true,
        };
        if needs_claims {
            self.claims = Some(Claims::new(&asked.unique, each_record(records)).into());
        }
        if !unsearched.is_empty() {
            self.claims.as_mut().map_or(Ok(()), |claims| claims.search(reads, unsearched.clone()))?;
            if let Some((topics, since)) = &asked.quiet {
                // Also by a record that has been dropped since.
                let offsets = self.as_of.max(*since)..unsearched.end;
                for topic in topics.iter().map(|topic| Space::Topic.key(topic.as_bytes())) {
                    self.is_disturbed |=
                        reads.with_view(|view| reads.last_indexed(view, topic, offsets.clone()))?.is_some();
                }
            }
            if let Some((topic, _)) = &asked.last {
                let latest = reads.first_match(Some(Filter::one(Space::Topic, &**topic)), unsearched, true)?;
                self.latest_in_topic = latest.map(|record| record.offset()).or(self.latest_in_topic);
            }
        }
        if self.latest_puts.len() < asked.keys.len() || end.tail.keyed_end > self.as_of {
            // These may see later records than `end` has, which are then merely found again.
            let latest = |(key, expected): &(Vec<u8>, _)| match asked.keys_found_at {
                Some(since) if since >= end.tail.keyed_end || reads.is_unchanged_since(key, since)? => Ok(*expected),
                _ => reads.read_key(key, AsOf::VisibleOr(end.tail.offset), |at, _| at),
            };
            self.latest_puts = asked.keys.iter().map(latest).collect::<Result<_>>()?;
        }
        if let Some(floor) = asked.floor.filter(|it| (it.from.offset..=end.tail.offset).contains(&it.to.offset)) {
            self.is_floor_sound = reads.with_view(|view| reads.is_possible_floor(view, floor.to))?;
        }
        if asked.floor.is_some_and(|floor| floor.respects_pins) {
            self.lowest_pin = Some(reads.with_view(|view| reads.lowest_pin(view))?);
        }
        self.as_of = end.tail.offset;
        Ok(())
    }

    /// The written end, if the batch is sure to pass there, and that shows quickly. Whatever else there is to say of
    /// it, an error too, is for [`Self::search`] to find.
    #[inline(never)]
    pub fn passes_at_once(reads: &ReadView, batch: &Batch, cannot_wait: bool) -> Option<u64> {
        if let Some(asked) = batch.only_expected_keys() {
            let end = reads.control().written().tail;
            let holds = |(key, expected): &(Vec<u8>, _)| {
                reads.read_key(key, AsOf::VisibleOr(end.offset), |at, _| at).is_ok_and(|put| put == *expected)
            };
            let all_hold = asked.keys_found_at >= Some(end.keyed_end)
                || nonblocking::attempt(|| asked.keys.iter().all(holds)) == Some(true);
            return all_hold.then_some(end.offset);
        }
        let (id, view) = (batch.lone_unique_id()?.as_bytes(), reads.store.view());
        let is_ruled_out = || reads.indexes.rule_out_id(reads.segments(), &view, id).unwrap_or(false);
        let is_not_found =
            || matches!(reads.first_with_id(id, view.head.floor.offset..view.head.tail.offset), Ok(None));
        let is_new =
            if cannot_wait { nonblocking::attempt(|| is_ruled_out() || is_not_found())? } else { is_ruled_out() };
        is_new.then_some(view.head.tail.offset)
    }

    /// Learns of the next record. `expecting` gives the numbers of the conditions on a key.
    pub fn take_in<'a, I: Iterator<Item = usize>>(
        &mut self,
        asked: &Preconditions,
        record: RecordBytes<'a>,
        expecting: impl FnOnce(&'a [u8]) -> I,
    ) {
        let (offset, is_topic) = (self.as_of, |name| asked.last.as_ref().is_some_and(|last| last.0.as_bytes() == name));
        self.as_of += 1;
        self.claims.iter_mut().for_each(|claims| claims.note(record, offset));
        if asked.last.is_some() && record.tagged(TAG_TOPIC).any(is_topic) {
            self.latest_in_topic = Some(offset);
        }
        if let Some((topics, _)) = asked.quiet.as_ref().filter(|(_, since)| offset >= *since) {
            self.is_disturbed |= record.tagged(TAG_TOPIC).any(|topic| topics.iter().any(|it| it.as_bytes() == topic));
        }
        if record.is_plain() {
            return;
        }
        match EngineRecord::decode(record) {
            Some(EngineRecord::Floor { to, .. }) => self.floor = to,
            Some(EngineRecord::Settings(words)) => self.settings = words,
            None => {}
        }
        let Some(key @ [space, name @ ..]) = record.key() else { return };
        expecting(key).for_each(|number| self.latest_puts[number] = record.is_put().then_some(offset));
        if *space == namespace::PIN && record.is_put() {
            self.lowest_pin = Some(self.lowest_pin.unwrap_or(u64::MAX).min(u64_at(record.data(), 0)));
        }
        if let Some(doors) = self.doors.as_mut().filter(|_| *space == namespace::END) {
            doors.note(name, offset, record);
        }
        if *space == namespace::RULES {
            self.may_have_lost_a_holder |= self.earliest_holder().or(self.latest_in_topic).is_some();
        }
        if record.hides_topic() {
            self.may_have_lost_a_holder = self.may_have_lost_a_holder || self.earliest_holder().is_some();
            self.latest_in_topic.take_if(|_| is_topic(name));
        }
    }

    fn earliest_holder(&self) -> Option<u64> {
        self.claims.as_ref()?.earliest()
    }

    /// A record that was found for an id may be gone since, and a later one may have that id too.
    pub fn is_outdated(&self) -> bool {
        self.may_have_lost_a_holder || self.earliest_holder().is_some_and(|offset| offset < self.floor.offset)
    }

    /// Why the batch is not to be written whole, if it is not. One that only repeats records is a retry, and has met its
    /// other conditions before.
    pub fn objection(&self, asked: &Preconditions) -> Option<Outcome> {
        match self.claims.as_ref().map_or(Ok(None), |claims| claims.judge(self.as_of)) {
            Err(taken) => {
                Some(Outcome::KeyDiffers { key: (asked.keys.len() + taken.claim) as u32, latest: taken.holder })
            }
            Ok(None) => self.refusal(asked),
            Ok(Some(Appended { written, mut duplicates })) => {
                // The retry of a record together with its topic's end.
                if let Some(doors) = &self.doors
                    && let Some((0, Standing::Ended(offset @ 1..))) = doors.refusal()
                    && doors.is_ending(0)
                    && (written.end - written.start, duplicates.len(), duplicates[0].index) == (1, 1, 0)
                {
                    duplicates.push(Duplicate { index: 1, offset });
                    return Some(Outcome::Thinned { first: written.start, duplicates });
                }
                let refusal = if written.is_empty() { None } else { self.refusal(asked) };
                refusal.or(Some(Outcome::Thinned { first: written.start, duplicates }))
            }
        }
    }

    fn refusal(&self, asked: &Preconditions) -> Option<Outcome> {
        debug_assert_eq!(self.latest_puts.len(), asked.keys.len());
        if let Some((topic, standing)) = self.doors.as_ref().and_then(|doors| doors.refusal()) {
            return Some(Outcome::Closed { topic, is_held: matches!(standing, Standing::Held(_)) });
        }
        let latest = self.latest_in_topic.filter(|&offset| offset >= self.floor.offset);
        if asked.last.as_ref().is_some_and(|(_, expected)| *expected != latest) {
            return Some(Outcome::LastDiffers { latest });
        }
        if asked.retained.is_some_and(|offset| offset < self.floor.offset) {
            return Some(Outcome::Trimmed { floor: self.floor.offset });
        }
        if let Some(key) = asked.keys.iter().zip(&self.latest_puts).position(|((_, expected), put)| expected != put) {
            return Some(Outcome::KeyDiffers { key: key as u32, latest: self.latest_puts[key] });
        }
        let floor_is_outdated = asked.floor.is_some_and(|floor| {
            let is_pinned = floor.respects_pins && self.lowest_pin.is_some_and(|pin| pin < floor.to.offset);
            floor.from != self.floor || !self.is_floor_sound || is_pinned
        });
        (floor_is_outdated || self.is_disturbed || asked.settings.is_some_and(|words| words != self.settings))
            .then_some(Outcome::Outdated)
    }
}
