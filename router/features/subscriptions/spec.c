#include "router/features/subscriptions/spec.h"

#include "base/json.h"
#include "net/client/origin.h"
#include "planner/program_layout.h"
#include "router/core/context.h"
#include "router/core/fetch.h"
#include "router/core/sharing.h"
#include "router/features/subscriptions/members.h"
#include "router/inbound/socket_message.h"
#include "router/subgraph/subgraphs.h"
#include "schema/schema.h"

struct endpoint *spec_endpoint(const struct subscription_spec *spec)
{
    return subgraphs_link(spec->generation->subgraphs, spec->subgraph, spec_route(spec))->endpoint;
}

struct subgraph_request *spec_start_execution(const struct subscription_spec *spec, struct arena *arena,
                                              struct execution **execution)
{
    *execution = execution_start(arena, spec->program, spec->values, &spec->generation->execution_options);
    return *execution ? execution_next_request(*execution) : NULL;
}

/* Clients send the same headers in different orders, and only that within a name means something. */
static bool build_headers(struct request *request, uint32_t subgraph, struct arena *arena,
                          struct http_headers *headers, uint32_t *route)
{
    struct outgoing outgoing;
    if (request->opening && subgraph == request->program->fetches.items[0].subgraph)
        outgoing = *request->opening;
    else if (!fetch_derive(request, subgraph, arena, &outgoing))
        return false;
    *headers = outgoing.headers;
    *route = outgoing.route;
    for (uint32_t i = 1; i < headers->count; i++) {
        struct http_header header = headers->items[i];
        uint32_t place = i;
        for (; place > 0 && str_compare(headers->items[place - 1].name, header.name) > 0; place--)
            headers->items[place] = headers->items[place - 1];
        headers->items[place] = header;
    }
    return true;
}

static void add_headers(struct digester *key, const struct subscription_spec *spec, uint32_t subgraph,
                        struct config_strings ignored)
{
    struct http_headers headers = spec->headers[subgraph];
    for (uint32_t i = 0; i < headers.count; i++) {
        bool is_ignored =
            sharing_is_request_id(spec->generation->subgraph_settings[subgraph], headers.items[i].name);
        VEC_EACH (name, ignored)
            is_ignored |= str_equal_ignoring_case(name, headers.items[i].name);
        if (!is_ignored) {
            digester_add(key, headers.items[i].name);
            digester_add(key, headers.items[i].value);
        }
    }
    digester_add(key, STR(""));
}

static struct digest make_upstream_key(const struct subscription_spec *spec, const struct caller *caller)
{
    const struct config_subscription *config = subscription_settings(spec->generation->config);
    const struct endpoint *endpoint = spec_endpoint(spec);
    const struct http_options *options = &endpoint->origin->options;
    const struct config_passthrough *passthrough = spec->passthrough;
    const struct config_sharing *sharing =
        &subscription_settings_for(spec->generation->subgraph_settings[spec->subgraph])->sharing;
    const struct str texts[] = {
        endpoint->name,
        options->url,
        options->proxy,
        options->certificate_authorities,
        options->certificate_chain,
        passthrough ? passthrough->path : config->callback.path,
        passthrough ? passthrough->channel : config->callback.public_url,
        spec->body,
        spec->connection_init,
        spec->is_shared && caller && !sharing->ignores_claims ? caller->claims->raw : STR(""),
    };
    struct digester key;
    digester_start(&key);
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        digester_add(&key, texts[i]);
    digester_add_number(&key, options->skips_verification);
    digester_add_number(&key, passthrough ? 1 + (uint64_t)passthrough->protocol : 0);
    digester_add_number(&key, spec->is_shared); /* so a reload that forbids sharing parts those who share */
    add_headers(&key, spec, spec->subgraph, sharing->ignored_headers);
    return digester_finish(&key);
}

void program_memo_clear(struct program_memo *memo)
{
    program_release(memo->program);
    memo->program = NULL;
}

