//! Clusters of `hublog serve` processes on loopback.

mod accidents;
mod damage;
mod files;
mod keys;
mod procedures;
mod replica;
pub mod rig;
mod serve;
