//! Rules, ends, deletions and erasures, against a list from which each takes its records at once. Whatever has been
//! packed, and by whichever handle, the answers are the list's.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use hublog_core::{ChangeKind, Subscription, Topic, Watch};
use hublog_core::{Conditions, Erasure, ErrorKind, Keep, Log, Message, Options, Query, Reader, Scope};

const TOPICS: [&str; 7] = ["a/1", "a/2", "a/2/x", "b/1", "b/2", "c", "d"];
const PREFIXES: [&str; 4] = ["a/", "a/2", "b/", "c"];

#[derive(Clone, Copy, PartialEq)]
enum Under {
    Kept,
    Dropped,
    Gone,
}

#[derive(Clone)]
struct Entry {
    offset: u64,
    topics: Vec<(&'static str, Under)>,
    is_erased: bool,
    /// The topics that have had a limit since it was appended. Only for those does it count once it is erased.
    limited: BTreeSet<&'static str>,
}

#[derive(Default)]
struct Model {
    entries: Vec<Entry>,
    rules: BTreeMap<Scope, Option<u64>>,
    ended: BTreeSet<&'static str>,
}

impl Model {
    fn apply_rules(&mut self) {
        for topic in TOPICS {
            let specificity = |scope: &Scope| match scope {
                Scope::Topic(name) => (name == topic).then_some(usize::MAX),
                Scope::Prefix(prefix) => topic.starts_with(prefix).then_some(prefix.len()),
            };
            let rule = self.rules.iter().filter_map(|(scope, limit)| Some((specificity(scope)?, *limit))).max();
            if rule.is_some_and(|(_, limit)| limit.is_some()) {
                self.entries.iter_mut().for_each(|entry| _ = entry.limited.insert(topic));
            }
            let own =
                self.entries.iter_mut().rev().flat_map(|entry| &mut entry.topics).filter(|(name, _)| *name == topic);
            let over = own.skip(rule.and_then(|(_, limit)| limit).map_or(usize::MAX, |limit| limit as usize));
            over.filter(|(_, under)| *under == Under::Kept).for_each(|(_, under)| *under = Under::Dropped);
        }
    }

    fn remove(&mut self, matches: impl Fn(&str) -> bool, erases: bool) {
        for entry in &mut self.entries {
            for (_, under) in entry.topics.iter_mut().filter(|(name, _)| matches(name)) {
                (*under, entry.is_erased) = (Under::Gone, entry.is_erased || erases);
            }
            entry.topics.retain(|(name, _)| !entry.is_erased || entry.limited.contains(name));
        }
        self.ended.retain(|topic| !matches(topic));
    }

