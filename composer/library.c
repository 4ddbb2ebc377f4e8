/* The definitions that a subgraph need not spell out, and the names that its @link gives them. */
#include "composer/model.h"

enum { NEWEST_FEDERATION = 14, TAG_ON_SCHEMA_SINCE = 3, REPEATED_SHAREABLE_SINCE = 2, LABEL_SINCE = 7 };

#define FEDERATION_URL "https://specs.apollo.dev/federation/v2."
#define ON_TYPES_AND_MEMBERS                                                                                 \
    "FIELD_DEFINITION | OBJECT | INTERFACE | UNION | ARGUMENT_DEFINITION | SCALAR | ENUM | ENUM_VALUE | "    \
    "INPUT_OBJECT | INPUT_FIELD_DEFINITION"
#define ON_GUARDED " on FIELD_DEFINITION | OBJECT | INTERFACE | SCALAR | ENUM\n"

/* GraphQL's scalars come first, in the order of `enum scalar_kind`. */
static const struct str library_source = STR_INIT(
    "scalar Int scalar Float scalar String scalar Boolean scalar ID\n"
    "scalar FieldSet scalar Scope scalar Policy scalar ContextFieldValue scalar Import scalar _Any\n"
    "enum Purpose { SECURITY EXECUTION } type _Service { sdl: String } union _Entity\n"
    "directive @skip(if: Boolean!) on FIELD | FRAGMENT_SPREAD | INLINE_FRAGMENT\n"
    "directive @include(if: Boolean!) on FIELD | FRAGMENT_SPREAD | INLINE_FRAGMENT\n"
    "directive @defer(label: String, if: Boolean! = true) on FRAGMENT_SPREAD | INLINE_FRAGMENT\n"
    "directive @stream(label: String, initialCount: Int = 0, if: Boolean! = true) on FIELD\n"
    "directive @deprecated(reason: String = \"No longer supported\")\n"
    "  on FIELD_DEFINITION | ARGUMENT_DEFINITION | INPUT_FIELD_DEFINITION | ENUM_VALUE\n"
    "directive @specifiedBy(url: String!) on SCALAR\n"
    "directive @oneOf on INPUT_OBJECT\n"
    "directive @link(url: String, as: String, for: Purpose, import: [Import]) repeatable on SCHEMA\n"
    "directive @key(fields: FieldSet!, resolvable: Boolean = true) repeatable on OBJECT | INTERFACE\n"
    "directive @requires(fields: FieldSet!) on FIELD_DEFINITION\n"
    "directive @provides(fields: FieldSet!) on FIELD_DEFINITION\n"
    "directive @external(reason: String) on OBJECT | FIELD_DEFINITION\n"
    "directive @extends on OBJECT | INTERFACE\n"
    "directive @shareable repeatable on OBJECT | FIELD_DEFINITION\n"
    "directive @override(from: String!, label: String) on FIELD_DEFINITION\n"
    "directive @interfaceObject on OBJECT\n"
    "directive @composeDirective(name: String) repeatable on SCHEMA\n"
    "directive @fromContext(field: ContextFieldValue) on ARGUMENT_DEFINITION\n"
    "directive @cacheTag(format: String!) repeatable on FIELD_DEFINITION | OBJECT\n"
    "directive @context(name: String!) repeatable on INTERFACE | OBJECT | UNION\n"
    "directive @tag(name: String!) repeatable on " ON_TYPES_AND_MEMBERS " | SCHEMA\n"
    "directive @inaccessible on " ON_TYPES_AND_MEMBERS "\n"
    "directive @authenticated" ON_GUARDED "directive @requiresScopes(scopes: [[Scope!]!]!)" ON_GUARDED
    "directive @policy(policies: [[Policy!]!]!)" ON_GUARDED "directive @cost(weight: Int!)\n"
    "  on ARGUMENT_DEFINITION | ENUM | FIELD_DEFINITION | INPUT_FIELD_DEFINITION | OBJECT | SCALAR\n"
    "directive @listSize(assumedSize: Int, slicingArguments: [String!], sizedFields: [String!],\n"
    "  requireOneSlicingArgument: Boolean = true) on FIELD_DEFINITION\n");

