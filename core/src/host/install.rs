//! Takes in an image. It is written past the end of the log, where nobody looks, and one update of the manifest then
//! makes it the log. Segment numbers only grow, so no process has to forget anything.

use std::sync::Arc;
use std::time::Instant;

use super::bookmark::{Origin, fingerprint};
use super::image::Piece;
use super::marks::publish_committed;
use super::progress::{remove_note, remove_staged};
use super::{FrameMark, Journal, Restored};
use crate::base::{Run, RunName, RunWriter};
use crate::format::frame::{self, Frame, FrameHeader};
use crate::format::keyed::namespace;
use crate::format::manifest::Membership;
use crate::format::pack::Packed;
use crate::format::segment_header::{self, SegmentHeader};
use crate::format::{BaseMark, Mark, Position, Tail};
use crate::index::checked_file::is_sound;
use crate::index::{KeyRange, Space, Span};
use crate::read::{KeyStream, ReadView};
use crate::store::{FrameWriter, Layout, SegmentSource, Store, scan};
use crate::sys::file::{self, File};
use crate::sys::location::Location;
use crate::sys::map::ReadMap;
use crate::{Error, ErrorKind, Result};

pub(super) struct Staging {
    pub origin: Origin,
    pub boundary: Tail,
    pub base: BaseMark,
    pub runs: Vec<(RunName, File)>,
    pub writer: FrameWriter,
    pub local: Mark,
    /// Whether the last segment stands for one of the image's. If not, it stands for compacted ones or for none.
    pub is_announced: bool,
    /// The last segment, if it is packed.
    pub packed: Option<(File, Packed)>,
    /// Of the last segment, as in a bookmark.
    pub first_offset: u64,
    pub index: u64,
    pub fingerprint: u64,
}

pub(super) fn staged_run(layout: &Layout, nth: usize) -> Location {
    layout.base().join(format!("staged-{nth}.tmp"))
}

fn malformed() -> Error {
    Error::new(ErrorKind::Incompatible, "a peer sent an image that does not add up; see that every node is up to date")
}

impl Staging {
    fn begin(store: &Store, end: &Tail, boundary: Mark, base: BaseMark, origin: Origin) -> Result<Self> {
        // A number is left out, so that recovery never takes these segments for the log's next.
        let (left_out, mut writer) =
            (Tail { position: Position::new(end.next_segment()?, 0), ..*end }, FrameWriter::plain());
        let local = writer.roll(store, &left_out, &boundary, 0)?;
        let (boundary, runs, first_offset) = (local.tail, Vec::new(), local.tail.offset);
        Ok(Self {
            origin,
            boundary,
            base,
            runs,
            writer,
            local,
            is_announced: false,
            packed: None,
            first_offset,
            index: 0,
            fingerprint: 0,
        })
    }

    fn add_to_run(&mut self, segments: &SegmentSource, name: RunName, at: u64, bytes: &[u8]) -> Result<()> {
        if at == 0 {
            file::create_dir(&segments.layout.base())?;
            self.runs.push((name, File::create(&staged_run(&segments.layout, self.runs.len()))?));
        }
        let (_, file) = self.runs.last().filter(|(last, _)| *last == name).ok_or_else(malformed)?;
        if at == file.size_bytes()? { file.write_at(at, bytes) } else { Err(malformed()) }
    }

