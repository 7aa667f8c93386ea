//! Records that put or delete a key. State, snapshots and declared topics are all made of them.
//!
//! A key begins with a byte that says whose it is. Beside its key a record can have aliases, which are indexed the
//! same way and let the engine find it by its deadline or its owner.

use super::record::{self, KIND_DELETE, KIND_PUT, RecordBytes, TAG_ALIAS, TAG_KEY, TAG_REASON, TAG_TIME_TO_LIVE};
use super::schedule::Rank;
use super::u64_at;

/// The first byte of a key or an alias.
pub(crate) mod namespace {
    /// Then the user's key.
    pub const STATE: u8 = b's';
    /// Then the snapshot's name.
    pub const SNAPSHOT: u8 = b'n';
    /// Then the name of a pinned snapshot. The value is the offset that it pins.
    pub const PIN: u8 = b'p';
    /// Then the name of a declared topic.
    pub const TOPIC: u8 = b't';
    /// Then a group's name. The value is its definition.
    pub const GROUP: u8 = b'g';
    /// Then a group's name. The value is its generation: who is assigned what.
    pub const ASSIGNMENT: u8 = b'a';
    /// Then a group's name, 0xff and a member's id.
    pub const MEMBER: u8 = b'm';
    /// The same, for what the member has consumed.
    pub const CONSUMED: u8 = b'c';
    /// Then a group's name, 0xff, an epoch and an offset. The value is records that wait for a time.
    pub const PARCEL: u8 = b'b';
    /// Then a group's name, 0xff, an epoch and a lane, for the records that wait in it; and then the number of a part.
    pub const QUEUE: u8 = b'h';
    /// Then a group's name. The value is how far its dead letters have been given back to it.
    pub const REDRIVEN: u8 = b'i';
    /// Then a group's name. The value is what retention has taken from its generation.
    pub const TALLY: u8 = b'l';
    /// Then an owner that has put ephemeral keys.
    pub const OWNER: u8 = b'o';
    /// Alone. The value is a time up to which every deadline has been dealt with.
    pub const EXPIRED: u8 = b'w';
    /// Then a topic. The value says whether it has ended, or has a writer.
    pub const END: u8 = b'z';
    /// Then a topic, which is deleted at the key's deadline. The value is for how long it has to have been idle.
    pub const EXPIRY: u8 = b'y';
    /// Then a topic. It is ephemeral, and the value is how long the topic lasts after its writer.
    pub const WRITER: u8 = b'v';
    /// Then a topic, 0xff and a note's name. With no name it says that the topic has notes.
    pub const NOTE: u8 = b'N';
    /// Then a link, which a topic has among its notes. Alone, it says that there have been links.
    pub const LINK: u8 = b'L';
    /// Then what a rule is for. Each change of a rule has a key of its own.
    pub const RULE: u8 = b'r';
    /// Then a random word. The value is an erasure. Each node drops the key by itself, once it has carried that out.
    /// A delete has a topic instead, which has lost records to the erasure before it.
    pub const ERASURE: u8 = b'q';
    /// Alone. It is put with every change of a rule and every erasure.
    pub const RULES: u8 = b'k';
    /// Then the name of a scheduled message. The value is its record.
    pub const SCHEDULED: u8 = b'S';
    /// Alone. The value is a rank before which every scheduled message has been dealt with.
    pub const DELIVERED: u8 = b'W';
    /// Alone, for where the log's archive is and how far it has got; or then `w`, for what nodes wish of its uploader.
    pub const ARCHIVE: u8 = b'A';
    /// An alias: then the rank of a scheduled message, and its key. Leases never wait behind these.
    pub const SCHEDULED_FOR: u8 = b'D';
    /// An alias, alone, on each put and delete of an [`END`].
    pub const ANY_END: u8 = b'u';
    /// An alias of a remnant: then the name of a group in which it takes a turn, and 0xff.
    pub const TURN: u8 = b'j';
    /// An alias: then a big-endian deadline and the key.
    pub const DUE: u8 = b'd';
    /// An alias: then an owner and the key.
    pub const OWNED: u8 = b'e';
    /// An alias: then the name of a topic whose earlier records are hidden.
    pub const HIDDEN: u8 = b'x';
    /// An alias, alone, on each record that moves the floor.
    pub const FLOOR: u8 = b'f';
}

