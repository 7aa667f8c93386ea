//! The protocol's clients deliver an event that is cut short, so a stream has to end between two, or be reset.

use std::time::Duration;

use hublog_http::durable::{self, Request};
use hublog_http::*;

use crate::rig::*;

/// A client that has stalled amid the first of two large events.
fn stalled(lifetime: Option<Duration>) -> (Hub, ClientId) {
    let mut hub = Hub::new(StreamOptions::default());
    append_all(&hub.log, "a", ["first"]);
    let request = Request::new("GET", "/v1/stream/a", b"offset=now&live=sse", |_| None).unwrap();
    let durable::Next::Follow(join) = durable::read(&hub.log, &request, 1, false).unwrap().next else { panic!() };
    let id = hub.dispatcher.join(Join { lifetime: None, ..join });
    hub.until(|hub| hub.peers.get(&id).is_some_and(|peer| peer.has("upToDate")));
    hub.stall(id);
    append_all(&hub.log, "a", ["x".repeat(150_000), "y".repeat(50_000)]);
    hub.until(|hub| hub.peers[&id].has("event: data"));
    hub.dispatcher.regrant(id, Some(&Grant { lifetime, ..everything() }));
    (hub, id)
}

fn has_one_whole_event(peer: &Peer) -> bool {
    peer.text().matches("event: data").count() == 1 && peer.text().ends_with("}\n\n")
}

#[test]
fn a_stream_whose_time_is_up_ends_once_its_client_has_taken_the_event() {
    let (mut hub, id) = stalled(Some(Duration::ZERO));
    hub.settle();
    assert!(hub.peers[&id].closed.is_none());
    hub.resume(id);
    assert!(matches!(hub.until_closed(id), Ending::Expired));
    assert!(has_one_whole_event(&hub.peers[&id]));
}

#[test]
fn a_stop_sends_the_rest_of_an_event() {
    let (mut hub, id) = stalled(None);
    hub.dispatcher.end_all();
    assert!(matches!(hub.until_closed(id), Ending::Unavailable));
    assert!(has_one_whole_event(&hub.peers[&id]));
}

#[test]
fn a_deletion_amid_an_event_drops_the_connection() {
    let (mut hub, id) = stalled(None);
    hub.log.delete_topic("a").unwrap();
    assert!(matches!(hub.until_closed(id), Ending::Stalled));
}

#[test]
fn a_read_from_the_start_gets_what_is_left_when_retention_overtakes_it() {
    let hub = Hub::new(StreamOptions::default());
    let log = &hub.log;
    append_all(log, "a", std::iter::repeat_n("x", 200));
    let request = Request::new("GET", "/v1/stream/a", b"offset=-1", |_| None).unwrap();
    std::thread::scope(|scope| {
        let trimmer = scope.spawn(|| {
            for offset in 1..100 {
                log.trim(offset).unwrap();
                std::thread::sleep(Duration::from_millis(5));
            }
        });
        while !trimmer.is_finished() {
            assert_eq!(durable::read(log, &request, 1 << 20, false).unwrap().response.status, 200);
        }
    });
}
