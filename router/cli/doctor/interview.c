#include <errno.h>

#include "base/blob.h"
#include "base/clock.h"
#include "net/loop.h"
#include "router/cli/doctor/doctor.h"
#include "router/config/config.h"
#include "router/core/generation.h"
#include "router/features/headers/headers.h"
#include "router/features/sigv4/sigv4.h"
#include "router/features/subscriptions/settings.h"
#include "router/features/subscriptions/upstream.h"
#include "router/subgraph/subgraphs.h"
#include "schema/schema.h"

struct survey {
    const struct schema *schema;
    const struct config *config;
    uint32_t timeout_ms;
    struct arena *arena;
    struct loop *loop;
    struct subgraphs *client;
    /* As much of one, and of an upstream thread, as signing and a subscription need. */
    struct generation generation;
    struct upstream_thread thread;
    struct http_headers *headers; /* by subgraph index */
    struct interview *interviews;
    struct conversation *conversations;
    uint32_t open_questions;
    bool out_of_memory;
};

struct conversation {
    struct survey *survey;
    uint32_t subgraph;
    struct str entities_body; /* empty if it resolves no entities */
    enum question question;
    uint64_t asked_ns;
    struct subgraph_call call;
    struct upstream *upstream;
    struct timer timer; /* ends the subscription */
};

static bool resolves(const struct join_type *join)
{
    for (uint32_t i = 0; join && i < join->keys.count; i++)
        if (join->keys.items[i].resolvable)
            return true;
    return false;
}

/* It runs no resolver of the application's, but is valid only if `_Entity` has each of the types. */
static struct str entities_body(const struct survey *survey, uint32_t subgraph)
{
    struct buffer fragments = buffer_in(survey->arena);
    VEC_EACH (type, survey->schema->types) {
        const struct join_type *join = schema_type_join(type, subgraph);
        if (resolves(join) && join->possible_types.count > 0)
            buffer_format(&fragments, " ... on %.*s { __typename }", STR_ARG(type->element.name));
    }
    struct str text = buffer_need(&fragments);
    if (text.len == 0)
        return text;
    return arena_format(survey->arena,
                        "{\"query\":\"query($representations: [_Any!]!) { _entities(representations: "
                        "$representations) {%.*s } }\",\"variables\":{\"representations\":[]}}",
                        STR_ARG(text));
}

static bool offers_subscriptions(const struct schema *schema, uint32_t subgraph)
{
    if (!schema->roots[OPERATION_SUBSCRIPTION])
        return false;
    VEC_EACH (field, schema->roots[OPERATION_SUBSCRIPTION]->fields) {
        const struct join_field *join = schema_field_join(field, subgraph);
        if (join && !join->is_external && !field->element.hidden)
            return true;
    }
    return false;
}

static void prepare(void *context)
{
    struct survey *survey = context;
    uint32_t count = survey->schema->subgraphs.count;
    survey->interviews = ARENA_ARRAY(survey->arena, struct interview, count);
    survey->conversations = ARENA_ARRAY(survey->arena, struct conversation, count);
    survey->headers = ARENA_ARRAY(survey->arena, struct http_headers, count);
    VEC_EACH (subgraph, survey->schema->subgraphs) {
        struct conversation *conversation = &survey->conversations[subgraph->index];
        conversation->survey = survey;
        conversation->subgraph = subgraph->index;
        survey->interviews[subgraph->index].subscription.is_offered =
            subscription_settings(survey->config)->enabled &&
            offers_subscriptions(survey->schema, subgraph->index);
        conversation->entities_body = entities_body(survey, subgraph->index);
        if (!request_headers_build(header_settings(config_subgraph(survey->config, subgraph->name))->request,
                                   &(struct scope){ &(struct request){ 0 }, .arena = survey->arena },
                                   &survey->headers[subgraph->index]))
            guard_stop(GUARD_OUT_OF_MEMORY);
    }
}

static void on_answer(void *context, const struct fetch_result *result);

static void ask(struct conversation *conversation)
{
    struct survey *survey = conversation->survey;
    conversation->question +=
        conversation->question == QUESTION_ENTITIES && conversation->entities_body.len == 0;
    struct str body = conversation->question == QUESTION_ENTITIES ? conversation->entities_body
                      : conversation->question == QUESTION_SDL ? STR("{\"query\":\"{ _service { sdl } }\"}")
                                                               : STR("{\"query\":\"{ __typename }\"}");
    struct outgoing outgoing = { body, survey->headers[conversation->subgraph],
                                 .deadline_ms = loop_now_ms(survey->loop) + survey->timeout_ms };
    survey->out_of_memory |= !sigv4_sign_outgoing(&survey->generation, conversation->subgraph,
                                                  survey->client->items[conversation->subgraph].endpoint,
                                                  &outgoing, survey->arena);
    conversation->asked_ns = clock_now_ns();
    conversation->call = (struct subgraph_call){ .done = on_answer, .context = conversation };
    subgraph_call_start(&conversation->call, &survey->client->items[conversation->subgraph], &outgoing);
    survey->open_questions++;
}

static struct str keep(struct survey *survey, struct str text)
{
    struct str copy = arena_try_copy(survey->arena, text);
    survey->out_of_memory |= !copy.ptr;
    return copy;
}

static void on_end(struct upstream *upstream, struct ending ending)
{
    struct conversation *conversation = upstream->context;
    struct survey *survey = conversation->survey;
    struct interview *interview = &survey->interviews[conversation->subgraph];
    upstream->is_over = true;
    survey->out_of_memory |= ending.kind == ENDING_OUT_OF_MEMORY;
    interview->subscription.ending = ending.kind;
    interview->subscription.text = keep(survey, ending.text ? ending.text->bytes : STR(""));
    loop_arm_timer(survey->loop, &conversation->timer, 0);
}

