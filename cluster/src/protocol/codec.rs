//! A message is its type, its fields, and then its bulk: bodies, a payload or a piece, which are never copied here.

use bytes::Bytes;
use hublog_core::replica::{Decoder, Encoder, Outcome, Point, Time};

use super::calls::{
    decode_certificate, decode_duration, decode_error, encode_certificate, encode_duration, encode_error, printable,
};
use super::{Call, Consensus, Heartbeat, Kind, Message, Presence, Reply, Request};
use crate::ledger::{Body, CommitClaim, Entry, Landmark, RequestId};

impl Message {
    /// The parts that make up the message, in order.
    pub fn encode(self) -> impl Iterator<Item = Bytes> {
        let (out, mut entries, mut bulk) = (&mut Encoder(Vec::with_capacity(96)), Vec::new(), None);
        match self {
            Self::Heartbeat(beat) => encode_beat(out.u8(0), &beat),
            Self::Refusal(error) => encode_error(out.u8(1), &error),
            Self::Consensus(message) => {
                let Consensus { kind, term, index, log_term, commit, commit_term, read, .. } = message;
                out.u8(2).u8(kind as u8).words(&[term, index, log_term, commit, commit_term, read]);
                entries = message.entries;
                encode_entries(out.option(message.rejection, Encoder::u64).flag(message.is_hand_over), &entries)
            }
            Self::Behind { term } => out.u8(3).u64(term),
            Self::Alive(node) => encode_presence(out.u8(4), &node),
            Self::Request(Request { stamp, previous, since, payload }) => {
                bulk = Some(payload);
                out.u8(5).words(&[stamp.session, stamp.sequence, previous, since]).u32(stamp.unsettled)
            }
            Self::Answer { sequence, outcome } => out.u8(6).u64(sequence).option(outcome, |out, it| it.encode(out)),
            Self::Call { token, call } => call.encode(out.u8(7).u64(token)),
            Self::Reply { token, reply } => reply.encode(out.u8(8).u64(token)),
            Self::Pull { token, after, bookmark } => encode_point(out.u8(9).u64(token), after).bytes(bookmark),
            Self::Frames { token, term, is_at_end, entries: frames } => {
                entries = frames;
                let after = entries.first().map_or(0, |first| first.index - 1);
                encode_entries(out.u8(10).words(&[token, term, after]).flag(is_at_end), &entries)
            }
            Self::Piece { token, term, end, at, is_last, bytes } => {
                bulk = Some(bytes);
                encode_point(out.u8(11).words(&[token, term]), end).u64(at).flag(is_last)
            }
            Self::NextPiece { token, staged_bytes } => out.u8(12).words(&[token, staged_bytes]),
            Self::Borrow { token, question } => out.u8(13).u64(token).bytes(question),
            Self::Loan { token, answer } => {
                bulk = Some(answer);
                out.u8(14).u64(token)
            }
            Self::Recovering { term, last_index } => out.u8(15).words(&[term, last_index]),
            Self::Goal { term, index } => out.u8(16).words(&[term, index]),
        };
        [out.finish().into()].into_iter().chain(entries.into_iter().map(|entry| entry.body.0)).chain(bulk)
    }

