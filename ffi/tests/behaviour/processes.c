#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "fixtures.h"

static void the_parent_goes_on_when_a_child_closes_exits_or_is_killed(void) {
    hublog_log_t *log = open_log(HUBLOG_DURABILITY_SYNC);
    hublog_subscription_t *subscription = subscribe(log, "a");
    enum { CLOSES, EXITS, IS_KILLED };
    for (int ending = CLOSES; ending <= IS_KILLED; ending++) {
        pid_t child = start_child();
        if (child == 0) {
            append(log, "a", "child");
            expect_next(subscription, "child");
            if (ending == CLOSES) hublog_free(log);
            while (ending == IS_KILLED) pause();
            end_child();
        }
        expect_next(subscription, "child");
        (ending == IS_KILLED ? kill_child : expect_success)(child);
        append(log, "a", "parent");
        expect_next(subscription, "parent");
    }
    hublog_subscription_free(subscription);
    hublog_free(log);
}

static void outlive_the_opener(bool is_killed) {
    int verdict[2];
    char passed;
    CHECK(pipe(verdict) == 0);
    pid_t opener = start_child();
    if (opener == 0) {
        hublog_log_t *log = open_log(HUBLOG_DURABILITY_SYNC);
        hublog_subscription_t *subscription = subscribe(log, "a");
        pid_t self = getpid();
        append(log, "a", "opener");
        if (start_child() != 0) {
            if (is_killed) raise(SIGKILL);
            hublog_free(log);
            end_child();
        }
        while (getppid() == self) sleep_ms(1);
        append(log, "a", "heir");
        expect_next(subscription, "opener");
        expect_next(subscription, "heir");
        OK(hublog_close(log));
        CHECK(write(verdict[1], "y", 1) == 1);
        end_child();
    }
    close(verdict[1]);
    CHECK(read(verdict[0], &passed, 1) == 1);
    close(verdict[0]);
    (is_killed ? kill_child : expect_success)(opener);
}

static void a_child_goes_on_when_its_parent_closes_and_exits(void) {
    outlive_the_opener(false);
}

static void a_child_goes_on_when_its_parent_is_killed(void) {
    outlive_the_opener(true);
}

static void a_child_has_its_own_descriptor_and_events(void) {
    hublog_log_t *log = open_log(HUBLOG_DURABILITY_SYNC);
    hublog_subscription_t *subscription = subscribe(log, "a");
    hublog_message_t parents = message("b", "parent"), childs = message("a", "child");
    hublog_event_t event = {.size = sizeof event};
    const hublog_record_t *record;
    GIVES(HUBLOG_NONE, hublog_subscription_poll(subscription, 1, &record));
    GIVES(HUBLOG_PENDING, hublog_append_async(log, &parents, 2, NULL));
    CHECK(is_readable(log, PATIENCE_MS));

    pid_t child = start_child();
    if (child == 0) {
        GIVES(HUBLOG_NONE, hublog_next_event(log, &event));
        CHECK(!is_readable(log, 0));
        GIVES(HUBLOG_NONE, hublog_subscription_poll(subscription, 10, &record));
        GIVES(HUBLOG_PENDING, hublog_append_async(log, &childs, 20, NULL));
        uint64_t first = await_event(log).token, second = await_event(log).token;
        CHECK((first == 10 && second == 20) || (first == 20 && second == 10));
        hublog_subscription_free(subscription);
        hublog_free(log);
        end_child();
    }
    expect_success(child);
    CHECK(await_event(log).token == 2);
    CHECK(await_event(log).token == 1);
    expect_next(subscription, "child");
    CHECK(next_offset(log) == 2);
    hublog_subscription_free(subscription);
    hublog_free(log);
}

static void closing_one_of_two_opens_leaves_the_other_its_locks(void) {
    hublog_log_t *first = open_log(HUBLOG_DURABILITY_SYNC), *second = open_log(HUBLOG_DURABILITY_SYNC);
    hublog_report_t *report;
    append(first, "a", "1");
    hublog_free(first);
    pid_t child = start_child();
    if (child == 0) {
        GIVES(HUBLOG_ERROR_UNAVAILABLE, hublog_repair("log", true, NULL, NULL, &report));
        end_child();
    }
    expect_success(child);
    CHECK(append(second, "a", "2") == 1);
    hublog_free(second);
}

static void an_interrupted_reader_resumes_from_its_cursor(void) {
    hublog_subscription_t *subscription;
    hublog_cursor_t cursor;
    hublog_query_t query = {.size = sizeof query, .after = cursor.text};
    int saved[2], status;
    CHECK(pipe(saved) == 0);
    pid_t child = start_child();
    hublog_log_t *log = open_log(HUBLOG_DURABILITY_SYNC);
    if (child == 0) {
        signal(SIGINT, SIG_DFL);
        subscription = subscribe(log, "a");
        append(log, "a", "seen");
        expect_next(subscription, "seen");
        OK(hublog_subscription_cursor(subscription, &cursor));
        CHECK(write(saved[1], &cursor, sizeof cursor) == sizeof cursor);
        expect_next(subscription, "nothing comes");
    }
    CHECK(read(saved[0], &cursor, sizeof cursor) == sizeof cursor);
    sleep_ms(20);
    CHECK(kill(child, SIGINT) == 0 && waitpid(child, &status, 0) == child);
    CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGINT);

    append(log, "a", "unseen");
    OK(hublog_subscribe(log, &query, &subscription));
    expect_next(subscription, "unseen");
    close(saved[0]);
    close(saved[1]);
    hublog_subscription_free(subscription);
    hublog_free(log);
}

void test_processes(void) {
    RUN_FORKING(the_parent_goes_on_when_a_child_closes_exits_or_is_killed);
    RUN_FORKING(a_child_goes_on_when_its_parent_closes_and_exits);
    RUN_FORKING(a_child_goes_on_when_its_parent_is_killed);
    RUN_FORKING(a_child_has_its_own_descriptor_and_events);
    RUN_FORKING(closing_one_of_two_opens_leaves_the_other_its_locks);
    RUN_FORKING(an_interrupted_reader_resumes_from_its_cursor);
}
