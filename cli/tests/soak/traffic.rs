//! Rounds of a server's life. Every name is new, and all that a round adds is ended by it, by expiry or by retention.

use std::collections::{BTreeMap, VecDeque};
use std::io::{BufReader, Write};
use std::net::TcpStream;
use std::path::Path;
use std::time::{Duration, SystemTime};

use fastrand::Rng;
use hublog::{Durability, Erasure, Keep, Options, Scope};
use serde_json::{Value, json};

use crate::eventually;
use crate::http::{self, Connection};
use crate::listener::{Listener, Transport, number_of};
use crate::server::{Server, archive_url, has_archive};
use crate::traces::files_where;

const NEWS_PER_ROUND: u64 = 12;
/// About twenty rounds.
const MAX_RECORDS: u64 = 600;
/// Retention must not pass a listener.
const MAX_STALLED_ROUNDS: u64 = 8;
const LOCAL_BYTES: u64 = 256 << 10;
const KEPT_IN_A_ROOM: u64 = 3;
const ROUNDS_PER_USER: u64 = 12;
const DELAY: Duration = Duration::from_millis(50);
const TRANSPORTS: [Transport; 3] = [Transport::Events, Transport::WebSocket, Transport::LongPoll];
const JSON: &str = "Content-Type: application/json";

/// The server packs what is half a second old.
pub fn prepare(path: &Path) {
    // Under a limit on bytes, files that are left behind would only push out records.
    let options =
        Options::new().durability(Durability::Buffered).segment_bytes(16 << 10).max_records(Some(MAX_RECORDS));
    let options = match has_archive() {
        true => options.archive(Some(&archive_url(path))).local_bytes(Some(LOCAL_BYTES)),
        false => options,
    };
    let log = options.compress_after(Some(Duration::from_millis(500))).open(path).unwrap();
    for (prefix, max_records, max_age) in [("rooms/", Some(KEPT_IN_A_ROOM), None), ("typing/", None, Some(DELAY))] {
        log.retention().set(&Scope::Prefix(prefix.into()), Keep { max_records, max_age }).unwrap();
    }
}

pub struct Traffic<'a> {
    server: &'a Server,
    random: Rng,
    producer: Connection,
    news: u64,
    listeners: Vec<Listener>,
    /// Connections whose clients will never read or write again.
    zombies: VecDeque<TcpStream>,
    most_zombies: usize,
    /// The scheduled messages that have yet to be seen, with the times before which they must not come.
    scheduled: VecDeque<(u64, SystemTime)>,
    scheduled_cursor: String,
    /// The streams that were left to expire.
    expiring: VecDeque<String>,
    counts: BTreeMap<&'static str, u64>,
}

fn cursor_of(answer: &Value) -> String {
    answer["cursor"].as_str().unwrap().to_owned()
}

impl<'a> Traffic<'a> {
    pub fn new(server: &'a Server, seed: u64, most_zombies: usize) -> Self {
        let mut producer = Connection::new(&server.address);
        let cursor = cursor_of(&producer.call("POST /append?topic=start", &[], ""));
        let listeners = TRANSPORTS.repeat(2).into_iter().map(|it| Listener::new(it, &server.address, &cursor, 0));
        Self {
            server,
            random: Rng::with_seed(seed),
            producer,
            news: 0,
            listeners: listeners.collect(),
            zombies: VecDeque::new(),
            most_zombies,
            scheduled: VecDeque::new(),
            scheduled_cursor: cursor.clone(),
            expiring: VecDeque::new(),
            counts: BTreeMap::new(),
        }
    }

    fn count(&mut self, what: &'static str, more: u64) {
        *self.counts.entry(what).or_default() += more;
    }

    pub fn round(&mut self, round: u64) {
        self.stir_listeners(round);
        self.publish(round);
        let awake = self.listeners.iter_mut().filter(|listener| listener.wakes_at <= round);
        awake.for_each(|listener| listener.catch_up(self.news));
        self.schedule(round);
        match round % 4 {
            0 => self.use_a_stream(round),
            1 => self.let_streams_expire(round),
            2 => self.add_a_zombie(),
            _ => self.look_into_a_room(round),
        }
        if round % ROUNDS_PER_USER == ROUNDS_PER_USER - 1 {
            self.erase(round / ROUNDS_PER_USER);
        }
    }

