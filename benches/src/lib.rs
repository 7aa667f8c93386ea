//! The harness behind `cargo xtask bench`. `docs/internals/benchmarking.md` describes the method.

mod calls;
pub mod child;
mod corpus;
pub mod directory;
mod fanout;
mod footprint;
mod minio;
mod page_cache;
mod redis;
pub mod report;
mod rounds;
pub mod scratch;
pub mod selection;
pub mod stores;
pub mod suites;
pub mod workload;

use std::path::Path;

/// The root of the checkout that this harness was built from.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("benches/ lies inside the repository")
}
