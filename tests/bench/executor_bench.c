/* The cost of scanning and writing one value, for the ways in which subgraphs spell their answers.
 *
 * With a case's name, runs only that one, once, and prints its number of values. For instructions:
 *     valgrind --tool=callgrind --toggle-collect='execution_*' executor_bench NAME */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "base/arena.h"
#include "tests/unit/executor/graph.h"

enum { OBJECTS = 2000, ROUNDS = 300, MAX_ANSWERS = 2 };

/* An answer is `opening`, then OBJECTS times `object` with each # replaced by a number, then "]}}". */
struct answer_pattern {
    const char *opening, *object;
    int distinct; /* numbers; 0 for all */
    int count;    /* 0 for OBJECTS */
};

/* Fields are asked for in alphabetical order. */
#define LEAVES "{ samples { id string int float boolean next { string int } } }"
#define SAMPLES "{'data':{'samples':["
#define PLAIN(string)                                                                                        \
    "{'boolean':true,'float':#.5,'id':'#','int':#,'next':{'int':#,'string':'" string "'},'string':'" string  \
    "'}"
#define ITEMS "{'data':{'items':["
#define ENTITIES "{'data':{'_entities':["

static const struct bench_case {
    const char *name, *query;
    int values; /* of each object in the response, itself included */
    struct answer_pattern answers[MAX_ANSWERS];
} cases[] = {
    { "plain", LEAVES, 9, { { SAMPLES, PLAIN("A name of usual length #"), 0, 0 } } },
    { "shuffled",
      LEAVES,
      9,
      { { SAMPLES,
          "{'next':{'string':'A name of usual length #','int':#},'float':#.5,'string':'A name of usual "
          "length #','boolean':true,'int':#,'id':'#'}",
          0, 0 } } },
    { "pretty",
      LEAVES,
      9,
      { { SAMPLES,
          "\n      {\n        'boolean': true,\n        'float': #.5,\n        'id': '#',\n        'int': "
          "#,\n"
          "        'next': {\n          'int': #,\n          'string': 'A name of usual length #'\n"
          "        },\n        'string': 'A name of usual length #'\n      }",
          0, 0 } } },
    { "perl-pretty",
      LEAVES,
      9,
      { { SAMPLES,
          "\n      {\n        'next' : {\n          'string' : 'A name of usual length #',\n          'int' "
          ": #\n"
          "        },\n        'float' : #.5,\n        'string' : 'A name of usual length #',\n"
          "        'boolean' : true,\n        'int' : #,\n        'id' : '#'\n      }",
          0, 0 } } },
    { "japanese", LEAVES, 9, { { SAMPLES, PLAIN("ごく普通の長さの商品名です、番号は#"), 0, 0 } } },
    { "escapes",
      LEAVES,
      9,
      { { SAMPLES, PLAIN("A \\'name\\'\\n\\u003cb\\u003eof\\u003c/b\\u003e #"), 0, 0 } } },
    { "escaped-japanese",
      LEAVES,
      9,
      { { SAMPLES,
          PLAIN("\\u3054\\u304f\\u666e\\u901a\\u306e\\u9577\\u3055\\u306e\\u5546\\u54c1\\u540d\\u3067#"), 0,
          0 } } },
    { "escaped-keys",
      LEAVES,
      9,
      { { SAMPLES,
          "{'\\u0062oolean':true,'\\u0066loat':#.5,'\\u0069d':'#','\\u0069nt':#,'\\u006eext':{'\\u0069nt':#,"
          "'\\u0073tring':'A name of usual length #'},'\\u0073tring':'A name of usual length #'}",
          0, 0 } } },
    { "nulls",
      LEAVES,
      7,
      { { SAMPLES, "{'boolean':null,'float':null,'id':'#','int':null,'next':null,'string':null}", 0, 0 } } },
    { "enums",
      "{ samples { mood moods } }",
      5,
      { { SAMPLES, "{'mood':'GLAD','moods':['SAD','CALM']}", 0, 0 } } },
    { "abstract",
      "{ pets { __typename ... on Cat { lives } ... on Dog { tricks toy { id name } } } }",
      6,
      { { "{'data':{'pets':[",
          "{'__typename':'Dog','toy':{'id':'#','name':'A name of usual length #'},'tricks':#}", 0, 0 } } },
    { "entities",
      "{ items { id name rating stars } }",
      5,
      { { ITEMS, "{'id':'#','name':'A name of usual length #'}", 0, 0 },
        { ENTITIES, "{'rating':#,'stars':#}", 0, 0 } } },
    { "repeated-entities",
      "{ items { id name rating stars } }",
      5,
      { { ITEMS, "{'id':'#','name':'A name of usual length #'}", 10, 0 },
        { ENTITIES, "{'rating':#,'stars':#}", 0, 10 } } },
    { "tiny",
      "{ items { id name rating stars } }",
      5,
      { { ITEMS, "{'id':'#','name':'A name of usual length #'}", 0, 1 },
        { ENTITIES, "{'rating':#,'stars':#}", 0, 1 } } },
};

