//! What goes wrong in a run.

use hublog_cluster::config::Role;
use hublog_cluster::ledger::Stage;
use hublog_cluster::protocol::Call;

use crate::machine::Fitness;
use crate::simulation::{Event, MILLI, SECOND, Simulation, Turn, YEAR, id_of, peer};

const MAX_MACHINES: usize = 10;

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Kill,
    PowerCut,
    Blackout,
    Pause,
    Isolate,
    Split,
    OneWay,
    SlowLine,
    Reset,
    ClockStep,
    FastClock,
    Wipe,
    RollBack,
    Add,
    Remove,
    Transfer,
    AddEdge,
    Damage,
}

impl Fault {
    pub const ALL: [Self; 18] = {
        use Fault::*;
        [
            Kill, PowerCut, Blackout, Pause, Isolate, Split, OneWay, SlowLine, Reset, ClockStep, FastClock, Wipe,
            RollBack, Add, Remove, Transfer, AddEdge, Damage,
        ]
    };
}

impl Simulation {
    pub fn strike(&mut self) {
        if self.faults.is_empty() {
            return;
        }
        let (fault, members) = (self.random.pick(&self.faults), self.members());
        let at = self.leader().filter(|_| self.random.percent(40)).unwrap_or_else(|| self.random.pick(&members));
        let longest = self.random.pick(&[20 * MILLI, 500 * MILLI, 1500 * MILLI, 3 * SECOND]);
        let duration = self.random.within(1..longest);
        self.trace(at, format_args!("! {fault:?} for {duration}"));
        let some: Vec<_> = members.iter().copied().filter(|&other| other == at || self.random.percent(35)).collect();
        let has_room = self.machines.len() < MAX_MACHINES;
        match fault {
            Fault::Kill => {
                self.kill(at);
                self.after(duration, Event::Start(at));
            }
            Fault::PowerCut => self.black_out(&[at], duration),
            Fault::Blackout if self.random.percent(50) => self.black_out(&some, duration),
            Fault::Blackout => self.black_out(&members, duration),
            Fault::Pause if self.machines[at].process.is_some() => {
                self.process(at).is_paused = true;
                self.turn_after(duration, at, Turn::Resume);
            }
            Fault::Isolate | Fault::Split | Fault::OneWay => {
                let mut pairs =
                    self.pairs_around(if let Fault::Split = fault { &some } else { std::slice::from_ref(&at) });
                if let Fault::OneWay = fault {
                    let (is_mute, is_partial) = (self.random.percent(50), self.random.percent(50));
                    pairs.retain(
                        |&(from, _)| if is_partial { self.random.percent(50) } else { (from == at) == is_mute },
                    );
                }
                self.network.cut.extend(&pairs);
                self.after(duration, Event::Reconnect(pairs));
            }
            Fault::SlowLine => {
                self.network.slow.insert(at, self.random.pick(&[20, 300]));
                self.after(duration, Event::SpeedUp(at));
            }
            Fault::Reset => {
                for link in self.network.links(|end| end.at == at) {
                    if self.random.percent(60) {
                        self.reset(link);
                    }
                }
            }
            Fault::ClockStep if self.random.percent(30) => {
                self.reach(at, "clock leaps");
                self.epoch += 1200 * SECOND;
            }
            Fault::ClockStep => self.machines[at].clock_error -= duration as i64,
            Fault::FastClock
                if self.operator.is_idle() && self.oracle.voters() != [at] && self.fast_clock.is_none() =>
            {
                self.reach(at, "clock a year ahead");
                (self.fast_clock, self.machines[at].clock_error) = (Some(at), YEAR as i64);
            }
            Fault::Wipe => self.wipe(at, duration),
            Fault::Damage => self.damage(at, duration),
            Fault::RollBack if self.is_undamaged() => self.roll_back(at),
            Fault::Add if has_room && self.operator.is_idle() && self.oracle.roster().members.len() < 6 => {
                self.add_voter();
            }
            Fault::Remove
                if self.is_undamaged()
                    && self.operator.is_idle()
                    && self.can_do_without(at)
                    && members.contains(&at) =>
            {
                self.remove(at);
            }
            Fault::Transfer if self.operator.is_idle() => {
                let successor = self.random.pick(&self.oracle.voters());
                self.order(Call::Transfer { name: peer(successor).name });
            }
            Fault::AddEdge if has_room => _ = self.add_edge(),
            _ => {}
        }
        let longest = self.random.pick(&[30 * MILLI, 500 * MILLI, 1500 * MILLI]);
        let pause = self.random.within(1..longest);
        self.after(pause, Event::Fault);
    }

