#include "tests/unit/router/host.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "router/config/config.h"
#include "schema/schema.h"

void host_start(struct request_host *host, struct loop *loop, const char *supergraph, const char *yaml)
{
    static atomic_uint in_flight;
    struct diag diag;
    struct inputs inputs = { .schema = schema_load(str_from(supergraph), &diag),
                             .config = config_load(str_from(yaml), feature_tables, NULL, &diag) };
    if (!inputs.schema || !inputs.config)
        fail_msg("%s", diag.message);
    struct generation *generation = generation_create(&(struct generation_build){ .inputs = &inputs });
    *host = (struct request_host){ loop, .admission = { .taken = &in_flight, .worker_count = 1 } };
    list_init(&host->requests);
    struct worker_state *worker_state = worker_state_create(generation, 1 << 20);
    generation_release(generation);
    assert_true(worker_state_connect(worker_state, host, NULL));
    worker_state_activate(worker_state);
}
