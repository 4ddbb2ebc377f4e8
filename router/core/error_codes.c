#include "router/core/error_codes.h"

#include <sys/param.h>

#include "base/json_scan.h"

/* NULL past the bounds, or if memory ran out. */
static struct error_code *find(struct error_codes *codes, struct str code)
{
    if (!codes->items)
        codes->items = arena_alloc(codes->arena, (MAX_ERROR_CODES + 1) * sizeof *codes->items);
    if (!codes->items || code.len == 0 || code.len > MAX_ERROR_CODE_BYTES)
        return NULL;
    for (uint32_t i = 0; i < codes->count; i++)
        if (str_equal(codes->items[i].code, code))
            return &codes->items[i];
    struct str copy = codes->count < MAX_ERROR_CODES ? arena_try_copy(codes->arena, code) : (struct str){ 0 };
    if (!copy.ptr)
        return NULL;
    codes->items[codes->count] = (struct error_code){ .code = copy };
    return &codes->items[codes->count++];
}

void error_codes_add(struct error_codes *codes, struct str code)
{
    struct error_code *known = find(codes, code);
    if (known)
        known->count++;
    codes->sent++;
}

struct walk {
    struct error_codes *codes;
    bool is_answer;
    uint32_t count;
    struct buffer scratch;
};

/* Of a checked value. NULL if it lacks the member. */
static const char *member_of(struct walk *walk, const char *object, struct str key)
{
    for (struct json_members members = { object, .scratch = &walk->scratch };
         object && json_next_member(&members);)
        if (str_equal(members.key, key))
            return members.json.ptr;
    return NULL;
}

static void add_error(struct walk *walk, const char *error)
{
    walk->count++;
    if (!walk->codes)
        return;
    const char *value = member_of(walk, member_of(walk, error, STR("extensions")), STR("code"));
    struct str code = { 0 };
    if (value && *value == '"' && !json_scan_text(value, &walk->scratch, &code))
        code.len = 0;
    if (value && json_is_digit(*value))
        code = (struct str){ value, (size_t)(json_scan_number(value) - value) };
    struct error_code *known = walk->is_answer ? find(walk->codes, code) : NULL;
    if (known)
        known->in_answers++;
    if (!walk->is_answer)
        error_codes_add(walk->codes, code);
}

/* The text may end anywhere. */
static void walk_object(struct walk *walk, const char *at, bool has_parts)
{
    if (*at != '{')
        return;
    for (bool more = json_scan_enter(&at, '}'); more; more = json_scan_next(&at, '}')) {
        struct str key;
        const char *item = json_scan_key(at, &walk->scratch, &key);
        at = item ? json_scan_value(item) : NULL;
        if (!at || *item != '[')
            continue;
        bool are_errors = str_equal(key, STR("errors"));
        if (!are_errors &&
            !(has_parts && (str_equal(key, STR("incremental")) || str_equal(key, STR("completed")))))
            continue;
        for (bool next = json_scan_enter(&item, ']'); next; next = json_scan_next(&item, ']')) {
            if (are_errors)
                add_error(walk, item);
            else
                walk_object(walk, item, false);
            item = json_scan_value(item);
        }
    }
}

void error_codes_add_answer(struct error_codes *codes, struct str json)
{
    struct walk walk = { codes, .is_answer = true };
    if (json.len > 0)
        walk_object(&walk, json_scan_space(json.ptr), false);
    buffer_free(&walk.scratch);
}

uint32_t payload_count_errors(struct payload *payload, struct error_codes *codes)
{
    struct walk walk = { .codes = codes };
    struct buffer copy = { 0 };
    buffer_append(&copy, payload->shared);
    struct buffer *json = payload->shared.len > 0 ? &copy : &payload->json;
    if (json->len > 0 && buffer_terminate(json))
        walk_object(&walk, json_scan_space(json->data), true);
    buffer_free(&copy);
    buffer_free(&walk.scratch);
    return walk.count;
}

void error_codes_finish(struct error_codes *codes)
{
    if (codes->sent == 0 || !codes->items) {
        codes->count = 0;
        return;
    }
    uint32_t coded = 0;
    for (struct error_code *each = codes->items; each < codes->items + codes->count; each++)
        coded += each->count = MAX(each->count, each->in_answers);
    if (codes->sent > coded)
        codes->items[codes->count++] = (struct error_code){ STR(""), .count = codes->sent - coded };
}
