/* Describes the tables of settings: as a JSON Schema for editors, and as Markdown for people. */
#include <jansson.h>

#include "base/buffer.h"
#include "router/config/keys.h"
#include "router/config/quantity.h"

struct writer {
    struct arena arena;
    const struct settings_table *const *features;
    struct buffer *out;
    enum setting_support support; /* of the rows that are being listed */
};

/* The JSON Schema. A value that memory did not suffice for is NULL, and fails whatever it is put into. */

static json_t *with(json_t *object, struct str key, json_t *value)
{
    if (json_object_setn_new(object, key.ptr, key.len, value) == 0)
        return object;
    json_decref(object);
    return NULL;
}

static json_t *appended(json_t *array, json_t *item)
{
    if (json_array_append_new(array, item) == 0)
        return array;
    json_decref(array);
    return NULL;
}

static json_t *either(json_t *first, json_t *second)
{
    return json_pack("{s[oo]}", "anyOf", first, second);
}

/* Takes "a|b" and "a=1|b=2". */
static json_t *one_of(const char *words)
{
    json_t *list = json_array();
    for (struct str rest = str_from(words); rest.len > 0;) {
        struct str item = str_cut(&rest, '|');
        struct str word = str_cut(&item, '=');
        list = appended(list, json_stringn(word.ptr, word.len));
    }
    return json_pack("{so}", "enum", list);
}

static json_t *literal(const char *text)
{
    uint64_t number;
    if (quantity_parse(QUANTITY_COUNT, str_from(text), &number))
        return json_integer((json_int_t)number);
    return strcmp(text, "true") == 0    ? json_true()
           : strcmp(text, "false") == 0 ? json_false()
                                        : json_string(text);
}

static json_t *schema_of_key(const struct setting_key *key);

static json_t *schema_of_mapping(const struct setting_key *key)
{
    const struct setting_key *other = key->any_subgraph ? key->any_subgraph : key->any_other;
    json_t *properties = json_object();
    json_t *required = json_array();
    const struct setting_key *bare = NULL;
    VEC_EACH (child, key->children) {
        properties = with(properties, child->name, schema_of_key(child));
        if (child->row && child->row->is_required)
            required = appended(required, json_string(child->row->path));
        if (child->row && child->row->may_be_bare)
            bare = child;
    }
    json_t *schema = json_pack(
        "{so so so}", "type", key->row ? json_string("object") : json_pack("[ss]", "object", "null"),
        "additionalProperties", other ? schema_of_key(other) : json_false(), "properties", properties);
    if (!required || json_array_size(required) > 0)
        schema = with(schema, STR("required"), json_incref(required));
    json_decref(required);
    return bare ? either(schema_of_key(bare), schema) : schema;
}

/* Of a value that is written out. */
static json_t *schema_of_value(const struct setting_key *key)
{
    const struct setting_type *type = key->type;
    switch (type->kind) {
    case SETTING_TEXT:
        if (type->expected || type->check)
            return json_pack("{ss ss*}", "type", "string", "pattern", type->json_pattern);
        return json_pack("{s[sss]}", "type", "string", "number", "boolean");
    case SETTING_BOOLEAN:
        return json_pack("{s[ss] ss}", "type", "boolean", "string", "pattern",
                         "^([Tt]rue|TRUE|[Ff]alse|FALSE)$");
    case SETTING_COUNT:
        return json_pack("{ss si}", "type", "integer", "minimum", 0);
    case SETTING_SIZE:
        return json_pack("{s[ss] si ss}", "type", "integer", "string", "minimum", 0, "pattern",
                         "^[0-9][0-9_.]* *[A-Za-z]*$");
    case SETTING_DURATION:
        return json_pack("{ss ss}", "type", "string", "pattern", "^(0|([0-9][0-9_.]* *[A-Za-z]+ *)+)$");
    case SETTING_NUMBER:
        return json_pack("{ss si sf}", "type", "number", "minimum", 0, "maximum", type->max);
    case SETTING_CHOICE:
        return one_of(key->row->choices);
    case SETTING_MAPPING:
        return schema_of_mapping(key);
    case SETTING_LIST: {
        json_t *list = json_pack("{ss so}", "type", "array", "items", schema_of_value(key->item));
        return type->takes_one ? either(list, schema_of_value(key->item)) : list;
    }
    case SETTING_BY_NAME:
        return json_pack("{ss so}", "type", "object", "additionalProperties",
                         type->item->before ? json_true() : schema_of_value(key->item));
    case SETTING_ANY:
        return json_object();
    case SETTING_FORMS:
        break;
    }
    return either(schema_of_value(key->forms[0]), schema_of_value(key->forms[1]));
}

static json_t *schema_of_key(const struct setting_key *key)
{
    const struct setting *row = key->row;
    if (!row)
        return schema_of_mapping(key);
    if (row->support != SETTING_ENFORCED) {
        const char *verdict = row->support == SETTING_IGNORED ? "and ignored" : "so refused unless it is off";
        return json_pack("{so sb}", "description",
                         json_sprintf("Not supported, %s: %s.", verdict, row->description), "deprecated",
                         true);
    }
    json_t *schema = json_pack("{ss*}", "description", row->description);
    if (row->default_value && row->default_value[0] != '[')
        schema = with(schema, STR("default"), literal(row->default_value));
    if (key->type->kind == SETTING_COUNT && row->min)
        schema = with(schema, STR("minimum"), literal(row->min));
    if (key->type->kind == SETTING_COUNT && row->max)
        schema = with(schema, STR("maximum"), literal(row->max));

    /* In an item, a mapping such as a rule's action says nothing without its keys. */
    if (row->is_required || (!key->table && key->type->rows))
        schema = with(schema, STR("not"), json_pack("{ss}", "type", "null"));

    bool is_expanded = key->type->takes_one || !(key->type->rows || key->type->item);
    json_t *forms = json_pack("[oo]", schema_of_value(key),
                              is_expanded ? json_pack("{ss}", "$ref", "#/definitions/expandedOrEmpty")
                                          : json_pack("{ss}", "type", "null"));
    return with(schema, STR("anyOf"), key->type->words ? appended(forms, one_of(key->type->words)) : forms);
}

