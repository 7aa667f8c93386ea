#include <unistd.h>

#include "fixtures.h"

static hublog_writer_t *open_writer(const hublog_log_t *log, uint64_t expire_after_ms) {
    hublog_writer_t *writer;
    OK(hublog_writer(log, hublog_text("a"), expire_after_ms, &writer));
    return writer;
}

static void a_writer_has_its_topic_to_itself_until_it_ends_it(void) {
    hublog_log_t *log = open_log(HUBLOG_DURABILITY_BUFFERED);
    hublog_subscription_t *subscription = subscribe(log, "a");
    hublog_writer_t *writer = open_writer(log, 3600000), *second;
    hublog_message_t own = message(NULL, "2"), foreign = message("b", "x");
    uint64_t offset, again;
    bool did_end;
    CHECK(equals(hublog_writer_topic(writer), "a"));
    GIVES(HUBLOG_ERROR_CONFLICT, hublog_writer(log, hublog_text("a"), HUBLOG_FOREVER, &second));
    GIVES(HUBLOG_ERROR_CONFLICT, hublog_append(log, hublog_text("a"), hublog_text("x"), NULL));
    GIVES(HUBLOG_ERROR_INVALID_ARGUMENT, hublog_writer_append_message(writer, &foreign, NULL));

    own.id = hublog_text("e2");
    own.unique = true;
    OK(hublog_writer_append(writer, hublog_text("1"), NULL));
    OK(hublog_writer_append_message(writer, &own, &offset));
    OK(hublog_writer_append_message(writer, &own, &again));
    OK(hublog_writer_end(writer, hublog_text(NULL), &did_end));
    CHECK(again == offset && did_end && expires_at_us(log, "a") != HUBLOG_FOREVER);
    GIVES(HUBLOG_ERROR_ENDED, hublog_writer_append(writer, hublog_text("3"), NULL));
    hublog_writer_free(writer);
    GIVES(HUBLOG_ERROR_ENDED, hublog_writer(log, hublog_text("a"), HUBLOG_FOREVER, &second));

    expect_next(subscription, "1");
    expect_next(subscription, "2");
    expect_end(subscription, NULL);
    hublog_subscription_free(subscription);
    hublog_free(log);
}

static void a_writer_that_goes_without_ending_aborts_its_topic(void) {
    hublog_log_t *log = open_log(HUBLOG_DURABILITY_SYNC);
    enum { IS_FREED, LOSES_ITS_LOG, IS_KILLED };
    for (int ending = IS_FREED; ending <= IS_KILLED; ending++) {
        hublog_subscription_t *subscription = subscribe(log, "a");
        pid_t child = start_child();
        if (child == 0) {
            hublog_log_t *own = open_log(HUBLOG_DURABILITY_SYNC);
            hublog_writer_t *writer = open_writer(own, 3600000);
            OK(hublog_writer_append(writer, hublog_text("half"), NULL));
            while (ending == IS_KILLED) pause();
            if (ending == LOSES_ITS_LOG) {
                hublog_free(own);
                GIVES(HUBLOG_ERROR_CLOSED, hublog_writer_append(writer, hublog_text("late"), NULL));
            }
            hublog_writer_free(writer);
            end_child();
        }
        expect_next(subscription, "half");
        (ending == IS_KILLED ? kill_child : expect_success)(child);
        expect_end(subscription, "aborted");
        CHECK(expires_at_us(log, "a") != HUBLOG_FOREVER);
        hublog_subscription_free(subscription);
        OK(hublog_delete_topic(log, hublog_text("a"), NULL));
    }
    hublog_free(log);
}

static void another_process_stops_a_writer(void) {
    hublog_log_t *log = open_log(HUBLOG_DURABILITY_BUFFERED);
    hublog_subscription_t *subscription = subscribe(log, "a");
    hublog_writer_t *writer = open_writer(log, HUBLOG_FOREVER);
    bool did_end;
    pid_t child = start_child();
    if (child == 0) {
        /* The child's copy is not the writer, so this aborts nothing. */
        hublog_writer_free(writer);
        OK(hublog_end_topic(log, hublog_text("a"), hublog_text("stopped"), NULL));
        end_child();
    }
    expect_success(child);
    GIVES(HUBLOG_ERROR_ENDED, hublog_writer_append(writer, hublog_text("x"), NULL));
    OK(hublog_writer_end(writer, hublog_text("done"), &did_end));
    CHECK(!did_end && expires_at_us(log, "a") == HUBLOG_FOREVER);
    expect_end(subscription, "stopped");
    hublog_writer_free(writer);
    hublog_subscription_free(subscription);
    hublog_free(log);
}

static void an_end_follows_the_appends_that_are_pending(void) {
    hublog_log_t *log = open_log(HUBLOG_DURABILITY_SYNC);
    hublog_message_t token = message(NULL, "token");
    enum { APPENDS = 20 };
    for (int is_async = 0; is_async < 2; is_async++) {
        hublog_subscription_t *subscription = subscribe(log, "a");
        hublog_writer_t *writer = open_writer(log, HUBLOG_FOREVER);
        for (int i = 0; i < APPENDS; i++) GIVES(HUBLOG_PENDING, hublog_writer_append_async(writer, &token, i, NULL));
        if (is_async) GIVES(HUBLOG_PENDING, hublog_writer_end_async(writer, hublog_text("done"), 99));
        else OK(hublog_writer_end(writer, hublog_text("done"), NULL));
        hublog_writer_free(writer);

        for (uint64_t i = 0; i < APPENDS; i++) {
            hublog_event_t event = await_event(log);
            CHECK(event.kind == HUBLOG_EVENT_APPENDED && event.status == HUBLOG_OK && event.token == i);
            expect_next(subscription, "token");
        }
        if (is_async) {
            hublog_event_t event = await_event(log);
            CHECK(event.kind == HUBLOG_EVENT_WRITER_ENDED && event.token == 99 && event.count == 1);
        }
        expect_end(subscription, "done");
        hublog_subscription_free(subscription);
        OK(hublog_delete_topic(log, hublog_text("a"), NULL));
    }
    hublog_free(log);
}

void test_writers(void) {
    RUN(a_writer_has_its_topic_to_itself_until_it_ends_it);
    RUN_FORKING(a_writer_that_goes_without_ending_aborts_its_topic);
    RUN_FORKING(another_process_stops_a_writer);
    RUN(an_end_follows_the_appends_that_are_pending);
}
