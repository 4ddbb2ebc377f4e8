/* What people otherwise write scripts for: refusing requests, choosing a subgraph's URL, and passing a
 * subgraph's status and extensions on to the client. */
#include "base/json_scan.h"
#include "router/features/rules/settings.h"
#include "router/metrics/metrics.h"

extern struct feature rules_feature;

static METRIC refused_requests = { LIMITED_REQUESTS, { FIXED_LABEL("limit", "refuse") } };

struct passed_extension {
    struct passed_extension *next;
    struct str key;
    struct buffer json;
};

/* A request's. */
struct passed {
    int status;
    uint32_t status_rank;                /* its place in its list */
    struct passed_extension *extensions; /* that no payload has taken yet */
};

/* NULL if memory ran out. */
static struct passed *need_passed(struct request *request)
{
    struct passed *passed = request->states[rules_feature.index];
    return passed ? passed : request_add_state(request, &rules_feature, sizeof *passed);
}

/* Refusals */

static enum step_result refuse_by(struct request *request, uint32_t first, uint32_t end)
{
    const struct rule_settings *settings = rule_settings(request_config(request));
    request->is_private |= settings->of_refusals.on_caller;
    for (const struct refusal *rule = settings->refusals.items + first; rule < settings->refusals.items + end;
         rule++) {
        bool holds = condition_holds(rule->when, &(struct scope){ request, .arena = request->arena });
        if (request->arena->failed)
            return request_refuse_for_memory(request);
        if (!holds)
            continue;
        metrics_add(&refused_requests, 0, 1);
        struct payload payload = { .outcome = OUTCOME_REFUSED,
                                   .status = (int)rule->status,
                                   .reason = rule->message };
        error_response_write(&payload.json, rule->code.ptr, "", "%s", rule->message.ptr);
        return request_respond(request, &payload);
    }
    return STEP_CONTINUE;
}

static enum step_result refuse_unparsed(struct request *request)
{
    return refuse_by(request, 0, rule_settings(request_config(request))->early_count);
}

static enum step_result refuse_parsed(struct request *request)
{
    const struct rule_settings *settings = rule_settings(request_config(request));
    return refuse_by(request, settings->early_count, settings->refusals.count);
}

/* Routes */

static enum step_result choose_route(struct fetch *fetch, void *state)
{
    (void)state;
    struct request *request = fetch->request;
    const struct subgraph_rules *rules = subgraph_rules(fetch_settings(fetch));
    if (request->subgraph_headers) /* it was chosen as its subscription began */
        return STEP_CONTINUE;
    request->is_private |= rules->of_routes.on_caller;
    VEC_EACH (route, rules->routes) {
        if (condition_holds(route.when, &(struct scope){ request, fetch->arena, .fetch = fetch })) {
            subgraphs_find_route(fetch->worker_state->client, fetch->subgraph, route.url,
                                 &fetch->outgoing.route);
            break;
        }
    }
    return fetch->arena->failed ? fetch_answer(fetch, &fetch_out_of_memory) : STEP_CONTINUE;
}

static void append_name(struct buffer *vary, struct str name)
{
    buffer_append(vary, vary->len > 0 ? STR(", ") : STR(""));
    buffer_append(vary, name);
}

/* A cache in front must not give one client what the rules have chosen for another. */
static enum step_result add_vary(struct request *request, struct payload *payload)
{
    if (!payload->is_first ||
        !(request->must_be_safe || http_headers_find(payload->headers, STR("cache-control"))))
        return STEP_CONTINUE;
    const struct config *config = request_config(request);
    const struct dependence *dependence = &rule_settings(config)->of_all;
    struct buffer vary = buffer_in(request->arena);
    VEC_EACH (name, dependence->headers)
        append_name(&vary, name);
    if (dependence->on_client_name) {
        VEC_EACH (name, config->client_name_headers)
            append_name(&vary, name);
        VEC_EACH (name, config->client_version_headers)
            append_name(&vary, name);
    }
    payload->json.failed |= vary.failed || !http_headers_append(&payload->headers, request->arena,
                                                                STR("vary"), buffer_str(&vary));
    return STEP_CONTINUE;
}

/* Statuses */

/* Whichever answer came first, the same status prevails. */
static enum step_result take_status(struct fetch *fetch, void *state)
{
    (void)state;
    VEC_EACH (status, subgraph_rules(fetch_settings(fetch))->statuses) {
        if ((int)status != fetch->result->status)
            continue;
        struct passed *passed = need_passed(fetch->request);
        fetch->request->out_of_memory |= !passed;
        if (passed && (passed->status == 0 || status_index < passed->status_rank ||
                       (status_index == passed->status_rank && (int)status < passed->status))) {
            passed->status = (int)status;
            passed->status_rank = status_index;
        }
    }
    return STEP_CONTINUE;
}

static void follow_status(struct fetch *fetch)
{
    take_status(fetch, NULL);
}

static enum step_result pass_status(struct request *request, struct payload *payload)
{
    const struct passed *passed = request->states[rules_feature.index];
    if (passed && passed->status != 0 && payload->is_first && payload->outcome == OUTCOME_EXECUTED) {
        payload->status = passed->status;
        payload->has_errors = true;
    }
    return STEP_CONTINUE;
}

/* Extensions */

