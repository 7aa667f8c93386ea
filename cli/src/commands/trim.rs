//! `hublog trim`

use super::LogDir;
use crate::failure::{Failure, Status};

/// Drop every record before an offset, for good
///
/// It frees the segments that this empties. Keys, snapshots and scheduled messages stay. Groups and pinned snapshots
/// do not hold it back.
#[derive(clap::Args)]
pub struct Trim {
    #[command(flatten)]
    dir: LogDir,
    /// The offset of the first record to keep
    #[arg(long, value_name = "OFFSET")]
    before: u64,
    /// Do it; otherwise nothing is dropped
    #[arg(long)]
    yes: bool,
}

impl Trim {
    pub fn run(self) -> Result<(), Failure> {
        if !self.yes {
            let cause = format!("this would drop every record before offset {}, for good; add --yes", self.before);
            return Err(Failure::new(Status::Usage, cause));
        }
        let log = self.dir.open_to_change()?;
        log.trim(self.before)?;
        Ok(log.close()?)
    }
}
