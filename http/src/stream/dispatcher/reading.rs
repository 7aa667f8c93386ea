//! How clients come to be owed records: by a pass if they are live, and by a replay if they are behind.

use std::sync::Arc;

use hublog::internal::without_archive;
use hublog::{Cursor, ErrorKind, Result, Start};

use super::{Dispatcher, Found};
use crate::response::is_transient;
use crate::stream::client::Phase;
use crate::stream::delivery::Delivery;
use crate::stream::replay::Stretch;
use crate::stream::tail::Tail;
use crate::stream::{ClientId, Ending, Wire};

/// How many replays may be read, or read and not yet written, at a time.
const MAX_REPLAYS: usize = 16;
/// Records this close to the tail are in memory and indexed, so the loop can read them, unless they are archived.
const MAX_NEAR_OFFSETS: u64 = 4096;
/// For a driver that gathers. It has to be well below what a client may be owed.
const PASSES_PER_ROUND: usize = 4;
const MIN_CLIENTS_FOR_SHORT_PASSES: usize = 256;

impl Dispatcher {
    pub(super) fn tail_cursor(&mut self) -> Result<Cursor> {
        let tail = self.tail.take().map_or_else(|| Tail::new(self.driver.log(), self.options.limits.max_stale), Ok)?;
        Ok(self.tail.insert(tail).cursor)
    }

    /// Makes a pass if the last is over. True if there may be records that no signal will tell of.
    pub(super) fn follow_tail(&mut self) -> bool {
        if self.schedule.left_in_pass > 0 {
            return true;
        }
        let Some((from, is_new)) = self.tail.as_ref().map(|tail| (tail.cursor, tail.is_new)) else { return false };
        let (passed, needs_archive) = without_archive(|| self.make_pass());
        let error = match passed {
            Ok(has_more) => return has_more,
            Err(error) if error.kind() == ErrorKind::Closed => {
                self.end_all();
                return false;
            }
            Err(error) => error,
        };
        self.tail = None;
        // What fails a new tail would fail the next one too, without end.
        let is_lasting = !needs_archive && (is_transient(&error) || (is_new && error.kind() != ErrorKind::Trimmed));
        let live = self.clients.iter().filter(|(_, client)| client.phase == Phase::Live);
        for id in live.map(|(id, _)| *id).collect::<Vec<_>>() {
            match self.clients.get_mut(&id).filter(|client| !is_lasting || !client.owed.is_empty()) {
                // It is sent what it is owed, reads on by itself, and meets the error if it concerns it.
                Some(client) => {
                    client.skip_to(from);
                    client.phase = Phase::Behind;
                    self.schedule.add(id, client);
                }
                None => self.fail(id, error.clone()),
            }
        }
        false
    }

    fn make_pass(&mut self) -> Result<bool> {
        let Some(tail) = &mut self.tail else { return Ok(false) };
        let deletions_end = self.driver.log().deletions_end()?;
        let pass = tail.pass(self.driver.log(), &self.routes, &self.waker)?;
        let (mut takers, mut deleted) = (Vec::new(), Vec::new());
        if self.has_durable_clients && self.driver.log().deletions_end()? > pass.from.offset() {
            deleted = self.clients_of_deleted(pass.from.offset()..pass.to.offset());
        }
        for (id, hits) in pass.clients() {
            let Some(client) = self.clients.get_mut(&id).filter(|client| client.phase == Phase::Live) else { continue };
            client.skip_to(pass.from);
            if client.has_room() && !pass.overflows(&hits) {
                // A client that has just joined can be ahead of the tail.
                takers.push(((hits, client.terms.wire, client.reach().max(pass.from)), id));
            } else {
                client.phase = Phase::Behind;
                self.schedule.add(id, client);
            }
        }
        takers.sort_unstable();
        let groups = takers.chunk_by(|a, b| a.0 == b.0).map(|group| (group, pass.select(&group[0].0.0, group[0].0.2)));
        let groups: Vec<_> = groups.filter(|(_, indexes)| !indexes.is_empty()).collect();

        // Finding all slots at once has the driver transform the records in their order.
        let has_slots = |group: &[((_, Wire, _), _)]| !matches!(group[0].0.1, Wire::Durable(_));
        let with_slots = groups.iter().filter(|(group, _)| has_slots(group));
        let mut taken: Vec<_> = with_slots.flat_map(|(_, indexes)| indexes).copied().collect();
        taken.sort();
        taken.dedup();
        let slots = self.renderer.slots(taken.iter().map(|&index| &pass.records[index]), &mut self.outputs);
        for (group, indexes) in groups {
            let records = indexes.iter().map(|&index| pass.records[index].clone()).collect();
            let delivery = Arc::new(Delivery::new(pass.from, pass.to, records, deletions_end, &self.budget));
            let slot = |index| slots[taken.partition_point(|earlier| earlier < index)].clone();
            if has_slots(group) {
                _ = delivery.slots.set(indexes.iter().map(slot).collect());
            }
            for (_, id) in group {
                if let Some(client) = self.clients.get_mut(id) {
                    client.owe(delivery.clone());
                    self.schedule.add(*id, client);
                }
            }
        }
        let (offsets, has_more) = (pass.from.offset()..pass.to.offset(), pass.has_more);
        deleted.into_iter().for_each(|id| self.end(id, Ending::Expired));
        self.note_ends(offsets);
        let waiting = self.schedule.live.len();
        let is_shared = self.options.gathers && waiting >= MIN_CLIENTS_FOR_SHORT_PASSES;
        self.schedule.left_in_pass = if is_shared { waiting / PASSES_PER_ROUND } else { waiting };
        Ok(has_more)
    }

