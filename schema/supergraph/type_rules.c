#include "schema/supergraph/loader.h"

#include "base/buffer.h"
#include "schema/coercion.h"

/* With the defaults of input fields filled in, a constant must still be finite, and of modest depth and size.
 */
enum { MAX_DEPTH = 100, MAX_VALUES = 100000 };

/* Of a value with its defaults filled in. */
struct extent {
    uint32_t depth, values;
};

struct default_state {
    bool is_checked; /* false while it is being checked */
    struct extent extent;
};

struct check {
    struct loader *loader;
    bool is_visible;
    uint32_t base; /* the depth at which this value stands in for an omitted field */
    struct extent extent;
};

static bool check_value(struct check *check, const struct ast_value *value, struct type_ref type,
                        uint32_t depth);

static bool grow(struct check *check, struct extent added, uint32_t offset)
{
    guard_spend(1);
    check->extent.values += added.values;
    if (added.depth > check->extent.depth)
        check->extent.depth = added.depth;
    if (check->base + check->extent.depth > MAX_DEPTH || check->extent.values > MAX_VALUES)
        return diag_limit(check->loader->diag, offset,
                          "With its defaults filled in, this value has more than %d levels or %d parts.",
                          MAX_DEPTH, MAX_VALUES);
    return true;
}

/* Drops a default value that does not fit, with a warning, which leaves it to the subgraph. One that clients
 * see may name nothing hidden. The cast is sound: the input is the loader's own until it returns the schema.
 */
static bool keeps_default(struct check *check, const struct schema_input *input)
{
    if (!input->default_value || check_value(check, input->default_value, input->type, 1))
        return input->default_value != NULL;
    const struct diag *diag = check->loader->diag;
    if (diag->kind != DIAG_INVALID)
        loader_fail(check->loader, diag->offset, "Invalid default value for \"%s\": %s",
                    input->element.name.ptr, diag->message);
    if (input->default_value)
        loader_warn(check->loader, diag->offset, "The default value of \"%s\" is ignored: %s",
                    input->element.name.ptr, diag->message);
    ((struct schema_input *)input)->default_value = NULL;
    return false;
}

static bool check_omitted(struct check *check, const struct schema_input *input, uint32_t offset,
                          uint32_t depth)
{
    struct loader *loader = check->loader;
    struct default_state *state = map_get(&loader->defaults, input, STR(""));
    if (input->default_value && !state) {
        state = ARENA_NEW(&loader->scratch, struct default_state);
        map_entry(&loader->defaults, &loader->scratch, input, STR(""))->value = state;
        struct check own = { .loader = loader, .base = check->base + depth };
        state->is_checked = keeps_default(&own, input);
        state->extent = own.extent;
    }
    if (!input->default_value)
        return !type_ref_is_non_null(input->type) ||
               diag_fail(loader->diag, offset, "\"%s\" is required here, but is missing.",
                         input->element.name.ptr);
    if (!state->is_checked)
        return diag_fail(loader->diag, offset,
                         "It contains itself, through the defaults of the fields that it omits.");
    return grow(check, (struct extent){ depth + state->extent.depth, state->extent.values }, offset);
}

static uint32_t count_named(ast_arguments given, struct str name)
{
    uint32_t count = 0;
    guard_spend(1 + given.count);
    VEC_EACH (pair, given)
        count += str_equal(pair.name.text, name);
    return count;
}

static bool check_pairs(struct check *check, ast_arguments given, const schema_inputs *inputs,
                        uint32_t offset, uint32_t depth)
{
    struct diag *diag = check->loader->diag;
    VEC_EACH (pair, given) {
        guard_spend(inputs->count);
        const struct schema_input *input = schema_find_argument(inputs, pair.name.text);
        if (!input)
            return diag_fail(diag, pair.name.offset, "\"%.*s\" is not defined here.",
                             STR_ARG(pair.name.text));
        if (count_named(given, pair.name.text) > 1)
            return diag_fail(diag, pair.name.offset, "\"%s\" is given twice.", input->element.name.ptr);
        if (check->is_visible && input->element.hidden)
            return diag_fail(diag, pair.name.offset,
                             "A default value that clients see uses the @inaccessible field \"%s\".",
                             input->element.name.ptr);
        if (!check_value(check, pair.value, input->type, depth + 1))
            return false;
    }
    VEC_EACH (input, *inputs)
        if (count_named(given, input->element.name) == 0 && !check_omitted(check, input, offset, depth))
            return false;
    return true;
}

static bool fail_to_fit(struct check *check, const struct ast_value *value, struct type_ref type)
{
    struct buffer name = buffer_in(&check->loader->scratch);
    type_ref_print(&name, type);
    struct str text = buffer_need(&name);
    return diag_fail(check->loader->diag, value->offset, "This is not a constant of type \"%.*s\".",
                     STR_ARG(text));
}

