#include <stdlib.h>
#include <string.h>

#include "fixtures.h"

static size_t count_records(const hublog_log_t *log, const hublog_query_t *query) {
    hublog_page_t *page;
    OK(hublog_page(log, query, 1000, &page));
    size_t count = page->count;
    hublog_page_free(page);
    return count;
}

static void a_rule_keeps_the_last_of_each_topic(void) {
    hublog_log_t *log = open_log(HUBLOG_DURABILITY_BUFFERED);
    hublog_rule_t rooms = {.size = sizeof rooms, .prefix = hublog_text("rooms/"), .max_records = hublog_number(2)};
    hublog_rule_t exempt = {.size = sizeof exempt, .topic = hublog_text("rooms/vip")};
    hublog_cursor_t start;
    hublog_query_t resume = {.size = sizeof resume, .after = start.text};
    hublog_page_t *page;
    hublog_rules_t *rules;
    bool existed;
    OK(hublog_retention_set(log, &rooms));
    OK(hublog_retention_set(log, &exempt));
    OK(hublog_cursor(log, &start));
    append(log, "rooms/quiet", "x");
    for (int round = 0; round < 5; round++) {
        append(log, "rooms/busy", "x");
        append(log, "rooms/vip", "x");
    }
    CHECK(count_records(log, NULL) == 1 + 2 + 5);
    GIVES(HUBLOG_ERROR_TRIMMED, hublog_page(log, &resume, 100, &page));
    CHECK(equals(hublog_error_topic(0), "rooms/busy") && !hublog_error_topic(1).ptr);
    resume.skip_trimmed = true;
    CHECK(count_records(log, &resume) == 8);

    OK(hublog_retention_list(log, &rules));
    CHECK(rules->count == 2);
    const hublog_rule_t *wide = rules->items[0], *narrow = rules->items[1];
    CHECK(equals(wide->prefix, "rooms/") && !wide->topic.ptr && wide->max_records.value == 2);
    CHECK(equals(narrow->topic, "rooms/vip") && !narrow->max_records.is_set && !narrow->max_age_ms.is_set);
    OK(hublog_retention_delete(log, wide, &existed));
    CHECK(existed);
    OK(hublog_retention_delete(log, wide, &existed));
    CHECK(!existed);
    hublog_rules_free(rules);
    hublog_free(log);
}

static void a_subscription_finishes_when_all_of_its_topics_have_ended(void) {
    hublog_log_t *log = open_log(HUBLOG_DURABILITY_BUFFERED);
    hublog_slice_t names[] = {hublog_text("b"), hublog_text("a")};
    hublog_query_t query = {.size = sizeof query, .topics = names, .topic_count = 2};
    hublog_message_t last = message("a", "last");
    hublog_subscription_t *subscription;
    const hublog_record_t *record;
    hublog_ends_t *ends;
    hublog_end_t *end;
    uint64_t offset, again;
    bool did_end;
    OK(hublog_subscribe(log, &query, &subscription));
    GIVES(HUBLOG_NONE, hublog_topic_end(log, hublog_text("a"), &end));

    last.end = last.unique = true;
    last.id = hublog_text("e1");
    OK(hublog_append_message(log, &last, &offset));
    OK(hublog_append_message(log, &last, &again));
    CHECK(again == offset);
    GIVES(HUBLOG_ERROR_ENDED, hublog_append(log, hublog_text("a"), hublog_text("late"), NULL));
    CHECK(equals(hublog_error_topic(0), "a") && strcmp(hublog_status_code(HUBLOG_ERROR_ENDED), "ended") == 0);
    OK(hublog_topic_end(log, hublog_text("a"), &end));
    CHECK(equals(end->topic, "a") && !end->reason.ptr && end->offset == offset + 1);
    hublog_end_free(end);

    expect_next(subscription, "last");
    GIVES(HUBLOG_NONE, hublog_subscription_poll(subscription, 7, &record));
    GIVES(HUBLOG_NONE, hublog_subscription_ended(subscription, &ends));
    OK(hublog_end_topic(log, hublog_text("b"), hublog_text("stopped"), &did_end));
    CHECK(did_end);
    OK(hublog_end_topic(log, hublog_text("b"), hublog_text("again"), &did_end));
    CHECK(!did_end);
    hublog_status_t status;
    do {
        CHECK(await_event(log).token == 7);
    } while ((status = hublog_subscription_poll(subscription, 7, &record)) == HUBLOG_NONE);
    GIVES(HUBLOG_ERROR_ENDED, status);
    OK(hublog_subscription_ended(subscription, &ends));
    hublog_subscription_free(subscription);
    hublog_free(log);
    CHECK(ends->count == 2 && equals(ends->items[0]->topic, "a") && equals(ends->items[1]->reason, "stopped"));
    hublog_ends_free(ends);
}

