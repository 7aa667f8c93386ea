//! The layout that indexes, runs and packed segments share: a header, the contents, and a checksum for each block of those.

use crate::sys::crc::crc32c;

pub(crate) const HEADER_BYTES: usize = 256;
pub(crate) const BLOCK_BYTES: usize = 4096;

pub(crate) fn checksums(contents: &[u8]) -> impl Iterator<Item = u8> {
    contents.chunks(BLOCK_BYTES).flat_map(|block| crc32c(block).to_le_bytes())
}

/// A whole file, from a padded header and its contents.
pub(crate) fn in_memory(mut header: Vec<u8>, contents: &[u8]) -> Vec<u8> {
    header.extend_from_slice(contents);
    header.extend(checksums(contents));
    header
}

/// Whether a whole file has contents of this size, all of whose checksums match.
pub(crate) fn is_sound(file: &[u8], content_bytes: u64) -> bool {
    let parts = file.get(HEADER_BYTES..).and_then(|rest| rest.split_at_checked(content_bytes.try_into().ok()?));
    parts.is_some_and(|(contents, sums)| has_sums(contents, sums))
}

/// Whether contents, from the start of a block on, have these checksums.
pub(crate) fn has_sums(contents: &[u8], sums: &[u8]) -> bool {
    checksums(contents).eq(sums.iter().copied())
}

/// The size of a file with contents of this size.
pub(crate) fn size_for(content_bytes: u64) -> Option<u64> {
    content_bytes.checked_add(HEADER_BYTES as u64 + 4 * content_bytes.div_ceil(BLOCK_BYTES as u64))
}
