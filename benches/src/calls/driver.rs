//! What makes the calls of one interface when it is told to. `benches/README.md` has the lines that go over a pipe.

use std::io::{BufRead, BufReader, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::catalogue::Hold;

#[derive(Clone)]
pub struct Places {
    pub log: PathBuf,
    /// An empty directory, for calls that make another log.
    pub spare: PathBuf,
    pub probes: PathBuf,
}

impl Places {
    pub fn archive(&self, name: &str) -> String {
        format!("file://{}/{name}.archive", self.spare.display())
    }
}

pub struct Trial {
    pub elapsed: Duration,
    /// How many records or items the last call came back with.
    pub items: u64,
}

pub trait Driver {
    /// Closes what it holds, and opens this.
    fn hold(&mut self, hold: Hold) -> Result<()>;

    /// Makes a call once for each number, with the probes in turn from the first, and with that number's [`new_name`].
    fn time(&mut self, call: &str, numbers: Range<u64>) -> Result<Trial>;
}

/// An id, a key or another name that the log has not seen.
pub fn new_name(number: u64) -> String {
    format!("new-{number}")
}

/// A driver in another process, which ends when this is dropped.
pub struct Piped {
    process: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
}

impl Piped {
    pub fn start(command: &mut Command, places: &Places) -> Result<Self> {
        command.args([&places.log, &places.spare, &places.probes]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = command.spawn().with_context(|| format!("cannot run {:?}", command.get_program()))?;
        let (input, output) = process.stdin.take().zip(process.stdout.take()).context("it has no pipes")?;
        Ok(Self { process, input, output: BufReader::new(output) })
    }

    fn ask(&mut self, request: String) -> Result<String> {
        self.input.write_all((request + "\n").as_bytes())?;
        let mut answer = String::new();
        ensure!(self.output.read_line(&mut answer)? > 0, "the driver has ended");
        Ok(answer)
    }
}

impl Driver for Piped {
    fn hold(&mut self, hold: Hold) -> Result<()> {
        self.ask(format!("hold {hold:?}").to_lowercase()).map(drop)
    }

    fn time(&mut self, call: &str, numbers: Range<u64>) -> Result<Trial> {
        let answer = self.ask(format!("time {call} {} {}", numbers.start, numbers.end - numbers.start))?;
        let (nanos, items) = answer.trim().split_once(' ').with_context(|| format!("the driver said {answer:?}"))?;
        Ok(Trial { elapsed: Duration::from_nanos(nanos.parse()?), items: items.parse()? })
    }
}

impl Drop for Piped {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
