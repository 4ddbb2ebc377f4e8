/* Finds the token among a request's headers and cookies. */
#ifndef ROUTER_AUTH_CREDENTIALS_H
#define ROUTER_AUTH_CREDENTIALS_H

#include "net/http/headers.h"
#include "router/auth/jwt.h"
#include "router/config/auth_config.h"

/* The first source that has a token counts. With JWT_VALID, `text` is that token, which has not been looked
 * at, or has a NULL `ptr` if there is none. */
enum jwt_verdict credentials_find(const struct config_jwt *settings, struct http_headers headers,
                                  struct str *text);

#endif
