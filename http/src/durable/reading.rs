//! `GET` and `HEAD`.

use std::time::Duration;

use hublog::event_loop::Need;
use hublog::{Batch, Cursor, ErrorKind, Log, Query, Record, Result, Start};

use super::content::Content;
use super::events::{DurableWire, cursor_after};
use super::offset::{Offset, position_after};
use super::pieces::{Piece, Rest};
use super::request::{Live, Operation, Read};
use super::stream::{CONTENT_TYPE, Lifetime, Stream, tail_of};
use super::{CLOSED, NEXT_OFFSET, Request, Step, Stop, conclude};
use crate::selection::MAX_NEW_STARTS;
use crate::{Join, Refusal, Response, Review, Selection, Wire};

/// The protocol asks for this, so that clients come together again at a cache.
const SSE_LIFETIME: Duration = Duration::from_secs(60);

/// What a read has found.
pub struct Reading {
    /// The answer, or the head of the events.
    pub response: Response,
    /// What comes of it.
    pub next: Next,
    /// A larger page would have had more.
    pub has_more: bool,
    /// It holds even if this is a replica that is behind.
    pub is_certain: bool,
    /// It is to be committed first, since the stream lives only while it is used.
    pub renewal: Option<Batch>,
}

/// What the driver does with a [`Reading`].
pub enum Next {
    /// It sends the answer.
    Answer,
    /// It sends the answer, and after its body the rest.
    Continue(Box<Rest>),
    /// It waits for the topic, at most for so long, and reads again with this request. If nothing comes, it sends the
    /// answer.
    Wait(Request, Duration),
    /// It sends the head, and has its dispatcher send the events.
    Follow(Join),
}

impl Reading {
    fn of(response: Response) -> Self {
        Self { response, next: Next::Answer, has_more: false, is_certain: false, renewal: None }
    }
}

impl Request {
    /// What a replica has to reach before [`read`].
    pub fn need(&self, log: &Log) -> Result<Need> {
        let Operation::Read(Read { offset: Some(offset), .. }) = &self.operation else { return Ok(Need::default()) };
        Ok(Need::cursor(offset.cursor(log)?))
    }
}

/// It reads until a record brings the body to `max_bytes`. Shared caches may store it if it `is_public`.
pub fn read(log: &Log, request: &Request, max_bytes: usize, is_public: bool) -> Result<Reading> {
    let step = Stream::require(log, &request.topic).and_then(|stream| match &request.operation {
        Operation::Read(read) => read_stream(log, &stream, read, max_bytes, is_public),
        _ => {
            let mut response = Response::empty(200).with(CONTENT_TYPE, stream.content_type());
            response.headers.extend(stream.lifetime().as_ref().map(Lifetime::header));
            Ok(Reading::of(stream.describe(log, response.with("cache-control", "no-store"))?))
        }
    });
    match step {
        Err(Stop::Failed(error)) if error.kind() == ErrorKind::Diverged => {
            let message = "the offset is from another log, or from history that was lost; start over at -1";
            Ok(Reading::of(Refusal::new(410, error.code(), message).response()))
        }
        Err(Stop::Failed(error)) if error.kind() == ErrorKind::Trimmed => {
            let message = "retention may have dropped data after the offset; -1 gives what is left";
            Ok(Reading::of(Refusal::new(410, error.code(), message).response()))
        }
        step => conclude(step, Reading::of),
    }
}

fn read_stream(log: &Log, stream: &Stream<'_>, read: &Read, max_bytes: usize, is_public: bool) -> Step<Reading> {
    let from = read.offset.map_or_else(|| tail_of(log, stream.topic).map(Offset::from), Ok)?;
    let mut renewal = stream.batch();
    stream.renew(log, &mut renewal)?;
    // A live reader comes back in time to keep the stream.
    let max_time = match stream.lifetime() {
        Some(Lifetime::Idle(ttl)) => ttl / 2,
        _ => Duration::MAX,
    };
    // Whoever asks for what is retained has missed nothing when retention overtakes the read.
    let mut new_starts = 0..if from == Offset::START { MAX_NEW_STARTS } else { 0 };
    let mut reading = loop {
        let reading = match read.live {
            Some(Live::Sse) => follow(log, stream, from, read, max_time.min(SSE_LIFETIME)),
            _ => Page::read(log, stream, from, max_bytes, read.live.is_some())
                .map(|page| page.answer(stream, read, max_time, is_public))
                .map_err(Stop::Failed),
        };
        match reading {
            Err(Stop::Failed(error)) if error.kind() == ErrorKind::Trimmed && new_starts.next().is_some() => {}
            reading => break reading?,
        }
    };
    reading.is_certain &= read.offset.is_some();
    Ok(Reading { renewal: Some(renewal).filter(|batch| !batch.is_empty()), ..reading })
}

fn follow(log: &Log, stream: &Stream<'_>, from: Offset, read: &Read, lifetime: Duration) -> Step<Reading> {
    let tail = tail_of(log, stream.topic)?;
    let start = match stream.resolve(log, from)? {
        Some(cursor) => Start::After(cursor),
        // Its first event then has the offset that a catch-up read gives.
        None if log.latest(stream.topic)?.is_none() => Start::After(tail),
        None => Start::Earliest,
    };
    // A start that is refused gets the answer that any other read does.
    log.read(Query::new().topic(stream.topic).start_at(start.clone()))?;
    let content = stream.content();
    let mut response = (Response::empty(200).with(CONTENT_TYPE, "text/event-stream"))
        .with("cache-control", "no-cache, no-store, no-transform")
        .with("x-accel-buffering", "no");
    response.headers.extend((content == Content::Binary).then(|| ("stream-sse-data-encoding", "base64".into())));
    let (selection, wire) =
        (Selection::new(vec![stream.topic.into()], Vec::new()), DurableWire::new(content, read.cursor));
    let join = Join { selection, start, wire: Wire::Durable(wire), review: Review::Never, lifetime: Some(lifetime) };
    Ok(Reading { next: Next::Follow(join), is_certain: true, ..Reading::of(response) })
}

