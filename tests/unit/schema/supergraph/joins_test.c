#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "schema/schema.h"
#include "tests/unit/schema/supergraph/sketch.h"

struct row {
    const char *coordinate, *expected;
};

static struct schema *load(const char *sdl)
{
    struct diag diag;
    struct schema *schema = schema_load(str_from(sdl), &diag);
    if (!schema)
        fail_msg("%s\nat: %.40s", diag.message, sdl + diag.offset);
    return schema;
}

static void check_rows(const char *sdl, const struct row *rows, size_t count)
{
    struct schema *schema = load(sdl);
    for (size_t i = 0; i < count; i++) {
        struct buffer out = { 0 };
        sketch_list(schema, str_from(rows[i].coordinate), &out);
        if (!str_equal(buffer_str(&out), str_from(rows[i].expected)))
            fail_msg("%s\nexpected: %s\n     got: %.*s", rows[i].coordinate, rows[i].expected,
                     STR_ARG(buffer_str(&out)));
        buffer_free(&out);
    }
    schema_free(schema);
}

/* clang-format off */
static const char entities[] = SKETCH
    "type Query" IN_B IN_A "{ both: Int  item: Item" FIELD("graph: B, provides: \"name\"") "}"
    "type Item" KEY(B, "id") KEY(A, "id") KEY(A, "shop { code } sku")
    "  @join__type(graph: C, key: \"id\", resolvable: false) {"
    "  id: ID!"
    "  sku: ID" FIELD("graph: A, type: \"ID!\"")
    "  shop: Shop" FIELD("graph: A")
    "  name: String" FIELD("graph: B, external: true") FIELD("graph: A")
    "  price(unit: Unit!): Int" FIELD("graph: A") FIELD("graph: B, external: true")
    "  tax: Int" FIELD("graph: B, requires: \"__typename net: price(unit: CENT) ... on Item { name }\"")
    "  moved: Int" FIELD("graph: A, usedOverridden: true") FIELD("graph: B, override: \"a\"")
    "}"
    "type Part" KEY(A, "id") KEY(A, "sku") KEY(B, "sku") "{"
    "  id: ID  sku: ID  stock: Int" FIELD("graph: B, requires: \"id sku\"") "}"
    "enum Unit { CENT @inaccessible EURO }"
    "type Shop" IN_A "{ code: ID }  extend type Shop { city: String }";

static const char abstracts[] = SKETCH QUERY
    "interface Media" KEY(A, "id") "@join__type(graph: B, key: \"id\", isInterfaceObject: true)"
    "  @join__type(graph: C) { id: ID  rank: Int" FIELD("graph: B") "}"
    "type Film implements Media" KEY(A, "id") KEY(C, "id") "@join__implements(graph: A, interface: \"Media\")"
    "  { id: ID  rank: Int @join__field }"
    "type Book implements Media" KEY(A, "id") KEY(C, "id") "@join__implements(graph: A, interface: \"Media\")"
    "  @join__implements(graph: C, interface: \"Media\") { id: ID  rank: Int @join__field  pages: Int }"
    "union Named" IN_A "@join__type(graph: C) @join__unionMember(graph: A, member: \"Film\")"
    "  @join__unionMember(graph: A, member: \"Book\") @join__unionMember(graph: C, member: \"Film\")"
    "  = Film | Book "
    "union Derived" IN_A "@join__type(graph: C) = Shelf | Film "
    "type Shelf" IN_A "{"
    "  top: Media" FIELD("graph: A, type: \"Book\", provides: \"pages\"")
    "  width: Int" FIELD("graph: A, requires: \"top { id pages }\"") "}";

static const char overrides[] = SKETCH QUERY
    "type T" KEY(A, "id") KEY(B, "id") "{"
    "  id: ID" FIELD("graph: A, usedOverridden: true, overrideLabel: \"flag\"")
               FIELD("graph: B, override: \"a\", overrideLabel: \"flag\"")
    "  x: Int" FIELD("graph: A, override: \"b\", overrideLabel: \"percent(25)\"")
               FIELD("graph: B, overrideLabel: \"percent(25)\"")
    "  lone: Int" FIELD("graph: A, override: \"gone\", overrideLabel: \"percent(25)\"") "}";

