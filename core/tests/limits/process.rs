//! A process for each test, and what the kernel says that it holds.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::time::{ClockId, clock_gettime};

const IS_ALONE: &str = "HUBLOG_TEST_IS_ALONE";
/// The heap and the threads' stacks. The largest append, its caller's copy and a read of it fit.
const MEMORY_CAP_BYTES: u64 = 512 << 20;

/// Runs the calling test in a new process, where the counts are its own and an allocation over the cap aborts.
pub fn alone(test: impl FnOnce()) {
    if std::env::var_os(IS_ALONE).is_some() {
        cap_memory(Some(MEMORY_CAP_BYTES));
        return test();
    }
    let name = std::thread::current().name().unwrap().to_owned();
    let mut command = Command::new(std::env::current_exe().unwrap());
    if setting("HUBLOG_SOAK_SECONDS").is_some() {
        // Otherwise glibc comes to keep the compressor's large buffers, in one thread's arena after another.
        command.env("MALLOC_MMAP_THRESHOLD_", (128 << 10).to_string());
    }
    let output = command.args([&name, "--exact", "--nocapture"]).env(IS_ALONE, "1").output().unwrap();
    eprint!("{}", String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success(), "{name} ended with {}", output.status);
    assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{name} did not run");
}

pub fn cap_memory(size_bytes: Option<u64>) {
    let limit = getrlimit(Resource::Data);
    setrlimit(Resource::Data, Rlimit { current: size_bytes.or(limit.maximum), ..limit }).unwrap();
}

/// Returns how many there may be.
pub fn allow_most_descriptors() -> u64 {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).unwrap();
    maximum.unwrap_or(u64::MAX)
}

/// A number that a campaign has set.
pub fn setting(variable: &str) -> Option<u64> {
    std::env::var(variable).ok().map(|text| text.parse().expect(variable))
}

pub fn cpu_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap()
}

pub fn descriptors() -> u64 {
    fs::read_dir("/proc/self/fd").unwrap().count() as u64
}

/// Without the scheduler's workers, which come and go.
pub fn threads() -> u64 {
    thread_names().filter(|name| name != WORKER).count() as u64
}

pub fn workers() -> u64 {
    thread_names().filter(|name| name == WORKER).count() as u64
}

const WORKER: &str = "hublog-work\n";

fn thread_names() -> impl Iterator<Item = String> {
    fs::read_dir("/proc/self/task").unwrap().filter_map(|task| fs::read_to_string(task.ok()?.path().join("comm")).ok())
}

pub fn anonymous_bytes() -> u64 {
    status("RssAnon:") << 10
}

fn status(field: &str) -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    status.lines().find_map(|line| line.strip_prefix(field)?.split_whitespace().next()?.parse().ok()).expect(field)
}

/// The maps of files under a path, deleted or not. The empty path counts every map.
pub fn maps_under(path: &Path) -> u64 {
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    maps.lines().filter(|line| line.contains(path.to_str().unwrap())).count() as u64
}
