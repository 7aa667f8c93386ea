//! Checks the objects in a log's archive.

use std::path::PathBuf;

use super::Damage;
use crate::Result;
use crate::format::archive::ObjectId;
use crate::read::ReadView;
use crate::store::{Archive, Bounds};

const REASON: &str = "the archive lacks this object, or returns it damaged";
const CATALOG_REASON: &str = "the archive's catalog is missing or damaged, so nothing can be restored from it";

fn damage(archive: &Archive, object: ObjectId, offsets: std::ops::Range<u64>) -> Damage {
    Damage { path: PathBuf::from(format!("{}/{}", archive.url, object.name())), byte: 0, offsets, reason: REASON }
}

/// Reads the object that a segment is a stub of, if it is one, and returns which that is.
pub(super) fn check_stub(reads: &ReadView, bounds: &Bounds, found: &mut Vec<Damage>) -> Result<Option<ObjectId>> {
    reads
        .with_view(|view| {
            let segments = reads.segments();
            let now = Some(segments.bounds(view, bounds.number())?).filter(|now| view.needs(now));
            let Some(stub) = now.and_then(|now| segments.stub(&now)) else { return Ok(None) };
            let Some(archived) = stub.archived.clone() else { return Ok(None) };
            match stub.whole(segments) {
                Err(error) if error.kind() != crate::ErrorKind::Unavailable || segments.remote.is_failing() => {
                    Err(error)
                }
                whole => Ok(Some((
                    archived.head.object,
                    whole.err().map(|_| damage(&archived.archive, archived.head.object, bounds.offsets())),
                ))),
            }
        })
        .map(|checked| {
            checked.map(|(object, damage)| {
                found.extend(damage);
                object
            })
        })
}

/// Reads the catalog's other objects, which a restore would need. No record is lost with those.
pub(super) fn check_others(reads: &ReadView, checked: &[ObjectId]) -> Result<Vec<Damage>> {
    let current = || reads.archive_link()?.map_or(Ok(None), |link| reads.archiving(link, false));
    let then = match current() {
        Ok(Some(then)) => then,
        Err(error) if error.is_of_archive() && !reads.segments().remote.is_failing() => {
            let path = reads.archive_link()?.map(|(_, link)| link.url.into()).unwrap_or_default();
            return Ok(vec![Damage { path, byte: 0, offsets: 0..0, reason: CATALOG_REASON }]);
        }
        other => return other.map(|_| Vec::new()),
    };
    let mut damaged = Vec::new();
    for object in then.catalog.objects().filter(|object| checked.binary_search(&object.id).is_err()) {
        reads.store.check_open()?;
        damaged.extend(then.archive.download(object)?.is_none().then_some(object.id));
    }
    // The uploader may have replaced them meanwhile.
    let now = if damaged.is_empty() { None } else { current()? };
    damaged.retain(|id| now.iter().any(|now| now.catalog.objects().any(|object| object.id == *id)));
    Ok(damaged.into_iter().map(|id| damage(&then.archive, id, 0..0)).collect())
}
