/* What federation's directives demand of one subgraph. */
#include "composer/model.h"

enum { KEYS_ON_INTERFACES_SINCE = 3 };

/* Directives that make no sense on an interface's field. */
static const struct {
    enum known known;
    const char *code;
} not_on_interface_fields[] = {
    { KNOWN_REQUIRES, "REQUIRES_UNSUPPORTED_ON_INTERFACE" },
    { KNOWN_PROVIDES, "PROVIDES_UNSUPPORTED_ON_INTERFACE" },
    { KNOWN_EXTERNAL, "EXTERNAL_ON_INTERFACE" },
    { KNOWN_SHAREABLE, "INVALID_SHAREABLE_USAGE" },
    { KNOWN_COST, "COST_APPLIED_TO_INTERFACE_FIELD" },
    { KNOWN_AUTHENTICATED, "AUTH_REQUIREMENTS_APPLIED_ON_INTERFACE" },
    { KNOWN_REQUIRES_SCOPES, "AUTH_REQUIREMENTS_APPLIED_ON_INTERFACE" },
    { KNOWN_POLICY, "AUTH_REQUIREMENTS_APPLIED_ON_INTERFACE" },
};

static void report_on_interface(struct composer *composer, const char *code, const struct part *part,
                                const struct use *use)
{
    report_at(composer, code, part->home, use->offset,
              "@%s cannot stand on \"%s\", which is %s%s.\nPut it on the implementations instead.",
              use->definition->name.ptr, say_part(composer, part), say_kind(part),
              part->parent ? " of an interface" : "");
}

static bool selects_within(const struct ast_selection_set *a, const struct ast_selection_set *b)
{
    if (!a || !b)
        return a == b;
    guard_spend((int64_t)a->selections.count * b->selections.count);
    VEC_EACH (selection, a->selections) {
        bool is_found = false;
        VEC_EACH (other, b->selections)
            is_found = is_found || (str_equal(selection->name.text, other->name.text) &&
                                    selects_within(selection->selection_set, other->selection_set));
        if (!is_found)
            return false;
    }
    return true;
}

static void check_interface_key(struct composer *composer, struct part *interface, const struct use *key)
{
    if (interface->home->federation->url.version.minor < KEYS_ON_INTERFACES_SINCE) {
        report_at(
            composer, "KEY_UNSUPPORTED_ON_INTERFACE", interface->home, key->offset,
            "The interface \"%s\" has a @key, which came with Federation 2.3.\nLink v2.3 or later, or keep "
            "the key only on the implementations.",
            interface->name.ptr);
        return;
    }
    parts objects = part_objects(composer, interface);
    VEC_EACH (object, objects) {
        bool has_key = !key->fields;
        VEC_EACH (use, object->uses)
            has_key |= use->definition->known == KNOWN_KEY && selects_within(key->fields, use->fields) &&
                       selects_within(use->fields, key->fields) &&
                       (use_is_resolvable(use) || !use_is_resolvable(key));
        if (!has_key)
            report(composer, "INTERFACE_KEY_NOT_ON_IMPLEMENTATION", object,
                   "\"%s\" implements \"%s\", but cannot be fetched by that one's key.\nGive it a resolvable "
                   "@key(fields: %s).",
                   object->name.ptr, interface->name.ptr, say_value(composer, use_argument(key, "fields")));
    }
}

static void check_type(struct composer *composer, struct part *type)
{
    bool is_interface = type->kind == PART_INTERFACE || part_has(type, KNOWN_INTERFACE_OBJECT);
    VEC_EACH (use, type->uses) {
        if (is_interface && known_guards_access(use->definition->known))
            report_on_interface(composer, "AUTH_REQUIREMENTS_APPLIED_ON_INTERFACE", type, use);
        if (use->definition->known != KNOWN_KEY)
            continue;
        field_set_check(composer, type, use, type);
        if (type->kind == PART_INTERFACE)
            check_interface_key(composer, type, use);
    }
    if (part_has(type, KNOWN_INTERFACE_OBJECT) && !part_has(type, KNOWN_KEY))
        report(composer, "INTERFACE_OBJECT_USAGE_ERROR", type,
               "The @interfaceObject \"%s\" has no @key.\nGive it the key that the interface has.",
               type->name.ptr);
}

static void check_shareable_once(struct composer *composer, const struct part *part)
{
    const struct ast_definition *latest = NULL;
    VEC_EACH (use, part->uses) {
        if (use->definition->known != KNOWN_SHAREABLE)
            continue;
        if (use->declaration == latest)
            report_at(composer, "INVALID_SHAREABLE_USAGE", part->home, use->offset,
                      "\"%s\" is marked @shareable twice.\nKeep only one.", say_part(composer, part));
        latest = use->declaration;
    }
}

/* `path` is an argument's name, and may go on with dots into input objects. */
static void check_slicing_argument(struct composer *composer, struct part *field,
                                   const struct ast_value *path)
{
    const struct part *input = field;
    struct str rest = path->text;
    do
        input = part_member(input == field ? field : input->type.named, str_cut(&rest, '.'));
    while (input && input->type.named && rest.len > 0);
    if (!input || !input->type.named || input->type.named->scalar != SCALAR_INT || input->type.list_depth > 0)
        report_at(composer, "LIST_SIZE_INVALID_SLICING_ARGUMENT", field->home, path->offset,
                  "%s is not an Int argument of \"%s\".\nName the arguments that bound the list, such as "
                  "\"first\".",
                  say_value(composer, path), say_part(composer, field));
}

