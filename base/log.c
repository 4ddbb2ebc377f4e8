#include "base/log.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/simd.h"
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

        pthread_mutex_lock(&lock);
        is_writing = false;
        pthread_cond_broadcast(&has_progressed);
        pthread_mutex_unlock(&lock);
        /* So that a busy log takes neither a wake-up nor a write for each line. */
        nanosleep(&(struct timespec){ .tv_nsec = NS_PER_MS }, NULL);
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
    if (filled == 0)
        pthread_cond_signal(&has_lines);
    if (filled + line.len <= LOG_QUEUE_BYTES - (is_urgent ? 0 : LOG_QUEUE_RESERVE_BYTES)) {
        memcpy(halves[filling] + filled, line.ptr, line.len);
        filled += line.len;
    } else {
        dropped++;
    }
    pthread_mutex_unlock(&lock);
}

static bool wait_for_progress(void)
{
    struct timespec deadline;
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_sec += LOG_FLUSH_TIMEOUT_MS / 1000;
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
    FIELD_RESERVE =
        LOG_MAX_KEY_BYTES + 64, /* a key, a number or the end of a cut value, and the line's end */
    STYLE_LIMITS = 1024,
};

struct line {
    char bytes[LOG_MAX_LINE + SIMD_PADDING];
    size_t len;
    size_t full_len; /* from which it takes no more fields */
    bool is_json;
};

_Atomic enum log_level log_current_level = LOG_LEVEL_INFO;
static _Atomic enum log_format output_format = LOG_FORMAT_AUTO;

static struct log_style style;
static struct line constants;
static struct log_limit style_limits[STYLE_LIMITS]; /* by the hash of a message */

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

/* A window that opens at `now` lasts through `last`. */
static bool allows(struct log_limit *limit, int64_t now, int64_t last, unsigned capacity)
{
    int64_t seen = limit->window_end;
    if (now > seen && atomic_compare_exchange_strong(&limit->window_end, &seen, last))
        limit->written = 0;
    if (limit->written < capacity && limit->written++ < capacity)
        return true;
    limit->suppressed++;
    return false;
}

bool log_limit_allows(struct log_limit *limit, int64_t second)
{
    return allows(limit, second, second, LOG_LINES_PER_SECOND);
}

/* The reserve leaves room for all but values, which are measured. */
static inline void put(struct line *line, struct str text)
{
    line->len = (size_t)(str_copy(line->bytes + line->len, text) - line->bytes);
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
    return line->len >= line->full_len;
}

