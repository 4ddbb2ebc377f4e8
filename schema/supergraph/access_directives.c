#include "schema/supergraph/loader.h"

#include "base/buffer.h"

/* The rules that are written on a type, and on each of its fields. */
struct own_rules {
    access_rules type;
    access_rules *fields;
};

/* A subgraph computes `field` from `input`, by @requires or @fromContext. Both are on object types. */
struct derivation {
    const struct schema_field *field, *input;
};

struct reading {
    struct loader *loader;
    struct arena *scratch;
    struct map rules;      /* by their permissions */
    struct own_rules *own; /* by type index */
    uint8_t *held;         /* a set of permissions, empty between uses */
    VEC(struct derivation) derivations;
    struct map walked; /* from a selection set and a type's name to the last field that it was walked for */
};

static uint32_t permission_for(struct loader *loader, enum permission_kind kind, struct str name,
                               uint32_t offset)
{
    struct schema *schema = loader->schema;
    struct map_entry *entry = map_entry(&schema->permissions_by_name[kind], loader->arena, NULL, name);
    if (!entry->value) {
        struct permission *permission = entry->value = ARENA_NEW(loader->arena, struct permission);
        entry->key = arena_copy(loader->arena, name);
        *permission = (struct permission){ kind, entry->key, schema->permissions.count, offset };
        VEC_PUSH(loader->arena, schema->permissions, permission);
    }
    return ((const struct permission *)entry->value)->index;
}

/* As everywhere in GraphQL, a single value stands for a list of one. */
static permission_indexes read_alternative(struct loader *loader, enum permission_kind kind,
                                           const struct ast_value *value)
{
    permission_indexes indexes = { 0 };
    bool is_list = value->kind == AST_LIST;
    for (uint32_t i = 0; i < (is_list ? value->items.count : 1); i++) {
        const struct ast_value *name = is_list ? value->items.items[i] : value;
        if (name->kind != AST_STRING)
            loader_fail(loader, name->offset, "A scope or a policy must be a string.");
        VEC_PUSH(&loader->scratch, indexes, permission_for(loader, kind, name->text, name->offset));
    }
    return indexes;
}

static const struct access_rule *intern_rule(struct reading *reading, const struct access_rule *draft)
{
    struct buffer identity = buffer_in(reading->scratch);
    VEC_EACH (alternative, draft->alternatives) {
        VEC_EACH (index, alternative)
            buffer_format(&identity, "%u&", index);
        buffer_append_char(&identity, '|');
    }
    struct map_entry *entry = map_entry(&reading->rules, reading->scratch, NULL, buffer_need(&identity));
    if (entry->value)
        return entry->value;

    struct arena *arena = reading->loader->arena;
    struct access_rule *rule = entry->value = ARENA_NEW(arena, struct access_rule);
    rule->index = reading->loader->schema->access_rule_count++;
    VEC_EACH (alternative, draft->alternatives) {
        permission_indexes kept = { 0 };
        VEC_EACH (index, alternative)
            VEC_PUSH(arena, kept, index);
        VEC_PUSH(arena, rule->alternatives, kept);
    }
    return rule;
}

static const struct access_rule *read_rule(struct reading *reading, const struct ast_directive *directive,
                                           enum role role)
{
    struct loader *loader = reading->loader;
    struct access_rule draft = { 0 };
    if (role == ROLE_AUTHENTICATED) {
        uint32_t index = permission_for(loader, PERMISSION_AUTHENTICATED, STR(""), directive->offset);
        VEC_PUSH(reading->scratch, draft.alternatives, (permission_indexes){ &index, 1, 1 });
        return intern_rule(reading, &draft);
    }
    const char *argument = role == ROLE_POLICY ? "policies" : "scopes";
    if (!argument_find(directive->arguments, argument))
        loader_fail(loader, directive->offset, "\"%s\" is required here, but is missing.", argument);
    argument_items alternatives = argument_list(loader, directive, argument);
    VEC_EACH (alternative, alternatives)
        VEC_PUSH(reading->scratch, draft.alternatives,
                 read_alternative(loader, role == ROLE_POLICY ? PERMISSION_POLICY : PERMISSION_SCOPE,
                                  alternative));
    return intern_rule(reading, &draft);
}

