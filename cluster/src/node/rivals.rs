//! Nodes of this cluster that have another log, as when a lost founder has begun anew from a file that it cannot spend.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Node, World};
use crate::config::Role;
use crate::ledger::{Member, Stage};
use crate::net::LinkId;
use crate::protocol::Heartbeat;
use crate::{Error, ErrorKind, Result};

/// In election timeouts. One that is still up is met again long before.
const REMEMBERED_FOR: u32 = 10;

struct Rival {
    name: String,
    met_at: Duration,
    votes: bool,
}

/// By id.
#[derive(Default)]
pub(super) struct Rivals(BTreeMap<u64, Rival>);

impl Rivals {
    pub fn forget(&mut self, id: u64) {
        self.0.remove(&id);
    }
}

impl<W: World> Node<W> {
    pub(super) fn meet_rival(&mut self, link: LinkId, beat: Heartbeat) -> Result<()> {
        let Some(peer) = self.links.open.get(&link).and_then(|link| link.peer.clone()) else { return Ok(()) };
        let error = Error::new(ErrorKind::Diverged, format!("the node {:?} has another log than this one", peer.name));
        // A founder whose disk was wiped while its peers were out of reach has begun a log of its own.
        let has_company = |member: &Member| member.peer.id != self.id() && member.stage != Stage::Expected;
        if peer.role == Role::Voter && self.group.is_leader() && !self.ledger.roster.members.iter().any(has_company) {
            self.begin_recovery();
            return Err(Error::new(ErrorKind::Corrupt, format!("{error}, so this node has lost its directory")));
        }
        if self.links.can_dismiss(link) {
            self.rivals.0.insert(peer.id, Rival { name: peer.name, met_at: self.now, votes: beat.has_joined });
        }
        self.close(link, &error);
        Ok(())
    }

    /// It has never joined this log and is a voter of another, so that one is most likely the first.
    fn is_senior(&self, id: u64, rival: &Rival) -> bool {
        rival.votes && self.ledger.roster.stage_of(id) == Some(Stage::Expected)
    }

    pub(super) fn has_senior_rival(&self) -> bool {
        self.rivals.0.iter().any(|(&id, rival)| self.is_senior(id, rival))
    }

    /// The name of a node that has another log.
    pub(super) fn rival(&self) -> Option<&str> {
        let is_recent = |rival: &Rival| self.now - rival.met_at <= REMEMBERED_FOR * self.settings.election_timeout;
        let (_, rival) = self.rivals.0.iter().find(|(id, rival)| is_recent(rival) || self.is_senior(**id, rival))?;
        Some(&rival.name)
    }
}
