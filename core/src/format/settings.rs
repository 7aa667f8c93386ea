use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use crate::error::{Error, quoted};

/// When an append returns and readers see it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Durability {
    /// Once it is on disk. It survives a power cut.
    #[default]
    Sync,
    /// Once it is in the page cache. It survives the death of any process, and is synced within the sync interval.
    Buffered,
}

impl Durability {
    #[inline(always)]
    pub(crate) fn from_word(word: u64) -> Self {
        if word & 1 == 1 { Self::Buffered } else { Self::Sync }
    }
}

impl fmt::Display for Durability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Sync => "sync",
            Self::Buffered => "buffered",
        })
    }
}

impl FromStr for Durability {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text {
            "sync" => Ok(Self::Sync),
            "buffered" => Ok(Self::Buffered),
            _ => Err(Error::invalid(format!("{} is not a durability; use \"sync\" or \"buffered\"", quoted(text)))),
        }
    }
}

/// The settings that are stored with a log and hold for every process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Settings {
    /// When an append returns.
    pub durability: Durability,
    /// How long a buffered append may wait for its sync to begin.
    pub sync_interval: Duration,
    /// The size at which a new segment file begins.
    pub segment_bytes: u64,
    /// Records older than this are dropped.
    pub max_age: Option<Duration>,
    /// The oldest records are dropped while the directory is larger than this.
    pub max_bytes: Option<u64>,
    /// The oldest records are dropped while there are more than this.
    pub max_records: Option<u64>,
    /// Sealed segments older than this are compressed. `None` never compresses.
    pub compress_after: Option<Duration>,
    /// With an archive, the oldest history leaves this disk while the directory is larger than this.
    pub local_bytes: Option<u64>,
    /// There has been an archive, so that a log without one looks for none.
    pub(crate) has_had_archive: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            durability: Durability::Sync,
            sync_interval: Duration::from_millis(200),
            segment_bytes: 64 << 20,
            max_age: None,
            max_bytes: None,
            max_records: None,
            compress_after: Some(Self::DEFAULT_COMPRESS_AFTER),
            local_bytes: None,
            has_had_archive: false,
        }
    }
}

impl Settings {
    pub(crate) const WORDS: usize = 6;
    pub(crate) const DEFAULT_COMPRESS_AFTER: Duration = Duration::from_secs(3600);
    pub(crate) const MIN_SEGMENT_BYTES: u64 = 4 << 10;
    pub(crate) const MAX_SEGMENT_BYTES: u64 = 1 << 30;

    /// The local limit shares a word with the segment size, in these units.
    const LOCAL_UNIT_BYTES: u64 = 4096;
    pub(crate) const LOCAL_BYTES: std::ops::Range<u64> = 64 << 10..Self::LOCAL_UNIT_BYTES << 32;

    pub(crate) fn has_limits(&self) -> bool {
        self.max_age.is_some() || self.max_bytes.is_some() || self.max_records.is_some()
    }

    /// The size at which segments roll. Retention and the archive free whole segments, so a byte limit needs small ones.
    #[inline]
    pub(crate) fn roll_bytes(&self) -> u64 {
        let share = self.max_bytes.unwrap_or(u64::MAX).min(self.local_bytes.unwrap_or(u64::MAX)) / 16 / 4096 * 4096;
        self.segment_bytes.min(share).clamp(Self::MIN_SEGMENT_BYTES, Self::MAX_SEGMENT_BYTES)
    }

    /// The number of index entries at which segments roll, which bounds the memory that indexing takes.
    #[inline]
    pub(crate) fn roll_keys(&self) -> u64 {
        (self.segment_bytes / 64).max(1 << 20)
    }

    #[inline]
    pub(crate) fn to_words(self) -> [u64; Self::WORDS] {
        // Zero is the default, which a log of format 1 thus has.
        let compress_after = match self.compress_after {
            Some(Self::DEFAULT_COMPRESS_AFTER) => 0,
            None => 1,
            Some(age) => 2 + micros(age).min(super::MAX_TOTAL),
        };
        [
            u64::from(self.durability == Durability::Buffered) | compress_after << 1,
            micros(self.sync_interval),
            self.segment_bytes
                | u64::from(self.has_had_archive) << 31
                | (self.local_bytes.unwrap_or(0) / Self::LOCAL_UNIT_BYTES) << 32,
            self.max_age.map_or(0, micros),
            self.max_bytes.unwrap_or(0),
            self.max_records.unwrap_or(0),
        ]
    }

    #[inline(always)]
    pub(crate) fn from_words([buffered, interval, sizes, age, bytes, records]: [u64; Self::WORDS]) -> Self {
        let limit = |word| (word != 0).then_some(word);
        Self {
            durability: Durability::from_word(buffered),
            sync_interval: Duration::from_micros(interval),
            segment_bytes: sizes % (1 << 31),
            has_had_archive: sizes & 1 << 31 != 0,
            local_bytes: limit((sizes >> 32) * Self::LOCAL_UNIT_BYTES),
            max_age: limit(age).map(Duration::from_micros),
            max_bytes: limit(bytes),
            max_records: limit(records),
            compress_after: match buffered >> 1 {
                0 => Some(Self::DEFAULT_COMPRESS_AFTER),
                age => age.checked_sub(2).map(Duration::from_micros),
            },
        }
    }
}

#[inline]
pub(crate) fn micros(duration: Duration) -> u64 {
    duration.as_secs().saturating_mul(1_000_000).saturating_add(duration.subsec_micros().into())
}

/// The stored settings that an opener names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Changes {
    pub durability: Option<Durability>,
    pub sync_interval: Option<Duration>,
    pub segment_bytes: Option<u64>,
    pub max_age: Option<Option<Duration>>,
    pub max_bytes: Option<Option<u64>>,
    pub max_records: Option<Option<u64>>,
    pub compress_after: Option<Option<Duration>>,
    pub local_bytes: Option<Option<u64>>,
    pub has_had_archive: bool,
}

impl Changes {
    /// Names all but those of the archive.
    pub fn to(settings: Settings) -> Self {
        Self {
            durability: Some(settings.durability),
            sync_interval: Some(settings.sync_interval),
            segment_bytes: Some(settings.segment_bytes),
            max_age: Some(settings.max_age),
            max_bytes: Some(settings.max_bytes),
            max_records: Some(settings.max_records),
            compress_after: Some(settings.compress_after),
            ..Self::default()
        }
    }

    pub fn applied_to(&self, stored: Settings) -> Settings {
        Settings {
            durability: self.durability.unwrap_or(stored.durability),
            sync_interval: self.sync_interval.unwrap_or(stored.sync_interval),
            segment_bytes: self.segment_bytes.unwrap_or(stored.segment_bytes),
            max_age: self.max_age.unwrap_or(stored.max_age),
            max_bytes: self.max_bytes.unwrap_or(stored.max_bytes),
            max_records: self.max_records.unwrap_or(stored.max_records),
            compress_after: self.compress_after.unwrap_or(stored.compress_after),
            local_bytes: self.local_bytes.unwrap_or(stored.local_bytes),
            has_had_archive: self.has_had_archive || stored.has_had_archive,
        }
    }
}
