//! The C library. The documentation of public items here becomes that of `include/hublog.h`.
//!
//! No Rust program links this crate, so every reference and [`Slice`](boundary::Slice) comes from a C caller, who
//! vouches for it under the rules in `docs/reference/c.md`. A pointer that may be null arrives as an `Option`.
#![allow(unsafe_code)]

mod boundary;

// The header lists functions in the order of these groups.
mod log;
mod options;

mod append;
mod message;

mod lookup;
mod page;
mod query;
mod reader;
mod record;
mod subscription;

mod keyed;

mod life;

mod groups;

mod event_loop;
mod waiter;

mod cluster;
mod diagnostics;
mod info;
mod maintenance;
