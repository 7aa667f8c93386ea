//! What a segment's lists do not tell, and [counting](super::count) a group's records has to know.
//!
//! They are noted as a segment is indexed, and kept in a small file beside its index.

use super::Key;
use super::Posting;
use super::indexes::damaged_in_pack;
use super::live::LiveIndex;
use super::span::Span;
use super::stored::{Anchor, StoredIndex};
use crate::Result;
use crate::format::{Position, Tail, block};
use crate::store::{Bounds, SegmentSource};
use crate::sys::crc::crc32c;
use crate::sys::file::File;

const MAGIC: &block::Magic = b"hublogXC";
const WORDS: usize = 8;
/// A segment that is small by both measures is read again, and saves the file.
const MIN_STORED_RECORDS: usize = 1024;
const MIN_STORED_BYTES: usize = 256 << 10;

#[derive(Default)]
pub(super) struct Exceptions {
    /// Broadcasts, and the places of records that a repair has given up. No group counts them.
    pub unrouted: Vec<Posting>,
    /// Dead letters, and records that are damaged. Only reading them tells whether a group counts them.
    pub to_read: Vec<Posting>,
    /// A record may be in the lists of several topics.
    pub has_overlaps: bool,
}

impl Exceptions {
    /// Those of at least the records of a stored index. Without a sound file they are found, and stored, again.
    pub fn of(segments: &SegmentSource, bounds: &Bounds, index: &StoredIndex, may_write: bool) -> Result<Self> {
        if index.is_packed {
            let lists = [Key::UNROUTED, Key::DEAD_LETTERS, Key::OVERLAPS].map(|key| index.list_of(key));
            let [Ok(unrouted), Ok(to_read), Ok(overlaps)] = lists else {
                return Err(damaged_in_pack(segments, bounds.number()));
            };
            return Ok(Self {
                unrouted: unrouted.to_vec(),
                to_read: to_read.to_vec(),
                has_overlaps: !overlaps.is_empty(),
            });
        }
        let end = index.contents.offsets.end;
        if let Some(exceptions) = Self::read(segments, bounds, index) {
            return Ok(exceptions);
        }
        let mut live = LiveIndex::new(bounds.start);
        live.catch_up(segments, &Bounds::new(bounds.start, Tail { offset: end, ..bounds.end }, bounds.sealed))?;
        if may_write && live.lost.is_empty() {
            // A full disk costs the next count the same time, and nothing more.
            let _ = Self::write(segments, &live);
        }
        Ok(live.exceptions)
    }

    pub fn read(segments: &SegmentSource, bounds: &Bounds, index: &StoredIndex) -> Option<Self> {
        let file = File::open_to_read(&Span::exceptions(bounds.number()).path(&segments.layout)).ok()?;
        let header = file.read_at(0, block::size_bytes(WORDS)).ok()?;
        let [log, end, position, checksum, has_overlaps, unrouted, to_read, crc] =
            block::decode::<WORDS>(MAGIC, &header, file.path()).ok()??;
        let anchor = Anchor { position: Position(position), checksum: checksum as u32 };
        let is_sound = log == segments.identity.log.0
            && end >= index.contents.offsets.end
            && anchor.position.segment() == bounds.number()
            && unrouted.max(to_read) <= file.size_bytes().ok()? / 4
            && (anchor == index.contents.anchor || anchor.holds(segments).ok()??);
        let lists = is_sound.then(|| file.read_at(header.len() as u64, 4 * (unrouted + to_read) as usize))?.ok()?;
        let (unrouted, to_read) = lists.as_chunks().0.split_at_checked(unrouted as usize)?;
        (u64::from(crc32c(&lists)) == crc).then(|| Self {
            unrouted: unrouted.to_vec(),
            to_read: to_read.to_vec(),
            has_overlaps: has_overlaps != 0,
        })
    }

    /// Stores those of an index that began with its segment's first record.
    pub fn write(segments: &SegmentSource, live: &LiveIndex) -> Result<()> {
        debug_assert!(live.first == 0 && live.lost.is_empty());
        if live.positions.len() < MIN_STORED_RECORDS && live.end.position.byte() < MIN_STORED_BYTES {
            return Ok(());
        }
        let (Self { unrouted, to_read, has_overlaps }, Anchor { position, checksum }) = (&live.exceptions, live.anchor);
        let lists = [unrouted.as_flattened(), to_read.as_flattened()].concat();
        let covers = [segments.identity.log.0, live.end.offset, position.0, checksum.into()];
        let contents = [u64::from(*has_overlaps), unrouted.len() as u64, to_read.len() as u64, crc32c(&lists).into()];
        let file = File::create(&Span::exceptions(position.segment()).path(&segments.layout))?;
        file.write_at(0, &[block::encode(MAGIC, &[covers, contents].concat()), lists].concat())
    }
}
