//! A process's knowledge of the segments, gathered as it is needed.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, RwLock};

use super::starts::Starts;
use super::{Bounds, Cache, Layout, Pack, Remote, View};
use crate::cursor::LogId;
use crate::error::if_present;
use crate::format::frame;
use crate::format::record::RecordBytes;
use crate::format::segment_header::SegmentHeader;
use crate::format::{Identity, Mark, Position, SegmentNumber, segment_header};
use crate::sys::file::File;
use crate::sys::map::ReadMap;
use crate::sys::nonblocking;
use crate::sys::threads::write;
use crate::{Error, Result};

const MAX_OPEN_SEGMENTS: usize = 4096;
/// The rest of a longer record is left to the kernel's reading around a fault.
const USUAL_RECORD_BYTES: usize = 2048;
/// Puts a byte past the end of any segment, while an error can still name it.
pub(crate) const UNREADABLE: usize = 1 << 31;

pub(crate) struct SegmentMap {
    pub bytes: ReadMap,
    pub log: LogId,
    pub number: SegmentNumber,
    /// The [`SegmentSource::generation`] in which it was opened.
    pub generation: u64,
    /// It has some records of a packed segment, which were verified as a block and have no checksums of their own.
    pub is_unpacked: bool,
}

impl SegmentMap {
    /// [`ReadMap::require_resident`] for the record at, or just after the frame header at, byte `at`. Outside an
    /// attempt, [`ReadMap::will_seek`].
    #[inline(always)]
    pub fn require_record(&self, mut at: usize) {
        if nonblocking::is_on() {
            let segment = self.bytes.up_to(usize::MAX);
            self.bytes.require_resident(at..at + frame::HEADER_BYTES);
            while let Some(header_bytes) = frame::header_bytes(segment, at) {
                at += header_bytes;
                self.bytes.require_resident(at..at + frame::HEADER_BYTES);
            }
            self.bytes.require_resident(at..at + RecordBytes::claimed_size(segment, at).unwrap_or(0));
        } else {
            self.bytes.will_seek(at..at + USUAL_RECORD_BYTES);
        }
    }
}

pub(crate) struct SegmentSource {
    pub layout: Layout,
    pub identity: Identity,
    pub remote: Arc<Remote>,
    pub(super) starts: RwLock<Starts>,
    maps: Cache<SegmentNumber, Arc<SegmentMap>>,
    packs: Cache<SegmentNumber, Arc<Pack>>,
    pub(super) has_met_packs: AtomicBool,
}

impl SegmentSource {
    pub fn new(layout: Layout, identity: Identity) -> Self {
        let (maps, packs) = (Cache::new(MAX_OPEN_SEGMENTS), Cache::new(MAX_OPEN_SEGMENTS));
        Self {
            layout,
            identity,
            remote: Arc::default(),
            starts: RwLock::default(),
            maps,
            packs,
            has_met_packs: false.into(),
        }
    }

    /// Counts the times that this process has learnt of switches.
    #[inline]
    pub fn generation(&self) -> u64 {
        self.maps.generation()
    }

    pub fn has_met_packs(&self) -> bool {
        self.has_met_packs.load(Ordering::Relaxed)
    }

    /// Drops what it knows of the segments below a number, whose files may have been switched.
    pub fn forget_switched(&self, below: u64) {
        self.maps.invalidate(|&number, _| u64::from(number) < below);
        self.packs.invalidate(|_, _| true);
        write(&self.starts).clear();
    }

    #[inline]
    pub fn pack(&self, number: SegmentNumber) -> Result<Arc<Pack>> {
        self.packs.get(&number).map_or_else(|| self.open_pack(number), Ok)
    }

    #[cold]
    fn open_pack(&self, number: SegmentNumber) -> Result<Arc<Pack>> {
        let (generation, path) = (self.packs.generation(), self.layout.segment(number));
        let pack = Pack::open(self, number)?.ok_or_else(|| Error::corrupt(path.path(), "it is missing"))?;
        Ok(self.packs.insert(generation, number, Arc::new(pack)))
    }

    /// A segment's file, if that is a sound stub.
    pub fn stub(&self, bounds: &Bounds) -> Option<Arc<Pack>> {
        bounds.is_packed.then(|| self.pack(bounds.number()).ok()).flatten().filter(|pack| pack.archived.is_some())
    }

