#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/buffer.h"
#include "base/diag.h"
#include "base/file.h"
#include "tests/unit/base/temporary_file.h"

static void expect_text(const char *path, size_t max_bytes, const char *expected, const char *error)
{
    struct buffer text = { 0 };
    struct diag diag = { 0 };
    bool ok = file_read_text(path, max_bytes, &text, &diag);
    if (error && (ok || !strstr(diag.message, error)))
        fail_msg("expected \"%s\", got \"%s\"", error, diag.message);
    if (!error)
        assert_string_equal(ok ? text.data : diag.message, expected);
    buffer_free(&text);
}

static void reads_text_as_it_was_saved(void **state)
{
    (void)state;
    static const struct {
        struct str content;
        const char *expected, *error;
    } cases[] = {
        { STR_INIT(""), "", NULL },
        { STR_INIT("a\r\nb"), "a\r\nb", NULL },
        { STR_INIT("\xef\xbb\xbf"), "", NULL },
        { STR_INIT("\xef\xbb\xbfz\xc3\xa9"), "z\xc3\xa9", NULL },
        { STR_INIT("\xff\xfez\0\xe9\0\x3d\xd8\x42\xde"), "z\xc3\xa9\xf0\x9f\x99\x82", NULL },
        { STR_INIT("\xfe\xff\0z\x20\xac"), "z\xe2\x82\xac", NULL },
        { STR_INIT("y\0z\0"), "yz", NULL },
        { STR_INIT("\0y\0z"), "yz", NULL },
        { STR_INIT("\xff\xfez"), NULL, "UTF-16, but is damaged" },
        { STR_INIT("\xff\xfe\x3d\xd8"), NULL, "UTF-16, but is damaged" },
        { STR_INIT("\xff\xfe\0\0z\0\0\0"), NULL, "UTF-32" },
        { STR_INIT("xyz\0"), NULL, "NUL" },
        { STR_INIT("exactly sixteen!"), "exactly sixteen!", NULL },
        { STR_INIT("one byte too long"), NULL, "larger than the limit of 16 bytes" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct temporary_file file = temporary_file_with(cases[i].content);
        expect_text(file.path, 16, cases[i].expected, cases[i].error);
        close(file.fd);
    }
}

static void reads_a_pipe(void **state)
{
    (void)state;
    int ends[2];
    assert_int_equal(pipe(ends), 0);
    assert_int_equal(write(ends[1], "piped", 5), 5);
    close(ends[1]);
    char path[32];
    (void)snprintf(path, sizeof path, "/dev/fd/%d", ends[0]);
    expect_text(path, 16, "piped", NULL);
    close(ends[0]);
}

static void says_why_it_cannot_read(void **state)
{
    (void)state;
    expect_text("/no/such/file", 16, NULL, "No such file or directory");
    expect_text("/", 16, NULL, "Is a directory");
    expect_text("/dev/zero", 100000, NULL, "larger than the limit");
}

/* In a container every run has the same process ID, so no temporary name may follow from that. */
static void writes_beside_what_a_killed_run_has_left(void **state)
{
    (void)state;
    char folder[] = "/tmp/router-file-XXXXXX", path[64], leftover[96];
    assert_non_null(mkdtemp(folder));
    (void)snprintf(path, sizeof path, "%s/out", folder);
    (void)snprintf(leftover, sizeof leftover, "%s.%d.new", path, getpid());
    struct diag diag;
    assert_true(file_write(leftover, STR("ha"), &diag));
    assert_true(file_write(path, STR("whole"), &diag));
    expect_text(path, 16, "whole", NULL);
    assert_true(unlink(leftover) == 0 && unlink(path) == 0 && rmdir(folder) == 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_text_as_it_was_saved),
        cmocka_unit_test(reads_a_pipe),
        cmocka_unit_test(says_why_it_cannot_read),
        cmocka_unit_test(writes_beside_what_a_killed_run_has_left),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
