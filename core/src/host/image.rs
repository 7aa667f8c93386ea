//! An image is the base and every retained frame up to a committed mark, in pieces. It is for a replica that is new,
//! or so far behind that the frames which it needs are gone.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use super::bookmark::{Bookmark, Origin, Reached, fingerprint};
use super::feed::{damaged, verify};
use super::{FrameMark, Replica};
use crate::base::{Chain, RunName};
use crate::format::codec::{Decoder, Encoder};
use crate::format::frame::{Frame, FrameHeader};
use crate::format::{BaseMark, MAX_TOTAL, Mark, Position, SegmentNumber, frame};
use crate::index::checked_file::is_sound;
use crate::store::{Bounds, Pack, SegmentMap, View};
use crate::sys::boot;
use crate::{Error, ErrorKind, Result};

const PIECE_BYTES: usize = 1 << 20;
/// So many segments are held open ahead, because retention deletes the very ones that are sent next, and packing goes on.
const SEGMENTS_AHEAD: usize = 1024;
/// While there are more than that, the background packs nothing for so long after each piece.
const PACKING_WAITS_MICROS: u64 = 10_000_000;

pub(super) enum Piece<'a> {
    Begin {
        boundary: Mark,
        base: BaseMark,
        origin: Origin,
    },
    /// In place of the beginning: the pieces go on from this bookmark, or from the start of its segment.
    Resume {
        rewinds: bool,
        bookmark: &'a [u8],
    },
    Run {
        name: RunName,
        at: u64,
        bytes: &'a [u8],
    },
    /// If it starts at a later offset than the one before it ended at, compacted segments lay between them.
    Segment {
        start: Mark,
    },
    /// As they are stored, with their envelopes blank.
    Frames(&'a [u8]),
    /// The file of a packed segment, in place of its frames.
    Packed {
        at: u64,
        bytes: &'a [u8],
    },
    End {
        index: u64,
        term: u64,
        offset: u64,
        ledger: &'a [u8],
    },
}

impl<'a> Piece<'a> {
    fn encode(&self) -> Vec<u8> {
        let mut out = Encoder::default();
        match self {
            Self::Resume { rewinds, bookmark } => out.u8(6).flag(*rewinds).raw(bookmark),
            Self::Begin { boundary, base, origin } => {
                out.u8(0).words(&boundary.to_words()).words(&[base.offset, base.keyed_end]).words(&origin.to_words())
            }
            Self::Run { name, at, bytes } => out.u8(1).words(&[name.start, name.end, *at]).raw(bytes),
            Self::Segment { start } => out.u8(2).words(&start.to_words()),
            Self::Frames(frames) => out.u8(3).raw(frames),
            Self::Packed { at, bytes } => out.u8(5).u64(*at).raw(bytes),
            Self::End { index, term, offset, ledger } => out.u8(4).words(&[*index, *term, *offset]).raw(ledger),
        }
        .finish()
    }

    pub fn decode(bytes: &'a [u8]) -> Option<Self> {
        let mut from = Decoder(bytes);
        let local = |from: &mut Decoder<'_>| from.words().map(Mark::from_words).filter(Mark::is_possible);
        let total = |from: &mut Decoder<'_>| from.u64().filter(|&total| total < MAX_TOTAL);
        Some(match from.u8()? {
            0 => Self::Begin {
                boundary: local(&mut from)?,
                base: BaseMark { offset: total(&mut from)?, keyed_end: total(&mut from)? },
                origin: Origin::from_words(from.words()?),
            },
            1 => Self::Run { name: RunName { start: from.u64()?, end: from.u64()? }, at: from.u64()?, bytes: from.0 },
            2 => Self::Segment { start: local(&mut from)? },
            3 => Self::Frames(from.0),
            4 => Self::End { index: total(&mut from)?, term: from.u64()?, offset: from.u64()?, ledger: from.0 },
            5 => Self::Packed { at: from.u64()?, bytes: from.0 },
            6 => Self::Resume { rewinds: from.flag()?, bookmark: from.0 },
            _ => return None,
        })
    }
}

struct Held {
    bounds: Bounds,
    start: Mark,
    file: HeldFile,
}

enum HeldFile {
    Raw(Arc<SegmentMap>),
    Packed(Arc<Pack>),
}

