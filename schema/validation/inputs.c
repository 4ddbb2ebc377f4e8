/* The walk over directives, arguments and values, with the specification's rules for them (5.4, 5.6 and 5.7).
 * The parser has bounded the depth of every recursion here. */
#include "schema/validation/context.h"

static const struct schema_input *resolve_argument(struct validation *validation,
                                                   const struct argument_holder *holder, struct ast_name name)
{
    guard_spend(holder->defined->count / 4);
    const struct schema_input *found = schema_find_argument(holder->defined, name.text);
    if (found && !found->element.hidden)
        return found;

    const char *hint = hint_input(&validation->hinter, holder->defined, name.text);
    if (holder->parent)
        validation_error(validation, name.offset, "Unknown argument \"%.*s\" on field \"%.*s.%.*s\".%s",
                         EXCERPT_ARG(name.text), STR_ARG(holder->parent->element.name), STR_ARG(holder->name),
                         hint);
    else
        validation_error(validation, name.offset, "Unknown argument \"%.*s\" on directive \"@%.*s\".%s",
                         EXCERPT_ARG(name.text), STR_ARG(holder->name), hint);
    return NULL;
}

static void check_name_uniqueness(struct validation *validation, const ast_arguments *pairs, const char *what)
{
    VEC_EACH (pair, *pairs)
        name_demand_new(validation, pairs, pair.name, what, "");
}

static void check_required_arguments(struct validation *validation, const struct argument_holder *holder)
{
    guard_spend(holder->defined->count / 4);
    VEC_EACH (argument, *holder->defined)
        if (input_is_required(argument) && !ast_find(holder->given, argument->element.name))
            validation_error(
                validation, holder->offset,
                "%s%.*s\" argument \"%.*s\" of type \"%s\" is required, but it was not provided.",
                holder->parent ? "Field \"" : "Directive \"@", STR_ARG(holder->name),
                STR_ARG(argument->element.name), validation_type_text(validation, argument->type));
}

static const struct schema_directive *resolve_directive(struct validation *validation,
                                                        const struct ast_directive *directive)
{
    const struct schema_directive *found = schema_find_directive(validation->schema, directive->name.text);
    if (found && !found->element.hidden)
        return found;
    validation_error(validation, directive->offset, "Unknown directive \"@%.*s\".",
                     EXCERPT_ARG(directive->name.text));
    return NULL;
}

static void check_directive_location(struct validation *validation, const struct ast_directive *directive,
                                     enum directive_location location)
{
    if (!(directive->definition->locations & (1U << location)))
        validation_error(validation, directive->offset, "Directive \"@%.*s\" may not be used on %.*s.",
                         STR_ARG(directive->name.text), STR_ARG(keyword_of_location(location)));
}

static void check_directive_uniqueness(struct validation *validation, const ast_directives *directives)
{
    VEC_EACH (directive, *directives) {
        if (!directive->definition || directive->definition->is_repeatable)
            continue;
        const struct first_name *first =
            name_add(validation, directives, (struct ast_name){ directive->name.text, directive->offset });
        if (!first)
            continue;
        struct request_error *error = validation_error(
            validation, first->name.offset, "The directive \"@%.*s\" can only be used once at this location.",
            STR_ARG(directive->name.text));
        request_error_locate(error, directive->offset);
    }
}

static void check_enum(struct validation *validation, const struct ast_value *value,
                       const struct schema_type *type)
{
    const struct schema_element *found =
        value->kind == AST_ENUM ? schema_find_enum_value(validation->schema, type, value->text) : NULL;
    if (found && !found->hidden)
        return;
    const char *text = validation_value_text(validation, value);
    const char *hint = hint_enum_value(&validation->hinter, type, str_from(text), "the enum value ");
    if (value->kind == AST_ENUM)
        validation_error(validation, value->offset, "Value \"%s\" does not exist in \"%.*s\" enum.%s", text,
                         STR_ARG(type->element.name), hint);
    else
        validation_error(validation, value->offset, "Enum \"%.*s\" cannot represent non-enum value: %s.%s",
                         STR_ARG(type->element.name), text, hint);
}

