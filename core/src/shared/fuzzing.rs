//! What an opener does with the control and lock files, for the fuzz targets.

use std::time::Duration;

use super::{Control, MountClaim, Reading, Verdict, Witness};
use crate::Result;
use crate::format::Identity;
use crate::sys::location::Location;

/// Opens the control file cold. Returns how many seconds the log's times are off the wall clock.
pub(crate) fn clock_errors(root: &Location, identity: Identity) -> Result<[u64; 5]> {
    const AGE: Duration = Duration::from_secs(60);
    let control = Control::reset(root, identity)?;
    let witness = Witness(&control);
    witness.start(0);
    let reading = Reading::now();
    let (now, trusted) = match witness.judge(reading, 0) {
        Verdict::Believed => (reading.wall, reading.wall),
        Verdict::Doubted { time, .. } => (time.now, time.trusted),
    };
    assert!(trusted <= now.min(reading.wall), "records would be deleted before their time");
    let aged = witness.time_before(reading.wall, AGE) + AGE.as_micros() as u64;
    let [now, trusted, aged] = [now, trusted, aged].map(|time| time.abs_diff(reading.wall));
    let errors = [now, trusted, aged, witness.stamped_early_by(reading.wall - 1, u64::MAX), witness.end_of_gap()];
    Ok(errors.map(|micros| micros / 1_000_000))
}

/// Joins as a writer, which waits for nobody. Whoever is let in has to pass its own check.
pub(crate) fn claim(root: &Location) -> Result<()> {
    let claim = MountClaim::take(root, &MountClaim::open_file(root)?, false, true)?;
    assert!(claim.check().is_ok(), "a handle has lost the log as soon as it had it");
    Ok(())
}
