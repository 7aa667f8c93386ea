//! The operating system and the processor, behind safe interfaces. All of the engine's `unsafe` is here.
//!
//! Where Linux has something better than POSIX, there is a `linux` and a `portable` module with one interface.
#![allow(unsafe_code)]

mod access;
pub(crate) mod atomic;
pub(crate) mod boot;
pub(crate) mod clock;
pub(crate) mod crc;
pub(crate) mod direct;
pub mod faults;
pub(crate) mod file;
pub(crate) mod filesystem;
pub(crate) mod fork;
pub(crate) mod holes;
mod host;
pub(crate) mod location;
pub(crate) mod lock_file;
pub(crate) mod map;
pub(crate) mod nonblocking;
pub(crate) mod polled_mutex;
pub(crate) mod prefetch;
pub(crate) mod shared_memory;
pub(crate) mod threads;
pub mod timed;

#[cfg(all(target_os = "linux", not(feature = "portable")))]
#[path = "linux/mod.rs"]
mod backend;
#[cfg(not(all(target_os = "linux", not(feature = "portable"))))]
#[path = "portable/mod.rs"]
mod backend;

pub(crate) use backend::{BACKEND, Ring, Slots, futex};

/// A number from the system's source of randomness, never zero.
pub fn random() -> crate::Result<u64> {
    let failed = |cause| crate::Error::new(crate::ErrorKind::Io, format!("cannot draw a random number: {cause}"));
    Ok(getrandom::u64().map_err(failed)?.max(1))
}
