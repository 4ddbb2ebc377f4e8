#include "schema/supergraph/loader.h"

#include <stdlib.h>

#include "base/buffer.h"
#include "schema/language/printer.h"

/* @context, and the arguments that @fromContext fills. */

static void give_context(struct loader *loader, const struct schema_type *type, struct str name)
{
    struct schema_type *holder = loader->drafts.items[type->index]->type;
    guard_spend(1 + holder->contexts.count);
    VEC_EACH (context, holder->contexts)
        if (str_equal(context, name))
            return;
    VEC_PUSH(loader->arena, holder->contexts, name);
}

static void add_context(struct loader *loader, const struct schema_type *type,
                        const struct ast_directive *directive)
{
    if (!type_is_composite(type))
        loader_fail(loader, directive->offset, "Only an object, an interface or a union can be a @context.");
    struct str name = loader_keep(loader, argument_string(loader, directive, "name")->text);
    struct map_entry *entry = map_entry(&loader->contexts, &loader->scratch, NULL, name);
    if (!entry->value)
        entry->value = ARENA_NEW(&loader->scratch, schema_types);
    schema_types *holders = entry->value;
    give_context(loader, type, name);
    VEC_EACH (object, type->possible_types) {
        give_context(loader, object, name);
        VEC_PUSH(&loader->scratch, *holders, object);
    }
}

/* Gives every type its contexts. */
static void contexts_read(struct loader *loader)
{
    if (!links_find(&loader->links, STR("context")))
        return;
    VEC_EACH (draft, loader->drafts)
        VEC_EACH (directive, draft->syntax->directives)
            if (links_role(loader, directive) == ROLE_CONTEXT)
                add_context(loader, draft->type, directive);
}

/* Each level is one field, or else fragments that choose between types. Of several fields, composers check
 * only the first against the argument's type. */
static void keep_one_leaf(struct loader *loader, struct ast_selection_set *set, uint32_t offset)
{
    VEC_EACH (selection, set->selections) {
        if (selection->kind == AST_FIELD && set->selections.count > 1) {
            loader_warn(loader, offset,
                        "A context's selection should lead to a single field. Only the first counts.");
            set->selections.count = 1;
        }
        if (selection->selection_set)
            keep_one_leaf(loader, selection->selection_set, offset);
    }
}

static struct join_context_argument read_context_argument(struct loader *loader, struct join_field *join,
                                                          const struct ast_value *object)
{
    const struct ast_value *name =
        argument_required(loader, object->fields, "name", AST_STRING, object->offset);
    const struct ast_value *type =
        argument_required(loader, object->fields, "type", AST_STRING, object->offset);
    const struct ast_value *context =
        argument_required(loader, object->fields, "context", AST_STRING, object->offset);
    const struct ast_value *selection =
        argument_required(loader, object->fields, "selection", AST_STRING, object->offset);

    /* Both are printed into subgraph operations. A bare name parses as a type that spans its text. */
    struct ast_type parsed;
    if (!parse_type(&loader->scratch, name->text, &parsed, loader->diag) ||
        parsed.name.text.len != name->text.len)
        loader_fail(loader, name->offset, "A context argument's name must be a GraphQL name.");
    if (!parse_type(&loader->scratch, type->text, &parsed, loader->diag))
        loader_fail_within(loader, type, "type");
    struct buffer spelling = buffer_in(&loader->scratch);
    print_type(&spelling, parsed);

    const schema_types *holders = map_get(&loader->contexts, NULL, context->text);
    if (!holders)
        loader_fail(loader, context->offset, "No type has the @context \"%.*s\".", STR_ARG(context->text));
    VEC_EACH (holder, *holders)
        join->is_external |= !field_set_bind(loader, holder, selection);
    struct ast_selection_set *set = field_set_parse(loader, selection);
    keep_one_leaf(loader, set, selection->offset);

    return (struct join_context_argument){ .name = loader_keep(loader, name->text),
                                           .type = loader_keep(loader, buffer_need(&spelling)),
                                           .context = loader_keep(loader, context->text),
                                           .selection = set };
}

/* The labels of progressive @override. */

enum { NOT_A_PERCENTAGE = -1 };

/* `name` is followed by a NUL. */
static double parse_percent(struct loader *loader, struct str name, uint32_t offset)
{
    const struct str prefix = STR("percent(");
    if (!str_starts_with(name, prefix))
        return NOT_A_PERCENTAGE;
    const char *digits = name.ptr + prefix.len;
    char *end;
    double percent = strtod(digits, &end);
    if (end == digits || end != digits + strspn(digits, "0123456789.") || strcmp(end, ")") != 0 ||
        percent > 100)
        loader_fail(loader, offset, "An override label's percentage must be a number from 0 to 100.");
    return percent;
}

