//! Where each segment begins and ends, from headers that are read as they are needed.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::{Bounds, SegmentSource, View, scan};
use crate::Result;
use crate::format::frame::FrameHeader;
use crate::format::pack::{self, Summary};
use crate::format::segment_header::SegmentHeader;
use crate::format::{Mark, Position, SegmentNumber, Tail, segment_header};
use crate::sys::threads::{read, write};

/// Starts are kept in pages of so many, since a log can have far more numbers than files.
const PAGE: SegmentNumber = 32;

type Page = [Option<Start>; PAGE as usize];

#[derive(Clone, Copy)]
struct Start {
    tail: Tail,
    previous_end: usize,
    is_packed: bool,
    has_header: bool,
}

impl Start {
    #[inline]
    fn until(&self, next: &Self) -> Bounds {
        let end = Tail { position: Position::new(self.tail.segment(), next.previous_end), ..next.tail };
        Bounds { is_packed: self.is_packed, ..Bounds::new(self.tail, end, true) }
    }
}

#[derive(Default)]
pub(super) struct Starts {
    /// Counts the clearings.
    generation: u64,
    first: SegmentNumber,
    /// From the page that has `first`.
    pages: VecDeque<Option<Box<Page>>>,
    /// The segments up to a number that had a file. No others of those get one.
    listed: Option<(SegmentNumber, Arc<[SegmentNumber]>)>,
}

impl Starts {
    pub fn clear(&mut self) {
        self.generation += 1;
        self.pages.clear();
        self.listed = None;
    }

    #[inline]
    fn get(&self, number: SegmentNumber) -> Option<&Start> {
        self.pages.get((number / PAGE).checked_sub(self.first / PAGE)? as usize)?.as_ref()?[(number % PAGE) as usize]
            .as_ref()
    }

    fn insert(&mut self, start: Start) {
        let number = start.tail.segment();
        if number >= self.first {
            let page = (number / PAGE - self.first / PAGE) as usize;
            self.pages.resize_with(self.pages.len().max(page + 1), || None);
            self.pages[page].get_or_insert_with(|| Box::new([None; _]))[(number % PAGE) as usize] = Some(start);
        }
    }

    /// The highest number before this one whose start is known.
    fn last_before(&self, number: SegmentNumber) -> Option<SegmentNumber> {
        let pages = self.pages.iter().take((number / PAGE).checked_sub(self.first / PAGE)? as usize + 1);
        let known = pages.rev().flatten().flat_map(|page| page.iter().rev().flatten());
        known.map(|start| start.tail.segment()).find(|&known| known < number)
    }
}

impl SegmentSource {
    pub fn bounds(&self, view: &View, number: SegmentNumber) -> Result<Bounds> {
        let start = self.start(view, number)?;
        if number >= view.head.tail.segment() {
            return Ok(Bounds::new(start.tail, view.head.tail, false));
        }
        Ok(start.until(&self.start(view, number + 1)?))
    }

    /// The last segment whose start satisfies `reached`, or else the oldest.
    #[inline]
    pub fn find(&self, view: &View, reached: impl Fn(&Tail) -> bool) -> Result<Bounds> {
        let (mut low, mut high) = (view.boundary.segment(), view.head.tail.segment());
        let mut starts = read(&self.starts);
        while low < high {
            let middle = high - (high - low) / 2;
            let reached = match starts.get(middle) {
                Some(start) => reached(&start.tail),
                None => {
                    drop(starts);
                    let start = self.start(view, middle)?;
                    starts = read(&self.starts);
                    reached(&start.tail)
                }
            };
            (low, high) = std::hint::select_unpredictable(reached, (middle, high), (low, middle - 1));
        }
        if let (Some(start), Some(next)) = (starts.get(low), starts.get(low + 1))
            && (view.boundary.segment() + 1..view.head.tail.segment()).contains(&low)
        {
            return Ok(start.until(next));
        }
        drop(starts);
        self.bounds(view, low)
    }

    /// The segment that holds `offset`.
    pub fn holding(&self, view: &View, offset: u64) -> Result<Bounds> {
        self.find(view, |start| start.offset <= offset)
    }

    /// Whether its start is only worked out from the segments before it.
    pub fn lacks_header(&self, view: &View, number: SegmentNumber) -> Result<bool> {
        Ok(!self.start(view, number)?.has_header)
    }

