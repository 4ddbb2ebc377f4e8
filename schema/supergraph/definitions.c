/* Declares every name first, and then gives the types and directives their members. */
#include "schema/supergraph/loader.h"

#include <stdlib.h>

#define BUILT_INS_DEPRECATION_REASON "No longer supported"

/* GraphQL's own scalars, in the order of `enum scalar_kind`, its directives and its introspection types. */
static const struct str built_ins_source = STR_INIT(
    "\"A whole number that fits in 32 signed bits.\" scalar Int\n"
    "\"A finite double-precision number.\" scalar Float\n"
    "\"Unicode text.\" scalar String\n"
    "\"Either `true` or `false`.\" scalar Boolean\n"
    "\"An opaque identifier. It is written as a string; a whole number is accepted too.\" scalar ID\n"
    "\"Keeps this field or fragment only when `if` is true.\"\n"
    "directive @include(\"Whether to keep it.\" if: Boolean!) on FIELD | FRAGMENT_SPREAD | INLINE_FRAGMENT\n"
    "\"Leaves out this field or fragment when `if` is true.\"\n"
    "directive @skip(\"Whether to leave it out.\" if: Boolean!) on FIELD | FRAGMENT_SPREAD | "
    "INLINE_FRAGMENT\n"
    "\"Lets the response leave without this fragment, which follows when it is ready.\"\n"
    "directive @defer(\"Names the part that brings it.\" label: String,\n"
    "  \"Whether to defer it.\" if: Boolean! = true) on FRAGMENT_SPREAD | INLINE_FRAGMENT\n"
    "\"Marks a part of the schema that should no longer be used.\"\n"
    "directive @deprecated(\"Why, and what to use instead, in Markdown.\"\n"
    "  reason: String = \"" BUILT_INS_DEPRECATION_REASON "\")\n"
    "  on FIELD_DEFINITION | ARGUMENT_DEFINITION | INPUT_FIELD_DEFINITION | ENUM_VALUE\n"
    "\"Points to the document that defines a custom scalar.\"\n"
    "directive @specifiedBy(\"The document's address.\" url: String!) on SCALAR\n"
    "\"Marks an input object that takes exactly one field, which is not null.\"\n"
    "directive @oneOf on INPUT_OBJECT\n"
    "\"All the types and directives of this service, and where operations start.\"\n"
    "type __Schema {\n"
    "  description: String\n"
    "  types: [__Type!]!\n"
    "  queryType: __Type!\n"
    "  mutationType: __Type\n"
    "  subscriptionType: __Type\n"
    "  directives: [__Directive!]!\n"
    "}\n"
    "\"A named type, or a list or non-null wrapper. Its `kind` decides which fields apply.\"\n"
    "type __Type {\n"
    "  kind: __TypeKind!\n"
    "  name: String\n"
    "  description: String\n"
    "  specifiedByURL: String\n"
    "  fields(includeDeprecated: Boolean = false): [__Field!]\n"
    "  interfaces: [__Type!]\n"
    "  possibleTypes: [__Type!]\n"
    "  enumValues(includeDeprecated: Boolean = false): [__EnumValue!]\n"
    "  inputFields(includeDeprecated: Boolean = false): [__InputValue!]\n"
    "  ofType: __Type\n"
    "  isOneOf: Boolean\n"
    "}\n"
    "\"The kinds of `__Type`.\"\n"
    "enum __TypeKind { SCALAR OBJECT INTERFACE UNION ENUM INPUT_OBJECT LIST NON_NULL }\n"
    "\"A field of an object type or an interface.\"\n"
    "type __Field {\n"
    "  name: String!\n"
    "  description: String\n"
    "  args(includeDeprecated: Boolean = false): [__InputValue!]!\n"
    "  type: __Type!\n"
    "  isDeprecated: Boolean!\n"
    "  deprecationReason: String\n"
    "}\n"
    "\"An argument, or a field of an input object.\"\n"
    "type __InputValue {\n"
    "  name: String!\n"
    "  description: String\n"
    "  type: __Type!\n"
    "  \"As a GraphQL literal.\" defaultValue: String\n"
    "  isDeprecated: Boolean!\n"
    "  deprecationReason: String\n"
    "}\n"
    "\"One of an enum's values.\"\n"
    "type __EnumValue {\n"
    "  name: String!\n"
    "  description: String\n"
    "  isDeprecated: Boolean!\n"
    "  deprecationReason: String\n"
    "}\n"
    "\"A directive that this service knows.\"\n"
    "type __Directive {\n"
    "  name: String!\n"
    "  description: String\n"
    "  isRepeatable: Boolean!\n"
    "  locations: [__DirectiveLocation!]!\n"
    "  args(includeDeprecated: Boolean = false): [__InputValue!]!\n"
    "}\n"
    "\"The places where a directive may stand.\"\n"
    "enum __DirectiveLocation {\n"
    "  QUERY MUTATION SUBSCRIPTION FIELD FRAGMENT_DEFINITION FRAGMENT_SPREAD INLINE_FRAGMENT\n"
    "  VARIABLE_DEFINITION SCHEMA SCALAR OBJECT FIELD_DEFINITION ARGUMENT_DEFINITION INTERFACE UNION ENUM\n"
    "  ENUM_VALUE INPUT_OBJECT INPUT_FIELD_DEFINITION\n"
    "}\n");

