//! Finds what is wrong with a log's files. Verification reports it, repair mends it, and a backup refuses it.

use std::fmt;
use std::ops::Range;
use std::path::PathBuf;

use super::packed::PackSurvey;
use crate::format::manifest::SLOT_BYTES;
use crate::format::segment_header::SegmentHeader;
use crate::format::{Mark, Position};
use crate::store::epochs::Epochs;
use crate::store::ledger;
use crate::store::manifest_file::ManifestFile;
use crate::store::scan::{self, Found, Records};
use crate::store::{Bounds, Layout, Pack, SegmentSource, View};
use crate::sys::file::File;
use crate::sys::location::Location;
use crate::sys::map::ReadMap;
use crate::{Error, ErrorKind, Result};

/// One damaged place.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Damage {
    /// The file.
    pub path: PathBuf,
    /// The byte of the file at which the damage is first noticed.
    pub byte: u64,
    /// The offsets of the records that cannot be read. Empty if no record is lost.
    pub offsets: Range<u64>,
    /// What is wrong.
    pub reason: &'static str,
}

impl Damage {
    pub(super) fn without_loss(file: &Location, byte: u64, reason: &'static str) -> Self {
        Self { path: file.path().to_owned(), byte, offsets: 0..0, reason }
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}, byte {}: {}", self.path, self.byte, self.reason)?;
        match self.offsets.end - self.offsets.start {
            0 if self.path.extension().is_some_and(|extension| extension == "run") => Ok(()),
            0 => write!(f, "; no record is lost"),
            1 => write!(f, "; the record at offset {} is lost", self.offsets.start),
            _ => write!(f, "; the records at offsets {} to {} are lost", self.offsets.start, self.offsets.end - 1),
        }
    }
}

/// A stretch from a frame that is not intact to the next intact header.
pub(super) struct Hole {
    pub start: Position,
    pub end_byte: usize,
    pub offsets: Range<u64>,
    /// The latest timestamp before it.
    pub timestamp: u64,
}

/// A segment, checked from end to end.
pub(super) struct Survey {
    pub bounds: Bounds,
    /// Its file is not needed, whatever is in it.
    pub is_compacted: bool,
    map: Option<ReadMap>,
    pub has_sound_header: bool,
    pub holes: Vec<Hole>,
    pub packed: Option<PackSurvey>,
}

/// A segment's file as it was at one moment.
pub(super) struct Unsurveyed {
    bounds: Bounds,
    pub header: Option<SegmentHeader>,
    file: Option<Pack>,
}

impl Unsurveyed {
    pub fn hold(segments: &SegmentSource, view: &View, bounds: Bounds) -> Result<Self> {
        let file = if view.is_compacted(&bounds) { None } else { Pack::open_unchecked(segments, bounds.number())? };
        Ok(Self { bounds, header: segments.whole_header(bounds.number())?, file: file.map(|(file, _)| file) })
    }

    pub fn survey(self, segments: &SegmentSource, view: &View) -> Result<Survey> {
        let Self { bounds, header, file } = self;
        let is_compacted = view.is_compacted(&bounds);
        let has_sound_header = is_compacted || header.is_some();
        let mut survey = Survey { bounds, is_compacted, map: None, has_sound_header, holes: Vec::new(), packed: None };
        let is_packed = match header {
            _ if is_compacted || !bounds.sealed => false,
            Some(header) => header.packed.is_some(),
            None => segments.looks_packed(bounds.number())?,
        };
        match file {
            Some(file) if is_packed => {
                return Ok(Survey {
                    packed: Some(PackSurvey::of(segments, &bounds, file, header.is_some())),
                    ..survey
                });
            }
            _ if is_compacted => return Ok(survey),
            file => survey.map = file.map(|file| file.map),
        }
        let mut mark = Mark { tail: bounds.start, ..view.head };
        loop {
            scan::pass_frames(survey.bytes(), segments.identity, &mut mark)?;
            let stop = mark.tail;
            if stop.position >= bounds.end.position && stop.offset >= bounds.end.offset {
                return Ok(survey);
            }
            let goes_on = scan::pass_damage(survey.bytes(), segments.identity, &mut mark);
            let end = if goes_on { mark.tail } else { bounds.end };
            let (end_byte, offsets) = (end.position.byte(), stop.offset..end.offset.max(stop.offset));
            survey.holes.push(Hole { start: stop.position, end_byte, offsets, timestamp: stop.timestamp });
            if !goes_on {
                return Ok(survey);
            }
        }
    }
}

