//! Which objects a node needs anew, and how it asks for them.

use std::time::{Duration, Instant};

use super::super::Packer;
use super::Turn;
use crate::format::archive::{Catalog, Wish};
use crate::format::keyed::Draft;
use crate::read::AsOf;
use crate::{Batch, ErrorKind, Result};

const MAX_WISHES: usize = 64;
/// The pauses before a node repeats wishes that the uploader could not grant. Each try adds records to the log.
const MIN_PAUSE: Duration = Duration::from_secs(1);
const MAX_PAUSE: Duration = Duration::from_secs(300);

/// What a process last asked for.
pub(super) struct Asked {
    wishes: Vec<Wish>,
    at: Instant,
    pause: Duration,
}

impl Packer<'_> {
    /// The objects that have what this node's own packing has removed or joined since.
    pub(super) fn own_wishes(&self, catalog: &Catalog) -> Result<Vec<Wish>> {
        let mut wishes = Vec::new();
        for held in self.stock()?.1.iter().filter(|held| held.object.is_none() && held.reach.is_some()) {
            let (offsets, swept_to) = (held.bounds.offsets(), held.deleted_to);
            let entries = catalog.holding(held.users());
            let mut within =
                entries.iter().filter(|it| offsets.start <= it.start.offset && it.end.offset <= offsets.end);
            if let Some((first, last)) = within.next().zip(within.next_back()) {
                wishes.push(Wish { offsets: first.start.offset..last.end.offset, swept_to, damaged: 0 });
            }
            for entry in entries {
                let damaged = if entry.ruled_at < held.ruled_at { entry.object.id.nonce } else { 0 };
                wishes.push(Wish { offsets: entry.offsets(), swept_to, damaged });
            }
        }
        wishes.retain(|wish| !is_granted(catalog, wish));
        Ok(wishes)
    }

    /// Leaves wishes for the uploader, unless it has yet to see to earlier ones.
    pub(super) fn wish_for(&mut self, mut wishes: Vec<Wish>) -> Result<Turn> {
        if wishes.is_empty() {
            return Ok(Turn::Done);
        }
        wishes.truncate(MAX_WISHES);
        let same = self.memory.archive.asked.as_ref().filter(|asked| asked.wishes == wishes);
        if same.is_some_and(|asked| asked.at.elapsed() < asked.pause)
            || self.it.reads.read_key(Wish::KEY, AsOf::VISIBLE, |_, _| ())?.is_some()
        {
            return Ok(Turn::Waiting);
        }
        let (pause, mut batch) = (same.map_or(MIN_PAUSE, |asked| (2 * asked.pause).min(MAX_PAUSE)), Batch::of_engine());
        batch.push_keyed(&Draft::put(Wish::KEY, &Wish::encode_all(&wishes)), Some(None))?;
        match self.it.commit(&mut batch, &self.deadline()) {
            Ok(_) => self.memory.archive.asked = Some(Asked { wishes, at: Instant::now(), pause }),
            Err(error) if error.kind() == ErrorKind::Conflict => {}
            Err(error) => return Err(error),
        }
        Ok(Turn::Waiting)
    }
}

pub(super) fn is_granted(catalog: &Catalog, wish: &Wish) -> bool {
    match &catalog.entries[catalog.among(&wish.offsets)] {
        [] => true,
        [only] => only.swept_to >= wish.swept_to && only.object.id.nonce != wish.damaged,
        _ => false,
    }
}
