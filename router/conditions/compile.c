/* Reads conditions and selectors from the config. */
#include <stdlib.h>

#include "router/conditions/conditions.h"

enum argument {
    TAKES_TEXT,
    TAKES_HEADER,
    TAKES_PATH,
    TAKES_CONSTANT,
    TAKES_VARIABLE, /* of the environment */
    TAKES_WORD,
};

/* A selector whose words mean different kinds has a row for each. */
static const struct spelling {
    const char *key;
    enum selector_kind kind;
    unsigned parts;
    enum argument argument;
    const char *word, *name; /* the first may be "a|b" */
    unsigned variant;        /* of the first word */
} spellings[] = {
#define WORD(text) .argument = TAKES_WORD, .word = text
#define MEASURES WORD("depth|height|aliases|root_fields")
#define FETCH_NOTES (SCOPE_FETCH | SCOPE_NOTES)
#define ANSWER_NOTES (SCOPE_ANSWER | SCOPE_NOTES)
#define RESPONSE_NOTES (SCOPE_RESPONSE | SCOPE_NOTES)
    { "static", SELECT_CONSTANT, .argument = TAKES_CONSTANT },
    { "env", SELECT_CONSTANT, .argument = TAKES_VARIABLE },
    { "request_context", SELECT_CONTEXT, .argument = TAKES_TEXT },
    { "response_context", SELECT_CONTEXT, .argument = TAKES_TEXT },
    { "context_id", SELECT_CONTEXT_ID, WORD("true") },
    { "baggage", SELECT_BAGGAGE, .argument = TAKES_TEXT },
    { "cost", SELECT_CONTEXT, WORD("estimated"), .name = "cost.estimated" },
    { "cost", SELECT_CONTEXT, WORD("actual"), .name = "cost.actual" },
    { "cost", SELECT_CONTEXT, WORD("result"), .name = "cost.result" },
    { "cost", SELECT_COST_DELTA, WORD("delta") },
    { "from_context", SELECT_CONTEXT, .argument = TAKES_TEXT },
    { "from_claim", SELECT_CLAIM, .argument = TAKES_TEXT },
    { "from_cookie", SELECT_COOKIE, .argument = TAKES_TEXT },
    { "from_request", SELECT_REQUEST_ID, WORD("id") },
    { "from_request", SELECT_CLIENT_IP, WORD("client_ip") },
    { "from_request", SELECT_SCHEME, WORD("scheme") },
    { "from_request", SELECT_HOST, WORD("host") },
    { "from_request", SELECT_OPERATION_NAME, WORD("operation_name") },
    { "from_request", SELECT_SUBGRAPH, SCOPE_FETCH, WORD("subgraph") },
    { "request_method", SELECT_METHOD, WORD("true") },
    { "request_header", SELECT_REQUEST_HEADER, .argument = TAKES_HEADER },
    { "operation_name", SELECT_OPERATION_NAME, WORD("string") },
    { "operation_name", SELECT_OPERATION_NAME_HASH, WORD("hash") },
    { "operation_kind", SELECT_OPERATION_KIND, WORD("string") },
    { "query", SELECT_QUERY, WORD("string") },
    { "query", SELECT_MEASURE, MEASURES },
    { "query_variable", SELECT_VARIABLE, .argument = TAKES_TEXT },
    { "supergraph_request_header", SELECT_REQUEST_HEADER, .argument = TAKES_HEADER },
    { "supergraph_operation_name", SELECT_OPERATION_NAME, WORD("string") },
    { "supergraph_operation_name", SELECT_OPERATION_NAME_HASH, WORD("hash") },
    { "supergraph_operation_kind", SELECT_OPERATION_KIND, WORD("string") },
    { "supergraph_query", SELECT_QUERY, WORD("string") },
    { "supergraph_query", SELECT_MEASURE, MEASURES },
    { "supergraph_query_variable", SELECT_VARIABLE, .argument = TAKES_TEXT },
    { "subgraph_name", SELECT_SUBGRAPH, SCOPE_FETCH, WORD("true") },
    { "subgraph_request_header", SELECT_FETCH_HEADER, SCOPE_FETCH, .argument = TAKES_HEADER },
    { "subgraph_operation_kind", SELECT_FETCH_KIND, SCOPE_FETCH, WORD("string") },
    { "subgraph_response_header", SELECT_RESPONSE_HEADER, SCOPE_ANSWER, .argument = TAKES_HEADER },
    { "subgraph_response_status", SELECT_FETCH_STATUS, SCOPE_ANSWER, WORD("code") },
    { "subgraph_response_status", SELECT_REASON, SCOPE_ANSWER, WORD("reason") },
    { "subgraph_response_data", SELECT_DATA, SCOPE_ANSWER, .argument = TAKES_PATH },
    { "subgraph_response_errors", SELECT_ERRORS, SCOPE_ANSWER, .argument = TAKES_PATH },
    { "subgraph_on_graphql_error", SELECT_HAS_ERRORS, SCOPE_ANSWER, WORD("true") },
    { "subgraph_on_graphql_error", SELECT_HAS_NO_ERRORS, SCOPE_ANSWER, WORD("false") },
    { "response_header", SELECT_RESPONSE_HEADER, SCOPE_RESPONSE, .argument = TAKES_HEADER },
    { "response_status", SELECT_STATUS, SCOPE_RESPONSE, WORD("code") },
    { "response_status", SELECT_REASON, SCOPE_RESPONSE, WORD("reason") },
    { "response_body", SELECT_BODY, SCOPE_RESPONSE, WORD("true") },
    { "response_errors_count", SELECT_ERROR_COUNT, SCOPE_RESPONSE, .argument = TAKES_PATH },
    { "response_errors_field", SELECT_ERROR_FIELDS, SCOPE_RESPONSE, .argument = TAKES_PATH },
    { "response_data", SELECT_DATA, SCOPE_RESPONSE, .argument = TAKES_PATH },
    { "response_errors", SELECT_ERRORS, SCOPE_RESPONSE, .argument = TAKES_PATH },
    { "on_graphql_error", SELECT_HAS_ERRORS, SCOPE_RESPONSE, WORD("true") },
    { "on_graphql_error", SELECT_HAS_NO_ERRORS, SCOPE_RESPONSE, WORD("false") },
    { "is_primary_response", SELECT_IS_FIRST, SCOPE_RESPONSE, WORD("true") },
    { "trace_id", SELECT_TRACE_ID, SCOPE_NOTES, WORD(TRACE_ID_FORMATS) },
    { "error", SELECT_ERROR, SCOPE_NOTES, WORD("reason") },
    { "subgraph_operation_name", SELECT_FETCH_NAME, FETCH_NOTES, WORD("string") },
    { "subgraph_operation_name", SELECT_FETCH_NAME_HASH, FETCH_NOTES, WORD("hash") },
    { "subgraph_query", SELECT_FETCH_QUERY, FETCH_NOTES, WORD("string") },
    { "subgraph_query_variable", SELECT_FETCH_VARIABLE, FETCH_NOTES, .argument = TAKES_TEXT },
    { "subgraph_request_body_size", SELECT_FETCH_BYTES, FETCH_NOTES, WORD("true") },
    { "subgraph_response_body_size", SELECT_RESPONSE_BYTES, ANSWER_NOTES, WORD("true") },
    { "subgraph_resend_count", SELECT_RESENDS, ANSWER_NOTES, WORD("true") },
    { "response_size_hint", SELECT_RESPONSE_BYTES, RESPONSE_NOTES, WORD("true") },
    { "request_duration", SELECT_DURATION, RESPONSE_NOTES, WORD("seconds|milliseconds|nanoseconds") },
    { "router_overhead", SELECT_OVERHEAD, RESPONSE_NOTES, WORD("true") },
    { "active_subgraph_requests", SELECT_ACTIVE_FETCHES, RESPONSE_NOTES, WORD("count|bool") },
    { "field_type", SELECT_FIELD, SCOPE_FIELD, WORD("name|type") },
    { "field_name", SELECT_FIELD, SCOPE_FIELD, WORD("string"), .variant = FIELD_FACT_NAME },
    { "type_name", SELECT_FIELD, SCOPE_FIELD, WORD("string"), .variant = FIELD_FACT_PARENT },
    { "list_length", SELECT_FIELD, SCOPE_FIELD, WORD("value"), .variant = FIELD_FACT_LIST_LENGTH },
};

