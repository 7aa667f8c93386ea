//! The tables for people who choose a tool: hublog beside its peers, with no targets.

use indexmap::{IndexMap, IndexSet};

use super::Row;
use super::curve::CACHES;
use super::figures::{count_label, figure, three_digits};
use super::table::{markdown, named_figures};
use crate::selection::covers;

/// Among a row's peers, the figures of hublog itself whose names do not begin with "hublog". Any other name counts as
/// another product, so a new peer is among the [`losses`] without anyone listing it.
const BASELINES: [&str; 22] = [
    "after the first",
    "after the second",
    "among 5,000",
    "at rest",
    "in the log",
    "io_uring",
    "its SSE",
    "mapped",
    "on warm memory",
    "one process",
    "raw",
    "standalone, synced",
    "that hold the user",
    "the blocking call",
    "the median",
    "the median roll",
    "the other process",
    "what is retained",
    "what was appended",
    "with no change",
    "with none idle",
    "write",
];

/// Groups of rows that describe their work alike, and what tells them apart.
const SETTINGS: [(&str, &str); 3] =
    [("server-buffered", "buffered"), ("server-synced", "synced"), ("server-voters", "three voters")];

/// A line for each row.
pub fn list(rows: &[&Row]) -> String {
    let line = |row: &&Row| vec![Label::of(row).whole, figure(row.hublog, row.unit), beside(row)];
    markdown(&["work", "hublog", "beside"], rows.iter().map(line).collect())
}

/// A line for each task, and a column for each case of it, such as a server.
pub fn grid(rows: &[&Row]) -> String {
    let mut cases = IndexSet::new();
    let mut lines: IndexMap<(String, String), IndexMap<String, String>> = IndexMap::new();
    for row in rows {
        let Label { task, case, .. } = Label::of(row);
        cases.insert(case.clone());
        lines.entry((task, beside(row))).or_default().insert(case, figure(row.hublog, row.unit));
    }
    let header = Vec::from_iter(["work"].into_iter().chain(cases.iter().map(String::as_str)).chain(["beside"]));
    let lines = lines.into_iter().map(|((task, beside), figures)| {
        let cells = cases.iter().map(|case| figures.get(case).cloned().unwrap_or_default());
        Vec::from_iter([task].into_iter().chain(cells).chain([beside]))
    });
    markdown(&header, lines.collect())
}

/// Every row in which another product is ahead, however little. The cases of one task share a line.
pub fn losses(rows: &[Row]) -> String {
    let mut lost: IndexMap<(String, &str), Vec<(Label, String)>> = IndexMap::new();
    for row in rows {
        for peer in row.peers.keys().map(String::as_str).filter(|peer| is_another_product(peer)) {
            if let Some(ratio) = row.ratio_to(peer).filter(|ratio| *ratio < 1.0) {
                let (label, lead) = (Label::of(row), format!("{}×", three_digits(ratio.recip())));
                lost.entry((label.task.clone(), peer)).or_default().push((label, lead));
            }
        }
    }
    if lost.is_empty() {
        return "No peer is ahead in any row.".into();
    }
    let lines = lost.into_iter().map(|((task, peer), cases)| match &cases[..] {
        [(label, lead)] => vec![label.whole.clone(), peer.to_owned(), lead.clone()],
        _ => {
            let leads = Vec::from_iter(cases.iter().map(|(label, lead)| format!("{lead} ({})", label.case)));
            vec![task, peer.to_owned(), leads.join("; ")]
        }
    });
    markdown(&["work", "peer", "its lead"], lines.collect())
}

fn is_another_product(peer: &str) -> bool {
    !peer.starts_with("hublog") && !BASELINES.contains(&peer)
}

/// The peers, or the raw limits where there are none.
fn beside(row: &Row) -> String {
    named_figures(if row.peers.is_empty() { &row.limits } else { &row.peers }, row.unit)
}

/// A row's work, in words that need no heading above them.
struct Label {
    whole: String,
    /// What the row has in common with its neighbours.
    task: String,
    /// What sets it apart from them.
    case: String,
}

impl Label {
    /// Work reads "CASE: TASK" or "TASK, CASE".
    fn of(row: &Row) -> Self {
        let whole = Self::whole(row);
        let parts = whole.split_once(": ").map(|(case, task)| (task, case)).or_else(|| whole.rsplit_once(", "));
        let (task, case) = parts.unwrap_or((whole.as_str(), "hublog"));
        let (task, case) = (task.to_owned(), case.to_owned());
        Self { whole, task, case }
    }

    fn whole(row: &Row) -> String {
        let work = &row.work;
        let cache = CACHES.into_iter().find(|cache| covers(&format!("curve-{cache}"), &row.name));
        if let Some((cache, records)) = cache.zip(row.records) {
            let verb = if work == "open" { "" } else { "seek by " };
            return format!("{verb}{work}, {cache} page cache, {} records", count_label(records));
        }
        match SETTINGS.into_iter().find(|(group, _)| covers(group, &row.name)) {
            Some((_, setting)) => format!("{work}, {setting}"),
            None => work.clone(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::{Entrant, Unit};

    /// The peer takes 2 seconds.
    fn row(name: &str, work: &str, hublog: f64, peer: &'static str) -> Row {
        Row::new(name, work, Unit::Seconds, [(Entrant::Hublog, vec![hublog]), (Entrant::Peer(peer), vec![2.0])])
    }

    fn body(table: &str) -> Vec<&str> {
        table.lines().skip(2).collect()
    }

    #[test]
    fn a_target_is_not_shown() {
        let row = row("n", "w", 4.0, "p").aiming_at(1.0, Entrant::Peer("p"));
        assert_eq!(list(&[&row]), "| work | hublog | beside |\n|---|---|---|\n| w | 4 s | p 2 s |\n");
    }

    #[test]
    fn the_cases_of_a_task_are_columns() {
        let rows = [row("n", "a: x", 1.0, "p"), row("n", "b: x", 3.0, "p"), row("server-synced-1", "b: x", 4.0, "p")];
        assert_eq!(
            grid(&rows.each_ref()),
            "| work | a | b | beside |\n|---|---|---|---|\n| x | 1 s | 3 s | p 2 s |\n| x, synced |  | 4 s | p 2 s |\n"
        );
    }

    #[test]
    fn every_peer_that_is_ahead_is_a_loss() {
        let mut time = row("n", "time", 4.0, "p");
        time.peers.extend([("q".to_owned(), 1.0), ("behind".to_owned(), 5.0)]);
        let rate = Row { unit: Unit::PerSecond, ..row("n", "rate", 1.0, "p") };
        assert_eq!(body(&losses(&[time, rate])), ["| time | p | 2× |", "| time | q | 4× |", "| rate | p | 2× |"]);
    }

    #[test]
    fn hublog_does_not_lose_to_itself() {
        let rows = [row("n", "w", 4.0, "hublog with no packing"), row("n", "w", 4.0, "raw")];
        assert_eq!(losses(&rows), "No peer is ahead in any row.");
    }

    #[test]
    fn losses_that_share_a_line_are_each_named() {
        let point = |records, hublog| Row { records: Some(records), ..row("curve-cold-id", "id", hublog, "p") };
        assert_eq!(
            body(&losses(&[point(1000, 4.0), point(2000, 1.0), point(3000, 6.0)])),
            ["| seek by id, cold page cache | p | 2× (1 k records); 3× (3 k records) |"]
        );
    }
}