static access_rules read_rules(struct reading *reading, ast_directives directives, bool may_have_any)
{
    access_rules rules = { 0 };
    VEC_EACH (directive, directives) {
        enum role role = links_role(reading->loader, directive);
        if (!role_guards_access(role))
            continue;
        if (!may_have_any)
            loader_fail(
                reading->loader, directive->offset,
                "\"@%.*s\" would guard nothing here. It belongs on an output field, an object type, an "
                "interface, an enum or a scalar.",
                STR_ARG(directive->name.text));
        const struct access_rule *rule = read_rule(reading, directive, role);
        access_rules_merge(reading->scratch, &rules, &(access_rules){ &rule, 1, 1 });
    }
    return rules;
}

static void read_type(struct reading *reading, const struct draft *draft)
{
    const struct schema_type *type = draft->type;
    struct own_rules *own = &reading->own[type->index];
    own->type = read_rules(reading, draft->syntax->directives,
                           type->kind != TYPE_UNION && type->kind != TYPE_INPUT_OBJECT);
    own->fields = ARENA_ARRAY(reading->scratch, access_rules, draft->syntax->members.count);
    VEC_EACH (member, draft->syntax->members) {
        own->fields[member_index] = read_rules(reading, member->directives, draft->fields != NULL);
        VEC_EACH (argument, member->arguments)
            read_rules(reading, argument->directives, false);
    }
}

/* What is written on `type`, or, given a field, on its field of that name. */
static const access_rules *own_rules_of(const struct reading *reading, const struct schema_type *type,
                                        const struct schema_field *like)
{
    static const access_rules none;
    guard_spend(2);
    if (!like)
        return &reading->own[type->index].type;
    const struct schema_field *field = schema_find_field(reading->loader->schema, type, like->element.name);
    return field ? &reading->own[type->index].fields[field->index] : &none;
}

/* Whether all who hold what is held, and meet the premises from `next` on, also meet the conclusion. */
static bool follows(struct reading *reading, const access_rules *premises, uint32_t next,
                    const struct access_rule *conclusion)
{
    guard_spend(4 + conclusion->alternatives.count);
    if (access_rule_is_met(conclusion, reading->held))
        return true;
    for (; next < premises->count && access_rule_is_met(premises->items[next], reading->held); next++)
        guard_spend(1 + premises->items[next]->alternatives.count);
    if (next == premises->count)
        return false;

    bool holds = true;
    VEC_EACH (alternative, premises->items[next]->alternatives) {
        permission_indexes added = { 0 };
        guard_spend(8 + alternative.count);
        VEC_EACH (index, alternative) {
            if (!access_has(reading->held, index)) {
                access_toggle(reading->held, index);
                VEC_PUSH(reading->scratch, added, index);
            }
        }
        holds = holds && follows(reading, premises, next + 1, conclusion);
        VEC_EACH (index, added)
            access_toggle(reading->held, index);
    }
    return holds;
}

static bool is_summary(struct reading *reading, const struct schema_type *interface,
                       const struct schema_field *field)
{
    const access_rules *rules = own_rules_of(reading, interface, field);
    if (rules->count == 0 || interface->possible_types.count == 0)
        return true;
    access_rules premises = { 0 };
    VEC_EACH (type, interface->possible_types)
        access_rules_merge(reading->scratch, &premises, own_rules_of(reading, type, field));
    VEC_EACH (rule, *rules)
        if (!follows(reading, &premises, 0, rule))
            return false;
    return true;
}

/* Recent composers forbid rules on a subgraph's interfaces, and give each interface the sum of its
 * implementations' rules. Passing those down again would let one guarded type close all of its siblings. One
 * rule that does not follow from the implementations' shows that the supergraph was not made that way. */
static bool interfaces_only_summarise(struct reading *reading)
{
    VEC_EACH (type, reading->loader->schema->types) {
        if (type->kind != TYPE_INTERFACE)
            continue;
        if (!is_summary(reading, type, NULL))
            return false;
        VEC_EACH (field, type->fields)
            if (!is_summary(reading, type, field))
                return false;
    }
    return true;
}

static void add_rules_of(struct reading *reading, const struct schema_type *type,
                         const struct schema_field *like, bool inherits, access_rules *rules)
{
    struct arena *arena = reading->loader->arena;
    access_rules_merge(arena, rules, own_rules_of(reading, type, like));
    for (uint32_t i = 0; inherits && i < type->interfaces.count; i++)
        access_rules_merge(arena, rules, own_rules_of(reading, type->interfaces.items[i], like));
}

static struct field_access *access_of(struct loader *loader, const struct schema_field *field)
{
    struct schema_field *own = &loader->drafts.items[field->parent->index]->fields[field->index];
    if (!own->access)
        own->access = ARENA_NEW(loader->arena, struct field_access);
    return (struct field_access *)own->access;
}

