//! A log's archive in a directory, its outages, and the check of a restore. Every campaign on one log includes this file.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use hublog_core::{ErrorKind, Log, Options, Query, RestoreMode, Result};

pub struct Archive(pub PathBuf);

impl Archive {
    pub fn url(&self) -> String {
        format!("file://{}", self.0.display())
    }

    /// The other files take about 100 KiB of `local_bytes`.
    pub fn add_to(&self, options: Options, local_bytes: u64) -> Options {
        options.archive(Some(&self.url())).local_bytes(Some(local_bytes))
    }

    pub fn set_down(&self, is_down: bool) {
        let _ = if is_down { fs::write(self.0.join("down"), "") } else { fs::remove_file(self.0.join("down")) };
        assert_eq!(self.0.join("down").exists(), is_down);
    }

    /// Archives all of a log whose writers are at rest. A restore into `to` then has the same records.
    pub fn assert_restores(&self, log: &Log, to: &Path) -> Log {
        let end = log.next_offset().unwrap();
        log.compact().unwrap();
        let report = Options::new().restore(&self.url(), to, RestoreMode::Copy, &mut |_| {}).unwrap();
        assert!(report.cursor.offset() >= end, "{report:?} ends before {end}");
        let copy = Options::new().read_only(true).open(to).unwrap();
        assert_eq!(copy.verify(|_| {}).unwrap().damage, []);
        let [mut restored, mut own] = [&copy, log].map(|log| {
            let records = log.read(Query::new().skip_trimmed(true)).unwrap().map(Result::unwrap);
            records.map(|it| (it.offset(), it.cursor(), it.timestamp(), it.data().to_vec())).collect::<Vec<_>>()
        });
        // Retention and scheduled messages have gone on.
        let common = log.first_offset().unwrap()..end;
        [&mut restored, &mut own].into_iter().for_each(|it| it.retain(|(offset, ..)| common.contains(offset)));
        assert!(restored == own, "the restore has {} records, and the log {}", restored.len(), own.len());
        copy
    }
}

/// Repeats a call for as long as it fails for an outage of the archive.
pub fn outlasting<T>(mut call: impl FnMut() -> Result<T>) -> Result<T> {
    loop {
        match call() {
            Err(error) if error.kind() == ErrorKind::Unavailable && error.to_string().contains("it is down") => {
                std::thread::sleep(Duration::from_millis(5));
            }
            done => return done,
        }
    }
}
