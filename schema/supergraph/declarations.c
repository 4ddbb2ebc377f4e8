#include "schema/supergraph/declarations.h"

#include <stdlib.h>

#include "schema/supergraph/built_ins.h"
#include "schema/supergraph/links.h"

#define HOW_TO_COMPOSE                                                                                       \
    "Compose one from the subgraphs' schemas, for example with `rover supergraph compose --config "          \
    "supergraph.yaml > supergraph.graphql`."

struct ast_document *declarations_parse(struct loader *loader, struct str source)
{
    struct ast_document *document =
        parse_document(&loader->scratch, source, LOADER_PARSE_LIMITS, loader->diag);
    if (!document)
        guard_stop(GUARD_STOPPED);
    return document;
}

void declarations_check_name(struct loader *loader, struct ast_name name)
{
    if (str_starts_with(name.text, STR("__")))
        loader_fail(loader, name.offset,
                    "The name \"%.*s\" starts with \"__\", which is reserved for introspection.",
                    STR_ARG(name.text));
}

static void merge(struct loader *loader, struct ast_definition *into, const struct ast_definition *extension)
{
    VEC_EACH (directive, extension->directives)
        VEC_PUSH(&loader->scratch, into->directives, directive);
    VEC_EACH (name, extension->type_names)
        VEC_PUSH(&loader->scratch, into->type_names, name);
    VEC_EACH (member, extension->members)
        VEC_PUSH(&loader->scratch, into->members, member);
    VEC_EACH (root, extension->roots)
        VEC_PUSH(&loader->scratch, into->roots, root);
}

static struct ast_definition merge_schema_definitions(struct loader *loader,
                                                      const struct ast_document *document)
{
    struct ast_definition schema = { .kind = AST_SCHEMA_DEFINITION, .is_extension = true };
    VEC_EACH (definition, document->definitions) {
        if (definition->kind != AST_SCHEMA_DEFINITION)
            continue;
        if (!definition->is_extension) {
            if (!schema.is_extension)
                loader_fail(loader, definition->offset, "The schema is defined twice.");
            schema.is_extension = false;
            schema.offset = definition->offset;
            schema.description = definition->description;
        }
        merge(loader, &schema, definition);
    }
    return schema;
}

static bool looks_like_subgraph(const struct loader *loader, const struct ast_document *document)
{
    VEC_EACH (definition, document->definitions) {
        if (str_equal(definition->name.text, STR("_Service")) ||
            (definition->is_extension && definition->kind == AST_OBJECT_DEFINITION))
            return true;
        VEC_EACH (directive, definition->directives)
            if (str_equal(directive->name.text, STR("key")))
                return true;
    }
    return links_have(loader, STR("federation"));
}

static void check_is_supergraph(struct loader *loader, const struct ast_document *document)
{
    if (document->definitions.count == 0)
        loader_fail(loader, 0, "This is an operation, not a supergraph. " HOW_TO_COMPOSE);
    if (!links_have(loader, STR("join"))) {
        uint32_t offset = document->definitions.items[0]->offset;
        if (looks_like_subgraph(loader, document))
            loader_fail(loader, offset, "This is a subgraph's schema, not a supergraph. " HOW_TO_COMPOSE);
        loader_fail(loader, offset,
                    "This is a plain schema or a subgraph's, not a supergraph: it does not link "
                    "https://specs.apollo.dev/join. " HOW_TO_COMPOSE);
    }
    if (document->operations.count > 0)
        loader_fail(loader, document->operations.items[0]->offset, "A supergraph cannot hold operations.");
    if (document->fragments.count > 0)
        loader_fail(loader, document->fragments.items[0]->offset, "A supergraph cannot hold fragments.");
}

static struct schema_element declare_element(struct loader *loader, const struct ast_definition *definition,
                                             bool is_built_in)
{
    if (!is_built_in)
        declarations_check_name(loader, definition->name);
    return (struct schema_element){ .name = loader_keep(loader, definition->name.text),
                                    .description = loader_keep(loader, definition->description),
                                    .offset = is_built_in ? 0 : definition->name.offset };
}

static void declare_directive(struct loader *loader, struct declarations *declarations,
                              const struct ast_definition *definition, bool is_built_in)
{
    struct schema *schema = loader->schema;
    const struct schema_directive *earlier = schema_find_directive(schema, definition->name.text);
    if (earlier && earlier->is_built_in)
        return;
    if (earlier)
        loader_fail(loader, definition->name.offset, "Directive \"@%s\" is defined twice.",
                    earlier->element.name.ptr);

    struct schema_directive *directive = ARENA_NEW(loader->arena, struct schema_directive);
    directive->element = declare_element(loader, definition, is_built_in);
    directive->locations = definition->locations;
    directive->is_repeatable = definition->is_repeatable;
    directive->is_built_in = is_built_in;
    map_entry(&schema->names, loader->arena, &schema->directives, directive->element.name)->value = directive;
    VEC_PUSH(loader->arena, schema->directives, directive);
    VEC_PUSH(&loader->scratch, declarations->directives, (struct directive_draft){ directive, definition });
}

