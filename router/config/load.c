/* Turns a config file's text into settings, and compares them with the supergraph that they are used with and
 * with the config that is running. */
#include <stdlib.h>

#include "base/list.h"
#include "router/config/keys.h"
#include "schema/schema.h"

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
    struct config_subgraph *subgraph; /* that is being read */
    VEC(struct named_block) named_blocks;
    struct map warned; /* keys, scoped by row */
};

/* One entry of a mapping or a list, and where its value goes. */
struct visit {
    struct loader *loader;
    const struct setting_key *key;
    char *item; /* what a key without a table fills */
    const struct config_node *parent;
    uint32_t index;
};

/* The layout of every list among the settings. */
struct any_list {
    char *items;
    uint32_t count;
};

static void read_value(struct loader *loader, const struct setting_key *key, const struct config_node *node,
                       char *item);

/* `condition` is "path=value". */
static bool holds(struct config_reader *reader, const char *condition, const struct config_node *node)
{
    struct str value = str_from(condition);
    node = config_find(node, arena_copy(reader->scratch, str_cut(&value, '=')).ptr);
    return node && node->kind == NODE_SCALAR &&
           str_equal_ignoring_case(str_trim(config_expand(reader, node)), value);
}

static bool is_off(struct config_reader *reader, const struct setting *row, const struct config_node *node)
{
    if (config_is_empty(node))
        return !row->is_on_when_empty;
    /* A subgraph's own block can switch on what `all` leaves off. */
    return row->off_when && holds(reader, row->off_when, node) &&
           config_is_empty(config_find(node, "subgraphs"));
}

static void report_unimplemented(struct loader *loader, const struct setting *row, struct config_entry entry)
{
    struct config_reader *reader = &loader->reader;
    if (is_off(reader, row, entry.value))
        return;
    if (row->support == SETTING_REFUSED)
        config_fail(
            reader, entry.offset,
            "%.*s is not supported, and ignoring it would be unsafe: %s. Remove it to start without it.",
            STR_ARG(reader->path), row->description);
    if (map_add(&loader->warned, reader->scratch, row, entry.key))
        config_warn(reader, entry.offset, "%.*s is not supported and is ignored: %s.", STR_ARG(reader->path),
                    row->description);
}

/* For a value that a row gives. */
static void read_literal(struct loader *loader, const struct setting_key *key, const char *value, char *item)
{
    const struct config_node scalar = { NODE_SCALAR, DIAG_NO_OFFSET, .text = str_from(value) };
    read_value(loader, key, *value == '[' ? config_parse_document(&loader->reader, scalar.text) : &scalar,
               item);
}

/* The defaults of a key and of all below it, or else what --dev forces. */
static void read_literals(struct loader *loader, const struct setting_key *key, char *item, bool is_dev)
{
    const char *value = !key->row ? NULL : is_dev ? key->row->dev_value : key->row->default_value;
    if (value && !is_dev && key->row->kubernetes_default && getenv("KUBERNETES_SERVICE_HOST"))
        value = key->row->kubernetes_default;
    if (value)
        read_literal(loader, key, value, item);
    VEC_EACH (child, key->children)
        read_literals(loader, child, item, is_dev);
    if (key->any_subgraph)
        read_literals(loader, key->any_subgraph, item, is_dev);
}

static void read_member(struct config_reader *reader, const void *context)
{
    const struct visit *visit = context;
    const struct setting *row = visit->key->row;
    struct config_entry entry = visit->parent->entries.items[visit->index];
    const struct config_node *value = entry.value;
    reader->path = entry.is_moved ? config_path_of(reader, value)
                                  : config_path_below(reader, reader->path, visit->parent, visit->index);
    if (value->kind == NODE_NULL) {
        if (row && row->null_value)
            read_literal(visit->loader, visit->key, row->null_value, visit->item);
        /* A template whose value is missing leaves this, and the switch may be a guard's. */
        if (visit->key->type == &setting_boolean)
            config_warn(reader, entry.offset, "%.*s has no value, and so keeps its default.",
                        STR_ARG(reader->path));
        /* A plugin needs no settings to run. */
        if (!row || !str_ends_with(str_from(row->path), STR("*")))
            return;
    }
    if (row && row->needs && !config_find(visit->parent, row->needs))
        config_fail(reader, entry.offset, "%.*s needs \"%s\" beside it.", STR_ARG(reader->path), row->needs);
    if (row && row->support != SETTING_ENFORCED)
        report_unimplemented(visit->loader, row, entry);
    else
        read_value(visit->loader, visit->key, value, visit->item);
}

