/* Merges an output field: who resolves it, and what its type and arguments are. */
#include "composer/model.h"

/* To its own subgraph an @interfaceObject is an object type, which no other type is narrower than. */
static bool is_within(const struct composer *composer, const struct part *narrow, const struct part *wide)
{
    struct part_type inner = part_merged_type(narrow), outer = part_merged_type(wide);
    return part_type_fits(composer, inner, outer) &&
           (inner.named == outer.named || wide->type.named->kind != PART_OBJECT);
}

void merge_type(struct composer *composer, struct part *merged, parts sources)
{
    bool is_input = merged->kind != PART_FIELD;
    const struct part *chosen = sources.items[0];
    merged->type = part_merged_type(chosen);
    VEC_EACH (source, sources) {
        struct part_type type = part_merged_type(source);
        if (is_within(composer, is_input ? chosen : source, is_input ? source : chosen))
            continue;
        if (!is_within(composer, is_input ? source : chosen, is_input ? chosen : source)) {
            struct compose_problem *problem =
                report(composer,
                       merged->kind == PART_ARGUMENT ? "FIELD_ARGUMENT_TYPE_MISMATCH" : "FIELD_TYPE_MISMATCH",
                       chosen,
                       "\"%s\" has the type %s in subgraph \"%s\", but %s in \"%s\".\nGive it the same type.",
                       say_part(composer, merged), say_type(composer, merged->type), chosen->home->name,
                       say_type(composer, type), source->home->name);
            report_also(composer, problem, source);
            break;
        }
        chosen = source;
        merged->type = type;
    }
    merged->type.named->is_input |= is_input;
    merged->type.named->is_output |= !is_input;
}

parts merge_interface_object_fields(struct composer *composer, const struct part *field)
{
    parts found = { 0 };
    guard_spend(field->parent->types.count);
    VEC_EACH (interface, field->parent->types) {
        for (uint32_t i = 0; interface->has_interface_object && i < interface->sources.count; i++) {
            const struct part *source = interface->sources.items[i];
            struct part *own = part_member(source, field->name);
            if (own && part_has(source, KNOWN_INTERFACE_OBJECT))
                VEC_PUSH(composer->arena, found, own);
        }
    }
    return found;
}

static struct part *find_in(parts fields, const struct sdl *subgraph)
{
    guard_spend(fields.count);
    VEC_EACH (field, fields)
        if (field->home == subgraph)
            return field;
    return NULL;
}

static bool is_valid_label(struct str label)
{
    const struct str prefix = STR("percent(");
    if (str_starts_with(label, prefix) && str_ends_with(label, STR(")"))) {
        struct str number = { label.ptr + prefix.len, label.len - prefix.len - 1 };
        size_t whole = str_count_digits(number, 0), fraction = str_count_digits(number, whole + 1);
        bool has_fraction = fraction >= 1 && fraction <= 8 && number.ptr[whole] == '.';
        return str_equal(number, STR("100")) ||
               (whole >= 1 && whole <= 2 && number.len == whole + (has_fraction ? 1 + fraction : 0));
    }
    bool is_valid = str_lower_char(label.ptr[0]) >= 'a' && str_lower_char(label.ptr[0]) <= 'z';
    for (size_t i = 0; i < label.len; i++)
        is_valid &= is_name_character(label.ptr[i]) || (label.ptr[i] && strchr("-:./", label.ptr[i]));
    return is_valid;
}

static void take_over(struct composer *composer, struct part *field, struct part *old, const struct use *use)
{
    struct str label = use_text(use, "label");
    old->is_overridden = true;
    old->has_label = field->has_label = label.len > 0;
    if (label.len > 0 && !is_valid_label(label))
        report_at(
            composer, "OVERRIDE_LABEL_INVALID", field->home, use->offset,
            "%s cannot be the label of an @override.\nWrite \"percent(N)\" with N from 0 to 100, or a letter "
            "followed by letters, digits and any of _-:./",
            say_value(composer, use_argument(use, "label")));
    if (label.len == 0 && !old->is_used)
        report_hint(
            composer, "OVERRIDDEN_FIELD_CAN_BE_REMOVED", old,
            "Subgraph \"%s\" has taken over \"%s\".\nRemove the field from \"%s\", and then the @override.",
            field->home->name, say_part(composer, field), old->home->name);
}

