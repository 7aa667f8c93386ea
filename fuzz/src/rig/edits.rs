//! Damage, written as a list of edits. A fuzzer that changed whole files would spend its time on users' data.
//!
//! An edit names a file, a part of it, a place in that, a way to change it and a number.

use super::Input;
use super::checksums::{Identity, number_at, put};
use super::golden::File;

const MAX_EDITS: usize = 8;
const WAYS: u8 = 14;
const COPIES_A_STRETCH: u8 = 9;

/// With `forger`, each edited file gets checksums that fit.
pub fn apply(input: &mut Input<'_>, files: &mut [&mut File], forger: Option<Identity>) {
    for _ in 0..MAX_EDITS {
        if input.is_empty() || files.is_empty() {
            return;
        }
        let (file, part) = (usize::from(input.byte()) % files.len(), usize::from(input.byte()));
        let (place, way, number) = (input.number(2) as usize, input.byte() % WAYS, input.number(8));
        let is_copying = [COPIES_A_STRETCH, WAYS - 2].contains(&way);
        let other = if is_copying { files[number as usize % files.len()].contents().to_vec() } else { Vec::new() };
        let file = &mut *files[file];
        let part = &file.parts[part % file.parts.len()].bytes;
        match &mut file.bytes {
            Some(bytes) if way < WAYS - 1 => {
                let at = |unit_bytes: usize| part.start + place * unit_bytes % part.len().max(1);
                change(bytes, at, way, number, other);
                forger.iter().for_each(|&identity| file.parts.iter().rev().for_each(|part| part.seal(bytes, identity)));
            }
            bytes => *bytes = None,
        }
    }
}

/// `at` gives the place in bytes, for a field of some size.
fn change(bytes: &mut Vec<u8>, at: impl Fn(usize) -> usize, way: u8, number: u64, other: Vec<u8>) {
    let mut update = |size_bytes, new: &dyn Fn(u64) -> u64| {
        let old = number_at(bytes, at(size_bytes), size_bytes);
        put(bytes, at(size_bytes), size_bytes, new(old));
    };
    let nearby = |old: u64| old.wrapping_add_signed((number as i16).into());
    let extreme = |bits: u64| 1u64.unbounded_shl((number % (bits + 1)) as u32).wrapping_sub(number >> 8 & 3);
    let stretch_bytes = (number >> 32) as usize % 600;
    match way {
        0 => update(1, &|old| old ^ 1 << (number % 8)),
        1 => update(1, &|_| number),
        2 => update(4, &|_| number),
        3 => update(8, &|_| number),
        4 => update(4, &nearby),
        5 => update(8, &nearby),
        6 => update(4, &|_| extreme(32)),
        7 => update(8, &|_| extreme(64)),
        8 => bytes.iter_mut().skip(at(1)).take(stretch_bytes).for_each(|byte| *byte = 0),
        COPIES_A_STRETCH => {
            let stray = other.iter().skip(usize::from((number >> 16) as u16) % other.len().max(1)).take(stretch_bytes);
            bytes.iter_mut().skip(at(1)).zip(stray).for_each(|(byte, stray)| *byte = *stray);
        }
        10 => bytes.truncate(at(1)),
        11 => bytes.extend(number.to_le_bytes().iter().cycle().take(stretch_bytes)),
        _ => *bytes = other,
    }
}

/// Each of `modes`, followed by an edit of each way. Files, parts and places take turns.
pub fn seeds(modes: impl IntoIterator<Item = u8>) -> Vec<Vec<u8>> {
    let pairs = modes.into_iter().flat_map(|mode| (0..WAYS).map(move |way| (mode, way)));
    let seed = |(turn, (mode, way)): (usize, (u8, u8))| {
        let place = [turn / 3, turn % 4, turn % 37, 0].map(|number| number as u8);
        [&[mode][..], &place, &[way], &(turn as u64 * 0x0001_0003_0101_0107).to_le_bytes()].concat()
    };
    let mut seeds: Vec<_> = pairs.enumerate().map(seed).collect();
    // libFuzzer is slow to try inputs that are longer than any seed.
    seeds.push([&seeds[0], &seeds[1][1..], &seeds[4][1..], &seeds[5][1..]].concat());
    seeds
}
