//! What an archive holds beside packed segments, and what a log holds of its archive.

use std::ops::Range;
use std::path::Path;

use xxhash_rust::xxh3::{Xxh3, xxh3_64_with_seed};

use super::checked::{BLOCK_BYTES, HEADER_BYTES};
use super::codec::{Decoder, Encoder};
use super::keyed::namespace;
use super::{BaseMark, MAX_TOTAL, Mark, Tail, block};
use crate::cursor::LogId;
use crate::sys::crc::crc32c;
use crate::{Error, Result};

pub(crate) const OBJECTS: &str = "objects";
pub(crate) const HEADS: &str = "heads";
pub(crate) const MAX_URL_BYTES: usize = 1024;
/// So that no sum of sizes overflows.
const MAX_OBJECT_BYTES: u64 = 1 << 40;

/// No name is used twice, so no writer can overwrite another's object.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ObjectId {
    /// The catalog that its writer knew. If the next one does not list the object, no later one does.
    pub sequence: u64,
    pub nonce: u64,
}

impl ObjectId {
    pub fn name(self) -> String {
        format!("{OBJECTS}/{:020}-{:016x}", self.sequence, self.nonce)
    }

    /// From a name without its folder.
    pub fn parse(name: &str) -> Option<Self> {
        let (sequence, nonce) = name.split_once('-')?;
        let id = Self { sequence: sequence.parse().ok()?, nonce: u64::from_str_radix(nonce, 16).ok()? };
        Some(id).filter(|id| id.name() == format!("{OBJECTS}/{name}"))
    }
}

/// An object, and what tells that it has come back whole.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Blob {
    pub id: ObjectId,
    pub size_bytes: u64,
    hash: u64,
}

impl Blob {
    pub fn of(id: ObjectId, parts: &[&[u8]]) -> Self {
        let mut hasher = Xxh3::new();
        parts.iter().for_each(|part| hasher.update(part));
        Self { id, size_bytes: parts.iter().map(|part| part.len() as u64).sum(), hash: hasher.digest() }
    }

    fn to_words(self) -> [u64; 4] {
        [self.id.sequence, self.id.nonce, self.size_bytes, self.hash]
    }

    fn decode(from: &mut Decoder<'_>) -> Option<Self> {
        let [sequence, nonce, size_bytes, hash] = from.words()?;
        (sequence < MAX_TOTAL && size_bytes < MAX_OBJECT_BYTES).then_some(Self {
            id: ObjectId { sequence, nonce },
            size_bytes,
            hash,
        })
    }
}

/// Tells a packed segment or a run from others, whatever its header, by the checksums that end it.
pub(crate) fn fingerprint(file: &[u8]) -> u64 {
    let checksums = 4 * file.len().saturating_sub(HEADER_BYTES).div_ceil(BLOCK_BYTES + 4);
    xxh3_64_with_seed(&file[file.len().saturating_sub(checksums)..], file.len() as u64)
}

/// Names one catalog. The heads of an archive are numbered, and each is created once, so of two writers one is refused.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Head {
    pub sequence: u64,
    /// The first head only claims the archive, and has none.
    pub catalog: Blob,
}

impl Head {
    const MAGIC: &block::Magic = b"hublogHD";

    pub fn name(sequence: u64) -> String {
        format!("{HEADS}/{sequence:020}")
    }

    pub fn encode(&self, log: LogId) -> Vec<u8> {
        block::encode(Self::MAGIC, &[&[log.0, self.sequence][..], &self.catalog.to_words()].concat())
    }

    pub fn decode(bytes: &[u8], url: &str) -> Result<Option<(LogId, Self)>> {
        let Some([log, sequence, ..]) = block::decode::<6>(Self::MAGIC, bytes, Path::new(url))? else {
            return Ok(None);
        };
        let catalog = Blob::decode(&mut Decoder(&bytes[block::size_bytes(2)..]));
        Ok(catalog.map(|catalog| (LogId(log), Self { sequence, catalog })))
    }
}

/// The value of the key by which a log names its archive. Each catalog is committed by a put on condition of the last.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Link {
    pub url: String,
    pub head: Head,
    /// Where a restore would end.
    pub restorable_to: u64,
    pub size_bytes: u64,
}

