#include "router/features/rules/settings.h"

enum { MAX_ROUTES = 256 };

static bool needs_no_escape(struct str text)
{
    return text.len > 0 && config_is_visible_ascii(text, "\"\\");
}

static void check_refusal(struct config_reader *reader, void *value)
{
    uint32_t status = ((const struct refusal *)value)->status;
    if (status > 200 && status < 400)
        config_fail(reader, config_offset(reader->node, "status"),
                    "%.*s.status must be 200, or from 400 to 599.", STR_ARG(reader->path));
}

static void convert_status(struct config_reader *reader, const void *from, void *to)
{
    uint64_t status = *(const uint64_t *)from;
    if (status < 400 || status > 599)
        config_fail(reader, reader->node->offset, "%.*s must be a status from 400 to 599.",
                    STR_ARG(reader->path));
    *(uint32_t *)to = (uint32_t)status;
}

static void check_extension(struct config_reader *reader, void *value)
{
    static const struct str own[] = { STR_INIT("authorizationErrors"), STR_INIT("valueCompletion"),
                                      STR_INIT("queryPlan"), STR_INIT("queryTrace") };
    if (config_strings_contain((struct config_strings){ own, COUNT_OF(own) }, *(struct str *)value))
        config_fail(reader, reader->node->offset, "%.*s names an extension that the router itself writes.",
                    STR_ARG(reader->path));
}

static const struct setting_type code = { SETTING_TEXT, .expected = "a code such as FORBIDDEN",
                                          .is_valid = needs_no_escape };

static const struct setting refusal_rows[] = {
    { "when", &setting_request_condition, .offset = offsetof(struct refusal, when), .size = sizeof(void *),
      "Which requests are refused.", .is_required = true },
    { "status", &setting_count, IN(struct refusal, status), "The HTTP status of the refusal.",
      .default_value = "403", .min = "200", .max = "599" },
    { "code", &code, IN(struct refusal, code), "The error's `extensions.code`.",
      .default_value = "REQUEST_REFUSED" },
    { "message", &setting_string, IN(struct refusal, message), "The error's message.",
      .default_value = "The request is refused." },
    { 0 },
};

static const struct setting route_rows[] = {
    { "when", &setting_fetch_condition, .offset = offsetof(struct route, when), .size = sizeof(void *),
      "Which fetches take the route.", .is_required = true },
    { "url", &setting_url, IN(struct route, url), "The URL that those fetches go to.", .is_required = true },
    { 0 },
};

static const struct setting_type refusal = { SETTING_MAPPING, .size = sizeof(struct refusal),
                                             .rows = refusal_rows, .after = check_refusal };
static const struct setting_type route = { SETTING_MAPPING, .size = sizeof(struct route),
                                           .rows = route_rows };
static const struct setting_type status = { SETTING_COUNT, .size = sizeof(uint32_t),
                                            .convert = convert_status };
static const struct setting_type extension = { SETTING_TEXT, .expected = "a key such as warnings",
                                               .is_valid = needs_no_escape, .after = check_extension };
static const struct setting_type refusals = { SETTING_LIST, .item = &refusal };
static const struct setting_type routes = { SETTING_LIST, .item = &route, .max_items = MAX_ROUTES };
static const struct setting_type statuses = { SETTING_LIST, .item = &status };
static const struct setting_type extensions = { SETTING_LIST, .item = &extension };

static const struct setting rows[] = {
    { "refuse", &refusals, IN(struct rule_settings, refusals),
      "Rules that refuse requests. The first whose condition is true applies. See [Rules](rules.md)." },
    { "traffic_shaping.{all}.routes", &routes, IN(struct subgraph_rules, routes),
      "Other URLs for the subgraph. The first whose condition is true is used. See "
      "[Routes](rules.md#routes)." },
    { "traffic_shaping.{all}.pass_status", &statuses, IN(struct subgraph_rules, statuses),
      "If the subgraph answers with one of these HTTP statuses, the client gets that status." },
    { "traffic_shaping.{all}.pass_extensions", &extensions, IN(struct subgraph_rules, extensions),
      "Members of the subgraph's `extensions` to pass on to the client." },
    { 0 },
};

static void finish_subgraph(struct config_reader *reader, struct config_subgraph *subgraph)
{
    struct arena *arena = &reader->config->arena;
    struct rule_settings *settings = rule_settings(reader->config);
    for (uint32_t i = 0; subgraph == &reader->config->all && i < settings->refusals.count; i++) {
        condition_trace(settings->refusals.items[i].when, &settings->of_refusals, arena);
        condition_trace(settings->refusals.items[i].when, &settings->of_all, arena);
        settings->early_count += !settings->of_refusals.on_operation;
    }
    struct subgraph_rules *rules = subgraph_rules(subgraph);
    VEC(struct str) urls = { 0 };
    VEC_EACH (each, rules->routes) {
        condition_trace(each.when, &rules->of_routes, arena);
        condition_trace(each.when, &settings->of_all, arena);
        VEC_PUSH(arena, urls, each.url);
    }
    subgraph->route_urls = (struct config_strings){ urls.items, urls.count };
    settings->passes_status |= rules->statuses.count > 0;
    settings->passes_extensions |= rules->extensions.count > 0;
}

struct settings_table rules_table = { "Rules", rows, .finish_subgraph = finish_subgraph,
                                      .size = sizeof(struct rule_settings),
                                      .subgraph_size = sizeof(struct subgraph_rules) };
