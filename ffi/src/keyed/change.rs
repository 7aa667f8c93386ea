//! The events of a watch.

use hublog::{Error, ErrorKind, Result};

use super::topics::keep_metadata;
use crate::boundary::{Cursor, HUBLOG_FOREVER, HUBLOG_NO_RECORD, Kept, Parcel, Slice, micros_since_1970};
use crate::groups::MemberInfo;
use crate::message::Header;

/// What a change says.
#[repr(C)]
#[allow(clippy::enum_variant_names, reason = "C's constants share one name space")]
pub enum ChangeKind {
    /// An item that existed when the watch began, or was reset.
    HublogChangeCurrent = 1,
    /// All current items have been given. Changes follow.
    HublogChangeSynced = 2,
    /// Retention has removed what the watch needed. Forget every item: the current ones follow.
    HublogChangeReset = 3,
    /// A key was put.
    HublogChangePut = 4,
    /// A topic began to exist, or a member joined.
    HublogChangeCreated = 5,
    /// A topic's metadata changed.
    HublogChangeUpdated = 6,
    /// A key, a topic or a member ceased to exist.
    HublogChangeDeleted = 7,
    /// A topic ended.
    HublogChangeEnded = 8,
}

/// Why something ceased to exist.
#[repr(C)]
#[allow(clippy::enum_variant_names, reason = "C's constants share one name space")]
pub enum Reason {
    /// The change is no deletion.
    HublogReasonNone = 0,
    /// Somebody asked for it.
    HublogReasonDeleted = 1,
    /// A key's or a topic's time ran out, or retention dropped a topic's last record.
    HublogReasonExpired = 2,
    /// The log that put an ephemeral key was closed, or its process died.
    HublogReasonDisconnected = 3,
}

/// One event of a watch. A slice that does not apply is null.
#[repr(C)]
pub struct Change {
    kind: ChangeKind,
    reason: Reason,
    /// In a watch on the state: the key, its value, and the offset of the put or delete or else `HUBLOG_NO_RECORD`.
    key: Slice<'static>,
    value: Slice<'static>,
    offset: u64,
    /// In a watch on topics: the topic and its metadata.
    name: Slice<'static>,
    metadata: *const Header<'static>,
    metadata_count: usize,
    /// The position just before the record that caused this. For a current topic, before its oldest record.
    before: Cursor,
    /// Where to resume once this is dealt with. It is empty until `HUBLOG_CHANGE_SYNCED`.
    cursor: Cursor,
    /// In a watch on members: the one that is there, has joined or has gone. Otherwise it is null.
    member: *const MemberInfo,
    /// In a watch on topics: the topic's reason, if it has ended with one, and whether it has ended.
    end_reason: Slice<'static>,
    ended: bool,
    /// In a watch on topics: when the topic is deleted, in microseconds since 1970. Otherwise `HUBLOG_FOREVER`.
    expires_at_us: u64,
}

/// What a watch is about.
pub trait Item: Sized + 'static {
    fn fill_in(self, change: &mut Change, kept: &mut Kept);
}

impl Item for hublog::Entry {
    fn fill_in(self, change: &mut Change, kept: &mut Kept) {
        (change.key, change.offset) = (kept.slice(self.key), self.offset);
        if !matches!(change.kind, ChangeKind::HublogChangeDeleted) {
            change.value = kept.slice(self.value);
        }
    }
}

impl Item for hublog::Topic {
    fn fill_in(self, change: &mut Change, kept: &mut Kept) {
        (change.name, change.metadata_count) = (kept.slice(self.name), self.metadata.len());
        change.metadata = keep_metadata(self.metadata, kept);
        change.expires_at_us = self.expires_at.map_or(HUBLOG_FOREVER, micros_since_1970);
        change.ended = self.ended.is_some();
        change.end_reason = kept.optional(self.ended.and_then(|end| end.reason));
    }
}

impl Item for hublog::MemberInfo {
    fn fill_in(self, change: &mut Change, kept: &mut Kept) {
        let member = MemberInfo::new(self, kept);
        change.member = kept.array([member]);
    }
}

pub fn convert(from: hublog::Change<impl Item>) -> Result<Parcel<Change>> {
    let unnamed = |name| Error::new(ErrorKind::Internal, format!("C has no constant for {name:?}; please report it"));
    let kind = match from.kind {
        hublog::ChangeKind::Current => ChangeKind::HublogChangeCurrent,
        hublog::ChangeKind::Synced => ChangeKind::HublogChangeSynced,
        hublog::ChangeKind::Reset => ChangeKind::HublogChangeReset,
        hublog::ChangeKind::Put => ChangeKind::HublogChangePut,
        hublog::ChangeKind::Created => ChangeKind::HublogChangeCreated,
        hublog::ChangeKind::Updated => ChangeKind::HublogChangeUpdated,
        hublog::ChangeKind::Deleted => ChangeKind::HublogChangeDeleted,
        hublog::ChangeKind::Ended => ChangeKind::HublogChangeEnded,
        other => return Err(unnamed(other.name())),
    };
    let reason = match from.reason {
        None => Reason::HublogReasonNone,
        Some(hublog::Reason::Deleted) => Reason::HublogReasonDeleted,
        Some(hublog::Reason::Expired) => Reason::HublogReasonExpired,
        Some(hublog::Reason::Disconnected) => Reason::HublogReasonDisconnected,
        Some(other) => return Err(unnamed(other.name())),
    };
    Ok(Parcel::new(|kept| {
        let mut change = Change {
            kind,
            reason,
            key: Slice::default(),
            value: Slice::default(),
            offset: HUBLOG_NO_RECORD,
            name: Slice::default(),
            metadata: std::ptr::null(),
            metadata_count: 0,
            before: from.before.into(),
            cursor: from.cursor.into(),
            member: std::ptr::null(),
            end_reason: Slice::default(),
            ended: false,
            expires_at_us: HUBLOG_FOREVER,
        };
        if let Some(item) = from.item {
            item.fill_in(&mut change, kept);
        }
        change
    }))
}
