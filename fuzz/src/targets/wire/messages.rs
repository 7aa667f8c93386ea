//! The protocol's messages and the ledger. What decodes has to encode to something that decodes to the same.

use bytes::Bytes;
use hublog_cluster::ledger::{Body, Entry, Ledger, Note, RequestId};
use hublog_cluster::protocol::{Call, Consensus, Heartbeat, Kind, Message, Presence, Reply, Request};
use hublog_core::replica::{Outcome, Point};
use hublog_core::{Error, ErrorKind};

use crate::rig::golden::{REPLICA, write_out};
use crate::rig::replica::Bare;
use crate::rig::{Input, chunk};

fn encode(message: Message) -> Bytes {
    message.encode().collect::<Vec<_>>().concat().into()
}

/// The golden replica's ledger, and frames that could follow it.
fn real() -> (Ledger, Vec<Entry>) {
    let directory = write_out(&REPLICA.files);
    let Bare { ledger, mut tail, .. } = Bare::take(directory.path()).unwrap();
    let body = Body::of_note(&Note::Roster(ledger.roster.clone()));
    tail.push(Entry { term: 9, index: ledger.point.index + 3, body });
    let body = Body::of_note(&Note::Revocation { roster: ledger.roster.clone(), id: 1, before: 2 });
    tail.push(Entry { term: 9, index: ledger.point.index + 4, body });
    (ledger, tail)
}

pub fn messages() -> Vec<Vec<u8>> {
    let ((ledger, entries), token, term) = (real(), 5, 9);
    let (point, name, error) = (ledger.point, || "a".to_owned(), || Error::new(ErrorKind::Conflict, "no"));
    let calls = [
        Call::CatchUp,
        Call::Join { admission: 1 },
        Call::Add(ledger.roster.members[0].peer.clone()),
        Call::Transfer { name: name() },
        Call::Revoke { id: 1, before: 2 },
    ];
    let replies =
        [Reply::NotYet { reason: name(), leader: Some(name()) }, Reply::Failed(error()), Reply::Seed(vec![1])];
    let stamp = RequestId { session: 1, sequence: 2, unsettled: 1 };
    let others = [
        Message::Heartbeat(Heartbeat::default()),
        Message::Heartbeat(Heartbeat {
            claim: Some(ledger.history.claim()),
            clock: Some(Default::default()),
            ..Heartbeat::default()
        }),
        Message::Refusal(error()),
        Message::Consensus(Consensus {
            kind: Kind::Append,
            term,
            index: point.index,
            log_term: term,
            commit: point.index,
            commit_term: term,
            rejection: None,
            is_hand_over: false,
            read: 0,
            entries: entries.clone(),
        }),
        Message::Behind { term },
        Message::Alive(Presence { id: 1, name: name(), is_edge: true, next_offset: 3, ..Presence::default() }),
        Message::Request(Request { stamp, previous: 1, since: 1, payload: "payload".into() }),
        Message::Answer { sequence: 2, outcome: Some(Outcome::KeyDiffers { key: 0, latest: Some(1) }) },
        Message::Answer { sequence: 2, outcome: Some(Outcome::Closed { topic: 1, is_held: true }) },
        Message::Pull { token, after: point, bookmark: "bookmark".into() },
        Message::Frames { token, term, is_at_end: true, entries },
        Message::Piece { token, term, end: point, at: 7, is_last: false, bytes: "piece".into() },
        Message::NextPiece { token, staged_bytes: 12 },
        Message::Borrow { token, question: "question".into() },
        Message::Loan { token, answer: "answer".into() },
        Message::Recovering { term, last_index: point.index },
        Message::Goal { term, index: point.index },
    ];
    let calls = calls.map(|call| Message::Call { token, call });
    let all = others.into_iter().chain(calls).chain(replies.map(|reply| Message::Reply { token, reply }));
    // A status cannot be made outside its crate. This is one with a single node, and all fields zero.
    let status = [&[8][..], &[0; 8], &[4], &[0; 24], &[1, 0, 0, 0], &[0; 22]].concat();
    let messages: Vec<_> = all.map(|message| encode(message).to_vec()).chain([status]).collect();
    assert!(messages.iter().all(|message| Message::decode(&message.clone().into()).is_some()));
    messages
}

pub fn decode(input: &mut Input<'_>) {
    let Some(message) = Message::decode(&Bytes::copy_from_slice(input.0)) else { return };
    if let Message::Consensus(Consensus { entries, .. }) | Message::Frames { entries, .. } = &message {
        let mut ledger = Ledger::default();
        entries.iter().for_each(|entry| _ = ledger.apply(entry).unwrap());
    }
    let encoded = encode(message);
    assert_eq!(encode(Message::decode(&encoded).unwrap()), encoded);
}

pub fn ledgers() -> Vec<Vec<u8>> {
    let (ledger, entries) = real();
    vec![
        [chunk(&ledger.encode())]
            .into_iter()
            .chain(entries.iter().map(|entry| chunk(&entry.body.0)))
            .flatten()
            .collect(),
    ]
}

/// A stored ledger, and then frames' bodies.
pub fn restore(input: &mut Input<'_>) {
    let Ok(mut ledger) = Ledger::decode(Point::default(), input.chunk()) else { return };
    while let Some(body) = Body::checked(Bytes::copy_from_slice(input.chunk())).filter(|body| !body.0.is_empty()) {
        let entry = Entry { term: 1, index: ledger.point.index + 1, body };
        ledger.apply(&entry).unwrap();
        if let Some(Note::Request { stamp, .. }) = entry.note() {
            ledger.sessions.state_of(stamp.session, stamp.sequence, 0);
        }
    }
    let encoded = ledger.encode();
    assert_eq!(Ledger::decode(ledger.point, &encoded).unwrap().encode(), encoded);
}
