//! Everything that comes from another node or another member.

mod groups;
mod journal;
mod link;
mod messages;

use crate::rig::{Input, Target};

pub const TARGET: Target = Target { name: "wire", seeds, body };

type Mode = (fn() -> Vec<Vec<u8>>, fn(&mut Input<'_>));

const MODES: [Mode; 11] = [
    (link::greetings, link::greet),
    (link::streams, link::receive),
    (messages::messages, messages::decode),
    (messages::ledgers, messages::restore),
    (journal::requests, journal::lead),
    (journal::frames, journal::follow),
    (journal::images, journal::install),
    (groups::values, groups::take_part),
    (journal::images, journal::install_packed),
    (journal::images, journal::install_forged),
    (journal::questions, journal::lend),
];

fn seeds() -> Vec<Vec<u8>> {
    let of_mode = |(mode, (seeds, _)): (u8, Mode)| seeds().into_iter().map(move |seed| [vec![mode], seed].concat());
    (0..).zip(MODES).flat_map(of_mode).collect()
}

fn body(input: &[u8]) {
    let input = &mut Input(input);
    MODES[usize::from(input.byte()) % MODES.len()].1(input);
}
