//! Single faults, each staged by hand. The oracle watches these runs as it does the campaign's.

use hublog_cluster::ledger::Stage;
use hublog_cluster::protocol::Call;
use hublog_core::replica::Outcome;

use crate::history::{Intent, Name, Verdict};
use crate::machine::Fitness;
use crate::random::Random;
use crate::simulation::{Climate, ELECTION_TIMEOUT, MILLI, SECOND, Simulation, id_of, peer};
use crate::world::BYTE_SCALE;

const APPEND: Intent = Intent::Append { topic: 0, count: 1 };

/// A cluster at rest, in which the first machine leads.
pub fn formed(seed: u64, voters: usize, edges: usize) -> Simulation {
    let mut cluster = Simulation::new(Random::new(seed), Climate::mild(), voters);
    (0..edges).for_each(|_| _ = cluster.add_edge());
    cluster.heal_and_check();
    cluster.run_for(2 * SECOND);
    assert_eq!(cluster.leader(), Some(0));
    cluster
}

impl Simulation {
    pub fn append_on(&mut self, at: usize) -> Name {
        self.submit(self.guest_on(at), APPEND, 30 * SECOND)
    }

    pub fn verdict_on(&mut self, name: Name) -> Verdict {
        self.run_until("a request ends", |it| it.history.operations[&name].verdict.is_some());
        self.history.operations[&name].verdict.clone().unwrap()
    }

    fn isolate(&mut self, at: usize) {
        self.network.cut.extend(self.pairs_around(&[at]));
    }
}

fn written(first: u64) -> Verdict {
    Verdict::Answered(Outcome::Written { first })
}

#[test]
fn a_deposed_leader_never_shows_what_it_alone_had() {
    for seed in 0..5 {
        let mut cluster = formed(seed, 3, 0);
        let (offset, index) = (cluster.history.next_offset, cluster.oracle.committed());
        cluster.isolate(0);
        let lonely = cluster.submit(cluster.guest_on(0), APPEND, SECOND);
        cluster.run_until("the leader has stored it", |it| it.disk(0).last_index() > index);
        let frame = cluster.disk(0).frames[index as usize].clone();

        let rival = cluster.append_on(1);
        assert_eq!(cluster.verdict_on(rival), written(offset));
        assert_eq!(cluster.verdict_on(lonely), Verdict::Unknown);
        assert_eq!(cluster.disk(0).shown, index);
        cluster.heal_and_check();
        assert!(!cluster.disk(0).holds(&frame));
        assert_eq!(cluster.history.operations[&lonely].applied, None);
    }
}

#[test]
fn an_append_is_stored_once_if_its_acknowledgement_is_lost_and_the_leader_dies() {
    for seed in 0..5 {
        let mut cluster = formed(seed, 3, 0);
        let offset = cluster.history.next_offset;
        cluster.climate.partitions_lose = true;
        cluster.network.cut.insert((0, 1));
        let name = cluster.append_on(1);
        cluster.run_until("it is committed", |it| it.history.operations[&name].applied.is_some());
        assert_eq!(cluster.history.operations[&name].verdict, None);
        cluster.cut_power(0);
        // The session's node stays behind, so that only the new leader can know the request for a repeat.
        cluster.climate.disk_delay = 100 * MILLI;

        assert_eq!(cluster.verdict_on(name), written(offset));
        let next = cluster.append_on(1);
        assert_eq!(cluster.verdict_on(next), written(offset + 1));
        cluster.heal_and_check();
    }
}

#[test]
fn without_a_majority_appends_end_at_their_deadlines_and_the_log_stays_readable() {
    let mut cluster = formed(0, 3, 0);
    let shown = cluster.disk(0).shown;
    [1, 2].into_iter().for_each(|at| cluster.cut_power(at));
    let sent = cluster.submit(cluster.guest_on(0), APPEND, 2 * SECOND);
    cluster.catch_up(cluster.guest_on(0));
    assert_eq!(cluster.verdict_on(sent), Verdict::Unknown);

    assert_eq!(cluster.leader(), None);
    let unsent = cluster.submit(cluster.guest_on(0), APPEND, 2 * SECOND);
    assert_eq!(cluster.verdict_on(unsent), Verdict::Failed);
    assert!(cluster.clients[cluster.guest_on(0)].catching_up.is_some());
    assert_eq!(cluster.disk(0).shown, shown);
    let status = cluster.process(0).node.status();
    assert!(!status.writable && status.staleness.is_some_and(|staleness| staleness.as_secs() >= 3));
    cluster.heal_and_check();
}

#[test]
fn a_frozen_follower_or_edge_holds_up_neither_commits_nor_retention() {
    let mut cluster = formed(0, 3, 1);
    let (start, term) = (cluster.oracle.committed(), cluster.disk(0).term);
    [2, 3].into_iter().for_each(|at| cluster.process(at).is_paused = true);
    for _ in 0..150 {
        let names: Vec<_> = (0..8).map(|_| cluster.append_on(0)).collect();
        let began = cluster.now;
        names.into_iter().for_each(|name| assert!(matches!(cluster.verdict_on(name), Verdict::Answered(_))));
        assert!(cluster.now - began < ELECTION_TIMEOUT);
        cluster.run_for(10 * MILLI);
        cluster.check_backlog(0);
        let backlog_bytes = *cluster.network.backlogs.0.borrow().iter().max().unwrap();
        assert!(backlog_bytes * BYTE_SCALE < 64 << 20, "{backlog_bytes} bytes wait on a link");
    }
    assert!(cluster.disk(0).boundary > start + 100);
    cluster.heal_and_check();
    assert!(cluster.reached.contains_key("image replaces a voter's log"));
    assert_eq!(cluster.disk(0).term, term);
}

