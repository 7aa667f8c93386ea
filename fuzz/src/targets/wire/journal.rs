//! Requests, frames and images, taken into the golden replica and then read back.

use std::sync::LazyLock;

use hublog_cluster::ledger::{Body, Entry, Ledger, Note, RequestId};
use hublog_core::replica::{Encoder, Image, Request};
use hublog_core::{Batch, Message, Put};

use crate::rig::anatomy::{Kind, Part, parts_of};
use crate::rig::answers::Answers;
use crate::rig::golden::{COMPRESSED, File, Golden, PACKED_REPLICA, REPLICA, STANDALONE, write_out};
use crate::rig::replica::{self, Bare};
use crate::rig::{Input, checksums, chunk, edits};

/// Whatever a node has accepted, it has to be able to start again with it.
fn on_replica(work: impl FnOnce(&mut Bare) -> bool) {
    let directory = write_out(&REPLICA.files);
    let mut node = replica::take_and_commit(directory.path()).unwrap();
    if work(&mut node) {
        let _ = replica::serve(&mut node);
        drop(node);
        replica::take_and_commit(directory.path()).unwrap();
    }
}

/// Intact records, from the chunks that are left. `place` is that of the first.
fn records(input: &mut Input<'_>, timestamp: u64, place: Option<(u64, u64)>) -> (u32, Vec<u8>) {
    let drafts = std::iter::from_fn(|| (!input.is_empty()).then(|| input.chunk())).take(8).zip(0..);
    let record = |(draft, nth)| checksums::record(draft, timestamp, place.map(|(log, first)| (log, first + nth)));
    let records: Vec<_> = drafts.map(record).collect();
    (records.len() as u32, records.concat())
}

/// Records of every sort, of both formats.
fn drafts() -> Vec<Vec<u8>> {
    let mut drafts = [STANDALONE.drafts(), COMPRESSED.drafts()].concat();
    drafts.sort_by_key(|draft| (draft[0] == 0, draft.clone()));
    drafts.dedup();
    drafts
}

pub fn requests() -> Vec<Vec<u8>> {
    const CHANGES_ENDS: u8 = 1;
    const FROM_WRITER: u8 = 2;
    let mut conditional = Batch::new();
    conditional.put(&Put::new("in the log", "v").expect(None)).unwrap();
    let whole = Request::encode(&conditional);
    let head = &whole[..whole.len() - Request::decode(&whole).unwrap().records_bytes()];
    // With an owner, and conditions on an id, a topic's last record, an idle topic and the retained offset.
    let mut all = Encoder::default();
    all.u8(0).u32(1).flag(true).raw(&[7; 16]).flag(true).u32(1).u32(0).flag(false).bytes("y");
    all.flag(true).bytes("u").flag(false).u32(0).flag(true).u32(1).bytes("jobs").u64(60);
    all.flag(true).u64(60).flag(false).flag(false);
    let written = Encoder::default().u8(FROM_WRITER).u32(1).u64(60).flag(false).flag(false).finish();
    let drafts = drafts();
    let mut seeds: Vec<_> = [head, &all.0, &written].map(|head| [chunk(head), chunk(&drafts[0])].concat()).into();
    // A record, and the end of its topic.
    let mut last = Batch::new();
    last.push(&Message::new("jobs", "last")).and_then(|()| last.end_topic("jobs", Some("stopped"))).unwrap();
    seeds.push(chunk(&Request::encode(&last)));
    // A move of the floor, whose record has to say what its condition says.
    let directory = write_out(&REPLICA.files);
    let manifest = std::fs::read(directory.path().join("manifest")).unwrap();
    let (from, to) = ([25, 26].map(|index| checksums::word(&manifest, index)), [60, 59]);
    let mut floor = Encoder::default();
    floor.u8(0).u32(1).flag(false).flag(true).raw(&[0; 12]).flag(true).words(&from).words(&to).flag(true);
    let record = Encoder::default().u8(0).u8(0x81).u32(3).raw(b"\x86\x01f").words(&to).words(&from).finish();
    seeds.push([chunk(&floor.0), chunk(&record)].concat());
    // These are spelled out here, and would go stale unnoticed.
    for (number, seed) in seeds.iter().enumerate() {
        assert!(Request::decode(&payload(&mut Input(seed))).is_some(), "seed {number} is no request");
    }
    let plain = Encoder::default().u8(CHANGES_ENDS).u32(1).flag(false).flag(false).finish();
    seeds.into_iter().chain(drafts.iter().map(|draft| [chunk(&plain), chunk(draft)].concat())).collect()
}

