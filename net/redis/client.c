#include "net/redis/client.h"

#include <stdio.h>

#include "base/log.h"

enum { CLUSTER_SLOTS = 16384, MAX_NODES = 1024, MAX_HOST_BYTES = 255, MAX_REDIRECTIONS = 5 };

/* Between two questions about the topology. An old primary may take writes for seconds after sentinels have
 * replaced it, whereas a cluster's nodes redirect at once. */
enum { SENTINEL_INTERVAL_MS = 1000, CLUSTER_INTERVAL_MS = 30 * 1000, DEGRADED_INTERVAL_MS = 250 };

struct node {
    struct redis_connection *connection; /* NULL for a free place */
    bool is_listed, is_primary;          /* by the last answer about the topology */
};

struct redis_client {
    size_t references;
    struct redis_server *server;
    struct loop *loop;
    struct node nodes[MAX_NODES]; /* the seeds come first, and stay */
    uint32_t node_count;

    enum topology_state {
        TOPOLOGY_AWAITED, /* commands are parked -> KNOWN, UNKNOWN */
        TOPOLOGY_UNKNOWN, /* they are turned away -> KNOWN */
        TOPOLOGY_KNOWN,
    } state;
    struct list parked;
    size_t parked_count, parked_bytes;
    struct timer parked_timer; /* of the parked commands */
    struct timer question;
    uint64_t question_ms; /* when that is due */
    bool is_asking, has_warned;
    uint32_t next_source; /* the node that is asked next */
    uint32_t failed_questions;

    uint32_t slot_count; /* 1 outside a cluster */
    uint16_t owners[];   /* of each slot: the index of its node plus 1, or 0 */
};

static void note(const struct redis_client *client, enum redis_event event)
{
    if (client->server->options.count)
        client->server->options.count(event);
}

/* Commands */

/* The CRC-16 of the key, or of its hash tag: what stands between its first braces, unless that is nothing. */
static uint16_t slot_of(struct str key)
{
    struct str rest = key;
    str_cut(&rest, '{');
    if (rest.len > 0 && rest.ptr[0] != '}' && memchr(rest.ptr, '}', rest.len))
        key = str_cut(&rest, '}');
    uint16_t crc = 0;
    for (size_t i = 0; i < key.len; i++) {
        crc ^= (uint16_t)((uint8_t)key.ptr[i] << 8);
        for (int bit = 0; bit < 8; bit++)
            crc = (uint16_t)(crc & 0x8000 ? crc << 1 ^ 0x1021 : crc << 1);
    }
    return crc % CLUSTER_SLOTS;
}

static struct redis_command *make_command(enum redis_purpose purpose, const struct str *words, size_t count)
{
    struct redis_command *command = memory_take_block(&(size_t){ sizeof *command });
    if (!command)
        return NULL;
    *command = (struct redis_command){ .purpose = purpose };
    redis_write_command(words, count, &command->text);
    if (!command->text.failed)
        return command;
    redis_command_free(command);
    return NULL;
}

static bool send_own(struct redis_connection *connection, enum redis_purpose purpose, const struct str *words,
                     size_t count)
{
    struct redis_command *command = make_command(purpose, words, count);
    bool is_sent = command && redis_connection_send(connection, command);
    if (command && !is_sent)
        redis_command_free(command);
    return is_sent;
}

static bool send_to_owner(struct redis_client *client, struct redis_command *command)
{
    uint16_t owner = client->owners[command->slot];
    if (owner == 0 || !redis_connection_send(client->nodes[owner - 1].connection, command))
        return false;
    /* Only a cluster redirects. */
    if (client->server->topology != REDIS_CLUSTER)
        buffer_free(&command->text);
    return true;
}

static void finish(struct redis_client *client, struct redis_command *command, enum redis_event event,
                   const struct redis_reply *reply)
{
    struct redis_call *call = command->call;
    redis_command_free(command);
    note(client, event);
    if (call) {
        call->slot = NULL;
        call->done(call, reply);
    }
}

static void give_up(struct redis_client *client, struct redis_command *command)
{
    finish(client, command, REDIS_EVENT_NOT_SENT, &(struct redis_reply){ .kind = REDIS_NO_ANSWER });
}

