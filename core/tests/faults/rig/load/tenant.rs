//! A program that uses rules, deletion, erasure and scheduled messages, and the check of what it was promised.
//!
//! Each step is one batch, with the count of steps among its keys. So the log itself says what there has to be.
//! Every campaign on one log includes this file.

#[allow(clippy::duplicate_mod, reason = "not all who include this have the fixture")]
#[path = "../../../behaviour/traces.rs"]
mod traces;

use std::collections::BTreeSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use hublog_core::{Batch, Erasure, ErrorKind, Keep, Log, Message, Put, Query, Record, Result, Scope, When};

/// Of all tenants' topics.
pub const PREFIX: &str = "tenant/";
/// Of those that are hidden later, and yet are no loss to a group.
pub const FORGOTTEN_PREFIXES: [&str; 2] = ["tenant/secret/", "tenant/deleted/"];

/// A customer's records are those of so many steps, and are forgotten one step later.
const STEPS_PER_CUSTOMER: u64 = 3;
/// Follows a secret in data, and not in a name.
const IS_DATA: &str = "-data";
const RECORDS_PER_STEP: u64 = 4;
const KEPT_BY_COUNT: u64 = 3;
/// No campaign lasts so long, and a wrong clock is further off.
const DAY: Duration = Duration::from_secs(86_400);
/// A step of the clock up to this size is believed at once.
const SMALL_STEP: Duration = Duration::from_secs(5);

/// What a tenant has been told is on the disk.
#[derive(Clone, Copy, Debug, Default)]
pub struct Told {
    pub steps: u64,
    /// How many customers.
    pub erased: u64,
}

#[derive(Clone, Copy)]
pub struct Tenant<'a> {
    log: &'a Log,
    name: &'a str,
    /// Of the log's directory, whose path an older copy may take.
    inode: Option<u64>,
}

/// What one look at the log has found.
#[allow(dead_code, reason = "each campaign uses a part")]
pub struct Census {
    pub steps: u64,
    /// No fewer than its records that count towards the log's limit, hidden ones too.
    pub records: u64,
    /// Scheduled messages that have yet to be appended, and are not for another day.
    pub waiting: usize,
}

/// What each record of a step has as its data.
#[derive(Clone, Copy)]
struct Step {
    number: u64,
    /// Of its scheduled message, by the true clock.
    due: SystemTime,
    /// The offset of the first record of the step before.
    previous: u64,
}

impl Step {
    fn text(self) -> String {
        format!("{} {} {}", self.number, self.due.duration_since(UNIX_EPOCH).unwrap().as_micros(), self.previous)
    }

    fn of(data: &[u8]) -> Self {
        let mut numbers = str::from_utf8(data).unwrap().split(' ').map(|word| word.parse::<u64>().unwrap());
        let [number, due, previous] = [(); 3].map(|()| numbers.next().unwrap());
        Self { number, due: UNIX_EPOCH + Duration::from_micros(due), previous }
    }
}

fn inode_of(log: &Log) -> Option<u64> {
    log.path().metadata().ok().map(|about| about.ino())
}

impl<'a> Tenant<'a> {
    pub fn of(log: &'a Log, name: &'a str) -> Self {
        Self { log, name, inode: inode_of(log) }
    }

    fn topic(self, kind: &str) -> String {
        format!("{PREFIX}{kind}/{}/", self.name)
    }

    /// It is in the names and the data of all that is erased. The hash keeps a compressor's scraps from spelling one.
    fn secret(self, customer: u64) -> String {
        let mut hasher = DefaultHasher::new();
        customer.hash(&mut hasher);
        format!("secret-{}-{customer:08}-{:08x}", self.name, hasher.finish() as u32)
    }

    /// The count of steps, and the offset of the last one's first record.
    fn progress(self) -> Result<(u64, u64)> {
        let entry = self.log.state().get(&format!("steps:{}", self.name))?;
        Ok(entry.map_or((0, 0), |entry| (str::from_utf8(&entry.value).unwrap().parse().unwrap(), entry.offset + 1)))
    }

    /// Erases the customer whose turn it is, if any. Returns how many are erased by then. It has to precede each step.
    pub fn forget(self) -> Result<Option<u64>> {
        let (steps, _) = self.progress()?;
        let erased = steps / STEPS_PER_CUSTOMER;
        if steps % STEPS_PER_CUSTOMER != 1 || erased == 0 {
            return Ok(None);
        }
        let secret = self.secret(erased - 1);
        self.log.delete_topic(&format!("{}{}", self.topic("deleted"), erased - 1))?;
        self.log.erase(&Erasure::new().prefix(self.topic("secret") + &secret).key_prefix(&secret))?;
        self.assert_no_trace(erased, erased);
        Ok(Some(erased))
    }

