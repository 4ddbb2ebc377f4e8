/* Loads any text as a config, and runs the header rules of one that loads. */
#include <stdlib.h>

#include "base/buffer.h"
#include "net/http/header_names.h"
#include "router/config/config.h"
#include "router/core/feature.h"
#include "router/features/headers/headers.h"
#include "tests/fuzz/fuzz.h"

static struct http_header sample_headers[] = {
    { STR_INIT("Host"), STR_INIT("example.com") },
    { STR_INIT("Connection"), STR_INIT("keep-alive, x-hop") },
    { STR_INIT("X-Hop"), STR_INIT("hop-by-hop") },
    { STR_INIT("X_User_Id"), STR_INIT("1") },
    { STR_INIT("x-user-id"), STR_INIT("2") },
    { STR_INIT("Set-Cookie"), STR_INIT("a=1") },
    { STR_INIT("Vary"), STR_INIT("a, b") },
    { STR_INIT("Cache-Control"), STR_INIT("public, max-age=60") },
};

static void require_fit_to_send(struct http_headers headers)
{
    VEC_EACH (header, headers)
        if (!http_is_token(header.name) || header_is_reserved(header.name) ||
            !http_is_field_value(header.value) || header.value.ptr == sample_headers[2].value.ptr)
            abort();
}

static void run_rules(const struct config *config)
{
    struct arena arena = { 0 };
    struct request source = { .headers = { sample_headers, COUNT_OF(sample_headers) },
                              .params.operation_name = STR("a\r\nb") };
    struct response_headers response = { .is_for_get = true };
    struct http_headers out;
    for (uint32_t i = 0; i <= config->named_subgraphs.count; i++) {
        const struct config_subgraph *subgraph = i == 0 ? &config->all : config->named_subgraphs.items[i - 1];
        if (!request_headers_build(header_settings(subgraph)->request,
                                   &(struct scope){ &source, .arena = &arena }, &out) ||
            !response_headers_add(
                &response,
                &(struct answer_headers){ &source.headers, header_settings(subgraph), .request = &source },
                &arena))
            abort();
        require_fit_to_send(out);
    }
    if (!response_headers_finish(&response, true, &arena, &out))
        abort();
    require_fit_to_send(out);
    arena_free(&arena);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc;
    (void)argv;
    log_set_level(LOG_LEVEL_OFF);
    /* Inputs must not read this machine's files or variables. */
    setenv("APOLLO_ROUTER_CONFIG_SUPPORTED_MODES", "env", 1);
    setenv("APOLLO_ROUTER_CONFIG_ENV_PREFIX", "FUZZ", 1);
    setenv("FUZZ_A", "5s", 1);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct str yaml = { (const char *)data, size };
    struct diag diag;
    struct config *config = config_load(yaml, feature_tables, NULL, &diag);
    if (config) {
        run_rules(config);
        config_free(config);
        return 0;
    }
    if (diag.message[0] == '\0' || (diag.offset != DIAG_NO_OFFSET && diag.offset > size))
        abort();
    struct buffer report = { 0 };
    diag_render(&diag, "router.yaml", yaml, &report);
    buffer_free(&report);
    return 0;
}