/* False if a key is unknown. */
static bool read_mapping(struct loader *loader, const struct setting_key *key, const struct config_node *map,
                         char *item)
{
    struct config_reader *reader = &loader->reader;
    /* Some generators write an empty mapping as []. */
    if (map->kind != NODE_MAP && !(map->kind == NODE_LIST && config_is_empty(map)))
        config_fail_expecting(reader, map, "a mapping of \"key: value\" lines", (struct str){ 0 });
    if (key->any_subgraph) {
        VEC_PUSH(reader->scratch, loader->named_blocks,
                 (struct named_block){ key->any_subgraph, map, reader->path });
        return true;
    }
    if (key->row && !key->row->path) /* an item, which has had no defaults yet */
        read_literals(loader, key, item, false);
    bool knows_all = true;
    VEC_EACH (entry, map->entries) {
        const struct setting_key *child = setting_child(key, entry.key);
        bool holds_anchors = reader->path.len == 0 && str_starts_with(entry.key, STR("x-"));
        if (child || key->any_other) {
            config_try(reader, read_member,
                       &(struct visit){ loader, child ? child : key->any_other, item, map, entry_index });
        } else if (!holds_anchors) {
            config_note_unknown_key(reader, key, entry);
            knows_all = false;
        }
    }
    VEC_EACH (child, key->children)
        if (knows_all && child->row && child->row->is_required)
            config_require(reader, map, child->row->path);
    return knows_all;
}

/* A struct has its name as its first member, while a text follows it. */
static size_t room_for_name(const struct setting_type *list)
{
    return list->kind == SETTING_BY_NAME && list->item->kind == SETTING_TEXT ? sizeof(struct str) : 0;
}

/* The visit's key is the list's, and its parent may be a single value that stands for a list. */
static void read_item(struct config_reader *reader, const void *context)
{
    const struct visit *visit = context;
    const struct config_node *value = visit->parent;
    const struct setting_type *list = visit->key->type;
    if (list->kind == SETTING_BY_NAME) {
        struct config_entry entry = visit->parent->entries.items[visit->index];
        const struct config_node name = { NODE_SCALAR, entry.offset, .text = entry.key };
        *(struct str *)visit->item = arena_copy(&reader->config->arena, entry.key);
        if (list->key)
            read_value(visit->loader,
                       &(struct setting_key){ .row = visit->key->item->row, .type = list->key }, &name,
                       visit->item);
    }
    if (value->kind != NODE_SCALAR) {
        reader->path = config_path_below(reader, reader->path, visit->parent, visit->index);
        value = value->entries.items[visit->index].value;
    }
    read_value(visit->loader, visit->key->item, value, visit->item + room_for_name(list));
}

