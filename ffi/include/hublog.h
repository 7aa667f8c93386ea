/*
 * hublog: an embedded event log, shared by any number of threads and processes.
 *
 * The rules for results, ownership, threads and fork hold for every function. They are in docs/reference/c.md, which is
 * installed as share/doc/hublog/c.md.
 */

#ifndef HUBLOG_H
#define HUBLOG_H

/* Generated from ffi/src by `make -C ffi header`. Do not edit. */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// As a timeout: wait without end. As an expiry, or an age at which to compress: never.
#define HUBLOG_FOREVER 18446744073709551615ull

// As a retention limit: there is none.
#define HUBLOG_NO_LIMIT 18446744073709551615ull

// As an offset: there is none. So `expect_last` expects a topic without records, and `expect` an absent key.
#define HUBLOG_NO_RECORD 18446744073709551615ull

// As `start`: the oldest retained record.
#define HUBLOG_START_EARLIEST 18446744073709551614ull

// As `start`: the end of the log as it is at the call.
#define HUBLOG_START_END 18446744073709551615ull

// How a call ended. Errors are negative, and a later version may add more of them.
typedef enum {
    // It succeeded.
    HUBLOG_OK = 0,
    // There is no such record or event, or none came in time.
    HUBLOG_NONE = 1,
    // It is under way, and an event will tell how it ended.
    HUBLOG_PENDING = 2,
    // An argument is null, is not UTF-8 or makes no sense. Nothing was changed.
    HUBLOG_ERROR_INVALID_ARGUMENT = -1,
    // An argument is over a limit. Nothing was changed.
    HUBLOG_ERROR_TOO_LARGE = -2,
    // Retention has removed records that the call needs. `hublog_error_cursor` has the oldest position left.
    HUBLOG_ERROR_TRIMMED = -3,
    // The cursor is from another log, or from history that this log lost.
    HUBLOG_ERROR_DIVERGED = -4,
    // No retained record has the id.
    HUBLOG_ERROR_UNKNOWN_ID = -5,
    // A condition does not hold, or an answer to a delivery is late. Nothing was written.
    HUBLOG_ERROR_CONFLICT = -6,
    // Stored bytes are damaged or gone.
    HUBLOG_ERROR_CORRUPT = -7,
    // The disk or a quota is full. Nothing was written.
    HUBLOG_ERROR_DISK_FULL = -8,
    // The operating system reported an error, which `hublog_error_errno` has.
    HUBLOG_ERROR_IO = -9,
    // The files, the file system or an option do not suit this version of hublog.
    HUBLOG_ERROR_INCOMPATIBLE = -10,
    // The handle may not write.
    HUBLOG_ERROR_READ_ONLY = -11,
    // The log or the subscription is closed.
    HUBLOG_ERROR_CLOSED = -12,
    // The deadline passed. Nothing was written.
    HUBLOG_ERROR_TIMEOUT = -13,
    // A peer refused this node's credentials.
    HUBLOG_ERROR_UNAUTHORIZED = -14,
    // The log cannot serve the call now. Nothing was written.
    HUBLOG_ERROR_UNAVAILABLE = -15,
    // The append may or may not have been stored.
    HUBLOG_ERROR_OUTCOME_UNKNOWN = -16,
    // A bug in hublog.
    HUBLOG_ERROR_INTERNAL = -17,
    // The topic has ended, and nothing was written. Or all of a subscription's topics have, and it has given their
    // last record.
    HUBLOG_ERROR_ENDED = -18,
} hublog_status_t;

// What a change says.
typedef enum {
    // An item that existed when the watch began, or was reset.
    HUBLOG_CHANGE_CURRENT = 1,
    // All current items have been given. Changes follow.
    HUBLOG_CHANGE_SYNCED = 2,
    // Retention has removed what the watch needed. Forget every item: the current ones follow.
    HUBLOG_CHANGE_RESET = 3,
    // A key was put.
    HUBLOG_CHANGE_PUT = 4,
    // A topic began to exist, or a member joined.
    HUBLOG_CHANGE_CREATED = 5,
    // A topic's metadata changed.
    HUBLOG_CHANGE_UPDATED = 6,
    // A key, a topic or a member ceased to exist.
    HUBLOG_CHANGE_DELETED = 7,
    // A topic ended.
    HUBLOG_CHANGE_ENDED = 8,
} hublog_change_kind_t;

// Why something ceased to exist.
typedef enum {
    // The change is no deletion.
    HUBLOG_REASON_NONE = 0,
    // Somebody asked for it.
    HUBLOG_REASON_DELETED = 1,
    // A key's or a topic's time ran out, or retention dropped a topic's last record.
    HUBLOG_REASON_EXPIRED = 2,
    // The log that put an ephemeral key was closed, or its process died.
    HUBLOG_REASON_DISCONNECTED = 3,
} hublog_reason_t;

// What an event tells of.
typedef enum {
    // An append that was pending has ended.
    HUBLOG_EVENT_APPENDED = 1,
    // `hublog_flush_async` has ended.
    HUBLOG_EVENT_FLUSHED = 2,
    // A subscription, a watch or a member is worth polling again.
    HUBLOG_EVENT_READY = 3,
    // `hublog_writer_end_async` has finished. Its `count` is 1 if it ended the topic, and 0 if that had ended before.
    HUBLOG_EVENT_WRITER_ENDED = 4,
} hublog_event_kind_t;

// How serious a diagnostic is.
typedef enum {
    // The engine dealt with something unusual, or will try again.
    HUBLOG_LEVEL_WARNING = 1,
    // The log needs an operator.
    HUBLOG_LEVEL_ERROR = 2,
} hublog_level_t;

// When an append returns and readers see it.
typedef enum {
    // Once it is on disk. It survives a power cut.
    HUBLOG_DURABILITY_SYNC = 1,
    // Once it is in the page cache. It survives the death of any process, and is synced within the sync interval.
    HUBLOG_DURABILITY_BUFFERED = 2,
} hublog_durability_t;

// How a handle gets its appends into the file. Each way falls back to write calls where it is not available.
typedef enum {
    // The fastest for each append.
    HUBLOG_WRITE_PATH_AUTO = 0,
    // Stores into a map.
    HUBLOG_WRITE_PATH_MAPPED = 1,
    // Write calls.
    HUBLOG_WRITE_PATH_WRITE = 2,
    // io_uring.
    HUBLOG_WRITE_PATH_URING = 3,
} hublog_write_path_t;

// Records that are appended together or not at all.
typedef struct hublog_batch_t hublog_batch_t;

// A record that a member has to answer for, from any thread. No answer waits. A late one is `HUBLOG_ERROR_CONFLICT`.
typedef struct hublog_delivery_t hublog_delivery_t;

// Keys in the order of their bytes, streamed, all as of one cursor.
typedef struct hublog_items_t hublog_items_t;

// A handle on an open log.
typedef struct hublog_log_t hublog_log_t;

// One member of a group. Threads can share it. It stays with the parent of a fork.
typedef struct hublog_member_t hublog_member_t;

// The records that matched a query when `hublog_read` was called.
typedef struct hublog_reader_t hublog_reader_t;

// A record whose checksum has been verified. Its slices point into a read-only map of the log's file.
typedef struct hublog_record_t hublog_record_t;

// Scheduled messages in the order of their names' bytes, streamed, all as of one cursor.
typedef struct hublog_scheduled_t hublog_scheduled_t;

// Replays the records that match a query, and then waits for more. It is a position in the log, not a queue: a slow
// subscriber holds no memory and delays nobody.
typedef struct hublog_subscription_t hublog_subscription_t;

