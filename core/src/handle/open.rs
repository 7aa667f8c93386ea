//! Opening: create the log, recover it, or join the handles that have it open.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::Engine;
use crate::admin::{remove_leftovers, settle};
use crate::error::if_present;
use crate::format::manifest::Manifest;
use crate::host::{self, Enrolment, Replica};
use crate::shared::{Control, KernelLocks, MountClaim, OpenLock, Slot, Witness};
use crate::store::create::{self, Contents, check_path, locate};
use crate::store::epochs::Epochs;
use crate::store::manifest_file::ManifestFile;
use crate::store::{
    Attachment, Layout, Node, Remote, Role, SegmentSource, Store, clock, committed, find_synced_end, recovery, reserve,
};
use crate::sys::boot;
use crate::sys::clock::Deadline;
use crate::sys::file::{self, File};
use crate::sys::filesystem::Filesystem;
use crate::{Error, ErrorKind, Options, Result, Settings};

const LOOK_FOR_REPLICA_EVERY: Duration = Duration::from_millis(20);

pub(super) fn open(path: &Path, options: &Options) -> Result<Arc<Engine>> {
    let deadline = Deadline::after(options.timeout);
    check_path(path)?;
    boot::note_time_namespace();
    if options.replica && options.node().is_none() {
        await_replica(path, &deadline)?;
    }
    let (store, filesystem) = attach(path, options, &deadline)?;
    let engine = Engine::new(store, filesystem, options);
    start(&engine, &deadline).inspect_err(|_| engine.abandon())?;
    Ok(engine)
}

fn start(engine: &Engine, deadline: &Deadline) -> Result<()> {
    let (store, options) = (engine.store(), &engine.options);
    if let Some((connector, replicated)) = options.connector.as_ref().zip(engine.committer.replicated())
        && !store.role.is_detached
    {
        let replica = Replica {
            reads: engine.reads.clone(),
            mending: engine.maintainer.mending.clone(),
            awaits_node: options.replica,
        };
        replicated.connect(connector.connect(replica, deadline.left())?);
    }
    engine.start_tasks()?;
    if options.read_only {
        return Ok(());
    }
    // It does not keep the log from being read, and is tried again in the background.
    if let Err(error) = store.syncer().recover(deadline) {
        tracing::warn!("{error}");
    }
    clock::warn_of_future_timestamps(&store.control);
    engine.change_settings(deadline)?;
    engine.maintainer.begin(deadline);
    Ok(())
}

/// Looks without the [`OpenLock`], which the node holds for as long as it waits for its cluster.
fn await_replica(path: &Path, deadline: &Deadline) -> Result<()> {
    loop {
        let read = || ManifestFile(File::open_to_read(&locate(path)?.0.manifest())?).read();
        let found = match if_present(read())? {
            Some(manifest) if manifest.is_replica() => return Ok(()),
            Some(_) => "has a standalone log, and no node has made it a replica",
            None => "has no replica yet",
        };
        let Some(wait) = deadline.next_wait(LOOK_FOR_REPLICA_EVERY) else {
            let message = format!("{path:?} {found}; start `hublog serve` on it, or allow more time");
            return Err(Error::new(ErrorKind::Unavailable, message));
        };
        std::thread::sleep(wait);
    }
}

fn attach(path: &Path, options: &Options, deadline: &Deadline) -> Result<(Store, Filesystem)> {
    let may_create = options.create && (options.node().is_some() || !(options.read_only || options.replica));
    if may_create && !path.exists() {
        file::create_root(path)?;
    }
    let (layout, filesystem) = locate(path)?;
    let open_lock = OpenLock::take(&layout.directory(), deadline)?;
    let mut enrolment = None;
    match if options.is_import { Contents::Log } else { create::examine(&layout)? } {
        Contents::Log => {}
        Contents::Nothing if may_create => enrolment = create_new(&layout, options, &open_lock, deadline)?,
        Contents::Nothing => return Err(create::no_log_at(path)),
        Contents::OtherFiles => return Err(create::not_a_log(&layout, may_create)),
        Contents::LogWithoutManifest => return Err(Error::corrupt(layout.manifest().path(), "it is missing")),
    }
    layout.anchor()?;
    let manifest = ManifestFile(File::open_to_read(&layout.manifest())?).read()?;
    if options.same_log.is_some_and(|same| same != (manifest.identity, layout.handle().id())) {
        return Err(Error::new(ErrorKind::Diverged, format!("{path:?} now holds another log; open it anew")));
    }
    let mut segments = SegmentSource::new(layout, manifest.identity);
    segments.remote = Remote::new(options.object_stores.clone(), options.timeout).into();
    let manifest = take_role(&segments, manifest, options, enrolment, &open_lock, deadline)?;

    // A replica's reader needs its node, which it reaches only from a slot.
    let attachment = match take_part(&segments, &open_lock, !options.read_only || manifest.is_replica()) {
        Err(error) if options.read_only && keeps_writers_out(&error) => {
            let control = Control::private(&segments.layout.directory())?;
            fill_in(&control, &segments, &manifest, &find_synced_end(&segments, &manifest)?)?;
            Attachment { control, slot: Slot::outside(), claim: None }
        }
        attachment => attachment?,
    };
    let node = manifest.is_replica().then(|| Node::of(&manifest.membership));
    let role = Role { is_read_only: options.read_only, is_detached: attachment.claim.is_none(), node };
    Ok((Store::new(segments, attachment, role)?, filesystem))
}

