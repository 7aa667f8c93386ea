#include <stddef.h>

#include "fixtures.h"

static void bad_arguments_join_no_group(void) {
    hublog_log_t *log = open_log(HUBLOG_DURABILITY_BUFFERED);
    hublog_member_options_t unsized = {0}, dangling = {.size = sizeof dangling, .metadata_count = 1};
    hublog_member_t *member;
    hublog_delivery_t *delivery;
    GIVES(HUBLOG_ERROR_INVALID_ARGUMENT, hublog_join(log, hublog_text("g"), NULL, &unsized, &member));
    GIVES(HUBLOG_ERROR_INVALID_ARGUMENT, hublog_join(log, hublog_text("g"), NULL, &dangling, &member));
    GIVES(HUBLOG_ERROR_INVALID_ARGUMENT, hublog_join(log, hublog_text("\xff"), NULL, NULL, &member));
    GIVES(HUBLOG_ERROR_INVALID_ARGUMENT, hublog_join(log, hublog_text("g"), NULL, NULL, NULL));
    GIVES(HUBLOG_ERROR_INVALID_ARGUMENT, hublog_member_next(NULL, 0, &delivery));
    GIVES(HUBLOG_ERROR_INVALID_ARGUMENT, hublog_delivery_ack(NULL));
    GIVES(HUBLOG_ERROR_INVALID_ARGUMENT, hublog_update_group(log, hublog_text("g"), NULL));
    GIVES(HUBLOG_ERROR_INVALID_ARGUMENT, hublog_redrive(log, hublog_text("g"), HUBLOG_NO_LIMIT, NULL));
    GIVES(HUBLOG_ERROR_INVALID_ARGUMENT, hublog_redrive(NULL, hublog_text("g"), 1, NULL));
    CHECK(!hublog_delivery_is_current(NULL));
    CHECK(!member && !delivery && !hublog_delivery_record(NULL) && next_offset(log) == 0);
    hublog_free(log);
}

static void a_member_uses_the_descriptor_and_its_delivery_outlives_it(void) {
    hublog_log_t *log = open_log(HUBLOG_DURABILITY_BUFFERED);
    hublog_member_options_t options = {.size = sizeof options, .name = hublog_text("worker")};
    hublog_member_t *member;
    hublog_delivery_t *delivery;
    OK(hublog_join(log, hublog_text("g"), NULL, &options, &member));
    CHECK(equals(hublog_member_name(member), "worker"));
    GIVES(HUBLOG_NONE, hublog_member_poll(member, 7, &delivery));
    append(log, "orders", "paid");
    while (!delivery) {
        hublog_event_t event = await_event(log);
        CHECK(event.kind == HUBLOG_EVENT_READY && event.token == 7 && hublog_member_poll(member, 7, &delivery) >= 0);
    }

    CHECK(hublog_delivery_is_current(delivery) && !hublog_delivery_is_settled(delivery));
    hublog_delivery_t *answered = NULL;
    append(log, "orders", "shipped");
    OK(hublog_member_next(member, 10000, &answered));
    OK(hublog_delivery_ack(answered));
    CHECK(hublog_delivery_is_settled(answered));
    hublog_delivery_free(answered);
    OK(hublog_member_leave(member));
    hublog_member_free(member);
    hublog_free(log);
    CHECK(equals(hublog_record_data(hublog_delivery_record(delivery)), "paid"));
    CHECK(!hublog_delivery_is_current(delivery));
    GIVES(HUBLOG_ERROR_CLOSED, hublog_delivery_ack(delivery));
    hublog_delivery_free(delivery);
}

/* The released header ended the struct here, and programs that were built with it read the rest at these places. */
static void a_group_has_grown_only_at_its_end(void) {
    typedef struct {
        hublog_slice_t name;
        hublog_cursor_t cursor;
        uint64_t lag;
        bool trimmed, ordered;
        size_t member_count;
        const hublog_slice_t *topics;
        size_t topic_count;
        const hublog_slice_t *prefixes;
        size_t prefix_count;
        hublog_slice_t dead_letter;
    } released_t;
    CHECK(offsetof(hublog_group_t, trimmed) == offsetof(released_t, trimmed));
    CHECK(offsetof(hublog_group_t, dead_letter) == offsetof(released_t, dead_letter));
    CHECK(offsetof(hublog_group_t, lost) == sizeof(released_t));
}

void test_groups(void) {
    RUN(a_group_has_grown_only_at_its_end);
    RUN(bad_arguments_join_no_group);
    RUN(a_member_uses_the_descriptor_and_its_delivery_outlives_it);
}