// Topics in the order of their bytes, streamed, all as of one cursor.
typedef struct hublog_topics_t hublog_topics_t;

// The keys or topics under a prefix, and then each change to them, with no gap and no repeat.
typedef struct hublog_watch_t hublog_watch_t;

// A topic's only writer. If it is freed before it has ended the topic, or its log is closed, or its process dies, the
// topic ends with the reason `aborted`.
typedef struct hublog_writer_t hublog_writer_t;

// Bytes or UTF-8 text, with no zero at the end. Where it is optional, a null `ptr` leaves it out.
typedef struct {
    const char *ptr;
    size_t len;
} hublog_slice_t;

// An optional number, from `hublog_number`. It is left out if both fields are zero.
typedef struct {
    uint64_t value;
    uint64_t is_set;
} hublog_number_t;

// How to open a log. Durability, the sync interval, the segment size, the limits, `compress_after_ms` and the archive
// are stored with the log and hold for every process; one that is left out keeps its stored value.
typedef struct {
    // `sizeof(hublog_options_t)`.
    size_t size;
    // A `hublog_durability_t`. A new log has `HUBLOG_DURABILITY_SYNC`.
    int durability;
    // A `hublog_write_path_t`.
    int write_path;
    // Opens an existing log for reading alone.
    bool read_only;
    // Fails where there is no log, in place of creating one.
    bool no_create;
    // How long a buffered append may wait for its sync to begin: 1 or more. A new log has 200.
    hublog_number_t sync_interval_ms;
    // The size at which a new segment file begins: 4 KiB to 1 GiB. A new log has 64 MiB.
    hublog_number_t segment_bytes;
    // Drops older records. `HUBLOG_NO_LIMIT` clears this limit and the next two.
    hublog_number_t max_age_ms;
    // Drops the oldest records while the directory is larger.
    hublog_number_t max_bytes;
    // Drops the oldest records while there are more.
    hublog_number_t max_records;
    // How long a call waits for another process, a shared sync or the cluster. The default is 30,000.
    hublog_number_t timeout_ms;
    // A node's file from `hublog cluster init`, or null. On an empty directory, opening waits for the cluster.
    const char *cluster;
    // For a worker beside `hublog serve`: waits for that node, and never creates a log.
    bool replica;
    // Compresses sealed segments once they are this old, or never with `HUBLOG_FOREVER`. A new log has an hour.
    hublog_number_t compress_after_ms;
    // Copies packed segments to object storage, at a URL such as `s3://bucket/prefix`. `""` brings them back.
    const char *archive;
    // With an archive, the oldest history leaves this disk while the directory is larger. `HUBLOG_NO_LIMIT` keeps all.
    hublog_number_t local_bytes;
} hublog_options_t;

// A name and a value, both UTF-8, of a record's headers or a topic's metadata.
typedef struct {
    hublog_slice_t name;
    hublog_slice_t value;
} hublog_header_t;

// A record to append.
typedef struct {
    // `sizeof(hublog_message_t)`.
    size_t size;
    // The first topic. It can be left out if there are `topics`.
    hublog_slice_t topic;
    // More topics.
    const hublog_slice_t *topics;
    size_t topic_count;
    hublog_slice_t data;
    // Optional: the producer's id, by which the record can be found and resumed after.
    hublog_slice_t id;
    const hublog_header_t *headers;
    size_t header_count;
    // If a retained record has the id and the topics, writes nothing and gives that record's offset. The id under
    // other topics is `HUBLOG_ERROR_CONFLICT`.
    bool unique;
    // Fails with `HUBLOG_ERROR_CONFLICT` unless this is the offset of the first topic's latest record, or is
    // `HUBLOG_NO_RECORD` and the topic has none.
    hublog_number_t expect_last;
    // Every member of every group gets it, not one of each.
    bool broadcast;
    // Optional: in each group, records with one key go to one member, one at a time and in order.
    hublog_slice_t key;
    // Optional: the member that gets it, in each group that has one of this name.
    hublog_slice_t to;
    // As `unique`, but ids are compared within the first topic alone.
    bool unique_in_topic;
    // Optional: the reason for `end`.
    hublog_slice_t end_reason;
    // Ends the first topic with this record, both or neither. The end takes the next offset. For a batch, see
    // `hublog_batch_end_topic`.
    bool end;
} hublog_message_t;

// A `unique` message that was left out of its batch.
typedef struct {
    // Its place in the batch, from 0.
    size_t index;
    // The offset of the record that it repeats.
    uint64_t offset;
} hublog_duplicate_t;

// A position to resume from: a C string that is safe in URLs and sorts in log order. Where there is none, the text
// is empty.
typedef struct {
    char text[64];
} hublog_cursor_t;

// Which records to read, and from where.
//
// Topics and prefixes add up, and a record that matches several comes once. If both arrays are null, every record
// matches; one that is empty but not null matches none. At most one of `after`, `after_id`, `start`, `since_us` and
// `last` may be set.
typedef struct {
    // `sizeof(hublog_query_t)`.
    size_t size;
    const hublog_slice_t *topics;
    size_t topic_count;
    const hublog_slice_t *prefixes;
    size_t prefix_count;
    // Begins at this cursor.
    const char *after;
    // Begins just past the earliest retained record with this id.
    hublog_slice_t after_id;
    // Begins at this offset, at `HUBLOG_START_EARLIEST` or at `HUBLOG_START_END`.
    hublog_number_t start;
    // Begins at the first record at or after this time, in microseconds since 1970.
    hublog_number_t since_us;
    // Begins at the first of the last so many records that match.
    hublog_number_t last;
    // For a read: goes from newer records to older ones, by default from the end.
    bool reverse;
    // For a read: ends after so many records.
    hublog_number_t limit;
    // For a read or a page: ends at this cursor.
    const char *until;
    // For a subscription: fails once its node has been out of touch with its cluster for this long. A standalone
    // log is never stale.
    hublog_number_t max_stale_ms;
    // Goes on with what is retained, where it would otherwise give `HUBLOG_ERROR_TRIMMED`.
    bool skip_trimmed;
} hublog_query_t;

// A run of records for a feed.
typedef struct {
    // Oldest first.
    const hublog_record_t *const *records;
    size_t count;
    // Where the next page begins.
    hublog_cursor_t next;
    // The page is full and on disk, so the same cursor will never give other records.
    bool complete;
    // Changes when the records or `complete` do. It lacks HTTP's quotes.
    const char *etag;
} hublog_page_t;

// How a topic has ended.
typedef struct {
    hublog_slice_t topic;
    // Null if none was given. It is `aborted` if the topic's writer failed or died.
    hublog_slice_t reason;
    // The offset that the end took. All of the topic's records are before it.
    uint64_t offset;
} hublog_end_t;

// The ends of a subscription's topics, sorted by topic.
typedef struct {
    const hublog_end_t *const *items;
    size_t count;
} hublog_ends_t;

// A key and its value.
typedef struct {
    hublog_slice_t key;
    hublog_slice_t value;
    // The offset of the put, to expect.
    uint64_t offset;
} hublog_entry_t;

// When a message is appended, and its name until then. Exactly one of `delay_ms` and `at_us` has to be set.
typedef struct {
    // `sizeof(hublog_schedule_t)`.
    size_t size;
    // So long from now.
    hublog_number_t delay_ms;
    // At this time, in microseconds since 1970, or at once if it has passed.
    hublog_number_t at_us;
    // Optional: the name to cancel it by. It replaces the scheduled message that has this name.
    hublog_slice_t name;
} hublog_schedule_t;

// The name that was made up for a scheduled message, as a C string. It is empty if the caller gave one.
typedef struct {
    char text[64];
} hublog_random_name_t;

