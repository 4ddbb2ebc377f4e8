/* `router doctor`: what the subgraphs' answers say of their health, and the report of it. */
#include <signal.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/utf8.h"
#include "router/cli/commands.h"
#include "router/cli/doctor/doctor.h"
#include "router/features/subscriptions/settings.h"
#include "router/subgraph/subgraphs.h"
#include "schema/schema.h"

enum { MAX_ANSWER_DEPTH = 64, MAX_QUOTED_BYTES = 200 };

static const char *const questions[] = {
    [QUESTION_TYPENAME] = "{ __typename }",
    [QUESTION_SDL] = "{ _service { sdl } }",
    [QUESTION_ENTITIES] = "_entities",
};

static struct str quote(struct arena *arena, struct str text)
{
    size_t length = utf8_prefix(text, MAX_QUOTED_BYTES).len;
    return arena_format(arena, "\"%.*s%s\"", (int)length, str_bytes(text), length < text.len ? "..." : "");
}

static bool mentions(struct str text, const char *words)
{
    return memmem(str_bytes(text), text.len, words, strlen(words)) != NULL;
}

#define CREDENTIAL_ADVICE " If it needs a credential, add an insert rule under headers in the config."
#define HOST_ADVICE                                                                                          \
    " Rails answers so for a host that config.hosts lacks: add it there, or insert an allowed host under "   \
    "headers in the config."

static const char *advice_for(const struct interview_answer *answer, bool is_graphql)
{
    int status = answer->status;
    /* In production, Rails does not say that it blocked the host. */
    if (status == 403 && !is_graphql && answer->text.len == 0)
        return HOST_ADVICE CREDENTIAL_ADVICE;
    if (status == 403 && mentions(answer->text, "Blocked host"))
        return HOST_ADVICE;
    if (status == 401 || status == 403)
        return CREDENTIAL_ADVICE;
    if (status == 404 || status == 405)
        return " Is the URL's path right?";
    if (status == 422 && (!is_graphql || mentions(answer->text, "uthenticity")))
        return " Rails answers so when forgery protection misses its token: exempt the GraphQL controller, "
               "with skip_forgery_protection.";
    if (status / 100 != 3)
        return "";
    return answer->redirects_to_tls
               ? " It redirects to itself under https://, as Rails does with force_ssl: insert "
                 "x-forwarded-proto: https under headers in the config, or give the router an https:// URL."
               : " The router follows no redirect: give it the final URL.";
}

/* NULL unless it is a GraphQL response. */
static const struct json_value *parse_response(struct arena *arena, const struct interview_answer *answer)
{
    struct str text = utf8_skip_mark(answer->text);
    struct diag diag;
    const struct json_value *root = answer->status ? json_parse(arena, text, MAX_ANSWER_DEPTH, &diag) : NULL;
    return json_member(root, STR("data")) || json_member(root, STR("errors")) ? root : NULL;
}

/* Ends a sentence that says which question failed. */
static struct str describe_failure(struct arena *arena, const struct interview_answer *answer)
{
    if (answer->status == 0)
        return arena_format(arena, "got no answer: %.*s.", STR_ARG(answer->text));
    const struct json_value *errors = json_member(parse_response(arena, answer), STR("errors"));
    const struct json_value *message = errors ? json_member(errors->first, STR("message")) : NULL;
    if (message)
        return arena_format(arena, "got status %d and the error %s.%s", answer->status,
                            quote(arena, message->text).ptr, advice_for(answer, true));
    struct str type = answer->content_type.len > 0 ? answer->content_type : STR("no content type");
    return arena_format(arena, "got status %d, %.*s and %s.%s", answer->status, STR_ARG(type),
                        answer->text.len > 0 ? quote(arena, answer->text).ptr : "no body",
                        advice_for(answer, false));
}

/* Returns `value` if it is of that kind, and otherwise adds a problem that starts with `meaning`. */
static const struct json_value *expect(struct findings *findings, const struct interview *interview,
                                       enum question question, const struct json_value *value,
                                       enum json_kind kind, const char *meaning)
{
    if (value && value->kind == kind)
        return value;
    FINDINGS_ADD(findings, problems, "%s: %s %s", meaning, questions[question],
                 describe_failure(findings->arena, &interview->answers[question]).ptr);
    return NULL;
}

static const struct json_value *data_member(struct arena *arena, const struct interview_answer *answer,
                                            const char *key)
{
    return json_member(json_member(parse_response(arena, answer), STR("data")), str_from(key));
}

