#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "base/file.h"
#include "base/json.h"
#include "base/utf8.h"
#include "net/client/poller.h"
#include "router/cli/commands.h"
#include "router/features/usage/report.h"
#include "router/version.h"

enum {
    MAX_REPORT_BYTES = 256 << 20,
    MAX_JSON_DEPTH = 16,
    MAX_BUSIEST = 10,
    MS_PER_MINUTE = 60 * 1000,
};

/* Reading. */

struct reading {
    struct usage_report *report;
    struct input_file file;
    struct arena scratch;
    struct diag diag;
};

/* A listener's address stands for its report. */
static const char *complete_url(struct arena *arena, const char *url)
{
    const char *path = strpbrk(strstr(url, "://") + 3, "/?#");
    if (path && strcmp(path, "/") != 0)
        return url;
    return arena_format(arena, "%s%susage", url, path ? "" : "/").ptr;
}

static bool read_text(struct reading *reading, uint32_t timeout_ms)
{
    if (!poller_is_url(reading->file.path))
        return file_read_text(reading->file.path, MAX_REPORT_BYTES, &reading->file.text, &reading->diag);
    struct poller download = { .urls = complete_url(reading->report->arena, reading->file.path),
                               .settings =
                                   &(struct poller_settings){ 0, timeout_ms, .max_bytes = MAX_REPORT_BYTES },
                               .subject = "the report",
                               .user_agent = STR("router/" ROUTER_VERSION) };
    poller_init(&download);
    reading->file.name = arena_copy(reading->report->arena, str_from(download.name)).ptr;
    return poller_read_now(&download, &reading->file.text, &reading->diag);
}

static const struct usage_source *find_run(const struct usage_report *report, struct usage_source wanted)
{
    VEC_EACH (source, report->sources)
        if (wanted.instance.len > 0 && str_equal(source.instance, wanted.instance))
            return &report->sources.items[source_index];
    return NULL;
}

/* As when two names lead to one router. */
static bool adds_nothing(const struct usage_report *report, const struct usage_report *other)
{
    VEC_EACH (source, other->sources) {
        const struct usage_source *known = find_run(report, source);
        if (!known || known->requests < source.requests || known->uncounted < source.uncounted)
            return false;
    }
    return true;
}

/* It is read by itself first, so that a damaged one adds nothing. */
static void merge_text(void *context)
{
    struct reading *reading = context;
    struct str name = str_from(reading->file.name);
    struct usage_report alone = { .arena = &reading->scratch };
    const struct json_value *json =
        json_parse(&reading->scratch, buffer_str(&reading->file.text), MAX_JSON_DEPTH, &reading->diag);
    if (!json || !usage_report_merge(&alone, json, name, &reading->diag))
        guard_stop(GUARD_STOPPED);
    if (adds_nothing(reading->report, &alone))
        (void)fprintf(stderr, "router: %s is left out, since it repeats what an earlier report says.\n",
                      name.ptr);
    else
        (void)usage_report_merge(reading->report, json, name, &reading->diag);
}

void usage_read(struct usage_report *report, const char *place, uint32_t timeout_ms)
{
    struct reading reading = { report, .file = { place, .name = place } };
    enum guard_result result =
        read_text(&reading, timeout_ms) ? guard_run(GUARD_UNLIMITED, merge_text, &reading) : GUARD_STOPPED;
    if (result == GUARD_STOPPED)
        inputs_report(&reading.file, &reading.diag);
    buffer_free(&reading.file.text);
    arena_free(&reading.scratch);
    if (result == GUARD_OUT_OF_MEMORY)
        guard_stop(result);
    if (result == GUARD_STOPPED)
        VEC_PUSH(report->arena, report->sources,
                 (struct usage_source){ str_from(reading.file.name),
                                        .error = arena_copy(report->arena, str_from(reading.diag.message)) });
}

/* Writing. All that a report says may be a client's text, which must not act on the terminal. */

__attribute__((format(printf, 2, 3))) static void write_line(struct buffer *out, const char *format, ...)
{
    struct buffer line = { 0 };
    va_list arguments;
    va_start(arguments, format);
    buffer_vformat(&line, format, arguments);
    va_end(arguments);
    utf8_write_printable(out, buffer_str(&line));
    buffer_append_char(out, '\n');
    out->failed |= line.failed;
    buffer_free(&line);
}

