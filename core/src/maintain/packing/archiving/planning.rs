//! Decides what becomes of one of this node's segments under a catalog.
//!
//! Nodes seal their segments at different offsets. A file answers from its own start to that of the next file, and a packed
//! one may have more. So a segment becomes the stub of the object that begins in it, in one switch, and the stub before
//! it takes up the rest. Where two objects begin in one segment there are too few numbers, and the uploader joins them.

use super::stock::Held;
use crate::format::archive::{Entry, Wish};
use crate::read::Archiving;
use crate::store::View;

pub(super) enum Step<'a> {
    Stay,
    /// For the segment before it, or the next turn.
    Wait,
    Ask(Vec<Wish>),
    /// The file before it has all of its records.
    Remove,
    Stub(&'a Entry),
    /// It cannot begin where its first object does, so it stays here, and reaches to where the last one ends.
    Bridge,
}

/// `previous` is the segment with users' records before it.
pub(super) fn plan<'a>(now: &'a Archiving, view: &View, previous: Option<&Held>, held: &Held) -> Step<'a> {
    let (users, entries) = (held.users(), now.catalog.holding(held.users()));
    // Without any, it has yet to be uploaded, or retention is about to delete it.
    let (Some(first), Some(last)) = (entries.first(), entries.last().filter(|last| last.end.users >= users.end)) else {
        return Step::Stay;
    };
    if entries.len() == 1 && held.is_stub_of(&now.archive, first) {
        return Step::Stay;
    }
    let fits = may_begin_with(first, view, previous, held);
    if !fits && held.object.is_none() {
        if held.reach >= Some(last.end.users) {
            return Step::Stay;
        }
        if previous.is_some_and(|previous| previous.is_waiting) {
            return Step::Wait;
        }
    }
    // The objects must not bring back a record whose deletion this node has forgotten.
    let unswept = entries.iter().filter(|entry| entry.swept_to < held.deleted_to);
    let mut wishes: Vec<_> =
        unswept.map(|it| Wish { offsets: it.offsets(), swept_to: held.deleted_to, damaged: 0 }).collect();
    let beginning = &entries[usize::from(first.start.users < users.start)..];
    if let ([second, _, ..], true) = (beginning, fits) {
        wishes.insert(0, Wish { offsets: second.start.offset..last.end.offset, swept_to: 0, damaged: 0 });
    }
    match beginning {
        _ if !wishes.is_empty() => Step::Ask(wishes),
        _ if !fits => Step::Bridge,
        [entry, ..] => Step::Stub(entry),
        [] => Step::Remove,
    }
}

/// Whether a segment's start can move to that of its first object, or to its end if that began in an earlier segment.
fn may_begin_with(first: &Entry, view: &View, previous: Option<&Held>, held: &Held) -> bool {
    let start = held.bounds.start;
    match previous {
        _ if first.start.offset == start.offset => true,
        _ if first.start.users > start.users => false,
        // What the earlier file has past its share may be of an older object, with records that were deleted since.
        Some(previous) if first.start.users < start.users => {
            previous.reach >= Some(first.end.users) && previous.swept_to >= held.deleted_to.min(first.swept_to)
        }
        Some(previous) => previous.reach.is_some(),
        None => {
            let has_room = held.bounds.number() > view.boundary.segment() && first.start.offset >= view.boundary.offset;
            first.start.users == start.users && has_room
        }
    }
}
