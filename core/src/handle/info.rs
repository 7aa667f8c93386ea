use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use crate::store::manifest_file::ManifestFile;
use crate::sys::BACKEND;
use crate::sys::file::File;
use crate::{ArchiveInfo, Cursor, Log, Result, Settings};

/// A log as it is now, from [`Log::info`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Info {
    /// The directory.
    pub path: PathBuf,
    /// The log's identity, with which each of its cursors begins.
    pub id: String,
    /// The version of the disk format. An older log moves on to the present one with its next write.
    pub format: u16,
    /// `"linux"` or `"portable"`.
    pub backend: &'static str,
    /// Whether this handle is read-only.
    pub read_only: bool,
    /// The stored settings.
    pub settings: Settings,
    /// The offset of the oldest retained record.
    pub first_offset: u64,
    /// The offset just past everything that readers can see.
    pub next_offset: u64,
    /// The offset just past everything that is on the disk.
    pub synced_offset: u64,
    /// The cursor at the present end.
    pub cursor: Cursor,
    /// The number of records that the log's own limits retain, also those of deleted topics and those that rules drop.
    pub records: u64,
    /// The number of segment files.
    pub segments: u64,
    /// The size of the directory's files, with indexes and reserved space.
    pub disk_bytes: u64,
    /// Its archive, if it has one.
    pub archive: Option<ArchiveInfo>,
    /// The name of the node whose replica this is. `None` for a standalone log.
    pub node: Option<String>,
}

/// What one handle has done since it was opened, from [`Log::metrics`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Metrics {
    /// Appends written. A batch counts once.
    pub appends: u64,
    /// The records in them.
    pub appended_records: u64,
    /// The space that they took.
    pub appended_bytes: u64,
    /// Frames that were stored into a map.
    pub mapped_writes: u64,
    /// Frames that were written through io_uring.
    pub uring_writes: u64,
    /// Syncs made, for this handle and for others.
    pub syncs: u64,
    /// Segments begun.
    pub rolls: u64,
    /// Index files stored.
    pub indexes_stored: u64,
    /// Times that the write lock was taken over from a writer that died.
    pub takeovers: u64,
    /// Packed segments written.
    pub packed_segments: u64,
    /// Their size.
    pub packed_bytes: u64,
    /// Requests made to the archive.
    pub archive_requests: u64,
    /// Bytes asked of it.
    pub downloaded_bytes: u64,
    /// Bytes sent to it.
    pub uploaded_bytes: u64,
    /// Subscriptions open now.
    pub subscriptions: u64,
    /// Segments mapped now.
    pub mapped_segments: u64,
}

impl Metrics {
    /// Every figure with its field's name, for exporters and bindings.
    pub fn named(&self) -> impl Iterator<Item = (&'static str, u64)> + use<> {
        [
            ("appends", self.appends),
            ("appended_records", self.appended_records),
            ("appended_bytes", self.appended_bytes),
            ("mapped_writes", self.mapped_writes),
            ("uring_writes", self.uring_writes),
            ("syncs", self.syncs),
            ("rolls", self.rolls),
            ("indexes_stored", self.indexes_stored),
            ("takeovers", self.takeovers),
            ("packed_segments", self.packed_segments),
            ("packed_bytes", self.packed_bytes),
            ("archive_requests", self.archive_requests),
            ("downloaded_bytes", self.downloaded_bytes),
            ("uploaded_bytes", self.uploaded_bytes),
            ("subscriptions", self.subscriptions),
            ("mapped_segments", self.mapped_segments),
        ]
        .into_iter()
    }
}

impl Log {
    /// The log's extent, size and settings. It lists the directory, so it takes longer the more segments there are.
    pub fn info(&self) -> Result<Info> {
        let reads = self.reads()?;
        let layout = reads.store.layout();
        let (view, visible) = reads.with_view(|view| Ok((*view, reads.visible())))?;
        let numbers = view.boundary.segment()..=view.head.tail.segment();
        Ok(Info {
            path: layout.root().to_owned(),
            id: reads.segments().identity.log.to_string(),
            format: ManifestFile(File::open_to_read(&layout.manifest())?).format()?,
            backend: BACKEND,
            read_only: reads.store.role.is_read_only,
            settings: visible.settings(),
            first_offset: reads.first_offset(&visible)?,
            next_offset: visible.tail.offset,
            synced_offset: reads.control().synced().tail.offset.min(visible.tail.offset),
            cursor: reads.store.epochs()?.cursor_before(visible.tail.offset),
            records: visible.tail.users.saturating_sub(visible.floor.users),
            segments: layout.list_segments()?.into_iter().filter(|number| numbers.contains(number)).count() as u64,
            disk_bytes: layout.disk_bytes()?,
            archive: self.archive()?,
            node: reads.store.role.node.as_ref().map(|node| node.name.clone()),
        })
    }

