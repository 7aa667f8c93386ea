//! Finds exact keys in an index file: their hashes in order, each with a number, at or soon after a home that the hash
//! names.
//!
//! Being sorted, such tables are written and merged in one pass, and keys that collide cost only a bisection. Keys are
//! not stored, so whatever is found is a candidate.

use super::checked_file::{CheckedFile, CheckedWriter};
use super::filter::{Key, Space};
use super::{Checked, Numbered};
use crate::Result;

/// Enough for the records of a segment, and for the segments of a tier.
pub(super) const NUMBER_BITS: u32 = 27;
pub(super) const NUMBER_MASK: u64 = (1 << NUMBER_BITS) - 1;
/// Keeps ids apart from other keys, whose numbers mean something else.
const IS_ID: u64 = 1 << NUMBER_BITS;
/// Nearly every search ends within so many slots of its home.
const NEAR_SLOTS: u64 = 8;
const BUFFERED_SLOTS: usize = 512;
/// Stored at once for each entry, so that the size of the gap before it seldom decides a branch.
const COPIES: usize = 4;

/// An [`entry`], little-endian.
pub(super) type Slot = [u8; 8];

impl Numbered for Slot {
    #[inline(always)]
    fn number(&self) -> u32 {
        (u64::from_le_bytes(*self) & NUMBER_MASK) as u32
    }
}

/// The top of a key's hash, and under it a number.
#[inline(always)]
pub(super) fn entry(key: Key<'_>, number: u32) -> u64 {
    let kind = if key.space == Space::Id { IS_ID } else { 0 };
    key.stable_hash() & !(IS_ID | NUMBER_MASK) | kind | u64::from(number) & NUMBER_MASK
}

#[inline(always)]
pub(super) fn home(entry: u64, homes: u64) -> u64 {
    ((u128::from(entry & !NUMBER_MASK) * u128::from(homes)) >> 64) as u64
}

/// Where a table is in its file.
#[derive(Clone, Copy)]
pub(super) struct HashTable {
    /// How many different ones its entries have.
    pub hashes: u64,
    at: u64,
    homes: u64,
    slots: u64,
}

impl HashTable {
    pub const WORDS: usize = 4;

    pub fn to_words(self) -> [u64; Self::WORDS] {
        [self.hashes, self.at, self.homes, self.slots]
    }

    /// `None` unless contents of this size have room for it. The counts size the next table, and bound loops.
    pub fn from_words([hashes, at, homes, slots]: [u64; Self::WORDS], content_bytes: u64) -> Option<Self> {
        let fits = hashes <= slots && slots <= content_bytes / size_of::<Slot>() as u64;
        fits.then_some(Self { hashes, at, homes, slots })
    }

    /// Its place in the contents.
    pub fn bytes(&self) -> std::ops::Range<usize> {
        self.at as usize..(self.at as usize).saturating_add(size_of::<Slot>() * self.slots as usize)
    }

    /// Starts to fetch what [`Self::find`] will look at.
    #[inline]
    pub fn prefetch(&self, file: &CheckedFile, key: Key<'_>) {
        let home = home(entry(key, 0), self.homes);
        for slot in [home, home.wrapping_add(NEAR_SLOTS - 1)] {
            file.prefetch(self.at.wrapping_add(slot.wrapping_mul(size_of::<Slot>() as u64)));
        }
    }

    /// The entries with this key's hash, in the order of their numbers.
    #[inline]
    pub fn find<'a>(&self, file: &'a CheckedFile, key: Key<'_>) -> Checked<&'a [Slot]> {
        let first = entry(key, 0);
        let home = home(first, self.homes).min(self.slots);
        let near: &[Slot] = file.numbers(self.at, home, NEAR_SLOTS.min(self.slots - home) as usize)?;
        let start = near.iter().filter(|slot| u64::from_le_bytes(**slot) < first).count();
        let end = near.iter().filter(|slot| u64::from_le_bytes(**slot) <= first | NUMBER_MASK).count();
        if end < NEAR_SLOTS as usize {
            return Ok(&near[start..end]);
        }
        let start = self.skip(file, home + start as u64, |entry| entry < first)?;
        let end = self.skip(file, start, |entry| entry <= first | NUMBER_MASK)?;
        file.numbers(self.at, start, (end - start) as usize)
    }

    /// The first slot from `place` on that is not passed, in steps that double and then halve.
    fn skip(&self, file: &CheckedFile, mut place: u64, is_passed: impl Fn(u64) -> bool) -> Checked<u64> {
        let (mut step, mut is_near) = (1, false);
        while step > 0 {
            let last = place + step - 1;
            if last < self.slots && is_passed(u64::from_le_bytes(file.numbers(self.at, last, 1)?[0])) {
                place += step;
            } else {
                is_near = true;
            }
            step = if is_near { step / 2 } else { 2 * step };
        }
        Ok(place)
    }

