//! Drives the real node, session, ledger and codec through a model of disks, links and clocks.

mod campaign;
mod client;
mod clocks;
mod damage;
mod decoding;
mod disk;
mod faults;
mod forks;
mod healing;
mod history;
mod host;
mod limits;
mod machine;
mod network;
mod operator;
mod oracle;
mod permissions;
mod random;
mod revocations;
mod scenarios;
mod simulation;
mod world;
