//! Finds an exact key in a run without a bisection.
//!
//! It is a hash table that names each key's group, filled as the keys come. Where that would take too much memory, it
//! is a Bloom filter, which at least answers for absent keys.

use crate::Result;
use crate::index::checked_file::{CheckedFile, CheckedWriter};
use crate::index::key_table::MAX_GROUPS;
use crate::index::{Checked, Damaged, Key};
use crate::sys::prefetch::prefetch;

const GROUP_BITS: u32 = MAX_GROUPS.ilog2();
const MAX_HASHED_KEYS: u64 = 3 << 20;
const BLOOM_KEYS_PER_WORD: u64 = 5;
const MAX_BLOOM_WORDS: u64 = 2 << 20;
const MAX_WAITING_KEYS: usize = 64;

/// Where it is in the file. One of the two sizes is zero.
#[derive(Clone, Copy)]
pub(super) struct Shortcut {
    pub at: u64,
    pub slots: u64,
    pub bloom_words: u64,
}

#[inline]
fn home(hash: u64, places: u64) -> u64 {
    ((hash >> 32) * (places & u64::from(u32::MAX))) >> 32
}

/// Never zero, which marks an empty slot.
#[inline]
fn fingerprint(hash: u64) -> u32 {
    (hash as u32 >> GROUP_BITS).max(1)
}

fn bloom_bits(hash: u64) -> u64 {
    (0..5).fold(0, |bits, part| bits | 1 << (hash >> (6 * part) & 63))
}

impl Shortcut {
    /// Calls `look` for each group that may hold the key, or once with `None` if any may.
    #[inline]
    pub fn find<T>(
        &self,
        file: &CheckedFile,
        key: Key<'_>,
        look: impl Fn(Option<u64>) -> Checked<Option<T>>,
    ) -> Checked<Option<T>> {
        let hash = key.stable_hash();
        if self.slots == 0 {
            let word = u64::from_le_bytes(file.numbers(self.at, home(hash, self.bloom_words), 1)?[0]);
            return if word & bloom_bits(hash) == bloom_bits(hash) { look(None) } else { Ok(None) };
        }
        let first = home(hash, self.slots);
        for place in (first..self.slots).chain(0..first) {
            let slot = u32::from_le_bytes(file.numbers(self.at, place, 1)?[0]);
            if slot == 0 {
                return Ok(None);
            }
            if slot >> GROUP_BITS == fingerprint(hash)
                && let Some(found) = look(Some(u64::from(slot) % MAX_GROUPS))?
            {
                return Ok(Some(found));
            }
        }
        Err(Damaged)
    }
}

enum Places {
    Slots(Vec<[u8; 4]>),
    Bloom(Vec<[u8; 8]>),
}

pub(super) struct ShortcutWriter {
    places: Places,
    /// Hashes and their groups. Their places are far apart, and are fetched together.
    waiting: Vec<(u64, u32)>,
}

impl ShortcutWriter {
    pub fn new(most_keys: u64) -> Self {
        let places = if most_keys <= MAX_HASHED_KEYS {
            Places::Slots(vec![[0; 4]; 2 * most_keys as usize + 1])
        } else {
            Places::Bloom(vec![[0; 8]; (most_keys / BLOOM_KEYS_PER_WORD).min(MAX_BLOOM_WORDS) as usize])
        };
        Self { places, waiting: Vec::new() }
    }

    #[inline(always)]
    pub fn add(&mut self, key: Key<'_>, group: u32) {
        let hash = key.stable_hash();
        match &self.places {
            Places::Slots(slots) => prefetch(&slots[home(hash, slots.len() as u64) as usize]),
            Places::Bloom(words) => prefetch(&words[home(hash, words.len() as u64) as usize]),
        }
        self.waiting.push((hash, group));
        if self.waiting.len() == MAX_WAITING_KEYS {
            self.place_waiting();
        }
    }

    fn place_waiting(&mut self) {
        for (hash, group) in self.waiting.drain(..) {
            match &mut self.places {
                Places::Slots(slots) => {
                    let first = home(hash, slots.len() as u64) as usize;
                    if let Some(free) = (first..slots.len()).chain(0..first).find(|&place| slots[place] == [0; 4]) {
                        slots[free] = (fingerprint(hash) << GROUP_BITS | group).to_le_bytes();
                    }
                }
                Places::Bloom(words) => {
                    let word = home(hash, words.len() as u64) as usize;
                    words[word] = (u64::from_le_bytes(words[word]) | bloom_bits(hash)).to_le_bytes();
                }
            }
        }
    }

    pub fn finish(mut self, out: &mut CheckedWriter<'_>) -> Result<Shortcut> {
        self.place_waiting();
        let at = out.position();
        let (bytes, slots, bloom_words) = match &self.places {
            Places::Slots(slots) => (slots.as_flattened(), slots.len() as u64, 0),
            Places::Bloom(words) => (words.as_flattened(), 0, words.len() as u64),
        };
        out.write(bytes)?;
        Ok(Shortcut { at, slots, bloom_words })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::index::Space;
    use crate::index::checked_file::in_a_file;
    use crate::index::key_table::{KeyTableWriter, SMALL_GROUPS};

    #[test]
    fn both_kinds_find_every_key_and_no_other() {
        for most_keys in [1000, MAX_HASHED_KEYS + 1] {
            let (file, (table, shortcut)) = in_a_file(|out| {
                let mut table = KeyTableWriter::new(out, most_keys, SMALL_GROUPS);
                let mut shortcut = ShortcutWriter::new(most_keys);
                for n in (0..2000u32).step_by(2) {
                    shortcut.add(Space::Keyed.key(&n.to_be_bytes()), table.group());
                    table.add(Space::Keyed.key(&n.to_be_bytes()), &[&n.to_le_bytes()]).unwrap();
                }
                (table.finish().unwrap(), shortcut.finish(out).unwrap())
            });
            for n in 0..2001u32 {
                let bytes = n.to_be_bytes();
                let key = Space::Keyed.key(&bytes);
                let found = shortcut.find(&file, key, |group| table.get(&file, key, group)).unwrap();
                assert_eq!(
                    found.map(|entry| entry.postings(&file).unwrap()[0]),
                    (n % 2 == 0 && n < 2000).then(|| n.to_le_bytes())
                );
            }
        }
    }
}
