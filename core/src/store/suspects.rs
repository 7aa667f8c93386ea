//! Turns a failure that names a file into a request to look at that file.

use std::path::Path;

use super::Store;
use crate::shared::Part;
use crate::sys::location::Location;
use crate::{Error, ErrorKind};

impl Store {
    /// For any error of a read. It only notes a word in the control file.
    #[cold]
    pub fn suspect(&self, error: &Error) {
        error.path().filter(|_| error.kind() == ErrorKind::Corrupt).inspect(|path| self.suspect_file(path));
    }

    pub fn suspect_file(&self, path: &Path) {
        let (layout, number) = (self.layout(), path.file_stem().and_then(|stem| stem.to_str()?.parse().ok()));
        let mut parts = Part::ALL_BUT_SEGMENTS.into_iter().chain(number.map(Part::Segment));
        let is_named = |part: &Part| match part {
            Part::Ledger => [false, true].into_iter().any(|slot| layout.ledger(slot).path() == path),
            _ => path.starts_with(self.location_of(*part).path()),
        };
        parts.find(is_named).into_iter().for_each(|part| self.control.suspect(part));
    }

    /// For messages: the base is a folder, and the ledger has two files.
    pub fn location_of(&self, part: Part) -> Location {
        match part {
            Part::Manifest => self.layout().manifest(),
            Part::Epochs => self.layout().epochs(),
            Part::Ledger => self.layout().directory().join("ledger"),
            Part::Segment(number) => self.layout().segment(number),
            Part::Base => self.layout().base(),
        }
    }
}
