//! A replica's directory, with the rules that the real journal enforces.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::LazyLock;

use bytes::Bytes;
use hublog_cluster::ledger::{Entry, Ledger};
use hublog_cluster::node::{Done, Write};
use hublog_cluster::protocol::Message;
use hublog_core::Batch;
use hublog_core::replica::{Decoder, Encoder, Findings, Frame, Point, Question, Request, Restored};

/// The smallest thing that reaches the disk whole. A crash keeps some of the waiting steps, from the front.
pub enum Step {
    Vote(u64, u64),
    CutFrom(u64),
    Append(Entry),
    Report(u64),
    Install(u64, Bytes),
    AbandonInstall,
    Recovering(bool),
    Checkpoint(Point, Vec<u8>),
}

impl Step {
    pub fn all_of(job: Write) -> Vec<Self> {
        match job {
            Write::Persist { number, vote, entries } => {
                let vote = vote.map(|(term, vote)| Self::Vote(term, vote));
                let cut = entries.first().map(|first| Self::CutFrom(first.index));
                let appends = entries.into_iter().map(Self::Append);
                vote.into_iter().chain(cut).chain(appends).chain([Self::Report(number)]).collect()
            }
            Write::Install { token, piece } => vec![Self::Install(token, piece)],
            Write::AbandonInstall => vec![Self::AbandonInstall],
            Write::Recovering(is_recovering) => vec![Self::Recovering(is_recovering)],
        }
    }
}

const BEGIN: u8 = 0;
const FRAMES: u8 = 1;
const END: u8 = 2;
const RESUME: u8 = 3;

#[derive(Clone, Default)]
pub struct Disk {
    pub term: u64,
    pub vote: u64,
    /// From index 1 on. Those up to the boundary stand for the base, which only lookups and images see.
    pub frames: Vec<Entry>,
    pub boundary: u64,
    pub checkpoint: Point,
    pub ledger: Vec<u8>,
    /// Readers see the frames up to here. It outlasts a process, but a power cut can set it back to the checkpoint.
    pub shown: u64,
    staged: Option<Vec<Entry>>,
    /// The indexes of committed frames that cannot be read.
    pub damaged: BTreeSet<u64>,
    /// The frames that damage last cut off.
    pub lost: Vec<Entry>,
    pub is_recovering: bool,
    pub has_lost_ledger: bool,
    /// It has damage that only an image mends.
    pub needs_renewal: bool,
}

impl Disk {
    pub fn founded(ledger: &Ledger) -> Self {
        let checkpoint = Point { index: 1, term: 1, ..Point::default() };
        let frames = vec![Entry { term: 1, index: 1, body: Default::default() }];
        Self { term: 1, frames, boundary: 1, checkpoint, ledger: ledger.encode(), shown: 1, ..Self::default() }
    }

    pub fn last_index(&self) -> u64 {
        self.frames.len() as u64
    }

    pub fn holds(&self, entry: &Entry) -> bool {
        self.frames.get(entry.index as usize - 1) == Some(entry)
    }

    pub fn restored(&self) -> Restored {
        let Self { term, vote, checkpoint, is_recovering, .. } = *self;
        let empty = Restored { term, vote, is_recovering, bookmark: self.bookmark(), ..Restored::default() };
        match self.has_lost_ledger {
            true => Restored { least_image_end: self.shown, ..empty },
            false => Restored { checkpoint, ledger: self.ledger.clone(), commit: self.shown, ..empty },
        }
    }

    /// The number of frames that are staged.
    fn bookmark(&self) -> Vec<u8> {
        self.staged.as_ref().map_or(Vec::new(), |staged| (staged.len() as u64).to_le_bytes().into())
    }

    /// What a new process finds after the checkpoint.
    pub fn recover(&mut self) -> Vec<Entry> {
        self.frames[self.checkpoint.index as usize..].to_vec()
    }