enum availability {
    ALWAYS,
    IF_DEFINED,              /* by the subgraph itself */
    FEDERATION_1,            /* and 2 */
    FEDERATION_1_IF_DEFINED, /* and 2 */
    FEDERATION_2,
    LINK_SPECIFICATION,
};

static const struct element {
    const char *name; /* as an import spells it */
    enum availability availability;
    enum known known;
    uint32_t since;            /* the minor version of Federation 2 */
    const char *specification; /* that has it too, and may be linked by itself */
} elements[] = {
    { "Int", .availability = ALWAYS },
    { "Float", .availability = ALWAYS },
    { "String", .availability = ALWAYS },
    { "Boolean", .availability = ALWAYS },
    { "ID", .availability = ALWAYS },
    { "_Any", .availability = ALWAYS },
    { "_Entity", .availability = ALWAYS },
    { "_Service", .availability = ALWAYS },
    { "@skip", ALWAYS, .known = KNOWN_EXECUTABLE },
    { "@include", ALWAYS, .known = KNOWN_EXECUTABLE },
    { "@defer", ALWAYS, .known = KNOWN_EXECUTABLE },
    { "@stream", ALWAYS, .known = KNOWN_EXECUTABLE },
    { "@deprecated", ALWAYS, .known = KNOWN_DEPRECATED },
    { "@specifiedBy", ALWAYS, .known = KNOWN_SPECIFIED_BY },
    { "@oneOf", IF_DEFINED, .known = KNOWN_ONE_OF },
    { "@link", LINK_SPECIFICATION, .known = KNOWN_LINK },
    { "Import", .availability = LINK_SPECIFICATION },
    { "Purpose", .availability = LINK_SPECIFICATION },
    { "FieldSet", .availability = FEDERATION_1 },
    { "@key", FEDERATION_1, .known = KNOWN_KEY },
    { "@requires", FEDERATION_1, .known = KNOWN_REQUIRES },
    { "@provides", FEDERATION_1, .known = KNOWN_PROVIDES },
    { "@external", FEDERATION_1, .known = KNOWN_EXTERNAL },
    { "@extends", FEDERATION_1, .known = KNOWN_EXTENDS },
    { "@tag", FEDERATION_1, KNOWN_TAG, 0, "tag" },
    { "@shareable", FEDERATION_1_IF_DEFINED, .known = KNOWN_SHAREABLE },
    { "@override", FEDERATION_1_IF_DEFINED, .known = KNOWN_OVERRIDE },
    { "@inaccessible", FEDERATION_1_IF_DEFINED, KNOWN_INACCESSIBLE, 0, "inaccessible" },
    { "@composeDirective", FEDERATION_2, KNOWN_COMPOSE_DIRECTIVE, .since = 1 },
    { "@interfaceObject", FEDERATION_2, KNOWN_INTERFACE_OBJECT, .since = 3 },
    { "@authenticated", FEDERATION_2, KNOWN_AUTHENTICATED, 5, "authenticated" },
    { "@requiresScopes", FEDERATION_2, KNOWN_REQUIRES_SCOPES, 5, "requiresScopes" },
    { "Scope", FEDERATION_2, KNOWN_NONE, 5, "requiresScopes" },
    { "@policy", FEDERATION_2, KNOWN_POLICY, 6, "policy" },
    { "Policy", FEDERATION_2, KNOWN_NONE, 6, "policy" },
    { "@context", FEDERATION_2, KNOWN_CONTEXT, .since = 8 },
    { "@fromContext", FEDERATION_2, KNOWN_FROM_CONTEXT, .since = 8 },
    { "ContextFieldValue", FEDERATION_2, .since = 8 },
    { "@cost", FEDERATION_2, KNOWN_COST, 9, "cost" },
    { "@listSize", FEDERATION_2, KNOWN_LIST_SIZE, 9, "cost" },
    { "@cacheTag", FEDERATION_2, KNOWN_CACHE_TAG, .since = 12 },
};

#define ELEMENTS_END (elements + COUNT_OF(elements))

