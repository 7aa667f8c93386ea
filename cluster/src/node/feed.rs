//! Answers other replicas' pulls: from memory if it can, else from the segments, else with an image.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use hublog_core::replica::Point;

use super::window::weight_bytes;
use super::{Fetched, MAX_PULL_BYTES, Node, Read, World};
use crate::ledger::Entry;
use crate::net::LinkId;
use crate::protocol::Message;

/// In election timeouts: after so long with nothing new, an edge is told so, and asks again.
const MAX_WAIT: u32 = 5;

#[derive(Clone, Copy)]
enum FeedStep {
    Waiting { after: Point, since: Duration },
    ReadingFrames,
    Sending { end: Point, sent_bytes: u64, staged_bytes: u64 },
}

struct Feed {
    token: u64,
    bookmark: Bytes,
    step: FeedStep,
    /// Only one read is under way for a link, so a puller cannot pile them up.
    is_reading: bool,
}

/// Each link's pull.
#[derive(Default)]
pub(super) struct Feeds(BTreeMap<LinkId, Feed>);

impl<W: World> Node<W> {
    pub(super) fn take_pull(&mut self, link: LinkId, token: u64, after: Point, bookmark: Bytes) {
        let old = self.feeds.0.get(&link).map(|old| (old.step, old.is_reading));
        if let Some((FeedStep::Sending { .. }, _)) = old {
            self.world.read(link, Read::Forget);
        }
        let (step, is_reading) = (FeedStep::Waiting { after, since: self.now }, matches!(old, Some((_, true))));
        self.feeds.0.insert(link, Feed { token, bookmark, step, is_reading });
    }

    pub(super) fn take_next_piece(&mut self, link: LinkId, token: u64, written_bytes: u64) {
        if let Some(Feed { step: FeedStep::Sending { staged_bytes, .. }, .. }) =
            self.feeds.0.get_mut(&link).filter(|feed| feed.token == token)
        {
            *staged_bytes = written_bytes.max(*staged_bytes);
        }
    }

    fn read_for(&mut self, link: LinkId, step: FeedStep, job: Read) {
        self.feeds.0.entry(link).and_modify(|feed| (feed.step, feed.is_reading) = (step, true));
        self.world.read(link, job);
    }

    pub(super) fn stop_feeding(&mut self, link: LinkId) {
        self.feeds.0.remove(&link);
        self.world.read(link, Read::Forget);
    }

    pub(super) fn drive_feeds(&mut self) {
        let (applied, longest) = (self.ledger.point.index, MAX_WAIT * self.settings.election_timeout);
        let window_bytes = self.settings.window_bytes.end as u64 / 4;
        let is_due = |link: LinkId, step| match step {
            FeedStep::Waiting { after, since } if !self.is_frozen() => {
                let is_voter = self.links.open.get(&link).is_some_and(|link| link.voter().is_some());
                let is_due = after.index < applied || is_voter || self.now - since > longest;
                // This node may have passed the puller since its last beat. The next one ends the link.
                is_due
                    && !self.links.beat_on(link).and_then(|it| it.claim).is_some_and(|it| self.is_contradicted_by(it))
            }
            FeedStep::Sending { sent_bytes, staged_bytes, .. } => {
                sent_bytes.saturating_sub(staged_bytes) <= window_bytes
            }
            _ => false,
        };
        let due = self
            .feeds
            .0
            .iter()
            .filter(|&(&link, it)| !it.is_reading && is_due(link, it.step) && !self.is_congested(link));
        for (link, step) in due.map(|(&link, feed)| (link, feed.step)).collect::<Vec<_>>() {
            let FeedStep::Waiting { after, .. } = step else {
                self.read_for(link, step, Read::NextPiece);
                continue;
            };
            if after.index >= applied {
                self.send_frames(link, Vec::new(), applied > 0);
            } else if after.index == 0 {
                self.begin_image(link);
            } else if let Some(entries) = self.applied_after(after.index) {
                let is_at_end = entries.last().is_some_and(|last| last.index == applied);
                self.send_frames(link, entries, is_at_end);
            } else {
                self.read_for(link, FeedStep::ReadingFrames, Read::Frames { after });
            }
        }
    }

    fn applied_after(&self, index: u64) -> Option<Vec<Entry>> {
        let mut size_bytes = 0;
        let fitting = self.group.window().after(index)?.take_while(|entry| {
            let has_room = size_bytes <= MAX_PULL_BYTES;
            size_bytes += weight_bytes(entry);
            entry.index <= self.ledger.point.index
                && has_room
                && (entry.index == index + 1 || size_bytes <= 2 * MAX_PULL_BYTES)
        });
        Some(fitting.cloned().collect())
    }

    fn begin_image(&mut self, link: LinkId) {
        let bookmark = self.feeds.0.get(&link).map(|feed| feed.bookmark.clone()).unwrap_or_default();
        let step = FeedStep::Sending { end: self.ledger.point, sent_bytes: 0, staged_bytes: 0 };
        self.read_for(link, step, Read::Image { ledger: self.ledger.encode(), bookmark });
    }

    /// That ends the pull.
    fn send_frames(&mut self, link: LinkId, entries: Vec<Entry>, is_at_end: bool) {
        if let Some(Feed { token, .. }) = self.feeds.0.remove(&link) {
            self.world.send(link, Message::Frames { token, term: self.group.term(), is_at_end, entries });
        }
    }

    pub(super) fn found(&mut self, link: LinkId, found: Fetched) {
        let is_frozen = self.is_frozen();
        let Some(feed) = self.feeds.0.get_mut(&link) else { return };
        feed.is_reading = false;
        match (found, &mut feed.step) {
            // It was for an earlier pull.
            (_, FeedStep::Waiting { .. }) => {}
            // The log on the disk may already be another than the one that this node knows.
            _ if is_frozen => self.send_frames(link, Vec::new(), false),
            (Fetched::Frames(entries), _) if entries.is_empty() => self.begin_image(link),
            (Fetched::Frames(entries), _) => self.send_frames(link, entries, false),
            (Fetched::Piece { bytes, is_last }, FeedStep::Sending { end, sent_bytes, .. }) => {
                let (token, term, end, at) = (feed.token, self.group.term(), *end, *sent_bytes);
                *sent_bytes += bytes.len() as u64;
                self.world.send(link, Message::Piece { token, term, end, at, is_last, bytes });
                if is_last {
                    self.feeds.0.remove(&link);
                }
            }
            _ => self.send_frames(link, Vec::new(), false),
        }
    }
}
