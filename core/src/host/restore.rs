//! Takes up the node's work on a directory, after a clean stop, a death or a power cut.

use std::collections::VecDeque;
use std::sync::atomic::Ordering;
use std::time::Instant;

use super::install::Staging;
use super::journal::Loss;
use super::progress::remove_staged;
use super::{CommitMarks, FrameMark, Journal, Point, Replica};
use crate::format::frame::Frame;
use crate::format::manifest::{Manifest, Membership, Role};
use crate::format::{Position, Tail, segment_header};
use crate::store::committed::{erase_within, follow};
use crate::store::ledger;
use crate::store::recovery;
use crate::store::{FrameWriter, SegmentSource};
use crate::sys::file::{self, File};
use crate::sys::lock_file::LockFile;
use crate::sys::threads::lock;
use crate::{Error, ErrorKind, Result};

/// What the consensus starts from, beside the frames after `checkpoint`.
#[derive(Default)]
pub struct Restored {
    pub term: u64,
    pub vote: u64,
    pub checkpoint: Point,
    /// As of the checkpoint. Empty if the replica has received nothing yet.
    pub ledger: Vec<u8>,
    /// The index up to which frames are known to be committed.
    pub commit: u64,
    /// The voter may have lost frames that it has acknowledged.
    pub is_recovering: bool,
    /// If the node cannot go on from its files, it starts as an empty one does, without the frames that were visited. Its
    /// image then has to reach this index, which readers have seen. Otherwise it is 0.
    pub least_image_end: u64,
    /// How far an image has been taken in. Empty if none is.
    pub bookmark: Vec<u8>,
}

