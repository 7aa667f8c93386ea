//! The calls that are timed, in the order in which they run. Each interface has an entry of the same name.

use super::Interface::{self, Asyncio, C, NodeAsync, NodeSync, Python, Rust};

/// What a driver keeps open while it makes calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hold {
    Nothing,
    /// The log, with buffered durability. So do the last two.
    Buffered,
    Synced,
    /// A subscription to `jobs` and a watch on the key `live`, both from the end.
    Subscription,
    /// A member of the group `workers`, on `jobs`, which retries for ever.
    Member,
}

/// Calls that take turns, since none changes what another costs.
pub struct Stage {
    pub hold: Hold,
    pub calls: &'static [Call],
}

pub struct Call {
    pub name: &'static str,
    pub work: &'static str,
    /// How many records or items it has to come back with.
    pub gives: Option<u64>,
    /// How many times it stores a record's data.
    pub writes: u64,
    /// A call that is made first, off the clock, as often and with the same names.
    pub needs: Option<&'static str>,
    /// The interfaces that have no such call. The command has just those in its table.
    pub lacking: &'static [Interface],
}

const fn call(name: &'static str, work: &'static str) -> Call {
    Call { name, work, gives: None, writes: 0, needs: None, lacking: &[] }
}

impl Call {
    const fn gives(self, items: u64) -> Self {
        Self { gives: Some(items), ..self }
    }

    const fn writes(self, writes: u64) -> Self {
        Self { writes, ..self }
    }

    const fn needs(self, call: &'static str) -> Self {
        Self { needs: Some(call), ..self }
    }

    const fn not_in(self, lacking: &'static [Interface]) -> Self {
        Self { lacking, ..self }
    }
}

/// Node's subscriptions, watches and members have no `Sync` twins.
const SYNC: &[Interface] = &[NodeSync];
const SCRIPTS: &[Interface] = &[Python, Asyncio, NodeAsync, NodeSync];
const LIBRARIES: &[Interface] = &[Rust, C, Python, Asyncio, NodeAsync, NodeSync];
const NATIVE_OR_SYNC: &[Interface] = &[Rust, C, NodeSync];

const UNOPENED: &[Call] = &[
    call("open", "Opens the log and closes it."),
    call("open-latest", "The same, with a `latest` between.").gives(1),
    call("create", "Creates another log and closes it."),
    call("repair", "A dry run of `repair`.").not_in(&[Asyncio]),
    call("reset-clock", "Resets a clock that is right.").not_in(&[Asyncio]),
];

const READS: &[Call] = &[
    call("nothing", "The loop alone, which every figure includes. For the command, `--version`."),
    call("get", "A record by its offset.").gives(1),
    call("find", "A record by its id.").gives(1),
    call("find-absent", "`find` with an id that no record has.").gives(0),
    call("latest", "A topic's latest record.").gives(1),
    call("read-last", "The data of a topic's last 10 records.").gives(10),
    call("read-after", "The data of 10 records after a cursor.").gives(10),
    call("read-after-id", "The data of 10 records after an id.").gives(10),
    call("read-since", "The data of 10 records since a time.").gives(10),
    call("read-prefix", "The data of 100 records under a prefix, after a cursor.").gives(100),
    call("read-reverse", "The data of the newest 100 records, backwards.").gives(100),
    call("read-data", "The data of 1,000 records from an offset, and then the reader's cursor.").gives(1000),
    call("read-fields", "Topic, id, headers, cursor and timestamp of 1,000 records.").gives(1000),
    call("read-routing", "Offset, topics, key, `to` and `broadcast` of 1,000 records.").gives(1000),
    call("page", "A page of 100 records after a cursor.").gives(100),
    call("subscribe", "Subscribes to a topic at the end, and closes.").not_in(SYNC),
    call("replay", "Subscribes after a cursor, takes 1,000 records one by one, and closes.").gives(1000).not_in(SYNC),
    call("replay-batches", "The same in batches.").gives(1000).not_in(SYNC),
    call("offsets", "The log's first and next offset."),
    call("cursor", "The cursor at the end."),
    call("cursor-after", "The cursor after an offset."),
    call("wait-for", "`wait_for` with a cursor that the log has."),
    call("catch-up", "`catch_up` on a standalone log."),
    call("state-get", "A key's value.").gives(1),
    call("state-items", "Lists the 100 keys under a prefix.").gives(100),
    call("state-watch", "Watches them until `synced`, and closes.").gives(100).not_in(SYNC),
    call("snapshot-load", "Loads a snapshot.").gives(1),
    call("snapshot-list", "Lists the one snapshot.").gives(1),
    call("topics", "Lists the 100 topics under a prefix.").gives(100),
    call("watch-topics", "Watches them until `synced`, and closes.").gives(100).not_in(SYNC),
    call("group", "A group that has every earthquake or event before it, with its lag.").gives(1),
    call("groups", "Lists that one group.").gives(1),
    call("scheduled", "Lists the 100 scheduled messages under a prefix.").gives(100),
    call("info", "The log's extent and size."),
    call("settings", "Its settings, where they have a call of their own.")
        .not_in(&[Python, Asyncio, NodeAsync, NodeSync, C]),
    call("metrics", "The handle's counters."),
    call("cluster-status", "The cluster's status, on a standalone log.").gives(0),
    call("wait-indexed", "`wait_indexed` with nothing to index."),
    call("apply-retention", "`apply_retention` with no limits."),
];

