#include "base/log.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/thread.h"
#include "base/utf8.h"

/* One half fills while the other is written. Each starts over when it is empty, so that a log that keeps up
 * touches only their first pages. */
static char halves[2][LOG_QUEUE_BYTES];

static atomic_int output_fd = STDERR_FILENO;
static atomic_bool is_started;
static void (*report_dropped)(uint64_t count);

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* for the rest */
static pthread_cond_t has_lines = PTHREAD_COND_INITIALIZER;
static pthread_cond_t has_progressed = PTHREAD_COND_INITIALIZER;
static unsigned filling;
static size_t filled;
static bool is_writing;
static uint64_t dropped;

/* Whole lines, and no more than a pipe keeps together, since other processes may write to it too. A log that
 * cannot be written has nowhere to say so. */
static void write_lines(int fd, struct str lines)
{
    while (lines.len > 0) {
        const char *last = memrchr(lines.ptr, '\n', lines.len < PIPE_BUF ? lines.len : PIPE_BUF);
        size_t length = last ? (size_t)(last - lines.ptr) + 1 : lines.len;
        (void)file_write_all(fd, (struct str){ lines.ptr, length });
        lines = (struct str){ lines.ptr + length, lines.len - length };
        pthread_mutex_lock(&lock);
        pthread_cond_broadcast(&has_progressed);
        pthread_mutex_unlock(&lock);
    }
}

static void *run(void *unused)
{
    for (uint64_t reported = 0;;) {
        pthread_mutex_lock(&lock);
        is_writing = false;
        pthread_cond_broadcast(&has_progressed);
        while (filled == 0)
            pthread_cond_wait(&has_lines, &lock);
        struct str lines = { halves[filling], filled };
        uint64_t unreported = dropped - reported;
        filling ^= 1;
        filled = 0;
        is_writing = true;
        pthread_mutex_unlock(&lock);

        if (unreported > 0)
            report_dropped(unreported);
        reported += unreported;
        write_lines(output_fd, lines);
    }
    return unused;
}

bool log_queue_start(void (*report)(uint64_t dropped))
{
    pthread_t thread;
    report_dropped = report;
    if (!thread_start(&thread, "router-log", false, run, NULL))
        return false;
    /* It may be stuck in a write when the process exits, so it is never joined. */
    pthread_detach(thread);
    is_started = true;
    return true;
}

static void send_line(struct str line, bool is_urgent)
{
    if (!is_started) {
        (void)file_write_all(output_fd, line);
        return;
    }
    pthread_mutex_lock(&lock);
    if (filled + line.len <= LOG_QUEUE_BYTES - (is_urgent ? 0 : LOG_QUEUE_RESERVE_BYTES)) {
        memcpy(halves[filling] + filled, line.ptr, line.len);
        filled += line.len;
    } else {
        dropped++;
    }
    pthread_cond_signal(&has_lines);
    pthread_mutex_unlock(&lock);
}

static bool wait_for_progress(void)
{
    struct timespec deadline;
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_sec += LOG_QUEUE_PATIENCE_MS / 1000;
    return pthread_cond_clockwait(&has_progressed, &lock, CLOCK_MONOTONIC, &deadline) == 0;
}

void log_queue_flush(void)
{
    pthread_mutex_lock(&lock);
    while ((filled > 0 || is_writing) && wait_for_progress())
        continue;
    pthread_mutex_unlock(&lock);
}

uint64_t log_queue_dropped(void)
{
    pthread_mutex_lock(&lock);
    uint64_t count = dropped;
    pthread_mutex_unlock(&lock);
    return count;
}

enum {
    MAX_VALUE_BYTES = 1024, /* as written, so that one long value leaves room for the other fields */
    MAX_KEY_BYTES = 64,
    FIELD_RESERVE = 128, /* holds a key, a number or the end of a cut value, and the end of the line */
};

struct line {
    char bytes[LOG_MAX_LINE];
    size_t len;
    bool is_json;
};

_Atomic enum log_level log_current_level = LOG_LEVEL_INFO;
static _Atomic enum log_format output_format = LOG_FORMAT_AUTO;

static const char *const level_names[] = { "OFF", "ERROR", "WARN", "INFO", "DEBUG", "TRACE" };

void log_set_output(int fd, enum log_format format)
{
    if (format == LOG_FORMAT_AUTO)
        format = isatty(fd) ? LOG_FORMAT_TEXT : LOG_FORMAT_JSON;
    output_fd = fd;
    output_format = format;
}

void log_set_level(enum log_level level)
{
    log_current_level = level;
}

bool log_parse_level(struct str name, enum log_level *level)
{
    for (size_t i = 0; i < COUNT_OF(level_names); i++) {
        if (str_equal_ignoring_case(name, str_from(level_names[i]))) {
            *level = (enum log_level)i;
            return true;
        }
    }
    return false;
}

bool log_limit_allows(struct log_limit *limit, int64_t second)
{
    int64_t seen = limit->second;
    if (second > seen && atomic_compare_exchange_strong(&limit->second, &seen, second))
        limit->written = 0;
    if (limit->written < LOG_LINES_PER_SECOND && limit->written++ < LOG_LINES_PER_SECOND)
        return true;
    limit->suppressed++;
    return false;
}

