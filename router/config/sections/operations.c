#include "router/config/limit_values.h"
#include "router/config/sections/sections.h"
#include "router/config/values.h"

#define STRATEGY "demand_control.strategy.static_estimated."

static const struct setting rows[] = {
    { "limits.max_depth", &setting_bound, IN_CONFIG(operation_limits.max_depth),
      .description = "The deepest nesting of fields in an operation." },
    { "limits.max_height", &setting_bound, IN_CONFIG(operation_limits.max_height),
      .description = "The most fields in an operation, not counting aliased duplicates." },
    { "limits.max_aliases", &setting_bound, IN_CONFIG(operation_limits.max_aliases),
      .description = "The most aliased fields in an operation." },
    { "limits.max_root_fields", &setting_bound, IN_CONFIG(operation_limits.max_root_fields),
      .description = "The most root fields in an operation, counting each alias." },
    { "limits.warn_only", &setting_boolean, IN_CONFIG(operation_limits.warn_only),
      "Log an operation that is past one of those four limits, but run it.", .default_value = "false" },
    { "forbid_mutations", &setting_boolean, IN_CONFIG(operation_limits.forbid_mutations),
      "Refuse every mutation.", .default_value = "false" },
};

const struct setting_section operation_settings = SETTING_SECTION("Operation limits and cost", rows);
