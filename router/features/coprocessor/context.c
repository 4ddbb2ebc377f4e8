/* A request's context as the coprocessor sees it, and what follows from the keys that it sets. */
#include <stdlib.h>

#include "base/json_scan.h"
#include "router/features/coprocessor/coprocessor.h"
#include "schema/schema.h"

#define FAIL(diag, ...) diag_fail(diag, DIAG_NO_OFFSET, __VA_ARGS__)

/* An event's request has nothing else of its client's. False if memory ran out. */
static bool read_notes(struct request *request, struct request_hooks *hooks)
{
    struct diag diag;
    const struct json_value *notes =
        json_parse(request->arena, request->event_notes, JSON_SCAN_MAX_DEPTH + 1, &diag);
    const struct json_value *headers = json_member(notes, STR("headers"));
    struct http_header *items =
        headers ? arena_alloc(request->arena, (headers->count + 1) * sizeof *items) : NULL;
    if (!items)
        return false;
    hooks->id = json_member(notes, STR("id"))->text;
    hooks->context.entries = json_member(notes, STR("entries"));
    request->headers = (struct http_headers){ items, 0 };
    for (const struct json_value *pair = headers->first; pair; pair = pair->next)
        items[request->headers.count++] = (struct http_header){ pair->first->text, pair->first->next->text };
    return true;
}

struct request_hooks *hooks_need(struct request *request)
{
    if (request->context)
        return hooks_of(request);
    struct request_hooks *hooks = arena_alloc(request->arena, sizeof *hooks);
    if (!hooks)
        return NULL;
    *hooks = (struct request_hooks){ .id = requester_new_id(request->requester) };
    if (request->event_notes.len > 0 ? !read_notes(request, hooks) : request->arena->failed)
        return NULL;
    request->context = &hooks->context;
    return hooks;
}

static void write_entry(struct buffer *out, size_t start, struct str name, struct value value)
{
    buffer_append(out, out->len > start ? STR(",") : STR(""));
    json_write_string(out, name);
    buffer_append_char(out, ':');
    if (value.kind == JSON_KIND_STRING)
        json_write_string(out, value.text);
    else
        buffer_append(out, value.text.ptr ? value.text : STR("null"));
}

static bool is_chosen(struct context_choice choice, struct str name)
{
    return choice.kind != KEYS_SELECTED || config_strings_contain(choice.keys, name);
}

void hooks_write_context(const struct request *request, struct context_choice choice, struct arena *scratch,
                         struct buffer *out)
{
    bool is_former = choice.kind == KEYS_FORMER;
    buffer_append_char(out, '{');
    size_t start = out->len;
    for (enum context_key key = 0; key < CONTEXT_OTHER; key++) {
        struct value value = is_chosen(choice, context_key_name(key, false))
                                 ? context_get(request, key, scratch)
                                 : (struct value){ 0 };
        if (value.text.ptr)
            write_entry(out, start, context_key_name(key, is_former), value);
    }
    const struct json_value *entries = request->context->entries;
    for (const struct json_value *entry = entries ? entries->first : NULL; entry; entry = entry->next) {
        enum context_key key = context_key_named(entry->key);
        bool is_built_in =
            key != CONTEXT_OTHER && (is_former || str_equal(entry->key, context_key_name(key, false)));
        if (!is_built_in && is_chosen(choice, entry->key))
            write_entry(out, start, entry->key, value_of_json(entry));
    }
    buffer_append_char(out, '}');
    out->failed |= scratch->failed;
}

/* A subscription has calls without end, so it keeps only its latest context. False if memory ran out. */
static bool store(struct request *request, struct str json)
{
    struct request_hooks *hooks = hooks_of(request);
    struct arena fresh = { 0 };
    struct arena *arena = hooks->own_arena ? &fresh : request->arena;
    struct diag diag;
    struct str copy = arena_try_copy(arena, json);
    const struct json_value *entries = copy.ptr ? json_parse(arena, copy, JSON_SCAN_MAX_DEPTH, &diag) : NULL;
    if (!entries) {
        arena_free(&fresh);
        return false;
    }
    if (hooks->own_arena) {
        arena_free(hooks->own_arena);
        *hooks->own_arena = fresh;
    }
    hooks->context.entries = entries;
    return true;
}

bool hooks_keep_context(struct request *request)
{
    struct arena scratch = { 0 };
    struct buffer json = buffer_in(&scratch);
    hooks_write_context(request, (struct context_choice){ .kind = KEYS_ALL }, &scratch, &json);
    bool is_kept = !json.failed && store(request, buffer_str(&json));
    arena_free(&scratch);
    return is_kept;
}

/* They are among what a reload compares, so one that adds a stage ends the subscriptions that would miss it.
 */
bool hooks_note_for_events(struct request *request)
{
    unsigned stages_on = coprocessor_settings(request_config(request))->stages_on;
    struct buffer notes = buffer_in(request->arena);
    buffer_format(&notes, "{\"stages\":%u", stages_on);
    if (stage_settings(request, STAGE_SUBGRAPH_REQUEST)->is_on ||
        stage_settings(request, STAGE_SUBGRAPH_RESPONSE)->is_on) {
        buffer_append(&notes, STR(",\"id\":"));
        json_write_string(&notes, hooks_of(request)->id);
        buffer_append(&notes, STR(",\"entries\":"));
        hooks_write_context(request, (struct context_choice){ .kind = KEYS_ALL }, request->arena, &notes);
        buffer_append(&notes, STR(",\"headers\":["));
        VEC_EACH (header, request->headers) {
            buffer_append(&notes, header_index > 0 ? STR(",[") : STR("["));
            json_write_string(&notes, header.name);
            buffer_append_char(&notes, ',');
            json_write_string(&notes, header.value);
            buffer_append_char(&notes, ']');
        }
        buffer_append_char(&notes, ']');
    }
    buffer_append_char(&notes, '}');
    request->event_notes = buffer_str(&notes);
    return !notes.failed;
}

