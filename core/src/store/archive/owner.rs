//! Tells the directory that an archive belongs to from copies of it.
//!
//! A copy has the same log and the same head, so the archive cannot tell them apart. If it uploaded first, it would shut
//! its original out, and delete objects that the original's stubs lead to.

use crate::error::if_present;
use crate::format::block;
use crate::store::Layout;
use crate::sys::crc::crc32c;
use crate::sys::file::{self, File};
use crate::{Error, ErrorKind, Result};

const MAGIC: &block::Magic = b"hublogOW";
const WORDS: usize = 3;

/// Fails in a copy of the directory that has claimed this archive. Any other directory becomes its owner.
pub(crate) fn claim(layout: &Layout, url: &str) -> Result<()> {
    let (location, archive) = (layout.archive_owner(), u64::from(crc32c(url.as_bytes())));
    if let Some(file) = if_present(File::open_to_read(&location))?
        && let Some([claimed, inode, born]) =
            block::decode::<WORDS>(MAGIC, &file.read_at(0, block::size_bytes(WORDS))?, file.path())?
        && claimed == archive
    {
        // New file systems hand out the same inodes. Not every one has times of birth, nor does every C library ask.
        let born_now = file.birth_nanos()?;
        if inode == file.inode()? && (born == born_now || born.min(born_now) == 0) {
            return Ok(());
        }
        let message = format!(
            "{:?} is a copy of the log that has the archive {url:?}, so it changes nothing there; set `archive` to a new \
             prefix or to none, or if that log is gone for good, remove {:?}",
            layout.root(),
            file.path()
        );
        return Err(Error::new(ErrorKind::Conflict, message));
    }
    let file = File::open_or_create(&location)?;
    file.write_at(0, &block::encode(MAGIC, &[archive, file.inode()?, file.birth_nanos()?]))?;
    file.sync().and_then(|()| file::sync_dir(&layout.directory()))
}
