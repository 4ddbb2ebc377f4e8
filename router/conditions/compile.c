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

/* A selector that takes one of several words has a row for each. */
static const struct spelling {
    const char *key;
    enum selector_kind kind;
    unsigned parts;
    enum argument argument;
    const char *word, *name;
} spellings[] = {
#define WORD(text) .argument = TAKES_WORD, .word = text
    { "static", SELECT_CONSTANT, .argument = TAKES_CONSTANT },
    { "env", SELECT_CONSTANT, .argument = TAKES_VARIABLE },
    { "request_context", SELECT_CONTEXT, .argument = TAKES_TEXT },
    { "response_context", SELECT_CONTEXT, .argument = TAKES_TEXT },
    { "context_id", SELECT_CONTEXT_ID, WORD("true") },
    { "baggage", SELECT_BAGGAGE, .argument = TAKES_TEXT },
    { "cost", SELECT_CONTEXT, WORD("estimated"), .name = "cost.estimated" },
    { "cost", SELECT_CONTEXT, WORD("actual"), .name = "cost.actual" },
    { "cost", SELECT_CONTEXT, WORD("result"), .name = "cost.result" },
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
    { "query_variable", SELECT_VARIABLE, .argument = TAKES_TEXT },
    { "supergraph_request_header", SELECT_REQUEST_HEADER, .argument = TAKES_HEADER },
    { "supergraph_operation_name", SELECT_OPERATION_NAME, WORD("string") },
    { "supergraph_operation_name", SELECT_OPERATION_NAME_HASH, WORD("hash") },
    { "supergraph_operation_kind", SELECT_OPERATION_KIND, WORD("string") },
    { "supergraph_query", SELECT_QUERY, WORD("string") },
    { "supergraph_query_variable", SELECT_VARIABLE, .argument = TAKES_TEXT },
    { "subgraph_name", SELECT_SUBGRAPH, SCOPE_FETCH, WORD("true") },
    { "subgraph_request_header", SELECT_FETCH_HEADER, SCOPE_FETCH, .argument = TAKES_HEADER },
    { "subgraph_operation_kind", SELECT_FETCH_KIND, SCOPE_FETCH, WORD("string") },
    { "subgraph_response_header", SELECT_RESPONSE_HEADER, SCOPE_ANSWER, .argument = TAKES_HEADER },
    { "subgraph_response_status", SELECT_STATUS, SCOPE_ANSWER, WORD("code") },
    { "subgraph_response_data", SELECT_DATA, SCOPE_ANSWER, .argument = TAKES_PATH },
    { "subgraph_response_errors", SELECT_ERRORS, SCOPE_ANSWER, .argument = TAKES_PATH },
    { "subgraph_on_graphql_error", SELECT_HAS_ERRORS, SCOPE_ANSWER, WORD("true") },
    { "subgraph_on_graphql_error", SELECT_HAS_NO_ERRORS, SCOPE_ANSWER, WORD("false") },
    { "response_header", SELECT_RESPONSE_HEADER, SCOPE_RESPONSE, .argument = TAKES_HEADER },
    { "response_status", SELECT_STATUS, SCOPE_RESPONSE, WORD("code") },
    { "response_data", SELECT_DATA, SCOPE_RESPONSE, .argument = TAKES_PATH },
    { "response_errors", SELECT_ERRORS, SCOPE_RESPONSE, .argument = TAKES_PATH },
    { "on_graphql_error", SELECT_HAS_ERRORS, SCOPE_RESPONSE, WORD("true") },
    { "on_graphql_error", SELECT_HAS_NO_ERRORS, SCOPE_RESPONSE, WORD("false") },
    { "is_primary_response", SELECT_IS_FIRST, SCOPE_RESPONSE, WORD("true") },
};

static struct str read_text(struct config_reader *reader, const struct config_node *node,
                            const char *expected)
{
    if (node->kind != NODE_SCALAR)
        config_fail_expecting(reader, node, expected, (struct str){ 0 });
    return arena_copy(&reader->config->arena, config_expand(reader, node));
}

static _Noreturn void fail_at_key(struct config_reader *reader, struct config_entry entry)
{
    VEC(struct str) keys = { 0 };
    for (size_t i = 0; i < COUNT_OF(spellings); i++)
        VEC_PUSH(reader->scratch, keys, str_from(spellings[i].key));
    config_fail(reader, entry.offset,
                "%.*s: there is no selector %s. The nearest is \"%s\"; docs/rules.md lists them.",
                STR_ARG(reader->path), config_quote(reader->scratch, entry.key),
                config_nearest(entry.key, (struct config_strings){ keys.items, keys.count }).ptr);
}

