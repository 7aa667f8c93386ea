//! What the process that runs a replica's node does with the directory.
//!
//! On a replica the written and synced marks both stand at the end of what is committed and on the local disk. Frames
//! beyond that are in the segments already, but only the node knows of them. So no reader, index or cache ever holds a
//! byte that could be cut off again.
#![allow(missing_docs)]

mod bookmark;
mod connector;
mod enrol;
mod feed;
mod image;
mod install;
mod journal;
mod marks;
mod peers;
mod progress;
mod restore;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub use connector::{Connector, Enrolment, NodeIdentity};
pub use enrol::detach;
pub(crate) use enrol::{check_node, create_joiner, found};
pub use feed::Feed;
pub use image::Image;
pub use journal::Journal;
pub use marks::{CommitMarks, FrameMark, Point};
pub use peers::Peers;
pub use restore::Restored;

use crate::admin::refuse_damaged_epochs;
use crate::commit::{Findings, Question};
use crate::format::codec::Encoder;
use crate::maintain::mending::Mending;
use crate::read::ReadView;
use crate::shared::{Time, Witness};
use crate::store::epochs::Epochs;
use crate::sys::boot;
use crate::sys::file::File;
use crate::{Error, Result};

/// A replica's directory, as one handle has it open.
#[derive(Clone)]
pub struct Replica {
    pub(crate) reads: Arc<ReadView>,
    pub(crate) mending: Arc<Mending>,
    pub(crate) awaits_node: bool,
}

impl Replica {
    pub fn log_id(&self) -> u64 {
        self.reads.store.segments.identity.log.0
    }

    pub fn is_edge(&self) -> bool {
        self.edge_instance().is_some()
    }

    /// What an edge is known by to the leader, which ends its ephemeral keys. `None` on a voter.
    pub fn edge_instance(&self) -> Option<u64> {
        self.reads.store.edge_instance()
    }

    /// Whether users' appends are refused for want of space.
    pub fn is_short_of_space(&self) -> bool {
        self.reads.store.control.is_short_of_space().get()
    }

    /// Whether what is committed here has ended a topic, or given one a writer.
    pub fn has_ends(&self) -> bool {
        self.reads.control().may_have_ends()
    }

    pub fn path(&self) -> &std::path::Path {
        self.reads.store.layout().root()
    }

    /// Where the node takes requests from other processes.
    pub fn socket_path(&self) -> PathBuf {
        self.reads.store.layout().node_socket().path().to_owned()
    }

    /// Gives the socket, once it is bound, the owner, group and mode of the log's files.
    pub fn share_socket(&self) -> Result<()> {
        self.reads.store.layout().node_socket().share_socket()
    }

    /// The directory that was opened, wherever it is now.
    pub fn open_directory(&self) -> Result<std::fs::File> {
        File::open_to_read(&self.reads.store.layout().directory()).map(File::into_raw)
    }

    /// Fails once the directory or its newest segment is known to be gone.
    pub fn check_directory(&self) -> Result<()> {
        self.reads.store.check_not_lost().and_then(|()| self.reads.store.check_end_not_lost())
    }

    /// Has every call of this handle fail from now on, reads too.
    pub fn stop_serving(&self, cause: Error) {
        self.reads.store.lose(cause);
    }

    /// Whether the opener wants to wait until a node runs.
    pub fn awaits_node(&self) -> bool {
        self.awaits_node
    }

    /// The time by this host's clocks.
    pub fn clock(&self) -> Time {
        self.reads.store.own_time()
    }

    /// Has retention and expiry go by the time that most voters have reached, for as long as the node leads.
    pub fn agree_on_time(&self, time: Time) {
        Witness(self.reads.control()).agree_on(Some(time));
    }

    /// What another directory needs to become an empty replica of this log. It never changes within a cluster.
    pub fn seed(&self) -> Result<Vec<u8>> {
        let (layout, log) = (self.reads.store.layout(), self.reads.segments().identity.log);
        let epochs = Epochs::load(layout, log, self.reads.control().epoch_count().get())?;
        refuse_damaged_epochs(layout, &epochs)?;
        let file = File::open_to_read(&layout.epochs())?;
        let entries = file.read_at(0, file.size_bytes()? as usize)?;
        Ok(Encoder::default().words(&[self.log_id(), epochs.count]).raw(&entries).finish())
    }

    /// Answers for all that is committed on this node.
    pub fn look_up(&self, question: Question) -> Result<Findings> {
        Findings::look_up(&self.reads, question)
    }

    /// No more than the index of the last frame that readers see; zero before anything has been received.
    pub fn applied_index(&self) -> u64 {
        self.reads.store.control.applied_index().get()
    }

    /// Says for how long the members of groups go on delivering once the node is out of touch.
    pub fn set_member_lease(&self, lease: Duration) {
        self.reads.store.control.member_lease().set(lease.as_micros() as u64);
    }

    /// Tells every process how the node stands with its cluster.
    pub fn report(&self, leads: bool, staleness: Option<Duration>) {
        self.reads.store.control.leads().set(leads);
        if !leads {
            Witness(self.reads.control()).agree_on(None);
        }
        if let Some(staleness) = staleness {
            let contact_at = boot::micros().saturating_sub(staleness.as_micros() as u64);
            let control = &self.reads.store.control;
            if contact_at > control.contact_at().get().saturating_add(control.member_lease().get()) {
                control.lapses().set(control.lapses().get() + 1);
            }
            control.contact_at().raise_to(contact_at);
        }
    }
}