const WHOLE_LOG: &[Call] = &[
    call("verify", "Verifies the log."),
    call("backup", "Copies it to the same disk."),
    call("export", "Writes it to a file of JSON Lines.").not_in(LIBRARIES),
    call("import", "Makes a new log of that file.").needs("export").not_in(LIBRARIES),
    call("archive", "Creates another log with an archive in a directory, appends a record, compacts and closes.")
        .not_in(&[Asyncio]),
    call("restore", "Makes a new log of that archive.").needs("archive").not_in(&[Asyncio]),
];

const APPENDS: &[Call] = &[
    call("append", "Appends a topic and data.").writes(1),
    call("append-message", "With a new id and two headers too.").writes(1),
    call("append-unique", "The same with `unique`.").writes(1),
    call("append-duplicate", "With `unique` and an id that the log has, so that nothing is written."),
    call("append-expect", "Appends to a new topic, and expects it to have no record.").writes(1),
    call("append-polled", "An append for an event loop: `try_commit`, or `append_async`.").writes(1).not_in(SCRIPTS),
    call("batch", "A batch of 100 records with ids and two headers, and the making of it.").writes(100),
    call("batch-unique", "The same, each with `unique`.").writes(100),
    call("batch-mixed", "A batch of a record, a put and a delete.").writes(2),
    call("publish", "Publishes a record with a key.").writes(1),
    call("broadcast", "Broadcasts a record.").writes(1),
    call("topic-publish", "Makes a topic's handle, and publishes through it.").writes(1).not_in(NATIVE_OR_SYNC),
];

const KEYED_WRITES: &[Call] = &[
    call("state-put", "Puts a new key.").writes(1),
    call("state-lease", "Puts a new key with a time to live, and expects it to be absent.").writes(1),
    call("state-pop", "Pops a key.").gives(1).writes(1).needs("state-put"),
    call("state-delete", "Deletes a key.").gives(1).writes(1).needs("state-put"),
    call("snapshot-save", "Saves a new snapshot.").gives(1).writes(1),
    call("snapshot-delete", "Deletes a snapshot.").gives(1).writes(1).needs("snapshot-save"),
    call("create-topic", "Declares a new topic, with metadata.").gives(1),
];

const SYNCED: &[Call] = &[
    call("synced", "Appends a record with an id and two headers to a synced log.").writes(1),
    call("synced-together", "Starts 64 such appends, and waits for all.").writes(64).not_in(&[Python, NodeSync]),
];

const FOLLOWING: &[Call] = &[
    call("subscription-idle", "Asks a subscription at the end for a record, without waiting.").gives(0).not_in(SYNC),
    call("subscription-position", "Its cursor, and whether it has caught up.").not_in(SYNC),
    call("subscription-next", "Appends a record, and takes it from that subscription.").gives(1).writes(1).not_in(SYNC),
    call("watch-next", "Puts a key, and takes the event from a watch.").gives(1).writes(1).not_in(SYNC),
];

const MEMBERSHIP: &[Call] = &[
    call("members", "Lists the one member.").gives(1),
    call("watch-members", "Watches it until `synced`, and closes.").gives(1).not_in(SYNC),
    call("ack", "Takes a delivery that waits, and acknowledges it.").writes(1).needs("append").not_in(SYNC),
    call("ack-batches", "The same for 100, taken in batches.").gives(100).writes(100).needs("batch").not_in(SYNC),
    call("extend", "Takes a delivery, extends it and acknowledges it.").writes(1).needs("append").not_in(SYNC),
    call("nack", "Takes a delivery and refuses it, then does `ack`.").writes(1).needs("append").not_in(SYNC),
    call("release", "Takes a delivery and releases it, then does `ack`.").writes(1).needs("append").not_in(SYNC),
    call("member-flush", "Does `ack`, and waits until that is stored.").writes(1).needs("append").not_in(SYNC),
];