static struct str read_text(struct config_reader *reader, const struct config_node *node,
                            const char *expected)
{
    if (node->kind != NODE_SCALAR)
        config_fail_expecting(reader, node, expected, (struct str){ 0 });
    return arena_copy(&reader->config->arena, config_expand(reader, node));
}

static const char *nearest_key(struct config_reader *reader, struct str key)
{
    VEC(struct str) keys = { 0 };
    for (size_t i = 0; i < COUNT_OF(spellings); i++)
        VEC_PUSH(reader->scratch, keys, str_from(spellings[i].key));
    return config_nearest(key, (struct config_strings){ keys.items, keys.count }).ptr;
}

/* NULL if there is no such key, or if telemetry's config switches it off. Sets `variant`. */
static const struct spelling *find_spelling(struct config_reader *reader, struct config_entry entry,
                                            unsigned parts, unsigned *variant)
{
    struct buffer words = buffer_in(reader->scratch);
    for (const struct spelling *each = spellings; each < spellings + COUNT_OF(spellings); each++) {
        if (!str_equal(entry.key, str_from(each->key)))
            continue;
        if (!each->word)
            return each;
        *variant = each->variant;
        for (struct str rest = str_from(each->word); rest.len > 0; ++*variant) {
            struct str word = str_cut(&rest, '|');
            if (str_equal_ignoring_case(read_text(reader, entry.value, "a word"), word))
                return each;
            buffer_format(&words, "%s%.*s", words.len > 0 ? " or " : "", STR_ARG(word));
        }
    }
    const char *quoted = config_quote(reader->scratch, entry.key);
    if (words.len == 0 && parts & SCOPE_NOTES)
        config_warn(reader, entry.offset,
                    "%.*s: the selector %s is not supported, and has no value. The nearest is \"%s\".",
                    STR_ARG(reader->path), quoted, nearest_key(reader, entry.key));
    else if (words.len == 0)
        config_fail(reader, entry.offset,
                    "%.*s: there is no selector %s. The nearest is \"%s\"; docs/rules.md lists them.",
                    STR_ARG(reader->path), quoted, nearest_key(reader, entry.key));
    else if (!(parts & SCOPE_NOTES) || !str_equal(buffer_str(&words), STR("true")) ||
             !str_equal_ignoring_case(config_expand(reader, entry.value), STR("false")))
        config_fail_expecting(reader, entry.value, arena_copy(reader->scratch, buffer_need(&words)).ptr,
                              config_expand(reader, entry.value));
    return NULL;
}

