/* @authenticated, @requiresScopes and @policy across the graph. A rule is a list of alternatives, each a list
 * of what a caller needs. */
#include "composer/model.h"

static bool contains(const struct ast_value *list, const struct ast_value *wanted)
{
    VEC_EACH (item, list->items)
        if (value_equal(item, wanted))
            return true;
    return false;
}

/* Whether whoever meets the alternative meets the rule. */
static bool suffices(struct composer *composer, const struct ast_value *alternative,
                     const struct ast_value *rule)
{
    VEC_EACH (other, rule->items) {
        const struct ast_value *needs = value_as_list(composer, other);
        uint32_t held = 0;
        guard_spend(1);
        while (held < needs->items.count && contains(alternative, needs->items.items[held]))
            held++;
        if (held == needs->items.count)
            return true;
    }
    return false;
}

static bool implies(struct composer *composer, struct ast_value *rule, struct ast_value *other)
{
    const struct ast_value *alternatives = value_as_list(composer, rule);
    VEC_EACH (alternative, alternatives->items)
        if (!suffices(composer, value_as_list(composer, alternative), value_as_list(composer, other)))
            return false;
    return true;
}

/* Leaves out whichever alternatives demand more than another. */
static void add_alternative(struct composer *composer, struct ast_value *rule, struct ast_value *alternative)
{
    if (suffices(composer, alternative, rule))
        return;
    const struct ast_value alone = { AST_LIST, .items = { &alternative, 1, 1 } };
    uint32_t kept = 0;
    VEC_EACH (earlier, rule->items)
        if (!suffices(composer, earlier, &alone))
            rule->items.items[kept++] = earlier;
    rule->items.count = kept;
    VEC_PUSH(composer->arena, rule->items, alternative);
}

struct ast_value *access_rules_both(struct composer *composer, struct ast_value *a, struct ast_value *b)
{
    struct ast_value *rule = value_as_list(composer, NULL);
    a = value_as_list(composer, a);
    b = value_as_list(composer, b);
    VEC_EACH (left, a->items) {
        VEC_EACH (right, b->items) {
            struct ast_value *alternative = value_as_list(composer, NULL);
            guard_spend(30);
            for (int side = 0; side < 2; side++) {
                const struct ast_value *needs = value_as_list(composer, side ? right : left);
                VEC_EACH (need, needs->items)
                    if (!contains(alternative, need))
                        VEC_PUSH(composer->arena, alternative->items, need);
            }
            add_alternative(composer, rule, alternative);
        }
    }
    return rule;
}

static void add_rules(struct composer *composer, struct part *to, const struct part *from)
{
    guard_spend(from->uses.count);
    VEC_EACH (use, from->uses)
        if (known_guards_access(use->definition->known))
            merge_use(composer, to, use);
}

/* An @interfaceObject's field is every implementation's. */
static void inherit_from_interface_objects(struct composer *composer, struct part *field)
{
    parts inherited =
        field->kind == PART_FIELD ? merge_interface_object_fields(composer, field) : (parts){ 0 };
    VEC_EACH (inherited_field, inherited)
        add_rules(composer, field, inherited_field);
}

/* Selecting on an interface must be no way around an implementation's rules. */
static void pass_to_interfaces(struct composer *composer, struct part *type)
{
    VEC_EACH (interface, type->types) {
        add_rules(composer, interface, type);
        VEC_EACH (implemented, interface->members) {
            const struct part *field = part_member(type, implemented->name);
            if (field)
                add_rules(composer, implemented, field);
        }
    }
}

struct computed_field {
    const struct part *source;
    struct part *granted; /* has the rules that its caller has met */
};

static bool is_granted(struct composer *composer, const struct part *granted, const struct part *part)
{
    VEC_EACH (use, part->uses) {
        if (!known_guards_access(use->definition->known))
            continue;
        const struct use *held = part_use(granted, use->definition->known);
        if (!held || (use->arguments.count > 0 && held->arguments.count > 0 &&
                      !implies(composer, held->arguments.items[0].value, use->arguments.items[0].value)))
            return false;
    }
    return true;
}

static void check_input(struct composer *composer, struct part *input, const struct ast_selection *selection,
                        void *context)
{
    const struct computed_field *computed = context;
    (void)selection;
    if (is_granted(composer, computed->granted, input) &&
        is_granted(composer, computed->granted, input->parent) &&
        is_granted(composer, computed->granted, input->type.named))
        return;
    report_also(
        composer,
        report(composer, "MISSING_TRANSITIVE_AUTH_REQUIREMENTS", computed->source,
               "\"%s\" is computed from \"%s\", but is open to callers who may not see that.\nGive it the "
               "same @authenticated, @requiresScopes and @policy as that field and its types have.",
               say_part(composer, computed->source), say_part(composer, input)),
        input);
}

static void check_inputs(struct composer *composer, const struct part *source, struct part *type,
                         const struct ast_selection_set *set)
{
    struct computed_field computed = { source, part_new(composer, PART_FIELD, source->name, type->home) };
    add_rules(composer, computed.granted, source->merged);
    add_rules(composer, computed.granted, source->merged->parent);
    field_set_visit(composer, type, set, check_input, &computed);
}

static void check_computed(struct composer *composer, struct part *part)
{
    if (part_has(part, KNOWN_REQUIRES))
        check_inputs(composer, part, part->parent->merged, part_use(part, KNOWN_REQUIRES)->fields);
    const struct use *use = part_use(part, KNOWN_FROM_CONTEXT);
    parts setters = use ? context_setters(composer, part->home, use->context) : (parts){ 0 };
    VEC_EACH (setter, setters)
        check_inputs(composer, part->parent, setter->merged, use->fields);
}

void access_rules_complete(struct composer *composer)
{
    struct sdl *supergraph = &composer->supergraph;
    if (!supergraph->known[KNOWN_AUTHENTICATED] && !supergraph->known[KNOWN_REQUIRES_SCOPES] &&
        !supergraph->known[KNOWN_POLICY])
        return;
    sdl_walk(composer, supergraph, inherit_from_interface_objects);
    VEC_EACH (type, supergraph->types)
        if (type->kind == PART_OBJECT)
            pass_to_interfaces(composer, type);
    VEC_EACH (subgraph, composer->subgraphs)
        sdl_walk(composer, subgraph, check_computed);
}
