/* The C worker that workers.py describes. */
#include <hublog.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SLICE(slice) (int)(slice).len, (slice).ptr

static hublog_log_t *events;
static const char *argument;
static bool is_single;

static hublog_status_t checked(hublog_status_t status) {
    if (status < 0) {
        fprintf(stderr, "%s: %s\n", argument, hublog_error_message());
        exit(1);
    }
    return status;
}

static hublog_event_t await_event(void) {
    hublog_event_t event = {.size = sizeof event};
    struct pollfd watched = {.events = POLLIN};
    checked(hublog_descriptor(events, &watched.fd));
    while (checked(hublog_next_event(events, &event)) == HUBLOG_NONE) poll(&watched, 1, -1);
    checked(event.status);
    return event;
}

static void follow(void) {
    hublog_slice_t prefix = hublog_text("from/");
    hublog_query_t query = {.size = sizeof query, .prefixes = is_single ? NULL : &prefix, .prefix_count = !is_single};
    hublog_subscription_t *subscription;
    query.skip_trimmed = is_single;
    if (strcmp(argument, "earliest") == 0) query.start = hublog_number(HUBLOG_START_EARLIEST);
    else query.after = argument;
    checked(hublog_subscribe(events, &query, &subscription));
    for (;;) {
        const hublog_record_t *record;
        hublog_cursor_t cursor;
        if (is_single) checked(hublog_subscription_next(subscription, HUBLOG_FOREVER, &record));
        while (!is_single && checked(hublog_subscription_poll(subscription, 0, &record)) == HUBLOG_NONE) await_event();
        checked(hublog_record_cursor(record, &cursor));
        printf("saw %" PRIu64 " %s %.*s %.*s %.*s\n", hublog_record_offset(record), cursor.text,
               SLICE(hublog_record_topic(record)), SLICE(hublog_record_id(record)), SLICE(hublog_record_data(record)));
    }
}

static void acknowledge(uint64_t number, uint64_t offset) { printf("ack %" PRIu64 " %" PRIu64 "\n", number, offset); }

/* True if an event will follow. */
static bool append(uint64_t number, unsigned records, hublog_slice_t data) {
    char topic[64], id[64];
    hublog_message_t message = {.size = sizeof message, .data = data};
    hublog_batch_t *batch = hublog_batch_new();
    hublog_status_t status;
    uint64_t offset;
    snprintf(topic, sizeof topic, "from/%s", argument);
    message.topic = hublog_text(topic);
    for (unsigned index = 0; index < records; index++) {
        snprintf(id, sizeof id, "%" PRIu64 ".%u", number, index);
        message.id = hublog_text(id);
        checked(hublog_batch_push(batch, &message));
    }
    if (is_single && records == 1) status = hublog_append_message(events, &message, &offset);
    else if (is_single) status = hublog_append_batch(events, batch, &offset);
    else if (records == 1) status = hublog_append_async(events, &message, number, &offset);
    else status = hublog_append_batch_async(events, batch, number, &offset);
    if (checked(status) == HUBLOG_OK) acknowledge(number, offset);
    hublog_batch_free(batch);
    return status == HUBLOG_PENDING;
}

static void say_done(void) {
    hublog_metrics_t *metrics;
    checked(hublog_metrics(events, &metrics));
    for (size_t i = 0; i < metrics->count; i++)
        if (strcmp(metrics->items[i].name, "takeovers") == 0) printf("done %" PRIu64 "\n", metrics->items[i].value);
    hublog_metrics_free(metrics);
}

static void obey_orders(void) {
    static char data[1 << 16] = "é";
    const size_t lead = strlen(data);
    unsigned first, appends, records, padding;
    memset(data + lead, 'x', sizeof data - lead);
    while (scanf("%u %u %u %u", &first, &appends, &records, &padding) == 4 && lead + padding <= sizeof data) {
        unsigned pending = 0;
        for (unsigned i = 0; i < appends; i++) pending += append(first + i, records, hublog_bytes(data, lead + padding));
        for (; pending > 0; pending--) {
            hublog_event_t event = await_event();
            acknowledge(event.token, event.offset);
        }
        say_done();
    }
}

int main(int argc, char **argv) {
    if (argc != 5) return 2;
    is_single = strcmp(argv[3], "single") == 0;
    argument = argv[4];
    setvbuf(stdout, NULL, _IOLBF, 0);
    puts("opening");
    checked(hublog_open(argv[1], NULL, &events));
    puts("open");
    if (strcmp(argv[2], "follow") == 0) follow();
    obey_orders();
    checked(hublog_close(events));
    hublog_free(events);
    return 0;
}