    fn with(&self, wanted: Under, matches: &dyn Fn(&str) -> bool, from: u64) -> Vec<u64> {
        let has = |entry: &Entry, wanted| entry.topics.iter().any(|&(name, under)| under == wanted && matches(name));
        let is_shown = |entry: &Entry| !entry.is_erased && has(entry, Under::Kept);
        let takes = |entry: &&Entry| {
            if wanted == Under::Kept { is_shown(entry) } else { !is_shown(entry) && has(entry, wanted) }
        };
        self.entries.iter().filter(|entry| entry.offset >= from).filter(takes).map(|entry| entry.offset).collect()
    }
}

fn offsets(log: &Log, query: Query) -> Result<Vec<u64>, ErrorKind> {
    let checked = |record: hublog_core::Record| {
        assert!(record.data().starts_with(record.id().unwrap().as_bytes()));
        record.offset()
    };
    log.read(query).and_then(|reader| reader.map(|record| record.map(checked)).collect()).map_err(|error| error.kind())
}

type Selects<'a> = &'a dyn Fn(&str) -> bool;

fn check(log: &Log, model: &Model, random: &mut Rng) {
    let (topic, prefix) = (*random.choice(&TOPICS).unwrap(), *random.choice(&PREFIXES).unwrap());
    let other = *random.choice(&TOPICS).unwrap();
    let selections: [(Query, Selects); 4] = [
        (Query::new(), &|_| true),
        (Query::new().topic(topic), &|name| name == topic),
        (Query::new().topic(topic).topic(other), &|name| name == topic || name == other),
        (Query::new().prefix(prefix), &|name| name.starts_with(prefix)),
    ];
    let from = random.u64(..=log.next_offset().unwrap());
    for (query, matches) in selections {
        let (all, later) = (model.with(Under::Kept, matches, 0), model.with(Under::Kept, matches, from));
        assert_eq!(offsets(log, query.clone()), Ok(all.clone()), "{query:?}");
        assert_eq!(offsets(log, query.clone().reverse(true)), Ok(all.iter().rev().copied().collect()), "{query:?}");
        assert_eq!(offsets(log, query.clone().last(3)), Ok(all[all.len().saturating_sub(3)..].to_vec()), "{query:?}");
        assert_eq!(
            offsets(log, query.clone().start(from).skip_trimmed(true)),
            Ok(later.clone()),
            "{query:?} from {from}"
        );
        // A topic that has dropped a record which another keeps has lost nothing to a reader of both.
        let has_lost = !model.with(Under::Dropped, matches, from).is_empty();
        match offsets(log, query.clone().start(from)) {
            Ok(found) => assert!(found == later && !has_lost, "{query:?} from {from}"),
            Err(kind) => assert!(kind == ErrorKind::Trimmed && has_lost, "{query:?} from {from}"),
        }
    }
    let shown = model.with(Under::Kept, &|_| true, 0);
    assert_eq!(log.get(from).unwrap().is_some(), shown.contains(&from));
    let of_topic = |topic| model.with(Under::Kept, &|name| name == topic, 0);
    assert_eq!(log.latest(topic).unwrap().map(|record| record.offset()), of_topic(topic).last().copied());
    let listed = log
        .topics("")
        .unwrap()
        .map(Result::unwrap)
        .map(|it| (it.name, it.first_offset, it.last_offset, it.ended.is_some()));
    let expected = TOPICS.map(|it| {
        (it.to_owned(), of_topic(it).first().copied(), of_topic(it).last().copied(), model.ended.contains(it))
    });
    assert_eq!(
        listed.collect::<Vec<_>>(),
        expected.into_iter().filter(|it| it.1.is_some() || it.3).collect::<Vec<_>>()
    );
}

enum Source {
    Reader(Reader),
    Subscription(Subscription),
}

/// A read or a subscription that stays open across steps.
struct Open {
    source: Source,
    query: Query,
    topics: Vec<&'static str>,
    /// The offsets that it has yet to pass.
    left: std::ops::Range<u64>,
    is_reverse: bool,
    /// Where it began, if it is a resume.
    resumed_at: Option<u64>,
    dropped_before: BTreeSet<(u64, &'static str)>,
}

impl Open {
    fn new(log: &Log, model: &Model, random: &mut Rng) -> Option<Self> {
        let (named, prefix) = (random.choose_multiple(TOPICS, 2), *random.choice(&PREFIXES).unwrap());
        let (query, topics) = match random.u32(..4) {
            0 => (Query::new(), TOPICS.to_vec()),
            1 => (Query::new().topic(named[0]), vec![named[0]]),
            2 => (Query::new().topic(named[0]).topic(named[1]), named),
            _ => (Query::new().prefix(prefix), TOPICS.into_iter().filter(|it| it.starts_with(prefix)).collect()),
        };
        let (end, subscribes) = (log.next_offset().unwrap(), random.bool());
        let resumed_at = (random.u32(..3) == 0).then(|| random.u64(end.saturating_sub(40)..=end));
        let is_reverse = !subscribes && resumed_at.is_none() && random.u32(..3) == 0;
        let query = resumed_at.into_iter().fold(query.reverse(is_reverse), Query::start);
        let (source, left) = match subscribes {
            true => (Source::Subscription(log.subscribe(query.clone()).ok()?), resumed_at.unwrap_or(end)..u64::MAX),
            false => (Source::Reader(log.read(query.clone()).ok()?), resumed_at.unwrap_or(0)..end),
        };
        let under = model.entries.iter().flat_map(|it| it.topics.iter().map(|&(name, under)| (it.offset, name, under)));
        let dropped_before =
            under.filter(|it| it.2 == Under::Dropped).map(|(offset, name, _)| (offset, name)).collect();
        let mut open = Self { source, query, topics, left, is_reverse, resumed_at, dropped_before };
        // A read that has given nothing may begin again.
        (subscribes || open.step(model)).then_some(open)
    }

