//! The seam between the engine and object storage. It is for `hublog-archive` alone, and no part of the public contract.

pub use crate::store::archive::{ObjectStore, ObjectStores, Payload, Reply, Request, Response};
