/* Which directives the supergraph defines, and how the uses and descriptions of several subgraphs combine. */
#include "composer/model.h"

#include <stdlib.h>

#define COMPOSITION_ERROR "DIRECTIVE_COMPOSITION_ERROR"

static struct part *define(struct composer *composer, struct str name)
{
    struct sdl *supergraph = &composer->supergraph;
    struct part *directive = part_new(composer, PART_DIRECTIVE, name, supergraph);
    sdl_enter(composer, supergraph, name, directive);
    VEC_PUSH(composer->arena, supergraph->directives, directive);
    return directive;
}

static bool is_same_specification(const struct link *a, const struct link *b)
{
    return a && b && str_equal(a->url.identity, b->url.identity);
}

static void add_composed(struct composer *composer, struct part *definition, struct name_origin import,
                         uint32_t offset)
{
    struct part *merged = NULL;
    guard_spend(composer->composed.count);
    VEC_EACH (earlier, composer->composed) {
        bool is_alike = is_same_specification(earlier.import.link, import.link);
        bool is_same = is_alike && str_equal(earlier.import.name, import.name);
        const char *conflict = NULL;
        if (is_same != str_equal(earlier.definition->name, definition->name))
            conflict = is_same ? "it is the same directive under another name"
                               : "it is another directive of that name";
        else if (is_alike && earlier.import.link->url.version.major != import.link->url.version.major)
            conflict = "its specification is linked in another major version";
        if (conflict)
            report_also(
                composer,
                report_at(composer, COMPOSITION_ERROR, definition->home, offset,
                          "@%s cannot be composed beside @%s of subgraph \"%s\": %s.\nLink and import it in "
                          "the same way in both.",
                          definition->name.ptr, earlier.definition->name.ptr,
                          earlier.definition->sources.items[0]->home->name, conflict),
                earlier.definition);
        if (str_equal(earlier.definition->name, definition->name))
            merged = earlier.definition;
    }
    if (!merged) {
        merged = define(composer, definition->name);
        merged->is_composed = true;
        VEC_PUSH(composer->arena, composer->composed, (struct composed_directive){ merged, import });
    }
    definition->is_composed = true;
    definition->merged = merged;
    VEC_PUSH(composer->arena, merged->sources, definition);
}

static void read_compose_directive(struct composer *composer, struct sdl *subgraph, const struct use *use)
{
    struct str name = use_text(use, "name");
    bool has_at = str_starts_with(name, STR("@"));
    (void)str_cut(&name, '@');
    struct part *definition = has_at ? sdl_directive(subgraph, name) : NULL;
    struct name_origin import =
        definition ? links_origin(&subgraph->links, name, true) : (struct name_origin){ 0 };
    const char *flaw = NULL;
    if (!has_at)
        flaw = "does not start with @.\nWrite it as in \"@audit\".";
    else if (!definition)
        flaw = "is not defined in this subgraph.\nAdd its definition.";
    else if (!import.link)
        flaw = "comes from no linked specification.\nImport it, as in @link(url: "
               "\"https://example.com/audit/v1.0\", "
               "import: [\"@audit\"]). The address need not exist.";
    else if (definition->known >= KNOWN_CONTEXT)
        report_hint(composer, "DIRECTIVE_COMPOSITION_INFO", NULL,
                    "Subgraph \"%s\" names @%s in a @composeDirective, but that is always composed.\nRemove "
                    "it there.",
                    subgraph->name, definition->name.ptr);
    else if (definition->known >= KNOWN_LINK)
        flaw = "is federation's own.\nRemove the @composeDirective.";
    else if (!definition->is_composed)
        add_composed(composer, definition, import, use->offset);
    if (flaw)
        report_at(composer, COMPOSITION_ERROR, subgraph, use->offset, "The composed directive %s %s",
                  say_value(composer, use_argument(use, "name")), flaw);
}

/* The subgraph that links the latest version has the definition, even if it does not compose it. */
static void define_composed(struct composer *composer, struct composed_directive *composed)
{
    struct part *merged = composed->definition, *latest = merged->sources.items[0];
    VEC_EACH (subgraph, composer->subgraphs) {
        struct part *definition = sdl_directive(subgraph, merged->name);
        const struct link *link = links_origin(&subgraph->links, merged->name, true).link;
        if (definition && is_same_specification(link, composed->import.link) &&
            link->url.version.major == composed->import.link->url.version.major &&
            link->url.version.minor >= composed->import.link->url.version.minor) {
            latest = definition;
            composed->import.link = link;
        }
    }
    merged->locations = latest->locations;
    merged->is_repeatable = latest->is_repeatable;
    merged->description = latest->description;
    merge_inputs(composer, merged, (parts){ &latest, 1, 1 });
}

