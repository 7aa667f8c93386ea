//! Deletes the objects that the catalog no longer lists, or never did.

use std::time::{Duration, Instant};

use foldhash::HashSet;

use super::super::Packer;
use super::Turn;
use crate::Result;
use crate::format::archive::{Head, OBJECTS, ObjectId};
use crate::read::Archiving;

/// In a cluster, the time that the other nodes get to adopt a catalog.
const GRACE: Duration = Duration::from_secs(5);

impl Packer<'_> {
    /// A deposed uploader may still do this. It knows nothing of later catalogs, but spares their objects by their names.
    /// What this node's own stubs lead to is `in_use`.
    pub(super) fn sweep(&mut self, now: &Archiving, in_use: &[ObjectId]) -> Result<Turn> {
        let (head, archive, is_patient) =
            (now.link.head, &now.archive, self.it.store().is_replica() && !self.is_forced);
        let memory = &mut self.memory.archive;
        if memory.swept == Some(head) {
            return Ok(Turn::Done);
        }
        let listed: HashSet<_> = now.catalog.objects().chain([&head.catalog]).map(|object| object.id).collect();
        let found = archive.list(OBJECTS)?.into_iter().filter_map(|name| ObjectId::parse(&name));
        let unlisted = found.filter(|id| id.sequence < head.sequence && !listed.contains(id));
        let since = |id| (id, memory.unlisted_since.get(&id).copied().unwrap_or_else(Instant::now));
        memory.unlisted_since = unlisted.map(since).collect();
        let in_use: HashSet<_> = in_use.iter().collect();
        let is_due =
            |id: &ObjectId, since: &mut Instant| !in_use.contains(id) && (!is_patient || since.elapsed() >= GRACE);
        let due = memory.unlisted_since.extract_if(is_due);
        let mut names: Vec<_> = due.map(|(id, _)| id.name()).collect();
        names.extend(archive.head_numbers()?.into_iter().filter(|&number| number < head.sequence).map(Head::name));
        archive.delete(&names)?;
        memory.swept = memory.unlisted_since.is_empty().then_some(head);
        Ok(if memory.swept.is_some() { Turn::Done } else { Turn::Waiting })
    }
}
