/* The persisted documents that the process has from Hive's CDN, and the downloads that bring them: one for
 * all who wait, on any worker. They outlast a reload that leaves the endpoints as they were.
 *
 * Any client can make up IDs, so downloads are few at a time, and pause when many have brought nothing. Those
 * that wait their turn are bounded in all, and for each client's network.
 *
 * Threads: any. It has one lock, and downloads on the background's loop. */
#ifndef ROUTER_FEATURES_HIVE_DOCUMENTS_H
#define ROUTER_FEATURES_HIVE_DOCUMENTS_H

#include "base/blob.h"
#include "net/loop.h"
#include "router/core/feature.h"

enum { MAX_APP_BYTES = 64, MAX_HASH_BYTES = 128, MAX_ID_BYTES = 2 * (MAX_APP_BYTES + 1) + MAX_HASH_BYTES };

/* Whether it is APP~VERSION~HASH, of which each part is safe as a segment of a path. */
bool document_id_is_valid(struct str id);

/* The caller sets the first four members, and leaves the rest zero. */
struct document_wait {
    const struct config *config;
    struct loop *loop;
    struct loop_message reply;
    uint8_t network; /* a hash of the client's */

    /* For the caller to read, unless the reply is yet to come. */
    enum document_search result;
    struct blob *text; /* if it was found; the caller releases it */
    struct list_link link;
};

/* `id` is valid. True if `wait` has its result. Otherwise its reply will come. */
bool documents_ask(struct document_wait *wait, struct str id);
/* On the loop's thread, in place of the reply. */
void documents_give_up(struct document_wait *wait);

/* Once no worker is left. */
void documents_stop(void);

#endif
