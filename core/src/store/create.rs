//! Tells a log from other directories, and makes a new one.

use std::io;
use std::path::Path;

use super::epochs::Epochs;
use super::manifest_file::ManifestFile;
use super::{Layout, SegmentFile, reserve};
use crate::cursor::LogId;
use crate::error::{IoContext, if_present};
use crate::format::manifest::{self, Manifest, Membership};
use crate::format::segment_header::SegmentHeader;
use crate::format::{Identity, Mark, Settings};
use crate::shared::OpenLock;
use crate::sys::file::{self, File};
use crate::sys::filesystem::Filesystem;
use crate::sys::location::Location;
use crate::sys::random;
use crate::{Error, Result};

#[derive(PartialEq, Eq)]
pub(crate) enum Contents {
    /// No files, or those of a creation that was cut short.
    Nothing,
    Log,
    LogWithoutManifest,
    OtherFiles,
}

/// The layout of an existing directory on a file system that can hold a log.
pub(crate) fn locate(path: &Path) -> Result<(Layout, Filesystem)> {
    let root = if_present(path.canonicalize().context("open", path))?.ok_or_else(|| no_log_at(path))?;
    if !root.is_dir() {
        return Err(Error::invalid(format!("{path:?} is a file; a log is a directory")));
    }
    let layout = Layout::open(root)?;
    let filesystem = Filesystem::of(&layout.directory())?;
    Ok((layout, filesystem))
}

pub(crate) fn check_path(path: &Path) -> Result<()> {
    let bytes = path.as_os_str().as_encoded_bytes();
    if bytes.is_empty() || bytes.contains(&0) {
        return Err(Error::invalid(format!("{path:?} is not a path; name the log's directory")));
    }
    let text = path.to_string_lossy();
    let is_scheme = |name: &str| !name.is_empty() && name.chars().all(|it| it.is_alphanumeric() || "+-".contains(it));
    // An address may hold a password, so only its scheme is repeated.
    let mistake = match text.split_once("://") {
        Some((scheme, _)) if is_scheme(scheme) => format!("{scheme}://... is an address, and hublog has no server"),
        _ if path.starts_with("~") => format!("{path:?} begins with a `~`, which only a shell expands"),
        _ if text == ":memory:" => "a log cannot be kept in \":memory:\"".to_owned(),
        _ => return Ok(()),
    };
    if path.exists() { Ok(()) } else { Err(Error::invalid(format!("{mistake}; give the path of a directory"))) }
}

/// Is in the directory of a backup or an import from before its first file until after its last.
pub(crate) fn unfinished_copy(layout: &Layout) -> Location {
    layout.directory().join("unfinished-backup")
}

/// Removes what a failed backup or import has written, and nothing that others have put beside it. The mark goes last,
/// so that what this fails to remove does not open either.
pub(crate) fn remove_unfinished_copy(layout: &Layout) -> Result<()> {
    remove_small_files(layout)?;
    [layout.segments(), layout.indexes(), layout.base(), layout.directory().join("lock.slots")]
        .iter()
        .try_for_each(file::remove_dir)?;
    file::sync_dir(&layout.directory())?;
    file::remove(&unfinished_copy(layout))
}

/// Those at the top of an unfinished copy, but for its mark.
pub(crate) fn remove_small_files(layout: &Layout) -> Result<()> {
    let files = ["manifest", "manifest.new", "epochs", "control", "lock", "reserve", "reserve.last", "reserve.keys"];
    files.iter().try_for_each(|name| file::remove(&layout.directory().join(name)))?;
    file::remove(&layout.archive_owner())
}

/// A directory is as good as empty with what file systems, desktops and version control keep in it.
pub(crate) fn visible_names(layout: &Layout) -> Result<Vec<String>> {
    let mut names = file::list(&layout.directory())?;
    names.retain(|name| name != "lost+found" && !name.starts_with('.'));
    Ok(names)
}

pub(crate) fn examine(layout: &Layout) -> Result<Contents> {
    if unfinished_copy(layout).exists() {
        let root = layout.root();
        return Err(Error::invalid(format!(
            "{root:?} is a backup or an import that was not finished; wait for it, or remove it and start again"
        )));
    }
    let has_segments = layout.segments().is_dir();
    if layout.manifest().is_file()
        && (has_segments || File::open_to_read(&layout.manifest())?.read_at(0, 8)? == manifest::MAGIC)
    {
        let what = "it is missing, and a repair needs at least an empty directory in its place";
        return if has_segments { Ok(Contents::Log) } else { Err(Error::corrupt(layout.segments().path(), what)) };
    }
    let names = visible_names(layout)?;
    let is_part_of_creation =
        |name: &String| ["manifest.new", "segments", "epochs", "reserve", "reserve.last"].contains(&name.as_str());
    if names.is_empty() || (layout.unfinished_manifest().exists() && names.iter().all(is_part_of_creation)) {
        return Ok(Contents::Nothing);
    }
    if has_segments && !layout.list_segments()?.is_empty() {
        return Ok(Contents::LogWithoutManifest);
    }
    Ok(Contents::OtherFiles)
}

pub(crate) fn not_a_log(layout: &Layout, may_create: bool) -> Error {
    let remedy = if may_create { "choose a new or empty directory" } else { "check the path" };
    Error::invalid(format!("{:?} has files in it and is not a log; {remedy}", layout.root()))
}

pub(crate) fn no_log_at(path: &Path) -> Error {
    Error::io("find a log at", path, io::Error::from_raw_os_error(libc::ENOENT))
}

/// The log that a new replica is a copy of.
pub(crate) struct Origin<'a> {
    pub log: LogId,
    pub membership: Membership,
    pub epoch_count: u64,
    /// That log's `epochs` file.
    pub epochs: &'a [u8],
}

pub(crate) fn create(
    layout: &Layout,
    settings: Settings,
    origin: Option<Origin<'_>>,
    _open_lock: &OpenLock,
) -> Result<()> {
    let Origin { log, membership, epoch_count, epochs } = match origin {
        Some(origin) => origin,
        None => Origin { log: LogId(random()?), membership: Membership::default(), epoch_count: 0, epochs: &[] },
    };
    let (identity, start) = (Identity { log, salt: random()? }, Mark::empty(settings));
    let manifest = Manifest::standalone(identity, Default::default(), start.tail, start, epoch_count);
    ManifestFile::create(&layout.unfinished_manifest(), &Manifest { membership, ..manifest })?;
    file::sync_dir(&layout.directory())?;
    // Whoever made the directory may not have synced it, or have died first.
    file::sync_ancestors(layout.root())?;

    file::create_dir(&layout.segments())?;
    SegmentFile::create(layout, &SegmentHeader { identity, previous_end: 0, start, packed: None }, 0)?.file().sync()?;
    file::sync_dir(&layout.segments())?;
    reserve::keep(layout)?;
    let epochs_file = Epochs::create(layout, log)?;
    if !epochs.is_empty() {
        epochs_file.write_at(0, epochs)?;
        epochs_file.sync()?;
    }

    file::rename(&layout.unfinished_manifest(), &layout.manifest())?;
    file::sync_dir(&layout.directory())
}
