//! Makes checksums fit whatever the bytes say, so that a test or a fuzzer gets past them. It follows `docs/internals/format.md`,
//! and shares no code with the engine. Where a length leads outside the bytes, nothing is done.

/// What a directory's checksums are bound to.
#[derive(Clone, Copy)]
pub struct Identity {
    pub log: u64,
    pub salt: u64,
}

pub fn number_at(bytes: &[u8], at: usize, size_bytes: usize) -> u64 {
    let digits = bytes.get(at..).unwrap_or_default().iter().take(size_bytes);
    digits.rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

/// A word of the block that `bytes` begin with.
pub fn word(bytes: &[u8], index: usize) -> u64 {
    number_at(bytes, 16 + 8 * index, 8)
}

pub fn put(bytes: &mut [u8], at: usize, size_bytes: usize, number: u64) {
    bytes.iter_mut().skip(at).zip(&number.to_le_bytes()[..size_bytes]).for_each(|(byte, new)| *byte = *new);
}

fn crc(bytes: &[u8]) -> u64 {
    crc_fast::crc32_iscsi(bytes).into()
}

fn mask(a: u64, b: u64, c: u64) -> u64 {
    let h = (a ^ b).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (h ^ (h >> 32) ^ c).wrapping_mul(0xd6e8_feb8_6659_fd93) >> 32
}

pub fn seal_block(block: &mut [u8]) {
    let Some(covered) = block.get(12..16 + 8 * number_at(block, 14, 2) as usize) else { return };
    let checksum = crc(covered);
    put(block, 8, 4, checksum);
}

pub fn seal_frame(frame: &mut [u8], identity: Identity, position: u64) {
    let Some(covered) = frame.get(8..32 + 8 * number_at(frame, 28, 2) as usize) else { return };
    let checksum = crc(covered) ^ mask(identity.salt, position, identity.log);
    put(frame, 4, 4, checksum);
}

/// `place` is the log's id and the offset. A record on its way to the leader has none.
pub fn seal_record(record: &mut [u8], place: Option<(u64, u64)>) {
    let Some(covered) = record.get(11..number_at(record, 12, 4) as usize) else { return };
    let checksum = crc(covered) ^ place.map_or(0, |(log, offset)| mask(log, offset, number_at(record, 4, 7)));
    put(record, 0, 4, checksum);
}

pub fn seal_epoch(entry: &mut [u8], log: u64) {
    let Some(words) = entry.get(..24) else { return };
    let checksum = crc(&[words, &log.to_le_bytes()].concat());
    put(entry, 24, 8, checksum);
}

/// Of an index or a run.
pub fn seal_contents(file: &mut [u8], content_bytes: usize) {
    let Some((contents, checksums)) = file.get_mut(256..).and_then(|rest| rest.split_at_mut_checked(content_bytes))
    else {
        return;
    };
    contents.chunks(4096).enumerate().for_each(|(number, block)| put(checksums, 4 * number, 4, crc(block)));
}

pub fn seal_ledger(file: &mut [u8]) {
    let Some(ledger) = file.get(48..).and_then(|rest| rest.get(..word(file, 2) as usize)) else { return };
    let checksum = crc(ledger);
    put(file, 40, 8, checksum);
}

/// An intact record of any shape and contents. `draft` is the shape, and then what follows the header.
pub fn record(draft: &[u8], timestamp: u64, place: Option<(u64, u64)>) -> Vec<u8> {
    let (shape, contents) = draft.split_first().unwrap_or((&0, &[]));
    let mut record = [&[0; 16], contents].concat();
    record[11] = *shape;
    put(&mut record, 4, 7, timestamp);
    put(&mut record, 12, 4, 16 + contents.len() as u64);
    seal_record(&mut record, place);
    record
}
