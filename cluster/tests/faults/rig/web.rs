//! `hublog serve --http` beside each node, and clients that go from one to another. They add to the history.
//!
//! All of it is on the loopback of the [switch](super::Switch)'s namespace, which has no other listener.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use super::workload::TOPIC;
use super::{eventually, skip};

const FIRST_PORT: u16 = 4437;
const LISTENERS: usize = 3;
/// A client then tries another node.
const SILENCE: Duration = Duration::from_millis(700);
const PAUSE: Duration = Duration::from_millis(50);

/// `None`, having said so, unless the command has been built beside this test.
pub fn command() -> Option<PathBuf> {
    let path = std::env::current_exe().unwrap().ancestors().nth(2).map(|it| it.join("hublog"));
    path.filter(|path| path.exists()).or_else(|| {
        skip("`hublog` is not built; add `--workspace --test cli`");
        None
    })
}

pub struct Server(Child);

impl Server {
    pub fn start(command: &Path, directory: &Path, nth: usize, said: File) -> Self {
        let address = format!("{}:{}", Ipv4Addr::LOCALHOST, FIRST_PORT + nth as u16);
        // It must not outlive a test that is killed.
        let mut server = Command::new("setpriv");
        server.args(["--pdeathsig", "KILL"]).arg(command).arg("serve").arg(directory);
        server.args(["--replica", "--no-auth", "--threads", "1", "--http", &address]);
        Self(server.stderr(said).spawn().unwrap())
    }

    pub fn is_running(&mut self) -> bool {
        self.0.try_wait().unwrap().is_none()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

struct Shared {
    servers: u16,
    /// Whether retention drops records of the topic.
    may_trim: bool,
    has_producer: AtomicBool,
    is_stopping: AtomicBool,
    /// Just past the last record that each listener has got.
    reached: [AtomicU64; LISTENERS],
    resumptions: AtomicU64,
}

pub struct Clients {
    shared: Arc<Shared>,
    producer: Option<JoinHandle<()>>,
    listeners: Vec<JoinHandle<()>>,
}

impl Clients {
    /// Under retention nobody produces: an id may be gone by the time that a repeat of its append arrives.
    pub fn start(history: &Path, servers: usize, may_trim: bool) -> Self {
        let (is_stopping, reached, resumptions) = Default::default();
        let (servers, has_producer) = (servers as u16, true.into());
        let shared = Arc::new(Shared { servers, may_trim, has_producer, is_stopping, reached, resumptions });
        let open = |name: &str| (shared.clone(), File::create_new(history.join(name)).unwrap());
        let listeners = (0..LISTENERS).map(|nth| {
            let (shared, file) = open(&format!("listener-{nth}"));
            thread::spawn(move || shared.listen(nth, &file))
        });
        let producer = (!may_trim).then(|| open("http")).map(|(it, file)| thread::spawn(move || it.produce(&file)));
        Self { producer, listeners: listeners.collect(), shared }
    }

    pub fn stop_producing(&mut self) {
        self.shared.has_producer.store(false, Ordering::SeqCst);
        self.producer.take().into_iter().for_each(|thread| thread.join().unwrap());
    }

    /// Waits until each listener has the record with this offset. Returns how often they have resumed on another node.
    pub fn finish(mut self, last: u64) -> u64 {
        let has_all = |reached: &AtomicU64| reached.load(Ordering::SeqCst) > last;
        eventually("the listeners have every record", || {
            assert!(!self.listeners.iter().any(JoinHandle::is_finished), "a listener has failed");
            self.shared.reached.iter().all(has_all)
        });
        self.shared.is_stopping.store(true, Ordering::SeqCst);
        self.listeners.drain(..).for_each(|thread| thread.join().unwrap());
        self.shared.resumptions.load(Ordering::SeqCst)
    }
}

impl Drop for Clients {
    fn drop(&mut self) {
        self.shared.has_producer.store(false, Ordering::SeqCst);
        self.shared.is_stopping.store(true, Ordering::SeqCst);
    }
}

/// HTTP/1.0, so that the answer is not in chunks.
fn send(server: u16, request: &str, headers: &str, body: &str) -> io::Result<BufReader<TcpStream>> {
    let (mut socket, length) = (TcpStream::connect((Ipv4Addr::LOCALHOST, FIRST_PORT + server))?, body.len());
    socket.set_read_timeout(Some(SILENCE))?;
    let text = format!("{request} HTTP/1.0\r\nHost: localhost\r\nContent-Length: {length}\r\n{headers}\r\n{body}");
    socket.write_all(text.as_bytes()).map(|()| BufReader::new(socket))
}

/// A number, or a string without escapes.
fn field<'a>(json: &'a str, name: &str) -> Option<&'a str> {
    json.split_once(&format!("\"{name}\":"))?.1.split([',', '}']).next().map(|value| value.trim_matches('"'))
}

fn note(mut file: &File, line: &str) {
    file.write_all(format!("{line}\n").as_bytes()).unwrap();
}

impl Shared {
    /// Sends each record to one node after another, until one answers with its offset.
    fn produce(&self, file: &File) {
        let mut number = 0;
        for server in (0..self.servers).cycle().take_while(|_| self.has_producer.load(Ordering::SeqCst)) {
            let request = format!("POST /append?topic={TOPIC}&id=http-{number}&unique=true");
            let answer = send(server, &request, "", &format!("http {number}")).and_then(io::read_to_string);
            let stored = answer.ok().filter(|answer| answer.get(9..11) == Some("20") && answer.contains('}'));
            if let Some(answer) = stored {
                note(file, &format!("ok {} http {number}", field(&answer, "offset").unwrap()));
                // The other numbers stand for appends with a put.
                number += 5;
            }
            thread::sleep(PAUSE);
        }
    }

    fn listen(&self, nth: usize, file: &File) {
        let (mut random, mut cursor, mut server) = (fastrand::Rng::with_seed(nth as u64), String::new(), 0);
        while !self.is_stopping.load(Ordering::SeqCst) {
            server = (server + random.u16(1..self.servers)) % self.servers;
            let (until, before) = (Instant::now() + Duration::from_millis(random.u64(100..2000)), cursor.clone());
            let _ = self.follow(nth, file, server, until, &mut cursor);
            self.resumptions.fetch_add((!before.is_empty() && cursor != before).into(), Ordering::SeqCst);
            thread::sleep(PAUSE);
        }
    }

    fn follow(&self, nth: usize, file: &File, server: u16, until: Instant, cursor: &mut String) -> io::Result<()> {
        let request = format!("GET /stream?topic={TOPIC}&start=earliest");
        let mut stream = send(server, &request, &format!("Last-Event-ID: {cursor}\r\n"), "")?;
        while Instant::now() < until {
            // An event counts once it is whole.
            let mut event = String::new();
            while !event.ends_with("\n\n") {
                if stream.read_line(&mut event)? == 0 {
                    return Ok(());
                }
            }
            let value = |name| event.lines().find_map(|line| line.strip_prefix(name));
            match (value("event: "), value("data: ")) {
                (None, Some(record)) => {
                    let offset: u64 = field(record, "offset").unwrap().parse().unwrap();
                    note(file, &format!("saw {offset} {}", field(record, "data").unwrap()));
                    self.reached[nth].store(offset + 1, Ordering::SeqCst);
                }
                (Some("trimmed"), _) if self.may_trim => note(file, "gap"),
                (Some("ready" | "heartbeat" | "unavailable"), _) => {}
                _ => panic!("a listener has got {event:?} from server {server}, after {cursor}"),
            }
            value("id: ").into_iter().for_each(|id| id.clone_into(cursor));
        }
        Ok(())
    }
}
