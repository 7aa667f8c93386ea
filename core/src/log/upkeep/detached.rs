//! A reader without write access shares no control file, so it learns of retention from the manifest.

use std::sync::atomic::Ordering;

use crate::format::manifest::Manifest;
use crate::log::Engine;
use crate::log::store::epochs::Epochs;
use crate::log::store::manifest_file::ManifestFile;
use crate::log::store::recovery;
use crate::segment::{Catalog, View};
use crate::sys::file::{self, File};
use crate::sys::threads::lock;
use crate::{Error, Result};

/// The end of the log, for a handle that cannot ask the writers how far they have synced, and so syncs itself.
pub(in crate::log) fn find_synced_end(catalog: &Catalog, manifest: &Manifest) -> Result<recovery::Findings> {
    if manifest.is_replica() {
        return Ok(recovery::Findings::committed(manifest.synced));
    }
    let found = recovery::find_end(catalog, manifest)?;
    if found.end.tail.position > manifest.synced.tail.position {
        let segments =
            (manifest.synced.tail.segment()..=found.end.tail.segment()).map(|number| catalog.layout.segment(number));
        let mut synced =
            segments.map(|path| File::open_to_read(&path)?.sync()).chain([file::sync_dir(&catalog.layout.segments())]);
        // Read-only media have nothing to sync, and retention may have deleted a segment by now.
        let is_harmless = |error: &Error| matches!(error.os_error(), Some(libc::EROFS | libc::EINVAL | libc::ENOENT));
        synced.try_for_each(|synced| synced.or_else(|error| if is_harmless(&error) { Ok(()) } else { Err(error) }))?;
    }
    Ok(found)
}

impl Engine {
    /// What retention has left. A detached handle that it has overtaken moves on to the present.
    pub(in crate::log) fn view_now(&self) -> Result<View> {
        if self.is_detached {
            self.follow_manifest()?;
        }
        self.with_view(|view| Ok(*view))
    }

    fn follow_manifest(&self) -> Result<()> {
        let (control, layout) = (&self.control, self.layout());
        let _only_publisher = lock(&self.upkeep.following_manifest);
        let manifest = ManifestFile(File::open_to_read(&layout.manifest())?).read()?;
        if manifest.identity != self.catalog.identity || (manifest.boundary, manifest.base) == control.start() {
            return Ok(());
        }
        let end = find_synced_end(&self.catalog, &manifest)?.end;
        let epochs = Epochs::load_all(layout, manifest.identity.log, manifest.epoch_count)?;
        // In the order that writers keep, which is what readers rely on.
        control.epoch_count().store(epochs.count, Ordering::SeqCst);
        control.publish_durable(&end, 0, layout);
        control.publish_start(&manifest, layout);
        Ok(())
    }
}