static void report_speed(struct findings *findings, const struct interview *interview)
{
    uint64_t best_ns = UINT64_MAX;
    for (size_t i = QUESTION_TIMING; i < QUESTION_COUNT && interview->answers[i].was_asked; i++) {
        const struct interview_answer *answer = &interview->answers[i];
        if (!data_member(findings->arena, answer, "__typename")) {
            FINDINGS_ADD(findings, problems, "It answers only at times: asked again, { __typename } %s",
                         describe_failure(findings->arena, answer).ptr);
            break;
        }
        best_ns = answer->duration_ns < best_ns ? answer->duration_ns : best_ns;
    }
    double first_ms = (double)interview->answers[QUESTION_TYPENAME].duration_ns / NS_PER_MS;
    if (best_ns == UINT64_MAX)
        FINDINGS_ADD(findings, passes, "It is reachable, and answered GraphQL in %.1f ms.", first_ms);
    else
        FINDINGS_ADD(findings, passes,
                     "It is reachable, and answers GraphQL in %.1f ms (%.1f ms the first time).",
                     (double)best_ns / NS_PER_MS, first_ms);
}

static const char *subscription_advice(enum config_stream_protocol protocol, struct str reason)
{
    if (mentions(reason, "status 30"))
        return " If it redirects to https://, insert x-forwarded-proto: https under headers in the config.";
    if (mentions(reason, "status 401") || mentions(reason, "status 403") || mentions(reason, "code 440") ||
        mentions(reason, "unauthorized") || mentions(reason, "refused the subscription"))
        return CREDENTIAL_ADVICE;
    if (protocol != CONFIG_STREAM_ACTIONCABLE)
        return " Are its protocol and path right, under subscription.mode.passthrough in the config? Rails "
               "needs protocol: actioncable.";
    return mentions(reason, "status 404") ? " Is its path right, and does Rails allow the router's Origin?"
                                          : " Is its channel right, and does Rails log an error?";
}

/* A subgraph that objects to the field has read the operation, so the way to it works. */
static void report_subscription(struct findings *findings, const struct interview *interview)
{
    static const char *const protocols[] = {
        [CONFIG_STREAM_WEBSOCKET] = "graphql_ws",
        [CONFIG_STREAM_LEGACY_WEBSOCKET] = "graphql_transport_ws",
        [CONFIG_STREAM_SSE] = "sse",
        [CONFIG_STREAM_ACTIONCABLE] = "actioncable",
    };
    const struct config_passthrough *passthrough = interview->subscription.passthrough;
    enum ending_kind ending = interview->subscription.ending;
    struct str text = interview->subscription.text;
    if (!passthrough)
        FINDINGS_ADD(findings, notes,
                     "Its subscriptions use callbacks, which need a running router, and were not tried.");
    else if (ending == ENDING_COMPLETE || mentions(text, INTERVIEW_SUBSCRIPTION_FIELD) ||
             mentions(text, "GRAPHQL_VALIDATION_FAILED"))
        FINDINGS_ADD(findings, passes, "It takes subscriptions by %s.", protocols[passthrough->protocol]);
    else
        FINDINGS_ADD(
            findings, problems, "The router cannot subscribe to it by %s: %s%s.%s",
            protocols[passthrough->protocol], ending == ENDING_REFUSED ? "it answers " : "",
            (ending == ENDING_REFUSED ? quote(findings->arena, text) : arena_copy(findings->arena, text)).ptr,
            subscription_advice(passthrough->protocol, text));
}

void diagnose(const struct schema *schema, uint32_t subgraph, const struct interview *interview,
              struct findings *findings)
{
    struct arena *arena = findings->arena;
    const struct interview_answer *answers = interview->answers;
    const struct interview_answer *first = &answers[QUESTION_TYPENAME];
    if (first->status == 0) {
        FINDINGS_ADD(findings, problems, "It is not reachable: %.*s.", STR_ARG(first->text));
        return;
    }
    if (!expect(findings, interview, QUESTION_TYPENAME, data_member(arena, first, "__typename"),
                JSON_KIND_STRING,
                parse_response(arena, first) ? "It is reachable, but refuses a query"
                                             : "It is reachable, but does not speak GraphQL"))
        return;
    report_speed(findings, interview);
    if (interview->subscription.is_offered && answers[QUESTION_COUNT - 1].status != 0)
        report_subscription(findings, interview);