    fn stir_listeners(&mut self, round: u64) {
        for listener in self.listeners.iter_mut().filter(|listener| listener.wakes_at < round) {
            listener.connect();
            let fate = self.random.usize(..12);
            if fate < 3 {
                listener.leave(fate == 0);
            }
            if fate == 2 || fate == 3 {
                listener.wakes_at = round + self.random.u64(1..MAX_STALLED_ROUNDS);
            }
        }
    }

    fn publish(&mut self, round: u64) {
        let line =
            |topic: String, number: u64| format!("{}\n", json!({"topic": topic, "data": format!("{number:<200}")}));
        let numbers = self.news..self.news + NEWS_PER_ROUND;
        let news = numbers.map(|number| line(format!("news/{number}"), number));
        let room = (0..2 * KEPT_IN_A_ROOM).map(|number| line(format!("rooms/{round}"), number));
        let user = [line(format!("typing/{round}"), 0), line(format!("{}{round}", user(round / ROUNDS_PER_USER)), 0)];
        let body: String = room.chain(user).chain(news).collect();
        self.producer.call("POST /append", &[], &body);
        self.news += NEWS_PER_ROUND;
    }

    fn records(&mut self, query: &str) -> Vec<Value> {
        self.producer.call(&format!("GET /feed?{query}"), &[], "")["records"].as_array().unwrap().clone()
    }

    fn look_into_a_room(&mut self, round: u64) {
        let kept: Vec<_> = self.records(&format!("topic=rooms/{round}&start=earliest")).iter().map(number_of).collect();
        assert!(kept.iter().copied().eq(KEPT_IN_A_ROOM..2 * KEPT_IN_A_ROOM), "a rule has left {kept:?}");
    }

    fn schedule(&mut self, round: u64) {
        self.scheduled.push_back((round, SystemTime::now() + DELAY));
        let request = format!("POST /append?topic=due/{round}&delay={}", DELAY.as_secs_f64());
        self.producer.call(&request, &[], &round.to_string());
        self.take_due_messages();
    }

    /// Each comes once, in order and not early.
    fn take_due_messages(&mut self) {
        let page = self.producer.call(&format!("GET /feed?prefix=due/&after={}", self.scheduled_cursor), &[], "");
        for record in page["records"].as_array().unwrap() {
            let (number, due) = self.scheduled.pop_front().expect("a scheduled message has come once too often");
            let stamped: jiff::Timestamp = record["timestamp"].as_str().unwrap().parse().unwrap();
            assert!(number_of(record) == number && SystemTime::from(stamped) >= due, "{record} for {number}, {due:?}");
            self.count("scheduled messages", 1);
        }
        self.scheduled_cursor = cursor_of(&page);
    }

    /// Of Durable Streams, with a reader of each kind.
    fn use_a_stream(&mut self, round: u64) {
        let path = format!("/v1/stream/answers/{round}");
        self.producer.call(&format!("PUT {path}"), &[JSON], "[0]");
        let offset = self.producer.header("stream-next-offset").unwrap().to_owned();
        let [mut events, mut poll] = [(); 2].map(|()| Connection::new(&self.server.address));
        events.send(&format!("GET {path}?offset=-1&live=sse"), &[], "");
        poll.send(&format!("GET {path}?offset={offset}&live=long-poll"), &[], "");
        let producer = [JSON, "Producer-Id: soak", "Producer-Epoch: 0", "Producer-Seq: 0"];
        // The second is a retry, and stores nothing.
        (0..2).for_each(|_| drop(self.producer.call(&format!("POST {path}"), &producer, "[1, 2]")));
        // A poll can run out of time on a busy machine.
        assert!([(200, json!([1, 2])), (204, Value::Null)].contains(&poll.whole_answer()));
        self.producer.call(&format!("POST {path}"), &[JSON, "Stream-Closed: true"], "[3]");

        assert_eq!(events.answer(), 200);
        let mut events = BufReader::new(events);
        let data = std::iter::from_fn(|| http::next_event(&mut events)).filter(|(name, _)| name == "data");
        let messages: Vec<_> = data.flat_map(|(_, data)| data.as_array().unwrap().clone()).collect();
        assert_eq!(Value::from(messages), json!([0, 1, 2, 3]));
        assert_eq!(self.producer.call(&format!("GET {path}?offset=-1"), &[], ""), json!([0, 1, 2, 3]));
        self.producer.call(&format!("DELETE {path}"), &[], "");
        self.count("durable streams", 1);
    }

