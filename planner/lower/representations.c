/* Lowers keys, requirements and contexts to the members and projections that read them from rows. */
#include "planner/lower/builder.h"

enum purpose {
    FOR_ENTITY, /* the top of a representation, whose __typename is written already */
    FOR_OBJECT,
    FOR_CONTEXT,
};

/* `not_null` are those among `fields` that leave the row out if they are null. It may be NULL. */
static struct program_range add_members(struct builder *builder, const struct node *node,
                                        const need_fields *fields, const need_fields *not_null,
                                        enum purpose purpose);

static uint32_t add_projection(struct builder *builder, struct node *node, const need_fields *by_branch,
                               const need_fields *not_null, enum purpose purpose, uint32_t untyped_branch)
{
    struct program_range *cases = ARENA_ARRAY(builder->arena, struct program_range, node->branches.count);
    VEC_EACH (branch, node->branches) {
        const need_fields none = { 0 };
        cases[branch->index] =
            add_members(builder, node, branch->is_excluded ? &none : &by_branch[branch->index],
                        not_null ? &not_null[branch->index] : NULL, purpose);
        VEC_EACH (field, by_branch[branch->index])
            if (field->field && field->field->kind == FIELD_TYPENAME)
                untyped_branch = PROGRAM_NONE;
    }

    struct program_projection projection = {
        .table = tables_index(builder, node),
        .cases = { builder->cases.count, node->branches.count },
        .untyped_branch = node->branches.count > 0 ? untyped_branch : PROGRAM_NONE,
    };
    for (uint32_t i = 0; i < node->branches.count; i++)
        BUILDER_PUSH(builder, cases, cases[i]);
    BUILDER_PUSH(builder, projections, projection);
    return builder->projections.count - 1;
}

/* What all the fields of this name need of the object. */
static need_fields *merge_children(struct builder *builder, const need_fields *fields,
                                   const struct need_field *first)
{
    uint32_t count = first->field->child->branches.count;
    need_fields *merged = ARENA_ARRAY(builder->arena, need_fields, count);
    VEC_EACH (field, *fields) {
        if (field->field != first->field || !str_equal(field->name, first->name))
            continue;
        guard_spend(count);
        for (uint32_t i = 0; i < count; i++)
            VEC_EACH (below, field->by_branch[i])
                VEC_PUSH(builder->arena, merged[i], below);
    }
    return merged;
}

static const struct need_field *find_name(const need_fields *fields, struct str name)
{
    guard_spend(1 + fields->count);
    VEC_EACH (field, *fields)
        if (str_equal(field->name, name))
            return field;
    return NULL;
}

static struct program_member member_for(struct builder *builder, const struct node *node,
                                        const need_fields *fields, const struct need_field *field,
                                        const struct need_field *not_null, enum purpose purpose)
{
    struct program_member member = {
        .kind = MEMBER_TYPENAME,
        .key = builder_member_key(builder, field->name),
        .cell = PROGRAM_NONE,
        .projection = PROGRAM_NONE,
    };
    if (need_field_is_typename(field)) {
        const struct schema_type *interface_object = node->branches.items[0]->interface_object;
        member.text = builder_text(builder, (interface_object ? interface_object : node->type)->element.name);
        return member;
    }
    member.kind = field->by_branch ? MEMBER_OBJECT : MEMBER_LEAF;
    member.cell = tables_cell(builder, field->field);
    member.non_null = not_null || type_ref_is_non_null(field->field->definition->type);
    if (field->by_branch)
        member.projection = add_projection(
            builder, field->field->child, merge_children(builder, fields, field),
            not_null ? not_null->by_branch : NULL, purpose == FOR_CONTEXT ? FOR_CONTEXT : FOR_OBJECT, 0);
    return member;
}

static need_fields choose_members(struct builder *builder, const struct node *node, const need_fields *fields,
                                  enum purpose purpose)
{
    need_fields chosen = { 0 };
    if (purpose == FOR_CONTEXT) {
        /* A __typename beside another field is only there to decide a type condition. */
        VEC_EACH (field, *fields) {
            if (chosen.count == 0)
                VEC_PUSH(builder->arena, chosen, field);
            else if (need_field_is_typename(chosen.items[0]))
                chosen.items[0] = field;
        }
        return chosen;
    }
    if (purpose == FOR_OBJECT && type_is_abstract(node->type)) {
        VEC_PUSH(builder->arena, chosen, ARENA_NEW(builder->arena, struct need_field));
        chosen.items[0]->name = STR("__typename");
    }
    VEC_EACH (field, *fields)
        if (!find_name(&chosen, field->name) &&
            !(purpose == FOR_ENTITY && str_equal(field->name, STR("__typename"))))
            VEC_PUSH(builder->arena, chosen, field);
    return chosen;
}

static struct program_range add_members(struct builder *builder, const struct node *node,
                                        const need_fields *fields, const need_fields *not_null,
                                        enum purpose purpose)
{
    need_fields chosen = choose_members(builder, node, fields, purpose);
    struct program_member *members = ARENA_ARRAY(builder->arena, struct program_member, chosen.count);
    VEC_EACH (field, chosen)
        members[field_index] = member_for(builder, node, fields, field,
                                          not_null ? find_name(not_null, field->name) : NULL, purpose);

    uint32_t first = builder->members.count;
    for (uint32_t i = 0; i < chosen.count; i++)
        BUILDER_PUSH(builder, members, members[i]);
    return BUILDER_RANGE(builder, members, first);
}

struct program_range representations_add_members(struct builder *builder, const struct node *node,
                                                 const need_fields *inputs, const need_fields *key,
                                                 bool skips_null_key)
{
    struct program_range members =
        add_members(builder, node, inputs, skips_null_key ? key : NULL, FOR_ENTITY);
    uint32_t key_count = choose_members(builder, node, key, FOR_ENTITY).count;
    for (uint32_t i = 0; i < key_count; i++)
        builder->members.items[members.first + i].is_key = true;
    return members;
}

struct program_context representations_context(struct builder *builder, const struct node *node,
                                               const struct need *need)
{
    struct branch *owner = need->branch;
    need_fields *by_branch = ARENA_ARRAY(builder->arena, need_fields, owner->node->branches.count);
    by_branch[owner->index] = need->fields;
    return (struct program_context){
        .levels_up = node->depth - owner->node->depth,
        .projection = add_projection(builder, owner->node, by_branch, NULL, FOR_CONTEXT, owner->index),
    };
}
