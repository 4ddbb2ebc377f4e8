#include "net/client/client.h"

#include <errno.h>

#include "net/client/transport.h"

/* A dialer with a transport for each of its addresses. */
struct http_client {
    struct dialer dialer;
    const struct http_origin *origin;
    uint32_t extra_owners;
};

static void deliver(struct http_call *call, struct answer_head *head)
{
    size_t max_bytes = call->dial.peer->transport->origin->options.max_answer_bytes;
    call->dial.peer->avoided_until_ms = 0;
    dial_end(&call->dial);
    http_answer_deliver(call, head, max_bytes);
}

static struct transport *create_transport(const struct http_client *client, const struct address *address)
{
    static const struct transport_methods *const kinds[] = {
        [HTTP_TRANSPORT_1] = &http1_methods,
        [HTTP_TRANSPORT_NEGOTIATED] = &negotiated_methods,
        [HTTP_TRANSPORT_CURL] = &libcurl_methods,
    };
    const struct transport_methods *methods = kinds[client->origin->transport];
    struct loop *loop = client->dialer.loop;
    struct transport *transport = memory_alloc(methods->size);
    if (!transport)
        return NULL;
    *transport = (struct transport){ methods, client->origin, loop, *address, .deliver = deliver };
    list_init(&transport->connections);
    list_init(&transport->handshakes);
    list_init(&transport->waiting);
    if (pool_init(&transport->pool, loop, address, &client->origin->options, methods->close)) {
        if (!methods->init || methods->init(transport))
            return transport;
        pool_free(&transport->pool);
    }
    memory_free(transport, methods->size);
    return NULL;
}

static void destroy_transport(struct peer *peer)
{
    struct transport *transport = peer->transport;
    transport->methods->free(transport);
    pool_free(&transport->pool);
    loop_cancel_task(&transport->serve);
    memory_free(transport, transport->methods->size);
}

/* At the limit, a connection to one address takes the place of one to another that nobody needs. */
static void make_room_for(const struct dialer *dialer, const struct transport *chosen)
{
    struct pooled *spare = NULL;
    uint32_t count = 0;
    for (struct list_link *link = list_first(&dialer->peers); link; link = list_next(&dialer->peers, link)) {
        const struct transport *other = CONTAINER_OF(link, struct peer, link)->transport;
        count += other ? other->pool.count : 0;
        if (!other || other == chosen)
            continue;
        if (!list_is_empty(&other->pool.idle))
            spare = CONTAINER_OF(list_last(&other->pool.idle), struct pooled, link);
        else if (other->waiting_count == 0 && !list_is_empty(&other->handshakes))
            spare = &CONTAINER_OF(list_last(&other->handshakes), struct http_connection, link)->pooled;
    }
    if (spare && list_is_empty(&chosen->pool.idle) && count >= chosen->origin->options.max_connections)
        chosen->methods->close(spare);
}

static void give_up(struct dial *dial, const char *reason)
{
    struct http_call *call = CONTAINER_OF(dial, struct http_call, dial);
    if (reason)
        http_answer_fail(call, HTTP_FAILURE_UNREACHABLE, "%s", reason);
    else
        http_answer_fail_out_of_memory(call);
    transport_settle(dial->dialer->loop, call);
}

static void send_to_peer(struct dial *dial)
{
    struct http_call *call = CONTAINER_OF(dial, struct http_call, dial);
    const struct http_client *client = CONTAINER_OF(dial->dialer, struct http_client, dialer);
    struct peer *peer = dial->peer;
    if (call->failure != HTTP_FAILURE_NONE) {
        buffer_free(&call->input);
        call->head_length = 0;
        call->failure = HTTP_FAILURE_NONE;
        call->was_sent_before |= call->was_sent;
        call->was_sent = call->is_cut_short = call->is_on_http2 = false;
    }
    if (!peer->transport && !(peer->transport = create_transport(client, &peer->address))) {
        give_up(dial, NULL);
        return;
    }
    if (client->origin->options.max_connections > 0)
        make_room_for(dial->dialer, peer->transport);
    call->state = HTTP_CALL_CARRIED;
    peer->transport->methods->send(peer->transport, call);
}

