/* Writes the supergraph, with version 0.5 of the join specification. */
#include "composer/model.h"

#include "schema/language/printer.h"

#define SPECIFICATIONS "https://specs.apollo.dev/"

static const struct str join_definitions = STR_INIT(
    "directive @link(url: String, as: String, for: link__Purpose, import: [link__Import]) repeatable on "
    "SCHEMA\n\n"
    "directive @join__graph(name: String!, url: String!) on ENUM_VALUE\n\n"
    "directive @join__type(graph: join__Graph!, key: join__FieldSet, extension: Boolean! = false, "
    "resolvable: Boolean! = true, isInterfaceObject: Boolean! = false) repeatable on OBJECT | INTERFACE | "
    "UNION | ENUM | INPUT_OBJECT | SCALAR\n\n"
    "directive @join__field(graph: join__Graph, requires: join__FieldSet, provides: join__FieldSet, type: "
    "String, external: Boolean, override: String, usedOverridden: Boolean, overrideLabel: String, "
    "contextArguments: [join__ContextArgument!]) repeatable on FIELD_DEFINITION | INPUT_FIELD_DEFINITION\n\n"
    "directive @join__implements(graph: join__Graph!, interface: String!) repeatable on OBJECT | "
    "INTERFACE\n\n"
    "directive @join__unionMember(graph: join__Graph!, member: String!) repeatable on UNION\n\n"
    "directive @join__enumValue(graph: join__Graph!) repeatable on ENUM_VALUE\n\n"
    "directive @join__directive(graphs: [join__Graph!], name: String!, args: join__DirectiveArguments) "
    "repeatable on SCHEMA | OBJECT | INTERFACE | FIELD_DEFINITION\n\n"
    "scalar link__Import\n\n"
    "enum link__Purpose {\n  SECURITY\n  EXECUTION\n}\n\n"
    "scalar join__FieldSet\n\n"
    "scalar join__FieldValue\n\n"
    "scalar join__DirectiveArguments\n\n"
    "input join__ContextArgument {\n  name: String!\n  type: String!\n  context: String!\n"
    "  selection: join__FieldValue!\n}\n\n");

/* The specifications that are linked if one of their directives is used. */
static const struct specification {
    const char *name, *version, *purpose;
    enum known first, last; /* its directives, which are defined as in the library */
    const char *more_definitions;
} specifications[] = {
    { "tag", "0.3", NULL, KNOWN_TAG, KNOWN_TAG, "" },
    { "inaccessible", "0.2", "SECURITY", KNOWN_INACCESSIBLE, KNOWN_INACCESSIBLE, "" },
    { "authenticated", "0.1", "SECURITY", KNOWN_AUTHENTICATED, KNOWN_AUTHENTICATED, "" },
    { "requiresScopes", "0.1", "SECURITY", KNOWN_REQUIRES_SCOPES, KNOWN_REQUIRES_SCOPES,
      "scalar requiresScopes__Scope\n\n" },
    { "policy", "0.1", "SECURITY", KNOWN_POLICY, KNOWN_POLICY, "scalar policy__Policy\n\n" },
    { "context", "0.1", "SECURITY", KNOWN_CONTEXT, KNOWN_CONTEXT,
      "directive @context__fromContext(field: context__ContextFieldValue) on ARGUMENT_DEFINITION\n\n"
      "scalar context__ContextFieldValue\n\n" },
    { "cost", "0.1", NULL, KNOWN_COST, KNOWN_LIST_SIZE, "" },
};

struct printer {
    struct composer *composer;
    struct buffer out, scratch;
    const char *prefix; /* of the library's scalars, while their specification's directives are defined */
};

#define PRINT(printer, literal) buffer_append(&(printer)->out, STR(literal))

static void print_text(struct printer *printer, const char *lead, struct str text)
{
    buffer_append(&printer->out, str_from(lead));
    buffer_append(&printer->out, text);
}

static void print_quoted(struct printer *printer, const char *lead, struct str text)
{
    buffer_append(&printer->out, str_from(lead));
    print_string(&printer->out, text);
}

static void print_scratch(struct printer *printer, const char *lead)
{
    print_quoted(printer, lead, buffer_need(&printer->scratch));
    printer->scratch.len = 0;
}