// A message that waits for its time.
typedef struct {
    hublog_slice_t name;
    // When it is due, in microseconds since 1970.
    uint64_t at_us;
    const hublog_slice_t *topics;
    size_t topic_count;
    hublog_slice_t data;
    // Null if it has none, as are `key` and `to`.
    hublog_slice_t id;
    const hublog_header_t *headers;
    size_t header_count;
    hublog_slice_t key;
    hublog_slice_t to;
    bool broadcast;
} hublog_scheduled_message_t;

// What a program had made of the log up to a cursor.
typedef struct {
    hublog_slice_t name;
    // In a list, a null slice.
    hublog_slice_t data;
    uint64_t size_bytes;
    // Where to go on reading.
    hublog_cursor_t cursor;
    // Whether the age and count limits keep what follows the cursor.
    bool pinned;
} hublog_snapshot_t;

// Every snapshot, by name and without its data.
typedef struct {
    const hublog_snapshot_t *const *items;
    size_t count;
} hublog_snapshots_t;

// A topic that is declared, has ended or has retained records.
typedef struct {
    hublog_slice_t name;
    // Sorted by name.
    const hublog_header_t *metadata;
    size_t metadata_count;
    // When it was declared, or the time of its oldest record, in microseconds since 1970.
    uint64_t created_at_us;
    // The offset of its oldest retained record, or `HUBLOG_NO_RECORD`.
    uint64_t first_offset;
    // The offset of its latest, likewise.
    uint64_t last_offset;
    // When it is deleted, in microseconds since 1970, or `HUBLOG_FOREVER`.
    uint64_t expires_at_us;
    // Null unless it has ended with a reason.
    hublog_slice_t end_reason;
    bool ended;
} hublog_topic_t;

// A member of a group, as every process and node sees it.
typedef struct {
    hublog_slice_t group;
    hublog_slice_t name;
    // Tells it from other members of the same name.
    hublog_slice_t id;
    // Null on a standalone log.
    hublog_slice_t node;
    const hublog_slice_t *topics;
    size_t topic_count;
    // A group that gets every topic has the empty prefix.
    const hublog_slice_t *prefixes;
    size_t prefix_count;
    const hublog_header_t *metadata;
    size_t metadata_count;
} hublog_member_info_t;

// One event of a watch. A slice that does not apply is null.
typedef struct {
    hublog_change_kind_t kind;
    hublog_reason_t reason;
    // In a watch on the state: the key, its value, and the offset of the put or delete or else `HUBLOG_NO_RECORD`.
    hublog_slice_t key;
    hublog_slice_t value;
    uint64_t offset;
    // In a watch on topics: the topic and its metadata.
    hublog_slice_t name;
    const hublog_header_t *metadata;
    size_t metadata_count;
    // The position just before the record that caused this. For a current topic, before its oldest record.
    hublog_cursor_t before;
    // Where to resume once this is dealt with. It is empty until `HUBLOG_CHANGE_SYNCED`.
    hublog_cursor_t cursor;
    // In a watch on members: the one that is there, has joined or has gone. Otherwise it is null.
    const hublog_member_info_t *member;
    // In a watch on topics: the topic's reason, if it has ended with one, and whether it has ended.
    hublog_slice_t end_reason;
    bool ended;
    // In a watch on topics: when the topic is deleted, in microseconds since 1970. Otherwise `HUBLOG_FOREVER`.
    uint64_t expires_at_us;
} hublog_change_t;

// Sets a key.
typedef struct {
    // `sizeof(hublog_put_t)`.
    size_t size;
    hublog_slice_t key;
    hublog_slice_t value;
    // Deletes the key this long after the put, unless it has been put again.
    hublog_number_t ttl_ms;
    // Deletes the key when this log is closed or its process dies, unless it has been put again.
    bool ephemeral;
    // Fails with `HUBLOG_ERROR_CONFLICT` unless the key was last put at this offset, or this is `HUBLOG_NO_RECORD`
    // and the key is absent.
    hublog_number_t expect;
} hublog_put_t;

// When a topic is deleted. At most one of the three may be set.
typedef struct {
    // `sizeof(hublog_expiry_t)`.
    size_t size;
    // So long from now.
    hublog_number_t after_ms;
    // At this time, in microseconds since 1970, or at once if it has passed.
    hublog_number_t at_us;
    // Once it has had no record for so long, counted from now at the earliest.
    hublog_number_t idle_ms;
} hublog_expiry_t;

// What is kept of some topics, each counted by itself. The most specific rule holds for a topic, and one with neither
// limit exempts it from a wider rule.
typedef struct {
    // `sizeof(hublog_rule_t)`.
    size_t size;
    // Exactly one of these two is not null. The prefix may be empty.
    hublog_slice_t topic;
    hublog_slice_t prefix;
    // Drops a topic's oldest records while it has more.
    hublog_number_t max_records;
    // Drops its older records.
    hublog_number_t max_age_ms;
} hublog_rule_t;

// Rules, sorted by topic or prefix.
typedef struct {
    const hublog_rule_t *const *items;
    size_t count;
} hublog_rules_t;

// How to join a group. `ordered` and `dead_letter` belong to the group, and the rest to the member.
typedef struct {
    // `sizeof(hublog_member_options_t)`.
    size_t size;
    // Optional: the name in the registry, which records can be addressed to.
    hublog_slice_t name;
    const hublog_header_t *metadata;
    size_t metadata_count;
    // All of the group's records go to its oldest member, one at a time.
    bool ordered;
    // How long a delivery may go unanswered: 30,000 by default.
    hublog_number_t ack_timeout_ms;
    // After how many failed deliveries a record becomes a dead letter: 5 by default, or `HUBLOG_NO_LIMIT`.
    hublog_number_t max_deliveries;
    // Optional: the topic of dead letters, by default `dead-letter/` and the group's name.
    hublog_slice_t dead_letter;
    // How many deliveries can be unanswered: 256 by default.
    hublog_number_t max_in_flight;
} hublog_member_options_t;

// Members, sorted by group and name.
typedef struct {
    const hublog_member_info_t *const *items;
    size_t count;
} hublog_members_t;

// A group, as far as its members have stored their progress.
typedef struct {
    hublog_slice_t name;
    // Every record of the group before this is acknowledged or a dead letter.
    hublog_cursor_t cursor;
    // How many retained records are neither.
    uint64_t lag;
    // It is ordered, and has stopped at records that retention removed. `hublog_seek_group` has it go on.
    bool trimmed;
    bool ordered;
    size_t member_count;
    const hublog_slice_t *topics;
    size_t topic_count;
    const hublog_slice_t *prefixes;
    size_t prefix_count;
    hublog_slice_t dead_letter;
    // How many of its records retention has removed before they were finished.
    uint64_t lost;
} hublog_group_t;

// Groups, sorted by name.
typedef struct {
    const hublog_group_t *const *items;
    size_t count;
} hublog_groups_t;

// Something that has finished.
typedef struct {
    // `sizeof(hublog_event_t)`, which the caller sets.
    size_t size;
    hublog_event_kind_t kind;
    // `HUBLOG_OK`, or an error, which is then also this thread's latest.
    hublog_status_t status;
    // As given to the call.
    uint64_t token;
    // The offset of an append's first record.
    uint64_t offset;
    // The number of its records, with a message's `end` counted as one.
    uint64_t count;
    // The `unique` messages that it left out. They last until this thread takes another event.
    const hublog_duplicate_t *duplicates;
    size_t duplicate_count;
} hublog_event_t;

