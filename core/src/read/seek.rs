//! Turns cursors, ids, times and counts into offsets.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use super::hiding::Hiding;
use super::walk::{Losses, Walk};
use crate::error::quoted;
use crate::format::{Floor, Mark};
use crate::index::{Counted, Filter, Space, Wanted};
use crate::read::{Moment, ReadView};
use crate::store::{Bounds, View, archive};
use crate::sys::clock::micros_at_or_after;
use crate::{Cursor, Error, ErrorKind, Query, Record, Result, Start, limits};

impl ReadView {
    /// The first retained match in `offsets`, from the front or from the back.
    pub fn first_match(&self, filter: Option<Filter>, offsets: Range<u64>, reverse: bool) -> Result<Option<Record>> {
        self.first_of_walk(filter.map(Arc::new), offsets, reverse, false)
    }

    #[inline]
    fn first_of_walk(
        &self,
        filter: Option<Arc<Filter>>,
        mut offsets: Range<u64>,
        reverse: bool,
        shows_hidden: bool,
    ) -> Result<Option<Record>> {
        loop {
            let (at, bound) = if reverse { (offsets.end, offsets.start) } else { (offsets.start, offsets.end) };
            let mut walk = Walk::new(filter.clone(), reverse, at, self.store.epochs()?).expecting(1);
            walk.know_up_to(offsets.end);
            if shows_hidden {
                walk.show_hidden();
            }
            match walk.next(self, bound) {
                Err(error) => offsets.start = error.cursor().ok_or(error)?.offset(),
                found => return found,
            }
        }
    }

    /// [`Self::first_match`] by the rules as of a moment.
    pub fn first_kept(&self, filter: Filter, offsets: Range<u64>, reverse: bool, at: Moment) -> Result<Option<Record>> {
        let (from, bound) = if reverse { (offsets.end, offsets.start) } else { (offsets.start, offsets.end) };
        let mut walk = Walk::new(Some(filter.into()), reverse, from, self.store.epochs()?).expecting(1);
        walk.begin(self, Some(at), Losses::None)?;
        walk.next(self, bound)
    }

    /// Lends what is stored of the matches in `offsets`, be they hidden or remnants, up to the first that is `wanted`.
    /// Returns that one's offset.
    pub fn visit_stored(
        &self,
        filter: Filter,
        offsets: Range<u64>,
        reverse: bool,
        mut is_wanted: impl FnMut(&Record) -> Result<bool>,
    ) -> Result<Option<u64>> {
        let (at, bound) = if reverse { (offsets.end, offsets.start) } else { (offsets.start, offsets.end) };
        let mut walk = Walk::new(Some(filter.into()), reverse, at, self.store.epochs()?).expecting(1);
        walk.show_remnants();
        walk.begin(self, None, Losses::None)?;
        while let Some(record) = walk.next(self, bound)? {
            if is_wanted(&record)? {
                return Ok(Some(record.offset()));
            }
        }
        Ok(None)
    }

    /// The earliest record in `offsets` with an id.
    #[inline]
    pub(crate) fn first_with_id(&self, id: &[u8], offsets: Range<u64>) -> Result<Option<Record>> {
        self.first_match(Some(Filter::one(Space::Id, id)), offsets, false)
    }

    /// The earliest record in `offsets` that has an id, matches a filter of topics, and is `accepted`.
    ///
    /// The two indexes take turns to leap ahead, so that it costs by the shorter of their lists. Ids that count from 1
    /// in each of a million topics are found as quickly as any.
    pub(crate) fn first_with_id_under(
        &self,
        id: &[u8],
        topics: &Filter,
        mut offsets: Range<u64>,
        accepted: impl Fn(&Record) -> Result<bool>,
    ) -> Result<Option<Record>> {
        let (by_id, mut by_topic) = (Arc::new(Filter::one(Space::Id, id)), None);
        let mut hiding = Hiding::new(offsets.end);
        hiding.add_rules(self, Some(topics), None)?;
        while let Some(record) = self.first_of_walk(Some(by_id.clone()), offsets.clone(), false, true)? {
            if topics.matches(record.bytes())
                && accepted(&record)?
                && !hiding.hides_record(self, Some(topics), &record)?
            {
                return Ok(Some(record));
            }
            let by_topic = by_topic.get_or_insert_with(|| Arc::new(topics.clone())).clone();
            let Some(next) = self.first_of_walk(Some(by_topic), record.offset() + 1..offsets.end, false, false)? else {
                break;
            };
            offsets.start = next.offset();
        }
        Ok(None)
    }

