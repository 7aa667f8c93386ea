//! Real power cuts: an ext4 file system is stopped dead, and whatever was not synced is gone.

use std::time::Duration;

use hublog_core::{Durability, ErrorKind, Options, Query, WritePath};

use crate::rig::load::{self, Outages};
use crate::rig::mount::{Disk, Kind};
use crate::rig::puppet::{Puppet, open_command};
use crate::rig::workload::{
    Ack, MODES, WRITE_PATHS, append_all, assert_seeks_agree, assert_sound, options, read, reopen, scan,
};
use crate::rig::{Case, PATIENCE, eventually, scratch, setting};

const DISK_BYTES: u64 = 64 << 20;
const CUTS_PER_COPY: u64 = 16;
/// A busy log has up to about a hundred, each with an index, and the disk has 4,096 inodes.
const MAX_SEGMENTS: u64 = 800;

/// Returns what the processes had reported before the cut.
fn power_cycle(disk: &Disk, puppets: impl IntoIterator<Item = Puppet>) -> Vec<Ack> {
    disk.cut_power();
    let acks = puppets.into_iter().flat_map(|mut puppet| std::mem::take(&mut puppet.acks)).collect();
    disk.restore_power();
    acks
}

/// Three processes write, follow, work off their groups and do the upkeep. One log goes through all the cuts.
fn cut_again_and_again(mode: Durability, lane: u64, cuts: u64) {
    const PROCESSES: [&str; 3] = ["a", "b", "c"];
    let Some(disk) = Disk::mount(Kind::Ext4, 2 * DISK_BYTES) else { return };
    let (path, mut outages, mut copy) = (disk.root().join("log"), Outages::new(mode), None);
    outages.random.seed(outages.random.get_seed() + (lane << 32));
    if (outages.random.get_seed() + lane + u64::from(mode == Durability::Buffered)).is_multiple_of(2) {
        outages = outages.with_archive();
    }
    load::create_groups(&load::options(mode, outages.archive.as_ref()).open(&path).unwrap(), &PROCESSES);
    let start = |outages: &mut Outages| {
        let mut processes = PROCESSES.map(|_| Puppet::start(&path));
        for (process, name) in processes.iter_mut().zip(PROCESSES) {
            process.run(&format!("join {:?}", outages.random.choice(WRITE_PATHS).unwrap()));
            process.run(&outages.load_command(name));
        }
        Vec::from(processes)
    };
    let open_to_judge = || [Options::new().read_only(true).timeout(PATIENCE).open(&path).unwrap()];
    for cut in 0..cuts {
        let _case = Case(format!("{mode}, lane {lane}, cut {cut}"));
        if let Some(copy) = copy.as_ref().filter(|_| cut % CUTS_PER_COPY == 2) {
            let processes = start(&mut outages);
            outages.restore(processes, &path, copy);
            outages.judge(&open_to_judge());
        }
        let processes = start(&mut outages);
        outages.cut_power(processes, &[&disk]);

        if outages.random.usize(..3) == 0 {
            let mut successor = Puppet::start(&path);
            let stopped = successor.run_until("any", outages.random.u64(..16), &["join"]);
            outages.count("more cuts in a recovery", stopped.is_some().into());
            power_cycle(&disk, [successor]);
        }
        let logs = open_to_judge();
        outages.judge(&logs);
        let info = logs[0].info().unwrap();
        assert!(info.segments < MAX_SEGMENTS, "retention has stopped, and the disk is about to fill: {info:?}");
        // The stubs in an older copy lead to objects that are gone.
        if cut % CUTS_PER_COPY == 0 && outages.archive.is_none() {
            copy = Some(outages.copy(&logs[0]));
        }
    }
    if let Some(archive) = &outages.archive {
        archive.assert_restores(&reopen(&path), scratch().path());
    }
    println!("{mode}, lane {lane}: {outages}");
}

/// A cut mostly waits, so the lanes have a disk each and share the cuts.
fn cut_in_lanes(mode: Durability) {
    let (cuts, lanes) = (setting("HUBLOG_CUTS", 3), setting("HUBLOG_LANES", 1));
    std::thread::scope(|scope| {
        for lane in 0..lanes {
            scope.spawn(move || cut_again_and_again(mode, lane, (cuts + lane) / lanes));
        }
    });
}

#[test]
fn a_busy_log_in_the_sync_mode_keeps_its_promises_through_cuts() {
    cut_in_lanes(Durability::Sync);
}

#[test]
fn a_busy_buffered_log_keeps_its_promises_through_cuts() {
    cut_in_lanes(Durability::Buffered);
}

#[test]
fn synced_appends_survive_a_cut_under_load() {
    let Some(disk) = Disk::mount(Kind::Ext4, DISK_BYTES) else { return };
    let path = disk.root().join("log");
    let mut acks = Vec::new();
    for (round, segment_bytes) in [4 << 10, 1 << 20].into_iter().enumerate() {
        for write_path in WRITE_PATHS {
            let _case = Case(format!("{write_path:?}, segments of {segment_bytes} bytes"));
            let mut writers = [0, 1].map(|_| Puppet::open(&path, Durability::Sync, write_path));
            Options::new().segment_bytes(segment_bytes).open(&path).unwrap();
            for (number, writer) in writers.iter_mut().enumerate() {
                writer.send(&format!("append {write_path:?}-{round}-{number} 0 100000"));
            }
            (0..40).for_each(|_| writers.iter_mut().for_each(|writer| writer.await_acks(1)));
            // What a reader has seen counts as much as what a writer was told.
            let seen = scan(&Options::new().read_only(true).open(&path).unwrap());
            acks.extend(power_cycle(&disk, writers));

            let log = reopen(&path);
            let entries = assert_sound(&log, &acks, 0);
            assert!(entries.starts_with(&seen));
            assert_seeks_agree(&log, &entries);
        }
    }
}

