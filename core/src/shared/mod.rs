//! How processes agree, with no daemon: a mapped control file, and kernel locks that show who is alive.
//!
//! `tests/loom` compiles all of this but `claim`, `control_file`, `damage`, `fuzzing`, `hints`, `kernel_locks` and
//! `witness` over a model of `sys`.

mod calls;
mod claim;
mod control;
mod control_file;
mod damage;
#[cfg(feature = "faults")]
pub(crate) mod fuzzing;
mod hints;
mod kernel_locks;
mod lock;
mod notifier;
mod published;
mod slot;
mod witness;
mod word;
mod write_lock;

pub(crate) use calls::{Call, Calls};
pub(crate) use claim::{MountClaim, open_elsewhere};
pub(crate) use control::{Control, LockName};
pub(crate) use damage::Part;
pub(crate) use kernel_locks::{KernelLocks, OpenLock, SEGMENTS};
pub(crate) use lock::{LockGuard, SharedLock};
pub(crate) use slot::Slot;
pub use witness::Time;
pub(crate) use witness::{DOUBT_MICROS, Reading, SMALL_STEP_MICROS, Verdict, Witness};
pub(crate) use write_lock::{WriteGuard, WriteLock};
