/* Usage reports, in version 2 of Hive's format. Workers write each operation's JSON, and the background's
 * loop joins those into reports (net/client/exporter.h).
 *
 * Threads: any. */
#ifndef ROUTER_FEATURES_HIVE_REPORTS_H
#define ROUTER_FEATURES_HIVE_REPORTS_H

#include "schema/usage.h"

struct config;
struct diag;
struct reports;

/* It ends now. Texts that it lacks are empty. */
struct reported_operation {
    const struct operation_usage *usage;
    bool is_subscription;
    uint64_t duration_ns, error_count;
    struct str client_name, client_version;
    struct str document_id; /* APP~VERSION~HASH */
};

/* Returns a reference: to `previous`, which may be NULL, if that sends in the same way, so that its queue
 * outlasts a reload. NULL with `diag` filled. It may block. */
struct reports *reports_open(const struct config *config, struct reports *previous, struct diag *diag);

/* The last has what is queued sent, and does not wait for that. Accepts NULL. */
void reports_release(struct reports *reports);
/* Waits for those that have been released, and frees them. */
void reports_join(void);

/* Copies what it needs, and never waits for the registry. */
void reports_add(struct reports *reports, const struct reported_operation *operation);

#endif
