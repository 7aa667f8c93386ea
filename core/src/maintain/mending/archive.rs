//! The log's archive as a copy to mend from.

use std::ops::{ControlFlow, Range};
use std::sync::{Arc, Mutex};

use super::source::{Copied, Excerpt, MAX_ANSWER_BYTES, Source};
use crate::Result;
use crate::base::RunName;
use crate::format::archive::{Entry, ObjectId};
use crate::format::record;
use crate::read::{Archiving, ReadView};
use crate::store::Pack;
use crate::sys::threads::lock;

pub(super) struct ArchiveSource {
    reads: Arc<ReadView>,
    now: Arc<Archiving>,
    /// The last object, which takes several answers.
    downloaded: Mutex<Option<(ObjectId, Arc<Pack>)>>,
}

impl ArchiveSource {
    pub fn of(reads: &Arc<ReadView>) -> Result<Option<Arc<dyn Source>>> {
        let now = reads.archive_link()?.map(|link| reads.archiving(link, false)).transpose()?.flatten();
        Ok(now.map(|now| Arc::new(Self { reads: reads.clone(), now, downloaded: Mutex::default() }) as _))
    }

    fn pack(&self, entry: &Entry) -> Option<Arc<Pack>> {
        let mut downloaded = lock(&self.downloaded);
        if downloaded.as_ref().is_none_or(|(id, _)| *id != entry.object.id) {
            let pack = Pack::of_entry(self.reads.segments(), &self.now.archive, entry).ok()?;
            *downloaded = Some((entry.object.id, pack.into()));
        }
        downloaded.as_ref().map(|(_, pack)| pack.clone())
    }
}

impl Source for ArchiveSource {
    fn copies(&self) -> usize {
        1
    }

    fn records(&self, _copy: usize, offsets: Range<u64>, _hidden_before: u64) -> Option<Excerpt> {
        let (catalog, log) = (&self.now.catalog, self.reads.segments().identity.log);
        let next = catalog.entries.get(catalog.among(&offsets).start);
        let Some(entry) = next.filter(|entry| entry.start.offset <= offsets.start) else {
            let end = next.map_or(catalog.reached.offset, |next| next.start.offset).min(offsets.end);
            return Some(Excerpt { end, clean_to: u64::MAX, sifted_at: end, ..Excerpt::default() });
        };
        // A standalone log forgets no deletion before its archive is rid of the records.
        let has_all_deletions =
            !self.reads.store.is_replica() || self.reads.visible().hidden_end <= entry.swept_to.max(offsets.start);
        let (pack, end, mut size_bytes) = (self.pack(entry)?, offsets.end.min(entry.end.offset), 0);
        let mut excerpt = Excerpt {
            end,
            clean_to: if has_all_deletions { u64::MAX } else { entry.swept_to },
            sifted_at: entry.sifted_at,
            thinning: pack.thinning().within(&(offsets.start..end)),
            ..Excerpt::default()
        };
        let visited = pack.visit(offsets.start..end, |found, stored| {
            if size_bytes >= MAX_ANSWER_BYTES {
                excerpt.end = found.offset;
                return Ok(ControlFlow::Break(()));
            }
            let mut bytes = stored.0.to_vec();
            record::seal(&mut bytes, log, found.offset, found.timestamp);
            size_bytes += bytes.len();
            excerpt.records.push(Copied { offset: found.offset, users_before: Some(found.users_before), bytes });
            Ok(ControlFlow::Continue(()))
        });
        visited.ok().map(|()| excerpt)
    }

    fn run(&self, name: RunName) -> Option<Vec<u8>> {
        // Another node's runs have forgotten other deletions.
        let checkpoint = self.now.catalog.checkpoint.as_ref().filter(|_| !self.reads.store.is_replica())?;
        let run = checkpoint.runs.iter().find(|run| run.offsets == (name.start..name.end))?;
        self.now.archive.download(&run.object).ok()?
    }

    fn epochs(&self, _copy: usize) -> Option<Vec<u8>> {
        self.now.archive.download(&self.now.catalog.checkpoint.as_ref()?.epochs.object).ok()?
    }
}
