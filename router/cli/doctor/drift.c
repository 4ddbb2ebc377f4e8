#include "router/cli/doctor/doctor.h"

#include "base/buffer.h"
#include "base/diag.h"
#include "base/map.h"
#include "schema/language/ast.h"
#include "schema/language/parser.h"
#include "schema/language/printer.h"
#include "schema/links.h"
#include "schema/schema.h"

/* The schema that a subgraph says it has: its `_service { sdl }`, in Federation 1 or 2, with extensions
 * merged and Federation's directives known by whatever names it links them under.
 *
 * Ownership: all lives in the arena, and borrows from the text. Runs under a guard. */

/* A field, an input field or an enum value. */
struct served_member {
    const struct ast_member *syntax;
    bool is_external;
    const struct ast_selection_set *requires_fields; /* NULL if there are none */
};

struct served_key {
    const struct ast_selection_set *fields;
    bool resolvable;
};

struct served_type {
    struct str name;
    enum ast_definition_kind kind;
    VEC(const struct served_member *) members;
    VEC(struct served_key) keys;
    struct map type_names; /* a set of its interfaces, or a union's members */
};

struct served_schema {
    struct map names; /* scopes: NULL for a `served_type`, and each of those for its `served_member`s */
    struct str roots[OPERATION_KIND_COUNT];
    bool is_federation_2;
};

static const struct parse_limits limits = { .max_tokens = UINT32_MAX, .max_depth = 128 };

struct reader {
    struct arena *arena;
    struct diag *diag;
    struct served_schema *schema;
    struct links links;
    const struct link *federation; /* NULL in Federation 1 */
    bool failed;
};

static bool is_directive(const struct reader *reader, const struct ast_directive *directive, const char *name)
{
    if (!reader->federation)
        return str_equal(str_skip_prefix(directive->name.text, STR("federation__")), str_from(name));
    struct name_origin origin = links_origin(&reader->links, directive->name.text, true);
    return origin.link == reader->federation && str_equal(origin.name, str_from(name));
}

static const struct ast_directive *find_directive(const struct reader *reader,
                                                  const ast_directives *directives, const char *name)
{
    VEC_EACH (directive, *directives)
        if (is_directive(reader, directive, name))
            return directive;
    return NULL;
}

/* Federation 1 also took a bare name, or a list of names. */
static const struct ast_selection_set *read_fields(struct reader *reader,
                                                   const struct ast_directive *directive)
{
    const struct ast_value *value = ast_find(&directive->arguments, STR("fields"));
    struct buffer text = buffer_in(reader->arena);
    if (value && value->kind == AST_LIST) {
        VEC_EACH (item, value->items)
            buffer_format(&text, "%.*s ", STR_ARG(item->text));
    } else if (value) {
        buffer_append(&text, value->text);
    }
    struct diag cause;
    const struct ast_selection_set *set = parse_field_set(reader->arena, buffer_need(&text), limits, &cause);
    if (!set && !reader->failed) {
        diag_fail(reader->diag, directive->offset, "The fields of @%.*s are not a selection. %s",
                  STR_ARG(directive->name.text), cause.message);
        reader->failed = true;
    }
    return set;
}

static void read_member(struct reader *reader, struct served_type *type, const struct ast_member *syntax,
                        bool all_are_external)
{
    struct served_member *member = ARENA_NEW(reader->arena, struct served_member);
    member->syntax = syntax;
    member->is_external = all_are_external || find_directive(reader, &syntax->directives, "external");
    const struct ast_directive *requirement = find_directive(reader, &syntax->directives, "requires");
    if (requirement)
        member->requires_fields = read_fields(reader, requirement);
    map_entry(&reader->schema->names, reader->arena, type, syntax->name.text)->value = member;
    VEC_PUSH(reader->arena, type->members, member);
}

