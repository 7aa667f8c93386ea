//! `hublog info`

use std::borrow::Cow;

use hublog::internal::without_archive;
use hublog::{ErrorKind, Log, Query};
use serde::Serialize;

use super::LogDir;
use crate::failure::Failure;
use crate::output::{ConfigJson, Stdout, settings_rows, write_json_line};
use crate::values::{format_size, format_time};

/// Show a log's extent, size and settings, and a replica's node and role
#[derive(clap::Args)]
pub struct Info {
    #[command(flatten)]
    dir: LogDir,
    /// Print one JSON object, with sizes in bytes and durations in seconds
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
pub struct Summary<'a> {
    path: Cow<'a, str>,
    id: &'a str,
    format: u16,
    records: u64,
    first_offset: u64,
    next_offset: u64,
    synced_offset: u64,
    first_timestamp: Option<String>,
    last_timestamp: Option<String>,
    cursor: String,
    segments: u64,
    disk_bytes: u64,
    archived_offset: Option<u64>,
    archive_bytes: Option<u64>,
    archive_failing: bool,
    node: Option<&'a str>,
    #[serde(flatten)]
    node_summary: NodeSummary,
    #[serde(flatten)]
    settings: ConfigJson,
}

/// What a replica's node is doing. A standalone log has none of it.
#[derive(Default, Serialize)]
struct NodeSummary {
    role: Option<&'static str>,
    leader: Option<String>,
}

impl NodeSummary {
    #[cfg(feature = "cluster")]
    fn of(log: &Log) -> Self {
        match hublog::cluster::status(&log.with_timeout(std::time::Duration::from_secs(2))) {
            Ok(Some(status)) => Self { role: Some(status.role.name()), leader: status.leader },
            _ => Self::default(),
        }
    }

    #[cfg(not(feature = "cluster"))]
    fn of(_: &Log) -> Self {
        Self::default()
    }
}

impl Info {
    pub fn run(self, stdout: &mut Stdout) -> Result<(), Failure> {
        let log = self.dir.open_to_read()?;
        let info = log.info()?;
        let summary = Summary::of(&log, &info)?;
        if self.json {
            return Ok(write_json_line(stdout, &summary)?);
        }
        let mut rows = summary.into_rows();
        rows.extend(settings_rows(&info.settings, info.archive.as_ref()));
        Ok(stdout.table(&rows)?)
    }
}

impl<'a> Summary<'a> {
    pub fn of(log: &Log, info: &'a hublog::Info) -> hublog::Result<Self> {
        let archive = info.archive.as_ref();
        let archive_failing = archive.is_some_and(|archive| archive.is_failing);
        // It may take long to fail again.
        let timestamp = |query| match archive_failing {
            true => without_archive(|| first_timestamp(log, query)).0,
            false => first_timestamp(log, query),
        };
        Ok(Self {
            path: info.path.to_string_lossy(),
            id: &info.id,
            format: info.format,
            records: info.records,
            first_offset: info.first_offset,
            next_offset: info.next_offset,
            synced_offset: info.synced_offset,
            first_timestamp: timestamp(Query::new())?,
            last_timestamp: timestamp(Query::new().reverse(true))?,
            cursor: info.cursor.to_string(),
            segments: info.segments,
            disk_bytes: info.disk_bytes,
            archived_offset: archive.map(|archive| archive.next_offset),
            archive_bytes: archive.map(|archive| archive.size_bytes),
            archive_failing,
            node: info.node.as_deref(),
            node_summary: NodeSummary::of(log),
            settings: ConfigJson::new(&info.settings, archive),
        })
    }

    fn into_rows(self) -> Vec<(&'static str, String)> {
        let time = |timestamp: Option<String>| timestamp.unwrap_or_else(|| "-".to_owned());
        let mut rows = vec![
            ("path", self.path.into_owned()),
            ("id", self.id.to_owned()),
            ("format", self.format.to_string()),
            ("records", self.records.to_string()),
            ("first offset", self.first_offset.to_string()),
            ("next offset", self.next_offset.to_string()),
            ("synced offset", self.synced_offset.to_string()),
            ("oldest", time(self.first_timestamp)),
            ("newest", time(self.last_timestamp)),
            ("cursor", self.cursor),
            ("segments", self.segments.to_string()),
            ("size on disk", format_size(self.disk_bytes)),
        ];
        if let Some((offset, size_bytes)) = self.archived_offset.zip(self.archive_bytes) {
            let state = if self.archive_failing { "failing" } else { "ok" };
            rows.extend([
                ("archived offset", offset.to_string()),
                ("size in archive", format_size(size_bytes)),
                ("archive state", state.to_owned()),
            ]);
        }
        if let Some(node) = self.node {
            let role = self.node_summary.role.unwrap_or("unknown: no running node answered");
            rows.extend([("node", node.to_owned()), ("role", role.to_owned())]);
            rows.extend(self.node_summary.leader.map(|leader| ("leader", leader)));
        }
        rows
    }
}

/// A record that is damaged, has just expired or is in an archive out of reach does not keep the rest from being shown.
fn first_timestamp(log: &Log, query: Query) -> hublog::Result<Option<String>> {
    use ErrorKind::{Corrupt, Incompatible, InvalidArgument, Trimmed, Unavailable};
    match log.read(query.limit(1)).and_then(|mut reader| reader.try_next()) {
        Err(error) if matches!(error.kind(), Corrupt | Trimmed | Unavailable | Incompatible | InvalidArgument) => {
            Ok(None)
        }
        found => Ok(found?.map(|record| format_time(record.timestamp()))),
    }
}
