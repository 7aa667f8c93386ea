//! Reading: one walk over the log serves reads, lookups, pages and subscriptions.
//!
//! Keys are the seam on which state, snapshots and topics are built. Every lookup of one is "as of" an offset, and
//! fails with `Trimmed` if the base has moved past that.

mod archive;
mod cutoffs;
mod deletions;
mod ends;
pub(crate) mod group_keys;
mod group_records;
pub(crate) mod group_writes;
mod hiding;
mod key_stream;
mod keys;
mod open_topics;
mod overtaking;
mod read_view;
mod rule_book;
mod seek;
mod topic_history;
mod walk;

pub(crate) use archive::Archiving;
pub(crate) use cutoffs::{Cutoffs, MAX_KNOWN_TOPICS};
pub(crate) use deletions::Deletions;
pub(crate) use ends::Witnessed;
pub(crate) use group_keys::TurnTaker;
pub(crate) use group_records::StoredRecords;
pub(crate) use hiding::Hiding;
pub(crate) use key_stream::{KeyStream, Sighting};
pub(crate) use keys::{AsOf, Version};
pub(crate) use overtaking::{Moment, Overtaking};
pub(crate) use read_view::ReadView;
pub(crate) use rule_book::{RuleBook, erased_topics, origins};
pub(crate) use seek::past_the_end;
pub(crate) use topic_history::{LastRecord, TopicHistory};
pub(crate) use walk::{Audience, Losses, Walk};
