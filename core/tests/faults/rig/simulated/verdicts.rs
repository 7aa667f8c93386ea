//! Goes on past a failed case, since the others say whether it stands alone.

use std::collections::BTreeMap;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};

const MAX_FAILURES: usize = 20;

#[derive(Default)]
pub struct Verdicts {
    counts: BTreeMap<String, usize>,
    failures: Vec<String>,
}

impl Verdicts {
    pub fn count(&mut self, what: impl Into<String>) {
        *self.counts.entry(what.into()).or_default() += 1;
    }

    /// `None` if the work panics.
    pub fn attempt<T>(&mut self, case: &str, work: impl FnOnce() -> T) -> Option<T> {
        let outcome = catch_unwind(AssertUnwindSafe(work)).map_err(|panic| {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            let message = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic with no message");
            let failure = format!("{case}: {}", &message[..message.floor_char_boundary(400)]);
            // At once and past the harness, in case that this run never comes to its end.
            let _ = writeln!(std::io::stderr(), "FAILED {failure}");
            self.failures.push(failure);
        });
        assert!(self.failures.len() < MAX_FAILURES, "\n{}", self.failures.join("\n"));
        outcome.ok()
    }

    /// Checks one image.
    pub fn judge(&mut self, case: String, check: impl FnOnce()) {
        self.count("images");
        self.attempt(&case, check);
    }

    pub fn absorb(&mut self, other: Self) {
        other.counts.into_iter().for_each(|(what, count)| *self.counts.entry(what).or_default() += count);
        self.failures.extend(other.failures);
    }

    pub fn conclude(self, name: &str) {
        assert!(self.failures.is_empty(), "\n{}", self.failures.join("\n"));
        assert!(self.counts.contains_key("images"));
        let counts = self.counts.iter().map(|(what, count)| format!("{count} {what}"));
        println!("{name}: {}", counts.collect::<Vec<_>>().join(", "));
    }
}
