//! With retention on, a server whose clients come and go holds no more at the end than it did early on.
//!
//! CI runs a fixed number of rounds. With `HUBLOG_SOAK_SECONDS` they go on for that long, at a steady pace.
#![cfg(all(target_os = "linux", feature = "server"))]

mod http;
mod listener;
mod server;
#[path = "../../../core/tests/behaviour/traces.rs"]
mod traces;
mod traffic;

use std::time::{Duration, Instant};

use server::{Server, busy_time};
use traffic::Traffic;

/// How long the test waits for something that takes milliseconds on an idle machine.
const PATIENCE: Duration = Duration::from_secs(60);
const QUICK_ROUNDS: u64 = 120;
const SAMPLES: usize = 60;
/// The feeds' caches hold a minute's pages, so a pace that followed the machine's load would move the memory with it.
const ROUND: Duration = Duration::from_millis(300);

/// Each measure with the growth that is no leak. The last two also count caches and what the allocator keeps, so only
/// a long soak is judged by them.
const MEASURES: [(&str, u64); 5] =
    [("descriptors", 8), ("threads", 4), ("disk bytes", 128 << 10), ("maps", 24), ("anonymous bytes", 2 << 20)];
const EXACT_MEASURES: usize = 3;
/// The server's caches of rendered events take minutes to fill at this pace, and have to be full after a third of it.
const LONG_SOAK: Duration = Duration::from_secs(1800);

type Sample = [u64; MEASURES.len()];

fn setting(variable: &str) -> Option<u64> {
    std::env::var(variable).ok().map(|text| text.parse().expect(variable))
}

#[track_caller]
fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// The least, the median and the most of one measure.
fn spread(samples: &[Sample], measure: usize) -> [u64; 3] {
    let mut values: Vec<_> = samples.iter().map(|sample| sample[measure]).collect();
    values.sort_unstable();
    [values[0], values[values.len() / 2], values[values.len() - 1]]
}

/// Returns samples at even steps through the run.
fn run(server: &Server, traffic: &mut Traffic, length: Option<Duration>) -> Vec<Sample> {
    let (began, mut samples, mut rounds) = (Instant::now(), Vec::new(), 0);
    let busy = || busy_time(server.id()) + busy_time(std::process::id());
    while samples.len() < SAMPLES {
        let round_began = Instant::now();
        traffic.round(rounds);
        rounds += 1;
        let progress = length.map_or(rounds as f64 / QUICK_ROUNDS as f64, |length| {
            std::thread::sleep(ROUND.saturating_sub(round_began.elapsed()));
            began.elapsed().div_duration_f64(length)
        });
        if progress * SAMPLES as f64 >= (samples.len() + 1) as f64 {
            samples.push(server.sample());
            if length.is_some() && samples.len() % (SAMPLES / 12) == 0 {
                eprintln!("{:.0?}: {:?}", began.elapsed(), samples[samples.len() - 1]);
            }
        }
    }
    eprintln!("{rounds} rounds in {:.0?}, {:.1?} of it busy", began.elapsed(), busy());
    samples
}

#[test]
fn memory_descriptors_threads_and_disk_stay_flat_while_clients_come_and_go() {
    let length = setting("HUBLOG_SOAK_SECONDS").map(Duration::from_secs);
    let server = Server::start(traffic::prepare);
    let own_sockets = server.sockets();
    // In a long run the oldest outlast the server's patience.
    let zombies = if length.is_some() { 32 } else { 4 };
    let mut traffic = Traffic::new(&server, setting("HUBLOG_SEED").unwrap_or(1), zombies);
    let samples = run(&server, &mut traffic, length);
    traffic.finish();
    eventually("the server has let go of every client", || server.sockets() <= own_sockets);

    let (early, late) = (&samples[SAMPLES / 6..SAMPLES / 3], &samples[SAMPLES - SAMPLES / 6..]);
    for (measure, (name, _)) in MEASURES.iter().enumerate() {
        let [early, late] = [early, late].map(|samples| spread(samples, measure));
        eprintln!("{name}: least, median and most {early:?} in the second sixth, {late:?} in the last");
    }
    let judged =
        MEASURES.iter().enumerate().take(if length >= Some(LONG_SOAK) { MEASURES.len() } else { EXACT_MEASURES });
    for (measure, (name, slack)) in judged {
        let (limit, median) = (spread(early, measure)[2] + slack, spread(late, measure)[1]);
        if median > limit {
            assert!(length.is_none(), "{name} grew to {median}, past {limit}");
            // In a quick run the background may be behind.
            eventually(&format!("{name} are back at {limit}"), || server.sample()[measure] <= limit);
        }
    }
    server.stop();
}
