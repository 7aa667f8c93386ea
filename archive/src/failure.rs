//! A client's error as a line that may be printed.

use std::error::Error;

const MAX_CHARS: usize = 400;
/// A variable with one of these in its name holds a credential.
const SECRET_NAMES: [&str; 5] = ["KEY", "SECRET", "TOKEN", "PASSWORD", "SAS"];
const PROVIDERS: [&str; 3] = ["AWS_", "AZURE_", "GOOGLE_"];

pub(crate) fn describe(error: &object_store::Error) -> String {
    let mut text = error.to_string();
    let causes = std::iter::successors(error.source(), |&cause| cause.source());
    if let Some(root) = causes.last().map(ToString::to_string).filter(|root| !text.contains(root)) {
        text = format!("{text}: {root}");
    }
    let is_secret =
        |name: &str| PROVIDERS.iter().any(|it| name.starts_with(it)) && SECRET_NAMES.iter().any(|it| name.contains(it));
    let secrets = std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_secret));
    let text = redact(&text, secrets.filter_map(|(_, value)| value.into_string().ok()));
    match text.contains("scheme is not allowed") {
        true => format!("{text} (an http:// endpoint takes AWS_ALLOW_HTTP=true, or its like for another provider)"),
        false => text,
    }
}

pub(crate) fn has_plain_endpoint() -> bool {
    let is_endpoint = |name: &str| PROVIDERS.iter().any(|it| name.starts_with(it)) && name.contains("ENDPOINT");
    let mut endpoints = std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_endpoint));
    endpoints.any(|(_, value)| value.as_encoded_bytes().starts_with(b"http://"))
}

fn redact(text: &str, secrets: impl Iterator<Item = String>) -> String {
    // A store's answer repeats the key's id and all that was signed, so only its code is kept.
    let (before, body) = text.split_at(text.find(['<', '{']).unwrap_or(text.len()));
    let code = body.split_once("<Code>").and_then(|(_, rest)| rest.split_once('<')).map_or("", |(code, _)| code);
    let hide = |text: String, secret: String| text.replace(&secret, "…");
    let text = secrets.filter(|secret| secret.len() > 2).fold([before, code].concat(), hide);
    // A query can be a signature.
    let words = text.split_whitespace().map(|word| word.split_once('?').map_or(word, |(address, _)| address));
    words.collect::<Vec<_>>().join(" ").chars().filter(|it| !it.is_control()).take(MAX_CHARS).collect()
}