static void withdraw(struct http_call *call)
{
    struct transport *transport = call->dial.peer->transport;
    if (call->carrier)
        transport->methods->abort(transport, call);
    else
        transport_dequeue(transport, call);
}

static void time_out(struct dial *dial)
{
    struct http_call *call = CONTAINER_OF(dial, struct http_call, dial);
    struct transport *transport = dial->peer->transport;
    if (call->state != HTTP_CALL_CARRIED || call->was_sent)
        return;
    withdraw(call);
    transport_fail_to_connect(transport, call, ETIMEDOUT);
    transport_settle(transport->loop, call);
}

/* False if the failure is final. */
static bool try_again(struct http_call *call)
{
    bool may_send = !call->was_sent || call->request.is_repeatable;
    call->state = HTTP_CALL_DIALING;
    if ((call->failure == HTTP_FAILURE_UNREACHABLE || call->failure == HTTP_FAILURE_TLS) && call->dial.peer)
        return dial_fail_over(&call->dial, may_send);
    if (call->failure == HTTP_FAILURE_QUEUE_FULL && may_send) {
        dial_after_pause(&call->dial);
        return true;
    }
    bool is_first_stale = call->failure == HTTP_FAILURE_STALE && may_send && !call->was_stale;
    if (is_first_stale)
        call->was_stale = call->needs_new_connection = true;
    if (is_first_stale ||
        (call->failure == HTTP_FAILURE_REFUSED && call->refusals < TRANSPORT_MAX_REFUSALS)) {
        dial_again(&call->dial);
        return true;
    }
    if (call->failure == HTTP_FAILURE_REFUSED)
        call->failure = HTTP_FAILURE_UNREACHABLE;
    if (call->failure == HTTP_FAILURE_STALE || call->failure == HTTP_FAILURE_QUEUE_FULL)
        call->failure = HTTP_FAILURE_BROKEN;
    dial_end(&call->dial);
    return false;
}

static void on_settled(struct loop_task *task)
{
    struct http_call *call = CONTAINER_OF(task, struct http_call, task);
    if (call->failure == HTTP_FAILURE_NONE) {
        struct answer_head head;
        head.is_parsed = false;
        deliver(call, &head);
    } else if (!try_again(call)) {
        http_answer_deliver_failure(call);
    }
}

void http_client_send(struct http_client *client, struct http_call *call)
{
    *call = (struct http_call){
        .request = call->request,
        .done = call->done,
        .state = HTTP_CALL_DIALING,
        .task.run = on_settled,
    };
    dial_start(&call->dial, &client->dialer, false);
}

void http_client_abort(struct http_call *call)
{
    if (call->state == HTTP_CALL_DONE)
        return;
    if (call->state == HTTP_CALL_CARRIED)
        withdraw(call);
    call->was_sent |= call->was_sent_before;
    call->state = HTTP_CALL_DONE;
    loop_cancel_task(&call->task);
    dial_end(&call->dial);
    buffer_free(&call->input);
}

struct http_client *http_client_create(const struct http_origin *origin, struct loop *loop)
{
    struct http_client *client = memory_alloc(sizeof *client);
    if (!client)
        return NULL;
    client->dialer = (struct dialer){ origin->resolver, loop,     send_to_peer,
                                      give_up,          time_out, .forget = destroy_transport };
    client->origin = origin;
    dialer_init(&client->dialer);
    return client;
}

struct http_client *http_client_retain(struct http_client *client)
{
    client->extra_owners++;
    return client;
}

void http_client_destroy(struct http_client *client)
{
    if (!client || client->extra_owners-- > 0)
        return;
    dialer_free(&client->dialer);
    memory_free(client, sizeof *client);
}
