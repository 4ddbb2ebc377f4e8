#include "router/features/telemetry/observation.h"

#include "base/json_scan.h"
#include "router/inbound/params.h"
#include "schema/language/lexer.h"

/* A refusal must stay cheap, whatever was sent. */
enum { MAX_GUESSED_BYTES = 16 << 10 };

/* Now, since the response may outlive the config. To look is not to use the address. */
void observation_note_requester(struct observation *observation, const struct response *response,
                                const struct config *config)
{
    struct requester requester = response->requester;
    observation->mentions_id = (uint8_t)telemetry_settings(config)->request_id;
    observation->mentions_address = (uint8_t)telemetry_settings(config)->client_ip;
    if (observation->mentions_address == CONFIG_MENTION_IF_USED && config->trusted_proxies.count > 0)
        observation->mentions_address = CONFIG_MENTION_ALWAYS;
    observation->address = requester_address(&requester, config);
    observation->client_name =
        cut_name(client_header(response->request_headers, &config->client_name_headers));
    observation->client_version =
        cut_name(client_header(response->request_headers, &config->client_version_headers));
}

/* A coprocessor may have said who the client is. */
static struct str copy_from_context(const struct request *request, enum context_key key)
{
    return arena_try_copy(request->arena, cut_name(context_get(request, key, request->arena).text));
}

void observation_note_operation(struct observation *observation, const struct request *request)
{
    const struct ast_operation *definition = request->operation->definition;
    observation->operation_type = (uint8_t)(1 + definition->kind);
    if (observation->has_details && definition->name.text.len > 0)
        observation->operation_name = arena_try_copy(request->arena, cut_name(definition->name.text));
}

struct guess {
    struct arena *arena;
    struct str document, name;
};

/* The name of the first operation, from a document that need not parse. */
static void guess_name(void *context)
{
    struct guess *guess = context;
    struct lexer lexer;
    struct diag diag;
    lexer_start(&lexer, guess->arena, guess->document, UINT32_MAX, &diag);
    while (lexer.token.kind == TOKEN_NAME && str_equal(lexer.token.text, STR("fragment"))) {
        for (int depth = 0; lexer.token.kind != TOKEN_END;) {
            enum token_kind kind = lexer.token.kind;
            lexer_advance(&lexer);
            depth += (kind == TOKEN_OPEN_BRACE) - (kind == TOKEN_CLOSE_BRACE);
            if (kind == TOKEN_CLOSE_BRACE && depth == 0)
                break;
        }
    }
    struct str keyword = lexer.token.kind == TOKEN_NAME ? lexer.token.text : STR("");
    lexer_advance(&lexer);
    for (size_t i = 1; i < COUNT_OF(operation_words); i++)
        if (lexer.token.kind == TOKEN_NAME && str_equal(keyword, word(operation_words[i])))
            guess->name = lexer.token.text;
}

static bool is_name(struct str text)
{
    for (size_t i = 0; i < text.len; i++)
        if (!(lexer_classes[(uint8_t)text.ptr[i]] & (i == 0 ? LEXER_NAME_START : LEXER_NAME)))
            return false;
    return text.len > 0;
}

struct str claimed_operation_name(const struct request *request)
{
    const struct request_params *params = &request->params;
    if (params->operation_name.len > 0)
        return is_name(cut_name(params->operation_name)) ? cut_name(params->operation_name) : STR("");
    struct guess guess = { request->arena,
                           .document = request->document.ptr ? request->document : params->query };
    if (guess.document.len == 0 || guess.document.len > MAX_GUESSED_BYTES)
        return STR("");
    if (!request->document.ptr && params->query_is_json) {
        struct diag diag;
        guess.document = value_of_json(json_parse(request->arena, params->query, 1, &diag)).text;
    }
    if (guess.document.len > 0)
        guard_run(GUARD_UNLIMITED, guess_name, &guess);
    return cut_name(guess.name);
}

void observation_note_unread(struct observation *observation, const struct response *response)
{
    const struct server_exchange *exchange = response->exchange;
    if (!exchange || observation->operation_name.len > 0)
        return;
    bool is_get = method_of(response) == METHOD_GET;
    struct str text = is_get ? exchange->query : exchange->body;
    struct request request = { .arena = response->arena };
    struct request_errors errors = { .arena = response->arena };
    if (text.len > 0 && text.len <= MAX_GUESSED_BYTES &&
        (is_get ? params_from_query_string : params_from_json)(text, JSON_SCAN_MAX_DEPTH, &request.params,
                                                               &errors))
        observation->operation_name = arena_try_copy(response->arena, claimed_operation_name(&request));
}

void observation_note_payload(struct observation *observation, const struct request *request,
                              struct payload *payload)
{
    bool is_refused = payload->outcome != OUTCOME_EXECUTED;
    if (payload->json.failed)
        error_codes_add(&observation->errors, STR("MEMORY_LIMIT_EXCEEDED"));
    else if (payload_may_have_errors(payload))
        payload_count_errors(payload, &observation->errors);
    if (!observation->has_details || !payload->is_first)
        return;
    if (request->context) {
        observation->client_name = copy_from_context(request, CONTEXT_CLIENT_NAME);
        observation->client_version = copy_from_context(request, CONTEXT_CLIENT_VERSION);
    }
    if (!is_refused)
        return;
    if (observation->operation_name.len == 0)
        observation->operation_name = arena_try_copy(request->arena, claimed_operation_name(request));
    /* The messages of the others may quote literals and variables. */
    if (payload->outcome > OUTCOME_NEEDS_QUERY && !observation->reason.ptr)
        observation->reason = arena_try_copy(request->arena, payload->reason);
}

struct subgraph_wait *observation_wait_for(struct observation *observation, const struct fetch *fetch)
{
    struct str name = fetch_link(fetch)->endpoint->name;
    struct subgraph_wait **place = &observation->subgraph_waits;
    while (*place && !str_equal((struct str){ (*place)->name, (*place)->name_len }, name))
        place = &(*place)->next;
    if (!*place && (*place = arena_alloc(fetch->request->arena, sizeof **place + name.len + 1))) {
        **place = (struct subgraph_wait){ .name_len = name.len };
        *str_copy((*place)->name, name) = '\0';
    }
    return *place;
}