impl Link {
    pub const KEY: &[u8] = &[namespace::ARCHIVE];

    pub fn to(url: &str, head: Head, catalog: &Catalog) -> Self {
        let restorable_to = catalog.checkpoint.as_ref().map_or(0, |checkpoint| checkpoint.base.offset);
        let size_bytes = catalog.objects().map(|object| object.size_bytes).sum();
        Self { url: url.to_owned(), head, restorable_to, size_bytes }
    }

    pub fn encode(&self) -> Vec<u8> {
        let own = [self.head.sequence, self.restorable_to, self.size_bytes];
        Encoder::default().bytes(&self.url).words(&own).words(&self.head.catalog.to_words()).finish()
    }

    pub fn decode(value: &[u8]) -> Option<Self> {
        let mut from = Decoder(value);
        let (url, [sequence, restorable_to, size_bytes]) = (from.text()?, from.words()?);
        let head = Head { sequence, catalog: Blob::decode(&mut from)? };
        Some(Self { url, head, restorable_to, size_bytes })
            .filter(|it| it.url.len() <= MAX_URL_BYTES && sequence < MAX_TOTAL)
    }
}

/// Refuses a URL that cannot be stored, or must not be. Such a one is not repeated.
pub(crate) fn check_url(url: &str) -> Result<()> {
    let authority = url.split_once("://").and_then(|(_, rest)| rest.split('/').next()).unwrap_or(url);
    // Azure names a container before the `@`.
    let has_user = authority.split_once('@').is_some_and(|(user, _)| user.contains(':') || !url.starts_with("abfs"));
    let problem = if has_user || url.contains(['?', '#']) || (url.contains('@') && authority.contains(':')) {
        "the archive's URL is stored in the log, so it may have no user, password or query; put credentials in the environment"
    } else if url.len() > MAX_URL_BYTES || !url.contains("://") {
        "the archive has to be a URL of up to 1,024 bytes, such as s3://BUCKET/PREFIX or file:///DIRECTORY"
    } else {
        return Ok(());
    };
    Err(Error::invalid(problem))
}

/// A node asks the uploader for one object in place of those among some offsets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Wish {
    pub offsets: Range<u64>,
    /// The least [`Entry::swept_to`] that will do.
    pub swept_to: u64,
    /// The nonce of an object that will not do, or 0.
    pub damaged: u64,
}

impl Wish {
    pub const KEY: &[u8] = &[namespace::ARCHIVE, b'w'];

    /// For an object that does not come back whole.
    pub fn for_sound(entry: &Entry) -> Self {
        Self { offsets: entry.offsets(), swept_to: 0, damaged: entry.object.id.nonce }
    }

    pub fn encode_all(wishes: &[Self]) -> Vec<u8> {
        let words = |it: &Self| [it.offsets.start, it.offsets.end, it.swept_to, it.damaged];
        Encoder::default().list(wishes, |out, wish| out.words(&words(wish))).finish()
    }

    pub fn decode_all(value: &[u8]) -> Vec<Self> {
        let decode = |[start, end, swept_to, damaged]: [u64; 4]| Self { offsets: start..end, swept_to, damaged };
        Decoder(value).list(|from| from.words().map(decode)).unwrap_or_default()
    }
}

/// An archived segment. Its object is the packed file, and then its stub.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Entry {
    pub object: Blob,
    pub packed_bytes: u64,
    pub fingerprint: u64,
    /// Positions and sizes in these are the uploader's.
    pub start: Tail,
    pub end: Tail,
    /// The offset that a base has to be at, for what is left out of it.
    pub sifted_at: u64,
    /// It has no record that was deleted or erased before this offset.
    pub swept_to: u64,
    pub ruled_at: [u64; 2],
}

impl Entry {
    pub fn offsets(&self) -> Range<u64> {
        self.start.offset..self.end.offset
    }

