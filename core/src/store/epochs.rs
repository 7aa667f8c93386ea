//! The list of epochs, by which a cursor from lost history is told from a good one.

use std::path::Path;

use crate::Result;
use crate::cursor::{Cursor, Epoch, LogId};
use crate::error::if_present;
use crate::format::manifest::Manifest;
use crate::format::{MAX_TOTAL, block, u64_at};
use crate::store::Layout;
use crate::sys::crc::crc32c;
use crate::sys::file::{self, File};

const MAGIC: &block::Magic = b"hublogEP";
/// Of a file that has lost its first entries. A build that does not know of that would misplace the rest.
const PRUNED_VERSION: u16 = 0x8001;
/// Of the header and of each entry. It divides a sector, so that none is ever torn.
const ENTRY_BYTES: usize = 32;

/// Entries that are missing all stand for the same range, so only this many are kept count of.
const MAX_MISSING_ENTRIES: u64 = 256;
/// The file is written anew once it can lose this many entries, and a quarter of them.
const MIN_PRUNED_ENTRIES: u64 = 64;

#[derive(Clone, Copy)]
struct Span {
    start: u64,
    epoch: Epoch,
    number: u64,
    is_damaged: bool,
}

pub(crate) struct Epochs {
    log: LogId,
    /// With starts that increase.
    spans: Vec<Span>,
    /// The number of the file's first entry. Those before it were of records that are gone.
    first: u64,
    pub count: u64,
    /// The entries that failed their check, each with the stand-in that covers its possible range.
    damaged: Vec<(u64, Span)>,
    pub has_sound_header: bool,
}

impl Epochs {
    /// Reads exactly `count` entries. One after them may yet be replaced, if its writer died.
    pub fn load(layout: &Layout, log: LogId, count: u64) -> Result<Self> {
        Self::read(layout, log, count, count)
    }

    /// Reads `known_count` entries, damaged or not, and any intact ones after them.
    pub fn load_all(layout: &Layout, log: LogId, known_count: u64) -> Result<Self> {
        Self::read(layout, log, known_count, u64::MAX)
    }

    fn read(layout: &Layout, log: LogId, known_count: u64, most: u64) -> Result<Self> {
        let bytes = match if_present(File::open_to_read(&layout.epochs()))? {
            Some(file) => file.read_at(0, file.size_bytes()? as usize)?,
            None => Vec::new(),
        };
        let first = read_header(&bytes, log, layout.epochs().path())?;
        let (has_sound_header, first) = (first.is_some(), first.unwrap_or_else(|| first_by_entries(&bytes, log)));
        let present = first + (bytes.len() / ENTRY_BYTES) as u64;
        let known_count = if most == u64::MAX { known_count.min(present + MAX_MISSING_ENTRIES) } else { known_count };
        let mut epochs = Self { log, spans: Vec::new(), first, count: first, damaged: Vec::new(), has_sound_header };
        let mut entries = bytes.chunks_exact(ENTRY_BYTES).skip(1).take(most.saturating_sub(first) as usize);
        loop {
            let number = epochs.count;
            let span = match entries.next().and_then(|entry| decode(log, number, entry)) {
                Some(span) => span,
                None if number >= known_count => return Ok(epochs),
                None => {
                    let start = epochs.spans.last().map_or(0, |span| span.start);
                    let span = Span { start, epoch: Epoch(log.0 ^ !number), number, is_damaged: true };
                    epochs.damaged.push((number, span));
                    span
                }
            };
            // An epoch whose records were all lost is replaced by the next.
            epochs.spans.truncate(epochs.spans.partition_point(|earlier| earlier.start < span.start));
            epochs.spans.push(span);
            epochs.count += 1;
        }
    }

    /// The file with so many entries, unless any of them is damaged.
    pub fn sound_file(layout: &Layout, log: LogId, count: u64) -> Result<Vec<u8>> {
        let (file, epochs) = (File::open_to_read(&layout.epochs())?, Self::load(layout, log, count)?);
        if !epochs.has_sound_header || !epochs.damaged.is_empty() {
            return Err(crate::Error::corrupt(file.path(), "a checksum does not match"));
        }
        file.read_at(0, byte_of(&file, log, count)? as usize)
    }

