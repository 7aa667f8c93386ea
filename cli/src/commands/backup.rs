//! `hublog backup`

use std::path::PathBuf;

use super::LogDir;
use crate::failure::Failure;
use crate::output::{Progress, Stdout};
use crate::values::{format_count, format_size};

/// Copy a log, even while it is in use
///
/// The copy is verified and synced, and has every record that was acknowledged when the command began. It is a log
/// itself, in which the original's cursors work up to the copy's end. Archived history is downloaded into it.
#[derive(clap::Args)]
pub struct Backup {
    #[command(flatten)]
    dir: LogDir,
    /// A new or empty directory for the copy
    dest: PathBuf,
}

impl Backup {
    pub fn run(self, stdout: &mut Stdout) -> Result<(), Failure> {
        let log = self.dir.open_to_read()?;
        let report = log.backup(&self.dest, Progress::new("Copying").into_callback())?;
        let (records, size) = (format_count(report.records, "record"), format_size(report.bytes));
        stdout.line(&format!("Copied {records} ({size}) to {}.", self.dest.display()))?;
        if log.archive()?.is_some() {
            stdout.line("The copy has the archived history in its own files, and no archive.")?;
        }
        Ok(stdout.line(&format!("The copy ends at cursor {}", report.cursor))?)
    }
}
