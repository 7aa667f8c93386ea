//! Everything in a sealed segment in order, whether it is raw or packed, for those who write it anew.

use std::ops::{ControlFlow, Range};

use super::{Bounds, Pack, SegmentSource};
use crate::format::Position;
use crate::format::frame::{self, Frame, FrameHeader};
use crate::format::pack::FrameEntry;
use crate::format::record::{KIND_USER, RecordBytes};
use crate::{Error, Result};

pub(crate) enum Content<'a> {
    /// Of a raw segment of a cluster, before the frame's records.
    Frame(FrameEntry<'a>),
    Record {
        offset: u64,
        users_before: u64,
        record: RecordBytes<'a>,
    },
}

impl Pack {
    pub fn visit_contents(
        &self,
        offsets: Range<u64>,
        mut visit: impl FnMut(Content<'_>) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        self.visit(offsets, |entry, record| {
            visit(Content::Record { offset: entry.offset, users_before: entry.users_before, record })
        })
    }
}

impl SegmentSource {
    /// Fails at the first damage.
    pub fn visit_contents(
        &self,
        bounds: &Bounds,
        mut visit: impl FnMut(Content<'_>) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let number = bounds.number();
        if bounds.is_packed {
            return self.pack(number)?.whole(self)?.visit_contents(bounds.offsets(), visit);
        }
        let map = self
            .map_whole(number)?
            .ok_or_else(|| Error::corrupt(self.layout.segment(number).path(), "it is missing"))?;
        let (segment, log) = (map.up_to(bounds.end.position.byte()), self.identity.log);
        let (mut at, mut offset, mut users_before) =
            (bounds.start.position.byte(), bounds.start.offset, bounds.start.users);
        while at < bounds.end.position.byte() || offset < bounds.end.offset {
            let header = FrameHeader::read(segment, self.identity, Position::new(number, at))?;
            let header =
                header.filter(|it| it.first_offset == offset && offset + u64::from(it.count) <= bounds.end.offset);
            let FrameHeader { count, size_bytes, .. } =
                header.ok_or_else(|| self.damaged_record(number, at, offset))?;
            if let Some(Frame { term, index, note, .. }) = Frame::read(&segment[at..])
                && visit(Content::Frame(FrameEntry { first_offset: offset, count, term, index, note }))?.is_break()
            {
                return Ok(());
            }
            let mut record_at = at + frame::header_bytes(segment, at).unwrap_or(0);
            for _ in 0..count {
                let record = RecordBytes::verify(segment, record_at, log, offset);
                let record = record.ok_or_else(|| self.damaged_record(number, record_at, offset))?.understood()?;
                if visit(Content::Record { offset, users_before, record })?.is_break() {
                    return Ok(());
                }
                users_before += u64::from(matches!(record.kind(), None | Some(KIND_USER)));
                (record_at, offset) = (record_at + record.0.len(), offset + 1);
            }
            at += size_bytes;
        }
        Ok(())
    }
}
