//! Runs the real binary on real files, pipes and terminals.

mod append;
mod append_bad_input;
#[cfg(feature = "cluster")]
mod cluster;
mod config;
mod exchange;
mod follow;
mod groups;
#[cfg(feature = "kafka")]
mod kafka;
mod packing;
mod process;
mod quickstart;
mod read;
mod redis;
mod retention;
mod sandbox;
mod schedule;
mod state;
mod terminal;
mod topics;
mod upkeep;
mod usage;