static void write_json_schema(void *context)
{
    struct writer *writer = context;
    json_t *keys =
        schema_of_mapping(setting_tree(&writer->arena, setting_tables(&writer->arena, writer->features)));
    json_t *schema =
        json_pack("{ss ss s{s{s[ss] ss}} s{s{}}}", "$schema", "http://json-schema.org/draft-07/schema#",
                  "title", "router.yaml", "definitions", "expandedOrEmpty", "type", "string", "null",
                  "pattern", "\\$\\{(env|file)\\.", "patternProperties", "^x-");
    char *text = json_object_update_new(schema, keys) == 0 ? json_dumps(schema, JSON_INDENT(2)) : NULL;
    buffer_format(writer->out, "%s\n", text ? text : "");
    writer->out->failed |= !text;
    free(text);
    json_decref(schema);
}

/* The reference */

static void write_enforced(struct buffer *out, const struct setting *row)
{
    static const char *const names[] = {
        [SETTING_TEXT] = "string",     [SETTING_BOOLEAN] = "boolean",   [SETTING_COUNT] = "number",
        [SETTING_SIZE] = "size",       [SETTING_DURATION] = "duration", [SETTING_NUMBER] = "number",
        [SETTING_CHOICE] = "choice",   [SETTING_MAPPING] = "mapping",   [SETTING_LIST] = "list",
        [SETTING_BY_NAME] = "mapping", [SETTING_FORMS] = "choice",
    };
    buffer_format(out, "%s%s", row->type->name ? row->type->name : names[row->type->kind],
                  row->choices ? ": " : "");
    for (struct str rest = str_from(row->choices ? row->choices : ""); rest.len > 0;) {
        struct str choice = str_cut(&rest, '|');
        buffer_format(out, "`%.*s`%s", STR_ARG(choice), rest.len > 0 ? ", " : "");
    }
    if (row->min)
        buffer_format(out, " from %s", row->min);
    if (row->max)
        buffer_format(out, " up to %s", row->max);
    buffer_append(out, row->is_required ? STR(" | required") : STR(" | "));
    if (row->default_value)
        buffer_format(out, "`%s`", row->default_value);
    if (row->kubernetes_default)
        buffer_format(out, "; `%s` in Kubernetes", row->kubernetes_default);
    if (row->dev_value)
        buffer_format(out, "; `%s` with `--dev`", row->dev_value);
}

static void write_unimplemented(struct buffer *out, const struct setting *row)
{
    buffer_append(out, row->support == SETTING_REFUSED ? STR("refused | ") : STR("warning | "));
    if (row->off_when) {
        struct str value = str_from(row->off_when);
        struct str path = str_cut(&value, '=');
        buffer_format(out, "`%.*s%s%.*s`", STR_ARG(path), path.len > 0 ? ": " : "", STR_ARG(value));
    }
}

/* A row without a description has no line. */
static void write_row(struct str path, const struct setting *row, void *context)
{
    struct writer *writer = context;
    if (row->support != writer->support || !row->description)
        return;
    buffer_format(writer->out, "| `%s` | ", path.ptr);
    (row->support == SETTING_ENFORCED ? write_enforced : write_unimplemented)(writer->out, row);
    buffer_format(writer->out, " | %s%s |\n", row->description,
                  row->change == SETTING_CHANGE_APPLIES ? "" : " A change needs a restart.");
}

/* Of the tables with that title, or of all. */
static void write_rows(struct writer *writer, struct settings_tables tables, const char *title,
                       enum setting_support support)
{
    writer->support = support;
    VEC_EACH (table, tables)
        if (!title || strcmp(table->title, title) == 0)
            setting_each(&writer->arena, table->rows, STR(""), write_row, writer);
}

static void write_reference(void *context)
{
    struct writer *writer = context;
    buffer_append(writer->out,
                  STR("# Settings\n\n"
                      "<!-- Generated: build/router config reference > docs/settings.md -->\n\n"
                      "Every key of the config file. [Configuration](configuration.md) explains the "
                      "syntax. Wherever a key\nhas `all`, `subgraphs.NAME` in its place sets it for one "
                      "subgraph. `[]` stands for each item of a list.\n"));
    struct settings_tables tables = setting_tables(&writer->arena, writer->features);
    struct map titles = { 0 };
    VEC_EACH (table, tables) {
        if (!map_add(&titles, &writer->arena, NULL, str_from(table->title)))
            continue;
        buffer_format(writer->out, "\n## %s\n\n| Key | Type | Default | Meaning |\n|---|---|---|---|\n",
                      table->title);
        write_rows(writer, tables, table->title, SETTING_ENFORCED);
    }
    buffer_append(writer->out,
                  STR("\n## Keys that are not supported\n\n"
                      "| Key | Result | Accepted silently with | Without it |\n|---|---|---|---|\n"));
    write_rows(writer, tables, NULL, SETTING_REFUSED);
    write_rows(writer, tables, NULL, SETTING_IGNORED);
}

void config_describe(const struct settings_table *const *features, bool as_json_schema, struct buffer *out)
{
    struct writer writer = { .features = features, .out = out };
    if (guard_run(GUARD_UNLIMITED, as_json_schema ? write_json_schema : write_reference, &writer) !=
        GUARD_DONE)
        out->failed = true;
    arena_free(&writer.arena);
}
