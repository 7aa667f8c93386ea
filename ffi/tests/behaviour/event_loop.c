#include <string.h>

#include "fixtures.h"

enum { IN_FLIGHT = 200 };

static void start_appends(const hublog_log_t *log) {
    hublog_message_t sent = message("a", "1");
    for (uint64_t token = 0; token < IN_FLIGHT; token++) {
        GIVES(HUBLOG_PENDING, hublog_append_async(log, &sent, token, NULL));
    }
}

static void check_appended(hublog_event_t event, uint64_t token, uint64_t offset, uint64_t count) {
    CHECK(event.kind == HUBLOG_EVENT_APPENDED && event.status == HUBLOG_OK);
    CHECK(event.token == token && event.offset == offset && event.count == count);
}

static void appends_in_flight_end_in_the_order_of_their_calls(void) {
    hublog_log_t *log = open_log(HUBLOG_DURABILITY_SYNC);
    hublog_batch_t *batch = hublog_batch_new();
    hublog_message_t plain = message("b", "1"), stale = message("a", "2");
    stale.expect_last = hublog_number(HUBLOG_NO_RECORD);
    OK(hublog_batch_push(batch, &plain));
    OK(hublog_batch_push(batch, &plain));

    start_appends(log);
    GIVES(HUBLOG_PENDING, hublog_append_async(log, &stale, 1000, NULL));
    GIVES(HUBLOG_PENDING, hublog_append_batch_async(log, batch, 1001, NULL));
    GIVES(HUBLOG_PENDING, hublog_flush_async(log, 1002));
    CHECK(hublog_batch_count(batch) == 0);
    hublog_batch_free(batch);

    for (uint64_t token = 0; token < IN_FLIGHT; token++) check_appended(await_event(log), token, token, 1);
    hublog_event_t event = await_event(log);
    CHECK(event.token == 1000 && event.status == HUBLOG_ERROR_CONFLICT && strstr(hublog_error_message(), "latest"));
    check_appended(await_event(log), 1001, IN_FLIGHT, 2);
    event = await_event(log);
    CHECK(event.kind == HUBLOG_EVENT_FLUSHED && event.token == 1002 && event.status == HUBLOG_OK);
    GIVES(HUBLOG_NONE, hublog_next_event(log, &event));
    hublog_free(log);
}

static void an_event_lists_the_duplicates_of_its_batch(void) {
    hublog_log_t *log = open_log(HUBLOG_DURABILITY_SYNC);
    hublog_batch_t *batch = hublog_batch_new();
    hublog_message_t plain = message("a", "1"), once = message("a", "2");
    once.id = hublog_text("x");
    once.unique = true;
    OK(hublog_batch_push(batch, &plain));
    OK(hublog_batch_push(batch, &once));
    OK(hublog_batch_push(batch, &once));
    GIVES(HUBLOG_PENDING, hublog_append_batch_async(log, batch, 7, NULL));
    hublog_event_t event = await_event(log);
    check_appended(event, 7, 0, 2);
    CHECK(event.duplicate_count == 1 && event.duplicates[0].index == 2 && event.duplicates[0].offset == 1);
    hublog_batch_free(batch);
    hublog_free(log);
}

static void a_buffered_append_needs_no_event(void) {
    hublog_options_t options = {
        .size = sizeof options, .durability = HUBLOG_DURABILITY_BUFFERED, .sync_interval_ms = hublog_number(600000)};
    hublog_message_t sent = message("a", "1");
    hublog_log_t *log;
    uint64_t offset;
    OK(hublog_open("log", &options, &log));
    append(log, "a", "0");
    OK(hublog_append_async(log, &sent, 0, &offset));
    CHECK(offset == 1 && !is_readable(log, 20));
    hublog_free(log);
}

static void one_descriptor_wakes_only_the_subscription_that_matches(void) {
    hublog_log_t *log = open_log(HUBLOG_DURABILITY_BUFFERED), *writer = open_log(HUBLOG_DURABILITY_BUFFERED);
    hublog_subscription_t *idle = subscribe(log, "idle"), *busy = subscribe(log, "busy");
    const hublog_record_t *record;
    GIVES(HUBLOG_NONE, hublog_subscription_poll(idle, 1, &record));
    for (uint64_t round = 0; round < 20; round++) {
        GIVES(HUBLOG_NONE, hublog_subscription_poll(busy, 2, &record));
        append(writer, "busy", "news");
        hublog_event_t event = await_event(log);
        CHECK(event.kind == HUBLOG_EVENT_READY && event.token == 2);
        OK(hublog_subscription_poll(busy, 2, &record));
        CHECK(hublog_record_offset(record) == round);
    }

    OK(hublog_subscription_close(idle));
    CHECK(await_event(log).token == 1);
    GIVES(HUBLOG_ERROR_CLOSED, hublog_subscription_poll(idle, 1, &record));
    hublog_subscription_free(idle);
    hublog_subscription_free(busy);
    hublog_free(writer);
    hublog_free(log);
}

