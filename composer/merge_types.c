/* Makes one type of all that have the same name. */
#include "composer/model.h"

#include <stdlib.h>

static void add_source(struct composer *composer, struct part *merged, struct part *source)
{
    if (merged->sources.capacity == 0)
        VEC_RESERVE(composer->arena, merged->sources, 1);
    VEC_PUSH(composer->arena, merged->sources, source);
    source->merged = merged;
}

void merge_group_members(struct composer *composer, struct part *merged, parts sources)
{
    VEC_EACH (source, sources) {
        VEC_EACH (member, source->members) {
            struct part *group = source_index > 0 ? part_member(merged, member->name) : NULL;
            if (!group) {
                group = part_new(composer, member->kind, member->name, merged->home);
                part_add_member(composer, merged, group);
            }
            add_source(composer, group, member);
        }
    }
}

static enum part_kind kind_in_supergraph(const struct part *type)
{
    return part_has(type, KNOWN_INTERFACE_OBJECT) ? PART_INTERFACE : type->kind;
}

static int compare_names(const void *a, const void *b)
{
    const struct part *const *left = a, *const *right = b;
    return str_compare((*left)->name, (*right)->name);
}

static void group_types(struct composer *composer)
{
    struct sdl *supergraph = &composer->supergraph;
    VEC_EACH (subgraph, composer->subgraphs) {
        /* Every subgraph has a query type, if only for `_service`. */
        if (!subgraph->roots[OPERATION_QUERY] && !sdl_type(subgraph, STR("Query"))) {
            subgraph->roots[OPERATION_QUERY] = part_new(composer, PART_OBJECT, STR("Query"), subgraph);
            VEC_PUSH(composer->arena, subgraph->types, subgraph->roots[OPERATION_QUERY]);
        }
        VEC_EACH (type, subgraph->types) {
            struct part *merged = sdl_type(supergraph, type->name);
            if (!merged) {
                merged = part_new(composer, kind_in_supergraph(type), type->name, supergraph);
                sdl_enter(composer, supergraph, merged->name, merged);
                VEC_PUSH(composer->arena, supergraph->types, merged);
            }
            merged->has_interface_object |= part_has(type, KNOWN_INTERFACE_OBJECT);
            add_source(composer, merged, type);
        }
        for (enum operation_kind kind = 0; kind < OPERATION_KIND_COUNT; kind++)
            if (subgraph->roots[kind])
                supergraph->roots[kind] = subgraph->roots[kind]->merged;
        add_source(composer, supergraph->schema, subgraph->schema);
    }
    if (supergraph->types.count > 1)
        qsort(supergraph->types.items, supergraph->types.count, sizeof(struct part *), compare_names);
}

/* A type whose kinds differ is dropped, so that the others are still checked. */
static void check_kinds(struct composer *composer, struct part *type)
{
    bool is_defined = part_is_root(type), is_interface = false;
    VEC_EACH (source, type->sources) {
        const struct part *first = type->sources.items[0];
        is_defined |= source->is_defined || (!source->home->federation && part_has_fields(source));
        is_interface |= source->kind == PART_INTERFACE;
        if (type->has_interface_object && source->has_ignored_key)
            report(composer, "INTERFACE_OBJECT_USAGE_ERROR", source,
                   "\"%s\" is an @interfaceObject elsewhere, but Federation 1 fetches no interface by its "
                   "@key.\nLink Federation 2.3 or later in subgraph \"%s\".",
                   type->name.ptr, source->home->name);
        if (kind_in_supergraph(source) == type->kind || type->is_dropped)
            continue;
        type->is_dropped = true;
        struct compose_problem *problem = report(
            composer, "TYPE_KIND_MISMATCH", first,
            "\"%s\" is %s in subgraph \"%s\", but %s in \"%s\".\nMake them the same kind, or rename one.%s",
            type->name.ptr, say_kind(first), first->home->name, say_kind(source), source->home->name,
            part_has_fields(first) && part_has_fields(source)
                ? " An object type with a @key can stand for an interface as an @interfaceObject."
                : "");
        report_also(composer, problem, source);
    }
    if (!is_defined)
        report(composer, "EXTENSION_WITH_NO_BASE", type,
               "\"%s\" is extended, but no subgraph defines it.\nRemove the word \"extend\" in one subgraph.",
               type->name.ptr);
    if (type->has_interface_object && !is_interface && !type->is_dropped)
        report(composer, "INTERFACE_OBJECT_USAGE_ERROR", type,
               "\"%s\" is an @interfaceObject wherever it is defined.\nDefine it as an interface with a "
               "@key, in the subgraph that has its implementations.",
               type->name.ptr);
}

