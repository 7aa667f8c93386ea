//! Makes a log from an archive alone.
//!
//! Each segment is first stored under the name of its object. So a restore that was cut short, or that a live uploader has
//! overtaken, goes on with the files that it has.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::Progress;
use super::backup::write_synced;
use crate::base::RunName;
use crate::cursor::{Epoch, LogId};
use crate::error::if_present;
use crate::format::archive::{Blob, Catalog, Checkpoint, Entry, Head, Link, ObjectId};
use crate::format::checked::is_sound;
use crate::format::manifest::Manifest;
use crate::format::pack::Packed;
use crate::format::segment_header::{self, SegmentHeader};
use crate::format::{BaseMark, Identity, Mark, Tail};
use crate::index::stub;
use crate::shared::OpenLock;
use crate::store::create::{self, unfinished_copy, visible_names};
use crate::store::epochs::Epochs;
use crate::store::manifest_file::ManifestFile;
use crate::store::{Archive, Layout};
use crate::sys::clock::Deadline;
use crate::sys::file::{self, File};
use crate::sys::location::Location;
use crate::sys::map::ReadMap;
use crate::sys::random;
use crate::{Cursor, Error, ErrorKind, Result};

/// In the mark of an unfinished copy, which tells it from a backup's or an import's.
const MARK: &[u8] = b"restore\n";
const MAX_ROUNDS: u32 = 100;

/// What a restore does with the history.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RestoreMode {
    /// Downloads all of it. The new log has no archive, and the archive is left as it is.
    Copy,
    /// Leaves it in the archive, which becomes the new log's. The log that wrote it can add nothing from then on.
    TakeOver,
}

/// How far a restored log goes.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RestoreReport {
    /// Retained records in it.
    pub records: u64,
    /// The size of its segments in the archive.
    pub bytes: u64,
    /// Its end. Cursors up to here are valid in it, and later ones have diverged.
    pub cursor: Cursor,
    /// The time of its last record, or change of a key.
    pub time: SystemTime,
}

/// Leaves the directory marked as unfinished, and returns the link that it is to have.
pub(crate) fn restore(
    archive: &Archive,
    destination: &Path,
    mode: RestoreMode,
    deadline: &Deadline,
    progress: &mut dyn FnMut(Progress),
) -> Result<(RestoreReport, Option<Link>)> {
    create::check_path(destination)?;
    let mut latest = Latest::of(archive)?;
    if !destination.exists() {
        file::create_root(destination)?;
    }
    let (layout, _) = create::locate(destination)?;
    let _open_lock = OpenLock::take(&layout.directory(), deadline)?;
    begin(&layout)?;
    for _ in 0..MAX_ROUNDS {
        match latest.restore(&layout, mode, progress) {
            Ok(Some(restored)) => return Ok(restored),
            Ok(None) => latest = Latest::of(archive)?,
            Err(error) => latest = Some(Latest::of(archive)?).filter(|it| it.head != latest.head).ok_or(error)?,
        }
    }
    Err(archive.failure("changes faster than it is downloaded; stop the log that writes to it"))
}

/// Of an earlier attempt it keeps the downloads alone.
fn begin(layout: &Layout) -> Result<()> {
    let mark = if_present(File::open_to_read(&unfinished_copy(layout)))?.map(|mark| mark.read_at(0, 64)).transpose()?;
    let names = visible_names(layout)?;
    // A power cut may have torn the mark, but only while there was nothing else.
    if mark.as_deref() != Some(MARK) && names.len() > usize::from(mark.is_some()) {
        return Err(Error::invalid(format!("{:?} has files in it; choose a new or empty directory", layout.root())));
    }
    let mark = File::open_or_create(&unfinished_copy(layout))?;
    mark.write_at(0, MARK).and_then(|()| mark.sync())?;
    create::remove_small_files(layout)?;
    file::sync_dir(&layout.directory())?;
    file::create_dir(&layout.segments())
}

struct Latest<'a> {
    archive: &'a Archive,
    log: LogId,
    head: Head,
    /// As far as its checkpoint.
    catalog: Catalog,
    checkpoint: Checkpoint,
}

impl<'a> Latest<'a> {
    fn of(archive: &'a Archive) -> Result<Self> {
        let lacks =
            |what: &str| Error::new(ErrorKind::InvalidArgument, format!("the archive {:?} {what}", archive.url));
        let (mut found, mut tried) = (archive.latest_head()?, None);
        let (log, head, mut catalog) = loop {
            let (log, head) = found.ok_or_else(|| lacks("holds no log; check the URL"))?;
            match archive.catalog(&head) {
                Ok(catalog) => break (log, head, catalog),
                Err(error) if tried.replace(head) == Some(head) => return Err(error),
                Err(_) => found = archive.latest_head()?,
            }
        };
        let incomplete = || lacks("has no whole copy of its log yet; run `hublog compact` on that log");
        let checkpoint = catalog.checkpoint.clone().ok_or_else(incomplete)?;
        catalog.entries.retain(|entry| entry.end.offset <= checkpoint.base.offset);
        (catalog.reached, catalog.erased_to) = (checkpoint.end.tail, catalog.erased_to.min(checkpoint.base.offset));
        Ok(Self { archive, log, head, catalog, checkpoint })
    }

