#include "schema/introspection.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/buffer.h"
#include "base/json.h"
#include "schema/language/printer.h"

/* Spells default values for introspection. */

/* JavaScript writes numbers from 1e-6 to just under 1e21 without an exponent. */
enum { MAX_DIGITS = 17, MIN_PLAIN_EXPONENT = -6, MAX_PLAIN_EXPONENT = 20, FLOAT_STEPS = 200 };

/* In the fewest digits that keep the value, as graphql-js does. */
static void print_float(struct arena *arena, struct str literal, struct buffer *out)
{
    guard_spend(FLOAT_STEPS);
    double number = strtod(arena_copy(arena, literal).ptr, NULL);
    char text[32];
    int decimals = -1;
    do
        (void)snprintf(text, sizeof text, "%.*e", ++decimals, number);
    while (decimals + 1 < MAX_DIGITS && strtod(text, NULL) != number);

    struct str rest = str_from(text), mantissa = str_cut(&rest, 'e');
    int exponent = (int)strtol(rest.ptr, NULL, 10);
    if (number == 0) {
        buffer_append_char(out, '0');
    } else if (exponent < MIN_PLAIN_EXPONENT || exponent > MAX_PLAIN_EXPONENT) {
        buffer_format(out, "%.*se%+d", STR_ARG(mantissa), exponent);
    } else if (exponent < decimals) {
        buffer_format(out, "%.*f", decimals - exponent, number);
    } else {
        buffer_append(out, str_cut(&mantissa, '.'));
        buffer_append(out, mantissa);
        for (int zeros = exponent - decimals; zeros > 0; zeros--)
            buffer_append_char(out, '0');
    }
}

static bool is_int_literal(struct str text)
{
    size_t start = str_starts_with(text, STR("-"));
    for (size_t i = start; i < text.len; i++)
        if (text.ptr[i] < '0' || text.ptr[i] > '9')
            return false;
    return text.len == start + 1 || (text.len > start && text.ptr[start] != '0');
}

static void print_coerced(struct arena *arena, const struct ast_value *value, struct type_ref type,
                          struct buffer *out);

static void print_object(struct arena *arena, const struct ast_value *object, const struct schema_type *type,
                         struct buffer *out)
{
    const char *separator = "";
    buffer_append_char(out, '{');
    VEC_EACH (field, type->input_fields) {
        guard_spend(1);
        const struct ast_value *given = ast_find(&object->fields, field->element.name);
        const struct ast_value *value = given ? given : field->default_value;
        if (!value || field->element.hidden)
            continue;
        buffer_format(out, "%s%.*s: ", separator, STR_ARG(field->element.name));
        print_coerced(arena, value, field->type, out);
        separator = ", ";
    }
    buffer_append_char(out, '}');
}

static void print_list(struct arena *arena, const struct ast_value *value, struct type_ref item_type,
                       struct buffer *out)
{
    buffer_append_char(out, '[');
    if (value->kind != AST_LIST)
        print_coerced(arena, value, item_type, out);
    VEC_EACH (item, value->items) {
        if (item_index > 0)
            buffer_append(out, STR(", "));
        print_coerced(arena, item, item_type, out);
    }
    buffer_append_char(out, ']');
}

/* Single values are wrapped as lists, and input objects have their visible defaults filled in. The loader has
 * bounded the depth and the size of the result. */
static void print_coerced(struct arena *arena, const struct ast_value *value, struct type_ref type,
                          struct buffer *out)
{
    guard_spend(2 + (int64_t)value->text.len / 4);
    if (value->kind == AST_NULL)
        buffer_append(out, STR("null"));
    else if (type.list_depth > 0)
        print_list(arena, value, type_ref_item(type), out);
    else if (type.named->kind == TYPE_INPUT_OBJECT)
        print_object(arena, value, type.named, out);
    else if (type.named->scalar == SCALAR_FLOAT)
        print_float(arena, value->text, out);
    else if (type.named->scalar == SCALAR_ID && is_int_literal(value->text))
        buffer_append(out, value->text);
    else
        print_value(out, value);
}

enum { BYTES_PER_STEP = 8, MAX_DEPTH = 1000 };

