//! Finds the objects that an erasure takes anything from, by their indexes.

use super::super::Packer;
use super::super::erasing::filters_of;
use super::publishing::{Next, OBJECTS_PER_TURN};
use crate::Result;
use crate::format::archive::Wish;
use crate::index::{Indexes, stub};
use crate::store::Pack;
use crate::sys::map::ReadMap;

const SEARCHES_PER_TURN: usize = 32;

impl Packer<'_> {
    /// Adds wishes for some of the objects that have anything erased. True if there are no others.
    pub(super) fn search_for_erased(
        &mut self,
        next: &Next<'_>,
        last_erasure: u64,
        wishes: &mut Vec<Wish>,
    ) -> Result<bool> {
        let (segments, book, archive) = (self.it.reads.segments(), self.it.reads.rule_book(0)?, &next.now.archive);
        let (filters, searched) = (filters_of(&book), &mut self.memory.archive.searched);
        // An erasure that this node has forgotten came before the archive did.
        if book.erasures.is_empty() {
            return Ok(true);
        }
        let from = if searched.0 == last_erasure { searched.1 } else { 0 };
        let unsearched = &next.catalog.entries[next.catalog.among(&(from..last_erasure + 1))];
        let (mut unsearched, mut found) = (unsearched.iter().filter(|entry| entry.swept_to <= last_erasure), 0);
        for entry in unsearched.by_ref().take(SEARCHES_PER_TURN) {
            let stub = stub::fetch(archive, segments.identity.log, entry)?;
            let open = || Some(Pack::of_map(segments, ReadMap::of_download(stub.clone()?))?.0);
            // One that cannot be read may have anything.
            let mut has_any = true;
            if let Some((pack, (false, letters))) = open().zip(open().and_then(|it| Indexes::search_pack(it, &filters)))
            {
                let is_taken = |&offset: &u64| {
                    pack.read(offset, |it| book.erasures.iter().any(|erasure| erasure.takes(it, offset)))
                };
                has_any = letters.iter().any(|offset| !matches!(is_taken(offset), Ok(None | Some(false))));
            }
            if archive.remote.is_failing() {
                return Err(archive.remote.last_failure().unwrap_or_else(|| archive.damaged(entry.object.id)));
            }
            found += usize::from(has_any);
            wishes.extend(has_any.then(|| Wish { offsets: entry.offsets(), swept_to: last_erasure + 1, damaged: 0 }));
            if found == 0 {
                *searched = (last_erasure, entry.end.offset);
            } else if found == OBJECTS_PER_TURN {
                break;
            }
        }
        Ok(unsearched.next().is_none())
    }
}