static struct str without_at(struct str name)
{
    return str_skip_prefix(name, STR("@"));
}

static struct part *definition_of(const struct composer *composer, const struct element *element)
{
    struct str name = without_at(str_from(element->name));
    return element->known ? sdl_directive(&composer->library, name) : sdl_type(&composer->library, name);
}

static const struct element *find_element(struct str name)
{
    guard_spend(COUNT_OF(elements));
    for (const struct element *element = elements; element < ELEMENTS_END; element++)
        if (str_equal(name, str_from(element->name)))
            return element;
    return NULL;
}

void library_read(struct composer *composer)
{
    struct sdl *library = &composer->library;
    sdl_read(composer, library, library_source);
    VEC_EACH (type, library->types) {
        type->is_internal = SCALAR_INT + type_index > SCALAR_ID;
        type->scalar = type->is_internal ? SCALAR_CUSTOM : (enum scalar_kind)(SCALAR_INT + type_index);
        type->merged = type->is_internal ? NULL : type;
    }
    for (const struct element *element = elements; element < ELEMENTS_END; element++) {
        struct part *definition = definition_of(composer, element);
        definition->known = element->known;
        library->known[element->known] = definition;
    }
}

static void check_import(struct composer *composer, const struct sdl *subgraph, const struct link *link,
                         struct link_import import)
{
    uint32_t offset = import.syntax->offset;
    if (import.fault == IMPORT_MALFORMED || import.fault == IMPORT_MIXES_KINDS ||
        import.syntax->fields.count > 1U + (import.local != import.name)) {
        report_at(composer, "INVALID_LINK_DIRECTIVE_USAGE", subgraph, offset,
                  "%s is not an import.\nWrite \"@key\", or { name: \"@key\", as: \"@myKey\" }.",
                  say_value(composer, import.syntax));
        return;
    }
    const struct element *element = find_element(import.name->text);
    if (link == subgraph->federation) {
        /* Apollo's composer has another code for this beside a link to @link itself. */
        const char *code = link_is_to(subgraph->links.all.items[0], STR("link"))
                               ? "INVALID_GRAPHQL"
                               : "INVALID_LINK_DIRECTIVE_USAGE";
        if (!element || element->availability < FEDERATION_1 || element->availability > FEDERATION_2)
            report_at(
                composer, code, subgraph, offset,
                "Federation has no %s to import.\nCheck the spelling; a directive's name starts with @.",
                say_value(composer, import.name));
        else if (element->since > link->url.version.minor)
            report_at(composer, code, subgraph, offset,
                      "Federation 2.%u has no %s yet.\nLink " FEDERATION_URL "%u or later.",
                      link->url.version.minor, element->name, element->since);
    }
    if (import.fault == IMPORT_NAME_TAKEN)
        report_at(composer, "INVALID_LINK_DIRECTIVE_USAGE", subgraph, offset,
                  "Two imports are named %s.\nRename one with \"as\".", say_value(composer, import.local));
}

static bool check_address(struct composer *composer, const struct sdl *subgraph, const struct link *link,
                          struct map *identities)
{
    uint32_t offset = link->directive->offset;
    struct specification_url url = link->url;
    const char *authority = memmem(str_bytes(url.identity), url.identity.len, "://", 3);
    if (!url.has_version || !authority || url.name.ptr <= authority + 3)
        report_at(composer, "INVALID_LINK_IDENTIFIER", subgraph, offset,
                  "This is not the address of a specification.\nEnd it with a name and a version, as in "
                  "https://example.com/audit/v1.0.");
    else if (link_is_to(link, STR("federation")) &&
             (url.version.major != 2 || url.version.minor > NEWEST_FEDERATION))
        report_at(composer, "UNKNOWN_FEDERATION_LINK_VERSION", subgraph, offset,
                  "There is no Federation %u.%u that the router knows.\nLink a version from v2.0 to v2.%d.",
                  url.version.major, url.version.minor, NEWEST_FEDERATION);
    else if (link_is_to(link, STR("link")) && (url.version.major != 1 || url.version.minor != 0))
        report_at(composer, "UNKNOWN_LINK_VERSION", subgraph, offset,
                  "There is no version %u.%u of @link.\nLink v1.0, or leave this link out.",
                  url.version.major, url.version.minor);
    else if (link_is_to(link, STR("connect")))
        report_at(
            composer, "UNSUPPORTED_FEATURE", subgraph, offset,
            "The router does not run Apollo Connectors (@connect and @source).\nServe these fields from "
            "a GraphQL subgraph.");
    else if (!map_add(identities, composer->arena, NULL, url.identity))
        report_at(composer, "INVALID_LINK_DIRECTIVE_USAGE", subgraph, offset,
                  "This specification is linked twice.\nJoin the two into one @link.");
    else
        return true;
    return false;
}

