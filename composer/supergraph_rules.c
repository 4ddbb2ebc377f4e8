/* What only the whole graph can get wrong. */
#include "composer/model.h"

static bool is_hidden(const struct part *part)
{
    return part_has(part, KNOWN_INACCESSIBLE);
}

static bool is_visible(const struct part *part)
{
    return !is_hidden(part) && (!part->parent || is_visible(part->parent));
}

static const struct part *find_hidden_in(const struct ast_value *value, const struct part *type)
{
    const struct part *found = NULL;
    if (value->kind == AST_ENUM && type->kind == PART_ENUM)
        found = part_member(type, value->text);
    if (found)
        return is_hidden(found) ? found : NULL;
    VEC_EACH (item, value->items)
        found = found ? found : find_hidden_in(item, type);
    VEC_EACH (pair, value->fields) {
        const struct part *field =
            found || type->kind != PART_INPUT_OBJECT ? NULL : part_member(type, pair.name.text);
        if (field)
            found = is_hidden(field) ? field : find_hidden_in(pair.value, field->type.named);
    }
    return found;
}

/* The member's namesake in an interface: a field, or an argument. */
static const struct part *find_in_interface(const struct part *interface, const struct part *member)
{
    const struct part *parent =
        member->kind == PART_FIELD ? interface : find_in_interface(interface, member->parent);
    return parent ? part_member(parent, member->name) : NULL;
}

static void check_against_interfaces(struct composer *composer, const struct part *member)
{
    const struct part *type = member->kind == PART_FIELD ? member->parent : member->parent->parent;
    for (uint32_t i = 0; type && i < type->types.count; i++) {
        const struct part *implemented = find_in_interface(type->types.items[i], member);
        if (implemented && is_hidden(member) && is_visible(implemented))
            report(
                composer, "IMPLEMENTED_BY_INACCESSIBLE", member,
                "\"%s\" is @inaccessible, but implements \"%s\", which clients see.\nHide both or neither.",
                say_part(composer, member), say_part(composer, implemented));
        if (implemented && member->kind == PART_ARGUMENT && !is_hidden(member) && part_is_required(member) &&
            is_hidden(implemented) && is_visible(implemented->parent))
            report(
                composer, "REQUIRED_INACCESSIBLE", implemented,
                "\"%s\" is @inaccessible, but \"%s\" requires it.\nGive that a default, or make it nullable.",
                say_part(composer, implemented), say_part(composer, member));
    }
}

/* For a member of something that clients see. */
static void check_member(struct composer *composer, const struct part *member)
{
    if (member->kind == PART_ARGUMENT || (member->kind == PART_FIELD && is_hidden(member)))
        check_against_interfaces(composer, member);
    if (is_hidden(member)) {
        if (member->kind != PART_FIELD && part_is_required(member))
            report(
                composer, "REQUIRED_INACCESSIBLE", member,
                "\"%s\" is required, so it cannot be @inaccessible.\nGive it a default, or make it nullable.",
                say_part(composer, member));
        return;
    }
    const struct part *type = member->type.named;
    const struct part *hidden = member->default_value ? find_hidden_in(member->default_value, type) : NULL;
    if (is_hidden(type))
        report_also(composer,
                    report(composer, "REFERENCED_INACCESSIBLE", member,
                           "Clients see \"%s\", but its type \"%s\" is @inaccessible.\nHide both or neither.",
                           say_part(composer, member), type->name.ptr),
                    type);
    if (hidden)
        report_also(
            composer,
            report(
                composer, "DEFAULT_VALUE_USES_INACCESSIBLE", member,
                "Clients see the default of \"%s\", but it uses \"%s\", which is @inaccessible.\nChange the "
                "default.",
                say_part(composer, member), say_part(composer, hidden)),
            hidden);
}

static void check_visibility(struct composer *composer, struct part *part)
{
    if (part->parent) {
        if (part->type.named && is_visible(part->parent) && !part->parent->is_composed)
            check_member(composer, part);
        return;
    }
    if (is_hidden(part) && part == part->home->roots[OPERATION_QUERY])
        report(composer, "QUERY_ROOT_TYPE_INACCESSIBLE", part,
               "The query type cannot be @inaccessible.\nHide its fields one by one instead.");
    const parts *children = part->kind == PART_UNION ? &part->types : &part->members;
    bool has_visible = children->count == 0 || part->kind == PART_DIRECTIVE || is_hidden(part);
    VEC_EACH (child, *children)
        has_visible |= !is_hidden(child);
    if (!has_visible)
        report(composer, "ONLY_INACCESSIBLE_CHILDREN", part,
               "Clients see \"%s\", but all its members are @inaccessible.\nHide the type too, or show a "
               "member.",
               part->name.ptr);
}

/* A subgraph that fetches an interface by key must know all its implementations. One that has it as an
 * @interfaceObject must know none. */
static void check_interface(struct composer *composer, const struct part *source)
{
    bool is_interface_object = part_has(source, KNOWN_INTERFACE_OBJECT);
    if (!is_interface_object && !part_has_resolvable_key(source))
        return;
    parts objects = part_objects(composer, source->merged), wrong = { 0 };
    VEC_EACH (object, objects) {
        const struct part *own = sdl_type(source->home, object->name);
        if (is_interface_object ? own && !own->is_dropped : !own || !part_belongs_to(composer, own, source))
            VEC_PUSH(composer->arena, wrong, object);
    }
    if (wrong.count > 0 && is_interface_object)
        report(composer, "INTERFACE_OBJECT_USAGE_ERROR", source,
               "Subgraph \"%s\" has \"%s\" as an @interfaceObject, and also its implementation %s.\nRemove "
               "those there, or make \"%s\" an interface.",
               source->home->name, source->name.ptr, say_names(composer, wrong), source->name.ptr);
    else if (wrong.count > 0)
        report(composer, "INTERFACE_KEY_MISSING_IMPLEMENTATION_TYPE", source,
               "Subgraph \"%s\" fetches the interface \"%s\" by key, but lacks its implementation %s.\nAdd "
               "those there, or set resolvable: false on the key.",
               source->home->name, source->name.ptr, say_names(composer, wrong));
}

/* Merging may have dropped an argument that a requirement gives, or made one required. */
static void check_required_field(struct composer *composer, struct part *field,
                                 const struct ast_selection *selection, void *context)
{
    const struct part *requiring = context;
    const char *flaw = graphql_rules_arguments(composer, field, selection->arguments);
    if (flaw)
        report_also(
            composer,
            report(
                composer, "REQUIRES_INVALID_FIELDS", requiring,
                "The @requires of \"%s\" does not fit the merged \"%s\": %s\nDeclare the field with the same "
                "arguments in every subgraph.",
                say_part(composer, requiring), say_part(composer, field), flaw),
            field);
}

void supergraph_rules_check(struct composer *composer)
{
    struct sdl *supergraph = &composer->supergraph;
    if (supergraph->known[KNOWN_INACCESSIBLE])
        sdl_walk(composer, supergraph, check_visibility);
    VEC_EACH (type, supergraph->types) {
        VEC_EACH (source, type->sources) {
            if (type->kind == PART_INTERFACE)
                check_interface(composer, source);
            VEC_EACH (field, source->members)
                if (part_has(field, KNOWN_REQUIRES))
                    field_set_visit(composer, type, part_use(field, KNOWN_REQUIRES)->fields,
                                    check_required_field, field);
        }
    }
}