/* False if an item is at fault. */
static bool read_list(struct loader *loader, const struct setting_key *key, const struct config_node *node,
                      void *value)
{
    struct config_reader *reader = &loader->reader;
    const struct setting_type *type = key->type;
    const char *expected =
        type->item->kind == SETTING_TEXT ? "a list, such as [a, b]" : "a list, with \"- \" before each item";
    bool is_one = type->takes_one && node->kind == NODE_SCALAR;
    if (!is_one && node->kind != (type->kind == SETTING_LIST ? NODE_LIST : NODE_MAP))
        config_fail_expecting(reader, node, type->expected ? type->expected : expected, (struct str){ 0 });
    uint32_t count = is_one ? 1 : node->entries.count;
    if (type->max_items && count > type->max_items)
        config_fail(reader, node->offset, "%.*s takes at most %u items.", STR_ARG(reader->path),
                    type->max_items);

    size_t item_size = room_for_name(type) + (type->item->size ? type->item->size : sizeof(struct str));
    struct any_list inherited = { 0 };
    if (type->extends)
        memcpy(&inherited, value, sizeof inherited);
    struct any_list list = { .count = inherited.count + count };
    guard_spend((int64_t)(list.count * item_size));
    list.items = arena_need(&reader->config->arena, list.count, item_size);
    if (inherited.count > 0)
        memcpy(list.items, inherited.items, inherited.count * item_size);
    memcpy(value, &list, sizeof list);

    bool is_sound = true;
    for (uint32_t i = 0; i < count; i++)
        is_sound &= config_try(
            reader, read_item,
            &(struct visit){ loader, key, list.items + (inherited.count + i) * item_size, node, i });
    return is_sound;
}

static const struct setting_key *form_for(struct config_reader *reader, const struct setting_key *key,
                                          const struct config_node *node)
{
    const struct setting_type *first = key->forms[0]->type;
    bool fits = first->when ? holds(reader, first->when, node)
                            : (first->kind == SETTING_MAPPING) == (node->kind == NODE_MAP);
    return key->forms[fits ? 0 : 1];
}

static char *destination_of(struct loader *loader, const struct setting_key *key, char *item)
{
    if (key->row->path && key->row->size == 0)
        return arena_need(loader->reader.scratch, 1, sizeof(struct any_list));
    if (key->table)
        item = key->is_per_subgraph ? config_settings_for(loader->subgraph, key->table)
                                    : config_settings(loader->reader.config, key->table);
    return item + key->offset;
}

static void read_value(struct loader *loader, const struct setting_key *key, const struct config_node *node,
                       char *item)
{
    struct config_reader *reader = &loader->reader;
    const struct setting_type *type = key->type;
    if (!type) {
        read_mapping(loader, key, node, item);
        return;
    }
    if (type->before)
        node = type->before(reader, node);
    char *destination = destination_of(loader, key, item);
    char *value =
        type->convert ? arena_need(reader->scratch, 1, sizeof(struct any_list) + type->size) : destination;
    bool is_sound = true;
    if (type->kind == SETTING_FORMS)
        read_value(loader, form_for(reader, key, node), node, item);
    else if (type->kind == SETTING_MAPPING)
        is_sound = read_mapping(loader, key, node, type->convert ? value : item);
    else if (type->item)
        is_sound = read_list(loader, key, node, value);
    else if (type->kind != SETTING_ANY)
        config_read_scalar(reader, key->row, type, node, value,
                           type->convert ? sizeof(uint64_t) : key->row->size);
    reader->node = node;
    if (is_sound && type->convert)
        type->convert(reader, value, destination);
    if (is_sound && type->after)
        type->after(reader, destination);
}

static void *add_struct(struct config *config, void **structs, const struct settings_table *table,
                        size_t size)
{
    guard_spend((int64_t)size);
    return structs[table->index] = arena_need(&config->arena, 1, size);
}

static struct config_subgraph *named_subgraph(struct config *config, struct config_entry entry)
{
    struct map_entry *known = map_entry(&config->subgraphs_by_name, &config->arena, NULL, entry.key);
    if (known->value)
        return known->value;
    struct config_subgraph *subgraph = known->value = ARENA_NEW(&config->arena, struct config_subgraph);
    *subgraph = config->all;
    subgraph->name = known->key = arena_copy(&config->arena, entry.key);
    subgraph->offset = entry.offset;
    VEC_EACH (table, config->tables)
        if (table->subgraph_size > 0)
            memcpy(add_struct(config, subgraph->structs, table, table->subgraph_size),
                   config_settings_for(&config->all, table), table->subgraph_size);
    VEC_PUSH(&config->arena, config->named_subgraphs, subgraph);
    return subgraph;
}

static void finish_table(struct config_reader *reader, const void *table)
{
    ((const struct settings_table *)table)->finish(reader);
}

