#include "planner/variants.h"

#include "base/hash.h"

enum { DEFERRING = 'd', WHOLE = 'w' };

bool conditions_label_is_on(const struct plan_request *request, const struct override_label *label)
{
    if (label->percent < 0)
        return request->options->enabled_labels && request->options->enabled_labels[label->index];
    if (request->options->rounds_percent_labels)
        return label->percent >= 50;
    /* Each label gets a random number of its own, as fine as the eight decimals that a label may have. */
    return (double)(hash_bytes(label->name, request->label_seed) % 10000000000) / 1e8 < label->percent;
}

enum access_mark conditions_access(const struct plan_request *request, const struct schema_field *field,
                                   enum access_mark mark)
{
    if (!field->access)
        return mark;
    const access_rules *known = &request->operation->access_rules;
    guard_spend(2 * (int64_t)field->access->required.count);
    VEC_EACH (rule, field->access->required) {
        uint32_t place = access_rules_place(known, rule);
        /* The variant key says nothing of a rule that the survey has missed, so nobody meets that. */
        if (place == known->count || known->items[place] != rule)
            return ACCESS_DENIED;
        if (request->access && request->access[place] != ACCESS_GRANTED && mark != ACCESS_DENIED)
            mark = (enum access_mark)request->access[place];
    }
    return mark;
}

/* Looking for the name in the text is cheap and errs only towards a needless variant. */
static bool may_affect(const struct override_label *label, const struct operation *operation)
{
    if (label->affects_field_sets)
        return true;
    VEC_EACH (name, label->field_names)
        if (memmem(operation->source.ptr, operation->source.len, name.ptr, name.len))
            return true;
    return false;
}

void plan_variant_key(const struct plan_request *request, struct buffer *out)
{
    const struct operation *operation = request->operation;
    if (operation->may_defer)
        buffer_append_char(out, request->allows_defer ? DEFERRING : WHOLE);
    VEC_EACH (variable, operation->variables) {
        struct str json = request->values.json[variable->index];
        if (variable->decides_shape) {
            buffer_append(out, json);
            buffer_append_char(out, COERCION_HOLE);
        } else if (json.len == 0) {
            buffer_append_char(out, 'a');
        } else if (coercion_taken_default(operation, request->values, variable->index)) {
            buffer_append_char(out, 'd');
        } else {
            buffer_append_char(out, variable->null_is_error && json.ptr[0] == 'n' ? 'n' : 'v');
        }
    }
    /* Labels that the config switches are the same for every request. */
    VEC_EACH (label, operation->schema->labels)
        if (label->percent > 0 && label->percent < 100 && may_affect(label, operation))
            buffer_append_char(out, conditions_label_is_on(request, label) ? '1' : '0');
    for (uint32_t i = 0; i < operation->access_rules.count; i++)
        buffer_append_char(out, (char)(request->access ? request->access[i] : ACCESS_GRANTED));
}

static struct str stand_in_for(const struct operation_variable *variable, char mark)
{
    if (mark == 'a')
        return STR("");
    if (mark == 'd' && variable->default_json.len > 0)
        return variable->default_json;
    return mark == 'n' ? STR("null") : PLAN_ANY_VALUE;
}

bool plan_variant_defers(const struct operation *operation, struct str key)
{
    return operation->may_defer && key.len > 0 && key.ptr[0] == DEFERRING;
}

bool plan_variant_values(const struct operation *operation, struct str key, struct str *json)
{
    if (operation->may_defer && key.len > 0)
        key = (struct str){ key.ptr + 1, key.len - 1 };
    VEC_EACH (variable, operation->variables) {
        if (key.len == 0)
            return false;
        if (variable->decides_shape) {
            json[variable->index] = str_cut(&key, COERCION_HOLE);
        } else {
            json[variable->index] = stand_in_for(variable, key.ptr[0]);
            key = (struct str){ key.ptr + 1, key.len - 1 };
        }
    }
    return true;
}

const char *plan_variant_access(const struct operation *operation, struct str key)
{
    size_t start = key.len;
    while (start > 0 && (key.ptr[start - 1] == ACCESS_GRANTED || key.ptr[start - 1] == ACCESS_NOTED ||
                         key.ptr[start - 1] == ACCESS_DENIED))
        start--;
    return start < key.len && key.len - start == operation->access_rules.count ? key.ptr + start : NULL;
}

enum { MAX_FREE_CONDITIONS = 4 };

unsigned plan_variant_combine(const struct operation *operation, unsigned combination, bool omits_optional,
                              struct str *json)
{
    unsigned conditions = 0;
    VEC_EACH (variable, operation->variables) {
        struct str value = PLAN_ANY_VALUE;
        if (variable->decides_shape && variable->type.named->scalar == SCALAR_BOOLEAN)
            value = (combination >> (conditions++ % MAX_FREE_CONDITIONS)) & 1 ? STR("true") : STR("false");
        else if (omits_optional && !type_ref_is_non_null(variable->type))
            value = variable->default_json;
        json[variable->index] = value;
    }
    return 1U << (conditions < MAX_FREE_CONDITIONS ? conditions : MAX_FREE_CONDITIONS);
}
