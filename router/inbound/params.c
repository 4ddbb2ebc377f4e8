#include "router/inbound/params.h"

#include "base/codec.h"
#include "base/json.h"
#include "base/json_scan.h"
#include "base/utf8.h"

enum param {
    PARAM_QUERY,
    PARAM_OPERATION_NAME,
    PARAM_VARIABLES,
    PARAM_EXTENSIONS,
    PARAM_DOCUMENT_ID,
    PARAM_RELAY_ID,
    PARAM_COUNT,
};

static const struct {
    struct str name;
    enum json_kind kind;
} known[PARAM_COUNT] = {
    [PARAM_QUERY] = { STR_INIT("query"), JSON_KIND_STRING },
    [PARAM_OPERATION_NAME] = { STR_INIT("operationName"), JSON_KIND_STRING },
    [PARAM_VARIABLES] = { STR_INIT("variables"), JSON_KIND_OBJECT },
    [PARAM_EXTENSIONS] = { STR_INIT("extensions"), JSON_KIND_OBJECT },
    [PARAM_DOCUMENT_ID] = { STR_INIT("documentId"), JSON_KIND_STRING },
    [PARAM_RELAY_ID] = { STR_INIT("doc_id"), JSON_KIND_STRING },
};

/* PARAM_COUNT for any other name. */
static enum param param_named(struct str name)
{
    enum param param = PARAM_QUERY;
    while (param < PARAM_COUNT && !str_equal(name, known[param].name))
        param++;
    return param;
}

static bool fail(struct request_errors *errors, const char *code, const char *message)
{
    request_errors_add(errors, code, DIAG_NO_OFFSET, "%s", message);
    return false;
}

static bool fail_param(struct request_errors *errors, enum param param, const char *fault)
{
    request_errors_add(errors, CODE_INVALID_REQUEST, DIAG_NO_OFFSET, "The parameter \"%.*s\" %s.",
                       STR_ARG(known[param].name), fault);
    return false;
}

static const struct json_value *parse(struct str text, struct str what, uint32_t max_depth,
                                      struct request_errors *errors)
{
    struct diag diag;
    const struct json_value *value = json_parse(errors->arena, text, max_depth, &diag);
    if (value)
        return value;
    if (diag.kind == DIAG_OUT_OF_MEMORY)
        errors->out_of_memory = true;
    else
        request_errors_add(errors, CODE_INVALID_REQUEST, DIAG_NO_OFFSET,
                           "Cannot read the request's %.*s at byte %zu%s: %s", STR_ARG(what), diag.offset,
                           diag.kind == DIAG_LIMIT ? " (limits.json_max_depth)" : "", diag.message);
    return NULL;
}

static bool set_param(struct request_params *params, enum param param, const struct json_value *value,
                      struct request_errors *errors)
{
    if (value->kind == JSON_KIND_NULL)
        return true;
    if (value->kind != known[param].kind)
        return fail_param(errors, param,
                          known[param].kind == JSON_KIND_STRING ? "must be a string"
                                                                : "must be a JSON object");

    if (param == PARAM_QUERY)
        params->query = value->text;
    else if (param == PARAM_VARIABLES)
        params->variables = value;
    else if (param == PARAM_EXTENSIONS)
        params->extensions = value;
    else if (param != PARAM_OPERATION_NAME)
        params->document_id = value->text;
    else if (value->text.len > 0) /* forms and many clients send an empty name for none */
        params->operation_name = value->text;
    return true;
}

static bool require_query(const struct request_params *params, struct request_errors *errors)
{
    if (params->query.ptr || params->document_id.ptr)
        return true;
    const struct json_value *persisted = json_member(params->extensions, STR("persistedQuery"));
    if (persisted && persisted->kind != JSON_KIND_NULL)
        return true;
    return fail(errors, "MISSING_QUERY_STRING", "Must provide query string.");
}

bool params_from_value(const struct json_value *object, struct request_params *params,
                       struct request_errors *errors)
{
    if (object->kind == JSON_KIND_LIST)
        return fail(errors, "BATCHING_NOT_ENABLED",
                    "Batching is not enabled: send one JSON object, not a list.");
    if (object->kind != JSON_KIND_OBJECT)
        return fail(errors, CODE_INVALID_REQUEST, "The request's body must be a JSON object.");

    params->body = params->body.ptr ? params->body : object->raw;
    for (const struct json_value *member = object->first; member; member = member->next) {
        enum param param = param_named(member->key);
        if (param != PARAM_COUNT && !set_param(params, param, member, errors))
            return false;
    }
    return require_query(params, errors);
}

bool params_are_batch(struct str body)
{
    body = utf8_skip_mark(body);
    return body.len > 0 && *json_scan_space(body.ptr) == '[';
}

const struct json_value *params_parse_batch(struct str body, uint32_t max_depth,
                                            struct request_errors *errors)
{
    return parse(utf8_skip_mark(body), STR("body"), max_depth + 1, errors);
}

bool params_from_json(struct str body, uint32_t max_depth, struct request_params *params,
                      struct request_errors *errors)
{
    params->body = body;
    body = utf8_skip_mark(body);
    struct diag diag;
    const struct json_value *object =
        body.len > 0 ? json_parse_request(errors->arena, body, max_depth, &diag) : NULL;
    if (!object) {
        /* The first fault may be in the query. */
        object = parse(body, STR("body"), max_depth, errors);
        return object && params_from_value(object, params, errors);
    }
    if (!params_from_value(object, params, errors))
        return false;
    params->query_is_json = params->query.ptr != NULL;
    if (params->query_is_json)
        params->query = json_member(object, STR("query"))->raw;
    return true;
}

static bool set_from_text(struct request_params *params, enum param param, struct str text,
                          uint32_t max_depth, struct request_errors *errors)
{
    if (!text.ptr)
        return fail_param(errors, param, "holds a malformed percent escape");
    if (known[param].kind == JSON_KIND_STRING)
        return set_param(params, param, &(struct json_value){ .kind = JSON_KIND_STRING, .text = text },
                         errors);
    if (text.len == 0)
        return true;
    const struct json_value *value = parse(text, known[param].name, max_depth, errors);
    return value && set_param(params, param, value, errors);
}

bool params_from_query_string(struct str query_string, uint32_t max_depth, struct request_params *params,
                              struct request_errors *errors)
{
    char *room = arena_alloc(errors->arena, query_string.len + 1);
    if (!room) {
        errors->out_of_memory = true;
        return false;
    }

    bool seen[PARAM_COUNT] = { 0 };
    while (query_string.len > 0) {
        struct str value = str_cut(&query_string, '&');
        enum param param = param_named(percent_decode_form(str_cut(&value, '='), room));
        if (param == PARAM_COUNT)
            continue;
        /* A cache or a firewall in front could take the other one. */
        if (seen[param])
            return fail_param(errors, param, "is given twice");
        seen[param] = true;
        if (!set_from_text(params, param, percent_decode_form(value, room), max_depth, errors))
            return false;
        room += value.len;
    }
    return require_query(params, errors);
}
