/* The cost of scanning and writing one value, for the ways in which subgraphs spell their answers.
 *
 * With --once, runs each case a single time, for shapes.test.js to count its instructions. */
#include <stdio.h>
#include <stdlib.h>

#include "base/arena.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/simd.h"
#include "net/http/parser.h"
#include "tests/unit/executor/graph.h"

enum {
    OBJECTS = 2000,
    ROUNDS = 100,
    MAX_ANSWERS = 2,
    MAX_SPELLINGS = 4,
    OBJECTS_PER_ERROR = 50,
    MAX_DEPTH = 10
};

/* An answer is a list at `data.key`. In its objects and errors, ' stands for a quote, # for a number, @
 * for the same in four digits, and % for that of a member of the wide union. */
struct answer_pattern {
    const char *key;
    const char *objects[MAX_SPELLINGS]; /* used in turn */
    int distinct;                       /* numbers; 0 for all */
    int count;                          /* 0 for OBJECTS */
    const char *failed_object, *error;  /* for one object in OBJECTS_PER_ERROR */
    bool is_chunked;                    /* with a chunk for each object, as a streaming encoder sends it */
};

/* Fields are asked for in alphabetical order. */
#define LEAVES "{ samples { id string int float boolean next { string int } } }"
#define ITEMS "{ items { id name rating stars } }"
#define NAME "'A name of usual length #'"
#define PLAIN(string)                                                                                        \
    "{'boolean':true,'float':#.5,'id':'#','int':#,'next':{'int':#,'string':" string "},'string':" string "}"
#define ITEM "{'id':'#','name':" NAME "}"
#define RATING "{'rating':#,'stars':#,'id':'#'}"
#define SCALAR(field, value)                                                                                 \
    "{ samples { a: " field " b: " field " c: " field " } }",                                                \
    {                                                                                                        \
        {                                                                                                    \
            .key = "samples", .objects = {                                                                   \
                "{'" field "':" value ",'" field "_1':" value ",'" field "_2':" value "}"                    \
            }                                                                                                \
        }                                                                                                    \
    }
#define ERROR_AT(path)                                                                                       \
    "{'message':'It could not be loaded.','locations':[{'line':1,'column':9}],'path':[" path                 \
    "],'extensions':{'code':'UNAVAILABLE'}}"

