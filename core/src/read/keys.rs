//! A key's latest record: in the segments' indexes first, and then in the base.

use std::ops::Range;
use std::sync::Arc;

use super::{KeyStream, ReadView};
use crate::base::{Run, Stored};
use crate::format::keyed::{self, namespace};
use crate::format::record::RecordBytes;
use crate::format::u64_at;
use crate::index::{Key, KeyRange, Space, Wanted};
use crate::store::{Bounds, Pack, SegmentMap, View};
use crate::{Error, Result};

/// Where a key's record is. Nothing has been read yet.
#[derive(Clone)]
pub(crate) struct Version {
    pub offset: u64,
    pub(super) home: Home,
}

#[derive(Clone)]
pub(super) enum Home {
    /// The map is there if it was pinned.
    Segment {
        end: crate::format::Position,
        byte: usize,
        map: Option<Arc<SegmentMap>>,
    },
    Packed(Option<Arc<Pack>>),
    Base(Arc<Run>, Stored),
}

impl Version {
    /// The index cannot tell a key's record from one that is damaged.
    pub fn verified_offset(&self, reads: &ReadView) -> Result<u64> {
        if matches!(self.home, Home::Segment { .. }) { self.read(reads, |_| self.offset) } else { Ok(self.offset) }
    }

    /// Whether it is an alias in the base, which has no record.
    pub fn is_bare_alias(&self) -> bool {
        matches!(&self.home, Home::Base(_, stored) if stored.size_bytes == 0)
    }

    /// The timestamp of a user's record, which takes no unpacking of its data. `None` for what packing has removed.
    pub fn timestamp(&self, reads: &ReadView) -> Result<Option<u64>> {
        let Home::Packed(pinned) = &self.home else { return self.read(reads, |record| Some(record.timestamp())) };
        let found = self.ask_pack(reads, pinned.clone(), |pack| {
            Ok(pack.entry(self.offset)?.map(|(_, entry)| entry).filter(|it| !it.is_remnant()).map(|it| it.timestamp))
        });
        found.map(Option::flatten)
    }

    /// Asks the pinned file, or else the present one, if there is any.
    fn ask_pack<T>(
        &self,
        reads: &ReadView,
        pinned: Option<Arc<Pack>>,
        mut ask: impl FnMut(&Pack) -> Result<T>,
    ) -> Result<Option<T>> {
        let mut pack = pinned.map_or_else(|| reads.pack_holding(self.offset), |pack| Ok(Some(pack)))?;
        // Holding a stub does not keep its object.
        while let Some(held) = pack {
            match ask(&held) {
                Err(error) if error.is_of_archive() && held.is_replaced_stub() => {
                    pack = reads.pack_holding(self.offset)?;
                    if pack.as_ref().is_some_and(|it| Arc::ptr_eq(it, &held)) {
                        return Err(error);
                    }
                }
                answer => return answer.map(Some),
            }
        }
        Ok(None)
    }