    #[inline]
    fn start(&self, view: &View, number: SegmentNumber) -> Result<Start> {
        if number <= view.boundary.segment() {
            let is_sealed = view.boundary.segment() < view.head.tail.segment();
            return Ok(Start {
                tail: view.boundary,
                previous_end: 0,
                is_packed: is_sealed && self.is_oldest_packed(view),
                has_header: true,
            });
        }
        let known = read(&self.starts).get(number).copied();
        known.map_or_else(|| self.load_start(view, number), Ok)
    }

    /// The manifest has its start, so nothing else depends on its header.
    #[inline]
    fn is_oldest_packed(&self, view: &View) -> bool {
        let known = read(&self.starts).get(view.boundary.segment()).map(|start| start.is_packed);
        known.unwrap_or_else(|| {
            let (generation, number) = (read(&self.starts).generation, view.boundary.segment());
            let Ok(header) = self.layout.segment_header(number, Some(self.identity)) else { return false };
            let is_packed = header.is_some_and(|header| header.packed.is_some());
            self.remember(view, generation, Start { tail: view.boundary, previous_end: 0, is_packed, has_header: true })
                .is_packed
        })
    }

    /// Where the segment after a packed one begins, if that has no header. A packed segment may have taken in later ones,
    /// whose files then go one by one.
    fn end_of_pack(&self, number: SegmentNumber, files: &[SegmentNumber]) -> Result<Option<Tail>> {
        let header = |number| self.layout.segment_header(number, Some(self.identity));
        let end = match header(number)? {
            Some(SegmentHeader { packed: Some(packed), .. }) => Some(packed.end),
            None if self.looks_packed(number)? => None,
            _ => return Ok(None),
        };
        let later = &files[files.partition_point(|&file| file <= number)..];
        // The bare header of a compacted segment is not synced, so a power cut can leave a file that tells nothing.
        let tells = |next| match self.layout.segment(next).size_bytes() {
            Some(size_bytes) if size_bytes <= segment_header::SIZE_BYTES as u64 => !matches!(header(next), Ok(None)),
            size_bytes => size_bytes.is_some(),
        };
        let next = later.iter().copied().find(|&next| tells(next));
        let next = next.map(header).transpose()?.flatten().map(|header| header.start.tail);
        Ok(end.into_iter().chain(next).min_by_key(|end| end.offset).map(|end| end.rolled_to(number + 1)))
    }

    /// For a file whose header is damaged. A raw one's data can look like blocks, but frames are bound to a secret.
    pub fn looks_packed(&self, number: SegmentNumber) -> Result<bool> {
        Ok(self.map_whole(number)?.is_some_and(|map| {
            let bytes = map.up_to(usize::MAX);
            scan::find_headers(bytes, self.identity, Position::start_of(number)).next().is_none()
                && [&pack::MARKER[..], Summary::MAGIC].iter().any(|sign| memchr::memmem::find(bytes, sign).is_some())
        }))
    }

    /// The segments of a view that may have a file, in order.
    fn files(&self, view: &View) -> Result<Arc<[SegmentNumber]>> {
        let (last, starts) = (view.head.tail.segment(), read(&self.starts));
        if let Some((_, files)) = starts.listed.as_ref().filter(|(listed_to, _)| *listed_to >= last) {
            return Ok(files.clone());
        }
        let generation = starts.generation;
        drop(starts);
        let files: Arc<[_]> = self.layout.list_segments()?.into();
        let mut starts = write(&self.starts);
        if starts.generation == generation {
            starts.listed = Some((last, files.clone()));
        }
        Ok(files)
    }