    /// Returns the count of steps.
    pub fn step(self, delay: Duration) -> Result<u64> {
        let (number, previous) = self.progress()?;
        if number == 0 {
            for (kind, max_records, max_age) in [("aged", None, Some(DAY)), ("last", Some(KEPT_BY_COUNT), None)] {
                self.log.retention().set(&Scope::Prefix(self.topic(kind)), Keep { max_records, max_age })?;
            }
        }
        let (step, customer) = (Step { number, due: SystemTime::now() + delay, previous }, number / STEPS_PER_CUSTOMER);
        let (text, secret, mut batch) = (step.text(), self.secret(customer), Batch::new());
        let (secret_topic, secret_text) = (self.topic("secret") + &secret, format!("{text} {secret}{IS_DATA}"));
        batch.put(&Put::new(&format!("steps:{}", self.name), &(number + 1).to_string()).ttl(DAY))?;
        batch.push(&Message::new(&self.topic("aged"), &text))?;
        batch.push(&Message::new(&self.topic("last"), &format!("{text:300}")))?;
        batch.push(&Message::new(&format!("{}{customer}", self.topic("deleted")), &format!("{text:300}")))?;
        batch.push(&Message::new(&secret_topic, &secret_text).id(&*secret_text))?;
        batch.put(&Put::new(&secret, &secret_text))?;
        batch.schedule(&Message::new(&secret_topic, &secret_text), When::At(step.due + DAY), Some(&secret))?;
        let name = format!("due:{}:{number}", self.name);
        batch.schedule(&Message::new(&self.topic("due"), &text), When::At(step.due), Some(&name))?;
        self.log.commit(&mut batch).map(|_| number + 1)
    }

    /// Wherever the log keeps bytes.
    fn places(self) -> Vec<PathBuf> {
        let url = self.log.info().ok().and_then(|info| info.archive).map(|archive| archive.url);
        let objects = url.map(|url| PathBuf::from(url.trim_start_matches("file://")).join("objects"));
        [self.log.path().to_owned()].into_iter().chain(objects).collect()
    }

    /// Of the data of the first `erased` customers, and of the names of the first `nameless`.
    fn assert_no_trace(self, erased: u64, nameless: u64) {
        let start = format!("secret-{}-", self.name);
        let is_erased = |rest: &[u8]| {
            let customer = rest.get(start.len()..start.len() + 8).and_then(|it| str::from_utf8(it).ok()?.parse().ok());
            let trace = |customer| self.secret(customer) + if customer < nameless { "" } else { IS_DATA };
            customer.is_some_and(|customer| customer < erased && rest.starts_with(trace(customer).as_bytes()))
        };
        let has_trace = |bytes: &[u8]| memchr::memmem::find_iter(bytes, &start).any(|at| is_erased(&bytes[at..]));
        let files: Vec<_> = self.places().iter().flat_map(|place| traces::files_where(place, has_trace)).collect();
        let is_replaced = inode_of(self.log) != self.inode;
        assert!(
            files.is_empty() || is_replaced,
            "erased bytes of the first {erased} customers of {} are in {files:?}",
            self.name
        );
    }

