//! `hublog config`

use std::time::Duration;

use hublog::{ArchiveInfo, Durability, Log, Options, Settings};

use super::LogDir;
use crate::failure::Failure;
use crate::output::{ConfigJson, Stdout, settings_rows, write_json_line};
use crate::values::{Limit, parse_count, parse_duration, parse_size};

const AFTER_HELP: &str = "\
Examples:
  hublog config events
  hublog config events --max-age 7d --max-bytes 10GiB --durability buffered
  hublog config events --archive s3://bucket/events --local-bytes 20GiB
  hublog config events --max-age none";

/// Show or change a log's settings
///
/// Settings are stored with the log and reach every process that has it open. One that is left out keeps its value.
/// Records beyond a new limit are dropped at once. Giving a setting creates the log if it is missing.
#[derive(clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Config {
    #[command(flatten)]
    dir: LogDir,
    /// Print the settings as JSON, with sizes in bytes and durations in seconds
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    changes: Option<Changes>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Settings")]
struct Changes {
    /// `sync`: an append returns once it is on disk; `buffered`: once it is in the page cache
    #[arg(long, value_name = "MODE")]
    durability: Option<Durability>,
    /// How long a buffered append may wait for its sync (200ms, 1s)
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    sync_interval: Option<Duration>,
    /// The size at which a new segment file begins (64MiB)
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    segment_bytes: Option<u64>,
    /// Drop records older than this (30m, 12h, 7d), or `none`
    #[arg(long, value_name = "DURATION", value_parser = Limit::parser(parse_duration))]
    max_age: Option<Limit<Duration>>,
    /// Drop the oldest records while the log is larger than this (500MB, 10GiB), or `none`
    #[arg(long, value_name = "SIZE", value_parser = Limit::parser(parse_size))]
    max_bytes: Option<Limit<u64>>,
    /// Drop the oldest records while there are more than this, or `none`
    #[arg(long, value_name = "N", value_parser = Limit::parser(parse_count))]
    max_records: Option<Limit<u64>>,
    /// Compress sealed segments once they are this old (0s, 1h), or `none` for never
    #[arg(long, value_name = "DURATION", value_parser = Limit::parser(parse_duration))]
    compress_after: Option<Limit<Duration>>,
    /// Copy packed segments to object storage (s3://BUCKET/PREFIX), or `none` to bring them back
    #[arg(long, value_name = "URL")]
    archive: Option<String>,
    /// With an archive, keep about this much on this disk (20GiB), or `none` for all
    #[arg(long, value_name = "SIZE", value_parser = Limit::parser(parse_size))]
    local_bytes: Option<Limit<u64>>,
}

impl Config {
    pub fn run(self, stdout: &mut Stdout) -> Result<(), Failure> {
        let (settings, archive) = match &self.changes {
            Some(changes) => self.apply(changes)?,
            None => stored(&self.dir.open_to_read()?)?,
        };
        if self.json {
            return Ok(write_json_line(stdout, &ConfigJson::new(&settings, archive.as_ref()))?);
        }
        Ok(stdout.table(&settings_rows(&settings, archive.as_ref()))?)
    }

    fn apply(&self, changes: &Changes) -> Result<Stored, Failure> {
        let log = self.dir.open_or_create(changes.options())?;
        log.apply_retention()?;
        let settings = stored(&log)?;
        log.close()?;
        Ok(settings)
    }
}

type Stored = (Settings, Option<ArchiveInfo>);

fn stored(log: &Log) -> hublog::Result<Stored> {
    Ok((log.settings()?, log.archive()?))
}

impl Changes {
    fn options(&self) -> Options {
        let mut options = Options::new();
        if let Some(durability) = self.durability {
            options = options.durability(durability);
        }
        if let Some(interval) = self.sync_interval {
            options = options.sync_interval(interval);
        }
        if let Some(size_bytes) = self.segment_bytes {
            options = options.segment_bytes(size_bytes);
        }
        if let Some(Limit(age)) = self.max_age {
            options = options.max_age(age);
        }
        if let Some(Limit(size_bytes)) = self.max_bytes {
            options = options.max_bytes(size_bytes);
        }
        if let Some(Limit(count)) = self.max_records {
            options = options.max_records(count);
        }
        if let Some(Limit(age)) = self.compress_after {
            options = options.compress_after(age);
        }
        if let Some(url) = self.archive.as_deref() {
            options = options.archive(Some(url).filter(|url| !url.eq_ignore_ascii_case("none")));
        }
        if let Some(Limit(size_bytes)) = self.local_bytes {
            options = options.local_bytes(size_bytes);
        }
        options
    }
}
