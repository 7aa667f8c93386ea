//! Merges what the voters say into one picture.

use hublog::cluster::{Authority, Certificate, Identity, NodeRole, NodeStatus, Peer, Role, Status};
use serde::Serialize;

use crate::values::format_time;

/// The role of a voter that did not answer, and that no leader speaks for.
const UNKNOWN: &str = "unknown";
const DIVERGED: &str = "has diverged: its directory has records that the cluster lacks";
const DAMAGED: &str = "has a damaged file, which is not mended yet";

pub fn votes(role: NodeRole) -> bool {
    matches!(role, NodeRole::Leader | NodeRole::Follower | NodeRole::Candidate)
}

#[derive(Serialize)]
pub struct Overview {
    pub leader: Option<String>,
    pub term: Option<u64>,
    /// A leader answered, and takes appends.
    pub writable: bool,
    /// Besides, every voter answered, votes and keeps up with the leader, and no edge has diverged.
    pub healthy: bool,
    pub nodes: Vec<Row>,
    /// What the first voter that knows of a problem says of it.
    #[serde(skip)]
    pub complaint: Option<String>,
}

#[derive(Default, Serialize)]
pub struct Row {
    pub name: String,
    pub id: String,
    pub role: &'static str,
    pub address: Option<String>,
    /// `None` for a node that is not asked, as an edge is not.
    pub reachable: Option<bool>,
    pub next_offset: Option<u64>,
    pub lag: Option<u64>,
    /// In seconds.
    pub last_contact: Option<f64>,
    pub certificate_expires: Option<String>,
    pub problem: Option<String>,
    /// Something to see to, which does no harm yet.
    pub warning: Option<String>,
    /// The one that it runs with.
    #[serde(skip)]
    certificate: Option<Certificate>,
}

impl Row {
    fn new(name: &str, id: u64, role: &'static str, address: Option<&String>) -> Self {
        Self { name: name.to_owned(), id: format!("{id:016x}"), role, address: address.cloned(), ..Self::default() }
    }

    fn as_seen_by(leader: &Status, node: &NodeStatus) -> Self {
        let last_contact = node.last_contact.map(|time| time.as_secs_f64());
        // A node that has stopped reporting falls further behind than its last report says.
        let is_silent = last_contact.is_none_or(|seconds| seconds > 1.0);
        let behind = node.next_offset.filter(|_| is_silent).map(|offset| leader.next_offset.saturating_sub(offset));
        let row = Self::new(&node.name, node.id, node.role.name(), node.address.as_ref());
        let (problem, certificate) = (node.has_diverged.then(|| DIVERGED.to_owned()), node.certificate);
        Self { next_offset: node.next_offset, lag: behind.or(node.lag), last_contact, problem, certificate, ..row }
    }

    /// `filed` is the certificate in the folder, which stands in for that of a node that has not told its own.
    fn note_certificate(&mut self, filed: Option<Certificate>) {
        let Some(certificate) = self.certificate.or(filed) else { return };
        self.certificate_expires = Some(format_time(certificate.expires_at()));
        self.warning = if filed.is_some_and(|filed| filed != certificate) {
            Some("runs with other keys than its file here has; install that".into())
        } else if certificate.trusts_previous_authority {
            Some("trusts the old authority until `hublog cluster rotate --finish`".into())
        } else {
            certificate.last_days().map(|days| format!("its certificate expires in {days} days; renew it"))
        };
    }

    fn of_voter(voter: &Peer, answer: &hublog::Result<Status>, leader: Option<&Status>) -> Self {
        let seen = leader.and_then(|leader| Some((leader, leader.nodes.iter().find(|node| node.id == voter.id)?)));
        let mut row = match seen {
            Some((leader, node)) => Self::as_seen_by(leader, node),
            None => Self::new(&voter.name, voter.id, UNKNOWN, Some(&voter.address)),
        };
        if let Ok(own) = answer {
            (row.role, row.next_offset, row.certificate) = (own.role.name(), Some(own.next_offset), own.certificate);
        }
        row.reachable = Some(answer.is_ok());
        row.problem = match answer {
            _ if leader.is_some() && seen.is_none() => Some("not in the cluster; add it again, or remove it".into()),
            _ if row.problem.is_some() => row.problem,
            Ok(Status { problem: Some(problem), role, .. }) if votes(*role) => Some(problem.clone()),
            Err(error) => Some(format!("unreachable: {error}")),
            Ok(own) if !votes(own.role) => Some("does not vote yet".into()),
            Ok(own) if !own.writable => Some("cannot take appends".into()),
            Ok(_) => None,
        };
        row
    }
}

impl Overview {
    pub fn new(answers: &[(Peer, hublog::Result<Status>)], folder: &Authority) -> hublog::Result<Self> {
        let accounts = || answers.iter().filter_map(|(_, answer)| answer.as_ref().ok());
        let term = accounts().map(|status| status.term).max();
        // A leader that has been cut off may not know yet that it was replaced.
        let leader = accounts().find(|status| status.role == NodeRole::Leader && Some(status.term) == term);
        let writable = leader.is_some_and(|leader| leader.writable);

        let mut nodes: Vec<_> = answers.iter().map(|(voter, answer)| Row::of_voter(voter, answer, leader)).collect();
        let reported = leader.into_iter().flat_map(|leader| leader.nodes.iter().map(move |node| (leader, node)));
        for (leader, node) in reported.clone().filter(|(_, node)| answers.iter().all(|(it, _)| it.id != node.id)) {
            let problem = (node.role != NodeRole::Edge).then(|| "not in this folder, which is out of date".into());
            let row = Row::as_seen_by(leader, node);
            nodes.push(Row { problem: problem.or(row.problem), ..row });
        }
        let healthy = writable && nodes.iter().all(|row| row.problem.is_none());

        // That is no danger to the cluster, so it comes after the verdict.
        for (_, node) in reported.clone().filter(|(_, node)| node.role == NodeRole::Edge && node.is_damaged) {
            let rows = nodes.iter_mut().filter(|row| row.name == node.name);
            rows.for_each(|row| _ = row.problem.get_or_insert_with(|| DAMAGED.to_owned()));
        }
        let is_unheard = |edge: &&Identity| edge.role == Role::Edge && reported.clone().all(|(_, it)| it.id != edge.id);
        nodes.extend(folder.nodes()?.iter().filter(is_unheard).map(|edge| Row {
            problem: leader.map(|_| "the leader has not heard of it lately".into()),
            ..Row::new(&edge.name, edge.id, NodeRole::Edge.name(), None)
        }));
        nodes.iter_mut().for_each(|row| row.note_certificate(folder.certificate(&row.name)));
        let complaint = accounts().find_map(|it| Some(format!("The node {} says: {}.", it.name, it.problem.as_ref()?)));
        Ok(Self { leader: leader.map(|leader| leader.name.clone()), term, writable, healthy, nodes, complaint })
    }
}
