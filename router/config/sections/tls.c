#include "router/config/addresses.h"
#include "router/config/sections/sections.h"
#include "router/config/values.h"

static const struct setting rows[] = {
    { "tls.subgraph.{all}.certificate_authorities", &setting_certificates,
      IN_SUBGRAPH(tls.certificate_authorities),
      .description = "The authorities to trust, in place of the system's." },
    { "tls.subgraph.{all}.client_authentication.certificate_chain", &setting_certificates,
      IN_SUBGRAPH(tls.certificate_chain), "The router's client certificate, then any intermediate ones.",
      .needs = "key" },
    { "tls.subgraph.{all}.client_authentication.key", &setting_private_key, IN_SUBGRAPH(tls.key),
      "The private key of that certificate.", .needs = "certificate_chain" },
    { "tls.subgraph.{all}.insecure_skip_verify", &setting_boolean, IN_SUBGRAPH(tls.insecure_skip_verify),
      "Accept any certificate, so that anyone on the path can pose as the subgraph.",
      .default_value = "false" },
};

const struct setting_section tls_settings = SETTING_SECTION("TLS", rows);
