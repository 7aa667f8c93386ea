//! A bounded cache of archived blocks, which reads ahead of whoever goes through them in order.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use super::client::Transfer;
use super::{Archive, Request, Response, waits};
use crate::Result;
use crate::format::archive::{Catalog, ObjectId};
use crate::sys::threads::lock;

const CAPACITY_BYTES: u64 = 64 << 20;
/// A request for less takes no less time.
const MIN_BYTES: u64 = 64 << 10;
const MAX_BYTES: u64 = 2 << 20;
const GROWTH: u64 = 4;
/// So many extents are under way in front of a reader, once they have this size.
const AHEAD: (usize, u64) = (3, 1 << 20);

/// Whole blocks of an object.
pub(crate) struct Extent {
    answer: Arc<Response>,
    start: u64,
}

impl Extent {
    /// From a byte of the object on. It may be cut short.
    pub fn bytes_from(&self, at: u64) -> &[u8] {
        let Response::Bytes(bytes) = &*self.answer else { return &[] };
        bytes.get((at - self.start) as usize..).unwrap_or_default()
    }

    pub fn is_missing(&self) -> bool {
        matches!(*self.answer, Response::Missing)
    }
}

struct Cached {
    end: u64,
    transfer: Arc<Transfer>,
    used_at: u64,
    /// Nobody has come to it yet.
    is_ahead: bool,
}

#[derive(Default)]
pub(super) struct Extents(Mutex<Cache>);

#[derive(Default)]
struct Cache {
    by_start: BTreeMap<(ObjectId, u64), Cached>,
    size_bytes: u64,
    clock: u64,
    /// The size of the last extent that was read ahead to the end of its object.
    streak_bytes: u64,
}

impl Extents {
    pub fn try_clear(&self) {
        drop(self.0.try_lock().map(|mut cache| std::mem::take(&mut *cache)));
    }
}

impl Cache {
    /// The last extent that begins at or before a byte, and the one after it.
    fn around(&self, object: ObjectId, at: u64) -> [Option<Range<u64>>; 2] {
        let before = self.by_start.range((object, 0)..=(object, at)).next_back();
        let after = self.by_start.range((object, at + 1)..(object, u64::MAX)).next();
        [before, after].map(|found| found.map(|(&(_, start), cached)| start..cached.end))
    }

    fn remove(&mut self, key: (ObjectId, u64)) {
        self.size_bytes -= self.by_start.remove(&key).map_or(0, |cached| cached.end - key.1);
    }

    fn request(&mut self, archive: &Archive, object: ObjectId, bytes: Range<u64>, is_ahead: bool) -> Result<()> {
        let size_bytes = bytes.end - bytes.start;
        let transfer = archive.start(Request::Get { name: object.name(), range: Some(bytes.clone()) }, size_bytes)?;
        while self.size_bytes + size_bytes > CAPACITY_BYTES
            && let Some((&oldest, _)) = self.by_start.iter().min_by_key(|(_, cached)| cached.used_at)
        {
            self.remove(oldest);
        }
        let cached = Cached { end: bytes.end, transfer: transfer.into(), used_at: self.clock, is_ahead };
        self.size_bytes += size_bytes;
        self.by_start.insert((object, bytes.start), cached);
        Ok(())
    }
}

impl Archive {
    /// The extent with the block at a byte. `block_around` gives the block that has a byte, or else the nearest.
    pub fn extent(&self, object: ObjectId, at: u64, block_around: impl Fn(u64) -> Range<u64>) -> Result<Extent> {
        let mut cache = lock(&self.remote.extents.0);
        cache.clock += 1;
        let [before, after] = cache.around(object, at);
        let limit = after.as_ref().map_or(u64::MAX, |after| after.start);
        let size = |bytes: &Range<u64>| bytes.end - bytes.start;
        let grown = |bytes: &Range<u64>| (GROWTH * size(bytes)).clamp(MIN_BYTES, MAX_BYTES);
        let forward = |start: u64, size_bytes: u64| start..block_around(start + size_bytes - 1).end;
        let is_hit = before.as_ref().is_some_and(|before| before.contains(&at));
        let mut bytes = match (before, after) {
            (Some(before), _) if is_hit => before,
            (Some(before), _) if at - before.end < size(&before) => forward(at, grown(&before)),
            (before, Some(after)) if after.start - at <= size(&after) => {
                let start = block_around(after.start.saturating_sub(grown(&after))).start.min(at);
                start.max(before.map_or(0, |before| before.end))..after.start
            }
            // A replay that comes from the segment before.
            _ if at == block_around(0).start => forward(at, std::mem::take(&mut cache.streak_bytes).max(MIN_BYTES)),
            _ => forward(at, MIN_BYTES),
        };
        if !is_hit {
            bytes.end = bytes.end.min(limit).max(at + 1);
            cache.request(self, object, bytes.clone(), false)?;
        }
        let (key, clock) = ((object, bytes.start), cache.clock);
        let found = cache.by_start.get_mut(&key).map(|cached| {
            cached.used_at = clock;
            (cached.transfer.clone(), std::mem::take(&mut cached.is_ahead))
        });
        let (transfer, was_ahead) = found.ok_or_else(|| self.damaged(object))?;
        let mut last = bytes.clone();
        for _ in (0..AHEAD.0).filter(|_| was_ahead || (!is_hit && bytes.start == at && size(&bytes) >= AHEAD.1)) {
            let ([known, after], next) = (cache.around(object, last.end), forward(last.end, MAX_BYTES));
            last = match known.filter(|known| known.start == last.end) {
                Some(known) => known,
                None if next.end <= next.start => {
                    cache.streak_bytes = MAX_BYTES;
                    break;
                }
                None => {
                    let next = next.start..next.end.min(after.map_or(u64::MAX, |after| after.start));
                    cache.request(self, object, next.clone(), true).map(|()| next)?
                }
            };
        }
        drop(cache);
        let answer = self.wait(&transfer).inspect_err(|_| {
            if !waits::has_refused() {
                self.forget(object);
            }
        })?;
        Ok(Extent { answer, start: bytes.start })
    }

    /// Frees what is cached of the objects that a catalog does not list.
    pub fn forget_unlisted(&self, catalog: &Catalog) {
        let listed: HashSet<_> = catalog.objects().map(|object| object.id).collect();
        let mut cache = lock(&self.remote.extents.0);
        let keys: Vec<_> = cache.by_start.keys().filter(|(object, _)| !listed.contains(object)).copied().collect();
        keys.into_iter().for_each(|key| cache.remove(key));
    }

    /// After a failure, or damage.
    pub fn forget(&self, object: ObjectId) {
        let mut cache = lock(&self.remote.extents.0);
        let keys: Vec<_> = cache.by_start.range((object, 0)..(object, u64::MAX)).map(|(key, _)| *key).collect();
        keys.into_iter().for_each(|key| cache.remove(key));
    }
}
