//! For bindings that give their callers copies, one at a time: making many in one visit is much quicker.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::sync::atomic::Ordering;

use super::Reader;
use crate::log::Engine;
use crate::{Cursor, Record, Result};

const MAX_COPIES: usize = 64;
const MAX_COPIED_BYTES: usize = 32 << 10;

/// A reader that copies records ahead, which never shows. It makes no search for them, keeps no segment on the disk,
/// and takes them back if the log is closed, trimmed or loses a topic meanwhile.
pub struct ReadAhead<T> {
    reader: Reader,
    /// With their offsets.
    copies: VecDeque<(u64, T)>,
    last_given: u64,
    wanted: usize,
}

impl<T> ReadAhead<T> {
    /// Continues a reader.
    pub fn new(reader: Reader) -> Self {
        // One at first, for the caller who wants no more.
        Self { reader, copies: VecDeque::new(), last_given: 0, wanted: 1 }
    }

    /// [`Reader::try_next`], as a copy that is begun, queued, and then completed.
    #[inline(always)]
    pub fn try_next(&mut self, begin: impl Fn(&Record) -> T, complete: impl Fn(&Record, &mut T)) -> Result<Option<T>> {
        let (engine, is_filtered) = (self.reader.log.engine()?, self.reader.walk.filter().is_some());
        if !self.copies.front().is_some_and(|&(offset, _)| is_undisturbed(engine, offset, is_filtered)) {
            self.copy_more(begin, complete)?;
        }
        let Some((offset, next)) = self.copies.pop_front() else { return Ok(None) };
        self.last_given = offset;
        Ok(Some(next))
    }

    #[inline(never)]
    fn copy_more(&mut self, begin: impl Fn(&Record) -> T, complete: impl Fn(&Record, &mut T)) -> Result<()> {
        if !self.copies.is_empty() {
            self.reader.return_past(self.last_given, self.copies.len() as u64);
            self.copies.clear();
            self.wanted = 1;
        }
        let mut size_bytes = 0;
        let visited = self.reader.visit_with(
            #[inline(always)]
            |engine, walk, record| {
                self.copies.push_back((record.offset, begin(record)));
                self.copies.back_mut().into_iter().for_each(|(_, copy)| complete(record, copy));
                size_bytes += record.size_bytes();
                let goes_on = self.copies.len() < self.wanted
                    && size_bytes < MAX_COPIED_BYTES
                    && !walk.is_between_runs()
                    && is_undisturbed(engine, record.offset, walk.filter().is_some());
                if goes_on { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
            },
        );
        self.wanted = (4 * self.wanted).min(MAX_COPIES);
        // After some records, an error is met again when its turn has come.
        if self.copies.is_empty() { visited } else { Ok(()) }
    }

    /// [`Reader::cursor`].
    pub fn cursor(&self) -> Cursor {
        if self.copies.is_empty() { self.reader.cursor() } else { self.reader.walk.cursor_past(self.last_given) }
    }
}

/// Whether it is certain that the record has been neither trimmed nor hidden.
#[inline(always)]
fn is_undisturbed(engine: &Engine, offset: u64, is_filtered: bool) -> bool {
    offset >= engine.control.floor_hint().load(Ordering::Relaxed)
        && !(is_filtered && offset < engine.control.hidden_hint().load(Ordering::Relaxed))
}