static void print_set(struct printer *printer, const char *lead, const struct use *use)
{
    if (!use)
        return;
    print_field_set(&printer->scratch, use->fields);
    print_scratch(printer, lead);
}

static void print_uses(struct printer *printer, const struct part *part, const char *lead)
{
    VEC_EACH (use, part->uses) {
        print_text(printer, lead, STR("@"));
        buffer_append(&printer->out, use->definition->name);
        VEC_EACH (argument, use->arguments) {
            print_text(printer, argument_index > 0 ? ", " : "(", argument.name.text);
            PRINT(printer, ": ");
            print_value(&printer->out, argument.value);
        }
        if (use->arguments.count > 0)
            PRINT(printer, ")");
    }
}

static void print_description(struct printer *printer, const struct part *part, const char *trail)
{
    if (part->description.len == 0)
        return;
    print_quoted(printer, "", part->description);
    print_text(printer, trail, STR(""));
}

static void print_cache_tags(struct printer *printer, const struct part *source, const char *lead)
{
    VEC_EACH (use, source->uses) {
        if (use->definition->known != KNOWN_CACHE_TAG)
            continue;
        print_text(printer, lead, STR("@join__directive(graphs: ["));
        buffer_append(&printer->out, source->home->graph);
        print_quoted(printer, "], name: \"federation__cacheTag\", args: {format: ", use_text(use, "format"));
        PRINT(printer, "})");
    }
}

/* Contexts are named within their subgraph. */
static void print_context(struct printer *printer, const char *lead, const struct sdl *subgraph,
                          struct str name)
{
    buffer_format(&printer->scratch, "%s__%.*s", subgraph->name, STR_ARG(name));
    print_scratch(printer, lead);
}

static void print_context_arguments(struct printer *printer, const struct part *source)
{
    bool has_any = false;
    VEC_EACH (argument, source->members) {
        const struct use *use = part_use(argument, KNOWN_FROM_CONTEXT);
        if (!use)
            continue;
        print_context(printer, has_any ? ", {context: " : ", contextArguments: [{context: ", source->home,
                      use->context);
        print_quoted(printer, ", name: ", argument->name);
        part_type_write(&printer->scratch, argument->type);
        print_scratch(printer, ", type: ");
        struct str selection = use_text(use, "field");
        const char *start = use->context.ptr + use->context.len;
        print_quoted(printer,
                     ", selection: ", (struct str){ start, (size_t)(selection.ptr + selection.len - start) });
        PRINT(printer, "}");
        has_any = true;
    }
    if (has_any)
        PRINT(printer, "]");
}

/* Returns whether it says more than that the subgraph has the field. */
static bool print_join_field(struct printer *printer, const struct part *source, bool do_types_differ,
                             struct str label)
{
    if (source->is_overridden && !source->is_used && !source->has_label)
        return true;
    print_text(printer, " @join__field(graph: ", source->home->graph);
    size_t plain_length = printer->out.len;
    print_set(printer, ", requires: ", part_use(source, KNOWN_REQUIRES));
    print_set(printer, ", provides: ", part_use(source, KNOWN_PROVIDES));
    if (do_types_differ) {
        part_type_write(&printer->scratch, source->type);
        print_scratch(printer, ", type: ");
    }
    if (source->is_external)
        PRINT(printer, ", external: true");

    /* An extension resolves its key whatever else is said of it. */
    if (source->is_overridden && source->is_used && !source->is_external && !source->is_extension_key)
        PRINT(printer, ", usedOverridden: true");
    if (source->has_label)
        print_quoted(printer, ", overrideLabel: ",
                     part_has(source, KNOWN_OVERRIDE) ? use_text(part_use(source, KNOWN_OVERRIDE), "label")
                                                      : label);
    print_context_arguments(printer, source);
    bool says_more = printer->out.len > plain_length || (source->is_overridden && !source->is_external);
    /* An override that takes nothing over changes no plan. */
    if (part_has(source, KNOWN_OVERRIDE))
        print_quoted(printer, ", override: ", use_text(part_use(source, KNOWN_OVERRIDE), "from"));
    PRINT(printer, ")");
    return says_more;
}