// A node as another sees it. Only the leader knows how far the others are.
typedef struct {
    const char *name;
    // No other node ever has it.
    uint64_t id;
    // `"leader"`, `"follower"`, `"candidate"`, `"learner"`, `"expected"` or `"edge"`.
    const char *role;
    // Where the other voters reach it, or null.
    const char *address;
    // This and the next two are `UINT64_MAX` where they are not known.
    uint64_t next_offset;
    // By how many offsets it was behind the leader when it last reported.
    uint64_t lag;
    // The time since it was last heard of.
    uint64_t last_contact_ms;
} hublog_node_status_t;

// One node's account of itself and its cluster.
typedef struct {
    const char *name;
    // As in `hublog_node_status_t`.
    const char *role;
    // Rises with every election.
    uint64_t term;
    // The leader's name, if this node is no edge and knows of one; otherwise null.
    const char *leader;
    uint64_t next_offset;
    // Whether the node has a way to a leader that takes appends.
    bool writable;
    // For how long it has been out of touch with a majority; `UINT64_MAX` if it has had no contact since it started.
    uint64_t staleness_ms;
    // The voters and those about to be, and on the leader the edges too.
    const hublog_node_status_t *const *nodes;
    size_t node_count;
    // Why the node cannot be relied on even if it is writable: its disk is full or stuck, or it is far behind. Or null.
    const char *problem;
    // The time that its certificate has left; `UINT64_MAX` on plain TCP.
    uint64_t certificate_expires_in_ms;
} hublog_cluster_status_t;

// Receives a diagnostic, on a thread of the library. The message is valid during the call.
typedef void (*hublog_diagnostics_fn)(void *context, hublog_level_t level, const char *message);

// Says, on any thread, that the library is done with a context.
typedef void (*hublog_release_fn)(void *context);

// A log's extent, size and stored settings.
typedef struct {
    // The directory, as an absolute path.
    const char *path;
    // The log's identity, with which each of its cursors begins.
    const char *id;
    // `"linux"` or `"portable"`.
    const char *backend;
    // The version of the disk format.
    uint32_t format;
    // Whether this handle is read-only.
    bool read_only;
    hublog_durability_t durability;
    uint64_t sync_interval_ms;
    uint64_t segment_bytes;
    // This limit and the next two may be `HUBLOG_NO_LIMIT`.
    uint64_t max_age_ms;
    uint64_t max_bytes;
    uint64_t max_records;
    // The offset of the oldest retained record.
    uint64_t first_offset;
    // The offset just past everything that readers can see.
    uint64_t next_offset;
    // The offset just past everything that is on the disk.
    uint64_t synced_offset;
    // The present end.
    hublog_cursor_t cursor;
    // The number of retained records.
    uint64_t records;
    // The number of segment files.
    uint64_t segments;
    // The size of the directory's files, with indexes and reserved space.
    uint64_t disk_bytes;
    // The name of the node whose replica this is, or null for a standalone log.
    const char *node;
    // It may be `HUBLOG_FOREVER`.
    uint64_t compress_after_ms;
    // The archive's URL, or null.
    const char *archive;
    // It may be `HUBLOG_NO_LIMIT`.
    uint64_t local_bytes;
    // The offset at which a restore would end.
    uint64_t archived_offset;
    // The size of the archive's objects.
    uint64_t archive_bytes;
    // This host's last attempt to work with the archive has failed. A diagnostic has said why.
    bool archive_failing;
} hublog_info_t;

// One counter or gauge.
typedef struct {
    const char *name;
    uint64_t value;
} hublog_metric_t;

// What a handle has done since it was opened, or since the process was forked.
typedef struct {
    const hublog_metric_t *items;
    size_t count;
} hublog_metrics_t;

// What to erase. Its parts add up, and it needs at least one name.
typedef struct {
    // `sizeof(hublog_erasure_t)`.
    size_t size;
    const hublog_slice_t *topics;
    size_t topic_count;
    // Of topics. None may be empty.
    const hublog_slice_t *prefixes;
    size_t prefix_count;
    // Of keys of the state, likewise.
    const hublog_slice_t *key_prefixes;
    size_t key_prefix_count;
} hublog_erasure_t;

// One damaged place.
typedef struct {
    const char *path;
    // The byte of the file at which the damage is first noticed.
    uint64_t byte;
    // The first offset that cannot be read.
    uint64_t first_offset;
    // How many cannot be read, which may be none.
    uint64_t lost_records;
    const char *reason;
} hublog_damage_t;

// What a verification, a backup, a restore, a repair, an erasure or a compaction did.
// Fields that do not concern it are zero.
typedef struct {
    // The segments that were verified, copied or written anew.
    uint64_t segments;
    // The retained records in them.
    uint64_t records;
    // The bytes that those take.
    uint64_t bytes;
    // The end of a backup, or of a restored log.
    hublog_cursor_t cursor;
    // What a repair mends. A sound log has none.
    const hublog_damage_t *const *damage;
    size_t damage_count;
    // The records that a repair gives up.
    uint64_t lost_records;
    // The paths of index files that failed verification. They are rebuilt without being asked.
    const char *const *damaged_indexes;
    size_t damaged_index_count;
    // The size of the files that an erasure or a compaction wrote anew, before and after.
    uint64_t bytes_before;
    uint64_t bytes_after;
    // The time of a restored log's last record or change of a key, in microseconds since 1970.
    uint64_t time_us;
} hublog_report_t;

// Tells how far a long call has come, on the thread that made it. Wherever one is taken, it may be null.
typedef void (*hublog_progress_fn)(void *context, uint64_t done_bytes, uint64_t total_bytes);

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The status of this thread's latest error, or `HUBLOG_OK` if it has had none.
hublog_status_t hublog_error_status(void);

// The cause of this thread's latest error, and the remedy. It is never null.
const char *hublog_error_message(void);

// After `HUBLOG_ERROR_TRIMMED`, the cursor of the oldest position left. Otherwise null.
const char *hublog_error_cursor(void);

// The topics of this thread's latest error, from 0, and then null slices. After `HUBLOG_ERROR_TRIMMED` they are some
// of those whose records a rule has dropped, and after an append's `HUBLOG_ERROR_ENDED` the one that refused it.
hublog_slice_t hublog_error_topic(size_t index);

// The file that this thread's latest error concerns, or null.
const char *hublog_error_path(void);

// The operating system's number for this thread's latest error, or 0.
int hublog_error_errno(void);

// The name of a status. An error's, such as `"unknown_id"`, is its code in every language. The text is static.
const char *hublog_status_code(int status);

// A slice of a C string, without a copy. Null gives a null slice.
hublog_slice_t hublog_text(const char *text);

// A slice of any memory, without a copy.
hublog_slice_t hublog_bytes(const void *bytes, size_t len);

// A number that is set, even if it is zero.
hublog_number_t hublog_number(uint64_t value);

// The library's version, such as `"0.2.0"`. The text is static.
const char *hublog_version(void);

// Opens the log in a directory, and creates it if it is missing. `options` may be null.
hublog_status_t hublog_open(const char *path, const hublog_options_t *options, hublog_log_t **log);

// Makes another handle on the same open log, whose calls wait for `timeout_ms`. The two share their descriptor, and
// closing either closes both.
hublog_status_t hublog_with_timeout(const hublog_log_t *log, uint64_t timeout_ms, hublog_log_t **other);

// Waits for appends in flight, syncs, and closes the log with its readers and subscriptions, also those that other
// threads are waiting in. Later calls give `HUBLOG_ERROR_CLOSED`; closing twice does nothing.
hublog_status_t hublog_close(const hublog_log_t *log);

// Whether the log is closed. Null counts as closed.
bool hublog_is_closed(const hublog_log_t *log);

