#include "schema/usage.h"

#include <stdlib.h>

#include "base/buffer.h"
#include "schema/language/printer.h"

struct usage_walk {
    const struct operation *operation;
    const struct literals *literals;
    struct arena *arena, *scratch;
    struct operation_usage usage;
    struct map coordinates;   /* the scope is the element, and the key empty or a type condition */
    struct map seen;          /* a set: fragments, and types that count whole */
    struct map with_defaults; /* a set of variables' names */
    VEC(const struct ast_fragment *) fragments;
    struct buffer *out; /* the signature */
    bool is_in_directive;
    bool has_introspection, has_own_field;
};

/* Coordinates. */

/* `parent` is NULL for a type, and for a directive. */
static struct coordinate *use(struct usage_walk *walk, const struct coordinate *parent, const void *element,
                              struct str name)
{
    struct map_entry *entry = map_entry(&walk->coordinates, walk->scratch, element, STR(""));
    if (entry->value)
        return entry->value;
    size_t start = parent ? parent->text.len + 1 : 0;
    struct coordinate *coordinate = arena_take(walk->arena, 1, sizeof *coordinate + start + name.len);
    char *text = (char *)(coordinate + 1);
    if (parent)
        *str_copy(text, parent->text) = '.';
    str_copy(text + start, name);
    *coordinate =
        (struct coordinate){ { text, start + name.len },
                             .kind = parent && *text != '@' ? COORDINATE_MEMBER : COORDINATE_OTHER };
    VEC_PUSH(walk->scratch, walk->usage.coordinates, coordinate);
    return entry->value = coordinate;
}

static struct coordinate *use_element(struct usage_walk *walk, const struct coordinate *parent,
                                      const struct schema_element *element)
{
    return use(walk, parent, element, element->name);
}

static struct coordinate *use_type(struct usage_walk *walk, const struct schema_type *type)
{
    return use_element(walk, NULL, &type->element);
}

static struct coordinate *use_input_type(struct usage_walk *walk, const struct schema_type *type)
{
    struct coordinate *coordinate = use_type(walk, type);
    if (type->kind == TYPE_SCALAR && !walk->is_in_directive)
        coordinate->kind = COORDINATE_INPUT_SCALAR;
    return coordinate;
}

/* Input types may nest deeper than the stack would bear. */
static void use_whole_type(struct usage_walk *walk, const struct schema_type *first)
{
    schema_types types = { 0 };
    VEC_PUSH(walk->scratch, types, first);
    VEC_EACH (type, types) {
        const struct coordinate *parent = use_input_type(walk, type);
        if (!map_add(&walk->seen, walk->scratch, type, STR("")))
            continue;
        VEC_EACH (value, type->enum_values)
            if (!value->hidden)
                use_element(walk, parent, value);
        VEC_EACH (field, type->input_fields) {
            if (field->element.hidden)
                continue;
            use_element(walk, parent, &field->element);
            VEC_PUSH(walk->scratch, types, field->type.named);
        }
    }
}

/* A type condition holds only while the one type belongs to the other. */
static void use_condition(struct usage_walk *walk, const struct schema_type *parent,
                          const struct schema_type *condition)
{
    const struct schema_type *types[] = { parent, condition };
    for (int i = 0; i < 2 && parent != condition; i++) {
        struct str name = types[i]->element.name, other = types[!i]->element.name;
        struct map_entry *entry = map_entry(&walk->coordinates, walk->scratch, types[i], other);
        if (!entry->value)
            entry->value = use(walk, NULL, entry,
                               arena_format(walk->scratch, "%.*s on %.*s", STR_ARG(name), STR_ARG(other)));
    }
}

/* The signature. */

static void put(struct usage_walk *walk, struct str token)
{
    struct buffer *out = walk->out;
    if (out->len > 0 && is_name_character(out->data[out->len - 1]) && is_name_character(token.ptr[0]))
        buffer_append_char(out, ' ');
    buffer_append(out, token);
}

static struct str blank_of(struct type_ref type)
{
    static const struct str scalars[] = {
        [SCALAR_CUSTOM] = STR_INIT("\"\""),   [SCALAR_INT] = STR_INIT("0"),
        [SCALAR_FLOAT] = STR_INIT("0"),       [SCALAR_STRING] = STR_INIT("\"\""),
        [SCALAR_BOOLEAN] = STR_INIT("false"), [SCALAR_ID] = STR_INIT("\"\""),
    };
    if (type.list_depth > 0)
        return STR("[]");
    return type.named->kind == TYPE_SCALAR ? scalars[type.named->scalar]
           : type.named->kind == TYPE_ENUM ? STR("null")
                                           : STR("{}");
}

