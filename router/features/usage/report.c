#include "router/features/usage/report.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <time.h>

#include "base/json.h"

#define FORMAT "router-usage-1"
#define TIME_FORMAT "%Y-%m-%dT%H:%M:%S"

struct list_format {
    const char *key, *count_key;
    const char *text_keys[USAGE_TEXT_COUNT];
};

static const struct list_format operations = { "operations", "requests", { "id", "name", "signature" } };
static const struct list_format clients = { "clients", "requests", { "name", "version" } };
static const struct list_format users = { "usedBy", "requests", { "operation", "client", "version" } };
static const struct list_format findings = { "nPlusOne", "samples", { "subgraph", "type", "selection" } };

const struct usage_coordinate *usage_report_find(const struct usage_report *report, struct str text)
{
    return map_get(&report->index, &report->coordinates, text);
}

/* Makes `text` the entry's own copy. */
static struct map_entry *enter(struct usage_report *report, const void *scope, struct str *text)
{
    uint32_t count = map_count(&report->index);
    struct map_entry *entry = map_entry(&report->index, report->arena, scope, *text);
    if (map_count(&report->index) > count)
        entry->key = arena_copy(report->arena, *text);
    *text = entry->key;
    return entry;
}

struct usage_coordinate *usage_report_coordinate(struct usage_report *report, struct str text)
{
    struct map_entry *entry = enter(report, &report->coordinates, &text);
    if (!entry->value) {
        entry->value = ARENA_COPY(report->arena, (struct usage_coordinate){ .text = text });
        VEC_PUSH(report->arena, report->coordinates, entry->value);
    }
    return entry->value;
}

void usage_report_add_row(struct usage_report *report, usage_rows *rows, struct usage_row row)
{
    struct map_entry *entry = NULL;
    for (int i = 0; i < USAGE_TEXT_COUNT; i++)
        entry = enter(report, entry ? (void *)entry : rows, &row.texts[i]);
    struct usage_row *known = entry->value;
    if (!known) {
        entry->value = ARENA_COPY(report->arena, row);
        VEC_PUSH(report->arena, *rows, entry->value);
        return;
    }
    if (row.count.requests > known->count.requests)
        known->us_per_entity = row.us_per_entity;
    usage_count_add(&known->count, row.count);
}

struct usage_source usage_report_total(const struct usage_report *report)
{
    struct usage_source total = { 0 };
    VEC_EACH (source, report->sources) {
        if (source.error.len > 0)
            continue;
        total.start_ms = total.start_ms > 0 ? MIN(total.start_ms, source.start_ms) : source.start_ms;
        total.end_ms = MAX(total.end_ms, source.end_ms);
        total.requests += source.requests;
        total.uncounted += source.uncounted;
        total.has_overflowed |= source.has_overflowed;
    }
    return total;
}

bool usage_report_is_complete(const struct usage_report *report)
{
    VEC_EACH (source, report->sources)
        if (source.error.len > 0 || source.uncounted > 0)
            return false;
    return true;
}

static int compare_rows(const void *a, const void *b)
{
    const struct usage_row *left = *(struct usage_row *const *)a, *right = *(struct usage_row *const *)b;
    if (left->us_per_entity != right->us_per_entity)
        return left->us_per_entity > right->us_per_entity ? -1 : 1;
    if (left->count.requests != right->count.requests)
        return left->count.requests > right->count.requests ? -1 : 1;
    int order = 0;
    for (int i = 0; i < USAGE_TEXT_COUNT && order == 0; i++)
        order = str_compare(left->texts[i], right->texts[i]);
    return order;
}

static void sort_rows(usage_rows rows)
{
    if (rows.count > 1)
        qsort(rows.items, rows.count, sizeof(struct usage_row *), compare_rows);
}

static int compare_coordinates(const void *a, const void *b)
{
    const struct usage_coordinate *const *left = a, *const *right = b;
    return str_compare((*left)->text, (*right)->text);
}

