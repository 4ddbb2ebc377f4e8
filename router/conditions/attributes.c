#include "router/conditions/attributes.h"

#include <stdlib.h>

#include "base/json_scan.h"

enum { MAX_IMPLIED = 16, MAX_INTEGER_BYTES = 18 };

#define CONTEXT(key)                                                                                         \
    {                                                                                                        \
        SELECT_CONTEXT, .name = STR_INIT(key)                                                                \
    }
#define HTTP(fact)                                                                                           \
    {                                                                                                        \
        SELECT_HTTP, .variant = HTTP_FACT_##fact                                                             \
    }
#define ROUTER SCOPE_OF_ROUTER
#define SUPERGRAPH SCOPE_OF_SUPERGRAPH
#define SUBGRAPH SCOPE_OF_SUBGRAPH

static const struct standard {
    const char *name;
    unsigned service;
    struct selector selector;
    enum requirement_level on_spans; /* the least that implies it, if any does */
} standards[] = {
    { "error.type", ROUTER, { .kind = SELECT_ERROR_TYPE }, REQUIRE_REQUIRED },
    { "http.request.method", ROUTER, { .kind = SELECT_METHOD }, REQUIRE_REQUIRED },
    { "http.response.status_code", ROUTER, { .kind = SELECT_STATUS }, REQUIRE_REQUIRED },
    { "http.route", ROUTER, HTTP(ROUTE), .on_spans = REQUIRE_REQUIRED },
    { "url.path", ROUTER, HTTP(PATH), .on_spans = REQUIRE_REQUIRED },
    { "url.scheme", ROUTER, { .kind = SELECT_SCHEME }, .on_spans = REQUIRE_REQUIRED },
    { "server.address", ROUTER, HTTP(SERVER), REQUIRE_RECOMMENDED },
    { "server.port", ROUTER, HTTP(PORT), REQUIRE_RECOMMENDED },
    { "network.protocol.version", ROUTER, HTTP(VERSION), REQUIRE_RECOMMENDED },
    { "network.type", ROUTER, HTTP(NETWORK), .on_spans = REQUIRE_RECOMMENDED },
    { "http.request.body.size", ROUTER, HTTP(BODY_BYTES), .on_spans = REQUIRE_RECOMMENDED },
    { "http.response.body.size", ROUTER, { .kind = SELECT_RESPONSE_BYTES }, .on_spans = REQUIRE_RECOMMENDED },
    { "client.address", ROUTER, { .kind = SELECT_CLIENT_IP }, .on_spans = REQUIRE_RECOMMENDED },
    { "user_agent.original",
      ROUTER,
      { SELECT_REQUEST_HEADER, .name = STR_INIT("user-agent") },
      .on_spans = REQUIRE_RECOMMENDED },
    { "url.query", ROUTER, .selector = HTTP(QUERY) },
    { "network.protocol.name", ROUTER, .selector = { SELECT_CONSTANT, .fallback = STR_INIT("http") } },
    { "network.transport", ROUTER, .selector = HTTP(TRANSPORT) },
    { "network.peer.address", ROUTER, .selector = HTTP(PEER) },
    { "client.name", ROUTER, .selector = CONTEXT("apollo::telemetry::client_name") },
    { "client.version", ROUTER, .selector = CONTEXT("apollo::telemetry::client_version") },
    { "subgraph.active_requests", ROUTER, .selector = { SELECT_ACTIVE_FETCHES, .variant = 1 } },
    { "trace_id", ROUTER, .selector.kind = SELECT_TRACE_ID },
    { "dd.trace_id", ROUTER, .selector = { SELECT_TRACE_ID, .variant = TRACE_ID_FORMAT_DATADOG } },

    { "graphql.operation.name", SUPERGRAPH, { .kind = SELECT_OPERATION_NAME }, REQUIRE_RECOMMENDED },
    { "graphql.operation.type", SUPERGRAPH, { .kind = SELECT_OPERATION_KIND }, REQUIRE_RECOMMENDED },
    { "graphql.document", SUPERGRAPH, .selector.kind = SELECT_QUERY },
    { "cost.estimated", SUPERGRAPH, .selector = CONTEXT("cost.estimated") },
    { "cost.actual", SUPERGRAPH, .selector = CONTEXT("cost.actual") },
    { "cost.result", SUPERGRAPH, .selector = CONTEXT("cost.result") },
    { "cost.delta", SUPERGRAPH, .selector.kind = SELECT_COST_DELTA },

    { "subgraph.name", SUBGRAPH, { .kind = SELECT_SUBGRAPH }, REQUIRE_REQUIRED },
    { "subgraph.graphql.operation.name", SUBGRAPH, { .kind = SELECT_FETCH_NAME }, REQUIRE_RECOMMENDED },
    { "subgraph.graphql.operation.type", SUBGRAPH, { .kind = SELECT_FETCH_KIND }, REQUIRE_RECOMMENDED },
    { "http.request.resend_count", SUBGRAPH, { .kind = SELECT_RESENDS }, REQUIRE_RECOMMENDED },
    { "subgraph.graphql.document", SUBGRAPH, .selector.kind = SELECT_FETCH_QUERY },
    { "http.response.status_code", SUBGRAPH, .selector.kind = SELECT_STATUS },
    { "error.type", SUBGRAPH, .selector.kind = SELECT_FAULT },

    { "graphql.field.name", SCOPE_OF_GRAPHQL, .selector = { SELECT_FIELD, .variant = FIELD_FACT_NAME } },
    { "graphql.field.type", SCOPE_OF_GRAPHQL, .selector = { SELECT_FIELD, .variant = FIELD_FACT_TYPE } },
    { "graphql.type.name", SCOPE_OF_GRAPHQL, .selector = { SELECT_FIELD, .variant = FIELD_FACT_PARENT } },
    { "graphql.list.length", SCOPE_OF_GRAPHQL,
      .selector = { SELECT_FIELD, .variant = FIELD_FACT_LIST_LENGTH } },
    { "graphql.operation.name", SCOPE_OF_GRAPHQL, .selector.kind = SELECT_OPERATION_NAME },
};