// Frees a handle. The last one on a log closes it first; call `hublog_close` to learn whether that succeeds.
void hublog_free(hublog_log_t *log);

// Appends a record under one topic. `offset` may be null.
hublog_status_t hublog_append(const hublog_log_t *log, hublog_slice_t topic, hublog_slice_t data, uint64_t *offset);

// Appends a record with several topics, an id, headers or conditions. `offset` may be null.
hublog_status_t hublog_append_message(const hublog_log_t *log, const hublog_message_t *message, uint64_t *offset);

// Appends all of a batch or none, and empties it for reuse once it is written. Its records have consecutive offsets
// from `first_offset`, which may be null. Duplicates are left out, and `hublog_batch_duplicates` lists them.
hublog_status_t hublog_append_batch(const hublog_log_t *log, hublog_batch_t *batch, uint64_t *first_offset);

// The messages that the batch's latest `hublog_append_batch` left out, in order. They last until its next one.
hublog_status_t hublog_batch_duplicates(const hublog_batch_t *batch,
                                        const hublog_duplicate_t **duplicates,
                                        size_t *count);

// Returns when everything appended so far, by any process, is on the disk.
hublog_status_t hublog_flush(const hublog_log_t *log);

// Makes an empty batch.
hublog_batch_t *hublog_batch_new(void);

// Checks a record and copies it into the batch. After an error the batch is as it was. A record with
// `expect_last` has to be the only one.
hublog_status_t hublog_batch_push(hublog_batch_t *batch, const hublog_message_t *message);

// The number of records in a batch.
size_t hublog_batch_count(const hublog_batch_t *batch);

// Removes a batch's records.
hublog_status_t hublog_batch_clear(hublog_batch_t *batch);

// Frees a batch.
void hublog_batch_free(hublog_batch_t *batch);

// The retained record with this offset, or `HUBLOG_NONE`.
hublog_status_t hublog_get(const hublog_log_t *log, uint64_t offset, hublog_record_t **record);

// The earliest retained record with this id, or `HUBLOG_NONE`.
hublog_status_t hublog_find(const hublog_log_t *log, hublog_slice_t id, hublog_record_t **record);

// The latest retained record under this topic, or `HUBLOG_NONE`.
hublog_status_t hublog_latest(const hublog_log_t *log, hublog_slice_t topic, hublog_record_t **record);

// The offset of the oldest retained record, or the next offset if there is none.
hublog_status_t hublog_first_offset(const hublog_log_t *log, uint64_t *offset);

// The offset just past everything that readers can see.
hublog_status_t hublog_next_offset(const hublog_log_t *log, uint64_t *offset);

// The cursor at the present end.
hublog_status_t hublog_cursor(const hublog_log_t *log, hublog_cursor_t *cursor);

// The cursor just after the record with this offset.
hublog_status_t hublog_cursor_after(const hublog_log_t *log, uint64_t offset, hublog_cursor_t *cursor);

// Returns when this node can read up to the cursor. A standalone log either can or has diverged from it.
hublog_status_t hublog_wait_for(const hublog_log_t *log, const char *cursor);

// Returns when this node has everything that was acknowledged before the call, which a standalone log always has.
hublog_status_t hublog_catch_up(const hublog_log_t *log);

// The next `size` records that match. `query` may be null.
hublog_status_t hublog_page(const hublog_log_t *log, const hublog_query_t *query, size_t size, hublog_page_t **page);

// Frees a page and its records.
void hublog_page_free(hublog_page_t *page);

// Reads the records that match, up to the present end. A bad start fails here. `query` may be null.
hublog_status_t hublog_read(const hublog_log_t *log, const hublog_query_t *query, hublog_reader_t **reader);

// Lends the next record, or gives `HUBLOG_NONE` at the end.
hublog_status_t hublog_reader_next(hublog_reader_t *reader, const hublog_record_t **record);

// Where to resume, in the same direction. It moves past records that the filter skipped.
hublog_status_t hublog_reader_cursor(const hublog_reader_t *reader, hublog_cursor_t *cursor);

// Frees a reader.
void hublog_reader_free(hublog_reader_t *reader);

// The record's place in the log's order.
uint64_t hublog_record_offset(const hublog_record_t *record);

// When the record was appended, in microseconds since 1970. It never decreases along the log.
uint64_t hublog_record_timestamp_us(const hublog_record_t *record);

// The position just after the record.
hublog_status_t hublog_record_cursor(const hublog_record_t *record, hublog_cursor_t *cursor);

// The bytes that were appended. They have no particular alignment.
hublog_slice_t hublog_record_data(const hublog_record_t *record);

// The producer's id, or a null slice.
hublog_slice_t hublog_record_id(const hublog_record_t *record);

// The key that groups route it by, or a null slice.
hublog_slice_t hublog_record_key(const hublog_record_t *record);

// The member that it was addressed to, or a null slice.
hublog_slice_t hublog_record_to(const hublog_record_t *record);

// Whether it was sent to every member of every group.
bool hublog_record_is_broadcast(const hublog_record_t *record);

// The first topic.
hublog_slice_t hublog_record_topic(const hublog_record_t *record);

// Returns how many topics the record has, and stores the first `capacity` of them.
size_t hublog_record_topics(const hublog_record_t *record, hublog_slice_t *topics, size_t capacity);

// Returns how many headers the record has, and stores the first `capacity` of them.
size_t hublog_record_headers(const hublog_record_t *record, hublog_header_t *headers, size_t capacity);

// Makes a record that the caller owns, such as from one that is only lent. No data is copied.
hublog_record_t *hublog_record_clone(const hublog_record_t *record);

// Frees a record that the caller owns.
void hublog_record_free(hublog_record_t *record);

// Subscribes, by default from the present end. A bad start fails here. `query` may be null.
hublog_status_t hublog_subscribe(const hublog_log_t *log,
                                 const hublog_query_t *query,
                                 hublog_subscription_t **subscription);

// Waits for the next record and lends it, or gives `HUBLOG_NONE` when the time is up. `timeout_ms` may be 0 or
// `HUBLOG_FOREVER`. One with only named topics gives `HUBLOG_ERROR_ENDED` after its last record, once all have ended.
hublog_status_t hublog_subscription_next(const hublog_subscription_t *subscription,
                                         uint64_t timeout_ms,
                                         const hublog_record_t **record);

// Waits likewise for one record, and lends it together with those that are there already, up to `capacity` in all.
hublog_status_t hublog_subscription_next_batch(const hublog_subscription_t *subscription,
                                               uint64_t timeout_ms,
                                               const hublog_record_t **records,
                                               size_t capacity,
                                               size_t *count);

// Lends the next record if there is one now. Otherwise it gives `HUBLOG_NONE`, and one `HUBLOG_EVENT_READY` with
// `token` follows when there may be a record, or the subscription has finished or is closed.
hublog_status_t hublog_subscription_poll(const hublog_subscription_t *subscription,
                                         uint64_t token,
                                         const hublog_record_t **record);

// Whether every matching record that is in the log now has been delivered.
hublog_status_t hublog_subscription_caught_up(const hublog_subscription_t *subscription, bool *caught_up);

// How each of its topics has ended, once it has given `HUBLOG_ERROR_ENDED`. Until then, `HUBLOG_NONE`.
hublog_status_t hublog_subscription_ended(const hublog_subscription_t *subscription, hublog_ends_t **ends);

// Where to resume, also once it is closed. It moves past records that the filter skipped.
hublog_status_t hublog_subscription_cursor(const hublog_subscription_t *subscription, hublog_cursor_t *cursor);

