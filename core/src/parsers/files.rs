//! The files beside the segments.

use super::Read;
use crate::base::{Run, RunName};
use crate::format::manifest::Manifest;
use crate::index::{self, KeyRange, Space, Span};
use crate::shared::{self, Control};
use crate::store::epochs::Epochs;
use crate::store::manifest_file::ManifestFile;
use crate::store::{self, SegmentSource};
use crate::sys::file::File;

const KEYS_ASKED: usize = 5;
const OFFSETS_ASKED: u64 = 8;

pub fn manifest() -> Read {
    Box::new(|segments, _, _, facts| {
        let file = ManifestFile(File::open_to_read(&segments.layout.manifest()).ok()?);
        let manifest = file.read().ok()?;
        let encoded = manifest.encode();
        assert_eq!(Manifest::decode(&encoded, file.0.path()).ok(), Some(Some(manifest)));
        let settings = manifest.synced.settings();
        facts.note(&[b"manifest"], &[&encoded[..512], manifest.membership.name().as_bytes()]);
        facts.note_words("rolls", 0, &[settings.roll_bytes(), settings.roll_keys()]);
        Some(())
    })
}

pub fn epochs(manifest: Manifest) -> Read {
    Box::new(move |segments, _, focus, facts| {
        let (layout, log, end) = (&segments.layout, segments.identity.log, manifest.synced.tail.offset);
        let all = Epochs::load_all(layout, log, manifest.epoch_count).ok()?;
        let epochs = Epochs::load(layout, log, manifest.epoch_count).ok()?;
        assert!(all.count <= epochs.count || all.damaged_bytes().eq(epochs.damaged_bytes()));
        for offset in (0..=OFFSETS_ASKED).map(|step| (end * step / OFFSETS_ASKED).saturating_sub(focus.into())) {
            let (epoch, next) = epochs.with_end(offset);
            assert!(next > offset && epochs.of(next - 1) == epoch && epochs.cursor_before(offset + 1).epoch == epoch);
            if !epochs.is_damaged_at(offset) && !epochs.is_pruned_at(offset) {
                facts.note_words("epoch", offset, &[epoch.0]);
            }
        }
        Some(())
    })
}

pub fn ledger(manifest: Manifest) -> Read {
    Box::new(move |segments, _, _, facts| {
        let ledger = store::ledger::read(segments, &manifest.membership).ok()?;
        facts.note(&[b"ledger"], &[&ledger]);
        facts.contents = ledger;
        Some(())
    })
}

pub fn run(start: u64, end: u64) -> Read {
    Box::new(move |segments, _, focus, facts| {
        let run = Run::open(segments, RunName { start, end }).ok()?;
        facts.note_words("size", 0, &[run.keys(), run.weight_bytes, run.spare_bytes()]);
        let (from, _) = run.sample(|groups| vec![u64::from(focus) % groups.max(1)]).ok()?.pop()?;
        let (range, mut key) = (KeyRange { from, ..KeyRange::under(Space::Keyed, Vec::new()) }, Vec::new());
        let mut bookmark = run.seek(&range).ok()?;
        for _ in 0..KEYS_ASKED {
            let Some(stored) = run.next(&mut bookmark, &range, &mut key).ok()? else { break };
            let found = run.get(&key).ok()?.map_or(u64::MAX, |found| found.offset);
            facts.note(&[b"offsets", &key], &[&stored.offset.to_le_bytes(), &found.to_le_bytes()]);
            if stored.size_bytes > 0 {
                super::segments::note_record(facts, stored.offset, run.record(stored).ok()?);
            }
        }
        facts.note_words("absent", 0, &[run.get(b"absent").ok()?.is_some().into()]);
        Some(())
    })
}

pub fn index(first: u32, tier: u32) -> Read {
    Box::new(move |segments, _, focus, facts| {
        index::fuzzing::ask_file(segments, Span::around(first, tier), focus, &mut facts.noting()).ok()
    })
}

pub fn exceptions(segments: &SegmentSource, number: u32) -> Read {
    let read = index::fuzzing::exceptions_of(segments, number).expect("the segment has an index");
    Box::new(move |segments, _, _, facts| {
        read(segments, &mut facts.noting());
        Some(())
    })
}

pub fn control() -> Read {
    Box::new(|segments, _, focus, facts| {
        let (root, identity) = (segments.layout.directory(), segments.identity);
        if focus % 2 == 0 {
            let errors = shared::fuzzing::clock_errors(&root, identity).expect("a control file is made anew");
            facts.note_words("clock", 0, &errors);
            return Some(());
        }
        // The marks are only a hint, so they are no facts.
        let glimpsed = Control::glimpse(&root, identity).map(|it| (it.visible(), it.checkpoint(), it.start()));
        assert_eq!(std::hint::black_box(glimpsed).is_some(), Control::join(&root, identity).is_ok());
        facts.note_words("switches", 0, &[Control::raw_switches(&root).is_ok().into()]);
        Some(())
    })
}

pub fn lock() -> Read {
    Box::new(|segments, _, _, facts| {
        facts.note_words("is let in", 0, &[shared::fuzzing::claim(&segments.layout.directory()).is_ok().into()]);
        Some(())
    })
}