/* Reads a path such as "$.me.id" or "[*].extensions.code". False if it has any other syntax. */
static bool read_steps(struct config_reader *reader, struct str text, struct config_strings *steps)
{
    const char *path = arena_copy(reader->scratch, text).ptr;
    *steps = config_json_path_steps(reader, path);
    return !strstr(path, "..") && !strpbrk(path, "?:,()<>&|");
}

/* Takes "@.a.b", "@.a == 'text'" or "@.a != 1", perhaps in parentheses, and the "]" after it off `rest`. */
static bool read_filter(struct config_reader *reader, const char **rest, struct path_filter *filter)
{
    const char *at = *rest + strspn(*rest, "( ");
    if (*at++ != '@')
        return false;
    size_t length = strcspn(at, " =!)]");
    bool is_read = read_steps(reader, (struct str){ at, length }, &filter->path);
    at += length + strspn(at + length, " ");
    if ((at[0] == '=' || at[0] == '!') && at[1] == '=') {
        filter->is_negated = at[0] == '!';
        at += 2 + strspn(at + 2, " ");
        const char *quote = *at == '"' || *at == '\'' ? strchr(at + 1, *at) : NULL;
        struct str text =
            quote ? (struct str){ at + 1, (size_t)(quote - at - 1) } : (struct str){ at, strcspn(at, " )]") };
        filter->wanted = (struct value){ arena_copy(&reader->config->arena, text),
                                         quote ? JSON_KIND_STRING : JSON_KIND_NUMBER };
        is_read &= quote ? !memchr(text.ptr, '\\', text.len)
                         : str_equal(text, STR("true")) || str_equal(text, STR("false")) ||
                               (text.len > 0 && strspn(at, "-.0123456789") == text.len);
        at = quote ? quote + 1 : at + text.len;
    }
    at += strspn(at, ") ");
    *rest = at + (*at == ']');
    return is_read && *at == ']';
}