/// An image that is being sent.
pub struct Image {
    replica: Replica,
    mark: FrameMark,
    ledger: Vec<u8>,
    view: View,
    chain: Arc<Chain>,
    /// Until it has been sent.
    first_piece: Option<Vec<u8>>,
    /// The run that is being sent, and how much of it has been.
    run: (usize, usize),
    held: VecDeque<Held>,
    /// The segment that is active in the view. It is held from the start, as the view cannot tell once it is packed.
    last: Option<Held>,
    /// The switches before it began.
    switch_token: u64,
    next_to_hold: SegmentNumber,
    /// The offset at which that has to begin. A join moves it.
    held_to: u64,
    /// The next byte of the first held segment and its offset, once that segment has been announced.
    next_frame: Option<(usize, u64)>,
}

impl Image {
    /// `Unavailable`, here or later, means that retention came first and the asker has to ask again.
    pub fn new(replica: &Replica, mark: FrameMark, ledger: Vec<u8>) -> Result<Self> {
        Self::resume(replica, mark, ledger, &[])
    }

    /// Goes on from a [bookmark](super::Journal::bookmark) if that is sound, and otherwise begins anew.
    pub fn resume(replica: &Replica, mark: FrameMark, ledger: Vec<u8>, encoded: &[u8]) -> Result<Self> {
        let (reads, bookmark) = (&replica.reads, Bookmark::decode(&mut Decoder(encoded)));
        let resume = |rewinds| Some(Piece::Resume { rewinds, bookmark: encoded }.encode());
        reads.with_view(|view| {
            if let Some((bookmark, reached)) = bookmark.and_then(|it| Some((it, it.segment?))) {
                let image = Self::unbegun(replica, mark, &ledger, &View { base: bookmark.base, ..*view });
                match image.and_then(|mut image| Ok((image.go_to(&bookmark, &reached)?, image))) {
                    Ok((rewinds, image)) => return Ok(Self { first_piece: resume(rewinds), ..image }),
                    // Once that is mended, it may go on.
                    Err(error) if error.kind() == ErrorKind::Corrupt => return Err(error),
                    Err(_) => {}
                }
            }
            let mut image = Self::unbegun(replica, mark, &ledger, view)?;
            // The floor that let segments go has to be in the image too.
            if view.boundary.users > mark.local.floor.users {
                return Err(overtaken());
            }
            image.chain = reads.chains.ending_at(reads.segments(), view.base.keyed_end)?;
            let (origin, boundary) = (image.origin(), Mark { tail: view.boundary, ..mark.local });
            image.first_piece = Some(Piece::Begin { boundary, base: view.base, origin }.encode());
            let is_same = |it: &Bookmark| (it.origin.directory, it.origin.runs) == (origin.directory, origin.runs);
            if let Some(Bookmark { runs: [count, size_bytes], segment: None, .. }) = bookmark.filter(is_same)
                && let Some(run) = image.chain.0.get((count as usize).wrapping_sub(1))
            {
                let (count, at) = (count as usize, size_bytes as usize);
                (image.run, image.first_piece) =
                    (if at < run.bytes().len() { (count - 1, at) } else { (count, 0) }, resume(false));
            }
            image.hold_ahead().map(|()| image)
        })
    }

    /// With the base that `view` has, and none of its runs.
    fn unbegun(replica: &Replica, mark: FrameMark, ledger: &[u8], view: &View) -> Result<Self> {
        if view.base.offset > mark.local.tail.offset || view.boundary.position > mark.local.tail.position {
            return Err(overtaken());
        }
        let active = replica.reads.segments().bounds(view, mark.segment())?;
        if active.is_packed || !view.needs(&active) {
            return Err(overtaken());
        }
        let mut image = Self {
            replica: replica.clone(),
            mark,
            ledger: ledger.to_vec(),
            view: View { head: mark.local, ..*view },
            chain: Arc::default(),
            first_piece: None,
            run: (0, 0),
            held: VecDeque::new(),
            last: None,
            switch_token: replica.reads.store.switch_token(),
            next_to_hold: view.boundary.segment(),
            held_to: view.boundary.offset,
            next_frame: None,
        };
        image.last = image.hold(mark.segment())?.1;
        Ok(image)
    }

    fn origin(&self) -> Origin {
        let (View { boundary, base, head }, mut files) = (self.view, Encoder::default());
        files.words(&[boundary.position.0, base.offset]);
        self.chain.0.iter().for_each(|run| _ = files.words(&[run.name.end, run.inode, run.bytes().len() as u64]));
        // The salt itself never leaves the directory.
        let directory = xxh3_64(&self.replica.reads.segments().identity.salt.to_le_bytes()) >> 32;
        Origin { directory, last_segment: head.tail.segment().into(), runs: xxh3_64(&files.0) }
    }

