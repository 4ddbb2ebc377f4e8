/* The settings of demand control. */
#include <float.h>

#include "router/features/cost/model.h"

static void convert_max(struct config_reader *reader, const void *from, void *to)
{
    (void)reader;
    *(struct config_cost_max *)to = (struct config_cost_max){ true, *(const double *)from };
}

static const struct setting_type cost_max = { SETTING_NUMBER, .max = DBL_MAX, .convert = convert_max };

#define STRATEGY "demand_control.strategy.static_estimated."
#define IN_SETTINGS(member) IN(struct config_demand_control, member)

static const struct setting rows[] = {
    { "demand_control.enabled", &setting_boolean, IN_SETTINGS(enabled),
      "Estimate each operation's cost. It needs `mode`, `list_size` and `max`.", .default_value = "false" },
    { "demand_control.mode", &setting_choice, IN_SETTINGS(mode),
      "Whether an operation that costs too much is only counted, or refused.", .choices = "measure|enforce",
      .needs = "enabled" },
    { "demand_control.response_headers", &setting_boolean, IN_SETTINGS(has_response_headers),
      "Tell clients the cost, in `apollo-cost-estimate`, `apollo-cost-actual` and `apollo-cost-result`.",
      .default_value = "false" },
    { STRATEGY "list_size", &setting_bound, IN_SETTINGS(bounds.list_size),
      "The length to assume for a list when `@listSize` gives none." },
    { STRATEGY "max", &cost_max, IN_SETTINGS(bounds.max), "The greatest estimated cost of an operation." },
    { STRATEGY "actual_cost_mode", &setting_choice, IN_SETTINGS(actual_cost_mode),
      "Whether the actual cost is that of the subgraphs' answers, or of the response.",
      .default_value = "by_subgraph", .choices = "by_subgraph|by_response_shape" },
    { STRATEGY "subgraph.{all}.list_size", &setting_bound, IN(struct config_cost_bounds, list_size),
      "The length assumed for the subgraph's lists, in place of the general one." },
    { STRATEGY "subgraph.{all}.max", &cost_max, IN(struct config_cost_bounds, max),
      "The greatest estimated cost of an operation's fields in the subgraph. Past it, they are null." },
    { 0 },
};

static const struct config_move moves[] = {
    { RETIRED("", "preview_demand_control", "demand_control") },
    { 0 },
};

static void finish(struct config_reader *reader)
{
    const struct config_demand_control *control = cost_settings(reader->config);
    if (!control->enabled || config_has_fault(reader, "demand_control"))
        return;
    size_t offset = config_offset(reader->root, "demand_control");
    if (!control->bounds.list_size.is_set || !control->bounds.max.is_set)
        config_note_fault(reader, offset,
                          "demand_control needs \"list_size\" and \"max\" under strategy.static_estimated.");
    if (!config_find(reader->root, "demand_control.mode"))
        config_note_fault(reader, offset, "demand_control needs \"mode\": measure or enforce.");
}

static void refuse_restrictions(struct config_reader *reader, const struct config_subgraph *unknown)
{
    const struct config_demand_control *control = cost_settings(reader->config);
    const struct config_cost_bounds *own = cost_settings_for(unknown);
    const struct config_cost_bounds *all = cost_settings_for(&reader->config->all);
    struct config_bound list_size = all->list_size.is_set ? all->list_size : control->bounds.list_size;
    bool has_lower_max = own->max.is_set && (!all->max.is_set || own->max.value < all->max.value);
    if (control->enabled && (own->list_size.value > list_size.value || has_lower_max))
        config_refuse_restriction(reader, unknown, STRATEGY "subgraph", "");
}

struct settings_table cost_table = { "Cost",
                                     rows,
                                     moves,
                                     .finish = finish,
                                     .refuse_restrictions = refuse_restrictions,
                                     .size = sizeof(struct config_demand_control),
                                     .subgraph_size = sizeof(struct config_cost_bounds) };
