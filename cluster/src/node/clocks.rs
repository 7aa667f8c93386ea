//! The time that the voters' clocks agree on. The leader stamps and expires by it, so one wrong clock costs nothing.

use std::time::Duration;

use hublog_core::replica::Time;

use super::{Node, World};

/// A clock this close to the majority's is used as it is. The others' readings are late by their way here.
const TOLERANCE_MICROS: u64 = 1_000_000;
/// A clock that is no further than this past the log's latest timestamp is borne out by it.
const RECENT_MICROS: u64 = 600_000_000;
/// Stamps that are ahead keep records for longer, which up to this much is better than the risk of expiring them early.
const MAX_LEAD_MICROS: u64 = 86_400_000_000;

#[derive(Clone, Copy)]
pub(super) struct Agreed {
    time: Time,
    /// When it was that time.
    at: Duration,
    /// It is a sole voter's, which counts for nothing against a second voter's clock.
    is_unopposed: bool,
}

/// Chooses among clocks that disagree, with nothing to go by but the log's latest timestamp.
fn best_fit(clocks: &[u64], latest: u64) -> Option<u64> {
    let nearest = clocks.iter().copied().min_by_key(|clock| clock.abs_diff(latest))?;
    if (latest.saturating_sub(TOLERANCE_MICROS)..=latest.saturating_add(RECENT_MICROS)).contains(&nearest) {
        return Some(nearest);
    }
    clocks.iter().copied().filter(|clock| clock.saturating_sub(nearest) <= MAX_LEAD_MICROS).max()
}

fn advanced(time: Time, by: Duration) -> Time {
    let micros = by.as_micros() as u64;
    Time { now: time.now.saturating_add(micros), trusted: time.trusted.saturating_add(micros) }
}

impl<W: World> Node<W> {
    /// Only voters within reach count. While those are no majority, or do not settle it, the last agreed time runs on.
    pub(super) fn compare_clocks(&mut self) {
        let (own, roster) = (self.world.clock(), &self.ledger.roster);
        // After a restart, the frames that it has yet to apply may show that it is no longer the sole voter.
        if self.agreed.is_none() && roster.voters().eq([self.id()]) {
            let mut unapplied = self.group.window().all().filter(|entry| entry.index > self.ledger.point.index);
            if unapplied.any(|entry| entry.changes_roster()) {
                return;
            }
        }
        let clock_of = |id| {
            if id == self.id() {
                return Some(own);
            }
            let link = self.links.open.get(&self.links.to_voter(id)?)?;
            Some(advanced(link.beat?.clock?, self.now - link.beat_at))
        };
        let mut clocks: Vec<_> = roster.voters().filter_map(clock_of).collect();
        let Some(nth) = clocks.len().checked_sub(roster.voters().count() / 2 + 1) else { return };
        let trusted = clocks.select_nth_unstable_by_key(nth, |time| time.trusted).1.trusted;
        let mut readings: Vec<_> = clocks.iter().map(|time| time.now).collect();
        readings.sort_unstable();
        // If only a minority of the clocks is wrong, the true time is between the first and the last of these.
        let plausible = &readings[nth..readings.len() - nth];
        let (earliest, latest) = (plausible[0], plausible[plausible.len() - 1]);
        let now = match self.agreed.filter(|agreed| !agreed.is_unopposed) {
            _ if latest - earliest <= TOLERANCE_MICROS => Some(earliest),
            Some(Agreed { time, at, .. }) => Some(advanced(time, self.now - at).now.max(earliest)),
            // Only then does it know the log's latest timestamp.
            None if self.is_established() => best_fit(plausible, self.ledger.point.timestamp),
            None => None,
        };
        let is_unopposed = readings.len() == 1;
        self.agreed = now.map(|now| Agreed { time: Time { now, trusted }, at: self.now, is_unopposed });
    }

    /// `None` until a majority has been heard.
    pub fn agreed_time(&self) -> Option<Time> {
        let Agreed { time, at, .. } = self.agreed?;
        let (own, agreed) = (self.world.clock(), advanced(time, self.now - at));
        let choose = |own: u64, agreed| if own.abs_diff(agreed) <= TOLERANCE_MICROS { own } else { agreed };
        let now = choose(own.now, agreed.now);
        Some(Time { now, trusted: choose(own.trusted, agreed.trusted).min(now) })
    }
}
