#include "schema/coercion.h"

#include "base/buffer.h"
#include "base/json.h"
#include "schema/hints.h"

enum {
    MAX_ERRORS = 50,
    FEW_VARIABLES = 8, /* up to here, comparing with each name beats hashing */
    FEW_FIELDS = 16,   /* up to here, looking at each field of a type beats remembering which matter */
    /* Only defaults and exponents spend steps, so these bound how far they can swell a request. */
    BASE_STEPS = 4 * 1000 * 1000,
    STEPS_PER_GIVEN_BYTE = 4,
};

/* Where a value stands within its variable. */
struct path {
    const struct path *outer;
    struct str field; /* empty for a list item */
    uint32_t index;
};

struct coercion {
    const struct operation *operation;
    struct arena *arena;
    struct request_errors *errors;
    const struct operation_variable *variable; /* the one in hand, with its value and result */
    const struct json_value *given;
    struct buffer out;
    int64_t steps_left;
    struct map watched_fields;
    struct hinter hinter;
};

static void write_value(struct coercion *coercion, const struct json_value *value, struct type_ref type,
                        const struct path *path);

static void print_path(struct buffer *out, const struct path *path)
{
    if (!path)
        return;
    print_path(out, path->outer);
    if (path->field.len > 0)
        buffer_format(out, ".%.*s", STR_ARG(path->field));
    else
        buffer_format(out, "[%u]", path->index);
}

static struct str type_text(struct coercion *coercion, struct type_ref type)
{
    struct buffer text = buffer_in(coercion->arena);
    type_ref_print(&text, type);
    return buffer_need(&text);
}

__attribute__((format(printf, 4, 5))) static _Noreturn void refuse(struct coercion *coercion,
                                                                   const struct json_value *value,
                                                                   const struct path *path,
                                                                   const char *format, ...)
{
    const struct operation_variable *variable = coercion->variable;
    struct buffer text = buffer_in(coercion->arena);
    buffer_format(&text, "Variable \"$%.*s\" got invalid value %.*s%s", EXCERPT_ARG(variable->name),
                  EXCERPT_ARG(value->raw), value->raw.len > REQUEST_ERROR_MAX_EXCERPT ? "..." : "");
    if (path) {
        struct buffer steps = buffer_in(coercion->arena);
        print_path(&steps, path);
        buffer_format(&text, " at \"%.*s%.*s\"", EXCERPT_ARG(variable->name),
                      EXCERPT_ARG(buffer_need(&steps)));
    }
    buffer_append(&text, STR("; "));
    va_list arguments;
    va_start(arguments, format);
    buffer_vformat(&text, format, arguments);
    va_end(arguments);
    request_errors_add(coercion->errors, CODE_INVALID_VARIABLE, variable->offset, "%.*s",
                       STR_ARG(buffer_need(&text)));
    coercion->steps_left = guard_steps_left;
    guard_stop(GUARD_STOPPED);
}

static bool is_enum_value(const struct schema *schema, const struct schema_type *type,
                          const struct json_value *value)
{
    const struct schema_element *found =
        value->kind == JSON_KIND_STRING ? schema_find_enum_value(schema, type, value->text) : NULL;
    return found && !found->hidden;
}

/* Whether `value`, which is not null, is of the named type and needs no rewriting. */
static bool is_canonical(const struct schema *schema, const struct json_value *value,
                         const struct schema_type *type)
{
    if (type->kind == TYPE_ENUM)
        return value->raw.len == value->text.len + 2 && is_enum_value(schema, type, value);
    if (type->kind != TYPE_SCALAR)
        return false;
    switch (type->scalar) {
    case SCALAR_INT:
        return value->kind == JSON_KIND_NUMBER && number_is_plain_integer(value->raw) &&
               number_is_int(value->raw);
    case SCALAR_FLOAT:
        return value->kind == JSON_KIND_NUMBER && number_is_finite(value->raw);
    case SCALAR_STRING:
    case SCALAR_ID:
        return value->kind == JSON_KIND_STRING;
    case SCALAR_BOOLEAN:
        return value->kind == JSON_KIND_BOOLEAN;
    case SCALAR_CUSTOM:
        break;
    }
    return value->kind != JSON_KIND_LIST && value->kind != JSON_KIND_OBJECT;
}

