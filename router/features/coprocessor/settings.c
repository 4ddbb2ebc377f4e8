#include "router/features/coprocessor/settings.h"

const char *const stage_names[STAGE_COUNT] = {
    "RouterRequest",    "SupergraphRequest", "ExecutionRequest",   "SubgraphRequest",
    "SubgraphResponse", "ExecutionResponse", "SupergraphResponse", "RouterResponse",
};

static void convert_whole_body(struct config_reader *reader, const void *from, void *to)
{
    (void)reader;
    bool is_sent = *(const bool *)from;
    *(struct body_parts *)to = (struct body_parts){ is_sent, is_sent, is_sent };
}

static void convert_body_parts(struct config_reader *reader, const void *from, void *to)
{
    (void)reader;
    *(struct body_parts *)to = *(const struct body_parts *)from;
}

static void convert_context_word(struct config_reader *reader, const void *from, void *to)
{
    struct str word = str_trim(*(const struct str *)from);
    struct context_choice *choice = to;
    if (str_equal(word, STR("all"))) {
        choice->kind = KEYS_ALL;
    } else if (str_equal(word, STR("deprecated")) || str_equal_ignoring_case(word, STR("true"))) {
        choice->kind = KEYS_FORMER;
        config_warn(
            reader, reader->node->offset,
            "%.*s sends the keys under their names in Apollo Router 1. \"all\" sends the present ones.",
            STR_ARG(reader->path));
    } else if (!str_equal_ignoring_case(word, STR("false"))) {
        config_fail_expecting(reader, reader->node, "false, all, deprecated or {selective: [KEYS]}", word);
    }
}

static void convert_context_keys(struct config_reader *reader, const void *from, void *to)
{
    (void)reader;
    *(struct context_choice *)to =
        (struct context_choice){ KEYS_SELECTED, ((const struct context_choice *)from)->keys };
}

static const struct setting part_rows[] = {
    { "data", &setting_boolean, IN(struct body_parts, data),
      .description = "Include this member of the body in the call." },
    { "errors", &setting_boolean, IN(struct body_parts, errors),
      .description = "Include this member of the body in the call." },
    { "extensions", &setting_boolean, IN(struct body_parts, extensions),
      .description = "Include this member of the body in the call." },
    { 0 },
};

static const struct setting key_rows[] = {
    { "selective", &setting_strings, IN(struct context_choice, keys), "Send only these keys.",
      .is_required = true },
    { 0 },
};

static const struct setting_type whole_body = { SETTING_BOOLEAN, .convert = convert_whole_body };
static const struct setting_type some_body = { SETTING_MAPPING, .size = sizeof(struct body_parts),
                                               .rows = part_rows, .convert = convert_body_parts };
static const struct setting_type response_body = { SETTING_FORMS, "boolean or mapping",
                                                   .forms = { &some_body, &whole_body } };
static const struct setting_type context_word = { SETTING_TEXT, .convert = convert_context_word };
static const struct setting_type context_keys = { SETTING_MAPPING, .size = sizeof(struct context_choice),
                                                  .rows = key_rows, .convert = convert_context_keys };
static const struct setting_type context = { SETTING_FORMS, "choice or mapping",
                                             .forms = { &context_keys, &context_word } };

#define IN_STAGE(member) IN(struct stage_settings, member)
#define FLAG(name)                                                                                           \
    {                                                                                                        \
#name, &setting_boolean, IN_STAGE(name),                                                             \
            .description = "Include this in the call to the coprocessor."                                    \
    }
#define CONDITION(type)                                                                                      \
    {                                                                                                        \
        "condition", &(type), offsetof(struct stage_settings, condition),                                    \
            .size = sizeof(void *), "Call the coprocessor only if this condition is true."                   \
    }
#define COMMON_ROWS(body_type)                                                                               \
    { "url", &setting_url, IN_STAGE(url), .description = "Overrides `coprocessor.url` for this stage." },    \
        FLAG(headers),                                                                                       \
        { "body", &(body_type), IN_STAGE(body),                                                              \
          .description = "Include this in the call to the coprocessor." },                                   \
    {                                                                                                        \
        "context", &context, IN_STAGE(context),                                                              \
            .description = "Which keys of the context to send: `false`, `all`, `deprecated`, or a mapping "  \
                           "with `selective`."                                                               \
    }
