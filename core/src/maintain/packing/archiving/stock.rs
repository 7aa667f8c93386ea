//! What this node has of each segment that could be archived.

use std::ops::Range;
use std::sync::Arc;

use super::super::Packer;
use crate::format::archive::{Entry, ObjectId};
use crate::store::{Archive, Bounds, View};
use crate::sys::file;
use crate::{ErrorKind, Result};

/// A sealed segment with users' records.
pub(super) struct Held {
    pub bounds: Bounds,
    pub disk_bytes: u64,
    /// If it is a stub: of which object, and in which archive.
    pub object: Option<(ObjectId, Arc<str>)>,
    /// If it is packed, the users' records that its file reaches to, which may be past its share.
    pub reach: Option<u64>,
    /// The node may have forgotten the deletions before this offset, since the file lacks their records.
    pub deleted_to: u64,
    /// The file has no record that was deleted or erased before this offset.
    pub swept_to: u64,
    pub ruled_at: [u64; 2],
    /// Its file is to be replaced, but not in this turn.
    pub is_waiting: bool,
}

impl Held {
    fn raw(bounds: Bounds, disk_bytes: u64) -> Self {
        let (object, reach, deleted_to, swept_to, ruled_at, is_waiting) = Default::default();
        Self { bounds, disk_bytes, object, reach, deleted_to, swept_to, ruled_at, is_waiting }
    }

    pub fn users(&self) -> Range<u64> {
        self.bounds.start.users..self.bounds.end.users
    }

    pub fn is_stub_of(&self, archive: &Archive, entry: &Entry) -> bool {
        self.object.as_ref().is_some_and(|(id, url)| *id == entry.object.id && *url == archive.url)
    }
}

impl Packer<'_> {
    /// Oldest first.
    pub(super) fn stock(&self) -> Result<(View, Vec<Held>)> {
        let (segments, settled_below) = (self.it.reads.segments(), self.settled_below());
        self.it.reads.with_visible_view(|view| {
            let (mut stock, mut users) = (Vec::new(), view.boundary.users);
            while let bounds = segments.find(view, |start| start.users <= users)?
                && bounds.sealed
                && bounds.number() < settled_below
                && bounds.end.users > users
            {
                users = bounds.end.users;
                let disk_bytes = file::disk_bytes(&segments.layout.segment(bounds.number()));
                let mut held = Held::raw(bounds, disk_bytes);
                match bounds.is_packed.then(|| segments.pack(bounds.number())) {
                    Some(Ok(pack)) => {
                        let thinning = pack.thinning();
                        (held.deleted_to, held.ruled_at) = (thinning.deleted_to, thinning.ruled_at);
                        held.object = pack.archived.as_ref().map(|it| (it.head.object, it.archive.url.clone()));
                        (held.reach, held.swept_to) = (Some(pack.packed.end.users), pack.packed.swept_to);
                    }
                    Some(Err(error)) if error.kind() != ErrorKind::Corrupt => return Err(error),
                    None if disk_bytes > 0 => {}
                    // A file that is lost or unreadable may have been thinned for any deletion.
                    _ => held.deleted_to = view.head.hidden_end.min(view.base.offset),
                }
                stock.push(held);
            }
            Ok((*view, stock))
        })
    }
}