static void on_event(struct upstream *upstream, struct blob *event)
{
    on_end(upstream, (struct ending){ .kind = ENDING_COMPLETE, .text = event });
}

static void on_subscription_timer(struct timer *timer)
{
    struct conversation *conversation = CONTAINER_OF(timer, struct conversation, timer);
    struct survey *survey = conversation->survey;
    upstream_lose(conversation->upstream, NULL, "no answer came within %u ms", survey->timeout_ms);
    loop_cancel_timer(survey->loop, timer);
    conversation->upstream->destroy(conversation->upstream);
    survey->open_questions--;
}

/* Callbacks are not tried, since they go to a router that is running. */
static void subscribe(struct conversation *conversation)
{
    struct survey *survey = conversation->survey;
    struct interview *interview = &survey->interviews[conversation->subgraph];
    const struct subscription_spec spec = {
        .generation = &survey->generation,
        .headers = survey->headers,
        .subgraph = conversation->subgraph,
        .passthrough =
            config_passthrough(survey->config, survey->schema->subgraphs.items[conversation->subgraph]->name),
        .body = STR("{\"query\":\"subscription { " INTERVIEW_SUBSCRIPTION_FIELD " }\"}"),
    };
    if (!interview->subscription.is_offered || !spec.passthrough)
        return;
    interview->subscription.passthrough = spec.passthrough;
    uint32_t *timeout_ms = &survey->generation.subgraphs->items[spec.subgraph].timeout_ms;
    *timeout_ms = *timeout_ms < survey->timeout_ms ? *timeout_ms : survey->timeout_ms;
    struct upstream *upstream = conversation->upstream =
        spec.passthrough->protocol == CONFIG_STREAM_SSE ? sse_upstream_start(&survey->thread, &spec)
                                                        : websocket_upstream_start(&survey->thread, &spec);
    survey->out_of_memory |= !upstream;
    if (!upstream)
        return;
    upstream->on_event = on_event;
    upstream->on_end = on_end;
    upstream->context = conversation;
    conversation->timer.on_expiry = on_subscription_timer;
    /* A moment after the upstream's own time-out, which says more. */
    loop_arm_timer(survey->loop, &conversation->timer, (uint64_t)survey->timeout_ms + 1);
    survey->open_questions++;
}

/* The host is not compared, since a header rule or Rails's own settings may give another. */
static bool is_same_under_tls(const struct conversation *conversation, struct str location)
{
    const struct url *url =
        &conversation->survey->generation.subgraphs->items[conversation->subgraph].endpoint->origin->url;
    return url->scheme != URL_HTTPS && str_starts_with(location, STR("https://")) &&
           str_ends_with(location, url->target);
}

static void on_answer(void *context, const struct fetch_result *result)
{
    struct conversation *conversation = context;
    struct survey *survey = conversation->survey;
    survey->open_questions--;
    survey->out_of_memory |= result->out_of_memory;
    const struct http_header *location = http_headers_find(result->headers, STR("location"));
    survey->interviews[conversation->subgraph].answers[conversation->question] = (struct interview_answer){
        .was_asked = true,
        .duration_ns = clock_now_ns() - conversation->asked_ns,
        .status = result->body ? result->status : 0,
        .content_type = keep(survey, result->content_type),
        .redirects_to_tls = location && is_same_under_tls(conversation, location->value),
        .text = keep(survey, result->body ? result->body->bytes : result->reason),
    };
    if (result->body && ++conversation->question < QUESTION_COUNT)
        ask(conversation);
    else if (result->body)
        subscribe(conversation);
}

const struct interview *interview_subgraphs(const struct schema *schema, const struct config *config,
                                            struct subgraphs *subgraphs, uint32_t timeout_ms,
                                            struct arena *arena, struct diag *diag)
{
    struct survey survey = {
        .schema = schema, .config = config, .timeout_ms = timeout_ms, .arena = arena, .loop = loop_create()
    };
    if (!survey.loop) {
        diag_fail(diag, DIAG_NO_OFFSET, "Cannot make an event loop: %s.", strerror(errno));
        return NULL;
    }
    survey.thread.loop = survey.loop;
    survey.generation = (struct generation){ .schema = (struct schema *)schema,
                                             .config = (struct config *)config,
                                             .subgraphs = subgraphs };
    void *signers = survey.generation.states[sigv4_feature.index] =
        memory_alloc(sigv4_feature.generation_size);
    struct generation_build build = { 0 };
    bool can_sign = signers ? sigv4_feature.create(signers, NULL, &survey.generation, &build)
                            : diag_out_of_memory(&build.diag);
    survey.client = subgraphs_connect(subgraphs, survey.loop, NULL);
    survey.out_of_memory = !survey.client || guard_run(GUARD_UNLIMITED, prepare, &survey) != GUARD_DONE;
    for (uint32_t i = 0; i < schema->subgraphs.count && can_sign && !survey.out_of_memory; i++)
        ask(&survey.conversations[i]);
    while (survey.open_questions > 0 || survey.thread.lingering > 0)
        loop_run_once(survey.loop, -1);
    subgraphs_destroy(survey.client);
    loop_destroy(survey.loop);
    if (signers) {
        sigv4_feature.destroy(signers);
        memory_free(signers, sigv4_feature.generation_size);
    }
    *diag = build.diag;
    if (survey.out_of_memory)
        diag_out_of_memory(diag);
    return can_sign && !survey.out_of_memory ? survey.interviews : NULL;
}