static void read_type(struct reader *reader, const struct ast_definition *definition)
{
    struct map_entry *entry = map_entry(&reader->schema->names, reader->arena, NULL, definition->name.text);
    if (!entry->value)
        entry->value = ARENA_NEW(reader->arena, struct served_type);
    struct served_type *type = entry->value;
    type->name = definition->name.text;
    type->kind = definition->kind;
    VEC_EACH (name, definition->type_names)
        (void)map_add(&type->type_names, reader->arena, NULL, name.text);
    VEC_EACH (directive, definition->directives) {
        if (!is_directive(reader, directive, "key"))
            continue;
        const struct ast_value *resolvable = ast_find(&directive->arguments, STR("resolvable"));
        VEC_PUSH(reader->arena, type->keys,
                 (struct served_key){ read_fields(reader, directive),
                                      !resolvable || !str_equal(resolvable->text, STR("false")) });
    }
    bool all_are_external = find_directive(reader, &definition->directives, "external");
    VEC_EACH (member, definition->members)
        read_member(reader, type, member, all_are_external);
}

/* NULL, with `diag` filled, if the text or a field set in it cannot be parsed. */
static const struct served_schema *served_schema_read(struct arena *arena, struct str sdl, struct diag *diag)
{
    const struct ast_document *document = parse_document(arena, sdl, limits, diag);
    if (!document)
        return NULL;
    struct served_schema *schema = ARENA_NEW(arena, struct served_schema);
    schema->roots[OPERATION_QUERY] = STR("Query");
    schema->roots[OPERATION_MUTATION] = STR("Mutation");
    schema->roots[OPERATION_SUBSCRIPTION] = STR("Subscription");

    struct reader reader = { .arena = arena, .diag = diag, .schema = schema };
    ast_directives on_schema = { 0 };
    VEC_EACH (definition, document->definitions) {
        if (definition->kind != AST_SCHEMA_DEFINITION)
            continue;
        VEC_EACH (root, definition->roots)
            schema->roots[root.operation] = root.type.text;
        VEC_EACH (directive, definition->directives)
            VEC_PUSH(arena, on_schema, directive);
    }
    reader.links = links_read(arena, on_schema, false);
    reader.federation = links_find(&reader.links, STR("federation"));
    schema->is_federation_2 = reader.federation;
    VEC_EACH (definition, document->definitions)
        if (definition->kind != AST_SCHEMA_DEFINITION && definition->kind != AST_DIRECTIVE_DEFINITION)
            read_type(&reader, definition);
    return reader.failed ? NULL : schema;
}

enum { MAX_COMPARISON_STEPS = 1000 * 1000 * 1000 };

#define PROBLEM(c, ...) FINDINGS_ADD((c)->findings, problems, __VA_ARGS__)
#define NOTE(c, ...) FINDINGS_ADD((c)->findings, notes, __VA_ARGS__)

struct comparison {
    struct arena *arena;
    const struct schema *schema;
    uint32_t subgraph;
    const struct served_schema *served;
    struct str sdl;
    struct findings *findings;
    uint32_t field_count, key_count; /* that the supergraph expects */
    schema_types reached;            /* also the list of work */
    bool *is_reached, *is_input;     /* by type index */
    struct map checked_fields;
};

static const struct {
    enum ast_definition_kind syntax;
    const char *words;
} kinds[] = {
    [TYPE_SCALAR] = { AST_SCALAR_DEFINITION, "a scalar" },
    [TYPE_OBJECT] = { AST_OBJECT_DEFINITION, "an object type" },
    [TYPE_INTERFACE] = { AST_INTERFACE_DEFINITION, "an interface" },
    [TYPE_UNION] = { AST_UNION_DEFINITION, "a union" },
    [TYPE_ENUM] = { AST_ENUM_DEFINITION, "an enum" },
    [TYPE_INPUT_OBJECT] = { AST_INPUT_OBJECT_DEFINITION, "an input type" },
};

static void reach(struct comparison *c, const struct schema_type *type)
{
    if (type->is_built_in || c->is_reached[type->index])
        return;
    c->is_reached[type->index] = true;
    VEC_PUSH(c->arena, c->reached, type);
}

/* Composition gives the root types their usual names, whatever a subgraph calls them. */
static struct str served_name(const struct comparison *c, const struct schema_type *type)
{
    for (size_t i = 0; i < OPERATION_KIND_COUNT; i++)
        if (type == c->schema->roots[i])
            return c->served->roots[i];
    return type->element.name;
}

static struct str field_set_text(const struct comparison *c, const struct ast_selection_set *set)
{
    struct buffer text = buffer_in(c->arena);
    print_field_set(&text, set);
    return buffer_need(&text);
}

