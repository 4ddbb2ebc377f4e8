/* The settings of the rules for headers. */
#include "net/http/header_names.h"
#include "router/features/headers/headers.h"

/* Such as ".operationName", "$.extensions.client.name" or ".variables.ids[0]". */
static void convert_body_path(struct config_reader *reader, const void *from, void *to)
{
    struct str text = *(const struct str *)from;
    struct header_rule *rule = to;
    struct config_strings steps = config_json_path_steps(reader, text.ptr);
    struct str root =
        steps.count > 0 && !strstr(text.ptr, "..") && !strpbrk(text.ptr, "*?") ? steps.items[0] : STR("");
    bool is_text = str_equal(root, STR("operationName")) || str_equal(root, STR("query"));
    if (is_text ? steps.count == 1
                : str_equal(root, STR("variables")) || str_equal(root, STR("extensions"))) {
        rule->path = steps.items;
        rule->path_length = steps.count;
    } else {
        config_warn(reader, reader->node->offset,
                    "%s is not a path such as .operationName, .variables.id or .extensions.client.name, so "
                    "only the default is sent.",
                    config_quote(reader->scratch, text));
    }
}

static void check_claim(struct config_reader *reader, void *value)
{
    if (((struct str *)value)->len == 0)
        config_fail(reader, reader->node->offset, "from_claim needs the name of a claim, such as sub.");
}

static void read_source(struct config_reader *reader, struct config_entry entry, struct header_rule *rule)
{
    struct arena *arena = &reader->config->arena;
    struct config_node node = { NODE_MAP, entry.offset, .entries = { &entry, 1, 1 } };
    rule->source = ARENA_COPY(arena, selector_compile(reader, &node, SCOPE_FETCH));
    selector_trace(rule->source, &rule->dependence, arena);
    enum selector_kind kind = rule->source->kind;
    rule->is_vouched = rule->dependence.on_caller || kind == SELECT_SCHEME || kind == SELECT_HOST;
    if (kind == SELECT_COOKIE && !http_is_token(rule->source->name))
        config_fail_expecting(reader, entry.value, "the name of a cookie", rule->source->name);
    if (kind == SELECT_CONTEXT && context_key_named(rule->source->name) == CONTEXT_OTHER &&
        config_is_empty(config_find(reader->root, "coprocessor")))
        config_warn(reader, entry.value->offset,
                    "Nothing sets the context key %s, so there is no header \"%.*s\" but its default. Use "
                    "\"value\", \"from_request\", \"from_claim\" or a coprocessor.",
                    config_quote(reader->scratch, rule->source->name), STR_ARG(rule->name));
}

static void check_choice_of_headers(struct config_reader *reader)
{
    if (!config_find(reader->node, "named") == !config_find(reader->node, "matching"))
        config_fail(reader, reader->node->offset, "%.*s takes either \"named\" or \"matching\".",
                    STR_ARG(reader->path));
}

static bool has_effect(struct header_rule rule)
{
    return rule.action == HEADER_REMOVE ||
           !header_is_reserved(rule.action == HEADER_PROPAGATE ? rule.rename : rule.name);
}

static void warn_if_reserved(struct config_reader *reader, struct str name)
{
    if (header_is_reserved(name))
        config_warn(reader, reader->node->offset,
                    "%.*s is ignored: only the router itself sets the header \"%.*s\".",
                    STR_ARG(reader->path), STR_ARG(name));
}

static void finish_propagate(struct config_reader *reader, void *value)
{
    struct header_rule *rule = value;
    check_choice_of_headers(reader);
    if (rule->pattern && (rule->rename.ptr || rule->value.ptr))
        config_fail(reader, reader->node->offset,
                    "\"rename\" and \"default\" go with \"named\", not with \"matching\".");
    rule->action = HEADER_PROPAGATE;
    if (!rule->rename.ptr)
        rule->rename = rule->name;
    warn_if_reserved(reader, rule->rename);
}

static void finish_remove(struct config_reader *reader, void *value)
{
    check_choice_of_headers(reader);
    ((struct header_rule *)value)->action = HEADER_REMOVE;
}