static void rewrite_scalar(struct coercion *coercion, const struct json_value *value, enum scalar_kind scalar,
                           const struct path *path)
{
    bool is_integer = value->kind == JSON_KIND_NUMBER && number_is_integer(value->raw);
    if (scalar == SCALAR_CUSTOM) {
        json_write_value(&coercion->out, value);
    } else if (scalar == SCALAR_INT && is_integer && number_is_int(value->raw)) {
        number_write_integer(&coercion->out, value->raw);
    } else if (scalar == SCALAR_ID && is_integer) {
        size_t start = coercion->out.len;
        buffer_append_char(&coercion->out, '"');
        number_write_integer(&coercion->out, value->raw);
        guard_spend((int64_t)((coercion->out.len - start) / COERCION_BYTES_PER_STEP));
        buffer_append_char(&coercion->out, '"');
    } else {
        refuse(coercion, value, path, "%s: %.*s", scalar_refusal(scalar, is_integer),
               EXCERPT_ARG(value->raw));
    }
}

static void rewrite_enum(struct coercion *coercion, const struct json_value *value,
                         const struct schema_type *type, const struct path *path)
{
    if (value->kind != JSON_KIND_STRING)
        refuse(coercion, value, path, "Enum \"%.*s\" cannot represent non-string value: %.*s.",
               STR_ARG(type->element.name), EXCERPT_ARG(value->raw));
    if (!is_enum_value(coercion->operation->schema, type, value))
        refuse(coercion, value, path, "Value %.*s does not exist in \"%.*s\" enum.%s",
               EXCERPT_ARG(value->raw), STR_ARG(type->element.name),
               hint_enum_value(&coercion->hinter, type, value->text, "the enum value "));
    json_write_string(&coercion->out, value->text);
}

static bool matters_when_absent(const struct schema_input *field)
{
    return input_is_required(field) || input_has_visible_default(field);
}

/* At least the fields that matter when absent. Without this, each `{}` would cost a wide type's width. */
static const schema_inputs *watched_fields(struct coercion *coercion, const struct schema_type *type)
{
    if (type->input_fields.count <= FEW_FIELDS)
        return &type->input_fields;
    struct map_entry *entry = map_entry(&coercion->watched_fields, coercion->arena, type, STR(""));
    if (!entry->value) {
        schema_inputs *watched = entry->value = ARENA_NEW(coercion->arena, schema_inputs);
        VEC_EACH (field, type->input_fields)
            if (matters_when_absent(field))
                VEC_PUSH(coercion->arena, *watched, field);
    }
    return entry->value;
}

static void write_absent_fields(struct coercion *coercion, const struct json_value *object,
                                const struct schema_type *type, const struct path *path)
{
    const schema_inputs *watched = watched_fields(coercion, type);
    VEC_EACH (field, *watched) {
        if (!matters_when_absent(field) || json_member(object, field->element.name))
            continue;
        if (input_is_required(field)) {
            struct str expected = type_text(coercion, field->type);
            refuse(coercion, object, path, "Field \"%.*s\" of required type \"%.*s\" was not provided.",
                   STR_ARG(field->element.name), STR_ARG(expected));
        }
        coercion_write_default(&coercion->out, field);
    }
}