fn payload(input: &mut Input<'_>) -> Vec<u8> {
    [input.chunk(), &records(input, 0, None).1].concat()
}

/// Does with a request what the leader does. Any edge can send one.
pub fn lead(input: &mut Input<'_>) {
    let payload = payload(input);
    let (question, Some(request)) = (Request::question(&payload, true), Request::decode(&payload)) else { return };
    on_replica(|node| {
        let findings = question.map(|question| node.replica.look_up(question).unwrap());
        let (point, stamp) = (node.ledger.point, RequestId { session: 1, sequence: 1, unsettled: 0 });
        if findings.as_ref().is_some_and(|findings| findings.objection().is_some()) {
            return false;
        }
        let body = Body::new(&Note::Request { stamp, objection: None }, request.count, 0, |out| {
            request.stamp_into(out, node.replica.log_id(), point.offset, point.timestamp);
        });
        let entry = Entry { term: point.term, index: point.index + 1, body };
        findings.into_iter().for_each(|mut findings| findings.absorb(&entry.frame()));
        // A frame that a leader makes and no node can store would stop the whole cluster.
        replica::commit(node, &entry).unwrap();
        assert!(Answers::of(&node.log).is_complete());
        true
    });
}

pub fn frames() -> Vec<Vec<u8>> {
    let note = Encoder::default().u8(1).words(&[1, 1]).u32(0).flag(false).raw(&[0; 2]).finish();
    drafts().iter().map(|draft| [&[1][..], &[0; 7], &chunk(&note), &chunk(draft)].concat()).collect()
}

/// A frame from the leader: a step from the last index, a timestamp, a note and records.
pub fn follow(input: &mut Input<'_>) {
    let (step, timestamp, note) = (input.byte() as i8, input.number(7), input.chunk());
    on_replica(|node| {
        let point = node.ledger.point;
        let (count, records) = records(input, timestamp, Some((node.replica.log_id(), point.offset)));
        let body = Body::checked(Encoder::default().u32(count).bytes(note).raw(&records).finish().into());
        let entry =
            body.map(|body| Entry { term: point.term, index: point.index.wrapping_add_signed(step.into()), body });
        entry.is_some_and(|entry| replica::commit(node, &entry).is_ok())
    });
}

/// A mender's questions for records, frames, keys and the epochs; and bookmarks among the runs and the segments.
pub fn questions() -> Vec<Vec<u8>> {
    let kind = |kind| Encoder(vec![kind]);
    vec![
        kind(0).words(&[50, 70, 0]).finish(),
        kind(0).words(&[50, 70, 55]).finish(),
        kind(1).words(&[50, 70]).flag(false).finish(),
        kind(1).words(&[50, 70]).flag(true).words(&[2, 60]).finish(),
        kind(2).u64(60).bytes("").flag(true).bytes("x").finish(),
        kind(3).finish(),
        Encoder::default().words(&[1, 2, 3, 0, 0, 0, 1, 300]).flag(false).finish(),
        Encoder::default().words(&[1, 2, 3, 0, 0, 0, 0, 0]).flag(true).words(&[50, 60, 1, 900, 0]).finish(),
    ]
}

/// Whatever a peer asks for, and wherever it says that its image has got to, the node answers and stays as it is.
pub fn lend(input: &mut Input<'_>) {
    for golden in [&*REPLICA, &*PACKED_REPLICA] {
        let directory = write_out(&golden.files);
        let node = replica::take_and_commit(directory.path()).unwrap();
        node.replica.lend(input.0);
        let mark = node.journal.committer().committed();
        let mut image = Image::resume(&node.replica, mark, node.ledger.encode(), input.0).unwrap();
        while image.next_piece().is_ok_and(|(_, is_last)| !is_last) {}
        assert!(Answers::of(&node.log).is_complete());
    }
}