static bool park(struct redis_client *client, struct redis_command *command)
{
    if (client->parked_count == REDIS_MAX_WAITING_COMMANDS ||
        client->parked_bytes + command->text.len > REDIS_MAX_UNSENT_BYTES)
        return false;
    if (client->parked_count++ == 0)
        loop_arm_timer(client->loop, &client->parked_timer, client->server->options.timeout_ms);
    client->parked_bytes += command->text.len;
    list_push_back(&client->parked, &command->link);
    redis_client_connect(client);
    return true;
}

/* The client may be gone on return. */
static void stop_waiting(struct redis_client *client, enum topology_state state)
{
    client->state = state;
    loop_cancel_timer(client->loop, &client->parked_timer);
    client->references++;
    for (struct list_link *link; (link = list_first(&client->parked));) {
        list_remove(link);
        struct redis_command *command = CONTAINER_OF(link, struct redis_command, link);
        if (!send_to_owner(client, command))
            give_up(client, command);
    }
    redis_client_release(client);
}

static void on_parked_timeout(struct timer *timer)
{
    stop_waiting(CONTAINER_OF(timer, struct redis_client, parked_timer), TOPOLOGY_UNKNOWN);
}

/* Nodes */

static void on_reply(struct redis_connection *connection, struct redis_command *command,
                     const struct redis_reply *reply);
static void on_down(struct redis_connection *connection);

static bool write_authority(char authority[REDIS_AUTHORITY_BYTES], struct str host, int64_t port)
{
    bool is_ipv6 = memchr(str_bytes(host), ':', host.len);
    (void)snprintf(authority, REDIS_AUTHORITY_BYTES, is_ipv6 ? "[%.*s]:%d" : "%.*s:%d", STR_ARG(host),
                   (int)port);
    return host.len <= MAX_HOST_BYTES && port > 0 && port <= UINT16_MAX;
}

static bool add_node(struct redis_client *client, struct node *node, const char *authority)
{
    struct redis_connection *connection = node->connection =
        redis_connection_create(client->server, client->loop);
    if (!connection)
        return false;
    connection->owner = client;
    connection->on_reply = on_reply;
    connection->on_down = on_down;
    connection->greeting = &client->server->greeting;
    (void)snprintf(connection->authority, sizeof connection->authority, "%s", authority);
    client->node_count += node == client->nodes + client->node_count;
    return true;
}

/* The node that `source` has named, which is added if it is new. An empty host is the source's own.
 * NULL if that is no address, or there is no room. */
static struct node *find_node(struct redis_client *client, const struct redis_connection *source,
                              struct str host, int64_t port)
{
    for (size_t i = 0; i < host.len; i++)
        if (!host.ptr[i] || !strchr("abcdefghijklmnopqrstuvwxyz0123456789.-_:", str_lower_char(host.ptr[i])))
            return NULL;
    char authority[REDIS_AUTHORITY_BYTES];
    if (!write_authority(authority, host.len > 0 ? host : source->origin->url.host, port))
        return NULL;
    struct node *end = client->nodes + client->node_count, *vacant = end;
    for (struct node *node = client->nodes; node < end; node++) {
        if (!node->connection)
            vacant = node;
        else if (node->connection->greeting == &client->server->greeting &&
                 strcmp(node->connection->authority, authority) == 0)
            return node;
    }
    return vacant < client->nodes + MAX_NODES && add_node(client, vacant, authority) ? vacant : NULL;
}

/* 0 unless the text is one. */
static int64_t parse_port(struct str text)
{
    int64_t port;
    return redis_parse_integer(text, &port) ? port : 0;
}

static void assign(struct redis_client *client, struct node *node, int64_t first_slot, int64_t last_slot)
{
    node->is_listed = node->is_primary = true;
    for (int64_t slot = first_slot; slot <= last_slot; slot++)
        client->owners[slot] = (uint16_t)(node - client->nodes + 1);
}

/* The topology */

static void ask_within(struct redis_client *client, uint64_t delay_ms)
{
    uint64_t due_ms = loop_now_ms(client->loop) + delay_ms;
    if (client->server->topology == REDIS_SINGLE ||
        (timer_is_armed(&client->question) && client->question_ms <= due_ms))
        return;
    client->question_ms = due_ms;
    loop_arm_timer(client->loop, &client->question, delay_ms);
}