static const struct selector *selector_of(struct config_reader *reader, const struct standard *standard)
{
    struct selector *selector = ARENA_COPY(&reader->config->arena, standard->selector);
    selector_register(reader, selector, standard->service);
    return selector;
}

static const struct selector *find_standard(struct config_reader *reader, struct str name, unsigned service)
{
    for (const struct standard *each = standards; each < standards + COUNT_OF(standards); each++)
        if (each->service == service && str_equal(name, str_from(each->name)))
            return selector_of(reader, each);
    config_warn(reader, reader->node->offset,
                "%.*s is not supported and is ignored: it is not among this service's standard attributes.",
                STR_ARG(reader->path));
    return NULL;
}

static const struct config_node *without_condition(struct config_reader *reader,
                                                   const struct config_node *node)
{
    struct config_node *rest = ARENA_COPY(reader->scratch, *node);
    memset(&rest->entries, 0, sizeof rest->entries);
    VEC_EACH (entry, node->entries)
        if (!str_equal(entry.key, STR("condition")))
            VEC_PUSH(reader->scratch, rest->entries, entry);
    return rest;
}

static bool is_plain_name(struct str name)
{
    for (size_t i = 0; i < name.len; i++)
        if ((uint8_t)name.ptr[i] < ' ' || name.ptr[i] == '"' || name.ptr[i] == '\\')
            return false;
    return true;
}

static void compile_attribute(struct config_reader *reader, struct attribute *attribute, unsigned service)
{
    const struct config_node *node = reader->node;
    const struct config_node *alias = node->entries.count == 1 ? config_find(node, "alias") : NULL;
    struct str word = node->kind == NODE_SCALAR ? config_expand(reader, node) : STR("");
    if (node->kind == NODE_NULL || str_equal_ignoring_case(word, STR("false")))
        return;
    if (alias && alias->kind != NODE_SCALAR)
        config_fail_expecting(reader, alias, "a name", (struct str){ 0 });
    if (alias)
        attribute->name = arena_copy(&reader->config->arena, config_expand(reader, alias));
    struct str name = attribute->name;
    if (name.len == 0 || name.len > LOG_MAX_KEY_BYTES || !is_plain_name(name))
        config_fail(reader, node->offset,
                    "%s cannot name an attribute: that takes 1 to %d bytes, and no quote, backslash or "
                    "control character.",
                    config_quote(reader->scratch, name), LOG_MAX_KEY_BYTES);
    if (alias || str_equal_ignoring_case(word, STR("true"))) {
        attribute->selector = find_standard(reader, attribute->key, service);
        return;
    }
    const struct config_node *condition = config_find(node, "condition");
    attribute->condition = condition ? condition_compile(reader, condition, service) : NULL;
    attribute->selector = ARENA_COPY(&reader->config->arena,
                                     selector_compile(reader, without_condition(reader, node), service));
}