static void every_way_to_append_can_end_a_topic(void) {
    hublog_log_t *log = open_log(HUBLOG_DURABILITY_SYNC);
    hublog_batch_t *batch = hublog_batch_new();
    const char *topics[] = {"published", "broadcast", "async", "batch"};
    for (size_t way = 0; way < COUNT(topics); way++) {
        hublog_subscription_t *subscription = subscribe(log, topics[way]);
        hublog_message_t plain = message(topics[way], "last"), last = plain;
        last.end = true;
        last.end_reason = hublog_text("done");
        if (way == 0) OK(hublog_publish(log, &last, NULL));
        if (way == 1) OK(hublog_broadcast(log, &last, NULL));
        if (way == 2) GIVES(HUBLOG_PENDING, hublog_append_async(log, &last, 1, NULL));
        if (way == 3) {
            GIVES(HUBLOG_ERROR_INVALID_ARGUMENT, hublog_batch_push(batch, &last));
            OK(hublog_batch_push(batch, &plain));
            OK(hublog_batch_end_topic(batch, last.topic, last.end_reason));
            OK(hublog_append_batch(log, batch, NULL));
        }
        expect_next(subscription, "last");
        expect_end(subscription, "done");
        hublog_subscription_free(subscription);
    }
    hublog_event_t event = await_event(log);
    CHECK(event.status == HUBLOG_OK && event.offset == 4 && event.count == 2);
    hublog_batch_free(batch);
    hublog_free(log);
}

static const hublog_change_t *await_change(const hublog_watch_t *watch, hublog_change_kind_t kind) {
    const hublog_change_t *change;
    do {
        OK(hublog_watch_next(watch, PATIENCE_MS, &change));
    } while (change->kind != kind);
    return change;
}

static void ends_and_expiries_are_listed_and_watched(void) {
    hublog_log_t *log = open_log(HUBLOG_DURABILITY_BUFFERED);
    const uint64_t in_2100 = 4102444800000000;
    hublog_slice_t name = hublog_text("a");
    hublog_expiry_t at = {.size = sizeof at, .at_us = hublog_number(in_2100)};
    hublog_expiry_t idle = {.size = sizeof idle, .idle_ms = hublog_number(3600000)};
    hublog_expiry_t soon = {.size = sizeof soon, .after_ms = hublog_number(1)};
    hublog_batch_t *batch = hublog_batch_new();
    hublog_watch_t *watch;
    hublog_topics_t *topics;
    const hublog_topic_t *topic;
    append(log, "a", "x");
    OK(hublog_watch_topics(log, name, NULL, &watch));
    CHECK(!await_change(watch, HUBLOG_CHANGE_CURRENT)->ended);

    OK(hublog_expire_topic(log, name, &at));
    CHECK(expires_at_us(log, "a") == in_2100);
    CHECK(await_change(watch, HUBLOG_CHANGE_UPDATED)->expires_at_us == in_2100);
    OK(hublog_expire_topic(log, name, &idle));
    CHECK(expires_at_us(log, "a") < in_2100);
    OK(hublog_expire_topic(log, name, NULL));
    CHECK(expires_at_us(log, "a") == HUBLOG_FOREVER);

    OK(hublog_end_topic(log, name, hublog_text("done"), NULL));
    const hublog_change_t *change = await_change(watch, HUBLOG_CHANGE_ENDED);
    CHECK(equals(change->name, "a") && change->ended && equals(change->end_reason, "done"));
    OK(hublog_topics(log, name, &topics));
    OK(hublog_topics_next(topics, &topic));
    CHECK(topic->ended && equals(topic->end_reason, "done"));
    hublog_topics_free(topics);

    OK(hublog_batch_expire_topic(batch, name, &soon));
    OK(hublog_append_batch(log, batch, NULL));
    CHECK(await_change(watch, HUBLOG_CHANGE_DELETED)->reason == HUBLOG_REASON_EXPIRED);
    CHECK(count_records(log, NULL) == 0);
    append(log, "a", "a new life");
    hublog_batch_free(batch);
    hublog_watch_free(watch);
    hublog_free(log);
}

static bool is_in_a_file(const char *text) {
    char command[100] = "grep -rqa ";
    return system(strcat(strcat(command, text), " log")) == 0;
}

static void erased_bytes_leave_the_files(void) {
    hublog_log_t *log;
    hublog_options_t never = {.size = sizeof never, .compress_after_ms = hublog_number(HUBLOG_FOREVER)};
    hublog_slice_t topic = hublog_text("inbox"), prefix = hublog_text("users/7/"), key = hublog_text("profile/7");
    hublog_erasure_t erasure = {sizeof erasure, &topic, 1, &prefix, 1, &key, 1};
    hublog_put_t put = {.size = sizeof put, .key = key, .value = hublog_text("secret")};
    hublog_report_t *report;
    hublog_info_t *info;
    OK(hublog_open("log", &never, &log));
    OK(hublog_info(log, &info));
    CHECK(info->compress_after_ms == HUBLOG_FOREVER);
    hublog_info_free(info);

    append(log, "inbox", "secret");
    append(log, "users/7/chat", "secret");
    append(log, "users/8/chat", "public");
    OK(hublog_state_put(log, &put, NULL));
    CHECK(is_in_a_file("secret"));
    OK(hublog_erase(log, &erasure, &report));
    CHECK(report->segments > 0 && !is_in_a_file("secret") && is_in_a_file("public"));
    CHECK(count_records(log, NULL) == 1);
    hublog_report_free(report);
    OK(hublog_erase(log, &erasure, NULL));
    hublog_free(log);
}

