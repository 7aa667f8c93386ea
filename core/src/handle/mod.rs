//! [`Log`], and what it hands out: opening, forking, closing, and the wiring of the layers below.

mod admin;
mod ahead;
mod appending;
mod archiving;
mod ending;
mod engine;
mod held;
mod info;
mod log;
mod need;
mod open;
mod options;
mod page;
mod reader;
mod reading;
mod retry;
mod subscription;

pub use admin::{ClockReport, reset_clock};
pub use ahead::ReadAhead;
pub use archiving::ArchiveInfo;
pub(crate) use engine::Dependent;
use engine::Engine;
pub(crate) use held::Held;
pub use info::{Info, Metrics};
pub use log::Log;
pub use need::{Need, uplink_of};
pub use options::Options;
pub use page::Page;
pub use reader::Reader;
pub(crate) use subscription::wait_with;
pub use subscription::{Closer, Subscription};
