//! Runs a node on threads, sockets and files, and connects each handle to it.
//!
//! Every handle on a replica has one thread, its agent. The agent that gets the directory's node lock is the host: it
//! runs the node. The others are its guests, over a Unix socket, and try for the lock when that closes.

mod agent;
mod borrowing;
mod connector;
mod enrolment;
mod guest;
mod host;
mod mailbox;
mod oneshot;
mod warnings;
mod workers;
mod world;

pub use connector::{connector, found, status};
