//! Damage to disks, and a model of the mender. A frame is lent whole; the engine's tests see to the bytes.

use bytes::Bytes;
use hublog_core::replica::{Decoder, Encoder};

use crate::machine::Fitness;
use crate::simulation::{Event, Simulation};

impl Simulation {
    pub fn is_undamaged(&self) -> bool {
        self.members()
            .into_iter()
            .filter_map(|at| self.machines[at].disk.as_ref())
            .all(|disk| disk.damaged.is_empty() && !disk.is_recovering && !disk.has_lost_ledger && !disk.needs_renewal)
    }

    pub fn damage(&mut self, at: usize, duration: u64) {
        if !self.can_spare_one() || self.machines[at].shown() == 0 || self.machines[at].fitness != Fitness::Sound {
            return;
        }
        let is_voter = self.oracle.voters().contains(&at);
        match self.random.below(5) {
            0 => self.damage_a_frame_on_each(),
            1 => self.disk(at).needs_renewal = true,
            kind if is_voter => {
                self.cut_power(at);
                let before = self.disk(at).clone();
                let kept =
                    before.shown + self.random.below((before.last_index() - before.shown) as usize / 2 + 1) as u64;
                if kept < before.last_index() {
                    self.reach(at, "acknowledged frames lost");
                }
                let disk = self.disk(at);
                (disk.is_recovering, disk.has_lost_ledger) = (true, kind == 2);
                disk.lost = disk.frames.split_off(kept as usize);
                self.machines[at].lost_disks.push(before);
                self.after(duration, Event::Start(at));
            }
            _ => {}
        }
    }

    /// Each gets another one, of those that every voter has.
    fn damage_a_frame_on_each(&mut self) {
        let (voters, members) = (self.oracle.voters(), self.members());
        let mut index = voters.iter().map(|&at| self.disk(at).checkpoint.index).min().unwrap();
        for at in members {
            if let Some(disk) =
                self.machines[at].disk.as_mut().filter(|disk| (1..=disk.checkpoint.index).contains(&index))
            {
                disk.damaged.insert(index);
                index -= 1;
            }
        }
        if voters.iter().all(|&at| !self.disk(at).damaged.is_empty()) {
            self.reach(0, "damage on every voter");
        }
    }

    pub fn mend(&mut self, at: usize) {
        let (asks, nth) = (self.random.percent(10), self.random.below(8));
        let machine = &mut self.machines[at];
        let Some((process, disk)) = machine.process.as_mut().filter(|it| !it.is_paused).zip(machine.disk.as_mut())
        else {
            return;
        };
        let node = &mut process.node;
        if let Some(&index) = disk.damaged.first().filter(|_| asks && node.lender_count() > 0) {
            node.borrow(nth % node.lender_count(), index.to_le_bytes().to_vec().into());
        }
        if asks && disk.needs_renewal {
            node.renew();
        }
        let mut has_mended = false;
        for (_, answer) in node.take_loans() {
            let mut from = Decoder(&answer);
            let Some(index) = from.u64() else { continue };
            assert_eq!(from.0, disk.frames[index as usize - 1].body.0, "n{at} is lent another frame");
            has_mended |= disk.damaged.remove(&index);
        }
        if has_mended {
            self.reach(at, "frame mended");
        }
    }

    pub fn lend(&mut self, at: usize, question: &[u8]) -> Bytes {
        let (index, disk) = (Decoder(question).u64().unwrap(), self.disk(at));
        let has_it = index <= disk.shown && !disk.damaged.contains(&index);
        let answer =
            has_it.then(|| Encoder::default().u64(index).raw(&disk.frames[index as usize - 1].body.0).finish());
        answer.unwrap_or_default().into()
    }

    /// Before it votes, or asks for votes.
    pub fn check_can_vouch(&self, at: usize) {
        let disk = self.machines[at].disk.as_ref().unwrap();
        let is_committed = |entry: &&_| self.oracle.log.iter().any(|(known, _)| known == *entry);
        let lacking = disk.lost.iter().filter(|entry| !disk.holds(entry)).find(is_committed).map(|entry| entry.index);
        assert_eq!(lacking, None, "n{at} takes part in an election without a committed frame that it had acknowledged");
    }
}
