//! The half of recovery that changes files. `docs/internals/format.md` has the cases as a table.

use crate::Result;
use crate::base::RunName;
use crate::format::manifest::Manifest;
use crate::index::Span;
use crate::store::Layout;
use crate::store::epochs::Epochs;
use crate::store::manifest_file::ManifestFile;
use crate::store::recovery::{FoundEnd, rewrite};
use crate::sys::file::{self, File};

/// Removes what work that was cut short has left beside the segments.
pub(crate) fn remove_leftovers(layout: &Layout, manifest: &Manifest) -> Result<()> {
    Span::remove_after_crash(layout, manifest.synced.tail.segment())?;
    RunName::remove_if(layout, |_, is_finished| !is_finished)?;
    if layout.unfinished_pack().exists() {
        file::remove(&layout.unfinished_pack())?;
    }
    RunName::remove_replaced(layout, manifest.base.keyed_end)
}

/// Erases the torn tail, and makes what is kept durable.
pub(crate) fn settle(
    layout: &Layout,
    manifest_file: &ManifestFile,
    manifest: &Manifest,
    found: &FoundEnd,
) -> Result<()> {
    let (synced, end) = (manifest.synced.tail.position, found.end.tail.position);
    remove_leftovers(layout, manifest)?;
    Epochs::settle(layout, manifest)?;
    if found.end_is_lost {
        return Ok(());
    }

    let torn_segments = found.on_disk.iter().rev().take_while(|&&number| number > end.segment());
    torn_segments.clone().try_for_each(|&number| file::remove(&layout.segment(number)))?;
    if !found.torn_bytes.is_empty() {
        let path = layout.segment(end.segment());
        tracing::warn!("erasing an unfinished write from byte {} of {path:?}", end.byte());
        File::open(&path)?.write_zeros(found.torn_bytes.clone())?;
    }

    let expired = found.on_disk.iter().take_while(|&&number| number < manifest.boundary.segment());
    if end > synced || expired.clone().next().is_some() {
        for number in found.on_disk.iter().filter(|number| (synced.segment()..=end.segment()).contains(number)) {
            let file = File::open(&layout.segment(*number))?;
            rewrite(&file, *number, synced..end)?;
            file.sync()?;
        }
        file::sync_dir(&layout.segments())?;
        manifest_file.update(|manifest| manifest.synced = found.end)?;
    }
    expired.clone().try_for_each(|&number| file::remove(&layout.segment(number)))?;
    // A log that has deleted no segment is spared the listing.
    let first = manifest.boundary.segment();
    if first > 0 { Span::remove_if(layout, |span| span.first < first) } else { Ok(()) }
}
