//! The charts that the docs show.

mod bars;
mod lines;
mod svg;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
pub use bars::headline;
pub use lines::curve;

use super::Row;
use super::curve::{CACHES, Curve};

pub struct Chart {
    pub file_name: String,
    title: String,
    pub svg: String,
}

impl Chart {
    /// `dir` is the way from the page to the charts.
    pub fn markdown(&self, dir: &str) -> String {
        format!("![{}]({dir}/{})", self.title, self.file_name)
    }
}

/// Those that the rows have figures for.
pub fn all(rows: &[Row]) -> Vec<Chart> {
    let curves = CACHES.into_iter().filter_map(|cache| Curve::among(rows, cache));
    headline(rows).into_iter().chain(curves.map(|points| curve(&points))).collect()
}

pub fn save(rows: &[Row], dir: &Path) -> Result<()> {
    fs::create_dir_all(dir)
        .and_then(|()| all(rows).iter().try_for_each(|chart| fs::write(dir.join(&chart.file_name), &chart.svg)))
        .with_context(|| format!("cannot write charts in {dir:?}"))
}
