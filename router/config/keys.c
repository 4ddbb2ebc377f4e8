#include "router/config/keys.h"

#include <assert.h>

#include "base/buffer.h"

enum { MAX_LISTED_KEYS = 8 };

struct settings_tables setting_tables(struct arena *arena, const struct settings_table *const *features)
{
    static const struct settings_table *const core[] = {
        &serving_table, &limits_and_time_outs_table, &traffic_table,     &tls_table, &errors_table,
        &redis_table,   &logs_and_metrics_table,     &cache_rules_table,
    };
    VEC(const struct settings_table *) tables = { 0 };
    for (size_t i = 0; i < COUNT_OF(core); i++)
        VEC_PUSH(arena, tables, core[i]);
    for (; *features; features++)
        VEC_PUSH(arena, tables, *features);
    return (struct settings_tables){ tables.items, tables.count };
}

struct setting_key *setting_child(const struct setting_key *key, struct str name)
{
    VEC_EACH (child, key->children)
        if (str_equal(child->name, name))
            return child;
    return NULL;
}

static struct setting_key *descend(struct arena *arena, struct setting_key *key, struct str name)
{
    assert((!key->row || key->type->kind == SETTING_MAPPING) && "one row's path lies below another's");
    if (str_equal(name, STR("{name}")) || str_equal(name, STR("*"))) {
        struct setting_key **any = name.len == 1 ? &key->any_other : &key->any_subgraph;
        if (!*any)
            *any = ARENA_NEW(arena, struct setting_key);
        return *any;
    }
    struct setting_key *child = setting_child(key, name);
    if (!child) {
        child = ARENA_NEW(arena, struct setting_key);
        child->name = name;
        VEC_PUSH(arena, key->children, child);
    }
    return child;
}

static void add_row(struct arena *arena, struct setting_key *key, struct str path, const struct setting *row,
                    struct setting_key owner);

/* Adds what the key's type holds. */
static void unfold(struct arena *arena, struct setting_key *key)
{
    static const struct setting item_row = { 0 };
    const struct setting_type *type = key->type;
    for (const struct setting *row = type->rows; row && row->path; row++)
        add_row(arena, key, str_from(row->path), row, type->convert ? (struct setting_key){ 0 } : *key);
    if (type->item) {
        key->item = ARENA_NEW(arena, struct setting_key);
        *key->item = (struct setting_key){ .row = &item_row, .type = type->item };
        unfold(arena, key->item);
    }
    const struct setting_key whole = *key;
    for (size_t i = 0; type->kind == SETTING_FORMS && i < COUNT_OF(type->forms); i++) {
        key->forms[i] = ARENA_NEW(arena, struct setting_key);
        *key->forms[i] = whole;
        key->forms[i]->type = type->forms[i];
        unfold(arena, key->forms[i]);
    }
}

/* The row fills a member of the value of `owner`. */
static void add_row(struct arena *arena, struct setting_key *key, struct str path, const struct setting *row,
                    struct setting_key owner)
{
    while (path.len > 0) {
        struct str name = config_cut_key(&path);
        owner.is_per_subgraph |= name.ptr[0] == '{';
        if (str_equal(name, STR("{all}"))) {
            add_row(arena, descend(arena, key, STR("all")), path, row, owner);
            key = descend(arena, key, STR("subgraphs"));
            name = STR("{name}");
        }
        key = descend(arena, key, name);
    }
    assert((!key->row || (key->type->rows && !key->type->after)) && "two rows share a path");
    key->row = row;
    key->type = row->type;
    key->table = owner.table;
    key->is_per_subgraph = owner.is_per_subgraph;
    key->offset = owner.offset + row->offset;
    if (key->type)
        unfold(arena, key);
}

const struct setting_key *setting_tree(struct arena *arena, struct settings_tables tables)
{
    struct setting_key *root = ARENA_NEW(arena, struct setting_key);
    VEC_EACH (table, tables)
        for (const struct setting *row = table->rows; row->path; row++)
            add_row(arena, root, str_from(row->path), row, (struct setting_key){ .table = table });
    return root;
}

