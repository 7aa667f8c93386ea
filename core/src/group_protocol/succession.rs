//! Merges the members' progress into the next generation.

use super::parked::Queue;
use super::routing::{Recipient, Router};
use super::stored::{
    Assignee, Awaited, Definition, Ending, Generation, MemberConfig, Progress, Share, Totals, Unfinished,
};
use super::tally::Reckoning;
use super::view::Current;
use super::{Edit, GroupRecords, GroupView, Key, Loss, MemberId, Micros, Next, Routed, Write, encode};
use crate::{Reason, Result};

/// The write that begins the next generation. Members that have not sealed are left out of it, and evicted.
/// `None` if a read has failed that may succeed later.
pub(crate) fn succeed<S: GroupRecords>(view: &GroupView, source: &mut S, now: Micros) -> Option<Write<S::Record>> {
    let (current, definition, floor) = (view.current.as_deref()?, view.definition()?, source.floor());
    let (old, mut reckoning) = (&current.generation, Reckoning::of(view, current));
    let stays = |id| view.members.contains_key(&id) && view.is_sealed(id);
    for (assignee, id) in old.members().enumerate().filter(|&(_, id)| !stays(id)) {
        let (departure, progress) =
            (view.departures.get(&id).copied().unwrap_or(u64::MAX), &mut reckoning.progress[assignee]);
        suspect(progress, &old.assignees[assignee].config, now);
        suspect_unread(progress, &current.router, assignee, departure, source)?;
    }
    reckoning.find_start(current);

    let mut newcomers: Vec<_> = view.members.iter().filter(|(id, _)| current.assignee_of(**id).is_none()).collect();
    newcomers.sort_by_key(|(_, (joined_at, _))| *joined_at);
    let staying = old.assignees.iter().zip(&reckoning.progress).filter(|(assignee, _)| stays(assignee.id));
    let assignees = staying
        .map(|(assignee, progress)| Assignee { is_active: !progress.status.is_stalled, ..assignee.clone() })
        .chain(newcomers.into_iter().map(|(&id, (_, config))| Assignee {
            id,
            config: config.clone(),
            is_active: true,
        }));
    let mut loss = Loss::default();
    reckoning.losses.iter().for_each(|own| loss.add(own.first.unwrap_or(0), own.count));
    let totals = view.totals().plus(Totals { lost: loss.count, ..Totals::default() });
    let mut new = Generation { totals, ..merge_positions(current, &reckoning) };
    let mut inherited = unfinished(old, &reckoning.progress);
    if new.start.offset < floor {
        // Without a tally the turns at the floor are unknown, and with them which later records were taken.
        (loss.first, loss.is_uncounted) = (loss.first.or(Some(new.start.offset)), true);
        let (totals, start) = (Totals { lost: totals.lost, ..Totals::default() }, Generation::starting_at(floor).start);
        (new, inherited) =
            (Generation { start, layers: Vec::new(), epoch: current.version, totals, ..new }, Vec::new());
        new.out_of_turn.extend(source.thinned_to(floor).map(|end| (floor, end)));
    }
    new.is_stopped = view.is_stopped() || (definition.is_ordered && loss.first.is_some());
    new.assignees = assignees.collect();
    let router = Router::new(&new, definition.is_ordered);
    distribute(&mut new, &router, inherited, definition.is_ordered, source)?;

    let mut changes = Vec::new();
    if let Some(selection) = definition.wanted.clone() {
        // What the tally found to be quiet may have records of the new topics.
        if let Some(tally) = view.tally().filter(|tally| tally.position.offset == new.start.offset) {
            new.start.offset = tally.floor.max(floor).min(new.start.offset);
        }
        let mut earlier = definition.earlier.clone();
        earlier.retain(|(until, _)| *until > new.start.offset);
        let until = earlier.last().map_or(new.start.offset, |(until, _)| *until).max(router.layers_end());
        earlier.push((until, definition.selection.clone()));
        // Packing has left no remnants of the added topics' records for this group.
        new.out_of_turn.extend(source.thinned_to(until).map(|end| (until, end)));
        let updated =
            Definition { selection, wanted: None, earlier, created_at: view.identity(), ..(**definition).clone() };
        changes.push((Key::Definition, Edit::Put(encode(&updated))));
    }
    changes.push((Key::Generation, Edit::Put(encode(&new))));
    for id in old.members().filter(|&id| !stays(id)) {
        changes.extend(view.version(Key::Member(id)).map(|_| (Key::Member(id), Edit::Delete(Reason::Expired))));
        changes.extend(view.version(Key::Progress(id)).map(|_| (Key::Progress(id), Edit::Delete(Reason::Deleted))));
    }
    let keys = old.members().map(Key::Progress).chain(view.members().map(Key::Member));
    let expects = view.expecting([Key::Generation, Key::Definition, Key::Tally].into_iter().chain(keys));
    Some(Write { loss, ..Write::new(expects, changes) })
}

