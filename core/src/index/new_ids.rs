//! Shows that an id is new, as nearly every `unique` append needs.
//!
//! A walk asks one index after another, and waits for the memory of each. This asks for all of it at once.

use std::sync::Arc;

use super::span::Span;
use super::stored::StoredIndex;
use super::{Indexes, Space};
use crate::Result;
use crate::format::SegmentNumber;
use crate::store::{SegmentSource, View};

/// About as many loads as a core keeps under way.
const AT_ONCE: usize = 10;

impl Indexes {
    /// True if no record in view has the id. False if one may, or if it would take opening a file to tell.
    #[inline]
    pub fn rule_out_id(&self, segments: &SegmentSource, view: &View, id: &[u8]) -> Result<bool> {
        let (key, active) = (Space::Id.key(id), view.head.tail.segment());
        let (mut number, mut has_asked_active) = (view.boundary.segment(), false);
        while number < active || !has_asked_active {
            let mut fetching = [const { None }; AT_ONCE];
            for place in &mut fetching {
                if number == active {
                    break;
                }
                let Some((span, stored)) = self.widest_open(view, number) else { return Ok(false) };
                stored.contents.hashes.prefetch(&stored.file, key);
                (*place, number) = (Some(stored), span.last() + 1);
            }
            if !std::mem::replace(&mut has_asked_active, true)
                && self.ask(segments, &segments.bounds(view, active)?, |index| index.may_have_id(key))?
            {
                return Ok(false);
            }
            if !fetching.iter().flatten().all(|stored| matches!(stored.may_have(key), Ok(false))) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The index that covers a sealed segment and the most others, if it is open.
    #[inline]
    fn widest_open(&self, view: &View, number: SegmentNumber) -> Option<(Span, Arc<StoredIndex>)> {
        for span in (0..=Span::highest_tier(number, view)).rev().map(|tier| Span::around(number, tier)) {
            if let Some(stored) = self.files.get(&span)? {
                return Some((span, stored));
            }
        }
        None
    }
}