void usage_report_sort(struct usage_report *report)
{
    if (report->coordinates.count > 1)
        qsort(report->coordinates.items, report->coordinates.count, sizeof(struct usage_coordinate *),
              compare_coordinates);
    VEC_EACH (coordinate, report->coordinates)
        sort_rows(coordinate->users);
    sort_rows(report->operations);
    sort_rows(report->clients);
    sort_rows(report->findings);
}

/* Writing. */

const char *usage_time_text(uint64_t unix_ms, char text[USAGE_TIME_BYTES])
{
    struct tm parts;
    size_t len = strftime(text, USAGE_TIME_BYTES, TIME_FORMAT,
                          gmtime_r(&(time_t){ (time_t)(unix_ms / 1000) }, &parts));
    (void)snprintf(text + len, USAGE_TIME_BYTES - len, ".%03uZ", (unsigned)(unix_ms % 1000));
    return text;
}

/* Starts a member, or with NULL an item. Each item has a line, for those who read with grep or diff. */
static void write_key(struct buffer *out, const char *key)
{
    if (out->len > 0 && !strchr("{[", out->data[out->len - 1]))
        buffer_append_char(out, ',');
    if (key)
        buffer_format(out, "\"%s\":", key);
    else
        buffer_append(out, STR("\n{"));
}

static void write_raw(struct buffer *out, const char *key, const char *json)
{
    write_key(out, key);
    buffer_append(out, str_from(json));
}

static void write_number(struct buffer *out, const char *key, uint64_t number)
{
    write_key(out, key);
    buffer_append_decimal(out, number);
}

static void write_text(struct buffer *out, const char *key, struct str text)
{
    write_raw(out, key, text.len > 0 ? "" : "null");
    if (text.len > 0)
        json_write_string(out, text);
}

static void write_time(struct buffer *out, const char *key, uint64_t unix_ms)
{
    char text[USAGE_TIME_BYTES];
    write_text(out, key, unix_ms > 0 ? str_from(usage_time_text(unix_ms, text)) : STR(""));
}

static void write_rows(struct buffer *out, const struct list_format *format, usage_rows rows)
{
    write_raw(out, format->key, "[");
    VEC_EACH (row, rows) {
        write_key(out, NULL);
        for (int i = 0; i < USAGE_TEXT_COUNT && format->text_keys[i]; i++)
            write_text(out, format->text_keys[i], row->texts[i]);
        if (format == &findings)
            write_number(out, "microsecondsPerEntity", row->us_per_entity);
        write_number(out, format->count_key, row->count.requests);
        write_time(out, "lastSeen", row->count.last_seen_ms);
        buffer_append_char(out, '}');
    }
    buffer_append_char(out, ']');
}

static void write_extent(struct buffer *out, const struct usage_source *source)
{
    write_raw(out, "window", "{");
    write_time(out, "start", source->start_ms);
    write_time(out, "end", source->end_ms);
    buffer_append_char(out, '}');
    write_number(out, "requests", source->requests);
    write_number(out, "uncounted", source->uncounted);
    write_raw(out, "overflowed", source->has_overflowed ? "true" : "false");
}

static void write_source(struct buffer *out, const struct usage_source *source)
{
    write_key(out, NULL);
    write_text(out, "name", source->name);
    if (source->error.len > 0) {
        write_text(out, "error", source->error);
    } else {
        write_text(out, "instance", source->instance);
        write_text(out, "schema", source->schema);
        write_extent(out, source);
    }
    buffer_append_char(out, '}');
}

static void write_coordinate(struct buffer *out, const struct usage_coordinate *coordinate)
{
    write_key(out, NULL);
    write_text(out, "coordinate", coordinate->text);
    write_number(out, "requests", coordinate->count.requests);
    write_time(out, "lastSeen", coordinate->count.last_seen_ms);
    write_number(out, "inSchemas", coordinate->source_count);
    if (coordinate->added_ms > 0)
        write_time(out, "added", coordinate->added_ms);
    if (coordinate->deprecation_reason.ptr) {
        write_key(out, "deprecated");
        json_write_string(out, coordinate->deprecation_reason);
    }
    write_rows(out, &users, coordinate->users);
    buffer_append_char(out, '}');
}

