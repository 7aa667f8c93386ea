//! The server's process, and what the kernel says that it holds.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

use crate::traces::files_in;
use crate::{Sample, eventually, setting};

pub struct Server {
    child: Child,
    home: TempDir,
    pub address: String,
}

pub fn busy_time(process: u32) -> Duration {
    let status = fs::read_to_string(format!("/proc/{process}/stat")).unwrap();
    let times = status.rsplit_once(") ").unwrap().1.split(' ').skip(11).take(2);
    let ticks: u64 = times.map(|ticks| ticks.parse::<u64>().unwrap()).sum();
    Duration::from_millis(ticks * 1000 / rustix::param::clock_ticks_per_second())
}

/// Runs with an even seed have one.
pub fn has_archive() -> bool {
    cfg!(feature = "archive") && setting("HUBLOG_SEED").is_some_and(|seed| seed.is_multiple_of(2))
}

pub fn archive_url(log: &Path) -> String {
    format!("file://{}", log.with_file_name("archive").display())
}

impl Server {
    /// `prepare` makes its log.
    pub fn start(prepare: fn(&Path)) -> Self {
        let home = TempDir::new().unwrap();
        prepare(&home.path().join("log"));
        let options = "serve log --http 127.0.0.1:0 --no-auth --threads 2 --send-timeout 5s --max-wait 2s";
        // It must not outlive a test that is killed.
        let mut command = Command::new("setpriv");
        command.args(["--pdeathsig", "KILL", env!("CARGO_BIN_EXE_hublog")]).args(options.split(' '));
        let child = command.current_dir(&home).stderr(File::create(home.path().join("said")).unwrap()).spawn().unwrap();
        let mut server = Self { child, home, address: String::new() };
        eventually("the server listens", || {
            let said = server.said();
            let address = said.split_once("console, on http://").and_then(|(_, rest)| rest.split_once('\n'));
            address.map(|(address, _)| server.address = address.trim_end_matches('/').to_owned()).is_some()
        });
        server
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// It has the log and its archive.
    pub fn home(&self) -> &Path {
        self.home.path()
    }

    pub fn log(&self) -> PathBuf {
        self.home.path().join("log")
    }

    fn said(&self) -> String {
        fs::read_to_string(self.home.path().join("said")).unwrap()
    }

    fn descriptors(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(format!("/proc/{}/fd", self.id())).unwrap();
        entries.filter_map(|entry| fs::read_link(entry.ok()?.path()).ok()).collect()
    }

    pub fn sockets(&self) -> usize {
        self.descriptors().iter().filter(|target| target.to_string_lossy().starts_with("socket:")).count()
    }

    pub fn sample(&self) -> Sample {
        let [status, maps] =
            ["status", "maps"].map(|it| fs::read_to_string(format!("/proc/{}/{it}", self.id())).unwrap());
        let field =
            |name| status.split_once(name).unwrap().1.split_whitespace().next().unwrap().parse::<u64>().unwrap();
        let disk_bytes = files_in(self.home()).iter().map(|(_, size_bytes)| size_bytes).sum();
        let (descriptors, maps) = (self.descriptors().len() as u64, maps.lines().count() as u64);
        [descriptors, field("Threads:"), disk_bytes, maps, field("RssAnon:") << 10]
    }

    pub fn stop(mut self) {
        kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
        assert!(self.child.wait().unwrap().success());
        let said = self.said().to_lowercase();
        assert!(!said.contains("error") && !said.contains("panic"), "the server has had trouble");
        assert_eq!(hublog::open(self.log()).unwrap().verify(|_| {}).unwrap().damage, []);
        if has_archive() {
            self.assert_restores();
        }
    }

    fn assert_restores(&self) {
        let (log, copy) = (hublog::open(self.log()).unwrap(), self.home().join("copy"));
        log.compact().unwrap();
        hublog::restore(&archive_url(&self.log()), &copy, hublog::RestoreMode::Copy, |_| {}).unwrap();
        let [own, restored] = [log, hublog::open(copy).unwrap()].map(|log| {
            let records = log.read(hublog::Query::new()).unwrap().map(Result::unwrap);
            records.map(|record| (record.cursor(), record.data().to_vec())).collect::<Vec<_>>()
        });
        assert!(!own.is_empty() && own == restored, "the restore differs");
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
        if std::thread::panicking() {
            eprintln!("the server said: {}", self.said());
        }
    }
}
