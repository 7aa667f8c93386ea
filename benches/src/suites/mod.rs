//! The measurements, in the order in which they run.

mod archive;
pub(crate) mod budgets;
mod buffered;
mod calls;
mod cluster;
mod curve;
mod fanout;
mod filling;
mod heap;
pub mod languages;
mod latency;
pub mod life;
mod paths;
mod readers;
mod reads;
mod seeks;
mod segments;
mod state;
mod synced;
mod topics;
mod untouched;
pub(crate) mod wake;
pub mod work;
pub(crate) mod writers;

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::calls::logs::Original;
use crate::calls::{Interface, Session};
use crate::report::Row;
use crate::report::figures::count_label;
use crate::scratch::Scratch;
use crate::selection::Selection;

/// What all suites of a run share.
pub struct Run {
    pub quick: bool,
    pub selection: Selection,
    pub scratch: Scratch,
    /// A checkout whose packages are run as they are, instead of building this one's.
    pub built: Option<PathBuf>,
}

impl Run {
    fn checkout(&self) -> &Path {
        self.built.as_deref().unwrap_or(crate::repository())
    }

    fn build(&self, interfaces: impl IntoIterator<Item = Interface>) -> Result<()> {
        if self.built.is_some() { Ok(()) } else { Interface::build(interfaces, self.checkout()) }
    }

    fn session(&self, interface: Interface, original: &Original) -> Result<Session> {
        Session::start(interface, self.checkout(), original, &self.scratch)
    }

    fn size<T>(&self, full: T, quick: T) -> T {
        if self.quick { quick } else { full }
    }
}

/// Rows that share their setup.
pub struct Suite {
    pub name: &'static str,
    /// The names that `--only` can choose. Each may stand for a few closely related rows.
    pub rows: &'static [&'static str],
    pub measure: fn(&Run) -> Result<Vec<Row>>,
}

pub const SUITES: [Suite; 31] = [
    buffered::SUITE,
    untouched::SUITE,
    writers::SUITE,
    latency::SUITE,
    wake::SUITE,
    synced::SUITE,
    reads::SUITE,
    segments::SUITE,
    heap::SUITE,
    state::SUITE,
    topics::SUITE,
    life::packed::SUITE,
    life::packing::SUITE,
    life::rooms::SUITE,
    life::expiry::SUITE,
    life::ended::SUITE,
    life::erase::SUITE,
    archive::SUITE,
    work::members::SUITE,
    work::waiting::SUITE,
    work::lateness::SUITE,
    work::burst::SUITE,
    work::hot_key::SUITE,
    work::bullmq::SUITE,
    budgets::SUITE,
    calls::SUITE,
    paths::SUITE,
    cluster::SUITE,
    curve::SUITE,
    fanout::SUITE,
    fanout::server::SUITE,
];

/// The suites that check the names of their rows by themselves, since they have thousands.
pub const OPEN_ENDED: [&str; 1] = [calls::SUITE.name];

pub fn row_names() -> Vec<&'static str> {
    SUITES.iter().flat_map(|suite| suite.rows).copied().collect()
}
