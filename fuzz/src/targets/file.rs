//! One file at a time, given to its parser with no open log. An input is a mode, a specimen, a focus, and edits.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use hublog_cluster::ledger::Ledger;
use hublog_core::Options;
use hublog_core::parsers::{Parser, archived_files};
use hublog_core::replica::Point;
use tempfile::TempDir;

use crate::rig::anatomy::Kind;
use crate::rig::checksums::{self, Identity, word};
use crate::rig::golden::{COMPRESSED, File, Golden, PACKED_REPLICA, REPLICA, STANDALONE, UNCOMPRESSED, write_out};
use crate::rig::{Input, Target, edits};

const FORGES: u8 = 1;
const FOCUSES: u8 = 96;

macro_rules! targets {
    ($($name:literal: [$($golden:ident $file:literal),* $(,)?],)*) => {
        pub const TARGETS: [Target; [$($name),*].len()] =
            [$(Target { name: $name, seeds, body: |input| body($name, &[$((|| &$golden, $file)),*], input) }),*];
    };
}

targets! {
    "file-segment": [
        STANDALONE "segments/0000000018.seg",
        STANDALONE "segments/0000000022.seg",
        STANDALONE "segments/0000000024.seg",
        COMPRESSED "segments/0000000033.seg",
        COMPRESSED "segments/0000000035.seg",
        REPLICA "segments/0000000007.seg",
    ],
    "file-pack": [
        COMPRESSED "segments/0000000028.seg",
        COMPRESSED "segments/0000000011.seg",
        UNCOMPRESSED "segments/0000000011.seg",
        PACKED_REPLICA "segments/0000000007.seg",
        PACKED_REPLICA "segments/0000000010.seg",
    ],
    "file-manifest": [STANDALONE "manifest", COMPRESSED "manifest", REPLICA "manifest"],
    "file-epochs": [STANDALONE "epochs", COMPRESSED "epochs", REPLICA "epochs"],
    "file-ledger": [REPLICA "ledger", PACKED_REPLICA "ledger"],
    "file-run": [
        STANDALONE "base/00000000000000000000-00000000000000000935.run",
        COMPRESSED "base/00000000000000000000-00000000000000001007.run",
        UNCOMPRESSED "base/00000000000000001006-00000000000000001007.run",
    ],
    "file-index": [
        STANDALONE "index/0000000018-0.idx",
        COMPRESSED "index/0000000034-0.idx",
        STANDALONE "index/0000000008-1.idx",
        COMPRESSED "index/0000000008-1.idx",
    ],
    "file-exceptions": [STANDALONE "index/0000000018.exceptions.tmp"],
    "file-archive": [COMPRESSED "stub.28", COMPRESSED "stub.11", UNCOMPRESSED "stub.11", COMPRESSED "catalog", COMPRESSED "head"],
    "file-control": [STANDALONE "control"],
    "file-lock": [STANDALONE "lock"],
}

type Source = (fn() -> &'static Golden, &'static str);

struct Specimen {
    file: File,
    identity: Identity,
    parser: Parser,
    /// For each focus, what the sound file says, in order.
    truths: Vec<Vec<(u64, u64)>>,
    _directory: TempDir,
}

