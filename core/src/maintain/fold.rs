//! Folds the keys of segments into the base before they are deleted, and merges the base's runs.
//!
//! A run is synced under a temporary name, and gets its own under the sync lock if the base is still what it was
//! built on. Only then does the manifest move the base's mark.
//!
//! An erasure waits for no such work. It removes the unfinished runs once it has replaced the base, and whoever creates
//! one later sees that it is overtaken before it writes any key.

use super::Maintainer;
use crate::Result;
use crate::base::{Chain, RunName, RunWriter};
use crate::format::keyed::{self, namespace};
use crate::format::{BaseMark, Tail};
use crate::index::{KeyRange, Space};
use crate::read::{KeyStream, Sighting};
use crate::store::View;
use crate::sys::clock::Deadline;
use crate::sys::file;
use crate::sys::location::Location;

/// Where a new run is written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Room {
    Free,
    /// Over the reserve for keys, on a full disk.
    Reserve,
}

/// What a base that is written anew leaves out.
#[derive(Clone, Copy)]
pub(super) struct Forgetting {
    /// The deletions that hide nothing any more.
    pub spent_deletions: bool,
    pub erasures_before: u64,
}

impl Maintainer {
    /// Moves the base up to `to` and the start of the log up to `boundary`. Everything before both is synced.
    /// False if another process moved either first.
    pub(super) fn fold(&self, view: &View, to: &Tail, boundary: Tail, room: Room, deadline: &Deadline) -> Result<bool> {
        let base = if to.offset > view.base.offset {
            BaseMark { offset: to.offset, keyed_end: to.keyed_end.max(view.base.keyed_end) }
        } else {
            view.base
        };
        let name = RunName { start: view.base.keyed_end, end: base.keyed_end };
        let unfinished = (name.start < name.end).then(|| {
            let stream = self.reads.with_view(|_| {
                let mut stream = KeyStream::new(KeyRange::under(Space::Keyed, Vec::new()));
                stream.add_segments(&self.reads, view, view.base.offset..base.keyed_end).map(|()| stream)
            })?;
            let chain = self.reads.chains.ending_at(self.reads.segments(), name.start)?;
            let unfinished = name.unfinished(self.store().layout())?;
            if room == Room::Reserve {
                self.store().reserve().spend_for_keys(&unfinished, deadline)?;
            }
            self.write_run(view, name, &unfinished, stream, (&chain, chain.0.len()), None).map(|()| unfinished)
        });
        let unfinished = unfinished.transpose()?;
        let committed = self.store().syncer().lock(deadline).and_then(|mut syncing| {
            // A process that died may have moved the manifest and not the control file.
            syncing.adopt_manifest()?;
            let start_now =
                |view: &View| self.reads.segments().bounds(view, boundary.segment()).map(|it| it.start.offset);
            self.reads.notice_switches();
            let now = self.store().view();
            if now.base != view.base
                || unfinished.as_ref().is_some_and(|it| !it.exists())
                || (boundary.position > now.boundary.position && start_now(&now)? != boundary.offset)
            {
                return Ok(false);
            }
            if let Some(unfinished) = &unfinished {
                // Runs past the mark were left by folds that died, and could be mistaken for part of a later chain.
                RunName::remove_if(self.store().layout(), |run, is_finished| is_finished && run.end > name.start)?;
                name.give_to(unfinished, self.store().layout())?;
            }
            syncing.store_manifest(Some((boundary, base))).map(|()| true)
        });
        unfinished.iter().try_for_each(file::remove)?;
        committed
    }

    /// Merges the newest runs while they weigh half as much as the one before, so that there are O(log n) of them.
    pub(super) fn merge_base(&self, deadline: &Deadline) -> Result<()> {
        self.merge(None, deadline).map(drop)
    }

    /// Writes the base as one run.
    pub(super) fn rewrite_base(&self, forgetting: Forgetting, deadline: &Deadline) -> Result<()> {
        loop {
            let base = self.store().view().base;
            match self.merge(Some(forgetting), deadline) {
                Ok(true) => return Ok(()),
                Err(error) if self.store().view().base == base => return Err(error),
                // Another process has folded or merged meanwhile.
                _ => {}
            }
        }
    }

