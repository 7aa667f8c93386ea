//! Puts stubs in the place of this node's files.

use super::super::Packer;
use super::Turn;
use super::planning::{Step, plan};
use super::stock::Held;
use crate::Result;
use crate::format::archive::{Entry, ObjectId, Wish};
use crate::index::stub;
use crate::read::Archiving;
use crate::sys::file;

/// A turn ends after so many switches, so that uploads go on.
const SWITCHES_PER_TURN: usize = 16;

pub(super) struct Adoption {
    pub turn: Turn,
    pub wishes: Vec<Wish>,
    /// The objects that stubs still lead to, although the catalog has others in their place, or none.
    pub outdated: Vec<ObjectId>,
}

impl Packer<'_> {
    pub(super) fn adopt(&mut self, now: &Archiving) -> Result<Adoption> {
        let (view, stock) = self.stock()?;
        let (settings, layout) = (view.head.settings(), self.it.store().layout());
        // The next roll and the next packed file have to fit too.
        let room_bytes = settings.local_bytes.map_or(u64::MAX, |limit| limit.saturating_sub(2 * settings.roll_bytes()));
        let mut excess_bytes = layout.disk_bytes()?.saturating_sub(room_bytes);
        let last_stub = stock.iter().rposition(|held| held.object.is_some());
        let mut adoption = Adoption { turn: Turn::Done, wishes: Vec::new(), outdated: Vec::new() };
        let (mut previous, mut switches) = (None::<Held>, 0);
        for (number, mut held) in stock.into_iter().enumerate() {
            if Some(number) > last_stub && excess_bytes == 0 {
                break;
            }
            let step =
                if switches < SWITCHES_PER_TURN { plan(now, &view, previous.as_ref(), &held) } else { Step::Wait };
            let (before_bytes, removes) = (held.disk_bytes, matches!(step, Step::Remove));
            match step {
                Step::Stay => {}
                Step::Wait => held.is_waiting = true,
                Step::Ask(wishes) => {
                    adoption.wishes.extend(wishes);
                    held.is_waiting = true;
                }
                step => {
                    let is_done = self.take_step(now, step, previous.as_ref(), &mut held, &mut adoption.wishes)?;
                    adoption.turn = adoption.turn.max(if is_done { Turn::Busy } else { Turn::Waiting });
                    excess_bytes = excess_bytes.saturating_sub(before_bytes.saturating_sub(held.disk_bytes));
                    (held.is_waiting, switches) = (!is_done, switches + usize::from(is_done));
                    if is_done && removes {
                        continue;
                    }
                }
            }
            if !now.catalog.holding(held.users()).iter().any(|entry| held.is_stub_of(&now.archive, entry)) {
                adoption.outdated.extend(held.object.as_ref().map(|(id, _)| *id));
            }
            previous = Some(held);
        }
        if switches > 0 {
            self.it.release_deleted();
        }
        Ok(adoption)
    }

    /// False if it has to wait. Otherwise `held` is brought up to date, but for its bounds.
    fn take_step(
        &mut self,
        now: &Archiving,
        step: Step<'_>,
        previous: Option<&Held>,
        held: &mut Held,
        wishes: &mut Vec<Wish>,
    ) -> Result<bool> {
        let (entries, layout) = (now.catalog.holding(held.users()), self.it.store().layout());
        let (last, is_bridge) = (&entries[entries.len() - 1], matches!(step, Step::Bridge));
        let end = held.bounds.end.offset.max(if is_bridge { last.end.offset } else { 0 });
        if !self.fold_to(entries.iter().map(|entry| entry.sifted_at).fold(end, u64::max))? {
            return Ok(false);
        }
        // A stub that makes way loses nothing.
        for entry in entries.iter().filter(|_| held.object.is_none() || is_bridge) {
            if !self.is_verified(now, entry)? {
                wishes.push(Wish::for_sound(entry));
                return Ok(false);
            }
        }
        let (written, start, swept_to) = match step {
            Step::Bridge => {
                let swept_to = self.it.store().view().base.offset;
                let written = self.write_from_objects(&now.archive, entries, &held.bounds, last.end);
                (written, Some(held.bounds.start.offset), swept_to)
            }
            Step::Stub(entry) => {
                let Some(stub) = stub::fetch(&now.archive, self.it.reads.segments().identity.log, entry)? else {
                    wishes.push(Wish::for_sound(entry));
                    return Ok(false);
                };
                (self.write_under_own_header(&held.bounds, &stub), Some(entry.start.offset), entry.swept_to)
            }
            _ => (Ok(()), None, 0),
        };
        let replaced = written.and_then(|()| self.replace(&held.bounds, previous.map(|it| &it.bounds), start));
        file::remove(&layout.unfinished_pack())?;
        if !replaced? {
            return Ok(false);
        }
        held.object = (!is_bridge).then(|| (last.object.id, now.archive.url.clone()));
        (held.reach, held.swept_to) = (Some(last.end.users), swept_to);
        held.disk_bytes = file::disk_bytes(&layout.segment(held.bounds.number()));
        Ok(true)
    }

    /// Whether the archive returns the whole object now. An edge's files are nobody's last copy.
    fn is_verified(&mut self, now: &Archiving, entry: &Entry) -> Result<bool> {
        let (memory, is_edge) = (&mut self.memory.archive, self.it.store().edge_instance().is_some());
        if let Some(is_sound) = memory.recent_check(entry.object.id).or(is_edge.then_some(true)) {
            return Ok(is_sound);
        }
        let is_sound = now.archive.download(&entry.object)?.is_some();
        memory.note_check(entry.object.id, is_sound);
        Ok(is_sound)
    }
}