/* The label that `name` names, which from now on switches `field`. */
static const struct override_label *labels_use(struct loader *loader, const struct ast_value *name,
                                               const struct schema_field *field)
{
    struct override_label *label = map_get(&loader->labels, NULL, name->text);
    if (!label) {
        label = ARENA_NEW(loader->arena, struct override_label);
        label->name = loader_keep(loader, name->text);
        label->index = loader->schema->labels.count;
        label->percent = parse_percent(loader, label->name, name->offset);
        map_entry(&loader->labels, &loader->scratch, NULL, label->name)->value = label;
        VEC_PUSH(loader->arena, loader->schema->labels, label);
    }
    if (map_add(&loader->labels, &loader->scratch, label, field->element.name))
        VEC_PUSH(loader->arena, label->field_names, field->element.name);
    return label;
}

/* Notes it among the labels, with the loader as its scope. */
static void note_name(void *context, const struct ast_selection *selection)
{
    struct loader *loader = context;
    if (selection->kind == AST_FIELD)
        map_add(&loader->labels, &loader->scratch, loader, selection->name.text);
}

static void note_field_sets(struct loader *loader, const struct schema_type *type)
{
    VEC_EACH (join, type->joins)
        VEC_EACH (key, join->keys)
            field_set_walk(key.fields, note_name, loader);
    VEC_EACH (field, type->fields) {
        VEC_EACH (join, field->joins) {
            field_set_walk(join->requires_fields, note_name, loader);
            VEC_EACH (argument, join->context_arguments)
                field_set_walk(argument.selection, note_name, loader);
        }
    }
}

/* Sets `affects_field_sets`, once all field sets are in place. */
static void labels_finish(struct loader *loader)
{
    if (loader->schema->labels.count == 0)
        return;
    VEC_EACH (type, loader->schema->types)
        note_field_sets(loader, type);
    VEC_EACH (listed, loader->schema->labels) {
        struct override_label *label = map_get(&loader->labels, NULL, listed->name);
        VEC_EACH (name, label->field_names)
            label->affects_field_sets |= map_get(&loader->labels, loader, name) != NULL;
    }
}

/* Works out which object types a value of each type can have in each subgraph. */

static void add_membership(struct loader *loader, const struct schema_type *abstract,
                           const struct schema_type *member, const struct ast_directive *directive)
{
    if (!type_is_abstract(abstract) || abstract == member || !loader_is_subtype(member, abstract))
        loader_fail(loader, directive->offset,
                    "\"%s\" is neither a member nor an implementation of \"%s\" in the supergraph.",
                    member->element.name.ptr, abstract->element.name.ptr);
    uint32_t subgraph = subgraphs_named_by(loader, directive);
    const struct join_type *local = subgraphs_need_type(loader, member, subgraph, directive->offset);
    struct join_type *join = subgraphs_need_type(loader, abstract, subgraph, directive->offset);
    if (join->is_interface_object || (member->kind != TYPE_OBJECT && !local->is_interface_object))
        return;
    /* An @interfaceObject that implements an interface brings all the types that it stands for. */
    guard_spend(member->possible_types.count);
    VEC_EACH (object, member->possible_types)
        loader_add_type(loader, &join->possible_types, object);
}

static const struct schema_type *named_type(struct loader *loader, const struct ast_directive *directive,
                                            const char *argument)
{
    const struct ast_value *name = argument_string(loader, directive, argument);
    return loader_type(loader, name->text, name->offset);
}

/* Returns whether the type names any members of its own. */
static bool read_memberships(struct loader *loader, const struct draft *draft)
{
    bool names_members = false;
    VEC_EACH (directive, draft->syntax->directives) {
        enum role role = links_role(loader, directive);
        if (role == ROLE_JOIN_IMPLEMENTS)
            add_membership(loader, named_type(loader, directive, "interface"), draft->type, directive);
        if (role == ROLE_JOIN_UNION_MEMBER) {
            add_membership(loader, draft->type, named_type(loader, directive, "member"), directive);
            names_members = true;
        }
    }
    return names_members;
}

