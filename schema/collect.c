#include "schema/collect.h"

enum {
    FEW_KEYS = 12,       /* up to here, comparing with each key beats hashing */
    STEPS_PER_GROUP = 8, /* also bounds the memory that a budget of steps can take */
    NAME_BYTES_PER_STEP = 32,
};

struct collection {
    struct collector *collector;
    const struct schema_type *type;
    field_groups groups;
    deferred_fragments *deferred; /* NULL if @defer is ignored */
};

/* An entry of the collector's `keys`. It serves one collection after another. */
struct key_slot {
    uint32_t mark;
    struct field_group *group;
};

/* Most groups hold one field, which then needs no allocation of its own. */
struct small_group {
    struct field_group group;
    const struct ast_selection *first;
};

static struct key_slot *slot_for(struct collector *collector, struct str key)
{
    struct map_entry *entry = map_entry(&collector->keys, collector->arena, NULL, key);
    if (!entry->value)
        entry->value = ARENA_NEW(collector->arena, struct key_slot);
    return entry->value;
}

static struct field_group *find_among_few(const field_groups *groups, struct str key)
{
    VEC_EACH (group, *groups)
        if (group->key.len == key.len && group->key.ptr[key.len - 1] == key.ptr[key.len - 1] &&
            str_equal(group->key, key))
            return group;
    return NULL;
}

static struct field_group *start_group(struct collection *collection, const struct ast_selection *field,
                                       const struct fragment_directive *enclosing)
{
    struct arena *arena = collection->collector->arena;
    guard_spend(STEPS_PER_GROUP);
    struct small_group *small = ARENA_NEW(arena, struct small_group);
    small->first = field;
    small->group = (struct field_group){ ast_response_key(field), { &small->first, 1, 1 }, enclosing };
    VEC_PUSH(arena, collection->groups, &small->group);
    return &small->group;
}

static void add_field(struct collection *collection, const struct ast_selection *field,
                      const struct fragment_directive *enclosing)
{
    struct collector *collector = collection->collector;
    struct str key = ast_response_key(field);
    guard_spend(2 + (int64_t)(key.len / NAME_BYTES_PER_STEP));

    if (collection->groups.count > FEW_KEYS) {
        struct key_slot *slot = slot_for(collector, key);
        if (slot->mark == collector->mark)
            VEC_PUSH(collector->arena, slot->group->nodes, field);
        else
            *slot = (struct key_slot){ collector->mark, start_group(collection, field, enclosing) };
        return;
    }

    struct field_group *found = find_among_few(&collection->groups, key);
    if (found) {
        VEC_PUSH(collector->arena, found->nodes, field);
        return;
    }
    start_group(collection, field, enclosing);
    if (collection->groups.count > FEW_KEYS)
        VEC_EACH (group, collection->groups)
            *slot_for(collector, group->key) = (struct key_slot){ collector->mark, group };
}

static bool is_condition(const struct collector *collector, const struct ast_directive *directive)
{
    const struct schema *schema = collector->operation->schema;
    return directive->definition == schema->skip || directive->definition == schema->include;
}

/* Empty for a variable that is absent. */
static struct str condition_value(const struct collector *collector, const struct ast_value *value)
{
    if (value->kind != AST_VARIABLE)
        return value->text;
    guard_spend(2 + (int64_t)(value->text.len / NAME_BYTES_PER_STEP));
    const struct operation_variable *variable = operation_find_variable(collector->operation, value->text);
    return collector->values.json[variable->index];
}

static bool condition_holds(const struct collector *collector, const struct ast_directive *directive)
{
    return str_equal(condition_value(collector, directive->arguments.items[0].value), STR("true"));
}

/* Lists the fragment if it is deferred. */
static bool put_off(struct collection *collection, const struct ast_selection *fragment)
{
    const struct collector *collector = collection->collector;
    VEC_EACH (directive, fragment->directives) {
        if (directive->definition != collector->operation->schema->defer)
            continue;
        const struct ast_value *condition = ast_find(&directive->arguments, STR("if"));
        if (condition && str_equal(condition_value(collector, condition), STR("false")))
            return false;
        const struct ast_selection_set *set = fragment->kind == AST_FRAGMENT_SPREAD
                                                  ? fragment->fragment->selection_set
                                                  : fragment->selection_set;
        VEC_PUSH(collector->arena, *collection->deferred, (struct deferred_fragment){ directive, set });
        return true;
    }
    return false;
}