    /// Moves on to a bookmark among the segments. Returns whether the receiver has to give up its part of the last.
    fn go_to(&mut self, bookmark: &Bookmark, reached: &Reached) -> Result<bool> {
        let (reads, view, base) = (self.replica.reads.clone(), self.view, bookmark.base.offset);
        let (segments, head) = (reads.segments(), view.head);
        let is_origin = bookmark.origin.directory == self.origin().directory
            && bookmark.origin.last_segment >= view.boundary.segment().into();
        // The base lacks the deletions that its origin had carried out, and another node may still have their records.
        let suits_base = reached.first_offset >= base
            || ((is_origin || head.hidden_end <= reached.first_offset)
                && segments.holding(&view, base)?.start.offset == base);
        let is_within = reached.offset <= head.tail.offset && reached.index <= self.mark.index;
        if !suits_base || !is_within || bookmark.boundary_users > head.floor.users {
            return Err(overtaken());
        }
        let after_frames = Some(segments.find(&view, |start| start.offset < reached.offset)?).filter(|it| {
            // The receiver adds the rest to a segment of its own, which must not grow without bound.
            let has_room =
                it.start.offset == reached.first_offset || reached.size_bytes <= head.settings().roll_bytes();
            reached.first_offset.max(it.start.offset) < reached.offset && !it.is_packed && has_room
        });
        let bounds = after_frames.map_or_else(|| segments.holding(&view, reached.first_offset), Ok)?;
        (self.next_to_hold, self.held_to) = (bounds.number(), bounds.start.offset);
        self.hold_ahead()?;
        let held = self.held.front().filter(|held| held.bounds.number() == bounds.number()).ok_or_else(overtaken)?;
        let (byte, rewinds) = match &held.file {
            HeldFile::Raw(map) if after_frames.is_some() => {
                let (segment, mut at) = (map.bytes.up_to(bounds.end.position.byte()), bounds.start.position);
                while at < bounds.end.position {
                    let header =
                        FrameHeader::read(segment, segments.identity, at)?.ok_or_else(|| damaged(segments, at))?;
                    let is_new = header.count > 0
                        || Frame::read(&segment[at.byte()..]).is_some_and(|it| it.index > reached.index);
                    if header.first_offset >= reached.offset && is_new {
                        break;
                    }
                    at.0 += header.size_bytes as u64;
                }
                self.next_frame = Some((at.byte(), reached.offset));
                return Ok(false);
            }
            _ if bounds.start.offset != reached.first_offset => return Err(overtaken()),
            HeldFile::Raw(_) => (bounds.start.position.byte(), true),
            HeldFile::Packed(pack)
                if fingerprint(pack.map.up_to(PIECE_BYTES), pack.packed.content_bytes) == reached.fingerprint =>
            {
                (reached.size_bytes as usize, false)
            }
            HeldFile::Packed(_) => (0, true),
        };
        self.next_frame = Some((byte, reached.first_offset));
        Ok(rewinds)
    }

    fn hold_ahead(&mut self) -> Result<()> {
        let last = self.view.head.tail.segment();
        while self.held.len() < SEGMENTS_AHEAD && self.next_to_hold <= last {
            let (offsets, held) = match self.last.take_if(|_| self.next_to_hold == last) {
                Some(held) => (held.bounds.offsets(), Some(held)),
                None => self.hold(self.next_to_hold)?,
            };
            if offsets.start != self.held_to {
                return Err(overtaken());
            }
            self.held.extend(held);
            (self.next_to_hold, self.held_to) = (self.next_to_hold + 1, offsets.end);
        }
        Ok(())
    }

    /// A segment's offsets, and its file unless it is compacted.
    fn hold(&self, number: SegmentNumber) -> Result<(Range<u64>, Option<Held>)> {
        let (reads, segments, view) = (&self.replica.reads, self.replica.reads.segments(), &self.view);
        let held = reads.with_view(|_| {
            let bounds = segments.bounds(view, number)?;
            if view.is_compacted(&bounds) {
                return Ok((bounds.offsets(), None));
            }
            let header = segments.whole_header(number)?.ok_or_else(|| damaged(segments, Position::new(number, 0)))?;
            let file = match bounds.is_packed {
                true => HeldFile::Packed(segments.pack(number)?),
                false => HeldFile::Raw(segments.map(bounds.end.position)?),
            };
            match &file {
                // What is left out of a segment has to be in the base that goes with it.
                HeldFile::Packed(pack) if pack.packed.sifted_at > view.base.offset => Err(overtaken()),
                // A stub leaves out every change of a key.
                HeldFile::Packed(pack) if pack.packed.is_archived && bounds.end.offset > view.base.offset => {
                    Err(overtaken())
                }
                // Of a segment that has become compacted since the image began, the header alone may be left.
                HeldFile::Raw(map) if map.bytes.size_bytes() < bounds.end.position.byte() => {
                    Err(damaged(segments, Position::new(number, map.bytes.size_bytes())))
                }
                _ => Ok((bounds.offsets(), Some(Held { bounds, start: header.start, file }))),
            }
        });
        let now = reads.store.view();
        let is_needed = || segments.bounds(&now, number).is_ok_and(|bounds| now.needs(&bounds));
        // Real damage is met again by the next image, for which packing waits.
        let is_explained =
            || reads.store.switch_token() != self.switch_token || (now.base != view.base && !is_needed());
        // A header that was missing has been guessed at, so even a success proves nothing then.
        if number < now.boundary.segment() || (held.is_err() && is_explained()) { Err(overtaken()) } else { held }
    }

