//! Words of the control file by which processes tell each other of damage, and take turns at scrubbing.

use std::ops::Range;

use super::Control;
use super::word::{Number, SharedPosition};
use crate::format::SegmentNumber;

/// They outlive the last handle.
pub(super) const KEPT: Range<usize> = 896..960;
const SLOTS_AT: usize = 920;
const SLOTS: usize = 5;

/// What is checked and mended as one. The order is that of mending: the base is made from the segments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Part {
    Manifest,
    Epochs,
    Ledger,
    Segment(SegmentNumber),
    Base,
}

impl Part {
    pub const ALL_BUT_SEGMENTS: [Self; 4] = [Self::Manifest, Self::Epochs, Self::Ledger, Self::Base];

    fn to_word(self) -> u64 {
        match self {
            Self::Manifest => 1,
            Self::Epochs => 2,
            Self::Ledger => 3,
            Self::Base => 4,
            Self::Segment(number) => 5 + u64::from(number),
        }
    }

    fn from_word(word: u64) -> Option<Self> {
        let single = Self::ALL_BUT_SEGMENTS.into_iter().find(|part| part.to_word() == word);
        single.or_else(|| word.checked_sub(5)?.try_into().ok().map(Self::Segment))
    }
}

impl Control {
    /// How far the scrubber's pass has got.
    pub fn scrubbed_to(&self) -> SharedPosition<'_> {
        SharedPosition(self.memory.word(896))
    }

    /// When its next step is due, by the wall clock. Whoever moves this on takes that step.
    pub fn scrub_at(&self) -> Number<'_> {
        Number(self.memory.word(904))
    }

    fn suspect_word(&self) -> Number<'_> {
        Number(self.memory.word(912))
    }

    fn damage_slots(&self) -> [Number<'_>; SLOTS] {
        std::array::from_fn(|slot| Number(self.memory.word(SLOTS_AT + 8 * slot)))
    }

    /// Asks for a look at a part. The next suspect takes its place, and the next failure names it again.
    pub fn suspect(&self, part: Part) {
        if !self.is_damaged(part) {
            self.suspect_word().set(part.to_word());
        }
    }

    pub fn take_suspect(&self) -> Option<Part> {
        self.has_suspect().then(|| self.suspect_word().set(0)).and_then(Part::from_word)
    }

    pub fn has_suspect(&self) -> bool {
        self.suspect_word().glimpse() != 0
    }

    /// Changes with what is damaged.
    pub fn damage_version(&self) -> u64 {
        let words = self.damage_slots().into_iter();
        words.fold(0, |sum, word| sum.wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(word.glimpse()))
    }

    pub fn is_damaged(&self, part: Part) -> bool {
        self.damage_slots().iter().any(|slot| slot.get() == part.to_word())
    }

    /// Up to five of the parts that are known to be damaged, in order.
    pub fn damaged_parts(&self) -> Vec<Part> {
        let mut parts: Vec<_> = self.damage_slots().iter().filter_map(|slot| Part::from_word(slot.get())).collect();
        parts.sort_unstable();
        parts.dedup();
        parts
    }

    /// Without a free slot it takes another's, so that what cannot be mended holds up nothing else.
    pub fn add_damaged(&self, part: Part) {
        let (slots, word) = (self.damage_slots(), part.to_word());
        if !self.is_damaged(part) && !slots.iter().any(|slot| slot.replace(0, word)) {
            slots[word as usize % SLOTS].set(word);
        }
    }

    /// Has a pass follow at once, since damage seldom comes alone. It starts over if a part may have lost its slot.
    pub fn remove_damaged(&self, part: Part) {
        if self.damaged_parts().len() == SLOTS {
            self.scrubbed_to().set(Default::default());
        }
        self.damage_slots().iter().for_each(|slot| _ = slot.replace(part.to_word(), 0));
        self.scrub_at().set(0);
    }
}
