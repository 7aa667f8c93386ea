//! `hublog erase`

use hublog::{Erasure, ErrorKind};

use super::LogDir;
use crate::failure::{Failure, Status};
use crate::output::{Stdout, describe_packing};

const AFTER_HELP: &str = "\
Examples:
  hublog erase events --topic users/42 --yes
  hublog erase events --prefix users/42/ --key-prefix profiles/42/ --yes";

/// Remove topics and keys from the log's files for good
///
/// Every record with a matching topic goes whole, and every matching key with its history. It returns when the bytes
/// have left this directory and the archive. Other nodes follow by themselves. Earlier backups and exports keep their
/// copies, and so does a bucket that keeps versions.
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
#[command(group = clap::ArgGroup::new("erased").args(["topic", "prefix", "key_prefix"]).required(true).multiple(true))]
pub struct Erase {
    #[command(flatten)]
    dir: LogDir,
    /// This topic; repeat for several
    #[arg(long, short, value_name = "TOPIC")]
    topic: Vec<String>,
    /// Every topic that begins so; repeat for several
    #[arg(long, short, value_name = "PREFIX")]
    prefix: Vec<String>,
    /// Every key of the state that begins so; repeat for several
    #[arg(long, value_name = "PREFIX")]
    key_prefix: Vec<String>,
    /// Confirm it; nothing is erased without this
    #[arg(long)]
    yes: bool,
}

impl Erase {
    pub fn run(self, stdout: &mut Stdout) -> Result<(), Failure> {
        if !self.yes {
            return Err(Failure::new(Status::Usage, "erasing cannot be undone; add --yes to go ahead"));
        }
        let erasure = self.prefix.into_iter().fold(Erasure::new().topics(self.topic), Erasure::prefix);
        let erasure = self.key_prefix.into_iter().fold(erasure, Erasure::key_prefix);
        let log = self.dir.open_to_change()?;
        let report = log.erase(&erasure).map_err(|error| {
            let may_have_begun = !matches!(error.kind(), ErrorKind::InvalidArgument | ErrorKind::TooLarge);
            Failure::from(error).note_if_any(may_have_begun.then_some("Run the command again to finish the erasure."))
        })?;
        let archive = log.archive()?;
        log.close()?;
        stdout.line(&format!("Erased. {}", describe_packing(&report)))?;
        let note = |url| format!("It has left the archive {url} too, unless that keeps versions of deleted objects.");
        Ok(archive.into_iter().try_for_each(|archive| stdout.line(&note(archive.url)))?)
    }
}