static void finish_insert(struct config_reader *reader, void *value)
{
    struct header_rule *rule = value;
    bool has_value = config_find(reader->node, "value");
    int origins = has_value + !!config_find(reader->node, "path");
    VEC_EACH (entry, reader->node->entries) {
        if (!str_starts_with(entry.key, STR("from_")) || entry.value->kind == NODE_NULL)
            continue;
        origins++;
        if (!str_equal(entry.key, STR("from_claim")) && entry.value->kind == NODE_SCALAR &&
            !config_has_fault(reader, reader->path.ptr))
            read_source(reader, entry, rule);
    }
    if (origins != 1 || (has_value && config_find(reader->node, "default")))
        config_fail(reader, reader->node->offset,
                    "%.*s takes \"name\" and \"value\", or \"name\", one source such as \"from_request\", "
                    "and perhaps "
                    "\"default\".",
                    STR_ARG(reader->path));
    if (has_value && rule->prefix.len > 0)
        rule->value = str_trim(
            arena_format(&reader->config->arena, "%.*s%.*s", STR_ARG(rule->prefix), STR_ARG(rule->value)));
    rule->is_vouched |= rule->claim.ptr != NULL;
    rule->action = HEADER_INSERT;
    warn_if_reserved(reader, rule->name);
}

/* All claims are read as one is, so that a response is private only for a caller who has any. */
static void finish_request_insert(struct config_reader *reader, void *value)
{
    struct header_rule *rule = value;
    finish_insert(reader, rule);
    if (rule->source && rule->source->kind == SELECT_CONTEXT &&
        context_key_named(rule->source->name) == CONTEXT_CLAIMS) {
        rule->source = NULL;
        rule->dependence = (struct dependence){ 0 };
        rule->claim = STR("");
    }
}

/* Unlike a value, it may end in a space. */
static void check_prefix(struct config_reader *reader, void *value)
{
    struct str *text = value;
    if (!http_is_field_value(str_trim(*text)))
        config_fail(reader, reader->node->offset,
                    "A header's value cannot hold a line break or a control character.");
}

static const struct setting_type prefix = { SETTING_TEXT, .after = check_prefix };
static const struct setting_type body_path = { SETTING_TEXT, .convert = convert_body_path };
static const struct setting_type claim = { SETTING_TEXT, .after = check_claim };

#define IN_RULE(member) IN(struct header_rule, member)
#define WHOLE_RULE .size = sizeof(struct header_rule)

static const struct setting propagate_rows[] = {
    { "named", &setting_header_name, IN_RULE(name), "The header to pass on." },
    { "matching", &setting_pattern, IN_RULE(pattern), "Instead of `named`: all headers whose names match." },
    { "rename", &setting_header_name, IN_RULE(rename), "The name to send it under." },
    { "default", &setting_header_value, IN_RULE(value), "The value to send if the header is absent." },
    { 0 },
};

static const struct setting remove_rows[] = {
    { "named", &setting_header_name, IN_RULE(name),
      "The header to remove from those that earlier rules added." },
    { "matching", &setting_pattern, IN_RULE(pattern), "Instead of `named`: all headers whose names match." },
    { 0 },
};

#define SOURCE_ROWS                                                                                          \
    { "from_request", &setting_choice,                                                                       \
      .description = "Instead of `value`: a [fact about the request](clients.md), such as its ID or the "    \
                     "client's address.",                                                                    \
      .choices = "id|client_ip|scheme|host|operation_name|subgraph" },                                       \
        { "from_cookie", &setting_string,                                                                    \
          .description = "Instead of `value`: one of the client's cookies." },                               \
        { "from_context", &setting_string,                                                                   \
          .description = "Instead of `value`: a key of the request's [context](rules.md#context)." },        \
    {                                                                                                        \
        "prefix", &prefix, IN_RULE(prefix), "Goes before the value, but not before the default."             \
    }

static const struct setting request_insert_rows[] = {
    { "name", &setting_header_name, IN_RULE(name), "The header to set.", .is_required = true },
    { "value", &setting_header_value, IN_RULE(value), "The header's value." },
    { "path", &body_path, WHOLE_RULE,
      "Instead of `value`: a path into the client's JSON body, such as `.operationName`." },
    { "default", &setting_header_value, IN_RULE(value), "The value if the source has none." },
    { "from_claim", &claim, IN_RULE(claim), "Instead of `value`: one of the caller's claims." },
    SOURCE_ROWS,
    { 0 },
};