static void each_in_type(struct arena *arena, const struct setting_type *type, struct str path,
                         setting_visitor *visit, void *context)
{
    if (!type)
        return;
    setting_each(arena, type->rows, path, visit, context);
    if (type->item)
        each_in_type(arena, type->item,
                     arena_format(arena, "%s%s", path.ptr, type->kind == SETTING_LIST ? "[]" : ".NAME"),
                     visit, context);
    for (size_t i = 0; i < COUNT_OF(type->forms); i++)
        each_in_type(arena, type->forms[i], path, visit, context);
}

void setting_each(struct arena *arena, const struct setting *rows, struct str prefix, setting_visitor *visit,
                  void *context)
{
    for (const struct setting *row = rows; row && row->path; row++) {
        struct str path = prefix;
        for (struct str rest = str_from(row->path); rest.len > 0;) {
            struct str name = config_cut_key(&rest);
            if (name.ptr[0] == '{')
                name = str_equal(name, STR("{all}")) ? STR("all") : STR("NAME");
            path = arena_format(arena, "%s%s%.*s", path.ptr, path.len > 0 ? "." : "", STR_ARG(name));
        }
        visit(path, row, context);
        each_in_type(arena, row->type, path, visit, context);
    }
}

/* For a key that is indented wrongly. */
struct search {
    struct str ending, found;
    bool is_ambiguous, is_own_row;
};

static void match_ending(struct str path, const struct setting *row, void *context)
{
    struct search *search = context;
    if (!row->description || !str_ends_with(path, search->ending) || strchr(path.ptr, '[') ||
        str_ends_with(str_from(row->path), STR("}")))
        return;
    /* A table's own row is likelier to be meant than one within a mapping's type. */
    bool is_own_row = strchr(row->path, '.') != NULL;
    if (is_own_row < search->is_own_row)
        return;
    search->is_ambiguous = search->found.ptr && is_own_row == search->is_own_row;
    search->is_own_row = is_own_row;
    search->found = path;
}

static void note_nearest(struct config_reader *reader, struct config_entry entry, struct config_strings known)
{
    struct buffer message = buffer_in(reader->scratch);
    buffer_format(&message, "Unknown key %s", config_quote(reader->scratch, entry.key));
    if (reader->path.len > 0)
        buffer_format(&message, " in %.*s", STR_ARG(reader->path));
    struct str nearest = config_nearest(entry.key, known);
    buffer_format(&message, ". Did you mean \"%.*s\"?", STR_ARG(nearest));
    if (known.count > 1 && known.count <= MAX_LISTED_KEYS) {
        VEC_EACH (key, known)
            buffer_format(&message, "%s%.*s", key_index == 0 ? " The keys here are: " : ", ", STR_ARG(key));
        buffer_append_char(&message, '.');
    }
    struct str text = buffer_need(&message);
    config_note_fault(reader, entry.offset, "%.*s", STR_ARG(text));
}

void config_note_unknown_key(struct config_reader *reader, const struct setting_key *parent,
                             struct config_entry entry)
{
    const char *quoted = config_quote(reader->scratch, entry.key);
    struct str rest = entry.key;
    struct str prefixed = arena_format(reader->scratch, "experimental_%.*s", STR_ARG(entry.key));
    struct search search = { .ending = arena_format(reader->scratch, ".%.*s", STR_ARG(entry.key)) };
    size_t size_before = reader->scratch->size;
    /* The few keys of a mapping with a type are better listed. */
    if (!parent->row)
        VEC_EACH (table, reader->config->tables)
            setting_each(reader->scratch, table->rows, STR(""), match_ending, &search);
    guard_spend((int64_t)(reader->scratch->size - size_before));

    if (setting_child(parent, str_cut(&rest, '.'))) {
        config_note_fault(
            reader, entry.offset,
            "Unknown key %s. Write each part as a key of its own, indented below the one before.", quoted);
    } else if (setting_child(parent, prefixed)) {
        note_nearest(reader, entry, (struct config_strings){ &prefixed, 1 });
    } else if (search.found.ptr && !search.is_ambiguous) {
        config_note_fault(reader, entry.offset, "Unknown key %s. It belongs at %s.", quoted,
                          search.found.ptr);
    } else {
        struct str *names = ARENA_ARRAY(reader->scratch, struct str, parent->children.count);
        VEC_EACH (child, parent->children)
            names[child_index] = child->name;
        note_nearest(reader, entry, (struct config_strings){ names, parent->children.count });
    }
}
