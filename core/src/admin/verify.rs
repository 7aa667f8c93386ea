use std::path::PathBuf;

use super::damage::{self, Survey};
use super::{Damage, Progress, archived};
use crate::Result;
use crate::index::Span;
use crate::read::ReadView;
use crate::store::epochs::Epochs;
use crate::store::manifest_file::ManifestFile;
use crate::sys::file::File;

/// What [`Log::verify`](crate::Log::verify) found.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct VerifyReport {
    /// Segments checked.
    pub segments: u64,
    /// Retained records in them, lost ones included.
    pub records: u64,
    /// Bytes of frames checked.
    pub bytes: u64,
    /// What [`repair`](crate::repair) would mend. Empty if the log is sound.
    pub damage: Vec<Damage>,
    /// Index files that failed their checks. They hold nothing of their own, and are rebuilt without being asked.
    pub damaged_indexes: Vec<PathBuf>,
}

pub(crate) fn verify(reads: &ReadView, progress: &mut dyn FnMut(Progress)) -> Result<VerifyReport> {
    let (segments, layout) = (reads.segments(), reads.store.layout());
    let view = reads.with_visible_view(|view| Ok(*view))?;
    let is_retained = |number| number >= reads.control().boundary_position().segment();

    let records = view.head.tail.users.saturating_sub(view.head.floor.users);
    let damage = damage::of_manifest(&ManifestFile(File::open_to_read(&layout.manifest())?))?;
    let mut report = VerifyReport { records, damage, ..VerifyReport::default() };
    let epochs = Epochs::load(layout, segments.identity.log, reads.control().epoch_count().get())?;
    report.damage.extend(damage::of_epochs(layout, &epochs));
    if reads.store.is_replica() {
        report.damage.extend(damage::of_node(segments)?);
    }

    let mut stubbed = Vec::new();
    progress(Progress::at(&view, &view.boundary));
    for number in (view.boundary.segment()..=view.head.tail.segment()).filter(|&number| is_retained(number)) {
        reads.store.check_open()?;
        // Packing goes on meanwhile, and is the cause of no damage that a second look agrees with.
        let first_look =
            reads.with_view(|_| segments.bounds(&view, number)).and_then(|_| Survey::of(segments, &view, number));
        let survey = match first_look {
            Ok(survey) if survey.damage(segments).is_empty() => survey,
            _ => reads.with_visible_view(|now| Survey::of(segments, now, number))?,
        };
        // Retention may have deleted it meanwhile.
        if reads.view_now()?.needs(&survey.bounds) {
            report.damage.extend(survey.damage(segments));
            if view.head.settings().has_had_archive {
                stubbed.extend(archived::check_stub(reads, &survey.bounds, &mut report.damage)?);
            }
            report.segments += 1;
            report.bytes += survey.bounds.end.frame_bytes.saturating_sub(survey.bounds.start.frame_bytes);
        }
        progress(Progress::at(&view, &survey.bounds.end));
    }
    stubbed.sort_unstable();
    report.damage.extend(archived::check_others(reads, &stubbed)?);
    // A merge may replace runs meanwhile, so damage counts if a second look agrees.
    let damaged_runs = || reads.with_view(|view| super::base::damage(segments, view.base));
    let first_look = damaged_runs()?;
    if !first_look.is_empty() {
        report
            .damage
            .extend(damaged_runs()?.into_iter().filter(|found| first_look.contains(found)).map(|(_, damage)| damage));
    }
    if let Some(first) = report.damage.first() {
        // The background looks at this one at once, and finds the others by a pass of its own.
        reads.control().scrub_at().set(0);
        reads.store.suspect_file(&first.path);
    }
    for span in Span::list(layout)?.into_iter().filter(|span| span.is_within(&view)) {
        if is_retained(span.first) && !reads.indexes.verify(segments, &view, span)? && is_retained(span.first) {
            report.damaged_indexes.push(span.path(layout).path().to_owned());
        }
    }
    Ok(report)
}