/* Whether `set`, which may be NULL, selects all that `part` does. */
static bool covers(const struct ast_selection_set *set, const struct ast_selection_set *part)
{
    if (!part || !set)
        return !part;
    VEC_EACH (wanted, part->selections) {
        bool is_covered = wanted->kind == AST_FIELD && str_equal(wanted->name.text, STR("__typename"));
        guard_spend(set->selections.count);
        VEC_EACH (selection, set->selections)
            is_covered = is_covered || (str_equal(selection->name.text, wanted->name.text) &&
                                        covers(selection->selection_set, wanted->selection_set));
        if (!is_covered)
            return false;
    }
    return true;
}

/* An output may have become stricter about null, and an input more lenient. */
static void check_type_of(struct comparison *c, struct str what, struct type_ref expected,
                          struct ast_type served, bool is_input)
{
    uint32_t unsafe_levels =
        is_input ? served.non_null & ~expected.non_null : expected.non_null & ~served.non_null;
    if (str_equal(served.name.text, served_name(c, expected.named)) &&
        served.list_depth == expected.list_depth && unsafe_levels == 0) {
        c->is_input[expected.named->index] |= is_input;
        reach(c, expected.named);
        return;
    }
    struct buffer text = buffer_in(c->arena);
    print_type(&text, served);
    buffer_append(&text, STR(", but the supergraph expects "));
    type_ref_print(&text, expected);
    struct str types = buffer_need(&text);
    PROBLEM(c, "%.*s has the type %.*s.", STR_ARG(what), STR_ARG(types));
}

static void check_input(struct comparison *c, struct str what, const struct schema_input *expected,
                        const struct ast_member *served)
{
    if (served)
        check_type_of(c, what, expected->type, served->type, true);
    else
        PROBLEM(c, "%.*s is missing.", STR_ARG(what));
}

static void check_new_input(struct comparison *c, struct str what, const struct ast_member *served)
{
    if ((served->type.non_null & 1) && !served->default_value)
        PROBLEM(c, "%.*s is required, but the supergraph does not know it.", STR_ARG(what));
}

static struct str argument_name(const struct comparison *c, struct str field, struct str argument)
{
    return arena_format(c->arena, "The argument %.*s(%.*s:)", STR_ARG(field), STR_ARG(argument));
}

static void check_arguments(struct comparison *c, struct str name, const struct schema_field *field,
                            const struct join_field *join, const struct ast_member *served)
{
    VEC_EACH (argument, field->arguments) {
        const struct ast_member *found = NULL;
        guard_spend(served->arguments.count);
        VEC_EACH (candidate, served->arguments)
            if (str_equal(candidate->name.text, argument->element.name))
                found = candidate;
        check_input(c, argument_name(c, name, argument->element.name), argument, found);
    }
    VEC_EACH (argument, served->arguments) {
        bool is_known = schema_find_argument(&field->arguments, argument->name.text);
        VEC_EACH (filled, join->context_arguments)
            is_known |= str_equal(filled.name, argument->name.text);
        if (!is_known)
            check_new_input(c, argument_name(c, name, argument->name.text), argument);
    }
}

static void check_selected(struct comparison *c, const struct ast_selection_set *set);

static void check_field(struct comparison *c, const struct schema_field *field)
{
    const struct join_field *join = schema_field_join(field, c->subgraph);
    if (!join || !map_add(&c->checked_fields, c->arena, field, STR("")))
        return;
    c->field_count++;

    struct str name = arena_format(c->arena, "%.*s.%.*s", STR_ARG(field->parent->element.name),
                                   STR_ARG(field->element.name));
    const struct served_type *parent = map_get(&c->served->names, NULL, served_name(c, field->parent));
    const struct served_member *served =
        parent ? map_get(&c->served->names, parent, field->element.name) : NULL;
    if (!served) {
        PROBLEM(c, "The field %.*s is missing.", STR_ARG(name));
        return;
    }
    check_type_of(c, arena_format(c->arena, "The field %.*s", STR_ARG(name)), join->type,
                  served->syntax->type, false);
    check_arguments(c, name, field, join, served->syntax);
    /* Federation 1 has the keys of an extension marked so, although the subgraph answers them. */
    if (served->is_external && !join->is_external && !join->is_in_key)
        PROBLEM(c, "The field %.*s is @external, but the supergraph asks this subgraph for it.",
                STR_ARG(name));
    if (!covers(join->requires_fields, served->requires_fields)) {
        struct str required = field_set_text(c, served->requires_fields);
        struct str sent = join->requires_fields ? field_set_text(c, join->requires_fields) : STR("the key");
        PROBLEM(c, "The field %.*s @requires \"%.*s\", but the router sends only %s%.*s%s.", STR_ARG(name),
                STR_ARG(required), join->requires_fields ? "\"" : "", STR_ARG(sent),
                join->requires_fields ? "\"" : "");
    }
    check_selected(c, join->provides_fields);
}