// Closes a subscription from any thread. A wait in it ends with `HUBLOG_ERROR_CLOSED`.
hublog_status_t hublog_subscription_close(const hublog_subscription_t *subscription);

// Closes and frees a subscription. No event for it is handed out afterwards.
void hublog_subscription_free(hublog_subscription_t *subscription);

// A key's value, or `HUBLOG_NONE`.
hublog_status_t hublog_state_get(const hublog_log_t *log, hublog_slice_t key, hublog_entry_t **entry);

// Deletes a key and gives what it was, or `HUBLOG_NONE`. Of callers that race for one put, exactly one gets it.
hublog_status_t hublog_state_pop(const hublog_log_t *log, hublog_slice_t key, hublog_entry_t **entry);

// Frees an entry that the caller owns.
void hublog_entry_free(hublog_entry_t *entry);

// Lists the keys under a prefix, which may be empty.
hublog_status_t hublog_state_items(const hublog_log_t *log, hublog_slice_t prefix, hublog_items_t **items);

// Lends the next entry, or gives `HUBLOG_NONE` at the end.
hublog_status_t hublog_items_next(hublog_items_t *items, const hublog_entry_t **item);

// The moment that the entries are as of. A watch from here gives every later change.
hublog_status_t hublog_items_cursor(const hublog_items_t *items, hublog_cursor_t *cursor);

// Frees a listing of keys.
void hublog_items_free(hublog_items_t *items);

// Stores a message, which is appended exactly once when it is due. It can have no condition and no `end`.
// `random_name` may be null.
hublog_status_t hublog_schedule(const hublog_log_t *log,
                                const hublog_message_t *message,
                                const hublog_schedule_t *schedule,
                                hublog_random_name_t *random_name);

// Cancels a scheduled message. `existed` may be null; it is false if the name is unknown, or was appended already.
hublog_status_t hublog_unschedule(const hublog_log_t *log, hublog_slice_t name, bool *existed);

// Adds the scheduling of a message to a batch, where it takes an offset as a record does. `random_name` may be null.
hublog_status_t hublog_batch_schedule(hublog_batch_t *batch,
                                      const hublog_message_t *message,
                                      const hublog_schedule_t *schedule,
                                      hublog_random_name_t *random_name);

// Adds the cancelling of a scheduled message to a batch. An unknown name is no error.
hublog_status_t hublog_batch_unschedule(hublog_batch_t *batch, hublog_slice_t name);

// Lists the scheduled messages whose names have a prefix, which may be empty.
hublog_status_t hublog_scheduled(const hublog_log_t *log, hublog_slice_t prefix, hublog_scheduled_t **scheduled);

// Lends the next message, or gives `HUBLOG_NONE` at the end.
hublog_status_t hublog_scheduled_next(hublog_scheduled_t *scheduled, const hublog_scheduled_message_t **item);

// The moment that the messages are as of.
hublog_status_t hublog_scheduled_cursor(const hublog_scheduled_t *scheduled, hublog_cursor_t *cursor);

// Frees a listing of scheduled messages.
void hublog_scheduled_free(hublog_scheduled_t *scheduled);

// Saves a snapshot, unless the one under this name has a later cursor; `saved`, which may be null, says which. With
// `pin`, the age and count limits keep every record after the cursor until the snapshot is replaced or deleted.
hublog_status_t hublog_snapshots_save(const hublog_log_t *log,
                                      hublog_slice_t name,
                                      hublog_slice_t data,
                                      const char *cursor,
                                      bool pin,
                                      bool *saved);

// The snapshot with this name, or `HUBLOG_NONE`.
hublog_status_t hublog_snapshots_load(const hublog_log_t *log, hublog_slice_t name, hublog_snapshot_t **snapshot);

// Frees a snapshot that was loaded.
void hublog_snapshot_free(hublog_snapshot_t *snapshot);

// Lists the snapshots.
hublog_status_t hublog_snapshots_list(const hublog_log_t *log, hublog_snapshots_t **snapshots);

// Frees a list of snapshots.
void hublog_snapshots_free(hublog_snapshots_t *snapshots);

// Deletes a snapshot and its pin. `existed` may be null.
hublog_status_t hublog_snapshots_delete(const hublog_log_t *log, hublog_slice_t name, bool *existed);

// Declares a topic, so that it exists without records, or replaces its metadata. Appends need no declaration.
// `is_new` may be null.
hublog_status_t hublog_create_topic(const hublog_log_t *log,
                                    hublog_slice_t name,
                                    const hublog_header_t *metadata,
                                    size_t metadata_count,
                                    bool *is_new);

// Deletes a topic with its end and its expiry. Its earlier records are gone from every read, unless they have another
// live topic. `existed` may be null.
hublog_status_t hublog_delete_topic(const hublog_log_t *log, hublog_slice_t name, bool *existed);

// Lists the topics under a prefix, which may be empty.
hublog_status_t hublog_topics(const hublog_log_t *log, hublog_slice_t prefix, hublog_topics_t **topics);

// Lends the next topic, or gives `HUBLOG_NONE` at the end.
hublog_status_t hublog_topics_next(hublog_topics_t *topics, const hublog_topic_t **item);

// The moment that the topics are as of. A watch from here gives every later change.
hublog_status_t hublog_topics_cursor(const hublog_topics_t *topics, hublog_cursor_t *cursor);

// Frees a listing of topics.
void hublog_topics_free(hublog_topics_t *topics);

// Watches the keys under a prefix. With a cursor in `after`, which may be null, it gives only the changes since.
hublog_status_t hublog_state_watch(const hublog_log_t *log,
                                   hublog_slice_t prefix,
                                   const char *after,
                                   hublog_watch_t **watch);

// Watches the topics under a prefix likewise.
hublog_status_t hublog_watch_topics(const hublog_log_t *log,
                                    hublog_slice_t prefix,
                                    const char *after,
                                    hublog_watch_t **watch);

// Watches the members of all groups likewise.
hublog_status_t hublog_watch_members(const hublog_log_t *log, const char *after, hublog_watch_t **watch);

// Has the watch fail with `HUBLOG_ERROR_UNAVAILABLE`, rather than look idle, once its node has been out of touch with
// its cluster for this long. A standalone log never is.
hublog_status_t hublog_watch_set_max_stale(const hublog_watch_t *watch, uint64_t max_stale_ms);

// Waits for the next change and lends it, as `hublog_subscription_next` does a record.
hublog_status_t hublog_watch_next(const hublog_watch_t *watch, uint64_t timeout_ms, const hublog_change_t **change);

// Lends the next change or asks for an event, as `hublog_subscription_poll` does.
hublog_status_t hublog_watch_poll(const hublog_watch_t *watch, uint64_t token, const hublog_change_t **change);

// Where to resume, or `HUBLOG_NONE` while the current items are still being given.
hublog_status_t hublog_watch_cursor(const hublog_watch_t *watch, hublog_cursor_t *cursor);

// Closes a watch from any thread. A wait in it ends with `HUBLOG_ERROR_CLOSED`.
hublog_status_t hublog_watch_close(const hublog_watch_t *watch);

// Closes and frees a watch. No event for it is handed out afterwards.
void hublog_watch_free(hublog_watch_t *watch);

// Sets a key. `offset` may be null.
hublog_status_t hublog_state_put(const hublog_log_t *log, const hublog_put_t *put, uint64_t *offset);

// `hublog_append_async` for a put, which keeps its order among those appends.
hublog_status_t hublog_state_put_async(const hublog_log_t *log,
                                       const hublog_put_t *put,
                                       uint64_t token,
                                       uint64_t *offset);