static const struct str built_ins_meta_fields =
    STR_INIT("type Meta { __typename: String! __schema: __Schema! __type(name: String!): __Type }");

#define HOW_TO_COMPOSE                                                                                       \
    "Compose one from the subgraphs' schemas, for example with `router compose --config "                    \
    "supergraph.yaml -o supergraph.graphql`."

/* Fails on a syntax error. */
static struct ast_document *parse(struct loader *loader, struct str source)
{
    struct ast_document *document =
        parse_document(&loader->scratch, source, LOADER_PARSE_LIMITS, loader->diag);
    if (!document)
        guard_stop(GUARD_STOPPED);
    return document;
}

/* Fails on a name that starts with two underscores. */
static void check_name(struct loader *loader, struct ast_name name)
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
    return links_find(&loader->links, STR("federation"));
}

static void check_is_supergraph(struct loader *loader, const struct ast_document *document)
{
    if (document->definitions.count == 0)
        loader_fail(loader, 0, "This is an operation, not a supergraph. " HOW_TO_COMPOSE);
    if (!links_find(&loader->links, STR("join"))) {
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
        check_name(loader, definition->name);
    return (struct schema_element){ .name = loader_keep(loader, definition->name.text),
                                    .description = loader_keep(loader, definition->description),
                                    .offset = is_built_in ? 0 : definition->name.offset };
}

static void declare_directive(struct loader *loader, const struct ast_definition *definition,
                              bool is_built_in)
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
    VEC_PUSH(&loader->scratch, loader->directive_syntax, definition);
}

static void declare_type(struct loader *loader, struct ast_definition *definition, bool is_built_in)
{
    struct schema *schema = loader->schema;
    const struct schema_type *earlier = schema_find_type(schema, definition->name.text);
    if (earlier && earlier->is_built_in && earlier->kind == (enum type_kind)definition->kind) {
        if (earlier->kind == TYPE_SCALAR)
            merge(loader, loader->drafts.items[earlier->index]->syntax, definition);
        return;
    }
    if (earlier)
        loader_fail(loader, definition->name.offset, "Type \"%s\" is defined twice.",
                    earlier->element.name.ptr);

    struct schema_type *type = ARENA_NEW(loader->arena, struct schema_type);
    type->element = declare_element(loader, definition, is_built_in);
    type->kind = (enum type_kind)definition->kind;
    type->index = loader->drafts.count;
    type->is_built_in = is_built_in;
    if (is_built_in && type->kind == TYPE_SCALAR)
        type->scalar = (enum scalar_kind)(SCALAR_INT + type->index);
    map_entry(&schema->names, loader->arena, &schema->types, type->element.name)->value = type;

    struct draft *draft = ARENA_NEW(&loader->scratch, struct draft);
    *draft = (struct draft){ .type = type, .syntax = definition };
    VEC_PUSH(&loader->scratch, loader->drafts, draft);
}