    /// `None` if it is malformed. Bytes after the fields of a message without bulk are a later version's, and ignored.
    pub fn decode(message: &Bytes) -> Option<Self> {
        let from = &mut Decoder(message);
        Some(match from.u8()? {
            0 => Self::Heartbeat(decode_beat(from)?),
            1 => Self::Refusal(decode_error(from)?),
            2 => {
                let kind = *Kind::ALL.get(usize::from(from.u8()?))?;
                let [term, index, log_term, commit, commit_term, read] = from.words()?;
                let (rejection, is_hand_over) = (from.option(Decoder::u64)?, from.flag()?);
                let entries = decode_entries(message, from, index)?;
                let consensus = Consensus {
                    kind,
                    term,
                    index,
                    log_term,
                    commit,
                    commit_term,
                    rejection,
                    is_hand_over,
                    read,
                    entries,
                };
                Self::Consensus(consensus)
            }
            3 => Self::Behind { term: from.u64()? },
            4 => Self::Alive(decode_presence(from)?),
            5 => {
                let [session, sequence, previous, since] = from.words()?;
                let stamp = RequestId { session, sequence, unsettled: from.u32()? };
                Self::Request(Request { stamp, previous, since, payload: message.slice_ref(from.0) })
            }
            6 => Self::Answer { sequence: from.u64()?, outcome: from.option(Outcome::decode)? },
            7 => Self::Call { token: from.u64()?, call: Call::decode(from)? },
            8 => Self::Reply { token: from.u64()?, reply: Reply::decode(from)? },
            9 => Self::Pull {
                token: from.u64()?,
                after: decode_point(from)?,
                bookmark: message.slice_ref(from.bytes()?),
            },
            10 => {
                let ([token, term, after], is_at_end) = (from.words()?, from.flag()?);
                Self::Frames { token, term, is_at_end, entries: decode_entries(message, from, after)? }
            }
            11 => {
                let ([token, term], end, at, is_last) = (from.words()?, decode_point(from)?, from.u64()?, from.flag()?);
                Self::Piece { token, term, end, at, is_last, bytes: message.slice_ref(from.0) }
            }
            12 => Self::NextPiece { token: from.u64()?, staged_bytes: from.u64()? },
            13 => Self::Borrow { token: from.u64()?, question: message.slice_ref(from.bytes()?) },
            14 => Self::Loan { token: from.u64()?, answer: message.slice_ref(from.0) },
            15 => Self::Recovering { term: from.u64()?, last_index: from.u64()? },
            16 => Self::Goal { term: from.u64()?, index: from.u64()? },
            _ => return None,
        })
    }
}

fn encode_beat<'a>(out: &'a mut Encoder, beat: &Heartbeat) -> &'a mut Encoder {
    encode_duration(out.words(&[beat.log, beat.route]).u8(beat.hops), beat.staleness).flag(beat.has_joined);
    out.option(beat.claim, |out, claim| claim.landmark.encode(claim.head.encode(out)));
    out.option(beat.clock, |out, time| out.words(&[time.now, time.trusted]))
}

fn decode_beat(from: &mut Decoder<'_>) -> Option<Heartbeat> {
    let ([log, route], hops, staleness) = (from.words()?, from.u8()?, decode_duration(from)?);
    let has_joined = from.flag()?;
    let claim =
        from.option(|from| Some(CommitClaim { head: Landmark::decode(from)?, landmark: Landmark::decode(from)? }))?;
    let clock = from.option(|from| from.words().map(|[now, trusted]| Time { now, trusted }))?;
    Some(Heartbeat { log, route, hops, staleness, has_joined, claim, clock })
}

fn encode_presence<'a>(out: &'a mut Encoder, node: &Presence) -> &'a mut Encoder {
    out.u64(node.instance).bytes(&node.name).flag(node.is_edge).u64(node.next_offset);
    encode_certificate(out.u64(node.id).flag(node.has_diverged), node.certificate).flag(node.is_damaged)
}

fn decode_presence(from: &mut Decoder<'_>) -> Option<Presence> {
    let (instance, name) = (from.u64()?, printable(from).filter(|name| name.len() < 64)?);
    let (is_edge, next_offset) = (from.flag()?, from.u64()?);
    let (id, has_diverged, certificate) = (from.u64()?, from.flag()?, decode_certificate(from)?);
    Some(Presence { id, instance, name, is_edge, next_offset, has_diverged, certificate, is_damaged: from.flag()? })
}

fn encode_point(out: &mut Encoder, point: Point) -> &mut Encoder {
    out.words(&[point.index, point.term, point.offset, point.timestamp])
}

fn decode_point(from: &mut Decoder<'_>) -> Option<Point> {
    let [index, term, offset, timestamp] = from.words()?;
    (index < u64::MAX).then_some(Point { index, term, offset, timestamp })
}

fn encode_entries<'a>(out: &'a mut Encoder, entries: &[Entry]) -> &'a mut Encoder {
    out.list(entries, |out, entry| out.u64(entry.term).u32(entry.body.0.len() as u32))
}

fn decode_entries(message: &Bytes, from: &mut Decoder<'_>, mut index: u64) -> Option<Vec<Entry>> {
    let heads: Vec<_> = from.list(|from| from.u64().zip(from.u32()))?;
    let entries = heads.into_iter().map(|(term, size_bytes)| {
        index = index.checked_add(1)?;
        let body = Body::checked(message.slice_ref(from.0.split_off(..size_bytes as usize)?))?;
        Some(Entry { term, index, body })
    });
    entries.collect()
}