static void check_one_of(struct validation *validation, const struct ast_value *object,
                         const struct schema_type *type)
{
    if (object->fields.count != 1)
        validation_error(validation, object->offset,
                         "OneOf Input Object \"%.*s\" must specify exactly one key.",
                         STR_ARG(type->element.name));
    else if (object->fields.items[0].value->kind == AST_NULL)
        validation_error(validation, object->offset, "Field \"%.*s.%.*s\" must be non-null.",
                         STR_ARG(type->element.name), EXCERPT_ARG(object->fields.items[0].name.text));
}

static void report_mismatch(struct validation *validation, const struct ast_value *value,
                            struct type_ref type)
{
    validation_error(validation, value->offset, "Expected value of type \"%s\", found %s.",
                     validation_type_text(validation, type), validation_value_text(validation, value));
}

/* Judges one node, which is not a variable, and not what it contains. */
static void check_value_of_correct_type(struct validation *validation, const struct ast_value *value,
                                        struct type_ref type)
{
    const struct schema_type *named = type.named;
    if (value->kind == AST_LIST && type.list_depth > 0)
        return;
    if (value->kind == AST_NULL) {
        if (type_ref_is_non_null(type))
            report_mismatch(validation, value, type);
    } else if (named->kind == TYPE_ENUM) {
        check_enum(validation, value, named);
    } else if (named->kind == TYPE_SCALAR) {
        if (!scalar_accepts_literal(named->scalar, value))
            validation_error(validation, value->offset, "%s: %s",
                             scalar_refusal(named->scalar, value->kind == AST_INT),
                             validation_value_text(validation, value));
    } else if (value->kind != AST_OBJECT) {
        report_mismatch(validation, value, type);
    } else if (named->is_one_of) {
        check_one_of(validation, value, named);
    }
}

static const struct schema_input *resolve_input_field(struct validation *validation,
                                                      const struct schema_type *type, struct ast_name name)
{
    const struct schema_input *field = schema_find_input_field(validation->schema, type, name.text);
    if (field && !field->element.hidden)
        return field;
    validation_error(validation, name.offset, "Field \"%.*s\" is not defined by type \"%.*s\".%s",
                     EXCERPT_ARG(name.text), STR_ARG(type->element.name),
                     hint_input(&validation->hinter, &type->input_fields, name.text));
    return NULL;
}

static void check_required_input_fields(struct validation *validation, const struct ast_value *object,
                                        const struct schema_type *type)
{
    guard_spend(type->input_fields.count / 4);
    VEC_EACH (field, type->input_fields)
        if (input_is_required(field) && !ast_find(&object->fields, field->element.name))
            validation_error(validation, object->offset,
                             "Field \"%.*s.%.*s\" of required type \"%s\" was not provided.",
                             STR_ARG(type->element.name), STR_ARG(field->element.name),
                             validation_type_text(validation, field->type));
}

struct variable_name *variable_name(struct validation *validation, struct str text)
{
    if (validation->latest_variable && str_equal(validation->latest_variable->key, text))
        return validation->latest_variable->value;
    struct map_entry *entry = map_entry(&validation->variable_names, validation->scratch, NULL, text);
    validation->latest_variable = entry;
    if (!entry->value)
        entry->value = ARENA_NEW(validation->scratch, struct variable_name);
    return entry->value;
}

static bool positions_are_alike(const struct value_position *a, const struct value_position *b)
{
    return type_ref_equal(a->type, b->type) && a->one_of == b->one_of && a->has_default == b->has_default &&
           a->is_condition == b->is_condition && a->decides_shape == b->decides_shape;
}

