//! Which of several bridges works, while the others stand by.
//!
//! The lease only saves effort. What keeps two bridges from both writing is that each expects the position it replaces.

use std::cell::Cell;
use std::time::{Duration, Instant, SystemTime};

use hublog::{Delete, ErrorKind, Log, Put};

use super::{IDLE_TICK, Stop};
use crate::values::format_time;

/// The key is ephemeral, so this matters only for a holder that is frozen.
const TIME_TO_LIVE: Duration = Duration::from_secs(30);
const RENEW_EVERY: Duration = Duration::from_secs(10);

pub struct Lease {
    log: Log,
    key: String,
    /// This process, for people and for telling its own puts.
    holder: String,
    renewed: Cell<Instant>,
    checked: Cell<Instant>,
}

impl Lease {
    pub fn new(log: Log, key: String) -> Self {
        let holder = format!("process {} (started {})", std::process::id(), format_time(SystemTime::now()));
        Self { log, key, holder, renewed: Cell::new(Instant::now()), checked: Cell::new(Instant::now()) }
    }

    pub fn other_holder(&self) -> hublog::Result<Option<String>> {
        let other = self.log.state().get(&self.key)?.filter(|entry| entry.value != self.holder.as_bytes());
        Ok(other.map(|entry| String::from_utf8_lossy(&entry.value).into_owned()))
    }

    /// Takes or renews it. After that a replica has all that an earlier holder wrote.
    pub fn take(&self) -> Result<(), Stop> {
        let entry = self.log.state().get(&self.key)?;
        if entry.as_ref().is_some_and(|entry| entry.value != self.holder.as_bytes()) {
            return Err(Stop::StandBy);
        }
        let put = Put::new(&self.key, &self.holder).ephemeral(true).ttl(TIME_TO_LIVE);
        match self.log.state().put_with(&put.expect(entry.map(|entry| entry.offset))) {
            Err(error) if error.kind() == ErrorKind::Conflict => return Err(Stop::StandBy),
            put => put?,
        };
        self.renewed.set(Instant::now());
        Ok(())
    }

    /// To be called often. It fails once another bridge has taken over.
    pub fn keep(&self) -> Result<(), Stop> {
        if self.checked.get().elapsed() < IDLE_TICK {
            return Ok(());
        }
        self.checked.set(Instant::now());
        if self.renewed.get().elapsed() > RENEW_EVERY || self.own_put()?.is_none() { self.take() } else { Ok(()) }
    }

    /// If this fails, the lease runs out.
    pub fn release(&self) {
        if let Ok(Some(offset)) = self.own_put() {
            let delete = Delete::new(&self.key).expect(Some(offset));
            let _ = self.log.with_timeout(super::REQUEST_TIMEOUT).state().delete_with(&delete);
        }
    }

    fn own_put(&self) -> hublog::Result<Option<u64>> {
        let own = self.log.state().get(&self.key)?.filter(|entry| entry.value == self.holder.as_bytes());
        Ok(own.map(|entry| entry.offset))
    }
}