static bool is_included(struct collector *collector, const struct ast_selection *selection)
{
    guard_spend(selection->directives.count);
    VEC_EACH (directive, selection->directives) {
        if (!is_condition(collector, directive))
            continue;
        if (!collector->ignores_conditions) {
            bool is_skip = directive->definition == collector->operation->schema->skip;
            if (condition_holds(collector, directive) == is_skip)
                return false;
        } else if (!collector->ignored_condition) {
            collector->ignored_condition = directive;
        }
    }
    return true;
}

static bool fragment_applies(const struct schema_type *condition, const struct schema_type *type)
{
    if (!condition || !type || condition == type)
        return true;
    if (!type_is_abstract(type))
        return type_is_abstract(condition) && schema_types_contain(&condition->possible_types, type);
    VEC_EACH (interface, type->interfaces)
        if (interface == condition)
            return true;
    return false;
}

/* NULL if this collection has spread the fragment before, or validation finds none of that name. */
static const struct ast_selection_set *enter_fragment(struct collector *collector,
                                                      const struct ast_fragment *fragment)
{
    if (!fragment)
        return NULL;
    if (!collector->fragment_marks)
        collector->fragment_marks =
            ARENA_ARRAY(collector->arena, uint32_t, collector->operation->document->fragments.count);
    if (collector->fragment_marks[fragment->index] == collector->mark)
        return NULL;
    collector->fragment_marks[fragment->index] = collector->mark;
    return fragment->selection_set;
}

static const struct fragment_directive *enclose(struct collector *collector,
                                                const struct ast_selection *fragment,
                                                const struct fragment_directive *outer)
{
    VEC_EACH (directive, fragment->directives) {
        if (is_condition(collector, directive) ||
            directive->definition == collector->operation->schema->defer)
            continue;
        guard_spend(2);
        struct fragment_directive *link = ARENA_NEW(collector->arena, struct fragment_directive);
        *link = (struct fragment_directive){ directive, outer };
        outer = link;
    }
    return outer;
}

/* Validation has bounded the depth through fragments, and with it this recursion. */
static void collect_set(struct collection *collection, const struct ast_selection_set *set,
                        const struct fragment_directive *enclosing)
{
    struct collector *collector = collection->collector;
    guard_spend(set->selections.count);
    VEC_EACH (selection, set->selections) {
        if (selection->directives.count > 0 && !is_included(collector, selection))
            continue;
        if (selection->kind == AST_FIELD) {
            add_field(collection, selection, enclosing);
        } else if (fragment_applies(selection->type, collection->type) &&
                   !(collection->deferred && put_off(collection, selection))) {
            const struct ast_selection_set *inner = selection->kind == AST_FRAGMENT_SPREAD
                                                        ? enter_fragment(collector, selection->fragment)
                                                        : selection->selection_set;
            if (inner)
                collect_set(collection, inner, enclose(collector, selection, enclosing));
        }
    }
}

static struct collection begin(struct collector *collector, const struct schema_type *type)
{
    collector->mark++;
    collector->ignored_condition = NULL;
    return (struct collection){ .collector = collector, .type = type };
}

field_groups collect_subfields(struct collector *collector, const struct schema_type *type,
                               field_nodes parents)
{
    struct collection collection = begin(collector, type);
    guard_spend(parents.count);
    VEC_EACH (parent, parents)
        if (parent->selection_set)
            collect_set(&collection, parent->selection_set, NULL);
    return collection.groups;
}

field_groups collect_until_deferred(struct collector *collector, const struct schema_type *type,
                                    selection_sets sets, deferred_fragments *deferred)
{
    struct collection collection = begin(collector, type);
    collection.deferred = deferred;
    guard_spend(sets.count);
    VEC_EACH (set, sets)
        collect_set(&collection, set, NULL);
    return collection.groups;
}

field_groups collect_root_fields(struct collector *collector)
{
    const struct operation *operation = collector->operation;
    struct collection collection = begin(collector, operation->schema->roots[operation->definition->kind]);
    collect_set(&collection, operation->definition->selection_set, NULL);
    return collection.groups;
}
