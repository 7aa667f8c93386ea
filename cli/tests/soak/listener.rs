//! A client that has to get each numbered record once and in order, over however many connections.

use std::io::{BufReader, ErrorKind};
use std::net::TcpStream;

use serde_json::Value;
use tungstenite::{Error, Message, WebSocket};

use crate::http::{self, Connection};

#[derive(Clone, Copy, Debug)]
pub enum Transport {
    Events,
    WebSocket,
    LongPoll,
}

enum Link {
    Events(BufReader<Connection>),
    WebSocket(Box<WebSocket<TcpStream>>),
    /// With a request under way.
    LongPoll(Connection),
}

pub struct Listener {
    transport: Transport,
    address: String,
    cursor: String,
    /// The number that the next record has to have.
    next: u64,
    link: Option<Link>,
    /// The round until which it reads nothing.
    pub wakes_at: u64,
    pub connections: u64,
}

/// The first word of its data.
pub fn number_of(record: &Value) -> u64 {
    record["data"].as_str().and_then(|data| data.split(' ').next()?.parse().ok()).expect("a numbered record")
}

impl Listener {
    pub fn new(transport: Transport, address: &str, cursor: &str, next: u64) -> Self {
        let (address, cursor) = (address.to_owned(), cursor.to_owned());
        Self { transport, address, cursor, next, link: None, wakes_at: 0, connections: 0 }
    }

    fn poll(&self, mut connection: Connection) -> Link {
        connection.send(&format!("GET /feed?prefix=news/&wait=30&after={}", self.cursor), &[], "");
        Link::LongPoll(connection)
    }

    pub fn connect(&mut self) {
        if self.link.is_some() {
            return;
        }
        self.connections += 1;
        self.link = Some(match self.transport {
            Transport::Events => {
                let mut connection = Connection::new(&self.address);
                connection.send("GET /stream?prefix=news/", &[&format!("Last-Event-ID: {}", self.cursor)], "");
                assert_eq!(connection.answer(), 200);
                Link::Events(BufReader::new(connection))
            }
            Transport::WebSocket => {
                let url = format!("ws://{}/stream?prefix=news/&after={}", self.address, self.cursor);
                Link::WebSocket(tungstenite::client(url, http::connect(&self.address)).unwrap().0.into())
            }
            Transport::LongPoll => self.poll(Connection::new(&self.address)),
        });
    }

    /// It keeps its cursor.
    pub fn leave(&mut self, is_abrupt: bool) {
        match self.link.take() {
            Some(Link::Events(stream)) if is_abrupt => http::reset_on_close(stream.get_ref().socket()),
            Some(Link::LongPoll(connection)) if is_abrupt => http::reset_on_close(connection.socket()),
            Some(Link::WebSocket(socket)) if is_abrupt => http::reset_on_close(socket.get_ref()),
            Some(Link::WebSocket(mut socket)) => drop(socket.close(None)),
            _ => {}
        }
    }

    /// Reads until it has had `count` records. The server may have dropped it while it stalled.
    pub fn catch_up(&mut self, count: u64) {
        let most_connections = self.connections + 2;
        while self.next < count {
            self.connect();
            assert!(self.connections <= most_connections, "the server keeps dropping {:?}", self.transport);
            self.link = self.link.take().and_then(|link| self.receive(link));
        }
    }

    /// `None` if the connection has ended.
    fn receive(&mut self, link: Link) -> Option<Link> {
        match link {
            Link::Events(mut stream) => {
                let (name, data) = http::next_event(&mut stream)?;
                self.take(&name, &data);
                Some(Link::Events(stream))
            }
            Link::WebSocket(mut socket) => {
                let is_silence = |error: &Error| matches!(error, Error::Io(it) if it.kind() == ErrorKind::WouldBlock);
                let message = socket.read().inspect_err(|error| assert!(!is_silence(error), "a record never came"));
                if let Message::Text(text) = message.ok()? {
                    let event: Value = serde_json::from_str(&text).unwrap();
                    self.take(event["event"].as_str().unwrap(), &event["data"]);
                }
                Some(Link::WebSocket(socket))
            }
            Link::LongPoll(mut connection) => {
                let (status, page) = connection.whole_answer();
                assert_eq!(status, 200, "{page}");
                page["records"].as_array().unwrap().iter().for_each(|record| self.take("message", record));
                self.take("heartbeat", &page);
                Some(self.poll(connection))
            }
        }
    }

    fn take(&mut self, event: &str, data: &Value) {
        match event {
            "message" => {
                assert_eq!(number_of(data), self.next, "over {:?}, after {}", self.transport, self.cursor);
                self.next += 1;
            }
            "ready" | "heartbeat" => {}
            _ => panic!("{:?} has got {event} {data} after {}", self.transport, self.cursor),
        }
        data["cursor"].as_str().unwrap().clone_into(&mut self.cursor);
    }
}
