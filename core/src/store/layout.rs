use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::Result;
use crate::error::if_present;
use crate::format::segment_header::{self, SegmentHeader};
use crate::format::{Identity, SegmentNumber};
use crate::shared::SEGMENTS;
use crate::sys::file::{self, File};
use crate::sys::location::{DirHandle, Location};

const MANIFEST: &str = "manifest";

/// A log's directory, held open, and the names of the files in it.
#[derive(Clone)]
pub(crate) struct Layout(Arc<DirHandle>);

impl Layout {
    pub fn open(root: PathBuf) -> Result<Self> {
        DirHandle::open(root, MANIFEST).map(Self)
    }

    /// Binds it to the log that is in the directory now.
    pub fn anchor(&self) -> Result<()> {
        self.0.anchor(SEGMENTS)
    }

    pub fn handle(&self) -> &DirHandle {
        &self.0
    }

    /// The path at which it was opened, for messages.
    #[inline]
    pub fn root(&self) -> &Path {
        self.0.path()
    }

    pub fn directory(&self) -> Location {
        self.0.root()
    }

    pub fn manifest(&self) -> Location {
        self.0.locate(MANIFEST)
    }

    /// The first file of a log that is being created. It becomes the manifest when the rest is there.
    pub fn unfinished_manifest(&self) -> Location {
        self.0.locate("manifest.new")
    }

    pub fn epochs(&self) -> Location {
        self.0.locate("epochs")
    }

    pub fn archive_owner(&self) -> Location {
        self.0.locate("archive.owner")
    }

    pub fn reserve(&self) -> Location {
        self.0.locate("reserve")
    }

    /// Held by the process that runs a replica's node.
    pub fn node_lock(&self) -> Location {
        self.0.locate("node.lock")
    }

    pub fn node_socket(&self) -> Location {
        self.0.locate("node.socket")
    }

    pub fn ledger(&self, slot: bool) -> Location {
        self.0.locate(format!("ledger.{}", u8::from(slot)))
    }

    /// Where repair keeps the bytes that it replaced.
    pub fn damaged(&self) -> Location {
        self.0.locate("damaged")
    }

    pub fn base(&self) -> Location {
        self.0.locate("base")
    }

    pub fn indexes(&self) -> Location {
        self.0.locate("index")
    }

    pub fn segments(&self) -> Location {
        self.0.locate(SEGMENTS)
    }

    pub fn segment(&self, number: SegmentNumber) -> Location {
        self.0.locate(format!("{SEGMENTS}/{number:010}.seg"))
    }

    /// Where a packed segment is written. Only the holder of the pack lock does that.
    pub fn unfinished_pack(&self) -> Location {
        self.segments().join("packing.tmp")
    }

    /// The size of its files.
    pub fn disk_bytes(&self) -> Result<u64> {
        let mut total_bytes = 0;
        for directory in [self.directory(), self.segments(), self.indexes(), self.base()] {
            let paths = file::list(&directory)?.into_iter().map(|name| directory.join(name));
            total_bytes += paths.map(|path| file::disk_bytes(&path)).sum::<u64>();
        }
        Ok(total_bytes)
    }

    /// The segments that have a file, in order.
    pub fn list_segments(&self) -> Result<Vec<SegmentNumber>> {
        let names = file::list(&self.segments())?;
        let mut numbers: Vec<_> = names.iter().filter_map(|name| name.strip_suffix(".seg")?.parse().ok()).collect();
        numbers.sort_unstable();
        Ok(numbers)
    }

    /// `None` if the file is missing, or its header is damaged or belongs elsewhere.
    pub fn segment_header(&self, number: SegmentNumber, of: Option<Identity>) -> Result<Option<SegmentHeader>> {
        let Some(file) = if_present(File::open_to_read(&self.segment(number)))? else { return Ok(None) };
        let header = SegmentHeader::decode(&file.read_at(0, segment_header::SIZE_BYTES)?, file.path())?;
        Ok(header.filter(|header| header.is_of(number, of)))
    }
}
