#include "tests/unit/schema/kitchen.h"

#include <stdio.h>
#include <stdlib.h>

#include "schema/schema.h"

static const char SUPERGRAPH[] =
    "schema @link(url: \"https://specs.apollo.dev/link/v1.0\")\n"
    "  @link(url: \"https://specs.apollo.dev/join/v0.3\", for: EXECUTION)\n"
    "  @link(url: \"https://specs.apollo.dev/inaccessible/v0.2\", for: SECURITY)\n"
    "  { query: Query subscription: Subscription }\n"
    "directive @link(url: String as: String for: link__Purpose import: [link__Import]) repeatable on SCHEMA\n"
    "directive @join__graph(name: String! url: String!) on ENUM_VALUE\n"
    "directive @join__type(graph: join__Graph! key: join__FieldSet) repeatable\n"
    "  on OBJECT | INTERFACE | UNION | ENUM | INPUT_OBJECT | SCALAR\n"
    "directive @join__field(graph: join__Graph) repeatable on FIELD_DEFINITION | INPUT_FIELD_DEFINITION\n"
    "directive @join__implements(graph: join__Graph! interface: String!) repeatable on OBJECT | INTERFACE\n"
    "directive @inaccessible on FIELD_DEFINITION | OBJECT | INTERFACE | UNION | ARGUMENT_DEFINITION\n"
    "  | SCALAR | ENUM | ENUM_VALUE | INPUT_OBJECT | INPUT_FIELD_DEFINITION\n"
    "scalar join__FieldSet scalar link__Import enum link__Purpose { SECURITY EXECUTION }\n"
    "enum join__Graph { K @join__graph(name: \"kitchen\" url: \"http://127.0.0.1:1/\") }\n"
    "directive @trace(label: String) on QUERY | FIELD | FRAGMENT_DEFINITION | FRAGMENT_SPREAD\n"
    "  | INLINE_FRAGMENT | VARIABLE_DEFINITION\n"
    "directive @note(text: String!) repeatable on FIELD\n"
    "scalar Json @join__type(graph: K)\n"
    "enum Heat @join__type(graph: K) { LOW HIGH SECRET @inaccessible }\n"
    "input Span @join__type(graph: K) { from: Int! to: Int = 9 step: Int! = 1 }\n"
    "input Order @join__type(graph: K) { dish: String heat: [Heat!] span: Span\n"
    "  more: [Order!] secret: Int = 4 @inaccessible }\n"
    "input Meal @join__type(graph: K) { order: Order = {span: {from: 0} heat: LOW} }\n"
    "input Pick @join__type(graph: K) @oneOf { id: ID name: String }\n"
    "input Wide @join__type(graph: K) { a: Int b: Int c: Int d: Int e: Int f: Int g: Int h: Int\n"
    "  i: Int j: Int k: Int l: Int m: Int n: Int o: Int needed: Int! usual: ID = 7 }\n"
    "interface Named @join__type(graph: K) { name: String cook: Cook }\n"
    "interface Tool @join__type(graph: K) { weight: Int }\n"
    "type Soup implements Named @join__type(graph: K)\n"
    "  @join__implements(graph: K interface: \"Named\")\n"
    "  { name: String cook: Cook salt: Int size: Int! spices: [String] }\n"
    "type Cake implements Named @join__type(graph: K)\n"
    "  @join__implements(graph: K interface: \"Named\")\n"
    "  { name: String cook: Cook sugar: Int size: Int flavour: String }\n"
    "type Pan implements Tool @join__type(graph: K)\n"
    "  @join__implements(graph: K interface: \"Tool\") { weight: Int }\n"
    "type SecretPot implements Named & Tool @join__type(graph: K) @inaccessible\n"
    "  @join__implements(graph: K interface: \"Named\") @join__implements(graph: K interface: \"Tool\")\n"
    "  { name: String cook: Cook weight: Int lid: Int }\n"
    "type Cook @join__type(graph: K) { name: String nick: String age: Int boss: Cook\n"
    "  best: Named secret: Int @inaccessible }\n"
    "union Dish @join__type(graph: K) = Soup | Cake\n"
    "type Subscription @join__type(graph: K) { served: Soup burnt: Int }\n"
    "type Query @join__type(graph: K) {\n"
    "  cook: Cook named: Named dish: Dish tool: Tool ping: Int self: Query\n"
    "  need(a: Int! b: Int! = 2 c: [Int!]): Int\n"
    "  take(int: Int float: Float string: String boolean: Boolean id: ID heat: Heat json: Json\n"
    "    ints: [Int] grid: [[Int!]] span: Span order: Order orders: [Order!] meal: Meal pick: Pick\n"
    "    wide: Wide wides: [Wide] meals: [Meal] secret: Int @inaccessible): Int\n"
    "}\n";

static _Noreturn void give_up(const char *subject, const char *message)
{
    (void)fprintf(stderr, "%s: %s\n", subject, message);
    abort();
}

const struct schema *kitchen_schema(void)
{
    static struct schema *schema;
    struct diag diag;
    if (!schema)
        schema = schema_load(str_from(SUPERGRAPH), &diag);
    if (!schema)
        give_up("the kitchen supergraph", diag.message);
    return schema;
}

struct operation_options kitchen_options(void)
{
    return (struct operation_options){
        .parse = { .max_tokens = 15000, .max_depth = 500 },
        .max_steps = OPERATION_DEFAULT_MAX_STEPS,
        .allows_introspection = true,
        .limits_introspection_depth = true,
    };
}

struct operation *kitchen_operation(const char *document)
{
    struct arena arena = { 0 };
    struct request_errors errors = { .arena = &arena };
    struct operation_options options = kitchen_options();
    struct operation *operation =
        operation_prepare(kitchen_schema(), str_from(document), (struct str){ 0 }, &options, &errors);
    if (!operation)
        give_up(document, errors.first ? errors.first->message.ptr : "out of memory");
    arena_free(&arena);
    return operation;
}