    /// Makes one run of the image's base, which suits both the old log and the new, since a crash may leave either.
    ///
    /// A node leaves deletions and erasures out of its runs once its own segments have no use for them, and the widest
    /// run is the one that counts. So no chain may mix two nodes' runs, and one that ends in the old base needs its marks.
    fn unite_runs(&mut self, reads: &ReadView, runs: &[Arc<Run>], keeps_marks: bool) -> Result<()> {
        let (segments, name) = (reads.segments(), RunName { start: 0, end: self.base.keyed_end });
        let old_end = reads.store.view().base.keyed_end;
        let [mut new, mut old] = [(); 2].map(|()| KeyStream::new(KeyRange::under(Space::Keyed, Vec::new())));
        new.add_runs(reads, runs)?;
        if name.end <= old_end && keeps_marks {
            let own = reads.chains.ending_at(segments, old_end)?;
            old.add_runs(reads, &own.0[..own.0.partition_point(|run| run.name.end <= name.end)])?;
        }
        let united = segments.layout.base().join("staged-all.tmp");
        RunWriter::write(segments, name, &united, new.most_keys + old.most_keys, |writer| {
            while let Some(key) = new.peek().into_iter().chain(old.peek()).min().map(<[u8]>::to_vec) {
                let take =
                    |from: &mut KeyStream| if from.peek() == Some(&key[..]) { from.next(reads) } else { Ok(None) };
                let is_mark = matches!(key.first(), Some(&(namespace::HIDDEN | namespace::ERASURE)));
                let found = take(&mut new)?.into_iter().chain(take(&mut old)?.filter(|_| is_mark));
                match found.map(|it| it.last).max_by_key(|last| last.offset) {
                    Some(last) if last.is_bare_alias() => writer.add(&key, last.offset, None)?,
                    Some(last) => last.read(reads, |record| writer.add(&key, last.offset, Some(record)))??,
                    None => {}
                }
            }
            Ok(())
        })?;
        let parts = std::mem::replace(&mut self.runs, vec![(name, File::open(&united)?)]);
        parts.iter().try_for_each(|(_, part)| file::remove(part.location()))
    }

    fn begin_segment(&mut self, store: &Store, start: Mark) -> Result<()> {
        if let Some((file, packed)) = self.packed.take() {
            file.sync()?;
            if !is_sound(ReadMap::new(&file, 0)?.up_to(usize::MAX), packed.content_bytes) {
                return Err(malformed());
            }
            // It has more than its share after a join that was cut short.
            let end = if (self.local.tail.offset..packed.end.offset).contains(&start.tail.offset) {
                start.tail
            } else {
                packed.end
            };
            if packed.is_archived && end.offset > self.base.offset {
                return Err(malformed());
            }
            let frame_bytes = self.local.tail.frame_bytes + file.size_bytes()?;
            self.local.tail = Tail { position: self.local.tail.position, frame_bytes, ..end };
        }
        (self.first_offset, self.index, self.fingerprint) = (start.tail.offset, 0, 0);
        let skips = start.tail.offset != self.local.tail.offset;
        let is_compacted = (self.local.tail.offset..=self.base.offset).contains(&start.tail.offset);
        if start.tail.users != self.local.tail.users || (skips && !is_compacted) {
            return Err(malformed());
        }
        if self.is_announced && skips {
            self.roll(store, self.local)?;
        }
        if self.is_announced || skips {
            return self.roll(store, start).map(|()| self.is_announced = true);
        }
        self.local = Mark { tail: self.local.tail, ..start };
        self.is_announced = true;
        let header =
            SegmentHeader { identity: store.segments.identity, previous_end: 0, start: self.local, packed: None };
        self.writer.write(store, Position::new(self.local.tail.segment(), 0), &header.encode())
    }

    /// Only its header belongs to a directory.
    fn add_packed(&mut self, store: &Store, at: u64, bytes: &[u8]) -> Result<()> {
        let (number, path) = (self.local.tail.segment(), store.layout().segment(self.local.tail.segment()));
        if at > 0 {
            let (file, _) = self.packed.as_ref().ok_or_else(malformed)?;
            return if at == file.size_bytes()? { file.write_at(at, bytes) } else { Err(malformed()) };
        }
        let (header, rest) = bytes.split_at_checked(segment_header::SIZE_BYTES).ok_or_else(malformed)?;
        let sent =
            SegmentHeader::decode(header, path.path())?.filter(|it| it.start.tail.offset == self.local.tail.offset);
        let packed =
            sent.and_then(|header| header.packed).filter(|it| self.is_announced && it.sifted_at <= self.base.offset);
        let own =
            store.segments.whole_header(number)?.filter(|_| self.local.tail.position == Position::start_of(number));
        let (own, packed) = own.zip(packed).ok_or_else(malformed)?;
        let file = File::create(&path)?;
        file.write_at(0, &[&SegmentHeader { packed: Some(packed), ..own }.encode(), rest].concat())?;
        (self.packed, self.fingerprint) = (Some((file, packed)), fingerprint(bytes, packed.content_bytes));
        Ok(())
    }