/* A field without any @join__field is the same in all subgraphs of its type. */
static void print_join_fields(struct printer *printer, const struct part *field)
{
    bool do_types_differ = false, is_needed = field->sources.count < field->parent->sources.count;
    struct str label = { 0 };
    VEC_EACH (source, field->sources) {
        do_types_differ |= !part_type_equal(part_merged_type(source), field->type);
        if (source->has_label && part_has(source, KNOWN_OVERRIDE))
            label = use_text(part_use(source, KNOWN_OVERRIDE), "label");
    }
    size_t start = printer->out.len;
    VEC_EACH (source, field->sources)
        is_needed |= print_join_field(printer, source, do_types_differ, label);
    if (!is_needed)
        printer->out.len = start;
    else if (field->sources.count == 0)
        PRINT(printer, " @join__field");
    VEC_EACH (source, field->sources)
        print_cache_tags(printer, source, " ");
}

static void print_member(struct printer *printer, const struct part *member);

static void print_parameters(struct printer *printer, const struct part *holder)
{
    VEC_EACH (argument, holder->members) {
        print_text(printer, argument_index > 0 ? ", " : "(", STR(""));
        print_description(printer, argument, " ");
        print_member(printer, argument);
    }
    if (holder->members.count > 0)
        PRINT(printer, ")");
}

static void print_member(struct printer *printer, const struct part *member)
{
    buffer_append(&printer->out, member->name);
    print_parameters(printer, member);
    if (member->type.named) {
        struct part named, *original = member->type.named;
        struct part_type type = member->type;
        if (printer->prefix && original->is_internal) {
            named.name =
                arena_format(printer->composer->arena, "%s__%s", printer->prefix, original->name.ptr);
            type.named = &named;
        }
        PRINT(printer, ": ");
        part_type_write(&printer->out, type);
    }
    if (member->default_value) {
        PRINT(printer, " = ");
        print_value(&printer->out, member->default_value);
    }
    if (member->kind == PART_ENUM_VALUE) {
        VEC_EACH (source, member->sources) {
            print_text(printer, " @join__enumValue(graph: ", source->home->graph);
            PRINT(printer, ")");
        }
    } else if (member->kind != PART_ARGUMENT) {
        print_join_fields(printer, member);
    }
    print_uses(printer, member, " ");
}

static void print_join_type(struct printer *printer, const struct part *source, const struct use *key)
{
    print_text(printer, "\n  @join__type(graph: ", source->home->graph);
    print_set(printer, ", key: ", key);
    if (key && use_is_on_extension(key, source))
        PRINT(printer, ", extension: true");
    if (key && !use_is_resolvable(key))
        PRINT(printer, ", resolvable: false");
    if (part_has(source, KNOWN_INTERFACE_OBJECT))
        PRINT(printer, ", isInterfaceObject: true");
    PRINT(printer, ")");
}

static void print_joins(struct printer *printer, const struct part *source)
{
    if (!part_has(source, KNOWN_KEY))
        print_join_type(printer, source, NULL);
    VEC_EACH (use, source->uses) {
        if (use->definition->known == KNOWN_KEY)
            print_join_type(printer, source, use);
        if (use->definition->known == KNOWN_CONTEXT) {
            print_text(printer, "\n  @", printer->composer->supergraph.known[KNOWN_CONTEXT]->name);
            print_context(printer, "(name: ", source->home, use_text(use, "name"));
            PRINT(printer, ")");
        }
    }
    bool is_union = source->kind == PART_UNION;
    VEC_EACH (other, source->types) {
        print_text(printer, is_union ? "\n  @join__unionMember(graph: " : "\n  @join__implements(graph: ",
                   source->home->graph);
        print_quoted(printer, is_union ? ", member: " : ", interface: ", other->name);
        PRINT(printer, ")");
    }
    print_cache_tags(printer, source, "\n  ");
}

