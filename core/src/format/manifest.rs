use std::path::Path;

use super::{BaseMark, Identity, MAX_TOTAL, Mark, Position, Tail, block, u64_at};
use crate::cursor::LogId;
use crate::{Error, Result};

pub(crate) const MAGIC: &block::Magic = b"hublogMF";
pub(crate) const SLOT_BYTES: usize = 4096;
const WORDS: usize = 11 + Tail::WORDS + Mark::WORDS;

const NAME_WORDS: usize = 8;
/// A replica's manifest goes on for these.
const REPLICA_WORDS: usize = 5 + NAME_WORDS;
/// The flags of a replica: `is_cutting`, `is_recovering` and `ledger_slot`.
const FLAGS: [u64; 3] = [1, 2, 4];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Role {
    #[default]
    Standalone = 0,
    Voter = 1,
    Edge = 2,
}

/// The directory's place in a cluster. All zeros on a standalone log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Membership {
    pub role: Role,
    pub node: u64,
    pub term: u64,
    pub vote: u64,
    /// The index of the frame that the manifest's synced mark follows, which on a replica is a committed one.
    pub commit: u64,
    pub commit_term: u64,
    pub cluster: u128,
    /// Everything before this is on disk, committed or not.
    pub durable: Position,
    /// Everything after `durable` is being erased.
    pub is_cutting: bool,
    /// The voter has lost frames that it may have acknowledged, and has not caught up from a leader since.
    pub is_recovering: bool,
    /// Which of the two ledger files goes with `commit`.
    pub ledger_slot: bool,
    pub name: [u64; NAME_WORDS],
}

impl Membership {
    pub fn named(self, name: &str) -> Self {
        let mut bytes = name.as_bytes().to_vec();
        bytes.resize(8 * NAME_WORDS, 0);
        Self { name: std::array::from_fn(|word| u64_at(&bytes, 8 * word)), ..self }
    }

    pub fn name(&self) -> String {
        String::from_utf8_lossy(self.name.map(u64::to_le_bytes).as_flattened()).trim_end_matches('\0').to_owned()
    }

    fn replica_words(&self) -> Vec<u64> {
        let flags = u64::from(self.is_cutting) | u64::from(self.is_recovering) << 1 | u64::from(self.ledger_slot) << 2;
        let own = [self.commit_term, self.cluster as u64, (self.cluster >> 64) as u64, self.durable.0, flags];
        if self.role == Role::Standalone { Vec::new() } else { [&own[..], &self.name].concat() }
    }

    /// `None` if there is an unknown flag, which the next update would erase.
    fn with_replica_words(self, words: [u64; REPLICA_WORDS]) -> Option<Self> {
        let [commit_term, low, high, durable, flags, name @ ..] = words;
        if flags & !FLAGS.iter().sum::<u64>() != 0 {
            return None;
        }
        let [is_cutting, is_recovering, ledger_slot] = FLAGS.map(|flag| flags & flag != 0);
        let (cluster, durable) = (u128::from(high) << 64 | u128::from(low), Position(durable));
        Some(Self { commit_term, cluster, durable, is_cutting, is_recovering, ledger_slot, name, ..self })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Manifest {
    /// Counts the updates, to tell the newer slot.
    pub generation: u64,
    pub identity: Identity,
    pub membership: Membership,
    pub epoch_count: u64,
    pub base: BaseMark,
    /// The start of the oldest segment.
    pub boundary: Tail,
    /// Everything before this is on disk.
    pub synced: Mark,
}

impl Manifest {
    pub fn standalone(identity: Identity, base: BaseMark, boundary: Tail, synced: Mark, epoch_count: u64) -> Self {
        Self { generation: 0, identity, membership: Membership::default(), epoch_count, base, boundary, synced }
    }

    pub fn is_replica(&self) -> bool {
        self.membership.role != Role::Standalone
    }

    pub fn encode(&self) -> Vec<u8> {
        let Membership { role, node, term, vote, commit, .. } = self.membership;
        let Identity { log, salt } = self.identity;
        let own = [
            self.generation,
            log.0,
            salt,
            role as u64,
            node,
            term,
            vote,
            commit,
            self.epoch_count,
            self.base.offset,
            self.base.keyed_end,
        ];
        let words = [&own[..], &self.boundary.to_words(), &self.synced.to_words(), &self.membership.replica_words()];
        let mut bytes = block::encode(MAGIC, &words.concat());
        bytes.resize(SLOT_BYTES, 0);
        bytes
    }

    pub fn decode(slot: &[u8], path: &Path) -> Result<Option<Self>> {
        let Some(words) = block::decode::<WORDS>(MAGIC, slot, path)? else { return Ok(None) };
        let [generation, log, salt, role, node, term, vote, commit, epoch_count, rest @ ..] = words;
        let [offset, keyed_end, a, b, c, d, e, f, g, synced @ ..] = rest;
        let role = [Role::Standalone, Role::Voter, Role::Edge].into_iter().find(|&known| known as u64 == role);
        let role = role.ok_or_else(|| Error::too_new(format_args!("the role in {path:?}")))?;
        let mut membership = Membership { role, node, term, vote, commit, ..Membership::default() };
        if role != Role::Standalone {
            let Some(all) = block::decode::<{ WORDS + REPLICA_WORDS }>(MAGIC, slot, path)? else { return Ok(None) };
            let known = membership.with_replica_words(std::array::from_fn(|word| all[WORDS + word]));
            membership = known.ok_or_else(|| Error::too_new(format_args!("a flag in {path:?}")))?;
        }
        let manifest = Self {
            generation,
            identity: Identity { log: LogId(log), salt },
            membership,
            epoch_count,
            base: BaseMark { offset, keyed_end },
            boundary: Tail::from_words([a, b, c, d, e, f, g]),
            synced: Mark::from_words(synced),
        };
        Ok(Some(manifest).filter(Self::is_possible))
    }

    /// One that is not counts as damaged.
    pub fn is_possible(&self) -> bool {
        let Self { boundary, synced, base, .. } = self;
        let totals = [self.generation, self.epoch_count, self.membership.commit, base.offset, base.keyed_end];
        totals.iter().all(|&total| total < MAX_TOTAL)
            && boundary.is_possible()
            && synced.is_possible()
            && boundary.position == Position::start_of(boundary.segment())
            && boundary.segment() <= synced.tail.segment() + 1
            && boundary.offset <= synced.tail.offset
            && base.keyed_end <= base.offset
    }
}
