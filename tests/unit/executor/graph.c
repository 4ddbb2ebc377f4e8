#include "tests/unit/executor/graph.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/json.h"
#include "planner/plan.h"
#include "schema/schema.h"

static const char supergraph[] =
    "schema @link(url: \"https://specs.apollo.dev/link/v1.0\")\n"
    "  @link(url: \"https://specs.apollo.dev/join/v0.5\", for: EXECUTION)\n"
    "  @link(url: \"https://specs.apollo.dev/context/v0.1\", for: SECURITY)\n"
    "  @link(url: \"https://specs.apollo.dev/inaccessible/v0.2\", for: SECURITY)\n"
    "  { query: Query mutation: Mutation }\n"
    "directive @link(url: String, as: String, for: link__Purpose, import: [link__Import])\n"
    "  repeatable on SCHEMA\n"
    "directive @context(name: String!) repeatable on INTERFACE | OBJECT | UNION\n"
    "directive @inaccessible on FIELD_DEFINITION | OBJECT | ENUM_VALUE\n"
    "directive @join__graph(name: String!, url: String!) on ENUM_VALUE\n"
    "directive @join__field(graph: join__Graph, requires: join__FieldSet, provides: join__FieldSet,\n"
    "  type: String, external: Boolean, contextArguments: [join__ContextArgument!])\n"
    "  repeatable on FIELD_DEFINITION\n"
    "directive @join__type(graph: join__Graph!, key: join__FieldSet, resolvable: Boolean! = true,\n"
    "  isInterfaceObject: Boolean! = false) repeatable on OBJECT | INTERFACE | UNION | ENUM | SCALAR\n"
    "  | INPUT_OBJECT\n"
    "directive @join__implements(graph: join__Graph!, interface: String!) repeatable on OBJECT\n"
    "directive @join__unionMember(graph: join__Graph!, member: String!) repeatable on UNION\n"
    "input join__ContextArgument {\n"
    "  name: String! type: String! context: String! selection: join__FieldValue! }\n"
    "scalar join__FieldSet scalar join__FieldValue scalar link__Import\n"
    "enum link__Purpose { SECURITY EXECUTION }\n"
    "enum join__Graph { A @join__graph(name: \"a\", url: \"http://127.0.0.1:1\")\n"
    "  B @join__graph(name: \"b\", url: \"http://127.0.0.1:2\")\n"
    "  C @join__graph(name: \"c\", url: \"http://127.0.0.1:3\") }\n"
    "type Query @join__type(graph: A) @join__type(graph: B) @join__type(graph: C) {\n"
    "  motto: String @join__field(graph: A)\n"
    "  echo(text: String, size: Int! = 1): String @join__field(graph: A)\n"
    "  count(filter: Filter): Int @join__field(graph: A)\n"
    "  item: Item @join__field(graph: A)\n"
    "  items: [Item] @join__field(graph: A)\n"
    "  strict: [Item!] @join__field(graph: A)\n"
    "  grid: [[Item]] @join__field(graph: A)\n"
    "  pets: [Pet] @join__field(graph: A)\n"
    "  media: [Media] @join__field(graph: A)\n"
    "  shops: [Shop] @join__field(graph: A)\n"
    "  blocks: [Block] @join__field(graph: A)\n"
    "  leaves: Leaves @join__field(graph: A)\n"
    "  samples: [Leaves] @join__field(graph: A)\n"
    "  verdict: String @join__field(graph: B)\n"
    "  required: String! @join__field(graph: B)\n"
    "  pair: Pair @join__field(graph: A) @join__field(graph: B)\n"
    "  pairs: [Pair] @join__field(graph: A) @join__field(graph: B) }\n"
    "type Mutation @join__type(graph: A) @join__type(graph: B) {\n"
    "  first: Int! @join__field(graph: A)\n"
    "  optional: Int @join__field(graph: A)\n"
    "  made(filter: Filter): [Item] @join__field(graph: A)\n"
    "  second: Int! @join__field(graph: B) }\n"
    "input Filter @join__type(graph: A) { limit: Int = 5 text: String = \"},\" inner: [Filter] }\n"
    "scalar Json @join__type(graph: A)\n"
    "enum Mood @join__type(graph: A) @join__type(graph: B) @join__type(graph: C) {\n"
    "  ANGRY BORED CALM DULL EAGER FOND GLAD HURT IDLE JOLLY SAD SECRET @inaccessible }\n"
    "type Leaves @join__type(graph: A) {\n"
    "  int: Int float: Float string: String boolean: Boolean id: ID mood: Mood json: Json\n"
    "  ints: [Int] strictInts: [Int!] ids: [ID] moods: [Mood] matrix: [[Int!]] next: Leaves\n"
    "  aFieldWhoseNameIsLongerThanTwoVectors: Int }\n"
    "type Pair @join__type(graph: A) @join__type(graph: B) @join__type(graph: C, key: \"left\") {\n"
    "  left: Int @join__field(graph: A) @join__field(graph: C) right: Int @join__field(graph: B)\n"
    "  sum: Int @join__field(graph: C) inner: Pair @join__field(graph: A) @join__field(graph: B) }\n"
    "type Item @join__type(graph: A, key: \"id\") @join__type(graph: B, key: \"id\")\n"
    "  @join__type(graph: C, key: \"id\") {\n"
    "  id: ID!\n"
    "  name: String @join__field(graph: A)\n"
    "  root: Query @join__field(graph: A)\n"
    "  rating: Int @join__field(graph: B)\n"
    "  stars: Int! @join__field(graph: B)\n"
    "  review: Review @join__field(graph: B)\n"
    "  reviews: [Review] @join__field(graph: B)\n"
    "  similar: [Item] @join__field(graph: B)\n"
    "  weight: Int @join__field(graph: B) @join__field(graph: C, external: true)\n"
    "  cost: Int @inaccessible @join__field(graph: B) @join__field(graph: C, external: true)\n"
    "  mood: Mood @join__field(graph: B) @join__field(graph: C, external: true)\n"
    "  pets: [Pet] @join__field(graph: B) @join__field(graph: C, external: true)\n"
    "  stock: Int @join__field(graph: C)\n"
    "  shipping: Int @join__field(graph: C, requires: \"weight\")\n"
    "  margin: Int @join__field(graph: C, requires: \"cost\")\n"
    "  emoji: String @join__field(graph: C, requires: \"mood\")\n"
    "  noise: Int @join__field(graph: C,\n"
    "    requires: \"pets { __typename ... on Cat { lives } ... on Ghost { age } }\") }\n"
    "type Review @join__type(graph: B) { body: String score: Int! }\n"
    "union Pet @join__type(graph: A) @join__type(graph: B) @join__type(graph: C)\n"
    "  @join__unionMember(graph: A, member: \"Cat\") @join__unionMember(graph: A, member: \"Dog\")\n"
    "  @join__unionMember(graph: A, member: \"Ghost\") @join__unionMember(graph: B, member: \"Cat\")\n"
    "  @join__unionMember(graph: B, member: \"Dog\") @join__unionMember(graph: B, member: \"Ghost\")\n"
    "  @join__unionMember(graph: C, member: \"Cat\") @join__unionMember(graph: C, member: \"Dog\")\n"
    "  @join__unionMember(graph: C, member: \"Ghost\") = Cat | Dog | Ghost\n"
    "type Cat @join__type(graph: A) @join__type(graph: B) @join__type(graph: C) {\n"
    "  lives: Int toy: Item @join__field(graph: A) }\n"
    "type Dog @join__type(graph: A) @join__type(graph: B) @join__type(graph: C) {\n"
    "  tricks: Int toy: Item @join__field(graph: A) }\n"
    "type Ghost @inaccessible @join__type(graph: A) @join__type(graph: B) @join__type(graph: C) {\n"
    "  age: Int }\n"
    "interface Media @join__type(graph: A, key: \"id\", isInterfaceObject: true)\n"
    "  @join__type(graph: B, key: \"id\") {\n"
    "  id: ID! views: Int @join__field(graph: A) }\n"
    "type Book implements Media @join__type(graph: B, key: \"id\")\n"
    "  @join__implements(graph: B, interface: \"Media\") { id: ID! pages: Int views: Int @join__field }\n"
    "type Film implements Media @join__type(graph: B, key: \"id\")\n"
    "  @join__implements(graph: B, interface: \"Media\") { id: ID! minutes: Int views: Int @join__field }\n"
    "type Shop @join__type(graph: A, key: \"id\") @join__type(graph: C, key: \"id\") @context(name: "
    "\"c__shop\") {\n"
    "  id: ID!\n"
    "  currency: String @join__field(graph: A) @join__field(graph: C, external: true)\n"
    "  offers: [Offer] @join__field(graph: A) @join__field(graph: C) }\n"
    "type Offer @join__type(graph: A, key: \"id\") @join__type(graph: C, key: \"id\") {\n"
    "  id: ID!\n"
    "  price: Int @join__field(graph: C, contextArguments:\n"
    "    [{ context: \"c__shop\", name: \"currency\", type: \"String\", selection: \"{ currency }\" }]) }\n";

