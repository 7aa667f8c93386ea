use std::path::PathBuf;

use super::RunName;
use super::shortcut::{Shortcut, ShortcutWriter};
use crate::cursor::LogId;
use crate::format::record::RecordBytes;
use crate::format::{block, u64_at};
use crate::index::checked_file::{CheckedFile, CheckedWriter, HEADER_BYTES};
use crate::index::key_table::{Bookmark, Entry, KeyTable, KeyTableWriter, SMALL_GROUPS};
use crate::index::{Checked, Damaged, KeyRange, Space};
use crate::store::SegmentSource;
use crate::sys::file::{self, File};
use crate::sys::location::Location;
use crate::sys::map::ReadMap;
use crate::{Error, Result};

const MAGIC: &block::Magic = b"hublogBS";
const OFFSET_BYTES: usize = 8;

/// A key table in which each key's list is an offset and then the record, unchanged. An alias has the offset alone.
pub(crate) struct Run {
    pub name: RunName,
    /// What merging it is worth: its own size, and that of the values in older runs which it replaces.
    pub weight_bytes: u64,
    path: PathBuf,
    /// A run can be written anew under its name.
    pub inode: u64,
    log: LogId,
    file: CheckedFile,
    table: KeyTable,
    shortcut: Shortcut,
}

/// Where a key's latest record is in a run.
#[derive(Clone, Copy)]
pub(crate) struct Stored {
    pub offset: u64,
    at: u64,
    pub size_bytes: usize,
}

impl Run {
    pub fn open(segments: &SegmentSource, name: RunName) -> Result<Self> {
        Self::open_at(segments, name, &name.path(&segments.layout))
    }

    pub fn open_at(segments: &SegmentSource, name: RunName, location: &Location) -> Result<Self> {
        let (log, path) = (segments.identity.log, location.path().to_owned());
        let file = File::open_to_read(location)?;
        let (map, inode) = (ReadMap::new(&file, 0)?, file.inode()?);
        let header = block::decode::<{ 8 + KeyTable::WORDS }>(MAGIC, map.up_to(HEADER_BYTES), &path)?;
        let parts = header.filter(|header| header[..3] == [log.0, name.start, name.end]).and_then(|header| {
            let [_, _, _, size, replaced, table @ .., at, slots, bloom_words] = header;
            let (table, shortcut) = (KeyTable::from_words(table, size)?, Shortcut { at, slots, bloom_words });
            Some((CheckedFile::new(map, size).ok()?, size.saturating_add(replaced), table, shortcut))
        });
        let (file, weight_bytes, table, shortcut) =
            parts.ok_or_else(|| Error::corrupt(&path, "its header or its size is wrong"))?;
        Ok(Self { name, weight_bytes, path, inode, log, file, table, shortcut })
    }

    /// The size of the contents, if this is the sound header of the run with this name.
    pub fn content_bytes(segments: &SegmentSource, name: RunName, header: &[u8]) -> Option<u64> {
        let [log, start, end, size_bytes] = block::decode(MAGIC, header, segments.layout.root()).ok()??;
        ([log, start, end] == [segments.identity.log.0, name.start, name.end]).then_some(size_bytes)
    }

    pub fn keys(&self) -> u64 {
        self.table.keys
    }

    /// The room that its shortcut has for keys that were then left out.
    pub fn spare_bytes(&self) -> u64 {
        let Shortcut { slots, bloom_words, .. } = self.shortcut;
        (slots / 2).saturating_add(bloom_words).saturating_sub(self.keys()).saturating_mul(8)
    }

    fn checked<T>(&self, read: Checked<T>) -> Result<T> {
        read.map_err(|Damaged| Error::corrupt(&self.path, "a checksum does not match"))
    }

    fn stored(&self, entry: &Entry<'_>) -> Checked<Stored> {
        let (at, size_bytes) = entry.list();
        let offset = u64_at(self.file.bytes(at, OFFSET_BYTES)?, 0);
        Ok(Stored {
            offset,
            at: at + OFFSET_BYTES as u64,
            size_bytes: size_bytes.checked_sub(OFFSET_BYTES).ok_or(Damaged)?,
        })
    }

    #[inline]
    pub fn get(&self, key: &[u8]) -> Result<Option<Stored>> {
        let key = Space::Keyed.key(key);
        let entry = self.shortcut.find(&self.file, key, |group| self.table.get(&self.file, key, group));
        self.checked(entry.and_then(|entry| entry.map(|entry| self.stored(&entry)).transpose()))
    }

