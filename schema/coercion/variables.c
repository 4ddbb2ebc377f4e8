/* Reads a variable from its text, which the JSON parser has checked. Nothing is copied up to the first
 * change, so a value that needs none is borrowed. */
#include "schema/coercion.h"

#include "base/buffer.h"
#include "base/json.h"
#include "base/json_scan.h"
#include "schema/hints.h"

enum {
    MAX_ERRORS = 50,
    FEW_FIELDS = 16, /* up to here, looking at each field of a type beats remembering which matter */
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
    const char *copied; /* the text before this is in `out`, or is left out */
    struct buffer decoded;
    VEC(const struct schema_input *) seen; /* the fields so far of the objects that are open */
    int64_t steps_left;
    struct map watched_fields;
    struct hinter hinter;
};

/* Like all that take the start of a value, it returns its end. */
static ALWAYS_INLINE const char *write_value(struct coercion *coercion, const char *at, struct type_ref type,
                                             const struct path *path);

/* Leaves out the text from `from` to `to`. What is appended to the result takes its place. */
static struct buffer *replace(struct coercion *coercion, const char *from, const char *to)
{
    /* Room that is not written to costs little, and moving a large value much. */
    if (!coercion->out.data)
        buffer_reserve(&coercion->out, coercion->given->raw.len + coercion->given->raw.len / 2);
    buffer_append(&coercion->out, (struct str){ coercion->copied, (size_t)(from - coercion->copied) });
    coercion->copied = to;
    return &coercion->out;
}

static ALWAYS_INLINE const char *drop_space(struct coercion *coercion, const char *at)
{
    if (LIKELY((uint8_t)*at > ' '))
        return at;
    replace(coercion, at, json_scan_space(at));
    return coercion->copied;
}

/* From an opening bracket or the end of an item, to the next item or the closing bracket. */
static ALWAYS_INLINE const char *next_item(struct coercion *coercion, const char *at)
{
    at = drop_space(coercion, at);
    return *at == ',' ? drop_space(coercion, at + 1) : at;
}

static struct str raw_at(const char *at)
{
    return (struct str){ at, (size_t)(json_scan_value(at) - at) };
}

/* A string's content, which lasts until the next call. */
static ALWAYS_INLINE const char *read_text(struct coercion *coercion, const char *at, struct str *text)
{
    at = json_scan_text(at, &coercion->decoded, text);
    if (!at)
        guard_stop(GUARD_OUT_OF_MEMORY);
    return at;
}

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

