/* What composing costs as a graph grows. Each subgraph has 100 types: a chain of entities, of which it shares
 * every fifth with its neighbour and requires a field there, and one entity and a PageInfo that all have.
 * Times are the thread's CPU time, the best of several runs. */
#include <stdio.h>
#include <stdlib.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "composer/compose.h"

enum { RUNS = 3, TYPES_EACH = 100, MAX_SUBGRAPHS = 200 };

static double cpu_ms(void)
{
    return (double)clock_read_ns(CLOCK_THREAD_CPUTIME_ID) / NS_PER_MS;
}

static void write_subgraph(struct buffer *sdl, int own, int neighbour)
{
    buffer_format(sdl,
                  "extend schema @link(url: \"https://specs.apollo.dev/federation/v2.9\", import: [\"@key\", "
                  "\"@shareable\", \"@external\", \"@requires\"])\n"
                  "type Query { start%d(id: ID!): T%d_0 }\n"
                  "type Account @key(fields: \"id\") { id: ID! own%d: T%d_0 }\n"
                  "type PageInfo @shareable { hasNextPage: Boolean! endCursor: String }\n",
                  own, own, own, own);
    for (int i = 0; i < TYPES_EACH; i++) {
        buffer_format(sdl,
                      "\"An entity.\" type T%d_%d @key(fields: \"id\") { id: ID! name: String! size: Int "
                      "tags(first: Int = 10): [String!] page: PageInfo account: Account next: T%d_%d }\n",
                      own, i, own, (i + 1) % TYPES_EACH);
        if (i % 5 == 0)
            buffer_format(sdl,
                          "type T%d_%d @key(fields: \"id\") { id: ID! size: Int @external "
                          "price: Int @requires(fields: \"size\") link: T%d_%d }\n",
                          neighbour, i, own, i);
    }
}

static void measure(int count)
{
    static struct buffer texts[MAX_SUBGRAPHS];
    static char names[MAX_SUBGRAPHS][16];
    static struct compose_source sources[MAX_SUBGRAPHS];
    size_t bytes = 0;
    for (int i = 0; i < count; i++) {
        write_subgraph(&texts[i], i, (i + 1) % count);
        (void)snprintf(names[i], sizeof names[i], "s%d", i);
        sources[i] = (struct compose_source){ str_from(names[i]), STR("http://127.0.0.1:1/"),
                                              buffer_str(&texts[i]), str_from(names[i]) };
        bytes += texts[i].len;
    }
    double best = 0;
    for (int run = 0; run < RUNS; run++) {
        struct composition result;
        double start = cpu_ms();
        if (!compose(sources, (uint32_t)count, &result)) {
            (void)fprintf(stderr, "%.*s\n", STR_ARG(result.errors.items[0]->message));
            exit(EXIT_FAILURE);
        }
        double time = cpu_ms() - start;
        best = run == 0 || time < best ? time : best;
        composition_free(&result);
    }
    printf("%3d subgraphs, %5d types, %4zu KB  %7.1f ms  %5.1f us a type\n", count, count * TYPES_EACH,
           bytes / 1000, best, best * 1e3 / (count * TYPES_EACH));
    for (int i = 0; i < count; i++)
        buffer_free(&texts[i]);
}

int main(void)
{
    for (int count = MAX_SUBGRAPHS / 8; count <= MAX_SUBGRAPHS; count *= 2)
        measure(count);
    return EXIT_SUCCESS;
}