struct Page {
    from: Offset,
    to: Offset,
    body: Vec<u8>,
    records: u64,
    /// With `rest`, once that is read.
    is_at_end: bool,
    rest: Option<Rest>,
    /// It changes when records go from between `from` and `to`.
    version: String,
}

impl Page {
    /// Unless it is live, it reaches the stream's end: the protocol's clients then take one answer for all there is.
    fn read(log: &Log, stream: &Stream<'_>, from: Offset, max_bytes: usize, is_live: bool) -> Result<Self> {
        // Before the read, or a record that comes meanwhile would be passed.
        let tail = (from == Offset::START).then(|| tail_of(log, stream.topic)).transpose()?;
        let (after, deletions_end) = (stream.resolve(log, from)?, log.deletions_end()?);
        let last = if is_live { None } else { log.latest(stream.topic)? };
        let last = last.filter(|last| after.is_none_or(|after| after.offset() <= last.offset()));
        let query = Query::new().topic(stream.topic).start_at(after.map_or(Start::Earliest, Start::After));
        let mut reader = log.read(last.iter().map(Record::cursor).fold(query, Query::until))?;
        let mut piece = Piece::first(&mut reader, stream, max_bytes)?;
        let (from_number, records) = (piece.first_offset, piece.records);
        if let Some(last) = last.filter(|last| piece.is_full && piece.last_offset != Some(last.offset())) {
            let (to, version) = (position_after(&last).into(), format!("{from_number:x}.{deletions_end:x}"));
            let rest = Some(Rest::new(reader, stream.content(), last.offset()));
            return Ok(Self { from, to, body: piece.body, records, is_at_end: true, rest, version });
        }
        let is_at_end = !piece.is_full || matches!(reader.try_next(), Ok(None));
        stream.content().finish(&mut piece.body);
        let to = match piece.position {
            Some(position) => position.into(),
            None => kept_position(log, tail.map_or(from, Offset::from), reader.cursor())?,
        };
        let version = format!("{from_number:x}.{records:x}");
        Ok(Self { from, to, body: piece.body, records, is_at_end, rest: None, version })
    }

    fn answer(self, stream: &Stream<'_>, read: &Read, max_time: Duration, is_public: bool) -> Reading {
        let (is_live, is_over) = (read.live.is_some(), self.is_at_end && stream.is_closed);
        let mut response = Response::empty(200).with(NEXT_OFFSET, self.to);
        response.headers.extend(self.is_at_end.then(|| ("stream-up-to-date", "true".into())));
        response.headers.extend(is_over.then(|| (CLOSED, "true".into())));
        response
            .headers
            .extend((is_live && !is_over).then(|| ("stream-cursor", cursor_after(read.cursor).to_string())));
        let has_more = !self.is_at_end;
        let (response, next) = if is_live && self.records == 0 {
            let operation = Operation::Read(Read { offset: Some(self.to), ..read.clone() });
            let wait = Next::Wait(Request { topic: stream.topic.into(), operation }, max_time);
            let response = Response { status: 204, ..response }.with("cache-control", "no-store");
            (response, if is_over { Next::Answer } else { wait })
        } else if read.is_for_now {
            self.fill(response.with("cache-control", "no-store"), stream)
        } else {
            let state = [(self.is_at_end, ":u"), (is_over, ":c")].map(|(is_so, mark)| if is_so { mark } else { "" });
            let tag = format!("\"{:x}:{}:{}:{}{}\"", stream.identity, self.from, self.to, self.version, state.concat());
            // The end of a stream changes. A live read's URL has a cursor, so its answer is not asked for again.
            let freshness = if is_live { "max-age=60, stale-while-revalidate=300" } else { "no-cache" };
            let is_known = read.if_none_match.as_ref().is_some_and(|tags| tags.contains(&tag));
            let audience = if is_public { "public" } else { "private" };
            response = response.with("etag", tag).with("cache-control", format!("{audience}, {freshness}"));
            response.headers.extend((!is_public).then(|| ("vary", "Authorization".into())));
            if is_known { (Response { status: 304, ..response }, Next::Answer) } else { self.fill(response, stream) }
        };
        Reading { response, next, has_more, is_certain: is_live || is_over, renewal: None }
    }

    fn fill(self, response: Response, stream: &Stream<'_>) -> (Response, Next) {
        let response = response.with(CONTENT_TYPE, stream.content_type());
        let next = self.rest.map_or(Next::Answer, |rest| Next::Continue(rest.into()));
        (Response { body: self.body.into(), records: self.records, ..response }, next)
    }
}

/// The offset for a reader that has found nothing. It stays the same, unless the log's limits are closing in on it: the
/// reader of a quiet stream would then be refused, although it has missed nothing.
fn kept_position(log: &Log, own: Offset, end: Cursor) -> Result<Offset> {
    let (settings, floor) = (log.settings()?, log.floor()?);
    let has_limits = settings.max_age.is_some() || settings.max_bytes.is_some() || settings.max_records.is_some();
    Ok(if (has_limits || floor > 0) && own.number < floor.midpoint(end.offset()) { end.into() } else { own })
}