/// Counts a delivery for each record that a member which is gone may have delivered without saying so.
fn suspect(Progress { status, unfinished }: &mut Progress, config: &MemberConfig, now: Micros) {
    for record in unfinished.iter_mut().filter(|record| record.ending != Ending::Done) {
        let is_allowed =
            config.announces(record).is_none_or(|batch| batch > 1 && record.offset < status.announced_before);
        if record.is_in_flight
            || (is_allowed && !(status.is_sealed || record.not_before > now || config.gives_up(record)))
        {
            record.attempts = record.attempts.saturating_add(u32::from(!record.is_in_flight));
            record.suspicions = record.suspicions.saturating_add(1);
            record.ending = if record.is_alone { Ending::Fatal } else { Ending::Suspected };
            (record.is_in_flight, record.is_alone) = (false, false);
        }
    }
}

/// The same for the records within its reach. What cannot be read here fails for whoever gets it.
fn suspect_unread(
    progress: &mut Progress,
    router: &Router,
    assignee: usize,
    departure: u64,
    source: &mut impl GroupRecords,
) -> Option<()> {
    let Progress { status, unfinished } = progress;
    while status.reach > 0 {
        let record = match source.next(status.position.offset) {
            Ok(Next::Record(record)) if record.offset() < departure => record,
            Ok(Next::NoneBefore(offset)) => {
                status.position.offset = offset;
                continue;
            }
            Err(error) if error.may_pass() => return None,
            _ => break,
        };
        let offset = record.offset();
        if router.pass(&mut status.position, offset, &record.route()) == Recipient::Assignee(assignee) {
            unfinished.push(Unfinished {
                offset,
                attempts: 1,
                suspicions: 1,
                ending: Ending::Suspected,
                ..Default::default()
            });
            (status.taken_before, status.reach) = (offset + 1, status.reach - 1);
        }
    }
    Some(())
}

/// A generation without assignees that starts where the slowest active member is, and knows what the others have taken.
pub(super) fn merge_positions(current: &Current, Reckoning { progress, start, .. }: &Reckoning) -> Generation {
    let old = &current.generation;
    // Going by an assignee's last record, and not by its position, leaves no layer for those that only looked ahead.
    let shares = current.router.active().iter().map(|&assignee| Share {
        name: old.assignees[assignee].config.name.clone(),
        taken_before: progress[assignee].status.taken_before,
    });

    let mut merged = Generation {
        origin: old.origin,
        turns_from: old.turns_from,
        out_of_turn: old.out_of_turn.iter().copied().filter(|&(_, to)| to > start.offset).collect(),
        epoch: old.epoch,
        ..Generation::starting_at(start.offset)
    };
    let layers = old.layers.iter().cloned().chain([shares.collect()]).zip(start.turns.iter().copied());
    (merged.layers, merged.start.turns) =
        layers.filter(|(layer, _)| layer.iter().any(|share| share.taken_before > start.offset)).unzip();
    merged.start.turns.push(start.turns.last().copied().unwrap_or(0));
    merged
}

/// In log order, each with the member that has it.
pub(super) fn unfinished(generation: &Generation, progress: &[Progress]) -> Vec<(Unfinished, Option<MemberId>)> {
    let unowned = generation.inherited.iter().filter(|(_, assignee)| assignee.is_none());
    let mut all: Vec<_> = unowned.map(|(record, _)| (record.clone(), None)).collect();
    for (id, progress) in generation.members().zip(progress) {
        all.extend(progress.unfinished.iter().map(|record| (record.clone(), Some(id))));
    }
    all.sort_by_key(|(record, _)| record.offset);
    all
}

/// A delivery in flight stays with its member. Everything else is routed anew.
fn distribute(
    new: &mut Generation,
    router: &Router,
    records: Vec<(Unfinished, Option<MemberId>)>,
    is_ordered: bool,
    source: &mut impl GroupRecords,
) -> Option<()> {
    let places: foldhash::HashMap<_, _> = new.members().zip(0..).collect();
    let mut turn = new.start.turns.pop().unwrap_or(0);
    for (record, member) in records {
        let read = unless_passing(source.get(record.offset))?;
        let lane = record.holds.filter(|_| read.is_none() || record.ending == Ending::Done);
        let queue = unless_passing(lane.map_or(Ok(None), |lane| Queue::read(source, new.epoch, lane)))?;
        let route = queue.as_ref().map(|(_, queue)| queue.address.route()).or(read.as_ref().map(Routed::route));
        let route = route.unwrap_or_default();
        let assignee = if record.is_in_flight {
            let holder = member.and_then(|id| places.get(&id).copied());
            if let (Some(holder), Some(lane)) = (holder, route.lane(is_ordered))
                && let Some(waiter) = router.owner_of(&route).filter(|&waiter| waiter != holder)
            {
                new.awaited.push(Awaited { holder, waiter, offset: record.offset, lane });
            }
            holder
        } else {
            match router.assignee_for(&route, &mut turn) {
                Some(assignee) if new.assignees[assignee].id == record.avoids => router.assignee_for(&route, &mut turn),
                assignee => assignee,
            }
        };
        new.inherited.push((record, assignee));
    }
    new.awaited.sort_by_key(|awaited| awaited.holder);
    new.start.turns.push(turn);
    Some(())
}

/// `None` after a failure that may pass. Any other is left to the member that gets the record.
fn unless_passing<T>(read: Result<Option<T>>) -> Option<Option<T>> {
    match read {
        Err(error) if error.may_pass() => None,
        read => Some(read.ok().flatten()),
    }
}