/* Each member BlockN has its own `aN` in subgraph a and `bN` in b, and shares `title`. */
static void append_wide_union(struct buffer *text)
{
    for (int i = 0; i < TEST_BLOCK_TYPES; i++)
        buffer_format(
            text,
            "type Block%02d @join__type(graph: A, key: \"id\") @join__type(graph: B, key: \"id\") {\n"
            "  id: ID! title: String @join__field(graph: A) inner: Block @join__field(graph: A)\n"
            "  a%02d: Int @join__field(graph: A) b%02d: Int @join__field(graph: B) }\n",
            i, i, i);
    buffer_append(text, STR("union Block @join__type(graph: A) ="));
    for (int i = 0; i < TEST_BLOCK_TYPES; i++)
        buffer_format(text, " | Block%02d", i);
}

const struct schema *test_graph(void)
{
    static struct schema *schema;
    if (schema)
        return schema;
    struct diag diag;
    struct buffer text = { 0 };
    buffer_append(&text, str_from(supergraph));
    append_wide_union(&text);
    if (!(schema = schema_load(buffer_need(&text), &diag))) {
        (void)fprintf(stderr, "supergraph:%u: %s\n", diag_locate(buffer_str(&text), diag.offset).line,
                      diag.message);
        abort();
    }
    buffer_free(&text);
    return schema;
}

