/* The one walk over a document. It binds names to the schema, applies the rules that need only the node in
 * hand, and outlines each definition for those that follow spreads. The parser has bounded its depth. */
#include "schema/validation/context.h"

static void check_executable_definitions(struct validation *validation)
{
    VEC_EACH (definition, validation->document->definitions) {
        if (definition->kind == AST_SCHEMA_DEFINITION)
            validation_error(validation, definition->offset, "The schema definition is not executable.");
        else
            validation_error(validation, definition->offset, "The \"%.*s\" definition is not executable.",
                             EXCERPT_ARG(definition->name.text));
    }
}

static const struct schema_type *resolve_operation_type(struct validation *validation,
                                                        const struct ast_operation *operation)
{
    const struct schema_type *root = validation->schema->roots[operation->kind];
    if (root && !root->element.hidden)
        return root;
    validation_error(validation, operation->offset, "The %s operation is not supported by the schema.",
                     keyword_of_operation(operation->kind).ptr);
    return NULL;
}

static void check_operation_name_uniqueness(struct validation *validation)
{
    VEC_EACH (operation, validation->document->operations)
        if (operation->name.text.len > 0)
            name_demand_new(validation, validation->document, operation->name, "operation", "");
}

static void check_lone_anonymous_operation(struct validation *validation)
{
    VEC_EACH (operation, validation->document->operations)
        if (operation->name.text.len == 0)
            validation_error(validation, operation->offset,
                             "This anonymous operation must be the only defined operation.");
}

static const struct schema_field *find_meta_field(const struct schema *schema,
                                                  const struct schema_type *parent, struct str name)
{
    if (str_equal(name, STR("__typename")))
        return schema->typename_field;
    if (parent != schema->roots[OPERATION_QUERY])
        return NULL;
    if (str_equal(name, STR("__schema")))
        return schema->schema_field;
    return str_equal(name, STR("__type")) ? schema->type_field : NULL;
}

static const struct schema_field *resolve_field(struct validation *validation,
                                                const struct ast_selection *field)
{
    const struct schema *schema = validation->schema;
    struct str name = field->name.text;
    const struct schema_field *found = str_starts_with(name, STR("__"))
                                           ? find_meta_field(schema, field->type, name)
                                           : schema_find_field(schema, field->type, name);
    if (found && (!found->element.hidden || !found->parent))
        return found;
    validation_error(validation, field->offset, "Cannot query field \"%.*s\" on type \"%.*s\".%s",
                     EXCERPT_ARG(name), STR_ARG(field->type->element.name),
                     hint_field(&validation->hinter, schema, field->type, name));
    return NULL;
}

static void check_leaf_field_selection(struct validation *validation, const struct ast_selection *field)
{
    struct type_ref type = field->field->type;
    if (type_is_composite(type.named) == (field->selection_set != NULL))
        return;

    struct str name = field->name.text;
    const char *type_text = validation_type_text(validation, type);
    if (field->selection_set) {
        validation_error(validation, field->selection_set->offset,
                         "Field \"%.*s\" must not have a selection since type \"%s\" has no subfields.",
                         STR_ARG(name), type_text);
        return;
    }
    struct str hint =
        validation->options->allows_introspection
            ? arena_format(validation->scratch, " Did you mean \"%.*s { ... }\"?", STR_ARG(name))
            : STR("");
    validation_error(validation, field->offset,
                     "Field \"%.*s\" of type \"%s\" must have a selection of subfields.%s", STR_ARG(name),
                     type_text, hint.ptr);
}

static void check_fragment_name_uniqueness(struct validation *validation)
{
    VEC_EACH (fragment, validation->document->fragments) {
        struct map_entry *entry =
            map_entry(&validation->fragments_by_name, validation->scratch, NULL, fragment->name.text);
        const struct ast_fragment *earlier = entry->value;
        entry->value = fragment;
        if (!earlier)
            continue;
        struct request_error *error = validation_error(validation, earlier->name.offset,
                                                       "There can be only one fragment named \"%.*s\".",
                                                       EXCERPT_ARG(fragment->name.text));
        request_error_locate(error, fragment->name.offset);
    }
}