static int compare_warnings(const void *a, const void *b)
{
    const struct config_warning *first = a, *second = b;
    if (first->offset != second->offset)
        return first->offset < second->offset ? -1 : 1;
    return strcmp(first->message.ptr, second->message.ptr);
}

static void load(struct config_reader *reader, const void *features)
{
    struct loader *loader = CONTAINER_OF(reader, struct loader, reader);
    struct config *config = reader->config;
    /* Nothing stays of an earlier run, which may have read half of an optional part. */
    arena_free(&config->arena);
    *config = (struct config){ 0 };
    *loader = (struct loader){ *reader, loader->yaml, loader->overrides, .subgraph = &config->all };
    config->tables = setting_tables(&config->arena, features);
    VEC_EACH (table, config->tables) {
        if (table->size > 0)
            add_struct(config, config->structs, table, table->size);
        if (table->subgraph_size > 0)
            add_struct(config, config->all.structs, table, table->subgraph_size);
    }
    const struct setting_key *tree = setting_tree(reader->scratch, config->tables);
    read_literals(loader, tree, NULL, false);
    if (loader->overrides.default_listen)
        config->listen = arena_copy(&config->arena, str_from(loader->overrides.default_listen));

    reader->root = config_apply_moves(reader, config_parse_document(reader, loader->yaml));
    if (reader->root->kind != NODE_NULL)
        read_mapping(loader, tree, reader->root, NULL);
    if (loader->overrides.dev)
        read_literals(loader, tree, NULL, true);
    if (loader->overrides.listen)
        config->listen = arena_copy(&config->arena, str_from(loader->overrides.listen));
    if (loader->overrides.workers > 0)
        config->workers = loader->overrides.workers;
    VEC_EACH (table, config->tables)
        if (table->finish)
            config_try(reader, finish_table, table);

    VEC_EACH (block, loader->named_blocks) {
        reader->path = block.path;
        VEC_EACH (entry, block.map->entries) {
            loader->subgraph = named_subgraph(config, entry);
            config_try(reader, read_member,
                       &(struct visit){ loader, block.key, NULL, block.map, entry_index });
        }
    }
    VEC_EACH (table, config->tables) {
        if (!table->finish_subgraph || reader->faults.count > 0)
            continue;
        table->finish_subgraph(reader, &config->all);
        VEC_EACH (subgraph, config->named_subgraphs)
            table->finish_subgraph(reader, subgraph);
    }
    /* In the order of the file, whatever that of the tables. */
    if (config->warnings.count > 0)
        qsort(config->warnings.items, config->warnings.count, sizeof(struct config_warning),
              compare_warnings);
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

struct config *config_load(struct str yaml, const struct settings_table *const *features,
                           const struct config_overrides *overrides, struct diag *diag)
{
    struct config *config = memory_alloc(sizeof *config);
    if (!config) {
        diag_out_of_memory(diag);
        return NULL;
    }
    struct loader loader = { .reader.config = config, .yaml = yaml };
    if (overrides)
        loader.overrides = *overrides;
    loader.reader.store = loader.overrides.store;
    if (config_run(&loader.reader, load, features, diag, loader.overrides.more_faults))
        return config;
    blame_no_break_space(yaml, diag);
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

static struct str hint_for(struct config_reader *reader, struct str name, struct config_strings known)
{
    struct arena *scratch = reader->scratch;
    struct str nearest = known.count > 0 ? config_nearest(name, known) : STR("");
    bool is_alike = nearest.len > 0 && edit_distance(name, nearest) <= name.len / 2 + 1;
    return is_alike ? arena_format(scratch, " Did you mean %s?", config_quote(scratch, nearest)) : STR("");
}

bool config_check_name(struct config_reader *reader, const char *kind, struct str name, size_t offset,
                       struct config_strings known)
{
    if (config_strings_contain(known, name))
        return true;
    struct str hint = hint_for(reader, name, known);
    config_warn(reader, offset,
                "The supergraph has no %s %s, so what the config says of it has no effect.%.*s", kind,
                config_quote(reader->scratch, name), STR_ARG(hint));
    return false;
}

uint32_t config_count_shared(struct config_strings strings, struct config_strings others)
{
    uint32_t count = 0;
    guard_spend((int64_t)strings.count * others.count);
    VEC_EACH (string, strings)
        count += config_strings_contain(others, string);
    return count;
}

/* If the name is a slip, or the subgraph has been renamed, the subgraph that was meant runs under `all`. */
void config_refuse_restriction(struct config_reader *reader, const struct config_subgraph *unknown,
                               const char *block, const char *key)
{
    config_note_fault(reader, unknown->offset,
                      "The supergraph has no subgraph %s, so %s.subgraphs.%.100s%s would guard nothing. "
                      "Correct the name, or remove the block.%s",
                      config_quote(reader->scratch, unknown->name), block, unknown->name.ptr, key,
                      hint_for(reader, unknown->name, reader->subgraphs).ptr);
}

static void compare_with_supergraph(struct config_reader *reader, const void *context)
{
    const struct schema *schema = context;
    struct str *names = ARENA_ARRAY(reader->scratch, struct str, schema->subgraphs.count);
    VEC_EACH (subgraph, schema->subgraphs)
        names[subgraph_index] = subgraph->name;
    reader->subgraphs = (struct config_strings){ names, schema->subgraphs.count };

    VEC_EACH (named, reader->config->named_subgraphs) {
        if (config_check_name(reader, "subgraph", named->name, named->offset, reader->subgraphs))
            continue;
        VEC_EACH (table, reader->config->tables) {
            if (table->refuse_restrictions)
                table->refuse_restrictions(reader, named);
            if (table->is_switch &&
                config_switch_is_on(named, table) < config_switch_is_on(&reader->config->all, table))
                config_refuse_restriction(reader, named, "traffic_shaping", strrchr(table->rows->path, '.'));
        }
    }
    VEC_EACH (table, reader->config->tables)
        if (table->cross_check)
            table->cross_check(reader, schema);
}

bool config_cross_check(struct config *config, const struct schema *schema, struct diag *diag,
                        struct buffer *more_faults)
{
    return config_run(&(struct config_reader){ .config = config }, compare_with_supergraph, schema, diag,
                      more_faults);
}

static void keep_running_value(struct config_reader *reader, const struct setting *row, void *next,
                               const void *running)
{
    /* No number is as large as a text. */
    if (row->size == sizeof(struct str) ? str_equal(*(struct str *)next, *(const struct str *)running)
                                        : memcmp(next, running, row->size) == 0)
        return;
    if (row->change == SETTING_CHANGE_REFUSES)
        config_fail(
            reader, DIAG_NO_OFFSET,
            "%s has changed, which needs a restart. The rest of the config may rely on it, so none of it "
            "is applied.",
            row->path);
    config_warn(reader, DIAG_NO_OFFSET, "%s has changed, which needs a restart.", row->path);
    memcpy(next, running, row->size);
}

/* A slip in an edit must not switch off what is running. */
static void refuse_new_faults(struct config_reader *reader, const struct config *running)
{
    VEC_EACH (warning, reader->config->warnings) {
        bool is_new = warning.ignored_part.len > 0;
        for (uint32_t i = 0; is_new && i < running->warnings.count; i++)
            is_new = !str_equal(running->warnings.items[i].ignored_part, warning.ignored_part);
        if (is_new)
            config_fail(reader, warning.offset, "With this config, %s", warning.message.ptr);
    }
}

static void compare_with_running(struct config_reader *reader, const void *running_config)
{
    refuse_new_faults(reader, running_config);
    VEC_EACH (table, reader->config->tables) {
        char *next = config_settings(reader->config, table);
        const char *running = config_settings(running_config, table);
        for (const struct setting *row = table->rows; row->path; row++)
            if (row->change != SETTING_CHANGE_APPLIES)
                keep_running_value(reader, row, next + row->offset, running + row->offset);
    }
}

bool config_succeed(struct config *next, const struct config *running, struct diag *diag)
{
    return config_run(&(struct config_reader){ .config = next }, compare_with_running, running, diag, NULL);
}