/* Where the join specification has no way to say more, a subgraph's abstract type holds all it can. */
static void derive_members(struct loader *loader, const struct schema_type *type, struct join_type *join)
{
    guard_spend(type->possible_types.count);
    VEC_EACH (object, type->possible_types)
        if (schema_type_join(object, join->subgraph))
            loader_add_type(loader, &join->possible_types, object);
}

static void note_interface_object(struct loader *loader, struct schema_type *interface)
{
    if (!loader_add_type(loader, &interface->interface_objects, interface))
        return;
    VEC_EACH (object, interface->possible_types)
        loader_add_type(loader, &loader->drafts.items[object->index]->type->interface_objects, interface);
}

/* Every type must be in its subgraphs already. Also fills `interface_objects`. */
static void possible_types_read(struct loader *loader)
{
    VEC_EACH (draft, loader->drafts) {
        struct schema_type *type = draft->type;
        bool names_members = read_memberships(loader, draft);
        bool derives = type->kind == TYPE_UNION ? !names_members : loader->is_federation_1;
        VEC_EACH (listed, type->joins) {
            struct join_type *join = subgraphs_place_type(loader, type, listed->subgraph);
            if (type->kind == TYPE_OBJECT || join->is_interface_object)
                join->possible_types = type->possible_types;
            else if (derives)
                derive_members(loader, type, join);
            if (join->is_interface_object)
                note_interface_object(loader, type);
        }
    }
}

#define NO_OWNER UINT32_MAX

/* Returns the subgraph that owns the type in Federation 1, or NO_OWNER. */
static uint32_t place_type(struct loader *loader, const struct draft *draft)
{
    const struct schema_type *type = draft->type;
    uint32_t owner = NO_OWNER;
    VEC_EACH (directive, draft->syntax->directives) {
        enum role role = links_role(loader, directive);
        if (role != ROLE_JOIN_TYPE && role != ROLE_JOIN_OWNER)
            continue;
        struct join_type *join = subgraphs_place_type(loader, type, subgraphs_named_by(loader, directive));
        if (role == ROLE_JOIN_OWNER && type->kind == TYPE_OBJECT)
            owner = join->subgraph;
        join->is_interface_object |= argument_flag(loader, directive, "isInterfaceObject", false);
        if (join->is_interface_object && type->kind != TYPE_INTERFACE)
            loader_fail(loader, directive->offset,
                        "\"%s\" is not an interface, so it cannot be an @interfaceObject.",
                        type->element.name.ptr);
    }
    return owner;
}

static bool is_leaf(const struct schema_type *type)
{
    return type->kind == TYPE_SCALAR || type->kind == TYPE_ENUM;
}

static struct type_ref read_field_type(struct loader *loader, const struct schema_field *field,
                                       const struct ast_value *text)
{
    struct ast_type syntax;
    if (!parse_type(&loader->scratch, text->text, &syntax, loader->diag))
        loader_fail_within(loader, text, "type");
    syntax.name.offset = text->offset;
    struct type_ref type = loader_type_ref(loader, syntax);
    bool has_same_depth = type.list_depth == field->type.list_depth;
    if (has_same_depth && loader_is_subtype(type.named, field->type.named))
        return type;
    /* Older composers let leaves differ, and Hive's may pick the narrower of two types. */
    bool are_leaves = is_leaf(type.named) && is_leaf(field->type.named);
    if (!has_same_depth || !(are_leaves || loader_is_subtype(field->type.named, type.named)))
        loader_fail(loader, text->offset,
                    "The type \"%.*s\" does not fit the supergraph's type of \"%s.%s\".", STR_ARG(text->text),
                    field->parent->element.name.ptr, field->element.name.ptr);
    loader_warn(loader, text->offset,
                "The type \"%.*s\" differs from the supergraph's type of \"%s.%s\". A value must fit both.",
                STR_ARG(text->text), field->parent->element.name.ptr, field->element.name.ptr);
    return type;
}

