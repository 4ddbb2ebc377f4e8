/* Makes a Federation 1 subgraph say, in Federation 2's terms, what it meant. */
#include "composer/model.h"

/* Its libraries also wrote `fields: id` and `fields: ["id", "sku"]`. */
static void respell_fields(struct composer *composer, struct ast_value *value)
{
    if (!value || (value->kind != AST_LIST && value->kind != AST_ENUM))
        return;
    struct buffer text = buffer_in(composer->arena);
    const struct ast_value *list = value_as_list(composer, value);
    VEC_EACH (item, list->items) {
        if (item->kind != AST_STRING && item->kind != AST_ENUM)
            return;
        buffer_format(&text, "%s%.*s", item_index > 0 ? " " : "", STR_ARG(item->text));
    }
    *value = (struct ast_value){ AST_STRING, value->offset, .text = buffer_need(&text) };
}

static void tidy(struct composer *composer, struct part *part)
{
    bool is_of_interface = (part->kind == PART_FIELD ? part->parent : part)->kind == PART_INTERFACE;
    part->has_ignored_key = part->kind == PART_INTERFACE && part_has(part, KNOWN_KEY);
    for (enum known known = KNOWN_KEY; is_of_interface && known <= KNOWN_EXTERNAL; known++)
        part_remove_use(part, known, NULL);
    if (part->kind == PART_OBJECT)
        part_remove_use(part, KNOWN_EXTERNAL, NULL);
    if (part->kind == PART_FIELD && !part_is_composite(part->type.named))
        part_remove_use(part, KNOWN_PROVIDES, NULL);
    VEC_EACH (use, part->uses)
        if (use->definition->known >= KNOWN_KEY && use->definition->known <= KNOWN_PROVIDES)
            respell_fields(composer, use_argument(use, "fields"));
}

void federation_1_tidy(struct composer *composer, struct sdl *subgraph)
{
    sdl_walk(composer, subgraph, tidy);
}

static bool is_extension(const struct part *type)
{
    return part_has_fields(type) && (!type->is_defined || part_has(type, KNOWN_EXTENDS));
}

/* The same type in the other subgraphs. */
static parts find_counterparts(struct composer *composer, const struct part *type)
{
    parts counterparts = { 0 };
    VEC_EACH (subgraph, composer->subgraphs) {
        struct part *counterpart = sdl_type(subgraph, type->name);
        if (counterpart && counterpart != type)
            VEC_PUSH(composer->arena, counterparts, counterpart);
    }
    return counterparts;
}

static void own_key_fields(struct part *type, const struct use *key)
{
    if (!key || key->definition->known != KNOWN_KEY || !key->fields)
        return;
    VEC_EACH (selection, key->fields->selections) {
        struct part *field = part_member(type, selection->name.text);
        if (field)
            part_remove_use(field, KNOWN_EXTERNAL, NULL);
    }
}

/* An extension had to call its key fields @external, although it resolves them. */
static void upgrade_extension(struct composer *composer, struct part *type)
{
    parts counterparts = find_counterparts(composer, type);
    bool has_base = part_is_root(type);
    VEC_EACH (counterpart, counterparts) {
        has_base |= counterpart->is_defined && part_has_fields(counterpart);
        if (!part_has(type, KNOWN_KEY))
            own_key_fields(type, part_use(counterpart, KNOWN_KEY));
    }
    VEC_EACH (use, type->uses)
        own_key_fields(type, use);
    if (!has_base)
        report(composer, "EXTENSION_WITH_NO_BASE", type,
               "\"%s\" is extended, but no subgraph defines it.\nAdd the subgraph that owns it, or define it "
               "here.",
               type->name.ptr);
}

static void drop_needless_set(struct part *field, enum known known, struct part *type)
{
    const struct use *use = part_use(field, known);
    if (use && use->fields && !field_set_keep_external(type, use->fields))
        part_remove_use(field, known, NULL);
}

static bool has_tag(const struct part *field, struct str name)
{
    guard_spend(field->uses.count);
    VEC_EACH (use, field->uses)
        if (use->definition->known == KNOWN_TAG && str_equal(use_text(use, "name"), name))
            return true;
    return false;
}

static void drop_repeated_tags(struct composer *composer, struct part *field)
{
    parts counterparts = find_counterparts(composer, field->parent);
    for (uint32_t i = field->uses.count; i-- > 0;) {
        const struct use *use = field->uses.items[i];
        VEC_EACH (counterpart, counterparts) {
            const struct part *owned = part_member(counterpart, field->name);
            if (use->definition->known == KNOWN_TAG && owned && !part_has(owned, KNOWN_EXTERNAL) &&
                has_tag(owned, use_text(use, "name")))
                part_remove_use(field, KNOWN_TAG, use);
        }
    }
}

static void check_not_emptied(struct composer *composer, struct part *part)
{
    const struct part *emptied = part->type.named && part->type.named->is_dropped ? part->type.named : NULL;
    if (part->kind == PART_UNION)
        VEC_EACH (member, part->types)
            emptied = member->is_dropped ? member : emptied;
    if (emptied)
        report(composer, "TYPE_WITH_ONLY_UNUSED_EXTERNAL", emptied,
               "\"%s\" uses \"%s\", whose fields are all @external and in no @key, @requires or "
               "@provides.\nGive \"%s\" its @key.",
               say_part(composer, part), emptied->name.ptr, emptied->name.ptr);
}

/* Any field may be, but a subscription, and one that a subgraph adds to its own value type. */
static bool is_shared_unasked(const struct part *field)
{
    const struct part *type = field->parent;
    if (part_is_root(type))
        return type != type->home->roots[OPERATION_SUBSCRIPTION];
    return part_has(type, KNOWN_KEY) || !type->is_defined || !field->declaration->is_extension;
}

static void drop_unused_externals(struct composer *composer, struct sdl *subgraph)
{
    uint32_t kept = 0;
    VEC_EACH (type, subgraph->types) {
        VEC_EACH (field, type->members) {
            field->is_dropped = field->is_external && !field->is_used;
            field->is_shareable |= is_shared_unasked(field);
            if (field->is_external && part_has(field, KNOWN_TAG))
                drop_repeated_tags(composer, field);
        }
        bool had_members = type->members.count > 0;
        part_sweep(composer, type);
        type->is_dropped = had_members && type->members.count == 0 && !part_is_root(type);
        if (!type->is_dropped)
            subgraph->types.items[kept++] = type;
    }
    subgraph->types.count = kept;
    sdl_walk(composer, subgraph, check_not_emptied);
}

void federation_1_upgrade(struct composer *composer, struct sdl *subgraph)
{
    VEC_EACH (type, subgraph->types)
        if (is_extension(type))
            upgrade_extension(composer, type);
    field_sets_mark(composer, subgraph);
    VEC_EACH (type, subgraph->types) {
        VEC_EACH (field, type->members) {
            drop_needless_set(field, KNOWN_REQUIRES, type);
            drop_needless_set(field, KNOWN_PROVIDES, field->type.named);
        }
    }
    field_sets_mark(composer, subgraph);
    drop_unused_externals(composer, subgraph);
}
