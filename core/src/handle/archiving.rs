//! Setting a log's archive, and making or repairing a log from one.

use std::path::Path;
use std::sync::Arc;

use super::Engine;
use crate::admin::{self, Damage, Progress, RepairMode, RepairReport, RestoreMode, RestoreReport};
use crate::format::Changes;
use crate::format::archive::{Head, Link, Wish, check_url};
use crate::format::keyed::{Draft, Reason};
use crate::read::AsOf;
use crate::store::Remote;
use crate::store::archive::owner;
use crate::store::create::{locate, unfinished_copy};
use crate::store::manifest_file::ManifestFile;
use crate::sys::clock::Deadline;
use crate::sys::file::{self, File};
use crate::{Batch, Error, ErrorKind, Options, Result};

/// A log's archive, as part of [`Info`](crate::Info).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ArchiveInfo {
    /// The setting.
    pub url: String,
    /// The offset at which a restore would end.
    pub next_offset: u64,
    /// The size of its objects.
    pub size_bytes: u64,
    /// Whether this host's last attempt to work with it has failed. A warning has said why.
    pub is_failing: bool,
}

impl Engine {
    /// Stores the settings that an opener names.
    pub(super) fn change_settings(&self, deadline: &Deadline) -> Result<()> {
        let (mut changes, wanted) = (self.options.changes, self.options.archive.as_ref());
        let is_copying = self.store().is_replica() && self.reads.control().applied_index().get() == 0;
        match wanted {
            _ if is_copying => {}
            Some(Some(url)) => self.link_archive(url, deadline)?,
            Some(None) => {
                changes.local_bytes = Some(None);
                self.replace_link(None, deadline)?;
                owner::forget(self.store().layout())?;
            }
            None if changes.local_bytes.flatten().is_some() && self.reads.archive_link()?.is_none() => {
                self.committer.catch_up(deadline)?;
                self.reads.archive_link()?.ok_or_else(no_archive)?;
            }
            None => {}
        }
        self.committer.change_settings(&changes, deadline)
    }

    fn link_archive(&self, url: &str, deadline: &Deadline) -> Result<()> {
        let (archive, log) = (self.store().segments.remote.at(url), self.store().segments.identity.log);
        let is_linked = |link: &Option<(u64, Link)>| link.as_ref().is_some_and(|(_, link)| link.url == url);
        while !is_linked(&self.reads.archive_link()?) {
            self.committer.catch_up(deadline)?;
            let (own, claim) = (self.reads.archive_link()?, Head::default());
            let link = match (archive.latest_head()?, own.clone()) {
                _ if is_linked(&own) => break,
                (None, _) if archive.offer_head(log, &claim)? => Link::default(),
                (None, _) if deadline.left().is_zero() => return Err(archive.failure("did not take this log's claim")),
                (None, _) => continue,
                // Its objects have been copied to another place, or this is another name of the same.
                (Some(latest), Some((_, link))) if latest == (log, link.head) => {
                    owner::check(self.store().layout()).map(|_| link)?
                }
                (Some(latest), _) if latest == (log, claim) => Link::default(),
                _ if self.committer.catch_up(deadline).and_then(|()| self.reads.archive_link())? != own => continue,
                (Some((holder, _)), _) => {
                    let whose = if holder == log { "a copy or an earlier archive of this log" } else { "another log" };
                    return Err(Error::invalid(format!("the archive {url:?} holds {whose}; choose an empty prefix")));
                }
            };
            self.committer.change_settings(&Changes { has_had_archive: true, ..Changes::default() }, deadline)?;
            let (mut batch, link) = (Batch::of_engine(), Link { url: url.to_owned(), ..link });
            batch.push_keyed(&Draft::put(Link::KEY, &link.encode()), Some(own.map(|(version, _)| version)))?;
            match self.maintainer.commit(&mut batch, deadline) {
                Err(error) if error.kind() == ErrorKind::Conflict && !deadline.left().is_zero() => {}
                committed => {
                    committed.and_then(|_| self.committer.flush(deadline))?;
                    if !self.store().is_replica() {
                        owner::take(self.store().layout())?;
                    }
                }
            }
        }
        Ok(())
    }