/// A handle that has ephemeral keys: its control file's random number, its node and its slot.
pub(crate) type OwnerId = [u8; 16];

pub(crate) fn key(namespace: u8, name: &[u8]) -> Vec<u8> {
    [&[namespace], name].concat()
}

/// The key that a deadline's, a rank's or an owner's alias stands for.
pub(crate) fn aliased_key(alias: &[u8]) -> Option<&[u8]> {
    match *alias.first()? {
        namespace::DUE => alias.get(1 + size_of::<u64>()..),
        namespace::OWNED => alias.get(1 + size_of::<OwnerId>()..),
        namespace::SCHEDULED_FOR => alias.get(Rank::BYTES..),
        _ => None,
    }
}

/// Why something was deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reason {
    /// Somebody asked for it.
    Deleted = 0,
    /// A key's time to live ran out, a topic's expiry came, or retention dropped a topic's last record.
    Expired = 1,
    /// The handle that put an ephemeral key was closed, or its process died.
    Disconnected = 2,
}

impl Reason {
    /// The name, the same in every language.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Deleted => "deleted",
            Self::Expired => "expired",
            Self::Disconnected => "disconnected",
        }
    }
}

/// A put or a delete, before it is encoded.
#[derive(Clone, Copy, Default)]
pub(crate) struct Draft<'a> {
    pub key: &'a [u8],
    pub value: &'a [u8],
    pub headers: &'a [(&'a str, &'a str)],
    /// Makes it a delete.
    pub deletes: Option<Reason>,
    pub ttl_micros: Option<u64>,
    /// With a time to live, the deadline is no earlier than this.
    pub not_before: u64,
    pub is_ephemeral: bool,
    /// Hides the earlier records of the topic that the key names.
    pub hides: bool,
}

impl<'a> Draft<'a> {
    pub fn put(key: &'a [u8], value: &'a [u8]) -> Self {
        Self { key, value, ..Self::default() }
    }

    pub fn delete(key: &'a [u8], reason: Reason) -> Self {
        Self { key, deletes: Some(reason), ..Self::default() }
    }

    /// Returns the number of index entries. Deadline and owner are left to [`fill_in_lease`].
    pub fn encode(&self, out: &mut Vec<u8>) -> u64 {
        let due = self.ttl_micros.map(|_| [&[namespace::DUE][..], &self.not_before.to_be_bytes(), self.key].concat());
        let owned = self.is_ephemeral.then(|| [&[namespace::OWNED][..], &OwnerId::default(), self.key].concat());
        let hidden = self.hides.then(|| key(namespace::HIDDEN, &self.key[1..]));
        let any_end = self.key.starts_with(&[namespace::END]).then(|| vec![namespace::ANY_END]);
        let aliases = due.iter().chain(&owned).chain(&hidden).chain(&any_end).map(|alias| (TAG_ALIAS, &alias[..]));
        let (ttl, reason) = (self.ttl_micros.map(u64::to_le_bytes), self.deletes.map(|reason| [reason as u8]));
        let fields = [(TAG_KEY, self.key)].into_iter().chain(aliases.clone());
        let fields = fields.chain(ttl.iter().map(|ttl| (TAG_TIME_TO_LIVE, &ttl[..])));
        let fields = fields.chain(reason.iter().map(|reason| (TAG_REASON, &reason[..])));
        let kind = if self.deletes.is_some() { KIND_DELETE } else { KIND_PUT };
        record::encode_extended(out, kind, fields.chain(record::header_fields(self.headers)), self.value);
        1 + aliases.count() as u64
    }
}