static void print_type_definition(struct printer *printer, const struct part *type)
{
    static const char *const keywords[] = {
        [PART_SCALAR] = "scalar ", [PART_OBJECT] = "type ", [PART_INTERFACE] = "interface ",
        [PART_UNION] = "union ",   [PART_ENUM] = "enum ",   [PART_INPUT_OBJECT] = "input ",
    };
    PRINT(printer, "\n");
    print_description(printer, type, "\n");
    print_text(printer, keywords[type->kind], type->name);
    for (uint32_t i = 0; type->kind != PART_UNION && i < type->types.count; i++)
        print_text(printer, i > 0 ? " & " : " implements ", type->types.items[i]->name);
    VEC_EACH (source, type->sources)
        print_joins(printer, source);
    print_uses(printer, type, "\n  ");
    for (uint32_t i = 0; type->kind == PART_UNION && i < type->types.count; i++)
        print_text(printer, i > 0 ? " | " : "\n  = ", type->types.items[i]->name);
    VEC_EACH (member, type->members) {
        print_text(printer, member_index > 0 ? "\n  " : "\n{\n  ", STR(""));
        print_description(printer, member, "\n  ");
        print_member(printer, member);
    }
    print_text(printer, type->members.count > 0 ? "\n}\n" : "\n", STR(""));
}

static void print_directive_definition(struct printer *printer, const struct part *directive, struct str name)
{
    print_description(printer, directive, "\n");
    print_text(printer, "directive @", name);
    print_parameters(printer, directive);
    const char *lead = directive->is_repeatable ? " repeatable on " : " on ";
    for (enum directive_location location = 0; location < LOCATION_COUNT; location++) {
        if (directive->locations >> location & 1) {
            print_text(printer, lead, keyword_of_location(location));
            lead = " | ";
        }
    }
    PRINT(printer, "\n\n");
}

static void print_import(struct printer *printer, bool is_first, struct str name, struct str local)
{
    buffer_format(&printer->out, "%s%s\"@%.*s\"", is_first ? ", import: [" : ", ",
                  str_equal(name, local) ? "" : "{name: ", STR_ARG(name));
    if (!str_equal(name, local))
        buffer_format(&printer->out, ", as: \"@%.*s\"}", STR_ARG(local));
}

static bool is_linked(const struct composer *composer, const struct specification *specification)
{
    return composer->supergraph.known[specification->first] ||
           composer->supergraph.known[specification->last];
}

/* An unused directive of a linked specification goes by the name that needs no import. */
static struct str name_in_supergraph(struct composer *composer, const struct specification *specification,
                                     enum known known)
{
    const struct part *used = composer->supergraph.known[known];
    struct str name = composer->library.known[known]->name;
    if (used)
        return used->name;
    return known == specification->first && !sdl_directive(&composer->supergraph, name)
               ? name
               : arena_format(composer->arena, "%s__%s", specification->name, name.ptr);
}

static void print_link(struct printer *printer, const struct specification *specification)
{
    struct composer *composer = printer->composer;
    buffer_format(&printer->out, "\n  @link(url: \"" SPECIFICATIONS "%s/v%s\"", specification->name,
                  specification->version);
    if (specification->purpose)
        print_text(printer, ", for: ", str_from(specification->purpose));
    bool is_first = true;
    for (enum known known = specification->first; known <= specification->last; known++) {
        struct str name = name_in_supergraph(composer, specification, known);
        bool is_implied = known == specification->first ? str_equal(name, str_from(specification->name))
                                                        : !composer->supergraph.known[known];
        if (!is_implied)
            print_import(printer, is_first, composer->library.known[known]->name, name);
        is_first &= is_implied;
    }
    print_text(printer, is_first ? ")" : "])", STR(""));
}

/* One for each specification, in the latest version. */
static void print_composed_links(struct printer *printer)
{
    struct composer *composer = printer->composer;
    struct map printed = { 0 };
    VEC_EACH (composed, composer->composed) {
        const struct link *link = composed.import.link;
        if (!map_add(&printed, composer->arena, NULL, link->url.identity))
            continue;
        guard_spend(2 * (int64_t)composer->composed.count);
        VEC_EACH (other, composer->composed)
            if (str_equal(other.import.link->url.identity, link->url.identity) &&
                other.import.link->url.version.minor > link->url.version.minor)
                link = other.import.link;
        print_quoted(printer, "\n  @link(url: ", link->address);
        VEC_EACH (other, composer->composed)
            if (str_equal(other.import.link->url.identity, link->url.identity))
                print_import(printer, other_index == composed_index, other.import.name,
                             other.definition->name);
        PRINT(printer, "])");
    }
}

