//! Index files. They are never synced, so nothing in one is believed before it has been checked.

use std::ops::{ControlFlow, Range};

use super::archived::ArchivedIndex;
use super::checked_file::{self, CheckedFile, CheckedWriter};
use super::filter::Key;
use super::hash_table::{HashTable, Slot};
use super::key_table::{Entry, KeyTable};
use super::span::Span;
use super::stub::Stub;
use super::{Checked, Damaged, Numbered, Posting};
use crate::Result;
use crate::error::if_present;
use crate::format::{Position, block};
use crate::store::{Pack, SegmentSource};
use crate::sys::file::{self, File};
use crate::sys::map::ReadMap;

const MAGIC: &block::Magic = b"hublogIX";
const HEADER_WORDS: usize = 10 + KeyTable::WORDS + HashTable::WORDS;

/// The last record that an index covers, which ties the index to one history. Zeros if there is no record.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Anchor {
    pub position: Position,
    pub checksum: u32,
}

pub(super) struct Contents {
    pub offsets: Range<u64>,
    pub users_before: u64,
    pub anchor: Anchor,
    /// The positions come first, and end here. A tier has neither them nor times.
    pub times_at: u64,
    /// Every key but the ids, which nobody lists or asks for by a prefix.
    pub table: KeyTable,
    /// For a segment, each id with its records and each other key with its group. For a tier, all with their holders.
    pub hashes: HashTable,
}

pub(super) struct StoredIndex {
    pub file: CheckedFile,
    pub contents: Contents,
    /// It is part of a packed segment, and has neither positions nor times.
    pub is_packed: bool,
}

impl StoredIndex {
    /// `None` if there is no such file, or if what it covers has been deleted.
    pub fn open(segments: &SegmentSource, span: Span, offsets: Range<u64>) -> Result<Option<Checked<Self>>> {
        let opened = Self::open_unanchored(segments, span)?;
        let Some(Ok(Self { contents, .. })) = &opened else { return Ok(opened) };
        let is_sound = match contents.anchor.holds(segments)? {
            // Joins move the edges of a tier, and it goes on listing no less than its segments have.
            holds if span.tier > 0 => holds != Some(false),
            None if !offsets.is_empty() => return Ok(None),
            holds => contents.offsets == offsets && (offsets.is_empty() || holds == Some(true)),
        };
        // Retention may have passed since the caller looked.
        Ok(if is_sound { opened } else { span.path(&segments.layout).exists().then_some(Err(Damaged)) })
    }

    pub fn of_pack(Pack { map, start, packed, summary, number, archived, .. }: Pack) -> Checked<Self> {
        let [a, b, c, hashes @ ..] = summary.index;
        let content_bytes = archived.as_ref().map_or(packed.content_bytes, |it| it.head.content_bytes);
        let contents = Contents {
            offsets: start.tail.offset..packed.end.offset,
            users_before: start.tail.users,
            anchor: Anchor { position: Position::new(number, 0), checksum: 0 },
            times_at: 0,
            table: KeyTable::from_words([a, b, c], content_bytes).ok_or(Damaged)?,
            hashes: HashTable::from_words(hashes, content_bytes).ok_or(Damaged)?,
        };
        let file = match archived {
            Some(it) => {
                CheckedFile::of_archived(ArchivedIndex::new(Stub::new(it.head, map, packed.content_bytes)?, *it))
            }
            None => CheckedFile::new(map, content_bytes),
        };
        Ok(Self { file: file?, contents, is_packed: true })
    }

    /// That of segments with nothing in them.
    pub fn empty() -> Checked<Self> {
        let (table, hashes) = KeyTable::from_words([0; _], 0).zip(HashTable::from_words([0; _], 0)).ok_or(Damaged)?;
        let contents =
            Contents { offsets: 0..0, users_before: 0, anchor: Anchor::default(), times_at: 0, table, hashes };
        let file = CheckedFile::new(ReadMap::of_bytes(vec![0; checked_file::HEADER_BYTES]), 0)?;
        Ok(Self { file, contents, is_packed: false })
    }

    /// Without a look at the segments.
    pub fn open_unanchored(segments: &SegmentSource, span: Span) -> Result<Option<Checked<Self>>> {
        let Some(file) = if_present(File::open_to_read(&span.path(&segments.layout)))? else { return Ok(None) };
        let map = ReadMap::new(&file, 0)?;
        map.will_seek(0..checked_file::HEADER_BYTES);
        // An index of another version is as good as a damaged one: it is rebuilt.
        let header = block::decode::<HEADER_WORDS>(MAGIC, map.up_to(checked_file::HEADER_BYTES), file.path());
        let header = header
            .ok()
            .flatten()
            .filter(|header| header[..3] == [segments.identity.log.0, span.first.into(), span.tier.into()]);
        let index = header.and_then(|header| {
            let [_, _, _, start, end, users_before, anchor, checksum, size, times_at, tables @ ..] = header;
            let anchor = Anchor { position: Position(anchor), checksum: checksum as u32 };
            let table = KeyTable::from_words(*tables.first_chunk()?, size)?;
            let hashes = HashTable::from_words(*tables.last_chunk()?, size)?;
            let contents = Contents { offsets: start..end, users_before, anchor, times_at, table, hashes };
            let file = CheckedFile::new(map, size).ok()?;
            (users_before <= start && start <= end).then_some(Self { file, contents, is_packed: false })
        });
        Ok(Some(index.ok_or(Damaged)))
    }