    fn roll(&mut self, store: &Store, start: Mark) -> Result<()> {
        self.writer.file(store, self.local.tail.segment())?.sync()?;
        self.local = self.writer.roll(store, &self.local.tail, &start, 0)?;
        Ok(())
    }

    fn add_frames(&mut self, store: &Store, frames: &[u8]) -> Result<()> {
        let (start, mut frames) = (self.local.tail.position, frames.to_vec());
        let mut rest = &mut frames[..];
        while !rest.is_empty() {
            let (size_bytes, count) = frame::claimed_extent(rest).ok_or_else(malformed)?;
            let (frame, before) = (rest.split_off_mut(..size_bytes).ok_or_else(malformed)?, self.local.tail);
            let records = frame::header_bytes(frame, 0).and_then(|size| frame.get(size..)).ok_or_else(malformed)?;
            if !scan::pass_records(records, count, store.segments.identity.log, &mut self.local)? {
                return Err(malformed());
            }
            self.index = Frame::read(frame).map_or(0, |frame| frame.index);
            let header = FrameHeader { synced_byte: 0, first_offset: before.offset, size_bytes, count };
            header.rewrite(frame, store.segments.identity, before.position);
            self.local.tail.pass_bytes(size_bytes);
        }
        self.writer.write(store, start, &frames)
    }
}

impl Journal {
    /// Takes the next piece of an image. The last one replaces the whole log, and returns what to go on from.
    pub fn install(&mut self, piece: &[u8]) -> Result<Option<Restored>> {
        self.staged_at = Instant::now();
        self.unnoted_since.get_or_insert(self.staged_at);
        // What does not add up, or does not fit on the disk, would fail again after a restart.
        self.take_piece(piece).inspect_err(|_| _ = self.abandon_install())
    }

    fn take_piece(&mut self, piece: &[u8]) -> Result<Option<Restored>> {
        let (reads, piece) = (self.reads.clone(), Piece::decode(piece).ok_or_else(malformed)?);
        let segments = reads.segments();
        if let Piece::Begin { boundary, base, origin } = piece {
            self.sync()?;
            self.abandon_install()?;
            let tail = self.tail.local.tail;
            let end = Tail { position: self.loss.map_or(tail.position, |loss| loss.synced), ..tail };
            self.staging = Some(Staging::begin(&reads.store, &end, boundary, base, origin)?);
        }
        let staging = self.staging.as_mut().ok_or_else(malformed)?;
        match piece {
            Piece::Resume { bookmark, .. } if bookmark != staging.bookmark()?.encode() => return Err(malformed()),
            Piece::Begin { .. } | Piece::Resume { rewinds: false, .. } => {}
            Piece::Resume { rewinds: true, .. } => {
                let header = segments.whole_header(staging.local.tail.segment())?.ok_or_else(malformed)?;
                remove_note(&segments.layout)?;
                staging.empty_segment(&segments.layout, header)?;
                staging.write_note(&reads.store)?;
            }
            Piece::Run { name, at, bytes } => staging.add_to_run(segments, name, at, bytes)?,
            Piece::Segment { start } => staging.begin_segment(&reads.store, start)?,
            Piece::Packed { at, bytes } => staging.add_packed(&reads.store, at, bytes)?,
            Piece::Frames(_) if staging.packed.is_some() => return Err(malformed()),
            Piece::Frames(frames) => staging.add_frames(&reads.store, frames)?,
            Piece::End { index, term, offset, ledger } => {
                remove_note(&segments.layout)?;
                let shown = self.marks.committed().point();
                let staging = self
                    .staging
                    .take()
                    .filter(|staging| staging.local.tail.offset == offset && staging.packed.is_none());
                let staging =
                    staging.filter(|_| index >= shown.index && offset >= shown.offset).ok_or_else(malformed)?;
                let (mark, ledger) = (FrameMark::at(index, term, staging.local), ledger.to_vec());
                self.switch_to(staging, mark, &ledger)?;
                let (Membership { term, vote, is_recovering, .. }, checkpoint) = (self.membership, mark.point());
                return Ok(Some(Restored {
                    term,
                    vote,
                    checkpoint,
                    ledger,
                    commit: index,
                    is_recovering,
                    ..Restored::default()
                }));
            }
        }
        Ok(None)
    }

