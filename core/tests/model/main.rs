//! Random histories, run against the log and against a plain list. Every answer has to agree.

mod history;
mod keyed;
mod lives;
mod model;
mod observer;
mod run;

use proptest::test_runner::{Config, RngSeed, TestRunner};

#[test]
fn the_log_agrees_with_a_plain_list() {
    check(false);
}

#[test]
fn watches_that_race_the_writer_show_the_picture_at_their_cursor() {
    check(true);
}

#[test]
fn rules_ends_and_erasures_agree_with_a_plain_list_however_much_is_packed_or_archived() {
    let mut random = fastrand::Rng::with_seed(number("HUBLOG_MODEL_SEED", 1));
    for case in 0..number("HUBLOG_MODEL_CASES", 12) {
        println!("case {case}");
        lives::live(&std::iter::repeat_with(|| random.u64(..)).take(150).collect::<Vec<_>>());
    }
}

/// `HUBLOG_MODEL_SEED` and `HUBLOG_MODEL_CASES` make a longer campaign of these.
fn number(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

fn check(racing: bool) {
    let config = Config {
        rng_seed: RngSeed::Fixed(2 * number("HUBLOG_MODEL_SEED", 1) + u64::from(racing)),
        cases: number("HUBLOG_MODEL_CASES", 24) as u32,
        max_shrink_time: 20_000,
        failure_persistence: None,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&history::history(), |steps| {
        run::run(&steps, racing);
        Ok(())
    });
    if let Err(failure) = outcome {
        panic!("{failure}");
    }
}