static void a_freed_subscription_has_no_more_events(void) {
    hublog_log_t *log = open_log(HUBLOG_DURABILITY_BUFFERED);
    hublog_subscription_t *subscription = subscribe(log, "a");
    hublog_event_t event = {.size = sizeof event};
    const hublog_record_t *record;
    GIVES(HUBLOG_NONE, hublog_subscription_poll(subscription, 1, &record));
    append(log, "a", "1");
    CHECK(is_readable(log, PATIENCE_MS));
    hublog_subscription_free(subscription);
    GIVES(HUBLOG_NONE, hublog_next_event(log, &event));
    CHECK(!is_readable(log, 0));
    hublog_free(log);
}

static void closing_answers_every_call_in_flight(void) {
    hublog_log_t *log = open_log(HUBLOG_DURABILITY_SYNC);
    hublog_subscription_t *subscription = subscribe(log, "quiet");
    hublog_message_t late = message("a", "late");
    hublog_event_t event = {.size = sizeof event};
    const hublog_record_t *record;
    int descriptor;
    GIVES(HUBLOG_NONE, hublog_subscription_poll(subscription, 1000, &record));
    start_appends(log);
    OK(hublog_close(log));

    for (uint64_t token = 0; token < IN_FLIGHT; token++) {
        OK(hublog_next_event(log, &event));
        check_appended(event, token, token, 1);
    }
    OK(hublog_next_event(log, &event));
    CHECK(event.kind == HUBLOG_EVENT_READY && event.token == 1000);
    GIVES(HUBLOG_NONE, hublog_next_event(log, &event));
    GIVES(HUBLOG_ERROR_CLOSED, hublog_subscription_poll(subscription, 1000, &record));
    GIVES(HUBLOG_ERROR_CLOSED, hublog_append_async(log, &late, 0, NULL));
    GIVES(HUBLOG_ERROR_CLOSED, hublog_flush_async(log, 0));
    GIVES(HUBLOG_ERROR_CLOSED, hublog_descriptor(log, &descriptor));
    hublog_free(log);
    hublog_subscription_free(subscription);
}

static void an_append_behind_a_paused_writer_times_out_unwritten(void) {
    hublog_log_t *log = open_log(HUBLOG_DURABILITY_BUFFERED), *hasty;
    hublog_subscription_t *subscription = subscribe(log, "a");
    hublog_message_t dropped = message("a", "dropped"), patient = message("a", "patient");
    pid_t writer = pause_a_writer();
    OK(hublog_with_timeout(log, 30, &hasty));
    GIVES(HUBLOG_PENDING, hublog_append_async(hasty, &dropped, 1, NULL));
    GIVES(HUBLOG_PENDING, hublog_append_async(log, &patient, 2, NULL));

    hublog_event_t event = await_event(log);
    CHECK(event.token == 1 && event.status == HUBLOG_ERROR_TIMEOUT);
    kill_child(writer);
    event = await_event(log);
    CHECK(event.token == 2 && event.status == HUBLOG_OK);
    expect_next(subscription, "patient");
    hublog_subscription_free(subscription);
    hublog_free(hasty);
    hublog_free(log);
}

static void a_flush_times_out_while_it_waits_for_its_turn(void) {
    hublog_log_t *log = open_log(HUBLOG_DURABILITY_BUFFERED), *hasty;
    hublog_message_t patient = message("a", "patient");
    pid_t writer = pause_a_writer();
    OK(hublog_with_timeout(log, 30, &hasty));
    GIVES(HUBLOG_PENDING, hublog_append_async(log, &patient, 1, NULL));
    GIVES(HUBLOG_PENDING, hublog_flush_async(hasty, 2));

    hublog_event_t event = await_event(log);
    CHECK(event.token == 2 && event.status == HUBLOG_ERROR_TIMEOUT);
    kill_child(writer);
    event = await_event(log);
    CHECK(event.token == 1 && event.status == HUBLOG_OK);
    hublog_free(hasty);
    hublog_free(log);
}

void test_event_loop(void) {
    RUN(appends_in_flight_end_in_the_order_of_their_calls);
    RUN(an_event_lists_the_duplicates_of_its_batch);
    RUN(a_buffered_append_needs_no_event);
    RUN(one_descriptor_wakes_only_the_subscription_that_matches);
    RUN(a_freed_subscription_has_no_more_events);
    RUN(closing_answers_every_call_in_flight);
    RUN_FORKING(an_append_behind_a_paused_writer_times_out_unwritten);
    RUN_FORKING(a_flush_times_out_while_it_waits_for_its_turn);
}
