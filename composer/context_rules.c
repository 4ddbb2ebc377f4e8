/* What @context and @fromContext demand of one subgraph. */
#include "composer/model.h"

parts context_setters(struct composer *composer, const struct sdl *subgraph, struct str name)
{
    parts setters = { 0 };
    guard_spend(subgraph->types.count);
    VEC_EACH (type, subgraph->types)
        if (part_has(type, KNOWN_CONTEXT))
            VEC_EACH (use, type->uses)
                if (use->definition->known == KNOWN_CONTEXT && str_equal(use_text(use, "name"), name))
                    VEC_PUSH(composer->arena, setters, type);
    return setters;
}

static void check_name(struct composer *composer, const struct part *type, const struct use *use)
{
    struct str name = use_text(use, "name");
    bool is_valid = name.len > 0 && name.ptr[0] > '9';
    for (size_t i = 0; i < name.len; i++)
        is_valid &= is_name_character(name.ptr[i]) && name.ptr[i] != '_';
    if (!is_valid)
        report_at(composer, "CONTEXT_NAME_INVALID", type->home, use->offset,
                  "%s cannot name a context.\nUse only letters and digits, and start with a letter.",
                  say_value(composer, use_argument(use, "name")));
}

/* Follows the fields to their leaf. The value may be null at any level, and is a list for each list on
 * the way. Returns what is wrong, or NULL. */
static const char *find_flaw_in_path(struct composer *composer, const struct part *type,
                                     const struct ast_selection_set *set, struct part_type wanted)
{
    const struct ast_selection *selection = set->selections.items[0];
    if (selection->kind != AST_FIELD || selection->alias.text.len > 0 || selection->directives.count > 0)
        return "it may hold only plain fields, within fragments at its top";
    if (part_has(type, KNOWN_INTERFACE_OBJECT))
        return say(composer, "\"%s\" is an @interfaceObject", type->name.ptr);
    const struct part *field = part_has_fields(type) ? part_member(type, selection->name.text) : NULL;
    struct part_type found = { sdl_type(type->home, STR("String")), 0, 0 };
    if (field)
        found = field->type;
    else if (!str_equal(selection->name.text, STR("__typename")))
        return say(composer, "\"%s\" has no field \"%.*s\"", type->name.ptr, STR_ARG(selection->name.text));
    if (part_is_composite(found.named) != !!selection->selection_set)
        return "it must end at a scalar or an enum";
    if (selection->selection_set) {
        if (found.list_depth > wanted.list_depth)
            return say(composer, "\"%s\" is a list, so it gives one too", say_part(composer, field));
        for (uint32_t i = 0; i < found.list_depth; i++)
            wanted = part_type_item(wanted);
        return find_flaw_in_path(composer, found.named, selection->selection_set, wanted);
    }
    found.non_null = 0;
    return part_type_fits(composer, found, wanted)
               ? NULL
               : say(composer, "it gives %s, where %s is wanted", say_type(composer, found),
                     say_type(composer, wanted));
}

static bool overlap(const struct composer *composer, const struct part *a, const struct part *b)
{
    return a == b || part_belongs_to(composer, a, b) || part_belongs_to(composer, b, a);
}

static const char *find_flaw(struct composer *composer, const struct part *argument, const struct use *use,
                             parts setters)
{
    if (!use->fields)
        return "it does not parse";
    const struct ast_selection_set *set = use->fields;
    const char *flaw = NULL;
    if (set->selections.items[0]->kind == AST_FIELD) {
        VEC_EACH (setter, setters)
            flaw = flaw ? flaw : find_flaw_in_path(composer, setter, set, argument->type);
        return set->selections.count > 1 ? "it selects more than one field" : flaw;
    }
    struct map conditions = { 0 };
    VEC_EACH (fragment, set->selections) {
        const struct part *type = sdl_type(argument->home, fragment->name.text);
        if (fragment->kind != AST_INLINE_FRAGMENT || !type ||
            !map_add(&conditions, composer->arena, NULL, type->name))
            return "each of its fragments must be on another type, with no field beside them";
        bool applies = false;
        VEC_EACH (setter, setters)
            applies |= overlap(composer, type, setter);
        if (!applies)
            return say(composer, "\"%s\" never sets the context", type->name.ptr);
        flaw = flaw ? flaw : find_flaw_in_path(composer, type, fragment->selection_set, argument->type);
    }
    VEC_EACH (setter, setters) {
        bool is_covered = false;
        VEC_EACH (fragment, set->selections) {
            const struct part *type = sdl_type(argument->home, fragment->name.text);
            is_covered |= overlap(composer, type, setter);
        }
        if (!is_covered)
            return say(composer, "none of its fragments applies to \"%s\"", setter->name.ptr);
    }
    return flaw;
}

static const char *find_misplacement(const struct part *argument)
{
    const struct part *field = argument->parent;
    if (field->kind != PART_FIELD || field->parent->kind != PART_OBJECT)
        return "it is not an argument of an object's field";
    VEC_EACH (interface, field->parent->types)
        if (part_member(interface, field->name))
            return "its field implements an interface's";
    return argument->default_value ? "it has a default" : NULL;
}

static void check_argument(struct composer *composer, const struct part *argument, const struct use *use)
{
    const char *name = say_part(composer, argument), *misplacement = find_misplacement(argument);
    if (misplacement) {
        report(composer, "CONTEXT_NOT_SET", argument,
               "\"%s\" cannot come from a context, because %s.\nChange that, or remove @fromContext.", name,
               misplacement);
        return;
    }
    parts setters = context_setters(composer, argument->home, use->context);
    const char *flaw = setters.count > 0 ? find_flaw(composer, argument, use, setters) : NULL;
    if (use->context.len == 0)
        report(composer, "NO_CONTEXT_IN_SELECTION", argument,
               "The @fromContext of \"%s\" names no context.\nWrite it as in field: \"$shop { currency }\".",
               name);
    else if (setters.count == 0)
        report(composer, "CONTEXT_NOT_SET", argument,
               "\"%s\" reads the context \"%.*s\", which this subgraph never sets.\nPut @context(name: "
               "\"%.*s\") on the type that has the value.",
               name, STR_ARG(use->context), STR_ARG(use->context));
    else if (flaw)
        report(composer, "CONTEXT_INVALID_SELECTION", argument,
               "The selection that fills \"%s\" is wrong: %s.\nSelect one field of the context, and give the "
               "argument that field's type, nullable.",
               name, flaw);

    const struct part *type = argument->parent->parent;
    if (!part_has_resolvable_key(type))
        report(composer, "CONTEXT_NO_RESOLVABLE_KEY", argument,
               "\"%s\" comes from a context, so \"%s\" must be fetched by a key.\nGive it a resolvable @key.",
               name, type->name.ptr);
}

void context_rules_check(struct composer *composer, struct part *part)
{
    VEC_EACH (use, part->uses) {
        if (use->definition->known == KNOWN_CONTEXT)
            check_name(composer, part, use);
        else if (use->definition->known == KNOWN_FROM_CONTEXT)
            check_argument(composer, part, use);
    }
}