/* An operation's directive may be sent to any subgraph, so all must have it. */
static void define_executable(struct composer *composer, struct part *first)
{
    parts sources = { 0 };
    uint32_t locations = EXECUTABLE_LOCATIONS;
    bool is_repeatable = true;
    VEC_EACH (subgraph, composer->subgraphs) {
        struct part *definition = sdl_directive(subgraph, first->name);
        if (!definition || definition->home != subgraph || definition->known) {
            report_hint(
                composer, "INCONSISTENT_EXECUTABLE_DIRECTIVE_PRESENCE", first,
                "Operations cannot use @%s, because subgraph \"%s\" lacks it.\nDefine it in every subgraph.",
                first->name.ptr, subgraph->name);
            return;
        }
        locations &= definition->locations;
        is_repeatable &= definition->is_repeatable;
        VEC_PUSH(composer->arena, sources, definition);
    }
    if (locations == 0) {
        report_hint(
            composer, "NO_EXECUTABLE_DIRECTIVE_LOCATIONS_INTERSECTION", first,
            "Operations cannot use @%s, because no location suits every subgraph.\nDefine it alike in all.",
            first->name.ptr);
        return;
    }
    struct part *merged = define(composer, first->name);
    merged->sources = sources;
    merged->locations = locations;
    merged->is_repeatable = is_repeatable;
    merge_annotations(composer, merged, sources);
    merge_inputs(composer, merged, sources);
}

/* It has its usual name in the supergraph, unless the graph has taken that. */
static void define_known(struct composer *composer, enum known known)
{
    const struct sdl *first = NULL;
    VEC_EACH (subgraph, composer->subgraphs) {
        const struct part *own = subgraph->known[known];
        if (!own || !own->is_used)
            continue;
        if (first && known >= KNOWN_CONTEXT && !str_equal(own->name, first->known[known]->name))
            report_at(composer, "LINK_IMPORT_NAME_MISMATCH", subgraph,
                      subgraph->federation ? subgraph->federation->directive->offset : 0,
                      "Subgraph \"%s\" writes @%s where \"%s\" writes @%s.\nImport the directive under the "
                      "same name wherever it is used.",
                      subgraph->name, own->name.ptr, first->name, first->known[known]->name.ptr);
        first = first ? first : subgraph;
    }
    if (!first)
        return;
    struct part *definition = ARENA_COPY(composer->arena, *composer->library.known[known]);
    struct part *composed = sdl_directive(&composer->supergraph, definition->name);
    const struct part *own = sdl_directive(composer->subgraphs.items[0], definition->name);
    if (known > KNOWN_ONE_OF && (composed || (own && !own->known && (own->locations & EXECUTABLE_LOCATIONS))))
        definition->name = arena_format(composer->arena, "federation__%s", definition->name.ptr);
    composer->supergraph.known[known] = composed && known <= KNOWN_ONE_OF ? composed : definition;
}

void merge_directive_definitions(struct composer *composer)
{
    VEC_EACH (subgraph, composer->subgraphs)
        VEC_EACH (use, subgraph->schema->uses)
            if (use->definition->known == KNOWN_COMPOSE_DIRECTIVE)
                read_compose_directive(composer, subgraph, use);
    for (enum known known = KNOWN_DEPRECATED; known < KNOWN_COUNT; known++)
        define_known(composer, known);
    for (uint32_t i = 0; i < composer->composed.count; i++)
        define_composed(composer, &composer->composed.items[i]);
    struct map seen = { 0 };
    VEC_EACH (subgraph, composer->subgraphs)
        VEC_EACH (directive, subgraph->directives)
            if (!directive->known && (directive->locations & EXECUTABLE_LOCATIONS) &&
                !links_origin(&subgraph->links, directive->name, true).link &&
                !sdl_directive(&composer->supergraph, directive->name) &&
                map_add(&seen, composer->arena, NULL, directive->name))
                define_executable(composer, directive);
}

bool merge_carries(const struct use *use)
{
    enum known known = use->definition->known;
    return use->definition->is_composed || known > KNOWN_CONTEXT ||
           (known >= KNOWN_DEPRECATED && known <= KNOWN_ONE_OF);
}

static struct part *merged_definition(const struct composer *composer, const struct use *use)
{
    return use->definition->is_composed && use->definition->merged ? use->definition->merged
           : use->definition->known ? composer->supergraph.known[use->definition->known]
                                    : use->definition;
}

static const struct ast_value *given_or_default(const struct use *use, struct str name)
{
    const struct ast_value *value = ast_find(&use->arguments, name);
    const struct part *argument = value ? NULL : part_member(use->definition, name);
    return argument ? argument->default_value : value;
}

static bool have_same_arguments(const struct use *a, const struct use *b)
{
    for (int side = 0; side < 2; side++)
        VEC_EACH (argument, (side ? a : b)->definition->members)
            if (!value_equal(given_or_default(a, argument->name), given_or_default(b, argument->name)))
                return false;
    return true;
}

static struct ast_value *larger(struct composer *composer, struct ast_value *a, struct ast_value *b)
{
    long left = strtol(arena_copy(composer->arena, a->text).ptr, NULL, 10);
    return left >= strtol(arena_copy(composer->arena, b->text).ptr, NULL, 10) ? a : b;
}

