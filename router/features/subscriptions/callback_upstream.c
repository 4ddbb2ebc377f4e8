#include "router/features/subscriptions/callback_upstream.h"

#include <openssl/crypto.h>

#include "base/json.h"
#include "base/json_scan.h"
#include "router/core/fetch.h"
#include "router/features/subscriptions/members.h"
#include "router/features/subscriptions/upstream.h"
#include "router/inbound/media.h"
#include "router/inbound/reply.h"

enum { VERIFIER_LENGTH = 64, MAX_MISSED_HEARTBEATS = 3 };

struct callback_upstream {
    struct upstream upstream;
    struct upstream_thread *thread;
    struct digest_entry entry; /* by its ID */
    char verifier[VERIFIER_LENGTH];
    uint32_t heartbeat_ms;
    struct timer silence;
    struct list waiting_replies;

    /* Until the subgraph has answered the registration. */
    struct arena arena;
    struct subscription_spec *spec;
    struct worker_state *worker_state;
    struct fetch *fetch;
};

/* A message on its way from a worker to the upstream thread and back. The reply to an event waits while its
 * upstream is paused, which holds back a subgraph that sends one at a time. */
struct callback {
    struct callback_message message;
    struct response *response;
    struct request_host *host;
    struct loop_message request, reply;
    bool is_known, is_accepted; /* by its ID, and by its verifier too */
    struct upstream_thread *thread;
    struct list_link link; /* while the reply waits */
};

static void await_heartbeat(struct callback_upstream *own)
{
    if (own->heartbeat_ms > 0 && !own->fetch)
        loop_arm_timer(own->thread->loop, &own->silence, (uint64_t)own->heartbeat_ms * MAX_MISSED_HEARTBEATS);
}

static void on_silence(struct timer *timer)
{
    struct callback_upstream *own = CONTAINER_OF(timer, struct callback_upstream, silence);
    if (list_is_empty(&own->waiting_replies))
        upstream_lose(&own->upstream, "SUBSCRIPTION_HEARTBEAT_ERROR", "its heartbeats have stopped");
    else
        await_heartbeat(own);
}

static void end_registration(struct callback_upstream *own)
{
    worker_state_release(own->worker_state);
    spec_release(own->spec);
    arena_free(&own->arena);
    own->spec = NULL;
    own->worker_state = NULL;
    own->fetch = NULL;
}

static void on_answer(struct fetch *fetch)
{
    struct callback_upstream *own = fetch->context;
    const struct fetch_result *result = fetch->result;
    struct member errors = { .key = STR("errors") };
    struct buffer repaired = buffer_in(&own->arena);
    if (result->out_of_memory)
        upstream_run_out_of_memory(&own->upstream);
    else if (!result->body)
        upstream_lose(&own->upstream, result->code, "%.*s", STR_ARG(result->reason));
    else if (members_read_repaired(result->body->bytes, &repaired, &errors, 1) &&
             members_has_content(errors.json))
        upstream_refuse(&own->upstream, errors.json);
    else if (result->status / 100 != 2)
        upstream_lose(&own->upstream, "SUBREQUEST_HTTP_ERROR", "it answered with status %d", result->status);
    own->upstream.is_open = true;
    end_registration(own);
    await_heartbeat(own);
}

static bool send_registration(struct callback_upstream *own, const struct subscription_spec *spec,
                              struct str id)
{
    const struct config *config = spec->generation->config;
    struct buffer body = buffer_in(&own->arena);
    buffer_append(&body, (struct str){ spec->body.ptr, spec->body.len - 1 });
    buffer_append(&body, STR(",\"extensions\":{\"subscription\":{\"callbackUrl\":\""));
    json_write_escaped(&body, subscription_settings(config)->callback.public_url);
    buffer_format(&body,
                  "/%.*s\",\"subscriptionId\":\"%.*s\",\"verifier\":\"%.*s\",\"heartbeatIntervalMs\":%u}}}",
                  STR_ARG(id), STR_ARG(id), VERIFIER_LENGTH, own->verifier, own->heartbeat_ms);

    struct http_headers headers = spec_opening_headers(spec);
    http_headers_append(&headers, &own->arena, STR("accept"), STR("application/json;callbackSpec=1.0"));
    own->worker_state = upstream_thread_connect(own->thread, spec->generation);
    if (own->arena.failed || body.failed || !own->worker_state)
        return false;

