//! The handle's calls for operators.

use std::path::Path;

use super::archiving;
use crate::admin::{self, BackupReport, Progress, VerifyReport};
use crate::shared::{SMALL_STEP_MICROS, Witness};
use crate::{Error, Log, Options, PackReport, Result};

impl Log {
    /// Copies the log into a new or empty directory, verified and synced, while others go on appending.
    ///
    /// The copy has everything that was acknowledged before the call, and is a log with the same identity: cursors up
    /// to its end are valid in it, and later ones have [diverged](crate::ErrorKind::Diverged). A replica's copy is a
    /// standalone log with what that node has; for all that its cluster acknowledged, [`Self::catch_up`] first.
    /// Archived history is downloaded into the copy, which has no archive.
    pub fn backup(&self, destination: impl AsRef<Path>, mut progress: impl FnMut(Progress)) -> Result<BackupReport> {
        let (engine, path) = (self.engine()?, destination.as_ref());
        admin::backup(&engine.reads, path, &self.deadline(), &mut progress, || {
            archiving::relink(&engine.options, path, None)
        })
    }

    /// Checks every checksum in the log, and in its archive. Others can go on appending meanwhile.
    pub fn verify(&self, mut progress: impl FnMut(Progress)) -> Result<VerifyReport> {
        admin::verify(self.reads()?, &mut progress)
    }

    /// Drops every record before this offset, durably, and deletes the segments that this empties.
    pub fn trim(&self, offset: u64) -> Result<()> {
        let engine = self.engine()?;
        let _call = engine.begin_change()?;
        engine.maintainer.trim(offset, &self.deadline())
    }

    /// Applies the log's limits now. Otherwise that happens ten times a second, and on opening and closing.
    pub fn apply_retention(&self) -> Result<()> {
        let engine = self.engine()?;
        let _call = engine.begin_change()?;
        engine.maintainer.apply_retention(&self.deadline())
    }

    /// Seals the newest segment and packs them all now: compressed, unless [`Options::compress_after`] is `None`, and
    /// without what is hidden. A standalone log or a leader then archives them. Others can go on reading and appending meanwhile.
    pub fn compact(&self) -> Result<PackReport> {
        let engine = self.engine()?;
        let _call = engine.begin_change()?;
        engine.maintainer.compact(&self.deadline())
    }

    pub(crate) fn erase_after(&self, append: impl FnOnce() -> Result<()>) -> Result<PackReport> {
        let engine = self.engine()?;
        let _call = engine.begin_change()?;
        engine.maintainer.erase(&self.deadline(), append)
    }

    /// Returns when every sealed segment has its index file. Reads are right without this; it is for bulk loads.
    pub fn wait_indexed(&self) -> Result<()> {
        let engine = self.engine()?;
        let _call = engine.begin_change()?;
        engine.maintainer.wait_indexed(&self.deadline())
    }
}

/// What [`reset_clock`] did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ClockReport {
    /// Records that were stamped in the future, the engine's own included, and now have the present time.
    pub restamped: u64,
}

/// Has a log believe this process's clock at once, whether that is ahead of the log's time or behind it.
///
/// What has expired by that clock is deleted. Records that are stamped in its future get the present time and keep
/// their offsets and cursors, and keys and scheduled messages whose deadlines came from such a time are put again.
/// For that alone, no other
/// handle may have the log open, and it may not be a replica.
pub fn reset_clock(path: impl AsRef<Path>) -> Result<ClockReport> {
    let (options, mut report) = (Options::new().create(false), ClockReport::default());
    let mut log = options.open(&path)?;
    let now = Witness(log.reads()?.control()).believe_wall_clock();
    if log.reads()?.control().written().tail.timestamp > now + SMALL_STEP_MICROS {
        if log.is_replica() {
            let remedy = "run `hublog cluster detach` on one node, reset that log, and grow it into a new cluster";
            let root = log.path();
            return Err(Error::invalid(format!("{root:?} is a replica with records stamped in the future; {remedy}")));
        }
        log.close()?;
        report.restamped = admin::restamp(log.path(), now)?;
        log = options.open(&path)?;
    }
    settle_leases(&log)?;
    log.close().map(|()| report)
}

fn settle_leases(log: &Log) -> Result<()> {
    let engine = log.engine()?;
    let _call = engine.begin_change()?;
    engine.maintainer.renew_leases_from_the_future(&log.deadline())?;
    engine.maintainer.renew_schedule_from_the_future(&log.deadline())?;
    engine.maintainer.end_leases(&log.deadline())
}
