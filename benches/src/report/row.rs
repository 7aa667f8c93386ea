//! One row of the table. As JSON, it is also what another language's script prints.

use anyhow::{Context, Result, ensure};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::rounds::median;

/// Whose figure a measurement is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Entrant {
    Hublog,
    Peer(&'static str),
    Limit(&'static str),
}

impl Entrant {
    pub fn name(self) -> &'static str {
        match self {
            Self::Hublog => "hublog",
            Self::Peer(name) | Self::Limit(name) => name,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    PerSecond,
    BytesPerSecond,
    Seconds,
    Bytes,
    /// A part of a whole, from 0 to 1.
    Share,
    /// Of things that cost something, such as threads.
    Count,
}

impl Unit {
    pub fn times_as_good(self, one: f64, other: f64) -> f64 {
        if matches!(self, Self::PerSecond | Self::BytesPerSecond | Self::Share) { one / other } else { other / one }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
pub enum Target {
    /// hublog is at least `ratio` times as good as this peer or limit.
    Ratio {
        peer: String,
        ratio: f64,
    },
    AtMost {
        at_most: f64,
    },
    AtLeast {
        at_least: f64,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Row {
    pub name: String,
    pub work: String,
    pub unit: Unit,
    pub hublog: f64,
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub peers: IndexMap<String, f64>,
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub limits: IndexMap<String, f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub target: Option<Target>,
    /// On a curve, the size of the log.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub records: Option<u64>,
    /// The trials behind each median.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub samples: IndexMap<String, Vec<f64>>,
}

impl Row {
    /// A row of each entrant's median.
    pub fn new(name: &str, work: &str, unit: Unit, results: impl IntoIterator<Item = (Entrant, Vec<f64>)>) -> Self {
        let mut row = Self {
            name: name.into(),
            work: work.into(),
            unit,
            hublog: f64::NAN,
            peers: IndexMap::new(),
            limits: IndexMap::new(),
            target: None,
            records: None,
            samples: IndexMap::new(),
        };
        for (entrant, samples) in results {
            match entrant {
                Entrant::Hublog => row.hublog = median(&samples),
                Entrant::Peer(name) => row.peers.extend([(name.into(), median(&samples))]),
                Entrant::Limit(name) => row.limits.extend([(name.into(), median(&samples))]),
            }
            row.samples.insert(entrant.name().into(), samples);
        }
        row
    }

    pub fn aiming_at(self, ratio: f64, peer: Entrant) -> Self {
        Self { target: Some(Target::Ratio { peer: peer.name().into(), ratio }), ..self }
    }

    pub fn at_most(self, at_most: f64) -> Self {
        Self { target: Some(Target::AtMost { at_most }), ..self }
    }

    pub fn at_least(self, at_least: f64) -> Self {
        Self { target: Some(Target::AtLeast { at_least }), ..self }
    }

    pub fn parse(line: &str) -> Result<Self> {
        let row: Self = serde_json::from_str(line)?;
        row.validate()?;
        Ok(row)
    }

    /// Refuses a row that could show a target as met with nothing measured.
    pub fn validate(&self) -> Result<()> {
        let is_measured = |figure: &f64| figure.is_finite() && *figure > 0.0;
        ensure!(
            self.peers.values().chain(self.limits.values()).chain([&self.hublog]).all(is_measured),
            "every figure of {:?} must be above zero",
            self.name
        );
        if let Some(Target::Ratio { peer, ratio }) = &self.target {
            self.ratio_to(peer).with_context(|| format!("{:?} has no figure for {peer:?}", self.name))?;
            ensure!(is_measured(ratio), "the target ratio of {:?} must be above zero", self.name);
        }
        Ok(())
    }

    /// How many times as good as `peer` hublog is.
    pub fn ratio_to(&self, peer: &str) -> Option<f64> {
        let theirs = self.peers.get(peer).or_else(|| self.limits.get(peer))?;
        Some(self.unit.times_as_good(self.hublog, *theirs))
    }

    /// The peer with the best figure, and how many times as good as it hublog is.
    pub fn best_peer(&self) -> Option<(&str, f64)> {
        let ratios = self.peers.keys().filter_map(|peer| Some((peer.as_str(), self.ratio_to(peer)?)));
        ratios.min_by(|a, b| a.1.total_cmp(&b.1))
    }

    pub fn meets_target(&self) -> Option<bool> {
        Some(match self.target.as_ref()? {
            Target::Ratio { peer, ratio } => self.ratio_to(peer).is_some_and(|reached| reached >= *ratio),
            Target::AtMost { at_most } => self.hublog <= *at_most,
            Target::AtLeast { at_least } => self.hublog >= *at_least,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(unit: &str, hublog: f64, target: &str) -> Result<Row> {
        Row::parse(&format!(
            r#"{{"name":"n","work":"w","unit":"{unit}","hublog":{hublog},"peers":{{"p":10}},"target":{target}}}"#
        ))
    }

    #[test]
    fn rates_must_be_higher_and_times_lower() {
        let twice = r#"{"peer":"p","ratio":2}"#;
        assert_eq!(row("per_second", 20.0, twice).unwrap().meets_target(), Some(true));
        assert_eq!(row("per_second", 19.0, twice).unwrap().meets_target(), Some(false));
        assert_eq!(row("seconds", 5.0, twice).unwrap().meets_target(), Some(true));
        assert_eq!(row("seconds", 20.0, twice).unwrap().meets_target(), Some(false));
        assert_eq!(row("bytes", 9.0, r#"{"at_most":8}"#).unwrap().meets_target(), Some(false));
        assert_eq!(row("share", 0.2, r#"{"at_least":0.3}"#).unwrap().meets_target(), Some(false));
    }

    #[test]
    fn rows_that_cannot_be_judged_are_refused() {
        assert!(row("seconds", 0.0, "null").is_err());
        assert!(row("seconds", 1.0, r#"{"peer":"absent","ratio":2}"#).is_err());
        assert!(row("hours", 1.0, "null").is_err());
    }

    #[test]
    fn the_documented_examples_parse() {
        let examples = include_str!("../../README.md").lines().filter(|line| line.starts_with('{'));
        assert_eq!(examples.map(Row::parse).collect::<Result<Vec<_>>>().unwrap().len(), 2);
    }
}