    /// Writes the entry with this number, durably.
    pub fn add(layout: &Layout, log: LogId, number: u64, start: u64, epoch: Epoch) -> Result<()> {
        let file = match if_present(File::open(&layout.epochs()))? {
            Some(file) => file,
            None => Self::create(layout, log)?,
        };
        file.write_at(byte_of(&file, log, number)?, &encode(log, number, start, epoch))?;
        file.sync()
    }

    /// Makes the entries that the manifest does not know durable. They count, but their sync may never have succeeded.
    pub fn settle(layout: &Layout, manifest: &Manifest) -> Result<()> {
        let Some(file) = if_present(File::open(&layout.epochs()))? else { return Ok(()) };
        let start = byte_of(&file, manifest.identity.log, manifest.epoch_count)?;
        match file.size_bytes()?.saturating_sub(start) {
            0 => Ok(()),
            size_bytes => file.write_at(start, &file.read_at(start, size_bytes as usize)?).and_then(|()| file.sync()),
        }
    }

    /// Drops the epochs that end before the record ahead of this offset, if that pays. Nobody has the log open.
    pub fn prune(layout: &Layout, manifest: &Manifest, offset: u64) -> Result<()> {
        if offset == 0 || layout.epochs().size_bytes() < Some(MIN_PRUNED_ENTRIES * ENTRY_BYTES as u64) {
            return Ok(());
        }
        let epochs = Self::load(layout, manifest.identity.log, manifest.epoch_count)?;
        let kept = epochs.span_of(offset - 1).map_or(epochs.first, |span| span.number);
        if !epochs.is_sound() || kept - epochs.first < MIN_PRUNED_ENTRIES.max((epochs.count - epochs.first) / 4) {
            return Ok(());
        }
        let (old, pruned) = (File::open_to_read(&layout.epochs())?, layout.epochs().with_extension("pruned"));
        let start = byte_of(&old, epochs.log, kept)?;
        let bytes = [header(epochs.log, kept), old.read_at(start, (old.size_bytes()? - start) as usize)?].concat();
        let written = File::create(&pruned).and_then(|file| file.write_at(0, &bytes).and_then(|()| file.sync()));
        // The old file serves as well, so a full disk must not keep the log from opening.
        if written.is_err() {
            return file::remove(&pruned);
        }
        file::rename(&pruned, &layout.epochs())?;
        file::sync_dir(&layout.directory())
    }

    /// Writes the header, durably.
    pub fn create(layout: &Layout, log: LogId) -> Result<File> {
        let file = File::open_or_create(&layout.epochs())?;
        file.write_at(0, &header(log, first_in(&file, log)?))?;
        file.sync()?;
        file::sync_dir(&layout.directory())?;
        Ok(file)
    }

    #[inline]
    pub fn is_sound(&self) -> bool {
        self.has_sound_header && self.damaged.is_empty()
    }

    /// Takes what is damaged from another copy's file, which may be damaged too, and may begin with another entry.
    pub fn fill_in(layout: &Layout, log: LogId, count: u64, other: &[u8]) -> Result<()> {
        let (file, own) = (File::open_or_create(&layout.epochs())?, Self::load(layout, log, count)?);
        let others_first = read_header(other, log, file.path()).ok().flatten();
        if !own.has_sound_header {
            let has_entries = own.first + (own.damaged.len() as u64) < own.count;
            let Some(first) = has_entries.then_some(own.first).or(others_first) else { return Ok(()) };
            file.write_at(0, &header(log, first))?;
        }
        let (own, others_first) =
            (Self::load(layout, log, count)?, others_first.unwrap_or_else(|| first_by_entries(other, log)));
        for (&(number, _), at) in own.damaged.iter().zip(own.damaged_bytes()) {
            let nth = number.checked_sub(others_first);
            let entry = nth.and_then(|nth| other.chunks_exact(ENTRY_BYTES).nth(nth as usize + 1));
            entry.filter(|entry| decode(log, number, entry).is_some()).map_or(Ok(()), |it| file.write_at(at, it))?;
        }
        file.sync()?;
        file::sync_dir(&layout.directory())
    }

    /// Where the damaged entries are in the file.
    pub fn damaged_bytes(&self) -> impl Iterator<Item = u64> {
        self.damaged.iter().map(|(number, _)| (number - self.first + 1) * ENTRY_BYTES as u64)
    }

    /// Makes the stand-ins permanent. Older cursors into their ranges then count as diverged.
    pub fn mend(&self, layout: &Layout) -> Result<()> {
        Self::create(layout, self.log)?;
        self.damaged.iter().try_for_each(|(number, span)| Self::add(layout, self.log, *number, span.start, span.epoch))
    }

