/* The input is a document for the kitchen schema, then optionally a line "----" and its variables as JSON.
 * A refusal must be JSON. So must the variables and arguments of whatever is accepted, and coercing a
 * variable again must not change it. */
#include <stdlib.h>

#include "base/buffer.h"
#include "base/json.h"
#include "schema/collect.h"
#include "tests/fuzz/fuzz.h"
#include "tests/unit/schema/kitchen.h"

enum { MAX_DEPTH = 40, MAX_STEPS = 200 * 1000, MAX_COERCED_DEPTH = 4 * MAX_DEPTH };

static void require(bool condition)
{
    if (!condition)
        abort();
}

static const struct json_value *require_json(struct arena *arena, struct str text)
{
    struct diag diag;
    const struct json_value *value = json_parse(arena, text, MAX_COERCED_DEPTH, &diag);
    require(value != NULL);
    return value;
}

static void check_template(const struct collector *collector, struct str template)
{
    struct buffer json = buffer_in(collector->arena);
    while (template.len > 0) {
        buffer_append(&json, str_cut(&template, COERCION_HOLE));
        if (template.len > 0)
            buffer_append(&json,
                          collector->values.json[strtoul(str_cut(&template, COERCION_HOLE).ptr, NULL, 10)]);
    }
    guard_spend((int64_t)json.len);
    require_json(collector->arena, buffer_need(&json));
}

static void check_groups(struct collector *collector, field_groups groups)
{
    VEC_EACH (group, groups) {
        const struct ast_selection *field = group->nodes.items[0];
        VEC_EACH (other, group->nodes)
            require(str_equal(other->name.text, field->name.text) &&
                    other->arguments.count == field->arguments.count);
        VEC_EACH (argument, field->arguments) {
            const struct schema_input *input =
                schema_find_argument(&field->field->arguments, argument.name.text);
            struct buffer template = buffer_in(collector->arena);
            if (coerce_literal(collector->operation, collector->values, argument.value, input->type,
                               &template) == LITERAL_WRITTEN)
                check_template(collector, buffer_need(&template));
        }
        VEC_EACH (type, field->field->type.named->possible_types)
            check_groups(collector, collect_subfields(collector, type, group->nodes));
    }
}

static void check_fields(void *collector)
{
    check_groups(collector, collect_root_fields(collector));
}

static struct str without_marks(struct arena *arena, struct str json)
{
    struct buffer plain = buffer_in(arena);
    while (json.len > 0)
        buffer_append(&plain, str_cut(&json, COERCION_DEFAULT_MARK));
    return buffer_str(&plain);
}

static void check_variables(const struct operation *operation, struct variable_values values,
                            struct arena *arena)
{
    struct buffer object = buffer_in(arena);
    buffer_append(&object, STR("{\"\":0"));
    VEC_EACH (variable, operation->variables)
        if (values.json[variable->index].len > 0)
            buffer_format(&object, ",\"%.*s\":%.*s", STR_ARG(variable->name),
                          STR_ARG(values.json[variable->index]));
    buffer_append_char(&object, '}');

    struct variable_values again;
    struct request_errors errors = { .arena = arena };
    require(coerce_variables(operation, require_json(arena, buffer_str(&object)), arena, &again, &errors));
    for (uint32_t i = 0; i < operation->variables.count; i++)
        require(str_equal(without_marks(arena, values.json[i]), without_marks(arena, again.json[i])));
}

/* Puts `other` in place of each literal in turn. A text that then shares the operation must be valid. */
static void check_lifting(struct str document, struct str other, struct operation_options options,
                          struct arena *arena)
{
    enum { MAX_TRIALS = 8 };
    struct literals own, changed;
    struct buffer skeleton = buffer_in(arena);
    struct request_errors errors = { .arena = arena };
    if (!literals_find(&own, document, &options, &skeleton))
        return;
    struct operation_options lifting = options;
    lifting.literals = &own;
    struct operation *operation =
        operation_prepare(kitchen_schema(), document, (struct str){ 0 }, &lifting, &errors);
    bool is_shared = operation && literals_bind(&own, operation, &options, arena);
    for (uint32_t i = 0; is_shared && i < own.spans.count && i < MAX_TRIALS; i++) {
        struct buffer text = buffer_in(arena), second = buffer_in(arena);
        size_t end = own.spans.items[i].offset + own.spans.items[i].len;
        buffer_append(&text, (struct str){ document.ptr, own.spans.items[i].offset });
        buffer_append(&text, other);
        buffer_append(&text, (struct str){ document.ptr + end, document.len - end });
        if (!literals_find(&changed, buffer_str(&text), &options, &second) ||
            !str_equal(buffer_str(&second), buffer_str(&skeleton)) ||
            !literals_bind(&changed, operation, &options, arena) ||
            !str_equal(changed.distinctions, own.distinctions))
            continue;
        struct operation_options patient = options;
        patient.max_steps = GUARD_UNLIMITED;
        struct operation *fresh =
            operation_prepare(kitchen_schema(), buffer_str(&text), (struct str){ 0 }, &patient, &errors);
        require(fresh != NULL);
        operation_free(fresh);
    }
    operation_free(operation);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = { 0 };
    struct str document = { (const char *)data, size }, separator = STR("\n----\n");
    const struct json_value *given = NULL;
    const char *cut = size > 0 ? memmem(data, size, separator.ptr, separator.len) : NULL;
    if (cut) {
        struct diag diag;
        document.len = (size_t)(cut - document.ptr);
        given = json_parse(&arena, (struct str){ cut + separator.len, size - document.len - separator.len },
                           MAX_DEPTH, &diag);
    }

    struct operation_options options = kitchen_options();
    options.parse.max_depth = MAX_DEPTH;
    options.max_steps = MAX_STEPS;
    check_lifting(document,
                  cut ? (struct str){ cut + separator.len, size - document.len - separator.len } : STR("1"),
                  options, &arena);
    struct request_errors errors = { .arena = &arena };
    struct operation *operation =
        operation_prepare(kitchen_schema(), document, (struct str){ 0 }, &options, &errors);
    struct collector collector = { .arena = &arena, .operation = operation };
    if (operation && coerce_variables(operation, given, &arena, &collector.values, &errors)) {
        require(errors.count == 0);
        check_variables(operation, collector.values, &arena);
        guard_run(MAX_STEPS, check_fields, &collector);
    } else {
        struct buffer response = buffer_in(&arena);
        require(errors.count > 0);
        request_errors_write(&errors, document, &response);
        require_json(&arena, buffer_str(&response));
    }
    operation_free(operation);
    arena_free(&arena);
    return 0;
}
