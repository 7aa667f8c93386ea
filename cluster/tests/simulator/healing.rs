//! The checks that a cluster gets over its faults.

use hublog_cluster::ledger::Stage;
use hublog_core::replica::Outcome;

use crate::history::{Intent, Verdict};
use crate::machine::Fitness;
use crate::simulation::{SECOND, Simulation, Turn, machine_of};

impl Simulation {
    fn heal(&mut self) {
        self.trace(0, format_args!("! healing"));
        (self.faults, self.climate.mishaps, self.is_busy) = (Vec::new(), 0, false);
        self.network.slow.clear();
        self.reconnect(&Vec::from_iter(self.network.cut.clone()));
        for at in self.members() {
            if self.machines[at].is_paused() {
                self.take_turn(at, Turn::Resume);
            }
            self.start(at);
        }
    }

    /// The largest minority of those that any node calls voters, with the leader if it is one of them.
    pub fn draw_minority(&mut self) -> Vec<usize> {
        let mut voters: Vec<_> = self.oracle.roster().ids_at(Stage::Voter).map(machine_of).collect();
        self.random.shuffle(&mut voters);
        voters.sort_by_key(|&at| Some(at) != self.leader());
        voters.truncate(voters.len().saturating_sub(1) / 2);
        voters
    }

    /// Ends every fault, but keeps these machines switched off. Then the other voters must serve their clients.
    pub fn check_service_without(&mut self, minority: &[usize]) {
        self.reach(0, "service without a minority");
        for &at in minority {
            self.cut_power(at);
            self.machines[at].fitness = Fitness::SwitchedOff;
        }
        self.heal();
        let others = self.oracle.voters().into_iter().filter(|at| !minority.contains(at));
        self.check_appends(&others.map(|at| self.guest_on(at)).collect::<Vec<_>>());
        minority.iter().for_each(|&at| self.machines[at].fitness = Fitness::Sound);
    }

    /// Ends every fault. Then all must join, serve their clients, and come to hold the same history.
    pub fn heal_and_check(&mut self) {
        self.heal();
        self.run_until("every order is carried out, and every member votes", |it| {
            let all_vote = it.oracle.roster().members.iter().all(|member| member.stage == Stage::Voter);
            all_vote && it.operator.is_idle() && it.members().iter().all(|&at| it.machines[at].shown() > 0)
        });
        self.run_until("all damage is mended", |it| it.is_undamaged());
        self.run_until("every request has ended", |it| it.history.operations.values().all(|it| it.verdict.is_some()));
        let guests: Vec<_> = self.members().into_iter().map(|at| self.guest_on(at)).collect();
        guests.iter().for_each(|&guest| self.catch_up(guest));
        self.run_until("every node has caught up", |it| guests.iter().all(|&at| it.clients[at].catching_up.is_none()));
        self.check_appends(&guests);
        self.check_replicas();
    }

    fn check_appends(&mut self, guests: &[usize]) {
        for _ in 0..3 {
            let intent = Intent::Append { topic: 0, count: 1 };
            let names: Vec<_> = guests.iter().map(|&guest| self.submit(guest, intent.clone(), 100 * SECOND)).collect();
            let verdicts =
                |it: &Self| names.iter().map(|name| it.history.operations[name].verdict.clone()).collect::<Vec<_>>();
            self.run_until("every node takes an append", |it| verdicts(it).iter().all(Option::is_some));
            // A leap of the clock that first shows now can still cost an answer.
            if verdicts(self).iter().all(|it| matches!(it, Some(Verdict::Answered(Outcome::Written { .. })))) {
                return;
            }
        }
        panic!("appends keep failing after the cluster has healed");
    }

    fn check_replicas(&mut self) {
        self.run_until("every node shows the whole log, and has no more", |it| {
            let ends = |at: usize| it.machines[at].disk.as_ref().map(|disk| [disk.shown, disk.last_index()]);
            it.members().into_iter().all(|at| ends(at) == Some([it.oracle.committed(); 2]))
        });
        for at in self.members() {
            self.check_shown(at, 0);
            self.history.check_replica(&self.machines[at].disk.as_ref().unwrap().frames);
        }
    }
}