/* Member by member, since neither padding nor where a text lies says what a program does. */
static void add_field(struct digester *key, const struct program *program, enum program_field_kind kind,
                      const void *at)
{
    static const size_t sizes[] = { [PROGRAM_FIELD_NUMBER] = sizeof(uint32_t),
                                    [PROGRAM_FIELD_FLAG] = sizeof(bool),
                                    [PROGRAM_FIELD_RANGE] = sizeof(struct program_range) };
    digester_add(key, kind == PROGRAM_FIELD_TEXT ? program_str(program, *(const struct program_text *)at)
                                                 : (struct str){ at, sizes[kind] });
}

/* Equal for programs that do the same, also if they come from different supergraphs. */
static struct digest digest_program(const struct program *program)
{
    struct digester key;
    digester_start(&key);
    for (enum program_array array = 0; array < PROGRAM_ARRAY_COUNT; array++) {
        const struct program_layout *layout = &program_layouts[array];
        struct program_items items = program_items(program, array);
        digester_add_number(&key, items.count);
        for (uint32_t i = 0; i < layout->field_count; i++) {
            const struct program_field *field = &layout->fields[i];
            /* A subgraph's index shifts when another is added, and the fetch also has its name. */
            if (array == PROGRAM_ARRAY_fetches && field->offset == offsetof(struct program_fetch, subgraph))
                continue;
            for (size_t item = 0; item < items.count; item++)
                add_field(&key, program, field->kind, items.bytes + item * layout->item_size + field->offset);
        }
    }
    return digester_finish(&key);
}

/* Where subgraphs look for a token, the client may have put another than the one that was checked. Without
 * an `authorization`, only the member of that name is emptied. */
static void write_with_token(const struct json_value *object, struct str authorization, struct buffer *out)
{
    struct str token = authorization;
    str_cut(&token, ' ');
    buffer_append_char(out, '{');
    for (const struct json_value *member = object->first; member; member = member->next) {
        struct str key = member->key;
        bool names_token = str_equal_ignoring_case(key, STR("authorization")) ||
                           (authorization.len > 0 && str_equal_ignoring_case(key, STR("token")));
        json_write_string(out, key);
        buffer_append_char(out, ':');
        if (names_token && (token.len == 0 || !str_equal(member->text, token)))
            json_write_string(out, authorization);
        else if (member->kind == JSON_KIND_OBJECT &&
                 (str_equal(key, STR("connectionParams")) || str_equal(key, STR("headers"))))
            write_with_token(member, authorization, out);
        else
            buffer_append(out, member->raw);
        if (member->next)
            buffer_append_char(out, ',');
    }
    buffer_append_char(out, '}');
}

/* Whether the header's value is the token of connection_init, which may have come without its prefix. */
static bool came_from(const struct json_value *init, struct str value)
{
    struct str token, rest = value;
    str_cut(&rest, ' ');
    return greeting_find_token(init, &token) && token.len > 0 &&
           (str_equal(token, value) || str_equal(token, rest));
}

static bool forward_connection_init(const struct request *request, struct arena *arena,
                                    struct subscription_spec *spec)
{
    if (!spec->passthrough || spec->passthrough->protocol == CONFIG_STREAM_SSE ||
        spec->passthrough->protocol == CONFIG_STREAM_ACTIONCABLE)
        return true;
    const struct json_value *custom =
        context_find_entry(request, STR("apollo.subscription.custom_connection_params"));
    if (custom && custom->kind == JSON_KIND_OBJECT) {
        spec->connection_init = custom->raw;
        return true;
    }
    if (!spec->passthrough->forwards_connection_init || request->connection_init.len == 0)
        return true;
    const struct json_value *init =
        json_parse(arena, request->connection_init, UINT32_MAX, &(struct diag){ 0 });
    if (!init)
        return false;
    const struct config *config = spec->generation->config;
    const struct http_header *own = http_headers_find(request->headers, config->tokens.header_name);
    const struct http_header *sent = http_headers_find(spec->headers[spec->subgraph], STR("authorization"));
    struct buffer json = buffer_in(arena);
    if (own && sent && str_equal(own->value, sent->value))
        write_with_token(init, own->value, &json);
    else if (own ? !came_from(init, own->value) : config->tokens.are_verified)
        write_with_token(init, STR(""), &json);
    else
        buffer_append(&json, init->raw);
    spec->connection_init = buffer_str(&json);
    return !json.failed;
}