static void check_selected(struct comparison *c, const struct ast_selection_set *set)
{
    for (uint32_t i = 0; set && i < set->selections.count; i++) {
        const struct ast_selection *selection = set->selections.items[i];
        if (selection->field && selection->field->parent)
            check_field(c, selection->field);
        check_selected(c, selection->selection_set);
    }
}

static void check_key(struct comparison *c, const struct schema_type *type, const struct served_type *served,
                      const struct ast_selection_set *fields)
{
    c->key_count++;
    struct buffer others = buffer_in(c->arena);
    bool is_declared = false;
    VEC_EACH (key, served->keys) {
        bool is_same = covers(key.fields, fields) && covers(fields, key.fields);
        if (is_same && key.resolvable)
            return;
        is_declared |= is_same;
        buffer_append(&others, key_index == 0 ? STR(" It has \"") : STR(" and \""));
        print_field_set(&others, key.fields);
        buffer_append(&others, key_index + 1 == served->keys.count ? STR("\".") : STR("\""));
    }
    struct str text = field_set_text(c, fields);
    struct str instead = is_declared ? STR("") : buffer_need(&others);
    PROBLEM(c, "The key \"%.*s\" of %.*s is %s.%.*s", STR_ARG(text), STR_ARG(type->element.name),
            is_declared ? "no longer resolvable" : "missing", STR_ARG(instead));
}

/* The router's operations have a fragment on each, which the subgraph would refuse. */
static void check_possible_types(struct comparison *c, const struct schema_type *type,
                                 const struct join_type *join, const struct served_type *served)
{
    VEC_EACH (possible, join->possible_types) {
        reach(c, possible);
        const struct served_type *object = map_get(&c->served->names, NULL, served_name(c, possible));
        if (object && !(type->kind == TYPE_UNION ? map_get(&served->type_names, NULL, object->name)
                                                 : map_get(&object->type_names, NULL, served->name)))
            PROBLEM(c, "%.*s %s %.*s.", STR_ARG(possible->element.name),
                    type->kind == TYPE_UNION ? "is no longer a member of" : "no longer implements",
                    STR_ARG(type->element.name));
    }
}

static void check_fields(struct comparison *c, const struct schema_type *type,
                         const struct served_type *served)
{
    VEC_EACH (field, type->fields) {
        const struct join_field *join = schema_field_join(field, c->subgraph);
        if (join && (!join->is_external || join->is_in_key))
            check_field(c, field);
    }
    for (uint32_t i = 0; served && i < served->members.count; i++) {
        struct str name = served->members.items[i]->syntax->name.text;
        bool is_federations = str_equal(name, STR("_service")) || str_equal(name, STR("_entities"));
        if (!is_federations && !schema_find_field(c->schema, type, name))
            NOTE(c, "The field %.*s.%.*s is not in the supergraph yet.", STR_ARG(type->element.name),
                 STR_ARG(name));
    }
}

static void check_input_fields(struct comparison *c, const struct schema_type *type,
                               const struct served_type *served)
{
    struct str prefix = arena_format(c->arena, "The input field %.*s.", STR_ARG(type->element.name));
    VEC_EACH (field, type->input_fields) {
        const struct served_member *found = map_get(&c->served->names, served, field->element.name);
        check_input(c, arena_format(c->arena, "%s%.*s", prefix.ptr, STR_ARG(field->element.name)), field,
                    found ? found->syntax : NULL);
    }
    VEC_EACH (member, served->members) {
        struct str name = member->syntax->name.text;
        if (!schema_find_input_field(c->schema, type, name))
            check_new_input(c, arena_format(c->arena, "%s%.*s", prefix.ptr, STR_ARG(name)), member->syntax);
    }
}

