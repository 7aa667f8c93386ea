//! `hublog snapshots`

use serde_json::json;

use super::LogDir;
use crate::failure::{Failure, Status};
use crate::output::{Stdout, write_columns, write_json_line};

/// List the snapshots that programs have saved; delete one
///
/// Prints each snapshot's name, size in bytes and cursor, sorted by name. One that is pinned keeps the records after
/// its cursor from --max-age and --max-records.
#[derive(clap::Args)]
pub struct Snapshots {
    #[command(flatten)]
    dir: LogDir,
    /// Print JSON, one object on a line
    #[arg(long)]
    json: bool,
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Delete a snapshot, and its pin
    Delete {
        /// Its name
        #[arg(allow_negative_numbers = true)]
        name: String,
    },
}

impl Snapshots {
    pub fn run(self, stdout: &mut Stdout) -> Result<(), Failure> {
        if let Some(Action::Delete { name }) = &self.action {
            let log = self.dir.open_to_change()?;
            let existed = log.snapshots().delete(name)?;
            log.close()?;
            return existed
                .then_some(())
                .ok_or_else(|| Failure::new(Status::Missing, format!("there is no snapshot {name:?}")));
        }
        for snapshot in self.dir.open_to_read()?.snapshots().list()? {
            let (name, size_bytes, cursor) = (&snapshot.name, snapshot.size_bytes, snapshot.cursor.to_string());
            if self.json {
                let object =
                    json!({ "name": name, "size_bytes": size_bytes, "cursor": cursor, "pinned": snapshot.pinned });
                write_json_line(stdout, &object)?;
            } else {
                let pin = if snapshot.pinned { "pinned" } else { "-" };
                write_columns(stdout, [name, &size_bytes.to_string(), &cursor, pin].map(str::as_bytes))?;
            }
        }
        Ok(())
    }
}