void usage_report_write(const struct usage_report *report, struct buffer *out)
{
    const struct usage_source total = usage_report_total(report);
    buffer_append(out, STR("{\"format\":\"" FORMAT "\""));
    write_extent(out, &total);
    write_raw(out, "complete", usage_report_is_complete(report) ? "true" : "false");
    write_raw(out, "sources", "[");
    VEC_EACH (source, report->sources)
        write_source(out, &source);
    buffer_append(out, STR("],\"coordinates\":["));
    VEC_EACH (coordinate, report->coordinates)
        write_coordinate(out, coordinate);
    buffer_append_char(out, ']');
    write_rows(out, &operations, report->operations);
    write_rows(out, &clients, report->clients);
    write_rows(out, &findings, report->findings);
    buffer_append(out, STR("}\n"));
}

/* Reading. A count that is missing must not pass for 0, so all is checked. */

struct reading {
    struct usage_report *report;
    const struct json_value *json;
    struct str name;
    struct diag *diag;
};

static _Noreturn void fail(const struct reading *reading, const struct json_value *object, const char *key,
                           const char *expected)
{
    diag_fail(reading->diag, (size_t)(object->raw.ptr - reading->json->raw.ptr),
              "The usage report is damaged: \"%s\" must be %s.", key, expected);
    guard_stop(GUARD_STOPPED);
}

static const struct json_value *read_member(const struct reading *reading, const struct json_value *object,
                                            const char *key, enum json_kind kind, const char *expected)
{
    const struct json_value *member = json_member(object, str_from(key));
    if (!member || member->kind != kind)
        fail(reading, object, key, expected);
    return member;
}

#define ITEMS_EACH(item, reading, object, key)                                                               \
    for (const struct json_value *item = read_member(reading, object, key, JSON_KIND_LIST, "a list")->first; \
         item; item = item->next)

/* `ptr` is NULL if it is missing or null. */
static struct str read_text(const struct reading *reading, const struct json_value *object, const char *key)
{
    const struct json_value *member = json_member(object, str_from(key));
    if (!member || member->kind == JSON_KIND_NULL)
        return (struct str){ 0 };
    struct str text = read_member(reading, object, key, JSON_KIND_STRING, "a string")->text;
    return (struct str){ str_bytes(text), text.len };
}

static uint64_t read_number(const struct reading *reading, const struct json_value *object, const char *key)
{
    const uint64_t max_count = 999999999999999;
    uint64_t number = 0;
    if (!str_parse_decimal(read_member(reading, object, key, JSON_KIND_NUMBER, "a count")->raw, max_count,
                           &number))
        fail(reading, object, key, "a count");
    return number;
}

static uint64_t read_time(const struct reading *reading, const struct json_value *object, const char *key)
{
    struct str text = read_text(reading, object, key);
    if (!text.ptr)
        return 0;
    struct tm parts = { 0 };
    char again[USAGE_TIME_BYTES];
    (void)snprintf(again, sizeof again, "%.*s", STR_ARG(text));
    const char *rest = strptime(again, TIME_FORMAT ".", &parts);
    uint64_t unix_ms = rest ? (uint64_t)MAX(timegm(&parts), 0) * 1000 + strtoul(rest, NULL, 10) % 1000 : 0;
    if (!str_equal(text, str_from(usage_time_text(unix_ms, again))))
        fail(reading, object, key, "a time such as 2026-01-31T12:00:00.000Z");
    return unix_ms;
}

