//! Gives a loop the same two `Record` objects in turn, as `enumerate` does with its tuple. Making and freeing one costs
//! more than reading it.

use pyo3::prelude::*;

use super::gil_cell::ALWAYS_HAS_GIL;
use crate::record::Record;

/// The last two that were given. A loop's variable still holds the later when it asks for the next.
#[derive(Default)]
pub struct Recycler([Option<Py<Record>>; 2]);

impl Recycler {
    /// Puts the record into the earlier object, or gives it back if Python still refers to that.
    #[inline(always)]
    #[expect(unsafe_code, reason = "a frozen class has no safe way to change an object that nobody else can see")]
    pub fn reuse<'py>(&mut self, py: Python<'py>, record: Record) -> Result<Bound<'py, Record>, Record> {
        self.0.swap(0, 1);
        let Some(object) = self.0[1].as_ref().filter(|_| ALWAYS_HAS_GIL) else { return Err(record) };
        // SAFETY: the object is alive.
        if unsafe { pyo3::ffi::Py_REFCNT(object.as_ptr()) } != 1 {
            return Err(record);
        }
        let place = object.as_ptr().with_addr(std::ptr::from_ref(object.get()).addr()).cast::<Record>();
        // SAFETY: the pointer is to the object's own `Record`. The only reference to the object is this one, the class
        // has no weak ones, and under the GIL nobody can take another. Dropping a `Record` runs no Python code.
        drop(unsafe { place.replace(record) });
        Ok(object.bind(py).clone())
    }

    /// Notes the object that was made when [`Self::reuse`] could not, and returns the one that it replaces.
    pub fn keep(&mut self, object: &Bound<'_, Record>) -> Option<Py<Record>> {
        self.0[1].replace(object.clone().unbind())
    }
}
