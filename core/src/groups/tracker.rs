//! Follows a group's keys once for all of its members on a handle, and has those looked at whom a change concerns.
//!
//! A member takes these locks while it holds its own. Nothing here takes a member's.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, RwLock, RwLockReadGuard};
use std::task::{Poll, Wake, Waker};

use super::alarm::Alarm;
use super::records::FollowedRecords;
use crate::group_protocol::{Concerned, GroupView, Lookout, MemberId, Micros, Scout};
use crate::read::group_keys::{GroupSnapshot, apply, view_filter};
use crate::read::{Audience, ReadView};
use crate::sys::threads::{lock, read, write};
use crate::{Error, ErrorKind, Log, Result, Subscription};

/// With fewer members, waking all for each record costs less than a scout's thread in between.
const MIN_MEMBERS_FOR_SCOUT: usize = 9;
/// While a scout wakes only the recipients, the others still have to move their positions on.
const WAKE_ALL_WITHIN: Micros = 500_000;

/// The members' alarms. The first is the *deputy*, whose turns at the supervisor do the tracker's work.
#[derive(Default)]
pub(super) struct Roll {
    alarms: Mutex<BTreeMap<MemberId, Arc<Alarm>>>,
    /// The scout is at the end, and says who has new records.
    pub is_scouted: AtomicBool,
}

impl Roll {
    fn call_deputy(&self, time: Micros) {
        let deputy = lock(&self.alarms).values().next().cloned();
        deputy.into_iter().for_each(|deputy| deputy.set(time));
    }

    fn of(&self, concerned: &Concerned) -> Vec<Arc<Alarm>> {
        let alarms = lock(&self.alarms);
        match concerned.is_everybody {
            true => alarms.values().cloned().collect(),
            false => concerned.members.iter().filter_map(|id| alarms.get(id).cloned()).collect(),
        }
    }
}

impl Wake for Roll {
    fn wake(self: Arc<Self>) {
        self.call_deputy(0);
    }
}

struct Feed {
    changes: Subscription,
    /// Why the view cannot be trusted any more.
    damage: Option<Error>,
}

#[derive(Default)]
struct Duties {
    lookout: Lookout,
    scout: Option<(Scout, FollowedRecords)>,
    wake_all_at: Option<Micros>,
}

pub(super) struct Tracker {
    group: String,
    pub roll: Arc<Roll>,
    feed: Mutex<Feed>,
    view: RwLock<GroupView>,
    /// Counts the changes of the view.
    revision: AtomicU64,
    /// The end of the log's changes of keys when it last looked.
    seen_to: AtomicU64,
    duties: Mutex<Duties>,
}

impl Tracker {
    pub fn new(log: &Log, group: &str) -> Result<Self> {
        let (reads, filter) = (log.reads()?, Some(view_filter(group).into()));
        let GroupSnapshot { view, as_of } = GroupSnapshot::take(reads, group)?;
        let changes = Subscription::at(log, filter, Audience::Keys, as_of, &reads.visible().tail)?;
        Ok(Self {
            group: group.to_owned(),
            roll: Arc::default(),
            feed: Mutex::new(Feed { changes, damage: None }),
            view: RwLock::new(view),
            revision: 1.into(),
            seen_to: u64::MAX.into(),
            duties: Mutex::default(),
        })
    }

    pub fn add(&self, alarm: &Arc<Alarm>) {
        lock(&self.roll.alarms).insert(alarm.id, alarm.clone());
    }

    pub fn remove(&self, id: MemberId, now: Micros) {
        lock(&self.roll.alarms).remove(&id);
        lock(&self.duties).lookout.note_change(now);
        self.roll.call_deputy(0);
    }

