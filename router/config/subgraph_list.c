#include "router/config/subgraph_list.h"

#include <errno.h>

#include "base/json.h"
#include "net/client/client.h"
#include "net/client/origin.h"
#include "net/http/header_names.h"
#include "net/loop.h"
#include "router/config/input_store.h"
#include "router/config/setting.h"
#include "router/version.h"

enum { MAX_SCHEMA_BYTES = 64 * 1024 * 1024, MAX_ANSWER_DEPTH = 64, LOOKUP_INTERVAL_MS = 60 * 1000 };

/* How one subgraph's schema is had, if the list does not hold it. */
struct schema_fetch {
    struct load *load;
    uint32_t source;
    const char *path;
    struct str url;
    VEC(struct http_header) headers;
    struct http_origin *origin;
    struct http_client *client;
    struct http_call call;
    bool is_open;
    struct diag problem; /* without a message if there is none */
    const char *fix;
};

struct load {
    struct subgraph_list *list;
    struct composition *failure;
    VEC(struct schema_fetch *) fetches;
    uint32_t open_calls;
    struct timer timer;
    struct diag fault; /* the first in the list itself */
};

static struct schema_fetch *add_fetch(struct load *load)
{
    struct arena *arena = &load->list->arena;
    struct schema_fetch *fetch =
        ARENA_COPY(arena, (struct schema_fetch){ load, .source = load->list->sources.count });
    VEC_PUSH(arena, load->fetches, fetch);
    return fetch;
}

/* Messages name the URL without its credentials and its query, which may be secret. */
static struct schema_fetch *add_request(struct load *load, struct compose_source *source, struct str text)
{
    struct arena *arena = &load->list->arena;
    struct schema_fetch *fetch = add_fetch(load);
    struct url url;
    if (!url_parse(text, arena, &url, &fetch->problem))
        guard_stop(GUARD_OUT_OF_MEMORY);
    fetch->url = arena_copy(arena, text);
    struct str path = str_cut(&url.target, '?');
    source->origin = url.scheme == URL_UNIX
                         ? arena_format(arena, "unix://%s", url.host.ptr)
                         : arena_format(arena, "%s://%s%.*s", url.scheme == URL_HTTPS ? "https" : "http",
                                        url.authority.ptr, STR_ARG(path));
    source->url = source->url.ptr ? source->url : fetch->url;
    load->list->asks_subgraphs = true;
    return fetch;
}

/* The list itself. */

static void check_mapping(struct config_reader *reader, const struct config_node *node, const char *keys)
{
    if (node->kind != NODE_MAP)
        config_fail_expecting(reader, node, "a mapping", (struct str){ 0 });
    for (uint32_t i = 0; keys && i < node->entries.count; i++) {
        struct config_entry entry = node->entries.items[i];
        struct str rest = str_from(keys);
        bool is_known = false;
        while (rest.len > 0)
            is_known |= str_equal(str_trim(str_cut(&rest, ',')), entry.key);
        if (!is_known)
            config_fail(reader, entry.offset, "Unknown key %s. The keys here are %s.",
                        config_quote(reader->scratch, entry.key), keys);
    }
}

static struct str read_text(struct config_reader *reader, const struct config_node *node)
{
    if (node->kind != NODE_SCALAR)
        config_fail_expecting(reader, node, "a text", (struct str){ 0 });
    return config_expand(reader, node);
}

static void read_headers(struct config_reader *reader, struct schema_fetch *fetch,
                         const struct config_node *node)
{
    struct arena *arena = &fetch->load->list->arena;
    check_mapping(reader, node, NULL);
    VEC_EACH (entry, node->entries) {
        struct str value = str_trim(read_text(reader, entry.value));
        if (!http_is_token(entry.key) || header_is_reserved(header_name_in_lower_case(arena, entry.key)))
            config_fail(reader, entry.offset, "%s is not a header that can be set.",
                        config_quote(reader->scratch, entry.key));
        if (!http_is_field_value(value))
            config_fail(reader, entry.value->offset,
                        "A header's value cannot hold a line break or a control character.");
        VEC_PUSH(
            arena, fetch->headers,
            (struct http_header){ header_name_in_lower_case(arena, entry.key), arena_copy(arena, value) });
    }
}

