#include "net/redis/server.h"

#include "base/diag.h"
#include "net/redis/protocol.h"

enum { DEFAULT_PORT = 6379, MAX_DATABASE_DIGITS = 9, LOOKUP_INTERVAL_MS = 1000 };

struct creation {
    struct redis_server *server;
    struct diag *diag;
    bool is_valid;
};

/* But for its scheme and its default port, the URL is one of HTTP. */
static bool create_origin(struct redis_server *server, struct diag *diag)
{
    struct str rest = str_trim(server->options.url);
    struct str scheme = str_cut(&rest, ':');
    const char *twin = NULL;
    if (str_equal_ignoring_case(scheme, STR("redis")))
        twin = "http";
    else if (str_equal_ignoring_case(scheme, STR("rediss")))
        twin = "https";
    else if (str_equal_ignoring_case(scheme, STR("unix")))
        twin = "unix";
    if (!twin || !str_starts_with(rest, STR("//")))
        return diag_fail(diag, DIAG_NO_OFFSET,
                         "The URL must start with redis://, rediss:// or unix://. Redis Cluster and Sentinel "
                         "are not supported.");
    rest = (struct str){ rest.ptr + 2, rest.len - 2 };
    /* As for redis-cli, a single word before the host is the password, unless that is given apart. */
    size_t word_length = strcspn(rest.ptr, ":/@");
    bool starts_with_password = rest.ptr[word_length] == '@' && server->options.password.len == 0;
    struct str text =
        arena_format(&server->arena, "%s://%s%.*s", twin, starts_with_password ? ":" : "", STR_ARG(rest));
    const struct http_options options = {
        .url = text,
        .default_port = DEFAULT_PORT,
        .families = FAMILIES_BOTH,
        .lookup_interval_ms = LOOKUP_INTERVAL_MS,
        .certificate_authorities = server->options.certificate_authorities,
        .certificate_chain = server->options.certificate_chain,
        .key = server->options.key,
    };
    if (strcmp(twin, "https") != 0 && (options.certificate_authorities.len > 0 || options.key.len > 0))
        return diag_fail(diag, DIAG_NO_OFFSET, "TLS settings need a URL that starts with rediss://.");
    server->origin = http_origin_create(&options, diag);
    if (!server->origin)
        return false;
    const struct url *url = &server->origin->url;
    server->name = url->scheme == URL_UNIX ? url->host : url->authority;
    return true;
}

static void greet_with(struct redis_server *server, struct buffer *out, const struct str *words, size_t count)
{
    redis_write_command(words, count, out);
    server->greeting_count++;
}

static bool write_greeting(struct redis_server *server, struct diag *diag)
{
    const struct url *url = &server->origin->url;
    struct str database = { url->target.ptr + 1, url->target.len - 1 };
    if (database.len > MAX_DATABASE_DIGITS || strspn(database.ptr, "0123456789") < database.len)
        return diag_fail(diag, DIAG_NO_OFFSET, "Only a database's number, such as /0, may follow the host.");
    struct str password = url->credentials;
    struct str username = str_cut(&password, ':');
    if (server->options.username.len > 0)
        username = server->options.username;
    if (server->options.password.len > 0)
        password = server->options.password;

    struct buffer out = buffer_in(&server->arena);
    if (username.len > 0)
        greet_with(server, &out, (struct str[]){ STR("AUTH"), username, password }, 3);
    else if (password.len > 0)
        greet_with(server, &out, (struct str[]){ STR("AUTH"), password }, 2);
    if (database.len > 0 && !str_equal(database, STR("0")))
        greet_with(server, &out, (struct str[]){ STR("SELECT"), database }, 2);
    greet_with(server, &out, &STR("PING"), 1);
    server->greeting = buffer_need(&out);
    return true;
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
    creation->is_valid = create_origin(server, creation->diag) && write_greeting(server, creation->diag);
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
    struct creation creation = { server, diag, false };
    if (guard_run(GUARD_UNLIMITED, read_options, &creation) != GUARD_DONE)
        diag_out_of_memory(diag);
    else if (creation.is_valid)
        return server;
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
    http_origin_destroy(server->origin);
    arena_free(&server->arena);
    memory_free(server, sizeof *server);
}