static void check_links(struct composer *composer, struct sdl *subgraph)
{
    struct map identities = { 0 };
    VEC_EACH (link, subgraph->links.all) {
        if (!check_address(composer, subgraph, link, &identities))
            continue;
        if (link_is_to(link, STR("federation")))
            subgraph->federation = link;
        VEC_EACH (import, link->imports)
            check_import(composer, subgraph, link, import);
    }
}

/* A directive is copied, since its name and its version are the subgraph's. */
static void enter(struct composer *composer, struct sdl *subgraph, struct str name,
                  const struct element *element)
{
    struct part *definition = definition_of(composer, element);
    if (element->known) {
        uint32_t minor =
            subgraph->federation ? subgraph->federation->url.version.minor : REPEATED_SHAREABLE_SINCE;
        definition = ARENA_COPY(composer->arena, *definition);
        definition->name = name;
        definition->is_defined = element->availability != IF_DEFINED &&
                                 (subgraph->federation || element->availability != FEDERATION_1_IF_DEFINED);
        definition->is_repeatable &= element->known != KNOWN_SHAREABLE || minor >= REPEATED_SHAREABLE_SINCE;
        if (element->known == KNOWN_TAG && minor < TAG_ON_SCHEMA_SINCE)
            definition->locations &= ~(1U << LOCATION_SCHEMA);
        if (element->known == KNOWN_OVERRIDE && minor < LABEL_SINCE)
            definition->members.count--;
        subgraph->known[element->known] = definition;
    }
    sdl_enter(composer, subgraph, name, definition);
}

void library_link(struct composer *composer, struct sdl *subgraph, ast_directives directives)
{
    subgraph->links = links_read(composer->arena, directives, false);
    check_links(composer, subgraph);

    const struct link implied = { .prefix = subgraph->links.directive_name, .url.name = STR("link") };
    const struct link *federation = subgraph->federation,
                      *own_link = links_find(&subgraph->links, STR("link"));
    for (const struct element *element = elements; element < ELEMENTS_END; element++) {
        struct str imported = str_from(element->name), name = without_at(imported);
        if (element->availability <= IF_DEFINED)
            enter(composer, subgraph, name, element);
        else if (element->availability == LINK_SPECIFICATION)
            enter(composer, subgraph,
                  link_local_name(own_link ? own_link : &implied, composer->arena, imported), element);
        else if (federation && element->since <= federation->url.version.minor)
            enter(composer, subgraph, link_local_name(federation, composer->arena, imported), element);
        else if (!federation && element->availability != FEDERATION_2)
            enter(composer, subgraph, element->known ? name : STR("_FieldSet"), element);
        guard_spend(subgraph->links.all.count);
        VEC_EACH (link, subgraph->links.all)
            if (element->specification && link_is_to(link, str_from(element->specification)))
                enter(composer, subgraph, link_local_name(link, composer->arena, imported), element);
    }
}

