/* What loading and planning cost, on generated supergraphs. Times are the thread's CPU time: the median of
 * several runs, and for planning they include parsing and validating. */
#include <stdio.h>
#include <stdlib.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "planner/plan.h"
#include "schema/schema.h"

enum { RUNS = 21, LOAD_RUNS = 5, SHARED_SUBGRAPHS = 7, SHARED_RESOLVERS = 4 };

static double cpu_ms(void)
{
    return (double)clock_read_ns(CLOCK_THREAD_CPUTIME_ID) / NS_PER_MS;
}

static int by_value(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *times, size_t count)
{
    qsort(times, count, sizeof *times, by_value);
    return times[count / 2];
}

static _Noreturn void fail(const char *what, struct str why)
{
    (void)fprintf(stderr, "%s: %.*s\n", what, STR_ARG(why));
    exit(EXIT_FAILURE);
}

static void write_prelude(struct buffer *sdl, int subgraphs)
{
    buffer_format(
        sdl, "%s",
        "schema @link(url: \"https://specs.apollo.dev/link/v1.0\")"
        " @link(url: \"https://specs.apollo.dev/join/v0.3\", for: EXECUTION) { query: Query }\n"
        "directive @link(url: String, for: link__Purpose) repeatable on SCHEMA\n"
        "directive @join__graph(name: String!, url: String!) on ENUM_VALUE\n"
        "directive @join__type(graph: join__Graph!, key: join__FieldSet) repeatable on OBJECT | INTERFACE\n"
        "directive @join__implements(graph: join__Graph!, interface: String!) repeatable on OBJECT\n"
        "directive @join__field(graph: join__Graph) repeatable on FIELD_DEFINITION\n"
        "scalar join__FieldSet\nenum link__Purpose { SECURITY EXECUTION }\nenum join__Graph {\n");
    for (int i = 0; i < subgraphs; i++)
        buffer_format(sdl, "  S%d @join__graph(name: \"s%d\", url: \"http://127.0.0.1:1/%d\")\n", i, i, i);
    buffer_format(sdl, "}\n");
}

static void write_everywhere(struct buffer *sdl, int subgraphs, const char *arguments)
{
    for (int i = 0; i < subgraphs; i++)
        buffer_format(sdl, " @join__type(graph: S%d%s)", i, arguments);
}

/* A ring of entities. Each lives in two subgraphs, and in a third as the target of its predecessor's link. */
static struct buffer ring_supergraph(int subgraphs, int types)
{
    struct buffer sdl = { 0 };
    write_prelude(&sdl, subgraphs);
    buffer_format(&sdl, "type Query");
    write_everywhere(&sdl, subgraphs, "");
    buffer_format(&sdl, " {\n");
    for (int i = 0; i < types; i++)
        buffer_format(&sdl, "  t%d(id: ID!): T%d @join__field(graph: S%d)\n", i, i, i % subgraphs);
    buffer_format(&sdl, "}\n");
    for (int i = 0; i < types; i++) {
        int home = i % subgraphs;
        int next = (i + 1) % subgraphs;
        int previous = (i + subgraphs - 1) % subgraphs;
        buffer_format(
            &sdl,
            "type T%d @join__type(graph: S%d, key: \"id\") @join__type(graph: S%d, key: \"id\")"
            " @join__type(graph: S%d, key: \"id\") {\n  id: ID!\n  name: String @join__field(graph: S%d)\n"
            "  size: Int @join__field(graph: S%d)\n  score: Float @join__field(graph: S%d)\n"
            "  link: T%d @join__field(graph: S%d)\n}\n",
            i, home, next, previous, home, home, next, (i + 1) % types, home);
    }
    return sdl;
}

/* One entity whose every field is shared by four of seven subgraphs: a cross-product of paths for a planner
 * that lists them. */
static struct buffer shared_supergraph(void)
{
    static const int spread[SHARED_RESOLVERS] = { 0, 1, 2, 4 };
    struct buffer sdl = { 0 };
    write_prelude(&sdl, SHARED_SUBGRAPHS);
    buffer_format(&sdl, "type Query");
    write_everywhere(&sdl, SHARED_SUBGRAPHS, "");
    buffer_format(&sdl, " { item: Item }\ntype Item");
    write_everywhere(&sdl, SHARED_SUBGRAPHS, ", key: \"id\"");
    buffer_format(&sdl, " {\n  id: ID!\n");
    for (int i = 0; i < 2 * SHARED_SUBGRAPHS; i++) {
        buffer_format(&sdl, i % 2 ? "  text%d: String" : "  link%d: Item", i / 2);
        for (int j = 0; j < SHARED_RESOLVERS; j++)
            buffer_format(&sdl, " @join__field(graph: S%d)", (i / 2 + spread[j]) % SHARED_SUBGRAPHS);
        buffer_format(&sdl, "\n");
    }
    buffer_format(&sdl, "}\n");
    return sdl;
}

