//! The log's time: the wall clock, as far as a witness bears it out.
//!
//! The witness is the boot clock. The two run at one rate, so their difference changes only when the wall clock is
//! set. The control file holds the difference that is believed, and a new one is doubted until it has lasted.

use std::ops::Range;
use std::time::Duration;

use super::Control;
use super::word::Number;
use crate::sys::boot;
use crate::sys::clock::now_micros;
use crate::sys::crc::crc32c;

/// Where the checksum of the words that outlive the last handle is.
pub(super) const CHECKSUM: Range<usize> = 888..896;

/// A step up to this size is believed at once.
pub(crate) const SMALL_STEP_MICROS: u64 = 5_000_000;
/// How long a larger one has to last. A shorter gap across a reboot needs no witness.
pub(crate) const DOUBT_MICROS: u64 = 600_000_000;

/// In microseconds since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Time {
    /// What records are stamped with.
    pub now: u64,
    /// What they are deleted by. It is never later than that or than the wall clock, and stays behind for a while after
    /// a long gap that nothing has witnessed.
    pub trusted: u64,
}

/// What the witness makes of a reading.
pub(crate) enum Verdict {
    Believed,
    /// `witnessed` is the time by the witness alone.
    Doubted {
        time: Time,
        witnessed: u64,
    },
}

/// The two clocks, read together.
#[derive(Clone, Copy)]
pub(crate) struct Reading {
    pub boot: u64,
    pub wall: u64,
}

impl Reading {
    pub fn now() -> Self {
        Self { boot: boot::micros(), wall: now_micros() }
    }

    /// The time by a difference that is stored.
    fn by(self, difference: Word<'_>) -> u64 {
        self.boot.wrapping_add(difference.get())
    }

    /// Stores the difference by which it is `time` now. Jitter is left out, so that an idle log dirties no page.
    fn set(self, difference: Word<'_>, time: u64) {
        if self.by(difference).abs_diff(time) > 1000 {
            difference.set(time.wrapping_sub(self.boot));
        }
    }

    fn agrees_with(self, difference: Word<'_>) -> bool {
        self.by(difference).abs_diff(self.wall) <= SMALL_STEP_MICROS
    }
}

/// The clock's words of the control file.
#[derive(Clone, Copy)]
pub(crate) struct Witness<'a>(pub &'a Control);

/// One of them. Each change renews the checksum.
#[derive(Clone, Copy)]
struct Word<'a>(Number<'a>, Witness<'a>);

impl Word<'_> {
    fn get(self) -> u64 {
        self.0.get()
    }

    fn set(self, value: u64) {
        self.0.set(value);
        self.1.seal();
    }

    fn add(self, amount: u64) {
        self.0.add(amount);
        self.1.seal();
    }

    fn replace(self, old: u64, new: u64) {
        if self.0.replace(old, new) {
            self.1.seal();
        }
    }
}

