//! Maps of files that only ever grow. Access stops at the file's known size, since a page past it raises SIGBUS.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use memmap2::{MmapOptions, MmapRaw};

use super::faults::{self, Operation};
use super::file::File;
use super::prefetch::{prefetch, prefetch_to_write};
use super::{holes, nonblocking};
use crate::Result;
use crate::error::IoContext;

const PREFETCHED_LINES: usize = 4;
const NARROW_SEEKS: usize = 32;

static NEXT_ID: AtomicU64 = AtomicU64::new(1);

pub(crate) struct ReadMap {
    start: *const u8,
    /// `None` if the bytes are `_owned`.
    map: Option<MmapRaw>,
    _owned: Vec<u8>,
    size_bytes: AtomicUsize,
    id: u64,
    seeks: AtomicUsize,
    is_blank: bool,
}

// SAFETY: `start` points into the map or the bytes beside it, and is only read through, but for `fill_blank`.
unsafe impl Send for ReadMap {}
// SAFETY: as above.
unsafe impl Sync for ReadMap {}

impl ReadMap {
    /// Maps a file, with room to grow to `capacity_bytes`.
    pub fn new(file: &File, capacity_bytes: usize) -> Result<Self> {
        let metadata = file.raw().metadata().context("examine", file.path())?;
        let size_bytes = metadata.len() as usize;
        let map = MmapOptions::new().len(size_bytes.max(capacity_bytes).max(1)).map_raw_read_only(file.raw());
        let map = map.and_then(|map| holes::fill(file.raw(), &metadata, &map).map(|()| map));
        let map = map.context("map", file.path())?;
        Ok(Self {
            start: map.as_ptr(),
            map: Some(map),
            _owned: Vec::new(),
            size_bytes: size_bytes.into(),
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            seeks: 0.into(),
            is_blank: false,
        })
    }

    /// Bytes that are in memory already.
    pub fn of_bytes(bytes: Vec<u8>) -> Self {
        let (start, size_bytes) = (bytes.as_ptr(), bytes.len().into());
        Self { start, map: None, _owned: bytes, size_bytes, id: 0, seeks: NARROW_SEEKS.into(), is_blank: false }
    }

    /// A whole file that is in memory already.
    pub fn of_download(bytes: Vec<u8>) -> Self {
        Self { id: NEXT_ID.fetch_add(1, Ordering::Relaxed), ..Self::of_bytes(bytes) }
    }

    /// Zeros, which take no memory until [`Self::fill_blank`] replaces them.
    pub fn blank(size_bytes: usize) -> std::io::Result<Self> {
        let map = MmapRaw::from(MmapOptions::new().len(size_bytes).no_reserve_swap().map_anon()?);
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::NoHugePage);
        let (start, size_bytes) = (map.as_ptr(), size_bytes.into());
        Ok(Self { start, map: Some(map), size_bytes, is_blank: true, ..Self::of_download(Vec::new()) })
    }

    /// The caller fills each byte once, from one thread at a time, and lets nobody read it before.
    pub fn fill_blank(&self, at: usize, bytes: &[u8]) {
        assert!(self.is_blank && at + bytes.len() <= self.size_bytes());
        // SAFETY: the range is inside a writable map, and nothing else touches it meanwhile.
        unsafe { std::ptr::copy_nonoverlapping(bytes.as_ptr(), self.start.cast_mut().add(at), bytes.len()) }
    }

    /// No other map of a file in this process has it.
    #[inline]
    pub fn id(&self) -> u64 {
        self.id
    }

    #[inline]
    pub fn size_bytes(&self) -> usize {
        self.size_bytes.load(Ordering::Relaxed)
    }

    /// Takes note of the growth of the mapped file. False if it has outgrown the map.
    pub fn grow(&self, file: &File) -> Result<bool> {
        let size_bytes = file.size_bytes()? as usize;
        let capacity_bytes = self.map.as_ref().map_or(0, MmapRaw::len);
        self.size_bytes.fetch_max(size_bytes.min(capacity_bytes), Ordering::Relaxed);
        Ok(size_bytes <= capacity_bytes)
    }

    /// The file up to `end`, or less if it is shorter. The caller keeps `end` within what no one writes any more.
    #[inline]
    pub fn up_to(&self, end: usize) -> &[u8] {
        // SAFETY: the range is inside both the map and the file, which is never shrunk. Published bytes of segments
        // and indexes are only ever rewritten with the same values.
        unsafe { std::slice::from_raw_parts(self.start, end.min(self.size_bytes())) }
    }

    /// A part of what [`Self::up_to`] has given. The compiler can see its size, which spares a scan some checks.
    #[inline]
    pub fn part(&self, range: Range<usize>) -> &[u8] {
        assert!(range.start <= range.end && range.end <= self.size_bytes());
        // SAFETY: as above.
        unsafe { std::slice::from_raw_parts(self.start.add(range.start), range.end - range.start) }
    }

    /// Call before a read that an event loop may [attempt](nonblocking::attempt) touches these bytes.
    #[inline(always)]
    pub fn require_resident(&self, bytes: Range<usize>) {
        if nonblocking::is_on() && self.map.is_some() {
            let all = self.up_to(usize::MAX);
            nonblocking::require_resident(self.id, all, bytes.start..bytes.end.min(all.len()));
        }
    }

    /// Has the kernel start to read just these pages. A fault would read hundreds around the one that it needs.
    pub fn will_need(&self, range: Range<usize>) {
        let end = range.end.min(self.size_bytes());
        if let Some(map) = self.map.as_ref().filter(|_| range.start < end) {
            let _ = map.advise_range(memmap2::Advice::WillNeed, range.start, end - range.start);
        }
    }

    /// [`Self::will_need`] for a map's first few seeks. A map with more is better off with the pages around them.
    #[inline]
    pub fn will_seek(&self, range: Range<usize>) {
        let seeks = self.seeks.load(Ordering::Relaxed);
        if seeks < NARROW_SEEKS {
            self.seeks.store(seeks + 1, Ordering::Relaxed);
            self.will_need(range);
        }
    }

    /// Asks the processor to start loading a cache line.
    #[inline]
    pub fn prefetch(&self, position: usize) {
        prefetch(self.start.wrapping_add(position));
    }
}