/* Why the field cannot move from `old`, which may be NULL, or else NULL. */
static const char *find_collision(const struct part *field, const struct part *old,
                                  const struct part *inherited_field)
{
    if (part_has(field->parent, KNOWN_INTERFACE_OBJECT) || (!old && inherited_field))
        return "one of the two is a field of an @interfaceObject";
    if (old && (part_has(old, KNOWN_REQUIRES) || part_has(old, KNOWN_PROVIDES)))
        return "it has a @requires or a @provides there";
    return old && field->is_external ? "it is @external here" : NULL;
}

static void apply_override(struct composer *composer, struct part *field, const struct use *use,
                           parts inherited)
{
    const char *name = say_part(composer, field), *from = say_value(composer, use_argument(use, "from"));
    const struct sdl *subgraph = map_get(&composer->subgraphs_by_name, NULL, use_text(use, "from"));
    struct part *old = find_in(field->merged->sources, subgraph);
    const char *collision = find_collision(field, old, find_in(inherited, subgraph));
    bool is_interface_object = part_has(field->parent, KNOWN_INTERFACE_OBJECT);
    if (field->parent->kind == PART_INTERFACE)
        report(composer, "OVERRIDE_ON_INTERFACE", field,
               "\"%s\" is a field of an interface, which cannot be overridden.\nPut the @override on the "
               "implementations.",
               name);
    else if (old == field && !is_interface_object)
        report(composer, "OVERRIDE_FROM_SELF_ERROR", field,
               "\"%s\" is overridden from its own subgraph.\nName the subgraph that resolved it before.",
               name);
    else if (old && part_has(old, KNOWN_OVERRIDE) && !is_interface_object)
        report(composer, "OVERRIDE_SOURCE_HAS_OVERRIDE", field->merged,
               "Subgraph \"%s\" takes \"%s\" from %s, where it has an @override too.\nKeep only one.",
               field->home->name, name, from);
    else if (collision)
        report(composer, "OVERRIDE_COLLISION_WITH_ANOTHER_DIRECTIVE", field->merged,
               "Subgraph \"%s\" cannot take \"%s\" from %s, because %s.\nMake the field @shareable in both "
               "instead, and then remove the old one.",
               field->home->name, name, from, collision);
    else if (old)
        take_over(composer, field, old, use);
    else
        report_hint(composer, subgraph ? "OVERRIDE_DIRECTIVE_CAN_BE_REMOVED" : "FROM_SUBGRAPH_DOES_NOT_EXIST",
                    field,
                    "\"%s\" is overridden from %s, which %s.\nCorrect the name, or remove the @override.",
                    name, from, subgraph ? "does not have it" : "is not a subgraph");
}

static const char *advise_on_sharing(const struct part *field)
{
    const struct part *type = field->parent;
    struct part *const *roots = type->home->roots;
    if (type == roots[OPERATION_SUBSCRIPTION])
        return "Keep it in one subgraph, since a subscription cannot be shared.";
    if (str_equal(type->name, STR("PageInfo")))
        return "Relay's PageInfo is the same everywhere, so mark the type @shareable in each subgraph. In "
               "graphql-ruby, reopen GraphQL::Types::Relay::PageInfo, include ApolloFederation::Object and "
               "call \"shareable\". In graphql-perl, write \"type PageInfo @shareable\".";
    if (type == roots[OPERATION_QUERY] &&
        (str_equal(field->name, STR("node")) || str_equal(field->name, STR("nodes"))))
        return "Each application knows only its own IDs, so sharing Relay's node would lose objects. Keep it "
               "in one subgraph, which returns the others' types by their keys. In the others, remove "
               "graphql-ruby's \"include GraphQL::Types::Relay::HasNodeField\" and HasNodesField, or the "
               "field itself.";
    if (part_is_root(type))
        return "Rename or remove all but one. If they give the same answer, mark each @shareable (with the "
               "apollo-federation gem, \"shareable: true\").";
    return "If they give the same answer, mark it @shareable in each subgraph (with the apollo-federation "
           "gem, \"shareable: true\"). If these are different types, rename one. If one subgraph owns it, "
           "remove it from the others, or mark it @external where it is required or provided.";
}

