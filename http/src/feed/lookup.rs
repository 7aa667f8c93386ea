//! One request for a page, from its parameters to its answer.

use std::sync::Arc;
use std::time::{Duration, Instant};

use hublog::{Cursor, ErrorKind, Start, Subscription};

use super::FeedOptions;
use super::page::{Mark, Page, Version};
use crate::request::TRIMMED_BEFORE;
use crate::selection::{MAX_NEW_STARTS, skips_dropped};
use crate::{Grant, Refusal, Request, Response, Selection};

pub(super) struct Lookup {
    pub request: Request,
    pub selection: Selection,
    pub start: Start,
    /// A page that begins before this offset leaves out what rules have dropped.
    trimmed_before: u64,
    pub size: usize,
    is_public: bool,
    /// A position that the node still has to reach.
    pub seen: Option<Cursor>,
    /// The node still has to catch up before it answers with a tail.
    pub may_lag: bool,
    /// How long the request may still be held.
    pub wait: Duration,
    pub page: Option<Arc<Page>>,
    new_starts: u32,
    /// It has waited for another request to read the page, and will not do so again.
    pub has_queued: bool,
    /// What was read, while the driver stores it.
    pub storing: Option<Version>,
    /// It tells of the record that a long-poll waits for.
    pub subscription: Option<Subscription>,
    pub held_until: Option<Instant>,
}

impl Lookup {
    pub fn new(request: Request, grant: &Grant, options: &FeedOptions) -> Result<Self, Refusal> {
        let selection = request.selection(grant, &options.limits)?;
        let start = request.start(&options.limits)?.unwrap_or(Start::Earliest);
        let size = request.count("size", options.max_size as u64)?.map_or(options.size, |size| size as usize);
        let max_wait = grant.lifetime.map_or(options.max_wait, |left| left.min(options.max_wait));
        let (wait, seen) = (request.wait()?.min(max_wait), request.cursor("seen")?);
        Ok(Self {
            trimmed_before: request.count(TRIMMED_BEFORE, u64::MAX)?.unwrap_or(0),
            request,
            selection,
            start,
            size,
            is_public: grant.public,
            may_lag: options.catch_up && seen.is_none(),
            seen,
            wait,
            page: None,
            new_starts: 0,
            has_queued: false,
            storing: None,
            subscription: None,
            held_until: None,
        })
    }

    /// Only then does the URL name the same page for ever.
    pub fn has_cursor(&self) -> bool {
        matches!(self.start, Start::After(_))
    }

    /// The start and its `trimmed_before`. Once the page has been located, they stay as they are.
    pub fn place(&self) -> (Start, u64) {
        let located = self.page.as_ref().map(|page| (Start::After(page.start), page.trimmed_before));
        located.unwrap_or_else(|| (self.start.clone(), self.trimmed_before))
    }

    /// Forgets a page that retention has overtaken, if the client has only asked for what is retained.
    pub fn starts_anew(&mut self) -> bool {
        let does = skips_dropped(&self.start) && self.new_starts < MAX_NEW_STARTS;
        if does {
            (self.page, self.new_starts) = (None, self.new_starts + 1);
        }
        does
    }

    pub fn answer(&self, page: &Page, version: Version, options: &FeedOptions) -> Response {
        let is_complete = matches!(version.tag.mark, Mark::Complete(_));
        let scope = if self.is_public { "public" } else { "private" };
        let caching = match is_complete && self.has_cursor() && !page.has_rules {
            true => format!("{scope}, max-age={}, immutable", options.max_age.as_secs()),
            false => format!("{scope}, no-cache"),
        };
        let mut headers = vec![("cache-control", caching), ("etag", format!(r#"W/"{}.{}""#, page.key, version.tag))];
        headers.extend((!self.is_public && !options.vary.is_empty()).then(|| ("vary", options.vary.join(", "))));
        let Some(records) = version.records else {
            return Response { status: 304, headers, body: Default::default(), records: 0, cached: false };
        };
        // Links are percent-encoded, so they need no escaping.
        let (end, [own, next]) =
            (version.end, [page.start, version.end].map(|at| self.request.link(at, page.trimmed_before)));
        let rest = format!(r#"],"complete":{is_complete},"cursor":"{end}","self":"{own}","next":"{next}"}}"#);
        headers.push(("link", format!(r#"<{next}>; rel="next""#)));
        let body = [br#"{"records":["#, &records[..], rest.as_bytes()].concat();
        Response { records: version.tag.count, cached: version.is_cached, ..Response::json(200, headers, body) }
    }

    /// The client of a trimmed page is told where the feed goes on.
    pub fn refuse_trimmed(&self, oldest: Cursor, trimmed_before: u64) -> Response {
        let refusal = Refusal::new(
            410,
            ErrorKind::Trimmed.code(),
            "retention has dropped records that follow this start; `next` goes on with what is retained",
        );
        refusal.response_with(&[("cursor", &oldest.to_string()), ("next", &self.request.link(oldest, trimmed_before))])
    }
}
