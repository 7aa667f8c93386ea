//! With retention on, a log that is kept busy holds no more at the end than it did early on.
//!
//! CI runs a fixed number of rounds. With `HUBLOG_SOAK_SECONDS` they go on for that long, at a tenth of a core.

#[allow(dead_code)]
#[path = "../../faults/rig/load/archive.rs"]
mod archive;
#[allow(dead_code)]
#[path = "../../faults/rig/load/tenant.rs"]
mod tenant;
mod traffic;

use std::path::Path;
use std::time::{Duration, Instant};

use archive::Archive;
use traffic::{Hub, RECORDS_PER_ROUND};

use crate::fixture::{LONG, buffered, directory, files_in};
use crate::heap;
use crate::process::{alone, anonymous_bytes, cpu_time, descriptors, maps_under, setting, threads, workers};

const QUICK_ROUNDS: u64 = 240;
const LOCAL_BYTES: u64 = 512 << 10;
const SAMPLES: usize = 60;
const WALL_PER_CPU_TIME: u32 = 10;

/// Each measure with the growth that is no leak. The last two also count what the system's allocator keeps for itself,
/// which depends on how threads happened to overlap, so only a long soak is judged by them.
const MEASURES: [(&str, u64); 8] = [
    ("heap bytes", 128 << 10),
    ("descriptors", 2),
    ("threads", 0),
    // As many as a handle has tasks.
    ("workers", 6),
    ("maps of the log", 4),
    ("disk bytes", 128 << 10),
    ("all maps", 8),
    ("anonymous bytes", 1 << 20),
];
const EXACT_MEASURES: usize = 6;

type Sample = [u64; MEASURES.len()];

fn sample(hub: &Hub) -> Sample {
    let (log, all_maps) = (&hub.log, maps_under(Path::new("")));
    let archived = hub.archive.iter().flat_map(|archive| files_in(&archive.0));
    let disk_bytes = log.info().unwrap().disk_bytes + archived.map(|(_, size_bytes)| size_bytes).sum::<u64>();
    [
        heap::live_bytes(),
        descriptors(),
        threads(),
        workers(),
        maps_under(log.path()),
        disk_bytes,
        all_maps,
        anonymous_bytes(),
    ]
}

/// The least, the median and the most of one measure.
fn spread(samples: &[Sample], measure: usize) -> [u64; 3] {
    let mut values: Vec<_> = samples.iter().map(|sample| sample[measure]).collect();
    values.sort_unstable();
    [values[0], values[values.len() / 2], values[values.len() - 1]]
}

/// Returns samples at even steps through the run.
fn run(hub: &mut Hub, length: Option<Duration>) -> Vec<Sample> {
    let (began, mut samples, mut rounds) = (Instant::now(), Vec::with_capacity(SAMPLES), 0);
    while samples.len() < SAMPLES {
        hub.round(rounds);
        rounds += 1;
        let progress = match length {
            Some(length) => {
                std::thread::sleep(
                    (cpu_time() * WALL_PER_CPU_TIME).saturating_sub(began.elapsed()).min(Duration::from_secs(1)),
                );
                began.elapsed().div_duration_f64(length)
            }
            None => rounds as f64 / QUICK_ROUNDS as f64,
        };
        if progress * SAMPLES as f64 >= (samples.len() + 1) as f64 {
            hub.log.apply_retention().unwrap();
            samples.push(sample(hub));
        }
    }
    let (records, rolls) = (rounds * RECORDS_PER_ROUND, hub.log.metrics().unwrap().rolls);
    eprintln!(
        "{rounds} rounds, {records} records, {rolls} rolls in {:.0?}, {:.0?} of it busy",
        began.elapsed(),
        cpu_time()
    );
    samples
}

#[test]
fn memory_descriptors_threads_maps_and_disk_stay_flat() {
    alone(|| soak(None));
}

#[test]
fn they_stay_flat_with_an_archive_that_is_down_at_times_and_so_does_that() {
    alone(|| {
        let home = directory();
        soak(Some(Archive(home.path().to_owned())));
    });
}

fn soak(archive: Option<Archive>) {
    let (length, directory) = (setting("HUBLOG_SOAK_SECONDS").map(Duration::from_secs), directory());
    // Under a limit on bytes, files that are left behind would only push out records.
    let options = buffered().segment_bytes(64 << 10).max_records(Some(20 * RECORDS_PER_ROUND));
    let options = archive.iter().fold(options, |options, archive| archive.add_to(options, LOCAL_BYTES));
    let mut hub = Hub::new(options.compress_after(Some(Duration::from_millis(500))).open(&directory).unwrap(), archive);
    let samples = run(&mut hub, length);
    hub.assert_nothing_waits();
    let (early, late) = (&samples[SAMPLES / 6..SAMPLES / 3], &samples[SAMPLES - SAMPLES / 6..]);
    for (measure, (name, _)) in MEASURES.iter().enumerate() {
        let [early, late] = [early, late].map(|samples| spread(samples, measure));
        eprintln!("{name}: least, median and most {early:?} in the second sixth, {late:?} in the last");
    }
    let judged = MEASURES.iter().enumerate().take(if length.is_some() { MEASURES.len() } else { EXACT_MEASURES });
    for (measure, (name, slack)) in judged {
        let (limit, waiting) = (spread(early, measure)[2] + slack, Instant::now());
        let mut now = spread(late, measure)[1];
        // In a quick run the background may be behind, and the indexes of deleted segments stay for some seconds.
        while now > limit && length.is_none() && waiting.elapsed() < LONG.unwrap() {
            std::thread::sleep(Duration::from_millis(50));
            hub.catch_up();
            now = sample(&hub)[measure];
        }
        assert!(now <= limit, "{name} grew to {now}, past {limit}");
    }
    if let Some(archive) = &hub.archive {
        archive.assert_restores(&hub.log, crate::fixture::directory().path());
    }
}