/* False if it uses more of JSONPath than names, indexes, "*" and one filter. */
static bool read_path(struct config_reader *reader, struct selector *selector)
{
    struct str text = selector->name;
    const char *mark = strstr(text.ptr, "[?");
    if (!mark)
        return read_steps(reader, text, &selector->path);
    struct path_filter *filter = ARENA_COPY(&reader->config->arena, (struct path_filter){ 0 });
    const char *rest = mark + strlen("[?");
    selector->filter = filter;
    if (!read_filter(reader, &rest, filter))
        return false;
    filter->steps_after = config_json_path_steps(reader, rest).count;
    return read_steps(reader,
                      arena_format(reader->scratch, "%.*s[*]%s", (int)(mark - text.ptr), text.ptr, rest),
                      &selector->path);
}

static void read_source(struct config_reader *reader, struct config_entry entry, unsigned parts,
                        struct selector *selector)
{
    const struct spelling *spelling = find_spelling(reader, entry, parts, &selector->variant);
    if (!spelling)
        return;
    unsigned lacking = spelling->parts & ~parts;
    const char *lack = lacking & SCOPE_FETCH      ? "request to a subgraph"
                       : lacking & SCOPE_ANSWER   ? "answer of a subgraph"
                       : lacking & SCOPE_RESPONSE ? "response to the client"
                       : lacking & SCOPE_FIELD    ? "field of a response"
                                                  : "telemetry";
#define HAS_NO_VALUE "%.*s: \"%s\" has no value here, where there is no %s."
    if (lacking && !(parts & SCOPE_NOTES))
        config_fail(reader, entry.offset, HAS_NO_VALUE, STR_ARG(reader->path), spelling->key, lack);
    if (lacking) {
        config_warn(reader, entry.offset, HAS_NO_VALUE, STR_ARG(reader->path), spelling->key, lack);
        return;
    }
    selector->name = spelling->name ? str_from(spelling->name) : read_text(reader, entry.value, "a string");
    if (spelling->argument == TAKES_PATH && (selector->name.ptr[0] != '$' || !read_path(reader, selector))) {
        if (selector->name.ptr[0] != '$' || !(parts & SCOPE_NOTES))
            config_fail_expecting(reader, entry.value, "a path such as $.me.id or $[*].extensions.code",
                                  selector->name);
        config_warn(reader, entry.offset,
                    "%.*s: \"%s\" has no value, since slices, unions, \"..\" and filters other than one == "
                    "or != are not supported.",
                    STR_ARG(reader->path), spelling->key);
        return;
    }
    selector->kind = spelling->kind;
    if (spelling->argument == TAKES_HEADER && !http_is_token(selector->name))
        config_fail_expecting(reader, entry.value, "the name of a header", selector->name);
    if (spelling->argument == TAKES_CONSTANT)
        selector->fallback = selector->name;
    const char *variable = spelling->argument == TAKES_VARIABLE ? getenv(selector->name.ptr) : NULL;
    if (variable)
        selector->fallback = arena_copy(&reader->config->arena, str_from(variable));
}

void selector_register(struct config_reader *reader, struct selector *selector, unsigned parts)
{
    struct config *config = reader->config;
    enum selector_kind kind = selector->kind;
    config->reads_actual_cost |=
        kind == SELECT_COST_DELTA || context_key_named(selector->name) == CONTEXT_ACTUAL_COST;
    config->reads_measures |= kind == SELECT_MEASURE;
    config->reads_bodies |=
        parts & SCOPE_NOTES &&
        ((kind >= SELECT_FETCH_NAME && kind <= SELECT_FETCH_BYTES) || kind == SELECT_DATA ||
         kind == SELECT_ERRORS || (kind >= SELECT_ERROR_COUNT && kind <= SELECT_BODY));
    struct dependence dependence = { 0 };
    selector_trace(selector, &dependence, reader->scratch);
    if (parts & SCOPE_KEPT && (dependence.on_operation || dependence.on_client_name)) {
        VEC_PUSH(&config->arena, config->kept_selectors, ARENA_COPY(&config->arena, *selector));
        selector->kept = config->kept_selectors.count;
    }
}

