#include "router/features/auth/verdict.h"

#include "base/codec.h"
#include "base/json.h"
#include "router/features/auth/jwt.h"

/* Empty if the header holds none. */
static struct str token_in(struct http_header header)
{
    if (!http_word_is(header.name, STR("authorization")))
        return header.value;
    return http_word_is(str_cut(&header.value, ' '), STR("bearer")) ? str_trim(header.value) : STR("");
}

struct str verdict_credentials(const struct config_external *settings, struct http_headers headers,
                               struct arena *arena)
{
    struct buffer lines = buffer_in(arena);
    VEC_EACH (name, settings->headers) {
        VEC_EACH (header, headers) {
            if (header.name.len != name.len || !str_equal_ignoring_case(header.name, name))
                continue;
            struct str value = settings->introspects ? token_in(header) : header.value;
            if (value.len == 0)
                continue;
            /* A subgraph could believe the token that was not asked about. */
            if (settings->introspects && lines.len > 0)
                return STR("");
            if (!buffer_reserve(&lines, name.len + value.len + 2))
                return STR("");
            buffer_append(&lines, name);
            buffer_append_char(&lines, ':');
            buffer_append(&lines, value);
            buffer_append_char(&lines, '\n');
        }
    }
    return buffer_str(&lines);
}

struct http_request verdict_question(const struct config_external *settings, struct str credentials,
                                     struct arena *arena)
{
    struct http_request request = { .headers = settings->fixed_headers, .is_repeatable = true };
    struct buffer form = buffer_in(arena);
    while (credentials.len > 0) {
        struct str value = str_cut(&credentials, '\n');
        struct str name = str_cut(&value, ':');
        if (settings->introspects) {
            buffer_append(&form, STR("token_type_hint=access_token&token="));
            percent_append(&form, value);
        } else {
            http_headers_append(&request.headers, arena, name, value);
        }
    }
    request.body = buffer_str(&form);
    return request;
}

static struct answer_reading failure(const char *problem)
{
    return (struct answer_reading){ VERDICT_FAILED, .problem = problem };
}

struct answer_reading verdict_read(const struct config_external *settings, int status, struct str body,
                                   int64_t now_ms, struct arena *arena)
{
    const struct answer_reading anonymous = { VERDICT_ANONYMOUS, .lasts_ms = UINT32_MAX };
    /* An OAuth server's refusal is of the router's own credentials (RFC 7662, section 2.3). */
    if (!settings->introspects && (status == 401 || status == 403 || status == 204))
        return anonymous;
    if (status != 200)
        return failure(status / 100 == 3 ? "it is a redirect, as to https:// or to a login page"
                                         : "its status is not one that gives a verdict");
    struct caller caller = { json_parse(arena, body, VERDICT_MAX_DEPTH, &(struct diag){ 0 }), INT64_MIN,
                             .valid_until_s = CALLER_NEVER_EXPIRES };
    if (!caller.claims || caller.claims->kind != JSON_KIND_OBJECT)
        return failure(arena->failed ? "memory ran out" : "its body is not a JSON object");
    if (settings->introspects) {
        const struct json_value *active = json_member(caller.claims, STR("active"));
        if (!active || active->kind != JSON_KIND_BOOLEAN)
            return failure("it does not say whether the token is active");
        struct config_strings audiences = settings->introspection.audiences;
        if (!str_equal(active->raw, STR("true")) ||
            (audiences.items && !jwt_has_audience(json_member(caller.claims, STR("aud")), audiences)))
            return anonymous;
    }
    if (!jwt_read_times(&caller))
        return failure("its exp or nbf is not a number");
    enum jwt_verdict timing = jwt_check_time(&caller, now_ms / 1000);
    if (timing != JWT_VALID)
        return timing == JWT_EXPIRED ? anonymous : (struct answer_reading){ .kind = VERDICT_ANONYMOUS };

    /* The leeway is for clocks that differ, and does not lengthen what is remembered. */
    int64_t until_s = caller.valid_until_s - JWT_LEEWAY_S;
    int64_t left_ms = until_s - now_ms / 1000 > INT32_MAX / 1000 ? INT32_MAX : until_s * 1000 - now_ms;
    return (struct answer_reading){ VERDICT_CLAIMS, .subject = caller_claim_text(&caller, STR("sub")),
                                    .lasts_ms = left_ms > 0 ? (uint64_t)left_ms : 0 };
}