macro_rules! words {
    ($all:ident: $($(#[$doc:meta])* $name:ident = $at:literal,)*) => {
        const $all: [usize; [$($at),*].len()] = [$($at),*];
        words!($($(#[$doc])* $name = $at,)*);
    };
    ($($(#[$doc:meta])* $name:ident = $at:literal,)*) => {
        $($(#[$doc])* fn $name(self) -> Word<'a> { Word(self.number($at), self) })*
    };
}

impl<'a> Witness<'a> {
    words! {
        /// The cluster's time less the boot clock, while the replica's node leads. Zero otherwise.
        agreed_difference = 608,
        /// The same for the time that may be deleted by.
        agreed_trusted_difference = 616,
    }

    words! {
        KEPT:
        /// The boot that the clock's words are of. It and all that follow outlive the last handle.
        boot_id = 640,
        /// The time that records are stamped with, less the boot clock.
        stamping_difference = 648,
        /// The time that they are deleted by, less the boot clock.
        trusted_difference = 656,
        /// The wall clock that is not believed yet, less the boot clock.
        doubted_difference = 664,
        /// When it will be, on the boot clock. Zero if there is no doubt.
        doubt_ends = 672,
        /// The time at which a gap that nothing witnessed came to its end.
        gap_end = 680,
        /// The log's time when the doubt began, and how far the wall clock was ahead of it.
        doubted_from = 696,
        doubted_by = 720,
        /// The same for the last step forward that was believed, and the time at which it was.
        stepped_from = 704,
        stepped_by = 728,
        stepped_to = 712,
    }

    fn number(self, at: usize) -> Number<'a> {
        Number(self.0.memory.word(at))
    }

    fn checksum(self) -> u64 {
        crc32c(Self::KEPT.map(|at| self.number(at).get().to_le_bytes()).as_flattened()).into()
    }

    fn is_sealed(self) -> bool {
        self.number(CHECKSUM.start).get() == self.checksum()
    }

    /// Processes change the words without a lock, and whichever stores a checksum last looks once more.
    fn seal(self) {
        while !self.is_sealed() {
            self.number(CHECKSUM.start).set(self.checksum());
        }
    }

    /// Nobody has the log open. It is then without a witness, as after a reboot.
    pub(super) fn forget_if_damaged(self) {
        if !self.is_sealed() {
            Self::KEPT.into_iter().for_each(|at| _ = self.number(at).set(0));
        }
    }

    pub fn has_started(self) -> bool {
        self.boot_id().get() != 0
    }

    /// Starts the witness, unless this boot has one. All that is known then is the latest timestamp.
    pub fn start(self, latest_timestamp: u64) {
        let (boot_id, reading) = (boot::id(), Reading::now());
        if boot_id == Some(self.boot_id().get()) {
            return;
        }
        self.believe(reading);
        self.gap_end().set(0);
        if latest_timestamp != 0 && reading.wall.saturating_sub(latest_timestamp) > DOUBT_MICROS {
            reading.set(self.trusted_difference(), latest_timestamp);
        }
        self.boot_id().set(boot_id.unwrap_or(1));
    }

    fn believe(self, reading: Reading) {
        reading.set(self.stamping_difference(), reading.wall);
        reading.set(self.trusted_difference(), reading.wall);
        if self.doubt_ends().get() != 0 {
            self.doubt_ends().set(0);
        }
    }

    /// Remembers the step that was in doubt, since what was written meanwhile is younger than its timestamp says.
    fn note_step(self, reading: Reading) {
        let by = self.doubted_by().get();
        if by > SMALL_STEP_MICROS && reading.agrees_with(self.doubted_difference()) {
            self.stepped_from().set(self.doubted_from().get());
            self.stepped_by().set(by);
            self.stepped_to().set(reading.wall);
        }
    }

    /// Weighs a reading, taken by a process whose own clocks have gained so much since its last. True if it is believed.
    fn weigh(self, reading: Reading, gained_micros: u64) -> bool {
        let (doubted, mut ends) = (self.doubted_difference(), self.doubt_ends().get());
        if ends != 0 && gained_micros > 0 {
            // So that the ten minutes pass sooner in a test whose clocks run fast.
            doubted.add(gained_micros);
            ends = ends.saturating_sub(gained_micros).max(1);
            self.doubt_ends().set(ends);
        }
        let goes_on = ends != 0 && reading.agrees_with(doubted);
        let has_lasted = goes_on && reading.boot >= ends;
        if has_lasted {
            self.note_step(reading);
        }
        if has_lasted || reading.agrees_with(self.trusted_difference()) {
            self.believe(reading);
            return true;
        }
        if !goes_on {
            reading.set(doubted, reading.wall);
            let from = reading.by(self.stamping_difference());
            self.doubted_from().set(from);
            self.doubted_by().set(reading.wall.saturating_sub(from));
            self.doubt_ends().set(reading.boot + DOUBT_MICROS);
        }
        false
    }

    fn time_at(self, reading: Reading, now: Word<'_>, trusted: Word<'_>) -> Time {
        let time = Time { now: reading.by(now), trusted: reading.by(trusted).min(reading.by(now)) };
        if time.now - time.trusted > SMALL_STEP_MICROS {
            self.gap_end().replace(0, time.now);
        }
        time
    }

    /// Judges a reading, taken by a process whose own clocks have gained so much since its last.
    pub fn judge(self, reading: Reading, gained_micros: u64) -> Verdict {
        // A log without a record takes the earlier of two clocks, since its timestamps will never go back.
        if reading.wall < reading.by(self.trusted_difference()) && self.0.written().tail.timestamp == 0 {
            self.believe(reading);
        }
        if self.weigh(reading, gained_micros) {
            return Verdict::Believed;
        }
        let witnessed = self.time_at(reading, self.stamping_difference(), self.trusted_difference());
        let is_near = reading.agrees_with(self.stamping_difference());
        let now = if is_near { reading.wall } else { reading.wall.clamp(witnessed.trusted, witnessed.now) };
        Verdict::Doubted { time: Time { now, trusted: witnessed.trusted.min(reading.wall) }, witnessed: witnessed.now }
    }

    /// Believes the wall clock at once, and returns it.
    pub fn believe_wall_clock(self) -> u64 {
        let reading = Reading::now();
        self.note_step(reading);
        self.believe(reading);
        reading.wall
    }

    /// Takes the time that most of a cluster's voters have reached, or forgets it.
    pub fn agree_on(self, time: Option<Time>) {
        let reading = Reading::now();
        match time {
            Some(time) => {
                reading.set(self.agreed_trusted_difference(), time.trusted);
                reading.set(self.agreed_difference(), time.now);
            }
            None => self.agreed_difference().set(0),
        }
    }

    /// The cluster's time, on its leader.
    pub fn agreed_time(self) -> Option<Time> {
        (self.agreed_difference().get() != 0)
            .then(|| self.time_at(Reading::now(), self.agreed_difference(), self.agreed_trusted_difference()))
    }

    /// The time at which a gap that nothing witnessed came to its end.
    pub fn end_of_gap(self) -> u64 {
        self.gap_end().get()
    }

    /// The timestamp before which records have reached an age.
    pub fn time_before(self, now: u64, age: Duration) -> u64 {
        let cutoff = now.saturating_sub(age.as_micros() as u64);
        // What was stamped while a step was in doubt is in truth hardly older than the belief in it.
        let is_within = (cutoff + 1..=now).contains(&self.stepped_to().get());
        if is_within { cutoff.min(self.stepped_from().get()) } else { cutoff }
    }

    /// How much later than its timestamp says a record was appended, if that was while a true step was in doubt.
    pub fn stamped_early_by(self, timestamp: u64, now: u64) -> u64 {
        let in_doubt = self.stepped_from().get()..self.stepped_to().get();
        if in_doubt.contains(&timestamp) && in_doubt.end <= now { self.stepped_by().get() } else { 0 }
    }
}
