//! Results, and the forms in which they are shown.

pub(crate) mod calls;
pub mod charts;
pub mod compare;
mod curve;
pub mod docs;
pub mod figures;
pub mod machine;
mod peers;
mod results;
mod row;
pub mod table;

pub use results::Results;
pub use row::{Entrant, Row, Target, Unit};
