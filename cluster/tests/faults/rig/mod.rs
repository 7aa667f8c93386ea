//! What the tests are built from, beside what they share with the tests in one process.

mod actor;
mod fleet;
mod history;
#[path = "../../replicas/rig/mod.rs"]
mod shared;
mod switch;
pub mod web;
mod workload;

pub use fleet::Fleet;
pub use shared::*;
pub use switch::Switch;
pub use workload::TOPIC;
