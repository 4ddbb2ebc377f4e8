#include "schema/supergraph/possible_types.h"

#include "schema/supergraph/arguments.h"
#include "schema/supergraph/links.h"
#include "schema/supergraph/subgraphs.h"

static void add_membership(struct loader *loader, const struct schema_type *abstract,
                           const struct schema_type *member, const struct ast_directive *directive)
{
    if (!type_is_abstract(abstract) || abstract == member || !loader_is_subtype(member, abstract))
        loader_fail(loader, directive->offset,
                    "\"%s\" is neither a member nor an implementation of \"%s\" in the supergraph.",
                    member->element.name.ptr, abstract->element.name.ptr);
    uint32_t subgraph = subgraphs_named_by(loader, directive);
    const struct join_type *local = subgraphs_need_type(loader, member, subgraph, directive->offset);
    struct join_type *join = subgraphs_need_type(loader, abstract, subgraph, directive->offset);
    if (join->is_interface_object || (member->kind != TYPE_OBJECT && !local->is_interface_object))
        return;
    /* An @interfaceObject that implements an interface brings all the types that it stands for. */
    guard_spend(member->possible_types.count);
    VEC_EACH (object, member->possible_types)
        loader_add_type(loader, &join->possible_types, object);
}

static const struct schema_type *named_type(struct loader *loader, const struct ast_directive *directive,
                                            const char *argument)
{
    const struct ast_value *name = argument_string(loader, directive, argument);
    return loader_type(loader, name->text, name->offset);
}

/* Returns whether the type names any members of its own. */
static bool read_memberships(struct loader *loader, const struct draft *draft)
{
    bool names_members = false;
    VEC_EACH (directive, draft->syntax->directives) {
        enum role role = links_role(loader, directive);
        if (role == ROLE_JOIN_IMPLEMENTS)
            add_membership(loader, named_type(loader, directive, "interface"), draft->type, directive);
        if (role == ROLE_JOIN_UNION_MEMBER) {
            add_membership(loader, draft->type, named_type(loader, directive, "member"), directive);
            names_members = true;
        }
    }
    return names_members;
}

/* Where the join specification has no way to say more, a subgraph's abstract type holds all it can. */
static void derive_members(struct loader *loader, const struct schema_type *type, struct join_type *join)
{
    guard_spend(type->possible_types.count);
    VEC_EACH (object, type->possible_types)
        if (schema_type_join(object, join->subgraph))
            loader_add_type(loader, &join->possible_types, object);
}

static void note_interface_object(struct loader *loader, struct schema_type *interface)
{
    if (!loader_add_type(loader, &interface->interface_objects, interface))
        return;
    VEC_EACH (object, interface->possible_types)
        loader_add_type(loader, &loader->drafts.items[object->index]->type->interface_objects, interface);
}

void possible_types_read(struct loader *loader)
{
    VEC_EACH (draft, loader->drafts) {
        struct schema_type *type = draft->type;
        bool names_members = read_memberships(loader, draft);
        bool derives = type->kind == TYPE_UNION ? !names_members : loader->is_federation_1;
        VEC_EACH (listed, type->joins) {
            struct join_type *join = subgraphs_place_type(loader, type, listed->subgraph);
            if (type->kind == TYPE_OBJECT || join->is_interface_object)
                join->possible_types = type->possible_types;
            else if (derives)
                derive_members(loader, type, join);
            if (join->is_interface_object)
                note_interface_object(loader, type);
        }
    }
}
