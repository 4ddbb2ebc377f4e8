#include "router/config/load.h"

#include <stdlib.h>

#include "router/config/auth_values.h"
#include "router/config/cors_values.h"
#include "router/config/document.h"
#include "router/config/expand.h"
#include "router/config/limit_values.h"
#include "router/config/persisted_rules.h"
#include "router/config/redis_values.h"
#include "router/config/sections/subscriptions.h"
#include "router/config/table.h"
#include "router/config/telemetry_values.h"
#include "router/config/unknown_key.h"

/* Expansion spends a step a byte, so this also bounds what aliases of `${file...}` can take. */
enum { MAX_STEPS = 50 * 1000 * 1000, MAX_SHOWN_NAME_BYTES = 100 };

/* A mapping from subgraphs' names. These are read last, on top of what `all` gave. */
struct named_block {
    const struct setting_key *key;
    const struct config_node *map;
    struct str path;
};

struct loader {
    struct config_reader reader;
    struct str yaml;
    struct config_overrides overrides;
    VEC(struct named_block) named_blocks;
    struct map warned; /* scoped by row */
};

static bool is_empty(const struct config_node *node)
{
    return !node || (node->kind != NODE_SCALAR && node->entries.count == 0);
}

/* `condition` is "path=value". */
static bool holds(struct config_reader *reader, const char *condition, const struct config_node *node)
{
    struct str value = str_from(condition);
    for (struct str path = str_cut(&value, '='); path.len > 0;)
        node = config_member(node, str_cut(&path, '.'));
    return node && node->kind == NODE_SCALAR && str_equal_ignoring_case(config_expand(reader, node), value);
}

static bool is_off(struct config_reader *reader, const struct setting *setting,
                   const struct config_node *node)
{
    if (is_empty(node))
        return !setting->is_on_when_empty;
    /* A subgraph's own block can switch on what `all` leaves off. */
    return setting->off_when && holds(reader, setting->off_when, node) &&
           is_empty(config_member(node, STR("subgraphs")));
}

static void report_unimplemented(struct loader *loader, const struct setting *setting,
                                 struct config_entry entry)
{
    struct config_reader *reader = &loader->reader;
    if (is_off(reader, setting, entry.value))
        return;
    if (setting->support == SETTING_REFUSED)
        config_fail(
            reader, entry.offset,
            "%.*s is not supported, and ignoring it would be unsafe: %s. Remove it to start without it.",
            STR_ARG(reader->path), setting->description);
    struct map_entry *warned = map_entry(&loader->warned, reader->scratch, setting, STR(""));
    if (!warned->value)
        config_warn(reader, entry.offset, "%.*s is not supported and is ignored: %s.", STR_ARG(reader->path),
                    setting->description);
    warned->value = loader;
}

static void store(struct config_reader *reader, const struct setting *setting, const struct config_node *node,
                  struct config_subgraph *subgraph)
{
    char *base = setting_is_per_subgraph(setting) ? (char *)subgraph : (char *)reader->config;
    setting->type->read(reader, setting, node, base + setting->offset);
}

static struct str join_path(struct config_reader *reader, struct str path, struct str key)
{
    const char *quoted = config_quote(reader->scratch, key);
    if (key.len == 0 || key.len > MAX_SHOWN_NAME_BYTES || strchr(quoted, '\\'))
        key = str_from(quoted);
    return arena_format(reader->scratch, "%.*s%s%.*s", STR_ARG(path), path.len > 0 ? "." : "", STR_ARG(key));
}

static void read_block(struct loader *loader, const struct setting_key *key, const struct config_node *map,
                       struct config_subgraph *subgraph);

static void read_entry(struct loader *loader, const struct setting_key *key, const struct config_node *parent,
                       struct config_entry entry, struct config_subgraph *subgraph)
{
    struct config_reader *reader = &loader->reader;
    const struct setting *setting = key->setting;
    if (entry.value->kind == NODE_NULL)
        return;
    struct str parent_path = reader->path;
    reader->path = join_path(reader, parent_path, entry.key);
    if (!setting) {
        read_block(loader, key, entry.value, subgraph);
    } else if (setting->support != SETTING_ENFORCED) {
        report_unimplemented(loader, setting, entry);
    } else {
        if (setting->needs && !config_member(parent, str_from(setting->needs)))
            config_fail(reader, entry.offset, "%.*s needs \"%s\" beside it.", STR_ARG(reader->path),
                        setting->needs);
        store(reader, setting, entry.value, subgraph);
    }
    reader->path = parent_path;
}

static void read_block(struct loader *loader, const struct setting_key *key, const struct config_node *map,
                       struct config_subgraph *subgraph)
{
    struct config_reader *reader = &loader->reader;
    if (map->kind != NODE_MAP)
        config_fail_expecting(reader, map, "a mapping of \"key: value\" lines", (struct str){ 0 });
    if (key->any_subgraph) {
        VEC_PUSH(reader->scratch, loader->named_blocks,
                 (struct named_block){ key->any_subgraph, map, reader->path });
        return;
    }
    VEC_EACH (entry, map->entries) {
        const struct setting_key *child = setting_child(key, entry.key);
        bool holds_anchors = reader->path.len == 0 && str_starts_with(entry.key, STR("x-"));
        if (child)
            read_entry(loader, child, map, entry, subgraph);
        else if (!holds_anchors)
            config_fail_on_key(reader, key, entry);
    }
}

