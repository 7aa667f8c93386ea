//! The wall clock, for a caller that asks several times in a microsecond.
//!
//! Asking the system makes the processor finish all earlier work, which takes a third of a small append's time. The
//! processor's tick counter is cheaper. It never supplies a time here: it only shows that the microsecond which the
//! system last gave is not over.

use super::clock::{Reading, monotonic_nanos};

/// The end of a microsecond is not relied on, since the system may be slewing its clock by up to a tenth, and the
/// processor may read the counter a little ahead of its turn.
const TRUSTED_NANOS: u64 = 850;
const CALIBRATION_NANOS: u64 = 10_000;

#[derive(Default)]
pub(crate) struct QuickClock {
    /// Measured at the first use.
    counter: Option<Option<Counter>>,
    last: Lease,
}

impl QuickClock {
    /// As [`super::clock::now_micros`].
    #[inline(always)]
    pub fn now_micros(&mut self) -> u64 {
        let Some(counter) = *self.counter.get_or_insert_with(Counter::find) else { return Reading::now().micros() };
        let tick = counter.tick();
        if !self.last.holds_at(tick) {
            self.last = Lease::new(tick, Reading::now(), counter.ticks_per_micro);
        }
        self.last.reading.micros()
    }
}

/// A reading, and the ticks during which it is sure to stay right.
#[derive(Default)]
struct Lease {
    reading: Reading,
    first_tick: u64,
    ticks: u64,
}

impl Lease {
    /// `tick` is from before the reading, so a delay between the two only ends the lease sooner.
    #[inline]
    fn new(tick: u64, reading: Reading, ticks_per_micro: u64) -> Self {
        let nanos = TRUSTED_NANOS.saturating_sub(reading.nanos_into_micro);
        Self { reading, first_tick: tick, ticks: nanos * ticks_per_micro / 1000 }
    }

    /// A counter that has been reset, as it is by a suspension, ends the lease too.
    #[inline(always)]
    fn holds_at(&self, tick: u64) -> bool {
        tick.wrapping_sub(self.first_tick) < self.ticks
    }
}

#[derive(Clone, Copy)]
struct Counter {
    /// Never more than the true rate.
    ticks_per_micro: u64,
}

impl Counter {
    /// Only if the kernel keeps time by it, having checked that it runs steadily and alike on all cores.
    #[cold]
    fn find() -> Option<Self> {
        let source = || std::fs::read("/sys/devices/system/clocksource/clocksource0/current_clocksource");
        let is_trusted = cfg!(target_arch = "x86_64") && source().is_ok_and(|name| name == b"tsc\n");
        let unmeasured = is_trusted.then_some(Self { ticks_per_micro: 0 })?;
        // The better of two, since an interruption lowers the figure.
        Some(Self { ticks_per_micro: unmeasured.measure().max(unmeasured.measure()) })
    }

    /// Counts ticks within the time that it divides them by.
    fn measure(self) -> u64 {
        let (started, first_tick) = (monotonic_nanos(), self.tick());
        loop {
            let (ticks, nanos) = (self.tick().saturating_sub(first_tick), monotonic_nanos() - started);
            if nanos >= CALIBRATION_NANOS {
                return ticks.saturating_mul(1000) / nanos;
            }
        }
    }

    #[inline(always)]
    fn tick(self) -> u64 {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: it touches no memory, and every reading of the system's clock runs the same instruction.
        return unsafe { std::arch::x86_64::_rdtsc() };
        #[cfg(not(target_arch = "x86_64"))]
        0
    }
}

#[cfg(test)]
mod tests {
    use super::super::clock::now_micros;
    use super::*;

    #[test]
    fn a_lease_ends_within_its_microsecond() {
        for (first_tick, ticks_per_micro) in [(0, 800), (12_345, 2596), (u64::MAX - 100, 5000)] {
            for nanos in 0..1000 {
                let mut reading = Reading::now();
                reading.nanos_into_micro = nanos;
                let lease = Lease::new(first_tick, reading, ticks_per_micro);
                let holds_after = |nanos: u64| lease.holds_at(first_tick.wrapping_add(nanos * ticks_per_micro / 1000));
                assert!(!holds_after((1000 - nanos) * 9 / 10), "{nanos}");
                assert!(!lease.holds_at(first_tick.wrapping_sub(1)));
                assert!(holds_after(50) || nanos > 750, "{nanos}");
            }
        }
        assert!(!Lease::default().holds_at(0));
    }

    #[test]
    fn it_shows_what_the_system_does_just_before_and_after() {
        for mut clock in [QuickClock::default(), QuickClock { counter: Some(None), ..QuickClock::default() }] {
            for round in 0..300_000 {
                if round % 10_000 == 0 {
                    std::thread::sleep(std::time::Duration::from_micros(50));
                }
                let times = [now_micros(), clock.now_micros(), clock.now_micros(), now_micros()];
                assert!(times.is_sorted(), "{times:?}");
            }
        }
    }
}
