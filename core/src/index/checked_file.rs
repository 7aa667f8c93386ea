//! A file whose contents are checksummed block by block, and verified as they are first used.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use super::{Checked, Damaged};
use crate::Result;
use crate::format::u32_at;
use crate::sys::crc::crc32c;
use crate::sys::file::File;
use crate::sys::map::ReadMap;
use crate::sys::nonblocking;

/// The contents follow a header of this size, and their checksums follow them.
pub(crate) const HEADER_BYTES: usize = 256;
pub(crate) const BLOCK_BYTES: usize = 4096;
/// Writes that each fill a huge page let the kernel cache and map it as one, which spares a seek the page walks.
const WRITE_BYTES: usize = 2 << 20;

pub(crate) struct CheckedWriter<'a> {
    file: &'a File,
    /// The file from `flushed_bytes` on. Its first [`HEADER_BYTES`] need no checksum, or have one already.
    buffer: Vec<u8>,
    flushed_bytes: u64,
    checksums: Vec<u8>,
}

impl<'a> CheckedWriter<'a> {
    pub fn new(file: &'a File) -> Self {
        Self { file, buffer: vec![0; HEADER_BYTES], flushed_bytes: 0, checksums: Vec::new() }
    }

    /// The size of the contents so far.
    #[inline]
    pub fn position(&self) -> u64 {
        self.flushed_bytes + (self.buffer.len() - HEADER_BYTES) as u64
    }

    #[inline]
    pub fn write(&mut self, mut bytes: &[u8]) -> Result<()> {
        while let Some((fitting, rest)) = bytes.split_at_checked(HEADER_BYTES + WRITE_BYTES - self.buffer.len()) {
            self.buffer.extend_from_slice(fitting);
            self.flush(WRITE_BYTES)?;
            bytes = rest;
        }
        self.buffer.extend_from_slice(bytes);
        Ok(())
    }

    fn flush(&mut self, size_bytes: usize) -> Result<()> {
        let blocks = self.buffer[HEADER_BYTES..].chunks(BLOCK_BYTES);
        self.checksums.extend(blocks.flat_map(|block| crc32c(block).to_le_bytes()));
        self.file.write_at(self.flushed_bytes, &self.buffer[..size_bytes])?;
        self.flushed_bytes += size_bytes as u64;
        self.buffer.drain(..size_bytes);
        Ok(())
    }

    /// Returns the size of the file.
    pub fn finish(mut self, mut header: Vec<u8>) -> Result<u64> {
        self.flush(self.buffer.len())?;
        self.file.write_at(self.flushed_bytes, &self.checksums)?;
        header.resize(HEADER_BYTES, 0);
        self.file.write_at(0, &header).map(|()| self.flushed_bytes + self.checksums.len() as u64)
    }
}

pub(crate) struct CheckedFile {
    map: ReadMap,
    content_bytes: usize,
    verified: Box<[AtomicU64]>,
}

impl CheckedFile {
    pub fn new(map: ReadMap, content_bytes: u64) -> Checked<Self> {
        let content_bytes =
            usize::try_from(content_bytes).ok().filter(|&size| size < map.size_bytes()).ok_or(Damaged)?;
        let blocks = content_bytes.div_ceil(BLOCK_BYTES);
        if map.size_bytes() != HEADER_BYTES + content_bytes + 4 * blocks {
            return Err(Damaged);
        }
        Ok(Self { map, content_bytes, verified: (0..blocks.div_ceil(64)).map(|_| 0.into()).collect() })
    }

    #[inline(always)]
    pub fn bytes(&self, at: u64, size_bytes: usize) -> Checked<&[u8]> {
        let start = at as usize;
        let end = start.checked_add(size_bytes).filter(|&end| end <= self.content_bytes).ok_or(Damaged)?;
        if nonblocking::is_on() {
            self.require_pages(HEADER_BYTES + start..HEADER_BYTES + end);
        }
        for block in start / BLOCK_BYTES..end.div_ceil(BLOCK_BYTES) {
            if self.verified[block / 64].load(Ordering::Relaxed) & 1 << (block % 64) == 0 {
                self.verify_block(block)?;
            }
        }
        Ok(&self.map.up_to(HEADER_BYTES + end)[HEADER_BYTES + start..])
    }

