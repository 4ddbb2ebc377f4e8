/* Turns what the client selects at a node into branches and fields. */
#include "planner/expand/expander.h"

#include "planner/arguments.h"
#include "schema/introspection.h"

enum { COPIES_OF_SCHEMA = 16 }; /* with the room that growing buffers leave unused */

/* The field as `type` defines it; a meta-field stays as it is. */
static const struct schema_field *field_on(const struct expander *expander, const struct schema_type *type,
                                           const struct field_group *group)
{
    const struct schema_field *selected = group->nodes.items[0]->field;
    if (!selected->parent || selected->parent == type)
        return selected;
    const struct schema_field *own = schema_find_field(expander->schema, type, selected->element.name);
    return own ? own : selected;
}

/* The strictest mark among the rules of `field`, as the branch's type has it, and of the fields that the
 * group selects it as. */
static enum access_mark access_of(const struct expander *expander, const struct field_group *group,
                                  const struct schema_field *field)
{
    if (expander->schema->access_rule_count == 0)
        return ACCESS_GRANTED;
    enum access_mark mark = conditions_access(expander->request, field, ACCESS_GRANTED);
    VEC_EACH (node, group->nodes)
        mark = conditions_access(expander->request, node->field, mark);
    return mark;
}

static bool has_directive(const struct ast_selection *field, const struct schema_directive *definition)
{
    VEC_EACH (directive, field->directives)
        if (directive->definition == definition)
            return true;
    return false;
}

/* Where merged fields repeat a directive, the first field's counts. */
static const struct schema_input *print_field_directives(struct expander *expander, const field_nodes *nodes,
                                                         struct str *text)
{
    struct buffer out = buffer_in(expander->arena);
    VEC_EACH (field, *nodes) {
        guard_spend(field->directives.count);
        VEC_EACH (directive, field->directives) {
            bool is_new = !directive->definition->is_built_in;
            for (uint32_t earlier = 0; is_new && earlier < field_index; earlier++) {
                guard_spend(1 + nodes->items[earlier]->directives.count);
                is_new = !has_directive(nodes->items[earlier], directive->definition);
            }
            const struct schema_input *wrong =
                is_new ? arguments_print_directive(expander->planner, directive, LOCATION_FIELD, &out) : NULL;
            if (wrong)
                return wrong;
        }
    }
    *text = buffer_need(&out);
    return NULL;
}

/* Fragments are flattened, so a field is wrapped in one inline fragment that bears their directives. */
static const struct schema_input *print_fragment_directives(struct expander *expander,
                                                            const struct fragment_directive *innermost,
                                                            struct str *text)
{
    struct buffer out = buffer_in(expander->arena);
    for (const struct fragment_directive *at = innermost; at; at = at->outer) {
        const struct schema_directive *definition = at->directive->definition;
        bool is_new = true;
        for (const struct fragment_directive *inner = innermost; inner != at; inner = inner->outer) {
            guard_spend(1);
            is_new &= definition->is_repeatable || inner->directive->definition != definition;
        }
        const struct schema_input *wrong =
            is_new
                ? arguments_print_directive(expander->planner, at->directive, LOCATION_INLINE_FRAGMENT, &out)
                : NULL;
        if (wrong)
            return wrong;
    }
    *text = buffer_need(&out);
    return NULL;
}

static struct field *meta_field(struct expander *expander, struct branch *branch,
                                const struct field_group *group, const struct schema_field *definition)
{
    if (definition == expander->schema->typename_field)
        return field_new(expander, FIELD_CLIENT_TYPENAME, branch->node, branch);
    struct field *field = field_new(expander, FIELD_CONSTANT, branch->node, branch);
    struct buffer json = buffer_in(expander->arena);
    /* Its size follows the schema's, so room for one whole answer comes on top. */
    expander->arena->limit = expander->attempts->max_bytes + COPIES_OF_SCHEMA * expander->schema->arena.size;
    introspect(&expander->collector, group, &json);
    field->text = buffer_need(&json);
    return field;
}

