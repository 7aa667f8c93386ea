//! A disk that does the worst that `docs/internals/format.md` allows it, fed with the engine's real file operations.

mod disk;
mod file;
mod recorder;
mod verdicts;

pub use disk::{Disk, Fate};
pub use recorder::{FAULTS, Fault, Moment, Recorder};
pub use verdicts::Verdicts;