    /// The earliest visible record with an id, among those that the filter matches.
    #[inline]
    pub fn find_matching(&self, id: &str, filter: Option<&Filter>, visible: &Mark) -> Result<Option<Record>> {
        limits::check_id(id)?;
        let retained = visible.floor.offset..visible.tail.offset;
        match filter {
            Some(topics) => self.first_with_id_under(id.as_bytes(), topics, retained, |_| Ok(true)),
            None => self.first_with_id(id.as_bytes(), retained),
        }
    }

    /// The record that [`Start::AfterId`] names.
    #[inline]
    fn named_by(&self, id: &str, filter: Option<&Filter>, visible: &Mark) -> Result<Option<Record>> {
        match self.find_matching(id, filter, visible)? {
            None if filter.is_some() => self.find_matching(id, None, visible),
            found => Ok(found),
        }
    }

    /// The first record of a topic in `offsets` that is retained and not hidden.
    pub(crate) fn first_in_topic(&self, topic: &[u8], offsets: Range<u64>) -> Result<Option<Record>> {
        self.first_match(Some(Filter::one(Space::Topic, topic)), offsets, false)
    }

    /// The offset of the oldest retained record, hidden or not, or the end if there is none.
    pub fn first_offset(&self, mark: &Mark) -> Result<u64> {
        archive::briefly(|| self.find_first_offset(mark))
    }

    fn find_first_offset(&self, mark: &Mark) -> Result<u64> {
        let mut from = mark.floor.offset;
        // Packing has removed hidden records, or will, and the answer must not depend on that.
        let in_pack = self.with_view(|view| {
            let bounds = self.segments().find(view, |start| start.users <= mark.floor.users)?;
            // The objects of earlier segments may be gone.
            if mark.settings().has_had_archive {
                from = mark.floor.offset.max(bounds.start.offset.min(mark.tail.offset));
            }
            let is_packed = bounds.is_packed && mark.floor.users < bounds.end.users;
            is_packed.then(|| self.floor_after(view, mark.floor.users + 1)).transpose()
        });
        if let Ok(Some(after)) = in_pack {
            return Ok(after.offset.saturating_sub(1).max(mark.floor.offset));
        }
        match self.first_of_walk(None, from..mark.tail.offset, false, true) {
            Err(error) if error.is_of_archive() => Ok(from),
            Err(error) if error.is_unreadable() => Ok(mark.floor.offset),
            found => Ok(found?.map_or(mark.tail.offset, |record| record.offset())),
        }
    }

    /// Checks that a cursor lies in this log's history, retained or not.
    pub(crate) fn check_cursor(&self, cursor: Cursor, visible: &Mark) -> Result<u64> {
        let epochs = self.store.epochs()?;
        let own = epochs.cursor_before(cursor.offset);
        if own == cursor && cursor.offset <= visible.tail.offset {
            return Ok(cursor.offset);
        }
        // It lies before all that is retained, whichever history it is from.
        if cursor.log == own.log && cursor.offset > 0 && epochs.is_pruned_at(cursor.offset - 1) {
            return Ok(cursor.offset);
        }
        let cause = if cursor.log != own.log {
            "is from another log"
        } else if epochs.is_damaged_at(cursor.offset.saturating_sub(1)) {
            return Err(Error::corrupt(
                self.store.layout().epochs().path(),
                format_args!("the entry for the cursor {cursor} is damaged"),
            ));
        } else {
            "follows records that this log has lost, in a power cut or by being restored from a backup"
        };
        Err(Error::new(ErrorKind::Diverged, format!("the cursor {cursor} {cause}; start again without it")))
    }

