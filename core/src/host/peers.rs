//! Other replicas as a source for the mender, and this one as theirs. The cluster only carries the bytes.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::Replica;
use crate::format::MAX_TOTAL;
use crate::format::codec::{Decoder, Encoder};
use crate::format::frame::Frame;
use crate::format::thinning::Thinning;
use crate::maintain::mending::source::{Copied, Excerpt, FrameHead, KeyPage};
use crate::maintain::mending::{Source, lending};
use crate::sys::file::File;
use crate::{Error, Result};

/// The replicas that a node can ask.
pub trait Peers: Send + Sync + 'static {
    fn count(&self) -> usize;

    /// Waits for what [`Replica::lend`] gives on that one.
    fn ask(&self, nth: usize, question: Vec<u8>) -> Option<Vec<u8>>;

    /// Has the node take an image in place of its log.
    fn renew(&self);
}

const RECORDS: u8 = 0;
const FRAMES: u8 = 1;
const KEYS: u8 = 2;
const EPOCHS: u8 = 3;

struct PeerSource<P>(P);

impl<P: Peers> Source for PeerSource<P> {
    fn copies(&self) -> usize {
        self.0.count()
    }

    fn records(&self, copy: usize, offsets: Range<u64>, hidden_before: u64) -> Option<Excerpt> {
        let question = Encoder::default().u8(RECORDS).words(&[offsets.start, offsets.end, hidden_before]).finish();
        decode_excerpt(&mut Decoder(&self.0.ask(copy, question)?))
    }

    fn frames(&self, copy: usize, offsets: Range<u64>, anchor: Option<[u64; 2]>) -> Option<Excerpt> {
        let mut question = Encoder::default();
        question.u8(FRAMES).words(&[offsets.start, offsets.end]).option(anchor, |out, anchor| out.words(&anchor));
        decode_excerpt(&mut Decoder(&self.0.ask(copy, question.0)?))
    }

    fn keys(&self, copy: usize, from: &[u8], to: Option<&[u8]>, as_of: u64) -> Option<KeyPage> {
        let question = Encoder::default().u8(KEYS).u64(as_of).bytes(from).option(to, Encoder::bytes).finish();
        let answer = self.0.ask(copy, question)?;
        let from = &mut Decoder(&answer);
        let entries = from.list(|from| Some((owned(from)?, from.u64()?, owned(from)?)))?;
        Some(KeyPage { entries, rest: from.option(owned)? })
    }

    fn epochs(&self, copy: usize) -> Option<Vec<u8>> {
        self.0.ask(copy, vec![EPOCHS])
    }

    fn renew(&self) {
        self.0.renew();
    }
}

fn owned(from: &mut Decoder<'_>) -> Option<Vec<u8>> {
    from.bytes().map(<[u8]>::to_vec)
}

fn total(from: &mut Decoder<'_>) -> Option<u64> {
    from.u64().filter(|&total| total < MAX_TOTAL)
}

fn encode_excerpt(excerpt: &Excerpt) -> Vec<u8> {
    let (mut out, first) = (Encoder::default(), excerpt.thinning.span().start);
    out.words(&[excerpt.end, excerpt.clean_to, excerpt.sifted_at, excerpt.as_of, first])
        .bytes(excerpt.thinning.encode(first));
    out.list(&excerpt.records, |out, it| out.u64(it.offset).option(it.users_before, Encoder::u64).bytes(&it.bytes));
    out.list(&excerpt.frames, |out, it| out.words(&[it.first_offset, it.term, it.index]).u32(it.count).bytes(&it.note));
    out.finish()
}

fn decode_excerpt(from: &mut Decoder<'_>) -> Option<Excerpt> {
    let (end, clean_to, sifted_at, as_of, first) =
        (total(from)?, total(from)?, total(from)?, total(from)?, total(from)?);
    let thinning = Thinning::decode(from.bytes()?, first).unwrap_or_default();
    let records = from
        .list(|from| Some(Copied { offset: total(from)?, users_before: from.option(total)?, bytes: owned(from)? }))?;
    let frames = from.list(|from| {
        let (first_offset, term, index, count) = (total(from)?, from.u64()?, total(from)?, from.u32()?);
        let note = owned(from).filter(|note| note.len() <= Frame::MAX_NOTE_BYTES && note.len() % 8 == 0)?;
        Some(FrameHead { first_offset, count, term, index, note })
    })?;
    Some(Excerpt { end, records, frames, clean_to, sifted_at, as_of, thinning })
}

impl Replica {
    /// The mender asks these for as long as the result is kept.
    pub fn mend_from(&self, peers: impl Peers) -> Box<dyn Any + Send> {
        let source: Arc<dyn Source> = Arc::new(PeerSource(peers));
        self.mending.add_source(&source);
        Box::new(source)
    }

    /// Answers another replica's mender. No bytes mean that this one cannot help.
    pub fn lend(&self, question: &[u8]) -> Vec<u8> {
        let answer = self.answer(&mut Decoder(question));
        answer.and_then(|answer| answer.inspect_err(|error| self.suspect(error)).ok()).unwrap_or_default()
    }

    fn answer(&self, from: &mut Decoder<'_>) -> Option<Result<Vec<u8>>> {
        let reads = &self.reads;
        let offsets = |from: &mut Decoder<'_>| Some(total(from)?..total(from)?).filter(|it| it.start <= it.end);
        Some(match from.u8()? {
            RECORDS => lending::records(reads, offsets(from)?, total(from)?).map(|it| encode_excerpt(&it)),
            FRAMES => {
                lending::frames(reads, offsets(from)?, from.option(Decoder::words)?).map(|it| encode_excerpt(&it))
            }
            KEYS => {
                let (as_of, first, to) = (total(from)?, from.bytes()?, from.option(Decoder::bytes)?);
                let (page, mut out) = (lending::keys(reads, first, to, as_of), Encoder::default());
                out.list(&page.entries, |out, (key, offset, bytes)| out.bytes(key).u64(*offset).bytes(bytes));
                Ok(out.option(page.rest, Encoder::bytes).finish())
            }
            EPOCHS => File::open_to_read(&reads.store.layout().epochs())
                .and_then(|file| file.read_at(0, file.size_bytes()? as usize)),
            _ => return None,
        })
    }

    /// Has the mender look at the file that an error names, if it says that this is corrupt.
    pub fn suspect(&self, error: &Error) {
        self.reads.store.suspect(error);
    }

    /// The name, within the directory, of a file that is known to be damaged.
    pub fn damaged_file(&self) -> Option<String> {
        let location = self.reads.store.location_of(*self.reads.control().damaged_parts().first()?);
        Some(location.path().strip_prefix(self.path()).ok()?.display().to_string())
    }

    /// Whether the node would find more of its frames if it started again.
    pub fn has_mended_tail(&self) -> bool {
        self.mending.has_mended_tail.load(Ordering::SeqCst)
    }

    /// Whether the handle is waiting for its background work to end.
    pub fn is_closing(&self) -> bool {
        self.reads.store.calls.is_closed()
    }
}
