use hublog::prefetch::Chunk;
use hublog::{Cursor, Record};

/// The offsets of records, or of the puts of keys.
#[derive(Debug, PartialEq)]
pub struct Offsets(pub Vec<u64>);

impl Chunk for Offsets {
    type Records = Vec<u64>;

    const MIN_LIVE_RECORDS: usize = 64;

    fn begin(_: Cursor, _: usize) -> Vec<u64> {
        Vec::new()
    }

    fn push(offsets: &mut Vec<u64>, record: &Record, _: Cursor) -> usize {
        offsets.push(record.offset());
        record.size_bytes()
    }

    fn finish(offsets: Vec<u64>, _: bool, _: bool) -> Self {
        Self(offsets)
    }
}