/// Gives an encoded record, not yet stamped, its deadline and its owner. Both are known only under the write lock.
pub(crate) fn fill_in_lease(record: &mut [u8], timestamp: u64, owner: &OwnerId) {
    let bytes = RecordBytes(record);
    let ttl = bytes.ttl_micros().unwrap_or(0);
    // Only a topic's expiry brings a deadline with it. Any other is left from an attempt that failed.
    let least = bytes.deadline().filter(|_| bytes.key().is_some_and(|key| key[0] == namespace::EXPIRY));
    let deadline = timestamp.saturating_add(ttl).max(least.unwrap_or(0)).to_be_bytes();
    let blanks = bytes.tagged(TAG_ALIAS).filter_map(|alias| {
        let at = alias.as_ptr().addr() - record.as_ptr().addr() + 1;
        match alias[0] {
            namespace::DUE => Some((at, &deadline[..])),
            namespace::OWNED => Some((at, &owner[..])),
            _ => None,
        }
    });
    let blanks: Vec<_> = blanks.collect();
    if !blanks.is_empty() {
        blanks.into_iter().for_each(|(at, value)| record[at..][..value.len()].copy_from_slice(value));
        record::finish(record);
    }
}

impl<'a> RecordBytes<'a> {
    /// The key of a put or a delete.
    #[inline]
    pub fn key(self) -> Option<&'a [u8]> {
        self.tagged(TAG_KEY).next()
    }

    /// The key without its first byte.
    pub fn name(self) -> String {
        String::from_utf8_lossy(self.key().and_then(|key| key.get(1..)).unwrap_or_default()).into_owned()
    }

    #[inline]
    pub fn is_put(self) -> bool {
        self.kind() == Some(KIND_PUT)
    }

    /// Whether its key has a namespace, and its aliases have room for what is filled in.
    pub fn has_sound_keys(self) -> bool {
        let is_sound = |alias: &[u8]| match alias.first() {
            Some(&(namespace::DUE | namespace::OWNED | namespace::SCHEDULED_FOR)) => {
                aliased_key(alias).is_some_and(|key| !key.is_empty())
            }
            first => first.is_some(),
        };
        let is_keyed = matches!(self.kind(), Some(KIND_PUT | KIND_DELETE));
        self.key().map_or(!is_keyed, |key| is_keyed && !key.is_empty()) && self.tagged(TAG_ALIAS).all(is_sound)
    }

    pub fn ttl_micros(self) -> Option<u64> {
        self.tagged(TAG_TIME_TO_LIVE).next().map(|ttl| u64_at(ttl, 0))
    }

    pub fn deadline(self) -> Option<u64> {
        self.tagged(TAG_ALIAS)
            .find_map(|alias| alias.strip_prefix(&[namespace::DUE])?.first_chunk())
            .map(|due| u64::from_be_bytes(*due))
    }

    pub fn has_lease(self) -> bool {
        self.tagged(TAG_ALIAS).any(|alias| matches!(alias.first(), Some(&(namespace::DUE | namespace::OWNED))))
    }

    pub fn has_owner(self) -> bool {
        self.tagged(TAG_ALIAS).any(|alias| alias.first() == Some(&namespace::OWNED))
    }

    pub fn hides_topic(self) -> bool {
        self.tagged(TAG_ALIAS).any(|alias| alias.first() == Some(&namespace::HIDDEN))
    }

    /// For a remnant that says so: `Deleted` if its record was erased, and `Expired` if a rule dropped it.
    pub fn remnant_reason(self) -> Option<Reason> {
        (self.kind() == Some(record::KIND_REMNANT) && self.tagged(TAG_REASON).next().is_some()).then(|| self.reason())
    }

    pub fn is_erased_remnant(self) -> bool {
        self.remnant_reason() == Some(Reason::Deleted)
    }

    pub fn reason(self) -> Reason {
        match self.tagged(TAG_REASON).next() {
            Some([1]) => Reason::Expired,
            Some([2]) => Reason::Disconnected,
            _ => Reason::Deleted,
        }
    }
}
