#include <string.h>
#include <time.h>
#include <unistd.h>

#include "fixtures.h"

#define HOUR_MS 3600000

static hublog_schedule_t after(uint64_t delay_ms, const char *name) {
    return (hublog_schedule_t){
        .size = sizeof(hublog_schedule_t), .delay_ms = hublog_number(delay_ms), .name = hublog_text(name)};
}

static uint64_t now_us(void) {
    struct timespec now;
    CHECK(clock_gettime(CLOCK_REALTIME, &now) == 0);
    return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

static void bad_arguments_schedule_nothing(void) {
    hublog_log_t *log = open_log(HUBLOG_DURABILITY_BUFFERED);
    hublog_batch_t *batch = hublog_batch_new();
    hublog_message_t good = message("a", "x"), messages[] = {good, good, good, message("", "x")};
    hublog_schedule_t soon = after(0, NULL);
    hublog_schedule_t schedules[] = {
        {0},
        {.size = sizeof soon},
        {.size = sizeof soon, .delay_ms = hublog_number(0), .at_us = hublog_number(0)},
        {.size = sizeof soon, .at_us = hublog_number(HUBLOG_FOREVER)},
        after((uint64_t)-1000, NULL),
        after(HUBLOG_FOREVER, NULL),
        after(0, ""),
        after(0, "\xff"),
    };
    messages[0].id = hublog_text("e1");
    messages[0].unique = true;
    messages[1].expect_last = hublog_number(HUBLOG_NO_RECORD);
    messages[2].end = true;
    for (size_t i = 0; i < COUNT(schedules); i++) {
        GIVES(HUBLOG_ERROR_INVALID_ARGUMENT, hublog_schedule(log, &good, &schedules[i], NULL));
        GIVES(HUBLOG_ERROR_INVALID_ARGUMENT, hublog_batch_schedule(batch, &good, &schedules[i], NULL));
    }
    for (size_t i = 0; i < COUNT(messages); i++) {
        GIVES(HUBLOG_ERROR_INVALID_ARGUMENT, hublog_schedule(log, &messages[i], &soon, NULL));
    }

    const hublog_scheduled_message_t *item;
    GIVES(HUBLOG_ERROR_INVALID_ARGUMENT, hublog_schedule(NULL, &good, &soon, NULL));
    GIVES(HUBLOG_ERROR_INVALID_ARGUMENT, hublog_schedule(log, NULL, &soon, NULL));
    GIVES(HUBLOG_ERROR_INVALID_ARGUMENT, hublog_schedule(log, &good, NULL, NULL));
    GIVES(HUBLOG_ERROR_INVALID_ARGUMENT, hublog_batch_schedule(NULL, &good, &soon, NULL));
    GIVES(HUBLOG_ERROR_INVALID_ARGUMENT, hublog_unschedule(log, hublog_text(NULL), NULL));
    GIVES(HUBLOG_ERROR_INVALID_ARGUMENT, hublog_batch_unschedule(batch, hublog_text("")));
    GIVES(HUBLOG_ERROR_INVALID_ARGUMENT, hublog_scheduled(log, hublog_text(""), NULL));
    GIVES(HUBLOG_ERROR_INVALID_ARGUMENT, hublog_scheduled_next(NULL, &item));
    CHECK(!item && hublog_batch_count(batch) == 0 && next_offset(log) == 0);
    hublog_scheduled_free(NULL);
    hublog_batch_free(batch);
    hublog_free(log);
}

static void a_batch_schedules_and_cancels_in_an_event_loop(void) {
    hublog_log_t *log = open_log(HUBLOG_DURABILITY_SYNC);
    hublog_batch_t *batch = hublog_batch_new();
    hublog_message_t reminder = message("a", "reminder");
    hublog_schedule_t named = after(HOUR_MS, "old"), unnamed = {.size = sizeof unnamed};
    hublog_random_name_t name;
    OK(hublog_schedule(log, &reminder, &named, &name));
    CHECK(strlen(name.text) == 0);

    unnamed.at_us = hublog_number(now_us() + HOUR_MS * 1000ull);
    OK(hublog_batch_unschedule(batch, named.name));
    OK(hublog_batch_schedule(batch, &reminder, &unnamed, &name));
    GIVES(HUBLOG_PENDING, hublog_append_batch_async(log, batch, 7, NULL));
    OK(await_event(log).status);

    hublog_scheduled_t *scheduled;
    const hublog_scheduled_message_t *item;
    hublog_cursor_t as_of, end;
    OK(hublog_scheduled(log, hublog_text(""), &scheduled));
    OK(hublog_scheduled_cursor(scheduled, &as_of));
    OK(hublog_cursor(log, &end));
    OK(hublog_scheduled_next(scheduled, &item));
    CHECK(equals(item->name, name.text) && item->at_us == unnamed.at_us.value && strcmp(as_of.text, end.text) == 0);
    GIVES(HUBLOG_NONE, hublog_scheduled_next(scheduled, &item));
    hublog_scheduled_free(scheduled);
    hublog_batch_free(batch);
    hublog_free(log);
}

static void a_message_outlives_the_process_that_scheduled_it(void) {
    hublog_log_t *log = open_log(HUBLOG_DURABILITY_SYNC);
    hublog_subscription_t *subscription = subscribe(log, "a");
    uint64_t due_us = now_us() + 300000;
    pid_t child = start_child();
    if (child == 0) {
        hublog_message_t reminder = message("a", "reminder");
        hublog_schedule_t schedule = after(300, "n");
        OK(hublog_schedule(log, &reminder, &schedule, NULL));
        for (;;) pause();
    }
    while (next_offset(log) == 0) sleep_ms(1);
    kill_child(child);

    const hublog_record_t *record;
    bool existed = true;
    OK(hublog_subscription_next(subscription, PATIENCE_MS, &record));
    CHECK(equals(hublog_record_data(record), "reminder") && hublog_record_timestamp_us(record) >= due_us);
    OK(hublog_unschedule(log, hublog_text("n"), &existed));
    CHECK(!existed);
    GIVES(HUBLOG_NONE, hublog_subscription_next(subscription, 0, &record));
    hublog_subscription_free(subscription);
    hublog_free(log);
}

void test_schedule(void) {
    RUN(bad_arguments_schedule_nothing);
    RUN(a_batch_schedules_and_cancels_in_an_event_loop);
    RUN_FORKING(a_message_outlives_the_process_that_scheduled_it);
}