impl Replica {
    /// Becomes the directory's writer, unless another handle is. `visit` gets each frame after the checkpoint.
    pub fn take_journal(&self, mut visit: impl FnMut(Frame<'_>)) -> Result<Option<(Journal, Restored)>> {
        let (reads, segments, layout) = (&self.reads, self.reads.segments(), self.reads.store.layout());
        let node_lock = LockFile::open_or_create(&layout.node_lock())?;
        if !node_lock.try_lock_exclusive()? {
            return Ok(None);
        }
        let mut syncing = reads.store.syncer().lock(&Journal::patience())?;
        // The last host may have left the manifest in the page cache alone, and files are about to go on its word.
        syncing.update_manifest(|_| {})?;
        let manifest = syncing.publish_manifest()?;
        drop(syncing);
        let (mut membership, visible) = (manifest.membership, reads.visible());
        let ledger = match ledger::read(segments, &membership) {
            Err(error) if error.kind() == ErrorKind::Corrupt => None,
            read => Some(read?),
        };
        self.replace_lost_files(&mut membership, [manifest.synced.tail, visible.tail])?;

        let checkpoint = FrameMark::at(membership.commit, membership.commit_term, manifest.synced);
        let mut marks = VecDeque::from([checkpoint]);
        let limit = if membership.is_cutting { membership.durable } else { Position(u64::MAX) };
        let end = follow(segments, manifest.synced, limit, |frame, local| {
            let last = marks[marks.len() - 1];
            match frame {
                Some(frame) => {
                    marks.push_back(FrameMark::at(frame.index, frame.term, *local));
                    visit(frame);
                }
                None => marks
                    .iter_mut()
                    .next_back()
                    .into_iter()
                    .for_each(|mark| *mark = FrameMark { local: *local, ..last }),
            }
        })?;
        for number in manifest.synced.tail.segment()..=end.tail.segment() {
            let file = File::open(&layout.segment(number))?;
            recovery::rewrite(&file, number, manifest.synced.tail.position..end.tail.position)?;
            file.sync()?;
        }
        let synced = synced_end(segments, &manifest, end.tail.position)?.max(visible.tail.position);
        let needs_image = ledger.is_none() || end.tail.position < visible.tail.position;
        // A voter keeps what follows the damage: the holes may yet be filled, and no other may have those frames.
        let is_short = end.tail.position < synced && membership.role == Role::Voter;
        let last = if is_short || needs_image { synced.max(end.tail.position) } else { end.tail.position };
        let loss = (is_short || needs_image).then_some(Loss { synced: last, needs_image });
        let staging = Staging::from_note(segments, last.segment())?;
        if staging.is_none() {
            remove_staged(layout, last.segment())?;
        }
        if loss.is_none() {
            erase_within(segments, end.tail.position)?;
            membership.is_cutting = false;
        }
        let replaced = layout.list_segments()?.into_iter().take_while(|&number| number < manifest.boundary.segment());
        replaced.into_iter().try_for_each(|number| file::remove(&layout.segment(number)))?;

        // No offset lies between the end of a segment and the start of the next, so a roll may have come since.
        let is_shown = |mark: &FrameMark| mark.local.tail.frame_bytes <= visible.tail.frame_bytes;
        marks.drain(..marks.iter().take_while(|mark| is_shown(mark)).count().saturating_sub(1));
        if end.tail.position < visible.tail.position {
            marks = [FrameMark::at(self.applied_index().max(marks[0].index), marks[0].term, visible)].into();
        }
        let (commit, tail) = (marks[0].index, marks[marks.len() - 1]);
        let journal = Journal {
            reads: reads.clone(),
            mending: self.mending.clone(),
            marks: CommitMarks::new(reads.clone(), marks),
            membership,
            ledger: ledger.unwrap_or_default(),
            loss,
            writer: FrameWriter::at(&reads.store, tail.segment())?,
            tail,
            buffer: Vec::new(),
            buffered_marks: Vec::new(),
            staging,
            unnoted_since: None,
            staged_at: Instant::now(),
            _node_lock: node_lock,
        };
        journal.store_manifest(|_| {})?;
        self.mending.has_mended_tail.store(false, Ordering::SeqCst);
        *lock(&self.mending.damaged_tail) = (loss.is_some() && end.tail.position < synced).then_some(end);
        let is_recovering = membership.role == Role::Voter && (membership.is_recovering || loss.is_some());
        let (term, vote, bookmark) = (membership.term, membership.vote, journal.bookmark()?);
        let empty = Restored { term, vote, is_recovering, bookmark, ..Restored::default() };
        let restored = match needs_image {
            true => Restored { least_image_end: commit, ..empty },
            false => Restored { checkpoint: checkpoint.point(), ledger: journal.ledger.clone(), commit, ..empty },
        };
        Ok(Some((journal, restored)))
    }

    /// Fills up with zeros the files that stop short of these positions, for the mender to fill in. Nothing tells how
    /// many frames have followed, so a voter has to recover.
    fn replace_lost_files(&self, membership: &mut Membership, tails: [Tail; 2]) -> Result<()> {
        let ends = tails.map(|tail| tail.position);
        let (store, layout) = (&self.reads.store, self.reads.store.layout());
        let is_short = |end: &&Position| layout.segment(end.segment()).size_bytes() < Some(end.byte() as u64);
        if !ends.iter().any(|end| is_short(&end)) && !store.control.end_is_lost().get() {
            return Ok(());
        }
        if tails.iter().any(|tail| (tail.position.byte() - segment_header::SIZE_BYTES) as u64 > tail.frame_bytes) {
            return Err(Error::corrupt(layout.manifest().path(), "its mark lies beyond all that was ever written"));
        }
        let mut syncing = store.syncer().lock(&Journal::patience())?;
        membership.is_recovering = membership.role == Role::Voter;
        syncing.update_manifest(|manifest| manifest.membership = *membership)?;
        for end in ends.iter().filter(is_short) {
            File::open_or_create(&layout.segment(end.segment()))?.reserve(0..end.byte() as u64)?;
        }
        file::sync_dir(&layout.segments())?;
        syncing.announce_change(ends[1].segment());
        store.control.end_is_lost().set(false);
        Ok(())
    }
}

/// How far the frames are known to have been synced, given where they stop.
fn synced_end(segments: &SegmentSource, manifest: &Manifest, end: Position) -> Result<Position> {
    let Membership { durable, is_cutting, .. } = manifest.membership;
    if is_cutting {
        Ok(durable)
    } else {
        Ok(durable.max(recovery::highest_mark(segments, end, &segments.layout.list_segments()?)?))
    }
}
