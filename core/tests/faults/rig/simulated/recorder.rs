//! Keeps a simulated disk in step with real files while the engine works on them, and makes operations fail.

use std::collections::HashMap;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};
use std::{fs, io};

use hublog_core::faults::{self, Observer, Observing, Operation};
use tempfile::TempDir;

use super::disk::{Change, Disk, Node};

#[derive(Clone, Copy, Debug)]
pub struct Fault {
    pub code: i32,
    /// A write gets half of its bytes through first.
    pub is_short: bool,
}

pub const FAULTS: [Fault; 4] = [
    Fault { code: libc::ENOSPC, is_short: false },
    Fault { code: libc::EIO, is_short: false },
    Fault { code: libc::ENOSPC, is_short: true },
    Fault { code: libc::EIO, is_short: true },
];

/// The time from one operation to the next, with all that had been promised by its end.
pub struct Moment<P> {
    /// Its number, its kind and its path.
    pub operation: String,
    pub kind: &'static str,
    pub disk: Disk,
    pub promised: P,
}

struct Tape<P> {
    root: PathBuf,
    disk: Disk,
    nodes_by_inode: HashMap<u64, Node>,
    operations: Vec<(&'static str, PathBuf, Vec<Change>, P)>,
    promised: P,
    /// The first operation to fail, how, and how many in all.
    failing: Option<(usize, Fault, usize)>,
    failures: usize,
}

struct Shared<P> {
    tape: Mutex<Tape<P>>,
    holds_upkeep: AtomicBool,
}

/// `P` is what the engine has promised so far.
pub struct Recorder<P> {
    shared: Arc<Shared<P>>,
    start: Disk,
    _observing: Observing,
    root: TempDir,
}

impl<P: Clone + Send + 'static> Recorder<P> {
    /// Lays the disk out. What is not synced on it stays so, as after the death of a process.
    pub fn on(start: Disk, promised: P) -> Self {
        let root = start.lay_out();
        let inode = |path: PathBuf| root.path().join(path).metadata().unwrap().ino();
        let nodes_by_inode = start.paths().into_iter().map(|(path, node)| (inode(path), node)).collect();
        let (disk, operations) = (start.clone(), Vec::new());
        let tape =
            Tape { root: root.path().into(), disk, nodes_by_inode, operations, promised, failing: None, failures: 0 };
        let shared = Arc::new(Shared { tape: tape.into(), holds_upkeep: true.into() });
        Self { _observing: faults::observe(root.path(), shared.clone()), shared, start, root }
    }

    fn tape(&self) -> MutexGuard<'_, Tape<P>> {
        self.shared.tape.lock().unwrap()
    }

    pub fn root(&self) -> &Path {
        self.root.path()
    }

    pub fn promise(&self, promised: P) {
        let mut tape = self.tape();
        tape.operations.last_mut().into_iter().for_each(|last| last.3 = promised.clone());
        tape.promised = promised;
    }

    /// Lets the background threads work. The first failure does so too, since they help to recover from it.
    pub fn release_upkeep(&self) {
        self.shared.holds_upkeep.store(false, Ordering::SeqCst);
    }

    /// Fails `count` operations in a row, from the one with this number.
    pub fn fail(&self, first: usize, fault: Fault, count: usize) {
        self.tape().failing = Some((first, fault, count));
    }

    pub fn operations(&self) -> usize {
        self.tape().operations.len()
    }

    pub fn failures(&self) -> usize {
        self.tape().failures
    }

    /// Once every handle is closed. It fails if anything has changed the files unobserved.
    pub fn finish(self) -> impl Iterator<Item = Moment<P>> {
        let (mut tape, real) = (self.tape(), Disk::holding(self.root()));
        let contents = |disk: &Disk| -> Vec<_> {
            let paths = disk.paths().into_iter().filter(|(path, _)| !path.ends_with("control"));
            paths.map(|(path, node)| (path, disk.bytes(node).map(<[u8]>::to_vec))).collect()
        };
        assert!(contents(&tape.disk) == contents(&real), "an operation escaped the recorder");
        let (mut disk, operations) = (self.start.clone(), std::mem::take(&mut tape.operations));
        operations.into_iter().enumerate().map(move |(number, (kind, path, changes, promised))| {
            changes.iter().for_each(|change| disk.apply(change));
            Moment { operation: format!("operation {number}, {kind} {path:?}"), kind, disk: disk.clone(), promised }
        })
    }
}

