/* Builds a subgraph's parts from its text: declares every name, and then resolves the references. */
#include "composer/model.h"

#define INVALID "INVALID_GRAPHQL"

struct reader {
    struct composer *composer;
    struct sdl *sdl;
    const struct ast_definition *declaration; /* that is being read */
    parts replaced; /* the library's directives, parallel to the subgraph's; or NULL */
};

static const enum part_kind kinds_of_definitions[] = {
    [AST_SCALAR_DEFINITION] = PART_SCALAR,       [AST_OBJECT_DEFINITION] = PART_OBJECT,
    [AST_INTERFACE_DEFINITION] = PART_INTERFACE, [AST_UNION_DEFINITION] = PART_UNION,
    [AST_ENUM_DEFINITION] = PART_ENUM,           [AST_INPUT_OBJECT_DEFINITION] = PART_INPUT_OBJECT,
    [AST_DIRECTIVE_DEFINITION] = PART_DIRECTIVE, [AST_SCHEMA_DEFINITION] = PART_SCHEMA,
};

static const struct str root_names[] = { STR_INIT("Query"), STR_INIT("Mutation"), STR_INIT("Subscription") };

static struct part *new_part(struct reader *reader, enum part_kind kind, struct ast_name name)
{
    struct composer *composer = reader->composer;
    struct part *part = part_new(composer, kind, arena_copy(composer->arena, name.text), reader->sdl);
    part->offset = name.offset;
    part->declaration = reader->declaration;
    if (str_starts_with(name.text, STR("__")))
        report(composer, INVALID, part,
               "\"%s\" starts with \"__\", which introspection reserves.\nRename it.", part->name.ptr);
    return part;
}

static void report_twice(struct reader *reader, const struct part *first, uint32_t offset)
{
    struct composer *composer = reader->composer;
    report_also(composer,
                report_at(composer, INVALID, reader->sdl, offset,
                          "\"%s\" is defined twice.\nRemove one of the two.", say_part(composer, first)),
                first);
}

static struct part *find_declared(const struct reader *reader, const struct ast_definition *definition)
{
    if (definition->kind == AST_SCHEMA_DEFINITION)
        return reader->sdl->schema;
    return definition->kind == AST_DIRECTIVE_DEFINITION ? sdl_directive(reader->sdl, definition->name.text)
                                                        : sdl_type(reader->sdl, definition->name.text);
}

static struct part *declare_new(struct reader *reader, enum part_kind kind, struct part *known)
{
    struct composer *composer = reader->composer;
    struct sdl *sdl = reader->sdl;
    struct part *part = new_part(reader, kind, reader->declaration->name);
    sdl_enter(composer, sdl, part->name, part);
    if (kind == PART_DIRECTIVE) {
        part->locations = reader->declaration->locations;
        part->is_repeatable = reader->declaration->is_repeatable;
        part->known = known ? known->known : KNOWN_NONE;
        sdl->known[part->known] = part;
        VEC_PUSH(composer->arena, sdl->directives, part);
        VEC_PUSH(composer->arena, reader->replaced, known);
        return part;
    }
    const struct link *link = links_origin(&sdl->links, part->name, false).link;
    part->is_internal = known || (link && link == sdl->federation);
    /* For as long as definitions are compared, an internal type leads to the library's. */
    part->merged = known;
    if (known && known->kind != kind)
        report(composer, "TYPE_DEFINITION_INVALID", part,
               "\"%s\" is built in as %s, but is defined as %s.\nRemove the definition, or rename the type.",
               part->name.ptr, say_kind(known), say_kind(part));
    if (!part->is_internal)
        VEC_PUSH(composer->arena, sdl->types, part);
    return part;
}

static void declare(struct reader *reader, const struct ast_definition *definition)
{
    enum part_kind kind = kinds_of_definitions[definition->kind];
    struct part *part = find_declared(reader, definition);
    reader->declaration = definition;
    if (part && part->scalar != SCALAR_CUSTOM && kind == PART_SCALAR)
        return;
    if (!part || part->home != reader->sdl)
        part = declare_new(reader, kind, part);
    if (part->is_defined && !definition->is_extension)
        report_twice(reader, part, kind == PART_SCHEMA ? definition->offset : definition->name.offset);
    else if (part->kind != kind)
        report_at(reader->composer,
                  part_has_fields(part) && (kind == PART_OBJECT || kind == PART_INTERFACE)
                      ? "TYPE_KIND_MISMATCH"
                      : INVALID,
                  reader->sdl, definition->name.offset,
                  "\"%s\" is %s, but is extended as another kind of type.\nUse the same keyword for both.",
                  part->name.ptr, say_kind(part));
    if (!definition->is_extension) {
        part->is_defined = true;
        part->description = definition->description;
    }
}