static void merge_memberships(struct composer *composer, struct part *type)
{
    VEC_EACH (source, type->sources) {
        VEC_EACH (other, source->types) {
            if (other->is_internal)
                report(composer, "INVALID_GRAPHQL", source,
                       "\"%s\" lists \"%s\", which is federation's own and not part of the graph.\nRemove it "
                       "there.",
                       type->name.ptr, other->name.ptr);
            else if (!other->merged->is_dropped)
                part_add_type(composer, type, other->merged);
        }
    }
}

static parts find_lacking(struct composer *composer, const struct part *member, parts holders)
{
    parts lacking = { 0 };
    VEC_EACH (holder, holders)
        if (!part_member(holder, member->name))
            VEC_PUSH(composer->arena, lacking, holder);
    return lacking;
}

/* A default that some subgraph lacks would not apply there, so it is not offered. */
static void merge_default(struct composer *composer, struct part *input)
{
    const struct part *first = NULL, *lacking = NULL;
    VEC_EACH (source, input->sources) {
        if (!source->default_value) {
            lacking = source;
        } else if (!first) {
            first = source;
        } else if (!value_equal(first->default_value, source->default_value)) {
            struct compose_problem *problem = report(
                composer,
                input->kind == PART_ARGUMENT ? "FIELD_ARGUMENT_DEFAULT_MISMATCH"
                                             : "INPUT_FIELD_DEFAULT_MISMATCH",
                first,
                "\"%s\" has the default %s in subgraph \"%s\", but %s in \"%s\".\nGive it the same default.",
                say_part(composer, input), say_value(composer, first->default_value), first->home->name,
                say_value(composer, source->default_value), source->home->name);
            report_also(composer, problem, source);
            break;
        }
    }
    if (first && lacking)
        report_hint(
            composer, "INCONSISTENT_DEFAULT_VALUE_PRESENCE", input,
            "\"%s\" has no default in the supergraph, because it has none in subgraph \"%s\".\nGive it the "
            "same default there.",
            say_part(composer, input), lacking->home->name);
    else if (first)
        input->default_value = first->default_value;
}

/* Returns whether the argument comes from a context, and so is none of the client's. */
static bool check_contextual(struct composer *composer, const struct part *argument)
{
    const struct part *contextual = NULL;
    VEC_EACH (source, argument->sources)
        contextual = part_has(source, KNOWN_FROM_CONTEXT) ? source : contextual;
    VEC_EACH (source, argument->sources)
        if (contextual && !part_has(source, KNOWN_FROM_CONTEXT) && part_is_required(source))
            report(composer, "CONTEXTUAL_ARGUMENT_NOT_CONTEXTUAL_IN_ALL_SUBGRAPHS", argument,
                   "\"%s\" comes from a context in subgraph \"%s\", so clients cannot give it, but \"%s\" "
                   "requires it.\nMake it optional there, or fill it with @fromContext too.",
                   say_part(composer, argument), contextual->home->name, source->home->name);
    return contextual != NULL;
}

static void drop_partial_input(struct composer *composer, struct part *input, parts holders)
{
    bool is_argument = input->kind == PART_ARGUMENT;
    parts lacking = find_lacking(composer, input, holders), requiring = { 0 };
    VEC_EACH (source, input->sources)
        if (part_is_required(source))
            VEC_PUSH(composer->arena, requiring, source);
    input->is_dropped = true;
    struct compose_problem *problem =
        requiring.count > 0
            ? report(composer,
                     is_argument ? "REQUIRED_ARGUMENT_MISSING_IN_SOME_SUBGRAPH"
                                 : "REQUIRED_INPUT_FIELD_MISSING_IN_SOME_SUBGRAPH",
                     input,
                     "\"%s\" is required in %s, but missing in %s.\nAdd it there, or make it optional.",
                     say_part(composer, input), say_subgraphs(composer, requiring),
                     say_subgraphs(composer, lacking))
            : report_hint(composer,
                          is_argument ? "INCONSISTENT_ARGUMENT_PRESENCE" : "INCONSISTENT_INPUT_OBJECT_FIELD",
                          input,
                          "\"%s\" is left out of the supergraph, because it is missing in %s.\nAdd it there.",
                          say_part(composer, input), say_subgraphs(composer, lacking));
    report_also(composer, problem, lacking.items[0]);
}

void merge_inputs(struct composer *composer, struct part *merged, parts sources)
{
    merge_group_members(composer, merged, sources);
    VEC_EACH (input, merged->members) {
        bool is_argument = input->kind == PART_ARGUMENT, is_partial = input->sources.count < sources.count;
        input->is_dropped = is_argument && check_contextual(composer, input);
        if (!input->is_dropped && is_argument && is_partial)
            drop_partial_input(composer, input, sources);
        if (input->is_dropped)
            continue;
        merge_annotations(composer, input, input->sources);
        merge_type(composer, input, input->sources);
        merge_default(composer, input);
        if (is_partial && !part_has(input, KNOWN_INACCESSIBLE))
            drop_partial_input(composer, input, sources);
    }
    part_sweep(composer, merged);
}

