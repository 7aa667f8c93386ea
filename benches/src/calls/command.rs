//! The calls through the `hublog` command: a process for each, from its start until its end.

use std::io::{BufRead, BufReader, Write};
use std::ops::Range;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use super::catalogue::Hold;
use super::driver::{Driver, Places, Trial, new_name};
use super::probes::{self, Probe};
use super::rust::InProcess;

/// Each call's arguments, with capitals for what varies, and how many lines of JSON it gets as input.
const CALLS: &[(&str, &str, usize)] = &[
    ("open-latest", "read LOG --topic TOPIC --last 1", 0),
    ("create", "config SPARE --durability sync", 0),
    ("repair", "repair LOG", 0),
    ("reset-clock", "clock LOG --reset", 0),
    ("nothing", "--version", 0),
    ("get", "read LOG --start OFFSET --limit 1", 0),
    ("read-last", "read LOG --topic TOPIC --last 10", 0),
    ("read-after", "read LOG --after CURSOR --limit 10", 0),
    ("read-after-id", "read LOG --after-id ID --limit 10", 0),
    ("read-since", "read LOG --since TIME --limit 10", 0),
    ("read-prefix", "read LOG --after CURSOR --prefix quakes/n --limit 100", 0),
    ("read-reverse", "read LOG --reverse --limit 100", 0),
    ("read-data", "read LOG --start OFFSET --limit 1000", 0),
    ("read-fields", "read LOG --start OFFSET --limit 1000 --json", 0),
    ("replay", "read LOG --after CURSOR --follow --limit 1000", 0),
    ("state-get", "state LOG get KEY", 0),
    ("state-items", "state LOG list --prefix settings/", 0),
    ("state-watch", "state LOG watch --prefix settings/", 0),
    ("snapshot-list", "snapshots LOG", 0),
    ("topics", "topics LOG --prefix rooms/", 0),
    ("watch-topics", "topics LOG --prefix rooms/ --follow", 0),
    ("groups", "groups LOG --json", 0),
    ("scheduled", "schedule LOG --prefix reminders/ --json", 0),
    ("info", "info LOG", 0),
    ("settings", "config LOG", 0),
    ("verify", "verify LOG", 0),
    ("backup", "backup LOG SPARE", 0),
    ("restore", "restore ARCHIVE SPARE", 0),
    ("export", "export LOG FILE", 0),
    ("import", "import SPARE FILE", 0),
    ("append", "append LOG --quiet --topic jobs", 1),
    ("append-unique", "append LOG --quiet --topic jobs --id-field id --unique", 1),
    ("batch", "append LOG --quiet --topic jobs --id-field id", 100),
    ("batch-unique", "append LOG --quiet --topic jobs --id-field id --unique", 100),
    ("state-put", "state LOG put NAME", 1),
    ("state-lease", "state LOG put NAME --ttl 1h --expect absent", 1),
    ("state-delete", "state LOG delete NAME", 0),
    ("snapshot-delete", "snapshots LOG delete NAME", 0),
    ("synced", "append LOG --quiet --topic jobs --id-field id", 1),
    ("members", "groups LOG members --json", 0),
    ("watch-members", "groups LOG members --follow", 0),
    ("seek-group", "groups LOG seek billing --start OFFSET", 0),
    ("delete-group", "groups LOG delete NAME", 0),
    ("update-group", "groups LOG update NAME --prefix rooms/", 0),
    ("redrive", "groups LOG redrive NAME", 0),
    ("schedule", "schedule LOG add --topic jobs --after 1h --name NAME", 1),
    ("unschedule", "schedule LOG cancel NAME", 0),
    ("delete-topic", "topics LOG delete NAME", 0),
    ("trim", "trim LOG --before SECOND --yes", 0),
    ("append-end", "append LOG --quiet --topic NAME --end", 1),
    ("end-topic", "topics LOG end NAME --reason stopped", 0),
    ("replay-ended", "read LOG --topic NAME --last 1 --follow", 0),
    ("expire-topic", "topics LOG expire NAME --after 1h", 0),
    ("retention-set", "retention LOG set --prefix rooms/ --max-records 100", 0),
    ("retention-list", "retention LOG --json", 0),
    ("erase", "erase LOG --topic NAME --yes", 0),
    ("compact", "compact LOG", 0),
];