    /// Lends a record of a segment, which in a raw one is at `byte`. `None` if packing has removed it.
    pub fn read<T>(
        &self,
        bounds: &Bounds,
        byte: usize,
        offset: u64,
        take: impl FnOnce(RecordBytes<'_>) -> T,
    ) -> Result<Option<T>> {
        if bounds.is_packed {
            return self.pack(bounds.number())?.read(offset, take);
        }
        let map = self.map(bounds.end.position)?;
        map.require_record(byte);
        let found = RecordBytes::verify(map.bytes.up_to(bounds.end.position.byte()), byte, map.log, offset);
        found.map(take).map(Some).ok_or_else(|| self.damaged_record(bounds.number(), byte, offset))
    }

    /// The segment's header, if its padding is there too, so that frames can follow.
    pub fn whole_header(&self, number: SegmentNumber) -> Result<Option<SegmentHeader>> {
        let Some(file) = if_present(File::open_to_read(&self.layout.segment(number)))? else { return Ok(None) };
        let is_whole = file.size_bytes()? >= segment_header::SIZE_BYTES as u64;
        Ok(self.layout.segment_header(number, Some(self.identity))?.filter(|_| is_whole))
    }

    /// The start of the next segment, if its header says that it continues exactly here.
    pub fn roll_after(&self, mark: &Mark) -> Result<Option<Mark>> {
        let (number, end_byte) = (mark.tail.segment() + 1, mark.tail.position.byte());
        let rolled = Mark { tail: mark.tail.rolled_to(number), ..*mark };
        Ok(self
            .whole_header(number)?
            .filter(|next| next.start == rolled && next.previous_end == end_byte)
            .map(|_| rolled))
    }

    /// A map of the segment that reaches to `end`, unless the file was cut short.
    #[inline]
    pub fn map(&self, end: Position) -> Result<Arc<SegmentMap>> {
        match self.maps.get(&end.segment()) {
            Some(map) if map.bytes.size_bytes() >= end.byte() => Ok(map),
            short => self.open_map(end.segment(), short),
        }
    }

    #[cold]
    fn open_map(&self, number: SegmentNumber, short: Option<Arc<SegmentMap>>) -> Result<Arc<SegmentMap>> {
        let (generation, path) = (self.generation(), self.layout.segment(number));
        let file =
            if_present(File::open_to_read(&path))?.ok_or_else(|| Error::corrupt(path.path(), "it is missing"))?;
        // Whoever asks has not learnt of the switch yet, and will try again.
        if SegmentHeader::decode(&file.read_at(0, segment_header::SIZE_BYTES)?, file.path())
            .is_ok_and(|it| it.is_some_and(|it| it.packed.is_some()))
        {
            return Err(Error::corrupt(path.path(), "it is packed, and was expected to have frames"));
        }
        // Only a segment that was seen to grow gets room to grow further.
        let capacity_bytes = match short {
            Some(map) if map.bytes.grow(&file)? => return Ok(map),
            Some(_) => file.size_bytes()? as usize * 8,
            None => 0,
        };
        let bytes = ReadMap::new(&file, capacity_bytes)?;
        let map = SegmentMap { bytes, log: self.identity.log, number, generation, is_unpacked: false };
        Ok(self.maps.insert(generation, number, Arc::new(map)))
    }

    /// A map of its own for a pass over a whole file; `None` if that is missing.
    pub fn map_whole(&self, number: SegmentNumber) -> Result<Option<ReadMap>> {
        if_present(File::open_to_read(&self.layout.segment(number)))?.map(|file| ReadMap::new(&file, 0)).transpose()
    }

    /// The timestamp of the record with this offset at, or just after the frame header at, byte `at`.
    pub fn timestamp_at(&self, bounds: &Bounds, at: usize, offset: u64) -> Result<u64> {
        let map = self.map(bounds.end.position)?;
        map.require_record(at);
        let found = RecordBytes::next(map.bytes.up_to(bounds.end.position.byte()), at, map.log, offset);
        found.map(|(_, record)| record.timestamp()).ok_or_else(|| self.damaged_record(bounds.number(), at, offset))
    }

    #[cold]
    pub fn damaged_record(&self, number: SegmentNumber, at: usize, offset: u64) -> Error {
        let at = (at & !UNREADABLE).max(segment_header::SIZE_BYTES);
        Error::corrupt(
            self.layout.segment(number).path(),
            format_args!("the record at offset {offset} (byte {at}) is damaged"),
        )
    }

    /// Lets go of deleted segments, so that their space is freed.
    pub fn forget_deleted(&self, view: &View) {
        let first = view.boundary.segment();
        let mapped = self
            .maps
            .keys()
            .into_iter()
            .chain(self.packs.keys())
            .filter(|&number| number >= first && view.base.offset > view.boundary.offset);
        let compacted: Vec<_> =
            mapped.filter(|&number| self.bounds(view, number).is_ok_and(|bounds| view.is_compacted(&bounds))).collect();
        self.maps.remove_if(|number, _| *number < first || compacted.contains(number));
        self.packs.remove_if(|number, _| *number < first || compacted.contains(number));
        self.forget_starts_before(first);
    }

    pub fn forget_map(&self, number: SegmentNumber) {
        self.maps.remove_if(|mapped, _| *mapped == number);
    }

    pub fn try_close_maps(&self) {
        self.maps.try_clear();
        self.packs.try_clear();
        self.remote.try_disconnect();
    }

    pub fn open_maps(&self) -> usize {
        self.maps.len() + self.packs.len()
    }
}
