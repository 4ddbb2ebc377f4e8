/* Any subgraphs give either errors with places in their texts, or a supergraph that the router loads. The
 * order of the subgraphs makes no difference, and the JSON is valid. */
#include <stdlib.h>

#include "base/json.h"
#include "schema/schema.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/composer/sources.h"

static void require(bool condition)
{
    if (!condition)
        abort();
}

static void check_output(const struct composition *result)
{
    struct buffer out = { 0 };
    struct arena arena = { 0 };
    struct diag diag;
    composition_write_json(result, &out);
    require(json_parse(&arena, buffer_str(&out), 10, &diag));
    composition_write_problems(result, &out);
    arena_free(&arena);
    buffer_free(&out);
    VEC_EACH (error, result->errors)
        VEC_EACH (place, error->places)
            require(place.offset <= place.source->sdl.len);
}

static void check_supergraph(const struct test_sources *sources, struct str supergraph)
{
    struct diag diag;
    struct schema *schema = schema_load(supergraph, &diag);
    require(schema && schema->subgraphs.count == sources->count);
    schema_free(schema);

    struct compose_source reversed[TEST_MAX_SOURCES];
    for (uint32_t i = 0; i < sources->count; i++)
        reversed[i] = sources->items[sources->count - 1 - i];
    struct composition again;
    require(compose(reversed, sources->count, &again) && str_equal(again.supergraph, supergraph));
    composition_free(&again);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct test_sources sources;
    struct composition result;
    test_sources_read(&sources, (struct str){ (const char *)data, size });
    bool is_composed = compose(sources.items, sources.count, &result);
    require(is_composed == (result.errors.count == 0) && is_composed == (result.supergraph.len > 0));
    check_output(&result);
    if (is_composed)
        check_supergraph(&sources, result.supergraph);
    composition_free(&result);
    test_sources_free(&sources);
    return 0;
}
