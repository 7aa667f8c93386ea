//! Stubs, catalogs and heads.

use std::hint::black_box;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::Read;
use crate::Result;
use crate::format::archive::{ArchivedFile, Blob, Catalog, Checkpoint, Head, Link, ObjectId};
use crate::format::segment_header::SegmentHeader;
use crate::format::{BaseMark, Mark};
use crate::index;
use crate::store::archive::{ObjectStore, ObjectStores, Reply, Request, Response};
use crate::store::manifest_file::ManifestFile;
use crate::store::{Layout, Pack, Remote, SegmentSource};
use crate::sys::file::File;
use crate::sys::map::ReadMap;

const URL: &str = "memory:///";

/// The names and bytes of the stubs, the catalog and the head that an archive of some packed segments would have.
pub fn archived_files(directory: &Path, numbers: &[u32]) -> Result<Vec<(String, Vec<u8>)>> {
    let layout = Layout::open(directory.to_owned())?;
    let manifest = ManifestFile(File::open_to_read(&layout.manifest())?).read()?;
    let (segments, mut files, mut catalog) =
        (SegmentSource::new(layout, manifest.identity), Vec::new(), Catalog::default());
    for &number in numbers {
        let (pack, id) = (segments.pack(number)?, ObjectId { sequence: 1, nonce: number.into() });
        let header = SegmentHeader::decode(pack.bytes(), directory)?;
        let stub = header.and_then(|header| index::stub::make(&pack, header, id, URL)).expect("a sound segment");
        catalog.entries.push(pack.to_entry(Blob::of(id, &[pack.bytes(), &stub]), pack.start.tail, pack.packed.end));
        catalog.reached = pack.packed.end;
        files.push((format!("stub.{number}"), stub));
    }
    let (end, object) = (Mark { tail: catalog.reached, ..manifest.synced }, Blob::of(ObjectId::default(), &[]));
    let base = BaseMark { offset: end.tail.offset, keyed_end: end.tail.keyed_end };
    let epochs = ArchivedFile { object, offsets: 0..base.keyed_end, fingerprint: 1 };
    let runs = vec![epochs.clone()];
    catalog.checkpoint = Some(Checkpoint { end, base, runs, epochs, epoch_count: 1, has_erasures: false });
    let head = Head { sequence: 2, catalog: Blob::of(ObjectId::default(), &[&catalog.encode()]) };
    files.extend([("head".to_owned(), head.encode(manifest.identity.log)), ("catalog".to_owned(), catalog.encode())]);
    Ok(files)
}

/// Whatever a stub names, it is answered from memory, with one packed file.
#[derive(Clone, Debug)]
struct OneObject(Arc<[u8]>);

impl ObjectStores for OneObject {
    fn open(&self, _url: &str) -> Result<Arc<dyn ObjectStore>> {
        Ok(Arc::new(self.clone()))
    }
}

impl ObjectStore for OneObject {
    fn start(&self, request: Request, reply: Reply) -> Box<dyn Send + Sync> {
        let Request::Get { range: Some(range), .. } = request else { panic!("a read asks for ranges alone") };
        assert!(range.start <= range.end, "a request for {range:?}");
        let [start, end] = [range.start, range.end].map(|at| self.0.len().min(at as usize));
        reply.send(Ok(Response::Bytes(self.0[start..end].to_vec())));
        Box::new(())
    }
}

pub fn stub(segments: &mut SegmentSource, number: u32) -> Result<Read> {
    let object = OneObject(segments.pack(number)?.bytes().into());
    segments.remote = Remote::new(Some(Arc::new(object)), Duration::MAX).into();
    Ok(Box::new(|segments, bytes, focus, facts| {
        segments.remote.try_disconnect();
        let (stub, _) = Pack::of_map(segments, ReadMap::of_download(bytes.to_vec()))?;
        super::segments::ask(stub, focus, facts)
    }))
}

/// Its checksum is in the head, so what it says is no fact.
pub fn catalog() -> Read {
    Box::new(|_, bytes, focus, facts| {
        let catalog = Catalog::decode(bytes, URL).ok()??;
        assert_eq!(Catalog::decode(&catalog.encode(), URL).ok().flatten().as_ref(), Some(&catalog));
        black_box(Link::to(URL, Head::default(), &catalog));
        for (number, entry) in catalog.entries.iter().enumerate() {
            assert_eq!(catalog.among(&entry.offsets()), number..number + 1);
            assert_eq!(catalog.holding(entry.start.users..entry.end.users), std::slice::from_ref(entry));
        }
        black_box(&catalog.entries[catalog.among(&(u64::from(focus) * 16..500))]);
        facts.note_words("is decoded", 0, &[]);
        Some(())
    })
}

pub fn head() -> Read {
    Box::new(|_, bytes, _, facts| {
        let (log, head) = Head::decode(bytes, URL).ok()??;
        assert_eq!(Head::decode(&head.encode(log), URL).ok().flatten(), Some((log, head)));
        facts.note(&[b"head"], &[&head.encode(log)]);
        Some(())
    })
}
