//! Decides what a packed segment keeps of each record.
//!
//! A record that no read gives any more goes, but for a *remnant* where something still counts on its place: a topic's
//! last lost record tells a resume of the loss, an erased one still counts for its other topics' rules, and the
//! members of a group that has yet to pass it have to agree on whose turn it was, and whether it is lost.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use crate::format::keyed::{self, namespace};
use crate::format::record::{
    self, KIND_REMNANT, KIND_USER, RecordBytes, TAG_ALIAS, TAG_KEY_HASH, TAG_REASON, TAG_ROUTING_KEY, TAG_TO, TAG_TOPIC,
};
use crate::format::thinning::Thinning;
use crate::group_protocol::Route;
use crate::index::{Filter, Space};
use crate::read::{AsOf, Cutoffs, Deletions, KeyStream, MAX_KNOWN_TOPICS, ReadView, RuleBook, TurnTaker};
use crate::{Reason, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::maintain) enum Sifted {
    Kept,
    /// It is replaced by [`Sieve::remnant`].
    Reduced,
    Removed,
}

pub(in crate::maintain) struct Sieve<'a> {
    reads: &'a ReadView,
    as_of: u64,
    hides: bool,
    deletions: Option<Deletions>,
    book: Arc<RuleBook>,
    cutoffs: Option<Cutoffs>,
    groups: Vec<TurnTaker>,
    last_lost: HashMap<Box<[u8]>, u64>,
    pub remnant: Vec<u8>,
    pub thinning: Thinning,
    /// Just past the latest deletion that it has acted on.
    pub relies_on: u64,
}

impl<'a> Sieve<'a> {
    /// It acts on the deletions and erasures before `as_of` or the base, and on the rules up to the time `now`.
    pub fn new(reads: &'a ReadView, as_of: u64, now: u64) -> Result<Self> {
        let visible = reads.visible();
        let book = reads.rule_book(visible.tail.offset)?;
        let hides = visible.hidden_end > 0;
        let deletes =
            hides && !KeyStream::of_visible(reads, &[namespace::HIDDEN]).is_ok_and(|it| it.0.peek().is_none());
        Ok(Self {
            reads,
            as_of,
            hides,
            deletions: deletes.then(|| Deletions::new(AsOf::BaseOr(as_of))),
            cutoffs: book.has_ruled(None, |_| true).then(|| Cutoffs::new(book.clone(), visible.tail.offset, now)),
            // After the rest: a group that is made later does not take turns at what is hidden by then.
            groups: if hides { TurnTaker::all(reads)? } else { Vec::new() },
            book,
            last_lost: HashMap::default(),
            remnant: Vec::new(),
            thinning: Thinning::default(),
            relies_on: 0,
        })
    }

    /// Before it sifts all records among some offsets. It goes on with the cutoffs of an earlier sieve.
    pub fn prepare(&mut self, earlier: Option<Cutoffs>, offsets: Range<u64>) {
        if let Some(cutoffs) = &mut self.cutoffs {
            earlier.into_iter().for_each(|earlier| *cutoffs = earlier);
            // It only saves lookups, which meet whatever has stopped it.
            let _ = cutoffs.learn(self.reads, offsets);
        }
    }

    pub fn into_cutoffs(self) -> Option<Cutoffs> {
        self.cutoffs
    }

    /// For one of the engine's records, `Removed` holds once it is folded.
    #[inline]
    pub fn sift(&mut self, record: RecordBytes<'_>, offset: u64) -> Result<Sifted> {
        match record.kind() {
            Some(KIND_USER) if !self.hides => Ok(Sifted::Kept),
            Some(KIND_USER | KIND_REMNANT) => self.sift_by_topics(record, offset),
            _ => Ok(Sifted::Removed),
        }
    }

    /// The offset of the first erasure that takes a record.
    fn erased_at(&self, record: RecordBytes<'_>, offset: u64) -> Option<u64> {
        self.book.erasures.iter().find(|it| it.offset < self.as_of && it.takes(record, offset)).map(|it| it.offset)
    }

    /// The offset before which a topic is deleted, and its last dropped record if this one is not deleted.
    fn limits(&mut self, topic: &[u8], offset: u64) -> Result<(u64, Option<u64>)> {
        let deleted = self.deletions.as_mut().map_or(Ok(0), |it| it.hidden_before(self.reads, topic))?;
        let cutoffs = self.cutoffs.as_mut().filter(|_| deleted <= offset);
        Ok((deleted, cutoffs.map_or(Ok(None), |it| it.last_dropped(self.reads, topic))?))
    }