static const char contexts[] = SKETCH QUERY
    "interface I" IN_A "@context(name: \"a__i\") { p: Int }"
    "union U" IN_A "@context(name: \"a__u\") = T | V "
    "type T implements I" IN_A "@context(name: \"a__t\") @context(name: \"a__i\") { p: Int }"
    "type V" IN_A "{ r: Int  f: Int" FIELD("graph: A, contextArguments: ["
    "  {context: \"a__i\", name: \"x\", type: \"Int\", selection: \" { p }\"},"
    "  {context: \"a__u\", name: \"y\", type: \"[ Int ! ]\", selection: \" ... on T { p } ... on V { r }\"}]")
    "}";

static const char federation_1[] =
    "schema @core(feature: \"" APOLLO "core/v0.2\") @core(feature: \"" APOLLO "join/v0.1\", for: EXECUTION)"
    "  { query: Query }" SKETCH_GRAPHS
    "type Query { me: User" FIELD("graph: A") "found: Found" FIELD("graph: B")
    "  top: User" FIELD("graph: B, provides: \"name\"") "}"
    "interface Node @join__owner(graph: A)" KEY(A, "id") "{ id: ID }"
    "type User implements Node @join__owner(graph: A)" KEY(A, "id") KEY(A, "team { code }") KEY(B, "id")
       KEY(C, "team { code }") "{"
    "  id: ID" FIELD("graph: A") "name: String  team: Team  home: Place  note: Note"
    "  near: Int" FIELD("graph: C, requires: \"home { zip }\"") "}"
    "type Team @join__owner(graph: A)" KEY(A, "code") KEY(C, "code") "{ code: ID  size: Int }"
    "type Place { zip: Int  city: String }"
    "type Note implements Node { id: ID  by: User" FIELD("graph: B, provides: \"name\"") "}"
    "union Found = Note | Team | User "
    "type Unused { a: Int }";

static const char renamed[] =
    "\xef\xbb\xbfschema @use(url: \"" APOLLO "link/v1.0\", as: \"use\")\r\n"
    "  @use(url: \"" APOLLO "join/v0.3\", as: \"j\", for: EXECUTION,\r\n"
    "       import: [{name: \"@field\", as: \"@from\"}, \"@type\", {name: \"Graph\", as: \"Service\"}])\r\n"
    "  @use(url: \"" APOLLO "inaccessible/v0.2\", as: \"private\", for: SECURITY)\r\n"
    "  { query: Root  mutation: Edit }\r\n"
    "directive @inaccessible on FIELD_DEFINITION\r\n"
    "enum Service { A @j__graph(name: \"a\", url: \"\") B @j__graph(name: \"b\", url: \"http://b\") }\r\n"
    "type Root @type(graph: A) @type(graph: B) { x: Int @from(graph: B) @inaccessible  y: Int @private }\r\n"
    "type Edit @private { z: Int @from(graph: A) }\r\n"
    "type Query @type(graph: A) { q: Int }\r\n";
/* clang-format on */

static void reads_entities(void **state)
{
    (void)state;
    static const struct row rows[] = {
        { "Query.both", "a; b" },
        { "Query.item", "b provides(name)" },
        { "Item", "a key(id) key(shop { code } sku); b key(id); c stub(id)" },
        { "Item.id", "a in-key; b in-key; c in-key" },
        { "Item.sku", "a ID! in-key" },
        { "Item.name", "a; b external" },
        { "Item.tax", "b requires(__typename net: price(unit: CENT) ... on Item { name })" },
        { "Item.moved", "a external; b" },
        { "Part.id", "a in-key; b external" },
        { "Part.sku", "a in-key; b in-key" },
        { "Shop.code", "a in-key" },
        { "Shop.city", "a" },
    };
    check_rows(entities, rows, COUNT_OF(rows));
}

static void binds_and_interns_field_sets(void **state)
{
    (void)state;
    struct schema *schema = load(entities);
    const struct schema_type *item = schema_find_type(schema, STR("Item"));
    assert_ptr_equal(schema_type_join(item, 0)->keys.items[0].fields,
                     schema_type_join(item, 2)->keys.items[0].fields);
    const struct schema_field *tax = schema_find_field(schema, item, STR("tax"));
    assert_null(schema_field_join(tax, 0));
    struct ast_selection *const *required = schema_field_join(tax, 1)->requires_fields->selections.items;
    assert_ptr_equal(required[0]->field, schema->typename_field);
    assert_ptr_equal(required[1]->field, schema_find_field(schema, item, STR("price")));
    assert_ptr_equal(required[1]->type, item);
    assert_ptr_equal(required[2]->type, item);
    schema_free(schema);
}

