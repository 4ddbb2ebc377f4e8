#include "router/config/auth_values.h"
#include "router/config/sections/sections.h"
#include "router/config/values.h"

static const struct setting rows[] = {
    { "authentication.router.jwt.jwks", &setting_key_sets, IN_CONFIG(jwt.key_sets),
      .description = "The key sets that verify tokens. See [Authentication](authentication.md#key-sets)." },
    { "authentication.router.jwt.header_name", &setting_token_header, IN_CONFIG(jwt.header_name),
      "The header that carries the token.", .default_value = "authorization" },
    { "authentication.router.jwt.header_value_prefix", &setting_token_prefix,
      IN_CONFIG(jwt.header_value_prefix), "The word before the token, in any letter case. It may be empty.",
      .default_value = "Bearer" },
    { "authentication.router.jwt.ignore_other_prefixes", &setting_boolean,
      IN_CONFIG(jwt.ignore_other_prefixes),
      "Treat a header with another prefix, such as `Basic`, as absent rather than as a bad token.",
      .default_value = "false" },
    { "authentication.router.jwt.sources", &setting_token_sources, IN_CONFIG(jwt.sources),
      .description = "Further headers and cookies to look in, in order." },
    { "authentication.router.jwt.on_error", &setting_choice, IN_CONFIG(jwt.on_error),
      "Whether a bad token gets 401, or its request goes on as anonymous.", .default_value = "Error",
      .choices = "Error|Continue" },
    { "authorization.require_authentication", &setting_boolean,
      IN_CONFIG(authorization.require_authentication), "Answer 401 to a request without a valid token.",
      .default_value = "false" },
};

const struct setting_section auth_settings = SETTING_SECTION("Authentication and authorization", rows);
