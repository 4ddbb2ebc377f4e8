/* The settings of persisted operations and of batches, as parts of `struct config`. */
#ifndef ROUTER_CONFIG_PERSISTED_CONFIG_H
#define ROUTER_CONFIG_PERSISTED_CONFIG_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct config_apq {
    bool enabled;       /* never under a safelist */
    size_t max_bytes;   /* 0 follows the memory budget */
    uint32_t max_count; /* 0 for no limit */
};

struct config_persisted {
    bool enabled;
    bool has_safelist, requires_id, logs_unknown; /* none without `enabled` */
    bool hot_reloads;
};

enum config_batch_mode { CONFIG_BATCH_HTTP_LINK };

struct config_client_batching {
    bool enabled;
    enum config_batch_mode mode;
    uint32_t max_size;
};

#endif