/* It serves the types of variables too. */
static const struct schema_type *resolve_type(struct validation *validation, struct ast_name name)
{
    const struct schema_type *type = schema_find_type(validation->schema, name.text);
    if (type && !type->element.hidden)
        return type;
    validation_error(validation, name.offset, "Unknown type \"%.*s\".%s", EXCERPT_ARG(name.text),
                     hint_type(&validation->hinter, validation->schema, name.text));
    return NULL;
}

/* `fragment_name` is empty for an inline fragment. */
static const struct schema_type *resolve_type_condition(struct validation *validation,
                                                        struct ast_name condition, struct str fragment_name)
{
    const struct schema_type *type = resolve_type(validation, condition);
    if (!type || type_is_composite(type))
        return type;
    if (fragment_name.len == 0)
        validation_error(validation, condition.offset,
                         "Fragment cannot condition on non composite type \"%.*s\".",
                         STR_ARG(condition.text));
    else
        validation_error(validation, condition.offset,
                         "Fragment \"%.*s\" cannot condition on non composite type \"%.*s\".",
                         EXCERPT_ARG(fragment_name), STR_ARG(condition.text));
    return NULL;
}

static struct ast_fragment *resolve_spread(struct validation *validation, const struct ast_selection *spread)
{
    struct ast_fragment *fragment = map_get(&validation->fragments_by_name, NULL, spread->name.text);
    if (!fragment)
        validation_error(validation, spread->name.offset, "Unknown fragment \"%.*s\".",
                         EXCERPT_ARG(spread->name.text));
    return fragment;
}

static bool types_overlap(const struct schema_type *a, const struct schema_type *b)
{
    if (a->possible_types.count > b->possible_types.count)
        return types_overlap(b, a);
    VEC_EACH (type, a->possible_types) {
        guard_spend(2);
        if (!type->element.hidden && schema_types_contain(&b->possible_types, type))
            return true;
    }
    return false;
}

static void check_fragment_spread_is_possible(struct validation *validation,
                                              const struct ast_selection *fragment,
                                              const struct schema_type *parent)
{
    if (!parent || !fragment->type || fragment->type == parent || types_overlap(fragment->type, parent))
        return;
    struct str name = fragment->kind == AST_FRAGMENT_SPREAD
                          ? arena_format(validation->scratch, "\"%.*s\" ", EXCERPT_ARG(fragment->name.text))
                          : STR("");
    validation_error(
        validation, fragment->offset,
        "Fragment %scannot be spread here as objects of type \"%.*s\" can never be of type \"%.*s\".",
        name.ptr, STR_ARG(parent->element.name), STR_ARG(fragment->type->element.name));
}

static void check_label(struct validation *validation, const struct ast_directive *defer)
{
    const struct ast_value *label = ast_find(&defer->arguments, STR("label"));
    if (label && label->kind == AST_VARIABLE)
        validation_error(validation, defer->offset,
                         "Directive \"@defer\"'s label argument must be a static string.");
    if (!label || label->kind != AST_STRING)
        return;
    struct map_entry *entry = map_entry(&validation->defer_labels, validation->scratch, NULL, label->text);
    const struct ast_value *earlier = entry->value;
    entry->value = (void *)label;
    if (earlier)
        request_error_locate(validation_error(validation, earlier->offset,
                                              "Directive \"@defer\"'s label argument must be unique."),
                             label->offset);
}

/* From the proposal for incremental delivery: not on mutation or subscription roots, and labels are constant
 * and unique. `parent` is the type around the fragment, or NULL. */
static void check_defer(struct validation *validation, const struct ast_directive *defer,
                        const struct schema_type *parent)
{
    const struct schema_type *const *roots = validation->schema->roots;
    if (parent && (parent == roots[OPERATION_MUTATION] || parent == roots[OPERATION_SUBSCRIPTION]))
        validation_error(validation, defer->offset,
                         "Directive \"@defer\" cannot be used on root %s type \"%.*s\".",
                         parent == roots[OPERATION_MUTATION] ? "mutation" : "subscription",
                         EXCERPT_ARG(parent->element.name));
    check_label(validation, defer);
}

