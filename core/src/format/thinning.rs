//! What a packed segment tells the reads that began before it was thinned.

use std::ops::Range;

use xxhash_rust::xxh3::xxh3_64;

use super::block;

/// Topics share these by their hashes, so that the size does not grow with their number.
const SPANS: usize = 64;
const MAGIC: &block::Magic = b"hublogTH";
const WORDS: usize = 3 + SPANS;

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Thinning {
    /// The offset and the time as of which rules last removed records.
    pub ruled_at: [u64; 2],
    /// Just past the latest deletion or erasure for which records were removed.
    pub deleted_to: u64,
    spans: [Range<u64>; SPANS],
}

impl Default for Thinning {
    fn default() -> Self {
        Self { ruled_at: [0; 2], deleted_to: 0, spans: [const { 0..0 }; SPANS] }
    }
}

fn hull(a: &Range<u64>, b: &Range<u64>) -> Range<u64> {
    match (a.is_empty(), b.is_empty()) {
        (true, _) => b.clone(),
        (_, true) => a.clone(),
        _ => a.start.min(b.start)..a.end.max(b.end),
    }
}

fn span_number(topic: &[u8]) -> usize {
    (xxh3_64(topic) % SPANS as u64) as usize
}

impl Thinning {
    pub const SIZE_BYTES: usize = block::size_bytes(WORDS);

    /// Notes a record that the rules as of an offset and a time have removed from a topic.
    pub fn add(&mut self, topic: &[u8], offset: u64, ruled_at: [u64; 2]) {
        let span = &mut self.spans[span_number(topic)];
        (*span, self.ruled_at) = (hull(span, &(offset..offset + 1)), ruled_at);
    }

    /// What it says of some of its segment's offsets.
    pub fn within(mut self, offsets: &Range<u64>) -> Self {
        for span in &mut self.spans {
            *span = Some(span.start.max(offsets.start)..span.end.min(offsets.end))
                .filter(|it| !it.is_empty())
                .unwrap_or(0..0);
        }
        self
    }

    pub fn merge(&mut self, other: &Self) {
        self.ruled_at = [0, 1].map(|at| self.ruled_at[at].max(other.ruled_at[at]));
        self.deleted_to = self.deleted_to.max(other.deleted_to);
        self.spans.iter_mut().zip(&other.spans).for_each(|(own, other)| *own = hull(own, other));
    }

    /// Rules have removed no record of the topic outside these offsets.
    pub fn span_of(&self, topic: &[u8]) -> Range<u64> {
        self.spans[span_number(topic)].clone()
    }

    /// The same for all topics.
    pub fn span(&self) -> Range<u64> {
        self.spans.iter().fold(0..0, |all, span| hull(&all, span))
    }

    /// For a segment that begins at `first`. It is empty if there is nothing to tell.
    pub fn encode(&self, first: u64) -> Vec<u8> {
        if *self == Self::default() {
            return Vec::new();
        }
        let spans = self.spans.iter().map(|it| it.start.saturating_sub(first) | it.end.saturating_sub(first) << 32);
        block::encode(MAGIC, &self.ruled_at.into_iter().chain([self.deleted_to]).chain(spans).collect::<Vec<_>>())
    }

    pub fn decode(bytes: &[u8], first: u64) -> Option<Self> {
        let [offset, time, deleted_to, spans @ ..] = block::decode::<WORDS>(MAGIC, bytes, "".as_ref()).ok()??;
        let spans = spans.map(|word| first + u64::from(word as u32)..first + (word >> 32));
        Some(Self { ruled_at: [offset, time], deleted_to, spans })
    }
}
