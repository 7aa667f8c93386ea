//! One voter's clock is wrong, and records get the true time all the same.

use hublog_cluster::ledger::Stage;

use crate::history::Verdict;
use crate::scenarios::formed;
use crate::simulation::{MILLI, SECOND, Simulation, YEAR, id_of};

const HOUR: i64 = 3600 * SECOND as i64;
const ERRORS: [i64; 4] = [YEAR as i64, HOUR, -HOUR, -(YEAR as i64)];

impl Simulation {
    #[track_caller]
    fn check_stamps(&mut self, case: &str) {
        for _ in 0..3 {
            let name = self.append_on(0);
            assert!(matches!(self.verdict_on(name), Verdict::Answered(_)));
            let stamp = self.oracle.point_at(self.oracle.committed()).timestamp;
            assert!(stamp.abs_diff(self.epoch + self.now) < SECOND, "{case}");
            self.run_for(3 * SECOND);
        }
    }

    fn restart_without_the_second(&mut self, pause: u64) {
        (0..3).for_each(|at| self.cut_power(at));
        self.epoch += pause;
        [0, 2].into_iter().for_each(|at| self.start(at));
        self.run_until("the two have a leader", |it| it.leader().is_some());
    }
}

#[test]
fn one_wrong_clock_moves_no_stamp_even_while_another_voter_is_down() {
    for (error, wrong) in ERRORS.into_iter().flat_map(|error| [(error, 0), (error, 2)]) {
        let (mut cluster, case) = (formed(0, 3, 0), format!("n{wrong} is off by {error}"));
        cluster.machines[wrong].clock_error = error;
        cluster.check_stamps(&case);
        cluster.cut_power(1);
        cluster.run_for(3 * SECOND);
        cluster.check_stamps(&case);
        assert_eq!(cluster.leader(), Some(0));
        cluster.restart_without_the_second(0);
        cluster.check_stamps(&case);
        cluster.heal_and_check();
    }
}

#[test]
fn after_a_long_pause_a_new_leader_neither_backdates_nor_leaps_far() {
    for error in [-HOUR, -(YEAR as i64), YEAR as i64] {
        for pause in [HOUR - 60 * SECOND as i64, 5 * HOUR] {
            let mut cluster = formed(0, 3, 0);
            cluster.machines[2].clock_error = error;
            cluster.restart_without_the_second(pause as u64);
            cluster.check_stamps(&format!("off by {error} after {pause}"));
        }
    }
}

#[test]
fn a_voter_that_restarts_from_before_it_had_company_does_not_believe_its_own_clock() {
    let mut cluster = formed(0, 1, 0);
    let alone = cluster.disk(0).clone();
    let second = id_of(cluster.add_voter());
    while cluster.oracle.roster().stage_of(second) != Some(Stage::Promoted) {
        cluster.run_for(MILLI / 10);
    }
    (0..2).for_each(|at| cluster.cut_power(at));
    let disk = cluster.disk(0);
    (disk.checkpoint, disk.ledger, disk.shown) = (alone.checkpoint, alone.ledger, alone.checkpoint.index);
    cluster.machines[0].clock_error = YEAR as i64;
    cluster.start(0);
    cluster.run_for(3 * SECOND);
    assert!(cluster.machines[0].node().unwrap().agreed_time().is_none());
}
