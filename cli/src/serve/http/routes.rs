//! From a request to its answer.

use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;

use hublog::Log;
use hublog_http::{Kind, Refusal, Request, Response, Review, SSE_HEADERS, Wire, append};
use hyper::body::Incoming;
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::http::request::Parts;
use hyper::{Method, StatusCode};

use super::access::Access;
use super::body::{self, Answer, Body, Content, Pieces};
use super::hub::{Hub, reported};
use super::link::{Link, Takeover};
use super::outlet::Client;
use super::{Site, admin, durable, metrics, websocket};

/// A larger body is parsed off the loop.
pub const MAX_INLINE_BYTES: usize = 64 << 10;

const CONSOLE: [(&str, &str, &str); 7] = [
    ("/", "text/html; charset=utf-8", include_str!("console/index.html")),
    ("/console/style.css", "text/css; charset=utf-8", include_str!("console/style.css")),
    ("/console/main.js", SCRIPT, include_str!("console/main.js")),
    ("/console/api.js", SCRIPT, include_str!("console/api.js")),
    ("/console/elements.js", SCRIPT, include_str!("console/elements.js")),
    ("/console/overview.js", SCRIPT, include_str!("console/overview.js")),
    ("/console/pages.js", SCRIPT, include_str!("console/pages.js")),
];
const SCRIPT: &str = "text/javascript; charset=utf-8";
const CONSOLE_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

/// What a route comes to.
pub enum Reply {
    Whole(Response),
    /// The head, and the stream that follows.
    Stream(Response, Client),
    /// The head, and a body that is still being read.
    Pieces(Response, Pieces),
}

pub async fn answer(link: Rc<Link>, request: hyper::Request<Incoming>) -> Answer {
    let (shared, (request, body), busy) = (&link.worker.shared, request.into_parts(), link.begin_request());
    let reply = match &busy {
        Ok(_) => route(&link, &request, body).await,
        Err(refusal) => Err(refusal.clone()),
    };
    let (response, client, pieces) = match reply.unwrap_or_else(|refusal| Reply::Whole(refusal.response())) {
        Reply::Whole(response) => (response, None, None),
        Reply::Pieces(head, pieces) => (head, None, Some(pieces)),
        Reply::Stream(head, client) => match client.opened().await {
            Ok(()) => (head, Some(client), None),
            Err(response) => (response, None, None),
        },
    };
    // The answer to a write must not be lost to a budget.
    let is_read = request.method == Method::GET;
    let (records, mut answer) = (response.records, body::convert(response, is_read.then_some(&shared.answer_bytes)));
    if is_read && answer.status().is_success() {
        shared.stats.deliveries.fetch_add(records, Relaxed);
    }
    shared.stats.count_answer(link.site, answer.status());
    let headers = answer.headers_mut();
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    if is_read {
        const RESOURCE_POLICY: HeaderName = HeaderName::from_static("cross-origin-resource-policy");
        headers.insert(RESOURCE_POLICY, HeaderValue::from_static("same-origin"));
        // A stream has the content type that its writer chose, and the console's origin.
        headers
            .entry(header::CONTENT_SECURITY_POLICY)
            .or_insert(HeaderValue::from_static("sandbox; default-src 'none'"));
    }
    if link.site == Site::Http && !request.uri.path().starts_with(admin::PATH) {
        shared.settings.gate.add_cors(&request.headers, headers);
    }
    let content = match (client, pieces) {
        (_, Some(pieces)) => Some(Content::Pieces(pieces)),
        (Some(client), _) if link.is_http2 => Some(Content::Stream(client)),
        (Some(client), _) => {
            let is_websocket = answer.status() == StatusCode::SWITCHING_PROTOCOLS;
            link.takeover.replace(Some(Takeover { head: body::encode_head(&answer), client, is_websocket }));
            std::future::pending().await
        }
        _ => (request.method == Method::HEAD && link.is_http2).then(|| Content::Whole(Default::default())),
    };
    answer.map(|body| Body::new(content.unwrap_or(body.content), busy.ok()))
}

pub fn require_method(request: &Parts, allowed: &'static str) -> Result<(), Refusal> {
    if allowed.split(", ").any(|method| request.method == method) {
        return Ok(());
    }
    Err(Refusal::new(405, "method_not_allowed", format!("use {}", allowed.replace(",", " or"))).with("allow", allowed))
}

pub fn query_of(request: &Parts) -> &[u8] {
    request.uri.query().unwrap_or_default().as_bytes()
}

pub fn text(status: u16, content_type: &str, body: impl Into<bytes::Bytes>) -> Response {
    Response { body: body.into(), ..Response::empty(status) }.with("content-type", content_type)
}