static void check_sized_fields(struct composer *composer, struct part *field, const struct ast_value *text,
                               const struct part *type, const struct ast_selection_set *set)
{
    for (uint32_t i = 0; i < (set ? set->selections.count : 1); i++) {
        const struct ast_selection *selection = set ? set->selections.items[i] : NULL;
        const struct part *sized =
            selection && part_has_fields(type) ? part_member(type, selection->name.text) : NULL;
        if (!sized)
            report_at(composer, "LIST_SIZE_INVALID_SIZED_FIELD", field->home, text->offset,
                      "%s is not a field of \"%s\".\nName the lists within the result, such as \"edges\".",
                      say_value(composer, text), type->name.ptr);
        else if (selection->selection_set)
            check_sized_fields(composer, field, text, sized->type.named, selection->selection_set);
        else if (sized->type.list_depth == 0)
            report_at(composer, "LIST_SIZE_APPLIED_TO_NON_LIST", field->home, text->offset,
                      "The sized field \"%s\" is not a list.\nTake it out of sizedFields.",
                      say_part(composer, sized));
    }
}

static void check_list_size(struct composer *composer, struct part *field, const struct use *use)
{
    const struct ast_value *size = use_argument(use, "assumedSize");
    const struct ast_value *slicing = value_as_list(composer, use_argument(use, "slicingArguments"));
    const struct ast_value *sized = value_as_list(composer, use_argument(use, "sizedFields"));
    if (size && str_starts_with(size->text, STR("-")))
        report_at(composer, "LIST_SIZE_INVALID_ASSUMED_SIZE", field->home, size->offset,
                  "The assumed size of \"%s\" is negative.\nGive 0 or more.", say_part(composer, field));
    if (sized->items.count == 0 && field->type.list_depth == 0)
        report_at(
            composer, "LIST_SIZE_APPLIED_TO_NON_LIST", field->home, use->offset,
            "\"%s\" has a @listSize, but is not a list.\nName the lists within its result in sizedFields.",
            say_part(composer, field));
    VEC_EACH (path, slicing->items)
        check_slicing_argument(composer, field, path);
    struct diag diag;
    VEC_EACH (text, sized->items)
        check_sized_fields(composer, field, text, field->type.named,
                           parse_field_set(composer->arena, text->text, COMPOSER_PARSE_LIMITS, &diag));
}

static void check_provides(struct composer *composer, struct part *field, const struct use *use)
{
    if (field->is_external)
        report(composer, "EXTERNAL_COLLISION_WITH_ANOTHER_DIRECTIVE", field,
               "\"%s\" is @external, so it provides nothing.\nRemove one of the two directives.",
               say_part(composer, field));
    else if (part_is_composite(field->type.named))
        field_set_check(composer, field, use, field->type.named);
}

static void check_field(struct composer *composer, struct part *field)
{
    if (part_has(field, KNOWN_LIST_SIZE))
        check_list_size(composer, field, part_use(field, KNOWN_LIST_SIZE));
    if (part_has(field, KNOWN_PROVIDES) && !part_is_composite(field->type.named))
        report(composer, "PROVIDES_ON_NON_OBJECT_FIELD", field,
               "\"%s\" has a @provides, but its type %s has no fields.\nRemove the directive.",
               say_part(composer, field), say_type(composer, field->type));
    if (field->parent->kind == PART_INTERFACE) {
        for (size_t i = 0; i < COUNT_OF(not_on_interface_fields); i++)
            if (part_has(field, not_on_interface_fields[i].known))
                report_on_interface(composer, not_on_interface_fields[i].code, field,
                                    part_use(field, not_on_interface_fields[i].known));
        return;
    }
    if (part_has(field, KNOWN_REQUIRES))
        field_set_check(composer, field, part_use(field, KNOWN_REQUIRES), field->parent);
    if (part_has(field, KNOWN_PROVIDES))
        check_provides(composer, field, part_use(field, KNOWN_PROVIDES));
    if (field->is_external && !field->is_used)
        report(composer, "EXTERNAL_UNUSED", field,
               "\"%s\" is @external, but no @key, @requires, @provides or interface needs it.\nRemove the "
               "field, or the @external if this subgraph resolves it.",
               say_part(composer, field));
}

static void check_part(struct composer *composer, struct part *part)
{
    if (part_has_fields(part))
        check_type(composer, part);
    if (part->kind == PART_FIELD)
        check_field(composer, part);
    if (part_has(part, KNOWN_SHAREABLE))
        check_shareable_once(composer, part);
    if (part_has(part, KNOWN_CONTEXT) || part_has(part, KNOWN_FROM_CONTEXT))
        context_rules_check(composer, part);
    if (part->type.named && part->type.named->is_internal && part->parent->kind != PART_DIRECTIVE)
        report(composer, "INVALID_GRAPHQL", part,
               "\"%s\" has the type \"%s\", which is federation's own and not part of the graph.\nUse "
               "another type.",
               say_part(composer, part), part->type.named->name.ptr);
}

void federation_rules_check(struct composer *composer, struct sdl *subgraph)
{
    sdl_walk(composer, subgraph, check_part);
}