    fn encode<'a>(&self, out: &'a mut Encoder) -> &'a mut Encoder {
        let own = [self.packed_bytes, self.fingerprint, self.sifted_at, self.swept_to];
        out.words(&self.object.to_words()).words(&own).words(&self.ruled_at);
        out.words(&self.start.to_words()).words(&self.end.to_words())
    }

    fn decode(from: &mut Decoder<'_>) -> Option<Self> {
        let (object, [packed_bytes, fingerprint, sifted_at, swept_to]) = (Blob::decode(from)?, from.words()?);
        let (ruled_at, start, end) = (from.words::<2>()?, decode_tail(from)?, decode_tail(from)?);
        let is_possible = packed_bytes < object.size_bytes
            && start.offset < end.offset
            && start.users < end.users
            && sifted_at.max(swept_to).max(ruled_at[0]) < MAX_TOTAL;
        is_possible.then_some(Self { object, packed_bytes, fingerprint, start, end, sifted_at, swept_to, ruled_at })
    }
}

fn decode_tail(from: &mut Decoder<'_>) -> Option<Tail> {
    from.words().map(Tail::from_words).filter(Tail::is_possible)
}

/// A run of the base, or the `epochs` file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ArchivedFile {
    pub object: Blob,
    /// The offsets in a run's name.
    pub offsets: Range<u64>,
    pub fingerprint: u64,
}

impl ArchivedFile {
    fn encode<'a>(&self, out: &'a mut Encoder) -> &'a mut Encoder {
        out.words(&self.object.to_words()).words(&[self.offsets.start, self.offsets.end, self.fingerprint])
    }

    fn decode(from: &mut Decoder<'_>) -> Option<Self> {
        let (object, [start, end, fingerprint]) = (Blob::decode(from)?, from.words()?);
        Some(Self { object, offsets: start..end, fingerprint })
    }
}

/// What a restore needs beside the segments.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Checkpoint {
    /// Where the base is, with the floor as of the catalog.
    pub end: Mark,
    pub base: BaseMark,
    pub runs: Vec<ArchivedFile>,
    pub epochs: ArchivedFile,
    pub epoch_count: u64,
    /// Its base names an erasure that was still being carried out.
    pub has_erasures: bool,
}

/// All that an archive holds at one time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Catalog {
    /// In order. Between two of them there are only the engine's own records.
    pub entries: Vec<Entry>,
    /// Every retained record before this is in an entry.
    pub reached: Tail,
    /// No object has anything that was erased before this offset.
    pub erased_to: u64,
    /// It is missing or behind while a backlog is being uploaded.
    pub checkpoint: Option<Checkpoint>,
}

impl Default for Catalog {
    fn default() -> Self {
        Self { entries: Vec::new(), reached: Tail::default().rolled_to(0), erased_to: 0, checkpoint: None }
    }
}

impl Catalog {
    const MAGIC: &block::Magic = b"hublogCA";

    /// The entries with some of these users' records.
    pub fn holding(&self, users: Range<u64>) -> &[Entry] {
        let rest = &self.entries[self.entries.partition_point(|entry| entry.end.users <= users.start)..];
        &rest[..rest.partition_point(|entry| entry.start.users < users.end)]
    }

    /// The numbers of the entries with some of these offsets.
    pub fn among(&self, offsets: &Range<u64>) -> Range<usize> {
        let first = self.entries.partition_point(|entry| entry.end.offset <= offsets.start);
        first..self.entries.partition_point(|entry| entry.start.offset < offsets.end).max(first)
    }

    pub fn objects(&self) -> impl Iterator<Item = &Blob> {
        let files = self.checkpoint.iter().flat_map(|checkpoint| checkpoint.runs.iter().chain([&checkpoint.epochs]));
        self.entries.iter().map(|entry| &entry.object).chain(files.map(|file| &file.object))
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut out = Encoder(block::encode(Self::MAGIC, &[self.erased_to]));
        out.words(&self.reached.to_words()).list(&self.entries, |out, entry| entry.encode(out));
        out.option(self.checkpoint.as_ref(), |out, it| {
            out.words(&it.end.to_words()).words(&[it.base.offset, it.base.keyed_end, it.epoch_count]);
            it.epochs.encode(out.flag(it.has_erasures)).list(&it.runs, |out, run| run.encode(out))
        });
        out.finish()
    }

