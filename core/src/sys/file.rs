//! Files whose errors name them. Every change to a log's directory goes through here.

use std::fs;
use std::io;
use std::ops::Range;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt};
use std::path::Path;

use once_cell::sync::OnceCell;
use rustix::fs::{AtFlags, OFlags};

use super::access;
use super::faults::{self, Operation};
use super::host::{SizeLimit, off_standard_streams};
use super::location::Location;
use crate::Result;
use crate::error::{IoContext, if_present};

pub(crate) const PAGE_BYTES: u64 = 4096;

static ZEROS: [u8; 64 << 10] = [0; 64 << 10];

pub(crate) struct File {
    file: fs::File,
    location: Location,
    inode: OnceCell<u64>,
    size_limit: SizeLimit,
}

impl File {
    pub fn open_to_read(location: &Location) -> Result<Self> {
        Self::adopt(location.open(OFlags::RDONLY), location)
    }

    pub fn open(location: &Location) -> Result<Self> {
        Self::adopt(location.open(OFlags::RDWR), location)
    }

    pub fn open_or_create(location: &Location) -> Result<Self> {
        let mut opened = None;
        let open = || location.open_or_create().map(|file| opened = Some(file));
        let done = faults::operate(Operation::Create, location.path(), open);
        Self::adopt(done.and_then(|()| opened.ok_or_else(|| io::ErrorKind::NotFound.into())), location)
    }

    /// Makes an empty file. One already there is unlinked rather than truncated, since someone may have it mapped.
    pub fn create(location: &Location) -> Result<Self> {
        if location.exists() {
            remove(location)?;
        }
        Self::open_or_create(location)
    }

    fn adopt(opened: io::Result<fs::File>, location: &Location) -> Result<Self> {
        let file = location.explain("open", opened.and_then(off_standard_streams))?;
        Ok(Self { file, location: location.clone(), inode: OnceCell::new(), size_limit: SizeLimit::now() })
    }

    #[inline]
    pub fn path(&self) -> &Path {
        self.location.path()
    }

    pub fn location(&self) -> &Location {
        &self.location
    }

    pub fn into_raw(self) -> fs::File {
        self.file
    }

    pub(super) fn raw(&self) -> &fs::File {
        &self.file
    }

    pub fn size_bytes(&self) -> Result<u64> {
        Ok(self.file.metadata().context("examine", self.path())?.len())
    }

    pub fn inode(&self) -> Result<u64> {
        self.inode.get_or_try_init(|| Ok(self.file.metadata().context("examine", self.path())?.ino())).copied()
    }

    /// When it was made, in nanoseconds since 1970, or 0 if that is not known.
    pub fn birth_nanos(&self) -> Result<u64> {
        let born = self.file.metadata().context("examine", self.path())?.created().ok();
        Ok(born.and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok()).map_or(0, |it| it.as_nanos() as u64))
    }

    /// Whether it was removed or replaced since it was opened, so that nobody else would find what is written to it.
    pub fn is_unlinked(&self) -> bool {
        self.location.has_lost(self.inode().ok())
    }

    /// Reads `size_bytes` at `position`, or fewer where the file ends.
    pub fn read_at(&self, position: u64, size_bytes: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; size_bytes];
        let mut filled = 0;
        while filled < size_bytes {
            match self.file.read_at(&mut bytes[filled..], position + filled as u64) {
                Ok(0) => break,
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                read => filled += read.context("read", self.path())?,
            }
        }
        bytes.truncate(filled);
        Ok(bytes)
    }

    pub fn write_at(&self, position: u64, bytes: &[u8]) -> Result<()> {
        self.size_limit.check(position + bytes.len() as u64).context("write", self.path())?;
        let (file, path) = (&self.file, self.path());
        faults::operate(Operation::Write(file, position, bytes), path, || file.write_all_at(bytes, position))
            .context("write", path)
    }

    pub fn write_zeros(&self, range: Range<u64>) -> Result<()> {
        range.clone().step_by(ZEROS.len()).try_for_each(|position| {
            self.write_at(position, &ZEROS[..(range.end - position).min(ZEROS.len() as u64) as usize])
        })
    }

    /// Makes sure that the file reaches to the end of `range` and that the disk has room for it.
    pub fn reserve(&self, range: Range<u64>) -> Result<()> {
        SizeLimit::now().check(range.end).context("grow", self.path())?;
        match faults::operate(Operation::Reserve(&self.file), self.path(), || self.allocate(&range)) {
            Err(cause) if cause.raw_os_error() == Some(libc::EOPNOTSUPP) => {
                self.write_zeros(self.size_bytes()?..range.end)
            }
            allocated => allocated.context("grow", self.path()),
        }
    }

    #[cfg(all(target_os = "linux", not(feature = "portable")))]
    fn allocate(&self, range: &Range<u64>) -> io::Result<()> {
        use rustix::fs::{FallocateFlags, fallocate};
        let allocate = || fallocate(&self.file, FallocateFlags::empty(), range.start, range.end - range.start);
        Ok(rustix::io::retry_on_intr(allocate)?)
    }

    #[cfg(not(all(target_os = "linux", not(feature = "portable"))))]
    fn allocate(&self, _range: &Range<u64>) -> io::Result<()> {
        Err(io::Error::from_raw_os_error(libc::EOPNOTSUPP))
    }

    /// Turns zeros into space that is reserved and unwritten, where the file system can. They read as before.
    pub fn mark_unwritten(&self, _zeros: Range<u64>) {
        #[cfg(all(target_os = "linux", not(feature = "portable")))]
        {
            use rustix::fs::{FallocateFlags, fallocate};
            let flags = FallocateFlags::ZERO_RANGE | FallocateFlags::KEEP_SIZE;
            let mark = || Ok(fallocate(&self.file, flags, _zeros.start, _zeros.end - _zeros.start)?);
            let _ = faults::operate(Operation::Reserve(&self.file), self.path(), mark);
        }
    }

    /// Only for a file that nobody has mapped.
    pub fn truncate(&self, size_bytes: u64) -> Result<()> {
        faults::operate(Operation::Reserve(&self.file), self.path(), || self.file.set_len(size_bytes))
            .context("shorten", self.path())
    }

    /// Returns when the file's contents and size are on the disk.
    pub fn sync(&self) -> Result<()> {
        faults::operate(Operation::Sync(&self.file), self.path(), || self.file.sync_data()).context("sync", self.path())
    }
}