/* The client has its own request's body, and its own claims. */
static const struct setting response_insert_rows[] = {
    { "name", &setting_header_name, IN_RULE(name), "The header to set.", .is_required = true },
    { "value", &setting_header_value, IN_RULE(value), "The header's value." },
    { "default", &setting_header_value, IN_RULE(value), "The value if the source has none." },
    SOURCE_ROWS,
    { 0 },
};

static const struct setting_type propagation = { SETTING_MAPPING, .rows = propagate_rows,
                                                 .after = finish_propagate };
static const struct setting_type removal = { SETTING_MAPPING, .rows = remove_rows, .after = finish_remove };
static const struct setting_type request_insertion = { SETTING_MAPPING, .rows = request_insert_rows,
                                                       .after = finish_request_insert };
static const struct setting_type response_insertion = { SETTING_MAPPING, .rows = response_insert_rows,
                                                        .after = finish_insert };

static const struct setting request_actions[] = {
    { "propagate", &propagation, WHOLE_RULE },
    { "insert", &request_insertion, WHOLE_RULE },
    { "remove", &removal, WHOLE_RULE },
    { 0 },
};

static const struct setting response_actions[] = {
    { "propagate", &propagation, WHOLE_RULE },
    { "insert", &response_insertion, WHOLE_RULE },
    { "remove", &removal, WHOLE_RULE },
    { 0 },
};

static const struct config_node *expect_one_action(struct config_reader *reader,
                                                   const struct config_node *node)
{
    if (node->kind != NODE_MAP || node->entries.count != 1)
        config_fail(
            reader, node->offset,
            "%.*s must hold just one of propagate, insert and remove, with its keys indented below it.",
            STR_ARG(reader->path));
    return node;
}

static void refuse_empty_action(struct config_reader *reader, void *value)
{
    (void)value;
    if (reader->node->entries.items[0].value->kind == NODE_NULL)
        config_fail_expecting(reader, reader->node->entries.items[0].value, "a mapping", (struct str){ 0 });
}

static void drop_idle_rules(struct config_reader *reader, void *value)
{
    (void)reader;
    struct header_rules *rules = value;
    struct header_rule *kept = (struct header_rule *)rules->items;
    VEC_EACH (rule, *rules)
        if (has_effect(rule))
            *kept++ = rule;
    rules->count = (uint32_t)(kept - rules->items);
}

#define RULES "a list of rules, each starting with \"- \""

static const struct setting_type request_rule = { SETTING_MAPPING, WHOLE_RULE, .rows = request_actions,
                                                  .before = expect_one_action, .after = refuse_empty_action };
static const struct setting_type response_rule = { SETTING_MAPPING, WHOLE_RULE, .rows = response_actions,
                                                   .before = expect_one_action,
                                                   .after = refuse_empty_action };
static const struct setting_type request_rules = { SETTING_LIST,    "rules",
                                                   RULES,           .item = &request_rule,
                                                   .extends = true, .after = drop_idle_rules };
static const struct setting_type response_rules = { SETTING_LIST,    "rules",
                                                    RULES,           .item = &response_rule,
                                                    .extends = true, .after = drop_idle_rules };

static const struct setting_type more_names = { SETTING_LIST, .item = &setting_header_name, .extends = true };

static const struct setting masking_rows[] = {
    { "enabled", &setting_boolean, IN(struct config_masking, enabled),
      "Selectors read sensitive headers as `***MASKED***`.", .default_value = "true" },
    { "sensitive_headers", &more_names, IN(struct config_masking, names), "More headers to mask." },
    { "replace_defaults", &setting_boolean, IN(struct config_masking, replaces_defaults),
      "Mask only `sensitive_headers`, and not the built-in list.", .default_value = "false" },
    { 0 },
};

static const struct setting_type masking = { SETTING_MAPPING, .rows = masking_rows };

#define MASKING "What [selectors](rules.md#masking) hide. The router logs no header's value."