static IMAGE: LazyLock<Vec<File>> = LazyLock::new(|| image_of(&REPLICA));
static PACKED_IMAGE: LazyLock<Vec<File>> = LazyLock::new(|| image_of(&PACKED_REPLICA));
/// What comes before the file in the piece that begins a packed segment: its kind, and the byte 0.
const PACKED_HEAD: [u8; 9] = [5, 0, 0, 0, 0, 0, 0, 0, 0];

/// The image of a replica once it is a frame ahead, with each piece as a file.
fn image_of(golden: &Golden) -> Vec<File> {
    let directory = write_out(&golden.files);
    let mut node = replica::take_and_commit(directory.path()).unwrap();
    let entry = node.frame(&mut node.ledger.clone(), node.ledger.point.term, "ahead");
    replica::commit(&mut node, &entry).unwrap();
    let file = |piece: Vec<u8>| {
        let parts = [0..1, 1..piece.len().min(161), 1..piece.len()].map(|bytes| Part { kind: Kind::Plain, bytes });
        File { name: String::new(), parts: Vec::from(parts).leak(), bytes: Some(piece) }
    };
    replica::serve(&mut node).unwrap().into_iter().map(file).collect()
}

pub fn images() -> Vec<Vec<u8>> {
    edits::seeds([0, 0]).into_iter().map(|seed| seed[1..].to_vec()).chain([Vec::new()]).collect()
}

pub fn install(input: &mut Input<'_>) {
    edit_and_install(input, IMAGE.clone());
}

pub fn install_packed(input: &mut Input<'_>) {
    edit_and_install(input, PACKED_IMAGE.clone());
}

/// The edits are to the packed segments within the pieces, whose checksums then fit.
pub fn install_forged(input: &mut Input<'_>) {
    static SEGMENTS: LazyLock<Vec<File>> = LazyLock::new(|| {
        let file =
            |bytes: &[u8]| File { name: String::new(), parts: parts_of(bytes).leak(), bytes: Some(bytes.into()) };
        PACKED_IMAGE.iter().filter_map(|piece| piece.contents().strip_prefix(&PACKED_HEAD)).map(file).collect()
    });
    let (mut pieces, mut segments, is_edited) = (PACKED_IMAGE.clone(), SEGMENTS.clone(), !input.is_empty());
    assert!(!segments.is_empty());
    edits::apply(input, &mut segments.iter_mut().collect::<Vec<_>>(), Some(PACKED_REPLICA.identity));
    for (piece, segment) in pieces.iter_mut().filter(|it| it.contents().starts_with(&PACKED_HEAD)).zip(segments) {
        piece.bytes = segment.bytes.map(|bytes| [&PACKED_HEAD[..], &bytes].concat());
    }
    take_in(&pieces, is_edited);
}

fn edit_and_install(input: &mut Input<'_>, mut pieces: Vec<File>) {
    let is_edited = !input.is_empty();
    edits::apply(input, &mut pieces.iter_mut().collect::<Vec<_>>(), None);
    take_in(&pieces, is_edited);
}

fn take_in(pieces: &[File], is_edited: bool) {
    on_replica(|node| {
        let mut outcomes = pieces.iter().flat_map(|piece| &piece.bytes).map(|piece| node.journal.install(piece));
        let restored = outcomes.find_map(Result::transpose).and_then(Result::ok);
        assert!(is_edited || restored.is_some());
        let ledger = restored.and_then(|restored| Ledger::decode(restored.checkpoint, &restored.ledger).ok());
        ledger.into_iter().for_each(|ledger| {
            node.ledger = ledger;
            let _ = replica::serve(node);
        });
        // An image is taken at its word, so one that lies may keep the node from starting.
        !is_edited
    });
}