/* With the headers for each subgraph that the program asks. */
static bool make_keys(struct request *request, const struct digest *program, struct arena *arena,
                      struct subscription_spec *spec)
{
    uint32_t subgraph_count = spec->generation->subgraphs->count;
    size_t size = subgraph_count * (sizeof(struct http_headers) + sizeof(uint32_t) + sizeof(bool));
    struct http_headers *headers = arena_alloc(arena, size);
    if (!headers)
        return false;
    memset(headers, 0, size);
    uint32_t *routes = (uint32_t *)(headers + subgraph_count);
    bool *is_in_key = (bool *)(routes + subgraph_count);
    spec->routes = routes;
    spec->headers = headers;
    if (!build_headers(request, spec->subgraph, arena, &headers[spec->subgraph], &routes[spec->subgraph]) ||
        !forward_connection_init(request, arena, spec))
        return false;
    spec->upstream_key = make_upstream_key(spec, request->caller);

    struct digester key;
    digester_start(&key);
    digester_add(&key, digest_str(&spec->upstream_key));
    digester_add(&key, digest_str(program));
    digester_add(&key, spec->event_notes = request->event_notes);
    for (uint32_t i = 0; i < spec->value_count; i++)
        digester_add(&key, spec->values.json[i]);
    for (uint32_t i = 1; i < spec->program->fetches.count; i++) {
        uint32_t subgraph = spec->program->fetches.items[i].subgraph;
        if (is_in_key[subgraph])
            continue;
        is_in_key[subgraph] = true;
        if (subgraph != spec->subgraph &&
            !build_headers(request, subgraph, arena, &headers[subgraph], &routes[subgraph]))
            return false;
        if (routes[subgraph] != 0)
            digester_add(&key,
                         spec->generation->subgraphs->items[routes[subgraph]].endpoint->origin->options.url);
        add_headers(&key, spec, subgraph, (struct config_strings){ 0 });
    }
    spec->group_key = digester_finish(&key);
    return true;
}

/* Baggage is one caller's, so a subscription that others may come to share gets none. False if memory ran
 * out. */
static bool add_trace(const struct request *request, struct arena *arena, struct subscription_spec *spec)
{
    struct http_headers headers = spec->headers[spec->subgraph];
    FEATURES_EACH (feature)
        if (feature->pass_trace && request->response)
            feature->pass_trace(request->response, spec->is_shared ? NULL : spec->generation->config, arena,
                                &headers);
    if (headers.items != spec->headers[spec->subgraph].items)
        spec->traced_headers = headers;
    return !arena->failed;
}

enum spec_result spec_make(struct request *request, struct program_memo *memo, struct arena *arena,
                           struct subscription_spec *spec)
{
    struct generation *generation = request->worker_state->generation;
    if (request->program->fetches.count == 0)
        return SPEC_WITHOUT_STREAM;
    *spec = (struct subscription_spec){ .generation = generation,
                                        .program = request->program,
                                        .values = request->values,
                                        .value_count = request->operation->variables.count +
                                                       request->operation->slot_count };
    struct execution *execution;
    struct subgraph_request *root = spec_start_execution(spec, arena, &execution);
    if (!root || execution_body(execution, root).len == 0) {
        execution_end(execution);
        return arena->failed ? SPEC_OUT_OF_MEMORY : SPEC_WITHOUT_STREAM;
    }
    spec->has_own_body = request->opening && request->opening->body.len > 0;
    spec->body =
        spec->has_own_body ? request->opening->body : arena_try_copy(arena, execution_body(execution, root));
    spec->subgraph = root->subgraph;
    spec->passthrough =
        config_passthrough(generation->config, generation->schema->subgraphs.items[root->subgraph]->name);
    spec->is_shared =
        config_shares(&subscription_settings_for(generation->subgraph_settings[root->subgraph])->sharing);
    execution_end(execution);
    if (memo->program != spec->program) {
        program_memo_clear(memo);
        *memo = (struct program_memo){ (struct program *)spec->program, digest_program(spec->program) };
        program_retain(memo->program);
    }
    return spec->body.ptr && make_keys(request, &memo->digest, arena, spec) && add_trace(request, arena, spec)
               ? SPEC_MADE
               : SPEC_OUT_OF_MEMORY;
}