static void declare_type(struct loader *loader, struct ast_definition *definition, bool is_built_in)
{
    static const enum type_kind kinds[] = {
        [AST_SCALAR_DEFINITION] = TYPE_SCALAR,       [AST_OBJECT_DEFINITION] = TYPE_OBJECT,
        [AST_INTERFACE_DEFINITION] = TYPE_INTERFACE, [AST_UNION_DEFINITION] = TYPE_UNION,
        [AST_ENUM_DEFINITION] = TYPE_ENUM,           [AST_INPUT_OBJECT_DEFINITION] = TYPE_INPUT_OBJECT,
    };
    struct schema *schema = loader->schema;
    const struct schema_type *earlier = schema_find_type(schema, definition->name.text);
    if (earlier && earlier->is_built_in && earlier->kind == kinds[definition->kind]) {
        if (earlier->kind == TYPE_SCALAR)
            merge(loader, loader->drafts.items[earlier->index]->syntax, definition);
        return;
    }
    if (earlier)
        loader_fail(loader, definition->name.offset, "Type \"%s\" is defined twice.",
                    earlier->element.name.ptr);

    struct schema_type *type = ARENA_NEW(loader->arena, struct schema_type);
    type->element = declare_element(loader, definition, is_built_in);
    type->kind = kinds[definition->kind];
    type->index = loader->drafts.count;
    type->is_built_in = is_built_in;
    if (is_built_in && type->kind == TYPE_SCALAR)
        type->scalar = (enum scalar_kind)(SCALAR_INT + type->index);
    map_entry(&schema->names, loader->arena, &schema->types, type->element.name)->value = type;

    struct draft *draft = ARENA_NEW(&loader->scratch, struct draft);
    *draft = (struct draft){ .type = type, .syntax = definition };
    VEC_PUSH(&loader->scratch, loader->drafts, draft);
}

static void declare_all(struct loader *loader, struct declarations *declarations,
                        const struct ast_document *document, bool is_built_in)
{
    VEC_EACH (definition, document->definitions) {
        if (definition->kind == AST_DIRECTIVE_DEFINITION)
            declare_directive(loader, declarations, definition, is_built_in);
        else if (definition->kind != AST_SCHEMA_DEFINITION && !definition->is_extension)
            declare_type(loader, definition, is_built_in);
    }
}

static void extend_type(struct loader *loader, const struct ast_definition *extension)
{
    const struct schema_type *type = loader_type(loader, extension->name.text, extension->name.offset);
    struct ast_definition *definition = loader->drafts.items[type->index]->syntax;
    if (definition->kind != extension->kind)
        loader_fail(loader, extension->offset,
                    "\"%s\" is defined as another kind of type than this extension.", type->element.name.ptr);
    if (type->is_built_in && type->kind != TYPE_SCALAR)
        loader_fail(loader, extension->offset, "The built-in type \"%s\" cannot be extended.",
                    type->element.name.ptr);
    merge(loader, definition, extension);
}

static int compare_drafts(const void *a, const void *b)
{
    const struct draft *const *left = a, *const *right = b;
    return str_compare((*left)->type->element.name, (*right)->type->element.name);
}

static void order_types(struct loader *loader)
{
    qsort(loader->drafts.items, loader->drafts.count, sizeof(struct draft *), compare_drafts);
    VEC_EACH (draft, loader->drafts) {
        draft->type->index = draft_index;
        VEC_PUSH(loader->arena, loader->schema->types, draft->type);
    }
}

struct declarations declarations_read(struct loader *loader, struct str sdl)
{
    if (sdl.len == 0)
        loader_fail(loader, 0, "The supergraph is empty. " HOW_TO_COMPOSE);
    const struct ast_document *document = declarations_parse(loader, sdl);
    struct declarations declarations = { .schema = merge_schema_definitions(loader, document) };
    links_read(loader, declarations.schema.directives);
    check_is_supergraph(loader, document);
    links_check_support(loader);

    declare_all(loader, &declarations, declarations_parse(loader, built_ins_source), true);
    declare_all(loader, &declarations, document, false);
    VEC_EACH (definition, document->definitions)
        if (definition->is_extension && definition->kind != AST_SCHEMA_DEFINITION)
            extend_type(loader, definition);
    order_types(loader);
    return declarations;
}
