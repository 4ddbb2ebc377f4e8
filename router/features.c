/* The features, in the order in which steps of the same phase run, and settings are listed. The first two are
 * the core's own steps. */
#include "router/core/feature.h"

#define FEATURES(FEATURE)                                                                                    \
    FEATURE(prepare)                                                                                         \
    FEATURE(execute)                                                                                         \
    FEATURE(limits)                                                                                          \
    FEATURE(cors)                                                                                            \
    FEATURE(auth)                                                                                            \
    FEATURE(sessions)                                                                                        \
    FEATURE(hive)                                                                                            \
    FEATURE(persisted)                                                                                       \
    FEATURE(cost)                                                                                            \
    FEATURE(headers)                                                                                         \
    FEATURE(cache)                                                                                           \
    FEATURE(rules)                                                                                           \
    FEATURE(coprocessor)                                                                                     \
    FEATURE(uploads)                                                                                         \
    FEATURE(merging)                                                                                         \
    FEATURE(deduplication)                                                                                   \
    FEATURE(sigv4)                                                                                           \
    FEATURE(splitting)                                                                                       \
    FEATURE(subscriptions)                                                                                   \
    FEATURE(explorer)                                                                                        \
    FEATURE(usage)                                                                                           \
    FEATURE(compression)                                                                                     \
    FEATURE(telemetry)                                                                                       \
    FEATURE(instrumentation)                                                                                 \
    FEATURE(slow_operations)                                                                                 \
    /* Each line names a `struct feature NAME_feature`. */

#define DECLARE(name) extern struct feature name##_feature;
FEATURES(DECLARE)

#define LIST(name) &name##_feature,
struct feature *const features[] = { FEATURES(LIST) NULL };

_Static_assert(COUNT_OF(features) - 1 <= MAX_FEATURES, "Raise MAX_FEATURES in router/core/feature.h.");