    #[cold]
    fn read_packed<T>(
        &self,
        reads: &ReadView,
        pack: Option<Arc<Pack>>,
        take: impl FnOnce(RecordBytes<'_>) -> T,
    ) -> Result<T> {
        let mut take = Some(take);
        let read = |pack: &Pack| pack.read(self.offset, |it| it.understood().map(take.take().expect("one record")));
        let found = self.ask_pack(reads, pack, read)?;
        found.flatten().unwrap_or_else(|| Err(reads.trimmed(self.offset, reads.store.view().base.offset)))
    }

    /// Verifies the record and lends it.
    #[inline]
    pub fn read<T>(&self, reads: &ReadView, take: impl FnOnce(RecordBytes<'_>) -> T) -> Result<T> {
        self.read_from_home(reads, take).inspect_err(|error| reads.store.suspect(error))
    }

    #[inline]
    fn read_from_home<T>(&self, reads: &ReadView, take: impl FnOnce(RecordBytes<'_>) -> T) -> Result<T> {
        let (end, byte, pinned) = match &self.home {
            Home::Base(run, stored) => return run.record(*stored)?.understood().map(take),
            Home::Packed(pack) => return self.read_packed(reads, pack.clone(), take),
            Home::Segment { end, byte, map } => (*end, *byte, map.clone()),
        };
        let map = pinned.map_or_else(|| reads.segments().map(end), Ok);
        if map.is_err()
            && let pack @ Some(_) = reads.pack_holding(self.offset)?
        {
            return self.read_packed(reads, pack, take);
        }
        let found = map.and_then(|map| {
            map.require_record(byte);
            let record = RecordBytes::verify(map.bytes.up_to(end.byte()), byte, map.log, self.offset);
            let record = record.ok_or_else(|| reads.segments().damaged_record(end.segment(), byte, self.offset))?;
            record.understood().map(take)
        });
        found.map_err(|error| reads.unless_folded(error, self.offset, end.segment()))
    }
}

/// Whether a segment's header leaves room for keys of a space. If not, its file may be gone.
#[inline]
pub(super) fn may_have(bounds: &Bounds, space: Space) -> bool {
    if space == Space::Keyed { bounds.has_keys() } else { bounds.has_users() }
}

impl ReadView {
    /// Turns the failure to read a segment into `Trimmed` if retention is why.
    #[cold]
    pub fn unless_folded(&self, error: Error, offset: u64, segment: u32) -> Error {
        let view = self.store.view();
        let is_gone = segment < view.boundary.segment()
            || self.segments().holding(&view, offset).is_ok_and(|bounds| view.is_compacted(&bounds));
        if is_gone { self.trimmed(offset, view.base.offset) } else { error }
    }

    /// The last record in `offsets` that is indexed under a key.
    #[inline]
    pub fn last_indexed(&self, view: &View, key: Key<'_>, offsets: Range<u64>) -> Result<Option<Version>> {
        let mut end = offsets.end;
        while end > offsets.start.max(view.boundary.offset) {
            let Some(bounds) = self.candidate(view, Wanted::Exactly(key), end - 1, true)? else { break };
            let records = bounds.records_within(offsets.start..end);
            if !records.is_empty() && may_have(&bounds, key.space) {
                let found =
                    self.indexes.ask(self.segments(), &bounds, |index| index.last_with(key, records.clone()))?;
                if let Some(spot) = found {
                    let home = match bounds.is_packed {
                        true => Home::Packed(Some(self.segments().pack(bounds.number())?)),
                        false => Home::Segment { end: bounds.end.position, byte: spot.byte as usize, map: None },
                    };
                    return Ok(Some(Version { offset: bounds.start.offset + u64::from(spot.record), home }));
                }
            }
            end = bounds.start.offset.min(end - 1);
        }
        Ok(None)
    }

    /// The nearest segment, from the one that holds `offset`, that the tiers do not rule out.
    #[inline]
    pub(super) fn candidate(
        &self,
        view: &View,
        wanted: Wanted<'_>,
        offset: u64,
        reverse: bool,
    ) -> Result<Option<Bounds>> {
        let bounds = self.segments().holding(view, offset)?;
        match self.indexes.next_candidate(self.segments(), view, wanted, bounds.number(), reverse)? {
            Some(number) if number == bounds.number() => Ok(Some(bounds)),
            other => other.map(|number| self.segments().bounds(view, number)).transpose(),
        }
    }

    #[inline]
    pub(super) fn check_as_of(&self, view: &View, as_of: u64) -> Result<()> {
        if as_of < view.base.keyed_end { Err(self.trimmed(as_of, view.base.offset)) } else { Ok(()) }
    }

    /// The latest put or delete of a key, or the latest record with an alias, before `as_of`.
    #[inline]
    pub fn version_in(&self, view: &View, key: &[u8], as_of: u64) -> Result<Option<Version>> {
        self.check_as_of(view, as_of)?;
        let unfolded = view.base.offset..as_of.min(view.head.tail.keyed_end);
        let found = self.last_indexed(view, Space::Keyed.key(key), unfolded)?;
        if found.is_some() || view.base.keyed_end == 0 {
            return Ok(found);
        }
        let chain = self.chains.ending_at(self.segments(), view.base.keyed_end)?;
        let found = chain.get_within(chain.0.len(), key)?;
        Ok(found.map(|(run, stored)| Version { offset: stored.offset, home: Home::Base(run.clone(), stored) }))
    }

    /// The latest put or delete of a key that readers see, given where one of its aliases was found. Only what came
    /// after that is searched.
    pub fn version_since(&self, key: &[u8], aliased: &Version) -> Result<Option<Version>> {
        self.with_view(|view| {
            let as_of = AsOf::VISIBLE.in_view(self, view);
            // The base has no record with an alias.
            if aliased.offset < view.base.offset {
                return self.version_in(view, key, as_of);
            }
            let later = aliased.offset + 1..as_of.min(view.head.tail.keyed_end);
            Ok(self.last_indexed(view, Space::Keyed.key(key), later)?.or_else(|| Some(aliased.clone())))
        })
    }

    /// Whether the segments show that no put or delete of a key has been written from an offset on.
    pub fn is_unchanged_since(&self, key: &[u8], since: u64) -> Result<bool> {
        self.with_view(|view| {
            let later = since..view.head.tail.keyed_end;
            Ok(since >= view.base.offset && self.last_indexed(view, Space::Keyed.key(key), later)?.is_none())
        })
    }

    /// Lends a key's put and its offset, unless the key is absent or deleted as of the offset.
    #[inline]
    pub(crate) fn read_key<T>(
        &self,
        key: &[u8],
        as_of: AsOf,
        take: impl Fn(u64, RecordBytes<'_>) -> T,
    ) -> Result<Option<T>> {
        self.with_view(|view| {
            let Some(version) = self.version_in(view, key, as_of.in_view(self, view))? else { return Ok(None) };
            version.read(self, |record| record.is_put().then(|| take(version.offset, record)))
        })
    }

    /// The lowest offset that a snapshot pins, written or visible.
    pub fn lowest_pin(&self, view: &View) -> Result<u64> {
        let pins = KeyRange::under(Space::Keyed, vec![namespace::PIN]);
        let (mut pins, mut lowest) = (KeyStream::of_state(self, view, pins, view.head.tail.offset)?, u64::MAX);
        while let Some(pin) = pins.next_put(self, |_, record| u64_at(record.data(), 0))? {
            lowest = lowest.min(pin);
        }
        Ok(lowest)
    }

    /// The offset before which a topic's records are hidden by its deletion.
    pub(crate) fn hidden_before(&self, topic: &[u8], as_of: AsOf) -> Result<u64> {
        self.with_view(|view| {
            if view.head.hidden_end == 0 {
                return Ok(0);
            }
            let as_of = as_of.in_view(self, view).min(view.head.hidden_end.max(view.base.keyed_end));
            self.version_in(view, &keyed::key(namespace::HIDDEN, topic), as_of)?
                .map_or(Ok(0), |version| version.verified_offset(self))
        })
    }
}

/// The moment that a lookup is about.
#[derive(Clone, Copy)]
pub(crate) enum AsOf {
    /// Just before this offset.
    Offset(u64),
    /// Now as readers see it, or this offset if that is later. Retention cannot overtake it.
    VisibleOr(u64),
    /// The base, wherever that is, or this offset if that is later.
    BaseOr(u64),
}

impl AsOf {
    pub const VISIBLE: Self = Self::VisibleOr(0);

    #[inline]
    pub(super) fn in_view(self, reads: &ReadView, view: &View) -> u64 {
        match self {
            Self::Offset(offset) => offset,
            Self::BaseOr(offset) => offset.max(view.base.offset),
            Self::VisibleOr(offset) => {
                reads.control().visible_of(&view.head).tail.offset.max(offset).min(view.head.tail.offset)
            }
        }
    }
}
