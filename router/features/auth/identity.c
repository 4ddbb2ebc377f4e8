#include "router/features/auth/identity.h"

#include "base/json.h"
#include "router/features/auth/settings.h"
#include "schema/schema.h"

/* The values in a claim: a list's items, the words of a string of scopes, or else the claim itself. */
struct values {
    const struct json_value *next;
    bool is_list;
    struct str words;
};

static struct values values_of(const struct caller *caller, struct str name, struct str scope_claim)
{
    const struct json_value *claim = caller_find_claim(caller, name);
    if (claim && claim->kind == JSON_KIND_STRING && str_equal(name, scope_claim))
        return (struct values){ .words = claim->text };
    bool is_list = claim && claim->kind == JSON_KIND_LIST;
    return (struct values){ .next = is_list ? claim->first : claim, .is_list = is_list };
}

static bool next_value(struct values *values, struct str *text)
{
    while (values->words.len > 0)
        if ((*text = str_cut(&values->words, ' ')).len > 0)
            return true;
    while (values->next) {
        const struct json_value *value = values->next;
        values->next = values->is_list ? value->next : NULL;
        *text = value->kind == JSON_KIND_STRING ? value->text : value->raw;
        if (value->kind == JSON_KIND_STRING || value->kind == JSON_KIND_NUMBER ||
            value->kind == JSON_KIND_BOOLEAN)
            return true;
    }
    return false;
}

static void grant(uint8_t *permissions, const struct permission *permission)
{
    if (permission && !access_has(permissions, permission->index))
        access_toggle(permissions, permission->index);
}

bool identity_grant(struct caller *caller, const struct generation *generation, struct str scope_claim,
                    struct arena *arena)
{
    const struct schema *schema = generation->schema;
    size_t size = access_set_bytes(schema->permissions.count);
    uint8_t *permissions = arena_alloc(arena, size);
    if (!permissions)
        return false;
    caller->permissions = memset(permissions, 0, size);
    grant(permissions, schema_find_permission(schema, PERMISSION_AUTHENTICATED, STR("")));

    struct str value;
    for (struct values scopes = values_of(caller, scope_claim, scope_claim); next_value(&scopes, &value);)
        grant(permissions, schema_find_permission(schema, PERMISSION_SCOPE, value));
    VEC_EACH (policy, auth_settings(generation->config)->authorization.policies) {
        for (struct values values = values_of(caller, policy.claim, scope_claim);
             next_value(&values, &value);)
            if (config_strings_contain(policy.any_of, value))
                grant(permissions, schema_find_permission(schema, PERMISSION_POLICY, policy.name));
    }
    return true;
}

enum step_result identity_refuse(struct request *request, const char *problem)
{
    /* RFC 6750, section 3. */
    static struct http_header missing = { STR_INIT("www-authenticate"), STR_INIT("Bearer") };
    static struct http_header invalid = { STR_INIT("www-authenticate"),
                                          STR_INIT("Bearer error=\"invalid_token\"") };
    const char *message = problem ? problem : "This router serves only authenticated requests. Send a token.";
    struct payload payload = { .outcome = OUTCOME_UNAUTHENTICATED,
                               .headers = { problem ? &invalid : &missing, 1 },
                               .reason = str_from(message) };
    error_response_write(&payload.json, "AUTH_ERROR", "", "%s", message);
    return request_respond(request, &payload);
}
