//! Rows as Markdown tables.

use indexmap::IndexMap;

use super::curve::{CACHES, Curve};
use super::figures::{comparison, count_label, figure};
use super::{Row, Target, Unit};

/// The tables that suit the rows of one suite.
pub fn of_suite(suite: &str, rows: &[&Row]) -> String {
    match suite {
        "paths" => paths(rows),
        "calls" => super::calls::tables(rows),
        "curve" => {
            let curves = CACHES.into_iter().filter_map(|cache| Curve::among(rows.iter().copied(), cache));
            curves.map(|points| curve(&points)).collect::<Vec<_>>().join("\n")
        }
        _ => plain(rows),
    }
}

pub fn plain(rows: &[&Row]) -> String {
    let header = ["work", "hublog", "beside", "raw limit", "ratio", "target", "result"];
    markdown(&header, rows.iter().map(|row| cells(row)).collect())
}

fn cells(row: &Row) -> Vec<String> {
    let (reached, target) = match &row.target {
        None => Default::default(),
        Some(Target::AtMost { at_most }) => (String::new(), format!("at most {}", figure(*at_most, row.unit))),
        Some(Target::AtLeast { at_least }) => (String::new(), format!("at least {}", figure(*at_least, row.unit))),
        Some(Target::Ratio { peer, ratio }) => {
            let bound = if *ratio >= 1.0 || matches!(row.unit, Unit::PerSecond | Unit::BytesPerSecond) {
                "at least"
            } else {
                "at most"
            };
            let (wanted, joint) = comparison(*ratio, row.unit);
            let reached = row.ratio_to(peer).map(|reached| comparison(reached, row.unit).0).unwrap_or_default();
            (reached, format!("{bound} {wanted} {joint} {peer}"))
        }
    };
    let result = row.meets_target().map_or("", |met| if met { "met" } else { "**missed**" });
    let (peers, limits) = (named_figures(&row.peers, row.unit), named_figures(&row.limits, row.unit));
    vec![row.work.clone(), figure(row.hublog, row.unit), peers, limits, reached, target, result.into()]
}

pub(super) fn named_figures(named: &IndexMap<String, f64>, unit: Unit) -> String {
    named.iter().map(|(name, value)| format!("{name} {}", figure(*value, unit))).collect::<Vec<_>>().join("; ")
}

/// A column for each write path, and which of them won.
pub fn paths(rows: &[&Row]) -> String {
    let paths: indexmap::IndexSet<&str> = rows.iter().flat_map(|row| row.peers.keys()).map(String::as_str).collect();
    let line = |row: &&Row| {
        let mut cells = vec![row.work.clone(), figure(row.hublog, row.unit)];
        cells.extend(paths.iter().map(|path| row.peers.get(*path).map_or("".into(), |value| figure(*value, row.unit))));
        let (winner, ratio) = row.best_peer().unzip();
        cells.push(winner.unwrap_or_default().into());
        cells.push(ratio.map(|ratio| figure(ratio, Unit::Share)).unwrap_or_default());
        cells
    };
    let header = [&["work", "default"], &Vec::from_iter(paths.clone())[..], &["winner", "default's speed beside it"]];
    markdown(&header.concat(), rows.iter().map(line).collect())
}

/// A line for each size of the log, with the peer's figure in brackets.
pub fn curve(curve: &Curve<'_>) -> String {
    let cell = |row: &Row| {
        let peers = row.peers.values().map(|value| format!(" ({})", figure(*value, row.unit)));
        figure(row.hublog, row.unit) + &peers.collect::<String>()
    };
    let works = curve.works();
    let line = |records: u64| {
        let cells = works.iter().map(|work| curve.at(work, records).map(cell).unwrap_or_default());
        [count_label(records)].into_iter().chain(cells).collect()
    };
    let corner = format!("records, {}", curve.cache);
    markdown(&[&[corner.as_str()], &works[..]].concat(), curve.sizes().into_iter().map(line).collect())
}

/// Leaves out the columns that have nothing in them.
pub(super) fn markdown(header: &[&str], lines: Vec<Vec<String>>) -> String {
    let used: Vec<usize> = (0..header.len()).filter(|at| lines.iter().any(|line| !line[*at].is_empty())).collect();
    let write = |cell: &dyn Fn(usize) -> String| {
        let cells = used.iter().map(|at| cell(*at).replace('|', "\\|").replace(char::is_control, " "));
        format!("| {} |\n", cells.collect::<Vec<_>>().join(" | "))
    };
    let head = write(&|at| header[at].into()) + &"|---".repeat(used.len()) + "|\n";
    lines.iter().fold(head, |table, line| table + &write(&|at| line[at].clone()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::Entrant;

    const PEER: Entrant = Entrant::Peer("p");

    fn row(unit: Unit, hublog: f64) -> Row {
        Row::new(
            "n",
            "a|b",
            unit,
            [(Entrant::Hublog, vec![hublog]), (PEER, vec![2.0]), (Entrant::Peer("q"), vec![4.0])],
        )
    }

    fn last_line(table: String) -> String {
        table.lines().last().unwrap().to_owned()
    }

    #[test]
    fn a_missed_target_is_shown_as_missed() {
        assert_eq!(
            last_line(plain(&[&row(Unit::Seconds, 8.0).aiming_at(1.0 / 3.0, PEER)])),
            "| a\\|b | 8 s | p 2 s; q 4 s | 4× slower | at most 3× slower than p | **missed** |"
        );
        assert_eq!(
            last_line(plain(&[&row(Unit::PerSecond, 1.0).aiming_at(0.6, PEER)])),
            "| a\\|b | 1 /s | p 2 /s; q 4 /s | 50% | at least 60% of p | **missed** |"
        );
    }

    #[test]
    fn the_winning_path_has_the_highest_rate_or_the_lowest_time() {
        assert!(last_line(paths(&[&row(Unit::PerSecond, 3.0)])).ends_with("| q | 75% |"));
        assert!(last_line(paths(&[&row(Unit::Seconds, 4.0)])).ends_with("| p | 50% |"));
    }
}
