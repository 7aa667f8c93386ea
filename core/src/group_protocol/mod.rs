//! How the members of a group share its records, with no dispatcher. Nothing here does I/O or reads a clock.
//!
//! A **generation** lists the members, and from it and the log's order each of them works out which records are its
//! own. Each stores its **progress** now and then, on condition that the generation is still the same.
//!
//! When the members have changed, or one asks for it, each **seals** its progress and takes nothing more. Whoever sees
//! all of them sealed, dead or overdue merges their progress into the next generation, on condition that none of it has
//! changed. So every write is a compare-and-set: it is safe to repeat, to lose, and to base on a view that lags.
//!
//! A member with many records that wait **parks** them in keys of their own, in the write that takes them out of its
//! progress. Before retention passes a group, it leaves a **tally** of what the group had not taken.

mod backlog;
mod codec;
mod lookout;
mod owing;
mod parked;
mod participant;
mod routing;
mod scout;
#[cfg(test)]
mod simulation;
mod standing;
mod stored;
mod succession;
mod tally;
mod view;
mod window;

pub(crate) use backlog::{Backlog, backlog, taken_backlog};
#[cfg(feature = "faults")]
pub(crate) use codec::recode;
pub(crate) use codec::{decode, encode};
pub(crate) use lookout::Lookout;
pub(crate) use owing::Owing;
pub(crate) use parked::{PARCEL_RECORDS, Parcel};
pub(crate) use participant::{Participant, Receipt, Verdict, WriteOutcome};
pub(crate) use routing::{Route, Routed};
pub(crate) use scout::Scout;
pub use standing::Owed;
pub(crate) use standing::{Standing, standing};
pub(crate) use stored::{Definition, Ending, Generation, MemberConfig, Profile, Redriven, Selection};
pub(crate) use succession::succeed;
pub(crate) use tally::tally;
pub(crate) use view::{Concerned, GroupView, Key};

use crate::{Reason, Result};

/// A time since 1970, or a duration.
pub(crate) type Micros = u64;
/// Drawn at random when a member joins, and never zero.
pub(crate) type MemberId = u64;

/// The records that a group's filter matches. Every member has to be given the same ones.
pub(crate) trait GroupRecords {
    type Record: Routed;

    /// The first record at or after an offset.
    fn next(&mut self, from: u64) -> Result<Next<Self::Record>>;

    /// The same for one who is woken when there is more. It may give an early [`Next::End`] in place of a long wait.
    #[inline]
    fn next_at_hand(&mut self, from: u64) -> Result<Next<Self::Record>> {
        self.next(from)
    }

    /// The record at an offset, unless a repair or packing has removed it.
    fn get(&mut self, offset: u64) -> Result<Option<Self::Record>>;

    /// A record that is not owed still takes its turn, since members learn of that at different times.
    fn fate(&mut self, record: &Self::Record) -> Result<Fate>;

    /// Of a stretch at the start of some offsets: where it ends, and how many of its records are owed and no
    /// broadcasts. `None` if they have to be read one by one.
    fn count(&mut self, _offsets: std::ops::Range<u64>) -> Result<Option<(u64, u64)>> {
        Ok(None)
    }

    /// Retention has taken everything before this.
    fn floor(&self) -> u64;

    /// The log's end, if nodes may have packed away different records between an offset and there.
    fn thinned_to(&self, _from: u64) -> Option<u64> {
        None
    }

    /// The offset and the value of a key's put.
    fn value(&mut self, key: Key) -> Result<Option<(u64, Vec<u8>)>>;

    /// For how long a member on a node that is cut off goes on delivering.
    fn lease(&self) -> Micros {
        0
    }
}

pub(crate) enum Next<R> {
    Record(R),
    /// There is none before this offset, and may be after it.
    NoneBefore(u64),
    /// There is none before this offset, which is the end.
    End(u64),
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fate {
    Owed,
    /// Its topics were deleted, or are no longer the group's.
    Unwanted,
    /// A rule has dropped it.
    Lost,
}

/// What has to be appended together or not at all.
#[derive(Clone)]
pub(crate) struct Write<R> {
    /// Keys, each with the offset of its latest put.
    pub expects: Vec<(Key, Option<u64>)>,
    pub dead_letters: Vec<DeadLetter<R>>,
    pub loss: Loss,
    pub changes: Vec<(Key, Edit)>,
}

#[derive(Clone)]
pub(crate) enum Edit {
    Put(Vec<u8>),
    Delete(Reason),
}

#[derive(Clone)]
pub(crate) struct DeadLetter<R> {
    pub record: R,
    pub attempts: u32,
    pub ending: Ending,
    pub note: Option<Box<str>>,
}

/// Records that retention took. They get one dead letter together, since a letter for each could push out the rest.
#[derive(Clone, Copy, Default)]
pub(crate) struct Loss {
    pub count: u64,
    /// None of them is before this.
    pub first: Option<u64>,
    /// There may be more, which nobody could count.
    pub is_uncounted: bool,
}

impl Loss {
    fn add(&mut self, first: u64, count: u64) {
        if count > 0 {
            self.count = self.count.saturating_add(count);
            self.first = Some(self.first.map_or(first, |known| known.min(first)));
        }
    }
}

impl<R> Write<R> {
    pub fn new(expects: Vec<(Key, Option<u64>)>, changes: Vec<(Key, Edit)>) -> Self {
        Self { expects, dead_letters: Vec::new(), loss: Loss::default(), changes }
    }
}
