//! Carries questions from the mender, which waits, to the node, which must not.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::Duration;

use bytes::Bytes;
use hublog_core::internal::timed;
use hublog_core::replica::{Peers, Replica};

use super::world::RealWorld;
use crate::net::Waker;
use crate::node::Node;

const LOOK_EVERY: Duration = Duration::from_millis(20);
/// A minute. A link that ends or falls silent ends the wait sooner.
const MAX_LOOKS: usize = 3000;

enum Request {
    Ask { nth: usize, question: Bytes, reply: Sender<Bytes> },
    Renew,
}

struct NodePeers {
    requests: Sender<Request>,
    count: Arc<AtomicUsize>,
    waker: Waker,
    replica: Replica,
}

impl Peers for NodePeers {
    fn count(&self) -> usize {
        self.count.load(Ordering::Relaxed)
    }

    fn ask(&self, nth: usize, question: Vec<u8>) -> Option<Vec<u8>> {
        let (reply, answer) = mpsc::channel();
        self.requests.send(Request::Ask { nth, question: question.into(), reply }).ok()?;
        self.waker.wake();
        let mut looks =
            (0..MAX_LOOKS).take_while(|_| !self.replica.is_closing()).map(|_| timed::receive(&answer, LOOK_EVERY));
        looks.find(|look| !matches!(look, Err(RecvTimeoutError::Timeout)))?.ok().map(Vec::from)
    }

    fn renew(&self) {
        let _ = self.requests.send(Request::Renew);
    }
}

pub(super) struct Borrowing {
    requests: Receiver<Request>,
    count: Arc<AtomicUsize>,
    /// By token.
    waiting: BTreeMap<u64, Sender<Bytes>>,
    _source: Box<dyn Any + Send>,
}

impl Borrowing {
    pub fn start(replica: &Replica, waker: Waker) -> Self {
        let ((sender, requests), count) = (mpsc::channel(), Arc::<AtomicUsize>::default());
        let peers = NodePeers { requests: sender, count: count.clone(), waker, replica: replica.clone() };
        Self { requests, count, waiting: BTreeMap::new(), _source: replica.mend_from(peers) }
    }

    pub fn exchange(&mut self, node: &mut Node<RealWorld>) {
        self.count.store(node.lender_count(), Ordering::Relaxed);
        for request in self.requests.try_iter() {
            match request {
                Request::Ask { nth, question, reply } => {
                    self.waiting.extend(node.borrow(nth, question).zip(Some(reply)))
                }
                Request::Renew => node.renew(),
            }
        }
        for (token, answer) in node.take_loans() {
            self.waiting.remove(&token).inspect(|reply| drop(reply.send(answer)));
        }
    }
}
