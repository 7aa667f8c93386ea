// The table of calls.

#include <limits.h>
#include <poll.h>
#include <stdio.h>

#include "driver.h"

enum { PATIENCE_MS = 30000 };

static const hublog_header_t HEADERS[] = {{{"type", 4}, {"earthquake", 10}}, {{"source", 6}, {"usgs", 4}}};
static const hublog_slice_t NONE = {0};
static hublog_cursor_t cursor;
static uint64_t offset;
static bool flag;

#define MESSAGE(...) (&(hublog_message_t){.size = sizeof(hublog_message_t), .data = probe->data, __VA_ARGS__})
#define JOB(...) MESSAGE(.topic = TEXT("jobs"), .headers = HEADERS, .header_count = 2, __VA_ARGS__)
#define PUT(...) (&(hublog_put_t){.size = sizeof(hublog_put_t), .value = probe->data, __VA_ARGS__})
#define THOUSAND QUERY(.start = hublog_number(probe->offset), .limit = hublog_number(1000))

// Returns `items` of the `result` that `function` allocates, or 0 if it has none.
#define OWNED(type, items, function, ...)                            \
    hublog_##type##_t *result = NULL;                                \
    size_t count = ok(function(__VA_ARGS__, &result)) ? (items) : 0; \
    hublog_##type##_free(result);                                    \
    return count

static const char *spare(hublog_slice_t name) {
    static char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", held.spare, name.ptr);
    return path;
}

// Lasts until the next call.
static hublog_slice_t numbered(hublog_slice_t name, int index) {
    static char text[64];
    return (hublog_slice_t){text, (size_t)snprintf(text, sizeof text, "%s-%d", name.ptr, index)};
}

static size_t latest(const hublog_log_t *log, const probe_t *probe) {
    OWNED(record, 1, hublog_latest, log, probe->topic);
}

static size_t open_and_close(const char *path, const probe_t *probe) {
    hublog_log_t *log;
    ok(hublog_open(path, NULL, &log));
    size_t count = probe ? latest(log, probe) : 0;
    ok(hublog_close(log));
    hublog_free(log);
    return count;
}

CALL(open) { return open_and_close(held.path, NULL); }
CALL(open_latest) { return open_and_close(held.path, probe); }
CALL(create) { return open_and_close(spare(name), NULL); }
CALL(repair) { OWNED(report, 1, hublog_repair, held.path, true, NULL, NULL); }
CALL(reset_clock) { return ok(hublog_reset_clock(held.path, &offset)); }

static void data(const hublog_record_t *record) { hublog_record_data(record); }

static void fields(const hublog_record_t *record) {
    hublog_record_topic(record);
    hublog_record_id(record);
    hublog_record_headers(record, (hublog_header_t[2]){0}, 2);
    ok(hublog_record_cursor(record, &cursor));
    hublog_record_timestamp_us(record);
}

static void routing(const hublog_record_t *record) {
    hublog_record_offset(record);
    hublog_record_topics(record, (hublog_slice_t[1]){0}, 1);
    hublog_record_key(record);
    hublog_record_to(record);
    hublog_record_is_broadcast(record);
}

// `end` may be null.
static size_t read_each(const hublog_query_t *query, void look(const hublog_record_t *), hublog_cursor_t *end) {
    hublog_reader_t *reader;
    const hublog_record_t *record;
    size_t count = 0;
    for (ok(hublog_read(held.log, query, &reader)); ok(hublog_reader_next(reader, &record)); count++) look(record);
    if (end) ok(hublog_reader_cursor(reader, end));
    hublog_reader_free(reader);
    return count;
}

#define READ(...) return read_each(QUERY(__VA_ARGS__), data, NULL)

static size_t until_synced(hublog_status_t opened, hublog_watch_t **watch) {
    const hublog_change_t *change;
    size_t count = 0;
    ok(opened);
    while (ok(hublog_watch_next(*watch, PATIENCE_MS, &change)) && change->kind != HUBLOG_CHANGE_SYNCED) count++;
    hublog_watch_free(*watch);
    return count;
}

