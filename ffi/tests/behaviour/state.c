#include <time.h>
#include <unistd.h>

#include "fixtures.h"

#define INVALID(call) GIVES(HUBLOG_ERROR_INVALID_ARGUMENT, call)

static hublog_put_t put_of(const char *key, const char *value) {
    return (hublog_put_t){.size = sizeof(hublog_put_t), .key = hublog_text(key), .value = hublog_text(value)};
}

static const hublog_change_t *next_change(const hublog_watch_t *watch, hublog_change_kind_t kind) {
    const hublog_change_t *change;
    OK(hublog_watch_next(watch, PATIENCE_MS, &change));
    CHECK(change->kind == kind);
    return change;
}

static void bad_arguments_change_no_state(void) {
    hublog_log_t *log = open_log(HUBLOG_DURABILITY_BUFFERED);
    hublog_slice_t key = hublog_text("k"), bad = hublog_text("\xff");
    hublog_put_t good = put_of("k", "1"), spoilt = put_of("\xff", "1"), huge = good;
    hublog_header_t metadata = {key, bad};
    hublog_entry_t *entry;
    const hublog_entry_t *item;
    const hublog_topic_t *topic;
    const hublog_change_t *change;
    hublog_topics_t *topics;
    hublog_watch_t *watch;
    hublog_snapshot_t *snapshot;
    huge.value.len = SIZE_MAX;
    OK(hublog_state_put(log, &good, NULL));

    GIVES(HUBLOG_ERROR_TOO_LARGE, hublog_state_put(log, &huge, NULL));
    INVALID(hublog_state_put(NULL, &good, NULL));
    INVALID(hublog_state_put(log, NULL, NULL));
    INVALID(hublog_state_put_async(log, &spoilt, 0, NULL));
    INVALID(hublog_batch_put(NULL, &good));
    INVALID(hublog_batch_delete(NULL, key, NULL));
    INVALID(hublog_state_delete(log, bad, NULL, NULL));
    INVALID(hublog_state_get(log, bad, &entry));
    INVALID(hublog_state_pop(log, key, NULL));
    INVALID(hublog_state_items(log, key, NULL));
    INVALID(hublog_items_next(NULL, &item));
    INVALID(hublog_snapshots_save(log, key, key, NULL, false, NULL));
    INVALID(hublog_snapshots_load(log, bad, &snapshot));
    INVALID(hublog_snapshots_list(log, NULL));
    INVALID(hublog_create_topic(log, key, NULL, 1, NULL));
    INVALID(hublog_create_topic(log, key, &metadata, 1, NULL));
    INVALID(hublog_topics(log, bad, &topics));
    INVALID(hublog_topics_next(NULL, &topic));
    INVALID(hublog_state_watch(log, bad, NULL, &watch));
    INVALID(hublog_watch_next(NULL, 0, &change));
    INVALID(hublog_watch_poll(NULL, 0, &change));
    INVALID(hublog_watch_close(NULL));
    CHECK(next_offset(log) == 1);
    hublog_free(log);
}

static void results_are_copies_that_outlive_the_log(void) {
    hublog_log_t *log = open_log(HUBLOG_DURABILITY_BUFFERED);
    hublog_put_t put = put_of("k", "value");
    hublog_header_t metadata = {hublog_text("title"), hublog_text("Lobby")};
    hublog_entry_t *entry;
    hublog_topics_t *topics;
    const hublog_topic_t *topic;
    uint64_t offset, before = (uint64_t)time(NULL);
    OK(hublog_state_put(log, &put, &offset));
    OK(hublog_state_get(log, put.key, &entry));
    OK(hublog_state_delete(log, put.key, &offset, &offset));
    OK(hublog_create_topic(log, hublog_text("room"), &metadata, 1, NULL));
    OK(hublog_topics(log, hublog_text(NULL), &topics));
    OK(hublog_topics_next(topics, &topic));
    hublog_free(log);

    CHECK(offset == 1 && equals(entry->value, "value") && equals(topic->metadata[0].value, "Lobby"));
    CHECK(topic->created_at_us / 1000000 - before < 60);
    GIVES(HUBLOG_ERROR_CLOSED, hublog_topics_next(topics, &topic));
    hublog_topics_free(topics);
    hublog_entry_free(entry);
}

static void puts_in_flight_and_watches_use_the_descriptor(void) {
    hublog_log_t *log = open_log(HUBLOG_DURABILITY_SYNC);
    hublog_put_t put = put_of("k", "1");
    hublog_message_t sent = message("a", "1");
    hublog_watch_t *watch;
    const hublog_change_t *change;
    OK(hublog_state_watch(log, hublog_text(""), NULL, &watch));
    OK(hublog_watch_set_max_stale(watch, 0));
    next_change(watch, HUBLOG_CHANGE_SYNCED);
    GIVES(HUBLOG_NONE, hublog_watch_poll(watch, 9, &change));
    GIVES(HUBLOG_PENDING, hublog_append_async(log, &sent, 0, NULL));
    GIVES(HUBLOG_PENDING, hublog_state_put_async(log, &put, 1, NULL));

    uint64_t acknowledged = 0;
    for (int i = 0; i < 3; i++) {
        hublog_event_t event = await_event(log);
        OK(event.status);
        if (event.kind == HUBLOG_EVENT_APPENDED) CHECK(event.token == acknowledged && event.offset == acknowledged++);
        else CHECK(event.kind == HUBLOG_EVENT_READY && event.token == 9);
    }
    OK(hublog_watch_poll(watch, 9, &change));
    CHECK(acknowledged == 2 && change->kind == HUBLOG_CHANGE_PUT && change->offset == 1);
    hublog_free(log);
    hublog_watch_free(watch);
}

static void a_killed_child_loses_its_ephemeral_keys_and_not_its_parents(void) {
    hublog_log_t *log = open_log(HUBLOG_DURABILITY_SYNC);
    hublog_put_t parents = put_of("parent", "1"), childs = put_of("child", "1");
    hublog_watch_t *watch;
    hublog_entry_t *entry;
    parents.ephemeral = childs.ephemeral = true;
    OK(hublog_state_put(log, &parents, NULL));
    OK(hublog_state_watch(log, hublog_text(""), NULL, &watch));
    next_change(watch, HUBLOG_CHANGE_CURRENT);
    next_change(watch, HUBLOG_CHANGE_SYNCED);

    pid_t child = start_child();
    if (child == 0) OK(hublog_state_put(log, &childs, NULL));
    while (child == 0) pause();
    next_change(watch, HUBLOG_CHANGE_PUT);
    kill_child(child);
    const hublog_change_t *change = next_change(watch, HUBLOG_CHANGE_DELETED);
    CHECK(equals(change->key, "child") && change->reason == HUBLOG_REASON_DISCONNECTED);
    OK(hublog_state_get(log, parents.key, &entry));
    hublog_entry_free(entry);
    hublog_watch_free(watch);
    hublog_free(log);
}

void test_state(void) {
    RUN(bad_arguments_change_no_state);
    RUN(results_are_copies_that_outlive_the_log);
    RUN(puts_in_flight_and_watches_use_the_descriptor);
    RUN_FORKING(a_killed_child_loses_its_ephemeral_keys_and_not_its_parents);
}
