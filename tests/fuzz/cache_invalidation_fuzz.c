/* Reads a list of invalidations, as the endpoint and as an answer's `extensions` would. No list that outdates
 * anything may pass with a wrong key. */
#include <stdlib.h>

#include "router/features/cache/lookup.h"
#include "tests/fuzz/fuzz.h"

static const char supergraph[] =
    "schema @link(url: \"https://specs.apollo.dev/link/v1.0\")"
    "  @link(url: \"https://specs.apollo.dev/join/v0.3\", for: EXECUTION) { query: Query }"
    "enum join__Graph { A @join__graph(name: \"a\", url: \"http://127.0.0.1:1/\") }"
    "type Query @join__type(graph: A) { t: T }"
    "type O @join__type(graph: A) { ids: [ID] }"
    "type T @join__type(graph: A, key: \"id\") @join__type(graph: A, key: \"o { ids }\") { id: ID! o: O }";

static const char settings[] =
    "response_cache: {subgraph: {all: {invalidation: {enabled: true, shared_key: right}}}}";

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct schema *schema;
    static struct config *config;
    struct diag diag;
    if (!schema && (!(schema = schema_load(str_from(supergraph), &diag)) ||
                    !(config = config_load(str_from(settings), feature_tables, NULL, &diag))))
        abort();
    struct buffer json = { 0 }, tags = { 0 };
    buffer_append(&json, (struct str){ (const char *)data, size });
    if (!buffer_terminate(&json))
        return 0;
    int wrong = invalidation_parse(schema, config, buffer_str(&json), &STR("wrong"), &tags, &diag);
    bool outdates = tags.len > 0;
    int right = invalidation_parse(schema, config, buffer_str(&json), &STR("right"), &tags, &diag);
    if ((wrong == 0 && outdates) || right == 401 ||
        invalidation_parse(schema, config, buffer_str(&json), NULL, &tags, &diag) != right)
        abort();
    buffer_free(&json);
    buffer_free(&tags);
    return 0;
}
