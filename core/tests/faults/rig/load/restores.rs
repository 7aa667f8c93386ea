//! The directory goes under processes at work, and an older copy of it is put back.

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::Path;

use hublog_core::{Durability, ErrorKind, Log};

use super::super::image::Image;
use super::super::puppet::{Puppet, Reply};
use super::super::{eventually, scratch};
use super::{Outages, Promises};

/// A log's files, and what it had promised by then.
pub struct Copy(Image, Promises);

impl Outages {
    /// Of a log that has just been judged: a backup, or its files as they are.
    pub fn copy(&mut self, log: &Log) -> Copy {
        let (backup, is_backup) = (scratch(), self.random.bool());
        if is_backup {
            log.backup(&backup, |_| {}).unwrap();
        }
        self.count(if is_backup { "backups" } else { "plain copies" }, 1);
        Copy(Image::of(if is_backup { backup.path() } else { log.path() }), self.promises.clone())
    }

    /// Lets the processes work for a while first, and leaves them dead.
    pub fn restore(&mut self, mut processes: Vec<Puppet>, path: &Path, Copy(image, promises): &Copy) {
        let (next, aside, is_removed) = (path.with_extension("next"), path.with_extension("old"), self.random.bool());
        image.lay_out_at(&next);
        self.await_work();
        self.note("cut");
        if is_removed {
            // Again and again, since a live handle may add a file meanwhile.
            eventually("the directory is removed", || fs::remove_dir_all(path).is_ok());
        } else {
            fs::rename(path, &aside).unwrap();
        }
        fs::rename(next, path).unwrap();
        self.note("gone");
        for process in &mut processes {
            eventually("the handle has noticed", || {
                process.send("end");
                matches!(process.reply(), Reply::Failed(_))
            });
            process.assert_refused("append_one", ErrorKind::Io);
        }
        drop(processes);
        assert!(Image::of(path) == *image, "a leftover handle has touched the next log at its path");
        let _ = fs::remove_dir_all(aside);
        rustix::fs::syncfs(File::open(path).unwrap()).unwrap();

        let late = self.read_notes();
        let expected = ["io", "corrupt", "outcome_unknown"];
        for error in late.lines().filter_map(|line| line.strip_prefix("error ")) {
            assert!(expected.iter().any(|code| error.starts_with(code)), "as the directory went: {error}");
        }
        if is_removed && self.mode == Durability::Sync {
            // One for each writer may have been on its way to the notes.
            let acks = late.split_once("gone\n").unwrap().1.lines().filter_map(|line| line.strip_prefix("ok "));
            let mut writers = HashSet::new();
            assert!(acks.map(|ack| ack.split(' ').next()).all(|it| writers.insert(it)), "it was gone by then: {late}");
        }
        // The cursors into all that came after the copy have diverged.
        self.promises = Promises { shown: std::mem::take(&mut self.promises.shown), ..promises.clone() };
        self.count(if is_removed { "directories removed and restored" } else { "directories replaced" }, 1);
    }
}
