#include "router/headers/response.h"

#include "base/buffer.h"
#include "base/log.h"
#include "base/vec.h"
#include "router/headers/apply.h"
#include "router/headers/cache_control.h"

/* Subgraphs are not trusted, and one request may fetch from them many times. */
enum { MAX_HEADERS = 256, MAX_BYTES = 64 * 1024 };

struct response_merge {
    VEC(struct http_header) headers; /* all but Cache-Control; Vary has an entry for each name in it */
    size_t bytes;
    struct cache_control cache_control;
    bool has_cache_control;
};

struct step {
    struct response_headers *response;
    struct arena *arena;
    struct header_rules rules;
    const struct http_headers *answer;
    struct http_headers *out;
};

static size_t size_of(struct http_header header)
{
    return header.name.len + header.value.len;
}

static bool is_vary(struct str name)
{
    return str_equal(name, STR("vary"));
}

static bool adds_up(struct str name)
{
    return str_equal(name, STR("set-cookie")) || is_vary(name);
}

static void keep(struct step *step, struct http_header header)
{
    struct response_merge *merge = step->response->merge;
    VEC_EACH (kept, merge->headers) {
        if (str_equal(kept.name, header.name) &&
            (is_vary(header.name) ? str_equal_ignoring_case : str_equal)(kept.value, header.value))
            return;
    }
    if (merge->headers.count == MAX_HEADERS || size_of(header) > MAX_BYTES - merge->bytes) {
        log_limited(LOG_LEVEL_WARN, "A subgraph's header was dropped, because the response has too many",
                    LOG_STR("header", header.name));
        step->response->forbids_caching = true;
        return;
    }
    merge->bytes += size_of(header);
    header.value = arena_copy(step->arena, header.value);
    VEC_PUSH(step->arena, merge->headers, header);
}

static void drop_replaced(struct response_merge *merge, struct http_headers passed)
{
    uint32_t count = 0;
    VEC_EACH (kept, merge->headers) {
        if (adds_up(kept.name) || !http_headers_find(passed, kept.name))
            merge->headers.items[count++] = kept;
        else
            merge->bytes -= size_of(kept);
    }
    merge->headers.count = count;
}

static void merge_passed(struct step *step, struct http_headers passed)
{
    if (!step->response->merge)
        step->response->merge = ARENA_NEW(step->arena, struct response_merge);
    struct response_merge *merge = step->response->merge;
    cache_control_merge(&merge->cache_control, passed);
    drop_replaced(merge, passed);
    VEC_EACH (header, passed) {
        struct str item;
        if (str_equal(header.name, STR("cache-control"))) {
            merge->has_cache_control = true;
        } else if (is_vary(header.name)) {
            while (http_list_next(&header.value, ',', &item))
                keep(step, (struct http_header){ header.name, item });
        } else {
            keep(step, header);
        }
    }
}

static void add_answer(void *context)
{
    struct step *step = context;
    struct header_source source = { .headers = step->answer ? *step->answer : (struct http_headers){ 0 } };
    merge_passed(step, header_rules_apply(step->rules, &source, HEADERS_TO_CLIENT, step->arena));
}

static void add_copies(void *context)
{
    struct step *step = context;
    struct http_headers copies = { ARENA_ARRAY(step->arena, struct http_header, step->answer->count), 0 };
    VEC_EACH (header, *step->answer)
        copies.items[copies.count++] =
            (struct http_header){ arena_copy(step->arena, header.name), header.value };
    merge_passed(step, copies);
}

bool response_headers_merge(struct response_headers *response, struct http_headers passed,
                            struct arena *arena)
{
    response->forbids_caching |= passed.count == 0;
    struct step step = { .response = response, .arena = arena, .answer = &passed };
    return passed.count == 0 || guard_run(GUARD_UNLIMITED, add_copies, &step) == GUARD_DONE;
}

bool response_headers_add(struct response_headers *response, struct header_rules rules,
                          const struct http_headers *answer, struct arena *arena)
{
    response->forbids_caching |= rules.count == 0 || !answer;
    struct step step = { .response = response, .arena = arena, .rules = rules, .answer = answer };
    return rules.count == 0 || guard_run(GUARD_UNLIMITED, add_answer, &step) == GUARD_DONE;
}

static void list_headers(void *context)
{
    struct step *step = context;
    const struct response_merge *merge = step->response->merge;
    struct http_headers *out = step->out;
    out->items = ARENA_ARRAY(step->arena, struct http_header, merge->headers.count + 1);

    struct buffer vary = buffer_in(step->arena);
    VEC_EACH (header, merge->headers) {
        if (is_vary(header.name)) {
            buffer_append(&vary, vary.len > 0 ? STR(", ") : STR(""));
            buffer_append(&vary, header.value);
        } else {
            out->items[out->count++] = header;
        }
    }
    if (buffer_need(&vary).len > 0)
        out->items[out->count++] = (struct http_header){ STR("vary"), buffer_str(&vary) };

    if (merge->has_cache_control) {
        struct buffer value = buffer_in(step->arena);
        struct cache_control control = merge->cache_control;
        if (step->response->is_private)
            cache_control_make_private(&control);
        if (step->response->forbids_caching)
            buffer_append(&value, STR("no-store"));
        else
            cache_control_write(&control, &value);
        out->items[out->count++] = (struct http_header){ STR("cache-control"), buffer_need(&value) };
    }
}

bool response_headers_finish(struct response_headers *response, bool is_cacheable, struct arena *arena,
                             struct http_headers *out)
{
    *out = (struct http_headers){ 0 };
    response->forbids_caching |= !is_cacheable;
    struct step step = { .response = response, .arena = arena, .out = out };
    return !response->merge || guard_run(GUARD_UNLIMITED, list_headers, &step) == GUARD_DONE;
}