    pub(super) fn can_start_read(&self) -> bool {
        // Those that wait for the archive must not keep out the ones that need only this disk.
        let reading = || self.schedule.reading.len().saturating_sub(self.driver.archive_waits());
        !self.schedule.readers.is_empty() && reading() + self.schedule.replays.len() < MAX_REPLAYS
    }

    pub(super) fn start_reads(&mut self) {
        while self.can_start_read()
            && let Some(id) = self.schedule.readers.pop_front()
        {
            self.start_read(id).unwrap_or_else(|error| self.fail(id, error));
        }
    }

    fn start_read(&mut self, id: ClientId) -> Result<()> {
        if !self.clients.contains_key(&id) {
            return Ok(());
        }
        let tail = self.tail_cursor()?;
        let Some(client) = self.clients.get_mut(&id) else { return Ok(()) };
        let (selection, wire, from) = (client.terms.selection.clone(), client.terms.wire, client.position);
        if !client.is_cut() && from >= tail {
            return self.take_replay(id, Stretch::empty(from, true));
        }
        client.pace_reads(tail);
        let (max_bytes, bookmark) = (self.budget.read_bytes(client.read_pieces), client.bookmarks.reader_for(from));
        self.driver.run(id, move |log| {
            Stretch::read_past_gaps(&log.as_it_stands(), &selection, wire, Start::After(from), bookmark, max_bytes)
                .map(Found::Stretch)
        })?;
        self.schedule.reading.insert(id);
        Ok(())
    }

    pub(super) fn take_replay(&mut self, id: ClientId, mut stretch: Stretch) -> Result<()> {
        if !self.clients.contains_key(&id) {
            return Ok(());
        }
        let tail = self.tail_cursor()?;
        let Some(client) = self.clients.get_mut(&id) else { return Ok(()) };
        if client.is_cut() && stretch.records.is_empty() {
            self.end(id, Ending::Stalled);
            return Ok(());
        }
        // In a busy log the tail moves on during every read, so the last step has to be taken here.
        if stretch.is_at_end && (1..=MAX_NEAR_OFFSETS).contains(&tail.offset().saturating_sub(stretch.to.offset())) {
            let (log, start) = (self.driver.log().as_it_stands(), Start::After(stretch.to));
            let max_bytes = self.budget.read_bytes(client.read_pieces);
            if let (Ok(rest), _) = without_archive(|| Stretch::read(&log, &client.terms.selection, start, max_bytes)) {
                stretch.records.extend(rest.records);
                (stretch.to, stretch.is_at_end) = (rest.to, rest.is_at_end);
            }
        }
        if let Some(name) = stretch.gap {
            client.terms.wire.write_notice(&mut client.notices, name, stretch.from);
            client.position = stretch.from;
        }
        client.bookmarks = std::mem::take(&mut stretch.bookmarks);
        let is_back = stretch.is_at_end && stretch.to >= tail;
        if stretch.records.is_empty() {
            if let (Wire::Durable(wire), true) = (client.terms.wire, stretch.is_at_end) {
                wire.write_up_to_date(&mut client.notices, client.position);
            }
            client.skip_to(stretch.to);
        } else {
            client.owe(Arc::new(Delivery::of_replay(stretch, &self.budget)));
        }
        if is_back {
            client.go_live(self.driver.log().ends_bound()? > 0);
        } else {
            client.phase = Phase::Behind;
        }
        self.schedule.add(id, client);
        Ok(())
    }
}