    /// Reads a segment's header. Where that is lost, the same facts follow from the frames before it.
    #[cold]
    fn load_start(&self, view: &View, number: SegmentNumber) -> Result<Start> {
        let (generation, mut from) = (read(&self.starts).generation, number);
        let mut start = loop {
            if from <= view.boundary.segment() || read(&self.starts).get(from).is_some() {
                break self.start(view, from)?;
            }
            if let Some(header) = self.layout.segment_header(from, Some(self.identity))? {
                let (tail, is_packed) = (header.start.tail, header.packed.is_some());
                break self.remember(
                    view,
                    generation,
                    Start { tail, previous_end: header.previous_end, is_packed, has_header: true },
                );
            }
            let files = self.files(view)?;
            let listed = files[..files.partition_point(|&file| file < from)].last().copied();
            from = listed.max(read(&self.starts).last_before(from)).unwrap_or(0).max(view.boundary.segment());
        };
        while let previous = start.tail.segment()
            && previous < number
        {
            let files = self.files(view)?;
            // Segments without a file are empty, but for the last of a row.
            let next_file = files.get(files.partition_point(|&file| file < previous)).copied();
            let row_end = next_file.map_or(number, |file| file.saturating_sub(1).min(number));
            if row_end > previous {
                let (tail, previous_end) = (start.tail.rolled_to(row_end), segment_header::SIZE_BYTES);
                start =
                    self.remember(view, generation, Start { tail, previous_end, is_packed: false, has_header: false });
                continue;
            }
            if let Some(tail) = self.end_of_pack(previous, &files)? {
                start = self.remember(
                    view,
                    generation,
                    Start { tail, previous_end: segment_header::SIZE_BYTES, is_packed: false, has_header: false },
                );
                continue;
            }
            let mut mark = Mark { tail: start.tail, ..view.head };
            if let Some(map) = self.map_whole(previous)? {
                let segment = map.up_to(usize::MAX);
                while scan::pass_frame(segment, self.identity, &mut mark)?
                    || scan::pass_damage(segment, self.identity, &mut mark)
                {}
            }
            let previous_end = mark.tail.position.byte();
            let mut tail = mark.tail.rolled_to(previous + 1);
            // The end of the previous segment may be lost too, and then only the first frame knows the offset.
            if let Some(map) = self.map_whole(previous + 1)?
                && let Some(first) = FrameHeader::read(map.up_to(usize::MAX), self.identity, tail.position)?
            {
                let lost = first.first_offset.saturating_sub(tail.offset);
                let was_compacted =
                    first.first_offset <= view.base.offset && self.ends_row_of_stubs(view, previous, &files);
                (tail.offset, tail.users) = (tail.offset + lost, tail.users + if was_compacted { 0 } else { lost });
                tail.keyed_end = if lost > 0 { tail.offset } else { tail.keyed_end };
            }
            start = self.remember(view, generation, Start { tail, previous_end, is_packed: false, has_header: false });
        }
        Ok(start)
    }

    /// Whether the segment is a bare header, or is missing after one, as compacted segments are.
    fn ends_row_of_stubs(&self, view: &View, number: SegmentNumber, files: &[SegmentNumber]) -> bool {
        let earlier = files.iter().rev().filter(|file| (view.boundary.segment()..=number).contains(file));
        let mut sizes = earlier.filter_map(|&number| self.layout.segment(number).size_bytes());
        sizes.next().is_some_and(|size_bytes| size_bytes == segment_header::SIZE_BYTES as u64)
    }

    fn remember(&self, view: &View, generation: u64, start: Start) -> Start {
        self.has_met_packs.fetch_or(start.is_packed, Ordering::Relaxed);
        self.forget_starts_before(view.boundary.segment());
        let mut starts = write(&self.starts);
        if starts.generation == generation {
            starts.insert(start);
        }
        start
    }

    pub(super) fn forget_starts_before(&self, first: SegmentNumber) {
        let mut starts = write(&self.starts);
        let gone = ((first / PAGE).saturating_sub(starts.first / PAGE) as usize).min(starts.pages.len());
        starts.pages.drain(..gone);
        starts.first = starts.first.max(first);
    }
}

#[cfg(test)]
mod tests {
    use crate::{Durability, Options, Query};

    #[test]
    fn a_read_does_not_look_for_each_segment_that_is_gone() {
        let directory = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        let log = Options::new().durability(Durability::Buffered).segment_bytes(4096).open(directory.path()).unwrap();
        log.append("t", "first").unwrap();
        (0..400).for_each(|_| _ = log.state().put("key", [0; 3000]).unwrap());
        log.append("t", "last").and_then(|_| log.compact()).and_then(|_| log.close()).unwrap();

        let reader = Options::new().read_only(true).open(directory.path()).unwrap();
        assert_eq!(reader.read(Query::new().topic("t")).unwrap().map(Result::unwrap).count(), 2);
        let starts = reader.reads().unwrap().segments().starts.read().unwrap();
        assert!((0..400).filter(|&number| starts.get(number).is_some()).count() < 50);
    }
}
