//! Random faults of the network and of processes, at once and under load. `cargo xtask cluster-chaos` runs more rounds.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::Duration;

use hublog_cluster::config::InitOptions;
use hublog_core::Query;

use crate::rig::web::{self, Clients};
use crate::rig::*;

const NODES: [&str; 4] = ["a", "b", "c", "edge"];
const ROUNDS_IN_CI: u64 = 3;
/// Without retention, the disks would not hold more.
const ROUNDS_PER_CLUSTER: u64 = 20;

/// What happens to the lines of one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Outage {
    CutOff,
    Mute,
    /// It and the edge reach only each other.
    Split,
    Deafen,
    /// It does not reach one of the other voters, nor that one it.
    CutOneLine,
    CutOneWay,
    Lossy,
    Slow,
}

const OUTAGES: [Option<Outage>; 10] = {
    use Outage::*;
    [
        None,
        Some(CutOff),
        Some(Mute),
        Some(Split),
        Some(Deafen),
        None,
        Some(CutOneLine),
        Some(CutOneWay),
        Some(Lossy),
        Some(Slow),
    ]
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Fault {
    Kill,
    KillAll,
    Pause,
    FailSyncs,
    PowerCut,
    PowerCutOnAll,
    HandOver,
    /// On every node, each in another record.
    Damage,
    DamageAndKillAll,
    ClockAhead,
    ClockBack,
    RemoveDirectory,
    /// The copy is made at once, and put back at the end of the round.
    RestoreCopy,
}

/// The first three are drawn twice as often.
const FAULTS: [Fault; 13] = [
    Fault::Kill,
    Fault::Pause,
    Fault::Damage,
    Fault::KillAll,
    Fault::FailSyncs,
    Fault::PowerCut,
    Fault::PowerCutOnAll,
    Fault::HandOver,
    Fault::DamageAndKillAll,
    Fault::ClockAhead,
    Fault::ClockBack,
    Fault::RemoveDirectory,
    Fault::RestoreCopy,
];

/// The files by which the archive fails.
const ARCHIVE_OUTAGES: [Option<&str>; 4] = [None, None, Some("down"), Some("garbled")];

/// Both ways between these nodes and all others.
fn ways_around<'a>(side: &[&'a str]) -> Vec<(&'a str, &'a str)> {
    let others = NODES.into_iter().filter(|name| !side.contains(name));
    others.flat_map(|other| side.iter().flat_map(move |&name| [(name, other), (other, name)])).collect()
}