impl<P: Clone + Send> Observer for Shared<P> {
    fn operate(
        &self,
        operation: Operation,
        path: &Path,
        perform: &mut dyn FnMut() -> io::Result<()>,
    ) -> io::Result<()> {
        let mut tape = self.tape.lock().unwrap();
        let Some(fault) = tape.begin(operation, path) else {
            return perform().inspect(|()| tape.record(operation, path));
        };
        self.holds_upkeep.store(false, Ordering::SeqCst);
        match operation {
            Operation::Write(file, position, bytes) if fault.is_short => {
                let half = &bytes[..bytes.len() / 2];
                file.write_all_at(half, position)?;
                tape.record(Operation::Write(file, position, half), path);
            }
            Operation::Sync(file) => {
                let node = tape.node_of(file);
                tape.change(Change::FailedSync(node));
            }
            _ => {}
        }
        Err(io::Error::from_raw_os_error(fault.code))
    }

    fn holds_upkeep(&self) -> bool {
        self.holds_upkeep.load(Ordering::SeqCst)
    }
}

impl<P: Clone> Tape<P> {
    /// Returns how the operation is to fail, if it is.
    fn begin(&mut self, operation: Operation, path: &Path) -> Option<Fault> {
        let kind = match operation {
            Operation::Create | Operation::CreateDirectory => "create",
            Operation::Write(..) => "write",
            Operation::Store(..) => "store",
            Operation::Reserve(_) => "allocate",
            Operation::Sync(_) => "sync",
            Operation::SyncDirectory(_) => "directory sync",
            Operation::Rename(_) => "rename",
            Operation::Remove => "delete",
        };
        let number = self.operations.len();
        self.operations.push((kind, self.inside(path).into(), Vec::new(), self.promised.clone()));
        self.catch_up_with_control();
        let (first, fault, count) = self.failing?;
        let fails = number >= first && self.failures < count && kind != "store";
        self.failures += usize::from(fails);
        fails.then_some(fault)
    }

    /// The marks in the control file change by atomic stores, which writeback may catch at any time.
    fn catch_up_with_control(&mut self) {
        const MARKS_BYTES: usize = 4096;
        for path in ["control", "log/control"].map(Path::new) {
            let Some(node) = self.disk.find(path) else { continue };
            let mut marks = vec![0; MARKS_BYTES];
            if fs::File::open(self.root.join(path)).unwrap().read_exact_at(&mut marks, 0).is_ok() {
                self.change(Change::Write(node, 0, marks));
            }
        }
    }

    fn inside<'a>(&self, path: &'a Path) -> &'a Path {
        path.strip_prefix(&self.root).unwrap()
    }

    fn node_of(&self, file: &fs::File) -> Node {
        self.nodes_by_inode[&file.metadata().unwrap().ino()]
    }

    /// A path's directory, and its name there.
    fn place(&self, path: &Path) -> (Node, String) {
        let directory = self.disk.find(self.inside(path).parent().unwrap()).unwrap();
        (directory, path.file_name().unwrap().to_str().unwrap().to_owned())
    }

    fn change(&mut self, change: Change) {
        self.disk.apply(&change);
        self.operations.last_mut().unwrap().2.push(change);
    }

    fn name(&mut self, path: &Path, node: Option<Node>) {
        let (directory, name) = self.place(path);
        self.change(Change::Name(directory, vec![(name, node)]));
    }

    fn record(&mut self, operation: Operation, path: &Path) {
        match operation {
            Operation::Create if self.disk.find(self.inside(path)).is_some() => {}
            Operation::Create | Operation::CreateDirectory => {
                let node = self.disk.next_node;
                self.nodes_by_inode.insert(path.metadata().unwrap().ino(), node);
                self.change(if path.is_dir() { Change::NewDirectory } else { Change::NewFile });
                self.name(path, Some(node));
            }
            Operation::Write(file, position, bytes) | Operation::Store(file, position, bytes) => {
                self.change(Change::Write(self.node_of(file), position as usize, bytes.to_vec()));
            }
            Operation::Reserve(file) => {
                self.change(Change::Grow(self.node_of(file), file.metadata().unwrap().len() as usize));
            }
            Operation::Sync(file) | Operation::SyncDirectory(file) => self.change(Change::Sync(self.node_of(file))),
            Operation::Rename(from) => {
                let (node, (source, old), (target, new)) =
                    (self.disk.find(self.inside(from)), self.place(from), self.place(path));
                if source == target {
                    self.change(Change::Name(target, vec![(old, None), (new, node)]));
                } else {
                    self.name(from, None);
                    self.name(path, node);
                }
            }
            Operation::Remove => self.name(path, None),
        }
    }
}
