/* The cost of one program, as a formula in the request's variables. Where none of them matters, which is the
 * usual case, it holds the result.
 *
 * Ownership: everything lives in its arena. It retains the program, points into the schema, and needs nothing
 *            of the operation. Threads: immutable once made. */
#ifndef ROUTER_FEATURES_COST_MODEL_H
#define ROUTER_FEATURES_COST_MODEL_H

#include "planner/program.h"
#include "router/config/setting.h"
#include "schema/coercion.h"

struct generation;
struct json_value;

struct config_cost_bounds {
    struct config_bound list_size;
    struct config_cost_max {
        bool is_set;
        double value;
    } max;
};

struct config_demand_control {
    bool enabled;
    enum { CONFIG_COST_MEASURE, CONFIG_COST_ENFORCE } mode;
    enum { CONFIG_COST_BY_SUBGRAPH, CONFIG_COST_BY_RESPONSE_SHAPE } actual_cost_mode;
    struct config_cost_bounds bounds;
    bool has_response_headers;
};

extern struct settings_table cost_table;

static inline struct config_demand_control *cost_settings(const struct config *config)
{
    return config->structs[cost_table.index];
}

static inline const struct config_cost_bounds *cost_settings_for(const struct config_subgraph *subgraph)
{
    return subgraph->structs[cost_table.index];
}

#define COST_NONE UINT32_MAX

/* No sum or product grows past this. */
#define COST_CEILING 1e18

typedef VEC(uint32_t) cost_indexes;

/* What follows from one field's arguments: what they weigh, or how long they make a list. */
struct argument_cost {
    const struct schema_field *field;
    ast_arguments arguments;
    const struct list_size *list_size; /* NULL if it is their weight */
    bool has_variables;                /* that matter to it */
};

/* One field costs `arguments + size * (weight + below)`. */
struct cost_charge {
    double weight;
    double default_size; /* 1 if it is not a list */
    /* Of argument costs: the greatest that is known among the first holds, or else among the second. */
    cost_indexes sizes_from_above, sizes;
    uint32_t arguments; /* an argument cost; this and the next two may be COST_NONE */
    uint32_t below;     /* an earlier position */
    uint32_t column;    /* of the subgraph that resolves it */
};

typedef VEC(struct cost_charge) cost_charges;

/* An object in the response. It costs as much as the dearest of the types that it can have. */
struct cost_position {
    VEC(cost_charges) types;
};

/* Column 0 is the whole operation, and each other a subgraph that has a maximum. */
struct cost_column {
    uint32_t subgraph;
    double base;
};

struct cost_estimate {
    const double *argument_costs;
    const double *columns;
    /* The first field that needs exactly one slicing argument, and has another number. */
    const struct schema_field *unsliced;
};

/* What a member of an answer, or of the response, adds to the actual cost. */
struct cost_member {
    double object_weight, other_weight; /* of each value in it */
    uint32_t arguments;                 /* an argument cost, or COST_NONE */
    const void *inner;                  /* the scope of its objects' members; NULL for a leaf */
};

struct cost_model {
    struct arena arena;
    struct program *program;
    VEC(struct argument_cost) argument_costs;
    VEC(struct cost_position) positions;
    uint32_t root; /* a position, or COST_NONE */
    VEC(struct cost_column) columns;
    bool has_variables;
    /* With variables, it has only the argument costs without any. */
    struct cost_estimate constant;
    /* By scope and key. A scope is one of the program's shapes or lists, or for the response one of its
     * tables. */
    struct map members;
};

/* The operation gives the fields, and the program says which are fetched, and from where.
 * `program` is the operation's for these values. Sets `model` if the result is GUARD_DONE. */
enum guard_result cost_model_compile(const struct generation *generation, const struct operation *operation,
                                     struct variable_values values, const struct program *program,
                                     struct cost_model **model);
void cost_model_free(void *pointer); /* A model; a cache can call it. */

/* Sets the model's `constant`. Of these functions, only this one needs a guard. */
void cost_fold_constants(struct cost_model *model, const struct operation *operation, struct arena *scratch);

/* `variables` is the request's object, which has passed coercion, or NULL, and `literals` are those lifted
 * from its text. The estimate lives in `arena` or in the model. The time is linear in the size of the model,
 * and of the variables that it reads. */
enum guard_result cost_estimate(const struct cost_model *model, const struct operation *operation,
                                const struct json_value *variables, const struct literals *literals,
                                int64_t max_steps, struct arena *arena, struct cost_estimate *estimate);

/* From 0 to COST_CEILING. A negative weight can cancel its own field's cost, but no other's. */
static inline double cost_bounded(double cost)
{
    if (cost > COST_CEILING)
        return COST_CEILING;
    return cost > 0 ? cost : 0;
}

/* The actual cost: the weights of the values that came back.
 * Both texts are padded as base/json_scan.h says, and may hold anything. `argument_costs` are the estimate's.
 * Which of the two a model can count depends on the config that it was made under. */
double cost_of_answer(const struct cost_model *model, const double *argument_costs, uint32_t fetch,
                      struct str json);
double cost_of_response(const struct cost_model *model, const double *argument_costs, struct str json);

#endif