/* A relative path starts at the list's folder. */
static void add_file(struct load *load, struct compose_source *source, struct str path)
{
    struct subgraph_list *list = load->list;
    struct str folder = str_starts_with(path, STR("/")) ? STR("") : str_folder(str_from(list->file.path));
    if (str_starts_with(path, STR("./")) && !str_equal(path, STR("./-")))
        path = (struct str){ path.ptr + 2, path.len - 2 };
    source->origin = arena_format(&list->arena, "%.*s%.*s", STR_ARG(folder), STR_ARG(path));
    add_fetch(load)->path = source->origin.ptr;
    VEC_PUSH(&list->arena, list->paths, source->origin.ptr);
}

struct listed {
    struct load *load;
    struct config_entry entry;
};

static void read_subgraph(struct config_reader *reader, const void *context)
{
    const struct listed *listed = context;
    struct load *load = listed->load;
    struct arena *arena = &load->list->arena;
    const struct config_node *node = listed->entry.value, *schema = config_find(node, "schema");
    const char *name = config_quote(reader->scratch, listed->entry.key);
    check_mapping(reader, node, "routing_url, schema");
    if (config_find(schema, "graphref"))
        config_fail(
            reader, schema->offset,
            "The schema of %s is in GraphOS, which the router does not read. Give a file or a subgraph_url.",
            name);
    if (schema)
        check_mapping(reader, schema, "file, sdl, subgraph_url, introspection_headers");
    const struct config_node *file = config_find(schema, "file"), *sdl = config_find(schema, "sdl"),
                             *url = config_find(schema, "subgraph_url"),
                             *routing = config_find(node, "routing_url");
    if (!!file + !!sdl + !!url != 1)
        config_fail(reader, listed->entry.offset,
                    "Subgraph %s needs a schema with one of file, sdl and subgraph_url.", name);
    if (!routing && !url)
        config_fail(reader, listed->entry.offset,
                    "Subgraph %s needs a routing_url, where the router can reach it.", name);

    struct compose_source source = { .name = arena_copy(arena, listed->entry.key) };
    if (routing)
        source.url = arena_copy(arena, read_text(reader, routing));
    if (file) {
        add_file(load, &source, read_text(reader, file));
    } else if (url) {
        struct schema_fetch *fetch =
            add_request(load, &source, config_checked(reader, url, read_text(reader, url), url_check));
        if (config_find(schema, "introspection_headers"))
            read_headers(reader, fetch, config_find(schema, "introspection_headers"));
    } else {
        /* A schema has dollar signs of its own, so only one that starts with a reference is expanded. */
        bool is_literal = sdl->kind == NODE_SCALAR && !str_starts_with(sdl->text, STR("${"));
        source.sdl = arena_copy(arena, is_literal ? sdl->text : read_text(reader, sdl));
        source.origin = arena_format(arena, "%s#%s", load->list->file.path, source.name.ptr);
    }
    VEC_PUSH(arena, load->list->sources, source);
}

static void read_list(struct config_reader *reader, const void *context)
{
    struct load *load = (struct load *)context;
    struct subgraph_list *list = load->list;
    VEC_EACH (flag, list->flags) {
        struct compose_source source = { .name = arena_copy(&list->arena, str_cut(&flag, '=')) };
        (void)add_request(load, &source, flag);
        VEC_PUSH(&list->arena, list->sources, source);
    }
    if (list->flags.count > 0)
        return;
    const struct config_node *root = config_parse_document(reader, buffer_str(&list->file.text));
    const struct config_node *subgraphs = config_find(root, "subgraphs");
    if (config_is_empty(subgraphs))
        config_fail(
            reader, 0,
            "This lists no \"subgraphs\". It should be rover's supergraph.yaml, not the router's config.");
    check_mapping(reader, root, "federation_version, subgraphs");
    check_mapping(reader, subgraphs, NULL);
    VEC_EACH (entry, subgraphs->entries)
        (void)config_try(reader, read_subgraph, &(struct listed){ load, entry });
}

