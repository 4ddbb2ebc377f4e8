#include "schema/supergraph/loader.h"

static struct str read_text(struct loader *loader, const struct ast_directive *directive, const char *name)
{
    const struct ast_value *value = argument_string(loader, directive, name);
    for (size_t i = 0; i < value->text.len; i++)
        if ((uint8_t)value->text.ptr[i] < ' ')
            loader_fail(loader, value->offset, "A subgraph's %s cannot hold control characters.", name);
    return loader_keep(loader, value->text);
}

static void add_subgraph(struct loader *loader, const struct ast_member *value)
{
    const struct ast_directive *graph = NULL;
    VEC_EACH (directive, value->directives)
        if (links_role(loader, directive) == ROLE_JOIN_GRAPH)
            graph = directive;
    if (!graph)
        loader_fail(loader, value->name.offset,
                    "Subgraph \"%.*s\" has no @join__graph to give its name and URL.",
                    STR_ARG(value->name.text));

    struct schema *schema = loader->schema;
    struct subgraph *subgraph = ARENA_NEW(loader->arena, struct subgraph);
    subgraph->name = read_text(loader, graph, "name");
    subgraph->url = read_text(loader, graph, "url");
    subgraph->index = schema->subgraphs.count;
    subgraph->offset = graph->offset;
    if (subgraph->name.len == 0)
        loader_fail(loader, graph->offset, "A subgraph's name cannot be empty.");
    guard_spend(schema->subgraphs.count);
    VEC_EACH (earlier, schema->subgraphs)
        if (str_equal(earlier->name, subgraph->name))
            loader_fail(loader, graph->offset, "Two subgraphs are named \"%s\".", subgraph->name.ptr);
    VEC_PUSH(loader->arena, schema->subgraphs, subgraph);
    map_entry(&loader->subgraphs, &loader->scratch, NULL, value->name.text)->value = subgraph;
}

void subgraphs_read(struct loader *loader)
{
    VEC_EACH (draft, loader->drafts) {
        if (draft->type->kind == TYPE_ENUM && links_is_graph_enum(loader, draft->type->element.name)) {
            VEC_EACH (value, draft->syntax->members)
                add_subgraph(loader, value);
            return;
        }
    }
    loader_fail(loader, 0, "The supergraph has no enum join__Graph to list its subgraphs.");
}

uint32_t subgraphs_named_by(struct loader *loader, const struct ast_directive *directive)
{
    const struct ast_value *graph =
        argument_required(loader, directive->arguments, "graph", AST_ENUM, directive->offset);
    const struct subgraph *subgraph = map_get(&loader->subgraphs, NULL, graph->text);
    if (!subgraph)
        loader_fail(loader, graph->offset, "Unknown subgraph \"%.*s\": it is not a value of join__Graph.",
                    STR_ARG(graph->text));
    return subgraph->index;
}

const char *subgraphs_name(const struct loader *loader, uint32_t subgraph)
{
    return loader->schema->subgraphs.items[subgraph]->name.ptr;
}

/* The casts below are sound: the records are the loader's own until it returns the schema. */

struct join_type *subgraphs_place_type(struct loader *loader, const struct schema_type *type,
                                       uint32_t subgraph)
{
    struct join_type *join = (struct join_type *)schema_type_join(type, subgraph);
    if (!join) {
        join = ARENA_NEW(loader->arena, struct join_type);
        join->subgraph = subgraph;
        LOADER_INSERT(loader, loader->drafts.items[type->index]->type->joins, join, subgraph);
    }
    return join;
}

struct join_field *subgraphs_place_field(struct loader *loader, const struct schema_field *field,
                                         uint32_t subgraph)
{
    struct join_field *join = (struct join_field *)schema_field_join(field, subgraph);
    if (!join) {
        join = ARENA_NEW(loader->arena, struct join_field);
        join->subgraph = subgraph;
        join->type = field->type;
        LOADER_INSERT(loader, loader->drafts.items[field->parent->index]->fields[field->index].joins, join,
                      subgraph);
        guard_spend(sizeof *join / 8);
    }
    return join;
}

struct join_type *subgraphs_need_type(struct loader *loader, const struct schema_type *type,
                                      uint32_t subgraph, uint32_t offset)
{
    if (!schema_type_join(type, subgraph))
        loader_fail(loader, offset,
                    "Subgraph \"%s\" needs type \"%s\" here, but the type has no @join__type for it.",
                    subgraphs_name(loader, subgraph), type->element.name.ptr);
    return subgraphs_place_type(loader, type, subgraph);
}
