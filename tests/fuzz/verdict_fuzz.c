/* The first byte chooses introspection and the status. The rest is the answer's body, and is also taken for a
 * client's credentials, which must reach the question whole, and add nothing to it. */
#include <stdlib.h>

#include "base/codec.h"
#include "base/json.h"
#include "router/features/auth/verdict.h"
#include "tests/fuzz/fuzz.h"

static void check_question(const struct config_external *settings, struct str value, struct arena *arena)
{
    struct http_header header = { STR("X-Token"), value };
    if (value.len == 0 || !http_is_field_value(value))
        return;
    struct str credentials = verdict_credentials(settings, (struct http_headers){ &header, 1 }, arena);
    struct http_request question = verdict_question(settings, credentials, arena);
    struct str sent = http_headers_value(question.headers, header.name);
    if (settings->introspects) {
        str_cut(&question.body, '&');
        str_cut(&question.body, '=');
        struct str token = str_cut(&question.body, '&');
        sent = percent_decode_form(token, arena_alloc(arena, token.len));
    }
    if (!str_equal(sent, value) || question.body.len > 0 || question.headers.count != !settings->introspects)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const int statuses[] = { 200, 204, 401, 500 };
    static struct str name = STR_INIT("x-token"), audience = STR_INIT("shop");
    if (size == 0)
        return 0;
    const struct config_external settings = { .headers = { &name, 1 },
                                              .introspects = data[0] & 1,
                                              .introspection.audiences = { &audience, 1 } };
    int status = statuses[data[0] >> 1 & 3];
    struct str body = { (const char *)data + 1, size - 1 };
    struct arena arena = { 0 };
    if (verdict_read(&settings, status, body, INT64_C(1800000000000), &arena).kind == VERDICT_CLAIMS) {
        const struct json_value *claims = json_parse(&arena, body, VERDICT_MAX_DEPTH, &(struct diag){ 0 });
        if (status != 200 || claims->kind != JSON_KIND_OBJECT ||
            (settings.introspects && !str_equal(json_member(claims, STR("active"))->raw, STR("true"))))
            abort();
    }
    check_question(&settings, body, &arena);
    arena_free(&arena);
    return 0;
}