static void note_variable_use(struct walk walk, const struct ast_value *node,
                              const struct value_position *position)
{
    struct arena *scratch = walk.validation->scratch;
    struct variable_name *name = variable_name(walk.validation, node->text);
    if (name->user != walk.outline) {
        name->user = walk.outline;
        name->uses = NULL;
    }
    struct variable_use *use = name->uses;
    for (; use && !positions_are_alike(&use->position, position); use = use->next)
        guard_spend(1);
    if (!use) {
        use = ARENA_NEW(scratch, struct variable_use);
        *use = (struct variable_use){ .name = name, .position = *position, .next = name->uses };
        name->uses = use;
        VEC_PUSH(scratch, walk.outline->uses, use);
        walk.outline->reaches_variables = true;
    }
    VEC_PUSH(scratch, use->nodes, node);
}

/* Within the same argument as `outer`. Its type is unknown if `input` is NULL. */
static struct value_position position_of_input(const struct value_position *outer,
                                               const struct schema_input *input)
{
    struct value_position position = { .is_condition = outer->is_condition,
                                       .decides_shape = outer->decides_shape };
    if (input) {
        position.type = input->type;
        position.has_default = input->default_value != NULL;
    }
    return position;
}

static void walk_object(struct walk walk, const struct ast_value *object,
                        const struct value_position *position)
{
    const struct schema_type *type = position->type.named;
    type = type && type->kind == TYPE_INPUT_OBJECT ? type : NULL;
    if (object->fields.count > 1)
        check_name_uniqueness(walk.validation, &object->fields, "input field");
    if (type)
        check_required_input_fields(walk.validation, object, type);
    VEC_EACH (field, object->fields) {
        const struct schema_input *input =
            type ? resolve_input_field(walk.validation, type, field.name) : NULL;
        struct value_position inner = position_of_input(position, input);
        inner.one_of = input && type->is_one_of ? type : NULL;
        walk_value(walk, field.value, &inner);
    }
}

void walk_value(struct walk walk, struct ast_value *value, const struct value_position *position)
{
    guard_spend(2);
    if (value->kind == AST_VARIABLE) {
        note_variable_use(walk, value, position);
        return;
    }
    if (walk.validation->slots)
        note_literal(walk.validation, value, position);
    if (position->type.named)
        check_value_of_correct_type(walk.validation, value, position->type);
    if (value->kind == AST_OBJECT) {
        walk_object(walk, value, position);
    } else if (value->kind == AST_LIST) {
        struct value_position inner = position_of_input(position, NULL);
        if (position->type.list_depth > 0)
            inner.type = type_ref_item(position->type);
        VEC_EACH (item, value->items)
            walk_value(walk, item, &inner);
    }
}

void walk_arguments(struct walk walk, const struct argument_holder *holder, struct value_position outer)
{
    if (holder->given->count > 1)
        check_name_uniqueness(walk.validation, holder->given, "argument");
    struct validation *validation = walk.validation;
    validation->holder_name = holder->name;
    validation->keeps_literals = validation->slots && map_count(&validation->schema->fixed_arguments) > 0 &&
                                 map_get(&validation->schema->fixed_arguments, NULL, holder->name);
    VEC_EACH (argument, *holder->given) {
        validation->argument_name = argument.name.text;
        const struct schema_input *input =
            holder->defined ? resolve_argument(walk.validation, holder, argument.name) : NULL;
        struct value_position position = position_of_input(&outer, input);
        walk_value(walk, argument.value, &position);
    }
    if (holder->defined)
        check_required_arguments(walk.validation, holder);
}

void walk_directives(struct walk walk, const ast_directives *directives, enum directive_location location)
{
    const struct schema *schema = walk.validation->schema;
    VEC_EACH (directive, *directives) {
        guard_spend(2);
        const struct schema_directive *definition = resolve_directive(walk.validation, directive);
        directive->definition = definition;
        if (definition)
            check_directive_location(walk.validation, directive, location);
        struct argument_holder holder = { .given = &directive->arguments,
                                          .defined = definition ? &definition->arguments : NULL,
                                          .name = directive->name.text,
                                          .offset = directive->offset };
        bool is_condition =
            definition == schema->skip || definition == schema->include || definition == schema->defer;
        walk_arguments(
            walk, &holder,
            (struct value_position){ .is_condition = is_condition, .decides_shape = is_condition });
    }
    if (directives->count > 1)
        check_directive_uniqueness(walk.validation, directives);
}