static struct config_subgraph *named_subgraph(struct config *config, struct config_entry entry)
{
    struct map_entry *known = map_entry(&config->subgraphs_by_name, &config->arena, NULL, entry.key);
    if (!known->value) {
        struct config_subgraph *subgraph = ARENA_NEW(&config->arena, struct config_subgraph);
        *subgraph = config->all;
        subgraph->name = known->key = arena_copy(&config->arena, entry.key);
        subgraph->offset = entry.offset;
        VEC_PUSH(&config->arena, config->named_subgraphs, subgraph);
        known->value = subgraph;
    }
    return known->value;
}

static void store_text(struct config_reader *reader, const struct setting *setting, const char *value)
{
    const struct config_node scalar = { NODE_SCALAR, DIAG_NO_OFFSET, .text = str_from(value) };
    reader->path = str_from(setting->path);
    store(reader, setting, *value == '[' ? config_parse_document(reader, scalar.text) : &scalar,
          &reader->config->all);
    reader->path = (struct str){ 0 };
}

static const char *default_of(const struct setting *setting)
{
    bool differs_here = setting->kubernetes_default && getenv("KUBERNETES_SERVICE_HOST");
    return differs_here ? setting->kubernetes_default : setting->default_value;
}

static const char *dev_value_of(const struct setting *setting)
{
    return setting->dev_value;
}

static void store_from_table(struct config_reader *reader, const char *(*value_of)(const struct setting *))
{
    for (const struct setting_section *const *section = setting_sections; *section; section++) {
        for (size_t i = 0; i < (*section)->count; i++) {
            const char *value = value_of(&(*section)->rows[i]);
            if (value)
                store_text(reader, &(*section)->rows[i], value);
        }
    }
}

/* What no single key shows, such as that the key is another certificate's. */
static void check_server_tls(struct config_reader *reader, const struct config_node *root)
{
    const struct config_node *block = config_member(config_member(root, STR("tls")), STR("supergraph"));
    const struct tls_options *options = &reader->config->tls;
    if (is_empty(block))
        return;
    if (!options->key.ptr)
        config_fail(reader, block->offset, "tls.supergraph needs \"certificate\" and \"key\".");
    if (config_member(block, STR("client_authentication")) && !options->client_authorities.ptr)
        config_fail(reader, block->offset,
                    "tls.supergraph.client_authentication needs \"certificate_authorities\".");
    struct diag diag;
    struct tls_context *context = tls_context_create(options, &diag);
    if (!context)
        config_fail(reader, block->offset, "tls.supergraph cannot be used. %s", diag.message);
    tls_context_free(context);
}

static void load(void *context)
{
    struct loader *loader = context;
    struct config_reader *reader = &loader->reader;
    struct config *config = reader->config;
    store_from_table(reader, default_of);
    const struct config_passthrough default_passthrough = config->all.passthrough;

    const struct config_node *root = config_parse_document(reader, loader->yaml);
    if (root->kind != NODE_NULL)
        read_block(loader, setting_tree(reader->scratch), root, &config->all);
    check_server_tls(reader, root);
    config_finish_auth(reader, root);
    config_finish_cors(reader, root);
    config_finish_limits(reader, root);
    config_finish_redis(reader, root);

    config->is_dev = loader->overrides.dev;
    if (config->is_dev)
        store_from_table(reader, dev_value_of);
    if (loader->overrides.listen)
        config->listen = arena_copy(&config->arena, str_from(loader->overrides.listen));
    if (loader->overrides.workers > 0)
        config->workers = loader->overrides.workers;
    config_finish_telemetry(reader, root);
    config_finish_persisted(reader, root);
    config_finish_subscriptions(reader, root, default_passthrough);

    VEC_EACH (block, loader->named_blocks) {
        reader->path = block.path;
        VEC_EACH (entry, block.map->entries)
            read_entry(loader, block.key, block.map, entry, named_subgraph(config, entry));
    }
}

/* Text pasted from a web page may hold no-break spaces, which look right and break the line or the next. */
static void blame_no_break_space(struct str yaml, struct diag *diag)
{
    const struct str no_break_space = STR("\xc2\xa0");
    if (diag->offset > yaml.len)
        return;
    uint32_t faulty_line = diag_locate(yaml, diag->offset).line;
    struct str rest = yaml;
    for (uint32_t number = 1; number <= faulty_line && rest.len > 0; number++) {
        struct str line = str_cut(&rest, '\n');
        struct str content = str_cut(&line, '#');
        if (number + 1 >= faulty_line &&
            memmem(content.ptr, content.len, no_break_space.ptr, no_break_space.len)) {
            diag_fail(diag, diag->offset,
                      "%s Line %u has a no-break space (U+00A0), which YAML does not read as a space.",
                      diag->message, number);
            return;
        }
    }
}

struct config *config_load(struct str yaml, const struct config_overrides *overrides, struct diag *diag)
{
    struct config *config = memory_alloc(sizeof *config);
    if (!config) {
        diag_out_of_memory(diag);
        return NULL;
    }
    struct arena scratch = { 0 };
    struct loader loader = { .reader = { .config = config, .scratch = &scratch, .diag = diag },
                             .yaml = yaml };
    if (overrides)
        loader.overrides = *overrides;
    loader.reader.sources = loader.overrides.sources;
    enum guard_result result = guard_run(MAX_STEPS, load, &loader);
    arena_free(&scratch);
    if (result == GUARD_DONE)
        return config;

    if (result == GUARD_STOPPED)
        blame_no_break_space(yaml, diag);
    else if (result == GUARD_OUT_OF_MEMORY)
        diag_out_of_memory(diag);
    else if (result == GUARD_OUT_OF_STEPS)
        diag_limit(diag, DIAG_NO_OFFSET,
                   "With its aliases, variables and files expanded, the config is too large.");
    config_free(config);
    return NULL;
}

void config_free(struct config *config)
{
    if (config) {
        arena_free(&config->arena);
        memory_free(config, sizeof *config);
    }
}
