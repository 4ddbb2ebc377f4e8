#include "router/core/context.h"

#include "schema/schema.h"

static const struct {
    struct str present, former;
} names[CONTEXT_OTHER] = {
#define NAMES(present, former)                                                                               \
    {                                                                                                        \
        STR_INIT("apollo::" present), STR_INIT(former)                                                       \
    }
    [CONTEXT_CLAIMS] = NAMES("authentication::jwt_claims", "apollo_authentication::JWT::claims"),
    [CONTEXT_OPERATION_NAME] = NAMES("supergraph::operation_name", "operation_name"),
    [CONTEXT_OPERATION_KIND] = NAMES("supergraph::operation_kind", "operation_kind"),
    [CONTEXT_CLIENT_NAME] = NAMES("telemetry::client_name", "apollo_telemetry::client_name"),
    [CONTEXT_CLIENT_VERSION] = NAMES("telemetry::client_version", "apollo_telemetry::client_version"),
    [CONTEXT_AUTHENTICATION_REQUIRED] =
        NAMES("authorization::authentication_required", "apollo_authorization::authenticated::required"),
    [CONTEXT_REQUIRED_SCOPES] =
        NAMES("authorization::required_scopes", "apollo_authorization::scopes::required"),
    [CONTEXT_REQUIRED_POLICIES] =
        NAMES("authorization::required_policies", "apollo_authorization::policies::required"),
    [CONTEXT_UNRESOLVED_LABELS] =
        NAMES("progressive_override::unresolved_labels", "apollo_override::unresolved_labels"),
    [CONTEXT_LABELS_TO_OVERRIDE] =
        NAMES("progressive_override::labels_to_override", "apollo_override::labels_to_override"),
    [CONTEXT_ESTIMATED_COST] = NAMES("demand_control::estimated_cost", "cost.estimated"),
    [CONTEXT_ACTUAL_COST] = NAMES("demand_control::actual_cost", "cost.actual"),
    [CONTEXT_COST_RESULT] = NAMES("demand_control::result", "cost.result"),
    [CONTEXT_PERSISTED_QUERY_ID] =
        NAMES("supergraph::persisted_query_id", "apollo::supergraph::persisted_query_id"),
};

enum context_key context_key_named(struct str name)
{
    enum context_key key = 0;
    while (key < CONTEXT_OTHER && !str_equal(name, names[key].present) && !str_equal(name, names[key].former))
        key++;
    return key;
}

struct str context_key_name(enum context_key key, bool is_former)
{
    return is_former ? names[key].former : names[key].present;
}

struct value value_of_json(const struct json_value *json)
{
    if (!json || json->kind == JSON_KIND_NULL)
        return (struct value){ 0 };
    return json->kind == JSON_KIND_STRING
               ? value_of_text((struct str){ str_bytes(json->text), json->text.len })
               : (struct value){ json->raw, json->kind };
}

const struct json_value *context_find_entry(const struct request *request, struct str name)
{
    return request->context ? json_member(request->context->entries, name) : NULL;
}

/* Those of one kind that the operation's rules name. */
static void write_permissions(const struct request *request, enum permission_kind kind, struct buffer *out)
{
    const struct schema *schema = request->worker_state->generation->schema;
    size_t size = access_set_bytes(schema->permissions.count);
    uint8_t *seen = request->operation->access_rules.count > 0 ? arena_alloc(out->arena, size) : NULL;
    if (!seen)
        return;
    memset(seen, 0, size);
    VEC_EACH (rule, request->operation->access_rules)
        VEC_EACH (alternative, rule->alternatives)
            VEC_EACH (index, alternative)
                if (!access_has(seen, index))
                    access_toggle(seen, index);
    const char *brackets = kind == PERMISSION_POLICY ? "{}" : "[]";
    VEC_EACH (permission, schema->permissions) {
        if (permission->kind != kind || !access_has(seen, permission->index))
            continue;
        if (kind == PERMISSION_AUTHENTICATED) {
            buffer_append(out, STR("true"));
            return;
        }
        buffer_append_char(out, (char)(out->len == 0 ? brackets[0] : ','));
        json_write_string(out, permission->name);
        if (kind == PERMISSION_POLICY)
            buffer_append(out, request->caller && access_has(request->caller->permissions, permission->index)
                                   ? STR(":true")
                                   : STR(":null"));
    }
    if (out->len > 0)
        buffer_append_char(out, brackets[1]);
}

static void write_labels(const struct schema *schema, struct buffer *out)
{
    VEC_EACH (label, schema->labels) {
        if (label->percent < 0) {
            buffer_append_char(out, out->len == 0 ? '[' : ',');
            json_write_string(out, label->name);
        }
    }
    if (out->len > 0)
        buffer_append_char(out, ']');
}

static struct value work_out(const struct request *request, enum context_key key, struct arena *arena)
{
    const struct ast_operation *definition = request->operation ? request->operation->definition : NULL;
    struct buffer json = buffer_in(arena);
    switch (key) {
    case CONTEXT_CLAIMS:
        return value_of_json(request->caller ? request->caller->claims : NULL);
    case CONTEXT_OPERATION_NAME:
        return definition && definition->name.text.len > 0 ? value_of_text(definition->name.text)
                                                           : (struct value){ 0 };
    case CONTEXT_OPERATION_KIND:
        return definition ? value_of_text(keyword_of_operation(definition->kind)) : (struct value){ 0 };
    case CONTEXT_CLIENT_NAME:
        return value_of_text(request_client_name(request));
    case CONTEXT_CLIENT_VERSION:
        return value_of_text(request_client_version(request));
    case CONTEXT_AUTHENTICATION_REQUIRED:
    case CONTEXT_REQUIRED_SCOPES:
    case CONTEXT_REQUIRED_POLICIES:
        if (definition)
            write_permissions(request, (enum permission_kind)(key - CONTEXT_AUTHENTICATION_REQUIRED), &json);
        break;
    case CONTEXT_UNRESOLVED_LABELS:
        write_labels(request->worker_state->generation->schema, &json);
        break;
    default:
        FEATURES_EACH (feature)
            if (feature->write_context)
                feature->write_context(request, (int)key, &json);
        if (json.len > 0 && json.data[0] == '"') {
            struct diag diag;
            return value_of_json(json_parse(arena, buffer_str(&json), 1, &diag));
        }
    }
    return json.len > 0 && !json.failed ? (struct value){ buffer_str(&json), json_kind_at(json.data) }
                                        : (struct value){ 0 };
}

_Static_assert(CONTEXT_REQUIRED_POLICIES - CONTEXT_AUTHENTICATION_REQUIRED == PERMISSION_POLICY,
               "These keys are in the order of the kinds of permission.");

struct value context_get(const struct request *request, enum context_key key, struct arena *arena)
{
    const struct json_value *entry = context_find_entry(request, names[key].present);
    if (entry || !request->worker_state)
        return value_of_json(entry);
    return work_out(request, key, arena);
}

struct value context_find(const struct request *request, struct str name, struct arena *arena)
{
    enum context_key key = context_key_named(name);
    return key == CONTEXT_OTHER || context_find_entry(request, name)
               ? value_of_json(context_find_entry(request, name))
               : context_get(request, key, arena);
}