static void reads_abstract_types(void **state)
{
    (void)state;
    static const struct row rows[] = {
        { "Media", "a key(id) Book Film; b object key(id) Book Film; c Book via:Media" },
        { "Film", "a key(id); c key(id) via:Media" },
        { "Film.rank", "" },
        { "Named", "a Book Film; c Film" },
        { "Derived", "a Film Shelf; c Film" },
        { "Shelf.top", "a Book provides(pages)" },
        { "Shelf.width", "a requires(top { id ... on Book { pages } })" },
    };
    check_rows(abstracts, rows, COUNT_OF(rows));
}

static void reads_progressive_overrides(void **state)
{
    (void)state;
    static const struct row rows[] = {
        { "T.id", "a in-key unless flag; b in-key if flag" },
        { "T.x", "a if percent(25); b unless percent(25)" },
        { "T.lone", "a" },
    };
    check_rows(overrides, rows, COUNT_OF(rows));

    struct schema *schema = load(overrides);
    assert_int_equal(schema->labels.count, 2);
    const struct override_label *flag = schema->labels.items[0], *share = schema->labels.items[1];
    assert_true(flag->percent == -1 && flag->affects_field_sets && flag->field_names.count == 1);
    assert_true(share->percent == 25 && !share->affects_field_sets && share->index == 1);
    schema_free(schema);
}

static void reads_contexts(void **state)
{
    (void)state;
    static const struct row rows[] = {
        { "T", "a $a__i $a__t $a__u" },
        { "V", "a $a__u" },
        { "V.f", "a x: Int $a__i selects(p) y: [Int!] $a__u selects(... on T { p } ... on V { r })" },
    };
    check_rows(contexts, rows, COUNT_OF(rows));
}

static void infers_federation_1(void **state)
{
    (void)state;
    static const struct row rows[] = {
        { "Query", "a; b" },
        { "Query.top", "b provides(name)" },
        { "User.id", "a in-key; b in-key" },
        { "User.name", "a; b external" },
        { "User.team", "a in-key; c in-key" },
        { "User.home", "a; c external" },
        { "Team.code", "a in-key; c in-key" },
        { "Team.size", "a" },
        { "Place.city", "a; c" },
        { "Note.by", "a; b provides(name)" },
        { "Node", "a Note User" },
        { "Found", "b Note User" },
        { "Unused", "" },
    };
    check_rows(federation_1, rows, COUNT_OF(rows));
}

static void follows_renamed_links_and_roots(void **state)
{
    (void)state;
    static const struct row rows[] = { { "Root.x", "b" }, { "Root.y", "a; b" }, { "Edit.z", "a" } };
    check_rows(renamed, rows, COUNT_OF(rows));

    struct schema *schema = load(renamed);
    const struct schema_type *root = schema_find_type(schema, STR("Root"));
    assert_ptr_equal(schema->roots[OPERATION_QUERY], root);
    assert_null(schema->roots[OPERATION_MUTATION]);
    assert_false(schema_find_field(schema, root, STR("x"))->element.hidden);
    assert_true(schema_find_field(schema, root, STR("y"))->element.hidden);
    assert_true(schema_find_type(schema, STR("Service"))->element.hidden);
    assert_string_equal(schema->subgraphs.items[1]->url.ptr, "http://b");
    schema_free(schema);
}

static void survives_each_failed_allocation(void **state)
{
    (void)state;
#ifdef MEMORY_FAULT_INJECTION
    struct schema *schema = NULL;
    for (size_t nth = 1; !schema; nth++) {
        struct diag diag;
        memory_fail_at(nth);
        schema = schema_load(str_from(contexts), &diag);
        assert_true(schema ? memory_fault_pending() : diag.kind == DIAG_OUT_OF_MEMORY);
    }
    memory_fail_at(0);
    schema_free(schema);
#else
    memory_set_budget(memory_in_use() + 10000);
    struct diag diag;
    assert_null(schema_load(str_from(contexts), &diag));
    assert_int_equal(diag.kind, DIAG_OUT_OF_MEMORY);
#endif
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_entities),
        cmocka_unit_test(binds_and_interns_field_sets),
        cmocka_unit_test(reads_abstract_types),
        cmocka_unit_test(reads_progressive_overrides),
        cmocka_unit_test(reads_contexts),
        cmocka_unit_test(infers_federation_1),
        cmocka_unit_test(follows_renamed_links_and_roots),
        cmocka_unit_test(survives_each_failed_allocation),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