static void place_field_in(struct loader *loader, const struct schema_field *field,
                           const struct ast_directive *directive)
{
    uint32_t subgraph = subgraphs_named_by(loader, directive);
    if (loader->is_federation_1 || loader_is_root(loader, field->parent))
        (void)subgraphs_place_type(loader, field->parent, subgraph);
    (void)subgraphs_need_type(loader, field->parent, subgraph, directive->offset);
    if (schema_field_join(field, subgraph))
        loader_fail(loader, directive->offset, "\"%s.%s\" has two @join__field for subgraph \"%s\".",
                    field->parent->element.name.ptr, field->element.name.ptr,
                    subgraphs_name(loader, subgraph));

    struct join_field *join = subgraphs_place_field(loader, field, subgraph);
    const struct ast_value *type = argument_optional(loader, directive->arguments, "type", AST_STRING);
    if (type)
        join->type = read_field_type(loader, field, type);
    const struct ast_value *label =
        argument_optional(loader, directive->arguments, "overrideLabel", AST_STRING);
    join->is_external = argument_flag(loader, directive, "external", false) ||
                        (argument_flag(loader, directive, "usedOverridden", false) && !label);
    if (label && !join->is_external) {
        join->label = labels_use(loader, label, field);
        join->when_label_is_on =
            argument_optional(loader, directive->arguments, "override", AST_STRING) != NULL;
    }
}

/* An override with nothing to take over holds in either state of its label. */
static void drop_unopposed_labels(struct loader *loader, const struct schema_field *field)
{
    uint32_t sides[2] = { 0 };
    VEC_EACH (join, field->joins)
        sides[join->when_label_is_on] += join->label != NULL;
    if ((sides[false] > 0) == (sides[true] > 0))
        return;
    VEC_EACH (join, field->joins)
        subgraphs_place_field(loader, field, join->subgraph)->label = NULL;
}

static void place_field(struct loader *loader, const struct schema_field *field, ast_directives directives,
                        uint32_t owner)
{
    bool is_annotated = false;
    VEC_EACH (directive, directives) {
        if (links_role(loader, directive) != ROLE_JOIN_FIELD)
            continue;
        is_annotated = true;
        if (argument_find(directive->arguments, "graph"))
            place_field_in(loader, field, directive);
    }
    drop_unopposed_labels(loader, field);
    if (owner != NO_OWNER && field->joins.count == 0)
        (void)subgraphs_place_field(loader, field, owner);
    else if (!is_annotated && !loader->is_federation_1)
        VEC_EACH (join, field->parent->joins)
            (void)subgraphs_place_field(loader, field, join->subgraph);
}

/* Hive's composer does not always say that a subgraph's field has a narrower type than the supergraph's. That
 * shows where the subgraph lacks the abstract type. */
static void infer_narrower_type(struct loader *loader, const struct schema_field *field,
                                struct join_field *join)
{
    const struct schema_type *abstract = join->type.named, *narrower = NULL;
    uint32_t candidates = 0;
    guard_spend(abstract->possible_types.count);
    VEC_EACH (object, abstract->possible_types) {
        if (schema_type_join(object, join->subgraph)) {
            narrower = object;
            candidates++;
        }
    }
    if (candidates == 1) {
        join->type.named = narrower;
    } else if (candidates > 1) {
        join->is_external = true;
        loader_warn(loader, field->element.offset,
                    "The supergraph does not say which type \"%s.%s\" has in subgraph \"%s\", so it is not "
                    "fetched from there.",
                    field->parent->element.name.ptr, field->element.name.ptr,
                    subgraphs_name(loader, join->subgraph));
    }
}

static void read_keys(struct loader *loader, const struct draft *draft)
{
    /* Federation 1 accepts a key on an interface, but no subgraph resolves one. */
    if (loader->is_federation_1 && draft->type->kind == TYPE_INTERFACE)
        return;
    VEC_EACH (directive, draft->syntax->directives) {
        const struct ast_value *text =
            links_role(loader, directive) == ROLE_JOIN_TYPE
                ? argument_optional(loader, directive->arguments, "key", AST_STRING)
                : NULL;
        if (!text)
            continue;
        if (draft->type->fields.count == 0)
            loader_fail(loader, text->offset, "Only an object type or an interface can have a key.");
        struct join_type *join =
            subgraphs_place_type(loader, draft->type, subgraphs_named_by(loader, directive));
        struct join_key key = { field_set_bind(loader, draft->type, text),
                                argument_flag(loader, directive, "resolvable", true) };
        if (key.fields)
            VEC_PUSH(loader->arena, join->keys, key);
    }
}