    /// Every entry in order, some of them several times in a row.
    pub fn slots<'a>(&self, file: &'a CheckedFile) -> Checked<&'a [Slot]> {
        file.numbers(self.at, 0, self.slots as usize)
    }
}

pub(super) struct HashTableWriter<'a, 'b> {
    out: &'a mut CheckedWriter<'b>,
    table: HashTable,
    last: Option<u64>,
    buffer: [Slot; BUFFERED_SLOTS + COPIES],
}

impl<'a, 'b> HashTableWriter<'a, 'b> {
    pub fn new(out: &'a mut CheckedWriter<'b>, most_entries: u64) -> Self {
        let homes = most_entries + most_entries / 4;
        let table = HashTable { hashes: 0, at: out.position(), homes, slots: 0 };
        Self { out, table, last: None, buffer: [[0; 8]; _] }
    }

    /// Adds the next entries in order, but for repeats. Each also fills the gap before it, so all slots are in order.
    pub fn extend(&mut self, sorted: &[u64]) -> Result<()> {
        let (mut table, mut last, mut buffered) = (self.table, self.last, 0);
        for &entry in sorted {
            let change = last.replace(entry).map_or(u64::MAX, |last| last ^ entry);
            if change == 0 {
                continue;
            }
            table.hashes += u64::from(change > NUMBER_MASK);
            let mut missing = home(entry, table.homes).saturating_sub(table.slots) + 1;
            table.slots += missing;
            while missing > 0 {
                self.buffer[buffered..][..COPIES].fill(entry.to_le_bytes());
                let kept = missing.min(COPIES as u64);
                (buffered, missing) = (buffered + kept as usize, missing - kept);
                if buffered >= BUFFERED_SLOTS {
                    self.out.write(self.buffer[..std::mem::take(&mut buffered)].as_flattened())?;
                }
            }
        }
        (self.table, self.last) = (table, last);
        self.out.write(self.buffer[..buffered].as_flattened())
    }

    pub fn finish(self) -> HashTable {
        self.table
    }
}

#[cfg(test)]
mod tests {
    use super::super::checked_file::in_a_file;
    use super::*;

    #[test]
    fn a_search_of_a_forged_table_ends_without_a_panic() {
        let mut random = fastrand::Rng::with_seed(1);
        let slots: Vec<Slot> =
            (0..1000).map(|_| [0, u64::MAX, random.u64(..)][random.usize(..3)].to_le_bytes()).collect();
        let (file, ()) = in_a_file(|out| out.write(slots.as_flattened()).unwrap());
        let mut searched = 0;
        for n in 0..20_000u32 {
            let [at, homes, slots] = [(); 3].map(|()| random.u64(..) >> [0, 54, 56, 63][random.usize(..4)]);
            if let Some(table) = HashTable::from_words([0, at, homes, slots], 8000)
                && let Ok(found) = table.find(&file, Space::Id.key(&n.to_le_bytes()))
            {
                assert!(found.len() as u64 <= slots);
                searched += 1;
            }
        }
        assert!(searched > 1000);
    }

    #[test]
    fn each_key_has_just_its_numbers_however_many_crowd_its_home() {
        let mut random = fastrand::Rng::with_seed(1);
        for (keys, most_numbers) in [(0, 1), (1, 1), (3, 20), (5000, 1), (500, 9), (20, 3000)] {
            let names: Vec<_> = (0..keys + 50u32).map(u32::to_be_bytes).collect();
            let key = |n: u32| Space::ALL[n as usize % 4].key(&names[n as usize]);
            let counts: Vec<_> =
                (0..keys + 50).map(|n| if n < keys { random.u32(1..=most_numbers) } else { 0 }).collect();
            let mut entries: Vec<_> =
                (0..keys).flat_map(|n| (0..counts[n as usize]).map(move |at| entry(key(n), at))).collect();
            let count = entries.len() as u64;
            entries.extend_from_within(..entries.len() / 3);
            entries.sort_unstable();
            let (file, table) = in_a_file(|out| {
                let mut writer = HashTableWriter::new(out, count);
                entries.chunks(700).for_each(|sorted| writer.extend(sorted).unwrap());
                writer.finish()
            });
            assert_eq!(table.hashes, keys.into());
            for (n, &count) in (0..).zip(&counts) {
                assert!(table.find(&file, key(n)).unwrap().iter().map(Slot::number).eq(0..count), "{n} of {keys}");
            }
        }
    }
}
