//! Keeps the part of an image that has arrived across a restart. A note says how much of the staged files is on the disk.

use super::bookmark::{Bookmark, Reached};
use super::install::{Staging, staged_run};
use crate::Result;
use crate::base::RunName;
use crate::error::if_present;
use crate::format::codec::{Decoder, Encoder};
use crate::format::segment_header::SegmentHeader;
use crate::format::{Mark, Position, SegmentNumber, Tail};
use crate::store::{FrameWriter, Layout, SegmentSource, Store};
use crate::sys::crc::crc32c;
use crate::sys::file::{self, File};
use crate::sys::location::Location;

fn note(layout: &Layout) -> Location {
    layout.base().join("staged-note.tmp")
}

/// Durably, since the files that it names may be made anew.
pub(super) fn remove_note(layout: &Layout) -> Result<()> {
    if note(layout).exists() {
        file::remove(&note(layout)).and_then(|()| file::sync_dir(&layout.base()))
    } else {
        Ok(())
    }
}

/// Removes what there is of an image, whose segments come after this number.
pub(super) fn remove_staged(layout: &Layout, after: SegmentNumber) -> Result<()> {
    remove_note(layout)?;
    remove_segments_after(layout, after)?;
    let names = file::list(&layout.base())?;
    names.iter().filter(|name| name.starts_with("staged-")).try_for_each(|name| file::remove(&layout.base().join(name)))
}

fn remove_segments_after(layout: &Layout, last: SegmentNumber) -> Result<()> {
    let later = layout.list_segments()?.into_iter().rev().take_while(|&number| number > last);
    later.into_iter().try_for_each(|number| file::remove(&layout.segment(number)))?;
    file::sync_dir(&layout.segments())
}

impl Staging {
    pub(super) fn bookmark(&self) -> Result<Bookmark> {
        let (tail, packed) = (self.local.tail, self.packed.as_ref());
        let size_bytes = packed.map_or(Ok(tail.position.byte() as u64), |(file, _)| file.size_bytes())?;
        let reached = Reached {
            first_offset: self.first_offset,
            offset: tail.offset,
            index: self.index,
            size_bytes,
            fingerprint: self.fingerprint,
        };
        let runs = [self.runs.len() as u64, self.runs.last().map_or(Ok(0), |(_, file)| file.size_bytes())?];
        let (origin, base, boundary_users) = (self.origin, self.base, self.boundary.users);
        Ok(Bookmark { origin, base, boundary_users, runs, segment: self.is_announced.then_some(reached) })
    }

    /// Syncs what has arrived, and says so in the note.
    pub(super) fn write_note(&mut self, store: &Store) -> Result<()> {
        let (layout, mut out) = (store.layout(), Encoder(self.bookmark()?.encode()));
        self.runs.iter().try_for_each(|(_, file)| file.sync())?;
        File::open(&layout.segment(self.local.tail.segment()))?.sync()?;
        file::sync_dir(&layout.segments())?;
        out.words(&self.boundary.to_words()).words(&self.local.to_words());
        out.list(&self.runs, |out, (name, _)| out.words(&[name.start, name.end]));
        file::create_dir(&layout.base())?;
        let file = File::open_or_create(&note(layout))?;
        file.write_at(0, &Encoder::default().u32(crc32c(&out.0)).bytes(&out.0).0)?;
        file.sync()?;
        file::sync_dir(&layout.base())
    }

    /// The image as far as the note says, unless the log has come too near it or the files are not all there.
    pub(super) fn from_note(segments: &SegmentSource, last_own: SegmentNumber) -> Result<Option<Self>> {
        let layout = &segments.layout;
        let Some(file) = if_present(File::open_to_read(&note(layout)))? else { return Ok(None) };
        let bytes = file.read_at(0, file.size_bytes()? as usize)?;
        let decode = |from: &mut Decoder<'_>| {
            let (checksum, body) = (from.u32()?, from.bytes()?);
            let from = &mut Decoder(Some(body).filter(|body| crc32c(body) == checksum)?);
            let (bookmark, boundary, local) =
                (Bookmark::decode(from)?, Tail::from_words(from.words()?), Mark::from_words(from.words()?));
            let names: Vec<_> = from.list(|from| from.words().map(|[start, end]| RunName { start, end }))?;
            let is_possible = local.is_possible()
                && (last_own.saturating_add(2)..=local.tail.segment()).contains(&boundary.segment());
            is_possible.then_some((bookmark, boundary, local, names))
        };
        let Some((bookmark, boundary, local, names)) = decode(&mut Decoder(&bytes)) else { return Ok(None) };
        let cut = |location: Location, size_bytes: Option<u64>| -> Result<Option<File>> {
            let has_enough = location.size_bytes().is_some_and(|found| Some(found) >= size_bytes);
            let file = has_enough.then(|| File::open(&location)).transpose()?;
            file.iter().zip(size_bytes).try_for_each(|(file, size_bytes)| file.truncate(size_bytes)).map(|()| file)
        };
        let mut runs = Vec::new();
        for (nth, &name) in names.iter().enumerate() {
            let size_bytes = (nth + 1 == names.len()).then_some(bookmark.runs[1]);
            let Some(file) = cut(staged_run(layout, nth), size_bytes)? else { return Ok(None) };
            runs.push((name, file));
        }
        let (number, tail) = (local.tail.segment(), local.tail);
        let empty = Reached { first_offset: tail.offset, offset: tail.offset, index: 0, size_bytes: 0, fingerprint: 0 };
        let Reached { first_offset, index, size_bytes, fingerprint, .. } = bookmark.segment.unwrap_or(empty);
        let Some(header) = segments.whole_header(number)? else { return Ok(None) };
        let Some(file) = cut(layout.segment(number), bookmark.segment.map(|_| size_bytes))? else { return Ok(None) };
        remove_segments_after(layout, number)?;
        let (origin, base, is_announced) = (bookmark.origin, bookmark.base, bookmark.segment.is_some());
        let (writer, packed) = (FrameWriter::plain(), header.packed.map(|packed| (file, packed)));
        let mut staging = Self {
            origin,
            boundary,
            base,
            runs,
            writer,
            local,
            is_announced,
            packed,
            first_offset,
            index,
            fingerprint,
        };
        if fingerprint == 0 && tail.position == Position::start_of(number) {
            staging.empty_segment(layout, SegmentHeader { start: local, ..header })?;
        }
        Ok(Some(staging).filter(|it| it.packed.is_some() == (fingerprint != 0)))
    }

    /// Takes back all but the header of the segment that is being taken in.
    pub(super) fn empty_segment(&mut self, layout: &Layout, header: SegmentHeader) -> Result<()> {
        (self.local, self.packed, self.writer, self.index, self.fingerprint) =
            (header.start, None, FrameWriter::plain(), 0, 0);
        File::create(&layout.segment(header.start.tail.segment()))?
            .write_at(0, &SegmentHeader { packed: None, ..header }.encode())
    }
}
