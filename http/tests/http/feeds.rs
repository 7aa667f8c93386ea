use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use hublog::{Keep, Log, Message, Scope};
use hublog_http::*;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::rig::*;

struct Site {
    log: Log,
    feed: Feed,
    signalled: Receiver<()>,
    _dir: TempDir,
}

impl Site {
    fn new() -> Self {
        Self::with(FeedOptions::default())
    }

    fn with(options: FeedOptions) -> Self {
        let ((_dir, log), (signal, signalled)) = (new_log(), new_signal());
        Self { feed: Feed::new(log.clone(), options, signal), log, signalled, _dir }
    }

    fn ask(&mut self, query: &str, known: Option<&Response>) {
        let headers: Vec<_> = known.map(|known| ("if-none-match", etag(known))).into_iter().collect();
        self.feed.open(request(Kind::Feed, query, &headers).unwrap(), &everything()).unwrap();
    }

    fn answers(&mut self, count: usize) -> Vec<Response> {
        let (began, mut next, mut outputs) = (Instant::now(), Next::Again, Vec::new());
        while outputs.len() < count {
            wait(next, &self.signalled, began);
            next = self.feed.poll(&mut outputs);
        }
        let response = |output| if let FeedOutput::Answer { response, .. } = output { response } else { panic!() };
        outputs.into_iter().map(response).collect()
    }

    fn get(&mut self, query: &str, known: Option<&Response>) -> Response {
        self.ask(query, known);
        self.answers(1).remove(0)
    }
}

fn etag(response: &Response) -> &str {
    &response.headers.iter().find(|(name, _)| *name == "etag").unwrap().1
}

fn body(response: &Response) -> Value {
    serde_json::from_slice(&response.body).unwrap()
}

fn texts(response: &Response) -> Vec<Value> {
    body(response)["records"].as_array().unwrap().iter().map(|record| record["data"].clone()).collect()
}

#[test]
fn a_record_has_the_documented_fields() {
    let mut site = Site::new();
    site.log.append_message(&Message::with_topics(&["a", "b"], &[255]).id("e\"1").headers(&[("k", "v")])).unwrap();
    let (record, mut shown) =
        (site.log.get(0).unwrap().unwrap(), body(&site.get("topic=b", None))["records"][0].take());
    let time = shown["timestamp"].take();
    assert_eq!(time.as_str().unwrap().len(), "2026-03-01T12:00:00.000250Z".len());
    assert_eq!(time.as_str().unwrap().parse::<jiff::Timestamp>().unwrap(), record.timestamp().try_into().unwrap());
    let wanted = json!({
        "cursor": record.cursor().to_string(), "offset": 0, "timestamp": null, "topics": ["b"], "id": "e\"1",
        "headers": {"k": "v"}, "data_base64": "/w==",
    });
    assert_eq!(shown, wanted);
}

#[test]
fn a_deleted_topic_leaves_cached_pages_and_changes_their_tags() {
    for size in [2, 100] {
        let mut site = Site::new();
        let query = format!("prefix=t&size={size}&after={}", site.log.cursor().unwrap());
        for topic in ["t1", "t2", "other"] {
            site.log.append(topic, topic).unwrap();
        }
        site.log.flush().unwrap();
        let before = site.get(&query, None);
        assert!(site.get(&query, None).cached);
        site.log.delete_topic("other").unwrap();
        assert_eq!(site.get(&query, Some(&before)).status, 304);
        site.log.delete_topic("t1").unwrap();
        assert_eq!(texts(&site.get(&query, Some(&before))), ["t2"]);
        assert!(site.get(&query, None).cached);

        // The count is then as it was.
        site.log.append("t3", "t3").unwrap();
        assert_eq!(site.get(&query, Some(&before)).status, 200);
    }
}

#[test]
fn a_full_page_whose_record_gives_way_to_another_changes_its_tag() {
    for is_flushed in [false, true] {
        let mut site = Site::with(FeedOptions { max_page_bytes: 10, ..FeedOptions::default() });
        let query = format!("topic=a&topic=b&after={}", site.log.cursor().unwrap());
        for (topic, text) in [("a", "aaaaaaaaaa"), ("b", "b"), ("b", "bbbbbbbbbb")] {
            site.log.append(topic, text).unwrap();
        }
        if is_flushed {
            site.log.flush().unwrap();
        }
        let before = site.get(&query, None);
        assert_eq!(texts(&before), ["aaaaaaaaaa"]);
        site.log.delete_topic("a").unwrap();
        let after = site.get(&query, Some(&before));
        assert_eq!(after.status, 200);
        assert_eq!(texts(&after), ["b"]);
        assert!(!is_flushed || site.get(&query, Some(&after)).status == 304);
    }
}

