//! The seam for whatever has another copy of the log. The mender verifies all that a source gives.

use std::ops::Range;

use crate::base::RunName;
use crate::format::thinning::Thinning;

/// A source stops adding to an answer at this size.
pub(crate) const MAX_ANSWER_BYTES: usize = 4 << 20;

/// One or more copies of the log. Each call may wait, and gives `None` if that copy cannot help now.
pub(crate) trait Source: Send + Sync {
    fn copies(&self) -> usize;

    /// The records from the first of these offsets on, as far as the copy has them without a gap.
    ///
    /// The answer is used only if it has nothing that a deletion or an erasure before `hidden_before` has taken.
    fn records(&self, copy: usize, offsets: Range<u64>, hidden_before: u64) -> Option<Excerpt>;

    /// What is intact of a cluster's frames at these offsets. With an anchor, which is a term and an index, it is of the
    /// log that leads to that frame, committed or not.
    fn frames(&self, _copy: usize, _offsets: Range<u64>, _anchor: Option<[u64; 2]>) -> Option<Excerpt> {
        None
    }

    /// The first keys of a range, as of an offset.
    fn keys(&self, _copy: usize, _from: &[u8], _to: Option<&[u8]>, _as_of: u64) -> Option<KeyPage> {
        None
    }

    /// A file that can stand in for one of the base's own runs.
    fn run(&self, _name: RunName) -> Option<Vec<u8>> {
        None
    }

    /// The `epochs` file as it is.
    fn epochs(&self, _copy: usize) -> Option<Vec<u8>> {
        None
    }

    /// The last resort: asks for a whole new copy in this one's place.
    fn renew(&self) {}
}

#[derive(Default)]
pub(crate) struct Excerpt {
    /// Each offset that was asked for up to here is among the records, or has been thinned out.
    pub end: u64,
    pub records: Vec<Copied>,
    pub frames: Vec<FrameHead>,
    /// It has nothing that a deletion or an erasure before this offset has taken.
    pub clean_to: u64,
    /// The base has to be at this offset, for what it lacks.
    pub sifted_at: u64,
    /// The log has to reach this offset, for what rules and the floor have dropped.
    pub as_of: u64,
    pub thinning: Thinning,
}

/// A record as it is stored in a frame, with its checksum.
pub(crate) struct Copied {
    pub offset: u64,
    /// Unknown after damage in a raw segment.
    pub users_before: Option<u64>,
    pub bytes: Vec<u8>,
}

pub(crate) struct FrameHead {
    pub first_offset: u64,
    pub count: u32,
    pub term: u64,
    pub index: u64,
    pub note: Vec<u8>,
}

#[derive(Default)]
pub(crate) struct KeyPage {
    /// In order, each with its offset and its record. An alias has no bytes.
    pub entries: Vec<(Vec<u8>, u64, Vec<u8>)>,
    /// Where to go on. `None` at the end of the range.
    pub rest: Option<Vec<u8>>,
}