__attribute__((format(printf, 4, 5))) static _Noreturn void
refuse(struct coercion *coercion, const char *value, const struct path *path, const char *format, ...)
{
    const struct operation_variable *variable = coercion->variable;
    struct str raw = raw_at(value);
    struct buffer text = buffer_in(coercion->arena);
    buffer_format(&text, "Variable \"$%.*s\" got invalid value %.*s%s", EXCERPT_ARG(variable->name),
                  EXCERPT_ARG(raw), raw.len > REQUEST_ERROR_MAX_EXCERPT ? "..." : "");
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

static bool is_enum_value(const struct schema *schema, const struct schema_type *type, struct str name)
{
    const struct schema_element *found = schema_find_enum_value(schema, type, name);
    return found && !found->hidden;
}

static bool takes_string(enum scalar_kind scalar)
{
    return scalar == SCALAR_STRING || scalar == SCALAR_ID || scalar == SCALAR_CUSTOM;
}

/* The end of a value that is not null, if it is of that scalar and needs no rewriting. Otherwise NULL. */
static ALWAYS_INLINE const char *skip_canonical(const char *at, enum scalar_kind scalar)
{
    if (*at == '"')
        return takes_string(scalar) ? json_scan_string(at) : NULL;
    if (*at == 't' || *at == 'f')
        return scalar == SCALAR_BOOLEAN || scalar == SCALAR_CUSTOM ? json_scan_boolean(at) : NULL;
    if (*at == '[' || *at == '{' ||
        (scalar != SCALAR_INT && scalar != SCALAR_FLOAT && scalar != SCALAR_CUSTOM))
        return NULL;
    const char *end = *at == '-' ? NULL : json_scan_short_number(at, scalar != SCALAR_INT);
    if (end)
        return end;
    struct str raw = raw_at(at);
    bool fits = scalar == SCALAR_INT ? number_is_plain_integer(raw) && number_is_int(raw)
                                     : scalar == SCALAR_CUSTOM || number_is_finite(raw);
    return fits ? at + raw.len : NULL;
}

/* A list or an object for a custom scalar, which only loses its white space. */
static const char *write_untyped(struct coercion *coercion, const char *at)
{
    uint32_t depth = 0;
    do {
        at = drop_space(coercion, at);
        depth += (uint32_t)(*at == '[' || *at == '{') - (uint32_t)(*at == ']' || *at == '}');
        at = *at == '"' ? json_scan_string(at) : at + 1;
    } while (depth > 0);
    return at;
}

static const char *rewrite_scalar(struct coercion *coercion, const char *at, enum scalar_kind scalar,
                                  const struct path *path)
{
    if (scalar == SCALAR_CUSTOM)
        return write_untyped(coercion, at);
    struct str raw = raw_at(at);
    bool is_integer = json_kind_at(at) == JSON_KIND_NUMBER && number_is_integer(raw);
    if (!is_integer || (scalar != SCALAR_ID && (scalar != SCALAR_INT || !number_is_int(raw))))
        refuse(coercion, at, path, "%s: %.*s", scalar_refusal(scalar, is_integer), EXCERPT_ARG(raw));
    struct buffer *out = replace(coercion, at, at + raw.len);
    size_t start = out->len;
    coercion_write_brackets(out, '"', scalar == SCALAR_ID);
    number_write_integer(out, raw);
    coercion_write_brackets(out, '"', scalar == SCALAR_ID);
    guard_spend(scalar == SCALAR_ID ? (int64_t)((out->len - start) / COERCION_BYTES_PER_STEP) : 0);
    return at + raw.len;
}

static const char *write_enum(struct coercion *coercion, const char *at, const struct schema_type *type,
                              const struct path *path)
{
    if (*at != '"')
        refuse(coercion, at, path, "Enum \"%.*s\" cannot represent non-string value: %.*s.",
               STR_ARG(type->element.name), EXCERPT_ARG(raw_at(at)));
    struct str name;
    const char *end = read_text(coercion, at, &name);
    if (!is_enum_value(coercion->operation->schema, type, name))
        refuse(coercion, at, path, "Value %.*s does not exist in \"%.*s\" enum.%s", EXCERPT_ARG(raw_at(at)),
               STR_ARG(type->element.name),
               hint_enum_value(&coercion->hinter, type, name, "the enum value "));
    if (name.ptr != at + 1)
        json_write_string(replace(coercion, at, end), name);
    return end;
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

static bool has_seen(const struct coercion *coercion, uint32_t first, const struct schema_input *field)
{
    for (uint32_t i = first; i < coercion->seen.count; i++)
        if (coercion->seen.items[i] == field)
            return true;
    return false;
}

/* Clients mostly give fields in the schema's order, so the search of a small type starts at `next`. */
static ALWAYS_INLINE const struct schema_input *
find_field(const struct schema *schema, const struct schema_type *type, struct str name, uint32_t *next)
{
    uint32_t count = type->input_fields.count;
    for (uint32_t tries = count <= FEW_FIELDS ? count : 1; tries > 0; tries--) {
        const struct schema_input *field = type->input_fields.items[*next];
        *next = *next + 1 < count ? *next + 1 : 0;
        if (str_equal(field->element.name, name))
            return field;
    }
    return schema_find_input_field(schema, type, name);
}

static const char *write_object(struct coercion *coercion, const char *object, const struct schema_type *type,
                                const struct path *path)
{
    struct str name = type->element.name;
    if (*object != '{')
        refuse(coercion, object, path, "Expected type \"%.*s\" to be an object.", STR_ARG(name));

    const uint32_t first = coercion->seen.count;
    uint32_t next = 0;
    struct path inner = { .outer = path };
    const char *at = object + 1, *value = NULL;
    for (; *(at = next_item(coercion, at)) != '}';) {
        struct str key;
        const char *end = read_text(coercion, at, &key);
        const struct schema_input *field = find_field(coercion->operation->schema, type, key, &next);
        if (!field || field->element.hidden)
            refuse(coercion, object, path, "Field \"%.*s\" is not defined by type \"%.*s\".%s",
                   EXCERPT_ARG(key), STR_ARG(name), hint_input(&coercion->hinter, &type->input_fields, key));
        if (key.ptr != at + 1)
            json_write_string(replace(coercion, at, end), key);
        VEC_PUSH(coercion->arena, coercion->seen, field);
        inner.field = field->element.name;
        value = drop_space(coercion, drop_space(coercion, end) + 1);
        at = write_value(coercion, value, field->type, &inner);
    }
    uint32_t count = coercion->seen.count - first;
    if (type->is_one_of && count != 1)
        refuse(coercion, object, path, "Exactly one key must be specified for OneOf type \"%.*s\".",
               STR_ARG(name));
    if (type->is_one_of && value && *value == 'n')
        refuse(coercion, value, &inner, "Field \"%.*s\" must be non-null.", STR_ARG(inner.field));
    const schema_inputs *watched =
        count < type->input_fields.count ? watched_fields(coercion, type) : &(schema_inputs){ 0 };
    VEC_EACH (field, *watched) {
        if (!matters_when_absent(field) || has_seen(coercion, first, field))
            continue;
        if (input_is_required(field)) {
            struct str expected = type_text(coercion, field->type);
            refuse(coercion, object, path, "Field \"%.*s\" of required type \"%.*s\" was not provided.",
                   STR_ARG(field->element.name), STR_ARG(expected));
        }
        coercion_write_default(replace(coercion, at, at), field);
    }
    coercion->seen.count = first;
    return at + 1;
}

/* The JSON parser has bounded the depth. */
static NEVER_INLINE const char *write_other(struct coercion *coercion, const char *at, struct type_ref type,
                                            const struct path *path)
{
    if (*at == 'n') {
        if (type_ref_is_non_null(type)) {
            struct str expected = type_text(coercion, type);
            refuse(coercion, at, path, "Expected non-nullable type \"%.*s\" not to be null.",
                   STR_ARG(expected));
        }
        return at + strlen("null");
    }
    if (type.list_depth > 0 && *at == '[') {
        struct path inner = { .outer = path };
        for (at++; *(at = next_item(coercion, at)) != ']'; inner.index++)
            at = write_value(coercion, at, type_ref_item(type), &inner);
        return at + 1;
    }
    if (type.list_depth > 0) {
        coercion_write_brackets(replace(coercion, at, at), '[', type.list_depth);
        at = write_value(coercion, at, (struct type_ref){ .named = type.named }, path);
        coercion_write_brackets(replace(coercion, at, at), ']', type.list_depth);
        return at;
    }
    if (type.named->kind == TYPE_INPUT_OBJECT)
        return write_object(coercion, at, type.named, path);
    return type.named->kind == TYPE_ENUM ? write_enum(coercion, at, type.named, path)
                                         : rewrite_scalar(coercion, at, type.named->scalar, path);
}

static ALWAYS_INLINE const char *write_value(struct coercion *coercion, const char *at, struct type_ref type,
                                             const struct path *path)
{
    bool is_scalar = type.list_depth == 0 && type.named->kind == TYPE_SCALAR && *at != 'n';
    const char *end = is_scalar ? skip_canonical(at, type.named->scalar) : NULL;
    return end ? end : write_other(coercion, at, type, path);
}

/* The result, or NULL bytes if the variable has to be walked or refused. */
static struct str borrow(const struct schema *schema, const struct operation_variable *variable,
                         const struct json_value *given)
{
    struct type_ref type = variable->type;
    if (!given && variable->default_json.len == 0)
        return type_ref_is_non_null(type) ? (struct str){ 0 } : STR("");
    if (!given)
        return variable->default_json;
    bool is_ready = false;
    if (given->kind == JSON_KIND_NULL)
        is_ready = !type_ref_is_non_null(type) && !variable->is_condition;
    else if (type.list_depth == 0 && type.named->kind == TYPE_ENUM)
        is_ready = given->raw.len == given->text.len + 2 && is_enum_value(schema, type.named, given->text);
    else if (type.list_depth == 0 && type.named->kind == TYPE_SCALAR)
        is_ready = given->kind == JSON_KIND_STRING
                       ? takes_string(type.named->scalar)
                       : skip_canonical(given->padded, type.named->scalar) != NULL;
    return is_ready ? given->raw : (struct str){ 0 };
}

static void rewrite_variable(void *context)
{
    struct coercion *coercion = context;
    const struct operation_variable *variable = coercion->variable;
    const struct json_value *given = coercion->given;
    if (given && given->kind != JSON_KIND_NULL) {
        coercion->copied = given->padded;
        const char *end = write_value(coercion, given->padded, variable->type, NULL);
        if (coercion->out.data || coercion->out.failed)
            buffer_need(replace(coercion, end, end));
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
    struct coercion coercion = {
        .operation = operation, .arena = arena, .errors = errors, .decoded = buffer_in(arena)
    };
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
            json[i] = coercion.out.data ? buffer_str(&coercion.out) : given[i]->raw;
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

bool coerce_variables(const struct operation *operation, const struct json_value *given, struct arena *arena,
                      struct variable_values *values, struct request_errors *errors)
{
    *values = (struct variable_values){ 0 };
    size_t count = operation->variables.count;
    if (count == 0)
        return true;
    struct str *json = arena_alloc(arena, (count + operation->slot_count) * sizeof *json);
    const struct json_value **members = arena_alloc(arena, count * sizeof(const struct json_value *));
    if (!json || !members) {
        errors->out_of_memory = true;
        return false;
    }

    memset(members, 0, count * sizeof(const struct json_value *));
    if (given && given->kind == JSON_KIND_OBJECT) {
        for (const struct json_value *member = given->first; member; member = member->next) {
            const struct operation_variable *variable = operation_find_variable(operation, member->key);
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
