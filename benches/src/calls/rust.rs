//! The calls through the Rust crate, in the harness's own process.

use std::hint::black_box;
use std::ops::{ControlFlow, Range};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};
use hublog::{
    Batch, ChangeKind, Conditions, Delete, Delivery, Durability, Entry, Erasure, Expiry, JoinOptions, Keep, Listing,
    Log, Member, Message, Options, Put, Query, Record, RepairMode, RestoreMode, Scope, Start, Subscription, Watch,
    When,
};

use super::catalogue::Hold;
use super::driver::{Driver, Places, Trial, new_name};
use super::logs::HEADERS;
use super::probes::{self, Probe};

const PATIENCE: Option<Duration> = Some(Duration::from_secs(30));
const HOUR: Duration = Duration::from_secs(3600);
const KEEP: Keep = Keep { max_records: Some(100), max_age: None };

/// Takes a probe and a new name, and returns how many items it came back with.
type NamedCall<H> = (&'static str, fn(&mut H, &Probe, &str) -> Result<u64>);

const ON_PLACES: &[NamedCall<Places>] = &[
    ("open", |places, _, _| one(hublog::open(&places.log)?.close())),
    ("open-latest", |places, probe, _| {
        let log = hublog::open(&places.log)?;
        some(log.latest(&probe.topic).and_then(|record| log.close().map(|()| record)))
    }),
    ("create", |places, _, name| one(hublog::open(places.spare.join(name))?.close())),
    ("repair", |places, _, _| one(hublog::repair(&places.log, RepairMode::DryRun, |_| ()))),
    ("reset-clock", |places, _, _| one(hublog::reset_clock(&places.log))),
];

const ON_LOG: &[NamedCall<Held>] = &[
    ("nothing", |_, _, _| Ok(1)),
    ("get", |held, probe, _| some(held.log.get(probe.offset))),
    ("find", |held, probe, _| some(held.log.find(&probe.id))),
    ("find-absent", |held, _, name| some(held.log.find(name))),
    ("latest", |held, probe, _| some(held.log.latest(&probe.topic))),
    ("read-last", |held, probe, _| held.read(Query::new().topic(&probe.topic).last(10), data)),
    ("read-after", |held, probe, _| held.read(after(probe).limit(10), data)),
    ("read-after-id", |held, probe, _| held.read(Query::new().after_id(&probe.id).limit(10), data)),
    ("read-since", |held, probe, _| {
        held.read(Query::new().since(SystemTime::UNIX_EPOCH + Duration::from_micros(probe.micros)).limit(10), data)
    }),
    ("read-prefix", |held, probe, _| held.read(after(probe).prefix("quakes/n").limit(100), data)),
    ("read-reverse", |held, _, _| held.read(Query::new().reverse(true).limit(100), data)),
    ("read-data", |held, probe, _| {
        let (mut reader, mut count) = (held.log.read(thousand(probe))?, 0);
        reader.visit(|record| {
            data(record);
            count += 1;
            ControlFlow::Continue(())
        })?;
        black_box(reader.cursor());
        Ok(count)
    }),
    ("read-fields", |held, probe, _| {
        held.read(thousand(probe), |record| {
            black_box((record.topic(), record.id(), record.headers().last(), record.cursor(), record.timestamp()));
        })
    }),
    ("read-routing", |held, probe, _| {
        held.read(thousand(probe), |record| {
            black_box((record.offset(), record.topics().last(), record.key(), record.to(), record.is_broadcast()));
        })
    }),
    ("page", |held, probe, _| Ok(held.log.page(after(probe), 100)?.records.len() as u64)),
    ("subscribe", |held, probe, _| one(held.log.subscribe(Query::new().topic(&probe.topic)).map(|it| it.close()))),
    ("replay", |held, probe, _| {
        let mut subscription = held.log.subscribe(after(probe))?;
        (0..1000).map(|_| Ok(subscription.next_timeout(PATIENCE)?.inspect(data).is_some() as u64)).sum()
    }),
    ("replay-batches", |held, probe, _| {
        let mut subscription = held.log.subscribe(after(probe))?;
        in_batches(1000, |most| Ok(subscription.next_batch(most, PATIENCE)?.iter().map(data).count()))
    }),
    ("offsets", |held, _, _| one(held.log.first_offset().and(held.log.next_offset()))),
    ("cursor", |held, _, _| one(held.log.cursor())),
    ("cursor-after", |held, probe, _| one(held.log.cursor_after(probe.offset))),
    ("wait-for", |held, probe, _| one(held.log.wait_for(probe.cursor))),
    ("catch-up", |held, _, _| one(held.log.catch_up())),
    ("state-get", |held, probe, _| some(held.log.state().get(&probe.key))),
    ("state-items", |held, _, _| listed(held.log.state().items("settings/")?)),
    ("state-watch", |held, _, _| until_synced(held.log.state().watch("settings/", None)?)),
    ("snapshot-load", |held, _, _| some(held.log.snapshots().load("totals"))),
    ("snapshot-list", |held, _, _| Ok(held.log.snapshots().list()?.len() as u64)),
    ("topics", |held, _, _| listed(held.log.topics("rooms/")?)),
    ("watch-topics", |held, _, _| until_synced(held.log.watch_topics("rooms/", None)?)),
    ("group", |held, _, _| some(held.log.group("billing"))),
    ("groups", |held, _, _| Ok(held.log.groups()?.len() as u64)),
    ("scheduled", |held, _, _| held.log.scheduled("reminders/")?.map(one).sum()),
    ("info", |held, _, _| one(held.log.info())),
    ("settings", |held, _, _| one(held.log.settings())),
    ("metrics", |held, _, _| one(held.log.metrics())),
    ("cluster-status", |held, _, _| some(hublog::cluster::status(&held.log))),
    ("wait-indexed", |held, _, _| one(held.log.wait_indexed())),
    ("apply-retention", |held, _, _| one(held.log.apply_retention())),
    ("verify", |held, _, _| one(held.log.verify(|_| ()))),
    ("backup", |held, _, name| one(held.log.backup(held.places.spare.join(name), |_| ()))),
    ("archive", |held, probe, name| {
        let log = Options::new()
            .archive(Some(&held.places.archive(name)))
            .open(held.places.spare.join(format!("{name}.log")))?;
        one(log.append("jobs", &probe.data).and_then(|_| log.compact()).and_then(|_| log.close()))
    }),
    ("restore", |held, _, name| {
        one(hublog::restore(&held.places.archive(name), held.places.spare.join(name), RestoreMode::Copy, |_| ()))
    }),
    ("append", |held, probe, _| one(held.log.append("jobs", &probe.data))),
    ("append-message", |held, probe, name| one(held.log.append_message(&message(probe, name)))),
    ("append-unique", |held, probe, name| one(held.log.append_with(&message(probe, name), unique()))),
    ("append-duplicate", |held, probe, _| {
        one(held.log.append_with(&Message::new(&probe.topic, &probe.data).id(probe.id.as_str()), unique()))
    }),
    ("append-expect", |held, probe, name| {
        one(held.log.append_with(&Message::new(name, &probe.data), Conditions::new().expect_last(None)))
    }),
    ("append-polled", |Held { log, batch, .. }, probe, _| {
        batch.push(&Message::new("jobs", &probe.data))?;
        one(log.try_commit(batch)?.map_or_else(|| log.commit(batch), Ok))
    }),
    ("batch", |held, probe, name| one(held.log.append_batch(ids(name, 100).iter().map(|id| message(probe, id))))),
    ("batch-unique", |Held { log, batch, .. }, probe, name| {
        ids(name, 100).iter().try_for_each(|id| batch.push_with(&message(probe, id), unique()))?;
        one(log.commit_each(batch))
    }),
    ("batch-mixed", |Held { log, batch, .. }, probe, name| {
        batch.push(&Message::new("jobs", &probe.data))?;
        batch.put(&Put::new(name, &probe.data))?;
        batch.delete(&Delete::new("cart"))?;
        one(log.commit(batch))
    }),
    ("publish", |held, probe, name| one(held.log.publish(&Message::new("jobs", &probe.data).key(name)))),
    ("broadcast", |held, probe, _| one(held.log.broadcast(&Message::new("jobs", &probe.data)))),
    ("state-put", |held, probe, name| one(held.log.state().put(name, &probe.data))),
    ("state-lease", |held, probe, name| {
        one(held.log.state().put_with(&Put::new(name, &probe.data).ttl(HOUR).expect(None)))
    }),
    ("state-pop", |held, _, name| some(held.log.state().pop(name))),
    ("state-delete", |held, _, name| some(held.log.state().delete(name))),
    ("snapshot-save", |held, probe, name| {
        Ok(held.log.snapshots().save(name, &probe.data, probe.cursor, false)?.into())
    }),
    ("snapshot-delete", |held, _, name| Ok(held.log.snapshots().delete(name)?.into())),
    ("create-topic", |held, _, name| Ok(held.log.create_topic(name, HEADERS)?.into())),
    ("synced", |held, probe, name| one(held.log.append_message(&message(probe, name)))),
    ("synced-together", |Held { log, batch, .. }, probe, name| {
        let submit = |id: &String| batch.push(&message(probe, id)).and_then(|()| log.submit(batch));
        let tickets = ids(name, 64).iter().map(submit).collect::<hublog::Result<Vec<_>>>()?;
        tickets.iter().map(|ticket| one(log.wait(ticket))).sum()
    }),
    ("flush", |held, probe, _| one(held.log.append("jobs", &probe.data).and_then(|_| held.log.flush()))),
    ("subscription-idle", |held, _, _| some(held.subscription()?.try_next())),
    ("subscription-position", |held, _, _| {
        black_box(held.subscription()?.cursor());
        one(held.subscription()?.caught_up())
    }),
    ("subscription-next", |held, probe, _| {
        held.log.append("jobs", &probe.data)?;
        some(held.subscription()?.next_timeout(PATIENCE))
    }),
    ("watch-next", |held, probe, _| {
        held.log.state().put("live", &probe.data)?;
        some(held.watch.as_mut().context("no watch is held")?.next_timeout(PATIENCE))
    }),
    ("members", |held, _, _| Ok(held.log.members(None, None)?.len() as u64)),
    ("watch-members", |held, _, _| until_synced(held.log.watch_members(None)?)),
    ("ack", |held, _, _| one(held.delivery()?.ack())),
    ("ack-batches", |held, _, _| {
        in_batches(100, |most| {
            let deliveries = held.member()?.next_batch(most, PATIENCE)?;
            deliveries.iter().try_for_each(|delivery| delivery.ack())?;
            Ok(deliveries.len())
        })
    }),
    ("extend", |held, _, _| {
        let delivery = held.delivery()?;
        one(delivery.extend(None).and_then(|()| delivery.ack()))
    }),
    ("nack", |held, _, _| one(held.delivery()?.nack(Duration::ZERO)).and_then(|_| one(held.delivery()?.ack()))),
    ("release", |held, _, _| one(held.delivery()?.release()).and_then(|_| one(held.delivery()?.ack()))),
    ("member-flush", |held, _, _| one(held.delivery()?.ack()).and_then(|_| one(held.member()?.flush()))),
    ("join", |held, _, name| {
        let member = held.log.join(name, JoinOptions::new(Query::new().topic("jobs")))?;
        member.drain();
        one(member.close())
    }),
    ("seek-group", |held, probe, _| one(held.log.seek_group("billing", Start::Offset(probe.offset)))),
    ("delete-group", |held, _, name| Ok(held.log.delete_group(name)?.into())),
    ("update-group", |held, _, name| one(held.log.update_group(name, Query::new().prefix("rooms/")))),
    ("dead-letter", |held, probe, name| {
        let member = held.log.join(name, JoinOptions::new(Query::new().topic("jobs")).max_deliveries(1))?;
        held.log.append("jobs", &probe.data)?;
        member.next_timeout(PATIENCE)?.context("no delivery came")?.nack(Duration::ZERO)?;
        one(member.close())
    }),
    ("redrive", |held, _, name| Ok(held.log.redrive(name, None)?)),
    ("schedule", |held, probe, name| {
        one(held.log.schedule(&Message::new("jobs", &probe.data), When::After(HOUR), Some(name)))
    }),
    ("unschedule", |held, _, name| Ok(held.log.unschedule(name)?.into())),
    ("delete-topic", |held, _, name| Ok(held.log.delete_topic(name)?.into())),
    ("trim", |held, _, _| one(held.log.trim(held.log.first_offset()? + 1))),
    ("append-end", |held, probe, name| one(held.log.append_last(&Message::new(name, &probe.data), Conditions::new()))),
    ("end-topic", |held, _, name| Ok(held.log.end_topic(name, Some("stopped"))?.into())),
    ("topic-end", |held, _, name| some(held.log.topic_end(name))),
    ("replay-ended", |held, _, name| {
        let mut subscription = held.log.subscribe(Query::new().topic(name).start_at(Start::Earliest))?;
        let records = subscription.by_ref().map(one).sum();
        subscription.ended().context("it has not ended").and(records)
    }),
    ("expire-topic", |held, _, name| one(held.log.expire_topic(name, Expiry::After(HOUR)))),
    ("writer", |held, probe, name| {
        let writer = held.log.writer(name, None)?;
        writer.append(&probe.data)?;
        Ok(writer.end(None)?.into())
    }),
    ("retention-set", |held, _, _| one(held.log.retention().set(&Scope::Prefix("rooms/".into()), KEEP))),
    ("retention-list", |held, _, _| Ok(held.log.retention().list()?.len() as u64)),
    ("retention-delete", |held, _, name| {
        let (rules, scope) = (held.log.retention(), Scope::Topic(name.into()));
        rules.set(&scope, KEEP)?;
        Ok(rules.delete(&scope)?.into())
    }),
    ("erase", |held, _, name| one(held.log.erase(&Erasure::new().topic(name)))),
    ("compact", |held, _, _| one(held.log.compact())),
];

fn one<T>(result: hublog::Result<T>) -> Result<u64> {
    some(result.map(Some))
}

fn some<T>(result: hublog::Result<Option<T>>) -> Result<u64> {
    Ok(black_box(result?).is_some().into())
}

fn data(record: &Record) {
    black_box(record.data());
}

fn after(probe: &Probe) -> Query {
    Query::new().after(probe.cursor)
}

fn thousand(probe: &Probe) -> Query {
    Query::new().start(probe.offset).limit(1000)
}

fn message<'a>(probe: &'a Probe, id: &'a str) -> Message<'a> {
    Message::new("jobs", &probe.data).id(id).headers(HEADERS)
}

fn unique() -> Conditions {
    Conditions::new().unique(true)
}

fn ids(name: &str, count: usize) -> Vec<String> {
    (0..count).map(|index| format!("{name}-{index}")).collect()
}

fn listed<T>(listing: Listing<T>) -> Result<u64> {
    listing.map(one).sum()
}

fn until_synced<T>(watch: Watch<T>) -> Result<u64> {
    watch.take_while(|change| !change.as_ref().is_ok_and(|change| change.kind == ChangeKind::Synced)).map(one).sum()
}

fn in_batches(total: usize, mut take: impl FnMut(usize) -> Result<usize>) -> Result<u64> {
    let mut count = 0;
    while count < total {
        match take(total - count)? {
            0 => break,
            taken => count += taken,
        }
    }
    Ok(count as u64)
}

struct Held {
    subscription: Option<Subscription>,
    watch: Option<Watch<Entry>>,
    member: Option<Member>,
    log: Log,
    batch: Batch,
    places: Places,
}

impl Held {
    fn open(places: &Places, hold: Hold) -> Result<Self> {
        let durability = if hold == Hold::Synced { Durability::Sync } else { Durability::Buffered };
        let log = Options::new().durability(durability).open(&places.log)?;
        let (jobs, follows) = (|| Query::new().topic("jobs"), hold == Hold::Subscription);
        let join = || log.join("workers", JoinOptions::new(jobs()).max_deliveries(None));
        Ok(Self {
            subscription: follows.then(|| log.subscribe(jobs())).transpose()?,
            watch: follows.then(|| log.state().watch("live", Some(log.cursor()?))).transpose()?,
            member: (hold == Hold::Member).then(join).transpose()?,
            log,
            batch: Batch::new(),
            places: places.clone(),
        })
    }

    fn read(&self, query: Query, inspect: impl Fn(&Record)) -> Result<u64> {
        let mut count = 0;
        for record in self.log.read(query)? {
            inspect(&record?);
            count += 1;
        }
        Ok(count)
    }

    fn subscription(&mut self) -> Result<&mut Subscription> {
        self.subscription.as_mut().context("no subscription is held")
    }

    fn member(&self) -> Result<&Member> {
        self.member.as_ref().context("no member is held")
    }

    fn delivery(&self) -> Result<Delivery> {
        self.member()?.next_timeout(PATIENCE)?.context("no delivery came")
    }
}

pub struct InProcess {
    places: Places,
    probes: Vec<Probe>,
    held: Option<Held>,
}

impl InProcess {
    pub fn new(places: Places) -> Result<Self> {
        Ok(Self { probes: probes::load(&places.probes)?, places, held: None })
    }
}

impl Driver for InProcess {
    fn hold(&mut self, hold: Hold) -> Result<()> {
        self.held.take().map(|held| held.log.close()).transpose()?;
        self.held = (hold != Hold::Nothing).then(|| Held::open(&self.places, hold)).transpose()?;
        Ok(())
    }

    fn time(&mut self, call: &str, numbers: Range<u64>) -> Result<Trial> {
        let arguments = Vec::from_iter(numbers.map(|number| (probes::of(&self.probes, number), new_name(number))));
        match &mut self.held {
            Some(held) => repeat(ON_LOG, call, held, &arguments),
            None => repeat(ON_PLACES, call, &mut self.places, &arguments),
        }
    }
}

fn repeat<H>(table: &[NamedCall<H>], call: &str, held: &mut H, arguments: &[(&Probe, String)]) -> Result<Trial> {
    let (_, call) = table.iter().find(|(name, _)| *name == call).context("Rust has no entry for it")?;
    let started = Instant::now();
    let items = arguments.iter().try_fold(0, |_, (probe, name)| call(held, probe, name))?;
    Ok(Trial { elapsed: started.elapsed(), items })
}
