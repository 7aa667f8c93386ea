//! `hublog cluster detach`

use std::path::PathBuf;

use crate::commands::open_to_read;
use crate::failure::{Failure, Status};
use crate::output::Stdout;

const CONSEQUENCES: [&str; 5] = [
    "Detaching makes it a standalone log, and cannot be undone:",
    "- Records that were acknowledged, but had not reached this replica, are lost.",
    "- Records that reached it, but were never acknowledged, become visible.",
    "- Cursors beyond its end fail with `diverged`.",
    "- It never rejoins its cluster. If that still has a majority, there will be two different logs.",
];

/// Make a stopped replica a standalone log
///
/// This is the way back when a majority of the voters is lost for good. Choose the replica with the highest next
/// offset in `hublog info`. Without --yes, nothing is changed.
#[derive(clap::Args)]
pub struct Detach {
    /// The replica's directory
    dir: PathBuf,
    /// Detach it, and give up whatever only other nodes have
    #[arg(long)]
    yes: bool,
}

impl Detach {
    pub fn run(self, stdout: &mut Stdout) -> Result<(), Failure> {
        let dir = self.dir.display();
        if self.yes {
            let offset = hublog::cluster::detach(&self.dir)?;
            stdout.line(&format!("{dir} is a standalone log now. Cursors up to offset {offset} still work."))?;
            let owner = self.dir.join("archive.owner");
            if owner.exists() {
                stdout.line(&format!(
                    "If the cluster is gone for good, remove {} to take over its archive.",
                    owner.display()
                ))?;
            }
            return Ok(stdout.line("To replicate it again, make it the first node of a new `hublog cluster init`.")?);
        }
        let info = open_to_read(&self.dir)?.info()?;
        let node = info.node.ok_or_else(|| Failure::new(Status::Usage, format!("{dir} is standalone already")))?;
        stdout.line(&format!("{dir} is the replica of the node {node}, with next offset {}.", info.next_offset))?;
        CONSEQUENCES.iter().try_for_each(|line| stdout.line(line))?;
        Err(Failure::new(Status::Usage, "nothing was changed; to detach it, stop its node and add --yes"))
    }
}
