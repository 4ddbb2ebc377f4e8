/* The settings of the coprocessor, and of each stage at which it may be called. */
#ifndef ROUTER_FEATURES_COPROCESSOR_SETTINGS_H
#define ROUTER_FEATURES_COPROCESSOR_SETTINGS_H

#include "router/conditions/conditions.h"

/* In the order in which a request meets them. */
enum stage {
    STAGE_ROUTER_REQUEST,
    STAGE_SUPERGRAPH_REQUEST,
    STAGE_EXECUTION_REQUEST,
    STAGE_SUBGRAPH_REQUEST,
    STAGE_SUBGRAPH_RESPONSE,
    STAGE_EXECUTION_RESPONSE,
    STAGE_SUPERGRAPH_RESPONSE,
    STAGE_ROUTER_RESPONSE,
    STAGE_COUNT,
};

extern const char *const stage_names[STAGE_COUNT];

struct body_parts {
    bool data, errors, extensions;
};

static inline bool body_parts_any(struct body_parts parts)
{
    return parts.data || parts.errors || parts.extensions;
}

struct context_choice {
    enum { KEYS_NONE, KEYS_ALL, KEYS_FORMER, KEYS_SELECTED } kind;
    struct config_strings keys;
};

struct stage_settings {
    bool is_on;
    struct str url;
    const struct condition *condition; /* may be NULL */
    bool condition_reads_answer;
    struct context_choice context;
    struct body_parts body;
    bool headers, sdl, path, method, uri, status_code, service_name, subgraph_request_id, query_plan;
};

struct coprocessor_settings {
    struct str url;
    uint32_t timeout_ms;
    bool validates_responses;
    struct http_options client;
    struct stage_settings stages[STAGE_COUNT];
    unsigned stages_on; /* a bit for each */
};

extern struct settings_table coprocessor_table;

static inline struct coprocessor_settings *coprocessor_settings(const struct config *config)
{
    return config->structs[coprocessor_table.index];
}

#endif
