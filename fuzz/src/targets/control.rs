//! The control and lock files, as an opener finds them.
//!
//! While a log is open, only the control file's header is damaged. The rest is then the handles' shared memory.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::OnceLock;

use hublog_core::{ErrorKind, Options};

use crate::rig::anatomy::{Kind, Part};
use crate::rig::answers::Answers;
use crate::rig::golden::{File, write_out};
use crate::rig::trial::{Mode, Promise};
use crate::rig::{Input, Target, edits, replica};

pub const TARGET: Target =
    Target { name: "control", seeds: || edits::seeds([0, 1, 2, 8, 9, IS_LIVE, IS_LIVE | 1]), body };

const IS_LIVE: u8 = 16;
const HEADER_BYTES: usize = 128;

fn body(input: &[u8]) {
    let input = &mut Input(input);
    let mode = Mode(input.byte());
    let directory = write_out(&mode.golden().files);
    let path = directory.path();
    let open = || Options::new().read_only(true).open(path);
    if mode.is_replica() {
        // A replica believes the last control file's mark, if the frames lead exactly there.
        let shown = Answers::of(&replica::take_and_commit(path).unwrap().log);
        damaged(input, mode, path).iter().for_each(|file| overwrite(path, file));
        let answers = Answers::of(&open().unwrap());
        answers.assert_nothing_made_up(&shown);
        assert!(answers.is_complete() && answers.record_count() >= mode.golden().truth.record_count());
        return Answers::of(&replica::take_and_commit(path).unwrap().log).assert_true_or_corrupt(&shown);
    }
    let first = open().unwrap();
    if mode.0 & IS_LIVE == 0 {
        first.close().unwrap();
        damaged(input, mode, path).iter().for_each(|file| overwrite(path, file));
        return mode.try_out(path, Promise::NoEffect);
    }
    let [control, _] = damaged(input, mode, path);
    let header = &control.contents()[..HEADER_BYTES.min(control.contents().len())];
    fs::File::options().write(true).open(path.join("control")).unwrap().write_all_at(header, 0).unwrap();
    let log = open().inspect_err(|error| assert_eq!(error.kind(), ErrorKind::Incompatible, "{error}"));
    let answers = Answers::of(log.as_ref().unwrap_or(&first));
    answers.assert_true_or_corrupt(&mode.golden().truth);
    assert!(answers.is_complete());
}

fn damaged(input: &mut Input<'_>, mode: Mode, directory: &Path) -> [File; 2] {
    static PARTS: OnceLock<[&[Part]; 2]> = OnceLock::new();
    let names = ["control", "lock"];
    // Only the headers are forged: a witness or a stranger's claim with a checksum that fits has its effect.
    let unforged = |name| {
        let mut parts = File::read(directory, name).parts.to_vec();
        parts[1..].iter_mut().for_each(|part| part.kind = Kind::Plain);
        &*parts.leak()
    };
    let parts = PARTS.get_or_init(|| names.map(unforged));
    let mut files = [0, 1].map(|which| {
        let name = names[which].to_owned();
        File { bytes: fs::read(directory.join(&name)).ok(), name, parts: parts[which] }
    });
    mode.damage(input, &mut files, &[""]);
    files
}

/// In place, since the header names the inodes.
fn overwrite(directory: &Path, file: &File) {
    let path = directory.join(&file.name);
    file.bytes.as_ref().map_or_else(|| fs::remove_file(&path), |bytes| fs::write(&path, bytes)).unwrap();
}
