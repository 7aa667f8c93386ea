//! A lock that costs nothing where the GIL already keeps other threads out.

use std::cell::RefCell;
use std::sync::Mutex;

use pyo3::prelude::*;

use crate::lock;

/// A free-threaded interpreter can be made to run this module without the GIL. Its objects have a larger header.
pub const ALWAYS_HAS_GIL: bool = size_of::<pyo3::ffi::PyObject>() == 2 * size_of::<usize>();

pub struct GilCell<T> {
    value: RefCell<T>,
    without_gil: Mutex<()>,
}

#[expect(unsafe_code, reason = "the compiler does not know of the GIL")]
// SAFETY: `with` is the only way in, and touches the `RefCell` only while its thread has the GIL or the mutex.
unsafe impl<T: Send> Sync for GilCell<T> {}

impl<T> GilCell<T> {
    pub fn new(value: T) -> Self {
        Self { value: RefCell::new(value), without_gil: Mutex::new(()) }
    }

    /// `change` must run no Python code, as making or freeing an object can: if that came here too, it would panic.
    #[inline(always)]
    pub fn with<R>(&self, _attached: Python<'_>, change: impl FnOnce(&mut T) -> R) -> R {
        let _guard = (!ALWAYS_HAS_GIL).then(|| lock(&self.without_gil));
        change(&mut self.value.borrow_mut())
    }
}