static const struct setting rows[] = {
    { "headers.{all}.request.operations", &request_rules, IN(struct header_settings, request),
      "Which headers subgraphs get. See [Headers](headers.md).", .may_be_bare = true },
    { "headers.{all}.request.masking", &masking, IN(struct header_settings, request_masking), MASKING },
    { "headers.{all}.response.operations", &response_rules, IN(struct header_settings, response),
      "Which of the subgraphs' headers clients get. The list may stand directly under `response`.",
      .may_be_bare = true },
    { "headers.{all}.response.masking", &masking, IN(struct header_settings, response_masking), MASKING },
    { IGNORED("headers.connector", "connectors are not implemented") },
    { 0 },
};

static const struct config_move moves[] = {
    { RETIRED("headers.{all}", NULL, "request.operations"), .kind = NODE_LIST },
    { MOVED("headers.{all}.request", NULL, "operations"), .kind = NODE_LIST },
    { MOVED("headers.{all}.response", NULL, "operations"), .kind = NODE_LIST, .is_shorthand = true },
    { 0 },
};

/* Whether there can be a header that both rules set or remove. */
static bool overlap(struct header_rule a, struct header_rule b)
{
    struct str a_name = a.action == HEADER_PROPAGATE ? a.rename : a.name;
    struct str b_name = b.action == HEADER_PROPAGATE ? b.rename : b.name;
    if (a.pattern && b.pattern)
        return true;
    if (a.pattern || b.pattern)
        return header_pattern_match(a.pattern ? a.pattern : b.pattern, a.pattern ? b_name : a_name) !=
               HEADER_NO_MATCH;
    return header_names_are_twins(a_name, b_name);
}

/* A subgraph's rules are those of `all`, and then its own. */
static bool takes_back_a_header(struct header_rules rules, struct header_rules all)
{
    guard_spend((int64_t)(rules.count - all.count) * all.count);
    VEC_EACH (own, rules) {
        bool only_passes_on = own.action == HEADER_PROPAGATE && str_equal(own.name, own.rename);
        if (own_index < all.count || only_passes_on)
            continue;
        VEC_EACH (inherited, all)
            if (inherited.action != HEADER_REMOVE && overlap(own, inherited))
                return true;
    }
    return false;
}

static void refuse_restrictions(struct config_reader *reader, const struct config_subgraph *own)
{
    const struct config_subgraph *all = &reader->config->all;
    if (takes_back_a_header(header_settings(own)->request, header_settings(all)->request))
        config_refuse_restriction(reader, own, "headers", ".request");
    if (takes_back_a_header(header_settings(own)->response, header_settings(all)->response))
        config_refuse_restriction(reader, own, "headers", ".response");
}

/* Whether another rule could give the header of that one another value. An insert replaces what is before it.
 */
static bool is_contested(struct header_rules rules, uint32_t index)
{
    struct header_rule own = rules.items[index];
    guard_spend(rules.count);
    VEC_EACH (other, rules) {
        bool is_harmless = own.action == HEADER_INSERT
                               ? other_index <= index || other.action == HEADER_PROPAGATE
                               : other_index == index;
        if (!is_harmless && overlap(own, other))
            return true;
    }
    return false;
}

static void finish_subgraph(struct config_reader *reader, struct config_subgraph *subgraph)
{
    const struct header_settings *settings = header_settings(subgraph);
    subgraph->request_masking = settings->request_masking;
    subgraph->response_masking = settings->response_masking;
    VEC(struct str) names = { 0 };
    VEC_EACH (rule, settings->request) {
        bool sends_id = rule.action == HEADER_PROPAGATE
                            ? str_equal(rule.name, STR("x-request-id"))
                            : rule.source && rule.source->kind == SELECT_REQUEST_ID;
        if (sends_id && !is_contested(settings->request, rule_index))
            VEC_PUSH(&reader->config->arena, names,
                     rule.action == HEADER_PROPAGATE ? rule.rename : rule.name);
    }
    subgraph->request_id_headers = (struct config_strings){ names.items, names.count };
    if (subgraph != &reader->config->all)
        return;
    VEC_EACH (rule, settings->response)
        ((struct header_rule *)settings->response.items)[rule_index].is_for_every_response =
            rule.source && rule.source->kind != SELECT_SUBGRAPH &&
            !is_contested(settings->response, rule_index);
}

struct settings_table headers_table = { "Headers",
                                        rows,
                                        moves,
                                        .finish_subgraph = finish_subgraph,
                                        .refuse_restrictions = refuse_restrictions,
                                        .subgraph_size = sizeof(struct header_settings) };
