#include "schema/links.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/guard.h"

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

/* Takes the last segment off `path`, with the slashes that follow it. */
static struct str cut_last_segment(struct str *path)
{
    while (str_ends_with(*path, STR("/")))
        path->len--;
    size_t end = path->len;
    *path = str_folder(*path);
    return (struct str){ str_bytes(*path) + path->len, end - path->len };
}

static struct specification_url parse_url(struct str url)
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

static const struct ast_value *find_value(ast_arguments arguments, const char *name)
{
    const struct ast_value *value = ast_find(&arguments, str_from(name));
    return value && value->kind != AST_NULL ? value : NULL;
}

static struct str find_text(ast_arguments arguments, const char *name)
{
    const struct ast_value *value = find_value(arguments, name);
    return value && value->kind == AST_STRING ? value->text : STR("");
}

bool link_argument_is_to(ast_arguments arguments, const char *argument, struct str specification)
{
    return link_is_to(&(struct link){ .url = parse_url(find_text(arguments, argument)) }, specification);
}

static bool names_directive(struct str name)
{
    return str_starts_with(name, STR("@"));
}

static struct str without_at(struct str name)
{
    return str_skip_prefix(name, STR("@"));
}

static enum import_fault enter_import(struct links *links, struct arena *arena, const struct link *link,
                                      struct link_import import)
{
    if (!import.name || import.name->kind != AST_STRING || import.local->kind != AST_STRING)
        return IMPORT_MALFORMED;
    bool is_directive = names_directive(import.name->text);
    if (is_directive != names_directive(import.local->text))
        return IMPORT_MIXES_KINDS;
    struct map_entry *entry = map_entry(is_directive ? &links->imported_directives : &links->imported_types,
                                        arena, NULL, without_at(import.local->text));
    const struct name_origin *earlier = entry->value, origin = { link, without_at(import.name->text) };
    entry->value = ARENA_COPY(arena, origin);
    return earlier && (earlier->link != link || !str_equal(earlier->name, origin.name)) ? IMPORT_NAME_TAKEN
                                                                                        : IMPORT_VALID;
}

static void read_import(struct links *links, struct arena *arena, struct link *link,
                        const struct ast_value *syntax)
{
    const struct ast_value *name = syntax->kind == AST_OBJECT ? find_value(syntax->fields, "name") : syntax;
    const struct ast_value *alias = find_value(syntax->fields, "as");
    struct link_import import = { syntax, name, .local = alias ? alias : name };
    import.fault = enter_import(links, arena, link, import);
    VEC_PUSH(arena, link->imports, import);
}

static void read_link(struct links *links, struct arena *arena, const struct ast_directive *directive,
                      const char *url_argument)
{
    struct link *link =
        ARENA_COPY(arena, (struct link){ directive, url_argument,
                                         .address = find_text(directive->arguments, url_argument) });
    link->url = parse_url(link->address);
    struct str alias = find_text(directive->arguments, "as");
    link->prefix = alias.len > 0 ? alias : link->url.name;
    VEC_PUSH(arena, links->all, link);
    struct map_entry *entry = map_entry(&links->prefixes, arena, NULL, link->prefix);
    link->same_prefix = entry->value;
    entry->value = link;

    const struct ast_value *imports = find_value(directive->arguments, "import");
    if (imports && imports->kind != AST_LIST)
        read_import(links, arena, link, imports);
    else if (imports)
        VEC_EACH (import, imports->items)
            read_import(links, arena, link, import);
}

/* @link and @core give themselves another name by linking their own specification under it. */
static struct str find_own_name(ast_directives directives, const char *url_argument, struct str specification)
{
    struct str name = specification;
    VEC_EACH (directive, directives)
        if (link_argument_is_to(directive->arguments, url_argument, specification))
            name = directive->name.text;
    return name;
}

struct links links_read(struct arena *arena, ast_directives directives, bool reads_core)
{
    struct links links = { .directive_name = find_own_name(directives, "url", STR("link")) };
    struct str core = reads_core ? find_own_name(directives, "feature", STR("core")) : STR("");
    VEC_EACH (directive, directives)
        if (str_equal(directive->name.text, links.directive_name) || str_equal(directive->name.text, core))
            read_link(&links, arena, directive,
                      reads_core && find_value(directive->arguments, "feature") ? "feature" : "url");
    return links;
}

/* A name is imported, or is written `prefix__name`. A directive that has its specification's own name goes by
 * the prefix alone. */
struct name_origin links_origin(const struct links *links, struct str name, bool is_directive)
{
    const struct name_origin *imported =
        map_get(is_directive ? &links->imported_directives : &links->imported_types, NULL, name);
    if (imported)
        return *imported;
    const char *separator = memmem(str_bytes(name), name.len, "__", 2);
    struct str prefix = { name.ptr, separator ? (size_t)(separator - name.ptr) : 0 };
    const struct link *link = prefix.len > 0 ? map_get(&links->prefixes, NULL, prefix) : NULL;
    if (link)
        return (struct name_origin){ link, { separator + 2, name.len - prefix.len - 2 } };
    link = is_directive ? map_get(&links->prefixes, NULL, name) : NULL;
    return (struct name_origin){ link, link ? link->url.name : name };
}

struct str link_local_name(const struct link *link, struct arena *arena, struct str name)
{
    guard_spend(link->imports.count);
    for (uint32_t i = link->imports.count; i-- > 0;) {
        const struct link_import *import = &link->imports.items[i];
        if (import->fault == IMPORT_VALID && str_equal(import->name->text, name))
            return arena_copy(arena, without_at(import->local->text));
    }
    if (names_directive(name) && str_equal(without_at(name), link->url.name))
        return arena_copy(arena, link->prefix);
    return arena_format(arena, "%.*s__%.*s", STR_ARG(link->prefix), STR_ARG(without_at(name)));
}

const struct link *links_find(const struct links *links, struct str specification)
{
    const struct link *found = NULL;
    guard_spend(links->all.count);
    VEC_EACH (link, links->all)
        found = link_is_to(link, specification) ? link : found;
    return found;
}