#define WATCH(function, ...) \
    hublog_watch_t *watch;   \
    return until_synced(function(__VA_ARGS__, NULL, &watch), &watch)

CALL(nothing) { return 0; }
CALL(get) { OWNED(record, 1, hublog_get, held.log, probe->offset); }
CALL(find) { OWNED(record, 1, hublog_find, held.log, probe->id); }
CALL(find_absent) { OWNED(record, 1, hublog_find, held.log, name); }
CALL(latest) { return latest(held.log, probe); }
CALL(read_last) { READ(.topics = &probe->topic, .topic_count = 1, .last = hublog_number(10)); }
CALL(read_after) { READ(.after = probe->cursor, .limit = hublog_number(10)); }
CALL(read_after_id) { READ(.after_id = probe->id, .limit = hublog_number(10)); }
CALL(read_since) { READ(.since_us = hublog_number(probe->micros), .limit = hublog_number(10)); }
CALL(read_prefix) {
    READ(.prefixes = &TEXT("quakes/n"), .prefix_count = 1, .after = probe->cursor, .limit = hublog_number(100));
}
CALL(read_reverse) { READ(.reverse = true, .limit = hublog_number(100)); }
CALL(read_data) { return read_each(THOUSAND, data, &cursor); }
CALL(read_fields) { return read_each(THOUSAND, fields, NULL); }
CALL(read_routing) { return read_each(THOUSAND, routing, NULL); }
CALL(page) { OWNED(page, result->count, hublog_page, held.log, QUERY(.after = probe->cursor), 100); }
CALL(subscribe) {
    OWNED(subscription, 1, hublog_subscribe, held.log, QUERY(.topics = &probe->topic, .topic_count = 1));
}

static size_t replay(const hublog_subscription_t *subscription) {
    const hublog_record_t *record;
    size_t count = 0;
    for (; count < 1000 && ok(hublog_subscription_next(subscription, PATIENCE_MS, &record)); count++) data(record);
    return count;
}

static size_t replay_batches(const hublog_subscription_t *subscription) {
    const hublog_record_t *records[1000];
    size_t count = 0, taken;
    while (count < 1000 && ok(hublog_subscription_next_batch(subscription, PATIENCE_MS, records, 1000 - count, &taken)))
        for (size_t index = 0; index < taken; index++, count++) data(records[index]);
    return count;
}

CALL(replay) { OWNED(subscription, replay(result), hublog_subscribe, held.log, QUERY(.after = probe->cursor)); }
CALL(replay_batches) {
    OWNED(subscription, replay_batches(result), hublog_subscribe, held.log, QUERY(.after = probe->cursor));
}
CALL(offsets) { return ok(hublog_first_offset(held.log, &offset)) && ok(hublog_next_offset(held.log, &offset)); }
CALL(cursor) { return ok(hublog_cursor(held.log, &cursor)); }
CALL(cursor_after) { return ok(hublog_cursor_after(held.log, probe->offset, &cursor)); }
CALL(wait_for) { return ok(hublog_wait_for(held.log, probe->cursor)); }
CALL(catch_up) { return ok(hublog_catch_up(held.log)); }

static size_t count_items(hublog_items_t *items) {
    size_t count = 0;
    for (const hublog_entry_t *entry; ok(hublog_items_next(items, &entry));) count++;
    return count;
}

static size_t count_topics(hublog_topics_t *topics) {
    size_t count = 0;
    for (const hublog_topic_t *topic; ok(hublog_topics_next(topics, &topic));) count++;
    return count;
}

static size_t count_scheduled(hublog_scheduled_t *scheduled) {
    size_t count = 0;
    for (const hublog_scheduled_message_t *message; ok(hublog_scheduled_next(scheduled, &message));) count++;
    return count;
}