struct attributes attributes_compile(struct config_reader *reader, const struct config_node *node,
                                     unsigned service)
{
    if (!node || node->kind == NODE_NULL)
        return (struct attributes){ 0 };
    if (node->kind != NODE_MAP)
        config_fail_expecting(reader, node, "a mapping of names to true, false or a selector",
                              (struct str){ 0 });
    if (node->entries.count > MAX_ATTRIBUTES - MAX_IMPLIED)
        config_fail(reader, node->offset, "%.*s takes at most %d attributes.", STR_ARG(reader->path),
                    MAX_ATTRIBUTES - MAX_IMPLIED);
    struct arena *arena = &reader->config->arena;
    guard_spend((int64_t)(node->entries.count * sizeof(struct attribute)));
    struct attribute *items = ARENA_ARRAY(arena, struct attribute, node->entries.count);
    struct str path = reader->path;
    const struct config_node *hooked = reader->node;
    VEC_EACH (entry, node->entries) {
        reader->path = config_path_below(reader, path, node, entry_index);
        reader->node = entry.value;
        items[entry_index].name = items[entry_index].key = arena_copy(arena, entry.key);
        compile_attribute(reader, &items[entry_index], service);
    }
    reader->path = path;
    reader->node = hooked;
    return (struct attributes){ items, node->entries.count };
}

#define ATTRIBUTES_TYPE(name, service)                                                                       \
    static void read_##name(struct config_reader *reader, void *value)                                       \
    {                                                                                                        \
        *(struct attributes *)value = attributes_compile(reader, reader->node, service);                     \
    }                                                                                                        \
    const struct setting_type setting_##name##_attributes = { SETTING_ANY, "attributes",                     \
                                                              .after = read_##name }

ATTRIBUTES_TYPE(router, ROUTER);
ATTRIBUTES_TYPE(supergraph, SUPERGRAPH);
ATTRIBUTES_TYPE(subgraph, SUBGRAPH);

/* By its key or its alias, even to switch it off. */
static bool attributes_mention(struct attributes attributes, struct str name)
{
    VEC_EACH (attribute, attributes)
        if (str_equal(attribute.key, name) || str_equal(attribute.name, name))
            return true;
    return false;
}

void attributes_imply(struct config_reader *reader, struct attributes *attributes, unsigned service,
                      enum requirement_level level)
{
    struct attribute *items =
        ARENA_ARRAY(&reader->config->arena, struct attribute, attributes->count + MAX_IMPLIED);
    uint32_t count = 0;
    for (const struct standard *each = standards; each < standards + COUNT_OF(standards); each++) {
        enum requirement_level least = each->on_spans;
        struct str name = str_from(each->name);
        if (each->service == service && least != REQUIRE_NONE && least <= level &&
            !attributes_mention(*attributes, name))
            items[count++] = (struct attribute){ name, name, .selector = selector_of(reader, each) };
    }
    VEC_EACH (attribute, *attributes)
        items[count++] = attribute;
    *attributes = (struct attributes){ items, count };
}

static bool is_integer(struct str text)
{
    size_t first = str_starts_with(text, STR("-"));
    for (size_t i = first; i < text.len; i++)
        if (!json_is_digit(text.ptr[i]))
            return false;
    return text.len > first && text.len <= MAX_INTEGER_BYTES && (text.ptr[first] != '0' || text.len == 1);
}

/* Absent if it is switched off, or its condition does not hold. It borrows as a selector's value does. */
static struct value attribute_value(const struct attribute *attribute, const struct scope *scope)
{
    if (!attribute->selector || !condition_holds(attribute->condition, scope))
        return (struct value){ 0 };
    struct value value = selector_evaluate(attribute->selector, scope);
    /* The config's own values have no type but their look. */
    if (value.text.ptr && value.text.ptr == attribute->selector->fallback.ptr) {
        if (str_equal(value.text, STR("true")) || str_equal(value.text, STR("false")))
            value.kind = JSON_KIND_BOOLEAN;
        else if (is_integer(value.text))
            value.kind = JSON_KIND_NUMBER;
    }
    return value;
}

static struct log_field field_of(const char *key, struct value value)
{
    if (value.kind == JSON_KIND_BOOLEAN)
        return LOG_BOOL(key, value.text.ptr[0] == 't');
    if (value.kind != JSON_KIND_NUMBER)
        return LOG_STR(key, value.text);
    if (!is_integer(value.text))
        return (struct log_field){ key, LOG_FIELD_REAL, .text = value.text };
    char digits[MAX_INTEGER_BYTES + 1] = "";
    memcpy(digits, value.text.ptr, value.text.len);
    return LOG_INT(key, strtoll(digits, NULL, 10));
}

size_t attributes_evaluate(struct attributes attributes, const struct scope *scope, struct log_field *fields)
{
    size_t count = 0;
    VEC_EACH (attribute, attributes) {
        struct value value = attribute_value(&attribute, scope);
        if (value.text.ptr)
            fields[count++] = field_of(attribute.name.ptr, value);
    }
    return count;
}