/* The supergraph has all subgraphs' values of an enum that is only ever an output. */
static void check_enum_values(struct comparison *c, const struct schema_type *type,
                              const struct served_type *served)
{
    VEC_EACH (value, type->enum_values)
        if (c->is_input[type->index] && !value->hidden && !map_get(&c->served->names, served, value->name))
            PROBLEM(c, "The enum value %.*s.%.*s is missing.", STR_ARG(served->name), STR_ARG(value->name));
    VEC_EACH (member, served->members)
        if (!schema_find_enum_value(c->schema, type, member->syntax->name.text))
            NOTE(c, "The enum value %.*s.%.*s is not in the supergraph yet.", STR_ARG(served->name),
                 STR_ARG(member->syntax->name.text));
}

static void check_type(struct comparison *c, const struct schema_type *type)
{
    const struct join_type *join = schema_type_join(type, c->subgraph);
    const struct served_type *served = map_get(&c->served->names, NULL, served_name(c, type));
    bool is_root = false;
    for (size_t i = 0; i < OPERATION_KIND_COUNT; i++)
        is_root |= type == c->schema->roots[i];
    if (is_root) {
        check_fields(c, type, served);
        return;
    }
    /* Some servers print no definition for a scalar, and there is nothing in it to compare. */
    if (!join || (!served && type->kind == TYPE_SCALAR))
        return;
    enum type_kind kind = join->is_interface_object ? TYPE_OBJECT : type->kind;
    if (!served || served->kind != kinds[kind].syntax) {
        PROBLEM(c, "The type %.*s is %s%s.", STR_ARG(type->element.name), served ? "no longer " : "missing",
                served ? kinds[kind].words : "");
        return;
    }
    VEC_EACH (key, join->keys)
        if (key.resolvable)
            check_key(c, type, served, key.fields);
    if (kind == TYPE_INTERFACE || kind == TYPE_UNION)
        check_possible_types(c, type, join, served);
    if (kind == TYPE_INTERFACE || kind == TYPE_OBJECT)
        check_fields(c, type, served);
    if (kind == TYPE_INPUT_OBJECT)
        check_input_fields(c, type, served);
}

static void compare(void *context)
{
    struct comparison *c = context;
    struct diag diag;
    c->served = served_schema_read(c->arena, c->sdl, &diag);
    if (!c->served) {
        struct diag_position place = diag_locate(c->sdl, diag.offset < c->sdl.len ? diag.offset : c->sdl.len);
        PROBLEM(c, "The schema that it serves cannot be read, at line %u, column %u: %s", place.line,
                place.column, diag.message);
        return;
    }
    FINDINGS_ADD(c->findings, passes, "It serves a Federation %d schema.",
                 c->served->is_federation_2 ? 2 : 1);
    uint32_t problems_before = c->findings->problems.count;
    c->is_reached = ARENA_ARRAY(c->arena, bool, c->schema->types.count);
    c->is_input = ARENA_ARRAY(c->arena, bool, c->schema->types.count);
    for (size_t i = 0; i < OPERATION_KIND_COUNT; i++)
        if (c->schema->roots[i])
            reach(c, c->schema->roots[i]);
    VEC_EACH (type, c->schema->types) {
        const struct join_type *join = schema_type_join(type, c->subgraph);
        if (join && join->keys.count > 0)
            reach(c, type);
    }
    VEC_EACH (type, c->reached)
        check_type(c, type);
    /* Only now is it known which enums are inputs. */
    VEC_EACH (type, c->reached) {
        const struct served_type *found = map_get(&c->served->names, NULL, type->element.name);
        if (type->kind == TYPE_ENUM && found && found->kind == AST_ENUM_DEFINITION)
            check_enum_values(c, type, found);
    }
    if (c->findings->problems.count == problems_before)
        FINDINGS_ADD(c->findings, passes, "It has what the supergraph expects: %u field%s and %u key%s.",
                     c->field_count, c->field_count == 1 ? "" : "s", c->key_count,
                     c->key_count == 1 ? "" : "s");
}

void drift_find(const struct schema *schema, uint32_t subgraph, struct str sdl, struct findings *findings)
{
    struct comparison c = { findings->arena, schema, subgraph, .sdl = sdl, .findings = findings };
    if (guard_run(MAX_COMPARISON_STEPS, compare, &c) != GUARD_DONE)
        PROBLEM(&c, "The schema that it serves is too large to compare.");
}