    /// The next piece, and whether it is the last.
    pub fn next_piece(&mut self) -> Result<(Vec<u8>, bool)> {
        if self.next_to_hold < self.view.head.tail.segment() {
            self.replica.reads.control().imaging_until().set(boot::micros() + PACKING_WAITS_MICROS);
        }
        if let Some(piece) = self.first_piece.take() {
            return Ok((piece, false));
        }
        if let (Some(run), at) = (self.chain.0.get(self.run.0), self.run.1) {
            if at == 0 {
                run.verify()?;
            }
            let end = run.bytes().len().min(at + PIECE_BYTES);
            self.run = if end == run.bytes().len() { (self.run.0 + 1, 0) } else { (self.run.0, end) };
            return Ok((Piece::Run { name: run.name, at: at as u64, bytes: &run.bytes()[at..end] }.encode(), false));
        }
        while let Some(held) = self.held.front() {
            match (self.next_frame, &held.file) {
                (None, file) => {
                    let first_byte =
                        if matches!(file, HeldFile::Raw(_)) { held.bounds.start.position.byte() } else { 0 };
                    self.next_frame = Some((first_byte, held.bounds.start.offset));
                    let piece = Piece::Segment { start: held.start }.encode();
                    // The receiver needs no bytes that it can read from the archive.
                    if let HeldFile::Packed(pack) = file
                        && held.bounds.end.offset <= self.view.base.offset
                        && let Some(stub) = self.replica.reads.stub_for(pack)
                    {
                        self.held[0].file = HeldFile::Packed(stub.into());
                    }
                    return Ok((piece, false));
                }
                (Some((at, offset)), HeldFile::Raw(map)) if at < held.bounds.end.position.byte() => {
                    return Ok((self.frames(&map.clone(), Position::new(held.bounds.number(), at), offset)?, false));
                }
                (Some((at, offset)), HeldFile::Packed(pack)) if at < pack.bytes().len() => {
                    if at == 0 && !is_sound(pack.bytes(), pack.packed.content_bytes) {
                        let file = self.replica.reads.store.layout().segment(pack.number);
                        return Err(Error::corrupt(file.path(), "a checksum does not match"));
                    }
                    let end = pack.bytes().len().min(at + PIECE_BYTES);
                    self.next_frame = Some((end, offset));
                    return Ok((Piece::Packed { at: at as u64, bytes: &pack.bytes()[at..end] }.encode(), false));
                }
                _ => {
                    (_, self.next_frame) = (self.held.pop_front(), None);
                    self.hold_ahead()?;
                }
            }
        }
        let (point, ledger) = (self.mark.point(), &self.ledger);
        Ok((Piece::End { index: point.index, term: point.term, offset: point.offset, ledger }.encode(), true))
    }

    fn frames(&mut self, map: &SegmentMap, mut at: Position, mut offset: u64) -> Result<Vec<u8>> {
        let (held, mut piece) = (&self.held[0], Piece::Frames(&[]).encode());
        let segment = map.bytes.up_to(held.bounds.end.position.byte());
        while at < held.bounds.end.position && piece.len() < PIECE_BYTES {
            let after = verify(self.replica.reads.segments(), &self.view, segment, at, offset)?.tail;
            // A large frame goes alone, so that the piece stays within a message's limit.
            if piece.len() > 1 && after.position.byte() - at.byte() > PIECE_BYTES {
                break;
            }
            let start = piece.len();
            piece.extend_from_slice(&segment[at.byte()..after.position.byte()]);
            frame::blank_envelope(&mut piece[start..]);
            (at, offset) = (after.position, after.offset);
        }
        self.next_frame = Some((at.byte(), offset));
        Ok(piece)
    }
}

fn overtaken() -> Error {
    Error::new(ErrorKind::Unavailable, "retention or packing took a segment before it was copied")
}