/* The fields of all the introspection types. One name means the same on each type that has it. */
enum meta_field {
    META_TYPENAME,
    META_NAME,
    META_DESCRIPTION,
    META_IS_DEPRECATED,
    META_DEPRECATION_REASON,
    META_TYPES,
    META_QUERY_TYPE, /* the roots are in the order of `enum operation_kind` */
    META_MUTATION_TYPE,
    META_SUBSCRIPTION_TYPE,
    META_DIRECTIVES,
    META_KIND,
    META_SPECIFIED_BY_URL,
    META_FIELDS,
    META_INTERFACES,
    META_POSSIBLE_TYPES,
    META_ENUM_VALUES,
    META_INPUT_FIELDS,
    META_OF_TYPE,
    META_IS_ONE_OF,
    META_ARGS,
    META_TYPE,
    META_DEFAULT_VALUE,
    META_IS_REPEATABLE,
    META_LOCATIONS,
};

static const char *const meta_field_names[] = {
    "__typename", "name",           "description",  "isDeprecated",     "deprecationReason",
    "types",      "queryType",      "mutationType", "subscriptionType", "directives",
    "kind",       "specifiedByURL", "fields",       "interfaces",       "possibleTypes",
    "enumValues", "inputFields",    "ofType",       "isOneOf",          "args",
    "type",       "defaultValue",   "isRepeatable", "locations",
};

/* A selected field. Its subfields are collected when it first has a value, and serve every later one. */
struct question {
    const struct field_group *group;
    const struct schema_field *definition;
    enum meta_field field;
    bool includes_deprecated;
    bool is_collected;
    VEC(struct question *) subfields;
};

/* What an introspection object describes. Members that do not apply are zero. */
struct subject {
    const struct schema_element *element; /* blank for a list or non-null type */
    const struct schema_type *named;      /* if it is a named type */
    struct type_ref type;                 /* itself, or its field's or input's */
    const schema_inputs *arguments;
    const struct schema_input *input;
    const struct schema_directive *directive;
};

struct writer {
    struct collector *collector;
    const struct schema *schema;
    struct buffer *out;
    struct buffer literal; /* reused for default values */
    uint32_t depth;
};

/* A Boolean's text or a String's content; empty if it is absent or null. */
static struct str argument_text(const struct writer *w, const struct field_group *group)
{
    /* No introspection field has more than one argument. */
    const ast_arguments *arguments = &group->nodes.items[0]->arguments;
    if (arguments->count == 0 || arguments->items[0].value->kind == AST_NULL)
        return STR("");
    const struct ast_value *literal = arguments->items[0].value;
    if (literal->kind != AST_VARIABLE)
        return literal->text;

    const struct operation_variable *variable =
        operation_find_variable(w->collector->operation, literal->text);
    struct str json = w->collector->values.json[variable->index];
    if (json.len == 0)
        return STR("");
    guard_spend((int64_t)json.len / BYTES_PER_STEP);
    struct diag diag;
    const struct json_value *value = json_parse(w->collector->arena, json, 1, &diag);
    if (!value)
        guard_stop(GUARD_OUT_OF_MEMORY);
    return value->kind == JSON_KIND_STRING    ? value->text
           : value->kind == JSON_KIND_BOOLEAN ? value->raw
                                              : STR("");
}

static struct question *ask(const struct writer *w, const struct field_group *group)
{
    struct question *question = ARENA_NEW(w->collector->arena, struct question);
    question->group = group;
    question->definition = group->nodes.items[0]->field;
    guard_spend(COUNT_OF(meta_field_names));
    for (enum meta_field field = 0; field < COUNT_OF(meta_field_names); field++)
        if (str_equal(question->definition->element.name, str_from(meta_field_names[field])))
            question->field = field;
    question->includes_deprecated = str_equal(argument_text(w, group), STR("true"));
    return question;
}

static void write_raw(struct writer *w, struct str json)
{
    guard_spend(1 + (int64_t)json.len / BYTES_PER_STEP);
    buffer_append(w->out, json);
}

static void write_null(struct writer *w)
{
    write_raw(w, STR("null"));
}

static void write_boolean(struct writer *w, bool value)
{
    write_raw(w, value ? STR("true") : STR("false"));
}

