//! The two `ledger` files. The manifest names the one that goes with its commit mark, so the other is free to write.

use super::SegmentSource;
use crate::error::if_present;
use crate::format::block;
use crate::format::manifest::Membership;
use crate::sys::crc::crc32c;
use crate::sys::file::{self, File};
use crate::{Error, Result};

const MAGIC: &block::Magic = b"hublogLG";
const HEADER_BYTES: usize = block::size_bytes(4);
/// Space is kept in these steps, so that a checkpoint usually fits on a full disk.
const STEP_BYTES: u64 = 32 << 10;

pub(crate) fn write(segments: &SegmentSource, slot: bool, index: u64, ledger: &[u8]) -> Result<()> {
    write_unsynced(segments, slot, index, ledger)?.sync()?;
    file::sync_dir(&segments.layout.directory())
}

pub(crate) fn write_unsynced(segments: &SegmentSource, slot: bool, index: u64, ledger: &[u8]) -> Result<File> {
    let file = File::open_or_create(&segments.layout.ledger(slot))?;
    let (old_bytes, size_bytes) = (file.size_bytes()?, (HEADER_BYTES + ledger.len()) as u64);
    if old_bytes < size_bytes {
        file.reserve(0..size_bytes.next_multiple_of(STEP_BYTES))?;
    }
    let header = block::encode(MAGIC, &[segments.identity.log.0, index, ledger.len() as u64, crc32c(ledger).into()]);
    file.write_at(0, &[&header, ledger].concat()).map(|()| file)
}

/// Empty for a replica that has received nothing yet. At rest, either file can stand in for the other.
pub(crate) fn read(segments: &SegmentSource, membership: &Membership) -> Result<Vec<u8>> {
    let read = |slot| read_slot(segments, slot, membership.commit);
    read(membership.ledger_slot).or_else(|error| read(!membership.ledger_slot).map_err(|_| error))
}

pub(crate) fn read_slot(segments: &SegmentSource, slot: bool, commit: u64) -> Result<Vec<u8>> {
    if commit == 0 {
        return Ok(Vec::new());
    }
    let location = segments.layout.ledger(slot);
    let file =
        if_present(File::open_to_read(&location))?.ok_or_else(|| Error::corrupt(location.path(), "it is missing"))?;
    let bytes = file.read_at(0, file.size_bytes()? as usize)?;
    let ledger = block::decode(MAGIC, &bytes, location.path())?.and_then(|[log, index, size_bytes, checksum]| {
        let ledger = bytes.get(HEADER_BYTES..)?.get(..size_bytes as usize)?;
        ([log, index, checksum] == [segments.identity.log.0, commit, crc32c(ledger).into()]).then_some(ledger)
    });
    ledger.map(<[u8]>::to_vec).ok_or_else(|| Error::corrupt(location.path(), "a checksum does not match"))
}
