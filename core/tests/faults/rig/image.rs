//! A log's files in memory, to be altered and laid out again.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use tempfile::TempDir;

use super::scratch;

pub const SEGMENT_HEADER_BYTES: usize = 256;
pub const FRAME_HEADER_BYTES: usize = 32;
const FRAME_MARKER: &[u8] = b"\xf7hlF";

pub fn segment(number: usize) -> String {
    format!("segments/{number:010}.seg")
}

#[derive(Clone, PartialEq)]
pub struct Image(pub BTreeMap<String, Vec<u8>>);

impl Image {
    /// Of a log that is open, this is what the death of its processes would leave.
    pub fn of(log: &Path) -> Self {
        let mut files = BTreeMap::new();
        let mut directories = vec![log.to_owned()];
        while let Some(directory) = directories.pop() {
            for path in fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()) {
                if path.is_dir() {
                    directories.push(path);
                } else if let Ok(bytes) = fs::read(&path) {
                    files.insert(path.strip_prefix(log).unwrap().to_str().unwrap().to_owned(), bytes);
                }
            }
        }
        Self(files)
    }

    pub fn lay_out(&self) -> TempDir {
        let directory = scratch();
        self.lay_out_at(directory.path());
        directory
    }

    pub fn lay_out_at(&self, directory: &Path) {
        fs::create_dir_all(directory.join("segments")).unwrap();
        for (name, bytes) in &self.0 {
            let path = directory.join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, bytes).unwrap();
        }
    }

    pub fn with(&self, change: impl FnOnce(&mut Self)) -> Self {
        let mut changed = self.clone();
        change(&mut changed);
        changed
    }

    pub fn file(&mut self, name: &str) -> &mut Vec<u8> {
        self.0.get_mut(name).unwrap_or_else(|| panic!("there is no {name}"))
    }

    pub fn remove(&mut self, prefix: &str) {
        self.0.retain(|name, _| !name.starts_with(prefix));
    }

    pub fn names(&self, prefix: &str) -> Vec<String> {
        self.0.keys().filter(|name| name.starts_with(prefix)).cloned().collect()
    }

    /// Where each frame of a segment begins, and then where the last one ends.
    pub fn frame_edges(&self, name: &str) -> Vec<usize> {
        let (bytes, mut edges) = (&self.0[name], vec![SEGMENT_HEADER_BYTES]);
        while let Some(&at) = edges.last().filter(|&&at| bytes[at..].starts_with(FRAME_MARKER)) {
            edges.push(at + u32::from_le_bytes(*bytes[at + 12..].first_chunk().unwrap()) as usize);
        }
        edges
    }
}