static void write_object(struct coercion *coercion, const struct json_value *object,
                         const struct schema_type *type, const struct path *path)
{
    struct str name = type->element.name;
    if (object->kind != JSON_KIND_OBJECT)
        refuse(coercion, object, path, "Expected type \"%.*s\" to be an object.", STR_ARG(name));

    buffer_append_char(&coercion->out, '{');
    for (const struct json_value *member = object->first; member; member = member->next) {
        const struct schema_input *field =
            schema_find_input_field(coercion->operation->schema, type, member->key);
        if (!field || field->element.hidden)
            refuse(coercion, object, path, "Field \"%.*s\" is not defined by type \"%.*s\".%s",
                   EXCERPT_ARG(member->key), STR_ARG(name),
                   hint_input(&coercion->hinter, &type->input_fields, member->key));
        struct path inner = { .outer = path, .field = member->key };
        if (type->is_one_of && object->count == 1 && member->kind == JSON_KIND_NULL)
            refuse(coercion, member, &inner, "Field \"%.*s\" must be non-null.", STR_ARG(member->key));
        coercion_write_key(&coercion->out, member->key, false);
        write_value(coercion, member, field->type, &inner);
    }
    if (type->is_one_of && object->count != 1)
        refuse(coercion, object, path, "Exactly one key must be specified for OneOf type \"%.*s\".",
               STR_ARG(name));
    if (object->count < type->input_fields.count)
        write_absent_fields(coercion, object, type, path);
    buffer_append_char(&coercion->out, '}');
}

static void write_list(struct coercion *coercion, const struct json_value *list, struct type_ref type,
                       const struct path *path)
{
    struct path inner = { .outer = path };
    buffer_append_char(&coercion->out, '[');
    for (const struct json_value *item = list->first; item; item = item->next, inner.index++) {
        if (inner.index > 0)
            buffer_append_char(&coercion->out, ',');
        write_value(coercion, item, type_ref_item(type), &inner);
    }
    buffer_append_char(&coercion->out, ']');
}

/* The JSON parser has bounded the depth. */
static void write_value(struct coercion *coercion, const struct json_value *value, struct type_ref type,
                        const struct path *path)
{
    if (value->kind == JSON_KIND_NULL) {
        if (type_ref_is_non_null(type)) {
            struct str expected = type_text(coercion, type);
            refuse(coercion, value, path, "Expected non-nullable type \"%.*s\" not to be null.",
                   STR_ARG(expected));
        }
        buffer_append(&coercion->out, STR("null"));
        return;
    }
    if (value->kind == JSON_KIND_LIST && type.list_depth > 0) {
        write_list(coercion, value, type, path);
        return;
    }

    coercion_write_brackets(&coercion->out, '[', type.list_depth);
    if (is_canonical(coercion->operation->schema, value, type.named))
        buffer_append(&coercion->out, value->raw);
    else if (type.named->kind == TYPE_INPUT_OBJECT)
        write_object(coercion, value, type.named, path);
    else if (type.named->kind == TYPE_ENUM)
        rewrite_enum(coercion, value, type.named, path);
    else
        rewrite_scalar(coercion, value, type.named->scalar, path);
    coercion_write_brackets(&coercion->out, ']', type.list_depth);
}

/* The result, or NULL bytes if the variable has to be rewritten or refused. */
static struct str borrow(const struct schema *schema, const struct operation_variable *variable,
                         const struct json_value *given)
{
    bool refuses_null = type_ref_is_non_null(variable->type) || variable->is_condition;
    if (!given && variable->default_json.len == 0)
        return type_ref_is_non_null(variable->type) ? (struct str){ 0 } : STR("");
    if (!given)
        return variable->default_json;
    bool is_ready = given->kind == JSON_KIND_NULL
                        ? !refuses_null
                        : variable->type.list_depth == 0 && is_canonical(schema, given, variable->type.named);
    return is_ready ? given->raw : (struct str){ 0 };
}