static void on_down(struct redis_connection *connection)
{
    struct redis_client *client = connection->owner;
    for (uint32_t i = 0; i < client->node_count; i++)
        if (client->nodes[i].connection == connection && client->nodes[i].is_primary)
            ask_within(client, DEGRADED_INTERVAL_MS);
}

static uint32_t topology_source_count(const struct redis_client *client)
{
    return client->server->topology == REDIS_SENTINEL ? client->server->seed_count : client->node_count;
}

/* The next node is asked at once, until all have failed. The client may be gone on return. */
static void fail_question(struct redis_client *client, uint32_t nodes_tried)
{
    client->next_source += nodes_tried;
    client->failed_questions += nodes_tried;
    bool has_tried_all = client->failed_questions >= topology_source_count(client);
    ask_within(client, has_tried_all ? DEGRADED_INTERVAL_MS : 0);
    if (has_tried_all)
        client->failed_questions = 0;
    if (has_tried_all && client->state == TOPOLOGY_AWAITED)
        stop_waiting(client, TOPOLOGY_UNKNOWN);
}

static void on_question(struct timer *timer)
{
    struct redis_client *client = CONTAINER_OF(timer, struct redis_client, question);
    if (client->is_asking)
        return;
    for (struct node *node = client->nodes + client->server->seed_count;
         node < client->nodes + client->node_count; node++) {
        if (node->connection && !node->is_listed && node->connection->waiting == 0) {
            redis_connection_close(node->connection);
            node->connection = NULL;
        }
    }
    const struct str primary[] = { STR("SENTINEL"), STR("get-master-addr-by-name"),
                                   client->server->service_name };
    const struct str slots[] = { STR("CLUSTER"), STR("SLOTS") };
    bool has_sentinels = client->server->topology == REDIS_SENTINEL;
    uint32_t count = topology_source_count(client);
    for (uint32_t i = 0; i < count && !client->is_asking; i++) {
        struct redis_connection *connection = client->nodes[client->next_source % count].connection;
        client->is_asking =
            connection && send_own(connection, REDIS_FOR_TOPOLOGY, has_sentinels ? primary : slots,
                                   has_sentinels ? COUNT_OF(primary) : COUNT_OF(slots));
        client->next_source += !client->is_asking;
    }
    if (!client->is_asking)
        fail_question(client, count);
}

/* [HOST, PORT] */
static bool read_primary(struct redis_client *client, const struct redis_connection *source,
                         struct redis_reply reply)
{
    struct redis_reply host = redis_next_item(&reply);
    struct redis_reply port = redis_next_item(&reply);
    struct node *node = find_node(client, source, host.text, parse_port(port.text));
    if (!node)
        return false;
    if (client->owners[0] != 0 && !node->is_primary)
        log_limited(LOG_LEVEL_INFO, "Redis has a new primary",
                    LOG_TEXT("server", node->connection->authority));
    for (uint32_t i = 0; i < client->node_count; i++)
        client->nodes[i].is_listed = client->nodes[i].is_primary = false;
    assign(client, node, 0, 0);
    return true;
}

/* [[FIRST_SLOT, LAST_SLOT, [HOST, PORT, ...] of the primary, and then of each replica], ...] */
static bool read_slots(struct redis_client *client, const struct redis_connection *source,
                       struct redis_reply reply)
{
    if (reply.kind != REDIS_ARRAY || reply.integer == 0)
        return false;
    memset(client->owners, 0, CLUSTER_SLOTS * sizeof client->owners[0]);
    for (uint32_t i = 0; i < client->node_count; i++)
        client->nodes[i].is_listed = client->nodes[i].is_primary = false;
    int64_t unassigned = CLUSTER_SLOTS;
    for (struct redis_reply range; (range = redis_next_item(&reply)).kind == REDIS_ARRAY;) {
        int64_t first = redis_next_item(&range).integer;
        int64_t last = redis_next_item(&range).integer;
        if (first < 0 || last < first || last >= CLUSTER_SLOTS || (unassigned -= last - first + 1) < 0)
            break;
        bool is_primary = true;
        for (struct redis_reply address; (address = redis_next_item(&range)).kind == REDIS_ARRAY;
             is_primary = false) {
            struct str host = redis_next_item(&address).text;
            struct node *node = find_node(client, source, host, redis_next_item(&address).integer);
            if (node && is_primary)
                assign(client, node, first, last);
            else if (node)
                node->is_listed = true; /* to be asked when its primary has gone */
        }
    }
    return true;
}

