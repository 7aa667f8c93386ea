//! Damaged messages are refused or understood, and never cause a panic.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use hublog_cluster::ledger::Ledger;
use hublog_cluster::protocol::{Call, Message};
use hublog_core::replica::{Findings, Request};

use crate::operator::admin;
use crate::random::Random;
use crate::scenarios::formed;
use crate::simulation::{SECOND, peer};

const MESSAGE_TYPES: usize = 17;

/// What the nodes of a busy cluster really say: one message of each type and size.
fn samples() -> Vec<Bytes> {
    let mut cluster = formed(0, 3, 1);
    (cluster.network.wiretap, cluster.is_busy) = (Some(Vec::new()), true);
    cluster.call(admin(), 0, 0, vec![Message::Call { token: 1, call: Call::Status }, Message::Behind { term: 1 }]);
    let healing = [
        Message::Borrow { token: 1, question: "question".into() },
        Message::Loan { token: 1, answer: "answer".into() },
        Message::Recovering { term: 1, last_index: 2 },
        Message::Goal { term: 1, index: 2 },
    ];
    cluster.call(admin(), 0, 0, healing.into());
    cluster.add_voter();
    cluster.order(Call::Transfer { name: peer(1).name });
    cluster.remove(2);
    cluster.run_for(2 * SECOND);
    let by_shape: BTreeMap<_, _> =
        cluster.network.wiretap.unwrap().into_iter().map(|it| ((it[0], it.len()), it)).collect();
    assert_eq!(by_shape.keys().map(|(kind, _)| kind).collect::<BTreeSet<_>>().len(), MESSAGE_TYPES);
    by_shape.into_values().collect()
}

fn mutate(bytes: &mut Vec<u8>, random: &mut Random) {
    // Counts and sizes lie near the front.
    let reach = random.pick(&[16, 100, usize::MAX]);
    let at = random.below(bytes.len().min(reach));
    match random.below(5) {
        0 => bytes[at] ^= 1 << random.below(8),
        1 => bytes[at] = random.below(16) as u8,
        2 => bytes.iter_mut().skip(at).take(random.pick(&[4, 8])).for_each(|byte| *byte = 0xff),
        3 => bytes.truncate(at + 1),
        _ => bytes.insert(at, random.word() as u8),
    }
}

fn encode(message: Message) -> Bytes {
    message.encode().collect::<Vec<_>>().concat().into()
}

/// Reads the bulk as a node would.
fn look_into(message: &Message) {
    let entries = match message {
        Message::Consensus(message) => &message.entries,
        Message::Frames { entries, .. } => entries,
        Message::Request(request) => {
            Request::question(&request.payload, true).map(|question| Findings::none(question).objection());
            Request::decode(&request.payload).inspect(|request| request.stamp_into(&mut Vec::new(), 1, 0, 0));
            return;
        }
        _ => return,
    };
    let mut ledger = Ledger::default();
    entries.iter().for_each(|entry| _ = ledger.apply(entry).unwrap());
}

#[test]
fn mutated_messages_never_panic_the_decoder() {
    let (samples, mut random, mut refused) = (samples(), Random::new(0), 0);
    samples.iter().for_each(|sample| assert_eq!(&encode(Message::decode(sample).unwrap()), sample));
    for _ in 0..100_000 {
        let mut bytes = random.pick(&samples).to_vec();
        (0..random.within(1..4)).for_each(|_| mutate(&mut bytes, &mut random));
        let Some(message) = Message::decode(&bytes.into()) else {
            refused += 1;
            continue;
        };
        look_into(&message);
        assert!(Message::decode(&encode(message)).is_some());
    }
    assert!((10_000..90_000).contains(&refused), "{refused} were refused");
}