CALL(state_get) { OWNED(entry, 1, hublog_state_get, held.log, probe->key); }
CALL(state_items) { OWNED(items, count_items(result), hublog_state_items, held.log, TEXT("settings/")); }
CALL(state_watch) { WATCH(hublog_state_watch, held.log, TEXT("settings/")); }
CALL(snapshot_load) { OWNED(snapshot, 1, hublog_snapshots_load, held.log, TEXT("totals")); }
CALL(snapshot_list) { OWNED(snapshots, result->count, hublog_snapshots_list, held.log); }
CALL(topics) { OWNED(topics, count_topics(result), hublog_topics, held.log, TEXT("rooms/")); }
CALL(watch_topics) { WATCH(hublog_watch_topics, held.log, TEXT("rooms/")); }
CALL(group) { OWNED(groups, result->count, hublog_groups, held.log, TEXT("billing")); }
CALL(groups) { OWNED(groups, result->count, hublog_groups, held.log, NONE); }
CALL(scheduled) { OWNED(scheduled, count_scheduled(result), hublog_scheduled, held.log, TEXT("reminders/")); }
CALL(info) { OWNED(info, 1, hublog_info, held.log); }
CALL(metrics) { OWNED(metrics, 1, hublog_metrics, held.log); }
CALL(cluster_status) { OWNED(cluster_status, 1, hublog_cluster_status, held.log); }
CALL(wait_indexed) { return ok(hublog_wait_indexed(held.log)); }
CALL(apply_retention) { return ok(hublog_apply_retention(held.log)); }
CALL(verify) { OWNED(report, 1, hublog_verify, held.log, NULL, NULL); }
CALL(backup) { OWNED(report, 1, hublog_backup, held.log, spare(name), NULL, NULL); }

static const char *archive_url(hublog_slice_t name) {
    static char url[PATH_MAX];
    snprintf(url, sizeof url, "file://%s/%s.archive", held.spare, name.ptr);
    return url;
}

CALL(archive) {
    hublog_options_t options = {.size = sizeof options, .archive = archive_url(name)};
    hublog_log_t *log;
    ok(hublog_open(spare(numbered(name, 0)), &options, &log));
    ok(hublog_append(log, TEXT("jobs"), probe->data, &offset));
    ok(hublog_compact(log, NULL));
    ok(hublog_close(log));
    hublog_free(log);
    return 1;
}
CALL(restore) { OWNED(report, 1, hublog_restore, archive_url(name), spare(name), false, NULL, NULL); }

static size_t append(const hublog_message_t *message) { return ok(hublog_append_message(held.log, message, &offset)); }

static size_t append_batch(const probe_t *probe, hublog_slice_t name, bool unique) {
    for (int index = 0; index < 100; index++)
        ok(hublog_batch_push(held.batch, JOB(.id = numbered(name, index), .unique = unique)));
    return ok(hublog_append_batch(held.log, held.batch, &offset));
}

static size_t wait_for_events(size_t pending) {
    struct pollfd readable = {.events = POLLIN};
    hublog_event_t event = {.size = sizeof event};
    while (pending > 0) {
        if (ok(hublog_next_event(held.log, &event))) pending -= ok(event.status);
        else if (ok(hublog_descriptor(held.log, &readable.fd))) poll(&readable, 1, PATIENCE_MS);
    }
    return 1;
}