static const struct bench_case {
    const char *name;
    const char *query; /* or, without a brace, what to select of each member of the wide union */
    struct answer_pattern answers[MAX_ANSWERS];
} cases[] = {
    { "plain", LEAVES, { { .key = "samples", .objects = { PLAIN(NAME) } } } },
    { "shuffled",
      LEAVES,
      { { .key = "samples",
          .objects = {
              "{'next':{'string':" NAME ",'int':#},'float':#.5,'string':" NAME ",'boolean':true,'int':#,'id':'#'}",
              "{'string':" NAME ",'next':{'string':" NAME ",'int':#},'int':#,'id':'#','float':#.5,'boolean':true}",
              "{'id':'#','boolean':true,'next':{'string':" NAME ",'int':#},'float':#.5,'string':" NAME ",'int':#}",
          } } } },
    { "pretty",
      LEAVES,
      { { .key = "samples",
          .objects = { "\n      {\n        'boolean': true,\n        'float': #.5,\n        'id': '#',\n"
                       "        'int': #,\n        'next': {\n          'int': #,\n          'string': " NAME "\n"
                       "        },\n        'string': " NAME "\n      }" } } } },
    { "pretty-shuffled",
      LEAVES,
      { { .key = "samples",
          .objects = { "\n      {\n        'next' : {\n          'string' : " NAME ",\n          'int' : #\n"
                       "        },\n        'float' : #.5,\n        'string' : " NAME ",\n"
                       "        'boolean' : true,\n        'int' : #,\n        'id' : '#'\n      }" } } } },
    { "japanese", LEAVES, { { .key = "samples", .objects = { PLAIN("'ごく普通の長さの商品名です、番号は#'") } } } },
    { "escapes", LEAVES, { { .key = "samples", .objects = { PLAIN("'A \\'name\\'\\n\\u003cb\\u003eof\\u003c/b\\u003e #'") } } } },
    { "escaped-japanese",
      LEAVES,
      { { .key = "samples",
          .objects = { PLAIN("'\\u3054\\u304f\\u666e\\u901a\\u306e\\u9577\\u3055\\u306e\\u5546\\u54c1\\u540d\\u3067#'") } } } },
    { "escaped-keys",
      LEAVES,
      { { .key = "samples",
          .objects = { "{'\\u0062oolean':true,'\\u0066loat':#.5,'\\u0069d':'#','\\u0069nt':#,"
                       "'\\u006eext':{'\\u0069nt':#,'\\u0073tring':" NAME "},'\\u0073tring':" NAME "}" } } } },
    { "aliases",
      "{ all: samples { key: id theTitleToShowInTheList: string again: string count: int score: float"
      " isOn: boolean following: next { title: string count: int } } }",
      { { .key = "samples", .objects = { "{'boolean':true,'float':#.5,'id':'#','int':#,'next':{'int':#,'string':" NAME "},'string':" NAME ",'string_1':" NAME "}" } } } },
    { "nulls",
      LEAVES,
      { { .key = "samples", .objects = { "{'boolean':null,'float':null,'id':'#','int':null,'next':null,'string':null}" } } } },
    { "enums", "{ samples { mood moods } }", { { .key = "samples", .objects = { "{'mood':'GLAD','moods':['SAD','CALM']}", "{'mood':'CALM','moods':['SAD','GLAD']}" } } } },
    { "abstract",
      "{ pets { __typename ... on Cat { lives } ... on Dog { tricks toy { id name } } } }",
      { { .key = "pets",
          .objects = { "{'__typename':'Dog','toy':" ITEM ",'tricks':#}", "{'__typename':'Cat','lives':#}" } } } },
    { "shuffled-abstract",
      "{ pets { __typename ... on Cat { lives } ... on Dog { tricks toy { id name } } } }",
      { { .key = "pets",
          .objects = { "{'toy':" ITEM ",'tricks':#,'__typename':'Dog'}", "{'lives':#,'__typename':'Cat'}" } } } },
    { "wide-union", "id title a%", { { .key = "blocks", .objects = { "{'__typename':'Block%','a%':#,'id':'#','title':" NAME "}" } } } },
    { "wide-union-entities",
      "id title a% b%",
      { { .key = "blocks", .objects = { "{'__typename':'Block%','a%':#,'id':'#','title':" NAME "}" } },
        { .key = "_entities", .objects = { "{'b%':#,'id':'#','__typename':'Block%'}" } } } },
    { "strings", SCALAR("string", "'1700000#'") },
    { "unix-times", SCALAR("float", "1700000000.#") },
    { "exponents", SCALAR("float", "#.25e-11") },
    { "long-ints", SCALAR("int", "170000@") },
    { "integer-ids", SCALAR("id", "1700000#") },
    { "lists", "{ samples { ids ints } }", { { .key = "samples", .objects = { "{'ids':['a#','b#','c#','d#'],'ints':[#,1#,2#,3#]}" } } } },
    { "custom-scalars", SCALAR("json", "'2026-12-31T00:00:#'") },
    { "errors",
      LEAVES,
      { { .key = "samples",
          .objects = { PLAIN(NAME) },
          .failed_object = PLAIN("null"),
          .error = ERROR_AT("'samples',#,'next','string'") } } },
    { "equal-objects", LEAVES, { { .key = "samples", .objects = { PLAIN(NAME) }, .distinct = 1 } } },
    { "chunked", LEAVES, { { .key = "samples", .objects = { PLAIN(NAME) }, .is_chunked = true } } },
    { "entities", ITEMS, { { .key = "items", .objects = { ITEM } }, { .key = "_entities", .objects = { RATING } } } },
    { "repeated-entities",
      ITEMS,
      { { .key = "items", .objects = { ITEM }, .distinct = 10 }, { .key = "_entities", .objects = { RATING }, .count = 10 } } },
    { "entity-errors",
      ITEMS,
      { { .key = "items", .objects = { ITEM } },
        { .key = "_entities", .objects = { RATING }, .failed_object = "null", .error = ERROR_AT("'_entities',#,'stars'") } } },
};

static _Noreturn void fail(const struct bench_case *bench, const char *why)
{
    (void)fprintf(stderr, "%s: %s\n", bench->name, why);
    exit(EXIT_FAILURE);
}

static void append_pattern(struct buffer *out, const char *text, int number)
{
    for (; *text; text++) {
        if (*text == '#')
            buffer_append_decimal(out, (uint64_t)number);
        else if (*text == '@')
            buffer_format(out, "%04d", number);
        else if (*text == '%')
            buffer_format(out, "%02d", number * TEST_BLOCK_TYPES / OBJECTS);
        else
            buffer_append_char(out, (char)(*text == '\'' ? '"' : *text));
    }
}

/* Moves `piece` to the end of `body`. */
static void add_piece(struct buffer *body, struct buffer *piece, bool is_chunked)
{
    if (is_chunked)
        buffer_format(body, "%zx\r\n%.*s\r\n", piece->len, STR_ARG(buffer_str(piece)));
    else
        buffer_append(body, buffer_str(piece));
    piece->len = 0;
}

