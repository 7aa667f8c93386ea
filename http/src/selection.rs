use std::time::Duration;

use hublog::{Query, Start};

use crate::Refusal;

/// What a request may see.
#[derive(Clone, Debug, Default)]
pub struct Grant {
    /// Topics and prefixes add up. With neither, nothing is allowed.
    pub topics: Vec<String>,
    /// The empty prefix allows everything.
    pub prefixes: Vec<String>,
    /// Anybody who asks for this URL may have the answer, so shared caches may store it.
    pub public: bool,
    /// A stream ends after this long, and so does a long-poll.
    pub lifetime: Option<Duration>,
}

impl Grant {
    pub(crate) fn selection(&self) -> Selection {
        Selection::new(self.topics.clone(), self.prefixes.clone())
    }

    /// What a request gets that names these topics and prefixes, or none.
    pub(crate) fn select(&self, wanted: Selection) -> Result<Selection, Refusal> {
        match self.selection() {
            granted if granted.is_empty() || !granted.covers(&wanted) => Err(Refusal::forbidden()),
            granted if wanted.is_empty() => Ok(granted),
            _ => Ok(wanted),
        }
    }
}

/// The topics and prefixes that a client gets. They are kept in order, so that equal selections share cached pages.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selection {
    pub(crate) topics: Vec<String>,
    pub(crate) prefixes: Vec<String>,
}

impl Selection {
    /// The empty prefix selects everything. Empty lists select nothing.
    pub fn new(mut topics: Vec<String>, mut prefixes: Vec<String>) -> Self {
        for names in [&mut topics, &mut prefixes] {
            names.sort_unstable();
            names.dedup();
            names.shrink_to_fit();
        }
        Self { topics, prefixes }
    }

    fn is_empty(&self) -> bool {
        self.topics.is_empty() && self.prefixes.is_empty()
    }

    pub(crate) fn has(&self, topic: &str) -> bool {
        self.topics.binary_search_by(|own| own.as_str().cmp(topic)).is_ok() || self.has_all_under(topic)
    }

    fn has_all_under(&self, name: &str) -> bool {
        self.prefixes.iter().any(|prefix| name.starts_with(prefix))
    }

    pub(crate) fn covers(&self, other: &Self) -> bool {
        other.topics.iter().all(|topic| self.has(topic)) && other.prefixes.iter().all(|name| self.has_all_under(name))
    }

    pub(crate) fn query(&self) -> Query {
        Query::new().topics(&self.topics).prefixes(&self.prefixes)
    }
}

/// Whether a start asks for what is retained, and so passes over the records that rules have dropped.
pub(crate) fn skips_dropped(start: &Start) -> bool {
    matches!(start, Start::Earliest | Start::Since(_) | Start::Last(_))
}

/// How often such a read begins again. Retention moves ten times a second, so it seldom overtakes one request twice.
pub(crate) const MAX_NEW_STARTS: u32 = 8;
