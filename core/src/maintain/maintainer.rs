use std::ops::Range;
use std::sync::{Arc, Mutex};

use super::mending::Mending;
use super::{expiry, packing, retention, timetable};
use crate::commit::{Backpressure, Committer};
use crate::read::ReadView;
use crate::store::Store;
use crate::sys::clock::Deadline;
use crate::{Batch, ErrorKind, Result};

/// How often an append steps back for retention before it goes ahead regardless.
const MAX_RETENTION_ROUNDS: u32 = 8;

/// Indexes, retains, expires and packs for one handle: in the background, and for calls that ask for it.
pub(crate) struct Maintainer {
    pub(super) reads: Arc<ReadView>,
    pub(super) committer: Arc<Committer>,
    /// One retention pass at a time, and what the last one saw.
    pub(super) retention: Mutex<retention::LastPass>,
    pub(super) leases: Mutex<expiry::Leases>,
    pub(super) packing: Mutex<packing::Packing>,
    pub(super) archive_schedule: Mutex<packing::ArchiveSchedule>,
    pub(super) timetable: Mutex<timetable::Timetable>,
    pub mending: Arc<Mending>,
    /// It appends the scheduled messages that are due, and works on the archive, which an unfinished copy must not.
    pub(super) delivers: bool,
}

impl Maintainer {
    pub fn new(reads: Arc<ReadView>, committer: Arc<Committer>, delivers: bool) -> Self {
        let (retention, leases, packing, archive_schedule, timetable) = Default::default();
        Self {
            reads,
            committer,
            retention,
            leases,
            packing,
            archive_schedule,
            timetable,
            mending: Arc::default(),
            delivers,
        }
    }

    #[inline]
    pub(super) fn store(&self) -> &Store {
        &self.reads.store
    }

    /// Makes an append, and answers its back-pressure with retention.
    #[inline]
    pub fn admit<T>(
        &self,
        deadline: &Deadline,
        mut append: impl FnMut(Backpressure) -> Result<Option<T>>,
    ) -> Result<T> {
        let mut rounds = 0;
        loop {
            let backpressure = if rounds < MAX_RETENTION_ROUNDS { Backpressure::Heed } else { Backpressure::Ignore };
            if let Some(appended) = append(backpressure)? {
                return Ok(appended);
            }
            debug_assert!(backpressure == Backpressure::Heed);
            match self.apply_retention(deadline) {
                Err(error) if error.kind() == ErrorKind::Timeout => return Err(error),
                // The background reports it, and the append may well succeed.
                Err(_) => rounds = MAX_RETENTION_ROUNDS,
                Ok(()) => rounds += 1,
            }
        }
    }

    pub fn commit(&self, batch: &mut Batch, deadline: &Deadline) -> Result<Range<u64>> {
        Ok(self.admit(deadline, |backpressure| self.committer.commit(batch, deadline, backpressure))?.into_range())
    }

    /// What an opener does before its first append. None of it keeps the log from being used, and all is tried again.
    pub fn begin(&self, deadline: &Deadline) {
        if self.committer.local().is_some() {
            warn_of([
                self.end_leases(&deadline.briefly()),
                self.deliver_briefly(&deadline.briefly()),
                self.apply_retention(&deadline.briefly()),
            ]);
        }
    }

    /// The work of closing. Only the sync decides the result; the rest is left to the next handle if need be.
    pub fn finish(&self, deadline: &Deadline) -> Result<()> {
        let local = self.committer.local();
        if self.committer.has_ephemeral_keys() {
            // A cluster that cannot be reached deletes the keys by itself.
            let briefly = deadline.briefly();
            warn_of([self.disown(&self.store().owner_id(), if local.is_some() { deadline } else { &briefly })]);
        }
        warn_of([self.deliver_briefly(&deadline.briefly())]);
        self.committer.flush(deadline)?;
        warn_of([
            self.index_unless_busy(&|| deadline.left().is_zero()),
            self.apply_retention(&deadline.briefly()),
            local.map_or(Ok(()), |local| local.store_mark(&deadline.briefly())),
            self.index_active_segment(deadline),
            local.map_or(Ok(()), |local| local.drop_written_zeros(&deadline.briefly())),
        ]);
        Ok(())
    }

    /// Lets go of deleted files, whose space is freed only then.
    pub(super) fn release_deleted(&self) {
        self.reads.release_deleted();
        self.close_old_segments();
    }

    pub(super) fn close_old_segments(&self) {
        let (store, first) = (self.store(), self.reads.control().synced_position().segment());
        store.handoff.work_off();
        self.committer.local().inspect(|local| local.try_close_segment_before(first));
        store.syncer().close_segment_before(first);
    }
}

fn warn_of<const COUNT: usize>(results: [Result<()>; COUNT]) {
    results.into_iter().filter_map(Result::err).for_each(|error| tracing::warn!("{error}"));
}