static struct part *resolve_type(struct reader *reader, struct ast_name name)
{
    struct part *type = sdl_type(reader->sdl, name.text);
    if (type && type->home != reader->sdl && str_equal(name.text, STR("_FieldSet")))
        report_at(
            reader->composer, INVALID, reader->sdl, name.offset,
            "Unknown type \"_FieldSet\".\nAdd \"scalar _FieldSet\", or remove federation's definitions.");
    if (!type)
        report_at(reader->composer, INVALID, reader->sdl, name.offset,
                  "Unknown type \"%.*s\".%s\nDefine it in this subgraph, even if another has it. For another "
                  "subgraph's entity, its @key and the key's fields are enough.",
                  STR_ARG(name.text), say_nearest(reader->composer, name.text, reader->sdl->types));
    return type;
}

static void read_uses(struct reader *reader, struct part *part, ast_directives directives)
{
    struct composer *composer = reader->composer;
    VEC_EACH (directive, directives) {
        struct part *definition = sdl_directive(reader->sdl, directive->name.text);
        if (!definition || !definition->is_defined) {
            report_at(composer, INVALID, reader->sdl, directive->offset, "Unknown directive \"@%.*s\".\n%s",
                      STR_ARG(directive->name.text),
                      library_advice(composer, reader->sdl, directive->name.text));
            continue;
        }
        struct use use = { definition, directive->arguments, directive->offset,
                           .declaration = reader->declaration };
        definition->is_used = true;
        part_add_use(composer, part, ARENA_COPY(composer->arena, use));
    }
}

static enum part_kind kind_of_members(const struct part *parent)
{
    if (part_has_fields(parent))
        return PART_FIELD;
    if (parent->kind == PART_ENUM)
        return PART_ENUM_VALUE;
    return parent->kind == PART_INPUT_OBJECT ? PART_INPUT_FIELD : PART_ARGUMENT;
}

static bool is_federations_field(const struct part *parent, struct str name)
{
    return parent == parent->home->roots[OPERATION_QUERY] &&
           (str_equal(name, STR("_service")) || str_equal(name, STR("_entities")));
}

static void read_members(struct reader *reader, struct part *parent, ast_members members)
{
    if (parent->members.count == 0 && members.count > 0)
        VEC_RESERVE(reader->composer->arena, parent->members, members.count);
    VEC_EACH (member, members) {
        const struct part *first = part_member(parent, member->name.text);
        if (first)
            report_twice(reader, first, member->name.offset);
        if (first || is_federations_field(parent, member->name.text))
            continue;
        struct part *part = new_part(reader, kind_of_members(parent), member->name);
        part->description = member->description;
        part->default_value = member->default_value;
        if (part->kind != PART_ENUM_VALUE)
            part->type = (struct part_type){ resolve_type(reader, member->type.name), member->type.list_depth,
                                             member->type.non_null };
        part_add_member(reader->composer, parent, part);
        read_members(reader, part, member->arguments);
        read_uses(reader, part, member->directives);
    }
}

static void read_type_name(struct reader *reader, struct part *type, struct ast_name name)
{
    struct part *other = resolve_type(reader, name);
    bool is_union = type->kind == PART_UNION;
    if (other && (other->kind != (is_union ? PART_OBJECT : PART_INTERFACE) || other == type))
        report_at(reader->composer, INVALID, reader->sdl, name.offset,
                  "\"%s\" cannot %s \"%s\", which is %s.\n%s", type->name.ptr,
                  is_union ? "hold" : "implement", other->name.ptr,
                  other == type ? "itself" : say_kind(other),
                  is_union ? "List only object types." : "List only other interfaces.");
    else if (other && !part_add_type(reader->composer, type, other))
        report_at(reader->composer, INVALID, reader->sdl, name.offset,
                  "\"%s\" lists \"%s\" twice.\nRemove one of the two.", type->name.ptr, other->name.ptr);
}

static void read_declaration(struct reader *reader, const struct ast_definition *definition)
{
    struct part *part = find_declared(reader, definition);
    reader->declaration = definition;
    if (part->home != reader->sdl || (part->is_internal && part->kind != PART_UNION) ||
        part->kind != kinds_of_definitions[definition->kind])
        return;
    read_uses(reader, part, definition->directives);
    VEC_EACH (name, definition->type_names)
        read_type_name(reader, part, name);
    read_members(reader, part, definition->members);
}