static void take_topology(struct redis_client *client, const struct redis_connection *source,
                          const struct redis_reply *reply)
{
    bool has_sentinels = client->server->topology == REDIS_SENTINEL;
    client->is_asking = false;
    if (!(has_sentinels ? read_primary : read_slots)(client, source, *reply)) {
        struct str nothing = has_sentinels ? STR("it knows no primary by that sentinelServiceName")
                                           : STR("it knows of no slot");
        if (reply->kind != REDIS_NO_ANSWER && !client->has_warned)
            log_limited(LOG_LEVEL_WARN, "Redis does not say where its keys are",
                        LOG_TEXT("server", source->authority),
                        LOG_STR("error", reply->kind == REDIS_ERROR ? reply->text : nothing));
        client->has_warned |= reply->kind != REDIS_NO_ANSWER;
        fail_question(client, 1);
        return;
    }
    client->failed_questions = 0;
    bool is_degraded = false;
    for (struct node *node = client->nodes; node < client->nodes + client->node_count; node++) {
        if (node->is_primary) {
            is_degraded |= node->connection->retry_ms > 0;
            redis_connection_open(node->connection);
        }
    }
    for (uint32_t slot = 0; slot < client->slot_count; slot++)
        is_degraded |= client->owners[slot] == 0;
    client->has_warned &= is_degraded;
    /* This one may be cut off from the others, and never hear of a failover. */
    client->next_source += is_degraded;
    ask_within(client, is_degraded     ? DEGRADED_INTERVAL_MS
                       : has_sentinels ? SENTINEL_INTERVAL_MS
                                       : CLUSTER_INTERVAL_MS);
    stop_waiting(client, TOPOLOGY_KNOWN);
}

/* "MOVED SLOT HOST:PORT" is for good, and "ASK SLOT HOST:PORT" for this command, while its slot is on its
 * way. Neither has run. False if the error is another, or is not to be followed; otherwise it takes the
 * command. */
static bool redirect(struct redis_client *client, const struct redis_connection *source,
                     struct redis_command *command, struct str error)
{
    struct str code = str_cut(&error, ' ');
    bool has_moved = str_equal(code, STR("MOVED"));
    if (has_moved || str_equal(code, STR("CLUSTERDOWN")))
        ask_within(client, DEGRADED_INTERVAL_MS);
    str_cut(&error, ' ');
    const char *colon = memrchr(str_bytes(error), ':', error.len);
    if (!(has_moved || str_equal(code, STR("ASK"))) || !colon || command->redirections++ == MAX_REDIRECTIONS)
        return false;
    struct str host = { error.ptr, (size_t)(colon - error.ptr) };
    struct node *node =
        find_node(client, source, host, parse_port((struct str){ colon + 1, error.len - host.len - 1 }));
    if (!node)
        return false;
    if (has_moved)
        assign(client, node, command->slot, command->slot);
    if (!(has_moved || send_own(node->connection, REDIS_FOR_REDIRECTION, &STR("ASKING"), 1)) ||
        !redis_connection_send(node->connection, command))
        give_up(client, command);
    return true;
}

static void on_reply(struct redis_connection *connection, struct redis_command *command,
                     const struct redis_reply *reply)
{
    struct redis_client *client = connection->owner;
    enum redis_purpose purpose = command->purpose;
    if (purpose != REDIS_FOR_CALLER) {
        redis_command_free(command);
        if (purpose == REDIS_FOR_TOPOLOGY)
            take_topology(client, connection, reply);
    } else if (reply->kind != REDIS_ERROR) {
        finish(client, command,
               reply->kind == REDIS_NO_ANSWER ? REDIS_EVENT_UNANSWERED : REDIS_EVENT_ANSWERED, reply);
    } else if (client->server->topology != REDIS_CLUSTER ||
               !redirect(client, connection, command, reply->text)) {
        log_limited(LOG_LEVEL_WARN, "Redis refused a command", LOG_TEXT("server", connection->authority),
                    LOG_STR("error", reply->text));
        finish(client, command, REDIS_EVENT_REFUSED, reply);
    }
}

