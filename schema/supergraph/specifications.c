/* What the specifications that a supergraph links mean to the router. */
#include "schema/supergraph/loader.h"

struct specification {
    const char *name;
    /* The versions that are implemented: none if both are zero, and then its directives are refused. */
    struct specification_version oldest, newest;
    /* Its directive of the same name guards data, so it counts even where the link is missing. */
    bool guards_data;
};

struct known_directive {
    const char *specification; /* empty for GraphQL's own */
    const char *name;
    enum role role;
    const char *arguments; /* separated by spaces */
};

static const struct specification specifications[] = {
    { .name = "core", .oldest = { 0, 1 }, .newest = { 0, 2 } },
    { .name = "link", .oldest = { 1, 0 }, .newest = { 1, 0 } },
    { .name = "join", .oldest = { 0, 1 }, .newest = { 0, 5 } },
    { .name = "inaccessible", .oldest = { 0, 1 }, .newest = { 0, 2 }, .guards_data = true },
    { .name = "context", .oldest = { 0, 1 }, .newest = { 0, 1 } },
    { .name = "authenticated", .oldest = { 0, 1 }, .newest = { 0, 1 }, .guards_data = true },
    { .name = "requiresScopes", .oldest = { 0, 1 }, .newest = { 0, 1 }, .guards_data = true },
    { .name = "policy", .oldest = { 0, 1 }, .newest = { 0, 1 }, .guards_data = true },
    /* Its tags only name entries of a response cache, and change no answer. */
    { .name = "cacheTag", .oldest = { 0, 1 }, .newest = { 0, 1 } },
    { .name = "connect" },
};

static const struct known_directive known_directives[] = {
    { "", "deprecated", ROLE_DEPRECATED, "reason" },
    { "", "specifiedBy", ROLE_SPECIFIED_BY, "url" },
    { "", "oneOf", ROLE_ONE_OF, "" },
    { "inaccessible", "inaccessible", ROLE_INACCESSIBLE, "" },
    { "context", "context", ROLE_CONTEXT, "name" },
    { "authenticated", "authenticated", ROLE_AUTHENTICATED, "" },
    { "requiresScopes", "requiresScopes", ROLE_REQUIRES_SCOPES, "scopes" },
    { "policy", "policy", ROLE_POLICY, "policies" },
    { "join", "graph", ROLE_JOIN_GRAPH, "name url" },
    { "join", "owner", ROLE_JOIN_OWNER, "graph" },
    { "join", "type", ROLE_JOIN_TYPE, "graph key extension resolvable isInterfaceObject" },
    { "join", "field", ROLE_JOIN_FIELD,
      "graph type external requires provides override usedOverridden overrideLabel contextArguments" },
    { "join", "implements", ROLE_JOIN_IMPLEMENTS, "graph interface" },
    { "join", "unionMember", ROLE_JOIN_UNION_MEMBER, "graph member" },
    { "join", "enumValue", ROLE_NONE, "graph" },
    { "join", "directive", ROLE_JOIN_DIRECTIVE, "graphs name args" },
};

static uint64_t rank(struct specification_version version)
{
    return (uint64_t)version.major << 32 | version.minor;
}

/* This and the next return NULL for what is not known. Names are those of Apollo's specifications. */
static const struct specification *specification_find(struct str name)
{
    for (size_t i = 0; i < COUNT_OF(specifications); i++)
        if (str_equal(name, str_from(specifications[i].name)))
            return &specifications[i];
    return NULL;
}

static const struct known_directive *specification_find_directive(struct str specification, struct str name)
{
    for (size_t i = 0; i < COUNT_OF(known_directives); i++)
        if (str_equal(specification, str_from(known_directives[i].specification)) &&
            str_equal(name, str_from(known_directives[i].name)))
            return &known_directives[i];
    return NULL;
}

static const struct specification *specification_of(const struct link *link)
{
    return link && link->url.is_apollos ? specification_find(link->url.name) : NULL;
}

/* What a directive's name stands for. */
struct meaning {
    struct name_origin origin;
    const struct specification *specification; /* of its link; NULL if that is not known */
    const struct known_directive *known;
};

static bool is_implemented(const struct link *link, const struct specification *specification)
{
    uint64_t version = rank(link->url.version);
    return specification && version > 0 && version >= rank(specification->oldest) &&
           version <= rank(specification->newest);
}