/// Returns the enrolment that is still to be carried out, if any.
fn create_new(
    layout: &Layout,
    options: &Options,
    open_lock: &OpenLock,
    deadline: &Deadline,
) -> Result<Option<Enrolment>> {
    let mut enrolment = None;
    if let Some((connector, node)) = options.connector.as_ref().zip(options.node()) {
        match connector.enrol(false, deadline.left())? {
            Enrolment::Join { seed } => return host::create_joiner(layout, &node, &seed, open_lock).map(|()| None),
            founding => enrolment = Some(founding),
        }
    }
    // The local limit follows once there is an archive.
    let settings = Settings { local_bytes: None, ..options.changes.applied_to(Settings::default()) };
    create::create(layout, settings, None, open_lock).map(|()| enrolment)
}

/// Sees that the directory is the node's, if the opener has one, and returns the manifest as it is then.
fn take_role(
    segments: &SegmentSource,
    manifest: Manifest,
    options: &Options,
    enrolment: Option<Enrolment>,
    open_lock: &OpenLock,
    deadline: &Deadline,
) -> Result<Manifest> {
    let (layout, Some((connector, node))) = (&segments.layout, options.connector.as_ref().zip(options.node())) else {
        return Ok(manifest);
    };
    if manifest.is_replica() {
        return host::check_node(layout, &manifest.membership, &node).map(|()| manifest);
    }
    let Enrolment::Found { ledger } = enrolment.map_or_else(|| connector.enrol(true, deadline.left()), Ok)? else {
        return Err(Error::invalid(format!("{:?} has a log of its own; choose an empty directory", layout.root())));
    };
    host::found(segments, &node, &ledger, open_lock)?;
    ManifestFile(File::open_to_read(&layout.manifest())?).read()
}

fn keeps_writers_out(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::DiskFull | ErrorKind::Incompatible)
        || matches!(error.io_kind(), Some(io::ErrorKind::PermissionDenied | io::ErrorKind::ReadOnlyFilesystem))
}

fn take_part(segments: &SegmentSource, open_lock: &OpenLock, is_writer: bool) -> Result<Attachment> {
    let (layout, root) = (&segments.layout, segments.layout.directory());
    if !MountClaim::has_file(&root) {
        // Its creator may have died or failed before the manifest's name was on the disk.
        file::if_allowed(file::sync_dir(&layout.directory()))?;
    }
    let locks = KernelLocks::open(&root, open_lock, is_writer)?;
    let control = if locks.is_cold {
        // Read again: the last handle may have closed since.
        let manifest_file = ManifestFile(File::open(&layout.manifest())?);
        // Files are removed on its word.
        let manifest = manifest_file.settle()?;
        let found = if manifest.is_replica() {
            remove_leftovers(layout, &manifest)?;
            recovery::check_reach(layout, &manifest)?;
            recovery::FoundEnd::committed(committed::end(segments, manifest.synced)?)
        } else {
            let found = recovery::find_end(segments, &manifest)?;
            settle(layout, &manifest_file, &manifest, &found).map(|()| found)?
        };
        if !manifest.is_replica() {
            // A reader of the first retained record has the cursor that follows the one before it.
            Epochs::prune(layout, &manifest, manifest.boundary.offset.min(found.end.floor.offset))?;
        }
        // In an overlay the first write would go to a copy of the file, which no earlier map shows.
        let open_to_write = |number| if_present(File::open(&layout.segment(number)));
        (found.end.tail.segment()..)
            .map_while(|number| open_to_write(number).transpose())
            .try_for_each(|file| file.map(drop))?;
        locks.claim.check()?;
        let control = Control::reset(&root, segments.identity)?;
        fill_in(&control, segments, &manifest, &found)?;
        control
    } else {
        locks.claim.check()?;
        let control = Control::join(&root, segments.identity)?;
        if !Witness(&control).has_started() {
            Witness(&control).start(control.written().tail.timestamp);
        }
        control
    };
    let claim = locks.claim.clone();
    Ok(Attachment { slot: locks.take_slot(&control)?, control, claim: Some(claim) })
}

fn fill_in(control: &Control, segments: &SegmentSource, manifest: &Manifest, found: &recovery::FoundEnd) -> Result<()> {
    let layout = &segments.layout;
    control.fill_in(manifest, &found.end);
    control.nonce().set(crate::sys::random()?);
    let epochs = Epochs::load_all(layout, segments.identity.log, manifest.epoch_count)?;
    control.epoch_count().set(epochs.count);
    // Nothing is known of the time before, and a node that is about to make contact must not fail every `max_stale`.
    control.contact_at().set(boot::micros());
    Witness(control).start(found.end.tail.timestamp);
    control.key_reserve_bytes().set(file::disk_bytes(&reserve::for_keys(layout)));
    control.end_is_lost().set(found.end_is_lost);
    control.reserve_released().set(!reserve::is_kept(layout));
    Ok(())
}