static void check_variable_is_input_type(struct validation *validation,
                                         const struct defined_variable *variable)
{
    if (type_is_composite(variable->type.named))
        validation_error(
            validation, variable->node->type.offset, "Variable \"$%.*s\" cannot be non-input type \"%s\".",
            EXCERPT_ARG(variable->node->name.text), validation_type_text(validation, variable->type));
}

static void walk_selection_set(struct walk walk, const struct ast_selection_set *set,
                               const struct schema_type *type, uint32_t depth);

static void walk_field_arguments(struct walk walk, const struct ast_selection *field)
{
    const struct schema_field *definition = field->field;
    struct argument_holder holder = { .given = &field->arguments,
                                      .defined = definition ? &definition->arguments : NULL,
                                      .parent = field->type,
                                      .name = field->name.text,
                                      .offset = field->offset };
    bool introspects =
        definition && (!definition->parent || str_starts_with(definition->parent->element.name, STR("__")));
    walk_arguments(walk, &holder, (struct value_position){ .decides_shape = introspects });
}

static void walk_field(struct walk walk, struct ast_selection *field, const struct schema_type *parent,
                       uint32_t depth)
{
    struct validation *validation = walk.validation;
    field->type = parent;
    const struct schema_field *definition = field->field = parent ? resolve_field(validation, field) : NULL;
    if (definition) {
        check_leaf_field_selection(validation, field);
        if (definition->access)
            access_rules_merge(validation->scratch, &walk.outline->access_rules,
                               &definition->access->reachable);
        if (!definition->parent && definition != validation->schema->typename_field) {
            VEC_PUSH(validation->scratch, validation->introspection_fields, field);
            walk.outline->introspection = walk.outline->introspection ? walk.outline->introspection : field;
        }
    }
    walk.fields_above++;
    if (field->arguments.count > 0 || (definition && definition->arguments.count > 0))
        walk_field_arguments(walk, field);
    if (!validation->has_contested_key)
        note_field_for_merging(validation, field);
    if (field->directives.count > 0)
        walk_directives(walk, &field->directives, LOCATION_FIELD);
    if (field->selection_set) {
        const struct schema_type *type = definition ? definition->type.named : NULL;
        walk_selection_set(walk, field->selection_set, type && type_is_composite(type) ? type : NULL,
                           depth + 1);
    }
}

static void walk_fragment_directives(struct walk walk, const struct ast_selection *fragment,
                                     const struct schema_type *parent, enum directive_location location)
{
    walk_directives(walk, &fragment->directives, location);
    VEC_EACH (directive, fragment->directives) {
        if (directive->definition != walk.validation->schema->defer)
            continue;
        walk.outline->reaches_defer = true;
        check_defer(walk.validation, directive, parent);
    }
}

static void walk_inline_fragment(struct walk walk, struct ast_selection *fragment,
                                 const struct schema_type *parent, uint32_t depth)
{
    bool has_condition = fragment->name.text.len > 0;
    if (has_condition) {
        fragment->type = resolve_type_condition(walk.validation, fragment->name, STR(""));
        check_fragment_spread_is_possible(walk.validation, fragment, parent);
    }
    walk_fragment_directives(walk, fragment, parent, LOCATION_INLINE_FRAGMENT);
    walk_selection_set(walk, fragment->selection_set, has_condition ? fragment->type : parent, depth + 1);
}

static void walk_spread(struct walk walk, struct ast_selection *spread, const struct schema_type *parent,
                        uint32_t depth)
{
    spread->fragment = resolve_spread(walk.validation, spread);
    if (spread->fragment) {
        spread->type = spread->fragment->type;
        check_fragment_spread_is_possible(walk.validation, spread, parent);
        VEC_PUSH(walk.validation->scratch, walk.outline->spreads,
                 (struct spread){ spread, depth, walk.fields_above });
    }
    walk_fragment_directives(walk, spread, parent, LOCATION_FRAGMENT_SPREAD);
}