    const struct json_value *sdl =
        json_member(data_member(arena, &answers[QUESTION_SDL], "_service"), STR("sdl"));
    if (!expect(findings, interview, QUESTION_SDL, sdl, JSON_KIND_STRING,
                "It does not speak Federation, or hides its schema"))
        return;
    drift_find(schema, subgraph, sdl->text, findings);
    if (answers[QUESTION_ENTITIES].was_asked &&
        expect(findings, interview, QUESTION_ENTITIES,
               data_member(arena, &answers[QUESTION_ENTITIES], "_entities"), JSON_KIND_LIST,
               "The router cannot fetch entities from it"))
        FINDINGS_ADD(findings, passes, "It answers _entities.");
}

enum { MAX_LISTED_PROBLEMS = 100, MAX_LISTED_NOTES = 10 };

struct report {
    struct arena arena;
    const struct schema *schema;
    const struct subgraphs *subgraphs;
    const struct interview *interviews;
    struct buffer *out;
    uint32_t unhealthy;
};

/* Without the credentials and the query, either of which may be a secret. */
static struct str describe_url(struct arena *arena, const struct url *url)
{
    struct str target = url->target;
    struct str path = str_cut(&target, '?');
    if (url->scheme == URL_UNIX)
        return arena_format(arena, "unix://%.*s?path=%.*s", STR_ARG(url->host), STR_ARG(path));
    return arena_format(arena, "%s://%.*s%.*s", url->scheme == URL_HTTPS ? "https" : "http",
                        STR_ARG(url->authority), STR_ARG(path));
}

static void write_findings(struct buffer *out, const char *label, const finding_list *list, uint32_t max)
{
    for (uint32_t i = 0; i < list->count && i < max; i++) {
        buffer_format(out, "  %-9s", label);
        utf8_write_printable(out, list->items[i]);
        buffer_append_char(out, '\n');
    }
    if (list->count > max)
        buffer_format(out, "  %-9sAnd %u more.\n", label, list->count - max);
}

static void write_report(void *context)
{
    struct report *report = context;
    struct buffer *out = report->out;
    VEC_EACH (subgraph, report->schema->subgraphs) {
        struct findings findings = { .arena = &report->arena };
        diagnose(report->schema, subgraph->index, &report->interviews[subgraph->index], &findings);
        report->unhealthy += findings.problems.count > 0;

        const struct endpoint *endpoint = report->subgraphs->items[subgraph->index].endpoint;
        utf8_write_printable(out, subgraph->name);
        buffer_append(out, STR(" at "));
        utf8_write_printable(out, describe_url(&report->arena, &endpoint->origin->url));
        buffer_append_char(out, '\n');
        write_findings(out, "ok", &findings.passes, UINT32_MAX);
        write_findings(out, "PROBLEM", &findings.problems, MAX_LISTED_PROBLEMS);
        write_findings(out, "note", &findings.notes, MAX_LISTED_NOTES);
        buffer_append_char(out, '\n');
    }
    uint32_t count = report->schema->subgraphs.count;
    if (report->unhealthy == 0)
        buffer_format(out, "OK: %u subgraph%s, all healthy.\n", count, count == 1 ? "" : "s");
    else
        buffer_format(out, "%u of %u subgraph%s %s a problem.\n", report->unhealthy, count,
                      count == 1 ? "" : "s", report->unhealthy == 1 ? "has" : "have");
}

bool doctor_command(const struct arguments *arguments, const struct inputs *inputs, struct buffer *out)
{
    struct diag diag;
    struct subgraphs *subgraphs = subgraphs_create(inputs->schema, inputs->config, NULL, &diag);
    if (!subgraphs) {
        inputs_report(&inputs->supergraph, &diag);
        return false;
    }
    /* The report says all that the log would. */
    log_set_level(LOG_LEVEL_OFF);
    (void)signal(SIGPIPE, SIG_IGN);
    struct report report = { .schema = inputs->schema, .subgraphs = subgraphs, .out = out };
    report.interviews = interview_subgraphs(inputs->schema, inputs->config, subgraphs, arguments->timeout_ms,
                                            &report.arena, &diag);
    if (!report.interviews)
        (void)fprintf(stderr, "router: %s\n", diag.message);
    else if (guard_run(GUARD_UNLIMITED, write_report, &report) != GUARD_DONE)
        out->failed = true;
    arena_free(&report.arena);
    subgraphs_destroy(subgraphs);
    return report.interviews && report.unhealthy == 0;
}
