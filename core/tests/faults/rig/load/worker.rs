//! The threads of one process under load. They note what they are told in a file that no cut touches.

use std::fs::File;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use hublog_core::{Durability, ErrorKind, Log, Member, Query, Result, faults};

use super::archive::outlasting;
use super::{CLOCK_STEPS, Tenant, tenant};

/// Bounds the work if the cut is long in coming.
const MAX_BATCHES: u64 = 400;
const PAUSE: Duration = Duration::from_millis(2);
const FLUSH_EVERY: u64 = 37;

type Work = Box<dyn FnOnce(&Worker) -> Result<()> + Send>;

struct Worker {
    log: Log,
    notes: File,
}

/// Starts two writers, a follower, the member of the group `name` and at times a tenant. They run until the power goes.
pub fn start(log: &Log, name: &str, notes: &Path) -> Result<()> {
    log.catch_up()?;
    let member = super::join(log, name)?;
    let worker = Arc::new(Worker { log: log.clone(), notes: File::options().append(true).open(notes).unwrap() });
    let spawn = |work: Work| {
        let worker = worker.clone();
        std::thread::spawn(move || match catch_unwind(AssertUnwindSafe(|| work(&worker))) {
            Ok(outcome) => outcome.unwrap_or_else(|error| worker.note(format!("error {} {error}", error.code()))),
            Err(panic) => worker.note(format!("error panic {}", panic.downcast_ref::<String>().map_or("", |it| it))),
        });
    };
    let witness = worker.clone();
    std::mem::forget(faults::install(log.path(), move |step, path| {
        match (step, path.extension().and_then(|extension| extension.to_str())) {
            ("create", Some(kind @ "seg")) | ("rename", Some(kind @ ("run" | "idx"))) => {
                witness.note(format!("made {kind}"));
            }
            ("rename", Some("seg")) => witness.note("made pack".to_owned()),
            // The disks are in memory. Were a sync as quick as that, few cuts would find anything to take.
            ("sync", Some("seg")) => std::thread::sleep(PAUSE),
            _ => {}
        }
        Ok(())
    }));
    let mut random = Rng::with_seed(super::count(log, &format!("{name}1"))? << 8 | u64::from(name.as_bytes()[0]));
    for writer in [1, 2].map(|number| format!("{name}{number}")) {
        let random = random.fork();
        spawn(Box::new(move |worker| worker.write(&writer, random)));
    }
    // Erasing seals and packs segments, and many cuts should find raw ones.
    if random.usize(..5) < 2 {
        let name = name.to_owned();
        spawn(Box::new(move |worker| worker.be_a_tenant(&name, random)));
    }
    spawn(Box::new(Worker::follow));
    spawn(Box::new(move |worker| worker.work_off(&member)));
    Ok(())
}

impl Worker {
    fn note(&self, line: String) {
        (&self.notes).write_all((line + "\n").as_bytes()).unwrap();
    }

    /// That of this thread, which the others contradict.
    fn maybe_step_clock(&self, random: &mut Rng, sparseness: usize) {
        if random.usize(..sparseness) == 0 {
            faults::shift_clock(random.choice(CLOCK_STEPS).unwrap());
            self.note("stepped clock".to_owned());
        }
    }

    fn be_a_tenant(&self, name: &str, mut random: Rng) -> Result<()> {
        let (tenant, is_durable) = (Tenant::of(&self.log, name), self.log.settings()?.durability == Durability::Sync);
        for _ in 0..MAX_BATCHES / 4 {
            self.maybe_step_clock(&mut random, 12);
            self.note(format!("begun {name} erasing"));
            let erased = outlasting(|| tenant.forget())?;
            erased.into_iter().for_each(|erased| self.note(format!("erased {name} {erased}")));
            if random.usize(..6) == 0 {
                self.note(format!("begun {name} packing"));
                outlasting(|| self.log.compact())?;
            }
            self.note(format!("begun {name} stepping"));
            let steps = tenant.step(Duration::from_millis(random.u64(..30)))?;
            self.note(format!("steps {name} {}", if is_durable { steps } else { 0 }));
            std::thread::sleep(2 * PAUSE);
        }
        Ok(())
    }

    fn write(&self, writer: &str, mut random: Rng) -> Result<()> {
        let first = super::count(&self.log, writer)?;
        for number in first..first + MAX_BATCHES {
            self.maybe_step_clock(&mut random, 200);
            self.note(format!("ok {writer} {number} {}", super::append(&self.log, writer, number)?.offset));
            if number.is_multiple_of(FLUSH_EVERY) {
                self.log.flush()?;
                self.note(format!("flushed {writer}"));
            }
            std::thread::sleep(PAUSE);
        }
        Ok(())
    }

    fn follow(&self) -> Result<()> {
        loop {
            let Err(error) = outlasting(|| self.follow_from_the_end());
            // Retention waits for the groups, and not for this.
            if error.kind() != ErrorKind::Trimmed {
                return Err(error);
            }
        }
    }

    fn follow_from_the_end(&self) -> Result<std::convert::Infallible> {
        let mut subscription = self.log.subscribe(Query::new().last(1))?;
        loop {
            let records = subscription.next_batch(256, None)?;
            if let Some(record) = records.iter().rfind(|record| !record.topic().starts_with(tenant::PREFIX)) {
                self.note(format!("saw {} {}", record.cursor(), record.id().unwrap()));
            }
            std::thread::sleep(2 * PAUSE);
        }
    }

    fn work_off(&self, member: &Member) -> Result<()> {
        let (group, is_buffered) = (member.group(), self.log.settings()?.durability == Durability::Buffered);
        for round in 1.. {
            for delivery in outlasting(|| member.next_batch(256, None))? {
                self.note(format!("handled {group} {}", delivery.record().offset()));
                was_still_a_member(delivery.ack())?;
            }
            if !was_still_a_member(member.flush())? {
                continue;
            }
            let cursor = outlasting(|| super::pin(&self.log, group))?;
            if !is_buffered || round % 4 == 0 {
                self.log.flush()?;
                self.note(format!("progress {group} {}", cursor.offset()));
            }
            std::thread::sleep(4 * PAUSE);
        }
        Ok(())
    }
}

/// A member that was taken for dead rejoins, and gets its records again.
fn was_still_a_member(outcome: Result<()>) -> Result<bool> {
    outcome.map(|()| true).or_else(|error| if error.kind() == ErrorKind::Conflict { Ok(false) } else { Err(error) })
}
