#include "schema/hints.h"

#include <stdio.h>

enum {
    MAX_NAME_LENGTH = 100,
    /* In cells of the distance table: a few milliseconds. */
    EFFORT_PER_REQUEST = 2 * 1000 * 1000,
    EFFORT_PER_LOOKUP = 16,
};

struct candidate {
    struct str name;
    int64_t rank; /* the lower, the better */
};

struct shortlist {
    struct hinter *hinter;
    struct str given;
    struct candidate items[HINT_MAX_NAMES + 1];
    uint32_t count;
};

void hinter_start(struct hinter *hinter, bool is_enabled)
{
    hinter->effort_left = is_enabled ? EFFORT_PER_REQUEST : 0;
}

static bool afford(struct hinter *hinter, size_t effort)
{
    hinter->effort_left -= (int64_t)effort;
    return hinter->effort_left > 0;
}

/* "a2" sorts before "a10". */
static bool sorts_before(struct str a, struct str b)
{
    for (size_t i = 0; i < a.len && i < b.len; i++) {
        size_t a_digits = str_count_digits(a, i), b_digits = str_count_digits(b, i);
        if (a_digits > 0 && b_digits > 0 && a_digits != b_digits)
            return a_digits < b_digits;
        if (a.ptr[i] != b.ptr[i])
            return a.ptr[i] < b.ptr[i];
    }
    return a.len < b.len;
}

static void offer(struct shortlist *list, struct candidate candidate)
{
    if (candidate.name.len > MAX_NAME_LENGTH)
        return;
    uint32_t at = list->count;
    for (; at > 0; at--) {
        struct candidate ahead = list->items[at - 1];
        if (ahead.rank != candidate.rank ? ahead.rank < candidate.rank
                                         : sorts_before(ahead.name, candidate.name))
            break;
        list->items[at] = ahead;
    }
    list->items[at] = candidate;
    list->count += list->count < HINT_MAX_NAMES;
}

static void offer_if_similar(struct shortlist *list, const struct schema_element *element)
{
    struct str given = list->given, name = element->name;
    size_t threshold = given.len * 2 / 5 + 1;
    if (element->hidden || given.len > MAX_NAME_LENGTH || name.len > MAX_NAME_LENGTH ||
        name.len > given.len + threshold || given.len > name.len + threshold)
        return;
    if (!afford(list->hinter, EFFORT_PER_LOOKUP + given.len * name.len))
        return;
    size_t distance = edit_distance(given, name);
    if (distance == 0 && !str_equal(given, name))
        distance = 1;
    if (distance <= threshold)
        offer(list, (struct candidate){ name, (int64_t)distance });
}

static const char *sentence(const struct shortlist *list, const char *lead)
{
    struct hinter *hinter = list->hinter;
    if (list->count == 0 || hinter->effort_left <= 0)
        return "";
    /* The text has room for the most names of the greatest length. */
    int length = snprintf(hinter->text, sizeof hinter->text, " Did you mean %s", lead);
    for (uint32_t i = 0; i < list->count; i++) {
        bool is_last = i + 1 == list->count;
        const char *joint = i == 0 ? "" : !is_last ? ", " : i == 1 ? " or " : ", or ";
        length += snprintf(hinter->text + length, sizeof hinter->text - (size_t)length, "%s\"%.*s\"%s", joint,
                           STR_ARG(list->items[i].name), is_last ? "?" : "");
    }
    return hinter->text;
}

const char *hint_type(struct hinter *hinter, const struct schema *schema, struct str given)
{
    struct shortlist list = { .hinter = hinter, .given = given };
    if (afford(hinter, schema->types.count))
        VEC_EACH (type, schema->types)
            offer_if_similar(&list, &type->element);
    return sentence(&list, "");
}

const char *hint_input(struct hinter *hinter, const schema_inputs *inputs, struct str given)
{
    struct shortlist list = { .hinter = hinter, .given = given };
    if (afford(hinter, inputs->count))
        VEC_EACH (input, *inputs)
            offer_if_similar(&list, &input->element);
    return sentence(&list, "");
}

const char *hint_enum_value(struct hinter *hinter, const struct schema_type *type, struct str given,
                            const char *lead)
{
    struct shortlist list = { .hinter = hinter, .given = given };
    if (afford(hinter, type->enum_values.count))
        VEC_EACH (value, type->enum_values)
            offer_if_similar(&list, value);
    return sentence(&list, lead);
}

/* Ranks a type by how many of `parent`'s possible types it covers, and then a wider type first. */
static void offer_if_it_has_field(struct shortlist *list, const struct schema *schema,
                                  const struct schema_type *parent, const struct schema_type *type)
{
    if (type->element.hidden || !type_is_composite(type) || !afford(list->hinter, EFFORT_PER_LOOKUP))
        return;
    const struct schema_field *field = schema_find_field(schema, type, list->given);
    if (!field || field->element.hidden ||
        !afford(list->hinter, (size_t)EFFORT_PER_LOOKUP * type->possible_types.count))
        return;
    int64_t covered = 0;
    VEC_EACH (possible, type->possible_types)
        covered += !possible->element.hidden && schema_types_contain(&parent->possible_types, possible);
    int64_t narrowness = type->kind == TYPE_OBJECT ? UINT16_MAX : type->interfaces.count;
    if (covered > 0)
        offer(list, (struct candidate){ type->element.name, narrowness - covered * (UINT16_MAX + 1) });
}

const char *hint_field(struct hinter *hinter, const struct schema *schema, const struct schema_type *type,
                       struct str given)
{
    struct shortlist list = { .hinter = hinter, .given = given };
    if (given.len > MAX_NAME_LENGTH || !afford(hinter, type->fields.count))
        return "";
    if (type_is_abstract(type))
        VEC_EACH (other, schema->types)
            offer_if_it_has_field(&list, schema, type, other);
    if (list.count > 0)
        return sentence(&list, "to use an inline fragment on ");
    VEC_EACH (field, type->fields)
        offer_if_similar(&list, &field->element);
    return sentence(&list, "");
}