struct sort_key {
    int rank;
    struct str name;
    uint32_t index;
};

static int compare_keys(const void *a, const void *b)
{
    const struct sort_key *left = a, *right = b;
    int order = left->rank != right->rank ? left->rank - right->rank : str_compare(left->name, right->name);
    return order != 0 ? order : left->index < right->index ? -1 : 1;
}

/* Declares `item` as each of a vector's, by a rank and a name, which are expressions of `item`. */
#define SORTED_EACH(item, walk, vec, rank, name)                                                             \
    struct sort_key *item##_keys = arena_take((walk)->scratch, (vec).count, sizeof *item##_keys);            \
    VEC_EACH (item, vec)                                                                                     \
        item##_keys[item##_index] = (struct sort_key){ rank, name, item##_index };                           \
    if ((vec).count > 1)                                                                                     \
        qsort(item##_keys, (vec).count, sizeof *item##_keys, compare_keys);                                  \
    VEC_EACH (item, vec)                                                                                     \
        if ((item) = (vec).items[item##_keys[item##_index].index], true)

/* The walk, which does both. */

/* Returns whether a variable is among them. */
static bool use_inputs(struct usage_walk *walk, const struct coordinate *parent, ast_arguments given,
                       const schema_inputs *inputs);

static const struct ast_value *as_written(const struct usage_walk *walk, const struct ast_value *value)
{
    if (value->kind != AST_VARIABLE || !variable_is_literal(value->text))
        return value;
    struct str text = literals_text(walk->literals, (uint32_t)strtoul(value->text.ptr, NULL, 10));
    return parse_constant(walk->scratch, text, &(struct parse_limits){ UINT32_MAX, UINT32_MAX });
}

/* Returns whether it holds a variable. What a custom scalar holds is the client's data, keys and all. */
static bool use_value(struct usage_walk *walk, const struct ast_value *value, struct type_ref type)
{
    const struct coordinate *parent = use_input_type(walk, type.named);
    size_t start = walk->out->len;
    bool has_variable = value->kind == AST_VARIABLE;
    if (has_variable) {
        put(walk, STR("$"));
        put(walk, value->text);
    } else if (value->kind == AST_LIST && type.list_depth > 0) {
        put(walk, STR("["));
        VEC_EACH (item, value->items) {
            if (item_index > 0)
                put(walk, STR(","));
            has_variable |= use_value(walk, as_written(walk, item), type_ref_item(type));
        }
        put(walk, STR("]"));
    } else if (value->kind == AST_OBJECT && type.named->kind == TYPE_INPUT_OBJECT) {
        put(walk, STR("{"));
        has_variable = use_inputs(walk, parent, value->fields, &type.named->input_fields);
        put(walk, STR("}"));
    } else if (value->kind == AST_ENUM && type.named->kind == TYPE_ENUM) {
        use_element(walk, parent, schema_find_enum_value(walk->operation->schema, type.named, value->text));
    }
    if (!has_variable) {
        walk->out->len = start;
        put(walk, blank_of(type));
    }
    return has_variable;
}

static bool use_inputs(struct usage_walk *walk, const struct coordinate *parent, ast_arguments given,
                       const schema_inputs *inputs)
{
    bool has_variable = false;
    SORTED_EACH (pair, walk, given, 0, pair.name.text) {
        const struct schema_input *input = schema_find_argument(inputs, pair.name.text);
        const struct ast_value *value = as_written(walk, pair.value);
        use_element(walk, parent, &input->element)->is_given |=
            value->kind == AST_VARIABLE ? map_get(&walk->with_defaults, NULL, value->text) != NULL
                                        : value->kind != AST_NULL;
        if (pair_index > 0)
            put(walk, STR(","));
        put(walk, pair.name.text);
        put(walk, STR(":"));
        has_variable |= use_value(walk, value, input->type);
    }
    return has_variable;
}

static void use_arguments(struct usage_walk *walk, const struct coordinate *parent, ast_arguments given,
                          const schema_inputs *inputs)
{
    if (given.count == 0)
        return;
    put(walk, STR("("));
    use_inputs(walk, parent, given, inputs);
    put(walk, STR(")"));
}

static void use_directives(struct usage_walk *walk, ast_directives directives)
{
    walk->is_in_directive = true;
    SORTED_EACH (directive, walk, directives, 0, directive->name.text) {
        const struct schema_directive *definition =
            schema_find_directive(walk->operation->schema, directive->name.text);
        struct str name = arena_format(walk->scratch, "@%.*s", STR_ARG(directive->name.text));
        put(walk, name);
        use_arguments(walk, use(walk, NULL, definition, name), directive->arguments, &definition->arguments);
    }
    walk->is_in_directive = false;
}

/* Once for each of the interface's fields and arguments, however often the operation has them. */
static void use_implementations(struct usage_walk *walk, const struct schema_field *field,
                                const struct ast_argument *given)
{
    if (!map_add(&walk->seen, walk->scratch, field, given ? given->name.text : STR("")))
        return;
    VEC_EACH (type, field->parent->possible_types) {
        const struct schema_field *own =
            schema_find_field(walk->operation->schema, type, field->element.name);
        if (type->element.hidden || !own || own->element.hidden)
            continue;
        const struct coordinate *parent = use_element(walk, use_type(walk, type), &own->element);
        const struct schema_input *argument =
            given ? schema_find_argument(&own->arguments, given->name.text) : NULL;
        if (argument)
            use_element(walk, parent, &argument->element)->is_given = true;
    }
}

static void use_field(struct usage_walk *walk, const struct schema_type *type,
                      const struct ast_selection *selection)
{
    const struct schema_field *field = selection->field;
    /* A meta-field is one element, whatever type it is selected on. */
    const void *element = field->parent
                              ? (const void *)field
                              : map_entry(&walk->coordinates, walk->scratch, type, field->element.name);
    walk->has_introspection |= !field->parent && field != walk->operation->schema->typename_field;
    walk->has_own_field |= field->parent && !field->parent->is_built_in;
    put(walk, field->element.name);
    use_arguments(walk, use(walk, use_type(walk, type), element, field->element.name), selection->arguments,
                  &field->arguments);
    if (field->type.named->kind == TYPE_ENUM)
        use_whole_type(walk, field->type.named);
    use_type(walk, field->type.named);
    if (field->parent && type->kind == TYPE_INTERFACE) {
        use_implementations(walk, field, NULL);
        VEC_EACH (given, selection->arguments)
            use_implementations(walk, field, &given);
    }
}

static void use_selections(struct usage_walk *walk, const struct schema_type *parent,
                           const struct ast_selection_set *set);

static void use_selection(struct usage_walk *walk, const struct schema_type *parent,
                          const struct ast_selection *selection)
{
    const struct schema_type *type = selection->kind == AST_FIELD ? selection->field->type.named
                                     : selection->fragment        ? selection->fragment->type
                                     : selection->type            ? selection->type
                                                                  : parent;
    if (selection->kind == AST_FIELD) {
        use_field(walk, parent, selection);
    } else {
        use_condition(walk, parent, type);
        put(walk, selection->fragment || selection->name.text.len == 0 ? STR("...") : STR("...on"));
        if (selection->name.text.len > 0)
            put(walk, selection->name.text);
    }
    use_directives(walk, selection->directives);
    if (selection->selection_set)
        use_selections(walk, type, selection->selection_set);
    if (selection->fragment && map_add(&walk->seen, walk->scratch, selection->fragment, STR("")))
        VEC_PUSH(walk->scratch, walk->fragments, selection->fragment);
}

static void use_selections(struct usage_walk *walk, const struct schema_type *parent,
                           const struct ast_selection_set *set)
{
    static const int ranks[] = { [AST_FIELD] = 0, [AST_FRAGMENT_SPREAD] = 1, [AST_INLINE_FRAGMENT] = 2 };
    use_type(walk, parent);
    put(walk, STR("{"));
    SORTED_EACH (selection, walk, set->selections, ranks[selection->kind], selection->name.text)
        use_selection(walk, parent, selection);
    put(walk, STR("}"));
}

static void use_variable(struct usage_walk *walk, const struct ast_variable *variable)
{
    const struct type_ref type = { schema_find_type(walk->operation->schema, variable->type.name.text),
                                   variable->type.list_depth, variable->type.non_null };
    use_whole_type(walk, type.named);
    put(walk, STR("$"));
    put(walk, variable->name.text);
    put(walk, STR(":"));
    print_type(walk->out, variable->type);
    if (variable->default_value) {
        (void)map_add(&walk->with_defaults, walk->scratch, NULL, variable->name.text);
        put(walk, STR("="));
        use_value(walk, variable->default_value, type);
    }
    use_directives(walk, variable->directives);
}

static void use_operation(struct usage_walk *walk, const struct ast_operation *definition)
{
    if (definition->kind != OPERATION_QUERY || definition->name.text.len > 0 ||
        definition->variables.count > 0 || definition->directives.count > 0)
        put(walk, keyword_of_operation(definition->kind));
    if (definition->name.text.len > 0)
        put(walk, definition->name.text);
    SORTED_EACH (variable, walk, definition->variables, 0, variable->name.text) {
        put(walk, variable_index == 0 ? STR("(") : STR(","));
        use_variable(walk, variable);
    }
    if (definition->variables.count > 0)
        put(walk, STR(")"));
    use_directives(walk, definition->directives);
    use_selections(walk, walk->operation->schema->roots[definition->kind], definition->selection_set);
}

static void use_fragment(struct usage_walk *walk, const struct ast_fragment *fragment)
{
    put(walk, STR("fragment"));
    put(walk, fragment->name.text);
    put(walk, STR("on"));
    put(walk, fragment->type_condition.text);
    use_directives(walk, fragment->directives);
    use_selections(walk, fragment->type, fragment->selection_set);
}

static int compare_coordinates(const void *a, const void *b)
{
    const struct coordinate *const *left = a, *const *right = b;
    return str_compare((*left)->text, (*right)->text);
}

/* Moves the list of coordinates out of the scratch arena. */
static void finish(struct operation_usage *usage, struct arena *arena)
{
    size_t size = usage->coordinates.count * sizeof(struct coordinate *);
    usage->coordinates.items = memcpy(arena_take(arena, 1, size), usage->coordinates.items, size);
    usage->coordinates.capacity = usage->coordinates.count;
    qsort(usage->coordinates.items, usage->coordinates.count, sizeof(struct coordinate *),
          compare_coordinates);
    struct digester digester;
    digester_start(&digester);
    digester_add(&digester, usage->signature);
    VEC_EACH (coordinate, usage->coordinates) {
        digester_add_raw(&digester, coordinate->text);
        digester_add_raw(&digester, coordinate->is_given ? STR("!") : STR(","));
    }
    usage->digest = digester_finish(&digester);
}

struct operation_usage operation_find_usage(const struct operation *operation,
                                            const struct literals *literals, struct arena *arena,
                                            struct arena *scratch)
{
    struct buffer own = buffer_in(scratch), signature = buffer_in(scratch);
    struct usage_walk walk = { operation, literals, arena, scratch, .out = &own };
    use_operation(&walk, operation->definition);

    VEC(struct buffer) texts = { 0 };
    VEC_EACH (fragment, walk.fragments) {
        VEC_PUSH(scratch, texts, buffer_in(scratch));
        walk.out = &texts.items[fragment_index];
        use_fragment(&walk, fragment);
    }
    SORTED_EACH (text, &walk, texts, 0, buffer_need(&text))
        buffer_append(&signature, buffer_str(&text));
    buffer_append(&signature, buffer_need(&own));

    walk.usage.name = arena_copy(arena, operation->definition->name.text);
    walk.usage.signature = arena_copy(arena, buffer_need(&signature));
    walk.usage.is_introspection = walk.has_introspection && !walk.has_own_field;
    finish(&walk.usage, arena);
    return walk.usage;
}

/* Returns its coordinate, or an empty text if it or its parent is hidden. */
static struct str list_member(schema_members *members, struct arena *arena, struct str parent,
                              const struct schema_element *element)
{
    if (parent.len == 0 || element->hidden)
        return STR("");
    struct str coordinate = arena_format(arena, "%.*s.%.*s", STR_ARG(parent), STR_ARG(element->name));
    VEC_PUSH(arena, *members, (struct schema_member){ coordinate, element });
    return coordinate;
}

schema_members schema_list_members(const struct schema *schema, struct arena *arena)
{
    schema_members members = { 0 };
    VEC_EACH (type, schema->types) {
        struct str name = type->element.hidden || type->is_built_in ? STR("") : type->element.name;
        VEC_EACH (field, type->fields) {
            struct str coordinate = list_member(&members, arena, name, &field->element);
            VEC_EACH (argument, field->arguments)
                list_member(&members, arena, coordinate, &argument->element);
        }
        VEC_EACH (field, type->input_fields)
            list_member(&members, arena, name, &field->element);
        VEC_EACH (value, type->enum_values)
            list_member(&members, arena, name, value);
    }
    return members;
}