static struct field *plain_field(struct expander *expander, struct branch *branch,
                                 const struct field_group *group, const struct schema_field *definition)
{
    struct str arguments;
    struct str directives = STR("");
    struct str enclosing = STR("");
    const struct schema_input *wrong = arguments_print(expander->planner, &definition->arguments,
                                                       &group->nodes.items[0]->arguments, &arguments);
    if (!wrong && (group->nodes.count > 1 || group->nodes.items[0]->directives.count > 0))
        wrong = print_field_directives(expander, &group->nodes, &directives);
    if (!wrong && group->enclosing)
        wrong = print_fragment_directives(expander, group->enclosing, &enclosing);
    if (wrong) {
        struct field *field = field_new(expander, FIELD_ERROR, branch->node, branch);
        field->text =
            arena_format(expander->arena, "Argument \"%.*s\" got a null variable where null is not allowed.",
                         STR_ARG(wrong->element.name));
        return field;
    }

    struct field *field =
        directives.len + enclosing.len == 0 ? needs_adoptable_field(branch, definition, arguments) : NULL;
    if (field) {
        field->is_adopted = true;
        return field;
    }
    field = field_new(expander, FIELD_PLAIN, branch->node, branch);
    field->definition = definition;
    field->group = group;
    field->arguments = arguments;
    field->directives = directives;
    field->fragment_directives = enclosing;
    if (!branch->is_excluded)
        routes_find(expander, field);
    return field;
}

static struct field *client_field_for(struct expander *expander, struct branch *branch,
                                      const struct field_group *group)
{
    const struct schema_field *definition = field_on(expander, branch->type, group);
    guard_spend(group->nodes.count);
    enum access_mark mark = access_of(expander, group, definition);
    struct field *field;
    if (mark == ACCESS_DENIED)
        field = field_new(expander, FIELD_DENIED, branch->node, branch);
    else if (definition->parent)
        field = plain_field(expander, branch, group, definition);
    else
        field = meta_field(expander, branch, group, definition);
    field->is_denied = mark != ACCESS_GRANTED;
    field->definition = definition;
    field->group = group;
    return field;
}

/* The client gets null for an object of a hidden type. */
static field_groups groups_for(struct expander *expander, const struct node *node,
                               const struct schema_type *type)
{
    return type->element.hidden ? (field_groups){ 0 }
                                : collect_subfields(&expander->collector, type, node->selections);
}

void branch_add_fields(struct expander *expander, struct branch *branch, field_groups groups)
{
    VEC_RESERVE(expander->arena, branch->client_fields, groups.count);
    VEC_EACH (group, groups)
        VEC_PUSH(expander->arena, branch->client_fields, client_field_for(expander, branch, group));
}

static bool comes_with_every_row(struct expander *expander, const struct node *node,
                                 const struct schema_type *type, const struct schema_field *field)
{
    if (type_is_composite(field->type.named))
        return false;
    VEC_EACH (source, node->sources) {
        const struct join_field *join = routes_join_from_parent(expander, source, type, field);
        if (!join || !type_ref_equal(join->type, field->type))
            return false;
    }
    return true;
}

/* Types that select the same leaves, and need no further request for them, share a branch: an interface with
 * thousands of implementations then costs little. Returns NULL for a type that needs its own. */
static struct map_entry *find_like_types(struct expander *expander, const struct node *node,
                                         const struct schema_type *type, const field_groups *groups,
                                         bool is_excluded)
{
    struct buffer *identity = intern_begin(expander->planner);
    buffer_append_char(identity, is_excluded ? '-' : '+');
    VEC_EACH (group, *groups) {
        const struct schema_field *field = field_on(expander, type, group);
        guard_spend(4 + group->nodes.count + node->sources.count);
        enum access_mark mark = access_of(expander, group, field);
        buffer_append_char(identity, (char)mark);
        if (!is_excluded && mark != ACCESS_DENIED && field != expander->schema->typename_field &&
            !comes_with_every_row(expander, node, type, field))
            return NULL;
        buffer_append(identity,
                      (struct str){ (const char *)group->nodes.items, group->nodes.count * sizeof(void *) });
        buffer_append(identity, (struct str){ (const char *)&field->type, sizeof field->type });
    }
    return intern_finish(expander->planner, node);
}

static void add_branches(struct expander *expander, struct node *node)
{
    bool may_merge = node->types.count > 1 && !node->hides_types && !expander->planner->initial;
    VEC_EACH (type, node->types) {
        field_groups groups = groups_for(expander, node, type);
        bool is_excluded = node_excludes(node, type);
        struct map_entry *alike =
            may_merge ? find_like_types(expander, node, type, &groups, is_excluded) : NULL;
        if (alike && alike->value) {
            struct branch *shared = alike->value;
            VEC_PUSH(expander->arena, shared->types, type);
            continue;
        }
        struct branch *branch = node_add_branch(expander, node, type);
        branch->is_excluded = is_excluded;
        branch_add_fields(expander, branch, groups);
        if (alike)
            alike->value = branch;
    }
}

void node_collect_fields(struct expander *expander, struct node *node)
{
    if (!node->is_for_needs && node->types.count > 0) {
        add_branches(expander, node);
        return;
    }
    if (!node->is_for_needs)
        node_add_placeholder(expander, node);
    VEC_EACH (branch, node->branches)
        branch_add_fields(expander, branch, groups_for(expander, node, branch->type));
}
