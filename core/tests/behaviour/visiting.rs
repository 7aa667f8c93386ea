//! A visit has a quicker loop than the iterator, and has to give just what that does.

use std::ops::ControlFlow;
use std::os::unix::fs::FileExt;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use hublog_core::{Cursor, ErrorKind, Log, Message, Options, Query, Record};

use crate::fixture::*;

/// Each record's cursor and data, where the reader ended, and why.
type Outcome = (Vec<(Cursor, Vec<u8>)>, Cursor, Option<ErrorKind>);

fn seen(record: &Record) -> (Cursor, Vec<u8>) {
    (record.cursor(), record.data().to_vec())
}

fn visited(log: &Log, mut on_each: impl FnMut(&Record)) -> Outcome {
    let (mut reader, mut records) = (log.read(Query::new()).unwrap(), Vec::new());
    let ended = reader.visit(|record| {
        records.push(seen(record));
        on_each(record);
        ControlFlow::Continue(())
    });
    (records, reader.cursor(), ended.err().map(|error| error.kind()))
}

fn iterated(log: &Log) -> Outcome {
    let (mut reader, mut records) = (log.read(Query::new()).unwrap(), Vec::new());
    let ended = reader.try_for_each(|record| record.map(|record| records.push(seen(&record))));
    (records, reader.cursor(), ended.err().map(|error| error.kind()))
}

#[test]
fn records_of_every_size_and_epoch_are_the_same_either_way() {
    let (directory, data) = (directory(), Vec::from_iter((0..600u32).map(|n| (n * 31) as u8)));
    for _epoch in 0..3 {
        let log = buffered().open(&directory).unwrap();
        for size in (0..50).chain((0..600).rev()) {
            log.append_message(&Message::new("t", &data[..size]).id((size % 7 == 3).then_some("id"))).unwrap();
        }
        log.append_batch((0..100).map(|size| Message::new("t", &data[..size]))).unwrap();
        log.state().put("key", "value").unwrap();
        (0..30).for_each(|_| _ = log.append("t", "last").unwrap());
    }
    let log = Options::new().open(&directory).unwrap();
    let outcome = visited(&log, |_| {});
    assert_eq!((outcome.0.len(), outcome.2), (3 * 780, None));
    assert_eq!(outcome, iterated(&log));
}

#[test]
fn damage_to_any_byte_has_the_same_effect_either_way() {
    let (log, directory) = fresh(buffered());
    for size in [0, 40, 128, 300, 1, 600, 600] {
        log.append_batch([Message::new("t", &vec![7; size]), Message::new("t", "second")]).unwrap();
    }
    let path = directory.path().join("segments/0000000000.seg");
    let (sound, file) = (std::fs::read(&path).unwrap(), std::fs::File::options().write(true).open(&path).unwrap());
    let mut failures = 0;
    for (at, byte) in sound.into_iter().enumerate().skip(256).take(1200) {
        file.write_all_at(&[byte ^ 1 << (at % 8)], at as u64).unwrap();
        let outcome = visited(&log, |_| {});
        assert_eq!(outcome, iterated(&log), "byte {at}");
        failures += usize::from(outcome.2 == Some(ErrorKind::Corrupt));
        file.write_all_at(&[byte], at as u64).unwrap();
    }
    assert!(failures > 800, "{failures}");
}

#[test]
fn a_trim_overtakes_a_visit_at_the_very_next_record() {
    let (log, _directory) = fresh(buffered());
    let offsets = log.append_batch([Message::new("t", &[7; 100]); 200]).unwrap();
    let (records, _, error) = visited(&log, |record| {
        if record.offset() == offsets.start + 50 {
            log.trim(offsets.start + 60).unwrap();
        }
    });
    assert_eq!((records.len(), error), (51, Some(ErrorKind::Trimmed)));
}

#[test]
fn a_reader_goes_on_after_the_record_at_which_its_visitor_broke_off_or_panicked() {
    let (log, _directory) = fresh(buffered());
    let start = log.append_batch([Message::new("t", &[7; 100]); 200]).unwrap().start;
    for (query, end) in [(Query::new(), 200), (Query::new().limit(150), 150)] {
        let (mut reader, mut offsets) = (log.read(query).unwrap(), Vec::new());
        let mut visit = || {
            reader.visit(|record| {
                offsets.push(record.offset() - start);
                match record.offset() - start {
                    50 => ControlFlow::Break(()),
                    100 => resume_unwind(Box::new(())),
                    _ => ControlFlow::Continue(()),
                }
            })
        };
        let has_panicked = [(); 3].map(|()| catch_unwind(AssertUnwindSafe(&mut visit)).map(Result::unwrap).is_err());
        assert_eq!((has_panicked, offsets), ([false, true, false], Vec::from_iter(0..end)));
    }
}
