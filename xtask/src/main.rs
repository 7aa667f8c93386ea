//! Development tasks, run as `cargo xtask TASK`.

mod campaign;
mod campaigns;
mod layers;

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::process::{ExitCode, ExitStatus};

use campaigns::CAMPAIGNS;

const USAGE: &str = "\
Usage: cargo xtask TASK [OPTIONS]

Tasks, with their defaults:
  bench [--help]
      Measure hublog beside its peers, and print one table.
  layers
      Check that no import of the engine runs upward.";

fn main() -> ExitCode {
    let mut arguments = std::env::args_os().skip(1);
    let task = arguments.next().unwrap_or_default();
    let outcome = match CAMPAIGNS.iter().find(|campaign| task == campaign.name) {
        Some(campaign) => campaign.run(arguments),
        None if task == "bench" => bench(arguments),
        None if task == "layers" => return check_layers(),
        None if ["help", "--help", "-h"].iter().any(|help| task == *help) => {
            println!("{}", usage());
            return ExitCode::SUCCESS;
        }
        None => {
            eprintln!("{}", usage());
            return ExitCode::from(2);
        }
    };
    match outcome {
        Ok(status) => status.code().map_or(ExitCode::FAILURE, |code| ExitCode::from(code as u8)),
        Err(error) => {
            eprintln!("error: cannot run {task:?}: {error}");
            ExitCode::FAILURE
        }
    }
}

fn check_layers() -> ExitCode {
    let faults = layers::check(&repository().join("core/src")).unwrap_or_else(|error| vec![error.to_string()]);
    faults.iter().for_each(|fault| eprintln!("error: {fault}"));
    if faults.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn usage() -> String {
    CAMPAIGNS.iter().fold(USAGE.into(), |usage, campaign| format!("{usage}\n{}", campaign.usage()))
}

fn repository() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).with_file_name("")
}

/// Builds the harness in its own workspace, then runs it where the user stands, so that relative paths hold.
fn bench(arguments: impl Iterator<Item = OsString>) -> io::Result<ExitStatus> {
    let workspace = repository().join("benches");
    let built = campaign::command(env!("CARGO"))
        .args(["build", "--release", "--bins", "--target-dir", "target"])
        .current_dir(&workspace)
        .status()?;
    if !built.success() {
        return Ok(built);
    }
    campaign::command(workspace.join("target/release/bench")).args(arguments).status()
}