#[test]
fn one_record_ends_many_long_polls_with_one_read() {
    let mut site = Site::new();
    site.log.append("a", "1").unwrap();
    let tail = site.get("topic=a", None);
    assert_eq!(site.get("topic=a&wait=0.01", Some(&tail)).status, 304);
    (0..20).for_each(|_| site.ask("topic=a&wait=30", Some(&tail)));
    while site.log.metrics().unwrap().subscriptions < 20 {
        site.feed.poll(&mut Vec::new());
    }
    site.log.append("a", "2").unwrap();
    let answers = site.answers(20);
    assert!(answers.iter().all(|answer| texts(answer) == ["1", "2"]));
    assert_eq!(answers.iter().filter(|answer| !answer.cached).count(), 1);
}

#[test]
fn since_takes_any_time_with_its_offset() {
    let mut site = Site::new();
    site.log.append("a", "1").unwrap();
    let now = jiff::Timestamp::try_from(site.log.get(0).unwrap().unwrap().timestamp()).unwrap();
    let (east, west) = (format!("{now:.6}").replace('Z', "%2B00:01"), format!("{now:.6}").replace('Z', "-00:01"));
    for (time, count) in [("0001-01-01t00:00:00z", 1), (&east, 1), (&west, 0), ("9999-12-31T23:59:59-23:00", 0)] {
        assert_eq!(site.get(&format!("since={time}"), None).records, count, "{time}");
    }
}

fn next_query(response: &Response) -> String {
    body(response)["next"].as_str().unwrap()[1..].into()
}

fn caching(response: &Response) -> &str {
    &response.headers.iter().find(|(name, _)| *name == "cache-control").unwrap().1
}

#[test]
fn following_next_past_dropped_records_gives_all_that_is_retained_and_tells_of_later_losses() {
    for selection in ["prefix=rooms/", "topic=rooms/busy&topic=rooms/quiet"] {
        let mut site = Site::new();
        let start = site.log.cursor().unwrap();
        keep_last(&site.log, "rooms/", 4);
        for number in 0..20 {
            site.log.append(if number % 5 == 1 { "rooms/quiet" } else { "rooms/busy" }, number.to_string()).unwrap();
        }
        let refused = site.get(&format!("{selection}&size=2&after={start}"), None);
        assert_eq!((refused.status, &body(&refused)["error"]), (410, &json!("trimmed")));
        let mut tail = String::new();
        for mut query in [next_query(&refused), format!("{selection}&size=2")] {
            let mut found = Vec::new();
            for _ in 0..5 {
                let page = site.get(&query, None);
                assert_eq!(texts(&site.get(&body(&page)["self"].as_str().unwrap()[1..], None)), texts(&page));
                found.extend(texts(&page));
                query = next_query(&page);
            }
            assert_eq!(found, ["1", "6", "11", "15", "16", "17", "18", "19"]);
            tail = query;
        }
        assert!(!tail.contains("trimmed_before"));
        append_all(&site.log, "rooms/busy", ["x"; 5]);
        assert_eq!(site.get(&tail, None).status, 410);

        site.log.trim(10).unwrap();
        let again = site.get(&next_query(&refused), None);
        assert_eq!(again.status, 410);
        assert_eq!(texts(&site.get(&next_query(&again), None)), ["11", "16"]);
    }
}