static const struct spelling *find_spelling(struct config_reader *reader, struct config_entry entry)
{
    struct buffer words = buffer_in(reader->scratch);
    for (const struct spelling *each = spellings; each < spellings + COUNT_OF(spellings); each++) {
        if (!str_equal(entry.key, str_from(each->key)))
            continue;
        if (!each->word ||
            str_equal_ignoring_case(read_text(reader, entry.value, "a word"), str_from(each->word)))
            return each;
        buffer_format(&words, "%s%s", words.len > 0 ? " or " : "", each->word);
    }
    if (words.len == 0)
        fail_at_key(reader, entry);
    config_fail_expecting(reader, entry.value, arena_copy(reader->scratch, buffer_need(&words)).ptr,
                          config_expand(reader, entry.value));
}

/* Such as "$.me.id" or "$[*].extensions.code". */
static struct config_strings read_path(struct config_reader *reader, const struct config_node *node,
                                       struct str text)
{
    if (text.ptr[0] != '$' || strstr(text.ptr, "..") || strpbrk(text.ptr, "?:,"))
        config_fail_expecting(reader, node, "a path such as $.me.id or $[*].extensions.code", text);
    struct arena *arena = &reader->config->arena;
    VEC(struct str) steps = { 0 };
    for (const char *at = text.ptr + 1; *at;) {
        size_t length = strcspn(at, ".[]\"'");
        guard_spend((int64_t)sizeof(struct str));
        if (length > 0)
            VEC_PUSH(arena, steps, arena_copy(arena, (struct str){ at, length }));
        at += length > 0 ? length : 1;
    }
    return (struct config_strings){ steps.items, steps.count };
}

static void read_source(struct config_reader *reader, struct config_entry entry, unsigned parts,
                        struct selector *selector)
{
    const struct spelling *spelling = find_spelling(reader, entry);
    if (spelling->parts & ~parts)
        config_fail(reader, entry.offset, "%.*s: \"%s\" has no value here, where there is no %s.",
                    STR_ARG(reader->path), spelling->key,
                    spelling->parts == SCOPE_FETCH    ? "request to a subgraph"
                    : spelling->parts == SCOPE_ANSWER ? "answer of a subgraph"
                                                      : "response to the client");
    selector->kind = spelling->kind;
    selector->name = spelling->name ? str_from(spelling->name) : read_text(reader, entry.value, "a string");
    reader->config->reads_actual_cost |= context_key_named(selector->name) == CONTEXT_ACTUAL_COST;
    if (spelling->argument == TAKES_HEADER && !http_is_token(selector->name))
        config_fail_expecting(reader, entry.value, "the name of a header", selector->name);
    if (spelling->argument == TAKES_PATH)
        selector->path = read_path(reader, entry.value, selector->name);
    if (spelling->argument == TAKES_CONSTANT)
        selector->fallback = selector->name;
    const char *variable = spelling->argument == TAKES_VARIABLE ? getenv(selector->name.ptr) : NULL;
    if (variable)
        selector->fallback = arena_copy(&reader->config->arena, str_from(variable));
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
        if (!str_equal(entry.key, STR("default")) && !str_equal(entry.key, STR("redact"))) {
            read_source(reader, entry, parts, &selector);
            sources++;
        }
    }
    if (sources != 1)
        config_fail_expecting(reader, node, expected, (struct str){ 0 });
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

static void read_condition(struct config_reader *reader, void *value, unsigned parts)
{
    *(const struct condition **)value =
        ARENA_COPY(&reader->config->arena, compile(reader, reader->node, parts));
}

static void read_for_request(struct config_reader *reader, void *value)
{
    read_condition(reader, value, 0);
}

static void read_for_fetch(struct config_reader *reader, void *value)
{
    read_condition(reader, value, SCOPE_FETCH);
}

static void read_for_answer(struct config_reader *reader, void *value)
{
    read_condition(reader, value, SCOPE_FETCH | SCOPE_ANSWER);
}

static void read_for_response(struct config_reader *reader, void *value)
{
    read_condition(reader, value, SCOPE_RESPONSE);
}

const struct setting_type setting_request_condition = { SETTING_ANY, "condition", .after = read_for_request };
const struct setting_type setting_fetch_condition = { SETTING_ANY, "condition", .after = read_for_fetch };
const struct setting_type setting_answer_condition = { SETTING_ANY, "condition", .after = read_for_answer };
const struct setting_type setting_response_condition = { SETTING_ANY, "condition",
                                                         .after = read_for_response };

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
