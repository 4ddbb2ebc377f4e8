/* Decides who the caller is, and whether such a caller is served at all. */
#ifndef ROUTER_AUTH_AUTHENTICATE_H
#define ROUTER_AUTH_AUTHENTICATE_H

#include "router/pipeline/request.h"

#define CODE_AUTH_ERROR "AUTH_ERROR"

/* Sets the request's `caller` from its headers. */
enum stage_result stage_authenticate(struct request *request);
void stage_authenticate_end(struct request *request);

enum admittance { ADMITTANCE_GRANTED, ADMITTANCE_REFUSED, ADMITTANCE_OUT_OF_MEMORY };

/* What the stage would say of a request with these headers, for a protocol that greets before it asks. Unless
 * it is granted, `problem` is a static sentence of under 100 bytes. */
enum admittance authenticate_headers(struct lane *lane, struct http_headers headers, const char **problem);

#endif
