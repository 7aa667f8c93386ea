//! Consumer groups: each published record goes to one member of a group, and each broadcast to all of them.
//!
//! `group_protocol` makes the decisions, and this connects it to the log. Members share nothing but keys in the log, so
//! they work alike in threads, processes and nodes.

mod admin;
mod alarm;
mod delivery;
mod fetch;
#[cfg(feature = "faults")]
pub mod fuzzing;
mod lease;
mod member;
mod options;
mod portable;
mod records;
mod redrive;
mod registry;
mod session;
mod supervisor;
mod tracker;

pub use crate::group_protocol::Owed;
pub use admin::Group;
pub use delivery::{Delivery, Reply};
pub use member::Member;
pub use options::JoinOptions;
pub use portable::GroupItem;
pub(crate) use portable::{StandingGroup, standing_groups};
pub use registry::MemberInfo;

use crate::{Log, Message, Result};

impl Log {
    /// Appends a record that one member of each group gets: the one [named](Message::to), or else the one that has its
    /// [key](Message::key), or else each in turn. Every other way to append routes a record like this too.
    pub fn publish(&self, message: &Message<'_>) -> Result<u64> {
        self.append_message(&message.broadcast(false))
    }

    /// Appends a record that every member of every group gets, if it has joined by then.
    pub fn broadcast(&self, message: &Message<'_>) -> Result<u64> {
        self.append_message(&message.broadcast(true))
    }
}
