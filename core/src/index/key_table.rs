//! Sorted keys, each with a list of numbers, written in one pass and in bounded memory.
//!
//! Keys come in groups: the group's lists, then its entries. A table of the groups is searched by bisection,
//! unless a hash of the key has told its group.

use super::checked_file::{CheckedFile, CheckedWriter};
use super::filter::{Key, Space};
use super::{Checked, Damaged, Posting};
use crate::Result;
use crate::format::u32_at;
use crate::sys::prefetch::prefetch;

const GROUP_HEADER_BYTES: usize = 8;
const ENTRY_HEADER_BYTES: usize = 11;
/// Keys to a group, for a table in which exact keys are looked up, and for one that is only bisected.
pub(crate) const SMALL_GROUPS: u64 = 4;
pub(super) const LARGE_GROUPS: u64 = 16;
pub(crate) const MAX_GROUPS: u64 = 1 << 20;
/// Keeps the positions within a group to 32 bits.
const MAX_GROUP_LIST_BYTES: u64 = 1 << 30;

/// Where a table's parts are in its file.
#[derive(Clone, Copy)]
pub(crate) struct KeyTable {
    pub keys: u64,
    groups_at: u64,
    pub groups: u64,
}

pub(crate) struct KeyTableWriter<'a, 'b> {
    out: &'a mut CheckedWriter<'b>,
    keys: u64,
    group_keys: u64,
    /// The count of keys at which the present group is full.
    group_end: u64,
    lists_at: u64,
    entries: Vec<u8>,
    groups: Vec<[u8; 8]>,
}

impl<'a, 'b> KeyTableWriter<'a, 'b> {
    pub fn new(out: &'a mut CheckedWriter<'b>, most_keys: u64, min_group_keys: u64) -> Self {
        let group_keys = most_keys.div_ceil(MAX_GROUPS / 2).max(min_group_keys);
        Self {
            keys: 0,
            group_keys,
            group_end: group_keys,
            lists_at: out.position(),
            entries: Vec::new(),
            groups: Vec::new(),
            out,
        }
    }

    /// The group that the next key will be in.
    #[inline]
    pub fn group(&self) -> u32 {
        self.groups.len() as u32
    }

    /// Adds the next key in order. Its list is the `parts` together, which are a multiple of four bytes.
    #[inline(always)]
    pub fn add(&mut self, key: Key<'_>, parts: &[&[u8]]) -> Result<()> {
        let value = match parts {
            [[a, b, c, d]] => [*a, *b, *c, *d],
            _ => {
                let list_at = (self.out.position() - self.lists_at) as u32;
                parts.iter().try_for_each(|part| self.out.write(part))?;
                list_at.to_le_bytes()
            }
        };
        let count = parts.iter().map(|part| part.len()).sum::<usize>() / size_of::<Posting>();
        let mut header = [0; ENTRY_HEADER_BYTES];
        header[..4].copy_from_slice(&(count as u32).to_le_bytes());
        header[4..8].copy_from_slice(&value);
        header[8..10].copy_from_slice(&(key.bytes.len() as u16).to_le_bytes());
        header[10] = key.space as u8;
        self.entries.extend_from_slice(&header);
        self.entries.extend_from_slice(key.bytes);

        self.keys += 1;
        let is_full = self.keys == self.group_end || self.out.position() - self.lists_at > MAX_GROUP_LIST_BYTES;
        if is_full { self.end_group() } else { Ok(()) }
    }

    fn end_group(&mut self) -> Result<()> {
        let at = self.out.position();
        self.groups.push(at.to_le_bytes());
        self.out.write(&(self.entries.len() as u64 | (at - self.lists_at) << 32).to_le_bytes())?;
        self.out.write(&self.entries)?;
        self.entries.clear();
        (self.lists_at, self.group_end) = (self.out.position(), self.keys + self.group_keys);
        Ok(())
    }

    pub fn finish(mut self) -> Result<KeyTable> {
        if !self.entries.is_empty() {
            self.end_group()?;
        }
        let groups_at = self.out.position();
        self.out.write(self.groups.as_flattened())?;
        Ok(KeyTable { keys: self.keys, groups_at, groups: self.groups.len() as u64 })
    }
}

impl KeyTable {
    pub const WORDS: usize = 3;

    pub fn to_words(self) -> [u64; Self::WORDS] {
        [self.keys, self.groups_at, self.groups]
    }

    /// `None` unless contents of this size have room for it. The counts size the next table, and bound loops.
    pub fn from_words([keys, groups_at, groups]: [u64; Self::WORDS], content_bytes: u64) -> Option<Self> {
        let fits = groups <= keys && keys <= content_bytes / ENTRY_HEADER_BYTES as u64;
        fits.then_some(Self { keys, groups_at, groups })
    }