static void write_text(struct writer *w, struct str text)
{
    guard_spend(1 + (int64_t)text.len / BYTES_PER_STEP);
    if (text.ptr)
        json_write_string(w->out, text);
    else
        write_null(w);
}

/* Each item or member is followed by a comma, and the last of those gives way to the closing bracket. */
static void end_item(struct writer *w)
{
    buffer_append_char(w->out, ',');
}

static void close_with(struct writer *w, char bracket)
{
    if (w->out->failed)
        guard_stop(GUARD_OUT_OF_MEMORY);
    w->out->len -= w->out->data[w->out->len - 1] == ',';
    buffer_append_char(w->out, bracket);
}

static void write_field(struct writer *w, struct question *question, const struct subject *subject);

static void write_object(struct writer *w, struct question *question, const struct subject *subject)
{
    const struct schema_type *type = question->definition->type.named;
    if (++w->depth > MAX_DEPTH)
        guard_stop(GUARD_OUT_OF_STEPS);
    if (!question->is_collected) {
        field_groups groups = collect_subfields(w->collector, type, question->group->nodes);
        VEC_EACH (group, groups)
            VEC_PUSH(w->collector->arena, question->subfields, ask(w, group));
        question->is_collected = true;
    }
    write_raw(w, STR("{"));
    VEC_EACH (subfield, question->subfields) {
        buffer_append_char(w->out, '"');
        write_raw(w, subfield->group->key);
        buffer_append(w->out, STR("\":"));
        if (subfield->field == META_TYPENAME)
            write_text(w, type->element.name);
        else
            write_field(w, subfield, subject);
        end_item(w);
    }
    close_with(w, '}');
    w->depth--;
}

static void write_item(struct writer *w, struct question *question, const struct subject *subject)
{
    guard_spend(1);
    if (subject->element->hidden ||
        (subject->element->deprecation_reason.ptr && !question->includes_deprecated &&
         question->definition->arguments.count > 0))
        return;
    write_object(w, question, subject);
    end_item(w);
}

static struct subject describe_type(struct type_ref type)
{
    static const struct schema_element blank;
    if (type.list_depth > 0 || type_ref_is_non_null(type))
        return (struct subject){ .element = &blank, .type = type };
    return (struct subject){ .element = &type.named->element, .named = type.named, .type = type };
}

static void write_type(struct writer *w, struct question *question, struct type_ref type)
{
    if (!type.named || type.named->element.hidden) {
        write_null(w);
        return;
    }
    struct subject subject = describe_type(type);
    write_object(w, question, &subject);
}

static void write_types(struct writer *w, struct question *question, const schema_types *types)
{
    VEC_EACH (type, *types) {
        struct subject subject = describe_type((struct type_ref){ .named = type });
        write_item(w, question, &subject);
    }
}

static void write_inputs(struct writer *w, struct question *question, const schema_inputs *inputs)
{
    VEC_EACH (input, *inputs)
        write_item(w, question,
                   &(struct subject){ .element = &input->element, .type = input->type, .input = input });
}

static void write_items(struct writer *w, struct question *question, const struct subject *subject)
{
    switch (question->field) {
    case META_TYPES:
        write_types(w, question, &w->schema->types);
        break;
    case META_DIRECTIVES:
        VEC_EACH (directive, w->schema->directives)
            write_item(w, question,
                       &(struct subject){ .element = &directive->element,
                                          .arguments = &directive->arguments,
                                          .directive = directive });
        break;
    case META_FIELDS:
        VEC_EACH (field, subject->named->fields)
            write_item(w, question,
                       &(struct subject){
                           .element = &field->element, .type = field->type, .arguments = &field->arguments });
        break;
    case META_INTERFACES:
        write_types(w, question, &subject->named->interfaces);
        break;
    case META_POSSIBLE_TYPES:
        write_types(w, question, &subject->named->possible_types);
        break;
    case META_ENUM_VALUES:
        VEC_EACH (value, subject->named->enum_values)
            write_item(w, question, &(struct subject){ .element = value });
        break;
    case META_INPUT_FIELDS:
        write_inputs(w, question, &subject->named->input_fields);
        break;
    case META_ARGS:
        write_inputs(w, question, subject->arguments);
        break;
    default:
        for (enum directive_location location = 0; location < LOCATION_COUNT; location++) {
            if (subject->directive->locations >> location & 1) {
                write_text(w, keyword_of_location(location));
                end_item(w);
            }
        }
    }
}

