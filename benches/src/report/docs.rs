//! Drawing the tables of the [`PAGES`], and the charts, from the results in `docs/benchmarks.json`.
//!
//! A page says what goes where. Each part that is drawn lies between a line `<!-- KIND: NAME, ... -->` and [`END`].

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};

use super::curve::Curve;
use super::{Results, Row, calls, charts, peers, table};
use crate::selection::covers;

/// The page for users comes first, so that it has the first pick of the rows.
const PAGES: [&str; 3] = ["benchmarks.md", "internals/measurements.md", "internals/calls.md"];
const END: &str = "<!-- end -->";

fn path(name: &str) -> PathBuf {
    crate::repository().join("docs").join(name)
}

pub fn results_path() -> PathBuf {
    path("benchmarks.json")
}

pub fn redraw() -> Result<()> {
    let results = Results::load(&results_path())?;
    let rewrite = || {
        let filled = fill_in(&read_pages()?, &results)?;
        anyhow::Ok(PAGES.iter().zip(filled).try_for_each(|(name, page)| fs::write(path(name), page))?)
    };
    rewrite().with_context(|| format!("cannot update {PAGES:?}"))?;
    charts::save(&results.rows, &path("charts"))
}

fn read_pages() -> Result<Vec<String>> {
    PAGES.iter().map(|name| Ok(fs::read_to_string(path(name))?)).collect()
}

fn fill_in(pages: &[impl AsRef<str>], results: &Results) -> Result<Vec<String>> {
    let mut unplaced = Vec::from_iter(&results.rows);
    let filled = pages.iter().map(|page| fill_in_page(page.as_ref(), results, &mut unplaced)).collect::<Result<_>>()?;
    ensure!(unplaced.is_empty(), "there is no place for the row {:?}", unplaced[0].name);
    Ok(filled)
}

fn fill_in_page(page: &str, results: &Results, unplaced: &mut Vec<&Row>) -> Result<String> {
    let (mut filled, mut lines) = (String::new(), page.lines());
    while let Some(line) = lines.next() {
        filled += &format!("{line}\n");
        if let Some(mark) = line.strip_prefix("<!-- ").and_then(|rest| rest.strip_suffix(" -->")) {
            ensure!(lines.find(|line| line.starts_with("<!-- ")) == Some(END), "{line} lacks its {END}");
            filled += &format!("\n{}\n\n{END}\n", part(mark, results, unplaced)?.trim_end());
        }
    }
    Ok(filled)
}

/// A row goes to the first part that names it.
fn part(mark: &str, results: &Results, unplaced: &mut Vec<&Row>) -> Result<String> {
    let (kind, names) = mark.split_once(": ").unwrap_or((mark, ""));
    let rows: Vec<&Row> = names.split(", ").flat_map(|name| take(name, results, unplaced)).collect();
    Ok(match kind {
        "machine" => results.machine.clone(),
        "headline" => charts::headline(&results.rows).map(|chart| chart.markdown("charts")).unwrap_or_default(),
        "losses" => peers::losses(&results.rows),
        "legend" => calls::legend(),
        _ if rows.is_empty() => format!("Not measured yet: `cargo xtask bench --only {}`.", names.replace(' ', "")),
        "peers" => peers::list(&rows),
        "grid" => peers::grid(&rows),
        "rows" => table::plain(&rows),
        "calls" => calls::tables(&rows),
        "paths" => table::paths(&rows),
        "curve" => {
            let curve = Curve::among(rows, names.trim_start_matches("curve-")).context("these rows make no curve")?;
            format!("{}\n\n{}", charts::curve(&curve).markdown("../charts"), table::curve(&curve))
        }
        _ => bail!("no part is called {kind:?}"),
    })
}

/// A row's whole name stands for that row alone, and any other name for the rows that begin with it.
fn take<'a>(name: &str, results: &Results, unplaced: &mut Vec<&'a Row>) -> Vec<&'a Row> {
    let is_whole = results.rows.iter().any(|row| row.name == name);
    unplaced.extract_if(.., |row| if is_whole { row.name == name } else { covers(name, &row.name) }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::{Entrant, Unit};

    fn results(name: &str) -> Results {
        let row = Row::new(name, "w", Unit::Seconds, [(Entrant::Hublog, vec![1.0])]);
        Results { machine: "m".into(), quick: false, rows: vec![row] }
    }

    #[test]
    fn only_the_marked_parts_are_replaced() {
        assert_eq!(
            fill_in(&["intro\n<!-- rows: a, b -->\nold\n<!-- end -->\nmethod\n"], &results("b-1")).unwrap()[0],
            "intro\n<!-- rows: a, b -->\n\n| work | hublog |\n|---|---|\n| w | 1 s |\n\n<!-- end -->\nmethod\n"
        );
    }

    #[test]
    fn neither_a_row_nor_prose_is_lost_in_silence() {
        assert!(fill_in(&["<!-- rows: a -->\n<!-- end -->\n"], &results("b")).is_err());
        assert!(fill_in(&["<!-- rows: a -->\nprose\n<!-- machine -->\n<!-- end -->\n"], &results("a")).is_err());
    }

    #[test]
    fn a_whole_name_leaves_the_rows_that_begin_with_it_to_a_later_page() {
        let mut both = results("a-1");
        both.rows.push(Row { name: "a-1-more".into(), work: "more".into(), ..both.rows[0].clone() });
        let pages =
            fill_in(&["<!-- peers: a-1 -->\n<!-- end -->\n", "<!-- rows: a -->\n<!-- end -->\n"], &both).unwrap();
        assert!(pages[0].contains("| w |") && !pages[0].contains("| more |"));
        assert!(pages[1].contains("| more |") && !pages[1].contains("| w |"));
    }

    #[test]
    fn the_page_for_users_shows_a_loss_in_any_row_and_no_target() {
        let (mut results, peer) = (results("heap"), Entrant::Peer("a new peer"));
        results.rows[0].peers.insert(peer.name().into(), 0.5);
        results.rows.push(Row { name: "synced-1".into(), ..results.rows[0].clone() }.aiming_at(1.0, peer));
        results.rows[0].work = "placed elsewhere".into();
        let page = fill_in(&read_pages().unwrap(), &results).unwrap().remove(0);
        assert!(page.contains("| placed elsewhere | a new peer | 2× |"));
        assert!(!page.contains("<!-- rows") && !page.contains("target") && !page.contains("**missed**"));
    }

    #[test]
    fn the_pages_have_a_place_for_every_row() {
        let pages = read_pages().unwrap();
        for name in crate::suites::row_names() {
            let mut results = results(name);
            results.rows[0].records = Some(1000);
            fill_in(&pages, &results).unwrap();
        }
    }

    #[test]
    fn the_pages_and_the_charts_show_the_results_that_are_kept() {
        let (results, pages) = (Results::load(&results_path()).unwrap(), read_pages().unwrap());
        assert!(fill_in(&pages, &results).unwrap() == pages, "run `cargo xtask bench --redraw`");
        for chart in charts::all(&results.rows) {
            let kept = fs::read_to_string(path("charts").join(&chart.file_name)).unwrap();
            assert!(kept == chart.svg, "run `cargo xtask bench --redraw`");
        }
    }
}