const GROUP_CHANGES: &[Call] = &[
    call("join", "Joins a new group, drains and closes.").not_in(SYNC),
    call("seek-group", "Moves a group to an offset."),
    call("delete-group", "Deletes a group.").gives(1).needs("join"),
    call("update-group", "Gives a group another filter.").needs("join"),
    call("dead-letter", "Joins a new group, appends a record, refuses it for good, and closes.").writes(2).not_in(SYNC),
    call("redrive", "Gives that dead letter back to its group.").gives(1).writes(3).needs("dead-letter"),
    call("handle", "Starts a handler in a new group, lets it have 100 records, and closes.")
        .gives(100)
        .not_in(NATIVE_OR_SYNC),
    call("projection", "Starts a new projection, lets it apply 100 records, and closes.")
        .gives(100)
        .not_in(NATIVE_OR_SYNC),
];

const SCHEDULING: &[Call] = &[
    call("schedule", "Schedules a message under a new name, for an hour from now.").writes(1),
    call("unschedule", "Takes a scheduled message back.").gives(1).writes(1).needs("schedule"),
];

/// These and the rest come last, since they change what reads return and what other calls cost.
const REMOVALS: &[Call] = &[
    call("delete-topic", "Deletes a declared topic.").gives(1).needs("create-topic"),
    call("trim", "Drops the oldest record."),
];

const ENDINGS: &[Call] = &[
    call("append-end", "Appends to a new topic, and ends it in the same call.").writes(1),
    call("end-topic", "Ends a new topic, with a reason.").gives(1),
    call("topic-end", "How a topic has ended.").gives(1).needs("end-topic"),
    call("replay-ended", "Subscribes to an ended topic of one record, until that finishes.")
        .gives(1)
        .writes(1)
        .needs("append-end")
        .not_in(SYNC),
    call("expire-topic", "Has a new topic expire in an hour."),
    call("writer", "Becomes a new topic's writer, appends a record, and ends it.").gives(1).writes(1),
];

const RULES: &[Call] = &[
    call("retention-set", "Sets a rule that the log has already, as a program does at each start."),
    call("retention-list", "Lists that one rule.").gives(1).needs("retention-set"),
];

const RULE_CHANGES: &[Call] = &[call("retention-delete", "Sets a rule for a new topic, and deletes it.").gives(1)];

const PACKING: &[Call] = &[
    call("erase", "Erases a topic of one new record.").writes(1).needs("append-expect"),
    call("compact", "Compacts a log that is packed but for its newest records.").writes(1).needs("append"),
];

pub const STAGES: &[Stage] = &[
    Stage { hold: Hold::Nothing, calls: UNOPENED },
    Stage { hold: Hold::Buffered, calls: READS },
    Stage { hold: Hold::Buffered, calls: WHOLE_LOG },
    Stage { hold: Hold::Buffered, calls: APPENDS },
    Stage { hold: Hold::Buffered, calls: KEYED_WRITES },
    Stage { hold: Hold::Synced, calls: SYNCED },
    Stage { hold: Hold::Buffered, calls: &[call("flush", "Appends a record and flushes.").writes(1)] },
    Stage { hold: Hold::Subscription, calls: FOLLOWING },
    Stage { hold: Hold::Member, calls: MEMBERSHIP },
    Stage { hold: Hold::Buffered, calls: GROUP_CHANGES },
    Stage { hold: Hold::Buffered, calls: SCHEDULING },
    Stage { hold: Hold::Buffered, calls: REMOVALS },
    Stage { hold: Hold::Buffered, calls: ENDINGS },
    Stage { hold: Hold::Buffered, calls: RULES },
    Stage { hold: Hold::Buffered, calls: RULE_CHANGES },
    Stage { hold: Hold::Buffered, calls: PACKING },
];

pub fn all() -> impl Iterator<Item = &'static Call> {
    STAGES.iter().flat_map(|stage| stage.calls)
}

pub fn named(name: &str) -> &'static Call {
    all().find(|call| call.name == name).unwrap_or_else(|| panic!("the catalogue has no call {name:?}"))
}
