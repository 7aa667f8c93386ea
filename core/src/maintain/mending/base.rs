//! Writes the base anew as one run, taking each range of keys from whichever copy can read it, this one first.
//!
//! Copies fold at different times, so the run is as of the newest settled segment, which all of them can answer for.

use super::source::KeyPage;
use super::{Copies, Progress, lending};
use crate::Result;
use crate::base::{Run, RunName, RunWriter};
use crate::format::BaseMark;
use crate::format::codec::{Decoder, Encoder};
use crate::format::keyed::namespace::{ERASURE, HIDDEN};
use crate::format::record::RecordBytes;
use crate::maintain::Maintainer;
use crate::store::View;
use crate::sys::clock::{Deadline, PATIENCE};
use crate::sys::file::{self, File};
use crate::sys::location::Location;
use crate::sys::map::ReadMap;

/// Where each section of the keys ends, and whether it has deletions or erasures. A copy forgets those once its own files
/// are clean, so another's would not hide all that is in these.
const SECTIONS: [(Option<u8>, bool); 5] =
    [(Some(ERASURE), false), (Some(ERASURE + 1), true), (Some(HIDDEN), false), (Some(HIDDEN + 1), true), (None, false)];

impl Maintainer {
    pub(super) fn mend_base(&self, copies: &Copies) -> Result<Progress> {
        if self.replace_runs(copies)? {
            return Ok(Progress::Made);
        }
        let (segments, wanted) = (self.reads.segments(), self.reads.visible().tail.keyed_end);
        let (view, to) =
            self.reads.with_view(|view| Ok((*view, segments.bounds(view, self.settled_below())?.start)))?;
        let base = match to.offset > view.base.offset {
            true => BaseMark { offset: to.offset, keyed_end: to.keyed_end.max(view.base.keyed_end) },
            false => view.base,
        };
        let name = RunName { start: 0, end: base.keyed_end };
        let (spool, run) = (File::create(&name.unfinished(&segments.layout)?)?, name.unfinished(&segments.layout)?);
        let write = || -> Result<Progress> {
            let count = match self.gather_keys(&view, base.offset, copies, &spool)? {
                Ok(count) => count,
                // The copies may have folded further than this one has settled.
                Err(Progress::Stuck) if !self.has_settled(wanted)? => return Ok(Progress::Waiting),
                Err(progress) => return Ok(progress),
            };
            let spooled = ReadMap::new(&spool, 0)?;
            RunWriter::write(segments, name, &run, count, |writer| {
                let mut from = Decoder(spooled.up_to(usize::MAX));
                while let Some(((key, offset), record)) = from.bytes().zip(from.u64()).zip(from.bytes()) {
                    writer.add(key, offset, Some(RecordBytes(record)).filter(|_| !record.is_empty()))?;
                }
                Ok(())
            })?;
            let mut syncing = self.store().syncer().lock(&Deadline::after(10 * PATIENCE))?;
            syncing.adopt_manifest()?;
            let now = self.store().view();
            if (now.base, now.boundary) != (view.base, view.boundary) {
                return Ok(Progress::Waiting);
            }
            RunName::remove_if(&segments.layout, |run, is_finished| is_finished && run.end > view.base.keyed_end)?;
            name.give_to(&run, &segments.layout)?;
            syncing.store_manifest(Some((view.boundary, base)))?;
            RunName::remove_replaced(&segments.layout, base.keyed_end)?;
            syncing.announce_change(0);
            Ok(Progress::Made)
        };
        let progress = write();
        [spool.location(), &run].into_iter().try_for_each(file::remove).and(progress)
    }

    /// Whether a source has had a whole file for any run that is damaged.
    fn replace_runs(&self, copies: &Copies) -> Result<bool> {
        let (segments, layout, mut has_replaced) = (self.reads.segments(), self.store().layout(), false);
        let chain = || RunName::chain(layout, self.store().view().base.keyed_end);
        let is_sound = |name, at: &Location| Run::open_at(segments, name, at).and_then(|run| run.verify()).is_ok();
        for name in chain()?.into_iter().filter(|&name| !is_sound(name, &name.path(layout))) {
            let Some(bytes) = copies.0.iter().find_map(|source| source.run(name)) else { continue };
            let file = File::create(&name.unfinished(layout)?)?;
            let mut replace = || {
                file.write_at(0, &bytes).and_then(|()| file.sync())?;
                let mut syncing = self.store().syncer().lock(&Deadline::after(10 * PATIENCE))?;
                if is_sound(name, file.location()) && chain()?.contains(&name) {
                    name.give_to(file.location(), layout)?;
                    syncing.announce_change(0);
                    has_replaced = true;
                }
                Ok(())
            };
            replace().and(file::remove(file.location()))?;
        }
        Ok(has_replaced)
    }

    /// Writes the keys to a file in order, and returns their number.
    fn gather_keys(&self, view: &View, as_of: u64, copies: &Copies, spool: &File) -> Result<Result<u64, Progress>> {
        let (log, mut from, mut count) = (self.reads.segments().identity.log, Vec::new(), 0);
        for (end, is_marks) in SECTIONS {
            let (end, is_own) = (end.map(|byte| [byte]), is_marks && view.head.hidden_end > 0);
            let to = end.as_ref().map(|end| &end[..]);
            loop {
                self.store().check_open()?;
                let is_useful = |page: &KeyPage| {
                    let mut least = from.clone();
                    let is_intact = page.entries.iter().all(|(key, offset, bytes)| {
                        let is_next = *key >= std::mem::replace(&mut least, [&key[..], &[0]].concat());
                        let is_sound = bytes.is_empty() || RecordBytes::verify(bytes, 0, log, *offset).is_some();
                        is_next && is_sound && *offset < as_of && to.is_none_or(|to| &key[..] < to)
                    });
                    is_intact && page.rest.as_ref().is_none_or(|rest| *rest > from && *rest >= least)
                };
                let others = copies.each().filter(|_| !is_own).filter_map(|(it, copy)| it.keys(copy, &from, to, as_of));
                let own = std::iter::once(lending::keys(&self.reads, &from, to, as_of));
                let Some(page) = own.chain(others).find(is_useful) else {
                    return Ok(Err(if is_own { Progress::NeedsRenewal } else { Progress::Stuck }));
                };
                let mut out = Encoder::default();
                page.entries.iter().for_each(|(key, offset, bytes)| _ = out.bytes(key).u64(*offset).bytes(bytes));
                spool.write_at(spool.size_bytes()?, &out.0)?;
                count += page.entries.len() as u64;
                let Some(rest) = page.rest else { break };
                from = rest;
            }
            from = to.unwrap_or_default().to_vec();
        }
        Ok(Ok(count))
    }
}