    /// `None` if an uploader has come between it and a take-over.
    fn restore(
        &self,
        layout: &Layout,
        mode: RestoreMode,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Option<(RestoreReport, Option<Link>)>> {
        layout.list_segments()?.into_iter().try_for_each(|number| file::remove(&layout.segment(number)))?;
        [layout.base(), layout.indexes()].iter().try_for_each(file::remove_dir)?;
        // These are replaced most often.
        for run in &self.checkpoint.runs {
            file::create_dir(&layout.base())?;
            let name = RunName { start: run.offsets.start, end: run.offsets.end };
            write_synced(&name.path(layout), &self.download(&run.object)?)?;
            file::sync_dir(&layout.base())?;
        }
        write_synced(&layout.epochs(), &self.download(&self.checkpoint.epochs.object)?)?;
        let total_bytes = self.catalog.entries.iter().map(|entry| entry.packed_bytes).sum();
        let mut done = Progress { done_bytes: 0, total_bytes };
        for entry in &self.catalog.entries {
            progress(done);
            self.fetch_segment(layout, entry, mode)?;
            done.done_bytes += entry.packed_bytes;
        }
        progress(done);
        let link = if mode == RestoreMode::TakeOver { Some(self.take_over()?) } else { None };
        if link.as_ref().is_some_and(Option::is_none) {
            return Ok(None);
        }
        let Mark { tail: end, floor, .. } = self.checkpoint.end;
        let report = RestoreReport {
            records: end.users.saturating_sub(floor.users),
            bytes: total_bytes,
            cursor: Epochs::load(layout, self.log, self.checkpoint.epoch_count)?.cursor_before(end.offset),
            time: SystemTime::UNIX_EPOCH + Duration::from_micros(end.timestamp),
        };
        self.assemble(layout).map(|()| Some((report, link.flatten())))
    }

    fn download(&self, object: &Blob) -> Result<Vec<u8>> {
        self.archive.download(object)?.ok_or_else(|| self.archive.damaged(object.id))
    }

    fn fetch_segment(&self, layout: &Layout, entry: &Entry, mode: RestoreMode) -> Result<()> {
        if let Some(file) = if_present(File::open_to_read(&staged(layout, entry)))? {
            let map = ReadMap::new(&file, 0)?;
            let packed = SegmentHeader::decode(map.up_to(usize::MAX), file.path())?.and_then(|header| header.packed);
            let suits = |it: Packed| !it.is_archived && is_sound(map.up_to(usize::MAX), it.content_bytes);
            if packed.is_some_and(suits) {
                return file.sync();
            }
        }
        if mode == RestoreMode::Copy {
            return write_synced(&staged(layout, entry), &self.download(&entry.object)?[..entry.packed_bytes as usize]);
        }
        let stub = stub::fetch(self.archive, self.log, entry)?.ok_or_else(|| self.archive.damaged(entry.object.id))?;
        write_synced(&staged(layout, entry), &stub)
    }

    /// Creates the next head, which the log that wrote the last one knows nothing of.
    fn take_over(&self) -> Result<Option<Link>> {
        let id = ObjectId { sequence: self.head.sequence, nonce: random()? };
        let head = Head {
            sequence: id.sequence + 1,
            catalog: self.archive.upload(id, vec![Arc::new(self.catalog.encode())])?,
        };
        Ok(self.archive.offer_head(self.log, &head)?.then(|| Link::to(&self.archive.url, head, &self.catalog)))
    }

    /// Numbers the segments, and writes the manifest.
    fn assemble(&self, layout: &Layout) -> Result<()> {
        let (identity, Checkpoint { end, base, epoch_count, .. }) =
            (Identity { log: self.log, salt: random()? }, &self.checkpoint);
        let (mut number, mut frame_bytes, mut boundary) = (0, 0, None);
        let mut header_at = |tail: Tail, number, frame_bytes| {
            let tail = Tail { frame_bytes, ..tail.rolled_to(number) };
            boundary.get_or_insert(tail);
            SegmentHeader {
                identity,
                previous_end: segment_header::SIZE_BYTES,
                start: Mark { tail, ..*end },
                packed: None,
            }
        };
        for entry in &self.catalog.entries {
            let (file, header) = (File::open(&staged(layout, entry))?, header_at(entry.start, number, frame_bytes));
            let theirs = SegmentHeader::decode(&file.read_at(0, segment_header::SIZE_BYTES)?, file.path())?;
            let packed = theirs.and_then(|it| it.packed).ok_or_else(|| self.archive.damaged(entry.object.id))?;
            let raw_bytes = entry.end.frame_bytes.saturating_sub(entry.start.frame_bytes);
            frame_bytes = raw_bytes.max(entry.packed_bytes).saturating_add(frame_bytes);
            let packed = Some(Packed { end: Tail { frame_bytes, ..packed.end }, ..packed });
            file.write_at(0, &SegmentHeader { packed, ..header }.encode()).and_then(|()| file.sync())?;
            file::rename(file.location(), &layout.segment(number))?;
            number += 1;
        }
        // Rules have removed records as of offsets past the end, and every read has to begin after those.
        let offset = self.catalog.entries.iter().map(|entry| entry.ruled_at[0]).fold(end.tail.offset, u64::max);
        let active = header_at(Tail { offset, ..end.tail }, number, frame_bytes);
        write_synced(&layout.segment(number), &active.encode())?;
        let names = file::list(&layout.segments())?;
        names.iter().filter(|it| it.ends_with(".tmp")).try_for_each(|it| file::remove(&layout.segments().join(it)))?;
        file::sync_dir(&layout.segments())?;
        Epochs::add(layout, self.log, *epoch_count, end.tail.offset, Epoch(random()?))?;
        let (base, boundary) = (BaseMark { offset, ..*base }, boundary.unwrap_or(active.start.tail));
        ManifestFile::create(
            &layout.manifest(),
            &Manifest::standalone(identity, base, boundary, active.start, epoch_count + 1),
        )?;
        file::sync_dir(&layout.directory())
    }
}

fn staged(layout: &Layout, entry: &Entry) -> Location {
    layout.segments().join(format!("{:016x}.tmp", entry.object.id.nonce))
}
