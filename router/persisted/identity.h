/* How a request says which persisted operation it means. */
#ifndef ROUTER_PERSISTED_IDENTITY_H
#define ROUTER_PERSISTED_IDENTITY_H

#include "router/pipeline/request.h"

/* Some clients send an empty query beside an ID. */
static inline bool params_have_text(const struct request_params *params)
{
    return params->query.len > (params->query_is_json ? strlen("\"\"") : 0);
}

/* `ptr` is NULL if the client gives no name. */
static inline struct str client_name_of(const struct request *request)
{
    const struct http_header *header = http_headers_find(request->headers, STR("apollographql-client-name"));
    return header ? header->value : (struct str){ 0 };
}

#endif