    /// `count` numbers of `WIDTH` bytes, from the `first` of the table at `table_at`.
    #[inline(always)]
    pub fn numbers<const WIDTH: usize>(&self, table_at: u64, first: u64, count: usize) -> Checked<&[[u8; WIDTH]]> {
        Ok(self.bytes(table_at.saturating_add(first.saturating_mul(WIDTH as u64)), count * WIDTH)?.as_chunks().0)
    }

    /// For bytes that have a checksum of their own. Fewer if they are out of range.
    #[inline]
    pub fn unverified(&self, at: u64, size_bytes: usize) -> &[u8] {
        let contents = &self.map.up_to(HEADER_BYTES + self.content_bytes)[HEADER_BYTES..];
        let start = HEADER_BYTES.saturating_add(at as usize);
        self.map.require_resident(start..start.saturating_add(size_bytes));
        contents.get(at as usize..).and_then(|rest| rest.get(..size_bytes)).unwrap_or_default()
    }

    #[inline]
    pub fn prefetch(&self, at: u64) {
        self.map.prefetch(HEADER_BYTES.wrapping_add(at as usize));
    }

    pub fn whole(&self) -> &[u8] {
        self.map.up_to(usize::MAX)
    }

    pub fn verify_all(&self) -> Checked<()> {
        self.bytes(0, self.content_bytes).map(drop)
    }

    /// A byte of each page, so that a long list, which is only bisected, does not use up the attempt's budget.
    #[inline(never)]
    fn require_pages(&self, bytes: Range<usize>) {
        for page in bytes.start / BLOCK_BYTES..bytes.end.div_ceil(BLOCK_BYTES) {
            self.map.require_resident(page * BLOCK_BYTES..page * BLOCK_BYTES + 1);
        }
    }

    #[cold]
    fn verify_block(&self, block: usize) -> Checked<()> {
        let (block_at, checksum_at) =
            (HEADER_BYTES + block * BLOCK_BYTES, HEADER_BYTES + self.content_bytes + 4 * block);
        for bytes in [block_at..block_at + BLOCK_BYTES, checksum_at..checksum_at + 4] {
            self.map.require_resident(bytes.clone());
            self.map.will_seek(bytes);
        }
        let (contents, checksums) = self.map.up_to(usize::MAX)[HEADER_BYTES..].split_at(self.content_bytes);
        if contents.chunks(BLOCK_BYTES).nth(block).map(crc32c) != Some(u32_at(checksums, 4 * block)) {
            return Err(Damaged);
        }
        self.verified[block / 64].fetch_or(1 << (block % 64), Ordering::Relaxed);
        Ok(())
    }
}

/// Whether a whole file has contents of this size, all of whose checksums match.
pub(crate) fn is_sound(file: &[u8], content_bytes: u64) -> bool {
    let parts = file.get(HEADER_BYTES..).and_then(|rest| rest.split_at_checked(content_bytes.try_into().ok()?));
    parts.is_some_and(|(contents, sums)| has_sums(contents, sums))
}

/// Whether contents, from the start of a block on, have these checksums.
pub(crate) fn has_sums(contents: &[u8], sums: &[u8]) -> bool {
    contents.chunks(BLOCK_BYTES).flat_map(|block| crc32c(block).to_le_bytes()).eq(sums.iter().copied())
}

/// The size of a file with contents of this size.
pub(crate) fn size_for(content_bytes: u64) -> Option<u64> {
    content_bytes.checked_add(HEADER_BYTES as u64 + 4 * content_bytes.div_ceil(BLOCK_BYTES as u64))
}

/// What `write` has written, and what it returned.
#[cfg(test)]
pub(crate) fn in_a_file<T>(write: impl FnOnce(&mut CheckedWriter<'_>) -> T) -> (CheckedFile, T) {
    let directory = tempfile::tempdir().unwrap();
    let handle = crate::sys::location::DirHandle::open(directory.path().to_owned(), "").unwrap();
    let file = File::create(&handle.locate("checked")).unwrap();
    let mut out = CheckedWriter::new(&file);
    let (written, size_bytes) = (write(&mut out), out.position());
    out.finish(Vec::new()).unwrap();
    (CheckedFile::new(ReadMap::new(&file, 0).unwrap(), size_bytes).unwrap(), written)
}
