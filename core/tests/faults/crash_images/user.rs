//! Takes a log through a script as a program would, notes each promise, and carries on after errors.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use hublog_core::{Durability, ErrorKind, Log, Options, Result, faults};

use super::script::Step;
use crate::rig::load::{self, Archive, Promises, Tenant};
use crate::rig::puppet::Ack;
use crate::rig::simulated::Recorder;
use crate::rig::{PATIENCE, workload};

pub const WRITER: &str = "w";
const GROUP: &str = "g";
/// More than the failures that are injected.
const MAX_ATTEMPTS: usize = 12;

/// It does not exist at first, so that its own creation is recorded too.
pub fn log_in(root: &Path) -> PathBuf {
    root.join("log")
}

pub struct User<'a> {
    recorder: &'a Recorder<Arc<Promises>>,
    promises: Promises,
    pub archive: Option<&'a Archive>,
    log: Option<Log>,
    options: Options,
    /// The batch that was last tried, if it may have been written.
    in_doubt: Option<u64>,
    next_batch: Option<u64>,
    /// After a failed sync it closes the log and opens it again, instead of opening one more handle.
    restarts: bool,
}

impl Drop for User<'_> {
    fn drop(&mut self) {
        self.close();
        faults::shift_clock(0);
    }
}

impl<'a> User<'a> {
    pub fn new(recorder: &'a Recorder<Arc<Promises>>, promises: Promises, restarts: bool) -> Self {
        Self {
            recorder,
            promises,
            archive: None,
            log: None,
            options: Options::new(),
            in_doubt: None,
            next_batch: None,
            restarts,
        }
    }

    fn promise(&mut self, change: impl FnOnce(&mut Promises)) {
        change(&mut self.promises);
        self.recorder.promise(self.promises.clone().into());
    }

    /// Repeats the step until it succeeds. Only an injected fault may fail it, and only with the errors for that.
    pub fn take(&mut self, step: Step) {
        for attempt in 0..MAX_ATTEMPTS {
            let healed = if attempt > 1 || (attempt > 0 && self.restarts) { self.heal() } else { Ok(()) };
            let Err(error) = healed.and_then(|()| self.attempt(step)) else { return };
            let is_typed = matches!(error.kind(), ErrorKind::DiskFull | ErrorKind::Io | ErrorKind::OutcomeUnknown);
            assert!(is_typed && self.recorder.failures() > 0, "{step:?}: {error:?}");
            assert!(attempt + 1 < MAX_ATTEMPTS, "{step:?} keeps failing: {error:?}");
        }
    }

    /// Dropping would not do: a member whose join has failed keeps the log open while it leaves in the background.
    fn close(&mut self) {
        let _ = self.log.take().map(|log| log.close());
    }

    fn heal(&mut self) -> Result<()> {
        if self.restarts {
            self.close();
        }
        self.options.open(log_in(self.recorder.root())).map(drop)
    }

    fn log(&mut self) -> Result<Log> {
        if self.log.is_none() {
            self.log = Some(self.options.open(log_in(self.recorder.root()))?);
        }
        Ok(self.log.clone().unwrap())
    }

    fn attempt(&mut self, step: Step) -> Result<()> {
        match step {
            Step::Open(mode, write_path, limit) => {
                self.promise(|promises| promises.max_records = promises.max_records.or(limit));
                self.options = workload::options(mode).write_path(write_path).max_records(limit);
                if let Some(archive) = self.archive {
                    self.options = archive.add_to(self.options.clone(), load::LOCAL_BYTES);
                }
                self.log()?;
                // Recovery syncs what it keeps.
                self.promise(Promises::flush);
            }
            Step::Append => self.append()?,
            Step::Churn => drop(self.log()?.state().put("churn", [b'x'; 3600])?),
            Step::Flush => self.log()?.flush().map(|()| self.promise(Promises::flush))?,
            Step::Index => self.log()?.wait_indexed()?,
            Step::Consume(most) => self.consume(most)?,
            Step::Trim(short_by) => {
                self.trim(self.promises.progress.get(GROUP).map_or(0, |pin| pin.saturating_sub(short_by)))?;
            }
            Step::TrimAll => self.log()?.next_offset().and_then(|end| self.trim(end))?,
            Step::Retain => self.log()?.apply_retention()?,
            Step::Tend => self.tend()?,
            Step::Compact => drop(self.log()?.compact()?),
            Step::Clock(micros) => faults::shift_clock(micros),
            Step::Close => {
                let log = self.log()?;
                self.log = None;
                log.close().map(|()| self.promise(Promises::flush))?;
            }
        }
        Ok(())
    }

