#include "composer/model.h"
#include "schema/language/printer.h"

#include <stdlib.h>

enum { MAX_UNMAPPED_MEMBERS = 12 };

struct part *part_new(struct composer *composer, enum part_kind kind, struct str name, struct sdl *home)
{
    guard_spend(10);
    return ARENA_COPY(composer->arena, (struct part){ .kind = kind, .name = name, .home = home });
}

static void map_member(struct composer *composer, struct part *parent, struct str name, struct part *member)
{
    map_entry(&parent->home->names, composer->arena, parent, name)->value = member;
}

void part_add_member(struct composer *composer, struct part *parent, struct part *member)
{
    member->parent = parent;
    VEC_PUSH(composer->arena, parent->members, member);
    if (parent->is_mapped) {
        map_member(composer, parent, member->name, member);
    } else if (parent->members.count > MAX_UNMAPPED_MEMBERS) {
        parent->is_mapped = true;
        VEC_EACH (each, parent->members)
            map_member(composer, parent, each->name, each);
    }
}

struct part *part_member(const struct part *parent, struct str name)
{
    guard_spend(2);
    if (parent->is_mapped)
        return map_get(&parent->home->names, parent, name);
    VEC_EACH (member, parent->members)
        if (str_equal(member->name, name))
            return member;
    return NULL;
}

void part_sweep(struct composer *composer, struct part *parent)
{
    uint32_t kept = 0;
    VEC_EACH (member, parent->members) {
        if (!member->is_dropped)
            parent->members.items[kept++] = member;
        else if (parent->is_mapped)
            map_member(composer, parent, member->name, NULL);
    }
    parent->members.count = kept;
}

/* A key that lasts as long as the part, and that no other part of its home has. */
static struct str key_of(const struct part *type)
{
    return (struct str){ (const char *)&type->name.ptr, sizeof type->name.ptr };
}

bool part_add_type(struct composer *composer, struct part *type, struct part *other)
{
    bool is_union = type->kind == PART_UNION;
    if (!map_add(&composer->memberships, composer->arena, is_union ? type : other,
                 key_of(is_union ? other : type)))
        return false;
    VEC_PUSH(composer->arena, type->types, other);
    if (!is_union)
        VEC_PUSH(composer->arena, other->implementers, type);
    return true;
}

bool part_belongs_to(const struct composer *composer, const struct part *type, const struct part *abstract)
{
    guard_spend(2);
    return map_get(&composer->memberships, abstract, key_of(type)) != NULL;
}

bool part_type_fits(const struct composer *composer, struct part_type type, struct part_type wider)
{
    return type.list_depth == wider.list_depth && (wider.non_null & ~type.non_null) == 0 &&
           (type.named == wider.named || part_belongs_to(composer, type.named, wider.named));
}

parts part_objects(struct composer *composer, struct part *type)
{
    if (type->kind == PART_UNION)
        return type->types;
    parts objects = { 0 };
    if (type->kind == PART_OBJECT)
        VEC_PUSH(composer->arena, objects, type);
    guard_spend(type->implementers.count);
    VEC_EACH (implementer, type->implementers)
        if (implementer->kind == PART_OBJECT)
            VEC_PUSH(composer->arena, objects, implementer);
    return objects;
}

void part_add_use(struct composer *composer, struct part *part, struct use *use)
{
    if (part->uses.capacity == 0)
        VEC_RESERVE(composer->arena, part->uses, 2);
    VEC_PUSH(composer->arena, part->uses, use);
    part->marks |= 1U << use->definition->known;
}

struct use *part_use(const struct part *part, enum known known)
{
    for (uint32_t i = 0; part_has(part, known) && i < part->uses.count; i++) {
        guard_spend(1);
        if (part->uses.items[i]->definition->known == known)
            return part->uses.items[i];
    }
    return NULL;
}

void part_remove_use(struct part *part, enum known known, const struct use *use)
{
    uint32_t kept = 0;
    guard_spend(part->uses.count);
    part->marks = 0;
    VEC_EACH (each, part->uses) {
        if (use ? each != use : each->definition->known != known) {
            part->uses.items[kept++] = each;
            part->marks |= 1U << each->definition->known;
        }
    }
    part->uses.count = kept;
}

struct ast_value *use_argument(const struct use *use, const char *name)
{
    const struct ast_value *value = ast_find(&use->arguments, str_from(name));
    return value && value->kind != AST_NULL ? (struct ast_value *)value : NULL;
}

struct str use_text(const struct use *use, const char *name)
{
    const struct ast_value *value = use_argument(use, name);
    return value && value->kind == AST_STRING ? value->text : STR("");
}

bool use_is_resolvable(const struct use *key)
{
    const struct ast_value *value = use_argument(key, "resolvable");
    return !value || !str_equal(value->text, STR("false"));
}

bool part_has_resolvable_key(const struct part *type)
{
    VEC_EACH (use, type->uses)
        if (use->definition->known == KNOWN_KEY && use_is_resolvable(use))
            return true;
    return false;
}

void part_type_write(struct buffer *out, struct part_type type)
{
    print_type(out, (struct ast_type){ { type.named->name, 0 }, 0, type.list_depth, type.non_null });
}

struct ast_value *value_as_list(struct composer *composer, struct ast_value *value)
{
    if (value && value->kind == AST_LIST)
        return value;
    struct ast_value *list = ARENA_COPY(composer->arena, (struct ast_value){ .kind = AST_LIST });
    if (value)
        VEC_PUSH(composer->arena, list->items, value);
    return list;
}

static bool read_number(const struct ast_value *value, long double *number)
{
    char text[64] = "";
    if ((value->kind != AST_INT && value->kind != AST_FLOAT) || value->text.len >= sizeof text)
        return false;
    memcpy(text, value->text.ptr, value->text.len);
    *number = strtold(text, NULL);
    return true;
}

bool value_equal(const struct ast_value *a, const struct ast_value *b)
{
    if (!a || !b)
        return a == b;
    guard_spend(2 + (int64_t)a->text.len / 64);
    long double left, right;
    if (read_number(a, &left) && read_number(b, &right))
        return left == right;
    if (a->kind != b->kind || a->items.count != b->items.count || a->fields.count != b->fields.count)
        return false;
    VEC_EACH (item, a->items)
        if (!value_equal(item, b->items.items[item_index]))
            return false;
    VEC_EACH (field, a->fields)
        if (!value_equal(field.value, ast_find(&b->fields, field.name.text)))
            return false;
    return a->kind == AST_LIST || a->kind == AST_OBJECT || str_equal(a->text, b->text);
}

struct part *sdl_type(const struct sdl *sdl, struct str name)
{
    guard_spend(2);
    return map_get(&sdl->names, &sdl->types, name);
}

struct part *sdl_directive(const struct sdl *sdl, struct str name)
{
    return map_get(&sdl->names, &sdl->directives, name);
}

void sdl_enter(struct composer *composer, struct sdl *sdl, struct str name, struct part *part)
{
    const parts *scope = part->kind == PART_DIRECTIVE ? &sdl->directives : &sdl->types;
    map_entry(&sdl->names, composer->arena, scope, name)->value = part;
}

static void walk_part(struct composer *composer, struct part *part, part_visitor *visit)
{
    visit(composer, part);
    VEC_EACH (member, part->members)
        walk_part(composer, member, visit);
}

void sdl_walk(struct composer *composer, struct sdl *sdl, part_visitor *visit)
{
    visit(composer, sdl->schema);
    VEC_EACH (directive, sdl->directives)
        walk_part(composer, directive, visit);
    VEC_EACH (type, sdl->types)
        walk_part(composer, type, visit);
}
