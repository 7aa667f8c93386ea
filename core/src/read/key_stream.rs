//! The keys of many segments and runs, merged into one order.
//!
//! A stream holds on to the files that it reads, so retention does not cut it short. Its memory goes by the number of
//! files and the keys of the active segment, not by the keys in the log.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::sync::Arc;

use super::keys::{Home, Version, may_have};
use crate::Result;
use crate::base::Run;
use crate::format::Position;
use crate::format::keyed::namespace;
use crate::format::record::RecordBytes;
use crate::format::schedule::Rank;
use crate::index::key_table::Bookmark;
use crate::index::{Damaged, Departed, KeyCursor, KeyRange, Space, Spot, Wanted};
use crate::read::ReadView;
use crate::store::{Bounds, View};

/// Segments after these are mapped when they are needed. Retention reaches them last.
const MAX_PINNED_SEGMENTS: usize = 512;

/// A key, with the first and the last of its records that the stream covers.
pub(crate) struct Sighting {
    pub key: Vec<u8>,
    pub first: Version,
    pub last: Version,
}

enum Origin {
    Run(Arc<Run>, Bookmark),
    Segment(Box<SegmentKeys>),
}

struct SegmentKeys {
    cursor: KeyCursor,
    first_offset: u64,
    end: Position,
    /// Where its records are, but for their bytes.
    home: Home,
    /// To index it anew if its file turns out to be damaged. A departed segment has none.
    extent: Option<(Bounds, Range<u32>)>,
}

struct Part {
    origin: Origin,
    next: Option<(Version, Version)>,
}

pub(crate) struct KeyStream {
    range: KeyRange,
    /// Oldest first.
    parts: Vec<Part>,
    heads: BinaryHeap<Reverse<(Vec<u8>, usize)>>,
    /// No fewer than the keys that it will give.
    pub most_keys: u64,
}

impl KeyStream {
    pub fn new(range: KeyRange) -> Self {
        Self { range, parts: Vec::new(), heads: BinaryHeap::new(), most_keys: 0 }
    }

    /// The latest put or delete, before `as_of`, of each key in a range.
    pub fn of_state(reads: &ReadView, view: &View, range: KeyRange, as_of: u64) -> Result<Self> {
        reads.check_as_of(view, as_of)?;
        let mut stream = Self::new(range);
        stream.add_runs(reads, &reads.chains.ending_at(reads.segments(), view.base.keyed_end)?.0)?;
        stream.add_segments(reads, view, view.base.offset..as_of.min(view.head.tail.keyed_end))?;
        Ok(stream)
    }

    /// The same for the keys under a prefix as readers see them now, and the offset that this is.
    pub fn of_visible(reads: &ReadView, prefix: &[u8]) -> Result<(Self, u64)> {
        reads.with_visible_view(|view| {
            let as_of = view.head.tail.offset;
            Ok((Self::of_state(reads, view, KeyRange::under(Space::Keyed, prefix.to_vec()), as_of)?, as_of))
        })
    }

    /// The aliases of the messages that were scheduled with some ranks, whether or not they still are.
    pub fn of_schedule(reads: &ReadView, view: &View, ranks: Range<Rank>) -> Result<Self> {
        let [from, to] = [ranks.start, ranks.end].map(|rank| rank.encode().to_vec());
        let range = KeyRange { space: Space::Keyed, prefix: vec![namespace::SCHEDULED_FOR], from, to: Some(to) };
        Self::of_state(reads, view, range, view.head.tail.offset)
    }

    /// Every key and alias that one segment has.
    pub fn of_segment(reads: &ReadView, view: &View, bounds: &Bounds) -> Result<Self> {
        let mut stream = Self::new(KeyRange::under(Space::Keyed, Vec::new()));
        stream.add_segments(reads, view, bounds.offsets()).map(|()| stream)
    }

    pub fn add_runs(&mut self, reads: &ReadView, runs: &[Arc<Run>]) -> Result<()> {
        runs.iter().try_for_each(|run| self.add(reads, Origin::Run(run.clone(), run.seek(&self.range)?), run.keys()))
    }

    /// Fails as damaged only if the file is, and then the caller has no way to the topics of that segment.
    pub(super) fn add_departed(&mut self, reads: &ReadView, departed: &Departed, records: Range<u32>) -> Result<()> {
        let first_offset = departed.offsets().start;
        let cursor = departed
            .keys(&self.range, records)
            .map_err(|Damaged| reads.trimmed(first_offset, departed.offsets().end))?;
        let end = Position::start_of(departed.number);
        let origin =
            SegmentKeys { cursor, first_offset, end, home: Home::Segment { end, byte: 0, map: None }, extent: None };
        self.add(reads, Origin::Segment(Box::new(origin)), 0)
    }