static int count_of(const struct answer_pattern *pattern)
{
    return pattern->count ? pattern->count : OBJECTS;
}

static void append_pattern(struct buffer *out, const char *text, int number)
{
    for (; *text; text++) {
        if (*text == '#')
            buffer_append_decimal(out, (uint64_t)number);
        else
            buffer_append_char(out, (char)(*text == '\'' ? '"' : *text));
    }
}

static struct blob *make_answer(const struct answer_pattern *pattern)
{
    struct buffer text = { 0 };
    for (int i = 0; i < count_of(pattern); i++) {
        append_pattern(&text, i == 0 ? pattern->opening : ",", 0);
        append_pattern(&text, pattern->object, pattern->distinct ? i % pattern->distinct : i);
    }
    buffer_append(&text, STR("]}}"));
    return blob_from(&text, 0);
}

static void execute(const struct compiled *compiled, struct blob *const *answers)
{
    static const struct execution_subgraph subgraphs[TEST_SUBGRAPH_COUNT];
    static const struct execution_options options = { .subgraphs = subgraphs };
    struct arena arena = { 0 };
    struct buffer out = { 0 };
    struct execution *execution = execution_start(&arena, compiled->program, compiled->values, &options);
    for (struct subgraph_request *request; (request = execution_next_request(execution));)
        execution_answer(execution, request, 200, *answers++);
    if (execution_write(execution, &out) != EXECUTION_CLEAN) {
        (void)fprintf(stderr, "unexpected response: %.*s\n", STR_ARG(buffer_str(&out)));
        abort();
    }
    execution_end(execution);
    buffer_free(&out);
    arena_free(&arena);
}

static double nanoseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static void measure(const struct bench_case *bench, int rounds)
{
    struct arena arena = { 0 };
    struct compiled compiled = test_compile(&arena, str_from(bench->query), NULL);
    struct blob *answers[MAX_ANSWERS] = { 0 };
    for (size_t i = 0; i < MAX_ANSWERS && bench->answers[i].object; i++)
        answers[i] = make_answer(&bench->answers[i]);
    int repeats = OBJECTS / count_of(bench->answers);
    double best = 0;
    for (int round = 0; round < rounds; round++) {
        double start = nanoseconds();
        for (int i = 0; i < repeats; i++)
            execute(&compiled, answers);
        double spent = nanoseconds() - start;
        best = round == 0 || spent < best ? spent : best;
    }
    printf("%-18s %6d values %6.1f ns each\n", bench->name, OBJECTS * bench->values,
           best / OBJECTS / bench->values);
    for (size_t i = 0; i < MAX_ANSWERS; i++)
        blob_release(answers[i]);
    compiled_free(&compiled);
    arena_free(&arena);
}

int main(int argc, char **argv)
{
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (argc < 2 || strcmp(argv[1], cases[i].name) == 0)
            measure(&cases[i], argc < 2 ? ROUNDS : 1);
    return 0;
}