    pub fn perform(&mut self, step: Step, retained_frames: u64) -> Option<Done> {
        match step {
            Step::Vote(term, vote) => {
                let is_new = term > self.term || (term == self.term && [0, vote].contains(&self.vote));
                assert!(is_new, "the vote {:?} is taken back for {:?}", (self.term, self.vote), (term, vote));
                (self.term, self.vote) = (term, vote);
            }
            Step::CutFrom(index) => {
                assert!(index > self.shown, "the frame {index} is replaced after readers saw it");
                self.frames.truncate(index as usize - 1);
            }
            Step::Append(entry) => {
                assert_eq!(entry.index, self.last_index() + 1, "a frame leaves a gap");
                assert!(entry.term <= self.term, "a frame is stored before its term");
                self.staged = None;
                self.frames.push(entry);
            }
            Step::Report(number) => return Some(Done::Persisted { number }),
            Step::Install(token, piece) => return Some(self.install(token, &piece)),
            Step::AbandonInstall => self.staged = None,
            Step::Recovering(is_recovering) => self.is_recovering = is_recovering,
            Step::Checkpoint(point, ledger) if point.index > self.checkpoint.index => {
                self.boundary = self.boundary.max(point.index.saturating_sub(retained_frames));
                (self.checkpoint, self.ledger) = (point, ledger);
            }
            Step::Checkpoint(..) => {}
        }
        None
    }

    /// The pieces of an image that ends at a committed point.
    pub fn image(&self, end: Point, ledger: &[u8], bookmark: &[u8], frames_per_piece: usize) -> VecDeque<Bytes> {
        let staged = Decoder(bookmark).u64().filter(|&staged| staged <= end.index);
        let first = if staged.is_some() { [&[RESUME], bookmark].concat() } else { vec![BEGIN] };
        let frames =
            self.frames[staged.unwrap_or(0) as usize..end.index as usize].chunks(frames_per_piece).map(|entries| {
                let parts = Message::Frames { token: 0, term: 0, is_at_end: false, entries: entries.to_vec() }.encode();
                [Bytes::from_static(&[FRAMES])].into_iter().chain(parts).collect::<Vec<_>>().concat()
            });
        let words = [end.index, end.term, end.offset, end.timestamp, self.boundary];
        let last = Encoder::default().u8(END).words(&words).raw(ledger).finish();
        [first].into_iter().chain(frames).chain([last]).map(Bytes::from).collect()
    }

    fn install(&mut self, token: u64, piece: &Bytes) -> Done {
        if piece[0] == BEGIN {
            self.staged = Some(Vec::new());
        }
        assert!(piece[0] != RESUME || piece[1..] == self.bookmark(), "an image goes on from elsewhere");
        let staged = self.staged.as_mut().expect("a piece comes without the first");
        if piece[0] == FRAMES {
            let Some(Message::Frames { entries, .. }) = Message::decode(&piece.slice(1..)) else { unreachable!() };
            assert_eq!(entries[0].index, staged.len() as u64 + 1, "a piece comes out of turn");
            staged.extend(entries);
        }
        if piece[0] != END {
            return Done::Staged { token, bookmark: self.bookmark().into() };
        }
        let mut from = Decoder(&piece[1..]);
        let [index, term, offset, timestamp, boundary] = from.words().unwrap();
        assert_eq!(index, staged.len() as u64, "an image lacks a piece");
        assert!(index >= self.shown, "an image ends before what readers have seen");
        assert!(term <= self.term, "an image is stored before its term");
        self.frames = self.staged.take().unwrap();
        (self.checkpoint, self.ledger) = (Point { index, term, offset, timestamp }, from.0.to_vec());
        (self.shown, self.boundary) = (index, boundary);
        (self.damaged, self.has_lost_ledger, self.needs_renewal) = Default::default();
        Done::Installed(self.restored())
    }

    /// None if the first that is wanted is gone.
    pub fn frames_after(&self, index: u64, most: usize) -> Vec<Entry> {
        let retained = if index < self.boundary { &[] } else { &self.frames[index as usize..self.shown as usize] };
        retained.iter().take(most).cloned().collect()
    }

    /// `hidden` is as in the [history](crate::history::History).
    pub fn look_up(&self, question: Question, hidden: &BTreeMap<u64, u64>) -> Findings {
        let mut findings = Findings::none(question);
        for entry in &self.frames[..self.shown as usize] {
            let frame = entry.frame();
            match hidden.get(&entry.index).is_some_and(|&since| since <= self.shown) {
                true => (0..frame.count).for_each(|_| findings.absorb(&Frame { count: 1, records: &FILLER, ..frame })),
                false => findings.absorb(&frame),
            }
        }
        findings
    }
}

/// A record that no condition is about.
static FILLER: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let (mut batch, mut record) = (Batch::new(), Vec::new());
    batch.push(&hublog_core::Message::new("filler", "")).unwrap();
    Request::decode(&Request::encode(&batch)).unwrap().stamp_into(&mut record, 0, 0, 0);
    record
});
