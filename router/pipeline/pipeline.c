#include "router/pipeline/pipeline.h"

#include "router/auth/authenticate.h"
#include "router/auth/authorize.h"
#include "router/cost/demand.h"
#include "router/limits/operation_limits.h"
#include "router/limits/rates.h"
#include "router/persisted/stage.h"
#include "router/pipeline/compile.h"
#include "router/pipeline/execute.h"
#include "router/pipeline/expose.h"
#include "router/pipeline/guards.h"
#include "router/subscription/subscribers.h"

static const struct stage stages[] = {
    { stage_admit, stage_admit_end },
    { stage_limit_rate, stage_limit_rate_end },
    { stage_authenticate, stage_authenticate_end },
    { stage_limit_client, stage_limit_client_end },
    { stage_resolve_persisted, stage_resolve_persisted_end },
    { stage_find_operation, stage_find_operation_end },
    { stage_register_persisted, NULL },
    { stage_forbid_unsafe_mutation, NULL },
    { stage_limit_operation, NULL },
    { stage_require_stream, NULL },
    { stage_coerce_variables, NULL },
    { stage_find_program, stage_find_program_end },
    { stage_authorize, NULL },
    { stage_limit_cost, stage_limit_cost_end },
    { stage_expose_plan, NULL },
    { stage_subscribe, NULL },
    { stage_execute, stage_execute_end },
    { stage_write_response, NULL },
};

/* Each stage above that judges a request belongs here too; one that counts it, or stores it, does not. */
static const struct stage checks[] = {
    { stage_authenticate, stage_authenticate_end },
    { stage_resolve_persisted, stage_resolve_persisted_end },
    { stage_find_operation, stage_find_operation_end },
    { stage_limit_operation, NULL },
    { stage_coerce_variables, NULL },
    { stage_find_program, stage_find_program_end },
    { stage_authorize, NULL },
    { stage_limit_cost, stage_limit_cost_end },
    { request_complete_stream, NULL },
};

void pipeline_check(struct request *request, struct request_host *host)
{
    request_run(request, host, checks);
}

void pipeline_start(struct request *request, struct request_host *host)
{
    request_run(request, host, stages);
}