bool subgraph_list_check_flag(struct str flag, struct diag *diag)
{
    struct str name = str_cut(&flag, '=');
    if (name.len == 0 || flag.len == 0 || memchr(name.ptr, '/', name.len))
        return diag_fail(diag, DIAG_NO_OFFSET,
                         "--subgraph must be NAME=URL, as in products=http://127.0.0.1:4001/graphql.");
    struct diag problem;
    return url_check(flag, &problem) ||
           diag_fail(diag, DIAG_NO_OFFSET, "--subgraph %.*s: %s", STR_ARG(name), problem.message);
}

/* The schemas. */

#define FAIL(fetch, advice, ...)                                                                             \
    ((fetch)->fix = (advice), diag_fail(&(fetch)->problem, DIAG_NO_OFFSET, __VA_ARGS__))

static void keep_schema(struct schema_fetch *fetch, struct str sdl)
{
    struct subgraph_list *list = fetch->load->list;
    list->sources.items[fetch->source].sdl = sdl = arena_try_copy(&list->arena, sdl);
    if (!sdl.ptr)
        diag_out_of_memory(&fetch->problem);
}

static void read_file(struct schema_fetch *fetch)
{
    struct buffer text = { 0 };
    if (input_store_read(fetch->load->list->store, fetch->path, MAX_SCHEMA_BYTES, &text, &fetch->problem) ==
        VERSION_TEXT)
        keep_schema(fetch, buffer_str(&text));
    else
        fetch->fix = "Correct its path, which starts at the folder of the list of subgraphs.";
    buffer_free(&text);
}

static const char *advise_on_status(int status)
{
    if (status == 401 || status == 403)
        return "Give it what it asks for in introspection_headers. Rails also answers 403 to a host that is "
               "not in config.hosts.";
    if (status == 422)
        return "If this is Rails, skip the check of the authenticity token in the GraphQL controller.";
    if (status / 100 == 3)
        return "Use the URL that it redirects to.";
    return "Check that this is the path of its GraphQL endpoint, and that it takes POST.";
}

static void read_answer(struct schema_fetch *fetch, const struct http_outcome *outcome)
{
    struct arena arena = { 0 };
    struct diag diag;
    const struct json_value *answer = json_parse(&arena, outcome->body->bytes, MAX_ANSWER_DEPTH, &diag);
    const struct json_value *sdl =
        json_member(json_member(json_member(answer, STR("data")), STR("_service")), STR("sdl"));
    const struct json_value *errors = json_member(answer, STR("errors"));
    const struct json_value *message = json_member(errors ? errors->first : NULL, STR("message"));
    if (sdl && sdl->kind == JSON_KIND_STRING)
        keep_schema(fetch, sdl->text);
    else if (message && outcome->status != 401 && outcome->status != 403)
        FAIL(
            fetch,
            "Make it a subgraph, which answers { _service { sdl } }. With the apollo-federation gem, include "
            "ApolloFederation::Schema in the schema's class.",
            "It answered: %.*s", STR_ARG(message->text));
    else
        FAIL(fetch, advise_on_status(outcome->status), "It answered with status %d, and no schema.",
             outcome->status);
    arena_free(&arena);
}

static void on_answer(struct http_call *call, const struct http_outcome *outcome)
{
    struct schema_fetch *fetch = CONTAINER_OF(call, struct schema_fetch, call);
    fetch->is_open = false;
    fetch->load->open_calls--;
    if (outcome->body)
        read_answer(fetch, outcome);
    else
        FAIL(fetch, "Start it, or correct its URL.", "No answer: %.*s.", STR_ARG(outcome->reason));
}

static void on_timeout(struct timer *timer)
{
    struct load *load = CONTAINER_OF(timer, struct load, timer);
    VEC_EACH (fetch, load->fetches) {
        if (fetch->is_open) {
            http_client_abort(&fetch->call);
            FAIL(fetch, "Check that it runs, or allow more time with --timeout.",
                 "No answer came within %u ms.", load->list->timeout_ms);
        }
    }
    load->open_calls = 0;
}

