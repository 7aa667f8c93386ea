//! Which of several bridges works, while the others stand by.
//!
//! The lease only saves effort. What keeps two bridges from both writing is that each expects the position it replaces.
//! Its key is ephemeral, so renewing it matters only for telling a holder that is frozen. The holder does that only
//! while another stands by, and so an idle bridge by itself writes nothing.

use std::cell::Cell;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use hublog::{Delete, Entry, ErrorKind, Log, Put};

use super::{IDLE_TICK, Stop};
use crate::output::announce;
use crate::values::format_time;

const RENEW_EVERY: Duration = Duration::from_secs(10);
const FROZEN_AFTER: Duration = Duration::from_secs(30);

pub struct Lease {
    log: Log,
    key: String,
    /// It exists while any bridge stands by.
    standby_key: String,
    /// This process, for people and for telling its own puts.
    holder: String,
    renewed: Cell<Instant>,
    checked: Cell<Instant>,
}

impl Lease {
    pub fn new(log: Log, key: String, standby_key: String) -> Self {
        let holder = format!("process {} (started {})", std::process::id(), format_time(SystemTime::now()));
        Self { log, key, standby_key, holder, renewed: Cell::new(Instant::now()), checked: Cell::new(Instant::now()) }
    }

    /// Returns when no other bridge has the lease.
    pub fn stand_by(&self, check_signals: impl Fn() -> Result<(), Stop>) -> Result<(), Stop> {
        let (state, mut renewal) = (self.log.state(), None::<(u64, Instant)>);
        while let Some(entry) = state.get(&self.key)?.filter(|entry| !self.is_own(entry)) {
            check_signals()?;
            if state.get(&self.standby_key)?.is_none() {
                state.put_with(&Put::new(&self.standby_key, &self.holder).ephemeral(true))?;
            }
            let holder = String::from_utf8_lossy(&entry.value);
            if renewal.is_none() {
                announce(&format!("standing by: {holder} is running this bridge"));
            }
            match renewal.filter(|&(put, _)| put == entry.offset) {
                None => renewal = Some((entry.offset, Instant::now())),
                Some((put, seen)) if seen.elapsed() > FROZEN_AFTER => {
                    super::warn(&format!("{holder} has not renewed its lease for {} s", FROZEN_AFTER.as_secs()));
                    self.delete(&self.key, put)?;
                }
                Some(_) => {}
            }
            thread::sleep(IDLE_TICK);
        }
        Ok(())
    }

    /// Takes or renews it. After that a replica has all that an earlier holder wrote.
    pub fn take(&self) -> Result<(), Stop> {
        let entry = self.log.state().get(&self.key)?;
        if entry.as_ref().is_some_and(|entry| !self.is_own(entry)) {
            return Err(Stop::StandBy);
        }
        let put = Put::new(&self.key, &self.holder).ephemeral(true);
        match self.log.state().put_with(&put.expect(entry.map(|entry| entry.offset))) {
            Err(error) if error.kind() == ErrorKind::Conflict => return Err(Stop::StandBy),
            put => put?,
        };
        self.renewed.set(Instant::now());
        Ok(self.delete_own(&self.standby_key)?)
    }

    /// To be called often. It fails once another bridge has taken over.
    pub fn keep(&self) -> Result<(), Stop> {
        if self.checked.get().elapsed() < IDLE_TICK {
            return Ok(());
        }
        self.checked.set(Instant::now());
        let is_due = self.renewed.get().elapsed() > RENEW_EVERY && self.log.state().get(&self.standby_key)?.is_some();
        if is_due || self.own_put(&self.key)?.is_none() { self.take() } else { Ok(()) }
    }

    /// If this fails, a standby takes the holder for frozen.
    pub fn release(&self) {
        let _ = self.delete_own(&self.key);
    }

    fn is_own(&self, entry: &Entry) -> bool {
        entry.value == self.holder.as_bytes()
    }

    fn own_put(&self, key: &str) -> hublog::Result<Option<u64>> {
        Ok(self.log.state().get(key)?.filter(|entry| self.is_own(entry)).map(|entry| entry.offset))
    }

    fn delete_own(&self, key: &str) -> hublog::Result<()> {
        self.own_put(key)?.map_or(Ok(()), |put| self.delete(key, put))
    }

    /// Unless it has changed since that put.
    fn delete(&self, key: &str, put: u64) -> hublog::Result<()> {
        match self.log.with_timeout(super::REQUEST_TIMEOUT).state().delete_with(&Delete::new(key).expect(Some(put))) {
            Err(error) if error.kind() == ErrorKind::Conflict => Ok(()),
            deleted => deleted.map(drop),
        }
    }
}
