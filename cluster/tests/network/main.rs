//! The transport, over real sockets on loopback.

mod addresses;
mod delivery;
mod refusals;

use std::collections::VecDeque;
use std::io::{ErrorKind as IoKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, thread};

use bytes::Bytes;
use hublog_cluster::config::{Authority, Config, Identity, InitOptions, Role};
use hublog_cluster::net::{Event, Lane, LinkId, MAX_BULK_BYTES, MAX_UNGREETED_LINKS, MAX_URGENT_BYTES, Network};
use hublog_cluster::{Error, ErrorKind};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use tempfile::TempDir;

const PATIENCE: Duration = Duration::from_secs(60);
const STEP: Option<Duration> = Some(Duration::from_millis(1));

struct Cluster {
    folder: TempDir,
    authority: Authority,
}

impl Cluster {
    /// The addresses in the files are never bound or dialled.
    fn new(plain: bool) -> Self {
        let (folder, nodes) = (TempDir::new().unwrap(), [("a", "[::1]:1"), ("b", "[::1]:2"), ("c", "[::1]:3")]);
        let authority = Authority::init(folder.path(), &nodes, &InitOptions::new().plain(plain)).unwrap();
        Self { folder, authority }
    }

    fn config(&self, name: &str) -> Config {
        self.config_on(name, "127.0.0.1:0")
    }

    fn config_on(&self, name: &str, listen: &str) -> Config {
        let mut config = Config::load(self.authority.node_file(name)).unwrap();
        config.listen = Some(listen.into());
        config
    }

    fn node(&self, name: &str) -> Node {
        Node::new(&self.config(name))
    }
}

struct Node {
    network: Network,
    events: VecDeque<Event>,
}

impl Node {
    fn new(config: &Config) -> Self {
        Self { network: Network::new(config).unwrap(), events: VecDeque::new() }
    }

    fn worker() -> Self {
        Self { network: Network::local_only().unwrap(), events: VecDeque::new() }
    }

    fn address(&self) -> String {
        self.network.listen_addresses()[0].to_string()
    }

    fn step(&mut self) {
        let mut events = Vec::new();
        self.network.poll(STEP, &mut events).unwrap();
        self.events.extend(events);
    }

    /// The next event, while `meanwhile` plays the other side.
    #[track_caller]
    fn next(&mut self, mut meanwhile: impl FnMut()) -> Event {
        let started = Instant::now();
        while self.events.is_empty() {
            assert!(started.elapsed() < PATIENCE, "nothing happened");
            meanwhile();
            self.step();
        }
        self.events.pop_front().unwrap()
    }

    #[track_caller]
    fn opened(&mut self, meanwhile: impl FnMut()) -> (LinkId, Option<Identity>) {
        match self.next(meanwhile) {
            Event::Opened { link, peer, .. } => (link, peer),
            other => panic!("{other:?}"),
        }
    }

    #[track_caller]
    fn received(&mut self, meanwhile: impl FnMut()) -> Bytes {
        match self.next(meanwhile) {
            Event::Received { message, .. } => message,
            other => panic!("{other:?}"),
        }
    }

    #[track_caller]
    fn closed(&mut self, meanwhile: impl FnMut()) -> Error {
        match self.next(meanwhile) {
            Event::Closed { error, .. } => error,
            other => panic!("{other:?}"),
        }
    }

    /// Dials, and returns the link as each side calls it.
    fn connect(&mut self, other: &mut Self) -> (LinkId, LinkId) {
        let link = self.network.dial(&other.address(), None);
        assert_eq!(self.opened(|| other.step()).0, link);
        (link, other.opened(|| self.step()).0)
    }

    #[track_caller]
    fn is_refused_by(&mut self, other: &mut Self, expected_id: Option<u64>, kind: ErrorKind, phrase: &str) {
        self.network.dial(&other.address(), expected_id);
        let error = self.closed(|| other.step());
        assert_error(&error, kind, phrase);
        assert_error(&error, kind, &other.address());
        assert!(other.events.is_empty(), "{:?}", other.events);
    }

    /// Connects with a bare socket and sends these bytes.
    fn visit(&self, bytes: &[u8]) -> TcpStream {
        let mut socket = TcpStream::connect(self.address()).unwrap();
        socket.write_all(bytes).unwrap();
        socket
    }

    /// What the node sends on a bare socket before it closes it.
    fn last_words(&mut self, mut socket: &TcpStream) -> Vec<u8> {
        let (started, mut words) = (Instant::now(), Vec::new());
        socket.set_nonblocking(true).unwrap();
        while socket.read_to_end(&mut words).is_err_and(|error| error.kind() == IoKind::WouldBlock) {
            assert!(started.elapsed() < PATIENCE, "the socket stays open");
            self.step();
        }
        words
    }
}

#[track_caller]
fn assert_error(error: &Error, kind: ErrorKind, phrase: &str) {
    assert!(error.kind() == kind && error.to_string().contains(phrase), "{error:?}");
}

fn pattern(size: usize) -> Bytes {
    let mut bytes = Vec::from_iter(0..251).repeat(size / 251 + 1);
    bytes.truncate(size);
    bytes.into()
}

/// A voter's greeting, as docs/internals/protocol.md gives it.
fn greeting(config: &Config, version: u16) -> Vec<u8> {
    let (cluster, Identity { id, name, .. }) = (config.cluster.0.to_le_bytes(), &config.identity);
    let version = version.to_le_bytes();
    let mut bytes =
        [b"HUBLOGNP", &version[..], &[0, 1], &cluster, &id.to_le_bytes(), &[0; 8], name.as_bytes()].concat();
    bytes.resize(108, 0);
    bytes
}

/// A pair of nodes with a link between them, for each kind of link.
fn pairs() -> impl Iterator<Item = (Node, LinkId, Node, LinkId)> {
    ["tls", "plain", "local"].into_iter().map(|kind| {
        let cluster = Cluster::new(kind == "plain");
        let mut b = cluster.node("b");
        if kind != "local" {
            let mut a = cluster.node("a");
            let (to_b, to_a) = a.connect(&mut b);
            return (a, to_b, b, to_a);
        }
        let (mut a, path) = (Node::worker(), cluster.folder.path().join("socket"));
        b.network.listen_local(&path).unwrap();
        let to_b = a.network.dial_local(&path);
        assert_eq!(a.opened(|| b.step()), (to_b, None));
        let (to_a, peer) = b.opened(|| a.step());
        assert_eq!(peer, None);
        (a, to_b, b, to_a)
    })
}
