#include "router/features/headers/headers.h"

#include <stdlib.h>

#include "base/buffer.h"
#include "base/json.h"
#include "base/log.h"
#include "base/map.h"
#include "base/vec.h"

struct application {
    struct header_rules rules;
    struct http_headers source;
    const struct request *request; /* zeroed where there is none to insert from */
    enum header_direction direction;
    struct arena *arena;
    struct map hop_by_hop; /* the names that the source's Connection header lists, in lower case */
    VEC(struct http_header) out;
    VEC(struct str) propagated; /* by earlier rules, whether or not they are still in `out` */
    bool is_trial;              /* nothing is sent, so nothing is logged */
    const struct fetch *fetch;  /* may be NULL */
};

static const struct request no_request;

static void note_hop_by_hop(struct application *application)
{
    struct http_items names = { application->source, .name = STR("connection") };
    for (struct str name; http_items_next(&names, &name);) {
        if (header_is_reserved(name))
            continue;
        name = header_name_in_lower_case(application->arena, name);
        map_entry(&application->hop_by_hop, application->arena, NULL, name)->value = application;
    }
}

/* Whether it is among the first `count` headers of the result, or was propagated and then removed. */
static bool is_set(const struct application *application, uint32_t count, struct str name)
{
    VEC_EACH (propagated, application->propagated)
        if (header_names_are_twins(propagated, name))
            return true;
    for (uint32_t i = 0; i < count; i++)
        if (header_names_are_twins(application->out.items[i].name, name))
            return true;
    return false;
}

static void add(struct application *application, struct str name, struct str value)
{
    if (value.ptr && http_is_field_value(value))
        VEC_PUSH(application->arena, application->out, (struct http_header){ name, value });
}

static bool is_vouched(const struct application *application, struct str name)
{
    VEC_EACH (rule, application->rules)
        if (rule.is_vouched && header_names_are_twins(rule.name, name))
            return true;
    return false;
}

static void propagate_named(struct application *application, const struct header_rule *rule)
{
    uint32_t before = application->out.count;
    if (is_set(application, before, rule->rename) || is_vouched(application, rule->rename))
        return;
    if (!map_get(&application->hop_by_hop, NULL, rule->name)) {
        VEC_EACH (header, application->source)
            if (str_equal_ignoring_case(header.name, rule->name))
                add(application, rule->rename, header.value);
    }
    if (application->out.count == before)
        add(application, rule->rename, rule->value);
}

static void log_underscore(const struct application *application, struct str name)
{
    VEC_EACH (rule, application->rules)
        if (str_equal(rule.name, name))
            return;
    if (!application->is_trial)
        log_limited(LOG_LEVEL_WARN,
                    "A header was dropped, because a name with an underscore passes by \"named\" but not by "
                    "\"matching\"",
                    LOG_STR("header", name));
}

static void propagate_matching(struct application *application, const struct header_pattern *pattern)
{
    uint32_t before = application->out.count;
    VEC_EACH (header, application->source) {
        if (!header_may_pass_by_pattern(header.name, application->direction) ||
            header_pattern_match(pattern, header.name) != HEADER_MATCH)
            continue;
        struct str name = header_name_in_lower_case(application->arena, header.name);
        /* Starman and Puma would take it for its twin, which a proxy before us may have vouched for. */
        if (memchr(name.ptr, '_', name.len))
            log_underscore(application, name);
        else if (!is_set(application, before, name) && !map_get(&application->hop_by_hop, NULL, name) &&
                 !is_vouched(application, name))
            add(application, name, header.value);
    }
}

static void propagate(struct application *application, const struct header_rule *rule)
{
    uint32_t before = application->out.count;
    if (rule->pattern)
        propagate_matching(application, rule->pattern);
    else
        propagate_named(application, rule);
    for (uint32_t i = before; i < application->out.count; i++)
        VEC_PUSH(application->arena, application->propagated, application->out.items[i].name);
}

static bool matches_with(const struct header_pattern *pattern, struct str name, char from, char to)
{
    char twin[HEADER_PATTERN_MAX_NAME_BYTES];
    if (name.len > sizeof twin || !memchr(name.ptr, from, name.len))
        return false;
    memcpy(twin, name.ptr, name.len);
    for (size_t i = 0; i < name.len; i++)
        if (twin[i] == from)
            twin[i] = to;
    return header_pattern_match(pattern, (struct str){ twin, name.len }) != HEADER_NO_MATCH;
}

/* In doubt, a header is removed. */
static bool is_chosen(const struct header_rule *rule, struct str name)
{
    if (!rule->pattern)
        return header_names_are_twins(rule->name, name);
    return header_pattern_match(rule->pattern, name) != HEADER_NO_MATCH ||
           matches_with(rule->pattern, name, '_', '-') || matches_with(rule->pattern, name, '-', '_');
}

static void remove_chosen(struct application *application, const struct header_rule *rule)
{
    uint32_t kept = 0;
    VEC_EACH (header, application->out)
        if (!is_chosen(rule, header.name))
            application->out.items[kept++] = header;
    application->out.count = kept;
}