    /// Writes a file that appears whole or not at all. False if `fill` gave up.
    pub fn write(
        segments: &SegmentSource,
        span: Span,
        fill: impl FnOnce(&mut CheckedWriter<'_>) -> Result<Option<Contents>>,
    ) -> Result<bool> {
        file::create_dir(&segments.layout.indexes())?;
        let path = span.path(&segments.layout);
        let file = File::create(&path.with_extension(format!("{:016x}.tmp", crate::sys::random()?)))?;
        let mut out = CheckedWriter::new(&file);
        let written = fill(&mut out).and_then(|contents| {
            let Some(Contents { offsets, users_before, anchor, times_at, table, hashes }) = contents else {
                return Ok(false);
            };
            let covers = [segments.identity.log.0, span.first.into(), span.tier.into(), offsets.start, offsets.end];
            let parts = [users_before, anchor.position.0, anchor.checksum.into(), out.position(), times_at];

            out.finish(block::encode(MAGIC, &[&covers[..], &parts, &table.to_words(), &hashes.to_words()].concat()))?;
            file::rename(file.location(), &path).map(|()| true)
        });
        if !matches!(written, Ok(true)) {
            let _ = file::remove(file.location());
        }
        written
    }

    /// How many records a segment's own index covers.
    #[inline]
    pub fn records(&self) -> u32 {
        (self.contents.offsets.end - self.contents.offsets.start) as u32
    }

    #[inline(always)]
    pub fn position(&self, record: u32) -> Checked<u32> {
        if self.is_packed {
            return Ok(0);
        }
        Ok(u32::from_le_bytes(self.file.numbers(0, record.into(), 1)?[0]))
    }

    /// What the hashes have for a key, and for any other with the same hash.
    #[inline]
    pub fn candidates(&self, key: Key<'_>) -> Checked<&[Slot]> {
        if self.file.archived.is_some() && !self.may_have(key)? {
            return Ok(&[]);
        }
        self.contents.hashes.find(&self.file, key)
    }

    /// Whether there are any candidates, which takes no request to an archive.
    #[inline]
    pub fn may_have(&self, key: Key<'_>) -> Checked<bool> {
        match &self.file.archived {
            Some(archived) => archived.stub.may_have(key),
            None => self.contents.hashes.find(&self.file, key).map(|found| !found.is_empty()),
        }
    }

    /// The records of a segment that have a key other than an id.
    #[inline]
    pub fn list_of(&self, key: Key<'_>) -> Checked<&[Posting]> {
        self.entry_of(key)?.map_or(Ok(&[]), |entry| entry.postings(&self.file))
    }

    #[inline]
    pub fn entry_of(&self, key: Key<'_>) -> Checked<Option<Entry<'_>>> {
        let group = match self.candidates(key)? {
            [] => return Ok(None),
            [only] => Some(only.number().into()),
            _ => None,
        };
        self.contents.table.get(&self.file, key, group)
    }

    /// Visits every key that is under one of the prefixes.
    #[inline]
    pub fn for_each_under<'a>(
        &self,
        prefixes: impl Iterator<Item = Key<'a>>,
        mut visit: impl FnMut(Entry<'_>) -> Checked<ControlFlow<()>>,
    ) -> Checked<()> {
        for prefix in prefixes {
            let mut entries = self.contents.table.seek(&self.file, prefix)?;
            while let Some(entry) = entries.current.filter(|entry| entry.key.starts_with(prefix)) {
                if visit(entry)?.is_break() {
                    return Ok(());
                }
                entries.advance()?;
            }
        }
        Ok(())
    }
}

impl Anchor {
    /// `None` if the segment is gone or packed.
    pub fn holds(self, segments: &SegmentSource) -> Result<Option<bool>> {
        let Some(segment) = if_present(File::open_to_read(&segments.layout.segment(self.position.segment())))? else {
            return Ok(None);
        };
        if segment.read_at(self.position.byte() as u64, 4)? == self.checksum.to_le_bytes() {
            return Ok(Some(true));
        }
        let header = segments.layout.segment_header(self.position.segment(), Some(segments.identity))?;
        Ok(header.is_none_or(|header| header.packed.is_none()).then_some(false))
    }
}