static void put(struct line *line, struct str text)
{
    if (text.len <= sizeof line->bytes - line->len) {
        memcpy(line->bytes + line->len, text.ptr, text.len);
        line->len += text.len;
    }
}

/* Returns the number of bytes of `text` that it took. */
static size_t put_character(struct line *line, struct str text)
{
    uint32_t code;
    size_t length = utf8_decode(text, &code);
    if (length == 0) {
        put(line, STR("\\ufffd"));
        return 1;
    }
    if (code == '\n') {
        put(line, STR("\\n"));
    } else if (utf8_is_unprintable(code)) {
        char escape[16];
        (void)snprintf(escape, sizeof escape, "\\u%04" PRIx32, code);
        put(line, str_from(escape));
    } else {
        if (code == '"' || code == '\\')
            put(line, STR("\\"));
        put(line, (struct str){ text.ptr, length });
    }
    return length;
}

static bool is_full(const struct line *line)
{
    return line->len + FIELD_RESERVE > sizeof line->bytes;
}

static bool is_plain(char c)
{
    return c >= ' ' && c <= '~' && c != '"' && c != '\\';
}

static void put_escaped(struct line *line, struct str text)
{
    size_t end = line->len + MAX_VALUE_BYTES;
    size_t done = 0;
    while (done < text.len && done < MAX_VALUE_BYTES && is_plain(text.ptr[done]))
        done++;
    if (line->len + done + FIELD_RESERVE > sizeof line->bytes)
        done = 0;
    put(line, (struct str){ str_bytes(text), done });
    while (done < text.len && line->len < end && !is_full(line))
        done += put_character(line, (struct str){ text.ptr + done, text.len - done });
    if (done < text.len)
        put(line, STR("..."));
}

static bool is_plain_word(struct str text)
{
    for (size_t i = 0; i < text.len; i++)
        if ((uint8_t)text.ptr[i] <= ' ' || (uint8_t)text.ptr[i] > '~' || strchr("\"\\=", text.ptr[i]))
            return false;
    return text.len > 0;
}

static void put_text(struct line *line, struct str text)
{
    struct str quote = line->is_json || !is_plain_word(text) ? STR("\"") : STR("");
    put(line, quote);
    put_escaped(line, text);
    put(line, quote);
}

static void put_field(struct line *line, struct log_field field)
{
    if (is_full(line))
        return;
    put(line, line->is_json ? STR(",\"") : STR(" "));
    put(line, (struct str){ field.key, strnlen(field.key, MAX_KEY_BYTES) });
    put(line, line->is_json ? STR("\":") : STR("="));
    char scratch[128];
    switch (field.kind) {
    case LOG_FIELD_TEXT:
        put_text(line, field.text);
        break;
    case LOG_FIELD_INTEGER:
        (void)snprintf(scratch, sizeof scratch, "%" PRId64, field.number);
        put(line, str_from(scratch));
        break;
    case LOG_FIELD_BOOLEAN:
        put(line, field.number ? STR("true") : STR("false"));
        break;
    case LOG_FIELD_ERRNO:
        put_text(line, str_from(strerror_r((int)field.number, scratch, sizeof scratch)));
        break;
    }
}

static void put_opening(struct line *line, enum log_level level, const char *message)
{
    struct timespec now;
    struct tm date;
    clock_gettime(CLOCK_REALTIME, &now);
    gmtime_r(&now.tv_sec, &date);
    char seconds[32];
    (void)strftime(seconds, sizeof seconds, "%Y-%m-%dT%H:%M:%S", &date);

    char opening[128];
    (void)snprintf(opening, sizeof opening,
                   line->is_json ? "{\"timestamp\":\"%s.%03ldZ\",\"level\":\"%s\",\"message\":\""
                                 : "%s.%03ldZ %-5s ",
                   seconds, now.tv_nsec / 1000000, level_names[level]);
    put(line, str_from(opening));
    if (line->is_json) {
        put_escaped(line, str_from(message));
        put(line, STR("\""));
    } else {
        put(line, (struct str){ message, strnlen(message, MAX_VALUE_BYTES) });
    }
}

void log_write(enum log_level level, struct log_limit *limit, const char *message,
               const struct log_field *fields, size_t field_count)
{
    if (limit && !log_limit_allows(limit, (int64_t)(clock_monotonic_ms() / 1000)))
        return;
    int saved_errno = errno;
    if (output_format == LOG_FORMAT_AUTO)
        log_set_output(output_fd, LOG_FORMAT_AUTO);

    struct line line;
    line.len = 0;
    line.is_json = output_format == LOG_FORMAT_JSON;
    put_opening(&line, level, message);
    unsigned suppressed = limit ? atomic_exchange(&limit->suppressed, 0) : 0;
    if (suppressed > 0)
        put_field(&line, LOG_INT("suppressed", suppressed));
    for (size_t i = 0; i < field_count; i++)
        put_field(&line, fields[i]);
    put(&line, line.is_json ? STR("}\n") : STR("\n"));

    send_line((struct str){ line.bytes, line.len }, level <= LOG_LEVEL_WARN);
    errno = saved_errno;
}