/* A copy is one block of the exact size, since there may be one for each of very many idle clients. */
struct subscription_spec *spec_copy(const struct subscription_spec *spec)
{
    uint32_t subgraph_count = spec->generation->subgraphs->count;
    size_t header_count = spec->traced_headers.count;
    size_t size = sizeof *spec + spec->body.len + spec->connection_init.len + spec->event_notes.len +
                  message_headers_size(spec->traced_headers);
    for (uint32_t i = 0; i < subgraph_count; i++) {
        header_count += spec->headers[i].count;
        size += sizeof(struct http_headers) + sizeof(uint32_t) + message_headers_size(spec->headers[i]);
    }
    for (uint32_t i = 0; i < spec->value_count; i++)
        size += sizeof(struct str) + spec->values.json[i].len;
    struct subscription_spec *copy = memory_alloc(size);
    if (!copy)
        return NULL;

    struct http_headers *headers = (void *)(copy + 1);
    struct str *values = (void *)(headers + subgraph_count);
    struct http_header *items = (void *)(values + spec->value_count);
    uint32_t *routes = (void *)(items + header_count);
    char *next = (char *)(routes + subgraph_count);
    for (uint32_t i = 0; i < subgraph_count; items += headers[i++].count)
        headers[i] = message_copy_headers(spec->headers[i], items, &next);
    for (uint32_t i = 0; i < spec->value_count; i++)
        values[i] = str_put(&next, spec->values.json[i]);
    *copy = *spec;
    copy->headers = headers;
    copy->traced_headers = message_copy_headers(spec->traced_headers, items, &next);
    copy->routes = spec->routes ? memcpy(routes, spec->routes, subgraph_count * sizeof *routes) : NULL;
    copy->values.json = values;
    copy->body = str_put(&next, spec->body);
    copy->connection_init = str_put(&next, spec->connection_init);
    copy->event_notes = str_put(&next, spec->event_notes);
    copy->references = 1;
    copy->size = size;
    generation_retain(copy->generation);
    program_retain((struct program *)copy->program);
    return copy;
}

struct subscription_spec *spec_revise(const struct subscription_spec *spec, struct blob *const *responses,
                                      uint32_t count)
{
    if (spec->has_own_body)
        return NULL;
    struct arena arena = { 0 };
    struct execution *execution;
    struct subgraph_request *root = spec_start_execution(spec, &arena, &execution);
    for (uint32_t i = 0; root && i < count; i++) {
        struct member members[] = { { .key = STR("data") }, { .key = STR("errors") } };
        bool is_refusal = members_read(responses[i]->bytes, members, COUNT_OF(members)) &&
                          !members_has_content(members[0].json) && members_has_content(members[1].json);
        root = is_refusal ? execution_reopen(execution, root, members[1].json.ptr) : NULL;
    }
    struct subscription_spec revised = *spec;
    revised.body = root ? execution_body(execution, root) : STR("");
    struct subscription_spec *copy = revised.body.len > 0 ? spec_copy(&revised) : NULL;
    execution_end(execution);
    arena_free(&arena);
    return copy;
}

struct subscription_spec *spec_retain(struct subscription_spec *spec)
{
    spec->references++;
    return spec;
}

void spec_release(struct subscription_spec *spec)
{
    if (!spec || --spec->references > 0)
        return;
    program_release((struct program *)spec->program);
    generation_release(spec->generation);
    memory_free(spec, spec->size);
}
