/* What several tests set up, and the list of tests. */
#ifndef FIXTURES_H
#define FIXTURES_H

#include <sys/types.h>

#include "../check.h"

#define RUN(test) (begin_test(#test), test(), end_test())
/* GCC 12's AddressSanitizer can leave its allocator locked in a forked child, so only valgrind watches these tests. */
#ifdef __SANITIZE_ADDRESS__
#define RUN_FORKING(test) ((void)test)
#else
#define RUN_FORKING RUN
#endif
#define PATIENCE_MS 30000

/* Opens "log" in the test's directory. */
hublog_log_t *open_log(hublog_durability_t durability);
hublog_subscription_t *subscribe(const hublog_log_t *log, const char *topic);
hublog_message_t message(const char *topic, const char *data);
uint64_t append(const hublog_log_t *log, const char *topic, const char *data);
uint64_t next_offset(const hublog_log_t *log);
void expect_next(const hublog_subscription_t *subscription, const char *data);
/* The subscription has no more records, and its one topic has ended for this reason, which may be null. */
void expect_end(const hublog_subscription_t *subscription, const char *reason);
/* Or `HUBLOG_FOREVER`. The topic has to exist. */
uint64_t expires_at_us(const hublog_log_t *log, const char *topic);

bool is_readable(const hublog_log_t *log, int timeout_ms);
hublog_event_t await_event(const hublog_log_t *log);

/* Like `fork`, but the child ends by itself within a minute. */
pid_t start_child(void);
void end_child(void) __attribute__((noreturn));
void expect_success(pid_t child);
void kill_child(pid_t child);
/* A child that is stopped in the middle of an append, with the write lock. */
pid_t pause_a_writer(void);

void test_bad_input(void);
void test_ownership(void);
void test_event_loop(void);
void test_threads(void);
void test_processes(void);
void test_state(void);
void test_life(void);
void test_writers(void);
void test_groups(void);
void test_schedule(void);
void test_maintenance(void);

#endif