thread_local!(static SPECIMENS: RefCell<BTreeMap<&'static str, Vec<Specimen>>> = RefCell::default());

fn seeds() -> Vec<Vec<u8>> {
    let spread = |(mut seed, turn): (Vec<u8>, u8)| {
        seed[2] = turn % 23;
        seed.splice(1..1, [turn / 3, turn]);
        seed
    };
    edits::seeds([0, FORGES].repeat(4)).into_iter().zip(0..).map(spread).collect()
}

fn body(name: &'static str, sources: &[Source], input: &[u8]) {
    SPECIMENS.with_borrow_mut(|specimens| {
        let specimens = specimens.entry(name).or_insert_with(|| sources.iter().map(Specimen::load).collect());
        let input = &mut Input(input);
        let (forges, specimen) = (input.byte() & FORGES != 0, usize::from(input.byte()) % specimens.len());
        specimens[specimen].try_out(input, forges);
    });
}

impl Specimen {
    fn load(&(golden, name): &Source) -> Self {
        let directory = write_out(&golden().files);
        let name = provide(directory.path(), name);
        let (file, parser) = (File::read(directory.path(), &name), Parser::of(directory.path(), &name).unwrap());
        let truths: Vec<_> = (0..FOCUSES)
            .map(|focus| {
                let mut truth = parser.read(file.contents(), focus).answers;
                assert!(!truth.is_empty(), "the sound {name} is refused");
                truth.sort_unstable();
                truth
            })
            .collect();
        let specimen = Self { file, identity: golden().identity, parser, truths, _directory: directory };
        // If sealing went wrong, every forgery would end at its checksum and nobody would know.
        let mut sealed = specimen.file.contents().to_vec();
        specimen.file.parts.iter().rev().for_each(|part| part.seal(&mut sealed, specimen.identity));
        assert!(sealed == specimen.file.contents(), "the checksums of {name} are not as the format says");
        specimen
    }

    fn try_out(&self, input: &mut Input<'_>, forges: bool) {
        let (focus, mut file) = (input.byte() % FOCUSES, self.file.clone());
        edits::apply(input, &mut [&mut file], None);
        let mut bytes = file.bytes.unwrap_or_default();
        if forges {
            self.seal(&mut bytes);
        }
        let facts = self.parser.read(&bytes, focus);
        let truth = &self.truths[usize::from(focus)];
        if bytes == self.file.contents() {
            assert_eq!(facts.answers.len(), truth.len(), "the sound {} is refused", file.name);
        }
        let is_true = |answer| truth.binary_search(answer).is_ok();
        assert!(forges || facts.answers.iter().all(is_true), "damage to {} has changed an answer", file.name);
        if let Some(Ok(ledger)) =
            (!facts.contents.is_empty()).then(|| Ledger::decode(Point::default(), &facts.contents))
        {
            let encoded = ledger.encode();
            assert_eq!(Ledger::decode(ledger.point, &encoded).unwrap().encode(), encoded);
        }
    }

    /// Most records and frames are as they were, and would take most of the time.
    fn seal(&self, bytes: &mut [u8]) {
        for part in self.file.parts.iter().rev() {
            let is_small = matches!(part.kind, Kind::Record { .. } | Kind::Frame { .. } | Kind::Plain);
            if !is_small || bytes.get(part.bytes.clone()) != self.file.contents().get(part.bytes.clone()) {
                part.seal(bytes, self.identity);
            }
        }
    }
}

/// Makes the files that no golden log has, and cuts off the room that one keeps spare. Returns the file's name.
fn provide(directory: &Path, name: &str) -> String {
    let read = |name: &str| fs::read(directory.join(name)).unwrap();
    let (name, bytes) = match name {
        "ledger" => {
            let name = format!("ledger.{}", word(&read("manifest"), 38) >> 2 & 1);
            let bytes = read(&name);
            (name, bytes[..48 + word(&bytes, 2) as usize].to_vec())
        }
        "stub.11" | "stub.28" | "catalog" | "head" => {
            let segments: &[u32] = if name == "stub.11" { &[11] } else { &[11, 28] };
            archived_files(directory, segments).unwrap().into_iter().find(|(made, _)| made == name).unwrap()
        }
        "control" | "lock" => {
            // The clock of a log that was last written long ago is in doubt.
            fs::remove_dir_all(directory).unwrap();
            let _open = Options::new().open(directory).unwrap();
            (name.to_owned(), read(name))
        }
        _ if name.ends_with(".exceptions.tmp") => {
            let index = read(&name.replace(".exceptions.tmp", "-0.idx"));
            let lists = [1u32, 5, 2].map(u32::to_le_bytes).concat();
            let covers = [0, 4, 6, 7].map(|number| word(&index, number));
            let words = [covers, [1, 2, 1, crc_fast::crc32_iscsi(&lists).into()]].concat();
            let mut bytes = b"hublogXC\0\0\0\0\x02\0\x08\0".to_vec();
            bytes.extend(words.into_iter().flat_map(u64::to_le_bytes).chain(lists));
            checksums::seal_block(&mut bytes);
            (name.to_owned(), bytes)
        }
        _ => return name.to_owned(),
    };
    fs::write(directory.join(&name), bytes).unwrap();
    name
}