static void set_root(struct reader *reader, enum operation_kind kind, struct part *type, uint32_t offset)
{
    const char *keyword = keyword_of_operation(kind).ptr;
    if (reader->sdl->roots[kind])
        report_at(reader->composer, INVALID, reader->sdl, offset,
                  "The schema names its %s type twice.\nRemove one of the two.", keyword);
    else if (type->kind != PART_OBJECT || type->is_internal || part_is_root(type))
        report_at(reader->composer, INVALID, reader->sdl, offset,
                  "\"%s\" cannot be the %s type.\nGive each kind of operation an object type of its own.",
                  type->name.ptr, keyword);
    else
        reader->sdl->roots[kind] = type;
}

/* The supergraph knows the roots by their usual names, so they take those. */
static void read_roots(struct reader *reader, const struct ast_document *document)
{
    static const char *const codes[] = { "ROOT_QUERY_USED", "ROOT_MUTATION_USED", "ROOT_SUBSCRIPTION_USED" };
    struct sdl *sdl = reader->sdl;
    VEC_EACH (definition, document->definitions) {
        VEC_EACH (root, definition->roots) {
            struct part *type = resolve_type(reader, root.type);
            if (type)
                set_root(reader, root.operation, type, root.type.offset);
        }
    }
    for (enum operation_kind kind = 0; kind < OPERATION_KIND_COUNT; kind++) {
        struct part *usual = sdl_type(sdl, root_names[kind]), *root = sdl->roots[kind];
        if (usual && !root && usual->kind == PART_OBJECT)
            set_root(reader, kind, usual, usual->offset);
        else if (usual && root && usual != root)
            report(reader->composer, codes[kind], usual,
                   "\"%s\" is the supergraph's name for the %s type, which is \"%s\" here.\nRename \"%s\".",
                   usual->name.ptr, keyword_of_operation(kind).ptr, root->name.ptr, usual->name.ptr);
        else if (root && !usual)
            root->name = root_names[kind];
    }
}

static const char *advise_on_syntax(struct str text, size_t offset)
{
    if (offset > 0 && offset < text.len && text.ptr[offset - 1] == '(' && text.ptr[offset] == ')')
        return "Remove the empty parentheses. graphql-perl's to_doc prints them for a directive without "
               "arguments, so leave federation's directives out of the schema that it prints.";
    if (str_starts_with(text, STR("{")))
        return "This looks like JSON. Give the schema's text, as \"{ _service { sdl } }\" returns it.";
    return "Correct the schema at this place.";
}

static const struct ast_document *parse(struct composer *composer, struct sdl *sdl, struct str text)
{
    struct diag diag;
    const struct ast_document *document = parse_document(composer->arena, text, COMPOSER_PARSE_LIMITS, &diag);
    if (!document) {
        report_at(composer, INVALID, sdl, diag.offset, "%s\n%s", diag.message,
                  advise_on_syntax(text, diag.offset));
        return NULL;
    }
    VEC_EACH (operation, document->operations)
        report_at(composer, INVALID, sdl, operation->offset,
                  "A schema cannot hold an operation.\nRemove it.");
    VEC_EACH (fragment, document->fragments)
        report_at(composer, INVALID, sdl, fragment->offset, "A schema cannot hold a fragment.\nRemove it.");
    return document;
}

void sdl_read(struct composer *composer, struct sdl *sdl, struct str text)
{
    struct reader reader = { composer, sdl, .declaration = NULL };
    uint32_t errors = composer->blocking_errors;
    sdl->schema = part_new(composer, PART_SCHEMA, STR("schema"), sdl);
    const struct ast_document *document = parse(composer, sdl, text);
    if (!document)
        return;
    ast_directives on_schema = { 0 };
    VEC_EACH (definition, document->definitions)
        if (definition->kind == AST_SCHEMA_DEFINITION)
            VEC_EACH (directive, definition->directives)
                VEC_PUSH(composer->arena, on_schema, directive);
    if (sdl->source)
        library_link(composer, sdl, on_schema);
    if (composer->blocking_errors > errors)
        return;

    VEC_EACH (definition, document->definitions)
        declare(&reader, definition);
    read_roots(&reader, document);
    VEC_EACH (definition, document->definitions)
        read_declaration(&reader, definition);
    VEC_EACH (directive, sdl->directives) {
        bool is_resolved = true;
        VEC_EACH (argument, directive->members)
            is_resolved &= argument->type.named != NULL;
        if (is_resolved && reader.replaced.items[directive_index])
            library_check_definition(composer, directive, reader.replaced.items[directive_index]);
    }
}
