//! Makes the logs of format 2 in `specimens/`, from the golden logs of format 1. So the same questions suit them all.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use hublog_core::{Erasure, Expiry, Keep, Log, Message, Options, Result, Scope};

use crate::rig::anatomy::is_packed;
use crate::rig::checksums::word;
use crate::rig::golden::{self, COMPRESSED, PACKED_REPLICA, REPLICA, STANDALONE, UNCOMPRESSED, write_out};
use crate::rig::replica::{self, Bare, Unplugged};

/// For what must not run out while the files are kept.
const CENTURIES: Duration = Duration::from_secs(1 << 34);

#[test]
#[ignore = "it made the specimens, and new ones would change what the regressions mean"]
fn write_the_specimens() {
    for (name, compress_after) in [("compressed", Some(CENTURIES)), ("uncompressed", None)] {
        let directory = write_out(&STANDALONE.files);
        write_standalone(&Options::new().compress_after(compress_after).open(directory.path()).unwrap()).unwrap();
        keep(directory.path(), name);
    }
    let directory = write_out(&REPLICA.files);
    write_replica(directory.path()).unwrap();
    keep(directory.path(), "replica");
}

/// Otherwise the `packs` target would pass for want of anything to damage.
pub fn assert_each_sort_of_segment_is_there() {
    let sorts = |golden: &golden::Golden| {
        let packed = golden.files.iter().map(golden::File::contents).filter(|file| is_packed(file));
        Vec::from_iter(packed.map(|file| (word(file, 27) > 0, word(file, 28) == 1)))
    };
    for (golden, is_thinned, is_compressed) in [
        (&COMPRESSED, true, true),
        (&COMPRESSED, false, true),
        (&UNCOMPRESSED, true, false),
        (&PACKED_REPLICA, false, true),
    ] {
        assert!(sorts(golden).contains(&(is_thinned, is_compressed)), "{:?}", sorts(golden));
    }
}

fn keep(directory: &Path, name: &str) {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("specimens").join(name);
    assert!(!root.exists(), "remove {root:?} first");
    let is_kept =
        |name: &String| name.contains('/') || ["manifest", "epochs", "ledger."].iter().any(|it| name.starts_with(it));
    for name in golden::names_in(directory).into_iter().filter(is_kept) {
        fs::create_dir_all(root.join(&name).parent().unwrap()).unwrap();
        fs::copy(directory.join(&name), root.join(&name)).unwrap();
    }
}

/// Thinned and joined segments, then whole ones if it compresses, then raw ones.
fn write_standalone(log: &Log) -> Result<()> {
    log.append_message(&Message::with_topics(&["all", "erased"], "erased"))?;
    log.erase(&Erasure::new().topic("erased"))?;
    write_lives(log, "base")?;
    log.compact()?;
    for number in 0..150 {
        let id = format!("late-{number}");
        log.append_message(
            &Message::new(["topic/1", "topic/4", "churn"][number % 3], &format!("{number:<40}")).id(&*id),
        )?;
    }
    log.state().put("packed", "value")?;
    log.compact()?;
    write_lives(log, "segments")?;
    // A crash is feigned by moving the synced mark a segment back, and packing never passes that mark.
    (0..3).try_for_each(|_| log.append("filler", [b'x'; 3000]).map(drop))?;
    log.wait_indexed()?;
    log.close()
}

fn write_lives(log: &Log, place: &str) -> Result<()> {
    let name = |name: &str| format!("{name}/{place}");
    log.retention().set(&Scope::Prefix(name("rooms")), Keep { max_records: Some(2), max_age: None })?;
    log.retention().set(&Scope::Topic(name("aged")), Keep { max_records: None, max_age: Some(CENTURIES) })?;
    (0..40).try_for_each(|number| log.append(&name("rooms"), format!("{number:<100}")).map(drop))?;
    log.append(&name("deleted"), place)?;
    log.delete_topic(&name("deleted"))?;
    log.end_topic(&name("ended"), Some("stopped"))?;
    log.expire_topic(&name("ended"), Expiry::At(UNIX_EPOCH + CENTURIES))?;
    log.append(&name("idle"), place)?;
    log.expire_topic(&name("idle"), Expiry::Idle(CENTURIES))?;
    let writer = log.writer(&name("written"), CENTURIES)?;
    writer.append(place)?;
    writer.end(None).map(drop)
}

/// The frames after those of the golden replica are in segments that are packed whole, and then in a raw one.
fn write_replica(directory: &Path) -> Result<()> {
    let mut node = replica::take_and_commit(directory)?;
    // Packing is each node's own work, and asks the cluster nothing.
    let log = Options::new().connector(Arc::new(Unplugged::default())).open(directory)?;
    for (frames, compacts) in [(0, true), (80, true), (3, false)] {
        for number in 0..frames {
            let entry = node.frame(&mut node.ledger.clone(), node.ledger.point.term, &format!("{number:<40}"));
            replica::commit(&mut node, &entry)?;
        }
        if compacts {
            compact(&log, &mut node)?;
        }
    }
    checkpoint(&mut node)?;
    log.close()
}

/// It waits for the node to seal the newest segment.
fn compact(log: &Log, node: &mut Bare) -> Result<()> {
    std::thread::scope(|scope| {
        let compacting = scope.spawn(|| log.compact());
        while !compacting.is_finished() {
            node.journal.tidy().and_then(|()| checkpoint(node))?;
            std::thread::sleep(Duration::from_millis(5));
        }
        compacting.join().unwrap().map(drop)
    })
}

fn checkpoint(node: &mut Bare) -> Result<()> {
    node.journal.checkpoint(&node.journal.committer().committed(), &node.ledger.encode())
}