/* `step` is followed by a NUL. */
static const struct json_value *descend(const struct json_value *value, struct str step)
{
    if (!value || value->kind != JSON_KIND_LIST)
        return json_member(value, step);
    char *end;
    unsigned long index = strtoul(step.ptr, &end, 10);
    const struct json_value *item = *end == '\0' ? value->first : NULL;
    for (; item && index > 0; index--)
        item = item->next;
    return item;
}

static struct str text_of(struct application *application, const struct json_value *value)
{
    if (!value || value->kind == JSON_KIND_NULL)
        return (struct str){ 0 };
    if (value->kind == JSON_KIND_STRING)
        return (struct str){ str_bytes(value->text), value->text.len };
    struct buffer json = buffer_in(application->arena);
    json_write_value(&json, value);
    return buffer_need(&json);
}

static struct str find_in_body(struct application *application, const struct header_rule *rule)
{
    const struct request *request = application->request;
    if (str_equal(rule->path[0], STR("operationName")))
        return request->params.operation_name;
    if (str_equal(rule->path[0], STR("query")))
        return request->operation ? request->document : (struct str){ 0 };
    const struct json_value *value =
        str_equal(rule->path[0], STR("variables")) ? request->params.variables : request->params.extensions;
    for (uint32_t i = 1; i < rule->path_length; i++)
        value = descend(json_unfold(application->arena, value), rule->path[i]);
    return text_of(application, json_unfold(application->arena, value));
}

/* A header would lose the space in " admin", and so name another user. */
static struct str unless_padded(struct str text)
{
    return str_trim(text).len == text.len ? text : (struct str){ 0 };
}

static struct str find_in_token(struct application *application, struct str claim)
{
    const struct caller *caller = application->request->caller;
    if (!caller)
        return (struct str){ 0 };
    return unless_padded(
        text_of(application, claim.len > 0 ? caller_find_claim(caller, claim) : caller->claims));
}

static struct str complete(const struct header_rule *rule, struct str found, struct arena *arena)
{
    if (!found.ptr || found.len > HEADER_MAX_INSERTED_BYTES || !http_is_field_value(str_trim(found)))
        return rule->value;
    if (rule->prefix.len == 0)
        return str_trim(found);
    struct buffer value = buffer_in(arena);
    buffer_append(&value, rule->prefix);
    buffer_append(&value, str_trim(found));
    return str_trim(buffer_str(&value));
}

struct str header_rule_value(const struct header_rule *rule, const struct scope *scope)
{
    struct str found = selector_evaluate(rule->source, scope).text;
    return complete(rule, rule->is_vouched ? unless_padded(found) : found, scope->arena);
}

/* It replaces the header even when there is no value to insert, so that a client cannot supply one. */
static void insert(struct application *application, const struct header_rule *rule)
{
    remove_chosen(application, rule);
    struct str found = { 0 };
    if (rule->path_length > 0)
        found = find_in_body(application, rule);
    else if (rule->claim.ptr)
        found = find_in_token(application, rule->claim);
    const struct scope scope = { application->request, application->arena, .fetch = application->fetch };
    add(application, rule->name,
        rule->source ? header_rule_value(rule, &scope) : complete(rule, found, application->arena));
    if (application->arena->failed)
        guard_stop(GUARD_OUT_OF_MEMORY);
}

static void run(void *context)
{
    struct application *application = context;
    note_hop_by_hop(application);
    VEC_EACH (rule, application->rules) {
        switch (rule.action) {
        case HEADER_PROPAGATE:
            propagate(application, &rule);
            break;
        case HEADER_INSERT:
            insert(application, &rule);
            break;
        case HEADER_REMOVE:
            remove_chosen(application, &rule);
            break;
        }
    }
}

struct http_headers header_rules_apply(struct header_rules rules, struct http_headers answer,
                                       const struct scope *scope)
{
    struct application application = { rules,          answer,
                                       scope->request, HEADERS_TO_CLIENT,
                                       scope->arena,   .fetch = scope->fetch };
    run(&application);
    return (struct http_headers){ application.out.items, application.out.count };
}

struct http_headers header_rules_trace(struct header_rules rules, struct http_headers others, struct str name,
                                       struct arena *arena)
{
    struct str mark =
        arena_copy(arena, name); /* known by its address, since propagated values are borrowed */
    http_headers_append(&others, arena, name, mark);
    struct application trial = { rules, others, &no_request, HEADERS_TO_SUBGRAPH, arena, .is_trial = true };
    run(&trial);
    if (arena->failed)
        guard_stop(GUARD_OUT_OF_MEMORY);
    struct http_headers lines = { trial.out.items, 0 };
    VEC_EACH (header, trial.out)
        if (header.value.ptr == mark.ptr)
            lines.items[lines.count++] = header;
    return lines;
}

bool request_headers_build(struct header_rules rules, const struct scope *scope, struct http_headers *out)
{
    struct application application = { rules,          scope->request->headers,
                                       scope->request, HEADERS_TO_SUBGRAPH,
                                       scope->arena,   .fetch = scope->fetch };
    bool is_done = rules.count == 0 || guard_run(GUARD_UNLIMITED, run, &application) == GUARD_DONE;
    *out = (struct http_headers){ application.out.items, is_done ? application.out.count : 0 };
    return is_done;
}