#define STAGE_TYPE(...)                                                                                      \
    {                                                                                                        \
        SETTING_MAPPING, .rows = (const struct setting[])                                                    \
        {                                                                                                    \
            __VA_ARGS__,                                                                                     \
            {                                                                                                \
                0                                                                                            \
            }                                                                                                \
        }                                                                                                    \
    }

static const struct setting_type router_request = STAGE_TYPE(
    COMMON_ROWS(whole_body), CONDITION(setting_request_condition), FLAG(sdl), FLAG(path), FLAG(method));
static const struct setting_type supergraph_request =
    STAGE_TYPE(COMMON_ROWS(whole_body), CONDITION(setting_request_condition), FLAG(sdl), FLAG(method));
static const struct setting_type execution_request = STAGE_TYPE(
    COMMON_ROWS(whole_body), CONDITION(setting_request_condition), FLAG(sdl), FLAG(method), FLAG(query_plan));
static const struct setting_type subgraph_request =
    STAGE_TYPE(COMMON_ROWS(whole_body), CONDITION(setting_fetch_condition), FLAG(uri), FLAG(method),
               FLAG(service_name), FLAG(subgraph_request_id));
static const struct setting_type subgraph_response =
    STAGE_TYPE(COMMON_ROWS(response_body), CONDITION(setting_answer_condition), FLAG(status_code),
               FLAG(service_name), FLAG(subgraph_request_id));
static const struct setting_type payload = STAGE_TYPE(
    COMMON_ROWS(response_body), CONDITION(setting_response_condition), FLAG(sdl), FLAG(status_code));
static const struct setting_type router_response =
    STAGE_TYPE(COMMON_ROWS(whole_body), CONDITION(setting_response_condition), FLAG(sdl), FLAG(status_code));

#define IN_SETTINGS(member) IN(struct coprocessor_settings, member)
#define CLIENT "coprocessor.client."

static const struct setting rows[] = {
    { "coprocessor.url", &setting_url, IN_SETTINGS(url),
      "`http://`, `https://` or `unix:///socket`. See [Coprocessor](coprocessor.md)." },
    { "coprocessor.timeout", &setting_duration, IN_SETTINGS(timeout_ms), "The time for one call.",
      .default_value = "1s", .min = "1ms" },
    { "coprocessor.response_validation", &setting_boolean, IN_SETTINGS(validates_responses),
      "Fail the call if the returned body is not a GraphQL response. If false, such a body is ignored.",
      .default_value = "true" },
    { CLIENT "experimental_http2", &setting_choice, IN_SETTINGS(client.versions),
      "`enable` uses HTTP/2 where TLS negotiates it; `http2only` also speaks it in clear text.",
      .default_value = "enable", .choices = "enable|disable|http2only" },
    { CLIENT "experimental_http2_keep_alive_interval", &setting_duration,
      IN_SETTINGS(client.ping_interval_ms),
      "An HTTP/2 connection that has been silent for this long is pinged. 0s is never.",
      .default_value = "10s" },
    { CLIENT "experimental_http2_keep_alive_timeout", &setting_duration, IN_SETTINGS(client.ping_timeout_ms),
      "An HTTP/2 connection is closed if it stays silent for this long after a ping.",
      .default_value = "20s" },
    { CLIENT "dns_resolution_strategy", &setting_choice, IN_SETTINGS(client.families),
      "Which of a host's addresses are used.", .default_value = "ipv4_then_ipv6",
      .choices = "ipv4_then_ipv6|ipv6_then_ipv4|ipv4_only|ipv6_only|ipv4_and_ipv6" },
    { CLIENT "pool_idle_timeout", &setting_duration, IN_SETTINGS(client.idle_timeout_ms),
      "How long an idle connection is kept.", .default_value = "15s" },
    { CLIENT "connection_reuse", &setting_choice, IN_SETTINGS(client.reuse),
      "Whether connections are kept alive. `auto` keeps them unless they would tie up all workers of a "
      "prefork server.",
      .default_value = "auto", .choices = "auto|always|never" },
    { CLIENT "certificate_authorities", &setting_certificates, IN_SETTINGS(client.certificate_authorities),
      "The certificate authorities to trust, instead of the system's." },
    { "coprocessor.router.request", &router_request, IN_SETTINGS(stages[STAGE_ROUTER_REQUEST]),
      "What to send at the stage `RouterRequest`, and when. See [Stages](coprocessor.md#stages)." },
    { "coprocessor.supergraph.request", &supergraph_request, IN_SETTINGS(stages[STAGE_SUPERGRAPH_REQUEST]),
      "The same for `SupergraphRequest`." },
    { "coprocessor.execution.request", &execution_request, IN_SETTINGS(stages[STAGE_EXECUTION_REQUEST]),
      "The same for `ExecutionRequest`." },
    { "coprocessor.subgraph.all.request", &subgraph_request, IN_SETTINGS(stages[STAGE_SUBGRAPH_REQUEST]),
      "The same for `SubgraphRequest`." },
    { "coprocessor.subgraph.all.response", &subgraph_response, IN_SETTINGS(stages[STAGE_SUBGRAPH_RESPONSE]),
      "The same for `SubgraphResponse`." },
    { "coprocessor.execution.response", &payload, IN_SETTINGS(stages[STAGE_EXECUTION_RESPONSE]),
      "The same for `ExecutionResponse`." },
    { "coprocessor.supergraph.response", &payload, IN_SETTINGS(stages[STAGE_SUPERGRAPH_RESPONSE]),
      "The same for `SupergraphResponse`." },
    { "coprocessor.router.response", &router_response, IN_SETTINGS(stages[STAGE_ROUTER_RESPONSE]),
      "The same for `RouterResponse`." },
    { IGNORED("coprocessor.connector", "connectors are not implemented") },
    { 0 },
};