/* The client */

static size_t size_for(uint32_t slot_count)
{
    return sizeof(struct redis_client) + slot_count * sizeof(uint16_t);
}

struct redis_client *redis_client_create(struct redis_server *server, struct loop *loop,
                                         struct redis_client *previous)
{
    if (previous && previous->server == server) {
        previous->references++;
        return previous;
    }
    uint32_t slot_count = server->topology == REDIS_CLUSTER ? CLUSTER_SLOTS : 1;
    struct redis_client *client = memory_alloc(size_for(slot_count));
    if (!client)
        return NULL;
    client->references = 1;
    client->server = redis_server_retain(server);
    client->loop = loop;
    client->slot_count = slot_count;
    client->parked_timer.on_expiry = on_parked_timeout;
    client->question.on_expiry = on_question;
    list_init(&client->parked);
    for (uint32_t i = 0; i < server->seed_count; i++) {
        const struct url *url = &server->seeds[i]->url;
        char authority[REDIS_AUTHORITY_BYTES];
        (void)write_authority(authority, url->host, url->port);
        if (!add_node(client, &client->nodes[i], url->scheme == URL_UNIX ? url->host.ptr : authority)) {
            redis_client_release(client);
            return NULL;
        }
        client->nodes[i].connection->origin = server->seeds[i];
        if (server->topology == REDIS_SENTINEL)
            client->nodes[i].connection->greeting = &server->sentinel_greeting;
    }
    if (server->topology == REDIS_SINGLE) {
        assign(client, client->nodes, 0, 0);
        client->state = TOPOLOGY_KNOWN;
    }
    return client;
}

void redis_client_connect(struct redis_client *client)
{
    if (client && client->server->topology == REDIS_SINGLE)
        redis_connection_open(client->nodes[0].connection);
    else if (client && client->state == TOPOLOGY_AWAITED)
        ask_within(client, 0);
}

void redis_client_release(struct redis_client *client)
{
    if (!client || --client->references > 0)
        return;
    for (uint32_t i = 0; i < client->node_count; i++)
        redis_connection_close(client->nodes[i].connection);
    for (struct list_link *link; (link = list_first(&client->parked));) {
        list_remove(link);
        redis_command_free(CONTAINER_OF(link, struct redis_command, link));
    }
    loop_cancel_timer(client->loop, &client->parked_timer);
    loop_cancel_timer(client->loop, &client->question);
    redis_server_release(client->server);
    memory_free(client, size_for(client->slot_count));
}

bool redis_send(struct redis_client *client, const struct str *words, size_t count, struct redis_call *call)
{
    struct redis_command *command = make_command(REDIS_FOR_CALLER, words, count);
    /* A script and the number of its keys come before those, and XREAD's options before its stream. */
    size_t key = str_starts_with(words[0], STR("EVAL")) ? 3
                 : str_equal(words[0], STR("XREAD"))    ? count - 2
                                                        : 1;
    if (command && key < count && client->server->topology == REDIS_CLUSTER)
        command->slot = slot_of(words[key]);
    if (!command || !(client->state == TOPOLOGY_AWAITED ? park : send_to_owner)(client, command)) {
        if (command)
            redis_command_free(command);
        note(client, REDIS_EVENT_NOT_SENT);
        return false;
    }
    command->call = call;
    if (call)
        call->slot = &command->call;
    return true;
}

bool redis_probe(struct redis_server *server)
{
    struct loop *loop = loop_create();
    struct redis_client *client = loop ? redis_client_create(server, loop, NULL) : NULL;
    redis_client_connect(client);
    bool answers = false;
    for (bool may_answer = client; may_answer && !answers;) {
        loop_run_once(loop, -1);
        may_answer = client->state == TOPOLOGY_AWAITED;
        for (struct node *node = client->nodes; node < client->nodes + client->node_count; node++) {
            answers |= node->is_primary && node->connection->phase == REDIS_PHASE_SERVING;
            may_answer |= node->is_primary && node->connection->retry_ms == 0;
        }
    }
    redis_client_release(client);
    loop_destroy(loop);
    return answers;
}
