//! Tells whether a part of the log is sound, a stretch at a time. It maps no file that it checks.

use super::Maintainer;
use crate::Result;
use crate::base::RunName;
use crate::format::checked::{self, BLOCK_BYTES, HEADER_BYTES};
use crate::format::frame::{self, FrameHeader};
use crate::format::manifest::{Manifest, SLOT_BYTES};
use crate::format::segment_header::{self, SegmentHeader};
use crate::format::{Mark, Position, SegmentNumber, Tail};
use crate::shared::Part;
use crate::store::epochs::Epochs;
use crate::store::manifest_file::ManifestFile;
use crate::store::{Bounds, View, ledger, scan};
use crate::sys::direct::{Depth, Window};
use crate::sys::file::File;
use crate::sys::location::Location;
use crate::{ErrorKind, base};

pub(super) const READ_BYTES: usize = 256 << 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Verdict {
    Sound,
    /// So far. The check goes on at this byte.
    SoundTo(u64),
    Damaged,
    /// The part changed meanwhile.
    Unknown,
}

/// A check's depth, the byte at which it begins, and how much it may still read.
pub(super) struct Check {
    pub depth: Depth,
    pub from: u64,
    pub budget_bytes: i64,
}

impl Check {
    pub fn whole(depth: Depth) -> Self {
        Self { depth, from: 0, budget_bytes: i64::MAX }
    }

    /// Of headers and sizes alone.
    pub fn glance() -> Self {
        Self { depth: Depth::Cache, from: 0, budget_bytes: 0 }
    }

    fn open(&self, location: &Location) -> Result<Option<Window>> {
        Window::open(location, self.depth, if self.budget_bytes > 0 { READ_BYTES } else { 0 })
    }

    /// The checksums of a packed segment or a run, from a byte of its contents on.
    fn blocks(&mut self, file: &mut Window, content_bytes: u64, from: u64) -> Result<Verdict> {
        if Some(file.size_bytes) != checked::size_for(content_bytes) {
            return Ok(Verdict::Damaged);
        }
        for at in (from - from % BLOCK_BYTES as u64..content_bytes).step_by(READ_BYTES) {
            if self.budget_bytes <= 0 {
                return Ok(Verdict::SoundTo(at));
            }
            let size_bytes = READ_BYTES.min((content_bytes - at) as usize);
            let sums_at = HEADER_BYTES as u64 + content_bytes + 4 * (at / BLOCK_BYTES as u64);
            let sums = file.get(sums_at, 4 * size_bytes.div_ceil(BLOCK_BYTES))?.map(<[u8]>::to_vec);
            let contents = file.get(HEADER_BYTES as u64 + at, size_bytes)?;
            if !contents.zip(sums).is_some_and(|(contents, sums)| checked::has_sums(contents, &sums)) {
                return Ok(Verdict::Damaged);
            }
            self.budget_bytes -= size_bytes as i64;
        }
        Ok(Verdict::Sound)
    }
}

fn verdict(is_sound: bool) -> Verdict {
    if is_sound { Verdict::Sound } else { Verdict::Damaged }
}

impl Maintainer {
    pub(super) fn check(&self, part: Part, check: &mut Check) -> Result<Verdict> {
        let (store, layout) = (self.store(), self.store().layout());
        match part {
            Part::Segment(number) => self.check_segment(number, check),
            Part::Base => self.check_base(check),
            Part::Manifest => {
                let is_whole = || -> Result<bool> {
                    let Some(mut file) = check.open(&layout.manifest())? else { return Ok(false) };
                    let is_slot = |slot| matches!(Manifest::decode(slot, layout.root()), Ok(Some(_)));
                    Ok(file.get(0, 2 * SLOT_BYTES)?.is_some_and(|bytes| bytes.chunks(SLOT_BYTES).all(is_slot)))
                };
                // A slot looks damaged while it is being written, but not twice running.
                Ok(verdict(is_whole()? || is_whole()?))
            }
            Part::Epochs => {
                let epochs = Epochs::load(layout, store.segments.identity.log, store.control.epoch_count().get())?;
                Ok(verdict(
                    epochs.is_sound()
                        && (is_as_cached(&layout.epochs(), check)? || is_as_cached(&layout.epochs(), check)?),
                ))
            }
            Part::Ledger if !store.is_replica() => Ok(Verdict::Sound),
            Part::Ledger => {
                let membership = || Ok(ManifestFile(File::open_to_read(&layout.manifest())?).read()?.membership);
                let before = membership()?;
                let is_sound = match ledger::read_slot(&store.segments, before.ledger_slot, before.commit) {
                    Err(error) if error.kind() == ErrorKind::Corrupt => false,
                    read => read?.is_empty() || is_as_cached(&layout.ledger(before.ledger_slot), check)?,
                };
                membership().map(|now| if is_sound || now == before { verdict(is_sound) } else { Verdict::Unknown })
            }
        }
    }