    fn switch_to(&mut self, mut staging: Staging, mark: FrameMark, ledger: &[u8]) -> Result<()> {
        let reads = self.reads.clone();
        let (segments, layout) = (reads.segments(), reads.store.layout());
        staging.writer.file(&reads.store, mark.segment())?.sync()?;
        file::sync_dir(&layout.segments())?;
        let mut runs = Vec::new();
        for (name, file) in &staging.runs {
            file.sync()?;
            let run = Run::open_at(segments, *name, file.location())?;
            run.verify().map_err(|_| malformed())?;
            runs.push(Arc::new(run));
        }
        let old_end = reads.store.view().base.keyed_end;
        let mixes = mark.local.hidden_end > 0 && runs.first().is_some_and(|run| run.name.end <= old_end);
        // Without its marks, the old log must not be left with the new base. After a crash either lacks one, and is mended.
        let suits_both = !mixes || self.has_sound_base()?;
        if mixes {
            staging.unite_runs(&reads, &runs, suits_both)?;
        }
        self.accept_loss();
        self.write_ledger(&mark, ledger)?;
        if mark.term > self.membership.term {
            (self.membership.term, self.membership.vote) = (mark.term, 0);
        }
        self.tail = mark;
        self.writer = FrameWriter::at(&reads.store, mark.segment())?;

        let mut syncing = reads.store.syncer().lock(&Self::patience())?;
        // But for deletions and erasures, a run has the same whichever node made it, so the old base stays whole.
        let old_end = syncing.publish_manifest()?.base.keyed_end;
        RunName::remove_if(layout, |run, is_finished| is_finished && (run.end > old_end || !suits_both))?;
        let name_runs = || {
            staging.runs.iter().try_for_each(|(name, file)| name.give_to(file.location(), layout))?;
            // Other processes may have a run of the same name open.
            reads.control().switches().add(2);
            Ok(())
        };
        if suits_both {
            name_runs()?;
        }
        let stored = syncing.update_manifest(|manifest| {
            (manifest.membership, manifest.synced) = (self.membership(), mark.local);
            (manifest.boundary, manifest.base) = (staging.boundary, staging.base);
        });
        let stored = stored.and_then(|_| if suits_both { Ok(()) } else { name_runs() });
        syncing.publish_manifest().and(stored)?;
        *self.marks.lock() = [mark].into();
        RunName::remove_if(layout, |run, _| staging.runs.iter().all(|(kept, _)| *kept != run))?;
        drop(syncing);
        publish_committed(&reads, &mark);

        let first = staging.boundary.segment();
        Span::remove_if(layout, |span| span.first < first)?;
        let replaced = layout.list_segments()?.into_iter().take_while(|&number| number < first);
        replaced.into_iter().try_for_each(|number| file::remove(&layout.segment(number)))?;
        reads.control().index_generation().add(1);
        self.copy_ledger();
        Ok(())
    }

    /// Removes the part of an image that has been taken in.
    pub fn abandon_install(&mut self) -> Result<()> {
        self.unnoted_since = None;
        self.staging.take().map_or(Ok(()), |it| remove_staged(self.reads.store.layout(), it.boundary.segment() - 1))
    }

    /// Has that part outlast a restart.
    pub fn note_install(&mut self) -> Result<()> {
        let staging = self.staging.as_mut().filter(|_| self.unnoted_since.take().is_some());
        staging.map_or(Ok(()), |staging| staging.write_note(&self.reads.store))
    }

    /// Where a source may go on with it. Empty if there is none.
    pub fn bookmark(&self) -> Result<Vec<u8>> {
        self.staging.as_ref().map_or(Ok(Vec::new()), |staging| Ok(staging.bookmark()?.encode()))
    }

    /// Whether the old base's deletions and erasures can be read.
    fn has_sound_base(&self) -> Result<bool> {
        let chain = self.reads.chains.ending_at(self.reads.segments(), self.reads.store.view().base.keyed_end);
        match chain.and_then(|chain| chain.0.iter().try_for_each(|run| run.verify())) {
            Err(error) if error.kind() == ErrorKind::Corrupt => Ok(false),
            verified => verified.map(|()| true),
        }
    }
}
