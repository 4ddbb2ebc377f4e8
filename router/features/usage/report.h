/* A usage report: what `/usage` serves, and what `router usage` and `router check --usage` read. The reports
 * of several routers merge into one of the same form. docs/usage.md has the format.
 *
 * Ownership: it lives in its arena, with copies of the texts that these functions are given. Everything runs
 * under a guard. */
#ifndef ROUTER_FEATURES_USAGE_REPORT_H
#define ROUTER_FEATURES_USAGE_REPORT_H

#include "base/buffer.h"
#include "base/diag.h"
#include "base/map.h"
#include "base/vec.h"

struct json_value;

struct usage_count {
    uint64_t requests;
    uint64_t last_seen_ms; /* Unix time, as all times here are; 0 for never */
};

static inline void usage_count_add(struct usage_count *total, struct usage_count more)
{
    total->requests += more.requests;
    if (more.last_seen_ms > total->last_seen_ms)
        total->last_seen_ms = more.last_seen_ms;
}

/* What a row's texts are, in each kind of list. */
enum { USAGE_TEXT_COUNT = 3 };
enum { OPERATION_ID, OPERATION_NAME, OPERATION_SIGNATURE };
enum { CLIENT_NAME, CLIENT_VERSION };
enum { USER_OPERATION, USER_CLIENT, USER_VERSION };
enum { FINDING_SUBGRAPH, FINDING_TYPE, FINDING_SELECTION };

struct usage_row {
    struct str texts[USAGE_TEXT_COUNT]; /* empty where there is none */
    struct usage_count count;           /* of a finding, its samples */
    uint64_t us_per_entity;             /* only of a finding */
};

typedef VEC(struct usage_row *) usage_rows;

struct usage_coordinate {
    struct str text;
    struct usage_count count;
    struct str deprecation_reason; /* `ptr` is NULL unless it is deprecated */
    uint64_t source_count;         /* of those whose schema has it as a member of a type */
    uint64_t added_ms;             /* when a reload brought it; 0 if every source had it from the start */
    usage_rows users;              /* they may account for only some of the requests */
};

/* One run of one router. */
struct usage_source {
    struct str name;  /* from where it was read; empty in the router's own report */
    struct str error; /* if that failed, and then the rest is zero */
    struct str instance, schema;
    uint64_t start_ms, end_ms;
    uint64_t requests;
    uint64_t uncounted; /* requests that are in no count, since memory ran out */
    bool has_overflowed;
};

/* Set the arena, and leave the rest zero. */
struct usage_report {
    struct arena *arena;
    VEC(struct usage_source) sources;
    VEC(struct usage_coordinate *) coordinates;
    usage_rows operations, clients, findings;
    struct map index; /* the scope is a list */
};

/* NULL if it has no such coordinate. */
const struct usage_coordinate *usage_report_find(const struct usage_report *report, struct str text);

/* Each finds the one with these texts, or adds it. */
struct usage_coordinate *usage_report_coordinate(struct usage_report *report, struct str text);
void usage_report_add_row(struct usage_report *report, usage_rows *rows, struct usage_row row);

/* Of all sources that could be read: the earliest start, the latest end, and the sums. */
struct usage_source usage_report_total(const struct usage_report *report);

/* Whether a coordinate without requests has had none, at any of the sources. */
bool usage_report_is_complete(const struct usage_report *report);

/* Coordinates by name, and the other lists with the busiest first. */
void usage_report_sort(struct usage_report *report);

void usage_report_write(const struct usage_report *report, struct buffer *out);

/* Adds a report that was read from `name`. False, with `diag` filled, if it is not valid; a part of it may
 * have been added by then. */
bool usage_report_merge(struct usage_report *report, const struct json_value *json, struct str name,
                        struct diag *diag);

/* As 2026-01-31T12:00:00.000Z. */
enum { USAGE_TIME_BYTES = 32 };
const char *usage_time_text(uint64_t unix_ms, char text[USAGE_TIME_BYTES]);

#endif