    /// Some hang on another edge alone. The others may pull from anybody, and so can end up in a circle.
    pub fn add_edge(&mut self) -> usize {
        let feeder = self.members().into_iter().rfind(|&at| self.machines[at].is_edge());
        let at = self.add_machine(Role::Edge, Vec::new());
        self.machines[at].feeder = feeder.filter(|_| self.random.percent(50));
        at
    }

    /// Both directions between these machines and all others.
    pub fn pairs_around(&self, side: &[usize]) -> Vec<(usize, usize)> {
        let others = (0..self.machines.len()).filter(|other| !side.contains(other));
        others.flat_map(|other| side.iter().flat_map(move |&at| [(at, other), (other, at)])).collect()
    }

    fn black_out(&mut self, machines: &[usize], duration: u64) {
        for &at in machines {
            self.cut_power(at);
            let delay = self.random.within(duration / 2..duration + 1);
            self.after(delay, Event::Start(at));
        }
    }

    /// Whether a voter with a true clock would be left.
    fn can_do_without(&self, at: usize) -> bool {
        self.oracle.voters().into_iter().any(|voter| voter != at && Some(voter) != self.fast_clock)
    }

    /// Whether the others could do without a member for good, whichever of them lose power.
    pub fn can_spare_one(&self) -> bool {
        let (voters, changed_at) = (self.oracle.voters(), self.oracle.last_change.0);
        let knows = |&at: &usize| self.machines[at].disk.as_ref().is_some_and(|it| it.checkpoint.index >= changed_at);
        self.operator.is_idle() && self.is_undamaged() && voters.len() >= 3 && voters.iter().all(knows)
    }

    pub fn wipe(&mut self, at: usize, duration: u64) {
        let (is_edge, is_sound) = (self.machines[at].is_edge(), self.machines[at].fitness == Fitness::Sound);
        if self.machines[at].disk.is_none() || !is_sound || !(is_edge || self.can_spare_one()) {
            return;
        }
        self.reach(at, "disk wiped");
        self.black_out(&[at], duration);
        let machine = &mut self.machines[at];
        machine.lost_disks.extend(machine.disk.take().filter(|_| !is_edge));
        machine.backup = None;
        self.operator.patient = self.operator.patient.or((!is_edge).then_some(at));
    }

    /// Puts back a copy from since the last change of the roster, or else takes copies for the next time.
    pub fn roll_back(&mut self, at: usize) {
        let changed_at = self.oracle.last_change.0;
        let is_voter = self.oracle.roster().stage_of(id_of(at)) == Some(Stage::Voter);
        match self.machines[at].backup.take().filter(|backup| backup.checkpoint.index >= changed_at) {
            Some(backup) if is_voter && self.can_spare_one() => {
                self.reach(at, "disk rolled back");
                self.cut_power(at);
                let machine = &mut self.machines[at];
                machine.lost_disks.extend(machine.disk.replace(backup));
                (machine.fitness, self.operator.patient) = (Fitness::SwitchedOff, Some(at));
            }
            _ => self.machines.iter_mut().for_each(|machine| machine.backup = machine.disk.clone()),
        }
    }
}