static void ask(struct schema_fetch *fetch, struct loop *loop)
{
    static struct http_header usual[] = {
        { STR_INIT("content-type"), STR_INIT("application/json") },
        { STR_INIT("accept"), STR_INIT("application/json, application/graphql-response+json") },
        { STR_INIT("user-agent"), STR_INIT("router/" ROUTER_VERSION) },
    };
    const struct http_options options = { .url = fetch->url,
                                          .headers = { usual, COUNT_OF(usual) },
                                          .max_answer_bytes = MAX_SCHEMA_BYTES,
                                          .reuse = HTTP_REUSE_NEVER,
                                          .lookup_interval_ms = LOOKUP_INTERVAL_MS };
    fetch->origin = http_origin_create(&options, &fetch->problem);
    if (!fetch->origin)
        return;
    fetch->client = http_client_create(fetch->origin, loop);
    if (!fetch->client) {
        diag_out_of_memory(&fetch->problem);
        return;
    }
    fetch->call = (struct http_call){ { STR("{\"query\":\"{ _service { sdl } }\"}"),
                                        .headers = { fetch->headers.items, fetch->headers.count },
                                        .is_repeatable = true },
                                      .done = on_answer };
    fetch->is_open = true;
    fetch->load->open_calls++;
    http_client_send(fetch->client, &fetch->call);
}

static void fetch_schemas(struct load *load)
{
    VEC_EACH (fetch, load->fetches)
        if (fetch->path)
            read_file(fetch);
    if (!load->list->asks_subgraphs)
        return;
    struct loop *loop = loop_create();
    if (!loop) {
        diag_fail(&load->fault, DIAG_NO_OFFSET, "Cannot make an event loop: %s.", strerror(errno));
        return;
    }
    VEC_EACH (fetch, load->fetches)
        if (!fetch->path)
            ask(fetch, loop);
    load->timer.on_expiry = on_timeout;
    loop_arm_timer(loop, &load->timer, load->list->timeout_ms);
    while (load->open_calls > 0)
        loop_run_once(loop, -1);
    VEC_EACH (fetch, load->fetches) {
        http_client_destroy(fetch->client);
        http_origin_destroy(fetch->origin);
    }
    loop_destroy(loop);
}

static void add_error(struct composition *failure, const char *code, struct str message, const char *fix)
{
    struct compose_problem problem = { code, message, .fix = str_from(fix ? fix : "") };
    VEC_PUSH(&failure->arena, failure->errors, ARENA_COPY(&failure->arena, problem));
}

static void add_fault(struct load *load, const struct diag *fault)
{
    char place[INPUT_PLACE_BYTES];
    input_file_locate(&load->list->file, fault->offset, place);
    add_error(load->failure, "INVALID_SUBGRAPH_LIST",
              arena_format(&load->failure->arena, "%s: %s", load->list->file.path ? place : "--subgraph",
                           fault->message),
              NULL);
}

static void list_errors(void *context)
{
    struct load *load = context;
    const struct buffer *more = &load->list->file.more_faults;
    if (load->fault.message[0])
        add_fault(load, &load->fault);
    for (size_t i = 0; i < more->len / sizeof(struct diag); i++)
        add_fault(load, (const struct diag *)(const void *)more->data + i);
    VEC_EACH (fetch, load->fetches) {
        if (!fetch->problem.message[0] || load->fault.message[0])
            continue;
        const struct compose_source *source = &load->list->sources.items[fetch->source];
        add_error(load->failure, "SCHEMA_UNAVAILABLE",
                  arena_format(&load->failure->arena, "Cannot get the schema of subgraph \"%s\" from %s. %s",
                               source->name.ptr, source->origin.ptr, fetch->problem.message),
                  fetch->fix);
    }
}

bool subgraph_list_load(struct subgraph_list *list, struct composition *failure)
{
    struct load load = { list, .failure = failure };
    struct config_reader reader = { .store = list->store };
    if ((list->flags.count > 0 || input_store_read(list->store, list->file.path, MAX_SCHEMA_BYTES,
                                                   &list->file.text, &load.fault) == VERSION_TEXT) &&
        config_run(&reader, read_list, &load, &load.fault, &list->file.more_faults))
        fetch_schemas(&load);
    if (guard_run(GUARD_UNLIMITED, list_errors, &load) != GUARD_DONE)
        composition_note_out_of_memory(failure);
    return failure->errors.count == 0;
}

void subgraph_list_free(struct subgraph_list *list)
{
    buffer_free(&list->file.text);
    buffer_free(&list->file.more_faults);
    arena_free(&list->arena);
}