    /// A key's entry, if it is in that group, or with `None` in any.
    #[inline]
    pub fn get<'a>(&'a self, file: &'a CheckedFile, key: Key<'_>, group: Option<u64>) -> Checked<Option<Entry<'a>>> {
        let entries = match group {
            Some(group) => self.entries_from(file, group)?.skip_to(key, group)?,
            None => self.seek(file, key)?,
        };
        Ok(entries.current.filter(|entry| entry.key == key))
    }

    /// The entries from the first at or after `key`.
    pub fn seek<'a>(&'a self, file: &'a CheckedFile, key: Key<'_>) -> Checked<Entries<'a>> {
        let (mut low, mut high) = (0, self.groups.saturating_sub(1));
        while low < high {
            let middle = high - (high - low) / 2;
            let reached = self.entries_from(file, middle)?.current.ok_or(Damaged)?.key <= key;
            (low, high) = if reached { (middle, high) } else { (low, middle - 1) };
        }
        self.entries_from(file, low)?.skip_to(key, low)
    }

    #[inline]
    pub fn entries_from<'a>(&'a self, file: &'a CheckedFile, group: u64) -> Checked<Entries<'a>> {
        self.entries_at(file, Bookmark { group, skipped_bytes: 0 })
    }

    #[inline]
    pub fn entries_at<'a>(&'a self, file: &'a CheckedFile, bookmark: Bookmark) -> Checked<Entries<'a>> {
        let mut entries = Entries { file, table: self, bookmark, lists_at: 0, group: &[], current: None };
        entries.load()?;
        Ok(entries)
    }
}

/// A place among the entries, which borrows nothing.
#[derive(Clone, Copy)]
pub(crate) struct Bookmark {
    pub group: u64,
    skipped_bytes: usize,
}

#[derive(Clone, Copy)]
pub(crate) struct Entry<'a> {
    pub key: Key<'a>,
    header: &'a [u8; ENTRY_HEADER_BYTES],
    lists_at: u64,
}

impl<'a> Entry<'a> {
    #[inline]
    pub fn postings(&self, file: &'a CheckedFile) -> Checked<&'a [Posting]> {
        match self.list() {
            (_, 4) => Ok(self.header[4..8].as_chunks().0),
            (at, size_bytes) => Ok(file.bytes(at, size_bytes)?.as_chunks().0),
        }
    }

    /// The position and size of a list of more than one number.
    #[inline]
    pub fn list(&self) -> (u64, usize) {
        (self.lists_at + u64::from(u32_at(self.header, 4)), size_of::<Posting>() * u32_at(self.header, 0) as usize)
    }
}

pub(crate) struct Entries<'a> {
    file: &'a CheckedFile,
    table: &'a KeyTable,
    lists_at: u64,
    group: &'a [u8],
    /// Of the current entry.
    pub bookmark: Bookmark,
    pub current: Option<Entry<'a>>,
}

impl Entries<'_> {
    #[inline(always)]
    pub fn advance(&mut self) -> Checked<()> {
        self.bookmark.skipped_bytes +=
            self.current.as_ref().map_or(0, |entry| ENTRY_HEADER_BYTES + entry.key.bytes.len());
        if self.bookmark.skipped_bytes < self.group.len() {
            return self.parse();
        }
        self.bookmark = Bookmark { group: self.bookmark.group + 1, skipped_bytes: 0 };
        self.load()
    }

    /// Moves to the first entry at or after `key`, but no further than just past `group`.
    #[inline]
    fn skip_to(mut self, key: Key<'_>, group: u64) -> Checked<Self> {
        while self.bookmark.group == group && self.current.is_some_and(|entry| entry.key < key) {
            self.advance()?;
        }
        Ok(self)
    }

    #[inline]
    fn load(&mut self) -> Checked<()> {
        (self.current, self.group) = (None, &[]);
        if self.bookmark.group >= self.table.groups {
            return Ok(());
        }
        let place = &self.file.numbers(self.table.groups_at, self.bookmark.group, 1)?[0];
        // For a merge, which reads more lists side by side than the processor foresees.
        prefetch(std::ptr::from_ref(place).wrapping_add(16));
        let at = u64::from_le_bytes(*place);
        let header = self.file.bytes(at, GROUP_HEADER_BYTES)?;
        self.group = self.file.bytes(at + GROUP_HEADER_BYTES as u64, u32_at(header, 0) as usize)?;
        self.lists_at = at.checked_sub(u32_at(header, 4).into()).ok_or(Damaged)?;
        self.parse()
    }

    #[inline(always)]
    fn parse(&mut self) -> Checked<()> {
        let rest = self.group.get(self.bookmark.skipped_bytes..).ok_or(Damaged)?;
        let (header, rest) = rest.split_first_chunk::<ENTRY_HEADER_BYTES>().ok_or(Damaged)?;
        let bytes = rest.get(..u16::from_le_bytes([header[8], header[9]]).into()).ok_or(Damaged)?;
        self.current = Some(Entry {
            key: Key { space: Space::of_byte(header[10]).ok_or(Damaged)?, bytes },
            header,
            lists_at: self.lists_at,
        });
        Ok(())
    }
}