    pub fn decode(bytes: &[u8], url: &str) -> Result<Option<Self>> {
        let Some([erased_to]) = block::decode(Self::MAGIC, bytes, Path::new(url))? else { return Ok(None) };
        let checkpoint = |from: &mut Decoder<'_>| {
            let end = from.words().map(Mark::from_words).filter(Mark::is_possible)?;
            let ([offset, keyed_end, epoch_count], has_erasures) = (from.words()?, from.flag()?);
            let (epochs, runs) = (ArchivedFile::decode(from)?, from.list(ArchivedFile::decode)?);
            let checkpoint =
                Checkpoint { end, base: BaseMark { offset, keyed_end }, runs, epochs, epoch_count, has_erasures };
            (keyed_end <= offset && offset == end.tail.offset && epoch_count < MAX_TOTAL).then_some(checkpoint)
        };
        let from = &mut Decoder(&bytes[block::size_bytes(1)..]);
        let decoded = decode_tail(from).zip(from.list(Entry::decode)).zip(from.option(checkpoint));
        let catalog = decoded.map(|((reached, entries), checkpoint)| Self { entries, reached, erased_to, checkpoint });
        let follows = |[a, b]: &[Entry; 2]| a.end.offset <= b.start.offset && a.end.users <= b.start.users;
        let is_possible = |Self { entries, reached, checkpoint, .. }: &Self| {
            let mut ends =
                entries.last().map(|last| last.end).into_iter().chain(checkpoint.as_ref().map(|it| it.end.tail));
            entries.array_windows().all(follows) && ends.all(|end| end.offset <= reached.offset)
        };
        Ok(catalog.filter(is_possible))
    }
}

/// Begins the contents of a *stub*, the small file that stands for an archived segment. Its numbers are the packed file's.
#[derive(Clone, Copy, Debug)]
pub(crate) struct StubHead {
    pub object: ObjectId,
    pub packed_bytes: u64,
    pub content_bytes: u64,
    pub index_at: u64,
    pub tables_at: u64,
    /// The size of the digest of the index's hashes.
    pub buckets: u64,
    pub hashes: u64,
}

impl StubHead {
    pub const MAGIC: &block::Magic = b"hublogST";
    const WORDS: usize = 10;
    /// The URL has room of its own, so that nothing else moves with it.
    pub const SIZE_BYTES: usize = block::size_bytes(Self::WORDS) + MAX_URL_BYTES;

    pub fn encode(&self, url: &str) -> Vec<u8> {
        let Self { object, packed_bytes, content_bytes, index_at, tables_at, buckets, hashes } = *self;
        let own = [object.sequence, object.nonce, packed_bytes, content_bytes, index_at, tables_at, buckets, hashes];
        let mut bytes =
            block::encode(Self::MAGIC, &[&own[..], &[url.len() as u64, crc32c(url.as_bytes()).into()]].concat());
        bytes.extend_from_slice(url.as_bytes());
        bytes.resize(Self::SIZE_BYTES, 0);
        bytes
    }

    pub fn decode(contents: &[u8]) -> Option<(Self, &str)> {
        let [sequence, nonce, packed_bytes, content_bytes, index_at, tables_at, buckets, hashes, url_bytes, url_crc] =
            block::decode::<{ Self::WORDS }>(Self::MAGIC, contents, Path::new("")).ok()??;
        let url = contents.get(block::size_bytes(Self::WORDS)..Self::SIZE_BYTES)?.get(..url_bytes.try_into().ok()?)?;
        let object = ObjectId { sequence, nonce };
        let contents_end = content_bytes.saturating_add(HEADER_BYTES as u64);
        let is_possible = [HEADER_BYTES as u64, index_at, tables_at, contents_end, packed_bytes].is_sorted()
            && packed_bytes.max(buckets).max(hashes) < 1 << 33;
        (is_possible && u64::from(crc32c(url)) == url_crc).then_some(())?;
        Some((
            Self { object, packed_bytes, content_bytes, index_at, tables_at, buckets, hashes },
            str::from_utf8(url).ok()?,
        ))
    }
}
