/* The process's log: a JSON object per line, or text for a terminal.
 *
 *     log_warn("A subgraph request failed", LOG_STR("subgraph", name), LOG_INT("status", status));
 *
 * The message and the keys are literals, or the config's. All that comes from outside goes into fields, which
 * are escaped and cut to length. A line has at most LOG_MAX_LINE bytes, and takes no heap memory.
 *
 * Threads: any thread may log and change the level. */
#ifndef BASE_LOG_H
#define BASE_LOG_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/str.h"

/* PIPE_BUF, so that the lines of several processes never mix in a pipe. */
enum { LOG_MAX_LINE = 4096 };
/* A field's key is written as it is, but for those within an object. */
enum { LOG_MAX_KEY_BYTES = 128 };

enum log_level {
    LOG_LEVEL_OFF,
    LOG_LEVEL_ERROR,
    LOG_LEVEL_WARN,
    LOG_LEVEL_INFO,
    LOG_LEVEL_DEBUG,
    LOG_LEVEL_TRACE,
};

enum log_format { LOG_FORMAT_AUTO, LOG_FORMAT_JSON, LOG_FORMAT_TEXT };

enum log_field_kind {
    LOG_FIELD_TEXT,
    LOG_FIELD_INTEGER,
    LOG_FIELD_BOOLEAN,
    LOG_FIELD_ERRNO,
    LOG_FIELD_REAL, /* `text` is a JSON number; only in a line, any JSON without line breaks */
    LOG_FIELD_LIST, /* of `number` items, whose keys are not read */
    LOG_FIELD_OBJECT,
};

struct log_field {
    const char *key;
    enum log_field_kind kind;
    union {
        struct str text;
        const struct log_field *items;
    };
    int64_t number;
};

#define LOG_STR(name, value) ((struct log_field){ name, LOG_FIELD_TEXT, .text = value })
#define LOG_TEXT(name, c_string) LOG_STR(name, str_from(c_string))
#define LOG_INT(name, value) ((struct log_field){ name, LOG_FIELD_INTEGER, .number = (int64_t)(value) })
#define LOG_BOOL(name, value) ((struct log_field){ name, LOG_FIELD_BOOLEAN, .number = (value) })
#define LOG_LIST(name, fields, count)                                                                        \
    ((struct log_field){ name, LOG_FIELD_LIST, .items = fields, (int64_t)(count) })
#define LOG_OBJECT(name, fields, count)                                                                      \
    ((struct log_field){ name, LOG_FIELD_OBJECT, .items = fields, (int64_t)(count) })
/* The system's words for an errno value, under the key "error". */
#define LOG_ERRNO(value) ((struct log_field){ "error", LOG_FIELD_ERRNO, .number = (value) })

/* Lets a burst of lines through each second, and counts the rest. A zeroed one is ready, and threads may
 * share it. */
struct log_limit {
    _Atomic int64_t window_end;
    atomic_uint written, suppressed;
};

enum { LOG_LINES_PER_SECOND = 10 };

/* Until these are called, the log goes to standard error at level info. AUTO is text if `fd` is a
 * terminal. */
void log_set_output(int fd, enum log_format format);
void log_set_level(enum log_level level);

/* Zeroed, it is the usual one. */
struct log_style {
    bool hides_timestamp, hides_level, shows_thread_id, shows_thread_name, has_colors;
    const struct log_field *constants; /* for the end of every line */
    size_t constant_count;
    uint32_t capacity, interval_ms; /* lines with one message in each interval; 0 for any number */
};

/* Call it after `log_set_output`, and before other threads log. It keeps no pointer. */
void log_set_style(const struct log_style *wanted);

/* "off", "error", "warn", "info", "debug" or "trace", in any letter case. */
bool log_parse_level(struct str name, enum log_level *level);

extern _Atomic enum log_level log_current_level;

static inline bool log_is_enabled(enum log_level level)
{
    return level <= atomic_load_explicit(&log_current_level, memory_order_relaxed);
}

/* Writes a line whatever the current level is, and keeps errno. `limit` may be NULL. The first line that a
 * limit lets through after dropping some has their number in the field "suppressed". */
void log_write(enum log_level level, struct log_limit *limit, const char *message,
               const struct log_field *fields, size_t field_count);

/* The same, under the style's limit in place of `limit`, if it has one. */
void log_write_rated(enum log_level level, struct log_limit *limit, const char *message,
                     const struct log_field *fields, size_t field_count);

/* Whether a line may be written in this second of any steady clock. */
bool log_limit_allows(struct log_limit *limit, int64_t second);

/* The fields are evaluated only if the level is enabled. */
#define LOG_LINE(level, limit, message, ...)                                                                 \
    do {                                                                                                     \
        if (log_is_enabled(level)) {                                                                         \
            const struct log_field fields_[] = { { 0 }, __VA_ARGS__ };                                       \
            log_write_rated(level, limit, "" message, fields_ + 1, COUNT_OF(fields_) - 1);                   \
        }                                                                                                    \
    } while (0)

#define log_error(...) LOG_LINE(LOG_LEVEL_ERROR, NULL, __VA_ARGS__, )
#define log_warn(...) LOG_LINE(LOG_LEVEL_WARN, NULL, __VA_ARGS__, )
#define log_info(...) LOG_LINE(LOG_LEVEL_INFO, NULL, __VA_ARGS__, )
#define log_debug(...) LOG_LINE(LOG_LEVEL_DEBUG, NULL, __VA_ARGS__, )

/* For what a client or a subgraph can cause at will. Each place that uses it has a limit of its own. */
#define log_limited(level, ...)                                                                              \
    do {                                                                                                     \
        static struct log_limit limit_;                                                                      \
        LOG_LINE(level, &limit_, __VA_ARGS__, );                                                             \
    } while (0)

/* The queue stands between the log and its output, so that a reader who stalls stalls no thread that logs. A
 * thread of its own writes the lines, in order; those that do not fit meanwhile are dropped and counted. */
enum {
    LOG_QUEUE_BYTES = 1 << 20,
    LOG_QUEUE_RESERVE_BYTES = 64 << 10, /* only urgent lines may take the last of it */
    LOG_FLUSH_TIMEOUT_MS = 2000,
};

/* Call it at most once; until then, lines are written at once. Each time that the output has caught up,
 * `report` is told of the lines dropped since the last, and may log. False if the system refused a thread. */
bool log_queue_start(void (*report)(uint64_t dropped));

/* Waits until all is written, or until the output has taken nothing for LOG_FLUSH_TIMEOUT_MS. Call it before
 * the process exits, and before writing something that must come after the log. */
void log_queue_flush(void);

uint64_t log_queue_dropped(void);

#endif
