/* The parser, the scanners and the writers, against each other and against jansson. */
#include <assert.h>
#include <jansson.h>

#include "base/arena.h"
#include "base/diag.h"
#include "base/json.h"
#include "base/json_scan.h"
#include "tests/fuzz/fuzz.h"

static void compare_with_jansson(struct str text, const struct json_value *value, const struct diag *diag)
{
    json_error_t error;
    json_t *theirs = json_loadb(str_bytes(text), text.len,
                                JSON_DECODE_ANY | JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, &error);
    /* It has limits of its own, and reads a NUL as the end of a token. */
    bool is_beyond_it = theirs ? memchr(text.ptr, '\0', text.len) != NULL
                               : json_error_code(&error) == json_error_numeric_overflow ||
                                     json_error_code(&error) == json_error_null_byte_in_key;
    assert(is_beyond_it || !value == !theirs || (!value && diag->kind == DIAG_LIMIT));
    if (value && json_is_string(theirs))
        assert(str_equal(value->text, (struct str){ json_string_value(theirs), json_string_length(theirs) }));
    json_decref(theirs);
}

static void compare_scanners(struct arena *arena, struct str text, const struct json_value *value,
                             const struct diag *diag)
{
    struct buffer padded = buffer_in(arena);
    buffer_append(&padded, text);
    buffer_terminate(&padded);
    assert(simd_skip_text(padded.data) == portable_skip_text(padded.data));
    const char *number_end = json_scan_short_number(padded.data, true);
    assert(!number_end || number_end == json_scan_number(padded.data));
    const char *end = json_scan_value(json_scan_space(padded.data));
    bool is_valid = end && json_scan_space(end) == padded.data + padded.len;
    assert(is_valid == (value != NULL) || (!value && strstr(diag->message, "Duplicate key")));
}

static void check_writers(struct arena *arena, struct str text, const struct json_value *value)
{
    struct diag diag;
    struct buffer out = buffer_in(arena);
    json_write_string(&out, value && value->kind == JSON_KIND_STRING ? value->text : text);
    const struct json_value *again = json_parse(arena, buffer_str(&out), 0, &diag);
    assert(again && (!value || str_equal(again->text, value->kind == JSON_KIND_STRING ? value->text : text)));
    if (value) {
        out.len = 0;
        json_write_value(&out, value);
        again = json_parse(arena, buffer_str(&out), JSON_SCAN_MAX_DEPTH, &diag);
        assert(again && again->kind == value->kind && again->count == value->count);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct str text = { (const char *)data, size };
    struct arena arena = { 0 };
    struct diag diag;
    const struct json_value *value = json_parse(&arena, text, JSON_SCAN_MAX_DEPTH, &diag);
    assert(value || diag.offset <= size);
    compare_with_jansson(text, value, &diag);
    compare_scanners(&arena, text, value, &diag);
    check_writers(&arena, text, value);
    arena_free(&arena);
    return 0;
}
