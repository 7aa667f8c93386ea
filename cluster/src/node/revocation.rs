//! Has a node's older certificates refused.

use std::time::Duration;

use super::membership::{failed, not_yet};
use super::{Node, World};
use crate::ledger::Note;
use crate::net::LinkId;
use crate::protocol::Reply;
use crate::{Error, ErrorKind, Result};

/// A cutoff that is ahead of the cluster's time shuts out new certificates too, until that time has come.
const MAX_CUTOFF_LEAD: Duration = Duration::from_secs(60);

/// The frame that was proposed for a call.
#[derive(Clone, Copy)]
pub(super) struct Proposed {
    call: (u64, u64),
    term: u64,
    index: u64,
}

pub(super) fn revoked(name: &str) -> Error {
    let message = format!("the certificate of the node {name:?} was revoked; give it its renewed file");
    Error::new(ErrorKind::Unauthorized, message)
}

impl<W: World> Node<W> {
    /// A caller asks again until its frame is committed.
    pub(super) fn revoke(&mut self, caller: LinkId, id: u64, before: u64) -> Result<Reply> {
        let (call, term) = ((id, before), self.group.term());
        let proposed = self.links.open.get(&caller).and_then(|link| link.revocation);
        match proposed.filter(|it| (it.call, it.term) == (call, term)) {
            Some(Proposed { index, .. }) if index <= self.ledger.point.index => return Ok(Reply::Done),
            Some(_) => {}
            None => {
                if let Some(obstacle) = self.check_cutoff(before) {
                    return obstacle;
                }
                if let Some(obstacle) = self.spare(id, before) {
                    return not_yet(obstacle);
                }
                let index = self.group.raw.raft.raft_log.last_index() + 1;
                self.propose_change(&Note::Revocation { roster: self.ledger.roster.clone(), id, before })?;
                let is_proposed = self.group.raw.raft.raft_log.last_index() == index;
                if let Some(link) = self.links.open.get_mut(&caller) {
                    link.revocation = is_proposed.then_some(Proposed { call, term, index });
                }
            }
        }
        not_yet("the change is not committed, so a majority may be down")
    }

    fn check_cutoff(&self, before: u64) -> Option<Result<Reply>> {
        let Some(time) = self.agreed_time() else { return Some(not_yet("the voters have not compared their clocks")) };
        let lead = Duration::from_secs(before).saturating_sub(Duration::from_micros(time.now));
        (lead > MAX_CUTOFF_LEAD).then(|| {
            let message = format!(
                "the new certificate is dated {} s ahead of the cluster's time, so the clock of the host that renewed it \
                 is wrong; set that clock, and run `hublog cluster renew` again",
                lead.as_secs()
            );
            failed(ErrorKind::InvalidArgument, message)
        })
    }

    /// A node that still runs with a revoked certificate stops. Says why the others cannot do without it yet.
    fn spare(&mut self, id: u64, before: u64) -> Option<&'static str> {
        let issued = match id == self.id() {
            true => self.settings.certificate.map(|certificate| certificate.issued),
            false => self.links.open.values().filter(|link| link.voter() == Some(id)).filter_map(|it| it.issued).max(),
        };
        issued.filter(|&issued| issued < before)?;
        let roster = &self.ledger.roster;
        let live = roster.voters().filter(|&other| other != id && self.is_responsive(other)).count();
        if 2 * live <= roster.voters().count() {
            Some("the node runs with its old certificate, and is needed for a majority; install its file first")
        } else if id == self.id() {
            self.hand_over();
            Some("it leads, and has not handed over yet")
        } else {
            None
        }
    }
}
