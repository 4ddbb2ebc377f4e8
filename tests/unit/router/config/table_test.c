#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <jansson.h>

#include "base/buffer.h"
#include "base/file.h"
#include "router/config/config.h"
#include "router/config/keys.h"
#include "router/core/feature.h"

static void the_reference_is_current(void **state)
{
    (void)state;
    struct buffer generated = { 0 };
    struct buffer page = { 0 };
    struct diag diag;
    config_describe(feature_tables, false, &generated);
    assert_true(file_read_text("docs/settings.md", 1 << 20, &page, &diag));
    bool is_current = str_equal(buffer_str(&generated), buffer_str(&page));
    buffer_free(&generated);
    buffer_free(&page);
    if (!is_current)
        fail_msg("Run: build/router config reference > docs/settings.md");
}

struct destinations {
    const struct setting_key *keys[1000];
    size_t count;
};

/* NULL for `struct config` and `struct config_subgraph`. */
static const void *struct_of(const struct setting_key *key)
{
    return (key->is_per_subgraph ? key->table->subgraph_size : key->table->size) > 0 ? key->table : NULL;
}

static bool overlap(const struct setting_key *a, const struct setting_key *b)
{
    bool is_one_member = a->row == b->row && a->offset == b->offset; /* under `all` and under a name */
    return !is_one_member && struct_of(a) == struct_of(b) && a->is_per_subgraph == b->is_per_subgraph &&
           a->offset < b->offset + b->row->size && b->offset < a->offset + a->row->size;
}

static void check_keys(const struct setting_key *key, struct destinations *seen)
{
    if (!key)
        return;
    VEC_EACH (child, key->children)
        check_keys(child, seen);
    check_keys(key->any_subgraph, seen);
    check_keys(key->any_other, seen);
    if (!key->row || key->children.count > 0)
        return;
    assert_true(key->row->description || (key->row->size == 0 && key->row->type));
    assert_true((key->row->type != NULL) == (key->row->support == SETTING_ENFORCED));
    if (!key->table) /* it fills a value that is converted, and no struct of a table */
        return;
    for (size_t i = 0; i < seen->count; i++)
        if (overlap(seen->keys[i], key))
            fail_msg("%s and %s fill the same member", seen->keys[i]->row->path, key->row->path);
    assert_true(seen->count < COUNT_OF(seen->keys));
    seen->keys[seen->count++] = key;
}

static void each_row_has_its_own_destination(void **state)
{
    (void)state;
    struct arena arena = { 0 };
    struct destinations seen = { 0 };
    check_keys(setting_tree(&arena, setting_tables(&arena, feature_tables)), &seen);
    assert_true(seen.count > 200);
    arena_free(&arena);
}

struct pet {
    struct str name;
    uint32_t legs;
};

struct zoo {
    uint32_t keepers;
    struct {
        const struct pet *items;
        uint32_t count;
    } pets;
};

struct cage {
    uint32_t width, height;
};

static const struct setting pet_rows[] = {
    { "name", &setting_string, IN(struct pet, name), .is_required = true },
    { "legs", &setting_count, IN(struct pet, legs), .default_value = "4", .max = "8" },
    { 0 },
};

static const struct setting_type pet = { SETTING_MAPPING, .size = sizeof(struct pet), .rows = pet_rows };
static const struct setting_type pets = { SETTING_LIST, .item = &pet };

static const struct setting zoo_rows[] = {
    { "zoo.keepers", &setting_count, IN(struct zoo, keepers), .default_value = "1",
      .change = SETTING_CHANGE_WAITS },
    { "zoo.pets", &pets, IN(struct zoo, pets) },
    { "zoo.{all}.width", &setting_count, IN(struct cage, width), .default_value = "2" },
    { "zoo.{all}.height", &setting_count, IN(struct cage, height), .default_value = "3" },
    { 0 },
};

static const struct settings_table zoo_table = { "Zoo", zoo_rows, .size = sizeof(struct zoo),
                                                 .subgraph_size = sizeof(struct cage) };
static const struct settings_table *const only_zoo[] = { &zoo_table, NULL };

