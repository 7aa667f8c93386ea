//! Tells the directory that an archive belongs to from copies of it, by a file that names its own inode.
//!
//! A copy has the same log and the same head, so the archive cannot tell them apart. If it uploaded first, it would shut
//! its original out, and delete objects that the original's stubs lead to.

use crate::error::if_present;
use crate::format::block;
use crate::store::Layout;
use crate::sys::file::{self, File};
use crate::sys::random;
use crate::{Error, ErrorKind, Result};

const MAGIC: &block::Magic = b"hublogOW";
const WORDS: usize = 2;

/// Fails in a copy. False if no directory has been named yet.
pub(crate) fn check(layout: &Layout) -> Result<bool> {
    let Some(file) = if_present(File::open_to_read(&layout.archive_owner()))? else { return Ok(false) };
    let named = block::decode::<WORDS>(MAGIC, &file.read_at(0, block::size_bytes(WORDS))?, file.path())?;
    let (own_inode, own_birth) = (file.inode()?, file.birth_nanos()?);
    // New file systems hand out the same inodes. Not every one has times of birth, nor does every C library ask.
    if named.is_some_and(|[inode, birth]| inode == own_inode && (birth == own_birth || birth.min(own_birth) == 0)) {
        return Ok(true);
    }
    let message = format!(
        "{:?} is a copy, and changes nothing in the archive of its original; set `archive` to an empty prefix or to none \
         and compact, or if the original is gone for good, remove {:?}",
        layout.root(),
        file.path()
    );
    Err(Error::new(ErrorKind::Conflict, message))
}

/// Fails in a copy. Any other directory is the owner afterwards.
pub(crate) fn keep(layout: &Layout) -> Result<()> {
    if check(layout)? { Ok(()) } else { take(layout) }
}

/// For an archive that no other directory relies on.
pub(crate) fn take(layout: &Layout) -> Result<()> {
    // A torn file would make the owner a copy. Several processes may be here at once.
    let unfinished = layout.directory().join(format!(".owner-{:016x}.tmp", random()?));
    let write = |file: File| {
        file.write_at(0, &block::encode(MAGIC, &[file.inode()?, file.birth_nanos()?]))?;
        file.sync().and_then(|()| file::rename(&unfinished, &layout.archive_owner()))
    };
    File::create(&unfinished).and_then(write).inspect_err(|_| drop(file::remove(&unfinished)))?;
    file::sync_dir(&layout.directory())
}

/// Makes the directory a copy.
pub(crate) fn renounce(layout: &Layout) -> Result<()> {
    File::create(&layout.archive_owner())?.sync().and_then(|()| file::sync_dir(&layout.directory()))
}

/// For a directory that has no archive, or whose cluster decides who uploads.
pub(crate) fn forget(layout: &Layout) -> Result<()> {
    if layout.archive_owner().exists() { file::remove(&layout.archive_owner()) } else { Ok(()) }
}
