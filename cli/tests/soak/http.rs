//! An HTTP/1.1 client that can stop, or vanish, at any point of an exchange.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use serde_json::Value;

use crate::PATIENCE;

pub fn connect(address: &str) -> TcpStream {
    let socket = TcpStream::connect(address).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).and_then(|()| socket.set_nodelay(true)).unwrap();
    socket
}

/// Its close is then a reset, as from a host that has been restarted.
pub fn reset_on_close(socket: &TcpStream) {
    rustix::net::sockopt::set_socket_linger(socket, Some(Duration::ZERO)).unwrap();
}

/// Reading it gives the body of the latest answer.
pub struct Connection {
    socket: BufReader<TcpStream>,
    head: String,
    is_chunked: bool,
    /// Of the body, or of its chunk.
    left_bytes: u64,
}

impl Connection {
    pub fn new(address: &str) -> Self {
        Self { socket: BufReader::new(connect(address)), head: String::new(), is_chunked: false, left_bytes: 0 }
    }

    pub fn socket(&self) -> &TcpStream {
        self.socket.get_ref()
    }

    /// `request` is the method and the target.
    pub fn send(&mut self, request: &str, headers: &[&str], body: &str) {
        let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
        let length = body.len();
        let text = format!("{request} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length}\r\n{headers}\r\n{body}");
        self.socket().write_all(text.as_bytes()).unwrap();
    }

    /// Reads the head of an answer, and returns its status.
    pub fn answer(&mut self) -> u16 {
        self.head.clear();
        while !self.head.ends_with("\r\n\r\n") {
            assert!(self.socket.read_line(&mut self.head).unwrap() > 0, "the server has hung up on a request");
        }
        let status = self.head[9..12].parse().unwrap();
        self.is_chunked = self.header("transfer-encoding").is_some();
        let unknown_length = if self.is_chunked || status == 204 { 0 } else { u64::MAX };
        self.left_bytes = self.header("content-length").map_or(unknown_length, |length| length.parse().unwrap());
        status
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        let mut fields = self.head.lines().filter_map(|line| line.split_once(": "));
        fields.find(|(found, _)| found.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }

    /// The status and the body, which is null unless it is JSON.
    pub fn whole_answer(&mut self) -> (u16, Value) {
        let status = self.answer();
        (status, serde_json::from_str(&io::read_to_string(self).unwrap()).unwrap_or_default())
    }

    #[track_caller]
    pub fn call(&mut self, request: &str, headers: &[&str], body: &str) -> Value {
        self.send(request, headers, body);
        let (status, answer) = self.whole_answer();
        assert!((200..300).contains(&status), "{request}: {status} {answer}");
        answer
    }
}

impl Read for Connection {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.is_chunked && self.left_bytes == 0 {
            let mut line = String::new();
            if self.socket.read_line(&mut line)? == 0 {
                return Ok(0);
            }
            match u64::from_str_radix(line.trim_end(), 16) {
                Ok(0) => self.is_chunked = self.socket.read_line(&mut line).map(|_| false)?,
                // Otherwise it is the end of the chunk before.
                size_bytes => self.left_bytes = size_bytes.unwrap_or(0),
            }
        }
        let size_bytes = (&mut self.socket).take(self.left_bytes).read(buffer)?;
        self.left_bytes -= size_bytes as u64;
        Ok(size_bytes)
    }
}

/// The name and the data of the next server-sent event, unless the stream breaks off first.
pub fn next_event(stream: &mut BufReader<Connection>) -> Option<(String, Value)> {
    let (mut name, mut data) = ("message".to_owned(), String::new());
    for line in stream.lines() {
        let line = line.inspect_err(|error| assert_eq!(error.kind(), io::ErrorKind::ConnectionReset)).ok()?;
        match line.split_once(':') {
            Some(("event", value)) => name = value.trim().to_owned(),
            Some(("data", value)) => data.push_str(value),
            None if !data.is_empty() => return Some((name, serde_json::from_str(&data).ok()?)),
            _ => {}
        }
    }
    None
}
