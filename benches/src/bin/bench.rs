//! The program that `cargo xtask bench` runs.

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::Parser;
use hublog_benches::child;
use hublog_benches::report::{Results, Row, charts, compare, docs, machine, table};
use hublog_benches::scratch::Scratch;
use hublog_benches::selection::{Selection, covers};
use hublog_benches::suites::{self, OPEN_ENDED, Run, SUITES, languages};

/// Measures hublog, its peers and the raw limits in one run, and prints Markdown tables.
#[derive(Parser)]
#[command(name = "cargo xtask bench", bin_name = "cargo xtask bench")]
struct Arguments {
    /// Use small sizes: shows that everything runs, but not how fast
    #[arg(long)]
    quick: bool,
    /// Measure only these rows or groups: buffered, untouched, writers, latency, wake, synced, read, segments, heap,
    /// state, topics, life, archive, work, budgets, calls, paths, cluster, curve, fanout, kafka, mercure, node, python
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    only: Vec<String>,
    /// Also write the rows, with every trial's figure, to this file
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// List the rows that are over 5% worse than in this file from --json; with a second file, measure nothing
    #[arg(long, value_name = "FILE", num_args = 1..=2)]
    compare: Vec<PathBuf>,
    /// Also draw this run's charts, as SVG files in this directory
    #[arg(long, value_name = "DIR")]
    charts: Option<PathBuf>,
    /// Put the data in a temporary directory inside this one [default: benches/target/data]
    #[arg(long)]
    dir: Option<PathBuf>,
    /// For fanout, calls, budgets, untouched and work, build nothing: run this checkout's packages and apps as they are
    #[arg(long, value_name = "CHECKOUT", conflicts_with = "update_docs")]
    built: Option<PathBuf>,
    /// Replace the rows that this run measures in docs/benchmarks.json, and redraw the docs
    #[arg(long, conflicts_with = "quick")]
    update_docs: bool,
    /// Measure nothing: draw the tables and charts in docs/ from docs/benchmarks.json
    #[arg(long, exclusive = true)]
    redraw: bool,
}

fn main() -> ExitCode {
    child::play_if_asked().unwrap_or_else(|| bench(Arguments::parse())).map_or_else(
        |error| {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn bench(arguments: Arguments) -> Result<()> {
    if arguments.redraw {
        return docs::redraw();
    }
    let compared = arguments.compare.iter().map(|file| Results::load(file)).collect::<Result<Vec<_>>>()?;
    if let [before, after] = &compared[..] {
        return compare::report(before, after).map(|report| print!("{report}"));
    }
    let languages = languages::find()?;
    let groups = [&languages[..], &OPEN_ENDED.map(String::from)].concat();
    let run = Run {
        quick: arguments.quick,
        selection: Selection::new(arguments.only.clone(), &suites::row_names(), &groups)?,
        scratch: Scratch::inside(&arguments.dir.clone().unwrap_or_else(Scratch::default_parent))?,
        built: arguments.built.as_deref().map(std::path::absolute).transpose()?,
    };
    let mut outputs = Outputs::new(arguments, &run)?;
    for suite in SUITES.iter().filter(|suite| suite.rows.iter().any(|row| run.selection.wants_any_of(row))) {
        outputs.collect(suite.name, || (suite.measure)(&run))?;
    }
    for language in languages.iter().filter(|language| run.selection.wants_any_of(language)) {
        outputs.collect(language, || languages::measure(&run, language))?;
    }
    if let Some(before) = compared.first() {
        print!("\n## compared\n\n{}", compare::report(before, &outputs.measured)?);
    }
    ensure!(outputs.failed.is_empty(), "the results are incomplete: {} failed", outputs.failed.join(", "));
    Ok(())
}

/// All are written after each suite, so that a failure or an interrupt does not take the minutes before it along.
struct Outputs<'a> {
    arguments: Arguments,
    selection: &'a Selection,
    measured: Results,
    /// With `--update-docs`, the results that the docs show.
    published: Option<Results>,
    failed: Vec<String>,
}

impl<'a> Outputs<'a> {
    fn new(arguments: Arguments, run: &'a Run) -> Result<Self> {
        let machine = machine::describe(run.scratch.path())?;
        let empty = || Results { machine: machine.clone(), quick: run.quick, rows: Vec::new() };
        let mut published = arguments.update_docs.then(|| Results::load(&docs::results_path())).transpose()?;
        if let Some(other) = published.as_mut().filter(|published| published.machine != machine) {
            ensure!(arguments.only.is_empty(), "the docs' figures are from another machine; replace them all at once");
            *other = empty();
        }
        let outputs = Self { arguments, selection: &run.selection, measured: empty(), published, failed: Vec::new() };
        // Now, so that a bad path costs no waiting.
        outputs.save_measured()?;
        let caveat = if run.quick { "**Quick run: sizes are small, so these figures prove nothing.**\n\n" } else { "" };
        println!("{caveat}{machine}");
        Ok(outputs)
    }

    fn collect(&mut self, suite: &str, measure: impl FnOnce() -> Result<Vec<Row>>) -> Result<()> {
        eprintln!("{suite}: measuring");
        let started = Instant::now();
        match measure().and_then(|rows| rows.iter().try_for_each(Row::validate).map(|()| rows)) {
            Ok(rows) => {
                eprintln!("{suite}: done in {:.1} s", started.elapsed().as_secs_f64());
                self.add(suite, &rows)
            }
            Err(error) => {
                eprintln!("{suite}: failed: {error:#}");
                self.failed.push(suite.to_owned());
                Ok(())
            }
        }
    }

    fn add(&mut self, suite: &str, rows: &[Row]) -> Result<()> {
        print!("\n## {suite}\n\n{}", table::of_suite(suite, &Vec::from_iter(rows)));
        let was_measured = |name: &str| covers(suite, name) && self.selection.wants(name);
        self.measured.replace(was_measured, rows);
        self.save_measured()?;
        if let Some(published) = &mut self.published {
            let mut rows = rows.to_vec();
            // The trials of thousands of rows would double the file.
            rows.iter_mut().filter(|_| OPEN_ENDED.contains(&suite)).for_each(|row| row.samples.clear());
            published.replace(was_measured, &rows);
            published.save(&docs::results_path())?;
            docs::redraw()?;
        }
        Ok(())
    }

    fn save_measured(&self) -> Result<()> {
        self.arguments.json.iter().try_for_each(|file| self.measured.save(file))?;
        self.arguments.charts.iter().try_for_each(|dir| charts::save(&self.measured.rows, dir))
    }
}
