//! Stands in front of a mock broker, and adds what that lacks: TLS, SASL PLAIN, a limit on a batch's size, and
//! whatever a test edits in.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};
use tokio_rustls::rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::broker::Kafka;

const PRODUCE: u8 = 0;
const SASL_HANDSHAKE: u8 = 17;
const API_VERSIONS: u8 = 18;
const SASL_AUTHENTICATE: u8 = 36;

#[derive(Default)]
pub struct Rules {
    pub tls: Option<Arc<ServerConfig>>,
    /// As PLAIN sends them.
    pub credentials: Option<&'static [u8]>,
    pub max_batch_bytes: Option<usize>,
    pub edit_request: Option<Edit>,
    pub edit_answer: Option<Edit>,
}

/// Is given the kind of the request.
pub type Edit = Box<dyn Fn(u8, &mut Vec<u8>) + Sync>;

/// Runs a test in which the gateway is the only way to the broker.
pub fn with_gateway(mut kafka: Kafka, rules: &Rules, test: impl FnOnce(&Kafka) + Send) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let address = listener.local_addr().unwrap();
    let broker = std::mem::replace(&mut kafka.brokers, address.to_string());
    kafka.advertise(address.port());
    let (kafka, broker) = (&kafka, &broker);
    thread::scope(|scope| {
        let (test, mut clients) = (scope.spawn(|| test(kafka)), Vec::new());
        while !test.is_finished() {
            let Ok((client, _)) = listener.accept() else {
                thread::sleep(Duration::from_millis(5));
                continue;
            };
            client.set_nonblocking(false).unwrap();
            clients.push(client.try_clone().unwrap());
            scope.spawn(move || {
                let socket = client.try_clone().unwrap();
                let _ = match rules.tls.clone() {
                    Some(tls) => {
                        relay(StreamOwned::new(ServerConnection::new(tls).unwrap(), client), kafka, broker, rules)
                    }
                    None => relay(client, kafka, broker, rules),
                };
                drop(socket.shutdown(std::net::Shutdown::Both));
            });
        }
        clients.iter().for_each(|client| drop(client.shutdown(std::net::Shutdown::Both)));
    });
}

fn relay(mut client: impl Read + Write, kafka: &Kafka, broker: &str, rules: &Rules) -> io::Result<()> {
    let (mut broker, mut is_admitted) = (TcpStream::connect(broker)?, rules.credentials.is_none());
    loop {
        // It begins with the request's kind and version in two bytes each, and a number that the answer repeats.
        let request = read_frame(&mut client)?;
        let (kind, version, number) = (request[1], request[3], &request[4..8]);
        let answer = match kind {
            SASL_HANDSHAKE => [number, b"\0\0\0\0\0\x01\0\x05PLAIN"].concat(),
            SASL_AUTHENTICATE if rules.credentials.is_some_and(|it| request.ends_with(it)) => {
                is_admitted = true;
                [number, b"\0\0\xff\xff\0\0\0\0"].concat()
            }
            SASL_AUTHENTICATE => {
                // A careless broker, which quotes the password.
                let password = request.rsplit(|&byte| byte == 0).next().unwrap();
                [number, &[0, 58, 0, password.len() as u8 + 4], b"not ", password, &[0; 4]].concat()
            }
            _ if !is_admitted && kind != API_VERSIONS => return Ok(()),
            _ => {
                if kind == PRODUCE && rules.max_batch_bytes.is_some_and(|limit| request.len() > limit) {
                    let refusal = RDKafkaRespErr::RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE;
                    kafka.cluster().request_errors(RDKafkaApiKey::Produce, &[refusal]);
                }
                let mut request = request.clone();
                rules.edit_request.iter().for_each(|edit| edit(kind, &mut request));
                write_frame(&mut broker, &request)?;
                let mut answer = read_frame(&mut broker)?;
                rules.edit_answer.iter().for_each(|edit| edit(kind, &mut answer));
                if kind == API_VERSIONS && version < 3 {
                    // Two more kinds, each with its lowest and highest version.
                    answer[9] += 2;
                    answer.splice(10..10, [0, SASL_HANDSHAKE, 0, 0, 0, 1, 0, SASL_AUTHENTICATE, 0, 0, 0, 0]);
                }
                answer
            }
        };
        write_frame(&mut client, &answer)?;
    }
}

fn read_frame(from: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut size = [0; 4];
    from.read_exact(&mut size)?;
    let mut frame = vec![0; u32::from_be_bytes(size) as usize];
    from.read_exact(&mut frame).map(|()| frame)
}

fn write_frame(to: &mut impl Write, frame: &[u8]) -> io::Result<()> {
    to.write_all(&[&(frame.len() as u32).to_be_bytes(), frame].concat()).and_then(|()| to.flush())
}
