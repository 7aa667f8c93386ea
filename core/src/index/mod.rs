//! Indexes, all derived from the segments and rebuilt from them when missing or damaged.
//!
//! A segment's index maps offsets to positions, times to offsets, and keys to offsets. It is [`live`] in memory while
//! the segment grows and [`stored`] once it is sealed. Closing stores a *partial* index of the active segment, and the
//! next process's live one goes on from there. [`tiers`] map keys to segments, over 8, 64, 512, ... of them.

mod archived;
pub(crate) mod checked_file;
mod count;
mod departed;
mod exceptions;
mod filter;
#[cfg(feature = "faults")]
pub(crate) mod fuzzing;
mod hash_order;
mod hash_table;
mod holders;
mod indexes;
mod key_cursor;
mod key_order;
pub(crate) mod key_table;
mod live;
mod live_keys;
mod lookup;
mod new_ids;
mod packing;
mod search;
mod span;
mod stored;
pub(crate) mod stub;
mod tiers;
mod tournament;

pub(crate) use count::Counted;
pub(crate) use departed::Departed;
pub(crate) use filter::{Filter, Key, KeyRange, Space, Wanted};
pub(crate) use indexes::Indexes;
pub(crate) use key_cursor::{KeyCursor, Spot};
pub(crate) use lookup::SegmentIndex;
pub(crate) use packing::{MAX_PACKED_OFFSETS, PackWriter};
pub(crate) use span::Span;

/// A little-endian number in a list, the same in memory as in a file.
type Posting = [u8; 4];

/// An item of a list of records or segments.
trait Numbered {
    fn number(&self) -> u32;
}

impl Numbered for Posting {
    #[inline(always)]
    fn number(&self) -> u32 {
        u32::from_le_bytes(*self)
    }
}

/// The part of a list that is in a range.
#[inline]
fn within<'a>(list: &'a [Posting], range: &std::ops::Range<u32>) -> &'a [Posting] {
    let before = |bound| list.partition_point(|item| item.number() < bound);
    list.get(before(range.start)..before(range.end)).unwrap_or_default()
}

/// Every this many records, the index notes a timestamp.
const RECORDS_PER_TIME: u32 = 128;

/// An index file failed a check.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Damaged;

pub(crate) type Checked<T> = Result<T, Damaged>;