#define TIME(unix_ms) usage_time_text(unix_ms, (char[USAGE_TIME_BYTES]){ 0 })

static const char *amount(struct arena *arena, uint64_t number, const char *unit)
{
    return arena_format(arena, "%" PRIu64 " %s%s", number, unit, number == 1 ? "" : "s").ptr;
}

static const char *duration(struct arena *arena, uint64_t ms)
{
    uint64_t minutes = ms / MS_PER_MINUTE, hours = minutes / 60;
    return minutes < 2  ? amount(arena, ms / 1000, "second")
           : hours < 2  ? amount(arena, minutes, "minute")
           : hours < 48 ? amount(arena, hours, "hour")
                        : amount(arena, hours / 24, "day");
}

static const char *extent(struct arena *arena, struct usage_source source)
{
    return arena_format(arena, "%s in %s, from %s to %s", amount(arena, source.requests, "request"),
                        duration(arena, source.end_ms - source.start_ms), TIME(source.start_ms),
                        TIME(source.end_ms))
        .ptr;
}

static const char *tally(struct arena *arena, struct usage_count count)
{
    return arena_format(arena, "%s, last seen %s", amount(arena, count.requests, "request"),
                        TIME(count.last_seen_ms))
        .ptr;
}

static const char *client_name(struct arena *arena, struct str name, struct str version)
{
    return arena_format(arena, "%.*s%s%.*s", STR_ARG(name.len > 0 ? name : STR("an unnamed client")),
                        version.len > 0 ? " " : "", STR_ARG(version))
        .ptr;
}

struct str usage_user_name(struct arena *arena, const struct usage_row *user)
{
    return arena_format(arena, "%.*s of %s", STR_ARG(user->texts[USER_OPERATION]),
                        client_name(arena, user->texts[USER_CLIENT], user->texts[USER_VERSION]));
}

void usage_write_extent(const struct usage_report *report, struct buffer *out)
{
    struct arena *arena = report->arena;
    struct usage_source total = usage_report_total(report), first = { 0 };
    uint64_t shortest_ms = UINT64_MAX;
    bool schemas_differ = false, has_repeats = false;
    write_line(out, "Usage: %s.", extent(arena, total));
    VEC_EACH (source, report->sources) {
        if (source.error.len > 0) {
            write_line(out, "  %.*s: NOT READ. %.*s", STR_ARG(source.name), STR_ARG(source.error));
            continue;
        }
        write_line(out, "  %.*s: %s, supergraph %.*s", STR_ARG(source.name), extent(arena, source),
                   STR_ARG(source.schema));
        first = first.start_ms > 0 ? first : source;
        shortest_ms = MIN(shortest_ms, source.end_ms - source.start_ms);
        schemas_differ |= !str_equal(source.schema, first.schema);
        has_repeats |= find_run(report, source) != &report->sources.items[source_index];
    }
    if (shortest_ms < (total.end_ms - total.start_ms) / 10 * 9)
        write_line(out, "The windows differ: the shortest covers only %s of that time.",
                   duration(arena, shortest_ms));
    if (schemas_differ)
        write_line(out, "The routers serve different supergraphs.");
    if (has_repeats)
        write_line(out,
                   "Several reports are of the same run of a router, so some requests are counted twice.");
    if (total.has_overflowed)
        write_line(out, "The tables of operations and clients overflowed, so rare ones are not named. "
                        "The counts by coordinate do not overflow.");
    if (total.uncounted > 0)
        write_line(out, "For lack of memory, %s went uncounted.", amount(arena, total.uncounted, "request"));
    if (!usage_report_is_complete(report))
        write_line(out, "This report is INCOMPLETE: what it lists as unused may be in use.");
}

static void write_heading(struct buffer *out, const char *heading, uint32_t count)
{
    buffer_format(out, "\n%s:%s\n", heading, count == 0 ? " none." : "");
}

static void write_deprecated(const struct usage_report *report, struct buffer *out)
{
    struct arena *arena = report->arena;
    VEC(const struct usage_coordinate *) used = { 0 };
    VEC_EACH (coordinate, report->coordinates)
        if (coordinate->deprecation_reason.ptr && coordinate->count.requests > 0)
            VEC_PUSH(arena, used, coordinate);
    write_heading(out, "Deprecated, and in use", used.count);
    VEC_EACH (coordinate, used) {
        write_line(out, "  %.*s (%.*s): %s", STR_ARG(coordinate->text),
                   STR_ARG(coordinate->deprecation_reason), tally(arena, coordinate->count));
        uint64_t others = coordinate->count.requests;
        VEC_EACH (user, coordinate->users) {
            write_line(out, "    %s: %s", usage_user_name(arena, user).ptr, tally(arena, user->count));
            others -= MIN(others, user->count.requests);
        }
        if (others > 0)
            write_line(out, "    Others, whose names were not kept: %s", amount(arena, others, "request"));
    }
}