    fn replace_link(&self, link: Option<&Link>, deadline: &Deadline) -> Result<()> {
        let mut batch = Batch::of_engine();
        for key in [Link::KEY, Wish::KEY] {
            if self.reads.read_key(key, AsOf::VISIBLE, |_, _| ())?.is_some() {
                batch.push_keyed(&Draft::delete(key, Reason::Deleted), None)?;
            }
        }
        link.map_or(Ok(()), |link| batch.push_keyed(&Draft::put(Link::KEY, &link.encode()), None))?;
        if batch.is_empty() {
            Ok(())
        } else {
            self.maintainer.commit(&mut batch, deadline).and_then(|_| self.committer.flush(deadline))
        }
    }

    pub(super) fn archive_info(&self) -> Result<Option<ArchiveInfo>> {
        let is_failing = self.reads.control().archive_fails().get();
        let info = |(_, it): (u64, Link)| ArchiveInfo {
            url: it.url,
            next_offset: it.restorable_to,
            size_bytes: it.size_bytes,
            is_failing,
        };
        Ok(self.reads.archive_link()?.map(info))
    }
}

pub(super) fn no_archive() -> Error {
    Error::invalid("`local_bytes` says how much of the history stays out of the archive; set `archive` too")
}

/// Gives an unfinished copy this link in place of its original's.
pub(super) fn relink(like: &Options, path: &Path, link: Option<&Link>) -> Result<()> {
    let changes = Changes { local_bytes: link.is_none().then_some(None), ..Changes::default() };
    let (timeout, object_stores) = (like.timeout, like.object_stores.clone());
    let copy =
        Options { changes, create: false, is_import: true, timeout, object_stores, ..Options::new() }.open(path)?;
    copy.engine()?.replace_link(link, &copy.deadline())?;
    copy.close()
}

impl Options {
    /// [`repair`](crate::repair), after it has taken from the log's archive whatever that has.
    #[doc(hidden)]
    pub fn repair(&self, path: &Path, mode: RepairMode, progress: &mut dyn FnMut(Progress)) -> Result<RepairReport> {
        let manifest = || ManifestFile(File::open_to_read(&locate(path)?.0.manifest())?).read();
        if mode == RepairMode::DryRun || !manifest().is_ok_and(|it| it.synced.settings().has_had_archive) {
            return admin::repair(path, mode, progress);
        }
        let found = admin::repair(path, RepairMode::DryRun, |_| {})?.damage;
        if !found.is_empty() {
            // It is opened as a copy is, so that it appends and uploads nothing.
            let log = Self { create: false, is_import: true, ..self.clone() }.open(path)?;
            log.engine()?.maintainer.mend_from_archive()?;
            // A log whose end is lost cannot be synced, and is repaired all the same.
            let _ = log.close();
        }
        let mut report = admin::repair(path, mode, progress)?;
        let mended = found.into_iter().filter(|it| report.damage.iter().all(|left| left.path != it.path));
        report.damage.extend(mended.map(|it| Damage { offsets: 0..0, ..it }).collect::<Vec<_>>());
        Ok(report)
    }

    /// See `hublog::restore`.
    #[doc(hidden)]
    pub fn restore(
        &self,
        url: &str,
        path: &Path,
        mode: RestoreMode,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<RestoreReport> {
        check_url(url)?;
        let archive = Arc::new(Remote::new(self.object_stores.clone(), self.timeout)).at(url.trim_end_matches('/'));
        let (report, link) = admin::restore(&archive, path, mode, &Deadline::after(self.timeout), progress)?;
        relink(self, path, link.as_ref())?;
        let (layout, _) = locate(path)?;
        link.iter().try_for_each(|_| owner::take(&layout))?;
        file::remove(&unfinished_copy(&layout))?;
        file::sync_dir(&layout.directory()).map(|()| report)
    }
}
