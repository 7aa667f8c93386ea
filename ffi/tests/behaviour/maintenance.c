#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "fixtures.h"

static void spoil(const char *pattern, const char *marker) {
    char bytes[4096];
    glob_t found;
    CHECK(glob(pattern, 0, NULL, &found) == 0);
    int file = open(found.gl_pathv[0], O_RDWR);
    ssize_t size = read(file, bytes, sizeof bytes), at = 0;
    while (memcmp(bytes + at, marker, strlen(marker)) != 0) CHECK(++at + (ssize_t)strlen(marker) <= size);
    CHECK(pwrite(file, "?", 1, at) == 1 && close(file) == 0);
    globfree(&found);
}

static void note_progress(void *finished, uint64_t done_bytes, uint64_t total_bytes) {
    *(bool *)finished = total_bytes > 0 && done_bytes == total_bytes;
}

static void damage_is_reported_with_its_place_and_then_repaired(void) {
    hublog_log_t *log = open_log(HUBLOG_DURABILITY_SYNC);
    hublog_report_t *report;
    hublog_record_t *record;
    hublog_cursor_t end;
    bool copied = false, verified = false;
    append(log, "a", "before");
    append(log, "a", "doomed");
    append(log, "a", "after");
    OK(hublog_cursor(log, &end));
    OK(hublog_backup(log, "copy", note_progress, &copied, &report));
    CHECK(copied && report->segments == 1 && strcmp(report->cursor.text, end.text) == 0);
    hublog_report_free(report);
    hublog_free(log);
    spoil("log/segments/*", "doomed");

    log = open_log(HUBLOG_DURABILITY_SYNC);
    GIVES(HUBLOG_ERROR_CORRUPT, hublog_get(log, 1, &record));
    OK(hublog_verify(log, note_progress, &verified, &report));
    hublog_free(log);
    CHECK(verified && report->damage_count == 1 && report->lost_records == 1);
    const hublog_damage_t *damage = report->damage[0];
    CHECK(damage->first_offset == 1 && damage->byte > 0 && strstr(damage->path, "segments/") && damage->reason[0]);
    hublog_report_free(report);

    OK(hublog_repair("log", false, NULL, NULL, &report));
    CHECK(report->lost_records == 1);
    hublog_report_free(report);
    log = open_log(HUBLOG_DURABILITY_SYNC);
    GIVES(HUBLOG_NONE, hublog_get(log, 1, &record));
    hublog_free(log);
}

static void write_diagnostic(void *descriptor, hublog_level_t level, const char *text) {
    dprintf(*(int *)descriptor, "%d %s\n", (int)level, text);
}

static void close_descriptor(void *descriptor) {
    close(*(int *)descriptor);
}

static void a_takeover_reaches_the_diagnostics_callback(void) {
    hublog_log_t *log = open_log(HUBLOG_DURABILITY_BUFFERED);
    char text[4096] = "";
    int ends[2];
    kill_child(pause_a_writer());
    CHECK(pipe(ends) == 0);
    OK(hublog_set_diagnostics(write_diagnostic, &ends[1], close_descriptor));
    append(log, "a", "1");
    hublog_free(log);
    OK(hublog_set_diagnostics(NULL, NULL, NULL));

    /* This reads until the context is released. */
    FILE *messages = fdopen(ends[0], "r");
    CHECK(fread(text, 1, sizeof text - 1, messages) > 0 && feof(messages) && fclose(messages) == 0);
    CHECK(strstr(text, "1 took over the write lock"));
}

static void a_log_is_restored_from_its_archive(void) {
    char here[2048], url[4096];
    hublog_options_t options = {.size = sizeof options, .archive = url, .local_bytes = hublog_number(65536)};
    hublog_log_t *log;
    hublog_info_t *info;
    hublog_report_t *report;
    bool restored = false;
    CHECK(getcwd(here, sizeof here));
    snprintf(url, sizeof url, "file://%s/archive", here);
    OK(hublog_open("log", &options, &log));
    append(log, "a", "1");
    OK(hublog_compact(log, NULL));
    OK(hublog_info(log, &info));
    CHECK(strcmp(info->archive, url) == 0 && info->local_bytes == 65536 && !info->archive_failing);
    CHECK(info->archived_offset > 0 && info->archive_bytes > 0);
    hublog_info_free(info);
    hublog_free(log);

    GIVES(HUBLOG_ERROR_INVALID_ARGUMENT, hublog_restore(NULL, "heir", true, NULL, NULL, &report));
    OK(hublog_restore(url, "heir", true, note_progress, &restored, &report));
    CHECK(restored && report->records == 1 && report->time_us > 0 && report->cursor.text[0]);
    hublog_report_free(report);
    options = (hublog_options_t){.size = sizeof options, .archive = ""};
    OK(hublog_open("heir", &options, &log));
    OK(hublog_info(log, &info));
    CHECK(info->records == 1 && !info->archive && info->local_bytes == HUBLOG_NO_LIMIT);
    hublog_info_free(info);
    hublog_free(log);
}

void test_maintenance(void) {
    RUN(a_log_is_restored_from_its_archive);
    RUN(damage_is_reported_with_its_place_and_then_repaired);
    RUN_FORKING(a_takeover_reaches_the_diagnostics_callback);
}