/* Fields of one type that the same subgraphs resolve, and do not all share. */
struct conflict {
    parts fields, resolving, unshared; /* the last two are those of the first field */
};

typedef VEC(struct conflict) conflicts;

static bool have_same_subgraphs(parts a, parts b)
{
    guard_spend(1 + a.count);
    for (uint32_t i = 0; a.count == b.count && i < a.count; i++)
        if (a.items[i]->home != b.items[i]->home)
            return false;
    return a.count == b.count;
}

static void add_conflict(struct composer *composer, conflicts *found, struct part *field,
                         struct conflict conflict)
{
    /* Each root field has a remedy of its own. */
    uint32_t at = part_is_root(field->parent) ? found->count : 0;
    while (at < found->count && !(have_same_subgraphs(found->items[at].resolving, conflict.resolving) &&
                                  have_same_subgraphs(found->items[at].unshared, conflict.unshared)))
        at++;
    if (at == found->count)
        VEC_PUSH(composer->arena, *found, conflict);
    VEC_PUSH(composer->arena, found->items[at].fields, field);
}

static void check_sharing(struct composer *composer, struct part *field, parts inherited, conflicts *found)
{
    struct conflict conflict = { 0 };
    bool is_subscription = field->parent == composer->supergraph.roots[OPERATION_SUBSCRIPTION];
    if (field->sources.count + inherited.count == 1 && !is_subscription)
        return;
    for (uint32_t i = 0; i < field->sources.count + inherited.count; i++) {
        struct part *source =
            i < inherited.count ? inherited.items[i] : field->sources.items[i - inherited.count];
        if (is_subscription && part_has(source, KNOWN_SHAREABLE))
            report(composer, "INVALID_FIELD_SHARING", source,
                   "\"%s\" is a subscription, which cannot be @shareable.\nRemove the directive, and keep "
                   "the field in one subgraph.",
                   say_part(composer, field));
        if (source->is_overridden || (source->is_external && !source->is_provided))
            continue;
        VEC_PUSH(composer->arena, conflict.resolving, source);
        if (!source->is_shareable && !source->is_external)
            VEC_PUSH(composer->arena, conflict.unshared, source);
    }
    if (conflict.unshared.count > 0 && conflict.resolving.count > 1)
        add_conflict(composer, found, field, conflict);
}

static void report_conflict(struct composer *composer, struct conflict conflict)
{
    struct compose_problem *problem = report(
        composer, "INVALID_FIELD_SHARING", NULL, "%s %s resolved by %s, but not shareable in %s.\n%s",
        say_names(composer, conflict.fields), conflict.fields.count == 1 ? "is" : "are",
        say_subgraphs(composer, conflict.resolving),
        conflict.unshared.count == conflict.resolving.count ? "any of them"
                                                            : say_subgraphs(composer, conflict.unshared),
        advise_on_sharing(conflict.fields.items[0]));
    VEC_EACH (source, conflict.unshared)
        report_also(composer, problem, source);
    VEC_EACH (source, conflict.resolving)
        report_also(composer, problem, source);
}

