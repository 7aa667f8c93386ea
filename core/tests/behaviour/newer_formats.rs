//! What a newer version may write is refused as such. The bytes are changed as `docs/internals/format.md` describes them.

use std::fs;
use std::path::{Path, PathBuf};

use hublog_core::{ErrorKind, Log, Message, Options, Query, RepairMode, Result, repair};
use tempfile::TempDir;

use crate::checksums::{Identity, number_at, seal_block, seal_contents, seal_frame, seal_record, word};
use crate::fixture::*;
use crate::golden::copy_of_golden;

const SEGMENT: &str = "segments/0000000000.seg";
const SLOT_BYTES: usize = 4096;
const FIRST_FRAME_AT: usize = 256;
const FRAME_HEADER_BYTES: usize = 32;
const KIND_AT: usize = 16;
const FIELDS_AT: usize = 21;
/// The offsets of a [`Sample`]'s user's record with an id, and of its delete.
const WITH_ID: u64 = 1;
const DELETE: u64 = 3;

fn word_at(index: usize) -> usize {
    16 + 8 * index
}

/// For a record whose fields are each under 128 bytes.
fn replace_tag(record: &mut [u8], old: u8, new: u8) {
    let mut at = FIELDS_AT;
    while record[at] != old {
        at += 2 + usize::from(record[at + 1]);
    }
    record[at] = new;
}

fn edit(path: &Path, change: impl FnOnce(&mut [u8])) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

#[track_caller]
fn assert_too_new<T>(result: Result<T>, what: &str) {
    let error = result.err().expect("the call should have failed");
    assert_eq!(error.kind(), ErrorKind::Incompatible, "{error}");
    assert!(error.to_string().contains(what), "{error}");
}

fn read_all(log: &Log) -> Result<Vec<u64>> {
    log.read(Query::new())?.map(|record| Ok(record?.offset())).collect()
}

/// A closed log with a frame for each of a plain record, one with an id, a put, its delete, and a plain record.
struct Sample {
    directory: TempDir,
    /// As it was before the first append.
    first_manifest: Vec<u8>,
}

impl Sample {
    fn new() -> Self {
        let (log, directory) = fresh(buffered().segment_bytes(4096));
        let first_manifest = fs::read(directory.path().join("manifest")).unwrap();
        log.append("t", "first").unwrap();
        assert_eq!(log.append_message(&Message::new("t", "second").id("x")).unwrap(), WITH_ID);
        log.state().put("key", "value").and_then(|_| log.state().delete("key")).unwrap();
        assert_eq!(log.append("t", "last").unwrap(), DELETE + 1);
        log.close().unwrap();
        Self { directory, first_manifest }
    }