    fn let_streams_expire(&mut self, round: u64) {
        let path = format!("/v1/stream/brief/{round}");
        self.producer.call(&format!("PUT {path}"), &[JSON, "Stream-TTL: 1"], "[0]");
        self.expiring.push_back(path);
        self.forget_expired_streams();
    }

    fn forget_expired_streams(&mut self) {
        while let Some(path) = self.expiring.front() {
            // Any other request would renew it. The answer to this one has no body, whatever its head says.
            self.producer.send(&format!("HEAD {path}"), &[], "");
            match self.producer.answer() {
                200 => return,
                status => assert_eq!(status, 404),
            }
            self.expiring.pop_front();
            self.count("streams expired", 1);
        }
    }

    fn add_a_zombie(&mut self) {
        let last_words = [
            "",
            "GET /stream?prefix=news/ HTTP/1.1\r\nHo",
            "POST /append?topic=never HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9999\r\n\r\nhalf",
            "GET /stream?prefix=news/&last=100 HTTP/1.1\r\nHost: localhost\r\n\r\n",
            "GET /feed?topic=never&start=end&wait=30 HTTP/1.1\r\nHost: localhost\r\n\r\n",
        ];
        let mut socket = http::connect(&self.server.address);
        rustix::net::sockopt::set_socket_recv_buffer_size(&socket, 4096).unwrap();
        socket.write_all(self.random.choice(last_words).unwrap().as_bytes()).unwrap();
        if self.random.bool() {
            http::reset_on_close(&socket);
        }
        self.zombies.push_front(socket);
        self.zombies.truncate(self.most_zombies);
        self.count("clients that stalled for good", 1);
    }

    /// The server has no route for it, so another process does it, which leaves the upkeep to the server otherwise.
    fn erase(&mut self, number: u64) {
        let (prefix, log) = (user(number), hublog::open(self.server.log()).unwrap());
        let query = format!("prefix={prefix}&start=earliest");
        assert_eq!(self.records(&query).len() as u64, ROUNDS_PER_USER);
        log.erase(&Erasure::new().prefix(&prefix)).and_then(|_| log.close()).unwrap();
        let traces = files_where(self.server.home(), |bytes| memchr::memmem::find(bytes, prefix.as_bytes()).is_some());
        assert!(traces.is_empty() && self.records(&query).is_empty(), "{prefix} is not erased: {traces:?}");
        self.count("erasures", 1);
    }

    /// Everybody gets all that is owed, and leaves.
    pub fn finish(mut self) {
        self.listeners.iter_mut().for_each(|listener| listener.catch_up(self.news));
        eventually("all messages have come, and all streams have expired", || {
            self.take_due_messages();
            self.forget_expired_streams();
            self.scheduled.is_empty() && self.expiring.is_empty() && self.records("prefix=typing/").is_empty()
        });
        assert!(self.records("topic=never").is_empty(), "half of a request was stored");
        self.count("records that each listener got", self.news);
        self.count("connections of listeners", self.listeners.iter().map(|it| it.connections).sum());
        eprintln!(
            "{}",
            self.counts.iter().map(|(what, count)| format!("{count} {what}")).collect::<Vec<_>>().join(", ")
        );
    }
}

fn user(number: u64) -> String {
    format!("users/{number}-to-be-forgotten/")
}