static void put_escaped(struct line *line, struct str text)
{
    size_t end = MIN(line->len + MAX_VALUE_BYTES, line->full_len);
    size_t done = 0;
    while (done < text.len && line->len < end) {
        char c = text.ptr[done];
        if (c >= ' ' && c <= '~' && c != '"' && c != '\\') {
            line->bytes[line->len++] = c;
            done++;
        } else {
            done += put_character(line, (struct str){ text.ptr + done, text.len - done });
        }
    }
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

static bool fits(const struct line *line, struct str text)
{
    return text.len <= MAX_VALUE_BYTES && line->len + text.len <= line->full_len;
}

static void put_text(struct line *line, struct str text, bool is_json)
{
    struct str quote = is_json || !is_plain_word(text) ? STR("\"") : STR("");
    put(line, quote);
    put_escaped(line, text);
    put(line, quote);
}

/* Nearly all text needs no escapes, which is quicker to find out in the line, since that is padded. */
static ALWAYS_INLINE void put_json_string(struct line *line, struct str text)
{
    if (LIKELY(fits(line, text))) {
        char *start = line->bytes + line->len + 1, *end = str_copy(start, text);
        start[-1] = *end = '"';
        if (LIKELY(simd_skip_plain(start) == end)) {
            line->len += text.len + 2;
            return;
        }
    }
    put_text(line, text, true);
}

static ALWAYS_INLINE void put_integer(struct line *line, int64_t number)
{
    char digits[BUFFER_DECIMAL_BYTES];
    if (number < 0)
        put(line, STR("-"));
    put(line, buffer_decimal(digits, number < 0 ? -(uint64_t)number : (uint64_t)number));
}

/* Lists and objects are JSON in either format. */
static void put_value(struct line *line, const struct log_field *field, bool is_json)
{
    char scratch[128];
    bool is_list = field->kind == LOG_FIELD_LIST;
    switch (field->kind) {
    case LOG_FIELD_TEXT:
        put_text(line, field->text, is_json);
        break;
    case LOG_FIELD_INTEGER:
        put_integer(line, field->number);
        break;
    case LOG_FIELD_BOOLEAN:
        put(line, field->number ? STR("true") : STR("false"));
        break;
    case LOG_FIELD_ERRNO:
        put_text(line, str_from(strerror_r((int)field->number, scratch, sizeof scratch)), is_json);
        break;
    case LOG_FIELD_REAL:
        if (fits(line, field->text))
            put(line, field->text);
        else
            put_text(line, field->text, true);
        break;
    case LOG_FIELD_LIST:
    case LOG_FIELD_OBJECT:
        put(line, is_list ? STR("[") : STR("{"));
        for (int64_t i = 0; i < field->number && !is_full(line); i++) {
            if (i > 0)
                put(line, STR(","));
            if (!is_list) {
                put_json_string(line, str_from(field->items[i].key));
                put(line, STR(":"));
            }
            put_value(line, &field->items[i], true);
        }
        put(line, is_list ? STR("]") : STR("}"));
        break;
    }
}

static void put_fields(struct line *line, const struct log_field *fields, size_t count)
{
    const bool is_json = line->is_json;
    for (const struct log_field *field = fields; count-- > 0 && !is_full(line); field++) {
        char *at = line->bytes + line->len;
        at = is_json ? str_copy(at, STR(",\"")) : str_copy(at, STR(" "));
        at = str_copy(at, (struct str){ field->key, strnlen(field->key, LOG_MAX_KEY_BYTES) });
        at = is_json ? str_copy(at, STR("\":")) : str_copy(at, STR("="));
        line->len = (size_t)(at - line->bytes);
        if (field->kind == LOG_FIELD_TEXT && is_json)
            put_json_string(line, field->text);
        else if (field->kind == LOG_FIELD_INTEGER)
            put_integer(line, field->number);
        else
            put_value(line, field, is_json);
    }
}

static void put_timestamp(struct line *line)
{
    static _Thread_local time_t second;
    static _Thread_local char text[] = "1970-01-01T00:00:00.000Z";
    enum { FRACTION = sizeof text - sizeof "000Z" };
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    if (now.tv_sec != second) {
        struct tm date;
        second = now.tv_sec;
        (void)strftime(text, FRACTION, "%Y-%m-%dT%H:%M:%S", gmtime_r(&second, &date));
        text[FRACTION - 1] = '.';
    }
    unsigned ms = (unsigned)now.tv_nsec / NS_PER_MS;
    text[FRACTION] = (char)('0' + ms / 100);
    text[FRACTION + 1] = (char)('0' + ms / 10 % 10);
    text[FRACTION + 2] = (char)('0' + ms % 10);
    put(line, (struct str){ text, sizeof text - 1 });
}

static void put_json_opening(struct line *line, enum log_level level, struct str message)
{
    put(line, STR("{"));
    if (!style.hides_timestamp) {
        put(line, STR("\"timestamp\":\""));
        put_timestamp(line);
        put(line, STR("\","));
    }
    if (!style.hides_level) {
        put(line, STR("\"level\":\""));
        put(line, str_from(level_names[level]));
        put(line, STR("\","));
    }
    put(line, STR("\"message\":"));
    put_json_string(line, message);
}

static void put_text_opening(struct line *line, enum log_level level, struct str message)
{
    static const char colors[][sizeof "\033[31m"] = { "",         "\033[31m", "\033[33m",
                                                      "\033[32m", "\033[34m", "\033[35m" };
    if (!style.hides_timestamp) {
        put_timestamp(line);
        put(line, STR(" "));
    }
    if (!style.hides_level) {
        struct str name = str_from(level_names[level]);
        put(line, style.has_colors ? str_from(colors[level]) : STR(""));
        put(line, name);
        put(line, style.has_colors ? STR("\033[0m") : STR(""));
        put(line, name.len < strlen("ERROR") ? STR("  ") : STR(" "));
    }
    put(line, (struct str){ message.ptr, MIN(message.len, MAX_VALUE_BYTES) });
}

static void put_thread(struct line *line)
{
    char name[16] = "";
    if (style.shows_thread_id)
        put_fields(line, &LOG_INT("thread_id", gettid()), 1);
    if (style.shows_thread_name && prctl(PR_GET_NAME, name) == 0)
        put_fields(line, &LOG_TEXT("thread_name", name), 1);
}

void log_set_style(const struct log_style *wanted)
{
    style = *wanted;
    style.constants = NULL;
    constants = (struct line){ .full_len = MAX_VALUE_BYTES, .is_json = output_format == LOG_FORMAT_JSON };
    put_fields(&constants, wanted->constants, wanted->constant_count);
}

static void write_line(enum log_level level, struct log_limit *limit, const char *message,
                       const struct log_field *fields, size_t field_count)
{
    int saved_errno = errno;
    if (output_format == LOG_FORMAT_AUTO)
        log_set_output(output_fd, LOG_FORMAT_AUTO);

    struct line line;
    line.len = 0;
    line.full_len = LOG_MAX_LINE - FIELD_RESERVE - constants.len;
    line.is_json = output_format == LOG_FORMAT_JSON;
    (line.is_json ? put_json_opening : put_text_opening)(&line, level, str_from(message));
    put_thread(&line);
    unsigned suppressed = limit ? atomic_exchange(&limit->suppressed, 0) : 0;
    if (suppressed > 0)
        put_fields(&line, &LOG_INT("suppressed", suppressed), 1);
    put_fields(&line, fields, field_count);
    put(&line, (struct str){ constants.bytes, constants.len });
    put(&line, line.is_json ? STR("}\n") : STR("\n"));

    send_line((struct str){ line.bytes, line.len }, level <= LOG_LEVEL_WARN);
    errno = saved_errno;
}

void log_write(enum log_level level, struct log_limit *limit, const char *message,
               const struct log_field *fields, size_t field_count)
{
    if (limit && !log_limit_allows(limit, (int64_t)(clock_monotonic_ms() / 1000)))
        return;
    write_line(level, limit, message, fields, field_count);
}

void log_write_rated(enum log_level level, struct log_limit *limit, const char *message,
                     const struct log_field *fields, size_t field_count)
{
    if (style.capacity == 0) {
        log_write(level, limit, message, fields, field_count);
        return;
    }
    int64_t now_ms = (int64_t)clock_monotonic_ms();
    limit = &style_limits[hash_bytes(str_from(message), 0) % STYLE_LIMITS];
    if (allows(limit, now_ms, now_ms + style.interval_ms - 1, style.capacity))
        write_line(level, limit, message, fields, field_count);
}