    fn file(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    fn open(&self) -> Result<Log> {
        Options::new().open(self.directory.path())
    }

    fn edit_manifest(&self, change: impl Fn(&mut [u8])) {
        edit(&self.file("manifest"), |bytes| {
            for slot in bytes.chunks_mut(SLOT_BYTES) {
                change(slot);
                seal_block(slot);
            }
        });
    }

    fn edit_frame(&self, offset: u64, change: impl FnOnce(&mut [u8])) {
        edit(&self.file(SEGMENT), |bytes| {
            let [log, salt] = [0, 1].map(|index| word(bytes, index));
            let at = (0..offset).fold(FIRST_FRAME_AT, |at, _| at + number_at(bytes, at + 12, 4) as usize);
            let frame = &mut bytes[at..];
            change(frame);
            seal_frame(frame, Identity { log, salt }, at as u64);
            seal_record(&mut frame[FRAME_HEADER_BYTES..], Some((log, offset)));
        });
    }

    fn edit_record(&self, offset: u64, change: impl FnOnce(&mut [u8])) {
        self.edit_frame(offset, |frame| change(&mut frame[FRAME_HEADER_BYTES..]));
    }

    /// Neither opening nor `repair` succeeds, and both leave the files as they are.
    #[track_caller]
    fn assert_refused(&self, what: &str) {
        let contents = || ["manifest", SEGMENT].map(|name| fs::read(self.file(name)).unwrap());
        let before = contents();
        assert_too_new(self.open(), what);
        assert_too_new(repair(self.directory.path(), RepairMode::Apply, |_| {}), what);
        assert!(contents() == before);
    }

    /// The same, as if the writer had died, so that every frame has to be recovered.
    #[track_caller]
    fn assert_recovery_refused(&self, what: &str) {
        fs::write(self.file("manifest"), &self.first_manifest).unwrap();
        self.assert_refused(what);
    }
}

#[test]
fn a_block_of_a_later_version_is_refused() {
    let sample = Sample::new();
    sample.edit_manifest(|slot| slot[12] = 3);
    sample.assert_refused("in format 3");

    for name in [SEGMENT, "epochs"] {
        let sample = Sample::new();
        edit(&sample.file(name), |block| {
            block[12] = 3;
            seal_block(block);
        });
        assert_too_new(sample.open().and_then(|log| log.verify(|_| {})), "in format 3");
    }
}

#[test]
fn extra_words_in_a_block_are_ignored_and_dropped_by_its_next_update() {
    let sample = Sample::new();
    sample.edit_manifest(|slot| (slot[14], slot[word_at(34)]) = (35, 0xff));
    let log = sample.open().unwrap();
    assert_eq!(read_all(&log).unwrap(), [0, 1, 4]);
    log.append("t", "more").and_then(|_| log.close()).unwrap();
    assert_eq!(fs::read(sample.file("manifest")).unwrap()[14], 34);
}

#[test]
fn an_unknown_role_is_refused() {
    let sample = Sample::new();
    sample.edit_manifest(|slot| slot[word_at(3)] = 3);
    sample.assert_refused("the role in");
}

#[test]
fn an_unknown_flag_in_a_replicas_manifest_is_refused() {
    for bit in [3, 63] {
        let sample = Sample::new();
        sample.edit_manifest(|slot| {
            (slot[14], slot[word_at(3)]) = (47, 1);
            slot[word_at(38) + bit / 8] = 1 << (bit % 8);
        });
        sample.assert_refused("a flag in");
    }
}

#[test]
fn an_unknown_flag_of_a_frame_is_refused() {
    let sample = Sample::new();
    sample.edit_frame(WITH_ID, |frame| frame[30] = 4);
    assert_too_new(sample.open().and_then(|log| log.verify(|_| {})), "a frame");
    assert_too_new(repair(sample.directory.path(), RepairMode::Apply, |_| {}), "a frame");
    sample.assert_recovery_refused("a frame");
}

#[test]
fn a_kind_or_a_tag_that_must_be_understood_stops_readers_and_recovery() {
    let changes: [fn(&mut [u8]); 2] = [|record| record[KIND_AT] = 0x86, |record| replace_tag(record, 0x02, 0x8d)];
    for change in changes {
        let sample = Sample::new();
        sample.edit_record(WITH_ID, change);
        let log = sample.open().unwrap();
        assert_eq!(log.get(0).unwrap().unwrap().data(), b"first");
        assert_too_new(read_all(&log), "a record");
        assert_too_new(log.get(WITH_ID), "a record");
        log.close().unwrap();
        sample.assert_recovery_refused("a record");
    }
}

#[test]
fn other_unknown_kinds_and_tags_are_skipped() {
    let sample = Sample::new();
    sample.edit_record(WITH_ID, |record| record[KIND_AT] = 0x05);
    sample.edit_record(DELETE, |record| replace_tag(record, 0x08, 0x0d));
    fs::write(sample.file("manifest"), &sample.first_manifest).unwrap();
    let log = sample.open().unwrap();
    assert_eq!(read_all(&log).unwrap(), [0, 4]);
    assert!(log.state().get("key").unwrap().is_none());
}

#[test]
fn a_key_whose_record_must_be_understood_is_refused() {
    let sample = Sample::new();
    sample.edit_record(DELETE, |record| replace_tag(record, 0x08, 0x8d));
    let log = sample.open().unwrap();
    assert_too_new(log.state().get("key"), "a record");
    assert_too_new(log.state().items("").and_then(|items| items.collect::<Result<Vec<_>>>()), "a record");
}

#[test]
fn such_a_key_is_refused_in_the_base_too() {
    let directory = copy_of_golden();
    let path = directory.path().join("log");
    edit(&fs::read_dir(path.join("base")).unwrap().next().unwrap().unwrap().path(), |run| {
        let [log, contents_bytes] = [0, 3].map(|index| word(run, index));
        let contents = &mut run[256..];
        let at = memchr::memmem::find(contents, b"\x85\x07sleased").unwrap() - FIELDS_AT;
        let offset = number_at(contents, at - 8, 8);
        replace_tag(&mut contents[at..], 0x07, 0x8d);
        seal_record(&mut contents[at..], Some((log, offset)));
        seal_contents(run, contents_bytes as usize);
    });
    let log = Options::new().read_only(true).open(path).unwrap();
    assert_too_new(log.state().get("leased"), "a record");
    assert!(log.state().get("key/50").unwrap().is_some());
}