static bool check_named(struct check *check, const struct ast_value *value, struct type_ref type,
                        uint32_t depth)
{
    const struct schema_type *named = type.named;
    if (named->kind == TYPE_SCALAR)
        return (scalar_accepts_literal(named->scalar, value) && !ast_has_variable(value)) ||
               fail_to_fit(check, value, type);
    if (named->kind == TYPE_ENUM) {
        const struct schema_element *element =
            value->kind == AST_ENUM || value->kind == AST_STRING
                ? schema_find_enum_value(check->loader->schema, named, value->text)
                : NULL;
        /* Composers take "RED" for RED. */
        if (element)
            ((struct ast_value *)value)->kind = AST_ENUM;
        if (element && element->hidden && check->is_visible)
            return diag_fail(check->loader->diag, value->offset,
                             "A default value that clients see uses the @inaccessible value \"%s\".",
                             element->name.ptr);
        return element || fail_to_fit(check, value, type);
    }
    if (value->kind != AST_OBJECT ||
        (named->is_one_of && (value->fields.count != 1 || value->fields.items[0].value->kind == AST_NULL)))
        return fail_to_fit(check, value, type);
    return check_pairs(check, value->fields, &named->input_fields, value->offset, depth);
}

static bool check_value(struct check *check, const struct ast_value *value, struct type_ref type,
                        uint32_t depth)
{
    if (!grow(check, (struct extent){ depth, 1 }, value->offset))
        return false;
    if (value->kind == AST_NULL)
        return !type_ref_is_non_null(type) || fail_to_fit(check, value, type);
    if (type.list_depth == 0)
        return check_named(check, value, type, depth);
    if (value->kind != AST_LIST)
        return check_value(check, value, type_ref_item(type), depth + 1);
    VEC_EACH (item, value->items)
        if (!check_value(check, item, type_ref_item(type), depth + 1))
            return false;
    return true;
}

bool type_rules_check_arguments(struct loader *loader, ast_arguments given, const schema_inputs *arguments,
                                uint32_t offset)
{
    struct check check = { .loader = loader };
    return check_pairs(&check, given, arguments, offset, 0);
}

struct rules {
    struct loader *loader;
    uint32_t used_scalars; /* a bit for each scalar_kind */
};

static bool is_required(const struct schema_input *input)
{
    return type_ref_is_non_null(input->type) && !input->default_value;
}

static void check_visible_reference(struct rules *rules, const struct schema_element *parent,
                                    const struct schema_element *member, const struct schema_type *type)
{
    if (type->element.hidden)
        loader_fail(rules->loader, member->offset,
                    "\"%s\" of \"%s\" is in the API schema, but its type \"%s\" is @inaccessible or internal "
                    "to federation.",
                    member->name.ptr, parent->name.ptr, type->element.name.ptr);
    rules->used_scalars |= 1U << type->scalar;
}

/* Returns how many are visible. */
static uint32_t check_inputs(struct rules *rules, const struct schema_element *parent, schema_inputs inputs,
                             bool is_parent_visible)
{
    uint32_t visible = 0;
    VEC_EACH (input, inputs) {
        bool is_visible = is_parent_visible && !input->element.hidden;
        if (is_visible)
            check_visible_reference(rules, parent, &input->element, input->type.named);
        else if (is_parent_visible && is_required(input))
            loader_fail(rules->loader, input->element.offset,
                        "\"%s\" of \"%s\" is required, so it cannot be @inaccessible.",
                        input->element.name.ptr, parent->name.ptr);
        (void)keeps_default(&(struct check){ .loader = rules->loader, .is_visible = is_visible }, input);
        visible += is_visible;
    }
    return visible;
}

static void check_members(struct rules *rules, const struct schema_type *type)
{
    bool is_type_visible = !type->element.hidden;
    uint32_t visible = check_inputs(rules, &type->element, type->input_fields, is_type_visible);
    VEC_EACH (field, type->fields) {
        bool is_visible = is_type_visible && !field->element.hidden;
        if (is_visible)
            check_visible_reference(rules, &type->element, &field->element, field->type.named);
        if (!type->is_built_in && field->type.named->is_built_in && field->type.named->kind == TYPE_OBJECT)
            loader_fail(rules->loader, field->element.offset, "\"%s.%s\" cannot have an introspection type.",
                        type->element.name.ptr, field->element.name.ptr);
        (void)check_inputs(rules, &field->element, field->arguments, is_visible);
        visible += is_visible;
    }
    VEC_EACH (value, type->enum_values)
        visible += !value->hidden;
    if (type->kind == TYPE_UNION)
        VEC_EACH (member, type->possible_types)
            visible += !member->element.hidden;
    if (!is_type_visible || visible > 0 || type->kind == TYPE_SCALAR)
        return;
    if (type->kind == TYPE_UNION)
        loader_warn(rules->loader, type->element.offset,
                    "All members of \"%s\" are @inaccessible, so clients get null for it.",
                    type->element.name.ptr);
    else
        loader_fail(rules->loader, type->element.offset,
                    "Type \"%s\" is in the API schema, but all its members are @inaccessible.",
                    type->element.name.ptr);
}