static void report_external(struct composer *composer, const char *code, const struct part *external,
                            const struct part *merged, const char *difference)
{
    report_also(composer,
                report(composer, code, external,
                       "\"%s\" is @external in subgraph \"%s\", where %s.\nDeclare it as its owner does.",
                       say_part(composer, merged), external->home->name, difference),
                merged);
}

static void check_external(struct composer *composer, const struct part *field, const struct part *external,
                           bool do_types_differ)
{
    struct part_type type = part_merged_type(external);
    if (!part_type_equal(type, field->type) &&
        !(do_types_differ && part_type_fits(composer, type, field->type)))
        report_external(composer, "EXTERNAL_TYPE_MISMATCH", external, field,
                        say(composer, "its type is %s instead of %s", say_type(composer, type),
                            say_type(composer, field->type)));
    VEC_EACH (argument, field->members) {
        const struct part *own = part_member(external, argument->name);
        if (!own)
            report_external(composer, "EXTERNAL_ARGUMENT_MISSING", external, field,
                            say(composer, "it lacks the argument \"%s\"", argument->name.ptr));
        else if (!part_type_fits(composer, argument->type, part_merged_type(own)))
            report_external(composer, "EXTERNAL_ARGUMENT_TYPE_MISMATCH", own, field,
                            say(composer, "\"%s\" has the type %s instead of %s", own->name.ptr,
                                say_type(composer, own->type), say_type(composer, argument->type)));
        else if (!value_equal(own->default_value, argument->default_value))
            report_external(composer, "EXTERNAL_ARGUMENT_DEFAULT_MISMATCH", own, field,
                            say(composer, "\"%s\" has the default %s instead of %s", own->name.ptr,
                                say_value(composer, own->default_value),
                                say_value(composer, argument->default_value)));
    }
    VEC_EACH (use, external->uses)
        if (merge_carries(use) && !use->definition->is_composed)
            report_at(composer, "MERGED_DIRECTIVE_APPLICATION_ON_EXTERNAL", external->home, use->offset,
                      "@%s stands on \"%s\" where that is @external.\nMove it to the subgraph that resolves "
                      "the field.",
                      use->definition->name.ptr, say_part(composer, field));
}

static parts without_externals(struct composer *composer, parts fields)
{
    if (fields.count == 1 && !fields.items[0]->is_external)
        return fields;
    parts own = { 0 };
    VEC_EACH (field, fields)
        if (!field->is_external)
            VEC_PUSH(composer->arena, own, field);
    return own;
}

static void merge_field(struct composer *composer, struct part *field, conflicts *found)
{
    parts inherited = merge_interface_object_fields(composer, field),
          own = without_externals(composer, field->sources);
    VEC_EACH (source, field->sources)
        if (part_has(source, KNOWN_OVERRIDE))
            apply_override(composer, source, part_use(source, KNOWN_OVERRIDE), inherited);
    if (own.count == 0 && without_externals(composer, inherited).count == 0)
        report(composer, "EXTERNAL_MISSING_ON_BASE", field,
               "\"%s\" is @external in %s, and no subgraph resolves it.\nAdd the field to the subgraph that "
               "owns it, or remove the @external.",
               say_part(composer, field), say_subgraphs(composer, field->sources));
    merge_annotations(composer, field, own);
    merge_inputs(composer, field, own);
    merge_type(composer, field, own.count > 0 ? own : field->sources);

    bool do_types_differ = own.count == 0;
    VEC_EACH (source, own)
        do_types_differ |= !part_type_equal(part_merged_type(source), field->type);
    VEC_EACH (source, field->sources)
        if (source->is_external)
            check_external(composer, field, source, do_types_differ);
    if (field->parent->kind == PART_OBJECT)
        check_sharing(composer, field, inherited, found);
}

void merge_fields(struct composer *composer, struct part *type)
{
    conflicts found = { 0 };
    merge_group_members(composer, type, type->sources);
    VEC_EACH (field, type->members)
        merge_field(composer, field, &found);
    VEC_EACH (conflict, found)
        report_conflict(composer, conflict);
}
