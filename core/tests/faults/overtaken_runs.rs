//! An erasure overtakes another handle that is writing a run of the base from what it had read before.

use std::sync::{Arc, Mutex, mpsc};

use hublog_core::{Durability, Erasure, faults};

use crate::fixture::{files_with, hold_upkeep};
use crate::rig::workload::options;
use crate::rig::{Case, PATIENCE, scratch};

#[test]
fn a_fold_or_a_merge_that_an_erasure_overtakes_leaves_nothing_erased_in_a_file() {
    // A trim folds, and then merges. Each run is created, written and synced.
    for (run, held_at) in [0, 1].into_iter().flat_map(|run| ["create", "write", "sync"].map(|step| (run, step))) {
        let _case = Case(format!("run {run}, held at {held_at}"));
        let directory = scratch();
        let _still = hold_upkeep(directory.path());
        let [eraser, other] = [(); 2].map(|()| options(Durability::Sync).open(&directory).unwrap());
        let fill = |key: &str| {
            other.state().put(key, "secret").unwrap();
            (0..4).for_each(|_| _ = other.append("t", [0; 3000]).unwrap());
        };
        fill("alice:1");
        other.trim(other.next_offset().unwrap()).unwrap();
        fill("alice:2");

        let ((arrive, arrived), (release, released)) = (mpsc::channel(), mpsc::channel::<()>());
        let (traces, state) = (Arc::new(Mutex::new(Vec::new())), Mutex::new((Vec::new(), Some(released))));
        let (found, root) = (traces.clone(), directory.path().to_owned());
        let _hook = faults::install(&directory.path().join("base"), move |step, path| {
            if std::thread::current().name() == Some("other") && path.extension().is_some_and(|it| it == "tmp") {
                let (runs, released) = &mut *state.lock().unwrap();
                if !runs.contains(&path.to_owned()) {
                    runs.push(path.to_owned());
                }
                if released.is_none() {
                    found.lock().unwrap().extend(files_with(&root, "alice"));
                } else if runs.len() == run + 1 && step == held_at {
                    let _ = (arrive.send(()), released.take().unwrap().recv());
                }
            }
            Ok(())
        });
        let trim = move || other.trim(other.next_offset().unwrap());
        let trimming = std::thread::Builder::new().name("other".into()).spawn(trim).unwrap();
        arrived.recv_timeout(PATIENCE).unwrap();
        eraser.erase(&Erasure::new().key_prefix("alice")).unwrap();
        traces.lock().unwrap().extend(files_with(directory.path(), "alice"));
        drop(release);
        trimming.join().unwrap().unwrap();
        traces.lock().unwrap().extend(files_with(directory.path(), "alice"));
        assert_eq!(*traces.lock().unwrap(), Vec::<std::path::PathBuf>::new());
        assert_eq!(eraser.verify(|_| {}).unwrap().damage, []);
    }
}
