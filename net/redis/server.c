#include "net/redis/server.h"

#include <stdio.h>

#include "base/codec.h"
#include "base/diag.h"
#include "net/redis/protocol.h"

enum {
    DEFAULT_PORT = 6379,
    DEFAULT_SENTINEL_PORT = 26379,
    MAX_DATABASE_DIGITS = 9,
    LOOKUP_INTERVAL_MS = 1000
};
enum { MAX_NODE_URL_BYTES = 300 };

/* But for its scheme and its default port, a URL is one of HTTP. */
static const struct scheme {
    const char *name, *http_name;
    enum redis_topology topology;
} schemes[] = {
    { "redis", "http", REDIS_SINGLE },
    { "rediss", "https", REDIS_SINGLE },
    { "unix", "unix", REDIS_SINGLE },
    { "redis-sentinel", "http", REDIS_SENTINEL },
    { "rediss-sentinel", "https", REDIS_SENTINEL },
    { "redis-cluster", "http", REDIS_CLUSTER },
    { "rediss-cluster", "https", REDIS_CLUSTER },
};

struct creation {
    struct redis_server *server;
    struct diag *diag;
    const struct scheme *scheme;
    struct str sentinel_username, sentinel_password;
};

#define FAIL(creation, ...)                                                                                  \
    (diag_fail((creation)->diag, DIAG_NO_OFFSET, __VA_ARGS__), guard_stop(GUARD_STOPPED))

static struct http_origin *create_origin(const struct redis_server *server, struct str url, struct diag *diag)
{
    const struct http_options options = {
        .url = url,
        .default_port = server->topology == REDIS_SENTINEL ? DEFAULT_SENTINEL_PORT : DEFAULT_PORT,
        .families = FAMILIES_BOTH,
        .lookup_interval_ms = LOOKUP_INTERVAL_MS,
        .certificate_authorities = server->options.certificate_authorities,
        .certificate_chain = server->options.certificate_chain,
        .key = server->options.key,
    };
    return http_origin_create(&options, diag);
}

struct http_origin *redis_server_reach(const struct redis_server *server, struct str authority,
                                       struct diag *diag)
{
    char url[MAX_NODE_URL_BYTES];
    (void)snprintf(url, sizeof url, "%s://%.*s", server->seeds[0]->url.scheme == URL_HTTPS ? "https" : "http",
                   STR_ARG(authority));
    return create_origin(server, str_from(url), diag);
}

static const struct url *add_seed(struct creation *creation, struct str rest)
{
    struct redis_server *server = creation->server;
    if (server->seed_count == REDIS_MAX_SEEDS)
        FAIL(creation, "At most %d nodes can be named.", REDIS_MAX_SEEDS);
    /* As for redis-cli, a single word before the host is the password, unless that is given apart. */
    bool starts_with_password =
        rest.ptr[strcspn(rest.ptr, ":/?@")] == '@' && server->options.password.len == 0;
    struct str url = arena_format(&server->arena, "%s://%s%s", creation->scheme->http_name,
                                  starts_with_password ? ":" : "", rest.ptr);
    struct http_origin *origin = create_origin(server, url, creation->diag);
    if (!origin)
        guard_stop(GUARD_STOPPED);
    server->seeds[server->seed_count++] = origin;
    return &origin->url;
}

static void read_query(struct creation *creation, struct str query)
{
    struct redis_server *server = creation->server;
    bool has_sentinels = server->topology == REDIS_SENTINEL;
    while (query.len > 0) {
        struct str text = str_cut(&query, '&');
        struct str name = str_cut(&text, '=');
        struct str value = percent_decode_form(text, arena_need(&server->arena, text.len + 1, 1));
        if (!value.ptr)
            FAIL(creation, "A \"%%\" in the URL's query is not followed by two hexadecimal digits.");
        if (server->topology != REDIS_SINGLE && str_equal(name, STR("node")))
            add_seed(creation, arena_copy(&server->arena, value));
        else if (has_sentinels && str_equal(name, STR("sentinelServiceName")))
            server->service_name = value;
        else if (has_sentinels && str_equal(name, STR("sentinelUsername")))
            creation->sentinel_username = value;
        else if (has_sentinels && str_equal(name, STR("sentinelPassword")))
            creation->sentinel_password = value;
        else
            FAIL(creation, "Only a database's number, such as /0, may follow the host; and for a cluster or "
                           "sentinels ?node=HOST:PORT, and for sentinels sentinelServiceName, "
                           "sentinelUsername and sentinelPassword.");
    }
}

static void read_url(struct creation *creation, struct str text, bool is_one_of_several)
{
    struct redis_server *server = creation->server;
    struct str name = str_cut(&text, ':');
    const struct scheme *scheme = schemes;
    while (scheme < schemes + COUNT_OF(schemes) && !str_equal_ignoring_case(name, str_from(scheme->name)))
        scheme++;
    if (scheme == schemes + COUNT_OF(schemes) || !str_starts_with(text, STR("//")))
        FAIL(creation, "The URL must start with redis://, rediss:// or unix://, or with one of the first two "
                       "and -sentinel or -cluster, as in redis-cluster://.");
    /* As for Apollo Router, several plain URLs are nodes of a cluster. */
    enum redis_topology topology =
        is_one_of_several && scheme->topology == REDIS_SINGLE ? REDIS_CLUSTER : scheme->topology;
    if (creation->scheme &&
        (topology != server->topology || strcmp(scheme->http_name, creation->scheme->http_name) != 0 ||
         strcmp(scheme->http_name, "unix") == 0))
        FAIL(creation, "Several URLs must have the same scheme, which is not unix://.");
    if (strcmp(scheme->http_name, "https") != 0 &&
        (server->options.certificate_authorities.len > 0 || server->options.key.len > 0))
        FAIL(creation,
             "TLS settings need a URL that starts with rediss://, rediss-sentinel:// or rediss-cluster://.");
    creation->scheme = scheme;
    server->topology = topology;
    const struct url *url =
        add_seed(creation, arena_copy(&server->arena, (struct str){ text.ptr + 2, text.len - 2 }));
    if (url->credentials.len > 0 && !str_equal(url->credentials, server->seeds[0]->url.credentials))
        FAIL(creation, "Several URLs must have the same user and password.");
    struct str query = url->target;
    str_cut(&query, '?');
    read_query(creation, query);
}

