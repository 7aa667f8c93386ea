//! Lets the fuzz targets read one file at a time, with no open log. No part of the public contract.
//!
//! A parser says what it believes of a file, as [`Facts`]. It panics where two ways of reading disagree.

mod archive;
mod files;
mod segments;

use std::os::unix::fs::FileExt;
use std::path::Path;

use xxhash_rust::xxh3::xxh3_64_with_seed;

pub use self::archive::archived_files;
use crate::Result;
use crate::store::manifest_file::ManifestFile;
use crate::store::{Layout, SegmentSource};
use crate::sys::file::File;

/// What was read from a file. A question that was refused has no answer here.
#[derive(Default)]
pub struct Facts {
    /// Hashes of questions and their answers.
    pub answers: Vec<(u64, u64)>,
    /// What another crate has to decode.
    pub contents: Vec<u8>,
}

impl Facts {
    fn note(&mut self, question: &[&[u8]], answer: &[&[u8]]) {
        let hash = |parts: &[&[u8]]| parts.iter().fold(0, |hash, part| xxh3_64_with_seed(part, hash));
        self.answers.push((hash(question), hash(answer)));
    }

    fn note_words(&mut self, question: &str, number: u64, answer: &[u64]) {
        let answer: Vec<_> = answer.iter().map(|word| word.to_le_bytes()).collect();
        self.note(&[question.as_bytes(), &number.to_le_bytes()], &[answer.as_flattened()]);
    }

    fn noting(&mut self) -> impl FnMut(&[&[u8]], &[&[u8]]) {
        |question, answer| self.note(question, answer)
    }
}

/// Gets the file's bytes and a number that chooses among the questions. `None` ends them.
type Read = Box<dyn Fn(&SegmentSource, &[u8], u8, &mut Facts) -> Option<()>>;

/// Reads other bytes in the place of one file.
pub struct Parser {
    segments: SegmentSource,
    /// `None` if it reads them from the heap, where AddressSanitizer sees their ends.
    file: Option<std::fs::File>,
    read: Read,
}

impl Parser {
    /// For a file of a sound log, which nothing else uses from now on.
    pub fn of(directory: &Path, name: &str) -> Result<Self> {
        let layout = Layout::open(directory.to_owned())?;
        let manifest = ManifestFile(File::open_to_read(&layout.manifest())?).read()?;
        let file = File::open(&layout.directory().join(name))?;
        let sound = file.read_at(0, file.size_bytes()? as usize)?;
        let mut segments = SegmentSource::new(layout, manifest.identity);
        let numbers: Vec<u64> = name.split(['/', '-', '.']).filter_map(|word| word.parse().ok()).collect();
        let read = match (name.split(['/', '.']).next().unwrap_or_default(), &numbers[..]) {
            ("segments", &[number]) => match segments::raw(&segments, &sound) {
                Some(read) => return Ok(Self { segments, file: None, read }),
                None => segments::packed(number as u32),
            },
            ("stub", &[number]) => archive::stub(&mut segments, number as u32)?,
            ("catalog", _) => archive::catalog(),
            ("head", _) => archive::head(),
            ("manifest", _) => files::manifest(),
            ("epochs", _) => files::epochs(manifest),
            ("ledger", _) => files::ledger(manifest),
            ("base", &[start, end]) => files::run(start, end),
            ("index", &[first, tier]) => files::index(first as u32, tier as u32),
            ("index", &[number]) => files::exceptions(&segments, number as u32),
            ("control", _) => files::control(),
            ("lock", _) => files::lock(),
            _ => panic!("{name} has no parser"),
        };
        Ok(Self { segments, file: Some(file.into_raw()), read })
    }

    /// `focus` chooses among the questions, so that each input takes little time.
    pub fn read(&self, bytes: &[u8], focus: u8) -> Facts {
        if let Some(file) = &self.file {
            file.set_len(bytes.len() as u64).and_then(|()| file.write_all_at(bytes, 0)).expect("room for a file");
        }
        let mut facts = Facts { answers: Vec::with_capacity(64), contents: Vec::new() };
        (self.read)(&self.segments, bytes, focus, &mut facts);
        facts
    }
}