    /// The stored settings, as they are now.
    pub fn settings(&self) -> Result<Settings> {
        Ok(self.reads()?.visible().settings())
    }

    /// [`Info::archive`], without the listing.
    #[doc(hidden)]
    pub fn archive(&self) -> Result<Option<ArchiveInfo>> {
        self.engine()?.archive_info()
    }

    /// [`ArchiveInfo::is_failing`], without a read.
    #[doc(hidden)]
    pub fn has_failing_archive(&self) -> bool {
        self.reads_as_they_stand().is_ok_and(|reads| reads.control().archive_fails().get())
    }

    /// How long this handle's syncs have taken: in all, and how many up to each bound and over the one before.
    #[doc(hidden)]
    pub fn sync_times(&self) -> Result<(Duration, Vec<(Duration, u64)>)> {
        let times = &self.reads()?.store.counters.syncs;
        Ok((times.total(), times.buckets().collect()))
    }

    /// The records, and the bytes, that have ever been appended by anybody.
    #[doc(hidden)]
    pub fn totals(&self) -> Result<(u64, u64)> {
        let end = self.reads()?.visible().tail;
        Ok((end.users, end.frame_bytes))
    }

    /// The offset before which a resume is trimmed.
    #[doc(hidden)]
    pub fn floor(&self) -> Result<u64> {
        Ok(self.reads()?.visible().floor.offset)
    }

    /// Fails if the log's files are gone, or if it takes no appends since a sync has failed.
    #[doc(hidden)]
    pub fn check_files(&self) -> Result<()> {
        let store = &self.reads()?.store;
        store.check_files()?;
        if store.control.sync_failed().get() { Err(store.syncer().failure()) } else { Ok(()) }
    }

    /// Up to five files that are known to be damaged; how many this handle has seen mended, and the bytes that it has scrubbed.
    #[doc(hidden)]
    pub fn healing(&self) -> Result<(Vec<PathBuf>, u64, u64)> {
        let (store, mending) = (&self.reads()?.store, &self.engine()?.maintainer.mending);
        let files = store.control.damaged_parts().into_iter().map(|part| store.location_of(part).path().to_owned());
        Ok((
            files.collect(),
            mending.mended_parts.load(Ordering::Relaxed),
            mending.scrubbed_bytes.load(Ordering::Relaxed),
        ))
    }

    /// This handle's counters. They start again in the child of a `fork`.
    pub fn metrics(&self) -> Result<Metrics> {
        let watcher = &self.engine()?.watcher;
        let reads = self.reads()?;
        let (counters, read) = (&reads.store.counters, |counter: &AtomicU64| counter.load(Ordering::Relaxed));
        Ok(Metrics {
            appends: read(&counters.appends),
            appended_records: read(&counters.records),
            appended_bytes: read(&counters.bytes),
            mapped_writes: read(&counters.mapped_appends),
            uring_writes: read(&counters.uring_appends),
            syncs: counters.syncs.buckets().map(|(_, count)| count).sum(),
            rolls: read(&counters.rolls),
            indexes_stored: reads.indexes.stored_count(),
            takeovers: read(&counters.takeovers),
            packed_segments: read(&counters.packed_segments),
            packed_bytes: read(&counters.packed_bytes),
            archive_requests: read(&reads.segments().remote.requests),
            downloaded_bytes: read(&reads.segments().remote.downloaded_bytes),
            uploaded_bytes: read(&reads.segments().remote.uploaded_bytes),
            subscriptions: watcher.subscriptions() as u64,
            mapped_segments: reads.segments().open_maps() as u64,
        })
    }
}