    fn is_kept(&mut self, record: RecordBytes<'_>, offset: u64) -> Result<bool> {
        if record.kind() == Some(KIND_USER) && self.erased_at(record, offset).is_none() {
            for topic in record.tagged(TAG_TOPIC) {
                let (deleted, dropped) = self.limits(topic, offset)?;
                if deleted <= offset && dropped < Some(offset) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// Whether no later record of the topic is lost to every read. One that another topic keeps tells a reader of both
    /// nothing.
    fn is_last_lost(&mut self, topic: &[u8], offset: u64, dropped: u64) -> Result<bool> {
        if offset == dropped {
            return Ok(true);
        }
        if let Some(&last) = self.last_lost.get(topic) {
            return Ok(last == offset);
        }
        let (reads, later) = (self.reads, offset + 1..dropped + 1);
        let last = match reads.is_among_lone_topics(dropped)? {
            true => Some(dropped),
            false => reads.visit_stored(Filter::one(Space::Topic, topic), later, true, |record| {
                self.is_kept(record.bytes(), record.offset()).map(|is_kept| !is_kept)
            })?,
        };
        if self.last_lost.len() >= MAX_KNOWN_TOPICS {
            self.last_lost.clear();
        }
        self.last_lost.insert(topic.into(), last.unwrap_or(offset));
        Ok(last.is_none())
    }

    /// An idle expiry goes by the time of the topic's last record, so a trace of that stays.
    fn may_expire(&self, topic: &[u8]) -> bool {
        !matches!(self.reads.read_key(&keyed::key(namespace::EXPIRY, topic), AsOf::VISIBLE, |_, _| ()), Ok(None))
    }

    fn sift_by_topics(&mut self, record: RecordBytes<'_>, offset: u64) -> Result<Sifted> {
        if self.is_kept(record, offset)? {
            return Ok(Sifted::Kept);
        }
        let (book, erased_at, is_whole) =
            (self.book.clone(), self.erased_at(record, offset), record.kind() == Some(KIND_USER));
        let erased = offset + 1..self.as_of;
        let is_erased = |topic| book.erasures.iter().any(|it| erased.contains(&it.offset) && it.topics.has(topic));
        let (mut fields, mut deleted_to) = (Vec::new(), erased_at.map_or(0, |at| at + 1));
        let mut is_lost = record.remnant_reason() == Some(Reason::Expired);
        for topic in record.tagged(TAG_TOPIC).filter(|topic| !is_erased(topic)) {
            let (deleted, dropped) = self.limits(topic, offset)?;
            if deleted > offset {
                (self.relies_on, deleted_to) = (self.relies_on.max(deleted + 1), deleted_to.max(deleted + 1));
                continue;
            }
            is_lost |= is_whole && erased_at.is_none();
            let Some(cutoffs) = &self.cutoffs else { continue };
            let ruled_at = [cutoffs.as_of, cutoffs.now];
            let is_forgotten = cutoffs.may_forget(topic, offset) && !self.may_expire(topic);
            let is_needed = match (dropped.filter(|&last| last >= offset), erased_at) {
                (Some(dropped), _) => !is_forgotten && self.is_last_lost(topic, offset, dropped)?,
                // By the rules up to the erasure, so that every node decides alike.
                (None, Some(erased_at)) if is_whole => cutoffs.has_counted(topic, offset..erased_at),
                (None, _) => book.has_ruled_topic(topic),
            };
            if is_needed {
                fields.push((TAG_TOPIC, topic));
            } else if dropped >= Some(offset) {
                self.thinning.add(topic, offset, ruled_at);
            }
        }
        if is_whole {
            self.thinning.deleted_to = self.thinning.deleted_to.max(deleted_to);
        }
        if !fields.is_empty() && (erased_at.is_some() && is_whole || record.is_erased_remnant()) {
            fields.push((TAG_REASON, &[Reason::Deleted as u8][..]));
        }
        let topics = fields.len();
        for group in &mut self.groups {
            if group.has_to_count(record, offset, is_lost) && !group.passes_over(self.reads, record, offset)? {
                fields.push((TAG_ALIAS, &group.alias[..]));
            }
        }
        let key_hash = record.tagged(TAG_ROUTING_KEY).next().map(|key| Route::hash(key).to_le_bytes());
        if fields.len() > topics {
            fields.extend(record.fields().filter(|(tag, _)| matches!(*tag, TAG_TO | TAG_KEY_HASH)));
            fields.extend(key_hash.iter().map(|hash| (TAG_KEY_HASH, &hash[..])));
            fields.extend(is_lost.then_some((TAG_REASON, &[Reason::Expired as u8][..])));
        }
        if fields.is_empty() {
            return Ok(Sifted::Removed);
        }
        if record.kind() == Some(KIND_REMNANT) && record.fields().count() == fields.len() {
            return Ok(Sifted::Kept);
        }
        self.remnant.clear();
        record::encode_extended(&mut self.remnant, KIND_REMNANT, fields.into_iter(), &[]);
        record::stamp(&mut self.remnant, self.reads.segments().identity.log, offset, record.timestamp());
        Ok(Sifted::Reduced)
    }
}