struct selector selector_compile(struct config_reader *reader, const struct config_node *node, unsigned parts)
{
    static const char expected[] = "a value, or one selector such as {request_header: x-canary}";
    guard_spend((int64_t)sizeof(struct selector));
    if (node->kind != NODE_MAP)
        return (struct selector){ SELECT_CONSTANT, .fallback = read_text(reader, node, expected) };
    struct selector selector = { 0 };
    const struct config_node *fallback = config_find(node, "default");
    if (fallback)
        selector.fallback = read_text(reader, fallback, "a value");
    const struct config_node *redact = config_find(node, "redact");
    struct str word = redact ? read_text(reader, redact, "allow or mask") : STR("");
    if (redact && !str_equal(word, STR("allow")) && !str_equal(word, STR("mask")))
        config_fail_expecting(reader, redact, "allow or mask", word);
    if (redact)
        selector.redact = str_equal(word, STR("allow")) ? REDACT_NEVER : REDACT_ALWAYS;
    uint32_t sources = 0;
    VEC_EACH (entry, node->entries) {
        bool is_option = str_equal(entry.key, STR("default")) || str_equal(entry.key, STR("redact")) ||
                         (parts & SCOPE_NOTES && str_equal(entry.key, STR("entity_type")));
        if (!is_option) {
            read_source(reader, entry, parts, &selector);
            sources++;
        }
    }
    if (sources != 1)
        config_fail_expecting(reader, node, expected, (struct str){ 0 });
    selector_register(reader, &selector, parts);
    return selector;
}

/* A rule that refuses on such a comparison would let every request pass. */
static void warn_if_masked(struct config_reader *reader, const struct config_node *node,
                           const struct selector *selector)
{
    bool is_header = selector->kind == SELECT_REQUEST_HEADER || selector->kind == SELECT_FETCH_HEADER ||
                     selector->kind == SELECT_RESPONSE_HEADER;
    if (is_header && selector->redact == REDACT_IF_SENSITIVE && header_is_sensitive(NULL, selector->name))
        config_warn(
            reader, node->offset,
            "%.*s compares the header \"%.*s\", which reads ***MASKED*** by default. Add \"redact: allow\".",
            STR_ARG(reader->path), STR_ARG(selector->name));
}

/* The document's depth bounds the recursion. */
static struct condition compile(struct config_reader *reader, const struct config_node *node, unsigned parts)
{
    static const char *const keys[] = { "true", "false", "exists", "eq", "gt", "lt", "not", "all", "any" };
    bool is_word = node->kind == NODE_SCALAR;
    struct str key = is_word ? config_expand(reader, node) : STR("");
    if (node->kind == NODE_MAP && node->entries.count == 1)
        key = node->entries.items[0].key;
    struct condition condition = { WHEN_TRUE, .count = 1 };
    while (condition.kind < COUNT_OF(keys) && !str_equal_ignoring_case(key, str_from(keys[condition.kind])))
        condition.kind++;
    if (condition.kind == COUNT_OF(keys) || is_word != (condition.kind < WHEN_EXISTS))
        config_fail_expecting(reader, node,
                              "true, false, or just one of eq, gt, lt, exists, not, all and any", key);
    if (is_word)
        return (struct condition){ .kind = condition.kind };

    const struct config_node *operand = node->entries.items[0].value;
    bool takes_one = condition.kind == WHEN_EXISTS || condition.kind == WHEN_NOT;
    bool has_selectors = condition.kind < WHEN_NOT;
    if (!takes_one && (operand->kind != NODE_LIST || (has_selectors && operand->entries.count != 2)))
        config_fail_expecting(reader, operand,
                              has_selectors ? "a list of two values or selectors" : "a list of conditions",
                              (struct str){ 0 });
    if (condition.kind == WHEN_EXISTS && operand->kind != NODE_MAP)
        config_fail_expecting(reader, operand, "a selector, such as {request_header: x-canary}",
                              (struct str){ 0 });
    condition.count = takes_one ? 1 : operand->entries.count;
    guard_spend((int64_t)(condition.count * sizeof condition));
    struct selector *selectors =
        has_selectors ? ARENA_ARRAY(&reader->config->arena, struct selector, condition.count) : NULL;
    struct condition *inner =
        has_selectors ? NULL : ARENA_ARRAY(&reader->config->arena, struct condition, condition.count);
    for (uint32_t i = 0; i < condition.count; i++) {
        const struct config_node *item = takes_one ? operand : operand->entries.items[i].value;
        if (!has_selectors) {
            inner[i] = compile(reader, item, parts);
            continue;
        }
        selectors[i] = selector_compile(reader, item, parts);
        if (!takes_one)
            warn_if_masked(reader, item, &selectors[i]);
    }
    condition.selectors = selectors;
    condition.parts = inner;
    return condition;
}

