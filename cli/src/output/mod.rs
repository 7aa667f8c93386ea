//! Everything that the command writes.

mod escape;
mod group;
mod item;
mod loss;
mod packing;
mod progress;
mod record;
mod rule;
mod scheduled;
mod settings;
mod stdout;
mod tally;

use std::io::{self, Write};

pub use escape::{Escaped, write_json_line};
#[cfg(feature = "server")]
pub use group::GroupJson;
pub use group::write_groups;
pub use item::{Item, ItemFormat, write_columns};
pub use loss::{base_warning, is_in_base};
pub use packing::{describe_archive, describe_packing};
pub use progress::Progress;
pub use record::RecordFormat;
pub use rule::{RuleJson, write_rule};
pub use settings::{ConfigJson, SettingsJson, settings_rows};
pub use stdout::Stdout;
pub use tally::Tally;

/// Writes a line to standard error. Unlike `eprintln!`, it does not panic when that is closed.
pub fn print_note(line: &str) {
    let _ = io::stderr().write_all(format!("{}\n", Escaped(line.as_bytes())).as_bytes());
}

/// Writes a line with the time to standard error, for a command that runs as a service.
#[cfg(any(feature = "cluster", feature = "kafka"))]
pub fn announce(event: &str) {
    print_note(&format!("{} {event}", crate::values::format_time(std::time::SystemTime::now())));
}