pub(crate) struct Directory(File);

impl Directory {
    pub fn open(location: &Location) -> Result<Self> {
        File::open_to_read(location).map(Self)
    }

    /// Returns when the directory's names are on the disk.
    pub fn sync(&self) -> Result<()> {
        sync_names(&self.0.file, self.0.path())
    }
}

fn sync_names(directory: &fs::File, path: &Path) -> Result<()> {
    faults::operate(Operation::SyncDirectory(directory), path, || directory.sync_all()).context("sync", path)
}

pub(crate) fn sync_dir(location: &Location) -> Result<()> {
    Directory::open(location)?.sync()
}

fn sync_path(path: &Path) -> Result<()> {
    sync_names(&fs::File::open(path).and_then(off_standard_streams).context("open", path)?, path)
}

/// For the sync of a directory that may be unreadable, or on a medium that takes no writes.
pub(crate) fn if_allowed(synced: Result<()>) -> Result<()> {
    match synced {
        Err(error) if matches!(error.os_error(), Some(libc::EACCES | libc::EPERM | libc::EROFS | libc::EINVAL)) => {
            Ok(())
        }
        synced => synced,
    }
}

/// Makes the way to a canonical path durable, whoever made its directories, as far up as its file system goes.
pub(crate) fn sync_ancestors(path: &Path) -> Result<()> {
    let device = |path: &Path| fs::metadata(path).ok().map(|metadata| metadata.dev());
    let own = device(path);
    let mut ancestors = path.ancestors().skip(1).take_while(|ancestor| device(ancestor) == own);
    ancestors.try_for_each(|ancestor| if_allowed(sync_path(ancestor)))
}

/// Creates the directory of a log and its missing parents, durably.
pub(crate) fn create_root(path: &Path) -> Result<()> {
    create_path(path, &|parent| {
        let mode = access::mode_within(&rustix::fs::stat(parent)?);
        fs::DirBuilder::new().mode(0o700).create(path)?;
        // Some file systems have no modes, and then it stays as private as they can make it.
        let _ = rustix::fs::chmod(path, mode);
        Ok(())
    })
}

fn create_path(path: &Path, create_within: &dyn Fn(&Path) -> io::Result<()>) -> Result<()> {
    let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    if !parent.exists() {
        create_path(parent, &|_| fs::create_dir(parent))?;
    }
    match faults::operate(Operation::CreateDirectory, path, || create_within(parent)) {
        Err(_) if path.is_dir() => {}
        created => created.context("create the directory", path)?,
    }
    sync_path(parent)
}

/// Creates a subdirectory, durably. One that exists is left alone, though its name may not be on the disk.
pub(crate) fn create_dir(location: &Location) -> Result<()> {
    if location.is_dir() {
        return Ok(());
    }
    match faults::operate(Operation::CreateDirectory, location.path(), || location.create_directory()) {
        Err(_) if location.is_dir() => {}
        created => location.explain("create the directory", created)?,
    }
    sync_dir(&location.parent())
}

/// Within one directory handle.
pub(crate) fn rename(from: &Location, to: &Location) -> Result<()> {
    to.explain("rename a file to", faults::operate(Operation::Rename(from.path()), to.path(), || from.rename_to(to)))
}

/// Removes a file, if it is there.
pub(crate) fn remove(location: &Location) -> Result<()> {
    let unlink = || location.at(|directory, name| Ok(rustix::fs::unlinkat(directory, name, AtFlags::empty())?));
    if_present(location.explain("remove", faults::operate(Operation::Remove, location.path(), unlink))).map(drop)
}

/// Removes a directory that has only files in it.
pub(crate) fn remove_dir(location: &Location) -> Result<()> {
    list(location)?.iter().try_for_each(|name| remove(&location.join(name)))?;
    let removed = location.at(|directory, name| Ok(rustix::fs::unlinkat(directory, name, AtFlags::REMOVEDIR)?));
    if_present(location.explain("remove", removed)).map(drop)
}

/// The names in a directory; none if it is missing.
pub(crate) fn list(location: &Location) -> Result<Vec<String>> {
    let names = location.open(OFlags::RDONLY | OFlags::DIRECTORY).and_then(|directory| {
        let names = rustix::fs::Dir::new(directory)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
        names.filter(|name| !matches!(name.as_deref(), Ok("." | ".."))).collect()
    });
    Ok(if_present(location.explain("list", names))?.unwrap_or_default())
}

/// The space that a file takes, in whole pages; none if it is missing.
pub(crate) fn disk_bytes(location: &Location) -> u64 {
    location.size_bytes().map_or(0, |size_bytes| size_bytes.next_multiple_of(PAGE_BYTES))
}
