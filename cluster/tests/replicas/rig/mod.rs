//! What the tests are built from. The fault tests include this module too.
#![allow(dead_code, unused_imports, reason = "each suite uses a part")]

pub mod bare;
mod cluster;
#[path = "../../../../core/tests/faults/rig/machine/mod.rs"]
mod machine;
mod node_process;
mod proxy;
mod steps;

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

pub use cluster::{Cluster, open_with};
use hublog_cluster::{NodeRole, Result, Status};
use hublog_core::{Error, ErrorKind, Log, Options, Query};
pub use machine::*;
pub use node_process::NodeProcess;
pub use proxy::Proxy;
pub use steps::Steps;

pub const VOTERS: [&str; 3] = ["a", "b", "c"];
/// The timeout of a call that cannot succeed.
pub const BRIEFLY: Duration = Duration::from_millis(200);

pub fn status(log: &Log) -> Status {
    hublog_cluster::status(log).unwrap().unwrap()
}

pub fn role(log: &Log) -> NodeRole {
    status(log).role
}

/// A handle without a configuration.
pub fn guest(directory: &Path) -> Log {
    Options::new().timeout(PATIENCE).connector(hublog_cluster::connector(None).unwrap()).open(directory).unwrap()
}

pub fn url(archive: &Path) -> String {
    format!("file://{}", archive.display())
}

pub fn set_archive(log: &Log, archive: &Path) {
    let options = Options::new().timeout(PATIENCE).connector(hublog_cluster::connector(None).unwrap());
    options.archive(Some(&url(archive))).local_bytes(Some(64 << 10)).open(log.path()).unwrap();
}

pub fn is_stub(path: &Path) -> bool {
    std::fs::read(path).is_ok_and(|bytes| bytes.get(256..264) == Some(b"hublogST"))
}

/// Each retained record's cursor and data, once the node has caught up.
pub fn contents(log: &Log) -> Vec<(String, Vec<u8>)> {
    log.catch_up().unwrap();
    let records = log.read(Query::new()).unwrap().map(Result::unwrap);
    records.map(|it| (it.cursor().to_string(), it.data().to_vec())).collect()
}

/// The data of the records that the node has now.
pub fn texts(log: &Log, query: Query) -> Vec<String> {
    log.read(query).unwrap().map(|record| String::from_utf8(record.unwrap().data().to_vec()).unwrap()).collect()
}

/// Appends records of 200 bytes without waiting for each, and returns their offsets.
pub fn fill(log: &Log, topic: &str, count: usize) -> Vec<u64> {
    let submit = |n| {
        let mut batch = hublog_core::Batch::new();
        batch.push(&hublog_core::Message::new(topic, &format!("{n:0200}"))).unwrap();
        log.submit(&mut batch).unwrap()
    };
    (0..count).map(submit).collect::<Vec<_>>().iter().map(|ticket| log.wait(ticket).unwrap().start).collect()
}

/// Waits until retention has settled and the nodes have the same records and state, and checks their files.
#[track_caller]
pub fn assert_same<'a>(logs: impl IntoIterator<Item = &'a Log>) {
    let logs: Vec<_> = logs.into_iter().collect();
    let picture = |log: &Log| -> Result<_> {
        log.catch_up()?;
        let records = log.read(Query::new())?.map(|it| it.map(|it| (it.cursor(), it.timestamp(), it.data().to_vec())));
        let state = log.state().items("")?.collect::<Result<Vec<_>>>()?;
        Ok((log.cursor()?, log.settings()?, records.collect::<Result<Vec<_>>>()?, state))
    };
    eventually("the nodes are the same", || match logs.iter().map(|log| picture(log)).collect::<Result<Vec<_>>>() {
        Err(error) if error.kind() == ErrorKind::Trimmed => false,
        pictures => pictures.unwrap().windows(2).all(|pair| pair[0] == pair[1]),
    });
    logs.iter().for_each(|log| assert_eq!(log.verify(|_| {}).unwrap().damage, []));
}

/// Waits until a node has no damage and no problem. Verifying hurries its scrubber.
pub fn await_sound(log: &Log) {
    eventually(&format!("{:?} is mended", log.path()), || {
        std::thread::sleep(Duration::from_millis(20));
        log.verify(|_| {}).is_ok_and(|report| report.damage.is_empty())
            && hublog_cluster::status(log).is_ok_and(|status| status.unwrap().problem.is_none())
    });
}

#[track_caller]
pub fn await_mended(logs: &[Log]) {
    logs.iter().for_each(await_sound);
    assert_same(logs);
}

pub fn flip(path: &Path, at: u64) {
    let (file, mut byte) = (fs::File::options().read(true).write(true).open(path).unwrap(), [0]);
    file.read_exact_at(&mut byte, at).unwrap();
    file.write_all_at(&[byte[0] ^ 1], at).unwrap();
}

#[track_caller]
pub fn assert_fails<T>(result: Result<T>, kind: ErrorKind, phrase: &str) -> Error {
    let Err(error) = result else { panic!("expected {kind:?}, and the call succeeded") };
    assert!(error.kind() == kind && error.to_string().contains(phrase), "expected {kind:?} with {phrase:?}: {error:?}");
    error
}

/// A replica's segment files, oldest first.
pub fn segments(directory: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(directory.join("segments")).unwrap().map(|it| it.unwrap().path()).collect();
    paths.sort();
    paths
}

/// The segment and the byte at which these bytes are stored, committed or not.
pub fn locate(directory: &Path, wanted: &str) -> Option<(PathBuf, u64)> {
    segments(directory).into_iter().find_map(|path| {
        let at = fs::read(&path).ok()?.windows(wanted.len()).position(|bytes| bytes == wanted.as_bytes())?;
        Some((path, at as u64))
    })
}

/// Makes `to` a durable copy of a directory that nobody has open.
pub fn copy_directory(from: &Path, to: &Path) {
    let _ = fs::remove_dir_all(to);
    copy_files(from, to);
    rustix::fs::syncfs(fs::File::open(to).unwrap()).unwrap();
}

fn copy_files(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(|entry| entry.unwrap()) {
        let (kind, copy) = (entry.file_type().unwrap(), to.join(entry.file_name()));
        if kind.is_dir() {
            copy_files(&entry.path(), &copy);
        } else if kind.is_file() {
            fs::copy(entry.path(), copy).unwrap();
        }
    }
}

/// Writes more than nodes keep in memory, under the key `filler`, so that what came before is on their disks alone.
pub fn flood(log: &Log) {
    (0..6).for_each(|_| _ = log.state().put("filler", vec![0; 600 << 10]).unwrap());
    log.state().delete("filler").unwrap();
}