const char *library_advice(struct composer *composer, const struct sdl *subgraph, struct str name)
{
    struct name_origin import = links_origin(&subgraph->links, name, true);
    const struct element *element = find_element(str_from(say(composer, "@%.*s", STR_ARG(import.name))));
    if (str_equal(name, STR("connect")) || str_equal(name, STR("source")))
        return "If it is meant for Apollo Connectors, the router does not run those.";
    if (!element)
        return say(composer, "Define it in the subgraph's schema.%s",
                   say_nearest(composer, name, composer->library.directives));
    if (element->known == KNOWN_ONE_OF)
        return "Add \"directive @oneOf on INPUT_OBJECT\" to the subgraph's schema.";
    if (!subgraph->federation)
        return say(
            composer,
            "This is a Federation 1 schema. For Federation 2, add: extend schema @link(url: "
            "\"" FEDERATION_URL "9\", import: [\"@key\", \"%s\"]), with every directive that it uses. "
            "With the apollo-federation gem, write \"federation version: '2.3'\" in the schema's class.",
            element->name);
    if (!subgraph->known[element->known])
        return say(composer, "Link " FEDERATION_URL "%u or later, and import \"%s\".", element->since,
                   element->name);
    return say(composer, "Write @%s, which is its name here, or add \"%s\" to the imports of the @link.",
               subgraph->known[element->known]->name.ptr, element->name);
}

/* Libraries spell a specification's scalars in many ways, and may demand what it leaves optional. */
static bool may_stand_for(struct part_type own, struct part_type expected)
{
    bool is_scalar = expected.named->is_internal && expected.named->kind == PART_SCALAR;
    own.non_null &= expected.non_null | ~1U;
    for (; expected.list_depth > 0; own = part_type_item(own), expected = part_type_item(expected))
        if (own.list_depth == 0 || (own.non_null & 1) != (expected.non_null & 1))
            return false;
    if ((expected.non_null & ~own.non_null) != 0)
        return false;
    if (own.list_depth > 0 || own.non_null != expected.non_null)
        return is_scalar;
    if (own.named == expected.named || (own.named->is_internal && own.named->merged == expected.named))
        return true;
    return is_scalar && !(own.named->kind == PART_SCALAR && own.named->scalar == SCALAR_CUSTOM);
}

static const char *find_difference(struct composer *composer, const struct part *own,
                                   const struct part *expected)
{
    /* Federation 1's libraries define these loosely. */
    bool is_loose =
        !own->home->federation && expected->known >= KNOWN_KEY && expected->known <= KNOWN_PROVIDES;
    if (is_loose && own->members.count <= 1) {
        const struct part *fields = part_member(own, STR("fields"));
        struct str type = fields ? fields->type.named->name : STR("");
        if (own->members.count == 0 ||
            (fields && fields->type.list_depth == 0 && !fields->type.non_null &&
             (str_equal(type, STR("String")) || str_ends_with(type, STR("FieldSet")))))
            return "";
    }
    VEC_EACH (argument, own->members)
        if (!part_member(expected, argument->name))
            return say(composer, "it has no argument \"%s\"", argument->name.ptr);
    VEC_EACH (wanted, expected->members) {
        const struct part *argument = part_member(own, wanted->name);
        if (!argument && part_is_required(wanted))
            return say(composer, "it needs the argument \"%s\"", wanted->name.ptr);
        if (argument && !may_stand_for(argument->type, wanted->type))
            return say(composer, "its \"%s\" has the type %s", wanted->name.ptr,
                       say_type(composer, wanted->type));
        if (argument && !(argument->type.non_null & 1) &&
            !value_equal(argument->default_value, wanted->default_value))
            return say(composer, "the default of its \"%s\" is %s", wanted->name.ptr,
                       say_value(composer, wanted->default_value));
    }
    if (own->is_repeatable && !expected->is_repeatable)
        return "it is not repeatable";
    uint32_t further = own->locations & ~expected->locations;
    return further ? say(composer, "it cannot stand on %s",
                         keyword_of_location((enum directive_location)__builtin_ctz(further)).ptr)
                   : NULL;
}

void library_check_definition(struct composer *composer, struct part *own, const struct part *expected)
{
    const char *difference =
        expected->known == KNOWN_ONE_OF ? NULL : find_difference(composer, own, expected);
    if (difference && *difference) {
        report(
            composer, "DIRECTIVE_DEFINITION_INVALID", own,
            "This is not how @%s is defined: %s.\nRemove the definition, since composition brings its own.",
            own->name.ptr, difference);
    } else if (difference) {
        own->members = expected->members;
        own->locations = expected->locations;
        own->is_repeatable = true;
    }
}
