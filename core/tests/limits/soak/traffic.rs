//! Rounds of a hub's life. Every name is new, and all that a round adds is ended by it, by expiry or by retention.

use std::collections::BTreeSet;
use std::time::Duration;

use hublog_core::{
    Conditions, Entry, ErrorKind, Log, Member, MemberInfo, Message, Options, Put, Query, Subscription, Topic, Watch,
    faults,
};

use super::archive::Archive;
use super::tenant::{Tenant, Told};
use crate::fixture::{LONG, directory, eventually, kind};
use crate::groups::{next, patient};

pub const RECORDS_PER_ROUND: u64 = 100;
const YEAR_MICROS: i64 = 365 * 86_400_000_000;

/// What stays for the whole soak.
pub struct Hub {
    pub log: Log,
    pub archive: Option<Archive>,
    subscription: Subscription,
    keys: Watch<Entry>,
    topics: Watch<Topic>,
    members: Watch<MemberInfo>,
    member: Member,
    told: Told,
}

fn drain<T>(watch: &mut Watch<T>) {
    while watch.try_next().unwrap().is_some() {}
}

impl Hub {
    pub fn new(log: Log, archive: Option<Archive>) -> Self {
        Self {
            subscription: log.subscribe(Query::new().prefix("rooms/")).unwrap(),
            keys: log.state().watch("", None).unwrap(),
            topics: log.watch_topics("", None).unwrap(),
            members: log.watch_members(None).unwrap(),
            member: log.join("resident", patient(Query::new().prefix("rooms/"))).unwrap(),
            told: Told::default(),
            log,
            archive,
        }
    }

    pub fn round(&mut self, round: u64) {
        // Nothing in these rounds needs the history.
        self.archive.iter().for_each(|archive| archive.set_down(round % 12 == 10));
        // Every fourth round comes through a handle of its own, with members that pass through.
        let has_visitor = round.is_multiple_of(4);
        let log = if has_visitor { Options::new().open(self.log.path()).unwrap() } else { self.log.clone() };
        let (room, group) = (format!("rooms/{round}/"), format!("group {round}"));
        let join = |group: &str, prefix: &str| log.join(group, patient(Query::new().prefix(prefix))).unwrap();
        let guests = has_visitor.then(|| (join("resident", "rooms/"), join(&group, &room)));
        let mut listener = log.subscribe(Query::new().prefix(&room)).unwrap();
        let mut watch = log.state().watch(&room, None).unwrap();

        // Now and then the clock is wrong for a round, and then sets itself right.
        faults::shift_clock([YEAR_MICROS, -YEAR_MICROS, 0, 0, 0, 0, 0][round as usize % 7]);
        let mut offsets = publish(&log, &room);
        if round.is_multiple_of(3) {
            self.tend(&log);
        }
        change_state(&log, &room, has_visitor);
        for subscription in [&mut listener, &mut self.subscription] {
            assert!(offsets.iter().all(|&at| subscription.next_timeout(LONG).unwrap().unwrap().offset() == at));
        }
        drain(&mut watch);
        if let Some((second, own)) = guests {
            next(&own).nack(Duration::ZERO).unwrap();
            second.close().and(own.close()).unwrap();
            assert!(log.delete_group(&group).unwrap());
        }
        while !offsets.is_empty() {
            let delivery = next(&self.member);
            offsets.remove(&delivery.record().offset());
            delivery.ack().unwrap();
        }
        self.member.flush().unwrap();
        faults::shift_clock(0);
        self.archive.iter().for_each(|archive| archive.set_down(false));
        match round % 40 {
            19 => drop(self.log.compact().unwrap()),
            39 => self.restore_and_remove(),
            _ => {}
        }
        self.catch_up();
    }

    fn tend(&mut self, log: &Log) {
        let tenant = Tenant::of(log, "t");
        if let Some(erased) = tenant.forget().unwrap() {
            self.told.erased = erased;
            tenant.assert_kept(self.told, true).unwrap();
        }
        self.told.steps = tenant.step(Duration::from_millis(10)).unwrap();
    }

    /// A backup has all that the tenant was told. Its handle holds nothing once it has lost its directory.
    fn restore_and_remove(&self) {
        let copy = directory();
        self.log.backup(&copy, |_| {}).unwrap();
        let later = self.log.append("later", "").and_then(|offset| self.log.cursor_after(offset)).unwrap();
        let log = Options::new().open(&copy).unwrap();
        Tenant::of(&log, "t").assert_kept(self.told, true).unwrap();
        log.append("instead", "").unwrap();
        assert_eq!(kind(log.read(Query::new().after(later))), ErrorKind::Diverged);
        eventually("the directory is removed", || std::fs::remove_dir_all(&copy).is_ok());
        assert_eq!(kind(log.close()), ErrorKind::Io);
    }

    pub fn assert_nothing_waits(&self) {
        let census = || Tenant::of(&self.log, "t").assert_kept(self.told, true).unwrap();
        eventually("every scheduled message is appended", || census().waiting == 0);
        eprintln!("{} steps of the tenant, and {} erasures", census().steps, self.told.erased);
    }

    pub fn catch_up(&mut self) {
        drain(&mut self.keys);
        drain(&mut self.topics);
        drain(&mut self.members);
    }
}

fn publish(log: &Log, room: &str) -> BTreeSet<u64> {
    let append = |number: u64| {
        let name = format!("{room}{number}");
        let message = Message::new(&name, &[7; 100]).id(&*name).key(&*name);
        let offset = log.append_with(&message, Conditions::new().unique(number.is_multiple_of(10))).unwrap();
        assert!(!number.is_multiple_of(25) || log.latest(&name).unwrap().unwrap().offset() == offset);
        offset
    };
    (0..RECORDS_PER_ROUND).map(append).collect()
}

fn change_state(log: &Log, room: &str, is_visitor: bool) {
    let (state, key) = (log.state(), |name: &str| format!("{room}{name}"));
    for number in 0..10 {
        state.put_with(&Put::new(&key(&number.to_string()), &[7; 50]).ttl(Duration::from_millis(20))).unwrap();
    }
    state.put("last room", room).unwrap();
    state.put_with(&Put::new(&key("present"), "").ephemeral(true)).unwrap();
    if !is_visitor {
        state.pop(&key("present")).unwrap().unwrap();
    }
    log.create_topic(&key("declared"), &[("owner", room)]).unwrap();
    log.snapshots().save(room, [7; 500], log.cursor().unwrap(), true).unwrap();
    assert!(log.delete_topic(&key("declared")).unwrap() && log.snapshots().delete(room).unwrap());
}
