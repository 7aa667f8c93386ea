//! The Rust worker of `cargo xtask process-chaos`, which `tests/process-chaos/workers.py` describes.

#[allow(dead_code)]
#[path = "../../core/tests/faults/rig/load/tenant.rs"]
mod tenant;

use std::time::{Duration, Instant};

use hublog::{Batch, Log, Message, Query};
use tenant::{Tenant, Told};

type Outcome = Result<(), Box<dyn std::error::Error>>;

fn follow(log: &Log, is_single: bool, cursor: &str) -> Outcome {
    let query = if cursor == "earliest" { Query::new().start(0) } else { Query::new().after(cursor.parse()?) };
    let mut subscription = log.subscribe(if is_single { query.skip_trimmed(true) } else { query.prefix("from/") })?;
    loop {
        for record in subscription.next_batch(if is_single { 1 } else { 1000 }, None)? {
            let (id, data) = (record.id().unwrap_or_default(), str::from_utf8(record.data())?);
            println!("saw {} {} {} {id} {data}", record.offset(), record.cursor(), record.topic());
        }
    }
}

fn write(log: &Log, is_single: bool, topic: &str) -> Outcome {
    for order in std::io::stdin().lines() {
        let order: Vec<usize> = order?.split(' ').map(str::parse).collect::<Result<_, _>>()?;
        let [first, appends, records, padding] = order[..] else { return Err("an order has four numbers".into()) };
        let (data, mut tickets) = (format!("é{}", "x".repeat(padding)), Vec::new());
        for number in first..first + appends {
            let mut batch = Batch::new();
            for index in 0..records {
                batch.push(&Message::new(topic, &data).id(&*format!("{number}.{index}")))?;
            }
            if is_single {
                println!("ack {number} {}", log.commit(&mut batch)?.start);
            } else {
                tickets.push((number, log.submit(&mut batch)?));
            }
        }
        for (number, ticket) in tickets {
            println!("ack {number} {}", log.wait(&ticket)?.start);
        }
        println!("done {}", log.metrics()?.takeovers);
    }
    Ok(log.close()?)
}

fn tend(log: &Log, told: &str) -> Outcome {
    let (steps, erased) = told.split_once(',').ok_or("it was told two numbers")?;
    let (tenant, mut told) = (Tenant::of(log, "t"), Told { steps: steps.parse()?, erased: erased.parse()? });
    // This makes whatever the last tenant has left either visible or gone.
    log.state().put("tenant", "")?;
    tenant.assert_kept(told, true)?;
    for order in std::io::stdin().lines() {
        for _ in 0..order?.parse()? {
            if let Some(erased) = tenant.forget()? {
                told.erased = erased;
                println!("erased {erased}");
            }
            told.steps = tenant.step(Duration::from_millis(fastrand::u64(..30)))?;
            println!("steps {}", told.steps);
            if told.steps.is_multiple_of(8) {
                log.compact()?;
            }
        }
        println!("done {}", log.metrics()?.takeovers);
    }
    let began = Instant::now();
    while tenant.assert_kept(told, true)?.waiting > 0 {
        assert!(began.elapsed() < Duration::from_secs(60), "a scheduled message is never appended");
        std::thread::sleep(Duration::from_millis(50));
    }
    Ok(log.close()?)
}

fn main() -> Outcome {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [directory, role, manner, argument] = &arguments[..] else { return Err("it takes four arguments".into()) };
    println!("opening");
    let (log, is_single) = (hublog::open(directory)?, manner == "single");
    println!("open");
    match &**role {
        "follow" => follow(&log, is_single, argument),
        "tend" => tend(&log, argument),
        _ => write(&log, is_single, &format!("from/{argument}")),
    }
}