static void measure_field(struct walk walk, const struct ast_selection_set *set,
                          const struct ast_selection *field)
{
    struct operation_measures *measures = &walk.outline->measures;
    measures->depth += walk.fields_above == measures->depth;
    measures->height += !name_add(walk.validation, set, field->name);
    measures->aliases += field->alias.text.len > 0;
}

/* `type` is NULL below something unknown, where only what needs no type is checked. */
static void walk_selection_set(struct walk walk, const struct ast_selection_set *set,
                               const struct schema_type *type, uint32_t depth)
{
    guard_spend(4 * (int64_t)set->selections.count);
    walk.outline->selections += set->selections.count;
    if (depth > walk.outline->depth)
        walk.outline->depth = depth;
    VEC_EACH (selection, set->selections) {
        switch (selection->kind) {
        case AST_FIELD:
            if (walk.validation->options->is_measured)
                measure_field(walk, set, selection);
            walk_field(walk, selection, type, depth);
            break;
        case AST_INLINE_FRAGMENT:
            walk_inline_fragment(walk, selection, type, depth);
            break;
        case AST_FRAGMENT_SPREAD:
            walk_spread(walk, selection, type, depth);
            break;
        }
    }
}

static void walk_variable(struct walk walk, const struct ast_variable *node)
{
    struct validation *validation = walk.validation;
    guard_spend(8);
    struct defined_variable *variable = ARENA_NEW(validation->scratch, struct defined_variable);
    variable->node = node;
    variable->name = variable_name(validation, node->name.text);
    VEC_PUSH(validation->scratch, walk.outline->variables, variable);

    const struct schema_type *named = resolve_type(validation, node->type.name);
    if (named) {
        variable->type = (struct type_ref){ named, node->type.list_depth, node->type.non_null };
        check_variable_is_input_type(validation, variable);
    }
    if (node->default_value) {
        struct value_position position = { 0 };
        if (named && !type_is_composite(named))
            position.type = variable->type;
        walk_value(walk, node->default_value, &position);
    }
    walk_directives(walk, &node->directives, LOCATION_VARIABLE_DEFINITION);
}

/* The types of the document's fragments are bound already. */
static void walk_operation(struct validation *validation, struct ast_operation *operation,
                           struct outline *outline)
{
    struct walk walk = { validation, outline, 0 };
    const struct schema_type *root = resolve_operation_type(validation, operation);
    if (operation->variables.count > 1)
        VEC_EACH (variable, operation->variables)
            name_demand_new(validation, operation, variable->name, "variable", "$");
    VEC_EACH (variable, operation->variables)
        walk_variable(walk, variable);
    walk_directives(walk, &operation->directives, location_of_operation(operation->kind));
    walk_selection_set(walk, operation->selection_set, root, 1);
}

static void walk_fragment(struct validation *validation, struct ast_fragment *fragment)
{
    struct walk walk = { validation, &validation->fragments[fragment->index], 0 };
    walk_directives(walk, &fragment->directives, LOCATION_FRAGMENT_DEFINITION);
    walk_selection_set(walk, fragment->selection_set, fragment->type, 1);
}

void walk_document(struct validation *validation)
{
    struct ast_document *document = validation->document;
    check_executable_definitions(validation);
    if (document->operations.count > 1) {
        check_operation_name_uniqueness(validation);
        check_lone_anonymous_operation(validation);
    }
    check_fragment_name_uniqueness(validation);
    VEC_EACH (fragment, document->fragments)
        fragment->type = resolve_type_condition(validation, fragment->type_condition, fragment->name.text);
    VEC_EACH (operation, document->operations)
        walk_operation(validation, operation, &validation->operations[operation_index]);
    VEC_EACH (fragment, document->fragments)
        walk_fragment(validation, fragment);
}