static void check_import(struct loader *loader, struct link_import import)
{
    uint32_t offset = import.syntax->offset;
    if (import.syntax->kind == AST_OBJECT) {
        argument_required(loader, import.syntax->fields, "name", AST_STRING, offset);
        argument_optional(loader, import.syntax->fields, "as", AST_STRING);
    }
    if (import.fault == IMPORT_MALFORMED)
        loader_fail(loader, offset, "An import must be a string, or an object with \"name\" and \"as\".");
    if (import.fault == IMPORT_MIXES_KINDS)
        loader_fail(loader, offset,
                    "\"%.*s\" cannot be imported as \"%.*s\": only one of them is a directive.",
                    STR_ARG(import.name->text), STR_ARG(import.local->text));
    if (import.fault == IMPORT_NAME_TAKEN)
        loader_fail(loader, offset, "Two imports are named \"%.*s\".",
                    STR_ARG(str_skip_prefix(import.local->text, STR("@"))));
}

static void check_link(struct loader *loader, const struct link *link)
{
    argument_string(loader, link->directive, link->url_argument);
    argument_optional(loader, link->directive->arguments, "for", AST_ENUM);
    argument_optional(loader, link->directive->arguments, "as", AST_STRING);
    const struct link *earlier = link->same_prefix;
    if (earlier && (specification_of(earlier) || specification_of(link)) &&
        !str_equal(earlier->address, link->address))
        loader_fail(loader, link->directive->offset, "Two linked specifications are named \"%.*s\".",
                    STR_ARG(link->prefix));
    VEC_EACH (import, link->imports)
        check_import(loader, import);
}

void links_load(struct loader *loader, ast_directives directives)
{
    loader->links = links_read(&loader->scratch, directives, true);
    VEC_EACH (link, loader->links.all)
        check_link(loader, link);
    const struct link *join = links_find(&loader->links, STR("join"));
    loader->is_federation_1 = join && join->url.version.major == 0 && join->url.version.minor == 1;
}

void links_check_support(struct loader *loader)
{
    VEC_EACH (link, loader->links.all) {
        if (is_implemented(link, specification_of(link)))
            continue;
        const struct ast_value *purpose = argument_find(link->directive->arguments, "for");
        if (purpose)
            loader_fail(
                loader, link->directive->offset,
                "The supergraph links %.*s for %.*s, and the router does not implement that specification.",
                STR_ARG(link->address), STR_ARG(purpose->text));
        if (link_is_to(link, STR("join")) || link_is_to(link, STR("link")) || link_is_to(link, STR("core")))
            loader_fail(loader, link->directive->offset,
                        "The supergraph links %.*s, and the router does not implement that version.",
                        STR_ARG(link->address));
    }
}

/* Stands in for a missing link, so that a directive that guards data is obeyed or refused all the same. */
static const struct link *implied_link(struct loader *loader, struct str name)
{
    const struct specification *specification = specification_find(name);
    if (!specification || !specification->guards_data || links_find(&loader->links, name))
        return NULL;
    /* One that operations may use is the graph's own. */
    const struct schema_directive *definition = schema_find_directive(loader->schema, name);
    if (definition && (definition->locations & EXECUTABLE_LOCATIONS))
        return NULL;
    struct link *link = ARENA_NEW(&loader->scratch, struct link);
    link->address = arena_format(&loader->scratch, "https://specs.apollo.dev/%s", specification->name);
    link->url = (struct specification_url){ name, specification->newest, .is_apollos = true };
    return link;
}

static const struct meaning *meaning_of(struct loader *loader, struct str name)
{
    if (loader->latest_meaning && str_equal(loader->latest_meaning->key, name))
        return loader->latest_meaning->value;
    struct map_entry *entry = map_entry(&loader->meanings, &loader->scratch, NULL, name);
    loader->latest_meaning = entry;
    if (entry->value)
        return entry->value;

    struct name_origin origin = links_origin(&loader->links, name, true);
    if (!origin.link)
        origin.link = implied_link(loader, name);
    struct meaning meaning = { origin, .specification = specification_of(origin.link) };
    if (!origin.link || meaning.specification)
        meaning.known =
            specification_find_directive(origin.link ? origin.link->url.name : STR(""), origin.name);
    return entry->value = ARENA_COPY(&loader->scratch, meaning);
}