    #[inline]
    fn span_of(&self, offset: u64) -> Option<&Span> {
        match self.spans.last() {
            Some(last) if last.start <= offset => Some(last),
            _ => self.spans[..self.spans.partition_point(|span| span.start <= offset)].last(),
        }
    }

    /// The epoch of the record with this offset.
    #[inline]
    pub fn of(&self, offset: u64) -> Epoch {
        self.span_of(offset).map_or(Epoch(0), |span| span.epoch)
    }

    /// [`Self::of`], and the offset at which the next epoch begins.
    #[inline]
    pub fn with_end(&self, offset: u64) -> (Epoch, u64) {
        let next = || self.spans.get(self.spans.partition_point(|span| span.start <= offset));
        let is_in_last = self.spans.last().is_some_and(|last| last.start <= offset);
        (self.of(offset), if is_in_last { u64::MAX } else { next().map_or(u64::MAX, |next| next.start) })
    }

    /// Whether the epoch of the record with this offset is forgotten, as that record is.
    pub fn is_pruned_at(&self, offset: u64) -> bool {
        self.first > 0 && self.span_of(offset).is_none()
    }

    /// How many begin at or after this offset.
    pub fn count_from(&self, offset: u64) -> usize {
        self.spans.len() - self.spans.partition_point(|span| span.start < offset)
    }

    pub fn is_damaged_at(&self, offset: u64) -> bool {
        self.span_of(offset).is_some_and(|span| span.is_damaged)
    }

    /// The cursor just before this offset.
    pub fn cursor_before(&self, offset: u64) -> Cursor {
        Cursor { log: self.log, offset, epoch: offset.checked_sub(1).map_or(Epoch(0), |last| self.of(last)) }
    }
}

fn header(log: LogId, first: u64) -> Vec<u8> {
    if first == 0 { block::encode(MAGIC, &[log.0]) } else { block::encode_as(PRUNED_VERSION, MAGIC, &[log.0, first]) }
}

/// The number of the first entry, if the header is sound.
fn read_header(bytes: &[u8], log: LogId, path: &Path) -> Result<Option<u64>> {
    let words = match block::decode_as(PRUNED_VERSION..=PRUNED_VERSION, MAGIC, bytes, path) {
        Ok(words) => words,
        Err(_) => block::decode(MAGIC, bytes, path)?.map(|[log]| [log, 0]),
    };
    Ok(words.filter(|&[own, first]| own == log.0 && first < MAX_TOTAL).map(|[_, first]| first))
}

/// The same, as any intact entry tells it.
fn first_by_entries(bytes: &[u8], log: LogId) -> u64 {
    let first = bytes.chunks_exact(ENTRY_BYTES).skip(1).zip(0..).find_map(|(entry, index)| {
        let number = Some(u64_at(entry, 16)).filter(|&number| number < MAX_TOTAL)?;
        number.checked_sub(index).filter(|_| decode(log, number, entry).is_some())
    });
    first.unwrap_or(0)
}

fn first_in(file: &File, log: LogId) -> Result<u64> {
    match read_header(&file.read_at(0, ENTRY_BYTES)?, log, file.path())? {
        Some(first) => Ok(first),
        None => Ok(first_by_entries(&file.read_at(0, file.size_bytes()? as usize)?, log)),
    }
}

/// Where the entry with this number is in the file.
fn byte_of(file: &File, log: LogId, number: u64) -> Result<u64> {
    Ok((number.saturating_sub(first_in(file, log)?) + 1).saturating_mul(ENTRY_BYTES as u64))
}

/// `None` unless it is the intact entry with this number.
fn decode(log: LogId, number: u64, entry: &[u8]) -> Option<Span> {
    let (start, epoch) = (u64_at(entry, 0), Epoch(u64_at(entry, 8)));
    (entry == encode(log, number, start, epoch)).then_some(Span { start, epoch, number, is_damaged: false })
}

fn encode(log: LogId, number: u64, start: u64, epoch: Epoch) -> [u8; ENTRY_BYTES] {
    let words = |words: [u64; 4]| words.map(u64::to_le_bytes);
    let checksum = crc32c(words([start, epoch.0, number, log.0]).as_flattened());
    let mut entry = [0; ENTRY_BYTES];
    entry.copy_from_slice(words([start, epoch.0, number, checksum.into()]).as_flattened());
    entry
}