static void declare_all(struct loader *loader, const struct ast_document *document, bool is_built_in)
{
    VEC_EACH (definition, document->definitions) {
        if (definition->kind == AST_DIRECTIVE_DEFINITION)
            declare_directive(loader, definition, is_built_in);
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

/* Reads the links, and enters every type and directive, GraphQL's own too, with its name and kind. Returns
 * the schema's definition with its extensions merged in; `is_extension` if there are only those. */
static struct ast_definition declarations_read(struct loader *loader)
{
    if (loader->sdl.len == 0)
        loader_fail(loader, 0, "The supergraph is empty. " HOW_TO_COMPOSE);
    const struct ast_document *document = parse(loader, loader->sdl);
    struct ast_definition schema = merge_schema_definitions(loader, document);
    links_load(loader, schema.directives);
    check_is_supergraph(loader, document);
    links_check_support(loader);

    declare_all(loader, parse(loader, built_ins_source), true);
    declare_all(loader, document, false);
    VEC_EACH (definition, document->definitions)
        if (definition->is_extension && definition->kind != AST_SCHEMA_DEFINITION)
            extend_type(loader, definition);
    qsort(loader->drafts.items, loader->drafts.count, sizeof(struct draft *), compare_drafts);
    VEC_EACH (draft, loader->drafts) {
        draft->type->index = draft_index;
        VEC_PUSH(loader->arena, loader->schema->types, draft->type);
    }
    return schema;
}

static struct str deprecation_reason(struct loader *loader, const struct ast_directive *directive)
{
    if (directive->arguments.count == 0)
        return STR(BUILT_INS_DEPRECATION_REASON);
    /* As in graphql-js, a null reason deprecates nothing. */
    const struct ast_value *reason = argument_optional(loader, directive->arguments, "reason", AST_STRING);
    return reason ? loader_keep(loader, reason->text) : (struct str){ 0 };
}

static void apply_directives(struct loader *loader, struct schema_element *element, ast_directives directives)
{
    VEC_EACH (directive, directives) {
        links_check_use(loader, directive);
        enum role role = links_role(loader, directive);
        if (role == ROLE_INACCESSIBLE)
            element->hidden = true;
        else if (role == ROLE_DEPRECATED)
            element->deprecation_reason = deprecation_reason(loader, directive);
    }
}

static void build_element(struct loader *loader, struct schema_element *element,
                          const struct ast_member *member)
{
    element->name = loader_keep(loader, member->name.text);
    element->description = loader_keep(loader, member->description);
    element->offset = member->name.offset;
    apply_directives(loader, element, member->directives);
}

static void build_input(struct loader *loader, struct schema_input *input, const struct ast_member *member)
{
    check_name(loader, member->name);
    build_element(loader, &input->element, member);
    input->type = loader_type_ref(loader, member->type);
    if (type_is_composite(input->type.named))
        loader_fail(loader, member->type.name.offset,
                    "\"%s\" needs an input type, but \"%s\" is an output type.", input->element.name.ptr,
                    input->type.named->element.name.ptr);
    if (member->default_value)
        input->default_value = ast_copy_value(loader->arena, member->default_value);
}

static schema_inputs build_arguments(struct loader *loader, ast_members members)
{
    schema_inputs arguments = { 0 };
    VEC_EACH (member, members) {
        guard_spend(arguments.count);
        if (schema_find_argument(&arguments, member->name.text))
            loader_fail(loader, member->name.offset, "Argument \"%.*s\" is defined twice.",
                        STR_ARG(member->name.text));
        struct schema_input *argument = ARENA_NEW(loader->arena, struct schema_input);
        build_input(loader, argument, member);
        VEC_PUSH(loader->arena, arguments, argument);
    }
    return arguments;
}

static void build_field(struct loader *loader, struct schema_field *field, const struct ast_member *member)
{
    build_element(loader, &field->element, member);
    field->type = loader_type_ref(loader, member->type);
    if (field->type.named->kind == TYPE_INPUT_OBJECT)
        loader_fail(loader, member->type.name.offset,
                    "\"%s\" needs an output type, but \"%s\" is an input type.", field->element.name.ptr,
                    field->type.named->element.name.ptr);
    field->arguments = build_arguments(loader, member->arguments);
}

static void check_member(struct loader *loader, const struct schema_type *type,
                         const struct schema_element *element, bool is_taken)
{
    check_name(loader, (struct ast_name){ element->name, element->offset });
    if (is_taken)
        loader_fail(loader, element->offset, "\"%s.%s\" is defined twice.", type->element.name.ptr,
                    element->name.ptr);
}

/* The element is the first member of the field or input that holds it, so the map finds those too. */
static void enter_member(struct loader *loader, const struct schema_type *type,
                         struct schema_element *element)
{
    struct map_entry *entry = map_entry(&loader->schema->names, loader->arena, type, element->name);
    check_member(loader, type, element, entry->value != NULL);
    entry->value = element;
}

static void build_fields(struct loader *loader, struct draft *draft)
{
    struct schema_type *type = draft->type;
    draft->fields = ARENA_ARRAY(loader->arena, struct schema_field, draft->syntax->members.count);
    VEC_RESERVE(loader->arena, type->fields, draft->syntax->members.count);
    VEC_EACH (member, draft->syntax->members) {
        struct schema_field *field = &draft->fields[member_index];
        field->parent = type;
        field->index = member_index;
        build_field(loader, field, member);
        if (draft->syntax->members.count > SCHEMA_UNMAPPED_FIELDS)
            enter_member(loader, type, &field->element);
        else
            check_member(loader, type, &field->element,
                         schema_find_field(loader->schema, type, field->element.name) != NULL);
        VEC_PUSH(loader->arena, type->fields, field);
    }
}

static void build_input_fields(struct loader *loader, struct schema_type *type, ast_members members)
{
    VEC_EACH (member, members) {
        struct schema_input *field = ARENA_NEW(loader->arena, struct schema_input);
        build_input(loader, field, member);
        enter_member(loader, type, &field->element);
        if (type->is_one_of && (type_ref_is_non_null(field->type) || field->default_value)) {
            loader_warn(
                loader, field->element.offset,
                "\"%s.%s\" is taken to be nullable and have no default value, because its type is @oneOf.",
                type->element.name.ptr, field->element.name.ptr);
            field->type.non_null &= ~1U;
            field->default_value = NULL;
        }
        VEC_PUSH(loader->arena, type->input_fields, field);
    }
}

static void build_enum_values(struct loader *loader, struct schema_type *type, ast_members members)
{
    VEC_EACH (member, members) {
        struct schema_element *value = ARENA_NEW(loader->arena, struct schema_element);
        build_element(loader, value, member);
        enter_member(loader, type, value);
        VEC_PUSH(loader->arena, type->enum_values, value);
    }
}

static void build_interfaces(struct loader *loader, struct draft *draft)
{
    struct schema_type *type = draft->type;
    VEC_EACH (name, draft->syntax->type_names) {
        const struct schema_type *interface = loader_type(loader, name.text, name.offset);
        if (interface->kind != TYPE_INTERFACE || interface == type)
            loader_fail(loader, name.offset, "\"%s\" cannot implement %s.", type->element.name.ptr,
                        interface == type ? "itself" : "a type that is not an interface");
        if (!loader_add_type(loader, &type->interfaces, interface))
            loader_fail(loader, name.offset, "\"%s\" implements \"%s\" twice.", type->element.name.ptr,
                        interface->element.name.ptr);
        if (type->kind == TYPE_OBJECT)
            loader_add_type(loader, &loader->drafts.items[interface->index]->type->possible_types, type);
    }
}

static void build_union_members(struct loader *loader, struct draft *draft)
{
    struct schema_type *type = draft->type;
    VEC_EACH (name, draft->syntax->type_names) {
        const struct schema_type *member = loader_type(loader, name.text, name.offset);
        if (member->kind != TYPE_OBJECT || member->is_built_in)
            loader_fail(loader, name.offset,
                        "Union \"%s\" can hold only the graph's object types, and \"%s\" is not one.",
                        type->element.name.ptr, member->element.name.ptr);
        if (!loader_add_type(loader, &type->possible_types, member))
            loader_fail(loader, name.offset, "Union \"%s\" holds \"%s\" twice.", type->element.name.ptr,
                        member->element.name.ptr);
    }
}

static void apply_type_directives(struct loader *loader, struct schema_type *type, ast_directives directives)
{
    type->element.hidden = !type->is_built_in && links_own_type(loader, type->element.name);
    /* A subgraph's own output type may be named like those of a specification, whose directives have no use
     * for one. */
    if (type->element.hidden && type_is_composite(type))
        VEC_EACH (directive, directives)
            type->element.hidden &= links_role(loader, directive) != ROLE_JOIN_TYPE;
    apply_directives(loader, &type->element, directives);
    if (type->is_built_in && type->element.hidden)
        loader_fail(loader, directives.items[0]->offset, "The built-in type \"%s\" cannot be @inaccessible.",
                    type->element.name.ptr);
    VEC_EACH (directive, directives) {
        enum role role = links_role(loader, directive);
        if (role == ROLE_ONE_OF && type->kind == TYPE_INPUT_OBJECT)
            type->is_one_of = true;
        else if (role == ROLE_SPECIFIED_BY && type->kind == TYPE_SCALAR)
            type->specified_by_url = loader_keep(loader, argument_string(loader, directive, "url")->text);
    }
}

static void build_type(struct loader *loader, struct draft *draft)
{
    struct schema_type *type = draft->type;
    apply_type_directives(loader, type, draft->syntax->directives);
    switch (type->kind) {
    case TYPE_SCALAR:
        return;
    case TYPE_OBJECT:
    case TYPE_INTERFACE:
        if (type->kind == TYPE_OBJECT)
            loader_add_type(loader, &type->possible_types, type);
        build_interfaces(loader, draft);
        build_fields(loader, draft);
        break;
    case TYPE_UNION:
        build_union_members(loader, draft);
        break;
    case TYPE_ENUM:
        build_enum_values(loader, type, draft->syntax->members);
        break;
    case TYPE_INPUT_OBJECT:
        build_input_fields(loader, type, draft->syntax->members);
        break;
    }
    if ((type->kind == TYPE_UNION ? type->possible_types.count : draft->syntax->members.count) == 0)
        loader_fail(loader, type->element.offset, "Type \"%s\" is empty.", type->element.name.ptr);
}

static void build_directive(struct loader *loader, struct schema_directive *directive,
                            const struct ast_definition *syntax)
{
    struct str name = directive->element.name;
    directive->arguments = build_arguments(loader, syntax->members);
    /* A subgraph's @stream says nothing of what the router can do. */
    directive->element.hidden =
        !directive->is_built_in && (str_equal(name, STR("stream")) || links_own_directive(loader, name));
    VEC_EACH (argument, directive->arguments) {
        if (!directive->element.hidden && !argument->element.hidden && argument->type.named->element.hidden) {
            loader_warn(loader, argument->element.offset, "\"%s\" of \"@%s\" is hidden, as its type is.",
                        argument->element.name.ptr, name.ptr);
            ((struct schema_input *)argument)->element.hidden = true;
        }
    }
}

static void build_meta_fields(struct loader *loader)
{
    struct schema *schema = loader->schema;
    ast_members members = parse(loader, built_ins_meta_fields)->definitions.items[0]->members;
    struct schema_field *fields = ARENA_ARRAY(loader->arena, struct schema_field, members.count);
    VEC_EACH (member, members)
        build_field(loader, &fields[member_index], member);
    schema->typename_field = &fields[0];
    schema->schema_field = &fields[1];
    schema->type_field = &fields[2];
}

static void set_root(struct loader *loader, enum operation_kind kind, const struct schema_type *type,
                     uint32_t offset)
{
    const struct schema_type **roots = loader->schema->roots;
    const char *keyword = keyword_of_operation(kind).ptr;
    if (roots[kind])
        loader_fail(loader, offset, "The %s root type is defined twice.", keyword);
    if (type->kind != TYPE_OBJECT || type->is_built_in)
        loader_fail(loader, offset, "The %s root must be one of the graph's object types, and \"%s\" is not.",
                    keyword, type->element.name.ptr);
    if (loader_is_root(loader, type))
        loader_fail(loader, offset, "\"%s\" is the root type of two kinds of operation.",
                    type->element.name.ptr);
    roots[kind] = type;
}

static void find_roots(struct loader *loader, const struct ast_definition *definition)
{
    static const struct str default_names[OPERATION_KIND_COUNT] = { STR_INIT("Query"), STR_INIT("Mutation"),
                                                                    STR_INIT("Subscription") };
    struct schema *schema = loader->schema;
    VEC_EACH (root, definition->roots)
        set_root(loader, root.operation, loader_type(loader, root.type.text, root.type.offset),
                 root.type.offset);
    for (enum operation_kind kind = 0; definition->is_extension && kind < OPERATION_KIND_COUNT; kind++) {
        const struct schema_type *type = schema_find_type(schema, default_names[kind]);
        if (type && !schema->roots[kind])
            set_root(loader, kind, type, type->element.offset);
    }
    if (!schema->roots[OPERATION_QUERY])
        loader_fail(loader, definition->offset, "The supergraph has no query root type.");
}

void definitions_read(struct loader *loader)
{
    const struct ast_definition definition = declarations_read(loader);
    struct schema *schema = loader->schema;
    schema->description = loader_keep(loader, definition.description);
    VEC_EACH (directive, definition.directives) {
        links_check_use(loader, directive);
        if (role_guards_access(links_role(loader, directive)))
            loader_fail(loader, directive->offset, "\"@%.*s\" would guard nothing on the schema itself.",
                        STR_ARG(directive->name.text));
    }
    VEC_EACH (draft, loader->drafts)
        build_type(loader, draft);
    VEC_EACH (directive, schema->directives)
        build_directive(loader, (struct schema_directive *)directive,
                        loader->directive_syntax.items[directive_index]);
    build_meta_fields(loader);
    find_roots(loader, &definition);
    schema->skip = schema_find_directive(schema, STR("skip"));
    schema->include = schema_find_directive(schema, STR("include"));
    schema->defer = schema_find_directive(schema, STR("defer"));
}