CALL(append) { return ok(hublog_append(held.log, TEXT("jobs"), probe->data, &offset)); }
CALL(append_message) { return append(JOB(.id = name)); }
CALL(append_unique) { return append(JOB(.id = name, .unique = true)); }
CALL(append_duplicate) { return append(MESSAGE(.topic = probe->topic, .id = probe->id, .unique = true)); }
CALL(append_expect) { return append(MESSAGE(.topic = name, .expect_last = hublog_number(HUBLOG_NO_RECORD))); }
CALL(append_polled) {
    return ok(hublog_append_async(held.log, MESSAGE(.topic = TEXT("jobs")), 0, &offset)) || wait_for_events(1);
}
CALL(batch) { return append_batch(probe, name, false); }
CALL(batch_unique) { return append_batch(probe, name, true); }
CALL(batch_mixed) {
    ok(hublog_batch_push(held.batch, MESSAGE(.topic = TEXT("jobs"))));
    ok(hublog_batch_put(held.batch, PUT(.key = name)));
    ok(hublog_batch_delete(held.batch, TEXT("cart"), NULL));
    return ok(hublog_append_batch(held.log, held.batch, &offset));
}
CALL(publish) { return ok(hublog_publish(held.log, MESSAGE(.topic = TEXT("jobs"), .key = name), &offset)); }
CALL(broadcast) { return ok(hublog_broadcast(held.log, MESSAGE(.topic = TEXT("jobs")), &offset)); }
CALL(state_put) { return ok(hublog_state_put(held.log, PUT(.key = name), &offset)); }
CALL(state_lease) {
    hublog_number_t hour = hublog_number(3600000), absent = hublog_number(HUBLOG_NO_RECORD);
    return ok(hublog_state_put(held.log, PUT(.key = name, .ttl_ms = hour, .expect = absent), &offset));
}
CALL(state_pop) { OWNED(entry, 1, hublog_state_pop, held.log, name); }
CALL(state_delete) { return ok(hublog_state_delete(held.log, name, NULL, &offset)); }
CALL(snapshot_save) {
    return ok(hublog_snapshots_save(held.log, name, probe->data, probe->cursor, false, &flag)) && flag;
}
CALL(snapshot_delete) { return ok(hublog_snapshots_delete(held.log, name, &flag)) && flag; }
CALL(create_topic) { return ok(hublog_create_topic(held.log, name, HEADERS, 2, &flag)) && flag; }
CALL(synced) { return append(JOB(.id = name)); }
CALL(synced_together) {
    size_t pending = 0;
    for (int index = 0; index < 64; index++)
        pending += !ok(hublog_append_async(held.log, JOB(.id = numbered(name, index)), 0, NULL));
    return wait_for_events(pending);
}
CALL(flush) { return call_append(probe, name) && ok(hublog_flush(held.log)); }

CALL(subscription_idle) { return ok(hublog_subscription_poll(held.subscription, 0, &(const hublog_record_t *){0})); }
CALL(subscription_position) {
    ok(hublog_subscription_cursor(held.subscription, &cursor));
    return ok(hublog_subscription_caught_up(held.subscription, &flag));
}
CALL(subscription_next) {
    call_append(probe, name);
    return ok(hublog_subscription_next(held.subscription, PATIENCE_MS, &(const hublog_record_t *){0}));
}
CALL(watch_next) {
    call_state_put(probe, TEXT("live"));
    return ok(hublog_watch_next(held.watch, PATIENCE_MS, &(const hublog_change_t *){0}));
}

#define ANSWER(answer) OWNED(delivery, answer, hublog_member_next, held.member, PATIENCE_MS)

CALL(members) { OWNED(members, result->count, hublog_members, held.log, NONE, NONE); }
CALL(watch_members) { WATCH(hublog_watch_members, held.log); }
CALL(ack) { ANSWER(ok(hublog_delivery_ack(result))); }
CALL(ack_batches) {
    hublog_delivery_t *deliveries[100];
    size_t count = 0, taken;
    while (count < 100 && ok(hublog_member_next_batch(held.member, PATIENCE_MS, deliveries, 100 - count, &taken))) {
        for (size_t index = 0; index < taken; index++) {
            count += ok(hublog_delivery_ack(deliveries[index]));
            hublog_delivery_free(deliveries[index]);
        }
    }
    return count;
}
CALL(extend) { ANSWER(ok(hublog_delivery_extend(result, 0)) && ok(hublog_delivery_ack(result))); }
CALL(nack) { ANSWER(ok(hublog_delivery_nack(result, 0, NONE)) && call_ack(probe, name)); }
CALL(release) { ANSWER(ok(hublog_delivery_release(result)) && call_ack(probe, name)); }
CALL(member_flush) { return call_ack(probe, name) && ok(hublog_member_flush(held.member)); }

CALL(join) {
    OWNED(member, ok(hublog_member_drain(result)) && ok(hublog_member_close(result)), hublog_join, held.log, name, JOBS,
          NULL);
}
CALL(seek_group) {
    return ok(hublog_seek_group(held.log, TEXT("billing"), QUERY(.start = hublog_number(probe->offset))));
}
CALL(delete_group) { return ok(hublog_delete_group(held.log, name, &flag)) && flag; }
CALL(update_group) {
    return ok(hublog_update_group(held.log, name, QUERY(.prefixes = &TEXT("rooms/"), .prefix_count = 1)));
}