    /// Where a walk from a query's start stands, and what it does about losses.
    pub fn resolve(
        &self,
        query: &Query,
        start: &Start,
        filter: Option<&Arc<Filter>>,
        visible: &Mark,
    ) -> Result<(u64, Losses)> {
        let losses = match query {
            Query { skips_trimmed: true, .. } => Losses::None,
            Query { reverse: false, is_no_resume: false, .. } if start.is_resume() => Losses::All,
            _ => Losses::New,
        };
        match self.resolve_start(start, filter, query.reverse, visible) {
            Err(error) if losses == Losses::None && error.kind() == ErrorKind::Trimmed => {
                Ok((visible.floor.offset, losses))
            }
            at => Ok((at?, losses)),
        }
    }

    fn resolve_start(&self, start: &Start, filter: Option<&Arc<Filter>>, reverse: bool, visible: &Mark) -> Result<u64> {
        let (floor, end) = (visible.floor.offset, visible.tail.offset);
        let retained = |offset| if offset < floor { Err(self.trimmed(offset, floor)) } else { Ok(offset) };
        match start {
            Start::Earliest => Ok(floor),
            Start::End => Ok(end),
            Start::Offset(offset) if *offset > end => Err(past_the_end(*offset, end)),
            Start::Offset(offset) => Ok((retained(*offset)? + u64::from(reverse)).min(end)),
            Start::After(cursor) => retained(self.check_cursor(*cursor, visible)?),
            Start::AfterId(id) => match self.named_by(id, filter.map(Arc::as_ref), visible)? {
                Some(record) => Ok(record.offset() + u64::from(!reverse)),
                None => {
                    let message = format!(
                        "no retained record has the id {}; it has expired, went with its topic or was never appended, so choose another start",
                        quoted(id)
                    );
                    Err(Error::new(ErrorKind::UnknownId, message))
                }
            },
            Start::Since(time) => {
                let found = self.with_view(|view| self.offset_at_time(view, micros_at_or_after(*time)))?;
                // Not `clamp`, which panics if a wrong mark puts the floor past the end.
                Ok(found.max(floor).min(end))
            }
            Start::Last(0) => Ok(end),
            Start::Last(count) => {
                let mut walk = Walk::new(filter.cloned(), true, end, self.store.epochs()?).expecting(*count);
                let mut left = *count;
                let counted = walk.visit(self, floor, |_| {
                    left -= 1;
                    if left == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
                });
                counted.map(|()| walk.at()).or_else(|error| Ok(error.cursor().ok_or(error)?.offset().min(end)))
            }
        }
    }

    /// The offset of the first record, of any kind, at or after a time.
    pub fn offset_at_time(&self, view: &View, micros: u64) -> Result<u64> {
        let segments = self.segments();
        if micros > view.head.tail.timestamp {
            return Ok(view.head.tail.offset);
        }
        let bounds = segments.find(view, |start| start.timestamp < micros)?;
        let first = bounds.start.offset;
        if bounds.is_packed && !view.is_compacted(&bounds) {
            let [earlier, _] = segments.pack(bounds.number())?.around(|point| point.timestamp < micros)?;
            return Ok(earlier.offset.clamp(first, bounds.end.offset));
        }
        // Asking the first record spares a young log the indexing of its active segment.
        if bounds.offsets().is_empty()
            || view.is_compacted(&bounds)
            || segments.timestamp_at(&bounds, bounds.start.position.byte(), first).is_ok_and(|time| time >= micros)
        {
            return Ok(first);
        }
        let count = (bounds.end.offset - first) as u32;
        let Range { start: mut low, end: mut high } =
            self.indexes.ask(segments, &bounds, |index| index.around_time(micros, count))?;
        while low < high {
            let middle = low + (high - low) / 2;
            let at = self.indexes.ask(segments, &bounds, |index| index.position(middle))?;
            let is_earlier = segments.timestamp_at(&bounds, at, first + u64::from(middle))? < micros;
            (low, high) = if is_earlier { (middle + 1, high) } else { (low, middle) };
        }
        Ok(first + u64::from(low))
    }

