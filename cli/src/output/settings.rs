//! A log's stored settings, under the names of the options that change them.

use hublog::{ArchiveInfo, Settings};
use serde::{Deserialize, Serialize};

use crate::values::{Seconds, format_duration, format_limit, format_size};

pub fn settings_rows(settings: &Settings, archive: Option<&ArchiveInfo>) -> [(&'static str, String); 9] {
    [
        ("durability", settings.durability.to_string()),
        ("sync-interval", format_duration(settings.sync_interval)),
        ("segment-bytes", format_size(settings.segment_bytes)),
        ("max-age", format_limit(settings.max_age.map(format_duration))),
        ("max-bytes", format_limit(settings.max_bytes.map(format_size))),
        ("max-records", format_limit(settings.max_records.map(|count| count.to_string()))),
        ("compress-after", format_limit(settings.compress_after.map(format_duration))),
        ("archive", format_limit(archive.map(|archive| archive.url.clone()))),
        ("local-bytes", format_limit(settings.local_bytes.map(format_size))),
    ]
}

#[derive(Serialize)]
pub struct ConfigJson {
    #[serde(flatten)]
    portable: SettingsJson,
    archive: Option<String>,
    local_bytes: Option<u64>,
}

impl ConfigJson {
    pub fn new(settings: &Settings, archive: Option<&ArchiveInfo>) -> Self {
        let archive = archive.map(|archive| archive.url.clone());
        Self { portable: settings.into(), archive, local_bytes: settings.local_bytes }
    }
}

/// Those that an export has. An archive belongs to one log.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SettingsJson {
    durability: String,
    sync_interval: Seconds,
    segment_bytes: u64,
    max_age: Option<Seconds>,
    max_bytes: Option<u64>,
    max_records: Option<u64>,
    /// An export of version 1 lacks it.
    #[serde(default = "default_compress_after")]
    compress_after: Option<Seconds>,
}

fn default_compress_after() -> Option<Seconds> {
    Settings::default().compress_after.map(Seconds)
}

impl From<&Settings> for SettingsJson {
    fn from(settings: &Settings) -> Self {
        Self {
            durability: settings.durability.to_string(),
            sync_interval: Seconds(settings.sync_interval),
            segment_bytes: settings.segment_bytes,
            max_age: settings.max_age.map(Seconds),
            max_bytes: settings.max_bytes,
            max_records: settings.max_records,
            compress_after: settings.compress_after.map(Seconds),
        }
    }
}

impl TryFrom<&SettingsJson> for Settings {
    type Error = String;

    fn try_from(json: &SettingsJson) -> Result<Self, String> {
        let mut settings = Self::default();
        settings.durability = json.durability.parse().map_err(|error: hublog::Error| error.to_string())?;
        (settings.sync_interval, settings.max_age) = (json.sync_interval.0, json.max_age.map(|age| age.0));
        (settings.segment_bytes, settings.max_bytes) = (json.segment_bytes, json.max_bytes);
        (settings.max_records, settings.compress_after) = (json.max_records, json.compress_after.map(|age| age.0));
        Ok(settings)
    }
}
