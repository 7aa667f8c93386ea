//! What can still be read of a segment that may be damaged in any way.

use std::ops::{ControlFlow, Range};

use crate::Result;
use crate::format::pack;
use crate::format::record::{self, KIND_REMNANT, KIND_USER, RecordBytes};
use crate::format::thinning::Thinning;
use crate::maintain::checking::READ_BYTES;
use crate::store::scan::{self, Found, Records};
use crate::store::{Bounds, Pack, SegmentSource, View};
use crate::sys::direct::{Depth, Window};

pub(super) enum Salvaged<'a> {
    Record { offset: u64, users_before: Option<u64>, record: RecordBytes<'a> },
    Lost(Range<u64>),
}

pub(super) fn is_users(record: RecordBytes<'_>) -> bool {
    matches!(record.kind(), None | Some(KIND_USER | KIND_REMNANT))
}

pub(super) enum Remains {
    Nothing,
    Raw(Pack),
    Packed { pack: Pack, has_header: bool, has_tables: bool },
}

impl Remains {
    pub fn of(segments: &SegmentSource, bounds: &Bounds) -> Result<Self> {
        let (number, location) = (bounds.number(), segments.layout.segment(bounds.number()));
        let is_readable =
            Window::open(&location, Depth::Cache, READ_BYTES)?.map_or(Ok(false), Window::reads_through)?;
        let opened = if is_readable { Pack::open_unchecked(segments, number)? } else { None };
        let Some((mut pack, has_header)) = opened else { return Ok(Self::Nothing) };
        let has_frames = || scan::find_headers(pack.bytes(), segments.identity, bounds.start.position).next().is_some();
        if !has_header && (!bounds.sealed || segments.whole_header(number)?.is_some() || has_frames()) {
            return Ok(Self::Raw(pack));
        }
        if !has_header {
            (pack.start.tail, pack.packed.content_bytes) = (bounds.start, pack.find_content_bytes().unwrap_or(0));
        }
        let summary = pack.read_summary();
        pack.summary = summary.unwrap_or_default();
        Ok(Self::Packed { pack, has_header, has_tables: summary.is_some() })
    }

    /// The offset before which deletions and erasures may have taken records out of the file.
    pub fn sifted_at(&self, view: &View, bounds: &Bounds) -> u64 {
        match self {
            Self::Packed { pack, has_header: true, .. } => pack.packed.sifted_at,
            Self::Raw(_) => 0,
            _ if bounds.start.offset < view.base.offset => view.base.offset,
            _ => 0,
        }
    }

    pub fn thinning(&self) -> Thinning {
        if let Self::Packed { pack, .. } = self { pack.thinning() } else { Thinning::default() }
    }

    /// Goes through some of the segment's offsets in order. Those that it passes over have been thinned out.
    pub fn visit(
        &self,
        segments: &SegmentSource,
        bounds: &Bounds,
        offsets: Range<u64>,
        mut visit: impl FnMut(Salvaged<'_>) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let mut give = |piece: Salvaged<'_>| match piece {
            Salvaged::Record { offset, .. } if offset >= offsets.end => Ok(true),
            Salvaged::Record { offset, .. } if offset < offsets.start => Ok(false),
            Salvaged::Lost(lost) => match lost.start.max(offsets.start)..lost.end.min(offsets.end) {
                lost if lost.is_empty() => Ok(false),
                lost => visit(Salvaged::Lost(lost)).map(|flow| flow.is_break()),
            },
            record => visit(record).map(|flow| flow.is_break()),
        };
        match self {
            Self::Nothing => give(Salvaged::Lost(bounds.offsets())).map(drop),
            Self::Raw(file) => {
                let (segment, position) = (file.map.up_to(bounds.end.position.byte()), bounds.start.position);
                let mut users = Some(bounds.start.users);
                for found in
                    (Records { segment, identity: segments.identity, position, offsets: bounds.offsets() }).numbered()
                {
                    let users_before = users;
                    let piece = match found {
                        (offset, Found::Record { record, .. }) => {
                            users = users.map(|users| users + u64::from(is_users(record)));
                            Salvaged::Record { offset, users_before, record }
                        }
                        (_, Found::Lost { offsets, .. }) => {
                            users = None;
                            Salvaged::Lost(offsets)
                        }
                    };
                    if give(piece)? {
                        break;
                    }
                }
                Ok(())
            }
            Self::Packed { pack, has_header, has_tables } => {
                let places: Vec<usize> = match has_tables {
                    true => {
                        let first = pack.find(|start| start.offset <= offsets.start).unwrap_or(0);
                        (first..pack.blocks()).map(|block| pack.row(block).at as usize).collect()
                    }
                    false => memchr::memmem::find_iter(pack.bytes(), &pack::MARKER).collect(),
                };
                let (mut reached, mut at, mut is_whole, mut bytes) = (bounds.start.offset, 0, *has_tables, Vec::new());
                for place in places {
                    let block = pack.block_at(place).filter(|block| place >= at && block.start().offset >= reached);
                    is_whole = *has_tables && block.is_some();
                    let Some(mut block) = block else { continue };
                    if give(Salvaged::Lost(reached..block.start().offset))? {
                        return Ok(());
                    }
                    (reached, at) = (block.start().offset, block.end_byte());
                    for entry in block.entries().to_vec() {
                        bytes.clear();
                        reached = entry.offset + 1;
                        let piece = match block.assemble(&entry, &mut bytes) {
                            Ok(()) => {
                                record::seal(&mut bytes, segments.identity.log, entry.offset, entry.timestamp);
                                let (offset, users_before) = (entry.offset, Some(entry.users_before));
                                Salvaged::Record { offset, users_before, record: RecordBytes(&bytes) }
                            }
                            Err(_) => Salvaged::Lost(entry.offset..reached),
                        };
                        if give(piece)? {
                            return Ok(());
                        }
                    }
                }
                // Without the header, nothing says that the offsets after its last record were its own.
                let end = if is_whole && *has_header { pack.packed.end.offset } else { reached };
                give(Salvaged::Lost(end..bounds.end.offset)).map(drop)
            }
        }
    }
}