impl Survey {
    pub fn of(segments: &SegmentSource, view: &View, number: u32) -> Result<Self> {
        Unsurveyed::hold(segments, view, segments.bounds(view, number)?)?.survey(segments, view)
    }

    /// The file up to the end of its frames, as far as it is there.
    pub fn bytes(&self) -> &[u8] {
        if let Some(packed) = &self.packed {
            return packed.bytes();
        }
        self.map.as_ref().map_or(&[], |map| map.up_to(self.bounds.end.position.byte()))
    }

    /// What can still be read in a hole.
    pub fn salvage<'a>(&'a self, segments: &SegmentSource, hole: &Hole) -> Records<'a> {
        let segment = &self.bytes()[..hole.end_byte.min(self.bytes().len())];
        Records { segment, identity: segments.identity, position: hole.start, offsets: hole.offsets.clone() }
    }

    pub fn damage(&self, segments: &SegmentSource) -> Vec<Damage> {
        if let Some(packed) = &self.packed {
            return packed.damage.clone();
        }
        let file = segments.layout.segment(self.bounds.number());
        let path = || file.path().to_owned();
        if self.map.is_none() && !self.is_compacted {
            return vec![Damage {
                path: path(),
                byte: 0,
                offsets: self.bounds.offsets(),
                reason: "the file is missing",
            }];
        }
        let mut found = Vec::new();
        if !self.has_sound_header {
            found.push(Damage::without_loss(&file, 0, "the segment's header is damaged"));
        }
        for hole in &self.holes {
            let reason =
                if hole.end_byte > self.bytes().len() { "the file is cut short" } else { "a checksum does not match" };
            let before = found.len();
            found.extend(self.salvage(segments, hole).filter_map(|piece| match piece {
                Found::Lost { at, offsets } => Some(Damage { path: path(), byte: at as u64, offsets, reason }),
                Found::Record { .. } => None,
            }));
            if found.len() == before {
                found.push(Damage::without_loss(&file, hole.start.byte() as u64, "a frame's header is damaged"));
            }
        }
        found
    }
}

pub(super) fn of_manifest(manifest: &ManifestFile) -> Result<Vec<Damage>> {
    // A slot looks damaged while it is being written, but not twice running.
    let slots = manifest.slots()?.into_iter().zip(manifest.slots()?).enumerate();
    let damaged = slots.filter(|(_, readings)| *readings == (None, None)).map(|(slot, _)| (slot * SLOT_BYTES) as u64);
    Ok(damaged.map(|byte| Damage::without_loss(manifest.0.location(), byte, "a slot is damaged")).collect())
}

pub(super) fn of_epochs(layout: &Layout, epochs: &Epochs) -> impl Iterator<Item = Damage> {
    let header = (!epochs.has_sound_header).then_some((0, "the header is damaged or missing"));
    let entries = epochs.damaged_bytes().map(|byte| (byte, "an entry is damaged, so some cursors cannot be checked"));
    header.into_iter().chain(entries).map(|(byte, reason)| Damage::without_loss(&layout.epochs(), byte, reason))
}

pub(super) fn refuse(found: impl IntoIterator<Item = Damage>) -> Result<()> {
    let Some(damage) = found.into_iter().next() else { return Ok(()) };
    Err(Error::corrupt(&damage.path, format_args!("at byte {}, {}", damage.byte, damage.reason)))
}

pub(crate) fn refuse_damaged_epochs(layout: &Layout, epochs: &Epochs) -> Result<()> {
    refuse(of_epochs(layout, epochs))
}

/// Whether a replica's node would need an image to start.
pub(super) fn of_node(segments: &SegmentSource) -> Result<Option<Damage>> {
    let (layout, manifest) = (&segments.layout, ManifestFile(File::open_to_read(&segments.layout.manifest())?));
    loop {
        let membership = manifest.read()?.membership;
        match ledger::read(segments, &membership) {
            // A running node has moved on, and is writing this file again.
            Err(_) if manifest.read()?.membership != membership => {}
            Err(error) if error.kind() == ErrorKind::Corrupt => {
                let path = layout.ledger(membership.ledger_slot);
                return Ok(Some(Damage::without_loss(&path, 0, "the cluster's ledger is damaged or missing")));
            }
            read => return read.map(|_| None),
        }
    }
}