static void write_shared_selection(struct buffer *query, int depth, int start)
{
    buffer_format(query, "{");
    for (int i = 0; i < SHARED_RESOLVERS; i++) {
        int field = (start + 2 * i) % SHARED_SUBGRAPHS;
        buffer_format(query, depth > 0 ? " link%d " : " text%d ", field);
        if (depth > 0)
            write_shared_selection(query, depth - 1, 3 * start + field + 1);
    }
    buffer_format(query, "}");
}

static struct buffer ring_query(int roots)
{
    struct buffer query = { 0 };
    buffer_format(&query, "{");
    for (int i = 0; i < roots; i++)
        buffer_format(&query, " t%d(id: 1) { name score link { name size link { score } } }", i);
    buffer_format(&query, " }");
    return query;
}

static struct schema *measure_load(const char *label, struct buffer sdl)
{
    double times[LOAD_RUNS];
    struct schema *schema = NULL;
    for (int i = 0; i < LOAD_RUNS; i++) {
        struct diag diag;
        schema_free(schema);
        double start = cpu_ms();
        schema = schema_load(buffer_str(&sdl), &diag);
        times[i] = cpu_ms() - start;
        if (!schema)
            fail(label, str_from(diag.message));
    }
    printf("%-58s %9.3f ms  %zu KB of SDL\n", label, median(times, LOAD_RUNS), sdl.len / 1024);
    buffer_free(&sdl);
    return schema;
}

static struct program *compile(const char *label, const struct schema *schema, struct str query)
{
    static const struct operation_options checks = { .parse = { UINT32_MAX, 500 },
                                                     .max_steps = GUARD_UNLIMITED };
    static const struct plan_options options = { .max_steps = PLAN_DEFAULT_MAX_STEPS };
    struct arena arena = { 0 };
    struct request_errors errors = { .arena = &arena };
    struct operation *operation = operation_prepare(schema, query, (struct str){ 0 }, &checks, &errors);
    if (!operation)
        fail(label, errors.first ? errors.first->message : STR("out of memory"));
    struct diag diag;
    struct program *program =
        plan_compile(&(struct plan_request){ .operation = operation, .options = &options }, &diag);
    if (!program)
        fail(label, str_from(diag.message));
    operation_free(operation);
    return program;
}

static double measure_plan(const char *label, const struct schema *schema, struct buffer query)
{
    double times[RUNS];
    uint32_t requests = 0;
    for (int i = 0; i < RUNS; i++) {
        double start = cpu_ms();
        struct program *program = compile(label, schema, buffer_str(&query));
        times[i] = cpu_ms() - start;
        requests = program->fetches.count;
        program_release(program);
    }
    double time = median(times, RUNS);
    printf("%-58s %9.3f ms  %u requests\n", label, time, requests);
    buffer_free(&query);
    return time;
}

int main(void)
{
    struct schema *small = measure_load("load 4 subgraphs, 12 types", ring_supergraph(4, 12));
    struct schema *large = measure_load("load 100 subgraphs, 10,000 types", ring_supergraph(100, 10000));
    double on_small = measure_plan("plan a small query on the small graph", small, ring_query(1));
    double on_large = measure_plan("plan the same on the large graph", large, ring_query(1));
    double of_10 = measure_plan("plan 80 fields on the large graph", large, ring_query(10));
    double of_100 = measure_plan("plan 800 fields", large, ring_query(100));
    double of_300 = measure_plan("plan 2,400 fields", large, ring_query(300));
    double of_1000 = measure_plan("plan 8,000 fields", large, ring_query(1000));
    double of_3000 = measure_plan("plan 24,000 fields", large, ring_query(3000));

    struct schema *shared = measure_load("load 7 subgraphs that share every field", shared_supergraph());
    struct buffer query = { 0 };
    buffer_format(&query, "{ item ");
    write_shared_selection(&query, 4, 0);
    buffer_format(&query, "}");
    measure_plan("plan 1,365 shared fields, five levels deep", shared, query);

    printf("\nlarge graph against small: %.2f times\n", on_large / on_small);
    printf("ten times the operation: %.1f times from 80 fields, %.1f from 800, %.1f from 2,400\n",
           of_100 / of_10, of_1000 / of_100, of_3000 / of_300);
    schema_free(small);
    schema_free(large);
    schema_free(shared);
    return EXIT_SUCCESS;
}