    /// `None` if the log has no use for the segment's file.
    pub(super) fn needed_segment(&self, number: SegmentNumber) -> Result<Option<(View, Bounds)>> {
        self.reads.with_view(|view| {
            let view = View { head: self.reads.control().synced(), ..*view };
            let is_within = (view.boundary.segment()..=view.head.tail.segment()).contains(&number);
            let bounds = is_within.then(|| self.reads.segments().bounds(&view, number)).transpose()?;
            Ok(bounds.filter(|bounds| view.needs(bounds)).map(|bounds| (view, bounds)))
        })
    }

    fn check_segment(&self, number: SegmentNumber, check: &mut Check) -> Result<Verdict> {
        let token = self.store().switch_token();
        let Some((view, bounds)) = self.needed_segment(number)? else { return Ok(Verdict::Sound) };
        Ok(match self.check_file(&view, &bounds, check)? {
            Verdict::Damaged if self.needed_segment(number)?.is_none() => Verdict::Sound,
            Verdict::Damaged if self.store().switch_token() != token => Verdict::Unknown,
            found => found,
        })
    }

    fn check_file(&self, view: &View, bounds: &Bounds, check: &mut Check) -> Result<Verdict> {
        let (segments, number) = (self.reads.segments(), bounds.number());
        let (location, identity) = (segments.layout.segment(number), segments.identity);
        let Some(mut file) = check.open(&location)? else { return Ok(Verdict::Damaged) };
        let header = file.get(0, segment_header::SIZE_BYTES)?.map(|it| SegmentHeader::decode(it, location.path()));
        let Some(header) = header.transpose()?.flatten().filter(|header| header.is_of(number, Some(identity))) else {
            return Ok(Verdict::Damaged);
        };
        if let Some(packed) = header.packed {
            // A mended segment is not whole until the base has got as far as its source had.
            if packed.sifted_at > self.store().view().base.offset {
                return Ok(Verdict::Damaged);
            }
            return check.blocks(&mut file, packed.content_bytes, check.from);
        }
        let (mut at, end) = (check.from.max(segment_header::SIZE_BYTES as u64), bounds.end.position.byte() as u64);
        let mut offset = (at == segment_header::SIZE_BYTES as u64).then_some(bounds.start.offset);
        while at < end && end <= file.size_bytes {
            if check.budget_bytes <= 0 {
                return Ok(Verdict::SoundTo(at));
            }
            let position = Position::new(number, at as usize);
            let header_bytes =
                file.get(at, frame::HEADER_BYTES)?.and_then(|it| frame::header_bytes(it, 0)).unwrap_or(0);
            let header = file.get(at, header_bytes)?.map(|it| FrameHeader::read_from(it, identity, position));
            let Some(header) = header.transpose()?.flatten().filter(|it| offset.is_none_or(|at| at == it.first_offset))
            else {
                return Ok(Verdict::Damaged);
            };
            let mut mark = Mark { tail: Tail { offset: header.first_offset, ..bounds.start }, ..view.head };
            let Some(frame) = file.get(at, header.size_bytes)? else { return Ok(Verdict::Damaged) };
            if !scan::pass_records(&frame[header_bytes..], header.count, identity.log, &mut mark)? {
                return Ok(Verdict::Damaged);
            }
            (at, offset) = (at + header.size_bytes as u64, Some(mark.tail.offset));
            check.budget_bytes -= header.size_bytes as i64;
        }
        Ok(verdict(at >= end && offset.is_none_or(|offset| offset == bounds.end.offset)))
    }

    /// Its bytes are counted through the contents of all runs, each from the start of a block.
    fn check_base(&self, check: &mut Check) -> Result<Verdict> {
        let segments = self.reads.segments();
        let chain = || RunName::chain(&segments.layout, self.store().view().base.keyed_end);
        let (names, mut passed) = (chain()?, 0);
        for &name in &names {
            let mut file = check.open(&name.path(&segments.layout))?;
            let header = file.as_mut().map(|file| file.get(0, HEADER_BYTES)).transpose()?.flatten();
            let content_bytes = header.and_then(|header| base::Run::content_bytes(segments, name, header));
            let found = match file.as_mut().zip(content_bytes) {
                Some((file, size_bytes)) => check.blocks(file, size_bytes, check.from.saturating_sub(passed))?,
                None => Verdict::Damaged,
            };
            match found {
                Verdict::Damaged if chain()? != names => return Ok(Verdict::Unknown),
                Verdict::SoundTo(at) if check.depth == Depth::Disk => return Ok(Verdict::SoundTo(passed + at)),
                Verdict::Damaged => return Ok(found),
                _ => passed += content_bytes.unwrap_or(0).next_multiple_of(BLOCK_BYTES as u64),
            }
        }
        Ok(Verdict::Sound)
    }
}

/// Whether the disk has what the page cache has of a small file.
fn is_as_cached(location: &Location, check: &Check) -> Result<bool> {
    let Some(mut file) = check.open(location)? else { return Ok(false) };
    let cached = File::open_to_read(location)?.read_at(0, file.size_bytes as usize)?;
    Ok(file.get(0, cached.len())? == Some(&cached))
}
