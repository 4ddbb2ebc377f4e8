#include "router/config/header_rules.h"
#include "router/config/sections/sections.h"

static const struct setting rows[] = {
    { "headers.{all}.request", &setting_request_rules, IN_SUBGRAPH(request_headers),
      .description = "Which headers subgraphs get. See [Headers](headers.md)." },
    { "headers.{all}.response", &setting_response_rules, IN_SUBGRAPH(response_headers),
      .description = "Which of the subgraphs' headers clients get." },
};

const struct setting_section header_settings = SETTING_SECTION("Headers", rows);