const struct condition *condition_compile(struct config_reader *reader, const struct config_node *node,
                                          unsigned parts)
{
    return ARENA_COPY(&reader->config->arena, compile(reader, node, parts));
}

#define CONDITION_TYPE(name, parts)                                                                          \
    static void read_##name(struct config_reader *reader, void *value)                                       \
    {                                                                                                        \
        *(const struct condition **)value = condition_compile(reader, reader->node, parts);                  \
    }                                                                                                        \
    const struct setting_type setting_##name##_condition = { SETTING_ANY, "condition", .after = read_##name }

CONDITION_TYPE(request, 0);
CONDITION_TYPE(fetch, SCOPE_FETCH);
CONDITION_TYPE(answer, SCOPE_FETCH | SCOPE_ANSWER);
CONDITION_TYPE(response, SCOPE_RESPONSE);
CONDITION_TYPE(router, SCOPE_OF_ROUTER);
CONDITION_TYPE(supergraph, SCOPE_OF_SUPERGRAPH);
CONDITION_TYPE(subgraph, SCOPE_OF_SUBGRAPH);

static void depend_on_header(struct dependence *dependence, struct str name, struct arena *arena)
{
    guard_spend(dependence->headers.count);
    VEC_EACH (known, dependence->headers)
        if (str_equal_ignoring_case(known, name))
            return;
    VEC_PUSH(arena, dependence->headers, name);
}

void selector_trace(const struct selector *selector, struct dependence *dependence, struct arena *arena)
{
    enum context_key key = context_key_named(selector->name);
    switch (selector->kind) {
    case SELECT_CONTEXT:
        if (key == CONTEXT_CLIENT_NAME || key == CONTEXT_CLIENT_VERSION) {
            dependence->on_client_name = true;
            break;
        }
        dependence->on_operation = true;
        dependence->on_caller |= key == CONTEXT_CLAIMS || key == CONTEXT_REQUIRED_POLICIES ||
                                 key == CONTEXT_LABELS_TO_OVERRIDE || key == CONTEXT_OTHER;
        break;
    case SELECT_CLAIM:
        dependence->on_operation = true; /* a coprocessor may vouch for the caller once it has seen that */
        dependence->on_caller = true;
        break;
    case SELECT_CLIENT_IP:
    case SELECT_FETCH_HEADER:
        dependence->on_caller = true;
        break;
    case SELECT_OPERATION_NAME:
    case SELECT_OPERATION_NAME_HASH:
    case SELECT_OPERATION_KIND:
    case SELECT_QUERY:
    case SELECT_VARIABLE:
    case SELECT_MEASURE:
    case SELECT_COST_DELTA:
        dependence->on_operation = true;
        break;
    case SELECT_REQUEST_HEADER:
        depend_on_header(dependence, selector->name, arena);
        break;
    case SELECT_COOKIE:
        depend_on_header(dependence, STR("cookie"), arena);
        break;
    case SELECT_BAGGAGE:
        depend_on_header(dependence, STR("baggage"), arena);
        break;
    default:
        dependence->on_answer |= selector->kind >= SELECT_RESPONSE_HEADER;
        break;
    }
}

void condition_trace(const struct condition *condition, struct dependence *dependence, struct arena *arena)
{
    for (uint32_t i = 0; i < condition->count; i++) {
        if (condition->selectors)
            selector_trace(&condition->selectors[i], dependence, arena);
        else
            condition_trace(&condition->parts[i], dependence, arena);
    }
}