static size_t refuse_next(const hublog_member_t *member) {
    OWNED(delivery, ok(hublog_delivery_nack(result, 0, NONE)), hublog_member_next, member, PATIENCE_MS);
}

CALL(dead_letter) {
    hublog_member_options_t once = {.size = sizeof once, .max_deliveries = hublog_number(1)};
    OWNED(member, call_append(probe, name) && refuse_next(result) && ok(hublog_member_close(result)), hublog_join,
          held.log, name, JOBS, &once);
}
CALL(redrive) { return ok(hublog_redrive(held.log, name, HUBLOG_NO_LIMIT, &offset)) ? offset : 0; }
CALL(schedule) {
    hublog_schedule_t later = {.size = sizeof later, .delay_ms = hublog_number(3600000), .name = name};
    return ok(hublog_schedule(held.log, MESSAGE(.topic = TEXT("jobs")), &later, NULL));
}
CALL(unschedule) { return ok(hublog_unschedule(held.log, name, &flag)) && flag; }
CALL(delete_topic) { return ok(hublog_delete_topic(held.log, name, &flag)) && flag; }
CALL(trim) { return ok(hublog_first_offset(held.log, &offset)) && ok(hublog_trim(held.log, offset + 1)); }

#define EXPIRY(...) (&(hublog_expiry_t){.size = sizeof(hublog_expiry_t), __VA_ARGS__})
#define RULE(...) (&(hublog_rule_t){.size = sizeof(hublog_rule_t), __VA_ARGS__})
#define ERASURE(...) (&(hublog_erasure_t){.size = sizeof(hublog_erasure_t), __VA_ARGS__})

static size_t count_ends(const hublog_subscription_t *subscription) {
    OWNED(ends, result->count, hublog_subscription_ended, subscription);
}

static size_t replay_to_end(const hublog_subscription_t *subscription) {
    const hublog_record_t *record;
    hublog_status_t status;
    size_t count = 0;
    while ((status = hublog_subscription_next(subscription, PATIENCE_MS, &record)) != HUBLOG_ERROR_ENDED && ok(status))
        count++;
    return count_ends(subscription) ? count : 0;
}

static size_t write_and_end(const hublog_writer_t *writer, const probe_t *probe) {
    return ok(hublog_writer_append(writer, probe->data, &offset)) && ok(hublog_writer_end(writer, NONE, &flag)) && flag;
}

CALL(append_end) { return append(MESSAGE(.topic = name, .end = true)); }
CALL(end_topic) { return ok(hublog_end_topic(held.log, name, TEXT("stopped"), &flag)) && flag; }
CALL(topic_end) { OWNED(end, 1, hublog_topic_end, held.log, name); }
CALL(replay_ended) {
    OWNED(subscription, replay_to_end(result), hublog_subscribe, held.log,
          QUERY(.topics = &name, .topic_count = 1, .start = hublog_number(HUBLOG_START_EARLIEST)));
}
CALL(expire_topic) { return ok(hublog_expire_topic(held.log, name, EXPIRY(.after_ms = hublog_number(3600000)))); }
CALL(writer) { OWNED(writer, write_and_end(result, probe), hublog_writer, held.log, name, HUBLOG_FOREVER); }
CALL(retention_set) {
    return ok(hublog_retention_set(held.log, RULE(.prefix = TEXT("rooms/"), .max_records = hublog_number(100))));
}
CALL(retention_list) { OWNED(rules, result->count, hublog_retention_list, held.log); }
CALL(retention_delete) {
    ok(hublog_retention_set(held.log, RULE(.topic = name, .max_records = hublog_number(100))));
    return ok(hublog_retention_delete(held.log, RULE(.topic = name), &flag)) && flag;
}
CALL(erase) { OWNED(report, 1, hublog_erase, held.log, ERASURE(.topics = &name, .topic_count = 1)); }
CALL(compact) { OWNED(report, 1, hublog_compact, held.log); }