static struct ast_value *all_items(struct composer *composer, struct ast_value *a, struct ast_value *b)
{
    struct ast_value *all = value_as_list(composer, NULL);
    struct map seen = { 0 };
    for (int side = 0; side < 2; side++) {
        const struct ast_value *list = value_as_list(composer, side ? b : a);
        guard_spend(list->items.count);
        VEC_EACH (item, list->items)
            if (map_add(&seen, composer->arena, NULL, item->text))
                VEC_PUSH(composer->arena, all->items, item);
    }
    return all;
}

static struct ast_value *both_true(struct composer *composer, struct ast_value *a, struct ast_value *b)
{
    (void)composer;
    return str_equal(a->text, STR("true")) ? b : a;
}

/* How two values of one argument become one. If either is missing, the other holds. */
static const struct {
    enum known known;
    const char *argument;
    struct ast_value *(*combine)(struct composer *composer, struct ast_value *a, struct ast_value *b);
} combinations[] = {
    { KNOWN_REQUIRES_SCOPES, "scopes", access_rules_both },
    { KNOWN_POLICY, "policies", access_rules_both },
    { KNOWN_COST, "weight", larger },
    { KNOWN_LIST_SIZE, "assumedSize", larger },
    { KNOWN_LIST_SIZE, "slicingArguments", all_items },
    { KNOWN_LIST_SIZE, "sizedFields", all_items },
    { KNOWN_LIST_SIZE, "requireOneSlicingArgument", both_true },
};

static void combine(struct composer *composer, struct use *into, const struct use *use)
{
    ast_arguments arguments = { 0 };
    for (size_t i = 0; i < COUNT_OF(combinations); i++) {
        if (combinations[i].known != into->definition->known)
            continue;
        const char *name = combinations[i].argument;
        struct ast_value *a = use_argument(into, name), *b = use_argument(use, name);
        if (a || b)
            VEC_PUSH(composer->arena, arguments,
                     (struct ast_argument){ .name.text = str_from(name),
                                            .value = a && b ? combinations[i].combine(composer, a, b)
                                                     : a    ? a
                                                            : b });
    }
    into->arguments = arguments;
}

void merge_use(struct composer *composer, struct part *merged, const struct use *use)
{
    struct use copy = { merged_definition(composer, use), .arguments = use->arguments };
    guard_spend(merged->uses.count);
    VEC_EACH (earlier, merged->uses) {
        if (earlier->definition != copy.definition ||
            (copy.definition->is_repeatable && !have_same_arguments(earlier, &copy)))
            continue;
        if (copy.definition->known > KNOWN_TAG)
            combine(composer, earlier, use);
        return;
    }
    part_add_use(composer, merged, ARENA_COPY(composer->arena, copy));
}

/* Of uses that can neither be repeated nor combined, the most common holds, and of those the first. */
static const struct use *most_common_use(struct composer *composer, parts sources, const struct use *first)
{
    uses rivals = { 0 };
    VEC_EACH (source, sources) {
        guard_spend(source->uses.count);
        VEC_EACH (use, source->uses)
            if (merge_carries(use) && merged_definition(composer, use) == merged_definition(composer, first))
                VEC_PUSH(composer->arena, rivals, use);
    }
    uint32_t most = 0;
    for (uint32_t i = 0; i + most < rivals.count; i++) {
        uint32_t count = 0;
        guard_spend(rivals.count);
        VEC_EACH (rival, rivals)
            count += have_same_arguments(rivals.items[i], rival);
        first = count > most ? rivals.items[i] : first;
        most = count > most ? count : most;
    }
    return first;
}

static struct str most_common_description(parts sources)
{
    struct str best = { 0 };
    uint32_t most = 0;
    for (uint32_t i = 0; i + most < sources.count; i++) {
        struct str text = sources.items[i]->description;
        uint32_t count = 0;
        for (uint32_t j = i; text.len > 0 && j < sources.count; j++) {
            guard_spend(1 + (int64_t)text.len / 64);
            count += str_equal(text, sources.items[j]->description);
        }
        best = count > most ? text : best;
        most = count > most ? count : most;
    }
    return best;
}

void merge_annotations(struct composer *composer, struct part *merged, parts sources)
{
    merged->description = most_common_description(sources);
    VEC_EACH (source, sources) {
        VEC_EACH (use, source->uses) {
            const struct part *own = use->definition;
            if (!merge_carries(use))
                continue;
            /* Where @oneOf is another specification's, it comes only from the subgraphs that compose it. */
            if (own->known == KNOWN_ONE_OF && !own->is_composed &&
                (merged->kind != PART_INPUT_OBJECT || merged_definition(composer, use)->is_composed))
                continue;
            bool is_contested = sources.count > 1 && own->known < KNOWN_TAG &&
                                !merged_definition(composer, use)->is_repeatable;
            if (!is_contested || !own->known || !part_has(merged, own->known))
                merge_use(composer, merged, is_contested ? most_common_use(composer, sources, use) : use);
        }
    }
}
