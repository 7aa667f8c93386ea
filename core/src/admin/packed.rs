//! Checks a packed segment, and writes it anew from the blocks that are intact.

use std::ops::Range;

use super::backup::copy_file;
use super::damage::Damage;
use super::replacement::Replacement;
use crate::format::archive::StubHead;
use crate::format::pack::{self, Entry};
use crate::format::record::{self, RecordBytes};
use crate::format::segment_header::{self, SegmentHeader};
use crate::format::{Mark, Tail};
use crate::index::checked_file::is_sound;
use crate::index::{PackWriter, Span};
use crate::store::{Bounds, Pack, SegmentSource, View};
use crate::sys::clock::now_micros;
use crate::sys::file::{self, File};
use crate::{Error, Result};

pub(super) struct PackSurvey {
    pack: Pack,
    /// Where its records begin and end.
    extent: [Tail; 2],
    /// The bytes at which intact blocks begin.
    blocks: Vec<usize>,
    /// Whether the table of the engine's records can be used.
    has_tables: bool,
    pub damage: Vec<Damage>,
}

impl PackSurvey {
    pub fn of(segments: &SegmentSource, bounds: &Bounds, mut pack: Pack, has_header: bool) -> Self {
        let number = bounds.number();
        if !has_header {
            (pack.start.tail, pack.packed.content_bytes) = (bounds.start, pack.find_content_bytes().unwrap_or(0));
        }
        let summary = pack.read_summary();
        pack.summary = summary.unwrap_or_default();
        let mut survey = Self {
            pack,
            extent: [bounds.start, bounds.end],
            blocks: Vec::new(),
            has_tables: summary.is_some(),
            damage: Vec::new(),
        };
        let file = segments.layout.segment(number);
        if survey.is_stub() {
            let is_sound = has_header && survey.has_tables && survey.pack.is_sound();
            survey.damage.extend(
                (!is_sound).then(|| Damage::without_loss(&file, 0, "the stub of an archived segment is damaged")),
            );
            return survey;
        }
        for (byte, offsets) in survey.find_blocks() {
            let (path, byte) = (file.path().to_owned(), byte as u64);
            survey.damage.push(Damage { path, byte, offsets, reason: "a checksum of packed records does not match" });
        }
        if !has_header {
            survey.damage.push(Damage::without_loss(&file, 0, "the segment's header is damaged"));
        } else if survey.damage.is_empty()
            && !(survey.has_tables && is_sound(survey.pack.bytes(), survey.pack.packed.content_bytes))
        {
            let byte = survey.pack.summary.index_at;
            survey.damage.push(Damage::without_loss(
                &file,
                byte,
                "the index or the tables of a packed segment are damaged",
            ));
        }
        survey
    }

    /// Also if its header is damaged.
    fn is_stub(&self) -> bool {
        self.pack.packed.is_archived
            || self.pack.bytes().get(segment_header::SIZE_BYTES..).is_some_and(|it| it.starts_with(StubHead::MAGIC))
    }

    /// Returns the offsets that are lost, each with the byte at which that shows.
    fn find_blocks(&mut self) -> Vec<(usize, Range<u64>)> {
        let (pack, [start, end]) = (&self.pack, self.extent);
        let (mut lost, mut reached, mut at) = (Vec::new(), start.offset, segment_header::SIZE_BYTES);
        let places: Vec<usize> = match self.has_tables {
            true => (0..pack.blocks()).map(|block| pack.row(block).at as usize).collect(),
            false => memchr::memmem::find_iter(pack.bytes(), &pack::MARKER).collect(),
        };
        let mut is_whole = true;
        for place in places {
            let block = pack.block_at(place).filter(|block| place >= at && block.start().offset >= reached);
            let Some(mut block) = block else {
                is_whole &= place < at;
                continue;
            };
            let (first, entries, mut record) = (block.start().offset, block.entries().to_vec(), Vec::new());
            let unreadable = |entry: &&Entry| {
                record.clear();
                block.assemble(entry, &mut record).is_err()
            };
            lost.extend((first > reached).then_some((at, reached..first)));
            lost.extend(entries.iter().filter(unreadable).map(|entry| (place, entry.offset..entry.offset + 1)));
            (reached, at, is_whole) = (entries.last().map_or(first, |last| last.offset + 1), block.end_byte(), true);
            self.blocks.push(place);
        }
        // Without the table a last block may have been missed, unless the index begins where those that were found end.
        let has_all = match self.has_tables {
            true => is_whole,
            false => pack.split_summary().is_some_and(|(_, summary)| summary.index_at == at as u64),
        };
        lost.extend((!has_all).then_some((at, reached..end.offset)));
        lost.into_iter()
            .map(|(at, offsets)| (at, offsets.start..offsets.end.min(end.offset)))
            .filter(|(_, it)| !it.is_empty())
            .collect()
    }