static const struct config_move moves[] = {
    { GONE("coprocessor.subgraph.all.response", "uri") },
    { 0 },
};

/* As in Apollo Router, a stage whose keys all have their defaults is not called. */
static bool asks_for_anything(const struct stage_settings *stage)
{
    return stage->url.ptr || (stage->condition && stage->condition->kind != WHEN_TRUE) ||
           stage->context.kind != KEYS_NONE || body_parts_any(stage->body) || stage->headers || stage->sdl ||
           stage->path || stage->method || stage->uri || stage->status_code || stage->service_name ||
           stage->subgraph_request_id || stage->query_plan;
}

static void finish(struct config_reader *reader)
{
    struct config *config = reader->config;
    struct coprocessor_settings *settings = coprocessor_settings(config);
    const struct config_node *block = config_find(reader->root, "coprocessor");
    if (config_is_empty(block) || config_has_fault(reader, "coprocessor"))
        return;
    if (!settings->url.ptr)
        config_fail(reader, block->offset, "coprocessor needs \"url\".");
    for (unsigned i = 0; i < STAGE_COUNT; i++) {
        struct stage_settings *stage = &settings->stages[i];
        stage->is_on = asks_for_anything(stage);
        settings->stages_on |= (unsigned)stage->is_on << i;
        stage->url = stage->url.ptr ? stage->url : settings->url;
        struct dependence dependence = { 0 };
        if (stage->condition)
            condition_trace(stage->condition, &dependence, reader->scratch);
        stage->condition_reads_answer = dependence.on_answer;
    }
    if (settings->stages_on == 0)
        config_warn(
            reader, block->offset,
            "The coprocessor is never called: no stage asks for anything, such as \"headers: true\".");
    config->hooks.sees_unread_requests = settings->stages[STAGE_ROUTER_REQUEST].is_on;
    config->hooks.may_authorize =
        config->hooks.sees_unread_requests || settings->stages[STAGE_SUPERGRAPH_REQUEST].is_on;
    config->hooks.may_redirect = settings->stages[STAGE_SUBGRAPH_REQUEST].is_on;
}

struct settings_table coprocessor_table = { "Coprocessor", rows, moves, .finish = finish,
                                            .size = sizeof(struct coprocessor_settings) };
