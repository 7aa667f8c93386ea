//! Finds the parts of a sound file, so that edits can aim at them and their checksums can be made again.

use std::ops::Range;

use super::checksums::{self, Identity, number_at, put, word};

const PACKED_VERSION: u64 = 0x8002;
/// Where the size of the contents is in a packed segment's header.
const CONTENT_WORD: usize = 26;
const SUMMARY_BYTES: usize = 16 + 8 * 13;
const STUB_URL_AT: usize = 256 + 16 + 8 * 10;
const TABLES_CRC_WORD: usize = 5;
const WITNESS_WORDS: [usize; 11] = [640, 648, 656, 664, 672, 680, 696, 720, 704, 728, 712];
const WITNESS_CRC_AT: usize = 888;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Block,
    Frame {
        position: u64,
    },
    Record {
        offset: u64,
    },
    Epoch,
    /// Of an index or a run.
    Contents,
    Ledger,
    /// Their checksum is in the block before them.
    Exceptions,
    /// The clock's words of the control file.
    Witness,
    /// Records in columns, in a packed segment.
    PackedBlock,
    /// Of a packed segment. Their checksum is in the summary, which follows them.
    Tables,
    /// It has no checksum of its own.
    Plain,
}

#[derive(Clone)]
pub struct Part {
    pub kind: Kind,
    pub bytes: Range<usize>,
}

impl Part {
    pub fn seal(&self, file: &mut [u8], identity: Identity) {
        let Some(from_here) = file.get_mut(self.bytes.start..) else { return };
        match self.kind {
            Kind::Block => checksums::seal_block(from_here),
            Kind::Frame { position } => checksums::seal_frame(from_here, identity, position),
            Kind::Record { offset } => checksums::seal_record(from_here, Some((identity.log, offset))),
            Kind::Epoch => checksums::seal_epoch(from_here, identity.log),
            Kind::Contents => checksums::seal_contents(file, self.bytes.len()),
            Kind::Ledger => checksums::seal_ledger(file),
            Kind::Exceptions => {
                let size_bytes = word(file, 5).saturating_add(word(file, 6)).saturating_mul(4) as usize;
                let lists = &file[self.bytes.start..];
                let checksum = crc_fast::crc32_iscsi(&lists[..size_bytes.min(lists.len())]).into();
                put(file, 16 + 8 * 7, 8, checksum);
            }
            Kind::Witness => {
                let words = WITNESS_WORDS.map(|at| number_at(file, at, 8).to_le_bytes());
                put(file, WITNESS_CRC_AT, 8, crc_fast::crc32_iscsi(words.as_flattened()).into());
            }
            Kind::PackedBlock => seal_packed_block(from_here, identity.log),
            Kind::Tables => {
                let Some(tables) = file.get(self.bytes.clone()) else { return };
                let checksum = crc_fast::crc32_iscsi(tables).into();
                put(file, self.bytes.end + 16 + 8 * TABLES_CRC_WORD, 8, checksum);
            }
            Kind::Plain => {}
        }
    }
}

pub fn is_packed(file: &[u8]) -> bool {
    file.starts_with(b"hublogSG") && number_at(file, 12, 2) == PACKED_VERSION
}

/// The stored sizes of a packed block's three sections.
fn section_sizes(block: &[u8]) -> [usize; 3] {
    [8, 16, 24].map(|at| number_at(block, at, 4) as usize)
}

fn seal_packed_block(block: &mut [u8], log: u64) {
    let Some(covered) = block.get(8..32 + section_sizes(block).iter().sum::<usize>()) else { return };
    let mixed = log.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let mask = (mixed ^ (mixed >> 32)).wrapping_mul(0xd6e8_feb8_6659_fd93) >> 32;
    let checksum = u64::from(crc_fast::crc32_iscsi(covered)) ^ mask;
    put(block, 4, 4, checksum);
}

/// Outer parts come first, so they are sealed in reverse.
pub fn parts_of(file: &[u8]) -> Vec<Part> {
    let part = |kind, at: usize, size_bytes: usize| Part { kind, bytes: at..at + size_bytes };
    let block = |at| part(Kind::Block, at, 16 + 8 * number_at(file, at + 14, 2) as usize);
    let contents = |size_word| part(Kind::Contents, 256, word(file, size_word) as usize);
    let hashes = || part(Kind::Plain, 256 + word(file, 14) as usize, 8 * word(file, 16) as usize);
    let rest = match file.get(6..8).unwrap_or_default() {
        b"MF" => vec![block(4096)],
        b"EP" => (32..file.len()).step_by(32).map(|at| part(Kind::Epoch, at, 32)).collect(),
        b"SG" if file.get(256..264) == Some(b"hublogST") => stub(file),
        b"CA" => vec![part(Kind::Plain, 24, file.len() - 24)],
        b"SG" if is_packed(file) => packed(file),
        b"SG" => frames(file),
        b"IX" => [vec![contents(8), hashes()], key_table(file, file, 10)].concat(),
        b"BS" => [vec![contents(3)], key_table(file, file, 5)].concat(),
        b"LG" => vec![part(Kind::Ledger, 48, word(file, 2) as usize)],
        b"XC" => vec![part(Kind::Exceptions, 80, file.len() - 80)],
        // Its words, each of its four published values, and the first slots.
        b"CT" => {
            let words = [128, 1024, 1536, 2048, 2560, 4096].map(|at| part(Kind::Plain, at, 512));
            [&words[..], &[part(Kind::Witness, 640, 104)]].concat()
        }
        b"LK" => vec![block(64), part(Kind::Plain, 128, 16)],
        _ => Vec::new(),
    };
    [vec![block(0)], rest].concat()
}

