/* Runs the passes in three stages: each subgraph alone, merging, and satisfiability. */
#include "composer/model.h"

#include <stdlib.h>

/* Real graphs take a few steps for each byte. */
enum { BASE_STEPS = 50 * 1000 * 1000, STEPS_PER_BYTE = 100 };

struct job {
    struct composer composer;
    const struct compose_source *sources;
    uint32_t count;
};

static int compare_subgraphs(const void *a, const void *b)
{
    const struct sdl *const *left = a, *const *right = b;
    return str_compare((*left)->source->name, (*right)->source->name);
}

static bool has_control_character(struct str text)
{
    for (size_t i = 0; i < text.len; i++)
        if ((uint8_t)text.ptr[i] < ' ')
            return true;
    return false;
}

static void add_subgraph(struct composer *composer, const struct compose_source *source)
{
    struct sdl *subgraph = ARENA_COPY(composer->arena, (struct sdl){ .source = source });
    subgraph->name = arena_copy(composer->arena, source->name).ptr;
    struct map_entry *entry = map_entry(&composer->subgraphs_by_name, composer->arena, NULL, source->name);
    if (source->name.len == 0 || has_control_character(source->name))
        report(composer, "INVALID_SUBGRAPH_NAME", NULL,
               "A subgraph's name is empty, or holds a control character.\nRename it.");
    else if (str_equal(source->name, STR("_")))
        report(composer, "INVALID_SUBGRAPH_NAME", NULL, "A subgraph cannot be named \"_\".\nRename it.");
    else if (entry->value)
        report(composer, "INVALID_SUBGRAPH_NAME", NULL, "Two subgraphs are named \"%s\".\nRename one.",
               subgraph->name);
    else
        VEC_PUSH(composer->arena, composer->subgraphs, subgraph);
    entry->value = subgraph;
}

/* Returns whether the subgraph is valid GraphQL, on which federation's rules build. */
static bool read_subgraph(struct composer *composer, struct sdl *subgraph)
{
    uint32_t errors = composer->blocking_errors;
    sdl_read(composer, subgraph, subgraph->source->sdl);
    if (composer->blocking_errors > errors)
        return false;
    if (!subgraph->federation)
        federation_1_tidy(composer, subgraph);
    graphql_rules_check(composer, subgraph);
    if (composer->blocking_errors > errors)
        return false;
    field_sets_parse(composer, subgraph);
    return true;
}

static void check_subgraphs(struct composer *composer)
{
    VEC(struct sdl *) readable = { 0 };
    VEC_EACH (subgraph, composer->subgraphs)
        if (read_subgraph(composer, subgraph))
            VEC_PUSH(composer->arena, readable, subgraph);
    VEC_EACH (subgraph, readable) {
        if (subgraph->federation)
            field_sets_mark(composer, subgraph);
        else if (readable.count == composer->subgraphs.count)
            federation_1_upgrade(composer, subgraph);
        else
            continue;
        federation_rules_check(composer, subgraph);
    }
}

static void load_supergraph(struct composer *composer, struct str text)
{
    struct diag diag;
    composer->schema = schema_load(text, &diag);
    if (!composer->schema && diag.kind == DIAG_OUT_OF_MEMORY)
        guard_stop(GUARD_OUT_OF_MEMORY);
    if (!composer->schema)
        report(composer, "INVALID_GRAPHQL", NULL, "The router could not load the supergraph: %s",
               diag.message);
}

static void run_stages(void *context)
{
    struct job *job = context;
    struct composer *composer = &job->composer;
    library_read(composer);
    for (uint32_t i = 0; i < job->count; i++)
        add_subgraph(composer, &job->sources[i]);
    if (composer->subgraphs.count > 1)
        qsort(composer->subgraphs.items, composer->subgraphs.count, sizeof(struct sdl *), compare_subgraphs);
    check_subgraphs(composer);
    if (composer->blocking_errors > composer->mergeable_errors)
        return;

    merge_subgraphs(composer);
    if (composer->blocking_errors > 0)
        return;
    access_rules_complete(composer);
    graphql_rules_check(composer, &composer->supergraph);
    supergraph_rules_check(composer);
    if (composer->blocking_errors > 0)
        return;

    struct str text = supergraph_print(composer);
    load_supergraph(composer, text);
    if (composer->schema)
        satisfiability_check(composer);
    if (composer->result->errors.count == 0)
        composer->result->supergraph = arena_copy(&composer->result->arena, text);
}

/* There may be no memory to say so. */
static void report_limit(struct composition *result, enum guard_result outcome)
{
    static struct compose_problem limits[] = {
        { .code = "OUT_OF_MEMORY", .message = STR_INIT("The router ran out of memory while composing.") },
        { .code = "TOO_COMPLEX",
          .message = STR_INIT("These subgraphs take far more work to compose than their size accounts for."),
          .fix = STR_INIT("Look for long chains of @requires or nested keys, and for access rules with many "
                          "alternatives on the implementations of one interface.") },
    };
    static struct compose_problem *alone[] = { &limits[0], &limits[1] };
    compose_problems *errors = &result->errors;
    struct compose_problem **limit = &alone[outcome != GUARD_OUT_OF_MEMORY];
    if (errors->count == 0)
        *errors = (compose_problems){ limit, 1, 1 };
    else
        errors->items[errors->count < errors->capacity ? errors->count++ : errors->count - 1] = *limit;
}

void composition_note_out_of_memory(struct composition *composition)
{
    report_limit(composition, GUARD_OUT_OF_MEMORY);
}

bool compose(const struct compose_source *sources, uint32_t count, struct composition *result)
{
    struct arena arena = { 0 };
    struct job job = { { .arena = &arena, .result = result }, sources, count };
    *result = (struct composition){ 0 };
    int64_t steps = BASE_STEPS;
    for (uint32_t i = 0; i < count; i++)
        steps += STEPS_PER_BYTE * (int64_t)sources[i].sdl.len;
    enum guard_result outcome = guard_run(steps, run_stages, &job);
    if (outcome != GUARD_DONE)
        report_limit(result, outcome);
    schema_free(job.composer.schema);
    arena_free(&arena);
    memory_release_spares();
    return result->errors.count == 0;
}

void composition_free(struct composition *composition)
{
    arena_free(&composition->arena);
    *composition = (struct composition){ 0 };
}