/* Clients may send only what every subgraph takes, and may get what any returns. */
static void merge_enum(struct composer *composer, struct part *type)
{
    merge_group_members(composer, type, type->sources);
    VEC_EACH (value, type->members) {
        merge_annotations(composer, value, value->sources);
        if (!type->is_input || value->sources.count == type->sources.count ||
            part_has(value, KNOWN_INACCESSIBLE))
            continue;
        parts lacking = find_lacking(composer, value, type->sources);
        value->is_dropped = !type->is_output;
        struct compose_problem *problem =
            type->is_output
                ? report(composer, "ENUM_VALUE_MISMATCH", value,
                         "\"%s\" is missing in %s, but \"%s\" is both an input and an output, so all must "
                         "agree on it.\nAdd the value there. While you do, it can be @inaccessible.",
                         say_part(composer, value), say_subgraphs(composer, lacking), type->name.ptr)
                : report_hint(
                      composer, "INCONSISTENT_ENUM_VALUE_FOR_INPUT_ENUM", value,
                      "\"%s\" is left out of the supergraph, because it is missing in %s.\nAdd it there.",
                      say_part(composer, value), say_subgraphs(composer, lacking));
        report_also(composer, problem, lacking.items[0]);
    }
    part_sweep(composer, type);
}

static void merge_members(struct composer *composer, struct part *type)
{
    merge_annotations(composer, type, type->sources);
    if (type->kind == PART_INPUT_OBJECT)
        merge_inputs(composer, type, type->sources);
    if (type->kind == PART_ENUM)
        merge_enum(composer, type);
    if ((type->kind == PART_ENUM || type->kind == PART_INPUT_OBJECT) && type->members.count == 0)
        report(composer, type->kind == PART_ENUM ? "EMPTY_MERGED_ENUM_TYPE" : "EMPTY_MERGED_INPUT_TYPE", type,
               "\"%s\" is an input, so it keeps only what all of %s have, and that is nothing.\nMake them "
               "agree, or rename one.",
               type->name.ptr, say_subgraphs(composer, type->sources));
    if (part_has_fields(type))
        merge_fields(composer, type);
}

static void add_copy(struct composer *composer, struct part *parent, const struct part *original)
{
    struct part *copy = part_new(composer, original->kind, original->name, parent->home);
    copy->description = original->description;
    copy->type = original->type;
    copy->default_value = original->default_value;
    VEC_EACH (use, original->uses)
        part_add_use(composer, copy, ARENA_COPY(composer->arena, *use));
    part_add_member(composer, parent, copy);
    VEC_EACH (argument, original->members)
        add_copy(composer, copy, argument);
}

/* What an @interfaceObject adds to an interface, it adds to every implementation. */
static void hand_down_fields(struct composer *composer, const struct part *interface)
{
    VEC_EACH (source, interface->sources)
        if (part_has(source, KNOWN_INTERFACE_OBJECT))
            VEC_EACH (field, source->members)
                VEC_EACH (type, interface->implementers)
                    if (type->kind == PART_OBJECT && !part_member(type, field->name))
                        add_copy(composer, type, field->merged);
}

void merge_subgraphs(struct composer *composer)
{
    struct sdl *supergraph = &composer->supergraph;
    supergraph->schema = part_new(composer, PART_SCHEMA, STR("schema"), supergraph);
    group_types(composer);
    VEC_EACH (type, supergraph->types)
        check_kinds(composer, type);
    VEC_EACH (type, supergraph->types)
        if (!type->is_dropped)
            merge_memberships(composer, type);
    merge_directive_definitions(composer);
    merge_annotations(composer, supergraph->schema, supergraph->schema->sources);
    /* Enums come last, when it is known which are inputs and which outputs. */
    for (int are_enums = 0; are_enums <= 1; are_enums++)
        VEC_EACH (type, supergraph->types)
            if (!type->is_dropped && (type->kind == PART_ENUM) == are_enums)
                merge_members(composer, type);
    VEC_EACH (type, supergraph->types)
        if (type->has_interface_object && !type->is_dropped)
            hand_down_fields(composer, type);

    const struct part *query = supergraph->roots[OPERATION_QUERY];
    if (!query || (query->members.count == 0 && !query->is_dropped))
        report(composer, "NO_QUERIES", query,
               "No subgraph has a query.\nAdd a field to the Query type of one.");
}
