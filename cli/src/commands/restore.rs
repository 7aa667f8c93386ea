//! `hublog restore`

use std::path::PathBuf;

use hublog::RestoreMode;

use crate::failure::Failure;
use crate::output::{Progress, Stdout};
use crate::values::{format_count, format_size, format_time};

const AFTER_HELP: &str = "\
Examples:
  hublog restore s3://bucket/events events
  hublog restore s3://bucket/events events --take-over";

/// Make a log from an archive alone
///
/// It goes as far as the archive does, and says how far that is. Cursors up to there work in it. Credentials come from
/// the environment. If it is cut short, run it again, and it goes on where it stopped.
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Restore {
    /// The archive's URL
    archive: String,
    /// A new or empty directory for the log
    dir: PathBuf,
    /// Leave the history in the archive, and make that the new log's; the log that wrote it can add nothing more
    #[arg(long)]
    take_over: bool,
}

impl Restore {
    pub fn run(self, stdout: &mut Stdout) -> Result<(), Failure> {
        let (mode, relation) = match self.take_over {
            true => (RestoreMode::TakeOver, "The archive is now this log's, and holds its history."),
            false => (RestoreMode::Copy, "The log has no archive. The one that it came from is unchanged."),
        };
        let report = hublog::restore(&self.archive, &self.dir, mode, Progress::new("Restoring").into_callback())?;
        let (records, size) = (format_count(report.records, "record"), format_size(report.bytes));
        stdout.line(&format!("Restored {records} ({size}) to {}.", self.dir.display()))?;
        stdout.line(relation)?;
        Ok(stdout.line(&format!("It goes up to {}, and ends at cursor {}", format_time(report.time), report.cursor))?)
    }
}
