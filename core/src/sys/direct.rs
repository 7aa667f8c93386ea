//! Reads that a failing disk or a shortened file cannot turn into a signal, and that can bypass the page cache.

use std::ops::Range;
use std::os::unix::fs::FileExt;

use super::file::File;
use super::location::Location;
use crate::Result;
use crate::error::{IoContext, if_present};

const ALIGNMENT: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Depth {
    /// What readers see.
    Cache,
    /// What is on the disk, where the system can tell. It leaves the page cache as it is.
    Disk,
}

pub(crate) struct Window {
    file: File,
    pub size_bytes: u64,
    least_bytes: usize,
    buffer: Vec<u8>,
    /// The bytes of the file that the buffer has, and where in it they begin.
    held: (Range<u64>, usize),
}

impl Window {
    /// `None` if the file is missing. Each read takes at least so many bytes.
    pub fn open(location: &Location, depth: Depth, least_bytes: usize) -> Result<Option<Self>> {
        let Some(file) = if_present(File::open_to_read(location))? else { return Ok(None) };
        set_depth(&file, depth);
        Ok(Some(Self { size_bytes: file.size_bytes()?, file, least_bytes, buffer: Vec::new(), held: (0..0, 0) }))
    }

    /// `None` if the file ends before these bytes do, or the disk cannot read them.
    pub fn get(&mut self, at: u64, size_bytes: usize) -> Result<Option<&[u8]>> {
        let Some(end) = at.checked_add(size_bytes as u64).filter(|&end| end <= self.size_bytes) else {
            return Ok(None);
        };
        if at < self.held.0.start || end > self.held.0.end {
            self.load(at..end.max(at + self.least_bytes as u64).min(self.size_bytes))?;
        }
        let (held, start) = &self.held;
        Ok((end <= held.end).then(|| &self.buffer[start + (at - held.start) as usize..][..size_bytes]))
    }

    fn load(&mut self, wanted: Range<u64>) -> Result<()> {
        let from = wanted.start - wanted.start % ALIGNMENT as u64;
        let size_bytes = ((wanted.end - from) as usize).next_multiple_of(ALIGNMENT);
        self.buffer.resize(size_bytes + ALIGNMENT, 0);
        let (start, mut to, mut may_retry) = (self.buffer.as_ptr().addr().wrapping_neg() % ALIGNMENT, from, true);
        self.held = (from..from, start);
        while to < wanted.end {
            match self.file.raw().read_at(&mut self.buffer[start..][(to - from) as usize..size_bytes], to) {
                Ok(0) => break,
                Ok(read_bytes) => to += read_bytes as u64,
                Err(cause) => match cause.raw_os_error() {
                    Some(libc::EINTR) => {}
                    // Past the page cache, a bad sector is `ENODATA`, and a failed integrity check `EILSEQ`.
                    Some(libc::EIO | libc::EBADMSG | libc::ENODATA | libc::EILSEQ) => break,
                    // The file system wants another alignment.
                    Some(libc::EINVAL) if std::mem::take(&mut may_retry) => set_depth(&self.file, Depth::Cache),
                    _ => return Err(cause).context("read", self.file.path()),
                },
            }
        }
        self.held.0.end = to;
        Ok(())
    }

    /// Whether every byte can be read, so that a map of the file raises no signal.
    pub fn reads_through(mut self) -> Result<bool> {
        for at in (0..self.size_bytes).step_by(self.least_bytes) {
            if self.get(at, self.least_bytes.min((self.size_bytes - at) as usize))?.is_none() {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// A file system that refuses is read through the page cache.
fn set_depth(_file: &File, _depth: Depth) {
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{OFlags, fcntl_setfl};
        let _ = fcntl_setfl(_file.raw(), if _depth == Depth::Disk { OFlags::DIRECT } else { OFlags::empty() });
    }
    // This only keeps what is read out of the cache. What is there already is still taken from it.
    #[cfg(target_vendor = "apple")]
    let _ = rustix::fs::fcntl_nocache(_file.raw(), _depth == Depth::Disk);
}