    /// The tenant has to be at rest, but others may work on the log. `has_erased_here` is false on another's replica.
    pub fn assert_kept(self, told: Told, has_erased_here: bool) -> Result<Census> {
        let (steps, last_offset) = self.progress()?;
        assert!(
            steps >= told.steps && (told.erased == 0 || steps > told.erased * STEPS_PER_CUSTOMER),
            "{told:?} is lost"
        );
        // Until the next step an erasure may be repeated, which stores its names once more.
        let nameless = steps.saturating_sub(2) / STEPS_PER_CUSTOMER;
        let erased = told.erased.max(nameless);
        if has_erased_here && erased > 0 {
            self.assert_no_trace(erased, nameless);
        }
        let listed_after = self.log.next_offset()?;
        let waiting = self.log.scheduled(&format!("due:{}:", self.name))?;
        let waiting = waiting.map(|it| Ok(Step::of(&it?.data).number)).collect::<Result<BTreeSet<_>>>()?;
        let (records, floor) = (self.scan()?, self.log.first_offset()?);
        let of_kind = |kind: &str| -> Vec<_> {
            let topic = self.topic(kind);
            records.iter().filter(|it| it.topic().starts_with(&topic)).map(|it| (Step::of(it.data()), it)).collect()
        };
        let numbers = |kind: &str| -> Vec<_> { of_kind(kind).iter().map(|(step, _)| step.number).collect() };

        // The rule for these drops nothing, so they tell which steps retention has left whole.
        let aged: Vec<_> = of_kind("aged").into_iter().filter(|(_, record)| record.offset() >= floor).collect();
        let whole = steps - aged.len() as u64..steps;
        assert!(aged.iter().map(|(step, _)| step.number).eq(whole.clone()), "{steps} steps: {:?}", numbers("aged"));
        let before = aged.first().map_or(last_offset, |(step, _)| step.previous);
        assert!(whole.start == 0 || before < floor, "the record at {before} is lost, though its rule keeps it");
        for (step, record) in &aged {
            assert!(record.timestamp() + SMALL_STEP >= step.due, "{record:?} is stamped by a clock that is behind");
        }
        // A kind has the steps from `from` on and no others, each once, as far as they are whole.
        let assert_has_from = |kind: &str, from: u64| {
            let found = numbers(kind);
            let is_suffix = found.iter().copied().eq(steps.saturating_sub(found.len() as u64)..steps);
            let first = found.first().copied().unwrap_or(steps);
            let is_right = is_suffix && (from.min(steps)..=from.max(whole.start)).contains(&first);
            assert!(
                is_right,
                "of the steps {whole:?}, those from {from} should have {kind} records, and {found:?} have"
            );
        };
        assert_has_from("last", steps.saturating_sub(KEPT_BY_COUNT));

        // An erasure that is cut short may have taken any of its parts.
        let may_be_erased = steps.saturating_sub(1) / STEPS_PER_CUSTOMER;
        for kind in ["secret", "deleted"] {
            let is_gone = numbers(kind).iter().all(|number| number / STEPS_PER_CUSTOMER >= may_be_erased);
            assert_has_from(kind, STEPS_PER_CUSTOMER * if is_gone { may_be_erased } else { erased });
        }
        self.assert_customers_agree([erased, may_be_erased], steps.div_ceil(STEPS_PER_CUSTOMER))?;

        let (due, mut appended) = (of_kind("due"), BTreeSet::new());
        for (step, record) in &due {
            assert!(record.timestamp() >= step.due, "{record:?} was appended early");
            assert!(step.number < steps && appended.insert(step.number), "{record:?} was appended once too often");
            assert!(record.offset() >= listed_after || !waiting.contains(&step.number), "{record:?} waits again");
        }
        let lost = whole.clone().find(|number| !waiting.contains(number) && !appended.contains(number));
        assert_eq!(lost, None, "a scheduled message is lost");
        let records = RECORDS_PER_STEP * aged.len() as u64 + whole.start.min(1) * (RECORDS_PER_STEP - 1);
        Ok(Census { steps, records: records + due.len() as u64, waiting: waiting.len() })
    }

    /// The records of all tenants.
    fn scan(self) -> Result<Vec<Record>> {
        let mut records = loop {
            match self.log.read(Query::new()).and_then(|reader| reader.collect::<Result<Vec<_>>>()) {
                // Retention or packing has overtaken the read.
                Err(error) if error.kind() == ErrorKind::Trimmed => {}
                read => break read?,
            }
        };
        let early = records.last().filter(|newest| newest.timestamp() > SystemTime::now() + SMALL_STEP);
        assert!(early.is_none(), "{early:?} is stamped by a clock that is ahead");
        records.retain(|record| record.topic().starts_with(PREFIX));
        Ok(records)
    }

    /// Those from one of `firsts` on have their keys, and their messages for another day. No others have.
    fn assert_customers_agree(self, firsts: [u64; 2], end: u64) -> Result<()> {
        let start = format!("secret-{}-", self.name);
        let keys = self.log.state().items(&start)?.map(|it| Ok(it?.key)).collect::<Result<Vec<_>>>()?;
        let names = self.log.scheduled(&start)?.map(|it| Ok(it?.name)).collect::<Result<Vec<_>>>()?;
        let expected = firsts.map(|first| (first..end).map(|customer| self.secret(customer)).collect::<Vec<_>>());
        assert!(expected.contains(&keys), "the keys {keys:?} are left, and not one of {expected:?}");
        assert!(expected.contains(&names), "the messages {names:?} wait, and not one of {expected:?}");
        if let Some(gone) = firsts[0].checked_sub(1) {
            for topic in [self.topic("secret") + &self.secret(gone), format!("{}{gone}", self.topic("deleted"))] {
                assert!(
                    self.log.latest(&topic)?.is_none() && self.log.topics(&topic)?.next().is_none(),
                    "{topic} is back"
                );
            }
        }
        Ok(())
    }
}