    /// Takes a record. False once there can be no more.
    fn step(&mut self, model: &Model) -> bool {
        let has = |entry: &Entry, wanted: &dyn Fn(Under, bool) -> bool| {
            let was_dropped = |name| self.dropped_before.contains(&(entry.offset, name));
            entry.topics.iter().any(|&(name, under)| self.topics.contains(&name) && wanted(under, was_dropped(name)))
        };
        let is_owed = |entry: &&Entry| !entry.is_erased && has(entry, &|under, was| under != Under::Gone && !was);
        let left = || model.entries.iter().filter(|entry| self.left.contains(&entry.offset));
        let owed = if self.is_reverse { left().rfind(is_owed) } else { left().find(is_owed) };
        // A packed segment does not say exactly which records it lacks.
        let may_fail = model.entries.iter().any(|it| has(it, &|now, was| now == Under::Dropped && !was))
            || (self.resumed_at.is_some() && left().any(|it| has(it, &|now, _| now == Under::Dropped)));
        let mut resumed = model.entries.iter().filter(|entry| self.resumed_at.is_some_and(|at| entry.offset >= at));
        let must_fail = resumed.any(|it| !is_owed(&it) && has(it, &|now, was| now == Under::Dropped && was));
        let found = match &mut self.source {
            Source::Reader(reader) => reader.try_next(),
            Source::Subscription(subscription) => subscription.try_next(),
        };
        let about = format!("{:?} with {:?} left", self.query, self.left);
        let found = match found.map_err(|error| error.kind()) {
            Err(ErrorKind::Trimmed) => {
                assert!(may_fail || must_fail, "{about} has lost nothing");
                return false;
            }
            Err(ErrorKind::Ended) => return false,
            found => found.unwrap().map(|record| record.offset()),
        };
        assert_eq!(found, owed.map(|entry| entry.offset), "{about}");
        assert!(found.is_some() || !must_fail, "{about} was not told of its loss");
        match found {
            Some(offset) if self.is_reverse => self.left.end = offset,
            Some(offset) => self.left.start = offset + 1,
            None => return matches!(self.source, Source::Subscription(_)),
        }
        true
    }
}

/// Has a watch catch up, and compares the topics that it knows of.
fn check_watch(watch: &mut Watch<Topic>, known: &mut BTreeSet<String>, model: &Model) {
    while let Some(change) = watch.try_next().unwrap() {
        match (change.kind, change.item) {
            (ChangeKind::Reset, _) => known.clear(),
            (ChangeKind::Current | ChangeKind::Created, Some(topic)) => assert!(known.insert(topic.name)),
            (ChangeKind::Deleted, Some(topic)) => _ = known.remove(&topic.name),
            _ => {}
        }
    }
    let exists = |it: &&str| model.ended.contains(it) || !model.with(Under::Kept, &|name| name == *it, 0).is_empty();
    assert_eq!(Vec::from_iter(known.iter().map(String::as_str)), Vec::from_iter(TOPICS.into_iter().filter(exists)));
}

/// One step for each seed.
pub fn live(seeds: &[u64]) {
    let (random, mut model) = (&mut Rng::with_seed(0), Model::default());
    let directory = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
    let compress_after = [None, Some(std::time::Duration::ZERO)][seeds.first().map_or(0, |seed| seed % 2) as usize];
    let options = Options::new().segment_bytes(4096).compress_after(compress_after);
    let url = format!("file://{}", directory.path().join("archive").display());
    let options = match seeds.first().map_or(0, |seed| seed / 2 % 2) {
        0 => options,
        _ => options.archive(Some(&url)).local_bytes(Some(64 << 10)),
    };
    let open = || options.open(directory.path().join("log")).unwrap();
    let mut handles = [open(), open()];
    let (mut opened, mut watch) = (Vec::new(), None);
    for (step, &seed) in seeds.iter().enumerate() {
        random.seed(seed);
        random.shuffle(&mut handles);
        let (log, topic, prefix) = (&handles[0], *random.choice(&TOPICS).unwrap(), *random.choice(&PREFIXES).unwrap());
        let scope = if random.bool() { Scope::Topic(topic.into()) } else { Scope::Prefix(prefix.into()) };
        match random.u32(..100) {
            0..50 => {
                for number in 0..random.u32(1..20) {
                    let (id, count) = (format!("{step}.{number}"), if random.u32(..5) == 0 { 2 } else { 1 });
                    let (topics, data) = (random.choose_multiple(TOPICS, count), format!("{id:200}"));
                    let message = Message::with_topics(&topics, &data).id(&*id);
                    match log.append_with(&message, Conditions::new().unique(random.bool())) {
                        Ok(offset) => {
                            assert!(topics.iter().all(|topic| !model.ended.contains(topic)));
                            let topics = topics.iter().map(|&topic| (topic, Under::Kept)).collect();
                            model.entries.push(Entry { offset, topics, is_erased: false, limited: BTreeSet::new() });
                        }
                        Err(error) => {
                            assert!(error.kind() == ErrorKind::Ended && model.ended.contains(&*error.topics()[0]))
                        }
                    }
                }
            }
            50..58 => {
                let max_records = random.choice([None, Some(1), Some(3), Some(20)]).unwrap();
                log.retention().set(&scope, Keep { max_records, max_age: None }).unwrap();
                model.rules.insert(scope, max_records);
            }
            58..64 => assert_eq!(log.retention().delete(&scope).unwrap(), model.rules.remove(&scope).is_some()),
            64..67 => assert_eq!(log.end_topic(topic, None).unwrap(), model.ended.insert(topic)),
            67..74 => {
                log.delete_topic(topic).unwrap();
                model.remove(|name| name == topic, false);
            }
            74..77 => {
                let is_one = matches!(scope, Scope::Topic(_));
                log.erase(&if is_one { Erasure::new().topic(topic) } else { Erasure::new().prefix(prefix) }).unwrap();
                model.remove(|name| if is_one { name == topic } else { name.starts_with(prefix) }, true);
                model.rules.retain(|rule, _| if is_one { *rule != scope } else { !rule.name().starts_with(prefix) });
            }
            77..85 => drop(log.compact().unwrap()),
            85..88 => log.wait_indexed().unwrap(),
            88..91 => {
                handles.iter().for_each(|log| log.close().unwrap());
                (handles, opened, watch) = ([open(), open()], Vec::new(), None);
            }
            _ => {}
        }
        model.apply_rules();
        check(&handles[random.usize(..2)], &model, random);
        opened.retain_mut(|open: &mut Open| random.u32(..4) > 0 || (0..random.u32(1..12)).all(|_| open.step(&model)));
        if opened.len() < 12 {
            opened.extend(Open::new(&handles[random.usize(..2)], &model, random));
        }
        let (watch, known) = watch.get_or_insert_with(|| (handles[0].watch_topics("", None).unwrap(), BTreeSet::new()));
        if random.bool() {
            check_watch(watch, known, &model);
        }
    }
    let rules = handles[0].retention().list().unwrap().into_iter().map(|rule| (rule.scope, rule.keep.max_records));
    assert_eq!(rules.collect::<BTreeMap<_, _>>(), model.rules);
    let report = handles[0].verify(|_| {}).unwrap();
    assert_eq!((report.damage, report.damaged_indexes), (vec![], vec![]));
}