static void compacting_shrinks_the_log_and_keeps_its_records(void) {
    hublog_log_t *log = open_log(HUBLOG_DURABILITY_BUFFERED);
    hublog_report_t *report;
    hublog_info_t *info;
    OK(hublog_info(log, &info));
    CHECK(info->compress_after_ms == 3600000);
    hublog_info_free(info);
    for (int count = 0; count < 500; count++) append(log, "a", "the same words, over and over again");
    OK(hublog_compact(log, &report));
    CHECK(report->segments > 0 && report->bytes_after > 0 && report->bytes_after < report->bytes_before / 2);
    CHECK(count_records(log, NULL) == 500);
    hublog_report_free(report);
    hublog_free(log);
}

static void what_makes_no_sense_changes_nothing(void) {
    hublog_log_t *log = open_log(HUBLOG_DURABILITY_BUFFERED);
    hublog_slice_t name = hublog_text("a"), empty = hublog_text(""), null = hublog_text(NULL);
    const size_t size = sizeof(hublog_rule_t);
    const hublog_rule_t rules[] = {
        {.size = size},
        {.size = size, .topic = name, .prefix = name},
        {.size = size, .topic = empty},
        {.size = size, .topic = name, .max_records = hublog_number(0)},
        {.size = 0, .topic = name},
    };
    hublog_expiry_t both = {.size = sizeof both, .after_ms = hublog_number(0), .idle_ms = hublog_number(1)};
    hublog_erasure_t nothing = {.size = sizeof nothing};
    hublog_erasure_t all = {.size = sizeof all, .prefixes = &empty, .prefix_count = 1};
    hublog_erasure_t missing = {.size = sizeof missing, .key_prefix_count = 1};
    hublog_message_t unended = message("a", "x");
    hublog_batch_t *batch = hublog_batch_new();
    hublog_report_t *report;
    hublog_writer_t *writer;
    unended.end_reason = name;
#define REFUSES(call) GIVES(HUBLOG_ERROR_INVALID_ARGUMENT, call)
    for (size_t i = 0; i < COUNT(rules); i++) REFUSES(hublog_retention_set(log, &rules[i]));
    REFUSES(hublog_retention_set(log, NULL));
    REFUSES(hublog_retention_list(log, NULL));
    REFUSES(hublog_expire_topic(log, name, &both));
    REFUSES(hublog_batch_expire_topic(batch, name, NULL));
    REFUSES(hublog_end_topic(log, empty, null, NULL));
    REFUSES(hublog_end_topic(log, name, hublog_text("\xff"), NULL));
    REFUSES(hublog_append_message(log, &unended, NULL));
    REFUSES(hublog_erase(log, NULL, NULL));
    REFUSES(hublog_erase(log, &nothing, NULL));
    REFUSES(hublog_erase(log, &missing, NULL));
    REFUSES(hublog_erase(log, &all, &report));
    REFUSES(hublog_compact(NULL, NULL));
    REFUSES(hublog_writer(log, name, 0, NULL));
    REFUSES(hublog_writer(log, empty, 0, &writer));
    REFUSES(hublog_writer_append(NULL, name, NULL));
    REFUSES(hublog_writer_end(NULL, null, NULL));
    CHECK(!report && !writer && !hublog_writer_topic(NULL).ptr && next_offset(log) == 0);
    hublog_batch_free(batch);
    hublog_free(log);
}

/* Its last field was a `bool`, and C leaves the padding after that as it finds it. */
static void the_padding_of_an_older_message_is_not_taken_for_a_field(void) {
    hublog_log_t *log = open_log(HUBLOG_DURABILITY_BUFFERED);
    hublog_message_t older = message("a", "x");
    size_t used = offsetof(hublog_message_t, unique_in_topic) + 1;
    older.size = (used + sizeof(size_t) - 1) / sizeof(size_t) * sizeof(size_t);
    memset((char *)&older + used, 0xff, sizeof older - used);
    OK(hublog_append_message(log, &older, NULL));
    CHECK(append(log, "a", "still open") == 1);
    hublog_free(log);
}

void test_life(void) {
    RUN(a_rule_keeps_the_last_of_each_topic);
    RUN(a_subscription_finishes_when_all_of_its_topics_have_ended);
    RUN(every_way_to_append_can_end_a_topic);
    RUN(ends_and_expiries_are_listed_and_watched);
    RUN(erased_bytes_leave_the_files);
    RUN(compacting_shrinks_the_log_and_keeps_its_records);
    RUN(what_makes_no_sense_changes_nothing);
    RUN(the_padding_of_an_older_message_is_not_taken_for_a_field);
}