async fn route(link: &Link, request: &Parts, body: Incoming) -> Result<Reply, Refusal> {
    let (worker, path) = (&link.worker, request.uri.path());
    let gate = &worker.shared.settings.gate;
    if link.site == Site::Metrics {
        require_method(request, "GET, HEAD")?;
        return match path {
            "/metrics" => metrics::answer(worker).await.map(Reply::Whole),
            "/health" => Ok(Reply::Whole(health(link))),
            _ => Err(Refusal::new(404, "not_found", "there are /metrics and /health")),
        };
    }
    gate.check_site(request)?;
    if request.method == Method::OPTIONS {
        return gate.preflight(request).map(Reply::Whole);
    }
    if path == "/health" {
        return require_method(request, "GET, HEAD").map(|()| Reply::Whole(health(link)));
    }
    if let Some((_, content_type, file)) = CONSOLE.iter().find(|(own, ..)| *own == path) {
        require_method(request, "GET, HEAD")?;
        let response = text(200, content_type, *file).with("content-security-policy", CONSOLE_POLICY);
        return Ok(Reply::Whole(response.with("cache-control", "no-cache").with("referrer-policy", "no-referrer")));
    }
    let access = gate.access(link, request)?;
    if request.headers.get(header::CONTENT_ENCODING).is_some_and(|encoding| encoding != "identity") {
        return Err(Refusal::new(415, "invalid_argument", "send the body as it is").with("accept-encoding", "identity"));
    }
    match path {
        _ if path.starts_with(hublog_http::durable::PATH) => durable::answer(worker, &access, request, body).await,
        "/append" => append(worker.hub()?, &access, request, body).await.map(Reply::Whole),
        "/stream" => stream(link, &access, request),
        "/feed" => Box::pin(feed(worker.hub()?, &access, request)).await.map(Reply::Whole),
        "/metrics" if access.rights.admin || access.rights.metrics => {
            require_method(request, "GET, HEAD")?;
            metrics::answer(worker).await.map(Reply::Whole)
        }
        _ if path.starts_with(admin::PATH) && access.rights.admin => {
            admin::answer(worker, request).await.map(Reply::Whole)
        }
        _ if path == "/metrics" || path.starts_with(admin::PATH) => {
            Err(Refusal::new(403, "forbidden", "this takes a token of `hublog token --admin`"))
        }
        _ => Err(Refusal::new(
            404,
            "not_found",
            "there are /stream, /feed, /append, /v1/stream/TOPIC and the console at /",
        )),
    }
}

fn health(link: &Link) -> Response {
    let health =
        if link.worker.is_stopping() { Err("the server is stopping".into()) } else { link.worker.shared.node.health() };
    // Every node has the same archive, so another would serve no better.
    let has_failing_archive = || link.worker.shared.node.log().is_some_and(Log::has_failing_archive);
    let fine = || if has_failing_archive() { "ok, but the archive is failing" } else { "ok" };
    let (status, line) = health.map_or_else(|reason| (503, reason), |()| (200, fine().into()));
    text(status, "text/plain; charset=utf-8", line + "\n").with("cache-control", "no-store")
}

/// The origin is for the gate to judge.
fn parse(kind: Kind, request: &Parts) -> Result<Request, Refusal> {
    Request::new(kind, request.method.as_str(), query_of(request), |name| {
        request.headers.get(name).filter(|_| name != "origin").map(|it| String::from_utf8_lossy(it.as_bytes()).into())
    })
}

async fn feed(hub: &Hub, access: &Access, request: &Parts) -> Result<Response, Refusal> {
    let (request, mut grant) = (parse(Kind::Feed, request)?, access.grant());
    // A URL that names no topics stands for another page with each token, and a shared cache would mix those up.
    grant.public &= request.parameters().iter().any(|(name, _)| name == "topic" || name == "prefix");
    hub.page(request, &grant).await
}

fn stream(link: &Link, access: &Access, request: &Parts) -> Result<Reply, Refusal> {
    let (kind, wire, head) = match websocket::accept_key(&request.headers)?.filter(|_| !link.is_http2) {
        Some(key) => {
            link.worker.shared.settings.gate.check_origin(request)?;
            let head = Response::empty(101).with("upgrade", "websocket").with("sec-websocket-accept", key);
            (Kind::WebSocket, Wire::WebSocket, head)
        }
        None => (Kind::Sse, Wire::Sse, SSE_HEADERS.iter().fold(Response::empty(200), |head, it| head.with(it.0, it.1))),
    };
    let (request, hub) = (parse(kind, request)?, link.worker.hub()?);
    let id = hub.dispatch(|dispatcher| dispatcher.open(&request, &access.grant(), wire, Review::Never))?;
    Ok(Reply::Stream(head, hub.adopt(id)))
}

async fn append(hub: &Hub, access: &Access, request: &Parts, body: Incoming) -> Result<Response, Refusal> {
    require_method(request, "POST")?;
    if !access.rights.may_write_any() {
        return Err(Refusal::new(403, "forbidden", "the token allows no writes"));
    }
    let (body, refusal) =
        (body::receive(&hub.shared, body).await?, |error| reported(Refusal::of_write(&error), &error));
    let (mut batch, receipt) = if body.len() <= MAX_INLINE_BYTES {
        append::parse(query_of(request), &body, &access.rights)?
    } else {
        let (query, rights) = (query_of(request).to_vec(), access.rights.clone());
        hub.run(Default::default(), move |_| Ok(append::parse(&query, &body, &rights))).await.map_err(refusal)??
    };
    let charge = hub.shared.request_bytes.charge(batch.size_bytes())?;
    let appended = hub.commit(&mut batch, charge).await.map_err(refusal)?;
    let response = match hub.try_now(&Default::default(), |log| receipt.response(log, &appended)) {
        Some(Ok(response)) => Ok(response),
        _ => hub.conclude(move |log| receipt.response(log, &appended)).await,
    };
    response.map_err(refusal)
}