void test_select_blocks(const char *fields, struct buffer *query)
{
    buffer_append(query, STR("{ blocks { __typename"));
    for (int i = 0; i < TEST_BLOCK_TYPES; i++) {
        buffer_format(query, " ... on Block%02d { ", i);
        for (const char *c = fields; *c; c++)
            buffer_format(query, *c == '%' ? "%02d" : "%c", *c == '%' ? i : *c);
        buffer_append(query, STR(" }"));
    }
    buffer_append(query, STR(" } }"));
}

static void fail_by_request_errors(struct compiled *compiled, const struct request_errors *errors)
{
    if (errors->out_of_memory)
        diag_out_of_memory(&compiled->diag);
    else
        diag_fail(&compiled->diag, 0, "%.*s", STR_ARG(errors->first->message));
}

struct compiled test_compile(struct arena *arena, struct str query, const char *variables)
{
    static const struct operation_options options = {
        .parse = { .max_tokens = 2000, .max_depth = 40 },
        .max_steps = 1000000,
    };
    static const struct plan_options plan_options = { .max_steps = 1000000 };
    struct compiled compiled = { 0 };
    const struct json_value *given = NULL;
    if (variables && !(given = json_parse(arena, str_from(variables), 10, &compiled.diag)))
        return compiled;

    struct request_errors errors = { .arena = arena };
    compiled.operation = operation_prepare(test_graph(), query, (struct str){ 0 }, &options, &errors);
    if (!compiled.operation ||
        !coerce_variables(compiled.operation, given, arena, &compiled.values, &errors)) {
        fail_by_request_errors(&compiled, &errors);
        return compiled;
    }
    struct plan_request request = { .operation = compiled.operation,
                                    .values = compiled.values,
                                    .options = &plan_options,
                                    .allows_defer = true };
    compiled.program = plan_compile(&request, &compiled.diag);
    return compiled;
}

void compiled_free(struct compiled *compiled)
{
    program_release(compiled->program);
    operation_free(compiled->operation);
}

struct subgraph_request *test_next_request(struct execution *e, struct splitter *splitter)
{
    enum { MAX_ENTITIES = 8 };
    struct subgraph_request *request = splitter->rest ? splitter->rest : execution_next_request(e);
    splitter->rest = NULL;
    if (!request || splitter->max == 0 || request->entities_left <= splitter->max)
        return request;
    uint32_t indexes[MAX_ENTITIES];
    assert(splitter->max <= MAX_ENTITIES);
    for (uint32_t i = 0; i < splitter->max; i++)
        indexes[i] = request->entity_count - request->entities_left + i;
    struct subgraph_request *part = execution_fork(e, request, indexes, splitter->max);
    splitter->rest = part ? request : NULL;
    return part ? part : request;
}

enum execution_outcome test_write(struct execution *e, struct buffer *out)
{
    enum execution_outcome outcome = execution_write(e, out);
    if (outcome == EXECUTION_CLEAN || outcome == EXECUTION_WITH_ERRORS)
        extensions_close(out);
    return outcome;
}