static void apply_written_rules(struct reading *reading, const struct schema_field *field, bool inherits)
{
    access_rules required = { 0 };
    add_rules_of(reading, field->parent, NULL, inherits, &required);
    add_rules_of(reading, field->parent, field, inherits, &required);
    add_rules_of(reading, field->type.named, NULL, inherits, &required);
    if (required.count > 0)
        access_of(reading->loader, field)->required = required;
}

/* Notes what the set selects on an object of that type. A context's set is not bound, so it goes by names. */
static void note_inputs(struct reading *reading, const struct schema_field *field,
                        const struct ast_selection_set *set, const struct schema_type *object)
{
    const struct schema *schema = reading->loader->schema;
    guard_spend(1);
    struct map_entry *entry = map_entry(&reading->walked, reading->scratch, set, object->element.name);
    if (entry->value == field)
        return;
    entry->value = (void *)field;
    guard_spend(set->selections.count);
    VEC_EACH (selection, set->selections) {
        struct str name = selection->name.text;
        if (selection->kind != AST_FIELD) {
            const struct schema_type *condition = schema_find_type(schema, name);
            if (!condition || schema_types_contain(&condition->possible_types, object))
                note_inputs(reading, field, selection->selection_set, object);
            continue;
        }
        const struct schema_field *input = schema_find_field(schema, object, name);
        if (!input)
            continue;
        VEC_PUSH(reading->scratch, reading->derivations, (struct derivation){ field, input });
        if (selection->selection_set)
            VEC_EACH (type, input->type.named->possible_types)
                note_inputs(reading, field, selection->selection_set, type);
    }
}

static void note_join(struct reading *reading, const struct schema_field *field,
                      const struct join_field *join)
{
    if (join->requires_fields)
        note_inputs(reading, field, join->requires_fields, field->parent);
    VEC_EACH (argument, join->context_arguments) {
        const schema_types *holders = map_get(&reading->loader->contexts, NULL, argument.context);
        VEC_EACH (holder, *holders)
            note_inputs(reading, field, argument.selection, holder);
    }
}

static void note_derivations(struct reading *reading, const struct schema_field *field)
{
    VEC_EACH (join, field->joins)
        note_join(reading, field, join);
    VEC_EACH (interface, field->parent->interface_objects) {
        guard_spend(2);
        const struct schema_field *above =
            schema_find_field(reading->loader->schema, interface, field->element.name);
        for (uint32_t i = 0; above && i < above->joins.count; i++)
            note_join(reading, field, above->joins.items[i]);
    }
}

/* A field gives away what it is computed from, so it takes on those rules, through chains of any length. */
static void apply_derived_rules(struct reading *reading)
{
    for (bool has_grown = true; has_grown;) {
        has_grown = false;
        guard_spend(reading->derivations.count);
        VEC_EACH (derivation, reading->derivations) {
            if (!derivation.input->access)
                continue;
            access_rules *required = &access_of(reading->loader, derivation.field)->required;
            uint32_t before = required->count;
            access_rules_merge(reading->loader->arena, required, &derivation.input->access->required);
            has_grown |= required->count > before;
        }
    }
}

static void make_reachable(struct loader *loader, const struct schema_field *field)
{
    if (!field->access || field->access->required.count == 0)
        return;
    const access_rules *required = &field->access->required;
    access_rules_merge(loader->arena, &access_of(loader, field)->reachable, required);
    VEC_EACH (interface, field->parent->interfaces) {
        const struct schema_field *above = schema_find_field(loader->schema, interface, field->element.name);
        if (above)
            access_rules_merge(loader->arena, &access_of(loader, above)->reachable, required);
    }
}

void access_directives_read(struct loader *loader)
{
    if (!loader->has_guarded_access)
        return;
    const struct schema *schema = loader->schema;
    struct reading reading = { .loader = loader, .scratch = &loader->scratch };
    reading.own = ARENA_ARRAY(reading.scratch, struct own_rules, schema->types.count);
    VEC_EACH (draft, loader->drafts)
        read_type(&reading, draft);
    reading.held = ARENA_ARRAY(reading.scratch, uint8_t, access_set_bytes(schema->permissions.count));
    bool inherits = !interfaces_only_summarise(&reading);
    VEC_EACH (type, schema->types) {
        VEC_EACH (field, type->fields) {
            apply_written_rules(&reading, field, inherits);
            if (type->kind == TYPE_OBJECT)
                note_derivations(&reading, field);
        }
    }
    apply_derived_rules(&reading);
    VEC_EACH (type, schema->types)
        VEC_EACH (field, type->fields)
            make_reachable(loader, field);
}