bool links_own_type(const struct loader *loader, struct str name)
{
    return links_origin(&loader->links, name, false).link != NULL;
}

bool links_own_directive(struct loader *loader, struct str name)
{
    return meaning_of(loader, name)->origin.link != NULL;
}

struct str links_name_in(struct loader *loader, struct str directive, struct str specification)
{
    struct name_origin origin = meaning_of(loader, directive)->origin;
    return link_is_to(origin.link, specification) ? origin.name : STR("");
}

bool links_is_graph_enum(const struct loader *loader, struct str name)
{
    struct name_origin origin = links_origin(&loader->links, name, false);
    return link_is_to(origin.link, STR("join")) && str_equal(origin.name, STR("Graph"));
}

enum role links_role(struct loader *loader, const struct ast_directive *directive)
{
    const struct known_directive *known = meaning_of(loader, directive->name.text)->known;
    return known ? known->role : ROLE_NONE;
}

static void check_argument_names(struct loader *loader, const struct ast_directive *directive,
                                 const struct known_directive *known)
{
    uint32_t seen = 0;
    VEC_EACH (argument, directive->arguments) {
        struct str rest = str_from(known->arguments);
        uint32_t bit = 1;
        for (; !str_equal(str_cut(&rest, ' '), argument.name.text); bit <<= 1)
            if (rest.len == 0)
                loader_fail(loader, argument.name.offset, "Unknown argument \"%.*s\" on directive \"@%.*s\".",
                            STR_ARG(argument.name.text), STR_ARG(directive->name.text));
        if (seen & bit)
            loader_fail(loader, argument.name.offset, "Argument \"%.*s\" is given twice.",
                        STR_ARG(argument.name.text));
        seen |= bit;
    }
}

static void check_implemented(struct loader *loader, const struct meaning *meaning, struct str name,
                              uint32_t offset)
{
    const struct link *link = meaning->origin.link;
    if (meaning->specification && !is_implemented(link, meaning->specification))
        loader_fail(
            loader, offset,
            "The supergraph uses \"@%.*s\" of %.*s, and the router does not implement that specification.",
            STR_ARG(name), STR_ARG(link->address));
}

/* @join__directive records a subgraph's own use of a directive, which is how connectors are declared. */
static void check_subgraph_directive(struct loader *loader, const struct ast_directive *directive)
{
    struct str name = argument_string(loader, directive, "name")->text;
    const struct ast_value *arguments = argument_find(directive->arguments, "args");
    if (str_equal(name, STR("link")) && arguments &&
        link_argument_is_to(arguments->fields, "url", STR("connect"))) {
        const struct link link = { .address = argument_find(arguments->fields, "url")->text };
        const struct meaning connect = { .origin.link = &link,
                                         .specification = specification_find(STR("connect")) };
        check_implemented(loader, &connect, STR("connect"), directive->offset);
    }
    const struct meaning *meaning = meaning_of(loader, name);
    check_implemented(loader, meaning, name, directive->offset);
    if (meaning->known && role_guards_access(meaning->known->role))
        loader_fail(
            loader, directive->offset,
            "The supergraph gives \"@%.*s\" by way of @join__directive, where it would guard nothing.",
            STR_ARG(name));
}

void links_check_use(struct loader *loader, const struct ast_directive *directive)
{
    struct str name = directive->name.text;
    const struct meaning *meaning = meaning_of(loader, name);
    check_implemented(loader, meaning, name, directive->offset);
    loader->may_have_costs |= meaning->known ? meaning->known->role == ROLE_JOIN_DIRECTIVE
                                             : link_is_to(meaning->origin.link, STR("cost"));
    if (meaning->known) {
        check_argument_names(loader, directive, meaning->known);
        loader->has_guarded_access |= role_guards_access(meaning->known->role);
        if (meaning->known->role == ROLE_JOIN_DIRECTIVE)
            check_subgraph_directive(loader, directive);
    } else if (link_is_to(meaning->origin.link, STR("join")) ||
               (meaning->specification && meaning->specification->guards_data) ||
               (!meaning->origin.link && !schema_find_directive(loader->schema, name))) {
        loader_fail(loader, directive->offset, "Unknown directive \"@%.*s\".", STR_ARG(name));
    }
}
