use std::collections::BTreeMap;
use std::path::Path;

use crate::format::pack::Packed;
use crate::format::segment_header::{self, SegmentHeader};
use crate::sys::location::FileId;
use crate::sys::map::ReadMap;
use std::sync::Arc;

use super::Progress;
use super::damage::{Unsurveyed, refuse, refuse_damaged_epochs};
use crate::error::if_present;
use crate::format::SegmentNumber;
use crate::format::manifest::Manifest;
use crate::index::Span;
use crate::read::ReadView;
use crate::shared::OpenLock;
use crate::store::create::{self, unfinished_copy, visible_names};
use crate::store::epochs::Epochs;
use crate::store::manifest_file::ManifestFile;
use crate::store::{Layout, Pack, SegmentSource, View};
use crate::sys::clock::Deadline;
use crate::sys::file::{self, File};
use crate::sys::location::Location;
use crate::{Cursor, Error, ErrorKind, Result};

const CHUNK_BYTES: usize = 1 << 20;
/// How often a backup moves on to a newer state because too many segments have changed.
const MAX_ROUNDS: u32 = 100;
const MAX_HELD_SEGMENTS: usize = 256;

/// What [`Log::backup`](crate::Log::backup) copied.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BackupReport {
    /// Segments in the copy.
    pub segments: u64,
    /// Retained records in the copy.
    pub records: u64,
    /// Bytes of frames in the copy.
    pub bytes: u64,
    /// The end of the copy.
    pub cursor: Cursor,
}

pub(crate) fn backup(
    reads: &ReadView,
    destination: &Path,
    deadline: &Deadline,
    progress: &mut dyn FnMut(Progress),
    leave_archive: impl FnOnce() -> Result<()>,
) -> Result<BackupReport> {
    create::check_path(destination)?;
    let existing = destination.ancestors().find_map(|path| Path::new(".").join(path).canonicalize().ok());
    if existing.is_some_and(|existing| existing.starts_with(reads.control().root())) {
        return Err(Error::invalid(format!("{destination:?} is inside the log; choose a directory elsewhere")));
    }
    if !destination.exists() {
        file::create_root(destination)?;
    }
    let (copy, _) = create::locate(destination)?;
    let open_lock = OpenLock::take(&copy.directory(), deadline)?;
    if !visible_names(&copy)?.is_empty() {
        return Err(Error::invalid(format!("{destination:?} has files in it; choose a new or empty directory")));
    }
    let finish = |report| {
        drop(open_lock);
        // The archive stays the original's.
        if reads.visible().settings().has_had_archive {
            leave_archive()?;
        }
        file::remove(&unfinished_copy(&copy))?;
        file::sync_dir(&copy.directory()).map(|()| report)
    };
    // Part of a backup must not pass for one.
    copy_into(reads, &copy, progress).and_then(finish).inspect_err(|_| _ = create::remove_unfinished_copy(&copy))
}

fn copy_into(reads: &ReadView, copy: &Layout, progress: &mut dyn FnMut(Progress)) -> Result<BackupReport> {
    let layout = reads.store.layout();
    copy.handle().limit_access_to_that_of(&layout.manifest())?;
    File::create(&unfinished_copy(copy))?;
    file::sync_dir(&copy.directory())?;
    file::create_dir(&copy.segments())?;
    let mut copied = BTreeMap::new();
    let mut rounds = (0..MAX_ROUNDS).map(|_| copy_segments(reads, copy, &mut copied, progress));
    let (view, token) = rounds.find_map(Result::transpose).unwrap_or_else(|| {
        Err(Error::new(
            ErrorKind::Unavailable,
            "segments come and go faster than they are copied; raise the limits or the size of segments",
        ))
    })?;
    for number in copy.list_segments()?.into_iter().filter(|&number| number < view.boundary.segment()) {
        file::remove(&copy.segment(number))?;
    }
    file::sync_dir(&copy.segments())?;

    file::create_dir(&copy.indexes())?;
    for span in Span::list(layout)?.into_iter().filter(|span| span.is_within(&view)) {
        copy_file(&span.path(layout), &span.path(copy))?;
    }
    // They may be of segments that were joined after they were copied.
    if reads.with_view(|_| Ok(reads.store.switch_token()))? != token {
        Span::remove_if(copy, |_| true)?;
    }
    let epoch_count = reads.control().epoch_count().get();
    refuse_damaged_epochs(layout, &Epochs::load(layout, reads.segments().identity.log, epoch_count)?)?;
    copy_file(&layout.epochs(), &copy.epochs())?.map_or(Ok(()), |file| file.sync())?;
    file::sync_dir(&copy.directory())?;
    let manifest = Manifest::standalone(reads.segments().identity, view.base, view.boundary, view.head, epoch_count);
    ManifestFile::create(&copy.manifest(), &manifest)?;
    file::sync_dir(&copy.directory())?;

    Ok(BackupReport {
        segments: u64::from(view.head.tail.segment() - view.boundary.segment()) + 1,
        records: view.head.tail.users.saturating_sub(view.head.floor.users),
        bytes: Progress::at(&view, &view.head.tail).total_bytes,
        cursor: reads.store.epochs()?.cursor_before(view.head.tail.offset),
    })
}