    pub fn add_segments(&mut self, reads: &ReadView, view: &View, offsets: Range<u64>) -> Result<()> {
        let mut next = offsets.start.max(view.boundary.offset);
        while next < offsets.end {
            let prefix = self.range.space.key(&self.range.prefix);
            let Some(bounds) = reads.candidate(view, Wanted::Under(prefix), next, false)? else { break };
            let records = bounds.records_within(next..offsets.end);
            next = bounds.end.offset.max(next + 1);
            if records.is_empty() || !may_have(&bounds, prefix.space) {
                continue;
            }
            let cursor = reads.indexes.keys(reads.segments(), &bounds, &self.range, records.clone())?;
            let (first_offset, end, most_keys) = (bounds.start.offset, bounds.end.position, cursor.most_keys());
            let pins = self.parts.len() < MAX_PINNED_SEGMENTS;
            let home = match bounds.is_packed {
                true => Home::Packed(pins.then(|| reads.segments().pack(bounds.number())).transpose()?),
                false => Home::Segment { end, byte: 0, map: pins.then(|| reads.segments().map(end)).transpose()? },
            };
            let origin = SegmentKeys { cursor, first_offset, end, home, extent: Some((bounds, records)) };
            self.add(reads, Origin::Segment(Box::new(origin)), most_keys)?;
        }
        Ok(())
    }

    fn add(&mut self, reads: &ReadView, origin: Origin, most_keys: u64) -> Result<()> {
        let (mut part, mut key) = (Part { origin, next: None }, Vec::new());
        if part.advance(reads, &self.range, &mut key)? {
            self.heads.push(Reverse((key, self.parts.len())));
            self.parts.push(part);
            self.most_keys += most_keys;
        }
        Ok(())
    }

    /// The key that comes next.
    pub fn peek(&self) -> Option<&[u8]> {
        self.heads.peek().map(|Reverse((key, _))| &key[..])
    }

    /// The next key whose last record is a put.
    pub fn next_put<T>(&mut self, reads: &ReadView, take: impl Fn(u64, RecordBytes<'_>) -> T) -> Result<Option<T>> {
        while let Some(Sighting { last, .. }) = self.next(reads)? {
            if let Some(put) = last.read(reads, |record| record.is_put().then(|| take(last.offset, record)))? {
                return Ok(Some(put));
            }
        }
        Ok(None)
    }

    /// After an error the stream is of no more use.
    pub fn next(&mut self, reads: &ReadView) -> Result<Option<Sighting>> {
        let mut sighting: Option<Sighting> = None;
        while self.peek().is_some_and(|key| sighting.as_ref().is_none_or(|sighting| sighting.key == key))
            && let Some(Reverse((mut key, number))) = self.heads.pop()
            && let Some((first, last)) = self.parts[number].next.take()
        {
            match &mut sighting {
                Some(sighting) => sighting.last = last,
                None => sighting = Some(Sighting { key: key.clone(), first, last }),
            }
            if self.parts[number].advance(reads, &self.range, &mut key).inspect_err(|it| reads.store.suspect(it))? {
                self.heads.push(Reverse((key, number)));
            }
        }
        Ok(sighting)
    }
}

impl Part {
    /// `key` has the part's previous key, if any, and gets its next. False at the end.
    fn advance(&mut self, reads: &ReadView, range: &KeyRange, key: &mut Vec<u8>) -> Result<bool> {
        self.next = match &mut self.origin {
            Origin::Run(run, bookmark) => run.next(bookmark, range, key)?.map(|stored| {
                let version = Version { offset: stored.offset, home: Home::Base(run.clone(), stored) };
                (version.clone(), version)
            }),
            Origin::Segment(segment) => {
                let spots = match segment.cursor.next(range, key) {
                    Ok(spots) => spots,
                    Err(Damaged) => {
                        return segment.reindex(reads, range, key).and_then(|()| self.advance(reads, range, key));
                    }
                };
                spots.map(|spots| (segment.version(spots.first), segment.version(spots.last)))
            }
        };
        Ok(self.next.is_some())
    }
}

impl SegmentKeys {
    fn version(&self, spot: Spot) -> Version {
        let mut home = self.home.clone();
        if let Home::Segment { byte, .. } = &mut home {
            *byte = spot.byte as usize;
        }
        Version { offset: self.first_offset + u64::from(spot.record), home }
    }

    #[cold]
    fn reindex(&mut self, reads: &ReadView, range: &KeyRange, previous: &[u8]) -> Result<()> {
        let is_replaced = matches!(&self.home, Home::Packed(Some(pack)) if pack.is_replaced_stub());
        let Some((bounds, records)) = self.extent.clone().filter(|_| !is_replaced) else {
            return Err(reads.trimmed(self.first_offset, reads.store.view().base.offset));
        };
        let from = if previous.is_empty() { range.from.clone() } else { [previous, &[0]].concat() };
        let cursor = reads.indexes.keys_anew(reads.segments(), &bounds, &KeyRange { from, ..range.clone() }, records);
        self.cursor = cursor.map_err(|error| reads.unless_folded(error, self.first_offset, self.end.segment()))?;
        Ok(())
    }
}