    fn trim(&mut self, offset: u64) -> Result<()> {
        self.promise(|promises| promises.trim_begun = promises.trim_begun.max(offset));
        self.log()?.trim(offset)?;
        self.promise(|promises| promises.trim_done = promises.trim_done.max(offset));
        Ok(())
    }

    fn append(&mut self) -> Result<()> {
        let log = self.log()?;
        if self.in_doubt.is_some() {
            log.flush()?;
        }
        let count = load::count(&log, WRITER)?;
        let has_landed = self.in_doubt.take().is_some_and(|batch| count == batch + 1);
        let expected = self.next_batch.unwrap_or(count) + u64::from(has_landed);
        assert_eq!(count, expected, "a batch that was acknowledged is gone, or one that failed is there");
        self.next_batch = Some(count);

        let appended = load::append(&log, WRITER, count);
        self.in_doubt =
            appended.as_ref().is_err_and(|error| error.kind() == ErrorKind::OutcomeUnknown).then_some(count);
        let ack @ Ack { offset, .. } = appended?;
        self.next_batch = Some(count + 1);
        let (is_durable, cursor) = (log.settings()?.durability == Durability::Sync, log.cursor_after(offset)?);
        self.promise(|promises| {
            promises.buffered.push(ack);
            promises.shown.push((cursor, format!("{WRITER}/{count}/0")));
            if is_durable {
                promises.flush();
            }
        });
        Ok(())
    }

    fn tend(&mut self) -> Result<()> {
        let log = self.log()?;
        if self.recorder.failures() > 0 {
            // The last step may be in doubt.
            log.flush()?;
        }
        let tenant = Tenant::of(&log, WRITER);
        if let Some(erased) = tenant.forget()? {
            self.promise(|promises| promises.tenants.entry(WRITER.to_owned()).or_default().erased = erased);
        }
        let steps = tenant.step(Duration::ZERO)?;
        if log.settings()?.durability == Durability::Sync {
            self.promise(|promises| promises.tenants.entry(WRITER.to_owned()).or_default().steps = steps);
        }
        Ok(())
    }

    fn consume(&mut self, most: usize) -> Result<()> {
        let log = self.log()?;
        let member = load::join(&log, GROUP)?;
        // The group's lag would not do: it can count records that have been deleted.
        let offsets = log.read(load::selection())?.map(|record| Ok(record?.offset()));
        let mut open = offsets.collect::<Result<BTreeSet<_>>>()?;
        open.retain(|offset| !self.promises.handled.get(GROUP).is_some_and(|handled| handled.contains(offset)));
        for _ in 0..most {
            if open.is_empty() {
                break;
            }
            let delivery = member.next_timeout(Some(PATIENCE))?.expect("the group gets its next record");
            let offset = delivery.record().offset();
            open.remove(&offset);
            self.promise(|promises| _ = promises.handled.entry(GROUP.to_owned()).or_default().insert(offset));
            delivery.ack()?;
        }
        member.close()?;
        let cursor = load::pin(&log, GROUP)?;
        log.flush()?;
        self.promise(|promises| {
            promises.flush();
            promises.progress.insert(GROUP.to_owned(), cursor.offset());
        });
        Ok(())
    }
}