fn frames(segment: &[u8]) -> Vec<Part> {
    let (mut parts, mut at) = (Vec::new(), 256);
    while segment.get(at) == Some(&0xf7) {
        let (position, first) = (word(segment, 3) - 256 + at as u64, number_at(segment, at + 16, 8));
        let offsets = first..first + number_at(segment, at + 24, 4);
        let mut end = at + 32 + 8 * number_at(segment, at + 28, 2) as usize;
        parts.push(Part { kind: Kind::Frame { position }, bytes: at..end });
        for offset in offsets {
            let size_bytes = number_at(segment, end + 12, 4) as usize;
            parts.push(Part { kind: Kind::Record { offset }, bytes: end..end + size_bytes });
            end += size_bytes;
        }
        at = end;
    }
    parts
}

fn stub(file: &[u8]) -> Vec<Part> {
    let (content_bytes, part) = (word(file, CONTENT_WORD) as usize, |kind, bytes| Part { kind, bytes });
    let summary_at = 256 + content_bytes - SUMMARY_BYTES;
    let tables_at = word(&file[summary_at..], 2) as usize;
    vec![
        part(Kind::Contents, 256..256 + content_bytes),
        part(Kind::Block, summary_at..summary_at + SUMMARY_BYTES),
        part(Kind::Tables, tables_at..summary_at),
        part(Kind::Block, 256..STUB_URL_AT),
        part(Kind::Plain, STUB_URL_AT + 1024..tables_at),
    ]
}

/// The engine's records come last, since there can be more of them than an edit can name.
fn packed(segment: &[u8]) -> Vec<Part> {
    let part = |kind, at: usize, size_bytes: usize| Part { kind, bytes: at..at + size_bytes };
    let content_bytes = word(segment, CONTENT_WORD) as usize;
    let summary_at = 256 + content_bytes - SUMMARY_BYTES;
    let summary = &segment[summary_at..];
    let [tables_at, blocks, records, hashes_at, hashes] = [2, 3, 4, 10, 12].map(|index| word(summary, index) as usize);
    let mut parts = vec![
        part(Kind::Contents, 256, content_bytes),
        part(Kind::Block, summary_at, SUMMARY_BYTES),
        part(Kind::Tables, tables_at, summary_at - tables_at),
        part(Kind::Plain, 256 + hashes_at, 8 * hashes),
    ];
    for block in 0..blocks {
        let start = number_at(segment, tables_at + 32 * block + 24, 8) as usize;
        parts.push(part(Kind::PackedBlock, start, 32));
        let mut at = start + 32;
        for size_bytes in section_sizes(&segment[start..]).into_iter().filter(|size_bytes| *size_bytes > 0) {
            parts.push(part(Kind::Plain, at, size_bytes));
            at += size_bytes;
        }
    }
    parts.extend(key_table(segment, summary, 6));
    for pair in (0..records).map(|number| tables_at + 32 * blocks + 8 * number) {
        let (offset, at) = (word(segment, 4) + number_at(segment, pair, 4), number_at(segment, pair + 4, 4) as usize);
        parts.push(part(Kind::Record { offset }, at, number_at(segment, at + 12, 4) as usize));
    }
    parts
}

/// The table of groups, the entries of each, and in a run the records. `words` is the block that says where they are.
fn key_table(file: &[u8], words: &[u8], first_word: usize) -> Vec<Part> {
    let (groups_at, groups) = (256 + word(words, first_word + 1) as usize, word(words, first_word + 2) as usize);
    let mut parts = vec![Part { kind: Kind::Plain, bytes: groups_at..groups_at + 8 * groups }];
    for group in 0..groups {
        let at = 256 + number_at(file, groups_at + 8 * group, 8) as usize;
        let (end, lists_at) = (at + 8 + number_at(file, at, 4) as usize, at - number_at(file, at + 4, 4) as usize);
        parts.push(Part { kind: Kind::Plain, bytes: lists_at..end });
        let mut entry = at + 8;
        while entry < end && &file[6..8] == b"BS" {
            let (list, size_bytes) = (lists_at + number_at(file, entry + 4, 4) as usize, number_at(file, entry, 4) * 4);
            let kind = Kind::Record { offset: number_at(file, list, 8) };
            parts.extend((size_bytes > 8).then_some(Part { kind, bytes: list + 8..list + size_bytes as usize }));
            entry += 11 + number_at(file, entry + 8, 2) as usize;
        }
    }
    parts
}