static struct redis_greeting write_greeting(struct arena *arena, struct str username, struct str password,
                                            struct str database)
{
    struct buffer out = buffer_in(arena);
    if (username.len > 0)
        redis_write_command((struct str[]){ STR("AUTH"), username, password }, 3, &out);
    else if (password.len > 0)
        redis_write_command((struct str[]){ STR("AUTH"), password }, 2, &out);
    uint32_t count = 1 + (out.len > 0) + (database.len > 0);
    if (database.len > 0)
        redis_write_command((struct str[]){ STR("SELECT"), database }, 2, &out);
    redis_write_command(&STR("PING"), 1, &out);
    return (struct redis_greeting){ buffer_need(&out), count, false };
}

static void write_greetings(struct creation *creation)
{
    struct redis_server *server = creation->server;
    const struct url *url = &server->seeds[0]->url;
    struct str rest = { url->target.ptr + 1, url->target.len - 1 };
    struct str database = str_cut(&rest, '?');
    if (database.len > MAX_DATABASE_DIGITS || strspn(url->target.ptr + 1, "0123456789") < database.len)
        FAIL(creation, "Only a database's number, such as /0, may follow the host.");
    if (str_equal(database, STR("0")))
        database.len = 0;
    if (database.len > 0 && server->topology == REDIS_CLUSTER)
        FAIL(creation, "A cluster has only the database 0.");
    struct str password = url->credentials;
    struct str username = str_cut(&password, ':');
    if (server->options.username.len > 0)
        username = server->options.username;
    if (server->options.password.len > 0)
        password = server->options.password;
    server->greeting = write_greeting(&server->arena, username, password, database);

    /* Sentinels often have the password of their primary, and as often none. */
    bool has_own = creation->sentinel_password.ptr;
    server->sentinel_greeting =
        write_greeting(&server->arena, has_own ? creation->sentinel_username : username,
                       has_own ? creation->sentinel_password : password, STR(""));
    server->sentinel_greeting.needs_only_ping = !has_own;
}

static void read_options(void *context)
{
    struct creation *creation = context;
    struct redis_server *server = creation->server;
    struct redis_options *options = &server->options;
    struct str *texts[] = {
        &options->url, &options->username,          &options->password,
        &options->key, &options->certificate_chain, &options->certificate_authorities,
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        *texts[i] = arena_copy(&server->arena, *texts[i]);
    struct str rest = options->url;
    do {
        struct str text = str_trim(str_cut(&rest, '\n'));
        read_url(creation, text, creation->scheme || rest.len > 0);
    } while (rest.len > 0);
    if (server->topology == REDIS_SENTINEL && server->service_name.len == 0)
        FAIL(creation,
             "The URL needs the name by which the sentinels know the primary: ?sentinelServiceName=NAME.");
    const struct url *url = &server->seeds[0]->url;
    server->name = url->scheme == URL_UNIX ? url->host : url->authority;
    write_greetings(creation);
}

static bool options_equal(const struct redis_options *a, const struct redis_options *b)
{
    return str_equal(a->url, b->url) && str_equal(a->username, b->username) &&
           str_equal(a->password, b->password) &&
           str_equal(a->certificate_authorities, b->certificate_authorities) &&
           str_equal(a->certificate_chain, b->certificate_chain) && str_equal(a->key, b->key) &&
           a->timeout_ms == b->timeout_ms && a->count == b->count;
}

struct redis_server *redis_server_create(const struct redis_options *options, struct redis_server *previous,
                                         struct diag *diag)
{
    if (previous && options_equal(options, &previous->options))
        return redis_server_retain(previous);
    struct redis_server *server = memory_alloc(sizeof *server);
    if (!server) {
        diag_out_of_memory(diag);
        return NULL;
    }
    atomic_init(&server->references, 1);
    server->options = *options;
    enum guard_result result =
        guard_run(GUARD_UNLIMITED, read_options, &(struct creation){ server, .diag = diag });
    if (result == GUARD_DONE)
        return server;
    if (result != GUARD_STOPPED)
        diag_out_of_memory(diag);
    redis_server_release(server);
    return NULL;
}

struct redis_server *redis_server_retain(struct redis_server *server)
{
    atomic_fetch_add_explicit(&server->references, 1, memory_order_relaxed);
    return server;
}

void redis_server_release(struct redis_server *server)
{
    if (!server || atomic_fetch_sub_explicit(&server->references, 1, memory_order_acq_rel) > 1)
        return;
    for (uint32_t i = 0; i < server->seed_count; i++)
        http_origin_destroy(server->seeds[i]);
    arena_free(&server->arena);
    memory_free(server, sizeof *server);
}
