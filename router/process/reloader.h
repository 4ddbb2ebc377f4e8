/* Reloads when there is a reason to: SIGHUP, a changed file, or a new supergraph at its URL. One poller
 * downloads, and another looks at the files; a reload blocks, so it is part of such a look.
 *
 * Threads: the main one, but for what a look does. */
#ifndef ROUTER_PROCESS_RELOADER_H
#define ROUTER_PROCESS_RELOADER_H

#include "net/client/poller.h"
#include "router/config/inputs.h"
#include "router/process/worker_pool.h"

/* Set the first three members, and leave the rest zero. */
struct reloader {
    bool watches_files;
    struct worker_pool *worker_pool;
    /* Once the workers serve `generation`. It takes over a reference, and keeps it until the next call. */
    void (*on_generation)(struct reloader *reloader, struct generation *generation);

    atomic_bool is_stopping; /* set it to begin no more reloads, and to hurry the one under way */
    struct poller files, *download;
    struct buffer downloaded; /* for the next look */
    bool is_requested;        /* likewise */
    struct timer follow_writes;

    /* A look's, while there is one. */
    struct inputs origins; /* only the paths, the names, the tables and the overrides, with their store */
    char download_name[POLLER_NAME_BYTES]; /* a copy, since a download may end during a look */
    struct generation *serving, *next;
    bool takes_request;
    bool owes_request;   /* a try is to read every file anew */
    uint64_t retry_ms;   /* when the next try is due, or UINT64_MAX */
    uint32_t retries;    /* since the last change or request */
    uint32_t shortages;  /* reloads in a row that lacked memory; unless it is 0, another is worth trying */
    struct diag failure; /* as last reported */
};

/* Borrows `generation`, and the paths, store and download of the `inputs` that it was loaded from. */
void reloader_start(struct reloader *reloader, struct generation *generation, const struct inputs *inputs);

/* Reads everything anew, once no file is being written, and reloads, whether or not anything has changed. */
void reloader_request(struct reloader *reloader);

/* Before `worker_pool_free`. Runs the loop until the look under way ends. Accepts one that was not started.
 */
void reloader_stop(struct reloader *reloader);

#endif