// Deletes a key, or gives `HUBLOG_NONE` if it is absent. `expect` is as in a put; it and `offset` may be null.
hublog_status_t hublog_state_delete(const hublog_log_t *log,
                                    hublog_slice_t key,
                                    const uint64_t *expect,
                                    uint64_t *offset);

// Adds a put to a batch, where it takes an offset as a record does. Expectations are judged against the state before
// the batch, and if one fails nothing is written.
hublog_status_t hublog_batch_put(hublog_batch_t *batch, const hublog_put_t *put);

// Adds a delete to a batch likewise. `expect` may be null.
hublog_status_t hublog_batch_delete(hublog_batch_t *batch, hublog_slice_t key, const uint64_t *expect);

// Ends a topic, also one that has a writer: appends to it give `HUBLOG_ERROR_ENDED`, and subscriptions to it finish,
// until it is deleted. `reason` is optional. `did_end`, which may be null, is false if it had ended already, and then
// that reason stays.
hublog_status_t hublog_end_topic(const hublog_log_t *log, hublog_slice_t topic, hublog_slice_t reason, bool *did_end);

// Adds a topic's end to a batch, where it takes an offset as a record does. If the topic has ended already, the batch
// gives `HUBLOG_ERROR_ENDED`.
hublog_status_t hublog_batch_end_topic(hublog_batch_t *batch, hublog_slice_t topic, hublog_slice_t reason);

// How a topic has ended, or `HUBLOG_NONE`.
hublog_status_t hublog_topic_end(const hublog_log_t *log, hublog_slice_t topic, hublog_end_t **end);

// Frees an end from `hublog_topic_end`.
void hublog_end_free(hublog_end_t *end);

// Frees a list of ends.
void hublog_ends_free(hublog_ends_t *ends);

// Has a topic deleted later, whether or not it exists yet. An expiry that is null, or sets no time, cancels that.
hublog_status_t hublog_expire_topic(const hublog_log_t *log, hublog_slice_t topic, const hublog_expiry_t *expiry);

// Adds a topic's expiry to a batch, where it takes an offset as a record does. It has to set a time.
hublog_status_t hublog_batch_expire_topic(hublog_batch_t *batch, hublog_slice_t topic, const hublog_expiry_t *expiry);

// Sets a rule, which holds at once, for earlier records too. The log's own limits stay the outer bound.
hublog_status_t hublog_retention_set(const hublog_log_t *log, const hublog_rule_t *rule);

// Deletes the rule with the same topic or prefix. What it has dropped stays dropped. `existed` may be null.
hublog_status_t hublog_retention_delete(const hublog_log_t *log, const hublog_rule_t *rule, bool *existed);

// Lists every rule.
hublog_status_t hublog_retention_list(const hublog_log_t *log, hublog_rules_t **rules);

// Frees a list of rules.
void hublog_rules_free(hublog_rules_t *rules);

// Becomes a topic's only writer. It gives `HUBLOG_ERROR_CONFLICT` if there is one, as other appends then do, and
// `HUBLOG_ERROR_ENDED` if the topic has ended. However the writer goes, the topic is deleted `expire_after_ms` later,
// which may be `HUBLOG_FOREVER`.
hublog_status_t hublog_writer(const hublog_log_t *log,
                              hublog_slice_t topic,
                              uint64_t expire_after_ms,
                              hublog_writer_t **writer);

// A writer's topic, which lasts as long as the writer.
hublog_slice_t hublog_writer_topic(const hublog_writer_t *writer);

// Appends a record. It gives `HUBLOG_ERROR_ENDED` once anybody has ended or deleted the topic. `offset` may be null.
hublog_status_t hublog_writer_append(const hublog_writer_t *writer, hublog_slice_t data, uint64_t *offset);

// `hublog_writer_append` for a message, whose `topic` is the writer's or is left out.
hublog_status_t hublog_writer_append_message(const hublog_writer_t *writer,
                                             const hublog_message_t *message,
                                             uint64_t *offset);

// `hublog_append_async` for such a message. Its event comes from the writer's log.
hublog_status_t hublog_writer_append_async(const hublog_writer_t *writer,
                                           const hublog_message_t *message,
                                           uint64_t token,
                                           uint64_t *offset);

// Waits for pending appends, ends the topic and sets its expiry. `reason` is optional. `did_end`, which may be null,
// is false if the topic had ended already.
hublog_status_t hublog_writer_end(const hublog_writer_t *writer, hublog_slice_t reason, bool *did_end);

// `hublog_writer_end` for event loops. It gives `HUBLOG_PENDING`, and `HUBLOG_EVENT_WRITER_ENDED` follows. The writer
// can be freed at once.
hublog_status_t hublog_writer_end_async(const hublog_writer_t *writer, hublog_slice_t reason, uint64_t token);

// Frees a writer. If it has not ended its topic, this does so with the reason `aborted`, and waits for that.
void hublog_writer_free(hublog_writer_t *writer);

// Appends a record that one member of each group gets: the one named in `to`, or else the one that has its `key`, or
// else each in turn. `offset` may be null.
hublog_status_t hublog_publish(const hublog_log_t *log, const hublog_message_t *message, uint64_t *offset);

// Appends a record that every member of every group gets, if it has joined by then. `offset` may be null.
hublog_status_t hublog_broadcast(const hublog_log_t *log, const hublog_message_t *message, uint64_t *offset);

// Lends the record, until the delivery is freed.
const hublog_record_t *hublog_delivery_record(const hublog_delivery_t *delivery);

// 1 for the record's first delivery in this group.
uint32_t hublog_delivery_attempt(const hublog_delivery_t *delivery);

// False once the delivery is over, or its member may have been evicted. Ask before you begin one that you have kept
// waiting, and release it if not.
bool hublog_delivery_is_current(const hublog_delivery_t *delivery);

// Whether it has been acknowledged, refused or released.
bool hublog_delivery_is_settled(const hublog_delivery_t *delivery);

// Says that the record is dealt with.
hublog_status_t hublog_delivery_ack(const hublog_delivery_t *delivery);

// Has the record delivered again after a delay. After its last delivery it becomes a dead letter, with `reason`,
// which may be empty.
hublog_status_t hublog_delivery_nack(const hublog_delivery_t *delivery, uint64_t delay_ms, hublog_slice_t reason);

// Moves the time-out to this long from now, or with 0 to the member's `ack_timeout_ms` from now.
hublog_status_t hublog_delivery_extend(const hublog_delivery_t *delivery, uint64_t by_ms);

// Gives the record back, and does not count the attempt.
hublog_status_t hublog_delivery_release(const hublog_delivery_t *delivery);

// Frees a delivery. If it has no answer, it times out.
void hublog_delivery_free(hublog_delivery_t *delivery);

// Joins a group, and waits until the member has its share. A missing group is created with the query's filter, at its
// start or else at the present end. `query` and `options` may be null.
hublog_status_t hublog_join(const hublog_log_t *log,
                            hublog_slice_t group,
                            const hublog_query_t *query,
                            const hublog_member_options_t *options,
                            hublog_member_t **member);

// The member's name in the registry.
hublog_slice_t hublog_member_name(const hublog_member_t *member);

// Waits for the next delivery, which the caller owns, or gives `HUBLOG_NONE` when the time is up. `timeout_ms` may be
// 0 or `HUBLOG_FOREVER`.
hublog_status_t hublog_member_next(const hublog_member_t *member, uint64_t timeout_ms, hublog_delivery_t **delivery);

// Waits likewise for one delivery, and gives it together with those that are there already, up to `capacity` in all.
hublog_status_t hublog_member_next_batch(const hublog_member_t *member,
                                         uint64_t timeout_ms,
                                         hublog_delivery_t **deliveries,
                                         size_t capacity,
                                         size_t *count);

