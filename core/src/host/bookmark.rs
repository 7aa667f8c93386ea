//! How far an image has been taken in. The receiver sends it with its next pull, and any source may go on from there.

use crate::format::BaseMark;
use crate::format::codec::{Decoder, Encoder};
use crate::format::segment_header::SIZE_BYTES;
use crate::sys::crc::crc32c;

/// Where an image's base has come from.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Origin {
    /// Tells the source's directory from others.
    pub directory: u64,
    /// Its newest segment then. If it has taken in an image since, its oldest is after that.
    pub last_segment: u64,
    /// A hash of its runs' files and of its boundary.
    pub runs: u64,
}

impl Origin {
    pub fn to_words(self) -> [u64; 3] {
        [self.directory, self.last_segment, self.runs]
    }

    pub fn from_words([directory, last_segment, runs]: [u64; 3]) -> Self {
        Self { directory, last_segment, runs }
    }
}

/// The segment that is being taken in.
#[derive(Clone, Copy)]
pub(super) struct Reached {
    pub first_offset: u64,
    /// Just past its frames, and the index of the last of them, or 0.
    pub offset: u64,
    pub index: u64,
    /// Of its file so far.
    pub size_bytes: u64,
    /// See [`fingerprint`]. 0 unless it is packed.
    pub fingerprint: u64,
}

#[derive(Clone, Copy)]
pub(super) struct Bookmark {
    pub origin: Origin,
    pub base: BaseMark,
    /// Users' records before the image's boundary.
    pub boundary_users: u64,
    /// The runs that have been begun, and the size of the last.
    pub runs: [u64; 2],
    pub segment: Option<Reached>,
}

impl Bookmark {
    pub fn encode(&self) -> Vec<u8> {
        let mut out = Encoder::default();
        out.words(&self.origin.to_words()).words(&[self.base.offset, self.base.keyed_end, self.boundary_users]);
        out.words(&self.runs);
        out.option(self.segment, |out, it| {
            out.words(&[it.first_offset, it.offset, it.index, it.size_bytes, it.fingerprint])
        });
        out.finish()
    }

    pub fn decode(from: &mut Decoder<'_>) -> Option<Self> {
        let (origin, [offset, keyed_end, boundary_users], runs) =
            (Origin::from_words(from.words()?), from.words()?, from.words()?);
        let segment = from.option(|from| {
            let [first_offset, offset, index, size_bytes, fingerprint] = from.words()?;
            Some(Reached { first_offset, offset, index, size_bytes, fingerprint })
        })?;
        Some(Self { origin, base: BaseMark { offset, keyed_end }, boundary_users, runs, segment })
    }
}

/// Tells one packing of a segment from another by the first piece of its file. Its checksums have the last word.
pub(super) fn fingerprint(first_piece: &[u8], content_bytes: u64) -> u64 {
    content_bytes << 32 | u64::from(crc32c(first_piece.get(SIZE_BYTES..).unwrap_or_default())) | 1
}