#[test]
fn a_cursor_into_history_that_a_cut_lost_has_diverged() {
    let Some(disk) = Disk::mount(Kind::Ext4, DISK_BYTES) else { return };
    for write_path in WRITE_PATHS {
        let _case = Case(format!("{write_path:?}"));
        let path = disk.root().join(format!("{write_path:?}"));
        let mut writer = Puppet::open(&path, Durability::Buffered, write_path);
        ["append a 0 4", "flush", "append a 4 6"].into_iter().for_each(|command| _ = writer.run(command));
        let seen = scan(&Options::new().read_only(true).open(&path).unwrap());
        power_cycle(&disk, [writer]);

        let log = reopen(&path);
        let (kept, lost) = seen.split_at(7);
        assert_eq!(scan(&log), kept);
        for batches in [0..0, 0..5] {
            append_all(&log, "b", batches);
            for entry in lost {
                assert_eq!(log.subscribe(Query::new().after(entry.cursor)).unwrap_err().kind(), ErrorKind::Diverged);
            }
            assert_eq!(read(&log, Query::new().after(kept[6].cursor)).unwrap(), scan(&log)[7..]);
        }
    }
}

#[test]
fn buffered_appends_survive_once_flushed_closed_recovered_or_old_enough() {
    let Some(disk) = Disk::mount(Kind::Ext4, DISK_BYTES) else { return };
    for (round, write_path) in WRITE_PATHS.into_iter().enumerate() {
        for ending in ["flush", "close", "die", "wait"] {
            let _case = Case(format!("{write_path:?}, {ending}"));
            let path = disk.root().join(format!("{round}-{ending}"));
            let mut writer = Puppet::open(&path, Durability::Buffered, write_path);
            if ending == "wait" {
                Options::new().sync_interval(Duration::from_millis(20)).open(&path).unwrap();
            }
            writer.run("append a 0 35");
            let acks = writer.acks.clone();
            match ending {
                "die" => {
                    drop(writer);
                    writer = Puppet::start(&path);
                    writer.run("join");
                }
                "wait" => {
                    let reader = Options::new().read_only(true).open(&path).unwrap();
                    eventually("it is synced", || reader.info().is_ok_and(|it| it.synced_offset == it.next_offset));
                }
                command => _ = writer.run(command),
            }
            power_cycle(&disk, [writer]);
            assert_sound(&reopen(&path), &acks, 0);
        }
    }
}

#[test]
fn a_cut_at_any_step_from_creation_to_retention_leaves_a_sound_log() {
    const FLOOR: u64 = 23;
    let Some(disk) = Disk::mount(Kind::Ext4, DISK_BYTES) else { return };
    for mode in MODES {
        let open = open_command(mode, WritePath::Auto);
        let commands = [&*open, "append a 0 12", "index", &format!("trim {FLOOR}"), "append a 12 13", "close"];
        // The disk changes only at a sync, so these are the moments before and after each one.
        for step in ["sync", "sync_dir", "remove"] {
            for count in 0.. {
                let _case = Case(format!("{mode}, {step} {count}"));
                let path = disk.root().join(format!("{mode}-{step}-{count}"));
                let mut writer = Puppet::start(&path);
                let stopped = writer.run_until(step, count, &commands);
                let acks = power_cycle(&disk, [writer]);

                let log = options(mode).open(&path).unwrap();
                let is_durable = mode == Durability::Sync || stopped.is_none();
                let floor = if acks.len() < 12 { 0 } else { FLOOR };
                assert_seeks_agree(&log, &assert_sound(&log, if is_durable { &acks } else { &[] }, floor));
                if acks.len() == 13 {
                    assert_eq!(log.first_offset().unwrap(), FLOOR, "the trim was undone");
                }
                append_all(&log, "b", 0..2);
                if stopped.is_none() {
                    assert!(count > 0);
                    break;
                }
            }
        }
    }
}

#[test]
fn what_a_dead_syncer_left_is_durable_once_readers_see_it() {
    let Some(disk) = Disk::mount(Kind::Ext4, DISK_BYTES) else { return };
    for (round, write_path) in WRITE_PATHS.into_iter().enumerate() {
        let path = disk.root().join(round.to_string());
        let mut victim = Puppet::open(&path, Durability::Sync, write_path);
        victim.run("append victim 0 1");
        let reader = Options::new().read_only(true).open(&path).unwrap();
        victim.run_until("unlock", 0, &["append victim 1 2"]).unwrap();
        victim.kill();
        let survivor = Puppet::open(&path, Durability::Sync, write_path);
        eventually("the record is visible", || reader.next_offset().unwrap() == 3);
        let seen = scan(&reader);
        drop(reader);
        power_cycle(&disk, [survivor]);
        assert_eq!(scan(&reopen(&path)), seen);
    }
}

#[test]
fn a_backup_is_on_the_disk_when_it_returns() {
    let Some(disk) = Disk::mount(Kind::Ext4, DISK_BYTES) else { return };
    let (source, copy) = (scratch(), disk.root().join("backups/latest"));
    let log = options(Durability::Buffered).open(&source).unwrap();
    append_all(&log, "a", 0..100);
    log.wait_indexed().unwrap();
    log.backup(&copy, |_| {}).unwrap();
    power_cycle(&disk, []);
    let restored = reopen(&copy);
    assert_eq!(assert_sound(&restored, &[], 0), scan(&log));
    assert_seeks_agree(&restored, &scan(&log));
}
