//! What a catalog has for a restore beside the segments: the base, the epochs and the floor.

use std::ops::Range;
use std::sync::Arc;

use super::super::Packer;
use super::publishing::Next;
use crate::Result;
use crate::base::Run;
use crate::format::archive::{ArchivedFile, Catalog, Checkpoint, fingerprint};
use crate::format::{Floor, Mark};
use crate::store::archive::Payload;
use crate::store::epochs::Epochs;

struct RunBytes(Arc<Run>);

impl AsRef<[u8]> for RunBytes {
    fn as_ref(&self) -> &[u8] {
        self.0.bytes()
    }
}

impl Packer<'_> {
    /// False if the base has moved past the catalog.
    pub(super) fn add_checkpoint(&mut self, next: &mut Next<'_>) -> Result<bool> {
        let (reads, layout) = (&self.it.reads, self.it.store().layout());
        self.fold_to(next.catalog.reached.offset)?;
        reads.chains.refresh(layout);
        let (view, chain) = reads
            .with_visible_view(|view| Ok((*view, reads.chains.ending_at(reads.segments(), view.base.keyed_end)?)))?;
        if view.base.offset != next.catalog.reached.offset {
            return Ok(false);
        }
        let old = next.now.catalog.checkpoint.as_ref();
        let mut upload = |offsets: Range<u64>, fingerprint: u64, bytes: &dyn Fn() -> Result<Payload>| {
            let mut known = old.iter().flat_map(|old| old.runs.iter().chain([&old.epochs]));
            let known = known.find(|it| it.offsets == offsets && it.fingerprint == fingerprint).cloned();
            known.map_or_else(|| Ok(ArchivedFile { object: next.upload(bytes()?)?, offsets, fingerprint }), Ok)
        };
        let runs = chain.0.iter().map(|run| {
            let bytes = || run.verify().map(|()| Arc::new(RunBytes(run.clone())) as Payload);
            upload(run.name.start..run.name.end, fingerprint(run.bytes()), &bytes)
        });
        let runs = runs.collect::<Result<_>>()?;
        let epoch_count = reads.control().epoch_count().get();
        let bytes = Arc::new(Epochs::sound_file(layout, reads.segments().identity.log, epoch_count)?);
        let epochs = upload(0..0, xxhash_rust::xxh3::xxh3_64(&bytes), &|| Ok(bytes.clone()))?;
        // What it says of deletions and rules is never too little.
        let hidden_end = view.head.hidden_end.min(view.base.offset);
        let end = Mark { tail: next.catalog.reached, hidden_end, ..view.head };
        let has_erasures = !reads.rule_book(0)?.erasures.is_empty();
        next.catalog.checkpoint = Some(Checkpoint { end, base: view.base, runs, epochs, epoch_count, has_erasures });
        drop_trimmed(&mut next.catalog, view.head.floor);
        set_floor(&mut next.catalog, view.head.floor);
        Ok(true)
    }
}

pub(super) fn drop_trimmed(catalog: &mut Catalog, floor: Floor) {
    let count = catalog.entries.partition_point(|entry| entry.end.users <= floor.users);
    if catalog.entries.drain(..count).len() > 0 {
        set_floor(catalog, floor);
    }
}

fn set_floor(catalog: &mut Catalog, floor: Floor) {
    if let Some(Checkpoint { end, .. }) = &mut catalog.checkpoint {
        end.floor = Floor { offset: floor.offset.min(end.tail.offset), users: floor.users.min(end.tail.users) };
    }
}
