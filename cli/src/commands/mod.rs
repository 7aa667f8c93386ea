//! One module for each command, and one for following.

mod append;
mod backup;
mod bridge;
mod clock;
mod compact;
mod config;
mod erase;
mod export;
mod follow;
mod groups;
mod import;
mod info;
mod log_dir;
mod read;
mod repair;
mod restore;
mod retention;
mod schedule;
mod snapshots;
mod start;
mod state;
#[cfg(feature = "server")]
mod token;
mod topics;
mod trim;
mod verify;

use crate::failure::Failure;
use crate::output::Stdout;
use follow::follow_watch;
#[cfg(feature = "server")]
pub use info::Summary;
use log_dir::LogDir;

#[derive(clap::Subcommand)]
pub enum Command {
    Append(append::Append),
    Read(read::Read),
    State(state::State),
    Topics(topics::Topics),
    Groups(groups::Groups),
    Schedule(schedule::Schedule),
    Snapshots(snapshots::Snapshots),
    Info(info::Info),
    Config(config::Config),
    Retention(retention::Retention),
    Trim(trim::Trim),
    Compact(compact::Compact),
    Erase(erase::Erase),
    Verify(verify::Verify),
    Repair(repair::Repair),
    Backup(backup::Backup),
    Restore(restore::Restore),
    Export(export::Export),
    Import(import::Import),
    Bridge(Box<bridge::Bridge>),
    Clock(clock::Clock),
    #[cfg(feature = "cluster")]
    Serve(crate::serve::Serve),
    #[cfg(feature = "server")]
    Token(token::Token),
    #[cfg(feature = "cluster")]
    Cluster(crate::cluster::Cluster),
}

impl Command {
    pub fn run(self, stdout: &mut Stdout) -> Result<(), Failure> {
        match self {
            Self::Append(command) => command.run(stdout),
            Self::Read(command) => command.run(stdout),
            Self::State(command) => command.run(stdout),
            Self::Topics(command) => command.run(stdout),
            Self::Groups(command) => command.run(stdout),
            Self::Schedule(command) => command.run(stdout),
            Self::Snapshots(command) => command.run(stdout),
            Self::Info(command) => command.run(stdout),
            Self::Config(command) => command.run(stdout),
            Self::Retention(command) => command.run(stdout),
            Self::Trim(command) => command.run(),
            Self::Compact(command) => command.run(stdout),
            Self::Erase(command) => command.run(stdout),
            Self::Verify(command) => command.run(stdout),
            Self::Repair(command) => command.run(stdout),
            Self::Backup(command) => command.run(stdout),
            Self::Restore(command) => command.run(stdout),
            Self::Export(command) => command.run(stdout),
            Self::Import(command) => command.run(stdout),
            Self::Bridge(command) => command.run(),
            Self::Clock(command) => command.run(stdout),
            #[cfg(feature = "cluster")]
            Self::Serve(command) => command.run(),
            #[cfg(feature = "server")]
            Self::Token(command) => command.run(stdout),
            #[cfg(feature = "cluster")]
            Self::Cluster(command) => command.run(stdout),
        }
    }
}

/// Opens a log that exists, so that a mistyped path is an error and never a new log.
#[cfg(feature = "cluster")]
pub fn open_to_read(dir: &std::path::Path) -> hublog::Result<hublog::Log> {
    hublog::Options::new().read_only(true).create(false).open(dir)
}