// Gives the next delivery or asks for an event, as `hublog_subscription_poll` does.
hublog_status_t hublog_member_poll(const hublog_member_t *member, uint64_t token, hublog_delivery_t **delivery);

// Returns when the answers so far are in the log. Otherwise that takes up to 50 ms.
hublog_status_t hublog_member_flush(const hublog_member_t *member);

// `hublog_member_flush` with a timeout of its own, in place of that of the handle that it joined through.
hublog_status_t hublog_member_flush_within(const hublog_member_t *member, uint64_t timeout_ms);

// Ends the member's deliveries with `HUBLOG_ERROR_CLOSED`, and hands its share to the others. Those in flight can
// still be answered.
hublog_status_t hublog_member_drain(const hublog_member_t *member);

// Stores the member's answers and leaves the group. Deliveries without an answer go to the others.
hublog_status_t hublog_member_close(const hublog_member_t *member);

// `hublog_member_close` with a timeout of its own. If that passes first, the member goes on leaving.
hublog_status_t hublog_member_close_within(const hublog_member_t *member, uint64_t timeout_ms);

// Closes the member in the background, for an event loop: neither this nor freeing it then waits.
hublog_status_t hublog_member_leave(const hublog_member_t *member);

// Closes and frees a member. No event for it is handed out afterwards.
void hublog_member_free(hublog_member_t *member);

// Lists the members that get a topic and are in a group. Either can be left out, as a null slice.
hublog_status_t hublog_members(const hublog_log_t *log,
                               hublog_slice_t topic,
                               hublog_slice_t group,
                               hublog_members_t **members);

// Frees a list of members.
void hublog_members_free(hublog_members_t *members);

// Lists the groups with their lag: all if `name` is a null slice, and otherwise that one if it exists.
hublog_status_t hublog_groups(const hublog_log_t *log, hublog_slice_t name, hublog_groups_t **groups);

// Frees a list of groups.
void hublog_groups_free(hublog_groups_t *groups);

// Moves a group to the start of a query, of which nothing else counts. Its deliveries in flight are over.
hublog_status_t hublog_seek_group(const hublog_log_t *log, hublog_slice_t name, const hublog_query_t *start);

// Gives a group the topics and prefixes of a query, which may set nothing else. It keeps its position and its members.
// With a null `filter` it gets every topic.
hublog_status_t hublog_update_group(const hublog_log_t *log, hublog_slice_t name, const hublog_query_t *filter);

// Gives a group's oldest dead letters back to that group alone, each at most once. `limit` may be `HUBLOG_NO_LIMIT`,
// and `count` may be null.
hublog_status_t hublog_redrive(const hublog_log_t *log, hublog_slice_t group, uint64_t limit, uint64_t *count);

// Deletes a group with its position, and closes its members. `existed` may be null.
hublog_status_t hublog_delete_group(const hublog_log_t *log, hublog_slice_t name, bool *existed);

// The log's one descriptor, which is readable while `hublog_next_event` has something to give. Only poll it: the
// library reads it, and closes it once the log and its subscriptions are freed. A forked child asks for its own.
hublog_status_t hublog_descriptor(const hublog_log_t *log, int *descriptor);

// Takes the next event, or gives `HUBLOG_NONE`. Events that are left when the log is closed can still be taken.
hublog_status_t hublog_next_event(const hublog_log_t *log, hublog_event_t *event);

// Copies a record and appends it after all earlier asynchronous appends, with which it may share a sync.
//
// If that takes no waiting, this gives `HUBLOG_OK` and `offset`, which may be null. If it gives `HUBLOG_PENDING`,
// exactly one `HUBLOG_EVENT_APPENDED` with `token` follows.
hublog_status_t hublog_append_async(const hublog_log_t *log,
                                    const hublog_message_t *message,
                                    uint64_t token,
                                    uint64_t *offset);

// `hublog_append_async` for a batch, which is empty and free for reuse unless the call fails.
hublog_status_t hublog_append_batch_async(const hublog_log_t *log,
                                          hublog_batch_t *batch,
                                          uint64_t token,
                                          uint64_t *first_offset);

// Flushes after all earlier asynchronous appends. It gives `HUBLOG_PENDING`, and `HUBLOG_EVENT_FLUSHED` follows.
hublog_status_t hublog_flush_async(const hublog_log_t *log, uint64_t token);

// Asks the log's node how it and its cluster are. A standalone log gives `HUBLOG_NONE`.
hublog_status_t hublog_cluster_status(const hublog_log_t *log, hublog_cluster_status_t **status);

// Frees a status.
void hublog_cluster_status_free(hublog_cluster_status_t *status);

// Sends the warnings of every log in the process to `callback`, in place of any earlier one. Null drops them, as is
// the default. An earlier callback may still get messages that were on their way, so its context has to last until
// its `release`, which may be null, is called.
hublog_status_t hublog_set_diagnostics(hublog_diagnostics_fn callback, void *context, hublog_release_fn release);

// Describes the log as it is now.
hublog_status_t hublog_info(const hublog_log_t *log, hublog_info_t **info);

// Frees a description.
void hublog_info_free(hublog_info_t *info);

// The handle's figures, by name.
hublog_status_t hublog_metrics(const hublog_log_t *log, hublog_metrics_t **metrics);

// Frees the figures.
void hublog_metrics_free(hublog_metrics_t *metrics);

// Drops every record before this offset, durably.
hublog_status_t hublog_trim(const hublog_log_t *log, uint64_t offset);

// Applies the log's limits now. Otherwise that happens ten times a second.
hublog_status_t hublog_apply_retention(const hublog_log_t *log);

// Removes every record that has a matching topic, whole, and the matching keys with their history. It returns when
// their bytes have left this node's files, which may take long. After a failure, call it again. `report` may be null.
hublog_status_t hublog_erase(const hublog_log_t *log, const hublog_erasure_t *erasure, hublog_report_t **report);

// Seals the newest segment and packs them all now, which may take long. `report` may be null.
hublog_status_t hublog_compact(const hublog_log_t *log, hublog_report_t **report);

// Returns when every sealed segment has its index file. Reads are right without this; it is for bulk loads.
hublog_status_t hublog_wait_indexed(const hublog_log_t *log);

// Checks every checksum while others go on appending. Damage is in the report, and is not an error.
hublog_status_t hublog_verify(const hublog_log_t *log,
                              hublog_progress_fn progress,
                              void *context,
                              hublog_report_t **report);

// Copies the log into a new or empty directory, verified and synced, while others go on appending.
hublog_status_t hublog_backup(const hublog_log_t *log,
                              const char *destination,
                              hublog_progress_fn progress,
                              void *context,
                              hublog_report_t **report);

// Makes a log in a new or empty directory from an archive alone. With `take_over` the history stays in the archive,
// which becomes the new log's. If it is cut short, the same call goes on where it stopped.
hublog_status_t hublog_restore(const char *archive,
                               const char *path,
                               bool take_over,
                               hublog_progress_fn progress,
                               void *context,
                               hublog_report_t **report);

// Mends a log that nobody has open, and gives up the records that cannot be read. A dry run only reports.
hublog_status_t hublog_repair(const char *path,
                              bool dry_run,
                              hublog_progress_fn progress,
                              void *context,
                              hublog_report_t **report);

// Has a log believe this process's clock at once, and deletes what has expired by it. Records that are stamped in its
// future get the present time; for that alone, nobody may have the log open. `restamped` counts them, and may be null.
hublog_status_t hublog_reset_clock(const char *path, uint64_t *restamped);

// Frees a report.
void hublog_report_free(hublog_report_t *report);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* HUBLOG_H */