static void rewrite_variable(void *context)
{
    struct coercion *coercion = context;
    const struct operation_variable *variable = coercion->variable;
    const struct json_value *given = coercion->given;
    if (given && given->kind != JSON_KIND_NULL) {
        buffer_reserve(&coercion->out, given->raw.len);
        write_value(coercion, given, variable->type, NULL);
        buffer_need(&coercion->out);
        coercion->steps_left = guard_steps_left;
        return;
    }

    struct str type = type_text(coercion, variable->type);
    const char *kind = !given ? "required " : type_ref_is_non_null(variable->type) ? "non-null " : "";
    const char *fault = !given ? "was not provided"
                        : type_ref_is_non_null(variable->type)
                            ? "must not be null"
                            : "must not be null, because @skip or @include takes it";
    request_errors_add(coercion->errors, CODE_INVALID_VARIABLE, variable->offset,
                       "Variable \"$%.*s\" of %stype \"%.*s\" %s.", EXCERPT_ARG(variable->name), kind,
                       STR_ARG(type), fault);
    guard_stop(GUARD_STOPPED);
}

/* Fills in the results that could not be borrowed. */
static bool rewrite_the_rest(const struct operation *operation, const struct json_value *const *given,
                             struct arena *arena, struct str *json, struct request_errors *errors)
{
    struct coercion coercion = { .operation = operation, .arena = arena, .errors = errors };
    coercion.steps_left = BASE_STEPS;
    hinter_start(&coercion.hinter, operation->allows_hints);
    uint32_t refused = 0;
    for (uint32_t i = 0; i < operation->variables.count && refused < MAX_ERRORS; i++) {
        if (json[i].ptr)
            continue;
        coercion.variable = operation->variables.items[i];
        coercion.given = given[i];
        coercion.out = buffer_in(arena);
        coercion.steps_left += given[i] ? STEPS_PER_GIVEN_BYTE * (int64_t)given[i]->raw.len : 0;
        switch (guard_run(coercion.steps_left, rewrite_variable, &coercion)) {
        case GUARD_DONE:
            json[i] = buffer_str(&coercion.out);
            break;
        case GUARD_STOPPED:
            refused++;
            break;
        case GUARD_OUT_OF_STEPS:
            request_errors_add(
                errors, CODE_OPERATION_TOO_COMPLEX, coercion.variable->offset,
                "Variable \"$%.*s\" is too large once its defaults and numbers are written out.",
                EXCERPT_ARG(coercion.variable->name));
            return false;
        case GUARD_OUT_OF_MEMORY:
            errors->out_of_memory = true;
            return false;
        }
    }
    return refused == 0;
}

static const struct operation_variable *find_variable(const struct operation *operation, struct str name)
{
    if (operation->variables.count > FEW_VARIABLES)
        return map_get(&operation->variables_by_name, NULL, name);
    VEC_EACH (variable, operation->variables)
        if (str_equal(variable->name, name))
            return variable;
    return NULL;
}

bool coerce_variables(const struct operation *operation, const struct json_value *given, struct arena *arena,
                      struct variable_values *values, struct request_errors *errors)
{
    *values = (struct variable_values){ 0 };
    size_t count = operation->variables.count;
    if (count == 0)
        return true;
    struct str *json = arena_alloc(arena, count * sizeof *json);
    const struct json_value **members = arena_alloc(arena, count * sizeof(const struct json_value *));
    if (!json || !members) {
        errors->out_of_memory = true;
        return false;
    }

    memset(members, 0, count * sizeof(const struct json_value *));
    if (given && given->kind == JSON_KIND_OBJECT) {
        for (const struct json_value *member = given->first; member; member = member->next) {
            const struct operation_variable *variable = find_variable(operation, member->key);
            if (variable)
                members[variable->index] = member;
        }
    }
    bool is_complete = true;
    for (size_t i = 0; i < count; i++) {
        json[i] = borrow(operation->schema, operation->variables.items[i], members[i]);
        is_complete &= json[i].ptr != NULL;
    }
    values->json = json;
    return is_complete || rewrite_the_rest(operation, members, arena, json, errors);
}