    /* As a mutation, it is never repeated: each copy would send every event. */
    struct fetch *fetch = own->fetch = fetch_create(own->worker_state, spec->subgraph, PHASE_LIMIT);
    if (!fetch)
        return false;
    fetch->outgoing = (struct outgoing){ buffer_str(&body),
                                         headers,
                                         loop_now_ms(own->thread->loop) + config->request_timeout_ms,
                                         .is_subscription = true,
                                         .is_mutation = true,
                                         .route = spec_route(spec) };
    fetch->done = on_answer;
    fetch->context = own;
    fetch_start(fetch);
    return true;
}

static void resume(struct upstream *upstream)
{
    struct callback_upstream *own = CONTAINER_OF(upstream, struct callback_upstream, upstream);
    for (struct list_link *link; (link = list_first(&own->waiting_replies));) {
        list_remove(link);
        struct callback *callback = CONTAINER_OF(link, struct callback, link);
        loop_post(callback->host->loop, &callback->reply);
    }
    await_heartbeat(own);
}

/* The subgraph learns of it from the 404 that its next message gets. */
static void destroy(struct upstream *upstream)
{
    struct callback_upstream *own = CONTAINER_OF(upstream, struct callback_upstream, upstream);
    resume(upstream);
    if (own->fetch)
        fetch_cancel(own->fetch);
    end_registration(own);
    loop_cancel_timer(own->thread->loop, &own->silence);
    digest_table_remove(&own->thread->callbacks, &own->entry);
    memory_free(own, sizeof *own);
}

struct upstream *callback_upstream_start(struct upstream_thread *thread, struct subscription_spec *spec)
{
    struct callback_upstream *own = memory_alloc(sizeof *own);
    if (!own)
        return NULL;
    own->upstream = (struct upstream){ .resume = resume, .destroy = destroy };
    own->thread = thread;
    own->spec = spec_retain(spec);
    own->heartbeat_ms = subscription_settings(spec->generation->config)->callback.heartbeat_ms;
    own->silence.on_expiry = on_silence;
    list_init(&own->waiting_replies);

    char uuid[UUID_BYTES];
    struct str id = uuid_make(uuid);
    own->entry.key = digest_of(id);
    if (random_hex(own->verifier, VERIFIER_LENGTH) && digest_table_add(&thread->callbacks, &own->entry) &&
        send_registration(own, spec, id))
        return &own->upstream;
    destroy(&own->upstream);
    return NULL;
}

static void on_callback(struct loop_message *request)
{
    struct callback *callback = CONTAINER_OF(request, struct callback, request);
    const struct callback_message *message = &callback->message;
    struct digest key = digest_of(message->id);
    struct digest_entry *entry = digest_table_find(&callback->thread->callbacks, &key);
    struct callback_upstream *own = entry ? CONTAINER_OF(entry, struct callback_upstream, entry) : NULL;
    callback->is_known = own && !own->upstream.is_over;
    callback->is_accepted = callback->is_known && message->verifier.len == VERIFIER_LENGTH &&
                            CRYPTO_memcmp(message->verifier.ptr, own->verifier, VERIFIER_LENGTH) == 0;
    if (callback->is_accepted) {
        await_heartbeat(own);
        if (message->action == CALLBACK_NEXT)
            upstream_emit(&own->upstream, message->payload);
        else if (message->action == CALLBACK_COMPLETE && message->errors.len > 0)
            upstream_refuse(&own->upstream, message->errors);
        else if (message->action == CALLBACK_COMPLETE)
            upstream_complete(&own->upstream);
    }
    if (callback->is_accepted && own->upstream.is_paused && message->action == CALLBACK_NEXT)
        list_push_back(&own->waiting_replies, &callback->link);
    else
        loop_post(callback->host->loop, &callback->reply);
}

/* The router's IDs and verifiers hold nothing that JSON escapes. */
static bool unquote(struct str json, struct str *text)
{
    if (!str_starts_with(json, STR("\"")))
        return false;
    *text = (struct str){ json.ptr + 1, json.len - 2 };
    return true;
}