    /// The number of users' records before an offset.
    pub fn users_before(&self, view: &View, offset: u64) -> Result<u64> {
        if offset >= view.head.tail.offset {
            return Ok(view.head.tail.users);
        }
        let bounds = self.segments().holding(view, offset)?;
        let count = offset.saturating_sub(bounds.start.offset);
        if !bounds.has_users() {
            return Ok(bounds.start.users);
        }
        if count == 0 || bounds.end.users.saturating_sub(bounds.start.users) == bounds.end.offset - bounds.start.offset
        {
            return Ok(bounds.start.users + count);
        }
        if bounds.is_packed {
            // Of the records that are gone only the counts are known, and users' are taken to come first.
            let [before, after] = self.segments().pack(bounds.number())?.around(|point| point.offset <= offset)?;
            return Ok((before.users + offset.saturating_sub(before.offset)).min(after.users).min(bounds.end.users));
        }
        let among = self.indexes.ask(self.segments(), &bounds, |index| index.users_among(count as u32))?;
        Ok((bounds.start.users + u64::from(among)).min(bounds.end.users))
    }

    /// Counts from the start of `offsets` to the end of a segment, or to theirs. Returns that end, and the count.
    pub fn count_next_segment(&self, offsets: Range<u64>, counted: &Counted<'_>) -> Result<(u64, u64)> {
        self.with_visible_view(|view| {
            if offsets.start < view.head.floor.offset {
                return Err(self.trimmed(offsets.start, view.head.floor.offset));
            }
            // Between the floor and the boundary there were only the engine's own records.
            let (segments, start) = (self.segments(), offsets.start.max(view.boundary.offset));
            let bounds = match counted.filter {
                Some(filter) => self.candidate(view, Wanted::AnyOf(filter), start, false)?,
                None => Some(segments.holding(view, start)?),
            };
            let Some(bounds) = bounds else { return Ok((offsets.end, 0)) };
            if bounds.end.offset <= offsets.start {
                return Err(segments.damaged_record(bounds.number(), 0, offsets.start));
            }
            let records = bounds.records_within(offsets.clone());
            let has_any = bounds.has_users() && !records.is_empty();
            let count = if has_any { self.indexes.count(segments, &bounds, records, counted)? } else { 0 };
            Ok((bounds.end.offset.min(offsets.end), count))
        })
    }

    /// The floor that drops this many users' records, counted from the log's very first.
    pub fn floor_after(&self, view: &View, users: u64) -> Result<Floor> {
        let bounds = self.segments().find(view, |start| start.users < users)?;
        let count = users.saturating_sub(bounds.start.users);
        let records = if bounds.end.users.saturating_sub(bounds.start.users) == bounds.end.offset - bounds.start.offset
        {
            count
        } else {
            match self.records_holding(&bounds, users) {
                // A segment that is gone must not hold up retention once all of it is due.
                Err(error) if error.is_unreadable() && users >= bounds.end.users => u64::MAX,
                records => records?,
            }
        };
        Ok(Floor { offset: bounds.start.offset.saturating_add(records).min(bounds.end.offset), users })
    }

    /// The shortest run from a segment's start after which the log has had so many users' records.
    fn records_holding(&self, bounds: &Bounds, users: u64) -> Result<u64> {
        if !bounds.is_packed {
            let count = users.saturating_sub(bounds.start.users) as u32;
            return self.indexes.ask(self.segments(), bounds, |index| index.records_holding(count)).map(u64::from);
        }
        let [before, after] = self.segments().pack(bounds.number())?.around(|point| point.users < users)?;
        let end =
            if users > after.users { after.offset + 1 } else { before.offset + users.saturating_sub(before.users) };
        Ok(end.saturating_sub(bounds.start.offset))
    }

    /// Whether so many users' records can lie before an offset. Nodes that have packed differently differ on how many.
    pub fn is_possible_floor(&self, view: &View, floor: Floor) -> Result<bool> {
        let may_differ = view.head.tail.keyed_end > 0 && floor.offset < view.head.tail.offset;
        let is_in_range = (view.head.floor.users..=view.head.tail.users.min(floor.offset)).contains(&floor.users);
        Ok((may_differ && is_in_range) || self.users_before(view, floor.offset)? == floor.users)
    }
}

pub(crate) fn past_the_end(offset: u64, end: u64) -> Error {
    Error::invalid(format!("offset {offset} is past the end of the log, whose next offset is {end}"))
}