/* The arguments of an unused field follow it in the order of names, and go without saying. */
static void write_unused(const struct usage_report *report, struct buffer *out)
{
    struct arena *arena = report->arena;
    VEC(const struct usage_coordinate *) unused = { 0 };
    struct str prefix = STR(".");
    uint64_t source_count = 0;
    VEC_EACH (source, report->sources)
        source_count += source.error.len == 0;
    VEC_EACH (coordinate, report->coordinates) {
        if (coordinate->count.requests > 0 || str_starts_with(coordinate->text, prefix))
            continue;
        prefix = arena_format(arena, "%.*s.", STR_ARG(coordinate->text));
        VEC_PUSH(arena, unused, coordinate);
    }
    write_heading(out,
                  usage_report_is_complete(report) ? "Unused in that time" : "Unused, as far as is known",
                  unused.count);
    VEC_EACH (coordinate, unused) {
        struct buffer notes = buffer_in(arena);
        if (coordinate->deprecation_reason.ptr)
            buffer_append(&notes, STR(" (deprecated)"));
        if (coordinate->added_ms > 0)
            buffer_format(&notes, " (added only at %s)", TIME(coordinate->added_ms));
        if (coordinate->source_count < source_count)
            buffer_format(&notes, " (in only %" PRIu64 " of %" PRIu64 " schemas)", coordinate->source_count,
                          source_count);
        write_line(out, "  %.*s%.*s", STR_ARG(coordinate->text), STR_ARG(buffer_need(&notes)));
    }
}

static void write_text(const struct usage_report *report, struct buffer *out)
{
    struct arena *arena = report->arena;
    usage_write_extent(report, out);
    write_heading(out, "Busiest operations", report->operations.count);
    VEC_EACH (row, report->operations)
        if (row_index < MAX_BUSIEST)
            write_line(
                out, "  %.80s: %s",
                arena_copy(
                    arena,
                    row->texts[row->texts[OPERATION_NAME].len > 0 ? OPERATION_NAME : OPERATION_SIGNATURE])
                    .ptr,
                tally(arena, row->count));
    write_heading(out, "Busiest clients", report->clients.count);
    VEC_EACH (row, report->clients)
        if (row_index < MAX_BUSIEST)
            write_line(out, "  %s: %s",
                       client_name(arena, row->texts[CLIENT_NAME], row->texts[CLIENT_VERSION]),
                       tally(arena, row->count));
    write_heading(out, "Likely N+1", report->findings.count);
    VEC_EACH (row, report->findings)
        write_line(out, "  %.*s { %.*s } in %.*s: %.1f ms for each entity, by %s",
                   STR_ARG(row->texts[FINDING_TYPE]), STR_ARG(row->texts[FINDING_SELECTION]),
                   STR_ARG(row->texts[FINDING_SUBGRAPH]), (double)row->us_per_entity / 1000,
                   amount(arena, row->count.requests, "sample"));
    write_deprecated(report, out);
    write_unused(report, out);
}

struct usage_job {
    const struct arguments *arguments;
    struct usage_report report;
    struct buffer *out;
};

static void read_and_write(void *context)
{
    struct usage_job *job = context;
    for (size_t i = 0; i < job->arguments->file_count; i++)
        usage_read(&job->report, job->arguments->files[i], job->arguments->timeout_ms);
    usage_report_sort(&job->report);
    if (job->arguments->format == EXPLAIN_JSON)
        usage_report_write(&job->report, job->out);
    else if (usage_report_total(&job->report).start_ms > 0)
        write_text(&job->report, job->out);
}

bool usage_command(const struct arguments *arguments, struct buffer *out)
{
    struct arena arena = { 0 };
    struct usage_job job = { arguments, { .arena = &arena }, out };
    out->failed |= guard_run(GUARD_UNLIMITED, read_and_write, &job) != GUARD_DONE;
    bool is_complete = usage_report_is_complete(&job.report);
    arena_free(&arena);
    return is_complete;
}