const char *callback_message_read(struct str body, struct callback_message *message)
{
    enum { KIND, ACTION, ID, VERIFIER, PAYLOAD, ERRORS };
    struct member members[] = {
        [KIND].key = STR("kind"),         [ACTION].key = STR("action"),   [ID].key = STR("id"),
        [VERIFIER].key = STR("verifier"), [PAYLOAD].key = STR("payload"), [ERRORS].key = STR("errors"),
    };
    *message = (struct callback_message){ .action = CALLBACK_CHECK };
    if (!members_read(body, members, COUNT_OF(members)))
        return "A callback must be a JSON object.";
    if (!members_is_string(members[KIND].json, STR("subscription")))
        return "A callback's \"kind\" must be \"subscription\".";
    if (!unquote(members[ID].json, &message->id) || !unquote(members[VERIFIER].json, &message->verifier))
        return "A callback needs the strings \"id\" and \"verifier\".";

    if (members_is_string(members[ACTION].json, STR("next"))) {
        message->action = CALLBACK_NEXT;
        message->payload = members[PAYLOAD].json;
        return str_starts_with(message->payload, STR("{")) ? NULL : "\"next\" needs a \"payload\" object.";
    }
    if (members_is_string(members[ACTION].json, STR("complete"))) {
        message->action = CALLBACK_COMPLETE;
        if (members_has_content(members[ERRORS].json))
            message->errors = members[ERRORS].json;
        return NULL;
    }
    return members_is_string(members[ACTION].json, STR("check"))
               ? NULL
               : "A callback's \"action\" must be \"check\", \"next\" or \"complete\".";
}

static void on_reply(struct loop_message *message)
{
    static const int statuses[] = {
        [CALLBACK_CHECK] = 204, [CALLBACK_NEXT] = 200, [CALLBACK_COMPLETE] = 202
    };
    const struct callback *callback = CONTAINER_OF(message, struct callback, reply);
    callback->host->awaited_replies--;
    struct http_header protocol = { STR("subscription-protocol"), STR("callback/1.0") };
    struct http_response head = { .status = statuses[callback->message.action], .headers = { &protocol, 1 } };
    struct buffer body = { 0 };
    if (!callback->is_accepted) {
        error_response_write(&body, callback->is_known ? "INVALID_CALLBACK" : "NOT_FOUND", "", "%s",
                             callback->is_known ? "The verifier is not this subscription's."
                                                : "The subscription has ended, or is not this router's.");
        head.status = callback->is_known ? 401 : 404;
        head.content_type = media_content_type(MEDIA_JSON);
    }
    reply_with_body(callback->response, head, &body);
}

static void take_callback(struct response *response, const struct config *config, struct request_host *host)
{
    const struct server_exchange *exchange = response->exchange;
    struct callback *callback = arena_alloc(response->arena, sizeof *callback);
    if (!callback) {
        reply_for_memory(response);
        return;
    }
    *callback = (struct callback){ .response = response,
                                   .host = host,
                                   .request.deliver = on_callback,
                                   .reply.deliver = on_reply,
                                   .thread = upstream_thread_find(THREAD_FOR_CALLBACKS) };
    const char *fault = callback_message_read(exchange->body, &callback->message);
    struct buffer repaired = buffer_in(response->arena);
    if (fault && exchange->body.len > 0 && json_repair(exchange->body, &repaired))
        fault = callback_message_read(buffer_str(&repaired), &callback->message);
    size_t folder_length = subscription_settings(config)->callback.path.len + 1;
    struct str id = { exchange->path.ptr + folder_length, exchange->path.len - folder_length };
    if (!fault && !str_equal(id, callback->message.id))
        fault = "A callback's \"id\" must be the one in its URL.";
    if (fault) {
        reply_with_error(response, 400, "INVALID_CALLBACK", "%s", fault);
        return;
    }
    host->awaited_replies++;
    if (callback->thread)
        loop_post(callback->thread->loop, &callback->request);
    else
        on_reply(&callback->reply);
}

bool callbacks_serve(struct response *response, const struct site *site)
{
    const struct config *config = site->generation->config;
    struct str path = response->path;
    struct str folder = subscription_settings(config)->callback.path;
    if (!site_has(site, &subscriptions_feature) || path.len <= folder.len + 1 ||
        !str_starts_with(path, folder) || path.ptr[folder.len] != '/' ||
        path_equal(path, config->path.ptr ? config->path : STR("/graphql")) ||
        path_equal(path, config->health.path) || path_equal(path, config->metrics.path))
        return false;
    if (reply_require_method(response, STR("POST")) &&
        (response->exchange->content_encoding.len == 0 ||
         reply_decode_body(response, config->limits.max_request_bytes)))
        take_callback(response, config, site->host);
    return true;
}