static bool is_covariant(struct type_ref type, struct type_ref promised)
{
    return type.list_depth == promised.list_depth && (promised.non_null & ~type.non_null) == 0 &&
           loader_is_subtype(type.named, promised.named);
}

/* Hive's composer merges an interface's arguments and those of its implementations each on their own. One
 * that an implementation would lose, or keeps from clients, is not offered on the interface either. */
static bool reconcile_argument(struct loader *loader, const struct schema_field *field,
                               const struct schema_input *expected, bool is_promise_visible)
{
    const struct schema_input *argument = schema_find_argument(&field->arguments, expected->element.name);
    if (argument && (argument->type.named != expected->type.named ||
                     argument->type.list_depth != expected->type.list_depth))
        return false;
    if (argument && argument->type.non_null != expected->type.non_null)
        loader_warn(loader, argument->element.offset,
                    "\"%s\" of \"%s.%s\" differs from its interface's in whether it takes null.",
                    argument->element.name.ptr, field->parent->element.name.ptr, field->element.name.ptr);
    if (expected->element.hidden || (argument && !(is_promise_visible && argument->element.hidden)))
        return true;
    loader_warn(loader, expected->element.offset, "\"%s\" is hidden, because \"%s.%s\" does not offer it.",
                expected->element.name.ptr, field->parent->element.name.ptr, field->element.name.ptr);
    ((struct schema_input *)expected)->element.hidden = true;
    return !is_required(expected);
}

/* Says how `field` breaks the promise of an interface's field, or returns NULL. */
static const char *find_breach(struct loader *loader, const struct schema_field *field,
                               const struct schema_field *promised)
{
    bool is_promise_visible =
        !promised->element.hidden && !promised->parent->element.hidden && !field->parent->element.hidden;
    if (!is_covariant(field->type, promised->type))
        return "its type does not fit";
    if (is_promise_visible && field->element.hidden)
        return "it is @inaccessible";
    guard_spend(1 + (int64_t)field->arguments.count * promised->arguments.count);
    VEC_EACH (expected, promised->arguments)
        if (!reconcile_argument(loader, field, expected, is_promise_visible))
            return "an argument is missing or has another type";
    VEC_EACH (argument, field->arguments)
        if (is_required(argument) && !schema_find_argument(&promised->arguments, argument->element.name))
            return "it requires a further argument";
    return NULL;
}

static void check_implementation(struct loader *loader, const struct schema_type *type,
                                 const struct schema_type *interface)
{
    const char *name = type->element.name.ptr, *interface_name = interface->element.name.ptr;
    guard_spend(interface->interfaces.count);
    VEC_EACH (inherited, interface->interfaces)
        if (!schema_types_contain(&type->interfaces, inherited))
            loader_warn(loader, type->element.offset,
                        "\"%s\" does not count as \"%s\", although its interface \"%s\" does.", name,
                        inherited->element.name.ptr, interface_name);
    VEC_EACH (promised, interface->fields) {
        const char *field_name = promised->element.name.ptr;
        const struct schema_field *field = schema_find_field(loader->schema, type, promised->element.name);
        if (!field)
            loader_fail(loader, type->element.offset, "\"%s\" implements \"%s\", but lacks its field \"%s\".",
                        name, interface_name, field_name);
        const char *breach = find_breach(loader, field, promised);
        if (breach)
            loader_fail(loader, field->element.offset, "\"%s.%s\" does not implement \"%s.%s\": %s.", name,
                        field_name, interface_name, field_name, breach);
    }
}

void type_rules_check(struct loader *loader)
{
    struct schema *schema = loader->schema;
    const struct schema_element *query = &schema->roots[OPERATION_QUERY]->element;
    if (query->hidden)
        loader_fail(loader, query->offset, "The query root type \"%s\" cannot be @inaccessible.",
                    query->name.ptr);

    struct rules rules = { .loader = loader };
    VEC_EACH (type, schema->types) {
        check_members(&rules, type);
        VEC_EACH (interface, type->interfaces)
            check_implementation(loader, type, interface);
    }
    VEC_EACH (directive, schema->directives)
        (void)check_inputs(&rules, &directive->element, directive->arguments, !directive->element.hidden);
    VEC_EACH (draft, loader->drafts)
        if (draft->type->scalar != SCALAR_CUSTOM)
            draft->type->element.hidden = !(rules.used_scalars >> draft->type->scalar & 1);
}
