//! `hublog compact`

use super::LogDir;
use crate::failure::Failure;
use crate::output::{Stdout, describe_archive, describe_packing};

/// Compress all history now, and free the space of dropped records
///
/// It seals the newest segment first. Others can go on reading and appending meanwhile. On a replica, it packs that
/// node's files only. With `hublog config --compress-after none`, it frees space and compresses nothing.
///
/// With an archive, a standalone log or a leader then uploads it all, so that a restore reaches to here.
#[derive(clap::Args)]
pub struct Compact {
    #[command(flatten)]
    dir: LogDir,
}

impl Compact {
    pub fn run(self, stdout: &mut Stdout) -> Result<(), Failure> {
        let log = self.dir.open_to_change()?;
        let (report, archive) = (log.compact()?, log.archive()?);
        log.close()?;
        stdout.line(&describe_packing(&report))?;
        Ok(archive.iter().try_for_each(|archive| stdout.line(&describe_archive(archive)))?)
    }
}