#[test]
fn a_feed_that_asks_for_what_is_retained_gets_that_when_retention_overtakes_it() {
    for query in ["", "start=earliest", "last=3", "since=2001-01-01T00:00:00Z"] {
        let mut site = Site::with(FeedOptions { cache: Cache::External, ..FeedOptions::default() });
        append_all(&site.log, "t", ["0", "1", "2"]);
        site.ask(query, None);
        let (began, mut next, mut outputs) = (Instant::now(), Next::Again, Vec::new());
        let response = loop {
            wait(next, &site.signalled, began);
            next = site.feed.poll(&mut outputs);
            match outputs.pop() {
                // The page has been located by now, and has yet to be read.
                Some(FeedOutput::CacheGet { request, .. }) => {
                    site.log.trim(1).unwrap();
                    site.feed.recalled(request, None);
                }
                Some(FeedOutput::CacheSet { request, .. }) => site.feed.stored(request),
                Some(FeedOutput::Answer { response, .. }) => break response,
                None => continue,
            }
            next = Next::Again;
        };
        assert_eq!((response.status, texts(&response)), (200, vec![json!("1"), json!("2")]), "{query}");
    }
}

#[test]
fn no_cache_keeps_a_page_under_a_rule() {
    let mut site = Site::new();
    let start = site.log.cursor().unwrap();
    let [complete, free] = ["a", "b"].map(|topic| format!("topic={topic}&size=2&after={start}"));
    for topic in ["a", "b"] {
        append_all(&site.log, topic, ["1", "2"]);
    }
    site.log.flush().unwrap();
    assert!(caching(&site.get(&complete, None)).contains("immutable") && site.get(&complete, None).cached);

    keep_last(&site.log, "a", 2);
    let (page, first) = (site.get(&complete, None), site.get("topic=a", None));
    assert_eq!((caching(&page), &body(&page)["complete"]), ("private, no-cache", &json!(true)));
    assert!(!site.get(&complete, None).cached);
    assert_eq!(site.get(&complete, Some(&page)).status, 304);
    assert_eq!(site.get("topic=a", Some(&first)).status, 304);
    assert!(caching(&site.get(&free, None)).contains("immutable") && site.get(&free, None).cached);

    site.log.append("a", "3").unwrap();
    assert_eq!(site.get(&complete, Some(&page)).status, 410);
    assert_eq!(texts(&site.get("topic=a", Some(&first))), ["2", "3"]);
}

#[test]
fn a_record_that_ages_out_changes_the_tag_with_nothing_appended() {
    let mut site = Site::new();
    let keep = Keep { max_records: None, max_age: Some(Duration::from_secs(2)) };
    site.log.retention().set(&Scope::Topic("a".into()), keep).unwrap();
    site.log.append("a", "1").unwrap();
    let before = site.get("topic=a", None);
    assert_eq!(texts(&before), ["1"]);
    while site.log.latest("a").unwrap().is_some() {
        std::thread::sleep(Duration::from_millis(50));
    }
    assert_eq!([Some(&before), None].map(|known| texts(&site.get("topic=a", known)).len()), [0, 0]);
}

#[test]
fn an_erased_record_leaves_cached_pages_of_its_other_topics() {
    for size in [2, 100] {
        let mut site = Site::new();
        let query = format!("topic=news&size={size}&after={}", site.log.cursor().unwrap());
        site.log.append_message(&Message::with_topics(&["news", "users/ann"], "secret")).unwrap();
        site.log.append("news", "open").unwrap();
        site.log.flush().unwrap();
        let before = site.get(&query, None);
        assert!(site.get(&query, None).cached);
        erase_topic(&site.log, "users/ann");
        assert_eq!(texts(&site.get(&query, Some(&before))), ["open"]);
    }
}

#[test]
fn a_long_poll_of_an_ended_topic_is_held_for_its_time() {
    let mut site = Site::new();
    site.log.end_topic("a", None).unwrap();
    let began = Instant::now();
    assert_eq!(site.get("topic=a&wait=0.2", None).status, 200);
    assert!(began.elapsed() >= Duration::from_millis(200));
}

#[test]
fn a_poll_gives_few_large_answers_however_many_are_due() {
    let mut site = Site::new();
    site.log.append("a", "x".repeat(600_000)).unwrap();
    (0..40).for_each(|_| site.ask("topic=a", None));
    let (began, mut next, mut count) = (Instant::now(), Next::Again, 0);
    while count < 40 {
        wait(next, &site.signalled, began);
        // The jobs' results pile up, as they do beside a busy loop.
        std::thread::sleep(Duration::from_millis(5));
        let mut outputs = Vec::new();
        next = site.feed.poll(&mut outputs);
        assert!(outputs.len() <= 2);
        count += outputs.len();
    }
}
