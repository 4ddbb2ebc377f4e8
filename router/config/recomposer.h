/* Composes the supergraph that the router serves, and again whenever a subgraph's schema changes. To the
 * reloader it is a download: a poller whose readings give a new supergraph, nothing, or a problem.
 *
 * The first reading blocks until the subgraphs compose. Errors go to standard error in full.
 *
 * Ownership: it borrows what it is given. Threads: those of its poller. A process has at most one. */
#ifndef ROUTER_CONFIG_RECOMPOSER_H
#define ROUTER_CONFIG_RECOMPOSER_H

#include "base/digest.h"
#include "net/client/poller.h"
#include "router/config/config.h"

struct recomposer {
    /* Set these before `recomposer_init`, and leave the rest zero. The first two are as in a subgraph list.
     */
    const char *path;
    struct config_strings flags;
    bool is_for_development; /* it looks more often, lets access rules go, and shows failures to browsers */

    struct poller poller;
    struct digest sources;    /* that were last composed */
    struct diag verdict;      /* on those; without a message if they were accepted */
    struct buffer report;     /* the same in full */
    struct buffer supergraph; /* the last that was accepted */
    struct buffer printed;    /* the failure that standard error has last been told */
};

void recomposer_init(struct recomposer *recomposer);
void recomposer_free(struct recomposer *recomposer); /* Accepts one without `recomposer_init`. */

/* Appends why the subgraphs do not compose at present, if they do not. Returns false unless the process
 * composes for development. Any thread may call it. */
bool recomposer_write_failure(struct buffer *out);

#endif