    #[inline]
    pub fn record(&self, stored: Stored) -> Result<RecordBytes<'_>> {
        // A record has its own checksum.
        let bytes = self.file.unverified(stored.at, stored.size_bytes);
        self.checked(RecordBytes::verify(bytes, 0, self.log, stored.offset).ok_or(Damaged))
    }

    pub fn seek(&self, range: &KeyRange) -> Result<Bookmark> {
        self.checked(self.table.seek(&self.file, range.start()).map(|entries| entries.bookmark))
    }

    /// Puts the key at the bookmark into `key`, and moves the bookmark on.
    pub fn next(&self, bookmark: &mut Bookmark, range: &KeyRange, key: &mut Vec<u8>) -> Result<Option<Stored>> {
        self.checked((|| {
            let mut entries = self.table.entries_at(&self.file, *bookmark)?;
            let Some(entry) = entries.current.filter(|entry| range.reaches(entry.key)) else { return Ok(None) };
            let stored = self.stored(&entry)?;
            entries.advance()?;
            *bookmark = entries.bookmark;
            entry.key.bytes.clone_into(key);
            Ok(Some(stored))
        })())
    }

    /// The keys at which some of its groups begin.
    pub fn sample(&self, groups: impl Fn(u64) -> Vec<u64>) -> Result<Vec<(Vec<u8>, Stored)>> {
        let first_of = |group| {
            let entry = self.table.entries_from(&self.file, group)?.current.ok_or(Damaged)?;
            Ok((entry.key.bytes.to_vec(), self.stored(&entry)?))
        };
        self.checked(groups(self.table.groups).into_iter().map(first_of).collect())
    }

    /// The whole file.
    pub fn bytes(&self) -> &[u8] {
        self.file.whole()
    }

    pub fn verify(&self) -> Result<()> {
        self.checked(self.file.verify_all())
    }

    /// Copies every entry that can still be read.
    pub fn salvage(&self, writer: &mut RunWriter<'_, '_>) -> Result<()> {
        for group in 0..self.table.groups {
            let Ok(mut entries) = self.table.entries_from(&self.file, group) else { continue };
            while let Some(entry) = entries.current.filter(|_| entries.bookmark.group == group) {
                if let Ok(stored) = self.stored(&entry)
                    && let Ok(record) = (stored.size_bytes > 0).then(|| self.record(stored)).transpose()
                {
                    writer.add(entry.key.bytes, stored.offset, record)?;
                }
                if entries.advance().is_err() {
                    break;
                }
            }
        }
        Ok(())
    }
}

pub(crate) struct RunWriter<'a, 'b> {
    table: KeyTableWriter<'a, 'b>,
    shortcut: ShortcutWriter,
    /// The size of the values in older runs that this one replaces.
    pub replaced_bytes: u64,
}

impl RunWriter<'_, '_> {
    /// Writes and syncs a run, over any file that is there.
    pub fn write(
        segments: &SegmentSource,
        name: RunName,
        to: &Location,
        most_keys: u64,
        fill: impl FnOnce(&mut RunWriter<'_, '_>) -> Result<()>,
    ) -> Result<()> {
        let file = File::open_or_create(to)?;
        let written = (|| {
            let mut out = CheckedWriter::new(&file);
            let table = KeyTableWriter::new(&mut out, most_keys, SMALL_GROUPS);
            let mut writer = RunWriter { table, shortcut: ShortcutWriter::new(most_keys), replaced_bytes: 0 };
            fill(&mut writer)?;
            let (replaced_bytes, table) = (writer.replaced_bytes, writer.table.finish()?);
            let Shortcut { at, slots, bloom_words } = writer.shortcut.finish(&mut out)?;
            let own = [segments.identity.log.0, name.start, name.end, out.position(), replaced_bytes];
            let header = block::encode(MAGIC, &[&own[..], &table.to_words(), &[at, slots, bloom_words]].concat());
            let size_bytes = out.finish(header)?;
            if file.size_bytes()? > size_bytes {
                file.truncate(size_bytes)?;
            }
            file.sync()
        })();
        written.inspect_err(|_| _ = file::remove(to))
    }

    /// Adds the next key in order.
    pub fn add(&mut self, key: &[u8], offset: u64, record: Option<RecordBytes<'_>>) -> Result<()> {
        let record = record.map_or(&[][..], |record| record.0);
        let padding = &[0; 3][..record.len().next_multiple_of(4) - record.len()];
        let key = Space::Keyed.key(key);
        self.shortcut.add(key, self.table.group());
        self.table.add(key, &[&offset.to_le_bytes(), record, padding])
    }
}
