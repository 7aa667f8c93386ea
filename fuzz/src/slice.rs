//! Each target on its regressions, and on a seeded sample of its seeds and of their mutations.

use std::fs;
use std::path::Path;

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use crate::Target;
use crate::targets::*;

/// With how many inputs each is tried.
const TARGETS: [(Target, usize); 11] = [
    (segments::TARGET, 40),
    (packs::TARGET, 40),
    (indexes::TARGET, 15),
    (manifest::TARGET, 25),
    (base::TARGET, 15),
    (control::TARGET, 15),
    (cursors::TARGET, 300),
    (wire::TARGET, 150),
    (config::TARGET, 200),
    (http::TARGET, 200),
    (calls::TARGET, 4),
];

/// One test, because panics and allocations are noted for the whole process.
#[test]
fn every_target_survives_its_regressions_and_seeded_mutations() {
    crate::specimens::assert_each_sort_of_segment_is_there();
    for (target, count) in TARGETS.into_iter().chain(file::TARGETS.map(|target| (target, 500))) {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("regressions").join(target.name);
        for path in fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path()) {
            assert_eq!(target.run(&fs::read(&path).unwrap()), Ok(()), "with {path:?}");
        }
        // A seed with a random key or a time in it would make this another test on every run, if it were mutated.
        let again = (target.seeds)();
        let (seeds, varying): (Vec<_>, Vec<_>) = (target.seeds)().into_iter().partition(|seed| again.contains(seed));
        for input in varying {
            assert_eq!(target.run(&input), Ok(()), "{} with {input:02x?}", target.name);
        }
        let mut random = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
        let mut below = |bound: usize| random.next_u32() as usize % bound;
        for _ in 0..count {
            let mut input = seeds[below(seeds.len())].clone();
            for _ in 0..below(4) {
                let at = below(input.len());
                input[at] = [0, 0xff, input[at] ^ 1 << below(8), below(256) as u8][below(4)];
            }
            assert_eq!(target.run(&input), Ok(()), "{} with {input:02x?}", target.name);
        }
    }

    let failing = [
        |_: &[u8]| _ = std::thread::spawn(|| panic!("on purpose")).join(),
        |_: &[u8]| {
            std::hint::black_box(Vec::<u8>::with_capacity(1 << 26));
        },
    ];
    for body in failing {
        assert!(Target { name: "failing", seeds: Vec::new, body }.run(&[]).is_err(), "a failure goes unnoticed");
    }
}