pub fn has(call: &str) -> bool {
    CALLS.iter().any(|(name, ..)| *name == call)
}

pub struct Spawner {
    program: PathBuf,
    places: Places,
    probes: Vec<Probe>,
    /// Does off the clock what the command cannot, such as being a member.
    library: InProcess,
}

impl Spawner {
    pub fn new(program: PathBuf, places: Places) -> Result<Self> {
        Ok(Self { program, probes: probes::load(&places.probes)?, library: InProcess::new(places.clone())?, places })
    }

    fn command(&self, words: &str, probe: &Probe, name: &str) -> Result<Command> {
        let mut command = Command::new(&self.program);
        for word in words.split(' ') {
            match word {
                "LOG" => command.arg(&self.places.log),
                "SPARE" => command.arg(self.places.spare.join(name)),
                "FILE" => command.arg(self.places.spare.join(format!("{name}.jsonl"))),
                "ARCHIVE" => command.arg(self.places.archive(name)),
                "NAME" => command.arg(name),
                "OFFSET" => command.arg(probe.offset.to_string()),
                "SECOND" => {
                    let log = hublog::Options::new().read_only(true).open(&self.places.log)?;
                    command.arg((log.first_offset()? + 1).to_string())
                }
                "TIME" => command.arg(format!("@{}", probe.micros / 1_000_000)),
                "CURSOR" => command.arg(probe.cursor.to_string()),
                "ID" => command.arg(&probe.id),
                "TOPIC" => command.arg(&probe.topic),
                "KEY" => command.arg(&probe.key),
                _ => command.arg(word),
            };
        }
        Ok(command)
    }
}

/// The items are the lines of its output. A watch is stopped at `synced`.
fn run(mut command: Command, input: &str) -> Result<Trial> {
    let started = Instant::now();
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut process = command.spawn().with_context(|| format!("cannot run {:?}", command.get_program()))?;
    let (mut stdin, stdout) = process.stdin.take().zip(process.stdout.take()).context("it has no pipes")?;
    // If it fails to read, its status says why.
    let _ = stdin.write_all(input.as_bytes());
    drop(stdin);
    let mut items = 0;
    for line in BufReader::with_capacity(1 << 16, stdout).split(b'\n') {
        if line?.starts_with(b"synced\t") {
            let elapsed = started.elapsed();
            process.kill().and_then(|()| process.wait())?;
            return Ok(Trial { elapsed, items });
        }
        items += 1;
    }
    let output = process.wait_with_output()?;
    let elapsed = started.elapsed();
    ensure!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    Ok(Trial { elapsed, items })
}

impl Driver for Spawner {
    fn hold(&mut self, hold: Hold) -> Result<()> {
        // Opening stores the durability.
        self.library.hold(hold)?;
        if hold == Hold::Member { Ok(()) } else { self.library.hold(Hold::Nothing) }
    }

    fn time(&mut self, call: &str, numbers: Range<u64>) -> Result<Trial> {
        let Some((_, words, lines)) = CALLS.iter().find(|(name, ..)| *name == call) else {
            self.library.hold(Hold::Buffered)?;
            let trial = self.library.time(call, numbers)?;
            return self.library.hold(Hold::Nothing).map(|()| trial);
        };
        let mut total = Trial { elapsed: Default::default(), items: 0 };
        for (probe, name) in numbers.map(|number| (probes::of(&self.probes, number), new_name(number))) {
            let line = |index| format!("{{\"id\":\"{name}-{index}\",\"event\":{}}}\n", probe.data);
            let trial = run(self.command(words, probe, &name)?, &(0..*lines).map(line).collect::<String>())?;
            // These may print nothing. A deletion or a cancelling fails if it finds nothing.
            let is_silent = [" delete ", " end ", " cancel "].iter().any(|verb| words.contains(verb));
            let items = if is_silent { 1 } else { trial.items };
            total = Trial { elapsed: total.elapsed + trial.elapsed, items };
        }
        Ok(total)
    }
}
