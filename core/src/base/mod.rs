//! The base: the state as it was at one offset, kept in sorted, immutable files so that it outlives the segments.
//!
//! Each [`Run`] holds what changed over a range of offsets. The runs of a [`Chain`] cover everything from offset 0,
//! and a key's newest run decides.

mod chain;
mod run;
mod shortcut;

pub(crate) use chain::{Chain, Chains, RunName};
pub(crate) use run::{Run, RunWriter, Stored};
