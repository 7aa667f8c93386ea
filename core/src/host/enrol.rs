//! How a directory becomes a replica, and a standalone log again.

use std::path::Path;

use super::NodeIdentity;
use crate::admin::{Offline, settle};
use crate::cursor::{Epoch, LogId};
use crate::format::codec::Decoder;
use crate::format::frame::Frame;
use crate::format::manifest::{Manifest, Membership, Role};
use crate::format::{Mark, Position};
use crate::shared::{KernelLocks, OpenLock};
use crate::store::archive::owner;
use crate::store::create::{self, Origin};
use crate::store::epochs::Epochs;
use crate::store::manifest_file::ManifestFile;
use crate::store::{Layout, SegmentSource, committed, ledger, recovery, scan};
use crate::sys::file::{self, File};
use crate::sys::random;
use crate::{Error, Result, Settings};

fn membership_of(node: &NodeIdentity) -> Membership {
    let role = if node.is_edge { Role::Edge } else { Role::Voter };
    Membership { role, node: node.id, cluster: node.cluster, ..Membership::default() }.named(&node.name)
}

/// Refuses the directory of another node.
pub(crate) fn check_node(layout: &Layout, stored: &Membership, node: &NodeIdentity) -> Result<()> {
    let (given, root) = (membership_of(node), layout.root());
    let cause = if stored.cluster != given.cluster {
        "belongs to another cluster than the configuration's `cluster`".to_owned()
    } else if (stored.node, stored.role) != (given.node, given.role) {
        format!("belongs to the node {:?} with another `id` than the configuration's", stored.name())
    } else {
        return Ok(());
    };
    let message = format!("{root:?} {cause}; open it with its own configuration, or choose an empty directory");
    Err(Error::invalid(message))
}

/// Makes an empty replica.
pub(crate) fn create_joiner(layout: &Layout, node: &NodeIdentity, seed: &[u8], open_lock: &OpenLock) -> Result<()> {
    let mut from = Decoder(seed);
    let [log, epoch_count] = from.words().ok_or_else(|| Error::too_new("the cluster's description of its log"))?;
    let origin = Origin { log: LogId(log), membership: membership_of(node), epoch_count, epochs: from.0 };
    create::create(layout, Settings::default(), Some(origin), open_lock)
}

/// Makes a standalone log the first replica of a cluster. Everything in it counts as committed.
pub(crate) fn found(segments: &SegmentSource, node: &NodeIdentity, ledger: &[u8], open_lock: &OpenLock) -> Result<()> {
    let layout = &segments.layout;
    let _locks = KernelLocks::open_alone(&layout.directory(), open_lock, "it becomes the first node of a cluster")?;
    owner::check(layout)?;
    let manifest_file = ManifestFile(File::open(&layout.manifest())?);
    let manifest = manifest_file.read()?;
    let found = recovery::find_end(segments, &manifest)?;
    let (end, last) = (found.end, layout.segment(found.end.tail.segment()));
    if found.end_is_lost {
        return Err(Error::corrupt(last.path(), "it is missing or cut short"));
    }
    settle(layout, &manifest_file, &manifest, &found)?;
    File::open(&last)?.sync()?;
    file::sync_dir(&layout.segments())?;

    let epoch_count = begin_epoch(segments, &manifest, end.tail.offset)?;
    let commit = highest_index_at(segments, &manifest, &end)? + 1;
    ledger::write(segments, false, commit, ledger)?;
    let membership = Membership { term: 1, commit, commit_term: 1, durable: end.tail.position, ..membership_of(node) };
    manifest_file.update(|manifest| *manifest = Manifest { membership, epoch_count, synced: end, ..*manifest })?;
    owner::forget(layout)
}

fn begin_epoch(segments: &SegmentSource, manifest: &Manifest, offset: u64) -> Result<u64> {
    let (layout, log) = (&segments.layout, segments.identity.log);
    let number = Epochs::load_all(layout, log, manifest.epoch_count)?.count;
    Epochs::add(layout, log, number, offset, Epoch(random()?)).map(|()| number + 1)
}

/// A frame is found by its offset and index, so new indexes begin above those that an earlier cluster left at the end.
fn highest_index_at(segments: &SegmentSource, manifest: &Manifest, end: &Mark) -> Result<u64> {
    let mut highest = 0;
    for number in (manifest.boundary.segment()..=end.tail.segment()).rev() {
        let Some(map) = segments.map_whole(number)? else { break };
        let (segment, mut has_records) = (map.up_to(usize::MAX), false);
        for (position, header) in scan::find_headers(segment, segments.identity, Position::start_of(number)) {
            has_records |= header.count > 0;
            highest = highest.max(Frame::read(&segment[position.byte()..]).map_or(0, |frame| frame.index));
        }
        if has_records {
            break;
        }
    }
    Ok(highest)
}

/// Makes a replica a standalone log, with every frame that it has. Returns the offset at which a new epoch begins:
/// records from there on were not known to be committed, so older cursors into them have diverged.
///
/// It changes nothing in its cluster's archive until its file `archive.owner` is removed.
pub fn detach(path: impl AsRef<Path>) -> Result<u64> {
    let path = path.as_ref();
    let offline = Offline::take(path, "it is detached")?;
    let layout = &offline.layout;
    let manifest_file = ManifestFile(File::open(&layout.manifest())?);
    let manifest = manifest_file.read()?;
    if manifest.membership.commit == 0 {
        let what =
            if manifest.is_replica() { "has received nothing from its cluster" } else { "is standalone already" };
        return Err(Error::invalid(format!("{path:?} {what}; choose the replica that has the most")));
    }
    let segments = SegmentSource::new(layout.clone(), manifest.identity);
    if manifest.membership.is_cutting {
        committed::erase_from(&segments, manifest.membership.durable)?;
    }
    recovery::check_reach(layout, &manifest)?;
    let end = committed::end(&segments, manifest.synced)?;
    // Its cluster may live on.
    if end.settings().has_had_archive {
        owner::renounce(layout)?;
    }
    let committed = end.tail.offset;
    let epoch_count = begin_epoch(&segments, &manifest, committed)?;
    manifest_file
        .update(|manifest| (manifest.membership, manifest.epoch_count) = (Membership::default(), epoch_count))?;
    [layout.ledger(false), layout.ledger(true), layout.node_socket()].iter().try_for_each(file::remove)?;
    Ok(committed)
}
