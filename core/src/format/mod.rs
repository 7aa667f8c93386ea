//! The bytes of blocks, manifests, segment headers, frames and records, with no I/O.
//!
//! Indexes, runs, epochs, ledgers and the values of keys are laid out in the modules that use them. `docs/internals/format.md`
//! has the tables for all of format 2.

pub(crate) mod archive;
pub(crate) mod block;
pub(crate) mod checked;
#[allow(missing_docs)]
pub(crate) mod codec;
pub(crate) mod engine_record;
pub(crate) mod frame;
pub(crate) mod keyed;
pub(crate) mod leb128;
pub(crate) mod life;
pub(crate) mod manifest;
mod mark;
pub(crate) mod pack;
pub(crate) mod record;
pub(crate) mod schedule;
pub(crate) mod segment_header;
mod settings;
pub(crate) mod thinning;

pub(crate) use mark::{BaseMark, Floor, MAX_TOTAL, Mark, Position, SegmentNumber, Tail};
pub(crate) use settings::{Changes, micros};
pub use settings::{Durability, Settings};

use crate::cursor::LogId;

/// The version of the disk format that this build writes. It reads every earlier one too.
pub const FORMAT_VERSION: u16 = 2;

/// What a directory's checksums are bound to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Identity {
    pub log: LogId,
    /// Unlike the log's id this never leaves the directory, so a record's data cannot pose as a frame.
    pub salt: u64,
}

/// Mixes three numbers into a mask for a CRC, which binds the checksum to them.
#[inline]
fn binding(secret: u64, place: u64, time: u64) -> u32 {
    let mixed = (secret ^ place).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mixed ^ (mixed >> 32) ^ time).wrapping_mul(0xd6e8_feb8_6659_fd93) >> 32) as u32
}

/// The little-endian number at `at`, which the caller knows to be in bounds.
#[inline]
pub(crate) fn u32_at(bytes: &[u8], at: usize) -> u32 {
    bytes[at..].first_chunk().map_or(0, |chunk| u32::from_le_bytes(*chunk))
}

/// The little-endian number at `at`, which the caller knows to be in bounds.
#[inline]
pub(crate) fn u64_at(bytes: &[u8], at: usize) -> u64 {
    bytes[at..].first_chunk().map_or(0, |chunk| u64::from_le_bytes(*chunk))
}
