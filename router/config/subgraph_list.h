/* The subgraphs to compose, as rover's supergraph.yaml or `--subgraph` flags list them, with their schemas:
 * from files, from the list itself, or from the subgraphs' `_service`. These calls block.
 *
 * Ownership: a list owns all that it points to. To see changes, load another and compare the sources.
 * Threads:   one at a time, and any. */
#ifndef ROUTER_CONFIG_SUBGRAPH_LIST_H
#define ROUTER_CONFIG_SUBGRAPH_LIST_H

#include "composer/compose.h"
#include "router/config/inputs.h"

struct subgraph_list {
    /* Set these, and leave the rest zero. */
    struct input_file file;      /* its `path`, unless there are `flags` */
    struct config_strings flags; /* each NAME=URL; borrowed */
    struct input_store *store;   /* that the files are read through, so that it watches them; may be NULL */
    uint32_t timeout_ms;         /* for the subgraphs, which are asked at the same time */

    VEC(struct compose_source) sources;
    VEC(const char *) paths; /* of the schemas' files */
    bool asks_subgraphs;     /* some schema comes from a `_service`, so only asking again shows a change */
    struct arena arena;
};

/* Reads the list, and every schema. Otherwise returns false, with all that went wrong as the errors of
 * `failure`, which must be zeroed. Free the list and `failure` either way. */
bool subgraph_list_load(struct subgraph_list *list, struct composition *failure);
void subgraph_list_free(struct subgraph_list *list);

/* Whether a `--subgraph` has the form NAME=URL. False with `diag` filled. */
bool subgraph_list_check_flag(struct str flag, struct diag *diag);

#endif