static struct blob *make_answer(const struct answer_pattern *pattern)
{
    struct buffer body = { 0 };
    struct buffer piece = { 0 };
    int count = pattern->count ? pattern->count : OBJECTS;
    buffer_format(&piece, "{\"data\":{\"%s\":", pattern->key);
    for (int i = 0, turn = 0; i < count; i++) {
        bool has_failed = pattern->error && i % OBJECTS_PER_ERROR == 0;
        buffer_append_char(&piece, i == 0 ? '[' : ',');
        append_pattern(&piece, has_failed ? pattern->failed_object : pattern->objects[turn],
                       pattern->distinct ? i % pattern->distinct : i);
        add_piece(&body, &piece, pattern->is_chunked);
        turn = turn + 1 < MAX_SPELLINGS && pattern->objects[turn + 1] ? turn + 1 : 0;
    }
    buffer_append(&piece, STR("]}"));
    for (int i = 0; pattern->error && i < count; i += OBJECTS_PER_ERROR) {
        buffer_append(&piece, i == 0 ? STR(",\"errors\":[") : STR(","));
        append_pattern(&piece, pattern->error, i);
    }
    buffer_append(&piece, pattern->error ? STR("]}") : STR("}"));
    add_piece(&body, &piece, pattern->is_chunked);
    if (pattern->is_chunked)
        add_piece(&body, &piece, true);
    buffer_free(&piece);
    return blob_from(&body, 0);
}

static struct blob *decode_chunks(const struct bench_case *bench, struct str wire)
{
    struct buffer body = { 0 };
    struct http_chunked decoder = { 0 };
    if (!buffer_reserve(&body, wire.len) ||
        http_chunked_decode(&decoder, &wire, body.data, &body.len) != HTTP_DONE)
        fail(bench, "the chunks could not be decoded");
    return blob_from(&body, 0);
}

/* All that is measured. Callgrind finds it by its name, which the compiler might change if it were static. */
void execute_case(const struct bench_case *bench, const struct compiled *compiled,
                  struct blob *const *answers, struct buffer *out);

NEVER_INLINE void execute_case(const struct bench_case *bench, const struct compiled *compiled,
                               struct blob *const *answers, struct buffer *out)
{
    static const struct error_policy policies[TEST_SUBGRAPH_COUNT];
    static const struct execution_options options = { .error_policies = policies };
    struct arena arena = { 0 };
    struct execution *execution = execution_start(&arena, compiled->program, compiled->values, &options);
    bool has_errors = false;
    struct subgraph_request *request;
    for (size_t i = 0; i < MAX_ANSWERS && (request = execution_next_request(execution)); i++) {
        if (execution_body(execution, request).len == 0)
            fail(bench, "a request has no body");
        struct blob *decoded = bench->answers[i].is_chunked ? decode_chunks(bench, answers[i]->bytes) : NULL;
        enum answer_verdict verdict =
            execution_answer(execution, request, 200, decoded ? decoded : answers[i]);
        if (verdict != (bench->answers[i].error ? ANSWER_WITH_ERRORS : ANSWER_GOOD))
            fail(bench, "an answer does not fit the request");
        has_errors |= verdict == ANSWER_WITH_ERRORS;
        blob_release(decoded);
    }
    out->len = 0;
    if (test_write(execution, out) != (has_errors ? EXECUTION_WITH_ERRORS : EXECUTION_CLEAN))
        fail(bench, "the response is not as expected");
    execution_end(execution);
    arena_free(&arena);
}

static int count_values(const struct json_value *value)
{
    int count = 1;
    for (const struct json_value *child = value->first; child; child = child->next)
        count += count_values(child);
    return count;
}

static void measure(const struct bench_case *bench, int rounds)
{
    struct arena arena = { 0 };
    struct buffer query = buffer_in(&arena);
    if (bench->query[0] == '{')
        buffer_append(&query, str_from(bench->query));
    else
        test_select_blocks(bench->query, &query);
    struct compiled compiled = test_compile(&arena, buffer_str(&query), NULL);
    if (!compiled.program)
        fail(bench, compiled.diag.message);
    struct blob *answers[MAX_ANSWERS] = { 0 };
    for (size_t i = 0; i < MAX_ANSWERS && bench->answers[i].key; i++)
        answers[i] = make_answer(&bench->answers[i]);

    struct buffer out = { 0 };
    uint64_t best_ns = UINT64_MAX;
    for (int round = 0; round < rounds; round++) {
        uint64_t start = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
        execute_case(bench, &compiled, answers, &out);
        uint64_t spent_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start;
        best_ns = spent_ns < best_ns ? spent_ns : best_ns;
    }
    struct diag diag;
    const struct json_value *data =
        json_member(json_parse(&arena, buffer_str(&out), MAX_DEPTH, &diag), STR("data"));
    if (!data)
        fail(bench, "the response has no data");
    int values = count_values(data);
    printf("%-20s %6d values %6.1f ns each\n", bench->name, values, (double)best_ns / values);

    buffer_free(&out);
    for (size_t i = 0; i < MAX_ANSWERS; i++)
        blob_release(answers[i]);
    compiled_free(&compiled);
    arena_free(&arena);
}

int main(int argc, char **argv)
{
    int rounds = argc > 1 && strcmp(argv[1], "--once") == 0 ? 1 : ROUNDS;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        measure(&cases[i], rounds);
    return EXIT_SUCCESS;
}