#[test]
fn a_voter_with_a_wiped_disk_is_turned_away_and_replaced() {
    let mut cluster = formed(0, 3, 0);
    cluster.wipe(0, MILLI);
    cluster.heal_and_check();
    assert!(cluster.reached.contains_key("lost data detected"));
    assert_eq!(cluster.oracle.voters(), [1, 2, 3]);
}

#[test]
fn the_last_voter_goes_on_after_a_power_cut_that_follows_a_removal() {
    for seed in 0..5 {
        let mut cluster = formed(seed, 2, 0);
        cluster.remove(1);
        cluster.run_until("the other is gone", |it| it.machines[1].fitness == Fitness::Removed);
        [0, 1].into_iter().for_each(|at| cluster.cut_power(at));
        cluster.disk(0).shown = cluster.disk(0).checkpoint.index;
        cluster.heal_and_check();
        assert_eq!(cluster.oracle.roster().stage_of(id_of(0)), Some(Stage::Voter));
    }
}

#[test]
fn a_voter_that_is_elected_during_its_own_removal_steps_down() {
    let mut cluster = formed(0, 3, 0);
    let index = cluster.oracle.committed();
    cluster.climate.partitions_lose = true;
    cluster.network.cut.extend([(0, 2), (1, 0)]);
    cluster.remove(1);
    cluster.run_until("it has stored the change", |it| it.disk(1).last_index() > index);
    cluster.cut_power(0);
    cluster.run_until("the change is committed", |it| it.oracle.voters() == [0, 2]);
    assert_eq!(cluster.disk(2).vote, id_of(1));
    assert_eq!(cluster.leader(), None);
    cluster.heal_and_check();
    assert_eq!(cluster.members(), [0, 2]);
}

#[test]
fn once_any_node_calls_a_new_member_a_voter_the_cluster_can_spare_one_more() {
    for (seed, voters) in (0..6).zip([2, 4].into_iter().cycle()) {
        let mut cluster = formed(seed, voters, 0);
        let (at, deadline) = (cluster.add_voter(), cluster.now + 10 * SECOND);
        while cluster.oracle.roster().stage_of(id_of(at)) != Some(Stage::Voter) {
            assert!(cluster.now < deadline, "it is never called a voter");
            cluster.run_for(MILLI / 10);
        }
        // The leader's word of it gets nowhere.
        let minority = Vec::from_iter(0..voters / 2);
        cluster.members().into_iter().for_each(|at| cluster.cut_power(at));
        cluster.check_service_without(&minority);
        cluster.heal_and_check();
    }
}

#[test]
fn a_voter_that_is_put_back_from_before_a_cut_commits_none_of_the_frames_that_were_cut() {
    for seed in 0..5 {
        let mut cluster = formed(seed, 3, 0);
        cluster.isolate(0);
        (0..30).for_each(|_| _ = cluster.append_on(0));
        cluster.run_for(3 * SECOND);
        cluster.cut_power(0);
        let copy = cluster.disk(0).clone();
        cluster.heal_and_check();
        assert!(copy.last_index() >= cluster.oracle.committed(), "the copy has a frame at each index");
        cluster.cut_power(0);
        let machine = &mut cluster.machines[0];
        machine.lost_disks.extend(machine.disk.replace(copy));
        cluster.heal_and_check();
    }
}

#[test]
fn a_founder_that_was_alone_and_has_lost_its_ledger_heals_once_its_file_names_the_others() {
    let mut cluster = formed(0, 1, 0);
    (0..2).for_each(|_| _ = cluster.add_voter());
    cluster.heal_and_check();
    cluster.cut_power(0);
    let disk = cluster.disk(0);
    (disk.is_recovering, disk.has_lost_ledger) = (true, true);
    cluster.heal_and_check();
    assert!(cluster.reached.contains_key("file brought up to date"));
}

#[test]
fn a_hand_over_to_a_new_node_waits_until_it_votes() {
    let mut cluster = formed(0, 3, 0);
    let at = cluster.add_voter();
    cluster.isolate(at);
    cluster.order(Call::Transfer { name: peer(at).name });
    cluster.run_for(SECOND);
    cluster.heal_and_check();
    assert_eq!(cluster.leader(), Some(at));
}

#[test]
fn a_leader_whose_disk_hangs_hands_over() {
    let mut cluster = formed(0, 3, 0);
    let offset = cluster.history.next_offset;
    cluster.process(0).is_writing = true;
    let first = cluster.append_on(1);
    assert_eq!(cluster.verdict_on(first), written(offset));
    cluster.run_until("another leads", |it| it.leader().is_some_and(|leader| leader != 0));
    let second = cluster.append_on(2);
    assert_eq!(cluster.verdict_on(second), written(offset + 1));
    cluster.cut_power(0);
    cluster.heal_and_check();
}

#[test]
fn a_long_queue_of_conditions_is_judged_in_order() {
    let mut cluster = formed(0, 3, 0);
    let term = cluster.disk(0).term;
    let unique = |id| Intent::Unique { topic: 0, id };
    let names: Vec<_> = (0..900).map(|n| cluster.submit(cluster.guest_on(0), unique(n % 300), 30 * SECOND)).collect();
    let verdicts: Vec<_> = names.into_iter().map(|name| cluster.verdict_on(name)).collect();
    assert!(verdicts[300..].iter().all(|verdict| matches!(verdict, Verdict::Answered(Outcome::Duplicate { .. }))));
    cluster.heal_and_check();
    assert_eq!(cluster.disk(0).term, term);
}
