//! Brings archived segments back, for a log that no longer has a local limit.

use super::super::Packer;
use super::Turn;
use super::stock::Held;
use crate::Result;
use crate::format::archive::Entry;
use crate::store::Archive;
use crate::sys::file;

impl Packer<'_> {
    /// The newest one.
    pub(super) fn recall(&mut self) -> Result<Turn> {
        let (segments, layout) = (self.it.reads.segments(), self.it.store().layout());
        let Some(held) = self.stock()?.1.into_iter().rfind(|held| held.object.is_some()) else { return Ok(Turn::Done) };
        let written = match (segments.pack(held.bounds.number())?.whole(segments), &held.object) {
            (Ok(whole), _) => self.write_under_own_header(&held.bounds, whole.bytes()),
            // The uploader may have replaced the object, and then left the archive, while this node was away.
            (Err(error), Some((_, url))) if self.it.store().is_replica() && !segments.remote.is_failing() => {
                let archive = segments.remote.at(url);
                let entries = self.latest_entries(&archive, &held)?.ok_or(error)?;
                if !self.fold_to(entries.iter().map(|entry| entry.sifted_at).fold(0, u64::max))? {
                    return Ok(Turn::Waiting);
                }
                self.write_from_objects(&archive, &entries, &held.bounds, held.bounds.end)
            }
            (Err(error), _) => return Err(error),
        };
        let replaced = written.and_then(|()| self.replace(&held.bounds, None, Some(held.bounds.start.offset)));
        file::remove(&layout.unfinished_pack())?;
        self.it.release_deleted();
        self.it.reindex_from(held.bounds.number());
        replaced.map(|_| Turn::Busy)
    }

    /// Those of the archive's last catalog, if they have all that a segment retains.
    fn latest_entries(&self, archive: &Archive, held: &Held) -> Result<Option<Vec<Entry>>> {
        let log = self.it.reads.segments().identity.log;
        let Some((_, head)) = archive.latest_head()?.filter(|(owner, _)| *owner == log) else { return Ok(None) };
        let (entries, users) = (archive.catalog(&head)?.holding(held.users()).to_vec(), held.users());
        let retained_from = users.start.max(self.it.reads.visible().floor.users);
        let has_all = entries.first().is_some_and(|first| first.start.users <= retained_from)
            && entries.last().is_some_and(|last| last.end.users >= users.end);
        Ok(has_all.then_some(entries))
    }
}
