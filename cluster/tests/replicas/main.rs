//! Nodes with real directories and sockets, in one process.
#![cfg(target_os = "linux")]

mod rig;

mod archive;
mod basics;
mod calls;
mod conditions;
mod directories;
mod edges;
mod ends;
mod erasure;
mod golden;
mod groups;
mod healing;
mod images;
mod lagging;
mod leases;
mod membership;
mod packing;
mod resuming;
mod retention;
mod scheduling;