/// A map that appends are stored into. The caller has reserved the space, and stores under the write lock.
pub(crate) struct WriteMap {
    map: Arc<MmapRaw>,
    ready: Range<usize>,
    is_huge: bool,
}

impl WriteMap {
    pub fn new(file: &File, capacity_bytes: usize) -> Result<Self> {
        let map = MmapOptions::new().len(capacity_bytes).map_raw(file.raw()).context("map", file.path())?;
        Ok(Self { map: map.into(), ready: 0..0, is_huge: false })
    }

    /// Makes pages writable in one call instead of a fault each. Unlike a fault, it fails without a signal.
    pub fn prepare(&mut self, range: Range<usize>, is_huge: bool) -> bool {
        if std::mem::replace(&mut self.is_huge, is_huge) != is_huge {
            #[cfg(target_os = "linux")]
            let _ = self.map.advise(if is_huge { memmap2::Advice::HugePage } else { memmap2::Advice::NoHugePage });
        }
        let is_ready = self.pages(range.clone()).populate();
        self.ready = if is_ready { range } else { 0..0 };
        is_ready
    }

    pub fn pages(&self, range: Range<usize>) -> Pages {
        Pages { map: self.map.clone(), range }
    }

    /// Stores the bytes if their pages are prepared.
    #[inline]
    pub fn store(&mut self, file: &File, position: usize, bytes: &[u8]) -> bool {
        let (first, rest) = bytes.split_at(if cfg!(feature = "faults") { bytes.len() / 2 } else { 0 });
        self.fill(file, position, bytes.len(), |target| {
            target[..first.len()].copy_from_slice(first);
            faults::pass("store_rest", file.path());
            target[first.len()..].copy_from_slice(rest);
        })
    }

    /// Lends so many bytes to be filled, if their pages are prepared.
    #[inline(always)]
    pub fn fill(&mut self, file: &File, position: usize, size_bytes: usize, fill: impl FnOnce(&mut [u8])) -> bool {
        if position < self.ready.start || position + size_bytes > self.ready.end {
            return false;
        }
        // The lock's release waits for these stores, so the next frames' lines had better be here by then.
        for line in 0..PREFETCHED_LINES {
            prefetch_to_write(self.map.as_ptr().wrapping_add(position + size_bytes + 1024 + 64 * line));
        }
        faults::pass("store", file.path());
        // SAFETY: `ready` lies inside the map and the file, and nobody reads past the published end of a segment.
        let target = unsafe { std::slice::from_raw_parts_mut(self.map.as_mut_ptr().add(position), size_bytes) };
        fill(target);
        let _ = faults::announce(Operation::Store(file.raw(), position as u64, target), file.path());
        true
    }
}

/// Reserved pages of a [`WriteMap`], which any thread can make writable. That changes none of their bytes.
pub(crate) struct Pages {
    map: Arc<MmapRaw>,
    range: Range<usize>,
}

impl Pages {
    pub fn populate(self) -> bool {
        #[cfg(target_os = "linux")]
        let populate =
            || self.map.advise_range(memmap2::Advice::PopulateWrite, self.range.start, self.range.len()).is_ok();
        #[cfg(not(target_os = "linux"))]
        let populate = || false;
        self.range.start < self.range.end && self.range.end <= self.map.len() && populate()
    }
}
