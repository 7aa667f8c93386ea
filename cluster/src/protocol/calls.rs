//! Questions and orders. Each can be repeated at will, so a caller asks until it is told that it is done.

use std::time::Duration;

use hublog_core::replica::{Decoder, Encoder};

use crate::config::{Certificate, Peer};
use crate::ledger::{decode_peer, encode_peer};
use crate::{Error, ErrorKind, NodeRole, NodeStatus, Status};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Call {
    /// Is passed on to the leader, and answered by each node on the way back once that has caught up.
    CatchUp,
    Status,
    /// From a node with an empty directory.
    Join {
        admission: u64,
    },
    Add(Peer),
    Remove {
        name: String,
    },
    Transfer {
        name: String,
    },
    /// Has an edge turned away from now on.
    Retire {
        id: u64,
    },
    /// Has a node's certificates refused that were issued before this second since 1970.
    Revoke {
        id: u64,
        before: u64,
    },
}

#[derive(Clone, Debug)]
pub enum Reply {
    Done,
    /// Ask again, at this address if there is one.
    NotYet {
        reason: String,
        leader: Option<String>,
    },
    Failed(Error),
    CaughtUp {
        index: u64,
    },
    Status(Status),
    Seed(Vec<u8>),
}

impl Call {
    pub(super) fn encode<'a>(&self, out: &'a mut Encoder) -> &'a mut Encoder {
        match self {
            Self::CatchUp => out.u8(0),
            Self::Status => out.u8(1),
            Self::Join { admission } => out.u8(2).u64(*admission),
            Self::Add(peer) => encode_peer(out.u8(3), peer),
            Self::Remove { name } => out.u8(4).bytes(name),
            Self::Transfer { name } => out.u8(5).bytes(name),
            Self::Retire { id } => out.u8(6).u64(*id),
            Self::Revoke { id, before } => out.u8(7).words(&[*id, *before]),
        }
    }

    pub(super) fn decode(from: &mut Decoder<'_>) -> Option<Self> {
        Some(match from.u8()? {
            0 => Self::CatchUp,
            1 => Self::Status,
            2 => Self::Join { admission: from.u64()? },
            3 => Self::Add(decode_peer(from)?),
            4 => Self::Remove { name: from.text()? },
            5 => Self::Transfer { name: from.text()? },
            6 => Self::Retire { id: from.u64()? },
            7 => Self::Revoke { id: from.u64()?, before: from.u64()? },
            _ => return None,
        })
    }
}

impl Reply {
    pub(super) fn encode<'a>(&self, out: &'a mut Encoder) -> &'a mut Encoder {
        match self {
            Self::Done => out.u8(0),
            Self::NotYet { reason, leader } => out.u8(1).bytes(reason).option(leader.as_ref(), Encoder::bytes),
            Self::Failed(error) => encode_error(out.u8(2), error),
            Self::CaughtUp { index } => out.u8(3).u64(*index),
            Self::Status(status) => encode_status(out.u8(4), status),
            Self::Seed(seed) => out.u8(5).bytes(seed),
        }
    }

    pub(super) fn decode(from: &mut Decoder<'_>) -> Option<Self> {
        Some(match from.u8()? {
            0 => Self::Done,
            1 => Self::NotYet { reason: printable(from)?, leader: from.option(printable)? },
            2 => Self::Failed(decode_error(from)?),
            3 => Self::CaughtUp { index: from.u64()? },
            4 => Self::Status(decode_status(from)?),
            5 => Self::Seed(from.bytes()?.to_vec()),
            _ => return None,
        })
    }
}

/// Text from a peer ends up in terminals and logs.
pub(super) fn printable(from: &mut Decoder<'_>) -> Option<String> {
    from.text().filter(|text| text.len() <= 4096 && !text.contains(char::is_control))
}

pub(super) fn encode_error<'a>(out: &'a mut Encoder, error: &Error) -> &'a mut Encoder {
    out.bytes(error.code()).bytes(error.to_string())
}

pub(super) fn decode_error(from: &mut Decoder<'_>) -> Option<Error> {
    use ErrorKind::{Conflict, Corrupt, Diverged, Incompatible, InvalidArgument, Unauthorized, Unavailable};
    let code = from.text()?;
    let known = [Conflict, Corrupt, Diverged, Incompatible, InvalidArgument, Unauthorized];
    Some(Error::new(known.into_iter().find(|kind| kind.code() == code).unwrap_or(Unavailable), printable(from)?))
}

pub(super) fn encode_duration(out: &mut Encoder, duration: Option<Duration>) -> &mut Encoder {
    out.option(duration, |out, duration| out.u64(duration.as_micros() as u64))
}

pub(super) fn decode_duration(from: &mut Decoder<'_>) -> Option<Option<Duration>> {
    from.option(|from| from.u64().map(Duration::from_micros))
}

pub(super) fn encode_certificate(out: &mut Encoder, certificate: Option<Certificate>) -> &mut Encoder {
    out.option(certificate, |out, it| out.words(&[it.issued, it.expires]).flag(it.trusts_previous_authority))
}

pub(super) fn decode_certificate(from: &mut Decoder<'_>) -> Option<Option<Certificate>> {
    from.option(|from| {
        Some(Certificate { issued: from.u64()?, expires: from.u64()?, trusts_previous_authority: from.flag()? })
    })
}

fn encode_status<'a>(out: &'a mut Encoder, status: &Status) -> &'a mut Encoder {
    out.bytes(&status.name).u8(status.role as u8).u64(status.term).option(status.leader.as_ref(), Encoder::bytes);
    encode_duration(out.u64(status.next_offset).flag(status.writable), status.staleness);
    out.list(&status.nodes, |out, node| {
        out.bytes(&node.name).u64(node.id).u8(node.role as u8).option(node.address.as_ref(), Encoder::bytes);
        encode_duration(out.option(node.next_offset, Encoder::u64).option(node.lag, Encoder::u64), node.last_contact)
    });
    encode_certificate(out.option(status.problem.as_ref(), Encoder::bytes), status.certificate);
    status
        .nodes
        .iter()
        .fold(out, |out, node| encode_certificate(out.flag(node.has_diverged), node.certificate).flag(node.is_damaged))
}

fn decode_status(from: &mut Decoder<'_>) -> Option<Status> {
    let role = |from: &mut Decoder<'_>| NodeRole::ALL.get(usize::from(from.u8()?)).copied();
    let mut status = Status {
        name: printable(from)?,
        role: role(from)?,
        term: from.u64()?,
        leader: from.option(printable)?,
        next_offset: from.u64()?,
        writable: from.flag()?,
        staleness: decode_duration(from)?,
        problem: None,
        certificate: None,
        nodes: from.list(|from| {
            Some(NodeStatus {
                name: printable(from)?,
                id: from.u64()?,
                role: role(from)?,
                address: from.option(printable)?,
                next_offset: from.option(Decoder::u64)?,
                lag: from.option(Decoder::u64)?,
                last_contact: decode_duration(from)?,
                certificate: None,
                has_diverged: false,
                is_damaged: false,
            })
        })?,
    };
    (status.problem, status.certificate) = (from.option(printable)?, decode_certificate(from)?);
    for node in &mut status.nodes {
        (node.has_diverged, node.certificate, node.is_damaged) =
            (from.flag()?, decode_certificate(from)?, from.flag()?);
    }
    Some(status)
}
