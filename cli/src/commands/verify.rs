//! `hublog verify`

use std::io;
use std::path::Path;

use hublog::VerifyReport;
use serde_json::json;

use super::LogDir;
use crate::failure::{Failure, Status};
use crate::output::{Progress, Stdout, base_warning, is_in_base, write_json_line};
use crate::values::{format_count, format_size};

/// Check every checksum, and list any damage
///
/// The exit status is 3 if the log is damaged. Other programs can go on using the log meanwhile. All of an archive
/// is downloaded and checked too.
#[derive(clap::Args)]
pub struct Verify {
    #[command(flatten)]
    dir: LogDir,
    /// Print the report as one JSON object
    #[arg(long)]
    json: bool,
}

impl Verify {
    pub fn run(self, stdout: &mut Stdout) -> Result<(), Failure> {
        let log = self.dir.open_to_read()?;
        let report = log.verify(Progress::new("Verifying").into_callback())?;
        let printed = if self.json { print_json(&report, stdout) } else { print_text(&report, stdout) };
        // The verdict stands even if the output pipe has closed.
        if !report.damage.is_empty() {
            let cause = format!("the log is damaged in {}", format_count(report.damage.len() as u64, "place"));
            let archive = log.archive().ok().flatten();
            let is_archived = |path: &Path| archive.as_ref().is_some_and(|archive| path.starts_with(&archive.url));
            let remedy = if report.damage.iter().all(|damage| is_archived(&damage.path)) {
                "All of it is in the archive. Run this again, since the fault may be the network's. If it stays, put the \
                 objects back from a copy of the bucket, or restore a backup."
            } else if log.info().is_ok_and(|info| info.node.is_some()) {
                "This is a replica. Replace its node with `hublog cluster remove` and `hublog cluster add`."
            } else {
                "Restore a backup, or run `hublog repair` to see what mending it would drop."
            };
            return Err(Failure::new(Status::Damaged, cause).note_if_any(base_warning(&report.damage)).note(remedy));
        }
        Ok(printed?)
    }
}

fn print_text(report: &VerifyReport, stdout: &mut Stdout) -> io::Result<()> {
    for damage in &report.damage {
        stdout.line(&damage.to_string())?;
    }
    for path in &report.damaged_indexes {
        stdout.line(&format!("{path:?}: a damaged index, which will be rebuilt; no record is lost"))?;
    }
    let (records, segments) = (format_count(report.records, "record"), format_count(report.segments, "segment"));
    let verdict = if report.damage.is_empty() { " The log is sound." } else { "" };
    stdout.line(&format!("Checked {records} in {segments} ({}).{verdict}", format_size(report.bytes)))
}

fn print_json(report: &VerifyReport, stdout: &mut Stdout) -> io::Result<()> {
    let damage = report.damage.iter().map(|damage| {
        json!({
            "path": damage.path.to_string_lossy(),
            "byte": damage.byte,
            "reason": damage.reason,
            "first_offset": (!damage.offsets.is_empty()).then_some(damage.offsets.start),
            "lost_records": damage.offsets.end - damage.offsets.start,
            "in_base": is_in_base(damage),
        })
    });
    let whole = json!({
        "records": report.records,
        "segments": report.segments,
        "bytes": report.bytes,
        "damage": damage.collect::<Vec<_>>(),
        "damaged_indexes": report.damaged_indexes.iter().map(|path| path.to_string_lossy()).collect::<Vec<_>>(),
    });
    write_json_line(stdout, &whole)
}