/* What the router reads */

static const struct json_value *entry_of(const struct request *request, enum context_key key)
{
    const struct json_value *entry = context_find_entry(request, context_key_name(key, false));
    return entry && entry->kind != JSON_KIND_NULL ? entry : NULL;
}

/* A subscription ends at it. */
static int64_t expiry_of(const struct json_value *claims)
{
    const struct json_value *expiry = json_member(claims, STR("exp"));
    double seconds = expiry && expiry->kind == JSON_KIND_NUMBER ? strtod(expiry->raw.ptr, NULL) : UINT32_MAX;
    return seconds >= UINT32_MAX ? CALLER_NEVER_EXPIRES : seconds > 0 ? (int64_t)seconds : 0;
}

static bool take_claims(struct request *request, struct diag *diag)
{
    static const atomic_int only_version;
    struct request_hooks *hooks = hooks_of(request);
    const struct json_value *claims = entry_of(request, CONTEXT_CLAIMS);
    if (claims && claims->kind != JSON_KIND_OBJECT)
        return FAIL(diag, "the claims in its context must be an object");
    if (!hooks->has_displaced)
        hooks->displaced = request->caller;
    hooks->has_displaced = true;
    request->caller = NULL;
    struct caller *caller = claims ? arena_alloc(request->arena, sizeof *caller) : NULL;
    if (!caller)
        return !claims || diag_out_of_memory(diag);
    /* They hold no longer than the token that they may have been made from. */
    *caller = hooks->displaced
                  ? *hooks->displaced
                  : (struct caller){ .valid_until_s = expiry_of(claims), .current_version = &only_version };
    caller->claims = claims;
    FEATURES_EACH (feature)
        if (feature->grant && !feature->grant(caller, request->worker_state->generation, request->arena))
            return diag_out_of_memory(diag);
    request->caller = caller;
    return true;
}

/* Null leaves a policy to the caller's claims. */
static bool take_policies(struct request *request, struct diag *diag)
{
    const struct json_value *policies = entry_of(request, CONTEXT_REQUIRED_POLICIES);
    request->permissions = NULL;
    if (!policies)
        return true;
    if (policies->kind != JSON_KIND_OBJECT)
        return FAIL(diag, "the policies in its context must be an object");
    const struct schema *schema = request->worker_state->generation->schema;
    size_t size = access_set_bytes(schema->permissions.count);
    uint8_t *permissions = arena_alloc(request->arena, size + 1);
    if (!permissions)
        return diag_out_of_memory(diag);
    request->permissions = request->caller ? memcpy(permissions, request->caller->permissions, size)
                                           : memset(permissions, 0, size);
    for (const struct json_value *policy = policies->first; policy; policy = policy->next) {
        const struct permission *permission = schema_find_permission(schema, PERMISSION_POLICY, policy->key);
        if (permission && policy->kind != JSON_KIND_NULL &&
            access_has(permissions, permission->index) != str_equal(policy->raw, STR("true")))
            access_toggle(permissions, permission->index);
    }
    return true;
}

static bool take_labels(struct request *request, struct diag *diag)
{
    const struct json_value *names = entry_of(request, CONTEXT_LABELS_TO_OVERRIDE);
    const struct generation *generation = request->worker_state->generation;
    request->labels = NULL;
    if (!names)
        return true;
    if (names->kind != JSON_KIND_LIST)
        return FAIL(diag, "the labels in its context must be a list");
    bool *labels = arena_alloc(request->arena, generation->schema->labels.count + 1);
    if (!labels)
        return diag_out_of_memory(diag);
    VEC_EACH (label, generation->schema->labels) {
        bool is_usual = labels[label->index] = generation->plan_options.enabled_labels[label->index];
        for (const struct json_value *name = names->first; name && label->percent < 0; name = name->next)
            labels[label->index] |= str_equal(name->text, label->name);
        if (labels[label->index] != is_usual)
            request->labels = labels;
    }
    return true;
}

bool hooks_update(struct request *request, struct context_update *update, struct arena *scratch,
                  struct diag *diag)
{
    update->entries = request->context->entries;
    if (!hook_reply_context(update, scratch, diag))
        return false;
    if (update->json.len > 0 && !store(request, update->json))
        return diag_out_of_memory(diag);
    /* Once the operation is planned, they are values like any other. */
    if (request->event || hooks_of(request)->next_stage > STAGE_SUPERGRAPH_REQUEST || update->deletes)
        return true;
    bool has_claims = update->changed_keys >> CONTEXT_CLAIMS & 1;
    return (!has_claims || take_claims(request, diag)) &&
           (!(has_claims || update->changed_keys >> CONTEXT_REQUIRED_POLICIES & 1) ||
            take_policies(request, diag)) &&
           (!(update->changed_keys >> CONTEXT_LABELS_TO_OVERRIDE & 1) || take_labels(request, diag));
}