    pub fn bytes(&self) -> &[u8] {
        self.pack.bytes()
    }

    /// Replaces the file with what can be read of it, with no timestamp after `latest`. Returns how many were.
    pub fn rewrite(&self, segments: &SegmentSource, view: &View, previous_end: usize, latest: u64) -> Result<u64> {
        let (layout, pack, [mut start, mut end]) = (&segments.layout, &self.pack, self.extent);
        // Only the end of the segment before it has moved.
        if let Some(header) = segments
            .whole_header(pack.number)?
            .filter(|it| it.packed.is_some_and(|it| it.is_archived && it.end.timestamp <= latest))
            && self.damage.is_empty()
        {
            let mut replacement = Replacement::begin(layout, pack.number)?;
            replacement.push(&SegmentHeader { previous_end, ..header }.encode())?;
            replacement.push(&pack.bytes()[segment_header::SIZE_BYTES..])?;
            return replacement.finish().map(|_| 0);
        }
        if self.is_stub() {
            let remedy = "clear `local_bytes` and run `hublog compact` to bring it back, or trim the log past it";
            return Err(Error::invalid(format!(
                "{:?} stands for an archived segment; {remedy}",
                layout.segment(pack.number).path()
            )));
        }
        [&mut start, &mut end].into_iter().for_each(|tail| tail.timestamp = tail.timestamp.min(latest));
        let known = segments.whole_header(pack.number)?;
        let mark = Mark { tail: start, ..known.map_or(view.head, |header| header.start) };
        let header = SegmentHeader { identity: segments.identity, previous_end, start: mark, packed: None };
        let (file, mut restamped, mut next) = (File::create(&layout.unfinished_pack())?, 0, start);
        let mut out = PackWriter::new(&file, header, view.head.settings().compress_after.is_some())?;
        let mut push = |offset: u64, users_before: Option<u64>, record: &mut Vec<u8>| {
            if !(next.offset..end.offset).contains(&offset) {
                return Ok(());
            }
            let timestamp = RecordBytes(record).timestamp();
            restamped += u64::from(timestamp > latest);
            record::seal(record, segments.identity.log, offset, timestamp.min(latest));
            (next.offset, next.users) = (offset + 1, users_before.unwrap_or(next.users));
            out.push(offset, next.users, RecordBytes(record))
        };
        // The engine's records outlast the blocks that list them.
        let mut own = self.has_tables.then(|| pack.engine_records()).into_iter().flatten().peekable();
        let mut record = Vec::new();
        for block in self.blocks.iter().map(|&at| pack.block_at(at)).chain([None]) {
            let first = block.as_ref().map_or(u64::MAX, |block| block.start().offset);
            while let Some((offset, at)) = own.next_if(|&(offset, _)| offset < first) {
                pack.engine_record(at, offset).map_or(Ok(()), |found| push(offset, None, &mut found.0.to_vec()))?;
            }
            let Some(mut block) = block else { continue };
            for entry in block.entries().to_vec() {
                record.clear();
                block
                    .assemble(&entry, &mut record)
                    .map_or(Ok(()), |()| push(entry.offset, Some(entry.users_before), &mut record))?;
            }
        }
        // Without the header, it may rely on all of the base.
        let sifted_at = if known.is_some() { pack.packed.sifted_at } else { view.base.offset };
        out.finish(end, Some(sifted_at), &pack.thinning())?;
        if !self.damage.is_empty() {
            file::create_dir(&layout.damaged())?;
            let saved = layout.damaged().join(format!("{:010}-{}.seg", pack.number, now_micros()));
            copy_file(&layout.segment(pack.number), &saved)?.map_or(Ok(()), |copy| copy.sync())?;
            file::sync_dir(&layout.damaged())?;
        }
        Span::remove_if(layout, |span| (span.first..=span.last()).contains(&pack.number))?;
        file::rename(file.location(), &layout.segment(pack.number))?;
        file::sync_dir(&layout.segments()).map(|()| restamped)
    }
}