    pub fn view(&self) -> RwLockReadGuard<'_, GroupView> {
        read(&self.view)
    }

    #[inline]
    pub fn revision(&self) -> u64 {
        self.revision.load(Ordering::Acquire)
    }

    pub fn is_damaged(&self) -> bool {
        lock(&self.feed).damage.is_some()
    }

    /// Whether any key of the log has changed since the last update. It costs next to nothing.
    #[inline]
    pub fn may_be_behind(&self, reads: &ReadView) -> bool {
        self.seen_to.load(Ordering::Acquire) != reads.visible().tail.keyed_end
    }

    /// After a failure to read, the view stays where it was and can be updated again.
    pub fn update(&self, reads: &ReadView, now: Micros) -> Result<()> {
        let (mut feed, mut concerned) = (lock(&self.feed), Concerned::default());
        feed.damage.clone().map_or(Ok(()), Err)?;
        let (keyed_end, waker, mut locked) = (reads.visible().tail.keyed_end, Waker::from(self.roll.clone()), None);
        let mut result = Ok(());
        while result.is_ok()
            && let Poll::Ready(change) = feed.changes.poll_next(&waker)
        {
            let view = locked.get_or_insert_with(|| write(&self.view));
            result = match change {
                Err(error) if error.kind() == ErrorKind::Trimmed => {
                    GroupSnapshot::take(reads, &self.group).and_then(|snapshot| {
                        (**view, concerned.is_everybody) = (snapshot.view, true);
                        feed.changes.restart_at(snapshot.as_of)
                    })
                }
                change => change.and_then(|record| apply(view, record.offset(), record.bytes(), &mut concerned)),
            };
        }
        let has_changed = locked.take().is_some();
        self.revision.fetch_add(has_changed.into(), Ordering::Release);
        feed.damage = result.clone().err().filter(|error| error.kind() != ErrorKind::Io);
        self.seen_to.store(if result.is_ok() { keyed_end } else { u64::MAX }, Ordering::Release);
        concerned.is_everybody |= feed.damage.is_some();
        drop(feed);
        if has_changed {
            self.roll.of(&concerned).iter().for_each(|alarm| alarm.set(now));
            self.tell_lookout(|lookout| lookout.note_change(now));
        }
        result
    }

    fn tell_lookout(&self, tell: impl FnOnce(&mut Lookout)) {
        let mut duties = lock(&self.duties);
        tell(&mut duties.lookout);
        let check_at = duties.lookout.check_at();
        drop(duties);
        self.roll.call_deputy(check_at);
    }

    pub fn note_seen(&self, seen_to: (u64, u64), now: Micros) {
        self.tell_lookout(|lookout| lookout.note_seen(seen_to, now));
    }

    /// If this member is the deputy, does what is due. Returns the members that have new records.
    pub fn do_duties(&self, log: &Log, id: MemberId, now: Micros) -> Vec<Arc<Alarm>> {
        let alarms = lock(&self.roll.alarms);
        let Some((deputy, members)) =
            alarms.values().next().filter(|it| it.id == id).map(|it| (it.clone(), alarms.len()))
        else {
            return Vec::new();
        };
        drop(alarms);
        let (view, mut duties, mut found) = (self.view(), lock(&self.duties), Concerned::default());
        if duties.lookout.check(&view, |id| lock(&self.roll.alarms).contains_key(&id), now) {
            self.roll
                .of(&Concerned { is_everybody: true, ..Concerned::default() })
                .iter()
                .for_each(|alarm| alarm.set(now));
        }
        let advanced = match members >= MIN_MEMBERS_FOR_SCOUT {
            true => self.scout(log, &view, &mut duties.scout, &mut found).ok(),
            false => duties.scout.take().and(None),
        };
        // Nobody was woken for what came while it was set.
        found.is_everybody |=
            self.roll.is_scouted.swap(advanced == Some(true), Ordering::SeqCst) && advanced != Some(true);
        found.is_everybody |= duties.wake_all_at.is_some_and(|time| now >= time);
        let has_passed = !found.members.is_empty();
        duties.wake_all_at =
            duties.wake_all_at.or(has_passed.then_some(now + WAKE_ALL_WITHIN)).filter(|_| !found.is_everybody);
        let due = [duties.wake_all_at, (advanced == Some(false)).then_some(now)];
        deputy.set(due.into_iter().flatten().fold(duties.lookout.check_at(), Micros::min));
        self.roll.of(&found)
    }

    fn scout(
        &self,
        log: &Log,
        view: &GroupView,
        scout: &mut Option<(Scout, FollowedRecords)>,
        found: &mut Concerned,
    ) -> Result<bool> {
        let definition = view.definition().ok_or_else(|| Error::closed("group"))?;
        let (scout, source) = match scout {
            Some(scout) => scout,
            None => scout.insert((
                Scout::default(),
                FollowedRecords::new(log, &self.group, definition, self.roll.clone().into(), self.roll.clone().into())?,
            )),
        };
        source.follow(&self.group, Some(definition))?;
        scout.advance(view, source, found)
    }
}
