/* The directives that @join__directive may wrap: @cost, @listSize and @cacheTag. */
#include "schema/supergraph/loader.h"

#include <stdlib.h>

static int64_t read_int(struct loader *loader, const struct ast_value *value)
{
    int64_t number = strtoll(arena_copy(&loader->scratch, value->text).ptr, NULL, 10);
    if (number < INT32_MIN || number > INT32_MAX)
        loader_fail(loader, value->offset, "The number does not fit in an Int.");
    return number;
}

/* Of several, as subgraphs may give, the greatest holds. */
static void read_cost(struct loader *loader, const struct schema_element *element,
                      const struct ast_directive *directive)
{
    double weight = (double)read_int(
        loader, argument_required(loader, directive->arguments, "weight", AST_INT, directive->offset));
    struct map_entry *entry = map_entry(&loader->schema->costs.weights, loader->arena, element, STR(""));
    if (entry->value && *(double *)entry->value >= weight)
        return;
    entry->value = ARENA_NEW(loader->arena, double);
    *(double *)entry->value = weight;
}

static argument_items read_strings(struct loader *loader, const struct ast_directive *directive,
                                   const char *name)
{
    argument_items items = argument_list(loader, directive, name);
    VEC_EACH (item, items)
        if (item->kind != AST_STRING)
            loader_fail(loader, item->offset, "Each of \"%s\" must be a string.", name);
    return items;
}

static void read_list_size(struct loader *loader, const struct schema_element *element,
                           const struct ast_directive *directive)
{
    struct list_size *size = ARENA_NEW(loader->arena, struct list_size);
    const struct ast_value *assumed = argument_optional(loader, directive->arguments, "assumedSize", AST_INT);
    size->assumed_size = assumed ? read_int(loader, assumed) : -1;
    if (assumed && size->assumed_size < 0)
        loader_fail(loader, assumed->offset, "\"assumedSize\" cannot be negative.");
    argument_items slicing = read_strings(loader, directive, "slicingArguments");
    VEC_EACH (path, slicing)
        VEC_PUSH(loader->arena, size->slicing_arguments, loader_keep(loader, path->text));
    size->requires_one_slicing_argument =
        slicing.count > 0 && argument_flag(loader, directive, "requireOneSlicingArgument", true);
    argument_items sized = read_strings(loader, directive, "sizedFields");
    VEC_EACH (fields, sized)
        VEC_PUSH(loader->arena, size->sized_fields, field_set_parse(loader, fields));

    struct map_entry *entry = map_entry(&loader->schema->costs.list_sizes, loader->arena, element, STR(""));
    size->next = entry->value;
    entry->value = size;
}

/* Gives the directive's name in the cost specification, if it is one of that's, and its arguments. */
static struct str unwrap(struct loader *loader, struct ast_directive *directive)
{
    if (links_role(loader, directive) != ROLE_JOIN_DIRECTIVE)
        return links_name_in(loader, directive->name.text, STR("cost"));
    struct str name = argument_string(loader, directive, "name")->text;
    const struct ast_value *arguments = argument_find(directive->arguments, "args");
    directive->arguments = arguments ? arguments->fields : (ast_arguments){ 0 };
    const struct str prefix = STR("federation__");
    if (str_starts_with(name, prefix))
        return (struct str){ name.ptr + prefix.len, name.len - prefix.len };
    return links_own_directive(loader, name) ? links_name_in(loader, name, STR("cost")) : name;
}

static void read_element(struct loader *loader, const struct schema_element *element,
                         ast_directives directives)
{
    guard_spend(1 + directives.count);
    VEC_EACH (applied, directives) {
        struct ast_directive directive = *applied;
        struct str name = unwrap(loader, &directive);
        if (str_equal(name, STR("cost")))
            read_cost(loader, element, &directive);
        else if (str_equal(name, STR("listSize")))
            read_list_size(loader, element, &directive);
    }
}

/* A type's fields, input fields and arguments are parallel to their syntax. */
static void read_all(void *context)
{
    struct loader *loader = context;
    VEC_EACH (draft, loader->drafts) {
        struct ast_member *const *members = draft->syntax->members.items;
        read_element(loader, &draft->type->element, draft->syntax->directives);
        VEC_EACH (input, draft->type->input_fields)
            read_element(loader, &input->element, members[input_index]->directives);
        VEC_EACH (field, draft->type->fields) {
            const struct ast_member *member = members[field_index];
            read_element(loader, &field->element, member->directives);
            VEC_EACH (argument, field->arguments)
                read_element(loader, &argument->element, member->arguments.items[argument_index]->directives);
        }
    }
}

void cost_directives_read(struct loader *loader)
{
    if (!loader->may_have_costs)
        return;
    enum guard_result result = guard_run(guard_steps_left, read_all, loader);
    if (result == GUARD_STOPPED) {
        struct diag *problem = ARENA_NEW(loader->arena, struct diag);
        *problem = *loader->diag;
        loader->schema->costs.problem = problem;
    } else if (result != GUARD_DONE) {
        guard_stop(result);
    }
}

/* A tag changes no answer, so one that cannot be read is passed over. */
static void read_cache_tags(struct loader *loader, const struct schema_element *element,
                            ast_directives directives)
{
    guard_spend(1 + directives.count);
    VEC_EACH (directive, directives) {
        bool is_wrapped = links_role(loader, directive) == ROLE_JOIN_DIRECTIVE;
        const struct ast_value *name = is_wrapped ? argument_find(directive->arguments, "name") : NULL;
        const struct ast_value *arguments = name ? argument_find(directive->arguments, "args") : NULL;
        const struct ast_value *format = arguments ? argument_find(arguments->fields, "format") : NULL;
        if (!format ||
            !(str_equal(name->text, STR("federation__cacheTag")) || str_equal(name->text, STR("cacheTag"))))
            continue;
        argument_items graphs = argument_list(loader, directive, "graphs");
        VEC_EACH (graph, graphs) {
            const struct subgraph *subgraph = map_get(&loader->subgraphs, NULL, graph->text);
            struct map_entry *entry = map_entry(&loader->schema->cache_tags, loader->arena, element, STR(""));
            if (subgraph)
                entry->value = ARENA_COPY(
                    loader->arena,
                    (struct cache_tag){ subgraph->index, loader_keep(loader, format->text), entry->value });
        }
    }
}

void cache_tags_read(struct loader *loader)
{
    if (!loader->may_have_costs)
        return;
    VEC_EACH (draft, loader->drafts) {
        read_cache_tags(loader, &draft->type->element, draft->syntax->directives);
        VEC_EACH (field, draft->type->fields)
            read_cache_tags(loader, &field->element, draft->syntax->members.items[field_index]->directives);
    }
}
