//! What a log knows of its archive.

use std::sync::Arc;

use super::{AsOf, ReadView};
use crate::format::archive::{Catalog, Link};
use crate::format::segment_header::SegmentHeader;
use crate::index::stub;
use crate::store::{Archive, Pack, archive};
use crate::sys::map::ReadMap;
use crate::sys::threads::lock;
use crate::{Error, ErrorKind, Result};

/// The archive as of one catalog, which the log has committed and the archive has as its latest.
pub(crate) struct Archiving {
    pub archive: Archive,
    pub link: Link,
    /// The offset of the link's put.
    pub version: u64,
    pub catalog: Catalog,
}

impl ReadView {
    /// With the offset of its put. `None` if the log has no archive.
    pub fn archive_link(&self) -> Result<Option<(u64, Link)>> {
        if !self.visible().settings().has_had_archive {
            return Ok(None);
        }
        let found =
            self.read_key(Link::KEY, AsOf::VISIBLE, |version, put| Some((version, Link::decode(put.data())?)))?;
        found.map(|link| link.ok_or_else(|| Error::too_new("the setting `archive`"))).transpose()
    }

    /// What [`Self::archiving`] has last found, if that was for this version of the link.
    pub fn known_archiving(&self, version: u64) -> Option<Arc<Archiving>> {
        lock(&self.archiving).clone().filter(|known| known.version == version)
    }

    /// `None` while the archive and this node are not at the same catalog. An `uploader` creates the head that is missing.
    pub fn archiving(&self, (version, link): (u64, Link), is_uploader: bool) -> Result<Option<Arc<Archiving>>> {
        if let Some(known) = self.known_archiving(version) {
            return Ok(Some(known));
        }
        let (archive, log) = (self.segments().remote.at(&link.url), self.segments().identity.log);
        let latest = archive.latest_head()?;
        let is_next = latest.is_some_and(|(owner, head)| owner == log && head.sequence + 1 == link.head.sequence);
        if latest == Some((log, link.head)) || (is_uploader && is_next && archive.offer_head(log, &link.head)?) {
            let found = Arc::new(Archiving { catalog: archive.catalog(&link.head)?, archive, link, version });
            found.archive.forget_unlisted(&found.catalog);
            *lock(&self.archiving) = Some(found.clone());
            return Ok(Some(found));
        }
        if !is_uploader || self.archive_link()?.is_none_or(|(now, _)| now != version) {
            return Ok(None);
        }
        let cause = if latest.is_some() {
            "has been taken over by a copy of this log, or by another"
        } else {
            "has been emptied"
        };
        let message = format!(
            "the archive {:?} {cause}, so this log adds nothing to it; set `archive` to a new prefix",
            link.url
        );
        Err(Error::new(ErrorKind::Conflict, message))
    }

    /// A stub for a packed file, if the archive is known to have the very same.
    pub fn stub_for(&self, pack: &Pack) -> Option<Pack> {
        let link = self.archive_link().ok()?.filter(|_| pack.archived.is_none())?;
        let now = archive::briefly(|| self.archiving(link, false)).ok()??;
        let entries = &now.catalog.entries[now.catalog.among(&(pack.start.tail.offset..pack.packed.end.offset))];
        let entry = entries.first().filter(|entry| entry.fingerprint == pack.fingerprint())?;
        let header = SegmentHeader::decode(pack.bytes(), self.store.layout().root()).ok()??;
        let stub = stub::make(pack, header, entry.object.id, &now.link.url)?;
        Pack::of_map(self.segments(), ReadMap::of_download(stub)).map(|(stub, _)| stub)
    }
}
