#include "schema/supergraph/loader.h"

#include <stdio.h>
#include <stdlib.h>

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

/* As in "v0.3". */
static bool parse_version(struct str text, struct specification_version *version)
{
    char copy[sizeof "v999999.999999"] = "", major[7], minor[7];
    int length = 0;
    memcpy(copy, str_bytes(text), text.len < sizeof copy ? text.len : 0);
    if (sscanf(copy, "v%6[0-9].%6[0-9]%n", major, minor, &length) != 2 || (size_t)length != text.len)
        return false;
    *version = (struct specification_version){ (uint32_t)strtoul(major, NULL, 10),
                                               (uint32_t)strtoul(minor, NULL, 10) };
    return true;
}

static uint64_t rank(struct specification_version version)
{
    return (uint64_t)version.major << 32 | version.minor;
}

/* Takes the last segment off `path`, with the slashes that follow it. */
static struct str cut_last_segment(struct str *path)
{
    while (str_ends_with(*path, STR("/")))
        path->len--;
    size_t end = path->len;
    *path = str_folder(*path);
    return (struct str){ str_bytes(*path) + path->len, end - path->len };
}

struct specification_url specification_parse_url(struct str url)
{
    struct str without_fragment = str_cut(&url, '#');
    struct str path = str_cut(&without_fragment, '?');
    struct specification_url parsed = { .name = cut_last_segment(&path) };
    parsed.has_version = parse_version(parsed.name, &parsed.version);
    if (parsed.has_version)
        parsed.name = cut_last_segment(&path);
    parsed.identity = (struct str){ path.ptr, path.len + parsed.name.len };
    parsed.is_apollos = str_equal_ignoring_case(path, STR("https://specs.apollo.dev/")) ||
                        str_equal_ignoring_case(path, STR("http://specs.apollo.dev/"));
    return parsed;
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

struct link {
    struct str address;
    struct specification_url url;
    const struct specification *specification; /* NULL if it is not known */
    const struct ast_value *purpose;
    uint32_t offset;
};

/* Where a name comes from. */
struct origin {
    const struct link *link; /* NULL for the schema's own names, and GraphQL's */
    struct str name;         /* in the specification */
    const struct known_directive *known;
};

struct links {
    VEC(const struct link *) all;
    struct map prefixes;                            /* to links */
    struct map imported_types, imported_directives; /* to origins */
    struct map directives;                          /* to origins, as they are asked for */
    const struct map_entry *latest;                 /* of those; one name tends to come many times in a row */
};

static bool is_of(const struct link *link, struct str specification)
{
    return link && link->url.is_apollos && str_equal(link->url.name, specification);
}

static bool is_implemented(const struct link *link)
{
    uint64_t version = rank(link->url.version);
    return link->specification && version > 0 && version >= rank(link->specification->oldest) &&
           version <= rank(link->specification->newest);
}

static void add_import(struct loader *loader, const struct link *link, const struct ast_value *import)
{
    const struct ast_value *name = import, *alias = NULL;
    if (import->kind == AST_OBJECT) {
        name = argument_required(loader, import->fields, "name", AST_STRING, import->offset);
        alias = argument_optional(loader, import->fields, "as", AST_STRING);
    } else if (import->kind != AST_STRING) {
        loader_fail(loader, import->offset,
                    "An import must be a string, or an object with \"name\" and \"as\".");
    }
    struct str original = name->text, local = (alias ? alias : name)->text;
    bool is_directive = str_starts_with(original, STR("@"));
    if (is_directive != str_starts_with(local, STR("@")))
        loader_fail(loader, import->offset,
                    "\"%.*s\" cannot be imported as \"%.*s\": only one of them is a directive.",
                    STR_ARG(original), STR_ARG(local));
    if (is_directive) {
        (void)str_cut(&original, '@');
        (void)str_cut(&local, '@');
    }
    struct map *imports = is_directive ? &loader->links->imported_directives : &loader->links->imported_types;
    struct map_entry *entry = map_entry(imports, &loader->scratch, NULL, local);
    struct origin *origin = entry->value;
    if (origin && !(origin->link == link && str_equal(origin->name, original)))
        loader_fail(loader, import->offset, "Two imports are named \"%.*s\".", STR_ARG(local));
    entry->value = origin = ARENA_NEW(&loader->scratch, struct origin);
    *origin = (struct origin){ .link = link, .name = original };
}

static void add_link(struct loader *loader, const struct ast_directive *directive, const char *url_argument)
{
    struct link *link = ARENA_NEW(&loader->scratch, struct link);
    link->address = argument_string(loader, directive, url_argument)->text;
    link->url = specification_parse_url(link->address);
    link->specification = link->url.is_apollos ? specification_find(link->url.name) : NULL;
    link->purpose = argument_optional(loader, directive->arguments, "for", AST_ENUM);
    link->offset = directive->offset;
    VEC_PUSH(&loader->scratch, loader->links->all, link);

    const struct ast_value *alias = argument_optional(loader, directive->arguments, "as", AST_STRING);
    struct map_entry *prefix =
        map_entry(&loader->links->prefixes, &loader->scratch, NULL, alias ? alias->text : link->url.name);
    const struct link *earlier = prefix->value;
    if (earlier && (earlier->specification || link->specification) &&
        !str_equal(earlier->address, link->address))
        loader_fail(loader, link->offset, "Two linked specifications are named \"%.*s\".",
                    STR_ARG(prefix->key));
    prefix->value = link;

    argument_items imports = argument_list(loader, directive, "import");
    VEC_EACH (import, imports)
        add_import(loader, link, import);
    if (is_of(link, STR("join")))
        loader->is_federation_1 = link->url.version.major == 0 && link->url.version.minor == 1;
}

static bool points_to(ast_arguments arguments, const char *argument, struct str specification)
{
    const struct ast_value *address = argument_find(arguments, argument);
    if (!address || address->kind != AST_STRING)
        return false;
    struct specification_url url = specification_parse_url(address->text);
    return url.is_apollos && str_equal(url.name, specification);
}

void links_read(struct loader *loader, ast_directives directives)
{
    loader->links = ARENA_NEW(&loader->scratch, struct links);
    /* @link and @core give themselves another name by linking their own specification under it. */
    struct str link = STR("link"), core = STR("core");
    VEC_EACH (directive, directives) {
        if (points_to(directive->arguments, "url", STR("link")))
            link = directive->name.text;
        if (points_to(directive->arguments, "feature", STR("core")))
            core = directive->name.text;
    }
    VEC_EACH (directive, directives) {
        if (str_equal(directive->name.text, link) || str_equal(directive->name.text, core))
            add_link(loader, directive, argument_find(directive->arguments, "feature") ? "feature" : "url");
    }
}

bool links_have(const struct loader *loader, struct str specification)
{
    guard_spend(loader->links->all.count);
    VEC_EACH (link, loader->links->all)
        if (is_of(link, specification))
            return true;
    return false;
}

void links_check_support(struct loader *loader)
{
    VEC_EACH (link, loader->links->all) {
        if (is_implemented(link))
            continue;
        if (link->purpose)
            loader_fail(
                loader, link->offset,
                "The supergraph links %.*s for %.*s, and the router does not implement that specification.",
                STR_ARG(link->address), STR_ARG(link->purpose->text));
        if (is_of(link, STR("join")) || is_of(link, STR("link")) || is_of(link, STR("core")))
            loader_fail(loader, link->offset,
                        "The supergraph links %.*s, and the router does not implement that version.",
                        STR_ARG(link->address));
    }
}

/* A name is imported, or is written `prefix__name`. */
static struct origin find_origin(const struct links *links, const struct map *imports, struct str name)
{
    const struct origin *imported = map_get(imports, NULL, name);
    if (imported)
        return *imported;
    const char *separator = memmem(name.ptr, name.len, "__", 2);
    if (separator) {
        struct str prefix = { name.ptr, (size_t)(separator - name.ptr) };
        const struct link *link = prefix.len > 0 ? map_get(&links->prefixes, NULL, prefix) : NULL;
        if (link)
            return (struct origin){ .link = link, .name = { separator + 2, name.len - prefix.len - 2 } };
    }
    return (struct origin){ .name = name };
}

/* Stands in for a missing link, so that a directive that guards data is obeyed or refused all the same. */
static const struct link *implied_link(struct loader *loader, struct str name)
{
    const struct specification *specification = specification_find(name);
    if (!specification || !specification->guards_data || links_have(loader, name))
        return NULL;
    /* One that operations may use is the graph's own. */
    const struct schema_directive *definition = schema_find_directive(loader->schema, name);
    if (definition && (definition->locations & EXECUTABLE_LOCATIONS))
        return NULL;
    struct link *link = ARENA_NEW(&loader->scratch, struct link);
    link->address = arena_format(&loader->scratch, "https://specs.apollo.dev/%s", specification->name);
    link->url = (struct specification_url){ name, specification->newest, .is_apollos = true };
    link->specification = specification;
    return link;
}

static const struct origin *directive_origin(struct loader *loader, struct str name)
{
    struct links *links = loader->links;
    if (links->latest && str_equal(links->latest->key, name))
        return links->latest->value;
    struct map_entry *entry = map_entry(&links->directives, &loader->scratch, NULL, name);
    links->latest = entry;
    if (entry->value)
        return entry->value;

    struct origin *origin = ARENA_NEW(&loader->scratch, struct origin);
    *origin = find_origin(links, &links->imported_directives, name);
    if (!origin->link) {
        /* A specification's directive of its own name goes by the prefix alone. */
        const struct link *link = map_get(&links->prefixes, NULL, name);
        origin->link = link ? link : implied_link(loader, name);
        origin->name = link ? link->url.name : name;
    }
    if (!origin->link || origin->link->specification)
        origin->known =
            specification_find_directive(origin->link ? origin->link->url.name : STR(""), origin->name);
    entry->value = origin;
    return origin;
}

bool links_own_type(const struct loader *loader, struct str name)
{
    return find_origin(loader->links, &loader->links->imported_types, name).link != NULL;
}

bool links_own_directive(struct loader *loader, struct str name)
{
    return directive_origin(loader, name)->link != NULL;
}

struct str links_name_in(struct loader *loader, struct str directive, struct str specification)
{
    const struct origin *origin = directive_origin(loader, directive);
    return is_of(origin->link, specification) ? origin->name : STR("");
}

bool links_is_graph_enum(const struct loader *loader, struct str name)
{
    struct origin origin = find_origin(loader->links, &loader->links->imported_types, name);
    return is_of(origin.link, STR("join")) && str_equal(origin.name, STR("Graph"));
}

enum role links_role(struct loader *loader, const struct ast_directive *directive)
{
    const struct known_directive *known = directive_origin(loader, directive->name.text)->known;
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

static void check_implemented(struct loader *loader, const struct link *link, struct str name,
                              uint32_t offset)
{
    if (link && link->specification && !is_implemented(link))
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
    if (str_equal(name, STR("link")) && arguments && points_to(arguments->fields, "url", STR("connect"))) {
        struct link link = { .address = argument_find(arguments->fields, "url")->text,
                             .specification = specification_find(STR("connect")) };
        link.url = specification_parse_url(link.address);
        check_implemented(loader, &link, STR("connect"), directive->offset);
    }
    const struct origin *origin = directive_origin(loader, name);
    check_implemented(loader, origin->link, name, directive->offset);
    if (origin->known && role_guards_access(origin->known->role))
        loader_fail(
            loader, directive->offset,
            "The supergraph gives \"@%.*s\" by way of @join__directive, where it would guard nothing.",
            STR_ARG(name));
}

void links_check_use(struct loader *loader, const struct ast_directive *directive)
{
    struct str name = directive->name.text;
    const struct origin *origin = directive_origin(loader, name);
    check_implemented(loader, origin->link, name, directive->offset);
    loader->may_have_costs |=
        origin->known ? origin->known->role == ROLE_JOIN_DIRECTIVE : is_of(origin->link, STR("cost"));
    if (origin->known) {
        check_argument_names(loader, directive, origin->known);
        loader->has_guarded_access |= role_guards_access(origin->known->role);
        if (origin->known->role == ROLE_JOIN_DIRECTIVE)
            check_subgraph_directive(loader, directive);
    } else if (is_of(origin->link, STR("join")) ||
               (origin->link && origin->link->specification && origin->link->specification->guards_data) ||
               (!origin->link && !schema_find_directive(loader->schema, name))) {
        loader_fail(loader, directive->offset, "Unknown directive \"@%.*s\".", STR_ARG(name));
    }
}