/// Tells a segment as it was copied from one that has grown, been packed or been joined since.
type Stamp = (Option<FileId>, Option<u64>, u64);

/// Brings the copy up to one moment, and returns that. `None` if the log has changed in more segments than can be held.
fn copy_segments(
    reads: &ReadView,
    copy: &Layout,
    copied: &mut BTreeMap<SegmentNumber, Stamp>,
    progress: &mut dyn FnMut(Progress),
) -> Result<Option<(View, u64)>> {
    let segments = reads.segments();
    // The runs and the segments are held open, since a merge, retention or packing may remove them before they are copied.
    let hold = |copied: &BTreeMap<_, _>, from: SegmentNumber| {
        reads.with_visible_view(|view| {
            let (token, mut held) = (reads.store.switch_token(), Vec::new());
            for number in view.boundary.segment().max(from)..=view.head.tail.segment() {
                let (bounds, file) = (segments.bounds(view, number)?, segments.layout.segment(number));
                let stamp = (file.id(), file.size_bytes().filter(|_| bounds.is_packed), bounds.end.position.0);
                let stamp = if view.is_compacted(&bounds) { (stamp.0, None, 0) } else { stamp };
                if copied.get(&number) != Some(&stamp) && held.len() <= MAX_HELD_SEGMENTS {
                    held.push((stamp, Unsurveyed::hold(segments, view, bounds)?));
                }
            }
            Ok((*view, token, reads.chains.ending_at(segments, view.base.keyed_end)?, held))
        })
    };
    let mut from = 0;
    let (view, token, chain) = loop {
        let (view, token, chain, held) = hold(copied, from)?;
        let is_all = from == 0 && held.len() <= MAX_HELD_SEGMENTS;
        if copied.is_empty() {
            progress(Progress::at(&view, &view.boundary));
        }
        let is_last_part = held.len() <= MAX_HELD_SEGMENTS;
        for (stamp, held) in held {
            reads.store.check_open()?;
            let (stub, survey) = (held.header, held.survey(segments, &view)?);
            let number = survey.bounds.number();
            refuse(survey.damage(segments))?;
            match stub {
                Some(header) if !survey.is_compacted && header.packed.is_some_and(|it| it.is_archived) => {
                    match copy_archived(segments, header, survey.bytes(), &copy.segment(number)) {
                        // Its object has been replaced since, or retention has passed.
                        Err(error) if error.is_of_archive() && segments.layout.segment(number).id() != stamp.0 => {
                            return Ok(None);
                        }
                        copied => copied?,
                    }
                }
                _ if !survey.is_compacted => write_synced(&copy.segment(number), survey.bytes())?,
                Some(header) => {
                    write_synced(&copy.segment(number), &SegmentHeader { packed: None, ..header }.encode())?
                }
                None => file::remove(&copy.segment(number))?,
            }
            if copied.insert(number, stamp).is_none() {
                progress(Progress::at(&view, &survey.bounds.end));
            }
            from = number + 1;
        }
        match (is_all, is_last_part) {
            (true, _) => break (view, token, chain),
            (false, true) => return Ok(None),
            (false, false) => {}
        }
    };
    for run in &chain.0 {
        run.verify()?;
        file::create_dir(&copy.base())?;
        write_synced(&run.name.path(copy), run.bytes())?;
        file::sync_dir(&copy.base())?;
    }
    Ok(Some((view, token)))
}

/// Writes the file that a stub stands for.
fn copy_archived(segments: &SegmentSource, header: SegmentHeader, stub: &[u8], to: &Location) -> Result<()> {
    let stub = Pack::of_map(segments, ReadMap::of_download(stub.to_vec())).map(|(stub, _)| Arc::new(stub));
    let whole = stub.ok_or_else(|| Error::corrupt(to.path(), "its stub is damaged"))?.whole(segments)?;
    let packed = header.packed.map(|own| Packed { end: own.end, ..whole.packed });
    write_synced(
        to,
        &[&SegmentHeader { packed, ..header }.encode(), &whole.bytes()[segment_header::SIZE_BYTES..]].concat(),
    )
}

pub(super) fn write_synced(path: &Location, bytes: &[u8]) -> Result<()> {
    let file = File::create(path)?;
    file.write_at(0, bytes)?;
    file.sync()
}

/// `None` if the source is gone.
pub(super) fn copy_file(from: &Location, to: &Location) -> Result<Option<File>> {
    let Some(source) = if_present(File::open_to_read(from))? else { return Ok(None) };
    let target = File::create(to)?;
    for at in (0..source.size_bytes()?).step_by(CHUNK_BYTES) {
        target.write_at(at, &source.read_at(at, CHUNK_BYTES)?)?;
    }
    Ok(Some(target))
}