static void read_field_sets(struct loader *loader, const struct schema_field *field,
                            ast_directives directives)
{
    VEC_EACH (directive, directives) {
        if (directive->arguments.count < 2 || links_role(loader, directive) != ROLE_JOIN_FIELD ||
            !argument_find(directive->arguments, "graph"))
            continue;
        struct join_field *join = subgraphs_place_field(loader, field, subgraphs_named_by(loader, directive));
        const struct ast_value *required =
            argument_optional(loader, directive->arguments, "requires", AST_STRING);
        const struct ast_value *provided =
            argument_optional(loader, directive->arguments, "provides", AST_STRING);
        if (required)
            join->requires_fields = field_set_bind(loader, field->parent, required);
        join->is_external |= required && !join->requires_fields;
        if (provided)
            join->provides_fields = field_set_bind(loader, join->type.named, provided);
        argument_items objects = argument_list(loader, directive, "contextArguments");
        VEC_EACH (object, objects)
            VEC_PUSH(loader->arena, join->context_arguments, read_context_argument(loader, join, object));
    }
}

struct key_marker {
    struct loader *loader;
    uint32_t subgraph;
};

static void mark_key_field(void *context, const struct ast_selection *selection)
{
    const struct key_marker *marker = context;
    if (selection->field && schema_field_join(selection->field, marker->subgraph))
        subgraphs_place_field(marker->loader, selection->field, marker->subgraph)->is_in_key = true;
}

static void finish_type(struct loader *loader, const struct schema_type *type)
{
    if (type->joins.count == 0 && type_is_composite(type) && !type->element.hidden && !type->is_built_in &&
        !loader->is_federation_1)
        loader_fail(loader, type->element.offset, "Type \"%s\" has no @join__type, so it is in no subgraph.",
                    type->element.name.ptr);
    VEC_EACH (join, type->joins)
        VEC_EACH (key, join->keys)
            field_set_walk(key.fields, mark_key_field, &(struct key_marker){ loader, join->subgraph });
    VEC_EACH (field, type->fields)
        VEC_EACH (join, field->joins)
            if (type_is_composite(join->type.named))
                (void)subgraphs_need_type(loader, join->type.named, join->subgraph, field->element.offset);
}

static bool is_in_some_key(const struct schema_field *field)
{
    guard_spend(field->joins.count);
    VEC_EACH (join, field->joins)
        if (join->is_in_key && !join->is_external)
            return true;
    return false;
}

/* Hive's composer forgets that a field is @external in an extension if another subgraph has it as a key. A
 * required leaf gives that away: outside the subgraph's own keys, it can only be @external. */
static void restore_required_externals(struct loader *loader, const struct join_field *requiring)
{
    guard_spend(requiring->requires_fields->selections.count);
    VEC_EACH (selection, requiring->requires_fields->selections) {
        const struct schema_field *field = selection->field;
        const struct join_field *join =
            field && !selection->selection_set ? schema_field_join(field, requiring->subgraph) : NULL;
        if (join && !join->is_in_key && !join->label && is_in_some_key(field))
            subgraphs_place_field(loader, field, join->subgraph)->is_external = true;
    }
}

void joins_read(struct loader *loader)
{
    subgraphs_read(loader);
    contexts_read(loader);
    VEC_EACH (draft, loader->drafts) {
        uint32_t owner = place_type(loader, draft);
        VEC_EACH (field, draft->type->fields)
            place_field(loader, field, draft->syntax->members.items[field_index]->directives, owner);
    }
    VEC_EACH (type, loader->schema->types)
        VEC_EACH (field, type->fields)
            VEC_EACH (join, field->joins)
                if (!loader->is_federation_1 && !join->is_external && type_is_abstract(join->type.named) &&
                    !schema_type_join(join->type.named, join->subgraph))
                    infer_narrower_type(loader, field, subgraphs_place_field(loader, field, join->subgraph));
    /* Binding a field set needs each subgraph's own field types. */
    VEC_EACH (draft, loader->drafts) {
        read_keys(loader, draft);
        VEC_EACH (field, draft->type->fields)
            read_field_sets(loader, field, draft->syntax->members.items[field_index]->directives);
    }
    if (loader->is_federation_1)
        federation_1_infer(loader);
    /* A subgraph that only receives a field need resolve nothing of its type. */
    VEC_EACH (type, loader->schema->types)
        VEC_EACH (field, type->fields)
            VEC_EACH (join, field->joins)
                if (join->is_external && type_is_composite(join->type.named))
                    (void)subgraphs_place_type(loader, join->type.named, join->subgraph);
    possible_types_read(loader);
    VEC_EACH (type, loader->schema->types)
        finish_type(loader, type);
    VEC_EACH (type, loader->schema->types)
        VEC_EACH (field, type->fields)
            VEC_EACH (join, field->joins)
                if (join->requires_fields && !loader->is_federation_1)
                    restore_required_externals(loader, join);
    labels_finish(loader);
}
