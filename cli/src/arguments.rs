//! The top of the command line. Each command declares its own options.

use std::ffi::OsString;

use clap::Parser;
use clap::error::ErrorKind;

use crate::commands::Command;
use crate::failure::{Failure, Status};
use crate::output::{Escaped, print_note};

const AFTER_HELP: &str = "\
Examples:
  hublog append events events.jsonl --topic-field topic --id-field id
  hublog read events --prefix orders/ --last 10 --follow
  hublog config events --max-age 7d --max-bytes 10GiB

Exit status:
  0  done, or the output pipe was closed
  1  failed, for the reason given
  2  bad option, value or directory
  3  the log is damaged
  4  the start of a read or a watch is unknown, expired or from another log
  5  bad input line; the lines before it are stored. Or Kafka refuses a record
  6  there is no such key, group, topic, rule, scheduled message or snapshot
  7  the key is not as --expect says, --unique found an id under other topics, or a topic has a writer
  8  a write to a cluster may or may not be stored
  9  `cluster status` found no leader
 10  `cluster status --strict` found a voter missing
 11  the topic has ended, and takes no more records";

/// Append to, read and look after a hublog event log.
///
/// A log is a directory. Except for `repair`, every command can run while other programs use the log.
#[derive(Parser)]
#[command(name = "hublog", bin_name = "hublog", version, max_term_width = 100, after_help = AFTER_HELP)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

/// The command to run. If there is none, help or a complaint has been printed.
pub fn parse(args: impl IntoIterator<Item = OsString>) -> Result<Command, Failure> {
    let args: Vec<OsString> = args.into_iter().collect();
    let error = match Arguments::try_parse_from(&args) {
        Ok(arguments) => return Ok(arguments.command),
        Err(error) => error,
    };
    if matches!(error.kind(), ErrorKind::DisplayHelp | ErrorKind::DisplayVersion) {
        error.print()?;
        return Err(Failure::quiet(Status::Done));
    }
    // The complaint quotes an argument, so it is made again from harmless copies.
    let harmless = args.iter().map(|argument| Escaped(argument.as_encoded_bytes()).to_string());
    let error = Arguments::try_parse_from(harmless).err().unwrap_or(error);
    error.to_string().lines().for_each(print_note);
    Err(Failure::quiet(Status::Usage))
}
