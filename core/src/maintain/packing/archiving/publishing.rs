//! The uploader's turn: drafts the next catalog, and commits it.

use std::sync::Arc;

use super::super::Packer;
use super::Turn;
use super::checkpoint::drop_trimmed;
use super::wishing::is_granted;
use crate::format::archive::{Blob, Catalog, Checkpoint, Head, Link, ObjectId, Wish};
use crate::format::keyed::{Draft, Reason};
use crate::read::{Archiving, AsOf};
use crate::store::archive::Payload;
use crate::{Batch, Error, ErrorKind, Result};

/// A catalog is committed after so many objects, so that their files can go.
pub(super) const OBJECTS_PER_TURN: usize = 4;

/// The next catalog.
pub(super) struct Next<'a> {
    pub now: &'a Archiving,
    pub catalog: Catalog,
    pub uploaded: Vec<ObjectId>,
    /// Why an object could not be replaced. That holds up no other.
    failure: Option<Error>,
}

impl Next<'_> {
    pub fn new_id(&mut self) -> Result<ObjectId> {
        let id = ObjectId { sequence: self.now.link.head.sequence, nonce: crate::sys::random()?.max(1) };
        self.uploaded.push(id);
        Ok(id)
    }

    pub fn upload(&mut self, bytes: Payload) -> Result<Blob> {
        self.now.archive.upload(self.new_id()?, vec![bytes])
    }

    /// Uploads the catalog, and returns the link to it.
    fn finish(&mut self) -> Result<Link> {
        let catalog = self.upload(Arc::new(self.catalog.encode()))?;
        Ok(Link::to(&self.now.link.url, Head { sequence: self.now.link.head.sequence + 1, catalog }, &self.catalog))
    }

    /// So that a turn which keeps failing does not fill the archive. What this misses goes after the next catalog.
    fn discard(&self) {
        if !self.now.archive.remote.is_failing() {
            let _ = self.now.archive.delete(&self.uploaded.iter().map(|id| id.name()).collect::<Vec<_>>());
        }
    }
}

impl Packer<'_> {
    /// This node's own files are clean of the erasures up to `last_erasure`.
    pub(super) fn publish(&mut self, now: &Archiving, last_erasure: Option<u64>, end: Option<u64>) -> Result<Turn> {
        let mut next = Next { now, catalog: now.catalog.clone(), uploaded: Vec::new(), failure: None };
        let asked = self.it.reads.read_key(Wish::KEY, AsOf::VISIBLE, |_, put| Wish::decode_all(put.data()))?;
        let drafted = self.draft(&mut next, asked.as_deref().unwrap_or_default(), last_erasure, end);
        let (turn, mut batch) = (drafted.inspect_err(|_| next.discard())?, Batch::of_engine());
        if asked.is_some() && turn == Turn::Done {
            batch.push_keyed(&Draft::delete(Wish::KEY, Reason::Deleted), None)?;
        }
        if next.catalog == now.catalog {
            next.discard();
            let turn = if batch.is_empty() {
                turn
            } else {
                self.it.commit(&mut batch, &self.deadline()).map(|_| Turn::Waiting)?
            };
            return next.failure.map_or(Ok(turn), Err);
        }
        let link = next.finish().inspect_err(|_| next.discard())?;
        batch.push_keyed(&Draft::put(Link::KEY, &link.encode()), Some(Some(now.version)))?;
        if let Err(error) = self.it.commit(&mut batch, &self.deadline()) {
            if error.kind() != ErrorKind::OutcomeUnknown {
                next.discard();
            }
            if error.kind() != ErrorKind::Conflict {
                return Err(error);
            }
        }
        // The next turn creates its head.
        Ok(Turn::Busy)
    }

    /// `Done` if it has seen to all that was asked.
    fn draft(
        &mut self,
        next: &mut Next<'_>,
        asked: &[Wish],
        last_erasure: Option<u64>,
        end: Option<u64>,
    ) -> Result<Turn> {
        let (view, old) = (self.view()?, &next.now.catalog);
        let ripe = end.map_or_else(|| self.it.reads.with_view(|_| self.it.ripe_offset(&view)), Ok)?;
        let ripe = ripe.min(self.settled_offset(&view)?);
        drop_trimmed(&mut next.catalog, view.head.floor);
        let mut own = self.own_wishes(&next.catalog)?;
        let has_wishes = !own.is_empty() || asked.iter().any(|wish| !is_granted(&next.catalog, wish));
        let erasure = last_erasure.filter(|&last| last >= old.erased_to);
        let has_no_erasures = self.it.reads.rule_book(0)?.erasures.is_empty();
        let is_outdated =
            |it: &Checkpoint| it.base.offset != old.reached.offset || (it.has_erasures && has_no_erasures);
        let lacks_checkpoint = old.checkpoint.as_ref().map_or(old.reached.offset > 0, is_outdated);
        if ripe <= old.reached.offset && !has_wishes && erasure.is_none() && !lacks_checkpoint {
            return Ok(Turn::Done);
        }
        // The base of an earlier uploader may have been ahead of both its catalog and this node's base.
        let relied_on = old.entries.iter().map(|entry| entry.swept_to.max(entry.sifted_at));
        let wanted = own.iter().chain(asked).map(|wish| wish.swept_to).chain(relied_on);
        if !self.fold_to(wanted.fold(old.reached.offset, u64::max).min(self.view()?.head.tail.offset))? {
            return Ok(Turn::Waiting);
        }
        self.extend(next, ripe, OBJECTS_PER_TURN)?;
        // An object is only ever replaced along with the base that it relies on.
        if next.catalog.reached.offset < self.it.store().view().base.offset {
            return Ok(Turn::Busy);
        }
        self.fold_to(next.catalog.reached.offset)?;
        let is_searched = erasure.map_or(Ok(true), |last| self.search_for_erased(next, last, &mut own))?;
        let most = next.uploaded.len() + OBJECTS_PER_TURN;
        let has_seen_to_own = self.grant_some(next, &own, most)? && is_searched;
        if let Some(last) = erasure.filter(|_| has_seen_to_own && next.failure.is_none()) {
            next.catalog.erased_to = last + 1;
        }
        // What another node has asked for must not fail this one's calls.
        let own_failure = next.failure.take();
        let has_seen_to_asked = self.grant_some(next, asked, most)?;
        if let Some(error) = std::mem::replace(&mut next.failure, own_failure) {
            tracing::warn!("{error}");
        }
        if next.catalog != *old || lacks_checkpoint {
            while !self.add_checkpoint(next)? {
                self.extend(next, 0, usize::MAX)?;
            }
        }
        Ok(if has_seen_to_own && has_seen_to_asked { Turn::Done } else { Turn::Busy })
    }

    /// Stops once the turn has uploaded `most` objects. True if it has tried every wish.
    fn grant_some(&mut self, next: &mut Next<'_>, wishes: &[Wish], most: usize) -> Result<bool> {
        for wish in wishes {
            if is_granted(&next.catalog, wish) {
                continue;
            }
            if next.uploaded.len() >= most {
                return Ok(false);
            }
            match self.grant(next, wish) {
                Err(error) if !next.now.archive.remote.is_failing() => {
                    self.it.store().check_open()?;
                    next.failure = Some(error);
                }
                granted => granted?,
            }
        }
        Ok(true)
    }
}
