//! Which runs make up the base. Their names say so: a run is named for the offsets that it covers.

use std::sync::{Arc, RwLock};

use super::{Run, Stored};
use crate::store::{Layout, SegmentSource};
use crate::sys::file;
use crate::sys::location::Location;
use crate::sys::threads::{read, write};
use crate::{Error, Result};

/// A merge elsewhere can remove runs between the listing and their opening.
const OPEN_ATTEMPTS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct RunName {
    pub start: u64,
    pub end: u64,
}

impl RunName {
    pub fn path(self, layout: &Layout) -> Location {
        layout.base().join(format!("{:020}-{:020}.run", self.start, self.end))
    }

    /// A name of its own for the run to be written under.
    pub fn unfinished(self, layout: &Layout) -> Result<Location> {
        file::create_dir(&layout.base())?;
        Ok(self.path(layout).with_extension(format!("{:016x}.tmp", crate::sys::random()?)))
    }

    /// Gives a synced file this name, durably.
    pub fn give_to(self, unfinished: &Location, layout: &Layout) -> Result<()> {
        file::rename(unfinished, &self.path(layout))?;
        file::sync_dir(&layout.base())?;
        // Whoever made the directory may have died or failed before its own name was on the disk.
        if self.start == 0 { file::sync_dir(&layout.directory()) } else { Ok(()) }
    }

    /// Also of a run that is being written.
    fn parse(name: &str) -> Option<Self> {
        let (start, end) = name.split_once('.')?.0.split_once('-')?;
        Some(Self { start: start.parse().ok()?, end: end.parse().ok()? }).filter(|name| name.start < name.end)
    }

    pub fn list(layout: &Layout) -> Result<Vec<Self>> {
        Ok(file::list(&layout.base())?
            .iter()
            .filter(|name| name.ends_with(".run"))
            .filter_map(|name| Self::parse(name))
            .collect())
    }

    /// The runs from offset 0 to `end`, oldest first. A merged run is preferred to its parts, and where there is no
    /// file the name is that of the gap.
    pub fn chain(layout: &Layout, mut end: u64) -> Result<Vec<Self>> {
        let on_disk = if end == 0 { Vec::new() } else { Self::list(layout)? };
        let mut chain = Vec::new();
        while end > 0 {
            let widest = on_disk.iter().filter(|run| run.end == end).map(|run| run.start).min();
            let gap = || on_disk.iter().map(|run| run.end).filter(|&earlier| earlier < end).max().unwrap_or(0);
            let start = widest.unwrap_or_else(gap);
            chain.insert(0, Self { start, end });
            end = start;
        }
        Ok(chain)
    }

    /// Removes the files that `stale` picks. It is told whether each is a finished run.
    pub fn remove_if(layout: &Layout, stale: impl Fn(Self, bool) -> bool) -> Result<()> {
        let names = file::list(&layout.base())?;
        let mut picked =
            names.iter().filter(|name| Self::parse(name).is_some_and(|run| stale(run, name.ends_with(".run"))));
        picked.try_for_each(|name| file::remove(&layout.base().join(name)))
    }

    /// Removes runs that a merge has replaced, and unfinished ones that can no longer be of use.
    pub fn remove_replaced(layout: &Layout, end: u64) -> Result<()> {
        let chain = Self::chain(layout, end)?;
        let chain: Vec<_> = chain.into_iter().filter(|run| run.path(layout).exists()).collect();
        let is_replaced =
            |run: Self| chain.iter().any(|kept| *kept != run && kept.start <= run.start && run.end <= kept.end);
        if end > 0 && Self::list(layout)?.into_iter().any(is_replaced) {
            // The merged run's name has to be on the disk before its parts are not.
            file::sync_dir(&layout.base())?;
        }
        let joins_runs = |run: Self| {
            chain.iter().any(|kept| kept.start == run.start && kept.end < run.end)
                && chain.iter().any(|kept| kept.end == run.end)
        };
        Self::remove_if(layout, |run, is_finished| {
            is_replaced(run) || (!is_finished && run.end < end && !joins_runs(run))
        })
    }
}

/// The open runs of the base, oldest first.
#[derive(Default)]
pub(crate) struct Chain(pub Vec<Arc<Run>>);

impl Chain {
    fn open(segments: &SegmentSource, end: u64) -> Result<Self> {
        let attempt = || {
            let names = RunName::chain(&segments.layout, end)?;
            names.into_iter().map(|name| Run::open(segments, name).map(Arc::new)).collect::<Result<_>>().map(Self)
        };
        let is_missing = |opened: &Result<Self>| opened.as_ref().is_err_and(Error::is_not_found);
        let settled = (1..OPEN_ATTEMPTS).map(|_| attempt()).find(|opened| !is_missing(opened));
        settled.unwrap_or_else(attempt).map_err(|error| match error.path() {
            Some(path) if error.is_not_found() => Error::corrupt(path, "it is missing"),
            _ => error,
        })
    }

    fn end(&self) -> u64 {
        self.0.last().map_or(0, |run| run.name.end)
    }

    /// False once a merge has replaced any of its runs, be it under the same name.
    pub fn is_current(&self, layout: &Layout) -> bool {
        self.0.iter().all(|run| run.name.path(layout).id().map(|id| id.inode) == Some(run.inode))
    }

    /// A key's latest record in the oldest `count` runs.
    #[inline]
    pub fn get_within(&self, count: usize, key: &[u8]) -> Result<Option<(&Arc<Run>, Stored)>> {
        self.0[..count]
            .iter()
            .rev()
            .find_map(|run| run.get(key).map(|stored| Some((run, stored?))).transpose())
            .transpose()
    }
}

/// The chain that was last asked for.
#[derive(Default)]
pub(crate) struct Chains(RwLock<Arc<Chain>>);

impl Chains {
    #[inline]
    pub fn ending_at(&self, segments: &SegmentSource, end: u64) -> Result<Arc<Chain>> {
        let known = read(&self.0).clone();
        if known.end() == end {
            return Ok(known);
        }
        let opened = Arc::new(Chain::open(segments, end)?);
        // `known` outlives the lock, so that nobody waits while its runs are unmapped.
        *write(&self.0) = opened.clone();
        Ok(opened)
    }

    /// Lets go of the chain if a merge has replaced any of it.
    pub fn refresh(&self, layout: &Layout) {
        let known = read(&self.0).clone();
        if !known.is_current(layout) {
            *write(&self.0) = Arc::default();
        }
    }

    pub fn try_close(&self) {
        if let Ok(mut known) = self.0.try_write() {
            *known = Arc::default();
        }
    }
}