/* Some fields of __Type are null for most kinds of type. */
static bool applies_to(enum meta_field field, const struct schema_type *named)
{
    switch (field) {
    case META_FIELDS:
    case META_INTERFACES:
        return named && (named->kind == TYPE_OBJECT || named->kind == TYPE_INTERFACE);
    case META_POSSIBLE_TYPES:
        return named && type_is_abstract(named);
    case META_ENUM_VALUES:
        return named && named->kind == TYPE_ENUM;
    case META_INPUT_FIELDS:
    case META_IS_ONE_OF:
        return named && named->kind == TYPE_INPUT_OBJECT;
    case META_SPECIFIED_BY_URL:
        return named != NULL;
    case META_OF_TYPE:
        return named == NULL;
    default:
        return true;
    }
}

/* __TypeKind's first values are in the order of `enum type_kind`. */
static struct str kind_of(const struct question *question, const struct subject *subject)
{
    if (subject->named)
        return question->definition->type.named->enum_values.items[subject->named->kind]->name;
    return type_ref_is_non_null(subject->type) ? STR("NON_NULL") : STR("LIST");
}

static struct type_ref unwrap(struct type_ref type)
{
    if (!type_ref_is_non_null(type))
        return type_ref_item(type);
    type.non_null &= ~1U;
    return type;
}

static struct str default_value_of(struct writer *w, const struct schema_input *input)
{
    if (!input->default_value)
        return (struct str){ 0 };
    w->literal.len = 0;
    print_coerced(w->collector->arena, input->default_value, input->type, &w->literal);
    return buffer_need(&w->literal);
}

static void write_field(struct writer *w, struct question *question, const struct subject *subject)
{
    if (!applies_to(question->field, subject->named)) {
        write_null(w);
        return;
    }
    switch (question->field) {
    case META_NAME:
        write_text(w, subject->element->name);
        break;
    case META_DESCRIPTION:
        write_text(w, subject->element->description);
        break;
    case META_IS_DEPRECATED:
        write_boolean(w, subject->element->deprecation_reason.ptr != NULL);
        break;
    case META_DEPRECATION_REASON:
        write_text(w, subject->element->deprecation_reason);
        break;
    case META_QUERY_TYPE:
    case META_MUTATION_TYPE:
    case META_SUBSCRIPTION_TYPE:
        write_type(w, question,
                   (struct type_ref){ .named = w->schema->roots[question->field - META_QUERY_TYPE] });
        break;
    case META_KIND:
        write_text(w, kind_of(question, subject));
        break;
    case META_SPECIFIED_BY_URL:
        write_text(w, subject->named->specified_by_url);
        break;
    case META_OF_TYPE:
        write_type(w, question, unwrap(subject->type));
        break;
    case META_IS_ONE_OF:
        write_boolean(w, subject->named->is_one_of);
        break;
    case META_TYPE:
        write_type(w, question, subject->type);
        break;
    case META_DEFAULT_VALUE:
        write_text(w, default_value_of(w, subject->input));
        break;
    case META_IS_REPEATABLE:
        write_boolean(w, subject->directive->is_repeatable);
        break;
    default:
        write_raw(w, STR("["));
        write_items(w, question, subject);
        close_with(w, ']');
    }
}

void introspect(struct collector *collector, const struct field_group *group, struct buffer *out)
{
    const struct schema *schema = collector->operation->schema;
    struct writer w = {
        .collector = collector, .schema = schema, .out = out, .literal = buffer_in(collector->arena)
    };
    struct question question = { .group = group, .definition = group->nodes.items[0]->field };
    if (question.definition == schema->schema_field)
        write_object(
            &w, &question,
            &(struct subject){ .element = &(struct schema_element){ .description = schema->description } });
    else
        write_type(&w, &question,
                   (struct type_ref){ .named = schema_find_type(schema, argument_text(&w, group)) });
}