static void print_schema(struct printer *printer)
{
    const struct sdl *supergraph = &printer->composer->supergraph;
    print_description(printer, supergraph->schema, "\n");
    PRINT(printer, "schema\n  @link(url: \"" SPECIFICATIONS "link/v1.0\")"
                   "\n  @link(url: \"" SPECIFICATIONS "join/v0.5\", for: EXECUTION)");
    for (size_t i = 0; i < COUNT_OF(specifications); i++)
        if (is_linked(printer->composer, &specifications[i]))
            print_link(printer, &specifications[i]);
    if (supergraph->known[KNOWN_CACHE_TAG])
        PRINT(printer, "\n  @link(url: \"" SPECIFICATIONS "cacheTag/v0.1\", for: EXECUTION)");
    print_composed_links(printer);
    print_uses(printer, supergraph->schema, "\n  ");
    PRINT(printer, "\n{\n");
    for (enum operation_kind kind = 0; kind < OPERATION_KIND_COUNT; kind++)
        if (supergraph->roots[kind])
            buffer_format(&printer->out, "  %s: %s\n", keyword_of_operation(kind).ptr,
                          supergraph->roots[kind]->name.ptr);
    PRINT(printer, "}\n\n");
}

static void print_directive_definitions(struct printer *printer)
{
    struct composer *composer = printer->composer;
    buffer_append(&printer->out, join_definitions);
    for (const struct specification *each = specifications; each < specifications + COUNT_OF(specifications);
         each++) {
        if (!is_linked(composer, each))
            continue;
        printer->prefix = each->name;
        for (enum known known = each->first; known <= each->last; known++)
            print_directive_definition(printer, composer->library.known[known],
                                       name_in_supergraph(composer, each, known));
        print_text(printer, each->more_definitions, STR(""));
    }
    printer->prefix = NULL;
    const struct part *one_of = composer->supergraph.known[KNOWN_ONE_OF];
    if (one_of && !sdl_directive(&composer->supergraph, one_of->name))
        print_directive_definition(printer, one_of, one_of->name);
    VEC_EACH (directive, composer->supergraph.directives)
        print_directive_definition(printer, directive, directive->name);
}

/* Gives each subgraph its enum value: its name in capitals, with a number if that is taken. */
static void print_graphs(struct printer *printer)
{
    struct composer *composer = printer->composer;
    struct map taken = { 0 };
    PRINT(printer, "enum join__Graph {");
    VEC_EACH (subgraph, composer->subgraphs) {
        struct buffer name = buffer_in(composer->arena);
        for (const char *c = subgraph->name; *c; c++) {
            bool is_kept = is_name_character(*c) && *c != '_';
            if (name.len == 0 && is_kept && *c <= '9')
                buffer_append_char(&name, '_');
            if (is_kept || name.len == 0 || name.data[name.len - 1] != '_')
                buffer_append_char(&name, (char)(!is_kept ? '_' : *c >= 'a' ? *c - 'a' + 'A' : *c));
        }
        struct str base = subgraph->graph = buffer_need(&name);
        for (uint32_t number = 2; !map_add(&taken, composer->arena, NULL, subgraph->graph); number++) {
            guard_spend(30);
            subgraph->graph = arena_format(composer->arena, "%.*s%u", STR_ARG(base), number);
        }
        print_text(printer, "\n  ", subgraph->graph);
        print_quoted(printer, " @join__graph(name: ", subgraph->source->name);
        print_quoted(printer, ", url: ", subgraph->source->url);
        PRINT(printer, ")");
    }
    PRINT(printer, "\n}\n");
}

struct str supergraph_print(struct composer *composer)
{
    struct printer printer = { composer, buffer_in(composer->arena), buffer_in(composer->arena), NULL };
    print_schema(&printer);
    print_directive_definitions(&printer);
    print_graphs(&printer);
    VEC_EACH (type, composer->supergraph.types) {
        size_t start = printer.out.len;
        print_type_definition(&printer, type);
        guard_spend((int64_t)(printer.out.len - start) / 4);
    }
    return buffer_need(&printer.out);
}