    /// False if another process came first.
    fn merge(&self, forgetting: Option<Forgetting>, deadline: &Deadline) -> Result<bool> {
        let view = self.store().view();
        self.reads.chains.refresh(self.store().layout());
        let chain = self.reads.chains.ending_at(self.reads.segments(), view.base.keyed_end)?;
        let (mut kept, mut weight_bytes) = (chain.0.len(), 0);
        while kept > 0
            && (forgetting.is_some() || kept == chain.0.len() || chain.0[kept - 1].weight_bytes <= 2 * weight_bytes)
        {
            kept -= 1;
            weight_bytes += chain.0[kept].weight_bytes;
        }
        let (merged, mut is_done) = (&chain.0[kept..], true);
        if let Some((oldest, newest)) =
            merged.first().zip(merged.last()).filter(|_| forgetting.is_some() || merged.len() > 1)
        {
            let name = RunName { start: oldest.name.start, end: newest.name.end };
            let mut stream = KeyStream::new(KeyRange::under(Space::Keyed, Vec::new()));
            stream.add_runs(&self.reads, &chain.0[kept..])?;
            let unfinished = name.unfinished(self.store().layout())?;
            self.write_run(&view, name, &unfinished, stream, (&chain, kept), forgetting)?;
            let named = self.store().syncer().lock(deadline).and_then(|mut syncing| {
                syncing.adopt_manifest()?;
                let names = RunName::chain(self.store().layout(), self.store().view().base.keyed_end)?;
                // Runs added since do not matter, or processes that take turns to fold would never finish a merge.
                if names.iter().take(chain.0.len()).eq(chain.0.iter().map(|run| &run.name))
                    && chain.is_current(self.store().layout())
                    && unfinished.exists()
                {
                    name.give_to(&unfinished, self.store().layout()).map(|()| true)
                } else {
                    Ok(false)
                }
            });
            file::remove(&unfinished)?;
            is_done = named?;
        }
        RunName::remove_replaced(self.store().layout(), view.base.keyed_end)?;
        self.reads.control().index_generation().add(1);
        self.reads.chains.refresh(self.store().layout());
        if forgetting.is_some() && !merged.is_empty() {
            let is_overtaken = |run: RunName, is_finished: bool| !is_finished && run.start < view.base.keyed_end;
            self.store()
                .syncer()
                .lock(deadline)
                .and_then(|_held| RunName::remove_if(self.store().layout(), is_overtaken))?;
            file::sync_dir(&self.store().layout().base())?;
        }
        Ok(is_done)
    }

    /// Writes what is still needed of a stream, to go on top of the oldest `kept` runs of a chain.
    fn write_run(
        &self,
        view: &View,
        name: RunName,
        to: &Location,
        mut stream: KeyStream,
        (chain, kept): (&Chain, usize),
        forgetting: Option<Forgetting>,
    ) -> Result<()> {
        RunWriter::write(self.reads.segments(), name, to, stream.most_keys, |writer| {
            let is_overtaken = match kept == chain.0.len() {
                true => self.store().view().base != view.base,
                false => !chain.is_current(self.store().layout()),
            };
            if is_overtaken {
                // Without its file, it cannot get its name.
                return file::remove(to);
            }
            while let Some(Sighting { key, last, .. }) = stream.next(&self.reads)? {
                let is_needed_alias = match (key.first(), keyed::aliased_key(&key)) {
                    (_, Some(aliased)) => (self.reads.with_view(|_| self.reads.version_in(view, aliased, name.end))?)
                        .is_some_and(|latest| latest.offset == last.offset),
                    (Some(&namespace::HIDDEN), _) => {
                        last.offset >= view.boundary.offset
                            && (forgetting.is_none_or(|it| !it.spent_deletions)
                                || self.hides_any(&key[1..], last.offset))
                    }
                    (Some(&namespace::ERASURE), _) if forgetting.is_some_and(|it| it.erasures_before > last.offset) => {
                        false
                    }
                    (Some(&(namespace::FLOOR | namespace::ANY_END)), _) => false,
                    _ => {
                        let older = chain.get_within(kept, &key)?;
                        writer.replaced_bytes += older.map_or(0, |(_, stored)| stored.size_bytes as u64);
                        // A delete is kept only while there is something under it to hide.
                        last.read(&self.reads, |record| match record.is_put() || older.is_some() {
                            true => writer.add(&key, last.offset, Some(record)),
                            false => Ok(()),
                        })??;
                        continue;
                    }
                };
                if is_needed_alias {
                    writer.add(&key, last.offset, None)?;
                }
            }
            Ok(())
        })
    }

    /// Whether a segment may still have a record of a topic before its deletion.
    pub(super) fn hides_any(&self, topic: &[u8], offset: u64) -> bool {
        let find = || self.reads.with_view(|view| self.reads.last_indexed(view, Space::Topic.key(topic), 0..offset));
        !matches!(self.reads.segments().remote.unless_failing(find), Ok(None))
    }
}