/* Lists are joined, and any other value replaces the one before. */
static void keep_extension(struct request *request, struct str key, struct str json)
{
    struct passed *passed = need_passed(request);
    if (!passed)
        return;
    struct passed_extension **place = &passed->extensions;
    while (*place && !str_equal((*place)->key, key))
        place = &(*place)->next;
    if (!*place && (*place = arena_alloc(request->arena, sizeof **place)))
        **place = (struct passed_extension){ NULL, key, buffer_in(request->arena) };
    if (!*place)
        return;
    struct buffer *kept = &(*place)->json;
    bool is_joined = json.ptr[0] == '[' && kept->len > sizeof "[]" - 1 && kept->data[0] == '[';
    if (is_joined && *json_scan_space(json.ptr + 1) == ']')
        return;
    size_t start = kept->len = is_joined ? kept->len - 1 : 0;
    json = json_drop_repeats(request->arena, json);
    if (!json.ptr)
        return;
    json_write_compact(kept, json);
    if (is_joined && !kept->failed)
        kept->data[start] = ',';
}

/* False if memory ran out. */
static bool keep_extensions(struct request *request, const struct subgraph_request *asked)
{
    struct config_strings wanted =
        subgraph_rules(request->worker_state->generation->subgraph_settings[asked->subgraph])->extensions;
    if (wanted.count == 0 || asked->answer.len == 0)
        return true;
    struct buffer scratch = buffer_in(request->arena);
    struct json_members extensions = { "null", .scratch = &scratch };
    for (struct json_members answer = { asked->answer.ptr, .scratch = &scratch }; json_next_member(&answer);)
        if (str_equal(answer.key, STR("extensions")))
            extensions.object = answer.json.ptr;
    while (json_next_member(&extensions))
        VEC_EACH (name, wanted)
            if (str_equal(name, extensions.key))
                keep_extension(request, name, extensions.json);
    return !request->arena->failed;
}

static enum step_result take_extensions(struct fetch *fetch, void *state)
{
    (void)state;
    fetch->request->out_of_memory |= !keep_extensions(fetch->request, fetch->asked);
    return STEP_CONTINUE;
}

static void follow_extensions(struct fetch *fetch)
{
    take_extensions(fetch, NULL);
}

static enum step_result pass_extensions(struct request *request, struct payload *payload)
{
    if (!payload->is_open)
        return STEP_CONTINUE;
    if (request->event)
        payload->json.failed |= !keep_extensions(request, request->event);
    struct passed *passed = request->states[rules_feature.index];
    size_t limit = request_config(request)->limits.max_response_bytes;
    for (; passed && passed->extensions; passed->extensions = passed->extensions->next) {
        const struct passed_extension *extension = passed->extensions;
        if (limit > 0 && payload->json.len + extension->json.len > limit) {
            log_limited(LOG_LEVEL_WARN, "An extension was dropped, because the response would be too large",
                        LOG_STR("key", extension->key));
            continue;
        }
        extensions_add(&payload->json, extension->key);
        buffer_append(&payload->json, buffer_str(&extension->json));
    }
    return STEP_CONTINUE;
}

/* The feature */

static bool refuses_unparsed(const struct generation *generation)
{
    return rule_settings(generation->config)->early_count > 0;
}

static bool refuses_parsed(const struct generation *generation)
{
    return rule_settings(generation->config)->early_count < rule_settings(generation->config)->refusals.count;
}

static bool varies(const struct generation *generation)
{
    const struct dependence *dependence = &rule_settings(generation->config)->of_all;
    return dependence->headers.count > 0 || dependence->on_client_name;
}

static bool passes_status(const struct generation *generation)
{
    return rule_settings(generation->config)->passes_status;
}

static bool passes_extensions(const struct generation *generation)
{
    return rule_settings(generation->config)->passes_extensions;
}

static bool has_routes(const struct generation *generation, uint32_t subgraph)
{
    return subgraph_rules(generation->subgraph_settings[subgraph])->routes.count > 0;
}

static bool has_statuses(const struct generation *generation, uint32_t subgraph)
{
    return subgraph_rules(generation->subgraph_settings[subgraph])->statuses.count > 0;
}

static bool has_extensions(const struct generation *generation, uint32_t subgraph)
{
    return subgraph_rules(generation->subgraph_settings[subgraph])->extensions.count > 0;
}

static const struct step steps[] = {
    { PHASE_THROTTLE, refuses_unparsed, .request.run = refuse_unparsed },
    { PHASE_CHECK_OPERATION, refuses_parsed, .request.run = refuse_parsed },
    { PHASE_GUARD, .fetch = { .back = take_status, .applies_to = has_statuses, .follow = follow_status } },
    { PHASE_GUARD,
      .fetch = { .back = take_extensions, .applies_to = has_extensions, .follow = follow_extensions } },
    { PHASE_HEADERS, .fetch = { choose_route, .applies_to = has_routes, .follow = fetch_follow_idly } },
    { PHASE_EXTEND, passes_extensions, .payload.run = pass_extensions },
    { PHASE_PAYLOAD, passes_status, .payload.run = pass_status },
    { PHASE_PAYLOAD_HEADERS, varies, .payload.run = add_vary },
    { 0 },
};

struct feature rules_feature = { .settings = &rules_table, .steps = steps };
