//! Reads all of the log from the disk now and then, at a bounded rate, to find damage that no reader has met.
//!
//! The control file has the place and the time of the next step. So processes share one pass and one rate, and a pass
//! goes on after the log was closed. A pass goes from the newest segment to the oldest, so that no writer outruns it.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use super::Maintainer;
use super::checking::{Check, Verdict};
use crate::Result;
use crate::format::{Position, SegmentNumber, micros};
use crate::index::checked_file::BLOCK_BYTES;
use crate::shared::Part;
use crate::sys::boot;
use crate::sys::clock::now_micros;
use crate::sys::direct::Depth;

const BYTES_PER_SECOND: u64 = 8 << 20;
const STEP_BYTES: i64 = 1 << 20;
/// What a segment counts for beside its bytes.
const FILE_BYTES: i64 = 8 << 10;
/// The rest after a pass, in multiples of its length. A replica rests less, since it can mend what it finds.
const REST: u32 = 50;
const MIN_REST: Duration = Duration::from_secs(600);
const MIN_REPLICA_REST: Duration = Duration::from_secs(20);
const MAX_REST: Duration = Duration::from_secs(86_400);
/// A step is claimed for so long, in case its process dies.
const CLAIM: Duration = Duration::from_secs(10);
/// The place has one more than its segment's number, and zero between passes. With this, its byte counts the base's blocks.
const BASE: SegmentNumber = SegmentNumber::MAX;

fn time_for(size_bytes: u64) -> Duration {
    Duration::from_secs_f64(size_bytes as f64 / BYTES_PER_SECOND as f64)
}

/// When a step may begin, by the boot's clock. The logs of a process take turns, since they most likely share a disk.
fn book_step() -> u64 {
    static FREE_AT: AtomicU64 = AtomicU64::new(0);
    FREE_AT.fetch_max(boot::micros(), Ordering::Relaxed);
    FREE_AT.fetch_add(micros(time_for(STEP_BYTES as u64)), Ordering::Relaxed)
}

impl Maintainer {
    /// Takes a step if one is due and its turn has come, which `booked` keeps. Returns the time until the next.
    pub(super) fn scrub_if_due(&self, booked: &mut Option<u64>) -> Result<Duration> {
        let (word, now) = (self.reads.control().scrub_at(), now_micros());
        let (due, claim) = (word.get(), now + micros(CLAIM));
        // One that is further off than any rest is from a wrong clock.
        if (now + 1..=now + micros(MAX_REST)).contains(&due) {
            *booked = None;
            return Ok(Duration::from_micros(due - now));
        }
        if let wait @ 1.. = booked.get_or_insert_with(book_step).saturating_sub(boot::micros()) {
            return Ok(Duration::from_micros(wait));
        }
        *booked = None;
        if !word.replace(due, claim) {
            return Ok(time_for(STEP_BYTES as u64));
        }
        let mut check = Check { depth: Depth::Disk, from: 0, budget_bytes: STEP_BYTES };
        let is_through = self.scrub(&mut check)?;
        let read_bytes = (STEP_BYTES - check.budget_bytes) as u64;
        self.mending.scrubbed_bytes.fetch_add(read_bytes, Ordering::Relaxed);
        let pause = if is_through { self.rest() } else { time_for(read_bytes) };
        // Otherwise somebody has asked for another pass meanwhile.
        let is_set = word.replace(claim, now_micros() + micros(pause));
        Ok(if is_set { pause } else { time_for(read_bytes) })
    }

    fn rest(&self) -> Duration {
        let view = self.store().view();
        let pass = time_for(view.head.tail.frame_bytes.saturating_sub(view.boundary.frame_bytes));
        pass.saturating_mul(REST).clamp(if self.store().is_replica() { MIN_REPLICA_REST } else { MIN_REST }, MAX_REST)
    }

    /// True at the end of a pass.
    fn scrub(&self, check: &mut Check) -> Result<bool> {
        let (control, place) = (self.reads.control(), self.reads.control().scrubbed_to());
        while check.budget_bytes > 0 {
            let (at, after_newest) = (place.get(), control.synced_position().segment().saturating_add(1));
            let (part, unit, next) = match at.segment() {
                BASE => (Part::Base, BLOCK_BYTES as u64, 0),
                after if after == 0 || after > after_newest => {
                    place.set(Position::new(after_newest, 0));
                    continue;
                }
                after => {
                    let is_oldest = after - 1 <= control.boundary_position().segment();
                    (Part::Segment(after - 1), 1, if is_oldest { BASE } else { after - 1 })
                }
            };
            check.from = at.byte() as u64 * unit;
            // A part that fails with an error must not hold up the pass.
            place.set(Position::new(next, 0));
            match self.check(part, check)? {
                Verdict::SoundTo(byte) => {
                    place.set(Position::new(at.segment(), (byte / unit) as usize));
                    continue;
                }
                Verdict::Damaged | Verdict::Unknown => self.look_into(part)?,
                Verdict::Sound => {}
            }
            check.budget_bytes -= FILE_BYTES;
            if part == Part::Base {
                return [Part::Manifest, Part::Epochs, Part::Ledger]
                    .into_iter()
                    .try_for_each(|it| self.look_into(it))
                    .map(|()| true);
            }
        }
        Ok(false)
    }
}