/// Returns the voters that have to go on taking appends.
fn disrupt(switch: &Switch, outage: Outage, victim: &'static str) -> Vec<&'static str> {
    let (mut others, mut ways) = (VOTERS.to_vec(), ways_around(&[victim]));
    others.retain(|&name| name != victim);
    match outage {
        Outage::CutOff | Outage::Lossy => {}
        Outage::Mute => ways.retain(|&(from, _)| from == victim),
        Outage::Deafen => ways.retain(|&(_, to)| to == victim),
        Outage::Split => ways = ways_around(&[victim, "edge"]),
        Outage::CutOneLine | Outage::CutOneWay => {
            let far = others.remove(0);
            ways.retain(|&way| way == (victim, far) || (way == (far, victim) && outage == Outage::CutOneLine));
        }
        Outage::Slow => {
            switch.throttle(victim, 500);
            return Vec::new();
        }
    }
    let dropped = switch.dropped_packets();
    switch.drop_packets(&ways, if outage == Outage::Lossy { 25 } else { 100 });
    // An edge talks to one voter only, which may be another.
    if victim != "edge" || !matches!(outage, Outage::CutOneLine | Outage::CutOneWay) {
        eventually("packets are dropped", || switch.dropped_packets() > dropped);
    }
    // A leader on a bad line keeps its place for as long as it hears from a majority now and then.
    if outage == Outage::Lossy { Vec::new() } else { others }
}

/// Flips a bit in a recent record whose number leaves this remainder, and one in a packed segment if it may.
fn damage(directory: &Path, remainder: usize, may_strike_packs: bool) {
    let (mut records, mut packs) = (Vec::new(), Vec::new());
    // Retention and packing go on, so the files are held open.
    for (path, file) in
        segments(directory).into_iter().filter_map(|it| Some((it.clone(), File::options().write(true).open(it).ok()?)))
    {
        let (bytes, file) = (fs::read(path).unwrap_or_default(), std::rc::Rc::new(file));
        if bytes.get(13) == Some(&0x80) {
            packs.push((file, bytes.len() / 2, bytes[bytes.len() / 2]));
            continue;
        }
        for at in (0..bytes.len().saturating_sub(40)).filter(|&at| bytes[at..].starts_with(b"history")) {
            let text = String::from_utf8_lossy(&bytes[at..at + 40]);
            let digits = text.split_once(' ').and_then(|(_, rest)| rest.split(|it: char| !it.is_ascii_digit()).next());
            if digits.and_then(|it| it.parse::<usize>().ok()).is_some_and(|number| number % NODES.len() == remainder) {
                records.push((file.clone(), at, bytes[at]));
            }
        }
    }
    // Damage to the very last frames cannot be told from a torn write.
    for (file, at, byte) in records.iter().rev().nth(8).into_iter().chain(packs.last().filter(|_| may_strike_packs)) {
        file.write_all_at(&[byte ^ 1], *at as u64).unwrap();
    }
}

fn inflict(fleet: &mut Fleet, fault: Fault, victim: &str) {
    match fault {
        Fault::Damage | Fault::DamageAndKillAll => {
            fleet.kill(if fault == Fault::Damage { &[] } else { &NODES });
            NODES.iter().enumerate().for_each(|(nth, &name)| damage(&fleet.directory(name), nth, name == victim));
        }
        Fault::ClockAhead => _ = fleet.node(victim).run("shift_clock 31536000"),
        Fault::ClockBack => _ = fleet.node(victim).run("shift_clock -3600"),
        // Its processes are still making files.
        Fault::RemoveDirectory => eventually("it is gone", || fs::remove_dir_all(fleet.directory(victim)).is_ok()),
        Fault::RestoreCopy => {
            fleet.kill(&[victim]);
            copy_directory(&fleet.directory(victim), &fleet.cluster.directory("copy"));
            fleet.start_working(&[victim]);
        }
        Fault::Kill => fleet.kill(&[victim]),
        Fault::KillAll => fleet.kill(&NODES),
        Fault::Pause => fleet.node(victim).freeze(),
        Fault::FailSyncs => _ = fleet.node(victim).run("fail sync 3 2"),
        Fault::PowerCut => {
            // Its peers hear nothing of it.
            fleet.switch().drop_packets(&ways_around(&[victim]), 100);
            fleet.cut_power(&[victim]);
        }
        Fault::PowerCutOnAll => fleet.cut_power(&NODES),
        // In an outage it may never come about.
        Fault::HandOver => _ = fleet.cluster.admin().with_timeout(Duration::from_secs(1)).transfer(victim),
    }
}

/// What is left to do once the network is whole and the nodes run.
fn follow_up(fleet: &mut Fleet, fault: Fault, victim: &str) {
    match fault {
        Fault::ClockAhead | Fault::ClockBack => {
            fleet.await_progress(&NODES);
            fleet.node(victim).run("shift_clock 0");
        }
        Fault::RemoveDirectory => {
            fleet.kill(&[victim]);
            assert!(!fleet.directory(victim).exists(), "a removed directory has come back");
            if victim != "edge" {
                let admin = fleet.cluster.admin();
                admin.remove(victim).unwrap();
                admin.add(victim, &fleet.switch().address(victim)).unwrap();
            }
            fleet.start_working(&[victim]);
            fleet.cluster.await_three_voters();
        }
        Fault::RestoreCopy => {
            fleet.await_progress(&[victim]);
            fleet.kill(&[victim]);
            // A majority must not hang on what the copy lacks: nothing could tell that it does.
            fleet.await_progress(&Vec::from_iter(NODES.into_iter().filter(|&name| name != victim)));
            copy_directory(&fleet.cluster.directory("copy"), &fleet.directory(victim));
            fleet.start_working(&[victim]);
            fleet.await_progress(&[victim]);
        }
        // More damage could strike the last copy of a record.
        Fault::Damage | Fault::DamageAndKillAll => {
            NODES.map(|name| guest(&fleet.directory(name))).iter().for_each(await_sound);
        }
        _ => {}
    }
}

struct Campaign {
    /// The `hublog` command.
    command: PathBuf,
    seed: u64,
    state: u64,
    inflicted: BTreeMap<String, u32>,
}

impl Campaign {
    fn draw(&mut self, below: usize) -> usize {
        self.state = self.state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.state >> 33) as usize % below
    }

    /// Nearly half of the time it is the leader.
    fn draw_victim(&mut self, leader: &str) -> &'static str {
        let pick = self.draw(NODES.len() + 2);
        NODES.get(pick).copied().or(NODES.into_iter().find(|&name| name == leader)).unwrap()
    }

    /// Afterwards every node is running again, and the network is whole.
    fn play_round(&mut self, fleet: &mut Fleet, archive: Option<&Path>, round: u64) {
        let (leader, outage) = (fleet.leader(), OUTAGES[(self.seed.wrapping_add(round) % 10) as usize]);
        let fault =
            Some(FAULTS[self.draw(FAULTS.len() + 3) % FAULTS.len()]).filter(|_| outage.is_none() || self.draw(3) > 0);
        let (cut, struck) = (self.draw_victim(&leader), self.draw_victim(&leader));
        let failure = archive.and_then(|_| ARCHIVE_OUTAGES[self.draw(ARCHIVE_OUTAGES.len())]);
        let what = format!("{outage:?} on {cut}, {fault:?} on {struck} and {failure:?} on the archive; {leader} led");
        let _case = Case(format!("round {round} of seed {}: {what}", self.seed));
        // Links outlast the shorter outages.
        let longest_ms = [300, 1000, 3000][self.draw(3)];
        let duration = Duration::from_millis(self.draw(longest_ms) as u64);

        let marker = archive.zip(failure).map(|(archive, name)| archive.join(name));
        marker.iter().for_each(|path| fs::write(path, "").unwrap());
        let serving = outage.map_or_else(Vec::new, |outage| disrupt(fleet.switch(), outage, cut));
        sleep(duration / 2);
        match fault {
            Some(fault) => inflict(fleet, fault, struck),
            None => fleet.await_progress(&serving),
        }
        sleep(duration / 2);
        let heals_first = self.draw(2) == 0;
        if heals_first {
            fleet.switch().heal();
        }
        fleet.nodes.values().for_each(|node| node.resume());
        let stopped: Vec<_> = NODES.into_iter().filter(|name| !fleet.nodes.contains_key(*name)).collect();
        fleet.start_working(&stopped);
        if !heals_first {
            sleep(duration / 4);
            fleet.switch().heal();
        }

        marker.iter().for_each(|path| fs::remove_file(path).unwrap());
        fault.into_iter().for_each(|fault| follow_up(fleet, fault, struck));
        fleet.serve(&self.command, &NODES);

        let kinds = outage.map(|it| format!("{it:?}")).into_iter().chain(fault.map(|it| format!("{it:?}")));
        let kinds = kinds.chain(failure.map(|it| format!("archive {it}")));
        kinds.for_each(|kind| *self.inflicted.entry(kind).or_default() += 1);
        // Otherwise the next fault meets nodes that are still recovering.
        if self.draw(3) > 0 {
            fleet.await_progress(&NODES);
        }
    }
}