static void read_rows(const struct reading *reading, const struct json_value *object,
                      const struct list_format *format, usage_rows *rows)
{
    ITEMS_EACH (item, reading, object, format->key) {
        struct usage_row row = { .count.requests = read_number(reading, item, format->count_key) };
        row.count.last_seen_ms = read_time(reading, item, "lastSeen");
        for (int i = 0; i < USAGE_TEXT_COUNT && format->text_keys[i]; i++)
            row.texts[i] = read_text(reading, item, format->text_keys[i]);
        if (format == &findings)
            row.us_per_entity = read_number(reading, item, "microsecondsPerEntity");
        usage_report_add_row(reading->report, rows, row);
    }
}

static struct usage_source read_source(const struct reading *reading, const struct json_value *item)
{
    struct arena *arena = reading->report->arena;
    struct str name = read_text(reading, item, "name");
    struct usage_source source = { .name = arena_copy(arena, name.len > 0 ? name : reading->name) };
    source.error = arena_copy(arena, read_text(reading, item, "error"));
    if (source.error.len > 0)
        return source;
    const struct json_value *window = read_member(reading, item, "window", JSON_KIND_OBJECT, "an object");
    source.instance = arena_copy(arena, read_text(reading, item, "instance"));
    source.schema = arena_copy(arena, read_text(reading, item, "schema"));
    source.start_ms = read_time(reading, window, "start");
    source.end_ms = read_time(reading, window, "end");
    source.requests = read_number(reading, item, "requests");
    source.uncounted = read_number(reading, item, "uncounted");
    source.has_overflowed =
        read_member(reading, item, "overflowed", JSON_KIND_BOOLEAN, "true or false")->raw.ptr[0] == 't';
    if (source.start_ms == 0 || source.end_ms < source.start_ms)
        fail(reading, item, "window", "a start and a later end");
    return source;
}

static void read_coordinate(const struct reading *reading, const struct json_value *item)
{
    struct usage_coordinate *coordinate = usage_report_coordinate(
        reading->report, read_member(reading, item, "coordinate", JSON_KIND_STRING, "a string")->text);
    struct str reason = read_text(reading, item, "deprecated");
    uint64_t added_ms = read_time(reading, item, "added");
    uint64_t requests = read_number(reading, item, "requests");
    usage_count_add(&coordinate->count,
                    (struct usage_count){ requests, read_time(reading, item, "lastSeen") });
    coordinate->source_count += read_number(reading, item, "inSchemas");
    coordinate->added_ms = MAX(coordinate->added_ms, added_ms);
    if (reason.ptr && !coordinate->deprecation_reason.ptr)
        coordinate->deprecation_reason = arena_copy(reading->report->arena, reason);
    read_rows(reading, item, &users, &coordinate->users);
}

static void read_report(void *context)
{
    const struct reading *reading = context;
    struct usage_report *report = reading->report;
    ITEMS_EACH (item, reading, reading->json, "sources")
        VEC_PUSH(report->arena, report->sources, read_source(reading, item));
    if (report->sources.count == 0)
        fail(reading, reading->json, "sources", "a list that is not empty");
    ITEMS_EACH (item, reading, reading->json, "coordinates")
        read_coordinate(reading, item);
    read_rows(reading, reading->json, &operations, &report->operations);
    read_rows(reading, reading->json, &clients, &report->clients);
    read_rows(reading, reading->json, &findings, &report->findings);
}

bool usage_report_merge(struct usage_report *report, const struct json_value *json, struct str name,
                        struct diag *diag)
{
    const struct json_value *format = json_member(json, STR("format"));
    if (!format || !str_equal(format->text, STR(FORMAT)))
        return diag_fail(diag, DIAG_NO_OFFSET,
                         "This is not a usage report, as /usage and \"router usage --format json\" give.");
    struct reading reading = { report, json, name, diag };
    enum guard_result result = guard_run(GUARD_UNLIMITED, read_report, &reading);
    if (result == GUARD_OUT_OF_MEMORY)
        guard_stop(result);
    return result == GUARD_DONE;
}
