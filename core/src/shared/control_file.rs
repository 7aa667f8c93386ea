//! The control file. All of it is derived: whoever opens a log that nobody has open fills it in anew.

use super::claim::LOCK_FILE;
use super::control::{Control, GENERATIONS_AT, KEPT, MARKS, SIZE_BYTES};
use super::damage;
use super::witness::{CHECKSUM, Witness};
use crate::error::if_present;
use crate::format::manifest::Manifest;
use crate::format::{FORMAT_VERSION, Identity, Mark, block, u64_at};
use crate::sys::atomic::Ordering;
use crate::sys::file::File;
use crate::sys::location::Location;
use crate::sys::shared_memory::SharedMemory;
use crate::sys::{BACKEND, faults};
use crate::{Error, ErrorKind, Result};

const MAGIC: &block::Magic = b"hublogCT";
const NAME: &str = "control";
const HEADER_BYTES: usize = 128;

impl Control {
    fn over(memory: SharedMemory<SIZE_BYTES>, root: &Location) -> Self {
        Self { memory, root: root.path().to_owned(), is_unshared: false.into() }
    }

    /// A blank control file. It is overwritten where it is, so that a log opens on a full disk.
    pub fn reset(root: &Location, identity: Identity) -> Result<Self> {
        let file = File::open_or_create(&root.join(NAME))?;
        let mut bytes = block::encode(MAGIC, &Self::signature(&file, root, identity)?);
        bytes.resize(SIZE_BYTES, 0);
        let old = file.read_at(0, damage::KEPT.end)?;
        for range in [KEPT, CHECKSUM, damage::KEPT] {
            if let (Ok(Some([log])), Some(kept)) = (block::decode(MAGIC, &old, file.path()), old.get(range.clone()))
                && log == identity.log.0
            {
                bytes[range].copy_from_slice(kept);
            }
        }
        file.write_at(0, &bytes)?;
        let control = Self::over(SharedMemory::of_file(&file)?, root);
        Witness(&control).forget_if_damaged();
        Ok(control)
    }

    /// A blank one that no other handle sees.
    pub fn private(root: &Location) -> Result<Self> {
        SharedMemory::private(root.join(NAME).path(), &[]).map(|memory| Self::over(memory, root))
    }

    /// The marks of the control file, which need not be live. They may be torn, so they are only a hint.
    pub fn glimpse(root: &Location, identity: Identity) -> Option<Self> {
        let file = File::open_to_read(&root.join(NAME)).ok()?;
        let bytes =
            file.read_at(0, GENERATIONS_AT).ok().filter(|_| Self::check_signature(&file, root, identity).is_ok())?;
        SharedMemory::private(file.path(), &bytes).map(|memory| Self::over(memory, root)).ok()
    }

    /// Bytes that change whenever a mark moves.
    pub fn raw_marks(root: &Location) -> Result<Option<Vec<u8>>> {
        let file = File::open_to_read(&root.join(NAME)).ok();
        file.map(|file| file.read_at(MARKS.start as u64, MARKS.len())).transpose()
    }

    /// The nonce, the count of switches and the segment of the latest.
    pub fn raw_switches(root: &Location) -> Result<Option<[u64; 3]>> {
        let marks = Self::raw_marks(root)?.filter(|marks| marks.len() == MARKS.len());
        Ok(marks.map(|marks| [472, 488, 496].map(|at| u64_at(&marks, at - MARKS.start))))
    }

    /// Lets go of the file. A call that races with closing goes on with the marks as they stand.
    pub fn unshare(&self) {
        if self.is_unshared.swap(true, Ordering::SeqCst) {
            return;
        }
        let _ = self.memory.replace_with_copy(|copy| {
            let copy = Self { memory: copy, root: self.root.clone(), is_unshared: true.into() };
            let cells = [Self::boundary_cell, Self::checkpoint_cell, Self::synced_cell, Self::written_cell];
            for cell in cells {
                let words = cell(self).read::<{ Mark::WORDS }>();
                // A reader that has begun with the file's words then starts over.
                cell(&copy).version.fetch_add(1 << 32, Ordering::SeqCst);
                cell(&copy).publish(words);
            }
        });
    }

    pub fn fill_in(&self, manifest: &Manifest, mark: &Mark) {
        faults::pass("publish_control", self.root());
        self.written_cell().publish(mark.to_words());
        self.synced_cell().publish(mark.to_words());
        self.store_start(manifest);
        self.publish_checkpoint(&manifest.synced);
        self.applied_index().set(manifest.membership.commit);
        self.hidden_hint().set(mark.hidden_end);
        self.uses_hint().set(mark.uses);
        self.floor_hint().set(mark.floor.offset);
        self.stored_mark().set(mark.tail.position);
    }

    /// The control file that the live handles share.
    pub fn join(root: &Location, identity: Identity) -> Result<Self> {
        let file = if_present(File::open(&root.join(NAME)))?.ok_or_else(|| not_shared(root))?;
        Self::check_signature(&file, root, identity)?;
        SharedMemory::of_file(&file).map(|memory| Self::over(memory, root))
    }

    fn check_signature(file: &File, root: &Location, identity: Identity) -> Result<()> {
        let header = file.read_at(0, HEADER_BYTES)?;
        let signature = block::decode(MAGIC, &header, file.path())?;
        if signature.is_some() && block::version_of(&header) < FORMAT_VERSION {
            let remedy = "stop the processes that run the older version, and then start the new ones";
            let message =
                format!("{:?} is open in an older hublog, which cannot share it with this one; {remedy}", root.path());
            return Err(Error::new(ErrorKind::Incompatible, message));
        }
        let is_whole = file.size_bytes()? >= SIZE_BYTES as u64;
        if is_whole && signature == Some(Self::signature(file, root, identity)?) {
            Ok(())
        } else {
            Err(not_shared(root))
        }
    }

    /// The inodes tell the live files from copies put in their place.
    fn signature(file: &File, root: &Location, identity: Identity) -> Result<[u64; 4]> {
        Ok([
            identity.log.0,
            u64::from(BACKEND != "linux"),
            file.inode()?,
            root.join(LOCK_FILE).id().map_or(0, |id| id.inode),
        ])
    }
}

pub(super) fn not_shared(root: &Location) -> Error {
    let message = format!(
        "{:?} is open in a process that this one cannot work with: the `control` or `lock` file was removed or \
         replaced, or that process uses another back end; close the log everywhere, then open it again",
        root.path()
    );
    Error::new(ErrorKind::Incompatible, message)
}
