//! The value of `--partitions`.

use std::collections::BTreeSet;
use std::fmt;
use std::str::FromStr;

/// Far more than a topic of Kafka can have. It keeps a mistyped range from filling the memory.
const MAX_PARTITION: i32 = 1_000_000;

#[derive(Clone)]
pub struct Partitions(pub BTreeSet<i32>);

impl FromStr for Partitions {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let number = |text: &str| text.trim().parse().ok().filter(|number| (0..=MAX_PARTITION).contains(number));
        let mut partitions = BTreeSet::new();
        for part in text.split(',') {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            let range = number(first).zip(number(last)).filter(|(first, last)| first <= last);
            let (first, last) = range.ok_or("expected numbers and ranges, as in 0-3,8")?;
            partitions.extend(first..=last);
        }
        Ok(Self(partitions))
    }
}

/// One spelling for each set.
impl fmt::Display for Partitions {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let numbers = Vec::from_iter(self.0.iter().copied());
        let runs = numbers.chunk_by(|one, next| one + 1 == *next).map(|run| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        });
        formatter.write_str(&Vec::from_iter(runs).join(","))
    }
}
