//! Deletes the objects that the catalog no longer lists, or never did.

use std::time::{Duration, Instant};

use foldhash::{HashMap, HashSet};

use super::super::Packer;
use super::{MAX_RETRY_PAUSE, Turn};
use crate::Result;
use crate::format::archive::{Head, OBJECTS, ObjectId};
use crate::read::Archiving;

/// In a cluster, the time that the other nodes get to adopt a catalog. Their reads of a deleted object fail until they have.
const GRACE: Duration = MAX_RETRY_PAUSE.saturating_mul(2);
const GRACE_AFTER_ERASURE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Sweep {
    /// The catalog that `unlisted_since` is for.
    head: Option<Head>,
    unlisted_since: HashMap<ObjectId, Instant>,
    /// The latest erasure of which nothing is left to delete.
    erasure: Option<u64>,
}

impl Packer<'_> {
    /// What this node's own stubs lead to is `in_use`. With `erases`, a caller waits for an erasure.
    ///
    /// A deposed uploader may still do this. It knows nothing of later catalogs, but spares their objects by their names.
    pub(super) fn sweep(&mut self, now: &Archiving, in_use: &[ObjectId], erases: bool) -> Result<Turn> {
        let (head, archive, sweep) = (now.link.head, &now.archive, &mut self.memory.archive.sweep);
        if sweep.head != Some(head) {
            let listed: HashSet<_> = now.catalog.objects().chain([&head.catalog]).map(|object| object.id).collect();
            let found = archive.list(OBJECTS)?.into_iter().filter_map(|name| ObjectId::parse(&name));
            let unlisted = found.filter(|id| id.sequence < head.sequence && !listed.contains(id));
            let since = |id| (id, sweep.unlisted_since.get(&id).copied().unwrap_or_else(Instant::now));
            sweep.unlisted_since = unlisted.map(since).collect();
            let old_heads = archive.head_numbers()?.into_iter().filter(|&number| number < head.sequence);
            archive.delete(&old_heads.map(Head::name).collect::<Vec<_>>())?;
            sweep.head = Some(head);
        }
        let last_erasure = self.it.reads.last_erasure()?;
        let grace = match last_erasure == sweep.erasure {
            _ if erases || !self.it.store().is_replica() => Duration::ZERO,
            true => GRACE,
            false => GRACE_AFTER_ERASURE,
        };
        let in_use: HashSet<_> = in_use.iter().collect();
        let due = sweep.unlisted_since.iter().filter(|(id, since)| !in_use.contains(id) && since.elapsed() >= grace);
        let due: Vec<_> = due.map(|(id, _)| *id).collect();
        archive.delete(&due.iter().map(|id| id.name()).collect::<Vec<_>>())?;
        due.iter().for_each(|id| _ = sweep.unlisted_since.remove(id));
        if !sweep.unlisted_since.is_empty() {
            return Ok(Turn::Waiting);
        }
        let names_erasure = now.catalog.checkpoint.as_ref().is_some_and(|checkpoint| checkpoint.has_erasures);
        if last_erasure < Some(now.catalog.erased_to) && !names_erasure {
            sweep.erasure = last_erasure;
        }
        Ok(Turn::Done)
    }
}
