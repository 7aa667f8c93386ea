//! What is written under the sync lock: the manifest, switches to packed segments, and frames that a failed sync left in doubt.

use super::Syncing;
use crate::Result;
use crate::format::SegmentNumber;
use crate::format::manifest::Manifest;
use crate::format::{BaseMark, Mark, Tail};
use crate::store::manifest_file::ManifestFile;
use crate::store::{recovery, scan};
use crate::sys::faults;
use crate::sys::file::{self, File};
use crate::sys::location::Location;

impl Syncing<'_> {
    /// Writes the frames from `mark` to `target` again, and checks them.
    pub(super) fn rewrite(&mut self, mut mark: Mark, target: &Mark) -> Result<()> {
        let segments = &self.store.segments;
        let range = mark.tail.position..target.tail.position;
        for number in range.start.segment()..=range.end.segment() {
            recovery::rewrite(&*self.segment(number)?, number, range.clone())?;
            if number > range.start.segment() {
                mark.tail = mark.tail.rolled_to(number);
            }
            // The kernel is free to drop the pages that the disk refused, and then the rewrite copied old bytes.
            let end = if number == range.end.segment() { range.end.byte() } else { usize::MAX };
            if let Some(map) = segments.map_whole(number)? {
                scan::pass_frames(map.up_to(end), segments.identity, &mut mark)?;
            }
        }
        if mark.tail.offset == target.tail.offset { Ok(()) } else { Err(self.store.syncer().failure()) }
    }

    /// Stores the synced mark, and moves the start of the log and the mark of the base if they are given.
    pub fn store_manifest(&mut self, start: Option<(Tail, BaseMark)>) -> Result<()> {
        self.write_manifest(&self.store.control.synced(), start)
    }

    /// Takes over a move of the start that reached the manifest and not the control file.
    pub fn adopt_manifest(&mut self) -> Result<()> {
        let manifest = ManifestFile(File::open(&self.store.layout().manifest())?).read()?;
        if (manifest.boundary, manifest.base) == self.store.control.start() {
            Ok(())
        } else {
            self.store_manifest(None)
        }
    }

    pub fn update_manifest(&mut self, change: impl FnOnce(&mut Manifest)) -> Result<Manifest> {
        ManifestFile(File::open(&self.store.layout().manifest())?).update(change)
    }

    /// Shows a replica's processes the image that the manifest has moved on to, if it has. Returns the manifest.
    pub fn publish_manifest(&mut self) -> Result<Manifest> {
        let (control, layout) = (&self.store.control, self.store.layout());
        let file = ManifestFile(File::open(&layout.manifest())?);
        let manifest = file.read()?;
        let (mark, is_installing) = (&manifest.synced, control.installing().get());
        if is_installing || manifest.boundary.position > control.synced_position() {
            // Its writer may have died before the sync, and whoever sees the image deletes the old segments.
            file.settle()?;
            control.installing().set(true);
            control.publish_durable(mark, mark.tail.keyed_end);
            control.publish_start(&manifest);
            control.publish_checkpoint(mark);
            control.installing().set(false);
        }
        Ok(manifest)
    }

    pub(super) fn write_manifest(&mut self, synced: &Mark, start: Option<(Tail, BaseMark)>) -> Result<()> {
        let control = &self.store.control;
        let stored = self.update_manifest(|manifest| {
            // A holder that died may have got further with the file than with the control file. A replica's mark
            // moves only together with its ledger.
            if !manifest.is_replica() && synced.tail.position >= manifest.synced.tail.position {
                manifest.synced = *synced;
            }
            if let Some((boundary, base)) = start {
                manifest.boundary = std::cmp::max_by_key(boundary, manifest.boundary, |boundary| boundary.position);
                manifest.base = std::cmp::max_by_key(base, manifest.base, |base| base.offset);
            }
            manifest.epoch_count = control.epoch_count().get();
        })?;
        control.stored_mark().set(synced.tail.position);
        if (stored.boundary, stored.base) != control.start() {
            control.publish_start(&stored);
        }
        Ok(())
    }

    /// Puts a synced file in the place of a sealed segment, or removes one whose records an earlier file has. Durably.
    pub fn switch(&mut self, number: SegmentNumber, to: Option<&Location>) -> Result<()> {
        let (control, path) = (&self.store.control, self.store.layout().segment(number));
        self.end_switch();
        control.switching().set(number.into());
        control.switched_below().raise_to(u64::from(number) + 1);
        control.switches().add(1);
        let switched = to.map_or_else(|| file::remove(&path), |to| file::rename(to, &path));
        faults::pass("switch", control.root());
        self.end_switch();
        control.index_generation().add(1);
        switched.and_then(|()| file::sync_dir(&self.store.layout().segments()))
    }

    /// Has every process forget what it knows of a segment and of the base, whose files were changed where they are.
    pub fn announce_change(&mut self, number: SegmentNumber) {
        self.end_switch();
        self.store.control.switched_below().raise_to(u64::from(number) + 1);
        self.store.control.switches().add(2);
        self.store.control.index_generation().add(1);
    }

    /// After the death of a process that may have been in a switch.
    pub fn finish_switch(&mut self) -> Result<()> {
        self.end_switch();
        if self.store.control.switches().get() > 0 { file::sync_dir(&self.store.layout().segments()) } else { Ok(()) }
    }

    fn end_switch(&mut self) {
        let switches = self.store.control.switches();
        switches.add(switches.get() % 2);
    }
}
