//! Segment files: where they are, and how they are written, mapped and walked.

mod cache;
mod catalog;
mod layout;
pub(crate) mod scan;
mod view;
mod writer;

pub(crate) use cache::Cache;
pub(crate) use catalog::{Catalog, SegmentMap, UNREADABLE};
pub(crate) use layout::Layout;
pub(crate) use view::{Bounds, View, records_within};
pub use writer::WritePath;
pub(crate) use writer::{Growth, SegmentWriter};
