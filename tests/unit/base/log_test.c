#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <errno.h>
#include <jansson.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/log.h"

/* Datagrams, so that each write is read back alone. */
static int sockets[2];

static const char *next_line(void)
{
    static char line[2 * LOG_MAX_LINE];
    ssize_t length = recv(sockets[0], line, sizeof line - 1, MSG_DONTWAIT);
    line[length > 0 ? length : 0] = '\0';
    return line;
}

static const char *after_timestamp(const char *line)
{
    assert_non_null(strchr(line, 'Z'));
    return strchr(line, 'Z') + 1;
}

static void writes_both_formats(void **state)
{
    (void)state;
    static const char *const expected[] = {
        [LOG_FORMAT_JSON] = "\",\"level\":\"WARN\",\"message\":\"It failed\",\"name\":\"a\",\"status\":-5,"
                            "\"again\":true,\"error\":\"Broken pipe\"}\n",
        [LOG_FORMAT_TEXT] = " WARN  It failed name=a status=-5 again=true error=\"Broken pipe\"\n",
    };
    for (enum log_format format = LOG_FORMAT_JSON; format <= LOG_FORMAT_TEXT; format++) {
        log_set_output(sockets[1], format);
        log_warn("It failed", LOG_TEXT("name", "a"), LOG_INT("status", -5), LOG_BOOL("again", true),
                 LOG_ERRNO(EPIPE));
        assert_string_equal(after_timestamp(next_line()), expected[format]);
    }
}

static void escapes_users_text(void **state)
{
    (void)state;
    static const struct {
        struct str text;
        const char *expected;
    } cases[] = {
        { STR_INIT(""), " INFO  M k=\"\"\n" },
        { STR_INIT("a b=c"), " INFO  M k=\"a b=c\"\n" },
        { STR_INIT("\"\\\r\n\0\x1b[2J"), " INFO  M k=\"\\\"\\\\\\u000d\\n\\u0000\\u001b[2J\"\n" },
        { STR_INIT("Zo\xc3\xab \xc2\x9b\xe2\x80\xa8"), " INFO  M k=\"Zo\xc3\xab \\u009b\\u2028\"\n" },
        { STR_INIT("\xff\xc0\x80\xe2\x82"), " INFO  M k=\"\\ufffd\\ufffd\\ufffd\\ufffd\\ufffd\"\n" },
    };
    log_set_output(sockets[1], LOG_FORMAT_TEXT);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        log_info("M", LOG_STR("k", cases[i].text));
        assert_string_equal(after_timestamp(next_line()), cases[i].expected);
    }
}

static void a_line_that_is_cut_stays_json(void **state)
{
    (void)state;
    static const char controls[1000] = { 0 };
    log_set_output(sockets[1], LOG_FORMAT_AUTO);
    struct log_field fields[12];
    for (size_t length = 0; length < sizeof controls; length++) {
        for (size_t i = 0; i < COUNT_OF(fields); i++)
            fields[i] =
                i % 2 ? LOG_INT("number", INT64_MIN) : LOG_STR("text", ((struct str){ controls, length }));
        log_write(LOG_LEVEL_INFO, NULL, "Long", fields, COUNT_OF(fields));
        const char *line = next_line();
        assert_in_range(strlen(line), 1, LOG_MAX_LINE);
        assert_true(str_ends_with(str_from(line), STR("}\n")));
        json_t *parsed = json_loads(line, JSON_ALLOW_NUL, NULL);
        assert_non_null(parsed);
        json_decref(parsed);
    }
}

static void nested_fields_that_are_cut_stay_json(void **state)
{
    (void)state;
    char text[LOG_MAX_LINE / 4] = "";
    log_set_output(sockets[1], LOG_FORMAT_JSON);
    for (size_t length = 0; length + 1 < sizeof text; text[length++] = '7') {
        const struct log_field number = { text, LOG_FIELD_REAL,
                                          .text = length > 0 && length < 18 ? str_from(text) : STR("1.5") };
        const struct log_field members[] = { LOG_TEXT("a\"", text), number, LOG_INT(text, INT64_MIN) };
        const struct log_field object = LOG_OBJECT(NULL, members, COUNT_OF(members));
        const struct log_field items[] = { object, object, object };
        log_info("Nested", LOG_LIST("first", items, COUNT_OF(items)), LOG_LIST(text, items, COUNT_OF(items)));
        const char *line = next_line();
        assert_in_range(strlen(line), 1, LOG_MAX_LINE);
        json_t *parsed = json_loads(line, 0, NULL);
        assert_string_equal(
            json_string_value(json_object_get(json_array_get(json_object_get(parsed, "first"), 0), "a\"")),
            text);
        json_decref(parsed);
    }
}

static void skips_lower_levels(void **state)
{
    (void)state;
    int evaluated = 0;
    log_debug("Hidden", LOG_INT("count", ++evaluated));
    assert_int_equal(evaluated, 0);
    assert_string_equal(next_line(), "");
}

static void limits_lines_and_counts_the_rest(void **state)
{
    (void)state;
    struct log_limit limit = { 0 };
    for (int i = 0; i < LOG_LINES_PER_SECOND + 3; i++)
        assert_int_equal(log_limit_allows(&limit, 0), i < LOG_LINES_PER_SECOND);
    log_set_output(sockets[1], LOG_FORMAT_TEXT);
    log_write(LOG_LEVEL_ERROR, &limit, "Later", NULL, 0);
    assert_string_equal(after_timestamp(next_line()), " ERROR Later suppressed=3\n");
}

int main(void)
{
    if (socketpair(AF_UNIX, SOCK_DGRAM, 0, sockets) != 0)
        return 1;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(writes_both_formats),
        cmocka_unit_test(escapes_users_text),
        cmocka_unit_test(a_line_that_is_cut_stays_json),
        cmocka_unit_test(nested_fields_that_are_cut_stay_json),
        cmocka_unit_test(skips_lower_levels),
        cmocka_unit_test(limits_lines_and_counts_the_rest),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