static void a_table_fills_its_own_structs(void **state)
{
    (void)state;
    struct diag diag;
    struct config *config =
        config_load(STR("zoo: {subgraphs: {a: {height: 9}}, all: {width: 5}, keepers: 7,\n"
                        "      pets: [{name: cat}, {name: hen, legs: 2}]}"),
                    only_zoo, NULL, &diag);
    assert_non_null(config);
    const struct zoo *zoo = config_settings(config, &zoo_table);
    assert_int_equal(zoo->pets.count, 2);
    assert_int_equal(zoo->pets.items[0].legs, 4);
    assert_int_equal(zoo->pets.items[1].legs, 2);
    assert_string_equal(zoo->pets.items[1].name.ptr, "hen");
    assert_memory_equal(config_settings_for(config_subgraph(config, STR("a")), &zoo_table),
                        (&(struct cage){ 5, 9 }), sizeof(struct cage));
    assert_memory_equal(config_settings_for(config_subgraph(config, STR("b")), &zoo_table),
                        (&(struct cage){ 5, 3 }), sizeof(struct cage));

    struct config *next = config_load(STR(""), only_zoo, NULL, &diag);
    assert_true(next && config_succeed(next, config, &diag));
    assert_int_equal(((struct zoo *)config_settings(next, &zoo_table))->keepers, 7);
    config_free(next);
    config_free(config);
}

static void each_fault_in_a_list_is_reported(void **state)
{
    (void)state;
    static const char *const expected[] = {
        "zoo.pets[0] needs \"name\".",
        "zoo.pets[0].legs must be at most 8",
        "Unknown key \"nmae\" in zoo.pets[1]. Did you mean \"name\"?",
        "zoo.pets[2] must be a mapping",
        "Unknown key \"cors\"",
    };
    struct diag diag;
    struct buffer more = { 0 };
    assert_null(config_load(STR("zoo: {pets: [{legs: 9}, {nmae: a}, b]}\ncors: {}"), only_zoo,
                            &(struct config_overrides){ .more_faults = &more }, &diag));
    assert_int_equal(more.len / sizeof diag, COUNT_OF(expected) - 1);
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        if (i > 0)
            memcpy(&diag, more.data + (i - 1) * sizeof diag, sizeof diag);
        if (!strstr(diag.message, expected[i]))
            fail_msg("expected: %s\n     got: %s", expected[i], diag.message);
    }
    buffer_free(&more);
}

static const json_t *follow(const json_t *value, const char *path)
{
    for (struct str rest = str_from(path); rest.len > 0;) {
        struct str key = str_cut(&rest, '/');
        value = json_is_array(value) ? json_array_get(value, 0) : json_object_getn(value, key.ptr, key.len);
    }
    return value;
}

#define PER_SUBGRAPH "properties/traffic_shaping/properties/subgraphs/additionalProperties/properties/"

static void the_json_schema_follows_the_table(void **state)
{
    (void)state;
    static const struct {
        const char *path, *expected;
    } cases[] = {
        { "additionalProperties", "false" },
        { "properties/supergraph/properties/introspection/default", "false" },
        { "properties/supergraph/properties/workers/maximum", "1024" },
        { "properties/rhai/deprecated", "true" },
        { "properties/cors/properties/policies/anyOf/0/items/additionalProperties", "false" },
        { "properties/authorization/properties/policies/anyOf/0/additionalProperties/required",
          "[\"claim\", \"any_of\"]" },
        { PER_SUBGRAPH "timeout/default", "\"30s\"" },
        { PER_SUBGRAPH "connection_reuse/anyOf/0/enum", "[\"auto\", \"always\", \"never\"]" },
    };
    struct buffer text = { 0 };
    config_describe(feature_tables, true, &text);
    assert_false(text.failed);
    json_t *schema = json_loadb(text.data, text.len, 0, NULL);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        json_t *expected = json_loads(cases[i].expected, JSON_DECODE_ANY, NULL);
        if (!json_equal(follow(schema, cases[i].path), expected))
            fail_msg("%s is not %s", cases[i].path, cases[i].expected);
        json_decref(expected);
    }
    json_decref(schema);
    buffer_free(&text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_reference_is_current),
        cmocka_unit_test(each_row_has_its_own_destination),
        cmocka_unit_test(a_table_fills_its_own_structs),
        cmocka_unit_test(each_fault_in_a_list_is_reported),
        cmocka_unit_test(the_json_schema_follows_the_table),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
