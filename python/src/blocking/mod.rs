//! The blocking API.
//!
//! A call keeps the GIL until it has to wait or to search, because getting it back from a busy thread takes
//! milliseconds.

mod gil_cell;
mod log;
mod opening;
mod reader;
mod recycling;
pub mod sleeping;
mod subscription;
pub mod waiting;

pub use log::Log;
pub use opening::{open, repair, reset_clock, restore};
pub use reader::Reader;
pub use subscription::{DEFAULT_BATCH_RECORDS, MAX_BATCH_BYTES, Subscription};