#[test]
fn random_faults_leave_a_sound_history() {
    let (seed, rounds) = (setting("HUBLOG_CHAOS_SEED", 1), setting("HUBLOG_CHAOS_ROUNDS", ROUNDS_IN_CI));
    let Some(command) = web::command() else { return };
    let mut campaign = Campaign { command, seed, state: seed, inflicted: BTreeMap::new() };
    for (nth, first) in (0..rounds).step_by(ROUNDS_PER_CLUSTER as usize).enumerate() {
        let (store, fleet) = (scratch(), Fleet::on_disks(Cluster::of(&VOTERS), &NODES));
        let Some(mut fleet) = fleet.and_then(|it| it.on_hosts(&VOTERS, &["edge"], &InitOptions::default())) else {
            return;
        };
        // Every other cluster keeps so few records that a node which was away for a second often needs an image. On the
        // rest, the whole history is read back. Half of either kind have an archive.
        let kind = seed.wrapping_add(nth as u64);
        let (trims, archive) = (kind & 1 != 0, Some(store.path()).filter(|_| kind & 2 != 0));
        if trims {
            fleet.settings = vec!["segment_bytes 16384".to_owned(), "max_records 400".to_owned()];
        }
        fleet.has_chores = true;
        fleet.start_working(&NODES);
        fleet.cluster.await_three_voters();
        archive.into_iter().for_each(|archive| set_archive(&guest(&fleet.directory("a")), archive));
        // A node that joins later takes the log's.
        fleet.settings.clear();
        fleet.serve(&campaign.command, &NODES);
        let mut clients = Clients::start(&fleet.cluster.directory("history"), NODES.len(), trims);
        let span = first..rounds.min(first + ROUNDS_PER_CLUSTER);
        span.clone().for_each(|round| campaign.play_round(&mut fleet, archive, round));
        fleet.await_progress(&NODES);
        clients.stop_producing();
        fleet.rest();

        let log = guest(&fleet.directory("a"));
        let last = log.catch_up().and_then(|()| log.read(Query::new().topic(TOPIC).last(1))?.next().unwrap());
        let resumptions = clients.finish(last.unwrap().offset());
        let stubs = NODES.iter().flat_map(|name| segments(&fleet.directory(name))).filter(|it| is_stub(it)).count();
        let (counts, dropped) = (fleet.check(), fleet.switch().dropped_packets());
        println!(
            "rounds {span:?} of seed {seed}: {counts:?}, {resumptions} streams resumed, {stubs} stubs, {dropped} packets dropped"
        );
    }
    println!("faults: {:?}", campaign.inflicted);
}
