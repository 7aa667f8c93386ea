use std::path::PathBuf;
use std::sync::{Mutex, Once};
use std::{env, fs, panic};

use tempfile::TempDir;

use super::allocator;

/// No input has more than some kilobytes, and no log more than a few megabytes.
const MAX_ALLOCATION_BYTES: usize = 32 << 20;

static FIRST_PANIC: Mutex<Option<String>> = Mutex::new(None);

pub struct Target {
    pub name: &'static str,
    /// Inputs to start from, made of what the product really writes.
    pub seeds: fn() -> Vec<Vec<u8>>,
    /// Panics if the product does wrong.
    pub body: fn(&[u8]),
}

impl Target {
    /// The one that `run.sh` names.
    pub fn chosen(targets: impl IntoIterator<Item = Self>) -> Self {
        let name = env::var("HUBLOG_FUZZ_TARGET").unwrap_or_default();
        targets.into_iter().find(|target| target.name == name).expect("HUBLOG_FUZZ_TARGET names a target")
    }

    /// Fails on a panic or a large allocation on any thread, so only one may run at a time.
    pub fn run(&self, input: &[u8]) -> Result<(), String> {
        static HOOK: Once = Once::new();
        HOOK.call_once(|| {
            panic::set_hook(Box::new(|panic| {
                eprintln!("{panic}\n{}", std::backtrace::Backtrace::capture());
                FIRST_PANIC.lock().unwrap().get_or_insert(panic.to_string());
            }));
        });
        allocator::take_largest_bytes();
        let _ = panic::catch_unwind(|| (self.body)(input));
        match (FIRST_PANIC.lock().unwrap().take(), allocator::take_largest_bytes()) {
            (Some(panic), _) => Err(panic),
            (None, ..=MAX_ALLOCATION_BYTES) => Ok(()),
            (None, size_bytes) => Err(format!("an allocation of {size_bytes} bytes")),
        }
    }

    pub fn run_or_abort(&self, input: &[u8]) {
        if let Err(failure) = self.run(input) {
            eprintln!("{} failed: {failure}", self.name);
            std::process::abort();
        }
    }

    /// Into the corpus that `run.sh` names.
    pub fn write_seeds(&self) {
        let Some(corpus) = env::var_os("HUBLOG_FUZZ_CORPUS").map(PathBuf::from) else { return };
        for (number, seed) in (self.seeds)().into_iter().enumerate() {
            fs::write(corpus.join(format!("seed-{number}")), seed).unwrap();
        }
    }
}

/// In memory, where syncs cost nothing.
pub fn scratch() -> TempDir {
    let parent = env::var_os("HUBLOG_FUZZ_SCRATCH").unwrap_or("/dev/shm".into());
    tempfile::tempdir_in(parent).or_else(|_| tempfile::tempdir()).unwrap()
}
