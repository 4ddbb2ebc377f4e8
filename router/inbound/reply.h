/* A response over HTTP, for adapters and for features that answer by themselves. */
#ifndef ROUTER_INBOUND_REPLY_H
#define ROUTER_INBOUND_REPLY_H

#include "router/core/response.h"
#include "router/inbound/media.h"
#include "schema/request_errors.h"

/* Takes over the exchange. NULL if memory ran out, and then the client has been told. */
struct response *reply_open(struct server_exchange *exchange);

/* Says that memory ran out, to an exchange that has no response, and releases it. */
void reply_shed(struct server_exchange *exchange);

/* Each of these sends the whole response, and releases it. The first takes over `body`. */
void reply_with_body(struct response *response, struct http_response head, struct buffer *body);
void reply_with_errors(struct response *response, int status, enum response_media media,
                       const struct request_errors *errors);
void reply_with_error(struct response *response, int status, const char *code, const char *format, ...)
    __attribute__((format(printf, 4, 5)));
void reply_for_memory(struct response *response);

/* Each returns false if it has refused the request. The first takes a list such as "GET, HEAD". The second
 * replaces a body that has a Content-Encoding. */
bool reply_require_method(struct response *response, struct str allowed);
bool reply_decode_body(struct response *response, size_t max_bytes);

#endif
